/* The on-disk cache: blobs by key, in SQLite.
 *
 * A connection lasts for one call, under a lock that fork waits for, since a child must not inherit
 * one. The journal is the rollback kind: WAL fails in read-only folders, on network file systems
 * and when several processes create it at once. Nothing is synced, because what a power cut
 * damages is caught by a checksum or by SQLite, and then made again. */
#include "cache/cache.h"

#include <inttypes.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/size_limit.h"
#include "cache/place.h"
#include "embedded.h"

/* `used` is the time of last use, on a clock that advances by the bytes stored or refreshed. */
#define SCHEMA                                                                                     \
    "CREATE TABLE IF NOT EXISTS entries (used INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, "     \
    "checksum INTEGER NOT NULL, stored INTEGER NOT NULL, build TEXT NOT NULL, "                    \
    "label TEXT NOT NULL, data BLOB NOT NULL)"
#define NOW "(SELECT ifnull(max(used), 0) FROM entries)"

enum {
    WAIT_MILLISECONDS = 200,
    UPKEEP_WAIT_MILLISECONDS = 10000
};

/* `result` is the first failure, after which no statement runs. */
typedef struct cache_access {
    const ji_settings *settings;
    bool is_upkeep;
    ji_status status; /* what upkeep has reported */
    ji_digest key;
    ji_cache_place place;
    bool holds_signal;
    sqlite3 *database;
    int result;
} cache_access;

JI_FORK_SAFE_LOCK(cache)

static void decline(cache_access *cache) {
    const ji_cache_place *place = &cache->place;
    if (!place->refusal[0])
        return;
    if (cache->is_upkeep)
        cache->status = ji_fail(JI_ERROR_IO, "cannot use the cache: %s", place->refusal);
    else if (cache->settings->debug)
        ji_report("cannot use the cache: %s", place->refusal);
}

static bool locate(cache_access *cache, bool create) {
    bool found = (cache->settings->cache || cache->is_upkeep) &&
                 ji_cache_enter(&cache->place, cache->settings, create) &&
                 ji_cache_enter_database(&cache->place, create);
    decline(cache);
    return found;
}

bool ji_cache_folder(const ji_settings *settings, char folder[PATH_MAX]) {
    cache_access cache = {.settings = settings};
    bool found = ji_cache_enter(&cache.place, settings, true) && stpcpy(folder, cache.place.path) &&
                 ji_cache_enter_sources(&cache.place);
    decline(&cache);
    return found;
}

/* ---- Statements */

