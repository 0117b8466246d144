/* Loading plug-ins, the setting that lists them, and the two example devices. */
#include <jitind_backend.h>
#include <jitind_custom.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "files.h"
#include "runtime/program.h"
#include "support.h"
#include "support_device.h"

/* The absolute path of a file that is built beside the tests. */
static const char *built(const char *name) {
    char folder[PATH_MAX];
    CHECK(realpath("/proc/self/exe", folder));
    *strrchr(folder, '/') = '\0';
    return test_path(folder, name);
}

#define EXTENSION built("examples/extension_device.so")
#define SCALAR built("examples/scalar_device.so")
#define AWKWARD built("plugins/awkward.so")

static const char *between_colons(const char *first, const char *second) {
    static char list[2 * PATH_MAX];
    snprintf(list, sizeof list, "%s:%s", first, second);
    return list;
}

static void check_listed(const char *expected) {
    char *listed = ji_settings_get(NULL, "plugins");
    if (strcmp(listed, expected) != 0)
        FAIL("the setting is '%s', not '%s'", listed, expected);
    ji_text_free(listed);
}

/* With `extra` bytes after its end, which a loader ignores. */
static const char *copy_of(const char *plugin, const char *name, size_t extra) {
    size_t bytes = 0;
    char *contents = test_read_file(plugin, &bytes);
    const char *path = test_path(test_folder(), name);
    test_write_file(path, contents, bytes + extra);
    free(contents);
    return path;
}

static ji_graph *doubling(void) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "n"), ji_real(g, 2)));
    return g;
}

/* On the process's device. */
static void check_doubling(void) {
    ji_graph *g = doubling();
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(9));
    test_compile_and_check(g, &x, TEST_EXACT);
    ji_tensor_free(x);
    ji_graph_free(g);
}

/* ---- Loading */

TEST(plugins_are_loaded_once_and_listed_by_absolute_path) {
    const char *copy = copy_of(SCALAR, "a \"scalar\" d\xc3\xa9vice.so", 0);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(copy, '/') - copy), copy);
    CHECK(chdir(folder) == 0);
    CHECK(!ji_backend_find("scalar"));
    CHECK_OK(ji_plugin_load("a \"scalar\" d\xc3\xa9vice.so"));
    CHECK_OK(ji_plugin_load(EXTENSION));
    CHECK(unlink(copy) == 0);
    CHECK_OK(ji_plugin_load(copy));
    check_listed(between_colons(copy, EXTENSION));
    CHECK_OK(ji_settings_set(NULL, "device", "scalar"));
    check_doubling();
}

TEST(plugins_in_the_setting_are_loaded_when_a_device_is_looked_up) {
    CHECK(chdir(built("examples")) == 0);
    CHECK_OK(ji_settings_set(NULL, "plugins", ":scalar_device.so::./extension_device.so:"));
    CHECK(!ji_backend_name(2));
    CHECK(ji_backend_find("extension") && ji_backend_find("scalar"));
    check_listed(between_colons(SCALAR, EXTENSION));
}

TEST(plugins_of_a_program_are_loaded_and_it_lists_them_all) {
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "plugins", SCALAR));
    CHECK_OK(ji_settings_set(settings, "device", "scalar"));
    CHECK_OK(ji_plugin_load(EXTENSION));
    ji_graph *g = doubling();
    ji_program *program = ji_compile_with(g, settings);
    CHECK(program && !strcmp(program->settings.plugins, between_colons(EXTENSION, SCALAR)));
    ji_program_free(program);

    CHECK_OK(ji_settings_set(settings, "plugins", "absent.so"));
    CHECK(!ji_compile_with(g, settings));
    CHECK_CONTAINS(ji_last_error(), "the plug-in 'absent.so'");
    ji_settings_free(settings);
    ji_graph_free(g);
}

TEST(plugins_that_cannot_be_loaded_say_why) {
    const char *text = test_path(test_folder(), "text.so");
    test_write_file(text, "words", 5);
    const char *part = copy_of(SCALAR, "part.so", 0);
    CHECK(truncate(part, 5000) == 0);
    CHECK_ERROR(ji_plugin_load(part), JI_ERROR_FORMAT, "cut short");
    CHECK_ERROR(ji_plugin_load(NULL), JI_ERROR_ARGUMENT, "NULL");
    CHECK_ERROR(ji_plugin_load("absent.so"), JI_ERROR_IO, "absent.so");
    CHECK_ERROR(ji_plugin_load(test_folder()), JI_ERROR_IO, "not a regular file");
    CHECK_ERROR(ji_plugin_load(text), JI_ERROR_FORMAT, "text.so");
    CHECK_ERROR(ji_plugin_load(built("plugins/hollow.so")), JI_ERROR_FORMAT, "no ji_plugin_init");
    CHECK_ERROR(ji_plugin_load(built("plugins/newer.so")), JI_ERROR_FORMAT, "ji_yet_to_come");
    CHECK_ERROR(ji_plugin_load(copy_of(SCALAR, "a:b.so", 0)), JI_ERROR_ARGUMENT, "colons");
    check_listed("");

    CHECK_OK(ji_settings_set(NULL, "plugins", text));
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(2));
    CHECK(!ji_tensor_to(x, "scalar", 0, NULL));
    CHECK_CONTAINS(ji_last_error(), "text.so");
    ji_tensor_free(x);
}

