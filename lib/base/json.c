/* A strict JSON reader, and the one part of writing JSON that takes care. */
#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST = 64
};

/* It reads a terminated copy of the text. Strings are decoded in place: escapes only shrink. */
typedef struct json_reader {
    ji_arena *arena;
    const char *name;
    const char *start;
    char *next;
} json_reader;

static _Noreturn void expected(const json_reader *reader, const char *what) {
    ji_throw(reader->arena, JI_ERROR_FORMAT, "%s is not valid JSON: expected %s at byte %td",
             reader->name, what, reader->next - reader->start);
}

static bool take(json_reader *reader, const char *text) {
    size_t length = strlen(text);
    bool found = strncmp(reader->next, text, length) == 0;
    reader->next += found ? length : 0;
    return found;
}

static void skip_space(json_reader *reader) {
    reader->next += strspn(reader->next, " \t\n\r");
}

static bool take_token(json_reader *reader, const char *text) {
    skip_space(reader);
    return take(reader, text);
}

/* ---- Strings */

static uint32_t read_code_unit(json_reader *reader) {
    char digits[5] = {0};
    for (int i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)*reader->next))
            expected(reader, "a hexadecimal digit");
        digits[i] = *reader->next++;
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t read_code_point(json_reader *reader) {
    uint32_t first = read_code_unit(reader);
    if (first == 0)
        expected(reader, "a character other than \\u0000");
    if (first < 0xd800 || first > 0xdfff)
        return first;
    uint32_t second = first < 0xdc00 && take(reader, "\\u") ? read_code_unit(reader) : 0;
    if (second < 0xdc00 || second > 0xdfff)
        expected(reader, "a whole surrogate pair");
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

static char *write_utf8(char *to, uint32_t point) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(leads[extra] | point >> 6 * extra);
    while (extra--)
        *to++ = (char)(0x80 | (point >> 6 * extra & 0x3f));
    return to;
}

static uint32_t read_escape(json_reader *reader) {
    static const char letters[] = "\"\\/bfnrt";
    static const uint8_t meanings[] = "\"\\/\b\f\n\r\t";
    if (take(reader, "u"))
        return read_code_point(reader);
    const char *letter = memchr(letters, *reader->next, sizeof letters - 1);
    if (!letter)
        expected(reader, "an escape");
    reader->next++;
    return meanings[letter - letters];
}

/* The opening quote has been taken. */
static const char *read_string(json_reader *reader) {
    char *string = reader->next;
    char *to = string;
    while (!take(reader, "\"")) {
        if ((unsigned char)*reader->next < ' ')
            expected(reader, "the end of the string");
        if (take(reader, "\\"))
            to = write_utf8(to, read_escape(reader));
        else
            *to++ = *reader->next++;
    }
    *to = '\0';
    return string;
}

/* ---- Numbers */

static void skip_digits(json_reader *reader, const char *what) {
    if (!isdigit((unsigned char)*reader->next))
        expected(reader, what);
    reader->next += strspn(reader->next, "0123456789");
}

static ji_json read_number(json_reader *reader) {
    const char *start = reader->next;
    take(reader, "-");
    if (!take(reader, "0"))
        skip_digits(reader, "a value");
    const char *end = reader->next;
    if (take(reader, "."))
        skip_digits(reader, "a fraction");
    if (take(reader, "e") || take(reader, "E")) {
        reader->next += *reader->next == '+' || *reader->next == '-';
        skip_digits(reader, "an exponent");
    }
    errno = 0;
    int64_t integer = strtoll(start, NULL, 10);
    if (end == reader->next && errno == 0)
        return (ji_json){JI_JSON_INTEGER, .integer = integer};
    return (ji_json){JI_JSON_REAL, .real = ji_parse_real(reader->arena, start, &end)};
}

/* ---- Values */

static ji_json read_value(json_reader *reader, int32_t depth);

static const char *read_key(json_reader *reader) {
    if (!take_token(reader, "\""))
        expected(reader, "a key");
    const char *key = read_string(reader);
    if (!take_token(reader, ":"))
        expected(reader, "':'");
    return key;
}

static ji_json read_items(json_reader *reader, ji_json_kind kind, int32_t depth) {
    bool is_object = kind == JI_JSON_OBJECT;
    const char *closer = is_object ? "}" : "]";
    if (depth == DEEPEST)
        ji_throw(reader->arena, JI_ERROR_FORMAT, "%s nests more than %d deep, which is the limit",
                 reader->name, DEEPEST);
    ji_json whole = {.kind = kind};
    for (ji_json **link = &whole.first; !take_token(reader, closer); link = &(*link)->next) {
        if (whole.count++ && !take(reader, ","))
            expected(reader, is_object ? "',' or '}'" : "',' or ']'");
        const char *key = is_object ? read_key(reader) : NULL;
        *link = JI_NEW(reader->arena, ji_json, 1);
        **link = read_value(reader, depth + 1);
        (*link)->key = key;
    }
    return whole;
}

static ji_json read_value(json_reader *reader, int32_t depth) {
    skip_space(reader);
    if (take(reader, "{"))
        return read_items(reader, JI_JSON_OBJECT, depth);
    if (take(reader, "["))
        return read_items(reader, JI_JSON_ARRAY, depth);
    if (take(reader, "\""))
        return (ji_json){JI_JSON_STRING, .string = read_string(reader)};
    if (take(reader, "true"))
        return (ji_json){JI_JSON_BOOL, .integer = 1};
    if (take(reader, "false"))
        return (ji_json){JI_JSON_BOOL, .integer = 0};
    if (take(reader, "null"))
        return (ji_json){.kind = JI_JSON_NULL};
    return read_number(reader);
}

const ji_json *ji_json_parse(ji_arena *arena, const char *name, const char *text, size_t length) {
    if (length > INT32_MAX)
        ji_throw(arena, JI_ERROR_FORMAT, "%s is too long: %zu bytes of JSON", name, length);
    char *copy = memcpy(JI_NEW(arena, char, length + 1), text, length);
    json_reader reader = {arena, name, copy, copy};
    ji_json *root = JI_NEW(arena, ji_json, 1);
    *root = read_value(&reader, 0);
    skip_space(&reader);
    if (reader.next != copy + length)
        expected(&reader, "the end");
    return root;
}

const ji_json *ji_json_find(const ji_json *object, const char *key, ji_json_kind kind) {
    if (object->kind != JI_JSON_OBJECT)
        return NULL;
    for (const ji_json *item = object->first; item; item = item->next)
        if (!strcmp(item->key, key))
            return item->kind == kind ? item : NULL;
    return NULL;
}

/* ---- Writing */

void ji_print_json_string(ji_text *text, const char *string) {
    ji_text_add(text, "\"", 1);
    for (const char *c = string; *c; c++) {
        if ((unsigned char)*c < ' ')
            ji_print(text, "\\u%04x", *c);
        else if (*c == '"' || *c == '\\')
            ji_print(text, "\\%c", *c);
        else
            ji_text_add(text, c, 1);
    }
    ji_text_add(text, "\"", 1);
}
