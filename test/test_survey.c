/* The fused graph for Graphviz, and the reasons why ops were not fused. */
#include <jitind_insight.h>

#include "base/host.h"
#include "support.h"

static void check_text(char *text, const char *part) {
    if (!text)
        FAIL("%s", ji_last_error());
    CHECK_CONTAINS(text, part);
    ji_text_free(text);
}

static void check_failure(const char *text, ji_status status, const char *part) {
    CHECK(!text);
    CHECK_ERROR(ji_last_status(), status, part);
}

/* Two values of a graph over x[8, 8] that gives both. */
typedef struct pair {
    ji_value a;
    ji_value b;
} pair;

static pair chain(ji_graph *g, ji_value x) {
    ji_value a = ji_sin(g, x);
    return (pair){a, ji_softmax(g, a, 1)};
}

static pair transposed(ji_graph *g, ji_value x) {
    ji_value a = ji_sin(g, x);
    return (pair){a, ji_add(g, a, ji_transpose(g, a, 0, 1))};
}

static pair crossed(ji_graph *g, ji_value x) {
    return (pair){ji_sum(g, x, JI_LIST(0), false), ji_amax(g, x, JI_LIST(1), false)};
}

static pair into_product(ji_graph *g, ji_value x) {
    ji_value a = ji_softmax(g, x, 1);
    return (pair){a, ji_matmul(g, a, x)};
}

static pair out_of_product(ji_graph *g, ji_value x) {
    ji_value a = ji_matmul(g, x, x);
    return (pair){a, ji_softmax(g, a, 1)};
}

static pair across_a_scan(ji_graph *g, ji_value x) {
    ji_value a = ji_sin(g, x);
    return (pair){a, ji_add(g, a, ji_cumsum(g, a, 0))};
}

static pair unrelated(ji_graph *g, ji_value x) {
    return (pair){ji_sin(g, x), ji_cos(g, ji_arange(g, 0, 5, 1, JI_F32))};
}

static pair frozen(ji_graph *g, ji_value x) {
    ji_tensor *w = test_tensor(1, JI_F32, JI_LIST(8, 8));
    ji_value a = ji_exp(g, ji_weight(g, "w", w));
    ji_tensor_free(w);
    return (pair){a, ji_mul(g, a, x)};
}

static pair with_an_input(ji_graph *g, ji_value x) {
    return (pair){x, ji_sin(g, x)};
}

static char *ask(pair (*body)(ji_graph *g, ji_value x), bool reversed) {
    ji_graph *g = ji_graph_new();
    pair p = body(g, ji_input(g, "x", JI_F32, "8, 8"));
    ji_output(g, "a", p.a);
    ji_output(g, "b", p.b);
    ji_program *program = ji_compile(g);
    char *answer =
        ji_program_why_not_fused(program, -1, reversed ? p.b : p.a, reversed ? p.a : p.b);
    ji_program_free(program);
    ji_graph_free(g);
    return answer;
}

TEST(survey_says_why_two_ops_are_apart) {
    static const struct {
        pair (*body)(ji_graph *g, ji_value x);
        const char *reason;
    } cases[] = {
        {transposed, "%3 add, in #1, is not fused into %1 sin, in #0: it reads elements that are"},
        {crossed, "they reduce different axes"},
        {into_product, "starts its own kernel"},
        {out_of_product, "a reduction cannot join a product"},
        {across_a_scan, "it needs the result of #1"},
        {unrelated, "they share no data"},
        {frozen, "computed once"},
        {with_an_input, "%0 input \"x\" is in no kernel: it is data"},
    };
    for (int i = 0; i < 2 * JI_COUNT(cases); i++)
        check_text(ask(cases[i / 2].body, i % 2), cases[i / 2].reason);
    char *fused = ask(chain, false);
    CHECK(fused && !*fused);
    ji_text_free(fused);
    CHECK_OK(ji_settings_set(NULL, "fuse", "off"));
    check_text(ask(chain, false), "'fuse' is off");
}

static ji_program *run_on_any_type(void) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_ANY_DTYPE, NULL);
    ji_output(g, "y", ji_relu(g, ji_cumsum(g, ji_sin(g, x), 0)));
    ji_program *program = ji_compile(g);
    ji_graph_free(g);
    check_failure(ji_program_to_dot(program, -1), JI_ERROR_ARGUMENT, "must run first");
    for (ji_dtype dtype = JI_F32; dtype <= JI_F64; dtype++) {
        ji_tensor *tensors[] = {test_tensor(1, dtype, JI_LIST(3, 5)), NULL};
        CHECK_OK(ji_run(program, 1, tensors, 1, tensors + 1));
        test_free_tensors(2, tensors);
    }
    return program;
}

TEST(survey_of_each_variant_is_the_same_after_a_cache_hit) {
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", test_folder()));
    for (int hits = 0; hits <= 2; hits += 2) {
        ji_program *program = run_on_any_type();
        CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_CACHE_HITS), hits);
        check_text(ji_program_fusion_report(program, 0),
                   "#0 kernel_0: %1 sin, %2 cumsum\n"
                   "#1 kernel_1: %3 relu\n"
                   "    not fused into #0: a scan has its own kernel\n");
        check_text(ji_program_to_dot(program, 0),
                   "k0_2 -> k1_3 [ltail=cluster_0, lhead=cluster_1, label=\" f32[3, 5]\"]");
        check_text(ji_program_to_dot(program, -1), "f64[3, 5]");
        check_failure(ji_program_to_dot(program, 2), JI_ERROR_ARGUMENT, "no variant 2");
        CHECK_CONTAINS(ji_program_reason(program, 1), "is f64, not f32");
        ji_program_free(program);
    }
}

TEST(survey_draws_updates_and_every_writer_of_a_buffer) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    ji_value state = ji_input(g, "state", JI_F32, "4");
    ji_output(g, "y", ji_concat(g, JI_VALUES(ji_sin(g, x), ji_cumsum(g, state, 0)), 0));
    ji_update(g, state, ji_neg(g, state));
    ji_program *program = ji_compile(g);
    char *dot = ji_program_to_dot(program, -1);
    CHECK_CONTAINS(dot, "label=\"updated state\"");
    const char *edge = strstr(dot, "label=\" f32[n + 4]\"");
    CHECK(edge && strstr(edge + 1, "label=\" f32[n + 4]\""));
    ji_text_free(dot);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(survey_refuses_what_is_not_the_programs) {
    ji_graph *graphs[] = {ji_graph_new(), ji_graph_new()};
    ji_value own = ji_input(graphs[0], "x", JI_F32, "4");
    ji_value other = ji_input(graphs[1], "x", JI_F32, "4");
    ji_output(graphs[0], "y", own);
    ji_program *program = ji_compile(graphs[0]);
    check_failure(ji_program_why_not_fused(program, -1, own, other), JI_ERROR_ARGUMENT, "graph");
    check_failure(ji_program_why_not_fused(program, -1, NULL, own), JI_ERROR_ARGUMENT, "graph");
    check_failure(ji_program_fusion_report(NULL, 0), JI_ERROR_ARGUMENT, "NULL");
    check_text(ji_program_fusion_report(program, -1), "#0: copy\n");
    ji_program_free(program);
    ji_graph_free(graphs[0]);
    ji_graph_free(graphs[1]);
}