TEST(plugins_that_fail_to_start_are_not_listed_and_may_try_again) {
    setenv("AWKWARD_FAILS", "no board is fitted", 1);
    CHECK_ERROR(ji_plugin_load(AWKWARD), JI_ERROR_DEVICE, "failed to start: no board is fitted");
    setenv("AWKWARD_FAILS", "", 1);
    CHECK_ERROR(ji_plugin_load(AWKWARD), JI_ERROR_DEVICE, "gave no reason");
    check_listed("");
    unsetenv("AWKWARD_FAILS");
    CHECK_OK(ji_plugin_load(AWKWARD));
    CHECK_ERROR(ji_plugin_load(copy_of(AWKWARD, "twin.so", 0)), JI_ERROR_ARGUMENT,
                "already registered");
    check_listed(AWKWARD);
}

TEST(plugins_may_load_others) {
    setenv("AWKWARD_LOADS", SCALAR, 1);
    CHECK_OK(ji_plugin_load(AWKWARD));
    check_listed(between_colons(SCALAR, AWKWARD));
}

TEST(plugins_may_load_themselves) {
    setenv("AWKWARD_LOADS", AWKWARD, 1);
    CHECK_OK(ji_plugin_load(AWKWARD));
    check_listed(AWKWARD);
}

static void *find_extension(JI_UNUSED void *argument) {
    return (void *)ji_backend_find("extension");
}

TEST(plugins_are_ready_for_every_thread_that_asks) {
    CHECK_OK(ji_settings_set(NULL, "plugins", between_colons(SCALAR, EXTENSION)));
    pthread_t threads[8];
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, find_extension, NULL) == 0);
    for (int32_t i = 0; i < JI_COUNT(threads); i++) {
        void *found = NULL;
        CHECK(pthread_join(threads[i], &found) == 0 && found);
    }
}

/* ---- The cache */

static const char *plugin_path;

static void run_and_count_hits(int hits) {
    CHECK_OK(ji_plugin_load(plugin_path));
    check_doubling();
    CHECK_EQUAL(ji_counter_value(NULL, JI_COUNTER_CACHE_HITS), hits);
}

TEST(plugins_are_in_the_cache_key_by_their_contents) {
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", test_folder()));
    CHECK_OK(ji_settings_set(NULL, "device", "scalar"));
    plugin_path = copy_of(SCALAR, "first.so", 0);
    test_join(test_fork(run_and_count_hits, 0));
    plugin_path = copy_of(SCALAR, "moved.so", 0);
    test_join(test_fork(run_and_count_hits, 1));
    plugin_path = copy_of(SCALAR, "changed.so", 1);
    test_join(test_fork(run_and_count_hits, 0));
}

/* ---- The examples. `make test-devices` holds them to the op table. */

static void check_users_code(const char *plugin, const char *device) {
    CHECK_OK(ji_plugin_load(plugin));
    CHECK_OK(ji_settings_set(NULL, "device", device));
    CHECK_OK(ji_override(NULL, device, "relu", "sqrtf(x) + 1"));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_I32, "2");
    ji_value quotient = ji_expression(g, "36 / x", JI_VALUES(x), JI_F32);
    ji_output(g, "y", ji_relu(g, ji_pad(g, quotient, JI_LIST(1, 0), JI_PAD_CONSTANT, NULL)));
    ji_program *program = test_compile(g);
    ji_tensor *tensors[3] = {test_tensor_of(JI_I32, JI_LIST(2), TEST_REALS(4, 9)),
                             test_tensor_of(JI_F32, JI_LIST(3), TEST_REALS(1, 4, 3))};
    CHECK_OK(test_run(program, 1, tensors, 1, tensors + 2));
    CHECK_TENSOR(tensors[2], tensors[1], TEST_EXACT);
    test_free_tensors(3, tensors);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(plugins_extension_runs_expressions_and_overrides) {
    check_users_code(EXTENSION, "extension");
}

TEST(plugins_scalar_runs_expressions_and_overrides) {
    check_users_code(SCALAR, "scalar");
}

TEST(plugins_scalar_shares_kernels_between_threads) {
    CHECK_OK(ji_plugin_load(SCALAR));
    CHECK_OK(ji_settings_set(NULL, "device", "scalar"));
    CHECK_OK(ji_settings_set(NULL, "threads", "3"));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n, m");
    ji_update(g, x, ji_add(g, x, ji_softmax(g, x, -1)));
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(101, 700));
    test_compile_and_check(g, &input, TEST_CLOSE);
    ji_tensor_free(input);
    ji_graph_free(g);
}
