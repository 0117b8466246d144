/* Reads safetensors files: the header's length, a JSON header, then data that the tensors tile. */
#include "tensor/safetensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/json.h"
#include "tensor/tensor.h"

enum {
    LENGTH_BYTES = 8
};

typedef struct stored_tensor {
    const char *name;
    const char *dtype_name;
    ji_dtype dtype; /* JI_ANY_DTYPE if jitind has none for it */
    int32_t rank;
    int64_t *shape;
    int64_t begin;
    int64_t end;
    ji_tensor *held; /* in a set that has no file: the tensor itself */
} stored_tensor;

struct ji_safetensors {
    ji_arena arena;
    const char *path;
    ji_mapping mapping;
    void (*release)(void *owner); /* of the mapping, if that is another's */
    void *owner;
    const char *data; /* what follows the header */
    stored_tensor *tensors;
    int32_t count;
    atomic_int references; /* the caller's, and one for each tensor that lies in the mapping */
};

static const char *const dtype_names[] = {
    [JI_BOOL] = "BOOL", [JI_I8] = "I8",   [JI_I16] = "I16", [JI_I32] = "I32", [JI_I64] = "I64",
    [JI_U8] = "U8",     [JI_U16] = "U16", [JI_U32] = "U32", [JI_U64] = "U64", [JI_F16] = "F16",
    [JI_BF16] = "BF16", [JI_F32] = "F32", [JI_F64] = "F64",
};

#define REFUSE(file, format, ...)                                                                  \
    ji_throw(&(file)->arena, JI_ERROR_FORMAT, "'%s' " format, (file)->path, __VA_ARGS__)

/* ---- The header */

const char *ji_safetensors_dtype_name(ji_dtype dtype) {
    return dtype_names[dtype];
}

static ji_dtype dtype_named(const char *name) {
    for (int32_t dtype = JI_BOOL; dtype < JI_COUNT(dtype_names); dtype++)
        if (!strcmp(name, dtype_names[dtype]))
            return (ji_dtype)dtype;
    return JI_ANY_DTYPE;
}

static int64_t *read_sizes(ji_safetensors *file, const ji_json *entry, const char *key,
                           int32_t *count) {
    const ji_json *list = ji_json_find(entry, key, JI_JSON_ARRAY);
    if (!list)
        REFUSE(file, "has no list \"%s\" for tensor '%s'", key, entry->key);
    int64_t *sizes = JI_NEW(&file->arena, int64_t, list->count);
    *count = 0;
    for (const ji_json *item = list->first; item; item = item->next) {
        if (item->kind != JI_JSON_INTEGER || item->integer < 0)
            REFUSE(file, "has something other than a size in \"%s\" of tensor '%s'", key,
                   entry->key);
        sizes[(*count)++] = item->integer;
    }
    return sizes;
}

static void check_bytes(ji_safetensors *file, const stored_tensor *tensor) {
    int64_t bytes = ji_dtype_bytes(tensor->dtype);
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        if (__builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
            REFUSE(file, "has a shape that overflows for tensor '%s'", tensor->name);
    if (bytes != tensor->end - tensor->begin)
        REFUSE(file, "gives tensor '%s' %" PRId64 " bytes, but its shape needs %" PRId64,
               tensor->name, tensor->end - tensor->begin, bytes);
}

static stored_tensor read_entry(ji_safetensors *file, const ji_json *entry) {
    const ji_json *dtype = ji_json_find(entry, "dtype", JI_JSON_STRING);
    if (!dtype)
        REFUSE(file, "has no \"dtype\" for tensor '%s'", entry->key);
    int32_t count = 0;
    const int64_t *offsets = read_sizes(file, entry, "data_offsets", &count);
    if (count != 2 || offsets[0] > offsets[1])
        REFUSE(file, "has \"data_offsets\" that are not a range for tensor '%s'", entry->key);
    stored_tensor tensor = {entry->key, dtype->string, dtype_named(dtype->string),
                            .begin = offsets[0], .end = offsets[1]};
    tensor.shape = read_sizes(file, entry, "shape", &tensor.rank);
    if (tensor.dtype != JI_ANY_DTYPE)
        check_bytes(file, &tensor);
    return tensor;
}

static int compare_places(const void *left, const void *right) {
    const stored_tensor *a = left;
    const stored_tensor *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const stored_tensor *)left)->name, ((const stored_tensor *)right)->name);
}

