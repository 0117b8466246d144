/* Small compositions of the public builders that several families of ops use. */
#include <math.h>

#include "onnx/importer.h"

ji_value ji_onnx_to(ji_onnx_call *c, ji_value x, ji_dtype dtype) {
    return ji_value_dtype(x) == dtype ? x : ji_cast(c->g, x, dtype);
}

ji_value ji_onnx_widen(ji_onnx_call *c, ji_value x) {
    ji_dtype dtype = ji_value_dtype(x);
    return dtype == JI_F16 || dtype == JI_BF16 ? ji_cast(c->g, x, JI_F32) : x;
}

ji_value ji_onnx_times(ji_onnx_call *c, ji_value x, double factor) {
    return factor == 1 ? x : ji_mul(c->g, x, ji_real(c->g, factor));
}

ji_value ji_onnx_plus(ji_onnx_call *c, ji_value x, double term) {
    return term == 0 ? x : ji_add(c->g, x, ji_real(c->g, term));
}

ji_value ji_onnx_scalar(ji_onnx_call *c, ji_value x) {
    return !x || ji_value_rank(x) == 0 ? x : ji_reshape(c->g, x, 0, NULL);
}

ji_value ji_onnx_extreme(ji_onnx_call *c, ji_dtype dtype, bool highest) {
    if (ji_onnx_is_float(dtype))
        return ji_real(c->g, highest ? INFINITY : -INFINITY);
    bool has_sign = dtype == JI_I8 || dtype == JI_I16 || dtype == JI_I32 || dtype == JI_I64;
    uint64_t largest = UINT64_MAX >> (64 - 8 * JI_MAX(ji_dtype_bytes(dtype), 1) + has_sign);
    return ji_int(c->g, (int64_t)(highest ? largest : has_sign ? ~largest : 0));
}

ji_value ji_onnx_add_ones(ji_onnx_call *c, ji_value x, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        x = ji_unsqueeze(c->g, x, -1);
    return x;
}

ji_value ji_onnx_count_up(ji_onnx_call *c, ji_size length, int32_t ones_after) {
    return ji_onnx_add_ones(c, ji_arange(c->g, 0, length, 1, JI_I64), ones_after);
}

ji_value ji_onnx_move_axis(ji_onnx_call *c, ji_value x, int32_t from, int32_t to) {
    int32_t rank = ji_onnx_shape_of(c, x).rank;
    from = ji_onnx_axis(c, from, rank);
    to = ji_onnx_axis(c, to, rank);
    int64_t axes[JI_MAX_RANK] = {0};
    for (int32_t i = 0; i < rank; i++) {
        int32_t among_others = i - (i > to);
        axes[i] = i == to ? from : among_others + (among_others >= from);
    }
    return from == to ? x : ji_permute(c->g, x, rank, axes);
}

ji_value ji_onnx_pad_axis(ji_onnx_call *c, ji_value x, int32_t axis, ji_size before, ji_size after,
                          ji_value fill) {
    int32_t rank = ji_onnx_shape_of(c, x).rank;
    int32_t count = 2 * (rank - ji_onnx_axis(c, axis, rank));
    ji_size amounts[2 * JI_MAX_RANK] = {0};
    amounts[count - 2] = before;
    amounts[count - 1] = after;
    return before || after ? ji_pad(c->g, x, count, amounts, JI_PAD_CONSTANT, fill) : x;
}

ji_onnx_shape ji_onnx_list_axes(uint32_t set) {
    ji_onnx_shape axes = {0};
    for (int32_t axis = 0; axis < JI_MAX_RANK; axis++)
        if (set >> axis & 1)
            axes.sizes[axes.rank++] = axis;
    return axes;
}

void ji_onnx_require(ji_onnx_call *c, ji_size condition, const char *message) {
    ji_onnx_check_graph(c);
    if (condition == 0)
        ji_throw(c->arena, JI_ERROR_SHAPE, "%s", message);
    if (condition != 1)
        ji_check(c->g, condition, ji_format(c->arena, "%s: %s", c->node->op, message));
}

ji_value ji_onnx_from_start(ji_onnx_call *c, ji_value indices, ji_size size) {
    ji_graph *g = c->g;
    indices = ji_onnx_to(c, indices, JI_I64);
    ji_value wrapped = ji_add(g, indices, ji_from_size(g, size));
    return ji_where(g, ji_lt(g, indices, ji_int(g, 0)), wrapped, indices);
}
