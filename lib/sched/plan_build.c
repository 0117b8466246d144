/* Laying a module's tasks out as the steps of a plan.
 *
 * Each size that depends on data starts a new phase. A phase opens with every check that can now be
 * made, and finds memory for every output whose shape is now known. So a run with no such sizes
 * fails, if it is going to, before it has written anything. */
#include <string.h>

#include "sched/planner.h"

void ji_add_step(ji_planner *p, ji_step step) {
    step.operations = p->plan->operations.count;
    if (p->preparing)
        JI_PUSH(p->l->arena, p->plan->preparation, step);
    else
        JI_PUSH(p->l->arena, p->plan->steps, step);
}

ji_span ji_add_list(ji_planner *p, int32_t count, const int32_t *items) {
    ji_span span = {p->plan->lists.count, count};
    for (int32_t i = 0; i < count; i++)
        JI_PUSH(p->l->arena, p->plan->lists, items[i]);
    return span;
}

static int32_t add_string(ji_planner *p, const char *text) {
    size_t bytes = strlen(text) + 1;
    ji_map_value *known = ji_map_at(p->l->arena, &p->strings, text, bytes);
    if (!known->integer) {
        known->integer = p->plan->strings.count + 1;
        for (size_t i = 0; i < bytes; i++)
            JI_PUSH(p->l->arena, p->plan->strings, text[i]);
    }
    return (int32_t)known->integer - 1;
}

/* ---- The start of a phase */

static void add_check(ji_planner *p, const ji_size_check *check) {
    int32_t count = 2 * check->message.count;
    int32_t *message = JI_NEW(p->l->arena, int32_t, count);
    for (int32_t i = 0; i < count; i += 2) {
        ji_phrase phrase = check->message.items[i / 2];
        message[i] = add_string(p, phrase.text);
        message[i + 1] = phrase.value == JI_NO_EXPR ? -1 : ji_register_for(p, phrase.value);
    }
    ji_step step = {.kind = JI_STEP_CHECK, .value = ji_register_for(p, check->condition)};
    step.sizes = ji_add_list(p, count, message);
    ji_add_step(p, step);
}

static int32_t phase_of_shape(ji_planner *p, int32_t rank, const ji_expr *shape) {
    int32_t latest = 0;
    for (int32_t axis = 0; axis < rank; axis++) {
        int32_t phase = ji_phase_of(p, shape[axis]);
        latest = JI_MAX(latest, phase);
    }
    return latest;
}

static void add_output(ji_planner *p, const ji_buffer *buffer) {
    ji_value output = p->l->graph->outputs.items[buffer->slot];
    ji_step step = {.kind = JI_STEP_OUTPUT, .text = add_string(p, output->name)};
    step.buffers = ji_acquire_buffers(p, (ji_buffer_list){&buffer, 1, 1});
    step.sizes = ji_registers_for(p, output->rank, output->shape);
    ji_add_step(p, step);
}

typedef struct opening {
    JI_ARRAY(const ji_size_check *) checks;
    ji_buffer_list outputs;
} opening;

/* By phase: what it opens with. Each phase but the first follows a kernel. */
static const opening *find_openings(ji_planner *p) {
    const ji_loops *l = p->l;
    opening *openings = JI_NEW(l->arena, opening, l->kernels.count + 1);
    for (int32_t i = 0; i < l->checks.count; i++) {
        const ji_size_check *check = &l->checks.items[i];
        opening *o = &openings[ji_phase_of(p, check->condition)];
        if (check->condition != 1)
            JI_PUSH(l->arena, o->checks, check);
    }
    for (int32_t i = 0; i < l->buffers.count; i++) {
        const ji_buffer *buffer = l->buffers.items[i];
        if (buffer->storage != JI_STORAGE_OUTPUT)
            continue;
        ji_value output = l->graph->outputs.items[buffer->slot];
        opening *o = &openings[phase_of_shape(p, output->rank, output->shape)];
        JI_PUSH(l->arena, o->outputs, buffer);
    }
    return openings;
}

static void start_phase(ji_planner *p, const opening *o) {
    for (int32_t i = 0; i < o->checks.count; i++)
        add_check(p, o->checks.items[i]);
    for (int32_t i = 0; i < o->outputs.count; i++)
        add_output(p, o->outputs.items[i]);
}

/* ---- Kernels */

/* A buffer counts once, and for no more elements than the kernel has points. */
static ji_expr bytes_moved(ji_loops *l, const ji_task *task) {
    ji_expr points = ji_axes_extent(l, task->kernel->axes);
    ji_expr total = 0;
    for (int32_t i = 0; i < task->buffers.count; i++) {
        const ji_buffer *buffer = task->buffers.items[i];
        ji_expr count = ji_expr_min(l->x, ji_buffer_count(l, buffer), points);
        total = ji_expr_add(l->x, total, ji_expr_mul(l->x, count, ji_dtype_bytes(buffer->dtype)));
    }
    return total;
}

