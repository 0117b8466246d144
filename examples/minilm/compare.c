/* Times a packaged encoder's own code against the JIT's for the graph inside it. The two take turns
 * in one process, so that whatever else the machine is doing falls on both.
 *
 *     minilm-compare PACKAGE */
#include <jitind_package.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    WARM_TURNS = 3,
    TURNS = 41
};

static void require(bool succeeded) {
    if (succeeded)
        return;
    fprintf(stderr, "%s\n", ji_last_error());
    exit(1);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double times[TURNS]) {
    qsort(times, TURNS, sizeof *times, compare_times);
    return times[TURNS / 2];
}

static void race(ji_program *const programs[2], int64_t batch, int64_t length) {
    ji_tensor *inputs[] = {ji_tensor_new(JI_I64, JI_LIST(batch, length)),
                           ji_tensor_new(JI_I64, JI_LIST(batch, length))};
    require(inputs[0] && inputs[1]);
    for (int64_t i = 0; i < batch * length; i++) {
        ((int64_t *)ji_tensor_data(inputs[0]))[i] = 1000 + i * 37 % 20000;
        ((int64_t *)ji_tensor_data(inputs[1]))[i] = 1;
    }
    ji_tensor *embedding = NULL;
    double times[2][WARM_TURNS + TURNS];
    for (int32_t turn = 0; turn < WARM_TURNS + TURNS; turn++) {
        for (int32_t side = 0; side < 2; side++) {
            double start = milliseconds();
            require(ji_run(programs[side], 2, inputs, 1, &embedding) == JI_OK);
            times[side][turn] = milliseconds() - start;
        }
    }
    double packaged = median(times[0] + WARM_TURNS);
    double compiled = median(times[1] + WARM_TURNS);
    printf("| %5d | %6d | %11.2f | %7.2f | %13.2f |\n", (int)batch, (int)length, packaged, compiled,
           compiled / packaged);
    ji_tensor_free(inputs[0]);
    ji_tensor_free(inputs[1]);
    ji_tensor_free(embedding);
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: minilm-compare PACKAGE\n", stderr);
        return 2;
    }
    ji_package *package = ji_package_open(arguments[1]);
    require(package);
    ji_graph *graph = ji_package_graph(package, NULL);
    require(graph);
    ji_program *programs[] = {ji_package_load(package, NULL, NULL), ji_compile(graph)};
    require(programs[0] && programs[1]);

    puts("| Batch | Tokens | Package, ms | JIT, ms | JIT / package |\n|---|---|---|---|---|");
    for (int64_t length = 8; length <= 512; length *= 4)
        race(programs, 1, length);
    race(programs, 8, 64);

    ji_program_free(programs[0]);
    ji_program_free(programs[1]);
    ji_graph_free(graph);
    ji_package_free(package);
    return 0;
}
