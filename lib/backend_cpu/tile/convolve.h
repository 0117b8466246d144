/* What the two methods of convolution share. */
#ifndef JI_TILE_CONVOLVE_H
#define JI_TILE_CONVOLVE_H

#include "gemm_kernels.h"

/* Rows, which may be pixels or tiles of them, by filters. */
typedef struct ji_area {
    ji_range rows;
    ji_range cols;
} ji_area;

JI_INLINE int64_t ji_window_depth(const ji_convolve *c) {
    return c->down.taps * c->across.taps * c->channels;
}

JI_INLINE const float *ji_group_image(const ji_convolve *c, int64_t group) {
    return c->image + group * c->channels * c->channel_step;
}

JI_INLINE const float *ji_group_filters(const ji_convolve *c, int64_t group) {
    return c->packed + group * ji_window_depth(c) * ji_whole_units(c->filters, JI_PANEL);
}

/* The size of the fewest equal pieces, in whole units, that `count` takes at up to `most` each. */
JI_INLINE int64_t ji_even_piece(int64_t count, int64_t most, int64_t unit) {
    if (count <= most)
        return count;
    return ji_least(ji_whole_units(ji_count_units(count, ji_count_units(count, most)), unit), most);
}

#define ji_share_area JI_PER_ISA(ji_share_area)
#define ji_stage_line JI_PER_ISA(ji_stage_line)
#define ji_convolve_area JI_PER_ISA(ji_convolve_area)
#define ji_convolve_directly JI_PER_ISA(ji_convolve_directly)

/* This call's part of a grid. To take up a row at all costs as much as `row_cost` columns of it,
 * and to take up a column as much as `col_cost` rows. */
ji_area ji_share_area(const ji_call *call, int64_t rows, int64_t cols, int64_t row_cost,
                      int64_t col_cost);

/* Copies some pixels of line y of an image, densely and channels last. Both y and the pixels count
 * from the start of the padding, and what lies outside the image is zero. */
void ji_stage_line(float *to, const ji_convolve *c, const float *image, int64_t channels, int64_t y,
                   ji_range pixels);

/* An area of one group's result, and this call's part of the whole. */
void ji_convolve_area(const ji_call *call, const ji_convolve *c, int64_t group, ji_area area);
void ji_convolve_directly(const ji_call *call, const ji_convolve *c);

/* As JI_EACH_PIECE, for filters. Where they start within a panel, the rest of that comes alone. */
#define JI_EACH_BLOCK(block, whole, most)                                                          \
    for (ji_range block = ji_piece(whole, (whole).first, ji_first_block(whole, most));             \
         (block).count > 0; (block) = ji_piece(whole, (block).first + (block).count, most))

JI_INLINE int64_t ji_first_block(ji_range cols, int64_t most) {
    int64_t within = cols.first & (JI_PANEL_COLS - 1);
    return within ? JI_PANEL_COLS - within : most;
}

#endif
