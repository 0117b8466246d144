/* Both ways from C source to running code, and that neither disturbs its host. */
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend_cpu/tile/abi.h"
#include "backend_cpu/toolchain.h"
#include "embedded.h"
#include "files.h"
#include "test.h"

typedef struct binary {
    void *data;
    size_t bytes;
} binary;

static ji_settings settings = {.cc = "cc"};

static ji_status keep(void *keeper, const void *data, size_t bytes) {
    *(binary *)keeper = (binary){memcpy(malloc(bytes), data, bytes), bytes};
    return JI_OK;
}

static ji_status try_build(const ji_toolchain *chain, ji_isa isa, const char *body, void **image) {
    char *source = NULL;
    CHECK(asprintf(&source, "%s%s", ji_abi_source, body) > 0);
    binary made = {0};
    ji_status status = chain->compile(&settings, isa, source, keep, &made);
    if (status == JI_OK)
        status = chain->load(made.data, made.bytes, image);
    free(made.data);
    free(source);
    return status;
}

static void *build(const ji_toolchain *chain, const char *body) {
    void *image = NULL;
    CHECK_OK(try_build(chain, JI_ISA_BASELINE, body, &image));
    return image;
}

static double call(const ji_toolchain *chain, void *image) {
    double (*answer)(void) = chain->find(image, "answer");
    CHECK(answer);
    return answer();
}

static double evaluate(const ji_toolchain *chain, const char *statements) {
    char body[512];
    snprintf(body, sizeof body, "double answer(void) { %s }", statements);
    void *image = build(chain, body);
    double value = call(chain, image);
    chain->unload(image);
    return value;
}

static const char *make_script(const char *text) {
    const char *path = test_path(test_folder(), "a compiler; with $pace");
    test_write_file(path, text, strlen(text));
    chmod(path, 0700);
    return path;
}

/* ---- Both */

static void runs_a_kernel(const void *row) {
    const ji_toolchain *chain = row;
    void *image = build(chain, "const char ji_imports[] = \"add_f32\";\n"
                               "static int64_t twice(int64_t x) { return 2 * x; }\n"
                               "void kernel(const ji_call *call) {\n"
                               "    ji_tile tile = {call->sizes[0]};\n"
                               "    ji_tile copy = tile;\n"
                               "    *(int64_t *)call->buffers[0] = twice(copy.rows) + copy.cols;\n"
                               "}\n");
    CHECK(!strcmp(chain->find(image, "ji_imports"), "add_f32"));
    CHECK(!chain->find(image, "absent"));
    int64_t result = 0;
    ji_kernel_function *kernel = chain->find(image, "kernel");
    kernel(&(ji_call){.buffers = (void *[]){&result}, .sizes = (int64_t[]){21}});
    CHECK_EQUAL(result, 42);
    chain->unload(image);
}

static void converts_unsigned(const void *row) {
    CHECK(evaluate(row, "uint64_t u = 3ull << 62; float f = u; double d = u;"
                        "return (uint64_t)f == u && (uint64_t)d == u ? d : 0;") == 0x3p62);
}

static void loads_an_empty_source(const void *row) {
    const ji_toolchain *chain = row;
    chain->unload(build(chain, ""));
}

static void reports_errors(const void *row) {
    void *image = NULL;
    const ji_toolchain *chain = row;
    CHECK_ERROR(try_build(chain, JI_ISA_BASELINE, "int f(void) {\nreturn missing + 7;\n}", &image),
                JI_ERROR_COMPILE, "return missing + 7;");
    CHECK_ERROR(
        try_build(chain, JI_ISA_BASELINE, "int absent(); int f() { return absent(); }", &image),
        JI_ERROR_COMPILE, "absent");
    CHECK_ERROR(chain->load("not an object", 13, &image), JI_ERROR_COMPILE, "could not load");
    CHECK(evaluate(chain, "return 3;") == 3);
}

