/* What the kernels of the device "scalar" are written in. libtcc compiles it, and has no headers.
 * A macro's operands are variables, so it may name them twice. */
/* clang-format off */

typedef unsigned char bool_t, u8_t;
typedef unsigned short u16_t, f16_t, bf16_t;
typedef unsigned u32_t;
typedef uint64_t u64_t;
typedef signed char i8_t;
typedef short i16_t;
typedef int i32_t;
typedef int64_t i64_t;
typedef float f32_t;
typedef double f64_t;

double acos(double), acosh(double), asin(double), asinh(double), atan(double), atanh(double),
    ceil(double), cos(double), cosh(double), erf(double), erfc(double), exp(double), exp2(double),
    expm1(double), fabs(double), floor(double), lgamma(double), log(double), log10(double),
    log1p(double), log2(double), rint(double), sin(double), sinh(double), sqrt(double),
    tan(double), tanh(double), trunc(double), atan2(double, double), copysign(double, double),
    fmax(double, double), fmin(double, double), fmod(double, double), hypot(double, double),
    nextafter(double, double), pow(double, double), ldexp(double, int);
float nextafterf(float, float);

/* ---- Loops and memory */

#define FOR(i, extent) for (int64_t i = 0; i < (extent); i++)
#define FOR_THIS_PART(i, extent)                                                                   \
    for (int64_t i = (extent) * call->part / call->parts,                                          \
                 end = (extent) * (call->part + 1) / call->parts; i < end; i++)
#define STORE(element, combine, value) (element = combine(element, value))
#define BITCAST(To, From, a) ((union { From from; To to; }){a}.to) /* the low bytes */

static int64_t raise_fault(ji_fault *fault, int64_t kind, int64_t index, int64_t limit) {
    if (fault->kind == JI_FAULT_NONE)
        *fault = (ji_fault){kind, index, limit};
    return kind == JI_FAULT_DIVISOR;
}

static int64_t check_index(ji_fault *fault, int64_t index, int64_t limit, int wraps) {
    int64_t at = wraps && index < 0 ? index + limit : index;
    return at >= 0 && at < limit ? at : raise_fault(fault, JI_FAULT_INDEX, index, limit);
}

#define check_divisor(fault, a) (a ? a : raise_fault(fault, JI_FAULT_DIVISOR, 0, 0))

/* ---- Casts. The 16-bit floats convert only to and from f32. */

#define INFINITE BITCAST(f64_t, u64_t, 0x7ff0000000000000u)
#define NOT_A_NUMBER BITCAST(f64_t, u64_t, 0x7ff8000000000000u)

static float from_f16(f16_t a) {
    int exponent = a >> 10 & 31;
    int fraction = a & 1023;
    double size = exponent == 31 ? (fraction ? NOT_A_NUMBER : INFINITE)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return copysign(size, a >> 15 ? -1 : 1);
}

static f16_t to_f16(float a) {
    u32_t bits = BITCAST(u32_t, f32_t, a);
    int exponent = JI_MOST((int)(bits >> 23 & 255) - 127, -14);
    int size = a != a          ? 0x7e00
               : exponent > 15 ? 0x7c00
                               : ((exponent + 14) << 10) + (int)rint(ldexp(fabs(a), 10 - exponent));
    return (bits >> 16 & 0x8000) | size;
}

