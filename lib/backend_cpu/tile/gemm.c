/* Matrix products: chooses a method, divides the work, and walks it in blocks.
 *
 * A part's share is cut into regions of c, whose sums stay in the workspace. A region takes the
 * depth slice by slice. For each slice its rows of a are fetched once, and b is fetched in blocks
 * that stay in the L2 cache while strips of a pass over them.
 *
 * The method and the slices depend on the whole product alone. They fix the order of every sum, so
 * results are the same however the work is divided. */
#include "gemm_kernels.h"

/* Sizes are in floats. */
enum {
    SLICE = JI_PACKED_SLICE,
    REGION_ROWS = 86 * JI_STRIP_ROWS,
    REGION_COLS = 512,
    B_BLOCK = SLICE * 128,    /* it and the next one take half of a small L2 cache */
    FINISH_BLOCK = 8192,      /* sums that go to `finish` together */
    BLOCK_COLS = 1024,        /* a strip of them is within that */
    IN_L1 = 4096,             /* an operand this small is as good as packed, whatever its steps */
    IN_L2 = 65536,            /* and one this small is not worth fetching ahead */
    STREAM_ROWS = 12,         /* up to here, packing b costs more than it saves */
    STREAMS = 8,              /* long rows of b that are read at once, which memory serves best */
    WAITING_ROWS = 2,         /* up to here there is no work to hide a fetch behind */
    DOT_ROWS = 24,            /* up to here, transposing b costs more than it saves */
    DOT_SLICE = 4096,         /* each lane sums only its share of it */
    DOT_DEPTH = 4 * JI_LANES, /* below this, adding up the lanes takes longer than the rest */
    NARROW_COLS = JI_LANES / 2
};

typedef struct workspace {
    float sums[REGION_ROWS * REGION_COLS];
    float a[REGION_ROWS * SLICE];
    float b[B_BLOCK];
    float filled_b[B_BLOCK];
} workspace;

_Static_assert(NARROW_COLS <= JI_FEW_FILTERS, "a convolution's filters are packed in panels");
_Static_assert(sizeof(workspace) <= JI_WORKSPACE, "the blocks fit the workspace");

typedef enum method {
    PREPACKED, /* b is in panels already, slice after slice */
    PACKING,   /* each block of b is copied into panels */
    IN_PLACE,  /* b's rows are dense, and are read where they lie */
    STREAMING, /* the same, for a b that comes from memory */
    DOTS       /* b's columns are dense, or are so few that they are made so */
} method;

typedef struct job {
    const ji_call *call;
    const ji_gemm *gemm;
    workspace *room;
    method method;
    int64_t slice;
    int64_t block_cols;
    int64_t region_rows;
    int64_t region_cols;

    /* This part's columns, and the batch in hand. */
    ji_range cols;
    ji_operand a;
    ji_operand b;
    ji_strided result;
} job;

/* ---- Planning */

/* Such a b would waste most lanes of a panel, so it is packed as dense columns. */
static bool is_narrow(const ji_gemm *g) {
    return g->n <= NARROW_COLS && g->k >= DOT_DEPTH;
}

static method choose_method(const ji_gemm *g) {
    if (is_narrow(g))
        return DOTS;
    if (g->packed)
        return PREPACKED;
    if (!g->b.fill && g->b.col_step != 1 && g->n > 1)
        return g->b.row_step == 1 && g->m <= DOT_ROWS && g->k >= DOT_DEPTH ? DOTS : PACKING;
    if (g->m > STREAM_ROWS)
        return g->k * g->n <= IN_L1 ? IN_PLACE : PACKING;
    return g->b.fill || g->k * g->n <= IN_L2 || g->n <= B_BLOCK / SLICE ? IN_PLACE : STREAMING;
}

static int64_t choose_slice(const ji_gemm *g, method how) {
    if (how == DOTS)
        return DOT_SLICE;
    return how != PREPACKED && g->b.fill ? SLICE / 2 : SLICE; /* so that it fills longer rows */
}

/* The most, up to `wanted`, that fit in `room` at `size` each, in whole units unless all do. */
JI_INLINE int64_t fit(int64_t wanted, int64_t size, int64_t room, int64_t unit) {
    return wanted * size <= room ? wanted : room / size / unit * unit;
}

static int64_t column_unit(method how) {
    return how == DOTS ? JI_DOT_COLS : JI_PANEL_COLS;
}

