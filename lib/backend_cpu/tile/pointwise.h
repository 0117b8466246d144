/* The list of pointwise routines, in the rows that map.h describes. */
#ifndef JI_TILE_POINTWISE_H
#define JI_TILE_POINTWISE_H

#include "arithmetic.h"
#include "map.h"
#include "math_more.h"

#define JI_POINTWISE_ROWS(X)                                                                       \
    JI_FLOAT_ROWS(X) JI_STEP_ROWS(X) JI_FUNCTION_ROWS(X) JI_CAST_ROWS(X) JI_INTEGER_ROWS(X)

/* clang-format off */

/* ---- Floats. */

#define JI_FLOAT_ROWS_OF(X, T, f)                                                                  \
    X(UNARY, neg_##T, T, T, QUICK)                                                                 \
    X(UNARY, abs_##T, T, T, QUICK)                                                                 \
    X(UNARY, sign_##T, T, T, QUICK)                                                                \
    X(UNARY, floor_##T, T, T, QUICK)                                                               \
    X(UNARY, ceil_##T, T, T, QUICK)                                                                \
    X(UNARY, round_##T, T, T, QUICK)                                                               \
    X(UNARY, trunc_##T, T, T, QUICK)                                                               \
    X(UNARY, relu_##T, T, T, QUICK)                                                                \
    X(UNARY, reciprocal_##T, T, T, SLOW)                                                           \
    X(UNARY, sqrt_##T, T, T, SLOW)                                                                 \
    X(UNARY, rsqrt_##T, T, T, SLOW)                                                                \
    X(UNARY, isnan_##T, u8, T, QUICK)                                                              \
    X(UNARY, isinf_##T, u8, T, QUICK)                                                              \
    X(UNARY, isfinite_##T, u8, T, QUICK)                                                           \
    X(UNARY, signbit_##T, u8, T, QUICK)                                                            \
    X(BINARY, add_##T, T, T, QUICK)                                                                \
    X(BINARY, sub_##T, T, T, QUICK)                                                                \
    X(BINARY, mul_##T, T, T, QUICK)                                                                \
    X(BINARY, copysign_##T, T, T, QUICK)                                                           \
    X(BINARY, maximum_##T, T, T, QUICK)                                                            \
    X(BINARY, minimum_##T, T, T, QUICK)                                                            \
    X(BINARY, fmax_##T, T, T, QUICK)                                                               \
    X(BINARY, fmin_##T, T, T, QUICK)                                                               \
    X(BINARY, div_##T, T, T, SLOW)                                                                 \
    X(BINARY, trunc_div_##T, T, T, SLOW)                                                           \
    X(BINARY, eq_##T, u8, T, QUICK)                                                                \
    X(BINARY, ne_##T, u8, T, QUICK)                                                                \
    X(BINARY, lt_##T, u8, T, QUICK)                                                                \
    X(BINARY, le_##T, u8, T, QUICK)                                                                \
    X(BINARY, gt_##T, u8, T, QUICK)                                                                \
    X(BINARY, ge_##T, u8, T, QUICK)                                                                \
    X(SCALAR_UNARY, erfinv_##T, T, T, ji_erfinv_f64)                                               \
    X(SCALAR_UNARY, lgamma_##T, T, T, ji_lgamma_f64)                                               \
    X(SCALAR_UNARY, digamma_##T, T, T, ji_digamma_f64)                                             \
    X(SCALAR_BINARY, floor_div_##T, T, T, ji_floor_div_##T)                                        \
    X(SCALAR_BINARY, remainder_##T, T, T, ji_remainder_##T)                                        \
    X(SCALAR_BINARY, fmod_##T, T, T, fmod##f)                                                      \
    X(SCALAR_BINARY, nextafter_##T, T, T, nextafter##f)

#define JI_FLOAT_ROWS(X)                                                                           \
    JI_FLOAT_ROWS_OF(X, f32, f)                                                                    \
    JI_FLOAT_ROWS_OF(X, f64, )

/* ---- Steps, as abi.h describes them. */

#define JI_STEPS_FROM(X, stem, op, kind)                                                           \
    X(STEPS, stem##_add_f32, f32, f32, (op, kind, add, tile))                                      \
    X(STEPS, stem##_sub_f32, f32, f32, (op, kind, sub, tile))                                      \
    X(STEPS, stem##_mul_f32, f32, f32, (op, kind, mul, tile))                                      \
    X(STEPS, stem##_add_number_f32, f32, f32, (op, kind, add, number))                             \
    X(STEPS, stem##_sub_number_f32, f32, f32, (op, kind, sub, number))                             \
    X(STEPS, stem##_mul_number_f32, f32, f32, (op, kind, mul, number))

#define JI_STEP_ROWS_OF(X, op)                                                                     \
    X(STEP, op##_number_f32, f32, f32, (op, number))                                               \
    JI_STEPS_FROM(X, op, op, tile)                                                                 \
    JI_STEPS_FROM(X, op##_number, op, number)

#define JI_STEP_ROWS(X) JI_STEP_ROWS_OF(X, add) JI_STEP_ROWS_OF(X, sub) JI_STEP_ROWS_OF(X, mul)

/* ---- Transcendental functions: vector code for f32, and libm for f64. */

#define JI_FUNCTION(X, shape, name, pace, for_f64)                                                 \
    X(shape, name##_f32, f32, f32, pace)                                                           \
    X(SCALAR_##shape, name##_f64, f64, f64, for_f64)

#define JI_FUNCTION_ROWS(X)                                                                        \
    JI_FUNCTION(X, UNARY, exp, SLOW, exp)                                                          \
    JI_FUNCTION(X, UNARY, exp2, SLOW, exp2)                                                        \
    JI_FUNCTION(X, UNARY, expm1, LONG, expm1)                                                      \
    JI_FUNCTION(X, UNARY, log, SLOW, log)                                                          \
    JI_FUNCTION(X, UNARY, log2, LONG, log2)                                                        \
    JI_FUNCTION(X, UNARY, log10, LONG, log10)                                                      \
    JI_FUNCTION(X, UNARY, log1p, LONG, log1p)                                                      \
    JI_FUNCTION(X, UNARY, sin, SLOW, sin)                                                          \
    JI_FUNCTION(X, UNARY, cos, SLOW, cos)                                                          \
    JI_FUNCTION(X, UNARY, tan, LONG, tan)                                                          \
    JI_FUNCTION(X, UNARY, asin, LONG, asin)                                                        \
    JI_FUNCTION(X, UNARY, acos, LONG, acos)                                                        \
    JI_FUNCTION(X, UNARY, atan, LONG, atan)                                                        \
    JI_FUNCTION(X, UNARY, sinh, LONG, sinh)                                                        \
    JI_FUNCTION(X, UNARY, cosh, LONG, cosh)                                                        \
    JI_FUNCTION(X, UNARY, tanh, SLOW, tanh)                                                        \
    JI_FUNCTION(X, UNARY, asinh, LONG, asinh)                                                      \
    JI_FUNCTION(X, UNARY, acosh, LONG, acosh)                                                      \
    JI_FUNCTION(X, UNARY, atanh, LONG, atanh)                                                      \
    JI_FUNCTION(X, UNARY, erf, SLOW, erf)                                                          \
    JI_FUNCTION(X, UNARY, erfc, LONG, erfc)                                                        \
    JI_FUNCTION(X, UNARY, sigmoid, SLOW, ji_sigmoid_f64)                                           \
    JI_FUNCTION(X, UNARY, silu, SLOW, ji_silu_f64)                                                 \
    JI_FUNCTION(X, UNARY, gelu, SLOW, ji_gelu_f64)                                                 \
    JI_FUNCTION(X, UNARY, gelu_tanh, SLOW, ji_gelu_tanh_f64)                                       \
    JI_FUNCTION(X, BINARY, pow, LONG, pow)                                                         \
    JI_FUNCTION(X, BINARY, atan2, LONG, atan2)                                                     \
    JI_FUNCTION(X, BINARY, hypot, LONG, hypot)

/* ---- Casts. Narrow types reach the others through i32, i64 or f32. */

#define JI_CAST_ROWS(X)                                                                            \
    X(UNARY, cast_bool_i32, i32, u8, QUICK)                                                        \
    X(UNARY, cast_bool_i64, i64, u8, QUICK)                                                        \
    X(ALIAS, cast_bool_u64, u64, u8, cast_bool_i64)                                                \
    X(UNARY, cast_bool_f32, f32, u8, QUICK)                                                        \
    X(UNARY, cast_bool_f64, f64, u8, QUICK)                                                        \
    X(UNARY, cast_i32_bool, u8, i32, QUICK)                                                        \
    X(UNARY, cast_i32_i64, i64, i32, QUICK)                                                        \
    X(ALIAS, cast_i32_u64, u64, i32, cast_i32_i64)                                                 \
    X(UNARY, cast_i32_f32, f32, i32, QUICK)                                                        \
    X(UNARY, cast_i32_f64, f64, i32, QUICK)                                                        \
    X(UNARY, cast_i64_bool, u8, i64, QUICK)                                                        \
    X(UNARY, cast_i64_i32, i32, i64, QUICK)                                                        \
    X(UNARY, cast_i64_u64, u64, i64, QUICK)                                                        \
    X(UNARY, cast_i64_f32, f32, i64, LONG)                                                         \
    X(UNARY, cast_i64_f64, f64, i64, LONG)                                                         \
    X(ALIAS, cast_u64_bool, u8, u64, cast_i64_bool)                                                \
    X(ALIAS, cast_u64_i32, i32, u64, cast_i64_i32)                                                 \
    X(ALIAS, cast_u64_i64, i64, u64, cast_i64_u64)                                                 \
    X(UNARY, cast_u64_f32, f32, u64, LONG)                                                         \
    X(UNARY, cast_u64_f64, f64, u64, LONG)                                                         \
    X(UNARY, cast_f32_bool, u8, f32, QUICK)                                                        \
    X(UNARY, cast_f32_i32, i32, f32, QUICK)                                                        \
    X(UNARY, cast_f32_i64, i64, f32, LONG)                                                         \
    X(UNARY, cast_f32_u64, u64, f32, LONG)                                                         \
    X(UNARY, cast_f32_f64, f64, f32, QUICK)                                                        \
    X(UNARY, cast_f64_bool, u8, f64, QUICK)                                                        \
    X(UNARY, cast_f64_i32, i32, f64, QUICK)                                                        \
    X(UNARY, cast_f64_i64, i64, f64, LONG)                                                         \
    X(UNARY, cast_f64_u64, u64, f64, LONG)                                                         \
    X(UNARY, cast_f64_f32, f32, f64, QUICK)                                                        \
    X(UNARY, cast_i8_i32, i32, u8, QUICK)                                                          \
    X(UNARY, cast_i16_i32, i32, u16, QUICK)                                                        \
    X(UNARY, cast_u8_i32, i32, u8, QUICK)                                                          \
    X(UNARY, cast_i32_u8, u8, i32, QUICK)                                                          \
    X(ALIAS, cast_i32_i8, u8, i32, cast_i32_u8)                                                    \
    X(UNARY, cast_u16_i32, i32, u16, QUICK)                                                        \
    X(UNARY, cast_i32_u16, u16, i32, QUICK)                                                        \
    X(ALIAS, cast_i32_i16, u16, i32, cast_i32_u16)                                                 \
    X(UNARY, cast_u32_i64, i64, u32, QUICK)                                                        \
    X(ALIAS, cast_i64_u32, u32, i64, cast_i64_i32)                                                 \
    X(UNARY, cast_f16_f32, f32, u16, QUICK)                                                        \
    X(UNARY, cast_f32_f16, u16, f32, QUICK)                                                        \
    X(UNARY, cast_bf16_f32, f32, u16, QUICK)                                                       \
    X(UNARY, cast_f32_bf16, u16, f32, QUICK)

/* ---- Integers and bools. */

/* The bits of these results do not depend on whether the type is signed. */
#define JI_SIGNLESS_ROWS(X)                                                                        \
    JI_FOR_ALL_THREE(X, UNARY, neg, i32, i64)                                                      \
    JI_FOR_ALL_THREE(X, UNARY, bitwise_not, i32, i64)                                              \
    JI_FOR_ALL_THREE(X, BINARY, add, i32, i64)                                                     \
    JI_FOR_ALL_THREE(X, BINARY, sub, i32, i64)                                                     \
    JI_FOR_ALL_THREE(X, BINARY, mul, i32, i64)                                                     \
    JI_FOR_ALL_THREE(X, BINARY, bitwise_and, i32, i64)                                             \
    JI_FOR_ALL_THREE(X, BINARY, bitwise_or, i32, i64)                                              \
    JI_FOR_ALL_THREE(X, BINARY, bitwise_xor, i32, i64)                                             \
    JI_FOR_ALL_THREE(X, BINARY, shift_left, i32, i64)                                              \
    JI_FOR_ALL_THREE(X, BINARY, eq, u8, u8)                                                        \
    JI_FOR_ALL_THREE(X, BINARY, ne, u8, u8)

#define JI_FOR_ALL_THREE(X, shape, name, R32, R64)                                                 \
    X(shape, name##_i32, R32, i32, QUICK)                                                          \
    X(shape, name##_i64, R64, i64, QUICK)                                                          \
    X(ALIAS, name##_u64, R64, u64, name##_i64)

#define JI_ORDERED_ROWS_OF(X, T)                                                                   \
    X(UNARY, sign_##T, T, T, QUICK)                                                                \
    X(BINARY, maximum_##T, T, T, QUICK)                                                            \
    X(BINARY, minimum_##T, T, T, QUICK)                                                            \
    X(BINARY, shift_right_##T, T, T, QUICK)                                                        \
    X(BINARY, lt_##T, u8, T, QUICK)                                                                \
    X(BINARY, le_##T, u8, T, QUICK)                                                                \
    X(BINARY, gt_##T, u8, T, QUICK)                                                                \
    X(BINARY, ge_##T, u8, T, QUICK)                                                                \
    X(BINARY, trunc_div_##T, T, T, LONG)                                                           \
    X(BINARY, fmod_##T, T, T, LONG)                                                                \
    X(BINARY, pow_##T, T, T, LONG)

#define JI_SIGNED_ROWS_OF(X, T)                                                                    \
    JI_ORDERED_ROWS_OF(X, T)                                                                       \
    X(UNARY, abs_##T, T, T, QUICK)                                                                 \
    X(UNARY, relu_##T, T, T, QUICK)                                                                \
    X(BINARY, floor_div_##T, T, T, LONG)                                                           \
    X(BINARY, remainder_##T, T, T, LONG)

#define JI_INTEGER_ROWS(X)                                                                         \
    JI_SIGNLESS_ROWS(X)                                                                            \
    JI_SIGNED_ROWS_OF(X, i32)                                                                      \
    JI_SIGNED_ROWS_OF(X, i64)                                                                      \
    JI_ORDERED_ROWS_OF(X, u64)                                                                     \
    X(UNARY, abs_u64, u64, u64, QUICK)                                                             \
    X(ALIAS, relu_u64, u64, u64, abs_u64)                                                          \
    X(ALIAS, floor_div_u64, u64, u64, trunc_div_u64)                                               \
    X(ALIAS, remainder_u64, u64, u64, fmod_u64)                                                    \
    X(BINARY, random_bits_i64, i64, i64, LONG)                                                     \
    X(UNARY, logical_not_bool, u8, u8, QUICK)                                                      \
    X(BINARY, logical_and_bool, u8, u8, QUICK)                                                     \
    X(BINARY, logical_or_bool, u8, u8, QUICK)                                                      \
    X(BINARY, logical_xor_bool, u8, u8, QUICK)                                                     \
    X(CHOICE, where_8, u8, u8, QUICK)                                                              \
    X(CHOICE, where_16, u16, u16, QUICK)                                                           \
    X(CHOICE, where_32, u32, u32, QUICK)                                                           \
    X(CHOICE, where_64, u64, u64, QUICK)

/* clang-format on */

#endif
