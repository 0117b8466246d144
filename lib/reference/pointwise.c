/* Reference values of the ops that make each element on its own: pointwise ops and factories. */
#include <math.h>

#include "reference/expression.h"

static ji_element input_at(const ji_array *y, const ji_array *x, const ji_place *place) {
    return x->count == y->count ? x->data[place->flat] : *ji_array_at(x, y->node.rank, place->at);
}

/* A number stays in f32 for arithmetic with a 16-bit float, but is rounded to be compared with one
 * or to stand in for one. */
static const ji_array *operand(const ji_array *y, int32_t index, ji_dtype dtype) {
    ji_op op = y->node.op;
    bool selects = op == JI_OP_MAXIMUM || op == JI_OP_MINIMUM || op == JI_OP_FMAX ||
                   op == JI_OP_FMIN || ji_ops[op].typing == JI_TYPING_COMPARE;
    bool stays_wide = ji_dtype_is_half(dtype) && y->node.inputs[index]->weak && !selects;
    return ji_array_input_as(y, index, stays_wide ? JI_F32 : dtype);
}

static void pointwise(ji_array *y) {
    const ji_op_info *info = &ji_ops[y->node.op];
    ji_dtype dtype = ji_operand_dtype(&y->node);
    const ji_array *a = operand(y, 0, dtype);
    const ji_array *b = info->arity == 2 ? operand(y, 1, dtype) : a;
    bool checked = info->typing == JI_TYPING_DIVISION && !ji_dtype_is_float(dtype);
    JI_EACH_PLACE(place, y) {
        ji_element right = input_at(y, b, &place);
        if (checked && right.integer == 0 && y->fault == JI_OK) {
            y->fault = JI_ERROR_ARITHMETIC;
            y->fault_text = "integer division by zero";
        }
        y->data[place.flat] = ji_element_apply(y->node.op, dtype, input_at(y, a, &place), right);
    }
}

static void where(ji_array *y) {
    const ji_array *condition = ji_array_input_as(y, 0, JI_BOOL);
    const ji_array *a = ji_array_input_as(y, 1, y->node.dtype);
    const ji_array *b = ji_array_input_as(y, 2, y->node.dtype);
    JI_EACH_PLACE(place, y) {
        y->data[place.flat] = input_at(y, input_at(y, condition, &place).integer ? a : b, &place);
    }
}

static void clamp(ji_array *y) {
    ji_dtype dtype = y->node.dtype;
    const ji_array *x = ji_array_input_as(y, 0, dtype);
    const ji_array *low = ji_array_input_as(y, 1, dtype);
    const ji_array *high = ji_array_input_as(y, 2, dtype);
    JI_EACH_PLACE(place, y) {
        ji_element value = input_at(y, x, &place);
        if (low)
            value = ji_element_apply(JI_OP_MAXIMUM, dtype, value, input_at(y, low, &place));
        if (high)
            value = ji_element_apply(JI_OP_MINIMUM, dtype, value, input_at(y, high, &place));
        y->data[place.flat] = value;
    }
}

static void activation(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    double factor = ji_array_real_attr(y, 0);
    double threshold = y->node.op == JI_OP_SOFTPLUS ? ji_array_real_attr(y, 1) : 0;
    for (int64_t i = 0; i < y->count; i++) {
        double a = x->data[i].real;
        if (y->node.op == JI_OP_SOFTPLUS)
            y->data[i].real = a * factor > threshold ? a : log1p(exp(a * factor)) / factor;
        else
            y->data[i].real = a > 0 ? a : factor * (y->node.op == JI_OP_ELU ? expm1(a) : a);
    }
}

/* CAST, and FULL, whose input has rank 0. */
static void cast(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    JI_EACH_PLACE(place, y) {
        y->data[place.flat] = ji_element_cast(input_at(y, x, &place), x->node.dtype, y->node.dtype);
    }
}

static void bitcast(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    for (int64_t i = 0; i < y->count; i++) {
        uint64_t bits = 0;
        ji_element_store(&bits, x->node.dtype, x->data[i]);
        y->data[i] = ji_element_load(&bits, y->node.dtype);
    }
}

static bool is_real_attr(const ji_array *y, int32_t index) {
    return ji_expr_is_real(&y->node.graph->exprs, y->node.attrs[index]);
}

