/* Convolution as a matrix product whose left operand is never formed.
 *
 * An element of that operand lies at the sum of two offsets: its window's, and its tap's within a
 * window. Two small tables of them describe any layout, stride and dilation. Only padding is beyond
 * them, so an image that has some is first copied, a region at a time, between zeros. */
#include "convolve.h"

#include "move.h"

#if defined(JI_NEON) && !defined(__clang__) /* its early loads would push sums out of registers */
#pragma GCC optimize("no-schedule-insns")
#endif

/* Sizes are in floats. */
enum {
    REGION_ROWS = 86 * JI_STRIP_ROWS,
    BLOCK_COLS = 128,    /* a slice of so many filters stays in the L2 cache */
    FINISH_BLOCK = 6144, /* sums that go to `finish` together */
    IN_L2 = 65536,       /* filters this small are not worth fetching ahead */
    FEW_CHANNELS = 8,    /* up to here, each may as well stay in a plane of its own */
    LOW_ROWS = 4         /* of the strips that end a region */
};

/* A strip may reach past the last row. */
typedef struct workspace {
    float sums[(REGION_ROWS + JI_STRIP_ROWS) * BLOCK_COLS];
    int64_t windows[REGION_ROWS + JI_STRIP_ROWS];
    int64_t taps[JI_PACKED_SLICE];
    _Alignas(JI_LINE_BYTES) float staged[JI_WINDOW_ROOM];
} workspace;

_Static_assert(sizeof(workspace) <= JI_WORKSPACE, "the blocks fit the workspace");

/* Images with their padding in place. Only those elements exist that a region needs. */
typedef struct view {
    const float *data;
    int64_t origin;
    int64_t image_step;
    int64_t down_step;
    int64_t across_step;
    int64_t channel_step;
} view;

typedef struct pixel {
    int64_t image;
    int64_t y;
    int64_t x;
} pixel;

/* ---- Dividing among parts */

ji_area ji_share_area(const ji_call *call, int64_t rows, int64_t cols, int64_t row_cost,
                      int64_t col_cost) {
    /* Half of a wide panel still fills the multipliers, and repeats less than a share of rows. */
    bool halves = JI_PANEL_VECTORS > 2 && ji_count_units(cols, JI_PANEL_COLS) < call->parts;
    int64_t unit = halves ? JI_PANEL_COLS / 2 : JI_PANEL_COLS;
    int64_t units = ji_count_units(cols, unit);
    int64_t best = 1;
    double least = __builtin_inf();
    for (int64_t across = 1; across <= ji_least(call->parts, units); across++) {
        int64_t height = ji_count_units(rows, call->parts / across);
        int64_t width = ji_count_units(units, across) * unit;
        double cost = (double)(height + col_cost) * (double)(width + row_cost);
        if (cost < least) {
            best = across;
            least = cost;
        }
    }
    int64_t down = call->parts / best;
    if (call->part >= down * best)
        return (ji_area){0};
    return (ji_area){ji_share_of(rows, 1, call->part / best, down),
                     ji_share_of(cols, unit, call->part % best, best)};
}

/* ---- Finding the windows */

void ji_stage_line(float *to, const ji_convolve *c, const float *image, int64_t channels, int64_t y,
                   ji_range pixels) {
    int64_t line = y - c->down.padding;
    int64_t x = pixels.first - c->across.padding;
    int64_t begin = ji_clamp_count(-x, pixels.count);
    int64_t end = ji_clamp_count(c->across.size - x, pixels.count);
    if (line < 0 || line >= c->down.size || begin >= end) {
        __builtin_memset(to, 0, pixels.count * channels * sizeof *to);
        return;
    }
    const float *from = image + line * c->down.step + (x + begin) * c->across.step;
    __builtin_memset(to, 0, begin * channels * sizeof *to);
    if (c->across.step == channels && (channels == 1 || c->channel_step == 1))
        __builtin_memcpy(to + begin * channels, from, (end - begin) * channels * sizeof *to);
    else
        ji_move(ji_grid_of(to + begin * channels, channels, 1, sizeof *to),
                ji_grid_of(from, c->across.step, c->channel_step, sizeof *to), end - begin,
                channels, sizeof *to);
    __builtin_memset(to + end * channels, 0, (pixels.count - end) * channels * sizeof *to);
}

