/* The pointwise ops, as op_NAME for each row of pointwise.def, and the casts. They give the CPU's
 * answers on every edge: NaN, signed zeros, wrapping, and floats that do not fit an integer. */
#pragma once

#include "prelude.cuh"

#include "math_f32.cuh"

#define JI_UNARY(name, T, formula)                                                                 \
    JI_DEVICE auto op_##name(T a) {                                                                \
        return formula;                                                                            \
    }
#define JI_BINARY(name, T, formula)                                                                \
    JI_DEVICE auto op_##name(T a, T b) {                                                           \
        return formula;                                                                            \
    }
#define JI_GENERIC_1(name, formula) template <class T> JI_UNARY(name, T, formula)
#define JI_GENERIC_2(name, formula) template <class T> JI_BINARY(name, T, formula)

/* ---- Any type. Integers have overloads below where these would not wrap. */

/* clang-format off */
JI_GENERIC_1(neg, -a)
JI_GENERIC_1(sign, T((a > T(0)) - (a < T(0))))
JI_GENERIC_1(relu, a < T(0) ? T(0) : a)
JI_GENERIC_2(add, a + b)
JI_GENERIC_2(sub, a - b)
JI_GENERIC_2(mul, a * b)
JI_GENERIC_2(maximum, a != a || a > b ? a : b)
JI_GENERIC_2(minimum, a != a || a < b ? a : b)
JI_GENERIC_2(eq, a == b)
JI_GENERIC_2(ne, a != b)
JI_GENERIC_2(lt, a < b)
JI_GENERIC_2(le, a <= b)
JI_GENERIC_2(gt, a > b)
JI_GENERIC_2(ge, a >= b)
JI_GENERIC_1(logical_not, !a)
JI_GENERIC_2(logical_and, a && b)
JI_GENERIC_2(logical_or, a || b)
JI_GENERIC_2(logical_xor, a != b)
JI_GENERIC_1(bitwise_not, ~a)
JI_GENERIC_2(bitwise_and, a & b)
JI_GENERIC_2(bitwise_or, a | b)
JI_GENERIC_2(bitwise_xor, a ^ b)

/* ---- Floats */

#define JI_LIBRARY_1(name) JI_GENERIC_1(name, name(a))
#define JI_LIBRARY_2(name) JI_GENERIC_2(name, name(a, b))
JI_LIBRARY_1(floor) JI_LIBRARY_1(ceil)  JI_LIBRARY_1(trunc) JI_LIBRARY_1(sqrt)  JI_LIBRARY_1(exp)
JI_LIBRARY_1(exp2)  JI_LIBRARY_1(expm1) JI_LIBRARY_1(log)   JI_LIBRARY_1(log2)  JI_LIBRARY_1(log10)
JI_LIBRARY_1(log1p) JI_LIBRARY_1(sin)   JI_LIBRARY_1(cos)   JI_LIBRARY_1(tan)   JI_LIBRARY_1(asin)
JI_LIBRARY_1(acos)  JI_LIBRARY_1(atan)  JI_LIBRARY_1(sinh)  JI_LIBRARY_1(cosh)  JI_LIBRARY_1(tanh)
JI_LIBRARY_1(asinh) JI_LIBRARY_1(acosh) JI_LIBRARY_1(atanh) JI_LIBRARY_1(erf)   JI_LIBRARY_1(erfc)
JI_LIBRARY_1(rsqrt) JI_LIBRARY_1(erfinv)
JI_LIBRARY_2(fmod)  JI_LIBRARY_2(pow)   JI_LIBRARY_2(atan2) JI_LIBRARY_2(fmax)
JI_LIBRARY_2(fmin)  JI_LIBRARY_2(copysign) JI_LIBRARY_2(nextafter)

/* The library's may be a unit too large, which at the largest number is an overflow. */
JI_GENERIC_2(hypot, fmin(fabs(a), fabs(b)) < fmax(fabs(a), fabs(b)) * T(0x1p-30)
                        ? fmax(fabs(a), fabs(b)) : hypot(a, b))

JI_GENERIC_1(abs, fabs(a))
JI_GENERIC_1(round, rint(a))
JI_GENERIC_1(reciprocal, 1 / a)
JI_GENERIC_1(lgamma, T(lgamma((double)a)))
JI_GENERIC_1(isnan, a != a)
JI_GENERIC_1(isinf, isinf(a) != 0)
JI_GENERIC_1(isfinite, isfinite(a) != 0)
JI_GENERIC_1(signbit, signbit(a) != 0)
JI_GENERIC_1(sigmoid, 1 / (1 + exp(-a)))
JI_GENERIC_1(silu, a / (1 + exp(-a)))
JI_GENERIC_1(gelu_tanh, a / (1 + exp(a * fma(a * a, T(-0.07135481627260025), T(-1.5957691216057308)))))
JI_UNARY(gelu, double, a / 2 * erfc(a * -0.7071067811865476))
JI_GENERIC_2(div, a / b)
JI_GENERIC_2(trunc_div, trunc(a / b))

