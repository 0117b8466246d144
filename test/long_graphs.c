/* The long graphs, and one life of each. */
#include "long_graphs.h"

#include <jitind_custom.h>
#include <stdio.h>
#include <stdlib.h>

#define SQUARE JI_LIST(LONG_GRAPH_WIDTH, LONG_GRAPH_WIDTH)

typedef struct name {
    char text[24];
} name;

static name numbered(const char *stem, int32_t number) {
    name n;
    snprintf(n.text, sizeof n.text, "%s%d", stem, number);
    return n;
}

static ji_value square_input(ji_graph *g, int32_t number) {
    return ji_input(g, numbered("x", number).text, JI_F32, "n, 8");
}

static void chain(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    for (int32_t i = 0; i < nodes / 2; i++)
        x = ji_abs(g, ji_add(g, x, ji_int(g, 1)));
    ji_output(g, "y", x);
}

/* Each step has its own number, so no two kernels are alike. */
static void varied_chain(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    for (int32_t i = 0; i < nodes / 3; i++)
        x = ji_sin(g, ji_add(g, x, ji_real(g, i)));
    ji_output(g, "y", x);
}

static void views(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    for (int32_t i = 0; i < nodes / 4; i++) {
        x = ji_reshape(g, ji_flatten(g, x, 0, 1), JI_LIST(-1, LONG_GRAPH_WIDTH));
        x = ji_flip(g, ji_flip(g, x, JI_LIST(0)), JI_LIST(1));
    }
    ji_output(g, "y", x);
}

/* One value has many users, whose results are all alive until they are joined. */
static void fan_out(ji_graph *g, int32_t nodes) {
    ji_value x = ji_exp(g, square_input(g, 0));
    int32_t count = nodes / 3;
    ji_value *parts = calloc((size_t)count, sizeof(ji_value));
    for (int32_t i = 0; parts && i < count; i++)
        parts[i] = ji_sum(g, ji_mul(g, x, ji_int(g, i)), JI_LIST(1), true);
    ji_output(g, "y", ji_concat(g, count, parts, 1));
    free(parts);
}

static ji_value project(ji_graph *g, ji_value x, ji_tensor *weight, int32_t *count) {
    return ji_linear(g, x, ji_weight(g, numbered("w", (*count)++).text, weight), NULL);
}

static void transformer(ji_graph *g, int32_t nodes) {
    ji_tensor *w = ji_tensor_new(JI_F32, SQUARE);
    ji_value x = square_input(g, 0);
    for (int32_t layer = 0, count = 0; layer < nodes / 26; layer++) {
        ji_value normal = ji_layer_norm(g, x, 1, NULL, NULL, 1e-5, NULL, NULL);
        ji_value heads[3];
        for (int32_t i = 0; i < 3; i++) {
            ji_value split = ji_reshape(g, project(g, normal, w, &count), JI_LIST(-1, 2, 4));
            heads[i] = ji_transpose(g, split, 0, 1);
        }
        ji_value mixed = ji_attention(g, heads[0], heads[1], heads[2], NULL, JI_CAUSAL_START, 0.5);
        x = ji_add(g, x, project(g, ji_flatten(g, ji_transpose(g, mixed, 0, 1), 1, 2), w, &count));
        ji_value hidden = ji_gelu(g, project(g, ji_rms_norm(g, x, 1, NULL, 1e-5), w, &count));
        x = ji_add(g, x, project(g, hidden, w, &count));
    }
    ji_output(g, "y", x);
    ji_tensor_free(w);
}

static void many_ports(ji_graph *g, int32_t nodes) {
    for (int32_t i = 0; i < nodes / 3; i++)
        ji_output(g, numbered("y", i).text, ji_relu(g, square_input(g, i)));
}

/* Each input has sizes of its own, which the products then require to be equal. */
static void many_sizes(ji_graph *g, int32_t nodes) {
    ji_value x = ji_input(g, "x", JI_F32, "a, b");
    for (int32_t i = 0; i < nodes / 4; i++) {
        char shape[2 * sizeof(name)];
        snprintf(shape, sizeof shape, "rows%d, columns%d", i, i);
        x = ji_matmul(g, x, ji_input(g, numbered("x", i).text, JI_F32, shape));
    }
    ji_output(g, "y", x);
}

/* As an optimiser's step does. */
static void many_updates(ji_graph *g, int32_t nodes) {
    ji_value step = square_input(g, 0);
    for (int32_t i = 1; i <= nodes / 3; i++) {
        ji_value x = square_input(g, i);
        ji_update(g, x, ji_sub(g, x, step));
    }
    ji_output(g, "y", ji_neg(g, step));
}

