/* Facts about element types, and conversions of the 16-bit floats. */
#ifndef JI_DTYPE_H
#define JI_DTYPE_H

#include <jitind.h>

bool ji_dtype_is_valid(ji_dtype dtype); /* JI_ANY_DTYPE is not */
bool ji_dtype_is_float(ji_dtype dtype);
bool ji_dtype_is_half(ji_dtype dtype);     /* f16 or bf16 */
bool ji_dtype_is_integer(ji_dtype dtype);  /* bool is not */
bool ji_dtype_is_unsigned(ji_dtype dtype); /* bool is not */

/* The dtype with that name, or JI_ANY_DTYPE. */
ji_dtype ji_dtype_named(const char *name, size_t length);

/* Narrowing rounds to the nearest, with ties to even. */
float ji_half_to_float(ji_dtype dtype, uint16_t bits);
uint16_t ji_float_to_half(ji_dtype dtype, float value);

#endif
