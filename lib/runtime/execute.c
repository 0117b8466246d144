/* Carrying out a plan's steps. Once a workspace has seen these sizes, nothing here allocates but
 * the outputs that the caller asks for. */
#include "runtime/execute.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backends.h"
#include "runtime/custom_ops.h"
#include "settings/settings.h"
#include "system/floats.h"
#include "tensor/tensor.h"

typedef struct execution {
    ji_executable *e;
    const ji_plan *plan;
    const ji_environment *environment;
    const ji_run_spec *run;
    ji_workspace *w;
    int64_t *counts;
    const ji_observer *observer;
    int32_t outputs_found;
} execution;

static const int32_t *list_at(const execution *x, ji_span span) {
    return x->plan->lists.items + span.first;
}

static const char *text_at(const execution *x, int32_t place) {
    return x->plan->strings.items + place;
}

static ji_status from_backend(const execution *x, ji_status status) {
    return status == JI_OK ? JI_OK : ji_backend_status(x->environment->backend, status);
}

static ji_status flush(const execution *x, bool wait) {
    const ji_backend *backend = x->environment->backend;
    if (!backend->flush || x->run->shapes_only)
        return JI_OK;
    return from_backend(x, backend->flush(x->w->queue, wait));
}

/* ---- Sizes */

/* An integer's value, or the bits of a float as a double. */
static int64_t read_number(ji_dtype dtype, const void *data) {
    union {
        uint64_t bits;
        uint16_t half;
        float single;
    } number = {0};
    int64_t width = ji_dtype_bytes(dtype);
    memcpy(&number, data, (size_t)width);
    if (ji_dtype_is_half(dtype))
        return ji_bits_of_real(ji_half_to_float(dtype, number.half));
    if (dtype == JI_F32)
        return ji_bits_of_real(number.single);
    uint64_t sign = ji_dtype_is_unsigned(dtype) ? 0 : (uint64_t)1 << (8 * width - 1);
    return (int64_t)((number.bits ^ sign) - sign);
}

static void read_sources(const execution *x) {
    for (int32_t i = 0; i < x->plan->sources.count; i++) {
        ji_source source = x->plan->sources.items[i];
        const ji_tensor *input = x->run->inputs[source.input];
        int64_t *target = &x->w->registers[source.target];
        if (source.kind == JI_SYMBOL_NUMBER)
            *target = read_number(input->dtype, input->data);
        else
            *target = (source.kind == JI_SYMBOL_AXIS ? input->shape : input->strides)[source.axis];
    }
}

static ji_status operate(const execution *x, int32_t first, int32_t end) {
    int64_t *r = x->w->registers;
    for (int32_t i = first; i < end; i++) {
        const ji_operation *o = &x->plan->operations.items[i];
        int64_t operands[] = {r[o->operands[0]], r[o->operands[1]], r[o->operands[2]]};
        if (!ji_expr_apply((ji_expr_kind)o->kind, operands, &r[o->target]))
            return ji_fail(JI_ERROR_SHAPE, "a size overflows, or is not a finite number");
    }
    return JI_OK;
}

static ji_status fail_check(const execution *x, const ji_step *step) {
    if (step->sizes.count == 0)
        return JI_TOO_LARGE;
    char message[JI_ERROR_CAPACITY] = "";
    const int32_t *phrases = list_at(x, step->sizes);
    for (int32_t i = 0; i < step->sizes.count; i += 2) {
        size_t used = strlen(message);
        if (phrases[i + 1] < 0)
            snprintf(message + used, sizeof message - used, "%s", text_at(x, phrases[i]));
        else
            snprintf(message + used, sizeof message - used, "%s%" PRId64, text_at(x, phrases[i]),
                     x->w->registers[phrases[i + 1]]);
    }
    return ji_set_error(JI_ERROR_SHAPE, message);
}

static ji_status bind_size(const execution *x, const ji_step *step) {
    int32_t buffer = *list_at(x, step->buffers);
    ji_plan_buffer facts = x->plan->buffers.items[buffer];
    if (x->run->shapes_only && facts.storage >= JI_STORAGE_OUTPUT)
        return ji_fail(JI_ERROR_SHAPE,
                       "an output's shape depends on data, so only a run can tell it");
    if (flush(x, true) != JI_OK)
        return ji_last_status();
    uint64_t element = 0;
    ji_status status = x->environment->backend->copy(
        x->environment->device_index, &element, x->w->addresses[buffer],
        (size_t)ji_dtype_bytes(facts.dtype), x->run->stream);
    x->w->registers[step->value] = read_number(facts.dtype, &element);
    return from_backend(x, status);
}

/* ---- Memory */