static void keeps_images_apart(const void *row) {
    const ji_toolchain *chain = row;
    void *first = build(chain, "double answer(void) { return 1; }");
    void *second = build(chain, "double answer(void) { return 2; }");
    CHECK(call(chain, first) == 1 && call(chain, second) == 2);
    chain->unload(first);
    CHECK(evaluate(chain, "return 3;") == 3 && call(chain, second) == 2);
    chain->unload(second);
}

static void leaves_nothing_behind(const void *row) {
    const ji_toolchain *chain = row;
    const char *temporary = test_folder();
    setenv("TMPDIR", temporary, 1);
    int descriptors = test_count_entries("/proc/self/fd");
    void *image = build(chain, "double answer(void) { return 1; }");
    char *maps = test_read_file("/proc/self/maps", NULL);
    CHECK(!strstr(maps, " rwx"));
    free(maps);
    chain->unload(image);
    CHECK_EQUAL(try_build(chain, JI_ISA_BASELINE, "?", &image), JI_ERROR_COMPILE);
    CHECK_EQUAL(test_count_entries("/proc/self/fd"), descriptors);
    CHECK_EQUAL(test_count_entries(temporary), 0);
}

#define FOR_BOTH(name)                                                                             \
    test_register("toolchain_tcc_" #name, name, &ji_toolchain_tcc);                                \
    test_register("toolchain_cc_" #name, name, &ji_toolchain_cc)

TEST_TABLE(toolchains) {
    FOR_BOTH(runs_a_kernel);
    FOR_BOTH(converts_unsigned);
    FOR_BOTH(loads_an_empty_source);
    FOR_BOTH(reports_errors);
    FOR_BOTH(keeps_images_apart);
    FOR_BOTH(leaves_nothing_behind);
}

/* ---- libtcc */

TEST(toolchain_tcc_sees_no_file_and_no_host_symbol) {
    const char *header = test_path(test_folder(), "empty.h");
    test_write_file(header, "\n", 1);
    char body[1024];
    snprintf(body, sizeof body, "#include \"%s\"\n", header);
    void *image = NULL;
    CHECK_ERROR(try_build(&ji_toolchain_tcc, JI_ISA_BASELINE, body, &image), JI_ERROR_COMPILE,
                "not found");
    CHECK_ERROR(try_build(&ji_toolchain_tcc, JI_ISA_BASELINE,
                          "int getpid(); int f() { return getpid(); }", &image),
                JI_ERROR_COMPILE, "getpid");
}

TEST(toolchain_tcc_ignores_and_keeps_float_flags) {
    fesetround(FE_DOWNWARD);
    feclearexcept(FE_ALL_EXCEPT);
    CHECK(evaluate(&ji_toolchain_tcc, "return 0.1;") == 0x1.999999999999ap-4);
    CHECK_EQUAL(fegetround(), FE_DOWNWARD);
    CHECK_EQUAL(fetestexcept(FE_ALL_EXCEPT), 0);
}

static void compile_a_number(int number) {
    char statement[32];
    snprintf(statement, sizeof statement, "return %d;", number);
    CHECK(evaluate(&ji_toolchain_tcc, statement) == number);
}

static void *compile_until(void *stop) {
    for (int i = 0; !atomic_load((atomic_bool *)stop); i++)
        compile_a_number(i);
    return NULL;
}

TEST(toolchain_tcc_survives_threads_and_forks) {
    atomic_bool stop = false;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, compile_until, &stop) == 0);
    for (int i = 0; i < 20; i++) {
        compile_a_number(-i);
        if (!TEST_HAS_ASAN) /* its allocator may be locked in the child */
            test_join(test_fork(compile_a_number, i));
    }
    stop = true;
    pthread_join(thread, NULL);
}

