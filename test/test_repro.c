/* When repro folders are written and removed, what they hold, and reading them back. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "repro/repro.h"
#include "support_repro.h"

static ji_repro *open_only_repro(const char *parent) {
    ji_repro *repro = ji_repro_open(test_only_repro(parent));
    if (!repro)
        FAIL("%s", ji_last_error());
    return repro;
}

static void check_recurs(ji_repro *repro) {
    const ji_failure *failure = ji_repro_run(repro);
    if (!ji_repro_recurs(repro, failure))
        FAIL("%s", failure ? failure->message : ji_last_error());
}

static ji_status run_unary(ji_program *program, ji_tensor *x) {
    ji_tensor *y = NULL;
    ji_status status = ji_run(program, 1, &x, 1, &y);
    ji_tensor_free(y);
    return status;
}

static ji_program *compile_and_free(ji_graph *g) {
    ji_program *program = ji_compile(g);
    CHECK(program);
    ji_graph_free(g);
    return program;
}

/* ---- When */

TEST(repro_levels_include_those_before) {
    static const char *const levels[] = {"off", "error", "crash", "accuracy"};
    for (int32_t i = 0; i < JI_COUNT(levels); i++) {
        const char *parent = test_watch(levels[i]);
        CHECK_OK(ji_override(NULL, NULL, "relu", TEST_WRONG));
        CHECK_EQUAL(test_run_sandwich(true), i == 3 ? JI_ERROR_ACCURACY : JI_OK);
        CHECK_EQUAL(access(parent, F_OK) == 0, i == 3);
        parent = test_watch(levels[i]);
        CHECK_OK(ji_override(NULL, NULL, "relu", TEST_BAD_TEXT));
        CHECK_EQUAL(test_run_sandwich(true), JI_ERROR_COMPILE);
        CHECK_EQUAL(access(parent, F_OK) == 0, i > 0);
        if (i > 0)
            CHECK_CONTAINS(test_file_in(test_only_repro(parent), "repro.json"), "\"status\": 7");
    }
}

TEST(repro_is_not_written_for_a_mistake_of_the_callers) {
    const char *parent = test_watch("accuracy");
    ji_graph *g = ji_graph_new();
    ji_value table = ji_arange(g, 0, 4, 1, JI_F32);
    ji_output(g, "y", ji_gather(g, table, 0, ji_input(g, "i", JI_I64, "2")));
    ji_program *program = compile_and_free(g);
    ji_tensor *inputs[] = {test_tensor_of(JI_I64, JI_LIST(2), TEST_REALS(1, 4)),
                           test_tensor_of(JI_I64, JI_LIST(1), TEST_REALS(1))};
    CHECK_ERROR(run_unary(program, inputs[0]), JI_ERROR_INDEX, "range");
    CHECK_ERROR(run_unary(program, inputs[1]), JI_ERROR_SHAPE, "\"i\"");
    CHECK(access(parent, F_OK) != 0);
    test_free_tensors(2, inputs);
    ji_program_free(program);
}

TEST(repro_folders_are_limited_and_private) {
    const char *parent = test_watch("error");
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_BAD_TEXT));
    ji_program *program = compile_and_free(test_sandwich(true));
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(20, 20));
    CHECK_ERROR(run_unary(program, x), JI_ERROR_COMPILE, "\na repro is in /");
    struct stat status;
    CHECK(stat(test_only_repro(parent), &status) == 0 && (status.st_mode & 077) == 0);
    for (int32_t i = 0; i < 10; i++)
        CHECK_EQUAL(run_unary(program, x), JI_ERROR_COMPILE);
    CHECK_CONTAINS(ji_last_error(), "enough repros");
    CHECK_EQUAL(test_count_entries(parent), 8);
    ji_tensor_free(x);
    ji_program_free(program);
}

TEST(repro_that_cannot_be_written_says_why) {
    test_write_file(test_watch("error"), "", 0);
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_BAD_TEXT));
    CHECK_ERROR(test_run_sandwich(true), JI_ERROR_COMPILE, "no repro could be written: ");
    CHECK_OK(ji_settings_set(NULL, "repro", "crash"));
    CHECK_ERROR(test_run_sandwich(false), JI_ERROR_IO, "Not a directory");
}

/* ---- What a folder holds */

