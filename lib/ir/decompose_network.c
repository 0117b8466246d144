/* Decompositions of matrix products, attention and norms. */
#include <float.h>

#include <jitind_backend.h>
#include <math.h>

#include "ir/decompose.h"

/* ---- Products */

/* A batch axis whose size is the constant 1 stays so, which lets lowering see a shared operand. */
static ji_value multiply(ji_graph *g, ji_value a, ji_value b, int32_t rank, const ji_expr *batch) {
    a = ji_align(g, a, rank, rank - 2, batch);
    return ji_matmul(g, a, ji_align(g, b, rank, rank - 2, batch));
}

static ji_value swap_last_axes(ji_graph *g, ji_value v) {
    return ji_move_axis(g, v, v->rank - 1, v->rank - 2);
}

static ji_value decompose_matmul(const ji_decomposition *d) {
    ji_value a = d->inputs[0];
    ji_value b = ji_append_ones(d->g, d->inputs[1], d->inputs[1]->rank == 1);
    return multiply(d->g, a, b, JI_MAX(a->rank, b->rank), d->call->shape);
}

static ji_value decompose_linear(const ji_decomposition *d) {
    ji_graph *g = d->g;
    const ji_node *call = d->call;
    ji_value weight = swap_last_axes(g, d->inputs[1]);
    ji_value product = multiply(g, d->inputs[0], weight, JI_MAX(call->rank, 2), call->shape);
    ji_value bias = d->inputs[2];
    if (!bias)
        return product;
    const ji_expr *trailing = call->shape + call->rank - bias->rank;
    return ji_add(g, product, ji_align(g, bias, bias->rank, bias->rank, trailing));
}

/* ---- Attention */

/* The operands, with leading axes that line up as a matrix product's do. */
typedef struct attention {
    ji_value q, k, v, mask;
    ji_causal causal;
    ji_expr scale;
    int32_t rank;
    ji_expr scores[JI_MAX_RANK]; /* their shape */
} attention;

/* Heads of q that share a head of k and v become an axis, on which k and v have size 1. */
static void group_heads(const ji_decomposition *d, attention *a) {
    int32_t axis = a->rank - 3;
    ji_expr heads = a->q->shape[axis];
    ji_expr shared = ji_is_constant(a->v->shape[axis]) ? a->v->shape[axis] : a->k->shape[axis];
    int32_t count = heads == shared || shared == 1 ? 1 : 2;
    const ji_expr shared_sizes[] = {shared, 1};
    a->k = ji_split_axis(d->g, a->k, axis, count, shared_sizes);
    a->v = ji_split_axis(d->g, a->v, axis, count, shared_sizes);
    if (count == 1)
        return;
    ji_expr group = ji_expr_floor_div(d->x, heads, ji_expr_max(d->x, shared, 1));
    a->q = ji_split_axis(d->g, a->q, axis, JI_LIST(shared, group));
    if (a->mask)
        a->mask = ji_split_axis(d->g, a->mask, axis, JI_LIST(shared, group));
    for (int32_t i = a->rank++; i > axis + 1; i--)
        a->scores[i] = a->scores[i - 1];
    a->scores[axis] = shared;
    a->scores[axis + 1] = group;
}

static ji_value additive_mask(const ji_decomposition *d, ji_value mask) {
    ji_graph *g = d->g;
    if (mask->dtype == JI_BOOL)
        mask = ji_where(g, mask, ji_real(g, 0), ji_real(g, -INFINITY));
    bool usable = mask->dtype == d->call->dtype && !mask->weak;
    return usable ? mask : ji_convert(g, mask, ji_wide_dtype(d->call->dtype));
}

static ji_expr scale_of(const ji_decomposition *d) {
    ji_value q = d->inputs[0];
    double given = 0;
    if (!ji_expr_as_double(d->x, d->attrs[1], &given) || !isnan(given))
        return ji_expr_make(d->x, JI_EXPR_TO_REAL, 1, d->attrs + 1);
    ji_expr depth = ji_expr_max(d->x, q->shape[q->rank - 1], 1);
    ji_expr root = ji_expr_make(d->x, JI_EXPR_REAL_SQRT, 1, &depth);
    return ji_expr_make(d->x, JI_EXPR_REAL_DIV, JI_LIST(1, root));
}

