/* Writing a repro to a folder, in the format that docs/debugging.md describes, and removing it.
 *
 * Nothing is synced: a folder has to outlast its process, and one may be written for every run. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jitind_insight.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/hash.h"
#include "base/json.h"
#include "repro/repro.h"

typedef struct writer {
    ji_arena arena;
    ji_repro *repro;
    const char *folder;
    const char *donor;
    char *settings;
    ji_map files; /* the names of those in the data folder that are in use */
} writer;

/* ---- Files */

bool ji_make_folders(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (slash[1])
            mkdir(path, 0777);
        *slash = '/';
    }
    return mkdir(path, 0777) == 0;
}

/* The old file may be a link into another folder, so it is replaced and not overwritten. */
static void write_file(writer *w, const char *path, size_t skew, const void *data, size_t bytes) {
    static const char zeros[JI_ALIGNMENT];
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    ji_status status = file < 0 ? ji_fail_io("write", path) : ji_write_all(file, path, zeros, skew);
    if (status == JI_OK)
        status = ji_write_all(file, path, data, bytes);
    if (file >= 0 && close(file) != 0 && status == JI_OK)
        status = ji_fail_io("write", path);
    if (status != JI_OK) {
        unlink(path);
        ji_rethrow(&w->arena);
    }
}

static void write_text(writer *w, const char *name, const char *text) {
    write_file(w, ji_format(&w->arena, "%s/%s", w->folder, name), 0, text, strlen(text));
}

/* Removes the data files that are not in use. Files with other names are not ours. */
static void prune_data(const char *folder, const ji_map *in_use) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" JI_REPRO_DATA, folder);
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        bool is_ours = strspn(name, "0123456789abcdef") == 32 && strcmp(name + 32, ".bin") == 0;
        if (is_ours && !ji_map_find(in_use, name, strlen(name)))
            unlinkat(dirfd(listing), name, 0);
    }
    if (listing)
        closedir(listing);
}

void ji_repro_remove(const char *folder) {
    static const char *const names[] = {JI_REPRO_MANIFEST, JI_REPRO_GRAPH, JI_REPRO_SETTINGS,
                                        JI_REPRO_SOURCE, JI_REPRO_DATA};
    prune_data(folder, &(ji_map){0});
    for (int32_t i = 0; i < JI_COUNT(names); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", folder, names[i]);
        remove(path);
    }
    rmdir(folder);
}

/* ---- Data */

static void name_storages(void *context) {
    const writer *w = context;
    ji_repro *repro = w->repro;
    for (int32_t i = 0; i < repro->storages.count; i++) {
        ji_repro_storage *storage = &repro->storages.items[i];
        if (storage->file)
            continue;
        ji_digest digest = ji_hash128(storage->bytes.data, (size_t)storage->bytes.shape[0]);
        storage->file = ji_format(&repro->arena, "%016" PRIx64 "%016" PRIx64 ".bin", digest.high,
                                  digest.low + (uint64_t)storage->skew);
    }
    repro->folder = ji_format(&repro->arena, "%s", w->folder);
}

static const char *data_path(writer *w, const char *folder, const ji_repro_storage *storage) {
    return ji_format(&w->arena, "%s/" JI_REPRO_DATA "/%s", folder, storage->file);
}

static void write_data(writer *w) {
    const char *data = ji_format(&w->arena, "%s/" JI_REPRO_DATA, w->folder);
    if (mkdir(data, 0777) != 0 && errno != EEXIST) {
        ji_fail_io("make", data);
        ji_rethrow(&w->arena);
    }
    for (int32_t i = 0; i < w->repro->storages.count; i++) {
        const ji_repro_storage *storage = &w->repro->storages.items[i];
        const char *path = data_path(w, w->folder, storage);
        ji_map_at(&w->arena, &w->files, storage->file, strlen(storage->file));
        if (access(path, F_OK) == 0 || (w->donor && !link(data_path(w, w->donor, storage), path)))
            continue;
        write_file(w, path, (size_t)storage->skew, storage->bytes.data,
                   (size_t)storage->bytes.shape[0]);
    }
}

