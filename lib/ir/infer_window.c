/* Type rules for ops that slide a window: convolution and pooling. */
#include "ir/infer.h"

/* The letters of the JI_WINDOW_* attributes. */
#define WINDOW "iibbisssssssssiiisss"
_Static_assert(sizeof WINDOW - 1 == JI_WINDOW_ATTRS, "one letter for each attribute");

ji_expr ji_window_span(ji_exprs *x, ji_expr size, ji_expr dilation) {
    return ji_expr_add(x, ji_expr_mul(x, ji_expr_sub(x, size, 1), dilation), 1);
}

static int32_t take_window_rank(const ji_inference *t, int64_t rank) {
    if (rank < 1 || rank > 3)
        ji_refuse(t, JI_ERROR_ARGUMENT, "the window's rank is %lld, outside 1 to 3",
                  (long long)rank);
    return (int32_t)rank;
}

/* Checks the window's i-th axis, and returns its span. */
static ji_expr take_span(const ji_inference *t, int32_t i, ji_expr size) {
    ji_require_at_least(t, size, 1, "the window's size");
    ji_require_at_least(t, t->attrs[JI_WINDOW_STRIDE + i], 1, "the stride");
    ji_require_at_least(t, t->attrs[JI_WINDOW_PADDING + i], 0, "the padding");
    ji_require_at_least(t, t->attrs[JI_WINDOW_DILATION + i], 1, "the dilation");
    return ji_window_span(t->x, size, t->attrs[JI_WINDOW_DILATION + i]);
}

/* In ceil mode a last window may overhang, so long as it starts before the padding does. */
static ji_expr count_windows(const ji_inference *t, int32_t i, ji_expr length, ji_expr size) {
    ji_exprs *x = t->x;
    ji_expr stride = t->attrs[JI_WINDOW_STRIDE + i];
    ji_expr span = take_span(t, i, size);
    ji_expr unpadded_end = ji_expr_add(x, length, t->attrs[JI_WINDOW_PADDING + i]);
    ji_expr padded = ji_expr_add(x, unpadded_end, t->attrs[JI_WINDOW_PADDING + i]);
    ji_expr slack = ji_expr_sub(x, padded, span);
    if (t->attrs[JI_WINDOW_CEIL_MODE])
        slack = ji_expr_sub(x, ji_expr_min(x, ji_expr_add(x, slack, stride), unpadded_end), 1);
    JI_REQUIRE(t, ji_expr_le(x, 0, slack),
               "a window that spans %s does not fit a padded size of %s", ji_expr_text(x, span),
               ji_expr_text(x, padded));
    return ji_expr_add(x, ji_expr_floor_div(x, slack, stride), 1);
}

/* ---- Convolution */

static ji_expr transposed_length(const ji_inference *t, int32_t i, ji_expr length, ji_expr size) {
    ji_exprs *x = t->x;
    ji_expr stride = t->attrs[JI_WINDOW_STRIDE + i];
    ji_expr extra = t->attrs[JI_WINDOW_OUTPUT_PADDING + i];
    ji_expr span = take_span(t, i, size);
    ji_require_at_least(t, length, 1, "a spatial size");
    ji_require_at_least(t, extra, 0, "the output padding");
    JI_REQUIRE(t, ji_expr_lt(x, extra, ji_expr_max(x, stride, t->attrs[JI_WINDOW_DILATION + i])),
               "the output padding must be less than the stride or the dilation");
    ji_expr full = ji_expr_add(x, ji_expr_mul(x, ji_expr_sub(x, length, 1), stride), span);
    ji_expr crop = ji_expr_sub(x, ji_expr_mul(x, 2, t->attrs[JI_WINDOW_PADDING + i]), extra);
    ji_expr result = ji_expr_sub(x, full, crop);
    ji_require_at_least(t, result, 1, "a spatial size of the result");
    return result;
}

