/* ji_run_compared: it passes healthy runs however ill-conditioned, and fails wrong ones. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "random_graph.h"
#include "support_repro.h"

/* Frees the graph, which has up to 4 outputs, and its one input. */
static ji_status compare(ji_graph *g, ji_tensor *x) {
    ji_program *program = ji_compile(g);
    CHECK(program);
    ji_tensor *outputs[4] = {0};
    ji_status status = ji_run_compared(program, 1, &x, ji_program_output_count(program), outputs);
    CHECK_EQUAL(outputs[0] != NULL, status == JI_OK);
    test_free_tensors(4, outputs);
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(x);
    return status;
}

static ji_value matrix(ji_graph *g, ji_dtype dtype, int64_t rows, int64_t columns) {
    char name[16];
    snprintf(name, sizeof name, "w%d", g->nodes.count);
    double bound = sqrt(3.0 / (double)columns);
    ji_tensor *tensor =
        test_tensor_with(&(test_random){(uint64_t)g->nodes.count}, dtype, JI_LIST(rows, columns),
                         TEST_CONTIGUOUS, (test_values){.low = -bound, .high = bound});
    ji_value weight = ji_weight(g, name, tensor);
    ji_tensor_free(tensor);
    return weight;
}

/* ---- A deep model, whose one relu is in the middle */

static ji_graph *transformer(ji_dtype dtype, bool gives_logits) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", dtype, "24, 32");
    for (int32_t layer = 0; layer < 8; layer++) {
        ji_value qkv[3];
        ji_value normal = ji_layer_norm(g, x, 1, NULL, NULL, 1e-5, NULL, NULL);
        ji_split(g, ji_linear(g, normal, matrix(g, dtype, 96, 32), NULL), -1, 3, NULL, qkv);
        x = ji_add(g, x, ji_attention(g, qkv[0], qkv[1], qkv[2], NULL, JI_CAUSAL_START, NAN));
        ji_value hidden =
            ji_linear(g, ji_rms_norm(g, x, 1, NULL, 1e-5), matrix(g, dtype, 64, 32), NULL);
        hidden = layer == 4 ? ji_relu(g, hidden) : ji_gelu(g, hidden);
        x = ji_add(g, x, ji_linear(g, hidden, matrix(g, dtype, 32, 64), NULL));
    }
    ji_value logits = ji_linear(g, x, matrix(g, dtype, 100, 32), NULL);
    ji_output(g, "next", ji_argmax(g, logits, -1, false));
    if (gives_logits)
        ji_output(g, "chances", ji_softmax(g, logits, -1));
    return g;
}

static void judge_transformer(const void *row) {
    ji_dtype dtype = *(const ji_dtype *)row;
    for (int32_t i = 0; i < 4; i++) {
        CHECK_OK(ji_override(NULL, NULL, "relu", i < 2 ? NULL : TEST_WRONG));
        ji_status status =
            compare(transformer(dtype, i & 1), test_tensor(1, dtype, JI_LIST(24, 32)));
        if (status != (i < 2 ? JI_OK : JI_ERROR_ACCURACY))
            FAIL("case %d: %s", i, status ? ji_last_error() : "no mismatch was found");
    }
}

TEST_TABLE(accuracy_of_a_transformer) {
    static const ji_dtype dtypes[] = {JI_BF16, JI_F16, JI_F32, JI_F64};
    for (int32_t i = 0; i < JI_COUNT(dtypes); i++) {
        char name[64];
        snprintf(name, sizeof name, "accuracy_of_a_transformer/%s", ji_dtype_name(dtypes[i]));
        test_register(name, judge_transformer, &dtypes[i]);
    }
}

/* ---- Healthy, and far from the reference */

/* What is 1 but for rounding. */
static ji_value nearly_one(ji_graph *g, ji_value x) {
    return ji_sum(g, ji_softmax(g, x, -1), JI_LIST(-1), false);
}

static ji_value tied_argmax(ji_graph *g, ji_value x) {
    return ji_argmax(g, nearly_one(g, x), 0, false);
}

