/* Sums and products in normal form, and exact division. */
#include "ir/expr_private.h"

int64_t ji_gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

/* ---- Sums */

ji_terms ji_terms_of(const ji_exprs *x, ji_expr e) {
    ji_terms terms;
    const ji_expr_node *sum = ji_expr_match(x, e, JI_EXPR_SUM);
    terms.count = 0;
    terms.constant = ji_is_constant(e) ? e : 0;
    if (sum) {
        terms.constant = sum->operands[0];
        for (int32_t i = 1; i < sum->count; i += 2)
            terms.items[terms.count++] = (ji_term){sum->operands[i], sum->operands[i + 1]};
    } else if (!ji_is_constant(e)) {
        terms.items[terms.count++] = (ji_term){1, e};
    }
    return terms;
}

static ji_expr sum_of(ji_exprs *x, const ji_terms *terms) {
    ji_expr operands[1 + 2 * JI_MAX_TERMS] = {terms->constant};
    int32_t count = 1;
    for (int32_t i = 0; i < terms->count; i++) {
        if (terms->items[i].coefficient) {
            operands[count++] = terms->items[i].coefficient;
            operands[count++] = terms->items[i].body;
        }
    }
    if (count == 1)
        return terms->constant;
    if (count == 3 && terms->constant == 0 && operands[1] == 1)
        return operands[2];
    return ji_expr_intern(x, JI_EXPR_SUM, count, operands);
}

/* Keeps the terms sorted. There is room for one more. */
static void insert_term(ji_exprs *x, ji_terms *terms, ji_term term) {
    int32_t at = 0;
    while (at < terms->count && terms->items[at].body < term.body)
        at++;
    ji_term *place = &terms->items[at];
    if (at < terms->count && place->body == term.body) {
        place->coefficient = ji_expr_fold(x, JI_EXPR_SUM, place->coefficient, term.coefficient);
        return;
    }
    for (int32_t i = terms->count++; i > at; i--)
        terms->items[i] = terms->items[i - 1];
    *place = term;
}

/* a + scale * b */
static ji_expr add_scaled(ji_exprs *x, ji_expr a, int64_t scale, ji_expr b) {
    ji_terms total = ji_terms_of(x, a);
    ji_terms more = ji_terms_of(x, b);
    if (total.count + more.count > JI_MAX_TERMS) {
        total = (ji_terms){.count = 1, .items = {{1, a}}};
        more = (ji_terms){.count = 1, .items = {{1, b}}};
    }
    int64_t constant = ji_expr_fold(x, JI_EXPR_PRODUCT, scale, more.constant);
    total.constant = ji_expr_fold(x, JI_EXPR_SUM, total.constant, constant);
    for (int32_t i = 0; i < more.count; i++) {
        int64_t coefficient = ji_expr_fold(x, JI_EXPR_PRODUCT, scale, more.items[i].coefficient);
        insert_term(x, &total, (ji_term){coefficient, more.items[i].body});
    }
    return sum_of(x, &total);
}

ji_expr ji_expr_add(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_make(x, JI_EXPR_REAL_ADD, 2, (ji_expr[]){a, b});
    if (a == 0 || b == 0)
        return a ? a : b;
    return add_scaled(x, a, 1, b);
}

ji_expr ji_expr_sub(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_make(x, JI_EXPR_REAL_SUB, 2, (ji_expr[]){a, b});
    return a == b ? 0 : add_scaled(x, a, -1, b);
}

ji_expr ji_term_value(ji_exprs *x, ji_term term) {
    return add_scaled(x, 0, term.coefficient, term.body);
}

ji_expr ji_expr_fixed_part(ji_exprs *x, ji_expr e) {
    ji_terms terms = ji_terms_of(x, e);
    for (int32_t i = 0; i < terms.count; i++) {
        if (ji_expr_has_index(x, terms.items[i].body))
            terms.items[i].coefficient = 0;
    }
    return sum_of(x, &terms);
}

/* ---- Products */

typedef struct monomial {
    int64_t coefficient;
    int32_t count;
    ji_expr factors[JI_MAX_FACTORS];
} monomial;

/* Any integer as a monomial. A true sum is one factor, once its common divisor is taken out. */
static monomial monomial_of(ji_exprs *x, ji_expr e) {
    ji_terms terms = ji_terms_of(x, e);
    monomial m = {.coefficient = terms.constant};
    if (terms.count == 0)
        return m;
    ji_expr body = terms.items[0].body;
    if (terms.count == 1 && terms.constant == 0) {
        m.coefficient = terms.items[0].coefficient;
    } else {
        for (int32_t i = 0; i < terms.count; i++)
            m.coefficient = ji_gcd(m.coefficient, terms.items[i].coefficient);
        terms.constant /= m.coefficient;
        for (int32_t i = 0; i < terms.count; i++)
            terms.items[i].coefficient /= m.coefficient;
        body = sum_of(x, &terms);
    }
    const ji_expr_node *product = ji_expr_match(x, body, JI_EXPR_PRODUCT);
    if (ji_is_constant(body)) {
        m.coefficient = ji_expr_fold(x, JI_EXPR_PRODUCT, m.coefficient, body);
        return m;
    }
    m.count = product ? product->count : 1;
    for (int32_t i = 0; i < m.count; i++)
        m.factors[i] = product ? product->operands[i] : body;
    return m;
}

