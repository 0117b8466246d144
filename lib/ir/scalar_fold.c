/* Folding scalar ops. Only what is exact is folded, so a result never depends on folding. */
#include <math.h>
#include <string.h>

#include "ir/loops.h"

static bool is_constant(const ji_scalar *s) {
    return s->kind == JI_SCALAR_CONSTANT;
}

static double real_of(const ji_scalar *s) {
    if (s->dtype == JI_F64)
        return ji_real_of_bits((int64_t)s->bits);
    if (ji_dtype_is_half(s->dtype))
        return ji_half_to_float(s->dtype, (uint16_t)s->bits);
    float single = 0;
    memcpy(&single, &(uint32_t){(uint32_t)s->bits}, sizeof single);
    return single;
}

static const ji_scalar *integer_constant(ji_loops *l, ji_dtype dtype, uint64_t bits) {
    uint64_t top = (uint64_t)1 << (8 * ji_dtype_bytes(dtype) - 1);
    bits &= top | (top - 1);
    if (ji_dtype_is_integer(dtype) && !ji_dtype_is_unsigned(dtype))
        bits = (bits ^ top) - top;
    return ji_scalar_intern(l, (ji_scalar){.dtype = dtype, .bits = bits});
}

/* A sum, product or quotient of floats may be taken in double and rounded: it rounds the same. */
static const ji_scalar *real_constant(ji_loops *l, ji_dtype dtype, double value) {
    if (dtype == JI_F64)
        return integer_constant(l, dtype, (uint64_t)ji_bits_of_real(value));
    float single = (float)value;
    uint32_t bits = 0;
    memcpy(&bits, &single, sizeof bits);
    return integer_constant(l, dtype, dtype == JI_F32 ? bits : ji_float_to_half(dtype, single));
}

static const ji_scalar *cast_constant(ji_loops *l, const ji_scalar *a, ji_dtype dtype) {
    if (ji_dtype_is_float(a->dtype)) {
        double value = real_of(a);
        if (ji_dtype_is_float(dtype))
            return real_constant(l, dtype, value);
        if (dtype == JI_BOOL)
            return integer_constant(l, dtype, value != 0);
        return fabs(value) < INT32_MAX ? integer_constant(l, dtype, (int64_t)value) : NULL;
    }
    if (!ji_dtype_is_float(dtype))
        return integer_constant(l, dtype, dtype == JI_BOOL ? a->bits != 0 : a->bits);
    bool is_unsigned = a->dtype == JI_U64;
    if (dtype == JI_F32)
        return real_constant(l, dtype, is_unsigned ? (float)a->bits : (float)(int64_t)a->bits);
    return real_constant(l, dtype, is_unsigned ? (double)a->bits : (double)(int64_t)a->bits);
}

static const ji_scalar *fold_cast(ji_loops *l, const ji_scalar *s) {
    const ji_scalar *a = s->operands[0];
    if (is_constant(a))
        return s->op == JI_OP_CAST ? cast_constant(l, a, s->dtype)
                                   : integer_constant(l, s->dtype, a->bits);
    if (s->op != JI_OP_CAST || a->kind != JI_SCALAR_OP || a->op != JI_OP_CAST)
        return NULL;

    /* Widening and narrowing back loses nothing. */
    const ji_scalar *original = a->operands[0];
    bool same_family = ji_dtype_is_float(a->dtype) == ji_dtype_is_float(s->dtype);
    bool wider = ji_dtype_bytes(a->dtype) > ji_dtype_bytes(s->dtype);
    return original->dtype == s->dtype && same_family && wider ? original : NULL;
}

static const ji_scalar *fold_reals(ji_loops *l, const ji_scalar *s, double a, double b) {
    switch (s->op) {
    case JI_OP_NEG:
        return real_constant(l, s->dtype, -a);
    case JI_OP_RECIPROCAL:
        return real_constant(l, s->dtype, 1 / a);
    case JI_OP_SQRT:
        return a >= 0 ? real_constant(l, s->dtype, sqrt(a)) : NULL;
    case JI_OP_ADD:
        return real_constant(l, s->dtype, a + b);
    case JI_OP_SUB:
        return real_constant(l, s->dtype, a - b);
    case JI_OP_MUL:
        return real_constant(l, s->dtype, a * b);
    case JI_OP_DIV:
        return real_constant(l, s->dtype, a / b);
    default:
        return NULL;
    }
}

