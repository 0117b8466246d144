/* From a failed run, through the commands `repro` and `minify`, to a repro.c that is built and run.
 */
#include <fcntl.h>
#include <jitind_insight.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "support_device.h"
#include "support_repro.h"

/* ---- Other programs */

static const char *output; /* all that the latest one printed */

/* Returns its exit status, or as a shell does 128 plus its signal. */
static int run_program(const char *const *words) {
    const char *folder = test_folder();
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 1, test_path(folder, "log"), O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&files, 1, 2);
    pid_t process = 0;
    if (posix_spawnp(&process, words[0], &files, NULL, (char **)words, environ) != 0)
        FAIL("could not start %s", words[0]);
    posix_spawn_file_actions_destroy(&files);
    int status = 0;
    CHECK_EQUAL(waitpid(process, &status, 0), process);
    free((void *)output);
    output = test_read_file(test_path(folder, "log"), NULL);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static const char *build_folder(void) {
    static char path[4096];
    CHECK(realpath("/proc/self/exe", path));
    return dirname(path);
}

#define CHECK_EXIT(code, ...)                                                                      \
    do {                                                                                           \
        int actual_ = run_program((const char *[]){__VA_ARGS__, NULL});                            \
        if (actual_ != (code))                                                                     \
            FAIL("exit %d, not %d, from %s:\n%s", actual_, code, #__VA_ARGS__, output);            \
    } while (0)

#define JITIND test_path(build_folder(), "jitind")

static const char *minify(const char *folder) {
    const char *result = test_path(test_folder(), "small");
    CHECK_EXIT(0, JITIND, "minify", folder, "--output", result, "--json");
    return result;
}

static void check_standalone(const char *folder, int code) {
    if (access("include/jitind.h", R_OK) != 0)
        test_skip("building repro.c needs the tests to run from the root of the source");
    const char *program = test_path(test_folder(), "repro");
    CHECK_EXIT(0, "cc", "-Wall", "-Wextra", "-Werror", TEST_HAS_ASAN ? "-fsanitize=address" : "-O0",
               "-Iinclude", test_path(folder, "repro.c"), "-L", build_folder(), "-ljitind",
               "-Xlinker", "-rpath", "-Xlinker", build_folder(), "-o", program);
    CHECK_EXIT(code, program);
}

/* The names of a folder's ops, between spaces. */
static void check_ops(const char *folder, const char *expected) {
    char ops[512] = "";
    for (const char *at = test_file_in(folder, "graph.txt"); (at = strstr(at, "\n  %"));) {
        at = strstr(at, " = ") + 3;
        size_t used = strlen(ops);
        snprintf(ops + used, sizeof ops - used, "%s%.*s", used ? " " : "", (int)strcspn(at, "( \n"),
                 at);
    }
    if (strcmp(ops, expected) != 0)
        FAIL("expected \"%s\" in\n%s", expected, test_file_in(folder, "graph.txt"));
}

/* ---- One bad relu between sines and cosines */

typedef struct planted {
    const char *level;
    const char *override;
    const char *kind;
    ji_status status;
    int command_exit;
    const char *stage;
    const char *device;
} planted;

static void run_sandwich(JI_UNUSED int argument) {
    test_run_sandwich(true);
}

static const char *plant(const planted *p, const char *level) {
    if (strcmp(p->device, "cuda") == 0)
        test_need_gpu();
    CHECK_OK(ji_settings_set(NULL, "repro_stage", p->stage));
    CHECK_OK(ji_override(NULL, p->device, "relu", p->override));
    return test_watch(level);
}

static void minify_sandwich(const void *row) {
    const planted *p = row;
    const char *parent = plant(p, p->level);
    if (p->status == JI_OK)
        CHECK_EQUAL(test_signal_of(run_sandwich, 0), SIGSEGV);
    else
        CHECK_ERROR(test_run_sandwich(true), p->status, test_only_repro(parent));
    const char *folder = test_only_repro(parent);
    CHECK_CONTAINS(test_file_in(folder, "repro.json"), p->kind);
    CHECK_EXIT(p->command_exit, JITIND, "repro", folder, "--json");
    CHECK_CONTAINS(output, "\"recurred\": true");

    const char *small = minify(folder);
    check_ops(folder, "input sin sin sin relu cos cos cos output");
    check_ops(small, "input relu output");
    CHECK_CONTAINS(test_file_in(small, "graph.txt"), "# f32[1, 1]");
    CHECK_CONTAINS(test_file_in(small, "repro.json"), p->kind);
    CHECK_EQUAL(test_count_entries(small), 5);
    CHECK_EQUAL(test_count_entries(test_path(small, "data")), 1);
    CHECK_EXIT(p->command_exit, JITIND, "repro", small);
    check_standalone(small, p->status == JI_OK ? 128 + SIGSEGV : (int)p->status);
}

static void run_without_relu(const void *row) {
    const char *parent = plant(row, "accuracy");
    CHECK_OK(test_run_sandwich(false));
    CHECK(access(parent, F_OK) != 0);
}

TEST_TABLE(minify_sandwich) {
    static const planted kinds[] = {
        {"error", TEST_BAD_TEXT, "\"kind\": \"error\"", JI_ERROR_COMPILE, 6, NULL, NULL},
        {"crash", TEST_CRASH, "\"kind\": \"crash\"", JI_OK, 128 + SIGSEGV, NULL, NULL},
        {"accuracy", TEST_WRONG, "\"kind\": \"mismatch\"", JI_ERROR_ACCURACY, 1, NULL, NULL},
    };
    static planted rows[4 * JI_COUNT(kinds)];
    for (int32_t i = 0; i < JI_COUNT(rows); i++) {
        planted *p = &rows[i];
        *p = kinds[i / 4];
        p->stage = i & 1 ? "decomposed" : "recorded";
        p->device = i & 2 ? "cuda" : "cpu";
        if (i & 2 && p->status == JI_OK) /* a GPU's crash is an error of its driver */
            continue;
        char name[96];
        const char *prefix = i & 2 ? "cuda_minify" : "minify";
        snprintf(name, sizeof name, "%s_sandwich/%s/%s", prefix, p->level, p->stage);
        test_register(name, minify_sandwich, p);
        snprintf(name, sizeof name, "%s_nothing_without_relu/%s/%s", prefix, p->level, p->stage);
        test_register(name, run_without_relu, p);
    }
}

/* ---- What comes along */

/* Here a setting is the whole of the failure, and the environment says otherwise. */
TEST(minify_keeps_the_settings_of_the_failing_process) {
    const char *parent = test_watch("error");
    CHECK_OK(ji_settings_from_text(NULL, "threads = 5\ncompiler = cc\ncc = /no/such/compiler\n"));
    CHECK_ERROR(test_run_sandwich(false), JI_ERROR_COMPILE, "/no/such/compiler");
    setenv("JITIND_THREADS", "10", 1);
    setenv("JITIND_COMPILER", "tcc", 1);
    const char *small = minify(test_only_repro(parent));
    check_ops(small, "input sin output");
    CHECK_CONTAINS(test_file_in(small, "settings.txt"), "\nthreads = 5\n");
    CHECK_CONTAINS(test_file_in(small, "repro.c"), "threads = 5");
    CHECK_EXIT(6, JITIND, "repro", small);
    CHECK_CONTAINS(output, "/no/such/compiler");
    CHECK_EXIT(0, JITIND, "repro", small, "--set", "compiler=tcc");
    CHECK_EXIT(1, JITIND, "minify", small, "--set", "compiler=tcc");
    CHECK_CONTAINS(output, "nothing to minify");
    check_standalone(small, JI_ERROR_COMPILE);
    CHECK_CONTAINS(output, "/no/such/compiler");
}

/* The one wrong element is found only if the input that stands for the prefix has its values. */
TEST(minify_finds_the_element_that_fails) {
    const char *parent = test_watch("accuracy");
    CHECK_OK(ji_override(NULL, NULL, "abs", "x > 100 ? -x : fabs(x)"));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n, 12");
    ji_tensor *weight = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(4));
    ji_value scaled = ji_mul(g, ji_neg(g, x), ji_weight(g, "w", weight));
    ji_value cube = ji_reshape(g, scaled, JI_LIST(ji_size_of(g, x, 0), 3, 4));
    ji_output(g, "y", ji_sum(g, ji_abs(g, cube), JI_LIST(1), false));
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(37, 12));
    test_set(input, 22 * 12 + 7, -50);
    CHECK_ERROR(test_run_once(g, &input), JI_ERROR_ACCURACY, "element [22, 3]");

    const char *small = minify(test_only_repro(parent));
    check_ops(small, "input abs output");
    CHECK_CONTAINS(test_file_in(small, "repro.json"), "element [0, 0, 0] is -200, not 200");
    ji_tensor_free(input);
    ji_tensor_free(weight);
}

