/* Memory from the C library. */
#include "system/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/host.h"

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier): as clang has it */
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)

/* With no slack round a block, so that the sanitizer sees every overrun. */
static void *allocate_aligned(size_t bytes) {
    void *memory = NULL;
    return posix_memalign(&memory, JI_ALIGNMENT, bytes) == 0 ? memory : NULL;
}

void ji_system_release(void *memory) {
    free(memory);
}

#else

/* glibc's posix_memalign goes past its per-thread cache, which costs a small run a third of its
 * time. So a block is cut from one of malloc's, whose address is kept just before it. */
static void *allocate_aligned(size_t bytes) {
    char *whole = bytes <= PTRDIFF_MAX - JI_ALIGNMENT ? malloc(bytes + JI_ALIGNMENT) : NULL;
    if (!whole)
        return NULL;
    void **memory = (void **)(whole + JI_ALIGNMENT - (uintptr_t)whole % JI_ALIGNMENT);
    memory[-1] = whole;
    return (void *)memory;
}

void ji_system_release(void *memory) {
    if (memory)
        free(((void **)memory)[-1]);
}

#endif

/* Large blocks ask for huge pages, which spare them most of their page faults and TLB misses. */
void *ji_system_allocate(size_t bytes) {
    const size_t huge_page = 2 << 20;
    void *memory = allocate_aligned(bytes);
    if (memory && bytes >= 2 * huge_page) {
        size_t before = -(uintptr_t)memory % huge_page;
        madvise((char *)memory + before, (bytes - before) / huge_page * huge_page, MADV_HUGEPAGE);
    }
    return memory;
}
