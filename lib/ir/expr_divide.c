/* Floor division and modulo, simplified by what is known of the indices in them. */
#include "ir/expr_private.h"

/* ---- Symbolic bounds. They may assume that every loop whose variable appears is not empty. */

static ji_expr limit_of(ji_exprs *x, ji_expr e);

/* Limits are added and subtracted, so one that leaves no room for that is as good as none. */
#define WIDEST_LIMIT (-JI_EXPR_LOWEST / JI_MAX_TERMS)

static ji_expr numeric_limit(const ji_exprs *x, ji_expr e) {
    int64_t high = ji_expr_high(x, e);
    return high < WIDEST_LIMIT && high > -WIDEST_LIMIT ? high + 1 : JI_NO_EXPR;
}

static bool product_fits(const ji_exprs *x, ji_expr a, ji_expr b) {
    int64_t product = 0;
    return !__builtin_mul_overflow(ji_expr_estimate(x, a), ji_expr_estimate(x, b), &product) &&
           product < WIDEST_LIMIT;
}

/* Takes the terms from the smallest stride up, so that digits of a mixed-radix number give exactly
 * the product of their extents. */
static ji_expr limit_of_sum(ji_exprs *x, ji_expr e) {
    ji_terms terms = ji_terms_of(x, e);
    ji_expr strides[JI_MAX_TERMS];
    ji_expr indices[JI_MAX_TERMS];
    int32_t count = 0;
    for (int32_t i = 0; i < terms.count; i++) {
        ji_expr stride = 0;
        ji_expr index = ji_term_index(x, terms.items[i], &stride);
        if (index == 1 || (ji_expr_high(x, stride) <= 0 && ji_expr_low(x, index) >= 0))
            continue;
        if (index == e || ji_expr_low(x, stride) < 0)
            return numeric_limit(x, e);
        int32_t at = count++;
        for (; at && ji_expr_estimate(x, strides[at - 1]) > ji_expr_estimate(x, stride); at--) {
            strides[at] = strides[at - 1];
            indices[at] = indices[at - 1];
        }
        strides[at] = stride;
        indices[at] = index;
    }
    ji_expr limit = ji_expr_add(x, ji_expr_fixed_part(x, e), 1);
    for (int32_t i = 0; i < count; i++) {
        ji_expr extent = limit_of(x, indices[i]);
        if (extent == JI_NO_EXPR || !product_fits(x, strides[i], extent))
            return JI_NO_EXPR;
        limit =
            ji_expr_add(x, ji_expr_sub(x, limit, strides[i]), ji_expr_mul(x, strides[i], extent));
    }
    return limit;
}

/* An expression without indices that e is less than, or JI_NO_EXPR. */
static ji_expr limit_of(ji_exprs *x, ji_expr e) {
    if (!ji_expr_has_index(x, e))
        return ji_expr_add(x, e, 1);
    const ji_expr_node *node = ji_expr_node_of(x, e);
    if (node->kind == JI_EXPR_SYMBOL)
        return node->symbol.extent;
    if (node->kind == JI_EXPR_SUM || node->kind == JI_EXPR_PRODUCT)
        return limit_of_sum(x, e);
    if (node->kind != JI_EXPR_MOD && node->kind != JI_EXPR_FLOOR_DIV)
        return numeric_limit(x, e);
    ji_expr divisor = node->operands[1];
    if (ji_expr_has_index(x, divisor) || ji_expr_low(x, divisor) < 0)
        return numeric_limit(x, e);
    if (node->kind == JI_EXPR_MOD)
        return divisor;
    ji_expr limit = limit_of(x, node->operands[0]);
    limit = limit == JI_NO_EXPR ? limit : ji_expr_exact_div(x, limit, divisor);
    return limit == JI_NO_EXPR ? numeric_limit(x, e) : limit;
}

bool ji_expr_is_nonnegative(ji_exprs *x, ji_expr e) {
    if (ji_expr_low(x, e) >= 0 || !ji_expr_has_index(x, e))
        return ji_expr_low(x, e) >= 0;
    ji_expr limit = limit_of(x, ji_expr_sub(x, 0, e));
    return limit != JI_NO_EXPR && ji_expr_high(x, limit) <= 1;
}

