/* Matrix products and convolutions: as plain reductions where nothing is reused, and otherwise in
 * tiles, with the depth split among blocks if there are too few tiles to fill the device. */
#include "backend_cuda/contract.h"

enum {
    FEW_RESULTS = 32,       /* of one matrix, which would leave even the smallest tile empty */
    TINY_WORK = 1 << 15,    /* multiply-adds that do not repay compiling a template */
    TINY_MATRIX = 256,      /* elements of b, of which any tile would be mostly padding */
    LARGE_MATRIX = 1 << 17, /* elements of b that repay a version for a handful of rows */
    FEW_TILES = 1 << 17,    /* results that fill the device only in small tiles */
};

static ji_operand operand_of(ji_loops *l, const ji_kernel *k, int32_t i) {
    ji_role lines = i == 0 ? JI_ROLE_ROW : JI_ROLE_COLUMN;
    return ji_turn_to_memory(l, k, ji_operand_of(l, k, i, lines, JI_ROLE_INNER));
}

static ji_expr matrix_size(ji_loops *l, const ji_kernel *k) {
    return ji_expr_mul(l->x, ji_role_extent(l, k, JI_ROLE_COLUMN),
                       ji_role_extent(l, k, JI_ROLE_INNER));
}

static bool is_better_reduced(ji_loops *l, const ji_kernel *k) {
    ji_expr rows = ji_role_extent(l, k, JI_ROLE_ROW);
    ji_expr cols = ji_role_extent(l, k, JI_ROLE_COLUMN);
    return rows == 1 || cols == 1 ||
           ji_expr_high(l->x, ji_expr_mul(l->x, rows, cols)) <= FEW_RESULTS ||
           ji_expr_high(l->x, ji_axes_extent(l, k->axes)) <= TINY_WORK ||
           (!ji_is_constant(rows) && ji_expr_high(l->x, matrix_size(l, k)) <= TINY_MATRIX);
}

/* The same kernel, as the product of the transposes in the other order. */
static const ji_kernel *transposed(ji_loops *l, const ji_kernel *k) {
    ji_scalar product = *ji_product_of(k);
    product.operands[0] = ji_product_of(k)->operands[1];
    product.operands[1] = ji_product_of(k)->operands[0];
    ji_kernel *copy = ji_with_product(l, k, k->axes, ji_scalar_intern(l, product));
    for (ji_axis *axis = copy->axes.items; axis < copy->axes.items + copy->axes.count; axis++) {
        if (axis->role == JI_ROLE_ROW || axis->role == JI_ROLE_COLUMN)
            axis->role = axis->role == JI_ROLE_ROW ? JI_ROLE_COLUMN : JI_ROLE_ROW;
    }
    ji_kernel_sort_axes(copy);
    return copy;
}

static void declare_problem(ji_unit *unit, ji_text *body, ji_tiling tiling) {
    ji_print(body, "const ji_gemm_sizes<ji_index> problem = {");
    for (int32_t role = JI_ROLE_ROW; role <= JI_ROLE_INNER; role++)
        ji_print(body, "(ji_index)%s, ",
                 ji_c_index(unit, ji_role_extent(unit->l, unit->kernel, (ji_role)role)));
    ji_print(body, "%d};\n", tiling.splits);
}

static void emit_streamed(ji_generator *g, const ji_kernel *k, ji_tiling tiling) {
    ji_loops *l = g->l;
    ji_unit unit = ji_start_unit(g, k);
    ji_text body = {.arena = l->arena};
    ji_entry entry = {0};
    for (int32_t i = 0; i < 2; i++) {
        ji_operand o = operand_of(l, k, i);
        ji_declare_source(&unit, &body, i ? "b" : "a", o,
                          ji_box_majors(tiling, i, o.minor == JI_ROLE_INNER), &entry);
    }
    ji_declare_epilogue(&unit, &body, false);
    declare_problem(&unit, &body, tiling);
    ji_cuda_include(g, "gemm_streamed.cuh");
    ji_expr pieces = ji_count_tiles(l, k, tiling.rows * tiling.cluster, tiling.cols);
    const char *call =
        ji_format(l->arena, "ji_gemm_streamed<shape>((ji_index)%s, problem, a, b, epilogue)",
                  ji_c_index(&unit, pieces));
    ji_finish_streamed(&unit, &body, tiling, ji_gemm_shared_bytes(tiling), pieces, entry, call);
}

static void emit_tiles(ji_generator *g, const ji_kernel *k, ji_tiling tiling) {
    if (tiling.cluster) {
        emit_streamed(g, k, tiling);
        return;
    }
    ji_loops *l = g->l;
    ji_unit unit = ji_start_unit(g, k);
    ji_text body = {.arena = l->arena};
    ji_declare_operand(&unit, &body, "a", operand_of(l, k, 0), 1);
    ji_declare_operand(&unit, &body, "b", operand_of(l, k, 1), 1);
    ji_declare_epilogue(&unit, &body, ji_stores_along_rows(l, k));
    declare_problem(&unit, &body, tiling);
    ji_cuda_include(g, "gemm.cuh");
    ji_finish_tiled(&unit, &body, tiling, ji_gemm_shared_bytes(tiling),
                    "ji_gemm<shape>(piece, problem, a, b, epilogue)");
}

