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
static void *allocate_aligned(size_t bytes, size_t alignment) {
    void *memory = NULL;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

void ji_system_release(void *memory) {
    free(memory);
}

#else

/* glibc's posix_memalign goes past its per-thread cache, which costs a small run a third of its
 * time. So a block is cut from one of malloc's, whose address is kept just before it. */
static void *allocate_aligned(size_t bytes, size_t alignment) {
    char *whole = bytes <= PTRDIFF_MAX - alignment ? malloc(bytes + alignment) : NULL;
    if (!whole)
        return NULL;
    void **memory = (void **)(whole + alignment - ((uintptr_t)whole & (alignment - 1)));
    memory[-1] = whole;
    return (void *)memory;
}

void ji_system_release(void *memory) {
    if (memory)
        free(((void **)memory)[-1]);
}

#endif

/* Large blocks ask for huge pages, which spare them most of their page faults and TLB misses.
 * One starts where such a page does, and takes a last one whole if it would fill a quarter. */
void *ji_system_allocate(size_t bytes) {
    const size_t huge_page = 2 << 20;
    if (bytes < 3 * huge_page / 2 || bytes > PTRDIFF_MAX)
        return allocate_aligned(bytes, JI_ALIGNMENT);
    size_t in_huge_pages = (bytes + 3 * huge_page / 4) / huge_page * huge_page;
    void *memory = allocate_aligned(JI_MAX(bytes, in_huge_pages), huge_page);
    if (memory)
        madvise(memory, in_huge_pages, MADV_HUGEPAGE);
    return memory;
}

void ji_system_expect_sparse(void *memory, size_t bytes) {
    madvise(memory, bytes, MADV_NOHUGEPAGE);
}
