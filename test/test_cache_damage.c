/* Programs give the right answers whatever befalls their cache: crowds, kills, flipped bytes, a
 * full disk, a read-only folder, or files from other releases. */
#include <errno.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/cache.h"
#include "cache_support.h"
#include "files.h"
#include "support.h"

enum {
    PAGE_BYTES = 4096,
    STORED = 3 /* programs that a test starts with */
};

static const char *folder;
static const char *database;
static const char *journal;

static void start(int stored) {
    folder = test_folder();
    database = test_use_cache(folder);
    journal = test_path(folder, "cache-1.sqlite-journal");
    for (int i = 0; i < stored; i++)
        CHECK(!test_hits(i));
}

/* Runs SQL on the database, and returns the first text that it gives. */
static const char *ask(const char *sql) {
    static char answer[256];
    sqlite3 *connection = NULL;
    char **table = NULL;
    int rows = 0;
    int columns = 0;
    CHECK_EQUAL(sqlite3_open(database, &connection), SQLITE_OK);
    CHECK_EQUAL(sqlite3_exec(connection, "PRAGMA synchronous = OFF", NULL, NULL, NULL), SQLITE_OK);
    CHECK_EQUAL(sqlite3_get_table(connection, sql, &table, &rows, &columns, NULL), SQLITE_OK);
    snprintf(answer, sizeof answer, "%s", rows ? table[columns] : "");
    sqlite3_free_table(table);
    sqlite3_close(connection);
    return answer;
}

/* ---- A crowd */

enum {
    CROWD = 16
};

static int gate[2];

static void join_crowd(int member) {
    close(gate[1]);
    CHECK_EQUAL(read(gate[0], &(char){0}, 1), 0);
    for (int i = 0; i < 4; i++)
        test_hits(i % 2 ? 10 + member : i);
}

TEST(cache_serves_16_processes_that_start_on_an_empty_one) {
    for (int round = 0; round < (getenv("FULL") ? 50 : 2); round++) {
        database = test_use_cache(test_path(test_folder(), "not/made/yet"));
        int processes[CROWD];
        CHECK(pipe(gate) == 0);
        for (int i = 0; i < CROWD; i++)
            processes[i] = test_fork(join_crowd, i);
        close(gate[0]);
        close(gate[1]);
        for (int i = 0; i < CROWD; i++)
            test_join(processes[i]);
        CHECK_CONTAINS(ask("PRAGMA integrity_check"), "ok");
        CHECK_CONTAINS(ask("PRAGMA auto_vacuum"), "1");

        /* A store is skipped if it must wait long, as it may on a busy machine. */
        int hits = test_hits(0) + test_hits(2);
        for (int i = 0; i < CROWD; i++)
            hits += test_hits(10 + i);
        printf("%d of %d programs were stored\n", hits, CROWD + 2);
        CHECK(hits > 0);
    }
}

/* ---- A disk that fails at one of SQLite's writes */

static struct disk {
    int writes_left;
    int torn_percent; /* of the write that fails, how much gets through */
    bool kills;
    int failures;
    bool failed_in_database; /* and not in its journal */
    int last_stored;
} * disk; /* shared with children */

