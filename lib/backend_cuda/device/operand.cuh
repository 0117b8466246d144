/* How a contraction's operands reach shared memory, and how its results leave.
 *
 * An operand, like a result, is a matrix for each point of the batch. Its minor index is the one
 * that runs along memory, whether that counts rows, columns or depth. */
#pragma once

enum {
    JI_WARP = 32,
    JI_CHUNK_BYTES = 16,
    JI_BANK_CHUNKS = 8 /* that span all of shared memory's banks */
};

extern __shared__ __align__(1024) char ji_tiles[];

__host__ __device__ constexpr int ji_power_of_two(int least) {
    return least <= 1 ? 1 : 2 * ji_power_of_two((least + 1) / 2);
}

JI_DEVICE unsigned ji_lane() {
    return threadIdx.x % JI_WARP;
}

/* ---- Tiles */

/* A swizzle permutes each row's chunks so that 8 rows of one column lie in different banks. */
template <class T, int ROW_COUNT, int COL_COUNT, bool SWIZZLED> struct ji_tile {
    using element = T;
    static constexpr int ROWS = ROW_COUNT;
    static constexpr int COLS = ji_power_of_two(COL_COUNT);
    static constexpr int CHUNK = JI_CHUNK_BYTES / sizeof(T);
    static constexpr int PITCH = COLS * sizeof(T);
    static constexpr int BYTES = ROWS * PITCH;
    static constexpr int KEYS = JI_LEAST(COLS / CHUNK, JI_BANK_CHUNKS);

    unsigned start; /* in ji_tiles */
    unsigned first_row = 0;
    unsigned first_col = 0;

    /* The element [row + down][col + across]. Only `row` and `col` differ between threads, and the
     * rest becomes an immediate. `down` is a multiple of 8, and `across` shares no bit with col. */
    JI_DEVICE unsigned address(unsigned row, unsigned col, unsigned down = 0,
                               unsigned across = 0) const {
        row += first_row;
        col += first_col;
        const unsigned key = SWIZZLED ? row / (JI_BANK_CHUNKS / KEYS) % KEYS : 0;
        const unsigned own = row * PITCH + (col * (unsigned)sizeof(T) ^ key * JI_CHUNK_BYTES);
        const unsigned shift = across * (unsigned)sizeof(T);
        const unsigned within = SWIZZLED ? shift % (JI_BANK_CHUNKS * JI_CHUNK_BYTES) : 0;
        unsigned base = (unsigned)__cvta_generic_to_shared(ji_tiles) + start + (own ^ within);
        asm(""
            : "+r"(base)); /* or each constant would be added ahead, into a register of its own */
        return base + (down * PITCH + shift - within);
    }

    JI_DEVICE T *at(unsigned row, unsigned col, unsigned down = 0, unsigned across = 0) const {
        return (T *)__cvta_shared_to_generic(address(row, col, down, across));
    }

    /* A warp's part of an operand. */
    template <bool DEPTH_MINOR> JI_DEVICE ji_tile from(unsigned line, unsigned depth) const {
        return {start, DEPTH_MINOR ? line : depth, DEPTH_MINOR ? depth : line};
    }
};

/* ---- Asynchronous copies of one chunk. What is not read becomes zeros. */

JI_DEVICE void ji_copy_chunk_if(unsigned to, const void *from, bool wanted) {
    asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0;\n"
                 "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }"
                 :
                 : "r"(to), "l"(from), "r"((unsigned)wanted)
                 : "memory");
}

JI_DEVICE void ji_copy_bytes(unsigned to, const void *from, unsigned bytes) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :
                 : "r"(to), "l"(from), "r"(bytes)
                 : "memory");
}

JI_DEVICE void ji_commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Each of these two is also a barrier for the block. */
template <int PENDING> JI_DEVICE void ji_await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

JI_DEVICE void ji_await_all_copies() {
    ji_commit_copies();
    ji_await_copies<0>();
}

/* ---- Operands */

enum ji_access {
    JI_COMPUTED, /* element by element */
    JI_CHUNKED,  /* in chunks straight from memory, if the run's addresses are aligned */
    JI_RAGGED    /* likewise, but a row's last chunk may be short */
};

template <class T> struct ji_place {
    const T *address;
    bool inside; /* if not, the chunk is zeros */
};

/* One whose `inside` holds alike for every major index, each of which moves it by `pitch`. */
template <class T> struct ji_even_place : ji_place<T> { int64_t pitch; };

template <class Place, class T, class Index>
JI_DEVICE ji_place<T> ji_place_below(Place place, ji_place<T>, Index batch, Index major,
                                     Index minor, int rows) {
    return place(batch, major + rows, minor);
}

