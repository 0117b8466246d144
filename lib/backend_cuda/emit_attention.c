/* Attention: on tensor cores for 16-bit floats, and by fused multiply-adds for f32. */
#include "backend_cuda/contract.h"
#include "backend_cuda/tensor_map.h"

enum {
    HEAD_STEP = 16,   /* that a head's size is rounded up to */
    HEAD_PART = 64,   /* of a head that is dynamic or too large for a tile */
    HEAD_BYTES = 512, /* the most that a tile's row holds */
    LARGE_HEAD = 32,  /* that repays compiling for several counts of queries */
    WIDE_HEAD = 128,  /* the most that leaves registers for more queries */
    FEW_QUERIES = 16,
    KEYS = 64,
    WARPS = 4,
    STREAMED_QUERIES = 128, /* to a tile, of which more than half must be filled */
};

typedef struct attention_tiling {
    ji_tiling shape; /* its depth counts keys */
    int32_t head;    /* how much of q's and k's depth a tile holds */
    bool whole;
} attention_tiling;

static const char *const names[] = {"q", "k", "v"};

static ji_operand operand_of(ji_loops *l, const ji_kernel *k, int32_t i) {
    static const ji_role roles[][2] = {
        {JI_ROLE_ROW, JI_ROLE_INNER}, {JI_ROLE_KEY, JI_ROLE_INNER}, {JI_ROLE_KEY, JI_ROLE_COLUMN}};
    return ji_operand_of(l, k, i, roles[i][0], roles[i][1]);
}

/* ---- Tiling */

static bool fits_tile(ji_expr extent, ji_arithmetic arithmetic) {
    return ji_is_constant(extent) && extent > 0 &&
           extent <= HEAD_BYTES / ji_element_bytes(arithmetic);
}

static int32_t tile_width(ji_expr extent, ji_arithmetic arithmetic) {
    if (!fits_tile(extent, arithmetic))
        return HEAD_PART;
    return (int32_t)ji_tile_count(extent, HEAD_STEP) * HEAD_STEP;
}

static int32_t pitch_of(int32_t width) {
    return width <= HEAD_STEP ? HEAD_STEP : 2 * pitch_of((width + 1) / 2);
}

static int32_t shared_bytes(attention_tiling t) {
    ji_tiling s = t.shape;
    int32_t elements = (s.rows + s.depth) * pitch_of(t.head) + s.depth * pitch_of(s.cols);
    int32_t weights = s.arithmetic == JI_FMA_F32 ? s.rows * s.depth : 0;
    return ji_shared_bytes(s, (elements + weights) * ji_element_bytes(s.arithmetic));
}

/* Twice the queries to a warp halve what it reads from shared memory. That takes registers, and
 * enough queries to keep the device filled. */
static bool takes_more_queries(ji_generator *g, const ji_kernel *k, int64_t queries, int32_t rows) {
    const ji_cuda_generation *generation = g->backend;
    double blocks = (double)ji_role_estimate(g->l, k, JI_ROLE_OUTER) * (double)queries / rows;
    bool is_better = queries >= rows && blocks >= generation->target.processors;
    return is_better != (generation->settings->tiling_rank % 2);
}

/* Warps share the queries, or the keys if queries are few. */
static attention_tiling choose_tiling(ji_generator *g, const ji_kernel *k, int64_t queries) {
    ji_loops *l = g->l;
    const ji_cuda_target *target = &((const ji_cuda_generation *)g->backend)->target;
    ji_arithmetic arithmetic = ji_arithmetic_for(operand_of(l, k, 0).value->dtype, false);
    ji_expr depth = ji_role_extent(l, k, JI_ROLE_INNER);
    attention_tiling t = {.head = tile_width(depth, arithmetic),
                          .whole = fits_tile(depth, arithmetic)};
    int32_t cols = tile_width(ji_role_extent(l, k, JI_ROLE_COLUMN), arithmetic);
    int32_t warp_rows = arithmetic == JI_FMA_F32 ? 8 : 16;
    if (queries <= FEW_QUERIES) {
        t.shape = (ji_tiling){
            warp_rows, cols, 2 * KEYS, warp_rows, cols, WARPS, 1, 1, .arithmetic = arithmetic};
    } else {
        if (JI_MAX(cols, t.head) <= WIDE_HEAD &&
            takes_more_queries(g, k, queries, 2 * WARPS * warp_rows))
            warp_rows *= 2;
        t.shape = (ji_tiling){WARPS * warp_rows,       cols, KEYS, warp_rows, cols, 1, 1, 1,
                              .arithmetic = arithmetic};
    }
    if (shared_bytes(t) > target->shared_bytes)
        t.shape.depth /= 2;
    return t;
}

/* ---- Code */

static void declare_sizes(ji_unit *unit, ji_text *body, const ji_scalar *product) {
    ji_loops *l = unit->l;
    ji_scope scope = ji_scope_start(unit, body);
    ji_expr real = ji_expr_make(l->x, JI_EXPR_TO_REAL, 1, &product->index);
    const char *scale =
        ji_scope_value(&scope, ji_scalar_cast(l, ji_scalar_expr(l, JI_F64, real), JI_F32));
    ji_print(body, "const ji_attention_sizes<ji_index> problem = {");
    for (int32_t role = JI_ROLE_ROW; role <= JI_ROLE_KEY; role++)
        ji_print(body, "(ji_index)%s, ",
                 ji_c_index(unit, ji_role_extent(l, unit->kernel, (ji_role)role)));
    ji_print(body, "(ji_index)%s, %s};\n", ji_c_index(unit, product->mask), scale);
}

