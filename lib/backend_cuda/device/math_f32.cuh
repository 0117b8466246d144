/* The f32 functions that are common enough, and dear enough in CUDA's library, to bound a kernel
 * that only reads and writes memory. tools/fit_polynomials.py prints the coefficients. */
#pragma once

JI_DEVICE float ji_exp2_flushed(float a) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(a));
    return power;
}

JI_DEVICE float ji_rough_reciprocal(float a) {
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(a));
    return reciprocal;
}

/* The compiler would make ?: a branch, and then could not interleave a thread's elements. That
 * costs most in a product's epilogue, which has too few warps to hide their delays. */
JI_DEVICE float ji_choose(bool condition, float a, float b) {
    float chosen;
    asm("{ .reg .pred is; setp.ne.u32 is, %1, 0; selp.f32 %0, %2, %3, is; }"
        : "=f"(chosen)
        : "r"((unsigned)condition), "f"(a), "f"(b));
    return chosen;
}

/* The lowest power comes first. */
template <class... Terms> JI_DEVICE float ji_polynomial(float x, float first, Terms... rest) {
    if constexpr (sizeof...(rest) == 0)
        return first;
    else
        return fmaf(ji_polynomial(x, rest...), x, first);
}

/* `slope` times |a| is the base-2 logarithm of the normal distribution's two tails beyond it. */
JI_DEVICE float op_gelu(float a) {
    const float slope =
        ji_polynomial(fabsf(a), -1.1511089F, -0.45916414F, -0.052667096F, 0.007363721F,
                      -0.00040733663F, -5.7595273e-05F, 8.847391e-06F);
    const float tails = ji_exp2_flushed(ji_choose(fabsf(a) > 6, -200, fabsf(a) * slope));
    return a * ji_choose(a < 0, tails * 0.5F, fmaf(tails, -0.5F, 1));
}

JI_DEVICE float op_tanh(float a) {
    const float s = a * a;
    const float curve =
        ji_polynomial(s, -0.3333328F, 0.13331406F, -0.053736515F, 0.020628167F, -0.005692296F);
    const float far = fmaf(ji_rough_reciprocal(ji_exp2_flushed(fabsf(a) * 2.88539008F) + 1), -2, 1);
    return copysignf(ji_choose(fabsf(a) < 0.625F, fmaf(s * a, curve, a), far), a);
}

/* Dividing would branch. Above 2^126 the reciprocal is flushed, so the divisor is first scaled. */
JI_DEVICE float ji_logistic_share(float a, float power) {
    return a * (ji_rough_reciprocal(fmaf(power, 0.125F, 0.125F)) * 0.125F);
}

JI_DEVICE float op_sigmoid(float a) {
    return ji_logistic_share(1, expf(-a));
}

JI_DEVICE float op_silu(float a) {
    return ji_logistic_share(a, expf(-a));
}

JI_DEVICE float op_gelu_tanh(float a) {
    const float power = a * fmaf(a * a, -0.102943240F, -2.30220820F);
    return a * ji_rough_reciprocal(ji_exp2_flushed(power) + 1);
}

/* ---- Sine and cosine */

constexpr float JI_ROUNDER = 0x1.8p23F; /* a sum with it has the nearest integer in its low bits */
constexpr float JI_LARGE_ANGLE = 0x1p17F;
constexpr float JI_PER_PI = 0.318309886F;

static __device__ __noinline__ float ji_of_large_angle(float a, bool is_sine) {
    return is_sine ? sinf(a) : cosf(a);
}

/* sin(a - n pi), negated if `rounded` is odd. Pi's parts are all positive, which keeps a -0. */
JI_DEVICE float ji_sine_less_half_turns(float a, float n, float rounded) {
    a = fmaf(n, -0x1.921fb4p1F, a);
    a = fmaf(n, -0x1.4442d0p-23F, a);
    a = fmaf(n, -0x1.84698ap-47F, a);
    const float r = __uint_as_float(__float_as_uint(a) + (__float_as_uint(rounded) << 31));
    const float s = r * r;
    const float curve =
        ji_polynomial(s, -0.1666666F, 0.0083330665F, -0.0001980944F, 2.6051405e-06F);
    return copysignf(__saturatef(fmaf(fabsf(r) * s, curve, fabsf(r))), r);
}

JI_DEVICE float op_sin(float a) {
    if (__builtin_expect(!(fabsf(a) <= JI_LARGE_ANGLE), 0))
        return ji_of_large_angle(a, true);
    const float rounded = fmaf(a, JI_PER_PI, JI_ROUNDER);
    return ji_sine_less_half_turns(a, rounded - JI_ROUNDER, rounded);
}

/* cos a = (-1)^n sin(a - (n - 1/2) pi) */
JI_DEVICE float op_cos(float a) {
    if (__builtin_expect(!(fabsf(a) <= JI_LARGE_ANGLE), 0))
        return ji_of_large_angle(a, false);
    const float rounded = fmaf(a, JI_PER_PI, 0.5F) + JI_ROUNDER;
    return ji_sine_less_half_turns(a, rounded - JI_ROUNDER - 0.5F, rounded);
}
