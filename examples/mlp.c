/* A first program: a two-layer network, compiled once and run at two batch sizes. */
#include <jitind.h>
#include <stdio.h>

static ji_value weight(ji_graph *g, const char *name, float *data, int32_t rank,
                       const int64_t *shape) {
    ji_tensor *tensor = ji_tensor_wrap(data, JI_F32, rank, shape, NULL);
    ji_value value = ji_weight(g, name, tensor);
    ji_tensor_free(tensor); /* the graph holds its own reference */
    return value;
}

/* These weights compute exclusive or. */
static ji_program *compile_network(void) {
    static float hidden_weight[] = {1, 1, 1, 1};
    static float hidden_bias[] = {0, -1};
    static float output_weight[] = {1, -2};

    ji_graph *g = ji_graph_new();
    ji_value w1 = weight(g, "w1", hidden_weight, JI_LIST(2, 2));
    ji_value b1 = weight(g, "b1", hidden_bias, JI_LIST(2));
    ji_value w2 = weight(g, "w2", output_weight, JI_LIST(1, 2));

    ji_value x = ji_input(g, "x", JI_F32, "batch, 2");
    ji_value hidden = ji_relu(g, ji_linear(g, x, w1, b1));
    ji_output(g, "y", ji_linear(g, hidden, w2, NULL));

    ji_program *program = ji_compile(g); /* reports any error in the calls above */
    ji_graph_free(g);
    return program;
}

static bool run(ji_program *program, int64_t batch) {
    float pairs[4][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}};
    ji_tensor *x = ji_tensor_wrap(pairs, JI_F32, JI_LIST(batch, 2), NULL);
    ji_tensor *y = NULL;
    bool ok = x && ji_run(program, 1, &x, 1, &y) == JI_OK;
    if (ok) {
        const float *answers = ji_tensor_data(y);
        printf("batch %d:\n", (int)batch);
        for (int64_t i = 0; i < batch; i++)
            printf("  %g xor %g = %g\n", pairs[i][0], pairs[i][1], answers[i]);
    }
    ji_tensor_free(x);
    ji_tensor_free(y);
    return ok;
}

int main(void) {
    ji_program *program = compile_network();
    bool ok = program && run(program, 2) && run(program, 4);
    if (!ok)
        fprintf(stderr, "mlp: %s\n", ji_last_error());
    ji_program_free(program);
    return ok ? 0 : 1;
}