static ji_value tied_sort(ji_graph *g, ji_value x) {
    ji_value order = NULL;
    ji_sort(g, nearly_one(g, x), 0, false, &order);
    return ji_exp(g, ji_index_select(g, x, 0, order));
}

static ji_value floor_at_a_step(ji_graph *g, ji_value x) {
    return ji_floor(g, ji_mul(g, ji_exp(g, x), ji_exp(g, ji_neg(g, x))));
}

static ji_value root_of_nothing(ji_graph *g, ji_value x) {
    return ji_sqrt(g, ji_sub(g, nearly_one(g, x), ji_real(g, 1)));
}

static ji_value cancelling_sum(ji_graph *g, ji_value x) {
    return ji_sum(g, ji_layer_norm(g, x, 1, NULL, NULL, 1e-5, NULL, NULL), 0, NULL, false);
}

static ji_value unsure_shape(ji_graph *g, ji_value x) {
    return ji_nonzero(g, ji_lt(g, nearly_one(g, x), ji_real(g, 1)));
}

static ji_value full_of_nan(ji_graph *g, ji_value x) {
    return ji_div(g, ji_log(g, x), ji_relu(g, x));
}

static ji_value masked_scores(ji_graph *g, ji_value x) {
    ji_value mask = ji_where(g, ji_lt(g, x, ji_real(g, 0)), ji_real(g, -6e4), ji_real(g, 0));
    return ji_add(g, ji_sin(g, x), ji_cast(g, mask, ji_value_dtype(x)));
}

static ji_value far_tails(ji_graph *g, ji_value x) {
    ji_value gelu = ji_gelu(g, ji_sub(g, x, ji_real(g, 5.5)));
    return ji_concat(g, JI_VALUES(gelu, ji_silu(g, ji_sub(g, x, ji_real(g, 88.5)))), 0);
}

static ji_graph *graph_of(ji_value (*make)(ji_graph *g, ji_value x), ji_dtype dtype) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", make(g, ji_input(g, "x", dtype, "?, 37")));
    return g;
}

TEST(accuracy_excuses_what_rounding_explains) {
    static ji_value (*const makers[])(ji_graph * g, ji_value x) = {
        tied_argmax,  tied_sort,   floor_at_a_step, root_of_nothing, cancelling_sum,
        unsure_shape, full_of_nan, masked_scores,   far_tails};
    static const ji_dtype dtypes[] = {JI_BF16, JI_F16, JI_F32};
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    const char *seeds = getenv("TEST_SEEDS");
    for (int32_t i = 0; i < JI_COUNT(makers) * 3 * (seeds ? strtol(seeds, NULL, 10) : 8); i++) {
        ji_dtype dtype = dtypes[i / JI_COUNT(makers) % 3];
        ji_tensor *x = test_tensor((uint64_t)i, dtype, JI_LIST(1 + i % 7, 37));
        if (compare(graph_of(makers[i % JI_COUNT(makers)], dtype), x) != JI_OK)
            FAIL("case %d, in %s: %s", i, ji_dtype_name(dtype), ji_last_error());
    }
}

TEST(accuracy_excuses_random_graphs) {
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    const char *seeds = getenv("TEST_SEEDS");
    for (int64_t seed = 0; seed < (seeds ? strtol(seeds, NULL, 10) : 20); seed++) {
        draft *d = draft_new((uint64_t)seed);
        ji_graph *g = draft_graph(d, (random_form)(seed % RANDOM_FORM_COUNT), 0);
        ji_program *program = ji_compile(g);
        ji_tensor **outputs = calloc((size_t)g->outputs.count + 1, sizeof(ji_tensor *));
        if (ji_run_compared(program, g->inputs.count, draft_trial(d, g, 0).inputs, g->outputs.count,
                            outputs) != JI_OK)
            FAIL("seed %lld: %s", (long long)seed, ji_last_error());
        test_free_tensors(g->outputs.count, outputs);
        free(outputs);
        ji_program_free(program);
        ji_graph_free(g);
        draft_free(d);
    }
}

/* ---- Wrong */

static ji_value sine(ji_graph *g, ji_value x) {
    return ji_sin(g, x);
}

