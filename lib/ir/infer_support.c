/* What type rules are made of: refusals, requirements, axes and broadcasting. */
#include "ir/infer.h"

enum {
    MAX_SHOWN_OPERANDS = 5
};

/* ---- Refusals and requirements */

static void print_operand(ji_text *text, const ji_exprs *x, ji_value v) {
    if (!v->typed)
        ji_print(text, "untyped");
    else if (!ji_op_has_tensor(v->op))
        ji_print(text, "%s", ji_ops[v->op].name);
    else
        ji_print(text, "%s%s", ji_dtype_name(v->dtype), ji_shape_text(x, v->rank, v->shape));
}

/* As in: add(f32[2, 3], f32[4]): the cause. */
static const char *explain(const ji_inference *t, const char *format, va_list arguments) {
    ji_text text = {.arena = &t->g->arena};
    ji_print(&text, "%s", ji_ops[t->node->op].name);
    if (t->node->name && *t->node->name)
        ji_print(&text, " \"%s\"", t->node->name);
    int32_t shown = 0;
    for (int32_t i = 0; i < t->node->input_count && shown <= MAX_SHOWN_OPERANDS; i++) {
        if (!t->inputs[i])
            continue;
        ji_print(&text, shown++ ? ", " : "(");
        if (shown > MAX_SHOWN_OPERANDS)
            ji_print(&text, "...");
        else
            print_operand(&text, t->x, t->inputs[i]);
    }
    ji_print(&text, shown ? "): " : ": ");
    ji_vprint(&text, format, arguments);
    return text.data;
}

const char *ji_explain(const ji_inference *t, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = explain(t, format, arguments);
    va_end(arguments);
    return message;
}

void ji_refuse(const ji_inference *t, ji_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = explain(t, format, arguments);
    va_end(arguments);
    ji_throw(&t->g->arena, status, "%s", message);
}

bool ji_is_open(const ji_inference *t, ji_expr condition) {
    if (ji_is_constant(condition))
        return condition == 0;
    /* A decomposed graph runs only where the requirements of the recorded one hold. */
    return !t->g->cause && !ji_map_find(&t->g->required, &condition, sizeof condition);
}

void ji_require(const ji_inference *t, ji_expr condition, const char *message) {
    ji_graph *g = t->g;
    if (condition == 0)
        ji_throw(&g->arena, JI_ERROR_SHAPE, "%s", message);
    ji_map_at(&g->arena, &g->required, &condition, sizeof condition);
    JI_PUSH(&g->arena, g->requirements, (ji_requirement){condition, message});
}

void ji_require_at_least(const ji_inference *t, ji_expr size, int64_t least, const char *what) {
    JI_REQUIRE(t, ji_expr_le(t->x, least, size), "%s is %s, but must be at least %lld", what,
               ji_expr_text(t->x, size), (long long)least);
}

/* The limit leaves room for the comparison's own arithmetic. */
void ji_require_countable(const ji_inference *t) {
    JI_REQUIRE(t, ji_expr_le(t->x, ji_expr_product(t->x, t->rank, t->shape), JI_MAX_SIZE / 2),
               "the shape %s has too many elements", ji_shape_text(t->x, t->rank, t->shape));
}

ji_expr ji_require_equal(const ji_inference *t, ji_expr a, ji_expr b, const char *what) {
    JI_REQUIRE(t, ji_expr_eq(t->x, a, b), "%s must be equal, but are %s and %s", what,
               ji_expr_text(t->x, a), ji_expr_text(t->x, b));
    return ji_is_constant(b) ? b : a;
}

void ji_need_rank(const ji_inference *t, ji_value v, int32_t least, int32_t most,
                  const char *what) {
    if (v->rank >= least && v->rank <= most)
        return;
    const char *limit = v->rank < least ? "at least " : "at most ";
    ji_refuse(t, JI_ERROR_SHAPE, "%s has rank %d, but must have %s%d", what, v->rank,
              least == most ? "" : limit, v->rank < least ? least : most);
}

void ji_need_float(const ji_inference *t, ji_value v) {
    if (!ji_dtype_is_float(v->dtype))
        ji_refuse(t, JI_ERROR_TYPE, "this op takes floats, not %s", ji_dtype_name(v->dtype));
}

