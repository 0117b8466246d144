/* Type rules for views and rearrangement. Their requirements keep every access within its tensor.
 */
#include "ir/infer.h"

/* Gives the result its operand's shape, and returns the axis that the first attribute names. */
static int32_t start_on_axis(ji_inference *t) {
    ji_need_rank(t, t->inputs[0], 1, JI_MAX_RANK, "the operand");
    ji_keep_shape(t);
    return ji_take_axis(t, t->attrs[0], t->rank);
}

static void drop_axes(ji_inference *t, int32_t first, int32_t count) {
    t->rank -= count;
    for (int32_t i = first; i < t->rank; i++)
        t->shape[i] = t->shape[i + count];
}

/* ---- Regrouping axes */

static ji_expr missing_size(const ji_inference *t, ji_expr count, ji_expr known) {
    ji_exprs *x = t->x;
    ji_expr quotient = known == 0 ? JI_NO_EXPR : ji_expr_exact_div(x, count, known);
    ji_expr divides = quotient != JI_NO_EXPR ? 1 : ji_expr_eq(x, ji_expr_mod(x, count, known), 0);
    JI_REQUIRE(t, ji_expr_and(x, ji_expr_ne(x, known, 0), divides),
               "%s elements do not settle the -1 in %s", ji_expr_text(x, count),
               ji_shape_text(x, t->rank, t->attrs));
    return quotient != JI_NO_EXPR ? quotient : ji_expr_floor_div(x, count, known);
}

static void infer_reshape(ji_inference *t) {
    ji_add_listed_axes(t, 0);
    int32_t missing = -1;
    for (int32_t i = 0; i < t->rank; i++) {
        if (t->shape[i] != -1) {
            ji_require_at_least(t, t->shape[i], 0, "a size");
            continue;
        }
        if (missing >= 0)
            ji_refuse(t, JI_ERROR_SHAPE, "only one size may be -1");
        missing = i;
        t->shape[i] = 1;
    }
    ji_expr count = ji_element_count(t->x, t->inputs[0]);
    ji_expr known = ji_expr_product(t->x, t->rank, t->shape);
    if (missing >= 0)
        t->shape[missing] = missing_size(t, count, known);
    else
        JI_REQUIRE(t, ji_expr_eq(t->x, count, known), "%s elements do not make the shape %s",
                   ji_expr_text(t->x, count), ji_shape_text(t->x, t->rank, t->shape));
}

static void infer_flatten(ji_inference *t) {
    ji_keep_shape(t);
    if (t->rank == 0)
        ji_add_axis(t, 1);
    int32_t first = ji_take_axis(t, t->attrs[0], t->rank);
    int32_t last = ji_take_axis(t, t->attrs[1], t->rank);
    if (first > last)
        ji_refuse(t, JI_ERROR_SHAPE, "the first axis, %d, comes after the last, %d", first, last);
    t->shape[first] = ji_expr_product(t->x, last - first + 1, t->shape + first);
    drop_axes(t, first + 1, last - first);
}

static void infer_squeeze(ji_inference *t) {
    ji_keep_shape(t);
    int32_t axis = ji_take_axis(t, t->attrs[0], t->rank);
    if (t->rank == 0)
        return;
    JI_REQUIRE(t, ji_expr_eq(t->x, t->shape[axis], 1), "axis %d must have size 1", axis);
    drop_axes(t, axis, 1);
}

static void infer_unsqueeze(ji_inference *t) {
    ji_value v = t->inputs[0];
    int32_t axis = ji_take_axis(t, t->attrs[0], v->rank + 1);
    for (int32_t i = 0; i <= v->rank; i++)
        ji_add_axis(t, i == axis ? 1 : v->shape[i - (i > axis)]);
}

static void infer_permute(ji_inference *t) {
    ji_value v = t->inputs[0];
    if (t->node->attr_count != v->rank)
        ji_refuse(t, JI_ERROR_SHAPE, "%d axes are listed for rank %d", t->node->attr_count,
                  v->rank);
    ji_take_axes(t, v->rank, t->attrs, v->rank);
    for (int32_t i = 0; i < v->rank; i++)
        ji_add_axis(t, v->shape[ji_plain_axis(t->attrs[i], v->rank)]);
}

