/* Memory from the C library. */
#include "system/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "host.h"

/* Large blocks ask for huge pages, which spare them most of their page faults and TLB misses. */
void *ji_system_allocate(size_t bytes) {
    const size_t huge_page = 2 << 20;
    void *memory = NULL;
    if (posix_memalign(&memory, JI_ALIGNMENT, bytes) != 0)
        return NULL;
    if (bytes >= 2 * huge_page) {
        size_t before = -(uintptr_t)memory % huge_page;
        madvise((char *)memory + before, (bytes - before) / huge_page * huge_page, MADV_HUGEPAGE);
    }
    return memory;
}

void ji_system_release(void *memory) {
    free(memory);
}
