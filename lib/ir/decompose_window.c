/* Decompositions of convolution and pooling. */
#include <math.h>
#include <string.h>

#include "ir/decompose.h"

/* Where the amount before the i-th of the last `rank` axes lies in a list of ji_pad's. */
static int32_t amount_before(int32_t rank, int32_t i) {
    return 2 * (rank - 1 - i);
}

/* ---- Convolution */

static ji_value convolve(const ji_decomposition *d, ji_value v, ji_value weight,
                         const ji_expr *window) {
    ji_graph *g = d->g;
    ji_value sums = ji_record(g, JI_OP_CONV, JI_VALUES(v, weight, NULL), JI_WINDOW_ATTRS, window);
    if (!d->inputs[2])
        return sums;
    ji_value bias = ji_reshape_to(g, d->inputs[2], 1, sums->shape + 1);
    return ji_add(g, sums, ji_append_ones(g, bias, v->rank - 2));
}

static ji_value decompose_conv(const ji_decomposition *d) {
    return convolve(d, d->inputs[0], d->inputs[1], d->attrs);
}

/* Puts stride - 1 zeros after each element of an axis. */
static ji_value spread_out(ji_graph *g, ji_value v, int32_t axis, ji_expr stride) {
    ji_expr shape[JI_MAX_RANK];
    memcpy(shape, v->shape, (size_t)v->rank * sizeof *shape);
    shape[axis] = ji_expr_mul(&g->exprs, shape[axis], stride);
    ji_expr amounts[6] = {0};
    int32_t count = 2 * (v->rank - axis);
    amounts[count - 1] = ji_expr_sub(&g->exprs, stride, 1);
    ji_value column = ji_split_axis(g, v, axis, JI_LIST(v->shape[axis], 1));
    ji_value padded = ji_pad_or_crop(g, column, count, amounts, JI_PAD_CONSTANT, NULL);
    return ji_reshape_to(g, padded, v->rank, shape);
}

/* [in, out / groups, ...] becomes [out, in / groups, ...], with the window reversed. */
static ji_value transpose_weight(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value weight = d->inputs[1];
    ji_expr groups = d->attrs[JI_WINDOW_GROUPS];
    ji_expr shape[JI_MAX_RANK];
    memcpy(shape, weight->shape, (size_t)weight->rank * sizeof *shape);
    shape[0] = d->call->shape[1];
    shape[1] = ji_expr_floor_div(d->x, weight->shape[0], groups);
    for (int32_t axis = 2; axis < weight->rank; axis++)
        weight = ji_reverse(g, weight, axis);
    ji_value grouped = ji_split_axis(g, weight, 0, JI_LIST(groups, shape[1]));
    return ji_reshape_to(g, ji_move_axis(g, grouped, 2, 1), weight->rank, shape);
}

static ji_value decompose_conv_transpose(const ji_decomposition *d) {
    ji_exprs *x = d->x;
    ji_value v = d->inputs[0];
    int32_t rank = v->rank - 2;
    ji_expr window[JI_WINDOW_ATTRS];
    ji_expr amounts[6] = {0};
    memcpy(window, d->attrs, sizeof window);
    for (int32_t i = 0; i < rank; i++) {
        ji_expr stride = window[JI_WINDOW_STRIDE + i];
        ji_expr span =
            ji_window_span(x, d->inputs[1]->shape[2 + i], window[JI_WINDOW_DILATION + i]);
        ji_expr margin = ji_expr_sub(x, span, window[JI_WINDOW_PADDING + i]);
        ji_expr extra = ji_expr_sub(x, window[JI_WINDOW_OUTPUT_PADDING + i], stride);
        amounts[amount_before(rank, i)] = ji_expr_sub(x, margin, 1);
        amounts[amount_before(rank, i) + 1] = ji_expr_add(x, margin, extra);
        v = spread_out(d->g, v, 2 + i, stride);
        window[JI_WINDOW_STRIDE + i] = 1;
        window[JI_WINDOW_PADDING + i] = 0;
        window[JI_WINDOW_OUTPUT_PADDING + i] = 0;
    }
    v = ji_pad_or_crop(d->g, v, 2 * rank, amounts, JI_PAD_CONSTANT, NULL);
    return convolve(d, v, transpose_weight(d), window);
}

/* ---- Pooling. Each pooled axis becomes a row of windows, with a new last axis within them. */

static bool is_adaptive(const ji_decomposition *d) {
    return d->call->op == JI_OP_ADAPTIVE_MAX_POOL || d->call->op == JI_OP_ADAPTIVE_AVG_POOL;
}

static int32_t pooled_rank(const ji_decomposition *d) {
    if (is_adaptive(d))
        return d->call->attr_count - (d->call->op == JI_OP_ADAPTIVE_MAX_POOL);
    return (int32_t)d->attrs[JI_WINDOW_RANK];
}

