/* The forms that decomposition gives. The op table checks their values. */
#include <jitind_backend.h>
#include <math.h>
#include <stdlib.h>

#include "ir/graph.h"
#include "support.h"

/* Frees the graph. */
static ji_graph *decomposed(ji_graph *g, uint64_t features) {
    ji_graph *to = ji_graph_new();
    CHECK_OK(ji_graph_status(g));
    CHECK_OK(ji_decompose(g, to, features));
    CHECK_OK(ji_verify_decomposed(to));
    ji_graph_free(g);
    return to;
}

static int32_t count_op(const ji_graph *g, ji_op op) {
    int32_t count = 0;
    for (int32_t id = 0; id < g->nodes.count; id++)
        count += g->nodes.items[id]->op == op;
    return count;
}

TEST(decompose_shares_the_parts_of_a_norm) {
    ji_graph *g = ji_graph_new();
    ji_value mean = NULL;
    ji_value rstd = NULL;
    ji_value x = ji_input(g, "x", JI_BF16, "n, 8");
    ji_output(g, "y", ji_layer_norm(g, x, 1, NULL, NULL, 1e-5, &mean, &rstd));
    g = decomposed(g, 0);
    CHECK_EQUAL(count_op(g, JI_OP_SUM), 3);
    CHECK_EQUAL(count_op(g, JI_OP_CAST), 2);
    CHECK_EQUAL(g->outputs.items[0]->inputs[0]->origin, JI_OP_LAYER_NORM);
    ji_graph_free(g);
}

TEST(decompose_leaves_a_shared_operand_unexpanded) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "b, t, 8");
    ji_linear(g, x, ji_input(g, "w", JI_F32, "4, 8"), NULL);
    g = decomposed(g, 0);
    CHECK_EQUAL(count_op(g, JI_OP_MATMUL), 1);
    CHECK_EQUAL(count_op(g, JI_OP_EXPAND), 0);
    ji_graph_free(g);
}

static ji_graph *attention_graph(ji_dtype dtype) {
    ji_graph *g = ji_graph_new();
    ji_value q = ji_input(g, "q", dtype, "b, 6, l, 8");
    ji_value k = ji_input(g, "k", dtype, "b, 2, s, 8");
    ji_value mask = ji_input(g, "mask", JI_BOOL, "l, s");
    ji_output(g, "y", ji_attention(g, q, k, k, mask, JI_CAUSAL_END, NAN));
    return g;
}

TEST(decompose_keeps_attention_for_a_backend_that_has_it) {
    ji_graph *graphs[] = {decomposed(attention_graph(JI_F16), JI_FEATURE_ATTENTION),
                          decomposed(attention_graph(JI_F64), JI_FEATURE_ATTENTION),
                          decomposed(attention_graph(JI_F16), 0)};
    for (int32_t i = 0; i < JI_COUNT(graphs); i++) {
        CHECK_EQUAL(count_op(graphs[i], JI_OP_ATTENTION), i == 0);
        CHECK_EQUAL(count_op(graphs[i], JI_OP_MATMUL), i == 0 ? 0 : 2);
        ji_graph_free(graphs[i]);
    }
}

TEST(decompose_pools_globally_without_a_gather) {
    ji_graph *g = ji_graph_new();
    ji_adaptive_avg_pool(g, ji_input(g, "x", JI_F32, "b, 3, h, 2 * w"), JI_LIST(1, 2));
    g = decomposed(g, 0);
    CHECK_EQUAL(count_op(g, JI_OP_INDEX_SELECT), 0);
    ji_graph_free(g);
}

TEST(decompose_at_the_edges) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "3");
    ji_value deep = ji_reshape(g, x, JI_LIST(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 1));
    ji_output(g, "repeated",
              ji_repeat(g, deep, JI_LIST(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3)));
    ji_output(g, "one long step", ji_slice(g, x, 0, 1, JI_END, INT64_MAX));
    ji_value summed = ji_sum(g, ji_real(g, 0.1), 0, NULL, false);
    ji_output(g, "no longer weak", ji_mul(g, ji_cast(g, x, JI_I32), ji_squeeze(g, summed, 0)));
    ji_window sparse = {sizeof sparse, 1, .size = {2}, .padding = {1}, .dilation = {4}};
    ji_value places = NULL;
    ji_max_pool(g, x, &sparse, &places);
    ji_output(g, "a window of padding", places);
    CHECK_OK(ji_graph_status(g));
    ji_tensor *values = test_tensor(1, JI_F32, JI_LIST(3));
    test_check_stages(&(test_trial){.graph = g, .inputs = &values});
    ji_tensor_free(values);
    ji_graph_free(g);
}

TEST(decompose_has_a_verifier) {
    static const char *const wrong[] = {
        "softmax(%0) [0]", "sum(%0) [true, 0]", "reshape(%0) [-1]",           "cumsum(%1) [-1]",
        "matmul(%1, %1)",  "update(%0, %1)",    "pad(%0, _) [constant, 0, 1]"};
    for (int32_t i = 0; i < JI_COUNT(wrong); i++) {
        ji_arena arena = {0};
        ji_graph *g = ji_graph_from_text(
            ji_format(&arena,
                      "jitind graph 1\nmain {\n%%0 = input \"x\" [f16, false, 1, 2]\n"
                      "%%1 = cast(%%0) [f32]\n%%2 = %s\n}",
                      wrong[i]));
        CHECK(g);
        CHECK_ERROR(ji_verify_decomposed(g), JI_ERROR_INTERNAL, "node 2");
        ji_graph_free(decomposed(g, 0));
        ji_arena_free(&arena);
    }
}

/* ---- Running out of memory, in building, saving, loading or decomposing */

static void *allocate_until_spent(void *context, size_t bytes, size_t alignment) {
    int *allowance = context;
    void *memory = NULL;
    return (*allowance)-- > 0 && posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void release(JI_UNUSED void *context, void *memory) {
    free(memory);
}

static bool go_through_stages(void) {
    ji_graph *g = attention_graph(JI_F32);
    ji_value v = ji_input(g, "v", JI_F32, "n, 4");
    for (int i = 0; i < 200; i++)
        v = ji_softmax(g, v, -1);
    char *text = g ? ji_graph_to_text(g) : NULL;
    ji_graph *loaded = text ? ji_graph_from_text(text) : NULL;
    ji_graph *to = loaded ? ji_graph_new() : NULL;
    bool done = to && ji_decompose(loaded, to, 0) == JI_OK;
    CHECK(done || !g || ji_last_status() == JI_ERROR_MEMORY);
    ji_graph_free(to);
    ji_graph_free(loaded);
    ji_text_free(text);
    ji_graph_free(g);
    return done;
}

TEST(decompose_survives_each_failed_allocation) {
    int allowance = 0;
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), &allowance, .allocate = allocate_until_spent,
                                    .release = release}));
    int failures = 0;
    while (!go_through_stages())
        allowance = ++failures;
    CHECK(failures > 8);
    CHECK_OK(ji_set_host(&(ji_host){.struct_size = sizeof(ji_host)}));
}
