/* Buffers and axes, walking a kernel's scalars, and substituting in them. */
#include "ir/loops.h"

ji_buffer *ji_buffer_new(ji_loops *l, ji_dtype dtype, int32_t rank, const ji_expr *shape,
                         int32_t minor_axis) {
    ji_expr *strides = JI_NEW(l->arena, ji_expr, rank);
    ji_expr stride = 1;
    for (int32_t place = rank; rank > 0 && place >= 0; place--) {
        int32_t axis = place == rank ? minor_axis : place;
        if (place != minor_axis) {
            strides[axis] = stride;
            stride = ji_expr_mul(l->x, stride, shape[axis]);
        }
    }
    ji_buffer *buffer = JI_NEW(l->arena, ji_buffer, 1);
    *buffer = (ji_buffer){
        .id = l->buffers.count,
        .storage = JI_STORAGE_TEMPORARY,
        .dtype = dtype,
        .rank = rank,
        .shape = ji_arena_copy(l->arena, shape, rank, sizeof *shape),
        .strides = strides,
    };
    JI_PUSH(l->arena, l->buffers, buffer);
    return buffer;
}

ji_expr ji_buffer_count(ji_loops *l, const ji_buffer *buffer) {
    return ji_expr_product(l->x, buffer->rank, buffer->shape);
}

int32_t ji_buffer_minor_axis(const ji_buffer *buffer) {
    for (int32_t axis = buffer->rank - 1; axis >= 0; axis--) {
        if (buffer->strides[axis] == 1 && buffer->shape[axis] != 1)
            return axis;
    }
    return buffer->rank - 1;
}

/* ---- Axes */

ji_axis_list ji_axes_with_role(ji_loops *l, const ji_kernel *k, ji_role role) {
    ji_axis_list axes = {0};
    for (int32_t i = 0; i < k->axes.count; i++) {
        if (k->axes.items[i].role == role)
            JI_PUSH(l->arena, axes, k->axes.items[i]);
    }
    return axes;
}

ji_expr ji_axes_extent(ji_loops *l, ji_axis_list axes) {
    ji_expr extent = 1;
    for (int32_t i = 0; i < axes.count; i++)
        extent = ji_expr_mul(l->x, extent, axes.items[i].extent);
    return extent;
}

ji_expr ji_axes_position(ji_loops *l, ji_axis_list axes) {
    ji_expr position = 0;
    for (int32_t i = 0; i < axes.count; i++) {
        ji_axis axis = axes.items[i];
        position = ji_expr_add(l->x, ji_expr_mul(l->x, position, axis.extent), axis.index);
    }
    return position;
}

ji_expr ji_kernel_outer_extent(ji_loops *l, const ji_kernel *k) {
    ji_axis_list outer = k->axes;
    while (outer.count && ji_is_inner(outer.items[outer.count - 1].role))
        outer.count--;
    return ji_axes_extent(l, outer);
}

bool ji_axes_appear_in(const ji_loops *l, ji_axis_list axes, ji_expr e) {
    for (int32_t i = 0; i < axes.count; i++) {
        if (ji_expr_mentions(l->x, e, axes.items[i].index))
            return true;
    }
    return false;
}