/* ---- The manifest */

static void print_sizes(ji_text *text, const char *key, int32_t count, const int64_t *sizes) {
    ji_print(text, ", \"%s\": [", key);
    for (int32_t i = 0; i < count; i++)
        ji_print(text, "%s%" PRId64, i ? ", " : "", sizes[i]);
    ji_print(text, "]");
}

static void print_tensors(ji_text *text, const ji_repro *repro, const char *key, int32_t first,
                          int32_t end) {
    ji_print(text, ",\n  \"%s\": [", key);
    for (int32_t i = first; i < end; i++) {
        const ji_tensor *tensor = repro->tensors[i];
        ji_print(text, "%s\n    {\"name\": ", i > first ? "," : "");
        ji_print_json_string(text, ji_repro_port(repro, i)->name);
        ji_print(text, ", \"dtype\": \"%s\"", ji_dtype_name(tensor->dtype));
        print_sizes(text, "shape", tensor->rank, tensor->shape);
        print_sizes(text, "strides", tensor->rank, tensor->strides);
        if (repro->storage_of[i] >= 0)
            ji_print(text, ", \"storage\": %d, \"offset\": %" PRId64, repro->storage_of[i],
                     ji_repro_offset(repro, i));
        ji_print(text, "}");
    }
    ji_print(text, "%s]", end > first ? "\n  " : "");
}

static void print_manifest(ji_text *text, const ji_repro *repro) {
    const ji_failure *failure = &repro->failure;
    ji_print(text,
             "{\n  \"format\": \"jitind repro\",\n  \"version\": %d,\n"
             "  \"library\": \"" JI_VERSION "\",\n"
             "  \"failure\": {\"kind\": \"%s\", \"status\": %d, \"signal\": %d, \"message\": ",
             JI_REPRO_VERSION, ji_failure_kind_name(failure->kind), failure->status,
             failure->signal);
    ji_print_json_string(text, failure->message);
    ji_print(text, "},\n  \"generic\": %s", repro->is_generic ? "true" : "false");
    print_tensors(text, repro, "inputs", 0, repro->graph->inputs.count);
    print_tensors(text, repro, "weights", repro->graph->inputs.count, repro->tensor_count);
    ji_print(text, ",\n  \"storages\": [");
    for (int32_t i = 0; i < repro->storages.count; i++)
        ji_print(text, "%s\n    \"%s\"", i ? "," : "", repro->storages.items[i].file);
    ji_print(text, "%s]\n}\n", repro->storages.count ? "\n  " : "");
}

/* ---- The folder. The manifest comes last, so a folder that has one is whole. */

static void write_folder(void *context) {
    writer *w = context;
    ji_text graph = {.arena = &w->arena};
    ji_text source = {.arena = &w->arena};
    ji_text manifest = {.arena = &w->arena};
    ji_print_graph(&graph, w->repro->graph, true);
    ji_print_standalone(&source, w->repro, graph.data, w->settings);
    print_manifest(&manifest, w->repro);

    write_data(w);
    unlink(ji_format(&w->arena, "%s/" JI_REPRO_MANIFEST, w->folder));
    write_text(w, JI_REPRO_GRAPH, graph.data);
    write_text(w, JI_REPRO_SETTINGS, w->settings);
    write_text(w, JI_REPRO_SOURCE, source.data);
    write_text(w, JI_REPRO_MANIFEST, manifest.data);
    prune_data(w->folder, &w->files);
}

ji_status ji_repro_write(ji_repro *repro, const char *folder, const char *donor) {
    writer w = {.repro = repro, .folder = folder, .donor = donor};
    if (ji_repro_find_storages(repro) != JI_OK || ji_try(&repro->arena, name_storages, &w) != JI_OK)
        return ji_last_status();
    w.settings = ji_settings_to_text(&repro->settings);
    ji_status status = w.settings ? ji_try(&w.arena, write_folder, &w) : ji_last_status();
    ji_release(w.settings);
    ji_arena_free(&w.arena);
    return status;
}
