/* Type rules for ops that take or make tensors of indices. */
#include "ir/infer.h"

/* A bad index is replaced by 0 while its error is reported, so there must be an element 0. */
static void require_element(const ji_inference *t, int32_t axis, ji_expr index_count) {
    ji_exprs *x = t->x;
    ji_expr size = ji_axis_size(t->inputs[0], axis);
    JI_REQUIRE(t, ji_expr_or(x, ji_expr_lt(x, 0, size), ji_expr_eq(x, index_count, 0)),
               "axis %d is empty, so every index is out of range", axis);
}

/* NumPy's rule: the indices' common shape replaces their axes if those are adjacent, and otherwise
 * comes first. */
static void index_by(ji_inference *t, int32_t first_input) {
    ji_value v = t->inputs[0];
    const ji_value *indices = t->inputs + first_input;
    int32_t count = t->node->input_count - first_input;
    if (count > v->rank)
        ji_refuse(t, JI_ERROR_SHAPE, "%d indices are too many for rank %d", count, v->rank);
    uint32_t indexed = 0;
    for (int32_t i = 0; i < count; i++) {
        if (!indices[i])
            continue;
        ji_need_integer(t, indices[i], "the indices");
        ji_broadcast(t, indices[i]->rank, indices[i]->shape);
        indexed |= 1U << i;
    }
    if (!indexed)
        ji_refuse(t, JI_ERROR_ARGUMENT, "there must be at least one tensor of indices");

    ji_inference common = *t;
    uint32_t run = indexed >> __builtin_ctz(indexed);
    int32_t place = (run & (run + 1)) == 0 ? __builtin_ctz(indexed) : 0;
    t->rank = 0;
    for (int32_t i = 0; i < v->rank; i++) {
        if (i == place)
            ji_add_axes(t, common.rank, common.shape);
        if (indexed >> i & 1)
            require_element(t, i, ji_expr_product(t->x, common.rank, common.shape));
        else
            ji_add_axis(t, v->shape[i]);
    }
}

static void infer_index(ji_inference *t) {
    index_by(t, 1);
}

static void infer_index_put(ji_inference *t) {
    index_by(t, 2);
    ji_require_broadcast(t, t->inputs[1], t->rank, t->shape, "the source");
    ji_require_countable(t);
    t->rank = 0;
    ji_keep_shape(t);
}

static int32_t take_indexed_axis(const ji_inference *t, ji_value indices) {
    int32_t axis = ji_take_axis(t, t->attrs[0], t->inputs[0]->rank);
    ji_need_integer(t, indices, "the indices");
    require_element(t, axis, ji_element_count(t->x, indices));
    return axis;
}

static void infer_index_select(ji_inference *t) {
    ji_value v = t->inputs[0];
    int32_t axis = take_indexed_axis(t, t->inputs[1]);
    for (int32_t i = 0; i < JI_MAX(v->rank, 1); i++) {
        if (i == axis)
            ji_add_axes(t, t->inputs[1]->rank, t->inputs[1]->shape);
        else
            ji_add_axis(t, v->shape[i]);
    }
}

/* Each index lines up with the element of `v` at its own place, on every axis but `free_axis`. */
static void require_lined_up(const ji_inference *t, ji_value indices, ji_value v,
                             int32_t free_axis) {
    ji_need_rank(t, indices, v->rank > 1 ? v->rank : 0, JI_MAX(v->rank, 1), "the index tensor");
    ji_expr empty = ji_expr_eq(t->x, ji_element_count(t->x, indices), 0);
    for (int32_t i = 0; i < JI_MAX(v->rank, 1); i++) {
        if (i == free_axis)
            continue;
        ji_expr fits = ji_expr_le(t->x, ji_axis_size(indices, i), ji_axis_size(v, i));
        JI_REQUIRE(t, ji_expr_or(t->x, fits, empty), "the indices are larger than %s on axis %d",
                   free_axis < 0 ? "the source" : "the tensor", i);
    }
}

static void infer_gather(ji_inference *t) {
    ji_value indices = t->inputs[1];
    require_lined_up(t, indices, t->inputs[0], take_indexed_axis(t, indices));
    ji_add_axes(t, indices->rank, indices->shape);
}

static void infer_scatter(ji_inference *t) {
    ji_value indices = t->inputs[2];
    require_lined_up(t, indices, t->inputs[0], take_indexed_axis(t, indices));
    if (t->inputs[1]->rank > 0)
        require_lined_up(t, indices, t->inputs[1], -1);
    ji_keep_shape(t);
}

static void infer_nonzero(ji_inference *t) {
    ji_symbol found = {.kind = JI_SYMBOL_AXIS,
                       .owner = t->node,
                       .name = ji_format(&t->g->arena, "nonzero%d.shape[0]", t->node->id)};
    int64_t most = ji_expr_high(t->x, ji_element_count(t->x, t->inputs[0]));
    ji_add_axis(t, most > 0 ? ji_expr_symbol(t->x, found, 0, JI_MIN(most, JI_MAX_SIZE)) : 0);
    ji_add_axis(t, t->inputs[0]->rank);
    t->node->dtype = JI_I64;
}

const ji_rule ji_index_rules[JI_OP_COUNT] = {
    [JI_OP_INDEX] = {"vo*", "", infer_index},
    [JI_OP_INDEX_PUT] = {"vvo*", "c", infer_index_put},
    [JI_OP_INDEX_SELECT] = {"vv", "i", infer_index_select},
    [JI_OP_GATHER] = {"vv", "i", infer_gather},
    [JI_OP_SCATTER] = {"vvv", "ic", infer_scatter},
    [JI_OP_NONZERO] = {"v", "", infer_nonzero},
};
