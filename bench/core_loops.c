/* Hand-fused vector loops. They use the library's own SiLU, so only the fusion is compared. */
#include "core_loops.h"

#include "backend_cpu/tile/math.h"

enum {
    LANES = JI_LANES,
    LINE = 16,   /* floats in a cache line */
    AHEAD = 512, /* how far a stream is fetched in advance, in floats */
    BLOCK = 1024 /* the rows of a transposed operand that are walked together */
};

JI_INLINE void gate(float *out, ji_vf32 a, ji_vf32 b) {
    ji_store_f32(out, ji_silu_f32(a) * b);
}

JI_INLINE void fetch(bench_operands o, const float *base, int64_t offset) {
    if (o.prefetch)
        __builtin_prefetch(base + offset);
}

JI_INLINE void gate_line(float *out, const float *a, const float *b) {
    JI_UNROLL for (int i = 0; i < LINE; i += LANES) {
        gate(out + i, ji_load_f32(a + i), ji_load_f32(b + i));
    }
}

JI_INLINE void dense(bench_operands o) {
    for (int64_t i = 0; i < o.rows * o.cols; i += LINE) {
        fetch(o, o.a, i + AHEAD);
        fetch(o, o.b, i + AHEAD);
        fetch(o, o.out, i + AHEAD);
        gate_line(o.out + i, o.a + i, o.b + i);
    }
}

/* LANES rows of three elements are three whole vectors. */
JI_INLINE void gate_triples(bench_operands o, int64_t row, const ji_vf32 b[3]) {
    JI_UNROLL for (int64_t v = 0; v < 3; v++) {
        int64_t i = 3 * row + v * LANES;
        fetch(o, o.a, i + AHEAD);
        fetch(o, o.out, i + AHEAD);
        gate(o.out + i, ji_load_f32(o.a + i), b[v]);
    }
}

#define ROW_OF(lane, vector) (((vector)*LANES + (lane)) / 3)

JI_INLINE void per_row(bench_operands o) {
    for (int64_t row = 0; row < o.rows; row += LANES) {
        ji_vf32 b = ji_load_f32(o.b + row);
        ji_vf32 spread[3] = {JI_SHUFFLE(b, b, ROW_OF, 0), JI_SHUFFLE(b, b, ROW_OF, 1),
                             JI_SHUFFLE(b, b, ROW_OF, 2)};
        gate_triples(o, row, spread);
    }
}

JI_INLINE void per_column(bench_operands o) {
    ji_vf32 cycle[3];
    for (int i = 0; i < 3 * LANES; i++)
        cycle[i / LANES][i % LANES] = o.b[i % 3];
    for (int64_t row = 0; row < o.rows; row += LANES)
        gate_triples(o, row, cycle);
}

JI_INLINE void gate_square(bench_operands o, int64_t row, int64_t col) {
    ji_vf32 square[LANES];
    JI_UNROLL for (int i = 0; i < LANES; i++) {
        square[i] = ji_load_f32(o.a + (col + i) * o.rows + row);
    }
    ji_transpose_f32(square);
    JI_UNROLL for (int i = 0; i < LANES; i++) {
        int64_t at = (row + i) * o.cols + col;
        gate(o.out + at, square[i], ji_load_f32(o.b + at));
    }
}

/* A square of whole cache lines. Strides defeat the hardware's prefetcher, so each square fetches
 * for a later one. */
JI_INLINE void gate_lines(bench_operands o, int64_t row, int64_t col) {
    for (int i = 0; i < LINE; i++) {
        fetch(o, o.a, (col + i) * o.rows + row + LINE);
        fetch(o, o.b, (row + i) * o.cols + col + LINE);
        fetch(o, o.out, (row + i) * o.cols + col + LINE);
    }
    for (int i = 0; i < LINE; i += LANES)
        for (int j = 0; j < LINE; j += LANES)
            gate_square(o, row + i, col + j);
}

JI_INLINE void transposed(bench_operands o) {
    for (int64_t first = 0; first < o.cols; first += BLOCK)
        for (int64_t row = 0; row < o.rows; row += LINE)
            for (int64_t col = first; col < first + BLOCK && col < o.cols; col += LINE)
                gate_lines(o, row, col);
}

#define ELEMENT(lane, i) o.a[o.indices[(i) + (lane)]]

JI_INLINE void elements(bench_operands o) {
    const int64_t distance = 64;
    for (int64_t i = 0; i < o.rows * o.cols; i += LANES) {
        const int64_t *later = o.indices + (i + distance < o.rows * o.cols ? i + distance : i);
        JI_UNROLL for (int lane = 0; lane < LANES; lane++) {
            fetch(o, o.a, later[lane]);
        }
        gate(o.out + i, (ji_vf32){JI_EACH_LANE(ELEMENT, i)}, ji_load_f32(o.b + i));
    }
}

JI_INLINE void embedding(bench_operands o) {
    for (int64_t row = 0; row < o.rows; row++) {
        const float *a = o.a + o.indices[row] * o.cols;
        const float *later = o.a + o.indices[row + 2 < o.rows ? row + 2 : row] * o.cols;
        for (int64_t col = 0; col < o.cols; col += LINE) {
            int64_t i = row * o.cols + col;
            fetch(o, later, col);
            fetch(o, o.b, i + AHEAD);
            fetch(o, o.out, i + AHEAD);
            gate_line(o.out + i, a + col, o.b + i);
        }
    }
}

/* Compiles a loop twice, so that neither form tests `prefetch` as it goes. */
#define BOTH_WAYS(loop)                                                                            \
    static void run_##loop(bench_operands o) {                                                     \
        if (o.prefetch)                                                                            \
            loop((bench_operands){o.out, o.a, o.b, o.indices, o.rows, o.cols, true});              \
        else                                                                                       \
            loop((bench_operands){o.out, o.a, o.b, o.indices, o.rows, o.cols, false});             \
    }

BOTH_WAYS(dense)
BOTH_WAYS(per_row)
BOTH_WAYS(per_column)
BOTH_WAYS(transposed)
BOTH_WAYS(elements)
BOTH_WAYS(embedding)

/* There are enough independent chains to hide the latency on every multiply-add port. */
static float multiply_add(int64_t count) {
    enum {
        CHAINS = JI_REGISTERS - 4
    };
    ji_vf32 sums[CHAINS];
    JI_UNROLL for (int i = 0; i < CHAINS; i++) {
        sums[i] = ji_splat_f32((float)(count + i));
    }
    for (; count > 0; count -= (int64_t)CHAINS * LANES) {
        JI_UNROLL for (int i = 0; i < CHAINS; i++) {
            sums[i] = ji_fma_f32(sums[i], ji_splat_f32(0.75F), ji_splat_f32(0.25F));
        }
    }
    JI_UNROLL for (int i = 1; i < CHAINS; i++) {
        sums[0] += sums[i];
    }
    return ji_sum_lanes_f32(sums[0]);
}

#define DEFINE_LOOPS_AS(isa)                                                                       \
    const bench_loops bench_loops_##isa = {                                                        \
        #isa,                                                                                      \
        {run_dense, run_per_row, run_per_column, run_transposed, run_elements, run_embedding},     \
        multiply_add}
#define DEFINE_LOOPS(isa) DEFINE_LOOPS_AS(isa)

DEFINE_LOOPS(JI_ISA);
