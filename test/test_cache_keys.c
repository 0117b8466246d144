/* No program gets a stale entry: whatever changes its code or its meaning changes its key. */
#include <fenv.h>
#include <jitind_backend.h>
#include <jitind_custom.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "cache/cache.h"
#include "cache_support.h"
#include "embedded.h"
#include "files.h"
#include "settings/settings_table.h"
#include "support.h"
#include "support_device.h"
#include "tensor/tensor.h"

/* ---- Settings */

typedef enum outcome {
    SHARES,   /* the usual settings' entry, which must be the very one that it would have made */
    COMPILES, /* anew */
    CALLS_CC, /* which fails here, to save time */
} outcome;

/* Every setting, with a value that is not its usual one. */
static const struct change {
    const char *name;
    const char *value;
    outcome outcome;
} changes[] = {
    {"device", "cpu", COMPILES},
    {"device_index", "1", SHARES},
    {"compiler", "cc", CALLS_CC},
    {"cc", "another", SHARES},
    {"cc_aarch64", "another", SHARES},
    {"cc_windows", "another", SHARES},
    {"cc_pdb", "another", SHARES},
    {"debug_symbol", "on", CALLS_CC},
    {"isa", "baseline", COMPILES},
    {"threads", "3", SHARES},
    {"nvrtc", "another", SHARES},
    {"cuda_arch", "86", COMPILES},
    {"cuda_graphs", "off", SHARES},
    {"tf32", "on", COMPILES},
    {"winograd", "off", COMPILES},
    {"autotune_ms", "5", COMPILES},
    {"tiling_rank", "1", COMPILES},
    {"plugins", ":", SHARES}, /* their contents count, and not this list: see test_plugins.c */
    {"overrides", "cpu:relu=x > 0 ? x : 0", COMPILES},
    {"fuse", "off", COMPILES},
    {"verify", "on", SHARES},
    {"checked", "on", SHARES},
    {"implicit_fallbacks", "on", SHARES},
    {"cache", "off", COMPILES},
    {"cache_dir", "another", COMPILES},
    {"cache_size", "1M", SHARES},
    {"debug", "on", SHARES},
    {"log_recompiles", "on", SHARES},
    {"dump", "dumps", COMPILES},
    {"repro", "error", SHARES},
    {"repro_stage", "decomposed", SHARES},
    {"repro_dir", "another", SHARES},
};

static const struct change *change_of(const char *name) {
    for (int i = 0; i < JI_COUNT(changes); i++)
        if (strcmp(changes[i].name, name) == 0)
            return &changes[i];
    FAIL("add the setting '%s' to `changes`, and to the key if it changes code", name);
}

typedef struct network {
    ji_graph *graph;
    ji_tensor *tensors[3]; /* the input, the filters, and the reference's answer */
} network;

static network make_network(void) {
    network n = {ji_graph_new(),
                 {test_tensor(1, JI_F32, JI_LIST(1, 64, 4, 4)),
                  test_tensor(2, JI_F32, JI_LIST(16, 64, 3, 3))}};
    ji_graph *g = n.graph;
    ji_value y =
        ji_conv(g, ji_input(g, "x", JI_F32, "1, 64, 4, 4"), ji_weight(g, "w", n.tensors[1]), NULL,
                TEST_WINDOW(.rank = 2, .padding = {1, 1}));
    ji_output(g, "y", ji_softmax(g, ji_relu(g, ji_matmul(g, y, ji_tanh(g, y))), -1));
    CHECK_OK(ji_reference_run(g, 1, n.tensors, 1, n.tensors + 2));
    return n;
}

static outcome run_network(const network *n, const ji_settings *settings) {
    ji_settings_adopt(NULL, settings, UINT64_MAX);
    ji_program *program = test_compile(n->graph);
    ji_tensor *y = NULL;
    ji_status status = test_run(program, 1, n->tensors, 1, &y);
    if (status == JI_OK)
        CHECK_TENSOR(y, n->tensors[2], (test_tolerance){.absolute = 1e-3});
    else
        CHECK_CONTAINS(ji_last_error(), "no-such-compiler");
    bool is_hit = ji_counter_value(program, JI_COUNTER_CACHE_HITS);
    ji_tensor_free(y);
    ji_program_free(program);
    return status != JI_OK ? CALLS_CC : is_hit ? SHARES : COMPILES;
}

static ji_cache_row entry_made_by(const network *n, ji_settings settings, ji_arena *arena) {
    ji_cache_rows rows = {0};
    CHECK_OK(ji_settings_set(&settings, "cache_dir", test_folder()));
    CHECK_EQUAL(run_network(n, &settings), COMPILES);
    CHECK_OK(ji_cache_read_rows(&settings, true, arena, &rows));
    CHECK_EQUAL(rows.count, 1);
    return rows.items[0];
}