/* Every size that is read from data starts a new phase of the plan. */
static void many_items(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    for (int32_t i = 0; i < nodes / 7; i++) {
        ji_size count = ji_item(g, ji_sum(g, ji_lt(g, x, ji_int(g, -i)), 0, NULL, false), 0, 64);
        ji_output(g, numbered("y", i).text, ji_arange(g, 0, ji_size_add(g, count, 1), 1, JI_F32));
        x = ji_abs(g, x);
    }
}

/* Temporaries of many sizes are alive at once and then free at once, twice over. */
static void many_temporaries(ji_graph *g, int32_t nodes) {
    ji_value x = ji_sum(g, square_input(g, 0), 0, NULL, false);
    int32_t count = nodes / 8;
    ji_value *parts = calloc((size_t)count, sizeof(ji_value));
    for (int32_t round = 0; parts && round < 2; round++) {
        for (int32_t i = 0; i < count; i++) {
            ji_value shifted = ji_add(g, x, ji_int(g, i));
            parts[i] = ji_cumsum(g, ji_expand(g, shifted, JI_LIST(2 + round + 2 * (i % 32))), 0);
        }
        x = ji_sum(g, ji_concat(g, count, parts, 0), 0, NULL, false);
    }
    ji_output(g, "y", x);
    free(parts);
}

static void many_expressions(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    for (int32_t i = 0; i < nodes; i++)
        x = ji_expression(g, numbered("fabsf(x) + ", i).text, JI_VALUES(x), JI_ANY_DTYPE);
    ji_output(g, "y", x);
}

/* Each writes in place, into the one before. */
static void many_writes(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    ji_value column = ji_narrow(g, x, 1, 0, 1);
    for (int32_t i = 0; i < nodes / 2; i++) {
        column = ji_neg(g, column);
        x = ji_slice_scatter(g, x, column, 1, i % LONG_GRAPH_WIDTH, 1);
    }
    ji_output(g, "y", x);
}

static void slices(ji_graph *g, int32_t nodes) {
    ji_value x = square_input(g, 0);
    for (int32_t i = 0; i < nodes / 3; i++)
        x = ji_pad(g, ji_neg(g, ji_slice(g, x, 0, 1, JI_END, 1)), JI_LIST(0, 0, 0, 1),
                   JI_PAD_CONSTANT, NULL);
    ji_output(g, "y", x);
}

const long_graph long_graphs[] = {
    {"chain", chain},
    {"varied_chain", varied_chain},
    {"views", views},
    {"fan_out", fan_out},
    {"transformer", transformer},
    {"many_ports", many_ports},
    {"many_sizes", many_sizes},
    {"many_updates", many_updates},
    {"many_items", many_items},
    {"many_temporaries", many_temporaries},
    {"many_expressions", many_expressions},
    {"many_writes", many_writes},
    {"slices", slices},
    {NULL, NULL},
};

static ji_status run_once(ji_program *program, float *first) {
    int32_t input_count = ji_program_input_count(program);
    int32_t count = input_count + ji_program_output_count(program);
    ji_tensor **tensors = calloc((size_t)count, sizeof(ji_tensor *));
    if (!tensors)
        return ji_set_error(JI_ERROR_MEMORY, "no memory for a list of tensors");
    for (int32_t i = 0; i < input_count; i++)
        tensors[i] = ji_tensor_new(JI_F32, SQUARE);
    ji_status status =
        ji_run(program, input_count, tensors, count - input_count, tensors + input_count);
    if (status == JI_OK && first)
        *first = *(const float *)ji_tensor_data(tensors[input_count]);
    for (int32_t i = 0; i < count; i++)
        ji_tensor_free(tensors[i]);
    free(tensors);
    return status;
}

ji_status long_graph_exercise(const long_graph *shape, int32_t nodes, float *first) {
    ji_graph *g = ji_graph_new();
    shape->build(g, nodes);
    char *text = ji_graph_to_text(g);
    ji_graph *parsed = text ? ji_graph_from_text(text) : NULL;
    ji_program *program = parsed ? ji_compile(g) : NULL;
    ji_status status = program ? run_once(program, first) : ji_last_status();
    ji_program_free(program);
    ji_graph_free(parsed);
    ji_text_free(text);
    ji_graph_free(g);
    return status;
}
