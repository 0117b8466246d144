/* Matrix products and convolutions on Hopper: each block stays on its processor, and takes one
 * tile after another. */
#pragma once

#include "gemm.cuh"
#include "warpgroup.cuh"

template <class Shape, class A, class B, class Epilogue, class Index> struct ji_streamed_gemm {
    template <int LINES, bool DEPTH_MINOR>
    using panels = ji_panels<DEPTH_MINOR ? LINES : JI_PANEL, DEPTH_MINOR ? JI_PANEL : LINES>;

    static constexpr int CLUSTER = Shape::CLUSTER;
    static constexpr int SLABS = Shape::GROUP_ROWS / 64;

    using a_panels = panels<Shape::ROWS, A::DEPTH_MINOR>;
    using b_panels = panels<Shape::COLS, B::DEPTH_MINOR>;
    using product = ji_group_product<Shape::ARITHMETIC, Shape::COLS>;
    using results = ji_warp_epilogue<0, Epilogue, Index>;
    using tile = ji_gemm_tile<Shape::ROWS * CLUSTER, Shape::COLS, Shape::DEPTH, Index>;

    static constexpr int STAGE_BYTES = a_panels::BYTES + b_panels::BYTES;
    using stages = ji_ring<Shape::STAGES, STAGE_BYTES, results::END,
                           results::END + Shape::STAGES * STAGE_BYTES, CLUSTER>;
    static_assert(stages::BARRIERS_END <= Shape::SHARED_BYTES && Shape::DEPTH == JI_PANEL);

    /* Threads that copy in chunks keep an address for each of their rows. */
    using registers =
        ji_registers<(A::HAS_MAP && B::HAS_MAP) || (SLABS * Shape::COLS > 256) ? 40 : 104>;

    const A &a;
    const B &b;
    const Epilogue &epilogue;
    ji_gemm_sizes<Index> sizes;
    Index pieces;
    stages ring;

    static JI_DEVICE Index first_piece() {
        return blockIdx.x / CLUSTER;
    }

    static JI_DEVICE Index piece_step() {
        return gridDim.x / CLUSTER;
    }

    JI_DEVICE tile locate(Index piece) const {
        tile t(piece, sizes);
        t.row += blockIdx.x % CLUSTER * Shape::ROWS;
        return t;
    }

    JI_DEVICE void produce() {
        const unsigned bulk_bytes = a.is_bulk() * a_panels::BYTES + b.is_bulk() * b_panels::BYTES;
#pragma unroll 1
        for (Index piece = first_piece(); piece < pieces; piece += piece_step()) {
            const tile t = locate(piece);
#pragma unroll 1
            for (Index depth = t.depth_start; depth < t.depth_end; depth += Shape::DEPTH) {
                ring.open(bulk_bytes);
                ring.template put<b_panels, CLUSTER>(
                    b, a_panels::BYTES, t.template window<B>(t.col, sizes.cols, depth));
                ring.template put<a_panels, 1>(a, 0,
                                               t.template window<A>(t.row, sizes.rows, depth));
                ring.close();
            }
        }
        ring.drain();
    }

    static JI_DEVICE void multiply_stage(product (&sums)[SLABS], unsigned start, int row) {
        const ji_descriptor<a_panels, A::DEPTH_MINOR> left(start + row * JI_PANEL_PITCH);
        const ji_descriptor<b_panels, B::DEPTH_MINOR> right(start + a_panels::BYTES);
        ji_open_products();
#pragma unroll
        for (int depth = 0; depth < Shape::DEPTH; depth += 16) {
#pragma unroll
            for (int slab = 0; slab < SLABS; slab++)
                sums[slab].template multiply<true, A::DEPTH_MINOR, B::DEPTH_MINOR>(
                    left.at(64 * slab, depth), right.at(0, depth));
        }
        ji_commit_products();
    }

    /* One stage's products are always under way while the next one's are issued. */
    template <class Issued>
    JI_DEVICE void multiply(product (&sums)[SLABS], Index steps, int row, Issued issued) {
        for (product &slab : sums)
            slab.pin();
        unsigned previous = 0;
#pragma unroll 1
        for (Index step = 0; step < steps; step++) {
            const unsigned stage = ring.take();
            multiply_stage(sums, ring.start_of(stage), row);
            ji_await_products<1>();
            if (step > 0)
                ring.give_back(previous);
            previous = stage;
        }
        issued();
        ji_await_products<0>();
        for (product &slab : sums)
            slab.pin();
        if (steps > 0)
            ring.give_back(previous);
    }

    JI_DEVICE void consume(int consumer) {
        const int row = Shape::IN_TURNS ? 0 : consumer * Shape::GROUP_ROWS;
        int turn = 0;
#pragma unroll 1
        for (Index piece = first_piece(); piece < pieces; piece += piece_step(), turn ^= 1) {
            const tile t = locate(piece);
            if (Shape::IN_TURNS && turn != consumer) {
                ring.skip(t.steps());
                continue;
            }
            product sums[SLABS];
            if (Shape::IN_TURNS && piece != first_piece())
                ji_await_turn(consumer);
            multiply(sums, t.steps(), row, [&] {
                if (Shape::IN_TURNS && piece + piece_step() < pieces)
                    ji_pass_turn(consumer);
            });
            results{epilogue, t.batch, sizes.rows, sizes.cols}.run(sums, t.row + row, t.col);
        }
    }

    JI_DEVICE void run() {
        if (threadIdx.x == JI_WARP) {
            a.prefetch_map();
            b.prefetch_map();
        }
        ring.start_barriers(Shape::IN_TURNS ? 4 : 8);
        ji_publish_barriers<CLUSTER>();
        const int group = ji_warpgroup();
        if (group == 0) {
            registers::produce();
            if (ring.supply.by_threads || threadIdx.x == 0)
                produce();
        } else {
            registers::consume();
            consume(group - 1);
        }
    }
};

/* A piece is the tiles of one cluster. */
template <class Shape, class Index, class A, class B, class Epilogue>
JI_DEVICE void ji_gemm_streamed(Index pieces, ji_gemm_sizes<Index> sizes, const A &a, const B &b,
                                const Epilogue &epilogue) {
    ji_streamed_gemm<Shape, A, B, Epilogue, Index>{a, b, epilogue, sizes, pieces, {{a, b}}}.run();
}
