/* Builders of the ops that work element by element: arithmetic, activations and casts. */
#include <math.h>

#include "onnx/importer.h"

typedef ji_value unary_builder(ji_graph *g, ji_value x);
typedef ji_value binary_builder(ji_graph *g, ji_value a, ji_value b);

static unary_builder *const unary_builders[JI_ONNX_OP_COUNT] = {
    [JI_ONNX_Abs] = ji_abs,         [JI_ONNX_Acos] = ji_acos,
    [JI_ONNX_Acosh] = ji_acosh,     [JI_ONNX_Asin] = ji_asin,
    [JI_ONNX_Asinh] = ji_asinh,     [JI_ONNX_Atan] = ji_atan,
    [JI_ONNX_Atanh] = ji_atanh,     [JI_ONNX_BitwiseNot] = ji_bitwise_not,
    [JI_ONNX_Ceil] = ji_ceil,       [JI_ONNX_Cos] = ji_cos,
    [JI_ONNX_Cosh] = ji_cosh,       [JI_ONNX_Erf] = ji_erf,
    [JI_ONNX_Exp] = ji_exp,         [JI_ONNX_Floor] = ji_floor,
    [JI_ONNX_Log] = ji_log,         [JI_ONNX_Neg] = ji_neg,
    [JI_ONNX_Not] = ji_logical_not, [JI_ONNX_Reciprocal] = ji_reciprocal,
    [JI_ONNX_Round] = ji_round,     [JI_ONNX_Sign] = ji_sign,
    [JI_ONNX_Sin] = ji_sin,         [JI_ONNX_Sinh] = ji_sinh,
    [JI_ONNX_Sqrt] = ji_sqrt,       [JI_ONNX_Tan] = ji_tan,
};

static binary_builder *const binary_builders[JI_ONNX_OP_COUNT] = {
    [JI_ONNX_Add] = ji_add,
    [JI_ONNX_And] = ji_logical_and,
    [JI_ONNX_BitwiseAnd] = ji_bitwise_and,
    [JI_ONNX_BitwiseOr] = ji_bitwise_or,
    [JI_ONNX_BitwiseXor] = ji_bitwise_xor,
    [JI_ONNX_Div] = ji_div,
    [JI_ONNX_Equal] = ji_eq,
    [JI_ONNX_Greater] = ji_gt,
    [JI_ONNX_GreaterOrEqual] = ji_ge,
    [JI_ONNX_Less] = ji_lt,
    [JI_ONNX_LessOrEqual] = ji_le,
    [JI_ONNX_Max] = ji_maximum,
    [JI_ONNX_Min] = ji_minimum,
    [JI_ONNX_Mod] = ji_remainder,
    [JI_ONNX_Mul] = ji_mul,
    [JI_ONNX_Or] = ji_logical_or,
    [JI_ONNX_Sub] = ji_sub,
    [JI_ONNX_Xor] = ji_logical_xor,
};

/* ---- Arithmetic */

void ji_onnx_build_unary(ji_onnx_call *c) {
    ji_onnx_term *known = ji_onnx_fold(c, c->op, 1, c->inputs);
    if (known)
        ji_onnx_give(c, 0, known);
    else if (c->op == JI_ONNX_IsNaN)
        ji_onnx_out(c, 0, ji_isnan(c->g, ji_onnx_in(c, 0)));
    else
        ji_onnx_out_like(c, 0, unary_builders[c->op](c->g, ji_onnx_in(c, 0)));
}

static binary_builder *builder_for(ji_onnx_call *c, ji_onnx_op op, ji_dtype dtype) {
    if (op == JI_ONNX_Div && !ji_onnx_is_float(dtype))
        return ji_trunc_div;
    if (op == JI_ONNX_Mod && ji_onnx_flag(c, "fmod", false))
        return ji_fmod;
    if (op == JI_ONNX_BitShift)
        return JI_ONNX_CHOICE(c, "direction", "LEFT", "RIGHT") ? ji_shift_right : ji_shift_left;
    return binary_builders[op];
}

