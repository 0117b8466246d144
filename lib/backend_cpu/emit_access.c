/* Loads and stores: strided where the offset is linear over the tile, and otherwise by index. */
#include <string.h>

#include "backend_cpu/emit.h"

/* The variables along the rows and the columns of a stage's tiles. A line is one row. */
static void variables_at(const ji_function *f, ji_stage stage, ji_expr *row, ji_expr *col) {
    ji_expr line = f->nest.outer_gives_columns ? f->col : f->row;
    *row = stage == JI_STAGE_TILE ? f->row : 0;
    *col = stage == JI_STAGE_TILE ? f->col : stage == JI_STAGE_LINE ? line : 0;
}

ji_linear_form ji_form_at(ji_function *f, ji_expr e, ji_stage stage) {
    ji_expr row = 0;
    ji_expr col = 0;
    variables_at(f, stage, &row, &col);
    return ji_expr_linear(f->l->x, e, row, col);
}

bool ji_bounds_at(ji_function *f, ji_expr mask, ji_stage stage, const char **clip) {
    ji_expr row = 0;
    ji_expr col = 0;
    ji_bounds b;
    variables_at(f, stage, &row, &col);
    if (!ji_mask_bounds(f->l->x, mask, row, col, &b))
        return false;
    ji_text text = {.arena = f->l->arena};
    ji_expr fields[] = {b.begin[0], b.end[0], b.begin[1], b.end[1]};
    for (int32_t i = 0; i < JI_COUNT(fields); i++)
        ji_print(&text, "%s%s", i ? ", " : "&(ji_clip){", ji_c_index(f->unit, fields[i]));
    ji_print(&text, "}");
    *clip = text.data;
    return true;
}

const char *ji_import_sized(ji_function *f, const char *type, const char *stem, ji_dtype dtype) {
    int bits = 8 * (int)ji_dtype_bytes(dtype);
    return ji_import(f->unit, type, ji_format(f->l->arena, "%s_%d", stem, bits));
}

const char *ji_import_typed(ji_function *f, const char *type, const char *stem, ji_dtype dtype) {
    return ji_import(f->unit, type, ji_format(f->l->arena, "%s_%s", stem, ji_dtype_name(dtype)));
}

/* ---- Strided places */

ji_place ji_block_place(void) {
    return (ji_place){"block->data + (row - block->row) * block->row_step + (col - block->col)",
                      "block->row_step", "1", false, NULL};
}

static const char *ahead_down_columns(ji_function *f, ji_expr offset) {
    ji_expr step = ji_expr_linear(f->l->x, offset, ji_row_axis(&f->nest).index, 0).row_step;
    return step ? ji_format(f->l->arena, "tile.rows * %s", ji_c_index(f->unit, step)) : NULL;
}

/* Squares jump about in memory in a way that the hardware's prefetcher does not follow. */
static void fetch_next_square(ji_function *f, const ji_buffer *buffer, ji_place place,
                              ji_linear_form form) {
    ji_unit *unit = f->unit;
    ji_expr is_large = ji_expr_lt(f->l->x, JI_CACHED_POINTS, ji_buffer_count(f->l, buffer));
    bool has_runs =
        form.row_step != 0 && form.col_step != 0 && (form.row_step == 1 || form.col_step == 1);
    if (is_large == 0 || !has_runs || unit->kernel->form != JI_FORM_MAP)
        return;
    int width = (int)ji_dtype_bytes(buffer->dtype);
    ji_emit(f, &f->head, NULL, NULL, NULL, "if (%s)\n    %s(&tile, %s, %s * %dLL, %s * %dLL);",
            ji_c_index(unit, is_large), ji_import(unit, "ji_fetch_beside", "fetch_beside"),
            place.address, place.row_step, width, place.col_step, width);
}

