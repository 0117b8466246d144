/* ji_run: checking a call's arguments, then dispatching and executing it. */
#include <string.h>

#include "program.h"
#include "tensor.h"

static ji_status check_input(const ji_program *program, ji_value node, const ji_tensor *tensor) {
    if (!tensor)
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is NULL", node->name);
    ji_dtype dtype = (ji_dtype)node->attrs[JI_INPUT_DTYPE];
    int32_t rank = (int32_t)node->attrs[JI_INPUT_RANK];
    bool is_scalar = node->attrs[JI_INPUT_IS_SCALAR];
    if (dtype != JI_ANY_DTYPE && tensor->dtype != dtype)
        return ji_fail(JI_ERROR_TYPE, "input \"%s\" is %s, but must be %s", node->name,
                       ji_dtype_name(tensor->dtype), ji_dtype_name(dtype));
    if (rank >= 0 && tensor->rank != rank)
        return ji_fail(JI_ERROR_SHAPE, "input \"%s\" has rank %d, but must have rank %d",
                       node->name, tensor->rank, rank);
    if (tensor->backend != (is_scalar ? NULL : program->environment.device))
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is on \"%s\", but must be on \"%s\"",
                       node->name, ji_tensor_device(tensor),
                       is_scalar ? "cpu" : program->settings.device);
    if (!is_scalar && !ji_is_at_home(&program->environment, tensor))
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is on device %d, but must be on device %d",
                       node->name, tensor->device_index, program->environment.device_index);
    if (!tensor->data && ji_tensor_count(tensor) > 0)
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" has no data", node->name);
    return JI_OK;
}

static ji_status check_updated(ji_value node, const ji_tensor *tensor) {
    if (tensor->read_only)
        return ji_fail(JI_ERROR_ARGUMENT, "input \"%s\" is updated, but its tensor is read-only",
                       node->name);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] == 0 && ji_tensor_count(tensor) > 0)
            return ji_fail(JI_ERROR_ARGUMENT,
                           "input \"%s\" is updated, but its elements along axis %d share memory",
                           node->name, axis);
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
    const ji_graph *g = program->graph;
    for (int32_t i = 0; i < g->updates.count; i++) {
        int32_t updated = program->updated_inputs[i];
        ji_extent extent = ji_extent_of(inputs[updated]);
        if (find_overlap(extent, g->inputs.count, inputs, updated) >= 0)
            return true;
        for (int32_t j = 0; j < g->weights.count; j++) {
            if (g->weights.items[j]->op == JI_OP_PARAMETER &&
                find_overlap(extent, 1, &program->environment.weights[j], -1) >= 0)
                return true;
        }
    }
    return false;
}

static ji_extent room_of(const ji_tensor *output) {
    uintptr_t begin = (uintptr_t)output->data;
    uintptr_t bytes = (uintptr_t)(JI_MAX(output->capacity, 0) * ji_dtype_bytes(output->dtype));
    return bytes ? (ji_extent){begin, begin + bytes} : (ji_extent){0, 0};
}

static ji_status check_output(const ji_program *program, const ji_run_spec *run, int32_t index) {
    const ji_graph *g = program->graph;
    const char *name = g->outputs.items[index]->name;
    if (run->shapes_only)
        return ji_fail(JI_ERROR_ARGUMENT, "to get the shape of output \"%s\", pass NULL for it",
                       name);
    ji_extent room = room_of(run->outputs[index]);
    int32_t input = find_overlap(room, run->input_count, run->inputs, -1);
    ji_value other = input < 0 ? NULL : g->inputs.items[input];
    for (int32_t i = 0; i < index; i++) {
        if (run->outputs[i] && ji_extents_meet(room, room_of(run->outputs[i])))
            other = g->outputs.items[i];
    }
    if (other)
        return ji_fail(JI_ERROR_ARGUMENT, "output \"%s\" shares memory with %s \"%s\"", name,
                       ji_ops[other->op].name, other->name);
    return JI_OK;
}

static ji_status check_tensors(const ji_program *program, const ji_run_spec *run) {
    const ji_graph *g = program->graph;
    ji_status status = JI_OK;
    for (int32_t i = 0; status == JI_OK && i < run->input_count; i++)
        status = check_input(program, g->inputs.items[i], run->inputs[i]);
    for (int32_t i = 0; status == JI_OK && i < g->updates.count; i++) {
        int32_t updated = program->updated_inputs[i];
        status = check_updated(g->inputs.items[updated], run->inputs[updated]);
    }
    for (int32_t i = 0; status == JI_OK && i < run->output_count; i++)
        status = run->outputs[i] ? check_output(program, run, i) : JI_OK;
    return status;
}