template <class T> JI_DEVICE T op_remainder(T a, T b) {
    const T rest = op_fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
/* clang-format on */

/* From fmod, which is exact: the floor of a rounded a / b can be one too high. */
template <class T> JI_DEVICE T op_floor_div(T a, T b) {
    const T rest = fmod(a, b);
    const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
    if (b == 0 || quotient == 0)
        return b == 0 ? a / b : copysign(T(0), a / b);
    const T whole = floor(quotient);
    return quotient - whole > T(0.5) ? whole + 1 : whole;
}

/* Reflects a negative argument, and climbs by the recurrence to where Stirling's series holds. */
template <class T> __device__ __noinline__ T op_digamma(T a) {
    const double pi = 3.141592653589793;
    double x = a;
    double sum = 0;
    if (x == 0)
        return T(-1 / x);
    if (x < 0) {
        if (x == rint(x))
            return T(nan(""));
        sum = -pi / tan(pi * (x - rint(x)));
        x = 1 - x;
    }
    for (; x < 10; x += 1)
        sum -= 1 / x;
    const double series[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                             1.0 / 252, -1.0 / 120,     1.0 / 12};
    double tail = 0;
    for (double coefficient : series)
        tail = (tail + coefficient) / (x * x);
    return T(sum + (log(x) - 0.5 / x - tail));
}

/* ---- Integers compute as their unsigned type U, so that they wrap. No divisor is zero. */

template <class T, class U> JI_DEVICE T ji_integer_power(T a, T b) {
    if (b < T(0) && a != 1 && a != T(-1))
        return 0;
    U power = 1;
    U square = a;
    for (U left = b < T(0) ? b & 1 : b; left; left >>= 1, square *= square)
        power *= left & 1 ? square : 1;
    return power;
}

#define JI_INTEGER_OPS(T, U)                                                                       \
    JI_UNARY(neg, T, T(-U(a)))                                                                     \
    JI_UNARY(abs, T, a < T(0) ? op_neg(a) : a)                                                     \
    JI_BINARY(add, T, T(U(a) + U(b)))                                                              \
    JI_BINARY(sub, T, T(U(a) - U(b)))                                                              \
    JI_BINARY(mul, T, T(U(a) * U(b)))                                                              \
    JI_BINARY(trunc_div, T, b < T(0) && b == T(-1) ? op_neg(a) : a / b)                            \
    JI_BINARY(fmod, T, op_sub(a, op_mul(op_trunc_div(a, b), b)))                                   \
    JI_BINARY(floor_div, T, op_trunc_div(a, b) - T(op_fmod(a, b) && (a < T(0)) != (b < T(0))))     \
    JI_BINARY(remainder, T, op_sub(a, op_mul(op_floor_div(a, b), b)))                              \
    JI_BINARY(pow, T, (ji_integer_power<T, U>(a, b)))                                              \
    JI_BINARY(shift_left, T, U(b) < 8 * sizeof(T) ? T(U(a) << b) : T(0))                           \
    JI_BINARY(shift_right, T, U(b) < 8 * sizeof(T) ? a >> b : T(a < T(0) ? -1 : 0))

JI_INTEGER_OPS(int, unsigned)
JI_INTEGER_OPS(int64_t, uint64_t)
JI_INTEGER_OPS(uint64_t, uint64_t)

/* SplitMix64's finaliser. */
JI_DEVICE uint64_t ji_mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
}

JI_BINARY(random_bits, int64_t, ji_mix(ji_mix(a) + ((uint64_t)b + 1) * 0x9e3779b97f4a7c15ULL))

/* ---- Casts that C does not define. As on x86, what does not fit becomes the least integer. */

JI_GENERIC_1(to_i32, fabs(a) < T(0x1p31) ? (int)a : -0x7fffffff - 1)
JI_GENERIC_1(to_i64, fabs(a) < T(0x1p63) ? (int64_t)a : -0x7fffffffffffffffLL - 1)
JI_GENERIC_1(to_u64, a >= T(0x1p63) ? (uint64_t)op_to_i64(a - T(0x1p63)) ^ 1ULL << 63
                                    : (uint64_t)op_to_i64(a))

JI_UNARY(from_bf16, unsigned short, __uint_as_float((unsigned)a << 16))

JI_DEVICE float op_from_f16(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

JI_DEVICE unsigned short op_to_f16(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

JI_DEVICE unsigned short op_to_bf16(float value) {
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

/* There and back. A conversion that pairs with no other takes a slower unit, so a zero joins it. */
JI_DEVICE float op_through_bf16(float value) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(value));
    return __uint_as_float(pair);
}
