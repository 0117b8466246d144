/* Decompositions of ops that compute or make each element by itself. */
#include <math.h>

#include "ir/decompose.h"

/* An operand in the dtype that the op computes in. An op on weak values stays weak. */
static ji_value operand(const ji_decomposition *d, int32_t index) {
    ji_dtype dtype = d->call->dtype;
    ji_value v = d->inputs[index];
    return d->call->weak ? v : ji_convert(d->g, v, ji_dtype_is_half(dtype) ? JI_F32 : dtype);
}

/* PyTorch takes these short cuts too, and they show: sqrt(-inf) is NaN where pow gives inf. */
static ji_value decompose_pow(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value literal = d->inputs[1];
    if (literal->op != JI_OP_LITERAL || d->call->weak || d->features & JI_FEATURE_EVERY_POW)
        return ji_graph_append(g, d->call);
    int64_t bits = (int64_t)literal->bits;
    double exponent = literal->dtype == JI_F64 ? ji_real_of_bits(bits) : (double)bits;
    if (exponent == 0)
        return ji_fill_result(d, ji_int(g, 1));
    if (exponent == 1)
        return d->inputs[0];
    if (exponent == -1)
        return ji_reciprocal(g, operand(d, 0));
    if (fabs(exponent) == 0.5 && d->call->dtype != JI_F16)
        return (exponent > 0 ? ji_sqrt : ji_rsqrt)(g, operand(d, 0));
    if (fabs(exponent) != 2 && exponent != 3)
        return ji_graph_append(g, d->call);
    ji_value base = operand(d, 0);
    ji_value square = ji_mul(g, base, base);
    if (exponent == 3)
        return ji_mul(g, square, base);
    return exponent > 0 ? square : ji_reciprocal(g, square);
}

static ji_value decompose_clamp(const ji_decomposition *d) {
    ji_value v = operand(d, 0);
    if (d->inputs[1])
        v = ji_maximum(d->g, v, operand(d, 1));
    return d->inputs[2] ? ji_minimum(d->g, v, operand(d, 2)) : v;
}

/* Leaky ReLU and ELU: positive values pass, and the rest are scaled. */
static ji_value decompose_rectifier(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = operand(d, 0);
    ji_value below = d->call->op == JI_OP_ELU ? ji_expm1(g, v) : v;
    ji_value scaled = ji_mul(g, below, ji_number(g, d->attrs[0]));
    return ji_where(g, ji_gt(g, v, ji_int(g, 0)), v, scaled);
}

static ji_value decompose_softplus(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = operand(d, 0);
    ji_value beta = ji_number(g, d->attrs[0]);
    ji_value scaled = ji_mul(g, v, beta);
    ji_value smooth = ji_div(g, ji_log1p(g, ji_exp(g, scaled)), beta);
    return ji_where(g, ji_gt(g, scaled, ji_number(g, d->attrs[1])), v, smooth);
}

/* ---- Making tensors */

static ji_value decompose_full(const ji_decomposition *d) {
    return ji_fill_result(d, d->inputs[0]);
}

static ji_value decompose_arange(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_expr start = d->attrs[1];
    ji_expr step = d->attrs[3];
    ji_value v = ji_count_up(g, d->call->shape[0]);
    if (ji_expr_is_real(d->x, start) || ji_expr_is_real(d->x, d->attrs[2]) ||
        ji_expr_is_real(d->x, step))
        v = ji_cast(g, v, JI_F64);
    if (step != 1)
        v = ji_mul(g, v, ji_number(g, step));
    return start == 0 ? v : ji_add(g, v, ji_number(g, start));
}

/* ---- Random values */

static ji_value positions(const ji_decomposition *d) {
    ji_value flat = ji_count_up(d->g, ji_element_count(d->x, d->call));
    return ji_reshape_to(d->g, flat, d->call->rank, d->call->shape);
}

static ji_value top_bits(const ji_decomposition *d, ji_value counter, int count) {
    ji_value seed = ji_convert(d->g, d->inputs[0], JI_I64);
    ji_value bits = ji_record(d->g, JI_OP_RANDOM_BITS, JI_VALUES(seed, counter), JI_NONE);
    return ji_shift_right(d->g, bits, ji_int(d->g, 64 - count));
}

/* As many bits as the significand holds, so that no value rounds up to 1. */
static ji_value uniform(const ji_decomposition *d, ji_value counter, ji_dtype dtype) {
    static const int significand[] = {[JI_BF16] = 8, [JI_F16] = 11, [JI_F32] = 24, [JI_F64] = 53};
    ji_graph *g = d->g;
    ji_value bits = top_bits(d, counter, significand[dtype]);
    ji_value whole = ji_cast(g, bits, dtype == JI_F64 ? JI_I64 : JI_I32);
    ji_value real = ji_cast(g, whole, ji_wide_dtype(dtype));
    return ji_mul(g, real, ji_real(g, ldexp(1, -significand[dtype])));
}

static ji_value decompose_random_uniform(const ji_decomposition *d) {
    return uniform(d, positions(d), d->call->dtype);
}

/* Box and Muller's transform. 1 - u is never 0. */
static ji_value decompose_random_normal(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_dtype dtype = ji_wide_dtype(d->call->dtype);
    ji_value one = ji_int(g, 1);
    ji_value even = ji_mul(g, positions(d), ji_int(g, 2));
    ji_value logarithm = ji_log(g, ji_sub(g, one, uniform(d, even, dtype)));
    ji_value radius = ji_sqrt(g, ji_mul(g, logarithm, ji_int(g, -2)));
    ji_value turns = uniform(d, ji_add(g, even, one), dtype);
    return ji_mul(g, radius, ji_cos(g, ji_mul(g, turns, ji_real(g, 2 * M_PI))));
}

/* The range is worked out in u64, where it fits even when it would overflow a size. */
static ji_value decompose_random_int(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value low = ji_number(g, d->attrs[1]);
    ji_value range = ji_cast(g, ji_sub(g, ji_number(g, d->attrs[2]), low), JI_U64);
    ji_value offset = ji_remainder(g, top_bits(d, positions(d), 63), range);
    return ji_add(g, ji_cast(g, offset, JI_I64), low);
}

ji_decomposer *const ji_element_decomposers[JI_OP_COUNT] = {
    [JI_OP_POW] = decompose_pow,
    [JI_OP_CLAMP] = decompose_clamp,
    [JI_OP_LEAKY_RELU] = decompose_rectifier,
    [JI_OP_ELU] = decompose_rectifier,
    [JI_OP_SOFTPLUS] = decompose_softplus,
    [JI_OP_FULL] = decompose_full,
    [JI_OP_ARANGE] = decompose_arange,
    [JI_OP_RANDOM_UNIFORM] = decompose_random_uniform,
    [JI_OP_RANDOM_NORMAL] = decompose_random_normal,
    [JI_OP_RANDOM_INT] = decompose_random_int,
};
