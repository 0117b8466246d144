/* The table of settings, and reading them from text and from the environment. */
#include "settings/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/spelling.h"
#include "settings/settings_table.h"

/* X(name, type, default, part of the cache key, help). The name is a field of ji_settings, and the
 * words of a choice are in the order of its enum. */
/* clang-format off */
#define SETTINGS(X)                                                                                \
    X(device, TEXT, "cpu", true, "The backend that compiles and runs a program.")                  \
    X(device_index, COUNT(1023), "0", false, "Which of that backend's devices.")                   \
    X(compiler, CHOICE("tcc", "cc"), "tcc", true,                                                  \
      "What compiles CPU kernels: libtcc in memory, or the host's C compiler.")                    \
    X(cc, TEXT, "cc", false, "The host's C compiler: a path, or a name to find on PATH.")          \
    X(cc_aarch64, TEXT, "aarch64-linux-gnu-gcc", false,                                            \
      "The C compiler for Linux AArch64 packages.")                                                \
    X(cc_windows, TEXT, "x86_64-w64-mingw32-gcc", false,                                           \
      "The C compiler for Windows packages.")                                                      \
    X(cc_pdb, TEXT, "clang", false,                                                                \
      "The clang that compiles Windows packages with debug symbols.")                              \
    X(debug_symbol, FLAG, "off", true,                                                             \
      "Build kernels with debug information, which takes a C compiler.")                           \
    X(isa, CHOICE("auto", "baseline", "avx2", "avx512"), "auto", true,                             \
      "The instruction set of CPU kernels; auto takes the best that the CPU has.")                 \
    X(threads, COUNT(4096), "0", false,                                                            \
      "The most threads in a run; 0 follows the affinity mask and the cgroup quota.")              \
    X(nvrtc, TEXT, "", false, "The path of libnvrtc; if empty, it is searched for.")               \
    X(cuda_arch, COUNT(999), "0", true,                                                            \
      "The GPU architecture to compile for, such as 90; 0 takes the device's.")                    \
    X(cuda_graphs, FLAG, "on", false, "Replay repeated runs as CUDA graphs.")                      \
    X(tf32, FLAG, "off", true, "Let f32 contractions on a GPU round their operands to TF32.")      \
    X(winograd, FLAG, "on", true,                                                                  \
      "Let 3x3 convolutions on the CPU use Winograd's method, which rounds differently.")          \
    X(autotune_ms, COUNT(3600000), "0", true,                                                   \
      "The time that a compile may spend on timing GPU kernels to choose among them.")             \
    X(tiling_rank, COUNT(31), "0", true,                                                           \
      "Cut GPU matrix products into the tiles that rank this far below the best, for tests.")      \
    X(plugins, TEXT, "", false,                                                                    \
      "Shared libraries to load before a device is looked up, between colons.")                    \
    X(overrides, TEXT, "", true,                                                                   \
      "Code to emit in place of ops: a line of device:op=expression for each.")                    \
    X(fuse, FLAG, "on", true, "Fuse ops into shared kernels.")                                     \
    X(verify, FLAG, "off", false, "Check the compiler's invariants after each stage.")             \
    X(checked, FLAG, "off", false, "Have each run wait for its device and report faults at once.") \
    X(implicit_fallbacks, FLAG, "off", false,                                                      \
      "Have PyTorch run the ops that jitind lacks, instead of refusing them.")                     \
    X(cache, FLAG, "on", false, "Keep compiled programs on disk.")                                 \
    X(cache_dir, TEXT, "", false, "The cache's folder; if empty, jitind in the XDG cache folder.") \
    X(cache_size, BYTES, "1G", false, "The most that the cache's file may grow to.")               \
    X(debug, FLAG, "off", false, "Log generated kernels, and why the cache could not be used.")    \
    X(log_recompiles, FLAG, "off", false, "Log why each new variant of a program was needed.")     \
    X(dump, TEXT, "", false, "A folder to write every stage of each compile to; none if empty.")   \
    X(repro, CHOICE("off", "error", "crash", "accuracy"), "off", false,                            \
      "Write a repro folder on failures of this kind, and of those before it.")                    \
    X(repro_stage, CHOICE("recorded", "decomposed"), "recorded", false,                            \
      "Which form of the graph a repro holds.")                                                    \
    X(repro_dir, TEXT, "jitind-repros", false,                                                     \
      "The folder that repro folders go in.")
