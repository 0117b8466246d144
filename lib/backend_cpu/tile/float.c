/* The pointwise routines for floats. */
#include "arithmetic.h"
#include "map.h"
#include "math_scalar.h"

/* clang-format off */
#define FLOAT(X, T, f)                                                                             \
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

#define ROUTINES(X)                                                                                \
    FLOAT(X, f32, f)                                                                               \
    FLOAT(X, f64, )
/* clang-format on */

ROUTINES(JI_DEFINE)
JI_ROUTINE_TABLE(float, ROUTINES(JI_LIST))
