/* Overrides: the user's C in place of an op. */
#include <jitind_custom.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/host.h"
#include "files.h"
#include "support.h"
#include "support_device.h"

typedef ji_value builder(ji_graph *g, ji_value x);

static ji_settings *overriding(const char *op, const char *expression) {
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_override(settings, NULL, op, expression));
    return settings;
}

static ji_graph *graph_of(builder *build) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", build(g, ji_input(g, "x", JI_ANY_DTYPE, NULL)));
    return g;
}

static ji_status run(const ji_settings *settings, builder *build, ji_tensor *x, ji_tensor **y) {
    ji_graph *g = graph_of(build);
    ji_program *program = ji_compile_with(g, settings);
    CHECK(program);
    ji_status status = ji_run(program, 1, &x, 1, y);
    ji_program_free(program);
    ji_graph_free(g);
    return status;
}

/* Under the override, `build` gives what `meant` gives in the reference. Frees the settings. */
static void check_means(ji_settings *settings, builder *build, builder *meant, ji_dtype dtype) {
    ji_tensor *x = test_tensor(1, dtype, JI_LIST(20, 20));
    ji_graph *g = graph_of(build);
    ji_graph *expected = graph_of(meant);
    ji_program *program = ji_compile_with(g, settings);
    CHECK(program);
    CHECK_OK(test_check_program(program, &(test_trial){expected, &x, TEST_CLOSE, NULL}));
    ji_program_free(program);
    ji_graph_free(expected);
    ji_graph_free(g);
    ji_tensor_free(x);
    ji_settings_free(settings);
}

static ji_value waves(ji_graph *g, ji_value x, builder *middle) {
    x = middle(g, ji_sin(g, ji_sin(g, ji_sin(g, x))));
    return ji_cos(g, ji_cos(g, ji_cos(g, x)));
}

static ji_value plus_one(ji_graph *g, ji_value x) {
    return ji_add(g, x, ji_int(g, 1));
}

static ji_value waves_with_relu(ji_graph *g, ji_value x) {
    return waves(g, x, ji_relu);
}

static ji_value waves_plus_one(ji_graph *g, ji_value x) {
    return waves(g, x, plus_one);
}

TEST(override_replaces_the_op) {
    check_means(overriding("relu", "x + 1"), waves_with_relu, waves_plus_one, JI_F32);
    ji_dtype dtypes[] = {JI_I8, JI_U32, JI_I64, JI_F16, JI_BF16, JI_F64};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
        check_means(overriding("relu", "x + 1"), ji_relu, plus_one, dtypes[i]);
}

TEST(override_replaces_the_op_on_a_gpu) {
    test_need_gpu();
    check_means(overriding("relu", "x + 1"), waves_with_relu, waves_plus_one, JI_F32);
}

TEST(override_leaves_other_graphs_and_devices_alone) {
    check_means(overriding("relu", "not C at all"), waves_plus_one, waves_plus_one, JI_F32);
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "overrides", "elsewhere:relu=not C at all"));
    check_means(settings, waves_with_relu, waves_with_relu, JI_F32);
}

static ji_value times_one(ji_graph *g, ji_value x) {
    return ji_mul(g, x, ji_int(g, 1));
}

static ji_value to_the_first(ji_graph *g, ji_value x) {
    return ji_pow(g, x, ji_int(g, 1));
}

static ji_value plus_folded_zero(ji_graph *g, ji_value x) {
    return ji_add(g, x, ji_sub(g, ji_int(g, 1), ji_int(g, 1)));
}

static ji_value chosen_by_literal(ji_graph *g, ji_value x) {
    return ji_where(g, ji_bool(g, true), x, ji_int(g, 1));
}

TEST(override_survives_folding) {
    check_means(overriding("mul", "x + y"), times_one, plus_one, JI_F32);
    check_means(overriding("pow", "x + y"), to_the_first, plus_one, JI_F32);
    check_means(overriding("sub", "x * y"), plus_folded_zero, plus_one, JI_I32);
    check_means(overriding("floor", "x + 1"), ji_floor, plus_one, JI_I32);
    check_means(overriding("where", "x ? y + z : 0"), chosen_by_literal, plus_one, JI_F32);
}

static ji_value softmax_rows(ji_graph *g, ji_value x) {
    return ji_softmax(g, x, -1);
}

static ji_value softmax_of_twice(ji_graph *g, ji_value x) {
    return ji_softmax(g, ji_add(g, x, x), -1);
}

TEST(override_reaches_into_composite_ops) {
    check_means(overriding("exp", "expf(2 * x)"), softmax_rows, softmax_of_twice, JI_F32);
}

TEST(override_that_does_not_compile_names_its_op) {
    const char *texts[][2] = {{"x + unheard_of", "unheard_of"},
                              {"unheard_of(x)", "unheard_of"},
                              {"(x", "error"},
                              {"y", "y"}};
    const char *compilers[] = {"tcc", "cc"};
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(20, 20));
    for (int32_t i = 0; i < 6; i++) { /* cc is slow, and gets the first two */
        ji_settings *settings = ji_settings_new();
        CHECK_OK(ji_settings_set(settings, "device", "cpu"));
        CHECK_OK(ji_settings_set(settings, "compiler", compilers[i / 4]));
        CHECK_OK(ji_override(settings, "cpu", "sin", "x"));
        CHECK_OK(ji_override(settings, "cpu", "relu", texts[i % 4][0]));
        ji_tensor *y = NULL;
        CHECK_ERROR(run(settings, waves_with_relu, x, &y), JI_ERROR_COMPILE, "override of relu, `");
        CHECK_CONTAINS(strstr(ji_last_error(), "`: "), texts[i % 4][1]);
        CHECK(!strstr(ji_last_error(), "override of sin, `"));
        ji_settings_free(settings);
    }
    ji_tensor_free(x);
}

