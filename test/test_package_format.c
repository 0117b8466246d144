/* The stored forms: archives as other tools see them, and plans. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aot/load/package.h"
#include "backend_cpu/backend.h"
#include "jit.h"
#include "package_support.h"
#include "random_graph.h"
#include "sched/sched.h"

TEST(package_checksum_is_the_standard_one) {
    static const char text[] = "The quick brown fox jumps over the lazy dog";
    CHECK_EQUAL(ji_crc32(0, "123456789", 9), 0xcbf43926);
    for (size_t split = 0; split < sizeof text; split++)
        CHECK_EQUAL(ji_crc32(ji_crc32(0, text, split), text + split, sizeof text - 1 - split),
                    0x414fa339);
}

/* ---- Archives */

#define RUN(...) run_tool((const char *[]){__VA_ARGS__, NULL})

static void run_tool(const char *const *words) {
    pid_t process = 0;
    int status = 0;
    if (posix_spawnp(&process, words[0], NULL, NULL, (char **)words, environ) != 0)
        test_skip("it needs unzip and python3");
    if (waitpid(process, &status, 0) != process || status != 0)
        FAIL("%s failed with status %d", words[0], status);
}

static void check_with_other_tools(const char *path) {
    RUN("unzip", "-tqq", path);
    RUN("python3", "-c",
        "import json, sys, zipfile\n"
        "z = zipfile.ZipFile(sys.argv[1])\n"
        "assert z.testzip() is None\n"
        "listed = [tuple(f.values()) for f in json.loads(z.read('manifest.json'))['files']]\n"
        "assert listed == [(i.filename, i.file_size, i.CRC) for i in z.infolist()[:-1]]\n"
        "json.loads(z.read('cpu/plan.json'))\n",
        path);
}

static const char *zip_again(const char *path, const char *method) {
    const char *copy = test_beside(path, "again.jip");
    RUN("python3", "-c",
        "import sys, zipfile\n"
        "old = zipfile.ZipFile(sys.argv[1])\n"
        "with zipfile.ZipFile(sys.argv[2], 'w', getattr(zipfile, sys.argv[3])) as new:\n"
        "    new.comment = b'a comment'\n"
        "    new.writestr('LICENCE', 'another file', zipfile.ZIP_DEFLATED)\n"
        "    for name in sorted(old.namelist()):\n"
        "        new.writestr(name, old.read(name))\n",
        path, copy, method);
    return copy;
}

TEST(package_is_an_archive_that_other_tools_read_and_write) {
    ji_graph *g = test_small_graph(1);
    const char *path = test_save(g, TEST_SPEC(.note = NULL));
    check_with_other_tools(path);
    check_with_other_tools(test_edit_package(path, (test_edit){.is_wide = true}));
    ji_program *program = ji_program_load(zip_again(path, "ZIP_STORED"), NULL);
    test_check_small_program(program, g);
    CHECK(!ji_package_open(zip_again(path, "ZIP_DEFLATED")));
    CHECK_CONTAINS(ji_last_error(), "must be stored");
    ji_program_free(program);
    ji_graph_free(g);
}

static void check_huge_package(JI_UNUSED const void *row) {
    const int64_t count = ((int64_t)4 << 30) + 100;
    uint8_t *data = mmap(NULL, count, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(data != MAP_FAILED);
    data[count - 1] = 42;
    ji_tensor *w = ji_tensor_wrap(data, JI_U8, JI_LIST(count), NULL);
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_select(g, ji_weight(g, "w", w), 0, -1));
    const char *path = test_save(g, TEST_SPEC(.note = NULL));
    check_with_other_tools(path);
    ji_program *program = ji_program_load(path, NULL);
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 0, NULL, 1, &y));
    CHECK_EQUAL(test_get(y, 0), 42);
    ji_program_free(program);
    ji_graph_free(g);
    test_free_tensors(2, (ji_tensor *[]){w, y});
    munmap(data, count);
}

/* It writes 4 GiB, so only `make test-huge-package` has it. */
TEST_TABLE(huge_package) {
    if (getenv("TEST_HUGE_PACKAGE"))
        test_register("package_may_be_larger_than_4_gib", check_huge_package, NULL);
}

/* ---- Plans */

typedef struct round_trip {
    ji_arena arena;
    const ji_graph *graph;
    ji_tensor *const *inputs;
    uint64_t operations_seen;
} round_trip;

static ji_status compile_nothing(JI_UNUSED const ji_settings *settings,
                                 JI_UNUSED const char *source,
                                 JI_UNUSED ji_status (*keep)(void *, const void *, size_t),
                                 JI_UNUSED void *keeper) {
    return JI_OK;
}

