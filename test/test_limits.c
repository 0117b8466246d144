/* Each limit in docs/limits.md: what is at it passes, and what is past it is refused by name. Every
 * test runs with a cap on its memory. */
#include <jitind_custom.h>
#include <jitind_npy.h>
#include <jitind_onnx.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/json.h"
#include "ir/graph.h"
#include "onnx_writer.h"
#include "package_support.h"
#include "tensor/safetensors.h"

enum {
    LITTLE = 32 /* megabytes */
};

/* The address sanitizer maps memory in its own time, so it gets no cap. */
static void cap_memory(rlim_t more_megabytes) {
    char pages[32] = "";
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fgets(pages, sizeof pages, sizes) && fclose(sizes) == 0);
    rlim_t bytes = strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + (more_megabytes << 20);
    CHECK(TEST_HAS_ASAN || setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
    CHECK_OK(ji_settings_set(NULL, "threads", "1"));
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    CHECK_OK(ji_settings_set(NULL, "compiler", "tcc"));
}

/* Frees the graph, which may be NULL. */
static ji_status status_of(ji_graph *g) {
    ji_status status = g ? ji_graph_status(g) : ji_last_status();
    ji_graph_free(g);
    return status;
}

/* `middle` between two texts that are each repeated. It lasts until the next call. */
static const char *nested(int32_t count, const char *before, const char *middle,
                          const char *after) {
    static char text[1 << 17];
    char *end = text;
    for (int32_t i = 0; i <= 2 * count; i++)
        end = stpcpy(end, i < count ? before : i == count ? middle : after);
    return text;
}

static ji_status declare(const char *shape) {
    ji_graph *g = ji_graph_new();
    ji_input(g, "x", JI_U8, shape);
    return status_of(g);
}

static ji_status read_lines(const char *lines) {
    char text[256];
    snprintf(text, sizeof text, "jitind graph 1\nmain {\n%s\n}", lines);
    return status_of(ji_graph_from_text(text));
}

/* ---- Shapes */

TEST(limit_on_rank) {
    cap_memory(LITTLE);
    CHECK_OK(declare(nested(15, "1, ", "1", "")));
    CHECK_ERROR(declare(nested(16, "1, ", "1", "")), JI_ERROR_ARGUMENT, "at most 16 sizes");
    ji_graph *g = ji_graph_new();
    ji_unsqueeze(g, ji_input(g, "x", JI_U8, nested(15, "1, ", "1", "")), 0);
    CHECK_ERROR(status_of(g), JI_ERROR_SHAPE, "more than 16 axes");
    CHECK(!ji_tensor_new(JI_U8, 17, (int64_t[17]){0}));
    CHECK_ERROR(ji_last_status(), JI_ERROR_SHAPE, "rank is 0 to 16");
}

TEST(limit_on_a_size_and_on_elements) {
    cap_memory(LITTLE);
    CHECK_OK(read_lines("%0 = iota [1152921504606846975]"));
    CHECK_ERROR(read_lines("%0 = iota [1152921504606846976]"), JI_ERROR_FORMAT, "too many elem");
    CHECK_OK(read_lines("%0 = weight \"w\" [u8, 1073741823, 1073741825]"));
    CHECK_ERROR(read_lines("%0 = weight \"w\" [u8, 1073741824, 1073741824]"), JI_ERROR_FORMAT,
                "too many elements");
    CHECK_OK(declare("1152921504606846975"));
    CHECK_ERROR(declare("1152921504606846976"), JI_ERROR_SHAPE, "too many elements");
    CHECK_ERROR(declare("0, 1152921504606846976"), JI_ERROR_SHAPE, "too many elements");
    CHECK_ERROR(declare("1073741824, 1073741824"), JI_ERROR_SHAPE, "too many elements");
    CHECK_ERROR(declare("4294967296 * 4294967296"), JI_ERROR_SHAPE, "a size overflows");
    CHECK(!ji_tensor_new(JI_F64, JI_LIST(0, (int64_t)1 << 60)));
    CHECK_ERROR(ji_last_status(), JI_ERROR_SHAPE, "its bytes overflow");
}

