/* The routines that cast. Narrow types reach the others through i32, i64 or f32. */
#include "cast.h"
#include "map.h"

/* clang-format off */
#define ROUTINES(X)                                                                                \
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
    X(ALIAS, cast_i32_i8, u8, i32, cast_i32_u8)                                                    \
    X(UNARY, cast_i16_i32, i32, u16, QUICK)                                                        \
    X(ALIAS, cast_i32_i16, u16, i32, cast_i32_u16)                                                 \
    X(UNARY, cast_u8_i32, i32, u8, QUICK)                                                          \
    X(UNARY, cast_i32_u8, u8, i32, QUICK)                                                          \
    X(UNARY, cast_u16_i32, i32, u16, QUICK)                                                        \
    X(UNARY, cast_i32_u16, u16, i32, QUICK)                                                        \
    X(UNARY, cast_u32_i64, i64, u32, QUICK)                                                        \
    X(ALIAS, cast_i64_u32, u32, i64, cast_i64_i32)                                                 \
    X(UNARY, cast_f16_f32, f32, u16, QUICK)                                                        \
    X(UNARY, cast_f32_f16, u16, f32, QUICK)                                                        \
    X(UNARY, cast_bf16_f32, f32, u16, QUICK)                                                       \
    X(UNARY, cast_f32_bf16, u16, f32, QUICK)
/* clang-format on */

ROUTINES(JI_DEFINE)
JI_ROUTINE_TABLE(cast, ROUTINES(JI_LIST))