/* The pixels that so many windows in a row cover. */
static int64_t covered(const ji_slide *s, int64_t windows) {
    return (windows - 1) * s->stride + (s->taps - 1) * s->dilation + 1;
}

static pixel pixel_at(const ji_convolve *c, int64_t row) {
    int64_t line = row / c->across.outputs;
    return (pixel){line / c->down.outputs, line % c->down.outputs, row % c->across.outputs};
}

/* Where a window starts, if the padded images are stacked one below another. */
static int64_t stacked_line(const ji_convolve *c, pixel p) {
    return p.image * covered(&c->down, c->down.outputs) + p.y * c->down.stride;
}

/* Cuts the rows short to those whose pixels fit the room, and gives the columns of the padded image
 * to copy: all of them if it can, and otherwise a part of those under one line of windows. */
static ji_range fit_region(const ji_convolve *c, ji_range *rows) {
    pixel first = pixel_at(c, rows->first);
    int64_t span = covered(&c->down, 1);
    int64_t width = covered(&c->across, c->across.outputs);
    int64_t spare_lines = JI_WINDOW_ROOM / c->channels / width - span;
    int64_t left_in_line = c->across.outputs - first.x;
    if (spare_lines < 0 || rows->count <= left_in_line) {
        int64_t spare = JI_WINDOW_ROOM / c->channels / span - covered(&c->across, 1);
        rows->count = ji_least(ji_least(rows->count, left_in_line), spare / c->across.stride + 1);
        return (ji_range){first.x * c->across.stride, covered(&c->across, rows->count)};
    }
    int64_t height = covered(&c->down, c->down.outputs);
    int64_t lowest = stacked_line(c, first) + spare_lines;
    int64_t lines = lowest / height * c->down.outputs +
                    ji_least(lowest % height / c->down.stride + 1, c->down.outputs);
    rows->count = ji_least(rows->count, lines * c->across.outputs - rows->first);
    return (ji_range){0, width};
}

static view stage_region(const ji_convolve *c, const float *images, ji_range *rows, float *room) {
    ji_range pixels = fit_region(c, rows);
    int64_t height = covered(&c->down, c->down.outputs);
    int64_t top = stacked_line(c, pixel_at(c, rows->first));
    int64_t lines =
        stacked_line(c, pixel_at(c, rows->first + rows->count - 1)) + covered(&c->down, 1) - top;
    int64_t together = c->channels <= FEW_CHANNELS && c->across.step == 1 ? 1 : c->channels;
    int64_t line_step = pixels.count * together;
    float *to = room;
    for (int64_t channel = 0; channel < c->channels; channel += together) {
        for (int64_t line = top; line < top + lines; line++, to += line_step)
            ji_stage_line(to, c, images + line / height * c->image_step + channel * c->channel_step,
                          together, line % height, pixels);
    }
    return (view){.data = room,
                  .origin = -top * line_step - pixels.first * together,
                  .image_step = height * line_step,
                  .down_step = line_step,
                  .across_step = together,
                  .channel_step = together == 1 ? lines * line_step : 1};
}

/* It may cut the rows short. */
static view view_region(const ji_convolve *c, const float *images, ji_range *rows, float *room) {
    if (c->down.padding || c->across.padding ||
        (c->channel_step != 1 && c->channels > FEW_CHANNELS))
        return stage_region(c, images, rows, room);
    return (view){images, 0, c->image_step, c->down.step, c->across.step, c->channel_step};
}

static void list_windows(int64_t *offsets, const ji_convolve *c, view v, ji_range rows) {
    int64_t step = c->across.stride * v.across_step;
    for (int64_t done = 0; done < rows.count;) {
        pixel p = pixel_at(c, rows.first + done);
        int64_t offset =
            v.origin + p.image * v.image_step + p.y * c->down.stride * v.down_step + p.x * step;
        int64_t end = ji_least(done + c->across.outputs - p.x, rows.count);
        for (; done < end; done++, offset += step)
            offsets[done] = offset;
    }
    for (int i = 0; i < JI_STRIP_ROWS; i++)
        offsets[rows.count + i] = offsets[0];
}

