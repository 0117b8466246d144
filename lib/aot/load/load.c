/* Making a program of a package. Its code is loaded last, once all else has been found sound. */
#include <string.h>

#include "aot/load/package.h"
#include "backend_cuda/backend.h"
#include "runtime/program.h"

static const ji_origin from_package = {.watch = ji_serve_fixed, .cpu = &ji_backend_native};

typedef struct loading {
    ji_arena arena;
    ji_package *package;
    ji_safetensors *weights;
    ji_settings settings;
    const ji_code *code;
    ji_program *program;

    /* References that end with the loading. */
    ji_safetensors *own_weights;
    ji_safetensors *constants;
    JI_ARRAY(ji_tensor *) tensors; /* the weights, then the constants */
} loading;

static void check(loading *l, bool succeeded) {
    if (!succeeded)
        ji_rethrow(&l->arena);
}

/* ---- The interface and the data */

/* The program outlives the package, so it reads the manifest again into memory of its own. */
static void read_interface(void *context) {
    const loading *l = context;
    const char *text = l->package->manifest_text;
    ji_manifest manifest;
    ji_manifest_read(&l->program->arena, JI_MANIFEST_MEMBER, text, strlen(text), &manifest);
    l->program->ports = manifest.ports;
}

/* They are copied, so that a program whose weights lie elsewhere has no hold on the file. */
static void find_constants(loading *l) {
    if (l->package->manifest.constant_count)
        l->constants = ji_package_tensors(&l->arena, l->package, JI_CONSTANTS_MEMBER);
    for (int32_t i = 0; i < l->package->manifest.constant_count; i++) {
        const char *name = ji_format(&l->arena, "%d", i);
        JI_PUSH(&l->arena, l->tensors, NULL);
        ji_tensor *mapped = ji_safetensors_get(l->constants, name);
        if (!mapped)
            ji_throw(&l->arena,
                     ji_last_status() == JI_ERROR_MEMORY ? JI_ERROR_MEMORY : JI_ERROR_FORMAT, "%s",
                     ji_last_error());
        ji_tensor *copy = l->tensors.items[l->tensors.count - 1] = ji_tensor_clone(mapped);
        ji_tensor_free(mapped);
        check(l, copy != NULL);
    }
}

static void take_data(loading *l) {
    int32_t weight_count = l->program->ports.weights.count;
    if (!l->weights)
        l->weights = l->own_weights = ji_package_weights(l->package);
    check(l, l->weights != NULL);
    for (int32_t i = 0; i < weight_count; i++)
        JI_PUSH(&l->arena, l->tensors, NULL);
    check(l, ji_program_find_weights(l->program, l->weights, l->tensors.items));
    find_constants(l);
    int32_t constant_count = l->tensors.count - weight_count;
    check(l,
          ji_program_take_data(l->program, l->tensors.items, constant_count,
                               constant_count ? l->tensors.items + weight_count : NULL) == JI_OK);
}

/* ---- The variant */

static ji_text member_text(loading *l, const char *name) {
    const ji_zip_member *member = ji_package_member(&l->arena, l->package, name);
    ji_text text = {.arena = &l->arena};
    ji_text_add(&text, member->data, member->bytes);
    return text;
}

static ji_text join_binaries(loading *l) {
    const ji_code *code = l->code;
    ji_text binary = {.arena = &l->arena};
    if (strcmp(code->device, "cpu") == 0)
        return code->binaries.count ? member_text(l, code->binaries.items[0]) : binary;
    for (int32_t i = 0; i < code->binaries.count; i++) {
        const ji_zip_member *member =
            ji_package_member(&l->arena, l->package, code->binaries.items[i]);
        ji_cuda_add_module(&binary, member->data, member->bytes);
    }
    return binary;
}

