/* The builders of size expressions. */
#include "ir/build.h"

/* One step on sizes: a function of two operands, or else an expression of a given kind. */
typedef struct size_step {
    ji_graph *g;
    ji_expr (*function)(ji_exprs *x, ji_expr a, ji_expr b);
    ji_expr_kind kind;
    bool divides;
    int32_t count;
    ji_expr operands[3];
    ji_expr result;
} size_step;

void ji_check_divisor(ji_graph *g, ji_expr dividend, ji_expr divisor) {
    ji_exprs *x = &g->exprs;
    if (ji_expr_is_real(x, dividend) || ji_expr_is_real(x, divisor))
        return;
    ji_expr safe = ji_expr_ne(x, divisor, 0);
    if (safe != 1)
        ji_check(g, safe, "a size is divided by zero");
}

static void take_step(void *context) {
    size_step *step = context;
    ji_exprs *x = &step->g->exprs;
    const ji_expr *operands = step->operands;
    for (int32_t i = 0; i < step->count; i++)
        if (!ji_expr_is_valid(x, operands[i]))
            ji_throw(x->arena, JI_ERROR_ARGUMENT,
                     "a size is not one of this graph's; combine dynamic sizes with ji_size_add "
                     "and the like, not with C's operators");
    if (step->divides)
        ji_check_divisor(step->g, operands[0], operands[1]);
    step->result = step->function ? step->function(x, operands[0], operands[1])
                                  : ji_expr_make(x, step->kind, step->count, operands);
}

static ji_size run_step(size_step step) {
    return ji_graph_try(step.g, take_step, &step) ? step.result : 0;
}

#define BINARY(name, ...)                                                                          \
    ji_size ji_size_##name(ji_graph *g, ji_size a, ji_size b) {                                    \
        return run_step((size_step){.g = g, .count = 2, .operands = {a, b}, __VA_ARGS__});         \
    }

#define UNARY(name, KIND)                                                                          \
    ji_size ji_size_##name(ji_graph *g, ji_size a) {                                               \
        return run_step((size_step){.g = g, .count = 1, .operands = {a}, .kind = (KIND)});         \
    }

BINARY(add, .function = ji_expr_add)
BINARY(sub, .function = ji_expr_sub)
BINARY(mul, .function = ji_expr_mul)
BINARY(floor_div, .function = ji_expr_floor_div, .divides = true)
BINARY(ceil_div, .function = ji_expr_ceil_div, .divides = true)
BINARY(mod, .function = ji_expr_mod, .divides = true)
BINARY(min, .function = ji_expr_min)
BINARY(max, .function = ji_expr_max)
BINARY(eq, .function = ji_expr_eq)
BINARY(ne, .function = ji_expr_ne)
BINARY(lt, .function = ji_expr_lt)
BINARY(le, .function = ji_expr_le)
BINARY(div, .kind = JI_EXPR_REAL_DIV)
BINARY(pow, .kind = JI_EXPR_REAL_POW)
UNARY(sqrt, JI_EXPR_REAL_SQRT)
UNARY(floor, JI_EXPR_FLOOR)
UNARY(ceil, JI_EXPR_CEIL)
UNARY(trunc, JI_EXPR_TRUNC)
UNARY(round, JI_EXPR_ROUND)

ji_size ji_size_select(ji_graph *g, ji_size condition, ji_size a, ji_size b) {
    return run_step(
        (size_step){.g = g, .count = 3, .operands = {condition, a, b}, .kind = JI_EXPR_SELECT});
}

bool ji_size_is_static(ji_size size) {
    return ji_is_constant(size);
}

typedef struct real_step {
    ji_graph *g;
    double value;
    ji_expr result;
} real_step;

static void make_real(void *context) {
    real_step *step = context;
    step->result = ji_expr_real(&step->g->exprs, step->value);
}

ji_size ji_size_real(ji_graph *g, double value) {
    real_step step = {.g = g, .value = value};
    return ji_graph_try(g, make_real, &step) ? step.result : 0;
}

typedef struct axis_step {
    ji_graph *g;
    ji_value x;
    int32_t axis;
    ji_expr result;
} axis_step;

static void find_size(void *context) {
    axis_step *step = context;
    if (!step->x || step->x->graph != step->g)
        ji_throw(&step->g->arena, JI_ERROR_ARGUMENT, "size_of: the value is %s",
                 step->x ? "from another graph" : "NULL");
    step->result = ji_graph_size_of(step->g, step->x, step->axis);
}

ji_size ji_size_of(ji_graph *g, ji_value x, int32_t axis) {
    axis_step step = {.g = g, .x = x, .axis = axis};
    return ji_graph_try(g, find_size, &step) ? step.result : 0;
}

ji_size ji_item(ji_graph *g, ji_value x, int64_t minimum, int64_t maximum) {
    ji_value item =
        ji_record(g, JI_OP_ITEM, JI_VALUES(x), JI_LIST(JI_MAX(minimum, JI_EXPR_LOWEST), maximum));
    return item ? item->size : 0;
}

ji_value ji_from_size(ji_graph *g, ji_size size) {
    return ji_record(g, JI_OP_FROM_SIZE, JI_NONE, JI_LIST(size));
}

typedef struct parse_step {
    ji_size_parser parser;
    ji_expr result;
} parse_step;

static ji_expr read_dim(ji_size_parser *parser) {
    const char *name = ji_parse_word(parser);
    if (!*name)
        ji_parse_fail(parser, "expected a size");
    ji_value dim = ji_graph_find(parser->g, JI_OP_DIM, name);
    if (!dim)
        ji_parse_fail(parser, "no dimension is named %s", name);
    return dim->size;
}

static void read_whole_size(void *context) {
    parse_step *step = context;
    step->result = ji_parse_size(&step->parser);
    if (ji_parse_peek(&step->parser))
        ji_parse_fail(&step->parser, "expected an operator or the end");
}

ji_size ji_size_parse(ji_graph *g, const char *text) {
    parse_step step = {.parser = {.g = g,
                                  .text = text,
                                  .at = text,
                                  .checks_divisors = true,
                                  .failure = JI_ERROR_ARGUMENT,
                                  .read_reference = read_dim}};
    if (!ji_accept_pointer(g, "size_parse", text, "the text"))
        return 0;
    return ji_graph_try(g, read_whole_size, &step) ? step.result : 0;
}