static void infer_conv(ji_inference *t) {
    ji_value v = t->inputs[0];
    ji_value weight = t->inputs[1];
    ji_value bias = t->inputs[2];
    bool transposed = t->node->op == JI_OP_CONV_TRANSPOSE;
    int32_t rank = take_window_rank(t, t->attrs[JI_WINDOW_RANK]);
    ji_expr groups = t->attrs[JI_WINDOW_GROUPS];
    ji_need_one_dtype(t, 3);
    ji_need_rank(t, v, rank + 2, rank + 2, "the operand");
    ji_need_rank(t, weight, rank + 2, rank + 2, "the weight");
    if (t->attrs[JI_WINDOW_CEIL_MODE])
        ji_refuse(t, JI_ERROR_ARGUMENT, "only pooling has a ceil mode");
    ji_require_at_least(t, groups, 1, "the number of groups");
    JI_REQUIRE(t, ji_expr_eq(t->x, ji_expr_mod(t->x, weight->shape[0], groups), 0),
               "%lld groups do not divide the weight's first axis", (long long)groups);
    ji_expr all_groups = ji_expr_mul(t->x, weight->shape[1], groups);
    ji_require_equal(t, v->shape[1], transposed ? weight->shape[0] : all_groups,
                     "the input channels of the operand and of the weight");
    ji_add_axis(t, v->shape[0]);
    ji_add_axis(t, transposed ? all_groups : weight->shape[0]);
    for (int32_t i = 0; i < rank; i++)
        ji_add_axis(t, (transposed ? transposed_length : count_windows)(t, i, v->shape[2 + i],
                                                                        weight->shape[2 + i]));
    if (!bias)
        return;
    ji_need_rank(t, bias, 1, 1, "the bias");
    ji_require_equal(t, bias->shape[0], t->shape[1], "the bias's size and the output channels");
}

/* ---- Pooling */

/* Returns the first of the pooled axes. Each takes a second axis for the place within a window. */
static int32_t start_pool(ji_inference *t, int32_t rank) {
    ji_need_rank(t, t->inputs[0], rank, JI_MAX_RANK - rank, "the operand");
    ji_keep_shape(t);
    for (int32_t axis = t->rank - rank; axis < t->rank; axis++)
        ji_require_at_least(t, t->shape[axis], 1, "a pooled size");
    return t->rank - rank;
}

static void slide_pool(ji_inference *t) {
    ji_need_one_dtype(t, 1);
    int32_t first = start_pool(t, take_window_rank(t, t->attrs[JI_WINDOW_RANK]));
    for (int32_t i = 0; first + i < t->rank; i++) {
        ji_expr size = t->attrs[JI_WINDOW_SIZE + i];
        t->shape[first + i] = count_windows(t, i, t->shape[first + i], size);
        JI_REQUIRE(t, ji_expr_le(t->x, ji_expr_mul(t->x, 2, t->attrs[JI_WINDOW_PADDING + i]), size),
                   "the padding must be at most half the window's size");
    }
}

static void infer_max_pool(ji_inference *t) {
    slide_pool(t);
    if (t->attrs[JI_WINDOW_ATTRS] == JI_PART_INDICES)
        t->node->dtype = JI_I64;
}

static void infer_avg_pool(ji_inference *t) {
    if (t->node->dtype != JI_I64)
        ji_need_float(t, t->inputs[0]);
    for (int32_t i = 0; i < 3; i++)
        if (t->attrs[JI_WINDOW_DILATION + i] != 1)
            ji_refuse(t, JI_ERROR_ARGUMENT, "average pooling has no dilation");
    slide_pool(t);
}

static void infer_adaptive_pool(ji_inference *t) {
    bool has_part = t->node->op == JI_OP_ADAPTIVE_MAX_POOL;
    ji_need_float(t, t->inputs[0]);
    t->rank = start_pool(t, take_window_rank(t, t->node->attr_count - has_part));
    ji_add_listed_axes(t, has_part);
    if (has_part && t->attrs[0] == JI_PART_INDICES)
        t->node->dtype = JI_I64;
}

const ji_rule ji_window_rules[JI_OP_COUNT] = {
    [JI_OP_CONV] = {"vvo", WINDOW, infer_conv},
    [JI_OP_CONV_TRANSPOSE] = {"vvo", WINDOW, infer_conv},
    [JI_OP_MAX_POOL] = {"v", WINDOW "w", infer_max_pool},
    [JI_OP_AVG_POOL] = {"v", WINDOW, infer_avg_pool},
    [JI_OP_ADAPTIVE_MAX_POOL] = {"v", "ws*", infer_adaptive_pool},
    [JI_OP_ADAPTIVE_AVG_POOL] = {"v", "s*", infer_adaptive_pool},
};
