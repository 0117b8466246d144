/* Taking values of the right kind and range from a package's JSON, or throwing. */
#ifndef JI_FIELDS_H
#define JI_FIELDS_H

#include "aot/format.h"
#include "base/json.h"

typedef struct ji_fields {
    ji_arena *arena;
    const char *name; /* of the document */
} ji_fields;

_Noreturn void ji_malformed(const ji_fields *f, const char *format, ...) JI_PRINTF(2);

/* ---- Of an object, by key */

const ji_json *ji_field(const ji_fields *f, const ji_json *object, const char *key,
                        ji_json_kind kind);
const ji_json *ji_first_item(const ji_fields *f, const ji_json *object,
                             const char *key); /* of a list */
const char *ji_string_field(const ji_fields *f, const ji_json *object, const char *key);
int64_t ji_integer_field(const ji_fields *f, const ji_json *object, const char *key, int64_t low,
                         int64_t high);
bool ji_flag_field(const ji_json *object, const char *key); /* false if it is absent */

/* ---- Of one item, which may be NULL */

const ji_json *ji_item_of(const ji_fields *f, const ji_json *item, const char *what,
                          ji_json_kind kind);
int64_t ji_integer_of(const ji_fields *f, const ji_json *item, const char *what, int64_t low,
                      int64_t high);
int32_t ji_index_of(const ji_fields *f, const ji_json *item, const char *what, int32_t count);
int32_t ji_word_of(const ji_fields *f, const ji_json *item, const ji_words *words);
ji_dtype ji_dtype_of(const ji_fields *f, const ji_json *item);

#endif
