/* Making, checking and reading tensors. */
#include "tensor/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "backends.h"
#include "base/host.h"
#include "tensor/dtype.h"

/* ---- Checks. Once they pass, no count, stride or byte offset of the tensor overflows. */

static ji_status check_shape(ji_dtype dtype, int32_t rank, const int64_t *shape) {
    if (!ji_dtype_is_valid(dtype))
        return ji_fail(JI_ERROR_TYPE, "a tensor cannot have dtype number %d", (int)dtype);
    if (rank < 0 || rank > JI_MAX_RANK)
        return ji_fail(JI_ERROR_SHAPE, "a tensor's rank is 0 to %d, not %d", JI_MAX_RANK, rank);
    if (rank > 0 && !shape)
        return ji_fail(JI_ERROR_ARGUMENT, "the shape of a tensor of rank %d is NULL", rank);
    int64_t bytes = ji_dtype_bytes(dtype);
    for (int32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return ji_fail(JI_ERROR_SHAPE, "axis %d of a tensor has the negative size %" PRId64,
                           axis, shape[axis]);
        if (__builtin_mul_overflow(bytes, JI_MAX(shape[axis], 1), &bytes))
            return ji_fail(JI_ERROR_SHAPE,
                           "a tensor is too large: its bytes overflow at axis %d, of size %" PRId64,
                           axis, shape[axis]);
    }
    return JI_OK;
}

static ji_status check_memory(const ji_tensor *tensor) {
    if (ji_tensor_count(tensor) == 0)
        return JI_OK;
    int64_t width = ji_dtype_bytes(tensor->dtype);
    if (!tensor->data)
        return ji_fail(JI_ERROR_ARGUMENT, "the data of a tensor that has elements is NULL");
    if ((uintptr_t)tensor->data % (uintptr_t)width)
        return ji_fail(JI_ERROR_ARGUMENT, "%s data at %p is not aligned to %" PRId64 " bytes",
                       ji_dtype_name(tensor->dtype), tensor->data, width);
    int64_t span = width;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = tensor->strides[axis];
        int64_t last = (tensor->shape[axis] - 1) * (stride < 0 ? -width : width);
        int64_t reach = 0;
        if (__builtin_mul_overflow(stride, last, &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return ji_fail(JI_ERROR_SHAPE, "the stride %" PRId64 " of axis %d overflows an address",
                           stride, axis);
    }
    return JI_OK;
}

/* ---- Layout */

void ji_tensor_set_shape(ji_tensor *tensor, int32_t rank, const int64_t *shape) {
    tensor->rank = rank;
    int64_t stride = 1;
    for (int32_t axis = rank - 1; axis >= 0; axis--) {
        tensor->shape[axis] = shape[axis];
        tensor->strides[axis] = stride;
        stride *= JI_MAX(shape[axis], 1);
    }
}

bool ji_tensor_is_contiguous(const ji_tensor *tensor) {
    bool dense = true;
    int64_t stride = 1;
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        dense &= tensor->shape[axis] == 1 || tensor->strides[axis] == stride;
        stride *= tensor->shape[axis];
    }
    return dense || stride == 0;
}

size_t ji_tensor_bytes(const ji_tensor *tensor) {
    return (size_t)(ji_tensor_count(tensor) * ji_dtype_bytes(tensor->dtype));
}

/* ---- Constructors */

ji_tensor *ji_tensor_describe(ji_dtype dtype, int32_t rank, const int64_t *shape) {
    if (check_shape(dtype, rank, shape) != JI_OK)
        return NULL;
    ji_tensor *tensor = ji_allocate_zeroed(sizeof *tensor);
    if (!tensor)
        return NULL;
    tensor->dtype = dtype;
    ji_tensor_set_shape(tensor, rank, shape);
    atomic_init(&tensor->references, 1);
    return tensor;
}

ji_tensor *ji_tensor_allocate_at(const ji_backend *backend, int32_t device_index, ji_dtype dtype,
                                 int32_t rank, const int64_t *shape) {
    ji_tensor *tensor = ji_tensor_describe(dtype, rank, shape);
    if (!tensor)
        return NULL;
    size_t bytes = JI_MAX(ji_tensor_bytes(tensor), 1);
    tensor->data = backend ? ji_backend_allocate(backend, device_index, bytes) : ji_allocate(bytes);
    if (!tensor->data) {
        ji_release(tensor);
        return NULL;
    }
    tensor->backend = backend;
    tensor->device_index = device_index;
    tensor->owns_data = true;
    tensor->capacity = ji_tensor_count(tensor);
    return tensor;
}

ji_tensor *ji_tensor_allocate(ji_dtype dtype, int32_t rank, const int64_t *shape) {
    return ji_tensor_allocate_at(NULL, 0, dtype, rank, shape);
}

ji_tensor *ji_tensor_new(ji_dtype dtype, int32_t rank, const int64_t *shape) {
    ji_tensor *tensor = ji_tensor_allocate(dtype, rank, shape);
    if (tensor)
        memset(tensor->data, 0, ji_tensor_bytes(tensor));
    return tensor;
}

