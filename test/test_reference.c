/* How the reference interpreter binds inputs, fails and writes back, and that the comparison which
 * every other test leans on can tell tensors apart. */
#include <math.h>

#include "support.h"

/* Runs a graph that has one output, and drops that. */
static ji_status run_on(ji_graph *g, int32_t count, ji_tensor **inputs) {
    ji_tensor *output = NULL;
    ji_status status = ji_reference_run(g, count, inputs, 1, &output);
    CHECK((status == JI_OK) == (output != NULL));
    ji_tensor_free(output);
    test_free_tensors(count, inputs);
    return status;
}

#define RUN_ON(g, ...) run_on(g, TENSOR_COUNT(__VA_ARGS__), (ji_tensor *[]){__VA_ARGS__})
#define TENSOR_COUNT(...) (int32_t)(sizeof((ji_tensor *[]){__VA_ARGS__}) / sizeof(ji_tensor *))
#define F32(...) test_tensor(1, JI_F32, JI_LIST(__VA_ARGS__))
#define NUMBER(value) test_tensor_of(JI_I64, 0, NULL, TEST_REALS(value))

static void check_values(ji_tensor *tensor, int32_t count, const double *values) {
    CHECK_EQUAL(ji_tensor_count(tensor), count);
    for (int32_t i = 0; i < count; i++)
        if (test_get(tensor, i) != values[i])
            FAIL("element %d is %.17g, not %.17g", i, test_get(tensor, i), values[i]);
    ji_tensor_free(tensor);
}

TEST(reference_checks_inputs) {
    ji_graph *g = ji_graph_new();
    ji_dim(g, "n", 1, 8);
    ji_value a = ji_input(g, "a", JI_F32, "2 * n + 1");
    ji_output(g, "y", ji_add(g, a, ji_input(g, "b", JI_F32, "?")));
    CHECK_OK(RUN_ON(g, F32(7), F32(7)));
    CHECK_OK(RUN_ON(g, F32(17), F32(1)));
    CHECK_ERROR(RUN_ON(g, F32(19), F32(1)), JI_ERROR_SHAPE, "'n' is 9, outside its range [1, 8]");
    CHECK_ERROR(RUN_ON(g, F32(8), F32(1)), JI_ERROR_SHAPE, "axis 0 of input 'a' is 8");
    CHECK_ERROR(RUN_ON(g, F32(7), F32(6)), JI_ERROR_SHAPE, "broadcast");
    CHECK_ERROR(RUN_ON(g, F32(7, 1), F32(7)), JI_ERROR_SHAPE, "rank 2");
    CHECK_ERROR(RUN_ON(g, F32(7), NUMBER(1)), JI_ERROR_TYPE, "'b' is i64");
    CHECK_ERROR(RUN_ON(g, F32(7), NULL), JI_ERROR_ARGUMENT, "'b' is NULL");
    CHECK_ERROR(RUN_ON(g, F32(7)), JI_ERROR_ARGUMENT, "2 inputs");
    ji_graph_free(g);
}

TEST(reference_traces_types_and_sizes_from_data) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_ANY_DTYPE, NULL);
    ji_size found = ji_size_of(g, ji_nonzero(g, x), 0);
    ji_size top = ji_item(g, ji_amax(g, x, 0, NULL, false), 0, 9);
    ji_output(g, "y", ji_arange(g, found, top, ji_size_of(g, x, -1), JI_ANY_DTYPE));
    ji_tensor *input = test_tensor_of(JI_U8, JI_LIST(2, 2), TEST_REALS(0, 9, 1, 1));
    ji_tensor *y = NULL;
    CHECK_OK(ji_reference_run(g, 1, &input, 1, &y));
    check_values(y, TEST_REALS(3, 5, 7));
    test_set(input, 0, 10);
    CHECK_ERROR(RUN_ON(g, input), JI_ERROR_SHAPE, "is 10, outside");
    ji_graph_free(g);
}

TEST(reference_reports_only_faults_that_reach_a_result) {
    ji_graph *g = ji_graph_new();
    ji_value i = ji_input(g, "i", JI_I64, "");
    ji_floor_div(g, i, ji_sub(g, i, i));
    ji_value picked = ji_index(g, ji_arange(g, 0, 3, 1, JI_I64), JI_VALUES(i));
    ji_output(g, "y", ji_neg(g, ji_remainder(g, i, picked)));
    CHECK_OK(RUN_ON(g, NUMBER(-1)));
    CHECK_ERROR(RUN_ON(g, NUMBER(3)), JI_ERROR_INDEX, "index 3");
    CHECK_ERROR(RUN_ON(g, NUMBER(-4)), JI_ERROR_INDEX, "index -4");
    CHECK_ERROR(RUN_ON(g, NUMBER(-3)), JI_ERROR_ARITHMETIC, "zero");
    ji_graph_free(g);
}

