/* Checks that a decomposed graph keeps the promises that ops.def makes to lowering. */
#include "ir/decompose.h"

static bool is_wide(ji_value v) {
    return v->dtype == ji_wide_dtype(v->dtype);
}

static bool are_equal(int32_t count, const ji_expr *a, const ji_expr *b) {
    for (int32_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

static bool are_nonnegative(const ji_exprs *x, int32_t count, const ji_expr *sizes) {
    for (int32_t i = 0; i < count; i++)
        if (ji_expr_low(x, sizes[i]) < 0)
            return false;
    return true;
}

/* Whether the first inputs are there, and have the result's dtype. */
static bool share_dtype(ji_value node, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (!node->inputs[i] || node->inputs[i]->dtype != node->dtype)
            return false;
    return true;
}

static bool share_batch(ji_value node, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        ji_value v = node->inputs[i];
        if (v->rank != node->rank || v->rank < 2)
            return false;
        for (int32_t axis = 0; axis < v->rank - 2; axis++)
            if (v->shape[axis] != 1 && v->shape[axis] != node->shape[axis])
                return false;
    }
    return true;
}

static bool has_axis(ji_value node) {
    return node->attrs[0] >= 0 && node->attrs[0] < node->inputs[0]->rank;
}

static bool accumulates_plainly(ji_value node) {
    bool gives_other =
        node->op == JI_OP_ARGMAX || node->op == JI_OP_ARGMIN || node->op == JI_OP_DEVIATION;
    return is_wide(node->inputs[0]) && (gives_other || share_dtype(node, 1));
}

static bool is_plain_reduction(ji_value node) {
    for (int32_t i = 1; i < node->attr_count; i++)
        if (node->attrs[i] < (i > 1 ? node->attrs[i - 1] + 1 : 0))
            return false;
    return node->attrs[0] && node->attr_count > 1 && node->rank > 0 && accumulates_plainly(node);
}

static bool is_plain_scatter(ji_value node) {
    bool replaces = node->attrs[node->attr_count - 1] == JI_COMBINE_REPLACE;
    return share_dtype(node, 2) && (replaces || is_wide(node));
}

static bool is_plain_attention(const ji_exprs *x, ji_value node) {
    ji_value mask = node->inputs[3];
    int32_t last = node->rank - 1;
    if (node->dtype == JI_F64 || !share_batch(node, 3) || !ji_expr_is_real(x, node->attrs[1]))
        return false;
    return !mask || (ji_dtype_is_float(mask->dtype) && mask->rank == node->rank &&
                     are_equal(last, mask->shape, node->shape) &&
                     mask->shape[last] == node->inputs[1]->shape[last - 1]);
}

static bool is_primitive(const ji_exprs *x, ji_value node) {
    ji_op_class op_class = ji_ops[node->op].op_class;
    if (op_class == JI_CLASS_REDUCE)
        return is_plain_reduction(node);
    if (op_class == JI_CLASS_SCAN)
        return has_axis(node) && accumulates_plainly(node);
    switch (node->op) {
    case JI_OP_UPDATE:
        return share_dtype(node, 2) && node->inputs[1]->rank == node->rank &&
               are_equal(node->rank, node->inputs[1]->shape, node->shape);
    case JI_OP_RESHAPE:
    case JI_OP_EXPAND:
        return are_equal(node->rank, node->attrs, node->shape);
    case JI_OP_PERMUTE:
        return are_nonnegative(x, node->attr_count, node->attrs);
    case JI_OP_NARROW:
    case JI_OP_UNFOLD:
    case JI_OP_INDEX_SELECT:
        return has_axis(node);
    case JI_OP_GATHER:
        return has_axis(node) && node->inputs[0]->rank == node->rank;
    case JI_OP_PAD:
        return share_dtype(node, 2) && are_nonnegative(x, node->attr_count, node->attrs);
    case JI_OP_CONCAT:
    case JI_OP_SLICE_SCATTER:
        return has_axis(node) && share_dtype(node, node->input_count);
    case JI_OP_INDEX_PUT:
        return is_plain_scatter(node);
    case JI_OP_SCATTER:
        return has_axis(node) && is_plain_scatter(node) && node->inputs[2]->rank == node->rank;
    case JI_OP_ARGSORT:
        return node->rank > 0 && node->attrs[0] == node->rank - 1 && node->attrs[2] != -1 &&
               is_wide(node->inputs[0]);
    case JI_OP_MATMUL:
        return share_batch(node, 2);
    case JI_OP_CONV:
        return !node->inputs[2];
    case JI_OP_ATTENTION:
        return is_plain_attention(x, node);
    default:
        return op_class != JI_CLASS_COMPOSITE;
    }
}

ji_status ji_verify_decomposed(const ji_graph *g) {
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        if (!node->typed || !is_primitive(&g->exprs, node))
            return ji_fail(JI_ERROR_INTERNAL,
                           "internal error: node %d, a %s made from a %s, is not in primitive form",
                           id, ji_ops[node->op].name, ji_ops[node->origin].name);
    }
    return JI_OK;
}
