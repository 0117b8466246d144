/* The routines that bring tiles from memory and put them back, by steps or by indices. */
#include "map.h"
#include "move.h"

JI_INLINE bool is_dense(const ji_tile *t, int64_t row_step, int64_t col_step) {
    return (t->cols == 1 || col_step == 1) && (t->rows == 1 || row_step == t->cols);
}

/* The step of an axis of length 1 can be anything, so it must not be multiplied. */
JI_INLINE ji_grid grid(const ji_tile *t, const void *data, int64_t row_step, int64_t col_step,
                       int size) {
    return ji_grid_of(data, t->rows > 1 ? row_step : 0, t->cols > 1 ? col_step : 0, size);
}

/* A base and an offset may each lie outside the buffer, so long as their sum does not. */
JI_INLINE const char *address(const void *base, uint64_t offset, int size) {
    return (const char *)((uintptr_t)base + offset * size); /* NOLINT(performance-no-int-to-ptr) */
}

/* ---- By steps. */

/* Loads as many short rows of 32-bit elements at once as one vector spans, and permutes them into
 * place. Returns false if that is none. The last store may reach into the slack. */
static bool permute_rows(const ji_tile *t, float *to, const float *from, int64_t row_step,
                         int64_t col_step) {
    if ((uint64_t)row_step >= JI_LANES || (uint64_t)col_step >= JI_LANES)
        return false;
    const int rows = (int)t->rows;
    const int cols = (int)t->cols;
    const int step = (int)row_step;
    const int width = (cols - 1) * (int)col_step + 1;
    int group = JI_LANES / cols;
    while (group > 0 && (group - 1) * step + width > JI_LANES)
        group--;
    if (group == 0)
        return false;
    ji_vi32 lane_rows = ji_lane_numbers() * (256 / cols + 1) >> 8;
    ji_vi32 picks = lane_rows * step + (ji_lane_numbers() - lane_rows * cols) * (int)col_step;
    for (int64_t left = rows; left > 0; left -= group) {
        int64_t span = ((JI_USUALLY(left >= group) ? group : left) - 1) * step + width;
        int64_t row = rows - left;
        ji_store_f32(to + row * cols,
                     ji_permute_f32(ji_load_part_f32(from + row * step, span), picks));
    }
    return true;
}

static const void *copy(ji_tile *t, void *scratch, const void *from, int64_t row_step,
                        int64_t col_step, int size) {
    bool short_rows = JI_LANES > 4 && size == 4 && t->cols > 1 && t->cols < JI_LANES;
    if (!short_rows || !permute_rows(t, scratch, from, row_step, col_step))
        ji_move(ji_grid_of(scratch, t->cols, 1, size), grid(t, from, row_step, col_step, size),
                t->rows, t->cols, size);
    return scratch;
}

JI_INLINE const void *load(ji_tile *t, void *scratch, const void *from, int64_t row_step,
                           int64_t col_step, int size) {
    return is_dense(t, row_step, col_step) ? from
                                           : copy(t, scratch, from, row_step, col_step, size);
}

JI_INLINE void store(ji_tile *t, void *to, const void *from, int64_t row_step, int64_t col_step,
                     int size) {
    if (from != to)
        ji_move(grid(t, to, row_step, col_step, size), ji_grid_of(from, t->cols, 1, size), t->rows,
                t->cols, size);
}

static void *target(ji_tile *t, void *scratch, void *to, int64_t row_step, int64_t col_step) {
    return is_dense(t, row_step, col_step) ? to : scratch;
}

/* The streams do not say how wide their elements are, and most are 32 bits. */
static void fetch(ji_tile *t) {
    for (int64_t at = 0; at < t->count * 4; at += JI_LINE) {
        for (int64_t i = 0; i < t->streams; i++)
            __builtin_prefetch(t->ahead[i] + at);
    }
    t->streams = 0;
}

/* The tile is runs of elements, along whichever of its steps is the shorter. */
static void fetch_beside(ji_tile *t, const void *corner, int64_t row_step, int64_t col_step) {
    const bool by_rows = col_step < row_step;
    const int64_t runs = by_rows ? t->rows : t->cols;
    const int64_t bytes = by_rows ? t->cols * col_step : t->rows * row_step;
    for (int64_t run = 0; run < runs; run++) {
        uint64_t start =
            (uint64_t)t->cols * col_step + (uint64_t)run * (by_rows ? row_step : col_step);
        for (int64_t at = bytes - 1; at >= 0; at -= JI_LINE)
            __builtin_prefetch(address(corner, start + at, 1));
    }
}

/* ---- By bands. */

enum {
    MOST_BAND_ROWS = 64,
    LINE_WORDS = JI_LINE / 4
};

