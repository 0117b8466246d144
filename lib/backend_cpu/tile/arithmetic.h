/* The pointwise ops whose results are exact or rounded once, on vectors. */
#ifndef JI_TILE_ARITHMETIC_H
#define JI_TILE_ARITHMETIC_H

#include "cast.h"
#include "math.h"

#define JI_FORMULA_1(name, T, formula)                                                             \
    JI_INLINE ji_v##T ji_##name##_##T(ji_v##T a) {                                                 \
        return (ji_v##T)(formula);                                                                 \
    }
#define JI_FORMULA_2(name, T, formula)                                                             \
    JI_INLINE ji_v##T ji_##name##_##T(ji_v##T a, ji_v##T b) {                                      \
        return (ji_v##T)(formula);                                                                 \
    }
#define JI_PREDICATE_1(name, T, mask)                                                              \
    JI_INLINE ji_vu8 ji_##name##_##T(ji_v##T a) {                                                  \
        return ji_bools_of((ji_bits)(mask), sizeof(ji_##T));                                       \
    }
#define JI_PREDICATE_2(name, T, mask)                                                              \
    JI_INLINE ji_vu8 ji_##name##_##T(ji_v##T a, ji_v##T b) {                                       \
        return ji_bools_of((ji_bits)(mask), sizeof(ji_##T));                                       \
    }

#define JI_COMPARISONS(T)                                                                          \
    JI_PREDICATE_2(eq, T, a == b)                                                                  \
    JI_PREDICATE_2(ne, T, a != b)                                                                  \
    JI_PREDICATE_2(lt, T, a < b)                                                                   \
    JI_PREDICATE_2(le, T, a <= b)                                                                  \
    JI_PREDICATE_2(gt, T, a > b)                                                                   \
    JI_PREDICATE_2(ge, T, a >= b)

/* ---- Floats. */

#define JI_FLOAT_ARITHMETIC(T)                                                                     \
    JI_COMPARISONS(T)                                                                              \
    JI_PREDICATE_1(isnan, T, a != a)                                                               \
    JI_PREDICATE_1(isinf, T, ji_abs_##T(a) == JI_INFINITY)                                         \
    JI_PREDICATE_1(isfinite, T, ji_abs_##T(a) < JI_INFINITY)                                       \
    JI_PREDICATE_1(signbit, T, (ji_mask_##T)a < 0)                                                 \
    JI_FORMULA_1(neg, T, -a)                                                                       \
    JI_FORMULA_1(sign, T,                                                                          \
                 ((a < 0) | (a > 0)) & (ji_mask_##T)ji_times_sign_##T(ji_splat_##T(1), a))         \
    JI_FORMULA_1(relu, T, ji_greater_##T(ji_splat_##T(0), a))                                      \
    JI_FORMULA_1(reciprocal, T, 1 / a)                                                             \
    JI_FORMULA_1(rsqrt, T, 1 / ji_sqrt_##T(a))                                                     \
    JI_FORMULA_2(add, T, a + b)                                                                    \
    JI_FORMULA_2(sub, T, a - b)                                                                    \
    JI_FORMULA_2(mul, T, (a) * (b))                                                                \
    JI_FORMULA_2(div, T, a / b)                                                                    \
    JI_FORMULA_2(trunc_div, T, ji_trunc_##T(a / b))                                                \
    JI_FORMULA_2(maximum, T, ji_select_##T(a != a, a, ji_greater_##T(a, b)))                       \
    JI_FORMULA_2(minimum, T, ji_select_##T(a != a, a, ji_lesser_##T(a, b)))                        \
    JI_FORMULA_2(fmax, T, ji_select_##T(b != b, a, ji_greater_##T(a, b)))                          \
    JI_FORMULA_2(fmin, T, ji_select_##T(b != b, a, ji_lesser_##T(a, b)))

JI_FLOAT_ARITHMETIC(f32)
JI_FLOAT_ARITHMETIC(f64)

/* ---- Integers wrap, so they compute as the unsigned type U. A zero divisor gives zero. */

/* The quotient of two integers below 2^53 never rounds up to the next whole number. */
JI_INLINE ji_vi32 ji_quotient_of_halves(ji_vi32 a, ji_vi32 b) {
    return ji_cast_f64_i32(ji_cast_i32_f64(a) / ji_cast_i32_f64(b));
}

JI_INLINE ji_vi32 ji_trunc_div_i32(ji_vi32 a, ji_vi32 b) {
    ji_vi32 low = ji_quotient_of_halves(a, b);
    ji_vi32 high =
        ji_quotient_of_halves((ji_vi32)ji_high_half((ji_vf32)a), (ji_vi32)ji_high_half((ji_vf32)b));
    return (ji_vi32)ji_join_halves((ji_vf32)low, (ji_vf32)high) & (b != 0);
}

JI_OUTLINE ji_vu64 ji_divide_each_lane(ji_vu64 a, ji_vu64 b) {
    for (int i = 0; i < JI_LANES_OF(uint64_t); i++)
        a[i] = b[i] ? a[i] / b[i] : 0;
    return a;
}

JI_INLINE ji_vu64 ji_trunc_div_u64(ji_vu64 a, ji_vu64 b) {
    if (JI_RARELY(ji_any_lane((ji_vi32)((a | b) >> 52) > 0)))
        return ji_divide_each_lane(a, b);
    /* The low bits of 2^52 + n are n. */
    ji_vu64 base = (ji_vu64)ji_splat_f64(0x1p52);
    ji_vf64 divisor = (ji_vf64)(b | base) - 0x1p52;
    ji_vf64 quotient = ji_trunc_f64(((ji_vf64)(a | base) - 0x1p52) / divisor);
    return ((ji_vu64)(quotient + 0x1p52) ^ base) & (ji_vu64)(divisor != 0);
}

/* `mask` is all ones where a is to be negated. */
#define JI_NEGATED(U, a, mask) (((ji_v##U)(a) ^ (ji_v##U)(mask)) - (ji_v##U)(mask))

JI_INLINE ji_vi64 ji_trunc_div_i64(ji_vi64 a, ji_vi64 b) {
    ji_vu64 size = ji_trunc_div_u64(JI_NEGATED(u64, a, a < 0), JI_NEGATED(u64, b, b < 0));
    return (ji_vi64)JI_NEGATED(u64, size, (a ^ b) < 0);
}

#define JI_SHIFT_FITS(U, b) ((ji_v##U)((ji_v##U)(b) < 8 * (int)sizeof(ji_##U)))
#define JI_LAST_BIT(U) (8 * (int)sizeof(ji_##U) - 1)

#define JI_INTEGER_ARITHMETIC(T, U)                                                                \
    JI_COMPARISONS(T)                                                                              \
    JI_FORMULA_1(neg, T, -(ji_v##U)a)                                                              \
    JI_FORMULA_1(bitwise_not, T, ~a)                                                               \
    JI_FORMULA_2(add, T, (ji_v##U)a + (ji_v##U)b)                                                  \
    JI_FORMULA_2(sub, T, (ji_v##U)a - (ji_v##U)b)                                                  \
    JI_FORMULA_2(mul, T, (ji_v##U)a *(ji_v##U)b)                                                   \
    JI_FORMULA_2(maximum, T, ji_select_##T(a > b, a, b))                                           \
    JI_FORMULA_2(minimum, T, ji_select_##T(a < b, a, b))                                           \
    JI_FORMULA_2(bitwise_and, T, (a) & (b))                                                        \
    JI_FORMULA_2(bitwise_or, T, a | b)                                                             \
    JI_FORMULA_2(bitwise_xor, T, a ^ b)                                                            \
    JI_FORMULA_2(shift_left, T,                                                                    \
                 ((ji_v##U)a << ((ji_v##U)b & JI_LAST_BIT(U))) & JI_SHIFT_FITS(U, b))              \
    JI_FORMULA_2(fmod, T,                                                                          \
                 ji_sub_##T(a, ji_mul_##T(ji_trunc_div_##T(a, b), b)) & (ji_v##T)(b != 0))         \
    JI_INLINE ji_v##T ji_power_by_squaring_##T(ji_v##T a, ji_v##U b) {                             \
        ji_v##T result = ji_splat_##T(1);                                                          \
        for (; ji_any_lane((ji_vi32)b != 0); b >>= 1) {                                            \
            result = ji_select_##T((ji_mask_##T)(-(b & 1)), ji_mul_##T(result, a), result);        \
            a = ji_mul_##T(a, a);                                                                  \
        }                                                                                          \
        return result;                                                                             \
    }

#define JI_SIGNED_ARITHMETIC(T, U)                                                                 \
    JI_INTEGER_ARITHMETIC(T, U)                                                                    \
    JI_FORMULA_1(abs, T, JI_NEGATED(U, a, a < 0))                                                  \
    JI_FORMULA_1(sign, T, (a < 0) - (a > 0))                                                       \
    JI_FORMULA_1(relu, T, (a) & (a > 0))                                                           \
    JI_FORMULA_2(shift_right, T, a >> ((b | ~(ji_v##T)JI_SHIFT_FITS(U, b)) & JI_LAST_BIT(U)))      \
    JI_INLINE ji_v##T ji_floor_div_##T(ji_v##T a, ji_v##T b) {                                     \
        ji_v##T quotient = ji_trunc_div_##T(a, b);                                                 \
        return ji_add_##T(quotient, (ji_mul_##T(quotient, b) != a) & ((a ^ b) < 0) & (b != 0));    \
    }                                                                                              \
    JI_INLINE ji_v##T ji_remainder_##T(ji_v##T a, ji_v##T b) {                                     \
        ji_v##T rest = ji_fmod_##T(a, b);                                                          \
        return ji_add_##T(rest, (rest != 0) & ((a ^ b) < 0) & b);                                  \
    }                                                                                              \
    /* Under a negative exponent only 1 and -1 are left, and only its parity matters. */           \
    JI_FORMULA_2(pow, T,                                                                           \
                 ji_power_by_squaring_##T(a, (ji_v##U)ji_select_##T(b < 0, b & 1, b)) &            \
                     ((b >= 0) | (a == 1) | (a == -1)))

JI_SIGNED_ARITHMETIC(i32, u32)
JI_SIGNED_ARITHMETIC(i64, u64)
JI_INTEGER_ARITHMETIC(u64, u64)
JI_FORMULA_1(abs, u64, a)
JI_FORMULA_1(sign, u64, (a != 0) & 1)
JI_FORMULA_2(shift_right, u64, (a >> (b & 63)) & JI_SHIFT_FITS(u64, b))
JI_FORMULA_2(pow, u64, ji_power_by_squaring_u64(a, b))

/* SplitMix64's finaliser, and its output number b for the seed that it makes of a. */
JI_INLINE ji_vu64 ji_mix(ji_vu64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

JI_FORMULA_2(random_bits, i64, ji_mix(ji_mix((ji_vu64)a) + ((ji_vu64)b + 1) * 0x9e3779b97f4a7c15))

/* ---- Bools are 0 or 1. */

JI_INLINE ji_vu8 ji_logical_not_bool(ji_vu8 a) {
    return a ^ 1;
}

#define JI_LOGICAL(name, formula)                                                                  \
    JI_INLINE ji_vu8 ji_logical_##name##_bool(ji_vu8 a, ji_vu8 b) {                                \
        return formula;                                                                            \
    }

JI_LOGICAL(and, (a) & (b))
JI_LOGICAL(or, a | b)
JI_LOGICAL(xor, a ^ b)

#define JI_WHERE(bits)                                                                             \
    JI_INLINE ji_vu##bits ji_where_##bits(ji_vu8 condition, ji_vu##bits a, ji_vu##bits b) {        \
        return ji_select_u##bits((ji_mask_u##bits)ji_mask_of(condition, (bits) / 8), a, b);        \
    }

JI_WHERE(8)
JI_WHERE(16)
JI_WHERE(32)
JI_WHERE(64)

#endif
