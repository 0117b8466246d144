/* The scenes. */
#include <ctype.h>
#include <jitind_cache.h>
#include <jitind_insight.h>
#include <jitind_npy.h>
#include <jitind_onnx.h>
#include <stdio.h>

#include "../support_device.h"
#include "../support_repro.h"
#include "backend_cpu/backend.h"
#include "backend_cpu/toolchain.h"
#include "backend_cuda/backend.h"
#include "base/hash.h"
#include "heap.h"
#include "runtime/program.h"
#include "scenes.h"

/* ---- Steps and notes. These use the scene's `p`. */

static bool is_excused(const test_play *p, int line, const char *call) {
    if (!p->excuses || !p->excuses())
        test_fail(__FILE__, line, "%s gave %s: %s", call, ji_status_name(ji_last_status()),
                  ji_last_error());
    return true;
}

/* A call that is made again meets the same objects, which its failure must have left usable. */
#define MUST(succeeds)                                                                             \
    do                                                                                             \
        ji_set_error(JI_OK, "no error was recorded");                                              \
    while (!(succeeds) && is_excused(p, __LINE__, #succeeds))
#define MUST_OK(call) MUST((call) == JI_OK)
#define MAKE(type, name, call)                                                                     \
    type *name = NULL;                                                                             \
    MUST((name) = (call))

static void note(test_play *p, int line, const void *data, size_t bytes) {
    CHECK(p->notes.count < JI_COUNT(p->notes.hashes));
    p->notes.lines[p->notes.count] = line;
    p->notes.hashes[p->notes.count++] = ji_hash64(data, bytes);
}

#define NOTE_NUMBER(number) note(p, __LINE__, &(int64_t){number}, sizeof(int64_t))
#define NOTE_TEXT(text) note(p, __LINE__, text, strlen(text))
#define NOTE_TENSOR(t)                                                                             \
    note(p, __LINE__, ji_tensor_data(t), ji_tensor_count(t) * ji_dtype_bytes(ji_tensor_dtype(t)))
#define NOTE_NEW_TEXT(call)                                                                        \
    do {                                                                                           \
        MAKE(char, text_, call);                                                                   \
        NOTE_TEXT(text_);                                                                          \
        ji_text_free(text_);                                                                       \
    } while (0)
#define NOTE_RUN(program, x)                                                                       \
    do {                                                                                           \
        ji_tensor *y_ = NULL;                                                                      \
        MUST_OK(ji_run(program, 1, &(x), 1, &y_));                                                 \
        NOTE_TENSOR(y_);                                                                           \
        ji_tensor_free(y_);                                                                        \
    } while (0)

static const char *name_file(char *path, const test_play *p, const char *name) {
    snprintf(path, PATH_MAX, "%s/%s", p->folder, name);
    return path;
}

#define FILE_NAMED(name) name_file((char[PATH_MAX]){0}, p, name)

/* ---- Graphs. Their errors are sticky, so building one is a single step. */

static ji_graph *finished(ji_graph *g) {
    if (g && ji_graph_status(g) == JI_OK)
        return g;
    ji_graph_free(g);
    return NULL;
}

/* It has reals wherever they are folded, printed or parsed, and raises every float exception. */
static ji_graph *build_model(const test_play *p) {
    ji_graph *g = ji_graph_new();
    if (!g)
        return NULL;
    ji_value x = ji_input(g, "x", JI_F32, "?, 12");
    ji_value third = ji_from_size(g, ji_size_div(g, ji_size_parse(g, "2.5"), ji_size_real(g, 7.5)));
    ji_value h = ji_linear(g, x, ji_mul(g, ji_weight(g, "w", p->w), third), NULL);
    h = ji_layer_norm(g, ji_gelu(g, h), 1, NULL, NULL, 1.1e-5, NULL, NULL);
    ji_value parts[] = {
        h,
        ji_mul(g, x, ji_div(g, ji_real(g, 0.1), ji_real(g, 0.7))),
        ji_div(g, ji_real(g, 1e30), x),
        ji_expression(g, "x * 1.5 + fmod(x, 0.3) + (long double)x / 3", JI_VALUES(x), JI_F32),
    };
    ji_output(g, "y", ji_concat(g, JI_COUNT(parts), parts, 1));
    return finished(g);
}

static ji_status copy_through(JI_UNUSED void *context, const ji_extern_call *call) {
    return ji_tensor_copy(call->outputs[0], call->inputs[0], NULL);
}

static ji_graph *build_layer(const test_play *p, bool calls_host) {
    ji_graph *g = ji_graph_new();
    if (!g)
        return NULL;
    ji_value y = ji_matmul(g, ji_input(g, "x", JI_F32, "3, 12"), ji_weight(g, "w", p->w));
    if (calls_host)
        y = ji_extern_result(g, ji_extern(g, "copy", JI_VALUES(y)), JI_F32, JI_LIST(3, 12));
    ji_output(g, "y", ji_relu(g, y));
    return finished(g);
}

/* For scenes whose subject comes after the compile, which the heap's hook is spared. */
static ji_program *ready_program(test_play *p) {
    bool (*hook)(bool) = test_heap_hook;
    test_heap_hook = NULL;
    ji_graph *g = build_layer(p, true);
    ji_program *program = ji_compile_with(g, p->settings);
    ji_graph_free(g);
    CHECK_OK(ji_program_bind_extern(program, "copy", copy_through, NULL));
    NOTE_RUN(program, p->x);
    test_heap_hook = hook;
    return program;
}

/* ---- Compiling and running */

static void graph_text(test_play *p) {
    MAKE(ji_graph, g, build_model(p));
    NOTE_NEW_TEXT(ji_graph_to_text(g));
    MUST_OK(ji_graph_save(g, FILE_NAMED("graph")));
    MAKE(ji_graph, loaded, ji_graph_load(FILE_NAMED("graph")));
    NOTE_NEW_TEXT(ji_graph_to_text(loaded));
    ji_graph_free(loaded);
    ji_graph_free(g);
}

static void run_model(test_play *p, const ji_settings *settings, ji_tensor *x) {
    MAKE(ji_graph, g, build_model(p));
    MAKE(ji_program, program, ji_compile_with(g, settings));
    ji_graph_free(g);
    NOTE_RUN(program, x);
    NOTE_RUN(program, x);
    NOTE_TEXT(ji_program_source(program, 0));
    ji_program_free(program);
}

static void run_with_setting(test_play *p, const char *name, const char *value, ji_tensor *x) {
    ji_settings settings = *p->settings;
    CHECK_OK(ji_settings_set(&settings, name, value));
    run_model(p, &settings, x);
}

static void libtcc(test_play *p) {
    run_model(p, p->settings, p->x);
}

static void cc(test_play *p) {
    run_with_setting(p, "compiler", "cc", p->x);
}

static void pool(test_play *p) {
    run_with_setting(p, "threads", "4", p->tall);
}

static void reference(test_play *p) {
    MAKE(ji_graph, g, build_model(p));
    ji_tensor *y = NULL;
    MUST_OK(ji_reference_run(g, 1, &p->x, 1, &y));
    NOTE_TENSOR(y);
    ji_tensor_free(y);
    ji_graph_free(g);
}

static void binding(test_play *p) {
    ji_program *program = ready_program(p);
    MUST_OK(ji_program_bind_extern(program, "copy", copy_through, NULL));
    MUST_OK(ji_program_bind(program, "w", p->w));
    NOTE_RUN(program, p->x);
    MAKE(ji_safetensors, set, ji_safetensors_new(1, (const char *[]){"w"}, &p->strided_w));
    MUST_OK(ji_program_bind_all(program, set));
    ji_safetensors_free(set);
    NOTE_RUN(program, p->x);
    NOTE_TEXT(ji_program_reason(program, 1));
    ji_program_free(program);
}

/* ---- CUDA, as far as it goes without a GPU. The run ends when the text or binary is noted. */

static _Thread_local test_play *cuda_play;

static ji_status note_binary(JI_UNUSED void *keeper, const void *data, size_t bytes) {
    note(cuda_play, __LINE__, data, bytes);
    return ji_set_error(JI_ERROR_CALLBACK, "that is far enough");
}

static ji_status note_source(JI_UNUSED const ji_settings *settings, const char *source,
                             JI_UNUSED ji_keep_binary *keep, JI_UNUSED void *keeper) {
    return note_binary(NULL, source, strlen(source));
}

static ji_status compile_and_note(const ji_settings *settings, const char *source,
                                  JI_UNUSED ji_keep_binary *keep, JI_UNUSED void *keeper) {
    return ji_backend_cuda.compile(settings, source, note_binary, NULL);
}

static void aim_at_cuda(test_play *p, ji_graph *g, bool compiles) {
    ji_backend hybrid = ji_backend_cpu;
    hybrid.features = ji_backend_cuda.features;
    hybrid.generate = ji_backend_cuda.generate;
    hybrid.compile = compiles ? compile_and_note : note_source;
    MAKE(ji_program, program, ji_compile_with(g, p->settings));
    program->environment.backend = &hybrid;
    program->settings.cuda_arch = 90;
    cuda_play = p;
    MUST(ji_run(program, 1, &p->x, 1, &(ji_tensor *){NULL}) == JI_ERROR_CALLBACK);
    ji_program_free(program);
    ji_graph_free(g);
}

static void cuda_source(test_play *p) {
    MAKE(ji_graph, g, build_model(p));
    aim_at_cuda(p, g, false);
}

static void nvrtc(test_play *p) {
    test_need_nvrtc();
    ji_graph *g = ji_graph_new();
    ji_value x = ji_mul(g, ji_input(g, "x", JI_F32, "3, 12"), ji_real(g, 0.7));
    ji_output(g, "y", ji_expression(g, "x * 1.1f + 1.0f / 3", JI_VALUES(x), JI_F32));
    aim_at_cuda(p, g, true);
}

/* ---- Files */

static void settings_text(test_play *p) {
    MAKE(ji_settings, made, ji_settings_new());
    *made = *p->settings;
    MUST_OK(ji_settings_from_text(made, "cache_size = 1536k\nisa = baseline\ncache_dir = '1.5'\n"));
    MUST_OK(ji_override(made, "cpu", "relu", "x > 0.5 ? x : 0.25"));
    MUST_OK(ji_settings_save(made, FILE_NAMED("settings")));
    *made = *p->settings;
    MUST_OK(ji_settings_load(made, FILE_NAMED("settings")));
    NOTE_NEW_TEXT(ji_settings_get(made, "cache_size"));
    NOTE_NEW_TEXT(ji_settings_to_text(made));
    ji_settings_free(made);
}

static void safetensors(test_play *p) {
    MUST_OK(ji_safetensors_save(FILE_NAMED("weights"), 2, (const char *[]){"w", "x"},
                                (ji_tensor *[]){p->strided_w, p->x}));
    MAKE(ji_safetensors, set, ji_safetensors_open(FILE_NAMED("weights")));
    MAKE(ji_tensor, w, ji_safetensors_get(set, "w"));
    ji_safetensors_free(set);
    NOTE_TENSOR(w);
    ji_tensor_free(w);
}

static void npy(test_play *p) {
    MUST_OK(ji_npy_save(p->strided_w, FILE_NAMED("w.npy")));
    MAKE(ji_tensor, w, ji_npy_load(FILE_NAMED("w.npy")));
    MAKE(struct DLManagedTensorVersioned, lent, ji_tensor_to_dlpack(w));
    ji_tensor_free(w);
    MUST(w = ji_tensor_from_dlpack(lent));
    NOTE_TENSOR(w);
    ji_tensor_free(w);
}

static void onnx(test_play *p) {
    MAKE(ji_graph, g, ji_onnx_from_memory(p->onnx.data, p->onnx.bytes, NULL));
    NOTE_NEW_TEXT(ji_graph_to_text(g));
    ji_graph_free(g);
}

static void run_package(test_play *p, ji_package *package, ji_tensor *x) {
    MAKE(ji_program, program, ji_package_load(package, NULL, p->settings));
    MAKE(ji_graph, g, ji_package_graph(package, NULL));
    NOTE_NEW_TEXT(ji_graph_to_text(g));
    ji_package_free(package);
    NOTE_RUN(program, x);
    ji_program_free(program);
    ji_graph_free(g);
}

/* The input has other strides than the code is for, so it goes through a copy. */
static void package_load(test_play *p) {
    size_t bytes = 0;
    const void *data = test_shared_package(&bytes);
    MAKE(ji_tensor, x,
         ji_tensor_wrap(ji_tensor_data(p->x), JI_F32, JI_LIST(3, 4), (int64_t[]){1, 3}));
    MAKE(ji_package, package, ji_package_from_memory(data, bytes));
    run_package(p, package, x);
    ji_tensor_free(x);
}

static void package_save(test_play *p) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "n, 12"), ji_real(g, 0.7)));
    MUST_OK(test_try_to_save(g, FILE_NAMED("model.jip"), TEST_SPEC(.settings = p->settings)));
    ji_graph_free(g);
    MAKE(ji_package, package, ji_package_open(FILE_NAMED("model.jip")));
    NOTE_TEXT(ji_package_manifest(package));
    run_package(p, package, p->x);
}

