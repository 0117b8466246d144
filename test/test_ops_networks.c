/* The op table's products, norms, attention, convolution and pooling. Products of COARSE values are
 * exact in any order, so most rows need no tolerance that could hide a lost term. */
#include "op_table.h"

/* ---- Products */

ROW(matmul, NUMBERS, EITHER_ZERO) {
    OUT(ji_matmul(g, IN("m, k", COARSE), IN("k, n", COARSE)));
}

ROW(matmul_rounded, FLOATS, RELATIVE(32)) {
    OUT(ji_matmul(g, IN("n, m", POSITIVE), IN("m, k", POSITIVE)));
}

ROW(matmul_not_finite, ONLY(F32), EITHER_ZERO) {
    OUT(ji_matmul(g, IN("k, n", HOLED), IN("n, m", HOLED)));
}

ROW(matmul_of_vectors, ONLY(F32) | ONLY(BF16) | ONLY(I64), EITHER_ZERO) {
    ji_value vector = IN("n", COARSE);
    OUT(ji_matmul(g, vector, vector));
    OUT(ji_matmul(g, IN("m, n", COARSE), vector));
    OUT(ji_matmul(g, vector, IN("2, n, m", COARSE)));
}

ROW(matmul_batched, ONLY(F16) | WIDE_FLOATS, EITHER_ZERO) {
    OUT(ji_matmul(g, IN("k, m, 5", COARSE), IN("k, 5, n", COARSE)));
    OUT(ji_matmul(g, IN("2, 1, n, k", COARSE), IN("3, k, m", COARSE)));
    OUT(ji_matmul(g, IN("m, n, k", COARSE), IN("k, 3", COARSE)));
}

ROW(matmul_between_ops, ONLY(F32), EITHER_ZERO) {
    ji_value a = ji_add(g, IN("k, m", COARSE), ji_int(g, 1));
    ji_value b = ji_pad(g, IN("k, n", COARSE), JI_LIST(1, 0), JI_PAD_CONSTANT, ji_int(g, 2));
    ji_value product = ji_matmul(g, ji_transpose(g, a, 0, 1), b);
    OUT(ji_relu(g, ji_add(g, product, IN("m, 1", COARSE))));
    OUT(ji_transpose(g, product, 0, 1));
    OUT(ji_gt(g, product, ji_int(g, 0)));
}

ROW(matmul_mismatch, ONLY(F32), .refusal = JI_ERROR_SHAPE) {
    OUT(ji_matmul(g, IN("2, n", PLAIN), IN("m, 2", PLAIN)));
}

ROW(linear, FLOATS, NEAR(1, 0), EITHER_ZERO) {
    ji_value x = IN("2, m, k", COARSE);
    OUT(ji_linear(g, x, IN("n, k", COARSE), IN("n", COARSE)));
    OUT(ji_linear(g, IN("k", COARSE), IN("n, k", COARSE), NULL));
}

ROW(linear_with_weights, ONLY(BF16) | WIDE_FLOATS, NEAR(1, 0), EITHER_ZERO) {
    ji_value x = IN("n, 19", COARSE);
    OUT(ji_linear(g, x, WEIGHT("67, 19", COARSE), WEIGHT("67", COARSE)));
    OUT(ji_matmul(g, x, op_data(c, JI_OP_PARAMETER, dtype, "19, 5", COARSE)));
    OUT(ji_matmul(g, WEIGHT("3, 7", COARSE), IN("m, 7, k", COARSE)));
}

/* ---- Softmax and norms */

ROW(softmax, FLOATS, RELATIVE(16)) {
    ji_value x = IN("m, n", PLAIN);
    OUT(ji_softmax(g, x, -1));
    OUT(ji_softmax(g, x, 0));
}

ROW(softmax_far_from_zero, WIDE_FLOATS, NEAR(8, 1)) {
    OUT(ji_softmax(g, IN("k, n, m", RANGE(-1e4, 1e4)), 1));
    OUT(ji_softmax(g, IN("m, n", HOLED), 1));
}

