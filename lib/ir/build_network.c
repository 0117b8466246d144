/* The builders of neural-network ops. */
#include "ir/build.h"

ji_value ji_matmul(ji_graph *g, ji_value a, ji_value b) {
    return ji_record(g, JI_OP_MATMUL, JI_VALUES(a, b), JI_NONE);
}

ji_value ji_linear(ji_graph *g, ji_value x, ji_value weight, ji_value bias) {
    return ji_record(g, JI_OP_LINEAR, JI_VALUES(x, weight, bias), JI_NONE);
}

ji_value ji_attention(ji_graph *g, ji_value q, ji_value k, ji_value v, ji_value mask,
                      ji_causal causal, double scale) {
    return ji_record(g, JI_OP_ATTENTION, JI_VALUES(q, k, v, mask),
                     JI_LIST(causal, ji_size_real(g, scale)));
}

ji_value ji_softmax(ji_graph *g, ji_value x, int32_t axis) {
    return ji_record(g, JI_OP_SOFTMAX, JI_VALUES(x), JI_LIST(axis));
}

ji_value ji_log_softmax(ji_graph *g, ji_value x, int32_t axis) {
    return ji_record(g, JI_OP_LOG_SOFTMAX, JI_VALUES(x), JI_LIST(axis));
}

/* ---- Norms */

static ji_value record_norm(ji_graph *g, ji_op op, const ji_value operands[3], int64_t extent,
                            double epsilon, ji_value *mean, ji_value *rstd) {
    ji_size real_epsilon = ji_size_real(g, epsilon);
    ji_value values = ji_record(g, op, 3, operands, JI_LIST(JI_PART_VALUES, extent, real_epsilon));
    if (mean)
        *mean = ji_record(g, op, 3, operands, JI_LIST(JI_PART_MEAN, extent, real_epsilon));
    if (rstd)
        *rstd = ji_record(g, op, 3, operands, JI_LIST(JI_PART_RSTD, extent, real_epsilon));
    return values;
}

ji_value ji_layer_norm(ji_graph *g, ji_value x, int32_t axis_count, ji_value weight, ji_value bias,
                       double epsilon, ji_value *mean, ji_value *rstd) {
    const ji_value operands[] = {x, weight, bias};
    return record_norm(g, JI_OP_LAYER_NORM, operands, axis_count, epsilon, mean, rstd);
}

ji_value ji_group_norm(ji_graph *g, ji_value x, int64_t groups, ji_value weight, ji_value bias,
                       double epsilon, ji_value *mean, ji_value *rstd) {
    const ji_value operands[] = {x, weight, bias};
    return record_norm(g, JI_OP_GROUP_NORM, operands, groups, epsilon, mean, rstd);
}

ji_value ji_rms_norm(ji_graph *g, ji_value x, int32_t axis_count, ji_value weight, double epsilon) {
    return ji_record(g, JI_OP_RMS_NORM, JI_VALUES(x, weight),
                     JI_LIST(axis_count, ji_size_real(g, epsilon)));
}

ji_value ji_batch_norm(ji_graph *g, ji_value x, ji_value mean, ji_value variance, ji_value weight,
                       ji_value bias, double epsilon) {
    return ji_record(g, JI_OP_BATCH_NORM, JI_VALUES(x, mean, variance, weight, bias),
                     JI_LIST(ji_size_real(g, epsilon)));
}

/* ---- Windows */

/* Lays a window out as attributes, with defaults filled in. What the op does not use is left at
 * its default, so that equal calls look equal. */
