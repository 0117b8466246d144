/* Circular and hyperbolic functions, and those that need f64 inside, on vectors of f32. */
#ifndef JI_TILE_MATH_MORE_H
#define JI_TILE_MATH_MORE_H

#include "lanes.h"
#include "math.h"

#define JI_PI 3.141592653589793

/* ---- Circular functions. Angles beyond this go to libm, which reduces any angle exactly. */
#define JI_LARGE_ANGLE 0x1p17F

JI_OUTLINE __attribute__((cold)) ji_vf32 ji_redo_large_angles(ji_vf32 result, ji_vf32 x,
                                                              float (*function)(float)) {
    for (int i = 0; i < JI_LANES; i++) {
        if (__builtin_fabsf(x[i]) > JI_LARGE_ANGLE)
            result[i] = function(x[i]);
    }
    return result;
}

float sinf(float x); /* NOLINTBEGIN(readability-redundant-declaration): <math.h> is slow to parse */
float cosf(float x);
float tanf(float x); /* NOLINTEND(readability-redundant-declaration) */

JI_INLINE ji_vf32 ji_for_any_angle(ji_vf32 result, ji_vf32 x, float (*function)(float)) {
    if (JI_RARELY(ji_any_lane(ji_abs_f32(x) > JI_LARGE_ANGLE)))
        return ji_redo_large_angles(result, x, function);
    return result;
}

JI_INLINE ji_vf64 ji_less_half_turns_f64(ji_vf64 a, ji_vf64 n) {
    return a - n * 0x1.921fb544p1 - n * 0x1.0b4611a626331p-33;
}

/* a - n pi, where n is a multiple of 1/2. */
JI_INLINE ji_vf32 ji_less_half_turns(ji_vf32 a, ji_vf32 n) {
    if (!JI_HAS_FMA)
        return JI_IN_DOUBLE(ji_less_half_turns_f64, a, n);
    a = ji_add_scaled_f32(a, n, -0x1.921fb6p1F);
    a = ji_add_scaled_f32(a, n, 0x1.777a5cp-24F);
    return ji_add_scaled_f32(a, n, 0x1.ee59dap-49F);
}

/* The sign bit is set where the integer in the low bits of `rounded` is odd. */
JI_INLINE ji_vf32 ji_parity(ji_vf32 rounded) {
    return (ji_vf32)((ji_vu32)rounded << 31);
}

/* sin r for |r| up to a little over pi / 2, negated where `sign`, a lone sign bit, is set. */
JI_INLINE ji_vf32 ji_signed_sine(ji_vf32 r, ji_vf32 sign) {
    ji_vf32 s = r * r;
    ji_vf32 curve =
        JI_POLYNOMIAL(f32, s, -0.1666666F, 0.0083330665F, -0.0001980944F, 2.6051405e-06F);
    ji_vf32 sine = ji_clamp_f32(ji_fma_f32(r * s, curve, r), -1, 1); /* rounding can pass 1 */
    return (ji_vf32)((ji_vu32)sine ^ (ji_vu32)sign);
}

JI_INLINE ji_vf32 ji_sin_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_vf32 rounded = ji_add_scaled_f32(ji_splat_f32(JI_ROUNDER), a, (float)(1 / JI_PI));
    ji_vf32 r = ji_less_half_turns(a, rounded - JI_ROUNDER);
    return ji_for_any_angle(ji_signed_sine(r, ji_times_sign_f32(ji_parity(rounded), x)), x, sinf);
}

/* cos a = (-1)^n sin(a - (n - 1/2) pi) */
JI_INLINE ji_vf32 ji_cos_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_vf32 rounded = ji_add_scaled_f32(ji_splat_f32(0.5F), a, (float)(1 / JI_PI)) + JI_ROUNDER;
    ji_vf32 r = ji_less_half_turns(a, rounded - JI_ROUNDER - 0.5F);
    return ji_for_any_angle(ji_signed_sine(r, ji_parity(rounded)), x, cosf);
}

JI_INLINE ji_vf32 ji_tan_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_vf32 rounded = ji_add_scaled_f32(ji_splat_f32(JI_ROUNDER), a, (float)(2 / JI_PI));
    ji_vf32 r = ji_less_half_turns(a, (rounded - JI_ROUNDER) * 0.5F);
    ji_vf32 s = r * r;
    ji_vf32 curve = JI_POLYNOMIAL(f32, s, 0.33333123F, 0.1333969F, 0.05333712F, 0.024696331F,
                                  0.0026907779F, 0.009640521F);
    ji_vf32 near = ji_fma_f32(r * s, curve, r);
    ji_vf32 result = ji_select_f32((ji_vi32)ji_parity(rounded) < 0, -1 / near, near);
    return ji_for_any_angle(ji_times_sign_f32(result, x), x, tanf);
}

