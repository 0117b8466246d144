/* Views and indexing as maps from an index into their result to an index into their source. */
#include <string.h>

#include "ir/lower.h"

static ji_expr flatten(ji_exprs *x, int32_t rank, const ji_expr *shape, const ji_expr *index) {
    ji_expr strides[JI_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++)
        strides[axis] = ji_expr_product(x, rank - axis - 1, shape + axis + 1);
    return ji_expr_offset(x, rank, index, strides);
}

static void unflatten(ji_exprs *x, int32_t rank, const ji_expr *shape, ji_expr position,
                      ji_expr *index) {
    bool leading = true; /* the first digit is in range without a modulo */
    for (int32_t axis = 0; axis < rank; axis++) {
        index[axis] = 0;
        if (shape[axis] == 1)
            continue;
        ji_expr stride = ji_expr_product(x, rank - axis - 1, shape + axis + 1);
        ji_expr digit = ji_expr_floor_div(x, position, stride);
        index[axis] = leading ? digit : ji_expr_mod(x, digit, shape[axis]);
        leading = false;
    }
}

/* Axes are taken in groups with equal products, so that those a reshape leaves alone pass through
 * as they are. Whatever cannot be matched up falls into one last group. */
static void reshape_index(ji_exprs *x, ji_value node, const ji_expr *index, ji_expr *source) {
    ji_value input = node->inputs[0];
    for (int32_t to = 0, from = 0; from < input->rank;) {
        int32_t to_end = to;
        int32_t from_end = from + 1;
        for (;;) {
            ji_expr taken = ji_expr_product(x, to_end - to, node->shape + to);
            ji_expr given = ji_expr_product(x, from_end - from, input->shape + from);
            if (taken == given || (to_end == node->rank && from_end == input->rank))
                break;
            bool short_of = ji_expr_exact_div(x, taken, given) == JI_NO_EXPR;
            if (to_end < node->rank && (short_of || from_end == input->rank))
                to_end++;
            else
                from_end++;
        }
        ji_expr position = flatten(x, to_end - to, node->shape + to, index + to);
        unflatten(x, from_end - from, input->shape + from, position, source + from);
        to = to_end;
        from = from_end;
    }
}

static ji_expr pad_axis(ji_exprs *x, ji_pad_mode mode, ji_expr i, ji_expr size) {
    ji_expr last = ji_expr_sub(x, size, 1);
    if (mode == JI_PAD_REPLICATE)
        return ji_expr_min(x, ji_expr_max(x, i, 0), last);
    if (mode == JI_PAD_CIRCULAR)
        return ji_expr_mod(x, i, size);
    if (mode == JI_PAD_CONSTANT)
        return i;
    i = ji_expr_max(x, i, ji_expr_sub(x, 0, i));
    return ji_expr_min(x, i, ji_expr_sub(x, ji_expr_mul(x, 2, last), i));
}

static ji_expr pad_index(ji_exprs *x, ji_value node, ji_expr *source) {
    ji_pad_mode mode = (ji_pad_mode)node->attrs[0];
    ji_expr inside = 1;
    for (int32_t i = 1; i < node->attr_count; i += 2) {
        int32_t axis = node->rank - 1 - i / 2;
        ji_expr before = node->attrs[i];
        ji_expr after = node->attrs[i + 1];
        ji_expr size = node->inputs[0]->shape[axis];
        if (before == 0 && after == 0)
            continue;
        source[axis] = pad_axis(x, mode, ji_expr_sub(x, source[axis], before), size);
        if (mode == JI_PAD_CONSTANT && before != 0)
            inside = ji_expr_and(x, inside, ji_expr_le(x, 0, source[axis]));
        if (mode == JI_PAD_CONSTANT && after != 0)
            inside = ji_expr_and(x, inside, ji_expr_lt(x, source[axis], size));
    }
    return inside;
}

ji_expr ji_view_index(ji_exprs *x, ji_value node, const ji_expr *index, ji_expr *source) {
    ji_value input = node->inputs[0];
    const ji_expr *attrs = node->attrs;
    memcpy(source, index, JI_MIN(node->rank, input->rank) * sizeof *index);
    switch (node->op) {
    case JI_OP_RESHAPE:
        reshape_index(x, node, index, source);
        return 1;
    case JI_OP_PERMUTE:
        for (int32_t axis = 0; axis < node->rank; axis++)
            source[attrs[axis]] = index[axis];
        return 1;
    case JI_OP_NARROW:
        source[attrs[0]] = ji_expr_add(x, attrs[1], ji_expr_mul(x, index[attrs[0]], attrs[3]));
        return 1;
    case JI_OP_UNFOLD:
        if (input->rank > 0)
            source[attrs[0]] =
                ji_expr_offset(x, 2, (ji_expr[]){index[attrs[0]], index[input->rank]}, attrs + 2);
        return 1;
    case JI_OP_AS_STRIDED: {
        ji_expr position = ji_expr_offset(x, node->rank, index, attrs + 1 + node->rank);
        unflatten(x, input->rank, input->shape, ji_expr_add(x, attrs[0], position), source);
        return 1;
    }
    default:
        JI_ASSERT(x->arena, node->op == JI_OP_PAD);
        return pad_index(x, node, source);
    }
}

