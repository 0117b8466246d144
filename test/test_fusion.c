/* How many kernels a graph becomes. Each case is also checked against the reference. */
#include <math.h>
#include <stdio.h>

#include "support.h"

enum {
    MOST_INPUTS = 6
};

/* In a shape, 0 stands for the batch: 5, written in or as a dynamic dimension. */
typedef struct builder {
    ji_graph *g;
    bool is_dynamic;
    int32_t input_count;
    int32_t output_count;
    ji_tensor *inputs[MOST_INPUTS];
} builder;

static const char *const names[] = {"a", "b", "c", "d", "e", "f"};

static ji_value input(builder *b, int32_t rank, const int64_t *given) {
    char text[64] = "";
    int64_t shape[JI_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++) {
        shape[axis] = given[axis] ? given[axis] : 5;
        size_t used = strlen(text);
        const char *format = given[axis] || !b->is_dynamic ? "%s%d" : "%sbatch";
        snprintf(text + used, sizeof text - used, format, axis ? ", " : "", (int)shape[axis]);
    }
    b->inputs[b->input_count] = test_tensor(b->input_count, JI_F32, rank, shape);
    return ji_input(b->g, names[b->input_count++], JI_F32, text);
}

static ji_value weight(builder *b, const char *name, int32_t rank, const int64_t *shape) {
    ji_tensor *tensor = test_tensor((uint64_t)name[0], JI_F32, rank, shape);
    ji_value value = ji_weight(b->g, name, tensor);
    ji_tensor_free(tensor);
    return value;
}

#define IN(...) input(b, JI_LIST(__VA_ARGS__))
#define WEIGHT(name, ...) weight(b, name, JI_LIST(__VA_ARGS__))
#define OUT(value) ji_output(g, names[b->output_count++], value)

typedef struct fusion {
    void (*build)(builder *b, ji_graph *g);
    int64_t kernels;
} fusion;

static void check_fusion(const void *row) {
    const fusion *f = row;
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        builder b = {.g = ji_graph_new(), .is_dynamic = dynamic};
        f->build(&b, b.g);
        ji_settings *settings = ji_settings_new();
        CHECK_OK(ji_settings_set(settings, "fuse", "on"));
        ji_program *program = ji_compile_with(b.g, settings);
        CHECK_OK(program ? JI_OK : ji_last_status());
        test_trial trial = {b.g, b.inputs, {.units = 256, .magnitude = 1}, NULL};
        CHECK_OK(test_check_program(program, &trial));
        CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_KERNELS), f->kernels);
        CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_LAUNCHES), 2 * f->kernels);
        ji_program_free(program);
        ji_settings_free(settings);
        ji_graph_free(b.g);
        test_free_tensors(b.input_count, b.inputs);
    }
}