static void run_chain(JI_UNUSED int argument) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "4, 4");
    for (int32_t i = 0; i < 12; i++)
        x = i == 2 ? ji_relu(g, x) : i == 8 ? ji_abs(g, x) : ji_neg(g, x);
    ji_output(g, "y", x);
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(4, 4));
    test_run_once(g, &input);
}

/* Given its right values, the abs dies of another signal. So the relu and the path from it stay. */
TEST(minify_keeps_the_same_signal_and_all_that_it_needs) {
    const char *parent = test_watch("crash");
    CHECK_OK(ji_override(NULL, NULL, "relu", "1000"));
    CHECK_OK(ji_override(NULL, NULL, "abs", "fabs(x) > 100 ? " TEST_CRASH " : (abort(), x)"));
    CHECK_EQUAL(test_signal_of(run_chain, 0), SIGSEGV);
    const char *small = minify(test_only_repro(parent));
    check_ops(small, "input relu neg neg neg neg neg abs output");
    CHECK_CONTAINS(test_file_in(small, "repro.json"), "\"signal\": 11");
}

static void run_expression(JI_UNUSED int argument) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_exp(g, ji_input(g, "x", JI_F32, "3"));
    ji_output(g, "y", ji_sin(g, ji_expression(g, TEST_CRASH, JI_VALUES(x), JI_F32)));
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(3));
    test_run_once(g, &input);
}

