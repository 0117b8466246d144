/* Listing, pruning, exporting and importing the cache. */
#include <jitind_cache.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/archive.h"
#include "files.h"
#include "support.h"

enum {
    BLOB_BYTES = 20000
};

/* Each entry's label is one letter, so a visit spells out a word. */
typedef struct seen {
    char labels[32];
    int32_t count;
    int32_t damaged;
} seen;

static ji_status see(void *context, const ji_cache_entry *entry) {
    seen *s = context;
    s->labels[s->count++] = entry->label[0];
    s->damaged += !entry->is_intact;
    return JI_OK;
}

#define CHECK_VISITS(call, expected)                                                               \
    do {                                                                                           \
        seen s = {0};                                                                              \
        CHECK_OK(call);                                                                            \
        if (strcmp(s.labels, expected) != 0)                                                       \
            FAIL("%s visited \"%s\", not \"%s\"", #call, s.labels, expected);                      \
    } while (0)

#define PRUNE(settings, ...)                                                                       \
    ji_cache_prune(settings, &(ji_cache_prune_spec){sizeof(ji_cache_prune_spec), __VA_ARGS__},     \
                   see, &s)

static ji_settings new_cache(void) {
    ji_settings settings = {.cache = true, .cache_size = 1 << 30};
    CHECK_OK(ji_settings_set(&settings, "cache_dir", test_folder()));
    return settings;
}

static void put(const ji_settings *settings, const char *letters) {
    for (const char *letter = letters; *letter; letter++) {
        char blob[BLOB_BYTES];
        memset(blob, *letter, sizeof blob);
        ji_cache_put_labelled(settings, (ji_digest){1, *letter}, (char[]){*letter, 0}, blob,
                              sizeof blob);
    }
}

static void damage(const ji_settings *settings, char letter) {
    char run[64];
    memset(run, letter, sizeof run);
    char *path = ji_cache_path(settings);
    size_t bytes = 0;
    char *data = test_read_file(path, &bytes);
    char *place = memmem(data, bytes, run, sizeof run);
    CHECK(place);
    place[sizeof run / 2] ^= 1;
    test_write_file(path, data, bytes);
    free(data);
    ji_text_free(path);
}

static void put_foreign(const ji_settings *settings, const char *label, int64_t stored) {
    ji_cache_row row = {{2, *label}, stored, "another build", label, "code", .bytes = 4};
    CHECK_OK(ji_cache_add_rows(settings, &(ji_cache_rows){&row, 1, 1}));
}

TEST(cache_prunes_by_damage_build_age_and_size) {
    ji_settings cache = new_cache();
    CHECK_VISITS(ji_cache_list(&cache, see, &s), "");
    put(&cache, "abcde");
    put_foreign(&cache, "x", 100);
    put_foreign(&cache, "y", 200);
    damage(&cache, 'c');
    seen all = {0};
    CHECK_OK(ji_cache_list(&cache, see, &all));
    CHECK(!strcmp(all.labels, "abcdexy") && all.damaged == 1);

    CHECK_VISITS(PRUNE(&cache, .all = false), "c");
    CHECK_VISITS(PRUNE(&cache, .stored_before = 200), "x");
    CHECK_VISITS(PRUNE(&cache, .other_builds = true, .most_bytes = 3 * BLOB_BYTES), "ay");
    CHECK_VISITS(ji_cache_list(&cache, see, &s), "bde");

    const char *sources = test_path(cache.cache_dir, JI_CACHE_SOURCES);
    CHECK(mkdir(sources, 0700) == 0);
    test_write_file(test_path(sources, "kernels.c"), "", 0);
    CHECK_VISITS(PRUNE(&cache, .all = true), "bde");
    CHECK_VISITS(ji_cache_list(&cache, see, &s), "");
    CHECK(access(sources, F_OK) != 0);
}

TEST(cache_imports_the_intact_and_most_recent_that_fit) {
    ji_settings from = new_cache();
    ji_settings to = new_cache();
    const char *file = test_path(test_folder(), "warm");
    put(&from, "abcde");
    damage(&from, 'd');
    CHECK_VISITS(ji_cache_export(&from, file, see, &s), "abce");

    put(&to, "z");
    to.cache_size = BLOB_BYTES + 1000; /* too small once the file's own pages count */
    CHECK_VISITS(ji_cache_import(&to, file, see, &s), "");
    CHECK_VISITS(ji_cache_list(&to, see, &s), "z");
    to.cache_size = 7 * BLOB_BYTES / 2;
    CHECK_VISITS(ji_cache_import(&to, file, see, &s), "ce");
    to.cache_size = 1 << 30;
    CHECK_VISITS(ji_cache_import(&to, file, see, &s), "abce");
    CHECK_VISITS(ji_cache_list(&to, see, &s), "abce");
}

static int64_t compiles_in(const char *folder, const char *fuse) {
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "cache", "on"));
    CHECK_OK(ji_settings_set(settings, "cache_dir", folder));
    CHECK_OK(ji_settings_set(settings, "fuse", fuse));
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_neg(g, ji_exp(g, ji_input(g, "x", JI_F32, "n"))));
    ji_program *program = ji_compile_with(g, settings);
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(5));
    CHECK_OK(test_check_program(program, &(test_trial){g, &x, TEST_CLOSE, NULL}));
    int64_t compiles = ji_counter_value(program, JI_COUNTER_COMPILES);
    ji_tensor_free(x);
    ji_program_free(program);
    ji_graph_free(g);
    ji_settings_free(settings);
    return compiles;
}