TEST(repro_holds_the_chosen_stage) {
    CHECK_OK(ji_override(NULL, NULL, "exp", TEST_BAD_TEXT));
    for (int32_t decomposed = 0; decomposed < 2; decomposed++) {
        const char *parent = test_watch("error");
        CHECK_OK(ji_settings_set(NULL, "repro_stage", decomposed ? "decomposed" : "recorded"));
        ji_graph *g = ji_graph_new();
        ji_output(g, "y", ji_softmax(g, ji_input(g, "x", JI_ANY_DTYPE, NULL), -1));
        ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(3, 5));
        CHECK_EQUAL(test_run_once(g, &x), JI_ERROR_COMPILE);
        const char *graph = test_file_in(test_only_repro(parent), "graph.txt");
        CHECK_CONTAINS(graph, decomposed ? "= exp(" : "= softmax(");
        CHECK(!strstr(graph, decomposed ? "= softmax(" : "= exp("));
        ji_repro *repro = open_only_repro(parent);
        check_recurs(repro);
        ji_repro_free(repro);
        ji_tensor_free(x);
    }
}

TEST(repro_keeps_strides_aliasing_and_what_an_update_overwrote) {
    const char *parent = test_watch("accuracy");
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_WRONG));
    ji_tensor *memory = test_tensor(1, JI_F32, JI_LIST(64));
    ji_tensor *before = test_tensor_copy(memory);
    float *data = ji_tensor_data(memory);
    ji_tensor *tensors[] = {ji_tensor_wrap(data + 3, JI_F32, JI_LIST(2, 4), (int64_t[]){1, 5}),
                            ji_tensor_wrap(data + 20, JI_F32, JI_LIST(2, 4), (int64_t[]){0, -3}),
                            ji_tensor_wrap(data + 41, JI_F32, JI_LIST(4), (int64_t[]){2})};
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, "2, 4");
    ji_value b = ji_input(g, "b", JI_F32, "2, 4");
    ji_update(g, a, ji_relu(g, b));
    ji_output(g, "y", ji_add(g, a, ji_weight(g, "w", tensors[2])));
    CHECK_ERROR(test_run_once(g, tensors), JI_ERROR_ACCURACY, "updated input \"a\" differs");
    CHECK(test_get(memory, 3) != test_get(before, 3));

    ji_repro *repro = open_only_repro(parent);
    for (int32_t replays = 0; replays < 2; replays++) {
        for (int32_t i = 0; i < JI_COUNT(tensors); i++) {
            const ji_tensor *saved = repro->tensors[i];
            CHECK_EQUAL((uintptr_t)saved->data % 64, (uintptr_t)tensors[i]->data % 64);
            CHECK(!memcmp(saved->strides, tensors[i]->strides, sizeof saved->strides));
            CHECK(test_get(saved, 0) == test_get(before, (float *)tensors[i]->data - data));
        }
        check_recurs(repro);
    }
    CHECK_EQUAL((float *)repro->tensors[1]->data - (float *)repro->tensors[0]->data, 17);
    CHECK_EQUAL(test_count_entries(test_path(repro->folder, "data")), 2);
    ji_repro_free(repro);
    test_free_tensors(JI_COUNT(tensors), tensors);
    ji_tensor_free(before);
    ji_tensor_free(memory);
}

/* The second shape gets a variant with an open size, and new strides then get a generic one. */
TEST(repro_compiles_the_variant_that_failed) {
    CHECK_OK(ji_override(NULL, NULL, "abs", "x > 100 ? 0 : fabs(x)"));
    for (int32_t failing = 0; failing < 3; failing++) {
        const char *parent = test_watch("accuracy");
        ji_graph *g = ji_graph_new();
        ji_output(g, "y", ji_abs(g, ji_input(g, "x", JI_F32, "?, ?")));
        ji_program *program = compile_and_free(g);
        for (int32_t i = 0; i <= failing; i++) {
            ji_tensor *x = test_tensor_with(&(test_random){1}, JI_F32, JI_LIST(3 + i, 6),
                                            i == 2 ? TEST_PADDED : TEST_CONTIGUOUS,
                                            (test_values){.low = -1, .high = 1});
            test_set(x, 0, i == failing ? 200 : 1);
            CHECK_EQUAL(run_unary(program, x), i == failing ? JI_ERROR_ACCURACY : JI_OK);
            ji_tensor_free(x);
        }
        CHECK_EQUAL(ji_program_variant_count(program), failing + 1);

        ji_repro *repro = open_only_repro(parent);
        CHECK_EQUAL(repro->is_generic, failing == 2);
        CHECK_OK(ji_settings_set(NULL, "repro", "off"));
        ji_program *again = ji_compile(repro->graph);
        CHECK_OK(repro->is_generic ? ji_program_generalize(again) : JI_OK);
        CHECK_OK(run_unary(again, repro->tensors[0]));
        CHECK_CONTAINS(ji_program_source(again, 0), ji_program_source(program, failing));
        ji_program_free(again);
        ji_repro_free(repro);
        ji_program_free(program);
    }
}