/* The size of the i-th pooled axis, of the operand or of the result. */
static ji_expr pooled_size(const ji_decomposition *d, ji_value v, int32_t i) {
    return v->shape[v->rank - pooled_rank(d) + i];
}

static ji_value sliding_windows(const ji_decomposition *d, ji_value v, ji_value fill) {
    ji_exprs *x = d->x;
    const ji_expr *window = d->attrs;
    int32_t rank = pooled_rank(d);
    int32_t first = v->rank - rank;
    ji_expr amounts[6] = {0};
    for (int32_t i = 0; i < rank; i++) {
        ji_expr before = window[JI_WINDOW_PADDING + i];
        ji_expr steps = ji_expr_sub(x, pooled_size(d, d->call, i), 1);
        ji_expr span =
            ji_window_span(x, window[JI_WINDOW_SIZE + i], window[JI_WINDOW_DILATION + i]);
        ji_expr reach = ji_expr_add(x, ji_expr_mul(x, steps, window[JI_WINDOW_STRIDE + i]), span);
        ji_expr overhang = ji_expr_sub(x, reach, ji_expr_add(x, before, v->shape[first + i]));
        amounts[amount_before(rank, i)] = before;
        amounts[amount_before(rank, i) + 1] = window[JI_WINDOW_CEIL_MODE] ? overhang : before;
    }
    v = ji_pad_or_crop(d->g, v, 2 * rank, amounts, JI_PAD_CONSTANT, fill);
    for (int32_t i = 0; i < rank; i++)
        v = ji_unfold(d->g, v, first + i, window[JI_WINDOW_SIZE + i], window[JI_WINDOW_STRIDE + i],
                      window[JI_WINDOW_DILATION + i]);
    return v;
}

/* Where each window of an axis starts, and where it ends, exclusively. */
typedef struct bounds {
    ji_value start;
    ji_value end;
} bounds;

static bounds adaptive_bounds(ji_graph *g, ji_expr length, ji_expr count) {
    ji_exprs *x = &g->exprs;
    ji_expr divisor = ji_expr_max(x, count, 1);
    ji_expr rounding_up = ji_expr_sub(x, ji_expr_add(x, length, divisor), 1);
    ji_value scaled = ji_count_up(g, count);
    scaled = ji_mul(g, scaled, ji_number(g, length));
    ji_value next = ji_add(g, scaled, ji_number(g, rounding_up));
    ji_value start = ji_floor_div(g, scaled, ji_number(g, divisor));
    return (bounds){start, ji_floor_div(g, next, ji_number(g, divisor))};
}

/* Windows of unequal sizes are gathered at the greatest size, and masked. */
static ji_value adaptive_windows(ji_graph *g, ji_value v, int32_t axis, ji_expr count,
                                 ji_value fill) {
    ji_exprs *x = &g->exprs;
    ji_expr length = v->shape[axis];
    ji_expr size = ji_expr_exact_div(x, length, count);
    if (size != JI_NO_EXPR)
        return ji_move_axis(g, ji_split_axis(g, v, axis, JI_LIST(count, size)), axis + 1, v->rank);
    size = ji_expr_add(x, ji_expr_ceil_div(x, length, ji_expr_max(x, count, 1)), 1);
    bounds window = adaptive_bounds(g, length, count);
    ji_value places = ji_count_up(g, ji_expr_min(x, size, length));
    places = ji_add(g, ji_append_ones(g, window.start, 1), places);
    ji_value inside = ji_lt(g, places, ji_append_ones(g, window.end, 1));
    places = ji_minimum(g, places, ji_number(g, ji_expr_sub(x, length, 1)));
    ji_value gathered = ji_index_select(g, v, axis, places);
    ji_value masked = ji_where(g, ji_append_ones(g, inside, v->rank - 1 - axis), gathered, fill);
    return ji_move_axis(g, masked, axis + 1, v->rank);
}

static ji_value windows_of(const ji_decomposition *d, ji_value v, ji_value fill) {
    if (!is_adaptive(d))
        return sliding_windows(d, v, fill);
    int32_t first = v->rank - pooled_rank(d);
    for (int32_t i = 0; i < pooled_rank(d); i++)
        v = adaptive_windows(d->g, v, first + i, pooled_size(d, d->call, i), fill);
    return v;
}

static ji_value reduce_windows(const ji_decomposition *d, ji_op op, ji_value windows) {
    return ji_reduce(d->g, op, windows, ji_last_axes(windows->rank, pooled_rank(d)));
}

static ji_value lowest_value(ji_graph *g, ji_dtype dtype) {
    if (ji_dtype_is_float(dtype))
        return ji_real(g, -INFINITY);
    if (ji_dtype_is_unsigned(dtype))
        return ji_int(g, 0);
    return ji_int(g, -(INT64_MAX >> (64 - 8 * ji_dtype_bytes(dtype))) - 1);
}

/* In PyTorch's pools the last NaN wins, or else the first of the greatest, and never padding. One
 * maximum finds it: a NaN at place p scores p, and a greatest element scores -1 - p. */
