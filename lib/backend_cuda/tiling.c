/* The tilings of matrix products, and a model of how long each takes. */
#include "backend_cuda/tiling.h"

#include <math.h>

enum {
    WARP = 32,
    STREAMED_THREADS = 384,
    STAGING_PAD = 8, /* floats, for each row or column of a result's tile */
    MOST_SPLITS = 128,
    LEAST_SPLIT = 256,    /* of the depth */
    SMALL_WORK = 1 << 20, /* multiply-adds that do not repay compiling a pipeline */
};

typedef struct shape {
    int32_t rows, cols, depth, warp_rows, warp_cols, slices, stages;
} shape;

/* Depths are for 16-bit elements. Each list ends with one that fits on any device. */
static const shape mma_tilings[] = {
    {128, 256, 64, 64, 64, 1, 3}, {256, 128, 64, 64, 64, 1, 3}, {128, 128, 64, 64, 64, 1, 3},
    {256, 64, 32, 64, 64, 1, 4},  {128, 64, 64, 64, 32, 1, 3},  {64, 128, 64, 32, 64, 1, 3},
    {64, 64, 64, 32, 32, 1, 4},   {32, 64, 128, 32, 32, 2, 3},  {32, 32, 128, 32, 32, 4, 4},
    {16, 16, 256, 16, 16, 4, 4},  {16, 64, 128, 16, 32, 2, 3},
};

static const shape fma_tilings[] = {
    {128, 128, 32, 32, 64, 1, 4}, {128, 64, 32, 32, 64, 1, 4}, {64, 64, 64, 32, 32, 1, 3},
    {128, 16, 32, 32, 16, 1, 3},  {32, 32, 128, 32, 32, 4, 3}, {16, 16, 256, 16, 16, 8, 3},
    {8, 32, 256, 8, 32, 8, 3},
};

_Static_assert(JI_COUNT(mma_tilings) + JI_STREAMED_TILINGS <= JI_MOST_TILINGS,
               "there is room to rank them all");

ji_arithmetic ji_arithmetic_for(ji_dtype dtype, bool tf32) {
    if (ji_dtype_is_half(dtype))
        return dtype == JI_F16 ? JI_MMA_F16 : JI_MMA_BF16;
    return tf32 ? JI_MMA_TF32 : JI_FMA_F32;
}

int32_t ji_element_bytes(ji_arithmetic arithmetic) {
    return arithmetic <= JI_MMA_BF16 ? 2 : 4;
}

int32_t ji_tiling_threads(ji_tiling t) {
    if (t.cluster)
        return STREAMED_THREADS;
    return WARP * (t.rows / t.warp_rows) * (t.cols / t.warp_cols) * t.slices;
}

int32_t ji_shared_bytes(ji_tiling t, int32_t operand_bytes) {
    int32_t padding = JI_MAX(t.rows * STAGING_PAD, t.cols * STAGING_PAD / 2);
    return JI_MAX(operand_bytes, t.slices * (t.rows * t.cols + padding) * (int32_t)sizeof(float));
}

int32_t ji_gemm_shared_bytes(ji_tiling t) {
    int32_t stage = (t.rows + t.cols) * t.depth * ji_element_bytes(t.arithmetic);
    return t.cluster ? ji_streamed_bytes(t.stages * stage) : ji_shared_bytes(t, t.stages * stage);
}

const char *ji_shape_type(ji_arena *arena, ji_tiling t, int32_t shared_bytes) {
    static const char *const names[] = {"JI_MMA_F16", "JI_MMA_BF16", "JI_MMA_TF32", "JI_FMA_F32"};
    if (t.cluster)
        return ji_format(arena, "ji_streamed_shape<%s, %d, %d, %d, %d, %d, %d, %d>",
                         names[t.arithmetic], t.rows, t.cols, t.depth, t.warp_rows, t.stages,
                         t.cluster, shared_bytes);
    return ji_format(arena, "ji_shape<%s, %d, %d, %d, %d, %d, %d, %d, %d>", names[t.arithmetic],
                     t.rows, t.cols, t.depth, t.warp_rows, t.warp_cols, t.slices, t.stages,
                     shared_bytes);
}

/* ---- The model, in cycles of one processor. Its rates were fitted on an H100. */

enum {
    L2_BYTES = 72,      /* a cycle */
    SHARED_BYTES = 128, /* a cycle */
    GATHERED = 5,       /* elements a cycle, where they are not copied in chunks */
    BURST = 8,          /* of those, that a thread waits for together */
    RESULTS = 32,       /* a cycle */
    LATENCY = 700,      /* of a load */
    BLOCK_START = 2500,
    SECOND_LAUNCH = 5400,
    PARTIAL_BYTES = 9, /* of partial sums a cycle, written and read back */
    REGISTERS = 1 << 16,
};

/* For one unit of depth. Arithmetic and the two kinds of traffic overlap, but not fully. */
static double step_cycles(const ji_gemm_problem *p, ji_tiling t) {
    static const double multiply_adds[] = {1370, 1370, 685, 120};
    const double exposed = 0.37;
    double bytes = ji_element_bytes(t.arithmetic);
    double area = t.rows * t.cols;
    double lines = (double)(JI_MIN(t.rows, p->rows) + JI_MIN(t.cols, p->cols));
    double arithmetic = area / multiply_adds[t.arithmetic];
    double global = p->chunked ? lines * bytes / L2_BYTES : (double)(t.rows + t.cols) / GATHERED;
    double shared = (area / t.warp_rows + area / t.warp_cols) * bytes / SHARED_BYTES;
    if (t.arithmetic == JI_FMA_F32)
        shared *= 3; /* several lanes load each element */
    return (1 - exposed) * fmax(arithmetic, fmax(global, shared)) +
           exposed * (arithmetic + global + shared);
}

