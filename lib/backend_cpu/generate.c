/* Generating a module's C source: one entry point for each distinct kernel. */
#include <string.h>

#include "backend_cpu/backend.h"
#include "backend_cpu/emit.h"

const char *ji_c_type(ji_dtype dtype) {
    static const char *const types[] = {
        [JI_ANY_DTYPE] = "void",
        [JI_BOOL] = "unsigned char",
        [JI_I8] = "signed char",
        [JI_I16] = "short",
        [JI_I32] = "int",
        [JI_I64] = "int64_t",
        [JI_U8] = "unsigned char",
        [JI_U16] = "unsigned short",
        [JI_U32] = "unsigned",
        [JI_U64] = "uint64_t",
        [JI_F16] = "unsigned short",
        [JI_BF16] = "unsigned short",
        [JI_F32] = "float",
        [JI_F64] = "double",
    };
    return types[dtype];
}

const char *ji_import(ji_unit *unit, const char *type, const char *name) {
    ji_generator *g = unit->g;
    ji_map_value *number = ji_map_at(g->l->arena, &g->routines, name, strlen(name));
    if (number->integer)
        return name;
    number->integer = (int64_t)g->routines.count;
    int32_t place = (int32_t)number->integer - 1;
    if (strstr("ji_unary ji_binary ji_ternary", type))
        ji_print(&g->macros, "#define %s JI_ARITHMETIC(%s, %d, %s)\n", name, type, place, name);
    else
        ji_print(&g->macros, "#define %s JI_ROUTINE(%s, %d)\n", name, type, place);
    ji_print(&g->imports, "\n    \"%s \"", name);
    return name;
}

/* ---- Arguments. They are named by their place, so that equal kernels have equal text. */

static bool is_written(const ji_unit *unit, const ji_buffer *buffer) {
    const ji_kernel *k = unit->kernel;
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (k->stores.items[i].buffer == buffer)
            return true;
    }
    return false;
}

static const char *argument_name(const ji_unit *unit, int32_t place) {
    const char *prefix = is_written(unit, unit->task.buffers.items[place]) ? "out" : "in";
    return ji_format(unit->l->arena, "%s%d", prefix, place);
}

const char *ji_buffer_name(ji_unit *unit, const ji_buffer *buffer) {
    ji_buffer_list *buffers = &unit->task.buffers;
    int32_t place = 0;
    while (place < buffers->count && buffers->items[place] != buffer)
        place++;
    if (place == buffers->count) {
        JI_PUSH(unit->l->arena, *buffers, buffer);
        JI_PUSH(unit->l->arena, unit->mentioned, false);
    }
    unit->mentioned.items[place] = true;
    return argument_name(unit, place);
}

/* Indents by the braces and parentheses that are left open at the ends of lines. */
static void add_indented(ji_text *text, const char *lines) {
    static const char spaces[] = "                                ";
    int32_t depth = 1;
    for (const char *line = lines; *line;) {
        size_t length = strcspn(line, "\n");
        depth -= line[0] == '}' || line[0] == ')';
        ji_text_add(text, spaces, length ? (size_t)JI_MIN(4 * depth, JI_COUNT(spaces) - 1) : 0);
        ji_text_add(text, line, length);
        ji_text_add(text, "\n", 1);
        depth += length && (line[length - 1] == '{' || !strncmp(line, "JI_FUSED(", 9));
        line += length + (line[length] != '\0');
    }
}

void ji_add_function(ji_unit *unit, const char *header, const char *body) {
    ji_text *text = &unit->text;
    ji_print(text, "%s%s {\n", text->length ? "\n" : "", header);
    if (strstr(body, "sizes["))
        ji_print(text, "    const int64_t *const sizes = call->sizes;\n");
    if (strncmp(header, "static const", strlen("static const")) != 0)
        ji_print(text, "    ji_routine *const *const routines = call->routines;\n");
    if (strstr(body, "JI_SLOT(") || strstr(body, "JI_LOCAL("))
        ji_print(text, "    char *const scratch = call->scratch;\n");
    for (int32_t i = 0; i < unit->mentioned.count; i++) {
        const ji_buffer *buffer = unit->task.buffers.items[i];
        if (unit->mentioned.items[i])
            ji_print(text, "    %s%s *const %s = call->buffers[%d];\n",
                     is_written(unit, buffer) ? "" : "const ", ji_c_type(buffer->dtype),
                     argument_name(unit, i), i);
        unit->mentioned.items[i] = false;
    }
    add_indented(text, body);
    ji_print(text, "}\n");
}

