/* What each kind of expression computes. Plans link this without the rest of the compiler. */
#include <math.h>

#include "ir/expr.h"

static bool divide(ji_expr_kind kind, int64_t a, int64_t b, int64_t *result) {
    if (b == 0 || b == -1) {
        *result = 0;
        return b == 0 || kind == JI_EXPR_MOD || !__builtin_sub_overflow(0, a, result);
    }
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = kind == JI_EXPR_MOD ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return true;
}

static bool to_integer(double whole, int64_t *result) {
    bool fits = whole >= -0x1p63 && whole < 0x1p63;
    *result = fits ? (int64_t)whole : 0;
    return fits;
}

static double apply_real(ji_expr_kind kind, const int64_t *operands) {
    if (kind == JI_EXPR_TO_REAL)
        return (double)operands[0];
    double a = ji_real_of_bits(operands[0]);
    if (kind == JI_EXPR_REAL_SQRT)
        return sqrt(a);
    double b = ji_real_of_bits(operands[1]);
    switch (kind) {
    case JI_EXPR_REAL_ADD:
        return a + b;
    case JI_EXPR_REAL_SUB:
        return a - b;
    case JI_EXPR_REAL_MUL:
        return a * b;
    case JI_EXPR_REAL_DIV:
        return a / b;
    case JI_EXPR_REAL_POW:
        return pow(a, b);
    case JI_EXPR_REAL_MIN:
        return b < a ? b : a;
    default:
        return b > a ? b : a;
    }
}

static int64_t apply_exact(ji_expr_kind kind, const int64_t *operands) {
    switch (kind) {
    case JI_EXPR_MIN:
        return JI_MIN(operands[0], operands[1]);
    case JI_EXPR_MAX:
        return JI_MAX(operands[0], operands[1]);
    case JI_EXPR_NONNEGATIVE:
        return operands[0] >= 0;
    case JI_EXPR_ZERO:
        return operands[0] == 0;
    case JI_EXPR_NONZERO:
        return operands[0] != 0;
    case JI_EXPR_SELECT:
        return operands[0] ? operands[1] : operands[2];
    case JI_EXPR_REAL_LT:
        return ji_real_of_bits(operands[0]) < ji_real_of_bits(operands[1]);
    case JI_EXPR_REAL_LE:
        return ji_real_of_bits(operands[0]) <= ji_real_of_bits(operands[1]);
    default:
        return ji_bits_of_real(apply_real(kind, operands));
    }
}

bool ji_expr_apply(ji_expr_kind kind, const int64_t *operands, int64_t *result) {
    switch (kind) {
    case JI_EXPR_SUM:
        return !__builtin_add_overflow(operands[0], operands[1], result);
    case JI_EXPR_PRODUCT:
        return !__builtin_mul_overflow(operands[0], operands[1], result);
    case JI_EXPR_FLOOR_DIV:
    case JI_EXPR_MOD:
        return divide(kind, operands[0], operands[1], result);
    case JI_EXPR_FLOOR:
        return to_integer(floor(ji_real_of_bits(operands[0])), result);
    case JI_EXPR_CEIL:
        return to_integer(ceil(ji_real_of_bits(operands[0])), result);
    case JI_EXPR_TRUNC:
        return to_integer(trunc(ji_real_of_bits(operands[0])), result);
    case JI_EXPR_ROUND:
        return to_integer(nearbyint(ji_real_of_bits(operands[0])), result);
    default:
        *result = apply_exact(kind, operands);
        return true;
    }
}
