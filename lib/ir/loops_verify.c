/* Checks the invariants that loops.h states, after lowering and again after scheduling. */
#include "ir/loops.h"

static void verify_index(ji_loops *l, const ji_kernel *k, ji_expr e) {
    const ji_expr_node *node = ji_expr_node_of(l->x, e);
    if (!node || !node->has_index)
        return;
    bool is_in_scope = node->kind != JI_EXPR_SYMBOL || node->has_indirect;
    for (int32_t i = 0; i < k->axes.count; i++)
        is_in_scope |= k->axes.items[i].index == e;
    JI_ASSERT(l->arena, is_in_scope);
    for (int32_t i = 0; i < node->count; i++)
        verify_index(l, k, node->operands[i]);
}

static void verify_read(ji_loops *l, const ji_kernel *k, const ji_buffer *b, const bool *written) {
    bool is_computed = b->storage >= JI_STORAGE_OUTPUT;
    JI_ASSERT(l->arena, !is_computed || written[b->id] || ji_buffer_count(l, b) == 0);
    JI_ASSERT(l->arena, !k->frozen || b->frozen);
}

static void verify_scalar(ji_loops *l, const ji_kernel *k, const ji_scalar *s,
                          const bool *written) {
    verify_index(l, k, s->index);
    verify_index(l, k, s->mask);
    if (s->kind == JI_SCALAR_LOAD)
        verify_read(l, k, s->buffer, written);
    if (s->kind == JI_SCALAR_REDUCE || s->kind == JI_SCALAR_SCAN)
        JI_ASSERT(l->arena, k->form != JI_FORM_MAP && k->form != JI_FORM_SCATTER);
    if (s->kind == JI_SCALAR_OP && s->op != JI_OP_EXPRESSION && s->operand_count > 1) {
        const ji_scalar *const *last = &s->operands[s->operand_count - 1];
        JI_ASSERT(l->arena, last[0]->dtype == last[-1]->dtype);
    }
}

static void verify_kernel(ji_loops *l, const ji_kernel *k, bool *written) {
    for (int32_t i = 0; i < k->axes.count; i++) {
        ji_axis axis = k->axes.items[i];
        JI_ASSERT(l->arena, axis.extent != 1 && !ji_expr_has_index(l->x, axis.extent));
        JI_ASSERT(l->arena, i == 0 || k->axes.items[i - 1].role <= axis.role);
    }
    for (int32_t i = 0; i < k->scalars.count; i++)
        verify_scalar(l, k, k->scalars.items[i], written);
    for (int32_t i = 0; i < k->arguments.count; i++)
        verify_read(l, k, k->arguments.items[i], written);
    for (int32_t i = 0; i < k->results.count; i++)
        written[k->results.items[i]->id] = true;
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        ji_dtype dtype = store->buffer->dtype;
        verify_index(l, k, store->offset);
        JI_ASSERT(l->arena, store->value->dtype == (ji_dtype_is_half(dtype) ? JI_F32 : dtype));
        JI_ASSERT(l->arena, store->buffer->frozen == k->frozen);
        written[store->buffer->id] = true;
    }
}

void ji_verify_loops(ji_loops *l) {
    bool *written = JI_NEW(l->arena, bool, l->buffers.count);
    for (int32_t i = 0; i < l->kernels.count; i++)
        verify_kernel(l, l->kernels.items[i], written);
}
