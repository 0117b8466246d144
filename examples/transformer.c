/* Compiles a small seeded transformer, runs it at several batch sizes and checks each answer. */
#include <jitind.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    VOCABULARY = 100,
    LENGTH = 16,
    LAYERS = 2,
    HEADS = 4,
    WIDTH = 64,
    HIDDEN = 256
};

static const double tolerance = 1e-4; /* the logits are of the order of 1 */

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "transformer: %s\n", ji_last_error());
        exit(1);
    }
}

/* In [0, 1), and the same sequence on every machine. */
static double next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) * 0x1p-53;
}

static ji_value random_weight(ji_graph *g, double bound, int32_t rank, const int64_t *shape) {
    static int serial;
    char name[16];
    snprintf(name, sizeof name, "w%d", serial++);

    ji_tensor *tensor = ji_tensor_new(JI_F32, rank, shape);
    require(tensor);
    float *data = ji_tensor_data(tensor);
    for (int64_t i = 0; i < ji_tensor_count(tensor); i++)
        data[i] = (float)(bound * (2 * next_random() - 1));
    ji_value value = ji_weight(g, name, tensor);
    ji_tensor_free(tensor);
    return value;
}

static ji_value linear(ji_graph *g, ji_value x, int64_t in, int64_t out) {
    ji_value weight = random_weight(g, sqrt(3.0 / (double)in), JI_LIST(out, in));
    ji_value bias = random_weight(g, 0.1, JI_LIST(out));
    return ji_linear(g, x, weight, bias);
}

static ji_value norm(ji_graph *g, ji_value x) {
    ji_value gain = random_weight(g, 1.5, JI_LIST(WIDTH));
    ji_value bias = random_weight(g, 0.1, JI_LIST(WIDTH));
    return ji_layer_norm(g, x, 1, gain, bias, 1e-5, NULL, NULL);
}

static ji_value self_attention(ji_graph *g, ji_value x) {
    ji_size batch = ji_size_of(g, x, 0);
    ji_value qkv[3];
    ji_split(g, linear(g, x, WIDTH, (int64_t)3 * WIDTH), -1, 3, NULL, qkv);
    for (int i = 0; i < 3; i++) {
        ji_value heads = ji_reshape(g, qkv[i], JI_LIST(batch, LENGTH, HEADS, WIDTH / HEADS));
        qkv[i] = ji_transpose(g, heads, 1, 2);
    }
    ji_value mixed = ji_attention(g, qkv[0], qkv[1], qkv[2], NULL, JI_CAUSAL_START, NAN);
    return linear(g, ji_flatten(g, ji_transpose(g, mixed, 1, 2), 2, 3), WIDTH, WIDTH);
}

static ji_value feed_forward(ji_graph *g, ji_value x) {
    return linear(g, ji_gelu(g, linear(g, x, WIDTH, HIDDEN)), HIDDEN, WIDTH);
}

static ji_graph *build_transformer(void) {
    ji_graph *g = ji_graph_new();
    char shape[32];
    snprintf(shape, sizeof shape, "batch, %d", LENGTH);
    ji_dim(g, "batch", 1, 64);
    ji_value tokens = ji_input(g, "tokens", JI_I64, shape);

    ji_value x = ji_embedding(g, random_weight(g, 1, JI_LIST(VOCABULARY, WIDTH)), tokens);
    x = ji_add(g, x, random_weight(g, 1, JI_LIST(LENGTH, WIDTH)));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = ji_add(g, x, self_attention(g, norm(g, x)));
        x = ji_add(g, x, feed_forward(g, norm(g, x)));
    }
    ji_output(g, "logits", linear(g, norm(g, x), WIDTH, VOCABULARY));
    return g;
}

/* NaN if either tensor holds one. */
static double largest_difference(const ji_tensor *actual, const ji_tensor *expected) {
    if (ji_tensor_count(actual) != ji_tensor_count(expected))
        return INFINITY;
    const float *a = ji_tensor_data(actual);
    const float *b = ji_tensor_data(expected);
    double largest = 0;
    for (int64_t i = 0; i < ji_tensor_count(actual); i++) {
        double difference = fabs((double)a[i] - b[i]);
        if (difference > largest || isnan(difference))
            largest = difference;
    }
    return largest;
}

static bool check_batch(const ji_graph *graph, ji_program *program, int batch) {
    ji_tensor *tokens = ji_tensor_new(JI_I64, JI_LIST(batch, LENGTH));
    require(tokens);
    int64_t *ids = ji_tensor_data(tokens);
    for (int64_t i = 0; i < ji_tensor_count(tokens); i++)
        ids[i] = (int64_t)(next_random() * VOCABULARY);

    ji_tensor *actual = NULL;
    ji_tensor *expected = NULL;
    int64_t earlier_launches = ji_counter_value(program, JI_COUNTER_LAUNCHES);
    require(ji_run(program, 1, &tokens, 1, &actual) == JI_OK);
    require(ji_reference_run(graph, 1, &tokens, 1, &expected) == JI_OK);

    double difference = largest_difference(actual, expected);
    bool ok = difference <= tolerance;
    printf("  batch %2d: %d kernels, within %.1e of the reference: %s\n", batch,
           (int)(ji_counter_value(program, JI_COUNTER_LAUNCHES) - earlier_launches), difference,
           ok ? "ok" : "MISMATCH");
    ji_tensor_free(tokens);
    ji_tensor_free(actual);
    ji_tensor_free(expected);
    return ok;
}

static bool check_program(ji_graph *graph) {
    static const int batches[] = {4, 1, 7, 16};
    ji_program *program = ji_compile(graph);
    require(program);
    bool ok = true;
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++)
        ok = check_batch(graph, program, batches[i]) && ok;
    printf("  compiles: %d, cache hits: %d, compile time: %.2f ms\n",
           (int)ji_counter_value(program, JI_COUNTER_COMPILES),
           (int)ji_counter_value(program, JI_COUNTER_CACHE_HITS),
           (double)ji_counter_value(program, JI_COUNTER_COMPILE_NS) / 1e6);
    ji_program_free(program);
    return ok;
}

int main(void) {
    ji_graph *graph = build_transformer();
    printf("A transformer of %d layers, %d heads and width %d, on %d tokens:\n", LAYERS, HEADS,
           WIDTH, LENGTH);
    bool ok = check_program(graph);
    printf("A second program from the same graph, which the cache can serve:\n");
    ok = check_program(graph) && ok;
    ji_graph_free(graph);
    return ok ? 0 : 1;
}