/* clang-format on */

#define TEXT .type = &text_type
#define FLAG .type = &flag_type, WORDS("off", "on", "0", "1", "false", "true", "no", "yes")
#define CHOICE(...) .type = &choice_type, WORDS(__VA_ARGS__)
#define COUNT(most) .type = &count_type, .maximum = (most)
#define BYTES .type = &bytes_type
#define WORDS(...) .words = ((const char *const[]){__VA_ARGS__, NULL})

typedef struct setting setting;

/* `read` leaves the field alone if it fails. `label` is what its error calls the setting. */
typedef struct setting_type {
    const char *kind;
    ji_status (*read)(const setting *row, const char *label, const char *text, void *field);
    void (*write)(const setting *row, const void *field, char *text);
} setting_type;

struct setting {
    const char *name;
    const char *initial;
    const char *help;
    bool in_key;
    size_t offset;
    size_t size;
    const setting_type *type;
    const char *const *words;
    int64_t maximum;
};

enum {
    VALUE_CAPACITY = JI_LIST_CAPACITY
};

/* ---- Words */

/* The word's place in the list, or -1. */
static int32_t read_word(const setting *row, const char *label, const char *text) {
    int32_t best = ji_nearest(text, row->words);
    if (ji_edit_distance(text, row->words[best]) == 0)
        return best;
    char list[VALUE_CAPACITY];
    char *end = stpcpy(list, row->words[0]);
    for (int32_t i = 1; row->words[i]; i++)
        end = stpcpy(stpcpy(end, ", "), row->words[i]);
    ji_fail(JI_ERROR_ARGUMENT, "%s is one of %s, not '%s': did you mean '%s'?", label, list, text,
            row->words[best]);
    return -1;
}

/* ---- Types */

static ji_status read_text(const setting *row, const char *label, const char *text, void *field) {
    if (!*text && *row->initial)
        return ji_fail(JI_ERROR_ARGUMENT, "%s cannot be empty", label);
    if (strlen(text) >= row->size)
        return ji_fail(JI_ERROR_ARGUMENT, "%s has room for %zu bytes, not %zu", label,
                       row->size - 1, strlen(text));
    strncpy(field, text, row->size);
    return JI_OK;
}

static void write_text(JI_UNUSED const setting *row, const void *field, char *text) {
    stpcpy(text, field);
}

static ji_status read_flag(const setting *row, const char *label, const char *text, void *field) {
    int32_t word = read_word(row, label, text);
    if (word < 0)
        return JI_ERROR_ARGUMENT;
    *(bool *)field = word % 2;
    return JI_OK;
}

static void write_flag(const setting *row, const void *field, char *text) {
    stpcpy(text, row->words[*(const bool *)field]);
}

static ji_status read_choice(const setting *row, const char *label, const char *text, void *field) {
    int32_t word = read_word(row, label, text);
    if (word < 0)
        return JI_ERROR_ARGUMENT;
    *(int32_t *)field = word;
    return JI_OK;
}

static void write_choice(const setting *row, const void *field, char *text) {
    stpcpy(text, row->words[*(const int32_t *)field]);
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *read_digits(const char *text, int64_t *value) {
    const char *next = text;
    for (*value = 0; isdigit((unsigned char)*next); next++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *next - '0', value))
            return NULL;
    return next == text ? NULL : next;
}

