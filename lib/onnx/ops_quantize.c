/* Builders of the ops on quantised integers. They are exact, but have no fast kernels. */
#include "onnx/importer.h"

/* A scale or a zero point, shaped to meet the first input: one number, one for each place on an
 * axis, or one for each block of places. */
static ji_value spread(ji_onnx_call *c, int32_t input) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    ji_value x = ji_onnx_in(c, input);
    if (ji_onnx_small_count(&c->inputs[input]->shape) == 1)
        return ji_onnx_scalar(c, x);
    int32_t axis = ji_onnx_axis(c, ji_onnx_int(c, "axis", 1), shape.rank);
    int32_t block = ji_onnx_int(c, "block_size", 0);
    if (block == 0)
        return ji_onnx_add_ones(c, ji_reshape(g, x, 1, shape.sizes + axis), shape.rank - 1 - axis);
    ji_value places = ji_onnx_count_up(c, shape.sizes[axis], 0);
    return ji_index_select(g, x, axis, ji_floor_div(g, places, ji_int(g, block)));
}

static ji_value saturate(ji_onnx_call *c, ji_value real, ji_value zero_point, ji_dtype dtype) {
    ji_graph *g = c->g;
    ji_value whole = ji_round(g, ji_onnx_widen(c, real));
    if (ji_dtype_bytes(dtype) > 2)
        whole = ji_onnx_to(c, whole, JI_F64);
    whole = zero_point ? ji_add(g, whole, zero_point) : whole;
    whole = ji_clamp(g, whole, ji_onnx_extreme(c, dtype, false), ji_onnx_extreme(c, dtype, true));
    return ji_cast(g, whole, dtype);
}

void ji_onnx_build_quantize(ji_onnx_call *c) {
    ji_dtype dtype = ji_onnx_has(c, 2) ? c->inputs[2]->dtype : JI_U8;
    dtype = ji_onnx_dtype_attribute(c, "output_dtype", dtype);
    ji_dtype precision = ji_onnx_dtype_attribute(c, "precision", c->inputs[1]->dtype);
    ji_value x = ji_onnx_to(c, ji_onnx_in(c, 0), precision);
    x = ji_div(c->g, x, ji_onnx_to(c, spread(c, 1), precision));
    ji_onnx_out(c, 0, saturate(c, x, ji_onnx_has(c, 2) ? spread(c, 2) : NULL, dtype));
}

static ji_value centre(ji_onnx_call *c, ji_value x, ji_value zero_point) {
    x = ji_onnx_to(c, x, JI_I32);
    return zero_point ? ji_sub(c->g, x, ji_onnx_to(c, zero_point, JI_I32)) : x;
}

void ji_onnx_build_dequantize(ji_onnx_call *c) {
    ji_value x = ji_onnx_in(c, 0);
    x = ji_cast(c->g, centre(c, x, ji_onnx_has(c, 2) ? spread(c, 2) : NULL), JI_F32);
    x = ji_mul(c->g, x, ji_onnx_widen(c, spread(c, 1)));
    ji_dtype dtype = ji_onnx_dtype_attribute(c, "output_dtype", c->inputs[1]->dtype);
    ji_onnx_out(c, 0, ji_onnx_to(c, x, dtype));
}

void ji_onnx_build_dynamic_quantize(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value x = ji_onnx_in(c, 0);
    ji_value zero = ji_int(g, 0);
    ji_value low = ji_minimum(g, ji_amin(g, x, 0, NULL, false), zero);
    ji_value range = ji_sub(g, ji_maximum(g, ji_amax(g, x, 0, NULL, false), zero), low);
    ji_value scale = ji_div(g, range, ji_int(g, UINT8_MAX));
    scale = ji_where(g, ji_eq(g, range, zero), ji_int(g, 1), scale);
    ji_value zero_point = saturate(c, ji_div(g, ji_neg(g, low), scale), NULL, JI_U8);
    ji_onnx_out(c, 0, saturate(c, ji_div(g, x, scale), zero_point, JI_U8));
    ji_onnx_out(c, 1, scale);
    ji_onnx_out(c, 2, zero_point);
}

/* ---- Products */

/* A list has a number for each row, column or output channel, with `ones_after` axes after it. */
static ji_value per_line(ji_onnx_call *c, int32_t input, int32_t ones_after) {
    if (!ji_onnx_has(c, input))
        return NULL;
    ji_value x = ji_onnx_in(c, input);
    if (ji_onnx_small_count(&c->inputs[input]->shape) == 1)
        return ji_onnx_scalar(c, x);
    return c->inputs[input]->shape.rank == 1 ? ji_onnx_add_ones(c, x, ones_after) : x;
}

static bool convolves(const ji_onnx_call *c) {
    return c->op == JI_ONNX_ConvInteger || c->op == JI_ONNX_QLinearConv;
}

/* The arguments are the places of the inputs. */
static ji_value multiply(ji_onnx_call *c, int32_t a_zero, int32_t b, int32_t b_zero,
                         ji_value bias) {
    ji_value left = ji_onnx_in(c, 0);
    left = centre(c, left, per_line(c, a_zero, 1));
    ji_value right = ji_onnx_in(c, b);
    right = centre(c, right, per_line(c, b_zero, convolves(c) ? c->inputs[b]->shape.rank - 1 : 0));
    return convolves(c) ? ji_onnx_convolve(c, left, right, bias) : ji_matmul(c->g, left, right);
}

void ji_onnx_build_integer_product(ji_onnx_call *c) {
    ji_onnx_out(c, 0, multiply(c, 2, 1, 3, NULL));
}

void ji_onnx_build_quantized_product(ji_onnx_call *c) {
    enum {
        A_SCALE = 1,
        A_ZERO,
        B,
        B_SCALE,
        B_ZERO,
        Y_SCALE,
        Y_ZERO,
        BIAS
    };
    ji_graph *g = c->g;
    ji_value sums = ji_cast(g, multiply(c, A_ZERO, B, B_ZERO, ji_onnx_in(c, BIAS)), JI_F32);
    ji_value scale = ji_onnx_widen(c, per_line(c, A_SCALE, 1));
    scale = ji_mul(g, scale, per_line(c, B_SCALE, convolves(c) ? c->inputs[B]->shape.rank - 2 : 0));
    scale = ji_div(g, scale, per_line(c, Y_SCALE, 1));
    ji_value scaled = ji_mul(g, sums, scale);
    ji_onnx_out(c, 0, saturate(c, scaled, per_line(c, Y_ZERO, 1), c->inputs[Y_ZERO]->dtype));
}
