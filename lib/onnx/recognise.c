/* Finds attention, norms and activations that were exported in pieces.
 *
 * At the last piece, a pattern looks back through the terms' producers and builds the whole op from
 * the first piece's inputs. The pieces stay in the graph, so any other user still has its value;
 * without one they are dead, and cost nothing. */
#include <math.h>

#include "onnx/importer.h"

/* ---- Looking back */

static const ji_onnx_call *made_by(const ji_onnx_term *term, ji_onnx_op op) {
    return term && term->producer && term->producer->op == op ? term->producer : NULL;
}

static ji_onnx_term *operand_of(const ji_onnx_term *term, ji_onnx_op op) {
    const ji_onnx_call *call = made_by(term, op);
    return call ? call->inputs[0] : NULL;
}

/* Exporters repeat ops, which the graph has merged. */
static bool same(const ji_onnx_term *a, const ji_onnx_term *b) {
    return a && b && (a == b || (a->value && a->value == b->value));
}

/* For x + k, x * k, x / k or x ^ k with a static number k, gives x. */
static ji_onnx_term *with_number(const ji_onnx_term *term, ji_onnx_op op, double *number) {
    const ji_onnx_call *call = made_by(term, op);
    bool commutes = op == JI_ONNX_Add || op == JI_ONNX_Mul;
    for (int32_t i = 0; call && i <= commutes; i++) {
        ji_onnx_term *x = call->inputs[i];
        if (x->shape.rank == term->shape.rank && ji_onnx_as_real(call->inputs[1 - i], number))
            return x;
    }
    return NULL;
}

/* Peels static factors and divisors, multiplying them into `scale`. */
static ji_onnx_term *unscaled(ji_onnx_term *term, double *scale) {
    for (int32_t step = 0; term && step < 4; step++) {
        double number = 0;
        ji_onnx_term *x = with_number(term, JI_ONNX_Mul, &number);
        if (!x && (x = with_number(term, JI_ONNX_Div, &number)))
            number = 1 / number;
        if (!x)
            break;
        *scale *= number;
        term = x;
    }
    return term;
}

/* Equal to within the rounding of a constant of the dtype. */
static bool is_near(ji_dtype dtype, double given, double exact) {
    double tolerance = dtype == JI_F64   ? 1e-15
                       : dtype == JI_F32 ? 2e-7
                       : dtype == JI_F16 ? 1e-3
                                         : 8e-3;
    return fabs(given - exact) <= tolerance * fabs(exact);
}

static ji_onnx_term *scaled_by(ji_onnx_term *term, double factor) {
    double scale = 1;
    ji_onnx_term *x = unscaled(term, &scale);
    return x && is_near(x->dtype, scale, factor) ? x : NULL;
}

static bool is_power_of(const ji_onnx_term *term, const ji_onnx_term *x, int32_t power) {
    double exponent = 0;
    if (power == 1)
        return same(term, x);
    if (same(with_number(term, JI_ONNX_Pow, &exponent), x))
        return exponent == power;
    const ji_onnx_call *product = made_by(term, JI_ONNX_Mul);
    for (int32_t i = 0; product && i < 2; i++)
        if (same(product->inputs[i], x) && is_power_of(product->inputs[1 - i], x, power - 1))
            return true;
    return false;
}

/* ---- Activations */

/* Whether the term is x + 0.044715 * x^3. */
static bool is_gelu_cubic(const ji_onnx_term *term, const ji_onnx_term *x) {
    const ji_onnx_call *sum = made_by(term, JI_ONNX_Add);
    for (int32_t i = 0; sum && i < 2; i++)
        if (same(sum->inputs[i], x) && is_power_of(scaled_by(sum->inputs[1 - i], 0.044715), x, 3))
            return true;
    return false;
}