static void list_taps(int64_t *offsets, const ji_convolve *c, view v, ji_range slice) {
    int64_t channel = slice.first % c->channels;
    for (int64_t tap = slice.first / c->channels, done = 0; done < slice.count; tap++) {
        int64_t corner = tap / c->across.taps * c->down.dilation * v.down_step +
                         tap % c->across.taps * c->across.dilation * v.across_step;
        for (; channel < c->channels && done < slice.count; channel++)
            offsets[done++] = corner + channel * v.channel_step;
        channel = 0;
    }
}

/* ---- Products */

/* The windows times one slice of a block of filters. Rows of sums are whole vectors. */
typedef struct product {
    const float *image;
    const int64_t *windows;
    const int64_t *taps;
    int64_t depth;
    const float *filters;
    int64_t cols;
    float *sums;
    bool add;
    ji_lookahead ahead;
} product;

JI_INLINE void multiply_patch(int rows, int vectors, product *p, int64_t row, int64_t col) {
    const float *windows[JI_STRIP_ROWS];
    ji_vf32 sums[JI_STRIP_ROWS][JI_PANEL_VECTORS];
    JI_UNROLL for (int r = 0; r < rows; r++) {
        windows[r] = p->image + p->windows[row + r];
        __asm__("" : "+r"(windows[r])); /* or each load would add up three terms */
        JI_UNROLL for (int v = 0; v < vectors; v++) {
            sums[r][v] = (ji_vf32){0};
        }
    }
    const float *filters = p->filters + col * p->depth;
    const int64_t *tap = p->taps;
    for (int64_t left = p->depth; left > 0;) {
        int64_t steps = p->ahead.runs ? ji_least(left, JI_BEAT) : left;
        ji_fetch_ahead(&p->ahead, steps * rows * vectors);
        left -= steps;
        for (const int64_t *end = tap + steps; tap < end; tap++, filters += JI_PANEL_COLS) {
            ji_vf32 weights[JI_PANEL_VECTORS];
            JI_UNROLL for (int64_t v = 0; v < vectors; v++) {
                weights[v] = ji_load_f32(filters + v * JI_LANES);
            }
            JI_UNROLL for (int r = 0; r < rows; r++) {
                ji_vf32 factor = ji_splat_f32(windows[r][*tap]);
                JI_UNROLL for (int v = 0; v < vectors; v++) {
                    sums[r][v] = ji_fma_f32(factor, weights[v], sums[r][v]);
                }
            }
        }
    }
    int64_t step = p->cols;
    bool add = p->add;
    float *corner = p->sums + row * step + col;
    JI_UNROLL for (int r = 0; r < rows; r++) {
        JI_UNROLL for (int64_t v = 0; v < vectors; v++) {
            float *to = corner + r * step + v * JI_LANES;
            ji_store_f32(to, add ? sums[r][v] + ji_load_f32(to) : sums[r][v]);
        }
    }
}

#if JI_REGISTERS == 32
#define EACH_WIDTH(f) f(1) f(2) f(3) f(4)
#else
#define EACH_WIDTH(f) f(1) f(2)
#endif

#define DEFINE_PATCHES(vectors)                                                                    \
    static void high_##vectors(product *p, int64_t row, int64_t col) {                             \
        multiply_patch(JI_STRIP_ROWS, vectors, p, row, col);                                       \
    }                                                                                              \
    static void low_##vectors(product *p, int64_t row, int64_t col) {                              \
        multiply_patch(LOW_ROWS, vectors, p, row, col);                                            \
    }
#define LIST_PATCHES(vectors) {high_##vectors, low_##vectors},

EACH_WIDTH(DEFINE_PATCHES)
static void (*const patches[][2])(product *p, int64_t row,
                                  int64_t col) = {EACH_WIDTH(LIST_PATCHES)};

static void multiply_band(product *p, ji_range band) {
    for (int64_t left = band.count; left > 0;) {
        bool is_low = left <= LOW_ROWS || (left > JI_STRIP_ROWS && left <= (int64_t)2 * LOW_ROWS);
        for (int64_t col = 0; col < p->cols; col += JI_PANEL_COLS) {
            int64_t vectors = ji_least((p->cols - col) / JI_LANES, JI_PANEL_VECTORS);
            patches[vectors - 1][is_low](p, band.first + band.count - left, col);
        }
        left -= is_low ? LOW_ROWS : JI_STRIP_ROWS;
    }
}

