/* Kernels with inner axes: reductions, scans, sorting, and the contractions. */
#include <jitind_backend.h>
#include <string.h>

#include "ir/lower.h"

static bool has_inner_axis(const ji_kernel *k) {
    for (int32_t i = 0; i < k->axes.count; i++) {
        if (ji_is_inner(k->axes.items[i].role))
            return true;
    }
    return false;
}

static const ji_scalar *fold_of_one(ji_loops *l, ji_op op, const ji_scalar *a) {
    if (op == JI_OP_ARGMAX || op == JI_OP_ARGMIN)
        return ji_scalar_integer(l, JI_I64, 0);
    if (op == JI_OP_SUM)
        return ji_scalar_op(l, JI_OP_ADD, a, ji_scalar_integer(l, a->dtype, 0));
    return op == JI_OP_DEVIATION ? ji_scalar_op(l, JI_OP_SUB, a, a) : a;
}

/* Folds or scans over the inner axes. Where every one of them had size 1, no loop is left. */
static const ji_scalar *fold(ji_lowering *lowering, ji_op op, ji_dtype dtype, const ji_scalar *a) {
    ji_kernel *k = lowering->kernel;
    bool scans = ji_ops[op].op_class == JI_CLASS_SCAN;
    if (!has_inner_axis(k)) {
        k->form = JI_FORM_MAP;
        return fold_of_one(lowering->l, op, a);
    }
    k->form = scans ? JI_FORM_SCAN : JI_FORM_REDUCE;
    k->ordered = scans || op == JI_OP_ARGMAX || op == JI_OP_ARGMIN;
    ji_scalar s = {.kind = scans ? JI_SCALAR_SCAN : JI_SCALAR_REDUCE, .op = op, .dtype = dtype};
    s.operand_count = 1;
    s.operands[0] = a;
    return ji_scalar_intern(lowering->l, s);
}

static ji_buffer *begin_node(ji_lowering *lowering, ji_value node, ji_form form) {
    ji_buffer *buffer = ji_buffer_for(lowering, node);
    ji_begin_kernel(lowering, form, buffer->frozen);
    return buffer;
}

static ji_buffer *end_node(ji_lowering *lowering, ji_value node, ji_buffer *buffer,
                           const ji_expr *index, const ji_scalar *value) {
    JI_PUSH(lowering->l->arena, lowering->kernel->nodes, node);
    ji_end_kernel(lowering, ji_store_at(lowering, buffer, index, value));
    return buffer;
}

ji_buffer *ji_lower_reduction(ji_lowering *lowering, ji_value node) {
    ji_value input = node->inputs[0];
    bool scans = ji_ops[node->op].op_class == JI_CLASS_SCAN;
    ji_buffer *buffer = begin_node(lowering, node, JI_FORM_REDUCE);
    ji_expr shape[JI_MAX_RANK];
    memcpy(shape, input->shape, input->rank * sizeof *shape);
    for (int32_t i = !scans; i < node->attr_count; i++)
        shape[node->attrs[i]] = 1;
    ji_expr outer[JI_MAX_RANK];
    ji_expr index[JI_MAX_RANK];
    ji_new_axes(lowering, node->rank, shape, lowering->places[node->id].minor_axis, outer);
    memcpy(index, outer, node->rank * sizeof *index);
    for (int32_t i = !scans; i < node->attr_count; i++)
        index[node->attrs[i]] = ji_new_axis(lowering, input->shape[node->attrs[i]], JI_ROLE_INNER);
    const ji_scalar *element = ji_value_at(lowering, input, index, 1);
    const ji_scalar *value = fold(lowering, node->op, node->dtype, element);
    return end_node(lowering, node, buffer, scans ? index : outer, value);
}

ji_buffer *ji_lower_sort(ji_lowering *lowering, ji_value node) {
    ji_loops *l = lowering->l;
    int32_t last = node->rank - 1;
    const ji_buffer *keys = ji_row_major_buffer(lowering, node->inputs[0]);
    ji_buffer *buffer = begin_node(lowering, node, JI_FORM_SORT);
    ji_expr index[JI_MAX_RANK];
    ji_new_axes(lowering, last, node->shape, last - 1, index);
    index[last] = ji_new_axis(lowering, keys->shape[last], JI_ROLE_INNER);
    ji_scalar s = {.kind = JI_SCALAR_REDUCE, .op = JI_OP_ARGSORT, .dtype = JI_I64};
    s.operand_count = 1;
    s.operands[0] =
        ji_scalar_load(l, keys, ji_expr_offset(l->x, keys->rank, index, keys->strides), 1);
    s.index = node->shape[last];
    s.bits = (uint64_t)node->attrs[1];
    index[last] = 0;
    return end_node(lowering, node, buffer, index, ji_scalar_intern(l, s));
}

