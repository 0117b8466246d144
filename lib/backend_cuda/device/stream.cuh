/* Hopper's asynchronous pipeline: one warpgroup streams tiles into a ring of stages in shared
 * memory, by the bulk copy engine (TMA) where it can, and two others multiply them. */
#pragma once

#include "operand.cuh"

enum {
    JI_WARPGROUP = 128,
    JI_PANEL = 64, /* 16-bit elements across one swizzled panel */
    JI_PANEL_PITCH = 128
};

JI_DEVICE unsigned ji_shared_address(unsigned offset) {
    return (unsigned)__cvta_generic_to_shared(ji_tiles) + offset;
}

/* 0 for the producer. The shuffle shows the compiler that a warp has one value. */
JI_DEVICE int ji_warpgroup() {
    return __shfl_sync(~0U, threadIdx.x / JI_WARPGROUP, 0);
}

/* The producer gives up the registers that the consumers take. */
template <int PRODUCERS> struct ji_registers {
    static JI_DEVICE void produce() {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCERS));
    }
    static JI_DEVICE void consume() {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"((504 - PRODUCERS) / 2));
    }
};

/* The two consumers take turns at the tensor cores. */
JI_DEVICE void ji_await_turn(int consumer) {
    asm volatile("bar.sync %0, 256;" ::"r"(1 + consumer) : "memory");
}

JI_DEVICE void ji_pass_turn(int consumer) {
    asm volatile("bar.arrive %0, 256;" ::"r"(2 - consumer) : "memory");
}

/* Puts ordinary writes to shared memory before the tensor cores' reads. */
JI_DEVICE void ji_fence_writes() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* ---- Barriers */

struct ji_barrier {
    unsigned address;

    JI_DEVICE void start(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                     : "memory");
    }

    JI_DEVICE void await(unsigned parity) const {
        asm volatile("{ .reg .pred done;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                     "@!done bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }

    JI_DEVICE void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    JI_DEVICE void arrive_in_block(unsigned rank) const {
        asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;\n"
                     "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(address),
                     "r"(rank)
                     : "memory");
    }

    JI_DEVICE void arrive_expecting(unsigned bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }

    JI_DEVICE void arrive_after_copies() const {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address)
                     : "memory");
    }
};

/* Follows the starting of barriers, and comes before any use of them. */
template <int CLUSTER> JI_DEVICE void ji_publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    if constexpr (CLUSTER > 1)
        asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                         : "memory");
    else
        __syncthreads();
}

/* ---- Sources: operands, as the producer reads them */

struct alignas(128) ji_tensor_map {
    uint64_t opaque[16];
};

struct ji_batch_point { /* in a tensor map's three outer dimensions */
    int x, y, z;
};