ROW(softmax_masked, ONLY(F16) | ONLY(F32), RELATIVE(16)) {
    ji_value columns = ji_arange(g, 0, SIZE("n"), 1, JI_I64);
    ji_value seen = ji_ge(g, columns, INDICES("m, 1", "n + 2"));
    OUT(ji_softmax(g, ji_where(g, seen, IN("m, n", PLAIN), ji_real(g, -INFINITY)), 1));
}

ROW(log_softmax, FLOATS, NEAR(8, 1)) {
    OUT(ji_log_softmax(g, IN("m, n", RANGE(-200, 200)), 1));
    OUT(ji_log_softmax(g, IN("n, m", HOLED), 0));
}

/* An earlier pass leaves the rounded values in the output, which has their dtype. */
ROW(softmax_of_rounded_values, HALVES, RELATIVE(16)) {
    ji_value x = ji_cast(g, op_input(c, JI_F32, "m, n", PLAIN), dtype);
    OUT(ji_softmax(g, x, 1));
}

ROW(layer_norm, FLOATS, NEAR(32, 1)) {
    ji_value mean = NULL;
    ji_value rstd = NULL;
    OUT(ji_layer_norm(g, IN("m, n", PLAIN), 1, IN("n", UNIT), IN("n", UNIT), 1e-5, &mean, &rstd));
    OUT(mean);
    OUT(rstd);
}

ROW(layer_norm_options, ONLY(F32), NEAR(32, 1)) {
    ji_value x = IN("k, m, n", PLAIN);
    OUT(ji_layer_norm(g, x, 2, NULL, IN("m, n", UNIT), 1e-5, NULL, NULL));
    OUT(ji_layer_norm(g, ji_add(g, x, x), 3, NULL, NULL, 1e-5, NULL, NULL));
    OUT(ji_layer_norm(g, IN("n, 19", PLAIN), 1, WEIGHT("19", UNIT), NULL, 0.25, NULL, NULL));
}

ROW(layer_norm_of_constant_rows, WIDE_FLOATS, EITHER_ZERO) {
    ji_value x = ji_expand(g, IN("m, 1", RANGE(-1000, 1000)), JI_LIST(SIZE("m"), SIZE("n")));
    ji_value mean = NULL;
    OUT(ji_layer_norm(g, x, 1, NULL, NULL, 1e-5, &mean, NULL));
    OUT(mean);
}

ROW(layer_norm_far_from_zero, WIDE_FLOATS, NEAR(32, 1)) {
    OUT(ji_layer_norm(g, IN("m, n", RANGE(100, 101)), 1, NULL, NULL, 1e-5, NULL, NULL));
}

ROW(rms_norm, FLOATS, RELATIVE(16)) {
    OUT(ji_rms_norm(g, IN("m, n", PLAIN), 1, IN("n", PLAIN), 1e-6));
    OUT(ji_rms_norm(g, IN("k, n, 3", PLAIN), 2, NULL, 0.5));
}

/* The CPU takes chains like these whole. Each differs from a norm's in some way. */
ROW(norms_written_out, ONLY(F32), NEAR(32, 64)) {
    ji_value x = IN("m, n", UNIT);
    ji_value row = IN("n", UNIT);
    ji_value low = ji_mean(g, x, JI_LIST(1), true);
    ji_value centred = ji_sub(g, x, low);
    ji_value squares = ji_mean(g, ji_mul(g, centred, centred), JI_LIST(1), true);
    ji_value rest = ji_mean(g, centred, JI_LIST(1), true);
    OUT(ji_add(g, row, ji_mul(g, x, ji_mul(g, squares, ji_sub(g, centred, rest)))));
    OUT(ji_sub(g, row, ji_mul(g, ji_sub(g, ji_sub(g, centred, squares), low), IN("m, 1", UNIT))));
    OUT(ji_add(g, ji_mul(g, ji_sub(g, squares, x), low), x));
    OUT(ji_mul(g, ji_mul(g, centred, squares), IN("m, 1", UNIT)));
    OUT(centred);
}

