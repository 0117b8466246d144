/* Matrix products, and so convolutions: a block computes one tile of the result. */
#pragma once

#include "product.cuh"

template <class Index> struct ji_gemm_sizes {
    Index rows, cols, depth;
    Index splits; /* of the depth. The batch counts them too, fastest. */
};

/* The part of a product that one piece of work covers. */
template <int ROWS, int COLS, int DEPTH, class Index> struct ji_gemm_tile {
    Index batch, row, col, depth_start, depth_end;

    /* Blocks that run together take a few rows of tiles, which keeps their operands in L2. */
    JI_DEVICE ji_gemm_tile(Index piece, const ji_gemm_sizes<Index> &sizes) {
        constexpr int BAND = 2048 / JI_MOST(ROWS, 128);
        const Index down = (sizes.rows + ROWS - 1) / ROWS;
        const Index across = (sizes.cols + COLS - 1) / COLS;
        const Index tile = piece % (down * across);
        const Index top = tile / (BAND * across) * BAND;
        const Index height = JI_LEAST(down - top, BAND);
        const Index within = tile - top * across;
        batch = piece / (down * across);
        row = (top + within % height) * ROWS;
        col = within / height * COLS;

        const Index steps = (sizes.depth + DEPTH - 1) / DEPTH;
        const Index span = (steps + sizes.splits - 1) / sizes.splits * DEPTH;
        depth_start = batch % sizes.splits * span;
        depth_end = sizes.splits == 1 ? sizes.depth : JI_LEAST(depth_start + span, sizes.depth);
    }

    JI_DEVICE Index steps() const {
        return JI_MOST(depth_end - depth_start + DEPTH - 1, 0) / DEPTH;
    }

    template <class Operand>
    JI_DEVICE ji_window<Index> window(Index line, Index lines, Index depth) const {
        if (Operand::DEPTH_MINOR)
            return {batch, line, depth, lines, depth_end};
        return {batch, depth, line, depth_end, lines};
    }
};

template <class Shape, class A, class B, class Index> struct ji_gemm_block {
    using product =
        typename Shape::template product<Shape::WARP_COLS, A::DEPTH_MINOR, B::DEPTH_MINOR>;
    using a_tile = typename product::template tile<Shape::ROWS, Shape::DEPTH, A::DEPTH_MINOR>;
    using b_tile = typename product::template tile<Shape::COLS, Shape::DEPTH, B::DEPTH_MINOR>;

    static constexpr int THREADS = Shape::THREADS;
    static constexpr int STAGES = Shape::STAGES;
    static constexpr int STAGE_BYTES = a_tile::BYTES + b_tile::BYTES;
    static constexpr int STEPS = Shape::WARP_DEPTH / product::STEP;
    static_assert(STAGES * STAGE_BYTES <= Shape::SHARED_BYTES);

    const A &a;
    const B &b;
    ji_gemm_sizes<Index> sizes;
    ji_gemm_tile<Shape::ROWS, Shape::COLS, Shape::DEPTH, Index> t;

    JI_DEVICE ji_window<Index> a_window(Index depth) const {
        return t.template window<A>(t.row, sizes.rows, depth);
    }

    JI_DEVICE ji_window<Index> b_window(Index depth) const {
        return t.template window<B>(t.col, sizes.cols, depth);
    }

    JI_DEVICE void fetch(unsigned stage, Index depth, int part, int parts) const {
        a.template copy<THREADS>(a_tile{stage}, a_window(depth), part, parts);
        b.template copy<THREADS>(b_tile{stage + a_tile::BYTES}, b_window(depth), part, parts);
        if (part == parts - 1)
            ji_commit_copies();
    }

    static JI_DEVICE a_tile own_a(unsigned stage) {
        return a_tile{stage}.template from<A::DEPTH_MINOR>(Shape::warp_row(), Shape::warp_depth());
    }

    static JI_DEVICE b_tile own_b(unsigned stage) {
        return b_tile{stage + a_tile::BYTES}.template from<B::DEPTH_MINOR>(Shape::warp_col(),
                                                                           Shape::warp_depth());
    }

    static JI_DEVICE void load(typename product::fragments &f, unsigned stage, int step) {
        product::load_a(f, own_a(stage), step * product::STEP);
        product::load_b(f, own_b(stage), step * product::STEP);
    }

    /* Copies run STAGES - 1 tiles ahead, and fragments one step ahead. A tile's last fragments are
     * loaded before the barrier that ends it, so its stage can be refilled straight afterwards. */
    JI_DEVICE void multiply_pipelined(product &sums) const {
        static_assert(STEPS % 2 == 0);
#pragma unroll
        for (int stage = 0; stage < STAGES - 1; stage++)
            fetch(stage * STAGE_BYTES, t.depth_start + stage * Shape::DEPTH, 0, 1);
        ji_await_copies<STAGES - 2>();
        unsigned reading = 0;
        unsigned writing = (STAGES - 1) * STAGE_BYTES;
        typename product::fragments f[2];
        load(f[0], reading, 0);
#pragma unroll 1
        for (Index depth = t.depth_start; depth < t.depth_end; depth += Shape::DEPTH) {
#pragma unroll
            for (int step = 0; step < STEPS; step++) {
                if (step == STEPS - 1) {
                    ji_await_copies<STAGES - 2>();
                    writing = reading;
                    reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
                }
                load(f[(step + 1) % 2], reading, (step + 1) % STEPS);
                if (step < STEPS - 1)
                    fetch(writing, depth + (STAGES - 1) * Shape::DEPTH, step, STEPS - 1);
                sums.multiply(f[step % 2]);
            }
        }
    }

    JI_DEVICE void multiply_plainly(product &sums) const {
#pragma unroll 1
        for (Index depth = t.depth_start; depth < t.depth_end; depth += Shape::DEPTH) {
            b.template fill<THREADS>(b_tile{a_tile::BYTES}, b_window(depth));
            a.template fill<THREADS>(a_tile{0}, a_window(depth));
            ji_await_all_copies();
            ji_multiply_tiles<Shape::WARP_DEPTH, 1>(sums, own_a(0), own_b(0));
            __syncthreads();
        }
    }

    JI_DEVICE void multiply(product &sums) const {
        if constexpr (STAGES > 1) {
            if (a.aligned && b.aligned)
                return multiply_pipelined(sums);
        }
        multiply_plainly(sums);
    }
};

/* Several stages need operands that are copied. */
template <class Shape, class Index, class A, class B, class Epilogue>
JI_DEVICE void ji_gemm(Index piece, ji_gemm_sizes<Index> sizes, const A &a, const B &b,
                       const Epilogue &epilogue) {
    ji_gemm_block<Shape, A, B, Index> block{a, b, sizes, {piece, sizes}};
    typename decltype(block)::product sums;
    block.multiply(sums);
    epilogue.template run<Shape>(sums, block.t.batch, block.t.row, block.t.col, sizes.rows,
                                 sizes.cols);
}
