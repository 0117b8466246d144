/* Element types, and the 16-bit conversions over every bit pattern. */
#include <math.h>

#include "tensor/dtype.h"
#include "test.h"

TEST(dtype_names_and_widths) {
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++) {
        const char *name = ji_dtype_name(dtype);
        CHECK_EQUAL(ji_dtype_named(name, strlen(name)), dtype);
        CHECK_EQUAL(ji_dtype_is_float(dtype) + ji_dtype_is_integer(dtype), dtype != JI_BOOL);
    }
    CHECK_EQUAL(ji_dtype_named("f32", 2), JI_ANY_DTYPE);
    CHECK_EQUAL(ji_dtype_bytes(JI_BF16), 2);
    CHECK_EQUAL(ji_dtype_bytes((ji_dtype)-1), 0);
    CHECK(!ji_dtype_is_valid(JI_ANY_DTYPE) && !ji_dtype_is_valid((ji_dtype)14));
}

static void check_rounding(ji_dtype dtype, int fraction_bits, int bias) {
    int infinity = (2 * bias + 1) << fraction_bits;
    for (int bits = 0; bits < infinity; bits++) {
        int exponent = bits >> fraction_bits;
        int units = exponent ? bits - ((exponent - 1) << fraction_bits) : bits;
        double unit = ldexp(1, (exponent ? exponent : 1) - bias - fraction_bits);
        float value = (float)(units * unit);
        float tie = (float)((units + 0.5) * unit);
        CHECK(ji_half_to_float(dtype, bits) == value);
        CHECK(ji_half_to_float(dtype, bits | 0x8000) == -value);
        CHECK_EQUAL(ji_float_to_half(dtype, -value), bits | 0x8000);
        CHECK_EQUAL(ji_float_to_half(dtype, nextafterf(tie, 0)), bits);
        CHECK_EQUAL(ji_float_to_half(dtype, tie), bits + bits % 2);
        CHECK_EQUAL(ji_float_to_half(dtype, nextafterf(tie, INFINITY)), bits + 1);
    }
    CHECK(ji_half_to_float(dtype, infinity) == INFINITY);
    CHECK_EQUAL(ji_float_to_half(dtype, INFINITY), infinity);
    CHECK(isnan(ji_half_to_float(dtype, infinity + 1)));
    CHECK(isnan(ji_half_to_float(dtype, ji_float_to_half(dtype, __builtin_nansf("1")))));
}

TEST(dtype_f16_rounds_to_even) {
    check_rounding(JI_F16, 10, 15);
}

TEST(dtype_bf16_rounds_to_even) {
    check_rounding(JI_BF16, 7, 127);
}
