/* The user's code beyond the process's own compiles: in plug-ins, in packages and for a GPU. */
#include <jitind_custom.h>
#include <limits.h>
#include <stdlib.h>

#include "package_support.h"
#include "support_device.h"

static void list_the_plugin(void) {
    char folder[PATH_MAX];
    CHECK(realpath("/proc/self/exe", folder));
    *strrchr(folder, '/') = '\0';
    CHECK_OK(ji_settings_set(NULL, "plugins", test_path(folder, "plugins/custom_op.so")));
}

/* With relu overridden as x + 1, it is the graph below. */
static ji_graph *graph_of_all_three(void) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_relu(g, ji_input(g, "x", JI_F32, "n"));
    ji_value reversed = ji_custom(g, "reversed", JI_VALUES(x));
    ji_output(g, "y", ji_expression(g, "expf(x) * y", JI_VALUES(reversed, x), JI_ANY_DTYPE));
    CHECK_OK(ji_graph_status(g));
    return g;
}

static void check_all_three(ji_program *program) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_add(g, ji_input(g, "x", JI_F32, "n"), ji_int(g, 1));
    ji_output(g, "y", ji_mul(g, ji_exp(g, ji_flip(g, x, JI_LIST(0))), x));
    CHECK(program);
    for (int64_t length = 5; length < 1000; length *= 13) {
        ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(length));
        CHECK_OK(test_check_program(program, &(test_trial){g, &input, TEST_CLOSE, NULL}));
        ji_tensor_free(input);
    }
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(custom_op_comes_from_a_plugin_that_is_only_listed) {
    list_the_plugin();
    ji_graph *g = graph_of_all_three();
    CHECK_OK(ji_override(NULL, "cpu", "relu", "x + 1"));
    check_all_three(ji_compile(g));
    ji_graph_free(g);
}

static const char *package_path;

static void save_package(int unused) {
    (void)unused;
    list_the_plugin();
    ji_graph *g = graph_of_all_three();
    CHECK_OK(ji_override(NULL, "cpu", "relu", "x + 1"));
    CHECK_OK(test_try_to_save(g, package_path, TEST_SPEC(.note = NULL)));
    ji_graph_free(g);
}

static ji_status reverse(void *context, const ji_extern_call *call) {
    (void)context;
    (void)call->input_count;
    (void)call->output_count;
    for (int64_t i = 0, count = ji_tensor_count(call->outputs[0]); i < count; i++)
        test_set(call->outputs[0], i, test_get(call->inputs[0], count - 1 - i));
    return JI_OK;
}

/* The process that loads it has neither the override nor the shape rule. */
TEST(custom_code_runs_from_a_package) {
    package_path = test_path(test_folder(), "model.jip");
    test_join(test_fork(save_package, 0));
    ji_program *program = ji_program_load(package_path, NULL);
    ji_tensor *tensors[2] = {test_tensor(1, JI_F32, JI_LIST(3))};
    CHECK_ERROR(ji_run(program, 1, tensors, 1, tensors + 1), JI_ERROR_ARGUMENT,
                "\"reversed\" has no function");
    CHECK_OK(ji_custom_op_register(
        &(ji_custom_op){sizeof(ji_custom_op), "reversed", 1, 1, .function = reverse}));
    check_all_three(program);
    test_free_tensors(2, tensors);
}

static void check_refused(const char *device, const char *targets, const char *text) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_relu(g, ji_sin(g, ji_input(g, "x", JI_F32, "n"))));
    CHECK_OK(ji_override(NULL, device, "relu", text));
    const char *path = test_path(test_folder(), "model.jip");
    CHECK_ERROR(test_try_to_save(g, path, TEST_SPEC(.targets = targets)), JI_ERROR_COMPILE,
                "override of relu, `");
    CHECK_CONTAINS(strstr(ji_last_error(), "`: "), "unheard_of");
    ji_graph_free(g);
}

TEST(override_that_does_not_compile_makes_no_package) {
    check_refused("cpu", NULL, "x + unheard_of");
    check_refused("cpu", NULL, "unheard_of(x)");
}

TEST(nvrtc_names_an_override_that_does_not_compile) {
    test_need_nvrtc();
    check_refused("cuda", "cuda:90", "x + unheard_of");
}
