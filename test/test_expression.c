/* The op that is a C expression. Each graph is held to one that says the same in builders. */
#include <jitind_custom.h>

#include "support.h"
#include "support_device.h"

/* Builds one graph in two ways: with expressions if `in_c`, and else without. */
typedef ji_value builder(ji_graph *g, ji_value x, bool in_c);

typedef struct row {
    const char *name;
    builder *build;
    ji_dtype dtype;
    int32_t kernels; /* on the CPU; 0 if it does not matter */
} row;

static ji_value smooth(ji_graph *g, ji_value x, bool in_c) {
    if (in_c)
        return ji_expression(g, "x / (1 + fabs(x))", JI_VALUES(x), JI_ANY_DTYPE);
    return ji_div(g, x, ji_add(g, ji_int(g, 1), ji_abs(g, x)));
}

static ji_value in_a_chain(ji_graph *g, ji_value x, bool in_c) {
    return ji_cos(g, smooth(g, smooth(g, ji_sin(g, x), in_c), in_c));
}

static ji_value round_a_reduction(ji_graph *g, ji_value x, bool in_c) {
    return smooth(g, ji_softmax(g, smooth(g, x, in_c), -1), in_c);
}

static ji_value round_a_product(ji_graph *g, ji_value x, bool in_c) {
    return smooth(g, ji_matmul(g, smooth(g, x, in_c), ji_transpose(g, x, 0, 1)), in_c);
}

static ji_value broadcasting(ji_graph *g, ji_value x, bool in_c) {
    ji_value row_zero = ji_select(g, x, 0, 0);
    ji_value column = ji_narrow(g, x, 1, 1, 1);
    ji_value half = ji_real(g, 0.5);
    if (in_c)
        return ji_expression(g, "x0 * x1 + x2", JI_VALUES(row_zero, half, column), JI_ANY_DTYPE);
    return ji_add(g, ji_mul(g, row_zero, half), column);
}

static ji_value most_operands(ji_graph *g, ji_value x, bool in_c) {
    ji_value operands[JI_MAX_OPERANDS];
    ji_value sum = ji_int(g, 0);
    for (int32_t i = 0; i < JI_MAX_OPERANDS; i++) {
        operands[i] = ji_mul(g, x, ji_int(g, i % 7 + 2)); /* some come twice, and far apart */
        sum = ji_sub(g, operands[i], sum);
    }
    const char *text = "x - y + z - x3 + x4 - x5 + x6 - x7 + x8 // a comment\n"
                       "- x9 + x10 - x11 + x12 - x13 + x14 /* $ @ */";
    ji_value value = in_c ? ji_expression(g, text, JI_MAX_OPERANDS, operands, JI_ANY_DTYPE) : sum;
    return ji_pad(g, ji_add(g, ji_neg(g, value), ji_abs(g, x)), JI_LIST(1, 1), JI_PAD_CONSTANT,
                  NULL);
}

static ji_value mixed_dtypes(ji_graph *g, ji_value x, bool in_c) {
    ji_value small = ji_cast(g, ji_mul(g, x, ji_int(g, 100)), JI_I8);
    ji_value positive = ji_gt(g, x, ji_int(g, 0));
    if (in_c)
        return ji_expression(g, "y ? x * z : -1", JI_VALUES(small, positive, ji_int(g, 1000)),
                             JI_I32);
    return ji_where(g, positive, ji_mul(g, ji_cast(g, small, JI_I32), ji_int(g, 1000)),
                    ji_int(g, -1));
}

static ji_value to_bool(ji_graph *g, ji_value x, bool in_c) {
    return in_c ? ji_expression(g, "x / 4", JI_VALUES(x), JI_BOOL) : ji_cast(g, x, JI_BOOL);
}

/* It would trap on the zeros that padding loads. */
static ji_value under_padding(ji_graph *g, ji_value x, bool in_c) {
    ji_value odd = ji_bitwise_or(g, x, ji_int(g, 1));
    ji_value quotient = in_c ? ji_expression(g, "100 / (x | y)", JI_VALUES(x, odd), JI_ANY_DTYPE)
                             : ji_trunc_div(g, ji_int(g, 100), odd);
    return ji_pad(g, quotient, JI_LIST(2, 3, 1, 0), JI_PAD_CONSTANT, ji_int(g, 7));
}

