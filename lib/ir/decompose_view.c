/* Decompositions of ops that move elements: views, joins, gathers and scatters. */
#include "ir/decompose.h"

/* ---- Primitive views */

static bool has_shape(ji_value v, int32_t rank, const ji_expr *shape) {
    bool same = v->rank == rank;
    for (int32_t i = 0; same && i < rank; i++)
        same = v->shape[i] == shape[i];
    return same;
}

ji_value ji_reshape_to(ji_graph *g, ji_value v, int32_t rank, const ji_expr *shape) {
    if (v->op == JI_OP_RESHAPE && !v->inputs[0]->weak)
        v = v->inputs[0];
    return has_shape(v, rank, shape) ? v : ji_reshape(g, v, rank, shape);
}

ji_value ji_expand_to(ji_graph *g, ji_value v, int32_t rank, const ji_expr *shape) {
    return has_shape(v, rank, shape) ? v : ji_expand(g, v, rank, shape);
}

ji_value ji_with_axis(ji_graph *g, ji_value v) {
    return v->rank ? v : ji_reshape_to(g, v, JI_LIST(1));
}

ji_value ji_append_ones(ji_graph *g, ji_value v, int32_t count) {
    ji_expr shape[JI_MAX_RANK];
    JI_ASSERT(&g->arena, v->rank + count <= JI_MAX_RANK);
    for (int32_t i = 0; i < v->rank + count; i++)
        shape[i] = i < v->rank ? v->shape[i] : 1;
    return ji_reshape_to(g, v, v->rank + count, shape);
}

ji_value ji_split_axis(ji_graph *g, ji_value v, int32_t axis, int32_t count, const ji_expr *sizes) {
    ji_expr shape[JI_MAX_RANK];
    int32_t rank = v->rank + count - 1;
    JI_ASSERT(&g->arena, rank <= JI_MAX_RANK);
    for (int32_t i = 0; i < rank; i++) {
        if (i >= axis && i < axis + count)
            shape[i] = sizes[i - axis];
        else
            shape[i] = v->shape[i < axis ? i : i - count + 1];
    }
    return ji_reshape_to(g, v, rank, shape);
}

ji_value ji_align(ji_graph *g, ji_value v, int32_t rank, int32_t count, const ji_expr *shape) {
    ji_expr own[JI_MAX_RANK];
    ji_expr stretched[JI_MAX_RANK];
    for (int32_t i = 0; i < rank; i++) {
        own[i] = i < rank - v->rank ? 1 : v->shape[i - (rank - v->rank)];
        stretched[i] = i < count && own[i] != 1 ? shape[i] : own[i];
    }
    return ji_expand_to(g, ji_reshape_to(g, v, rank, own), rank, stretched);
}

static ji_value permute(ji_graph *g, ji_value v, const int64_t *axes) {
    for (int32_t i = 0; i < v->rank; i++)
        if (axes[i] != i)
            return ji_permute(g, v, v->rank, axes);
    return v;
}

ji_value ji_move_axis(ji_graph *g, ji_value v, int32_t from, int32_t to) {
    int64_t axes[JI_MAX_RANK] = {0};
    for (int32_t i = 0; i < v->rank; i++) {
        int32_t among_others = i - (i > to);
        axes[i] = i == to ? from : among_others + (among_others >= from);
    }
    return permute(g, v, axes);
}

static ji_value narrow(ji_graph *g, ji_value v, int32_t axis, ji_expr start, ji_expr length,
                       int64_t step) {
    if (start == 0 && length == v->shape[axis] && (step == 1 || length == 1))
        return v;
    return ji_record(g, JI_OP_NARROW, JI_VALUES(v), JI_LIST(axis, start, length, step));
}

ji_value ji_reverse(ji_graph *g, ji_value v, int32_t axis) {
    return narrow(g, v, axis, ji_expr_sub(&g->exprs, v->shape[axis], 1), v->shape[axis], -1);
}

static ji_value crop(ji_graph *g, ji_value v, int32_t count, const ji_expr *amounts) {
    ji_exprs *x = &g->exprs;
    for (int32_t i = 0; i < count; i += 2) {
        int32_t axis = v->rank - 1 - i / 2;
        ji_expr before = ji_expr_min(x, amounts[i], 0);
        ji_expr change = ji_expr_add(x, before, ji_expr_min(x, amounts[i + 1], 0));
        v = narrow(g, v, axis, ji_expr_sub(x, 0, before), ji_expr_add(x, v->shape[axis], change),
                   1);
    }
    return v;
}

