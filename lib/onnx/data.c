/* Turns a model's stored tensors into jitind's: in place in a mapped file, or else copied once. */
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/model.h"

typedef struct ji_onnx_file {
    ji_mapping mapping;
    atomic_int references; /* the store's, and one for each tensor that lies in the mapping */
} ji_onnx_file;

#define REFUSE(store, status, stored, format, ...)                                                 \
    ji_throw((store)->arena, status, "tensor \"%s\" " format, (stored)->name, __VA_ARGS__)

/* ---- Types */

static const struct {
    const char *name;
    ji_dtype dtype;
} types[] = {
    {"undefined", 0},      {"float", JI_F32},   {"uint8", JI_U8},      {"int8", JI_I8},
    {"uint16", JI_U16},    {"int16", JI_I16},   {"int32", JI_I32},     {"int64", JI_I64},
    {"string", 0},         {"bool", JI_BOOL},   {"float16", JI_F16},   {"double", JI_F64},
    {"uint32", JI_U32},    {"uint64", JI_U64},  {"complex64", 0},      {"complex128", 0},
    {"bfloat16", JI_BF16}, {"float8e4m3fn", 0}, {"float8e4m3fnuz", 0}, {"float8e5m2", 0},
    {"float8e5m2fnuz", 0}, {"uint4", 0},        {"int4", 0},           {"float4e2m1", 0},
    {"float8e8m0", 0},     {"uint2", 0},        {"int2", 0},
};

ji_dtype ji_onnx_dtype(ji_arena *arena, int64_t type, const char *what) {
    if (type < 0 || type >= JI_COUNT(types))
        ji_throw(arena, JI_ERROR_UNSUPPORTED, "%s has the unknown type %lld", what,
                 (long long)type);
    if (types[type].dtype == JI_ANY_DTYPE)
        ji_throw(arena, JI_ERROR_UNSUPPORTED, "%s has type %s, which jitind lacks", what,
                 types[type].name);
    return types[type].dtype;
}

ji_dtype ji_onnx_port_dtype(ji_arena *arena, const ji_onnx_port *port, const char *role) {
    const char *what = ji_format(arena, "%s \"%s\"", role, port->name);
    if (*port->container)
        ji_throw(arena, JI_ERROR_UNSUPPORTED, "%s is %s, and jitind has only tensors", what,
                 port->container);
    return ji_onnx_dtype(arena, port->type, what);
}

/* ---- What the store holds */

static void release_file(void *owner) {
    ji_onnx_file *file = owner;
    if (!file || atomic_fetch_sub(&file->references, 1) != 1)
        return;
    ji_mapping_close(file->mapping);
    ji_release(file);
}

static ji_onnx_file *map_file(ji_onnx_store *store, const char *path) {
    JI_PUSH(store->arena, store->files, NULL);
    ji_onnx_file *file = ji_allocate_zeroed(sizeof *file);
    if (!file)
        ji_rethrow(store->arena);
    atomic_init(&file->references, 1);
    store->files.items[store->files.count - 1] = file;
    if (ji_mapping_open(path, &file->mapping) != JI_OK)
        ji_rethrow(store->arena);
    return file;
}

static const char *folder_of(ji_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? ji_format(arena, "%.*s", (int)JI_MAX(slash - path, 1), path) : ".";
}

ji_mapping ji_onnx_map_model(ji_onnx_store *store, const char *path) {
    store->model_file = map_file(store, path);
    store->model_path = path;
    if (!store->folder)
        store->folder = folder_of(store->arena, path);
    return store->model_file->mapping;
}

void ji_onnx_store_close(ji_onnx_store *store) {
    ji_tensor_free(store->newest);
    for (int32_t i = 0; i < store->tensors.count; i++)
        ji_tensor_free(store->tensors.items[i]);
    for (int32_t i = 0; i < store->files.count; i++)
        release_file(store->files.items[i]);
}

ji_tensor *ji_onnx_keep(ji_onnx_store *store, ji_tensor *tensor) {
    if (!tensor)
        ji_rethrow(store->arena);
    store->newest = tensor;
    JI_PUSH(store->arena, store->tensors, tensor);
    store->newest = NULL;
    return tensor;
}

