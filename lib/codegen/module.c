/* Calling a backend's generator and its scheduling hook, and serving the calls that they make.
 * Those come through the backend's frames, so each catches its own errors. */
#include <stdio.h>

#include "backends.h"
#include "codegen/formula.h"
#include "codegen/unit.h"
#include "codegen/view.h"

static bool has_loops(const ji_kernel *k) {
    return k->form != JI_FORM_BIND && k->form != JI_FORM_EXTERN;
}

static void attempt(ji_module *module, void (*body)(void *context), void *context) {
    if (ji_module_status(module) != JI_OK)
        return;
    module->status = ji_try(module->l->arena, body, context);
    if (module->status != JI_OK)
        snprintf(module->error, sizeof module->error, "%s", ji_last_error());
}

ji_status ji_module_status(const ji_module *module) {
    if (!module)
        return ji_fail(JI_ERROR_ARGUMENT, "the module is NULL");
    return module->status == JI_OK ? JI_OK : ji_set_error(module->status, module->error);
}

/* ---- Reading */

static void view_kernels(void *context) {
    ji_module *module = context;
    ji_loops *l = module->l;
    for (int32_t i = 0; i < l->kernels.count; i++) {
        if (!has_loops(l->kernels.items[i]))
            continue;
        ji_view *view = ji_view_of(l, l->kernels.items[i], module->features);
        view->shown.number = module->views.count;
        JI_PUSH(l->arena, module->views, view);
    }
}

const ji_ir_kernel *ji_module_kernel(ji_module *module, int32_t number) {
    if (module && module->views.count == 0)
        attempt(module, view_kernels, module);
    if (ji_module_status(module) != JI_OK || number < 0 || number >= module->views.count)
        return NULL;
    return &module->views.items[number]->shown;
}

/* ---- Writing */

typedef struct printing {
    ji_module *module;
    const char *format;
    va_list arguments;
} printing;

static void print(void *context) {
    printing *p = context;
    if (!p->format)
        ji_throw(p->module->l->arena, JI_ERROR_ARGUMENT, "the format to print is NULL");
    ji_vprint(&p->module->source, p->format, p->arguments);
}

void ji_module_print(ji_module *module, const char *format, ...) {
    printing p = {.module = module, .format = format};
    va_start(p.arguments, format);
    attempt(module, print, &p);
    va_end(p.arguments);
}

typedef struct defining {
    ji_module *module;
    const char *qualifiers;
} defining;

static void print_expressions(void *context) {
    const defining *d = context;
    const ji_loops *l = d->module->l;
    ji_loops renamed = {.arena = l->arena};
    for (int32_t i = 0; i < l->formulas.count; i++) {
        ji_formula *formula = ji_arena_copy(l->arena, l->formulas.items[i], 1, sizeof *formula);
        formula->name = ji_expression_name(l, i);
        JI_PUSH(l->arena, renamed.formulas, formula);
    }
    ji_print_formula_functions(&d->module->source, &renamed, d->qualifiers, "kernels.c");
}

void ji_module_print_expressions(ji_module *module, const char *qualifiers) {
    attempt(module, print_expressions, &(defining){module, qualifiers ? qualifiers : ""});
}

typedef struct launching {
    ji_module *module;
    const ji_ir_kernel *kernel;
    const ji_launch_spec *spec;
} launching;

static ji_launch_spec read_spec(ji_arena *arena, const ji_launch_spec *given) {
    ji_launch_spec spec;
    if (JI_READ_STRUCT(&spec, given, ji_launch_spec, scratch_bytes) != JI_OK)
        ji_rethrow(arena);
    if (!spec.entry || !*spec.entry)
        ji_throw(arena, JI_ERROR_ARGUMENT, "a launch needs the name of its entry point");
    if (spec.threads < 0 || spec.scratch_bytes < 0 || spec.scratch_bytes > 1 << 30)
        ji_throw(arena, JI_ERROR_ARGUMENT,
                 "the launch of %s needs 0 or more threads, and from 0 to 1 GiB of scratch",
                 spec.entry);
    return spec;
}

