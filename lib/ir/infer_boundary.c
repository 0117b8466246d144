/* Type rules for what enters and leaves a graph: sizes, data, results and calls to the host. */
#include <string.h>

#include "ir/infer.h"
#include "tensor/tensor.h"

static void define_size(ji_inference *t, const char *name) {
    int64_t low = JI_MAX(t->attrs[0], -JI_MAX_SIZE);
    int64_t high = JI_MIN(t->attrs[1], JI_MAX_SIZE);
    if (low > high)
        ji_refuse(t, JI_ERROR_SHAPE, "no size lies in the range %lld to %lld",
                  (long long)t->attrs[0], (long long)t->attrs[1]);
    ji_symbol symbol = {.kind = JI_SYMBOL_SIZE, .owner = t->node, .name = name};
    t->node->size = ji_expr_symbol(t->x, symbol, low, high);
}

static void infer_dim(ji_inference *t) {
    if (t->attrs[0] < 0)
        ji_refuse(t, JI_ERROR_SHAPE, "the minimum is negative");
    define_size(t, t->node->name);
}

static void infer_item(ji_inference *t) {
    ji_value source = t->inputs[0];
    if (source->typed && source->dtype != JI_BOOL)
        ji_need_integer(t, source, "the operand");
    for (int32_t i = 0; i < source->rank; i++)
        JI_REQUIRE(t, ji_expr_eq(t->x, source->shape[i], 1), "the operand must have one element");
    ji_arena *arena = &t->g->arena;
    define_size(t, source->name ? ji_format(arena, "%s.item", source->name)
                                : ji_format(arena, "item%d", t->node->id));
}

static void infer_check(ji_inference *t) {
    ji_expr condition = ji_expr_ne(t->x, t->attrs[0], 0);
    if (ji_is_open(t, condition))
        ji_require(t, condition, t->node->name);
}

static ji_expr input_size(const ji_inference *t, int32_t axis) {
    ji_expr size = t->attrs[JI_INPUT_SIZES + axis];
    if (size != JI_TRACE_FROM_0 && size != JI_TRACE_FROM_2)
        return size;
    ji_symbol symbol = {.kind = JI_SYMBOL_AXIS,
                        .axis = axis,
                        .owner = t->node,
                        .name = ji_format(&t->g->arena, "%s.shape[%d]", t->node->name, axis)};
    return ji_expr_symbol(t->x, symbol, size == JI_TRACE_FROM_2 ? 2 : 0, JI_MAX_SIZE);
}

static void infer_input(ji_inference *t) {
    ji_node *node = t->node;
    int64_t rank = t->attrs[JI_INPUT_RANK];
    int32_t size_count = node->attr_count - JI_INPUT_SIZES;
    if (rank < -1 || rank > JI_MAX_RANK || JI_MAX(rank, 0) != size_count)
        ji_refuse(t, JI_ERROR_ARGUMENT, "rank %lld does not go with %d sizes", (long long)rank,
                  size_count);
    if (t->attrs[JI_INPUT_IS_SCALAR] && rank != 0)
        ji_refuse(t, JI_ERROR_ARGUMENT, "a scalar must have rank 0");
    node->dtype = (ji_dtype)t->attrs[JI_INPUT_DTYPE];
    node->typed = rank >= 0 && node->dtype != JI_ANY_DTYPE;
    node->weak = node->typed && t->attrs[JI_INPUT_IS_SCALAR];
    for (int32_t axis = 0; node->typed && axis < rank; axis++)
        ji_add_axis(t, input_size(t, axis));
}

static void infer_declared(ji_inference *t) {
    t->node->dtype = (ji_dtype)t->attrs[0];
    ji_add_listed_axes(t, 1);
}

static void infer_data(ji_inference *t) {
    infer_declared(t);
    const ji_tensor *tensor = t->node->tensor;
    if (!tensor && t->node->op == JI_OP_CONSTANT)
        ji_refuse(t, JI_ERROR_ARGUMENT, "the data is missing");
    if (tensor && (tensor->dtype != t->node->dtype || tensor->rank != t->rank ||
                   memcmp(tensor->shape, t->shape, (size_t)t->rank * sizeof(int64_t)) != 0))
        ji_refuse(t, JI_ERROR_ARGUMENT, "the tensor does not have the declared type");
}

static void infer_update(ji_inference *t) {
    ji_value target = t->inputs[0];
    if (target->op != JI_OP_INPUT || target->attrs[JI_INPUT_IS_SCALAR])
        ji_refuse(t, JI_ERROR_ARGUMENT, "only an input that is not a scalar can be updated");
    if (ji_map_find(&t->g->updated, &target->id, sizeof target->id))
        ji_refuse(t, JI_ERROR_ARGUMENT, "input \"%s\" is already updated", target->name);
    if (!t->node->typed)
        return;
    ji_require_broadcast(t, t->inputs[1], target->rank, target->shape, "the value");
    ji_keep_shape(t);
}

static void infer_extern(ji_inference *t) {
    t->node->dtype = JI_ANY_DTYPE;
}

const ji_rule ji_boundary_rules[JI_OP_COUNT] = {
    [JI_OP_DIM] = {"", "ii", infer_dim},           [JI_OP_ITEM] = {"v", "ii", infer_item},
    [JI_OP_CHECK] = {"", "s", infer_check},        [JI_OP_INPUT] = {"", "Dbis*", infer_input},
    [JI_OP_WEIGHT] = {"", "di*", infer_data},      [JI_OP_PARAMETER] = {"", "di*", infer_data},
    [JI_OP_CONSTANT] = {"", "di*", infer_data},    [JI_OP_OUTPUT] = {"v", "", ji_keep_shape},
    [JI_OP_UPDATE] = {"vv", "", infer_update},     [JI_OP_EXTERN] = {"v*", "", infer_extern},
    [JI_OP_RESULT] = {"e", "ds*", infer_declared},
};