static ji_plan read_plan(loading *l) {
    const ji_zip_member *member = ji_package_member(&l->arena, l->package, l->code->plan);
    const char *title = ji_member_title(&l->arena, l->package, l->code->plan);
    ji_plan plan =
        ji_plan_read(&l->arena, title, member->data, member->bytes, &l->package->manifest);
    ji_text source = member_text(l, l->code->source);
    ji_text binary = join_binaries(l);
    if (source.length >= INT32_MAX || binary.length > INT32_MAX)
        ji_throw(&l->arena, JI_ERROR_FORMAT, "%s has 2 GiB of code or more", title);
    if (!binary.length && ji_plan_has_launches(&plan))
        ji_throw(&l->arena, JI_ERROR_FORMAT, "%s launches kernels, but has no code", title);
    plan.source.items = source.data;
    plan.source.count = (int32_t)source.length + 1;
    plan.binary.items = binary.data;
    plan.binary.count = (int32_t)binary.length;
    return plan;
}

/* The plan checks the sizes. */
static ji_signature *make_signature(const ji_manifest *manifest) {
    ji_signature *signature = ji_guards_for_declared(&manifest->ports);
    for (int32_t i = 0; signature && i < signature->count; i++)
        signature->inputs[i].layout = manifest->layouts[i];
    return signature;
}

static void add_variant(loading *l, const ji_plan *plan) {
    ji_variant *variant = ji_allocate_zeroed(sizeof *variant);
    l->program->variants = variant;
    check(l, variant != NULL);
    variant->signature = make_signature(&l->package->manifest);
    variant->reason = ji_copy_string(ji_format(&l->arena, "packaged for %s", l->code->target));
    size_t bytes = 0;
    void *block = variant->signature && variant->reason ? ji_plan_pack(plan, &bytes) : NULL;
    check(l, block != NULL);

    int64_t start_ns = ji_clock_ns();
    variant->executable = ji_executable_open(&l->program->environment, block, bytes);
    if (!variant->executable)
        ji_throw(&l->arena, ji_last_status(), "could not load the code for %s in '%s': %s",
                 l->code->target, l->package->name, ji_last_error());
    int64_t counts[JI_COUNTERS] = {[JI_COUNTER_KERNELS] = variant->executable->kernel_count};
    counts[JI_COUNTER_COMPILE_NS] = ji_clock_ns() - start_ns;
    ji_add_counts(l->program, counts);
    check(l, ji_executable_prepare(variant->executable, NULL) == JI_OK);
    variant->prepared = true;
}

/* ---- Entry points */

static void load(void *context) {
    loading *l = context;
    l->code = ji_choose_code(&l->arena, l->package, &l->settings);
    ji_plan plan = read_plan(l);
    l->program = ji_program_new(&from_package, &l->settings);
    check(l, l->program && ji_try(&l->program->arena, read_interface, l) == JI_OK);
    take_data(l);
    add_variant(l, &plan);
}

ji_program *ji_package_load(ji_package *package, ji_safetensors *weights,
                            const ji_settings *settings) {
    loading l = {.package = package, .weights = weights};
    if (ji_check_package(package) != JI_OK ||
        (!settings && ji_settings_snapshot(&l.settings) != JI_OK))
        return NULL;
    if (settings)
        l.settings = *settings;
    if (ji_try(&l.arena, load, &l) != JI_OK) {
        ji_program_free(l.program);
        l.program = NULL;
    }
    for (int32_t i = 0; i < l.tensors.count; i++)
        ji_tensor_free(l.tensors.items[i]);
    ji_safetensors_free(l.own_weights);
    ji_safetensors_free(l.constants);
    ji_arena_free(&l.arena);
    return l.program;
}

ji_program *ji_program_load(const char *path, const char *weights_path) {
    ji_package *package = ji_package_open(path);
    if (!package)
        return NULL;
    ji_safetensors *weights = weights_path ? ji_safetensors_open(weights_path) : NULL;
    ji_program *program = NULL;
    if (weights_path && !weights)
        ji_fail(ji_last_status(), "'%s' is missing its weights: %s", path, ji_last_error());
    else
        program = ji_package_load(package, weights, NULL);
    ji_safetensors_free(weights);
    ji_package_free(package);
    return program;
}
