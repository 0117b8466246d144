/* Programs that are made from a graph, and compile a variant whenever a run needs one. */
#include "jit.h"

#include <string.h>

#include "repro/watch.h"

/* The `source` of such a program. */
typedef struct jit_state {
    atomic_bool is_general;
    atomic_int repro_count;
} jit_state;

static const ji_origin from_graph;
static const ji_origin from_graph_watched;

/* NULL for a program that comes from a package. */
static jit_state *state_of(const ji_program *program) {
    bool is_jit = program->origin == &from_graph || program->origin == &from_graph_watched;
    return is_jit ? program->source : NULL;
}

/* ---- Variants */

static ji_signature *next_signature(const ji_request *r) {
    const ji_program *program = r->program;
    const ji_signature *akin = NULL;
    int32_t akin_count = state_of(program) && state_of(program)->is_general ? 2 : 0;
    for (const ji_variant *v = program->variants; v; v = v->next) {
        if (!v->retired && ji_guards_are_akin(v->signature, r->run->inputs, r->inputs_overlap)) {
            akin = v->signature;
            akin_count++;
        }
    }
    ji_signature *signature =
        ji_guards_for(&program->ports, r->run->inputs, r->inputs_overlap, akin_count, akin);
    if (signature)
        signature->assumes_small = program->environment.device && !r->is_large;
    return signature;
}

ji_signature *ji_signature_for(const ji_request *request) {
    const ji_variant *v = request->program->variants;
    while (v && !ji_variant_takes(v, request, NULL))
        v = v->next;
    if (!v)
        return next_signature(request);
    size_t bytes = sizeof *v->signature + v->signature->count * sizeof(ji_input_guard);
    ji_signature *copy = ji_allocate(bytes);
    return copy ? memcpy(copy, v->signature, bytes) : NULL;
}

ji_status ji_program_generalize(ji_program *program) {
    if (!program || !state_of(program))
        return ji_fail(JI_ERROR_ARGUMENT, "only a program from ji_compile can be generalised");
    state_of(program)->is_general = true;
    return JI_OK;
}

typedef struct new_variant {
    const ji_request *request;
    ji_arena arena;
    ji_variant *made;
} new_variant;

/* Chooses the new variant's signature, and says why the latest one would not do. */
static void describe_variant(void *context) {
    new_variant *n = context;
    const ji_request *r = n->request;
    const ji_program *program = r->program;
    const ji_variant *latest = program->variants;
    while (latest && latest->next)
        latest = latest->next;
    ji_text reason = {.arena = &n->arena};
    if (latest)
        ji_variant_takes(latest, r, &reason);
    else
        ji_print(&reason, "the first run");
    if (latest && (program->settings.log_recompiles || program->settings.debug))
        ji_report("recompiling: %s", reason.data);
    n->made->reason = ji_copy_string(reason.data);
    n->made->signature = next_signature(r);
    if (!n->made->reason || !n->made->signature)
        ji_rethrow(&n->arena);
}

ji_job ji_job_of(const ji_program *program, const ji_signature *signature) {
    return (ji_job){program->graph, signature, program->environment.weights, &program->settings,
                    program->environment.backend};
}

static ji_executable *compile_counting(ji_program *program, const ji_signature *signature) {
    int64_t start_ns = ji_clock_ns();
    ji_job job = ji_job_of(program, signature);
    bool was_cached = false;
    ji_executable *e = ji_make_executable(&job, &program->environment, &was_cached);
    int64_t counts[JI_COUNTERS] = {[JI_COUNTER_COMPILE_NS] = ji_clock_ns() - start_ns};
    counts[was_cached ? JI_COUNTER_CACHE_HITS : JI_COUNTER_COMPILES] = e != NULL;
    counts[JI_COUNTER_KERNELS] = e ? e->kernel_count : 0;
    ji_add_counts(program, counts);
    return e;
}

static ji_variant *compile_variant(const ji_request *request) {
    new_variant n = {.request = request, .made = ji_allocate_zeroed(sizeof *n.made)};
    if (!n.made)
        return NULL;
    if (ji_try(&n.arena, describe_variant, &n) == JI_OK)
        n.made->executable = compile_counting(request->program, n.made->signature);
    ji_arena_free(&n.arena);
    if (n.made->executable)
        return n.made;
    ji_variant_free(n.made);
    return NULL;
}

/* ---- Programs */

static void take_graph(void *context) {
    ji_program *program = context;
    ji_arena *arena = &program->arena;
    const ji_graph *g = program->graph;
    program->source = JI_NEW(arena, jit_state, 1);
    ji_interface_of_graph(arena, g, &program->ports);
    ji_tensor **weights = JI_NEW(arena, ji_tensor *, g->weights.count);
    for (int32_t i = 0; i < g->weights.count; i++)
        weights[i] = g->weights.items[i]->tensor;
    JI_ARRAY(ji_tensor *) constants = {0};
    for (int32_t id = 0; id < g->nodes.count; id++) {
        if (g->nodes.items[id]->op == JI_OP_CONSTANT)
            JI_PUSH(arena, constants, g->nodes.items[id]->tensor);
    }
    if (ji_program_take_data(program, weights, constants.count, constants.items) != JI_OK)
        ji_rethrow(arena);
}

static void release_graph(ji_program *program) {
    ji_graph_free(program->graph);
}

static const ji_origin from_graph = {.make_variant = compile_variant, .release = release_graph};

static ji_status watch(const ji_request *request) {
    return ji_watch_run(request, &state_of(request->program)->repro_count);
}

static void release_watched(ji_program *program) {
    ji_remove_spares(program);
    release_graph(program);
}

static const ji_origin from_graph_watched = {
    .make_variant = compile_variant, .watch = watch, .release = release_watched};

ji_program *ji_compile_with(ji_graph *graph, const ji_settings *settings) {
    if (ji_graph_status(graph) != JI_OK)
        return NULL;
    ji_program *program = ji_program_new(&from_graph, settings);
    if (!program)
        return NULL;
    if (program->settings.repro != JI_REPRO_OFF)
        program->origin = &from_graph_watched;
    program->graph = ji_graph_retain(graph);
    if (ji_try(&program->arena, take_graph, program) != JI_OK) {
        ji_program_free(program);
        return NULL;
    }
    graph->sealed = true;
    return program;
}

ji_program *ji_compile(ji_graph *graph) {
    return ji_compile_with(graph, NULL);
}
