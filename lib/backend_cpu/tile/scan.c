/* The scans. Each lane's values meet strictly in order, so tiling cannot change a result. */
#include "vector.h"

#include <math.h>

/* `next` gives the running value, of type S, from `so_far` and `x`. */
#define SCAN(name, T, S, identity, next)                                                           \
    static void name##_start_##T(ji_tile *t, void *state) {                                        \
        for (int64_t lane = 0; lane < t->count; lane++)                                            \
            ((ji_##S *)state)[lane] = identity;                                                    \
    }                                                                                              \
    JI_INLINE ji_##S name##_step_##T(ji_##S so_far, void *out, const void *values, int64_t at) {   \
        ji_##S x = ((const ji_##T *)values)[at];                                                   \
        so_far = next;                                                                             \
        ((ji_##T *)out)[at] = (ji_##T)so_far;                                                      \
        return so_far;                                                                             \
    }                                                                                              \
    static void name##_rows_##T(ji_tile *t, void *out, void *state, const void *values) {          \
        for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {                 \
            ji_##S so_far = ((ji_##S *)state)[row];                                                \
            for (int64_t col = 0; col < cols; col++)                                               \
                so_far = name##_step_##T(so_far, out, values, row * cols + col);                   \
            ((ji_##S *)state)[row] = so_far;                                                       \
        }                                                                                          \
    }                                                                                              \
    static void name##_cols_##T(ji_tile *t, void *out, void *state, const void *values) {          \
        ji_##S *lanes = state;                                                                     \
        for (int64_t row = 0, rows = t->rows, cols = t->cols; row < rows; row++) {                 \
            for (int64_t col = 0; col < cols; col++)                                               \
                lanes[col] = name##_step_##T(lanes[col], out, values, row * cols + col);           \
        }                                                                                          \
    }

/* Equal infinities have no difference. */
static double log_add_exp(double a, double b) {
    if (a == b)
        return a + M_LN2;
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

#define SUM_AND_PRODUCT(T, S)                                                                      \
    SCAN(cumsum, T, S, 0, so_far + x)                                                              \
    SCAN(cumprod, T, S, 1, (so_far) * (x))
#define EXTREMES(T, lowest, highest, x_is_nan)                                                     \
    SCAN(cummax, T, T, lowest, x >= so_far || (x_is_nan) ? x : so_far)                             \
    SCAN(cummin, T, T, highest, x <= so_far || (x_is_nan) ? x : so_far)
#define FLOAT(T)                                                                                   \
    SUM_AND_PRODUCT(T, f64)                                                                        \
    EXTREMES(T, -INFINITY, INFINITY, isnan(x))                                                     \
    SCAN(logcumsumexp, T, f64, -INFINITY, log_add_exp(so_far, x))

FLOAT(f32)
FLOAT(f64)
SUM_AND_PRODUCT(u64, u64)
EXTREMES(i32, INT32_MIN, INT32_MAX, false)
EXTREMES(i64, INT64_MIN, INT64_MAX, false)
EXTREMES(u64, 0, UINT64_MAX, false)

/* clang-format off */
#define LIST(name, T, F)                                                                           \
    JI_ALIAS(name##_start_##T, name##_start_##F) JI_ALIAS(name##_rows_##T, name##_rows_##F)        \
    JI_ALIAS(name##_cols_##T, name##_cols_##F)
#define LIST_SUMS(T, F) LIST(cumsum, T, F) LIST(cumprod, T, F)
#define LIST_EXTREMES(T) LIST(cummax, T, T) LIST(cummin, T, T)

JI_ROUTINE_TABLE(scan,
    LIST_SUMS(f32, f32) LIST_SUMS(f64, f64) LIST_SUMS(i64, u64) LIST_SUMS(u64, u64)
    LIST_EXTREMES(f32) LIST_EXTREMES(f64) LIST_EXTREMES(i32) LIST_EXTREMES(i64) LIST_EXTREMES(u64)
    LIST(logcumsumexp, f32, f32) LIST(logcumsumexp, f64, f64))
/* clang-format on */
