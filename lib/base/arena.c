/* Arena allocation, unwinding, growing arrays and the hash map. */
#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "system/floats.h"

enum {
    FIRST_BLOCK = 16 << 10,
    GRAIN = 16
};

/* Tests lower it, so that any item may be the one that finds no memory. */
size_t ji_largest_arena_block = 1 << 20;

struct ji_arena_block {
    struct ji_arena_block *previous;
    size_t bytes;
    char data[];
};

struct ji_map_entry {
    ji_map_value value;
    uint64_t hash;
    size_t bytes;
    char key[];
};

void ji_arena_free(ji_arena *arena) {
    for (struct ji_arena_block *block = arena->blocks; block;) {
        struct ji_arena_block *previous = block->previous;
        ji_release(block);
        block = previous;
    }
    *arena = (ji_arena){.trap = arena->trap};
}

static ji_status catch_throws(ji_arena *arena, void (*body)(void *context), void *context) {
    jmp_buf trap;
    jmp_buf *outer = arena->trap;
    arena->trap = &trap;
    if (setjmp(trap)) {
        arena->trap = outer;
        return ji_last_status();
    }
    body(context);
    arena->trap = outer;
    return JI_OK;
}

/* All building, reading, compiling and printing comes through here. */
ji_status ji_try(ji_arena *arena, void (*body)(void *context), void *context) {
    ji_floats hosts = ji_floats_enter();
    ji_status status = catch_throws(arena, body, context);
    ji_floats_leave(hosts);
    return status;
}

void ji_rethrow(ji_arena *arena) {
    longjmp(*arena->trap, 1);
}

void ji_throw(ji_arena *arena, ji_status status, const char *format, ...) {
    char message[JI_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ji_set_error(status, message);
    ji_rethrow(arena);
}

static void add_block(ji_arena *arena, size_t needed) {
    size_t usual = arena->blocks ? arena->blocks->bytes * 2 : FIRST_BLOCK;
    size_t bytes = JI_MAX(needed, JI_MIN(usual, ji_largest_arena_block));
    struct ji_arena_block *block = ji_allocate(sizeof *block + bytes);
    if (!block)
        ji_rethrow(arena);
    block->previous = arena->blocks;
    block->bytes = bytes;
    arena->blocks = block;
    arena->next = block->data;
    arena->room = bytes;
}

void *ji_arena_allocate(ji_arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        ji_throw(arena, JI_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
    bytes = (bytes + GRAIN - 1) / GRAIN * GRAIN;
    if (bytes > arena->room || !arena->blocks)
        add_block(arena, bytes);
    void *memory = arena->next;
    arena->next += bytes;
    arena->room -= bytes;
    return memset(memory, 0, bytes);
}

void *ji_arena_copy(ji_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = ji_arena_allocate(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *ji_arena_grow(ji_arena *arena, void *items, int32_t count, int32_t *capacity, size_t size) {
    if (count < *capacity)
        return items;
    if (count > INT32_MAX / 2)
        ji_throw(arena, JI_ERROR_MEMORY, "out of memory: a list has too many items");
    int32_t larger = JI_MAX(count * 2, 4);
    void *moved = ji_arena_allocate(arena, larger, size);
    *capacity = larger;
    return count ? memcpy(moved, items, count * size) : moved;
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct ji_map_entry **probe(const ji_map *map, uint64_t hash, const void *key,
                                   size_t bytes) {
    for (size_t i = hash;; i++) {
        struct ji_map_entry **slot = &map->slots[i & (map->capacity - 1)];
        const struct ji_map_entry *entry = *slot;
        if (!entry ||
            (entry->hash == hash && entry->bytes == bytes && !memcmp(entry->key, key, bytes)))
            return slot;
    }
}

static void grow_map(ji_arena *arena, ji_map *map) {
    ji_map larger = {.capacity = JI_MAX(map->capacity * 4, 16), .count = map->count};
    larger.slots = JI_NEW(arena, struct ji_map_entry *, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        struct ji_map_entry *entry = map->slots[i];
        if (entry)
            *probe(&larger, entry->hash, entry->key, entry->bytes) = entry;
    }
    *map = larger;
}

ji_map_value *ji_map_at(ji_arena *arena, ji_map *map, const void *key, size_t bytes) {
    if (map->count * 2 >= map->capacity)
        grow_map(arena, map);
    uint64_t hash = ji_hash64(key, bytes);
    struct ji_map_entry **slot = probe(map, hash, key, bytes);
    if (!*slot) {
        struct ji_map_entry *entry = ji_arena_allocate(arena, 1, sizeof *entry + bytes);
        entry->hash = hash;
        entry->bytes = bytes;
        memcpy(entry->key, key, bytes);
        *slot = entry;
        map->count++;
    }
    return &(*slot)->value;
}

ji_map_value *ji_map_find(const ji_map *map, const void *key, size_t bytes) {
    struct ji_map_entry *entry = map->count ? *probe(map, ji_hash64(key, bytes), key, bytes) : NULL;
    return entry ? &entry->value : NULL;
}
