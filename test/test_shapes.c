/* Dynamic shapes: named dimensions, sizes from data, traced inputs, guards and recompiles. */
#include "support.h"

static int64_t variants(const ji_program *program) {
    return ji_counter_value(program, JI_COUNTER_COMPILES) +
           ji_counter_value(program, JI_COUNTER_CACHE_HITS);
}

/* Checks a run against the reference, frees its inputs, and returns its status. */
static ji_status try_inputs(ji_program *program, const ji_graph *g, int32_t count,
                            ji_tensor *const *given) {
    ji_tensor *inputs[4];
    memcpy(inputs, given, count * sizeof(ji_tensor *));
    ji_status status = test_check_program(program, &(test_trial){g, inputs, TEST_CLOSE, NULL});
    test_free_tensors(count, inputs);
    return status;
}

#define TRY(...) try_inputs(program, g, JI_LIST_OF(ji_tensor *, __VA_ARGS__))
#define FLOATS(...) test_tensor(7, JI_F32, JI_LIST(__VA_ARGS__))

/* Runs a program with one input and one output on its own device, and frees the input. */
static ji_status run_one(ji_program *program, ji_tensor *input, ji_tensor **output) {
    char *device = ji_settings_get(NULL, "device");
    ji_tensor *there = ji_tensor_to(input, device, 0, NULL);
    ji_tensor *result = NULL;
    ji_status status = ji_run(program, 1, &there, 1, &result);
    *output = result ? ji_tensor_to(result, "cpu", 0, NULL) : NULL;
    test_free_tensors(3, (ji_tensor *[]){input, there, result});
    ji_text_free(device);
    return status;
}

TEST(shapes_a_mask_from_lengths) {
    ji_graph *g = ji_graph_new();
    ji_value lengths = ji_input(g, "lengths", JI_I64, "batch");
    ji_size longest = ji_item(g, ji_amax(g, lengths, 0, NULL, false), 0, INT64_MAX);
    ji_value places = ji_arange(g, 0, longest, 1, JI_I64);
    ji_output(g, "mask", ji_logical_not(g, ji_lt(g, places, ji_unsqueeze(g, lengths, 1))));
    ji_program *program = ji_compile(g);

    const double cases[][5] = {{3, 1, 4, 0, 2}, {700, 0, 513}, {1}, {0, 0}};
    const int64_t batches[] = {5, 3, 1, 2};
    const int64_t widths[] = {4, 700, 1, 0};
    for (int32_t i = 0; i < 4; i++) {
        ji_tensor *mask = NULL;
        CHECK_OK(run_one(
            program, test_tensor_of(JI_I64, 1, &batches[i], (int32_t)batches[i], cases[i]), &mask));
        CHECK_EQUAL(ji_tensor_dtype(mask), JI_BOOL);
        CHECK_EQUAL(ji_tensor_shape(mask)[0], batches[i]);
        CHECK_EQUAL(ji_tensor_shape(mask)[1], widths[i]);
        for (int64_t at = 0; at < batches[i] * widths[i]; at++)
            CHECK_EQUAL(test_get(mask, at), at % widths[i] >= (int64_t)cases[i][at / widths[i]]);
        ji_tensor_free(mask);
    }
    CHECK_EQUAL(variants(program), 1);
    ji_program_free(program);
    ji_graph_free(g);
}

static void check_same_padding(ji_program *program, int64_t height, int64_t width) {
    ji_tensor *x = FLOATS(2, 24, height, width);
    ji_tensor *y = NULL;
    CHECK_OK(run_one(program, ji_tensor_retain(x), &y));
    int64_t rows = height + (height % 2 ? 4 : 3);
    int64_t cols = width + (width % 2 ? 4 : 3);
    CHECK_EQUAL(ji_tensor_shape(y)[2], rows);
    CHECK_EQUAL(ji_tensor_shape(y)[3], cols);
    for (int64_t at = 0; at < ji_tensor_count(y); at++) {
        int64_t row = at / cols % rows - (rows - height) / 2;
        int64_t col = at % cols - (cols - width) / 2;
        bool inside = row >= 0 && row < height && col >= 0 && col < width;
        int64_t from = (at / cols / rows * height + row) * width + col;
        CHECK(test_get(y, at) == (inside ? test_get(x, from) : 0));
    }
    ji_tensor_free(x);
    ji_tensor_free(y);
}

