/* Choosing which axes a kernel's tiles span. It affects speed alone. */
#include "backend_cpu/emit.h"

enum {
    LONG_ROW = 16, /* long enough to be a tile by itself */
    SMALL_TILE = 64,
};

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
    ji_move_last(rows, best);
}

ji_nest ji_choose_nest(ji_loops *l, const ji_kernel *k) {
    ji_exprs *x = l->x;
    ji_nest nest = {.outer = ji_axes_with_role(l, k, JI_ROLE_OUTER)};
    bool may_reorder = k->form != JI_FORM_SCATTER;
    if (may_reorder)
        ji_favour_memory(l, k, nest.outer);
    if (k->form == JI_FORM_REDUCE || k->form == JI_FORM_SCAN) {
        nest.inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
        if (!k->ordered)
            ji_favour_memory(l, k, nest.inner);
        nest.partial = nest.outer_gives_columns = ji_folds_columns(l, k, nest.outer, nest.inner);
    } else if (nest.outer.count) {
        JI_PUSH(l->arena, nest.inner, nest.outer.items[--nest.outer.count]);
        if (may_reorder)
            ji_favour_memory(l, k, nest.outer);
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
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (k->scalars.items[i]->kind == JI_SCALAR_LOAD)
            nest->transposed |=
                ji_is_transposed(x, k->scalars.items[i]->index, row.index, col.index);
    }
    for (int32_t i = 0; i < k->stores.count; i++)
        nest->transposed |= ji_is_transposed(x, k->stores.items[i].offset, row.index, col.index);
    nest->partial |= nest->transposed;

    /* Rows that fill a tile by themselves make every tile a single row. */
    nest->single_row = !nest->partial && ji_expr_low(x, col.extent) > JI_TILE / 2;
}
