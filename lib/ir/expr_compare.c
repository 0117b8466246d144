/* Conditions, choices and real arithmetic, and building a node of any kind. */
#include "ir/expr_private.h"

static bool is_condition(const ji_exprs *x, ji_expr e) {
    return ji_expr_low(x, e) >= 0 && ji_expr_high(x, e) <= 1;
}

static ji_expr nonnegative(ji_exprs *x, ji_expr e) {
    if (ji_expr_is_nonnegative(x, e))
        return 1;
    if (ji_expr_high(x, e) < 0 ||
        (ji_expr_has_index(x, e) && ji_expr_is_nonnegative(x, ji_expr_sub(x, -1, e))))
        return 0;
    return ji_expr_intern(x, JI_EXPR_NONNEGATIVE, 1, &e);
}

/* The operand's first coefficient is made positive, so that a == b and b == a are one node. */
static ji_expr compare_with_zero(ji_exprs *x, ji_expr_kind kind, ji_expr e) {
    if (e == 0 || ji_expr_low(x, e) > 0 || ji_expr_high(x, e) < 0)
        return (e == 0) == (kind == JI_EXPR_ZERO);
    if (ji_terms_of(x, e).items[0].coefficient < 0)
        e = ji_expr_sub(x, 0, e);
    if (kind == JI_EXPR_NONZERO && is_condition(x, e))
        return e;
    return ji_expr_intern(x, kind, 1, &e);
}

ji_expr ji_expr_le(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_make(x, JI_EXPR_REAL_LE, 2, (ji_expr[]){a, b});
    if (ji_expr_high(x, a) <= ji_expr_low(x, b) || ji_expr_low(x, a) > ji_expr_high(x, b))
        return ji_expr_high(x, a) <= ji_expr_low(x, b);
    return nonnegative(x, ji_expr_sub(x, b, a));
}

ji_expr ji_expr_lt(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_make(x, JI_EXPR_REAL_LT, 2, (ji_expr[]){a, b});
    return ji_expr_not(x, ji_expr_le(x, b, a));
}

ji_expr ji_expr_eq(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_and(x, ji_expr_le(x, a, b), ji_expr_le(x, b, a));
    if (ji_expr_high(x, a) < ji_expr_low(x, b) || ji_expr_low(x, a) > ji_expr_high(x, b))
        return 0;
    return compare_with_zero(x, JI_EXPR_ZERO, ji_expr_sub(x, a, b));
}

ji_expr ji_expr_ne(ji_exprs *x, ji_expr a, ji_expr b) {
    return ji_expr_not(x, ji_expr_eq(x, a, b));
}

ji_expr ji_expr_not(ji_exprs *x, ji_expr a) {
    const ji_expr_node *node = ji_expr_node_of(x, a);
    if (node && node->is_real)
        return ji_expr_eq(x, a, 0);
    if (node && node->kind == JI_EXPR_NONNEGATIVE)
        return nonnegative(x, ji_expr_sub(x, -1, node->operands[0]));
    if (node && node->kind == JI_EXPR_ZERO)
        return compare_with_zero(x, JI_EXPR_NONZERO, node->operands[0]);
    if (node && node->kind == JI_EXPR_NONZERO)
        return compare_with_zero(x, JI_EXPR_ZERO, node->operands[0]);
    return compare_with_zero(x, JI_EXPR_ZERO, a);
}

static bool has_operand(const ji_exprs *x, ji_expr e, ji_expr_kind kind, ji_expr operand) {
    const ji_expr_node *node = ji_expr_match(x, e, kind);
    return node && (node->operands[0] == operand || node->operands[1] == operand);
}

static bool is_at_most(ji_exprs *x, ji_expr a, ji_expr b) {
    return has_operand(x, a, JI_EXPR_MIN, b) || has_operand(x, b, JI_EXPR_MAX, a) ||
           ji_expr_le(x, a, b) == 1;
}

static ji_expr extreme(ji_exprs *x, ji_expr_kind kind, ji_expr a, ji_expr b) {
    bool least = kind == JI_EXPR_MIN;
    if (ji_either_real(x, a, b))
        return ji_expr_make(x, least ? JI_EXPR_REAL_MIN : JI_EXPR_REAL_MAX, 2, (ji_expr[]){a, b});
    if (is_at_most(x, a, b))
        return least ? a : b;
    if (is_at_most(x, b, a))
        return least ? b : a;
    return ji_expr_intern(x, kind, 2, (ji_expr[]){JI_MIN(a, b), JI_MAX(a, b)});
}

ji_expr ji_expr_min(ji_exprs *x, ji_expr a, ji_expr b) {
    return extreme(x, JI_EXPR_MIN, a, b);
}

ji_expr ji_expr_max(ji_exprs *x, ji_expr a, ji_expr b) {
    return extreme(x, JI_EXPR_MAX, a, b);
}

