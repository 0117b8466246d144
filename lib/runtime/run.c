/* ji_run: checking a call's arguments, then dispatching and executing it. */
#include <string.h>

#include "runtime/apart.h"
#include "system/floats.h"
#include "tensor/tensor.h"

static ji_status check_input(const ji_program *program, const ji_input_port *port,
                             const ji_tensor *tensor) {
    if (!tensor)
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is NULL", port->name);
    ji_dtype dtype = port->dtype;
    int32_t rank = port->rank;
    bool is_scalar = port->is_scalar;
    if (dtype != JI_ANY_DTYPE && tensor->dtype != dtype)
        return ji_fail(JI_ERROR_TYPE, "input \"%s\" is %s, but must be %s", port->name,
                       ji_dtype_name(tensor->dtype), ji_dtype_name(dtype));
    if (rank >= 0 && tensor->rank != rank)
        return ji_fail(JI_ERROR_SHAPE, "input \"%s\" has rank %d, but must have rank %d",
                       port->name, tensor->rank, rank);
    if (tensor->backend != (is_scalar ? NULL : program->environment.device))
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is on \"%s\", but must be on \"%s\"",
                       port->name, ji_tensor_device(tensor),
                       is_scalar ? "cpu" : program->settings.device);
    if (!is_scalar && !ji_is_at_home(&program->environment, tensor))
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is on device %d, but must be on device %d",
                       port->name, tensor->device_index, program->environment.device_index);
    if (!tensor->data && ji_tensor_count(tensor) > 0)
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" has no data", port->name);
    return JI_OK;
}

static ji_status check_updated(const ji_input_port *port, const ji_tensor *tensor) {
    if (tensor->read_only)
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is updated, but its tensor is read-only",
                       port->name);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] == 0 && ji_tensor_count(tensor) > 0)
            return ji_fail(JI_ERROR_ARGUMENT,
                           "input \"%s\" is updated, but its elements along axis %d share memory",
                           port->name, axis);
    }
    return JI_OK;
}

/* ---- Shared memory */

/* The first of the tensors, other than the one at `skip`, that lies in the extent; or -1. */
static int32_t find_overlap(ji_extent extent, int32_t count, ji_tensor *const *tensors,
                            int32_t skip) {
    for (int32_t i = 0; i < count; i++) {
        if (i != skip && tensors[i] && ji_extents_meet(extent, ji_extent_of(tensors[i])))
            return i;
    }
    return -1;
}

static bool updates_overlap(const ji_program *program, ji_tensor *const *inputs) {
    const ji_interface *ports = &program->ports;
    for (int32_t i = 0; i < ports->updates.count; i++) {
        int32_t updated = ports->updates.items[i];
        ji_extent extent = ji_extent_of(inputs[updated]);
        if (find_overlap(extent, ports->inputs.count, inputs, updated) >= 0)
            return true;
        for (int32_t j = 0; j < ports->weights.count; j++) {
            if (ports->weights.items[j].is_live &&
                find_overlap(extent, 1, &program->environment.weights[j], -1) >= 0)
                return true;
        }
    }
    return false;
}

static ji_status check_output(const ji_program *program, const ji_run_spec *run, int32_t index,
                              bool apart) {
    const ji_interface *ports = &program->ports;
    const char *name = ports->outputs.items[index];
    if (run->shapes_only)
        return ji_fail(JI_ERROR_ARGUMENT, "to get the shape of output \"%s\", pass NULL for it",
                       name);
    if (apart)
        return JI_OK;
    ji_extent room = ji_room_of(run->outputs[index]);
    for (int32_t i = 0; i < index; i++) {
        if (run->outputs[i] && ji_extents_meet(room, ji_room_of(run->outputs[i])))
            return ji_fail(JI_ERROR_ARGUMENT, "output \"%s\" shares memory with output \"%s\"",
                           name, ports->outputs.items[i]);
    }
    int32_t input = find_overlap(room, run->input_count, run->inputs, -1);
    if (input >= 0)
        return ji_fail(JI_ERROR_ARGUMENT, "output \"%s\" shares memory with input \"%s\"", name,
                       ports->inputs.items[input].name);
    return JI_OK;
}

/* A model has many weights, so each is first held against the span of all the given outputs. */
static ji_status check_weights_apart(const ji_program *program, const ji_run_spec *run) {
    ji_extent span = {UINTPTR_MAX, 0};
    for (int32_t i = 0; i < run->output_count; i++) {
        ji_extent room = run->outputs[i] ? ji_room_of(run->outputs[i]) : span;
        span = (ji_extent){JI_MIN(span.begin, room.begin), JI_MAX(span.end, room.end)};
    }
    for (int32_t i = 0; span.end && i < program->ports.weights.count; i++) {
        const ji_tensor *tensor = program->environment.weights[i];
        ji_extent extent = tensor ? ji_extent_of(tensor) : (ji_extent){0, 0};
        for (int32_t j = 0; j < run->output_count && ji_extents_meet(extent, span); j++) {
            const ji_weight_port *port = &program->ports.weights.items[i];
            if (run->outputs[j] && ji_extents_meet(extent, ji_room_of(run->outputs[j])))
                return ji_fail(JI_ERROR_ARGUMENT, "output \"%s\" shares memory with %s \"%s\"",
                               program->ports.outputs.items[j],
                               port->is_live ? "parameter" : "weight", port->name);
        }
    }
    return JI_OK;
}

