/* The layout that a package's JSON has: one object, whose lists have a line for each item. */
#ifndef JI_ROWS_H
#define JI_ROWS_H

#include "aot/format.h"
#include "base/json.h"

/* Each of these follows an earlier field of the object. */
static inline void ji_begin_rows(ji_text *text, const char *key) {
    ji_print(text, ",\n  \"%s\": [", key);
}

static inline void ji_begin_row(ji_text *text, int32_t index) {
    ji_print(text, "%s\n    ", index ? "," : "");
}

static inline void ji_end_rows(ji_text *text, int32_t count) {
    ji_print(text, "%s]", count ? "\n  " : "");
}

/* A list of integers on one line. */
static inline void ji_print_indices(ji_text *text, int32_t count, const int32_t *items) {
    ji_print(text, "[");
    for (int32_t i = 0; i < count; i++)
        ji_print(text, "%s%d", i ? ", " : "", items[i]);
    ji_print(text, "]");
}

/* A value that has no word is a fault in words.c, which must not reach a file. */
static inline void ji_print_word(ji_text *text, const ji_words *words, int32_t value) {
    JI_ASSERT(text->arena, value >= 0 && value < words->count && words->items[value]);
    ji_print_json_string(text, words->items[value]);
}

#endif
