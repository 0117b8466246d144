/* Accesses that need more than a load or a store: transposed tiles, and writes that collide. */
#pragma once

#include "prelude.cuh"

/* A square of a matrix whose columns are contiguous, read along them and held as [col][row].
 * The padding puts neighbouring columns in different banks. */
template <class T, int side> struct ji_transposed_tile {
    T columns[side][side + JI_MOST(4 / sizeof(T), 1)];

    /* All of a block's `threads` call this, and must meet at a barrier before they read. */
    template <int threads>
    JI_DEVICE void fill(const T *corner, int64_t col_step, int rows, int cols) {
        constexpr int width = JI_LEAST(16 / sizeof(T), 8);
        constexpr int steps = side * side / width / threads;
        const int row = threadIdx.x % (side / width) * width;
        const int first_col = threadIdx.x / (side / width);
        ji_packed<T, width> vectors[steps];
        const auto load_each = [&](auto load) {
#pragma unroll
            for (int step = 0; step < steps; step++) {
                const int col = first_col + step * (side / steps);
                load(vectors[step], corner + col * col_step + row, col < cols ? rows - row : 0);
            }
        };
        if (ji_is_aligned(corner, width) && (col_step | rows) % width == 0)
            load_each([](auto &to, const T *from, int count) { to.load_whole(from, count); });
        else
            load_each([](auto &to, const T *from, int count) { to.load(from, count); });
#pragma unroll
        for (int step = 0; step < steps; step++) {
#pragma unroll
            for (int lane = 0; lane < width; lane++)
                columns[first_col + step * (side / steps)][row + lane] = vectors[step][lane];
        }
    }
};

/* *to = combine(*to, value), as one step. */
template <class Bits, class T, class Combine>
JI_DEVICE void ji_swap_in(T *to, T value, Combine combine) {
    Bits seen = *(volatile Bits *)to;
    for (Bits expected = ~seen; expected != seen;) {
        expected = seen;
        const T next = combine(ji_bitcast<T>(expected), value);
        seen = atomicCAS((Bits *)to, expected, ji_bitcast<Bits>(next));
    }
}

template <class T, class Combine> JI_DEVICE void ji_atomic(T *to, T value, Combine combine) {
    if constexpr (sizeof(T) == 4)
        ji_swap_in<unsigned>(to, value, combine);
    else
        ji_swap_in<uint64_t>(to, value, combine);
}

/* The hardware's f32 addition flushes subnormals, so the tiniest values take the slow way. */
template <class T> JI_DEVICE void ji_atomic_add(T *to, T value) {
    if constexpr (T(0.5) == T(0) && sizeof(T) == 8)
        atomicAdd((uint64_t *)to, (uint64_t)value);
    else if (T(0.5) == T(0) || sizeof(T) == 8 || !(fabsf(value) < 0x1p-100F))
        atomicAdd(to, value);
    else if (value != 0 || signbit((float)*(volatile T *)to))
        ji_atomic(to, value, [](T a, T b) { return op_add(a, b); });
}
