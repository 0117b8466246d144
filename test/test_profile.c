/* Profiles: what they count, whom they watch, a device's own clock, and their two texts. */
#include <jitind_backend.h>
#include <jitind_insight.h>
#include <jitind_package.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/json.h"
#include "files.h"
#include "support.h"
#include "support_device.h"

typedef struct subject {
    ji_program *program;
    ji_tensor *x;
} subject;

/* `body` of x[rows, 16], with 6 rows. */
static subject make(ji_value (*body)(ji_graph *g, ji_value x)) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", body(g, ji_input(g, "x", JI_F32, "rows, 16")));
    subject s = {test_compile(g), test_tensor(1, JI_F32, JI_LIST(6, 16))};
    if (!s.program)
        FAIL("%s", ji_last_error());
    ji_graph_free(g);
    return s;
}

static void run(subject s, int times) {
    for (int i = 0; i < times; i++) {
        ji_tensor *y = NULL;
        CHECK_OK(test_run(s.program, 1, &s.x, 1, &y));
        ji_tensor_free(y);
    }
}

static void free_subject(subject s) {
    ji_program_free(s.program);
    ji_tensor_free(s.x);
}

static ji_profile *started(ji_program *program) {
    ji_profile *profile = ji_profile_new();
    CHECK_OK(ji_profile_start(profile, program));
    return profile;
}

static ji_profile *profile_of(subject s, int times) {
    ji_profile *profile = started(NULL);
    run(s, times);
    CHECK_OK(ji_profile_stop(profile));
    free_subject(s); /* the profile outlives it */
    return profile;
}

static ji_profile_row row_at(const ji_profile *profile, int32_t index) {
    ji_profile_row row = {.struct_size = sizeof row};
    CHECK_OK(ji_profile_get(profile, index, &row));
    return row;
}

/* ---- Counts */

static ji_value product(ji_graph *g, ji_value x) {
    ji_tensor *w = test_tensor(2, JI_F32, JI_LIST(8, 16));
    ji_value y = ji_relu(g, ji_linear(g, x, ji_weight(g, "w", w), NULL));
    ji_tensor_free(w);
    return y;
}

static ji_value map(ji_graph *g, ji_value x) {
    return ji_add(g, ji_sin(g, x), x);
}

static ji_value row_sums(ji_graph *g, ji_value x) {
    return ji_exp(g, ji_sum(g, ji_mul(g, x, x), JI_LIST(1), false));
}

static ji_value integers(ji_graph *g, ji_value x) {
    return ji_add(g, ji_cast(g, x, JI_I32), ji_int(g, 1));
}

static ji_value attend(ji_graph *g, ji_value x, int64_t queries, ji_causal causal) {
    ji_value keys = ji_unsqueeze(g, x, 0);
    return ji_attention(g, ji_narrow(g, keys, 1, 0, queries), keys, keys, NULL, causal, NAN);
}

static ji_value full_attention(ji_graph *g, ji_value x) {
    return attend(g, x, 4, JI_CAUSAL_NONE);
}

static ji_value attention_from_start(ji_graph *g, ji_value x) {
    return attend(g, x, 4, JI_CAUSAL_START);
}

static ji_value attention_to_end(ji_graph *g, ji_value x) {
    return attend(g, x, 4, JI_CAUSAL_END);
}

TEST(profile_counts_operations) {
    static const struct {
        ji_value (*body)(ji_graph *g, ji_value x);
        int flops;
    } cases[] = {
        {map, 2 * 6 * 16},
        {product, 2 * 6 * 8 * 16 + 6 * 8},
        {row_sums, 2 * 6 * 16 + 6},
        {integers, 0},
        {full_attention, 4 * 6 * 4 * 16},
        {attention_from_start, (1 + 2 + 3 + 4) * 4 * 16},
        {attention_to_end, (3 + 4 + 5 + 6) * 4 * 16},
    };
    for (int i = 0; i < JI_COUNT(cases); i++) {
        ji_profile *profile = profile_of(make(cases[i].body), 1);
        double flops = 0;
        for (int32_t j = 0; j < ji_profile_count(profile); j++)
            flops += row_at(profile, j).flops;
        CHECK_EQUAL(flops, cases[i].flops);
        ji_profile_free(profile);
    }
}

static void check_three_runs_of_a_map(void) {
    ji_profile *profile = profile_of(make(map), 3);
    CHECK_EQUAL(ji_profile_count(profile), 1);
    CHECK_EQUAL(ji_profile_runs(profile), 3);
    ji_profile_row row = row_at(profile, 0);
    CHECK_EQUAL(row.calls, 3);
    CHECK_EQUAL(row.bytes, 3 * 2 * 6 * 16 * 4);
    CHECK_EQUAL(row.flops, 3 * 2 * 6 * 16);
    CHECK(row.least_ns > 0 && 3 * row.least_ns <= row.total_ns && row.total_ns <= 3 * row.most_ns);
    CHECK(!row.is_extern && row.variant == 0 && strcmp(row.name, "kernel_0") == 0);
    CHECK(strcmp(row.ops, "sin, add") == 0);
    ji_profile_free(profile);
}

