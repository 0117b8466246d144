/* The element of a node at an index, as a scalar. place.c bounds how deep this recurses. */
#include <string.h>

#include "ir/lower.h"
#include "tensor/tensor.h"

const ji_scalar *ji_broadcast_at(ji_lowering *lowering, ji_value node, int32_t rank,
                                 const ji_expr *shape, const ji_expr *index, ji_expr mask) {
    ji_exprs *x = lowering->x;
    ji_expr own[JI_MAX_RANK] = {0};
    for (int32_t axis = 0, from = rank - node->rank; axis < node->rank; axis++, from++) {
        ji_expr size = node->shape[axis];
        own[axis] = index[from];
        if (size != shape[from])
            own[axis] = ji_expr_mul(x, index[from], ji_expr_ne(x, size, 1));
    }
    return ji_value_at(lowering, node, own, mask);
}

/* A conversion to a 16-bit float rounds, though the result is held as f32. */
static const ji_scalar *convert(ji_loops *l, const ji_scalar *s, ji_dtype dtype) {
    return ji_scalar_cast(l, ji_scalar_cast(l, s, dtype), ji_compute_dtype(dtype));
}

static bool only_selects(ji_op op) {
    return op == JI_OP_WHERE || op == JI_OP_MAXIMUM || op == JI_OP_MINIMUM || op == JI_OP_FMAX ||
           op == JI_OP_FMIN || ji_ops[op].typing == JI_TYPING_COMPARE;
}

/* Arithmetic on 16-bit floats takes a literal at f32 precision, as PyTorch's does. */
static const ji_scalar *operand_at(ji_lowering *lowering, ji_value node, int32_t i, ji_dtype dtype,
                                   const ji_expr *index, ji_expr mask) {
    ji_value input = node->inputs[i];
    const ji_scalar *s = ji_broadcast_at(lowering, input, node->rank, node->shape, index, mask);
    if (input->dtype == dtype || (input->weak && !only_selects(node->op)))
        dtype = ji_compute_dtype(dtype);
    return convert(lowering->l, s, dtype);
}

static const ji_scalar *pointwise_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                                     ji_expr mask) {
    ji_loops *l = lowering->l;
    ji_dtype dtype = ji_operand_dtype(node);
    const ji_scalar *a = operand_at(lowering, node, 0, dtype, index, mask);
    const ji_scalar *b = NULL;
    if (node->input_count > 1)
        b = operand_at(lowering, node, 1, dtype, index, mask);
    if (b && ji_ops[node->op].typing == JI_TYPING_DIVISION && ji_dtype_is_integer(dtype))
        b = ji_scalar_where(l, ji_scalar_expr(l, JI_BOOL, mask), b, ji_scalar_integer(l, dtype, 1));
    return ji_scalar_op(l, node->op, a, b);
}

/* An EXPRESSION, or an overridden op, whose operands are converted just as the op's would be. */
static const ji_scalar *formula_at(ji_lowering *lowering, ji_value node, const char *text,
                                   const ji_expr *index, ji_expr mask) {
    ji_scalar_list operands = {0};
    for (int32_t i = 0; i < node->input_count; i++) {
        ji_dtype dtype = node->op == JI_OP_WHERE && i == 0 ? JI_BOOL : ji_operand_dtype(node);
        if (node->op == JI_OP_EXPRESSION)
            dtype = ji_expression_operand_dtype(node, i);
        const ji_scalar *operand = operand_at(lowering, node, i, dtype, index, mask);
        JI_PUSH(lowering->l->arena, operands, operand);
    }
    return ji_scalar_formula(lowering->l, node->op, text, ji_compute_dtype(node->dtype), operands,
                             mask);
}

static const ji_scalar *bitcast_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                                   ji_expr mask) {
    ji_loops *l = lowering->l;
    ji_value input = node->inputs[0];
    ji_scalar s = {.kind = JI_SCALAR_OP, .op = JI_OP_BITCAST, .dtype = node->dtype};
    s.operand_count = 1;
    s.operands[0] = ji_scalar_cast(l, ji_value_at(lowering, input, index, mask), input->dtype);
    return convert(l, ji_scalar_make(l, s), node->dtype);
}

