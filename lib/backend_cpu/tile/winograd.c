/* 3x3 convolution by Winograd's method, F(4x4, 3x3): 36 products for 16 results, not 144.
 *
 * A tile of 6x6 pixels and a filter each become 36 values, by evaluating polynomials at six points
 * along each axis. For each of the 36 there is a matrix product of tiles by filters, over the
 * channels, and interpolating those gives 4x4 results. Vectors always run along channels.
 *
 * Filters are transformed as they are used, a slice of a panel at a time. Kept transformed they
 * would be four times as large, and take about as long to read as they do to compute.
 *
 * An infinity or a NaN spreads over its tile, and so may an overflow, but none can come out finite.
 * So the results that are not finite are just those that need the direct sum, and they get it. */
#include "convolve.h"

enum {
    TAPS = 3,
    OUTPUTS = 4, /* along a side of a tile */
    POINTS = OUTPUTS + TAPS - 1,
    PRODUCTS = POINTS * POINTS,

    SLICE = JI_LANES == 16 ? 32 : 64, /* of channels */
    MOST_TILES = 9 * JI_STRIP_ROWS,   /* in a block */
    MOST_CHANNELS = 1024,
    BLOCK_FLOATS = 12 * MOST_CHANNELS, /* its tiles times their channels */
    FINISH_COLS = 64,

    /* Matrices lie an odd number of cache lines apart, so that the 36 fall in different sets. */
    LINE = JI_LINE_BYTES / sizeof(float),
    FILTER_STEP = SLICE * JI_PANEL_COLS + LINE,

    /* What it takes to transform one vector, in multiplications of vectors. */
    TILE_COST = 240,
    FILTER_COST = 130
};

typedef struct workspace {
    float staged[JI_WORKSPACE / sizeof(float)]; /* the direct method's own, when it is needed */
    float filters[PRODUCTS * FILTER_STEP];
    float sums[PRODUCTS * (MOST_TILES * JI_PANEL_COLS + 2 * LINE)];
    float results[OUTPUTS * OUTPUTS * MOST_TILES * FINISH_COLS];
    float tiles[PRODUCTS * (BLOCK_FLOATS + MOST_CHANNELS / SLICE * LINE)];
} workspace;

_Static_assert(sizeof(workspace) <= JI_WINOGRAD_WORKSPACE, "the blocks fit the workspace");

typedef struct job {
    const ji_call *call;
    const ji_convolve *c;
    workspace *room;
    int64_t tiles_down;
    int64_t tiles_across;
    ji_range cols; /* this part's */

    /* The block in hand, and the steps between its matrices. */
    int64_t group;
    ji_range tiles;
    int64_t tile_step;
    int64_t sum_step;
} job;

/* Tiles of a block that lie side by side. */
typedef struct run {
    int64_t place; /* in the block */
    int64_t count;
    int64_t image;
    int64_t y; /* of its first result */
    int64_t x;
} run;

static run run_at(const job *j, int64_t place) {
    int64_t line = (j->tiles.first + place) / j->tiles_across;
    int64_t column = (j->tiles.first + place) % j->tiles_across;
    return (run){place, ji_least(j->tiles_across - column, j->tiles.count - place),
                 line / j->tiles_down, line % j->tiles_down * OUTPUTS, column * OUTPUTS};
}

#define EACH_RUN(r, j) for (run r = run_at(j, 0); (r).count; (r) = run_at(j, (r).place + (r).count))

/* ---- Transforms along one axis. The points are 0, -A, A, -B, B and infinity. These two have short
 * squares, and give about half the error of the usual 1 and 2. */

#define A 0.625
#define B 1.5

/* The product of a point's distances to the other finite ones. */
#define AT_0 (A * A * B * B)
#define AT_A (2 * A * A * (A * A - B * B))
#define AT_B (2 * B * B * (B * B - A * A))

JI_INLINE ji_vf32 times(double factor, ji_vf32 v) {
    return (float)factor * v;
}

JI_INLINE ji_vf32 plus_times(ji_vf32 base, double factor, ji_vf32 v) {
    return ji_fma_f32(ji_splat_f32((float)factor), v, base);
}

JI_INLINE void spread_taps(ji_vf32 out[POINTS], ji_vf32 first, ji_vf32 middle, ji_vf32 last) {
    ji_vf32 even_a = plus_times(first, A * A, last);
    ji_vf32 even_b = plus_times(first, B * B, last);
    out[0] = first;
    out[1] = plus_times(even_a, A, middle);
    out[2] = plus_times(even_a, -A, middle);
    out[3] = plus_times(even_b, B, middle);
    out[4] = plus_times(even_b, -B, middle);
    out[5] = last;
}

