/* The public calls that list, prune, export and import the cache. */
#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <jitind_cache.h>
#include <stdio.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/text_file.h"
#include "cache/archive.h"
#include "embedded.h"

typedef struct upkeep {
    ji_arena arena;
    ji_settings settings;
    const char *path;
    ji_cache_prune_spec spec;
    ji_mapping file;
    ji_cache_rows rows; /* what the visitor is shown */
} upkeep;

static void check(upkeep *u, ji_status status) {
    if (status != JI_OK)
        ji_rethrow(&u->arena);
}

static bool is_this_build(const ji_cache_row *row) {
    return strcmp(row->build, ji_build_id) == 0;
}

static ji_status show(const ji_cache_row *row, ji_cache_visitor *visit, void *context) {
    char key[2 * sizeof row->key + 1];
    snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, row->key.high, row->key.low);
    return visit(context, &(ji_cache_entry){sizeof(ji_cache_entry), key, row->label, row->build,
                                            (int64_t)row->bytes, row->stored, is_this_build(row),
                                            row->is_intact});
}

static ji_status copy_settings(const ji_settings *given, ji_settings *copy) {
    if (!given)
        return ji_settings_snapshot(copy);
    *copy = *given;
    return JI_OK;
}

/* The visitor runs with no lock held, so it may use the cache itself. */
static ji_status carry_out(upkeep *u, void (*work)(void *), const ji_settings *settings,
                           ji_cache_visitor *visit, void *context) {
    ji_status status = copy_settings(settings, &u->settings);
    if (status == JI_OK)
        status = ji_try(&u->arena, work, u);
    for (int32_t i = 0; i < u->rows.count && visit && status == JI_OK; i++)
        status = show(&u->rows.items[i], visit, context);
    ji_mapping_close(u->file);
    ji_arena_free(&u->arena);
    return status;
}

char *ji_cache_path(const ji_settings *settings) {
    ji_settings copy;
    return copy_settings(settings, &copy) == JI_OK ? ji_cache_file(&copy) : NULL;
}

/* ---- Listing and pruning */

static void list(void *context) {
    upkeep *u = context;
    check(u, ji_cache_read_rows(&u->settings, false, &u->arena, &u->rows));
}

ji_status ji_cache_list(const ji_settings *settings, ji_cache_visitor *visit, void *context) {
    if (!visit)
        return ji_fail(JI_ERROR_ARGUMENT, "the cache's visitor is NULL");
    return carry_out(&(upkeep){0}, list, settings, visit, context);
}

static bool is_unwanted(const ji_cache_row *row, const ji_cache_prune_spec *spec) {
    return spec->all || !row->is_intact || (spec->other_builds && !is_this_build(row)) ||
           (spec->stored_before && row->stored < spec->stored_before);
}

static int remove_entry(const char *path, JI_UNUSED const struct stat *status, JI_UNUSED int kind,
                        JI_UNUSED struct FTW *place) {
    return remove(path);
}

static void remove_sources(upkeep *u) {
    char folder[PATH_MAX];
    if (!ji_cache_folder(&u->settings, folder))
        return;
    const char *sources = ji_format(&u->arena, "%s/" JI_CACHE_SOURCES, folder);
    if (nftw(sources, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 && errno != ENOENT)
        check(u, ji_fail_io("remove", sources));
}

static void prune(void *context) {
    upkeep *u = context;
    ji_cache_rows all = {0};
    check(u, ji_cache_read_rows(&u->settings, false, &u->arena, &all));
    int64_t wanted_bytes = 0;
    for (int32_t i = 0; i < all.count; i++)
        wanted_bytes += is_unwanted(&all.items[i], &u->spec) ? 0 : (int64_t)all.items[i].bytes;
    for (int32_t i = 0; i < all.count; i++) {
        const ji_cache_row *row = &all.items[i];
        bool is_wanted = !is_unwanted(row, &u->spec);
        if (is_wanted && (!u->spec.most_bytes || wanted_bytes <= u->spec.most_bytes))
            continue;
        wanted_bytes -= is_wanted ? (int64_t)row->bytes : 0;
        JI_PUSH(&u->arena, u->rows, *row);
    }
    if (u->rows.count)
        check(u, ji_cache_remove_rows(&u->settings, &u->rows));
    if (u->spec.all)
        remove_sources(u);
}

ji_status ji_cache_prune(const ji_settings *settings, const ji_cache_prune_spec *spec,
                         ji_cache_visitor *visit, void *context) {
    upkeep u = {0};
    if (JI_READ_STRUCT(&u.spec, spec, ji_cache_prune_spec, most_bytes) != JI_OK)
        return ji_last_status();
    if (u.spec.most_bytes < 0)
        return ji_fail(JI_ERROR_ARGUMENT, "most_bytes is negative");
    return carry_out(&u, prune, settings, visit, context);
}

/* ---- Exporting and importing */

static void export_file(void *context) {
    upkeep *u = context;
    ji_cache_rows all = {0};
    check(u, ji_cache_read_rows(&u->settings, true, &u->arena, &all));
    for (int32_t i = 0; i < all.count; i++)
        if (all.items[i].is_intact)
            JI_PUSH(&u->arena, u->rows, all.items[i]);
    size_t bytes = 0;
    const void *block = ji_cache_pack(&u->arena, &u->rows, &bytes);
    check(u, ji_replace_file(u->path, block, bytes));
}

ji_status ji_cache_export(const ji_settings *settings, const char *path, ji_cache_visitor *visit,
                          void *context) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to export the cache to is NULL");
    return carry_out(&(upkeep){.path = path}, export_file, settings, visit, context);
}

static void import_file(void *context) {
    upkeep *u = context;
    check(u, ji_mapping_open(u->path, &u->file));
    u->rows = ji_cache_unpack(&u->arena, u->path, u->file.data, u->file.bytes);
    check(u, ji_cache_add_rows(&u->settings, &u->rows));
}

ji_status ji_cache_import(const ji_settings *settings, const char *path, ji_cache_visitor *visit,
                          void *context) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path of an exported cache is NULL");
    return carry_out(&(upkeep){.path = path}, import_file, settings, visit, context);
}
