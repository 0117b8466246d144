/* Living in a host: its allocator, log, threads and backends. */
#include <jitind_backend.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

static _Atomic(int64_t) allocations;
static _Atomic(int64_t) live_blocks;
static _Atomic(int64_t) live_bytes;
static int64_t failing_allocation = -1;
static char logged[1 << 16];
static int32_t parallel_calls;

enum {
    HEADER = 64
};

static void *allocate(void *context, size_t bytes, size_t alignment) {
    (void)context;
    size_t *block = NULL;
    if (allocations++ == failing_allocation ||
        posix_memalign((void **)&block, alignment, HEADER + bytes))
        return NULL;
    *block = bytes;
    live_blocks++;
    live_bytes += (int64_t)bytes;
    return (char *)block + HEADER;
}

static void release(void *context, void *memory) {
    (void)context;
    size_t *block = (size_t *)((char *)memory - HEADER);
    live_blocks--;
    live_bytes -= (int64_t)*block;
    free(block);
}

static void keep_log(void *context, const char *text) {
    size_t used = strlen(context);
    snprintf((char *)context + used, sizeof logged - used, "%s\n", text);
}

static void run_backwards(void *context, int32_t count, void (*task)(void *, int32_t),
                          void *argument) {
    (void)context;
    parallel_calls++;
    while (count > 0)
        task(argument, --count);
}

static void count_allocations(void) {
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .allocate = allocate, .release = release}));
}

/* A product, reductions, a packed weight and a size from data, over x[rows, 64]. */
static ji_graph *small_model(ji_tensor *w) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "?, 64");
    ji_value y = ji_softmax(g, ji_gelu(g, ji_linear(g, x, ji_weight(g, "w", w), NULL)), -1);
    ji_size kept = ji_item(g, ji_argmax(g, ji_sum(g, y, JI_LIST(0), false), 0, false), 0, 63);
    ji_output(g, "y", ji_narrow(g, ji_cumsum(g, y, 1), 1, kept, 1));
    return g;
}

TEST(host_a_warm_run_allocates_nothing) {
    count_allocations();
    ji_tensor *w = test_tensor(1, JI_F32, JI_LIST(64, 64));
    ji_tensor *tensors[] = {test_tensor(2, JI_F32, JI_LIST(900, 64)),
                            ji_tensor_new(JI_F32, JI_LIST(900, 1)), w};
    ji_graph *g = small_model(w);
    ji_program *program = ji_compile(g);
    CHECK_OK(ji_run(program, 1, tensors, 1, tensors + 1));
    int64_t before = allocations;
    CHECK_OK(ji_run(program, 1, tensors, 1, tensors + 1));
    CHECK_EQUAL(allocations, before);
    ji_program_free(program);
    ji_graph_free(g);
    test_free_tensors(3, tensors);
    CHECK_EQUAL(live_blocks, 0);
}

TEST(host_temporaries_share_memory) {
    enum {
        COUNT = 1 << 18
    };
    count_allocations();
    CHECK_OK(ji_settings_set(NULL, "threads", "1"));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    for (int32_t i = 0; i < 20; i++)
        x = ji_cumsum(g, x, 0);
    ji_output(g, "y", x);
    ji_program *program = ji_compile(g);
    ji_tensor *tensors[] = {ji_tensor_new(JI_F32, JI_LIST(COUNT)),
                            ji_tensor_new(JI_F32, JI_LIST(COUNT))};
    int64_t before = live_bytes;
    CHECK_OK(ji_run(program, 1, tensors, 1, tensors + 1));
    CHECK(live_bytes - before < (int64_t)3 * COUNT * 4);
    ji_program_free(program);
    ji_graph_free(g);
    test_free_tensors(2, tensors);
}

TEST(host_any_allocation_may_fail) {
    count_allocations();
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    ji_tensor *given[] = {test_tensor(1, JI_F32, JI_LIST(64, 64)),
                          test_tensor(2, JI_F32, JI_LIST(3, 64))};
    int64_t blocks = live_blocks;
    for (int64_t spared = 0;; spared++) {
        failing_allocation = allocations + spared;
        ji_graph *g = small_model(given[0]);
        ji_program *program = g ? ji_compile(g) : NULL;
        ji_tensor *y = NULL;
        ji_status status = program ? ji_run(program, 1, given + 1, 1, &y)
                           : g     ? ji_last_status()
                                   : JI_ERROR_MEMORY;
        bool has_failed = allocations > failing_allocation;
        CHECK_EQUAL(status, has_failed ? JI_ERROR_MEMORY : JI_OK);
        if (program && has_failed)
            CHECK_OK(ji_run(program, 1, given + 1, 1, &y));
        ji_tensor_free(y);
        ji_program_free(program);
        ji_graph_free(g);
        CHECK_EQUAL(live_blocks, blocks);
        if (!has_failed)
            break;
    }
    test_free_tensors(2, given);
}