TEST(limit_on_memory_is_an_error_of_the_run) {
    cap_memory(LITTLE);
    if (TEST_HAS_ASAN)
        test_skip("the address sanitizer ends a process that asks for so much");
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_arange(g, 0, (int64_t)1 << 40, 1, JI_F32));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_ERROR(ji_run(program, 0, NULL, 1, &y), JI_ERROR_MEMORY, "4398046511104 bytes");
    ji_program_free(program);
    ji_graph_free(g);
}

/* ---- Graphs */

TEST(limit_on_nodes) {
    cap_memory(512);
    ji_graph *g = ji_graph_new();
    ji_value first = ji_input(g, "x", JI_F32, "n");
    ji_value x = first;
    for (int32_t i = 2; i < 1 << 20; i++) /* after the dim and the input */
        x = ji_neg(g, x);
    ji_neg(g, first); /* a repeated call is no new node */
    CHECK_OK(ji_graph_status(g));
    ji_neg(g, x);
    CHECK_ERROR(status_of(g), JI_ERROR_UNSUPPORTED, "more than 1048576 nodes");
}

TEST(limit_on_primitives) {
    if (!getenv("FULL"))
        test_skip("it takes 2 GB, so it needs FULL=1");
    cap_memory(3072);
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    for (int32_t i = 0; i < 1000000; i++)
        x = ji_softmax(g, x, 0);
    ji_output(g, "y", x);
    ji_graph *primitive = ji_graph_new();
    CHECK_ERROR(ji_decompose(g, primitive, 0), JI_ERROR_UNSUPPORTED,
                "more than 4194304 nodes once it is decomposed");
    CHECK_EQUAL(primitive->nodes.count, 4194304);
    ji_graph_free(primitive);
    CHECK_OK(status_of(g));
}

TEST(limit_on_names_and_texts) {
    cap_memory(LITTLE);
    for (int32_t past = 0; past <= 1; past++) {
        ji_status due = past ? JI_ERROR_UNSUPPORTED : JI_OK;
        ji_graph *g = ji_graph_new();
        ji_input(g, nested(4096 + past, "x", "", ""), JI_F32, "");
        CHECK_ERROR(status_of(g), due, past ? "name has more than 4096 bytes" : "");
        CHECK_EQUAL(declare(nested(4096 + past, "n", "", "")), due);
        g = ji_graph_new();
        ji_check(g, ji_dim(g, "n", 0, 1), nested(65536 + past, "m", "", ""));
        CHECK_ERROR(status_of(g), due, past ? "text has more than 65536 bytes" : "");
        g = ji_graph_new();
        ji_expression(g, nested(65535 + past, " ", "x", ""), JI_VALUES(ji_real(g, 1)), JI_F32);
        CHECK_EQUAL(status_of(g), due);
    }
}

/* ---- Size expressions */

TEST(limit_on_brackets) {
    cap_memory(LITTLE);
    CHECK_OK(declare(nested(100, "(", "n", ")")));
    CHECK_ERROR(declare(nested(101, "(", "n", ")")), JI_ERROR_ARGUMENT, "more than 100 deep");
    CHECK_ERROR(declare(nested(20000, "ceil(", "", "")), JI_ERROR_ARGUMENT, "more than 100 deep");
    CHECK_OK(declare(nested(100000, "-", "n", "")));
}

TEST(limit_on_the_depth_of_a_size) {
    cap_memory(LITTLE);
    ji_graph *g = ji_graph_new();
    ji_size size = ji_dim(g, "n", 0, 9);
    for (int32_t depth = 1; depth < 400; depth++) /* the first also makes it real */
        size = ji_size_sqrt(g, size);
    CHECK_OK(ji_graph_status(g));
    ji_size_sqrt(g, size);
    CHECK_ERROR(status_of(g), JI_ERROR_SHAPE, "nests more than 400 deep");
}

