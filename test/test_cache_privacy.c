/* The cache is its user's alone, and one that another user could change is not used. */
#include <jitind_cache.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/cache.h"
#include "cache_support.h"
#include "files.h"

enum {
    STRANGER = 65533
};

static const char *top;
static const char *folder;
static const char *database;

/* The cache is top/above/cache, and holds program 0. */
static void start(void) {
    test_cache_log();
    top = test_folder();
    folder = test_path(top, "above/cache");
    database = test_use_cache(folder);
    CHECK(!test_hits(0) && test_hits(0));
}

static mode_t mode_of(const char *path) {
    return test_status_of(path).st_mode & 07777;
}

static bool has_sources(void) {
    ji_settings settings;
    char path[PATH_MAX];
    CHECK_OK(ji_settings_snapshot(&settings));
    return ji_cache_folder(&settings, path);
}

static ji_status ignore(JI_UNUSED void *context, JI_UNUSED const ji_cache_entry *entry) {
    return JI_OK;
}

/* Nothing is read or stored, and both the log and a listing name the culprit and the reason. */
static void check_refused(const char *culprit, const char *reason) {
    test_cache_log();
    CHECK(!test_hits(0) && !test_hits(1) && !test_hits(1));
    const char *log = test_cache_log();
    CHECK_CONTAINS(log, reason);
    CHECK_CONTAINS(log, culprit);
    CHECK_ERROR(ji_cache_list(NULL, ignore, NULL), JI_ERROR_IO, reason);
    CHECK_CONTAINS(ji_last_error(), culprit);
}

static const char *quoted(const char *path) {
    static char text[PATH_MAX];
    snprintf(text, sizeof text, "%s'", path);
    return text;
}

/* ---- What it makes */

static void fill_with_umask(int mask) {
    test_give_up_root();
    umask((mode_t)mask);
    CHECK(!test_hits(0) && test_hits(0) && has_sources());
}

TEST(cache_is_private_whatever_the_umask) {
    static const int masks[] = {0, 002, 022, 0277, 0777};
    for (int i = 0; i < JI_COUNT(masks); i++) {
        top = test_folder();
        CHECK(chmod(top, 01777) == 0);
        database = test_use_cache(test_path(top, "above/cache"));
        test_join(test_fork(fill_with_umask, masks[i]));
        CHECK_EQUAL(mode_of(test_path(top, "above")), 0700);
        CHECK_EQUAL(mode_of(test_path(top, "above/cache")), 0700);
        CHECK_EQUAL(mode_of(test_path(top, "above/cache/" JI_CACHE_SOURCES)), 0700);
        CHECK_EQUAL(mode_of(database), 0600);
    }
}

