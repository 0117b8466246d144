/* Builders of reductions, scans, sorting, softmax and the losses. */
#include "onnx/importer.h"

/* ---- Reductions */

typedef ji_value reducer(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);

typedef struct reduction {
    ji_onnx_shape axes; /* none, if the op is to leave its input unreduced */
    bool keep;
    ji_onnx_shape result;
} reduction;

static reduction plan_reduction(ji_onnx_call *c) {
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    bool has_input = c->opset >= (c->op == JI_ONNX_ReduceSum ? 13 : 18);
    ji_onnx_list axes = has_input ? ji_onnx_plain(c, 1) : ji_onnx_ints(c, "axes");
    c->axes = ji_onnx_axis_set(c, axes, shape.rank);
    if (axes.count == 0 && !ji_onnx_flag(c, "noop_with_empty_axes", false))
        c->axes = (1U << shape.rank) - 1;
    reduction r = {ji_onnx_list_axes(c->axes), ji_onnx_flag(c, "keepdims", true), {0}};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        bool is_reduced = c->axes >> axis & 1;
        if (r.keep || !is_reduced)
            ji_onnx_add_axis(c, &r.result, is_reduced ? 1 : shape.sizes[axis]);
    }
    return r;
}

static ji_value apply(ji_graph *g, const reduction *r, reducer *reduce, ji_value x) {
    return r->axes.rank ? reduce(g, x, r->axes.rank, r->axes.sizes, r->keep) : x;
}

static ji_value reduce_value(ji_onnx_call *c, const reduction *r, ji_value x) {
    ji_graph *g = c->g;
    ji_dtype dtype = ji_value_dtype(x);
    ji_value real = ji_onnx_is_float(dtype) ? ji_onnx_widen(c, x) : ji_cast(g, x, JI_F64);
    switch (c->op) {
    case JI_ONNX_ReduceL1:
        return apply(g, r, ji_sum, ji_abs(g, x));
    case JI_ONNX_ReduceL2:
        return ji_sqrt(g, apply(g, r, ji_sum, ji_mul(g, real, real)));
    case JI_ONNX_ReduceLogSum:
        return ji_log(g, apply(g, r, ji_sum, real));
    case JI_ONNX_ReduceLogSumExp:
        return apply(g, r, ji_logsumexp, real);
    case JI_ONNX_ReduceMean:
        return apply(g, r, ji_mean, ji_onnx_is_float(dtype) ? x : real);
    case JI_ONNX_ReduceProd:
        return apply(g, r, ji_prod, x);
    case JI_ONNX_ReduceSum:
        return apply(g, r, ji_sum, x);
    case JI_ONNX_ReduceSumSquare:
        return apply(g, r, ji_sum, ji_mul(g, ji_onnx_widen(c, x), ji_onnx_widen(c, x)));
    default:
        break;
    }
    /* The extreme of nothing is the dtype's other extreme, where PyTorch has an error. */
    bool is_min = c->op == JI_ONNX_ReduceMin;
    for (int32_t i = 0; i < r->axes.rank; i++) {
        int32_t axis = (int32_t)r->axes.sizes[i];
        ji_size is_empty = ji_size_eq(g, ji_size_of(g, x, axis), 0);
        x = ji_onnx_pad_axis(c, x, axis, 0, is_empty, ji_onnx_extreme(c, dtype, is_min));
    }
    return apply(g, r, is_min ? ji_amin : ji_amax, x);
}

/* Exporters count a tensor's elements as the product of its shape. */
static ji_onnx_term *reduce_known(ji_onnx_call *c, const reduction *r, ji_onnx_term *x) {
    static const ji_onnx_op steps[][2] = {{JI_ONNX_ReduceProd, JI_ONNX_Mul},
                                          {JI_ONNX_ReduceSum, JI_ONNX_Add},
                                          {JI_ONNX_ReduceMax, JI_ONNX_Max},
                                          {JI_ONNX_ReduceMin, JI_ONNX_Min}};
    bool folds = x->numbers && !ji_onnx_is_float(x->dtype) && x->shape.rank == 1 &&
                 r->axes.rank == 1 && x->shape.sizes[0] > 0;
    for (int32_t k = 0; folds && k < JI_COUNT(steps); k++) {
        ji_onnx_term *total = steps[k][0] == c->op ? ji_onnx_select(c, x, 0, 0) : NULL;
        for (int32_t i = 1; total && i < x->shape.sizes[0]; i++) {
            ji_onnx_term *operands[] = {total, ji_onnx_select(c, x, 0, i)};
            total = ji_onnx_fold(c, steps[k][1], 2, operands);
        }
        if (total)
            return ji_onnx_reshape(c, total, r->result);
    }
    return NULL;
}

void ji_onnx_build_reduce(ji_onnx_call *c) {
    reduction r = plan_reduction(c);
    ji_onnx_term *known = reduce_known(c, &r, c->inputs[0]);
    if (known)
        ji_onnx_give(c, 0, known);
    else
        ji_onnx_out_like(c, 0, reduce_value(c, &r, ji_onnx_in(c, 0)));
}