/* Each split stores its sums, and a reduction adds them in order and has the epilogue. */
static void emit_split(ji_generator *g, const ji_kernel *k, ji_tiling tiling, ji_expr wanted) {
    ji_loops *l = g->l;
    ji_axis split = {ji_expr_loop(l->x, tiling.splits), tiling.splits, JI_ROLE_INNER};
    ji_axis_list axes = {0};
    JI_PUSH(l->arena, axes, split);
    for (int32_t i = 0; i < k->axes.count && !ji_is_inner(k->axes.items[i].role); i++)
        JI_PUSH(l->arena, axes, k->axes.items[i]);
    ji_expr count = ji_expr_select(l->x, wanted, ji_axes_extent(l, axes), 0);
    ji_buffer *partials = ji_buffer_new(l, JI_F32, 1, &count, 0);
    partials->frozen = k->frozen;
    ji_store store = {partials, ji_axes_position(l, axes), .value = ji_product_of(k)};

    ji_kernel *first = ji_with_product(l, k, k->axes, store.value);
    JI_PUSH(l->arena, first->axes, (ji_axis){split.index, split.extent, JI_ROLE_OUTER});
    ji_kernel_sort_axes(first);
    first->stores.count = 0;
    JI_PUSH(l->arena, first->stores, store);
    ji_kernel_collect(l, first, 0);
    emit_tiles(g, first, tiling);
    ji_cuda_emit_reduction(g,
                           ji_with_sum(l, k, axes, ji_scalar_load(l, partials, store.offset, 1)));
}

static ji_tiling choose_tiling(ji_generator *g, const ji_kernel *k, ji_regime regime) {
    ji_loops *l = g->l;
    const ji_cuda_generation *generation = g->backend;
    ji_operand a = operand_of(l, k, 0);
    ji_operand b = operand_of(l, k, 1);
    ji_gemm_problem problem = {
        .batches = ji_role_estimate(l, k, JI_ROLE_OUTER),
        .rows = regime.rows,
        .overlaps = {ji_overlap(l, k, a), ji_overlap(l, k, b)},
        .cols = ji_role_estimate(l, k, JI_ROLE_COLUMN),
        .depth = ji_role_estimate(l, k, JI_ROLE_INNER),
        .arithmetic = ji_arithmetic_for(a.value->dtype, generation->settings->tf32),
        .depth_minor = {a.minor == JI_ROLE_INNER, b.minor == JI_ROLE_INNER},
        .chunked = ji_chunk_condition(l, k, a) != 0 && ji_chunk_condition(l, k, b) != 0,
        .bounded = regime.bounded && ji_is_constant(ji_role_extent(l, k, JI_ROLE_OUTER)) &&
                   ji_is_constant(ji_role_extent(l, k, JI_ROLE_COLUMN)),
        .streams = ji_may_stream(g, k),
        .mapped = {ji_can_map(l, k, a), ji_can_map(l, k, b)},
        .point_cost = ji_point_cost(k),
        .along_rows = ji_stores_along_rows(l, k),
    };
    return ji_choose_tiling(g, &problem);
}

/* One model may take a single token on one run and a whole batch on the next. */
static int32_t find_regimes(ji_loops *l, const ji_kernel *k, ji_regime regimes[3]) {
    ji_expr matrix = matrix_size(l, k);
    if (ji_expr_low(l->x, matrix) >= LARGE_MATRIX)
        return ji_find_regimes(l, k, 2, (int64_t[]){16, 512}, regimes);
    if (!ji_is_constant(matrix) || matrix == 0)
        return ji_find_regimes(l, k, 0, NULL, regimes);
    int64_t few_rows = FEW_TILES / ji_role_estimate(l, k, JI_ROLE_COLUMN);
    return ji_find_regimes(l, k, 1, &few_rows, regimes);
}

static void emit_regimes(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    ji_regime regimes[3];
    int32_t count = find_regimes(l, k, regimes);
    for (int32_t i = 0; i < count; i++) {
        int32_t first = g->module->tasks.count;
        ji_tiling tiling = choose_tiling(g, k, regimes[i]);
        const ji_kernel *seen = tiling.cluster && ji_stores_along_rows(l, k) ? transposed(l, k) : k;
        if (tiling.splits > 1)
            emit_split(g, seen, tiling, regimes[i].condition);
        else
            emit_tiles(g, seen, tiling);
        ji_restrict_tasks(g, first, regimes[i].condition);
    }
}

void ji_cuda_emit_gemm(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    if (is_better_reduced(l, k)) {
        ji_cuda_emit_reduction(g, ji_as_reduction(l, k));
        return;
    }
    k = ji_stage_operand(g, k, 0, operand_of(l, k, 0), ji_role_estimate(l, k, JI_ROLE_COLUMN));
    k = ji_stage_operand(g, k, 1, operand_of(l, k, 1), ji_role_estimate(l, k, JI_ROLE_ROW));
    emit_regimes(g, k);
}