static void from_size(ji_array *y) {
    if (is_real_attr(y, 0))
        y->data[0].real = ji_array_real_attr(y, 0);
    else
        y->data[0].integer = y->node.attrs[0];
}

static void arange(ji_array *y) {
    bool real = is_real_attr(y, 1) || is_real_attr(y, 2) || is_real_attr(y, 3);
    for (int64_t i = 0; i < y->count; i++) {
        ji_element value;
        if (real)
            value.real = ji_array_real_attr(y, 1) + (double)i * ji_array_real_attr(y, 3);
        else
            value.integer = y->node.attrs[1] + i * y->node.attrs[3];
        y->data[i] = ji_element_cast(value, real ? JI_F64 : JI_I64, y->node.dtype);
    }
}

static void iota(ji_array *y) {
    for (int64_t i = 0; i < y->count; i++)
        y->data[i].integer = i;
}

/* ---- Random numbers */

/* SplitMix64's finaliser. */
static uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

static uint64_t draw(int64_t seed, int64_t counter) {
    return mix(mix((uint64_t)seed) + ((uint64_t)counter + 1) * 0x9e3779b97f4a7c15);
}

static double uniform(int64_t seed, int64_t counter, ji_dtype dtype) {
    int precision = dtype == JI_BF16 ? 8 : dtype == JI_F16 ? 11 : dtype == JI_F32 ? 24 : 53;
    return ldexp((double)(draw(seed, counter) >> (64 - precision)), -precision);
}

static double normal(int64_t seed, int64_t position, ji_dtype dtype) {
    ji_dtype wide = dtype == JI_F64 ? JI_F64 : JI_F32;
    double radius = sqrt(-2 * log(1 - uniform(seed, 2 * position, wide)));
    return radius * cos(2 * M_PI * uniform(seed, 2 * position + 1, wide));
}

static ji_element random_integer(const ji_array *y, uint64_t bits) {
    uint64_t low = (uint64_t)y->node.attrs[1];
    uint64_t range = (uint64_t)y->node.attrs[2] - low;
    ji_element value = {.integer = (int64_t)(low + (bits >> 1) % range)};
    return ji_element_cast(value, JI_I64, y->node.dtype);
}

static void random_values(ji_array *y) {
    const ji_array *seeds = ji_array_input(y, 0);
    JI_EACH_PLACE(place, y) {
        int64_t seed = input_at(y, seeds, &place).integer;
        ji_element *out = &y->data[place.flat];
        if (y->node.op == JI_OP_RANDOM_UNIFORM)
            out->real = uniform(seed, place.flat, y->node.dtype);
        else if (y->node.op == JI_OP_RANDOM_NORMAL)
            out->real = normal(seed, place.flat, y->node.dtype);
        else if (y->node.op == JI_OP_RANDOM_INT)
            *out = random_integer(y, draw(seed, place.flat));
        else
            out->integer = (int64_t)draw(seed, input_at(y, ji_array_input(y, 1), &place).integer);
    }
}

static void literal(ji_array *y) {
    y->data[0] = ji_element_load(&y->node.bits, y->node.dtype);
}

const ji_evaluators ji_reference_pointwise = {
#define POINTWISE(OP, ...) [JI_OP_##OP] = pointwise,
#include "ir/pointwise.def"
#undef POINTWISE
    [JI_OP_WHERE] = where,
    [JI_OP_CLAMP] = clamp,
    [JI_OP_LEAKY_RELU] = activation,
    [JI_OP_ELU] = activation,
    [JI_OP_SOFTPLUS] = activation,
    [JI_OP_CAST] = cast,
    [JI_OP_FULL] = cast,
    [JI_OP_BITCAST] = bitcast,
    [JI_OP_EXPRESSION] = ji_evaluate_expression,
    [JI_OP_LITERAL] = literal,
    [JI_OP_FROM_SIZE] = from_size,
    [JI_OP_ARANGE] = arange,
    [JI_OP_IOTA] = iota,
    [JI_OP_RANDOM_BITS] = random_values,
    [JI_OP_RANDOM_UNIFORM] = random_values,
    [JI_OP_RANDOM_NORMAL] = random_values,
    [JI_OP_RANDOM_INT] = random_values,
};
