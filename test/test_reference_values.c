/* Holds the reference interpreter to values that eager PyTorch 2.10 gave for the same calls. */
#include <math.h>
#include <stdlib.h>

#include "ir/graph.h"
#include "support.h"

static ji_graph *g;

static void start(void) {
    g = ji_graph_new();
}

static void finish(void) {
    ji_graph_free(g);
}

static ji_value constant_of(ji_tensor *tensor) {
    ji_value value = ji_constant(g, tensor);
    ji_tensor_free(tensor);
    return value;
}

static ji_value vector_of(ji_dtype dtype, int32_t count, const double *values) {
    return constant_of(test_tensor_of(dtype, JI_LIST(count), count, values));
}

/* (arange(count) * 7 % 11 - 5).float().reshape(shape) */
static ji_value mixed(int32_t rank, const int64_t *shape) {
    ji_tensor *tensor = test_tensor(0, JI_F32, rank, shape);
    for (int64_t i = 0; i < ji_tensor_count(tensor); i++)
        test_set(tensor, i, (double)(i * 7 % 11 - 5));
    return constant_of(tensor);
}

static ji_tensor *tensor_like(ji_dtype dtype, const char *shape, int32_t count,
                              const double *values) {
    int64_t sizes[JI_MAX_RANK];
    int32_t rank = 0;
    for (char *end = NULL; *shape; shape = end + (*end == ','))
        sizes[rank++] = strtoll(shape, &end, 10);
    return test_tensor_of(dtype, rank, sizes, count, values);
}

static void expect(int line, ji_value value, test_tolerance tolerance, ji_tensor *expected) {
    enum {
        MOST_OUTPUTS = 26
    };
    ji_tensor *outputs[MOST_OUTPUTS] = {NULL};
    int32_t count = g->outputs.count + 1;
    CHECK(count <= MOST_OUTPUTS);
    ji_output(g, (char[]){(char)('a' + count - 1), '\0'}, value);
    CHECK_OK(ji_reference_run(g, 0, NULL, count, outputs));
    const char *difference = test_difference(outputs[count - 1], expected, tolerance);
    if (difference)
        test_fail(__FILE__, line, "%s", difference);
    test_free_tensors(count, outputs);
    ji_tensor_free(expected);
}