static bf16_t to_bf16(float a) {
    u32_t bits = BITCAST(u32_t, f32_t, a);
    return (a != a ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define from_bf16(a) BITCAST(f32_t, u32_t, (u32_t)a << 16)
#define to_bool(a) (a != 0)

/* ---- Ops on any type. Integers wrap, and no integer divisor is zero. */

#define TYPED(a, value) ((__typeof__(a))(value))
#define BY_TYPE(a, real, whole) (TYPED(a, 0.5) != 0 ? TYPED(a, real) : TYPED(a, whole))
#define IS_MINUS_ONE(a) (a < 0 && a == -1)

static uint64_t whole_pow(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

#define whole_trunc_div(a, b) (IS_MINUS_ONE(b) ? -(u64_t)a : (u64_t)(a / b))
#define whole_fmod(a, b) ((u64_t)a - whole_trunc_div(a, b) * (u64_t)b)
#define CROSSES_ZERO(a, b) (op_fmod(a, b) != 0 && (a < 0) != (b < 0))

/* From fmod, which is exact: the floor of a rounded a / b can be one too high. */
#define real_floor_div(a, b) ({                                                                    \
    const __typeof__(a) quotient = (a - op_fmod(a, b)) / b - CROSSES_ZERO(a, b);                   \
    b == 0          ? a / b                                                                        \
    : quotient == 0 ? copysign(0, a / b)                                                           \
                    : floor(quotient) + (quotient - floor(quotient) > 0.5); })

#define op_replace(a, b) b
#define op_where(condition, a, b) (condition ? a : b)
#define op_neg(a) BY_TYPE(a, -1 * a, -(u64_t)a)
#define op_abs(a) BY_TYPE(a, fabs(a), a < 0 ? op_neg(a) : a)
#define op_sign(a) ((a > 0) - (a < 0))
#define op_relu(a) (a < 0 ? 0 : a)
#define op_add(a, b) BY_TYPE(a, a + b, (u64_t)a + (u64_t)b)
#define op_sub(a, b) BY_TYPE(a, a - b, (u64_t)a - (u64_t)b)
#define op_mul(a, b) BY_TYPE(a, a * b, (u64_t)a * (u64_t)b)
#define op_trunc_div(a, b) BY_TYPE(a, trunc(a / b), whole_trunc_div(a, b))
#define op_floor_div(a, b) BY_TYPE(a, real_floor_div(a, b), whole_trunc_div(a, b) - CROSSES_ZERO(a, b))
#define op_fmod(a, b) BY_TYPE(a, fmod(a, b), whole_fmod(a, b))
#define op_remainder(a, b) (CROSSES_ZERO(a, b) ? op_fmod(a, b) + b : op_fmod(a, b))
#define op_pow(a, b) BY_TYPE(a, pow(a, b), b < 0 && a != 1 && a != -1 ? 0 : whole_pow(a, b))
#define op_maximum(a, b) (a != a || a > b ? a : b)
#define op_minimum(a, b) (a != a || a < b ? a : b)
#define op_eq(a, b) (a == b)
#define op_ne(a, b) (a != b)
#define op_lt(a, b) (a < b)
#define op_le(a, b) (a <= b)
#define op_gt(a, b) (a > b)
#define op_ge(a, b) (a >= b)

/* ---- Ops on bools and integers */

static uint64_t split_mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

#define op_random_bits(a, b) split_mix(split_mix(a) + ((u64_t)b + 1) * 0x9e3779b97f4a7c15u)
#define op_logical_not(a) (!a)
#define op_logical_and(a, b) (a && b)
#define op_logical_or(a, b) (a || b)
#define op_logical_xor(a, b) (a != b)
#define op_bitwise_not(a) (~a)
#define op_bitwise_and(a, b) (a & b)
#define op_bitwise_or(a, b) (a | b)
#define op_bitwise_xor(a, b) (a ^ b)
#define op_shift_left(a, b) ((u64_t)b < 8 * sizeof a ? (u64_t)a << b : 0)
#define op_shift_right(a, b) ((u64_t)b < 8 * sizeof a ? a >> b : -(a < 0))

/* ---- Ops on floats, which are computed as doubles */

#define PI 3.141592653589793

/* Newton's method, which on a concave function climbs to the root from below. */
static double op_erfinv(double a) {
    double size = fabs(a);
    if (!(size < 1))
        return size == 1 ? a * INFINITE : NOT_A_NUMBER;
    double y = 0;
    for (int step = 0; step < 48; step++)
        y += (size < 0.5 ? size - erf(y) : erfc(y) - (1 - size)) * exp(y * y) * sqrt(PI) / 2;
    return copysign(y, a);
}

static double op_digamma(double a) {
    if (a <= 0 && a == rint(a))
        return a == 0 ? -1 / a : NOT_A_NUMBER;
    if (a < 0)
        return op_digamma(1 - a) - PI / tan(PI * (a - rint(a)));
    if (a < 24)
        return op_digamma(a + 1) - 1 / a;
    double r = 1 / (a * a);
    return log(a) - 0.5 / a -
           r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
}

#define op_acos acos
#define op_acosh acosh
#define op_asin asin
#define op_asinh asinh
#define op_atan atan
#define op_atan2 atan2
#define op_atanh atanh
#define op_ceil ceil
#define op_copysign copysign
#define op_cos cos
#define op_cosh cosh
#define op_erf erf
#define op_erfc erfc
#define op_exp exp
#define op_exp2 exp2
#define op_expm1 expm1
#define op_floor floor
#define op_fmax fmax
#define op_fmin fmin
#define op_hypot hypot
#define op_lgamma lgamma
#define op_log log
#define op_log10 log10
#define op_log1p log1p
#define op_log2 log2
#define op_sin sin
#define op_sinh sinh
#define op_sqrt sqrt
#define op_tan tan
#define op_tanh tanh
#define op_trunc trunc
#define op_round rint
#define op_div(a, b) (a / b)
#define op_reciprocal(a) (1 / a)
#define op_rsqrt(a) (1 / sqrt(a))
#define op_nextafter(a, b) (sizeof a == 4 ? nextafterf(a, b) : nextafter(a, b))
#define op_sigmoid(a) (1 / (1 + exp(-a)))
#define op_silu(a) (a / (1 + exp(-a)))
#define op_gelu(a) (a / 2.0 * erfc(-a / sqrt(2)))
#define op_gelu_tanh(a) (a / (1 + exp(-sqrt(8 / PI) * (a + 0.044715 * a * a * a))))
#define op_isnan(a) (a != a)
#define op_isinf(a) (fabs(a) == INFINITE)
#define op_isfinite(a) (fabs(a) < INFINITE)
#define op_signbit(a) (copysign(1, a) < 0)

/* ---- Reductions and scans. `count` is how many values came before `a`. */

#define STATE(Wide) struct { int64_t count, place; Wide value, lost; double mean; }

static double log_add_exp(double a, double b) {
    return a == b ? a + log(2) : op_maximum(a, b) + log1p(exp(-fabs(a - b)));
}

#define FOLD(s, op, a) (s.value = s.count ? op(s.value, a) : a)
#define FOLD_PLACE(s, beats, a)                                                                    \
    if (!s.count || (s.value == s.value && (a != a || a beats s.value)))                           \
        s.value = a, s.place = s.count

#define fold_sum(s, a) { /* Kahan's method, so that a long sum does not drift */                   \
    const __typeof__(s.value) term = op_add(s.lost, a), sum = op_add(s.value, term);               \
    s.lost = BY_TYPE(sum, op_isfinite(sum) ? term - (sum - s.value) : 0, 0);                       \
    s.value = sum; }