/* ---- Contractions */

/* With so few columns a matrix product has nothing to reuse, and a plain reduction is faster. */
enum {
    FEWEST_COLUMNS = 3,
    CHANNEL_VECTOR = 16,   /* bytes */
    MOST_PADDING = 3,      /* the factor by which whole vectors may add to the channels */
    REORDERED_USES = 128,  /* of each element of an image, to repay a channels-last copy */
    REORDERED_SIZE = 16384 /* elements, to repay its launch */
};

/* The sum of a * b over the inner axes. Only floats of 32 bits or fewer have a template. */
static const ji_scalar *contract(ji_lowering *lowering, ji_value node, const ji_scalar *a,
                                 const ji_scalar *b, bool whole) {
    ji_loops *l = lowering->l;
    ji_kernel *k = lowering->kernel;
    if (whole && a->dtype == JI_F32 && has_inner_axis(k)) {
        ji_scalar s = {.kind = JI_SCALAR_REDUCE, .op = JI_OP_MATMUL, .dtype = JI_F32};
        s.operand_count = 2;
        s.operands[0] = a;
        s.operands[1] = b;
        s.bits = node->inputs[0]->dtype;
        return ji_scalar_intern(l, s);
    }
    for (int32_t i = 0; i < k->axes.count; i++) {
        if (!ji_is_inner(k->axes.items[i].role))
            k->axes.items[i].role = JI_ROLE_OUTER;
    }
    ji_dtype dtype = ji_dtype_is_float(a->dtype) ? a->dtype : JI_I64;
    const ji_scalar *product =
        ji_scalar_op(l, JI_OP_MUL, ji_scalar_cast(l, a, dtype), ji_scalar_cast(l, b, dtype));
    return fold(lowering, JI_OP_SUM, dtype, product);
}

/* An element of a matrix in a batch, whose leading axes have the result's size or size 1. */
static const ji_scalar *matrix_at(ji_lowering *lowering, ji_value matrix, const ji_expr *batch,
                                  ji_expr row, ji_expr column) {
    ji_expr index[JI_MAX_RANK];
    for (int32_t axis = 0; axis < matrix->rank - 2; axis++)
        index[axis] = matrix->shape[axis] == 1 ? 0 : batch[axis];
    index[matrix->rank - 2] = row;
    index[matrix->rank - 1] = column;
    return ji_value_at(lowering, matrix, index, 1);
}

/* A batch axis along which b stays the same only adds rows to one product. */
static const ji_scalar *lower_matmul(ji_lowering *lowering, ji_value node, ji_expr *index) {
    ji_value a = node->inputs[0];
    ji_value b = node->inputs[1];
    int32_t last = node->rank - 1;
    for (int32_t axis = 0; axis < last; axis++) {
        ji_role role = axis == last - 1 || b->shape[axis] == 1 ? JI_ROLE_ROW : JI_ROLE_OUTER;
        index[axis] = ji_new_axis(lowering, node->shape[axis], role);
    }
    index[last] = ji_new_axis(lowering, node->shape[last], JI_ROLE_COLUMN);
    ji_expr depth = ji_is_constant(b->shape[last - 1]) ? b->shape[last - 1] : a->shape[last];
    ji_expr k = ji_new_axis(lowering, depth, JI_ROLE_INNER);
    const ji_scalar *left = matrix_at(lowering, a, index, index[last - 1], k);
    return contract(lowering, node, left, matrix_at(lowering, b, index, k, index[last]), true);
}

/* NULL unless the image is a plain load, with a step along each axis. */
static const ji_convolution *locate_image(ji_lowering *lowering, ji_value node) {
    ji_exprs *x = lowering->x;
    ji_value image = node->inputs[0];
    ji_expr pixel[JI_MAX_RANK];
    for (int32_t axis = 0; axis < image->rank; axis++)
        pixel[axis] = ji_expr_loop(x, image->shape[axis]);
    const ji_scalar *load = ji_value_at(lowering, image, pixel, 1);
    if (load->kind != JI_SCALAR_LOAD || load->mask != 1)
        return NULL;
    ji_convolution found = {node, load->buffer, load->index, {0}};
    for (int32_t axis = 0; axis < image->rank; axis++) {
        ji_linear_form form = ji_expr_linear(x, found.start, pixel[axis], 0);
        if (form.rest != 0 || ji_expr_has_index(x, form.row_step))
            return NULL;
        found.steps[axis] = form.row_step;
        found.start = form.base;
    }
    return ji_arena_copy(lowering->l->arena, &found, 1, sizeof found);
}

