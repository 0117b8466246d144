/* Holds the compiler to the reference on random graphs: the main net for wrong fusion and indexing.
 * FIRST_SEED, SEEDS, RUNS and TEST_ROUTES in the environment choose the sweep. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "random_sweep.h"
#include "tensor/tensor.h"

enum {
    DEFAULT_SEEDS = 300,
    SEEDS_PER_TEST = 25
};

/* ---- The sweep */

static sweep *shared; /* by the processes that run the tests, and the one that prints the totals */
static pid_t printer;

static void print_totals(void) {
    if (getpid() == printer && shared->routes[0].graphs > 0)
        sweep_print(shared);
}

typedef struct seed_range {
    uint64_t first;
    uint64_t end;
} seed_range;

static void check_seeds(const void *row) {
    const seed_range *range = row;
    if (shared->route_count == 0)
        FAIL("TEST_ROUTES must list 1 to %d words, each \"default\" or \"setting=value\"",
             SWEEP_MOST_ROUTES);
    int32_t wrong_runs = 0;
    for (uint64_t seed = range->first; seed < range->end; seed++)
        wrong_runs += sweep_check(shared, seed);
    CHECK_EQUAL(wrong_runs, 0);
}

static const char *from_environment(const char *name, const char *fallback) {
    const char *text = getenv(name);
    return text && *text ? text : fallback;
}

static uint64_t number_from_environment(const char *name, uint64_t fallback) {
    const char *text = from_environment(name, NULL);
    return text ? strtoull(text, NULL, 10) : fallback;
}

TEST_TABLE(random_graphs) {
    static seed_range *ranges; /* reachable, for the leak checker */
    uint64_t first = number_from_environment("FIRST_SEED", 0);
    uint64_t count = number_from_environment("SEEDS", DEFAULT_SEEDS);
    ranges = calloc(count / SEEDS_PER_TEST + 1, sizeof *ranges);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(ranges && shared != MAP_FAILED);
    if (!sweep_add_routes(shared, from_environment("TEST_ROUTES", "default")))
        shared->route_count = 0;
    shared->most_runs = (int32_t)number_from_environment("RUNS", 0);
    printer = getpid();
    atexit(print_totals);
    for (uint64_t done = 0; done < count; done += SEEDS_PER_TEST) {
        seed_range *range = &ranges[done / SEEDS_PER_TEST];
        *range = (seed_range){first + done, first + JI_MIN(done + SEEDS_PER_TEST, count)};
        char name[80];
        snprintf(name, sizeof name, "random_graphs/%llu-%llu", (unsigned long long)range->first,
                 (unsigned long long)range->end - 1);
        test_register(name, check_seeds, range);
    }
}

/* ---- What it covers */

typedef enum feature {
    RESIZED_INPUT, /* one program meets it in two sizes */
    STRIDED_INPUT,
    UPDATED_INPUT,
    COMPUTED_VALUE,
    OUTPUT,
    FEATURE_COUNT
} feature;

typedef struct census {
    int32_t features[FEATURE_COUNT][JI_F64 + 1];
    int32_t ops[JI_OP_COUNT];
    int32_t jumps[JI_OP_COUNT]; /* with inexact operands */
    int32_t negative_strides;
    int32_t zero_strides;
    int32_t empty_inputs;
    int32_t strided_updates;
    int32_t traced_ranks;
    int64_t earlier_counts[256]; /* of each input's elements */
} census;

static void count_input(census *c, const seed_run *run, int32_t index) {
    const ji_graph *graph = run->trial.graph;
    const ji_tensor *tensor = run->trial.inputs[index];
    int64_t count = ji_tensor_count(tensor);
    bool strided = count > 1 && !ji_tensor_is_contiguous(tensor);
    c->features[STRIDED_INPUT][tensor->dtype] += strided;
    c->features[RESIZED_INPUT][tensor->dtype] +=
        !run->has_new_graph && count != c->earlier_counts[index];
    c->earlier_counts[index] = count;
    c->empty_inputs += count == 0;
    c->traced_ranks += graph->inputs.items[index]->attrs[JI_INPUT_RANK] < 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        c->negative_strides += tensor->shape[axis] > 1 && tensor->strides[axis] < 0;
        c->zero_strides += tensor->shape[axis] > 1 && tensor->strides[axis] == 0;
    }
    for (int32_t i = 0; i < graph->updates.count; i++) {
        bool updated = graph->updates.items[i]->inputs[0] == graph->inputs.items[index];
        c->features[UPDATED_INPUT][tensor->dtype] += updated && count > 0;
        c->strided_updates += updated && strided;
    }
}

