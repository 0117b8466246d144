/* Attention on Hopper. Each consumer has 64 of a tile's queries. It weighs one tile of keys while
 * the tensor cores add the values of the tile before, and while the other consumer has them.
 *
 * As in attention.cuh, the Shape's depth counts keys. Keys and values share one ring, in the order
 * of their use: k0, k1, v0, k2, v1... */
#pragma once

#include "softmax.cuh"
#include "warpgroup.cuh"

/* A bias that has been sorted ahead into two bits a score, in a word for each 32 keys: in the low
 * half whether it is not zero, and in the high half whether it is not `hiding` either. `Value` is
 * asked only where such a bit is set. */
template <class Words, class Value> struct ji_sorted_bias : Value {
    static constexpr bool IS_SORTED = true;
    Words words; /* from (batch, query, key) to the address of that key's word */
    float hiding;
};

template <class Words, class Value>
JI_DEVICE ji_sorted_bias<Words, Value> ji_sort_bias(Words words, float hiding, Value value) {
    return {value, words, hiding};
}

template <class Shape, int HEAD, class Q, class K, class V, class Bias, class Epilogue, class Index>
struct ji_streamed_attention {
    static constexpr int KEYS = Shape::DEPTH;
    static constexpr int Q_STAGES = HEAD <= JI_PANEL ? 2 : 1;

    using q_panels = ji_panels<Shape::ROWS, HEAD>;
    using k_panels = ji_panels<KEYS, HEAD>;
    using v_panels = ji_panels<KEYS, Shape::COLS>;
    using scores = ji_group_product<Shape::ARITHMETIC, KEYS>;
    using product = ji_group_product<Shape::ARITHMETIC, Shape::COLS>;
    using results = ji_warp_epilogue<0, Epilogue, Index>;
    using registers = ji_registers<40>;

    static constexpr int STAGE_BYTES = JI_MOST(k_panels::BYTES, v_panels::BYTES);
    static constexpr int BARRIERS =
        results::END + Q_STAGES * q_panels::BYTES + Shape::STAGES * STAGE_BYTES;
    using q_stages = ji_ring<Q_STAGES, q_panels::BYTES, results::END, BARRIERS, 1>;
    using stages = ji_ring<Shape::STAGES, STAGE_BYTES, q_stages::END, q_stages::BARRIERS_END, 1>;
    static_assert(stages::BARRIERS_END <= Shape::SHARED_BYTES);

    const Q &q;
    const K &k;
    const V &v;
    const Bias &bias;
    const Epilogue &epilogue;
    ji_attention_sizes<Index> sizes;
    Index batches;
    q_stages queries;
    stages ring;

    /* ---- Tiles. Under a causal mask later queries cost more, and blocks must get equal shares. */

    struct tile {
        Index batch, query, key_end;
    };

    /* With many tiles, a block takes one from each end of a batch, whose keys then stay in L2. With
     * few, the dearest go first, and each round is dealt in the opposite order to the last. */
    template <class Visit> JI_DEVICE void for_each_tile(Visit visit) const {
        const Index blocks = gridDim.x;
        const Index down = (sizes.queries + Shape::ROWS - 1) / Shape::ROWS;
        const Index pairs = (down + 1) / 2;
        const bool in_pairs = batches * pairs >= 4 * blocks;
#pragma unroll 1
        for (Index round = 0;; round++) {
            const bool is_odd = round % 2;
            const Index pair = round / 2 * blocks + blockIdx.x;
            const Index single = round * blocks + (is_odd ? blocks - 1 - blockIdx.x : blockIdx.x);
            if (in_pairs ? pair >= batches * pairs : single >= batches * down)
                return;
            const Index from_end = in_pairs ? pair % pairs : single / batches;
            const bool is_partner = in_pairs && is_odd;
            if (is_partner && 2 * from_end == down - 1)
                continue;
            const Index query = (is_partner ? from_end : down - 1 - from_end) * Shape::ROWS;
            visit(tile{in_pairs ? pair / pairs : single % batches, query,
                       sizes.key_end(query + Shape::ROWS)});
        }
    }

