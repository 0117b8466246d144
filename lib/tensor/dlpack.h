/* The part of the DLPack 1.x ABI that jitind uses. Names and numbers are the standard's. */
#ifndef JI_DLPACK_H
#define JI_DLPACK_H

#include <stdint.h>

enum {
    DLPACK_MAJOR_VERSION = 1,
    DLPACK_FLAG_BITMASK_READ_ONLY = 1
};

enum {
    kDLCPU = 1,
    kDLCUDA = 2,
    kDLCUDAHost = 3 /* pinned CPU memory */
};

enum {
    kDLInt = 0,
    kDLUInt = 1,
    kDLFloat = 2,
    kDLBfloat = 4,
    kDLBool = 6
};

typedef struct DLTensor {
    void *data;
    struct {
        int32_t device_type;
        int32_t device_id;
    } device;
    int32_t ndim;
    struct {
        uint8_t code;
        uint8_t bits;
        uint16_t lanes;
    } dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL means contiguous */
    uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensorVersioned {
    struct {
        uint32_t major;
        uint32_t minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;

#endif
