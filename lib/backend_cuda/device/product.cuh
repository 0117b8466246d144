/* One warp's share of a product of two tiles: on tensor cores, or by fused multiply-adds.
 *
 * Both kinds have the same members. A lane holds sums[r][c] for the warp's row(r) and col(c); RUN
 * neighbouring c are adjacent columns, and ROW_LANES neighbouring lanes share their rows. One
 * `multiply` takes fragments that cover STEP of the depth. */
#pragma once

#include "operand.cuh"

enum ji_arithmetic {
    JI_MMA_F16,
    JI_MMA_BF16,
    JI_MMA_TF32,
    JI_FMA_F32
};

template <bool CONDITION, class A, class B> struct ji_choice { using type = A; };

template <class A, class B> struct ji_choice<false, A, B> { using type = B; };

template <class T, int LINES, int DEPTH, bool DEPTH_MINOR, bool SWIZZLED>
using ji_operand_tile =
    ji_tile<T, DEPTH_MINOR ? LINES : DEPTH, DEPTH_MINOR ? DEPTH : LINES, SWIZZLED>;

/* ---- Tensor cores */

#define JI_MMA(shape, type)                                                                        \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                            \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <ji_arithmetic ARITHMETIC>
JI_DEVICE void ji_mma(float *upper, float *lower, const unsigned *a, const unsigned *b) {
    if constexpr (ARITHMETIC == JI_MMA_F16)
        JI_MMA("m16n8k16", "f16");
    else if constexpr (ARITHMETIC == JI_MMA_BF16)
        JI_MMA("m16n8k16", "bf16");
    else
        JI_MMA("m16n8k8", "tf32");
}

#define JI_LOAD_MATRICES(suffix)                                                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];"      \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"(row)                                                                        \
                 : "memory")

template <bool TRANSPOSED> JI_DEVICE void ji_load_matrices(unsigned *to, unsigned row) {
    if constexpr (TRANSPOSED)
        JI_LOAD_MATRICES(".trans");
    else
        JI_LOAD_MATRICES("");
}

