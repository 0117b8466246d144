/* Reducers, and merging their states between the threads that share a result.
 *
 * A reducer takes values with `fold`. It is shown the first of every few by `start`, is told by
 * `settle` after every few and by `close` after the last, then merges with others. `merge` takes a
 * state from later in the order. */
#pragma once

#include "prelude.cuh"

template <class T> constexpr bool ji_is_float = T(0.5) != T(0);

template <class T> JI_DEVICE T ji_extreme(bool greatest) {
    if constexpr (ji_is_float<T>)
        return __int_as_float(greatest ? 0x7f800000 : (int)0xff800000);
    else if constexpr (T(-1) > T(0))
        return greatest ? T(-1) : T(0);
    else
        return T((1ULL << (8 * sizeof(T) - 1)) - greatest);
}

struct ji_reducer {
    template <class T> JI_DEVICE void start(T) {
    }
    JI_DEVICE void settle() {
    }
    JI_DEVICE void close() {
    }
};

/* A few values meet in T, and those results in Wide, so that a long sum does not drift. */
template <class T, class Wide, bool multiplies> struct ji_accumulator : ji_reducer {
    Wide total = multiplies;
    T recent = multiplies;

    template <class U> static JI_DEVICE U apply(U a, U b) {
        return multiplies ? op_mul(a, b) : op_add(a, b);
    }
    JI_DEVICE void fold(T value, int64_t) {
        recent = apply(recent, value);
    }
    JI_DEVICE void settle() {
        total = apply<Wide>(total, recent);
        recent = multiplies;
    }
    JI_DEVICE void merge(const ji_accumulator &other) {
        total = apply(total, other.total);
    }
    JI_DEVICE T result() const {
        return total;
    }
};

template <class T, class Wide> using ji_sum = ji_accumulator<T, Wide, false>;
template <class T, class Wide> using ji_prod = ji_accumulator<T, Wide, true>;
template <class T, class Wide> using ji_cumsum = ji_sum<T, Wide>;
template <class T, class Wide> using ji_cumprod = ji_prod<T, Wide>;

/* As op_maximum and op_minimum, but for which of two zeros they give. */
template <bool greatest, class T> JI_DEVICE T ji_further(T a, T b) {
    return greatest ? op_maximum(a, b) : op_minimum(a, b);
}

template <bool greatest> JI_DEVICE float ji_further(float a, float b) {
    if constexpr (greatest)
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    else
        asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

template <class T, bool greatest, bool in_order> struct ji_extremum : ji_reducer {
    T best = ji_extreme<T>(!greatest);

    JI_DEVICE void fold(T value, int64_t) {
        best = in_order ? ji_further<greatest, T>(best, value) : ji_further<greatest>(best, value);
    }
    JI_DEVICE void merge(const ji_extremum &other) {
        fold(other.best, 0);
    }
    JI_DEVICE T result() const {
        return best;
    }
};

template <class T, class> using ji_amax = ji_extremum<T, true, false>;
template <class T, class> using ji_amin = ji_extremum<T, false, false>;
template <class T, class> using ji_cummax = ji_extremum<T, true, true>;
template <class T, class> using ji_cummin = ji_extremum<T, false, true>;

/* The first NaN wins, and so does the first of a tie. */
template <class T, bool greatest> struct ji_position : ji_reducer {
    int64_t position = ji_extreme<int64_t>(true);
    T best = ji_extreme<T>(!greatest);

    JI_DEVICE void fold(T value, int64_t at) {
        const bool ties = value == best || (value != value && best != best);
        const bool beats = value != value || (greatest ? value > best : value < best);
        if (ties ? at < position : beats) {
            best = value;
            position = at;
        }
    }
    JI_DEVICE void merge(const ji_position &other) {
        fold(other.best, other.position);
    }
    JI_DEVICE int64_t result() const {
        return position;
    }
};

template <class T, class> using ji_argmax = ji_position<T, true>;
template <class T, class> using ji_argmin = ji_position<T, false>;

/* Squared distances from the mean. An f32 has digits to spare in f64, so distances are taken from
 * the first value, which saves Welford's division. States merge by Chan's formula. */
template <class T, class> struct ji_deviation : ji_reducer {
    int64_t count = 0;
    double mean = 0;
    double drift = 0;
    double squares = 0;

    JI_DEVICE void start(T first) {
        mean = (unsigned)count ? mean : first;
    }
    JI_DEVICE void fold(T value, int64_t) {
        count = (unsigned)count + 1; /* one thread's share is never more */
        const double distance = value - mean;
        if constexpr (sizeof(T) == 8) {
            mean += distance / count;
            squares += distance * (value - mean);
        } else {
            drift += distance;
            squares = fma(distance, distance, squares);
        }
    }
    JI_DEVICE void close() {
        const double shift = count ? drift / count : 0;
        mean += shift;
        squares -= drift * shift;
        drift = 0;
    }
    JI_DEVICE void merge(const ji_deviation &other) {
        if (count == 0 || other.count == 0) {
            *this = count ? *this : other;
            return;
        }
        const double distance = other.mean - mean;
        const double share = (double)other.count / (count + other.count);
        squares += other.squares + distance * distance * count * share;
        mean += distance * share;
        count += other.count;
    }
    JI_DEVICE double result() const {
        return squares < 0 ? 0 : squares;
    }
};

/* The sum of exp(value - top), kept while the top still grows. Each step takes one exponential. */
template <class T> struct ji_exponentials : ji_reducer {
    T top = ji_extreme<T>(false);
    T total = 0;

    JI_DEVICE void add(T value, T weight) {
        const T ratio = value == top ? T(1) : exp(-fabs(value - top));
        total = value > top ? fma(total, ratio, weight) : fma(weight, ratio, total);
        top = fmax(top, value);
    }
};

/* Online softmax's sum. Where the top is infinite, value - top is NaN for some value. */
template <class T, class> struct ji_softmax_sum : ji_exponentials<T> {
    JI_DEVICE void fold(T value, int64_t) {
        this->add(value, 1);
    }

    /* Several values at once take one comparison with the top. Unused ones are minus infinity. */
    template <int N> JI_DEVICE void fold_all(ji_vector<T, N> values) {
        T highest = values[0];
#pragma unroll
        for (int i = 1; i < N; i++)
            highest = ji_further<true>(highest, values[i]);
        T sum = 0;
#pragma unroll
        for (int i = 0; i < N; i++) {
            if constexpr (sizeof(T) == 4)
                sum += ji_exp2_flushed((values[i] - highest) * 1.44269504F);
            else
                sum += exp(values[i] - highest);
        }
        this->add(highest, isinf(highest) ? 1 : sum);
    }
    JI_DEVICE void merge(const ji_softmax_sum &other) {
        this->add(other.top, other.total);
    }
    JI_DEVICE T result() const {
        return this->total == 0 ? T(0) : this->total + (this->top - this->top);
    }
};

template <class T, int N> JI_DEVICE ji_vector<T, N> ji_unused_values() {
    ji_vector<T, N> values;
#pragma unroll
    for (T &value : values.lanes)
        value = ji_extreme<T>(false);
    return values;
}

template <class T, class> struct ji_logcumsumexp : ji_softmax_sum<double, double> {
    JI_DEVICE T result() const {
        return top + log(total);
    }
};

/* ---- Merging. Every thread of a block makes each of these calls. Groups are powers of two. */

template <class State, class Move> JI_DEVICE State ji_shuffle(const State &state, Move move) {
    int words[sizeof(State) / 4];
    memcpy(words, &state, sizeof state);
#pragma unroll
    for (int &word : words)
        word = move(word);
    State moved;
    memcpy(&moved, words, sizeof moved);
    return moved;
}

template <class State> JI_DEVICE void ji_merge_lanes(State &state, int lanes) {
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
        if (apart < lanes)
            state.merge(
                ji_shuffle(state, [=](int word) { return __shfl_xor_sync(~0U, word, apart); }));
    }
}

