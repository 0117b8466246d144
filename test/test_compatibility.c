/* What bindings rely on: versions, names, the call of an extern, and structs from other releases.
 */
#include <jitind_cache.h>
#include <jitind_custom.h>
#include <jitind_insight.h>
#include <jitind_ir.h>
#include <jitind_onnx.h>
#include <jitind_package.h>
#include <stdio.h>
#include <stdlib.h>

#include "files.h"
#include "repro/repro.h"
#include "support.h"

TEST(compatibility_both_forms_of_the_version_agree) {
    char text[64];
    int32_t number = ji_version_number();
    snprintf(text, sizeof text, "%d.%d.%d", number / 1000000, number / 1000 % 1000, number % 1000);
    CHECK(strcmp(text, JI_VERSION) == 0 && strcmp(text, ji_version()) == 0);
    CHECK_EQUAL(number, JI_VERSION_NUMBER);
}

TEST(compatibility_each_status_is_named_after_its_enumerator) {
    char *header = test_read_file("include/jitind.h", NULL);
    int32_t count = 1;
    for (const char *at = header; (at = strstr(at, "\n    JI_ERROR_")); count++) {
        at += strlen("\n    JI_ERROR_");
        const char *name = ji_status_name((ji_status)count);
        CHECK(name && strlen(name) == strcspn(at, " "));
        for (size_t i = 0; name[i]; i++)
            CHECK_EQUAL(name[i], at[i] - 'A' + 'a');
    }
    free(header);
    CHECK(count > JI_ERROR_ACCURACY && strcmp(ji_status_name(JI_OK), "ok") == 0);
    CHECK(!ji_status_name((ji_status)count) && !ji_status_name((ji_status)-1));
}

TEST(compatibility_a_tensor_says_whether_it_is_read_only) {
    const char *path = test_path(test_folder(), "x.safetensors");
    ji_tensor_spec spec = {sizeof spec, &(float){1}, JI_F32, .read_only = true};
    ji_tensor *tensors[3] = {ji_tensor_create(&spec)};
    tensors[1] = ji_tensor_to(tensors[0], "cpu", 0, NULL);
    CHECK_OK(ji_safetensors_save(path, 1, &(const char *){"x"}, tensors + 1));
    ji_safetensors *set = ji_safetensors_open(path);
    tensors[2] = ji_safetensors_get(set, "x");
    CHECK(ji_tensor_is_read_only(tensors[0]) && ji_tensor_is_read_only(tensors[2]));
    CHECK(tensors[1] && !ji_tensor_is_read_only(tensors[1]) && !ji_tensor_is_read_only(NULL));
    ji_safetensors_free(set);
    test_free_tensors(3, tensors);
}

static ji_status subtract(void *stream, const ji_extern_call *call) {
    CHECK_EQUAL(call->struct_size, sizeof *call);
    CHECK(strcmp(call->name, "subtract") == 0 && strcmp(call->device, "cpu") == 0);
    CHECK(call->stream == stream && call->device_index == 0);
    CHECK(call->input_count == 2 && call->output_count == 1);
    CHECK(ji_tensor_is_read_only(call->inputs[1]) && !ji_tensor_is_read_only(call->outputs[0]));
    test_set(call->outputs[0], 0, test_get(call->inputs[0], 0) - test_get(call->inputs[1], 0));
    return JI_OK;
}

TEST(compatibility_an_extern_is_told_all_about_its_call) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "1");
    ji_value call = ji_extern(g, "subtract", JI_VALUES(ji_mul(g, x, x), x));
    ji_output(g, "y", ji_extern_result(g, call, JI_F32, JI_LIST(1)));
    ji_program *program = ji_compile(g);
    ji_tensor *tensors[2] = {test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(3))};
    CHECK_OK(ji_program_bind_extern(program, "subtract", subtract, g));
    ji_run_spec spec = {sizeof spec, 1, 1, tensors, tensors + 1, .stream = g};
    CHECK_OK(ji_run_with(program, &spec));
    CHECK(test_get(tensors[1], 0) == 6);
    test_free_tensors(2, tensors);
    ji_program_free(program);
    ji_graph_free(g);
}

/* ---- Structs that callers fill. Each is offered as zeros, to a call that may fail for that. */

static void offer_tensor_spec(void *spec) {
    ji_tensor_free(ji_tensor_create(spec));
}

static void offer_window(void *window) {
    ji_graph *g = ji_graph_new();
    ji_avg_pool(g, ji_input(g, "x", JI_F32, "4"), window);
    ji_graph_free(g);
}

