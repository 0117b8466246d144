/* Dead stores. Fusion leaves many: a value that is forwarded to all its users needs no buffer. */
#include "sched/sched.h"

static bool is_needed(const ji_buffer *buffer, const bool *read) {
    return buffer->storage != JI_STORAGE_TEMPORARY || read[buffer->id];
}

/* A contraction whose product has been folded away is only its epilogue. */
static void drop_unused_contraction(ji_kernel *k) {
    if (k->form != JI_FORM_CONTRACT && k->form != JI_FORM_ATTENTION)
        return;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (k->scalars.items[i]->kind == JI_SCALAR_REDUCE)
            return;
    }
    k->form = JI_FORM_MAP;
    while (k->axes.count && ji_is_inner(k->axes.items[k->axes.count - 1].role))
        k->axes.count--;
    for (int32_t i = 0; i < k->axes.count; i++)
        k->axes.items[i].role = JI_ROLE_OUTER;
}

/* Returns whether anything is left of the kernel. */
static bool prune_kernel(ji_loops *l, ji_kernel *k, const bool *read) {
    if (k->form == JI_FORM_BIND || k->form == JI_FORM_EXTERN)
        return true;
    int32_t kept = 0;
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (is_needed(k->stores.items[i].buffer, read))
            k->stores.items[kept++] = k->stores.items[i];
    }
    bool was_fused = k->stores.count > 1;
    k->stores.count = kept;
    if (kept && was_fused) {
        ji_kernel_collect(l, k, 0);
        drop_unused_contraction(k);
        ji_kernel_simplify(l, k);
    }
    return kept > 0;
}

void ji_prune(ji_loops *l) {
    bool *read = JI_NEW(l->arena, bool, l->buffers.count);
    ji_kernel_list *kernels = &l->kernels;
    int32_t first = kernels->count;
    for (int32_t i = kernels->count - 1; i >= 0; i--) {
        ji_kernel *k = kernels->items[i];
        if (!prune_kernel(l, k, read))
            continue;
        kernels->items[--first] = k;
        for (int32_t j = 0; j < k->scalars.count; j++) {
            if (k->scalars.items[j]->kind == JI_SCALAR_LOAD)
                read[k->scalars.items[j]->buffer->id] = true;
        }
        for (int32_t j = 0; j < k->arguments.count; j++)
            read[k->arguments.items[j]->id] = true;
    }
    if (first > 0) {
        int32_t count = kernels->count - first;
        *kernels = (ji_kernel_list){kernels->items + first, count, count};
    }
}