TEST(cache_key_has_every_setting_that_changes_code) {
    static const ji_backend twin = {sizeof twin, .name = "twin"};
    test_cache_log();
    test_use_cache(test_folder());
    CHECK_OK(ji_backend_register(&twin));
    CHECK(chdir(test_folder()) == 0);
    ji_settings usual;
    CHECK_OK(ji_settings_snapshot(&usual));
    CHECK_OK(ji_settings_set(&usual, "cc", "no-such-compiler"));
    CHECK_OK(ji_settings_set(&usual, "device", "twin")); /* unlike the CPU, it has many */
    usual.isa = JI_ISA_AUTO;
    usual.fuse = true;
    network n = make_network();
    ji_arena arena = {0};
    ji_cache_row shared = entry_made_by(&n, usual, &arena);
    CHECK_EQUAL(run_network(&n, &usual), COMPILES);

    for (int32_t i = 0; ji_setting_name(i); i++) {
        const struct change *change = change_of(ji_setting_name(i));
        ji_settings changed = usual;
        CHECK_OK(ji_settings_set(&changed, change->name, change->value));
        if (run_network(&n, &changed) != change->outcome)
            FAIL("%s=%s has the wrong outcome", change->name, change->value);
        ji_cache_row own = change->outcome == SHARES ? entry_made_by(&n, changed, &arena) : shared;
        if (own.bytes != shared.bytes || memcmp(own.data, shared.data, own.bytes) != 0)
            FAIL("%s changes the code, but not the key", change->name);
    }
    ji_arena_free(&arena);
    test_free_tensors(3, n.tensors);
    ji_graph_free(n.graph);
}

/* ---- Graphs that are nearly the same */

static const uint64_t awkward_bits[] = {
    0,
    0x8000000000000000, /* -0 */
    1,                  /* the least that is not zero */
    0x3ff0000000000000, /* 1 */
    0x3ff0000000000001, /* and the next */
    0x7ff8000000000000, /* NaN */
    0x7ff8000000000001,
    0xfff8000000000000,
};

static ji_value with_literal(ji_graph *g, int variant) {
    double value;
    memcpy(&value, &awkward_bits[variant], sizeof value);
    return ji_where(g, ji_bool(g, true), ji_real(g, value), ji_input(g, "x", JI_F64, "2, 2"));
}

static ji_value with_kind_of_literal(ji_graph *g, int variant) {
    ji_value one = variant == 0 ? ji_bool(g, true) : variant == 1 ? ji_int(g, 1) : ji_real(g, 1);
    return ji_mul(g, ji_cast(g, ji_input(g, "x", JI_F64, "2, 2"), JI_BOOL), one);
}

/* One whose elements are all equal is compiled in. */
static ji_value with_elements(ji_graph *g, int64_t count, uint64_t most, uint64_t last) {
    ji_tensor *t = ji_tensor_new(JI_F64, JI_LIST(count, 1, 1));
    for (int64_t i = 0; i < count; i++)
        ((uint64_t *)t->data)[i] = i + 1 < count ? most : last;
    ji_value constant = ji_constant(g, t);
    ji_tensor_free(t);
    return ji_where(g, ji_bool(g, true), constant, ji_input(g, "x", JI_F64, "2, 2"));
}

static ji_value with_constant(ji_graph *g, int variant) {
    return with_elements(g, 2, awkward_bits[variant], awkward_bits[variant]);
}

static ji_value with_large_constant(ji_graph *g, int variant) {
    return with_elements(g, 20000, 7, 7 + (uint64_t)variant);
}

static ji_value with_weight_strides(ji_graph *g, int variant) {
    static double data[] = {1, 2, 3, 4, 5, 6};
    static const int64_t strides[][2] = {{2, 1}, {1, 2}, {3, 1}, {0, 1}};
    ji_tensor *t = ji_tensor_wrap(data, JI_F64, JI_LIST(2, 2), strides[variant]);
    ji_value weight = ji_weight(g, "w", t);
    ji_tensor_free(t);
    return ji_add(g, ji_input(g, "x", JI_F64, "2, 2"), weight);
}

static ji_value with_range(ji_graph *g, int variant) {
    static const int64_t ranges[][2] = {{0, 9}, {3, 9}, {0, 1}, {2, 9}};
    ji_dim(g, "n", ranges[variant][0], ranges[variant][1]);
    return ji_neg(g, ji_input(g, "x", JI_F64, "n, 2"));
}

static ji_value with_expression(ji_graph *g, int variant) {
    ji_value x = ji_input(g, "x", JI_F64, "2, 2");
    return ji_expression(g, variant ? "x + 1" : "x + 2", JI_VALUES(x), JI_F64);
}

typedef struct family {
    ji_value (*build)(ji_graph *g, int variant);
    int count;
} family;

