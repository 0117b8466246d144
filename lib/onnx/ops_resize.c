/* The builder of Resize and Upsample: one axis at a time, as weighted reads around a position.
 * ji_resize has only PyTorch's modes, which are a few of these. */
#include <math.h>

#include "onnx/importer.h"

enum {
    NEAREST,
    LINEAR,
    CUBIC
};
enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE
};
enum {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    FLOOR,
    CEIL
};

typedef struct resizing {
    ji_onnx_call *c;
    int32_t filter;
    int32_t mapping;
    ji_dtype dtype; /* of positions */

    /* For the axis in hand. */
    int32_t axis;
    int32_t ones_after;
    ji_size from;
    ji_size to;
    ji_size scale;  /* real */
    bool shrinks;   /* known to */
    double crop[2]; /* its start and end, from 0 to 1 */
} resizing;

static ji_value number(const resizing *r, ji_size size) {
    return ji_cast(r->c->g, ji_from_size(r->c->g, size), r->dtype);
}

static ji_value from_corners(const resizing *r, ji_value i, double start, double end) {
    ji_onnx_call *c = r->c;
    ji_graph *g = c->g;
    ji_value last = number(r, ji_size_sub(g, r->from, 1));
    ji_value gaps = number(r, ji_size_max(g, ji_size_sub(g, r->to, 1), 1));
    ji_value along = ji_div(g, ji_mul(g, ji_onnx_times(c, i, end - start), last), gaps);
    if (r->mapping == ALIGN_CORNERS)
        return along;
    ji_value is_single = ji_eq(g, number(r, r->to), ji_int(g, 1));
    return ji_where(g, is_single, ji_onnx_times(c, last, (start + end) / 2),
                    ji_add(g, along, ji_onnx_times(c, last, start)));
}

/* Where each result lies in the input. */
static ji_value positions_of(const resizing *r) {
    ji_onnx_call *c = r->c;
    ji_graph *g = c->g;
    ji_value i = ji_cast(g, ji_onnx_count_up(c, r->to, 0), r->dtype);
    if (r->mapping == ALIGN_CORNERS || r->mapping == TF_CROP_AND_RESIZE)
        return from_corners(r, i, r->crop[0], r->crop[1]);
    ji_value scale = number(r, r->scale);
    ji_value scaled = ji_div(g, ji_onnx_plus(c, i, r->mapping == ASYMMETRIC ? 0 : 0.5), scale);
    if (r->mapping == ASYMMETRIC || r->mapping == TF_HALF_PIXEL_FOR_NN)
        return scaled;
    ji_value centred = ji_onnx_plus(c, scaled, -0.5);
    if (r->mapping == PYTORCH_HALF_PIXEL)
        return ji_where(g, ji_gt(g, number(r, r->to), ji_int(g, 1)), centred, ji_int(g, 0));
    if (r->mapping == HALF_PIXEL)
        return centred;
    ji_size uncovered = ji_size_sub(g, r->from, ji_size_div(g, r->to, r->scale));
    return ji_add(g, centred, number(r, ji_size_div(g, uncovered, 2)));
}

static ji_value read_at(const resizing *r, ji_value x, ji_value places) {
    ji_graph *g = r->c->g;
    ji_value last = ji_from_size(g, ji_size_sub(g, r->from, 1));
    return ji_index_select(g, x, r->axis,
                           ji_clamp(g, ji_cast(g, places, JI_I64), ji_int(g, 0), last));
}

static ji_value nearest_to(const resizing *r, ji_value positions) {
    ji_onnx_call *c = r->c;
    int32_t rounding = c->opset < 11 ? (r->shrinks ? CEIL : FLOOR)
                                     : JI_ONNX_CHOICE(c, "nearest_mode", "round_prefer_floor",
                                                      "round_prefer_ceil", "floor", "ceil");
    double shift = rounding == ROUND_PREFER_FLOOR ? -0.5 : rounding == ROUND_PREFER_CEIL ? 0.5 : 0;
    bool rises = rounding == ROUND_PREFER_FLOOR || rounding == CEIL;
    return (rises ? ji_ceil : ji_floor)(c->g, ji_onnx_plus(c, positions, shift));
}

