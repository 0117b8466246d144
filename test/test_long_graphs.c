/* Long graphs need little stack, and memory in proportion. `make test-scaling` counts their
 * instructions. */
#include <jitind_onnx.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "long_graphs.h"
#include "onnx_writer.h"
#include "support.h"

enum {
    SMALL_STACK = 512 << 10
};

typedef struct life {
    ji_status (*exercise)(const long_graph *shape, int32_t nodes, float *first);
    const long_graph *shape;
    int32_t nodes;
    float first;
    char error[256];
} life;

static void *live(void *context) {
    life *l = context;
    if (l->exercise(l->shape, l->nodes, &l->first) != JI_OK)
        snprintf(l->error, sizeof l->error, "%s", ji_last_error());
    return NULL;
}

/* Returns the first element of the result. */
static float on_a_small_stack(life l) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    CHECK_OK(ji_settings_set(NULL, "compiler", "tcc"));
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0);
    CHECK(pthread_create(&thread, &attributes, live, &l) == 0 && pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
    if (l.error[0])
        FAIL("%s", l.error);
    return l.first;
}

static float live_on_a_small_stack(const long_graph *shape, int32_t nodes) {
    return on_a_small_stack((life){long_graph_exercise, shape, .nodes = nodes});
}

TEST(long_chain_lives_on_a_small_stack) {
    CHECK(strcmp(long_graphs[0].name, "chain") == 0);
    CHECK_EQUAL(live_on_a_small_stack(&long_graphs[0], 100000), 50000); /* every second adds 1 */
}

/* On one row of zeros. Frees the graph. */
static ji_status evaluate(ji_graph *g, int64_t columns, float *first) {
    ji_tensor *tensors[2] = {ji_tensor_new(JI_F32, JI_LIST(1, columns))};
    ji_status status = g ? ji_reference_run(g, 1, tensors, 1, tensors + 1) : ji_last_status();
    if (status == JI_OK)
        *first = (float)test_get(tensors[1], 0);
    test_free_tensors(2, tensors);
    ji_graph_free(g);
    return status;
}

static ji_status build_and_evaluate(const long_graph *shape, int32_t nodes, float *first) {
    ji_graph *g = ji_graph_new();
    shape->build(g, nodes);
    return evaluate(g, LONG_GRAPH_WIDTH, first);
}

/* The shape's name is that of an ONNX op. */
static ji_status import_and_evaluate(const long_graph *shape, int32_t nodes, float *first) {
    size_t bytes = 0;
    char *model = test_onnx_chain(shape->name, nodes, &bytes);
    ji_graph *g = ji_onnx_from_memory(model, bytes, NULL);
    free(model);
    return evaluate(g, TEST_ONNX_COLUMNS, first);
}

TEST(long_chain_is_imported_and_evaluated_on_a_small_stack) {
    float softened = on_a_small_stack(
        (life){import_and_evaluate, &(long_graph){.name = "Softplus"}, .nodes = 100000});
    CHECK(softened > 11.50F && softened < 11.53F); /* log(100001) */
}

/* Each size is made from the one before, and only their normal form keeps them shallow. */
static void chain_of_sizes(ji_graph *g, int32_t steps) {
    ji_size n = ji_size_of(g, ji_input(g, "x", JI_F32, "n, 8"), 0);
    ji_size size = n;
    for (int32_t i = 0; i < steps; i++)
        size = ji_size_add(g, size, i % 2 ? n : 1);
    ji_output(g, "y", ji_cast(g, ji_from_size(g, size), JI_F32));
}

TEST(long_chain_of_sizes_lives_on_a_small_stack) {
    const long_graph shape = {"chain_of_sizes", chain_of_sizes};
    CHECK_EQUAL(live_on_a_small_stack(&shape, 100000), 50000 + 50001 * LONG_GRAPH_WIDTH);
}

