/* A package's CPU code, apart from the package: building it, and loading it. */
#include <stdlib.h>

#include "aot/native.h"
#include "backend_cpu/backend.h"
#include "files.h"
#include "runtime/program.h"
#include "support.h"

#define NO_KERNELS "const char ji_imports[] = \"\";\n"

static ji_settings settings_now(void) {
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    return settings;
}

typedef struct receiver {
    ji_status (*keep)(void *keeper, const void *binary, size_t bytes);
    void *keeper;
} receiver;

static ji_status pass_on(void *keeper, const char *suffix, const void *data, size_t bytes) {
    const receiver *r = keeper;
    return strcmp(suffix, ".so") == 0 ? r->keep(r->keeper, data, bytes) : JI_OK;
}

static ji_status compile(const ji_settings *settings, const char *source,
                         ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                         void *keeper) {
    return ji_native_build(settings, ji_platform_here(), JI_ISA_BASELINE, source, pass_on,
                           &(receiver){keep, keeper});
}

static ji_status identify(JI_UNUSED const ji_settings *settings, char *text, size_t capacity) {
    memccpy(text, "native", '\0', capacity);
    return JI_OK;
}

TEST(native_code_holds_its_own_routines) {
    ji_backend backend = ji_backend_native;
    backend.identify = identify;
    backend.generate = ji_cpu_generate;
    backend.compile = compile;

    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n, 37");
    ji_output(g, "y", ji_cumsum(g, ji_softmax(g, x, -1), 0));
    ji_output(g, "z", ji_lgamma(g, ji_exp(g, ji_cast(g, x, JI_F64))));
    ji_program *program = ji_compile(g);
    CHECK(program);
    program->environment.backend = &backend;
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(5, 37));
    CHECK_OK(test_check_program(program, &(test_trial){g, &input, TEST_CLOSE, NULL}));
    ji_tensor_free(input);
    ji_program_free(program);
    ji_graph_free(g);
}

static ji_status ignore(JI_UNUSED void *keeper, JI_UNUSED const char *suffix,
                        JI_UNUSED const void *data, JI_UNUSED size_t bytes) {
    return JI_OK;
}

TEST(native_build_names_the_package_to_install) {
    ji_settings settings = settings_now();
    setenv("PATH", test_folder(), 1);
    const char *const advice[JI_PLATFORM_COUNT] = {"gcc", "gcc-aarch64-linux-gnu",
                                                   "gcc-mingw-w64-x86-64"};
    if (ji_platform_here() != &ji_platforms[JI_LINUX_X86_64])
        test_skip("cross compilers are named for x86-64");
    for (int i = 0; i < JI_PLATFORM_COUNT; i++)
        CHECK_ERROR(
            ji_native_build(&settings, &ji_platforms[i], JI_ISA_BASELINE, NO_KERNELS, ignore, NULL),
            JI_ERROR_COMPILE, advice[i]);
    CHECK(!ji_platform_find("plan9"));
    CHECK_CONTAINS(ji_last_error(), "windows-x86_64");
}

static ji_status load_and_unload(void *keeper, const void *binary, size_t bytes) {
    void *code = NULL;
    ji_status status = ji_backend_native.load(keeper, binary, bytes, &code);
    if (status == JI_OK)
        ji_backend_native.unload(code);
    return status;
}

TEST(native_load_refuses_what_it_cannot_call) {
    ji_settings settings = settings_now();
    CHECK_OK(compile(&settings, NO_KERNELS, load_and_unload, &settings));
    CHECK_ERROR(compile(&settings,
                        NO_KERNELS "#undef JI_CALL_VERSION\n#define JI_CALL_VERSION 99\n",
                        load_and_unload, &settings),
                JI_ERROR_UNSUPPORTED, "calling convention 99");
    CHECK_ERROR(
        compile(&settings, NO_KERNELS "#define ji_linkage other\n", load_and_unload, &settings),
        JI_ERROR_FORMAT, "did not build");
    CHECK_ERROR(load_and_unload(&settings, "not a library", 13), JI_ERROR_COMPILE,
                "could not load");
}

static ji_status look_for_dwarf(void *keeper, const void *binary, size_t bytes) {
    *(bool *)keeper = memmem(binary, bytes, ".debug_info", sizeof ".debug_info") != NULL;
    return JI_OK;
}

TEST(native_and_jit_code_keep_dwarf_and_sources_only_if_asked) {
    const char *temporary = test_folder();
    setenv("TMPDIR", temporary, 1);
    ji_settings settings = settings_now();
    settings.cache = false;
    settings.isa = JI_ISA_BASELINE;
    for (int asked = 0; asked < 2; asked++) {
        bool has_dwarf[2] = {!asked, !asked};
        settings.debug_symbol = asked;
        settings.compiler = asked ? JI_COMPILER_TCC : JI_COMPILER_CC;
        CHECK_OK(ji_backend_cpu.compile(&settings, NO_KERNELS, look_for_dwarf, &has_dwarf[0]));
        CHECK_OK(compile(&settings, NO_KERNELS, look_for_dwarf, &has_dwarf[1]));
        CHECK(has_dwarf[0] == asked && has_dwarf[1] == asked);
        CHECK_EQUAL(test_count_entries(temporary), asked ? 2 : 0);
    }
    CHECK_ERROR(compile(&settings, NO_KERNELS "nonsense", look_for_dwarf, NULL), JI_ERROR_COMPILE,
                "could not compile");
    CHECK_EQUAL(test_count_entries(temporary), 2);
}
