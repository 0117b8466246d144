/* Building scalars. Types that no backend computes in are widened here, once for all of them. */
#include <stddef.h>
#include <string.h>

#include "ir/loops.h"

static void add_indirect_sources(ji_loops *l, ji_expr e, ji_scalar_list *list) {
    const ji_expr_node *node = ji_expr_node_of(l->x, e);
    if (!node || !node->has_indirect)
        return;
    if (node->kind == JI_EXPR_SYMBOL)
        JI_PUSH(l->arena, *list, ji_indirect_scalar(l, e));
    for (int32_t i = 0; i < node->count; i++)
        add_indirect_sources(l, node->operands[i], list);
}

void ji_scalar_sources(ji_loops *l, const ji_scalar *s, ji_scalar_list *list) {
    for (int32_t i = 0; i < s->operand_count; i++)
        JI_PUSH(l->arena, *list, s->operands[i]);
    add_indirect_sources(l, s->index, list);
    add_indirect_sources(l, s->mask, list);
}

const ji_scalar *ji_scalar_intern(ji_loops *l, ji_scalar scalar) {
    _Static_assert(offsetof(ji_scalar, bits) == 4 * sizeof(int32_t), "the key has no padding");
    size_t key_bytes = offsetof(ji_scalar, operands) + scalar.operand_count * sizeof(ji_scalar *);
    ji_map_value *slot = ji_map_at(l->arena, &l->interned, &scalar, key_bytes);
    if (slot->pointer)
        return slot->pointer;

    ji_scalar_list indirect = {0};
    add_indirect_sources(l, scalar.index, &indirect);
    add_indirect_sources(l, scalar.mask, &indirect);
    scalar.level = 0;
    for (int32_t i = 0; i < indirect.count; i++)
        scalar.level = JI_MAX(scalar.level, indirect.items[i]->level);
    for (int32_t i = 0; i < scalar.operand_count; i++)
        scalar.level = JI_MAX(scalar.level, scalar.operands[i]->level);
    scalar.level += scalar.kind == JI_SCALAR_REDUCE;
    scalar.id = l->marks.count;
    JI_PUSH(l->arena, l->marks, 0);
    slot->pointer = ji_arena_copy(l->arena, &scalar, 1, sizeof scalar);
    return slot->pointer;
}

static const ji_scalar *fold_check(ji_loops *l, const ji_scalar *check) {
    const ji_scalar *a = check->operands[0];
    JI_ASSERT(l->arena, a != NULL);
    ji_expr e = JI_NO_EXPR;
    if (a->kind == JI_SCALAR_EXPR || a->kind == JI_SCALAR_CONSTANT)
        e = a->kind == JI_SCALAR_EXPR ? a->index : (int64_t)a->bits;
    if (e == JI_NO_EXPR || (a->kind == JI_SCALAR_CONSTANT && !ji_is_constant(e)))
        return NULL;
    if (check->kind == JI_SCALAR_CHECK_DIVISOR)
        return ji_expr_ne(l->x, e, 0) == 1 ? a : NULL;
    return ji_expr_le(l->x, 0, e) == 1 && ji_expr_lt(l->x, e, check->index) == 1 ? a : NULL;
}

static const ji_scalar *fold_expr(ji_loops *l, const ji_scalar *s) {
    double real = 0;
    if (!ji_expr_as_double(l->x, s->index, &real))
        return NULL;
    int64_t bits = s->dtype == JI_F64 ? ji_bits_of_real(real) : s->index;
    return ji_scalar_intern(l, (ji_scalar){.dtype = s->dtype, .bits = (uint64_t)bits});
}

const ji_scalar *ji_scalar_make(ji_loops *l, ji_scalar scalar) {
    const ji_scalar *folded = NULL;
    if (scalar.kind == JI_SCALAR_OP)
        folded = ji_scalar_fold(l, &scalar);
    else if (scalar.kind == JI_SCALAR_EXPR)
        folded = fold_expr(l, &scalar);
    else if (scalar.kind == JI_SCALAR_LOAD && scalar.mask == 0)
        folded = ji_scalar_intern(l, (ji_scalar){.dtype = scalar.dtype});
    else if (scalar.kind == JI_SCALAR_CHECK_INDEX || scalar.kind == JI_SCALAR_CHECK_DIVISOR)
        folded = fold_check(l, &scalar);
    return folded ? folded : ji_scalar_intern(l, scalar);
}

const ji_scalar *ji_scalar_integer(ji_loops *l, ji_dtype dtype, int64_t value) {
    const ji_scalar *wide = ji_scalar_intern(l, (ji_scalar){.dtype = JI_I64, .bits = value});
    return ji_scalar_cast(l, wide, dtype);
}

const ji_scalar *ji_scalar_expr(ji_loops *l, ji_dtype dtype, ji_expr e) {
    return ji_scalar_make(l, (ji_scalar){.kind = JI_SCALAR_EXPR, .dtype = dtype, .index = e});
}

