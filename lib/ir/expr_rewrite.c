/* Substituting symbols, and asking how an expression depends on one. */
#include "ir/expr_private.h"

ji_expr ji_expr_rewrite(ji_rewriter *rewriter, ji_expr e) {
    const ji_expr_node *node = ji_expr_node_of(rewriter->from, e);
    if (!node || (rewriter->indices_only && !node->has_index))
        return e;
    const ji_map_value *done = ji_map_find(&rewriter->done, &e, sizeof e);
    if (done)
        return done->integer;

    ji_exprs *to = rewriter->to;
    ji_expr result = e;
    if (node->kind == JI_EXPR_SYMBOL) {
        result = rewriter->replace(rewriter->context, e);
    } else if (node->kind == JI_EXPR_REAL) {
        result = ji_expr_real(to, node->real);
    } else {
        ji_expr operands[1 + 2 * JI_MAX_TERMS];
        bool changed = to != rewriter->from;
        for (int32_t i = 0; i < node->count; i++) {
            operands[i] = ji_expr_rewrite(rewriter, node->operands[i]);
            changed |= operands[i] != node->operands[i];
        }
        if (changed)
            result = ji_expr_make(to, node->kind, node->count, operands);
    }
    ji_map_at(to->arena, &rewriter->done, &e, sizeof e)->integer = result;
    return result;
}

bool ji_expr_mentions(const ji_exprs *x, ji_expr e, ji_expr symbol) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    const ji_expr_node *wanted = ji_expr_node_of(x, symbol);
    if (!node || !wanted || e < symbol || !(node->symbol_filter & wanted->symbol_filter))
        return false;
    if (wanted->has_index && !node->has_index) /* a size may share operands without end */
        return false;
    for (int32_t i = 0; i < node->count; i++) {
        if (ji_expr_mentions(x, node->operands[i], symbol))
            return true;
    }
    return e == symbol;
}

ji_expr ji_expr_coefficient(ji_exprs *x, ji_expr e, ji_expr symbol, ji_expr *rest) {
    ji_terms terms = ji_terms_of(x, e);
    ji_expr coefficient = 0;
    *rest = e;
    for (int32_t i = 0; i < terms.count; i++) {
        if (!ji_expr_mentions(x, terms.items[i].body, symbol))
            continue;
        ji_expr term = ji_term_value(x, terms.items[i]);
        ji_expr factor = ji_expr_exact_div(x, term, symbol);
        if (factor != JI_NO_EXPR && !ji_expr_mentions(x, factor, symbol)) {
            coefficient = ji_expr_add(x, coefficient, factor);
            *rest = ji_expr_sub(x, *rest, term);
        }
    }
    return coefficient;
}

ji_linear_form ji_expr_linear(ji_exprs *x, ji_expr e, ji_expr row, ji_expr col) {
    ji_terms terms = ji_terms_of(x, e);
    ji_linear_form form = {.base = terms.constant};
    for (int32_t i = 0; i < terms.count; i++) {
        ji_term term = terms.items[i];
        ji_expr step = 0;
        ji_expr index = ji_term_index(x, term, &step);
        bool varies = ji_expr_node_of(x, term.body)->has_indirect ||
                      ji_expr_mentions(x, index, row) || ji_expr_mentions(x, index, col);
        if (index == row || index == col) {
            ji_expr *total = index == row ? &form.row_step : &form.col_step;
            *total = ji_expr_add(x, *total, step);
        } else {
            ji_expr *total = varies ? &form.rest : &form.base;
            *total = ji_expr_add(x, *total, ji_term_value(x, term));
        }
    }
    return form;
}

ji_expr ji_expr_unscale(ji_exprs *x, ji_expr e, ji_expr *scale) {
    ji_terms terms = ji_terms_of(x, e);
    *scale = 1;
    return terms.count == 1 && terms.constant == 0 ? ji_term_index(x, terms.items[0], scale) : e;
}
