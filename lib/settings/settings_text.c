/* Settings as text that people edit, in the format that docs/settings.md describes. */
#include <stdlib.h>
#include <string.h>

#include "base/text_file.h"
#include "settings/settings_table.h"

#define VERSION "1"

/* The letters that may follow a backslash, and the bytes that they stand for. */
static const char escape_letters[] = "nrt\"\\";
static const char escaped_bytes[] = "\n\r\t\"\\";

/* ---- Writing */

static void print_value(ji_text *text, const char *value) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:";
    if (*value && !value[strspn(value, plain)]) {
        ji_print(text, "%s", value);
        return;
    }
    ji_print(text, "\"");
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        const char *escaped = strchr(escaped_bytes, *c);
        if (escaped)
            ji_print(text, "\\%c", escape_letters[escaped - escaped_bytes]);
        else if (*c < ' ' || *c == 0x7f)
            ji_print(text, "\\x%02x", *c);
        else
            ji_text_add(text, c, 1);
    }
    ji_print(text, "\"");
}

typedef struct writer {
    const ji_settings *settings;
    ji_text text;
} writer;

static void print_settings(void *context) {
    writer *w = context;
    ji_print(&w->text, "jitind settings " VERSION "\n");
    for (int32_t i = 0; ji_setting_name(i); i++) {
        char value[JI_LIST_CAPACITY];
        ji_setting_write(w->settings, i, value);
        ji_print(&w->text, "\n# %s\n%s = ", ji_setting_help(i), ji_setting_name(i));
        print_value(&w->text, value);
        ji_print(&w->text, "\n");
    }
}

char *ji_settings_to_text(const ji_settings *settings) {
    ji_settings *snapshot = settings ? NULL : ji_settings_new();
    ji_arena arena = {0};
    writer w = {settings ? settings : snapshot, {.arena = &arena}};
    bool printed = w.settings && ji_try(&arena, print_settings, &w) == JI_OK;
    char *text = printed ? ji_copy_string(w.text.data) : NULL;
    ji_arena_free(&arena);
    ji_settings_free(snapshot);
    return text;
}

ji_status ji_settings_save(const ji_settings *settings, const char *path) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to save settings to is NULL");
    char *text = ji_settings_to_text(settings);
    ji_status status = text ? ji_save_text(path, text) : ji_last_status();
    ji_release(text);
    return status;
}

/* ---- Reading. Each line is a copy, which these functions cut up in place. */

typedef struct reader {
    ji_arena arena;
    const char *text;
    int64_t line;
    ji_settings *values;
    uint64_t chosen;
    int64_t lines[JI_MOST_SETTINGS]; /* where each was set */
} reader;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static char *skip_blanks(char *text) {
    return text + ji_count_blanks(text);
}

/* Without its comment, which starts at a # that follows a blank, and without outer blanks. */
static char *bare(char *text) {
    char *start = skip_blanks(text);
    char *end = start;
    for (char *next = start; *next && !(*next == '#' && (next == start || next != end));) {
        end = next + 1;
        next = skip_blanks(end);
    }
    *end = '\0';
    return start;
}

/* `*next` is past the backslash. */
static char read_escape(reader *r, char **next) {
    char *c = *next;
    const char *letter = *c ? strchr(escape_letters, *c) : NULL;
    if (letter) {
        *next += 1;
        return escaped_bytes[letter - escape_letters];
    }
    bool is_hex = *c == 'x' && strspn(c + 1, "0123456789abcdefABCDEF") >= 2;
    long byte = is_hex ? strtol((char[]){c[1], c[2], '\0'}, NULL, 16) : 0;
    if (!byte)
        ji_throw(&r->arena, JI_ERROR_FORMAT,
                 "'\\%.3s' is not an escape: double the backslash, or use single quotes", c);
    *next += 3;
    return (char)byte;
}

static char *read_value(reader *r, char *text) {
    char *value = skip_blanks(text);
    if (starts_with(value, "\xe2\x80\x9c") || starts_with(value, "\xe2\x80\x98"))
        ji_throw(&r->arena, JI_ERROR_FORMAT, "the value has curly quotes: use straight ones");
    char quote = *value;
    if (quote != '"' && quote != '\'')
        return bare(value);
    char *end = value;
    char *next = value + 1;
    while (*next != quote) {
        char c = *next++;
        if (!c)
            ji_throw(&r->arena, JI_ERROR_FORMAT, "the value has no closing %c", quote);
        if (c == '\\' && quote == '"')
            c = read_escape(r, &next);
        *end++ = c;
    }
    *end = '\0';
    const char *rest = bare(next + 1);
    if (*rest)
        ji_throw(&r->arena, JI_ERROR_FORMAT, "'%s' follows the closing quote", rest);
    return value;
}

/* What follows the word and any blanks, or NULL if the text does not start with that word. */
static char *after_word(char *text, const char *word) {
    return text && starts_with(text, word) ? skip_blanks(text + strlen(word)) : NULL;
}

static void check_version(reader *r, const char *version) {
    bool is_later = *version >= '1' && !version[strspn(version, "0123456789")];
    if (strcmp(version, VERSION) != 0)
        ji_throw(&r->arena, is_later ? JI_ERROR_UNSUPPORTED : JI_ERROR_FORMAT,
                 "the settings have version '%s', but this jitind reads " VERSION, version);
}

static void read_line(reader *r, char *line) {
    line = skip_blanks(line);
    if (!*line || *line == '#')
        return;
    char *version = after_word(after_word(line, "jitind"), "settings");
    if (version) {
        check_version(r, bare(version));
        return;
    }
    char *equals = line + strcspn(line, "=#");
    if (*equals != '=')
        ji_throw(&r->arena, JI_ERROR_FORMAT, "expected 'name = value', not '%.200s'", bare(line));
    *equals = '\0';
    const char *name = bare(line);
    int32_t index = ji_setting_index(name);
    if (index < 0 || ji_settings_set(r->values, name, read_value(r, equals + 1)) != JI_OK)
        ji_rethrow(&r->arena);
    if (r->lines[index])
        ji_throw(&r->arena, JI_ERROR_FORMAT, "'%s' is already set on line %lld", name,
                 (long long)r->lines[index]);
    r->lines[index] = r->line;
    r->chosen |= (uint64_t)1 << index;
}

static void read_lines(void *context) {
    reader *r = context;
    r->values = JI_NEW(&r->arena, ji_settings, 1);
    for (char *rest = ji_arena_copy(&r->arena, r->text, strlen(r->text) + 1, 1); rest; r->line++)
        read_line(r, ji_cut_line(&rest));
}

ji_status ji_settings_from_text(ji_settings *settings, const char *text) {
    if (!text)
        return ji_fail(JI_ERROR_ARGUMENT, "the text of the settings is NULL");
    reader r = {.text = text, .line = 1};
    ji_status status = ji_try(&r.arena, read_lines, &r);
    if (status == JI_OK)
        ji_settings_adopt(settings, r.values, r.chosen);
    else
        ji_fail(status, "line %lld: %s", (long long)r.line, ji_last_error());
    ji_arena_free(&r.arena);
    return status;
}

ji_status ji_settings_load(ji_settings *settings, const char *path) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to load settings from is NULL");
    char *text = ji_load_text(path);
    if (!text)
        return ji_last_status();
    ji_status status = ji_settings_from_text(settings, text);
    ji_release(text);
    return status == JI_OK ? JI_OK : ji_fail(status, "%s: %s", path, ji_last_error());
}
