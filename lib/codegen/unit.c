/* Entry points: naming their arguments, laying out their text, and sharing equal ones. */
#include "codegen/unit.h"

#include <string.h>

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

/* ---- Arguments. They are named by their place, so that equal kernels have equal text. */

bool ji_is_written(const ji_unit *unit, const ji_buffer *buffer) {
    const ji_kernel *k = unit->kernel;
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (k->stores.items[i].buffer == buffer)
            return true;
    }
    return false;
}

const char *ji_argument_name(const ji_unit *unit, int32_t place) {
    const char *prefix = ji_is_written(unit, unit->task.buffers.items[place]) ? "out" : "in";
    return ji_format(unit->l->arena, "%s%d", prefix, place);
}

int32_t ji_buffer_place(ji_unit *unit, const ji_buffer *buffer) {
    ji_buffer_list *buffers = &unit->task.buffers;
    int32_t place = 0;
    while (place < buffers->count && buffers->items[place] != buffer)
        place++;
    if (place == buffers->count) {
        JI_PUSH(unit->l->arena, *buffers, buffer);
        JI_PUSH(unit->l->arena, unit->mentioned, false);
    }
    return place;
}

const char *ji_buffer_name(ji_unit *unit, const ji_buffer *buffer) {
    int32_t place = ji_buffer_place(unit, buffer);
    unit->mentioned.items[place] = true;
    return ji_argument_name(unit, place);
}

/* Whether a line ends with a brace, or inside the parentheses of a macro that takes statements. */
static bool opens(const char *line, size_t length) {
    return line[length - 1] == '{' || (line[length - 1] == ',' && !strncmp(line, "JI_", 3));
}

void ji_add_indented(ji_text *text, const char *lines) {
    static const char spaces[] = "                                ";
    int32_t depth = 1;
    for (const char *line = lines; *line;) {
        size_t length = strcspn(line, "\n");
        depth -= line[0] == '}' || line[0] == ')';
        ji_text_add(text, spaces, length ? (size_t)JI_MIN(4 * depth, JI_COUNT(spaces) - 1) : 0);
        ji_text_add(text, line, length);
        ji_text_add(text, "\n", 1);
        depth += length && opens(line, length);
        line += length + (line[length] != '\0');
    }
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
        ji_print(text, "\n *   %s: %s, %s", ji_argument_name(unit, i), ji_buffer_label(l, buffer),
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

int64_t ji_point_cost(const ji_kernel *k) {
    int64_t cost = 2 * (int64_t)k->stores.count;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind != JI_SCALAR_CONSTANT)
            cost += s->kind == JI_SCALAR_OP ? JI_MAX(ji_ops[s->op].cost, 1) : 2;
    }
    return cost;
}
