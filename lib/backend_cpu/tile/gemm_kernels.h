/* The inner loops that matrix products and attention share.
 *
 * An element of a product is summed in an order that depends only on the depth and on which of
 * ji_multiply and ji_dot is called, so callers may cut rows and columns anywhere. */
#ifndef JI_TILE_GEMM_KERNELS_H
#define JI_TILE_GEMM_KERNELS_H

#include "vector.h"

#include <stddef.h>

/* ji_multiply holds a strip of rows by a panel of columns in three quarters of the registers. */
enum {
    JI_STRIP_ROWS = 6,
    JI_PANEL_VECTORS = JI_REGISTERS / 8,
    JI_PANEL_COLS = JI_PANEL_VECTORS * JI_LANES,
    JI_DOT_COLS = 4,
    JI_PACKED_SLICE = 256
};

_Static_assert(JI_PANEL % JI_PANEL_COLS == 0, "a packed operand has room for whole panels");

JI_INLINE int64_t ji_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

JI_INLINE int64_t ji_clamp_count(int64_t count, int64_t most) {
    return count < 0 ? 0 : ji_least(count, most);
}

JI_INLINE int64_t ji_count_units(int64_t count, int64_t unit) {
    return (count + unit - 1) / unit;
}

JI_INLINE int64_t ji_whole_units(int64_t count, int64_t unit) {
    return ji_count_units(count, unit) * unit;
}

/* A matrix in memory. It is *in panels* if only every JI_PANEL_COLS-th column is where col_step
 * says, and the others follow it densely. A col_step of 1 is thus one way to be in panels. */
typedef struct ji_strided {
    const float *data;
    int64_t row_step;
    int64_t col_step;
} ji_strided;

JI_INLINE ji_strided ji_strided_from(ji_strided s, int64_t row, int64_t col) {
    return (ji_strided){s.data + row * s.row_step + col * s.col_step, s.row_step, s.col_step};
}

JI_INLINE ji_strided ji_transposed(ji_strided s) {
    return (ji_strided){s.data, s.col_step, s.row_step};
}

/* One matrix of a batch. `memory.data` is NULL if it is computed, or absent. */
typedef struct ji_operand {
    ji_strided memory;
    ji_block_function *fill;
    int64_t batch;
} ji_operand;

JI_INLINE ji_operand ji_operand_of(const ji_call *call, const ji_matrix *matrix, int64_t batch) {
    const float *data = matrix->locate && !matrix->fill ? matrix->locate(call, batch) : NULL;
    return (ji_operand){{data, matrix->row_step, matrix->col_step}, matrix->fill, batch};
}

typedef struct ji_range {
    int64_t first;
    int64_t count;
} ji_range;

/* The piece of `whole` that starts at `first` and holds up to `most`. */
JI_INLINE ji_range ji_piece(ji_range whole, int64_t first, int64_t most) {
    return (ji_range){first, ji_least(most, whole.first + whole.count - first)};
}

/* Runs its body with `piece` set to each piece of `whole` in turn. */
#define JI_EACH_PIECE(piece, whole, most)                                                          \
    for (ji_range piece = ji_piece(whole, (whole).first, most); (piece).count > 0;                 \
         (piece) = ji_piece(whole, (piece).first + (piece).count, most))

/* One part's share of `total`, in whole units. */
JI_INLINE ji_range ji_share_of(int64_t total, int64_t unit, int64_t part, int64_t parts) {
    if (parts == 1)
        return (ji_range){0, total};
    int64_t units = ji_count_units(total, unit);
    int64_t first = ji_least(units * part / parts * unit, total);
    return (ji_range){first, ji_least(units * (part + 1) / parts * unit, total) - first};
}

/* A packed matrix of n columns is slices of its rows, one after another, each in panels. */
JI_INLINE int64_t ji_packed_offset(int64_t n, ji_range slice, int64_t col) {
    int64_t within = col & (JI_PANEL_COLS - 1);
    return slice.first * ji_whole_units(n, JI_PANEL_COLS) + (col - within) * slice.count + within;
}