static void turn_band(const ji_band *band, const float *from, int64_t row_step) {
    for (int64_t col = 0; col < band->cols; col += LINE_WORDS) {
        for (int64_t next = col + LINE_WORDS; next < col + LINE_WORDS + LINE_WORDS; next++) {
            for (int64_t row = band->rows - 1; row > -LINE_WORDS; row -= LINE_WORDS)
                __builtin_prefetch(address(from, (uint64_t)next * band->col_step + row, 4), 0, 2);
        }
        int64_t cols = band->cols - col < LINE_WORDS ? band->cols - col : LINE_WORDS;
        ji_move(ji_grid_of(band->room + col * 4, row_step, 1, 4),
                ji_grid_of(from + col * band->col_step, 1, band->col_step, 4), band->rows, cols, 4);
    }
}

/* Rows lie an odd number of cache lines apart, so that a column meets every set of the cache. */
static const void *band_row_32(ji_band *band, const void *from, int64_t rows) {
    const int64_t row_step = ((band->cols + LINE_WORDS - 1) / LINE_WORDS | 1) * LINE_WORDS;
    if (band->taken == band->rows) {
        int64_t room = JI_BAND_BYTES / 4 / row_step / JI_BAND_ROWS * JI_BAND_ROWS;
        room = room < MOST_BAND_ROWS ? room : MOST_BAND_ROWS;
        band->rows = rows < room ? rows : room;
        band->taken = 0;
        turn_band(band, from, row_step);
    }
    return band->room + band->taken++ * row_step * 4;
}

/* ---- Clipped. */

typedef struct window {
    int64_t row;
    int64_t col;
    int64_t rows; /* both are 0 if either is */
    int64_t cols;
} window;

JI_INLINE int64_t clamp(int64_t x, int64_t low, int64_t high) {
    x = x < high ? x : high;
    return x > low ? x : low;
}

JI_INLINE window window_of(const ji_tile *t, const ji_clip *clip) {
    int64_t row = clamp(clip->row_begin, 0, t->rows);
    int64_t col = clamp(clip->col_begin, 0, t->cols);
    int64_t rows = clamp(clip->row_end, row, t->rows) - row;
    int64_t cols = clamp(clip->col_end, col, t->cols) - col;
    return rows && cols ? (window){row, col, rows, cols} : (window){0};
}

static const void *load_clipped(ji_tile *t, char *scratch, const void *base, int64_t offset,
                                int64_t row_step, int64_t col_step, const ji_clip *clip, int size) {
    window w = window_of(t, clip);
    const char *first =
        address(base, offset + (uint64_t)w.row * row_step + (uint64_t)w.col * col_step, size);
    if (w.rows * w.cols == t->count)
        return load(t, scratch, first, row_step, col_step, size);
    ji_repeat_bits(scratch, 0, t->count, size);
    if (w.rows)
        ji_move(ji_grid_of(scratch + (w.row * t->cols + w.col) * size, t->cols, 1, size),
                grid(t, first, row_step, col_step, size), w.rows, w.cols, size);
    return scratch;
}

static void inside_bool(ji_tile *t, void *out, const ji_clip *clip) {
    window w = window_of(t, clip);
    bool whole = w.rows * w.cols == t->count;
    ji_repeat_bits(out, whole, t->count, 1);
    if (whole || !w.rows)
        return;
    char *first = (char *)out + w.row * t->cols + w.col;
    ji_repeat_bits(first, 1, w.cols, 1);
    if (w.rows > 1)
        ji_move_rows(first + t->cols, t->cols, first, 0, 0, w.rows - 1, w.cols);
}

/* ---- By indices. Scalar loads are no slower than gather instructions on most CPUs. */

JI_INLINE void gather_unmasked(int64_t count, char *out, const char *base, const int64_t *indices,
                               uint64_t scale, int size) {
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {
        __builtin_memmove(out + i * size, address(base, indices[i] * scale, size), size);
    }
}

JI_INLINE void gather(ji_tile *t, char *out, const void *base, int64_t offset,
                      const int64_t *indices, uint64_t scale, const uint8_t *mask, int size) {
    static const uint64_t zero = 0;
    const int64_t count = t->count;
    base = address(base, offset, size);
    if (!mask && scale == 1) {
        gather_unmasked(count, out, base, indices, 1, size);
    } else if (!mask) {
        gather_unmasked(count, out, base, indices, scale, size);
    } else {
        for (int64_t i = 0; i < count; i++) {
            const void *choices[] = {&zero, address(base, indices[i] * scale, size)};
            __builtin_memmove(out + i * size, choices[mask[i]], size); /* with no branch */
        }
    }
}

static const void *gather_rows(ji_tile *t, char *scratch, const void *base, int64_t offset,
                               const int64_t *indices, int64_t scale, int64_t col_step, int size) {
    const char *first = address(base, offset, size);
    int64_t bytes = t->cols * size;
    if (t->rows == 1)
        return load(t, scratch, address(first, indices[0] * scale, size), 0, col_step, size);
    if (col_step == 1 || t->cols == 1) {
        ji_move_rows(scratch, bytes, first, scale * size, indices, t->rows, bytes);
        return scratch;
    }
    for (int64_t row = 0; row < t->rows; row++)
        ji_move(ji_grid_of(scratch + row * bytes, 0, 1, size),
                ji_grid_of(address(first, indices[row] * scale, size), 0, col_step, size), 1,
                t->cols, size);
    return scratch;
}