static void check_tiling(ji_safetensors *file) {
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_places);
    int64_t end = 0;
    for (int32_t i = 0; i < file->count; i++) {
        const stored_tensor *tensor = &file->tensors[i];
        if (tensor->begin != end)
            REFUSE(file, "has %s before tensor '%s'", tensor->begin < end ? "an overlap" : "a gap",
                   tensor->name);
        end = tensor->end;
    }
    int64_t present = file->mapping.data + file->mapping.bytes - file->data;
    if (end != present)
        REFUSE(file, "is %s: its tensors take %" PRId64 " bytes, and it has %" PRId64,
               end > present ? "truncated" : "too long", end, present);
}

static void sort_names(ji_safetensors *file) {
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_names);
    for (int32_t i = 1; i < file->count; i++)
        if (compare_names(&file->tensors[i - 1], &file->tensors[i]) == 0)
            REFUSE(file, "has two tensors named '%s'", file->tensors[i].name);
}

static size_t read_header_length(ji_safetensors *file) {
    static const char pointer[] = "version https://git-lfs";
    ji_mapping whole = file->mapping;
    if (whole.bytes < LENGTH_BYTES)
        REFUSE(file, "is truncated: it has only %zu bytes", whole.bytes);
    if (whole.bytes >= strlen(pointer) && !memcmp(whole.data, pointer, strlen(pointer)))
        REFUSE(file, "is a Git LFS pointer, not the weights: get them with '%s'", "git lfs pull");
    uint64_t length = 0;
    memcpy(&length, whole.data, LENGTH_BYTES); /* every host is little-endian, like the format */
    if (length > JI_SAFETENSORS_LONGEST_HEADER)
        REFUSE(file, "is not a safetensors file: its header would have %" PRIu64 " bytes", length);
    if (length > whole.bytes - LENGTH_BYTES)
        REFUSE(file, "is truncated: its header takes %" PRIu64 " bytes, and it has %zu", length,
               whole.bytes - LENGTH_BYTES);
    return length;
}

static void read_header(void *context) {
    ji_safetensors *file = context;
    file->path = ji_format(&file->arena, "%s", file->path);
    size_t length = read_header_length(file);
    const char *text = file->mapping.data + LENGTH_BYTES;
    const char *name = ji_format(&file->arena, "the header of '%s'", file->path);
    const ji_json *header = ji_json_parse(&file->arena, name, text, length);
    if (header->kind != JI_JSON_OBJECT)
        ji_throw(&file->arena, JI_ERROR_FORMAT, "%s is not a JSON object", name);
    file->data = text + length;
    file->tensors = JI_NEW(&file->arena, stored_tensor, header->count);
    for (const ji_json *entry = header->first; entry; entry = entry->next) {
        if (strcmp(entry->key, "__metadata__") != 0) {
            file->tensors[file->count] = read_entry(file, entry);
            file->count++;
        }
    }
    check_tiling(file);
    sort_names(file);
}

/* ---- The file */

static ji_safetensors *new_set(const char *path) {
    ji_safetensors *file = ji_allocate_zeroed(sizeof *file);
    if (file) {
        file->path = path;
        atomic_init(&file->references, 1);
    }
    return file;
}

ji_safetensors *ji_safetensors_open(const char *path) {
    if (!path) {
        ji_fail(JI_ERROR_ARGUMENT, "the path of a safetensors file is NULL");
        return NULL;
    }
    ji_safetensors *file = new_set(path);
    if (file && ji_mapping_open(path, &file->mapping) == JI_OK &&
        ji_try(&file->arena, read_header, file) == JI_OK)
        return file;
    ji_safetensors_free(file);
    return NULL;
}

