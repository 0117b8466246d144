/* The loop IR as text, for dumps and for the comments in generated source. */
#include <inttypes.h>

#include "ir/loops.h"

enum {
    MOST_WRAPPINGS = 4 /* that a decomposition puts round a literal */
};

const char *ji_storage_name(ji_storage storage) {
    static const char *const names[] = {"input",  "weight",    "constant",
                                        "output", "temporary", "prepared"};
    return names[storage];
}

const char *ji_buffer_label(ji_loops *l, const ji_buffer *buffer) {
    ji_text text = {.arena = l->arena};
    ji_print(&text, "%s ", ji_storage_name(buffer->storage));
    if (buffer->name)
        ji_print_quoted(&text, buffer->name);
    else
        ji_print(&text, "%d", buffer->id);
    return text.data;
}

/* A literal, perhaps cast or broadcast. Equal calls are one node, so a number that two ops
 * decompose to would put the first of them in the second's kernel. */
static bool is_mere_number(ji_value node) {
    for (int32_t steps = 0; steps < MOST_WRAPPINGS; steps++) {
        if (node->op == JI_OP_CAST || node->op == JI_OP_RESHAPE ||
            (node->op == JI_OP_EXPAND && node->origin != JI_OP_FULL))
            node = node->inputs[0];
    }
    return node->op == JI_OP_LITERAL;
}

ji_value_list ji_kernel_origins(ji_loops *l, const ji_kernel *k) {
    ji_value_list list = {0};
    for (int32_t i = 0; i < k->nodes.count; i++) {
        ji_value node = k->nodes.items[i];
        int32_t at = list.count;
        while (at > 0 && list.items[at - 1]->origin_id > node->origin_id)
            at--;
        if (is_mere_number(node) || (at > 0 && list.items[at - 1]->origin_id == node->origin_id))
            continue;
        JI_PUSH(l->arena, list, node);
        for (int32_t j = list.count - 1; j > at; j--)
            list.items[j] = list.items[j - 1];
        list.items[at] = node;
    }
    return list;
}

const char *ji_kernel_label(ji_loops *l, const ji_kernel *k) {
    ji_text text = {.arena = l->arena};
    bool named[JI_OP_COUNT] = {false};
    ji_value_list origins = ji_kernel_origins(l, k);
    for (int32_t i = 0; i < origins.count; i++) {
        ji_op op = origins.items[i]->origin;
        if (!named[op])
            ji_print(&text, "%s%s", text.length ? ", " : "", ji_ops[op].name);
        named[op] = true;
    }
    return text.length ? text.data : "copy";
}

static void print_scalar(ji_text *text, ji_loops *l, const ji_scalar *s) {
    ji_print(text, "    v%d: %s = ", s->id, ji_dtype_name(s->dtype));
    const char *index = ji_expr_text(l->x, s->index);
    if (s->kind == JI_SCALAR_CONSTANT)
        ji_print(text, "0x%" PRIx64, s->bits);
    else if (s->kind == JI_SCALAR_EXPR)
        ji_print(text, "%s", index);
    else if (s->kind == JI_SCALAR_LOAD)
        ji_print(text, "b%d[%s]", s->buffer->id, index);
    else if (s->kind == JI_SCALAR_CHECK_INDEX)
        ji_print(text, "check below %s", index);
    else if (ji_formula_of(l, s))
        ji_print_quoted(text, ji_formula_of(l, s)->text);
    else
        ji_print(text, "%s", s->kind == JI_SCALAR_CHECK_DIVISOR ? "nonzero" : ji_ops[s->op].name);
    for (int32_t i = 0; i < s->operand_count; i++)
        ji_print(text, "%sv%d%s", i ? ", " : "(", s->operands[i]->id,
                 i + 1 == s->operand_count ? ")" : "");
    if (s->kind == JI_SCALAR_LOAD && s->mask != 1)
        ji_print(text, " if %s", ji_expr_text(l->x, s->mask));
    ji_print(text, "\n");
}

static void print_kernel(ji_text *text, ji_loops *l, const ji_kernel *k) {
    static const char *const forms[] = {"map",  "reduce",  "contract", "attention", "scan",
                                        "sort", "scatter", "bind",     "extern"};
    static const char *const roles[] = {"outer", "row", "column", "inner", "key"};
    static const char *const combines[] = {"=", "+=", "*=", "max=", "min="};
    ji_print(text, "\n%s%s (%s)\n", k->frozen ? "frozen " : "", forms[k->form],
             ji_kernel_label(l, k));
    for (int32_t i = 0; i < k->axes.count; i++) {
        ji_axis axis = k->axes.items[i];
        ji_print(text, "    %s %s < %s\n", roles[axis.role], ji_expr_text(l->x, axis.index),
                 ji_expr_text(l->x, axis.extent));
    }
    for (int32_t i = 0; i < k->scalars.count; i++)
        print_scalar(text, l, k->scalars.items[i]);
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        ji_print(text, "    b%d[%s] %s v%d\n", store->buffer->id, ji_expr_text(l->x, store->offset),
                 combines[store->combine], store->value->id);
    }
    for (int32_t i = 0; i < k->arguments.count; i++)
        ji_print(text, "    reads b%d\n", k->arguments.items[i]->id);
    for (int32_t i = 0; i < k->results.count; i++)
        ji_print(text, "    writes b%d\n", k->results.items[i]->id);
}

void ji_print_loops(ji_text *text, ji_loops *l) {
    for (int32_t i = 0; i < l->buffers.count; i++) {
        const ji_buffer *b = l->buffers.items[i];
        ji_print(text, "b%d: %s%s strides %s, %s\n", i, ji_dtype_name(b->dtype),
                 ji_shape_text(l->x, b->rank, b->shape), ji_shape_text(l->x, b->rank, b->strides),
                 ji_buffer_label(l, b));
    }
    for (int32_t i = 0; i < l->kernels.count; i++)
        print_kernel(text, l, l->kernels.items[i]);
    for (int32_t i = 0; i < l->refusals.count; i++) {
        ji_refusal r = l->refusals.items[i];
        ji_print(text, "%s(%s) is not fused into (%s): %s\n", i ? "" : "\n",
                 ji_kernel_label(l, r.guest), ji_kernel_label(l, r.host), r.reason);
    }
}
