/* Tensors to and from DLPack, without a copy. */
#include "tensor/dlpack.h"

#include <string.h>

#include "base/host.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

static const struct {
    int32_t type;
    const char *name;
} devices[] = {{kDLCPU, "cpu"}, {kDLCUDA, "cuda"}, {kDLCUDAHost, "cpu"}};

static uint8_t type_code(ji_dtype dtype) {
    if (ji_dtype_is_float(dtype))
        return dtype == JI_BF16 ? kDLBfloat : kDLFloat;
    if (ji_dtype_is_integer(dtype))
        return ji_dtype_is_unsigned(dtype) ? kDLUInt : kDLInt;
    return kDLBool;
}

/* ---- Import */

static ji_status read_dtype(const DLTensor *from, ji_tensor_spec *spec) {
    for (spec->dtype = JI_BOOL; ji_dtype_is_valid(spec->dtype); spec->dtype++)
        if (from->dtype.code == type_code(spec->dtype) && from->dtype.lanes == 1 &&
            from->dtype.bits == 8 * ji_dtype_bytes(spec->dtype))
            return JI_OK;
    return ji_fail(JI_ERROR_TYPE,
                   "there is no dtype for DLPack's code %d with %d bits and %d lanes",
                   from->dtype.code, from->dtype.bits, from->dtype.lanes);
}

static ji_status read_device(const DLTensor *from, ji_tensor_spec *spec) {
    for (int32_t i = 0; i < JI_COUNT(devices); i++) {
        if (devices[i].type != from->device.device_type)
            continue;
        spec->device = devices[i].name;
        spec->device_index = strcmp(spec->device, "cpu") == 0 ? 0 : from->device.device_id;
        return JI_OK;
    }
    return ji_fail(JI_ERROR_UNSUPPORTED, "there is no device for DLPack's device type %d",
                   from->device.device_type);
}

static void release_import(void *owner) {
    DLManagedTensorVersioned *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static ji_status read_spec(DLManagedTensorVersioned *managed, ji_tensor_spec *spec) {
    static const int64_t any_strides[JI_MAX_RANK];
    if (!managed)
        return ji_fail(JI_ERROR_ARGUMENT, "the DLPack tensor is NULL");
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return ji_fail(JI_ERROR_UNSUPPORTED, "the DLPack tensor has version %u.%u, not 1.x",
                       managed->version.major, managed->version.minor);
    const DLTensor *from = &managed->dl_tensor;
    *spec = (ji_tensor_spec){
        .struct_size = sizeof *spec,
        .data = from->data ? (char *)from->data + from->byte_offset : NULL,
        .rank = from->ndim,
        .shape = from->shape,
        /* With neither data nor strides, a spec would ask for new memory. */
        .strides = from->data || from->strides ? from->strides : any_strides,
        .read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY,
        .release = release_import,
        .owner = managed,
    };
    ji_status status = read_dtype(from, spec);
    return status == JI_OK ? read_device(from, spec) : status;
}

ji_tensor *ji_tensor_from_dlpack(DLManagedTensorVersioned *managed) {
    ji_tensor_spec spec;
    return read_spec(managed, &spec) == JI_OK ? ji_tensor_create(&spec) : NULL;
}

/* ---- Export */

/* It has its own shape and strides, because a tensor's change when it receives an output. */
typedef struct dlpack_export {
    DLManagedTensorVersioned managed;
    int64_t shape[JI_MAX_RANK];
    int64_t strides[JI_MAX_RANK];
} dlpack_export;

static void delete_export(DLManagedTensorVersioned *managed) {
    ji_tensor_free(managed->manager_ctx);
    ji_release(managed);
}

/* DLPack's type for the tensor's device, or 0. */
static int32_t device_type_of(const ji_tensor *tensor) {
    for (int32_t i = 0; i < JI_COUNT(devices); i++)
        if (!strcmp(devices[i].name, ji_tensor_device(tensor)))
            return devices[i].type;
    ji_fail(JI_ERROR_UNSUPPORTED, "DLPack has no device type for '%s'", ji_tensor_device(tensor));
    return 0;
}

DLManagedTensorVersioned *ji_tensor_to_dlpack(ji_tensor *tensor) {
    if (!tensor || (!tensor->data && ji_tensor_count(tensor) > 0)) {
        ji_fail(JI_ERROR_ARGUMENT, "the tensor to export %s", tensor ? "has no data" : "is NULL");
        return NULL;
    }
    int32_t device_type = device_type_of(tensor);
    if (!device_type)
        return NULL;
    dlpack_export *to = ji_allocate(sizeof *to);
    if (!to)
        return NULL;
    memcpy(to->shape, tensor->shape, sizeof to->shape);
    memcpy(to->strides, tensor->strides, sizeof to->strides);
    to->managed = (DLManagedTensorVersioned){
        .version = {DLPACK_MAJOR_VERSION, 0},
        .manager_ctx = ji_tensor_retain(tensor),
        .deleter = delete_export,
        .flags = tensor->read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
    };
    to->managed.dl_tensor = (DLTensor){
        .data = tensor->data,
        .device = {device_type, tensor->device_index},
        .ndim = tensor->rank,
        .dtype = {type_code(tensor->dtype), (uint8_t)(8 * ji_dtype_bytes(tensor->dtype)), 1},
        .shape = to->shape,
        .strides = to->strides,
    };
    return &to->managed;
}