/* An implicit matrix product: a row for each output position, a column for each filter, and the
 * window with its channels, which come last, as the depth. Channels beyond the weight's are zeros.
 */
static const ji_scalar *lower_conv(ji_lowering *lowering, ji_value node, ji_expr channels,
                                   ji_expr *index) {
    ji_exprs *x = lowering->x;
    ji_value image = node->inputs[0];
    ji_value weight = node->inputs[1];
    ji_expr groups = node->attrs[JI_WINDOW_GROUPS];
    ji_expr filters = ji_expr_floor_div(x, node->shape[1], groups);
    ji_expr pixel[JI_MAX_RANK];
    ji_expr tap[JI_MAX_RANK];
    ji_expr inside = 1;
    pixel[0] = index[0] = ji_new_axis(lowering, node->shape[0], JI_ROLE_ROW);
    for (int32_t axis = 2; axis < node->rank; axis++) {
        const ji_expr *window = node->attrs + axis - 2;
        index[axis] = ji_new_axis(lowering, node->shape[axis], JI_ROLE_ROW);
        tap[axis] = ji_new_axis(lowering, weight->shape[axis], JI_ROLE_INNER);
        ji_expr steps[] = {window[JI_WINDOW_STRIDE], window[JI_WINDOW_DILATION]};
        ji_expr reach = ji_expr_offset(x, 2, (ji_expr[]){index[axis], tap[axis]}, steps);
        pixel[axis] = ji_expr_sub(x, reach, window[JI_WINDOW_PADDING]);
        if (window[JI_WINDOW_PADDING] != 0) {
            inside = ji_expr_and(x, inside, ji_expr_le(x, 0, pixel[axis]));
            inside = ji_expr_and(x, inside, ji_expr_lt(x, pixel[axis], image->shape[axis]));
        }
    }
    ji_expr group = ji_new_axis(lowering, groups, JI_ROLE_OUTER);
    ji_expr filter = ji_new_axis(lowering, filters, JI_ROLE_COLUMN);
    tap[0] = index[1] = ji_expr_add(x, ji_expr_mul(x, group, filters), filter);
    tap[1] = ji_new_axis(lowering, channels, JI_ROLE_INNER);
    pixel[1] = ji_expr_add(x, ji_expr_mul(x, group, weight->shape[1]), tap[1]);
    const ji_scalar *patch = ji_padded_at(lowering, image, pixel, 1, inside, NULL);
    if (channels == weight->shape[1])
        lowering->kernel->convolution = locate_image(lowering, node);
    bool whole = groups == 1 || ji_expr_estimate(x, filters) >= FEWEST_COLUMNS;
    ji_expr real = channels == weight->shape[1] ? 1 : ji_expr_lt(x, tap[1], weight->shape[1]);
    return contract(lowering, node, patch, ji_padded_at(lowering, weight, tap, 1, real, NULL),
                    whole);
}

static const ji_scalar *lower_attention(ji_lowering *lowering, ji_value node, ji_expr *index) {
    ji_exprs *x = lowering->x;
    int32_t last = node->rank - 1;
    ji_expr queries = node->shape[last - 1];
    ji_expr keys = node->inputs[1]->shape[last - 1];
    lowering->kernel->form = JI_FORM_ATTENTION;
    ji_new_axes(lowering, last - 1, node->shape, last - 2, index);
    ji_expr query = index[last - 1] = ji_new_axis(lowering, queries, JI_ROLE_ROW);
    ji_expr column = index[last] = ji_new_axis(lowering, node->shape[last], JI_ROLE_COLUMN);
    ji_expr depth = ji_new_axis(lowering, node->inputs[0]->shape[last], JI_ROLE_INNER);
    ji_expr key = ji_new_axis(lowering, keys, JI_ROLE_KEY);

    ji_scalar s = {.kind = JI_SCALAR_REDUCE, .op = JI_OP_ATTENTION, .dtype = JI_F32};
    ji_expr places[][2] = {{query, depth}, {key, depth}, {key, column}, {query, key}};
    for (int32_t i = 0; i < node->input_count && node->inputs[i]; i++) {
        const ji_scalar *operand =
            matrix_at(lowering, node->inputs[i], index, places[i][0], places[i][1]);
        s.operands[s.operand_count++] = ji_scalar_cast(lowering->l, operand, JI_F32);
    }
    ji_expr reaches[] = {[JI_CAUSAL_NONE] = keys, [JI_CAUSAL_END] = ji_expr_sub(x, keys, queries)};
    s.mask = reaches[node->attrs[0]];
    s.index = node->attrs[1];
    s.bits = node->inputs[0]->dtype;
    return ji_scalar_intern(lowering->l, s);
}