/* Holds a run through the cache to one without, bit for bit. Returns whether it hit. */
static bool hits_rightly(ji_graph *g, ji_tensor *x) {
    ji_tensor *y[2] = {NULL, NULL};
    ji_status statuses[2];
    bool is_hit = false;
    for (int i = 0; i < 2; i++) {
        CHECK_OK(ji_settings_set(NULL, "cache", i ? "on" : "off"));
        ji_program *program = ji_compile(g);
        statuses[i] = ji_run(program, 1, &x, 1, &y[i]);
        is_hit = ji_counter_value(program, JI_COUNTER_CACHE_HITS);
        ji_program_free(program);
    }
    CHECK_EQUAL(statuses[1], statuses[0]);
    CHECK(statuses[0] == JI_OK || statuses[0] == JI_ERROR_SHAPE);
    CHECK(!y[0] || (y[0]->dtype == y[1]->dtype &&
                    memcmp(y[0]->data, y[1]->data, ji_tensor_bytes(y[0])) == 0));
    test_free_tensors(2, y);
    return is_hit;
}

TEST(cache_key_tells_apart_graphs_that_are_nearly_the_same) {
    static const family families[] = {
        {with_literal, JI_COUNT(awkward_bits)},
        {with_constant, JI_COUNT(awkward_bits)},
        {with_kind_of_literal, 3},
        {with_large_constant, 2},
        {with_weight_strides, 4},
        {with_range, 4},
        {with_expression, 2},
    };
    test_use_cache(test_folder());
    ji_tensor *x = test_tensor(1, JI_F64, JI_LIST(2, 2));
    for (const family *f = families; f < families + JI_COUNT(families); f++) {
        for (int i = 0; i < 2 * f->count; i++) {
            ji_graph *g = ji_graph_new();
            ji_output(g, "y", f->build(g, i % f->count));
            if (hits_rightly(g, x) != (i >= f->count))
                FAIL("family %td has the wrong outcome in run %d", f - families, i);
            ji_graph_free(g);
        }
    }
    ji_tensor_free(x);
}

TEST(cache_key_tells_apart_inputs) {
    test_use_cache(test_folder());
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_neg(g, ji_input(g, "x", JI_ANY_DTYPE, NULL)));
    static int32_t data[] = {1, 2, 3, 4, 5, 6, 7, 8};
    ji_tensor *inputs[] = {
        ji_tensor_wrap(data, JI_I32, JI_LIST(2, 2), NULL),
        ji_tensor_wrap(data, JI_F32, JI_LIST(2, 2), NULL),
        ji_tensor_wrap(data, JI_I32, JI_LIST(4), NULL),
        ji_tensor_wrap(data, JI_I32, JI_LIST(2, 3), NULL),
        ji_tensor_wrap(data, JI_I32, JI_LIST(2, 2), (int64_t[]){1, 2}),
        ji_tensor_wrap(data, JI_I32, JI_LIST(2, 2), (int64_t[]){3, 1}),
        ji_tensor_wrap(data, JI_I32, JI_LIST(2, 2), (int64_t[]){4, 2}),
    };
    for (int i = 0; i < 2 * JI_COUNT(inputs); i++)
        CHECK_EQUAL(hits_rightly(g, inputs[i % JI_COUNT(inputs)]), i >= JI_COUNT(inputs));
    test_free_tensors(JI_COUNT(inputs), inputs);
    ji_graph_free(g);
}

/* ---- The process that stored the entry */

static ji_graph *folded;

static void store_in_an_odd_float_mode(JI_UNUSED int argument) {
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(1));
    ji_tensor *y = NULL;
    ji_program *program = ji_compile(folded);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040); /* subnormal numbers are zero, in and out */
#endif
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    CHECK_EQUAL(fegetround(), FE_UPWARD);
}

/* Literals are rounded to f32 as the graph is compiled. */
TEST(cache_entry_does_not_depend_on_the_float_mode_of_its_maker) {
    static const double literals[] = {0.7, 1e-40};
    test_use_cache(test_folder());
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(1));
    for (int i = 0; i < JI_COUNT(literals); i++) {
        ji_graph *g = folded = ji_graph_new();
        ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "1"), ji_real(g, literals[i])));
        test_join(test_fork(store_in_an_odd_float_mode, 0));
        CHECK(hits_rightly(g, x));
        ji_graph_free(g);
    }
    ji_tensor_free(x);
}