static ji_value hide_future(ji_graph *g, const attention *a, ji_value scores) {
    ji_expr queries = a->scores[a->rank - 2];
    ji_expr keys = a->scores[a->rank - 1];
    ji_value last_seen = ji_append_ones(g, ji_count_up(g, queries), 1);
    if (a->causal == JI_CAUSAL_END)
        last_seen = ji_add(g, last_seen, ji_number(g, ji_expr_sub(&g->exprs, keys, queries)));
    ji_value seen = ji_le(g, ji_count_up(g, keys), last_seen);
    return ji_where(g, seen, scores, ji_real(g, -INFINITY));
}

/* A softmax over the last axis that gives zeros for a row of -inf. */
static ji_value safe_softmax(ji_graph *g, ji_value scores) {
    uint32_t axis = ji_last_axes(scores->rank, 1);
    ji_value top = ji_reduce(g, JI_OP_AMAX, scores, axis);
    ji_value blind = ji_eq(g, top, ji_real(g, -INFINITY));
    ji_value weights = ji_exp(g, ji_sub(g, scores, ji_where(g, blind, ji_int(g, 0), top)));
    ji_value scale = ji_reciprocal(g, ji_reduce(g, JI_OP_SUM, weights, axis));
    return ji_mul(g, weights, ji_where(g, blind, ji_int(g, 0), scale));
}

static ji_value attend_in_steps(ji_graph *g, const attention *a) {
    ji_value q = ji_make_wide(g, a->q);
    ji_value scores = multiply(g, q, swap_last_axes(g, ji_make_wide(g, a->k)), a->rank, a->scores);
    scores = ji_mul(g, scores, ji_number(g, a->scale));
    if (a->mask)
        scores = ji_add(g, scores, a->mask);
    if (a->causal != JI_CAUSAL_NONE)
        scores = hide_future(g, a, scores);
    ji_value weights = safe_softmax(g, scores);
    return multiply(g, weights, ji_make_wide(g, a->v), a->rank, a->scores);
}

static ji_value decompose_attention(const ji_decomposition *d) {
    ji_graph *g = d->g;
    attention a = {.q = d->inputs[0],
                   .k = d->inputs[1],
                   .v = d->inputs[2],
                   .causal = (ji_causal)d->attrs[0],
                   .scale = scale_of(d),
                   .rank = d->call->rank};
    ji_expr values = a.v->shape[a.rank - 2];
    ji_expr keys = ji_is_constant(values) ? values : a.k->shape[a.rank - 2];
    if (keys == 0)
        return ji_fill_result(d, ji_int(g, 0));
    a.k = ji_split_axis(g, a.k, a.rank - 2, 1, &keys);
    for (int32_t i = 0; i < a.rank; i++)
        a.scores[i] = i == a.rank - 1 ? keys : d->call->shape[i];
    if (d->inputs[3])
        a.mask = ji_expand_to(g, additive_mask(d, d->inputs[3]), a.rank, a.scores);
    if (a.rank > 2)
        group_heads(d, &a);
    if (!(d->features & JI_FEATURE_ATTENTION) || d->call->dtype == JI_F64)
        return attend_in_steps(g, &a);
    ji_value operands[] = {a.q, a.k, a.v, a.mask};
    for (int32_t i = 0; i < 3; i++)
        operands[i] = ji_align(g, operands[i], a.rank, a.rank - 2, a.scores);
    return ji_record(g, JI_OP_ATTENTION, 4, operands, JI_LIST(a.causal, a.scale));
}

/* ---- Norms. Each part repeats the calls of those before it, and interning shares them. */

static ji_value mean_over(ji_graph *g, ji_value v, uint32_t axes, int64_t least_count) {
    ji_expr count = ji_expr_max(&g->exprs, ji_count_over(&g->exprs, v, axes), least_count);
    ji_value total = ji_reduce(g, JI_OP_SUM, v, axes);
    return ji_div(g, total, ji_number(g, count));
}

static ji_value reciprocal_root(ji_graph *g, ji_value variance, ji_expr epsilon) {
    return ji_rsqrt(g, ji_add(g, variance, ji_number(g, epsilon)));
}

/* A weight, bias or statistic, in the dtype that the norm computes in and with this shape. */
static ji_value factor(const ji_decomposition *d, int32_t index, int32_t rank,
                       const ji_expr *shape) {
    ji_value v = ji_convert(d->g, d->inputs[index], ji_wide_dtype(d->inputs[0]->dtype));
    return ji_reshape_to(d->g, v, rank, shape);
}