static void add_launch(void *context) {
    const launching *given = context;
    ji_module *module = given->module;
    ji_loops *l = module->l;
    ji_launch_spec spec = read_spec(l->arena, given->spec);
    if (!given->kernel || ji_module_kernel(module, given->kernel->number) != given->kernel)
        ji_throw(l->arena, JI_ERROR_ARGUMENT, "the kernel for %s is not one of this module's",
                 spec.entry);
    ji_task task = module->views.items[given->kernel->number]->task;
    const ji_kernel *k = task.kernel;
    task.entry = ji_format(l->arena, "%s", spec.entry);
    task.work = ji_expr_mul(l->x, ji_axes_extent(l, k->axes), ji_point_cost(k));
    task.pieces = ji_kernel_outer_extent(l, k);
    if (spec.is_serial || k->form == JI_FORM_SCATTER)
        task.pieces = ji_expr_min(l->x, task.pieces, 1);
    task.threads = spec.threads;
    task.scratch_bytes = (int32_t)(spec.scratch_bytes + JI_ALIGNMENT - 1) & -JI_ALIGNMENT;
    JI_PUSH(l->arena, module->tasks, task);
    ji_map_at(l->arena, &module->launched, &k, sizeof(ji_kernel *));
}

void ji_module_add_launch(ji_module *module, const ji_ir_kernel *kernel,
                          const ji_launch_spec *spec) {
    attempt(module, add_launch, &(launching){module, kernel, spec});
}

/* ---- Generating */

bool ji_is_left_to_generate(const ji_module *module, const ji_kernel *k) {
    return has_loops(k) && !ji_map_find(&module->launched, &k, sizeof(ji_kernel *));
}

typedef JI_ARRAY(ji_task) task_list;

static task_list *tasks_of(ji_arena *arena, ji_map *lists, const ji_kernel *k) {
    ji_map_value *list = ji_map_at(arena, lists, &k, sizeof(ji_kernel *));
    if (!list->pointer)
        list->pointer = JI_NEW(arena, task_list, 1);
    return list->pointer;
}

/* A backend may take its kernels in any order, as when it leaves some to the CPU's generator. */
static void sort_tasks(ji_module *module, const char *device) {
    ji_loops *l = module->l;
    ji_map lists = {0};
    for (int32_t i = 0; i < module->tasks.count; i++) {
        task_list *own = tasks_of(l->arena, &lists, module->tasks.items[i].kernel);
        JI_PUSH(l->arena, *own, module->tasks.items[i]);
    }
    module->tasks.count = 0;
    for (int32_t i = 0; i < l->kernels.count; i++) {
        const ji_kernel *k = l->kernels.items[i];
        const task_list *own = tasks_of(l->arena, &lists, k);
        if (has_loops(k) && own->count == 0)
            ji_throw(l->arena, JI_ERROR_COMPILE,
                     "the device \"%s\" added no launch for the kernel (%s)", device,
                     ji_kernel_label(l, k));
        for (int32_t j = 0; j < own->count; j++)
            JI_PUSH(l->arena, module->tasks, own->items[j]);
    }
}

void ji_generate(ji_module *module, const ji_backend *backend, const ji_settings *settings) {
    module->features = backend->features;
    ji_status status = ji_backend_status(backend, backend->generate(settings, module));
    if (ji_module_status(module) != JI_OK || status != JI_OK)
        ji_rethrow(module->l->arena);
    sort_tasks(module, backend->name);
}

/* ---- Scheduling */

const char *ji_backend_refusal(ji_loops *l, const ji_backend *backend, const ji_settings *settings,
                               const ji_kernel *host, const ji_kernel *guest,
                               const ji_kernel *merged) {
    if (!backend->refuse_fusion)
        return NULL;
    const ji_view *first = ji_view_of(l, host, backend->features);
    const ji_view *second = ji_view_of(l, guest, backend->features);
    const ji_view *fused = ji_view_of(l, merged, backend->features);
    const char *reason =
        backend->refuse_fusion(settings, &first->shown, &second->shown, &fused->shown);
    return reason ? ji_format(l->arena, "the device \"%s\" refuses: %s", backend->name, reason)
                  : NULL;
}

void ji_assume_small(ji_module *module, ji_expr condition) {
    ji_loops *l = module->l;
    if (!ji_map_at(l->arena, &module->assumptions, &condition, sizeof condition)->integer++)
        JI_PUSH(l->arena, l->checks, (ji_size_check){.condition = condition});
}