/* For scale * x * gate, where the gate is 1 + erf(...), 1 + tanh(...) or sigmoid(x). */
static ji_value gated(ji_onnx_call *c, double scale, ji_onnx_term *x, ji_onnx_term *gate) {
    gate = unscaled(gate, &scale);
    if (scale == 1 && same(operand_of(gate, JI_ONNX_Sigmoid), x))
        return ji_silu(c->g, ji_onnx_value(c, x));
    double one = 0;
    const ji_onnx_term *curve = with_number(gate, JI_ONNX_Add, &one);
    double half = 1;
    ji_onnx_term *halved = with_number(x, JI_ONNX_Mul, &half);
    if (scale == 1 && halved) {
        scale = half;
        x = halved;
    }
    if (!curve || one != 1 || scale != 0.5)
        return NULL;
    if (same(scaled_by(operand_of(curve, JI_ONNX_Erf), M_SQRT1_2), x))
        return ji_gelu(c->g, ji_onnx_value(c, x));
    if (is_gelu_cubic(scaled_by(operand_of(curve, JI_ONNX_Tanh), M_2_SQRTPI * M_SQRT1_2), x))
        return ji_gelu_tanh(c->g, ji_onnx_value(c, x));
    return NULL;
}

static ji_value recognise_activation(ji_onnx_call *c, ji_onnx_term *result) {
    double scale = 1;
    const ji_onnx_call *product = made_by(unscaled(result, &scale), JI_ONNX_Mul);
    ji_value whole = NULL;
    for (int32_t i = 0; product && !whole && i < 2; i++)
        whole = gated(c, scale, product->inputs[i], product->inputs[1 - i]);
    return whole;
}

/* ---- Norms */

/* If the term is a mean over some last axes, which it keeps, gives its operand and their number. */
static ji_onnx_term *mean_of(const ji_onnx_term *term, int32_t *count) {
    const ji_onnx_call *mean = made_by(term, JI_ONNX_ReduceMean);
    int32_t rank = mean ? mean->inputs[0]->shape.rank : 0;
    if (!mean || !mean->axes || term->shape.rank != rank)
        return NULL;
    *count = __builtin_popcount(mean->axes);
    return mean->axes == (1U << rank) - (1U << (rank - *count)) ? mean->inputs[0] : NULL;
}

/* For x / root, where that is sqrt(mean(x^2) + epsilon) and x may have been centred. */
static ji_value normalised(ji_onnx_call *c, ji_onnx_term *x, const ji_onnx_term *root) {
    double epsilon = 0;
    int32_t count = 0;
    const ji_onnx_term *power = with_number(operand_of(root, JI_ONNX_Sqrt), JI_ONNX_Add, &epsilon);
    if (!is_power_of(mean_of(power, &count), x, 2))
        return NULL;
    const ji_onnx_call *centring = made_by(x, JI_ONNX_Sub);
    int32_t centred_count = 0;
    if (centring && same(mean_of(centring->inputs[1], &centred_count), centring->inputs[0]) &&
        centred_count == count)
        return ji_layer_norm(c->g, ji_onnx_value(c, centring->inputs[0]), count, NULL, NULL,
                             epsilon, NULL, NULL);
    return ji_rms_norm(c->g, ji_onnx_value(c, x), count, NULL, epsilon);
}

static ji_onnx_term *reciprocal_of(const ji_onnx_term *term) {
    const ji_onnx_call *quotient = made_by(term, JI_ONNX_Div);
    double one = 0;
    if (quotient && ji_onnx_as_real(quotient->inputs[0], &one) && one == 1 &&
        quotient->inputs[1]->shape.rank == term->shape.rank)
        return quotient->inputs[1];
    return operand_of(term, JI_ONNX_Reciprocal);
}

static ji_value recognise_norm(ji_onnx_call *c) {
    if (c->op == JI_ONNX_Div)
        return normalised(c, c->inputs[0], c->inputs[1]);
    ji_value whole = normalised(c, c->inputs[0], reciprocal_of(c->inputs[1]));
    return whole ? whole : normalised(c, c->inputs[1], reciprocal_of(c->inputs[0]));
}

/* ---- Attention */

typedef struct attention {
    ji_onnx_term *q, *keys; /* the keys as [..., depth, length] */
    double scale;
    ji_value mask;
} attention;

static bool computes_in_f32(ji_dtype dtype) {
    return ji_onnx_is_float(dtype) && dtype != JI_F64;
}

/* Exporters do the softmax of 16-bit floats in f32, as the kernel does. */
static ji_onnx_term *uncast(ji_onnx_term *term) {
    ji_onnx_term *x = operand_of(term, JI_ONNX_Cast);
    return x && computes_in_f32(x->dtype) && computes_in_f32(term->dtype) ? x : term;
}

/* Finds the scaled product under up to `masks` added masks, and sums those into one. A Where on
 * the scores is no such mask: it hides a NaN, which attention would let through. */