/* ---- Running */

static ji_status run_in_order(ji_program *program, const ji_run_spec *run) {
    ji_status status = check_tensors(program, run);
    if (status != JI_OK)
        return status;
    int64_t counts[JI_COUNTERS] = {0};
    pthread_rwlock_rdlock(&program->binding);
    ji_variant *variant = ji_dispatch(program, run, updates_overlap(program, run->inputs));
    status = variant ? ji_execute(variant->executable, run, counts) : ji_last_status();
    pthread_rwlock_unlock(&program->binding);
    ji_add_counts(program, counts);
    return status;
}

/* Fills `places` with where each of the declared nodes is among the names, if there are any. */
static ji_status find_places(const ji_value_list *declared, const char *const *names,
                             int32_t *places) {
    for (int32_t i = 0; i < declared->count; i++) {
        ji_value node = declared->items[i];
        int32_t tried = 0;
        for (places[i] = i; names && tried < declared->count; tried++) {
            places[i] = (i + tried) % declared->count;
            if (names[places[i]] && strcmp(names[places[i]], node->name) == 0)
                break;
        }
        if (tried == declared->count)
            return ji_fail(JI_ERROR_ARGUMENT, "%s \"%s\" is not among the names",
                           ji_ops[node->op].name, node->name);
    }
    return JI_OK;
}

static ji_status run_reordered(ji_program *program, const ji_run_spec *given, ji_tensor **tensors,
                               int32_t *places) {
    ji_run_spec run = *given;
    int32_t *output_places = places + run.input_count;
    if (find_places(&program->graph->inputs, run.input_names, places) != JI_OK ||
        find_places(&program->graph->outputs, run.output_names, output_places) != JI_OK)
        return ji_last_status();
    run.inputs = tensors;
    run.outputs = tensors + run.input_count;
    for (int32_t i = 0; i < run.input_count; i++)
        tensors[i] = given->inputs[places[i]];
    for (int32_t i = 0; i < run.output_count; i++)
        run.outputs[i] = given->outputs[output_places[i]];
    ji_status status = run_in_order(program, &run);
    for (int32_t i = 0; i < run.output_count; i++)
        given->outputs[output_places[i]] = run.outputs[i];
    return status;
}

static ji_status run_by_name(ji_program *program, const ji_run_spec *run) {
    enum {
        ON_STACK = 256
    };
    size_t count = (size_t)run->input_count + (size_t)run->output_count;
    if (count <= ON_STACK)
        return run_reordered(program, run, (ji_tensor *[ON_STACK]){0}, (int32_t[ON_STACK]){0});
    ji_tensor **tensors = ji_allocate(count * (sizeof(ji_tensor *) + sizeof(int32_t)));
    if (!tensors)
        return ji_last_status();
    ji_status status = run_reordered(program, run, tensors, (int32_t *)(tensors + count));
    ji_release(tensors);
    return status;
}

static ji_status run_any(ji_program *program, const ji_run_spec *run) {
    if (!program)
        return ji_fail(JI_ERROR_ARGUMENT, "the program is NULL%s%s",
                       ji_last_status() ? "; the error before was: " : "", ji_last_error());
    const ji_graph *g = program->graph;
    if (run->input_count != g->inputs.count || run->output_count != g->outputs.count)
        return ji_fail(JI_ERROR_ARGUMENT, "the program has %d inputs and %d outputs, not %d and %d",
                       g->inputs.count, g->outputs.count, run->input_count, run->output_count);
    if ((run->input_count && !run->inputs) || (run->output_count && !run->outputs))
        return ji_fail(JI_ERROR_ARGUMENT, "the list of inputs or of outputs is NULL");
    bool is_named = run->input_names || run->output_names;
    return is_named ? run_by_name(program, run) : run_in_order(program, run);
}

ji_status ji_run_with(ji_program *program, const ji_run_spec *spec) {
    ji_run_spec run;
    ji_status status = ji_read_struct(&run, sizeof run, spec, sizeof run, "ji_run_spec");
    return status == JI_OK ? run_any(program, &run) : status;
}

ji_status ji_run(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                 int32_t output_count, ji_tensor **outputs) {
    ji_run_spec run = {.input_count = input_count, .output_count = output_count, .inputs = inputs};
    run.outputs = outputs;
    return run_any(program, &run);
}