static void infer_transpose(ji_inference *t) {
    ji_keep_shape(t);
    int32_t a = ji_take_axis(t, t->attrs[0], t->rank);
    int32_t b = ji_take_axis(t, t->attrs[1], t->rank);
    t->shape[a] = ji_axis_size(t->inputs[0], b);
    t->shape[b] = ji_axis_size(t->inputs[0], a);
}

static void infer_flip(ji_inference *t) {
    ji_keep_shape(t);
    ji_take_axes(t, t->node->attr_count, t->attrs, t->rank);
}

/* ---- Repeating elements */

/* Starts the result as the listed sizes, and returns how many come before the operand's axes. */
static int32_t list_leading_axes(ji_inference *t) {
    ji_add_listed_axes(t, 0);
    if (t->rank < t->inputs[0]->rank)
        ji_refuse(t, JI_ERROR_SHAPE, "the list %s is shorter than the operand's rank",
                  ji_shape_text(t->x, t->rank, t->shape));
    return t->rank - t->inputs[0]->rank;
}

static void infer_expand(ji_inference *t) {
    int32_t leading = list_leading_axes(t);
    for (int32_t i = leading; i < t->rank; i++)
        if (t->shape[i] == -1)
            t->shape[i] = t->inputs[0]->shape[i - leading];
    ji_require_broadcast(t, t->inputs[0], t->rank, t->shape, "the shape");
}

static void infer_repeat(ji_inference *t) {
    int32_t leading = list_leading_axes(t);
    for (int32_t i = leading; i < t->rank; i++) {
        ji_require_at_least(t, t->shape[i], 0, "a count");
        t->shape[i] = ji_expr_mul(t->x, t->shape[i], t->inputs[0]->shape[i - leading]);
    }
}

static void infer_unfold(ji_inference *t) {
    ji_exprs *x = t->x;
    ji_value v = t->inputs[0];
    ji_keep_shape(t);
    int32_t axis = ji_take_axis(t, t->attrs[0], v->rank);
    ji_require_at_least(t, t->attrs[1], 0, "the window's size");
    ji_require_at_least(t, t->attrs[2], 1, "the step");
    ji_require_at_least(t, t->attrs[3], 1, "the dilation");
    ji_expr span = ji_expr_max(x, ji_window_span(x, t->attrs[1], t->attrs[3]), 0);
    ji_expr slack = ji_expr_sub(x, ji_axis_size(v, axis), span);
    JI_REQUIRE(t, ji_expr_le(x, 0, slack), "a window that spans %s does not fit axis %d",
               ji_expr_text(x, span), axis);
    t->shape[axis] = ji_expr_add(x, ji_expr_floor_div(x, slack, t->attrs[2]), 1);
    ji_add_axis(t, t->attrs[1]);
}

static void infer_as_strided(ji_inference *t) {
    ji_exprs *x = t->x;
    int32_t rank = t->node->attr_count / 2;
    if (t->node->attr_count % 2 == 0)
        ji_refuse(t, JI_ERROR_ARGUMENT, "there must be as many strides as sizes");
    ji_add_axes(t, rank, t->attrs + 1);
    ji_require_at_least(t, t->attrs[0], 0, "the offset");
    ji_expr reach = t->attrs[0];
    ji_expr empty = 0;
    for (int32_t i = 0; i < rank; i++) {
        ji_expr stride = t->attrs[1 + rank + i];
        ji_require_at_least(t, stride, 0, "a stride");
        reach = ji_expr_add(x, reach, ji_expr_mul(x, ji_expr_sub(x, t->shape[i], 1), stride));
        empty = ji_expr_or(x, empty, ji_expr_eq(x, t->shape[i], 0));
    }
    ji_expr count = ji_element_count(x, t->inputs[0]);
    JI_REQUIRE(t, ji_expr_or(x, empty, ji_expr_lt(x, reach, count)),
               "the view reaches element %s, but there are only %s", ji_expr_text(x, reach),
               ji_expr_text(x, count));
}