static ji_value grow(ji_graph *g, ji_value v, int32_t count, const ji_expr *amounts,
                     ji_pad_mode mode, ji_value fill) {
    ji_expr growth[2 * JI_MAX_RANK];
    bool grows = false;
    for (int32_t i = 0; i < count; i++) {
        growth[i] = ji_expr_max(&g->exprs, amounts[i], 0);
        grows |= growth[i] != 0;
    }
    if (!grows)
        return v;
    return ji_pad(g, v, count, growth, mode, ji_convert(g, fill ? fill : ji_int(g, 0), v->dtype));
}

ji_value ji_pad_or_crop(ji_graph *g, ji_value v, int32_t count, const ji_expr *amounts,
                        ji_pad_mode mode, ji_value fill) {
    if (mode == JI_PAD_CIRCULAR)
        return grow(g, crop(g, v, count, amounts), count, amounts, mode, fill);
    return crop(g, grow(g, v, count, amounts, mode, fill), count, amounts);
}

/* ---- Views */

static int32_t axis_attr(const ji_decomposition *d, int32_t index) {
    return ji_plain_axis(d->attrs[index], d->inputs[0]->rank);
}

static ji_value same_elements(const ji_decomposition *d) {
    return d->inputs[0];
}

static ji_value decompose_expand(const ji_decomposition *d) {
    return ji_fill_result(d, d->inputs[0]);
}

static ji_value decompose_permute(const ji_decomposition *d) {
    int64_t axes[JI_MAX_RANK] = {0};
    for (int32_t i = 0; i < d->call->rank; i++)
        axes[i] = axis_attr(d, i);
    return permute(d->g, d->inputs[0], axes);
}

static ji_value decompose_transpose(const ji_decomposition *d) {
    int64_t axes[JI_MAX_RANK];
    for (int32_t i = 0; i < JI_MAX_RANK; i++)
        axes[i] = i;
    axes[axis_attr(d, 0)] = axis_attr(d, 1);
    axes[axis_attr(d, 1)] = axis_attr(d, 0);
    return permute(d->g, d->inputs[0], axes);
}

static ji_value decompose_flip(const ji_decomposition *d) {
    ji_value v = d->inputs[0];
    for (int32_t i = 0; v->rank && i < d->call->attr_count; i++)
        v = ji_reverse(d->g, v, axis_attr(d, i));
    return v;
}

/* The copies get an axis of their own. Where there is no room for it, others are merged first. */
static ji_value repeat_axis(ji_graph *g, ji_value v, int32_t axis, ji_expr count) {
    if (v->rank == JI_MAX_RANK) {
        ji_expr outer = ji_expr_product(&g->exprs, axis, v->shape);
        ji_expr inner = ji_expr_product(&g->exprs, v->rank - axis, v->shape + axis);
        return repeat_axis(g, ji_reshape_to(g, v, JI_LIST(outer, inner)), 1, count);
    }
    v = ji_split_axis(g, v, axis, JI_LIST(1, v->shape[axis]));
    ji_expr shape[JI_MAX_RANK];
    for (int32_t i = 0; i < v->rank; i++)
        shape[i] = i == axis ? count : v->shape[i];
    return ji_expand_to(g, v, v->rank, shape);
}

static ji_value decompose_repeat(const ji_decomposition *d) {
    int32_t rank = d->call->rank;
    ji_value v = ji_align(d->g, d->inputs[0], rank, JI_NONE);
    for (int32_t axis = 0; axis < rank; axis++) {
        if (d->attrs[axis] == 1)
            continue;
        ji_expr shape[JI_MAX_RANK];
        for (int32_t i = 0; i < rank; i++)
            shape[i] = i == axis ? d->call->shape[i] : v->shape[i];
        v = ji_reshape_to(d->g, repeat_axis(d->g, v, axis, d->attrs[axis]), rank, shape);
    }
    return v;
}

static ji_value decompose_narrow(const ji_decomposition *d) {
    return narrow(d->g, d->inputs[0], axis_attr(d, 0), d->attrs[1], d->attrs[2], d->attrs[3]);
}

static ji_value decompose_slice(const ji_decomposition *d) {
    ji_value v = d->inputs[0];
    int32_t axis = axis_attr(d, 0);
    ji_expr length = d->call->shape[axis];
    /* A step so long that it takes one element at most could overflow an index. */
    int64_t step = ji_expr_high(d->x, length) <= 1 ? 1 : d->attrs[3];
    return narrow(d->g, v, axis, ji_slice_bound(d->x, d->attrs[1], v->shape[axis]), length, step);
}

static ji_value decompose_select(const ji_decomposition *d) {
    ji_value v = d->inputs[0];
    int32_t axis = axis_attr(d, 0);
    return narrow(d->g, v, axis, ji_wrap_index(d->x, d->attrs[1], v->shape[axis]), 1, 1);
}