TEST(reference_cannot_call_the_host) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "2");
    ji_output(g, "y", ji_extern_result(g, ji_extern(g, "f", JI_VALUES(x)), JI_F32, JI_LIST(2)));
    CHECK_ERROR(RUN_ON(g, F32(2)), JI_ERROR_UNSUPPORTED, "'f'");
    ji_graph_free(g);
}

TEST(reference_updates_strided_inputs_last) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_I16, "3");
    ji_update(g, x, ji_mul(g, ji_flip(g, x, JI_LIST(0)), ji_real(g, 1.5)));
    ji_output(g, "y", x);
    int16_t memory[] = {1, 99, 2, 99, 3};
    ji_tensor *input = ji_tensor_wrap(memory + 4, JI_I16, JI_LIST(3), (int64_t[]){-2});
    ji_tensor *y = NULL;
    CHECK_OK(ji_reference_run(g, 1, &input, 1, &y));
    check_values(y, TEST_REALS(3, 2, 1));
    CHECK(memcmp(memory, (int16_t[]){4, 99, 3, 99, 1}, sizeof memory) == 0);
    ji_tensor_free(input);
    ji_graph_free(g);
}

/* With a seed of 0 these are SplitMix64's first outputs: 0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4. */
TEST(reference_random_values) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "uniform", ji_random_uniform(g, ji_int(g, 0), JI_LIST(2), JI_F32));
    ji_output(g, "coarse", ji_random_uniform(g, ji_int(g, 0), JI_LIST(2), JI_BF16));
    ji_output(g, "int", ji_random_int(g, ji_int(g, 0), JI_LIST(2), 100, 228, JI_I64));
    ji_output(g, "normal", ji_random_normal(g, ji_int(g, 0), 0, NULL, JI_F32));
    ji_tensor *y[4] = {NULL};
    CHECK_OK(ji_reference_run(g, 0, NULL, 4, y));
    check_values(y[0], TEST_REALS(0x0.e220a8p0, 0x0.6e789ep0));
    check_values(y[1], TEST_REALS(0x0.e2p0, 0x0.6ep0));
    check_values(y[2], TEST_REALS(100 + (0xaf >> 1), 100 + (0xf4 >> 1)));
    check_values(y[3],
                 TEST_REALS((float)(sqrt(-2 * log(0x0.1ddf58p0)) * cos(2 * M_PI * 0x0.6e789ep0))));
    ji_graph_free(g);
}

static bool differ(ji_dtype dtype, double actual, double expected, test_tolerance tolerance) {
    ji_tensor *pair[] = {test_tensor_of(dtype, JI_LIST(2), TEST_REALS(1, actual)),
                         test_tensor_of(dtype, JI_LIST(2), TEST_REALS(1, expected))};
    bool result = test_difference(pair[0], pair[1], tolerance) != NULL;
    test_free_tensors(2, pair);
    return result;
}

TEST(support_tells_tensors_apart) {
    CHECK(!differ(JI_F32, NAN, -NAN, TEST_EXACT));
    CHECK(differ(JI_F32, NAN, 1, TEST_CLOSE) && differ(JI_F32, 1, NAN, TEST_CLOSE));
    CHECK(differ(JI_F32, 3e38, INFINITY, TEST_CLOSE) &&
          differ(JI_F32, -INFINITY, INFINITY, TEST_CLOSE));
    CHECK(differ(JI_F32, -0.0, 0, TEST_EXACT) && !differ(JI_F32, -0.0, 0, TEST_CLOSE));
    CHECK(differ(JI_F32, 1 + 0x1p-23, 1, TEST_EXACT) &&
          !differ(JI_F32, 1 + 0x1p-23, 1, TEST_CLOSE));
    CHECK(differ(JI_F32, 1.0001, 1, TEST_CLOSE) && differ(JI_F64, 1 + 1e-12, 1, TEST_CLOSE));
    CHECK(differ(JI_BF16, 1.1, 1, TEST_CLOSE) && differ(JI_I64, 1e15 + 1, 1e15, TEST_CLOSE));
}
