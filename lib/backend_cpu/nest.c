/* Choosing which axes a kernel's tiles span. It affects speed alone. */
#include <stdlib.h>

#include "backend_cpu/emit.h"

enum {
    SHORT_AXIS = 8,
    LONG_ROW = 16, /* long enough to be a tile by itself */
    SMALL_TILE = 64,
    NEAR = 4, /* a step that still uses a fair part of each cache line */
};

typedef struct access {
    ji_expr offset;
    int32_t weight;
} access;

typedef JI_ARRAY(access) access_list;

static access_list accesses_of(ji_loops *l, const ji_kernel *k) {
    access_list list = {0};
    ji_axis_list inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind == JI_SCALAR_LOAD)
            JI_PUSH(l->arena, list, (access){s->index, 2});
    }
    for (int32_t i = 0; i < k->stores.count; i++) {
        ji_expr offset = k->stores.items[i].offset;
        if (k->form != JI_FORM_REDUCE || ji_axes_appear_in(l, inner, offset))
            JI_PUSH(l->arena, list, (access){offset, 3});
    }
    return list;
}

/* About how far an offset moves with a variable. One that is not linear counts as far. */
static int64_t step_along(ji_exprs *x, ji_expr offset, ji_expr variable) {
    ji_linear_form form = ji_expr_linear(x, offset, variable, 0);
    if (ji_expr_mentions(x, form.rest, variable))
        return JI_TILE;
    return llabs(JI_MAX(ji_expr_estimate(x, form.row_step), -INT64_MAX));
}

static int64_t penalty(ji_exprs *x, access_list accesses, ji_axis axis) {
    int64_t total = 0;
    for (int32_t i = 0; i < accesses.count; i++) {
        int64_t step = step_along(x, accesses.items[i].offset, axis.index);
        if (step > 1)
            total += (int64_t)accesses.items[i].weight * (step > NEAR ? 4 : 1);
    }
    return total;
}

static void move_last(ji_axis_list axes, int32_t at) {
    ji_axis chosen = axes.items[at];
    for (; at + 1 < axes.count; at++)
        axes.items[at] = axes.items[at + 1];
    axes.items[at] = chosen;
}

/* Puts last the axis along which memory is closest. */
static void favour_memory(ji_exprs *x, access_list accesses, ji_axis_list axes) {
    int32_t best = axes.count - 1;
    for (int32_t i = best - 1; i >= 0; i--) {
        if (penalty(x, accesses, axes.items[i]) < penalty(x, accesses, axes.items[best]))
            best = i;
    }
    if (best >= 0)
        move_last(axes, best);
}

static int64_t length_of(const ji_exprs *x, ji_axis axis) {
    return JI_MIN(ji_expr_estimate(x, axis.extent), INT32_MAX);
}

/* If tiles would be tiny, their rows come from the longest axis instead. */
static void favour_length(const ji_exprs *x, ji_axis_list rows, ji_axis col) {
    int32_t best = rows.count - 1;
    if (best < 0 || length_of(x, rows.items[best]) * length_of(x, col) >= SMALL_TILE)
        return;
    for (int32_t i = best - 1; i >= 0; i--) {
        if (length_of(x, rows.items[i]) > length_of(x, rows.items[best]))
            best = i;
    }
    move_last(rows, best);
}

/* A small window, as in pooling, is better walked with a whole line of results in hand. */
static bool folds_columns(ji_exprs *x, access_list accesses, const ji_nest *nest) {
    if (nest->outer.count == 0 || nest->inner.count == 0)
        return false;
    ji_axis inner = ji_last_axis(nest->inner);
    return penalty(x, accesses, ji_last_axis(nest->outer)) < penalty(x, accesses, inner) ||
           (nest->inner.count > 1 && length_of(x, inner) < SHORT_AXIS);
}

ji_nest ji_choose_nest(ji_loops *l, const ji_kernel *k) {
    ji_exprs *x = l->x;
    access_list accesses = accesses_of(l, k);
    ji_nest nest = {.outer = ji_axes_with_role(l, k, JI_ROLE_OUTER)};
    bool may_reorder = k->form != JI_FORM_SCATTER;
    if (may_reorder)
        favour_memory(x, accesses, nest.outer);
    if (k->form == JI_FORM_REDUCE || k->form == JI_FORM_SCAN) {
        nest.inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
        if (!k->ordered)
            favour_memory(x, accesses, nest.inner);
        nest.partial = nest.outer_gives_columns = folds_columns(x, accesses, &nest);
    } else if (nest.outer.count) {
        JI_PUSH(l->arena, nest.inner, nest.outer.items[--nest.outer.count]);
        if (may_reorder)
            favour_memory(x, accesses, nest.outer);
    }
    if (may_reorder && !nest.outer_gives_columns)
        favour_length(x, nest.outer, ji_last_axis(nest.inner));
    ji_shape_tiles(l, &nest, k);
    return nest;
}

/* ---- The shape of tiles */

/* Whether the scalar needs a tile of indices only because its tiles have several rows. */
static bool wants_single_row(ji_exprs *x, const ji_scalar *s, ji_expr row, ji_expr col) {
    ji_bounds ignored;
    bool is_mask = s->kind == JI_SCALAR_EXPR && s->dtype == JI_BOOL;
    if (s->kind != JI_SCALAR_LOAD && !is_mask)
        return false;
    ji_expr mask = is_mask ? s->index : s->mask;
    if (!ji_mask_bounds(x, mask, row, col, &ignored))
        return ji_mask_bounds(x, mask, 0, col, &ignored);
    return !is_mask && ji_expr_linear(x, s->index, row, col).rest != 0 &&
           ji_expr_linear(x, s->index, 0, col).rest == 0;
}

void ji_shape_tiles(ji_loops *l, ji_nest *nest, const ji_kernel *k) {
    ji_exprs *x = l->x;
    ji_axis row = ji_row_axis(nest);
    ji_axis col = ji_col_axis(nest);
    nest->single_row = row.index == 0;
    for (int32_t i = 0; i < k->scalars.count && length_of(x, col) >= LONG_ROW; i++)
        nest->single_row |= wants_single_row(x, k->scalars.items[i], row.index, col.index);
    if (nest->single_row || k->form == JI_FORM_SCATTER)
        return;
    access_list accesses = accesses_of(l, k);
    for (int32_t i = 0; i < accesses.count; i++) {
        ji_linear_form form = ji_expr_linear(x, accesses.items[i].offset, row.index, col.index);
        nest->transposed |= form.row_step == 1 && ji_expr_estimate(x, form.col_step) > NEAR;
    }
    nest->partial |= nest->transposed;

    /* Rows that fill a tile by themselves make every tile a single row. */
    nest->single_row = !nest->partial && ji_expr_low(x, col.extent) > JI_TILE / 2;
}