static ji_value with_the_library(ji_graph *g, ji_value x, bool in_c) {
    const char *text = "(bool)isfinite(x) && !isnan(x) && isinf(INFINITY) && isnan(NAN) && true ?"
                       "sin(M_PI * x) + powf(2, x) + (signbit(x) ? (int8_t)1 : abs(0)) : 0";
    if (in_c)
        return ji_expression(g, text, JI_VALUES(x), JI_ANY_DTYPE);
    ji_value wave = ji_sin(g, ji_mul(g, x, ji_real(g, 3.141592653589793)));
    return ji_add(g, ji_add(g, wave, ji_exp2(g, x)), ji_signbit(g, x));
}

static ji_value of_every_dtype(ji_graph *g, ji_value x, bool in_c) {
    ji_value total = ji_int(g, 0);
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++) {
        ji_value a = ji_cast(g, x, dtype);
        ji_value b = ji_flip(g, a, JI_LIST(1));
        ji_value value = in_c ? ji_expression(g, "(x > y ? x : y) + x", JI_VALUES(a, b), dtype)
                              : ji_add(g, ji_maximum(g, a, b), a);
        ji_value low = ji_remainder(g, ji_cast(g, value, JI_I64), ji_int(g, 1009));
        total = ji_add(g, ji_mul(g, total, ji_int(g, 3)), low);
    }
    return total;
}

static const row rows[] = {
    {"expression/in_a_chain", in_a_chain, JI_F32, 1},
    {"expression/round_a_reduction", round_a_reduction, JI_F32, 1},
    {"expression/round_a_product", round_a_product, JI_F32, 1},
    {"expression/broadcasting", broadcasting, JI_F16, 1},
    {"expression/most_operands", most_operands, JI_I32, 0},
    {"expression/mixed_dtypes", mixed_dtypes, JI_F64, 1},
    {"expression/to_bool", to_bool, JI_F32, 1},
    {"expression/under_padding", under_padding, JI_I32, 1},
    {"expression/with_the_library", with_the_library, JI_F32, 1},
    {"expression/of_every_dtype", of_every_dtype, JI_I16, 0},
};

enum {
    ROWS = sizeof rows / sizeof *rows
};

static ji_graph *graph_of(const row *r, bool in_c) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", r->build(g, ji_input(g, "x", r->dtype, "n, 37"), in_c));
    CHECK_OK(ji_graph_status(g));
    return g;
}

static void check_row(const void *context) {
    const row *r = context;
    ji_tensor *x = test_tensor(7, r->dtype, JI_LIST(19, 37));
    ji_graph *meant = graph_of(r, false);
    ji_graph *g = graph_of(r, true);
    test_trial trial = {meant, &x, TEST_CLOSE, NULL};
    ji_program *program = test_compile(g);
    CHECK_OK(test_check_program(program, &trial));
    if (r->kernels && strstr(ji_program_source(program, 0), "ji_imports"))
        CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_KERNELS), r->kernels);
    CHECK_OK(test_check_graph(g, &trial));
    test_check_stages(&(test_trial){g, &x, TEST_CLOSE, NULL});
    ji_program_free(program);
    ji_graph_free(g);
    ji_graph_free(meant);
    ji_tensor_free(x);
}

TEST_TABLE(expression) {
    for (int32_t i = 0; i < ROWS; i++)
        test_register(rows[i].name, check_row, &rows[i]);
}

/* All of the rows at once, for the compilers that are slow to start. */
static ji_graph *graph_of_all(ji_tensor **inputs) {
    ji_graph *g = ji_graph_new();
    for (int32_t i = 0; i < ROWS; i++) {
        inputs[i] = test_tensor(7, rows[i].dtype, JI_LIST(19, 37));
        ji_value x = ji_input(g, rows[i].name, rows[i].dtype, "19, 37");
        ji_output(g, rows[i].name, rows[i].build(g, x, true));
    }
    return g;
}

