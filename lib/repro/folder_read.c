/* Reading a repro from its folder. Its data is mapped, and nothing in it is taken on trust. */
#include <jitind_insight.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "backends.h"
#include "base/descriptor.h"
#include "base/json.h"
#include "repro/repro.h"

typedef struct reader {
    ji_arena arena;
    const char *folder;
    const char *manifest_path;
    ji_mapping manifest;
    ji_graph *graph;
    ji_repro *repro;
    int32_t storage_count;
    ji_tensor **storages;
} reader;

#define REFUSE(r, format, ...)                                                                     \
    ji_throw(&(r)->arena, JI_ERROR_FORMAT, "'%s' " format, (r)->manifest_path, __VA_ARGS__)

static void check(reader *r, bool succeeded) {
    if (!succeeded)
        ji_rethrow(&r->arena);
}

static const char *path_of(reader *r, const char *name) {
    return ji_format(&r->arena, "%s/%s", r->folder, name);
}

static const ji_json *need(reader *r, const ji_json *object, const char *key, ji_json_kind kind) {
    const ji_json *found = ji_json_find(object, key, kind);
    if (!found)
        REFUSE(r, "lacks \"%s\", or has the wrong kind of value there", key);
    return found;
}

static int64_t need_integer(reader *r, const ji_json *object, const char *key, int64_t most) {
    int64_t value = need(r, object, key, JI_JSON_INTEGER)->integer;
    if (value < 0 || value > most)
        REFUSE(r, "has %lld for \"%s\", which is out of range", (long long)value, key);
    return value;
}

/* ---- Data */

static void close_mapping(void *owner) {
    const ji_tensor *storage = owner;
    ji_mapping_close((ji_mapping){storage->data, (size_t)storage->shape[0]});
}

static ji_tensor *map_storage(reader *r, const ji_json *name) {
    if (name->kind != JI_JSON_STRING || strchr(name->string, '/'))
        REFUSE(r, "has a storage that is not the name of a file in '%s'", JI_REPRO_DATA);
    const char *path = ji_format(&r->arena, "%s/" JI_REPRO_DATA "/%s", r->folder, name->string);
    ji_mapping file;
    check(r, ji_mapping_open(path, &file) == JI_OK);
    ji_tensor *storage =
        ji_tensor_wrap((void *)file.data, JI_U8, 1, &(int64_t){(int64_t)file.bytes}, NULL);
    if (!storage) {
        ji_mapping_close(file);
        ji_rethrow(&r->arena);
    }
    storage->read_only = true;
    storage->release = close_mapping;
    storage->owner = storage;
    return storage;
}

static void map_storages(reader *r, const ji_json *names) {
    r->storages = JI_NEW(&r->arena, ji_tensor *, names->count);
    for (const ji_json *name = names->first; name; name = name->next) {
        ji_tensor *storage = map_storage(r, name);
        r->storages[r->storage_count++] = storage;
    }
}

static int32_t read_sizes(reader *r, const ji_json *entry, const char *key, int64_t *sizes) {
    int32_t count = 0;
    for (const ji_json *item = need(r, entry, key, JI_JSON_ARRAY)->first; item; item = item->next) {
        if (item->kind != JI_JSON_INTEGER || count == JI_MAX_RANK)
            REFUSE(r, "has a \"%s\" that is not a list of up to %d integers", key, JI_MAX_RANK);
        sizes[count++] = item->integer;
    }
    return count;
}

static void read_tensor(reader *r, const ji_json *entry, int32_t index) {
    const char *name = ji_repro_port(r->repro, index)->name;
    if (strcmp(need(r, entry, "name", JI_JSON_STRING)->string, name) != 0)
        REFUSE(r, "does not list \"%s\" where the graph does", name);
    const char *dtype_name = need(r, entry, "dtype", JI_JSON_STRING)->string;
    ji_dtype dtype = ji_dtype_named(dtype_name, strlen(dtype_name));
    int64_t shape[JI_MAX_RANK];
    int64_t strides[JI_MAX_RANK];
    int32_t rank = read_sizes(r, entry, "shape", shape);
    if (dtype == JI_ANY_DTYPE || read_sizes(r, entry, "strides", strides) != rank)
        REFUSE(r, "gives \"%s\" an unknown dtype, or strides of another rank", name);

    ji_tensor *storage = NULL;
    char *data = NULL;
    if (ji_json_find(entry, "storage", JI_JSON_INTEGER)) {
        storage = r->storages[need_integer(r, entry, "storage", r->storage_count - 1)];
        int64_t offset = need_integer(r, entry, "offset", INT64_MAX);
        if (offset >= storage->shape[0])
            REFUSE(r, "puts \"%s\" past the end of its data file", name);
        data = (char *)storage->data + offset;
    }
    ji_tensor *tensor = storage ? ji_tensor_within(storage, data, dtype, rank, shape, strides)
                                : ji_tensor_wrap(NULL, dtype, rank, shape, strides);
    if (!tensor && ji_last_status() != JI_ERROR_MEMORY)
        REFUSE(r, "has a bad tensor for \"%s\": %s", name, ji_last_error());
    check(r, tensor != NULL);
    r->repro->tensors[index] = tensor;

    ji_extent extent = ji_extent_of(tensor);
    ji_extent room = storage ? ji_extent_of(storage) : extent;
    bool fits = room.begin <= extent.begin && extent.begin < extent.end && extent.end <= room.end;
    if (ji_tensor_count(tensor) > 0 && !fits)
        REFUSE(r, "puts part of \"%s\" outside its data file, which may be truncated", name);
}