ROW(scaled_rows_keep_the_sign_of_zero, ONLY(F32), EXACT) {
    ji_value x = IN("m, n", COARSE);
    ji_value total = ji_add(g, ji_sum(g, ji_abs(g, x), JI_LIST(1), true), ji_real(g, 1));
    OUT(ji_mul(g, ji_mul(g, x, total), IN("n", COARSE)));
}

ROW(group_norm, FLOATS, NEAR(32, 1)) {
    ji_value mean = NULL;
    ji_value rstd = NULL;
    OUT(ji_group_norm(g, IN("m, 6, n", PLAIN), 2, IN("6", UNIT), IN("6", UNIT), 1e-5, &mean,
                      &rstd));
    OUT(mean);
    OUT(rstd);
    OUT(ji_group_norm(g, IN("2, 3 * k, 2, m", PLAIN), 3, NULL, NULL, 1e-5, NULL, NULL));
}

ROW(batch_norm, FLOATS, NEAR(8, 4)) {
    ji_value mean = IN("m", UNIT);
    ji_value variance = IN("m", POSITIVE);
    OUT(ji_batch_norm(g, IN("2, m, n", PLAIN), mean, variance, IN("m", UNIT), IN("m", UNIT), 1e-5));
    OUT(ji_batch_norm(g, IN("k, m", PLAIN), mean, variance, NULL, NULL, 0.5));
}

/* ---- Attention */

/* n queries over m keys. */
static void attend(op_case *c, ji_graph *g, ji_dtype dtype, ji_value mask, ji_causal causal) {
    OUT(ji_attention(g, IN("2, n, 5", UNIT), IN("2, m, 5", UNIT), IN("2, m, 3", UNIT), mask, causal,
                     NAN));
}

ROW(attention, FLOATS, NEAR(16, 1)) {
    OUT(ji_attention(g, IN("n, k + 1", UNIT), IN("m, k + 1", UNIT), IN("m, k", UNIT), NULL,
                     JI_CAUSAL_NONE, NAN));
}

ROW(attention_causal, ONLY(BF16) | WIDE_FLOATS, NEAR(16, 1)) {
    attend(c, g, dtype, NULL, JI_CAUSAL_START);
    attend(c, g, dtype, NULL, JI_CAUSAL_END);
}

ROW(attention_masked, ONLY(F16) | WIDE_FLOATS, NEAR(16, 1)) {
    attend(c, g, dtype, op_input(c, JI_BOOL, "n, m", PLAIN), JI_CAUSAL_NONE);
    attend(c, g, dtype, op_input(c, JI_BOOL, "2, 1, m", PLAIN), JI_CAUSAL_END);
    attend(c, g, dtype, IN("2, n, m", UNIT), JI_CAUSAL_NONE);
}

ROW(attention_grouped, ONLY(F32), NEAR(16, 1)) {
    OUT(ji_attention(g, IN("k, 6, m, 4", UNIT), IN("k, 2, n, 4", UNIT), IN("k, 2, n, 2", UNIT),
                     NULL, JI_CAUSAL_NONE, 0.7));
    OUT(ji_attention(g, IN("2, 3, m, 4", UNIT), IN("1, 1, n, 4", UNIT), IN("1, 1, n, 4", UNIT),
                     NULL, JI_CAUSAL_END, -1));
}

ROW(attention_between_ops, ONLY(F32), NEAR(16, 1), .small = true) {
    ji_value heads =
        ji_reshape(g, IN("k, 4 * n, 48", UNIT), JI_LIST(SIZE("k"), SIZE("4 * n"), 6, 8));
    ji_value parts[3] = {NULL};
    ji_split(g, ji_transpose(g, ji_tanh(g, heads), 1, 2), 1, 3, NULL, parts);
    ji_value y = ji_attention(g, parts[0], parts[1], parts[2], NULL, JI_CAUSAL_START, NAN);
    OUT(ji_neg(g, ji_flatten(g, ji_transpose(g, y, 1, 2), 2, 3)));
}

/* ---- Convolution */

ROW(conv_1d, FLOATS, NEAR(1, 0), EITHER_ZERO) {
    OUT(ji_conv(g, IN("m, k + 1, n", COARSE), IN("3, k + 1, 2", COARSE), IN("3", COARSE),
                TEST_WINDOW(.rank = 1)));
}

