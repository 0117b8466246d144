/* Builders of the ops that read an image at computed points. */
#include <math.h>

#include "onnx/importer.h"

void ji_onnx_build_grid_sample(ji_onnx_call *c) {
    static const ji_filter filters[] = {JI_FILTER_LINEAR, JI_FILTER_NEAREST, JI_FILTER_CUBIC,
                                        JI_FILTER_LINEAR, JI_FILTER_CUBIC};
    static const ji_pad_mode paddings[] = {JI_PAD_CONSTANT, JI_PAD_REPLICATE, JI_PAD_REFLECT};
    int32_t filter = JI_ONNX_CHOICE(c, "mode", "linear", "nearest", "cubic", "bilinear", "bicubic");
    int32_t padding = JI_ONNX_CHOICE(c, "padding_mode", "zeros", "border", "reflection");
    ji_value x = ji_onnx_widen(c, ji_onnx_in(c, 0));
    ji_value grid = ji_onnx_to(c, ji_onnx_in(c, 1), ji_value_dtype(x));
    ji_onnx_out_like(c, 0,
                     ji_grid_sample(c->g, x, grid, filters[filter], paddings[padding],
                                    ji_onnx_flag(c, "align_corners", false)));
}

/* From positions along an axis to a grid's coordinates, where its outer edges are -1 and 1. */
static ji_value to_coordinates(ji_onnx_call *c, ji_value positions, ji_size length) {
    ji_value odd = ji_onnx_plus(c, ji_onnx_times(c, positions, 2), 1);
    return ji_onnx_plus(c, ji_div(c->g, odd, ji_from_size(c->g, length)), -1);
}

void ji_onnx_build_affine_grid(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_list sizes = ji_onnx_sizes(c, 1, 0);
    ji_onnx_require(c, sizes.count == 4 || sizes.count == 5, "it needs 4 or 5 sizes");
    int32_t rank = sizes.count - 2;
    ji_onnx_shape matrices = ji_onnx_in_shape(c, 0, 3, 3);
    const ji_size needed[] = {sizes.items[0], rank, rank + 1};
    for (int32_t i = 0; i < JI_COUNT(needed); i++)
        ji_onnx_require(c, ji_size_eq(g, matrices.sizes[i], needed[i]),
                        "theta does not fit the sizes");
    ji_value theta = ji_onnx_to(c, ji_onnx_in(c, 0), JI_F64);
    for (int32_t i = 0; i < rank; i++)
        theta = ji_unsqueeze(g, theta, 1);
    ji_value grid = ji_select(g, theta, -1, rank);
    for (int32_t back = 0; back < rank; back++) {
        ji_size length = sizes.items[sizes.count - 1 - back];
        ji_value along = ji_cast(g, ji_onnx_count_up(c, length, back + 1), JI_F64);
        if (ji_onnx_flag(c, "align_corners", false)) {
            ji_value gaps = ji_from_size(g, ji_size_max(g, ji_size_sub(g, length, 1), 1));
            along = ji_onnx_plus(c, ji_div(g, ji_onnx_times(c, along, 2), gaps), -1);
        } else {
            along = to_coordinates(c, along, length);
        }
        grid = ji_add(g, grid, ji_mul(g, along, ji_select(g, theta, -1, back)));
    }
    ji_onnx_out_like(c, 0, grid);
}

/* ---- RoiAlign. Samples are laid out as [region, row, its samples, column, its samples]. */

typedef struct samples {
    ji_value counts; /* for each region */
    ji_value is_used;
    ji_value places[2];
    ji_value weights[2]; /* zero beyond the image */
} samples;