static ji_place place_of(ji_function *f, const ji_buffer *buffer, ji_expr offset, ji_stage stage) {
    ji_linear_form form = ji_form_at(f, offset, stage);
    JI_ASSERT(f->l->arena, form.rest == 0);
    ji_place place = {.address = ji_c_address(f->unit, buffer, offset)};
    place.row_step = ji_c_index(f->unit, form.row_step);
    place.col_step = ji_c_index(f->unit, form.col_step);
    bool rows_adjoin = !f->nest.partial && form.row_step == ji_col_axis(&f->nest).extent;
    place.is_dense = form.col_step == 1 && (stage != JI_STAGE_TILE || !f->row || rows_adjoin);
    if (stage == JI_STAGE_TILE && f->nest.transposed)
        fetch_next_square(f, buffer, place, form);
    if (stage != JI_STAGE_TILE || f->nest.transposed || form.col_step == 0)
        return place;
    if (f->nest.outer_gives_columns || f->rereads_rows)
        place.ahead = ahead_down_columns(f, offset);
    else if (place.is_dense)
        place.ahead = "tile.count";
    else if (!f->row)
        place.ahead = ji_format(f->l->arena, "tile.cols * %s", place.col_step);
    else if (form.row_step != 0)
        place.ahead = ji_format(f->l->arena, "(tile.rows > 1 ? tile.rows * %s : tile.cols * %s)",
                                place.row_step, place.col_step);
    return place;
}

static void note_stream(ji_function *f, ji_place place) {
    if (!place.ahead || f->streams.count == JI_STREAMS)
        return;
    const char *next = ji_format(f->l->arena, "%s + %s", place.address, place.ahead);
    if (!f->rereads_rows || !ji_map_at(f->l->arena, &f->fetched, next, strlen(next))->integer++)
        JI_PUSH(f->l->arena, f->streams, next);
}

/* Declares a tile that lies at a place if that is dense. If not, it is what the routine returns. */
static ji_tile_value *tile_at(ji_function *f, ji_place place, ji_dtype dtype, ji_stage stage,
                              const char *qualifier, const char *routine) {
    ji_tile_value *v = ji_new_tile(f, dtype, stage);
    const char *where = place.address;
    if (routine)
        where = ji_format(f->l->arena, "%s(&%s, @, %s, %s, %s)", routine, ji_shape_names[stage],
                          place.address, place.row_step, place.col_step);
    ji_emit(f, ji_early_code(f, stage), v, NULL, NULL, "%s%s *const %s = %s;", qualifier,
            ji_c_type(dtype), v->name, where);
    note_stream(f, place);
    return v;
}

ji_tile_value *ji_load_from(ji_function *f, ji_place place, ji_dtype dtype, ji_stage stage,
                            bool must_copy) {
    const char *routine = NULL;
    if (must_copy || !place.is_dense)
        routine = ji_import_sized(f, "ji_load", must_copy ? "copy" : "load", dtype);
    return tile_at(f, place, dtype, stage, "const ", routine);
}

/* The last op of a value that nothing has yet asked for writes straight to its place. */
void ji_store_to(ji_function *f, ji_place place, const ji_scalar *value, ji_stage stage) {
    bool is_direct = ji_is_arithmetic(value) && ji_natural_stage(f, value) == stage &&
                     !ji_known_tile(f, value, stage)->pointer &&
                     !ji_map_find(&f->reloads, &value->id, sizeof value->id);
    if (is_direct) {
        const char *routine =
            place.is_dense ? NULL : ji_import_sized(f, "ji_target", "target", value->dtype);
        ji_compute_into(f, value, stage, tile_at(f, place, value->dtype, stage, "", routine));
    }
    if (is_direct && place.is_dense)
        return;
    ji_tile_value *v = ji_tile_of(f, value, stage);
    ji_emit(f, &f->stages[stage], NULL, v, NULL, "%s(&%s, %s, %s, %s, %s);",
            ji_import_sized(f, "ji_store_tile", "store", value->dtype), ji_shape_names[stage],
            place.address, v->name, place.row_step, place.col_step);
}

/* ---- Tiles that repeat */

/* Whether a line's tile, made for the most steps of the inner loop, serves for fewer too. */
static bool can_spread_early(const ji_function *f) {
    return f->nest.outer_gives_columns || !f->nest.partial || !f->row;
}

static ji_tile_value *spread_early(ji_function *f, ji_place place, ji_dtype dtype, ji_stage stage) {
    bool has_rows = stage == JI_STAGE_LINE && !f->nest.outer_gives_columns;
    bool has_cols = stage == JI_STAGE_LINE && f->nest.outer_gives_columns;
    ji_tile_value *v = ji_new_tile(f, dtype, stage);
    ji_emit(f, &f->stages[stage], v, NULL, NULL,
            "const %s *const %s = %s(JI_SHAPE(%s, %s), @, %s, %s, %s);", ji_c_type(dtype), v->name,
            ji_import_sized(f, "ji_load", "load", dtype), has_rows ? "tile.rows" : "most_rows",
            has_cols ? "tile.cols" : "most_cols", place.address, place.row_step, place.col_step);
    return v;
}

