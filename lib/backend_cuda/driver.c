/* Loading NVIDIA's driver, and turning its results into errors. */
#include "backend_cuda/driver.h"

#include <string.h>

#include "base/lock.h"
#include "system/library.h"

#ifdef _WIN32
#define DRIVER "nvcuda.dll"
#else
#define DRIVER "libcuda.so.1"
#endif

/* The driver's plain symbols are its oldest ABIs, and asking for a later version than this would
 * change some signatures. */
enum {
    API_VERSION = 12000
};

typedef cu_result look_up(const char *name, void **function, int version, uint64_t flags,
                          int *found);

JI_FORK_SAFE_LOCK(driver)
ji_cuda_driver ji_cu;

ji_status ji_cuda_fail(cu_result result, const char *function) {
    const char *text = NULL;
    ji_cu.GetErrorString(result, &text);
    return ji_fail(result == CU_OUT_OF_MEMORY ? JI_ERROR_MEMORY : JI_ERROR_DEVICE,
                   "%s failed: %s (CUDA error %d)", function, text ? text : "unknown", result);
}

static ji_status find_functions(ji_library *library) {
#define ROW(name, ...) {"cu" #name, offsetof(ji_cuda_driver, name)},
    static const struct {
        const char *name;
        size_t offset;
    } rows[] = {JI_CUDA_FUNCTIONS(ROW)};
#undef ROW
    look_up *find = (look_up *)ji_library_find(library, "cuGetProcAddress_v2");
    for (int32_t i = 0; i < JI_COUNT(rows); i++) {
        void *function = NULL;
        if (!find || find(rows[i].name, &function, API_VERSION, 0, NULL) != CU_OK || !function)
            return ji_fail(JI_ERROR_UNSUPPORTED,
                           "\"cuda\" needs a driver for CUDA 12.0 or later: " DRIVER " has no %s",
                           find ? rows[i].name : "cuGetProcAddress_v2");
        memcpy((char *)&ji_cu + rows[i].offset, &function, sizeof function);
    }
    return JI_OK;
}

static ji_status start(void) {
    static ji_library *library; /* it stays, even if it does not start */
    library = library ? library : ji_library_open(DRIVER);
    if (!library)
        return ji_fail(JI_ERROR_UNSUPPORTED, "\"cuda\" needs NVIDIA's driver: %s", ji_last_error());
    if (find_functions(library) != JI_OK)
        return ji_last_status();
    if (!JI_CU(Init, 0) || !JI_CU(DriverGetVersion, &ji_cu.version))
        return ji_fail(JI_ERROR_UNSUPPORTED, "\"cuda\" needs a working GPU: %s", ji_last_error());
    return JI_OK;
}

ji_status ji_cuda_start(void) {
    lock_driver();
    ji_status status = ji_cu.version ? JI_OK : start();
    unlock_driver();
    return status;
}