static void find_outside_buffers(const execution *x) {
    for (int32_t i = 0; i < x->plan->buffers.count; i++) {
        ji_plan_buffer buffer = x->plan->buffers.items[i];
        void **address = &x->w->addresses[i];
        if (buffer.storage == JI_STORAGE_INPUT && x->run->inputs)
            *address = x->run->inputs[buffer.slot]->data;
        else if (buffer.storage == JI_STORAGE_WEIGHT)
            *address = x->environment->weights[buffer.slot]->data;
        else if (buffer.storage == JI_STORAGE_CONSTANT)
            *address = x->environment->constants[buffer.slot]->data;
        else if (buffer.storage == JI_STORAGE_PREPARED)
            *address = x->e->prepared[buffer.slot].data;
    }
}

/* A slot that has grown once is likely to grow again, as with a longer and longer sequence. */
static ji_status reserve(const execution *x, const ji_step *step) {
    const ji_backend *backend = x->environment->backend;
    int32_t buffer = *list_at(x, step->buffers);
    ji_plan_buffer facts = x->plan->buffers.items[buffer];
    ji_memory *slot =
        (facts.storage == JI_STORAGE_PREPARED ? x->e->prepared : x->w->slots) + facts.slot;
    size_t bytes = JI_MAX((size_t)x->w->registers[step->value], 1);
    if (bytes > slot->bytes) {
        bytes = JI_MAX(bytes, slot->bytes + slot->bytes / 4);
        if (slot->data && flush(x, false) != JI_OK)
            return ji_last_status();
        if (x->w->recorded)
            x->w->outgrown[buffer] = *slot;
        else if (slot->data)
            backend->release(x->environment->device_index, slot->data);
        slot->data = ji_backend_allocate(backend, x->environment->device_index, bytes);
        slot->bytes = slot->data ? bytes : 0;
    }
    x->w->addresses[buffer] = slot->data;
    return slot->data ? JI_OK : ji_last_status();
}

static ji_status check_given_output(const execution *x, const ji_tensor *given, const char *name,
                                    ji_dtype dtype, int64_t count) {
    if (given->dtype != dtype)
        return ji_fail(JI_ERROR_TYPE, "output \"%s\" is %s, but its tensor is %s", name,
                       ji_dtype_name(dtype), ji_dtype_name(given->dtype));
    if (given->read_only || given->capacity < 0 || !ji_is_at_home(x->environment, given))
        return ji_fail(JI_ERROR_ARGUMENT,
                       "the tensor for output \"%s\" must be contiguous, writable and on \"%s\" %d",
                       name, x->environment->backend->name, x->environment->device_index);
    if (count > given->capacity)
        return ji_fail(JI_ERROR_ARGUMENT,
                       "output \"%s\" has %" PRId64
                       " elements, but its tensor has room for %" PRId64,
                       name, count, given->capacity);
    return JI_OK;
}

static ji_tensor *make_output(const execution *x, ji_plan_buffer facts, int32_t rank,
                              const int64_t *shape) {
    if (x->run->shapes_only)
        return ji_tensor_describe(facts.dtype, rank, shape);
    if (!x->run->allocate)
        return ji_tensor_allocate_at(x->environment->device, x->environment->device_index,
                                     facts.dtype, rank, shape);
    uint32_t failures = ji_failure_count();
    ji_tensor *made = x->run->allocate(x->run->context, facts.slot, facts.dtype, rank, shape);
    if (!made && ji_failure_count() == failures)
        ji_fail(JI_ERROR_CALLBACK, "the host did not allocate output %d", facts.slot);
    return made;
}

static ji_status find_output(execution *x, const ji_step *step) {
    int32_t buffer = *list_at(x, step->buffers);
    ji_plan_buffer facts = x->plan->buffers.items[buffer];
    int32_t rank = step->sizes.count;
    int64_t shape[JI_MAX_RANK];
    int64_t count = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        shape[axis] = x->w->registers[list_at(x, step->sizes)[axis]];
        if (__builtin_mul_overflow(count, shape[axis], &count))
            return ji_fail(JI_ERROR_SHAPE, "output \"%s\" is too large", text_at(x, step->text));
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): preparing has no such step */
    ji_tensor *output = x->run->outputs[facts.slot];
    bool is_hosts = output || (x->run->allocate && !x->run->shapes_only);
    if (!output)
        output = x->w->made[buffer] = make_output(x, facts, rank, shape);
    if (!output)
        return ji_last_status();
    if (is_hosts) {
        ji_status status =
            check_given_output(x, output, text_at(x, step->text), facts.dtype, count);
        if (status != JI_OK)
            return status;
        ji_tensor_set_shape(output, rank, shape);
    }
    x->w->addresses[buffer] = output->data;
    x->outputs_found++;
    return JI_OK;
}