static ji_value filter_at(const resizing *r, ji_value distance) {
    ji_onnx_call *c = r->c;
    ji_graph *g = c->g;
    ji_value d = ji_abs(g, distance);
    if (r->filter == LINEAR)
        return ji_relu(g, ji_sub(g, ji_int(g, 1), d));
    double a = ji_onnx_real(c, "cubic_coeff_a", -0.75);
    ji_value near = ji_mul(g, ji_onnx_plus(c, ji_onnx_times(c, d, a + 2), -a - 3), ji_mul(g, d, d));
    ji_value to_end = ji_onnx_plus(c, ji_minimum(g, d, ji_int(g, 2)), -2);
    ji_value far = ji_mul(g, ji_onnx_plus(c, d, -1), ji_mul(g, to_end, to_end));
    return ji_where(g, ji_le(g, d, ji_int(g, 1)), ji_onnx_plus(c, near, 1),
                    ji_onnx_times(c, far, a));
}

/* With antialias, the filter widens as the axis shrinks. */
static ji_value interpolate(const resizing *r, ji_value x, ji_value positions) {
    ji_onnx_call *c = r->c;
    ji_graph *g = c->g;
    bool widens = ji_onnx_flag(c, "antialias", false);
    bool excludes = ji_onnx_flag(c, "exclude_outside", false);
    ji_size narrowing = widens ? ji_size_min(g, r->scale, 1) : 1;
    ji_size reach = ji_size_ceil(g, ji_size_div(g, r->filter == CUBIC ? 2 : 1, narrowing));
    positions = ji_unsqueeze(g, positions, 1);
    ji_value offsets =
        ji_arange(g, ji_size_sub(g, 1, reach), ji_size_add(g, reach, 1), 1, r->dtype);
    ji_value places = ji_add(g, ji_floor(g, positions), offsets);
    ji_value weights = filter_at(r, ji_mul(g, ji_sub(g, places, positions), number(r, narrowing)));
    if (excludes) {
        ji_value inside =
            ji_logical_and(g, ji_ge(g, places, ji_int(g, 0)), ji_lt(g, places, number(r, r->from)));
        weights = ji_where(g, inside, weights, ji_int(g, 0));
    }
    if (widens || excludes)
        weights = ji_div(g, weights, ji_sum(g, weights, JI_LIST(1), true));
    if (widens) {
        ji_value terms =
            ji_mul(g, read_at(r, x, places), ji_onnx_add_ones(c, weights, r->ones_after));
        return ji_sum(g, terms, JI_LIST(r->axis + 1), false);
    }
    ji_value total = NULL;
    for (int32_t tap = 0; tap < (r->filter == CUBIC ? 4 : 2); tap++) {
        ji_value weight = ji_onnx_add_ones(c, ji_select(g, weights, 1, tap), r->ones_after);
        ji_value term = ji_mul(g, read_at(r, x, ji_select(g, places, 1, tap)), weight);
        total = total ? ji_add(g, total, term) : term;
    }
    return total;
}

/* Adds to `outside` the results that a crop takes from beyond the input. */
static ji_value resize_axis(const resizing *r, ji_value x, ji_value *outside) {
    ji_onnx_call *c = r->c;
    ji_graph *g = c->g;
    ji_value positions = positions_of(r);
    if (r->mapping == TF_CROP_AND_RESIZE) {
        ji_value last = number(r, ji_size_sub(g, r->from, 1));
        ji_value beyond = ji_ne(g, positions, ji_clamp(g, positions, ji_int(g, 0), last));
        beyond = ji_onnx_add_ones(c, beyond, r->ones_after);
        *outside = *outside ? ji_logical_or(g, *outside, beyond) : beyond;
    }
    if (r->filter == NEAREST)
        return read_at(r, x, nearest_to(r, positions));
    return interpolate(r, ji_onnx_to(c, x, r->dtype), positions);
}

/* ---- Sizes and scales */

static ji_onnx_reals scales_of(ji_onnx_call *c) {
    if (c->opset >= 9)
        return ji_onnx_plain_reals(c, c->opset < 11 ? 1 : 2);
    const ji_onnx_attribute *scales = ji_onnx_attribute_named(c, "scales", JI_ONNX_FLOATS);
    return scales ? scales->reals : (ji_onnx_reals){0};
}