TEST(cache_import_spares_just_the_compiles_that_match) {
    ji_settings from = new_cache();
    ji_settings to = new_cache();
    const char *file = test_path(test_folder(), "warm");
    CHECK_EQUAL(compiles_in(from.cache_dir, "on"), 1);
    put_foreign(&from, "x", 100);
    CHECK_OK(ji_cache_export(&from, file, NULL, NULL));
    CHECK_OK(ji_cache_import(&to, file, NULL, NULL));
    CHECK_EQUAL(compiles_in(to.cache_dir, "on"), 0);
    CHECK_EQUAL(compiles_in(to.cache_dir, "off"), 1);
}

TEST(cache_import_refuses_every_cut_and_changed_byte) {
    ji_settings from = new_cache();
    ji_settings to = new_cache();
    const char *file = test_path(test_folder(), "warm");
    put_foreign(&from, "x", 100);
    put_foreign(&from, "y", 100);
    CHECK_OK(ji_cache_export(&from, file, NULL, NULL));
    size_t bytes = 0;
    char *data = test_read_file(file, &bytes);
    for (size_t at = 0; at < bytes; at++) {
        test_write_file(file, data, at);
        CHECK_ERROR(ji_cache_import(&to, file, NULL, NULL), JI_ERROR_FORMAT, "truncated");
        data[at] ^= 2;
        test_write_file(file, data, bytes);
        bool is_version = at >= 8 && at < 12;
        CHECK_ERROR(ji_cache_import(&to, file, NULL, NULL),
                    is_version ? JI_ERROR_UNSUPPORTED : JI_ERROR_FORMAT, file);
        data[at] ^= 2;
    }
    CHECK_EQUAL(test_count_entries(to.cache_dir), 0);

    /* With the checksum made to match, the bounds are all that is left. */
    for (size_t at = 12; at < bytes - sizeof(ji_digest); at++) {
        data[at] ^= 0x40;
        ji_digest digest = ji_hash128(data, bytes - sizeof digest);
        memcpy(data + bytes - sizeof digest, &digest, sizeof digest);
        test_write_file(file, data, bytes);
        ji_status status = ji_cache_import(&to, file, NULL, NULL);
        bool is_a_length = at < 24 || (at >= 48 && at < 64);
        CHECK(status == JI_ERROR_FORMAT || (status == JI_OK && !is_a_length));
        data[at] ^= 0x40;
    }
    free(data);
}

TEST(cache_upkeep_reports_a_cache_that_it_cannot_use) {
    ji_settings cache = new_cache();
    put(&cache, "a");
    const char *file = test_path(test_folder(), "warm");
    CHECK_OK(ji_cache_export(&cache, file, NULL, NULL));

    test_write_file(test_path(cache.cache_dir, "cache-1.sqlite"), "this is not a database", 22);
    CHECK_VISITS(ji_cache_import(&cache, file, see, &s), "a");

    CHECK(chmod(cache.cache_dir, 0777) == 0);
    CHECK_ERROR(ji_cache_list(&cache, see, &(seen){0}), JI_ERROR_IO, "other users can write");
    CHECK_ERROR(ji_cache_import(&cache, file, NULL, NULL), JI_ERROR_IO, "other users can write");
}