TEST(cache_is_found_in_the_usual_places_or_done_without) {
    start();
    CHECK(chdir(top) == 0);
    test_use_cache("./above//cache/");
    CHECK(test_hits(0));

    test_use_cache("");
    setenv("HOME", top, 1);
    setenv("XDG_CACHE_HOME", test_path(top, "deep/xdg"), 1);
    test_check_stored(0);
    CHECK_EQUAL(test_count_entries(test_path(top, "deep/xdg/jitind")), 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    test_check_stored(0);
    CHECK_EQUAL(test_count_entries(test_path(top, ".cache/jitind")), 1);

    setenv("HOME", "", 1);
    check_refused("HOME", "names a folder");
    unsetenv("HOME");
    check_refused("HOME", "names a folder");
    setenv("HOME", database, 1);
    check_refused(quoted(database), "is not a folder");
    CHECK_EQUAL(test_count_entries(top), 3);
}

/* ---- What it refuses */

/* All whose writers could choose the code that is loaded. */
static int list_guarded(const char **paths) {
    paths[0] = top;
    paths[1] = test_path(top, "above");
    paths[2] = folder;
    paths[3] = database;
    paths[4] = test_path(folder, "cache-1.sqlite-journal");
    paths[5] = test_path(folder, "cache-1.sqlite-wal");
    for (int i = 4; i < 6; i++) {
        test_write_file(paths[i], "", 0);
        CHECK(chmod(paths[i], 0600) == 0);
    }
    return 6;
}

TEST(cache_is_not_used_where_others_can_write) {
    start();
    const char *paths[8];
    for (int i = 0; i < list_guarded(paths); i++) {
        CHECK(chmod(paths[i], 0702) == 0);
        check_refused(quoted(paths[i]), "other users can write to");
        CHECK_EQUAL(has_sources(), i > 2);
        CHECK(chmod(paths[i], 0720) == 0);
        if (i >= 2 || geteuid() == 0) /* above the cache, a user's own group is trusted */
            check_refused(quoted(paths[i]), "whose mode is 0720");
        CHECK(chmod(paths[i], 01777) == 0);
        CHECK_EQUAL(test_hits(0), i < 2);
        CHECK(chmod(paths[i], 0755) == 0);
        CHECK(test_hits(0));
    }
    CHECK(!test_hits(1));

    CHECK(chmod(test_path(folder, JI_CACHE_SOURCES), 0770) == 0);
    CHECK(!has_sources() && test_hits(0));
}

TEST(cache_makes_nothing_where_others_can_write) {
    test_cache_log();
    top = test_folder();
    CHECK(chmod(top, 0777) == 0);
    test_use_cache(test_path(top, "cache"));
    check_refused(quoted(top), "other users can write to");
    CHECK_EQUAL(test_count_entries(top), 0);
}

static void hit_as_nobody(int is_expected) {
    test_give_up_root();
    test_hits(0);
    CHECK_EQUAL(test_hits(0), is_expected);
}

TEST(cache_is_not_used_if_another_user_owns_any_of_it) {
    if (geteuid() != 0)
        test_skip("only root can give files away");
    start();
    const char *paths[8];
    for (int i = 0; i < list_guarded(paths); i++) {
        CHECK(chown(paths[i], STRANGER, -1) == 0);
        check_refused(quoted(paths[i]), "belongs to another user, 65533");
        CHECK(chown(paths[i], 0, -1) == 0);
        CHECK(test_hits(0));
    }

    const char *link = test_path(top, "link");
    CHECK(symlink(folder, link) == 0 && lchown(link, STRANGER, -1) == 0);
    test_use_cache(link);
    check_refused(quoted(link), "belongs to another user");

    const char *home = test_folder();
    test_use_cache(test_path(home, "cache"));
    CHECK(chown(home, TEST_NOBODY, TEST_NOBODY) == 0 && chmod(home, 0775) == 0);
    test_join(test_fork(hit_as_nobody, true));
    CHECK(chown(home, TEST_NOBODY, STRANGER) == 0);
    test_join(test_fork(hit_as_nobody, false));
}

TEST(cache_judges_a_link_by_where_it_lies_and_where_it_leads) {
    start();
    const char *beside = test_folder();
    const char *link = test_path(beside, "link");
    CHECK(symlink(test_path(top, "above"), link) == 0);
    test_use_cache(test_path(link, "../above/cache"));
    CHECK(test_hits(0));
    const char *const holders[] = {beside, top};
    for (int i = 0; i < JI_COUNT(holders); i++) {
        CHECK(chmod(holders[i], 0777) == 0);
        check_refused(quoted(holders[i]), "other users can write to");
        CHECK(chmod(holders[i], 0700) == 0);
    }

    CHECK(unlink(link) == 0 && symlink("link", link) == 0);
    check_refused(quoted(link), "could not follow the link");
}

/* Opening a pipe could wait for ever, and a link would put the journal in a folder unchecked. */
TEST(cache_is_not_used_unless_its_database_is_a_file) {
    start();
    const char *moved = test_path(top, "moved");
    CHECK(rename(database, moved) == 0 && symlink(moved, database) == 0);
    check_refused(quoted(database), "is not a regular file");
    CHECK(unlink(database) == 0 && mkfifo(database, 0600) == 0);
    check_refused(quoted(database), "is not a regular file");
}
