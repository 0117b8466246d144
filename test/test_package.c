/* Packages that are sound: saving them, loading them, and running all kinds of graph from them. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "aot/load/package.h"
#include "package_support.h"

static ji_program *load(const char *path) {
    ji_program *program = ji_program_load(path, NULL);
    if (!program)
        FAIL("%s", ji_last_error());
    return program;
}

static void check_program(ji_program *program, const ji_graph *g, ji_tensor *const *inputs) {
    CHECK_OK(test_check_program(program, &(test_trial){g, inputs, .tolerance = TEST_CLOSE}));
}

static ji_value new_weight(ji_graph *g, const char *name, int32_t rank, const int64_t *shape) {
    test_random random = {(uint64_t)name[0]};
    ji_tensor *tensor = test_tensor_with(&random, JI_F32, rank, shape, TEST_TRANSPOSED,
                                         (test_values){.low = -1, .high = 1});
    ji_value value = ji_weight(g, name, tensor);
    ji_tensor_free(tensor);
    return value;
}

TEST(package_runs_a_network_at_every_batch_in_its_range) {
    ji_graph *g = ji_graph_new();
    ji_dim(g, "batch", 1, 1024);
    ji_value x = ji_input(g, "x", JI_F32, "batch, 10");
    ji_value h =
        ji_linear(g, x, new_weight(g, "w", JI_LIST(16, 10)), new_weight(g, "b", JI_LIST(16)));
    ji_output(g, "y", ji_relu(g, h));
    ji_program *program = load(test_save(g, TEST_SPEC(.note = NULL)));
    static const int64_t batches[] = {1, 37, 1024};
    for (int32_t i = 0; i < JI_COUNT(batches); i++) {
        ji_tensor *input = test_tensor(i, JI_F32, JI_LIST(batches[i], 10));
        check_program(program, g, &input);
        ji_tensor_free(input);
    }
    ji_tensor *bad[] = {
        test_tensor(1, JI_F32, JI_LIST(1025, 10)), test_tensor(1, JI_F32, JI_LIST(2, 9)),
        test_tensor(1, JI_F64, JI_LIST(2, 10)), test_tensor(1, JI_F32, JI_LIST(10))};
    ji_tensor *y = NULL;
    CHECK_ERROR(ji_run(program, 1, &bad[0], 1, &y), JI_ERROR_SHAPE,
                "dimension \"batch\" is 1025, outside its range 1 to 1024");
    CHECK_ERROR(ji_run(program, 1, &bad[1], 1, &y), JI_ERROR_SHAPE, "must have size 10");
    CHECK_ERROR(ji_run(program, 1, &bad[2], 1, &y), JI_ERROR_TYPE, "must be f32");
    CHECK_ERROR(ji_run(program, 1, &bad[3], 1, &y), JI_ERROR_SHAPE, "must have rank 2");
    CHECK(!y && ji_counter_value(program, JI_COUNTER_COMPILES) == 0 &&
          ji_counter_value(program, JI_COUNTER_KERNELS) == 1);
    CHECK_CONTAINS(ji_program_source(program, 0), "kernel_");
    test_free_tensors(JI_COUNT(bad), bad);
    ji_program_free(program);
    ji_graph_free(g);
}

static void check_small_ports(const ji_ports *ports) {
    CHECK(ports->input_count == 1 && ports->output_count == 1 && ports->weight_count == 2);
    const ji_port *x = ports->inputs[0];
    CHECK(!strcmp(x->name, "x") && x->dtype == JI_F32 && x->rank == 2 && !x->is_updated);
    CHECK(!strcmp(x->shape[0].expression, "batch") && x->shape[0].maximum == 8);
    CHECK(!x->shape[1].expression && x->shape[1].minimum == 4 && x->shape[1].maximum == 4);
    CHECK(!strcmp(ports->outputs[0]->shape[0].expression, "batch"));
    CHECK(!ports->weights[0]->is_live && ports->weights[1]->is_live);
    CHECK(ports->dimension_count == 1 && ports->dimensions[0].minimum == 1);
}

static ji_status note_step(void *log, const char *step, int32_t done, int32_t total) {
    ji_print(log, "%d/%d %s\n", done, total, step);
    return JI_OK;
}

TEST(package_describes_itself) {
    ji_graph *g = test_small_graph(1);
    ji_arena arena = {0};
    ji_text log = {.arena = &arena};
    const char *note = "any \"text\",\n\xff at all";
    ji_package *package = ji_package_open(
        test_save(g, TEST_SPEC(.note = note, .progress = note_step, .context = &log)));
    CHECK(!strcmp(ji_package_note(package), note));
    CHECK_CONTAINS(log.data, "0/2 compiling for linux-");
    CHECK_CONTAINS(log.data, "\n1/2 writing\n");
    CHECK_CONTAINS(ji_package_manifest(package),
                   "{\"name\": \"batch\", \"minimum\": 1, \"maximum\": 8}");
    CHECK_CONTAINS(ji_package_target(package, 0), ji_platform_here()->name);
    CHECK(!ji_package_target(package, 1));
    check_small_ports(ji_package_ports(package));

    ji_program *loaded = ji_package_load(package, NULL, NULL);
    ji_package_free(package);
    check_small_ports(ji_program_ports(loaded));
    CHECK(!strcmp(ji_program_device(loaded), "cpu"));
    test_check_small_program(loaded, g);
    ji_program *compiled = ji_compile(g);
    check_small_ports(ji_program_ports(compiled));
    ji_program_free(compiled);
    ji_program_free(loaded);
    ji_graph_free(g);
    ji_arena_free(&arena);
}

static const char *loaded_for(ji_package *package, const char *isa, const ji_graph *g) {
    static char reason[100];
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "isa", isa));
    CHECK_OK(ji_settings_set(settings, "device", "cuda")); /* it has code for the CPU alone */
    ji_program *program = ji_package_load(package, NULL, settings);
    test_check_small_program(program, g);
    snprintf(reason, sizeof reason, "%s", ji_program_reason(program, 0));
    ji_program_free(program);
    ji_settings_free(settings);
    return reason;
}