static ji_onnx_term *combine(ji_onnx_call *c, ji_onnx_op op, ji_onnx_term *a, ji_onnx_term *b) {
    ji_onnx_need_same_dtype(c, a, b);
    binary_builder *build = builder_for(c, op, a->dtype);
    ji_onnx_term *operands[] = {a, b};
    ji_onnx_term *known = build == ji_fmod ? NULL : ji_onnx_fold(c, op, 2, operands);
    if (known)
        return known;
    a = ji_onnx_unclamp(c, a, &b->shape);
    b = ji_onnx_unclamp(c, b, &a->shape);
    ji_value left = ji_onnx_value(c, a);
    return ji_onnx_wrap(c, build(c->g, left, ji_onnx_value(c, b)));
}

static ji_onnx_term *combine_inputs(ji_onnx_call *c, ji_onnx_op op) {
    ji_onnx_term *result = ji_onnx_tensor_at(c, 0);
    for (int32_t i = 1; i < c->input_count; i++)
        result = combine(c, op, result, ji_onnx_tensor_at(c, i));
    return result;
}

void ji_onnx_build_binary(ji_onnx_call *c) {
    ji_value whole = ji_onnx_recognise(c);
    if (whole)
        ji_onnx_out(c, 0, whole);
    else
        ji_onnx_give(c, 0, combine_inputs(c, c->op == JI_ONNX_Sum ? JI_ONNX_Add : c->op));
}

void ji_onnx_build_mean(ji_onnx_call *c) {
    ji_value total = ji_onnx_value(c, combine_inputs(c, JI_ONNX_Add));
    ji_onnx_out_like(c, 0, ji_div(c->g, total, ji_int(c->g, c->input_count)));
}

/* The exponent may have any type, and the result has the base's. */
void ji_onnx_build_pow(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_term *base = ji_onnx_tensor_at(c, 0);
    ji_onnx_term *exponent = ji_onnx_tensor_at(c, 1);
    ji_onnx_term *known =
        base->dtype == exponent->dtype ? ji_onnx_fold(c, c->op, 2, c->inputs) : NULL;
    if (known) {
        ji_onnx_give(c, 0, known);
        return;
    }
    ji_value x = ji_onnx_widen(c, ji_onnx_value(c, base));
    if (!ji_onnx_is_float(base->dtype))
        x = ji_onnx_to(c, x, ji_onnx_is_float(exponent->dtype) ? JI_F64 : JI_I64);
    /* A literal becomes products. It would also make 0.5 a root, which differs at -inf and -0. */
    double power = 0;
    bool is_literal = ji_onnx_as_real(exponent, &power) && ji_onnx_is_float(ji_value_dtype(x)) &&
                      exponent->shape.rank <= base->shape.rank && power == trunc(power);
    ji_value y = is_literal ? ji_real(g, power)
                            : ji_onnx_to(c, ji_onnx_value(c, exponent), ji_value_dtype(x));
    ji_onnx_out_like(c, 0, ji_pow(g, x, y));
}

void ji_onnx_build_where(ji_onnx_call *c) {
    ji_onnx_need_same_dtype(c, c->inputs[1], c->inputs[2]);
    if (c->inputs[0]->dtype != JI_BOOL)
        ji_throw(c->arena, JI_ERROR_TYPE, "its condition must be bool");
    ji_onnx_term *known = ji_onnx_fold(c, c->op, 3, c->inputs);
    if (known) {
        ji_onnx_give(c, 0, known);
        return;
    }
    ji_value values[3];
    for (int32_t i = 0; i < 3; i++) {
        ji_onnx_term *x = ji_onnx_unclamp(c, c->inputs[i], &c->inputs[(i + 1) % 3]->shape);
        values[i] = ji_onnx_value(c, ji_onnx_unclamp(c, x, &c->inputs[(i + 2) % 3]->shape));
    }
    ji_onnx_out(c, 0, ji_where(c->g, values[0], values[1], values[2]));
}

