/* The tensor behind the public handle. */
#ifndef JI_TENSOR_H
#define JI_TENSOR_H

#include <jitind_backend.h>
#include <stdatomic.h>

struct ji_tensor {
    void *data;
    ji_dtype dtype;
    int32_t rank;
    int64_t shape[JI_MAX_RANK];
    int64_t strides[JI_MAX_RANK];
    int64_t capacity;          /* elements it has room for as an output; -1 unless contiguous */
    const ji_backend *backend; /* NULL for the CPU, so that CPU tensors need no registry */
    int32_t device_index;
    bool read_only;
    bool owns_data;
    atomic_int references;
    void (*release)(void *owner);
    void *owner;
};

/* A contiguous tensor with uninitialised memory on the CPU, with such on any device, or with none.
 */
ji_tensor *ji_tensor_allocate(ji_dtype dtype, int32_t rank, const int64_t *shape);
ji_tensor *ji_tensor_allocate_at(const ji_backend *backend, int32_t device_index, ji_dtype dtype,
                                 int32_t rank, const int64_t *shape);
ji_tensor *ji_tensor_describe(ji_dtype dtype, int32_t rank, const int64_t *shape);

/* Sets the shape, with row-major strides. */
void ji_tensor_set_shape(ji_tensor *tensor, int32_t rank, const int64_t *shape);

/* Strides of axes of size 1, and of empty tensors, do not matter. */
bool ji_tensor_is_contiguous(const ji_tensor *tensor);

/* What its elements take, without any gaps between them. */
size_t ji_tensor_bytes(const ji_tensor *tensor);

/* Between CPU tensors of one dtype and shape that do not overlap. */
void ji_tensor_copy_elements(const ji_tensor *to, const ji_tensor *from);

/* A new contiguous copy of a CPU tensor. */
ji_tensor *ji_tensor_clone(const ji_tensor *tensor);

#endif
