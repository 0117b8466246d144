/* The CUDA backend's table, and the GPUs that it generates code for. */
#include "backend_cuda/backend.h"

#include <stdio.h>
#include <sys/stat.h>

#include "backend_cuda/gpu.h"
#include "backend_cuda/nvrtc.h"

/* The A100, A10, H100, B200 and RTX 5090. Each row serves up to the next. */
static const ji_cuda_target typical_targets[] = {
    {80, 108, 163 << 10, false},  {86, 72, 99 << 10, false},   {90, 132, 227 << 10, false},
    {100, 148, 227 << 10, false}, {120, 170, 99 << 10, false},
};

static int32_t row_of(int32_t architecture) {
    int32_t row = JI_COUNT(typical_targets) - 1;
    while (row > 0 && typical_targets[row].architecture > architecture)
        row--;
    return row;
}

int32_t ji_cuda_leanest_from(int32_t architecture) {
    const ji_cuda_target *own = &typical_targets[row_of(architecture)];
    const ji_cuda_target *leanest = own;
    for (const ji_cuda_target *t = own; t < typical_targets + JI_COUNT(typical_targets); t++)
        leanest = t->shared_bytes < leanest->shared_bytes ? t : leanest;
    return leanest == own ? architecture : leanest->architecture;
}

ji_status ji_cuda_target_of(const ji_settings *settings, ji_cuda_target *target) {
    int32_t asked = (int32_t)settings->cuda_arch;
    ji_status status = ji_gpu_describe((int32_t)settings->device_index, target);
    if (status != JI_OK && !asked)
        return status;
    if (asked && (status != JI_OK || asked != target->architecture)) {
        *target = typical_targets[row_of(asked)];
        target->architecture = asked;
    }
    if (target->architecture < typical_targets[0].architecture)
        return ji_fail(JI_ERROR_UNSUPPORTED, "\"cuda\" needs sm_%d or later, not sm_%d",
                       typical_targets[0].architecture, target->architecture);
    return JI_OK;
}

/* nvrtc's file stands for its version, so that a warm start never calls it. */
static ji_status identify(const ji_settings *settings, char *text, size_t capacity) {
    ji_cuda_target target;
    ji_nvrtc nvrtc;
    struct stat file = {0};
    if (ji_cuda_target_of(settings, &target) != JI_OK || ji_nvrtc_open(settings, &nvrtc) != JI_OK)
        return ji_last_status();
    stat(nvrtc.path, &file);
    snprintf(text, capacity, "sm_%d %d %d %d %s %lld %lld", target.architecture, target.processors,
             target.shared_bytes, target.has_device, nvrtc.path, (long long)file.st_size,
             (long long)file.st_mtime);
    return JI_OK;
}

const ji_backend ji_backend_cuda = {
    JI_CUDA_RUNNING_FIELDS,
    .identify = identify,
    .generate = ji_cuda_generate,
    .compile = ji_cuda_compile,
};