/* ---- Units */

ji_unit ji_start_unit(ji_generator *g, const ji_kernel *k) {
    ji_unit unit = {.g = g, .l = g->l, .kernel = k, .text = {.arena = g->l->arena}};
    unit.task = (ji_task){.kernel = k, .frozen = k->frozen};
    return unit;
}

/* Users' names reach the source only here, escaped, inside a comment. */
static void print_heading(ji_text *text, const ji_unit *unit) {
    ji_loops *l = unit->l;
    const ji_task *task = &unit->task;
    ji_print(text, "\n/* %s: %s%s", task->entry, ji_kernel_label(l, unit->kernel),
             task->frozen ? ", when weights are bound" : "");
    for (int32_t i = 0; i < task->buffers.count; i++) {
        const ji_buffer *buffer = task->buffers.items[i];
        ji_print(text, "\n *   %s: %s, %s", argument_name(unit, i), ji_buffer_label(l, buffer),
                 ji_dtype_name(buffer->dtype));
        ji_print_comment(text, ji_shape_text(l->x, buffer->rank, buffer->shape));
    }
    for (int32_t i = 0; i < task->sizes.count; i++) {
        ji_print(text, "\n *   sizes[%d]: ", i);
        ji_print_comment(text, ji_expr_text(l->x, task->sizes.items[i]));
    }
    ji_print(text, " */\n");
}

void ji_finish_unit(ji_unit *unit) {
    ji_generator *g = unit->g;
    ji_arena *arena = g->l->arena;
    ji_map_value *entry = ji_map_at(arena, &g->entries, unit->text.data, unit->text.length);
    bool is_new = !entry->pointer;
    if (is_new)
        entry->pointer = (void *)ji_format(arena, "kernel_%zu", g->entries.count - 1);
    unit->task.entry = entry->pointer;
    JI_PUSH(arena, g->module->tasks, unit->task);
    if (!is_new)
        return;
    print_heading(&g->kernels, unit);
    for (const char *text = unit->text.data; *text;) {
        size_t length = strcspn(text, "$");
        ji_text_add(&g->kernels, text, length);
        ji_print(&g->kernels, "%s", text[length] ? unit->task.entry : "");
        text += length + (text[length] != '\0');
    }
}

static int64_t cost_per_point(const ji_kernel *k) {
    int64_t cost = 2 * (int64_t)k->stores.count;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind != JI_SCALAR_CONSTANT)
            cost += s->kind == JI_SCALAR_OP ? JI_MAX(ji_ops[s->op].cost, 1) : 2;
    }
    return cost;
}

static void generate_kernel(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    if (k->form == JI_FORM_BIND || k->form == JI_FORM_EXTERN)
        return;
    if (k->form == JI_FORM_CONTRACT || k->form == JI_FORM_ATTENTION) {
        ji_emit_contraction(g, k);
        return;
    }
    ji_unit unit = ji_start_unit(g, k);
    ji_expr points = ji_axes_extent(l, k->axes);
    unit.task.work = ji_expr_mul(l->x, points, cost_per_point(k));
    unit.task.pieces = ji_kernel_outer_extent(l, k);
    if (k->form == JI_FORM_SCATTER)
        unit.task.pieces = ji_expr_min(l->x, points, 1);
    if (k->form == JI_FORM_SORT) {
        ji_emit_sort(&unit);
    } else {
        ji_function f = ji_start_function(&unit, ji_choose_nest(l, k));
        ji_add_function(&unit, "void $(const ji_call *call)", ji_emit_kernel_nest(&f));
    }
    ji_finish_unit(&unit);
}

static void generate_module(void *context) {
    ji_module *module = context;
    ji_loops *l = module->l;
    ji_generator g = {.module = module, .l = l};
    g.macros.arena = g.imports.arena = g.kernels.arena = l->arena;
    for (int32_t i = 0; i < l->kernels.count; i++)
        generate_kernel(&g, l->kernels.items[i]);
    ji_print(&module->source,
             "/* Generated by jitind. It is compiled after abi.h and prelude.h. */\n"
             "const char ji_imports[] = \"\"%s;\n\n%s%s",
             ji_text_string(&g.imports), ji_text_string(&g.macros), ji_text_string(&g.kernels));
}

ji_status ji_cpu_generate(JI_UNUSED const ji_settings *settings, ji_module *module) {
    return ji_try(module->l->arena, generate_module, module);
}
