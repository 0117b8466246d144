/* Threads that share programs, and forks that come while they do. */
#include <inttypes.h>
#include <jitind_custom.h>
#include <jitind_insight.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heap.h"
#include "runtime/pool.h"
#include "scenes.h"

enum {
    THREADS = 16,
    WIDTH = 32,
    TALL = 2048, /* rows that are worth the pool */
    PATIENCE_SECONDS = 60
};

/* ---- What is shared: y = copy(x @ w) + b, where x is all ones. In set k, w and b are all k + 1.
 */

static struct {
    ji_graph *graph;
    ji_program *program;
    ji_safetensors *sets[3]; /* the last has other strides, so it retires variants */
    ji_tensor *ones;
    ji_package *package;
    ji_program *packaged;
    ji_profile *profile;
} shared;

static ji_status copy_through(JI_UNUSED void *context, const ji_extern_call *call) {
    return ji_tensor_copy(call->outputs[0], call->inputs[0], NULL);
}

static ji_tensor *filled(int64_t rows, test_layout layout, double value) {
    return test_tensor_with(&(test_random){1}, JI_F32, JI_LIST(rows, WIDTH), layout,
                            (test_values){.low = value, .high = value});
}

static ji_program *new_program(void) {
    ji_program *program = ji_compile(shared.graph);
    CHECK_OK(ji_program_bind_extern(program, "copy", copy_through, NULL));
    return program;
}

static void set_up(void) {
    CHECK_OK(ji_settings_set(NULL, "threads", "2"));
    ji_graph *g = shared.graph = ji_graph_new();
    for (int32_t k = 0; k < JI_COUNT(shared.sets); k++) {
        ji_tensor *data[] = {filled(WIDTH, k == 2 ? TEST_STEPPED : TEST_CONTIGUOUS, k + 1),
                             filled(1, TEST_CONTIGUOUS, k + 1)};
        shared.sets[k] = ji_safetensors_new(2, (const char *[]){"w", "b"}, data);
        if (k == 0) {
            ji_value h =
                ji_matmul(g, ji_input(g, "x", JI_F32, "?, 32"), ji_weight(g, "w", data[0]));
            h = ji_extern_result(g, ji_extern(g, "copy", JI_VALUES(h)), JI_F32,
                                 JI_LIST(ji_size_of(g, h, 0), WIDTH));
            ji_output(g, "y", ji_add(g, h, ji_parameter(g, "b", data[1])));
        }
        test_free_tensors(2, data);
    }
    shared.program = new_program();
    shared.ones = filled(TALL, TEST_CONTIGUOUS, 1);
    size_t bytes = 0;
    const void *data = test_shared_package(&bytes);
    shared.package = ji_package_from_memory(data, bytes);
    CHECK((shared.packaged = ji_package_load(shared.package, NULL, NULL)));
    shared.profile = ji_profile_new();
}

static void tear_down(void) {
    ji_profile_free(shared.profile);
    ji_program_free(shared.packaged);
    ji_package_free(shared.package);
    ji_tensor_free(shared.ones);
    ji_program_free(shared.program);
    for (int32_t k = 0; k < JI_COUNT(shared.sets); k++)
        ji_safetensors_free(shared.sets[k]);
    ji_graph_free(shared.graph);
}

static ji_tensor *run_on_ones(ji_program *program, int64_t rows, int64_t columns) {
    ji_tensor *x =
        ji_tensor_wrap(ji_tensor_data(shared.ones), JI_F32, JI_LIST(rows, columns), NULL);
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    ji_tensor_free(x);
    return y;
}

/* Returns which set the run saw. No mixture of two gives a multiple of WIDTH + 1. */
static int32_t run_rows(ji_program *program, int64_t rows) {
    ji_tensor *y = run_on_ones(program, rows, WIDTH);
    int32_t first = (int32_t)test_get(y, 0);
    CHECK(first > 0 && first % (WIDTH + 1) == 0 && test_get(y, rows * WIDTH - 1) == first);
    ji_tensor_free(y);
    return first / (WIDTH + 1) - 1;
}

/* ---- Chores */

static void run_shared(int32_t turn) {
    run_rows(shared.program, turn % 5 ? 1 + turn % 7 : TALL);
}