static const ji_scalar *element_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                                   ji_expr mask) {
    ji_loops *l = lowering->l;
    switch (node->op) {
    case JI_OP_LITERAL:
        return ji_scalar_intern(l, (ji_scalar){.dtype = node->dtype, .bits = node->bits});
    case JI_OP_FROM_SIZE:
        return ji_scalar_expr(l, node->dtype, node->attrs[0]);
    case JI_OP_IOTA:
        return ji_scalar_expr(l, JI_I64, index[0]);
    case JI_OP_CAST:
        return convert(l, ji_value_at(lowering, node->inputs[0], index, mask), node->dtype);
    case JI_OP_BITCAST:
        return bitcast_at(lowering, node, index, mask);
    case JI_OP_WHERE: {
        const ji_scalar *condition = operand_at(lowering, node, 0, JI_BOOL, index, mask);
        const ji_scalar *a = operand_at(lowering, node, 1, node->dtype, index, mask);
        const ji_scalar *b = operand_at(lowering, node, 2, node->dtype, index, mask);
        return ji_scalar_where(l, condition, a, b);
    }
    default: {
        ji_scalar s = {.kind = JI_SCALAR_OP, .op = JI_OP_RANDOM_BITS, .dtype = JI_U64};
        for (; s.operand_count < 2; s.operand_count++)
            s.operands[s.operand_count] =
                operand_at(lowering, node, s.operand_count, JI_I64, index, mask);
        return ji_scalar_intern(l, s);
    }
    }
}

static bool is_zero_unless(const ji_scalar *s, ji_expr mask) {
    while (s->kind == JI_SCALAR_OP && s->op == JI_OP_CAST)
        s = s->operands[0];
    return s->kind == JI_SCALAR_LOAD && s->mask == mask;
}

const ji_scalar *ji_padded_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                              ji_expr mask, ji_expr inside, ji_value fill) {
    ji_loops *l = lowering->l;
    mask = ji_expr_and(l->x, mask, inside);
    const ji_scalar *s = ji_value_at(lowering, node, index, mask);
    const ji_scalar *outside = ji_scalar_integer(l, s->dtype, 0);
    if (fill)
        outside = ji_value_at(lowering, fill, index, 1);
    if (outside->kind == JI_SCALAR_CONSTANT && outside->bits == 0 && is_zero_unless(s, mask))
        return s;
    return ji_scalar_where(l, ji_scalar_expr(l, JI_BOOL, inside), s, outside);
}

static const ji_scalar *view_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                                ji_expr mask) {
    ji_value input = node->inputs[0];
    if (node->op == JI_OP_EXPAND)
        return ji_broadcast_at(lowering, input, node->rank, node->shape, index, mask);
    ji_expr source[JI_MAX_RANK];
    ji_expr inside = ji_view_index(lowering->x, node, index, source);
    if (inside == 1)
        return ji_value_at(lowering, input, source, mask);
    ji_value fill = node->input_count > 1 ? node->inputs[1] : NULL;
    return ji_padded_at(lowering, input, source, mask, inside, fill);
}

/* A bad index is an error even where the source, such as a constant, does not depend on it. */
static const ji_scalar *keep_check(ji_loops *l, const ji_scalar *s, const ji_scalar *check) {
    ji_scalar_list needed = ji_scalar_closure(l, s);
    for (int32_t i = 0; i < needed.count; i++) {
        if (needed.items[i] == check)
            return s;
    }
    return ji_scalar_where(l, ji_scalar_cast(l, check, JI_BOOL), s, s);
}