/* A block of an operand: where it lies, or else computed into `room`. */
JI_INLINE ji_strided ji_operand_block(const ji_call *call, const ji_operand *operand, ji_range rows,
                                      ji_range cols, float *room) {
    if (!operand->fill)
        return ji_strided_from(operand->memory, rows.first, cols.first);
    operand->fill(call, &(ji_block){operand->batch, rows.first, rows.count, cols.first, cols.count,
                                    room, cols.count});
    return (ji_strided){room, cols.count, 1};
}

/* Memory that is needed next. Kernels fetch it bit by bit while they compute. Zeros are none. */
typedef struct ji_lookahead {
    uintptr_t line; /* the next to fetch */
    uintptr_t run;  /* a run is a stretch of adjacent bytes */
    int64_t run_bytes;
    int64_t run_stride;
    int64_t stream_stride; /* the other streams keep step with the first, this far apart */
    int64_t runs;          /* left, counting this one */
    int64_t pace;          /* credit for each vector of multiplications */
    int64_t credit;        /* lines that are due, in fixed point */
} ji_lookahead;

enum {
    JI_LINE_BYTES = 64,
    JI_LINE_CREDIT = 1 << 24,
    JI_FETCH_STREAMS = 8, /* memory serves a core half as fast again from several places as one */
    JI_BEAT = 32          /* steps of a kernel between its turns at fetching ahead */
};

/* Fetches what is due for so many vectors of multiplications. */
JI_INLINE void ji_fetch_ahead(ji_lookahead *ahead, int64_t vectors) {
    if (!ahead->runs)
        return;
    int64_t credit = ahead->credit + ahead->pace * vectors;
    uintptr_t line = ahead->line;
    uintptr_t end = ahead->run + ahead->run_bytes;
    for (; credit > 0; credit -= JI_LINE_CREDIT) {
        JI_UNROLL for (int i = 0; i < JI_FETCH_STREAMS; i++) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the operand
            __builtin_prefetch((const void *)(line + i * ahead->stream_stride), 0, 2);
        }
        line += JI_LINE_BYTES;
        if (line >= end) {
            if (--ahead->runs == 0)
                return;
            ahead->run += ahead->run_stride;
            line = ahead->run / JI_LINE_BYTES * JI_LINE_BYTES;
            end = ahead->run + ahead->run_bytes;
        }
    }
    ahead->line = line;
    ahead->credit = credit;
}

/* c[rows, cols] = a[rows, depth] @ b[depth, cols], plus c if `add`. */
typedef struct ji_product {
    int64_t rows;
    int64_t cols;
    int64_t depth;
    ji_strided a;
    ji_strided b;
    float *c;
    int64_t c_step;
    bool add;
    ji_lookahead *ahead;
    ji_strided result; /* where c will be sent, for ji_multiply to fetch; its data may be NULL */
} ji_product;

#define ji_multiply JI_PER_ISA(ji_multiply)
#define ji_dot JI_PER_ISA(ji_dot)
#define ji_look_ahead JI_PER_ISA(ji_look_ahead)
#define ji_copy_rows JI_PER_ISA(ji_copy_rows)
#define ji_copy_panels JI_PER_ISA(ji_copy_panels)

/* Vectors run along b's rows, so b must be in panels. */
void ji_multiply(const ji_product *product);

/* Vectors run along the depth, so a.col_step and b.row_step must be 1. */
void ji_dot(const ji_product *product);

/* Spreads the fetching of a block, which may be computed or empty, over `work` multiplications. */
ji_lookahead ji_look_ahead(const ji_operand *operand, ji_range rows, ji_range cols, int64_t work);

/* Both pad each row with zeros to whole vectors. Panels are dense and follow one another. */
ji_strided ji_copy_rows(float *to, ji_strided from, int64_t rows, int64_t cols);
ji_strided ji_copy_panels(float *to, ji_strided from, int64_t rows, int64_t cols);

/* `from` with a col_step of 1: itself, or else a copy in `room`. */
JI_INLINE ji_strided ji_dense_rows(float *room, ji_strided from, int64_t rows, int64_t cols) {
    if (from.col_step == 1 || cols == 1)
        return (ji_strided){from.data, from.row_step, 1};
    return ji_copy_rows(room, from, rows, cols);
}

#endif
