/* Integer and real expressions: one kind serves sizes, indices, masks and checks.
 *
 * An expression is a plain integer, or a handle to a node interned in a pool, so `==` compares
 * structure and `size == 1` needs no call. Nodes are folded as they are built and carry bounds.
 * Conditions are integers that are 0 or 1.
 *
 * The normal form of an integer is a sum: a constant plus multiples of distinct terms, each an atom
 * or a product of atoms. Products are multiplied out only over sums that hold an index, so a size
 * such as (h - 2) * (w - 2) stays a product, which exact division can take apart. */
#ifndef JI_EXPR_H
#define JI_EXPR_H

#include "base/arena.h"

typedef ji_size ji_expr;

#define JI_EXPR_LOWEST (-((int64_t)1 << 60)) /* of the plain integers */
#define JI_NO_EXPR INT64_MIN

typedef enum ji_expr_kind {
    JI_EXPR_SYMBOL,
    JI_EXPR_SUM,       /* operands: the constant, then pairs of coefficient and term */
    JI_EXPR_PRODUCT,   /* of two or more factors, sorted */
    JI_EXPR_FLOOR_DIV, /* with a zero divisor, this and MOD give some value and never trap */
    JI_EXPR_MOD,
    JI_EXPR_MIN, /* of conditions, "and" */
    JI_EXPR_MAX, /* of conditions, "or" */
    JI_EXPR_NONNEGATIVE,
    JI_EXPR_ZERO,
    JI_EXPR_NONZERO,
    JI_EXPR_SELECT,

    JI_EXPR_REAL, /* a constant, held in `real` */
    JI_EXPR_TO_REAL,
    JI_EXPR_REAL_ADD,
    JI_EXPR_REAL_SUB,
    JI_EXPR_REAL_MUL,
    JI_EXPR_REAL_DIV,
    JI_EXPR_REAL_POW,
    JI_EXPR_REAL_MIN,
    JI_EXPR_REAL_MAX,
    JI_EXPR_REAL_SQRT,

    JI_EXPR_REAL_LT, /* from here on: real operands, integer result */
    JI_EXPR_REAL_LE,
    JI_EXPR_FLOOR,
    JI_EXPR_CEIL,
    JI_EXPR_TRUNC,
    JI_EXPR_ROUND,
} ji_expr_kind;

typedef enum ji_symbol_kind {
    JI_SYMBOL_SIZE,     /* what the DIM or ITEM node `owner` defines */
    JI_SYMBOL_AXIS,     /* the size of `axis` of the node `owner` */
    JI_SYMBOL_STRIDE,   /* the stride of `axis` of the node `owner` */
    JI_SYMBOL_NUMBER,   /* the bits of the scalar input `owner`, or an ITEM's before its check */
    JI_SYMBOL_LOOP,     /* a loop variable below `extent` */
    JI_SYMBOL_INDIRECT, /* the scalar `owner`: a checked index below `extent` */
} ji_symbol_kind;

typedef struct ji_symbol {
    ji_symbol_kind kind;
    int32_t axis;
    const void *owner;
    ji_expr extent;
    const char *name; /* for printing; lives as long as the pool */
} ji_symbol;

typedef struct ji_expr_node {
    ji_expr self;
    ji_expr_kind kind;
    bool is_real;
    bool has_index; /* holds a LOOP or INDIRECT symbol */
    bool has_indirect;
    int32_t depth;
    int32_t count;
    const ji_expr *operands;
    int64_t low; /* inclusive bounds of an integer; INT64_MIN and INT64_MAX mean none */
    int64_t high;
    int64_t estimate;
    uint64_t symbol_filter; /* a bit for each symbol within, shared by ids 64 apart */
    double real;
    ji_symbol symbol;
} ji_expr_node;

typedef struct ji_exprs { /* start it as {.arena = arena} */
    ji_arena *arena;
    JI_ARRAY(ji_expr_node *) nodes; /* operands come before their users */
    ji_map interned;
} ji_exprs;

static inline bool ji_is_constant(ji_expr e) {
    return e >= JI_EXPR_LOWEST;
}

/* ---- Reading (expr.c). These never change the pool. */

bool ji_expr_is_valid(const ji_exprs *x, ji_expr e); /* for handles that come from users */
const ji_expr_node *ji_expr_node_of(const ji_exprs *x, ji_expr e); /* NULL for a constant */
int32_t ji_expr_id(ji_expr e);                                     /* its place in `nodes` */
const ji_symbol *ji_expr_as_symbol(const ji_exprs *x, ji_expr e);  /* or NULL */
bool ji_expr_is_real(const ji_exprs *x, ji_expr e);
bool ji_expr_has_index(const ji_exprs *x, ji_expr e);
int64_t ji_expr_low(const ji_exprs *x, ji_expr e);
int64_t ji_expr_high(const ji_exprs *x, ji_expr e);

/* A typical value, for choices that affect only speed. It does not depend on any run's sizes. */
int64_t ji_expr_estimate(const ji_exprs *x, ji_expr e);