static void lay_out_window(ji_op op, const ji_window *window, ji_expr *attrs) {
    bool pools = op == JI_OP_MAX_POOL || op == JI_OP_AVG_POOL;
    attrs[JI_WINDOW_RANK] = window->rank;
    attrs[JI_WINDOW_GROUPS] = !pools && window->groups ? window->groups : 1;
    attrs[JI_WINDOW_CEIL_MODE] = pools && window->ceil_mode;
    attrs[JI_WINDOW_EXCLUDE_PADDING] = op == JI_OP_AVG_POOL && window->exclude_padding;
    attrs[JI_WINDOW_DIVISOR] = op == JI_OP_AVG_POOL ? window->divisor : 0;
    for (int32_t i = 0; i < 3; i++) {
        bool used = i < window->rank;
        ji_size default_stride = used && pools ? window->size[i] : 1;
        attrs[JI_WINDOW_SIZE + i] = used && pools ? window->size[i] : 0;
        attrs[JI_WINDOW_STRIDE + i] =
            used && window->stride[i] ? window->stride[i] : default_stride;
        attrs[JI_WINDOW_PADDING + i] = used ? window->padding[i] : 0;
        attrs[JI_WINDOW_DILATION + i] = used && window->dilation[i] ? window->dilation[i] : 1;
        attrs[JI_WINDOW_OUTPUT_PADDING + i] =
            used && op == JI_OP_CONV_TRANSPOSE ? window->output_padding[i] : 0;
    }
}

static ji_value record_window(ji_graph *g, ji_op op, int32_t input_count, const ji_value *inputs,
                              const ji_window *given, ji_expr part) {
    ji_window window;
    if (!ji_accept_pointer(g, ji_ops[op].name, given, "the window"))
        return NULL;
    ji_status status = JI_READ_STRUCT(&window, given, ji_window, divisor);
    if (status != JI_OK) {
        ji_graph_fail(g, status, "%s: %s", ji_ops[op].name, ji_last_error());
        return NULL;
    }
    ji_expr attrs[JI_WINDOW_ATTRS + 1] = {[JI_WINDOW_ATTRS] = part};
    lay_out_window(op, &window, attrs);
    return ji_record(g, op, input_count, inputs, JI_WINDOW_ATTRS + (op == JI_OP_MAX_POOL), attrs);
}

ji_value ji_conv(ji_graph *g, ji_value x, ji_value weight, ji_value bias, const ji_window *window) {
    return record_window(g, JI_OP_CONV, JI_VALUES(x, weight, bias), window, JI_PART_VALUES);
}

ji_value ji_conv_transpose(ji_graph *g, ji_value x, ji_value weight, ji_value bias,
                           const ji_window *window) {
    return record_window(g, JI_OP_CONV_TRANSPOSE, JI_VALUES(x, weight, bias), window,
                         JI_PART_VALUES);
}

ji_value ji_max_pool(ji_graph *g, ji_value x, const ji_window *window, ji_value *indices) {
    if (indices)
        *indices = record_window(g, JI_OP_MAX_POOL, JI_VALUES(x), window, JI_PART_INDICES);
    return record_window(g, JI_OP_MAX_POOL, JI_VALUES(x), window, JI_PART_VALUES);
}

ji_value ji_avg_pool(ji_graph *g, ji_value x, const ji_window *window) {
    return record_window(g, JI_OP_AVG_POOL, JI_VALUES(x), window, JI_PART_VALUES);
}

ji_value ji_adaptive_max_pool(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape,
                              ji_value *indices) {
    ji_op op = JI_OP_ADAPTIVE_MAX_POOL;
    if (indices)
        *indices = ji_record_list(g, op, JI_VALUES(x), JI_LIST(JI_PART_INDICES), rank, shape);
    return ji_record_list(g, op, JI_VALUES(x), JI_LIST(JI_PART_VALUES), rank, shape);
}

ji_value ji_adaptive_avg_pool(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape) {
    return ji_record_list(g, JI_OP_ADAPTIVE_AVG_POOL, JI_VALUES(x), JI_NONE, rank, shape);
}

/* ---- Sampling */

ji_value ji_resize(ji_graph *g, ji_value x, int32_t axis, ji_size size, ji_size scale,
                   ji_filter filter, ji_alignment alignment) {
    return ji_record(g, JI_OP_RESIZE, JI_VALUES(x), JI_LIST(axis, size, scale, filter, alignment));
}

ji_value ji_grid_sample(ji_graph *g, ji_value x, ji_value grid, ji_filter filter,
                        ji_pad_mode padding, bool align_corners) {
    return ji_record(g, JI_OP_GRID_SAMPLE, JI_VALUES(x, grid),
                     JI_LIST(filter, padding, align_corners));
}