static void add_launch(ji_planner *p, const ji_task *task, int32_t kernel, ji_expr flops) {
    ji_step step = {.kind = JI_STEP_LAUNCH, .scratch_bytes = task->scratch_bytes, .kernel = kernel};
    step.text = add_string(p, task->entry);
    step.label = add_string(p, ji_kernel_label(p->l, task->kernel));
    step.buffers = ji_acquire_buffers(p, task->buffers);
    step.sizes = ji_registers_for(p, task->sizes.count, task->sizes.items);
    step.work = ji_register_for(p, task->work);
    step.pieces = ji_register_for(p, task->pieces);
    step.threads = ji_register_for(p, task->threads);
    step.value = ji_register_for(p, task->frozen ? 0 : bytes_moved(p->l, task));
    step.flops = ji_register_for(p, flops);
    ji_add_step(p, step);
    ji_release_buffers(p, task->buffers);
}

/* Of a kernel's several tasks, the one with the most work, or else the first, is credited with its
 * arithmetic. The others pack operands or merge partial results. */
static void add_launches(ji_planner *p, int32_t kernel, int32_t count, const ji_task *tasks) {
    const ji_exprs *x = p->l->x;
    const ji_task *chief = NULL;
    for (const ji_task *task = tasks; task < tasks + count; task++) {
        if (!task->frozen &&
            (!chief || ji_expr_estimate(x, task->work) > ji_expr_estimate(x, chief->work)))
            chief = task;
    }
    for (const ji_task *task = tasks; task < tasks + count; task++) {
        if (!task->frozen)
            add_launch(p, task, kernel, task == chief ? ji_count_flops(p->l, task->kernel) : 0);
    }
}

static ji_buffer_list buffers_of_call(ji_loops *l, const ji_kernel *k) {
    ji_buffer_list all = {0};
    for (int32_t i = 0; i < k->arguments.count; i++)
        JI_PUSH(l->arena, all, k->arguments.items[i]);
    for (int32_t i = 0; i < k->results.count; i++)
        JI_PUSH(l->arena, all, k->results.items[i]);
    return all;
}

static void add_call(ji_planner *p, const ji_kernel *k) {
    ji_buffer_list buffers = buffers_of_call(p->l, k);
    ji_step step = {.kind = JI_STEP_BIND, .buffers = ji_acquire_buffers(p, buffers)};
    if (k->form == JI_FORM_BIND) {
        step.value = ji_register_for(p, k->symbol);
    } else {
        JI_ARRAY(int32_t) shapes = {0};
        for (int32_t i = 0; i < buffers.count; i++) {
            JI_PUSH(p->l->arena, shapes, buffers.items[i]->rank);
            for (int32_t axis = 0; axis < buffers.items[i]->rank; axis++)
                JI_PUSH(p->l->arena, shapes, ji_register_for(p, buffers.items[i]->shape[axis]));
        }
        step.kind = JI_STEP_EXTERN;
        step.text = add_string(p, k->name);
        step.sizes = ji_add_list(p, shapes.count, shapes.items);
        step.result_count = k->results.count;
    }
    ji_add_step(p, step);
    ji_release_buffers(p, buffers);
}

static void add_run_steps(ji_planner *p, const ji_module *module) {
    const opening *phase = find_openings(p);
    start_phase(p, phase);
    for (int32_t i = 0, next = 0; i < p->l->kernels.count; i++) {
        const ji_kernel *k = p->l->kernels.items[i];
        int32_t first = next;
        while (next < module->tasks.count && module->tasks.items[next].kernel == k)
            next++;
        if (next > first)
            add_launches(p, i, next - first, &module->tasks.items[first]);
        if (k->form == JI_FORM_BIND || k->form == JI_FORM_EXTERN)
            add_call(p, k);
        if (k->form == JI_FORM_BIND)
            start_phase(p, ++phase);
    }
}

ji_plan *ji_build_plan(ji_module *module) {
    ji_loops *l = module->l;
    ji_planner p = {.l = l, .plan = JI_NEW(l->arena, ji_plan, 1), .preparing = true};
    p.uses = JI_NEW(l->arena, ji_buffer_use, l->buffers.count);
    ji_start_sizes(&p);
    ji_register_for(&p, 0); /* for the operands that an operation does not have */
    for (int32_t i = 0; i < module->tasks.count; i++)
        ji_count_uses(&p, module->tasks.items[i].buffers, module->tasks.items[i].frozen);
    for (int32_t i = 0; i < l->kernels.count; i++)
        ji_count_uses(&p, buffers_of_call(l, l->kernels.items[i]), false);

    for (int32_t i = 0; i < module->tasks.count; i++) {
        if (module->tasks.items[i].frozen)
            add_launch(&p, &module->tasks.items[i], -1, 0);
    }
    p.preparing = false;
    p.free_slots.count = 0;
    p.slot_count = 0;
    add_run_steps(&p, module);
    return p.plan;
}