TEST(package_gives_the_best_instruction_set_that_is_allowed) {
    ji_isa best = JI_ISA_AUTO;
    if (ji_isa_choose(JI_ISA_AVX2, &best) != JI_OK)
        test_skip("this CPU has only one instruction set");
    ji_graph *g = test_small_graph(1);
    ji_package *package = ji_package_open(test_save(g, TEST_SPEC(.targets = "cpu:baseline+avx2")));
    CHECK_CONTAINS(loaded_for(package, "auto", g), ":avx2");
    CHECK_CONTAINS(loaded_for(package, "baseline", g), ":baseline");
    ji_package_free(package);
    ji_graph_free(g);
}

static void check_same_bytes(const char *path, const char *other) {
    size_t sizes[2];
    char *bytes[] = {test_read_file(path, &sizes[0]), test_read_file(other, &sizes[1])};
    CHECK(sizes[0] == sizes[1] && !memcmp(bytes[0], bytes[1], sizes[0]));
    free(bytes[0]);
    free(bytes[1]);
}

TEST(package_is_made_again_from_its_own_graph_byte_for_byte) {
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    ji_graph *g = test_small_graph(1);
    const char *path = test_save(g, TEST_SPEC(.note = "first"));
    ji_package *package = ji_package_open(path);
    ji_graph *again = ji_package_graph(package, NULL);
    ji_package_free(package);
    CHECK_OK(ji_settings_set(NULL, "threads", "3"));
    check_same_bytes(path, test_save(again, TEST_SPEC(.note = "first")));
    ji_program *compiled = ji_compile(again);
    test_check_small_program(compiled, g);
    ji_program_free(compiled);
    ji_graph_free(again);
    ji_graph_free(g);
}

/* ---- Weights */

static bool lies_in(const ji_tensor *tensor, ji_mapping whole) {
    const char *data = ji_tensor_data(tensor);
    return data >= whole.data && data < whole.data + whole.bytes;
}

