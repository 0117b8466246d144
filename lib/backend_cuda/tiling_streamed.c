/* The tilings of Hopper's streamed matrix products, and a model of how long each takes. */
#include <math.h>

#include "backend_cuda/tensor_map.h"
#include "backend_cuda/tiling.h"

enum {
    STAGING_BYTES = 32 << 10, /* as ji_warp_epilogue has */
    BARRIER_BYTES = 256,
    MOST_STAGES = 6
};

static const struct {
    int32_t rows, cols, group_rows, cluster;
} shapes[JI_STREAMED_TILINGS] = {
    {128, 256, 64, 2},  {128, 256, 64, 1}, {256, 128, 128, 1}, {128, 192, 128, 2},
    {128, 192, 128, 1}, {128, 192, 64, 2}, {128, 192, 64, 1},  {128, 128, 128, 2},
    {128, 128, 128, 1}, {128, 128, 64, 1}, {128, 64, 128, 1},  {64, 256, 64, 1},
};

int32_t ji_streamed_bytes(int32_t tile_bytes) {
    return STAGING_BYTES + tile_bytes + BARRIER_BYTES;
}

int32_t ji_streamed_stages(const ji_cuda_target *target, int32_t fixed_bytes, int32_t stage_bytes) {
    return JI_MIN((target->shared_bytes - ji_streamed_bytes(fixed_bytes)) / stage_bytes,
                  MOST_STAGES);
}

int32_t ji_box_majors(ji_tiling t, int32_t i, bool depth_minor) {
    int32_t lines = i == 0 ? t.rows : t.cols;
    return (depth_minor ? lines : t.depth) / (i == 0 ? 1 : t.cluster);
}

/* ---- The model, in the cycles of tiling.c. Its rates were fitted on an H100. */

enum {
    MULTIPLY_ADDS = 1950, /* a cycle */
    BULK_BYTES = 56,      /* a cycle */
    CHUNK_BYTES = 20,     /* a cycle, where threads copy */
    PART = 64 * 64,       /* results that a consumer finishes at a time... */
    PART_CYCLES = 700,    /* ...in this long... */
    COST_CYCLES = 22,     /* ...and this much more for each unit of a point's cost */
    STEP_START = 40,
    START = 3500,
};

static double step_cycles(const ji_gemm_problem *p, ji_tiling t) {
    const double bytes[] = {2.0 * t.rows * t.depth, 2.0 * t.cols * t.depth / t.cluster};
    double arithmetic = (double)t.rows * t.cols * t.depth / MULTIPLY_ADDS;
    double by_threads = !p->mapped[0] * bytes[0] + !p->mapped[1] * bytes[1];
    double traffic = fmax((bytes[0] + bytes[1]) / BULK_BYTES, by_threads / CHUNK_BYTES);
    return STEP_START + pow(pow(arithmetic, 4) + pow(traffic, 4), 0.25); /* a soft maximum */
}

/* Products take much of the registers' bandwidth, so arithmetic behind them goes at half speed. */
double ji_streamed_cycles(const ji_cuda_target *target, const ji_gemm_problem *p, ji_tiling t) {
    double tiles = (double)p->batches * t.splits * (double)ji_tile_count(p->cols, t.cols) *
                   (double)ji_tile_count(p->rows, (int64_t)t.rows * t.cluster) * t.cluster;
    double rounds = ceil(tiles / target->processors);
    double steps = (double)ji_tile_count(ji_tile_count(p->depth, t.depth), t.splits);
    double products = steps * step_cycles(p, t);
    double parts = (double)t.warp_rows * t.cols / PART;
    double arithmetic = parts * COST_CYCLES * (double)p->point_cost;
    double both = products + parts * PART_CYCLES + arithmetic;
    double later = t.warp_rows == t.rows ? fmax(products, (both + arithmetic) / 2) : both;
    return START + both + (rounds - 1) * later + ji_merge_cycles(target, p, t);
}

bool ji_streamed_tiling(const ji_cuda_target *target, const ji_gemm_problem *p, int32_t index,
                        ji_tiling *t) {
    *t = (ji_tiling){
        .rows = shapes[index].rows,
        .cols = shapes[index].cols,
        .depth = JI_BOX_WIDTH,
        .warp_rows = shapes[index].group_rows,
        .splits = 1,
        .arithmetic = p->arithmetic,
        .cluster = shapes[index].cluster,
    };
    t->stages = ji_streamed_stages(target, 0, (t->rows + t->cols) * JI_BOX_WIDTH * 2);

    /* A producer that copies in chunks needs registers that so many sums would not leave it, and
     * is too slow to gain from a cluster. */
    bool is_bulk = p->mapped[0] && p->mapped[1];
    return is_bulk || (t->warp_rows * t->cols <= 128 * 128 && t->cluster == 1);
}
