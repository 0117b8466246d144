/* Races silu(a) * b on one thread against hand-fused loops, for several ways of reading a and b. */
#include "core.h"

#include <stdio.h>

typedef struct extent {
    int64_t rows;
    int64_t cols;
} extent;

typedef struct variant {
    const char *name;
    double target;
    extent extents[2]; /* about 100 KB a tensor, then about 50 MB */
} variant;

static const char *const places[] = {"in cache", "from memory"};
static const char *const compilers[] = {"tcc", "cc"};

static const variant variants[BENCH_PATTERN_COUNT] = {
    [BENCH_DENSE] = {"dense", 1.4, {{32, 768}, {16384, 768}}},
    [BENCH_PER_ROW] = {"a[n,3]*b[n,1]", 2, {{8192, 3}, {4194304, 3}}},
    [BENCH_PER_COLUMN] = {"a[n,3]*b[3]", 2, {{8192, 3}, {4194304, 3}}},
    [BENCH_TRANSPOSED] = {"transposed", 2, {{144, 176}, {3120, 4048}}},
    [BENCH_ELEMENTS] = {"gather elements", 2, {{16, 768}, {16384, 768}}},
    [BENCH_EMBEDDING] = {"gather rows", 2, {{96, 256}, {49152, 256}}},
};

/* Declares an input whose first axis is dynamic if that has a name. */
static ji_value add_input(ji_graph *g, bench_call *call, const char *first_axis,
                          ji_tensor *tensor) {
    static const char *const names[] = {"first", "second", "third"};
    const int64_t *sizes = ji_tensor_shape(tensor);
    char shape[64];
    int length = first_axis ? snprintf(shape, sizeof shape, "%s", first_axis)
                            : snprintf(shape, sizeof shape, "%lld", (long long)sizes[0]);
    if (ji_tensor_rank(tensor) == 2)
        snprintf(shape + length, sizeof shape - (size_t)length, ", %lld", (long long)sizes[1]);
    call->inputs[call->input_count] = tensor;
    return ji_input(g, names[call->input_count++], ji_tensor_dtype(tensor), shape);
}

static ji_tensor *random_indices(int64_t limit, int32_t rank, const int64_t *shape) {
    ji_tensor *tensor = ji_tensor_new(JI_I64, rank, shape);
    bench_require(tensor);
    int64_t *data = ji_tensor_data(tensor);
    for (int64_t i = ji_tensor_count(tensor); i-- > 0;)
        data[i] = bench_random() % limit;
    return tensor;
}

/* Declares a, then any indices, and returns what SiLU is applied to. */
static ji_value read_a(ji_graph *g, bench_call *call, bench_pattern pattern, extent e) {
    if (pattern == BENCH_TRANSPOSED) {
        call->inputs[call->input_count++] = bench_random_tensor(JI_LIST(e.cols, e.rows));
        char shape[32];
        snprintf(shape, sizeof shape, "%lld, rows", (long long)e.cols);
        return ji_transpose(g, ji_input(g, "first", JI_F32, shape), 0, 1);
    }
    if (pattern == BENCH_ELEMENTS) {
        int64_t count = e.rows * e.cols;
        ji_value a = add_input(g, call, "count", bench_random_tensor(JI_LIST(count)));
        ji_tensor *indices = random_indices(count, JI_LIST(e.rows, e.cols));
        return ji_index(g, a, JI_VALUES(add_input(g, call, "rows", indices)));
    }
    ji_tensor *a = bench_random_tensor(JI_LIST(e.rows, e.cols));
    if (pattern == BENCH_EMBEDDING) {
        ji_value table = add_input(g, call, NULL, a);
        ji_tensor *indices = random_indices(e.rows, JI_LIST(e.rows));
        return ji_embedding(g, table, add_input(g, call, "rows", indices));
    }
    return add_input(g, call, "rows", a);
}

static ji_value read_b(ji_graph *g, bench_call *call, bench_pattern pattern, extent e) {
    if (pattern == BENCH_PER_COLUMN)
        return add_input(g, call, NULL, bench_random_tensor(JI_LIST(e.cols)));
    int64_t cols = pattern == BENCH_PER_ROW ? 1 : e.cols;
    return add_input(g, call, "rows", bench_random_tensor(JI_LIST(e.rows, cols)));
}

typedef struct loop_call {
    void (*loop)(bench_operands operands);
    bench_operands operands;
} loop_call;

static void run_loop(void *call) {
    const loop_call *c = call;
    c->loop(c->operands);
}

/* Checks the call against the loop, and leaves both writing to the same memory. */
static void check(const char *name, bench_call *call, loop_call *peer) {
    ji_tensor *scratch = bench_random_tensor(2, ji_tensor_shape(call->output));
    float *expected = ji_tensor_data(scratch);
    float *actual = ji_tensor_data(call->output);
    peer->operands.out = expected;
    run_loop(peer);
    bench_run(call);
    for (int64_t i = ji_tensor_count(scratch); i-- > 0;)
        bench_check(name, actual[i], expected[i], 1e-6);
    peer->operands.out = actual;
    ji_tensor_free(scratch);
}

static void measure(const bench_loops *loops, bench_pattern pattern, int place,
                    const char *compiler) {
    const variant *v = &variants[pattern];
    char name[64];
    snprintf(name, sizeof name, "swiglu %s, %s, %s", v->name, places[place], compiler);
    if (!bench_wanted(name))
        return;

    extent e = v->extents[place];
    bench_call call = {.output = bench_random_tensor(JI_LIST(e.rows, e.cols))};
    ji_graph *g = ji_graph_new();
    ji_value gate = ji_silu(g, read_a(g, &call, pattern, e));
    ji_output(g, "out", ji_mul(g, gate, read_b(g, &call, pattern, e)));
    call.program = bench_compile(g, compiler, 1);

    loop_call peer = {loops->swiglu[pattern], {.rows = e.rows, .cols = e.cols}};
    peer.operands.a = ji_tensor_data(call.inputs[0]);
    peer.operands.b = ji_tensor_data(call.inputs[call.input_count - 1]);
    peer.operands.indices = call.input_count == 3 ? ji_tensor_data(call.inputs[1]) : NULL;
    check(name, &call, &peer);
    loop_call fetching = peer;
    fetching.operands.prefetch = true;
    check(name, &call, &fetching);

    /* Prefetching helps some loops and hurts others, so the peer is the faster of the two. */
    bench_task tasks[] = {{bench_run, &call}, {run_loop, &peer}, {run_loop, &fetching}};
    bench_time times[3];
    bench_race(3, tasks, times);
    bench_time faster = times[1].best < times[2].best ? times[1] : times[2];
    double scale = 1e9 / (double)(e.rows * e.cols);
    bench_print(&(bench_row){name, "ns/elem", scale, times[0], faster, BENCH_RATIO, v->target});
    bench_call_free(&call);
}

void bench_swiglu(const bench_loops *loops) {
    for (int compiler = 0; compiler < 2; compiler++)
        for (bench_pattern pattern = 0; pattern < BENCH_PATTERN_COUNT; pattern++)
            for (int place = 0; place < 2; place++)
                measure(loops, pattern, place, compilers[compiler]);
}
