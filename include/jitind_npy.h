/* NumPy's .npy files, which hold one tensor each. Not in libjitind_rt. */
#ifndef JITIND_NPY_H
#define JITIND_NPY_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A new contiguous CPU tensor. They read versions 1 to 3 of the format, in C or Fortran order and
 * either byte order. Records, strings, complex numbers and pickled objects are refused. */
JI_API ji_tensor *ji_npy_load(const char *path);
JI_API ji_tensor *ji_npy_from_memory(const void *data, size_t bytes);

/* Takes any strides and device, and any dtype but bf16, which the format lacks. After a failure, a
 * file that was there is whole. */
JI_API ji_status ji_npy_save(const ji_tensor *tensor, const char *path);

#ifdef __cplusplus
}
#endif
#endif