JI_INLINE void load_points(ji_vf32 v[POINTS], const float *from, int64_t step) {
    JI_UNROLL for (int i = 0; i < POINTS; i++) {
        v[i] = ji_load_f32(from + i * step);
    }
}

JI_INLINE void spread_pixels(float *to, int64_t to_step, const float *from, int64_t step) {
    ji_vf32 d[POINTS];
    load_points(d, from, step);
    ji_vf32 even_a = plus_times(d[4], -B * B, d[2]);
    ji_vf32 odd_a = plus_times(d[3], -B * B, d[1]);
    ji_vf32 even_b = plus_times(d[4], -A * A, d[2]);
    ji_vf32 odd_b = plus_times(d[3], -A * A, d[1]);
    ji_store_f32(to, plus_times(even_a, -A * A, plus_times(d[2], -B * B, d[0])));
    ji_store_f32(to + to_step, plus_times(even_a, A, odd_a));
    ji_store_f32(to + 2 * to_step, plus_times(even_a, -A, odd_a));
    ji_store_f32(to + 3 * to_step, plus_times(even_b, B, odd_b));
    ji_store_f32(to + 4 * to_step, plus_times(even_b, -B, odd_b));
    ji_store_f32(to + 5 * to_step, plus_times(plus_times(d[5], -B * B, d[3]), -A * A, odd_a));
}

/* Returns a vector that is finite only if the results are. */
JI_INLINE ji_vf32 interpolate(float *to, int64_t to_step, const float *from, int64_t step) {
    ji_vf32 m[POINTS];
    load_points(m, from, step);
    ji_vf32 even_a = times(1 / AT_A, m[1] + m[2]);
    ji_vf32 odd_a = times(A / AT_A, m[1] - m[2]);
    ji_vf32 even_b = times(1 / AT_B, m[3] + m[4]);
    ji_vf32 odd_b = times(B / AT_B, m[3] - m[4]);
    ji_vf32 y[OUTPUTS] = {plus_times(even_a + even_b, 1 / AT_0, m[0]), odd_a + odd_b,
                          plus_times(times(A * A, even_a), B * B, even_b),
                          plus_times(plus_times(m[5], A * A, odd_a), B * B, odd_b)};
    JI_UNROLL for (int i = 0; i < OUTPUTS; i++) {
        ji_store_f32(to + i * to_step, y[i]);
    }
    return (y[0] + y[1]) + (y[2] + y[3]);
}

/* ---- Tiles: for each slice of channels, 36 matrices with a row for each tile */

JI_INLINE void transform_tile(float *to, int64_t to_step, const float *from, int64_t down_step,
                              int64_t across_step) {
    _Alignas(JI_VECTOR_BYTES) float half[POINTS][POINTS * JI_LANES];
    for (int64_t x = 0; x < POINTS; x++)
        spread_pixels(half[0] + x * JI_LANES, (int64_t)POINTS * JI_LANES, from + x * across_step,
                      down_step);
    for (int64_t y = 0; y < POINTS; y++)
        spread_pixels(to + y * POINTS * to_step, to_step, half[y], JI_LANES);
}

/* A last vector may reach into the next pixel. No product reads those lanes. */
static void transform_run(const job *j, run r) {
    const ji_convolve *c = j->c;
    const float *image = ji_group_image(c, j->group) + r.image * c->image_step;
    float *staged = j->room->staged;
    ji_range pixels = {r.x, r.count * OUTPUTS + TAPS - 1};
    int64_t line_step = ji_whole_units(pixels.count * c->channels, (int64_t)2 * LINE) + LINE;
    for (int64_t y = 0; y < POINTS; y++)
        ji_stage_line(staged + y * line_step, c, image, c->channels, r.y + y, pixels);
    for (int64_t tile = 0; tile < r.count; tile++) {
        float *row = j->room->tiles + (r.place + tile) * SLICE;
        for (int64_t channel = 0; channel < c->channels; channel += JI_LANES)
            transform_tile(row + channel / SLICE * PRODUCTS * j->tile_step + channel % SLICE,
                           j->tile_step, staged + tile * OUTPUTS * c->channels + channel, line_step,
                           c->channels);
    }
}

/* ---- Filters: for one slice of one panel, 36 matrices with a row for each channel */

/* The packed rows of a panel from one depth on, as far as they are adjacent. */
static ji_range packed_rows(const ji_convolve *c, int64_t depth, int64_t col) {
    int64_t within = depth % JI_PACKED_SLICE;
    ji_range slice =
        ji_piece((ji_range){0, c->channels * TAPS * TAPS}, depth - within, JI_PACKED_SLICE);
    return (ji_range){ji_packed_offset(c->filters, slice, col) + within * JI_PANEL_COLS,
                      slice.count - within};
}

