/* Type rules for reductions, scans and sorting. */
#include "ir/infer.h"

static int32_t keep_attr(ji_op op) {
    return op == JI_OP_VAR || op == JI_OP_STD;
}

uint32_t ji_reduced_axes(const ji_node *node) {
    int32_t rank = node->inputs[0]->rank;
    uint32_t set = 0;
    for (int32_t i = keep_attr(node->op) + 1; i < node->attr_count; i++)
        set |= 1U << ji_plain_axis(node->attrs[i], rank);
    return set ? set : (1U << JI_MAX(rank, 1)) - 1;
}

static ji_dtype result_dtype(const ji_inference *t) {
    ji_dtype dtype = t->inputs[0]->dtype;
    switch (t->node->op) {
    case JI_OP_SUM:
    case JI_OP_PROD:
    case JI_OP_CUMSUM:
    case JI_OP_CUMPROD:
        return ji_dtype_is_float(dtype) ? dtype : JI_I64;
    case JI_OP_AMAX:
    case JI_OP_AMIN:
    case JI_OP_CUMMAX:
    case JI_OP_CUMMIN:
        return dtype;
    case JI_OP_ARGMAX:
    case JI_OP_ARGMIN:
    case JI_OP_CUMARGMAX:
    case JI_OP_CUMARGMIN:
    case JI_OP_ARGSORT:
        return JI_I64;
    case JI_OP_ANY:
    case JI_OP_ALL:
        return dtype == JI_U8 ? JI_U8 : JI_BOOL; /* PyTorch keeps u8, its old mask type */
    case JI_OP_LOGSUMEXP:
        return ji_dtype_is_float(dtype) ? dtype : JI_F32;
    default:
        ji_need_float(t, t->inputs[0]);
        return t->node->op == JI_OP_DEVIATION ? JI_F64 : dtype;
    }
}

static void infer_reduction(ji_inference *t) {
    ji_value v = t->inputs[0];
    int32_t keep = keep_attr(t->node->op);
    ji_take_axes(t, t->node->attr_count - keep - 1, t->attrs + keep + 1, v->rank);
    uint32_t reduced = ji_reduced_axes(t->node);
    for (int32_t i = 0; i < v->rank; i++) {
        if (!(reduced >> i & 1))
            ji_add_axis(t, v->shape[i]);
        else if (t->attrs[keep])
            ji_add_axis(t, 1);
    }
    t->node->dtype = result_dtype(t);
}

static void infer_extreme(ji_inference *t) {
    infer_reduction(t);
    if (t->node->origin !=
        t->node->op) /* a step of an op that allows empty axes, as softmax does */
        return;
    ji_value v = t->inputs[0];
    uint32_t reduced = ji_reduced_axes(t->node);
    for (int32_t i = 0; i < v->rank; i++)
        if (reduced >> i & 1)
            JI_REQUIRE(t, ji_expr_lt(t->x, 0, v->shape[i]),
                       "axis %d is empty, so it has no extreme", i);
}

static void infer_along_axis(ji_inference *t) {
    ji_keep_shape(t);
    ji_take_axis(t, t->attrs[0], t->rank);
    t->node->dtype = result_dtype(t);
}

static void infer_argsort(ji_inference *t) {
    infer_along_axis(t);
    int32_t axis = ji_plain_axis(t->attrs[0], t->rank);
    ji_expr how_many = t->attrs[2];
    if (how_many == -1)
        return;
    ji_require_at_least(t, how_many, 0, "k");
    JI_REQUIRE(t, ji_expr_le(t->x, how_many, ji_axis_size(t->inputs[0], axis)),
               "k is %s, which is more than axis %d holds", ji_expr_text(t->x, how_many), axis);
    t->shape[axis] = how_many;
}

const ji_rule ji_reduce_rules[JI_OP_COUNT] = {
    [JI_OP_SUM] = {"v", "bi*", infer_reduction},
    [JI_OP_PROD] = {"v", "bi*", infer_reduction},
    [JI_OP_MEAN] = {"v", "bi*", infer_reduction},
    [JI_OP_ANY] = {"v", "bi*", infer_reduction},
    [JI_OP_ALL] = {"v", "bi*", infer_reduction},
    [JI_OP_LOGSUMEXP] = {"v", "bi*", infer_reduction},
    [JI_OP_DEVIATION] = {"v", "bi*", infer_reduction},
    [JI_OP_VAR] = {"v", "rbi*", infer_reduction},
    [JI_OP_STD] = {"v", "rbi*", infer_reduction},
    [JI_OP_AMAX] = {"v", "bi*", infer_extreme},
    [JI_OP_AMIN] = {"v", "bi*", infer_extreme},
    [JI_OP_ARGMAX] = {"v", "bi*", infer_extreme},
    [JI_OP_ARGMIN] = {"v", "bi*", infer_extreme},
    [JI_OP_CUMSUM] = {"v", "i", infer_along_axis},
    [JI_OP_CUMPROD] = {"v", "i", infer_along_axis},
    [JI_OP_CUMMAX] = {"v", "i", infer_along_axis},
    [JI_OP_CUMMIN] = {"v", "i", infer_along_axis},
    [JI_OP_CUMARGMAX] = {"v", "i", infer_along_axis},
    [JI_OP_CUMARGMIN] = {"v", "i", infer_along_axis},
    [JI_OP_LOGCUMSUMEXP] = {"v", "i", infer_along_axis},
    [JI_OP_SOFTMAX] = {"v", "i", infer_along_axis},
    [JI_OP_LOG_SOFTMAX] = {"v", "i", infer_along_axis},
    [JI_OP_ARGSORT] = {"v", "ibs", infer_argsort},
};
