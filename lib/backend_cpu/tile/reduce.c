/* The reducers. A state is a few arrays, one after another, with an entry for each lane.
 *
 * The order in which a lane's values meet depends on the length of the tile along the reduction,
 * and on nothing else. Short rows are transposed and folded as columns, a lane in each lane. */
#include "arithmetic.h"
#include "map.h"
#include "move.h"

enum {
    SHORT_ROW = 12,
    CHAINS = 4, /* partial results, which hide the latency of combining */
    WIDE_LANES = JI_LANES_OF(double)
};

#define LOAD(T, from, left, step) ((ji_v##T)ji_load_some(from, left, step, sizeof(ji_##T)))
#define STORE(T, to, v, left)                                                                      \
    ji_store_some(to, (ji_bits)(v), left, JI_LANES_OF(ji_##T), sizeof(ji_##T))
#define AS_IT_IS(v) (v)

/* All ones in the first `count` lanes. */
#define FIRST_LANES(T, count)                                                                      \
    ((ji_mask_##T)(ji_lane_numbers() < (int)(count) * (JI_LANES / JI_LANES_OF(ji_##T))))

static bool folded_as_cols(ji_fold *fold_cols, const ji_tile *t, void *state, const void *values,
                           int64_t position, int size) {
    if (t->cols > SHORT_ROW)
        return false;
    _Alignas(JI_VECTOR_BYTES) int64_t buffer[JI_TILE];
    ji_tile turned = {.rows = t->cols, .cols = t->rows, .count = t->count};
    if (t->rows > 1 && t->cols > 1) {
        ji_move(ji_grid_of(buffer, t->rows, 1, size), ji_grid_of(values, 1, t->cols, size), t->cols,
                t->rows, size);
        values = buffer;
    }
    fold_cols(&turned, state, values, position);
    return true;
}

/* ---- One value of state: values of type T fold into a state of type S. */

#define ROW_FOLD(name, T, op, identity)                                                            \
    JI_INLINE ji_v##T name##_of_row_##T(const ji_##T *row, int64_t count) {                        \
        const int64_t step = JI_LANES_OF(ji_##T);                                                  \
        ji_v##T chains[CHAINS];                                                                    \
        JI_UNROLL for (int i = 0; i < CHAINS; i++) {                                               \
            chains[i] = ji_splat_##T(identity);                                                    \
        }                                                                                          \
        for (; count >= CHAINS * step; count -= CHAINS * step, row += CHAINS * step) {             \
            JI_UNROLL for (int i = 0; i < CHAINS; i++) {                                           \
                chains[i] = ji_##op##_##T(ji_load_##T(row + i * step), chains[i]);                 \
            }                                                                                      \
        }                                                                                          \
        for (; count >= step; count -= step, row += step)                                          \
            chains[0] = ji_##op##_##T(ji_load_##T(row), chains[0]);                                \
        if (count > 0)                                                                             \
            chains[1] =                                                                            \
                ji_select_##T(FIRST_LANES(T, count),                                               \
                              ji_##op##_##T(ji_load_part_##T(row, count), chains[1]), chains[1]);  \
        ji_v##T all = ji_##op##_##T(ji_##op##_##T(chains[0], chains[1]),                           \
                                    ji_##op##_##T(chains[2], chains[3]));                          \
        JI_ACROSS(all, ji_##op##_##T);                                                             \
        return all;                                                                                \
    }

#define SIMPLE(name, T, S, widen, narrow, op, identity)                                            \
    ROW_FOLD(name, T, op, identity)                                                                \
    static void name##_start_##T(ji_tile *t, void *state) {                                        \
        if (t->count == 1)                                                                         \
            *(ji_##S *)state = identity;                                                           \
        else                                                                                       \
            ji_repeat_bits(state, ((ji_vu64)ji_splat_##S(identity))[0], t->count, sizeof(ji_##S)); \
    }                                                                                              \
    JI_INLINE void name##_of_cols_##T(ji_##S *state, const ji_##T *values, int64_t rows,           \
                                      int64_t cols, int64_t left, int vectors) {                   \
        const int64_t step = JI_LANES_OF(ji_##S);                                                  \
        ji_v##S all[CHAINS];                                                                       \
        JI_UNROLL for (int i = 0; i < vectors; i++) {                                              \
            all[i] = LOAD(S, state + i * step, left, step);                                        \
        }                                                                                          \
        for (int64_t row = 0; row < rows; row++, values += cols) {                                 \
            JI_UNROLL for (int i = 0; i < vectors; i++) {                                          \
                all[i] = ji_##op##_##S(widen(LOAD(T, values + i * step, left, step)), all[i]);     \
            }                                                                                      \
        }                                                                                          \
        JI_UNROLL for (int i = 0; i < vectors; i++) {                                              \
            STORE(S, state + i * step, all[i], left);                                              \
        }                                                                                          \
    }                                                                                              \
    static void name##_cols_##T(ji_tile *t, void *state, const void *values, int64_t position) {   \
        const int64_t rows = t->rows;                                                              \
        const int64_t cols = t->cols;                                                              \
        const int64_t step = JI_LANES_OF(ji_##S);                                                  \
        int64_t at = 0;                                                                            \
        (void)position;                                                                            \
        for (; at + CHAINS * step <= cols; at += CHAINS * step)                                    \
            name##_of_cols_##T((ji_##S *)state + at, (const ji_##T *)values + at, rows, cols,      \
                               step, CHAINS);                                                      \
        for (; at + step <= cols; at += step)                                                      \
            name##_of_cols_##T((ji_##S *)state + at, (const ji_##T *)values + at, rows, cols,      \
                               step, 1);                                                           \
        if (at < cols)                                                                             \
            name##_of_cols_##T((ji_##S *)state + at, (const ji_##T *)values + at, rows, cols,      \
                               cols - at, 1);                                                      \
    }                                                                                              \
    static void name##_rows_##T(ji_tile *t, void *state, const void *values, int64_t position) {   \
        if (folded_as_cols(name##_cols_##T, t, state, values, position, sizeof(ji_##T)))           \
            return;                                                                                \
        ji_##S *lanes = state;                                                                     \
        for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {                 \
            ji_v##T part = name##_of_row_##T((const ji_##T *)values + row * cols, cols);           \
            lanes[row] = ji_##op##_##S(widen(part), ji_splat_##S(lanes[row]))[0];                  \
        }                                                                                          \
    }                                                                                              \
    static void name##_finish_##T(ji_tile *t, void *out, const void *state) {                      \
        const int step = JI_LANES_OF(ji_##S);                                                      \
        for (int64_t at = 0, left = t->count; left > 0; at += step, left -= step) {                \
            if (left == 1)                                                                         \
                ((ji_##T *)out)[at] = (ji_##T)((const ji_##S *)state)[at];                         \
            else                                                                                   \
                JI_RESULT(T, narrow(JI_OPERAND(S, state)));                                        \
        }                                                                                          \
    }

#define SUM_AND_PRODUCT(T, S, widen, narrow)                                                       \
    SIMPLE(sum, T, S, widen, narrow, add, 0)                                                       \
    SIMPLE(prod, T, S, widen, narrow, mul, 1)

SUM_AND_PRODUCT(f32, f64, ji_cast_f32_f64, ji_cast_f64_f32)
SUM_AND_PRODUCT(i64, i64, AS_IT_IS, AS_IT_IS)
SIMPLE(prod, f64, f64, AS_IT_IS, AS_IT_IS, mul, 1)

/* As sum_rows_f32 would fold the products, to the bit. */
static void dot_rows_f32(ji_tile *t, void *state, const void *a, const void *b) {
    const int step = JI_LANES;
    if (t->cols % (CHAINS * step) != 0) {
        _Alignas(JI_VECTOR_BYTES) float out[JI_TILE];
        for (int64_t at = 0, left = t->count; left > 0; at += step, left -= step)
            JI_RESULT(f32, JI_OPERAND(f32, a) * JI_OPERAND(f32, b));
        sum_rows_f32(t, state, out, 0);
        return;
    }
    const int64_t left = step;
    for (int64_t row = 0, at = 0; row < t->rows; row++) {
        ji_vf32 chains[CHAINS] = {{0}};
        while (at < (row + 1) * t->cols) {
            JI_UNROLL for (int i = 0; i < CHAINS; i++, at += step) {
                chains[i] += JI_OPERAND(f32, a) * JI_OPERAND(f32, b);
            }
        }
        ji_vf32 all = (chains[0] + chains[1]) + (chains[2] + chains[3]);
        JI_ACROSS(all, JI_PLUS);
        ((double *)state)[row] += all[0];
    }
}

/* ---- Sums of f64 have no wider type to go to. The state is the sums, then what rounding lost. */

typedef struct compensated {
    ji_vf64 sum;
    ji_vf64 lost;
} compensated;

/* Knuth's two-sum, which finds an addition's error exactly. */
JI_INLINE compensated with_term(compensated c, ji_vf64 term) {
    ji_vf64 sum = c.sum + term;
    ji_vf64 taken = sum - c.sum;
    return (compensated){sum, c.lost + ((c.sum - (sum - taken)) + (term - taken))};
}

ROW_FOLD(sum, f64, add, 0)

static void sum_start_f64(ji_tile *t, void *state) {
    ji_repeat_bits(state, 0, 2 * t->count, sizeof(double));
}

static void sum_cols_f64(ji_tile *t, void *state, const void *values, int64_t position) {
    const int step = WIDE_LANES;
    const int64_t cols = t->cols;
    const double *end = (const double *)values + t->count;
    double *lost = (double *)state + cols;
    (void)position;
    for (int64_t at = 0, left = cols; left > 0; at += step, left -= step) {
        compensated c = {JI_OPERAND(f64, state), JI_OPERAND(f64, lost)};
        for (const double *row = values; row < end; row += cols)
            c = with_term(c, JI_OPERAND(f64, row));
        STORE(f64, (double *)state + at, c.sum, left);
        STORE(f64, lost + at, c.lost, left);
    }
}

static void sum_rows_f64(ji_tile *t, void *state, const void *values, int64_t position) {
    if (folded_as_cols(sum_cols_f64, t, state, values, position, sizeof(double)))
        return;
    double *sums = state;
    double *lost = sums + t->rows;
    for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {
        compensated c = {ji_splat_f64(sums[row]), ji_splat_f64(lost[row])};
        c = with_term(c, sum_of_row_f64((const double *)values + row * cols, cols));
        sums[row] = c.sum[0];
        lost[row] = c.lost[0];
    }
}

/* Once a sum is infinite, what it lost is NaN. */
static void sum_finish_f64(ji_tile *t, void *out, const void *state) {
    const int step = WIDE_LANES;
    for (int64_t at = 0, left = t->count; left > 0; at += step, left -= step) {
        ji_vf64 lost = JI_OPERAND(f64, (const double *)state + t->count);
        JI_RESULT(f64, JI_OPERAND(f64, state) + ji_zero_where_f64(lost != lost, lost));
    }
}

/* ---- Positions of extremes. The state is the positions, which start at -1, then the values. */

static void arg_start(ji_tile *t, void *state) {
    ji_repeat_bits(state, UINT64_MAX, 2 * t->count, sizeof(int64_t));
}

static void first_array(ji_tile *t, void *out, const void *state) {
    __builtin_memmove(out, state, t->count * sizeof(int64_t));
}

JI_INLINE void note_wide_places(int64_t *places, ji_vi64 rows, int64_t position, int64_t left) {
    ji_vi64 old = LOAD(i64, places, left, WIDE_LANES);
    STORE(i64, places, ji_select_i64(rows < 0, old, rows + position), left);
}

/* `rows` is -1 where the best is not new. A lane of 64 bits has its row in both halves. */
JI_INLINE void note_places(int64_t *places, ji_vi32 rows, int64_t position, int64_t left,
                           int step) {
    if (step == WIDE_LANES)
        rows = ji_cast_i64_i32((ji_vi64)rows);
    note_wide_places(places, ji_cast_i32_i64(rows), position, left);
    if (step > WIDE_LANES && left > WIDE_LANES)
        note_wide_places(places + WIDE_LANES, ji_cast_i32_i64((ji_vi32)ji_high_half((ji_vf32)rows)),
                         position, left - WIDE_LANES);
}

/* `holds` is the comparison by which the best so far stays. A NaN stays too. */
#define ARG(name, extreme, T, holds)                                                               \
    JI_INLINE ji_mask_##T name##_beats_##T(ji_v##T v, ji_v##T best) {                              \
        return ~(best holds v) & (best == best);                                                   \
    }                                                                                              \
    static void name##_cols_##T(ji_tile *t, void *state, const void *values, int64_t position) {   \
        const int step = JI_LANES_OF(ji_##T);                                                      \
        const int64_t rows = t->rows;                                                              \
        const int64_t cols = t->cols;                                                              \
        int64_t *places = state;                                                                   \
        ji_##T *bests = (ji_##T *)(places + cols);                                                 \
        const int fresh = places[0] < 0;                                                           \
        for (int64_t at = 0, left = cols; left > 0; at += step, left -= step) {                    \
            ji_v##T best = JI_OPERAND(T, fresh ? values : bests);                                  \
            ji_vi32 found = ji_splat_i32(fresh - 1);                                               \
            for (int row = fresh; row < rows; row++) {                                             \
                ji_v##T v = JI_OPERAND(T, (const ji_##T *)values + row * cols);                    \
                ji_mask_##T better = name##_beats_##T(v, best);                                    \
                best = ji_select_##T(better, v, best);                                             \
                found = ji_select_i32((ji_vi32)better, ji_splat_i32(row), found);                  \
            }                                                                                      \
            if (!ji_any_lane(found >= 0))                                                          \
                continue;                                                                          \
            STORE(T, bests + at, best, left);                                                      \
            note_places(places + at, found, position, left, step);                                 \
        }                                                                                          \
    }                                                                                              \
    static void name##_rows_##T(ji_tile *t, void *state, const void *values, int64_t position) {   \
        if (folded_as_cols(name##_cols_##T, t, state, values, position, sizeof(ji_##T)))           \
            return;                                                                                \
        int64_t *places = state;                                                                   \
        ji_##T *bests = (ji_##T *)(places + t->rows);                                              \
        for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {                 \
            const ji_##T *first = (const ji_##T *)values + row * cols;                             \
            ji_v##T best = extreme##_of_row_##T(first, cols);                                      \
            if (places[row] < 0 || name##_beats_##T(best, ji_splat_##T(bests[row]))[0]) {          \
                bests[row] = best[0];                                                              \
                places[row] = position + find_##T(first, cols, best[0]);                           \
            }                                                                                      \
        }                                                                                          \
    }

/* find_T gives the first place of a NaN or of `wanted`, one of which is there. */
#define EXTREMES(T, lowest, highest)                                                               \
    static int64_t find_##T(const ji_##T *row, int64_t count, ji_##T wanted) {                     \
        const int step = JI_LANES_OF(ji_##T);                                                      \
        for (int64_t at = 0, left = count;; at += step, left -= step) {                            \
            ji_v##T v = JI_OPERAND(T, row);                                                        \
            ji_vi32 hits = (ji_vi32)((v == wanted) | (v != v));                                    \
            if (ji_any_lane(hits))                                                                 \
                return at + __builtin_ctz(ji_lane_bits(hits)) / (JI_LANES / step);                 \
        }                                                                                          \
    }                                                                                              \
    SIMPLE(amax, T, T, AS_IT_IS, AS_IT_IS, maximum, lowest)                                        \
    SIMPLE(amin, T, T, AS_IT_IS, AS_IT_IS, minimum, highest)                                       \
    ARG(argmax, amax, T, >=)                                                                       \
    ARG(argmin, amin, T, <=)

EXTREMES(f32, -JI_INFINITY, JI_INFINITY)
EXTREMES(f64, -JI_INFINITY, JI_INFINITY)
EXTREMES(i32, INT32_MIN, INT32_MAX)
EXTREMES(i64, INT64_MIN, INT64_MAX)
EXTREMES(u64, 0, UINT64_MAX)

/* ---- Deviations. The state is the sums of squares, the means, then one count for all lanes. */

/* Sums over a tile of the distances from its first value, and of their squares. That value is at
 * most the root of the deviation from the mean, so little cancels. */
typedef struct moments {
    ji_vf64 sum;
    ji_vf64 squares;
} moments;

JI_INLINE moments with_distance(moments m, ji_vf64 distance) {
    return (moments){m.sum + distance, ji_fma_f64(distance, distance, m.squares)};
}

/* What merging `added` values into `before` needs, by Chan's formula. */
typedef struct weights {
    double each;
    double share;
    double cross;
} weights;

JI_INLINE weights weigh(double *before, int64_t added) {
    double share = (double)added / (*before + (double)added);
    weights w = {1 / (double)added, share, share * *before};
    *before += (double)added;
    return w;
}

JI_INLINE void merge(ji_vf64 *deviation, ji_vf64 *mean, ji_vf64 origin, moments m, weights w) {
    ji_vf64 offset = m.sum * w.each;
    ji_vf64 gap = origin - *mean + offset;
    /* Squares that overflow give infinity, but an infinite value gives NaN. */
    ji_vf64 own = m.squares - ji_at_most_f64(m.sum * offset, __DBL_MAX__) + offset * 0;
    *deviation += own + gap * w.cross * gap;
    *mean += gap * w.share;
}

/* Merges a single value, as Welford does. A wide tile has only one row, so this is common. */
JI_INLINE void merge_one(ji_vf64 *deviation, ji_vf64 *mean, ji_vf64 value, weights w) {
    ji_vf64 gap = value - *mean;
    *deviation += ji_fma_f64(gap * w.cross, gap, value * 0);
    *mean += gap * w.share;
}

static void deviation_start(ji_tile *t, void *state) {
    ji_repeat_bits(state, 0, 2 * t->count + 1, sizeof(double));
}

#define DEVIATION(T, widen)                                                                        \
    static void deviation_cols_##T(ji_tile *t, void *state, const void *values,                    \
                                   int64_t position) {                                             \
        const int step = WIDE_LANES;                                                               \
        const int64_t rows = t->rows;                                                              \
        const int64_t cols = t->cols;                                                              \
        double *means = (double *)state + cols;                                                    \
        weights w = weigh(means + cols, rows);                                                     \
        (void)position;                                                                            \
        for (int64_t at = 0, left = cols; left > 0; at += step, left -= step) {                    \
            ji_vf64 origin = widen(JI_OPERAND(T, values));                                         \
            ji_vf64 deviation = JI_OPERAND(f64, state);                                            \
            ji_vf64 mean = JI_OPERAND(f64, means);                                                 \
            if (rows == 1) {                                                                       \
                merge_one(&deviation, &mean, origin, w);                                           \
            } else {                                                                               \
                moments m = {{0}, {0}};                                                            \
                for (const ji_##T *row = values, *end = row + rows * cols; row < end; row += cols) \
                    m = with_distance(m, widen(JI_OPERAND(T, row)) - origin);                      \
                merge(&deviation, &mean, origin, m, w);                                            \
            }                                                                                      \
            STORE(f64, (double *)state + at, deviation, left);                                     \
            STORE(f64, means + at, mean, left);                                                    \
        }                                                                                          \
    }                                                                                              \
    JI_INLINE moments moments_of_row_##T(const ji_##T *row, int64_t left, ji_vf64 origin) {        \
        const int64_t step = WIDE_LANES;                                                           \
        moments m[CHAINS] = {{{0}, {0}}};                                                          \
        for (; left >= CHAINS * step; left -= CHAINS * step, row += CHAINS * step) {               \
            JI_UNROLL for (int i = 0; i < CHAINS; i++) {                                           \
                m[i] = with_distance(m[i], widen(LOAD(T, row + i * step, step, step)) - origin);   \
            }                                                                                      \
        }                                                                                          \
        for (int64_t at = 0; left > 0; at += step, left -= step)                                   \
            m[0] = with_distance(m[0], ji_zero_where_f64(~FIRST_LANES(f64, left),                  \
                                                         widen(JI_OPERAND(T, row)) - origin));     \
        ji_vf64 sum = (m[0].sum + m[1].sum) + (m[2].sum + m[3].sum);                               \
        ji_vf64 squares = (m[0].squares + m[1].squares) + (m[2].squares + m[3].squares);           \
        JI_ACROSS(sum, JI_PLUS);                                                                   \
        JI_ACROSS(squares, JI_PLUS);                                                               \
        return (moments){sum, squares};                                                            \
    }                                                                                              \
    static void deviation_rows_##T(ji_tile *t, void *state, const void *values,                    \
                                   int64_t position) {                                             \
        if (folded_as_cols(deviation_cols_##T, t, state, values, position, sizeof(ji_##T)))        \
            return;                                                                                \
        double *deviations = state;                                                                \
        double *means = deviations + t->rows;                                                      \
        weights w = weigh(means + t->rows, t->cols);                                               \
        for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {                 \
            const ji_##T *first = (const ji_##T *)values + row * cols;                             \
            ji_vf64 origin = ji_splat_f64(*first);                                                 \
            ji_vf64 deviation = ji_splat_f64(deviations[row]);                                     \
            ji_vf64 mean = ji_splat_f64(means[row]);                                               \
            merge(&deviation, &mean, origin, moments_of_row_##T(first, cols, origin), w);          \
            deviations[row] = deviation[0];                                                        \
            means[row] = mean[0];                                                                  \
        }                                                                                          \
    }

DEVIATION(f32, ji_cast_f32_f64)
DEVIATION(f64, AS_IT_IS)

/* clang-format off */
#define LIST(name, T, F, start, finish)                                                            \
    JI_ALIAS(name##_start_##T, start) JI_ALIAS(name##_rows_##T, name##_rows_##F)                   \
    JI_ALIAS(name##_cols_##T, name##_cols_##F) JI_ALIAS(name##_finish_##T, finish)
#define LIST_SIMPLE(name, T, F) LIST(name, T, F, name##_start_##F, name##_finish_##F)
#define LIST_SUMS(T, F) LIST_SIMPLE(sum, T, F) LIST_SIMPLE(prod, T, F)
#define LIST_EXTREMES(T)                                                                           \
    LIST_SIMPLE(amax, T, T) LIST(argmax, T, T, arg_start, first_array)                             \
    LIST_SIMPLE(amin, T, T) LIST(argmin, T, T, arg_start, first_array)

JI_ROUTINE_TABLE(reduce,
    LIST_SUMS(f32, f32) LIST_SUMS(f64, f64) LIST_SUMS(i64, i64) LIST_SUMS(u64, i64)
    LIST_EXTREMES(f32) LIST_EXTREMES(f64) LIST_EXTREMES(i32) LIST_EXTREMES(i64) LIST_EXTREMES(u64)
    JI_ROUTINE(dot_rows_f32)
    LIST(deviation, f32, f32, deviation_start, first_array)
    LIST(deviation, f64, f64, deviation_start, first_array))
/* clang-format on */
