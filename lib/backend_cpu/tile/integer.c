/* The pointwise routines for integers and bools. */
#include "arithmetic.h"
#include "map.h"

/* clang-format off */
/* The bits of these results do not depend on whether the type is signed. */
#define SIGNLESS(X)                                                                                \
    FOR_ALL_THREE(X, UNARY, neg, i32, i64)                                                         \
    FOR_ALL_THREE(X, UNARY, bitwise_not, i32, i64)                                                 \
    FOR_ALL_THREE(X, BINARY, add, i32, i64)                                                        \
    FOR_ALL_THREE(X, BINARY, sub, i32, i64)                                                        \
    FOR_ALL_THREE(X, BINARY, mul, i32, i64)                                                        \
    FOR_ALL_THREE(X, BINARY, bitwise_and, i32, i64)                                                \
    FOR_ALL_THREE(X, BINARY, bitwise_or, i32, i64)                                                 \
    FOR_ALL_THREE(X, BINARY, bitwise_xor, i32, i64)                                                \
    FOR_ALL_THREE(X, BINARY, shift_left, i32, i64)                                                 \
    FOR_ALL_THREE(X, BINARY, eq, u8, u8)                                                           \
    FOR_ALL_THREE(X, BINARY, ne, u8, u8)

#define FOR_ALL_THREE(X, shape, name, R32, R64)                                                    \
    X(shape, name##_i32, R32, i32, QUICK)                                                          \
    X(shape, name##_i64, R64, i64, QUICK)                                                          \
    X(ALIAS, name##_u64, R64, u64, name##_i64)

#define INTEGER(X, T)                                                                              \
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

#define SIGNED(X, T)                                                                               \
    INTEGER(X, T)                                                                                  \
    X(UNARY, abs_##T, T, T, QUICK)                                                                 \
    X(UNARY, relu_##T, T, T, QUICK)                                                                \
    X(BINARY, floor_div_##T, T, T, LONG)                                                           \
    X(BINARY, remainder_##T, T, T, LONG)

#define ROUTINES(X)                                                                                \
    SIGNLESS(X)                                                                                    \
    SIGNED(X, i32)                                                                                 \
    SIGNED(X, i64)                                                                                 \
    INTEGER(X, u64)                                                                                \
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

ROUTINES(JI_DEFINE)
JI_ROUTINE_TABLE(integer, ROUTINES(JI_LIST))