static void hand_over_outputs(const execution *x, bool succeeded) {
    for (int32_t i = 0; i < x->plan->buffers.count; i++) {
        ji_tensor **made = &x->w->made[i];
        if (!*made)
            continue;
        if (succeeded)
            x->run->outputs[x->plan->buffers.items[i].slot] = *made;
        else
            ji_tensor_free(*made);
        *made = NULL;
    }
}

/* ---- Work */

static ji_status launch(const execution *x, const ji_step *step, void *entry) {
    ji_workspace *w = x->w;
    if (w->registers[step->pieces] == 0)
        return JI_OK;
    for (int32_t i = 0; i < step->buffers.count; i++)
        w->buffer_arguments[i] = w->addresses[list_at(x, step->buffers)[i]];
    for (int32_t i = 0; i < step->sizes.count; i++)
        w->size_arguments[i] = w->registers[list_at(x, step->sizes)[i]];
    ji_launch arguments = {
        .struct_size = sizeof arguments,
        .code = x->e->code,
        .entry = entry,
        .buffers = w->buffer_arguments,
        .sizes = w->size_arguments,
        .buffer_count = step->buffers.count,
        .size_count = step->sizes.count,
        .work = w->registers[step->work],
        .pieces = w->registers[step->pieces],
        .threads = w->registers[step->threads],
        .scratch_bytes = step->scratch_bytes,
    };
    x->counts[JI_COUNTER_LAUNCHES]++;
    x->counts[JI_COUNTER_BYTES_MOVED] += w->registers[step->value];
    return from_backend(x, x->environment->backend->launch(w->queue, &arguments));
}

static ji_status call_host(const execution *x, const ji_step *step) {
    const char *name = text_at(x, step->text);
    const ji_extern_binding *binding = x->environment->externs;
    while (binding && strcmp(binding->name, name) != 0)
        binding = binding->next;
    if (flush(x, true) != JI_OK)
        return ji_last_status();

    ji_workspace *w = x->w;
    int32_t input_count = step->buffers.count - step->result_count;
    const int32_t *sizes = list_at(x, step->sizes);
    for (int32_t i = 0; i < step->buffers.count; i++) {
        int32_t buffer = list_at(x, step->buffers)[i];
        int32_t rank = *sizes++;
        int64_t shape[JI_MAX_RANK];
        for (int32_t axis = 0; axis < rank; axis++)
            shape[axis] = w->registers[*sizes++];
        ji_tensor *tensor = w->call_arguments[i] = &w->call_tensors[i];
        *tensor = (ji_tensor){.data = w->addresses[buffer], .references = 1};
        tensor->dtype = x->plan->buffers.items[buffer].dtype;
        tensor->backend = x->environment->device;
        tensor->device_index = x->environment->device_index;
        tensor->read_only = i < input_count;
        ji_tensor_set_shape(tensor, rank, shape);
        tensor->capacity = ji_tensor_count(tensor);
    }
    x->counts[JI_COUNTER_EXTERN_CALLS]++;
    const ji_extern_call call = {
        .struct_size = sizeof call,
        .name = name,
        .device = x->environment->backend->name,
        .stream = x->run->stream,
        .device_index = x->environment->device_index,
        .input_count = input_count,
        .output_count = step->result_count,
        .inputs = w->call_arguments,
        .outputs = w->call_arguments + input_count,
    };
    if (!binding)
        return ji_call_custom_op(&call);
    uint32_t failures = ji_failure_count();
    ji_status status = binding->function(binding->context, &call);
    return status == JI_OK ? JI_OK
                           : ji_fail(status, "\"%s\" failed: %s", name, ji_reason_since(failures));
}

/* A function of the host's may change the float mode, which the steps after it must not see. */
static ji_status call_host_aside(const execution *x, const ji_step *step) {
    ji_floats ours = ji_floats_enter();
    ji_status status = call_host(x, step);
    ji_floats_leave(ours);
    return status;
}

static ji_status take_step(execution *x, const ji_step *step, void *entry) {
    bool works = !x->run->shapes_only;
    switch ((ji_step_kind)step->kind) {
    case JI_STEP_CHECK:
        return x->w->registers[step->value] ? JI_OK : fail_check(x, step);
    case JI_STEP_OUTPUT:
        return find_output(x, step);
    case JI_STEP_BIND:
        return bind_size(x, step);
    case JI_STEP_RESERVE:
        return works ? reserve(x, step) : JI_OK;
    case JI_STEP_LAUNCH:
        return works ? launch(x, step, entry) : JI_OK;
    default:
        return works ? call_host_aside(x, step) : JI_OK;
    }
}