/* Room for states in shared memory. The barrier waits for the last users of it. */
template <class State, int count> JI_DEVICE State *ji_shared_states() {
    __shared__ int64_t room[(count * sizeof(State) + 7) / 8];
    __syncthreads();
    return (State *)room;
}

/* A group is a run of threads. All of them get its state. */
template <class State> JI_DEVICE void ji_merge_row(State &state, int group) {
    ji_merge_lanes(state, group);
    if (group <= 32)
        return;
    State *of_warps = ji_shared_states<State, 32>();
    const int warp = threadIdx.x / 32;
    const int warps = group / 32;
    if (threadIdx.x % 32 == 0)
        of_warps[warp] = state;
    __syncthreads();
    state = of_warps[warp - warp % warps + threadIdx.x % warps];
    ji_merge_lanes(state, warps);
}

/* A group's threads lie evenly apart in a block of 256. */
template <class State> JI_DEVICE void ji_merge_column(State &state, int group) {
    if (group == 1)
        return;
    State *all = ji_shared_states<State, 256>();
    const int apart = 256 / group;
    all[threadIdx.x] = state;
    __syncthreads();
#pragma unroll 1
    for (int half = 128; half >= apart; half /= 2) {
        if (threadIdx.x < half)
            all[threadIdx.x].merge(all[threadIdx.x + half]);
        __syncthreads();
    }
    state = all[threadIdx.x % apart];
}

template <class State> JI_DEVICE State ji_joined(State earlier, const State &later) {
    earlier.merge(later);
    return earlier;
}

/* The running state at this thread, given `carry` from before the group, which then moves on.
 * A group of more than a warp is the whole block. */
template <class State> JI_DEVICE State ji_scan_row(State state, State &carry, int group) {
    const int lanes = JI_LEAST(group, 32);
    const int lane = threadIdx.x % lanes;
    for (int apart = 1; apart < lanes; apart *= 2) {
        const State earlier =
            ji_shuffle(state, [=](int word) { return __shfl_up_sync(~0U, word, apart); });
        if (lane >= apart)
            state = ji_joined(earlier, state);
    }
    if (group <= 32) {
        state = ji_joined(carry, state);
        carry =
            ji_shuffle(state, [=](int word) { return __shfl_sync(~0U, word, lanes - 1, lanes); });
        return state;
    }
    State *of_warps = ji_shared_states<State, 32>();
    if (lane == 31)
        of_warps[threadIdx.x / 32] = state;
    __syncthreads();
    for (int warp = 0; warp < group / 32; warp++) {
        if (warp == threadIdx.x / 32)
            state = ji_joined(carry, state);
        carry.merge(of_warps[warp]);
    }
    return state;
}