ji_expr ji_expr_and(ji_exprs *x, ji_expr a, ji_expr b) {
    return extreme(x, JI_EXPR_MIN, a, b);
}

ji_expr ji_expr_or(ji_exprs *x, ji_expr a, ji_expr b) {
    return extreme(x, JI_EXPR_MAX, a, b);
}

static ji_expr to_real(ji_exprs *x, ji_expr e) {
    if (ji_is_constant(e))
        return ji_expr_real(x, (double)e);
    return ji_expr_is_real(x, e) ? e : ji_expr_intern(x, JI_EXPR_TO_REAL, 1, &e);
}

ji_expr ji_expr_select(ji_exprs *x, ji_expr condition, ji_expr a, ji_expr b) {
    condition = ji_expr_ne(x, condition, 0);
    if (ji_either_real(x, a, b)) {
        a = to_real(x, a);
        b = to_real(x, b);
    }
    if (ji_is_constant(condition) || a == b)
        return condition ? a : b;
    return ji_expr_intern(x, JI_EXPR_SELECT, 3, (ji_expr[]){condition, a, b});
}

/* Whether `size` was broadcast from `part`, within a few steps. Without this, a chain of ops on
 * sizes that may be 1 would nest one choice for each op. */
static bool absorbs(ji_exprs *x, ji_expr size, ji_expr part, int32_t steps) {
    if (size == part)
        return true;
    const ji_expr_node *choice = ji_expr_match(x, size, JI_EXPR_SELECT);
    return steps > 0 && choice && choice->operands[0] == ji_expr_eq(x, choice->operands[2], 1) &&
           (absorbs(x, choice->operands[1], part, steps - 1) ||
            absorbs(x, choice->operands[2], part, steps - 1));
}

ji_expr ji_expr_broadcast(ji_exprs *x, ji_expr a, ji_expr b) {
    enum {
        STEPS = 8
    };
    if (b == 1 || absorbs(x, a, b, STEPS))
        return a;
    if (a == 1 || absorbs(x, b, a, STEPS))
        return b;
    if (ji_expr_eq(x, b, 1) == 0 && (ji_is_constant(b) || ji_expr_eq(x, a, 1) != 0))
        return b;
    return ji_expr_select(x, ji_expr_eq(x, a, 1), b, a);
}

/* Real arithmetic is never rearranged, only folded: a size must round as the user's formula does.
 */
static ji_expr make_real(ji_exprs *x, ji_expr_kind kind, int32_t count, const ji_expr *operands) {
    if (kind >= JI_EXPR_FLOOR && !ji_expr_is_real(x, operands[0]))
        return operands[0];
    ji_expr reals[2] = {0};
    int64_t bits[2] = {0};
    bool constant = true;
    for (int32_t i = 0; i < count; i++) {
        reals[i] = to_real(x, operands[i]);
        const ji_expr_node *known = ji_expr_match(x, reals[i], JI_EXPR_REAL);
        bits[i] = known ? ji_bits_of_real(known->real) : 0;
        constant &= known != NULL;
    }
    if (!constant)
        return ji_expr_intern(x, kind, count, reals);
    if (kind >= JI_EXPR_REAL_LT)
        return ji_expr_fold(x, kind, bits[0], bits[1]);
    int64_t result = 0;
    ji_expr_apply(kind, bits, &result);
    return ji_expr_real(x, ji_real_of_bits(result));
}

ji_expr ji_expr_make(ji_exprs *x, ji_expr_kind kind, int32_t count, const ji_expr *operands) {
    ji_expr a = operands[0];
    switch (kind) {
    case JI_EXPR_SUM:
        for (int32_t i = 1; i < count; i += 2)
            a = ji_expr_add(x, a, ji_expr_mul(x, operands[i], operands[i + 1]));
        return a;
    case JI_EXPR_PRODUCT:
        return ji_expr_product(x, count, operands);
    case JI_EXPR_FLOOR_DIV:
        return ji_expr_floor_div(x, a, operands[1]);
    case JI_EXPR_MOD:
        return ji_expr_mod(x, a, operands[1]);
    case JI_EXPR_MIN:
    case JI_EXPR_MAX:
        return extreme(x, kind, a, operands[1]);
    case JI_EXPR_NONNEGATIVE:
        return ji_expr_le(x, 0, a);
    case JI_EXPR_ZERO:
        return ji_expr_not(x, a);
    case JI_EXPR_NONZERO:
        return ji_expr_ne(x, a, 0);
    case JI_EXPR_SELECT:
        return ji_expr_select(x, a, operands[1], operands[2]);
    case JI_EXPR_TO_REAL:
        return to_real(x, a);
    default:
        return make_real(x, kind, count, operands);
    }
}