/* The one scale that keeps the aspect ratio, or 0 to let each axis have its own. */
static ji_size common_scale(ji_onnx_call *c, ji_onnx_list axes, ji_onnx_list sizes) {
    enum {
        STRETCH,
        NOT_LARGER
    };
    ji_graph *g = c->g;
    int32_t policy =
        JI_ONNX_CHOICE(c, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    ji_size scale = 0;
    for (int32_t i = 0; policy != STRETCH && i < sizes.count; i++) {
        ji_size own = ji_size_div(g, sizes.items[i], c->inputs[0]->shape.sizes[axes.items[i]]);
        scale = i == 0 ? own : (policy == NOT_LARGER ? ji_size_min : ji_size_max)(g, scale, own);
    }
    return scale;
}

/* The product is rounded to f32 before it is floored, as other runtimes have it, so that 10 times
 * 0.7 is 7. Veltkamp's splitting does that rounding in f64. */
static ji_size scaled_length(ji_graph *g, ji_size length, double scale) {
    if (scale == floor(scale) && scale <= INT32_MAX)
        return ji_size_mul(g, length, (int64_t)scale);
    ji_size exact = ji_size_mul(g, length, ji_size_real(g, scale));
    ji_size large = ji_size_mul(g, exact, ji_size_real(g, 0x1p29 + 1));
    return ji_size_floor(g, ji_size_sub(g, large, ji_size_sub(g, large, exact)));
}

static resizing read_modes(ji_onnx_call *c) {
    resizing r = {c, .dtype = c->inputs[0]->dtype == JI_F64 ? JI_F64 : JI_F32, .crop = {0, 1}};
    r.filter = JI_ONNX_CHOICE(c, "mode", "nearest", "linear", "cubic", "bilinear");
    r.filter = r.filter > CUBIC ? LINEAR : r.filter;
    r.mapping = c->opset < 11
                    ? ASYMMETRIC
                    : JI_ONNX_CHOICE(c, "coordinate_transformation_mode", "half_pixel",
                                     "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize");
    return r;
}

/* Interpolated integers are rounded, and held within their type. */
static ji_value finish(ji_onnx_call *c, ji_value x) {
    ji_dtype dtype = c->inputs[0]->dtype;
    if (ji_onnx_is_float(dtype) || ji_value_dtype(x) == dtype)
        return x;
    return ji_clamp(c->g, ji_round(c->g, x), ji_onnx_extreme(c, dtype, false),
                    ji_onnx_extreme(c, dtype, true));
}

void ji_onnx_build_resize(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    resizing r = read_modes(c);
    ji_onnx_list axes = ji_onnx_axes_or_all(c, ji_onnx_ints(c, "axes"), shape.rank);
    bool crops = r.mapping == TF_CROP_AND_RESIZE;
    ji_onnx_reals region = crops ? ji_onnx_plain_reals(c, 1) : (ji_onnx_reals){0};
    ji_onnx_reals scales = scales_of(c);
    ji_onnx_list sizes = scales.count ? (ji_onnx_list){0} : ji_onnx_sizes(c, 3, 0);
    ji_onnx_need_count(c, "scales or sizes", scales.count + sizes.count, axes.count);
    ji_onnx_need_count(c, "numbers in roi", region.count, crops ? 2 * axes.count : 0);
    ji_size common = common_scale(c, axes, sizes);
    ji_value x = ji_onnx_in(c, 0);
    ji_value outside = NULL;
    for (int32_t i = 0; i < axes.count; i++) {
        r.axis = (int32_t)axes.items[i];
        r.ones_after = shape.rank - 1 - r.axis;
        r.from = shape.sizes[r.axis];
        for (int32_t end = 0; region.items && end < 2; end++)
            r.crop[end] = region.items[end * axes.count + i];
        if (!sizes.items) {
            JI_ASSERT(c->arena, scales.items);
            ji_onnx_require(c, scales.items[i] > 0, "a scale is not positive");
            r.shrinks = scales.items[i] < 1;
            r.scale = ji_size_real(g, scales.items[i]);
            r.to = scaled_length(g, r.from, scales.items[i]);
        } else if (common) {
            r.scale = common;
            r.to = ji_size_floor(
                g, ji_size_add(g, ji_size_mul(g, common, r.from), ji_size_real(g, 0.5)));
        } else {
            r.to = sizes.items[i];
            r.scale = ji_size_div(g, r.to, r.from);
        }
        bool is_kept = !sizes.items ? scales.items[i] == 1 : r.to == r.from && !common;
        if (!is_kept || r.crop[0] != 0 || r.crop[1] != 1)
            x = resize_axis(&r, x, &outside);
    }
    if (outside)
        x = ji_where(g, outside, ji_real(g, ji_onnx_real(c, "extrapolation_value", 0)), x);
    ji_onnx_out_like(c, 0, finish(c, x));
}
