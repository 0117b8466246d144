/* What the expr*.c files share: raw interning, and sums taken apart into terms. */
#ifndef JI_EXPR_PRIVATE_H
#define JI_EXPR_PRIVATE_H

#include "ir/expr.h"

/* The node for exactly these operands, or the constant that its bounds pin it to. */
ji_expr ji_expr_intern(ji_exprs *x, ji_expr_kind kind, int32_t count, const ji_expr *operands);

/* The node of e if it has that kind, and otherwise NULL. */
const ji_expr_node *ji_expr_match(const ji_exprs *x, ji_expr e, ji_expr_kind kind);

/* ji_expr_apply on two plain integers. Throws if the result is not one. */
ji_expr ji_expr_fold(ji_exprs *x, ji_expr_kind kind, int64_t a, int64_t b);

static inline bool ji_either_real(const ji_exprs *x, ji_expr a, ji_expr b) {
    return ji_expr_is_real(x, a) || ji_expr_is_real(x, b);
}

/* Longer sums and products nest, and the inner one is then treated as an atom. */
enum {
    JI_MAX_TERMS = 24,
    JI_MAX_FACTORS = 24
};

typedef struct ji_term {
    int64_t coefficient;
    ji_expr body;
} ji_term;

typedef struct ji_terms {
    int64_t constant;
    int32_t count;
    ji_term items[JI_MAX_TERMS];
} ji_terms;

ji_terms ji_terms_of(const ji_exprs *x, ji_expr e);
ji_expr ji_term_value(ji_exprs *x, ji_term term);

/* Writes a term as *stride * result, where the stride holds no index. The result is 1 if the term
 * holds none either. */
ji_expr ji_term_index(ji_exprs *x, ji_term term, ji_expr *stride);

/* The part of e made of its constant and of the terms that hold no index. */
ji_expr ji_expr_fixed_part(ji_exprs *x, ji_expr e);

int64_t ji_gcd(int64_t a, int64_t b);

/* Whether e >= 0 follows from bounds, or from the extents of the indices in it. */
bool ji_expr_is_nonnegative(ji_exprs *x, ji_expr e);

/* Whether 0 <= e < limit follows likewise. */
bool ji_expr_is_below(ji_exprs *x, ji_expr e, ji_expr limit);

#endif
