/* Buffers that are written in parts, and writing results back to inputs. */
#include "ir/lower.h"

/* Writes a node into a buffer at start, start + step, ... along an axis. */
static void write_slice(ji_lowering *lowering, ji_value node, ji_value source, ji_buffer *buffer,
                        const ji_expr *axis_start_step) {
    ji_exprs *x = lowering->x;
    ji_expr index[JI_MAX_RANK];
    ji_begin_kernel(lowering, JI_FORM_MAP, buffer->frozen);
    ji_new_axes(lowering, source->rank, source->shape, lowering->places[node->id].minor_axis,
                index);
    const ji_scalar *value = ji_value_at(lowering, source, index, 1);
    ji_expr *moved = &index[axis_start_step[0]];
    *moved = ji_expr_add(x, axis_start_step[1], ji_expr_mul(x, *moved, axis_start_step[2]));
    ji_store store = ji_store_at(lowering, buffer, index, value);
    store.disjoint = node->op == JI_OP_CONCAT;
    JI_PUSH(lowering->l->arena, lowering->kernel->nodes, node);
    ji_end_kernel(lowering, store);
}

static void write_parts(ji_lowering *lowering, ji_value node, ji_buffer *buffer) {
    ji_expr axis = node->attrs[0];
    ji_expr start = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        write_slice(lowering, node, node->inputs[i], buffer, (ji_expr[]){axis, start, 1});
        start = ji_expr_add(lowering->x, start, node->inputs[i]->shape[axis]);
    }
}

static void write_scattered(ji_lowering *lowering, ji_value node, ji_buffer *buffer) {
    ji_expr shape[JI_MAX_RANK];
    ji_expr index[JI_MAX_RANK];
    ji_expr target[JI_MAX_RANK];
    ji_scalar_list checks = {0};
    int32_t rank = ji_picking_shape(lowering->x, node, shape);
    ji_begin_kernel(lowering, JI_FORM_SCATTER, buffer->frozen);
    ji_new_axes(lowering, rank, shape, rank - 1, index);
    ji_picked_index(lowering, node, index, 1, target, &checks);
    ji_value source = node->inputs[1];
    const ji_scalar *value = node->op == JI_OP_SCATTER && rank > 0
                                 ? ji_value_at(lowering, source, index, 1)
                                 : ji_broadcast_at(lowering, source, rank, shape, index, 1);
    ji_store store = ji_store_at(lowering, buffer, target, value);
    store.combine = (ji_combine)node->attrs[node->attr_count - 1];
    JI_PUSH(lowering->l->arena, lowering->kernel->nodes, node);
    ji_end_kernel(lowering, store);
}

ji_buffer *ji_lower_write(ji_lowering *lowering, ji_value node) {
    ji_value base = node->inputs[0];
    bool in_place = lowering->places[node->id].in_place;
    ji_buffer *buffer =
        in_place ? lowering->places[base->id].buffer : ji_buffer_for(lowering, node);
    if (node->op == JI_OP_CONCAT) {
        write_parts(lowering, node, buffer);
        return buffer;
    }
    if (!in_place)
        ji_lower_map(lowering, base, buffer);
    if (node->op == JI_OP_SLICE_SCATTER)
        write_slice(lowering, node, node->inputs[1], buffer, node->attrs);
    else
        write_scattered(lowering, node, buffer);
    return buffer;
}

/* ---- Updates come last, so every other kernel sees the inputs' old contents. */

/* Whether a write-back could see what it, or another one, has already written. */
static bool reads_updated(const ji_lowering *lowering, const ji_kernel *k, const bool *pending) {
    const ji_store *store = &k->stores.items[0];
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind != JI_SCALAR_LOAD || s->buffer->storage > JI_STORAGE_WEIGHT)
            continue;
        if (lowering->signature->inputs_overlap ||
            (pending[s->buffer->id] && !ji_loads_own_element(s, store)))
            return true;
    }
    return false;
}

/* The kernel that writes a value to a buffer, not yet in the list; or NULL if it is empty. */
static ji_kernel *draft_write_back(ji_lowering *lowering, ji_value value, const ji_buffer *target) {
    ji_kernel_list *kernels = &lowering->l->kernels;
    int32_t count = kernels->count;
    ji_lower_map(lowering, value, target);
    return kernels->count > count ? kernels->items[--kernels->count] : NULL;
}

/* A write-back that is not safe as it stands goes through a copy, made before any of them runs. */
static ji_kernel *write_back(ji_lowering *lowering, ji_value value, const ji_buffer *target,
                             const bool *pending) {
    ji_kernel *k = draft_write_back(lowering, value, target);
    if (!k || !reads_updated(lowering, k, pending))
        return k;
    ji_placement *place = &lowering->places[value->id];
    ji_buffer *own = place->buffer;
    place->buffer = ji_row_major_copy(lowering, value, false);
    k = draft_write_back(lowering, value, target);
    place->buffer = own;
    return k;
}

void ji_lower_updates(ji_lowering *lowering) {
    ji_loops *l = lowering->l;
    const ji_value_list *updates = &l->graph->updates;
    bool *pending = JI_NEW(l->arena, bool, l->buffers.count);
    for (int32_t i = 0; i < updates->count; i++) {
        const ji_value *sides = updates->items[i]->inputs;
        const ji_buffer *target = lowering->places[sides[0]->id].buffer;
        pending[target->id] = lowering->places[sides[1]->id].buffer != target;
    }
    ji_kernel_list write_backs = {0};
    for (int32_t i = 0; i < updates->count; i++) {
        const ji_value *sides = updates->items[i]->inputs;
        const ji_buffer *target = lowering->places[sides[0]->id].buffer;
        ji_kernel *k = pending[target->id] ? write_back(lowering, sides[1], target, pending) : NULL;
        if (k) {
            k->last = lowering->signature->inputs_overlap;
            JI_PUSH(l->arena, write_backs, k);
        }
    }
    for (int32_t i = 0; i < write_backs.count; i++)
        JI_PUSH(l->arena, l->kernels, write_backs.items[i]);
}