/* For the rows with `axis` as 0, and the columns with 1. */
static samples sample_axis(ji_onnx_call *c, ji_value regions, int32_t axis) {
    ji_graph *g = c->g;
    bool is_aligned = c->opset >= 16 && !JI_ONNX_CHOICE(c, "coordinate_transformation_mode",
                                                        "half_pixel", "output_half_pixel");
    int32_t bins = ji_onnx_int(c, axis ? "output_width" : "output_height", 1);
    ji_value length = ji_from_size(g, c->inputs[0]->shape.sizes[2 + axis]);
    regions = ji_onnx_plus(c, regions, is_aligned ? -0.5 : 0);
    ji_value start = ji_onnx_add_ones(c, ji_select(g, regions, 1, 1 - axis), 4);
    ji_value extent = ji_sub(g, ji_onnx_add_ones(c, ji_select(g, regions, 1, 3 - axis), 4), start);
    extent = is_aligned ? extent : ji_maximum(g, extent, ji_int(g, 1));
    ji_value bin = ji_div(g, extent, ji_int(g, bins));

    ji_size most = ji_onnx_int(c, "sampling_ratio", 0);
    samples s = {.counts = most > 0 ? ji_real(g, (double)most) : ji_relu(g, ji_ceil(g, bin))};
    if (most <= 0) {
        ji_value all = ji_onnx_pad_axis(c, ji_flatten(g, s.counts, 0, -1), 0, 0, 1, ji_int(g, 1));
        most = ji_item(g, ji_cast(g, ji_amax(g, all, 0, NULL, false), JI_I64), 1, INT32_MAX);
    }
    ji_value steps = ji_onnx_count_up(c, most, 2 - 2 * axis);
    s.is_used = ji_lt(g, steps, s.counts);
    ji_value within = ji_div(g, ji_mul(g, ji_onnx_plus(c, steps, 0.5), bin),
                             ji_maximum(g, s.counts, ji_int(g, 1)));
    ji_value corner = ji_add(g, start, ji_mul(g, ji_onnx_count_up(c, bins, 3 - 2 * axis), bin));
    ji_value at = ji_add(g, corner, within);
    ji_value inside = ji_logical_and(g, ji_ge(g, at, ji_int(g, -1)), ji_le(g, at, length));
    ji_value last = ji_sub(g, length, ji_int(g, 1));
    at = ji_where(g, inside, ji_clamp(g, at, ji_int(g, 0), last), ji_int(g, 0));
    ji_value fraction = ji_sub(g, at, ji_floor(g, at));
    s.places[0] = ji_cast(g, at, JI_I64);
    s.places[1] = ji_minimum(g, ji_add(g, s.places[0], ji_int(g, 1)), last);
    s.weights[0] = ji_mul(g, ji_sub(g, ji_int(g, 1), fraction), inside);
    s.weights[1] = fraction;
    return s;
}

/* In max mode the standard takes the greatest weighted corner, and not the greatest sample. */
void ji_onnx_build_roi_align(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_in_shape(c, 0, 4, 4);
    bool takes_max = JI_ONNX_CHOICE(c, "mode", "avg", "max");
    ji_value x = ji_onnx_widen(c, ji_onnx_in(c, 0));
    ji_value regions = ji_onnx_widen(c, ji_onnx_in(c, 1));
    regions = ji_onnx_times(c, regions, ji_onnx_real(c, "spatial_scale", 1));
    samples rows = sample_axis(c, regions, 0);
    samples columns = sample_axis(c, regions, 1);
    ji_value images = ji_onnx_add_ones(c, ji_onnx_in(c, 2), 4);
    ji_value y = NULL;
    for (int32_t corner = 0; corner < 4; corner++) {
        ji_value read = ji_index(
            g, x, JI_VALUES(images, NULL, rows.places[corner / 2], columns.places[corner % 2]));
        ji_value weight = ji_mul(g, rows.weights[corner / 2], columns.weights[corner % 2]);
        ji_value term = ji_mul(g, ji_onnx_move_axis(c, read, -1, 0), weight);
        y = y ? (takes_max ? ji_maximum : ji_add)(g, y, term) : term;
    }
    ji_value is_used = ji_logical_and(g, rows.is_used, columns.is_used);
    ji_value count = ji_mul(g, rows.counts, columns.counts);
    y = ji_where(g, is_used, y, ji_real(g, takes_max ? -INFINITY : 0));
    y = takes_max ? ji_amax(g, y, JI_LIST(3, 5), true)
                  : ji_div(g, ji_sum(g, y, JI_LIST(3, 5), true), count);
    y = ji_where(g, ji_gt(g, count, ji_int(g, 0)), y, ji_int(g, 0));
    ji_onnx_out_like(c, 0, ji_transpose(g, ji_squeeze(g, ji_squeeze(g, y, 5), 3), 0, 1));
}

