/* Races a linear layer against as many multiply-adds done in registers: the machine's peak. */
#include "core.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

enum {
    ROWS = 512,
    IN = 768,
    OUT = 3072
};

typedef struct peak {
    const bench_loops *loops;
    int threads;
    cpu_set_t cpus;
} peak;

static void *run_share(void *argument) {
    const peak *p = argument;
    p->loops->multiply_add((int64_t)ROWS * IN * OUT / p->threads);
    return NULL;
}

static pthread_t start_share(peak *p, int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof only, &only);
    pthread_t worker;
    if (pthread_create(&worker, &attributes, run_share, p) != 0)
        bench_require(ji_set_error(JI_ERROR_MEMORY, "cannot start a thread") == JI_OK);
    pthread_attr_destroy(&attributes);
    return worker;
}

/* Each worker is pinned to a CPU of its own: two that shared one would understate the peak. */
static void run_peak(void *argument) {
    peak *p = argument;
    pthread_t workers[CPU_SETSIZE];
    int own_cpu = sched_getcpu();
    int count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE && count < p->threads - 1; cpu++)
        if (cpu != own_cpu && CPU_ISSET(cpu, &p->cpus))
            workers[count++] = start_share(p, cpu);
    run_share(p);
    for (int i = 0; i < count; i++)
        pthread_join(workers[i], NULL);
}

/* The step is prime, so the sample reaches every row and every column. */
static void check(const char *name, const bench_call *call, const ji_tensor *weight,
                  const ji_tensor *bias) {
    const float *x = ji_tensor_data(call->inputs[0]);
    const float *w = ji_tensor_data(weight);
    const float *y = ji_tensor_data(call->output);
    for (int64_t i = 0; i < (int64_t)ROWS * OUT; i += 53) {
        double sum = 0;
        for (int64_t k = 0; k < IN; k++)
            sum += (double)x[i / OUT * IN + k] * w[i % OUT * IN + k];
        if (bias) {
            sum += ((const float *)ji_tensor_data(bias))[i % OUT];
            sum *= (1 + erf(sum * M_SQRT1_2)) / 2;
        }
        bench_check(name, y[i], sum, 1e-3);
    }
}

/* With `gelu` it has a bias too, which makes it the workload linear_gelu. */
static void measure(peak p, bool gelu) {
    char name[64];
    snprintf(name, sizeof name, "linear%s %dx%dx%d, threads: %d", gelu ? "_gelu" : "", ROWS, IN,
             OUT, p.threads);
    if (!bench_wanted(name))
        return;

    char shape[32];
    snprintf(shape, sizeof shape, "rows, %d", IN);
    ji_tensor *weight = bench_random_tensor(JI_LIST(OUT, IN));
    ji_tensor *bias = gelu ? bench_random_tensor(JI_LIST(OUT)) : NULL;
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, shape);
    ji_value y =
        ji_linear(g, x, ji_weight(g, "weight", weight), gelu ? ji_weight(g, "bias", bias) : NULL);
    ji_output(g, "y", gelu ? ji_gelu(g, y) : y);
    bench_call call = {.program = bench_compile(g, "tcc", p.threads), .input_count = 1};
    call.inputs[0] = bench_random_tensor(JI_LIST(ROWS, IN));
    call.output = bench_random_tensor(JI_LIST(ROWS, OUT));
    bench_run(&call);
    check(name, &call, weight, bias);

    bench_time times[2];
    bench_race(JI_LIST_OF(bench_task, {bench_run, &call}, {run_peak, &p}), times);
    bench_print(&(bench_row){name, "ms", 1e3, times[0], times[1], BENCH_SHARE, gelu ? 85 : 75});
    double gigaflop = 2e-9 * ROWS * IN * OUT;
    printf("  %.1f of %.1f GFLOP/s\n", gigaflop / times[0].best, gigaflop / times[1].best);
    bench_call_free(&call);
    ji_tensor_free(weight);
    ji_tensor_free(bias);
}

void bench_linear(const bench_loops *loops) {
    peak p = {.loops = loops, .threads = 1};
    measure(p, false);
    p.threads = sched_getaffinity(0, sizeof p.cpus, &p.cpus) == 0 ? CPU_COUNT(&p.cpus) : 1;
    if (p.threads > 1)
        measure(p, false);
    measure(p, true);
}