/* Whether e is a constant, integer or real, and if so its value. */
bool ji_expr_as_double(const ji_exprs *x, ji_expr e, double *value);

/* ---- Building (expr.c, expr_sum.c, expr_divide.c). A real operand makes the result real.
 * These throw JI_ERROR_SHAPE when constants overflow or nesting passes JI_MAX_EXPR_DEPTH. */

#define JI_MAX_EXPR_DEPTH 400

/* The symbol with this kind, owner and axis. Its other facts are those of its first use. */
ji_expr ji_expr_symbol(ji_exprs *x, ji_symbol symbol, int64_t low, int64_t high);
ji_expr ji_expr_loop(ji_exprs *x, ji_expr extent); /* a new variable, or 0 if the extent is 1 */
ji_expr ji_expr_real(ji_exprs *x, double value);

ji_expr ji_expr_add(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_sub(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_mul(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_product(ji_exprs *x, int32_t count, const ji_expr *factors);
ji_expr ji_expr_floor_div(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_ceil_div(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_mod(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_min(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_max(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_select(ji_exprs *x, ji_expr condition, ji_expr a, ji_expr b);

/* A condition is proved when it folds to 1: `ji_expr_le(x, a, b) == 1`. */
ji_expr ji_expr_eq(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_ne(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_lt(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_le(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_and(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_or(ji_exprs *x, ji_expr a, ji_expr b);
ji_expr ji_expr_not(ji_exprs *x, ji_expr a);

/* The size that a and b broadcast to, given that they do. */
ji_expr ji_expr_broadcast(ji_exprs *x, ji_expr a, ji_expr b);

/* The sum of index[i] * strides[i], with quotients and remainders put back together. */
ji_expr ji_expr_offset(ji_exprs *x, int32_t rank, const ji_expr *index, const ji_expr *strides);

/* Builds any kind but SYMBOL and REAL from operands, converting integers where reals are due. */
ji_expr ji_expr_make(ji_exprs *x, ji_expr_kind kind, int32_t count, const ji_expr *operands);

/* a / b if b divides a by its form alone, and otherwise JI_NO_EXPR. */
ji_expr ji_expr_exact_div(ji_exprs *x, ji_expr a, ji_expr b);

/* ---- Rewriting (expr_rewrite.c) */

/* Rebuilds expressions of `from` in `to`, which may be the same pool, with each symbol replaced. */
typedef struct ji_rewriter {
    const ji_exprs *from;
    ji_exprs *to;
    ji_expr (*replace)(void *context, ji_expr symbol);
    void *context;
    bool indices_only; /* within one pool: leave alone what holds no index */
    ji_map done;
} ji_rewriter;

ji_expr ji_expr_rewrite(ji_rewriter *rewriter, ji_expr e);
bool ji_expr_mentions(const ji_exprs *x, ji_expr e, ji_expr symbol);

/* Splits e into symbol * result + *rest, where the result does not mention the symbol.
 * What is not linear in the symbol stays in *rest. */
ji_expr ji_expr_coefficient(ji_exprs *x, ji_expr e, ji_expr symbol, ji_expr *rest);

/* e = base + row * row_step + col * col_step + rest, for two variables, either of which may be 0
 * for none. Only `rest` mentions them, or holds an indirect index. */
typedef struct ji_linear_form {
    ji_expr base;
    ji_expr row_step;
    ji_expr col_step;
    ji_expr rest;
} ji_linear_form;

ji_linear_form ji_expr_linear(ji_exprs *x, ji_expr e, ji_expr row, ji_expr col);

/* Writes e as *scale * result, with as much as can be in the scale, which holds no index. */
ji_expr ji_expr_unscale(ji_exprs *x, ji_expr e, ji_expr *scale);

/* ---- Arithmetic on values (expr_apply.c), for folding and for plans alike */

/* Applies a kind to operands, with reals as their bits, and SUM and PRODUCT as a + b and a * b.
 * Returns false if the result does not fit. */
bool ji_expr_apply(ji_expr_kind kind, const int64_t *operands, int64_t *result);

static inline int64_t ji_bits_of_real(double real) {
    union {
        double real;
        int64_t bits;
    } pun = {.real = real};
    return pun.bits;
}

static inline double ji_real_of_bits(int64_t bits) {
    union {
        int64_t bits;
        double real;
    } pun = {.bits = bits};
    return pun.real;
}

/* ---- Text (expr_print.c), for people: in ji_size_parse's syntax, and cut short if long */

const char *ji_expr_kind_name(ji_expr_kind kind);
void ji_print_expr(ji_text *text, const ji_exprs *x, ji_expr e);
const char *ji_expr_text(const ji_exprs *x, ji_expr e);
const char *ji_shape_text(const ji_exprs *x, int32_t rank, const ji_expr *shape); /* "[n, 3]" */

/* One node's operation, in full. The caller prints its operands, each as an atom. */
void ji_print_operation(ji_text *text, const ji_exprs *x, const ji_expr_node *node,
                        void (*print_operand)(void *context, ji_expr e), void *context);

#endif
