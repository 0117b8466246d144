/* The cache as a store of blobs: hits, eviction, healing and locks. */
#include <pthread.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/cache.h"
#include "cache_support.h"
#include "files.h"
#include "test.h"

enum {
    BLOB_BYTES = 20000
};

static ji_settings settings;
static const char *database;

static void start(void) {
    settings = (ji_settings){.cache = true, .cache_size = 1 << 30};
    CHECK_OK(ji_settings_set(&settings, "cache_dir", test_folder()));
    database = test_path(settings.cache_dir, "cache-1.sqlite");
}

static void fill(char *blob, int number) {
    for (int i = 0; i < BLOB_BYTES; i++)
        blob[i] = (char)(number + i % 251);
}

static void put(int number) {
    char blob[BLOB_BYTES];
    fill(blob, number);
    ji_cache_put(&settings, (ji_digest){1, number}, blob, sizeof blob);
}

/* Whether it hits. A hit must be right, and a miss must set no error. */
static bool has(int number) {
    char expected[BLOB_BYTES];
    fill(expected, number);
    size_t bytes = 0;
    void *blob = ji_cache_get(&settings, (ji_digest){1, number}, &bytes);
    bool hit = blob != NULL;
    CHECK(!hit || (bytes == BLOB_BYTES && !memcmp(blob, expected, bytes)));
    CHECK_EQUAL(ji_last_status(), JI_OK);
    ji_release(blob);
    return hit;
}

static void round_trip(int number) {
    put(number);
    CHECK(has(number));
}

static sqlite3 *tamper(const char *sql) {
    sqlite3 *other = NULL;
    CHECK_EQUAL(sqlite3_open(database, &other), SQLITE_OK);
    CHECK_EQUAL(sqlite3_exec(other, sql, NULL, NULL, NULL), SQLITE_OK);
    return other;
}

TEST(cache_hits_in_another_process) {
    start();
    CHECK(!has(1));
    CHECK_EQUAL(test_count_entries(settings.cache_dir), 0);
    test_join(test_fork(put, 1));
    CHECK(has(1) && !has(2));
}

TEST(cache_replaces_and_holds_an_empty_blob) {
    start();
    put(1);
    ji_cache_put(&settings, (ji_digest){1, 1}, NULL, 0);
    size_t bytes = 1;
    void *blob = ji_cache_get(&settings, (ji_digest){1, 1}, &bytes);
    CHECK(blob && bytes == 0);
    ji_release(blob);
}

TEST(cache_can_be_off) {
    start();
    put(1);
    settings.cache = false;
    put(2);
    CHECK(!has(1));
    settings.cache = true;
    CHECK(has(1) && !has(2));
}

TEST(cache_evicts_the_least_recently_used) {
    start();
    settings.cache_size = 12L * BLOB_BYTES;
    for (int i = 0; i < 40; i++) {
        put(i);
        CHECK(has(0));
        CHECK(test_status_of(database).st_size <= settings.cache_size);
    }
    CHECK(!has(1) && !has(25) && has(34) && has(39));
    settings.cache_size /= 3;
    round_trip(40);
    CHECK(test_status_of(database).st_size <= settings.cache_size);
}

TEST(cache_evicts_nothing_for_a_blob_that_cannot_fit) {
    start();
    put(1);
    settings.cache_size = BLOB_BYTES + 1;
    put(2);
    CHECK(has(1) && !has(2));
}

TEST(cache_heals_a_file_that_was_cut_short) {
    start();
    put(1);
    put(2);
    size_t bytes = 0;
    char *file = test_read_file(database, &bytes);
    for (size_t length = 0; length < bytes; length += 1999) {
        test_write_file(database, file, length);
        has(1);
        round_trip(1);
    }
    free(file);
}

TEST(cache_misses_while_locked) {
    start();
    put(1);
    sqlite3 *holder = tamper("BEGIN EXCLUSIVE");
    put(2);
    CHECK(!has(1));
    sqlite3_close(holder);
    CHECK(has(1) && !has(2));
}

static void contend(int first) {
    for (int i = 0; i < 25; i++) {
        put(first + i);
        has(i);
    }
}

TEST(cache_serves_many_processes_at_once) {
    start();
    settings.cache_size = 30L * BLOB_BYTES;
    int processes[8];
    for (int i = 0; i < JI_COUNT(processes); i++)
        processes[i] = test_fork(contend, 10 * i);
    for (int i = 0; i < JI_COUNT(processes); i++)
        test_join(processes[i]);
    int hits = 0;
    for (int i = 0; i < 100; i++)
        hits += has(i);
    CHECK(hits >= 20 && hits < 30);
}

static void *put_until(void *stop) {
    for (; !atomic_load((atomic_bool *)stop); usleep(100))
        put(0);
    return NULL;
}

TEST(cache_survives_threads_and_forks) {
    start();
    atomic_bool stop = false;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, put_until, &stop) == 0);
    for (int i = 0; i < 5; i++) {
        round_trip(1);
        if (!TEST_HAS_ASAN) /* its allocator may be locked in the child */
            test_join(test_fork(put, 2));
    }
    stop = true;
    pthread_join(thread, NULL);
    CHECK(has(1));
}
