/* Type rules for matrix products, attention and norms. */
#include "ir/infer.h"

static ji_expr from_end(ji_value v, int32_t back) {
    return v->shape[v->rank - back];
}

/* ---- Products */

static void infer_matmul(ji_inference *t) {
    ji_value a = t->inputs[0];
    ji_value b = t->inputs[1];
    ji_need_one_dtype(t, 2);
    ji_need_rank(t, a, 1, JI_MAX_RANK, "the first operand");
    ji_need_rank(t, b, 1, JI_MAX_RANK, "the second operand");
    ji_require_equal(t, from_end(a, 1), from_end(b, JI_MIN(b->rank, 2)), "the inner sizes");
    ji_broadcast(t, JI_MAX(a->rank - 2, 0), a->shape);
    ji_broadcast(t, JI_MAX(b->rank - 2, 0), b->shape);
    if (a->rank > 1)
        ji_add_axis(t, from_end(a, 2));
    if (b->rank > 1)
        ji_add_axis(t, from_end(b, 1));
}

static void infer_linear(ji_inference *t) {
    ji_value v = t->inputs[0];
    ji_value weight = t->inputs[1];
    ji_need_one_dtype(t, 3);
    ji_need_rank(t, v, 1, JI_MAX_RANK, "the operand");
    ji_need_rank(t, weight, 2, 2, "the weight");
    ji_require_equal(t, from_end(v, 1), weight->shape[1], "the numbers of input features");
    ji_add_axes(t, v->rank - 1, v->shape);
    ji_add_axis(t, weight->shape[0]);
    if (t->inputs[2])
        ji_require_broadcast(t, t->inputs[2], t->rank, t->shape, "the bias");
}

static void add_heads(ji_inference *t) {
    ji_exprs *x = t->x;
    ji_expr heads = from_end(t->inputs[0], 3);
    ji_expr shared = ji_require_equal(t, from_end(t->inputs[1], 3), from_end(t->inputs[2], 3),
                                      "the heads of k and v");
    ji_expr divides =
        ji_expr_and(x, ji_expr_lt(x, 0, shared), ji_expr_eq(x, ji_expr_mod(x, heads, shared), 0));
    JI_REQUIRE(t, ji_expr_or(x, ji_expr_eq(x, heads, shared), divides),
               "the %s heads of k and v do not divide the %s of q", ji_expr_text(x, shared),
               ji_expr_text(x, heads));
    /* Groups of heads take an axis of their own. */
    if (heads != shared && shared != 1)
        ji_need_rank(t, t->inputs[0], 3, JI_MAX_RANK - 1, "with grouped heads, q");
    ji_add_axis(t, heads);
}

static void infer_attention(ji_inference *t) {
    ji_value q = t->inputs[0];
    ji_value k = t->inputs[1];
    ji_value v = t->inputs[2];
    ji_value mask = t->inputs[3];
    ji_need_float(t, q);
    ji_need_one_dtype(t, 3);
    ji_need_rank(t, q, 2, JI_MAX_RANK, "q");
    ji_need_rank(t, k, q->rank, q->rank, "k");
    ji_need_rank(t, v, q->rank, q->rank, "v");
    ji_require_equal(t, from_end(q, 1), from_end(k, 1), "the depths of q and k");
    ji_expr keys = ji_require_equal(t, from_end(k, 2), from_end(v, 2), "the lengths of k and v");
    for (int32_t i = 0; i < 3; i++)
        ji_broadcast(t, JI_MAX(q->rank - 3, 0), t->inputs[i]->shape);
    if (q->rank > 2)
        add_heads(t);
    ji_add_axis(t, from_end(q, 2));
    ji_add_axis(t, keys);
    if (mask && ji_dtype_is_integer(mask->dtype))
        ji_refuse(t, JI_ERROR_TYPE, "the mask must be bool or a float");
    if (mask)
        ji_require_broadcast(t, mask, t->rank, t->shape, "the mask");
    t->shape[t->rank - 1] = from_end(v, 1);
}

/* ---- Norms */

/* The operands after the first are floats that have the shape of some of its axes. */
static void match_factors(const ji_inference *t, int32_t first_axis, int32_t axis_count) {
    for (int32_t i = 1; i < t->node->input_count; i++) {
        ji_value factor = t->inputs[i];
        if (!factor)
            continue;
        ji_need_float(t, factor);
        ji_need_rank(t, factor, axis_count, axis_count, "a weight, bias or statistic");
        for (int32_t axis = 0; axis < axis_count; axis++)
            ji_require_equal(t, t->inputs[0]->shape[first_axis + axis], factor->shape[axis],
                             "the sizes of the operand and of its weight, bias or statistics");
    }
}

static void make_statistic(const ji_inference *t) {
    if (ji_dtype_is_half(t->node->dtype))
        t->node->dtype = JI_F32;
}

static int32_t norm_last_axes(ji_inference *t, int64_t axis_count) {
    ji_need_float(t, t->inputs[0]);
    ji_keep_shape(t);
    if (axis_count < 1 || axis_count > t->rank)
        ji_refuse(t, JI_ERROR_SHAPE, "the number of axes is %lld, outside 1 to %d",
                  (long long)axis_count, t->rank);
    int32_t first_axis = t->rank - (int32_t)axis_count;
    match_factors(t, first_axis, (int32_t)axis_count);
    return first_axis;
}

static void infer_layer_norm(ji_inference *t) {
    int32_t first_axis = norm_last_axes(t, t->attrs[1]);
    if (t->attrs[0] == JI_PART_VALUES)
        return;
    make_statistic(t);
    for (int32_t i = first_axis; i < t->rank; i++)
        t->shape[i] = 1;
}

static void infer_rms_norm(ji_inference *t) {
    norm_last_axes(t, t->attrs[0]);
}

static void norm_channels(ji_inference *t) {
    ji_need_float(t, t->inputs[0]);
    ji_need_rank(t, t->inputs[0], 2, JI_MAX_RANK, "the operand");
    ji_keep_shape(t);
    match_factors(t, 1, 1);
}

static void infer_group_norm(ji_inference *t) {
    ji_expr groups = t->attrs[1];
    norm_channels(t);
    ji_require_at_least(t, groups, 1, "the number of groups");
    JI_REQUIRE(t, ji_expr_eq(t->x, ji_expr_mod(t->x, t->shape[1], groups), 0),
               "%lld groups do not divide the channels", (long long)groups);
    if (t->attrs[0] == JI_PART_VALUES)
        return;
    make_statistic(t);
    t->rank = 1;
    ji_add_axis(t, groups);
}

const ji_rule ji_network_rules[JI_OP_COUNT] = {
    [JI_OP_MATMUL] = {"vv", "", infer_matmul},
    [JI_OP_LINEAR] = {"vvo", "", infer_linear},
    [JI_OP_ATTENTION] = {"vvvo", "un", infer_attention},
    [JI_OP_LAYER_NORM] = {"voo", "mir", infer_layer_norm},
    [JI_OP_RMS_NORM] = {"vo", "ir", infer_rms_norm},
    [JI_OP_GROUP_NORM] = {"voo", "mir", infer_group_norm},
    [JI_OP_BATCH_NORM] = {"vvvoo", "r", norm_channels},
};