ROW(conv_2d, ONLY(BF16) | WIDE_FLOATS, NEAR(1, 0), EITHER_ZERO) {
    ji_value x = IN("2, 3, m + 1, n + 1", COARSE);
    OUT(ji_conv(g, x, WEIGHT("5, 3, 3, 3", COARSE), WEIGHT("5", COARSE),
                TEST_WINDOW(.rank = 2, .padding = {1, 1})));
    OUT(ji_conv(g, x, WEIGHT("2, 3, 1, 1", COARSE), NULL, TEST_WINDOW(.rank = 2)));
}

ROW(conv_strided_and_dilated, ONLY(F32), EITHER_ZERO) {
    OUT(ji_conv(g, IN("k, 2, m + 1, n + 3", COARSE), IN("3, 2, 2, 3", COARSE), NULL,
                TEST_WINDOW(.rank = 2, .stride = {2, 3}, .padding = {3, 1}, .dilation = {3, 2})));
}

ROW(conv_grouped, ONLY(F32), EITHER_ZERO) {
    ji_value x = IN("2, 6, m + 1, n + 1", COARSE);
    OUT(ji_conv(g, x, WEIGHT("4, 3, 1, 2", COARSE), NULL, TEST_WINDOW(.rank = 2, .groups = 2)));
    OUT(ji_conv(g, x, IN("6, 1, 3, 3", COARSE), IN("6", COARSE),
                TEST_WINDOW(.rank = 2, .groups = 6, .padding = {1, 1})));
}

ROW(conv_3d, ONLY(F32), EITHER_ZERO) {
    OUT(ji_conv(g, IN("1, 2, k + 1, m + 1, n + 1", COARSE), IN("2, 2, 2, 1, 3", COARSE), NULL,
                TEST_WINDOW(.rank = 3, .stride = {1, 2, 1}, .padding = {1, 0, 1})));
}

ROW(conv_with_dynamic_window, ONLY(F32), EITHER_ZERO) {
    OUT(ji_conv(
        g, IN("1, 2, n + 1", COARSE), IN("m + 1, 2, k + 1", COARSE), NULL,
        TEST_WINDOW(.rank = 1, .stride = {SIZE("m + 1")}, .padding = {SIZE("ceil(k / 2)")})));
}

/* The padding is zero, whatever the op before would make of a zero. */
ROW(conv_between_ops, ONLY(F32), NEAR(16, 8)) {
    ji_value x = ji_cos(g, IN("1, 2, m + 1, n + 1", PLAIN));
    const ji_window *same = TEST_WINDOW(.rank = 2, .padding = {1, 1});
    ji_value y = ji_conv(g, x, WEIGHT("2, 2, 3, 3", UNIT), WEIGHT("2", UNIT), same);
    y = ji_batch_norm(g, y, WEIGHT("2", UNIT), WEIGHT("2", RANGE(1, 2)), NULL, NULL, 1e-5);
    OUT(ji_add(g, ji_conv(g, ji_relu(g, y), WEIGHT("2, 2, 3, 3", UNIT), NULL, same), x));
}

ROW(conv_transpose_1d, FLOATS, NEAR(1, 0), EITHER_ZERO) {
    OUT(ji_conv_transpose(g, IN("m, k + 1, n + 1", COARSE), IN("k + 1, 2, 3", COARSE),
                          IN("2", COARSE), TEST_WINDOW(.rank = 1, .stride = {2})));
}

ROW(conv_transpose_2d, ONLY(F32), EITHER_ZERO) {
    OUT(ji_conv_transpose(g, IN("2, 4, m + 1, n + 3", COARSE), WEIGHT("4, 3, 3, 2", COARSE), NULL,
                          TEST_WINDOW(.rank = 2, .stride = {3, 2}, .padding = {1, 2},
                                      .dilation = {2, 1}, .output_padding = {2, 1}, .groups = 2)));
}

ROW(conv_transpose_3d, ONLY(F32), EITHER_ZERO) {
    OUT(ji_conv_transpose(g, IN("1, 2, k + 1, m + 1, n + 1", COARSE), IN("2, 1, 2, 1, 2", COARSE),
                          NULL, TEST_WINDOW(.rank = 3, .stride = {1, 2, 1})));
}