static ji_value place_of_maximum(const ji_decomposition *d, ji_value windows, ji_value top) {
    ji_graph *g = d->g;
    int32_t rank = pooled_rank(d);
    const ji_expr *sizes = d->inputs[0]->shape + d->call->rank - rank;
    ji_expr count = ji_expr_product(d->x, rank, sizes);
    ji_value places = ji_reshape_to(g, ji_count_up(g, count), rank, sizes);
    places = windows_of(d, places, ji_number(g, count));
    ji_value greatest = ji_eq(g, windows, top);
    ji_value scores = ji_bitwise_not(g, ji_where(g, greatest, places, ji_number(g, count)));
    if (ji_dtype_is_float(windows->dtype))
        scores = ji_where(g, ji_isnan(g, windows), places, scores);
    ji_value best = reduce_windows(d, JI_OP_AMAX, scores);
    best = ji_maximum(g, best, ji_bitwise_not(g, best));
    ji_value only_padding = ji_eq(g, best, ji_number(g, count));
    return ji_where(g, only_padding, ji_int(g, -1), best);
}

static ji_value decompose_max_pool(const ji_decomposition *d) {
    ji_value v = ji_make_wide(d->g, d->inputs[0]);
    ji_value windows = windows_of(d, v, lowest_value(d->g, d->inputs[0]->dtype));
    ji_value top = reduce_windows(d, JI_OP_AMAX, windows);
    ji_expr part = d->attrs[is_adaptive(d) ? 0 : JI_WINDOW_ATTRS];
    return part == JI_PART_INDICES ? place_of_maximum(d, windows, top) : top;
}

/* How many elements the windows of the i-th axis count. An overhang never counts. */
static ji_value sliding_lengths(const ji_decomposition *d, int32_t i) {
    ji_graph *g = d->g;
    ji_expr size = d->attrs[JI_WINDOW_SIZE + i];
    ji_expr padding = d->attrs[JI_WINDOW_PADDING + i];
    ji_expr counted = d->attrs[JI_WINDOW_EXCLUDE_PADDING] ? 0 : padding;
    if (!d->attrs[JI_WINDOW_CEIL_MODE] && counted == padding)
        return ji_number(g, size);
    ji_value start = ji_count_up(g, pooled_size(d, d->call, i));
    start = ji_mul(g, start, ji_number(g, d->attrs[JI_WINDOW_STRIDE + i]));
    start = ji_sub(g, start, ji_number(g, padding));
    ji_value end = ji_add(g, start, ji_number(g, size));
    end = ji_minimum(g, end,
                     ji_number(g, ji_expr_add(d->x, pooled_size(d, d->inputs[0], i), counted)));
    return ji_sub(g, end, ji_maximum(g, start, ji_number(g, ji_expr_sub(d->x, 0, counted))));
}

static ji_value adaptive_lengths(const ji_decomposition *d, int32_t i) {
    ji_expr length = pooled_size(d, d->inputs[0], i);
    ji_expr count = pooled_size(d, d->call, i);
    ji_expr size = ji_expr_exact_div(d->x, length, count);
    if (size != JI_NO_EXPR)
        return ji_number(d->g, size);
    bounds window = adaptive_bounds(d->g, length, count);
    return ji_sub(d->g, window.end, window.start);
}

static ji_value divisor_of(const ji_decomposition *d) {
    if (!is_adaptive(d) && d->attrs[JI_WINDOW_DIVISOR])
        return ji_int(d->g, d->attrs[JI_WINDOW_DIVISOR]);
    ji_value divisor = NULL;
    for (int32_t i = 0; i < pooled_rank(d); i++) {
        ji_value lengths = is_adaptive(d) ? adaptive_lengths(d, i) : sliding_lengths(d, i);
        if (lengths->rank)
            lengths = ji_append_ones(d->g, lengths, pooled_rank(d) - 1 - i);
        divisor = divisor ? ji_mul(d->g, divisor, lengths) : lengths;
    }
    return divisor;
}

static ji_value decompose_avg_pool(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = ji_make_wide(g, d->inputs[0]);
    ji_value totals = reduce_windows(d, JI_OP_SUM, windows_of(d, v, ji_int(g, 0)));
    totals = ji_reshape_to(g, totals, d->call->rank, d->call->shape);
    return (ji_dtype_is_float(v->dtype) ? ji_div : ji_trunc_div)(g, totals, divisor_of(d));
}

ji_decomposer *const ji_window_decomposers[JI_OP_COUNT] = {
    [JI_OP_CONV] = decompose_conv,         [JI_OP_CONV_TRANSPOSE] = decompose_conv_transpose,
    [JI_OP_MAX_POOL] = decompose_max_pool, [JI_OP_ADAPTIVE_MAX_POOL] = decompose_max_pool,
    [JI_OP_AVG_POOL] = decompose_avg_pool, [JI_OP_ADAPTIVE_AVG_POOL] = decompose_avg_pool,
};
