/* Making and freeing programs, binding data to them, and reading what they have done. */
#include "program.h"

#include <string.h>

#include "backend_cpu/backend.h"
#include "tensor.h"

static _Atomic(int64_t) process_counts[JI_COUNTERS];

void ji_add_counts(ji_program *program, const int64_t *counts) {
    for (int32_t i = 0; i < JI_COUNTERS; i++) {
        if (counts[i]) {
            atomic_fetch_add_explicit(&program->counts[i], counts[i], memory_order_relaxed);
            atomic_fetch_add_explicit(&process_counts[i], counts[i], memory_order_relaxed);
        }
    }
}

int64_t ji_count(const ji_program *program, ji_counter counter) {
    if ((uint32_t)counter >= JI_COUNTERS)
        return 0;
    return program ? program->counts[counter] : process_counts[counter];
}

/* ---- Making */

static ji_status check_weight(const ji_program *program, ji_value node, const ji_tensor *tensor) {
    if (tensor->backend != program->environment.device)
        return ji_fail(JI_ERROR_ARGUMENT, "\"%s\" is on \"%s\", but the program runs on \"%s\"",
                       node->name, ji_tensor_device(tensor), program->settings.device);
    if (!ji_is_at_home(&program->environment, tensor))
        return ji_fail(JI_ERROR_ARGUMENT,
                       "\"%s\" is on device %d, but the program runs on device %d", node->name,
                       tensor->device_index, program->environment.device_index);
    if (tensor->dtype != node->dtype)
        return ji_fail(JI_ERROR_TYPE, "\"%s\" is %s, not %s", node->name,
                       ji_dtype_name(node->dtype), ji_dtype_name(tensor->dtype));
    if (tensor->rank != node->rank ||
        memcmp(tensor->shape, node->shape, node->rank * sizeof *node->shape) != 0)
        return ji_fail(JI_ERROR_SHAPE, "\"%s\" was declared with another shape", node->name);
    if (!tensor->data && ji_tensor_count(tensor) > 0)
        return ji_fail(JI_ERROR_ARGUMENT, "the tensor for \"%s\" has no data", node->name);
    return JI_OK;
}

static ji_status take_weights(ji_program *program) {
    const ji_value_list *weights = &program->graph->weights;
    program->environment.weights = ji_allocate_zeroed(weights->count * sizeof(ji_tensor *));
    if (!program->environment.weights)
        return ji_last_status();
    for (int32_t i = 0; i < weights->count; i++) {
        ji_value node = weights->items[i];
        if (node->tensor && check_weight(program, node, node->tensor) != JI_OK)
            return ji_last_status();
        program->environment.weights[i] = ji_tensor_retain(node->tensor);
    }
    return JI_OK;
}

static ji_tensor *on_device(const ji_environment *environment, ji_tensor *constant) {
    if (!environment->device)
        return ji_tensor_retain(constant);
    return ji_tensor_to(constant, environment->device->name, environment->device_index, NULL);
}

static ji_status take_constants(ji_program *program) {
    const ji_value_list *nodes = &program->graph->nodes;
    size_t count = 0;
    for (int32_t id = 0; id < nodes->count; id++)
        count += nodes->items[id]->op == JI_OP_CONSTANT;
    program->environment.constants = ji_allocate(count * sizeof(ji_tensor *));
    if (!program->environment.constants)
        return ji_last_status();
    for (int32_t id = 0; id < nodes->count; id++) {
        if (nodes->items[id]->op != JI_OP_CONSTANT)
            continue;
        ji_tensor *constant = on_device(&program->environment, nodes->items[id]->tensor);
        if (!constant)
            return ji_last_status();
        program->environment.constants[program->constant_count++] = constant;
    }
    return JI_OK;
}

static int32_t place_in(const ji_value_list *list, ji_value node) {
    int32_t place = 0;
    while (list->items[place] != node)
        place++;
    return place;
}

static ji_status find_updated_inputs(ji_program *program) {
    const ji_graph *g = program->graph;
    program->updated_inputs = ji_allocate(g->updates.count * sizeof(int32_t));
    if (!program->updated_inputs)
        return ji_last_status();
    for (int32_t i = 0; i < g->updates.count; i++)
        program->updated_inputs[i] = place_in(&g->inputs, g->updates.items[i]->inputs[0]);
    return JI_OK;
}

/* A device that cannot be used says why now, and not in terms of some tensor that is elsewhere. */
static ji_status check_device(const ji_environment *environment) {
    char identity[JI_PATH_CAPACITY];
    if (environment->device)
        return environment->device->identify(environment->settings, identity, sizeof identity);
    if (environment->device_index != 0)
        return ji_fail(JI_ERROR_ARGUMENT, "\"cpu\" has no device %d", environment->device_index);
    return JI_OK;
}

static ji_status set_up(ji_program *program, const ji_settings *settings) {
    if (settings)
        program->settings = *settings;
    else if (ji_settings_snapshot(&program->settings) != JI_OK)
        return ji_last_status();
    const ji_backend *backend = ji_backend_find(program->settings.device);
    program->environment.backend = backend;
    program->environment.device = backend == &ji_backend_cpu ? NULL : backend;
    program->environment.device_index = (int32_t)program->settings.device_index;
    program->environment.settings = &program->settings;
    bool done = backend && check_device(&program->environment) == JI_OK &&
                take_weights(program) == JI_OK && take_constants(program) == JI_OK &&
                find_updated_inputs(program) == JI_OK;
    return done ? JI_OK : ji_last_status();
}