/* An array of zeros takes its memory while loading, and any other while compiling. */
TEST(toolchain_tcc_survives_running_out_of_memory) {
    if (TEST_HAS_ASAN)
        test_skip("AddressSanitizer needs unlimited address space");
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){512 << 20, 512 << 20}) == 0);
    const ji_toolchain *chain = &ji_toolchain_tcc;
    void *image = NULL;
    CHECK(try_build(chain, JI_ISA_BASELINE, "char x[1 << 30];", &image) != JI_OK);
    CHECK_CONTAINS(ji_last_error(), "memory");
    void *earlier = build(chain, "double answer(void) { return 5; }");
    CHECK(try_build(chain, JI_ISA_BASELINE, "char x[1 << 30] = {1};", &image) != JI_OK);
    CHECK_CONTAINS(ji_last_error(), "memory");
    CHECK(evaluate(chain, "return 6;") == 6 && call(chain, earlier) == 5);
    chain->unload(earlier);
}

/* ---- cc */

TEST(toolchain_cc_has_the_headers_and_flags) {
#ifndef __x86_64__
    test_skip("AVX is for x86-64");
#endif
    static const char body[] = "#include \"backend_cpu/tile/vector.h\"\n"
                               "const int JI_PER_ISA(width) = JI_CC * JI_VECTOR_BYTES;\n";
    static const char *const symbols[] = {"width_baseline", "width_avx2", "width_avx512"};
    for (int i = 0; i < JI_COUNT(symbols); i++) {
        void *image = NULL;
        CHECK_OK(try_build(&ji_toolchain_cc, JI_ISA_BASELINE + i, body, &image));
        const int *width = ji_toolchain_cc.find(image, symbols[i]);
        CHECK(width && *width == 16 << i);
        ji_toolchain_cc.unload(image);
    }
}

TEST(toolchain_cc_names_a_missing_compiler) {
    char identity[128];
    void *image = NULL;
    setenv("PATH", test_folder(), 1);
    CHECK_ERROR(ji_toolchain_cc.identify(&settings, identity, sizeof identity), JI_ERROR_COMPILE,
                "'cc' is not on PATH");
    CHECK_OK(ji_settings_set(&settings, "cc", test_folder()));
    CHECK_ERROR(try_build(&ji_toolchain_cc, JI_ISA_BASELINE, "", &image), JI_ERROR_COMPILE,
                "is not an executable file");
    compile_a_number(1);
}

TEST(toolchain_cc_identity_follows_the_compiler) {
    char before[128];
    char after[128];
    const char *path = make_script("#!/bin/sh\ntouch \"$0.ran\"\n");
    CHECK_OK(ji_settings_set(&settings, "cc", path));
    CHECK_OK(ji_toolchain_cc.identify(&settings, before, sizeof before));
    CHECK_OK(ji_toolchain_cc.identify(&settings, after, sizeof after));
    CHECK(!strcmp(before, after));
    char marker[1024];
    snprintf(marker, sizeof marker, "%s.ran", path);
    CHECK(access(marker, F_OK) != 0);
    test_write_file(path, "#!/bin/sh\n", 10);
    CHECK_OK(ji_toolchain_cc.identify(&settings, after, sizeof after));
    CHECK(strcmp(before, after) != 0);
}

TEST(toolchain_cc_reports_a_compiler_that_fails) {
    static const char *const cases[][2] = {
        {"#!/bin/sh\necho no luck >&2\nexit 3\n", "(exit status 3): no luck"},
        {"#!/bin/sh\nkill -9 $$\n", "(signal 9)"},
        {"#!/bin/sh\n", "it wrote nothing"},
        {"not a program", "could not start"},
    };
    for (int i = 0; i < JI_COUNT(cases); i++) {
        void *image = NULL;
        CHECK_OK(ji_settings_set(&settings, "cc", make_script(cases[i][0])));
        CHECK_ERROR(try_build(&ji_toolchain_cc, JI_ISA_BASELINE, "", &image), JI_ERROR_COMPILE,
                    cases[i][1]);
    }
}

TEST(toolchain_cc_works_when_children_are_ignored) {
    signal(SIGCHLD, SIG_IGN);
    CHECK(evaluate(&ji_toolchain_cc, "return 4;") == 4);
    signal(SIGCHLD, SIG_DFL);
}