void ji_onnx_build_clip(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value x = ji_onnx_in(c, 0);
    ji_value low = ji_onnx_scalar(c, ji_onnx_in(c, 1));
    ji_value high = ji_onnx_scalar(c, ji_onnx_in(c, 2));
    if (c->opset < 11) {
        low = ji_real(g, ji_onnx_real(c, "min", -0x1.fffffep127));
        high = ji_real(g, ji_onnx_real(c, "max", 0x1.fffffep127));
    }
    ji_onnx_out_like(c, 0, low || high ? ji_clamp(g, x, low, high) : x);
}

void ji_onnx_build_is_inf(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value x = ji_onnx_in(c, 0);
    ji_value found = ji_isinf(g, x);
    if (!ji_onnx_flag(c, "detect_negative", true))
        found = ji_logical_and(g, found, ji_gt(g, x, ji_int(g, 0)));
    if (!ji_onnx_flag(c, "detect_positive", true))
        found = ji_logical_and(g, found, ji_lt(g, x, ji_int(g, 0)));
    ji_onnx_out(c, 0, found);
}

/* ---- Activations */

ji_onnx_activation ji_onnx_default_activation(ji_onnx_op op) {
    switch (op) {
    case JI_ONNX_HardSigmoid:
        return (ji_onnx_activation){op, 0.2F, 0.5};
    case JI_ONNX_LeakyRelu:
        return (ji_onnx_activation){op, 0.01F, 0};
    case JI_ONNX_Selu:
        return (ji_onnx_activation){op, 1.67326319F, 1.05070102F};
    case JI_ONNX_Shrink:
        return (ji_onnx_activation){op, 0.5, 0};
    default:
        return (ji_onnx_activation){op, 1, 0};
    }
}

static ji_value hard_sigmoid(ji_onnx_call *c, ji_value x, double alpha, double beta) {
    ji_value line = ji_onnx_plus(c, ji_onnx_times(c, x, alpha), beta);
    return ji_clamp(c->g, line, ji_int(c->g, 0), ji_int(c->g, 1));
}

static ji_value shrink(ji_onnx_call *c, ji_value x, double limit, double bias) {
    ji_graph *g = c->g;
    x = ji_onnx_is_float(ji_value_dtype(x)) ? x : ji_cast(g, x, JI_F64);
    ji_value above =
        ji_where(g, ji_gt(g, x, ji_real(g, limit)), ji_onnx_plus(c, x, -bias), ji_int(g, 0));
    return ji_where(g, ji_lt(g, x, ji_real(g, -limit)), ji_onnx_plus(c, x, bias), above);
}

ji_value ji_onnx_activate(ji_onnx_call *c, ji_onnx_activation a, ji_value x) {
    enum {
        LINEAR_FROM = 40
    }; /* where softplus(x) is x, even in f64 */
    ji_graph *g = c->g;
    switch (a.op) {
    case JI_ONNX_Celu:
        return ji_where(g, ji_gt(g, x, ji_int(g, 0)), x,
                        ji_onnx_times(c, ji_expm1(g, ji_div(g, x, ji_real(g, a.alpha))), a.alpha));
    case JI_ONNX_Elu:
        return ji_elu(g, x, a.alpha);
    case JI_ONNX_Gelu:
        return JI_ONNX_CHOICE(c, "approximate", "none", "tanh") ? ji_gelu_tanh(g, x)
                                                                : ji_gelu(g, x);
    case JI_ONNX_HardSigmoid:
        return hard_sigmoid(c, x, a.alpha, a.beta);
    case JI_ONNX_HardSwish:
        return ji_mul(g, x, hard_sigmoid(c, x, 1.0 / 6, 0.5));
    case JI_ONNX_LeakyRelu:
        return ji_leaky_relu(g, x, a.alpha);
    case JI_ONNX_Mish:
        return ji_mul(g, x, ji_tanh(g, ji_softplus(g, x, 1, LINEAR_FROM)));
    case JI_ONNX_Relu:
        return ji_relu(g, x);
    case JI_ONNX_Selu:
        return ji_onnx_times(c, ji_elu(g, x, a.alpha), a.beta);
    case JI_ONNX_Shrink:
        return shrink(c, x, a.alpha, a.beta);
    case JI_ONNX_Sigmoid:
        return ji_sigmoid(g, x);
    case JI_ONNX_Softplus:
        return ji_softplus(g, x, 1, LINEAR_FROM);
    case JI_ONNX_Softsign:
        return ji_div(g, x, ji_onnx_plus(c, ji_abs(g, x), 1));
    case JI_ONNX_Swish:
        return a.alpha == 1 ? ji_silu(g, x)
                            : ji_mul(g, x, ji_sigmoid(g, ji_onnx_times(c, x, a.alpha)));
    case JI_ONNX_ThresholdedRelu:
        return ji_where(g, ji_gt(g, x, ji_real(g, a.alpha)), x, ji_int(g, 0));
    default:
        JI_ASSERT(c->arena, a.op == JI_ONNX_Tanh);
        return ji_tanh(g, x);
    }
}

