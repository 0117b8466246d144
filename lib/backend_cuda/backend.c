/* The CUDA backend's table: its targets, and the way from cubins to kernels. */
#include "backend_cuda/backend.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backend_cuda/gpu.h"
#include "backend_cuda/nvrtc.h"

/* ---- Targets */

/* The A100, A10, H100, B200 and RTX 5090. Each row serves up to the next. */
static const ji_cuda_target typical_targets[] = {
    {80, 108, 163 << 10, false},  {86, 72, 99 << 10, false},   {90, 132, 227 << 10, false},
    {100, 148, 227 << 10, false}, {120, 170, 99 << 10, false},
};

ji_status ji_cuda_target_of(const ji_settings *settings, ji_cuda_target *target) {
    int32_t asked = (int32_t)settings->cuda_arch;
    ji_status status = ji_gpu_describe((int32_t)settings->device_index, target);
    if (status != JI_OK && !asked)
        return status;
    if (asked && (status != JI_OK || asked != target->architecture)) {
        int32_t row = JI_COUNT(typical_targets) - 1;
        while (row > 0 && typical_targets[row].architecture > asked)
            row--;
        *target = typical_targets[row];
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

/* ---- Loading */

typedef struct code {
    ji_gpu *gpu;
    int32_t count;
    cu_module modules[];
} code;

/* Steps over one cubin of a binary and returns it, or NULL at the end. */
static const char *next_cubin(const char **next, const char *end) {
    uint64_t bytes = 0;
    if ((size_t)(end - *next) < sizeof bytes)
        return NULL;
    memcpy(&bytes, *next, sizeof bytes);
    const char *cubin = *next + sizeof bytes;
    if (bytes > (size_t)(end - cubin))
        return NULL;
    *next = cubin + bytes;
    return cubin;
}

static void unload(void *loaded) {
    code *c = loaded;
    ji_visit visit;
    if (ji_gpu_enter(c->gpu, &visit)) {
        ji_gpu_drain(c->gpu);
        for (int32_t i = 0; i < c->count; i++)
            ji_cu.ModuleUnload(c->modules[i]);
        ji_gpu_leave(&visit);
    }
    ji_release(c);
}

static bool load_cubins(code *c, int32_t count, const char *next, const char *end) {
    ji_visit visit;
    if (!ji_gpu_enter(c->gpu, &visit))
        return false;
    while (c->count < count && JI_CU(ModuleLoadData, &c->modules[c->count], next_cubin(&next, end)))
        c->count++;
    ji_gpu_leave(&visit);
    return c->count == count;
}

static ji_status load(const ji_settings *settings, const void *binary, size_t bytes,
                      void **loaded) {
    const char *end = (const char *)binary + bytes;
    int32_t count = 0;
    for (const char *next = binary; next_cubin(&next, end);)
        count++;
    ji_gpu *gpu = ji_gpu_open((int32_t)settings->device_index);
    code *c = gpu ? ji_allocate_zeroed(sizeof *c + count * sizeof(cu_module)) : NULL;
    if (!c)
        return ji_last_status();
    c->gpu = gpu;
    if (!load_cubins(c, count, binary, end)) {
        unload(c);
        return ji_last_status();
    }
    *loaded = c;
    return JI_OK;
}

/* Without asking, a kernel gets no more than 48 KiB. */
static bool allow_shared_memory(const ji_gpu *gpu, cu_function function) {
    int fixed = 0;
    return JI_CU(FuncGetAttribute, &fixed, CU_FUNCTION_STATIC_SHARED_BYTES, function) &&
           JI_CU(FuncSetAttribute, function, CU_FUNCTION_MOST_DYNAMIC_SHARED_BYTES,
                 gpu->target.shared_bytes - fixed);
}

static void *find(void *loaded, const char *entry_name) {
    const code *c = loaded;
    ji_visit visit;
    if (!ji_gpu_enter(c->gpu, &visit))
        return NULL;
    cu_function function = NULL;
    cu_result result = CU_NOT_FOUND;
    for (int32_t i = 0; i < c->count && result == CU_NOT_FOUND; i++)
        result = ji_cu.ModuleGetFunction(&function, c->modules[i], entry_name);
    bool ready =
        ji_cuda_succeeded(result, "cuModuleGetFunction") && allow_shared_memory(c->gpu, function);
    ji_gpu_leave(&visit);
    return ready ? function : NULL;
}

const ji_backend ji_backend_cuda = {
    .struct_size = sizeof(ji_backend),
    .name = "cuda",
    .features = JI_FEATURE_ATTENTION | JI_FEATURE_CHANNELS_LAST,
    .allocate = ji_cuda_allocate,
    .release = ji_cuda_release,
    .copy = ji_cuda_copy,
    .identify = identify,
    .generate = ji_cuda_generate,
    .compile = ji_cuda_compile,
    .load = load,
    .find = find,
    .unload = unload,
    .open_queue = ji_cuda_open_queue,
    .launch = ji_cuda_launch,
    .close_queue = ji_cuda_close_queue,
    .begin = ji_cuda_begin,
    .flush = ji_cuda_flush,
    .end = ji_cuda_end,
    .synchronize = ji_cuda_synchronize,
};