static void offer_run_spec(void *spec) {
    ji_run_with(NULL, spec);
}

static void offer_host(void *host) {
    ji_set_host(host);
}

static void offer_backend(void *backend) {
    ji_backend_register(backend);
}

static void offer_prune_spec(void *spec) {
    CHECK_OK(ji_settings_set(NULL, "cache_dir", test_folder()));
    ji_cache_prune(NULL, spec, NULL, NULL);
}

static void offer_custom_op(void *op) {
    ji_custom_op_register(op);
}

static void offer_onnx_spec(void *spec) {
    ji_graph_free(ji_onnx_from_memory("?", 1, spec));
}

static void offer_package_spec(void *spec) {
    ji_graph *g = ji_graph_new();
    ji_package_save(g, test_path(test_folder(), "absent/model.jip"), spec);
    ji_graph_free(g);
}

static void offer_replay_spec(void *spec) {
    ji_read_replay_spec(&(ji_replay_spec){0}, spec);
}

static void offer_profile_row(void *row) {
    ji_profile *profile = ji_profile_new();
    ji_profile_get(profile, 0, row);
    ji_profile_free(profile);
}

static const ji_launch_spec *offered_launch;

static ji_status add_offered_launch(JI_UNUSED const ji_settings *settings, ji_module *module) {
    ji_module_add_launch(module, ji_module_kernel(module, 0), offered_launch);
    return ji_module_status(module);
}

static void offer_launch_spec(void *spec) {
    static const ji_backend backend = {sizeof backend, "offer", .generate = add_offered_launch};
    if (!offered_launch)
        CHECK_OK(ji_backend_register(&backend));
    offered_launch = spec;
    CHECK_OK(ji_settings_set(NULL, "device", backend.name));
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_arange(g, 0, 4, 1, JI_F32));
    ji_program *program = ji_compile(g);
    CHECK(ji_run(program, 0, NULL, 1, &(ji_tensor *){NULL}) != JI_OK);
    ji_program_free(program);
    ji_graph_free(g);
}

typedef struct filled_struct {
    const char *name;
    size_t first_size; /* in the release that introduced it, so never to be changed */
    void (*offer)(void *given);
} filled_struct;

static const filled_struct filled_structs[] = {
    {"ji_tensor_spec", 72, offer_tensor_spec},   {"ji_window", 160, offer_window},
    {"ji_run_spec", 80, offer_run_spec},         {"ji_host", 48, offer_host},
    {"ji_backend", 176, offer_backend},          {"ji_cache_prune_spec", 32, offer_prune_spec},
    {"ji_custom_op", 48, offer_custom_op},       {"ji_onnx_spec", 88, offer_onnx_spec},
    {"ji_package_spec", 88, offer_package_spec}, {"ji_replay_spec", 56, offer_replay_spec},
    {"ji_profile_row", 96, offer_profile_row},   {"ji_launch_spec", 40, offer_launch_spec},
};

/* The error, or "", for a struct of that size with garbage after it. */
static const char *answer_to(const filled_struct *filled, size_t size, size_t last_word) {
    static size_t words[128];
    memset(words, 0xff, sizeof words);
    memset(words, 0, size);
    words[size / sizeof *words - 1] = last_word;
    words[0] = size;
    ji_set_error(JI_OK, "");
    filled->offer(words);
    return ji_last_error();
}

static void check_sizes(const void *row) {
    const filled_struct *filled = row;
    CHECK_CONTAINS(answer_to(filled, 2 * sizeof(size_t), 0), "struct_size");
    CHECK(!strstr(answer_to(filled, filled->first_size, 0), "struct_size"));
    CHECK(!strstr(answer_to(filled, 512, 0), "struct_size") && !strstr(ji_last_error(), "newer"));
    if (filled->offer == offer_profile_row) /* which the library only writes */
        return;
    CHECK_CONTAINS(answer_to(filled, 512, 1), "newer than jitind");
    filled->offer(&(size_t){SIZE_MAX});
    CHECK_CONTAINS(ji_last_error(), "struct_size");
}

TEST_TABLE(compatibility_structs) {
    for (int32_t i = 0; i < JI_COUNT(filled_structs); i++) {
        char name[128];
        snprintf(name, sizeof name, "compatibility_older_and_newer/%s", filled_structs[i].name);
        test_register(name, check_sizes, &filled_structs[i]);
    }
}
