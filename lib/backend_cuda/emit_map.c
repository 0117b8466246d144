/* Maps: a vector for each thread, or a square for each block where an operand is transposed. */
#include "backend_cuda/emit_lanes.h"

enum {
    SIDE = 64,
    SHORT_AXIS = 16,       /* below which a square would be mostly empty */
    MOST_STAGED_BYTES = 8, /* for each element of the square: 48 KB can be declared */
};

static void emit_stores(ji_lanes *lanes, const char *before_arithmetic) {
    const ji_kernel *k = lanes->unit->kernel;
    ji_arena *arena = lanes->code.arena;
    ji_store_list stores = {0};
    ji_scalar_list values = {0};
    for (int32_t i = 0; i < k->stores.count; i++) {
        JI_PUSH(arena, stores, &k->stores.items[i]);
        JI_PUSH(arena, values, k->stores.items[i].value);
    }
    ji_load_vectors(lanes, values);
    ji_print(&lanes->code, "%s", before_arithmetic);
    lanes->is_harmless = ji_has_only_vectors(lanes);
    ji_scope scope = ji_open_lanes(lanes, stores);
    ji_close_lanes(lanes, &scope, stores);
    lanes->unit->task.threads = JI_BLOCK;
    ji_cuda_finish(lanes->unit, (ji_entry){.most_threads = JI_BLOCK}, lanes->code.data);
}

static void emit_flat(ji_unit *unit, ji_axis_list axes) {
    ji_lanes lanes = ji_lanes_along(unit, ji_last_axis(axes), 8);
    ji_expr vectors = ji_vector_count(&lanes, axes);
    ji_print(&lanes.code, "const ji_index at = (ji_index)blockIdx.x * %d + threadIdx.x;\n",
             JI_BLOCK);
    ji_print(&lanes.code, "if (at >= %s)\n    return;\n", ji_c_index(unit, vectors));
    ji_print(&lanes.code, "%sconst int count = lanes;\n", ji_locate_vector(&lanes, axes, "at"));
    lanes.locate = "";
    unit->task.pieces = ji_expr_ceil_div(unit->l->x, vectors, JI_BLOCK);
    emit_stores(&lanes, "");
}

/* ---- Squares */

/* The loads that run down the rows, as many as shared memory has room for. */
static ji_scalar_list transposed_loads(ji_loops *l, const ji_kernel *k, ji_axis row, ji_axis col) {
    ji_scalar_list loads = {0};
    int64_t bytes = 0;
    if (ji_expr_high(l->x, row.extent) < SHORT_AXIS || ji_expr_high(l->x, col.extent) < SHORT_AXIS)
        return loads;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind == JI_SCALAR_LOAD && s->mask == 1 &&
            ji_is_transposed(l->x, s->index, row.index, col.index) &&
            ji_expr_linear(l->x, s->index, row.index, col.index).rest == 0 &&
            bytes + ji_dtype_bytes(s->dtype) <= MOST_STAGED_BYTES) {
            bytes += ji_dtype_bytes(s->dtype);
            JI_PUSH(l->arena, loads, s);
        }
    }
    return loads;
}

/* Declares the other axes, and the square's corner and size. Returns the number of squares. */
static ji_expr locate_square(ji_lanes *lanes, ji_axis_list others, ji_axis row, ji_axis col) {
    ji_unit *unit = lanes->unit;
    ji_exprs *x = unit->l->x;
    ji_expr counts[] = {ji_expr_ceil_div(x, col.extent, SIDE),
                        ji_expr_ceil_div(x, row.extent, SIDE), ji_axes_extent(unit->l, others)};
    const char *across = ji_c_index(unit, counts[0]);
    const char *down = ji_c_index(unit, counts[1]);
    ji_text *code = &lanes->code;
    ji_print(code, "const unsigned across = %s;\nconst unsigned down = %s;\n", across, down);
    ji_print(code, "const ji_index left = (ji_index)(blockIdx.x %% across) * %d;\n", SIDE);
    ji_print(code, "const ji_index top = (ji_index)(blockIdx.x / across %% down) * %d;\n", SIDE);
    ji_print(code, "%s", ji_c_unflatten(unit, others, "(ji_index)(blockIdx.x / across / down)"));
    ji_print(code, "const int cols = JI_LEAST(%s - left, %d);\n", ji_c_index(unit, col.extent),
             SIDE);
    ji_print(code, "const int rows = JI_LEAST(%s - top, %d);\n", ji_c_index(unit, row.extent),
             SIDE);
    return ji_expr_product(x, JI_COUNT(counts), counts);
}

static void emit_squares(ji_unit *unit, ji_axis_list axes, ji_scalar_list staged) {
    ji_loops *l = unit->l;
    ji_axis col = axes.items[--axes.count];
    ji_axis row = axes.items[--axes.count];
    ji_lanes lanes = ji_lanes_along(unit, col, 8);
    int32_t per_row = SIDE / lanes.width;
    const char *row_name = ji_c_index(unit, row.index);
    const char *col_name = ji_c_index(unit, col.index);
    lanes.steps = SIDE * per_row / JI_BLOCK;
    unit->task.pieces = locate_square(&lanes, axes, row, col);
    lanes.locate = ji_format(l->arena,
                             "const int row = threadIdx.x / %d + step * %d;\n"
                             "const int col = threadIdx.x %% %d * %d;\n"
                             "const int count = row < rows ? cols - col : 0;\n"
                             "const ji_index first = left + col;\n"
                             "const ji_index %s = top + row;\nconst ji_index %s = first;\n",
                             per_row, JI_BLOCK / per_row, per_row, lanes.width, row_name, col_name);

    ji_text fill = {.arena = l->arena};
    ji_print(&fill, "{\nconst ji_index %s = top;\nconst ji_index %s = left;\n", row_name, col_name);
    for (int32_t i = 0; i < staged.count; i++) {
        const ji_scalar *s = staged.items[i];
        const char *corner = ji_c_address(unit, s->buffer, s->index);
        ji_expr step = ji_expr_linear(l->x, s->index, row.index, col.index).col_step;
        ji_print(&lanes.code, "__shared__ ji_transposed_tile<%s, %d> tile%d;\n",
                 ji_c_type(s->dtype), SIDE, i);
        ji_print(&fill, "tile%d.fill<%d>(%s, %s, rows, cols);\n", i, JI_BLOCK, corner,
                 ji_c_index(unit, step));
        ji_hold(&lanes, s, ji_format(l->arena, "tile%d.columns[col + lane][row]", i));
    }
    ji_print(&fill, "}\n__syncthreads();\n");
    ji_cuda_include(unit->g, "move.cuh");
    emit_stores(&lanes, fill.data);
}

void ji_cuda_emit_map(ji_generator *g, const ji_kernel *k) {
    ji_unit unit = ji_start_unit(g, k);
    ji_axis_list axes = ji_axes_with_role(g->l, k, JI_ROLE_OUTER);
    ji_favour_memory(g->l, k, axes);
    for (int32_t i = axes.count - 2; i >= 0; i--) {
        ji_scalar_list staged = transposed_loads(g->l, k, axes.items[i], ji_last_axis(axes));
        if (staged.count) {
            ji_move_last((ji_axis_list){axes.items, axes.count - 1, 0}, i);
            emit_squares(&unit, axes, staged);
            return;
        }
    }
    emit_flat(&unit, axes);
}