static void check_same_plans(round_trip *t, const ji_plan *a, const ji_plan *b) {
    void (*const printers[])(ji_text *, const ji_plan *) = {ji_print_plan, ji_plan_write};
    for (int32_t i = 0; i < JI_COUNT(printers); i++) {
        ji_text texts[] = {{.arena = &t->arena}, {.arena = &t->arena}};
        printers[i](&texts[0], a);
        printers[i](&texts[1], b);
        if (strcmp(texts[0].data, texts[1].data) != 0)
            FAIL("%s\nbecame\n%s", texts[0].data, texts[1].data);
    }
    for (int32_t i = 0; i < a->operations.count; i++) {
        CHECK(!memcmp(&a->operations.items[i], &b->operations.items[i], sizeof(ji_operation)));
        t->operations_seen |= (uint64_t)1 << a->operations.items[i].kind;
    }
}

static void store_and_read(void *context) {
    round_trip *t = context;
    ji_program *program = ji_compile((ji_graph *)t->graph);
    ji_signature *signature = ji_guards_for(&program->ports, t->inputs, false, 2, NULL);
    ji_backend backend = ji_backend_cpu;
    backend.compile = compile_nothing;
    ji_job job = ji_job_of(program, signature);
    job.backend = &backend;
    size_t bytes = 0;
    void *block = ji_compile_plan(&job, &bytes);
    ji_plan plan;
    CHECK(block && ji_plan_unpack(&plan, block, bytes));

    ji_graph *typed = ji_specialize(t->graph, signature, job.weights);
    ji_manifest manifest = {.constant_count = program->constant_count};
    ji_interface_of_graph(&t->arena, typed, &manifest.ports);
    ji_text text = {.arena = &t->arena};
    ji_plan_write(&text, &plan);
    ji_plan read = ji_plan_read(&t->arena, "the plan", text.data, text.length, &manifest);
    check_same_plans(t, &plan, &read);

    char *saved = ji_graph_to_text(typed); /* which is what a package holds */
    ji_graph *loaded = ji_graph_from_text(saved);
    CHECK_OK(loaded ? JI_OK : ji_last_status());
    ji_graph_free(loaded);
    ji_text_free(saved);
    ji_graph_free(typed);
    ji_release(block);
    ji_release(signature);
    ji_program_free(program);
}

TEST(package_plans_of_random_graphs_are_read_as_they_were_written) {
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    for (uint64_t seed = 0; seed < 60; seed++) {
        draft *d = draft_new(seed);
        ji_graph *g = draft_graph(d, seed % 2 ? RANDOM_NAMED : RANDOM_TRACED, 0);
        round_trip t = {.graph = g, .inputs = draft_trial(d, g, 0).inputs};
        CHECK_OK(ji_try(&t.arena, store_and_read, &t));
        ji_arena_free(&t.arena);
        ji_graph_free(g);
        draft_free(d);
    }
}

TEST(package_plans_keep_every_operation_on_sizes) {
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    static const char *const sizes[] = {
        "n * m + n // m + n % m",
        "min(n, m) + max(n, 3)",
        "floor(sqrt(n)) + ceil(n / m + 0.5)",
        "trunc(n / 3 - m / 7) + round(n / 3 * 1.5)",
        "floor(min(n / m, 1.5)) + floor(max(n / m, 1.5))",
    };
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n, m");
    for (int32_t i = 0; i < JI_COUNT(sizes); i++)
        ji_output(g, sizes[i], ji_from_size(g, ji_size_parse(g, sizes[i])));
    ji_size n = ji_size_of(g, x, 0);
    ji_size m = ji_size_of(g, x, 1);
    ji_size ratio = ji_size_div(g, n, m);
    ji_size choice =
        ji_size_select(g, ji_size_lt(g, ratio, m), ji_size_ne(g, n, m), ji_size_le(g, ratio, n));
    ji_output(g, "choice", ji_from_size(g, ji_size_add(g, choice, ji_size_eq(g, n, 5))));
    ji_output(g, "power", ji_from_size(g, ji_size_pow(g, ratio, m)));
    CHECK_OK(ji_graph_status(g));
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(2, 3));
    round_trip t = {.graph = g, .inputs = &input};
    CHECK_OK(ji_try(&t.arena, store_and_read, &t));
    for (int32_t kind = JI_EXPR_SUM; kind <= JI_EXPR_ROUND; kind++) {
        if (kind != JI_EXPR_REAL && !(t.operations_seen >> kind & 1))
            FAIL("the plan has no operation of kind %d", kind);
    }
    ji_arena_free(&t.arena);
    ji_tensor_free(input);
    ji_graph_free(g);
}