/* ---- Many runs */

static ji_program *large_program(ji_tensor **x) {
    ji_graph *g = ji_graph_new();
    ji_tensor *weight = test_tensor(2, JI_F32, JI_LIST(512, 512));
    ji_value rows = ji_relu(g, ji_input(g, "x", JI_F32, "512"));
    ji_output(g, "y", ji_linear(g, rows, ji_parameter(g, "w", weight), NULL));
    ji_tensor_free(weight);
    *x = test_tensor(1, JI_F32, JI_LIST(512));
    return compile_and_free(g);
}

/* Of the largest file in the one folder, hidden or not, that the parent has. */
static struct stat largest_file(const char *parent) {
    CHECK_EQUAL(test_count_entries(parent), 1);
    struct stat largest = {0};
    for (int32_t depth = 0; depth < 2; depth++) {
        DIR *listing = opendir(parent);
        CHECK(listing);
        for (const struct dirent *entry; (entry = readdir(listing));) {
            struct stat status;
            if (depth == 0 && strlen(entry->d_name) > 2)
                parent = test_path(test_path(parent, entry->d_name), "data");
            else if (depth == 1 && !stat(test_path(parent, entry->d_name), &status))
                largest = status.st_size > largest.st_size ? status : largest;
        }
        closedir(listing);
    }
    return largest;
}

TEST(repro_writes_large_weights_once) {
    const char *parent = test_watch("crash");
    ji_tensor *x = NULL;
    ji_program *program = large_program(&x);
    CHECK_OK(run_unary(program, x));
    struct stat first = largest_file(parent);
    CHECK_EQUAL(first.st_size, 1 << 20);
    for (int32_t i = 0; i < 5; i++) {
        test_set(x, 0, i);
        CHECK_OK(run_unary(program, x));
    }
    struct stat last = largest_file(parent);
    CHECK(first.st_ino == last.st_ino && first.st_mtim.tv_nsec == last.st_mtim.tv_nsec);
    ji_program_free(program);
    CHECK(access(parent, F_OK) != 0);
    ji_tensor_free(x);
}

enum {
    CRASH_IN_RUN,
    KILLED_BETWEEN_RUNS,
    EXIT_WITHOUT_FREEING
};

static void run_twice_and_end(int ending) {
    static ji_tensor *x;
    static ji_program *program;
    program = large_program(&x);
    CHECK_OK(run_unary(program, x));
    test_set(x, 7, ending == CRASH_IN_RUN ? 200 : 1);
    ((float *)program->environment.weights[0]->data)[0] = 42;
    CHECK_OK(run_unary(program, x));
    if (ending == KILLED_BETWEEN_RUNS)
        raise(SIGKILL);
    exit(0);
}

TEST(repro_of_a_later_run_has_that_runs_data) {
    const char *parent = test_watch("crash");
    CHECK_OK(ji_override(NULL, NULL, "relu", "x > 100 ? " TEST_CRASH " : x"));
    CHECK_EQUAL(test_signal_of(run_twice_and_end, CRASH_IN_RUN), SIGSEGV);
    ji_repro *repro = open_only_repro(parent);
    CHECK(test_get(repro->tensors[0], 7) == 200 && test_get(repro->tensors[1], 0) == 42);
    CHECK_EQUAL(test_count_entries(test_path(repro->folder, "data")), 2);
    ji_repro_free(repro);
}

TEST(repro_spares_go_with_their_process_or_with_the_next) {
    const char *parent = test_watch("crash");
    CHECK_EQUAL(test_signal_of(run_twice_and_end, KILLED_BETWEEN_RUNS), SIGKILL);
    CHECK_EQUAL(test_count_entries(parent), 1);
    CHECK_EQUAL(test_signal_of(run_twice_and_end, EXIT_WITHOUT_FREEING), 0);
    CHECK_EQUAL(test_count_entries(parent), 0);
}

static void *run_often(void *program) {
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(20, 20));
    for (int32_t i = 0; i < 25; i++)
        CHECK_OK(run_unary(program, x));
    ji_tensor_free(x);
    return NULL;
}

static void run_on_threads(JI_UNUSED int argument) {
    ji_program *program = compile_and_free(test_sandwich(true));
    pthread_t threads[3];
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, run_often, program) == 0);
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    ji_program_free(program);
}

