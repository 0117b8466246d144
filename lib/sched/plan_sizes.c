/* Turning size expressions into a plan's registers and operations. */
#include "sched/planner.h"

static ji_map_value *entry(ji_planner *p, ji_map *map, ji_expr e) {
    return ji_map_at(p->l->arena, map, &e, sizeof e);
}

void ji_start_sizes(ji_planner *p) {
    const ji_loops *l = p->l;
    for (int32_t i = 0; i < l->definitions.count; i++)
        entry(p, &p->definitions, l->definitions.items[i].symbol)->pointer =
            &l->definitions.items[i];
    for (int32_t i = 0, bound = 0; i < l->kernels.count; i++) {
        if (l->kernels.items[i]->form == JI_FORM_BIND)
            entry(p, &p->phases, l->kernels.items[i]->symbol)->integer = ++bound + 1;
    }
}

static const ji_size_definition *definition_of(ji_planner *p, ji_expr symbol) {
    return entry(p, &p->definitions, symbol)->pointer;
}

int32_t ji_phase_of(ji_planner *p, ji_expr e) {
    const ji_expr_node *node = ji_expr_node_of(p->l->x, e);
    if (!node)
        return 0;
    ji_map_value *known = entry(p, &p->phases, e);
    if (!known->integer) {
        const ji_size_definition *definition = definition_of(p, e);
        int32_t phase = definition ? ji_phase_of(p, definition->value) : 0;
        for (int32_t i = 0; i < node->count; i++) {
            int32_t operand = ji_phase_of(p, node->operands[i]);
            phase = JI_MAX(phase, operand);
        }
        known->integer = phase + 1;
    }
    return (int32_t)known->integer - 1;
}

static int32_t new_register(ji_planner *p, int64_t value) {
    JI_PUSH(p->l->arena, p->plan->registers, value);
    return p->plan->registers.count - 1;
}

static int32_t operate(ji_planner *p, ji_expr_kind kind, int32_t a, int32_t b, int32_t c) {
    ji_operation operation = {kind, new_register(p, 0), {a, b, c}};
    JI_ASSERT(p->l->arena, !p->preparing);
    JI_PUSH(p->l->arena, p->plan->operations, operation);
    return operation.target;
}

static int32_t symbol_register(ji_planner *p, ji_expr e) {
    const ji_size_definition *definition = definition_of(p, e);
    if (definition)
        return ji_register_for(p, definition->value);
    const ji_symbol *symbol = ji_expr_as_symbol(p->l->x, e);
    ji_value owner = symbol->owner;
    if (owner->op == JI_OP_DIM)
        ji_throw(p->l->arena, JI_ERROR_SHAPE, "no input's shape gives dimension \"%s\" a value",
                 owner->name);
    ji_source source = {.kind = symbol->kind, .axis = symbol->axis, .target = new_register(p, 0)};
    if (owner->op == JI_OP_INPUT) {
        source.input = owner->place;
        JI_PUSH(p->l->arena, p->plan->sources, source);
    }
    return source.target;
}

static int32_t sum_register(ji_planner *p, const ji_expr_node *sum) {
    int32_t total = sum->operands[0] ? ji_register_for(p, sum->operands[0]) : -1;
    for (int32_t i = 1; i < sum->count; i += 2) {
        int32_t term = ji_register_for(p, sum->operands[i + 1]);
        if (sum->operands[i] != 1)
            term = operate(p, JI_EXPR_PRODUCT, ji_register_for(p, sum->operands[i]), term, 0);
        total = total < 0 ? term : operate(p, JI_EXPR_SUM, total, term, 0);
    }
    return total;
}

static int32_t node_register(ji_planner *p, const ji_expr_node *node) {
    JI_ASSERT(p->l->arena, !node->has_index);
    if (node->kind == JI_EXPR_SYMBOL)
        return symbol_register(p, node->self);
    if (node->kind == JI_EXPR_REAL)
        return new_register(p, ji_bits_of_real(node->real));
    if (node->kind == JI_EXPR_SUM)
        return sum_register(p, node);
    int32_t operands[3] = {ji_register_for(p, node->operands[0])};
    for (int32_t i = 1; i < node->count; i++) {
        int32_t next = ji_register_for(p, node->operands[i]);
        if (node->kind == JI_EXPR_PRODUCT)
            operands[0] = operate(p, JI_EXPR_PRODUCT, operands[0], next, 0);
        else
            operands[i] = next;
    }
    if (node->kind == JI_EXPR_PRODUCT)
        return operands[0];
    return operate(p, node->kind, operands[0], operands[1], operands[2]);
}

int32_t ji_register_for(ji_planner *p, ji_expr e) {
    ji_map_value *known = entry(p, &p->registers, e);
    const ji_expr_node *node = ji_expr_node_of(p->l->x, e);
    if (!known->integer)
        known->integer = 1 + (node ? node_register(p, node) : new_register(p, e));
    return (int32_t)known->integer - 1;
}

ji_span ji_registers_for(ji_planner *p, int32_t count, const ji_expr *sizes) {
    int32_t *registers = JI_NEW(p->l->arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        registers[i] = ji_register_for(p, sizes[i]);
    return ji_add_list(p, count, registers);
}
