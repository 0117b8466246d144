/* Where the cache lies, and whether it can be trusted there. Nothing here records an error. */
#ifndef JI_CACHE_PLACE_H
#define JI_CACHE_PLACE_H

#include <limits.h>

#include "settings/settings.h"

typedef struct ji_cache_place {
    char path[PATH_MAX];             /* absolute, or empty if nothing names a folder */
    char refusal[JI_ERROR_CAPACITY]; /* why it cannot be used; empty if it is only missing */
} ji_cache_place;

/* Finds the cache's folder. With `create`, what is missing is made, for this user alone. */
bool ji_cache_enter(ji_cache_place *place, const ji_settings *settings, bool create);

/* Each goes on from the folder to something in it. Without `create`, a missing file gives false. */
bool ji_cache_enter_sources(ji_cache_place *place);
bool ji_cache_enter_database(ji_cache_place *place, bool create);

/* A new schema takes a new name, so that releases can share a folder. */
#define JI_CACHE_DATABASE "cache-1.sqlite"

/* Makes the database's file, for this user alone, unless it is there. Closing a file drops the
 * process's locks on it, so no connection may be open. */
bool ji_cache_make_database(ji_cache_place *place);

#endif
