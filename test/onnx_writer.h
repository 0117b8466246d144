/* Writes small ONNX models, for tests that have no Python. */
#ifndef TEST_ONNX_WRITER_H
#define TEST_ONNX_WRITER_H

#include <stddef.h>
#include <stdint.h>

typedef struct test_message { /* start it as zeros */
    size_t bytes;
    char data[4096];
} test_message;

/* Each appends one field of a protobuf message. */
void test_put_integer(test_message *message, int field, uint64_t value);
void test_put_bytes(test_message *message, int field, const void *data, size_t bytes);
void test_put_text(test_message *message, int field, const char *text);
void test_put_message(test_message *message, int field, const test_message *inner);

/* Each appends to a graph. `b` may be NULL, and a port is f32[batch, columns]. */
void test_put_node(test_message *graph, const char *op, const char *a, const char *b,
                   const char *result);
void test_put_port(test_message *graph, int field, const char *name, int columns);

test_message test_onnx_model_of(const test_message *graph); /* at opset 13 */

enum {
    TEST_ONNX_ROWS = 12,
    TEST_ONNX_COLUMNS = 10
};

/* y = relu(x @ w), for x as f32[batch, TEST_ONNX_ROWS], where w[i][j] is i - j. Each unit of
 * `shift` puts the weight's data one byte later in the file. */
test_message test_onnx_dense_layer(int shift);

/* For free(): one op again and again on f32[batch, TEST_ONNX_COLUMNS]. The last node comes first.
 */
char *test_onnx_chain(const char *op, int nodes, size_t *bytes);

#endif
