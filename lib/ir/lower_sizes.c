/* Where each size comes from when a plan runs, and what must be checked of it. */
#include <inttypes.h>

#include "ir/lower.h"

enum {
    MOST_SHOWN = 6
}; /* sizes whose values a message gives */

static ji_expr any_size(ji_exprs *x, ji_symbol_kind kind, ji_value node, int32_t axis) {
    ji_symbol symbol = {.kind = kind, .axis = axis, .owner = node};
    symbol.name = ji_format(x->arena, "%s.%s[%d]", node->name,
                            kind == JI_SYMBOL_AXIS ? "shape" : "strides", axis);
    return ji_expr_symbol(x, symbol, kind == JI_SYMBOL_AXIS ? 0 : INT64_MIN, INT64_MAX);
}

ji_expr ji_number_of(ji_exprs *x, ji_value node) {
    ji_symbol symbol = {.kind = JI_SYMBOL_NUMBER, .owner = node, .name = node->name};
    return ji_expr_symbol(x, symbol, INT64_MIN, INT64_MAX);
}

ji_buffer *ji_lower_input(ji_lowering *lowering, ji_value node, int32_t slot) {
    ji_loops *l = lowering->l;
    const ji_layout *layout = &lowering->signature->inputs[slot].layout;
    ji_expr *strides = JI_NEW(l->arena, ji_expr, node->rank);
    ji_expr dense = 1;
    for (int32_t place = node->rank - 1; place >= 0; place--) {
        int32_t axis = layout->dense ? layout->order[place] : place;
        if (layout->dense) {
            strides[axis] = dense;
            dense = ji_expr_mul(l->x, dense, node->shape[axis]);
        } else {
            bool is_unit = axis == layout->unit_axis;
            strides[axis] = is_unit ? 1 : any_size(l->x, JI_SYMBOL_STRIDE, node, axis);
        }
    }
    ji_buffer *buffer = ji_buffer_new(l, node->dtype, node->rank, node->shape, node->rank - 1);
    buffer->storage = JI_STORAGE_INPUT;
    buffer->slot = slot;
    buffer->name = node->name;
    buffer->strides = strides;
    return buffer;
}

/* ---- Checks */

static ji_size_check *add_check(ji_loops *l, ji_expr condition) {
    JI_PUSH(l->arena, l->checks, (ji_size_check){.condition = condition});
    return &l->checks.items[l->checks.count - 1];
}

static void say(ji_loops *l, ji_size_check *check, const char *text, ji_expr value) {
    JI_PUSH(l->arena, check->message, (ji_phrase){text, value});
}

/* Gives a symbol its value. The range is tested on the value, since the symbol assumes it. */
static void define(ji_loops *l, ji_expr symbol, ji_expr value, const char *what) {
    ji_exprs *x = l->x;
    int64_t low = ji_expr_low(x, symbol);
    int64_t high = ji_expr_high(x, symbol);
    JI_PUSH(l->arena, l->definitions, (ji_size_definition){symbol, value});
    ji_expr in_range = ji_expr_and(x, ji_expr_le(x, low, value), ji_expr_le(x, value, high));
    ji_size_check *check = add_check(l, in_range);
    say(l, check, ji_format(l->arena, "%s is ", what), value);
    if (high < -JI_EXPR_LOWEST - 1)
        say(l, check, ji_format(l->arena, ", outside its range %" PRId64 " to %" PRId64, low, high),
            JI_NO_EXPR);
    else
        say(l, check, ji_format(l->arena, ", outside its range of %" PRId64 " or more", low),
            JI_NO_EXPR);
}

static void find_symbols(ji_loops *l, ji_expr e, ji_map *seen, ji_expr_list *found) {
    const ji_expr_node *node = ji_expr_node_of(l->x, e);
    if (!node || ji_map_at(l->arena, seen, &e, sizeof e)->integer++)
        return;
    if (node->kind == JI_EXPR_SYMBOL)
        JI_PUSH(l->arena, *found, e);
    for (int32_t i = 0; i < node->count; i++)
        find_symbols(l, node->operands[i], seen, found);
}

static ji_expr_list symbols_in(ji_loops *l, ji_expr e) {
    ji_expr_list found = {0};
    find_symbols(l, e, &(ji_map){0}, &found);
    return found;
}

/* ---- Inputs */

static bool is_dim(const ji_exprs *x, ji_expr e) {
    return ((ji_value)ji_expr_as_symbol(x, e)->owner)->op == JI_OP_DIM;
}

