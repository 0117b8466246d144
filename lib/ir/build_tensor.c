/* The builders of ops that compute, make, rearrange or index elements. */
#include "ir/build.h"

/* ---- Pointwise ops */

#define ARITY_1(OP, name)                                                                          \
    ji_value ji_##name(ji_graph *g, ji_value x) {                                                  \
        return ji_record(g, JI_OP_##OP, JI_VALUES(x), JI_NONE);                                    \
    }
#define ARITY_2(OP, name)                                                                          \
    ji_value ji_##name(ji_graph *g, ji_value a, ji_value b) {                                      \
        return ji_record(g, JI_OP_##OP, JI_VALUES(a, b), JI_NONE);                                 \
    }
#define POINTWISE(OP, name, arity, ...) ARITY_##arity(OP, name)
#include "ir/pointwise.def"
#undef POINTWISE

ji_value ji_cast(ji_graph *g, ji_value x, ji_dtype dtype) {
    return ji_record(g, JI_OP_CAST, JI_VALUES(x), JI_LIST(dtype));
}

ji_value ji_bitcast(ji_graph *g, ji_value x, ji_dtype dtype) {
    return ji_record(g, JI_OP_BITCAST, JI_VALUES(x), JI_LIST(dtype));
}

ji_value ji_where(ji_graph *g, ji_value condition, ji_value a, ji_value b) {
    return ji_record(g, JI_OP_WHERE, JI_VALUES(condition, a, b), JI_NONE);
}

ji_value ji_clamp(ji_graph *g, ji_value x, ji_value low, ji_value high) {
    return ji_record(g, JI_OP_CLAMP, JI_VALUES(x, low, high), JI_NONE);
}

ji_value ji_leaky_relu(ji_graph *g, ji_value x, double slope) {
    return ji_record(g, JI_OP_LEAKY_RELU, JI_VALUES(x), JI_LIST(ji_size_real(g, slope)));
}

ji_value ji_elu(ji_graph *g, ji_value x, double alpha) {
    return ji_record(g, JI_OP_ELU, JI_VALUES(x), JI_LIST(ji_size_real(g, alpha)));
}

ji_value ji_softplus(ji_graph *g, ji_value x, double beta, double threshold) {
    return ji_record(g, JI_OP_SOFTPLUS, JI_VALUES(x),
                     JI_LIST(ji_size_real(g, beta), ji_size_real(g, threshold)));
}

/* ---- Making tensors */

ji_value ji_full(ji_graph *g, int32_t rank, const ji_size *shape, ji_value value, ji_dtype dtype) {
    return ji_record_list(g, JI_OP_FULL, JI_VALUES(value), JI_LIST(dtype), rank, shape);
}

ji_value ji_arange(ji_graph *g, ji_size start, ji_size end, ji_size step, ji_dtype dtype) {
    return ji_record(g, JI_OP_ARANGE, JI_NONE, JI_LIST(dtype, start, end, step));
}

ji_value ji_random_uniform(ji_graph *g, ji_value seed, int32_t rank, const ji_size *shape,
                           ji_dtype dtype) {
    return ji_record_list(g, JI_OP_RANDOM_UNIFORM, JI_VALUES(seed), JI_LIST(dtype), rank, shape);
}

ji_value ji_random_normal(ji_graph *g, ji_value seed, int32_t rank, const ji_size *shape,
                          ji_dtype dtype) {
    return ji_record_list(g, JI_OP_RANDOM_NORMAL, JI_VALUES(seed), JI_LIST(dtype), rank, shape);
}

ji_value ji_random_int(ji_graph *g, ji_value seed, int32_t rank, const ji_size *shape, ji_size low,
                       ji_size high, ji_dtype dtype) {
    return ji_record_list(g, JI_OP_RANDOM_INT, JI_VALUES(seed), JI_LIST(dtype, low, high), rank,
                          shape);
}

/* ---- Views and rearrangement */

ji_value ji_reshape(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape) {
    return ji_record_list(g, JI_OP_RESHAPE, JI_VALUES(x), JI_NONE, rank, shape);
}

ji_value ji_flatten(ji_graph *g, ji_value x, int32_t first_axis, int32_t last_axis) {
    return ji_record(g, JI_OP_FLATTEN, JI_VALUES(x), JI_LIST(first_axis, last_axis));
}