/* ---- The cache */

static ji_status count_intact(void *count, const ji_cache_entry *entry) {
    *(int64_t *)count += entry->is_intact;
    return JI_OK;
}

static int64_t run_layer(test_play *p, const ji_settings *settings, ji_counter counter) {
    MAKE(ji_graph, g, build_layer(p, false));
    MAKE(ji_program, program, ji_compile_with(g, settings));
    NOTE_RUN(program, p->x);
    int64_t count = ji_counter_value(program, counter);
    ji_program_free(program);
    ji_graph_free(g);
    return count;
}

/* A compile that has no memory for the cache goes without, so each is repeated until it hits. */
static void cache(test_play *p) {
    static const ji_cache_prune_spec all = {sizeof all, .all = true};
    ji_settings settings = *p->settings;
    CHECK_OK(ji_settings_set(&settings, "cache", "on"));
    CHECK_OK(ji_settings_set(&settings, "cache_dir", FILE_NAMED("cache")));
    for (int32_t tries = 0; !run_layer(p, &settings, JI_COUNTER_CACHE_HITS); tries++) {
        CHECK(tries < (p->excuses ? 3 : 1));
        p->notes.count--;
    }
    MUST_OK(ji_cache_export(&settings, FILE_NAMED("exported"), NULL, NULL));
    MUST_OK(ji_cache_prune(&settings, &all, NULL, NULL));
    MUST_OK(ji_cache_import(&settings, FILE_NAMED("exported"), NULL, NULL));
    int64_t intact = 0;
    MUST_OK(ji_cache_list(&settings, count_intact, &intact));
    CHECK_EQUAL(intact, 1);
    MUST_OK(ji_cache_prune(&settings, &all, NULL, NULL));
}

