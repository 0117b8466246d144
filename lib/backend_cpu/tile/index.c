/* The routines that make indices, and that check indices and divisors. */
#include "map.h"

enum {
    WIDE_LANES = JI_LANES_OF(int64_t)
};

/* Each lane moves on by one vector's length, and corrects itself when it passes a row's end. */
static void iota_i64(ji_tile *t, void *out, int64_t start, int64_t row_step, int64_t col_step) {
    const int64_t count = t->count;
    const int cols = (int)t->cols;
    ji_vu64 values = {0};
    ji_vi32 places = {0}; /* each column twice, to make a 64-bit mask with a 32-bit comparison */
    uint64_t offset = 0;
    const uint64_t wrap = row_step - (uint64_t)cols * col_step;
    int col = 0;
    JI_UNROLL for (int lane = 0; lane < WIDE_LANES; lane++) {
        values[lane] = start + offset;
        places[2 * lane] = places[2 * lane + 1] = col;
        col = col + 1 < cols ? col + 1 : 0;
        offset += col_step + (col ? 0 : wrap);
    }
    int64_t at = 0;
    if (t->rows == 1 || wrap == 0) {
        _Pragma("GCC unroll 2") for (; at + WIDE_LANES < count; at += WIDE_LANES) {
            ji_store_u64((uint64_t *)out + at, values);
            values += offset;
        }
    }
    for (; at < count; at += WIDE_LANES) {
        ji_store_some((int64_t *)out + at, (ji_bits)values, count - at, WIDE_LANES, 8);
        ji_vi32 wraps = places >= cols - col;
        values += offset + ((ji_vu64)wraps & wrap);
        places = places + col - (wraps & cols);
    }
}

static void record(ji_fault *fault, ji_fault found) {
    if (fault->kind == JI_FAULT_NONE)
        *fault = found;
}

/* Returns lanes whose sign bit is set where the index is bad. */
JI_INLINE ji_vu64 wrap_indices(int64_t *out, const int64_t *indices, int64_t left, uint64_t limit,
                               uint64_t turn) {
    ji_vu64 v = (ji_vu64)ji_load_some(indices, left, WIDE_LANES, 8);
    v += (ji_vu64)((ji_vi64)v < 0) & turn;
    ji_store_some(out, (ji_bits)v, left, WIDE_LANES, 8);
    return v | (limit - 1 - v);
}

static void check_index_i64(ji_tile *t, void *out, const void *indices, int64_t limit, int64_t wrap,
                            ji_fault *fault) {
    const int64_t count = t->count;
    const int64_t turn = wrap ? limit : 0;
    const int64_t *given = indices;
    int64_t *checked = out;
    ji_vu64 bad = {0};
    int64_t at = 0;
    _Pragma("GCC unroll 2") for (; at + WIDE_LANES <= count; at += WIDE_LANES) {
        bad |= wrap_indices(checked + at, given + at, WIDE_LANES, limit, turn);
    }
    if (at < count)
        bad |= wrap_indices(checked + at, given + at, count - at, limit, turn);
    if (JI_USUALLY(!ji_any_lane((ji_vi32)(bad >> 63) != 0)))
        return;
    for (at = 0; at < count; at++) {
        int64_t index = checked[at];
        if (index < 0 || index >= limit) {
            record(fault, (ji_fault){JI_FAULT_INDEX, index < 0 ? index - turn : index, limit});
            checked[at] = 0;
        }
    }
}

#define CHECK_DIVISOR(bits)                                                                        \
    static void check_divisor_##bits(ji_tile *t, void *out, const void *divisors,                  \
                                     ji_fault *fault) {                                            \
        const int step = JI_LANES_OF(ji_i##bits);                                                  \
        ji_vi32 bad = {0};                                                                         \
        for (int64_t at = 0, left = t->count; left > 0; at += step, left -= step) {                \
            ji_vi##bits v = JI_OPERAND(i##bits, divisors);                                         \
            bad |= (ji_vi32)(v == 0) & (ji_lane_numbers() < (int)left * ((bits) / 32));            \
            JI_RESULT(i##bits, v - (v == 0));                                                      \
        }                                                                                          \
        if (ji_any_lane(bad))                                                                      \
            record(fault, (ji_fault){.kind = JI_FAULT_DIVISOR});                                   \
    }

CHECK_DIVISOR(32)
CHECK_DIVISOR(64)

JI_ROUTINE_TABLE(index, JI_ROUTINE(iota_i64) JI_ROUTINE(check_index_i64)
                            JI_ROUTINE(check_divisor_32) JI_ROUTINE(check_divisor_64))