TEST(expression_gives_the_same_bits_with_cc) {
    ji_tensor *inputs[ROWS];
    ji_tensor *outputs[2][ROWS] = {{NULL}};
    ji_graph *g = graph_of_all(inputs);
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "device", "cpu"));
    for (int32_t i = 0; i < 2; i++) {
        CHECK_OK(ji_settings_set(settings, "compiler", i ? "cc" : "tcc"));
        ji_program *program = ji_compile_with(g, settings);
        CHECK_OK(ji_run(program, ROWS, inputs, ROWS, outputs[i]));
        ji_program_free(program);
    }
    for (int32_t i = 0; i < ROWS; i++)
        CHECK_TENSOR(outputs[1][i], outputs[0][i], TEST_EXACT);
    test_free_tensors(ROWS, outputs[0]);
    test_free_tensors(ROWS, outputs[1]);
    test_free_tensors(ROWS, inputs);
    ji_settings_free(settings);
    ji_graph_free(g);
}

TEST(nvrtc_compiles_expressions) {
    test_need_nvrtc();
    ji_tensor *inputs[ROWS];
    ji_graph *g = graph_of_all(inputs);
    test_compile_for_gpu(g, inputs, 90);
    test_free_tensors(ROWS, inputs);
    ji_graph_free(g);
}

TEST(expression_is_typed_and_shared_as_any_op) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F16, "3, 1");
    ji_value y = ji_input(g, "y", JI_I64, "4");
    ji_value sum = ji_expression(g, "x + y", JI_VALUES(x, y), JI_ANY_DTYPE);
    CHECK_EQUAL(ji_value_dtype(sum), JI_F16);
    CHECK_EQUAL(ji_size_of(g, sum, 1), 4);
    CHECK(ji_expression(g, "x + y", JI_VALUES(x, y), JI_ANY_DTYPE) == sum);
    CHECK(ji_expression(g, "x - y", JI_VALUES(x, y), JI_ANY_DTYPE) != sum);
    CHECK_EQUAL(ji_value_dtype(ji_expression(g, "x", JI_VALUES(ji_real(g, 1)), JI_ANY_DTYPE)),
                JI_F32);
    ji_graph_free(g);
}

static ji_status status_of(const char *text, int32_t count, ji_dtype dtype) {
    ji_graph *g = ji_graph_new();
    ji_value operands[JI_MAX_OPERANDS + 1];
    for (int32_t i = 0; i <= JI_MAX_OPERANDS; i++)
        operands[i] = ji_int(g, i);
    ji_expression(g, text, count, operands, dtype);
    ji_status status = ji_graph_status(g);
    ji_graph_free(g);
    return status;
}

TEST(expression_refuses_bad_calls) {
    CHECK_ERROR(status_of(NULL, 1, JI_F32), JI_ERROR_ARGUMENT, "the text is NULL");
    CHECK_ERROR(status_of("", 1, JI_F32), JI_ERROR_ARGUMENT, "the text is empty");
    CHECK_ERROR(status_of("1", 0, JI_F32), JI_ERROR_ARGUMENT, "at least 1");
    CHECK_ERROR(status_of("x", JI_MAX_OPERANDS + 1, JI_F32), JI_ERROR_ARGUMENT, "0 to 15");
    CHECK_ERROR(status_of("x", 1, (ji_dtype)99), JI_ERROR_ARGUMENT, "dtype");
    CHECK(
        !ji_graph_from_text("jitind graph 1\nmain {\n%0 = literal [i64] 1\n%1 = expression(%0, %0,"
                            "%0,%0,%0,%0,%0,%0,%0,%0,%0,%0,%0,%0,%0,%0) \"x\" [any]\n}\n"));
    CHECK_CONTAINS(ji_last_error(), "at most 15");
}

TEST(expression_that_does_not_compile_is_quoted) {
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(4));
    ji_graph *g = ji_graph_new();
    ji_value sound = smooth(g, ji_input(g, "x", JI_F32, "4"), true);
    ji_output(g, "y", ji_expression(g, "x + unheard_of", JI_VALUES(sound), JI_F32));
    ji_program *program = test_compile(g);
    ji_tensor *y = NULL;
    CHECK_ERROR(test_run(program, 1, &x, 1, &y), JI_ERROR_COMPILE, "`x + unheard_of`: ");
    CHECK(!strstr(ji_last_error(), "fabs"));
    CHECK_ERROR(ji_reference_run(g, 1, &x, 1, &y), JI_ERROR_COMPILE, "`x + unheard_of`: ");
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(x);
}