bool ji_expr_is_below(ji_exprs *x, ji_expr e, ji_expr limit) {
    if (!ji_expr_is_nonnegative(x, e))
        return false;
    if (ji_expr_high(x, e) < ji_expr_low(x, limit) || e == 0)
        return true;
    ji_expr own = limit_of(x, e);
    return own != JI_NO_EXPR && ji_expr_low(x, ji_expr_sub(x, limit, own)) >= 0;
}

/* ---- Division. The rules hold for a positive divisor. */

typedef struct division {
    ji_expr quotient;
    ji_expr remainder;
} division;

/* Writes a as quotient * b + remainder by moving whole terms, so the remainder has any size. */
static division move_multiples(ji_exprs *x, ji_expr a, ji_expr b) {
    ji_expr fixed = ji_expr_fixed_part(x, a);
    ji_expr quotient = ji_expr_exact_div(x, fixed, b);
    bool fixed_divides = quotient != JI_NO_EXPR;
    division d = {fixed_divides ? quotient : 0, 0};
    ji_terms terms = ji_terms_of(x, a);
    if (!fixed_divides && ji_is_constant(b)) {
        d.quotient = ji_expr_fold(x, JI_EXPR_FLOOR_DIV, terms.constant, b);
        d.remainder = ji_expr_fold(x, JI_EXPR_MOD, terms.constant, b);
    } else if (!fixed_divides) {
        d.remainder = terms.constant;
    }
    for (int32_t i = 0; i < terms.count; i++) {
        if (fixed_divides && !ji_expr_has_index(x, terms.items[i].body))
            continue;
        ji_expr term = ji_term_value(x, terms.items[i]);
        ji_expr part = ji_expr_exact_div(x, term, b);
        if (part == JI_NO_EXPR)
            d.remainder = ji_expr_add(x, d.remainder, term);
        else
            d.quotient = ji_expr_add(x, d.quotient, part);
    }
    return d;
}

/* Looks for a factor f of b such that a = f * high + low with 0 <= low < f. Then
 * a // b = high // (b / f), and a % b = high % (b / f) * f + low. Returns f, or 1. */
static ji_expr shared_factor(ji_exprs *x, ji_expr a, ji_expr b, division *digits) {
    ji_terms terms = ji_terms_of(x, a);
    for (int32_t i = 0; i < terms.count; i++) {
        ji_expr factor = 0;
        ji_term_index(x, terms.items[i], &factor);
        if (ji_is_constant(b) || ji_expr_exact_div(x, b, factor) == JI_NO_EXPR) {
            ji_terms divisor = ji_terms_of(x, b);
            int64_t content = divisor.constant;
            for (int32_t j = 0; j < divisor.count; j++)
                content = ji_gcd(content, divisor.items[j].coefficient);
            factor = ji_gcd(content, terms.items[i].coefficient);
        }
        if (factor == 1 || factor == b || ji_expr_low(x, factor) < 0)
            continue;
        *digits = move_multiples(x, a, factor);
        if (ji_expr_is_below(x, digits->remainder, factor))
            return factor;
    }
    return 1;
}

static ji_expr quotient_of_remainder(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_expr_is_below(x, a, b))
        return 0;
    division digits;
    ji_expr factor = shared_factor(x, a, b, &digits);
    if (factor != 1)
        return ji_expr_floor_div(x, digits.quotient, ji_expr_exact_div(x, b, factor));

    /* (y // c + k) // b = (y + k * c) // (c * b) */
    ji_terms terms = ji_terms_of(x, a);
    if (terms.count == 1 && terms.items[0].coefficient == 1) {
        const ji_expr_node *inner = ji_expr_match(x, terms.items[0].body, JI_EXPR_FLOOR_DIV);
        ji_expr c = inner ? inner->operands[1] : 0;
        if (inner && ji_expr_low(x, c) >= 0 && product_fits(x, c, b)) {
            ji_expr y = ji_expr_add(x, inner->operands[0], ji_expr_mul(x, terms.constant, c));
            return ji_expr_floor_div(x, y, ji_expr_mul(x, c, b));
        }
    }
    return ji_expr_intern(x, JI_EXPR_FLOOR_DIV, 2, (ji_expr[]){a, b});
}

static bool has_rules(const ji_exprs *x, ji_expr divisor) {
    return ji_expr_low(x, divisor) >= 0 && !ji_expr_has_index(x, divisor);
}

