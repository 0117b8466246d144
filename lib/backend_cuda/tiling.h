/* How a contraction is cut into tiles, and how the cut is chosen. */
#ifndef JI_CUDA_TILING_H
#define JI_CUDA_TILING_H

#include "backend_cuda/emit.h"
#include "settings/settings.h"

typedef enum ji_arithmetic { /* as in device/product.cuh */
    JI_MMA_F16,
    JI_MMA_BF16,
    JI_MMA_TF32,
    JI_FMA_F32
} ji_arithmetic;

/* The parameters of a ji_shape, and how many blocks share each tile's depth. With a `cluster` they
 * are those of a ji_streamed_shape, and `warp_rows` is a warpgroup's. */
typedef struct ji_tiling {
    int32_t rows, cols, depth;
    int32_t warp_rows, warp_cols, slices;
    int32_t stages;
    int32_t splits;
    ji_arithmetic arithmetic;
    int32_t cluster;
    double cycles; /* that a matrix product takes, by the model */
} ji_tiling;

/* All that the choice for a matrix product depends on. Dynamic sizes are typical ones. */
typedef struct ji_gemm_problem {
    int64_t batches, rows, cols, depth;
    int64_t overlaps[2]; /* how many times over an operand's windows hold each element */
    ji_arithmetic arithmetic;
    bool depth_minor[2];
    bool chunked; /* both operands can be copied asynchronously */
    bool bounded; /* no run has far more results, so their partial sums stay small */
    bool streams; /* the streamed template may serve */
    bool mapped[2];
    int64_t point_cost; /* of the epilogue, mostly */
    bool along_rows; /* the result is stored so. That template then takes the transposed product. */
} ji_gemm_problem;

enum {
    JI_CHUNK_BYTES = 16,
    JI_STREAMED_TILINGS = 12,
    JI_MOST_TILINGS = 24
};

static inline int64_t ji_tile_count(int64_t extent, int64_t tile) {
    return extent / tile + (extent % tile != 0);
}

/* ---- tiling.c */

ji_arithmetic ji_arithmetic_for(ji_dtype dtype, bool tf32);
int32_t ji_element_bytes(ji_arithmetic arithmetic);
int32_t ji_tiling_threads(ji_tiling tiling);

/* The shared memory of a block whose operands' tiles take this much. The result reuses it. */
int32_t ji_shared_bytes(ji_tiling tiling, int32_t operand_bytes);
int32_t ji_gemm_shared_bytes(ji_tiling tiling);

const char *ji_shape_type(ji_arena *arena, ji_tiling tiling, int32_t shared_bytes);

/* Fills in the tilings that the target has room for, fastest first by a model of the device.
 * Returns their count, which is at least 1. */
int32_t ji_rank_tilings(const ji_cuda_target *target, const ji_gemm_problem *problem,
                        ji_tiling tilings[JI_MOST_TILINGS]);

/* The part of a split product's cycles that goes into adding up its partial sums. */
double ji_merge_cycles(const ji_cuda_target *target, const ji_gemm_problem *problem,
                       ji_tiling tiling);

/* The problem as the tiling sees it. */
ji_gemm_problem ji_problem_for(const ji_gemm_problem *problem, ji_tiling tiling);

/* ---- tiling_streamed.c */

/* The shared memory of a block whose tiles take this much, and how many stages it has room for. */
int32_t ji_streamed_bytes(int32_t tile_bytes);
int32_t ji_streamed_stages(const ji_cuda_target *target, int32_t fixed_bytes, int32_t stage_bytes);

/* The major extent of the box in which one block copies the i-th operand. */
int32_t ji_box_majors(ji_tiling tiling, int32_t i, bool depth_minor);

/* Fills in one of the JI_STREAMED_TILINGS. Returns whether it suits the problem. */
bool ji_streamed_tiling(const ji_cuda_target *target, const ji_gemm_problem *problem, int32_t index,
                        ji_tiling *tiling);
double ji_streamed_cycles(const ji_cuda_target *target, const ji_gemm_problem *problem,
                          ji_tiling tiling);

/* ---- autotune.c */

/* The model's best tiling, or within the settings' budget the fastest of its few best. */
ji_tiling ji_choose_tiling(ji_generator *g, const ji_gemm_problem *problem);

int64_t ji_tilings_timed(void); /* by this process */

#endif