static const ji_scalar *gather_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                                  ji_expr mask) {
    ji_expr source[JI_MAX_RANK];
    ji_scalar_list checks = {0};
    ji_picked_index(lowering, node, index, mask, source, &checks);
    const ji_scalar *s = ji_value_at(lowering, node->inputs[0], source, mask);
    for (int32_t i = 0; i < checks.count; i++)
        s = keep_check(lowering->l, s, checks.items[i]);
    return s;
}

/* A number arrives as the bits of an i64 or of an f64. */
static const ji_scalar *number_at(ji_loops *l, ji_value node) {
    const ji_scalar *bits = ji_scalar_expr(l, JI_I64, ji_number_of(l->x, node));
    if (ji_dtype_is_float(node->dtype)) {
        ji_scalar real = {.kind = JI_SCALAR_OP, .op = JI_OP_BITCAST, .dtype = JI_F64};
        real.operand_count = 1;
        real.operands[0] = bits;
        bits = ji_scalar_intern(l, real);
    }
    return ji_scalar_cast(l, bits, ji_compute_dtype(node->dtype));
}

/* A constant whose elements are all alike goes into the code. */
static const ji_scalar *uniform_constant(ji_loops *l, const ji_tensor *tensor) {
    size_t width = (size_t)ji_dtype_bytes(tensor->dtype);
    size_t bytes = width * (size_t)ji_tensor_count(tensor);
    if (memcmp(tensor->data, (const char *)tensor->data + width, bytes - width) != 0)
        return NULL;
    ji_scalar raw = {.dtype = JI_U64};
    memcpy(&raw.bits, tensor->data, width);
    ji_scalar s = {.kind = JI_SCALAR_OP, .op = JI_OP_BITCAST, .dtype = tensor->dtype};
    s.operand_count = 1;
    s.operands[0] = &raw;
    return convert(l, ji_scalar_fold(l, &s), tensor->dtype);
}

static const ji_scalar *load_at(ji_loops *l, ji_value node, const ji_buffer *buffer,
                                const ji_expr *index, ji_expr mask) {
    if (node->op == JI_OP_INPUT && node->attrs[JI_INPUT_IS_SCALAR])
        return number_at(l, node);
    const ji_scalar *known = node->op == JI_OP_CONSTANT ? uniform_constant(l, node->tensor) : NULL;
    if (known)
        return known;
    return ji_scalar_load(l, buffer, ji_expr_offset(l->x, node->rank, index, buffer->strides),
                          mask);
}

static const ji_scalar *compute_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                                   ji_expr mask) {
    ji_loops *l = lowering->l;
    if (mask == 0 || ji_expr_product(l->x, node->rank, node->shape) == 0)
        return ji_scalar_integer(l, ji_compute_dtype(node->dtype), 0);
    const ji_buffer *buffer = lowering->places[node->id].buffer;
    if (buffer)
        return load_at(l, node, buffer, index, mask);
    JI_PUSH(l->arena, lowering->kernel->nodes, node);
    const char *text =
        node->op == JI_OP_EXPRESSION ? node->name : lowering->overrides->expressions[node->op];
    if (text)
        return formula_at(lowering, node, text, index, mask);
    switch (ji_ops[node->op].op_class) {
    case JI_CLASS_POINTWISE:
        return pointwise_at(lowering, node, index, mask);
    case JI_CLASS_ELEMENT:
        return element_at(lowering, node, index, mask);
    case JI_CLASS_VIEW:
        return view_at(lowering, node, index, mask);
    default:
        JI_ASSERT(l->arena, ji_ops[node->op].op_class == JI_CLASS_GATHER);
        return gather_at(lowering, node, index, mask);
    }
}

const ji_scalar *ji_value_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                             ji_expr mask) {
    ji_expr key[2 + JI_MAX_RANK] = {node->id, mask};
    for (int32_t axis = 0; axis < node->rank; axis++)
        key[2 + axis] = index[axis];
    ji_map_value *known =
        ji_map_at(lowering->l->arena, &lowering->values, key, (2 + node->rank) * sizeof *key);
    if (!known->pointer)
        known->pointer = (void *)compute_at(lowering, node, index, mask);
    return known->pointer;
}
