/* Random stand-ins for rounding errors. How far they move a result shows how far compiled code,
 * which rounds in other places and adds in other orders, may rightly be from the reference. */
#include <float.h>
#include <math.h>

#include "reference/reference.h"

/* The largest relative disturbance. A 16-bit float is off by half a unit where it is stored, and a
 * wider one by the few units of a math routine or of a long sum. */
static double amplitude_of(ji_dtype dtype) {
    switch (dtype) {
    case JI_BF16:
        return 0x1p-7;
    case JI_F16:
        return 0x1p-10;
    case JI_F32:
        return 32 * FLT_EPSILON;
    default:
        return 256 * DBL_EPSILON;
    }
}

/* A number from -1 to 1 that depends on nothing else. */
static double draw(ji_noise noise, const ji_array *y, uint64_t key) {
    uint64_t bits = key + (noise.seed << 32 | (uint32_t)y->node.id) * 0xd1342543de82ef95;
    for (int32_t round = 0; round < 3; round++)
        bits = (bits ^ bits >> 32) * 0xe9846af9b1a615d;
    return (double)(int64_t)bits * 0x1p-63;
}

static double rounded(double value, ji_dtype dtype) {
    return dtype == JI_F32 ? (float)value
                           : ji_element_cast((ji_element){.real = value}, JI_F64, dtype).real;
}

/* ---- Sums, whose error follows the size of their terms and not that of their result */

static bool is_product(ji_op op) {
    return ji_ops[op].op_class == JI_CLASS_CONTRACT || op == JI_OP_LINEAR ||
           op == JI_OP_CONV_TRANSPOSE;
}

/* How many of the leading operands hold terms. */
static int32_t summed_operands(const ji_node *node) {
    switch (node->op) {
    case JI_OP_ATTENTION:
        return 3;
    case JI_OP_LAYER_NORM:
    case JI_OP_GROUP_NORM:
    case JI_OP_BATCH_NORM:
        return node->input_count;
    case JI_OP_INDEX_PUT:
    case JI_OP_SCATTER:
        return node->attrs[node->attr_count - 1] == JI_COMBINE_ADD ? 2 : 0;
    case JI_OP_SUM:
    case JI_OP_MEAN:
    case JI_OP_CUMSUM:
    case JI_OP_VAR:
    case JI_OP_STD:
    case JI_OP_DEVIATION:
    case JI_OP_AVG_POOL:
    case JI_OP_ADAPTIVE_AVG_POOL:
    case JI_OP_RESIZE:
    case JI_OP_GRID_SAMPLE:
        return 1;
    default:
        return is_product(node->op);
    }
}

void ji_disturb_operands(ji_array *y, ji_noise noise) {
    if (!noise.seed || !ji_dtype_is_float(y->node.dtype))
        return;
    ji_op_class op_class = ji_ops[y->node.op].op_class;
    bool only_adds = y->node.op == JI_OP_SUM || op_class == JI_CLASS_SCAN ||
                     op_class == JI_CLASS_WRITE; /* and so counts exactly */
    for (int32_t index = 0; index < summed_operands(&y->node); index++) {
        if (!y->node.inputs[index] || !ji_dtype_is_float(y->node.inputs[index]->dtype))
            continue;
        ji_array *x = ji_array_clone(ji_array_input(y, index));
        bool is_tf32 = noise.tf32 && x->node.dtype == JI_F32 && is_product(y->node.op);
        double amplitude = is_tf32 ? 0x1p-8 : amplitude_of(x->node.dtype);
        for (int64_t i = 0; i < x->count; i++) {
            double term = x->data[i].real;
            bool is_count = fabs(term) <= 256 && term == (double)(int32_t)term;
            if (!is_count || !only_adds)
                x->data[i].real *= 1 + amplitude * draw(noise, y, ~(uint64_t)(8 * i + index));
        }
        ((ji_value *)y->node.inputs)[index] = &x->node;
    }
}

/* ---- Results */

/* A math routine may miss even a result that its dtype can hold. */
static bool is_approximate(ji_op op) {
    const ji_op_info *info = &ji_ops[op];
    bool is_routine = info->typing == JI_TYPING_FLOAT || op == JI_OP_POW;
    return info->op_class == JI_CLASS_POINTWISE && is_routine &&
           info->cost > ji_ops[JI_OP_DIV].cost;
}

/* Where an op cancels or cuts off, a small result keeps the absolute error of a value this large.
 * docs/numerics.md has the cases. A user's own code may do either. */
static double coarse_unit(const ji_array *y, int64_t i) {
    switch (y->node.op) {
    case JI_OP_LOG_SOFTMAX:
    case JI_OP_LOGSUMEXP:
    case JI_OP_LOGCUMSUMEXP:
    case JI_OP_LGAMMA:
    case JI_OP_DIGAMMA:
    case JI_OP_EXPRESSION:
    case JI_OP_RESULT:
        return 1;
    case JI_OP_GELU:
    case JI_OP_GELU_TANH: {
        const ji_array *x = ji_array_input(y, 0);
        return fmin(fmax(-ji_element_cast(x->data[i], x->node.dtype, JI_F64).real / 2, 0), 3);
    }
    case JI_OP_SIGMOID:
    case JI_OP_SILU:
        return 1e-28;
    default:
        return 0;
    }
}

void ji_disturb_result(ji_array *y, ji_noise noise) {
    ji_op op = y->node.op;
    ji_dtype dtype = y->node.dtype;
    if (!noise.seed || !ji_dtype_is_float(dtype) || op == JI_OP_LITERAL)
        return;
    double amplitude = amplitude_of(dtype);
    double wide_amplitude = amplitude_of(dtype == JI_F64 ? JI_F64 : JI_F32);
    bool can_be_exact = !is_approximate(op);
    bool is_sum = summed_operands(&y->node) > 0;

    /* A cast has rounded already. An f64 counts as exact if it has digits to spare. */
    bool narrows = op == JI_OP_CAST && ji_dtype_is_float(y->node.inputs[0]->dtype);
    const ji_element *unrounded = narrows ? ji_array_input(y, 0)->data : y->data;
    ji_dtype exact_in = dtype == JI_F64 ? JI_F32 : dtype;
    for (int64_t i = 0; i < y->count; i++) {
        double value = unrounded[i].real;
        double least = wide_amplitude * coarse_unit(y, i);
        if (!isfinite(value) || (can_be_exact && least == 0 && rounded(value, exact_in) == value))
            continue;

        /* Equal values round alike, so their errors do not average out, and their ties hold.
         * Equal sums may have had other terms. */
        double nearest = rounded(value, dtype);
        uint64_t key = is_sum ? (uint64_t)i : (uint64_t)ji_bits_of_real(nearest);
        double error = draw(noise, y, key) * (amplitude * fabs(nearest) + least);
        y->data[i].real = isfinite(nearest) ? rounded(nearest + error, dtype) : nearest;
    }
}