ji_tensor *ji_tensor_wrap(void *data, ji_dtype dtype, int32_t rank, const int64_t *shape,
                          const int64_t *strides) {
    ji_tensor *tensor = ji_tensor_describe(dtype, rank, shape);
    if (!tensor)
        return NULL;
    tensor->data = data;
    if (strides)
        memcpy(tensor->strides, strides, (size_t)rank * sizeof *strides);
    if (check_memory(tensor) != JI_OK) {
        ji_release(tensor);
        return NULL;
    }
    tensor->capacity = ji_tensor_is_contiguous(tensor) ? ji_tensor_count(tensor) : -1;
    return tensor;
}

static ji_status find_device(const ji_tensor_spec *spec, const ji_backend **backend) {
    bool is_cpu = !spec->device || !strcmp(spec->device, "cpu");
    const char *name = is_cpu ? "cpu" : spec->device;
    *backend = is_cpu ? NULL : ji_backend_named(name);
    if (!is_cpu && !*backend)
        return ji_last_status();
    if (spec->device_index < 0 || (is_cpu && spec->device_index != 0))
        return ji_fail(JI_ERROR_ARGUMENT, "'%s' has no device %d", name, spec->device_index);
    return JI_OK;
}

ji_tensor *ji_tensor_create(const ji_tensor_spec *given) {
    ji_tensor_spec spec;
    const ji_backend *backend = NULL;
    if (JI_READ_STRUCT(&spec, given, ji_tensor_spec, owner) != JI_OK ||
        find_device(&spec, &backend) != JI_OK)
        return NULL;
    ji_tensor *tensor =
        spec.data || spec.strides
            ? ji_tensor_wrap(spec.data, spec.dtype, spec.rank, spec.shape, spec.strides)
            : ji_tensor_allocate_at(backend, spec.device_index, spec.dtype, spec.rank, spec.shape);
    if (!tensor)
        return NULL;
    tensor->backend = backend;
    tensor->device_index = spec.device_index;
    tensor->read_only = spec.read_only;
    tensor->release = spec.release;
    tensor->owner = spec.owner;
    return tensor;
}

/* Copies the part from `axis` inwards that starts at `source`. */
static void copy_axes(const ji_tensor *to, char *target, const ji_tensor *from, const char *source,
                      int32_t axis) {
    int64_t width = ji_dtype_bytes(from->dtype);
    if (axis == from->rank) {
        memcpy(target, source, (size_t)width);
    } else if (axis == from->rank - 1 && from->strides[axis] == 1 && to->strides[axis] == 1) {
        memcpy(target, source, (size_t)(from->shape[axis] * width));
    } else {
        for (int64_t i = 0; i < from->shape[axis]; i++)
            copy_axes(to, target + i * to->strides[axis] * width, from,
                      source + i * from->strides[axis] * width, axis + 1);
    }
}

void ji_tensor_copy_elements(const ji_tensor *to, const ji_tensor *from) {
    if (ji_tensor_count(from) > 0)
        copy_axes(to, to->data, from, from->data, 0);
}

ji_tensor *ji_tensor_clone(const ji_tensor *tensor) {
    ji_tensor *copy = ji_tensor_allocate(tensor->dtype, tensor->rank, tensor->shape);
    if (copy)
        ji_tensor_copy_elements(copy, tensor);
    return copy;
}

/* ---- Lifetime */

ji_tensor *ji_tensor_retain(ji_tensor *tensor) {
    if (tensor)
        atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
    return tensor;
}

void ji_tensor_free(ji_tensor *tensor) {
    if (!tensor || atomic_fetch_sub_explicit(&tensor->references, 1, memory_order_acq_rel) != 1)
        return;
    if (tensor->owns_data && tensor->backend)
        tensor->backend->release(tensor->device_index, tensor->data);
    else if (tensor->owns_data)
        ji_release(tensor->data);
    if (tensor->release)
        tensor->release(tensor->owner);
    ji_release(tensor);
}

/* ---- Accessors. A NULL tensor, left by a failed call, reads as having nothing. */

void *ji_tensor_data(const ji_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

ji_dtype ji_tensor_dtype(const ji_tensor *tensor) {
    return tensor ? tensor->dtype : JI_ANY_DTYPE;
}

int32_t ji_tensor_rank(const ji_tensor *tensor) {
    return tensor ? tensor->rank : -1;
}

const int64_t *ji_tensor_shape(const ji_tensor *tensor) {
    return tensor ? tensor->shape : NULL;
}

const int64_t *ji_tensor_strides(const ji_tensor *tensor) {
    return tensor ? tensor->strides : NULL;
}

int64_t ji_tensor_count(const ji_tensor *tensor) {
    if (!tensor)
        return 0;
    int64_t count = 1;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

const char *ji_tensor_device(const ji_tensor *tensor) {
    if (!tensor)
        return NULL;
    return tensor->backend ? tensor->backend->name : "cpu";
}

int32_t ji_tensor_device_index(const ji_tensor *tensor) {
    return tensor ? tensor->device_index : -1;
}

bool ji_tensor_is_read_only(const ji_tensor *tensor) {
    return tensor && tensor->read_only;
}
