/* Reads the members of a JSON object. Each helper returns where it stopped, or NULL if the text
 * is malformed. */
#include "json.h"

#include "support.h"
#include "unicode.h"

#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

static char *skip_spaces(char *at) {
    return at + strspn(at, SPACES);
}

/* Steps past `expected` and the spaces round it. */
static char *accept(char *at, char expected) {
    at = at ? skip_spaces(at) : NULL;
    return at && *at == expected ? skip_spaces(at + 1) : NULL;
}

/* The four digits of a \u escape, or -1. */
static int32_t read_unit(const char *at) {
    char digits[5] = "";
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    strncat(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

static char *read_escape(char *at, char **out) {
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = at[1] ? strchr(letters, at[1]) : NULL;
    if (letter) {
        *(*out)++ = "\"\\/\b\f\n\r\t"[letter - letters];
        return at + 2;
    }
    int32_t code = read_unit(at);
    if (code < 0)
        return NULL;
    at += 6;
    int32_t low = code >> 10 == 0xD800 >> 10 ? read_unit(at) : 0;
    if (low >= 0xDC00 && low <= 0xDFFF) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
        at += 6;
    }
    *out = gpt2_write_utf8(*out, code);
    return at;
}

/* Unescapes the string whose quote is at `at` over itself, starting at that quote. */
static char *read_string(char *at) {
    if (*at != '"')
        return NULL;
    char *out = at++;
    while (at && *at && *at != '"') {
        if (*at == '\\')
            at = read_escape(at, &out);
        else
            *out++ = *at++;
    }
    *out = '\0';
    return at && *at ? at + 1 : NULL;
}

/* Finds the end of a value without checking what is inside it. */
static char *skip_value(char *at) {
    bool quoted = false;
    for (int64_t depth = 0; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && depth == 0 && strchr(",}" SPACES, *at))
            return at;
        else if (!quoted)
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    }
    return NULL;
}

bool gpt2_read_object(char *text, const char *name, gpt2_member_function *visit, void *context) {
    char *key = accept(text, '{');
    char *end = accept(key, '}');
    while (key && !end) {
        char *value = accept(read_string(key), ':');
        char *after = value ? skip_value(value) : NULL;
        if (!after || after == value)
            break;
        char *next_key = accept(after, ',');
        end = accept(after, '}');
        *after = '\0';
        if (!visit(context, key, value))
            return false;
        key = next_key;
    }
    return (end && !*end) || gpt2_fail(JI_ERROR_FORMAT, "%s is not a JSON object", name);
}