const ji_scalar *ji_scalar_load(ji_loops *l, const ji_buffer *buffer, ji_expr offset,
                                ji_expr mask) {
    ji_scalar load = {.kind = JI_SCALAR_LOAD, .dtype = buffer->dtype, .buffer = buffer};
    load.index = offset;
    load.mask = mask;
    const ji_scalar *s = ji_scalar_make(l, load);
    return ji_dtype_is_half(s->dtype) ? ji_scalar_cast(l, s, JI_F32) : s;
}

ji_expr ji_scalar_as_index(ji_loops *l, const ji_scalar *checked, ji_expr extent) {
    if (checked->kind == JI_SCALAR_CONSTANT || checked->kind == JI_SCALAR_EXPR)
        return checked->kind == JI_SCALAR_EXPR ? checked->index : (int64_t)checked->bits;
    ji_symbol symbol = {.kind = JI_SYMBOL_INDIRECT, .owner = checked, .extent = extent};
    symbol.name = ji_format(l->arena, "v%d", checked->id);

    /* The bounds leave room for 1, so that folding never drops the symbol, and its check with it.
     */
    return ji_expr_symbol(l->x, symbol, 0, JI_MAX(ji_expr_high(l->x, extent), 2) - 1);
}

const ji_scalar *ji_indirect_scalar(const ji_loops *l, ji_expr symbol) {
    return ji_expr_as_symbol(l->x, symbol)->owner;
}

/* ---- Arithmetic */

static ji_dtype widened(ji_dtype dtype) {
    if (ji_dtype_is_half(dtype))
        return JI_F32;
    if (dtype == JI_U32)
        return JI_I64;
    return ji_dtype_is_integer(dtype) && ji_dtype_bytes(dtype) < 4 ? JI_I32 : dtype;
}

static const ji_scalar *apply(ji_loops *l, ji_op op, ji_dtype dtype, const ji_scalar *a,
                              const ji_scalar *b) {
    ji_scalar s = {.kind = JI_SCALAR_OP, .op = op, .dtype = dtype, .operands = {a, b}};
    s.operand_count = b ? 2 : 1;
    return ji_scalar_make(l, s);
}

/* A narrow type converts only to and from its widened one. */
const ji_scalar *ji_scalar_cast(ji_loops *l, const ji_scalar *a, ji_dtype dtype) {
    if (a->dtype == dtype)
        return a;
    ji_dtype steps[] = {widened(a->dtype), widened(dtype), dtype};
    for (int32_t i = 0; i < JI_COUNT(steps); i++) {
        if (a->dtype != steps[i])
            a = apply(l, JI_OP_CAST, steps[i], a, NULL);
    }
    return a;
}

const ji_scalar *ji_scalar_where(ji_loops *l, const ji_scalar *condition, const ji_scalar *a,
                                 const ji_scalar *b) {
    ji_scalar s = {.kind = JI_SCALAR_OP, .op = JI_OP_WHERE, .dtype = a->dtype, .operand_count = 3};
    memcpy(s.operands, (const ji_scalar *[]){condition, a, b}, 3 * sizeof(ji_scalar *));
    return ji_scalar_make(l, s);
}

static ji_op op_on_bools(ji_op op) {
    switch (op) {
    case JI_OP_ADD:
    case JI_OP_MAXIMUM:
    case JI_OP_BITWISE_OR:
        return JI_OP_LOGICAL_OR;
    case JI_OP_MUL:
    case JI_OP_MINIMUM:
    case JI_OP_BITWISE_AND:
        return JI_OP_LOGICAL_AND;
    case JI_OP_NE:
    case JI_OP_BITWISE_XOR:
        return JI_OP_LOGICAL_XOR;
    case JI_OP_BITWISE_NOT:
        return JI_OP_LOGICAL_NOT;
    default:
        return op;
    }
}

const ji_scalar *ji_scalar_op(ji_loops *l, ji_op op, const ji_scalar *a, const ji_scalar *b) {
    ji_dtype dtype = a->dtype;
    if (!ji_dtype_is_float(dtype) && (op == JI_OP_FMAX || op == JI_OP_FMIN))
        op = op == JI_OP_FMAX ? JI_OP_MAXIMUM : JI_OP_MINIMUM;
    op = dtype == JI_BOOL ? op_on_bools(op) : op;
    ji_typing typing = ji_ops[op].typing;
    if (typing == JI_TYPING_LOGICAL)
        return apply(l, op, JI_BOOL, a, b);
    if (typing == JI_TYPING_ROUNDING && !ji_dtype_is_float(dtype))
        return a;

    ji_dtype wide = dtype == JI_BOOL ? JI_I32 : widened(dtype);
    a = ji_scalar_cast(l, a, wide);
    b = b ? ji_scalar_cast(l, b, wide) : NULL;
    if (typing == JI_TYPING_DIVISION && ji_dtype_is_integer(wide)) {
        ji_scalar check = {.kind = JI_SCALAR_CHECK_DIVISOR, .dtype = wide, .operands = {b}};
        check.operand_count = 1;
        b = ji_scalar_make(l, check);
    }
    if (typing == JI_TYPING_COMPARE || typing == JI_TYPING_CLASSIFY)
        return apply(l, op, JI_BOOL, a, b);
    return ji_scalar_cast(l, apply(l, op, wide, a, b), dtype);
}
