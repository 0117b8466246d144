/* What the groups of rows in the core benchmark share. */
#ifndef BENCH_CORE_H
#define BENCH_CORE_H

#include "core_loops.h"

#include <jitind.h>

typedef struct bench_time { /* in seconds */
    double best;
    double median;
} bench_time;

typedef struct bench_task {
    void (*run)(void *argument);
    void *argument;
} bench_task;

/* A call of ji_run, with one output that the caller owns. */
typedef struct bench_call {
    ji_program *program;
    int32_t input_count;
    ji_tensor *inputs[3];
    ji_tensor *output;
} bench_call;

typedef enum bench_goal {
    BENCH_RATIO, /* our best time over the peer's is at most the target */
    BENCH_SHARE, /* the peer's best time is at least the target's percentage of ours */
    BENCH_LIMIT  /* our median is at most the target, in the row's unit; there is no peer */
} bench_goal;

typedef struct bench_row {
    const char *name;
    const char *unit;
    double scale; /* from seconds to that unit */
    bench_time ours;
    bench_time peer;
    bench_goal goal;
    double target;
} bench_row;

bool bench_wanted(const char *name);
void bench_print(const bench_row *row);

/* These end the process: on a failed call of jitind's, and on a wrong answer. */
void bench_require(bool ok);
void bench_check(const char *name, double actual, double expected, double tolerance);

double bench_now(void);
bench_time bench_summarise(double *samples, int count);

/* Times the tasks in turn, many times over, so that each meets the same noise. */
void bench_race(int count, const bench_task *tasks, bench_time *times);

uint32_t bench_random(void);
ji_tensor *bench_random_tensor(int32_t rank, const int64_t *shape); /* f32, within 4 of zero */

/* Frees the graph. The cache is off. */
ji_program *bench_compile(ji_graph *graph, const char *compiler, int threads);
void bench_run(void *call);
void bench_call_free(bench_call *call);

void bench_swiglu(const bench_loops *loops);
void bench_linear(const bench_loops *loops);
void bench_latency(void);
void bench_scaling(void);

/* The benchmark starts itself with this argument to time a process's first compile. */
#define BENCH_FIRST_COMPILE "--first-compile"
double bench_compile_once(int serial);

/* With this, a shape's name and a number of nodes, it takes one long graph through its life, for a
 * tool to count. With this alone it lists the shapes. */
#define BENCH_LONG_GRAPH "--long-graph"
void bench_long_graph(const char *name, const char *nodes);

#endif
