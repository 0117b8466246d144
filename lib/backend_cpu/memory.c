/* The CPU's memory, which is the host's. */
#include <string.h>

#include "backend_cpu/backend.h"
#include "base/host.h"

void *ji_cpu_allocate(JI_UNUSED int32_t device_index, size_t bytes) {
    return ji_allocate(bytes);
}

void ji_cpu_release(JI_UNUSED int32_t device_index, void *memory) {
    ji_release(memory);
}

ji_status ji_cpu_copy(JI_UNUSED int32_t device_index, void *to, const void *from, size_t bytes,
                      JI_UNUSED void *stream) {
    if (bytes)
        memcpy(to, from, bytes);
    return JI_OK;
}
