/* The on-disk cache: blobs by key, in SQLite. */
#ifndef JI_CACHE_H
#define JI_CACHE_H

#include <limits.h>

#include "base/hash.h"
#include "settings/settings.h"

/* ---- For compiling. Every failure is a miss, and sets no error. */

/* The intact blob stored under the key, for ji_release, or NULL. */
void *ji_cache_get(const ji_settings *settings, ji_digest key, size_t *bytes);

/* Stores a blob, evicting the least recently used to stay under the size cap. */
void ji_cache_put(const ji_settings *settings, ji_digest key, const void *blob, size_t bytes);

/* Likewise, with a line that tells people what it is. */
void ji_cache_put_labelled(const ji_settings *settings, ji_digest key, const char *label,
                           const void *blob, size_t bytes);

/* Makes the cache's folder, even where `cache` is off, and gives its absolute path. False if there
 * is none, or if others could change it or JI_CACHE_SOURCES, where sources for debuggers stay. */
#define JI_CACHE_SOURCES "sources"
bool ji_cache_folder(const ji_settings *settings, char folder[PATH_MAX]);

/* ---- For upkeep. These record their failures, and wait longer for other processes. */

typedef struct ji_cache_row {
    ji_digest key;
    int64_t stored; /* in seconds since 1970 */
    const char *build;
    const char *label;
    const void *data;
    size_t bytes;
    bool is_intact;
    int64_t used; /* its place in the order of use, which no other row shares */
} ji_cache_row;

typedef JI_ARRAY(ji_cache_row) ji_cache_rows; /* the least recently used first */

char *ji_cache_file(const ji_settings *settings); /* for ji_release */

ji_status ji_cache_read_rows(const ji_settings *settings, bool with_data, ji_arena *arena,
                             ji_cache_rows *rows);

/* Each is one transaction, and leaves in `rows` those that it added or removed. */
ji_status ji_cache_add_rows(const ji_settings *settings, ji_cache_rows *rows);
ji_status ji_cache_remove_rows(const ji_settings *settings, ji_cache_rows *rows);

#endif