static ji_status read_count(const setting *row, const char *label, const char *text, void *field) {
    int64_t value = 0;
    const char *rest = read_digits(text, &value);
    if (!rest || *rest || value > row->maximum)
        return ji_fail(JI_ERROR_ARGUMENT, "%s is a whole number from 0 to %" PRId64 ", not '%s'",
                       label, row->maximum, text);
    *(int64_t *)field = value;
    return JI_OK;
}

static void write_count(JI_UNUSED const setting *row, const void *field, char *text) {
    snprintf(text, VALUE_CAPACITY, "%" PRId64, *(const int64_t *)field);
}

static const char *const units[] = {"", "k", "m", "g", NULL};

static ji_status read_bytes(JI_UNUSED const setting *row, const char *label, const char *text,
                            void *field) {
    int64_t value = 0;
    const char *rest = read_digits(text, &value);
    int32_t unit = rest ? ji_nearest(rest, units) : 0;
    if (!rest || ji_edit_distance(rest, units[unit]) != 0 || value > INT64_MAX >> 10 * unit)
        return ji_fail(JI_ERROR_ARGUMENT,
                       "%s is a whole number of bytes that may end in K, M or G, not '%s'", label,
                       text);
    *(int64_t *)field = value << 10 * unit;
    return JI_OK;
}

static void write_bytes(JI_UNUSED const setting *row, const void *field, char *text) {
    int64_t value = *(const int64_t *)field;
    int32_t unit = 0;
    for (; value && value % 1024 == 0 && units[unit + 1]; unit++)
        value /= 1024;
    snprintf(text, VALUE_CAPACITY, "%" PRId64 "%c", value, toupper(units[unit][0]));
}

static const setting_type text_type = {"text", read_text, write_text};
static const setting_type flag_type = {"flag", read_flag, write_flag};
static const setting_type choice_type = {"choice", read_choice, write_choice};
static const setting_type count_type = {"count", read_count, write_count};
static const setting_type bytes_type = {"bytes", read_bytes, write_bytes};

/* ---- The table */