void ji_onnx_build_arg_extreme(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    int32_t axis = ji_onnx_axis(c, ji_onnx_int(c, "axis", 0), shape.rank);
    bool takes_last = ji_onnx_flag(c, "select_last_index", false);
    ji_value x = takes_last ? ji_flip(g, ji_onnx_in(c, 0), JI_LIST(axis)) : ji_onnx_in(c, 0);
    ji_value place = (c->op == JI_ONNX_ArgMax ? ji_argmax : ji_argmin)(
        g, x, axis, ji_onnx_flag(c, "keepdims", true));
    if (takes_last)
        place = ji_sub(g, ji_from_size(g, ji_size_sub(g, shape.sizes[axis], 1)), place);
    ji_onnx_out(c, 0, place);
}

/* ---- Along one axis */

void ji_onnx_build_cumulative(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t axis = ji_onnx_axis(c, ji_onnx_one_plain(c, 1), ji_onnx_tensor_at(c, 0)->shape.rank);
    bool multiplies = c->op == JI_ONNX_CumProd;
    bool reverses = ji_onnx_flag(c, "reverse", false);
    ji_value x = reverses ? ji_flip(g, ji_onnx_in(c, 0), JI_LIST(axis)) : ji_onnx_in(c, 0);
    if (ji_onnx_flag(c, "exclusive", false))
        x = ji_narrow(g, ji_onnx_pad_axis(c, x, axis, 1, 0, ji_int(g, multiplies)), axis, 0,
                      c->inputs[0]->shape.sizes[axis]);
    x = (multiplies ? ji_cumprod : ji_cumsum)(g, x, axis);
    ji_onnx_out_like(c, 0, reverses ? ji_flip(g, x, JI_LIST(axis)) : x);
}

void ji_onnx_build_top_k(ji_onnx_call *c) {
    ji_size k = c->opset < 10 ? ji_onnx_required_int(c, "k") : ji_onnx_one_size(c, 1, 0);
    ji_value indices = NULL;
    ji_onnx_out(c, 0,
                ji_topk(c->g, ji_onnx_in(c, 0), k, ji_onnx_int(c, "axis", -1),
                        ji_onnx_flag(c, "largest", true), &indices));
    ji_onnx_out(c, 1, indices);
}

/* Before opset 13 these take the axis and all those after it as one. */
void ji_onnx_build_softmax(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    int32_t axis = ji_onnx_axis(c, ji_onnx_int(c, "axis", c->opset < 13 ? 1 : -1), shape.rank);
    bool flattens = c->opset < 13 && axis < shape.rank - 1;
    c->axes = flattens ? (1U << shape.rank) - (1U << axis) : 1U << axis;
    ji_value x = flattens ? ji_flatten(g, ji_onnx_in(c, 0), axis, -1) : ji_onnx_in(c, 0);
    if (c->op == JI_ONNX_Hardmax) {
        ji_value places =
            ji_onnx_count_up(c, ji_size_of(g, x, axis), flattens ? 0 : shape.rank - 1 - axis);
        x = ji_eq(g, places, ji_argmax(g, x, axis, true));
    } else {
        x = (c->op == JI_ONNX_Softmax ? ji_softmax : ji_log_softmax)(g, x, axis);
    }
    ji_onnx_out_like(c, 0, flattens ? ji_reshape(g, x, shape.rank, shape.sizes) : x);
}

/* ---- Losses */

void ji_onnx_build_loss(ji_onnx_call *c) {
    enum {
        MEAN,
        SUM,
        NONE
    };
    ji_graph *g = c->g;
    ji_value scores = ji_onnx_widen(c, ji_onnx_in(c, 0));
    if (c->op == JI_ONNX_SoftmaxCrossEntropyLoss) {
        scores = ji_log_softmax(g, scores, 1);
        ji_onnx_out_like(c, 1, scores);
    }
    ji_value labels = ji_onnx_to(c, ji_onnx_in(c, 1), JI_I64);
    ji_value counts = ji_eq(g, labels, labels);
    if (ji_onnx_attribute_named(c, "ignore_index", JI_ONNX_INT))
        counts = ji_ne(g, labels, ji_int(g, ji_onnx_int(c, "ignore_index", 0)));
    labels = ji_where(g, counts, labels, ji_int(g, 0));
    ji_value weights = ji_onnx_has(c, 2) ? ji_index_select(g, ji_onnx_in(c, 2), 0, labels) : counts;
    weights = ji_where(g, counts, ji_onnx_to(c, weights, ji_value_dtype(scores)), ji_int(g, 0));
    ji_value picked = ji_squeeze(g, ji_gather(g, scores, 1, ji_unsqueeze(g, labels, 1)), 1);
    ji_value loss = ji_where(g, counts, ji_mul(g, ji_neg(g, picked), weights), ji_int(g, 0));
    int32_t way = JI_ONNX_CHOICE(c, "reduction", "mean", "sum", "none");
    if (way != NONE)
        loss = ji_sum(g, loss, 0, NULL, false);
    if (way == MEAN)
        loss = ji_div(g, loss, ji_sum(g, weights, 0, NULL, false));
    ji_onnx_out_like(c, 0, loss);
}
