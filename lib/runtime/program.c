/* Making and freeing programs, binding data to them, and reading what they have done. */
#include "runtime/program.h"

#include <string.h>

#include "backends.h"
#include "runtime/forks.h"
#include "tensor/safetensors.h"
#include "tensor/tensor.h"

static _Atomic(int64_t) process_counts[JI_COUNTERS];

void ji_add_counts(ji_program *program, const int64_t *counts) {
    for (int32_t i = 0; i < JI_COUNTERS; i++) {
        if (counts[i]) {
            atomic_fetch_add_explicit(&program->counts[i], counts[i], memory_order_relaxed);
            atomic_fetch_add_explicit(&process_counts[i], counts[i], memory_order_relaxed);
        }
    }
}

int64_t ji_counter_value(const ji_program *program, ji_counter counter) {
    if ((uint32_t)counter >= JI_COUNTERS)
        return 0;
    return program ? program->counts[counter] : process_counts[counter];
}

/* ---- Making */

static ji_status check_weight(const ji_program *program, const ji_weight_port *port,
                              const ji_tensor *tensor) {
    if (tensor->backend != program->environment.device)
        return ji_fail(JI_ERROR_ARGUMENT, "\"%s\" is on \"%s\", but the program runs on \"%s\"",
                       port->name, ji_tensor_device(tensor), program->settings.device);
    if (!ji_is_at_home(&program->environment, tensor))
        return ji_fail(JI_ERROR_ARGUMENT,
                       "\"%s\" is on device %d, but the program runs on device %d", port->name,
                       tensor->device_index, program->environment.device_index);
    if (tensor->dtype != port->dtype)
        return ji_fail(JI_ERROR_TYPE, "\"%s\" is %s, not %s", port->name,
                       ji_dtype_name(port->dtype), ji_dtype_name(tensor->dtype));
    if (tensor->rank != port->rank ||
        memcmp(tensor->shape, port->shape, port->rank * sizeof *port->shape) != 0)
        return ji_fail(JI_ERROR_SHAPE, "\"%s\" was declared with another shape", port->name);
    if (!tensor->data && ji_tensor_count(tensor) > 0)
        return ji_fail(JI_ERROR_ARGUMENT, "the tensor for \"%s\" has no data", port->name);
    return JI_OK;
}

static ji_tensor *on_device(const ji_environment *environment, ji_tensor *constant) {
    if (!environment->device)
        return ji_tensor_retain(constant);
    return ji_tensor_to(constant, environment->device->name, environment->device_index, NULL);
}

/* A new reference to a checked weight. A frozen one on the CPU, where a model's file puts it, is
 * copied to the device. A parameter is not, as later writes to it would be missed. */
static ji_tensor *bring_weight(const ji_program *program, const ji_weight_port *port,
                               ji_tensor *given) {
    bool moves = !port->is_live && !given->backend;
    ji_tensor *tensor = moves ? on_device(&program->environment, given) : ji_tensor_retain(given);
    if (tensor && check_weight(program, port, tensor) == JI_OK)
        return tensor;
    ji_tensor_free(tensor);
    return NULL;
}

ji_status ji_program_take_data(ji_program *program, ji_tensor *const *weights,
                               int32_t constant_count, ji_tensor *const *constants) {
    ji_environment *environment = &program->environment;
    int32_t weight_count = program->ports.weights.count;
    environment->weights = ji_allocate_zeroed(weight_count * sizeof(ji_tensor *));
    environment->constants = ji_allocate(constant_count * sizeof(ji_tensor *));
    if (!environment->weights || !environment->constants)
        return ji_last_status();
    for (int32_t i = 0; i < weight_count; i++) {
        const ji_weight_port *port = &program->ports.weights.items[i];
        if (!weights[i])
            continue;
        environment->weights[i] = bring_weight(program, port, weights[i]);
        if (!environment->weights[i])
            return ji_last_status();
    }
    for (int32_t i = 0; i < constant_count; i++) {
        ji_tensor *constant = on_device(environment, constants[i]);
        if (!constant)
            return ji_last_status();
        environment->constants[program->constant_count++] = constant;
    }
    return JI_OK;
}

/* A device that cannot be used says why now, and not in terms of some tensor that is elsewhere.
 * Fixed code needs none of its compilers, and meets it at once anyway. */