/* A stream that is recording does no work yet, so there is nothing to time. */
static bool does_work(const execution *x, const ji_step *step) {
    if (x->run->shapes_only || x->w->recorded)
        return false;
    return step->kind == JI_STEP_EXTERN ||
           (step->kind == JI_STEP_LAUNCH && x->w->registers[step->pieces] != 0);
}

static ji_status time_on_device(execution *x, const ji_step *step, void *entry, int64_t *ns) {
    const ji_backend *backend = x->environment->backend;
    if (from_backend(x, backend->start_timer(x->w->queue)) != JI_OK ||
        launch(x, step, entry) != JI_OK)
        return ji_last_status();
    return from_backend(x, backend->stop_timer(x->w->queue, ns));
}

static ji_status time_on_host(execution *x, const ji_step *step, void *entry, int64_t *ns) {
    if (flush(x, true) != JI_OK) /* the stream may have work of the host's still to do */
        return ji_last_status();
    int64_t start = ji_clock_ns();
    if (take_step(x, step, entry) != JI_OK || flush(x, true) != JI_OK)
        return ji_last_status();
    *ns = ji_clock_ns() - start;
    return JI_OK;
}

static ji_status observe_step(execution *x, const ji_step *step, void *entry) {
    if (!does_work(x, step))
        return take_step(x, step, entry);
    int64_t ns = 0;
    bool has_clock = step->kind == JI_STEP_LAUNCH && x->environment->backend->start_timer;
    if ((has_clock ? time_on_device : time_on_host)(x, step, entry, &ns) != JI_OK)
        return ji_last_status();
    int64_t end = ji_clock_ns();
    x->observer->saw(x->observer->context, step, x->w->registers, end - ns, end);
    return JI_OK;
}

static ji_status take_steps(execution *x, int32_t count, const ji_step *steps, void **entries) {
    ji_status status = JI_OK;
    find_outside_buffers(x);
    for (int32_t i = 0, done = 0; status == JI_OK && i < count; done = steps[i++].operations) {
        if (x->run->shapes_only && x->outputs_found == x->run->output_count)
            break;
        status = operate(x, done, steps[i].operations);
        if (status == JI_OK)
            status = (x->observer ? observe_step : take_step)(x, &steps[i], entries[i]);
    }
    return status;
}

static ji_status carry_out(execution *x, int32_t count, const ji_step *steps, void **entries) {
    const ji_backend *backend = x->environment->backend;
    if (!backend->begin || x->run->shapes_only)
        return take_steps(x, count, steps, entries);
    ji_status status = backend->begin(x->w->queue, x->run->stream, &x->w->recorded);
    if (status != JI_OK)
        return from_backend(x, status);
    status = take_steps(x, count, steps, entries);
    if (status == JI_OK)
        status = flush(x, x->run->checked || x->environment->settings->checked);
    backend->end(x->w->queue);
    return status;
}

ji_status ji_executable_prepare(ji_executable *e, void *stream) {
    const ji_plan *plan = &e->plan;
    if (plan->preparation.count == 0)
        return JI_OK;
    /* Runs on other streams may still be reading what was prepared from earlier weights. */
    for (int32_t i = 0; i < plan->buffers.count && e->environment->backend->begin; i++) {
        if (e->prepared[i].data)
            e->environment->backend->release(e->environment->device_index, e->prepared[i].data);
        e->prepared[i] = (ji_memory){0};
    }
    int64_t uncounted[JI_COUNTERS] = {0};
    ji_run_spec run = {.stream = stream, .checked = true};
    execution x = {e, plan, e->environment, &run, ji_workspace_take(e, stream), uncounted, NULL, 0};
    if (!x.w)
        return ji_last_status();
    ji_status status = carry_out(&x, plan->preparation.count, plan->preparation.items, e->entries);
    ji_workspace_free(e, x.w); /* its slots may be far larger than a run needs */
    return status;
}

ji_status ji_execute(ji_executable *e, const ji_run_spec *run, const ji_observer *observer,
                     int64_t *counts) {
    const ji_plan *plan = &e->plan;
    execution x = {e,        plan, e->environment, run, ji_workspace_take(e, run->stream), NULL,
                   observer, 0};
    if (!x.w)
        return ji_last_status();
    x.counts = counts;
    read_sources(&x);
    ji_status status =
        carry_out(&x, plan->steps.count, plan->steps.items, e->entries + plan->preparation.count);
    hand_over_outputs(&x, status == JI_OK);
    ji_workspace_return(e, x.w);
    return status;
}
