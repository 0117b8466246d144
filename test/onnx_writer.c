/* Writes protobuf fields, and from them one small model. The numbers are those of ONNX's fields. */
#include "onnx_writer.h"

#include <stdio.h>
#include <stdlib.h>

#include "test.h"

static void put_varint(test_message *message, uint64_t value) {
    do {
        CHECK(message->bytes < sizeof message->data);
        message->data[message->bytes++] = (char)((value & 127) | (value > 127 ? 128 : 0));
        value >>= 7;
    } while (value);
}

void test_put_integer(test_message *message, int field, uint64_t value) {
    put_varint(message, (uint64_t)field << 3);
    put_varint(message, value);
}

void test_put_bytes(test_message *message, int field, const void *data, size_t bytes) {
    put_varint(message, (uint64_t)field << 3 | 2);
    put_varint(message, bytes);
    CHECK(bytes <= sizeof message->data - message->bytes);
    memcpy(message->data + message->bytes, data, bytes);
    message->bytes += bytes;
}

void test_put_text(test_message *message, int field, const char *text) {
    test_put_bytes(message, field, text, strlen(text));
}

void test_put_message(test_message *message, int field, const test_message *inner) {
    test_put_bytes(message, field, inner->data, inner->bytes);
}

test_message test_onnx_model_of(const test_message *graph) {
    test_message opset = {0};
    test_put_integer(&opset, 2, 13);
    test_message model = {0};
    test_put_integer(&model, 1, 8);
    test_put_message(&model, 7, graph);
    test_put_message(&model, 8, &opset);
    return model;
}

void test_put_node(test_message *graph, const char *op, const char *a, const char *b,
                   const char *result) {
    test_message node = {0};
    test_put_text(&node, 1, a);
    if (b)
        test_put_text(&node, 1, b);
    test_put_text(&node, 2, result);
    test_put_text(&node, 4, op);
    test_put_message(graph, 1, &node);
}

void test_put_port(test_message *graph, int field, const char *name, int columns) {
    test_message dims[2] = {0};
    test_put_text(&dims[0], 2, "batch");
    test_put_integer(&dims[1], 1, (uint64_t)columns);
    test_message shape = {0};
    test_put_message(&shape, 1, &dims[0]);
    test_put_message(&shape, 1, &dims[1]);
    test_message tensor_type = {0};
    test_put_integer(&tensor_type, 1, 1);
    test_put_message(&tensor_type, 2, &shape);
    test_message type = {0};
    test_put_message(&type, 1, &tensor_type);
    test_message port = {0};
    test_put_text(&port, 1, name);
    test_put_message(&port, 2, &type);
    test_put_message(graph, field, &port);
}

test_message test_onnx_dense_layer(int shift) {
    float elements[TEST_ONNX_ROWS][TEST_ONNX_COLUMNS];
    for (int i = 0; i < TEST_ONNX_ROWS; i++)
        for (int j = 0; j < TEST_ONNX_COLUMNS; j++)
            elements[i][j] = (float)(i - j);
    test_message weight = {0};
    test_put_integer(&weight, 1, TEST_ONNX_ROWS);
    test_put_integer(&weight, 1, TEST_ONNX_COLUMNS);
    test_put_integer(&weight, 2, 1);
    test_put_text(&weight, 8, "w");
    test_put_bytes(&weight, 9, elements, sizeof elements);
    test_message graph = {0};
    test_put_node(&graph, "MatMul", "x", "w", "product");
    test_put_node(&graph, "Relu", "product", NULL, "y");
    test_put_bytes(&graph, 2, "graph's name", (size_t)shift % 8);
    test_put_message(&graph, 5, &weight);
    test_put_port(&graph, 11, "x", TEST_ONNX_ROWS);
    test_put_port(&graph, 12, "y", TEST_ONNX_COLUMNS);
    return test_onnx_model_of(&graph);
}

char *test_onnx_chain(const char *op, int nodes, size_t *bytes) {
    char *graph = NULL;
    size_t graph_bytes = 0;
    FILE *file = open_memstream(&graph, &graph_bytes);
    test_message part = {0};
    for (int i = nodes; i > 0; i--, part.bytes = 0) {
        char names[2][16];
        snprintf(names[0], sizeof *names, "%d", i - 1);
        snprintf(names[1], sizeof *names, "%d", i);
        test_put_node(&part, op, names[0], NULL, names[1]);
        if (i == nodes) {
            test_put_port(&part, 11, "0", TEST_ONNX_COLUMNS);
            test_put_port(&part, 12, names[1], TEST_ONNX_COLUMNS);
        }
        fwrite(part.data, 1, part.bytes, file);
    }
    CHECK(fclose(file) == 0);

    test_message head = test_onnx_model_of(&part); /* the later graph replaces this empty one */
    put_varint(&head, 7 << 3 | 2);
    put_varint(&head, graph_bytes);
    *bytes = head.bytes + graph_bytes;
    char *model = malloc(*bytes);
    CHECK(model);
    memcpy(mempcpy(model, head.data, head.bytes), graph, graph_bytes);
    free(graph);
    return model;
}
