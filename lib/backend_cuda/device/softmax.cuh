/* Attention's scores: their bias, their causal mask, and the online softmax that weighs them. */
#pragma once

#include "product.cuh"

template <class Index> struct ji_attention_sizes {
    Index queries, cols, depth, keys;
    Index reach; /* query i sees the keys up to i + reach */
    float scale;

    /* Of the keys that the queries before `query_end` see. */
    JI_DEVICE Index key_end(Index query_end) const {
        return JI_LEAST(keys, JI_LEAST(query_end, queries) + reach);
    }

    /* From a score to a power of two. */
    template <class Bias> JI_DEVICE float factor() const {
        constexpr float LOG2_E = 1.44269504F;
        return Bias::SCALES_LATE ? scale * LOG2_E : LOG2_E;
    }
};

/* In place of a bias. A positive scale keeps the scores' order, so it can wait for the exponent. */
template <bool POSITIVE> struct ji_unbiased {
    static constexpr bool SCALES_LATE = POSITIVE;
    static constexpr bool HAS_VALUES = false;
    static constexpr bool IS_SORTED = false;

    template <class Index> JI_DEVICE float operator()(Index, Index, Index) const {
        return 0;
    }
};

template <class Value> struct ji_biased : Value {
    static constexpr bool SCALES_LATE = false;
    static constexpr bool HAS_VALUES = true;
    static constexpr bool IS_SORTED = false;
};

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

    float factor;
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
        return ji_exp2_flushed((score - base) * factor);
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

    /* What the sums of values so far must shrink by, to match the latest weights. */
    struct shrinking {
        bool is_due;
        float by[R];

        JI_DEVICE void apply(Product &out) const {
            if (!is_due)
                return;
#pragma unroll
            for (int r = 0; r < R; r++)
                scale_row(out, r, by[r]);
        }
    };

    /* Turns scores into weights. */
    template <class Scores> JI_DEVICE shrinking weigh(Scores &scores) {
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
        shrinking shrink = {(bool)__any_sync(~0U, outgrown)};
        if (shrink.is_due) {
#pragma unroll
            for (int r = 0; r < R; r++) {
                const float next =
                    across_row(highest[r], [](float a, float b) { return fmaxf(a, b); });
                shrink.by[r] = weight(top[r], base_of(next));
                top[r] = next;
                total[r] *= shrink.by[r];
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
        return shrink;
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

    JI_DEVICE void add_up_rows() {
#pragma unroll
        for (int r = 0; r < R; r++)
            total[r] = across_row(total[r], [](float a, float b) { return a + b; });
    }

    /* A query that has seen no key gives zeros. */
    JI_DEVICE void divide_row(Product &out, int r, float share) const {
        scale_row(out, r, total[r] == 0 ? 0 : __fdividef(share, total[r]));
    }

    JI_DEVICE void normalise(Product &out) {
        add_up_rows();
#pragma unroll
        for (int r = 0; r < R; r++)
            divide_row(out, r, 1);
    }

    /* Likewise, where warps have shared the keys. */
    template <class Shape> JI_DEVICE void normalise_slices(Product &out) {
        float2 *slices = (float2 *)ji_tiles;
        float2 *own = slices + Shape::slice() * Shape::ROWS + Shape::warp_row();
        add_up_rows();
        ji_await_all_copies();
#pragma unroll
        for (int r = 0; r < R; r++) {
            if (ji_lane() % Product::ROW_LANES == 0)
                own[Product::row(r)] = {top[r], total[r]};
        }
        __syncthreads();
#pragma unroll
        for (int r = 0; r < R; r++)
            divide_row(out, r, join_slices<Shape>(r, slices));
    }
};

/* In these two, `first` and `key` are the warp's first query and key. */

template <class Scores, class Bias, class Index>
JI_DEVICE void ji_add_bias(Scores &s, const Bias &bias, const ji_attention_sizes<Index> &sizes,
                           Index batch, Index first, Index key) {
#pragma unroll
    for (int r = 0; r < Scores::R; r++) {
        const Index i = JI_LEAST(first + Scores::row(r), sizes.queries - 1);
#pragma unroll
        for (int c = 0; c < Scores::C; c++) {
            const Index j = JI_LEAST(key + Scores::col(c), sizes.keys - 1);
            s.sums[r][c] = __fmaf_rn(s.sums[r][c], sizes.scale, bias(batch, i, j));
        }
    }
}

template <int KEYS, class Scores, class Index>
JI_DEVICE void ji_hide_unseen(Scores &s, const ji_attention_sizes<Index> &sizes, Index first,
                              Index key) {
    if (key + KEYS <= sizes.key_end(first + 1))
        return;
#pragma unroll
    for (int r = 0; r < Scores::R; r++) {
        const Index end = sizes.key_end(first + Scores::row(r) + 1) - key;
        const int seen = (int)JI_MOST(JI_LEAST(end, KEYS), 0) - Scores::col(0);
#pragma unroll
        for (int c = 0; c < Scores::C; c++) {
            if (Scores::col(c) - Scores::col(0) >= seen)
                s.sums[r][c] = ji_hidden_score();
        }
    }
}
