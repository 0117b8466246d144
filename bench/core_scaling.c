/* Times graphs of 50,000 nodes against graphs of 5,000, from building them to freeing them. */
#include "core.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../test/long_graphs.h"

enum {
    FEW_NODES = 5000,
    MANY_NODES = 50000,
    ROUNDS = 3
};

static void exercise(const long_graph *shape, int32_t nodes) {
    bench_require(ji_settings_set(NULL, "threads", "1") == JI_OK &&
                  long_graph_exercise(shape, nodes, NULL) == JI_OK);
}

void bench_long_graph(const char *name, const char *nodes) {
    const long_graph *shape = long_graphs;
    for (; shape->name && !(name && strcmp(name, shape->name) == 0); shape++) {
        if (!name)
            puts(shape->name);
    }
    if (shape->name)
        exercise(shape, (int32_t)strtol(nodes, NULL, 10));
    else if (name)
        bench_require(ji_set_error(JI_ERROR_ARGUMENT, "no long graph has that name") == JI_OK);
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

/* In a process of its own, so that neither size inherits memory that the other has touched. */
static double processor_seconds(const long_graph *shape, int32_t nodes) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        exercise(shape, nodes);
        _exit(0);
    }
    int status = 0;
    struct rusage usage = {0};
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0)
        bench_require(ji_set_error(JI_ERROR_IO, "a long graph's process failed") == JI_OK);
    return seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
}

void bench_scaling(void) {
    for (const long_graph *shape = long_graphs; shape->name; shape++) {
        char name[64];
        snprintf(name, sizeof name, "ten times the nodes, %s", shape->name);
        if (!bench_wanted(name))
            continue;
        double few[ROUNDS];
        double many[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) {
            few[i] = processor_seconds(shape, FEW_NODES);
            many[i] = processor_seconds(shape, MANY_NODES);
        }
        bench_print(&(bench_row){name, "s", 1, bench_summarise(many, ROUNDS),
                                 bench_summarise(few, ROUNDS), BENCH_RATIO, 12});
    }
}
