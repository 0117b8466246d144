/* To the address sanitizer an arena's block is one object. The linker sends the library's requests
 * for arena memory here, where each gets a fence behind it, as does the last item of a list. */
#include <string.h>

#include "base/arena.h"

enum {
    FENCE_BYTES = 16
};

void poison(const void *memory, size_t bytes) __asm__("__asan_poison_memory_region");
void unpoison(const void *memory, size_t bytes) __asm__("__asan_unpoison_memory_region");

__typeof__(ji_arena_allocate) plain_allocate __asm__("__real_ji_arena_allocate");
__typeof__(ji_arena_allocate) fenced_allocate __asm__("__wrap_ji_arena_allocate");
__typeof__(ji_arena_copy) fenced_copy __asm__("__wrap_ji_arena_copy");
__typeof__(ji_arena_grow) plain_grow __asm__("__real_ji_arena_grow");
__typeof__(ji_arena_grow) fenced_grow __asm__("__wrap_ji_arena_grow");

void *fenced_allocate(ji_arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return plain_allocate(arena, count, size);
    char *memory = plain_allocate(arena, 1, bytes + FENCE_BYTES);
    poison(memory + bytes, FENCE_BYTES);
    return memory;
}

void *fenced_copy(ji_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = fenced_allocate(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *fenced_grow(ji_arena *arena, void *items, int32_t count, int32_t *capacity, size_t size) {
    char *list = plain_grow(arena, items, count, capacity, size);
    if (list != items)
        poison(list + count * size, (*capacity - count) * size);
    unpoison(list + count * size, size);
    return list;
}
