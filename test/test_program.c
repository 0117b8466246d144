/* Running programs: arguments, outputs, weights, aliasing, the cache, dumps and odd names. */
#include <dirent.h>
#include <stdlib.h>

#include "files.h"
#include "support.h"

#define VECTOR(...)                                                                                \
    test_tensor_of(JI_F32, JI_LIST(sizeof((double[]){__VA_ARGS__}) / sizeof(double)),              \
                   TEST_REALS(__VA_ARGS__))

static ji_program *finish(ji_graph *g) {
    ji_program *program = ji_compile(g);
    ji_graph_free(g);
    CHECK_OK(program ? JI_OK : ji_last_status());
    return program;
}

static ji_program *difference_and_total(void) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, "n");
    ji_value difference = ji_sub(g, a, ji_input(g, "b", JI_F32, "n"));
    ji_output(g, "difference", difference);
    ji_output(g, "total", ji_sum(g, difference, 0, NULL, false));
    return finish(g);
}

TEST(program_takes_arguments_by_name) {
    ji_program *program = difference_and_total();
    ji_tensor *tensors[4] = {VECTOR(1, 2), VECTOR(10, 30)};
    ji_run_spec run = {sizeof run, 2,           2,
                       tensors,    tensors + 2, .input_names = (const char *[]){"b", "a"}};
    run.output_names = (const char *[]){"total", "difference"};
    CHECK_OK(ji_run_with(program, &run));
    CHECK(test_get(tensors[2], 0) == 37 && test_get(tensors[3], 1) == 28);
    run.input_names = (const char *[]){"b", "b"};
    CHECK_ERROR(ji_run_with(program, &run), JI_ERROR_ARGUMENT,
                "input \"a\" is not among the names");
    CHECK_ERROR(ji_run(program, 1, tensors, 2, tensors + 2), JI_ERROR_ARGUMENT, "has 2 inputs");
    CHECK_CONTAINS(ji_program_output_name(program, 1), "total");
    CHECK(!ji_program_input_name(program, 2));
    test_free_tensors(4, tensors);
    ji_program_free(program);
}

TEST(program_checks_the_callers_outputs) {
    ji_program *program = difference_and_total();
    ji_tensor *inputs[] = {VECTOR(5, 6, 7), VECTOR(1, 1, 1)};
    ji_tensor *outputs[] = {VECTOR(0, 0), NULL};
    CHECK_ERROR(ji_run(program, 2, inputs, 2, outputs), JI_ERROR_ARGUMENT,
                "has 3 elements, but its tensor has room for 2");
    CHECK(!outputs[1] && ji_counter_value(program, JI_COUNTER_LAUNCHES) == 0);
    CHECK_ERROR(ji_run(program, 2, inputs, 2, (ji_tensor *[]){inputs[1], NULL}), JI_ERROR_ARGUMENT,
                "shares memory with input \"b\"");
    ji_tensor_free(outputs[0]);
    outputs[0] = ji_tensor_new(JI_F64, JI_LIST(3));
    CHECK_ERROR(ji_run(program, 2, inputs, 2, outputs), JI_ERROR_TYPE, "its tensor is f64");
    ji_tensor_free(outputs[0]);
    outputs[0] = ji_tensor_new(JI_F32, JI_LIST(2, 4));
    CHECK_OK(ji_run(program, 2, inputs, 2, outputs));
    CHECK(ji_tensor_rank(outputs[0]) == 1 && ji_tensor_count(outputs[0]) == 3);
    CHECK(test_get(outputs[0], 2) == 6 && test_get(outputs[1], 0) == 15);
    test_free_tensors(2, inputs);
    test_free_tensors(2, outputs);
    ji_program_free(program);
}

TEST(program_gives_shapes_without_running) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    ji_output(g, "twice", ji_cast(g, ji_repeat(g, x, JI_LIST(3, 2)), JI_I16));
    ji_program *program = ji_compile(g);
    ji_tensor *tensors[2] = {VECTOR(1, 0, 2)};
    ji_run_spec run = {sizeof run, 1, 1, tensors, tensors + 1, .shapes_only = true};
    CHECK_OK(ji_run_with(program, &run));
    CHECK(ji_tensor_shape(tensors[1])[1] == 6 && ji_tensor_dtype(tensors[1]) == JI_I16);
    CHECK(!ji_tensor_data(tensors[1]) && ji_counter_value(program, JI_COUNTER_LAUNCHES) == 0);
    CHECK(!ji_neg(g, x));
    CHECK_CONTAINS(ji_last_error(), "has been compiled");
    test_free_tensors(1, tensors + 1);
    ji_program_free(program);
    ji_graph_free(g);

    g = ji_graph_new();
    ji_output(g, "found", ji_nonzero(g, ji_input(g, "x", JI_F32, "n")));
    program = finish(g);
    CHECK_ERROR(ji_run_with(program, &run), JI_ERROR_SHAPE, "depends on data");
    test_free_tensors(2, tensors);
    ji_program_free(program);
}

