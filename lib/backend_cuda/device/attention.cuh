/* Attention with an online softmax: a block takes a tile of queries through the keys, and no score
 * reaches global memory.
 *
 * The Shape is that of the weights times the values: its rows are queries, its columns belong to v,
 * and its depth counts keys. */
#pragma once

#include "softmax.cuh"

/* Tiles of q and k hold HEAD of the depth. If that is the WHOLE of it, q is loaded just once. */
template <class Shape, int HEAD, bool WHOLE, class Index> struct ji_attention_block {
    static constexpr int THREADS = Shape::THREADS;
    static constexpr int KEYS = Shape::DEPTH;
    static constexpr int WARP_KEYS = Shape::WARP_DEPTH;
    static constexpr bool ON_TENSOR_CORES = Shape::ARITHMETIC != JI_FMA_F32;

    using scores = typename Shape::template product<WARP_KEYS, true, true>;
    using product = typename Shape::template product<Shape::COLS, true, false>;
    using q_tile = typename scores::template tile<Shape::ROWS, HEAD, true>;
    using k_tile = typename scores::template tile<KEYS, HEAD, true>;
    using v_tile = typename product::template tile<Shape::COLS, KEYS, false>;
    using weight_tile = typename product::template tile<Shape::ROWS, KEYS, true>;

    static constexpr unsigned K_START = q_tile::BYTES;
    static constexpr unsigned V_START = K_START + k_tile::BYTES;
    static constexpr unsigned WEIGHT_START = V_START + v_tile::BYTES;
    static_assert(WEIGHT_START + !ON_TENSOR_CORES * weight_tile::BYTES <= Shape::SHARED_BYTES);

    ji_attention_sizes<Index> sizes;
    Index batch, query, col, key_end;

    /* Later queries see more keys, so they go first. */
    JI_DEVICE void locate(Index piece) {
        const Index down = (sizes.queries + Shape::ROWS - 1) / Shape::ROWS;
        const Index across = (sizes.cols + Shape::COLS - 1) / Shape::COLS;
        col = piece % across * Shape::COLS;
        query = (down - 1 - piece / across % down) * Shape::ROWS;
        batch = piece / across / down;
        key_end = sizes.key_end(query + Shape::ROWS);
    }

    template <class Q> JI_DEVICE void fill_q(const Q &q, Index depth) const {
        q.template fill<THREADS>(q_tile{0},
                                 ji_window<Index>{batch, query, depth, sizes.queries, sizes.depth});
    }

    template <class K> JI_DEVICE void fill_k(const K &k, Index key, Index depth) const {
        k.template fill<THREADS>(k_tile{K_START},
                                 ji_window<Index>{batch, key, depth, key_end, sizes.depth});
    }

    template <class V> JI_DEVICE void fill_v(const V &v, Index key) const {
        v.template fill<THREADS>(v_tile{V_START},
                                 ji_window<Index>{batch, key, col, key_end, sizes.cols});
    }

    static JI_DEVICE void add_scores(scores &s) {
        ji_multiply_tiles<HEAD, ON_TENSOR_CORES ? HEAD : 2>(
            s, q_tile{0}.template from<true>(Shape::warp_row(), 0),
            k_tile{K_START}.template from<true>(Shape::warp_depth(), 0));
    }

    /* Leaves v's tile ready. With the WHOLE depth, each tile arrives while the other is in use. */
    template <class Q, class K, class V>
    JI_DEVICE void score(scores &s, const Q &q, const K &k, const V &v, Index key) const {
        ji_await_all_copies();
        fill_v(v, key);
        if constexpr (WHOLE) {
            add_scores(s);
            ji_await_all_copies();
            if (key + KEYS < key_end)
                fill_k(k, key + KEYS, 0);
        } else {
#pragma unroll 1
            for (Index depth = 0; depth < sizes.depth; depth += HEAD) {
                fill_q(q, depth);
                fill_k(k, key, depth);
                ji_await_all_copies();
                add_scores(s);
                __syncthreads();
            }
            ji_await_all_copies();
        }
    }

    static JI_DEVICE void add_values(product &out, const scores &weights) {
        const auto values = v_tile{V_START}.template from<false>(0, Shape::warp_depth());
        if constexpr (ON_TENSOR_CORES) {
#pragma unroll
            for (int key = 0; key < WARP_KEYS; key += product::STEP) {
                typename product::fragments f;
                product::take_a(f, weights, key);
                product::load_b(f, values, key);
                out.multiply(f);
            }
        } else {
            const auto shared = weight_tile{WEIGHT_START}.template from<true>(Shape::warp_row(),
                                                                              Shape::warp_depth());
#pragma unroll
            for (int r = 0; r < scores::R; r++) {
#pragma unroll
                for (int c = 0; c < scores::C; c++)
                    *shared.at(scores::row(r), scores::col(c)) = weights.sums[r][c];
            }
            __syncwarp();
            ji_multiply_tiles<WARP_KEYS, 2>(out, shared, values);
        }
    }
};

template <class Shape, int HEAD, bool WHOLE, class Index, class Q, class K, class V, class Bias,
          class Epilogue>
JI_DEVICE void ji_attention(Index piece, ji_attention_sizes<Index> sizes, const Q &q, const K &k,
                            const V &v, const Bias &bias, const Epilogue &epilogue) {
    using Block = ji_attention_block<Shape, HEAD, WHOLE, Index>;
    Block block{sizes};
    block.locate(piece);
    typename Block::product out;
    ji_softmax<typename Block::product> softmax(sizes.template factor<Bias>());
    if (WHOLE && block.key_end > 0) {
        block.fill_q(q, 0);
        block.fill_k(k, 0, 0);
    }
#pragma unroll 1
    for (Index key = 0; key < block.key_end; key += Block::KEYS) {
        typename Block::scores s;
        block.score(s, q, k, v, key);
        const Index first = block.query + Shape::warp_row();
        if constexpr (!Bias::SCALES_LATE)
            ji_add_bias(s, bias, sizes, block.batch, first, key + Shape::warp_depth());
        ji_hide_unseen<Block::WARP_KEYS>(s, sizes, first, key + Shape::warp_depth());
        softmax.weigh(s).apply(out);
        Block::add_values(out, s);
    }
    if constexpr (Shape::SLICES > 1)
        softmax.template normalise_slices<Shape>(out);
    else
        softmax.normalise(out);
    epilogue.template run<Shape>(out, block.batch, block.query, block.col, sizes.queries,
                                 sizes.cols);
}
