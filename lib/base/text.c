/* Building text in an arena. */
#include <stdarg.h>
#include <string.h>

#include "base/arena.h"
#include "system/real.h"

static void reserve(ji_text *text, size_t extra) {
    if (text->data && text->length + extra < text->capacity)
        return;
    size_t capacity = JI_MAX(text->capacity * 2, text->length + extra + 32);
    char *data = JI_NEW(text->arena, char, capacity);
    if (text->data)
        memcpy(data, text->data, text->length);
    text->data = data;
    text->capacity = capacity;
}

void ji_text_add(ji_text *text, const void *bytes, size_t length) {
    reserve(text, length);
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

/* vsnprintf counts what does not fit a byte at a time, so its first try gets ample room. */
void ji_vprint(ji_text *text, const char *format, va_list arguments) {
    char line[512];
    va_list attempt;
    va_copy(attempt, arguments);
    size_t length = (size_t)ji_vformat_plainly(line, sizeof line, format, attempt);
    va_end(attempt);
    if (length < sizeof line) {
        ji_text_add(text, line, length);
        return;
    }
    reserve(text, length);
    ji_vformat_plainly(text->data + text->length, length + 1, format, arguments);
    text->length += length;
}

void ji_print(ji_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ji_vprint(text, format, arguments);
    va_end(arguments);
}

const char *ji_format(ji_arena *arena, const char *format, ...) {
    ji_text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    ji_vprint(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

const char *ji_text_string(const ji_text *text) {
    return text->data ? text->data : "";
}

void ji_print_quoted(ji_text *text, const char *string) {
    ji_text_add(text, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c < ' ' || *c == 0x7f || strchr("\"\\*?", *c))
            ji_print(text, "\\x%02x", *c);
        else
            ji_text_add(text, c, 1);
    }
    ji_text_add(text, "\"", 1);
}

void ji_print_comment(ji_text *text, const char *string) {
    for (const char *c = string; *c; c++) {
        bool pairs = (c[0] == '*' && c[1] == '/') || (c[0] == '/' && c[1] == '*');
        bool is_safe = (unsigned char)*c >= ' ' && *c != '\\' && *c != '?' && !pairs;
        ji_text_add(text, is_safe ? c : "_", 1);
    }
}