#define KERNELS(name, count)                                                                       \
    static void build_##name(builder *b, ji_graph *g);                                             \
    TEST_TABLE(name) {                                                                             \
        static const fusion row = {build_##name, count};                                           \
        test_register("fusion/" #name, check_fusion, &row);                                        \
    }                                                                                              \
    static void build_##name(builder *b, ji_graph *g)

KERNELS(multiply_add, 1) {
    ji_value product = ji_mul(g, IN(0, 40), IN(0, 40));
    OUT(ji_add(g, product, IN(0, 40)));
}

KERNELS(sin_relu_cos, 1) {
    ji_value x = ji_relu(g, ji_sin(g, ji_sin(g, ji_sin(g, IN(0, 20)))));
    OUT(ji_cos(g, ji_cos(g, ji_cos(g, x))));
}

KERNELS(softmax, 1) {
    OUT(ji_softmax(g, ji_mul(g, IN(0, 700), ji_real(g, 0.125)), -1));
}

KERNELS(softmax_over_a_middle_axis, 1) {
    OUT(ji_softmax(g, IN(0, 9, 33), 1));
}

KERNELS(residual_and_layer_norm, 1) {
    ji_value mean = NULL;
    ji_value rstd = NULL;
    ji_value sum = ji_add(g, IN(0, 3, 96), IN(0, 3, 96));
    ji_value normed = ji_layer_norm(g, sum, 1, IN(96), WEIGHT("bias", 96), 1e-5, &mean, &rstd);
    ji_value results[] = {normed, sum, mean, rstd};
    for (int32_t i = 0; i < 4; i++)
        OUT(results[i]);
}

KERNELS(linear_bias_gelu, 1) {
    OUT(ji_gelu(g, ji_linear(g, IN(0, 3, 48), WEIGHT("w", 80, 48), WEIGHT("b", 80))));
}

KERNELS(prologue_and_residual_of_a_product, 1) {
    ji_value product = ji_matmul(g, ji_relu(g, IN(0, 24)), ji_neg(g, IN(24, 24)));
    OUT(ji_add(g, product, IN(0, 24)));
}

KERNELS(convolution_batch_norm_relu, 1) {
    ji_value x = ji_conv(g, IN(0, 4, 9, 9), WEIGHT("w", 8, 4, 3, 3), NULL,
                         TEST_WINDOW(.rank = 2, .padding = {1, 1}));
    ji_value variance = ji_exp(g, WEIGHT("v", 8));
    OUT(ji_relu(g, ji_batch_norm(g, x, WEIGHT("m", 8), variance, WEIGHT("s", 8), NULL, 1e-5)));
}

KERNELS(attention_between_its_views, 1) {
    ji_value parts[3];
    ji_split(g, IN(0, 7, 96), -1, 3, NULL, parts);
    for (int32_t i = 0; i < 3; i++)
        parts[i] = ji_transpose(g, ji_reshape(g, parts[i], JI_LIST(-1, 7, 2, 16)), 1, 2);
    ji_value heads = ji_attention(g, parts[0], parts[1], parts[2], NULL, JI_CAUSAL_START, NAN);
    OUT(ji_flatten(g, ji_transpose(g, heads, 1, 2), 2, 3));
}

KERNELS(maps_of_one_input, 1) {
    ji_value x = IN(0, 50);
    OUT(ji_sin(g, x));
    OUT(ji_cos(g, x));
}

KERNELS(reductions_of_one_input, 1) {
    ji_value x = IN(0, 50);
    ji_value indices = NULL;
    OUT(ji_var(g, x, JI_LIST(0), false, 1));
    OUT(ji_mean(g, x, JI_LIST(0), false));
    OUT(ji_max(g, x, 0, false, &indices));
    OUT(indices);
}

KERNELS(reductions_over_different_axes, 2) {
    ji_value x = IN(0, 50);
    OUT(ji_sum(g, x, JI_LIST(0), false));
    OUT(ji_sum(g, x, JI_LIST(1), false));
}

KERNELS(a_picked_log_probability, 1) {
    ji_value x = IN(0, 300);
    ji_value labels = ji_cast(g, ji_mul(g, ji_abs(g, IN(0, 1)), ji_int(g, 256)), JI_I64);
    OUT(ji_gather(g, ji_log_softmax(g, x, 1), 1, labels));
}

KERNELS(a_value_read_at_other_points, 2) {
    ji_value x = ji_exp(g, IN(0, 30));
    OUT(ji_add(g, x, ji_flip(g, x, JI_LIST(1))));
}

KERNELS(dead_code_and_frozen_values, 1) {
    ji_value x = IN(0, 16);
    ji_sort(g, x, 1, false, NULL);
    OUT(ji_mul(g, x, ji_softmax(g, ji_cumsum(g, WEIGHT("w", 16), 0), 0)));
}

KERNELS(updates_in_place, 1) {
    ji_value moment = IN(0, 16);
    ji_value value = IN(0, 16);
    ji_value next = ji_add(g, ji_mul(g, moment, ji_real(g, 0.5)), IN(0, 16));
    ji_update(g, moment, next);
    ji_update(g, value, ji_sub(g, value, next));
}

KERNELS(a_cache_is_not_copied, 2) {
    ji_value cache = IN(0, 40, 8);
    ji_value longer = ji_slice_scatter(g, cache, ji_sin(g, IN(0, 2, 8)), 1, 11, 1);
    ji_update(g, cache, longer);
    OUT(ji_sum(g, ji_narrow(g, longer, 1, 0, 13), JI_LIST(1), false));
}

/* ---- What the kernels hold */

static int32_t occurrences(const char *text, const char *part) {
    int32_t count = 0;
    for (text = strstr(text, part); text; text = strstr(text + 1, part))
        count++;
    return count;
}

static ji_program *run_once(ji_graph *g, ji_tensor *x) {
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "fuse", "on"));
    ji_program *program = ji_compile_with(g, settings);
    CHECK_OK(test_check_program(program, &(test_trial){g, &x, TEST_CLOSE, NULL}));
    ji_settings_free(settings);
    ji_tensor_free(x);
    ji_graph_free(g);
    return program;
}

TEST(fusion_computes_equal_values_once_and_folds_constants) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "4, 600");
    ji_value same = ji_transpose(g, ji_tanh(g, ji_transpose(g, x, 0, 1)), 0, 1);
    ji_value six = ji_mul(g, ji_full(g, JI_LIST(600), ji_int(g, 2), JI_F32), ji_real(g, 3));
    ji_output(g, "y", ji_add(g, ji_add(g, ji_tanh(g, x), same), six));
    ji_program *program = run_once(g, test_tensor(1, JI_F32, JI_LIST(4, 600)));
    const char *source = ji_program_source(program, 0);
    CHECK_EQUAL(occurrences(source, "tanh_f32("), 1);
    CHECK_EQUAL(occurrences(source, "mul_"), 0);
    CHECK_CONTAINS(source, "/* 6.0 */");
    CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_BYTES_MOVED), 2 * 2 * 4 * 600 * 4);
    ji_program_free(program);
}

TEST(fusion_equal_kernels_share_their_code) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "8, 8");
    for (int32_t i = 0; i < 10; i++)
        x = ji_softmax(g, ji_transpose(g, x, 0, 1), 1);
    ji_output(g, "y", x);
    ji_program *program = run_once(g, test_tensor(1, JI_F32, JI_LIST(8, 8)));
    CHECK(ji_counter_value(program, JI_COUNTER_KERNELS) >= 10);
    CHECK(occurrences(ji_program_source(program, 0), "/* kernel_") <= 4);
    ji_program_free(program);
}

TEST(fusion_takes_a_very_long_chain) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_I32, "?, ?");
    ji_value y = x;
    for (int32_t i = 0; i < 10000; i++)
        y = ji_bitwise_xor(g, ji_add(g, y, y), x);
    ji_output(g, "y", y);
    ji_program *program = run_once(g, test_tensor(1, JI_I32, JI_LIST(3, 5)));
    CHECK(ji_counter_value(program, JI_COUNTER_KERNELS) < 1000);
    ji_program_free(program);
}

TEST(fusion_takes_a_transposed_operand_too_large_for_the_caches) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n, n");
    ji_output(g, "y", ji_sub(g, x, ji_transpose(g, x, 0, 1)));
    ji_program *program = run_once(g, test_tensor(1, JI_F32, JI_LIST(1031, 1031)));
    CHECK_CONTAINS(ji_program_source(program, 0), "fetch_beside(");
    ji_program_free(program);
}
