/* Exponentials, logarithms and the activations built from them, on vectors of f32.
 *
 * A lane's result never depends on its neighbours: a rare branch that one lane takes gives the
 * others the same bits. tools/fit_polynomials.py prints the coefficients. */
#ifndef JI_TILE_MATH_H
#define JI_TILE_MATH_H

#include "vector.h"

#define JI_INFINITY __builtin_inff()
#define JI_NAN __builtin_nanf("")
#define JI_LOG2_E 1.4426950408889634
#define JI_LN_2 0.6931471805599453

/* Adding this rounds a number below 2^22 to an integer, which appears in the sum's low bits. */
#define JI_ROUNDER 0x1.8p23F

#define JI_MATH_HELPERS(T)                                                                         \
    JI_INLINE ji_v##T ji_abs_##T(ji_v##T x) {                                                      \
        return (ji_v##T)((ji_bits)x & ~(ji_bits)ji_splat_##T(-0.0F));                              \
    }                                                                                              \
    /* x, negated where `sign` has its sign bit. */                                                \
    JI_INLINE ji_v##T ji_times_sign_##T(ji_v##T x, ji_v##T sign) {                                 \
        return (ji_v##T)((ji_bits)x ^ ((ji_bits)sign & (ji_bits)ji_splat_##T(-0.0F)));             \
    }                                                                                              \
    JI_INLINE ji_v##T ji_copysign_##T(ji_v##T x, ji_v##T sign) {                                   \
        return ji_times_sign_##T(ji_abs_##T(x), sign);                                             \
    }                                                                                              \
    JI_INLINE ji_v##T ji_zero_where_##T(ji_mask_##T mask, ji_v##T x) {                             \
        return (ji_v##T)(~mask & (ji_mask_##T)x);                                                  \
    }                                                                                              \
    /* These two keep NaN. */                                                                      \
    JI_INLINE ji_v##T ji_at_most_##T(ji_v##T x, ji_##T high) {                                     \
        return ji_lesser_##T(ji_splat_##T(high), x);                                               \
    }                                                                                              \
    JI_INLINE ji_v##T ji_clamp_##T(ji_v##T x, ji_##T low, ji_##T high) {                           \
        return ji_at_most_##T(ji_greater_##T(ji_splat_##T(low), x), high);                         \
    }                                                                                              \
    JI_INLINE ji_v##T ji_add_scaled_##T(ji_v##T sum, ji_v##T x, ji_##T factor) {                   \
        return ji_fma_##T(x, ji_splat_##T(factor), sum);                                           \
    }                                                                                              \
    JI_INLINE ji_v##T ji_horner_##T(ji_v##T x, const ji_##T *terms, int count) {                   \
        ji_v##T sum = ji_splat_##T(terms[count - 1]);                                              \
        JI_UNROLL for (int i = count - 2; i >= 0; i--) {                                           \
            sum = ji_fma_##T(sum, x, ji_splat_##T(terms[i]));                                      \
        }                                                                                          \
        return sum;                                                                                \
    }

JI_MATH_HELPERS(f32)
JI_MATH_HELPERS(f64)

