/* Builders of the signal ops. A transform is a product with its matrix, in f64: there is no FFT. */
#include <math.h>

#include "onnx/importer.h"

void ji_onnx_build_cosine_window(ji_onnx_call *c) {
    static const double hann[] = {0.5, -0.5, 0};
    static const double hamming[] = {25.0 / 46, -21.0 / 46, 0};
    static const double blackman[] = {0.42, -0.5, 0.08};
    ji_graph *g = c->g;
    const double *terms = c->op == JI_ONNX_HannWindow      ? hann
                          : c->op == JI_ONNX_HammingWindow ? hamming
                                                           : blackman;
    ji_size size = ji_onnx_one_size(c, 0, 0);
    ji_size period = ji_size_sub(g, size, !ji_onnx_flag(c, "periodic", true));
    ji_value turns = ji_div(g, ji_arange(g, 0, size, 1, JI_F64), ji_from_size(g, period));
    ji_value first = ji_onnx_times(c, ji_cos(g, ji_onnx_times(c, turns, 2 * M_PI)), terms[1]);
    ji_value second = ji_onnx_times(c, ji_cos(g, ji_onnx_times(c, turns, 4 * M_PI)), terms[2]);
    ji_value window = ji_onnx_plus(c, ji_add(g, first, second), terms[0]);
    ji_onnx_out(c, 0, ji_cast(g, window, ji_onnx_dtype_attribute(c, "output_datatype", JI_F32)));
}

/* ---- Transforms */

/* The first `count` terms of the transform of length `period`, for x as [..., samples, 1 or 2]. */
static ji_value transform(ji_onnx_call *c, ji_value x, ji_size period, ji_size count,
                          bool is_inverse) {
    ji_graph *g = c->g;
    int64_t parts = ji_onnx_need_static(c, ji_size_of(g, x, -1), "whether the signal is complex");
    ji_onnx_require(c, parts == 1 || parts == 2, "the signal's last axis must have size 1 or 2");
    ji_value samples = ji_onnx_count_up(c, ji_size_of(g, x, -2), 1);
    ji_value phases = ji_mul(g, samples, ji_onnx_count_up(c, count, 0));
    phases = ji_cast(g, ji_remainder(g, phases, ji_from_size(g, period)), JI_F64);
    ji_value angles = ji_onnx_times(c, ji_div(g, phases, ji_from_size(g, period)),
                                    is_inverse ? 2 * M_PI : -2 * M_PI);
    ji_value cosines = ji_cos(g, angles);
    ji_value sines = ji_sin(g, angles);
    ji_value real = ji_matmul(g, ji_select(g, x, -1, 0), cosines);
    ji_value imaginary = ji_matmul(g, ji_select(g, x, -1, 0), sines);
    if (parts == 2) {
        real = ji_sub(g, real, ji_matmul(g, ji_select(g, x, -1, 1), sines));
        imaginary = ji_add(g, imaginary, ji_matmul(g, ji_select(g, x, -1, 1), cosines));
    }
    x = ji_stack(g, JI_VALUES(real, imaginary), -1);
    return is_inverse ? ji_div(g, x, ji_from_size(g, period)) : x;
}

static ji_size one_side_of(ji_graph *g, ji_size period) {
    return ji_size_add(g, ji_size_floor_div(g, period, 2), 1);
}

/* Each term stands for its mirror image too, unless it is its own. */
static ji_value invert_one_side(ji_onnx_call *c, ji_value x, ji_size period) {
    ji_graph *g = c->g;
    x = ji_slice(g, x, -2, 0, one_side_of(g, period), 1);
    ji_value doubled = ji_mul(g, ji_onnx_count_up(c, ji_size_of(g, x, -2), 1), ji_int(g, 2));
    ji_value has_twin = ji_ne(g, ji_remainder(g, doubled, ji_from_size(g, period)), ji_int(g, 0));
    x = ji_where(g, has_twin, ji_onnx_times(c, x, 2), x);
    return ji_narrow(g, transform(c, x, period, period, true), -1, 0, 1);
}