ji_value ji_squeeze(ji_graph *g, ji_value x, int32_t axis) {
    return ji_record(g, JI_OP_SQUEEZE, JI_VALUES(x), JI_LIST(axis));
}

ji_value ji_unsqueeze(ji_graph *g, ji_value x, int32_t axis) {
    return ji_record(g, JI_OP_UNSQUEEZE, JI_VALUES(x), JI_LIST(axis));
}

ji_value ji_permute(ji_graph *g, ji_value x, int32_t rank, const int64_t *axes) {
    return ji_record_list(g, JI_OP_PERMUTE, JI_VALUES(x), JI_NONE, rank, axes);
}

ji_value ji_transpose(ji_graph *g, ji_value x, int32_t axis_a, int32_t axis_b) {
    return ji_record(g, JI_OP_TRANSPOSE, JI_VALUES(x), JI_LIST(axis_a, axis_b));
}

ji_value ji_expand(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape) {
    return ji_record_list(g, JI_OP_EXPAND, JI_VALUES(x), JI_NONE, rank, shape);
}

ji_value ji_repeat(ji_graph *g, ji_value x, int32_t rank, const ji_size *counts) {
    return ji_record_list(g, JI_OP_REPEAT, JI_VALUES(x), JI_NONE, rank, counts);
}

ji_value ji_flip(ji_graph *g, ji_value x, int32_t count, const int64_t *axes) {
    return ji_record_list(g, JI_OP_FLIP, JI_VALUES(x), JI_NONE, count, axes);
}

/* A bound such as INT64_MIN lies below the handles, and means what the lowest integer does. */
static ji_size plain_bound(ji_size bound) {
    return bound < 2 * JI_EXPR_LOWEST ? JI_EXPR_LOWEST : bound;
}

ji_value ji_slice(ji_graph *g, ji_value x, int32_t axis, ji_size start, ji_size end, int64_t step) {
    return ji_record(g, JI_OP_SLICE, JI_VALUES(x),
                     JI_LIST(axis, plain_bound(start), plain_bound(end), step));
}

ji_value ji_narrow(ji_graph *g, ji_value x, int32_t axis, ji_size start, ji_size length) {
    ji_size from_end = ji_size_lt(g, start, 0);
    if (from_end != 0)
        start = ji_size_select(g, from_end, ji_size_add(g, start, ji_size_of(g, x, axis)), start);
    return ji_record(g, JI_OP_NARROW, JI_VALUES(x), JI_LIST(axis, start, length, 1));
}

ji_value ji_select(ji_graph *g, ji_value x, int32_t axis, ji_size index) {
    return ji_record(g, JI_OP_SELECT, JI_VALUES(x), JI_LIST(axis, index));
}

void ji_split(ji_graph *g, ji_value x, int32_t axis, int32_t count, const ji_size *lengths,
              ji_value *parts) {
    if (!ji_accept_list(g, "split", count, parts, INT32_MAX))
        return;
    ji_size size = ji_size_of(g, x, axis);
    ji_size equal_length = lengths ? 0 : ji_size_floor_div(g, size, JI_MAX(count, 1));
    ji_size start = 0;
    for (int32_t i = 0; i < count; i++) {
        ji_size length = lengths ? lengths[i] : equal_length;
        parts[i] = ji_narrow(g, x, axis, start, length);
        start = ji_size_add(g, start, length);
    }
    ji_size covered = ji_size_eq(g, start, size);
    if (covered != 1)
        ji_check(g, covered,
                 lengths ? "split: the lengths do not add up to the size of the axis"
                         : "split: the size of the axis is not a multiple of the number of parts");
}

ji_value ji_concat(ji_graph *g, int32_t count, const ji_value *parts, int32_t axis) {
    if (!ji_accept_list(g, "concat", count, parts, INT32_MAX))
        return NULL;
    return ji_record(g, JI_OP_CONCAT, count, parts, JI_LIST(axis));
}

typedef struct stack_step {
    ji_graph *g;
    int32_t count;
    const ji_value *parts;
    int32_t axis;
    ji_value result;
} stack_step;

static void stack_parts(void *context) {
    stack_step *step = context;
    ji_value *layers = JI_NEW(&step->g->arena, ji_value, (size_t)step->count);
    for (int32_t i = 0; i < step->count; i++)
        layers[i] = ji_unsqueeze(step->g, step->parts[i], step->axis);
    step->result = ji_concat(step->g, step->count, layers, step->axis);
}