static void bind_weights(int32_t turn) {
    CHECK_OK(ji_program_bind_all(shared.program, shared.sets[turn % 3]));
    CHECK_OK(ji_program_bind_extern(shared.program, "copy", copy_through, NULL));
}

static void compile_shared_graph(int32_t turn) {
    ji_program *program = new_program();
    CHECK_EQUAL(run_rows(program, 1 + turn % 23), 0);
    ji_program_free(program);
}

static void load_package(int32_t turn) {
    ji_program *program = ji_package_load(shared.package, NULL, NULL);
    ji_tensor *results[] = {run_on_ones(program, 1 + turn % 8, 4),
                            run_on_ones(shared.packaged, 1 + turn % 8, 4)};
    CHECK(test_get(results[0], 3) == test_get(results[1], 3));
    test_free_tensors(2, results);
    ji_program_free(program);
}

static void change_settings(int32_t turn) {
    CHECK_OK(ji_settings_from_text(NULL, turn % 2 ? "threads = 2" : "threads = 3"));
    CHECK_OK(ji_settings_set(NULL, "fuse", turn % 3 ? "on" : "off"));
    CHECK_OK(ji_override(NULL, "cpu", "sin", turn % 2 ? "x" : NULL));
    ji_text_free(ji_settings_to_text(NULL));
}

static void look_inside(int32_t turn) {
    ji_profile *own = ji_profile_new();
    CHECK_OK(ji_profile_start(own, turn % 2 ? shared.program : NULL));
    ji_profile_start(shared.profile, NULL); /* another thread may have */
    run_shared(turn);
    CHECK(ji_profile_runs(own) > 0);
    ji_profile_free(own);
    ji_text_free(ji_profile_table(shared.profile));
    CHECK_OK(ji_profile_stop(shared.profile));
    ji_text_free(ji_program_fusion_report(shared.program, -1));
    CHECK(ji_program_source(shared.program, ji_program_variant_count(shared.program) - 1));
}

static void (*const chores[])(int32_t turn) = {
    run_shared,   bind_weights,    run_shared,  compile_shared_graph,
    load_package, change_settings, look_inside,
};

static void do_chores(int32_t turn) {
    for (int32_t i = 0; i < JI_COUNT(chores); i++)
        chores[(turn + i) % JI_COUNT(chores)](turn + i);
}

/* ---- Sixteen threads */

typedef struct worker {
    pthread_t thread;
    int32_t number;
    test_play *play;
} worker;

/* The sanitizer does not see dlopen map a package, so it takes our first read there for a race with
 * whoever had those addresses before. NOLINTNEXTLINE(bugprone-reserved-identifier) */
JI_API const char *__tsan_default_suppressions(void) {
    return "race_top:^link_library$\n";
}

static pthread_barrier_t start;
static atomic_int working;

static void *work(void *context) {
    const worker *w = context;
    pthread_barrier_wait(&start);
    int32_t rounds = test_is_full() || TEST_HAS_TSAN ? 10 : 2;
    for (int32_t round = 0; round < rounds; round++) {
        do_chores(w->number + round);
        if (w->play)
            test_perform(w->play);
    }
    working--;
    return NULL;
}