/* ---- Indexing by tensors */

/* NumPy's rule, of which index_select is a case: the index tensors broadcast to one shape, which
 * takes the place of their axes if those are adjacent, and otherwise comes first. */
typedef struct picking {
    ji_value tensors[JI_MAX_RANK]; /* by axis of the source, or NULL */
    int32_t place;
    int32_t rank;
    ji_expr shape[JI_MAX_RANK];
} picking;

static picking picking_of(ji_exprs *x, ji_value node) {
    picking p = {.place = -1};
    int32_t first_input = node->op == JI_OP_INDEX_PUT ? 2 : 1;
    int32_t first_axis = node->op == JI_OP_INDEX_SELECT ? (int32_t)node->attrs[0] : 0;
    for (int32_t i = first_input; i < node->input_count; i++) {
        ji_value tensor = node->inputs[i];
        int32_t axis = first_axis + i - first_input;
        if (!tensor)
            continue;
        if (p.place < 0)
            p.place = axis;
        else if (!p.tensors[axis - 1])
            p.place = 0;
        p.tensors[axis] = tensor;
        p.rank = JI_MAX(p.rank, tensor->rank);
    }
    for (int32_t back = 1; back <= p.rank; back++) {
        ji_expr size = 1;
        for (int32_t axis = 0; axis < JI_MAX_RANK; axis++) {
            ji_value tensor = p.tensors[axis];
            if (tensor && back <= tensor->rank)
                size = ji_expr_broadcast(x, size, tensor->shape[tensor->rank - back]);
        }
        p.shape[p.rank - back] = size;
    }
    return p;
}

int32_t ji_picking_shape(ji_exprs *x, ji_value node, ji_expr *shape) {
    if (node->op != JI_OP_INDEX_PUT) {
        ji_value model = node->op == JI_OP_SCATTER ? node->inputs[2] : node;
        memcpy(shape, model->shape, model->rank * sizeof *shape);
        return model->rank;
    }
    picking p = picking_of(x, node);
    int32_t rank = 0;
    for (int32_t axis = 0; axis < node->rank; axis++) {
        for (int32_t i = 0; axis == p.place && i < p.rank; i++)
            shape[rank++] = p.shape[i];
        if (!p.tensors[axis])
            shape[rank++] = node->shape[axis];
    }
    return rank;
}

/* An empty axis is only ever indexed under a false mask, where the index is 0 and must pass. */
static ji_expr checked_index(ji_loops *l, const ji_scalar *raw, ji_expr size, bool wrap,
                             ji_expr mask, ji_scalar_list *checks) {
    raw = ji_scalar_where(l, ji_scalar_expr(l, JI_BOOL, mask), ji_scalar_cast(l, raw, JI_I64),
                          ji_scalar_integer(l, JI_I64, 0));
    ji_scalar check = {.kind = JI_SCALAR_CHECK_INDEX, .dtype = JI_I64, .bits = wrap};
    check.operand_count = 1;
    check.operands[0] = raw;
    check.index = ji_expr_max(l->x, size, 1);
    const ji_scalar *checked = ji_scalar_make(l, check);
    if (checked->kind == JI_SCALAR_CHECK_INDEX)
        JI_PUSH(l->arena, *checks, checked);
    return ji_scalar_as_index(l, checked, size);
}

void ji_picked_index(ji_lowering *lowering, ji_value node, const ji_expr *index, ji_expr mask,
                     ji_expr *source, ji_scalar_list *checks) {
    ji_loops *l = lowering->l;
    ji_value input = node->inputs[0];
    if (node->op == JI_OP_GATHER || node->op == JI_OP_SCATTER) {
        ji_value indices = node->inputs[node->input_count - 1];
        int64_t axis = node->attrs[0];
        memcpy(source, index, indices->rank * sizeof *index);
        source[axis] = checked_index(l, ji_value_at(lowering, indices, index, mask),
                                     input->rank ? input->shape[axis] : 1, false, mask, checks);
        return;
    }
    picking p = picking_of(l->x, node);
    const ji_expr *next = index;
    for (int32_t axis = 0; axis < JI_MAX(input->rank, 1); axis++) {
        next += axis == p.place ? p.rank : 0;
        if (!p.tensors[axis]) {
            source[axis] = *next++;
            continue;
        }
        const ji_scalar *raw =
            ji_broadcast_at(lowering, p.tensors[axis], p.rank, p.shape, index + p.place, mask);
        source[axis] = checked_index(l, raw, input->rank ? input->shape[axis] : 1,
                                     node->op != JI_OP_INDEX_SELECT, mask, checks);
    }
}