static ji_value sign_of_sine(ji_graph *g, ji_value x) {
    return ji_gt(g, ji_sin(g, x), ji_real(g, 0));
}

static ji_value indexed_by_sine(ji_graph *g, ji_value x) {
    return ji_gather(g, x, 1, ji_cast(g, ji_sin(g, x), JI_I64));
}

static void check_caught(ji_value (*make)(ji_graph *g, ji_value x), const char *override,
                         const char *part) {
    CHECK_OK(ji_override(NULL, NULL, "sin", override));
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(50, 37));
    test_set(x, 20 * 37 + 3, 0.25);
    CHECK_ERROR(compare(graph_of(make, JI_F32), x), JI_ERROR_ACCURACY, part);
}

TEST(accuracy_catches_small_and_rare_errors) {
    check_caught(sine, "sinf(x) * 1.0001f", "output \"y\" differs from the reference");
    check_caught(sine, "x == 0.25 ? 0.25 : sinf(x)", "element [20, 3] is 0.25, not 0.2474");
    check_caught(sine, "x == 0.25 ? NAN : sinf(x)", "element [20, 3] is nan");
    check_caught(masked_scores, "x == 0.25 ? 0.25 : sinf(x)", "differs");
    check_caught(sign_of_sine, "x == 0.25 ? -1 : sinf(x)", "(1 wrong, where rounding explains 0)");
    check_caught(indexed_by_sine, "100", "the run failed where the reference does not");
}

/* ---- The host's functions */

static ji_status give_sevens(void *calls, const ji_extern_call *call) {
    ++*(int32_t *)calls;
    test_set(call->outputs[0], 0, 7);
    return JI_OK;
}

static ji_status compare_with_extern(bool is_bound, bool has_own_output, int32_t *calls) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "1");
    ji_value call = ji_extern(g, "sevens", JI_VALUES(x));
    ji_output(g, "after", ji_relu(g, ji_extern_result(g, call, JI_F32, JI_LIST(1))));
    ji_output(g, "apart", has_own_output ? ji_relu(g, x) : x);
    ji_program *program = ji_compile(g);
    CHECK_OK(is_bound ? ji_program_bind_extern(program, "sevens", give_sevens, calls) : JI_OK);
    ji_tensor *tensors[3] = {test_tensor(1, JI_F32, JI_LIST(1))};
    ji_status status = ji_run_compared(program, 1, tensors, 2, tensors + 1);
    test_free_tensors(3, tensors);
    ji_program_free(program);
    ji_graph_free(g);
    return status;
}

TEST(accuracy_sees_through_registered_ops_only) {
    static int32_t calls;
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_WRONG));
    CHECK_OK(compare_with_extern(true, false, &calls));
    CHECK_ERROR(compare_with_extern(true, true, &calls), JI_ERROR_ACCURACY, "\"apart\"");
    CHECK_EQUAL(calls, 2);
    CHECK_OK(ji_custom_op_register(
        &(ji_custom_op){sizeof(ji_custom_op), "sevens", 1, 1, NULL, give_sevens, &calls}));
    CHECK_ERROR(compare_with_extern(false, false, &calls), JI_ERROR_ACCURACY, "is 8, not 7");
}

TEST(accuracy_leaves_bad_calls_to_ji_run) {
    ji_graph *g = test_sandwich(true);
    ji_program *program = ji_compile(g);
    ji_tensor *none = NULL;
    CHECK_ERROR(ji_run_compared(NULL, 0, NULL, 0, NULL), JI_ERROR_ARGUMENT, "program is NULL");
    CHECK_ERROR(ji_run_compared(program, 0, NULL, 1, &none), JI_ERROR_ARGUMENT, "has 1 inputs");
    CHECK_ERROR(ji_run_compared(program, 1, &none, 1, &none), JI_ERROR_ARGUMENT, "is NULL");
    ji_program_free(program);
    CHECK_ERROR(compare(g, test_tensor(1, JI_F32, JI_LIST(2, 2))), JI_ERROR_SHAPE, "\"x\"");
}
