/* Stable argsort and top-k, in the room that the result itself has.
 *
 * A key's rank is an unsigned number in the same order. An item holds a position in its low bits
 * and as much of the rank as fits above, so most comparisons need not look at the keys. No two
 * items are equal, which makes any sorting method stable. */
#include "vector.h"

enum {
    FEW = 16 /* items, for which insertion is quickest */
};

typedef uint64_t rank_function(const void *keys, uint64_t position);

typedef struct ordering {
    rank_function *rank;
    const void *keys;
    uint64_t flip; /* all ones to descend */
    uint64_t position_mask;
    bool whole_ranks; /* they fit in the items */
} ordering;

static const uint64_t top_bit = (uint64_t)1 << 63;

/* NaN is the greatest, and adding zero makes the two zeros one. */
#define FLOAT_RANK(T, U)                                                                           \
    static uint64_t rank_##T(const void *keys, uint64_t position) {                                \
        ji_##T key = ((const ji_##T *)keys)[position] + 0;                                         \
        ji_##U bits;                                                                               \
        __builtin_memcpy(&bits, &key, sizeof bits);                                                \
        uint64_t high = (uint64_t)bits << (64 - 8 * sizeof bits);                                  \
        return __builtin_isnan(key) ? UINT64_MAX : high ^ (-(high >> 63) | top_bit);               \
    }

FLOAT_RANK(f32, u32)
FLOAT_RANK(f64, u64)

static uint64_t rank_i32(const void *keys, uint64_t position) {
    return (uint64_t)((const uint32_t *)keys)[position] << 32 ^ top_bit;
}

static uint64_t rank_u64(const void *keys, uint64_t position) {
    return ((const uint64_t *)keys)[position];
}

static uint64_t rank_i64(const void *keys, uint64_t position) {
    return rank_u64(keys, position) ^ top_bit;
}

JI_INLINE uint64_t rank_of(const ordering *order, uint64_t item) {
    return order->rank(order->keys, item & order->position_mask) ^ order->flip;
}

JI_INLINE bool before(const ordering *order, uint64_t a, uint64_t b) {
    if (order->whole_ranks || (a ^ b) > order->position_mask)
        return a < b;
    uint64_t rank_a = rank_of(order, a);
    uint64_t rank_b = rank_of(order, b);
    return rank_a == rank_b ? a < b : rank_a < rank_b;
}

JI_INLINE void swap(uint64_t *a, uint64_t *b) {
    uint64_t first = *a;
    *a = *b;
    *b = first;
}

/* ---- A heap, with the item that comes last at its root. */

static void sift(const ordering *order, uint64_t *heap, int64_t count, int64_t at) {
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && before(order, heap[child], heap[child + 1]);
        if (before(order, heap[child], heap[at]))
            return;
        swap(heap + at, heap + child);
    }
}

static void make_heap(const ordering *order, uint64_t *items, int64_t count) {
    for (int64_t at = count / 2 - 1; at >= 0; at--)
        sift(order, items, count, at);
}

static void heap_sort(const ordering *order, uint64_t *items, int64_t count) {
    make_heap(order, items, count);
    while (--count > 0) {
        swap(items, items + count);
        sift(order, items, count, 0);
    }
}

/* ---- Quicksort, which hands over to the heap when it goes too deep. */

static void insertion_sort(const ordering *order, uint64_t *items, int64_t count) {
    for (int64_t next = 1; next < count; next++) {
        uint64_t item = items[next];
        int64_t at = next;
        for (; at > 0 && before(order, item, items[at - 1]); at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Splits round a median of three, and returns its place. No branch depends on the outcome. */
static int64_t partition(const ordering *order, uint64_t *items, int64_t count) {
    uint64_t *low = items + count / 4;
    uint64_t *middle = items + count / 2;
    uint64_t *high = middle + count / 4;
    if (before(order, *high, *low))
        swap(low, high);
    if (before(order, *middle, *low))
        middle = low;
    else if (before(order, *high, *middle))
        middle = high;
    swap(middle, items + count - 1);
    const ordering local = *order; /* which the stores below cannot change */
    const uint64_t pivot = items[count - 1];
    int64_t split = 0;
    for (int64_t at = 0; at < count - 1; at++) {
        uint64_t item = items[at];
        swap(items + at, items + split);
        split += before(&local, item, pivot);
    }
    swap(items + split, items + count - 1);
    return split;
}

static void sort(const ordering *order, uint64_t *items, int64_t count, int depth) {
    while (count > FEW && depth-- > 0) {
        int64_t split = partition(order, items, count);
        sort(order, items + split + 1, count - split - 1, depth);
        count = split;
    }
    if (count > FEW)
        heap_sort(order, items, count);
    else
        insertion_sort(order, items, count);
}

JI_INLINE void argsort(uint64_t *items, const void *keys, int64_t count, int64_t wanted,
                       int64_t descending, rank_function *rank, int key_bits) {
    if (wanted <= 0)
        return;
    const int position_bits = 64 - __builtin_clzll(count);
    const uint64_t mask = ((uint64_t)1 << position_bits) - 1;
    const uint64_t flip = descending ? UINT64_MAX : 0;
    const ordering order = {rank, keys, flip, mask, key_bits + position_bits <= 64};
    for (int64_t at = 0; at < wanted; at++)
        items[at] = ((rank(keys, at) ^ flip) & ~mask) | at;
    if (wanted < count) {
        make_heap(&order, items, wanted);
        uint64_t worst = rank_of(&order, items[0]);
        for (int64_t at = wanted; at < count; at++) {
            uint64_t candidate = rank(keys, at) ^ flip;
            if (JI_USUALLY(candidate >= worst))
                continue;
            items[0] = (candidate & ~mask) | at;
            sift(&order, items, wanted, 0);
            worst = rank_of(&order, items[0]);
        }
    }
    sort(&order, items, wanted, 2 * position_bits);
    for (int64_t at = 0; at < wanted; at++)
        items[at] &= mask;
}

#define TYPES(X) X(f32) X(f64) X(i32) X(i64) X(u64)
#define DEFINE(T)                                                                                  \
    static void argsort_##T(void *positions, const void *keys, int64_t count, int64_t wanted,      \
                            int64_t descending) {                                                  \
        argsort(positions, keys, count, wanted, descending, rank_##T, 8 * sizeof(ji_##T));         \
    }
#define LIST(T) JI_ROUTINE(argsort_##T)

TYPES(DEFINE)
JI_ROUTINE_TABLE(sort, TYPES(LIST))