void ji_kernel_sort_axes(ji_kernel *k) {
    ji_axis *axes = k->axes.items;
    for (int32_t i = 1; i < k->axes.count; i++) {
        ji_axis axis = axes[i];
        int32_t at = i;
        for (; at > 0 && axes[at - 1].role > axis.role; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
}

/* ---- Walking. Lowering and fusion cap a kernel's size, and with it the depth of recursion. */

static void collect(ji_loops *l, ji_kernel *k, const ji_scalar *s, ji_scalar_list *pending);

static void collect_sources(ji_loops *l, ji_kernel *k, const ji_scalar *s,
                            ji_scalar_list *pending) {
    int32_t first = pending->count;
    ji_scalar_sources(l, s, pending);
    for (int32_t i = first; i < pending->count; i++)
        collect(l, k, pending->items[i], pending);
    pending->count = first;
}

static void collect(ji_loops *l, ji_kernel *k, const ji_scalar *s, ji_scalar_list *pending) {
    if (l->marks.items[s->id] == l->walks)
        return;
    l->marks.items[s->id] = l->walks;
    collect_sources(l, k, s, pending);
    JI_PUSH(l->arena, k->scalars, s);
}

void ji_kernel_collect(ji_loops *l, ji_kernel *k, int32_t first_store) {
    l->walks++;
    if (first_store == 0)
        k->scalars = (ji_scalar_list){0};
    for (int32_t i = 0; i < k->scalars.count; i++)
        l->marks.items[k->scalars.items[i]->id] = l->walks;
    ji_scalar_list pending = {0};
    for (int32_t i = first_store; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        ji_scalar uses = {.operand_count = 1, .operands = {store->value}, .index = store->offset};
        collect_sources(l, k, &uses, &pending);
    }
}

ji_scalar_list ji_scalar_closure(ji_loops *l, const ji_scalar *value) {
    ji_kernel probe = {.stores = {&(ji_store){.value = value}, 1, 1}};
    ji_kernel_collect(l, &probe, 0);
    return probe.scalars;
}

/* ---- Substitution */

static const ji_scalar *substitute(ji_substitution *s, const ji_scalar *scalar);

static ji_expr replace_symbol(void *context, ji_expr e) {
    ji_substitution *s = context;
    const ji_symbol *symbol = ji_expr_as_symbol(s->l->x, e);
    if (symbol->kind == JI_SYMBOL_INDIRECT)
        return ji_scalar_as_index(s->l, substitute(s, symbol->owner), symbol->extent);
    for (int32_t i = 0; i < s->variables.count; i++) {
        if (s->variables.items[i].symbol == e)
            return s->variables.items[i].value;
    }
    return e;
}

void ji_substitution_start(ji_substitution *s, ji_loops *l) {
    *s = (ji_substitution){.l = l};
    s->rewriter = (ji_rewriter){.from = l->x, .to = l->x, .replace = replace_symbol, .context = s};
    s->rewriter.indices_only = true;
}

void ji_substitute_variable(ji_substitution *s, ji_expr variable, ji_expr value) {
    JI_PUSH(s->l->arena, s->variables, (ji_size_definition){variable, value});
}

void ji_substitute_scalar(ji_substitution *s, const ji_scalar *scalar, const ji_scalar *value) {
    ji_map_at(s->l->arena, &s->done, &scalar->id, sizeof scalar->id)->pointer = (void *)value;
}

const ji_scalar *ji_forwarded(ji_substitution *s, const ji_scalar *load) {
    if (load->kind != JI_SCALAR_LOAD || !s->forward || load->mask != 1)
        return NULL;
    for (int32_t i = 0; i < s->forward->stores.count; i++) {
        const ji_store *store = &s->forward->stores.items[i];
        if (store->buffer == load->buffer &&
            store->offset == ji_expr_rewrite(&s->rewriter, load->index))
            return store->value;
    }
    return NULL;
}

static const ji_scalar *rebuild(ji_substitution *s, const ji_scalar *scalar) {
    /* A 16-bit float that no longer passes through memory need not be rounded. */
    bool widens = scalar->kind == JI_SCALAR_OP && scalar->op == JI_OP_CAST &&
                  ji_dtype_is_half(scalar->operands[0]->dtype);
    const ji_scalar *stored = ji_forwarded(s, widens ? scalar->operands[0] : scalar);
    if (stored)
        return ji_scalar_cast(s->l, stored, scalar->dtype);

    ji_scalar copy = *scalar;
    for (int32_t i = 0; i < copy.operand_count; i++)
        copy.operands[i] = substitute(s, copy.operands[i]);
    copy.index = ji_expr_rewrite(&s->rewriter, copy.index);
    copy.mask = ji_expr_rewrite(&s->rewriter, copy.mask);
    return ji_scalar_make(s->l, copy);
}

static const ji_scalar *substitute(ji_substitution *s, const ji_scalar *scalar) {
    ji_map_value *done = ji_map_at(s->l->arena, &s->done, &scalar->id, sizeof scalar->id);
    if (!done->pointer)
        done->pointer = (void *)rebuild(s, scalar);
    return done->pointer;
}

ji_store ji_substitute_store(ji_substitution *s, ji_store store) {
    store.value = substitute(s, store.value);
    store.offset = ji_expr_rewrite(&s->rewriter, store.offset);
    return store;
}

void ji_substitute_kernel(ji_substitution *s, ji_kernel *k) {
    ji_store *stores = JI_NEW(s->l->arena, ji_store, k->stores.count);
    for (int32_t i = 0; i < k->stores.count; i++)
        stores[i] = ji_substitute_store(s, k->stores.items[i]);
    k->stores.items = stores;
    k->stores.capacity = k->stores.count;
    ji_kernel_collect(s->l, k, 0);
}