static void run_as_another_build(int is_stored) {
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    char *id = (char *)ji_build_id;
    CHECK(mprotect(id - (uintptr_t)id % page_bytes, page_bytes,
                   PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    *(volatile char *)id = '?';
    CHECK_EQUAL(test_hits(0), is_stored);
}

TEST(cache_key_has_the_build_and_builds_share_a_folder) {
    test_use_cache(test_folder());
    CHECK(!test_hits(0));
    test_join(test_fork(run_as_another_build, false));
    test_join(test_fork(run_as_another_build, true));
    CHECK(test_hits(0));
}

/* ---- Compilers and backends */

static void use_compiler(const char *path, const char *script) {
    test_write_file(path, script, strlen(script));
    CHECK(chmod(path, 0700) == 0);
    CHECK_OK(ji_settings_set(NULL, "compiler", "cc"));
    CHECK_OK(ji_settings_set(NULL, "cc", path));
}

static ji_status identify_as_ever(JI_UNUSED const ji_settings *settings, char *text,
                                  size_t capacity) {
    snprintf(text, capacity, "the same as ever");
    return JI_OK;
}

/* The backend's own identity says nothing of the CPU's compiler, which it borrows. */
TEST(cache_key_has_the_c_compiler) {
    static const ji_backend borrower = {sizeof borrower, "borrower", .identify = identify_as_ever};
    CHECK_OK(ji_backend_register(&borrower));
    test_use_cache(test_folder());
    CHECK_OK(ji_settings_set(NULL, "device", "borrower"));
    const char *path = test_path(test_folder(), "cc");
    use_compiler(path, "#!/bin/sh\nexec cc \"$@\"\n");
    CHECK(!test_hits(0) && test_hits(0));
    use_compiler(path, "#!/bin/sh\necho upgraded; exit 1\n");
    CHECK_ERROR(test_try_numbered(0, &(bool){0}), JI_ERROR_COMPILE, "upgraded");
}

static ji_status generate_as_cpu(const ji_settings *settings, ji_module *module) {
    return ji_backend_find("cpu")->generate(settings, module);
}

static ji_backend hosts = {sizeof hosts, .name = "hosts"};

static void run_on_hosts_backend(int is_stored) {
    CHECK_OK(ji_backend_register(&hosts));
    CHECK_OK(ji_settings_set(NULL, "device", "hosts"));
    CHECK_EQUAL(test_hits(0), is_stored);
    if (hosts.generate && !hosts.identify)
        CHECK_CONTAINS(test_cache_log(), "has no `identify`");
}

static ji_status identify_anew(JI_UNUSED const ji_settings *settings, char *text, size_t capacity) {
    snprintf(text, capacity, "version 2");
    return JI_OK;
}

static void check_hosts_backend(bool is_cached) {
    test_join(test_fork(run_on_hosts_backend, false));
    test_join(test_fork(run_on_hosts_backend, is_cached));
}

TEST(cache_key_has_the_hosts_backend_or_there_is_no_caching) {
    test_cache_log();
    test_use_cache(test_folder());
    check_hosts_backend(true);
    hosts.features = JI_FEATURE_CONTRACTION;
    check_hosts_backend(true);
    hosts.generate = generate_as_cpu;
    check_hosts_backend(false);
    hosts.identify = identify_as_ever;
    check_hosts_backend(true);
    hosts.identify = identify_anew;
    check_hosts_backend(true);
}

/* ---- Another CPU, which QEMU plays. It runs this same test, with the folder in TEST_CACHE. */

static int run_on_cpu(const char *model) {
    char self[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    pid_t process = fork();
    if (process == 0) {
        execlp("qemu-x86_64", "qemu-x86_64", "-cpu", model, self, "--no-fork",
               "cache_key_has_the_cpu", NULL);
        _exit(127);
    }
    int status = 0;
    CHECK(waitpid(process, &status, 0) == process && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void check_miss_on(const char *model) {
    int status = run_on_cpu(model);
    if (status == 127)
        test_skip("qemu-x86_64 is not installed");
    CHECK_EQUAL(status, 0);
}

TEST(cache_key_has_the_cpu) {
    bool is_emulated = getenv("TEST_CACHE");
    setenv("TEST_CACHE", test_folder(), false);
    test_use_cache(getenv("TEST_CACHE"));
    CHECK_OK(ji_settings_set(NULL, "isa", "auto"));
    if (getenv("TEST_CACHE_CC"))
        CHECK_OK(ji_settings_set(NULL, "compiler", "cc"));
    CHECK(!test_hits(0) && test_hits(0));
    if (is_emulated)
        return;
    if (TEST_HAS_ASAN || ji_settings_set(NULL, "isa", "avx2") != JI_OK ||
        test_try_numbered(1, &(bool){0}) != JI_OK)
        test_skip("it takes a CPU with AVX2, and a build without the sanitizers");
    check_miss_on("Nehalem");
    if (!getenv("FULL"))
        return;
    setenv("TEST_CACHE_CC", "1", true); /* these two differ only in what jitind itself never uses */
    check_miss_on("Nehalem");
    check_miss_on("core2duo");
}