static void count_run(void *context, const seed_run *run) {
    census *c = context;
    const ji_graph *graph = run->trial.graph;
    CHECK(graph->inputs.count <= JI_COUNT(c->earlier_counts));
    for (int32_t i = 0; i < graph->inputs.count; i++)
        count_input(c, run, i);
    for (int32_t id = 0; run->number == 0 && id < graph->nodes.count; id++) {
        ji_value node = graph->nodes.items[id];
        c->ops[node->op]++;
        c->features[COMPUTED_VALUE][node->dtype] += ji_ops[node->op].op_class == JI_CLASS_POINTWISE;
        if (node->op == JI_OP_OUTPUT) {
            c->features[OUTPUT][node->dtype]++;
            c->jumps[node->inputs[0]->op] += test_may_jump(run->jumps[node->place]);
        }
    }
}

static void check_ops(const int32_t *counts, const char *kind, int32_t count, const ji_op *wanted) {
    for (int32_t i = 0; i < count; i++)
        if (counts[wanted[i]] == 0)
            FAIL("the graphs hold no %s%s", kind, ji_ops[wanted[i]].name);
}

/* Proposals that fail are dropped in silence, so one could stop working unnoticed. */
TEST(random_sweep_covers_dtypes_shapes_strides_and_updates) {
    static const char *const features[] = {"resized input", "strided input", "updated input",
                                           "computed value", "output"};
    static census c;
    for (uint64_t seed = 0; seed < DEFAULT_SEEDS; seed++)
        sweep_each_run(seed, count_run, &c);
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++)
        for (int32_t i = 0; i < FEATURE_COUNT; i++)
            if (c.features[i][dtype] == 0)
                FAIL("there is no %s of %s", features[i], ji_dtype_name(dtype));
    CHECK(!ji_dtype_is_valid(JI_F64 + 1));
    CHECK(c.negative_strides > 0 && c.zero_strides > 0 && c.strided_updates > 0);
    CHECK(c.empty_inputs > 0 && c.traced_ranks > 0);
    check_ops(c.ops, "",
              JI_LIST_OF(ji_op, JI_OP_WEIGHT, JI_OP_PARAMETER, JI_OP_CONSTANT, JI_OP_ITEM,
                         JI_OP_NONZERO, JI_OP_WHERE, JI_OP_FLOOR_DIV, JI_OP_SHIFT_LEFT,
                         JI_OP_RESHAPE, JI_OP_PERMUTE, JI_OP_UNFOLD, JI_OP_PAD, JI_OP_CONCAT,
                         JI_OP_SLICE_SCATTER, JI_OP_SCATTER, JI_OP_INDEX_PUT, JI_OP_INDEX,
                         JI_OP_GATHER, JI_OP_INDEX_SELECT, JI_OP_SUM, JI_OP_VAR, JI_OP_CUMSUM,
                         JI_OP_SOFTMAX, JI_OP_LAYER_NORM, JI_OP_MATMUL, JI_OP_LINEAR, JI_OP_CONV,
                         JI_OP_MAX_POOL, JI_OP_AVG_POOL, JI_OP_CONV_TRANSPOSE, JI_OP_ATTENTION));
    check_ops(c.jumps, "inexact ",
              JI_LIST_OF(ji_op, JI_OP_FLOOR, JI_OP_ROUND, JI_OP_SIGN, JI_OP_LT, JI_OP_EQ,
                         JI_OP_CAST, JI_OP_ARGMAX, JI_OP_CUMARGMIN, JI_OP_ARGSORT));
}

/* ---- That it can fail */

TEST(random_sweep_catches_wrong_overrides) {
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    static const char *const routes[] = {"overrides=cpu:sin=sinf(x)+1e-4f",
                                         "overrides=cpu:floor=ceilf(x)"};
    for (int32_t i = 0; i < JI_COUNT(routes); i++) {
        sweep s = {.quiet = true};
        CHECK(sweep_add_routes(&s, routes[i]));
        int32_t wrong = 0;
        for (uint64_t seed = 0; seed < DEFAULT_SEEDS && wrong == 0; seed++)
            wrong = sweep_check(&s, seed);
        CHECK(wrong > 0);
        CHECK_EQUAL(s.routes->runs - s.routes->agreeing - s.routes->ill_conditioned, wrong);
    }
}

TEST(random_sweep_refuses_bad_routes) {
    CHECK(!sweep_add_routes(&(sweep){0}, "default unfused"));
    CHECK(!sweep_add_routes(&(sweep){0}, "fuse="));
    CHECK(!sweep_add_routes(&(sweep){0}, "a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 i=9"));
}