/* How many loads, one after another, a block waits for at each tile of its depth. */
static double waits(const ji_gemm_problem *p, ji_tiling t) {
    if (p->chunked)
        return 1.0 / JI_MAX(t.stages - 1, 1);
    return (double)(t.rows + t.cols) * t.depth / (BURST * ji_tiling_threads(t));
}

static double resident_blocks(const ji_cuda_target *target, ji_tiling t) {
    int32_t registers = JI_MIN(3 * t.warp_rows * t.warp_cols / WARP / 2 + 72, 255);
    int32_t by_registers = REGISTERS / (registers * ji_tiling_threads(t));
    return JI_MIN(by_registers, target->shared_bytes / ji_gemm_shared_bytes(t));
}

double ji_merge_cycles(const ji_cuda_target *target, const ji_gemm_problem *p, ji_tiling t) {
    double partials = (double)p->batches * (double)p->rows * (double)p->cols * t.splits;
    double traffic = partials * sizeof(float) / PARTIAL_BYTES / target->processors;
    return t.splits == 1 ? 0 : SECOND_LAUNCH + traffic;
}

static double cycles(const ji_cuda_target *target, const ji_gemm_problem *p, ji_tiling t) {
    if (t.cluster)
        return ji_streamed_cycles(target, p, t);
    double tiles = (double)p->batches * (double)ji_tile_count(p->rows, t.rows) *
                   (double)ji_tile_count(p->cols, t.cols);
    double blocks = ceil(tiles * t.splits / target->processors);
    double together = fmin(blocks, resident_blocks(target, t));
    double steps = (double)ji_tile_count(ji_tile_count(p->depth, t.depth), t.splits);
    double busy = steps * t.depth * step_cycles(p, t);
    double waiting = steps * waits(p, t) * LATENCY / together;
    double ends = (BLOCK_START + (double)t.rows * t.cols * t.slices / RESULTS) / together;
    return blocks * (fmax(busy, waiting) + ends) + ji_merge_cycles(target, p, t);
}

static ji_tiling with_best_splits(const ji_cuda_target *target, const ji_gemm_problem *p,
                                  ji_tiling t) {
    t.cycles = cycles(target, p, t);
    ji_tiling best = t;
    while (p->bounded && t.splits < MOST_SPLITS &&
           p->depth / t.splits >= (int64_t)2 * LEAST_SPLIT) {
        t.splits += JI_MAX(t.splits / 4, 1);
        t.cycles = cycles(target, p, t);
        if (t.cycles < best.cycles)
            best = t;
    }
    return best;
}

ji_gemm_problem ji_problem_for(const ji_gemm_problem *p, ji_tiling t) {
    ji_gemm_problem seen = *p;
    if (!t.cluster || !p->along_rows)
        return seen;
    seen.rows = p->cols;
    seen.cols = p->rows;
    for (int32_t i = 0; i < 2; i++) {
        seen.overlaps[i] = p->overlaps[1 - i];
        seen.depth_minor[i] = p->depth_minor[1 - i];
        seen.mapped[i] = p->mapped[1 - i];
    }
    return seen;
}

static void insert(ji_tiling *tilings, int32_t at, ji_tiling t) {
    for (; at > 0 && t.cycles < tilings[at - 1].cycles; at--)
        tilings[at] = tilings[at - 1];
    tilings[at] = t;
}

int32_t ji_rank_tilings(const ji_cuda_target *target, const ji_gemm_problem *p,
                        ji_tiling tilings[JI_MOST_TILINGS]) {
    bool fma = p->arithmetic == JI_FMA_F32;
    double work = (double)p->batches * (double)p->rows * (double)p->cols * (double)p->depth;
    int32_t count = 0;
    for (int32_t i = 0; i < (fma ? JI_COUNT(fma_tilings) : JI_COUNT(mma_tilings)); i++) {
        shape s = fma ? fma_tilings[i] : mma_tilings[i];
        ji_tiling t = {s.rows,
                       s.cols,
                       s.depth * 2 / ji_element_bytes(p->arithmetic),
                       s.warp_rows,
                       s.warp_cols,
                       s.slices,
                       .splits = 1,
                       .arithmetic = p->arithmetic};
        t.stages = p->chunked && work > SMALL_WORK ? s.stages : 1;
        if (ji_gemm_shared_bytes(t) <= target->shared_bytes)
            insert(tilings, count++, with_best_splits(target, p, t));
    }
    ji_gemm_problem seen = ji_problem_for(p, (ji_tiling){.cluster = 1});
    for (int32_t i = 0; i < JI_STREAMED_TILINGS && p->streams && p->chunked; i++) {
        ji_tiling t;
        if (ji_streamed_tiling(target, &seen, i, &t))
            insert(tilings, count++, with_best_splits(target, &seen, t));
    }
    return count;
}