/* ---- Weights */

static double first_result(ji_program *program, ji_tensor *x) {
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    double value = test_get(y, 0);
    ji_tensor_free(y);
    return value;
}

TEST(program_follows_rebound_weights_and_live_parameters) {
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1, 2), TEST_REALS(1, 10));
    ji_tensor *w = test_tensor_of(JI_F32, JI_LIST(2, 2), TEST_REALS(1, 2, 3, 4));
    ji_tensor *bias = VECTOR(100, 200);
    ji_graph *g = ji_graph_new();
    ji_value input = ji_input(g, "x", JI_F32, "1, 2");
    ji_output(g, "y", ji_linear(g, input, ji_weight(g, "w", w), ji_parameter(g, "bias", bias)));
    ji_program *program = finish(g);
    CHECK(first_result(program, x) == 121);
    test_set(bias, 0, 500);
    CHECK(first_result(program, x) == 521);
    test_set(w, 1, 7);
    CHECK_OK(ji_program_bind(program, "w", w));
    CHECK(first_result(program, x) == 571);
    CHECK_EQUAL(ji_program_variant_count(program), 1);

    ji_tensor *transposed =
        ji_tensor_wrap(ji_tensor_data(w), JI_F32, JI_LIST(2, 2), (int64_t[]){1, 2});
    CHECK_OK(ji_program_bind(program, "w", transposed));
    CHECK(first_result(program, x) == 531);
    CHECK_CONTAINS(ji_program_reason(program, 1), "other strides");
    CHECK_ERROR(ji_program_bind(program, "w", bias), JI_ERROR_SHAPE, "\"w\"");
    CHECK_ERROR(ji_program_bind(program, "v", w), JI_ERROR_ARGUMENT, "named \"v\"");
    ji_program_free(program);
    test_free_tensors(4, (ji_tensor *[]){x, transposed, w, bias});
}

TEST(program_from_a_saved_graph_needs_its_weights) {
    ji_tensor *w = VECTOR(3);
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "1");
    ji_output(g, "y", ji_mul(g, x, ji_exp2(g, ji_weight(g, "w", w))));
    char *text = ji_graph_to_text(g);
    ji_program *program = finish(ji_graph_from_text(text));
    ji_tensor *y = NULL;
    CHECK_ERROR(ji_run(program, 1, &w, 1, &y), JI_ERROR_ARGUMENT, "weight \"w\" has no tensor");
    CHECK_OK(ji_program_bind(program, "w", w));
    CHECK(first_result(program, w) == 24);
    ji_program_free(program);
    ji_text_free(text);
    ji_graph_free(g);
    ji_tensor_free(w);
}

/* ---- Updates */

TEST(program_reads_before_it_updates_inputs_that_overlap) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, "n");
    ji_update(g, a, ji_add(g, a, ji_input(g, "b", JI_F32, "n")));
    ji_program *program = finish(g);
    enum {
        COUNT = 3000
    };
    static float data[2 * COUNT];
    const int64_t shifts[] = {COUNT, 1, 0};
    for (int32_t round = 0; round < 3; round++) {
        for (int32_t i = 0; i < 2 * COUNT; i++)
            data[i] = (float)i;
        ji_tensor *inputs[] = {ji_tensor_wrap(data + shifts[round], JI_F32, JI_LIST(COUNT), NULL),
                               ji_tensor_wrap(data, JI_F32, JI_LIST(COUNT), NULL)};
        CHECK_OK(ji_run(program, 2, inputs, 0, NULL));
        for (int32_t i = 0; i < COUNT; i++)
            CHECK_EQUAL(data[i + shifts[round]], 2 * i + shifts[round]);
        test_free_tensors(2, inputs);
    }
    CHECK_EQUAL(ji_program_variant_count(program), 2);
    CHECK_CONTAINS(ji_program_reason(program, 1), "shares memory");

    ji_tensor *repeated = ji_tensor_wrap(data, JI_F32, JI_LIST(4), (int64_t[]){0});
    CHECK_ERROR(ji_run(program, 2, (ji_tensor *[]){repeated, repeated}, 0, NULL), JI_ERROR_ARGUMENT,
                "along axis 0 share memory");
    ji_tensor_free(repeated);
    ji_program_free(program);
}

