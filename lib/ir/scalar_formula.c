/* Scalars that the user's C computes. Nothing is assumed of their values, so nothing folds them. */
#include <string.h>

#include "ir/loops.h"

/* One text with one list of types is one formula. */
static int64_t number_formula(ji_loops *l, ji_op op, ji_formula formula) {
    ji_text key = {.arena = l->arena};
    int32_t head[] = {op, formula.dtype, formula.guarded, formula.operand_count};
    ji_text_add(&key, head, sizeof head);
    ji_text_add(&key, formula.operands, formula.operand_count * sizeof(ji_dtype));
    ji_text_add(&key, formula.text, strlen(formula.text));
    ji_map_value *number = ji_map_at(l->arena, &l->formula_numbers, key.data, key.length);
    if (!number->integer) {
        formula.name = ji_format(l->arena, "formula_%d", l->formulas.count);
        formula.label = op == JI_OP_EXPRESSION
                            ? ji_format(l->arena, "expression %d", l->formulas.count)
                            : ji_format(l->arena, "override of %s", ji_ops[op].name);
        const ji_formula *kept = ji_arena_copy(l->arena, &formula, 1, sizeof formula);
        JI_PUSH(l->arena, l->formulas, kept);
        number->integer = l->formulas.count;
    }
    return number->integer - 1;
}

/* Under padding the operands are zeros that the user never gave, and x / y must not trap there. */
const ji_scalar *ji_scalar_formula(ji_loops *l, ji_op op, const char *text, ji_dtype dtype,
                                   ji_scalar_list operands, ji_expr mask) {
    ji_scalar s = {.kind = JI_SCALAR_OP, .op = JI_OP_EXPRESSION, .dtype = dtype};
    for (int32_t i = 0; i < operands.count; i++)
        s.operands[s.operand_count++] = operands.items[i];
    if (mask != 1)
        s.operands[s.operand_count++] = ji_scalar_expr(l, JI_BOOL, mask);

    ji_formula formula = {
        .text = text, .dtype = dtype, .operand_count = s.operand_count, .guarded = mask != 1};
    for (int32_t i = 0; i < s.operand_count; i++)
        formula.operands[i] = s.operands[i]->dtype;
    s.bits = (uint64_t)number_formula(l, op, formula);
    return ji_scalar_intern(l, s);
}