ji_safetensors *ji_safetensors_view(const char *name, const void *data, size_t bytes,
                                    void (*release)(void *owner), void *owner) {
    ji_safetensors *file = new_set(name);
    if (!file)
        return NULL;
    file->mapping = (ji_mapping){.data = data, .bytes = bytes};
    if (ji_try(&file->arena, read_header, file) != JI_OK) {
        file->mapping = (ji_mapping){0};
        ji_safetensors_free(file);
        return NULL;
    }
    file->release = release;
    file->owner = owner;
    return file;
}

ji_status ji_check_named_tensors(int32_t count, const char *const *names,
                                 ji_tensor *const *tensors) {
    if (count < 0)
        return ji_fail(JI_ERROR_ARGUMENT, "the count of tensors is negative");
    if (count && (!names || !tensors))
        return ji_fail(JI_ERROR_ARGUMENT, "the list of names or of tensors is NULL");
    for (int32_t i = 0; i < count; i++) {
        if (!names[i])
            return ji_fail(JI_ERROR_ARGUMENT, "the name of tensor %d is NULL", i);
        if (!tensors[i] || (!tensors[i]->data && ji_tensor_count(tensors[i]) > 0))
            return ji_fail(JI_ERROR_ARGUMENT, "tensor '%s' %s", names[i],
                           tensors[i] ? "has no data" : "is NULL");
    }
    return JI_OK;
}

typedef struct gathering {
    ji_safetensors *set;
    int32_t count;
    const char *const *names;
    ji_tensor *const *tensors;
} gathering;

static void hold_tensors(void *context) {
    const gathering *g = context;
    ji_safetensors *set = g->set;
    set->tensors = JI_NEW(&set->arena, stored_tensor, g->count);
    for (int32_t i = 0; i < g->count; i++) {
        const char *name = ji_format(&set->arena, "%s", g->names[i]);
        set->tensors[set->count++] = (stored_tensor){name, .held = ji_tensor_retain(g->tensors[i])};
    }
    sort_names(set);
}

ji_safetensors *ji_safetensors_new(int32_t count, const char *const *names,
                                   ji_tensor *const *tensors) {
    if (ji_check_named_tensors(count, names, tensors) != JI_OK)
        return NULL;
    ji_safetensors *set = new_set("<memory>");
    if (set && ji_try(&set->arena, hold_tensors, &(gathering){set, count, names, tensors}) == JI_OK)
        return set;
    ji_safetensors_free(set);
    return NULL;
}

void ji_safetensors_free(ji_safetensors *file) {
    if (!file || atomic_fetch_sub(&file->references, 1) != 1)
        return;
    for (int32_t i = 0; i < file->count; i++)
        ji_tensor_free(file->tensors[i].held);
    if (file->release)
        file->release(file->owner);
    else
        ji_mapping_close(file->mapping);
    ji_arena_free(&file->arena);
    ji_release(file);
}

int32_t ji_safetensors_count(const ji_safetensors *file) {
    return file ? file->count : 0;
}

const char *ji_safetensors_name(const ji_safetensors *file, int32_t index) {
    if (index >= 0 && index < ji_safetensors_count(file))
        return file->tensors[index].name;
    ji_fail(JI_ERROR_ARGUMENT, "there is no tensor %d in a safetensors file of %d", index,
            ji_safetensors_count(file));
    return NULL;
}

/* ---- Its tensors */

static bool holds_only_bools(const ji_safetensors *file, const stored_tensor *stored) {
    for (int64_t i = stored->begin; i < stored->end; i++)
        if ((unsigned char)file->data[i] > 1)
            return false;
    return true;
}