#define SCATTER(name, T, combined)                                                                 \
    static void name(ji_tile *t, void *base, const void *offsets, const void *values) {            \
        for (int64_t i = 0, count = t->count; i < count; i++) {                                    \
            ji_##T *old = (ji_##T *)base + ((const int64_t *)offsets)[i];                          \
            ji_##T value = ((const ji_##T *)values)[i];                                            \
            *old = combined;                                                                       \
        }                                                                                          \
    }

/* U wraps where T would overflow. */
#define COMBINING_SCATTERS(T, U, value_is_nan)                                                     \
    SCATTER(scatter_add_##T, U, *old + value)                                                      \
    SCATTER(scatter_mul_##T, U, (*old) * (value))                                                  \
    SCATTER(scatter_max_##T, T, value > *old || (value_is_nan) ? value : *old)                     \
    SCATTER(scatter_min_##T, T, value < *old || (value_is_nan) ? value : *old)

COMBINING_SCATTERS(f32, f32, __builtin_isnan(value))
COMBINING_SCATTERS(f64, f64, __builtin_isnan(value))
COMBINING_SCATTERS(i32, u32, false)
COMBINING_SCATTERS(i64, u64, false)
COMBINING_SCATTERS(u64, u64, false)

#define SIZED_ROUTINES(bits)                                                                       \
    static void fill_##bits(ji_tile *t, void *out, uint64_t pattern) {                             \
        ji_repeat_bits(out, pattern, t->count, (bits) / 8);                                        \
    }                                                                                              \
    static const void *load_##bits(ji_tile *t, void *scratch, const void *from, int64_t row_step,  \
                                   int64_t col_step) {                                             \
        return load(t, scratch, from, row_step, col_step, (bits) / 8);                             \
    }                                                                                              \
    static const void *copy_##bits(ji_tile *t, void *scratch, const void *from, int64_t row_step,  \
                                   int64_t col_step) {                                             \
        return copy(t, scratch, from, row_step, col_step, (bits) / 8);                             \
    }                                                                                              \
    static const void *load_clipped_##bits(ji_tile *t, void *scratch, const void *base,            \
                                           int64_t offset, int64_t row_step, int64_t col_step,     \
                                           const ji_clip *clip) {                                  \
        return load_clipped(t, scratch, base, offset, row_step, col_step, clip, (bits) / 8);       \
    }                                                                                              \
    static void gather_##bits(ji_tile *t, void *out, const void *base, int64_t offset,             \
                              const void *indices, int64_t scale, const void *mask) {              \
        gather(t, out, base, offset, indices, scale, mask, (bits) / 8);                            \
    }                                                                                              \
    static const void *gather_rows_##bits(ji_tile *t, void *scratch, const void *base,             \
                                          int64_t offset, const void *indices, int64_t scale,      \
                                          int64_t col_step) {                                      \
        return gather_rows(t, scratch, base, offset, indices, scale, col_step, (bits) / 8);        \
    }                                                                                              \
    static void store_##bits(ji_tile *t, void *to, const void *from, int64_t row_step,             \
                             int64_t col_step) {                                                   \
        store(t, to, from, row_step, col_step, (bits) / 8);                                        \
    }                                                                                              \
    SCATTER(scatter_##bits, u##bits, value)

SIZED_ROUTINES(8)
SIZED_ROUTINES(16)
SIZED_ROUTINES(32)
SIZED_ROUTINES(64)

/* clang-format off */
#define LIST_SIZED(bits)                                                                           \
    JI_ROUTINE(fill_##bits) JI_ROUTINE(load_##bits) JI_ROUTINE(copy_##bits)                        \
    JI_ROUTINE(load_clipped_##bits) JI_ROUTINE(gather_##bits) JI_ROUTINE(gather_rows_##bits)       \
    JI_ALIAS(target_##bits, target) JI_ROUTINE(store_##bits) JI_ROUTINE(scatter_##bits)
#define LIST_SCATTERS(T)                                                                           \
    JI_ROUTINE(scatter_add_##T) JI_ROUTINE(scatter_mul_##T)                                        \
    JI_ROUTINE(scatter_max_##T) JI_ROUTINE(scatter_min_##T)

JI_ROUTINE_TABLE(access,
    LIST_SIZED(32) LIST_SIZED(64) LIST_SIZED(16) LIST_SIZED(8) JI_ROUTINE(inside_bool) JI_ROUTINE(fetch)
    JI_ROUTINE(fetch_beside) JI_ROUTINE(band_row_32)
    LIST_SCATTERS(f32) LIST_SCATTERS(f64) LIST_SCATTERS(i32) LIST_SCATTERS(i64) LIST_SCATTERS(u64))
/* clang-format on */