/* Written out in full, this size would have 2^60 operations. */
TEST(limit_is_not_needed_for_a_size_that_shares_its_operands) {
    cap_memory(LITTLE);
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    ji_size size = ji_size_of(g, x, 0);
    int64_t due = 100;
    for (int32_t i = 0; i < 60; i++) {
        size = ji_size_add(g, ji_size_mod(g, size, 61), ji_size_floor_div(g, size, 2));
        due = due % 61 + due / 2;
    }
    ji_value square = ji_expand(g, ji_arange(g, 0, size, 1, JI_F32), JI_LIST(size, size));
    ji_output(g, "y", ji_flatten(g, ji_transpose(g, square, 0, 1), 0, 1));
    char *text = ji_graph_to_text(g);
    ji_graph_free(g);
    g = ji_graph_from_text(text);
    ji_text_free(text);
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(100));
    test_compile_and_check(g, &input, TEST_EXACT);
    ji_tensor *y = NULL;
    CHECK_OK(ji_reference_run(g, 1, &input, 1, &y));
    CHECK_EQUAL(ji_tensor_shape(y)[0], due * due);
    ji_tensor_free(y);
    ji_tensor_free(input);
    ji_graph_free(g);
}

/* Choices of tiles multiply the estimates of extents, and this one's was -2^40. */
TEST(limit_on_the_estimate_of_a_size_that_may_be_negative) {
    cap_memory(LITTLE);
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F64, "m, n");
    ji_value y = ji_pad(g, x, JI_LIST(-((int64_t)1 << 40), 0, INT32_MAX, 0), JI_PAD_CONSTANT, NULL);
    ji_output(g, "y", y);
    CHECK_EQUAL(ji_expr_estimate(&g->exprs, ji_size_of(g, y, 1)), -INT32_MAX);
    ji_program *program = ji_compile(g);
    ji_tensor *tensors[2] = {ji_tensor_new(JI_F64, JI_LIST(1, 1))};
    CHECK_ERROR(ji_run(program, 1, tensors, 1, tensors + 1), JI_ERROR_SHAPE, "is too short");
    test_free_tensors(2, tensors);
    ji_program_free(program);
    ji_graph_free(g);
}

/* Each open requirement keeps a message, which quotes shapes. */
TEST(limit_on_what_a_message_quotes) {
    cap_memory(LITTLE);
    ji_graph *g = ji_graph_new();
    ji_size n = ji_dim(g, nested(4096, "n", "", ""), 0, 1000);
    ji_value x =
        ji_full(g, JI_LIST(n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n), ji_int(g, 0), JI_U8);
    for (int64_t i = 0; i < 300; i++)
        ji_add(g, x, ji_arange(g, 0, ji_size_add(g, n, 2 + i), 1, JI_U8));
    CHECK_OK(ji_graph_status(g));
    CHECK(g->requirements.count >= 300);
    ji_graph_free(g);
}

/* ---- Files */

static void parse_json(void *text) {
    ji_text *json = text;
    ji_json_parse(json->arena, "it", json->data, strlen(json->data));
}

TEST(limit_on_the_nesting_of_json) {
    cap_memory(LITTLE);
    ji_arena arena = {0};
    CHECK_OK(
        ji_try(&arena, parse_json, &(ji_text){&arena, (char *)nested(64, "[", "", "]"), 0, 0}));
    CHECK_ERROR(
        ji_try(&arena, parse_json, &(ji_text){&arena, (char *)nested(65, "[", "", "]"), 0, 0}),
        JI_ERROR_FORMAT, "nests more than 64 deep");
    ji_arena_free(&arena);
}

static ji_status open_safetensors(uint64_t header_bytes, const char *header) {
    char file[128];
    char *end = stpcpy(mempcpy(file, &header_bytes, sizeof header_bytes), header);
    ji_safetensors *set = ji_safetensors_view("it", file, (size_t)(end - file), free, NULL);
    ji_safetensors_free(set);
    return set ? JI_OK : ji_last_status();
}

