/* Expressions as text for messages and dumps. */
#include <inttypes.h>

#include "ir/expr_private.h"

enum {
    LONGEST = 600
}; /* shared operands can make the full text exponentially long */

typedef enum precedence {
    ANY,
    COMPARISON,
    SUM,
    PRODUCT,
    ATOM
} precedence;

/* A kind is written as: before, the operands with `between`, after. */
static const struct {
    const char *name;
    const char *before;
    const char *between;
    const char *after;
    precedence own;
    precedence operands;
} syntax[] = {
    [JI_EXPR_SYMBOL] = {"symbol", "", "", "", ATOM, ANY},
    [JI_EXPR_SUM] = {"sum", "", "", "", SUM, PRODUCT},
    [JI_EXPR_PRODUCT] = {"product", "", " * ", "", PRODUCT, ATOM},
    [JI_EXPR_FLOOR_DIV] = {"floor_div", "", " // ", "", PRODUCT, ATOM},
    [JI_EXPR_MOD] = {"mod", "", " % ", "", PRODUCT, ATOM},
    [JI_EXPR_MIN] = {"min", "min(", ", ", ")", ATOM, ANY},
    [JI_EXPR_MAX] = {"max", "max(", ", ", ")", ATOM, ANY},
    [JI_EXPR_NONNEGATIVE] = {"nonnegative", "", "", " >= 0", COMPARISON, SUM},
    [JI_EXPR_ZERO] = {"zero", "", "", " == 0", COMPARISON, SUM},
    [JI_EXPR_NONZERO] = {"nonzero", "", "", " != 0", COMPARISON, SUM},
    [JI_EXPR_SELECT] = {"select", "select(", ", ", ")", ATOM, ANY},
    [JI_EXPR_REAL] = {"real", "", "", "", ATOM, ANY},
    [JI_EXPR_TO_REAL] = {"to_real", "real(", "", ")", ATOM, ANY},
    [JI_EXPR_REAL_ADD] = {"real_add", "", " + ", "", SUM, PRODUCT},
    [JI_EXPR_REAL_SUB] = {"real_sub", "", " - ", "", SUM, PRODUCT},
    [JI_EXPR_REAL_MUL] = {"real_mul", "", " * ", "", PRODUCT, ATOM},
    [JI_EXPR_REAL_DIV] = {"real_div", "", " / ", "", PRODUCT, ATOM},
    [JI_EXPR_REAL_POW] = {"real_pow", "pow(", ", ", ")", ATOM, ANY},
    [JI_EXPR_REAL_MIN] = {"real_min", "min(", ", ", ")", ATOM, ANY},
    [JI_EXPR_REAL_MAX] = {"real_max", "max(", ", ", ")", ATOM, ANY},
    [JI_EXPR_REAL_SQRT] = {"real_sqrt", "sqrt(", "", ")", ATOM, ANY},
    [JI_EXPR_REAL_LT] = {"real_lt", "", " < ", "", COMPARISON, SUM},
    [JI_EXPR_REAL_LE] = {"real_le", "", " <= ", "", COMPARISON, SUM},
    [JI_EXPR_FLOOR] = {"floor", "floor(", "", ")", ATOM, ANY},
    [JI_EXPR_CEIL] = {"ceil", "ceil(", "", ")", ATOM, ANY},
    [JI_EXPR_TRUNC] = {"trunc", "trunc(", "", ")", ATOM, ANY},
    [JI_EXPR_ROUND] = {"round", "round(", "", ")", ATOM, ANY},
};

const char *ji_expr_kind_name(ji_expr_kind kind) {
    return syntax[kind].name;
}

typedef struct printer {
    ji_text *text;
    const ji_exprs *x;
    size_t stop;
    void (*print_operand)(void *context, ji_expr e); /* if not NULL, in place of recursion */
    void *context;
} printer;

static void print(const printer *p, ji_expr e, precedence context);

static uint64_t magnitude(int64_t value) {
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static void print_sum(const printer *p, const ji_expr_node *sum) {
    for (int32_t i = 1; i < sum->count; i += 2) {
        int64_t coefficient = sum->operands[i];
        if (i > 1 || coefficient < 0)
            ji_print(p->text, "%s", i == 1 ? "-" : coefficient < 0 ? " - " : " + ");
        if (magnitude(coefficient) != 1)
            ji_print(p->text, "%" PRIu64 " * ", magnitude(coefficient));
        bool bare = coefficient == 1 || ji_expr_match(p->x, sum->operands[i + 1], JI_EXPR_PRODUCT);
        print(p, sum->operands[i + 1], bare ? PRODUCT : ATOM);
    }
    int64_t constant = sum->operands[0];
    if (constant)
        ji_print(p->text, " %c %" PRIu64, constant < 0 ? '-' : '+', magnitude(constant));
}

static void print_operands(const printer *p, const ji_expr_node *node) {
    ji_print(p->text, "%s", syntax[node->kind].before);
    for (int32_t i = 0; i < node->count; i++) {
        ji_print(p->text, "%s", i ? syntax[node->kind].between : "");
        print(p, node->operands[i], syntax[node->kind].operands);
    }
    ji_print(p->text, "%s", syntax[node->kind].after);
}

static void print(const printer *p, ji_expr e, precedence context) {
    const ji_expr_node *node = ji_expr_node_of(p->x, e);
    if (p->print_operand) {
        p->print_operand(p->context, e);
    } else if (!node) {
        ji_print(p->text, "%" PRId64, e);
    } else if (p->text->length > p->stop) {
        ji_print(p->text, "...");
    } else if (node->kind == JI_EXPR_SYMBOL && node->symbol.name) {
        ji_print(p->text, "%s", node->symbol.name);
    } else if (node->kind == JI_EXPR_SYMBOL) {
        ji_print(p->text, "%c%d", node->has_index ? 'i' : 's', ji_expr_id(e));
    } else if (node->kind == JI_EXPR_REAL) {
        ji_print_real(p->text, node->real);
    } else {
        bool bracket = syntax[node->kind].own < context;
        ji_print(p->text, "%s", bracket ? "(" : "");
        (node->kind == JI_EXPR_SUM ? print_sum : print_operands)(p, node);
        ji_print(p->text, "%s", bracket ? ")" : "");
    }
}

void ji_print_expr(ji_text *text, const ji_exprs *x, ji_expr e) {
    print(&(printer){.text = text, .x = x, .stop = text->length + LONGEST}, e, ANY);
}

void ji_print_operation(ji_text *text, const ji_exprs *x, const ji_expr_node *node,
                        void (*print_operand)(void *context, ji_expr e), void *context) {
    printer p = {.text = text, .x = x, .print_operand = print_operand, .context = context};
    (node->kind == JI_EXPR_SUM ? print_sum : print_operands)(&p, node);
}

const char *ji_expr_text(const ji_exprs *x, ji_expr e) {
    ji_text text = {.arena = x->arena};
    ji_print_expr(&text, x, e);
    return text.data;
}

const char *ji_shape_text(const ji_exprs *x, int32_t rank, const ji_expr *shape) {
    ji_text text = {.arena = x->arena};
    const printer p = {.text = &text, .x = x, .stop = LONGEST};
    ji_print(&text, "[");
    for (int32_t axis = 0; axis < rank; axis++) {
        ji_print(&text, "%s", axis ? ", " : "");
        print(&p, shape[axis], ANY);
    }
    ji_print(&text, "]");
    return text.data;
}