static ji_status check_device(const ji_program *program) {
    const ji_backend *device = program->environment.device;
    int32_t index = program->environment.device_index;
    char identity[JI_PATH_CAPACITY];
    if (device && program->origin->make_variant)
        return ji_backend_status(device,
                                 device->identify(&program->settings, identity, sizeof identity));
    if (!device && index != 0)
        return ji_fail(JI_ERROR_ARGUMENT, "\"cpu\" has no device %d", index);
    return JI_OK;
}

static ji_status set_up(ji_program *program, const ji_settings *settings) {
    if (settings)
        program->settings = *settings;
    else if (ji_settings_snapshot(&program->settings) != JI_OK)
        return ji_last_status();
    const ji_backend *backend = ji_backend_for(&program->settings);
    bool is_cpu = strcmp(program->settings.device, "cpu") == 0;
    program->environment.backend = is_cpu && program->origin->cpu ? program->origin->cpu : backend;
    program->environment.device = is_cpu ? NULL : backend;
    program->environment.device_index = (int32_t)program->settings.device_index;
    program->environment.settings = &program->settings;
    return backend ? check_device(program) : ji_last_status();
}

ji_program *ji_program_new(const ji_origin *origin, const ji_settings *settings) {
    ji_program *program = ji_allocate_zeroed(sizeof *program);
    if (!program)
        return NULL;
    program->origin = origin;
    ji_binding_init(&program->binding);
    pthread_mutex_init(&program->compiling, NULL);
    ji_forks_watch(program);
    if (set_up(program, settings) == JI_OK)
        return program;
    ji_program_free(program);
    return NULL;
}

/* ---- Freeing */

void ji_variant_free(ji_variant *variant) {
    ji_executable_close(variant->executable);
    ji_release(variant->signature);
    ji_release(variant->reason);
    ji_release(variant);
}

static void free_tensors(int32_t count, ji_tensor **tensors) {
    for (int32_t i = 0; tensors && i < count; i++)
        ji_tensor_free(tensors[i]);
    ji_release(tensors);
}

void ji_program_free(ji_program *program) {
    if (!program)
        return;
    ji_forks_unwatch(program);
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
    free_tensors(program->ports.weights.count, program->environment.weights);
    free_tensors(program->constant_count, program->environment.constants);
    if (program->origin->release)
        program->origin->release(program);
    ji_arena_free(&program->arena);
    ji_binding_destroy(&program->binding);
    pthread_mutex_destroy(&program->compiling);
    ji_release(program);
}

/* ---- Binding */

static bool have_one_layout(const ji_tensor *a, const ji_tensor *b) {
    return (ji_tensor_is_contiguous(a) && ji_tensor_is_contiguous(b)) ||
           memcmp(a->strides, b->strides, a->rank * sizeof *a->strides) == 0;
}

/* A new reference to the tensor or, as fixed code knows only contiguous weights, to such a copy. */
static ji_tensor *fit_weight(const ji_program *program, const ji_weight_port *port,
                             ji_tensor *tensor) {
    if (program->origin->make_variant || ji_tensor_is_contiguous(tensor))
        return ji_tensor_retain(tensor);
    if (!port->is_live)
        return ji_tensor_to(tensor, ji_tensor_device(tensor), tensor->device_index, NULL);
    ji_fail(JI_ERROR_ARGUMENT, "a package's parameter \"%s\" must be contiguous", port->name);
    return NULL;
}

/* Exchanges `count` of the bound tensors, from `first` on, with the given ones. */
static ji_status swap_weights(ji_program *program, int32_t first, int32_t count,
                              ji_tensor **tensors) {
    if (ji_binding_take(&program->binding) != JI_OK)
        return ji_last_status();
    ji_forks_hold();
    for (int32_t i = 0; i < count; i++) {
        ji_tensor *old = program->environment.weights[first + i];
        bool is_live = program->ports.weights.items[first + i].is_live;
        for (ji_variant *variant = program->variants; variant; variant = variant->next) {
            variant->retired |= !have_one_layout(old, tensors[i]);
            variant->prepared = variant->prepared && is_live;
        }
        program->environment.weights[first + i] = tensors[i];
        tensors[i] = old;
    }
    ji_forks_allow();
    for (ji_variant *variant = program->variants; variant; variant = variant->next) {
        if (variant->retired)
            ji_executable_retire(variant->executable);
    }
    ji_binding_give_back(&program->binding);
    return JI_OK;
}