TEST(profile_is_the_same_after_a_cache_hit) {
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    CHECK_OK(ji_settings_set(NULL, "cache_dir", test_folder()));
    check_three_runs_of_a_map();
    check_three_runs_of_a_map();
    CHECK_EQUAL(ji_counter_value(NULL, JI_COUNTER_CACHE_HITS), 1);
}

TEST(cuda_profile_uses_events) {
    test_need_gpu();
    CHECK(ji_backend_find("cuda")->start_timer);
    check_three_runs_of_a_map();
}

static ji_value layers(ji_graph *g, ji_value x) {
    for (int i = 0; i < 3; i++)
        x = ji_cumsum(g, x, 0);
    return x;
}

TEST(profile_gives_equal_launches_one_row) {
    ji_profile *profile = profile_of(make(layers), 2);
    CHECK_EQUAL(ji_profile_count(profile), 1);
    CHECK_EQUAL(row_at(profile, 0).calls, 6);
    ji_profile_free(profile);
}

TEST(profile_leaves_out_what_does_no_work) {
    subject s = make(map);
    ji_tensor_free(s.x);
    s.x = ji_tensor_new(JI_F32, JI_LIST(0, 16));
    ji_profile *profile = profile_of(s, 1);
    CHECK(ji_profile_runs(profile) == 1 && ji_profile_count(profile) == 0);
    char *table = ji_profile_table(profile);
    CHECK_CONTAINS(table, "0.000 ms in 0 calls, over 1 run\n");
    ji_text_free(table);
    ji_profile_free(profile);
}

/* ---- Who is watched */

TEST(profile_sees_its_program_while_it_is_started) {
    subject a = make(map);
    subject b = make(row_sums);
    run(a, 1);
    CHECK_EQUAL(ji_program_number(a.program), 0);
    ji_profile *of_b = started(b.program);
    ji_profile *of_all = started(NULL);
    CHECK_ERROR(ji_profile_start(of_b, NULL), JI_ERROR_ARGUMENT, "already started");
    run(a, 2);
    run(b, 3);
    CHECK_OK(ji_profile_stop(of_b));
    run(b, 4);
    CHECK_OK(ji_profile_start(of_b, b.program));
    run(b, 1);
    CHECK_EQUAL(ji_profile_runs(of_b), 4);
    CHECK_EQUAL(ji_profile_runs(of_all), 10);
    CHECK_EQUAL(row_at(of_b, 0).program, ji_program_number(b.program));
    CHECK_EQUAL(row_at(of_all, 0).program, ji_program_number(a.program));
    CHECK(ji_program_number(a.program) != ji_program_number(b.program));
    ji_profile_row none = {.struct_size = sizeof none};
    CHECK_ERROR(ji_profile_get(of_b, 1, &none), JI_ERROR_ARGUMENT, "no row 1");
    CHECK_ERROR(ji_profile_get(of_b, 0, &(ji_profile_row){0}), JI_ERROR_ARGUMENT, "struct_size");
    ji_profile_free(of_all);
    ji_profile_free(of_b);
    run(b, 1);
    free_subject(a);
    free_subject(b);
}

static void *run_often(void *s) {
    run(*(subject *)s, 200);
    return NULL;
}

TEST(profile_sees_other_threads_while_others_come_and_go) {
    subject s = make(map);
    ji_profile *profile = started(NULL);
    pthread_t threads[3];
    for (int i = 0; i < JI_COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, run_often, &s) == 0);
    for (int i = 0; i < 200; i++) {
        ji_profile *brief = started(NULL);
        ji_text_free(ji_profile_table(profile));
        ji_profile_free(brief);
    }
    for (int i = 0; i < JI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK_EQUAL(row_at(profile, 0).calls, 600);
    ji_profile_free(profile);
    free_subject(s);
}

/* ---- A device's own clock */

static int timers_started;

static ji_status start_timer(JI_UNUSED void *queue) {
    timers_started++;
    return JI_OK;
}

static ji_status stop_timer(JI_UNUSED void *queue, int64_t *nanoseconds) {
    *nanoseconds = 96 * (int64_t)timers_started;
    return JI_OK;
}

TEST(profile_table_has_the_devices_times) {
    static const ji_backend timed = {sizeof timed, "timed", .start_timer = start_timer,
                                     .stop_timer = stop_timer};
    CHECK_OK(ji_backend_register(&timed));
    CHECK_OK(ji_settings_set(NULL, "device", "timed"));
    subject quick = make(map);
    subject slow = make(integers);
    run(quick, 1);
    CHECK_EQUAL(timers_started, 0);
    ji_profile *profile = started(NULL);
    run(quick, 1);
    run(slow, 2);
    char *table = ji_profile_table(profile);
    CHECK_CONTAINS(table,
                   "ops\n"
                   " 83.3%      0.000       2       0.24       0.19     3.20         -  2.0 ");
    CHECK_CONTAINS(table,
                   " 16.7%      0.000       1       0.10       0.10     8.00      2.00  1.0 ");
    CHECK_CONTAINS(table, "0.001 ms in 3 calls, over 3 runs\n");
    ji_text_free(table);
    ji_profile_free(profile);
    free_subject(quick);
    free_subject(slow);
}

