/* Reading transposed operands by bands: many rows are turned at once, and then lie dense.
 *
 * Square tiles take a cache line or two from each of many pages, in every operand. That is the best
 * way only while the data is small or the rows are short, so a kernel may have both nests. */
#include "backend_cpu/emit.h"

enum {
    MOST_BANDS = 3,
    LEAST_COLS = 96,
    LEAST_POINTS = 1 << 15,
};

static bool runs_down(ji_loops *l, const ji_nest *nest, ji_expr offset) {
    return ji_is_transposed(l->x, offset, ji_row_axis(nest).index, ji_col_axis(nest).index);
}

static bool has_band(ji_loops *l, const ji_nest *nest, const ji_scalar *s) {
    return s->kind == JI_SCALAR_LOAD && runs_down(l, nest, s->index);
}

/* A band is read ahead of its rows, so it must be plain data that the kernel leaves alone. */
static bool can_turn(ji_loops *l, const ji_kernel *k, const ji_nest *nest, const ji_scalar *load) {
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (k->stores.items[i].buffer == load->buffer)
            return false;
    }
    ji_expr row = ji_row_axis(nest).index;
    return load->mask == 1 && ji_dtype_bytes(load->dtype) == 4 &&
           ji_expr_linear(l->x, load->index, row, ji_col_axis(nest).index).rest == 0;
}

ji_expr ji_suits_bands(ji_loops *l, const ji_kernel *k, const ji_nest *nest) {
    if (k->form == JI_FORM_SCATTER || nest->inner.count != 1 || nest->outer.count == 0)
        return 0;
    for (int32_t i = 0; i < k->stores.count; i++) {
        ji_expr offset = k->stores.items[i].offset;
        if (ji_axes_appear_in(l, nest->inner, offset) && runs_down(l, nest, offset))
            return 0;
    }
    int32_t bands = 0;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (has_band(l, nest, s) && (++bands > MOST_BANDS || !can_turn(l, k, nest, s)))
            return 0;
    }
    ji_exprs *x = l->x;
    ji_expr cols = ji_col_axis(nest).extent;
    ji_expr needs[] = {
        ji_expr_lt(x, LEAST_COLS - 1, cols),
        ji_expr_lt(x, cols, JI_BAND_COLS + 1),
        ji_expr_lt(x, JI_BAND_ROWS - 1, ji_row_axis(nest).extent),
        ji_expr_lt(x, LEAST_POINTS, ji_axes_extent(l, k->axes)),
    };
    ji_expr all = bands > 0;
    for (int32_t i = 0; i < JI_COUNT(needs); i++)
        all = ji_expr_min(x, all, needs[i]);
    return all;
}

void ji_open_bands(ji_function *f) {
    ji_unit *unit = f->unit;
    const ji_kernel *k = unit->kernel;
    ji_axis row = ji_row_axis(&f->nest);
    int32_t count = 0;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (!has_band(f->l, &f->nest, s))
            continue;
        ji_linear_form form = ji_form_at(f, s->index, JI_STAGE_TILE);
        const char *name = ji_format(f->l->arena, "turned%d", count);
        ji_emit(f, &f->stages[JI_STAGE_UNIFORM], NULL, NULL, NULL,
                "ji_band band%d = {JI_SLOT(%d), cols.end, %s};", count, count * JI_BAND_BYTES,
                ji_c_index(unit, form.col_step));
        const char *left = ji_c_index(unit, ji_expr_sub(f->l->x, row.extent, row.index));
        ji_emit(f, &f->stages[JI_STAGE_LINE], NULL, NULL, NULL,
                "const %s *const %s = %s(&band%d, %s, JI_LEAST(rows.end - row, %s));",
                ji_c_type(s->dtype), name, ji_import(unit, "ji_band_row", "band_row_32"), count,
                ji_c_address(unit, s->buffer, form.base), left);
        ji_map_at(f->l->arena, &f->bands, &s->id, sizeof s->id)->pointer = (void *)name;
        unit->workspace_bytes = ++count * JI_BAND_BYTES;
    }
}