/* Aims at the next slice of these filters, or after the last one at the first of those beside. */
static ji_lookahead look_past(const ji_convolve *c, const float *filters, ji_range slice,
                              ji_area block, ji_range all_cols) {
    ji_range depth = {0, ji_window_depth(c)};
    if (depth.count * c->filters <= IN_L2)
        return (ji_lookahead){0};
    ji_range cols = block.cols;
    ji_range next = ji_piece(depth, slice.first + slice.count, JI_PACKED_SLICE);
    if (next.count == 0) {
        next = ji_piece(depth, 0, JI_PACKED_SLICE);
        cols = ji_piece(all_cols, cols.first + cols.count, BLOCK_COLS);
    }
    ji_range floats = {ji_packed_offset(c->filters, next, cols.first), next.count * cols.count};
    return ji_look_ahead(&(ji_operand){.memory = {filters, 1, 1}}, (ji_range){0, 1}, floats,
                         block.rows.count * block.cols.count * slice.count);
}

/* In the last slice it goes band by band, so that `finish` finds the sums in the cache. */
static void multiply_block(const ji_call *call, const ji_convolve *c, int64_t group, view v,
                           ji_area block, ji_range all_cols) {
    workspace *room = (workspace *)call->scratch;
    const float *filters = ji_group_filters(c, group);
    ji_range depth = {0, ji_window_depth(c)};
    ji_range rows = {0, block.rows.count};
    product p = {v.data, room->windows, room->taps, .sums = room->sums};
    p.cols = ji_whole_units(block.cols.count, JI_LANES);
    int64_t band_rows = FINISH_BLOCK / p.cols / JI_STRIP_ROWS * JI_STRIP_ROWS;
    if (rows.count < 2 * band_rows) /* a last band might be very low */
        band_rows = rows.count;
    JI_EACH_PIECE(slice, depth, JI_PACKED_SLICE) {
        list_taps(room->taps, c, v, slice);
        p.depth = slice.count;
        p.filters = filters + ji_packed_offset(c->filters, slice, block.cols.first);
        p.add = slice.first > 0;
        p.ahead = look_past(c, filters, slice, block, all_cols);
        JI_EACH_PIECE(band, rows, band_rows) {
            multiply_band(&p, band);
            if (slice.first + slice.count == depth.count)
                c->finish(call, &(ji_block){group, block.rows.first + band.first, band.count,
                                            block.cols.first, block.cols.count,
                                            p.sums + band.first * p.cols, p.cols});
        }
    }
}

void ji_convolve_area(const ji_call *call, const ji_convolve *c, int64_t group, ji_area area) {
    workspace *room = (workspace *)call->scratch;
    int64_t end = area.rows.first + area.rows.count;
    for (ji_range rows = {area.rows.first, 0}; rows.first < end; rows.first += rows.count) {
        rows.count = ji_even_piece(end - rows.first, REGION_ROWS, JI_STRIP_ROWS);
        view v = view_region(c, ji_group_image(c, group), &rows, room->staged);
        list_windows(room->windows, c, v, rows);
        JI_EACH_BLOCK(cols, area.cols, BLOCK_COLS) {
            multiply_block(call, c, group, v, (ji_area){rows, cols}, area.cols);
        }
    }
}

void ji_convolve_directly(const ji_call *call, const ji_convolve *c) {
    int64_t pixels = c->images * c->down.outputs * c->across.outputs;
    ji_area share = ji_share_area(call, c->groups * pixels, c->filters, JI_LANES / 2, 16);
    for (int64_t done = 0; done < share.rows.count;) {
        int64_t row = share.rows.first + done;
        ji_range rows = ji_piece((ji_range){0, pixels}, row % pixels, share.rows.count - done);
        ji_convolve_area(call, c, row / pixels, (ji_area){rows, share.cols});
        done += rows.count;
    }
}

static void convolve_f32(const ji_call *call, const ji_convolve *c) {
    ji_convolve_directly(call, c);
}

JI_ROUTINE_TABLE(convolve, JI_ROUTINE(convolve_f32))