static ssize_t write_to_disk(int file, const void *data, size_t bytes, off_t offset) {
    if (disk->writes_left-- > 0)
        return pwrite(file, data, bytes, offset);
    struct stat status;
    CHECK(fstat(file, &status) == 0);
    disk->failed_in_database = status.st_ino == test_status_of(database).st_ino;
    if (disk->writes_left == -1)
        CHECK(pwrite(file, data, bytes * (size_t)disk->torn_percent / 100, offset) >= 0);
    disk->failures++;
    if (disk->kills)
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

static void route_writes(sqlite3_syscall_ptr function) {
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    system->xSetSystemCall(system, "pwrite", function);
    system->xSetSystemCall(system, "pwrite64", function);
}

static void prepare_disk(struct disk faults) {
    if (!disk)
        disk = mmap(NULL, sizeof *disk, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(disk != MAP_FAILED);
    *disk = faults;
}

static void store_until_killed(int first) {
    route_writes((sqlite3_syscall_ptr)write_to_disk);
    for (int number = first; number < first + 100; number++) {
        test_hits(number);
        disk->last_stored = number;
    }
}

/* The child dies within a write, so it must leave a journal. */
static void kill_in_write(int first, int writes, int torn_percent) {
    prepare_disk((struct disk){writes, torn_percent, .kills = true, .last_stored = -1});
    int process = test_fork(store_until_killed, first);
    int status = 0;
    CHECK_EQUAL(waitpid(process, &status, 0), process);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && disk->failures == 1);
    CHECK(access(journal, F_OK) == 0);
}

/* The cache is small, so that stores evict and shrink the file. Some kills find no file yet, and
 * some follow another at once, and so land in its recovery. */
TEST(cache_is_right_after_200_kills_in_mid_write) {
    start(0);
    CHECK_OK(ji_settings_set(NULL, "cache_size", "48K"));
    test_random random = {1};
    int kills = getenv("FULL") ? 5000 : TEST_HAS_ASAN ? 20 : 200; /* its forks are slow */
    int in_database = 0;
    for (int i = 0; i < kills; i++) {
        if (i % 20 == 0)
            unlink(database);
        int first = 100 * i;
        kill_in_write(first, (int)test_between(&random, 0, i % 5 ? 45 : 5),
                      (int)test_between(&random, 0, 99));
        in_database += disk->failed_in_database;
        if (i % 5 == 4 && i + 1 < kills)
            continue;
        CHECK(disk->last_stored < 0 || test_hits(disk->last_stored));
        int interrupted = JI_MAX(first, disk->last_stored + 1);
        CHECK(!test_hits(interrupted) && test_hits(interrupted));
        CHECK_CONTAINS(ask("PRAGMA integrity_check"), "ok");
    }
    printf("%d kills in a write: %d to the database, and the rest to its journal\n", kills,
           in_database);
    CHECK(in_database > kills / 10 && kills - in_database > kills / 10);
}

TEST(cache_is_right_when_the_disk_fills_at_any_write) {
    test_cache_log();
    for (int stored = 0; stored <= STORED; stored += STORED) {
        int writes = 0;
        do {
            start(stored);
            prepare_disk((struct disk){writes++, .torn_percent = 50});
            route_writes((sqlite3_syscall_ptr)write_to_disk);
            CHECK(!test_hits(STORED));
            CHECK_EQUAL(test_hits(STORED), disk->failures == 0);
            if (disk->failures)
                CHECK_CONTAINS(test_cache_log(), "disk is full");
            route_writes(NULL);
            for (int i = 0; i < stored; i++)
                CHECK(test_hits(i));
            test_check_stored(STORED);
        } while (disk->failures);
        CHECK(writes > 4);
    }
}

/* Compiled code passes through a file in memory, so under the lowest limits a run may fail. */
TEST(cache_keeps_a_limit_on_file_sizes_from_killing_the_host) {
    test_cache_log();
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    signal(SIGXFSZ, SIG_DFL);
    int refused = 0;
    for (rlim_t limit = 0; limit < 40000; limit += limit < PAGE_BYTES ? 211 : 2999) {
        start(1);
        bool is_hit = false;
        ji_status status = JI_OK;
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max}) == 0);
        for (int i = 0; i < 4 && status == JI_OK; i++)
            status = test_try_numbered(1 + i, &is_hit);
        CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
        if (status != JI_OK)
            CHECK_ERROR(status, JI_ERROR_IO, "File too large");
        CHECK(status == JI_OK || limit < PAGE_BYTES);
        refused += strstr(test_cache_log(), "cache-1.sqlite") != NULL;
        CHECK(test_hits(0));
        test_check_stored(1);
    }
    CHECK(refused > 3);
    sigset_t blocked;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGXFSZ));
    CHECK(signal(SIGXFSZ, SIG_DFL) == SIG_DFL);
}

