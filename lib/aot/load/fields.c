/* Taking values of the right kind and range from a package's JSON, or throwing. */
#include "aot/load/fields.h"

#include <inttypes.h>
#include <string.h>

static const char *const kind_names[] = {
    [JI_JSON_NULL] = "null",          [JI_JSON_BOOL] = "true or false",
    [JI_JSON_INTEGER] = "an integer", [JI_JSON_REAL] = "a real number",
    [JI_JSON_STRING] = "a string",    [JI_JSON_ARRAY] = "a list",
    [JI_JSON_OBJECT] = "an object",
};

void ji_malformed(const ji_fields *f, const char *format, ...) {
    ji_text why = {.arena = f->arena};
    va_list arguments;
    va_start(arguments, format);
    ji_vprint(&why, format, arguments);
    va_end(arguments);
    ji_throw(f->arena, JI_ERROR_FORMAT, "%s is malformed: %s", f->name, why.data);
}

const ji_json *ji_item_of(const ji_fields *f, const ji_json *item, const char *what,
                          ji_json_kind kind) {
    if (!item || item->kind != kind)
        ji_malformed(f, "\"%s\" must be %s", what, kind_names[kind]);
    return item;
}

int64_t ji_integer_of(const ji_fields *f, const ji_json *item, const char *what, int64_t low,
                      int64_t high) {
    int64_t value = ji_item_of(f, item, what, JI_JSON_INTEGER)->integer;
    if (value < low || value > high)
        ji_malformed(f, "\"%s\" is %" PRId64 ", outside its range %" PRId64 " to %" PRId64, what,
                     value, low, high);
    return value;
}

int32_t ji_index_of(const ji_fields *f, const ji_json *item, const char *what, int32_t count) {
    return (int32_t)ji_integer_of(f, item, what, 0, count - 1);
}

int32_t ji_word_of(const ji_fields *f, const ji_json *item, const ji_words *words) {
    const char *word = ji_item_of(f, item, words->what, JI_JSON_STRING)->string;
    for (int32_t i = 0; i < words->count; i++) {
        if (words->items[i] && strcmp(words->items[i], word) == 0)
            return i;
    }
    ji_malformed(f, "there is no %s \"%s\"", words->what, word);
}

ji_dtype ji_dtype_of(const ji_fields *f, const ji_json *item) {
    const char *word = ji_item_of(f, item, "dtype", JI_JSON_STRING)->string;
    ji_dtype dtype = ji_dtype_named(word, strlen(word));
    if (dtype == JI_ANY_DTYPE)
        ji_malformed(f, "there is no dtype \"%s\"", word);
    return dtype;
}

const ji_json *ji_field(const ji_fields *f, const ji_json *object, const char *key,
                        ji_json_kind kind) {
    return ji_item_of(f, ji_json_find(object, key, kind), key, kind);
}

const ji_json *ji_first_item(const ji_fields *f, const ji_json *object, const char *key) {
    return ji_field(f, object, key, JI_JSON_ARRAY)->first;
}

const char *ji_string_field(const ji_fields *f, const ji_json *object, const char *key) {
    return ji_field(f, object, key, JI_JSON_STRING)->string;
}

int64_t ji_integer_field(const ji_fields *f, const ji_json *object, const char *key, int64_t low,
                         int64_t high) {
    return ji_integer_of(f, ji_json_find(object, key, JI_JSON_INTEGER), key, low, high);
}

bool ji_flag_field(const ji_json *object, const char *key) {
    const ji_json *flag = ji_json_find(object, key, JI_JSON_BOOL);
    return flag && flag->integer;
}