/* ---- Ranges of an axis */

ji_expr ji_wrap_index(ji_exprs *x, ji_expr index, ji_expr size) {
    ji_expr negative = ji_expr_lt(x, index, 0);
    return negative == 0 ? index : ji_expr_select(x, negative, ji_expr_add(x, index, size), index);
}

ji_expr ji_slice_bound(ji_exprs *x, ji_expr bound, ji_expr size) {
    if (ji_is_constant(bound) && (bound >= JI_MAX_SIZE || bound <= -JI_MAX_SIZE))
        return bound > 0 ? size : 0;
    if (bound == 0 || bound == size)
        return bound;
    return ji_expr_select(x, ji_expr_lt(x, bound, 0),
                          ji_expr_max(x, ji_expr_add(x, bound, size), 0),
                          ji_expr_min(x, bound, size));
}

static void infer_slice(ji_inference *t) {
    ji_exprs *x = t->x;
    int32_t axis = start_on_axis(t);
    ji_require_at_least(t, t->attrs[3], 1, "the step");
    ji_expr start = ji_slice_bound(x, t->attrs[1], t->shape[axis]);
    ji_expr end = ji_slice_bound(x, t->attrs[2], t->shape[axis]);
    ji_expr distance = start == 0 ? end : ji_expr_max(x, ji_expr_sub(x, end, start), 0);
    t->shape[axis] = ji_expr_ceil_div(x, distance, JI_MIN(t->attrs[3], JI_MAX_SIZE));
}

static ji_expr lies_below(ji_exprs *x, ji_expr index, ji_expr size) {
    return ji_expr_and(x, ji_expr_le(x, 0, index), ji_expr_lt(x, index, size));
}

static void require_range(const ji_inference *t, int32_t axis, ji_expr start, ji_expr length,
                          int64_t step) {
    ji_exprs *x = t->x;
    ji_expr size = t->inputs[0]->shape[axis];
    ji_expr last = ji_expr_add(x, start, ji_expr_mul(x, ji_expr_sub(x, length, 1), step));
    ji_expr inside = ji_expr_and(x, ji_expr_le(x, 0, step > 0 ? start : last),
                                 ji_expr_lt(x, step > 0 ? last : start, size));
    if (step != 1)
        inside = ji_expr_or(x, ji_expr_eq(x, length, 0), inside);
    JI_REQUIRE(t, inside, "%s elements from %s in steps of %lld leave axis %d, whose size is %s",
               ji_expr_text(x, length), ji_expr_text(x, start), (long long)step, axis,
               ji_expr_text(x, size));
}

static void infer_narrow(ji_inference *t) {
    int32_t axis = start_on_axis(t);
    if (t->attrs[3] == 0)
        ji_refuse(t, JI_ERROR_SHAPE, "the step is 0");
    ji_require_at_least(t, t->attrs[2], 0, "the length");
    require_range(t, axis, t->attrs[1], t->attrs[2], t->attrs[3]);
    t->shape[axis] = t->attrs[2];
}

static void infer_select(ji_inference *t) {
    int32_t axis = start_on_axis(t);
    ji_expr size = t->shape[axis];
    JI_REQUIRE(t, lies_below(t->x, ji_wrap_index(t->x, t->attrs[1], size), size),
               "index %s is outside axis %d, whose size is %s", ji_expr_text(t->x, t->attrs[1]),
               axis, ji_expr_text(t->x, size));
    drop_axes(t, axis, 1);
}

/* ---- Joining and padding */

static void match_other_axes(ji_inference *t, ji_value part, int32_t axis) {
    ji_need_rank(t, part, t->rank, t->rank, "an operand");
    for (int32_t i = 0; i < t->rank; i++)
        if (i != axis)
            t->shape[i] = ji_require_equal(t, t->shape[i], part->shape[i], "sizes off the axis");
}