ji_program *ji_compile_with(ji_graph *graph, const ji_settings *settings) {
    if (ji_graph_status(graph) != JI_OK)
        return NULL;
    ji_program *program = ji_allocate_zeroed(sizeof *program);
    if (!program)
        return NULL;
    pthread_rwlock_init(&program->binding, NULL);
    pthread_mutex_init(&program->compiling, NULL);
    program->graph = ji_graph_retain(graph);
    if (set_up(program, settings) != JI_OK) {
        ji_program_free(program);
        return NULL;
    }
    graph->sealed = true;
    return program;
}

ji_program *ji_compile(ji_graph *graph) {
    return ji_compile_with(graph, NULL);
}

static void free_tensors(int32_t count, ji_tensor **tensors) {
    for (int32_t i = 0; tensors && i < count; i++)
        ji_tensor_free(tensors[i]);
    ji_release(tensors);
}

void ji_program_free(ji_program *program) {
    if (!program)
        return;
    for (ji_variant *variant = program->variants; variant;) {
        ji_variant *next = variant->next;
        ji_variant_free(variant);
        variant = next;
    }
    for (ji_extern_binding *binding = program->environment.externs; binding;) {
        ji_extern_binding *next = binding->next;
        ji_release(binding);
        binding = next;
    }
    free_tensors(program->graph->weights.count, program->environment.weights);
    free_tensors(program->constant_count, program->environment.constants);
    ji_release(program->updated_inputs);
    ji_graph_free(program->graph);
    pthread_rwlock_destroy(&program->binding);
    pthread_mutex_destroy(&program->compiling);
    ji_release(program);
}

/* ---- Binding */

static bool have_one_layout(const ji_tensor *a, const ji_tensor *b) {
    return (ji_tensor_is_contiguous(a) && ji_tensor_is_contiguous(b)) ||
           memcmp(a->strides, b->strides, a->rank * sizeof *a->strides) == 0;
}

ji_status ji_program_bind(ji_program *program, const char *name, ji_tensor *tensor) {
    if (!program || !name || !tensor)
        return ji_fail(JI_ERROR_ARGUMENT, "binding needs a program, a name and a tensor");
    ji_value node = ji_graph_find(program->graph, JI_OP_WEIGHT, name);
    if (!node)
        return ji_fail(JI_ERROR_ARGUMENT, "there is no weight or parameter named \"%s\"", name);
    if (check_weight(program, node, tensor) != JI_OK)
        return ji_last_status();
    ji_tensor **bound = &program->environment.weights[place_in(&program->graph->weights, node)];
    pthread_rwlock_wrlock(&program->binding);
    ji_tensor *old = *bound;
    *bound = ji_tensor_retain(tensor);
    for (ji_variant *variant = program->variants; variant; variant = variant->next) {
        variant->retired |= !have_one_layout(old, tensor);
        variant->prepared = variant->prepared && node->op == JI_OP_PARAMETER;
    }
    pthread_rwlock_unlock(&program->binding);
    ji_tensor_free(old);
    return JI_OK;
}

ji_status ji_program_bind_extern(ji_program *program, const char *name,
                                 ji_extern_function *function, void *context) {
    if (!program || !name || !function)
        return ji_fail(JI_ERROR_ARGUMENT, "binding needs a program, a name and a function");
    ji_extern_binding *binding = ji_allocate(sizeof *binding + strlen(name) + 1);
    if (!binding)
        return ji_last_status();
    binding->function = function;
    binding->context = context;
    memcpy(binding->name, name, strlen(name) + 1);
    pthread_rwlock_wrlock(&program->binding);
    ji_extern_binding **link = &program->environment.externs;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    binding->next = *link ? (*link)->next : NULL;
    ji_release(*link);
    *link = binding;
    pthread_rwlock_unlock(&program->binding);
    return JI_OK;
}

/* ---- Reading */

static const char *name_at(const ji_value_list *list, int32_t index) {
    return index >= 0 && index < list->count ? list->items[index]->name : NULL;
}

int32_t ji_program_input_count(const ji_program *program) {
    return program ? program->graph->inputs.count : 0;
}

int32_t ji_program_output_count(const ji_program *program) {
    return program ? program->graph->outputs.count : 0;
}

const char *ji_program_input_name(const ji_program *program, int32_t index) {
    return program ? name_at(&program->graph->inputs, index) : NULL;
}

const char *ji_program_output_name(const ji_program *program, int32_t index) {
    return program ? name_at(&program->graph->outputs, index) : NULL;
}

static const ji_variant *variant_at(const ji_program *program, int32_t index) {
    const ji_variant *variant = program && index >= 0 ? program->variants : NULL;
    for (; variant && index > 0; index--)
        variant = variant->next;
    return variant;
}

int32_t ji_program_variant_count(const ji_program *program) {
    int32_t count = 0;
    while (variant_at(program, count))
        count++;
    return count;
}

const char *ji_program_source(const ji_program *program, int32_t variant) {
    const ji_variant *found = variant_at(program, variant);
    return found ? found->executable->plan.source.items : NULL;
}

const char *ji_program_reason(const ji_program *program, int32_t variant) {
    const ji_variant *found = variant_at(program, variant);
    return found ? found->reason : NULL;
}