static void emit_tiles(ji_generator *g, const ji_kernel *k, attention_tiling t) {
    ji_loops *l = g->l;
    ji_unit unit = ji_start_unit(g, k);
    ji_text body = {.arena = l->arena};
    for (int32_t i = 0; i < JI_COUNT(names); i++)
        ji_declare_operand(&unit, &body, names[i], operand_of(l, k, i), 1);
    const char *bias = ji_declare_bias(&unit, &body, (ji_sorted_bias){0});
    ji_declare_epilogue(&unit, &body, ji_stores_along_rows(l, k));
    declare_sizes(&unit, &body, ji_product_of(k));
    ji_cuda_include(g, "attention.cuh");
    const char *call =
        ji_format(l->arena, "ji_attention<shape, %d, %s>(piece, problem, q, k, v, %s, epilogue)",
                  t.head, t.whole ? "true" : "false", bias);
    ji_finish_tiled(&unit, &body, t.shape, shared_bytes(t), call);
}

static bool can_stream(ji_generator *g, const ji_kernel *k, int64_t queries) {
    ji_loops *l = g->l;
    const ji_cuda_generation *generation = g->backend;
    bool can = ji_may_stream(g, k) && queries > STREAMED_QUERIES / 2 &&
               generation->settings->tiling_rank == 0 && !ji_stores_along_rows(l, k) &&
               fits_tile(ji_role_extent(l, k, JI_ROLE_INNER), JI_MMA_F16) &&
               fits_tile(ji_role_extent(l, k, JI_ROLE_COLUMN), JI_MMA_F16);
    for (int32_t i = 0; i < JI_COUNT(names); i++)
        can = can && ji_can_map(l, k, operand_of(l, k, i));
    return can;
}

static int32_t in_panels(int32_t width) {
    return (int32_t)ji_tile_count(width, JI_BOX_WIDTH) * JI_BOX_WIDTH;
}

/* Wide heads leave registers and shared memory for half as many keys. */
static void emit_streamed(ji_generator *g, const ji_kernel *k, ji_expr condition) {
    ji_loops *l = g->l;
    const ji_cuda_generation *generation = g->backend;
    ji_tiling t = {.rows = STREAMED_QUERIES, .warp_rows = STREAMED_QUERIES / 2, .cluster = 1};
    t.arithmetic = ji_arithmetic_for(operand_of(l, k, 0).value->dtype, false);
    t.cols = in_panels((int32_t)ji_role_extent(l, k, JI_ROLE_COLUMN));
    int32_t head = tile_width(ji_role_extent(l, k, JI_ROLE_INNER), t.arithmetic);
    int32_t widest = JI_MAX(in_panels(head), t.cols);
    t.depth = widest <= WIDE_HEAD ? 2 * KEYS : KEYS;
    int32_t q_bytes =
        t.rows * JI_MAX(in_panels(head), 2 * JI_BOX_WIDTH) * 2; /* narrow ones twice */
    int32_t stage_bytes = t.depth * widest * 2;
    t.stages = ji_streamed_stages(&generation->target, q_bytes, stage_bytes);

    ji_sorted_bias sorted = ji_sort_bias(g, k, condition);
    ji_unit unit = ji_start_unit(g, k);
    ji_text body = {.arena = l->arena};
    ji_entry entry = {0};
    for (int32_t i = 0; i < JI_COUNT(names); i++)
        ji_declare_source(&unit, &body, names[i], operand_of(l, k, i), i ? t.depth : t.rows,
                          &entry);
    const char *bias = ji_declare_bias(&unit, &body, sorted);
    ji_declare_epilogue(&unit, &body, false);
    declare_sizes(&unit, &body, ji_product_of(k));
    ji_cuda_include(g, "attention_streamed.cuh");
    const char *call = ji_format(
        l->arena, "ji_attention_streamed<shape, %d>((ji_index)%s, problem, q, k, v, %s, epilogue)",
        head, ji_c_index(&unit, ji_role_extent(l, k, JI_ROLE_OUTER)), bias);
    ji_finish_streamed(&unit, &body, t, ji_streamed_bytes(q_bytes + t.stages * stage_bytes),
                       ji_count_tiles(l, k, t.rows, t.cols), entry, call);
}

void ji_cuda_emit_attention(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    for (int32_t i = 1; i <= 2; i++)
        k = ji_stage_operand(g, k, i, operand_of(l, k, i), ji_role_estimate(l, k, JI_ROLE_ROW));
    bool is_large = ji_expr_low(l->x, ji_role_extent(l, k, JI_ROLE_INNER)) >= LARGE_HEAD;
    ji_regime regimes[2];
    int32_t count = ji_find_regimes(l, k, is_large, &(int64_t){FEW_QUERIES}, regimes);
    for (int32_t i = 0; i < count; i++) {
        int32_t first = g->module->tasks.count;
        if (can_stream(g, k, regimes[i].rows))
            emit_streamed(g, k, regimes[i].condition);
        else
            emit_tiles(g, k, choose_tiling(g, k, regimes[i].rows));
        ji_restrict_tasks(g, first, regimes[i].condition);
    }
}
