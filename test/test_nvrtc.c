/* Finding nvrtc and compiling with it, which needs no GPU. */
#include <signal.h>
#include <stdio.h>

#include "backend_cuda/backend.h"
#include "backend_cuda/driver.h"
#include "settings/settings.h"
#include "support_device.h"

static ji_settings settings_for(int64_t architecture) {
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    settings.cuda_arch = architecture;
    return settings;
}

typedef struct contents {
    int32_t cubins;
    int32_t kernels;
} contents;

enum {
    KERNELS = 12
};

static ji_status inspect(void *keeper, const void *binary, size_t bytes) {
    contents *found = keeper;
    for (uint64_t at = 0, size = 0; at < bytes; at += sizeof size + size, found->cubins++) {
        memcpy(&size, (const char *)binary + at, sizeof size);
        const char *cubin = (const char *)binary + at + sizeof size;
        CHECK(memcmp(cubin, "\177ELF", 4) == 0);
        for (int32_t i = 0; i < KERNELS; i++) {
            char name[32];
            snprintf(name, sizeof name, "kernel_%d_", i);
            found->kernels += memmem(cubin, size, name, strlen(name)) != NULL;
        }
    }
    return JI_OK;
}

/* Each kernel takes two lines. The one numbered `broken` names something unknown. */
static ji_status compile_kernels(int64_t threads, int32_t broken, contents *found) {
    ji_settings settings = settings_for(80);
    settings.threads = threads;
    char source[4096] = "#include \"prelude.cuh\"\n";
    for (int32_t i = 0; i < KERNELS; i++)
        snprintf(source + strlen(source), sizeof source - strlen(source),
                 "/* kernel_%d */\nextern \"C\" __global__ void kernel_%d_(int *y) { *y = %s; }\n",
                 i, i, i == broken ? "unknown" : "1");
    return ji_cuda_compile(&settings, source, inspect, found);
}

TEST(nvrtc_compiles_a_large_module_in_parts) {
    test_need_nvrtc();
    for (int64_t threads = 1; threads <= 3; threads += 2) {
        contents found = {0};
        CHECK_OK(compile_kernels(threads, -1, &found));
        CHECK_EQUAL(found.cubins, threads);
        CHECK_EQUAL(found.kernels, KERNELS);
    }
    CHECK_ERROR(compile_kernels(3, 7, &(contents){0}), JI_ERROR_COMPILE, "kernels.cu(17)");
}

static void on_signal(JI_UNUSED int number, JI_UNUSED siginfo_t *facts, JI_UNUSED void *context) {
}

TEST(nvrtc_leaves_signal_handlers_alone) {
    test_need_nvrtc();
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0);
    CHECK_OK(compile_kernels(2, -1, &(contents){0}));
    for (int number = SIGINT; number <= SIGTERM; number += SIGTERM - SIGINT) {
        CHECK(sigaction(number, NULL, &action) == 0);
        CHECK(action.sa_sigaction == on_signal && (action.sa_flags & SA_SIGINFO));
    }
}

TEST(nvrtc_and_the_architecture_are_in_the_cache_key) {
    test_need_nvrtc();
    char keys[2][2 * JI_PATH_CAPACITY];
    for (int32_t i = 0; i < 2; i++) {
        ji_settings settings = settings_for(i ? 90 : 80);
        CHECK_OK(ji_backend_cuda.identify(&settings, keys[i], sizeof keys[i]));
        CHECK_CONTAINS(keys[i], "libnvrtc");
    }
    CHECK(strcmp(keys[0], keys[1]) != 0);
}

static ji_status compile_with(ji_settings settings) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_neg(g, ji_input(g, "x", JI_F32, "4")));
    CHECK_OK(ji_settings_set(&settings, "device", "cuda"));
    ji_program *program = ji_compile_with(g, &settings);
    ji_program_free(program);
    ji_graph_free(g);
    return program ? JI_OK : ji_last_status();
}

TEST(asking_for_cuda_names_what_is_missing) {
    ji_settings settings = settings_for(90);
    CHECK_OK(ji_settings_set(&settings, "nvrtc", "/no/such/libnvrtc.so"));
    CHECK_ERROR(compile_with(settings), JI_ERROR_UNSUPPORTED, "/no/such/libnvrtc.so");
    CHECK_OK(ji_settings_set(&settings, "nvrtc", "libm.so.6"));
    CHECK_ERROR(compile_with(settings), JI_ERROR_UNSUPPORTED, "has no nvrtcCreateProgram");
    CHECK_ERROR(compile_with(settings_for(75)), JI_ERROR_UNSUPPORTED, "needs sm_80 or later");
    if (ji_cuda_start() != JI_OK)
        CHECK_ERROR(compile_with(settings_for(0)), JI_ERROR_UNSUPPORTED, "\"cuda\" needs ");
}