static ji_value decompose_unfold(const ji_decomposition *d) {
    if (d->inputs[0]->rank == 0)
        return ji_fill_result(d, d->inputs[0]);
    return ji_unfold(d->g, d->inputs[0], axis_attr(d, 0), d->attrs[1], d->attrs[2], d->attrs[3]);
}

static ji_value decompose_pad(const ji_decomposition *d) {
    return ji_pad_or_crop(d->g, d->inputs[0], d->call->attr_count - 1, d->attrs + 1,
                          (ji_pad_mode)d->attrs[0], d->inputs[1]);
}

/* ---- Gathers */

static ji_value decompose_index_select(const ji_decomposition *d) {
    return ji_index_select(d->g, ji_with_axis(d->g, d->inputs[0]), axis_attr(d, 0), d->inputs[1]);
}

static ji_value decompose_gather(const ji_decomposition *d) {
    ji_value v = ji_with_axis(d->g, d->inputs[0]);
    return ji_gather(d->g, v, axis_attr(d, 0), ji_with_axis(d->g, d->inputs[1]));
}

/* ---- Writes */

static ji_value decompose_concat(const ji_decomposition *d) {
    int32_t count = d->call->input_count;
    ji_value *parts = JI_NEW(&d->g->arena, ji_value, (size_t)count);
    for (int32_t i = 0; i < count; i++)
        parts[i] = ji_convert(d->g, d->inputs[i], d->call->dtype);
    return count == 1 ? parts[0] : ji_concat(d->g, count, parts, axis_attr(d, 0));
}

static ji_value decompose_slice_scatter(const ji_decomposition *d) {
    ji_value source = ji_convert(d->g, d->inputs[1], d->call->dtype);
    return ji_slice_scatter(d->g, d->inputs[0], source, axis_attr(d, 0), d->attrs[1], d->attrs[2]);
}

/* The target or the source of a scatter, in the dtype in which they combine. */
static ji_value combined_operand(const ji_decomposition *d, int32_t index, ji_combine combine) {
    ji_value v = ji_convert(d->g, d->inputs[index], d->call->dtype);
    return combine == JI_COMBINE_REPLACE ? v : ji_make_wide(d->g, v);
}

static ji_value decompose_index_put(const ji_decomposition *d) {
    ji_combine combine = (ji_combine)d->attrs[0];
    ji_value target = combined_operand(d, 0, combine);
    return ji_index_put(d->g, target, d->call->input_count - 2, d->inputs + 2,
                        combined_operand(d, 1, combine), combine);
}

static ji_value decompose_scatter(const ji_decomposition *d) {
    ji_combine combine = (ji_combine)d->attrs[1];
    ji_value target = ji_with_axis(d->g, combined_operand(d, 0, combine));
    ji_value source = combined_operand(d, 1, combine);
    return ji_scatter(d->g, target, axis_attr(d, 0), ji_with_axis(d->g, d->inputs[2]), source,
                      combine);
}

static ji_value decompose_update(const ji_decomposition *d) {
    ji_value value = ji_fill_result(d, d->inputs[1]);
    return ji_record(d->g, JI_OP_UPDATE, JI_VALUES(d->inputs[0], value), JI_NONE);
}

ji_decomposer *const ji_view_decomposers[JI_OP_COUNT] = {
    [JI_OP_RESHAPE] = same_elements,
    [JI_OP_FLATTEN] = same_elements,
    [JI_OP_SQUEEZE] = same_elements,
    [JI_OP_UNSQUEEZE] = same_elements,
    [JI_OP_EXPAND] = decompose_expand,
    [JI_OP_PERMUTE] = decompose_permute,
    [JI_OP_TRANSPOSE] = decompose_transpose,
    [JI_OP_FLIP] = decompose_flip,
    [JI_OP_REPEAT] = decompose_repeat,
    [JI_OP_NARROW] = decompose_narrow,
    [JI_OP_SLICE] = decompose_slice,
    [JI_OP_SELECT] = decompose_select,
    [JI_OP_UNFOLD] = decompose_unfold,
    [JI_OP_PAD] = decompose_pad,
    [JI_OP_INDEX_SELECT] = decompose_index_select,
    [JI_OP_GATHER] = decompose_gather,
    [JI_OP_CONCAT] = decompose_concat,
    [JI_OP_SLICE_SCATTER] = decompose_slice_scatter,
    [JI_OP_INDEX_PUT] = decompose_index_put,
    [JI_OP_SCATTER] = decompose_scatter,
    [JI_OP_UPDATE] = decompose_update,
};