ji_status ji_program_bind(ji_program *program, const char *name, ji_tensor *tensor) {
    if (!program || !name || !tensor)
        return ji_fail(JI_ERROR_ARGUMENT, "binding needs a program, a name and a tensor");
    const ji_interface *ports = &program->ports;
    int32_t place = 0;
    while (place < ports->weights.count && strcmp(ports->weights.items[place].name, name) != 0)
        place++;
    if (place == ports->weights.count)
        return ji_fail(JI_ERROR_ARGUMENT, "there is no weight or parameter named \"%s\"", name);
    const ji_weight_port *port = &ports->weights.items[place];
    ji_tensor *brought = bring_weight(program, port, tensor);
    ji_tensor *fitted = brought ? fit_weight(program, port, brought) : NULL;
    ji_tensor_free(brought);
    if (!fitted)
        return ji_last_status();
    ji_status status = swap_weights(program, place, 1, &fitted);
    ji_tensor_free(fitted);
    return status;
}

static ji_tensor *find_weight(const ji_program *program, ji_safetensors *set, int32_t place) {
    ji_tensor *found = ji_safetensors_get_weight(set, program->ports.described.weights[place]);
    if (!found)
        return NULL;
    ji_tensor *tensor = ji_is_at_home(&program->environment, found)
                            ? fit_weight(program, &program->ports.weights.items[place], found)
                            : ji_tensor_to(found, program->settings.device,
                                           program->environment.device_index, NULL);
    ji_tensor_free(found);
    return tensor;
}

bool ji_program_find_weights(const ji_program *program, ji_safetensors *set, ji_tensor **tensors) {
    for (int32_t i = 0; i < program->ports.weights.count; i++) {
        tensors[i] = find_weight(program, set, i);
        if (!tensors[i]) {
            while (i--) {
                ji_tensor_free(tensors[i]);
                tensors[i] = NULL;
            }
            return false;
        }
    }
    return true;
}

ji_status ji_program_bind_all(ji_program *program, ji_safetensors *weights) {
    if (!program || !weights)
        return ji_fail(JI_ERROR_ARGUMENT, "binding needs a program and a set of weights");
    int32_t count = program->ports.weights.count;
    ji_tensor **tensors = ji_allocate_zeroed(count * sizeof(ji_tensor *));
    if (!tensors)
        return ji_last_status();
    bool found = ji_program_find_weights(program, weights, tensors);
    ji_status status = found ? swap_weights(program, 0, count, tensors) : ji_last_status();
    free_tensors(count, tensors);
    return status;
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
    if (ji_binding_take(&program->binding) != JI_OK) {
        ji_release(binding);
        return ji_last_status();
    }
    ji_extern_binding **link = &program->environment.externs;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    ji_extern_binding *old = *link;
    binding->next = old ? old->next : NULL;
    ji_forks_hold();
    *link = binding;
    ji_forks_allow();
    ji_binding_give_back(&program->binding);
    ji_release(old);
    return JI_OK;
}

/* ---- Reading */

const ji_ports *ji_program_ports(const ji_program *program) {
    return program ? &program->ports.described : NULL;
}

const char *ji_program_device(const ji_program *program) {
    return program ? program->settings.device : NULL;
}

int32_t ji_program_device_index(const ji_program *program) {
    return program ? program->environment.device_index : -1;
}

int32_t ji_program_input_count(const ji_program *program) {
    return program ? program->ports.inputs.count : 0;
}

int32_t ji_program_output_count(const ji_program *program) {
    return program ? program->ports.outputs.count : 0;
}

const char *ji_program_input_name(const ji_program *program, int32_t index) {
    bool exists = index >= 0 && index < ji_program_input_count(program);
    return exists ? program->ports.inputs.items[index].name : NULL;
}

const char *ji_program_output_name(const ji_program *program, int32_t index) {
    bool exists = index >= 0 && index < ji_program_output_count(program);
    return exists ? program->ports.outputs.items[index] : NULL;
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