static void start_workers(worker *workers) {
    working = THREADS;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int32_t i = 0; i < THREADS; i++) {
        workers[i].number = i;
        CHECK(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
}

static void join_workers(const worker *workers) {
    for (int32_t i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    CHECK(ji_counter_value(NULL, JI_COUNTER_COMPILES) >= THREADS / 2);
}

/* Each also plays a quick scene of its own, between the chores. */
TEST(threads_share_programs_graphs_packages_and_settings) {
    worker workers[THREADS] = {0};
    const test_scene *scene = test_scenes;
    for (int32_t i = 0; i < THREADS; i++) {
        workers[i].play = test_rehearse(scene);
        scene = scene[1].is_slow ? test_scenes : scene + 1;
    }
    set_up();
    start_workers(workers);
    join_workers(workers);
    for (int32_t i = 0; i < THREADS; i++)
        test_play_free(workers[i].play);
    tear_down();
}

/* ---- Forks */

static void need_forks(void) {
    if (TEST_HAS_ASAN || TEST_HAS_TSAN)
        test_skip("a sanitizer's own locks may be held in the child");
}

/* Runs what there is, compiles more of it, and uses the cache and the pool. */
static void carry_on(int turn) {
    alarm(PATIENCE_SECONDS);
    run_rows(shared.program, 2);
    int32_t variants = ji_program_variant_count(shared.program);
    for (int32_t k = 2; k > 0; k--) {
        CHECK_OK(ji_program_bind_all(shared.program, shared.sets[k]));
        CHECK_EQUAL(run_rows(shared.program, TALL), k);
    }
    CHECK(ji_program_variant_count(shared.program) > variants);
    CHECK(test_count_entries("/proc/self/task") > 1 || ji_usable_threads() == 1);
    load_package(turn);
    change_settings(turn);
    tear_down();
}

TEST(forks_come_while_threads_work) {
    need_forks();
    set_up();
    worker workers[THREADS] = {0};
    start_workers(workers);
    do
        test_join(test_fork(carry_on, 0));
    while (working);
    join_workers(workers);
    tear_down();
}

/* A thread stops at one of its allocations or frees, until the fork is over. Since a fork waits for
 * some of the library's locks, it goes on after a while anyway. */
static struct {
    int64_t seen;
    int64_t at;
    atomic_bool is_reached;
    atomic_bool is_over;
} stop;

static bool stop_once(JI_UNUSED bool is_allocation) {
    if (stop.seen++ != stop.at)
        return true;
    stop.is_reached = true;
    for (int32_t i = 0; i < 30 && !stop.is_over; i++)
        usleep(100);
    return true;
}

static void (*const interrupted[])(int32_t turn) = {run_shared, bind_weights, load_package,
                                                    change_settings};

static void *work_until_stopped(void *chore) {
    test_heap_hook = stop_once;
    (*(void (*const *)(int32_t))chore)(2);
    test_heap_hook = NULL;
    stop.is_reached = true;
    return NULL;
}

static int64_t fork_at(const void *chore, int64_t at) {
    test_note("the fork comes at allocation or free %" PRId64, at);
    CHECK_OK(ji_settings_set(NULL, "cache_dir", test_folder()));
    set_up();
    run_rows(shared.program, 2);
    stop = (__typeof__(stop)){.at = at};
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, work_until_stopped, (void *)chore));
    while (!stop.is_reached)
        usleep(50);
    int child = test_fork(carry_on, 0);
    stop.is_over = true;
    pthread_join(thread, NULL);
    test_join(child);
    tear_down();
    return stop.seen;
}

static void fork_throughout(const void *chore) {
    need_forks();
    int64_t count = fork_at(chore, -1);
    CHECK(count > 0);
    for (int64_t at = 0; at < count; at += test_is_full() ? 1 : count / 15 + 1)
        fork_at(chore, at);
    printf("%" PRId64 " places\n", count);
}

TEST_TABLE(forks) {
    static const char *const names[] = {"forks_come_during/a_compile", "forks_come_during/binding",
                                        "forks_come_during/a_load", "forks_come_during/settings"};
    for (int32_t i = 0; i < JI_COUNT(names); i++)
        test_register(names[i], fork_throughout, &interrupted[i]);
}

/* The child returns from the callback, and so finishes the run that its parent was in. */
static int child = -1;

static void fork_once(void) {
    if (child < 0 && (child = fork()) == 0)
        alarm(PATIENCE_SECONDS);
}

static void log_and_fork(JI_UNUSED void *context, JI_UNUSED const char *text) {
    fork_once();
}

static ji_status copy_and_fork(void *context, const ji_extern_call *call) {
    fork_once();
    return copy_through(context, call);
}

static void run_and_follow_child(void) {
    run_rows(shared.program, 3);
    CHECK(child >= 0);
    if (child == 0) {
        carry_on(0);
        _exit(0);
    }
    test_join(child);
    tear_down();
}

TEST(forks_come_from_inside_a_run) {
    need_forks();
    set_up();
    CHECK_OK(ji_program_bind_extern(shared.program, "copy", copy_and_fork, NULL));
    run_and_follow_child();
}

TEST(forks_come_from_inside_a_compile) {
    need_forks();
    CHECK_OK(ji_settings_set(NULL, "log_recompiles", "on"));
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .log = log_and_fork}));
    set_up();
    run_rows(shared.program, 2);
    run_and_follow_child();
}