/* ---- Flipped bytes */

typedef struct saved_file {
    const char *path;
    char *data;
    size_t bytes;
} saved_file;

static saved_file save(const char *path) {
    saved_file file = {.path = path};
    file.data = test_read_file(path, &file.bytes);
    return file;
}

/* It makes a new file, since some file systems flush one that is written over. */
static void restore(const saved_file *file) {
    unlink(file->path);
    test_write_file(file->path, file->data, file->bytes);
    CHECK(chmod(file->path, 0600) == 0);
}

/* Returns whether any program missed. Each must be right, and come to be cached again. */
static bool run_stored(void) {
    bool has_missed = false;
    for (int i = 0; i < STORED; i++) {
        if (test_hits(i))
            continue;
        has_missed = true;
        test_check_stored(i);
    }
    return has_missed;
}

/* The usual slice is dense on what finds the data: headers, the schema, and the index of keys. */
static bool is_chosen(const saved_file *file, size_t at) {
    const char *page = file->data + at / PAGE_BYTES * PAGE_BYTES;
    bool is_structure = at % PAGE_BYTES < 16 || (at < PAGE_BYTES && file->data[at]) ||
                        (page[0] == 10 && file->data[at]);
    size_t step = is_structure ? 3 : 331;
    return getenv("FULL") || at % (TEST_HAS_ASAN ? 5 * step : step) == 0;
}

static void flip_bytes(saved_file *files, int count) {
    saved_file *target = &files[count - 1];
    int flips = 0;
    int noticed = 0;
    for (size_t at = 0; at < target->bytes; at++) {
        if (!is_chosen(target, at))
            continue;
        char mask = (char)(at % 9 == 8 ? 0xff : 1 << at / 3 % 8);
        test_note("byte %zu of %s is flipped by %#x", at, target->path, (uint8_t)mask);
        target->data[at] ^= mask;
        unlink(journal);
        for (int i = 0; i < count; i++)
            restore(&files[i]);
        target->data[at] ^= mask;
        noticed += run_stored();
        flips++;
    }
    printf("%d flips, of which %d cost a compile\n", flips, noticed);
    CHECK(noticed > 0);
    for (int i = 0; i < count; i++)
        free(files[i].data);
}

TEST(cache_is_right_after_flips_in_its_database) {
    start(STORED);
    flip_bytes((saved_file[]){save(database)}, 1);
}

TEST(cache_is_right_after_flips_in_its_journal) {
    start(STORED);
    saved_file before = save(database);
    int writes = 0;
    for (int in_database = 0; in_database < 4; in_database += disk->failed_in_database) {
        unlink(journal);
        restore(&before);
        kill_in_write(STORED, writes++, 50);
    }
    free(before.data);
    flip_bytes((saved_file[]){save(database), save(journal)}, 2);
}

/* A cell of the index is a key and then its row's number, which here takes two bytes. */
static char *row_number_in_index(const saved_file *file, ji_digest key) {
    for (char *page = file->data; page < file->data + file->bytes; page += PAGE_BYTES) {
        char *found = page[0] == 10 ? memmem(page, PAGE_BYTES, &key, sizeof key) : NULL;
        if (found && found[-1] == 2)
            return found + sizeof key;
    }
    FAIL("the key is not in the index");
}