static const stored_tensor *find_usable(const ji_safetensors *file, const char *name) {
    if (!file || !name) {
        ji_fail(JI_ERROR_ARGUMENT, "the %s is NULL", file ? "tensor's name" : "safetensors file");
        return NULL;
    }
    const stored_tensor *stored = bsearch(&(stored_tensor){.name = name}, file->tensors,
                                          (size_t)file->count, sizeof *stored, compare_names);
    if (!stored)
        ji_fail(JI_ERROR_ARGUMENT, "'%s' has no tensor named '%s'", file->path, name);
    else if (!stored->held && stored->dtype == JI_ANY_DTYPE)
        ji_fail(JI_ERROR_UNSUPPORTED, "tensor '%s' of '%s' has dtype %s, which jitind lacks", name,
                file->path, stored->dtype_name);
    else if (stored->dtype == JI_BOOL && !holds_only_bools(file, stored))
        ji_fail(JI_ERROR_FORMAT, "tensor '%s' of '%s' has a bool that is neither 0 nor 1", name,
                file->path);
    else
        return stored;
    return NULL;
}

static void release_file(void *file) {
    ji_safetensors_free(file);
}

ji_tensor *ji_safetensors_get(ji_safetensors *file, const char *name) {
    const stored_tensor *stored = find_usable(file, name);
    if (!stored)
        return NULL;
    if (stored->held)
        return ji_tensor_retain(stored->held);
    char *data = (char *)file->data + stored->begin;
    bool aligned = (uintptr_t)data % (uintptr_t)ji_dtype_bytes(stored->dtype) == 0;
    ji_tensor *tensor = aligned
                            ? ji_tensor_wrap(data, stored->dtype, stored->rank, stored->shape, NULL)
                            : ji_tensor_allocate(stored->dtype, stored->rank, stored->shape);
    if (!tensor) {
        ji_fail(ji_last_status(), "tensor '%s' of '%s': %s", name, file->path, ji_last_error());
        return NULL;
    }
    tensor->read_only = true;
    if (aligned) {
        atomic_fetch_add(&file->references, 1);
        tensor->release = release_file;
        tensor->owner = file;
    } else {
        memcpy(tensor->data, data, (size_t)(stored->end - stored->begin));
    }
    return tensor;
}

/* ---- Weights */

enum {
    TYPE_CAPACITY = 24 * (JI_MAX_RANK + 1)
};

static void write_type(char *text, ji_dtype dtype, int32_t rank, const int64_t *shape) {
    int used = snprintf(text, TYPE_CAPACITY, "%s[", ji_dtype_name(dtype));
    for (int32_t axis = 0; axis < rank; axis++)
        used += snprintf(text + used, (size_t)(TYPE_CAPACITY - used), "%s%" PRId64,
                         axis ? ", " : "", shape[axis]);
    snprintf(text + used, (size_t)(TYPE_CAPACITY - used), "]");
}

ji_tensor *ji_safetensors_get_weight(ji_safetensors *set, const ji_port *weight) {
    ji_tensor *tensor = ji_safetensors_get(set, weight->name);
    if (!tensor) {
        ji_fail(ji_last_status(), "a weight is missing: %s", ji_last_error());
        return NULL;
    }
    int64_t shape[JI_MAX_RANK];
    for (int32_t axis = 0; axis < weight->rank; axis++)
        shape[axis] = weight->shape[axis].minimum;
    char found[TYPE_CAPACITY];
    char wanted[TYPE_CAPACITY];
    write_type(found, tensor->dtype, tensor->rank, tensor->shape);
    write_type(wanted, weight->dtype, weight->rank, shape);
    if (strcmp(found, wanted) == 0)
        return tensor;
    ji_fail(tensor->dtype == weight->dtype ? JI_ERROR_SHAPE : JI_ERROR_TYPE,
            "weight \"%s\" must be %s, but in '%s' it is %s", weight->name, wanted, set->path,
            found);
    ji_tensor_free(tensor);
    return NULL;
}
