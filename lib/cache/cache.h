/* The on-disk cache: blobs by key, in SQLite. Every failure is a miss, and sets no error. */
#ifndef JI_CACHE_H
#define JI_CACHE_H

#include "hash.h"
#include "settings.h"

/* The intact blob stored under the key, for ji_release, or NULL. */
void *ji_cache_get(const ji_settings *settings, ji_digest key, size_t *bytes);

/* Stores a blob, evicting the least recently used to stay under the size cap. */
void ji_cache_put(const ji_settings *settings, ji_digest key, const void *blob, size_t bytes);

#endif
