/* Index expressions as scalar C. What holds no index is computed by the plan, and passed in. */
#include <inttypes.h>

#include "codegen/unit.h"

static void print_index(ji_text *text, ji_unit *unit, ji_expr e, bool bracket);

static void print_size(ji_text *text, ji_unit *unit, ji_expr e) {
    if (ji_is_constant(e)) {
        ji_print(text, e < 0 ? "(%" PRId64 ")" : "%" PRId64, e);
        return;
    }
    ji_expr_list *sizes = &unit->task.sizes;
    int32_t place = 0;
    while (place < sizes->count && sizes->items[place] != e)
        place++;
    if (place == sizes->count)
        JI_PUSH(unit->l->arena, *sizes, e);
    ji_print(text, "sizes[%d]", place);
}

static void print_variable(ji_text *text, const ji_unit *unit, ji_expr e) {
    const ji_axis_list *axes = &unit->kernel->axes;
    int32_t place = 0;
    while (place < axes->count && axes->items[place].index != e)
        place++;
    JI_ASSERT(unit->l->arena, place < axes->count);
    ji_print(text, "i%d", place);
}

/* Each term is an index times a stride, and the terms with no index are one size. */
static void print_sum(ji_text *text, ji_unit *unit, const ji_expr_node *node) {
    ji_exprs *x = unit->l->x;
    bool is_sum = node->kind == JI_EXPR_SUM;
    ji_expr fixed = node->self;
    const char *separator = "";
    for (int32_t i = 1; i < (is_sum ? node->count : 2); i += 2) {
        ji_expr term = is_sum ? ji_expr_mul(x, node->operands[i], node->operands[i + 1]) : fixed;
        if (!ji_expr_has_index(x, term))
            continue;
        ji_expr stride = 1;
        ji_expr index = ji_expr_unscale(x, term, &stride);
        const ji_expr_node *product = ji_expr_node_of(x, index);
        ji_print(text, "%s", separator);
        for (int32_t j = 0; product->kind == JI_EXPR_PRODUCT && j < product->count; j++) {
            ji_print(text, "%s", j ? " * " : "");
            print_index(text, unit, product->operands[j], true);
        }
        if (product->kind != JI_EXPR_PRODUCT)
            print_index(text, unit, index, true);
        if (stride != 1) {
            ji_print(text, " * ");
            print_size(text, unit, stride);
        }
        fixed = ji_expr_sub(x, fixed, term);
        separator = " + ";
    }
    if (ji_is_constant(fixed) && fixed < 0) {
        ji_print(text, " - %" PRId64, -fixed);
    } else if (fixed != 0) {
        ji_print(text, " + ");
        print_size(text, unit, fixed);
    }
}

/* The operands go where the pattern has '#'. */
static const char *pattern_of(const ji_exprs *x, const ji_expr_node *node) {
    bool is_plain = node->count == 2 && ji_expr_low(x, node->operands[0]) >= 0 &&
                    ji_expr_low(x, node->operands[1]) > 0;
    static const char *const patterns[] = {
        [JI_EXPR_FLOOR_DIV] = "ji_floor_div(#, #)",
        [JI_EXPR_MOD] = "ji_mod(#, #)",
        [JI_EXPR_MIN] = "JI_LEAST(#, #)",
        [JI_EXPR_MAX] = "JI_MOST(#, #)",
        [JI_EXPR_NONNEGATIVE] = "(ji_index)(# >= 0)",
        [JI_EXPR_ZERO] = "(ji_index)(# == 0)",
        [JI_EXPR_NONZERO] = "(ji_index)(# != 0)",
        [JI_EXPR_SELECT] = "(ji_index)(# ? # : #)",
    };
    if (is_plain && (node->kind == JI_EXPR_FLOOR_DIV || node->kind == JI_EXPR_MOD))
        return node->kind == JI_EXPR_MOD ? "(# % #)" : "(# / #)";
    JI_ASSERT(x->arena, (int32_t)node->kind < JI_COUNT(patterns));
    return patterns[node->kind];
}

static void print_index(ji_text *text, ji_unit *unit, ji_expr e, bool bracket) {
    const ji_expr_node *node = ji_expr_node_of(unit->l->x, e);
    if (!node || !node->has_index) {
        print_size(text, unit, e);
    } else if (node->kind == JI_EXPR_SYMBOL && node->has_indirect) {
        ji_print(text, "%s", unit->name_indirect(unit->scope, e));
    } else if (node->kind == JI_EXPR_SYMBOL) {
        print_variable(text, unit, e);
    } else if (node->kind == JI_EXPR_SUM || node->kind == JI_EXPR_PRODUCT) {
        ji_text_add(text, "(", bracket);
        print_sum(text, unit, node);
        ji_text_add(text, ")", bracket);
    } else {
        const ji_expr *operand = node->operands;
        for (const char *c = pattern_of(unit->l->x, node); *c; c++) {
            if (*c == '#')
                print_index(text, unit, *operand++, true);
            else
                ji_text_add(text, c, 1);
        }
    }
}

const char *ji_c_index(ji_unit *unit, ji_expr e) {
    ji_text text = {.arena = unit->l->arena};
    print_index(&text, unit, e, false);
    return text.data;
}

const char *ji_c_address(ji_unit *unit, const ji_buffer *buffer, ji_expr offset) {
    ji_text text = {.arena = unit->l->arena};
    ji_print(&text, "%s%s", ji_buffer_name(unit, buffer), offset ? " + " : "");
    if (offset)
        print_index(&text, unit, offset, true);
    return text.data;
}

const char *ji_c_unflatten(ji_unit *unit, ji_axis_list axes, const char *position) {
    ji_text text = {.arena = unit->l->arena};
    for (int32_t i = 0; i < axes.count; i++) {
        ji_axis_list later = {axes.items + i + 1, axes.count - i - 1, 0};
        ji_expr stride = ji_axes_extent(unit->l, later);
        ji_print(&text, "const ji_index %s = %s", ji_c_index(unit, axes.items[i].index), position);
        if (stride != 1 && stride != 0)
            ji_print(&text, " / %s", ji_c_index(unit, stride));
        if (i > 0 && axes.items[i].extent != 0)
            ji_print(&text, " %% %s", ji_c_index(unit, axes.items[i].extent));
        ji_print(&text, ";\n");
    }
    return ji_text_string(&text);
}
