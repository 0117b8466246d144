/* Loading a plan's code, and keeping the workspaces that its runs use. */
#include <string.h>

#include "backends.h"
#include "runtime/execute.h"
#include "tensor/tensor.h"

enum {
    STREAMS_KEPT_APART = 4,
    WORTH_ONE_BLOCK = 2 << 20
};

static const ji_step *step_at(const ji_plan *plan, int32_t i) {
    int32_t first = plan->preparation.count;
    return i < first ? &plan->preparation.items[i] : &plan->steps.items[i - first];
}

static int32_t step_count(const ji_plan *plan) {
    return plan->preparation.count + plan->steps.count;
}

/* There are never more slots than buffers. */
static void free_slots(const ji_executable *e, ji_memory *slots) {
    for (int32_t i = 0; slots && i < e->plan.buffers.count; i++) {
        if (slots[i].data)
            e->environment->backend->release(e->environment->device_index, slots[i].data);
    }
    ji_release(slots);
}

/* ---- What is prepared from the weights */

/* Gives the slots their sizes, and returns the sum; or 0, unless the plan states them outright. */
static size_t measure_prepared(const ji_plan *plan, ji_memory *slots) {
    size_t total = 0;
    for (int32_t i = 0; i < plan->preparation.count; i++) {
        const ji_step *step = &plan->preparation.items[i];
        if (step->operations > 0)
            return 0;
        if (step->kind != JI_STEP_RESERVE)
            continue;
        ji_plan_buffer buffer = plan->buffers.items[plan->lists.items[step->buffers.first]];
        if (buffer.storage != JI_STORAGE_PREPARED)
            continue;
        size_t bytes = ((size_t)plan->registers.items[step->value] | (JI_ALIGNMENT - 1)) + 1;
        if (!bytes || slots[buffer.slot].bytes || __builtin_add_overflow(total, bytes, &total))
            return 0;
        slots[buffer.slot].bytes = bytes;
    }
    return total;
}

/* One large block gets huge pages where its parts would not, and so far fewer page faults. */
static ji_status gather_prepared(ji_executable *e) {
    size_t total = e->environment->device ? 0 : measure_prepared(&e->plan, e->prepared);
    if (total < WORTH_ONE_BLOCK) {
        memset(e->prepared, 0, e->plan.buffers.count * sizeof *e->prepared);
        return JI_OK;
    }
    char *next = e->prepared_block = ji_allocate(total);
    for (int32_t i = 0; next && i < e->plan.buffers.count; i++) {
        e->prepared[i].data = e->prepared[i].bytes ? next : NULL;
        next += e->prepared[i].bytes;
    }
    return next ? JI_OK : ji_last_status();
}

static void free_prepared(ji_executable *e) {
    if (e->prepared_block)
        ji_release(e->prepared);
    else
        free_slots(e, e->prepared);
    ji_release(e->prepared_block);
    e->prepared = NULL;
    e->prepared_block = NULL;
}

/* ---- Workspaces */

void ji_workspace_free(const ji_executable *e, ji_workspace *w) {
    if (w->queue)
        e->environment->backend->close_queue(w->queue);
    free_slots(e, w->slots);
    free_slots(e, w->outgrown);
    void *arrays[] = {w->registers,      w->addresses,    w->made,          w->buffer_arguments,
                      w->size_arguments, w->call_tensors, w->call_arguments};
    for (int32_t i = 0; i < JI_COUNT(arrays); i++)
        ji_release(arrays[i]);
    ji_release(w);
}

static void *array_of(int32_t count, size_t size, bool *failed) {
    void *array = ji_allocate_zeroed((size_t)count * size);
    *failed |= !array;
    return array;
}