template <class Place, class T, class Index>
JI_DEVICE ji_place<T> ji_place_below(Place, ji_even_place<T> first, Index, Index, Index, int rows) {
    return {first.address + rows * first.pitch, first.inside};
}

/* The part of a matrix from [major][minor] up to, and not including, the two ends. */
template <class Index> struct ji_window { Index batch, major, minor, major_end, minor_end; };

/* `value` and `place` are functions of (batch, major, minor). */
template <ji_access ACCESS, bool IS_DEPTH_MINOR, class Value, class Place> struct ji_operand {
    static constexpr bool DEPTH_MINOR = IS_DEPTH_MINOR;
    static constexpr bool COPIES = ACCESS != JI_COMPUTED;

    Value value;
    Place place;
    bool aligned;

    /* Starts one of several parts of a tile's copies. */
    template <int THREADS, class Tile, class Index>
    JI_DEVICE void copy(Tile tile, ji_window<Index> w, int part = 0, int parts = 1) const {
        constexpr int ACROSS = Tile::COLS / Tile::CHUNK;
        constexpr int STEP = THREADS / ACROSS;
        constexpr int COUNT = (Tile::ROWS + STEP - 1) / STEP;
        const unsigned row = threadIdx.x / ACROSS;
        const unsigned col = threadIdx.x % ACROSS * Tile::CHUNK;
        const Index major = w.major + (Index)row;
        const Index minor = w.minor + (Index)col;
        const Index left = w.minor_end - minor;
        const Index below = left > 0 ? w.major_end - major : 0;
        if (STEP > Tile::ROWS && row >= Tile::ROWS)
            return;
        const auto first = place(w.batch, major, minor);
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            if (i * parts / COUNT != part)
                continue;
            const auto from = ji_place_below(place, first, w.batch, major, minor, i * STEP);
            const bool wanted = from.inside & (i * STEP < below);
            const unsigned to = tile.address(row + i * STEP % 8, col, i * STEP / 8 * 8);
            if constexpr (ACCESS == JI_RAGGED)
                ji_copy_bytes(to, from.address,
                              wanted ? JI_LEAST(left, Tile::CHUNK) * sizeof *from.address : 0);
            else
                ji_copy_chunk_if(to, from.address, wanted);
        }
    }

    /* Positions past an end are moved back to it, so that no branch parts one load from the next.
     * An operand that is usually copied gets the shortest code. */
    template <int THREADS, class Tile, class Index>
    JI_DEVICE void gather(Tile tile, ji_window<Index> w) const {
        constexpr int COUNT = Tile::ROWS * Tile::COLS / THREADS;
        constexpr int BURST = COPIES ? 1 : JI_LEAST(COUNT, 8);
        unsigned thread = threadIdx.x;
        if constexpr (COPIES) /* keeps this rare path's indices from being hoisted into registers */
            asm volatile("" : "+r"(thread));
#pragma unroll 1
        for (unsigned first = 0; first < COUNT; first += BURST) {
            typename Tile::element values[BURST];
            typename Tile::element *targets[BURST];
#pragma unroll
            for (int i = 0; i < BURST; i++) {
                const unsigned passed = (first + i) * THREADS;
                const unsigned row = thread / Tile::COLS + passed / Tile::COLS;
                const unsigned col = thread % Tile::COLS + passed % Tile::COLS;
                const Index major = w.major + (Index)row;
                const Index minor = w.minor + (Index)col;
                const auto element = value(w.batch, JI_LEAST(major, w.major_end - 1),
                                           JI_LEAST(minor, w.minor_end - 1));
                values[i] = major < w.major_end && minor < w.minor_end ? element : 0;
                targets[i] = tile.at(row, col);
            }
#pragma unroll
            for (int i = 0; i < BURST; i++)
                *targets[i] = values[i];
        }
    }

    /* The tile is ready after ji_await_all_copies. The window must not be empty. */
    template <int THREADS, class Tile, class Index>
    JI_DEVICE void fill(Tile tile, ji_window<Index> w) const {
        if constexpr (COPIES) {
            if (aligned)
                return copy<THREADS>(tile, w);
        }
        gather<THREADS>(tile, w);
    }
};

template <ji_access ACCESS, bool DEPTH_MINOR, class Value, class Place = int>
JI_DEVICE auto ji_make_operand(Value value, Place place = 0, bool aligned = false) {
    return ji_operand<ACCESS, DEPTH_MINOR, Value, Place>{value, place, aligned};
}

/* ---- Results */

/* `finish` takes (batch, major, minor) and a vector of LANES floats if `aligned`, else of one. It
 * issues the loads for that many results, and returns a function that takes their sums. */
