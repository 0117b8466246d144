/* A strict JSON reader, and the one part of writing JSON that takes care. */
#ifndef JI_JSON_H
#define JI_JSON_H

#include "base/arena.h"

typedef enum ji_json_kind {
    JI_JSON_NULL,
    JI_JSON_BOOL,
    JI_JSON_INTEGER, /* a number that has no fraction or exponent, and fits an int64_t */
    JI_JSON_REAL,
    JI_JSON_STRING,
    JI_JSON_ARRAY,
    JI_JSON_OBJECT
} ji_json_kind;

typedef struct ji_json {
    ji_json_kind kind;
    int32_t count;        /* of an array's or an object's items */
    const char *key;      /* of an object's item */
    struct ji_json *next; /* the item after this one */
    union {
        int64_t integer; /* or a bool */
        double real;
        const char *string; /* \u0000 is refused, so it is a C string */
        struct ji_json *first;
    };
} ji_json;

/* Throws JI_ERROR_FORMAT with a message that begins with `name`. The text needs no terminator. */
const ji_json *ji_json_parse(ji_arena *arena, const char *name, const char *text, size_t length);

/* An object's first item with that key, if it is of that kind. Otherwise NULL. */
const ji_json *ji_json_find(const ji_json *object, const char *key, ji_json_kind kind);

/* Prints a string between quotes. Bytes that are not ASCII pass through as they are. */
void ji_print_json_string(ji_text *text, const char *string);

#endif
