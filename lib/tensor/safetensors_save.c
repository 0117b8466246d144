/* Writes safetensors files. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/draft.h"
#include "base/json.h"
#include "tensor/safetensors.h"
#include "tensor/tensor.h"

typedef struct entry {
    const char *name;
    const ji_tensor *tensor;
} entry;

/* The largest power of two, up to JI_ALIGNMENT, that divides a tensor's size in bytes. */
static size_t grain_of(const entry *e) {
    size_t bytes = ji_tensor_bytes(e->tensor) | JI_ALIGNMENT;
    return bytes & -bytes;
}

/* The format allows no gaps. With the coarsest first, each tensor starts on its own grain. */
static int compare_entries(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    if (grain_of(a) != grain_of(b))
        return grain_of(a) > grain_of(b) ? -1 : 1;
    return strcmp(a->name, b->name);
}

static entry *order_entries(ji_arena *arena, int32_t count, const char *const *names,
                            ji_tensor *const *tensors) {
    entry *entries = JI_NEW(arena, entry, count);
    ji_map seen = {0};
    for (int32_t i = 0; i < count; i++) {
        if (strcmp(names[i], "__metadata__") == 0)
            ji_throw(arena, JI_ERROR_ARGUMENT, "safetensors reserves the name '%s'", names[i]);
        if (ji_map_at(arena, &seen, names[i], strlen(names[i]))->integer++)
            ji_throw(arena, JI_ERROR_ARGUMENT, "two tensors are named '%s'", names[i]);
        entries[i] = (entry){names[i], tensors[i]};
    }
    if (count)
        qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    return entries;
}

static void print_entry(ji_text *text, entry e, int64_t begin, int64_t end) {
    ji_print_json_string(text, e.name);
    ji_print(text, ":{\"dtype\":\"%s\",\"shape\":[", ji_safetensors_dtype_name(e.tensor->dtype));
    for (int32_t axis = 0; axis < e.tensor->rank; axis++)
        ji_print(text, "%s%" PRId64, axis ? "," : "", e.tensor->shape[axis]);
    ji_print(text, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", begin, end);
}

ji_safetensors_layout ji_safetensors_lay_out(ji_arena *arena, int32_t count,
                                             const char *const *names, ji_tensor *const *tensors) {
    const entry *entries = order_entries(arena, count, names, tensors);
    ji_safetensors_layout layout = {
        {.arena = arena}, count, JI_NEW(arena, const ji_tensor *, count), 0};
    ji_text *header = &layout.header;
    uint64_t length = 0;
    ji_text_add(header, &length, sizeof length);
    ji_print(header, "{");
    for (int32_t i = 0; i < count; i++) {
        int64_t begin = layout.bytes;
        layout.tensors[i] = entries[i].tensor;
        if (__builtin_add_overflow(begin, ji_tensor_bytes(entries[i].tensor), &layout.bytes) ||
            layout.bytes > INT64_MAX / 2)
            ji_throw(arena, JI_ERROR_SHAPE, "the tensors are too large for one file");
        ji_print(header, "%s", i ? "," : "");
        print_entry(header, entries[i], begin, layout.bytes);
    }
    ji_print(header, "}%*s", (int)(-(header->length + 1) % JI_ALIGNMENT), "");
    length = header->length - sizeof length;
    if (length > JI_SAFETENSORS_LONGEST_HEADER)
        ji_throw(arena, JI_ERROR_ARGUMENT, "there are too many tensors for a safetensors header");
    memcpy(header->data, &length, sizeof length);
    layout.bytes += (int64_t)header->length;
    return layout;
}

static ji_status write_tensor(const ji_tensor *tensor, ji_write_function *write, void *context) {
    if (!tensor->backend && ji_tensor_is_contiguous(tensor))
        return write(context, tensor->data, ji_tensor_bytes(tensor));
    ji_tensor *copy = ji_tensor_to(tensor, "cpu", 0, NULL);
    ji_status status = copy ? write(context, copy->data, ji_tensor_bytes(copy)) : ji_last_status();
    ji_tensor_free(copy);
    return status;
}

ji_status ji_safetensors_write(const ji_safetensors_layout *layout, ji_write_function *write,
                               void *context) {
    ji_status status = write(context, layout->header.data, layout->header.length);
    for (int32_t i = 0; status == JI_OK && i < layout->count; i++)
        status = write_tensor(layout->tensors[i], write, context);
    return status;
}

static ji_status write_to_draft(void *draft, const void *data, size_t bytes) {
    return ji_draft_write(draft, data, bytes);
}

ji_status ji_safetensors_write_draft(const ji_safetensors_layout *layout, ji_draft *draft) {
    return ji_safetensors_write(layout, write_to_draft, draft);
}

typedef struct saving {
    ji_arena arena;
    int32_t count;
    const char *const *names;
    ji_tensor *const *tensors;
    ji_safetensors_layout layout;
} saving;

static void lay_out(void *context) {
    saving *s = context;
    s->layout = ji_safetensors_lay_out(&s->arena, s->count, s->names, s->tensors);
}

ji_status ji_safetensors_save(const char *path, int32_t count, const char *const *names,
                              ji_tensor *const *tensors) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to save tensors to is NULL");
    saving s = {.count = count, .names = names, .tensors = tensors};
    ji_draft draft = {0};
    bool saved = ji_check_named_tensors(count, names, tensors) == JI_OK &&
                 ji_try(&s.arena, lay_out, &s) == JI_OK && ji_draft_open(&draft, path) == JI_OK &&
                 ji_safetensors_write_draft(&s.layout, &draft) == JI_OK &&
                 ji_draft_commit(&draft) == JI_OK;
    ji_draft_close(&draft);
    ji_arena_free(&s.arena);
    return saved ? JI_OK : ji_last_status();
}
