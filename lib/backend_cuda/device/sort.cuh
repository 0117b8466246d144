/* Sorting one row with one block. */
#pragma once

#include "reduce.cuh"

/* A strict order on positions: NaN is the greatest key, and ties keep their order. */
template <class T, bool descending> struct ji_key_order {
    const T *keys;

    static JI_DEVICE bool less(T a, T b) {
        return a < b || (a == a && b != b);
    }
    JI_DEVICE bool operator()(int64_t a, int64_t b) const {
        const T low = keys[descending ? b : a];
        const T high = keys[descending ? a : b];
        return less(low, high) || (a < b && !less(high, low));
    }
};

/* A bitonic network in which every comparison puts the lesser first. Missing elements then act as
 * the greatest, so the count need not be a power of two. */
template <class Position, class Order>
JI_DEVICE void ji_sort_network(Position *positions, int64_t count, Order before) {
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x)
        positions[i] = i;
    __syncthreads();
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t apart = run; apart > 0; apart /= 2) {
            for (int64_t pair = threadIdx.x;; pair += blockDim.x) {
                const int64_t low = 2 * pair - (pair & (apart - 1));
                const int64_t high = low ^ (apart == run ? 2 * run - 1 : apart);
                if (low >= count)
                    break;
                if (high < count && before(positions[high], positions[low])) {
                    const Position first = positions[high];
                    positions[high] = positions[low];
                    positions[low] = first;
                }
            }
            __syncthreads();
        }
    }
}

template <class Order> struct ji_first_in_order {
    Order before;
    int64_t position = -1;

    JI_DEVICE void offer(int64_t other) {
        if (other >= 0 && (position < 0 || before(other, position)))
            position = other;
    }
    JI_DEVICE void merge(const ji_first_in_order &other) {
        offer(other.position);
    }
};

/* For a few of many: each round finds the first that comes after the last one found. */
template <class Order>
JI_DEVICE void ji_select_first(int64_t *out, int64_t count, int64_t wanted, Order before) {
    for (int64_t round = 0, last = -1; round < wanted; round++) {
        ji_first_in_order<Order> first = {before};
        for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
            if (last < 0 || before(last, i))
                first.offer(i);
        }
        ji_merge_row(first, blockDim.x);
        last = first.position;
        if (threadIdx.x == 0)
            out[round] = last;
    }
}

/* `spare` has room for `count` positions if they do not fit in shared memory. */
template <bool descending, int shared_count, class T>
JI_DEVICE void ji_argsort(int64_t *out, const T *keys, int64_t count, int64_t wanted,
                          int64_t *spare) {
    __shared__ int near[shared_count];
    const ji_key_order<T, descending> before = {keys};
    const bool fits = count <= shared_count;
    if (wanted <= (fits ? 4 : 64)) {
        ji_select_first(out, count, wanted, before);
        return;
    }
    if (fits)
        ji_sort_network(near, count, before);
    else
        ji_sort_network(spare, count, before);
    for (int64_t i = threadIdx.x; i < wanted; i += blockDim.x)
        out[i] = fits ? near[i] : spare[i];
}