    /* ---- The producer */

    template <class Panels, class Ring, class Source>
    static JI_DEVICE void supply(Ring &to, const Source &source, ji_window<Index> w) {
        to.open(source.is_bulk() * Panels::BYTES);
        to.template put<Panels, 1>(source, 0, w);
        to.close();
    }

    JI_DEVICE void produce(tile t) {
        if (t.key_end <= 0)
            return;
        supply<q_panels>(queries, q, {t.batch, t.query, 0, sizes.queries, sizes.depth});
#pragma unroll 1
        for (Index key = 0; key - KEYS < t.key_end; key += KEYS) {
            if (key < t.key_end)
                supply<k_panels>(ring, k, {t.batch, key, 0, sizes.keys, sizes.depth});
            if (key > 0)
                supply<v_panels>(ring, v, {t.batch, key - KEYS, 0, sizes.keys, sizes.cols});
        }
    }

    /* ---- Biases */

    struct sorted {
        ji_vector<uint64_t, KEYS / 32> words[2]; /* for each of a lane's rows */
    };

    JI_DEVICE sorted load_sorted(Index batch, Index first, Index key) const {
        sorted bits;
        if constexpr (Bias::IS_SORTED) {
#pragma unroll
            for (int r = 0; r < 2; r++)
                bits.words[r] = *(const ji_vector<uint64_t, KEYS / 32> *)bias.words(
                    batch, JI_LEAST(first + scores::row(r), sizes.queries - 1), key);
        }
        return bits;
    }

    /* Even minus infinity is added, so that a hidden NaN still spreads. */
    JI_DEVICE void hide_sorted(scores &s, sorted &bits) const {
#pragma unroll
        for (int r = 0; r < 2; r++) {
#pragma unroll
            for (int c = 0; c < scores::C; c++) {
                const unsigned own = (unsigned)bits.words[r][c / 8] >> scores::col(0);
                if (own & 1U << (c % 8 / 2 * 8 + c % 2))
                    s.sums[r][c] += bias.hiding;
            }
        }
    }

    JI_DEVICE void add_bias(scores &s, sorted &bits, Index batch, Index first, Index key) const {
        if constexpr (Bias::IS_SORTED) {
            uint64_t any = 0;
#pragma unroll
            for (int i = 0; i < KEYS / 32; i++)
                any |= bits.words[0][i] | bits.words[1][i];
            if (!Bias::HAS_VALUES || !__any_sync(~0U, any >> 32 != 0)) {
                if constexpr (!Bias::SCALES_LATE)
                    ji_add_bias(s, ji_unbiased<false>(), sizes, batch, first, key);
                if (__any_sync(~0U, any != 0))
                    hide_sorted(s, bits);
                return;
            }
        }
        if constexpr (!Bias::SCALES_LATE)
            ji_add_bias(s, bias, sizes, batch, first, key);
    }

    /* ---- The consumers */

    using weights = unsigned[KEYS / 16][4];

    static JI_DEVICE void start_scores(scores &s, unsigned q_start, unsigned k_start) {
        const ji_descriptor<q_panels, true> left(q_start);
        const ji_descriptor<k_panels, true> right(k_start);
        ji_open_products();
        s.template multiply<false, true, true>(left.at(0, 0), right.at(0, 0));
#pragma unroll
        for (int depth = 16; depth < HEAD; depth += 16)
            s.template multiply<true, true, true>(left.at(0, depth), right.at(0, depth));
        ji_commit_products();
    }

    static JI_DEVICE void start_values(product &out, const weights &w, unsigned v_start) {
        const ji_descriptor<v_panels, false> right(v_start);
        out.pin();
        ji_open_products();
#pragma unroll
        for (int key = 0; key < KEYS; key += 16)
            out.multiply(w[key / 16], right.at(0, key));
        ji_commit_products();
    }