static bool read_scores(ji_onnx_call *c, ji_onnx_term *scores, int32_t masks, attention *a) {
    scores = uncast(scores);
    *a = (attention){.scale = 1};
    const ji_onnx_call *product = made_by(unscaled(scores, &a->scale), JI_ONNX_MatMul);
    if (product) {
        a->q = unscaled(product->inputs[0], &a->scale);
        a->keys = unscaled(product->inputs[1], &a->scale);
        return a->q->shape.rank >= 2 && a->keys->shape.rank >= 2 && isfinite(a->scale);
    }
    const ji_onnx_call *sum = masks ? made_by(scores, JI_ONNX_Add) : NULL;
    for (int32_t i = 0; sum && i < 2; i++) {
        if (read_scores(c, sum->inputs[i], masks - 1, a)) {
            ji_value mask = ji_onnx_value(c, sum->inputs[1 - i]);
            a->mask = a->mask ? ji_add(c->g, a->mask, mask) : mask;
            return true;
        }
    }
    return false;
}

/* PyTorch's exporters follow the softmax with where(isnan(weights), 0, weights). */
static ji_onnx_term *unguarded(ji_onnx_term *weights) {
    const ji_onnx_call *guard = made_by(weights, JI_ONNX_Where);
    double zero = 1;
    bool is_guard = guard && ji_onnx_as_real(guard->inputs[1], &zero) && zero == 0 &&
                    same(operand_of(guard->inputs[0], JI_ONNX_IsNaN), guard->inputs[2]);
    return is_guard ? guard->inputs[2] : weights;
}

static ji_value stretch(ji_onnx_call *c, ji_onnx_term *x, ji_onnx_shape batch, ji_size rows,
                        ji_size columns) {
    ji_onnx_add_axes(c, &batch, JI_LIST(rows, columns));
    return ji_onnx_value(c, ji_onnx_expand(c, x, batch));
}

static ji_value recognise_attention(ji_onnx_call *c) {
    enum {
        MOST_MASKS = 3
    };
    ji_graph *g = c->g;
    ji_onnx_term *weights = uncast(c->inputs[0]);
    ji_onnx_term *v = c->inputs[1];
    const ji_onnx_call *softmax = made_by(uncast(unguarded(weights)), JI_ONNX_Softmax);
    int32_t rank = weights->shape.rank;
    attention a;
    if (!softmax || rank < 2 || v->shape.rank < 2 || softmax->axes != 1U << (rank - 1) ||
        !read_scores(c, softmax->inputs[0], MOST_MASKS, &a) || a.q->dtype != v->dtype)
        return NULL;
    /* Products broadcast more freely than attention does, so everything is given the full shape. */
    ji_onnx_shape result = ji_onnx_shape_of(c, ji_matmul(g, ji_onnx_in(c, 0), ji_onnx_value(c, v)));
    ji_onnx_shape batch = result;
    batch.rank -= 2;
    ji_size length = weights->shape.sizes[rank - 1];
    ji_size depth = a.q->shape.sizes[a.q->shape.rank - 1];
    ji_value q = stretch(c, a.q, batch, result.sizes[batch.rank], depth);
    ji_value k = ji_transpose(g, stretch(c, a.keys, batch, depth, length), -1, -2);
    ji_value values = stretch(c, v, batch, length, result.sizes[batch.rank + 1]);
    if (a.mask && unguarded(weights) == weights)
        a.mask = ji_onnx_strict_mask(c, a.mask);
    return ji_attention(g, q, k, values, a.mask, JI_CAUSAL_NONE, a.scale);
}

ji_value ji_onnx_recognise(ji_onnx_call *c) {
    bool may_end_pattern = c->op == JI_ONNX_MatMul || c->op == JI_ONNX_Mul || c->op == JI_ONNX_Div;
    if (!may_end_pattern || !ji_onnx_is_float(c->inputs[0]->dtype) ||
        c->inputs[0]->dtype != c->inputs[1]->dtype)
        return NULL;
    if (c->op == JI_ONNX_MatMul)
        return recognise_attention(c);
    ji_onnx_term result = {.dtype = c->inputs[0]->dtype,
                           .shape.rank = JI_MAX(c->inputs[0]->shape.rank, c->inputs[1]->shape.rank),
                           .producer = c};
    ji_value whole = recognise_activation(c, &result);
    return whole ? whole : recognise_norm(c);
}