TEST(shapes_same_padding_from_symbolic_sizes) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "2, 24, h, w");
    ji_size down = ji_size_parse(g, "max((ceil(h / 2) - 1) * 2 + 5 - h, 0)");
    ji_size across = ji_size_parse(g, "max((ceil(w / 2) - 1) * 2 + 5 - w, 0)");
    ji_size top = ji_size_floor_div(g, down, 2);
    ji_size left = ji_size_floor_div(g, across, 2);
    ji_size amounts[] = {left, ji_size_sub(g, across, left), top, ji_size_sub(g, down, top)};
    ji_output(g, "y", ji_pad(g, x, 4, amounts, JI_PAD_CONSTANT, NULL));
    ji_program *program = ji_compile(g);
    check_same_padding(program, 110, 110);
    check_same_padding(program, 55, 28);
    check_same_padding(program, 1, 7);
    CHECK_EQUAL(variants(program), 1);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_a_dimension_outside_its_range_is_named) {
    ji_graph *g = ji_graph_new();
    ji_dim(g, "batch", 2, 32);
    ji_output(g, "y", ji_exp(g, ji_input(g, "x", JI_F32, "batch, 3")));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_ERROR(run_one(program, FLOATS(33, 3), &y), JI_ERROR_SHAPE,
                "dimension \"batch\" is 33, outside its range 2 to 32");
    CHECK_ERROR(run_one(program, FLOATS(1, 3), &y), JI_ERROR_SHAPE, "\"batch\" is 1, outside");
    CHECK_ERROR(run_one(program, FLOATS(4, 5), &y), JI_ERROR_SHAPE,
                "input \"x\": axis 1 has size 5, but must have size 3");
    CHECK_ERROR(run_one(program, FLOATS(4), &y), JI_ERROR_SHAPE,
                "has rank 1, but must have rank 2");
    CHECK_ERROR(run_one(program, test_tensor(1, JI_F64, JI_LIST(4, 3)), &y), JI_ERROR_TYPE,
                "is f64, but must be f32");
    CHECK_OK(TRY(FLOATS(2, 3)));
    CHECK_OK(TRY(FLOATS(32, 3)));
    CHECK_EQUAL(variants(program), 1);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_a_dimension_is_solved_for) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "2 * n + 1");
    ji_output(g, "y", ji_narrow(g, x, 0, 1, ji_size_parse(g, "n")));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_OK(TRY(FLOATS(9)));
    CHECK_OK(TRY(FLOATS(1)));
    CHECK_ERROR(run_one(program, FLOATS(8), &y), JI_ERROR_SHAPE,
                "must equal 2 * n + 1, which is 7");
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_a_dimension_that_no_input_gives_is_refused) {
    ji_graph *g = ji_graph_new();
    ji_size n = ji_dim(g, "n", 0, 9);
    ji_output(g, "y", ji_expand(g, ji_input(g, "x", JI_F32, "1"), JI_LIST(n)));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_ERROR(run_one(program, FLOATS(1), &y), JI_ERROR_SHAPE, "dimension \"n\"");
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_a_failed_requirement_names_the_op_and_the_sizes) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_reshape(g, ji_input(g, "x", JI_F32, "n"), JI_LIST(-1, 4)));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_ERROR(run_one(program, FLOATS(10), &y), JI_ERROR_SHAPE, "reshape");
    CHECK_CONTAINS(ji_last_error(), "n = 10");
    CHECK_OK(TRY(FLOATS(12)));
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_a_hundred_traced_shapes_cost_three_compiles) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, NULL);
    ji_value b = ji_input(g, "b", JI_ANY_DTYPE, NULL);
    ji_value sum = ji_add(g, a, b);
    ji_output(g, "softmax", ji_softmax(g, sum, -1));
    ji_output(
        g, "flat",
        ji_reshape(g, sum, JI_LIST(ji_size_mul(g, ji_size_of(g, sum, 0), ji_size_of(g, sum, 1)))));
    ji_output(g, "gram", ji_matmul(g, ji_transpose(g, sum, 0, 1), sum));
    ji_program *program = ji_compile(g);
    for (int64_t i = 0; i < 100; i++) {
        int64_t rows = (i + 4) % 10;
        int64_t cols = (i / 10 + 3) % 10 * 3 / 2;
        CHECK_OK(TRY(FLOATS(rows, cols), FLOATS(i % 7 == 6 ? 1 : rows, cols)));
    }
    CHECK_EQUAL(variants(program), 3);
    CHECK_CONTAINS(ji_program_reason(program, 0), "the first run");
    CHECK_CONTAINS(ji_program_reason(program, 1), "axis 0 of input \"a\" has size 5, not 4");
    CHECK_CONTAINS(ji_program_reason(program, 2),
                   "axis 0 of input \"a\" has size 0, not 2 or more");
    CHECK_EQUAL(TRY(FLOATS(6, 3), FLOATS(5, 3)), JI_ERROR_SHAPE);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_equal_sizes_are_not_tied) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, "?");
    ji_value b = ji_input(g, "b", JI_F32, "?");
    ji_output(g, "outer", ji_mul(g, ji_unsqueeze(g, a, 1), b));
    ji_program *program = ji_compile(g);
    CHECK_OK(TRY(FLOATS(4), FLOATS(4)));
    CHECK_OK(TRY(FLOATS(6), FLOATS(6)));
    CHECK_OK(TRY(FLOATS(3), FLOATS(8)));
    CHECK_EQUAL(variants(program), 2);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_strides_ranks_and_dtypes_are_guarded) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_cumsum(g, ji_input(g, "x", JI_ANY_DTYPE, NULL), -1));
    ji_program *program = ji_compile(g);
    test_random random = {0};
    test_values values = {.low = -2, .high = 2};
    for (int32_t round = 0; round < 3 * TEST_LAYOUT_COUNT; round++)
        CHECK_OK(TRY(test_tensor_with(&random, JI_F32, JI_LIST(3, 6, 10), round % TEST_LAYOUT_COUNT,
                                      values)));
    CHECK_EQUAL(variants(program), 3);
    CHECK_CONTAINS(ji_program_reason(program, 1), "strides of input \"x\"");
    CHECK_OK(TRY(FLOATS(9)));
    CHECK_CONTAINS(ji_program_reason(program, 3), "has rank 1, not 3");
    CHECK_OK(TRY(test_tensor(1, JI_I8, JI_LIST(9))));
    CHECK_CONTAINS(ji_program_reason(program, 4), "is i8, not f32");
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_scalar_inputs_cost_no_compile) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "8");
    ji_size count = ji_item(g, ji_input_scalar(g, "count", JI_I32), 0, 8);
    ji_value scale = ji_input_scalar(g, "scale", JI_F32);
    ji_output(g, "y", ji_mul(g, ji_narrow(g, x, 0, 0, count), scale));
    ji_program *program = ji_compile(g);
    for (int count_given = 0; count_given <= 9; count_given++) {
        ji_tensor *number = test_tensor_of(JI_I32, 0, NULL, TEST_REALS(count_given));
        ji_tensor *factor = test_tensor_of(JI_F32, 0, NULL, TEST_REALS(-0.5 * count_given));
        CHECK_EQUAL(TRY(FLOATS(8), number, factor), count_given <= 8 ? JI_OK : JI_ERROR_SHAPE);
    }
    CHECK_EQUAL(variants(program), 1);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(shapes_arithmetic_that_overflows_is_an_error) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    ji_output(g, "y", ji_add(g, x, ji_from_size(g, ji_size_parse(g, "n * n * n * n * n * n * n"))));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_OK(TRY(FLOATS(3)));
    CHECK_ERROR(run_one(program, FLOATS(1024), &y), JI_ERROR_SHAPE, "overflows");
    ji_program_free(program);
    ji_graph_free(g);
}