    static JI_DEVICE void narrow(weights &w, const scores &s) {
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            const float *pair = &s.sums[i % 2][i / 2 * 2];
            w[i / 4][i % 4] = ji_narrow_pair<Shape::ARITHMETIC>(pair[0], pair[1]);
            asm volatile("" : "+r"(w[i / 4][i % 4]));
        }
    }

    JI_DEVICE void attend(product &out, tile t, int consumer) {
        const Index first = t.query + consumer * 64 + scores::warp_row();
        const unsigned q_stage = queries.take();
        const unsigned q_start = queries.start_of(q_stage) + consumer * 64 * JI_PANEL_PITCH;
        ji_softmax<product> softmax(sizes.template factor<Bias>());
        scores s;
        weights w;
        unsigned stage = ring.take(); /* the next to be read */

        /* `meanwhile` issues whatever else the tensor cores have to do in this turn. */
        const auto weigh = [&](Index key, auto meanwhile) {
            sorted bits = load_sorted(t.batch, first, key);
            ji_await_turn(consumer);
            start_scores(s, q_start, ring.start_of(stage));
            meanwhile();
            s.pin();
            ring.give_back(stage);
            if (key + KEYS >= t.key_end)
                queries.give_back(q_stage);
            add_bias(s, bits, t.batch, first, key);
            ji_hide_unseen<KEYS>(s, sizes, first, key);
            const auto shrinking = softmax.weigh(s);

            /* Without this wait's branch, ptxas moves the wait for values above the weighing. */
            s.pin();
            stage = ring.take();
            return shrinking;
        };
        const auto finish_values = [&](unsigned v_stage) {
            ji_await_products<0>();
            out.pin();
            ring.give_back(v_stage);
        };

        weigh(0, [&] {
            ji_pass_turn(consumer);
            ji_await_products<0>();
        });
        narrow(w, s);
#pragma unroll 1
        for (Index key = KEYS; key < t.key_end; key += KEYS) {
            unsigned v_stage;
            const auto shrinking = weigh(key, [&] {
                v_stage = ring.take();
                start_values(out, w, ring.start_of(v_stage));
                ji_pass_turn(consumer);
                ji_await_products<1>();
            });
            finish_values(v_stage);
            shrinking.apply(out);
            narrow(w, s);
        }
        start_values(out, w, ring.start_of(stage));
        finish_values(stage);
        softmax.normalise(out);
    }

    JI_DEVICE void consume(tile t, int consumer) {
        product out[1];
        if (t.key_end > 0)
            attend(out[0], t, consumer);
        results{epilogue, t.batch, sizes.queries, sizes.cols}.run(out, t.query + consumer * 64, 0);
    }

    JI_DEVICE void run() {
        if (threadIdx.x == JI_WARP) {
            q.prefetch_map();
            k.prefetch_map();
            v.prefetch_map();
        }
        queries.start_barriers(8);
        ring.start_barriers(8);
        ji_publish_barriers<1>();
        const int consumer = ji_warpgroup() - 1;
        if (consumer < 0) {
            registers::produce();
            if (ring.supply.by_threads || threadIdx.x == 0)
                for_each_tile([&](tile t) { produce(t); });
            ring.drain();
        } else {
            registers::consume();
            if (consumer == 1)
                ji_pass_turn(consumer);
            for_each_tile([&](tile t) { consume(t, consumer); });
            if (consumer == 0)
                ji_await_turn(consumer);
        }
    }
};

/* Tiles hold the whole of a head, and HEAD is its size rounded up to 16. */
template <class Shape, int HEAD, class Index, class Q, class K, class V, class Bias, class Epilogue>
JI_DEVICE void ji_attention_streamed(Index batches, ji_attention_sizes<Index> sizes, const Q &q,
                                     const K &k, const V &v, const Bias &bias,
                                     const Epilogue &epilogue) {
    const ji_supply supply(q, k, v);
    ji_streamed_attention<Shape, HEAD, Q, K, V, Bias, Epilogue, Index>{
        q, k, v, bias, epilogue, sizes, batches, {supply}, {supply}}
        .run();
}
