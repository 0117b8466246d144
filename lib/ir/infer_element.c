/* Type promotion, and the type rules of ops that compute or make each element by itself. */
#include "ir/infer.h"

/* ---- Promotion */

static ji_dtype promote_integers(ji_dtype a, ji_dtype b) {
    if (ji_dtype_is_unsigned(a) == ji_dtype_is_unsigned(b))
        return ji_dtype_bytes(a) > ji_dtype_bytes(b) ? a : b;
    ji_dtype with_sign = ji_dtype_is_unsigned(a) ? b : a;
    int64_t unsigned_bytes = ji_dtype_bytes(ji_dtype_is_unsigned(a) ? a : b);
    if (ji_dtype_bytes(with_sign) > unsigned_bytes)
        return with_sign;
    static const ji_dtype holding[] = {[1] = JI_I16, [2] = JI_I32, [4] = JI_I64, [8] = JI_F64};
    return holding[unsigned_bytes];
}

/* None, bool, integer or float. */
static int category(ji_dtype dtype) {
    if (dtype == JI_ANY_DTYPE)
        return 0;
    return 1 + (dtype != JI_BOOL) + ji_dtype_is_float(dtype);
}

static ji_dtype promote_pair(ji_dtype a, ji_dtype b) {
    if (a == b || category(a) != category(b))
        return category(a) > category(b) ? a : b;
    if (!ji_dtype_is_float(a))
        return promote_integers(a, b);
    return a == JI_F64 || b == JI_F64 ? JI_F64 : JI_F32;
}

static ji_dtype weak_dtype(ji_dtype dtype, ji_dtype real) {
    if (ji_dtype_is_float(dtype))
        return real;
    return dtype == JI_BOOL ? JI_BOOL : JI_I64;
}

static bool all_weak(int32_t count, const ji_value *values) {
    for (int32_t i = 0; i < count; i++)
        if (values[i] && !values[i]->weak)
            return false;
    return true;
}

/* Tensors with axes outrank those of rank 0, which outrank weak values. A lower tier counts only
 * if it is of a higher category. */
ji_dtype ji_promote(int32_t count, const ji_value *values) {
    ji_dtype tiers[3] = {JI_ANY_DTYPE, JI_ANY_DTYPE, JI_ANY_DTYPE};
    for (int32_t i = 0; i < count; i++) {
        ji_value v = values[i];
        if (!v)
            continue;
        int tier = (v->rank == 0) + v->weak;
        tiers[tier] = promote_pair(tiers[tier], v->weak ? weak_dtype(v->dtype, JI_F32) : v->dtype);
    }
    ji_dtype result = tiers[0];
    for (int tier = 1; tier < 3; tier++)
        if (category(tiers[tier]) > category(result))
            result = tiers[tier];
    return result;
}

static ji_dtype promoted_operands(ji_value node) {
    int32_t first = node->op == JI_OP_WHERE;
    ji_dtype dtype = ji_promote(node->input_count - first, node->inputs + first);
    return all_weak(node->input_count, node->inputs) ? weak_dtype(dtype, JI_F64) : dtype;
}

ji_dtype ji_operand_dtype(ji_value node) {
    ji_dtype dtype = promoted_operands(node);
    if (ji_ops[node->op].op_class != JI_CLASS_POINTWISE)
        return dtype;
    ji_typing typing = ji_ops[node->op].typing;
    if (typing == JI_TYPING_LOGICAL)
        return JI_BOOL;
    if ((typing == JI_TYPING_FLOAT || typing == JI_TYPING_CLASSIFY) && !ji_dtype_is_float(dtype))
        return all_weak(node->input_count, node->inputs) ? JI_F64 : JI_F32;
    return dtype;
}

/* ---- Pointwise ops */

static void infer_promoted(ji_inference *t) {
    ji_node *node = t->node;
    node->dtype = ji_operand_dtype(node);
    node->weak = all_weak(node->input_count, t->inputs);
    for (int32_t i = 0; i < node->input_count; i++)
        if (t->inputs[i])
            ji_broadcast(t, t->inputs[i]->rank, t->inputs[i]->shape);
}

static bool takes(ji_typing typing, ji_dtype dtype) {
    switch (typing) {
    case JI_TYPING_NUMBER:
    case JI_TYPING_ROUNDING:
    case JI_TYPING_DIVISION:
        return dtype != JI_BOOL;
    case JI_TYPING_WIDE_FLOAT:
        return dtype == JI_F32 || dtype == JI_F64;
    case JI_TYPING_BITWISE:
        return !ji_dtype_is_float(dtype);
    case JI_TYPING_INTEGER:
        return ji_dtype_is_integer(dtype);
    default:
        return true;
    }
}