#define ROW(dtype, ...) vector_of(JI_##dtype, TEST_REALS(__VA_ARGS__))
#define MIXED(...) mixed(JI_LIST(__VA_ARGS__))
#define EXPECT_WITHIN(tolerance, value, dtype, shape, ...)                                         \
    expect(__LINE__, value, tolerance, tensor_like(JI_##dtype, shape, TEST_REALS(__VA_ARGS__)))
#define EXPECT(...) EXPECT_WITHIN(TEST_EXACT, __VA_ARGS__)
#define EXPECT_NEAR(...) EXPECT_WITHIN(((test_tolerance){.units = 8, .magnitude = 1}), __VA_ARGS__)

TEST(reference_integer_division) {
    start();
    ji_value a = ROW(I32, 11, -11, 11, -11, -12, -2147483648);
    ji_value b = ROW(I32, 4, 4, -4, -4, 4, -1);
    EXPECT(ji_floor_div(g, a, b), I32, "6", 2, -3, -3, 2, -3, -2147483648);
    EXPECT(ji_remainder(g, a, b), I32, "6", 3, 1, -1, -3, 0, 0);
    EXPECT(ji_trunc_div(g, a, ji_int(g, -4)), I32, "6", -2, 2, -2, 2, 3, 536870912);
    EXPECT(ji_fmod(g, a, ji_int(g, -4)), I32, "6", 3, -3, 3, -3, 0, 0);
    finish();
}

TEST(reference_real_division) {
    start();
    ji_value a = ROW(F32, 2, -2, 7.5, -3, 1, -0.0);
    ji_value b = ROW(F32, 0.1, 0.1, -2, INFINITY, 0, 3);
    EXPECT(ji_floor_div(g, a, b), F32, "6", 19, -20, -4, -1, INFINITY, -0.0);
    EXPECT(ji_trunc_div(g, a, b), F32, "6", 20, -20, -3, -0.0, INFINITY, -0.0);
    EXPECT(ji_remainder(g, a, b), F32, "6", 0.09999997, 2.9802322e-08, -0.5, INFINITY, NAN, -0.0);
    EXPECT(ji_fmod(g, a, b), F32, "6", 0.09999997, -0.09999997, 1.5, -3, NAN, -0.0);
    finish();
}

TEST(reference_integers_wrap) {
    start();
    ji_value a = ROW(I8, -128, 127, -1, 3, 1, 2);
    ji_value b = ROW(I8, 1, 2, -3, 5, -2, 9);
    EXPECT(ji_abs(g, a), I8, "6", -128, 127, 1, 3, 1, 2);
    EXPECT(ji_mul(g, a, b), I8, "6", -128, -2, 3, 15, -2, 18);
    EXPECT(ji_pow(g, a, b), I8, "6", -128, 1, -1, -13, 1, 0);
    EXPECT(ji_shift_left(g, a, b), I8, "6", 0, -4, 0, 96, 0, 0);
    EXPECT(ji_shift_right(g, a, b), I8, "6", -64, 31, -1, 0, 0, 0);
    EXPECT(ji_cast(g, a, JI_U8), U8, "6", 128, 127, 255, 3, 1, 2);
    EXPECT(ji_sum(g, a, 0, NULL, false), I64, "", 4);
    finish();
}

TEST(reference_nan_in_pointwise_ops) {
    start();
    ji_value a = ROW(F32, NAN, 2, -0.5, -INFINITY);
    ji_value b = ROW(F32, 1, NAN, -1, 0);
    EXPECT(ji_maximum(g, a, b), F32, "4", NAN, NAN, -0.5, 0);
    EXPECT(ji_fmin(g, a, b), F32, "4", 1, 2, -1, -INFINITY);
    EXPECT(ji_relu(g, a), F32, "4", NAN, 2, 0, 0);
    EXPECT(ji_sign(g, a), F32, "4", 0, 1, -1, -1);
    EXPECT(ji_round(g, a), F32, "4", NAN, 2, -0.0, -INFINITY);
    EXPECT(ji_clamp(g, a, b, ji_int(g, 1)), F32, "4", NAN, NAN, -0.5, 0);
    EXPECT(ji_cast(g, b, JI_BOOL), BOOL, "4", 1, 1, 1, 0);
    finish();
}

TEST(reference_special_functions) {
    start();
    ji_value x = ROW(F64, -2.5, -1, 0, 1e-9, 0.999, 40);
    EXPECT_NEAR(ji_digamma(g, x), F64, "6", 1.1031566406452433, NAN, -INFINITY, -1000000000.5772157,
                -0.5788618021086457, 3.6763273740348428);
    EXPECT_NEAR(ji_lgamma(g, x), F64, "6", -0.05624371649767405, INFINITY, INFINITY,
                20.723265836369194, 0.0005780385328913802, 106.63176026064346);
    EXPECT_NEAR(ji_erfinv(g, x), F64, "6", NAN, -INFINITY, 0, 8.86226925452758e-10,
                2.3267537655135246, NAN);
    EXPECT_NEAR(ji_gelu(g, x), F64, "6", -0.015524163314440398, -0.15865525393145702, 0,
                5.000000003989423e-10, 0.840261551704323, 40);
    EXPECT_NEAR(ji_gelu_tanh(g, x), F64, "6", -0.015084266089998577, -0.15880800939172324, 0,
                5.000000003989423e-10, 0.840109147718837, 40);
    EXPECT_NEAR(ji_softplus(g, x, 2, 1), F64, "6", 0.003357674244559034, 0.06346400552148625,
                0.34657359027997264, 0.34657359077997263, 0.999, 40);
    EXPECT_NEAR(ji_elu(g, x, 2), F64, "6", -1.8358300027522025, -1.2642411176571153, 0, 1e-09,
                0.999, 40);
    finish();
}

TEST(reference_numbers_meet_16_bit_floats) {
    start();
    ji_value x = ROW(F16, 0.1, 3, 1000);
    EXPECT(ji_mul(g, x, ji_real(g, 0.1)), F16, "3", 0.009995, 0.3, 100);
    EXPECT(ji_eq(g, x, ji_real(g, 0.1)), BOOL, "3", 1, 0, 0);
    EXPECT(ji_cast(g, ji_cast(g, x, JI_BF16), JI_F32), F32, "3", 0.100097656, 3, 1000);
    finish();
}

TEST(reference_extremes) {
    start();
    ji_value ties = ROW(F32, 1, 3, 3, 1);
    ji_value holed = ROW(F32, 1, NAN, 5, NAN);
    ji_value indices = NULL;
    EXPECT(ji_max(g, ties, 0, false, &indices), F32, "", 3);
    EXPECT(indices, I64, "", 1);
    EXPECT(ji_min(g, holed, 0, true, &indices), F32, "1", NAN);
    EXPECT(indices, I64, "1", 1);
    EXPECT(ji_cummax(g, ties, 0, &indices), F32, "4", 1, 3, 3, 3);
    EXPECT(indices, I64, "4", 0, 1, 2, 2);
    EXPECT(ji_cummin(g, holed, 0, &indices), F32, "4", 1, NAN, NAN, NAN);
    EXPECT(indices, I64, "4", 0, 1, 1, 3);
    EXPECT(ji_sort(g, holed, 0, false, &indices), F32, "4", 1, 5, NAN, NAN);
    EXPECT(indices, I64, "4", 0, 2, 1, 3);
    EXPECT(ji_sort(g, ties, 0, true, &indices), F32, "4", 3, 3, 1, 1);
    EXPECT(indices, I64, "4", 1, 2, 0, 3);
    finish();
}

TEST(reference_reductions) {
    start();
    ji_value x = MIXED(2, 3, 2);
    ji_value empty = MIXED(0, 2);
    EXPECT(ji_sum(g, x, JI_LIST(0, -1), true), F32, "1, 3, 1", 1, 2, -8);
    EXPECT_NEAR(ji_var(g, x, JI_LIST(1), false, 1), F32, "2, 2", 9, 16.333334, 16.333334,
                16.333334);
    EXPECT_NEAR(ji_logsumexp(g, x, JI_LIST(0, 1), false), F32, "2", 4.0577617, 5.1758347);
    EXPECT(ji_cumsum(g, x, 1), F32, "2, 3, 2", -5, 2, -7, 7, -6, 4, 4, 0, 0, 3, -1, -2);
    EXPECT(ji_prod(g, empty, JI_LIST(0), false), F32, "2", 1, 1);
    EXPECT(ji_mean(g, empty, JI_LIST(0), false), F32, "2", NAN, NAN);
    EXPECT(ji_logsumexp(g, empty, JI_LIST(0), false), F32, "2", -INFINITY, -INFINITY);
    finish();
}

TEST(reference_infinities_in_softmax) {
    start();
    ji_value masked = ROW(F32, -INFINITY, -INFINITY, 1, 2);
    ji_value infinite = ROW(F32, 1, INFINITY, INFINITY);
    EXPECT_NEAR(ji_softmax(g, masked, 0), F32, "4", 0, 0, 0.26894143, 0.7310586);
    EXPECT_NEAR(ji_log_softmax(g, masked, 0), F32, "4", -INFINITY, -INFINITY, -1.3132616,
                -0.31326166);
    EXPECT_NEAR(ji_logcumsumexp(g, masked, 0), F32, "4", -INFINITY, -INFINITY, 1, 2.3132617);
    EXPECT(ji_softmax(g, infinite, 0), F32, "3", NAN, NAN, NAN);
    EXPECT(ji_logcumsumexp(g, infinite, 0), F32, "3", 1, INFINITY, INFINITY);
    finish();
}

TEST(reference_padding) {
    start();
    ji_value x = MIXED(1, 5);
    EXPECT(ji_pad(g, x, JI_LIST(2, 1), JI_PAD_CONSTANT, NULL), F32, "1, 8", 0, 0, -5, 2, -2, 5, 1,
           0);
    EXPECT(ji_pad(g, x, JI_LIST(-2, 3), JI_PAD_CONSTANT, NULL), F32, "1, 6", -2, 5, 1, 0, 0, 0);
    EXPECT(ji_pad(g, x, JI_LIST(2, 1), JI_PAD_REFLECT, NULL), F32, "1, 8", -2, 2, -5, 2, -2, 5, 1,
           5);
    EXPECT(ji_pad(g, x, JI_LIST(-2, 3), JI_PAD_REFLECT, NULL), F32, "1, 6", -2, 5, 1, 5, -2, 2);
    EXPECT(ji_pad(g, x, JI_LIST(2, 1), JI_PAD_REPLICATE, NULL), F32, "1, 8", -5, -5, -5, 2, -2, 5,
           1, 1);
    EXPECT(ji_pad(g, x, JI_LIST(-2, 3), JI_PAD_REPLICATE, NULL), F32, "1, 6", -2, 5, 1, 1, 1, 1);
    EXPECT(ji_pad(g, x, JI_LIST(2, 1), JI_PAD_CIRCULAR, NULL), F32, "1, 8", 5, 1, -5, 2, -2, 5, 1,
           -5);
    EXPECT(ji_pad(g, x, JI_LIST(-2, 3), JI_PAD_CIRCULAR, NULL), F32, "1, 6", -2, 5, 1, -2, 5, 1);
    finish();
}

TEST(reference_views) {
    start();
    ji_value x = MIXED(2, 3);
    EXPECT(ji_repeat(g, x, JI_LIST(1, 1, 2)), F32, "1, 2, 6", -5, 2, -2, -5, 2, -2, 5, 1, -3, 5, 1,
           -3);
    EXPECT(ji_slice(g, x, 1, -9, JI_END, 2), F32, "2, 2", -5, -2, 5, -3);
    EXPECT(ji_unfold(g, x, 0, 2, 1, 1), F32, "1, 3, 2", -5, 5, 2, 1, -2, -3);
    EXPECT(ji_permute(g, ji_unfold(g, x, 1, 2, 1, 1), JI_LIST(2, 0, 1)), F32, "2, 2, 2", -5, 2, 5,
           1, 2, -2, 1, -3);
    EXPECT(ji_as_strided(g, x, JI_LIST(2, 2), (ji_size[]){1, 3}, 1), F32, "2, 2", 2, 1, -2, -3);
    finish();
}

TEST(reference_indexing) {
    start();
    ji_value x = MIXED(2, 3, 2);
    ji_value i = ROW(I64, -1, 0, 1);
    ji_value j = ROW(I64, 1, 1, 0);
    ji_value v = ROW(F32, 4, 5, 6);
    EXPECT(ji_index(g, x, JI_VALUES(NULL, i, j)), F32, "2, 3", -3, 2, -2, -5, 0, -4);
    EXPECT(ji_index(g, x, JI_VALUES(i, NULL, j)), F32, "3, 3", 0, 3, -5, 2, 5, -3, 4, -4, -1);
    EXPECT(ji_index_put(g, x, JI_VALUES(i, NULL, j), v, JI_COMBINE_REPLACE), F32, "2, 3, 2", -5, 4,
           -2, 5, 1, 6, 4, 4, 5, 5, 6, 6);
    EXPECT(ji_index_put(g, v, JI_VALUES(j), v, JI_COMBINE_ADD), F32, "3", 10, 14, 6);
    EXPECT(ji_scatter(g, v, 0, j, v, JI_COMBINE_MUL), F32, "3", 24, 100, 6);
    EXPECT(ji_nonzero(g, i), I64, "2, 1", 0, 2);
    finish();
}

TEST(reference_norms) {
    start();
    ji_value x = MIXED(1, 4, 2);
    ji_value w = MIXED(4);
    ji_value v = ROW(F32, 1, 2, 3, 4);
    EXPECT_NEAR(ji_layer_norm(g, x, 2, NULL, NULL, 0.5, NULL, NULL), F32, "1, 4, 2", -1.5874507,
                0.52915025, -0.680336, 1.4362649, 0.22677867, -0.98270756, 1.1338934, -0.0755929);
    EXPECT_NEAR(ji_rms_norm(g, w, 1, v, 0.5), F32, "4", -1.2909944, 1.0327955, -1.5491934,
                5.1639776);
    EXPECT_NEAR(ji_group_norm(g, x, 2, w, v, 0.5, NULL, NULL), F32, "1, 4, 2", 7.4549723,
                -1.5819888, 0.96720445, 4.581989, 2.6151, 5.694301, 10.735752, 3.0377498);
    EXPECT_NEAR(ji_batch_norm(g, x, w, v, v, w, 0.5), F32, "1, 4, 2", -5, 0.71547586, -3.0596442,
                5.794733, 2.810702, -3.6035674, 3.1143818, -4.428091);
    finish();
}

TEST(reference_products) {
    start();
    ji_value a = MIXED(2, 1, 1, 3);
    ji_value b = MIXED(2, 3, 2);
    ji_value v = MIXED(3);
    EXPECT(ji_matmul(g, a, b), F32, "2, 2, 1, 2", 19, 6, -26, 16, -30, 24, 19, 18);
    EXPECT(ji_matmul(g, v, b), F32, "2, 2", 19, 6, -26, 16);
    EXPECT(ji_linear(g, b, MIXED(1, 2), MIXED(1)), F32, "2, 3, 1", 24, 15, -16, -25, 21, -10);
    finish();
}

TEST(reference_convolution) {
    start();
    ji_value x = MIXED(1, 2, 3, 3);
    ji_value w = MIXED(2, 1, 2, 2);
    ji_value line = MIXED(1, 4, 2);
    EXPECT(ji_conv(g, x, w, MIXED(2),
                   TEST_WINDOW(.rank = 2, .stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2},
                               .groups = 2)),
           F32, "1, 2, 2, 1", -5, -64, 14, -7);
    EXPECT(ji_conv_transpose(g, x, w, NULL, TEST_WINDOW(.rank = 2, .padding = {1, 0})), F32,
           "1, 1, 2, 4", -1, -36, 22, -31, -21, 17, 64, -35);
    EXPECT(ji_conv_transpose(g, line, MIXED(4, 2, 2), MIXED(4),
                             TEST_WINDOW(.rank = 1, .stride = {3}, .padding = {1}, .dilation = {2},
                                         .output_padding = {1}, .groups = 2)),
           F32, "1, 4, 5", -5, -9, -10, -5, -16, 2, -23, 18, 2, 12, -2, -7, 10, -2, -11, 5, 4, 8, 5,
           20);
    finish();
}

TEST(reference_pooling) {
    start();
    ji_value x = MIXED(1, 2, 4);
    ji_value holed = ROW(F32, 3, 3, NAN, NAN, -INFINITY);
    ji_value indices = NULL;
    EXPECT(ji_avg_pool(g, x,
                       TEST_WINDOW(.rank = 2, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1},
                                   .ceil_mode = true)),
           F32, "1, 2, 3", -0.5555556, 0.6666667, 0.8333333, -0.33333334, 0.16666667, 0);
    EXPECT(ji_avg_pool(g, x,
                       TEST_WINDOW(.rank = 2, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1},
                                   .ceil_mode = true, .exclude_padding = true)),
           F32, "1, 2, 3", -1.25, 1, 2.5, -1, 0.33333334, 0);
    EXPECT(ji_avg_pool(g, x,
                       TEST_WINDOW(.rank = 2, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1},
                                   .divisor = 4)),
           F32, "1, 1, 2", -1.25, 1.5);
    EXPECT(ji_max_pool(g, holed, TEST_WINDOW(.rank = 1, .size = {2}, .ceil_mode = true), &indices),
           F32, "3", 3, NAN, -INFINITY);
    EXPECT(indices, I64, "3", 0, 3, 4);
    EXPECT(ji_adaptive_max_pool(g, x, JI_LIST(1, 3), &indices), F32, "1, 1, 3", 2, 4, 5);
    EXPECT(indices, I64, "1, 1, 3", 1, 6, 3);
    EXPECT(ji_adaptive_avg_pool(g, x, JI_LIST(3, 3)), F32, "1, 3, 3", -1.5, 0, 1.5, -1.25, 0.25,
           1.75, -1, 0.5, 2);
    finish();
}

TEST(reference_attention) {
    start();
    ji_value q = MIXED(4, 2, 1);
    ji_value k = MIXED(2, 3, 1);
    ji_value blind = ROW(BOOL, 0, 0, 0);
    EXPECT_NEAR(ji_attention(g, q, k, k, NULL, JI_CAUSAL_START, 0.1), F32, "4, 2, 1", -5, 0.6152872,
                -5, 1.7948143, 5, 1.9259009, 5, 3);
    EXPECT_NEAR(ji_attention(g, q, k, k, NULL, JI_CAUSAL_END, 0.1), F32, "4, 2, 1", -4.7948146,
                -0.07762295, -3.6152873, 1.3541812, 3.3947506, -1.613044, 4.3280735, 1);
    EXPECT_NEAR(ji_attention(g, q, k, k, blind, JI_CAUSAL_NONE, NAN), F32, "4, 2, 1", 0, 0, 0, 0, 0,
                0, 0, 0);
    finish();
}