static void infer_concat(ji_inference *t) {
    int32_t axis = start_on_axis(t);
    for (int32_t i = 1; i < t->node->input_count; i++) {
        match_other_axes(t, t->inputs[i], axis);
        t->shape[axis] = ji_expr_add(t->x, t->shape[axis], t->inputs[i]->shape[axis]);
    }
    t->node->dtype = ji_promote(t->node->input_count, t->inputs);
}

static void infer_slice_scatter(ji_inference *t) {
    int32_t axis = start_on_axis(t);
    match_other_axes(t, t->inputs[1], axis);
    ji_require_at_least(t, t->attrs[2], 1, "the step");
    require_range(t, axis, t->attrs[1], t->inputs[1]->shape[axis], t->attrs[2]);
    t->rank = 0;
    ji_keep_shape(t);
}

/* As in PyTorch, constant and circular padding crop first, and the other modes crop last. */
static void pad_axis(ji_inference *t, int32_t axis, ji_expr before, ji_expr after) {
    ji_exprs *x = t->x;
    ji_expr size = t->shape[axis];
    ji_expr crop = ji_expr_add(x, ji_expr_min(x, before, 0), ji_expr_min(x, after, 0));
    ji_expr kept = ji_expr_add(x, size, crop);
    ji_expr growth = ji_expr_max(x, ji_expr_max(x, before, after), 0);
    ji_expr possible = ji_expr_le(x, t->attrs[0] == JI_PAD_CIRCULAR ? growth : 0, kept);
    if (t->attrs[0] == JI_PAD_REFLECT || t->attrs[0] == JI_PAD_REPLICATE)
        possible = ji_expr_or(x, ji_expr_eq(x, growth, 0),
                              ji_expr_lt(x, t->attrs[0] == JI_PAD_REFLECT ? growth : 0, size));
    JI_REQUIRE(t, possible, "axis %d, whose size is %s, is too short for %s padding of %s and %s",
               axis, ji_expr_text(x, size), ji_attr_word('p', t->attrs[0]), ji_expr_text(x, before),
               ji_expr_text(x, after));
    t->shape[axis] = ji_expr_add(x, size, ji_expr_add(x, before, after));
}

static void infer_pad(ji_inference *t) {
    int32_t count = t->node->attr_count - 1;
    ji_keep_shape(t);
    if (count % 2 || count / 2 > t->rank)
        ji_refuse(t, JI_ERROR_SHAPE, "%d amounts are not two for each of some last axes", count);
    if (t->inputs[1])
        ji_need_rank(t, t->inputs[1], 0, 0, "the fill");
    for (int32_t i = 0; i < count; i += 2)
        pad_axis(t, t->rank - 1 - i / 2, t->attrs[1 + i], t->attrs[2 + i]);
}

const ji_rule ji_view_rules[JI_OP_COUNT] = {
    [JI_OP_RESHAPE] = {"v", "s*", infer_reshape},
    [JI_OP_FLATTEN] = {"v", "ii", infer_flatten},
    [JI_OP_SQUEEZE] = {"v", "i", infer_squeeze},
    [JI_OP_UNSQUEEZE] = {"v", "i", infer_unsqueeze},
    [JI_OP_PERMUTE] = {"v", "i*", infer_permute},
    [JI_OP_TRANSPOSE] = {"v", "ii", infer_transpose},
    [JI_OP_FLIP] = {"v", "i*", infer_flip},
    [JI_OP_EXPAND] = {"v", "s*", infer_expand},
    [JI_OP_REPEAT] = {"v", "s*", infer_repeat},
    [JI_OP_UNFOLD] = {"v", "issi", infer_unfold},
    [JI_OP_AS_STRIDED] = {"v", "ss*", infer_as_strided},
    [JI_OP_SLICE] = {"v", "issi", infer_slice},
    [JI_OP_NARROW] = {"v", "issi", infer_narrow},
    [JI_OP_SELECT] = {"v", "is", infer_select},
    [JI_OP_CONCAT] = {"vv*", "i", infer_concat},
    [JI_OP_SLICE_SCATTER] = {"vv", "isi", infer_slice_scatter},
    [JI_OP_PAD] = {"vo", "ps*", infer_pad},
};
