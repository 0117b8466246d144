/* Pointwise ops on known elements: integers as size expressions, and static floats as they round.
 * Whatever might not give the answer of a run is left for the run. */
#include <math.h>

#include "onnx/importer.h"

/* ---- Conversions */

static double round_to_half(double real, int digits, int least_exponent, double largest) {
    int exponent = 0;
    frexp(real, &exponent);
    double unit = ldexp(1, JI_MAX(exponent, least_exponent) - digits);
    double rounded = isfinite(real) ? nearbyint(real / unit) * unit : real;
    return fabs(rounded) > largest ? copysign(INFINITY, real) : rounded;
}

static double round_to(ji_dtype dtype, double real) {
    if (dtype == JI_F16)
        return round_to_half((float)real, 11, -13, 0x1.ffcp15);
    if (dtype == JI_BF16)
        return round_to_half((float)real, 8, -125, 0x1.fep127);
    return dtype == JI_F32 ? (float)real : real;
}

static int64_t wrap_to(ji_dtype dtype, int64_t integer) {
    int shift = 64 - 8 * (int)ji_dtype_bytes(dtype);
    uint64_t raised = (uint64_t)integer << shift;
    bool has_sign = dtype == JI_I8 || dtype == JI_I16 || dtype == JI_I32 || dtype == JI_I64;
    if (dtype == JI_BOOL)
        return integer != 0;
    return has_sign ? (int64_t)raised >> shift : (int64_t)(raised >> shift);
}

/* Models that cast a size to i32 take it to fit, and so does this. */
bool ji_onnx_convert(ji_onnx_number *number, ji_dtype from, ji_dtype to) {
    if (number->is_symbolic)
        return to == JI_I32 || to == JI_I64;
    double real = number->real;
    int64_t integer = number->integer;
    if (!ji_onnx_is_float(from)) {
        real = from == JI_U64 ? (double)(uint64_t)integer : (double)integer;
    } else if (!ji_onnx_is_float(to)) {
        if (to != JI_BOOL && !(fabs(real) < 0x1p31))
            return false;
        integer = to == JI_BOOL ? real != 0 : (int64_t)real;
    }
    *number = ji_onnx_is_float(to) ? (ji_onnx_number){.real = round_to(to, real)}
                                   : (ji_onnx_number){.integer = wrap_to(to, integer)};
    return true;
}

/* ---- Ops on one element */

static bool compares(ji_onnx_op op) {
    return op == JI_ONNX_Equal || op == JI_ONNX_Less || op == JI_ONNX_LessOrEqual ||
           op == JI_ONNX_Greater || op == JI_ONNX_GreaterOrEqual;
}

/* NaN stands for an op that is not folded, as well as for a result that is left to the run. */
static double apply_to_reals(ji_onnx_op op, double a, double b) {
    switch (op) {
    case JI_ONNX_Add:
        return a + b;
    case JI_ONNX_Sub:
        return a - b;
    case JI_ONNX_Mul:
        return a * b;
    case JI_ONNX_Div:
        return a / b;
    case JI_ONNX_Pow:
        return pow(a, b);
    case JI_ONNX_Relu: /* its b is 0 */
    case JI_ONNX_Max:
        return a > b ? a : b;
    case JI_ONNX_Min:
        return a < b ? a : b;
    case JI_ONNX_Neg:
        return -a;
    case JI_ONNX_Abs:
        return fabs(a);
    case JI_ONNX_Sqrt:
        return sqrt(a);
    case JI_ONNX_Reciprocal:
        return 1 / a;
    case JI_ONNX_Floor:
        return floor(a);
    case JI_ONNX_Ceil:
        return ceil(a);
    case JI_ONNX_Equal:
        return a == b;
    case JI_ONNX_Less:
        return a < b;
    case JI_ONNX_LessOrEqual:
        return a <= b;
    case JI_ONNX_Greater:
        return a > b;
    case JI_ONNX_GreaterOrEqual:
        return a >= b;
    default:
        return NAN;
    }
}

static ji_size truncating_quotient(ji_graph *g, ji_size a, ji_size b) {
    ji_size signs_differ = ji_size_ne(g, ji_size_lt(g, a, 0), ji_size_lt(g, b, 0));
    return ji_size_select(g, signs_differ, ji_size_ceil_div(g, a, b), ji_size_floor_div(g, a, b));
}

enum {
    NOT_FOLDED = INT32_MIN /* a true result of this value is merely left to the run */
};

