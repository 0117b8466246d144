/* Choosing which of a package's code to load on this machine. */
#include <string.h>

#include "aot/load/package.h"
#include "backend_cuda/gpu.h"

static _Noreturn void refuse(ji_arena *arena, const ji_package *package, const char *machine) {
    ji_text targets = {.arena = arena};
    for (int32_t i = 0; i < package->manifest.code.count; i++)
        ji_print(&targets, "%s%s", i ? ", " : "", package->manifest.code.items[i].target);
    ji_throw(arena, JI_ERROR_UNSUPPORTED,
             "'%s' is for another target: it has code for %s, and none for %s", package->name,
             targets.data ? targets.data : "nothing", machine);
}

/* ---- CPUs */

static const ji_code *find_target(const ji_manifest *manifest, const char *target) {
    for (int32_t i = 0; i < manifest->code.count; i++) {
        const ji_code *code = &manifest->code.items[i];
        if (strcmp(code->device, "cpu") == 0 && strcmp(code->target, target) == 0)
            return code;
    }
    return NULL;
}

static const ji_code *choose_cpu_code(ji_arena *arena, const ji_package *package, ji_isa wanted) {
    const ji_platform *platform = ji_platform_here();
    ji_isa best = JI_ISA_AUTO;
    if (ji_isa_choose(wanted, &best) != JI_OK)
        ji_rethrow(arena);
    bool can_run = false;
    for (int32_t i = 0; i < platform->isa_count; i++) {
        can_run |= platform->isas[i] == best;
        const ji_code *code =
            find_target(&package->manifest, ji_cpu_target_name(arena, platform, platform->isas[i]));
        if (code && can_run)
            return code;
    }
    refuse(arena, package, ji_cpu_target_name(arena, platform, best));
}

/* ---- GPUs */

static bool can_run_on(const ji_code *code, const ji_cuda_target *gpu) {
    if (code->architecture == gpu->architecture)
        return true;
    bool is_compatible =
        code->kind == JI_GPU_PTX ||
        (code->kind == JI_GPU_CUBIN && code->architecture / 10 == gpu->architecture / 10);
    return is_compatible && code->architecture < gpu->architecture &&
           code->shared_bytes <= gpu->shared_bytes;
}

/* The driver has to compile PTX, so any cubin is better. */
static bool is_better(const ji_code *code, const ji_code *other) {
    if ((code->kind == JI_GPU_PTX) != (other->kind == JI_GPU_PTX))
        return other->kind == JI_GPU_PTX;
    return code->architecture > other->architecture;
}

const ji_code *ji_choose_gpu_code(ji_arena *arena, const ji_package *package,
                                  const ji_cuda_target *gpu, int32_t driver) {
    const ji_code *best = NULL;
    for (int32_t i = 0; i < package->manifest.code.count; i++) {
        const ji_code *code = &package->manifest.code.items[i];
        if (strcmp(code->device, "cuda") == 0 && can_run_on(code, gpu) &&
            (!best || is_better(code, best)))
            best = code;
    }
    if (!best)
        refuse(arena, package, ji_format(arena, "cuda:%d", gpu->architecture));
    /* A cubin suits any driver of its major version. PTX needs one that is as new as it is. */
    int32_t needed = best->kind == JI_GPU_PTX ? best->toolkit : best->toolkit / 1000 * 1000;
    if (driver < needed)
        ji_throw(arena, JI_ERROR_UNSUPPORTED,
                 "the code for %s in '%s' needs a driver for CUDA %d.%d, and this one is for %d.%d",
                 best->target, package->name, needed / 1000, needed % 1000 / 10, driver / 1000,
                 driver % 1000 / 10);
    return best;
}

/* ---- Devices */

static const char *choose_device(const ji_manifest *manifest, const char *wanted) {
    for (int32_t i = 1; i < manifest->code.count; i++) {
        if (strcmp(manifest->code.items[i].device, manifest->code.items[0].device) != 0)
            return wanted;
    }
    return manifest->code.count ? manifest->code.items[0].device : wanted;
}

const ji_code *ji_choose_code(ji_arena *arena, const ji_package *package, ji_settings *settings) {
    const char *device = choose_device(&package->manifest, settings->device);
    if (strcmp(device, "cpu") == 0) {
        if (strcmp(settings->device, "cpu") != 0) /* it numbered another kind of device */
            settings->device_index = 0;
        memcpy(settings->device, "cpu", sizeof "cpu");
        return choose_cpu_code(arena, package, (ji_isa)settings->isa);
    }
    if (strcmp(device, "cuda") != 0)
        refuse(arena, package, ji_format(arena, "the device \"%s\"", settings->device));
    memcpy(settings->device, "cuda", sizeof "cuda");
    ji_cuda_target gpu;
    if (ji_gpu_describe((int32_t)settings->device_index, &gpu) != JI_OK)
        ji_throw(arena, ji_last_status(), "'%s' is to run on a GPU, and %s", package->name,
                 ji_last_error());
    return ji_choose_gpu_code(arena, package, &gpu, ji_cu.version);
}