/* The weights must not change meanwhile. */
static ji_status check_sharing(ji_request *r) {
    bool apart = ji_run_is_apart(r->program, r->run);
    for (int32_t i = 0; i < r->run->output_count; i++) {
        if (r->run->outputs[i] && check_output(r->program, r->run, i, apart) != JI_OK)
            return ji_last_status();
    }
    r->inputs_overlap = !apart && updates_overlap(r->program, r->run->inputs);
    return check_weights_apart(r->program, r->run);
}

static ji_status check_inputs(const ji_program *program, const ji_run_spec *run) {
    const ji_interface *ports = &program->ports;
    ji_status status = JI_OK;
    for (int32_t i = 0; status == JI_OK && i < run->input_count; i++)
        status = check_input(program, &ports->inputs.items[i], run->inputs[i]);
    for (int32_t i = 0; status == JI_OK && i < ports->updates.count; i++) {
        int32_t updated = ports->updates.items[i];
        status = check_updated(&ports->inputs.items[updated], run->inputs[updated]);
    }
    return status;
}

/* ---- Running */

static ji_status run_in_order(ji_request *r) {
    ji_program *program = r->program;
    ji_status status = check_inputs(program, r->run);
    if (status != JI_OK)
        return status;
    ji_floats hosts = ji_floats_enter();
    ji_share share;
    ji_binding_share(&program->binding, &share);
    status = check_sharing(r);
    if (status == JI_OK)
        status = program->origin->watch ? program->origin->watch(r) : ji_serve(r);
    ji_binding_unshare(&share);
    ji_floats_leave(hosts);
    return status;
}

/* Where the declared input or output of that index is among the names, if there are any. */
static ji_status find_place(const char *kind, const char *name, int32_t index, int32_t count,
                            const char *const *names, int32_t *place) {
    for (int32_t tried = 0; tried < count; tried++) {
        *place = (index + tried) % count;
        if (!names || (names[*place] && strcmp(names[*place], name) == 0))
            return JI_OK;
    }
    return ji_fail(JI_ERROR_ARGUMENT, "%s \"%s\" is not among the names", kind, name);
}

static ji_status run_reordered(ji_request r, ji_tensor **tensors, int32_t *output_places) {
    const ji_interface *ports = &r.program->ports;
    const ji_run_spec *given = r.run;
    ji_run_spec run = *given;
    run.inputs = tensors;
    run.outputs = tensors + run.input_count;
    for (int32_t i = 0, place = 0; i < run.input_count; i++) {
        if (find_place("input", ports->inputs.items[i].name, i, run.input_count, run.input_names,
                       &place) != JI_OK)
            return ji_last_status();
        tensors[i] = given->inputs[place];
    }
    for (int32_t i = 0; i < run.output_count; i++) {
        if (find_place("output", ports->outputs.items[i], i, run.output_count, run.output_names,
                       &output_places[i]) != JI_OK)
            return ji_last_status();
        run.outputs[i] = given->outputs[output_places[i]];
    }
    r.run = &run;
    ji_status status = run_in_order(&r);
    for (int32_t i = 0; i < run.output_count; i++)
        given->outputs[output_places[i]] = run.outputs[i];
    return status;
}

static ji_status run_by_name(ji_request r) {
    enum {
        ON_STACK = 256
    };
    size_t count = (size_t)r.run->input_count + (size_t)r.run->output_count;
    if (count <= ON_STACK)
        return run_reordered(r, (ji_tensor *[ON_STACK]){0}, (int32_t[ON_STACK]){0});
    ji_tensor **tensors = ji_allocate(count * (sizeof(ji_tensor *) + sizeof(int32_t)));
    if (!tensors)
        return ji_last_status();
    ji_status status = run_reordered(r, tensors, (int32_t *)(tensors + count));
    ji_release(tensors);
    return status;
}

static ji_status run_any(ji_request r) {
    const ji_run_spec *run = r.run;
    if (!r.program)
        return ji_fail(JI_ERROR_ARGUMENT, "the program is NULL%s%s",
                       ji_last_status() ? "; the error before was: " : "", ji_last_error());
    const ji_interface *ports = &r.program->ports;
    if (run->input_count != ports->inputs.count || run->output_count != ports->outputs.count)
        return ji_fail(JI_ERROR_ARGUMENT, "the program has %d inputs and %d outputs, not %d and %d",
                       ports->inputs.count, ports->outputs.count, run->input_count,
                       run->output_count);
    if ((run->input_count && !run->inputs) || (run->output_count && !run->outputs))
        return ji_fail(JI_ERROR_ARGUMENT, "the list of inputs or of outputs is NULL");
    return run->input_names || run->output_names ? run_by_name(r) : run_in_order(&r);
}

ji_status ji_run_with(ji_program *program, const ji_run_spec *spec) {
    ji_run_spec run;
    if (JI_READ_STRUCT(&run, spec, ji_run_spec, context) != JI_OK)
        return ji_last_status();
    return run_any((ji_request){.program = program, .run = &run});
}

ji_status ji_run(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                 int32_t output_count, ji_tensor **outputs) {
    ji_run_spec run = {.input_count = input_count, .output_count = output_count, .inputs = inputs};
    run.outputs = outputs;
    return run_any((ji_request){.program = program, .run = &run});
}