template <ji_arithmetic ARITHMETIC> JI_DEVICE unsigned ji_narrow_pair(float first, float second) {
    unsigned pair;
    if constexpr (ARITHMETIC == JI_MMA_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

template <ji_arithmetic ARITHMETIC, int ROWS, int COLS, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR>
struct ji_mma_product {
    static constexpr bool IS_TF32 = ARITHMETIC == JI_MMA_TF32;
    static constexpr int STEP = IS_TF32 ? 8 : 16;
    static constexpr int R = ROWS / 8;
    static constexpr int C = COLS / 4;
    static constexpr int RUN = 2;
    static constexpr int ROW_LANES = 4;

    using element = typename ji_choice<IS_TF32, float, unsigned short>::type;

    template <int LINES, int DEPTH, bool DEPTH_MINOR>
    using tile = ji_operand_tile<element, LINES, DEPTH, DEPTH_MINOR, true>;

    struct fragments {
        unsigned a[ROWS / 16][4];
        unsigned b[COLS / 16][4];
    };

    float sums[R][C] = {};

    static JI_DEVICE int row(int r) {
        return r * 8 + ji_lane() / 4;
    }

    static JI_DEVICE int col(int c) {
        return c / 2 * 8 + ji_lane() % 4 * 2 + c % 2;
    }

    /* 16 lines by one step, in quarters: a's run along its lines first, and b's along the depth. */
    template <bool IS_A, bool DEPTH_MINOR, class Tile>
    static JI_DEVICE void load_quarters(unsigned *to, Tile tile, int line, int depth) {
        const auto line_of = [](unsigned quarter) {
            return (IS_A ? quarter % 2 : quarter / 2) * 8;
        };
        const auto depth_of = [](unsigned quarter) {
            return (IS_A ? quarter / 2 : quarter % 2) * (STEP / 2);
        };
        const unsigned lane = ji_lane();
        const unsigned own = lane / 8;
        if constexpr (DEPTH_MINOR) {
            ji_load_matrices<false>(
                to, tile.address(line_of(own) + lane % 8, depth_of(own), line, depth));
        } else if constexpr (!IS_TF32) {
            ji_load_matrices<true>(
                to, tile.address(depth_of(own) + lane % 8, line_of(own), depth, line));
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++)
                to[i] = __float_as_uint(
                    *tile.at(depth_of(i) + lane % 4, line_of(i) + lane / 4, depth, line));
        }
#pragma unroll
        for (int i = 0; i < 4 * IS_TF32; i++)
            asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(to[i]) : "f"(__uint_as_float(to[i])));
    }

    template <class Tile> static JI_DEVICE void load_a(fragments &f, Tile a, int depth) {
#pragma unroll
        for (int i = 0; i < ROWS / 16; i++)
            load_quarters<true, A_DEPTH_MINOR>(f.a[i], a, 16 * i, depth);
    }

    template <class Tile> static JI_DEVICE void load_b(fragments &f, Tile b, int depth) {
#pragma unroll
        for (int j = 0; j < COLS / 16; j++)
            load_quarters<false, B_DEPTH_MINOR>(f.b[j], b, 16 * j, depth);
    }

    /* Another product's sums lie in the lanes just as a's fragments do. */
    template <class Other> static JI_DEVICE void take_a(fragments &f, const Other &a, int depth) {
#pragma unroll
        for (int i = 0; i < ROWS / 4; i++) {
            const float *pair = &a.sums[i / 4 * 2 + i % 2][depth / 4 + i % 4 / 2 * 2];
            f.a[i / 4][i % 4] = ji_narrow_pair<ARITHMETIC>(pair[0], pair[1]);
        }
    }

    /* Each turn goes back the way that the last came, so that the two share an operand. */
    JI_DEVICE void multiply(const fragments &f) {
#pragma unroll
        for (int j = 0; j < COLS / 8; j++) {
#pragma unroll
            for (int turn = 0; turn < ROWS / 16; turn++) {
                const int i = j % 2 ? ROWS / 16 - 1 - turn : turn;
                ji_mma<ARITHMETIC>(&sums[2 * i][2 * j], &sums[2 * i + 1][2 * j], f.a[i],
                                   &f.b[j / 2][j % 2 * 2]);
            }
        }
    }
};

/* ---- True float32. The lanes form 4 rows of 8. */

/* A lane's COUNT lines, of the COUNT * LANES of its warp. Along memory it takes them in runs. */
template <int COUNT, int LANES, bool DEPTH_MINOR> struct ji_fma_lines {
    static constexpr int STEP = 4;
    static constexpr int RUN = DEPTH_MINOR ? 1 : COUNT % 4 == 0 ? 4 : 2 - COUNT % 2;

    float values[COUNT][STEP];

    static JI_DEVICE int line(int i, int lane) {
        return i / RUN * RUN * LANES + lane * RUN + i % RUN;
    }

    template <class Tile> JI_DEVICE void load(Tile tile, int lane, int depth) {
#pragma unroll
        for (int i = 0; i < COUNT; i += RUN) {
            if constexpr (DEPTH_MINOR) {
                auto run = *(const ji_vector<float, STEP> *)tile.at(lane + i * LANES % 8, 0,
                                                                    i * LANES / 8 * 8, depth);
#pragma unroll
                for (int d = 0; d < STEP; d++)
                    values[i][d] = run[d];
            } else {
#pragma unroll
                for (int d = 0; d < STEP; d++) {
                    auto run = *(const ji_vector<float, RUN> *)tile.at(0, lane * RUN, depth + d,
                                                                       i * LANES);
#pragma unroll
                    for (int j = 0; j < RUN; j++)
                        values[i + j][d] = run[j];
                }
            }
        }
    }
};

