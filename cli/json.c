/* Writes one JSON value to stdout, on one line. */
#include "cli.h"

#include <inttypes.h>
#include <math.h>

static struct {
    char closers[16];
    int32_t depth;
    bool needs_comma;
    bool has_begun;
} writer;

/* The length of the well-formed UTF-8 character at `at`, or 0. */
static int32_t character_length(const unsigned char *at) {
    if (*at < 0x80)
        return 1;
    int32_t length = *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    uint32_t code = *at & (0x7FU >> length);
    for (int32_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    bool is_overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    return is_overlong || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

/* Paths and names may hold any bytes, but JSON is Unicode. */
static void write_string(const char *text) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int32_t length = character_length(at);
        if (!length)
            fputs("\\ufffd", stdout);
        else if (*at < ' ' || *at == 0x7F)
            printf("\\u%04x", *at);
        else
            printf("%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", length, (const char *)at);
        at += length ? length : 1;
    }
    putchar('"');
}

static void begin_value(const char *key) {
    cli_end_progress();
    if (writer.needs_comma)
        fputs(", ", stdout);
    if (key) {
        write_string(key);
        fputs(": ", stdout);
    }
    writer.needs_comma = true;
    writer.has_begun = true;
}

static void begin_container(const char *key, char opener, char closer) {
    begin_value(key);
    putchar(opener);
    writer.closers[writer.depth++] = closer;
    writer.needs_comma = false;
}

void cli_json_object(const char *key) {
    begin_container(key, '{', '}');
}

void cli_json_array(const char *key) {
    begin_container(key, '[', ']');
}

void cli_json_end(void) {
    putchar(writer.closers[--writer.depth]);
    writer.needs_comma = writer.depth > 0;
    if (!writer.depth)
        putchar('\n');
}

void cli_json_verbatim(const char *key, const char *json) {
    begin_value(key);
    /* A line break in JSON is never inside a string. */
    for (const char *at = json; *at; at++)
        if (*at == '\n')
            at += strspn(at + 1, " ");
        else
            putchar(*at);
}

void cli_json_text(const char *key, const char *text) {
    begin_value(key);
    if (text)
        write_string(text);
    else
        fputs("null", stdout);
}

void cli_json_integer(const char *key, int64_t value) {
    begin_value(key);
    printf("%" PRId64, value);
}

void cli_json_real(const char *key, double value) {
    begin_value(key);
    if (isfinite(value))
        printf("%.9g", value);
    else
        fputs("null", stdout);
}

void cli_json_bool(const char *key, bool value) {
    cli_json_verbatim(key, value ? "true" : "false");
}

bool cli_json_has_begun(void) {
    return writer.has_begun;
}
