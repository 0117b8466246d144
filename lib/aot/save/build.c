/* Compiling a package's graph for one target. */
#include <stdio.h>
#include <string.h>

#include "aot/save/save.h"
#include "backend_cpu/backend.h"
#include "backend_cuda/backend.h"
#include "codegen/formula.h"

enum {
    GPU_MODULES = 4 /* the JIT makes one a thread, but a package must not depend on its maker's */
};

const char *ji_add_file(ji_packaging *p, const char *name, const void *data, size_t bytes) {
    const char *copy = ji_arena_copy(&p->arena, data, bytes, 1);
    JI_PUSH(&p->arena, p->files, (ji_zip_member){name, copy, .bytes = bytes});
    return name;
}

/* ---- Plans. The pipeline stops at the source, which may then be built for several targets. */

static ji_status identify_package(JI_UNUSED const ji_settings *settings, char *text,
                                  size_t capacity) {
    snprintf(text, capacity, "package");
    return JI_OK;
}

static ji_status compile_later(JI_UNUSED const ji_settings *settings, JI_UNUSED const char *source,
                               JI_UNUSED ji_status (*keep)(void *, const void *, size_t),
                               JI_UNUSED void *keeper) {
    return JI_OK;
}

static ji_job job_for(const ji_packaging *p, ji_backend *backend) {
    backend->identify = identify_package;
    backend->compile = compile_later;
    ji_job job = p->job;
    job.backend = backend;
    return job;
}

static void add_plan(ji_packaging *p, ji_backend backend, const ji_code *code) {
    ji_job job = job_for(p, &backend);
    size_t bytes = 0;
    ji_release(p->block);
    p->block = ji_compile_plan(&job, &bytes);
    if (!p->block)
        ji_rethrow(&p->arena);
    JI_ASSERT(&p->arena, ji_plan_unpack(&p->plan, p->block, bytes));
    ji_text text = {.arena = &p->arena};
    ji_plan_write(&text, &p->plan);
    ji_plan_read(&p->arena, code->plan, text.data, text.length,
                 &p->manifest); /* as a loader will */
    ji_add_file(p, code->plan, text.data, text.length);
    ji_add_file(p, code->source, p->plan.source.items, strlen(p->plan.source.items));
}

static void blame_formulas(ji_loops *l, JI_UNUSED void *context) {
    ji_blame_formulas(l->formulas.count, l->formulas.items);
}

static _Noreturn void fail_to_build(ji_packaging *p, ji_backend backend,
                                    const ji_code_target *target) {
    ji_job job = job_for(p, &backend);
    ji_status status = ji_last_status();
    if (status == JI_ERROR_COMPILE)
        ji_visit_kernels(&job, blame_formulas, NULL);
    ji_throw(&p->arena, status, "for %s: %s", target->name, ji_last_error());
}

/* ---- Binaries */

typedef struct keeper {
    ji_packaging *p;
    ji_code *code;
    const char *stem; /* of the files' names */
    const char *suffix;
    const char *data;
    size_t bytes;
} keeper;

/* The library comes first. Files for debuggers only lie beside it. */
static void add_cpu_file(void *context) {
    const keeper *k = context;
    const char *name = ji_format(&k->p->arena, "%s%s", k->stem, k->suffix);
    ji_add_file(k->p, name, k->data, k->bytes);
    if (k->code->binaries.count == 0)
        JI_PUSH(&k->p->arena, k->code->binaries, name);
}

static void add_gpu_files(void *context) {
    const keeper *k = context;
    bool is_ptx = k->code->kind == JI_GPU_PTX;
    const char *end = k->data + k->bytes;
    const char *next = k->data;
    for (const char *module = NULL; (module = ji_cuda_next_module(&next, end));) {
        const char *name = ji_format(&k->p->arena, "%s/%d.%s", k->stem, k->code->binaries.count,
                                     is_ptx ? "ptx" : "cubin");
        ji_add_file(k->p, name, module, is_ptx ? strlen(module) : (size_t)(next - module));
        JI_PUSH(&k->p->arena, k->code->binaries, name);
    }
}

/* Compilers call these two, so they must return and not unwind. */
static ji_status keep_cpu_file(void *context, const char *suffix, const void *data, size_t bytes) {
    keeper *k = context;
    return ji_try(&k->p->arena, add_cpu_file,
                  &(keeper){k->p, k->code, k->stem, suffix, data, bytes});
}

static ji_status keep_gpu_binary(void *context, const void *data, size_t bytes) {
    keeper *k = context;
    return ji_try(&k->p->arena, add_gpu_files,
                  &(keeper){k->p, k->code, k->stem, NULL, data, bytes});
}

/* ---- Targets */

static ji_code build_for_cpu(ji_packaging *p, const ji_code_target *target) {
    ji_code code = {target->name, "cpu", .plan = "cpu/plan.json", .source = "cpu/kernels.c"};
    if (!p->has_cpu_plan)
        add_plan(p, ji_backend_cpu, &code);
    p->has_cpu_plan = true;
    keeper k = {p, &code,
                .stem = ji_format(&p->arena, "cpu/%s/%s", target->platform->name,
                                  ji_isa_name(target->isa))};
    if (ji_plan_has_launches(&p->plan) &&
        ji_native_build(&p->settings, target->platform, target->isa, p->plan.source.items,
                        keep_cpu_file, &k) != JI_OK)
        fail_to_build(p, ji_backend_cpu, target);
    return code;
}

/* PTX is planned for the least shared memory that any GPU which may run it has. */
static ji_code build_for_gpu(ji_packaging *p, const ji_code_target *target) {
    int32_t architecture = target->architecture;
    const char *folder =
        ji_format(&p->arena, "cuda/%s_%d", target->is_ptx ? "compute" : "sm", architecture);
    ji_code code = {target->name, "cuda", .architecture = architecture};
    code.plan = ji_format(&p->arena, "%s/plan.json", folder);
    code.source = ji_format(&p->arena, "%s/kernels.cu", folder);
    code.kind = ji_cuda_is_specific(architecture) ? JI_GPU_SPECIFIC : JI_GPU_CUBIN;
    code.kind = target->is_ptx ? JI_GPU_PTX : code.kind;

    p->settings.cuda_arch = target->is_ptx ? ji_cuda_leanest_from(architecture) : architecture;
    ji_cuda_target gpu;
    if (ji_cuda_target_of(&p->settings, &gpu) != JI_OK)
        ji_rethrow(&p->arena);
    code.shared_bytes = gpu.shared_bytes;
    p->has_cpu_plan = false;
    add_plan(p, ji_backend_cuda, &code);

    ji_cuda_order order = {architecture, target->is_ptx, .most_modules = GPU_MODULES};
    keeper k = {p, &code, .stem = folder};
    if (ji_plan_has_launches(&p->plan) &&
        ji_cuda_build(&p->settings, p->plan.source.items, &order, keep_gpu_binary, &k) != JI_OK)
        fail_to_build(p, ji_backend_cuda, target);
    code.toolkit = order.toolkit;
    return code;
}

void ji_add_code(ji_packaging *p, const ji_code_target *target) {
    ji_code code = target->platform ? build_for_cpu(p, target) : build_for_gpu(p, target);
    JI_PUSH(&p->arena, p->manifest.code, code);
}
