/* The process's malloc and its kin. */
#include "heap.h"

#include <errno.h>
#include <stdatomic.h>

_Thread_local bool (*test_heap_hook)(bool is_allocation);
static _Atomic(int64_t) blocks;

extern size_t ji_largest_arena_block;

void test_split_arenas(void) {
    ji_largest_arena_block = 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the names of the allocators underneath */
#if TEST_HAS_ASAN
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif

size_t __sanitizer_get_current_allocated_bytes(void);
void *REAL(malloc)(size_t bytes);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *memory, size_t bytes);
void *REAL(memalign)(size_t alignment, size_t bytes);
void REAL(free)(void *memory);
/* NOLINTEND(bugprone-reserved-identifier) */

int64_t test_heap_in_use(void) {
#if TEST_HAS_ASAN /* its strdup and others go past malloc */
    return (int64_t)__sanitizer_get_current_allocated_bytes();
#else
    return blocks;
#endif
}

#if !TEST_HAS_TSAN

/* These are called while the sanitizer starts. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define EXPORTED EARLY __attribute__((visibility("default")))

EARLY static bool may_allocate(void) {
    if (!test_heap_hook || test_heap_hook(true))
        return true;
    errno = ENOMEM;
    return false;
}

EARLY static void *counted(void *memory) {
    blocks += memory != NULL;
    return memory;
}

EXPORTED void *malloc(size_t bytes) {
    return may_allocate() ? counted(REAL(malloc)(bytes)) : NULL;
}

EXPORTED void *calloc(size_t count, size_t size) {
    return may_allocate() ? counted(REAL(calloc)(count, size)) : NULL;
}

EXPORTED int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    *memory = may_allocate() ? counted(REAL(memalign)(alignment, bytes)) : NULL;
    return *memory ? 0 : ENOMEM;
}

EXPORTED void free(void *memory) {
    blocks -= memory != NULL;
    REAL(free)(memory);
    if (memory && test_heap_hook)
        test_heap_hook(false);
}

EXPORTED void *realloc(void *memory, size_t bytes) {
    if (!memory)
        return malloc(bytes);
    if (bytes)
        return may_allocate() ? REAL(realloc)(memory, bytes) : NULL;
    free(memory);
    return NULL;
}

#endif
