/* The file that carries a cache's entries to another machine. docs/cache.md gives its layout. */
#ifndef JI_CACHE_ARCHIVE_H
#define JI_CACHE_ARCHIVE_H

#include "cache/cache.h"

/* Both throw. The rows that are read point into `data`, and messages begin with `name`. */
void *ji_cache_pack(ji_arena *arena, const ji_cache_rows *rows, size_t *bytes);
ji_cache_rows ji_cache_unpack(ji_arena *arena, const char *name, const char *data, size_t bytes);

#endif