#define ROW(field, type, initial, in_key, help)                                                    \
    {#field, initial, help, in_key, offsetof(ji_settings, field), sizeof process.field, type},
#define NAME(field, ...) #field,

JI_FORK_SAFE_LOCK(process)
static ji_settings process;
static const setting table[] = {SETTINGS(ROW)};
static const char *const names[] = {SETTINGS(NAME) NULL};
static bool settled[JI_COUNT(table)]; /* whether the process's has its first value */
_Static_assert(JI_COUNT(table) <= JI_MOST_SETTINGS, "a set of settings needs more bits");

static const setting *find_setting(const char *name) {
    if (!name) {
        ji_fail(JI_ERROR_ARGUMENT, "the name of a setting is NULL");
        return NULL;
    }
    for (const setting *row = table; row < table + JI_COUNT(table); row++)
        if (!strcmp(name, row->name))
            return row;
    ji_fail(JI_ERROR_ARGUMENT, "there is no setting '%.200s': did you mean '%s'?", name,
            names[ji_nearest(name, names)]);
    return NULL;
}

static ji_status read_setting(ji_settings *settings, const setting *row, const char *label,
                              const char *text) {
    ji_status status = row->type->read(row, label, text, (char *)settings + row->offset);
    if (status == JI_OK && settings == &process)
        settled[row - table] = true;
    return status;
}

static void write_setting(const ji_settings *settings, const setting *row, char *text) {
    row->type->write(row, (const char *)settings + row->offset, text);
}

/* A setuid program ignores the environment, which could name a compiler for it to run. */
static ji_status read_environment(const setting *row) {
    char variable[JI_NAME_CAPACITY];
    snprintf(variable, sizeof variable, "JITIND_%s", row->name);
    for (char *c = variable; *c; c++)
        if (*c >= 'a' && *c <= 'z') /* toupper would keep a Turkish i */
            *c += 'A' - 'a';
    const char *text = secure_getenv(variable);
    return read_setting(&process, row, variable, text && *text ? text : row->initial);
}

/* ---- The interface */

ji_status ji_settings_snapshot(ji_settings *copy) {
    ji_status status = JI_OK;
    lock_process();
    for (int32_t i = 0; i < JI_COUNT(table) && status == JI_OK; i++)
        if (!settled[i])
            status = read_environment(&table[i]);
    *copy = process;
    unlock_process();
    return status;
}

ji_settings *ji_settings_new(void) {
    ji_settings *settings = ji_allocate(sizeof *settings);
    if (settings && ji_settings_snapshot(settings) == JI_OK)
        return settings;
    ji_release(settings);
    return NULL;
}

void ji_settings_free(ji_settings *settings) {
    ji_release(settings);
}

ji_status ji_settings_set(ji_settings *settings, const char *name, const char *value) {
    const setting *row = find_setting(name);
    if (!row)
        return JI_ERROR_ARGUMENT;
    char label[JI_NAME_CAPACITY];
    snprintf(label, sizeof label, "the setting '%s'", name);
    if (!value)
        return ji_fail(JI_ERROR_ARGUMENT, "the value for %s is NULL", label);
    lock_process();
    ji_status status = read_setting(settings ? settings : &process, row, label, value);
    unlock_process();
    return status;
}

char *ji_settings_get(const ji_settings *settings, const char *name) {
    const setting *row = find_setting(name);
    if (!row)
        return NULL;
    char text[VALUE_CAPACITY];
    lock_process();
    bool known = settings || settled[row - table] || read_environment(row) == JI_OK;
    write_setting(settings ? settings : &process, row, text);
    unlock_process();
    return known ? ji_copy_string(text) : NULL;
}

void ji_settings_print_key(ji_text *text, const ji_settings *settings) {
    char value[VALUE_CAPACITY];
    for (const setting *row = table; row < table + JI_COUNT(table); row++) {
        if (!row->in_key)
            continue;
        write_setting(settings, row, value);
        ji_print(text, "%s=", row->name);
        ji_print_quoted(text, value);
        ji_print(text, "\n");
    }
}

const char *ji_setting_name(int32_t index) {
    return index >= 0 && index < JI_COUNT(table) ? table[index].name : NULL;
}

const char *ji_setting_help(int32_t index) {
    return ji_setting_name(index) ? table[index].help : NULL;
}

const char *ji_setting_kind(int32_t index) {
    return ji_setting_name(index) ? table[index].type->kind : NULL;
}

const char *ji_setting_default(int32_t index) {
    return ji_setting_name(index) ? table[index].initial : NULL;
}

void ji_setting_print_row(ji_text *text, int32_t index) {
    const setting *row = &table[index];
    ji_print(text, *row->initial ? "| `%s` | `%s` | " : "| `%s` | empty%s | ", row->name,
             row->initial);
    if (row->type == &count_type)
        ji_print(text, "0 to %" PRId64, row->maximum);
    else if (row->type != &choice_type)
        ji_print(text, "%s", row->type->kind);
    for (int32_t i = 0; row->type == &choice_type && row->words[i]; i++)
        ji_print(text, "%s`%s`", i ? ", " : "", row->words[i]);
    ji_print(text, " | %s | %s", row->in_key ? "yes" : "no", row->help);
}

int32_t ji_setting_index(const char *name) {
    const setting *row = find_setting(name);
    return row ? (int32_t)(row - table) : -1;
}

void ji_setting_write(const ji_settings *settings, int32_t index, char *text) {
    write_setting(settings, &table[index], text);
}

void ji_settings_adopt(ji_settings *to, const ji_settings *from, uint64_t chosen) {
    char *fields = (char *)(to ? to : &process);
    lock_process();
    for (int32_t i = 0; i < JI_COUNT(table); i++) {
        if (!(chosen >> i & 1))
            continue;
        memcpy(fields + table[i].offset, (const char *)from + table[i].offset, table[i].size);
        settled[i] |= !to;
    }
    unlock_process();
}
