/* Walks a decomposed graph and defines a kernel for each value that has a buffer. */
#include "ir/lower.h"

#include "tensor/tensor.h"

/* ---- Building one kernel */

void ji_begin_kernel(ji_lowering *lowering, ji_form form, bool frozen) {
    lowering->kernel = JI_NEW(lowering->l->arena, ji_kernel, 1);
    lowering->kernel->form = form;
    lowering->kernel->frozen = frozen;
    lowering->values = (ji_map){0};
}

ji_expr ji_new_axis(ji_lowering *lowering, ji_expr extent, ji_role role) {
    ji_axis axis = {ji_expr_loop(lowering->x, extent), extent, role};
    if (extent != 1)
        JI_PUSH(lowering->l->arena, lowering->kernel->axes, axis);
    return axis.index;
}

void ji_new_axes(ji_lowering *lowering, int32_t rank, const ji_expr *shape, int32_t minor_axis,
                 ji_expr *index) {
    for (int32_t axis = 0; axis < rank; axis++) {
        if (axis != minor_axis)
            index[axis] = ji_new_axis(lowering, shape[axis], JI_ROLE_OUTER);
    }
    if (rank > 0)
        index[minor_axis] = ji_new_axis(lowering, shape[minor_axis], JI_ROLE_OUTER);
}

ji_store ji_store_at(ji_lowering *lowering, const ji_buffer *buffer, const ji_expr *index,
                     const ji_scalar *value) {
    return (ji_store){
        .buffer = buffer,
        .offset = ji_expr_offset(lowering->x, buffer->rank, index, buffer->strides),
        .value = ji_scalar_cast(lowering->l, value, ji_compute_dtype(buffer->dtype)),
    };
}

void ji_end_kernel(ji_lowering *lowering, ji_store store) {
    ji_loops *l = lowering->l;
    ji_kernel *k = lowering->kernel;
    ji_kernel_sort_axes(k);
    if (ji_kernel_outer_extent(l, k) == 0 || ji_buffer_count(l, store.buffer) == 0)
        return;
    JI_PUSH(l->arena, k->stores, store);
    ji_kernel_collect(l, k, 0);
    ji_kernel_simplify(l, k);
    JI_PUSH(l->arena, l->kernels, k);
}

/* ---- Buffers */

ji_buffer *ji_buffer_for(ji_lowering *lowering, ji_value node) {
    const ji_placement *place = &lowering->places[node->id];
    ji_buffer *buffer =
        ji_buffer_new(lowering->l, node->dtype, node->rank, node->shape, place->minor_axis);
    buffer->frozen = place->frozen;
    if (place->order) {
        ji_expr *strides = JI_NEW(lowering->l->arena, ji_expr, node->rank);
        ji_expr stride = 1;
        for (int32_t i = node->rank - 1; i >= 0; i--) {
            strides[place->order[i]] = stride;
            stride = ji_expr_mul(lowering->x, stride, node->shape[place->order[i]]);
        }
        buffer->strides = strides;
    }
    return buffer;
}

void ji_lower_map(ji_lowering *lowering, ji_value node, const ji_buffer *buffer) {
    ji_expr index[JI_MAX_RANK];
    ji_begin_kernel(lowering, JI_FORM_MAP, buffer->frozen);
    ji_new_axes(lowering, buffer->rank, buffer->shape, ji_buffer_minor_axis(buffer), index);
    const ji_scalar *value = ji_value_at(lowering, node, index, 1);
    ji_end_kernel(lowering, ji_store_at(lowering, buffer, index, value));
}

static bool is_row_major(ji_exprs *x, const ji_buffer *buffer) {
    for (int32_t axis = 0; axis < buffer->rank; axis++) {
        ji_expr dense = ji_expr_product(x, buffer->rank - axis - 1, buffer->shape + axis + 1);
        if (buffer->shape[axis] != 1 && buffer->strides[axis] != dense)
            return false;
    }
    return true;
}

ji_buffer *ji_row_major_copy(ji_lowering *lowering, ji_value node, bool frozen) {
    ji_buffer *copy =
        ji_buffer_new(lowering->l, node->dtype, node->rank, node->shape, node->rank - 1);
    copy->frozen = frozen;
    ji_lower_map(lowering, node, copy);
    return copy;
}

ji_buffer *ji_row_major_buffer(ji_lowering *lowering, ji_value node) {
    const ji_placement *place = &lowering->places[node->id];
    if (place->buffer && !node->weak && is_row_major(lowering->x, place->buffer))
        return place->buffer;
    return ji_row_major_copy(lowering, node, place->frozen);
}

static ji_buffer *lower_data(ji_lowering *lowering, ji_value node, int32_t slot) {
    ji_loops *l = lowering->l;
    ji_buffer *buffer = ji_buffer_new(l, node->dtype, node->rank, node->shape, node->rank - 1);
    buffer->storage = node->op == JI_OP_CONSTANT ? JI_STORAGE_CONSTANT : JI_STORAGE_WEIGHT;
    buffer->slot = slot;
    buffer->name = node->name;
    buffer->frozen = node->op != JI_OP_PARAMETER;
    if (!ji_tensor_is_contiguous(node->tensor))
        buffer->strides =
            ji_arena_copy(l->arena, node->tensor->strides, node->rank, sizeof(ji_expr));
    return buffer;
}

