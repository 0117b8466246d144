/* What is done with a graph that a reader accepts. No code is compiled, so the C of an `expression`
 * is only ever text. */
#include <string.h>

#include "backend_cpu/backend.h"
#include "backend_cpu/toolchain.h"
#include "backend_cuda/backend.h"
#include "compile.h"
#include "runtime/guards.h"
#include "target.h"
#include "tensor/tensor.h"

enum {
    MOST_NODES = 200 /* to generate code for: more would slow the search, and find nothing new */
};

static void read_back(const ji_graph *g) {
    char *text = ji_graph_to_text(g);
    ji_graph *copy = fuzz_must(text != NULL) ? ji_graph_from_text(text) : NULL;
    if (fuzz_must(copy != NULL))
        FUZZ_CHECK(copy->inputs.count == g->inputs.count &&
                   copy->outputs.count == g->outputs.count);
    ji_graph_free(copy);
    ji_text_free(text);
}

/* ---- Generating code */

static ji_status identify_nothing(JI_UNUSED const ji_settings *settings, JI_UNUSED char *text,
                                  JI_UNUSED size_t capacity) {
    return JI_OK;
}

static ji_status compile_nothing(JI_UNUSED const ji_settings *settings,
                                 JI_UNUSED const char *source, JI_UNUSED ji_keep_binary *keep,
                                 JI_UNUSED void *keeper) {
    return JI_OK;
}

typedef struct generation {
    ji_arena arena;
    const ji_graph *g;
    ji_signature *signature;
} generation;

/* What the graph leaves to be traced is a matrix of f32. */
static ji_signature *signature_of(ji_arena *arena, const ji_graph *g) {
    ji_interface ports = {0};
    ji_interface_of_graph(arena, g, &ports);
    for (int32_t i = 0; i < ports.inputs.count; i++) {
        ji_input_port *port = &ports.inputs.items[i];
        port->dtype = port->dtype == JI_ANY_DTYPE ? JI_F32 : port->dtype;
        port->rank = port->rank < 0 ? 2 : port->rank;
    }
    return ji_guards_for_declared(&ports);
}

/* With types and strides, but no data. */
static ji_tensor **describe_weights(ji_arena *arena, const ji_graph *g) {
    ji_tensor **weights = JI_NEW(arena, ji_tensor *, g->weights.count);
    for (int32_t i = 0; i < g->weights.count; i++) {
        ji_value node = g->weights.items[i];
        ji_tensor *weight = weights[i] = JI_NEW(arena, ji_tensor, 1);
        ji_tensor *described = ji_tensor_describe(node->dtype, node->rank, node->shape);
        if (!described)
            ji_rethrow(arena);
        memcpy(weight, described, sizeof *weight);
        ji_tensor_free(described);
    }
    return weights;
}

static void generate(void *context) {
    generation *job = context;
    const ji_graph *g = job->g;
    ji_settings settings = {.fuse = true, .verify = true, .winograd = true, .cuda_arch = 90};
    ji_tensor **weights = describe_weights(&job->arena, g);
    job->signature = signature_of(&job->arena, g);
    if (!job->signature)
        ji_rethrow(&job->arena);
    ji_backend backend = g->exprs.nodes.count % 3 == 1 ? ji_backend_cuda : ji_backend_cpu;
    backend.identify = identify_nothing;
    backend.compile = compile_nothing;
    size_t bytes = 0;
    void *plan =
        ji_compile_plan(&(ji_job){g, job->signature, weights, &settings, &backend}, &bytes);
    if (!plan)
        ji_rethrow(&job->arena);
    ji_release(plan);
}

void fuzz_use_graph(ji_graph *g) {
    if (!fuzz_accepted(g != NULL))
        return;
    read_back(g);
    generation job = {.g = g};
    if (g->nodes.count <= MOST_NODES)
        fuzz_accepted(ji_try(&job.arena, generate, &job) == JI_OK);
    ji_release(job.signature);
    ji_arena_free(&job.arena);
    ji_graph_free(g);
}