static void infer_pointwise(ji_inference *t) {
    ji_node *node = t->node;
    ji_typing typing = ji_ops[node->op].typing;
    infer_promoted(t);
    if (!takes(typing, node->dtype))
        ji_refuse(t, JI_ERROR_TYPE, "this op does not take %s", ji_dtype_name(node->dtype));
    if (node->op == JI_OP_POW && ji_dtype_is_integer(node->dtype) && !node->weak &&
        t->inputs[1]->op == JI_OP_LITERAL && (int64_t)t->inputs[1]->bits < 0)
        ji_refuse(t, JI_ERROR_TYPE, "an integer cannot be raised to a negative literal");
    if (typing == JI_TYPING_COMPARE || typing == JI_TYPING_CLASSIFY)
        node->dtype = JI_BOOL;
}

static void infer_where(ji_inference *t) {
    if (t->inputs[0]->dtype != JI_BOOL)
        ji_refuse(t, JI_ERROR_TYPE, "the condition must be bool");
    infer_promoted(t);
}

static void infer_clamp(ji_inference *t) {
    if (!t->inputs[1] && !t->inputs[2])
        ji_refuse(t, JI_ERROR_ARGUMENT, "both bounds are NULL");
    infer_promoted(t);
}

static void infer_activation(ji_inference *t) {
    ji_need_float(t, t->inputs[0]);
    infer_promoted(t);
}

static void infer_cast(ji_inference *t) {
    t->node->dtype = (ji_dtype)t->attrs[0];
    ji_keep_shape(t);
}

static void infer_bitcast(ji_inference *t) {
    infer_cast(t);
    ji_dtype from = t->inputs[0]->dtype;
    ji_dtype to = t->node->dtype;
    if (ji_dtype_bytes(from) != ji_dtype_bytes(to))
        ji_refuse(t, JI_ERROR_TYPE, "%s has another width", ji_dtype_name(to));
    if (to == JI_BOOL && from != JI_BOOL)
        ji_refuse(t, JI_ERROR_TYPE, "a bool must be 0 or 1, so cast instead");
}

static void infer_random_bits(ji_inference *t) {
    if (t->inputs[0]->dtype != JI_I64 || t->inputs[1]->dtype != JI_I64)
        ji_refuse(t, JI_ERROR_TYPE, "the seed and the counter must be i64");
    infer_promoted(t);
    t->node->dtype = JI_U64;
    t->node->weak = false;
}

static void infer_expression(ji_inference *t) {
    ji_node *node = t->node;
    infer_promoted(t);
    node->weak = false;
    node->dtype = t->attrs[0] == JI_ANY_DTYPE ? ji_promote(node->input_count, t->inputs)
                                              : (ji_dtype)t->attrs[0];
}

/* A real number is a float unless a double is in play, so that it does not widen the rest. */
ji_dtype ji_expression_operand_dtype(ji_value node, int32_t index) {
    ji_value operand = node->inputs[index];
    if (!operand->weak || !ji_dtype_is_float(operand->dtype))
        return ji_dtype_is_half(operand->dtype) ? JI_F32 : operand->dtype;
    bool wide = node->dtype == JI_F64 || ji_promote(node->input_count, node->inputs) == JI_F64;
    return wide ? JI_F64 : JI_F32;
}

/* ---- Making values */

static void infer_literal(ji_inference *t) {
    ji_node *node = t->node;
    node->dtype = (ji_dtype)t->attrs[0];
    node->weak = true;
    if (node->dtype != weak_dtype(node->dtype, JI_F64) ||
        (node->dtype == JI_BOOL && node->bits > 1))
        ji_refuse(t, JI_ERROR_TYPE, "a literal is a bool, an i64 or an f64");
}

static void infer_from_size(ji_inference *t) {
    t->node->dtype = ji_expr_is_real(t->x, t->attrs[0]) ? JI_F64 : JI_I64;
    t->node->weak = true;
}

static void infer_iota(ji_inference *t) {
    t->node->dtype = JI_I64;
    ji_add_axis(t, t->attrs[0]);
}

static ji_dtype choose_dtype(const ji_inference *t, ji_dtype fallback) {
    t->node->dtype = t->attrs[0] == JI_ANY_DTYPE ? fallback : (ji_dtype)t->attrs[0];
    return t->node->dtype;
}

static void infer_full(ji_inference *t) {
    ji_need_rank(t, t->inputs[0], 0, 0, "the value");
    choose_dtype(t, ji_promote(1, t->inputs));
    ji_add_listed_axes(t, 1);
}

