/* Generating a module's CUDA source: one entry point for each distinct kernel. */
#include <string.h>

#include "backend_cuda/contract.h"
#include "backend_cuda/tensor_map.h"
#include "codegen/formula.h"

void ji_cuda_include(ji_generator *g, const char *header) {
    ji_cuda_generation *generation = g->backend;
    for (int32_t i = 0; i < generation->headers.count; i++) {
        if (strcmp(generation->headers.items[i], header) == 0)
            return;
    }
    JI_PUSH(g->l->arena, generation->headers, header);
}

/* ---- Entry points */

static bool is_only_loaded(const ji_unit *unit, const ji_buffer *buffer) {
    const ji_scalar_list *scalars = &unit->kernel->scalars;
    for (int32_t i = 0; i < scalars->count; i++) {
        if (scalars->items[i]->buffer == buffer)
            return !ji_is_written(unit, buffer);
    }
    return false;
}

void ji_cuda_finish(ji_unit *unit, ji_entry entry, const char *body) {
    ji_text *text = &unit->text;
    ji_task *task = &unit->task;
    int32_t maps = entry.recipes.count / JI_RECIPE_WORDS;
    ji_print(text, "extern \"C\" __global__ void __launch_bounds__(%d", entry.most_threads);
    if (entry.least_blocks)
        ji_print(text, ", %d", entry.least_blocks);
    if (entry.cluster > 1)
        ji_print(text, ") __cluster_dims__(%d, 1, 1", entry.cluster);
    ji_print(text, ") $(\n");
    for (int32_t i = 0; i < maps; i++)
        ji_print(text, "        const __grid_constant__ ji_tensor_map map%d,\n", i);
    for (int32_t i = 0; i < task->buffers.count; i++) {
        const ji_buffer *buffer = task->buffers.items[i];
        ji_print(text, "        %s%s *__restrict__ %s,\n",
                 is_only_loaded(unit, buffer) ? "const " : "", ji_c_type(buffer->dtype),
                 ji_argument_name(unit, i));
    }
    for (int32_t i = 0; i < task->sizes.count; i++)
        ji_print(text, "        int64_t size%d,\n", i);
    ji_index_widths widths = ji_choose_index_widths(unit);
    const char *size_type = widths.has_int_sizes ? "int" : "int64_t";
    ji_print(text, "        ji_fault *fault) {\n    typedef %s ji_index;\n",
             widths.has_int_indices ? "int" : "int64_t");
    if (task->sizes.count)
        ji_print(text, "    const %s sizes[] = {", size_type);
    for (int32_t i = 0; i < task->sizes.count; i++)
        ji_print(text, "(%s)size%d%s", size_type, i, i + 1 == task->sizes.count ? "};\n" : ", ");
    ji_add_indented(text, body);
    ji_print(text, "}\n");
    ji_finish_unit(unit);
    task = &unit->g->module->tasks.items[unit->g->module->tasks.count - 1];
    for (int32_t i = 0; i < entry.recipes.count; i++)
        JI_PUSH(unit->l->arena, task->sizes, entry.recipes.items[i]);
    JI_PUSH(unit->l->arena, task->sizes, maps);
}

typedef struct request {
    ji_module *module;
    ji_cuda_generation generation;
} request;

static void generate_module(void *context) {
    static void (*const emitters[])(ji_generator * g, const ji_kernel *k) = {
        [JI_FORM_MAP] = ji_cuda_emit_map,
        [JI_FORM_REDUCE] = ji_cuda_emit_reduction,
        [JI_FORM_CONTRACT] = ji_cuda_emit_contraction,
        [JI_FORM_ATTENTION] = ji_cuda_emit_contraction,
        [JI_FORM_SCAN] = ji_cuda_emit_scan,
        [JI_FORM_SORT] = ji_cuda_emit_sort,
        [JI_FORM_SCATTER] = ji_cuda_emit_scatter,
    };
    request *r = context;
    ji_loops *l = r->module->l;
    ji_generator g = {.module = r->module, .l = l, .backend = &r->generation};
    g.kernels.arena = l->arena;
    ji_cuda_include(&g, "prelude.cuh");
    for (int32_t i = 0; i < l->kernels.count; i++) {
        const ji_kernel *k = l->kernels.items[i];
        if (ji_is_left_to_generate(r->module, k))
            emitters[k->form](&g, k);
        ji_forget_sortings(&g, k);
    }
    for (int32_t i = 0; i < r->generation.headers.count; i++)
        ji_print(&r->module->source, "#include \"%s\"\n", r->generation.headers.items[i]);
    ji_print_formula_functions(&r->module->source, l, "JI_DEVICE", "kernels.cu");
    ji_print(&r->module->source, "%s", ji_text_string(&g.kernels));
}

ji_status ji_cuda_generate(const ji_settings *settings, ji_module *module) {
    request r = {module, {.settings = settings}};
    ji_status status = ji_cuda_target_of(settings, &r.generation.target);
    return status == JI_OK ? ji_try(module->l->arena, generate_module, &r) : status;
}
