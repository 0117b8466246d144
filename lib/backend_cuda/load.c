/* The way from cubins, or from PTX, to kernels. It needs the driver, and no compiler. */
#include <string.h>

#include "backend_cuda/gpu.h"
#include "settings/settings.h"

typedef struct code {
    ji_gpu *gpu;
    int32_t count;
    cu_module modules[];
} code;

void ji_cuda_add_module(ji_text *binary, const void *module, size_t bytes) {
    uint64_t padded = (bytes / sizeof padded + 1) * sizeof padded;
    ji_text_add(binary, &padded, sizeof padded);
    ji_text_add(binary, module, bytes);
    ji_text_add(binary, &(uint64_t){0}, padded - bytes);
}

const char *ji_cuda_next_module(const char **next, const char *end) {
    uint64_t bytes = 0;
    if ((size_t)(end - *next) < sizeof bytes)
        return NULL;
    memcpy(&bytes, *next, sizeof bytes);
    const char *module = *next + sizeof bytes;
    if (bytes > (size_t)(end - module))
        return NULL;
    *next = module + bytes;
    return module;
}

void ji_cuda_unload(void *loaded) {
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

static bool load_modules(code *c, int32_t count, const char *next, const char *end) {
    ji_visit visit;
    if (!ji_gpu_enter(c->gpu, &visit))
        return false;
    while (c->count < count &&
           JI_CU(ModuleLoadData, &c->modules[c->count], ji_cuda_next_module(&next, end)))
        c->count++;
    ji_gpu_leave(&visit);
    return c->count == count;
}

ji_status ji_cuda_load(const ji_settings *settings, const void *binary, size_t bytes,
                       void **loaded) {
    const char *end = (const char *)binary + bytes;
    int32_t count = 0;
    for (const char *next = binary; ji_cuda_next_module(&next, end);)
        count++;
    ji_gpu *gpu = ji_gpu_open((int32_t)settings->device_index);
    code *c = gpu ? ji_allocate_zeroed(sizeof *c + count * sizeof(cu_module)) : NULL;
    if (!c)
        return ji_last_status();
    c->gpu = gpu;
    if (!load_modules(c, count, binary, end)) {
        ji_cuda_unload(c);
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

void *ji_cuda_find(void *loaded, const char *entry_name) {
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
