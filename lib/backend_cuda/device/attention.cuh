/* Attention with an online softmax: a block takes a tile of queries through the keys, and no score
 * reaches global memory.
 *
 * The Shape is that of the weights times the values: its rows are queries, its columns belong to v,
 * and its depth counts keys. */
#pragma once

#include "product.cuh"

template <class Index> struct ji_attention_sizes {
    Index queries, cols, depth, keys;
    Index reach; /* query i sees the keys up to i + reach */
    float scale;
};

/* In place of a bias. A positive scale keeps the scores' order, so it can wait for the exponent. */
template <bool POSITIVE> struct ji_unbiased {
    static constexpr bool SCALES_LATE = POSITIVE;

    template <class Index> JI_DEVICE float operator()(Index, Index, Index) const {
        return 0;
    }
};

template <class Value> struct ji_biased : Value { static constexpr bool SCALES_LATE = false; };

template <class Value> JI_DEVICE ji_biased<Value> ji_make_bias(Value value) {
    return {value};
}

JI_DEVICE float ji_hidden_score() {
    return __uint_as_float(0xFF800000);
}

/* For each of a lane's rows: the score that weights are relative to, and the lane's sum of them. */
template <class Product> struct ji_softmax {
    static constexpr int R = Product::R;

    /* A weight may grow to 2^SLACK before its row is rescaled, so that few steps have to. */
    static constexpr float SLACK = 8;

    float factor; /* from a score to a power of two */
    float top[R];
    float total[R] = {};

    JI_DEVICE ji_softmax(float factor) : factor(factor) {
#pragma unroll
        for (int r = 0; r < R; r++)
            top[r] = ji_hidden_score();
    }

    static JI_DEVICE float base_of(float top) {
        return top == ji_hidden_score() ? 0 : top;
    }

    JI_DEVICE float weight(float score, float base) const {
        float power;
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"((score - base) * factor));
        return power;
    }

    template <class Combine> static JI_DEVICE float across_row(float value, Combine combine) {
#pragma unroll
        for (int distance = 1; distance < Product::ROW_LANES; distance *= 2)
            value = combine(value, __shfl_xor_sync(~0U, value, distance));
        return value;
    }

    static JI_DEVICE void scale_row(Product &out, int r, float by) {
#pragma unroll
        for (int c = 0; c < Product::C; c++)
            out.sums[r][c] *= by;
    }

    /* Turns scores into weights. */
    template <class Scores> JI_DEVICE void absorb(Scores &scores, Product &out) {
        float highest[R];
        bool outgrown = false;
#pragma unroll
        for (int r = 0; r < R; r++) {
            highest[r] = top[r];
#pragma unroll
            for (int c = 0; c < Scores::C; c++)
                highest[r] = fmaxf(highest[r], scores.sums[r][c]);
            outgrown |= (highest[r] - top[r]) * factor > SLACK;
        }
        if (__any_sync(~0U, outgrown)) {
#pragma unroll
            for (int r = 0; r < R; r++) {
                const float next =
                    across_row(highest[r], [](float a, float b) { return fmaxf(a, b); });
                const float shrink = weight(top[r], base_of(next));
                top[r] = next;
                total[r] *= shrink;
                scale_row(out, r, shrink);
            }
        }
#pragma unroll
        for (int r = 0; r < R; r++) {
            const float base = base_of(top[r]);
#pragma unroll
            for (int c = 0; c < Scores::C; c++) {
                scores.sums[r][c] = weight(scores.sums[r][c], base);
                total[r] += scores.sums[r][c];
            }
        }
    }

    /* Sums `total` over the slices, and returns what this one's weights shrink by. */
    template <class Shape> JI_DEVICE float join_slices(int r, const float2 *slices) {
        const float2 *row = slices + Shape::warp_row() + Product::row(r);
        float highest = top[r];
        for (int slice = 0; slice < Shape::SLICES; slice++)
            highest = fmaxf(highest, row[slice * Shape::ROWS].x);
        total[r] = 0;
        for (int slice = 0; slice < Shape::SLICES; slice++) {
            const float2 other = row[slice * Shape::ROWS];
            total[r] += other.y * weight(other.x, base_of(highest));
        }
        return weight(top[r], base_of(highest));
    }

    /* A query that has seen no key gives zeros. */
    template <class Shape> JI_DEVICE void normalise(Product &out) {
        float2 *slices = (float2 *)ji_tiles;
#pragma unroll
        for (int r = 0; r < R; r++)
            total[r] = across_row(total[r], [](float a, float b) { return a + b; });
        if constexpr (Shape::SLICES > 1) {
            ji_await_all_copies();
            float2 *own = slices + Shape::slice() * Shape::ROWS + Shape::warp_row();
#pragma unroll
            for (int r = 0; r < R; r++) {
                if (ji_lane() % Product::ROW_LANES == 0)
                    own[Product::row(r)] = {top[r], total[r]};
            }
            __syncthreads();
        }
#pragma unroll
        for (int r = 0; r < R; r++) {
            const float share = Shape::SLICES > 1 ? join_slices<Shape>(r, slices) : 1;
            scale_row(out, r, total[r] == 0 ? 0 : share / total[r]);
        }
    }
};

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
        key_end = JI_LEAST(sizes.keys, JI_LEAST(query + Shape::ROWS, sizes.queries) + sizes.reach);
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

    template <class Bias> JI_DEVICE void add_bias(scores &s, const Bias &bias, Index key) const {
#pragma unroll
        for (int r = 0; r < scores::R; r++) {
            const Index i = query + Shape::warp_row() + scores::row(r);
#pragma unroll
            for (int c = 0; c < scores::C; c++) {
                const Index j = key + scores::col(c);
                s.sums[r][c] = __fmaf_rn(
                    s.sums[r][c], sizes.scale,
                    bias(batch, JI_LEAST(i, sizes.queries - 1), JI_LEAST(j, sizes.keys - 1)));
            }
        }
    }

    JI_DEVICE void hide_unseen(scores &s, Index key) const {
        const Index first = query + Shape::warp_row();
        if (key + WARP_KEYS <= JI_LEAST(key_end, first + sizes.reach + 1))
            return;
#pragma unroll
        for (int r = 0; r < scores::R; r++) {
            const Index end = JI_LEAST(key_end, first + scores::row(r) + sizes.reach + 1) - key;
            const int seen = (int)JI_MOST(JI_LEAST(end, WARP_KEYS), 0);
#pragma unroll
            for (int c = 0; c < scores::C; c++)
                s.sums[r][c] = scores::col(c) < seen ? s.sums[r][c] : ji_hidden_score();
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
    constexpr float LOG2_E = 1.44269504F;
    Block block{sizes};
    block.locate(piece);
    typename Block::product out;
    ji_softmax<typename Block::product> softmax(Bias::SCALES_LATE ? sizes.scale * LOG2_E : LOG2_E);
    if (WHOLE && block.key_end > 0) {
        block.fill_q(q, 0);
        block.fill_k(k, 0, 0);
    }
#pragma unroll 1
    for (Index key = 0; key < block.key_end; key += Block::KEYS) {
        typename Block::scores s;
        block.score(s, q, k, v, key);
        if constexpr (!Bias::SCALES_LATE)
            block.add_bias(s, bias, key + Shape::warp_depth());
        block.hide_unseen(s, key + Shape::warp_depth());
        softmax.absorb(s, out);
        Block::add_values(out, s);
    }
    softmax.template normalise<Shape>(out);
    epilogue.template run<Shape>(out, block.batch, block.query, block.col, sizes.queries,
                                 sizes.cols);
}
