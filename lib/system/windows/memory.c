/* Memory from the C library. */
#include "system/memory.h"

#include <malloc.h>

#include "base/host.h"

void *ji_system_allocate(size_t bytes) {
    return bytes <= PTRDIFF_MAX ? _aligned_malloc(bytes, JI_ALIGNMENT) : NULL;
}

void ji_system_release(void *memory) {
    _aligned_free(memory);
}

void ji_system_expect_sparse(JI_UNUSED void *memory, JI_UNUSED size_t bytes) {
    /* There are no huge pages unless they are asked for. */
}
