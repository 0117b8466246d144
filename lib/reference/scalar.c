/* The reference values of pointwise.def's rows, with the helpers that its formulas call. */
#include <math.h>

#include "reference/reference.h"

/* ---- Integers */

static int64_t wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t wrapping_sub(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static int64_t wrapping_mul(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static bool less_in(ji_dtype dtype, int64_t a, int64_t b) {
    return dtype == JI_U64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static int64_t trunc_quotient_in(ji_dtype dtype, int64_t a, int64_t b) {
    if (b == 0)
        return 0; /* the caller records the fault */
    if (dtype == JI_U64)
        return (int64_t)((uint64_t)a / (uint64_t)b);
    return b == -1 ? wrapping_sub(0, a) : a / b;
}

static int64_t floor_quotient_in(ji_dtype dtype, int64_t a, int64_t b) {
    int64_t quotient = trunc_quotient_in(dtype, a, b);
    bool negative = less_in(dtype, a, 0) != less_in(dtype, b, 0);
    return quotient - (negative && wrapping_mul(quotient, b) != a);
}

static int64_t integer_power_in(ji_dtype dtype, int64_t base, int64_t exponent) {
    if (less_in(dtype, exponent, 0) && base != 1 && base != -1)
        return 0;
    int64_t power = 1;
    for (uint64_t rest = (uint64_t)exponent; rest != 0; rest >>= 1) {
        if (rest & 1)
            power = wrapping_mul(power, base);
        base = wrapping_mul(base, base);
    }
    return power;
}

static bool shifts_everything_out(ji_dtype dtype, int64_t count) {
    return count < 0 || count >= 8 * ji_dtype_bytes(dtype);
}

static int64_t shifted_left_in(ji_dtype dtype, int64_t a, int64_t count) {
    return shifts_everything_out(dtype, count) ? 0 : (int64_t)((uint64_t)a << count);
}

static int64_t shifted_right_in(ji_dtype dtype, int64_t a, int64_t count) {
    if (shifts_everything_out(dtype, count))
        return less_in(dtype, a, 0) ? -1 : 0;
    return dtype == JI_U64 ? (int64_t)((uint64_t)a >> count) : a >> count;
}

/* ---- Floats */

/* Where a step is followed by floor or trunc, it matters that it was rounded first. */
static double rounded(ji_dtype dtype, double value) {
    return dtype == JI_F64 ? value : (float)value;
}

static bool crosses_zero(double remainder, double divisor) {
    return remainder != 0 && (remainder < 0) != (divisor < 0);
}

static double real_remainder(double a, double b) {
    double remainder = fmod(a, b);
    return crosses_zero(remainder, b) ? remainder + b : remainder;
}

static double real_floor_div_in(ji_dtype dtype, double a, double b) {
    if (b == 0)
        return a / b;
    double remainder = fmod(a, b);
    double quotient = rounded(dtype, rounded(dtype, a - remainder) / b);
    if (crosses_zero(remainder, b))
        quotient = rounded(dtype, quotient - 1);
    if (quotient == 0)
        return copysign(0, a / b);
    return quotient - floor(quotient) > 0.5 ? floor(quotient) + 1 : floor(quotient);
}

/* Bisects, using whichever of erf and erfc is not flat against 1 there. */
static double inverse_erf(double y) {
    double size = fabs(y);
    if (size == 0 || !(size < 1))
        return size == 0 ? y : size == 1 ? copysign(INFINITY, y) : NAN;
    double low = size / 2;
    double high = size * 6;
    for (int step = 0; step < 60; step++) {
        double middle = (low + high) / 2;
        if (size < 0.5 ? erf(middle) < size : erfc(middle) > 1 - size)
            low = middle;
        else
            high = middle;
    }
    return copysign(high, y);
}

/* Plain lgamma writes to a global. */
static double log_gamma(double x) {
    int sign = 0;
    return lgamma_r(x, &sign);
}

/* Reflects, climbs to where the asymptotic series is exact to a double, and sums that. */
static double digamma(double x) {
    if (x == 0)
        return copysign(INFINITY, -x);
    double sum = 0;
    if (x < 0) {
        if (x == floor(x))
            return NAN;
        sum = -M_PI / tan(M_PI * (x - nearbyint(x)));
        x = 1 - x;
    }
    while (x < 30) {
        sum -= 1 / x;
        x += 1;
    }
    double z = 1 / (x * x);
    double tail = z * (1. / 12 - z * (1. / 120 - z * (1. / 252 - z * (1. / 240 - z / 132))));
    return sum + log(x) - 0.5 / x - tail;
}

/* ---- The formulas, in which the operands' dtype goes without saying */

#define less(a, b) less_in(dtype, a, b)
#define complement(a) (dtype == JI_BOOL ? !(a) : ~(a))
#define trunc_quotient(a, b) trunc_quotient_in(dtype, a, b)
#define floor_quotient(a, b) floor_quotient_in(dtype, a, b)
#define integer_power(a, b) integer_power_in(dtype, a, b)
#define shifted_left(a, b) shifted_left_in(dtype, a, b)
#define shifted_right(a, b) shifted_right_in(dtype, a, b)
#define real_floor_div(a, b) real_floor_div_in(dtype, a, b)
#define real_trunc_div(a, b) trunc(rounded(dtype, (a) / (b)))
#define next_after(a, b) (dtype == JI_F64 ? nextafter(a, b) : nextafterf((float)(a), (float)(b)))
#define NONE 0

static double real_formula(ji_op op, ji_dtype dtype, double a, double b) {
    switch (op) {
#define POINTWISE(OP, name, arity, typing, cost, real, integer)                                    \
    case JI_OP_##OP:                                                                               \
        return (real);
#include "ir/pointwise.def"
#undef POINTWISE
    default:
        return NONE;
    }
}

static int64_t integer_formula(ji_op op, ji_dtype dtype, int64_t a, int64_t b) {
    switch (op) {
#define POINTWISE(OP, name, arity, typing, cost, real, integer)                                    \
    case JI_OP_##OP:                                                                               \
        return (integer);
#include "ir/pointwise.def"
#undef POINTWISE
    default:
        return NONE;
    }
}

ji_element ji_element_apply(ji_op op, ji_dtype dtype, ji_element a, ji_element b) {
    if (!ji_dtype_is_float(dtype))
        return (ji_element){.integer = integer_formula(op, dtype, a.integer, b.integer)};
    double value = real_formula(op, dtype, a.real, b.real);
    if (ji_ops[op].typing == JI_TYPING_COMPARE || ji_ops[op].typing == JI_TYPING_CLASSIFY)
        return (ji_element){.integer = value != 0};
    return (ji_element){.real = value};
}