static ji_expr value_of(ji_exprs *x, const monomial *m) {
    if (m->count == 0)
        return m->coefficient;
    ji_expr body = m->factors[0];
    if (m->count > 1)
        body = ji_expr_intern(x, JI_EXPR_PRODUCT, m->count, m->factors);
    return add_scaled(x, 0, m->coefficient, body);
}

static void insert_factor(monomial *m, ji_expr factor) {
    int32_t at = m->count++;
    for (; at > 0 && m->factors[at - 1] > factor; at--)
        m->factors[at] = m->factors[at - 1];
    m->factors[at] = factor;
}

static bool remove_factor(monomial *m, ji_expr factor) {
    int32_t at = 0;
    while (at < m->count && m->factors[at] != factor)
        at++;
    if (at == m->count)
        return false;
    for (m->count--; at < m->count; at++)
        m->factors[at] = m->factors[at + 1];
    return true;
}

static bool is_index_sum(const ji_exprs *x, ji_expr e) {
    return ji_expr_match(x, e, JI_EXPR_SUM) && ji_expr_has_index(x, e);
}

static ji_expr distribute(ji_exprs *x, ji_expr sum, ji_expr factor) {
    ji_terms terms = ji_terms_of(x, sum);
    ji_expr total = ji_expr_mul(x, ji_expr_fixed_part(x, sum), factor);
    for (int32_t i = 0; i < terms.count; i++) {
        ji_term term = terms.items[i];
        if (ji_expr_has_index(x, term.body))
            total = add_scaled(x, total, term.coefficient, ji_expr_mul(x, term.body, factor));
    }
    return total;
}

ji_expr ji_expr_mul(ji_exprs *x, ji_expr a, ji_expr b) {
    if (ji_either_real(x, a, b))
        return ji_expr_make(x, JI_EXPR_REAL_MUL, 2, (ji_expr[]){a, b});
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    if (ji_is_constant(a) || ji_is_constant(b))
        return ji_is_constant(a) ? add_scaled(x, 0, a, b) : add_scaled(x, 0, b, a);
    if (is_index_sum(x, a) || is_index_sum(x, b))
        return is_index_sum(x, a) ? distribute(x, a, b) : distribute(x, b, a);

    monomial product = monomial_of(x, a);
    monomial more = monomial_of(x, b);
    if (product.count + more.count > JI_MAX_FACTORS)
        return ji_expr_intern(x, JI_EXPR_PRODUCT, 2, (ji_expr[]){JI_MIN(a, b), JI_MAX(a, b)});
    product.coefficient = ji_expr_fold(x, JI_EXPR_PRODUCT, product.coefficient, more.coefficient);
    for (int32_t i = 0; i < more.count; i++)
        insert_factor(&product, more.factors[i]);
    return value_of(x, &product);
}

ji_expr ji_expr_product(ji_exprs *x, int32_t count, const ji_expr *factors) {
    for (int32_t i = 0; i < count; i++) {
        if (factors[i] == 0)
            return 0;
    }
    ji_expr product = 1;
    for (int32_t i = 0; i < count; i++)
        product = ji_expr_mul(x, product, factors[i]);
    return product;
}

ji_expr ji_term_index(ji_exprs *x, ji_term term, ji_expr *stride) {
    const ji_expr_node *product = ji_expr_match(x, term.body, JI_EXPR_PRODUCT);
    monomial index = {.coefficient = 1};
    monomial fixed = {.coefficient = term.coefficient};
    for (int32_t i = 0; i < (product ? product->count : 1); i++) {
        ji_expr factor = product ? product->operands[i] : term.body;
        insert_factor(ji_expr_has_index(x, factor) ? &index : &fixed, factor);
    }
    *stride = value_of(x, &fixed);
    return value_of(x, &index);
}

/* ---- Exact division */

static ji_expr divide_monomial(ji_exprs *x, ji_expr a, const monomial *divisor) {
    monomial quotient = monomial_of(x, a);
    if (quotient.coefficient % divisor->coefficient != 0)
        return JI_NO_EXPR;
    quotient.coefficient =
        ji_expr_fold(x, JI_EXPR_FLOOR_DIV, quotient.coefficient, divisor->coefficient);
    for (int32_t i = 0; i < divisor->count && a != 0; i++) {
        if (!remove_factor(&quotient, divisor->factors[i]))
            return JI_NO_EXPR;
    }
    return value_of(x, &quotient);
}

ji_expr ji_expr_exact_div(ji_exprs *x, ji_expr a, ji_expr b) {
    if (b == 0 || ji_either_real(x, a, b))
        return JI_NO_EXPR;
    if (b == 1 || a == b)
        return b == 1 ? a : 1;
    monomial divisor = monomial_of(x, b);
    ji_expr whole = divide_monomial(x, a, &divisor);
    if (whole != JI_NO_EXPR)
        return whole;

    /* The fixed part may divide as a whole though its terms do not: (h - 2) + (h - 2) * i. */
    ji_terms terms = ji_terms_of(x, a);
    ji_expr total = divide_monomial(x, ji_expr_fixed_part(x, a), &divisor);
    bool fixed_divides = total != JI_NO_EXPR;
    if (!fixed_divides && terms.constant != 0)
        return JI_NO_EXPR;
    total = fixed_divides ? total : 0;
    for (int32_t i = 0; i < terms.count; i++) {
        if (fixed_divides && !ji_expr_has_index(x, terms.items[i].body))
            continue;
        ji_expr part = divide_monomial(x, ji_term_value(x, terms.items[i]), &divisor);
        if (part == JI_NO_EXPR)
            return JI_NO_EXPR;
        total = ji_expr_add(x, total, part);
    }
    return total;
}
