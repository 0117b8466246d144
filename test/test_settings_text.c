/* Settings as text: round trips, files as people write them, bad lines and failed saves. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/spelling.h"
#include "files.h"
#include "settings/settings.h"
#include "test.h"

static ji_settings current(void) {
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    return settings;
}

TEST(settings_saved_and_loaded_read_as_saved) {
    const char *path = test_path(test_folder(), "settings.txt");
    CHECK_OK(ji_settings_set(NULL, "threads", "5"));
    CHECK_OK(ji_settings_save(NULL, path));
    CHECK_OK(ji_settings_set(NULL, "threads", "10"));
    CHECK_EQUAL(current().threads, 10);
    CHECK_OK(ji_settings_load(NULL, path));
    CHECK_EQUAL(current().threads, 5);
}

TEST(settings_text_keeps_any_bytes) {
    char every_byte[256] = "";
    for (int i = 1; i < 256; i++)
        every_byte[i - 1] = (char)i;
    const char *values[] = {every_byte, "",   " a ",  "#",      "a #b",
                            "'a'",      "\"", "a\\n", "a\r\nb", "\xc2\xa0"};
    for (int i = 0; i < JI_COUNT(values); i++) {
        ji_settings saved = current();
        ji_settings loaded = saved;
        CHECK_OK(ji_settings_set(&saved, "overrides", values[i]));
        CHECK_OK(ji_settings_set(&loaded, "overrides", "other"));
        char *text = ji_settings_to_text(&saved);
        CHECK_OK(ji_settings_from_text(&loaded, text));
        CHECK(strcmp(loaded.overrides, values[i]) == 0);
        ji_text_free(text);
    }
}

TEST(settings_text_is_read_as_people_write_it) {
    static const char *const texts[] = {
        "jitind settings 1\nthreads = 5\ndump = a b#c\\d\n",
        "\xef\xbb\xbfjitind settings 1 \r\n\r\nthreads=5\r\ndump=a b#c\\d\r\n",
        "# mine\r\tthreads\t=\t5\t# five\r  dump = a b#c\\d  ",
        "threads\xc2\xa0= \"5\"\xc2\xa0\ndump = 'a b#c\\d' # it's = raw\n\n\n",
        "dump = \"a\\x20b#c\\\\d\"\nthreads = 5\xe2\x80\x8b",
    };
    for (int i = 0; i < JI_COUNT(texts); i++) {
        ji_settings settings = current();
        settings.cache_size = 7;
        CHECK_OK(ji_settings_from_text(&settings, texts[i]));
        CHECK_EQUAL(settings.threads, 5);
        CHECK(strcmp(settings.dump, "a b#c\\d") == 0);
        CHECK_EQUAL(settings.cache_size, 7);
    }
}

TEST(settings_text_with_a_bad_line_changes_nothing) {
    static const struct {
        const char *line;
        ji_status status;
        const char *message;
    } cases[] = {
        {"fuze = on", JI_ERROR_ARGUMENT, "did you mean 'fuse'?"},
        {"isa = avx-2", JI_ERROR_ARGUMENT, "did you mean 'avx2'?"},
        {"device = # none", JI_ERROR_ARGUMENT, "cannot be empty"},
        {"fuse on # =", JI_ERROR_FORMAT, "expected 'name = value', not 'fuse on'"},
        {"dump = \"a\nb\"", JI_ERROR_FORMAT, "no closing \""},
        {"dump = \"a\\", JI_ERROR_FORMAT, "not an escape"},
        {"dump = \"C:\\Users\"", JI_ERROR_FORMAT, "use single quotes"},
        {"dump = \"\\x00\"", JI_ERROR_FORMAT, "not an escape"},
        {"dump = 'a' b", JI_ERROR_FORMAT, "'b' follows"},
        {"dump = \xe2\x80\x9cx\xe2\x80\x9d", JI_ERROR_FORMAT, "curly quotes"},
        {"threads = 8", JI_ERROR_FORMAT, "already set on line 1"},
        {"jitind settings 2", JI_ERROR_UNSUPPORTED, "version '2'"},
        {"jitind  settings\tone", JI_ERROR_FORMAT, "version 'one'"},
    };
    CHECK_OK(ji_settings_set(NULL, "threads", "3"));
    for (int i = 0; i < JI_COUNT(cases); i++) {
        char text[100];
        stpcpy(stpcpy(text, "threads = 7\r\n\r\n"), cases[i].line);
        CHECK_ERROR(ji_settings_from_text(NULL, text), cases[i].status, cases[i].message);
        CHECK_CONTAINS(ji_last_error(), "line 3: ");
        CHECK_EQUAL(current().threads, 3);
    }
}

TEST(settings_text_overrides_a_bad_environment) {
    setenv("JITIND_THREADS", "many", 1);
    CHECK(!ji_settings_to_text(NULL));
    CHECK_OK(ji_settings_from_text(NULL, "threads = 2"));
    CHECK_EQUAL(current().threads, 2);
}

TEST(settings_files_that_cannot_be_read_are_named) {
    const char *path = test_path(test_folder(), "mine.txt");
    CHECK_ERROR(ji_settings_load(NULL, path), JI_ERROR_IO, "mine.txt");
    test_write_file(path, "\xff\xfet\0h\0", 6);
    CHECK_ERROR(ji_settings_load(NULL, path), JI_ERROR_FORMAT, "not UTF-8");
    test_write_file(path, "\nx=1", 4);
    CHECK_ERROR(ji_settings_load(NULL, path), JI_ERROR_ARGUMENT, "mine.txt: line 2: ");
    test_write_file(path, "", 0);
    CHECK_OK(ji_settings_load(NULL, path));
    CHECK_ERROR(ji_settings_load(NULL, NULL), JI_ERROR_ARGUMENT, "NULL");
}

TEST(settings_save_that_fails_leaves_the_old_file) {
    const char *folder = test_folder();
    const char *path = test_path(folder, "settings.txt");
    test_write_file(path, "threads = 5", 11);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max}) == 0);
    ji_status status = ji_settings_save(NULL, path);
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    CHECK_ERROR(status, JI_ERROR_IO, "settings.txt");
    CHECK_OK(ji_settings_load(NULL, path));
    CHECK_EQUAL(current().threads, 5);
    CHECK_EQUAL(test_count_entries(folder), 1);
}

TEST(settings_save_keeps_a_link_and_permissions) {
    const char *folder = test_folder();
    const char *path = test_path(folder, "real");
    const char *link = test_path(folder, "link");
    test_write_file(path, "", 0);
    CHECK(chmod(path, 0600) == 0 && symlink("real", link) == 0);
    CHECK_OK(ji_settings_save(NULL, link));
    struct stat facts;
    CHECK(lstat(link, &facts) == 0 && S_ISLNK(facts.st_mode));
    CHECK(stat(path, &facts) == 0 && facts.st_size > 0);
    CHECK_EQUAL(facts.st_mode & 0777, 0600);
}

TEST(settings_spelling_counts_edits) {
    CHECK_EQUAL(ji_edit_distance("kitten", "Sitting"), 3);
    CHECK_EQUAL(ji_edit_distance("", "abc"), 3);
    char word[301] = "";
    memset(word, 'a', 300);
    CHECK_EQUAL(ji_edit_distance("", word), 300);
    CHECK(strcmp(ji_nearer("rleu", ji_nearer("rleu", NULL, "tanh"), "relu"), "relu") == 0);
}
