/* Facts about element types, and conversions of the 16-bit floats. */
#include "tensor/dtype.h"

#include <string.h>

#include "base/host.h"

typedef enum dtype_kind {
    KIND_NONE,
    KIND_BOOL,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT
} dtype_kind;

typedef struct dtype_facts {
    const char *name;
    int64_t bytes;
    dtype_kind kind;
} dtype_facts;

static const dtype_facts table[] = {
    [JI_ANY_DTYPE] = {"any", 0, KIND_NONE}, [JI_BOOL] = {"bool", 1, KIND_BOOL},
    [JI_I8] = {"i8", 1, KIND_SIGNED},       [JI_I16] = {"i16", 2, KIND_SIGNED},
    [JI_I32] = {"i32", 4, KIND_SIGNED},     [JI_I64] = {"i64", 8, KIND_SIGNED},
    [JI_U8] = {"u8", 1, KIND_UNSIGNED},     [JI_U16] = {"u16", 2, KIND_UNSIGNED},
    [JI_U32] = {"u32", 4, KIND_UNSIGNED},   [JI_U64] = {"u64", 8, KIND_UNSIGNED},
    [JI_F16] = {"f16", 2, KIND_FLOAT},      [JI_BF16] = {"bf16", 2, KIND_FLOAT},
    [JI_F32] = {"f32", 4, KIND_FLOAT},      [JI_F64] = {"f64", 8, KIND_FLOAT},
};

static const dtype_facts *facts_of(ji_dtype dtype) {
    static const dtype_facts invalid = {"invalid", 0, KIND_NONE};
    return (uint32_t)dtype < (uint32_t)JI_COUNT(table) ? &table[dtype] : &invalid;
}

const char *ji_dtype_name(ji_dtype dtype) {
    return facts_of(dtype)->name;
}

int64_t ji_dtype_bytes(ji_dtype dtype) {
    return facts_of(dtype)->bytes;
}

bool ji_dtype_is_valid(ji_dtype dtype) {
    return facts_of(dtype)->kind != KIND_NONE;
}

bool ji_dtype_is_float(ji_dtype dtype) {
    return facts_of(dtype)->kind == KIND_FLOAT;
}

bool ji_dtype_is_half(ji_dtype dtype) {
    return dtype == JI_F16 || dtype == JI_BF16;
}

bool ji_dtype_is_integer(ji_dtype dtype) {
    return facts_of(dtype)->kind == KIND_SIGNED || ji_dtype_is_unsigned(dtype);
}

bool ji_dtype_is_unsigned(ji_dtype dtype) {
    return facts_of(dtype)->kind == KIND_UNSIGNED;
}

ji_dtype ji_dtype_named(const char *name, size_t length) {
    for (int32_t i = 0; i < JI_COUNT(table); i++)
        if (strlen(table[i].name) == length && !memcmp(table[i].name, name, length))
            return (ji_dtype)i;
    return JI_ANY_DTYPE;
}

/* The conversions work on bits, so the host's rounding mode and flush-to-zero do not matter. */

enum {
    F32_INFINITY = 0x7f800000,
    F16_INFINITY = 0x7c00,
    F16_QUIET = 0x0200,
    BF16_QUIET = 0x0040,
    BIAS_GAP = 127 - 15
};

typedef union float_bits {
    float real;
    uint32_t bits;
} float_bits;

static uint32_t widen_f16(uint32_t magnitude) {
    if (magnitude >= F16_INFINITY)
        return F32_INFINITY | magnitude << 13;
    if (magnitude >= 1 << 10)
        return (magnitude << 13) + (BIAS_GAP << 23);
    return (float_bits){.real = (float)magnitude * 0x1p-24f}.bits;
}

float ji_half_to_float(ji_dtype dtype, uint16_t bits) {
    if (dtype == JI_BF16)
        return (float_bits){.bits = (uint32_t)bits << 16}.real;
    return (float_bits){.bits = (bits & 0x8000u) << 16 | widen_f16(bits & 0x7fffu)}.real;
}

static uint32_t shift_to_even(uint32_t value, uint32_t shift) {
    return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

static uint32_t narrow_f16(uint32_t magnitude) {
    if (magnitude > F32_INFINITY)
        return F16_INFINITY | F16_QUIET | (magnitude >> 13 & 0x3ff);
    uint32_t exponent = magnitude >> 23;
    if (exponent > BIAS_GAP)
        return JI_MIN(shift_to_even(magnitude - (BIAS_GAP << 23), 13), F16_INFINITY);
    uint32_t significand = (magnitude & 0x7fffff) | 0x800000;
    return shift_to_even(significand, JI_MIN(BIAS_GAP + 14 - exponent, 25));
}

static uint32_t narrow_bf16(uint32_t magnitude) {
    return magnitude > F32_INFINITY ? magnitude >> 16 | BF16_QUIET : shift_to_even(magnitude, 16);
}

uint16_t ji_float_to_half(ji_dtype dtype, float value) {
    uint32_t bits = (float_bits){.real = value}.bits;
    uint32_t magnitude = bits & 0x7fffffff;
    uint32_t narrow = dtype == JI_BF16 ? narrow_bf16(magnitude) : narrow_f16(magnitude);
    return (uint16_t)((bits >> 16 & 0x8000) | narrow);
}
