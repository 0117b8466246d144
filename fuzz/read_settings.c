/* Fuzzes what people type: settings, their overrides, shapes and sizes. The settings are only read
 * and printed, so no compiler, plug-in or folder that they name is touched. */
#include <stdlib.h>
#include <string.h>

#include "ir/overrides.h"
#include "settings/settings.h"
#include "target.h"

static void read_overrides(ji_arena *arena, const char *text, JI_UNUSED size_t bytes) {
    ji_read_overrides(arena, text, "cpu");
}

static void read_back(const ji_settings *settings) {
    char *text = ji_settings_to_text(settings);
    ji_settings *copy = ji_settings_new();
    FUZZ_CHECK(text && copy && ji_settings_from_text(copy, text) == JI_OK);
    FUZZ_CHECK(memcmp((const char *)copy, (const char *)settings, sizeof *copy) == 0);
    ji_settings_free(copy);
    ji_text_free(text);
}

static void read_settings(const char *text) {
    ji_settings *settings = ji_settings_new();
    if (fuzz_accepted(ji_settings_from_text(settings, text) == JI_OK)) {
        read_back(settings);
        fuzz_in_arena(read_overrides, settings->overrides, 0);
    }
    ji_settings_free(settings);
}

/* A shape, and after a semicolon a size that may use its names. */
static void read_sizes(char *text) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "x", ji_input(g, "x", JI_F32, strsep(&text, ";")));
    if (text)
        ji_output(g, "size", ji_from_size(g, ji_size_parse(g, text)));
    if (fuzz_accepted(ji_graph_status(g) == JI_OK))
        fuzz_use_graph(g);
    else
        ji_graph_free(g);
}

void fuzz_read(const char *data, size_t bytes) {
    char *text = strndup(data, bytes);
    read_settings(text);
    read_sizes(text);
    free(text);
}

size_t fuzz_mutate(char *data, size_t bytes, size_t capacity) {
    if (fuzz_below(2))
        return LLVMFuzzerMutate(data, bytes, capacity);
    return fuzz_mutate_text(data, bytes, capacity, ji_setting_name);
}