JI_INLINE void transform_filter(float *to, const float *taps[TAPS][TAPS], int64_t at) {
    ji_vf32 half[TAPS][POINTS];
    JI_UNROLL for (int x = 0; x < TAPS; x++) {
        spread_taps(half[x], ji_load_f32(taps[0][x] + at), ji_load_f32(taps[1][x] + at),
                    ji_load_f32(taps[2][x] + at));
    }
    JI_UNROLL for (int64_t y = 0; y < POINTS; y++) {
        ji_vf32 whole[POINTS];
        spread_taps(whole, half[0][y], half[1][y], half[2][y]);
        JI_UNROLL for (int64_t x = 0; x < POINTS; x++) {
            ji_store_f32(to + (y * POINTS + x) * FILTER_STEP, whole[x]);
        }
    }
}

static void transform_filters(const job *j, ji_range slice, ji_range panel) {
    const float *filters = ji_group_filters(j->c, j->group);
    for (int64_t done = 0; done < slice.count;) {
        const float *taps[TAPS][TAPS];
        int64_t count = slice.count - done;
        for (int64_t tap = 0; tap < (int64_t)TAPS * TAPS; tap++) {
            ji_range rows =
                packed_rows(j->c, tap * j->c->channels + slice.first + done, panel.first);
            taps[tap / TAPS][tap % TAPS] = filters + rows.first;
            count = ji_least(count, rows.count);
        }
        float *to = j->room->filters + done * JI_PANEL_COLS;
        for (int64_t at = 0; at < count * JI_PANEL_COLS; at += JI_LANES) {
            if ((at & (JI_PANEL_COLS - 1)) < panel.count)
                transform_filter(to + at, taps, at);
        }
        done += count;
    }
}

/* Fetches the share of the next filters that goes with one product: a quarter of one tap's. */
static void fetch_filters(const job *j, ji_range slice, ji_range panel, int64_t product) {
    int64_t channel = slice.first + slice.count;
    int64_t col = panel.first;
    if (channel == j->c->channels) {
        channel = 0;
        col += panel.count;
    }
    channel += product / (TAPS * TAPS) * (SLICE / 4);
    if (col >= j->cols.first + j->cols.count || channel >= j->c->channels)
        return;
    ji_range rows = packed_rows(j->c, product % (TAPS * TAPS) * j->c->channels + channel, col);
    const float *from = ji_group_filters(j->c, j->group) + rows.first;
    for (int64_t i = 0; i < ji_least(rows.count, SLICE / 4) * JI_PANEL_COLS; i += LINE)
        __builtin_prefetch(from + i, 0, 2);
}

/* ---- Results: four lines of pixels, in which the block's tiles lie side by side */

static void multiply_panel(const job *j, ji_range panel) {
    ji_range channels = {0, j->c->channels};
    ji_product p = {.rows = j->tiles.count,
                    .cols = ji_whole_units(panel.count, JI_LANES),
                    .a = {j->room->tiles, SLICE, 1},
                    .c_step = JI_PANEL_COLS,
                    .ahead = &(ji_lookahead){0}};
    JI_EACH_PIECE(slice, channels, SLICE) {
        transform_filters(j, slice, panel);
        p.depth = slice.count;
        p.add = slice.first > 0;
        for (int64_t i = 0; i < PRODUCTS; i++, p.a.data += j->tile_step) {
            fetch_filters(j, slice, panel, i);
            p.b = (ji_strided){j->room->filters + i * FILTER_STEP, JI_PANEL_COLS, SLICE};
            p.c = j->room->sums + i * j->sum_step;
            ji_multiply(&p);
        }
    }
}

/* Returns false if some result may not be finite. */
static bool interpolate_panel(const job *j, float *to, int64_t pixel_step, int64_t cols) {
    int64_t line_step = j->tiles.count * OUTPUTS * pixel_step;
    int64_t sum_step = j->sum_step;
    _Alignas(JI_VECTOR_BYTES) float half[OUTPUTS][POINTS * JI_LANES];
    ji_vf32 total = {0};
    for (int64_t tile = 0; tile < j->tiles.count; tile++) {
        for (int64_t col = 0; col < cols; col += JI_LANES) {
            const float *sums = j->room->sums + tile * JI_PANEL_COLS + col;
            for (int64_t x = 0; x < POINTS; x++)
                interpolate(half[0] + x * JI_LANES, (int64_t)POINTS * JI_LANES, sums + x * sum_step,
                            POINTS * sum_step);
            for (int64_t y = 0; y < OUTPUTS; y++)
                total += interpolate(to + y * line_step + tile * OUTPUTS * pixel_step + col,
                                     pixel_step, half[y], JI_LANES);
        }
    }
    return __builtin_isfinite(ji_sum_lanes_f32(total));
}