ji_tensor *ji_onnx_new_tensor(ji_onnx_store *store, ji_dtype dtype, int32_t rank,
                              const int64_t *shape) {
    ji_tensor_spec spec = {sizeof spec, .dtype = dtype, .rank = rank, .shape = shape};
    return ji_onnx_keep(store, ji_tensor_create(&spec));
}

/* ---- External data */

static bool climbs_out(const char *location) {
    int32_t depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && !strncmp(part, "..", 2))
            depth--;
        else if (length > 1 || *part != '.')
            depth++;
        part += length;
    }
    return depth < 0 || *location == '/' || *location == '\\';
}

static const char *without_links(ji_arena *arena, const char *path) {
    return realpath(path, JI_NEW(arena, char, PATH_MAX));
}

static bool lies_in(const char *path, const char *folder) {
    size_t length = folder ? strlen(folder) : 0;
    return folder && !strncmp(path, folder, length) && (length == 1 || path[length] == '/');
}

/* A model hub's cache links both the model and its data into one other folder, so where the model
 * really lies counts as its folder too. */
static bool stays_inside(const ji_onnx_store *store, const char *real_path) {
    ji_arena *arena = store->arena;
    const char *model = store->model_path ? without_links(arena, store->model_path) : NULL;
    return lies_in(real_path, without_links(arena, store->folder)) ||
           (model && lies_in(real_path, folder_of(arena, model)));
}

static ji_onnx_file *open_external(ji_onnx_store *store, const ji_onnx_tensor *stored) {
    const char *location = stored->location;
    if (!*location)
        REFUSE(store, JI_ERROR_FORMAT, stored, "has external data with no %s", "location");
    if (climbs_out(location))
        REFUSE(store, JI_ERROR_FORMAT, stored,
               "has the data path '%s', which leaves the model's folder", location);
    if (!store->folder)
        REFUSE(store, JI_ERROR_ARGUMENT, stored,
               "has external data in '%s', and a model in memory needs a data_folder for that",
               location);
    const char *path = ji_format(store->arena, "%s/%s", store->folder, location);
    const char *real_path = without_links(store->arena, path);
    if (!real_path && errno == ENOENT)
        REFUSE(store, JI_ERROR_IO, stored, "has external data in '%s', which is missing", path);
    if (!real_path) {
        ji_fail_io("open the external data", path);
        ji_rethrow(store->arena);
    }
    if (!stays_inside(store, real_path))
        REFUSE(store, JI_ERROR_FORMAT, stored,
               "has the data path '%s', which leaves the model's folder through a link", location);
    ji_onnx_file *file = map_file(store, real_path);
    if (ji_onnx_is_lfs_pointer(file->mapping))
        REFUSE(store, JI_ERROR_FORMAT, stored,
               "has external data in '%s', which is a Git LFS pointer: get it with 'git lfs pull'",
               path);
    return file;
}

static size_t read_decimal(const ji_onnx_store *store, const ji_onnx_tensor *stored,
                           const char *text, size_t fallback) {
    size_t digits = strspn(text, "0123456789");
    if (text[digits] || digits > 18)
        REFUSE(store, JI_ERROR_FORMAT, stored, "has \"%s\" as an offset or a length", text);
    return digits ? strtoull(text, NULL, 10) : fallback;
}

static ji_mapping external_bytes(ji_onnx_store *store, const ji_onnx_tensor *stored, size_t needed,
                                 ji_onnx_file **file) {
    ji_map_value *known = ji_map_at(store->arena, &store->files_by_location, stored->location,
                                    strlen(stored->location));
    if (!known->pointer)
        known->pointer = open_external(store, stored);
    *file = known->pointer;
    ji_mapping whole = (*file)->mapping;
    size_t offset = read_decimal(store, stored, stored->offset, 0);
    size_t length = read_decimal(store, stored, stored->length, needed);
    if (offset > whole.bytes || length > whole.bytes - offset)
        REFUSE(store, JI_ERROR_FORMAT, stored,
               "has external data in '%s', which is truncated: it has %zu bytes, and needs %zu",
               stored->location, whole.bytes, offset + length);
    return (ji_mapping){length ? whole.data + offset : NULL, length};
}

/* ---- Elements */