/* A size that is nested nearly as deeply as any may be. */
static void deep_size(ji_graph *g, int32_t depth) {
    ji_value x = ji_input(g, "x", JI_F32, "n, 8");
    ji_size n = ji_size_of(g, x, 0);
    ji_size size = n;
    for (int32_t i = 0; i < depth / 2; i++)
        size = ji_size_mod(g, ji_size_add(g, size, n), 1000 - i);
    ji_value counted = ji_arange(g, 1, ji_size_add(g, size, 2), 1, JI_F32);
    ji_output(g, "y", ji_softmax(g, ji_flip(g, counted, JI_LIST(0)), 0));
}

TEST(long_size_lives_on_a_small_stack) {
    const long_graph shape = {"deep_size", deep_size};
    float largest = live_on_a_small_stack(&shape, 380);
    CHECK(largest > 0.632F && largest < 0.633F); /* 1 - 1 / e */
    CHECK(on_a_small_stack((life){build_and_evaluate, &shape, .nodes = 380}) > 0.632F);
}

/* ---- Memory */

static _Atomic(int64_t) bytes_asked;

static void *allocate(void *context, size_t bytes, size_t alignment) {
    (void)context;
    void *memory = NULL;
    bytes_asked += (int64_t)bytes;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static void check_memory(const void *shape) {
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .allocate = allocate, .release = release}));
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    live_on_a_small_stack(shape, 400);
    int64_t few = bytes_asked;
    live_on_a_small_stack(shape, 4000);
    int64_t many = bytes_asked - few;
    if (many > 12 * few)
        FAIL("ten times the nodes took %lld bytes against %lld", (long long)many, (long long)few);
}

TEST_TABLE(long_graphs) {
    for (const long_graph *shape = long_graphs; shape->name; shape++) {
        char name[64];
        snprintf(name, sizeof name, "long_graph_memory/%s", shape->name);
        test_register(name, check_memory, shape);
    }
}

/* ---- Runs with so many tensors that their extents are sorted */

enum {
    PORTS = 200
};

/* Input i is updated to the sum of itself and the next, and output i is its negation. */
static ji_program *compile_many_updates(void) {
    ji_graph *g = ji_graph_new();
    ji_value inputs[PORTS];
    for (int32_t i = 0; i < PORTS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        inputs[i] = ji_input(g, name, JI_F32, "2");
        ji_output(g, name, ji_neg(g, inputs[i]));
    }
    for (int32_t i = 0; i < PORTS - 1; i++)
        ji_update(g, inputs[i], ji_add(g, inputs[i], inputs[i + 1]));
    ji_program *program = ji_compile(g);
    ji_graph_free(g);
    return program;
}

/* Tensors lie end to end, inputs first, but for one that is moved by some elements. */
static ji_status run_with_one_moved(ji_program *program, int32_t moved, int32_t distance) {
    static float memory[4 * PORTS];
    ji_tensor *tensors[2 * PORTS];
    for (int64_t i = 0; i < (int64_t)2 * PORTS; i++)
        tensors[i] =
            ji_tensor_wrap(memory + 2 * i + (i == moved ? distance : 0), JI_F32, JI_LIST(2), NULL);
    ji_status status = ji_run(program, PORTS, tensors, PORTS, tensors + PORTS);
    test_free_tensors(2 * PORTS, tensors);
    return status;
}

TEST(long_lists_of_tensors_are_checked_for_shared_memory) {
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    ji_program *program = compile_many_updates();
    CHECK_OK(run_with_one_moved(program, 0, 0));
    CHECK_EQUAL(ji_program_variant_count(program), 1);
    CHECK_ERROR(run_with_one_moved(program, PORTS + 7, 1), JI_ERROR_ARGUMENT,
                "output \"8\" shares memory with output \"7\"");
    CHECK_ERROR(run_with_one_moved(program, PORTS, -1), JI_ERROR_ARGUMENT, "with input \"199\"");
    CHECK_OK(run_with_one_moved(program, PORTS - 1, -1)); /* it meets an updated input */
    CHECK_EQUAL(ji_program_variant_count(program), 2);
    ji_program_free(program);
}