/* The lowest power comes first. */
#define JI_POLYNOMIAL(T, x, ...)                                                                   \
    ji_horner_##T(x, (const ji_##T[]){__VA_ARGS__},                                                \
                  sizeof((ji_##T[]){__VA_ARGS__}) / sizeof(ji_##T))

/* ---- Exponentials. */

/* An argument split into an integer n and a small rest. The low bits of `biased` are n + 127. */
typedef struct ji_reduced {
    ji_vf32 biased;
    ji_vf32 rest;
} ji_reduced;

/* x = n + rest */
JI_INLINE ji_reduced ji_split_binary(ji_vf32 x) {
    ji_vf32 biased = x + (JI_ROUNDER + 127);
    return (ji_reduced){biased, x - (biased - (JI_ROUNDER + 127))};
}

/* x = n ln 2 + rest. The first part of ln 2 is short enough for its product to be exact. */
JI_INLINE ji_reduced ji_split_natural(ji_vf32 x) {
    ji_vf32 biased = ji_add_scaled_f32(ji_splat_f32(JI_ROUNDER + 127), x, (float)JI_LOG2_E);
    ji_vf32 n = biased - (JI_ROUNDER + 127);
    ji_vf32 rest = ji_add_scaled_f32(x, n, -0x1.62e4p-1F);
    return (ji_reduced){biased, ji_add_scaled_f32(rest, n, (float)(0x1.62e4p-1 - JI_LN_2))};
}

/* 2^n for n from -127, which gives zero, to 128, which gives infinity. */
JI_INLINE ji_vf32 ji_power_of(ji_reduced split) {
    return (ji_vf32)((ji_vu32)split.biased << 23);
}

/* x 2^(n + extra), rounded once, for twice that range. */
JI_INLINE ji_vf32 ji_scale_far(ji_vf32 x, ji_reduced split, int extra) {
    ji_vu32 both = (ji_vu32)split.biased + (127 + extra);
    ji_vu32 half = both >> 1;
    return x * (ji_vf32)(half << 23) * (ji_vf32)((both - half) << 23);
}

JI_INLINE ji_vf32 ji_exp_near_zero(ji_vf32 x) {
    return JI_POLYNOMIAL(f32, x, 1, 0.9999997F, 0.49999148F, 0.16667654F, 0.041898157F,
                         0.008289203F);
}

JI_INLINE ji_vf32 ji_exp2_near_zero(ji_vf32 x) {
    return JI_POLYNOMIAL(f32, x, 1, 0.693147F, 0.24022247F, 0.055507112F, 0.009671294F,
                         0.0013269407F);
}

/* e^x for x in [-88, 89], with no branch. It is zero below -87.7, and infinite above 88.4. */
JI_INLINE ji_vf32 ji_exp_bounded(ji_vf32 x) {
    ji_reduced split = ji_split_natural(x);
    return ji_exp_near_zero(split.rest) * ji_power_of(split);
}

/* e^x 2^extra for any x. Lanes that vanish do not underflow, which is slow on some CPUs. */
JI_INLINE ji_vf32 ji_exp_far(ji_vf32 x, int extra) {
    ji_reduced split = ji_split_natural(ji_clamp_f32(x, -104, 90));
    return ji_scale_far(ji_zero_where_f32(x < -104, ji_exp_near_zero(split.rest)), split, extra);
}

JI_INLINE ji_vf32 ji_exp_f32(ji_vf32 x) {
    if (JI_RARELY(ji_any_lane(ji_abs_f32(x) > 87)))
        return ji_exp_far(x, 0);
    return ji_exp_bounded(x);
}

JI_INLINE ji_vf32 ji_exp2_f32(ji_vf32 x) {
    ji_reduced split = ji_split_binary(ji_clamp_f32(x, -151, 129));
    return ji_scale_far(ji_zero_where_f32(x < -151, ji_exp2_near_zero(split.rest)), split, 0);
}

/* 2^x - 1 for x in [-126, 127]. */
JI_INLINE ji_vf32 ji_exp2m1_bounded(ji_vf32 x) {
    ji_reduced split = ji_split_binary(x);
    ji_vf32 power = ji_power_of(split);
    ji_vf32 slope = JI_POLYNOMIAL(f32, split.rest, 0.6931472F, 0.24022649F, 0.055503674F,
                                  0.009618311F, 0.0013387377F, 0.00015382232F);
    return ji_fma_f32(slope, split.rest * power, power - 1);
}

JI_INLINE ji_vf32 ji_expm1_f32(ji_vf32 x) {
    ji_reduced split = ji_split_natural(ji_clamp_f32(x, -20, 88));
    ji_vf32 power = ji_power_of(split);
    ji_vf32 r = split.rest;
    ji_vf32 curve =
        JI_POLYNOMIAL(f32, r, 0.5F, 0.16666545F, 0.041666403F, 0.008366403F, 0.0013940654F);
    ji_vf32 result = ji_fma_f32(ji_fma_f32(r * r, curve, r), power, power - 1);
    if (JI_RARELY(ji_any_lane(x > 88)))
        result = ji_select_f32(x > 88, ji_exp_far(x, 0), result);
    return ji_copysign_f32(result, x);
}

/* ---- Logarithms. */

/* x = 2^exponent (1 + fraction), with 1 + fraction between the roots of 1/2 and 2. For an x that
 * is not positive and finite, `exponent` alone is the logarithm. */
typedef struct ji_factored {
    ji_vf32 exponent;
    ji_vf32 fraction;
} ji_factored;

JI_INLINE ji_factored ji_factor_normal(ji_vf32 x) {
    const uint32_t root_of_half = 0x3f3504f3;
    ji_vu32 above = (ji_vu32)x - root_of_half;
    return (ji_factored){__builtin_convertvector((ji_vi32)above >> 23, ji_vf32),
                         (ji_vf32)((above & 0x7fffff) + root_of_half) - 1};
}

JI_INLINE ji_factored ji_factor(ji_vf32 x) {
    /* The addition wraps infinity and NaN round to below the subnormals. */
    if (JI_USUALLY(!ji_any_lane((ji_vi32)((ji_vu32)x + 0x800000) < 0x1000000)))
        return ji_factor_normal(x);
    ji_vi32 tiny = x < 0x1p-126F;
    ji_vi32 special = ~((x > 0) & (x < JI_INFINITY));
    ji_factored parts = ji_factor_normal(ji_select_f32(tiny, x * 0x1p23F, x));
    ji_vf32 exponent = ji_select_f32(tiny, parts.exponent - 23, parts.exponent);
    ji_vf32 answer = ji_select_f32(x < 0, ji_splat_f32(JI_NAN), x);
    answer = ji_select_f32(x == 0, ji_splat_f32(-JI_INFINITY), answer);
    return (ji_factored){ji_select_f32(special, answer, exponent),
                         ji_zero_where_f32(special, parts.fraction)};
}

JI_INLINE ji_vf32 ji_log1p_near_zero(ji_vf32 x) {
    ji_vf32 curve = JI_POLYNOMIAL(f32, x, -0.4999999F, 0.33333948F, -0.25001782F, 0.19962133F,
                                  -0.16570061F, 0.14917165F, -0.14310102F, 0.08739714F);
    return ji_fma_f32(x * x, curve, x);
}

JI_INLINE ji_vf32 ji_log_f32(ji_vf32 x) {
    ji_factored parts = ji_factor(x);
    return ji_add_scaled_f32(ji_log1p_near_zero(parts.fraction), parts.exponent, (float)JI_LN_2);
}

JI_INLINE ji_vf32 ji_log2_f32(ji_vf32 x) {
    ji_factored parts = ji_factor(x);
    return ji_add_scaled_f32(parts.exponent, ji_log1p_near_zero(parts.fraction), (float)JI_LOG2_E);
}

/* What rounding took from 1 + x comes back through the derivative. */
JI_INLINE ji_vf32 ji_log1p_f32(ji_vf32 x) {
    ji_vf32 sum = x + 1;
    ji_vf32 lost = ji_zero_where_f32((sum == 0) | (sum > 0x1p30F), (x - (sum - 1)) / sum);
    return ji_copysign_f32(ji_log_f32(sum) + lost, x);
}

/* ---- Activations. */

/* x / (1 + 2^n e) */
JI_INLINE ji_vf32 ji_logistic_share(ji_vf32 x, ji_vf32 e, ji_reduced split) {
    return x / ji_fma_f32(e, ji_power_of(split), ji_splat_f32(1));
}

JI_INLINE ji_vf32 ji_times_sigmoid(ji_vf32 factor, ji_vf32 x) {
    ji_reduced split = ji_split_natural(ji_clamp_f32(-x, -80, 89));
    return ji_logistic_share(factor, ji_exp_near_zero(split.rest), split);
}

JI_INLINE ji_vf32 ji_sigmoid_f32(ji_vf32 x) {
    return ji_times_sigmoid(ji_splat_f32(1), x);
}

JI_INLINE ji_vf32 ji_silu_f32(ji_vf32 x) {
    return ji_times_sigmoid(x, x);
}

JI_INLINE ji_vf32 ji_gelu_tanh_f32(ji_vf32 x) {
    const double slope = -1.5957691216057308 * JI_LOG2_E; /* the root of 8 / pi */
    ji_vf32 power = x * JI_POLYNOMIAL(f32, x * x, (float)slope, (float)(slope * 0.044715));
    ji_reduced split = ji_split_binary(ji_clamp_f32(power, -100, 128));
    return ji_logistic_share(x, ji_exp2_near_zero(split.rest), split);
}

JI_INLINE ji_vf32 ji_tanh_f32(ji_vf32 x) {
    ji_vf32 e = ji_exp2m1_bounded(ji_at_most_f32(ji_abs_f32(x), 10) * (float)(2 * JI_LOG2_E));
    return ji_times_sign_f32(e / (e + 2), x);
}

/* The polynomial is log2(erfc(a)) / a, so one formula serves small and large arguments. */
JI_INLINE ji_vf32 ji_erf_f32(ji_vf32 x) {
    ji_vf32 a = ji_at_most_f32(ji_abs_f32(x), 4);
    ji_vf32 slope = JI_POLYNOMIAL(f32, a, -1.627907F, -0.9184447F, -0.14832158F, 0.027852291F,
                                  -0.0002652709F, -0.0018280264F, 0.0005572968F, -5.9745267e-05F);
    return ji_copysign_f32(ji_exp2m1_bounded(a * slope), x);
}

/* The polynomial is the base-2 logarithm of the normal distribution's tail beyond a. */
JI_INLINE ji_vf32 ji_gelu_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_reduced split = ji_split_binary(JI_POLYNOMIAL(f32, a, -1, -1.1511089F, -0.45916414F,
                                                     -0.052667096F, 0.007363721F, -0.00040733663F,
                                                     -5.7595273e-05F, 8.847391e-06F));
    ji_vf32 tail = ji_zero_where_f32(a > 6, ji_exp2_near_zero(split.rest) * ji_power_of(split));
    return x * ji_select_f32(x < 0, tail, 1 - tail);
}

#endif
