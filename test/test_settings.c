/* The table of settings: defaults, the environment, bad values, the cache key and the manual. */
#include <pthread.h>
#include <stdlib.h>

#include "files.h"
#include "settings/settings_table.h"
#include "test.h"

static void check_value(const ji_settings *settings, const char *name, const char *expected) {
    char *value = ji_settings_get(settings, name);
    if (!value || strcmp(value, expected) != 0)
        FAIL("%s is '%s', not '%s'", name, value ? value : ji_last_error(), expected);
    ji_text_free(value);
}

TEST(settings_defaults) {
    clearenv();
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    CHECK(!strcmp(settings.device, "cpu") && !strcmp(settings.cc, "cc"));
    CHECK(settings.compiler == JI_COMPILER_TCC && settings.isa == JI_ISA_AUTO);
    CHECK(settings.fuse && settings.cache && !settings.verify && !settings.debug);
    CHECK(!settings.log_recompiles && !settings.cache_dir[0] && !settings.dump[0]);
    CHECK_EQUAL(settings.threads, 0);
    CHECK_EQUAL(settings.cache_size, 1 << 30);
}

TEST(settings_read_back_in_one_form) {
    static const char *const cases[][3] = {
        {"debug", "1", "on"},           {"debug", "FALSE", "off"},
        {"isa", "AVX2", "avx2"},        {"threads", "012", "12"},
        {"cache_size", "2048k", "2M"},  {"cache_size", "0", "0"},
        {"cache_size", "1025", "1025"}, {"cache_size", "4096G", "4096G"},
        {"dump", "a b", "a b"},         {"dump", "", ""},
    };
    ji_settings *settings = ji_settings_new();
    for (int i = 0; i < JI_COUNT(cases); i++) {
        CHECK_OK(ji_settings_set(settings, cases[i][0], cases[i][1]));
        check_value(settings, cases[i][0], cases[i][2]);
    }
    CHECK_EQUAL(settings->isa, JI_ISA_AVX2);
    CHECK_EQUAL(settings->cache_size, 4096LL << 30);
    ji_settings_free(settings);
}

TEST(settings_refuse_bad_names_and_values) {
    static const char *const cases[][3] = {
        {"treads", "1", "did you mean 'threads'?"},
        {"CACHE-DIR", "x", "did you mean 'cache_dir'?"},
        {"isa", "avx-512", "did you mean 'avx512'?"},
        {"fuse", "of", "did you mean 'off'?"},
        {"threads", "-1", "from 0 to 4096, not '-1'"},
        {"threads", "4097", "from 0 to 4096"},
        {"threads", "2 ", "whole number"},
        {"threads", "", "whole number"},
        {"cache_size", "1.5G", "K, M or G"},
        {"cache_size", "9000000000G", "K, M or G"},
        {"cache_size", "99999999999999999999", "K, M or G"},
        {"device", "", "cannot be empty"},
        {"device", "0123456789012345678901234567890123456789012345678901234567890123", "63 bytes"},
        {NULL, "1", "NULL"},
        {"fuse", NULL, "NULL"},
    };
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    ji_settings before = settings;
    for (int i = 0; i < JI_COUNT(cases); i++)
        CHECK_ERROR(ji_settings_set(&settings, cases[i][0], cases[i][1]), JI_ERROR_ARGUMENT,
                    cases[i][2]);
    CHECK(settings.threads == before.threads && settings.cache_size == before.cache_size);
    CHECK(!ji_settings_get(NULL, "treads"));
}

TEST(settings_start_from_the_environment) {
    setenv("JITIND_LOG_RECOMPILES", "1", 1);
    setenv("JITIND_DEVICE", "", 1);
    setenv("JITIND_THREADS", "many", 1);
    CHECK(!ji_settings_new());
    CHECK_CONTAINS(ji_last_error(), "JITIND_THREADS is a whole number");
    CHECK_OK(ji_settings_set(NULL, "threads", "3"));
    ji_settings *copy = ji_settings_new();
    CHECK_OK(ji_settings_set(NULL, "threads", "5"));
    check_value(copy, "threads", "3");
    check_value(copy, "log_recompiles", "on");
    check_value(copy, "device", "cpu");
    check_value(NULL, "threads", "5");
    ji_settings_free(copy);
}

static bool changes_the_key(const char *name, const char *value) {
    ji_arena arena = {0};
    ji_text before = {.arena = &arena};
    ji_text after = {.arena = &arena};
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    ji_settings_print_key(&before, &settings);
    CHECK_OK(ji_settings_set(&settings, name, value));
    ji_settings_print_key(&after, &settings);
    bool changed = strcmp(before.data, after.data) != 0;
    ji_arena_free(&arena);
    return changed;
}

TEST(settings_key_holds_what_changes_code) {
    clearenv();
    CHECK(changes_the_key("device", "other") && changes_the_key("compiler", "cc"));
    CHECK(changes_the_key("isa", "baseline") && changes_the_key("fuse", "off"));
    CHECK(!changes_the_key("threads", "7") && !changes_the_key("debug", "on"));
}

static void *keep_setting(void *value) {
    for (int i = 0; i < 5000; i++) {
        ji_settings seen;
        CHECK_OK(ji_settings_set(NULL, "dump", value));
        CHECK_OK(ji_settings_snapshot(&seen));
        CHECK_EQUAL(strspn(seen.dump, (char[]){seen.dump[0], 0}), JI_PATH_CAPACITY - 1);
    }
    return NULL;
}

TEST(settings_are_never_torn) {
    static char values[2][JI_PATH_CAPACITY];
    memset(values[0], 'a', JI_PATH_CAPACITY - 1);
    memset(values[1], 'b', JI_PATH_CAPACITY - 1);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_setting, values[0]) == 0);
    keep_setting(values[1]);
    pthread_join(thread, NULL);
}

static void check_manual(void *arena) {
    char *manual = test_read_file("docs/settings.md", NULL);
    const char *line = strstr(manual, "|---|");
    CHECK(line);
    for (int32_t i = 0; ji_setting_name(i); i++) {
        ji_text row = {.arena = arena};
        ji_setting_print_row(&row, i);
        line += strcspn(line, "\n") + 1;
        if (strncmp(line, row.data, row.length) != 0)
            FAIL("row %d of the table in docs/settings.md must start: %s", i + 1, row.data);
    }
    CHECK(line[strcspn(line, "\n") + 1] != '|');
    free(manual);
}

TEST(settings_are_the_manuals) {
    ji_arena arena = {0};
    CHECK_OK(ji_try(&arena, check_manual, &arena));
    ji_arena_free(&arena);
    CHECK(ji_setting_name(0) && !ji_setting_name(-1) && !ji_setting_help(1000));
    CHECK(!ji_setting_kind(-1) && !ji_setting_default(1000));
}
