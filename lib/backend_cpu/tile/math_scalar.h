/* The float ops that go one element at a time and that libm does not have. */
#ifndef JI_TILE_MATH_SCALAR_H
#define JI_TILE_MATH_SCALAR_H

#include <math.h>

/* Both start from fmod, which is exact. Flooring a rounded a / b can be one too high. */
#define JI_FLOORED_DIVISION(T, type, f)                                                            \
    static inline type ji_remainder_##T(type a, type b) {                                          \
        type rest = fmod##f(a, b);                                                                 \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                               \
    }                                                                                              \
    static inline type ji_floor_div_##T(type a, type b) {                                          \
        if (b == 0)                                                                                \
            return a / b;                                                                          \
        type rest = fmod##f(a, b);                                                                 \
        type quotient = (a - rest) / b;                                                            \
        if (rest != 0 && (rest < 0) != (b < 0))                                                    \
            quotient -= 1;                                                                         \
        if (quotient == 0)                                                                         \
            return copysign##f(0, a / b);                                                          \
        type whole = floor##f(quotient);                                                           \
        return quotient - whole > 0.5F ? whole + 1 : whole;                                        \
    }

JI_FLOORED_DIVISION(f32, float, f)
JI_FLOORED_DIVISION(f64, double, )

static inline double ji_sigmoid_f64(double x) {
    return 1 / (1 + exp(-x));
}

static inline double ji_silu_f64(double x) {
    return x / (1 + exp(-x));
}

static inline double ji_gelu_f64(double x) {
    return x / 2 * erfc(-x * M_SQRT1_2);
}

static inline double ji_gelu_tanh_f64(double x) {
    return x / (1 + exp(-M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x)));
}

/* lgamma itself writes a global. Windows has none, and no lgamma_r. */
static inline double ji_lgamma_f64(double x) {
#ifdef _WIN32
    return lgamma(x);
#else
    int sign;
    return lgamma_r(x, &sign);
#endif
}

/* Halley's iteration, from the inverse of erf(y)^2 = 1 - exp(-4 y^2 / pi), which is within 10%.
 * Near 1 it works on the logarithm of erfc, which is nearly a parabola. */
static inline double ji_erfinv_f64(double x) {
    double a = fabs(x);
    if (!(a < 1))
        return a == 1 ? x * INFINITY : NAN;
    double y = (a < 0x1p-30 ? a : sqrt(-log1p(-a * a))) / M_2_SQRTPI;
    for (int round = 0; round < 3; round++) {
        double slope = M_2_SQRTPI * exp(-y * y);
        if (a < 0.5) {
            double step = (erf(y) - a) / slope;
            y -= step / (1 + y * step);
        } else {
            double tail = erfc(y);
            double excess = log1p((tail - (1 - a)) / (1 - a));
            double step = excess * tail / slope;
            y += step / (1 + excess / 2 - y * step);
        }
    }
    return copysign(y, x);
}

/* Reflects a negative argument, and climbs by the recurrence to where Stirling's series holds. */
static inline double ji_digamma_f64(double x) {
    static const double series[] = {1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                                    1.0 / 132, -691.0 / 32760, 1.0 / 12};
    if (x == 0)
        return -1 / x;
    double sum = 0;
    if (x < 0) {
        double fraction = x - round(x);
        if (fraction == 0)
            return NAN;
        sum = -M_PI / tan(M_PI * fraction);
        x = 1 - x;
    }
    while (x < 10) {
        sum -= 1 / x;
        x += 1;
    }
    double tail = 0;
    for (int i = (int)(sizeof series / sizeof series[0]) - 1; i >= 0; i--)
        tail = (tail + series[i]) / (x * x);
    return sum + (log(x) - 0.5 / x - tail);
}

#endif