void ji_onnx_build_dft(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 2, JI_MAX_RANK);
    int64_t given = c->opset < 20       ? ji_onnx_int(c, "axis", 1)
                    : ji_onnx_has(c, 2) ? ji_onnx_one_plain(c, 2)
                                        : -2;
    int32_t axis = ji_onnx_axis(c, given, shape.rank);
    ji_onnx_require(c, axis < shape.rank - 1, "the last axis is not one of the signal's");
    bool is_inverse = ji_onnx_flag(c, "inverse", false);
    bool is_one_sided = ji_onnx_flag(c, "onesided", false);
    ji_size period = shape.sizes[axis];
    if (ji_onnx_has(c, 1))
        period = ji_onnx_one_size(c, 1, 1);
    else if (is_inverse && is_one_sided)
        period = ji_size_mul(g, ji_size_sub(g, period, 1), 2);
    ji_value x = ji_onnx_move_axis(c, ji_onnx_to(c, ji_onnx_in(c, 0), JI_F64), axis, -2);
    if (is_inverse && is_one_sided)
        x = invert_one_side(c, x, period);
    else
        x = transform(c, ji_slice(g, x, -2, 0, period, 1), period,
                      is_one_sided ? one_side_of(g, period) : period, is_inverse);
    ji_onnx_out_like(c, 0, ji_onnx_move_axis(c, x, -2, axis));
}

void ji_onnx_build_stft(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 2, 3);
    ji_size length = ji_onnx_has(c, 2)   ? ji_onnx_in_shape(c, 2, 1, 1).sizes[0]
                     : ji_onnx_has(c, 3) ? ji_onnx_one_size(c, 3, 1)
                                         : shape.sizes[1];
    ji_value x = ji_onnx_add_ones(c, ji_onnx_to(c, ji_onnx_in(c, 0), JI_F64), 3 - shape.rank);
    x = ji_unfold(g, x, 1, length, ji_onnx_one_size(c, 1, 1), 1);
    if (ji_onnx_has(c, 2))
        x = ji_mul(g, x, ji_onnx_in(c, 2));
    ji_size count = ji_onnx_flag(c, "onesided", true) ? one_side_of(g, length) : length;
    ji_onnx_out_like(c, 0, transform(c, ji_transpose(g, x, 2, 3), length, count, false));
}

/* ---- The mel scale */

static ji_value real_input(ji_onnx_call *c, int32_t input) {
    return ji_onnx_to(c, ji_onnx_scalar(c, ji_onnx_in(c, input)), JI_F64);
}

/* In units that leave out the mel's constant factor, which would cancel. */
static ji_value pitch_of(ji_onnx_call *c, int32_t input) {
    return ji_log1p(c->g, ji_div(c->g, real_input(c, input), ji_int(c->g, 700)));
}

/* Each band is a triangle over three bins that are evenly spaced in pitch. */
void ji_onnx_build_mel_weights(ji_onnx_call *c) {
    enum {
        BANDS,
        LENGTH,
        RATE,
        LOWEST,
        HIGHEST
    };
    ji_graph *g = c->g;
    ji_size bands = ji_onnx_one_size(c, BANDS, 0);
    ji_size length = ji_onnx_one_size(c, LENGTH, 0);
    ji_size edges = ji_size_add(g, bands, 2);
    ji_value lowest = pitch_of(c, LOWEST);
    ji_value step = ji_div(g, ji_sub(g, pitch_of(c, HIGHEST), lowest), ji_from_size(g, edges));
    ji_value pitches = ji_add(g, ji_mul(g, ji_onnx_count_up(c, edges, 0), step), lowest);
    ji_value hertz = ji_onnx_times(c, ji_expm1(g, pitches), 700);
    ji_value bins = ji_mul(g, hertz, ji_from_size(g, ji_size_add(g, length, 1)));
    bins = ji_floor_div(g, bins, real_input(c, RATE));
    ji_value left = ji_narrow(g, bins, 0, 0, bands);
    ji_value peak = ji_narrow(g, bins, 0, 1, bands);
    ji_value right = ji_narrow(g, bins, 0, 2, bands);
    ji_value rows = ji_onnx_count_up(c, one_side_of(g, length), 1);
    ji_value foot = ji_where(g, ji_lt(g, rows, peak), left, right);
    ji_value slope = ji_relu(g, ji_div(g, ji_sub(g, rows, foot), ji_sub(g, peak, foot)));
    slope = ji_where(g, ji_eq(g, foot, peak), ji_int(g, 0), slope);
    ji_value weights = ji_where(g, ji_eq(g, rows, peak), ji_int(g, 1), slope);
    ji_onnx_out(c, 0, ji_cast(g, weights, ji_onnx_dtype_attribute(c, "output_datatype", JI_F32)));
}
