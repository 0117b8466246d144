/* The routines for transcendental functions: vector code for f32, and libm for f64. */
#include "map.h"
#include "math_more.h"
#include "math_scalar.h"

/* clang-format off */
#define FUNCTION(X, shape, name, pace, for_f64)                                                    \
    X(shape, name##_f32, f32, f32, pace)                                                           \
    X(SCALAR_##shape, name##_f64, f64, f64, for_f64)

#define ROUTINES(X)                                                                                \
    FUNCTION(X, UNARY, exp, SLOW, exp)                                                             \
    FUNCTION(X, UNARY, exp2, SLOW, exp2)                                                           \
    FUNCTION(X, UNARY, expm1, LONG, expm1)                                                         \
    FUNCTION(X, UNARY, log, SLOW, log)                                                             \
    FUNCTION(X, UNARY, log2, LONG, log2)                                                           \
    FUNCTION(X, UNARY, log10, LONG, log10)                                                         \
    FUNCTION(X, UNARY, log1p, LONG, log1p)                                                         \
    FUNCTION(X, UNARY, sin, SLOW, sin)                                                             \
    FUNCTION(X, UNARY, cos, SLOW, cos)                                                             \
    FUNCTION(X, UNARY, tan, LONG, tan)                                                             \
    FUNCTION(X, UNARY, asin, LONG, asin)                                                           \
    FUNCTION(X, UNARY, acos, LONG, acos)                                                           \
    FUNCTION(X, UNARY, atan, LONG, atan)                                                           \
    FUNCTION(X, UNARY, sinh, LONG, sinh)                                                           \
    FUNCTION(X, UNARY, cosh, LONG, cosh)                                                           \
    FUNCTION(X, UNARY, tanh, SLOW, tanh)                                                           \
    FUNCTION(X, UNARY, asinh, LONG, asinh)                                                         \
    FUNCTION(X, UNARY, acosh, LONG, acosh)                                                         \
    FUNCTION(X, UNARY, atanh, LONG, atanh)                                                         \
    FUNCTION(X, UNARY, erf, SLOW, erf)                                                             \
    FUNCTION(X, UNARY, erfc, LONG, erfc)                                                           \
    FUNCTION(X, UNARY, sigmoid, SLOW, ji_sigmoid_f64)                                              \
    FUNCTION(X, UNARY, silu, SLOW, ji_silu_f64)                                                    \
    FUNCTION(X, UNARY, gelu, SLOW, ji_gelu_f64)                                                    \
    FUNCTION(X, UNARY, gelu_tanh, SLOW, ji_gelu_tanh_f64)                                          \
    FUNCTION(X, BINARY, pow, LONG, pow)                                                            \
    FUNCTION(X, BINARY, atan2, LONG, atan2)                                                        \
    FUNCTION(X, BINARY, hypot, LONG, hypot)
/* clang-format on */

ROUTINES(JI_DEFINE)
JI_ROUTINE_TABLE(transcendental, ROUTINES(JI_LIST))