TEST(package_weights_inside_are_used_in_place) {
    ji_graph *g = test_small_graph(1);
    const char *path = test_save(g, TEST_SPEC(.note = "odd"));
    size_t bytes = 0;
    char *data = test_read_file(path, &bytes);
    ji_package *packages[] = {ji_package_open(path), ji_package_from_memory(data, bytes)};
    free(data);
    for (int32_t i = 0; i < JI_COUNT(packages); i++) {
        ji_safetensors *weights = ji_package_weights(packages[i]);
        ji_tensor *first = ji_safetensors_get(weights, "b");
        CHECK(lies_in(first, packages[i]->whole) && (uintptr_t)ji_tensor_data(first) % 64 == 0);
        ji_program *program = ji_package_load(packages[i], NULL, NULL);
        ji_tensor_free(first);
        ji_safetensors_free(weights);
        ji_package_free(packages[i]);
        test_check_small_program(program, g);
        ji_program_free(program);
    }
    ji_graph_free(g);
}

TEST(package_weights_apart_are_found_shared_and_replaced) {
    ji_graph *g = test_small_graph(1);
    ji_graph *other = test_small_graph(2);
    const char *path = test_path(test_folder(), "mod\xc3\xa8le 'one'.jip");
    const char *blob = test_beside(path, "the \"weights\".safetensors");
    CHECK_OK(test_try_to_save(g, path, TEST_SPEC(.weights_path = blob)));
    const char *other_blob = test_beside(path, "other.safetensors");
    CHECK_OK(test_try_to_save(other, test_beside(path, "other.jip"),
                              TEST_SPEC(.weights_path = other_blob)));
    ji_program *first = load(path);
    test_check_small_program(first, g);

    ji_package *package = ji_package_open(path);
    CHECK(!strstr(ji_package_manifest(package), "\"name\": \"weights.safetensors\""));
    ji_safetensors *weights = ji_safetensors_open(other_blob);
    ji_program *second = ji_package_load(package, weights, NULL);
    CHECK_EQUAL(rename(other_blob, blob), 0);
    ji_program *third = load(path);
    test_check_small_program(first, g); /* it keeps the file that it mapped */
    CHECK_OK(ji_program_bind_all(first, weights));
    ji_safetensors_free(weights);
    ji_package_free(package);
    ji_program *programs[] = {first, second, third};
    for (int32_t i = 0; i < JI_COUNT(programs); i++) {
        test_check_small_program(programs[i], other);
        ji_program_free(programs[i]);
    }
    ji_graph_free(other);
    ji_graph_free(g);
}

static double first_result(ji_program *program) {
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1, 4), TEST_REALS(1, 1, 1, 1));
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    double result = test_get(y, 1);
    ji_tensor_free(x);
    ji_tensor_free(y);
    return result;
}

TEST(package_weights_are_rebound_and_parameters_stay_live) {
    ji_graph *g = test_small_graph(1);
    ji_program *program = load(test_save(g, TEST_SPEC(.note = NULL)));
    float values[] = {0, 10, 2, 0, 0, 0, 0, 0};
    ji_tensor *stepped = ji_tensor_wrap(values, JI_F32, JI_LIST(4), (int64_t[]){2});
    ji_tensor *dense = ji_tensor_wrap(values, JI_F32, JI_LIST(4), NULL);
    CHECK_OK(ji_program_bind(program, "w", stepped));
    CHECK_OK(ji_program_bind(program, "b", dense));
    CHECK_EQUAL(first_result(program), 8);
    values[1] = 20;
    CHECK_EQUAL(first_result(program), 18);
    CHECK_ERROR(ji_program_bind(program, "b", stepped), JI_ERROR_ARGUMENT,
                "\"b\" must be contiguous");
    ji_program_free(program);
    ji_tensor_free(stepped);
    ji_tensor_free(dense);
    ji_graph_free(g);
}

/* ---- Kinds of graph, and of input */

static ji_tensor *laid_out(test_layout layout, int32_t rank, const int64_t *shape) {
    test_random random = {layout + 1};
    return test_tensor_with(&random, JI_F32, rank, shape, layout,
                            (test_values){.low = -1, .high = 1});
}