static void check_setting(const ji_settings *settings, const char *expected) {
    char *text = ji_settings_get(settings, "overrides");
    if (strcmp(text, expected) != 0)
        FAIL("the overrides are \"%s\", not \"%s\"", text, expected);
    ji_text_free(text);
}

TEST(override_edits_the_setting) {
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "overrides", "\n cuda : relu = x == 0 \r\n\n"));
    CHECK_OK(ji_override(settings, "cpu", "relu", "1"));
    CHECK_OK(ji_override(settings, "cpu", "add", "x - y"));
    CHECK_OK(ji_override(settings, "cpu", "relu", "2"));
    check_setting(settings, "cuda:relu=x == 0\ncpu:add=x - y\ncpu:relu=2");
    CHECK_OK(ji_override(settings, "cpu", "add", NULL));
    CHECK_OK(ji_override(settings, "cuda", "relu", NULL));
    CHECK_OK(ji_override(settings, "cuda", "tan", NULL));
    check_setting(settings, "cpu:relu=2");

    CHECK_ERROR(ji_override(settings, "cpu", "rellu", "x"), JI_ERROR_ARGUMENT, "mean 'relu'?");
    CHECK_ERROR(ji_override(settings, "cpu", "softmax", "x"), JI_ERROR_UNSUPPORTED, "made of");
    CHECK_ERROR(ji_override(settings, "cpu", "sum", "x"), JI_ERROR_UNSUPPORTED, "pointwise");
    CHECK_ERROR(ji_override(settings, "cpu", NULL, "x"), JI_ERROR_ARGUMENT, "NULL");
    CHECK_ERROR(ji_override(settings, "cpu", "relu", " "), JI_ERROR_ARGUMENT, "one line");
    CHECK_ERROR(ji_override(settings, "cpu", "relu", "x\ncpu:sin=1"), JI_ERROR_ARGUMENT, "line");
    CHECK_ERROR(ji_override(settings, "a:b", "relu", "x"), JI_ERROR_ARGUMENT, "'a:b'");
    CHECK(ji_override(settings, "cdua", "relu", "x") != JI_OK);
    CHECK_CONTAINS(ji_last_error(), "cdua");
    char too_long[5000] = "";
    memset(too_long, 'x', sizeof too_long - 1);
    CHECK_ERROR(ji_override(settings, "cpu", "relu", too_long), JI_ERROR_ARGUMENT, "room");
    check_setting(settings, "cpu:relu=2");
    ji_settings_free(settings);
}

static void *edit_until(void *stopped) {
    while (!atomic_load((atomic_bool *)stopped))
        CHECK_OK(ji_override(NULL, "cpu", "relu", "x + 1"));
    return NULL;
}

static void edit_once(JI_UNUSED int nothing) {
    alarm(30);
    CHECK_OK(ji_override(NULL, "cpu", "relu", NULL));
}

TEST(override_works_in_a_child_that_was_forked_during_another) {
    atomic_bool stopped = false;
    pthread_t editor;
    CHECK(pthread_create(&editor, NULL, edit_until, &stopped) == 0);
    for (int32_t i = 0; i < 40; i++)
        test_join(test_fork(edit_once, 0));
    stopped = true;
    CHECK(pthread_join(editor, NULL) == 0);
    CHECK_OK(ji_override(NULL, "cpu", "relu", NULL));
}

TEST(override_setting_that_is_malformed_fails_the_compile) {
    ji_settings *settings = ji_settings_new();
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(4));
    ji_tensor *y = NULL;
    CHECK_OK(ji_settings_set(settings, "device", "cpu"));
    CHECK_OK(ji_settings_set(settings, "overrides", "relu=x ? 1 : 0"));
    CHECK_ERROR(run(settings, ji_relu, x, &y), JI_ERROR_ARGUMENT, "device:op=expression");
    CHECK_OK(ji_settings_set(settings, "overrides", "cpu:rleu=x"));
    CHECK_ERROR(run(settings, ji_relu, x, &y), JI_ERROR_ARGUMENT, "did you mean");
    ji_tensor_free(x);
    ji_settings_free(settings);
}

TEST(override_is_ignored_by_the_reference_and_keyed_in_the_cache) {
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(-3));
    ji_graph *g = graph_of(ji_relu);
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "device", "cpu"));
    CHECK_OK(ji_settings_set(settings, "cache", "on"));
    CHECK_OK(ji_settings_set(settings, "cache_dir", test_folder()));
    const char *texts[] = {"x + 1", "x + 2", NULL, "x + 1"};
    const double expected[] = {-2, -1, 0, -2};
    for (int32_t i = 0; i < 4; i++) {
        ji_tensor *y[2] = {NULL};
        CHECK_OK(ji_override(settings, "cpu", "relu", texts[i]));
        CHECK_OK(run(settings, ji_relu, x, &y[0]));
        CHECK_OK(ji_override(NULL, "cpu", "relu", texts[i]));
        ji_status status = ji_reference_run(g, 1, &x, 1, &y[1]);
        CHECK_OK(ji_override(NULL, "cpu", "relu", NULL));
        CHECK_OK(status);
        CHECK(test_get(y[0], 0) == expected[i] && test_get(y[1], 0) == 0);
        test_free_tensors(2, y);
    }
    ji_settings_free(settings);
    ji_graph_free(g);
    ji_tensor_free(x);
}
