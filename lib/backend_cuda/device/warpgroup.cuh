/* A warpgroup's product on Hopper's tensor cores (wgmma), and how its results leave. */
#pragma once

#include "product.cuh"
#include "stream.cuh"

/* ---- The instruction names each of its registers. */

#define JI_NAMES_32                                                                                \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                       \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define JI_NAMES_64                                                                                \
    JI_NAMES_32 ", "                                                                               \
                "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
                "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define JI_NAMES_96                                                                                \
    JI_NAMES_64 ", "                                                                               \
                "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
                "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define JI_NAMES_128                                                                               \
    JI_NAMES_96 ", "                                                                               \
                "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, "                   \
                "%107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, "               \
                "%118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define JI_SUMS_4(c) "+f"(sums[0][c]), "+f"(sums[0][c + 1]), "+f"(sums[1][c]), "+f"(sums[1][c + 1])
#define JI_SUMS_16(c) JI_SUMS_4(c), JI_SUMS_4(c + 2), JI_SUMS_4(c + 4), JI_SUMS_4(c + 6)
#define JI_SUMS_32 JI_SUMS_16(0), JI_SUMS_16(8)
#define JI_SUMS_64 JI_SUMS_32, JI_SUMS_16(16), JI_SUMS_16(24)
#define JI_SUMS_96 JI_SUMS_64, JI_SUMS_16(32), JI_SUMS_16(40)
#define JI_SUMS_128 JI_SUMS_96, JI_SUMS_16(48), JI_SUMS_16(56)

#define JI_WGMMA(type, cols, count)                                                                \
    "wgmma.mma_async.sync.aligned.m64n" #cols "k16.f32." type "." type " {" JI_NAMES_##count "}, "

#define JI_FROM_SHARED(type, cols, count, n1, n2, n3, n4)                                          \
    asm volatile(                                                                                  \
        JI_WGMMA(type, cols, count) "%" #count ", %" #n1 ", %" #n2 ", 1, 1, %" #n3 ", %" #n4 ";"   \
        : JI_SUMS_##count                                                                          \
        : "l"(a), "l"(b), "n"((int)ADDS), "n"((int)!A_DEPTH_MINOR), "n"((int)!B_DEPTH_MINOR))