static ji_graph *updating_graph(void) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, "n, 3");
    ji_value b = ji_input(g, "b", JI_F32, "n, 3");
    ji_update(g, a, ji_add(g, a, ji_flip(g, b, JI_LIST(0))));
    ji_output(g, "y", ji_mul(g, a, b));
    return g;
}

TEST(package_takes_and_updates_inputs_of_any_strides) {
    ji_graph *g = updating_graph();
    ji_program *program = load(test_save(g, TEST_SPEC(.note = NULL)));
    CHECK(ji_program_ports(program)->inputs[0]->is_updated);
    for (test_layout layout = 0; layout < TEST_LAYOUT_COUNT; layout++) {
        ji_tensor *inputs[] = {laid_out(layout % TEST_BROADCAST, JI_LIST(5, 3)),
                               laid_out(layout, JI_LIST(5, 3))};
        check_program(program, g, inputs);
        test_free_tensors(2, inputs);
    }

    ji_tensor *both = test_tensor_of(JI_F32, JI_LIST(2, 3), TEST_REALS(1, 2, 3, 10, 20, 30));
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 2, (ji_tensor *[]){both, both}, 1, &y));
    CHECK(test_get(both, 0) == 11 && test_get(both, 5) == 33 && test_get(y, 5) == 900);
    ji_tensor_free(both);
    ji_tensor_free(y);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(package_follows_its_examples) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_ANY_DTYPE, NULL);
    ji_output(g, "y", ji_add(g, a, ji_input(g, "b", JI_F32, "?, ?")));
    const char *path = test_path(test_folder(), "model.jip");
    CHECK_ERROR(ji_package_save(g, path, NULL), JI_ERROR_ARGUMENT, "rank of input \"a\"");
    float data[64] = {0};
    ji_tensor *examples[] = {ji_tensor_wrap(data, JI_F32, JI_LIST(4, 3), (int64_t[]){1, 4}),
                             ji_tensor_wrap(data, JI_F32, JI_LIST(4, 3), (int64_t[]){1, 9})};
    CHECK_OK(test_try_to_save(g, path, TEST_SPEC(.example_count = 2, .examples = examples)));
    ji_package *package = ji_package_open(path);
    CHECK_CONTAINS(ji_package_manifest(package), "\"shape\": [4, 3], \"order\": [1, 0]");
    CHECK_CONTAINS(ji_package_manifest(package), "\"shape\": [4, 3], \"unit_axis\": 0");
    CHECK_CONTAINS(ji_package_graph_text(package), "\"a\" [f32, false, 2, 4, 3]");
    ji_program *program = ji_package_load(package, NULL, NULL);
    for (test_layout layout = 0; layout < TEST_LAYOUT_COUNT; layout++) {
        ji_tensor *input = laid_out(layout, JI_LIST(4, 3));
        check_program(program, g, (ji_tensor *[]){input, input});
        ji_tensor_free(input);
    }
    ji_tensor *longer = test_tensor(1, JI_F32, JI_LIST(5, 3));
    CHECK_ERROR(ji_run(program, 2, (ji_tensor *[]){longer, longer}, 1, &(ji_tensor *){NULL}),
                JI_ERROR_SHAPE, "input \"a\": axis 0 has size 5, but must have size 4");
    ji_tensor_free(longer);
    test_free_tensors(2, examples);
    ji_program_free(program);
    ji_package_free(package);
    ji_graph_free(g);
}

TEST(package_has_scalars_constants_and_sizes_from_data) {
    ji_tensor *table = test_tensor(3, JI_F32, JI_LIST(6));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "?");
    ji_value threshold = ji_input_scalar(g, "threshold", JI_F64);
    ji_size count = ji_item(g, ji_input_scalar(g, "count", JI_I32), 0, 6);
    ji_output(g, "places", ji_nonzero(g, ji_gt(g, x, threshold)));
    ji_output(g, "head", ji_narrow(g, ji_constant(g, table), 0, 0, count));
    ji_program *program = load(test_save(g, TEST_SPEC(.note = NULL)));
    for (int32_t i = 0; i < 4; i++) {
        ji_tensor *inputs[] = {test_tensor(i, JI_F32, JI_LIST(7 * (int64_t)i)),
                               test_tensor_of(JI_F64, 0, NULL, TEST_REALS(0.2 * i)),
                               test_tensor_of(JI_I32, 0, NULL, TEST_REALS(i < 3 ? 3 * i : 7))};
        ji_status status =
            test_check_program(program, &(test_trial){g, inputs, .tolerance = TEST_EXACT});
        CHECK_EQUAL(status, i < 3 ? JI_OK : JI_ERROR_SHAPE);
        test_free_tensors(JI_COUNT(inputs), inputs);
    }
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(table);
}

