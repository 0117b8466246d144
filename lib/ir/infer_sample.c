/* Type rules for ops that read between elements: resizing and grid sampling. */
#include "ir/infer.h"

static void infer_resize(ji_inference *t) {
    ji_value v = t->inputs[0];
    if (t->attrs[JI_RESIZE_FILTER] != JI_FILTER_NEAREST)
        ji_need_float(t, v);
    ji_need_rank(t, v, 1, JI_MAX_RANK - 1, "the operand");
    int32_t axis = ji_take_axis(t, t->attrs[JI_RESIZE_AXIS], v->rank);
    ji_require_at_least(t, v->shape[axis], 1, "the size of the resized axis");
    JI_REQUIRE(t, ji_expr_le(t->x, 0, t->attrs[JI_RESIZE_SCALE]), "the scale is %s, below 0",
               ji_expr_text(t->x, t->attrs[JI_RESIZE_SCALE]));
    ji_keep_shape(t);
    t->shape[axis] = t->attrs[JI_RESIZE_SIZE];
}

static void infer_grid_sample(ji_inference *t) {
    ji_value v = t->inputs[0];
    ji_value grid = t->inputs[1];
    ji_need_float(t, v);
    ji_need_one_dtype(t, 2);
    ji_need_rank(t, v, 3, 5, "the operand");
    ji_need_rank(t, grid, 2, JI_MAX_RANK, "the grid");
    if (t->attrs[JI_GRID_FILTER] > JI_FILTER_CUBIC)
        ji_refuse(t, JI_ERROR_ARGUMENT, "only resizing has smooth filters");
    if (t->attrs[JI_GRID_PADDING] == JI_PAD_CIRCULAR)
        ji_refuse(t, JI_ERROR_ARGUMENT, "this op has no circular padding");
    for (int32_t axis = 2; axis < v->rank; axis++)
        ji_require_at_least(t, v->shape[axis], 1, "a sampled size");
    ji_require_equal(t, grid->shape[grid->rank - 1], v->rank - 2,
                     "the grid's last size and the number of sampled axes");
    ji_add_axis(t, ji_require_equal(t, v->shape[0], grid->shape[0], "the batch sizes"));
    ji_add_axis(t, v->shape[1]);
    ji_add_axes(t, grid->rank - 2, grid->shape + 1);
}

const ji_rule ji_sample_rules[JI_OP_COUNT] = {
    [JI_OP_RESIZE] = {"v", "isnfa", infer_resize},
    [JI_OP_GRID_SAMPLE] = {"vv", "fpb", infer_grid_sample},
};