TEST(cache_never_serves_one_entry_under_the_key_of_another) {
    start(STORED);
    ji_settings settings;
    ji_arena arena = {0};
    ji_cache_rows rows = {0};
    CHECK_OK(ji_settings_snapshot(&settings));
    CHECK_OK(ji_cache_read_rows(&settings, false, &arena, &rows));
    saved_file file = save(database);

    ask("UPDATE entries SET (data, checksum) = (SELECT data, checksum FROM entries ORDER BY used)");
    CHECK(test_hits(0) && !test_hits(1) && !test_hits(2));

    memcpy(row_number_in_index(&file, rows.items[1].key),
           row_number_in_index(&file, rows.items[0].key), 2);
    restore(&file);
    CHECK(test_hits(0) && !test_hits(1));
    run_stored();
    free(file.data);
    ji_arena_free(&arena);
}

/* ---- Read-only folders */

static void run_read_only(int stored) {
    test_give_up_root();
    test_cache_log();
    CHECK(access(folder, W_OK) != 0);
    CHECK_OK(ji_settings_set(NULL, "cache_size", "8K")); /* a hit tries to refresh its entry */
    for (int i = 0; i < STORED; i++)
        CHECK_EQUAL(test_hits(i), i < stored);
    CHECK_OK(ji_settings_set(NULL, "cache_size", "1G"));
    CHECK(!test_hits(STORED) && !test_hits(STORED));
    CHECK_CONTAINS(test_cache_log(), folder);
}

static void check_read_only(int usable, mode_t file_mode, uid_t owner) {
    const char *files[] = {database, journal};
    for (int i = 0; i < JI_COUNT(files); i++)
        if (chmod(files[i], file_mode) == 0 && geteuid() == 0)
            CHECK(chown(files[i], owner, -1) == 0);
    int entries = test_count_entries(folder);
    CHECK(chmod(folder, 0555) == 0);
    test_join(test_fork(run_read_only, usable));
    CHECK_EQUAL(test_count_entries(folder), entries);
}

TEST(cache_is_right_in_a_read_only_folder) {
    start(STORED);
    check_read_only(STORED, 0444, 0);
    check_read_only(STORED, 0644, TEST_NOBODY);
    check_read_only(0, 0, TEST_NOBODY);
    start(0);
    check_read_only(0, 0, 0);
    test_use_cache(test_path(folder, "not/made"));
    check_read_only(0, 0, 0);

    start(STORED); /* half written, and there is no undoing that */
    kill_in_write(STORED, 3, 50);
    check_read_only(0, 0444, 0);
}

/* ---- Other releases */

TEST(cache_replaces_a_database_of_another_schema) {
    static const char *const changes[] = {
        "DROP TABLE entries; CREATE TABLE other (key, value)",
        "DROP TABLE entries; CREATE TABLE entries (key, value)",
        "DROP TABLE entries; CREATE TABLE entries (used, key, a, b, c, d, e)",
        "ALTER TABLE entries RENAME COLUMN data TO blob",
        "ALTER TABLE entries DROP COLUMN checksum",
        "ALTER TABLE entries RENAME TO kept; CREATE VIEW entries AS SELECT key FROM kept",
        "ALTER TABLE entries ADD COLUMN more; DELETE FROM entries",
        "UPDATE entries SET checksum = checksum / 2",
        "UPDATE entries SET data = 7, checksum = 'text'",
        "DELETE FROM entries; PRAGMA user_version = 99; PRAGMA journal_mode = WAL",
    };
    for (int i = 0; i < JI_COUNT(changes); i++) {
        test_note("%s", changes[i]);
        start(1);
        ask(changes[i]);
        CHECK(!test_hits(0) && test_hits(0));
    }
}

TEST(cache_leaves_the_files_of_other_schemas_alone) {
    start(0);
    const char *others[] = {test_path(folder, "cache-0.sqlite"),
                            test_path(folder, "cache-2.sqlite")};
    for (int i = 0; i < JI_COUNT(others); i++)
        test_write_file(others[i], "theirs", 6);
    CHECK(!test_hits(0) && test_hits(0));
    for (int i = 0; i < JI_COUNT(others); i++)
        CHECK_EQUAL(test_status_of(others[i]).st_size, 6);
}