static ji_size apply_to_sizes(ji_graph *g, ji_onnx_op op, ji_size a, ji_size b) {
    switch (op) {
    case JI_ONNX_Add:
        return ji_size_add(g, a, b);
    case JI_ONNX_Sub:
        return ji_size_sub(g, a, b);
    case JI_ONNX_Mul:
        return ji_size_mul(g, a, b);
    case JI_ONNX_Div:
        return b == 0 ? NOT_FOLDED : truncating_quotient(g, a, b);
    case JI_ONNX_Mod:
        return b == 0 ? NOT_FOLDED : ji_size_mod(g, a, b);
    case JI_ONNX_Relu:
    case JI_ONNX_Max:
    case JI_ONNX_Or:
        return ji_size_max(g, a, b);
    case JI_ONNX_Min:
    case JI_ONNX_And:
        return ji_size_min(g, a, b);
    case JI_ONNX_Neg:
        return ji_size_sub(g, 0, a);
    case JI_ONNX_Abs:
        return ji_size_max(g, a, ji_size_sub(g, 0, a));
    case JI_ONNX_Not:
        return ji_size_eq(g, a, 0);
    case JI_ONNX_Xor:
        return ji_size_ne(g, a, b);
    case JI_ONNX_Equal:
        return ji_size_eq(g, a, b);
    case JI_ONNX_Less:
        return ji_size_lt(g, a, b);
    case JI_ONNX_LessOrEqual:
        return ji_size_le(g, a, b);
    case JI_ONNX_Greater:
        return ji_size_lt(g, b, a);
    case JI_ONNX_GreaterOrEqual:
        return ji_size_le(g, b, a);
    default:
        return NOT_FOLDED;
    }
}

/* Sizes fail where tensors wrap, so only modest numbers go into them. */
static bool is_modest(ji_onnx_number number) {
    return number.is_symbolic || (number.integer > -(1 << 30) && number.integer < 1 << 30);
}

static bool choose(ji_graph *g, ji_dtype dtype, const ji_onnx_number *in, ji_onnx_number *out) {
    if (!in[0].is_symbolic) {
        *out = in[in[0].integer ? 1 : 2];
        return true;
    }
    if (ji_onnx_is_float(dtype) || !is_modest(in[1]) || !is_modest(in[2]))
        return false;
    *out = ji_onnx_number_of(ji_size_select(g, in[0].integer, in[1].integer, in[2].integer));
    return true;
}

static bool apply(ji_graph *g, ji_onnx_op op, ji_dtype dtype, const ji_onnx_number *in,
                  ji_onnx_number *out) {
    ji_dtype result_dtype = compares(op) ? JI_BOOL : dtype;
    if (op == JI_ONNX_Where)
        return choose(g, dtype, in, out);
    if (ji_onnx_is_float(dtype)) {
        *out = (ji_onnx_number){.real = apply_to_reals(op, in[0].real, in[1].real)};
        return !isnan(in[0].real) && !isnan(in[1].real) && !isnan(out->real) &&
               ji_onnx_convert(out, JI_F64, result_dtype);
    }
    if (dtype == JI_U64 || !is_modest(in[0]) || !is_modest(in[1]))
        return false;
    ji_size result = apply_to_sizes(g, op, in[0].integer, in[1].integer);
    *out = ji_onnx_number_of(result);
    if (result == NOT_FOLDED)
        return false;
    return (out->is_symbolic && result_dtype == JI_BOOL) ||
           ji_onnx_convert(out, JI_I64, result_dtype);
}

/* ---- Ops on terms */

ji_onnx_term *ji_onnx_fold(ji_onnx_call *c, ji_onnx_op op, int32_t count,
                           ji_onnx_term *const *operands) {
    ji_onnx_shape shape = {0};
    for (int32_t i = 0; i < count; i++) {
        if (!operands[i]->numbers)
            return NULL;
        shape = ji_onnx_broadcast(c, &shape, &operands[i]->shape);
    }
    int32_t length = ji_onnx_small_count(&shape);
    if (length <= 0)
        return NULL;
    const ji_onnx_number *lists[3] = {0};
    for (int32_t i = 0; i < count; i++)
        lists[i] = ji_onnx_expand(c, operands[i], shape)->numbers;
    ji_dtype dtype = operands[count - 1]->dtype;
    ji_onnx_number *results = JI_NEW(c->arena, ji_onnx_number, length);
    for (int32_t k = 0; k < length; k++) {
        ji_onnx_number in[3] = {0};
        for (int32_t i = 0; i < count; i++)
            in[i] = lists[i][k];
        if (!apply(c->g, op, dtype, in, &results[k]))
            return NULL;
    }
    return ji_onnx_known(c, compares(op) ? JI_BOOL : dtype, shape, results);
}