#define fold_prod(s, a) FOLD(s, op_mul, a)
#define fold_amax(s, a) FOLD(s, op_maximum, a)
#define fold_amin(s, a) FOLD(s, op_minimum, a)
#define fold_argmax(s, a) FOLD_PLACE(s, >, a)
#define fold_argmin(s, a) FOLD_PLACE(s, <, a)
#define fold_deviation(s, a) { /* Welford's method */                                              \
    const double distance = a - s.mean;                                                            \
    s.mean += distance / (s.count + 1);                                                            \
    s.value += distance * (a - s.mean); }
#define fold_cumsum fold_sum
#define fold_cumprod fold_prod
#define fold_cummax fold_amax
#define fold_cummin fold_amin
#define fold_logcumsumexp(s, a) FOLD(s, log_add_exp, a)

#define result_sum(s) s.value
#define result_prod(s) (s.count ? s.value : 1)
#define result_amax(s) s.value
#define result_amin(s) s.value
#define result_argmax(s) s.place
#define result_argmin(s) s.place
#define result_deviation(s) s.value

/* ---- Sorting, by insertion: `key` points at key number `count`. NaN is the greatest. */

#define IS_LESS(a, b) (a < b || (a == a && b != b))
#define INSERT(row, wanted, key, count, descending) {                                              \
    int64_t at = JI_LEAST(count, wanted);                                                          \
    for (; at > 0; at--) {                                                                         \
        const __typeof__(*(key)) ours = *(key), theirs = (key)[(row)[at - 1] - count];             \
        if (!(descending ? IS_LESS(theirs, ours) : IS_LESS(ours, theirs)))                         \
            break;                                                                                 \
        if (at < (wanted))                                                                         \
            (row)[at] = (row)[at - 1];                                                             \
    }                                                                                              \
    if (at < (wanted))                                                                             \
        (row)[at] = count; }