/* ---- Looking inside */

/* A profile that has missed something says so for good, so recording is a single step. */
static ji_profile *record_a_run(test_play *p, ji_program *program) {
    ji_profile *profile = ji_profile_new();
    ji_tensor *y = NULL;
    bool is_whole = profile && ji_profile_start(profile, program) == JI_OK &&
                    ji_run(program, 1, &p->x, 1, &y) == JI_OK && ji_profile_stop(profile) == JI_OK;
    ji_tensor_free(y);
    if (is_whole)
        return profile;
    ji_profile_free(profile);
    return NULL;
}

/* Times differ from play to play, but not how they are written. */
static void check_points(char *text) {
    int32_t points = 0;
    for (const char *c = text; c[0] && c[1]; c++) {
        CHECK(!isdigit(c[0]) || c[1] != ',' || !isdigit(c[2]));
        points += isdigit(c[0]) && c[1] == '.';
    }
    CHECK(points > 0);
    ji_text_free(text);
}

static void profile(test_play *p) {
    ji_program *program = ready_program(p);
    MAKE(ji_profile, recorded, record_a_run(p, program));
    NOTE_NUMBER(ji_profile_count(recorded));
    MAKE(char, table, ji_profile_table(recorded));
    MAKE(char, trace, ji_profile_trace(recorded));
    check_points(table);
    check_points(trace);
    ji_profile_free(recorded);
    NOTE_NEW_TEXT(ji_program_to_dot(program, 0));
    NOTE_NEW_TEXT(ji_program_fusion_report(program, 0));
    ji_program_free(program);
}

