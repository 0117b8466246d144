/* Copying tensors between devices, and waiting for them. */
#include <string.h>

#include "backends.h"
#include "runtime/guards.h"
#include "tensor/tensor.h"

ji_status ji_synchronize(const char *device, int32_t device_index, void *stream) {
    const ji_backend *backend = ji_backend_named(device ? device : "cpu");
    if (!backend)
        return ji_last_status();
    if (!backend->synchronize)
        return JI_OK;
    return ji_backend_status(backend, backend->synchronize(device_index, stream));
}

/* ---- Copying */

static ji_status check_copy(const ji_tensor *to, const ji_tensor *from) {
    if (!to || !from)
        return ji_fail(JI_ERROR_ARGUMENT, "the tensor to copy %s is NULL", to ? "from" : "to");
    if (to->dtype != from->dtype)
        return ji_fail(JI_ERROR_TYPE, "cannot copy %s to %s", ji_dtype_name(from->dtype),
                       ji_dtype_name(to->dtype));
    if (to->rank != from->rank || memcmp(to->shape, from->shape, to->rank * sizeof(int64_t)) != 0)
        return ji_fail(JI_ERROR_SHAPE, "cannot copy a tensor to one of another shape");
    if (to->read_only)
        return ji_fail(JI_ERROR_ARGUMENT, "the tensor to copy to is read-only");
    if ((!to->data || !from->data) && ji_tensor_count(to) > 0)
        return ji_fail(JI_ERROR_ARGUMENT, "the tensor to copy %s has no data",
                       to->data ? "from" : "to");
    return JI_OK;
}

static size_t bytes_in(ji_extent extent) {
    return extent.end - extent.begin;
}

/* The first byte that a tensor spans, which with negative strides is not its first element's. */
static char *start_of(const ji_tensor *tensor) {
    return (char *)tensor->data - ((uintptr_t)tensor->data - ji_extent_of(tensor).begin);
}

static ji_status copy_span(const ji_tensor *to, const ji_tensor *from, void *stream) {
    const ji_tensor *remote = from->backend ? from : to;
    size_t bytes = bytes_in(ji_extent_of(from));
    const ji_backend *backend = remote->backend;
    if (backend)
        return ji_backend_status(backend, backend->copy(remote->device_index, start_of(to),
                                                        start_of(from), bytes, stream));
    memcpy(start_of(to), start_of(from), bytes);
    return JI_OK;
}

/* A copy on the host of all that a tensor spans, with the same strides; or NULL. */
static ji_tensor *mirror(const ji_tensor *tensor, void *stream) {
    char *memory = ji_allocate(bytes_in(ji_extent_of(tensor)));
    ji_tensor *copy =
        memory ? ji_tensor_wrap(memory + ((char *)tensor->data - start_of(tensor)), tensor->dtype,
                                tensor->rank, tensor->shape, tensor->strides)
               : NULL;
    if (!copy) {
        ji_release(memory);
        return NULL;
    }
    copy->release = ji_release;
    copy->owner = memory;
    if (copy_span(copy, tensor, stream) == JI_OK)
        return copy;
    ji_tensor_free(copy);
    return NULL;
}

static ji_status copy_from_host(const ji_tensor *to, const ji_tensor *from, void *stream) {
    if (!to->backend) {
        ji_tensor_copy_elements(to, from);
        return JI_OK;
    }
    ji_tensor *staged = mirror(to, stream);
    if (!staged)
        return ji_last_status();
    ji_tensor_copy_elements(staged, from);
    ji_status status = copy_span(to, staged, stream);
    ji_tensor_free(staged);
    return status;
}

/* One device may be unable to reach another's memory, even of its own kind, so the host relays. */
static ji_status copy_any(const ji_tensor *to, const ji_tensor *from, void *stream) {
    bool together = to->backend == from->backend && to->device_index == from->device_index;
    bool overlap = together && ji_extents_meet(ji_extent_of(to), ji_extent_of(from));
    bool is_direct = together || !to->backend || !from->backend;
    if (!overlap && is_direct && ji_tensor_is_contiguous(to) && ji_tensor_is_contiguous(from))
        return copy_span(to, from, stream);
    if (!overlap && !from->backend)
        return copy_from_host(to, from, stream);
    ji_tensor *staged = mirror(from, stream);
    ji_status status = staged ? copy_any(to, staged, stream) : ji_last_status();
    ji_tensor_free(staged);
    return status;
}

ji_status ji_tensor_copy(ji_tensor *to, const ji_tensor *from, void *stream) {
    ji_status status = check_copy(to, from);
    if (status == JI_OK && from->backend)
        status = ji_synchronize(from->backend->name, from->device_index, stream);
    return status == JI_OK && ji_tensor_count(from) > 0 ? copy_any(to, from, stream) : status;
}

ji_tensor *ji_tensor_to(const ji_tensor *tensor, const char *device, int32_t device_index,
                        void *stream) {
    if (!tensor) {
        ji_fail(JI_ERROR_ARGUMENT, "the tensor to copy from is NULL");
        return NULL;
    }
    ji_tensor *copy = ji_tensor_create(&(ji_tensor_spec){
        .struct_size = sizeof(ji_tensor_spec),
        .dtype = tensor->dtype,
        .rank = tensor->rank,
        .shape = tensor->shape,
        .device = device,
        .device_index = device_index,
    });
    if (!copy || ji_tensor_copy(copy, tensor, stream) == JI_OK)
        return copy;
    ji_tensor_free(copy);
    return NULL;
}
