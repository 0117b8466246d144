/* Routines that take a number for each row, where others would need it spread over a tile. Those
 * for the two passes of a norm that follow its mean also do the work of several in one trip. */
#include "arithmetic.h"
#include "map.h"

enum {
    STEP = JI_LANES,
    CHAINS = 4, /* partial sums, which hide the latency of adding */
    BLOCK = CHAINS * STEP
};

JI_INLINE void fetch_block(const char *const ahead[JI_STREAMS], int64_t streams, int64_t at) {
    for (int64_t i = 0; i < streams; i++) {
        JI_UNROLL for (int line = 0; line < CHAINS * JI_VECTOR_BYTES; line += JI_LINE) {
            __builtin_prefetch(ahead[i] + at * 4 + line);
        }
    }
}

JI_INLINE float total(const ji_vf32 chains[CHAINS]) {
    return ji_sum_lanes_f32((chains[0] + chains[1]) + (chains[2] + chains[3]));
}

static void moments_rows_f32(ji_tile *t, void *sums, void *squares, const void *a,
                             const void *centres) {
    const float *x = a;
    const int64_t streams = t->streams;
    t->streams = 0;
    for (int64_t row = 0, at = 0, end = t->cols; row < t->rows; row++, end += t->cols) {
        const ji_vf32 centre = ji_splat_f32(((const float *)centres)[row]);
        ji_vf32 first[CHAINS] = {{0}};
        ji_vf32 second[CHAINS] = {{0}};
        for (; at + BLOCK <= end; at += BLOCK) {
            fetch_block(t->ahead, streams, at);
            JI_UNROLL for (int64_t i = 0; i < CHAINS; i++) {
                ji_vf32 distance = ji_load_f32(x + at + i * STEP) - centre;
                first[i] += distance;
                second[i] = ji_fma_f32(distance, distance, second[i]);
            }
        }
        for (; at < end; at += STEP) {
            ji_vf32 distance = (ji_vf32)ji_load_some(x + at, end - at, STEP, 4) - centre;
            distance = (ji_vf32)((ji_vi32)distance & (ji_lane_numbers() < (int)(end - at)));
            first[0] += distance;
            second[0] = ji_fma_f32(distance, distance, second[0]);
        }
        at = end;
        ((double *)sums)[row] += total(first);
        ((double *)squares)[row] += total(second);
    }
}

#define STANDARDISED                                                                               \
    (((JI_OPERAND(f32, a) - centre) - correction) * scale * JI_OPERAND(f32, weights) +             \
     JI_OPERAND(f32, biases))

static void standardise_rows_f32(ji_tile *t, void *out, const void *a, const void *centres,
                                 const void *corrections, const void *scales, const void *weights,
                                 const void *biases) {
    const int step = STEP;
    const int64_t streams = t->streams;
    const int64_t cols = t->cols;
    t->streams = 0;
    for (int64_t row = 0, rows = t->rows, at = 0, end = cols; row < rows; row++, end += cols) {
        const ji_vf32 centre = ji_splat_f32(((const float *)centres)[row]);
        const ji_vf32 correction = ji_splat_f32(((const float *)corrections)[row]);
        const ji_vf32 scale = ji_splat_f32(((const float *)scales)[row]);
        while (at + BLOCK <= end) {
            const int64_t left = step;
            fetch_block(t->ahead, streams, at);
            JI_UNROLL for (int i = 0; i < CHAINS; i++, at += step) {
                JI_RESULT(f32, STANDARDISED);
            }
        }
        for (int64_t left = end - at; left > 0; at += step, left -= step)
            JI_RESULT(f32, STANDARDISED);
        at = end;
    }
}

#define ROW_STEP(op)                                                                               \
    static void op##_by_rows_f32(ji_tile *t, void *out, const void *a, const void *numbers) {      \
        const int step = STEP;                                                                     \
        for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {                 \
            const ji_vf32 number = ji_splat_f32(((const float *)numbers)[row]);                    \
            int64_t at = row * cols;                                                               \
            int64_t left = cols;                                                                   \
            _Pragma("GCC unroll 2") for (; left >= step; at += step, left -= step) {               \
                JI_RESULT(f32, ji_##op##_f32(JI_OPERAND(f32, a), number));                         \
            }                                                                                      \
            if (left > 0)                                                                          \
                JI_RESULT(f32, ji_##op##_f32(JI_OPERAND(f32, a), number));                         \
        }                                                                                          \
    }

ROW_STEP(sub)
ROW_STEP(mul)

JI_ROUTINE_TABLE(norm, JI_ROUTINE(sub_by_rows_f32) JI_ROUTINE(mul_by_rows_f32)
                           JI_ROUTINE(moments_rows_f32) JI_ROUTINE(standardise_rows_f32))