/* The message of a mismatch shows elements. The repro's name, which follows them, varies. */
static void repro(test_play *p) {
    static const char lead[] = "a repro is in ";
    ji_settings settings = *p->settings;
    CHECK_OK(ji_settings_set(&settings, "repro", "accuracy"));
    CHECK_OK(ji_settings_set(&settings, "repro_dir", FILE_NAMED("repros")));
    CHECK_OK(ji_override(&settings, "cpu", "relu", "x + 0.1"));
    ji_graph *g = build_layer(p, false);
    ji_program *program = ji_compile_with(g, &settings);
    CHECK_ERROR(ji_run(program, 1, &p->x, 1, &(ji_tensor *){NULL}), JI_ERROR_ACCURACY, lead);
    char message[JI_ERROR_CAPACITY];
    stpcpy(message, ji_last_error());
    char *folder = strstr(message, lead);
    note(p, __LINE__, message, folder - message);

    MAKE(ji_repro, opened, ji_repro_open(folder + strlen(lead)));
    MAKE(const ji_failure, failure, ji_repro_run(opened));
    NOTE_TEXT(failure->message);
    ji_replay_spec hang = {sizeof hang, 3, .seconds = 0.001};
    hang.words = (const char *[]){"/bin/sh", "-c", "printf S >&3; exec sleep 60"};
    MUST(failure = ji_repro_run_in_child(opened, &hang));
    CHECK_CONTAINS(failure->message, "0.001 seconds");
    ji_repro_free(opened);
    ji_program_free(program);
    ji_graph_free(g);
}

/* clang-format off */
#define QUICK(name) {#name, name, false}
#define SLOW(name) {#name, name, true}
const test_scene test_scenes[] = {
    QUICK(graph_text), QUICK(libtcc), QUICK(reference), QUICK(binding), QUICK(cuda_source),
    QUICK(settings_text), QUICK(safetensors), QUICK(npy), QUICK(onnx), QUICK(package_load),
    QUICK(cache), QUICK(profile),
    SLOW(pool), SLOW(cc), SLOW(nvrtc), SLOW(package_save), SLOW(repro),
    {0},
};
/* clang-format on */