template <int ROWS, int COLS, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR> struct ji_fma_product {
    static constexpr int ROW_LANES = 8;
    static constexpr int R = ROWS / 4;
    static constexpr int C = COLS / ROW_LANES;

    using element = float;
    using a_lines = ji_fma_lines<R, 4, A_DEPTH_MINOR>;
    using b_lines = ji_fma_lines<C, ROW_LANES, B_DEPTH_MINOR>;

    static constexpr int STEP = a_lines::STEP;
    static constexpr int RUN = b_lines::RUN;

    template <int LINES, int DEPTH, bool DEPTH_MINOR>
    using tile = ji_operand_tile<float, LINES, DEPTH, DEPTH_MINOR, DEPTH_MINOR>;

    struct fragments {
        a_lines a;
        b_lines b;
    };

    float sums[R][C] = {};

    static JI_DEVICE int row(int r) {
        return a_lines::line(r, ji_lane() / ROW_LANES);
    }

    static JI_DEVICE int col(int c) {
        return b_lines::line(c, ji_lane() % ROW_LANES);
    }

    template <class Tile> static JI_DEVICE void load_a(fragments &f, Tile a, int depth) {
        f.a.load(a, ji_lane() / ROW_LANES, depth);
    }

    template <class Tile> static JI_DEVICE void load_b(fragments &f, Tile b, int depth) {
        f.b.load(b, ji_lane() % ROW_LANES, depth);
    }

    JI_DEVICE void multiply(const fragments &f) {
#pragma unroll
        for (int d = 0; d < STEP; d++) {
#pragma unroll
            for (int r = 0; r < R; r++) {
#pragma unroll
                for (int c = 0; c < C; c++)
                    sums[r][c] = __fmaf_rn(f.a.values[r][d], f.b.values[c][d], sums[r][c]);
            }
        }
    }
};

/* ---- A block's share: ROWS by COLS, cut among warps. SLICES of them share each part's depth. */

template <ji_arithmetic KIND, int BLOCK_ROWS, int BLOCK_COLS, int BLOCK_DEPTH, int ROWS_PER_WARP,
          int COLS_PER_WARP, int SLICE_COUNT, int STAGE_COUNT, int SHARED>
struct ji_shape {
    static constexpr ji_arithmetic ARITHMETIC = KIND;
    static constexpr int ROWS = BLOCK_ROWS;
    static constexpr int COLS = BLOCK_COLS;
    static constexpr int DEPTH = BLOCK_DEPTH;
    static constexpr int WARP_ROWS = ROWS_PER_WARP;
    static constexpr int WARP_COLS = COLS_PER_WARP;
    static constexpr int SLICES = SLICE_COUNT;
    static constexpr int STAGES = STAGE_COUNT;
    static constexpr int SHARED_BYTES = SHARED;
    static constexpr int WARP_DEPTH = DEPTH / SLICES;
    static constexpr int DOWN = ROWS / WARP_ROWS;
    static constexpr int ACROSS = COLS / WARP_COLS;
    static constexpr int THREADS = JI_WARP * DOWN * ACROSS * SLICES;

    template <int WIDTH, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR>
    using product = typename ji_choice<
        KIND == JI_FMA_F32, ji_fma_product<WARP_ROWS, WIDTH, A_DEPTH_MINOR, B_DEPTH_MINOR>,
        ji_mma_product<KIND, WARP_ROWS, WIDTH, A_DEPTH_MINOR, B_DEPTH_MINOR>>::type;

    static JI_DEVICE int warp_row() {
        return threadIdx.x / JI_WARP % DOWN * WARP_ROWS;
    }

    static JI_DEVICE int warp_col() {
        return threadIdx.x / (JI_WARP * DOWN) % ACROSS * WARP_COLS;
    }

    static JI_DEVICE int slice() {
        return threadIdx.x / (JI_WARP * DOWN * ACROSS) % SLICES;
    }

    static JI_DEVICE int warp_depth() {
        return slice() * WARP_DEPTH;
    }
};

/* Adds the product of a warp's parts of two tiles, over DEPTH. */
template <int DEPTH, int UNROLL, class Product, class A, class B>
JI_DEVICE void ji_multiply_tiles(Product &product, A a, B b) {
#pragma unroll UNROLL
    for (int d = 0; d < DEPTH; d += Product::STEP) {
        typename Product::fragments f;
        Product::load_a(f, a, d);
        Product::load_b(f, b, d);
        product.multiply(f);
    }
}