static void infer_arange(ji_inference *t) {
    ji_exprs *x = t->x;
    ji_expr start = t->attrs[1];
    ji_expr end = t->attrs[2];
    ji_expr step = t->attrs[3];
    ji_expr distance = ji_expr_sub(x, end, start);
    bool is_real = ji_expr_is_real(x, distance) || ji_expr_is_real(x, step);
    if (choose_dtype(t, is_real ? JI_F32 : JI_I64) == JI_BOOL)
        ji_refuse(t, JI_ERROR_TYPE, "this op does not make bool");
    ji_expr rises = ji_expr_and(x, ji_expr_lt(x, 0, step), ji_expr_le(x, start, end));
    ji_expr falls = ji_expr_and(x, ji_expr_lt(x, step, 0), ji_expr_le(x, end, start));
    JI_REQUIRE(t, ji_expr_or(x, rises, falls), "steps of %s do not lead from %s to %s",
               ji_expr_text(x, step), ji_expr_text(x, start), ji_expr_text(x, end));
    if (!is_real) {
        ji_add_axis(t, ji_expr_ceil_div(x, distance, step));
        return;
    }
    ji_expr steps = ji_expr_make(x, JI_EXPR_REAL_DIV, JI_LIST(distance, step));
    ji_add_axis(t, ji_expr_make(x, JI_EXPR_CEIL, 1, &steps));
}

static void take_seed(const ji_inference *t) {
    ji_need_rank(t, t->inputs[0], 0, 0, "the seed");
    ji_need_integer(t, t->inputs[0], "the seed");
}

static void infer_random_real(ji_inference *t) {
    take_seed(t);
    if (!ji_dtype_is_float(choose_dtype(t, JI_F32)))
        ji_refuse(t, JI_ERROR_TYPE, "this op makes floats, not %s", ji_dtype_name(t->node->dtype));
    ji_add_listed_axes(t, 1);
}

static void infer_random_int(ji_inference *t) {
    ji_exprs *x = t->x;
    ji_expr low = t->attrs[1];
    ji_expr high = t->attrs[2];
    take_seed(t);
    ji_dtype dtype = choose_dtype(t, JI_I64);
    bool has_sign = dtype != JI_BOOL && !ji_dtype_is_unsigned(dtype);
    ji_expr fits = has_sign ? 1 : ji_expr_le(x, 0, low);
    if (!ji_dtype_is_float(dtype) && ji_dtype_bytes(dtype) < 8) {
        int64_t limit = dtype == JI_BOOL ? 2 : (int64_t)1 << (8 * ji_dtype_bytes(dtype) - has_sign);
        fits =
            ji_expr_and(x, ji_expr_le(x, has_sign ? -limit : 0, low), ji_expr_le(x, high, limit));
    }
    JI_REQUIRE(t, ji_expr_and(x, ji_expr_lt(x, low, high), fits),
               "the range from %s to %s is empty or does not fit %s", ji_expr_text(x, low),
               ji_expr_text(x, high), ji_dtype_name(dtype));
    ji_add_listed_axes(t, 3);
}

const ji_rule ji_element_rules[JI_OP_COUNT] = {
#define POINTWISE(OP, name, arity, ...)                                                            \
    [JI_OP_##OP] = {(arity) == 1 ? "v" : "vv", "", infer_pointwise},
#include "ir/pointwise.def"
#undef POINTWISE
    [JI_OP_WHERE] = {"vvv", "", infer_where},
    [JI_OP_CLAMP] = {"voo", "", infer_clamp},
    [JI_OP_LEAKY_RELU] = {"v", "r", infer_activation},
    [JI_OP_ELU] = {"v", "r", infer_activation},
    [JI_OP_SOFTPLUS] = {"v", "rr", infer_activation},
    [JI_OP_CAST] = {"v", "d", infer_cast},
    [JI_OP_BITCAST] = {"v", "d", infer_bitcast},
    [JI_OP_RANDOM_BITS] = {"vv", "", infer_random_bits},
    [JI_OP_EXPRESSION] = {"vv*", "D", infer_expression},
    [JI_OP_LITERAL] = {"", "d", infer_literal},
    [JI_OP_FROM_SIZE] = {"", "n", infer_from_size},
    [JI_OP_IOTA] = {"", "s", infer_iota},
    [JI_OP_FULL] = {"v", "Ds*", infer_full},
    [JI_OP_ARANGE] = {"", "Dnnn", infer_arange},
    [JI_OP_RANDOM_UNIFORM] = {"v", "Ds*", infer_random_real},
    [JI_OP_RANDOM_NORMAL] = {"v", "Ds*", infer_random_real},
    [JI_OP_RANDOM_INT] = {"v", "Dsss*", infer_random_int},
};