static ji_workspace *new_workspace(const ji_executable *e) {
    const ji_plan *plan = &e->plan;
    int32_t arguments = 0;
    int32_t tensors = 0;
    for (int32_t i = 0; i < step_count(plan); i++) {
        const ji_step *step = step_at(plan, i);
        arguments = JI_MAX(arguments, JI_MAX(step->buffers.count, step->sizes.count));
        if (step->kind == JI_STEP_EXTERN)
            tensors = JI_MAX(tensors, step->buffers.count);
    }
    bool failed = false;
    ji_workspace *w = array_of(1, sizeof *w, &failed);
    if (failed)
        return NULL;
    w->registers = array_of(plan->registers.count, sizeof(int64_t), &failed);
    w->addresses = array_of(plan->buffers.count, sizeof(void *), &failed);
    w->slots = array_of(plan->buffers.count, sizeof(ji_memory), &failed);
    w->outgrown = array_of(plan->buffers.count, sizeof(ji_memory), &failed);
    w->made = array_of(plan->buffers.count, sizeof(ji_tensor *), &failed);
    w->buffer_arguments = array_of(arguments, sizeof(void *), &failed);
    w->size_arguments = array_of(arguments, sizeof(int64_t), &failed);
    w->call_tensors = array_of(tensors, sizeof(ji_tensor), &failed);
    w->call_arguments = array_of(tensors, sizeof(ji_tensor *), &failed);
    const ji_backend *backend = e->environment->backend;
    if (failed || ji_backend_status(
                      backend, backend->open_queue(e->environment->settings, &w->queue)) != JI_OK) {
        ji_workspace_free(e, w);
        return NULL;
    }
    memcpy(w->registers, plan->registers.items, plan->registers.count * sizeof(int64_t));
    return w;
}

/* A workspace that changes streams makes one wait for the other, so the first few have their own.
 */
ji_workspace *ji_workspace_take(ji_executable *e, void *stream) {
    pthread_mutex_lock(&e->lock);
    ji_workspace **link = &e->idle;
    for (int32_t seen = 1; *link && (*link)->stream != stream; seen++) {
        if (seen >= STREAMS_KEPT_APART && !(*link)->next)
            break;
        link = &(*link)->next;
    }
    ji_workspace *w = *link;
    if (w)
        *link = w->next;
    pthread_mutex_unlock(&e->lock);
    w = w ? w : new_workspace(e);
    if (w)
        w->stream = stream;
    return w;
}

void ji_workspace_return(ji_executable *e, ji_workspace *w) {
    ji_workspace **list = w->recorded ? &e->recorded : &e->idle;
    pthread_mutex_lock(&e->lock);
    w->next = *list;
    *list = w;
    pthread_mutex_unlock(&e->lock);
}

static void free_workspaces(const ji_executable *e, ji_workspace *list) {
    while (list) {
        ji_workspace *next = list->next;
        ji_workspace_free(e, list);
        list = next;
    }
}

/* ---- Executables */

static ji_status load_code(ji_executable *e) {
    const ji_plan *plan = &e->plan;
    const ji_backend *backend = e->environment->backend;
    if (plan->binary.count == 0)
        return JI_OK;
    ji_status status =
        ji_backend_status(backend, backend->load(e->environment->settings, plan->binary.items,
                                                 plan->binary.count, &e->code));
    for (int32_t i = 0; status == JI_OK && i < step_count(plan); i++) {
        const ji_step *step = step_at(plan, i);
        if (step->kind != JI_STEP_LAUNCH)
            continue;
        e->kernel_count += i >= plan->preparation.count;
        e->entries[i] = backend->find(e->code, plan->strings.items + step->text);
        if (!e->entries[i])
            status = ji_fail(JI_ERROR_COMPILE, "the compiled code has no kernel named %s",
                             plan->strings.items + step->text);
    }
    return status;
}

ji_executable *ji_executable_open(const ji_environment *environment, void *block, size_t bytes) {
    ji_executable *e = ji_allocate_zeroed(sizeof *e);
    if (!e) {
        ji_release(block);
        return NULL;
    }
    e->environment = environment;
    e->block = block;
    pthread_mutex_init(&e->lock, NULL);
    bool failed = !ji_plan_unpack(&e->plan, block, bytes);
    if (failed) {
        ji_fail(JI_ERROR_FORMAT, "a stored plan is malformed");
    } else {
        e->entries = array_of(step_count(&e->plan), sizeof(void *), &failed);
        e->prepared = array_of(e->plan.buffers.count, sizeof(ji_memory), &failed);
    }
    if (failed || gather_prepared(e) != JI_OK || load_code(e) != JI_OK) {
        ji_executable_close(e);
        return NULL;
    }
    return e;
}

/* A stream that has recorded a run may still repeat it, with what was prepared. */
void ji_executable_retire(ji_executable *e) {
    free_workspaces(e, e->idle);
    e->idle = NULL;
    if (!e->recorded)
        free_prepared(e);
}

void ji_executable_close(ji_executable *e) {
    if (!e)
        return;
    free_workspaces(e, e->idle);
    free_workspaces(e, e->recorded);
    free_prepared(e);
    if (e->code)
        e->environment->backend->unload(e->code);
    pthread_mutex_destroy(&e->lock);
    ji_release(e->entries);
    ji_release(e->block);
    ji_release(e);
}