static void choose_blocks(job *j) {
    const ji_gemm *g = j->gemm;
    j->slice = choose_slice(g, j->method);
    int64_t depth = ji_whole_units(g->k ? ji_least(g->k, j->slice) : 1, JI_LANES);
    int64_t cols = ji_whole_units(g->n, JI_PANEL_COLS);
    if (j->method == STREAMING)
        j->block_cols = fit(ji_least(cols, IN_L1), g->m, FINISH_BLOCK, JI_PANEL);
    else
        j->block_cols = fit(ji_least(cols, BLOCK_COLS), depth, B_BLOCK, column_unit(j->method));
    j->region_rows = fit(ji_least(g->m, REGION_ROWS), depth, (int64_t)REGION_ROWS * SLICE, 1);
    if (g->k <= j->slice) /* then no sums are kept */
        j->region_cols = g->n;
    else
        j->region_cols =
            fit(g->n, j->region_rows, (int64_t)REGION_ROWS * REGION_COLS, j->block_cols);
}

/* ---- Dividing among parts. They form a grid: the strips of all batches by the columns. */

/* The largest part's time for one step of the depth, counted in multiplications. Getting an
 * element of an operand costs a few of them from memory, and more if it is computed. */
static double cost_of_grid(const job *j, int64_t down, int64_t across) {
    const ji_gemm *g = j->gemm;
    int64_t unit = column_unit(j->method);
    int64_t batch_strips = ji_count_units(g->m, JI_STRIP_ROWS);
    int64_t strips = ji_count_units(g->batches * batch_strips, down);
    double rows = (double)(strips * ji_least(g->m, JI_STRIP_ROWS));
    double cols = (double)ji_least(ji_count_units(ji_count_units(g->n, unit), across) * unit, g->n);
    double batches = (double)ji_count_units(strips, batch_strips);
    double a_cost = g->a.fill ? 4 : 1;
    double b_cost = !g->packed && g->b.fill ? 4 : 2;
    int lanes = JI_LANES;
    return rows * cols + lanes * (rows * a_cost + batches * cols * b_cost);
}

static int64_t count_parts_across(const job *j) {
    int64_t parts = j->call->parts;
    int64_t best = 1;
    double least = cost_of_grid(j, parts, 1);
    for (int64_t across = 2; across <= parts; across++) {
        double cost = parts % across ? least : cost_of_grid(j, parts / across, across);
        if (cost < least) {
            best = across;
            least = cost;
        }
    }
    return best;
}

/* ---- Operands */

static float *packed_batch(const ji_gemm *g, int64_t batch) {
    return g->packed + batch * g->k * ji_whole_units(g->n, JI_PANEL);
}

static ji_operand b_operand(const job *j, int64_t batch) {
    const ji_gemm *g = j->gemm;
    if (!g->packed)
        return ji_operand_of(j->call, &g->b, batch);
    int64_t col_step = j->method == DOTS ? ji_whole_units(g->k, JI_LANES) : 1;
    return (ji_operand){{packed_batch(g, batch), 1, col_step}, NULL, batch};
}

static ji_strided fetch_a(const job *j, ji_range rows, ji_range slice) {
    ji_strided a = ji_operand_block(j->call, &j->a, rows, slice, j->room->a);
    if (j->method != DOTS && j->gemm->m * j->gemm->k <= IN_L1)
        return a;
    return ji_dense_rows(j->room->a, a, rows.count, slice.count);
}

static ji_strided fetch_b(const job *j, ji_range slice, ji_range cols) {
    if (j->method == PREPACKED)
        return (ji_strided){j->b.memory.data + ji_packed_offset(j->gemm->n, slice, cols.first),
                            JI_PANEL_COLS, slice.count};
    ji_strided b = ji_operand_block(j->call, &j->b, slice, cols, j->room->filled_b);
    if (j->method == PACKING)
        return ji_copy_panels(j->room->b, b, slice.count, cols.count);
    if (j->method == DOTS)
        return ji_transposed(ji_dense_rows(j->room->b, ji_transposed(b), cols.count, slice.count));
    return b;
}