template <bool IS_COLUMN_MINOR, int LANE_COUNT, class Finish> struct ji_epilogue {
    static constexpr bool COLUMN_MINOR = IS_COLUMN_MINOR;
    static constexpr int LANES = LANE_COUNT;

    Finish finish;
    bool aligned;

    template <class Shape> struct staging {
        static constexpr int MAJORS = COLUMN_MINOR ? Shape::ROWS : Shape::COLS;
        static constexpr int MINORS = COLUMN_MINOR ? Shape::COLS : Shape::ROWS;
        static constexpr int PITCH = MINORS + (COLUMN_MINOR ? 8 : 4); /* against bank conflicts */
        static constexpr int SLICE = MAJORS * PITCH;
        static_assert(Shape::SLICES * SLICE * sizeof(float) <= Shape::SHARED_BYTES);
    };

    template <class Shape, class Product> static JI_DEVICE void stage(const Product &product) {
        using S = staging<Shape>;
        constexpr int RUN = COLUMN_MINOR ? Product::RUN : 1;
        float *slice = (float *)ji_tiles + Shape::slice() * S::SLICE;
#pragma unroll
        for (int r = 0; r < Product::R; r++) {
#pragma unroll
            for (int c = 0; c < Product::C; c += RUN) {
                const int row = Shape::warp_row() + Product::row(r);
                const int col = Shape::warp_col() + Product::col(c);
                ji_vector<float, RUN> run;
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    run[i] = product.sums[r][c + i];
                const int at = COLUMN_MINOR ? row * S::PITCH + col : col * S::PITCH + row;
                *(ji_vector<float, RUN> *)(slice + at) = run;
            }
        }
    }

    template <class S, int SLICES, int N> static JI_DEVICE ji_vector<float, N> add_slices(int at) {
        const float *first = (const float *)ji_tiles + at;
        auto sums = *(const ji_vector<float, N> *)first;
#pragma unroll
        for (int slice = 1; slice < SLICES; slice++) {
            auto more = *(const ji_vector<float, N> *)(first + slice * S::SLICE);
#pragma unroll
            for (int i = 0; i < N; i++)
                sums[i] += more[i];
        }
        return sums;
    }

    /* A thread keeps its minor index, so what depends on that alone is loaded once. */
    template <class Shape, int N, class Index> JI_DEVICE void drain(ji_window<Index> w) const {
        using S = staging<Shape>;
        constexpr int ACROSS = JI_LEAST(ji_power_of_two(S::MINORS) / N, Shape::THREADS);
        constexpr int STEP = Shape::THREADS / ACROSS;
        constexpr int UNROLL = N == LANES && S::MAJORS >= 8 * STEP && Shape::ROWS >= 64 ? 4 : 1;
        const int majors = (int)JI_LEAST(w.major_end - w.major, S::MAJORS);
        const int minors = (int)JI_LEAST(w.minor_end - w.minor, S::MINORS);
#pragma unroll 1
        for (int minor = threadIdx.x % ACROSS * N; minor < minors; minor += ACROSS * N) {
#pragma unroll UNROLL
            for (int major = threadIdx.x / ACROSS; major < majors; major += STEP)
                finish(w.batch, w.major + major, w.minor + minor, ji_vector<float, N>())(
                    add_slices<S, Shape::SLICES, N>(major * S::PITCH + minor));
        }
    }

    /* Passes a block's sums through shared memory, so that they leave in the order of the stores.
     * It overwrites every tile. */
    template <class Shape, class Product, class Index>
    JI_DEVICE void run(const Product &product, Index batch, Index row, Index col, Index rows,
                       Index cols) const {
        ji_await_all_copies();
        stage<Shape>(product);
        __syncthreads();
        const auto w = COLUMN_MINOR ? ji_window<Index>{batch, row, col, rows, cols}
                                    : ji_window<Index>{batch, col, row, cols, rows};
        if constexpr (LANES > 1) {
            if (aligned)
                return drain<Shape, LANES>(w);
        }
        drain<Shape, 1>(w);
    }
};

template <bool COLUMN_MINOR, int LANES, class Finish>
JI_DEVICE auto ji_make_epilogue(Finish finish, bool aligned) {
    return ji_epilogue<COLUMN_MINOR, LANES, Finish>{finish, aligned};
}

/* The vector at an address that is known to be aligned, with as many lanes as `like`. */
template <class T, int N> JI_DEVICE auto &ji_lanes_at(T *address, ji_vector<float, N>) {
    return *(ji_vector<T, N> *)address;
}

template <class T, int N> JI_DEVICE auto &ji_lanes_at(const T *address, ji_vector<float, N>) {
    return *(const ji_vector<T, N> *)address;
}