static const ji_scalar *fold_integers(ji_loops *l, const ji_scalar *s, uint64_t a, uint64_t b) {
    switch (s->op) {
    case JI_OP_NEG:
        return integer_constant(l, s->dtype, -a);
    case JI_OP_ADD:
        return integer_constant(l, s->dtype, a + b);
    case JI_OP_SUB:
        return integer_constant(l, s->dtype, a - b);
    case JI_OP_MUL:
    case JI_OP_LOGICAL_AND:
        return integer_constant(l, s->dtype, a * b);
    case JI_OP_LOGICAL_NOT:
        return integer_constant(l, s->dtype, !a);
    default:
        return NULL;
    }
}

static bool equals(const ji_scalar *s, int32_t value) {
    if (!is_constant(s))
        return false;
    return ji_dtype_is_float(s->dtype) ? real_of(s) == value : s->bits == (uint64_t)value;
}

/* x + 0.0 is not among these: it turns -0.0 into 0.0. */
static const ji_scalar *fold_identity(const ji_scalar *s) {
    const ji_scalar *a = s->operands[0];
    const ji_scalar *b = s->operands[1];
    bool exact_zero = !ji_dtype_is_float(s->dtype);
    if (s->op == JI_OP_MUL && equals(a, 1))
        return b;
    if ((s->op == JI_OP_MUL || s->op == JI_OP_DIV) && equals(b, 1))
        return a;
    if (s->op == JI_OP_ADD && exact_zero && equals(a, 0))
        return b;
    if ((s->op == JI_OP_ADD || s->op == JI_OP_SUB) && exact_zero && equals(b, 0))
        return a;
    return NULL;
}

/* ---- Arithmetic on positions stays an expression, which loads and masks can see through. */

#define SMALL ((int64_t)1 << 28)

static ji_expr as_expr(const ji_scalar *s) {
    int64_t value = (int64_t)s->bits;
    if (s->dtype != JI_I64)
        return JI_NO_EXPR;
    if (is_constant(s))
        return value > -SMALL && value < SMALL ? value : JI_NO_EXPR;
    return s->kind == JI_SCALAR_EXPR ? s->index : JI_NO_EXPR;
}

static bool is_within(const ji_exprs *x, ji_expr e, int64_t limit) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    return ji_expr_low(x, e) >= -limit && ji_expr_high(x, e) <= limit &&
           (!node || (node->depth < 8 && node->estimate < SMALL && node->estimate > -SMALL));
}

/* Tensors wrap round and sizes do not, so the bounds must show that neither can overflow. */
static const ji_scalar *fold_positions(ji_loops *l, const ji_scalar *s) {
    ji_exprs *x = l->x;
    ji_expr a = as_expr(s->operands[0]);
    ji_expr b = as_expr(s->operands[1]);
    int64_t limit = s->op == JI_OP_MUL ? SMALL : -2 * JI_EXPR_LOWEST;
    if (a == JI_NO_EXPR || b == JI_NO_EXPR || !is_within(x, a, limit) || !is_within(x, b, limit))
        return NULL;
    switch (s->op) {
    case JI_OP_ADD:
        return ji_scalar_expr(l, JI_I64, ji_expr_add(x, a, b));
    case JI_OP_SUB:
        return ji_scalar_expr(l, JI_I64, ji_expr_sub(x, a, b));
    case JI_OP_MUL:
        return ji_scalar_expr(l, JI_I64, ji_expr_mul(x, a, b));
    case JI_OP_LT:
        return ji_scalar_expr(l, JI_BOOL, ji_expr_lt(x, a, b));
    case JI_OP_LE:
        return ji_scalar_expr(l, JI_BOOL, ji_expr_le(x, a, b));
    case JI_OP_GT:
        return ji_scalar_expr(l, JI_BOOL, ji_expr_lt(x, b, a));
    case JI_OP_GE:
        return ji_scalar_expr(l, JI_BOOL, ji_expr_le(x, b, a));
    default:
        return NULL;
    }
}

const ji_scalar *ji_scalar_fold(ji_loops *l, const ji_scalar *s) {
    const ji_scalar *a = s->operands[0];
    const ji_scalar *b = s->operand_count > 1 ? s->operands[1] : a;
    if (s->op == JI_OP_EXPRESSION)
        return NULL;
    if (s->op == JI_OP_CAST || s->op == JI_OP_BITCAST)
        return fold_cast(l, s);
    if (s->op == JI_OP_WHERE)
        return is_constant(a) ? s->operands[a->bits ? 1 : 2] : NULL;

    const ji_scalar *folded = NULL;
    if (is_constant(a) && is_constant(b))
        folded = ji_dtype_is_float(a->dtype) ? fold_reals(l, s, real_of(a), real_of(b))
                                             : fold_integers(l, s, a->bits, b->bits);
    if (!folded && s->operand_count == 2)
        folded = fold_identity(s);
    if (!folded && s->operand_count == 2)
        folded = fold_positions(l, s);
    return folded;
}
