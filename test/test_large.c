/* Sizes at which a device changes its method: long rows, split reductions, squares, long sorts. */
#include <stdio.h>

#include "support.h"

typedef struct large_case {
    const char *name;
    ji_value (*record)(ji_graph *g, ji_value x);
    ji_dtype dtype;
    int64_t shape[2];
} large_case;

static ji_value map(ji_graph *g, ji_value x) {
    return ji_mul(g, ji_relu(g, x), ji_narrow(g, x, 1, 0, 1));
}

static ji_value transpose(ji_graph *g, ji_value x) {
    return ji_neg(g, ji_transpose(g, x, 0, 1));
}

/* Two transposed operands, one of them backwards, in a kernel with several passes. */
static ji_value transposed_rows(ji_graph *g, ji_value x) {
    ji_value turned = ji_transpose(g, x, 0, 1);
    ji_value both = ji_add(g, turned, ji_flip(g, turned, JI_LIST(1)));
    return ji_log_softmax(g, both, 1);
}

/* Each matrix ends in the middle of a band. */
static ji_value transposed_batches(ji_graph *g, ji_value x) {
    ji_value batches = ji_reshape(g, x, JI_LIST(3, -1, ji_size_of(g, x, 1)));
    return ji_neg(g, ji_transpose(g, batches, 1, 2));
}

/* Shallow, so that its epilogue takes whole rows. */
static ji_value wide_product(ji_graph *g, ji_value x) {
    ji_value left = ji_narrow(g, x, 1, 0, 3);
    ji_value right = ji_narrow(g, ji_narrow(g, x, 0, 0, 3), 1, 0, 1100);
    return ji_relu(g, ji_add(g, ji_matmul(g, left, right), ji_narrow(g, right, 0, 1, 1)));
}

static ji_value softmax(ji_graph *g, ji_value x) {
    return ji_log_softmax(g, x, 1);
}

static ji_value layer_norm(ji_graph *g, ji_value x) {
    return ji_layer_norm(g, x, 1, NULL, NULL, 1e-5, NULL, NULL);
}

/* A row's maximum is an output, and is also what a later pass folds. */
static ji_value folded_again(ji_graph *g, ji_value x) {
    ji_value top = ji_amax(g, x, JI_LIST(1), true);
    ji_value spread = ji_expand(g, top, JI_LIST(ji_size_of(g, x, 0), ji_size_of(g, x, 1)));
    ji_output(g, "top", top);
    return ji_sub(g, x, ji_sum(g, spread, JI_LIST(1), true));
}

static ji_value row_sum(ji_graph *g, ji_value x) {
    return ji_sum(g, x, JI_LIST(1), false);
}

static ji_value argmax(ji_graph *g, ji_value x) {
    return ji_argmax(g, ji_cumsum(g, x, 0), 1, false);
}

static ji_value column_variance(ji_graph *g, ji_value x) {
    return ji_var(g, x, JI_LIST(0), false, 1);
}

static ji_value scan(ji_graph *g, ji_value x) {
    return ji_cumsum(g, x, 1);
}

static ji_value argsort(ji_graph *g, ji_value x) {
    ji_value indices = NULL;
    ji_sort(g, x, 1, true, &indices);
    return indices;
}

/* Thousands of writes go to each of a few places. */
static ji_value scatters(ji_graph *g, ji_value x) {
    ji_value places = ji_cast(g, ji_mul(g, ji_abs(g, x), ji_int(g, 4)), JI_I64);
    ji_value source = ji_flip(g, x, JI_LIST(1));
    for (ji_combine combine = JI_COMBINE_REPLACE; combine <= JI_COMBINE_ADD; combine++)
        x = ji_scatter(g, x, 1, places, source, combine);
    return ji_scatter(g, x, 1, places, source, JI_COMBINE_MAX);
}

static const large_case cases[] = {
    {"map", map, JI_F16, {1001, 37}},
    {"transpose", transpose, JI_F32, {130, 201}},
    {"bands", transpose, JI_F32, {531, 333}},
    {"widest_bands", transpose, JI_I32, {16000, 37}},
    {"too_wide_for_bands", transpose, JI_F32, {16001, 17}},
    {"bands_read_again", transposed_rows, JI_F32, {601, 150}},
    {"bands_in_batches", transposed_batches, JI_F32, {3 * 211, 75}},
    {"wide_product", wide_product, JI_F32, {70, 1100}},
    {"short_rows", softmax, JI_BF16, {50, 300}},
    {"narrowed_rows", layer_norm, JI_F16, {40, 1023}},
    {"skewed_rows", softmax, JI_BF16, {7, 9003}},
    {"skewed_rows_folded_again", folded_again, JI_F32, {7, 9003}},
    {"rows_in_registers", layer_norm, JI_F32, {5, 5000}},
    {"long_rows", softmax, JI_F32, {3, 40001}},
    {"split_rows", row_sum, JI_F32, {2, 300001}},
    {"split_argmax", argmax, JI_F32, {3, 100000}},
    {"split_columns", column_variance, JI_F32, {20000, 41}},
    {"scan", scan, JI_F32, {3, 9001}},
    {"sort", argsort, JI_F32, {5, 1000}},
    {"long_sort", argsort, JI_F16, {2, 9001}},
    {"scatters", scatters, JI_F32, {3, 9001}},
};

/* Multiples of a quarter keep the sums exact, in whatever order they are taken. */
static void check_case(const void *row) {
    const large_case *c = row;
    char fixed[64];
    snprintf(fixed, sizeof fixed, "%d, %d", (int)c->shape[0], (int)c->shape[1]);
    ji_tensor *x = test_tensor_with(&(test_random){1}, c->dtype, 2, c->shape, TEST_CONTIGUOUS,
                                    (test_values){.low = -2, .high = 2, .grid = 0.25});
    for (int32_t is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        ji_graph *g = ji_graph_new();
        ji_output(g, "y", c->record(g, ji_input(g, "x", c->dtype, is_dynamic ? "m, n" : fixed)));
        test_compile_and_check(g, &x, TEST_CLOSE);
        ji_graph_free(g);
    }
    ji_tensor_free(x);
}

TEST_TABLE(large_cases) {
    for (const large_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        char name[64];
        snprintf(name, sizeof name, "large/%s", c->name);
        test_register(name, check_case, c);
    }
}