TEST(program_survives_faults_in_its_kernels) {
    ji_graph *g = ji_graph_new();
    ji_value index = ji_input(g, "index", JI_I64, "1");
    ji_value ones = ji_full(g, JI_LIST(4), ji_int(g, 1), JI_I64);
    ji_output(g, "y", ji_floor_div(g, ji_index_select(g, ones, 0, index), index));
    ji_program *program = finish(g);
    ji_tensor *tensors[2] = {test_tensor_of(JI_I64, JI_LIST(1), TEST_REALS(4))};
    CHECK_ERROR(ji_run(program, 1, tensors, 1, tensors + 1), JI_ERROR_INDEX,
                "index 4 is out of range for an axis of size 4");
    test_set(tensors[0], 0, 0);
    CHECK_ERROR(ji_run(program, 1, tensors, 1, tensors + 1), JI_ERROR_ARITHMETIC,
                "division by zero");
    test_set(tensors[0], 0, 1);
    CHECK(!tensors[1] && first_result(program, tensors[0]) == 1);
    ji_tensor_free(tensors[0]);
    ji_program_free(program);
}

/* ---- The cache, and looking inside */

static void run_scaled(double scale, int64_t compiles) {
    ji_tensor *x = VECTOR(3);
    ji_tensor *factor = VECTOR(scale);
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "n"), ji_constant(g, factor)));
    ji_program *program = finish(g);
    CHECK(first_result(program, x) == 3 * scale);
    CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_COMPILES), compiles);
    CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_CACHE_HITS), 1 - compiles);
    CHECK_CONTAINS(ji_program_source(program, 0), "mul_number_f32");
    ji_program_free(program);
    ji_tensor_free(factor);
    ji_tensor_free(x);
}

static void run_in_child(int compiles) {
    run_scaled(2, compiles);
}

TEST(program_comes_from_the_cache_only_if_nothing_has_changed) {
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", test_folder()));
    test_join(test_fork(run_in_child, 1));
    test_join(test_fork(run_in_child, 0));
    run_scaled(5, 1);
    CHECK_OK(ji_settings_set(NULL, "threads", "3"));
    run_scaled(5, 0);
    CHECK_OK(ji_settings_set(NULL, "fuse", "off"));
    run_scaled(5, 1);
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    run_scaled(5, 1);
}

TEST(program_dumps_every_stage) {
    const char *folder = test_path(test_folder(), "new/dump");
    CHECK_OK(ji_settings_set(NULL, "dump", folder));
    run_scaled(2, 1);
    struct dirent **entries = NULL;
    CHECK_EQUAL(scandir(folder, &entries, NULL, alphasort), 3);
    const char *variant = test_path(folder, entries[2]->d_name);
    const char *stages[][2] = {
        {"1-recorded.txt", "mul("},       {"2-guards.txt", "input 0: f32"},
        {"3-specialized.txt", "mul("},    {"4-decomposed.txt", "mul("},
        {"5-loops.txt", "= mul("},        {"6-fused.txt", "= mul("},
        {"7-source.c", "mul_number_f32"}, {"8-plan.txt", "launch \"kernel_0\""}};
    for (int32_t i = 0; i < 8; i++) {
        char *text = test_read_file(test_path(variant, stages[i][0]), NULL);
        CHECK_CONTAINS(text, stages[i][1]);
        free(text);
    }
    for (int32_t i = 0; i < 3; i++)
        free(entries[i]);
    free(entries);
}

TEST(program_keeps_odd_names_as_text) {
    const char *names[] = {"*/ int x = ; /*", "a\"b\\",      "line\n#error", "?\?/",
                           "$@ %s%n",         "na\xc3\xafve"};
    for (int32_t i = 0; i < 6; i++) {
        ji_graph *g = ji_graph_new();
        ji_dim(g, names[i], 0, 9);
        ji_value x = ji_input(g, names[i], JI_F32, "?");
        ji_output(g, names[i], ji_neg(g, x));
        ji_program *program = finish(g);
        ji_tensor *inputs[] = {VECTOR(1, 2), VECTOR(3, 4, 5)};
        CHECK(first_result(program, inputs[0]) == -1 && first_result(program, inputs[1]) == -3);
        CHECK_CONTAINS(ji_program_input_name(program, 0), names[i]);
        test_free_tensors(2, inputs);
        ji_program_free(program);
    }
}