static void read_tensors(reader *r, const ji_json *list, int32_t first, int32_t count) {
    if (list->count != count)
        REFUSE(r, "has %d %s, but the graph has %d", list->count, list->key, count);
    for (const ji_json *entry = list->first; entry; entry = entry->next)
        read_tensor(r, entry, first++);
}

/* ---- The rest */

static const ji_json *read_manifest(reader *r) {
    r->manifest_path = path_of(r, JI_REPRO_MANIFEST);
    if (access(r->manifest_path, F_OK) != 0 && access(r->folder, X_OK) == 0)
        ji_throw(&r->arena, JI_ERROR_FORMAT, "'%s' is not a repro folder: it has no %s", r->folder,
                 JI_REPRO_MANIFEST);
    check(r, ji_mapping_open(r->manifest_path, &r->manifest) == JI_OK);
    const ji_json *manifest =
        ji_json_parse(&r->arena, ji_format(&r->arena, "'%s'", r->manifest_path), r->manifest.data,
                      r->manifest.bytes);
    const char *format = need(r, manifest, "format", JI_JSON_STRING)->string;
    if (strcmp(format, "jitind repro") != 0)
        REFUSE(r, "has the format \"%s\", so it is not a repro's", format);
    int64_t version = need(r, manifest, "version", JI_JSON_INTEGER)->integer;
    if (version != JI_REPRO_VERSION)
        REFUSE(r, "has version %lld, but this jitind reads %d", (long long)version,
               JI_REPRO_VERSION);
    return manifest;
}

static void read_failure(reader *r, const ji_json *entry) {
    const char *name = need(r, entry, "kind", JI_JSON_STRING)->string;
    ji_failure_kind kind = JI_FAILURE_NONE;
    while (ji_failure_kind_name(kind) && strcmp(ji_failure_kind_name(kind), name) != 0)
        kind++;
    if (!ji_failure_kind_name(kind))
        REFUSE(r, "has the unknown kind of failure \"%s\"", name);
    ji_set_failure(&r->repro->failure, kind, (ji_status)need_integer(r, entry, "status", UINT8_MAX),
                   "%s", need(r, entry, "message", JI_JSON_STRING)->string);
    r->repro->failure.signal = (int32_t)need_integer(r, entry, "signal", NSIG);
}

/* The plug-ins come before the graph, which may use their ops. */
static void read_folder(void *context) {
    reader *r = context;
    const ji_json *manifest = read_manifest(r);
    ji_settings *settings = JI_NEW(&r->arena, ji_settings, 1);
    check(r, ji_settings_snapshot(settings) == JI_OK &&
                 ji_settings_load(settings, path_of(r, JI_REPRO_SETTINGS)) == JI_OK &&
                 ji_load_plugins(settings) == JI_OK);
    r->graph = ji_graph_load(path_of(r, JI_REPRO_GRAPH));
    r->repro = r->graph ? ji_repro_new(r->graph, settings) : NULL;
    check(r, r->repro != NULL);

    read_failure(r, need(r, manifest, "failure", JI_JSON_OBJECT));
    r->repro->is_generic = need(r, manifest, "generic", JI_JSON_BOOL)->integer;
    map_storages(r, need(r, manifest, "storages", JI_JSON_ARRAY));
    int32_t input_count = r->graph->inputs.count;
    read_tensors(r, need(r, manifest, "inputs", JI_JSON_ARRAY), 0, input_count);
    read_tensors(r, need(r, manifest, "weights", JI_JSON_ARRAY), input_count,
                 r->graph->weights.count);
    r->repro->folder = ji_format(&r->arena, "%s", r->folder);
}

ji_repro *ji_repro_open(const char *folder) {
    if (!folder) {
        ji_fail(JI_ERROR_ARGUMENT, "the folder of a repro is NULL");
        return NULL;
    }
    reader r = {.folder = folder};
    ji_status status = ji_try(&r.arena, read_folder, &r);
    for (int32_t i = 0; i < r.storage_count; i++)
        ji_tensor_free(r.storages[i]);
    ji_mapping_close(r.manifest);
    ji_graph_free(r.graph);
    if (status == JI_OK) {
        r.repro->arena = r.arena;
        return r.repro;
    }
    ji_arena_free(&r.arena);
    ji_repro_free(r.repro);
    return NULL;
}