/* `finish` finds the block through the call. */
typedef struct repair {
    ji_call call;
    const ji_block *block;
} repair;

static void replace_non_finite(const ji_call *call, const ji_block *direct) {
    const ji_block *b = ((const repair *)call)->block;
    for (int64_t row = 0; row < direct->rows; row++) {
        float *to = b->data + (direct->row - b->row + row) * b->row_step + direct->col - b->col;
        for (int64_t col = 0; col < direct->cols; col++) {
            if (!__builtin_isfinite(to[col]))
                to[col] = direct->data[row * direct->row_step + col];
        }
    }
}

static void repair_block(const job *j, const ji_block *b) {
    bool is_finite = true;
    for (int64_t row = 0; row < b->rows; row++) {
        for (int64_t col = 0; col < b->cols; col++)
            is_finite &= __builtin_isfinite(b->data[row * b->row_step + col]);
    }
    if (is_finite)
        return;
    repair r = {*j->call, b};
    ji_convolve direct = *j->c;
    direct.finish = replace_non_finite;
    ji_convolve_area(&r.call, &direct, b->batch, (ji_area){{b->row, b->rows}, {b->col, b->cols}});
}

static void convolve_cols(const job *j, ji_range cols) {
    const ji_convolve *c = j->c;
    int64_t step = ji_whole_units(cols.count, JI_LANES);
    bool is_finite = true;
    JI_EACH_PIECE(panel, cols, JI_PANEL_COLS) {
        multiply_panel(j, panel);
        is_finite &=
            interpolate_panel(j, j->room->results + panel.first - cols.first, step, panel.count);
    }
    EACH_RUN(r, j) {
        for (int64_t y = 0; y < ji_least(OUTPUTS, c->down.outputs - r.y); y++) {
            ji_block line = {.batch = j->group,
                             .row = (r.image * c->down.outputs + r.y + y) * c->across.outputs + r.x,
                             .rows = ji_least(r.count * OUTPUTS, c->across.outputs - r.x),
                             .col = cols.first,
                             .cols = cols.count,
                             .data =
                                 j->room->results + (y * j->tiles.count + r.place) * OUTPUTS * step,
                             .row_step = step};
            if (!is_finite)
                repair_block(j, &line);
            c->finish(j->call, &line);
        }
    }
}

static void convolve_block(job *j) {
    j->tile_step = j->tiles.count * SLICE + LINE;
    j->sum_step = ji_whole_units(j->tiles.count * JI_PANEL_COLS, (int64_t)2 * LINE) + LINE;
    EACH_RUN(r, j) {
        transform_run(j, r);
    }
    JI_EACH_BLOCK(cols, j->cols, FINISH_COLS) {
        convolve_cols(j, cols);
    }
}

/* It is judged on one image, so that an image's result does not depend on its batch. */
static bool pays(const job *j) {
    const ji_convolve *c = j->c;
    int64_t each_tile = PRODUCTS + TILE_COST / c->filters + TILE_COST / c->channels;
    return c->channels <= MOST_CHANNELS &&
           j->tiles_down * j->tiles_across * each_tile + FILTER_COST <
               c->down.outputs * c->across.outputs * TAPS * TAPS;
}

static void winograd_f32(const ji_call *call, const ji_convolve *c) {
    job j = {call, c, (workspace *)call->scratch,
             .tiles_down = ji_count_units(c->down.outputs, OUTPUTS),
             .tiles_across = ji_count_units(c->across.outputs, OUTPUTS)};
    if (!pays(&j)) {
        ji_convolve_directly(call, c);
        return;
    }
    int64_t tiles = c->images * j.tiles_down * j.tiles_across;
    int64_t most = ji_least(BLOCK_FLOATS / ji_whole_units(c->channels, SLICE), MOST_TILES);
    ji_area share = ji_share_area(call, c->groups * tiles, c->filters, TILE_COST / PRODUCTS,
                                  FILTER_COST / PRODUCTS);
    j.cols = share.cols;
    for (int64_t done = 0; done < share.rows.count; done += j.tiles.count) {
        j.group = (share.rows.first + done) / tiles;
        j.tiles = ji_piece((ji_range){0, tiles}, (share.rows.first + done) % tiles,
                           share.rows.count - done);
        j.tiles.count = ji_even_piece(j.tiles.count, most, JI_STRIP_ROWS);
        convolve_block(&j);
    }
}

JI_ROUTINE_TABLE(winograd, JI_ROUTINE(winograd_f32))
