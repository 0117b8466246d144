/* What generated source is written in. It follows abi.h, ahead of the kernels. */
#ifndef JI_TILE_PRELUDE_H
#define JI_TILE_PRELUDE_H

#ifndef JI_TILE_ABI_H
#include "backend_cpu/tile/abi.h"
#endif

typedef int64_t ji_index;

#define JI_LEAST(a, b) ((a) < (b) ? (a) : (b))
#define JI_MOST(a, b) ((a) > (b) ? (a) : (b))
#define JI_IMPORT(type, number) ((type *)routines[number])
#define JI_SHAPE(rows, cols) (&(ji_tile){rows, cols, (rows) * (cols)})
#define JI_SLOT(offset) ((void *)(scratch + (offset)))

/* A run of arithmetic on one tile. libtcc calls each routine on the whole of it. The host's cc
 * instead takes the run a few lanes at a time, and keeps the local values in registers. */
#ifdef JI_CC
#include "backend_cpu/tile/fused.h"
#else
#define JI_ARITHMETIC(type, number, name) JI_IMPORT(type, number)
#define JI_LOCAL(type, offset) JI_SLOT(offset)
#define JI_FUSED(shape, ...)                                                                       \
    {                                                                                              \
        enum {                                                                                     \
            lane = 0                                                                               \
        };                                                                                         \
        ji_tile *const part = &(shape);                                                            \
        __VA_ARGS__                                                                                \
    }
#endif

/* Division that floors. An index under a false mask may meet a zero divisor, and must not trap. */
static inline int64_t ji_floor_div(int64_t a, int64_t b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t ji_mod(int64_t a, int64_t b) {
    return b == 0 ? 0 : a - ji_floor_div(a, b) * b;
}

/* How many rows a tile takes. Many short ones come in sixteens, to make whole vectors. */
static inline int64_t ji_most_rows(int64_t rows, int64_t cols) {
    const int64_t room = JI_TILE / cols;
    return rows <= room ? JI_MOST(rows, 1) : room < 32 ? room : room / 16 * 16;
}

typedef struct ji_range {
    int64_t begin;
    int64_t end;
} ji_range;

/* These run once a launch. Inlined in every kernel, they would take a tenth of cc's time. */
#ifdef JI_CC
#define JI_OUT_OF_LINE __attribute__((noinline, unused))
#else
#define JI_OUT_OF_LINE inline
#endif

/* Narrows a range that begins at 0 to this call's part of it, in whole units. */
static JI_OUT_OF_LINE void ji_share(const ji_call *call, ji_range *range, int64_t unit) {
    const int64_t units = (range->end + unit - 1) / unit;
    const int64_t end = units * (call->part + 1) / call->parts * unit;
    range->begin = units * call->part / call->parts * unit;
    range->end = JI_LEAST(range->end, end);
}

/* Shares out the rows, unless there are too few tiles of them and more of the columns. */
static JI_OUT_OF_LINE void ji_share_tiles(const ji_call *call, ji_range *rows, int64_t most_rows,
                                          ji_range *cols, int64_t most_cols) {
    if (rows->end / most_rows >= JI_LEAST(cols->end / most_cols, 4 * call->parts))
        ji_share(call, rows, most_rows);
    else
        ji_share(call, cols, most_cols);
}

#endif