static bool note(cache_access *cache, int result) {
    if (cache->result == SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
        cache->result = result;
    return cache->result == SQLITE_OK;
}

static void execute(cache_access *cache, const char *sql) {
    if (cache->result == SQLITE_OK)
        note(cache, sqlite3_exec(cache->database, sql, NULL, NULL, NULL));
}

/* ?1 is the key. NULL after a failure. */
static sqlite3_stmt *prepare(cache_access *cache, const char *sql) {
    sqlite3_stmt *statement = NULL;
    if (cache->result == SQLITE_OK &&
        note(cache, sqlite3_prepare_v2(cache->database, sql, -1, &statement, NULL)) &&
        sqlite3_bind_parameter_count(statement) > 0)
        note(cache, sqlite3_bind_blob(statement, 1, &cache->key, sizeof cache->key, SQLITE_STATIC));
    return statement;
}

static bool next_row(cache_access *cache, sqlite3_stmt *statement) {
    if (cache->result != SQLITE_OK)
        return false;
    int result = sqlite3_step(statement);
    return note(cache, result) && result == SQLITE_ROW;
}

/* Runs a statement, and returns the integer that it gives, or 0. */
static int64_t evaluate(cache_access *cache, const char *sql) {
    sqlite3_stmt *statement = prepare(cache, sql);
    int64_t value = next_row(cache, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return value;
}

/* ---- Connections */

/* Even a reader may write, to undo what a killed process left half done. */
static void open_database(cache_access *cache, bool create) {
    lock_cache();
    cache->holds_signal = ji_hold_size_signal();
    cache->database = NULL;
    cache->place.refusal[0] = '\0';
    cache->result = create && !ji_cache_make_database(&cache->place)
                        ? SQLITE_CANTOPEN
                        : sqlite3_open_v2(cache->place.path, &cache->database,
                                          SQLITE_OPEN_READWRITE | SQLITE_OPEN_PRIVATECACHE, NULL);
    if (cache->result != SQLITE_OK)
        return;
    sqlite3_extended_result_codes(cache->database, true);
    sqlite3_busy_timeout(cache->database,
                         cache->is_upkeep ? UPKEEP_WAIT_MILLISECONDS : WAIT_MILLISECONDS);
}

/* A reader may find no table because a writer has yet to commit it. A writer may not. */
static bool is_damaged(const cache_access *cache, bool writing) {
    int kind = cache->result & 0xff;
    if (kind == SQLITE_CORRUPT || kind == SQLITE_NOTADB)
        return true;
    bool header_forbids_writing =
        cache->result == SQLITE_READONLY && access(cache->place.path, W_OK) == 0;
    return writing && (kind == SQLITE_ERROR || kind == SQLITE_CONSTRAINT ||
                       kind == SQLITE_MISMATCH || header_forbids_writing);
}

static void explain_result(cache_access *cache) {
    int kind = cache->result & 0xff;
    int cause =
        kind == SQLITE_IOERR || kind == SQLITE_CANTOPEN ? sqlite3_system_errno(cache->database) : 0;
    if (cache->result != SQLITE_OK && !cache->place.refusal[0])
        snprintf(cache->place.refusal, sizeof cache->place.refusal, "'%.1024s': %s%s%s",
                 cache->place.path, sqlite3_errstr(cache->result), cause ? ": " : "",
                 cause ? strerror(cause) : "");
}

/* Rolls back what was not committed. Returns whether the file was damaged, and is now gone. */
static bool close_database(cache_access *cache, bool writing) {
    explain_result(cache);
    sqlite3_close(cache->database);
    bool removed = is_damaged(cache, writing) && unlink(cache->place.path) == 0;
    ji_drop_size_signal(cache->holds_signal);
    unlock_cache();
    if (!(removed && cache->is_upkeep && !writing))
        decline(cache);
    return removed;
}

/* It covers the key as well, so that a damaged index cannot offer another key's blob. */
static int64_t checksum(ji_digest key, const void *blob, size_t bytes) {
    return (int64_t)(ji_hash64(blob, bytes) ^ ji_hash64(&key, sizeof key));
}

/* ---- Reading */

static void *copy_quietly(const void *blob, size_t bytes) {
    char message[JI_ERROR_CAPACITY];
    ji_status status = ji_last_status();
    stpcpy(message, ji_last_error());
    void *copy = ji_allocate(bytes);
    if (!copy)
        ji_set_error(status, message);
    return copy && bytes ? memcpy(copy, blob, bytes) : copy;
}

/* Marks the entry as just used, unless that means waiting. */
static void refresh(cache_access *cache) {
    sqlite3_busy_timeout(cache->database, 0);
    execute(cache, "PRAGMA synchronous = OFF");
    evaluate(cache, "UPDATE entries SET used = " NOW " + length(data) + 1 WHERE key = ?1");
    if (!is_damaged(cache, false))
        cache->result = SQLITE_OK;
}

void *ji_cache_get(const ji_settings *settings, ji_digest key, size_t *bytes) {
    cache_access cache = {.settings = settings, .key = key};
    *bytes = 0;
    if (!locate(&cache, false))
        return NULL;
    open_database(&cache, false);
    void *copy = NULL;
    int64_t age = 0;
    sqlite3_stmt *row =
        prepare(&cache, "SELECT data, checksum, " NOW " - used FROM entries WHERE key = ?1");
    if (next_row(&cache, row)) {
        const void *blob = sqlite3_column_blob(row, 0);
        size_t length = blob ? (size_t)sqlite3_column_bytes(row, 0) : 0;
        if (sqlite3_column_int64(row, 1) == checksum(key, blob, length))
            copy = copy_quietly(blob, length);
        *bytes = copy ? length : 0;
        age = sqlite3_column_int64(row, 2);
    }
    sqlite3_finalize(row);
    /* A young entry is far from eviction, so most hits write nothing and block nobody. */
    if (copy && age > settings->cache_size / 4)
        refresh(&cache);
    close_database(&cache, false);
    return copy;
}

/* ---- Writing */

/* It names every column, so that it fails on a table that readers would fail on. */
static void insert(cache_access *cache, const ji_cache_row *row) {
    cache->key = row->key;
    sqlite3_stmt *values =
        prepare(cache, "INSERT OR REPLACE INTO entries (used, key, checksum, stored, build, label, "
                       "data) VALUES (" NOW " + length(?6) + 1, ?1, ?2, ?3, ?4, ?5, ?6)");
    if (values) {
        const void *blob = row->bytes ? row->data : "";
        note(cache, sqlite3_bind_int64(values, 2, checksum(row->key, blob, row->bytes)));
        note(cache, sqlite3_bind_int64(values, 3, row->stored));
        note(cache, sqlite3_bind_text(values, 4, row->build, -1, SQLITE_STATIC));
        note(cache, sqlite3_bind_text(values, 5, row->label, -1, SQLITE_STATIC));
        note(cache, sqlite3_bind_blob64(values, 6, blob, row->bytes, SQLITE_STATIC));
        next_row(cache, values);
    }
    sqlite3_finalize(values);
}

/* Drops the oldest entries until the file fits its cap. False if the new one alone does not. */
static bool make_room(cache_access *cache) {
    int64_t page_bytes = evaluate(cache, "PRAGMA page_size");
    for (;;) {
        int64_t pages = evaluate(cache, "PRAGMA page_count");
        pages -= evaluate(cache, "PRAGMA freelist_count");
        if (pages * page_bytes <= cache->settings->cache_size)
            return true;
        evaluate(cache,
                 "DELETE FROM entries WHERE used = (SELECT min(used) FROM entries) AND key != ?1");
        if (sqlite3_changes(cache->database) == 0)
            return false;
    }
}

/* Setting auto_vacuum takes the write lock. Within the transaction, it costs a new file no commit
 * of its own. */
static void begin_writing(cache_access *cache) {
    open_database(cache, true);
    execute(cache, "PRAGMA synchronous = OFF; BEGIN; PRAGMA auto_vacuum = FULL; " SCHEMA);
}

/* Returns whether it found the file damaged, and removed it. */
static bool store(cache_access *cache, const ji_cache_row *row) {
    begin_writing(cache);
    insert(cache, row);
    if (make_room(cache))
        execute(cache, "COMMIT");
    return close_database(cache, true);
}

void ji_cache_put_labelled(const ji_settings *settings, ji_digest key, const char *label,
                           const void *blob, size_t bytes) {
    cache_access cache = {.settings = settings};
    ji_cache_row row = {key, time(NULL), ji_build_id, label, blob, .bytes = bytes};
    if (bytes < (uint64_t)settings->cache_size && locate(&cache, true) && store(&cache, &row))
        store(&cache, &row);
}

void ji_cache_put(const ji_settings *settings, ji_digest key, const void *blob, size_t bytes) {
    ji_cache_put_labelled(settings, key, "", blob, bytes);
}

/* ---- Upkeep */

char *ji_cache_file(const ji_settings *settings) {
    cache_access cache = {.settings = settings, .is_upkeep = true};
    ji_cache_enter(&cache.place, settings, false);
    if (!cache.place.path[0]) {
        decline(&cache);
        return NULL;
    }
    stpcpy(strchr(cache.place.path, '\0'), "/" JI_CACHE_DATABASE);
    return ji_copy_string(cache.place.path);
}

typedef struct row_reader {
    cache_access cache;
    sqlite3_stmt *statement;
    bool with_data;
    ji_arena *arena;
    ji_cache_rows *rows;
} row_reader;

static const char *copy_text(const row_reader *r, int column) {
    const unsigned char *text = sqlite3_column_text(r->statement, column);
    return ji_format(r->arena, "%s", text ? (const char *)text : "");
}

static void copy_rows(void *context) {
    row_reader *r = context;
    while (next_row(&r->cache, r->statement)) {
        ji_cache_row row = {.used = sqlite3_column_int64(r->statement, 0),
                            .stored = sqlite3_column_int64(r->statement, 3),
                            .build = copy_text(r, 4),
                            .label = copy_text(r, 5)};
        const void *key = sqlite3_column_blob(r->statement, 1);
        if (key && sqlite3_column_bytes(r->statement, 1) == sizeof row.key)
            memcpy(&row.key, key, sizeof row.key);
        const void *blob = sqlite3_column_blob(r->statement, 6);
        row.bytes = blob ? (size_t)sqlite3_column_bytes(r->statement, 6) : 0;
        row.is_intact = sqlite3_column_int64(r->statement, 2) == checksum(row.key, blob, row.bytes);
        row.data = r->with_data && blob ? ji_arena_copy(r->arena, blob, row.bytes, 1) : "";
        JI_PUSH(r->arena, *r->rows, row);
    }
}

ji_status ji_cache_read_rows(const ji_settings *settings, bool with_data, ji_arena *arena,
                             ji_cache_rows *rows) {
    row_reader r = {{.settings = settings, .is_upkeep = true}, NULL, with_data, arena, rows};
    if (!locate(&r.cache, false))
        return r.cache.status;
    open_database(&r.cache, false);
    r.statement = prepare(&r.cache, "SELECT used, key, checksum, stored, build, label, data "
                                    "FROM entries ORDER BY used");
    if (r.cache.result == SQLITE_ERROR) /* no writer has made the table yet */
        r.cache.result = SQLITE_OK;
    ji_status status = r.statement ? ji_try(arena, copy_rows, &r) : JI_OK;
    sqlite3_finalize(r.statement);
    if (close_database(&r.cache, false))
        rows->count = 0;
    return status != JI_OK ? status : r.cache.status;
}

/* Returns whether it found the file damaged, and removed it. */
static bool store_rows(cache_access *cache, ji_cache_rows *rows) {
    cache->status = JI_OK;
    begin_writing(cache);
    for (int32_t i = 0; i < rows->count; i++) {
        if (rows->items[i].bytes >= (uint64_t)cache->settings->cache_size)
            continue;
        execute(cache, "SAVEPOINT entry");
        insert(cache, &rows->items[i]);
        execute(cache, make_room(cache) ? "RELEASE entry" : "ROLLBACK TO entry; RELEASE entry");
    }
    for (int32_t i = 0; i < rows->count; i++) {
        cache->key = rows->items[i].key;
        rows->items[i].used = evaluate(cache, "SELECT used FROM entries WHERE key = ?1");
    }
    execute(cache, "COMMIT");
    return close_database(cache, true);
}

static void keep_used(ji_cache_rows *rows) {
    int32_t count = 0;
    for (int32_t i = 0; i < rows->count; i++)
        if (rows->items[i].used)
            rows->items[count++] = rows->items[i];
    rows->count = count;
}

ji_status ji_cache_add_rows(const ji_settings *settings, ji_cache_rows *rows) {
    cache_access cache = {.settings = settings, .is_upkeep = true};
    if (locate(&cache, true) && store_rows(&cache, rows))
        store_rows(&cache, rows);
    keep_used(rows);
    return cache.status;
}

/* A row is known by `used`, since its key may be damaged. One that was used meanwhile stays. */
ji_status ji_cache_remove_rows(const ji_settings *settings, ji_cache_rows *rows) {
    cache_access cache = {.settings = settings, .is_upkeep = true};
    if (!locate(&cache, true))
        return cache.status;
    begin_writing(&cache);
    for (int32_t i = 0; i < rows->count && cache.result == SQLITE_OK; i++) {
        char sql[64];
        snprintf(sql, sizeof sql, "DELETE FROM entries WHERE used = %" PRId64, rows->items[i].used);
        execute(&cache, sql);
        if (sqlite3_changes(cache.database) == 0)
            rows->items[i].used = 0;
    }
    execute(&cache, "COMMIT");
    close_database(&cache, true);
    keep_used(rows);
    return cache.status;
}
