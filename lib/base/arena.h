/* Memory that is freed all at once, with the containers that live in it and a way to unwind.
 *
 * Code that works in an arena runs under ji_try. A failed allocation, like any other ji_throw,
 * jumps back there, so passes neither test for NULL nor clean up. */
#ifndef JI_ARENA_H
#define JI_ARENA_H

#include <setjmp.h>
#include <stdarg.h>

#include "base/host.h"

typedef struct ji_arena { /* all zeros is an empty arena */
    struct ji_arena_block *blocks;
    char *next;
    size_t room;
    jmp_buf *trap;
} ji_arena;

void ji_arena_free(ji_arena *arena);

/* Calls body(context). Returns JI_OK, or the status that it threw. Calls may nest. */
ji_status ji_try(ji_arena *arena, void (*body)(void *context), void *context);
_Noreturn void ji_throw(ji_arena *arena, ji_status status, const char *format, ...) JI_PRINTF(3);
_Noreturn void ji_rethrow(ji_arena *arena); /* throws the error that is already recorded */

#define JI_ASSERT(arena, condition)                                                                \
    ((condition) ? (void)0                                                                         \
                 : ji_throw(arena, JI_ERROR_INTERNAL, "internal error at %s:%d: %s", __FILE__,     \
                            __LINE__, #condition))

void *ji_arena_allocate(ji_arena *arena, size_t count, size_t size); /* zeroed */
void *ji_arena_copy(ji_arena *arena, const void *items, size_t count, size_t size);
const char *ji_format(ji_arena *arena, const char *format, ...) JI_PRINTF(2);

#define JI_NEW(arena, type, count) ((type *)ji_arena_allocate(arena, count, sizeof(type)))

/* A growing array. Pushing may move the items, so `item` must not push to the same array. */
#define JI_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        int32_t count;                                                                             \
        int32_t capacity;                                                                          \
    }

#define JI_PUSH(arena, array, ...)                                                                 \
    ((array).items = ji_arena_grow(arena, (array).items, (array).count, &(array).capacity,         \
                                   sizeof(__typeof__(*(array).items))),                            \
     (array).items[(array).count] = (__VA_ARGS__), (void)(array).count++)

void *ji_arena_grow(ji_arena *arena, void *items, int32_t count, int32_t *capacity, size_t size);

/* A hash map from byte strings, which it copies, to 64-bit values. All zeros is an empty map. */
typedef struct ji_map {
    struct ji_map_entry **slots;
    size_t capacity;
    size_t count;
} ji_map;

typedef union ji_map_value {
    int64_t integer;
    void *pointer;
} ji_map_value;

/* The value for a key, which starts as zero and never moves. */
ji_map_value *ji_map_at(ji_arena *arena, ji_map *map, const void *key, size_t bytes);
ji_map_value *ji_map_find(const ji_map *map, const void *key, size_t bytes); /* or NULL */

/* Growing text. Start it as {.arena = arena}. */
typedef struct ji_text {
    ji_arena *arena;
    char *data; /* NULL until something is added, then always terminated */
    size_t length;
    size_t capacity;
} ji_text;

void ji_text_add(ji_text *text, const void *bytes, size_t length);
void ji_print(ji_text *text, const char *format, ...) JI_PRINTF(2);
void ji_vprint(ji_text *text, const char *format, va_list arguments);
const char *ji_text_string(const ji_text *text); /* never NULL */

/* Prints a string between quotes. Bytes that could end a string, a line or a C comment, or form a
 * trigraph, are written as \xNN. */
void ji_print_quoted(ji_text *text, const char *string);

/* Prints a string inside a C comment, with '_' for any byte that could end or continue it. */
void ji_print_comment(ji_text *text, const char *string);

/* Prints a double so that ji_parse_real reads the same one back, whatever the locale. The text
 * never looks like an integer. */
void ji_print_real(ji_text *text, double value);
double ji_parse_real(ji_arena *arena, const char *text, const char **end);

#endif