void ji_need_integer(const ji_inference *t, ji_value v, const char *what) {
    if (!ji_dtype_is_integer(v->dtype))
        ji_refuse(t, JI_ERROR_TYPE, "%s must have an integer dtype, not %s", what,
                  ji_dtype_name(v->dtype));
}

void ji_need_one_dtype(const ji_inference *t, int32_t count) {
    ji_dtype dtype = t->inputs[0]->dtype;
    for (int32_t i = 1; i < count; i++)
        if (t->inputs[i] && t->inputs[i]->dtype != dtype)
            ji_refuse(t, JI_ERROR_TYPE, "the operands must have one dtype, not %s and %s",
                      ji_dtype_name(dtype), ji_dtype_name(t->inputs[i]->dtype));
    if (dtype == JI_BOOL)
        ji_refuse(t, JI_ERROR_TYPE, "this op does not take bool");
}

/* ---- Axes */

int32_t ji_take_axis(const ji_inference *t, int64_t axis, int32_t rank) {
    int32_t count = JI_MAX(rank, 1);
    if (axis < -count || axis >= count)
        ji_refuse(t, JI_ERROR_SHAPE, "axis %lld is outside %d to %d", (long long)axis, -count,
                  count - 1);
    return ji_plain_axis(axis, rank);
}

uint32_t ji_take_axes(const ji_inference *t, int32_t count, const ji_expr *axes, int32_t rank) {
    uint32_t set = 0;
    for (int32_t i = 0; i < count; i++) {
        int32_t axis = ji_take_axis(t, axes[i], rank);
        if (set >> axis & 1)
            ji_refuse(t, JI_ERROR_SHAPE, "axis %d is listed twice", axis);
        set |= 1U << axis;
    }
    return set;
}

void ji_add_axis(ji_inference *t, ji_expr size) {
    if (t->rank == JI_MAX_RANK)
        ji_refuse(t, JI_ERROR_SHAPE, "the result would have more than %d axes", JI_MAX_RANK);
    t->shape[t->rank++] = size;
}

void ji_add_axes(ji_inference *t, int32_t count, const ji_expr *sizes) {
    for (int32_t i = 0; i < count; i++)
        ji_add_axis(t, sizes[i]);
}

void ji_keep_shape(ji_inference *t) {
    ji_add_axes(t, t->inputs[0]->rank, t->inputs[0]->shape);
}

void ji_add_listed_axes(ji_inference *t, int32_t first) {
    for (int32_t i = first; i < t->node->attr_count; i++)
        ji_add_axis(t, t->attrs[i]);
}

/* ---- Broadcasting */

static ji_expr stretches_to(ji_exprs *x, ji_expr size, ji_expr target) {
    if (size == 1 || size == target)
        return 1;
    return ji_expr_or(x, ji_expr_eq(x, size, 1), ji_expr_eq(x, size, target));
}

static ji_expr broadcast_sizes(const ji_inference *t, ji_expr a, ji_expr b) {
    if (a == b || a == 1 || b == 1)
        return a == 1 ? b : a;
    ji_exprs *x = t->x;
    JI_REQUIRE(t, ji_expr_or(x, ji_expr_eq(x, b, 1), stretches_to(x, a, b)),
               "sizes %s and %s do not broadcast", ji_expr_text(x, a), ji_expr_text(x, b));
    return ji_expr_broadcast(x, a, b);
}

void ji_broadcast(ji_inference *t, int32_t rank, const ji_expr *shape) {
    int32_t joined_rank = JI_MAX(rank, t->rank);
    for (int32_t back = 1; back <= joined_rank; back++)
        t->shape[joined_rank - back] =
            broadcast_sizes(t, back <= t->rank ? t->shape[t->rank - back] : 1,
                            back <= rank ? shape[rank - back] : 1);
    t->rank = joined_rank;
}

void ji_require_broadcast(const ji_inference *t, ji_value v, int32_t rank, const ji_expr *shape,
                          const char *what) {
    for (int32_t back = 1; back <= v->rank; back++)
        JI_REQUIRE(
            t, back > rank ? 0 : stretches_to(t->x, v->shape[v->rank - back], shape[rank - back]),
            "%s %s does not broadcast to %s", what, ji_shape_text(t->x, v->rank, v->shape),
            ji_shape_text(t->x, rank, shape));
}