ji_tile_value *ji_spread_line(ji_function *f, ji_tile_value *line) {
    bool across = !f->nest.outer_gives_columns;
    ji_place place = {line->name, across ? "1" : "0", across ? "0" : "1", false, NULL};
    ji_pin(line);
    if (!across && !f->row)
        return line;
    if (can_spread_early(f))
        return spread_early(f, place, line->dtype, JI_STAGE_LINE);
    return ji_load_from(f, place, line->dtype, JI_STAGE_TILE, false);
}

bool ji_can_load_early(const ji_function *f) {
    ji_expr length = ji_axes_extent(f->l, f->nest.inner);
    return f->unit->kernel->form == JI_FORM_MAP || ji_expr_low(f->l->x, length) >= 1;
}

ji_tile_value *ji_spread_load(ji_function *f, const ji_scalar *load) {
    ji_loops *l = f->l;
    const ji_nest *nest = &f->nest;
    ji_expr length = ji_axes_extent(l, nest->inner);
    if (!can_spread_early(f) || !ji_can_load_early(f))
        return NULL;
    if (!ji_axes_appear_in(l, nest->inner, load->index))
        return spread_early(f, place_of(f, load->buffer, load->index, JI_STAGE_TILE), load->dtype,
                            JI_STAGE_LINE);
    bool has_whole_rows =
        f->row && !nest->partial && nest->inner.count == 1 && ji_expr_high(l->x, length) <= JI_TILE;
    if (!has_whole_rows || ji_axes_appear_in(l, nest->outer, load->index))
        return NULL;
    ji_place place = place_of(f, load->buffer, load->index, JI_STAGE_TILE);
    place.address =
        ji_c_address(f->unit, load->buffer, ji_form_at(f, load->index, JI_STAGE_TILE).base);
    return spread_early(f, place, load->dtype, JI_STAGE_UNIFORM);
}

/* ---- Loads */

/* A tile left in place would change under a kernel that has other things to store after it. */
static bool is_overwritten(const ji_function *f, const ji_buffer *buffer) {
    const ji_kernel *k = f->unit->kernel;
    for (int32_t i = 0; k->form == JI_FORM_MAP && k->stores.count > 1 && i < k->stores.count; i++) {
        if (k->stores.items[i].buffer == buffer)
            return true;
    }
    return false;
}

static ji_tile_value *load_clipped(ji_function *f, const ji_scalar *load, ji_stage stage,
                                   const char *clip) {
    ji_unit *unit = f->unit;
    ji_linear_form form = ji_form_at(f, load->index, stage);
    const char *offset = ji_c_index(unit, load->index);
    const char *row_step = ji_c_index(unit, form.row_step);
    const char *col_step = ji_c_index(unit, form.col_step);
    ji_tile_value *v = ji_new_tile(f, load->dtype, stage);
    ji_emit(f, ji_early_code(f, stage), v, NULL, NULL,
            "const %s *const %s = %s(&%s, @, %s, %s, %s, %s, %s);", ji_c_type(v->dtype), v->name,
            ji_import_sized(f, "ji_load_clipped", "load_clipped", v->dtype), ji_shape_names[stage],
            ji_buffer_name(unit, load->buffer), offset, row_step, col_step, clip);
    return v;
}

/* `varying` as a tile of indices, with the scale that they need. */
static const ji_scalar *indices_for(ji_function *f, ji_expr varying, const char **scale) {
    ji_expr factor = 1;
    ji_expr index = ji_expr_unscale(f->l->x, varying, &factor);
    *scale = ji_c_index(f->unit, factor);
    return ji_scalar_expr(f->l, JI_I64, index);
}

