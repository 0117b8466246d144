/* Buffer reuse. A temporary holds a slot from its first use to its last; a slot is one allocation,
 * which grows to the largest size asked of it. That serves sizes that depend on data as well. */
#include "sched/planner.h"

enum {
    MOST_CANDIDATES = 64 /* of the free slots, the latest are searched for the best fit */
};

void ji_count_uses(ji_planner *p, ji_buffer_list buffers, bool frozen) {
    for (int32_t i = 0; i < buffers.count; i++) {
        ji_buffer_use *use = &p->uses[buffers.items[i]->id];
        use->uses_left++;
        use->used_in_runs |= !frozen;
    }
}

ji_expr ji_buffer_bytes(ji_loops *l, const ji_buffer *buffer) {
    return ji_expr_mul(l->x, ji_buffer_count(l, buffer), ji_dtype_bytes(buffer->dtype));
}

/* How ill a slot suits: by the memory that it would waste, or, which is worse, have to gain. */
static double misfit(const ji_exprs *x, ji_expr slot_bytes, ji_expr bytes) {
    double spare = (double)ji_expr_estimate(x, slot_bytes) - (double)ji_expr_estimate(x, bytes);
    if (slot_bytes == bytes)
        return -1;
    return spare >= 0 ? spare : -spare * 4;
}

/* Among equals the latest freed wins, since it is the likeliest to be in the cache. */
static ji_slot take_slot(ji_planner *p, ji_expr bytes) {
    const ji_exprs *x = p->l->x;
    ji_slot *slots = p->free_slots.items;
    int32_t best = p->free_slots.count - 1;
    if (best < 0)
        return (ji_slot){p->slot_count++, bytes};
    int32_t oldest = JI_MAX(p->free_slots.count - MOST_CANDIDATES, 0);
    for (int32_t i = best - 1; i >= oldest && slots[best].bytes != bytes; i--) {
        if (misfit(x, slots[i].bytes, bytes) < misfit(x, slots[best].bytes, bytes))
            best = i;
    }
    ji_slot slot = slots[best];
    for (p->free_slots.count--; best < p->free_slots.count; best++)
        slots[best] = slots[best + 1];
    if (ji_expr_estimate(x, bytes) > ji_expr_estimate(x, slot.bytes))
        slot.bytes = bytes;
    return slot;
}

static void first_use(ji_planner *p, const ji_buffer *buffer) {
    ji_buffer_use *use = &p->uses[buffer->id];
    ji_plan_buffer planned = {buffer->storage, buffer->slot, buffer->dtype};
    bool needs_memory = buffer->storage == JI_STORAGE_TEMPORARY;
    ji_expr bytes = needs_memory ? ji_buffer_bytes(p->l, buffer) : 0;
    if (needs_memory && p->preparing && use->used_in_runs) {
        planned.storage = JI_STORAGE_PREPARED;
        planned.slot = p->prepared_count++;
    } else if (needs_memory) {
        use->slot = take_slot(p, bytes);
        planned.slot = use->slot.number;
    }
    JI_PUSH(p->l->arena, p->plan->buffers, planned);
    use->number = p->plan->buffers.count;
    if (needs_memory) {
        ji_step step = {.kind = JI_STEP_RESERVE, .value = ji_register_for(p, bytes)};
        step.buffers = ji_add_list(p, 1, &(int32_t){use->number - 1});
        ji_add_step(p, step);
    }
}

ji_span ji_acquire_buffers(ji_planner *p, ji_buffer_list buffers) {
    int32_t *numbers = JI_NEW(p->l->arena, int32_t, buffers.count);
    for (int32_t i = 0; i < buffers.count; i++) {
        const ji_buffer_use *use = &p->uses[buffers.items[i]->id];
        if (!use->number)
            first_use(p, buffers.items[i]);
        numbers[i] = use->number - 1;
    }
    return ji_add_list(p, buffers.count, numbers);
}

void ji_release_buffers(ji_planner *p, ji_buffer_list buffers) {
    for (int32_t i = 0; i < buffers.count; i++) {
        ji_buffer_use *use = &p->uses[buffers.items[i]->id];
        if (--use->uses_left == 0 &&
            p->plan->buffers.items[use->number - 1].storage == JI_STORAGE_TEMPORARY)
            JI_PUSH(p->l->arena, p->free_slots, use->slot);
    }
}