TEST(host_gets_kernels_and_reasons_only_when_it_asks) {
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), logged, .log = keep_log}));
    ji_tensor *tensors[] = {test_tensor(1, JI_F32, JI_LIST(64, 64)),
                            test_tensor(2, JI_F32, JI_LIST(3, 64))};
    const char *settings[] = {"verify", "log_recompiles", "debug"};
    for (int32_t i = 0; i < 3; i++) {
        CHECK_OK(ji_settings_set(NULL, settings[i], "on"));
        ji_graph *g = small_model(tensors[0]);
        ji_program *program = ji_compile(g);
        ji_tensor *outputs[2] = {NULL};
        CHECK_OK(ji_run(program, 1, tensors, 1, outputs));
        CHECK_OK(ji_run(program, 1, tensors + 1, 1, outputs + 1));
        CHECK_EQUAL(strstr(logged, "recompiling: axis 0 of input \"x\" has size 3") != NULL,
                    i >= 1);
        CHECK_EQUAL(strstr(logged, "/* kernel_0: ") != NULL, i >= 2);
        CHECK_EQUAL(logged[0] != '\0', i >= 1);
        test_free_tensors(2, outputs);
        ji_program_free(program);
        ji_graph_free(g);
    }
    test_free_tensors(2, tensors);
}

/* ---- Threads */

TEST(host_results_are_the_same_on_any_threads) {
    ji_tensor *w = test_tensor(1, JI_F32, JI_LIST(64, 64));
    ji_tensor *x = test_tensor(2, JI_F32, JI_LIST(3001, 64));
    ji_graph *g = small_model(w);
    ji_tensor *results[4] = {NULL};
    const char *threads[] = {"1", "2", "7", "5"};
    for (int32_t i = 0; i < 4; i++) {
        if (i == 3)
            CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .parallel_for = run_backwards}));
        CHECK_OK(ji_settings_set(NULL, "threads", threads[i]));
        ji_program *program = ji_compile(g);
        CHECK_OK(ji_run(program, 1, &x, 1, &results[i]));
        CHECK_TENSOR(results[i], results[0], TEST_EXACT);
        ji_program_free(program);
    }
    CHECK(parallel_calls > 0);
    test_free_tensors(4, results);
    test_free_tensors(2, (ji_tensor *[]){w, x});
    ji_graph_free(g);
}

typedef struct sharer {
    ji_program *program;
    ji_tensor *w;
    int64_t rows;
    bool agrees;
} sharer;

static void *run_and_rebind(void *context) {
    sharer *s = context;
    s->agrees = true;
    for (int64_t round = 0; round < 30; round++) {
        ji_tensor *tensors[2] = {ji_tensor_new(JI_F32, JI_LIST(s->rows + round % 3, 64))};
        s->agrees &= ji_run(s->program, 1, tensors, 1, tensors + 1) == JI_OK &&
                     test_get(tensors[1], ji_tensor_count(tensors[1]) - 1) == 1.0 / 64 &&
                     (round % 10 || ji_program_bind(s->program, "w", s->w) == JI_OK);
        test_free_tensors(2, tensors);
    }
    return NULL;
}

TEST(host_threads_share_a_program) {
    enum {
        THREADS = 8
    };
    ji_tensor *w = test_tensor(1, JI_F32, JI_LIST(64, 64));
    ji_graph *g = small_model(w);
    ji_program *program = ji_compile(g);
    pthread_t threads[THREADS];
    sharer sharers[THREADS];
    for (int32_t i = 0; i < THREADS; i++) {
        sharers[i] = (sharer){program, w, 1 + 50 * i, false};
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run_and_rebind, &sharers[i]), 0);
    }
    for (int32_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0 && sharers[i].agrees);
    CHECK(ji_program_variant_count(program) <= 3);
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(w);
}

/* ---- Backends */

static int32_t launches_seen;

static ji_status count_launch(void *queue, const ji_launch *launch) {
    launches_seen++;
    return ji_backend_find("cpu")->launch(queue, launch);
}

TEST(host_a_backend_may_delegate_to_the_cpu) {
    static ji_backend counting;
    counting = *ji_backend_find("cpu");
    CHECK_ERROR(ji_backend_register(&counting), JI_ERROR_ARGUMENT, "already registered");
    counting.name = "counting";
    counting.launch = NULL;
    CHECK_ERROR(ji_backend_register(&counting), JI_ERROR_ARGUMENT, "functions");
    counting.launch = count_launch;
    CHECK_OK(ji_backend_register(&counting));
    CHECK(ji_backend_find("counting") == &counting);

    ji_tensor *two = test_tensor_of(JI_F32, JI_LIST(2), TEST_REALS(2, 3));
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "2"), ji_constant(g, two)));
    CHECK_OK(ji_settings_set(NULL, "device", "absent"));
    CHECK(!ji_compile(g));
    CHECK_CONTAINS(ji_last_error(), "no device named \"absent\"");
    CHECK_OK(ji_settings_set(NULL, "device", "counting"));
    ji_program *program = ji_compile(g);
    ji_tensor *tensors[3] = {two, ji_tensor_to(two, "counting", 0, NULL)};
    CHECK_ERROR(ji_run(program, 1, tensors, 1, tensors + 2), JI_ERROR_ARGUMENT, "is on \"cpu\"");
    CHECK_OK(ji_run(program, 1, tensors + 1, 1, tensors + 2));
    CHECK_CONTAINS(ji_tensor_device(tensors[2]), "counting");
    CHECK(launches_seen == 1 && ((float *)ji_tensor_data(tensors[2]))[1] == 9);
    test_free_tensors(3, tensors);
    ji_program_free(program);
    ji_graph_free(g);
}
