/* What every generated kernel is written in: types, faults, indices and vector accesses. */
#pragma once

typedef long long int64_t;
typedef unsigned long long uint64_t;

#define JI_DEVICE __device__ __forceinline__
#define JI_LEAST(a, b) ((a) < (b) ? (a) : (b))
#define JI_MOST(a, b) ((a) > (b) ? (a) : (b))

/* ---- Faults. A kernel goes on with a harmless value, and the host finds the record later. */

enum {
    JI_FAULT_NONE,
    JI_FAULT_INDEX,
    JI_FAULT_DIVISOR
};

struct ji_fault {
    int64_t kind;
    int64_t index;
    int64_t limit;
};

static __device__ __noinline__ void ji_raise(volatile ji_fault *fault, int64_t kind, int64_t index,
                                             int64_t limit) {
    if (fault->kind != JI_FAULT_NONE)
        return;
    fault->index = index;
    fault->limit = limit;
    __threadfence_system();
    fault->kind = kind;
}

JI_DEVICE int64_t ji_check_index(int64_t index, int64_t limit, bool wrap, ji_fault *fault) {
    const int64_t wrapped = wrap && index < 0 ? index + limit : index;
    if ((uint64_t)wrapped < (uint64_t)limit)
        return wrapped;
    ji_raise(fault, JI_FAULT_INDEX, index, limit);
    return 0;
}

template <class T> JI_DEVICE T ji_check_divisor(T divisor, ji_fault *fault) {
    if (divisor != 0)
        return divisor;
    ji_raise(fault, JI_FAULT_DIVISOR, 0, 0);
    return 1;
}

/* ---- Indices. Division floors, and a zero divisor, met only under a false mask, gives 0. */

template <class A, class B> JI_DEVICE auto ji_floor_div(A a, B b) -> decltype(a + b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class A, class B> JI_DEVICE auto ji_mod(A a, B b) -> decltype(a + b) {
    return b == 0 ? 0 : a - ji_floor_div(a, b) * b;
}

/* ---- Vectors: up to 16 bytes an access where the address allows it, and else one at a time. */

template <class T, int N> struct alignas(JI_LEAST(sizeof(T) * N, 16)) ji_vector {
    T lanes[N];

    JI_DEVICE T &operator[](int lane) {
        return lanes[lane];
    }
};

template <class T> JI_DEVICE bool ji_is_aligned(const T *address, int lanes) {
    return lanes == 1 || (uint64_t)address % JI_LEAST(lanes * sizeof(T), 16) == 0;
}

template <class T, int N> JI_DEVICE bool ji_is_whole(const T *address, int count) {
    return count >= N && ji_is_aligned(address, N);
}

template <int N, class T> JI_DEVICE int ji_lanes_to_align(const T *address) {
    return -((unsigned)(uint64_t)address / sizeof(T)) % N;
}

/* Only the first `count` lanes are touched, and there may be none. */
template <int N, class T> JI_DEVICE ji_vector<T, N> ji_load(const T *from, int count) {
    if (ji_is_whole<T, N>(from, count))
        return *(const ji_vector<T, N> *)from;
    ji_vector<T, N> vector;
#pragma unroll
    for (int lane = 0; lane < N; lane++)
        vector[lane] = lane < count ? from[lane] : T();
    return vector;
}

template <int N, class T> JI_DEVICE void ji_store(T *to, ji_vector<T, N> vector, int count) {
    if (ji_is_whole<T, N>(to, count)) {
        *(ji_vector<T, N> *)to = vector;
        return;
    }
#pragma unroll
    for (int lane = 0; lane < N; lane++) {
        if (lane < count)
            to[lane] = vector[lane];
    }
}

template <class To, class From> JI_DEVICE To ji_bitcast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T, bool is_narrow> struct ji_word_for { using type = T; };

template <class T> struct ji_word_for<T, true> { using type = unsigned; };

/* A vector left in whole words until a lane is read. Taking it apart any sooner would wait for its
 * load before the next one had been issued. */
template <class T, int N> struct ji_packed {
    static constexpr int per_word = sizeof(T) < 4 && sizeof(T) * N >= 4 ? 4 / sizeof(T) : 1;
    using Word = ji_vector<T, per_word>;
    using Bits = typename ji_word_for<T, (per_word > 1)>::type;
    ji_vector<Bits, N / per_word> words;

    JI_DEVICE void load(const T *from, int count) {
        if (ji_is_whole<T, N>(from, count)) {
            words = *(const decltype(words) *)from;
            return;
        }
#pragma unroll
        for (int i = 0; i < N / per_word; i++) {
            Word word;
#pragma unroll
            for (int lane = 0; lane < per_word; lane++)
                word[lane] = i * per_word + lane < count ? from[i * per_word + lane] : T();
            words[i] = ji_bitcast<Bits>(word);
        }
    }

    /* For an aligned address, and a count that is no less than N unless it is 0. */
    JI_DEVICE void load_whole(const T *from, int count) {
        words = {};
        if (count > 0)
            words = *(const decltype(words) *)from;
    }

    /* For a path that few runs take, and that should add little to the code. */
    JI_DEVICE void load_rarely(const T *from, int count) {
        *this = loaded_apart(from, count);
    }

    static __device__ __noinline__ ji_packed loaded_apart(const T *from, int count) {
        ji_packed packed;
        packed.load(from, count);
        return packed;
    }

    JI_DEVICE T operator[](int lane) const {
        if constexpr (per_word > 1)
            return T(words.lanes[lane / per_word] >> lane % per_word * 8 * sizeof(T));
        else
            return words.lanes[lane];
    }
};

template <class T, int N> JI_DEVICE ji_packed<T, N> ji_pack(const ji_vector<T, N> &vector) {
    return {(const decltype(ji_packed<T, N>::words) &)vector};
}

#include "math.cuh"