ji_expr ji_expr_floor_div(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b)) {
        ji_expr ratio = ji_expr_make(x, JI_EXPR_REAL_DIV, 2, (ji_expr[]){a, b});
        ji_expr whole = ji_expr_make(x, JI_EXPR_FLOOR, 1, &ratio);
        return ji_expr_make(x, JI_EXPR_TO_REAL, 1, &whole);
    }
    if (b == 0 || b == 1)
        return b ? a : 0;
    if (ji_is_constant(a) && ji_is_constant(b))
        return ji_expr_fold(x, JI_EXPR_FLOOR_DIV, a, b);
    if (!has_rules(x, b))
        return ji_expr_intern(x, JI_EXPR_FLOOR_DIV, 2, (ji_expr[]){a, b});
    division d = move_multiples(x, a, b);
    return ji_expr_add(x, d.quotient, quotient_of_remainder(x, d.remainder, b));
}

ji_expr ji_expr_ceil_div(ji_exprs *x, ji_expr a, ji_expr b) {
    bool integers = !ji_either_real(x, a, b);
    if (integers && ji_is_constant(b) && b > 0 && !ji_is_constant(a))
        return ji_expr_floor_div(x, ji_expr_add(x, a, b - 1), b);
    return ji_expr_sub(x, 0, ji_expr_floor_div(x, ji_expr_sub(x, 0, a), b));
}

ji_expr ji_expr_mod(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_sub(x, a, ji_expr_mul(x, ji_expr_floor_div(x, a, b), b));
    if (b == 0 || b == 1)
        return 0;
    if (ji_is_constant(a) && ji_is_constant(b))
        return ji_expr_fold(x, JI_EXPR_MOD, a, b);
    if (!has_rules(x, b))
        return ji_expr_intern(x, JI_EXPR_MOD, 2, (ji_expr[]){a, b});
    a = move_multiples(x, a, b).remainder;
    if (ji_expr_is_below(x, a, b))
        return a;
    division digits;
    ji_expr factor = shared_factor(x, a, b, &digits);
    if (factor != 1) {
        ji_expr high = ji_expr_mod(x, digits.quotient, ji_expr_exact_div(x, b, factor));
        return ji_expr_add(x, ji_expr_mul(x, high, factor), digits.remainder);
    }
    const ji_expr_node *inner = ji_expr_match(x, a, JI_EXPR_MOD);
    if (inner && ji_expr_exact_div(x, inner->operands[1], b) != JI_NO_EXPR)
        return ji_expr_mod(x, inner->operands[0], b);
    return ji_expr_intern(x, JI_EXPR_MOD, 2, (ji_expr[]){a, b});
}

/* ---- Offsets */

static int32_t count_divisions(ji_exprs *x, ji_expr e) {
    ji_terms terms = ji_terms_of(x, e);
    int32_t count = 0;
    for (int32_t i = 0; i < terms.count; i++) {
        ji_expr stride = 0;
        ji_expr index = ji_term_index(x, terms.items[i], &stride);
        count += ji_expr_match(x, index, JI_EXPR_MOD) || ji_expr_match(x, index, JI_EXPR_FLOOR_DIV);
    }
    return count;
}

/* Rewrites one y % m as y - y // m * m, if a quotient elsewhere in the sum then cancels. */
static ji_expr cancel_remainder(ji_exprs *x, ji_expr e) {
    ji_terms terms = ji_terms_of(x, e);
    for (int32_t i = 0; i < terms.count; i++) {
        ji_expr stride = 0;
        ji_expr index = ji_term_index(x, terms.items[i], &stride);
        const ji_expr_node *mod = ji_expr_match(x, index, JI_EXPR_MOD);
        if (!mod)
            continue;
        ji_expr y = mod->operands[0];
        ji_expr m = mod->operands[1];
        ji_expr expanded = ji_expr_sub(x, y, ji_expr_mul(x, ji_expr_floor_div(x, y, m), m));
        ji_expr other = ji_expr_add(x, e, ji_expr_mul(x, ji_expr_sub(x, expanded, index), stride));
        if (count_divisions(x, other) < count_divisions(x, e))
            return other;
    }
    return e;
}

ji_expr ji_expr_offset(ji_exprs *x, int32_t rank, const ji_expr *index, const ji_expr *strides) {
    ji_expr offset = 0;
    for (int32_t axis = 0; axis < rank; axis++)
        offset = ji_expr_add(x, offset, ji_expr_mul(x, index[axis], strides[axis]));
    for (ji_expr before = JI_NO_EXPR; offset != before;) {
        before = offset;
        offset = cancel_remainder(x, offset);
    }
    return offset;
}
