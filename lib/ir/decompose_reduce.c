/* Decompositions of reductions, scans, sorting and the search for nonzero elements. */
#include "ir/decompose.h"

ji_value ji_reduce(ji_graph *g, ji_op op, ji_value v, uint32_t axes) {
    ji_expr attrs[1 + JI_MAX_RANK] = {true};
    int32_t count = 1;
    for (int32_t i = 0; i < JI_MAX_RANK; i++)
        if (axes >> i & 1)
            attrs[count++] = i;
    return ji_record(g, op, JI_VALUES(ji_with_axis(g, v)), count, attrs);
}

ji_expr ji_count_over(ji_exprs *x, ji_value v, uint32_t axes) {
    ji_expr sizes[JI_MAX_RANK];
    for (int32_t i = 0; i < v->rank; i++)
        sizes[i] = axes >> i & 1 ? v->shape[i] : 1;
    return ji_expr_product(x, v->rank, sizes);
}

/* The operand with an axis at least, in the dtype that the op accumulates or compares in. */
static ji_value operand(const ji_decomposition *d) {
    ji_dtype dtype = d->inputs[0]->dtype;
    ji_op op = d->call->op;
    if (op == JI_OP_SUM || op == JI_OP_PROD || op == JI_OP_CUMSUM || op == JI_OP_CUMPROD ||
        op == JI_OP_LOGSUMEXP)
        dtype = d->call->dtype;
    return ji_with_axis(d->g, ji_convert(d->g, d->inputs[0], ji_wide_dtype(dtype)));
}

/* ---- Reductions */

static ji_value reduce(const ji_decomposition *d, ji_op op, ji_value v) {
    return ji_reduce(d->g, op, v, ji_reduced_axes(d->call));
}

static ji_expr reduced_count(const ji_decomposition *d) {
    return ji_count_over(d->x, d->inputs[0], ji_reduced_axes(d->call));
}

static ji_value decompose_reduction(const ji_decomposition *d) {
    return reduce(d, d->call->op, operand(d));
}

static ji_value decompose_mean(const ji_decomposition *d) {
    ji_value total = reduce(d, JI_OP_SUM, operand(d));
    return ji_div(d->g, total, ji_number(d->g, reduced_count(d)));
}

/* Counts witnesses or counterexamples. However a sum of zeros and ones is rounded, it is zero only
 * if they all are; and unlike a maximum it is defined for an empty axis. */
static ji_value decompose_any_or_all(const ji_decomposition *d) {
    ji_graph *g = d->g;
    bool any = d->call->op == JI_OP_ANY;
    ji_value flags = any ? ji_convert(g, d->inputs[0], JI_BOOL) : ji_logical_not(g, d->inputs[0]);
    ji_value count = reduce(d, JI_OP_SUM, ji_cast(g, flags, JI_F32));
    return (any ? ji_ne : ji_eq)(g, count, ji_int(g, 0));
}

/* An infinite maximum is not subtracted, since that would give NaN. */
static ji_value decompose_logsumexp(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = operand(d);
    if (reduced_count(d) == 0)
        return ji_log(g, reduce(d, JI_OP_SUM, v));
    ji_value top = reduce(d, JI_OP_AMAX, v);
    ji_value infinite = ji_isinf(g, top);
    ji_value shift = ji_where(g, infinite, ji_int(g, 0), top);
    ji_value total = reduce(d, JI_OP_SUM, ji_exp(g, ji_sub(g, v, shift)));
    return ji_add(g, ji_log(g, total), shift);
}

static ji_value decompose_spread(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value deviation = reduce(d, JI_OP_DEVIATION, operand(d));
    ji_expr freedom = ji_expr_max(d->x, ji_expr_sub(d->x, reduced_count(d), d->attrs[0]), 0);
    ji_value variance = ji_div(g, deviation, ji_number(g, freedom));
    return d->call->op == JI_OP_STD ? ji_sqrt(g, variance) : variance;
}

/* ---- Along one axis */

static int32_t axis_of(const ji_decomposition *d) {
    return ji_plain_axis(d->attrs[0], d->inputs[0]->rank);
}

static ji_value decompose_softmax(const ji_decomposition *d) {
    ji_graph *g = d->g;
    uint32_t axis = 1U << axis_of(d);
    ji_value v = operand(d);
    ji_value shifted = ji_sub(g, v, ji_reduce(g, JI_OP_AMAX, v, axis));
    ji_value weights = ji_exp(g, shifted);
    ji_value total = ji_reduce(g, JI_OP_SUM, weights, axis);
    if (d->call->op == JI_OP_LOG_SOFTMAX)
        return ji_sub(g, shifted, ji_log(g, total));
    return ji_mul(g, weights, ji_reciprocal(g, total));
}

static ji_value decompose_scan(const ji_decomposition *d) {
    return ji_record(d->g, d->call->op, JI_VALUES(operand(d)), JI_LIST(axis_of(d)));
}