/* asin a if a is at most 1/2, and otherwise half of acos a. */
JI_INLINE ji_vf32 ji_folded_arcsine(ji_vf32 a) {
    ji_vf32 s = ji_select_f32(a > 0.5F, (1 - a) * 0.5F, a * a);
    ji_vf32 r = ji_select_f32(a > 0.5F, ji_sqrt_f32(s), a);
    ji_vf32 curve =
        JI_POLYNOMIAL(f32, s, 0.16666752F, 0.074953094F, 0.04546915F, 0.024184778F, 0.042158306F);
    return ji_fma_f32(r * s, curve, r);
}

JI_INLINE ji_vf32 ji_asin_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_vf32 angle = ji_folded_arcsine(a);
    return ji_times_sign_f32(ji_select_f32(a > 0.5F, (float)(JI_PI / 2) - 2 * angle, angle), x);
}

JI_INLINE ji_vf32 ji_acos_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_vf32 angle = ji_folded_arcsine(a);
    ji_vf32 far = ji_select_f32(x < 0, (float)JI_PI - 2 * angle, 2 * angle);
    return ji_select_f32(a > 0.5F, far, (float)(JI_PI / 2) - ji_times_sign_f32(angle, x));
}

/* The angle of a slope, neither part of which is negative. */
JI_INLINE ji_vf32 ji_slope_angle(ji_vf32 rise, ji_vf32 run) {
    ji_vi32 steep = rise > run;
    ji_vf32 r = ji_select_f32(steep, run, rise) / ji_select_f32(steep, rise, run);
    ji_vf32 s = r * r;
    ji_vf32 curve = JI_POLYNOMIAL(f32, s, -0.33333153F, 0.19993769F, -0.14211024F, 0.10665893F,
                                  -0.075519934F, 0.043209426F, -0.01636652F, 0.0029203598F);
    ji_vf32 angle = ji_fma_f32(r * s, curve, r);
    return ji_select_f32(steep, (float)(JI_PI / 2) - angle, angle);
}

JI_INLINE ji_vf32 ji_atan_f32(ji_vf32 x) {
    return ji_times_sign_f32(ji_slope_angle(ji_abs_f32(x), ji_splat_f32(1)), x);
}

JI_INLINE ji_vf32 ji_atan2_f32(ji_vf32 y, ji_vf32 x) {
    ji_vf32 rise = ji_abs_f32(y);
    ji_vf32 run = ji_abs_f32(x);
    ji_vf32 diagonal = ji_zero_where_f32(rise == 0, ji_splat_f32((float)(JI_PI / 4)));
    ji_vf32 angle = ji_select_f32(rise == run, diagonal, ji_slope_angle(rise, run));
    return ji_times_sign_f32(ji_select_f32((ji_vi32)x < 0, (float)JI_PI - angle, angle), y);
}

/* ---- Hyperbolic functions. */

JI_INLINE ji_vf32 ji_sinh_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    ji_vf32 e = ji_expm1_f32(ji_at_most_f32(a, 88));
    ji_vf32 result = (e + e / (e + 1)) * 0.5F;
    if (JI_RARELY(ji_any_lane(a > 88)))
        result = ji_select_f32(a > 88, ji_exp_far(a, -1), result);
    return ji_times_sign_f32(result, x);
}

JI_INLINE ji_vf32 ji_cosh_f32(ji_vf32 x) {
    ji_vf32 half = ji_exp_far(ji_abs_f32(x), -1);
    return half + 0.25F / half;
}

/* log(1 + excess), where the sum is 2a for an `a` whose square would overflow. */
JI_INLINE ji_vf32 ji_area_from(ji_vf32 excess, ji_vf32 a) {
    ji_vi32 huge = a > 0x1p30F;
    return ji_log1p_f32(ji_select_f32(huge, a, excess)) +
           ji_zero_where_f32(~huge, ji_splat_f32((float)JI_LN_2));
}

JI_INLINE ji_vf32 ji_asinh_f32(ji_vf32 x) {
    ji_vf32 a = ji_abs_f32(x);
    return ji_times_sign_f32(ji_area_from(a + a * a / (1 + ji_sqrt_f32(1 + a * a)), a), x);
}

JI_INLINE ji_vf32 ji_acosh_f32(ji_vf32 x) {
    ji_vf32 t = ji_select_f32(x < 1, ji_splat_f32(JI_NAN), x - 1);
    return ji_area_from(t + ji_sqrt_f32(ji_fma_f32(t, t, t + t)), x);
}

JI_INLINE ji_vf32 ji_atanh_f32(ji_vf32 x) {
    ji_vf32 a = ji_select_f32(ji_abs_f32(x) > 1, ji_splat_f32(JI_NAN), ji_abs_f32(x));
    return ji_times_sign_f32(ji_log1p_f32((a + a) / (1 - a)) * 0.5F, x);
}