ji_value ji_stack(ji_graph *g, int32_t count, const ji_value *parts, int32_t axis) {
    stack_step step = {.g = g, .count = count, .parts = parts, .axis = axis};
    if (ji_accept_list(g, "stack", count, parts, INT32_MAX))
        ji_graph_try(g, stack_parts, &step);
    return step.result;
}

ji_value ji_unfold(ji_graph *g, ji_value x, int32_t axis, ji_size size, ji_size step,
                   int64_t dilation) {
    return ji_record(g, JI_OP_UNFOLD, JI_VALUES(x), JI_LIST(axis, size, step, dilation));
}

ji_value ji_as_strided(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape,
                       const ji_size *strides, ji_size offset) {
    if (!ji_accept_list(g, "as_strided", rank, shape, JI_MAX_RANK) ||
        !ji_accept_list(g, "as_strided", rank, strides, JI_MAX_RANK))
        return NULL;
    ji_expr attrs[1 + 2 * JI_MAX_RANK] = {offset};
    for (int32_t i = 0; i < rank; i++) {
        attrs[1 + i] = shape[i];
        attrs[1 + rank + i] = strides[i];
    }
    return ji_record(g, JI_OP_AS_STRIDED, JI_VALUES(x), 1 + 2 * rank, attrs);
}

ji_value ji_pad(ji_graph *g, ji_value x, int32_t count, const ji_size *amounts, ji_pad_mode mode,
                ji_value fill) {
    return ji_record_list(g, JI_OP_PAD, JI_VALUES(x, fill), JI_LIST(mode), count, amounts);
}

ji_value ji_slice_scatter(ji_graph *g, ji_value x, ji_value source, int32_t axis, ji_size start,
                          int64_t step) {
    return ji_record(g, JI_OP_SLICE_SCATTER, JI_VALUES(x, source), JI_LIST(axis, start, step));
}

/* ---- Indexing */

/* Records a call whose inputs end with the user's list of indices. */
static ji_value record_indexed(ji_graph *g, ji_op op, int32_t input_count, const ji_value *inputs,
                               int32_t count, const ji_value *indices, int32_t attr_count,
                               const ji_expr *attrs) {
    if (!ji_accept_list(g, ji_ops[op].name, count, indices, JI_MAX_RANK))
        return NULL;
    ji_value all[2 + JI_MAX_RANK];
    for (int32_t i = 0; i < input_count + count; i++)
        all[i] = i < input_count ? inputs[i] : indices[i - input_count];
    return ji_record(g, op, input_count + count, all, attr_count, attrs);
}

ji_value ji_index(ji_graph *g, ji_value x, int32_t count, const ji_value *indices) {
    return record_indexed(g, JI_OP_INDEX, JI_VALUES(x), count, indices, JI_NONE);
}

ji_value ji_index_put(ji_graph *g, ji_value x, int32_t count, const ji_value *indices,
                      ji_value source, ji_combine combine) {
    return record_indexed(g, JI_OP_INDEX_PUT, JI_VALUES(x, source), count, indices,
                          JI_LIST(combine));
}

ji_value ji_index_select(ji_graph *g, ji_value x, int32_t axis, ji_value indices) {
    return ji_record(g, JI_OP_INDEX_SELECT, JI_VALUES(x, indices), JI_LIST(axis));
}

ji_value ji_embedding(ji_graph *g, ji_value table, ji_value indices) {
    return ji_index_select(g, table, 0, indices);
}

ji_value ji_gather(ji_graph *g, ji_value x, int32_t axis, ji_value indices) {
    return ji_record(g, JI_OP_GATHER, JI_VALUES(x, indices), JI_LIST(axis));
}

ji_value ji_scatter(ji_graph *g, ji_value x, int32_t axis, ji_value indices, ji_value source,
                    ji_combine combine) {
    return ji_record(g, JI_OP_SCATTER, JI_VALUES(x, source, indices), JI_LIST(axis, combine));
}

ji_value ji_nonzero(ji_graph *g, ji_value x) {
    return ji_record(g, JI_OP_NONZERO, JI_VALUES(x), JI_NONE);
}
