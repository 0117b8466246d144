/* The error of the f32 math routines, in units in the last place, against libm in double. */
#include "tile_accuracy.h"

#include "base/host.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static double rsqrt(double a) {
    return 1 / sqrt(a);
}

static double sigmoid(double a) {
    return 1 / (1 + exp(-a));
}

static double silu(double a) {
    return a / (1 + exp(-a));
}

static double gelu(double a) {
    return a / 2 * erfc(-a / sqrt(2));
}

static double gelu_tanh(double a) {
    return a / (1 + exp(-sqrt(8 / M_PI) * (a + 0.044715 * a * a * a)));
}

/* Once e^-a overflows, these are zero, in PyTorch too. */
static double past_overflow(double a) {
    return a < -88 ? 1e-28 : 0;
}

/* PyTorch multiplies a / 2 by a sum that cancels, which leaves errors of this scale. */
static double half_of(double a) {
    return -a / 2;
}

#define UNARY(f, limit)                                                                            \
    { .name = #f, .bound = (limit), .unary = (f) }
#define BINARY(f, limit)                                                                           \
    { .name = #f, .bound = (limit), .binary = (f) }
#define ACTIVATION(f, limit, low)                                                                  \
    { .name = #f, .bound = (limit), .unary = (f), .floor = (low) }

/* clang-format off */
const math_function math_functions[] = {
    UNARY(rsqrt, 1.5),
    UNARY(exp, 3),      UNARY(exp2, 3),     UNARY(expm1, 2.5),
    UNARY(log, 2),      UNARY(log2, 2.5),   UNARY(log10, 0.51), UNARY(log1p, 2),
    UNARY(sin, 2.5),    UNARY(cos, 2.5),    UNARY(tan, 3.5),
    UNARY(asin, 3),     UNARY(acos, 2),     UNARY(atan, 2.5),
    UNARY(sinh, 3),     UNARY(cosh, 3),     UNARY(tanh, 4),
    UNARY(asinh, 3),    UNARY(acosh, 3),    UNARY(atanh, 3),
    UNARY(erf, 3.5),    UNARY(erfc, 0.6),
    ACTIVATION(sigmoid, 4, past_overflow),  ACTIVATION(silu, 4.5, past_overflow),
    ACTIVATION(gelu, 4.5, half_of),         ACTIVATION(gelu_tanh, 3, half_of),
    BINARY(pow, 0.55),  BINARY(atan2, 2.5), BINARY(hypot, 0.51),
};
/* clang-format on */
const int32_t math_function_count = JI_COUNT(math_functions);

void math_run(const math_function *function, ji_routine *routine, int64_t count, void *out,
              const void *a, const void *b) {
    ji_tile tile = {.rows = 1, .cols = count, .count = count};
    if (function->unary)
        ((ji_unary *)routine)(&tile, out, a);
    else
        ((ji_binary *)routine)(&tile, out, a, b);
}

static double units_off(float actual, double expected, double floor) {
    if (isnan(expected) || isnan(actual))
        return isnan(expected) && isnan(actual) ? 0 : INFINITY;
    if (!signbit(expected) != !signbit(actual))
        return INFINITY;
    if (isinf(expected) || isinf(actual))
        return actual == (float)expected ? 0 : INFINITY;
    double scale = JI_MAX(JI_MAX(fabs(expected), floor), FLT_MIN);
    uint64_t bits;
    memcpy(&bits, &scale, sizeof bits);
    bits &= 0x7ff0000000000000;
    memcpy(&scale, &bits, sizeof bits);
    return fabs(actual - expected) / (scale * FLT_EPSILON);
}

void math_judge(const math_function *function, int64_t count, const float *a, const float *b,
                const float *actual, math_error *worst) {
    for (int64_t i = 0; i < count; i++) {
        double expected = function->unary ? function->unary(a[i]) : function->binary(a[i], b[i]);
        double floor = function->floor && a[i] < 0 ? function->floor(a[i]) : 0;
        double units = units_off(actual[i], expected, floor);
        if (units > worst->units)
            *worst = (math_error){units, a[i], b[i]};
    }
}

void math_measure(const math_function *function, ji_isa least, ji_isa best, int64_t count,
                  const float *a, const float *b, math_error *worst) {
    char name[32];
    int length = snprintf(name, sizeof name, "%s_f32", function->name);
    for (ji_isa isa = least; isa <= best; isa++) {
        float actual[JI_TILE];
        math_run(function, ji_routine_find(isa, name, length), count, actual, a, b);
        math_judge(function, count, a, b, actual, &worst[isa]);
    }
}

/* Near enough to `a` in size, or small enough as a power of it, for the result to be telling. */
static float partner(float a, uint32_t bits) {
    uint32_t mixed = bits * 0x9e3779b1;
    float spread = (float)(int32_t)mixed * 0x1p-31F;
    switch (mixed >> 8 & 3) {
    case 0:
        return a * spread * 4;
    case 1:
        return a / spread;
    case 2:
        return roundf(spread * 8);
    default:
        return spread * 160 / log2f(fabsf(a));
    }
}

void math_draw(const math_function *function, uint32_t bits, float *a, float *b) {
    memcpy(a, &bits, sizeof bits);
    if (isnan(*a))
        *a = NAN; /* libm treats a signalling one differently */
    *b = function->unary ? 0 : partner(*a, bits);
}

void math_sweep(const math_function *function, ji_isa least, ji_isa best, uint32_t first,
                uint32_t stride, math_error *worst) {
    for (uint64_t next = first; next <= UINT32_MAX;) {
        float a[JI_TILE];
        float b[JI_TILE];
        int64_t count = 0;
        for (; count < JI_TILE && next <= UINT32_MAX; count++, next += stride)
            math_draw(function, (uint32_t)next, &a[count], &b[count]);
        math_measure(function, least, best, count, a, b, worst);
    }
}