static ji_tensor *load_bytes(ji_onnx_store *store, const ji_onnx_tensor *stored, ji_dtype dtype,
                             size_t needed) {
    ji_onnx_file *file = store->model_file;
    ji_mapping data = stored->is_external ? external_bytes(store, stored, needed, &file)
                                          : (ji_mapping){stored->raw.data, stored->raw.bytes};
    if (data.bytes != needed)
        REFUSE(store, JI_ERROR_FORMAT, stored, "has %zu bytes of data, but its shape needs %zu",
               data.bytes, needed);
    bool is_aligned = (uintptr_t)data.data % (uintptr_t)ji_dtype_bytes(dtype) == 0;
    if (file && needed > 0 && is_aligned && dtype != JI_BOOL) {
        ji_tensor_spec spec = {sizeof spec,
                               (void *)data.data,
                               dtype,
                               stored->shape.count,
                               stored->shape.items,
                               .read_only = true,
                               .release = release_file,
                               .owner = file};
        ji_tensor *tensor = ji_tensor_create(&spec);
        atomic_fetch_add(&file->references, tensor != NULL);
        return ji_onnx_keep(store, tensor);
    }
    ji_tensor *copy = ji_onnx_new_tensor(store, dtype, stored->shape.count, stored->shape.items);
    char *to = ji_tensor_data(copy);
    for (size_t i = 0; dtype == JI_BOOL && i < needed; i++)
        to[i] = data.data[i] != 0;
    if (dtype != JI_BOOL && needed > 0)
        memcpy(to, data.data, needed);
    return copy;
}

/* Each dtype has its list in the tensor's message. 16-bit floats are listed as their bits. */
static uint32_t list_field(ji_dtype dtype) {
    enum {
        FLOATS = 4,
        INT32S = 5,
        INT64S = 7,
        DOUBLES = 10,
        UINT64S = 11
    };
    if (dtype == JI_F32 || dtype == JI_F64)
        return dtype == JI_F32 ? FLOATS : DOUBLES;
    if (dtype == JI_U32 || dtype == JI_U64)
        return UINT64S;
    return dtype == JI_I64 ? INT64S : INT32S;
}

/* Like raw data, this takes the host to be little-endian. */
static ji_tensor *load_list(ji_onnx_store *store, const ji_onnx_tensor *stored, ji_dtype dtype,
                            size_t needed) {
    size_t width = (size_t)ji_dtype_bytes(dtype);
    ji_wire_kind kind = dtype == JI_F32   ? JI_WIRE_FIXED32
                        : dtype == JI_F64 ? JI_WIRE_FIXED64
                                          : JI_WIRE_VARINT;
    ji_wire message = stored->message;
    if (needed / width > message.bytes)
        REFUSE(store, JI_ERROR_FORMAT, stored, "lacks the %zu elements that its shape needs",
               needed / width);
    ji_tensor *tensor = ji_onnx_new_tensor(store, dtype, stored->shape.count, stored->shape.items);
    size_t filled = 0;
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        uint64_t bits = 0;
        while (field.number == list_field(dtype) && ji_wire_next_number(&field, kind, &bits)) {
            bits = dtype == JI_BOOL ? bits != 0 : bits;
            if (filled < needed)
                memcpy((char *)ji_tensor_data(tensor) + filled, &bits, width);
            filled += width;
        }
    }
    if (filled != needed)
        REFUSE(store, JI_ERROR_FORMAT, stored, "has %zu elements, but its shape needs %zu",
               filled / width, needed / width);
    return tensor;
}

ji_tensor *ji_onnx_load_tensor(ji_onnx_store *store, ji_onnx_tensor *stored) {
    if (stored->loaded)
        return stored->loaded;
    const char *what = ji_format(store->arena, "tensor \"%s\"", stored->name);
    ji_dtype dtype = ji_onnx_dtype(store->arena, stored->type, what);
    if (stored->shape.count > JI_MAX_RANK)
        REFUSE(store, JI_ERROR_UNSUPPORTED, stored, "has rank %d, and the limit is %d",
               stored->shape.count, JI_MAX_RANK);
    int64_t bytes = ji_dtype_bytes(dtype);
    for (int32_t axis = 0; axis < stored->shape.count; axis++) {
        int64_t size = stored->shape.items[axis];
        if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
            REFUSE(store, JI_ERROR_FORMAT, stored, "has the impossible size %lld", (long long)size);
    }
    bool is_listed = !stored->is_external && !stored->raw.data;
    stored->loaded = (is_listed ? load_list : load_bytes)(store, stored, dtype, (size_t)bytes);
    return stored->loaded;
}
