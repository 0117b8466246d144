/* The ONNX importer from C: files, memory, damage and limits. Python's tests cover the ops. */
#include <jitind_onnx.h>
#include <stdio.h>
#include <stdlib.h>

#include "files.h"
#include "onnx_writer.h"
#include "support.h"

static ji_status status_of(ji_graph *g) {
    ji_graph_free(g);
    return g ? JI_OK : ji_last_status();
}

static const char *saved(const test_message *model) {
    const char *path = test_path(test_folder(), "model.onnx");
    test_write_file(path, model->data, model->bytes);
    return path;
}

/* Frees the graph before the run, so that the program alone keeps the weight. */
static void check_dense_layer(ji_graph *g) {
    ji_program *program = ji_compile(g);
    ji_graph_free(g);
    ji_tensor *x = ji_tensor_new(JI_F32, JI_LIST(2, TEST_ONNX_ROWS));
    test_set(x, 3, 1);
    test_set(x, TEST_ONNX_ROWS + 7, 2);
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    for (int j = 0; j < TEST_ONNX_COLUMNS; j++) {
        CHECK_EQUAL(test_get(y, j), j < 3 ? 3 - j : 0);
        CHECK_EQUAL(test_get(y, TEST_ONNX_COLUMNS + j), j < 7 ? 2 * (7 - j) : 0);
    }
    ji_tensor_free(x);
    ji_tensor_free(y);
    ji_program_free(program);
}

static bool is_mapped(const char *path) {
    char line[1024];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, path) != NULL;
    fclose(maps);
    return found;
}

TEST(onnx_weights_are_used_in_place_where_they_are_aligned) {
    int in_place = 0;
    for (int shift = 0; shift < 4; shift++) {
        test_message model = test_onnx_dense_layer(shift);
        const char *path = saved(&model);
        ji_graph *g = ji_onnx_load(path, NULL);
        in_place += is_mapped(path);
        check_dense_layer(g);
        CHECK(!is_mapped(path));
    }
    CHECK_EQUAL(in_place, 1);
}

TEST(onnx_memory_is_needed_only_during_the_call) {
    for (int shift = 0; shift < 4; shift++) {
        test_message model = test_onnx_dense_layer(shift);
        ji_graph *g = ji_onnx_from_memory(model.data, model.bytes, NULL);
        memset(model.data, 0, model.bytes);
        check_dense_layer(g);
    }
}

TEST(onnx_every_truncation_is_called_one) {
    test_message model = test_onnx_dense_layer(0);
    for (size_t bytes = 1; bytes < model.bytes; bytes++) {
        char *exact = malloc(bytes);
        memcpy(exact, model.data, bytes);
        ji_status status = status_of(ji_onnx_from_memory(exact, bytes, NULL));
        free(exact);
        CHECK_ERROR(status, JI_ERROR_FORMAT, "it is truncated");
    }
}

TEST(onnx_damage_gives_a_graph_or_an_error) {
    test_message model = test_onnx_dense_layer(0);
    int refused = 0;
    for (size_t bit = 0; bit < 8 * model.bytes; bit++) {
        model.data[bit / 8] ^= (char)(1 << bit % 8);
        ji_status status = status_of(ji_onnx_from_memory(model.data, model.bytes, NULL));
        model.data[bit / 8] ^= (char)(1 << bit % 8);
        CHECK(status != JI_ERROR_INTERNAL && status != JI_ERROR_MEMORY);
        refused += status != JI_OK;
    }
    CHECK(refused > 500);
}

TEST(onnx_files_that_are_not_models) {
    static const char *const cases[][2] = {
        {"", "it is empty"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "a Git LFS pointer"},
        {"<!DOCTYPE html>\n<html>", "is not ONNX"},
        {"PK\3\4 a zip file", "is not ONNX"},
    };
    const char *path = test_path(test_folder(), "model.onnx");
    CHECK_ERROR(status_of(ji_onnx_load(path, NULL)), JI_ERROR_IO, path);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        test_write_file(path, cases[i][0], strlen(cases[i][0]));
        CHECK_ERROR(status_of(ji_onnx_load(path, NULL)), JI_ERROR_FORMAT, cases[i][1]);
        CHECK_CONTAINS(ji_last_error(), path);
    }
}

TEST(onnx_bad_arguments) {
    test_message model = test_onnx_dense_layer(0);
    CHECK_ERROR(status_of(ji_onnx_load(NULL, NULL)), JI_ERROR_ARGUMENT, "NULL");
    CHECK_ERROR(status_of(ji_onnx_from_memory(NULL, 1, NULL)), JI_ERROR_ARGUMENT, "NULL");
    ji_onnx_spec spec = {0};
    CHECK_ERROR(status_of(ji_onnx_load(saved(&model), &spec)), JI_ERROR_ARGUMENT, "ji_onnx_spec");
    spec = (ji_onnx_spec){sizeof spec, .dim_count = 1};
    CHECK_ERROR(status_of(ji_onnx_load(saved(&model), &spec)), JI_ERROR_ARGUMENT, "NULL in a list");
}

/* ---- Limits */

TEST(onnx_nesting_is_limited) {
    test_message graph = {0};
    for (int depth = 1; depth <= 33; depth++) {
        test_message attribute = {0};
        test_put_message(&attribute, 6, &graph);
        test_message node = {0};
        test_put_message(&node, 5, &attribute);
        graph = (test_message){0};
        test_put_message(&graph, 1, &node);
        test_message model = test_onnx_model_of(&graph);
        CHECK_ERROR(status_of(ji_onnx_from_memory(model.data, model.bytes, NULL)),
                    JI_ERROR_UNSUPPORTED, depth <= 32 ? "lacks" : "nest more than 32 deep");
    }
}

TEST(onnx_size_is_limited) {
    size_t bytes = 2 * (((size_t)1 << 22) + 1);
    char *opsets = calloc(bytes, 1);
    CHECK(opsets);
    for (size_t i = 0; i < bytes; i += 2)
        opsets[i] = 8 << 3 | 2;
    ji_status status = status_of(ji_onnx_from_memory(opsets, bytes, NULL));
    free(opsets);
    CHECK_ERROR(status, JI_ERROR_UNSUPPORTED, "more than 4194304");
}

/* ---- Running out of memory */

typedef struct budget {
    int allowed;
    int live;
} budget;

static void *allocate(void *context, size_t bytes, size_t alignment) {
    budget *b = context;
    void *memory = NULL;
    if (b->allowed-- > 0 && posix_memalign(&memory, alignment, bytes) == 0)
        b->live++;
    return memory;
}

static void release(void *context, void *memory) {
    ((budget *)context)->live -= memory != NULL;
    free(memory);
}

TEST(onnx_each_failed_allocation_is_an_error_and_leaks_nothing) {
    for (int shift = 0; shift < 4; shift++) {
        test_message model = test_onnx_dense_layer(shift);
        const char *path = saved(&model);
        ji_status status = JI_ERROR_MEMORY;
        int allowed = 0;
        for (; status == JI_ERROR_MEMORY; allowed++) {
            budget b = {allowed, 0};
            CHECK_OK(ji_set_host(
                &(ji_host){sizeof(ji_host), &b, .allocate = allocate, .release = release}));
            status = status_of(ji_onnx_load(path, NULL));
            CHECK_OK(ji_set_host(&(ji_host){.struct_size = sizeof(ji_host)}));
            CHECK_EQUAL(b.live, 0);
            CHECK(!is_mapped(path));
        }
        CHECK_OK(status);
        CHECK(allowed > 4);
    }
}
