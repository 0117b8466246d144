/* The reference's resizing and grid sampling. Positions are rounded as PyTorch's are, to f32 unless
 * the data is f64, since that decides which element is the nearest. */
#include <math.h>

#include "reference/reference.h"

static double as_position(const ji_array *y, double value) {
    return y->node.dtype == JI_F64 ? value : (double)(float)value;
}

static double confined(double position, int64_t length) {
    return fmin(fmax(position, 0), (double)(length - 1));
}

static int64_t radius_of(ji_filter filter) {
    return filter == JI_FILTER_CUBIC || filter == JI_FILTER_SMOOTH_CUBIC ? 2 : 1;
}

static double weight_at(ji_filter filter, double offset) {
    double t = fabs(offset);
    if (radius_of(filter) == 1)
        return 1 - t;
    double a = filter == JI_FILTER_CUBIC ? -0.75 : -0.5;
    return t < 1 ? (a + 2) * t * t * t - (a + 3) * t * t + 1 : a * (t - 1) * (t - 2) * (t - 2);
}

/* ---- Resizing */

typedef struct line {
    const ji_element *first;
    int64_t stride;
    int64_t length;
} line;

static ji_element element_near(const line *l, double position) {
    return l->first[(int64_t)confined(position, l->length) * l->stride];
}

static double interpolated(const line *l, ji_filter filter, double position) {
    double total = 0;
    for (int64_t tap = 1 - radius_of(filter); tap <= radius_of(filter); tap++) {
        double at = floor(position) + (double)tap;
        total += element_near(l, at).real * weight_at(filter, at - position);
    }
    return total;
}

static double smoothed(const line *l, ji_filter filter, double position, double stretch) {
    double total = 0;
    double weights = 0;
    for (int64_t i = 0; i < l->length; i++) {
        double offset = ((double)i - position) / stretch;
        if (fabs(offset) >= (double)radius_of(filter))
            continue;
        total += l->first[i * l->stride].real * weight_at(filter, offset);
        weights += weight_at(filter, offset);
    }
    return weights == 0 ? 0 : total / weights;
}

static double resize_step(const ji_array *y, int64_t length) {
    int64_t size = y->node.attrs[JI_RESIZE_SIZE];
    double scale = ji_array_real_attr(y, JI_RESIZE_SCALE);
    if (y->node.attrs[JI_RESIZE_ALIGNMENT] == JI_ALIGNMENT_CORNERS)
        return size > 1 ? (double)(length - 1) / (double)(size - 1) : 0;
    return scale > 0 ? 1 / scale : (double)length / (double)size;
}

static void resize(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    int32_t axis = ji_array_axis(x, y->node.attrs[JI_RESIZE_AXIS]);
    ji_filter filter = (ji_filter)y->node.attrs[JI_RESIZE_FILTER];
    ji_alignment alignment = (ji_alignment)y->node.attrs[JI_RESIZE_ALIGNMENT];
    line l = {.stride = ji_array_span(x, axis + 1, x->node.rank), .length = x->node.shape[axis]};
    double step = as_position(y, resize_step(y, l.length));
    double half = alignment == JI_ALIGNMENT_EDGES || filter > JI_FILTER_CUBIC ? 0.5 : 0;
    JI_EACH_PLACE(place, y) {
        ji_place start = place;
        start.at[axis] = 0;
        l.first = ji_array_at(x, x->node.rank, start.at);
        double scaled = as_position(y, ((double)place.at[axis] + half) * step);
        double position = as_position(y, scaled - half);
        ji_element *result = &y->data[place.flat];
        if (filter == JI_FILTER_NEAREST)
            *result = element_near(
                &l, as_position(y, scaled + (alignment == JI_ALIGNMENT_CORNERS) / 2.0));
        else if (filter == JI_FILTER_LINEAR)
            result->real = interpolated(&l, filter, fmax(position, 0));
        else if (filter == JI_FILTER_CUBIC)
            result->real = interpolated(&l, filter, position);
        else
            result->real = smoothed(&l, filter, position, fmax(step, 1));
    }
}

/* ---- Grid sampling */

static double padded(const ji_array *y, double position, int64_t length) {
    bool corners = y->node.attrs[JI_GRID_ALIGN_CORNERS];
    double low = corners ? 0 : -0.5;
    double span = (double)(length - corners);
    if (y->node.attrs[JI_GRID_PADDING] == JI_PAD_CONSTANT)
        return position;
    if (y->node.attrs[JI_GRID_PADDING] == JI_PAD_REFLECT)
        position = low + fabs(remainder(position - low, 2 * span));
    return confined(position, length);
}

/* Where one tap of one axis reads. Multiplies `weight` by the tap's. */
static double tap_position(const ji_array *y, double coordinate, int64_t length, int64_t tap,
                           double *weight) {
    ji_filter filter = (ji_filter)y->node.attrs[JI_GRID_FILTER];
    bool corners = y->node.attrs[JI_GRID_ALIGN_CORNERS];
    double position = as_position(y, coordinate + 1) * (double)(length - corners) / 2;
    position = as_position(y, as_position(y, position) - (corners ? 0 : 0.5));
    if (filter != JI_FILTER_CUBIC)
        position = padded(y, position, length);
    if (filter == JI_FILTER_NEAREST)
        return nearbyint(position);
    double at = floor(position) + (double)(tap + 1 - radius_of(filter));
    *weight *= weight_at(filter, at - position);
    return filter == JI_FILTER_CUBIC ? padded(y, at, length) : at;
}

static void grid_sample(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    const ji_array *grid = ji_array_input(y, 1);
    int32_t rank = x->node.rank - 2;
    int32_t bits = (int32_t)y->node.attrs[JI_GRID_FILTER]; /* of a tap's number, for each axis */
    int64_t points = ji_array_span(y, 2, y->node.rank);
    JI_EACH_PLACE(place, y) {
        const ji_element *point = grid->data + (place.at[0] * points + place.flat % points) * rank;
        for (int64_t tap = 0; tap < 1 << (bits * rank); tap++) {
            ji_place source = place;
            double weight = 1;
            bool inside = true;
            for (int32_t i = 0; i < rank; i++) {
                int32_t axis = x->node.rank - 1 - i;
                int64_t length = x->node.shape[axis];
                int64_t own_tap = tap >> (bits * i) & ((1 << bits) - 1);
                double at = tap_position(y, point[i].real, length, own_tap, &weight);
                inside = inside && at == confined(at, length);
                source.at[axis] = (int64_t)confined(at, length);
            }
            double element = inside ? ji_array_at(x, x->node.rank, source.at)->real : 0;
            y->data[place.flat].real += element * weight;
        }
    }
}

const ji_evaluators ji_reference_samples = {
    [JI_OP_RESIZE] = resize,
    [JI_OP_GRID_SAMPLE] = grid_sample,
};
