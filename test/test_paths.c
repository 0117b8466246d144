/* Every path that the library or the command takes, with a name that no shell would let through.
 * Each test works in an empty folder, with paths that start with a dash where they can. */
#include <jitind_cache.h>
#include <jitind_insight.h>
#include <jitind_npy.h>
#include <jitind_onnx.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "onnx_writer.h"
#include "package_support.h"
#include "support_repro.h"

#define ODD "-o a 'b' \"c\" $d $(>hit) `>hit` ;&|*?#%s=,@ \xc3\xa9\n z"

static void enter_folder(void) {
    CHECK(chdir(test_folder()) == 0 && mkdir(ODD, 0700) == 0);
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
}

/* A shell would have left a file named "hit", and a path that was split, its parts. */
static void check_nothing_strayed(void) {
    CHECK_EQUAL(test_count_entries("."), 1);
}

static const char *absolute(const char *path) {
    char folder[PATH_MAX];
    CHECK(getcwd(folder, sizeof folder));
    return test_path(folder, path);
}

/* Of a file that is built beside the tests. */
static const char *built(const char *name) {
    char self[PATH_MAX];
    CHECK(realpath("/proc/self/exe", self));
    return test_beside(self, name);
}

static void run_small_graph(void) {
    ji_graph *g = test_small_graph(1);
    ji_program *program = ji_compile(g);
    test_check_small_program(program, g);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(paths_of_graphs_settings_and_tensors) {
    enter_folder();
    ji_graph *g = test_small_graph(1);
    CHECK_OK(ji_graph_save(g, ODD "/" ODD));
    ji_graph_free(g);
    CHECK((g = ji_graph_load(ODD "/" ODD)));
    ji_graph_free(g);

    CHECK_OK(ji_settings_set(NULL, "dump", ODD));
    CHECK_OK(ji_settings_save(NULL, ODD "/" ODD));
    CHECK_OK(ji_settings_set(NULL, "dump", ""));
    CHECK_OK(ji_settings_load(NULL, ODD "/" ODD));
    char *dump = ji_settings_get(NULL, "dump");
    CHECK(strcmp(dump, ODD) == 0);
    ji_text_free(dump);

    ji_tensor *tensors[3] = {test_tensor(1, JI_F32, JI_LIST(3))};
    CHECK_OK(ji_npy_save(tensors[0], ODD "/" ODD));
    tensors[1] = ji_npy_load(ODD "/" ODD);
    CHECK_TENSOR(tensors[1], tensors[0], TEST_EXACT);
    test_free_tensors(JI_COUNT(tensors), tensors);
    check_nothing_strayed();
}

TEST(paths_of_the_cache_and_of_dumps) {
    enter_folder();
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", ODD "/" ODD));
    run_small_graph();
    CHECK_OK(ji_cache_export(NULL, ODD "/export " ODD, NULL, NULL));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", ODD "/another"));
    CHECK_OK(ji_cache_import(NULL, ODD "/export " ODD, NULL, NULL));
    run_small_graph();
    CHECK_EQUAL(ji_counter_value(NULL, JI_COUNTER_CACHE_HITS), 1);

    CHECK_OK(ji_settings_set(NULL, "dump", ODD "/dump " ODD));
    run_small_graph();
    CHECK_EQUAL(test_count_entries(ODD "/dump " ODD), 1);
    check_nothing_strayed();
}

TEST(paths_that_sqlite_would_take_for_a_uri) {
    CHECK(chdir(test_folder()) == 0);
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", "file:a?mode=memory#"));
    run_small_graph();
    run_small_graph();
    CHECK_EQUAL(ji_counter_value(NULL, JI_COUNTER_CACHE_HITS), 1);
    check_nothing_strayed();
}

/* With debug symbols the compiler works in the cache's folder. */
TEST(paths_of_the_c_compiler) {
    enter_folder();
    static const char script[] = "#!/bin/sh\nexec cc \"$@\"\n";
    test_write_file(ODD "/" ODD, script, strlen(script));
    CHECK(chmod(ODD "/" ODD, 0700) == 0);
    CHECK_OK(ji_settings_set(NULL, "cc", ODD "/" ODD));
    CHECK_OK(ji_settings_set(NULL, "debug_symbol", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", ODD "/cache"));
    run_small_graph();
    check_nothing_strayed();
}

TEST(paths_of_a_package_its_weights_and_its_making) {
    enter_folder();
    CHECK(setenv("TMPDIR", absolute(ODD), 1) == 0);
    ji_graph *g = test_small_graph(1);
    CHECK_OK(test_try_to_save(g, ODD "/" ODD, TEST_SPEC(.weights_path = ODD "/weights " ODD)));
    ji_program *program = ji_program_load(ODD "/" ODD, NULL);
    test_check_small_program(program, g);
    ji_program_free(program);
    ji_graph_free(g);
    check_nothing_strayed();
}

static void check_plugin_at(const char *path) {
    size_t bytes = 0;
    char *plugin = test_read_file(built("examples/extension_device.so"), &bytes);
    test_write_file(path, plugin, bytes);
    free(plugin);
    CHECK_OK(ji_settings_set(NULL, "plugins", path));
    CHECK_OK(ji_settings_set(NULL, "device", "extension"));
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_neg(g, ji_input(g, "x", JI_F32, "n")));
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(3));
    test_compile_and_check(g, &x, TEST_EXACT);
    ji_tensor_free(x);
    ji_graph_free(g);
}

TEST(paths_of_plugins) {
    enter_folder();
    check_plugin_at(ODD "/" ODD);
    check_nothing_strayed();
}

TEST(paths_of_an_onnx_model_and_its_data) {
    enter_folder();
    test_message location = {0};
    test_put_text(&location, 1, "location");
    test_put_text(&location, 2, "data " ODD);
    test_message weight = {0};
    test_put_integer(&weight, 2, 1);
    test_put_text(&weight, 8, "w");
    test_put_message(&weight, 13, &location);
    test_put_integer(&weight, 14, 1);
    test_message graph = {0};
    test_put_message(&graph, 5, &weight);
    test_put_port(&graph, 12, "w", 1);
    test_message model = test_onnx_model_of(&graph);
    test_write_file(ODD "/" ODD, model.data, model.bytes);
    test_write_file(ODD "/data " ODD, &(float){42}, sizeof(float));
    ji_graph *g = ji_onnx_load(ODD "/" ODD, NULL);
    ji_tensor *w = NULL;
    CHECK_OK(ji_reference_run(g, 0, NULL, 1, &w));
    CHECK_EQUAL(test_get(w, 0), 42);
    ji_tensor_free(w);
    ji_graph_free(g);
}

/* ---- The command */

#define COMMAND(...) run_command((const char *[]){ODD "/jitind " ODD, __VA_ARGS__, NULL})

static int run_command(const char **words) {
    pid_t process = 0;
    int status = 0;
    CHECK(access(words[0], F_OK) == 0 || symlink(built("jitind"), words[0]) == 0);
    CHECK(posix_spawn(&process, words[0], NULL, NULL, (char **)words, environ) == 0);
    CHECK(waitpid(process, &status, 0) == process && WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(paths_on_the_command_line) {
    enter_folder();
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_neg(g, ji_input(g, "x", JI_F32, "n")));
    CHECK_OK(ji_graph_save(g, ODD "/graph"));
    ji_graph_free(g);
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(7));
    CHECK_OK(ji_npy_save(x, ODD "/x.npy"));
    ji_tensor_free(x);
    CHECK_OK(ji_settings_save(NULL, ODD "/settings"));
    CHECK_EQUAL(COMMAND("run", "--settings", ODD "/settings", "-s", "dump=" ODD "/dump", "-o",
                        "y=" ODD "/y.npy", "--", ODD "/graph", "x=" ODD "/x.npy"),
                0);
    ji_tensor *y = ji_npy_load(ODD "/y.npy");
    CHECK(y && test_get(y, 0) == -7);
    ji_tensor_free(y);
    CHECK_EQUAL(test_count_entries(ODD "/dump"), 1);
    check_nothing_strayed();
}

/* The minifier starts the command again for each trial, with the folder as an argument. */
TEST(paths_of_repros) {
    enter_folder();
    test_watch("error");
    CHECK_OK(ji_settings_set(NULL, "repro_dir", ODD "/" ODD));
    CHECK_OK(ji_override(NULL, "cpu", "relu", TEST_BAD_TEXT));
    CHECK_EQUAL(test_run_sandwich(true), JI_ERROR_COMPILE);
    const char *folder = test_only_repro(ODD "/" ODD);
    CHECK_EQUAL(COMMAND("minify", "-o", ODD "/least " ODD, "--", folder), 0);
    ji_repro *least = ji_repro_open(ODD "/least " ODD);
    CHECK_EQUAL(ji_repro_node_count(least), 1);
    ji_repro_free(least);
    check_nothing_strayed();
}