#define JI_BULK_COPY(suffix, last)                                                                 \
    asm volatile(                                                                                  \
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes" suffix       \
        " [%0], [%1, {%3, %4, %5, %6, %7}], [%2]" last ";" ::"r"(to),                              \
        "l"(map), "r"(full.address), "r"(minor), "r"(major), "r"(point.x), "r"(point.y),           \
        "r"(point.z), "h"((unsigned short)((1 << SHARERS) - 1))                                    \
        : "memory")

/* What lies outside the tensor becomes zeros. Each of the first SHARERS blocks gets the box. */
template <int SHARERS>
JI_DEVICE void ji_bulk_copy(unsigned to, const ji_tensor_map *map, ji_barrier full, int minor,
                            int major, ji_batch_point point) {
    if constexpr (SHARERS > 1)
        JI_BULK_COPY(".multicast::cluster", ", %8");
    else
        JI_BULK_COPY("", "");
}

/* With HAS_MAP, the host has filled in the map if the operand is aligned. Without, the producer's
 * threads copy an aligned operand in chunks. They gather any other element by element. */
template <bool MAPPED, class Operand, class Locate> struct ji_source {
    static constexpr bool HAS_MAP = MAPPED;
    static constexpr bool DEPTH_MINOR = Operand::DEPTH_MINOR;

    Operand operand;
    const ji_tensor_map *map;
    Locate locate; /* from a batch to a ji_batch_point */

    JI_DEVICE bool is_bulk() const {
        return HAS_MAP && operand.aligned;
    }

    JI_DEVICE void prefetch_map() const {
        if (is_bulk())
            asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
    }

    /* One thread does this. Blocks that share a tile each fetch a part of it for all. */
    template <class Panels, int SHARERS, class Index>
    JI_DEVICE void copy_in_bulk(unsigned start, ji_barrier full, ji_window<Index> w) const {
        if constexpr (HAS_MAP) {
            const int first = blockIdx.x % SHARERS * (Panels::MAJORS / SHARERS);
#pragma unroll
            for (int i = 0; i < Panels::COUNT; i++)
                ji_bulk_copy<SHARERS>(
                    ji_shared_address(start + i * Panels::PANEL_BYTES + first * JI_PANEL_PITCH),
                    map, full, (int)w.minor + i * JI_PANEL, (int)w.major + first, locate(w.batch));
        }
    }

    template <class Panels, class Index>
    JI_DEVICE void copy_by_threads(unsigned start, ji_window<Index> w) const {
#pragma unroll 1
        for (int i = 0; i < Panels::COUNT; i++, w.minor += JI_PANEL) {
            const typename Panels::panel panel{start + i * Panels::PANEL_BYTES};
            if constexpr (HAS_MAP)
                operand.template gather<JI_WARPGROUP>(panel, w);
            else
                operand.template fill<JI_WARPGROUP>(panel, w);
        }
    }
};

template <class Operand, class Locate>
JI_DEVICE auto ji_make_source(Operand operand, const ji_tensor_map &map, Locate locate) {
    return ji_source<true, Operand, Locate>{operand, &map, locate};
}

template <class Operand> JI_DEVICE auto ji_make_source(Operand operand) {
    return ji_source<false, Operand, int>{operand};
}

/* A tile as the tensor cores read it: panels of 64 minor indices, one after another. */
template <int MAJOR_COUNT, int MINORS> struct ji_panels {
    using panel = ji_tile<unsigned short, MAJOR_COUNT, JI_PANEL, true>;
    static constexpr int MAJORS = MAJOR_COUNT;
    static constexpr int COUNT = (MINORS + JI_PANEL - 1) / JI_PANEL;
    static constexpr int PANEL_BYTES = panel::BYTES;
    static constexpr int BYTES = COUNT * PANEL_BYTES;
};

/* ---- Rings. Each thread has its own place in one. A stage's `full` barrier passes it to the
 * consumers, and its `empty` one back. */

struct ji_supply {
    bool by_threads; /* some source is not copied in bulk, so all the producer's threads work */
    bool gathers;

    template <class... Sources>
    JI_DEVICE ji_supply(const Sources &...sources)
        : by_threads((!sources.is_bulk() || ...)), gathers((!sources.operand.aligned || ...)) {
    }
};

template <int STAGES, int STAGE_BYTES, int START, int BARRIERS, int CLUSTER> struct ji_ring {
    static constexpr int END = START + STAGES * STAGE_BYTES;
    static constexpr int BARRIERS_END = BARRIERS + 2 * STAGES * sizeof(uint64_t);

    ji_supply supply;
    unsigned stage = 0;
    unsigned lap = 0; /* its parity */

    JI_DEVICE unsigned start() const {
        return START + stage * STAGE_BYTES;
    }

    static JI_DEVICE ji_barrier full(unsigned stage) {
        return {ji_shared_address(BARRIERS + stage * sizeof(uint64_t))};
    }

    static JI_DEVICE ji_barrier empty(unsigned stage) {
        return full(STAGES + stage);
    }

    JI_DEVICE void start_barriers(int consuming_warps) const {
        if (threadIdx.x < STAGES) {
            full(threadIdx.x).start(supply.by_threads ? 1 + JI_WARPGROUP : 1);
            empty(threadIdx.x).start(consuming_warps * CLUSTER);
        }
    }

    JI_DEVICE void advance() {
        stage = stage == STAGES - 1 ? 0 : stage + 1;
        lap ^= stage == 0;
    }

    template <class Index> JI_DEVICE void skip(Index count) {
        const unsigned place = stage + (unsigned)(count % (2 * STAGES));
        stage = place % STAGES;
        lap ^= place / STAGES % 2;
    }

    /* The producer's side: `open`, a `put` for each tile, then `close`. */
    JI_DEVICE void open(unsigned bulk_bytes) const {
        empty(stage).await(lap ^ 1);
        if (threadIdx.x == 0)
            full(stage).arrive_expecting(bulk_bytes);
    }

    template <class Panels, int SHARERS, class Source, class Index>
    JI_DEVICE void put(const Source &source, unsigned offset, ji_window<Index> w) const {
        if (!source.is_bulk())
            source.template copy_by_threads<Panels>(start() + offset, w);
        else if (threadIdx.x == 0)
            source.template copy_in_bulk<Panels, SHARERS>(start() + offset, full(stage), w);
    }

    JI_DEVICE void close() {
        if (supply.gathers) {
            asm volatile("cp.async.wait_all;" ::: "memory");
            full(stage).arrive();
        } else if (supply.by_threads) {
            full(stage).arrive_after_copies();
        }
        advance();
    }

    /* A block may not end while another has yet to arrive at its barriers, nor a thread while its
     * copies have. */
    JI_DEVICE void drain() {
        asm volatile("cp.async.wait_all;" ::: "memory");
#pragma unroll 1
        for (int i = 0; i < STAGES && CLUSTER > 1; i++, advance())
            empty(stage).await(lap ^ 1);
    }

    /* The consumers' side. Each warp gives back, once it has been read, the stage that it took. */
    JI_DEVICE unsigned take() {
        const unsigned taken = stage;
        full(taken).await(lap);
        if (supply.by_threads)
            ji_fence_writes();
        advance();
        return taken;
    }

    static JI_DEVICE unsigned start_of(unsigned taken) {
        return START + taken * STAGE_BYTES;
    }

    static JI_DEVICE void give_back(unsigned taken) {
        if (CLUSTER > 1 && ji_lane() < CLUSTER)
            empty(taken).arrive_in_block(ji_lane());
        else if (CLUSTER == 1 && ji_lane() == 0)
            empty(taken).arrive();
    }
};
