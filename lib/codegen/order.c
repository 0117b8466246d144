/* Which of a kernel's axes to walk fastest, judged by the strides of its loads and stores. */
#include <stdlib.h>

#include "codegen/unit.h"

enum {
    NEAR = 4, /* a step that still uses a fair part of each cache line */
    SHORT_AXIS = 8,
    LOAD_WEIGHT = 2,
    STORE_WEIGHT = 3,
};

/* A step that is not linear counts as far. */
static int64_t step_penalty(ji_exprs *x, ji_expr offset, ji_expr variable) {
    ji_linear_form form = ji_expr_linear(x, offset, variable, 0);
    int64_t step = llabs(JI_MAX(ji_expr_estimate(x, form.row_step), -INT64_MAX));
    return step > NEAR || ji_expr_mentions(x, form.rest, variable) ? 4 : step > 1;
}

static int64_t stride_penalty(ji_loops *l, const ji_kernel *k, ji_axis axis) {
    int64_t total = 0;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (k->scalars.items[i]->kind == JI_SCALAR_LOAD)
            total += LOAD_WEIGHT * step_penalty(l->x, k->scalars.items[i]->index, axis.index);
    }
    ji_axis_list inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
    for (int32_t i = 0; i < k->stores.count; i++) {
        ji_expr offset = k->stores.items[i].offset;
        if (k->form != JI_FORM_REDUCE || ji_axes_appear_in(l, inner, offset))
            total += STORE_WEIGHT * step_penalty(l->x, offset, axis.index);
    }
    return total;
}

void ji_move_last(ji_axis_list axes, int32_t at) {
    ji_axis chosen = axes.items[at];
    for (; at + 1 < axes.count; at++)
        axes.items[at] = axes.items[at + 1];
    axes.items[at] = chosen;
}

void ji_favour_memory(ji_loops *l, const ji_kernel *k, ji_axis_list axes) {
    if (axes.count < 2)
        return;
    int32_t best = 0;
    int64_t least = INT64_MAX;
    for (int32_t i = axes.count - 1; i >= 0 && least > 0; i--) {
        int64_t penalty = stride_penalty(l, k, axes.items[i]);
        best = penalty < least ? i : best;
        least = JI_MIN(least, penalty);
    }
    ji_move_last(axes, best);
}

bool ji_is_transposed(ji_exprs *x, ji_expr offset, ji_expr row, ji_expr col) {
    ji_linear_form form = ji_expr_linear(x, offset, row, col);
    return form.row_step == 1 && ji_expr_estimate(x, form.col_step) > NEAR;
}

/* A small window, as in pooling, is also better walked with a line of results in hand. */
bool ji_folds_columns(ji_loops *l, const ji_kernel *k, ji_axis_list outer, ji_axis_list inner) {
    if (outer.count == 0 || inner.count == 0)
        return false;
    ji_axis along = ji_last_axis(inner);
    return stride_penalty(l, k, ji_last_axis(outer)) < stride_penalty(l, k, along) ||
           (inner.count > 1 && ji_expr_estimate(l->x, along.extent) < SHORT_AXIS);
}
