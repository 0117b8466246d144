/* Packages for GPUs. Building them needs nvrtc, and only running them needs a GPU. */
#include <stdlib.h>

#include "aot/load/package.h"
#include "backend_cuda/backend.h"
#include "backend_cuda/driver.h"
#include "package_support.h"
#include "support_device.h"

static const char *first_binary(ji_package *package, int32_t target) {
    const char *name = package->manifest.code.items[target].binaries.items[0];
    const ji_zip_member *member = ji_package_member(&package->arena, package, name);
    return ji_format(&package->arena, "%.*s", (int)member->bytes, member->data);
}

TEST(package_for_gpus_is_built_without_one) {
    test_need_nvrtc();
    ji_graph *g = test_small_graph(1);
    const char *path = test_save(g, TEST_SPEC(.targets = "cuda:90"));
    ji_package *package = ji_package_open(path);
    CHECK_CONTAINS(first_binary(package, 0), "\177ELF");
    CHECK_CONTAINS(first_binary(package, 1), "\n.target sm_80\n");
    CHECK_CONTAINS(ji_package_manifest(package), "\"specific cubin\", \"architecture\": 90");
    CHECK_CONTAINS(ji_package_manifest(package),
                   "\"ptx\", \"architecture\": 80, \"shared_bytes\": 101376");

    CHECK_OK(ji_settings_set(NULL, "threads", "1"));
    ji_package *again = ji_package_open(test_save(g, TEST_SPEC(.targets = "cuda:90")));
    CHECK(!strcmp(ji_package_manifest(again), ji_package_manifest(package)));
    if (ji_cuda_start() != JI_OK) {
        CHECK(!ji_package_load(package, NULL, NULL));
        CHECK_CONTAINS(ji_last_error(), "is to run on a GPU, and \"cuda\" needs ");
    }
    CHECK_OK(ji_settings_set(NULL, "nvrtc", "/no/such/libnvrtc.so"));
    CHECK_ERROR(test_try_to_save(g, path, TEST_SPEC(.targets = "cuda:90")), JI_ERROR_UNSUPPORTED,
                "for cuda:90: the setting 'nvrtc'");
    ji_package_free(again);
    ji_package_free(package);
    ji_graph_free(g);
}

typedef struct choice {
    ji_cuda_target gpu;
    int32_t driver;
    const char *expected; /* a target, or part of the error */
    ji_package *package;
    const ji_code *code;
} choice;

static void choose(void *context) {
    choice *c = context;
    c->code = ji_choose_gpu_code(&c->package->arena, c->package, &c->gpu, c->driver);
}

TEST(package_gives_each_gpu_the_best_code_that_it_can_run) {
    ji_code code[] = {
        {"cpu", "cpu", .architecture = 89},
        {"ptx", "cuda", .kind = JI_GPU_PTX, 80, 99 << 10, 13010},
        {"sm_80", "cuda", .kind = JI_GPU_CUBIN, 80, 163 << 10, 13010},
        {"sm_89", "cuda", .kind = JI_GPU_CUBIN, 89, 99 << 10, 13010},
        {"sm_90a", "cuda", .kind = JI_GPU_SPECIFIC, 90, 227 << 10, 13010},
    };
    ji_package package = {.name = "model.jip", .manifest.code = {code, JI_COUNT(code), 0}};
#define GPU(number, kilobytes) {.architecture = (number), .shared_bytes = (kilobytes) << 10}
    choice choices[] = {
        {GPU(80, 163), 13000, .expected = "sm_80"},
        {GPU(86, 99), 13010, .expected = "ptx"},
        {GPU(87, 163), 13000, .expected = "sm_80"},
        {GPU(89, 99), 14000, .expected = "sm_89"},
        {GPU(90, 227), 13000, .expected = "sm_90a"},
        {GPU(91, 227), 13010, .expected = "ptx"},
        {GPU(120, 99), 13010, .expected = "ptx"},
        {GPU(120, 99), 13000, .expected = "needs a driver for CUDA 13.1, and this one is for 13.0"},
        {GPU(90, 227), 12080, .expected = "needs a driver for CUDA 13.0, and this one is for 12.8"},
        {GPU(75, 64), 13000, .expected = "and none for cuda:75"},
    };
    for (choice *c = choices; c < choices + JI_COUNT(choices); c++) {
        c->package = &package;
        if (strchr(c->expected, ' '))
            CHECK_ERROR(ji_try(&package.arena, choose, c), JI_ERROR_UNSUPPORTED, c->expected);
        else if (ji_try(&package.arena, choose, c) != JI_OK ||
                 strcmp(c->code->target, c->expected) != 0)
            FAIL("sm_%d should get %s", c->gpu.architecture, c->expected);
    }
    ji_arena_free(&package.arena);
}

static void check_on_the_gpu(const ji_graph *g, const char *targets, const char *reason) {
    const char *path = test_save(g, TEST_SPEC(.targets = targets));
    ji_package *package = ji_package_open(path);
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "nvrtc", "/no/such/libnvrtc.so"));
    ji_program *program = ji_package_load(package, NULL, settings);
    CHECK_OK(program ? JI_OK : ji_last_status());
    CHECK_CONTAINS(ji_program_reason(program, 0), reason);
    for (test_layout layout = 0; layout < TEST_BROADCAST; layout++) {
        test_random random = {layout + 1};
        ji_tensor *x = test_tensor_with(&random, JI_F32, JI_LIST(1 + 20 * (int64_t)layout, 24),
                                        layout, (test_values){.low = -1, .high = 1});
        CHECK_OK(test_check_program(program, &(test_trial){g, &x, .tolerance = TEST_CLOSE}));
        ji_tensor_free(x);
    }
    ji_program_free(program);
    ji_settings_free(settings);
    ji_package_free(package);
}

TEST(cuda_packages_run_from_cubins_and_from_ptx) {
    test_need_gpu();
    test_need_nvrtc();
    ji_tensor *data[] = {test_tensor(1, JI_F32, JI_LIST(40, 24)),
                         test_tensor(2, JI_F32, JI_LIST(40))};
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n, 24");
    ji_value y = ji_linear(g, x, ji_weight(g, "w", data[0]), ji_constant(g, data[1]));
    ji_output(g, "y", ji_softmax(g, y, 1));
    ji_update(g, x, ji_neg(g, x));
    check_on_the_gpu(g, "cuda", "packaged for cuda:");
    check_on_the_gpu(g, "cuda:ptx80", "packaged for cuda:ptx80");
    ji_graph_free(g);
    test_free_tensors(JI_COUNT(data), data);
}
