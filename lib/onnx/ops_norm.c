/* Builders of the normalisations. */
#include "onnx/importer.h"

static double epsilon_of(ji_onnx_call *c) {
    return ji_onnx_real(c, "epsilon", 1e-5);
}

static ji_value scale_and_shift(ji_graph *g, ji_value x, ji_value scale, ji_value shift) {
    x = ji_mul(g, x, scale);
    return shift ? ji_add(g, x, shift) : x;
}

/* The scale and the bias may have any shape that broadcasts, so they are applied apart. That is
 * how the whole op decomposes anyway. */
void ji_onnx_build_layer_norm(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t rank = ji_onnx_tensor_at(c, 0)->shape.rank;
    int32_t count = rank - ji_onnx_axis(c, ji_onnx_int(c, "axis", -1), rank);
    ji_value x = ji_onnx_in(c, 0);
    ji_value scale = ji_onnx_in(c, 1);
    if (c->op == JI_ONNX_RMSNormalization) {
        x = ji_onnx_to(c, ji_rms_norm(g, x, count, NULL, epsilon_of(c)), c->inputs[1]->dtype);
        ji_onnx_out(c, 0, ji_mul(g, x, scale));
        return;
    }
    ji_value mean = NULL;
    ji_value rstd = NULL;
    bool has_statistics = ji_onnx_wants(c, 1) || ji_onnx_wants(c, 2);
    x = ji_layer_norm(g, x, count, NULL, NULL, epsilon_of(c), has_statistics ? &mean : NULL,
                      has_statistics ? &rstd : NULL);
    ji_onnx_out_like(c, 0, scale_and_shift(g, x, scale, ji_onnx_in(c, 2)));
    if (has_statistics) {
        ji_dtype stash = ji_onnx_dtype_attribute(c, "stash_type", JI_F32);
        ji_onnx_out(c, 1, ji_onnx_to(c, mean, stash));
        ji_onnx_out(c, 2, ji_onnx_to(c, rstd, stash));
    }
}

/* Before opset 21, a group norm has a scale and a bias for each group, and not for each channel. */
void ji_onnx_build_group_norm(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_size channels = ji_onnx_in_shape(c, 0, 2, JI_MAX_RANK).sizes[1];
    bool has_groups = c->op == JI_ONNX_GroupNormalization;
    ji_size groups =
        has_groups ? ji_onnx_required_int(c, "num_groups") : ji_onnx_in_shape(c, 1, 1, 1).sizes[0];
    groups = ji_onnx_need_static(c, groups, "the number of channels");
    ji_value x = ji_onnx_in(c, 0);
    ji_value factors[] = {ji_onnx_in(c, 1), ji_onnx_in(c, 2)};
    for (int32_t i = 0; has_groups && c->opset < 21 && i < 2; i++) {
        ji_value members = ji_expand(g, ji_unsqueeze(g, factors[i], 1),
                                     JI_LIST(groups, ji_size_floor_div(g, channels, groups)));
        factors[i] = ji_flatten(g, members, 0, 1);
    }
    ji_onnx_out(c, 0,
                ji_group_norm(g, x, groups, factors[0], factors[1], epsilon_of(c), NULL, NULL));
}

static void give_running_statistic(ji_onnx_call *c, int32_t output, ji_value current) {
    double momentum = ji_onnx_real(c, "momentum", 0.9);
    ji_value old = ji_onnx_in(c, output + 2);
    ji_value kept = ji_onnx_times(c, old, momentum);
    ji_value blend = ji_add(c->g, kept, ji_onnx_times(c, current, 1 - momentum));
    ji_onnx_out(c, output, ji_onnx_to(c, blend, ji_value_dtype(old)));
}

void ji_onnx_build_batch_norm(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 1, JI_MAX_RANK);
    ji_value in[5];
    for (int32_t i = 0; i < 5; i++) {
        in[i] = ji_onnx_in(c, i);
        if (c->opset < 9 && !ji_onnx_flag(c, "spatial", true)) /* each place is then a channel */
            in[i] = ji_flatten(g, in[i], i == 0, -1);
    }
    ji_value x = shape.rank == 1 ? ji_unsqueeze(g, in[0], 1) : in[0];
    if (c->opset >= 14 && ji_onnx_flag(c, "training_mode", false)) {
        ji_onnx_shape axes = ji_onnx_list_axes(((1U << JI_MAX(shape.rank, 2)) - 1) & ~2U);
        in[3] = ji_mean(g, ji_onnx_widen(c, x), axes.rank, axes.sizes, false);
        in[4] = ji_var(g, ji_onnx_widen(c, x), axes.rank, axes.sizes, false, 0);
        give_running_statistic(c, 1, in[3]);
        give_running_statistic(c, 2, in[4]);
    }
    x = ji_batch_norm(g, x, in[3], in[4], in[1], in[2], epsilon_of(c));
    ji_onnx_give(c, 0, ji_onnx_reshape(c, ji_onnx_wrap(c, x), shape));
}

void ji_onnx_build_mean_variance_norm(ji_onnx_call *c) {
    static const ji_size usual[] = {0, 2, 3};
    ji_graph *g = c->g;
    ji_onnx_list axes = ji_onnx_ints(c, "axes");
    axes = axes.items ? axes : (ji_onnx_list){JI_COUNT(usual), usual};
    ji_value x = ji_onnx_widen(c, ji_onnx_in(c, 0));
    ji_value centred = ji_sub(g, x, ji_mean(g, x, axes.count, axes.items, true));
    ji_value spread = ji_onnx_plus(c, ji_std(g, x, axes.count, axes.items, true, 0), 1e-9);
    ji_onnx_out_like(c, 0, ji_div(g, centred, spread));
}

void ji_onnx_build_lp_norm(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t p = ji_onnx_int(c, "p", 2);
    if (p != 1 && p != 2)
        JI_ONNX_REFUSE(c, "p is %d, and must be 1 or 2", p);
    ji_value x = ji_onnx_widen(c, ji_onnx_in(c, 0));
    ji_value norm = ji_sum(g, p == 1 ? ji_abs(g, x) : ji_mul(g, x, x),
                           JI_LIST(ji_onnx_int(c, "axis", -1)), true);
    norm = p == 1 ? norm : ji_sqrt(g, norm);
    ji_value is_zero = ji_eq(g, norm, ji_int(g, 0));
    ji_onnx_out_like(c, 0, ji_where(g, is_zero, ji_int(g, 0), ji_div(g, x, norm)));
}

void ji_onnx_build_lrn(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t size = ji_onnx_required_int(c, "size");
    ji_onnx_require(c, size > 0, "its size must be positive");
    ji_value x = ji_onnx_widen(c, ji_onnx_in(c, 0));
    ji_value squares = ji_onnx_pad_axis(c, ji_mul(g, x, x), 1, (size - 1) / 2, size / 2, NULL);
    ji_value nearby = ji_sum(g, ji_unfold(g, squares, 1, size, 1, 1), JI_LIST(-1), false);
    nearby = ji_onnx_times(c, nearby, ji_onnx_real(c, "alpha", 1e-4) / size);
    ji_value base = ji_onnx_plus(c, nearby, ji_onnx_real(c, "bias", 1));
    ji_onnx_out_like(c, 0,
                     ji_div(g, x, ji_pow(g, base, ji_real(g, ji_onnx_real(c, "beta", 0.75)))));
}