TEST(limit_on_a_small_file_that_declares_much) {
    cap_memory(LITTLE);
    CHECK_ERROR(read_lines("%0 = constant [u8, 1000000000] 00"), JI_ERROR_FORMAT, "expected 1000");

    static const char npy[] = "\x93NUMPY\1\0\x3f\0"
                              "{'descr': '<f4', 'fortran_order': True, 'shape': (1000000000,)}";
    CHECK(!ji_npy_from_memory(npy, sizeof npy - 1));
    CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, "its shape needs 4000000000 bytes");

    const char *header =
        "{\"a\": {\"dtype\": \"U8\", \"shape\": [1000000000], \"data_offsets\": [0, 1000000000]}}";
    CHECK_ERROR(open_safetensors(strlen(header), header), JI_ERROR_FORMAT, "is truncated");
    CHECK_ERROR(open_safetensors(100000000, "{}"), JI_ERROR_FORMAT, "is truncated");
    CHECK_ERROR(open_safetensors(100000001, "{}"), JI_ERROR_FORMAT, "is not a safetensors file");

    test_message tensor = {0};
    test_put_integer(&tensor, 1, 1000000000);
    test_put_integer(&tensor, 2, 1);
    test_put_text(&tensor, 8, "w");
    test_message graph = {0};
    test_put_message(&graph, 5, &tensor);
    test_put_port(&graph, 12, "w", 1);
    test_message model = test_onnx_model_of(&graph);
    CHECK_ERROR(status_of(ji_onnx_from_memory(model.data, model.bytes, NULL)), JI_ERROR_FORMAT,
                "lacks the 1000000000 elements");
}

TEST(limit_on_a_package_that_repeats_its_code) {
    cap_memory(LITTLE);
    ji_graph *g = ji_graph_new();
    test_edit edit = {"manifest.json", "\"binaries\": [", .to = "\"binaries\": [\"a\", \"a\""};
    CHECK(!ji_package_open(test_edit_package(test_save(g, TEST_SPEC()), edit)));
    CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, "the binary a is listed twice");
    ji_graph_free(g);
}

/* ---- ONNX. test_onnx.c has the limits on a model's nesting and on its size. */

static void put_name(test_message *graph, int field, const char *name) {
    test_message port = {0};
    test_put_text(&port, 1, name);
    test_put_message(graph, field, &port);
}

/* A Loop whose body only hands on its condition and its state. */
static ji_status import_loop(int64_t trips) {
    static const char *const names[] = {"trip", "go", "x"};
    test_message body = {0};
    test_message loop = {0};
    for (int32_t i = 0; i < JI_COUNT(names); i++) {
        put_name(&body, 11, names[i]);
        if (i > 0)
            put_name(&body, 12, names[i]);
        test_put_text(&loop, 1, i == 1 ? "" : names[i]);
    }
    test_message attribute = {0};
    test_put_text(&attribute, 1, "body");
    test_put_message(&attribute, 6, &body);
    test_put_integer(&attribute, 20, 5);
    test_put_text(&loop, 2, "y");
    test_put_text(&loop, 4, "Loop");
    test_put_message(&loop, 5, &attribute);
    test_message count = {0};
    test_put_integer(&count, 2, 7);
    test_put_text(&count, 8, "trip");
    test_put_bytes(&count, 9, &trips, sizeof trips);
    test_message graph = {0};
    test_put_message(&graph, 1, &loop);
    test_put_message(&graph, 5, &count);
    test_put_port(&graph, 11, "x", 1);
    test_put_port(&graph, 12, "y", 1);
    test_message model = test_onnx_model_of(&graph);
    return status_of(ji_onnx_from_memory(model.data, model.bytes, NULL));
}

/* A trip counts as one node, and one more for each of the body's five ports. */
TEST(limit_on_a_loop_that_is_written_out) {
    cap_memory(256);
    CHECK_OK(import_loop(174761));
    CHECK_ERROR(import_loop(174763), JI_ERROR_UNSUPPORTED, "more than 1048576 nodes");
}

TEST(limit_on_a_loop_is_foreseen) {
    cap_memory(LITTLE);
    CHECK_ERROR(import_loop(INT64_MAX), JI_ERROR_UNSUPPORTED, "more than 1048576 nodes");
}