TEST(repro_dir_serves_many_threads_and_processes) {
    const char *parent = test_watch("accuracy");
    int other = test_fork(run_on_threads, 0);
    run_on_threads(0);
    test_join(other);
    CHECK(access(parent, F_OK) != 0 || test_count_entries(parent) == 0);
}

/* ---- Lack of memory */

static int64_t allocations_left;
static int64_t live_blocks;

static void *allocate_for_a_while(JI_UNUSED void *context, size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (allocations_left-- == 0 || posix_memalign(&memory, alignment, bytes) != 0)
        return NULL;
    live_blocks++;
    return memory;
}

static void release_counted(JI_UNUSED void *context, void *memory) {
    live_blocks--;
    free(memory);
}

TEST(repro_survives_each_failed_allocation) {
    static const char note[] = "a repro is in ";
    const char *parent = test_watch("accuracy");
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_WRONG));
    CHECK_OK(ji_set_host(
        &(ji_host){sizeof(ji_host), NULL, allocate_for_a_while, release_counted, NULL, NULL}));
    bool was_refused = true;
    for (int64_t allowed = 0; was_refused; allowed++) {
        allocations_left = INT64_MAX;
        ji_program *program = compile_and_free(test_sandwich(true));
        ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(20, 20));
        allocations_left = allowed;
        ji_status status = run_unary(program, x);
        CHECK(status == JI_ERROR_MEMORY || status == JI_ERROR_ACCURACY);
        if (strstr(ji_last_error(), note)) {
            char *folder = strdup(strstr(ji_last_error(), note) + strlen(note));
            ji_repro *repro = ji_repro_open(folder);
            CHECK(repro || ji_last_status() == JI_ERROR_MEMORY);
            ji_repro_free(repro);
            ji_repro_remove(folder);
            free(folder);
            rmdir(parent);
        }
        CHECK(access(parent, F_OK) != 0);
        was_refused = allocations_left < 0;
        ji_tensor_free(x);
        ji_program_free(program);
        CHECK_EQUAL(live_blocks, 0);
    }
}

/* ---- Bad folders */

static void check_refused(const char *folder, const char *old, const char *new, const char *part) {
    char *whole = test_read_file(test_path(folder, "repro.json"), NULL);
    const char *at = strstr(whole, old);
    CHECK(at);
    char changed[4096];
    snprintf(changed, sizeof changed, "%.*s%s%s", (int)(at - whole), whole, new, at + strlen(old));
    test_write_file(test_path(folder, "repro.json"), changed, strlen(changed));
    CHECK(!ji_repro_open(folder));
    CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, part);
    test_write_file(test_path(folder, "repro.json"), whole, strlen(whole));
    free(whole);
}

TEST(repro_reader_refuses_what_is_malformed) {
    const char *parent = test_watch("accuracy");
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_WRONG));
    CHECK_EQUAL(test_run_sandwich(true), JI_ERROR_ACCURACY);
    const char *folder = test_only_repro(parent);
    check_refused(folder, "\"version\": 1", "\"version\": 2", "has version 2");
    check_refused(folder, "jitind repro", "other", "not a repro's");
    check_refused(folder, "mismatch", "fire", "unknown kind of failure");
    check_refused(folder, "\"generic\"", "\"general\"", "lacks \"generic\"");
    check_refused(folder, "\"name\": \"x\"", "\"name\": \"z\"", "does not list \"x\"");
    check_refused(folder, "\"weights\": [", "\"weights\": [1", "has 1 weights");
    check_refused(folder, "f32", "f33", "unknown dtype");
    check_refused(folder, "[20, 20]", "[21, 20]", "outside its data file");
    check_refused(folder, "[20, 20]", "[-1, 20]", "negative size");
    check_refused(folder, "[20, 1]", "[-20, 1]", "outside its data file");
    check_refused(folder, "[20, 1]", "[9223372036854775807, 1]", "overflows");
    check_refused(folder, "\"storage\": 0", "\"storage\": 1", "out of range");
    check_refused(folder, "\"offset\": 0", "\"offset\": 2", "not aligned");
    check_refused(folder, "\"offset\": 0", "\"offset\": 1600", "past the end");
    check_refused(folder, ".bin", ".bin/../../graph.txt", "not the name of a file");
    check_refused(folder, "}", "", "not valid JSON");
    CHECK(!ji_repro_open(test_path(parent, "absent")));
    CHECK_ERROR(ji_last_status(), JI_ERROR_IO, "No such file");
}