/* Aims at the block of b that comes after this one. */
static ji_lookahead look_past(const job *j, ji_range region, ji_range slice, ji_range cols,
                              int64_t rows) {
    const ji_gemm *g = j->gemm;
    int64_t work = rows * slice.count * cols.count;
    cols = ji_piece(region, cols.first + cols.count, j->block_cols);
    if (cols.count == 0) {
        int64_t deeper = slice.first + slice.count;
        slice = ji_piece((ji_range){0, g->k}, deeper < g->k ? deeper : 0, j->slice);
        cols = ji_piece(j->cols, deeper < g->k ? region.first : cols.first, j->block_cols);
    }
    if (j->method != PREPACKED)
        return ji_look_ahead(&j->b, slice, cols, work);
    ji_range floats = {ji_packed_offset(g->n, slice, cols.first), slice.count * cols.count};
    return ji_look_ahead(&j->b, (ji_range){0, 1}, floats, work);
}

/* ---- Products */

static void finish(const job *j, ji_range rows, ji_range cols, float *sums) {
    j->gemm->finish(j->call, &(ji_block){j->a.batch, rows.first, rows.count, cols.first, cols.count,
                                         sums, cols.count});
}

/* Goes across all the columns a few rows of b at a time. The slice still has sums of its own. */
static void stream(const ji_product *p, float *room) {
    ji_product band = *p;
    band.c = p->add ? room : p->c;
    for (int64_t k = 0; k < p->depth; k += STREAMS) {
        band.depth = ji_least(p->depth - k, STREAMS);
        band.a = ji_strided_from(p->a, 0, k);
        band.b = ji_strided_from(p->b, k, 0);
        band.add = k > 0;
        ji_multiply(&band);
    }
    int64_t count = p->add ? p->rows * p->cols : 0;
    int64_t i = 0;
    for (; i + JI_LANES <= count; i += JI_LANES)
        ji_store_f32(p->c + i, ji_load_f32(p->c + i) + ji_load_f32(room + i));
    for (; i < count; i++)
        p->c[i] += room[i];
}

/* In the last slice it goes band by band, so that `finish` finds the sums in the cache. */
static void multiply_block(const job *j, ji_product *p, ji_range rows, ji_range cols, bool last) {
    int64_t band_rows =
        last ? fit(rows.count, cols.count, FINISH_BLOCK, JI_STRIP_ROWS) : rows.count;
    JI_EACH_PIECE(band, rows, band_rows) {
        p->rows = band.count;
        if (last && j->result.data)
            p->result = ji_strided_from(j->result, band.first, cols.first);
        if (j->method == DOTS)
            ji_dot(p);
        else if (j->method == STREAMING)
            stream(p, j->room->b);
        else
            ji_multiply(p);
        if (last)
            finish(j, band, cols, p->c);
        if (band.first + band.count < rows.first + rows.count)
            p->a.data += band.count * p->a.row_step;
        if (p->add)
            p->c += band.count * p->c_step;
    }
}

static void multiply_region(const job *j, ji_range rows, ji_range region) {
    const ji_gemm *g = j->gemm;
    ji_range depth = {0, g->k};
    JI_EACH_PIECE(slice, depth, j->slice) {
        ji_strided a = fetch_a(j, rows, slice);
        JI_EACH_PIECE(cols, region, j->block_cols) {
            ji_lookahead ahead = {0};
            if (g->k * g->n > IN_L2 && g->m > WAITING_ROWS && j->method != STREAMING)
                ahead = look_past(j, region, slice, cols, rows.count);
            int64_t kept = g->k > j->slice ? (cols.first - region.first) * rows.count : 0;
            ji_product product = {.rows = rows.count,
                                  .cols = cols.count,
                                  .depth = slice.count,
                                  .a = a,
                                  .b = fetch_b(j, slice, cols),
                                  .c = j->room->sums + kept,
                                  .c_step = cols.count,
                                  .add = slice.first > 0,
                                  .ahead = &ahead};
            multiply_block(j, &product, rows, cols, slice.first + slice.count == g->k);
        }
    }
}

static void finish_zeros(const job *j, ji_range rows) {
    JI_EACH_PIECE(cols, j->cols, REGION_COLS) {
        __builtin_memset(j->room->sums, 0, rows.count * cols.count * sizeof(float));
        finish(j, rows, cols, j->room->sums);
    }
}