void ji_onnx_build_activation(ji_onnx_call *c) {
    ji_onnx_term *known =
        c->op == JI_ONNX_Relu ? ji_onnx_fold(c, JI_ONNX_Relu, 1, c->inputs) : NULL;
    if (known) {
        ji_onnx_give(c, 0, known);
        return;
    }
    ji_onnx_activation a = ji_onnx_default_activation(c->op);
    bool shrinks = c->op == JI_ONNX_Shrink;
    a.alpha = ji_onnx_real(c, shrinks ? "lambd" : "alpha", a.alpha);
    a.beta = ji_onnx_real(c, shrinks ? "bias" : c->op == JI_ONNX_Selu ? "gamma" : "beta", a.beta);
    ji_onnx_out_like(c, 0, ji_onnx_activate(c, a, ji_onnx_in(c, 0)));
}

void ji_onnx_build_prelu(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value x = ji_onnx_in(c, 0);
    ji_value sloped = ji_mul(g, x, ji_onnx_in(c, 1));
    ji_onnx_out_like(c, 0, ji_where(g, ji_lt(g, x, ji_int(g, 0)), sloped, x));
}

/* ---- Casts, and ops that change nothing */

void ji_onnx_build_cast(ji_onnx_call *c) {
    ji_dtype dtype = c->op == JI_ONNX_CastLike ? ji_onnx_tensor_at(c, 1)->dtype
                                               : ji_onnx_dtype_attribute(c, "to", JI_ANY_DTYPE);
    ji_onnx_give(c, 0, ji_onnx_cast(c, ji_onnx_tensor_at(c, 0), dtype));
}

void ji_onnx_build_bit_cast(ji_onnx_call *c) {
    ji_dtype dtype = ji_onnx_dtype_attribute(c, "to", JI_ANY_DTYPE);
    ji_value bits = ji_bitcast(c->g, ji_onnx_in(c, 0), dtype == JI_BOOL ? JI_U8 : dtype);
    ji_onnx_out(c, 0, ji_onnx_to(c, bits, dtype));
}

void ji_onnx_build_identity(ji_onnx_call *c) {
    ji_onnx_give(c, 0, c->inputs[0]);
}

void ji_onnx_build_has_element(ji_onnx_call *c) {
    ji_onnx_give(c, 0, ji_onnx_known_scalar(c, JI_BOOL, ji_onnx_has(c, 0)));
}

void ji_onnx_build_dropout(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    bool trains = ji_onnx_has(c, 2) && ji_onnx_one_plain(c, 2);
    if (trains && (!ji_onnx_has(c, 1) || ji_onnx_one_real(c, 1) != 0))
        JI_ONNX_LACK(c, "jitind imports it only for inference, and it is in training mode");
    ji_onnx_give(c, 0, x);
    if (ji_onnx_wants(c, 1))
        ji_onnx_out(c, 1,
                    ji_full(c->g, x->shape.rank, x->shape.sizes, ji_int(c->g, 1),
                            c->opset < 10 ? x->dtype : JI_BOOL));
}