/* A group's channels, padded to whole vectors, if the image is worth a copy; or JI_NO_EXPR. */
static ji_expr reordered_channels(const ji_lowering *lowering, ji_value conv) {
    ji_exprs *x = lowering->x;
    ji_value image = conv->inputs[0];
    ji_value weight = conv->inputs[1];
    ji_expr groups = conv->attrs[JI_WINDOW_GROUPS];
    ji_expr channels = weight->shape[1];
    if (!(lowering->features & JI_FEATURE_CHANNELS_LAST) || image->dtype == JI_F64 ||
        !ji_dtype_is_float(image->dtype) || !ji_is_constant(channels))
        return JI_NO_EXPR;
    int64_t lanes = CHANNEL_VECTOR / ji_dtype_bytes(image->dtype);
    ji_expr padded = ji_expr_mul(x, ji_expr_ceil_div(x, channels, lanes), lanes);
    ji_expr uses = ji_expr_mul(x, ji_expr_floor_div(x, conv->shape[1], groups),
                               ji_expr_product(x, weight->rank - 2, weight->shape + 2));
    bool helps = padded == channels ? lowering->places[image->id].minor_axis != 1
                                    : groups == 1 && padded / MOST_PADDING < channels;
    bool repays =
        ji_expr_estimate(x, uses) >= REORDERED_USES &&
        ji_expr_estimate(x, ji_expr_product(x, image->rank, image->shape)) >= REORDERED_SIZE;
    return helps && repays ? padded : JI_NO_EXPR;
}

static ji_buffer *reorder_image(ji_lowering *lowering, ji_value conv, ji_expr channels) {
    ji_value image = conv->inputs[0];
    bool pads = channels != conv->inputs[1]->shape[1];
    ji_expr shape[JI_MAX_RANK];
    memcpy(shape, image->shape, image->rank * sizeof *shape);
    shape[1] = pads ? channels : shape[1];
    ji_buffer *copy = ji_buffer_new(lowering->l, image->dtype, image->rank, shape, 1);
    copy->frozen = lowering->places[image->id].frozen;
    ji_expr index[JI_MAX_RANK];
    ji_begin_kernel(lowering, JI_FORM_MAP, copy->frozen);
    ji_new_axes(lowering, image->rank, shape, 1, index);
    ji_expr real = pads ? ji_expr_lt(lowering->x, index[1], image->shape[1]) : 1;
    const ji_scalar *value = ji_padded_at(lowering, image, index, 1, real, NULL);
    ji_end_kernel(lowering, ji_store_at(lowering, copy, index, value));
    return copy;
}

/* A reordered copy stands for a convolution's image while that one kernel is defined. */
ji_buffer *ji_lower_contraction(ji_lowering *lowering, ji_value node) {
    ji_placement *first = &lowering->places[node->inputs[0]->id];
    ji_buffer *own = first->buffer;
    ji_expr channels = node->op == JI_OP_CONV ? reordered_channels(lowering, node) : JI_NO_EXPR;
    if (channels != JI_NO_EXPR)
        first->buffer = reorder_image(lowering, node, channels);
    ji_buffer *buffer = begin_node(lowering, node, JI_FORM_CONTRACT);
    ji_expr index[JI_MAX_RANK];
    const ji_scalar *value = NULL;
    if (node->op == JI_OP_MATMUL)
        value = lower_matmul(lowering, node, index);
    else if (node->op == JI_OP_CONV)
        value = lower_conv(lowering, node,
                           channels == JI_NO_EXPR ? node->inputs[1]->shape[1] : channels, index);
    else
        value = lower_attention(lowering, node, index);
    first->buffer = own;
    return end_node(lowering, node, buffer, index, value);
}