/* Each row is a strided run, as in an embedding. Returns NULL if that is not so. */
static ji_tile_value *gather_rows(ji_function *f, const ji_scalar *load, ji_linear_form form) {
    ji_exprs *x = f->l->x;
    ji_expr starts = ji_expr_add(x, form.rest, ji_expr_mul(x, f->row, form.row_step));
    if (f->nest.outer_gives_columns || load->mask != 1 ||
        ji_natural_stage(f, ji_scalar_expr(f->l, JI_I64, starts)) == JI_STAGE_TILE)
        return NULL;
    const char *scale = NULL;
    ji_tile_value *indices = ji_tile_of(f, indices_for(f, starts, &scale), JI_STAGE_LINE);
    ji_pin(indices);
    const char *offset = ji_c_index(f->unit, ji_expr_sub(x, load->index, starts));
    const char *col_step = ji_c_index(f->unit, form.col_step);
    ji_tile_value *v = ji_new_tile(f, load->dtype, JI_STAGE_TILE);
    ji_emit(f, &f->head, v, NULL, NULL, "const %s *const %s = %s(&tile, @, %s, %s, %s, %s, %s);",
            ji_c_type(v->dtype), v->name,
            ji_import_sized(f, "ji_gather_rows", "gather_rows", v->dtype),
            ji_buffer_name(f->unit, load->buffer), offset, indices->name, scale, col_step);
    return v;
}

static ji_tile_value *gather_elements(ji_function *f, const ji_scalar *load, ji_stage stage,
                                      ji_expr base) {
    ji_loops *l = f->l;
    const char *scale = NULL;
    ji_tile_value *indices =
        ji_tile_of(f, indices_for(f, ji_expr_sub(l->x, load->index, base), &scale), stage);
    ji_tile_value *mask = NULL;
    if (load->mask != 1)
        mask = ji_tile_of(f, ji_scalar_expr(l, JI_BOOL, load->mask), stage);
    const char *offset = ji_c_index(f->unit, base);
    ji_tile_value *v = ji_new_tile(f, load->dtype, stage);
    ji_emit(f, &f->stages[stage], v, indices, mask,
            "%s *const %s = @;\n%s(&%s, %s, %s, %s, %s, %s, %s);", ji_c_type(v->dtype), v->name,
            ji_import_sized(f, "ji_gather_elements", "gather", v->dtype), ji_shape_names[stage],
            v->name, ji_buffer_name(f->unit, load->buffer), offset, indices->name, scale,
            mask ? mask->name : "0");
    return v;
}

ji_tile_value *ji_emit_load(ji_function *f, const ji_scalar *load, ji_stage stage) {
    ji_linear_form form = ji_form_at(f, load->index, stage);
    const char *clip = NULL;
    const ji_map_value *band = ji_map_find(&f->bands, &load->id, sizeof load->id);
    if (band) {
        const char *address = ji_format(f->l->arena, "%s + col", (const char *)band->pointer);
        return ji_load_from(f, (ji_place){address, .is_dense = true}, load->dtype, stage, false);
    }
    if (form.rest == 0 && load->mask == 1)
        return ji_load_from(f, place_of(f, load->buffer, load->index, stage), load->dtype, stage,
                            is_overwritten(f, load->buffer));
    if (form.rest == 0 && ji_bounds_at(f, load->mask, stage, &clip))
        return load_clipped(f, load, stage, clip);
    ji_tile_value *rows = stage == JI_STAGE_TILE ? gather_rows(f, load, form) : NULL;
    return rows ? rows : gather_elements(f, load, stage, form.base);
}

/* ---- Stores */

static void scatter(ji_function *f, const ji_store *store, const ji_scalar *value) {
    static const char *const combines[] = {NULL, "add", "mul", "max", "min"};
    const char *type = "ji_scatter_elements";
    const char *routine = NULL;
    if (store->combine == JI_COMBINE_REPLACE)
        routine = ji_import_sized(f, type, "scatter", value->dtype);
    else
        routine = ji_import(f->unit, type,
                            ji_format(f->l->arena, "scatter_%s_%s", combines[store->combine],
                                      ji_dtype_name(value->dtype)));
    ji_tile_value *offsets =
        ji_tile_of(f, ji_scalar_expr(f->l, JI_I64, store->offset), JI_STAGE_TILE);
    ji_tile_value *values = ji_tile_of(f, value, JI_STAGE_TILE);
    ji_emit(f, &f->stages[JI_STAGE_TILE], NULL, offsets, values, "%s(&tile, %s, %s, %s);", routine,
            ji_buffer_name(f->unit, store->buffer), offsets->name, values->name);
}

void ji_emit_store(ji_function *f, const ji_store *store, ji_stage stage) {
    const ji_scalar *value = ji_scalar_cast(f->l, store->value, store->buffer->dtype);
    if (f->unit->kernel->form == JI_FORM_SCATTER)
        scatter(f, store, value);
    else
        ji_store_to(f, place_of(f, store->buffer, store->offset, stage), value, stage);
}