/* ---- DeformConv */

/* Where each tap of each window lies along an axis before it is moved, as [taps, windows]. */
static ji_value resting_positions(ji_onnx_call *c, const ji_onnx_window *w, const ji_size *windows,
                                  int32_t i) {
    ji_graph *g = c->g;
    ji_value taps = ji_onnx_count_up(c, w->size[i], 2 * w->rank - 1 - i);
    taps = ji_mul(g, taps, ji_int(g, w->dilation[i]));
    ji_value starts = ji_onnx_count_up(c, windows[i], w->rank - 1 - i);
    starts = ji_sub(g, ji_mul(g, starts, ji_int(g, w->stride[i])), ji_int(g, w->before[i]));
    ji_onnx_shape shape = {0};
    ji_onnx_add_axes(c, &shape, w->rank, w->size);
    ji_onnx_add_axes(c, &shape, w->rank, windows);
    ji_value all = ji_expand(g, ji_add(g, taps, starts), shape.rank, shape.sizes);
    return ji_flatten(g, ji_flatten(g, all, w->rank, -1), 0, w->rank - 1);
}

void ji_onnx_build_deform_conv(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 3, 5);
    ji_onnx_shape kernel = ji_onnx_in_shape(c, 1, shape.rank, shape.rank);
    ji_onnx_shape result = ji_onnx_in_shape(c, 2, shape.rank, shape.rank);
    ji_onnx_window w = ji_onnx_read_window(c, shape.rank - 2, kernel.sizes + 2);
    ji_size batch = shape.sizes[0];
    ji_size groups = ji_onnx_int(c, "group", 1);
    ji_size offset_groups = ji_onnx_int(c, "offset_group", 1);
    ji_size taps = ji_onnx_product(c, w.rank, w.size);
    ji_size windows = ji_onnx_product(c, w.rank, result.sizes + 2);
    ji_size images = ji_size_mul(g, batch, offset_groups);

    /* Positions are in f64, so that the trip through a grid's coordinates costs no digits. */
    ji_value offsets = ji_onnx_to(c, ji_onnx_in(c, 2), JI_F64);
    offsets = ji_reshape(g, offsets, JI_LIST(images, taps, w.rank, windows));
    ji_value coordinates[3] = {0};
    for (int32_t i = 0; i < w.rank; i++) {
        ji_value resting = resting_positions(c, &w, result.sizes + 2, i);
        ji_value moved = ji_add(g, resting, ji_select(g, offsets, 2, i));
        coordinates[w.rank - 1 - i] = to_coordinates(c, moved, shape.sizes[2 + i]);
    }
    shape.sizes[0] = images;
    shape.sizes[1] = ji_size_floor_div(g, shape.sizes[1], offset_groups);
    ji_value x = ji_reshape(g, ji_onnx_to(c, ji_onnx_in(c, 0), JI_F64), shape.rank, shape.sizes);
    x = ji_grid_sample(g, x, ji_stack(g, w.rank, coordinates, -1), JI_FILTER_LINEAR,
                       JI_PAD_CONSTANT, false);
    x = ji_onnx_to(c, x, c->inputs[0]->dtype);
    if (ji_onnx_has(c, 4))
        x = ji_mul(g, x, ji_reshape(g, ji_onnx_in(c, 4), JI_LIST(images, 1, taps, windows)));

    ji_size depth = ji_size_mul(g, kernel.sizes[1], taps);
    ji_value weight = ji_reshape(g, ji_onnx_in(c, 1), JI_LIST(groups, -1, depth));
    x = ji_matmul(g, weight, ji_reshape(g, x, JI_LIST(batch, groups, depth, windows)));
    result.sizes[1] = kernel.sizes[0];
    x = ji_reshape(g, x, result.rank, result.sizes);
    ji_onnx_out(
        c, 0, ji_onnx_has(c, 3) ? ji_add(g, x, ji_onnx_add_ones(c, ji_onnx_in(c, 3), w.rank)) : x);
}
