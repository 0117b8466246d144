/* Finding which of a repro's tensors share memory, and copying them so that they still do. */
#include <stdlib.h>

#include "repro/repro.h"

/* ---- Finding */

typedef struct span {
    const ji_tensor *tensor;
    int32_t index;
    ji_extent extent;
} span;

static int order_of(uintptr_t a, uintptr_t b) {
    return (a > b) - (a < b);
}

static int compare_spans(const void *left, const void *right) {
    const span *a = left;
    const span *b = right;
    if (a->tensor->backend != b->tensor->backend)
        return order_of((uintptr_t)a->tensor->backend, (uintptr_t)b->tensor->backend);
    return order_of(a->extent.begin, b->extent.begin);
}

static bool is_updated(const ji_graph *g, ji_value port) {
    for (int32_t i = 0; i < g->updates.count; i++)
        if (g->updates.items[i]->inputs[0] == port)
            return true;
    return false;
}

static ji_repro_storage storage_at(span first) {
    const ji_tensor *tensor = first.tensor;
    ji_repro_storage storage = {.skew = (int32_t)(first.extent.begin % JI_ALIGNMENT)};
    storage.bytes = (ji_tensor){.dtype = JI_U8, .rank = 1, .strides = {1}};
    storage.bytes.data = (char *)tensor->data - ((uintptr_t)tensor->data - first.extent.begin);
    storage.bytes.backend = tensor->backend;
    storage.bytes.device_index = tensor->device_index;
    return storage;
}

/* Merges the spans that meet, in the order of their addresses, and gives each tensor's storage. */
static ji_repro_storage **merge_spans(ji_repro *repro) {
    ji_arena *arena = &repro->arena;
    span *spans = JI_NEW(arena, span, repro->tensor_count);
    int32_t count = 0;
    for (int32_t i = 0; i < repro->tensor_count; i++)
        if (ji_tensor_count(repro->tensors[i]) > 0)
            spans[count++] = (span){repro->tensors[i], i, ji_extent_of(repro->tensors[i])};
    qsort(spans, (size_t)count, sizeof *spans, compare_spans);

    ji_repro_storage **found = JI_NEW(arena, ji_repro_storage *, repro->tensor_count);
    ji_repro_storage *storage = NULL;
    for (int32_t i = 0; i < count; i++) {
        if (!storage || storage->bytes.backend != spans[i].tensor->backend ||
            !ji_extents_meet(ji_extent_of(&storage->bytes), spans[i].extent)) {
            storage = JI_NEW(arena, ji_repro_storage, 1);
            *storage = storage_at(spans[i]);
        }
        int64_t reach = (int64_t)(spans[i].extent.end - (uintptr_t)storage->bytes.data);
        storage->bytes.shape[0] = JI_MAX(storage->bytes.shape[0], reach);
        storage->is_written |= is_updated(repro->graph, ji_repro_port(repro, spans[i].index));
        found[spans[i].index] = storage;
    }
    return found;
}

/* They are numbered in the order of the tensors, so that a folder does not depend on addresses. */
static void number_storages(void *context) {
    ji_repro *repro = context;
    ji_repro_storage **found = merge_spans(repro);
    int32_t *storage_of = JI_NEW(&repro->arena, int32_t, repro->tensor_count);
    ji_map numbers = {0};
    repro->storages.count = 0;
    for (int32_t i = 0; i < repro->tensor_count; i++) {
        int64_t *number = &ji_map_at(&repro->arena, &numbers, &found[i], sizeof(void *))->integer;
        if (found[i] && !*number) {
            JI_PUSH(&repro->arena, repro->storages, *found[i]);
            *number = repro->storages.count;
        }
        storage_of[i] = (int32_t)*number - 1;
    }
    repro->storage_of = storage_of;
}

ji_status ji_repro_find_storages(ji_repro *repro) {
    return repro->storage_of ? JI_OK : ji_try(&repro->arena, number_storages, repro);
}

int64_t ji_repro_offset(const ji_repro *repro, int32_t tensor) {
    if (repro->storage_of[tensor] < 0)
        return 0;
    const ji_repro_storage *storage = &repro->storages.items[repro->storage_of[tensor]];
    return storage->skew + ((char *)repro->tensors[tensor]->data - (char *)storage->bytes.data);
}

/* ---- Copying */

static void release_base(void *base) {
    ji_tensor_free(base);
}

ji_tensor *ji_tensor_within(ji_tensor *base, void *data, ji_dtype dtype, int32_t rank,
                            const int64_t *shape, const int64_t *strides) {
    ji_tensor *view = ji_tensor_wrap(data, dtype, rank, shape, strides);
    if (!view)
        return NULL;
    view->backend = base->backend;
    view->device_index = base->device_index;
    view->read_only = base->read_only;
    view->release = release_base;
    view->owner = ji_tensor_retain(base);
    return view;
}

typedef struct move {
    const ji_repro *from;
    ji_repro *to;
    const ji_backend *device;
    int32_t device_index;
    void *stream;
    ji_tensor **copies; /* by storage */
} move;

static ji_tensor *copy_storage(const move *m, const ji_repro_storage *storage) {
    int64_t size = storage->skew + storage->bytes.shape[0];
    ji_tensor *copy = ji_tensor_allocate_at(m->device, m->device_index, JI_U8, 1, &size);
    if (!copy)
        return NULL;
    ji_tensor part = storage->bytes;
    part.data = (char *)copy->data + storage->skew;
    part.backend = copy->backend;
    part.device_index = copy->device_index;
    if (ji_tensor_copy(&part, &storage->bytes, m->stream) == JI_OK)
        return copy;
    ji_tensor_free(copy);
    return NULL;
}

static ji_tensor *move_tensor(const move *m, int32_t index) {
    ji_tensor *tensor = m->from->tensors[index];
    ji_value port = ji_repro_port(m->from, index);
    if (m->device && port->op == JI_OP_INPUT && port->attrs[JI_INPUT_IS_SCALAR])
        return ji_tensor_retain(tensor);
    int32_t which = m->from->storage_of[index];
    if (which < 0)
        return ji_tensor_allocate_at(m->device, m->device_index, tensor->dtype, tensor->rank,
                                     tensor->shape);
    const ji_repro_storage *storage = &m->from->storages.items[which];
    if (tensor->backend == m->device && !storage->is_written)
        return ji_tensor_retain(tensor);
    if (!m->copies[which] && !(m->copies[which] = copy_storage(m, storage)))
        return NULL;
    char *data = (char *)m->copies[which]->data + ji_repro_offset(m->from, index);
    return ji_tensor_within(m->copies[which], data, tensor->dtype, tensor->rank, tensor->shape,
                            tensor->strides);
}

ji_repro *ji_repro_move(ji_repro *repro, const ji_backend *device, void *stream) {
    if (ji_repro_find_storages(repro) != JI_OK)
        return NULL;
    move m = {.from = repro, .device = device, .stream = stream};
    m.device_index = device ? (int32_t)repro->settings.device_index : 0;
    m.copies = ji_allocate_zeroed(repro->storages.count * sizeof(ji_tensor *));
    m.to = m.copies ? ji_repro_like(repro->graph, repro) : NULL;
    for (int32_t i = 0; m.to && i < repro->tensor_count; i++) {
        if (!(m.to->tensors[i] = move_tensor(&m, i))) {
            ji_repro_free(m.to);
            m.to = NULL;
        }
    }
    for (int32_t i = 0; m.copies && i < repro->storages.count; i++)
        ji_tensor_free(m.copies[i]);
    ji_release(m.copies);
    return m.to;
}