static ji_status add_count(void *calls, const ji_extern_call *call) {
    for (int64_t i = 0; i < ji_tensor_count(call->inputs[0]); i++)
        test_set(call->outputs[0], i,
                 test_get(call->inputs[0], i) + (double)ji_tensor_count(call->inputs[0]));
    ++*(int32_t *)calls;
    return JI_OK;
}

TEST(package_calls_the_host) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_neg(g, ji_input(g, "x", JI_F32, "n"));
    ji_size n = ji_size_of(g, x, 0);
    ji_value call = ji_extern(g, "add count", JI_VALUES(x));
    ji_output(g, "y", ji_neg(g, ji_extern_result(g, call, JI_F32, 1, &n)));
    ji_program *program = load(test_save(g, TEST_SPEC(.note = NULL)));
    const ji_ports *ports = ji_program_ports(program);
    CHECK(ports->extern_count == 1 && !strcmp(ports->externs[0], "add count"));
    ji_tensor *input = test_tensor_of(JI_F32, JI_LIST(2), TEST_REALS(5, 7));
    ji_tensor *y = NULL;
    CHECK_ERROR(ji_run(program, 1, &input, 1, &y), JI_ERROR_ARGUMENT,
                "\"add count\" has no function");
    int32_t calls = 0;
    CHECK_OK(ji_program_bind_extern(program, "add count", add_count, &calls));
    CHECK_OK(ji_run(program, 1, &input, 1, &y));
    CHECK(calls == 1 && test_get(y, 0) == 3 && test_get(y, 1) == 5);
    ji_tensor_free(input);
    ji_tensor_free(y);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(package_may_have_no_kernels) {
    ji_graph *g = ji_graph_new();
    ji_input(g, "x", JI_F32, "2");
    ji_program *program = load(test_save(g, TEST_SPEC(.targets = "cpu")));
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(3));
    CHECK_ERROR(ji_run(program, 1, &x, 0, NULL), JI_ERROR_SHAPE, "must have size 2");
    ji_tensor_free(x);
    ji_program_free(program);
    ji_graph_free(g);
}

/* ---- Threads */

typedef struct shared {
    ji_package *package;
    ji_program *program;
    ji_safetensors *weights;
    double expected;
} shared;

static void *load_bind_and_run(void *context) {
    const shared *s = context;
    ji_program *own = ji_package_load(s->package, s->weights, NULL);
    bool agreed = own != NULL;
    for (int32_t i = 0; agreed && i < 100; i++) {
        agreed = first_result(own) == s->expected && first_result(s->program) == s->expected &&
                 (i % 10 || ji_program_bind_all(s->program, s->weights) == JI_OK);
    }
    ji_program_free(own);
    return agreed ? context : NULL;
}

TEST(package_serves_many_threads) {
    ji_graph *g = test_small_graph(1);
    shared s = {.package = ji_package_open(test_save(g, TEST_SPEC(.note = NULL)))};
    s.weights = ji_package_weights(s.package);
    s.program = ji_package_load(s.package, NULL, NULL);
    test_check_small_program(s.program, g);
    s.expected = first_result(s.program);
    pthread_t threads[8];
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, load_bind_and_run, &s), 0);
    for (int32_t i = 0; i < JI_COUNT(threads); i++) {
        void *result = NULL;
        CHECK(pthread_join(threads[i], &result) == 0 && result);
    }
    ji_program_free(s.program);
    ji_safetensors_free(s.weights);
    ji_package_free(s.package);
    ji_graph_free(g);
}