/* ---- Computed in f64, to about ten digits, so that exact results come out exactly. */

JI_INLINE ji_vf64 ji_wide_log2(ji_vf64 exponent, ji_vf64 fraction) {
    ji_vf64 r = fraction / (fraction + 2);
    ji_vf64 slope = JI_POLYNOMIAL(f64, r * r, 2.8853900817901517, 0.9617966732739208,
                                  0.577083596355291, 0.4116721039416875, 0.34074050608255524);
    return ji_fma_f64(r, slope, exponent);
}

JI_INLINE ji_vf64 ji_wide_exp2(ji_vf64 x) {
    const double rounder = 0x1.8p52 + 1023;
    x = ji_clamp_f64(x, -200, 200);
    ji_vf64 biased = x + rounder;
    return (ji_vf64)((ji_vu64)biased << 52) *
           JI_POLYNOMIAL(f64, x - (biased - rounder), 1, 0.6931471807045325, 0.24022651066561254,
                         0.055504103659905046, 0.009618038132040523, 0.0013333935056223183,
                         0.0001546675632311539, 1.5196156409777704e-05);
}

JI_INLINE ji_vf64 ji_wide_log10(ji_vf64 exponent, ji_vf64 fraction) {
    return ji_wide_log2(exponent, fraction) * 0.3010299956639812;
}

JI_INLINE ji_vf32 ji_log10_f32(ji_vf32 x) {
    ji_factored parts = ji_factor(x);
    return JI_IN_DOUBLE(ji_wide_log10, parts.exponent, parts.fraction);
}

JI_INLINE ji_vf32 ji_pow_of_low_halves(ji_vf32 exponent, ji_vf32 fraction, ji_vf32 power) {
    ji_vf64 logarithm = ji_wide_log2(ji_cast_f32_f64(exponent), ji_cast_f32_f64(fraction));
    return ji_cast_f64_f32(ji_wide_exp2(logarithm * ji_cast_f32_f64(power)));
}

JI_INLINE ji_vf32 ji_pow_f32(ji_vf32 a, ji_vf32 b) {
    ji_factored parts = ji_factor(ji_abs_f32(a));
    ji_vf32 low = ji_pow_of_low_halves(parts.exponent, parts.fraction, b);
    ji_vf32 high = ji_pow_of_low_halves(ji_high_half(parts.exponent), ji_high_half(parts.fraction),
                                        ji_high_half(b));
    ji_vi32 unit = (b == 0) | (a == 1) | ((a == -1) & (ji_abs_f32(b) == JI_INFINITY));
    ji_vf32 result = ji_select_f32(unit, ji_splat_f32(1), ji_join_halves(low, high));
    if (!ji_any_lane((ji_vi32)a < 0))
        return result;
    ji_vi32 whole = ji_round_f32(b) == b;
    ji_vi32 even = ji_round_f32(b * 0.5F) == b * 0.5F;
    result = ji_times_sign_f32(result, ji_zero_where_f32(even | ~whole, a));
    return ji_select_f32((a < 0) & (a > -JI_INFINITY) & ~whole, ji_splat_f32(JI_NAN), result);
}

JI_INLINE ji_vf64 ji_wide_hypot(ji_vf64 a, ji_vf64 b) {
    return ji_sqrt_f64(a * a + b * b);
}

JI_INLINE ji_vf32 ji_hypot_f32(ji_vf32 a, ji_vf32 b) {
    ji_vi32 infinite = (ji_abs_f32(a) == JI_INFINITY) | (ji_abs_f32(b) == JI_INFINITY);
    return ji_select_f32(infinite, ji_splat_f32(JI_INFINITY), JI_IN_DOUBLE(ji_wide_hypot, a, b));
}

JI_INLINE ji_vf64 ji_wide_erfc(ji_vf64 x, ji_vf64 a) {
    ji_vf64 t = 2 / (a + 2);
    ji_vf64 scaled = JI_POLYNOMIAL(f64, t, 0.2820891865999018, 0.28223682088549906,
                                   0.24533586572845653, 0.1847008588139527, 0.05808895456505465,
                                   0.02780173034719309, -0.009902563427732387, -0.3022669591602368,
                                   0.38989484361414956, -0.19429637280008225, 0.036317638474969674);
    ji_vf64 tail = t * scaled * ji_wide_exp2(a * a * -JI_LOG2_E);
    return ji_select_f64(x < 0, 2 - tail, tail);
}

JI_INLINE ji_vf32 ji_erfc_f32(ji_vf32 x) {
    return JI_IN_DOUBLE(ji_wide_erfc, x, ji_abs_f32(x));
}

#endif