static ji_value scale_and_shift(const ji_decomposition *d, ji_value v, int32_t rank,
                                const ji_expr *shape) {
    if (d->inputs[1])
        v = ji_mul(d->g, v, factor(d, 1, rank, shape));
    if (d->call->input_count > 2 && d->inputs[2])
        v = ji_add(d->g, v, factor(d, 2, rank, shape));
    return v;
}

/* The part of a layer or group norm that the call asks for. As in PyTorch, the mean of nothing is
 * 0 here. `rank` and `shape` are for the weight and the bias.
 *
 * Where a row varies little, the rounding of its mean is all that would be left of it. So the pass
 * that sums the squares also measures that error, as `drift`. A constant row gives exact zeros. */
static ji_value standardise(const ji_decomposition *d, ji_value v, uint32_t axes, int32_t rank,
                            const ji_expr *shape) {
    ji_graph *g = d->g;
    ji_value rough = mean_over(g, v, axes, 1);
    ji_value centred = ji_sub(g, v, rough);
    ji_value drift = mean_over(g, centred, axes, 1);
    if (d->attrs[0] == JI_PART_MEAN) {
        ji_value is_finite = ji_isfinite(g, drift);
        return ji_where(g, is_finite, ji_add(g, rough, drift), rough);
    }
    ji_value power = mean_over(g, ji_mul(g, centred, centred), axes, 0);
    ji_value excess = ji_mul(g, drift, drift);
    excess = ji_minimum(g, excess, ji_real(g, FLT_MAX)); /* so that an overflow is not NaN */
    ji_value variance = ji_maximum(g, ji_sub(g, power, excess), ji_real(g, 0));
    ji_value rstd = reciprocal_root(g, variance, d->attrs[2]);
    if (d->attrs[0] == JI_PART_RSTD)
        return rstd;
    return scale_and_shift(d, ji_mul(g, ji_sub(g, centred, drift), rstd), rank, shape);
}

static ji_value decompose_layer_norm(const ji_decomposition *d) {
    ji_value v = ji_make_wide(d->g, d->inputs[0]);
    int32_t count = (int32_t)d->attrs[1];
    return standardise(d, v, ji_last_axes(v->rank, count), count, v->shape + v->rank - count);
}

static ji_value decompose_group_norm(const ji_decomposition *d) {
    ji_value v = ji_make_wide(d->g, d->inputs[0]);
    ji_expr groups = d->attrs[1];
    ji_expr members = ji_expr_floor_div(d->x, v->shape[1], groups);
    ji_expr places = ji_expr_product(d->x, v->rank - 2, v->shape + 2);
    v = ji_reshape_to(d->g, v, JI_LIST(v->shape[0], groups, members, places));
    return standardise(d, v, ji_last_axes(4, 2), JI_LIST(groups, members, 1));
}

static ji_value decompose_rms_norm(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = ji_make_wide(g, d->inputs[0]);
    int32_t count = (int32_t)d->attrs[0];
    ji_value power = mean_over(g, ji_mul(g, v, v), ji_last_axes(v->rank, count), 0);
    ji_value normal = ji_mul(g, v, reciprocal_root(g, power, d->attrs[1]));
    return scale_and_shift(d, normal, count, v->shape + v->rank - count);
}

/* One multiplication and one addition for each element, with all else done per channel. */
static ji_value decompose_batch_norm(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = ji_make_wide(g, d->inputs[0]);
    const ji_expr *channels = v->shape + 1;
    ji_value scale = reciprocal_root(g, factor(d, 2, 1, channels), d->attrs[0]);
    if (d->inputs[3])
        scale = ji_mul(g, scale, factor(d, 3, 1, channels));
    ji_value offset = ji_mul(g, factor(d, 1, 1, channels), scale);
    ji_value shift =
        d->inputs[4] ? ji_sub(g, factor(d, 4, 1, channels), offset) : ji_neg(g, offset);
    ji_value scaled = ji_mul(g, v, ji_append_ones(g, scale, v->rank - 2));
    return ji_add(g, scaled, ji_append_ones(g, shift, v->rank - 2));
}

ji_decomposer *const ji_network_decomposers[JI_OP_COUNT] = {
    [JI_OP_MATMUL] = decompose_matmul,         [JI_OP_LINEAR] = decompose_linear,
    [JI_OP_ATTENTION] = decompose_attention,   [JI_OP_LAYER_NORM] = decompose_layer_norm,
    [JI_OP_GROUP_NORM] = decompose_group_norm, [JI_OP_RMS_NORM] = decompose_rms_norm,
    [JI_OP_BATCH_NORM] = decompose_batch_norm,
};