/* ---- The trace */

#define ODD_NAME "a\"b\\\n*/\xff\xc3\xa9\xed\xa0\x80\xc3"
#define ODD_NAME_SHOWN "a\"b\\\\x0a*/\\xff\xc3\xa9\\xed\\xa0\\x80\\xc3"

static ji_status copy_through(JI_UNUSED void *context, const ji_extern_call *call) {
    return ji_tensor_copy(call->outputs[0], call->inputs[0], NULL);
}

static ji_value through_the_host(ji_graph *g, ji_value x) {
    ji_value call = ji_extern(g, ODD_NAME, JI_VALUES(map(g, x)));
    return ji_extern_result(g, call, JI_F32, JI_LIST(ji_size_of(g, x, 0), 16));
}

typedef struct trace {
    ji_arena arena;
    char *text;
} trace;

static double real_in(const ji_json *event, const char *key) {
    const ji_json *item = ji_json_find(event, key, JI_JSON_REAL);
    CHECK(item);
    return item->real;
}

static void check_trace(void *context) {
    trace *t = context;
    const ji_json *root = ji_json_parse(&t->arena, "the trace", t->text, strlen(t->text));
    const ji_json *events = ji_json_find(root, "traceEvents", JI_JSON_ARRAY);
    CHECK(events && events->count == 1 + 2 * 3);
    const ji_json *kernel = events->first->next;
    const ji_json *call = kernel->next;
    const ji_json *whole = call->next;
    const ji_json *facts = ji_json_find(kernel, "args", JI_JSON_OBJECT);
    CHECK_EQUAL(ji_json_find(facts, "flops", JI_JSON_INTEGER)->integer, 2 * 6 * 16);
    CHECK(strcmp(ji_json_find(call, "name", JI_JSON_STRING)->string, ODD_NAME_SHOWN ": extern") ==
          0);
    CHECK(real_in(whole, "ts") == 0 && real_in(kernel, "ts") >= 0);
    CHECK(real_in(kernel, "ts") + real_in(kernel, "dur") <= real_in(call, "ts") + 1e-4);
    CHECK(real_in(call, "ts") + real_in(call, "dur") <= real_in(whole, "dur") + 1e-4);
}

TEST(profile_trace_is_json_whatever_the_names) {
    subject s = make(through_the_host);
    CHECK_OK(ji_program_bind_extern(s.program, ODD_NAME, copy_through, NULL));
    ji_profile *profile = profile_of(s, 2);
    CHECK(row_at(profile, 1).is_extern && strcmp(row_at(profile, 1).name, ODD_NAME) == 0);
    trace t = {.text = ji_profile_trace(profile)};
    CHECK_OK(ji_try(&t.arena, check_trace, &t));
    ji_arena_free(&t.arena);
    ji_text_free(t.text);
    ji_profile_free(profile);
}

/* ---- Packages, and running out of memory */

TEST(profile_sees_a_loaded_package) {
    const char *path = test_path(test_folder(), "map.jip");
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", layers(g, ji_input(g, "x", JI_F32, "rows, 16")));
    CHECK_OK(ji_settings_set(NULL, "isa", "baseline"));
    CHECK_OK(ji_package_save(g, path, NULL));
    ji_graph_free(g);
    subject s = {ji_program_load(path, NULL), test_tensor(1, JI_F32, JI_LIST(6, 16))};
    CHECK(s.program && !ji_program_to_dot(s.program, -1));
    CHECK_ERROR(ji_last_status(), JI_ERROR_UNSUPPORTED, "compile the package's graph");
    ji_profile *profile = profile_of(s, 2);
    CHECK_EQUAL(row_at(profile, 0).flops, 2 * 3 * 6 * 16);
    CHECK_CONTAINS(row_at(profile, 0).ops, "cumsum");
    ji_profile_free(profile);
}

static bool refuses;

static void *allocate(JI_UNUSED void *context, size_t bytes, size_t alignment) {
    void *memory = NULL;
    return refuses || posix_memalign(&memory, alignment, bytes) ? NULL : memory;
}

static void release(JI_UNUSED void *context, void *memory) {
    free(memory);
}

TEST(profile_without_memory_says_so_and_spares_the_run) {
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .allocate = allocate, .release = release}));
    subject s = make(map);
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(s.program, 1, &s.x, 1, &y));
    ji_profile *profile = started(NULL);
    refuses = true;
    CHECK_OK(ji_run(s.program, 1, &s.x, 1, &y));
    CHECK(!ji_profile_table(profile) && !ji_profile_trace(profile));
    CHECK(!ji_program_to_dot(s.program, 0) && ji_last_status() == JI_ERROR_MEMORY);
    refuses = false;
    CHECK_ERROR(ji_profile_stop(profile), JI_ERROR_MEMORY, "the profile lacks");
    ji_profile_free(profile);
    ji_tensor_free(y);
    free_subject(s);
}