/* ---- Pooling */

ROW(max_pool_1d, NUMBERS, EITHER_ZERO) {
    OUT_WITH_INDICES(ji_max_pool(g, IN("m, n + 1", RANGE(-99, 9)),
                                 TEST_WINDOW(.rank = 1, .size = {3}, .stride = {2}, .padding = {1}),
                                 &indices));
}

ROW(max_pool_2d, FLOATS, EITHER_ZERO) {
    ji_value x = IN("2, m + 2, n + 2", HOLED);
    OUT_WITH_INDICES(ji_max_pool(g, x, TEST_WINDOW(.rank = 2, .size = {2, 2}), &indices));
    OUT_WITH_INDICES(
        ji_max_pool(g, x,
                    TEST_WINDOW(.rank = 2, .size = {2, 3}, .stride = {3, 2}, .padding = {1, 1},
                                .dilation = {2, 1}, .ceil_mode = true),
                    &indices));
}

/* Padding must lose even to minus infinity. */
ROW(max_pool_of_identities, ONLY(F32), EXACT) {
    ji_value x = ji_sub(g, IN("1, m + 1, n + 1", PLAIN), ji_real(g, INFINITY));
    OUT_WITH_INDICES(
        ji_max_pool(g, x, TEST_WINDOW(.rank = 2, .size = {2, 3}, .padding = {1, 1}), &indices));
}

ROW(max_pool_3d, ONLY(F32), EITHER_ZERO) {
    OUT_WITH_INDICES(ji_max_pool(g, IN("1, k + 1, m + 2, n + 1", COARSE),
                                 TEST_WINDOW(.rank = 3, .size = {1, 2, 2}, .ceil_mode = true),
                                 &indices));
}

ROW(avg_pool, FLOATS, RELATIVE(2), EITHER_ZERO) {
    OUT(ji_avg_pool(g, IN("m, n", COARSE), TEST_WINDOW(.rank = 1, .size = {2})));
    OUT(ji_avg_pool(g, IN("1, k + 1, m + 2, 5", COARSE),
                    TEST_WINDOW(.rank = 3, .size = {1, 2, 3})));
}

ROW(avg_pool_divisors, ONLY(F32), RELATIVE(2), EITHER_ZERO) {
    ji_value x = IN("2, m + 2, n + 2", COARSE);
    for (int32_t options = 0; options < 5; options++)
        OUT(ji_avg_pool(g, x,
                        TEST_WINDOW(.rank = 2, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1},
                                    .ceil_mode = options & 1, .exclude_padding = options & 2,
                                    .divisor = options == 4 ? 5 : 0)));
}

ROW(pool_with_dynamic_window, ONLY(F32), RELATIVE(2), EITHER_ZERO) {
    ji_value x = IN("m, n + k + 1", COARSE);
    const ji_window *window = TEST_WINDOW(.rank = 1, .size = {SIZE("k + 1")}, .ceil_mode = true);
    OUT(ji_avg_pool(g, x, window));
    OUT(ji_max_pool(g, x, window, NULL));
}

ROW(adaptive_max_pool, FLOATS, EITHER_ZERO) {
    OUT_WITH_INDICES(
        ji_adaptive_max_pool(g, IN("2, m + 1, n + 1", HOLED), JI_LIST(2, 5), &indices));
    OUT_WITH_INDICES(
        ji_adaptive_max_pool(g, IN("m, n + 1", COARSE), JI_LIST(SIZE("k + 1")), &indices));
}

ROW(adaptive_avg_pool, FLOATS, RELATIVE(2), EITHER_ZERO) {
    ji_value x = IN("2, m + 1, n + 1", COARSE);
    OUT(ji_adaptive_avg_pool(g, x, JI_LIST(1, 1)));
    OUT(ji_adaptive_avg_pool(g, x, JI_LIST(3, SIZE("k + 1"))));
    OUT(ji_adaptive_avg_pool(g, x, JI_LIST(2, 2, 4)));
}
