/* Times the fixed costs, with default settings: a compile, and warm calls. */
#include "core.h"

#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROCESSES = 21,
    GRAPHS = 101
};

enum { /* the sizes of the workload small_mlp */
    BATCH = 8,
    FEATURES = 10,
    HIDDEN = 16
};

/* silu(a + shift) * b, with tensors for it. */
static ji_graph *build_pointwise(bench_call *call, int64_t length, double shift) {
    *call = (bench_call){.input_count = 2, .output = bench_random_tensor(JI_LIST(length))};
    call->inputs[0] = bench_random_tensor(JI_LIST(length));
    call->inputs[1] = bench_random_tensor(JI_LIST(length));
    ji_graph *g = ji_graph_new();
    ji_value gate = ji_silu(g, ji_add(g, ji_input(g, "a", JI_F32, "n"), ji_real(g, shift)));
    ji_output(g, "out", ji_mul(g, gate, ji_input(g, "b", JI_F32, "n")));
    return g;
}

/* The seconds from ji_compile to a result, which is then checked. */
static double first_result(bench_call *call, int64_t length, double shift) {
    ji_graph *g = build_pointwise(call, length, shift);
    double start = bench_now();
    call->program = ji_compile(g);
    bench_require(call->program);
    bench_run(call);
    double seconds = bench_now() - start;
    ji_graph_free(g);

    const float *a = ji_tensor_data(call->inputs[0]);
    const float *b = ji_tensor_data(call->inputs[1]);
    const float *out = ji_tensor_data(call->output);
    for (int64_t i = 0; i < length; i++) {
        double x = a[i] + shift;
        bench_check("silu(a + shift) * b", out[i], x / (1 + exp(-x)) * b[i], 1e-5);
    }
    bench_check("the count of compiles",
                (double)ji_counter_value(call->program, JI_COUNTER_COMPILES), 1, 0);
    return seconds;
}

double bench_compile_once(int serial) {
    bench_call call;
    double seconds = first_result(&call, 1000, 0.5 + serial / 128.0);
    bench_call_free(&call);
    return seconds;
}

static double compile_in_new_process(int serial) {
    (void)serial;
    int ends[2] = {-1, -1};
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execl("/proc/self/exe", "core", BENCH_FIRST_COMPILE, (char *)NULL);
        _exit(1);
    }
    close(ends[1]);
    double seconds = 0;
    if (child < 0 || read(ends[0], &seconds, sizeof seconds) != sizeof seconds)
        bench_require(ji_set_error(JI_ERROR_IO, "a new process gave no timing") == JI_OK);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return seconds;
}

static void measure_compiles(const char *name, int count, double (*compile)(int serial)) {
    if (!bench_wanted(name))
        return;
    double samples[GRAPHS];
    compile(count); /* so that no sample in this process is its first */
    for (int i = 0; i < count; i++)
        samples[i] = compile(i);
    bench_time time = bench_summarise(samples, count);
    bench_print(&(bench_row){name, "ms", 1e3, time, .goal = BENCH_LIMIT, .target = 3});
}

/* The whole call counts as overhead, its few elements included. This frees it. */
static void time_warm_call(const char *name, bench_call *call) {
    bench_time time;
    bench_race(1, &(bench_task){bench_run, call}, &time);
    bench_print(&(bench_row){name, "us", 1e6, time, .goal = BENCH_LIMIT, .target = 1});
    bench_call_free(call);
}

static void measure_warm_call(const char *name) {
    if (!bench_wanted(name))
        return;
    bench_call call;
    first_result(&call, 4, 0.5);
    time_warm_call(name, &call);
}

typedef struct layer {
    ji_tensor *weight;
    ji_tensor *bias;
} layer;

static ji_value add_layer(ji_graph *g, ji_value x, layer l, const char *weight, const char *bias) {
    return ji_linear(g, x, ji_weight(g, weight, l.weight), ji_weight(g, bias, l.bias));
}

static void check_mlp(const char *name, const bench_call *call, layer first, layer second) {
    const float *x = ji_tensor_data(call->inputs[0]);
    const float *w = ji_tensor_data(first.weight);
    const float *b = ji_tensor_data(first.bias);
    const float *v = ji_tensor_data(second.weight);
    const float *y = ji_tensor_data(call->output);
    for (int row = 0; row < BATCH; row++) {
        double logit = *(const float *)ji_tensor_data(second.bias);
        for (int unit = 0; unit < HIDDEN; unit++) {
            double sum = b[unit];
            for (int k = 0; k < FEATURES; k++)
                sum += (double)x[row * FEATURES + k] * w[unit * FEATURES + k];
            logit += fmax(sum, 0) * v[unit];
        }
        bench_check(name, y[row], 1 / (1 + exp(-logit)), 1e-5);
    }
}

/* Its weights are small, so that the sigmoid does not saturate and hide a wrong sum. */
static layer random_layer(int64_t in, int64_t out) {
    layer l = {bench_random_tensor(JI_LIST(out, in)), bench_random_tensor(JI_LIST(out))};
    float *weight = ji_tensor_data(l.weight);
    for (int64_t i = 0; i < in * out; i++)
        weight[i] /= (float)in;
    return l;
}

static void measure_mlp(const char *name) {
    if (!bench_wanted(name))
        return;
    layer first = random_layer(FEATURES, HIDDEN);
    layer second = random_layer(HIDDEN, 1);
    char shape[32];
    snprintf(shape, sizeof shape, "%d, %d", BATCH, FEATURES);
    ji_graph *g = ji_graph_new();
    ji_value hidden = ji_relu(g, add_layer(g, ji_input(g, "x", JI_F32, shape), first, "w1", "b1"));
    ji_output(g, "y", ji_sigmoid(g, add_layer(g, hidden, second, "w2", "b2")));
    bench_call call = {.program = bench_compile(g, "tcc", 0), .input_count = 1};
    call.inputs[0] = bench_random_tensor(JI_LIST(BATCH, FEATURES));
    call.output = bench_random_tensor(JI_LIST(BATCH, 1));
    bench_run(&call);
    check_mlp(name, &call, first, second);
    time_warm_call(name, &call);
    ji_tensor_free(first.weight);
    ji_tensor_free(first.bias);
    ji_tensor_free(second.weight);
    ji_tensor_free(second.bias);
}

void bench_latency(void) {
    measure_compiles("compile to result, first in a process", PROCESSES, compile_in_new_process);
    measure_compiles("compile to result, later graphs", GRAPHS, bench_compile_once);
    measure_warm_call("warm call");
    measure_mlp("warm call of small_mlp");
}