static void lower_outside_buffers(ji_lowering *lowering) {
    const ji_graph *g = lowering->l->graph;
    int32_t inputs = 0;
    int32_t weights = 0;
    int32_t constants = 0;
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        ji_buffer **buffer = &lowering->places[id].buffer;
        if (node->op == JI_OP_INPUT)
            *buffer = ji_lower_input(lowering, node, inputs++);
        else if (ji_ops[node->op].op_class == JI_CLASS_BUFFER)
            *buffer =
                lower_data(lowering, node, node->op == JI_OP_CONSTANT ? constants++ : weights++);
    }
}

/* ---- Calls and results */

/* All of a call's results are declared to it, whether or not they are used. */
static void lower_extern(ji_lowering *lowering, ji_value call, ji_kernel **calls) {
    ji_loops *l = lowering->l;
    ji_kernel *k = JI_NEW(l->arena, ji_kernel, 1);
    *k = (ji_kernel){.form = JI_FORM_EXTERN, .name = call->name};
    for (int32_t i = 0; i < call->input_count; i++) {
        const ji_buffer *argument = ji_row_major_buffer(lowering, call->inputs[i]);
        JI_PUSH(l->arena, k->arguments, argument);
    }
    JI_PUSH(l->arena, k->nodes, call);
    JI_PUSH(l->arena, l->kernels, k);
    calls[call->id] = k;
}

static ji_buffer *lower_result(ji_loops *l, ji_value node, ji_kernel *call) {
    ji_buffer *buffer = ji_buffer_new(l, node->dtype, node->rank, node->shape, node->rank - 1);
    JI_PUSH(l->arena, call->results, buffer);
    return buffer;
}

/* An output takes over its value's buffer if it can, and is otherwise a copy. It cannot if a size
 * has been bound since that buffer was made: the output's shape may have needed it. */
static void lower_output(ji_lowering *lowering, ji_value output, int32_t slot) {
    ji_loops *l = lowering->l;
    ji_value node = output->inputs[0];
    ji_value source = ji_under_reshapes(node);
    ji_buffer *buffer = lowering->places[source->id].buffer;
    if (!buffer || buffer->storage != JI_STORAGE_TEMPORARY || buffer->frozen ||
        !is_row_major(l->x, buffer) || (buffer->id < lowering->buffers_at_bind && node != source))
        buffer = ji_row_major_copy(lowering, node, false);
    buffer->storage = JI_STORAGE_OUTPUT;
    buffer->slot = slot;
    buffer->name = output->name;
}

static ji_buffer *lower_stored(ji_lowering *lowering, ji_value node) {
    switch (ji_ops[node->op].op_class) {
    case JI_CLASS_REDUCE:
    case JI_CLASS_SCAN:
        return ji_lower_reduction(lowering, node);
    case JI_CLASS_SORT:
        return ji_lower_sort(lowering, node);
    case JI_CLASS_CONTRACT:
        return ji_lower_contraction(lowering, node);
    case JI_CLASS_WRITE:
        return ji_lower_write(lowering, node);
    default: {
        ji_buffer *buffer = ji_buffer_for(lowering, node);
        ji_lower_map(lowering, node, buffer);
        return buffer;
    }
    }
}

static void lower_nodes(ji_lowering *lowering) {
    ji_loops *l = lowering->l;
    const ji_graph *g = l->graph;
    ji_kernel **calls = JI_NEW(l->arena, ji_kernel *, g->nodes.count);
    int32_t outputs = 0;
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        ji_placement *place = &lowering->places[id];
        if (node->op == JI_OP_RESULT && calls[node->inputs[0]->id])
            place->buffer = lower_result(l, node, calls[node->inputs[0]->id]);
        else if (!place->stored || node->op == JI_OP_UPDATE)
            continue;
        else if (node->op == JI_OP_EXTERN)
            lower_extern(lowering, node, calls);
        else if (node->op == JI_OP_ITEM)
            ji_lower_item(lowering, node);
        else if (node->op == JI_OP_OUTPUT)
            lower_output(lowering, node, outputs++);
        else
            place->buffer = lower_stored(lowering, node);
    }
}

ji_loops *ji_lower(ji_graph *g, const ji_signature *signature, bool fuse, uint64_t features,
                   const ji_overrides *overrides) {
    ji_loops *l = JI_NEW(&g->arena, ji_loops, 1);
    *l = (ji_loops){.graph = g, .arena = &g->arena, .x = &g->exprs};
    ji_lowering lowering = {.l = l, .x = l->x, .signature = signature, .fuse = fuse};
    lowering.features = features;
    lowering.overrides = overrides;
    lowering.places = JI_NEW(l->arena, ji_placement, g->nodes.count);
    lower_outside_buffers(&lowering);
    ji_check_inputs(l);
    ji_place_values(&lowering);
    lower_nodes(&lowering);
    ji_lower_updates(&lowering);
    ji_check_requirements(l);
    return l;
}