/* If the axis is declared as a * n + b for just one dimension n without a value, solves for n. */
static bool solve_axis(ji_loops *l, ji_value input, int32_t axis, ji_map *solved) {
    ji_exprs *x = l->x;
    ji_expr_list symbols = symbols_in(l, input->shape[axis]);
    ji_expr unknown = JI_NO_EXPR;
    for (int32_t i = 0; i < symbols.count; i++) {
        ji_expr symbol = symbols.items[i];
        if (!is_dim(x, symbol) || ji_map_find(solved, &symbol, sizeof symbol))
            continue;
        if (unknown != JI_NO_EXPR)
            return false;
        unknown = symbol;
    }
    ji_expr rest = 0;
    ji_expr scale = 0;
    if (unknown != JI_NO_EXPR)
        scale = ji_expr_coefficient(x, input->shape[axis], unknown, &rest);
    if (scale == 0 || !ji_is_constant(scale) || ji_expr_mentions(x, rest, unknown))
        return false;
    ji_expr actual = any_size(x, JI_SYMBOL_AXIS, input, axis);
    define(l, unknown, ji_expr_floor_div(x, ji_expr_sub(x, actual, rest), scale),
           ji_format(l->arena, "input \"%s\": dimension \"%s\"", input->name,
                     ji_expr_as_symbol(x, unknown)->name));
    ji_map_at(l->arena, solved, &unknown, sizeof unknown);
    return true;
}

static void check_axis(ji_loops *l, ji_value input, int32_t axis) {
    ji_expr declared = input->shape[axis];
    ji_expr actual = any_size(l->x, JI_SYMBOL_AXIS, input, axis);
    if (actual == declared)
        return;
    ji_size_check *check = add_check(l, ji_expr_eq(l->x, actual, declared));
    say(l, check, ji_format(l->arena, "input \"%s\": axis %d has size ", input->name, axis),
        actual);
    if (ji_is_constant(declared))
        say(l, check, ", but must have size ", declared);
    else
        say(l, check,
            ji_format(l->arena, ", but must equal %s, which is ", ji_expr_text(l->x, declared)),
            declared);
}

void ji_check_inputs(ji_loops *l) {
    const ji_value_list *inputs = &l->graph->inputs;
    ji_map solved = {0};
    for (bool progress = true; progress;) {
        progress = false;
        for (int32_t i = 0; i < inputs->count; i++) {
            for (int32_t axis = 0; axis < inputs->items[i]->rank; axis++)
                progress |= solve_axis(l, inputs->items[i], axis, &solved);
        }
    }
    for (int32_t i = 0; i < inputs->count; i++) {
        for (int32_t axis = 0; axis < inputs->items[i]->rank; axis++)
            check_axis(l, inputs->items[i], axis);
    }
}

/* ---- Sizes that come from data */

void ji_lower_item(ji_lowering *lowering, ji_value node) {
    ji_loops *l = lowering->l;
    ji_value source = ji_under_reshapes(node->inputs[0]);
    const char *what = ji_format(l->arena, "the size %s", ji_expr_text(l->x, node->size));
    if (source->op == JI_OP_INPUT && source->attrs[JI_INPUT_IS_SCALAR]) {
        what = ji_format(l->arena, "input \"%s\"", source->name);
        define(l, node->size, ji_number_of(l->x, source), what);
        return;
    }
    ji_kernel *k = JI_NEW(l->arena, ji_kernel, 1);
    *k = (ji_kernel){.form = JI_FORM_BIND, .symbol = ji_number_of(l->x, node)};
    const ji_buffer *buffer = ji_row_major_buffer(lowering, source);
    JI_PUSH(l->arena, k->arguments, buffer);
    JI_PUSH(l->arena, k->nodes, node);
    JI_PUSH(l->arena, l->kernels, k);
    lowering->buffers_at_bind = l->buffers.count;
    define(l, node->size, k->symbol, what);
}

void ji_check_requirements(ji_loops *l) {
    for (int32_t i = 0; i < l->graph->requirements.count; i++) {
        ji_requirement requirement = l->graph->requirements.items[i];
        ji_size_check *check = add_check(l, requirement.condition);
        say(l, check, requirement.message, JI_NO_EXPR);
        ji_expr_list symbols = symbols_in(l, requirement.condition);
        for (int32_t j = 0; j < JI_MIN(symbols.count, MOST_SHOWN); j++) {
            const char *name = ji_expr_text(l->x, symbols.items[j]);
            say(l, check, ji_format(l->arena, "%s%s = ", j ? ", " : "; here ", name),
                symbols.items[j]);
        }
    }
}