TEST(minify_survives_an_expression_that_would_crash_the_reference) {
    const char *parent = test_watch("crash");
    CHECK_EQUAL(test_signal_of(run_expression, 0), SIGSEGV);
    check_ops(minify(test_only_repro(parent)), "input expression output");
}

static void run_until_killed(JI_UNUSED int argument) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_relu(g, ji_sin(g, ji_input(g, "x", JI_F32, "1"))));
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(1));
    test_run_once(g, &input);
}

TEST(minify_treats_a_hang_as_a_failure) {
    const char *parent = test_watch("crash");
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_CRASH));
    CHECK_EQUAL(test_signal_of(run_until_killed, 0), SIGSEGV);
    const char *small = test_path(test_folder(), "small");
    CHECK_EXIT(0, JITIND, "minify", test_only_repro(parent), "-o", small, "--timeout", "1", "--set",
               "overrides=cpu:relu=({ for (;;) {} x; })");
    check_ops(small, "input relu output");
    CHECK_CONTAINS(test_file_in(small, "repro.json"), "\"kind\": \"hang\"");
    CHECK_EXIT(124, JITIND, "repro", small, "--timeout", "1");
}

static ji_status refuse(JI_UNUSED void *context, JI_UNUSED const ji_extern_call *call) {
    FAIL("the host's function was called");
}

/* Data too large for repro.c, a scalar, an update, an empty input, a size from data, an extern. */
TEST(minify_takes_every_sort_of_node) {
    const char *parent = test_watch("error");
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_BAD_TEXT));
    ji_graph *g = ji_graph_new();
    ji_value cache = ji_input(g, "the \"cache\"?\?/", JI_F32, "64, 128");
    ji_size count = ji_item(g, ji_input_scalar(g, "count", JI_I64), 1, 64);
    ji_value rows = ji_concat(
        g, JI_VALUES(ji_narrow(g, cache, 0, 0, count), ji_input(g, "none", JI_F32, "?, 128")), 0);
    ji_value call = ji_extern(g, "host", JI_VALUES(rows));
    ji_value found = ji_nonzero(g, ji_extern_result(g, call, JI_F32, JI_LIST(count)));
    ji_update(g, cache, ji_neg(g, cache));
    ji_output(g, "y", ji_add(g, ji_relu(g, rows), ji_sum(g, found, 0, NULL, false)));
    ji_tensor *inputs[] = {test_tensor(1, JI_F32, JI_LIST(64, 128)),
                           test_tensor_of(JI_I64, 0, NULL, TEST_REALS(5)),
                           test_tensor(1, JI_F32, JI_LIST(0, 128))};
    ji_program *program = ji_compile(g);
    CHECK_OK(ji_program_bind_extern(program, "host", refuse, NULL));
    CHECK_EQUAL(ji_run(program, 3, inputs, 1, &(ji_tensor *){NULL}), JI_ERROR_COMPILE);
    const char *folder = test_only_repro(parent);
    check_ops(minify(folder), "input relu output");
    CHECK_EXIT(0, JITIND, "repro", folder, "--set", "overrides=");
    check_standalone(folder, JI_ERROR_COMPILE);
    test_free_tensors(3, inputs);
    ji_program_free(program);
    ji_graph_free(g);
}

/* ---- Folders */

TEST(minify_overwrites_nothing) {
    const char *parent = test_watch("error");
    CHECK_OK(ji_override(NULL, NULL, "relu", TEST_BAD_TEXT));
    CHECK_EQUAL(test_run_sandwich(true), JI_ERROR_COMPILE);
    const char *folder = test_only_repro(parent);
    CHECK_EXIT(3, JITIND, "minify", folder, "-o", folder);
    CHECK_CONTAINS(output, "is not empty");
    CHECK_EXIT(0, JITIND, "minify", test_path(folder, ""));
    CHECK_CONTAINS(output, "1 of 7 nodes remain");
    CHECK_EXIT(0, JITIND, "minify", folder);
    CHECK_CONTAINS(output, "-minified-2\n");
    CHECK_EQUAL(test_count_entries(parent), 3);
    CHECK_EXIT(6, JITIND, "repro", folder, "--in-process");
    CHECK_EXIT(4, JITIND, "minify", parent);
    CHECK_CONTAINS(output, "is not a repro folder");
    CHECK_EXIT(5, JITIND, "minify", folder, "--set", "device=absent");
    CHECK_CONTAINS(output, "could not be set up: there is no device named \"absent\"");
}
