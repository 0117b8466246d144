/* Measures the CPU path against its targets. Arguments pick the rows whose names hold them all. */
#include "core.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MOST_TASKS = 3,
    FEWEST_ROUNDS = 15,
    MOST_ROUNDS = 2000
};

static const double race_seconds = 0.5;
static const double sample_seconds = 100e-6; /* long enough to drown the clock's own cost */

static char **filters;
static int printed_rows;

bool bench_wanted(const char *name) {
    for (char **filter = filters; *filter; filter++)
        if (!strstr(name, *filter))
            return false;
    return true;
}

void bench_print(const bench_row *row) {
    if (printed_rows++ == 0)
        printf("%-42s %-8s %8s %8s %9s %8s %8s %9s\n", "", "unit", "best", "median", "peer best",
               "median", "figure", "target");
    printf("%-42s %-8s %8.3f %8.3f ", row->name, row->unit, row->ours.best * row->scale,
           row->ours.median * row->scale);
    double figure = row->ours.median * row->scale;
    char sign = ' ';
    if (row->goal == BENCH_LIMIT) {
        printf("%9s %8s ", "-", "-");
    } else {
        printf("%9.3f %8.3f ", row->peer.best * row->scale, row->peer.median * row->scale);
        double ratio = row->ours.best / row->peer.best;
        figure = row->goal == BENCH_RATIO ? ratio : 100 / ratio;
        sign = row->goal == BENCH_RATIO ? 'x' : '%';
    }
    bool at_least = row->goal == BENCH_SHARE;
    bool met = at_least ? figure >= row->target : figure <= row->target;
    printf("%7.2f%c  %s %4.1f%c %s\n", figure, sign, at_least ? ">=" : "<=", row->target, sign,
           met ? "met" : "MISSED");
    fflush(stdout);
}

void bench_require(bool ok) {
    if (!ok) {
        fprintf(stderr, "bench: %s\n", ji_last_error());
        exit(1);
    }
}

void bench_check(const char *name, double actual, double expected, double tolerance) {
    if (!(fabs(actual - expected) <= tolerance * (1 + fabs(expected)))) {
        fprintf(stderr, "bench: %s gave %.9g, not %.9g\n", name, actual, expected);
        exit(1);
    }
}

double bench_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare_times(const void *first, const void *second) {
    double a = *(const double *)first;
    double b = *(const double *)second;
    return (a > b) - (a < b);
}

bench_time bench_summarise(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, compare_times);
    return (bench_time){.best = samples[0], .median = samples[count / 2]};
}

static double sample(bench_task task, int repeats) {
    double start = bench_now();
    for (int i = 0; i < repeats; i++)
        task.run(task.argument);
    return (bench_now() - start) / repeats;
}

void bench_race(int count, const bench_task *tasks, bench_time *times) {
    static double samples[MOST_TASKS][MOST_ROUNDS];
    double warm = INFINITY;
    for (int i = 0; i < 3; i++)
        warm = fmin(warm, sample(tasks[0], 1));
    int repeats = (int)ceil(sample_seconds / fmax(warm, 1e-8));

    double deadline = bench_now() + race_seconds;
    int rounds = 0;
    for (; rounds < FEWEST_ROUNDS || (rounds < MOST_ROUNDS && bench_now() < deadline); rounds++)
        for (int i = 0; i < count; i++)
            samples[i][rounds] = sample(tasks[i], repeats);
    for (int i = 0; i < count; i++)
        times[i] = bench_summarise(samples[i], rounds);
}

uint32_t bench_random(void) {
    static uint32_t state = 1;
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

ji_tensor *bench_random_tensor(int32_t rank, const int64_t *shape) {
    ji_tensor *tensor = ji_tensor_new(JI_F32, rank, shape);
    bench_require(tensor);
    float *data = ji_tensor_data(tensor);
    for (int64_t i = ji_tensor_count(tensor); i-- > 0;)
        data[i] = (float)bench_random() * 0x1p-29F - 4;
    return tensor;
}

ji_program *bench_compile(ji_graph *graph, const char *compiler, int threads) {
    char number[16];
    snprintf(number, sizeof number, "%d", threads);
    ji_settings *settings = ji_settings_new();
    bench_require(settings && ji_settings_set(settings, "compiler", compiler) == JI_OK &&
                  ji_settings_set(settings, "threads", number) == JI_OK);
    ji_program *program = ji_compile_with(graph, settings);
    bench_require(program);
    ji_settings_free(settings);
    ji_graph_free(graph);
    return program;
}

void bench_run(void *call) {
    bench_call *c = call;
    bench_require(ji_run(c->program, c->input_count, c->inputs, 1, &c->output) == JI_OK);
}

void bench_call_free(bench_call *call) {
    for (int32_t i = 0; i < call->input_count; i++)
        ji_tensor_free(call->inputs[i]);
    ji_tensor_free(call->output);
    ji_program_free(call->program);
}

/* Follows the "isa" setting, then pins it so that both sides use the same instructions. */
static const bench_loops *choose_loops(void) {
    const bench_loops *loops = &bench_loops_baseline;
#ifdef __x86_64__
    char *wanted = ji_settings_get(NULL, "isa");
    bench_require(wanted);
    bool automatic = strcmp(wanted, "auto") == 0;
    if ((automatic || strcmp(wanted, "avx2") == 0) && __builtin_cpu_supports("avx2"))
        loops = &bench_loops_avx2;
    if ((automatic || strcmp(wanted, "avx512") == 0) && __builtin_cpu_supports("avx512bw"))
        loops = &bench_loops_avx512;
    ji_text_free(wanted);
#endif
    bench_require(ji_settings_set(NULL, "isa", loops->isa) == JI_OK);
    return loops;
}

int main(int count, char **arguments) {
    bench_require(ji_settings_set(NULL, "cache", "0") == JI_OK);
    if (count == 2 && strcmp(arguments[1], BENCH_FIRST_COMPILE) == 0) {
        double seconds = bench_compile_once(0);
        return fwrite(&seconds, sizeof seconds, 1, stdout) != 1;
    }
    if ((count == 2 || count == 4) && strcmp(arguments[1], BENCH_LONG_GRAPH) == 0) {
        bench_long_graph(arguments[2], arguments[count - 1]);
        return 0;
    }
    filters = arguments + 1;
    const bench_loops *loops = choose_loops();
    printf("jitind %s on %s. The peers are hand-fused loops, and for linear as many bare FMAs.\n",
           ji_version(), loops->isa);
    bench_swiglu(loops);
    bench_linear(loops);
    bench_latency();
    bench_scaling();
    if (printed_rows == 0)
        fputs("bench: no row's name holds every argument\n", stderr);
    return printed_rows == 0;
}