/* The latest place where an element was the running extreme. After a NaN, only NaNs are. */
static ji_value decompose_running_place(const ji_decomposition *d) {
    ji_graph *g = d->g;
    int32_t axis = axis_of(d);
    ji_value v = operand(d);
    ji_value running = (d->call->op == JI_OP_CUMARGMAX ? ji_cummax : ji_cummin)(g, v, axis, NULL);
    ji_value leads = ji_eq(g, v, running);
    if (ji_dtype_is_float(v->dtype))
        leads = ji_logical_or(g, leads, ji_isnan(g, v));
    ji_value places = ji_append_ones(g, ji_count_up(g, v->shape[axis]), v->rank - 1 - axis);
    return ji_cummax(g, ji_where(g, leads, places, ji_int(g, 0)), axis, NULL);
}

static ji_value decompose_argsort(const ji_decomposition *d) {
    ji_value v = operand(d);
    int32_t axis = axis_of(d);
    int32_t last = v->rank - 1;
    ji_value order = ji_record(d->g, JI_OP_ARGSORT, JI_VALUES(ji_move_axis(d->g, v, axis, last)),
                               JI_LIST(last, d->attrs[1], ji_axis_size(d->call, axis)));
    return ji_move_axis(d->g, order, last, axis);
}

/* ---- Nonzero elements */

/* The row-major places of the set flags. The others all write to one spare slot. */
static ji_value compact(ji_graph *g, ji_value flags, ji_expr found) {
    ji_value ordinals = ji_cumsum(g, ji_cast(g, flags, JI_I64), 0);
    ji_value slots = ji_sub(g, ordinals, ji_int(g, 1));
    slots = ji_where(g, flags, slots, ji_number(g, found));
    ji_value zero = ji_cast(g, ji_int(g, 0), JI_I64);
    ji_value table = ji_expand(g, zero, JI_LIST(ji_expr_add(&g->exprs, found, 1)));
    table = ji_scatter(g, table, 0, slots, ji_count_up(g, flags->shape[0]), JI_COMBINE_REPLACE);
    return ji_narrow(g, table, 0, 0, found);
}

static ji_value decompose_nonzero(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = d->inputs[0];
    ji_expr count = ji_element_count(d->x, v);
    int64_t most = ji_expr_high(d->x, count);
    ji_value flags = ji_reshape_to(g, ji_convert(g, v, JI_BOOL), JI_LIST(count));
    ji_expr found = 0;
    if (most > 0)
        found = ji_item(g, ji_reduce(g, JI_OP_SUM, ji_cast(g, flags, JI_I64), 1), 0, most);
    if (found == 0 || v->rank == 0)
        return ji_expand(g, ji_int(g, 0), JI_LIST(found, v->rank));

    ji_value columns[JI_MAX_RANK];
    ji_value rest = ji_append_ones(g, compact(g, flags, found), 1);
    for (int32_t axis = v->rank - 1; axis > 0; axis--) {
        ji_value size = ji_number(g, ji_expr_max(d->x, v->shape[axis], 1));
        columns[axis] = ji_remainder(g, rest, size);
        rest = ji_floor_div(g, rest, size);
    }
    columns[0] = rest;
    return v->rank == 1 ? rest : ji_concat(g, v->rank, columns, 1);
}

ji_decomposer *const ji_reduce_decomposers[JI_OP_COUNT] = {
    [JI_OP_SUM] = decompose_reduction,
    [JI_OP_PROD] = decompose_reduction,
    [JI_OP_AMAX] = decompose_reduction,
    [JI_OP_AMIN] = decompose_reduction,
    [JI_OP_ARGMAX] = decompose_reduction,
    [JI_OP_ARGMIN] = decompose_reduction,
    [JI_OP_DEVIATION] = decompose_reduction,
    [JI_OP_MEAN] = decompose_mean,
    [JI_OP_ANY] = decompose_any_or_all,
    [JI_OP_ALL] = decompose_any_or_all,
    [JI_OP_LOGSUMEXP] = decompose_logsumexp,
    [JI_OP_VAR] = decompose_spread,
    [JI_OP_STD] = decompose_spread,
    [JI_OP_SOFTMAX] = decompose_softmax,
    [JI_OP_LOG_SOFTMAX] = decompose_softmax,
    [JI_OP_CUMSUM] = decompose_scan,
    [JI_OP_CUMPROD] = decompose_scan,
    [JI_OP_CUMMAX] = decompose_scan,
    [JI_OP_CUMMIN] = decompose_scan,
    [JI_OP_LOGCUMSUMEXP] = decompose_scan,
    [JI_OP_CUMARGMAX] = decompose_running_place,
    [JI_OP_CUMARGMIN] = decompose_running_place,
    [JI_OP_ARGSORT] = decompose_argsort,
    [JI_OP_NONZERO] = decompose_nonzero,
};
