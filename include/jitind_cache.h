/* Looking after the on-disk cache, and carrying it to other machines. See docs/cache.md.
 *
 * The settings say where the cache is and how large it may grow; NULL means the process's. Unlike a
 * compile, these calls report a cache that cannot be used, and work even where `cache` is off. */
#ifndef JITIND_CACHE_H
#define JITIND_CACHE_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The cache's file, which need not exist yet. Free the text with ji_text_free. */
JI_API char *ji_cache_path(const ji_settings *settings);

typedef struct ji_cache_entry {
    size_t struct_size;
    const char *key;   /* in hexadecimal */
    const char *label; /* what it holds, for people; may be "" */
    const char *build; /* the id of the library that stored it */
    int64_t bytes;
    int64_t stored; /* in seconds since 1970 */
    bool is_this_build;
    bool is_intact;
} ji_cache_entry;

/* Is shown an entry that lasts for the call. Any status but JI_OK stops the work. */
typedef ji_status ji_cache_visitor(void *context, const ji_cache_entry *entry);

/* Visits every entry, the least recently used first. */
JI_API ji_status ji_cache_list(const ji_settings *settings, ji_cache_visitor *visit, void *context);

/* Damaged entries always go. A zero field removes nothing more. */
typedef struct ji_cache_prune_spec {
    size_t struct_size; /* sizeof(ji_cache_prune_spec) */
    bool all;           /* and the sources that were kept for debuggers */
    bool other_builds;
    int64_t stored_before; /* in seconds since 1970 */
    int64_t most_bytes;    /* the least recently used go, until the rest hold no more than this */
} ji_cache_prune_spec;

/* Once their work is done, these three visit each entry that they removed, wrote or added.
 * `visit` may be NULL. */
JI_API ji_status ji_cache_prune(const ji_settings *settings, const ji_cache_prune_spec *spec,
                                ji_cache_visitor *visit, void *context);

/* Writes the intact entries to one file. After a failure, a file that was there is whole. */
JI_API ji_status ji_cache_export(const ji_settings *settings, const char *path,
                                 ji_cache_visitor *visit, void *context);

/* Checks the whole file, and then adds as many of its most recently used entries as fit. It holds
 * machine code: trust it as you would a shared library. Entries from another build or processor
 * have other keys, so they take up room and are never used. */
JI_API ji_status ji_cache_import(const ji_settings *settings, const char *path,
                                 ji_cache_visitor *visit, void *context);

#ifdef __cplusplus
}
#endif
#endif