#define JI_FROM_REGISTERS(type, cols, count, n1, n2, n3, n4)                                       \
    asm volatile(JI_WGMMA(type, cols, count) "{%" #count ", %" #n1 ", %" #n2 ", %" #n3 "}, %" #n4  \
                                             ", 1, 1, 1, 1;"                                       \
                 : JI_SUMS_##count                                                                 \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

#define JI_FOR_COLS(form, type)                                                                    \
    if constexpr (COLS == 64)                                                                      \
        form(type, 64, 32, 33, 34, 35, 36);                                                        \
    else if constexpr (COLS == 128)                                                                \
        form(type, 128, 64, 65, 66, 67, 68);                                                       \
    else if constexpr (COLS == 192)                                                                \
        form(type, 192, 96, 97, 98, 99, 100);                                                      \
    else                                                                                           \
        form(type, 256, 128, 129, 130, 131, 132)

#define JI_FOR_SHAPE(form)                                                                         \
    if constexpr (ARITHMETIC == JI_MMA_F16) {                                                      \
        JI_FOR_COLS(form, "f16");                                                                  \
    } else {                                                                                       \
        JI_FOR_COLS(form, "bf16");                                                                 \
    }

/* ---- Products run on their own, in groups: open, multiply, commit, and later await. */

JI_DEVICE void ji_open_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

JI_DEVICE void ji_commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> JI_DEVICE void ji_await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Where an operand's tile lies, in the form that the instruction takes. */
template <class Panels, bool DEPTH_MINOR> struct ji_descriptor {
    unsigned low;

    JI_DEVICE ji_descriptor(unsigned start)
        : low(ji_shared_address(start) % (1 << 18) / 16 | Panels::PANEL_BYTES / 16 << 16) {
    }

    /* `line` is a multiple of 64, and `depth` of 16. */
    JI_DEVICE uint64_t at(int line, int depth) const {
        constexpr uint64_t EIGHT_ROWS = 8 * JI_PANEL_PITCH / 16;
        constexpr uint64_t SWIZZLE_128 = 1;
        const int major = DEPTH_MINOR ? line : depth;
        const int minor = DEPTH_MINOR ? depth : line;
        const unsigned bytes =
            minor / JI_PANEL * Panels::PANEL_BYTES + major * JI_PANEL_PITCH + minor % JI_PANEL * 2;
        return (low + bytes / 16) | EIGHT_ROWS << 32 | SWIZZLE_128 << 62;
    }
};

/* 64 rows, of which each warp has 16, laid out in its lanes as for mma.sync. */
template <ji_arithmetic ARITHMETIC, int COLS>
struct ji_group_product : ji_mma_product<ARITHMETIC, 16, COLS, true, true> {
    static_assert(COLS % 64 == 0 && COLS <= 256);
    using ji_mma_product<ARITHMETIC, 16, COLS, true, true>::sums;

    static JI_DEVICE int warp_row() {
        return threadIdx.x / JI_WARP % 4 * 16;
    }

    template <bool ADDS, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR>
    JI_DEVICE void multiply(uint64_t a, uint64_t b){JI_FOR_SHAPE(JI_FROM_SHARED)}

    /* b's columns run along memory. */
    JI_DEVICE void multiply(const unsigned (&a)[4], uint64_t b){JI_FOR_SHAPE(JI_FROM_REGISTERS)}

    /* The compiler takes a product for done when it is issued. This keeps its own use of the sums
     * on the right side of an opening or a wait. */
    JI_DEVICE void pin() {
#pragma unroll
        for (int c = 0; c < COLS / 4; c += 2)
            asm volatile("" : JI_SUMS_4(c));
    }
};

/* ---- Results. Each warp passes 16 rows by 64 columns at a time through shared memory of its own,
 * so that they leave along the rows. No warp waits for another. */

template <int START, class Epilogue, class Index> struct ji_warp_epilogue {
    static constexpr int ROWS = 16;
    static constexpr int MOST_TOGETHER = 32; /* elements of a thread */
    static constexpr int END = START + 2 * JI_WARPGROUP / JI_WARP * ROWS * JI_PANEL * sizeof(float);
    static_assert(Epilogue::COLUMN_MINOR);

    const Epilogue &epilogue;
    Index batch, rows, cols;

    /* Groups of four are permuted so that neither the writes nor the reads meet in a bank. */
    static JI_DEVICE unsigned permuted(unsigned col) {
        return (col ^ col / 32 * 4) * sizeof(float);
    }

    /* The element [row][col + across], where the constant `across` shares no bit with `col`. */
    static JI_DEVICE float *staged(unsigned row, unsigned col, unsigned across) {
        const unsigned warp = (threadIdx.x - JI_WARPGROUP) / JI_WARP;
        const unsigned line = START + (warp * ROWS + row) * JI_PANEL * sizeof(float);
        unsigned own = ji_shared_address(line) + (permuted(col) ^ row % 4 * 8 * sizeof(float));
        asm("" : "+r"(own));
        return (float *)__cvta_shared_to_generic(own ^ permuted(across));
    }

    template <class Product> static JI_DEVICE void stage(const Product &product, int panel) {
#pragma unroll
        for (int c = 0; c < JI_PANEL / 4; c += 2) {
            float *to = staged(Product::row(0), Product::col(0), 4 * c);
#pragma unroll
            for (int r = 0; r < 2; r++) {
                const float *pair = &product.sums[r][panel * (JI_PANEL / 4) + c];
                *(float2 *)(to + 8 * r * JI_PANEL) = {pair[0], pair[1]};
            }
        }
    }

    template <int N> static JI_DEVICE ji_vector<float, N> unstage(unsigned row, unsigned col) {
        using run = ji_vector<float, JI_LEAST(N, 4)>;
        ji_vector<float, N> sums;
#pragma unroll
        for (int i = 0; i < N; i += 4)
            *(run *)&sums[i] = *(run *)staged(row, col, i);
        return sums;
    }

    /* Issues the loads of COUNT vectors, then finishes each. In a WHOLE part no branch comes
     * between them, so their arithmetic interleaves. */
    template <int N, int COUNT, bool WHOLE>
    JI_DEVICE void finish(Index top, Index left, unsigned first) const {
        if constexpr (COUNT > 0) {
            constexpr int ACROSS = JI_LEAST(JI_PANEL / N, JI_WARP);
            constexpr int DOWN = ROWS * ACROSS / JI_WARP;
            const unsigned row = (first % DOWN + COUNT - 1) * (ROWS / DOWN) + ji_lane() / ACROSS;
            const unsigned col = (first / DOWN * ACROSS + ji_lane() % ACROSS) * N;
            if (!WHOLE && (top + (Index)row >= rows || left + (Index)col >= cols))
                return;
            const auto rest =
                epilogue.finish(batch, top + (Index)row, left + (Index)col, ji_vector<float, N>());
            finish<N, COUNT - 1, WHOLE>(top, left, first);
            rest(unstage<N>(row, col));
        }
    }

    template <int N, bool WHOLE> JI_DEVICE void drain(Index top, Index left) const {
        constexpr int TOGETHER = WHOLE ? JI_LEAST(MOST_TOGETHER / N, ROWS) : 1;
#pragma unroll 1
        for (unsigned first = 0; first < ROWS * JI_PANEL / N / JI_WARP; first += TOGETHER)
            finish<N, TOGETHER, WHOLE>(top, left, first);
    }

    /* The products are 64 rows apart. Only the staging is unrolled, since it names registers. */
    template <class Product, int SLABS>
    JI_DEVICE void run(const Product (&products)[SLABS], Index row, Index col) const {
        constexpr int PANELS = Product::C * 4 / JI_PANEL;
#pragma unroll 1
        for (int part = 0; part < SLABS * PANELS; part++) {
            const Index top = row + part / PANELS * 64 + Product::warp_row();
            const Index left = col + part % PANELS * JI_PANEL;
            if (top >= rows || left >= cols)
                continue;
            __syncwarp();
#pragma unroll
            for (int i = 0; i < SLABS * PANELS; i++) {
                if (i == part)
                    stage(products[i / PANELS], i % PANELS);
            }
            __syncwarp();
            if (Epilogue::LANES > 1 && !epilogue.aligned)
                drain<1, false>(top, left);
            else if (top + ROWS <= rows && left + JI_PANEL <= cols)
                drain<Epilogue::LANES, true>(top, left);
            else
                drain<Epilogue::LANES, false>(top, left);
        }
    }
};

/* ---- A block's tile. Its two consumers each take GROUP_ROWS of it. If that is all of them they
 * take tiles in turn, and one's epilogue hides behind the other's products. The CLUSTER blocks that
 * have neighbouring rows share their columns' operand. */

template <ji_arithmetic KIND, int BLOCK_ROWS, int BLOCK_COLS, int BLOCK_DEPTH, int ROWS_PER_GROUP,
          int STAGE_COUNT, int CLUSTER_SIZE, int SHARED>
struct ji_streamed_shape {
    static constexpr ji_arithmetic ARITHMETIC = KIND;
    static constexpr int ROWS = BLOCK_ROWS;
    static constexpr int COLS = BLOCK_COLS;
    static constexpr int DEPTH = BLOCK_DEPTH;
    static constexpr int GROUP_ROWS = ROWS_PER_GROUP;
    static constexpr int STAGES = STAGE_COUNT;
    static constexpr int CLUSTER = CLUSTER_SIZE;
    static constexpr int SHARED_BYTES = SHARED;
    static constexpr bool IN_TURNS = GROUP_ROWS == ROWS;
};