static void multiply_rows(job *j, int64_t batch, ji_range share) {
    j->a = ji_operand_of(j->call, &j->gemm->a, batch);
    j->b = b_operand(j, batch);
    j->result.data = NULL;
    if (j->gemm->m * j->gemm->n > IN_L1 && j->method != STREAMING)
        j->result = ji_operand_of(j->call, &j->gemm->result, batch).memory;
    int64_t height = j->region_rows;
    if (share.count > height) { /* a last region of few rows would pay for all of b */
        int64_t even = ji_count_units(share.count, ji_count_units(share.count, height));
        height = ji_least(height, ji_whole_units(even, JI_STRIP_ROWS));
    }
    JI_EACH_PIECE(rows, share, height) {
        if (j->gemm->k == 0)
            finish_zeros(j, rows);
        JI_EACH_PIECE(region, j->cols, j->region_cols) {
            multiply_region(j, rows, region);
        }
    }
}

static void gemm_f32(const ji_call *call, const ji_gemm *g) {
    if (g->batches == 0 || g->m == 0 || g->n == 0)
        return;
    job j; /* clearing it would take a fifth of a tiny product's time */
    j.call = call;
    j.gemm = g;
    j.room = (workspace *)call->scratch;
    j.cols = (ji_range){0, g->n};
    j.method = choose_method(g);
    choose_blocks(&j);

    int64_t batch_rows = ji_whole_units(g->m, JI_STRIP_ROWS);
    ji_range rows = {0, g->batches * batch_rows};
    int64_t batch = 0;
    if (call->parts > 1) {
        int64_t across = count_parts_across(&j);
        j.cols = ji_share_of(g->n, column_unit(j.method), call->part % across, across);
        rows = ji_share_of(rows.count, JI_STRIP_ROWS, call->part / across, call->parts / across);
        batch = rows.first / batch_rows;
    }
    int64_t first = rows.first - batch * batch_rows;
    for (int64_t end = first + rows.count; end > first && j.cols.count > 0; end -= batch_rows) {
        multiply_rows(&j, batch++, (ji_range){first, ji_least(end, g->m) - first});
        first = 0;
    }
}

/* ---- Packing */

/* Sends each row of a block in panels to its place, for a depth whose channels come last. */
static void deal_rows(float *to, const ji_gemm *g, ji_strided from, ji_range rows, ji_range cols) {
    int64_t taps = g->k / g->channels;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t depth = (rows.first + i) % taps * g->channels + (rows.first + i) / taps;
        ji_range slice = ji_piece((ji_range){0, g->k}, depth / SLICE * SLICE, SLICE);
        float *row = to + ji_packed_offset(g->n, slice, cols.first) + depth % SLICE * JI_PANEL_COLS;
        for (int64_t col = 0; col < cols.count; col += JI_LANES) {
            int64_t within = col & (JI_PANEL_COLS - 1);
            ji_store_f32(row + (col - within) * slice.count + within,
                         ji_load_f32(ji_strided_from(from, i, col - within).data + within));
        }
    }
}

static void pack_block(const ji_call *call, const ji_gemm *g, int64_t batch, ji_range slice,
                       ji_range cols) {
    workspace *room = (workspace *)call->scratch;
    ji_operand operand = ji_operand_of(call, &g->b, batch);
    ji_strided b = ji_operand_block(call, &operand, slice, cols, room->filled_b);
    float *to = packed_batch(g, batch);
    if (g->channels) {
        deal_rows(to, g, ji_copy_panels(room->b, b, slice.count, cols.count), slice, cols);
        return;
    }
    if (!is_narrow(g)) {
        ji_copy_panels(to + ji_packed_offset(g->n, slice, cols.first), b, slice.count, cols.count);
        return;
    }
    for (int64_t col = 0; col < g->n; col++)
        ji_copy_rows(to + col * ji_whole_units(g->k, JI_LANES) + slice.first,
                     ji_transposed(ji_strided_from(b, 0, col)), 1, slice.count);
}

static void gemm_pack_f32(const ji_call *call, const ji_gemm *g) {
    int64_t block_cols = B_BLOCK / SLICE;
    int64_t across = ji_count_units(g->n, block_cols);
    int64_t down = ji_count_units(g->k, SLICE);
    ji_range blocks = ji_share_of(g->batches * down * across, 1, call->part, call->parts);
    for (int64_t i = blocks.first; i < blocks.first + blocks.count; i++)
        pack_block(call, g, i / across / down,
                   ji_piece((ji_range){0, g->k}, i / across % down * SLICE, SLICE),
                   ji_piece((ji_range){0, g->n}, i % across * block_cols, block_cols));
}

JI_ROUTINE_TABLE(gemm, JI_ROUTINE(gemm_f32) JI_ROUTINE(gemm_pack_f32))
