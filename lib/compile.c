/* The pipeline: from a graph and a signature to an executable, by way of the cache. */
#include "compile.h"

#include <stdio.h>
#include <string.h>

#include "backends.h"
#include "base/size_limit.h"
#include "cache/cache.h"
#include "codegen/formula.h"
#include "debug/dump.h"
#include "ir/lower.h"
#include "sched/sched.h"

typedef struct compilation {
    ji_job job;
    ji_graph *typed;
    ji_graph *primitive; /* its arena serves every stage */
    ji_digest key;
    bool uses_cache;
    ji_loops *loops;
    ji_plan *plan;
} compilation;

static void check(const compilation *c, ji_status status) {
    if (status != JI_OK)
        ji_rethrow(&c->primitive->arena);
}

static void check_backend(const compilation *c, ji_status status) {
    check(c, ji_backend_status(c->job.backend, status));
}

static void find_key(void *context) {
    compilation *c = context;
    c->key = ji_key_of(&c->primitive->arena, &c->job);
}

/* ---- The stages */

/* Runs `print`, which writes to `text`, only if the settings ask for dumps. */
#define DUMP(c, stage, print)                                                                      \
    do {                                                                                           \
        ji_text text = {.arena = &(c)->primitive->arena};                                          \
        if ((c)->job.settings->dump[0]) {                                                          \
            print;                                                                                 \
            ji_dump((c)->job.settings->dump, (c)->key, stage, &text);                              \
        }                                                                                          \
    } while (0)

static void verify_loops(const compilation *c, ji_loops *l) {
    if (c->job.settings->verify)
        ji_verify_loops(l);
}

static ji_loops *make_kernels(compilation *c) {
    DUMP(c, "1-recorded.txt", ji_print_graph(&text, c->job.graph, true));
    DUMP(c, "2-guards.txt", ji_print_signature(&text, c->job.signature));

    c->typed = ji_specialize(c->job.graph, c->job.signature, c->job.weights);
    check(c, c->typed ? JI_OK : ji_last_status());
    DUMP(c, "3-specialized.txt", ji_print_graph(&text, c->typed, true));

    const ji_overrides *overrides =
        ji_read_overrides(&c->primitive->arena, c->job.settings->overrides, c->job.backend->name);
    uint64_t features = c->job.backend->features | ji_overrides_features(overrides);
    check(c, ji_decompose(c->typed, c->primitive, features));
    DUMP(c, "4-decomposed.txt", ji_print_graph(&text, c->primitive, true));
    check(c, c->job.settings->verify ? ji_verify_decomposed(c->primitive) : JI_OK);

    ji_loops *l = c->loops =
        ji_lower(c->primitive, c->job.signature, c->job.settings->fuse, features, overrides);
    DUMP(c, "5-loops.txt", ji_print_loops(&text, l));
    verify_loops(c, l);

    if (c->job.settings->fuse)
        ji_fuse(l, c->job.backend, c->job.settings);
    ji_prune(l);
    DUMP(c, "6-fused.txt", ji_print_loops(&text, l));
    verify_loops(c, l);
    return l;
}

typedef struct binary {
    compilation *c;
    const void *data;
    size_t bytes;
} binary;

static void copy_binary(void *context) {
    const binary *b = context;
    ji_arena *arena = &b->c->primitive->arena;
    if (b->bytes > INT32_MAX)
        ji_throw(arena, JI_ERROR_COMPILE, "the compiled code is larger than 2 GiB");
    b->c->plan->binary.items = ji_arena_copy(arena, b->data, b->bytes, 1);
    b->c->plan->binary.count = (int32_t)b->bytes;
}

/* A backend calls this, so it must return and not unwind. */
static ji_status keep_binary(void *keeper, const void *data, size_t bytes) {
    compilation *c = keeper;
    return ji_try(&c->primitive->arena, copy_binary, &(binary){c, data, bytes});
}

static void show_source(const ji_settings *settings, const char *source) {
    if (settings->debug)
        ji_report("generated kernels:\n%s", source);
}

static void make_plan(void *context) {
    compilation *c = context;
    ji_module module = {.l = make_kernels(c), .source = {.arena = &c->primitive->arena}};
    module.assumes_small = c->job.signature->assumes_small;

    ji_generate(&module, c->job.backend, c->job.settings);
    ji_text_add(&module.source, "", 0);
    DUMP(c, "7-source.c", text = module.source);
    show_source(c->job.settings, module.source.data);

    c->plan = ji_build_plan(&module);
    c->plan->source.items = module.source.data;
    c->plan->source.count = (int32_t)module.source.length + 1;
    DUMP(c, "8-plan.txt", ji_print_plan(&text, c->plan));

    if (module.tasks.count)
        check_backend(c,
                      c->job.backend->compile(c->job.settings, module.source.data, keep_binary, c));
}

/* ---- Entry points */

/* Every compile has a key, which also names its dumps. */
static ji_status start(compilation *c, const ji_job *job) {
    *c = (compilation){.job = *job, .primitive = ji_graph_new()};
    return c->primitive ? ji_try(&c->primitive->arena, find_key, c) : ji_last_status();
}

static void finish(const compilation *c) {
    ji_graph_free(c->primitive);
    ji_graph_free(c->typed);
}

/* Generated code that fails to compile or to load most likely does so for the user's part of it. */
static void blame_formulas(const compilation *c) {
    if (c->loops && ji_last_status() == JI_ERROR_COMPILE)
        ji_blame_formulas(c->loops->formulas.count, c->loops->formulas.items);
}

static void *pack_plan(compilation *c, size_t *bytes) {
    bool made = ji_try(&c->primitive->arena, make_plan, c) == JI_OK;
    if (!made)
        blame_formulas(c);
    return made ? ji_plan_pack(c->plan, bytes) : NULL;
}

void *ji_compile_plan(const ji_job *job, size_t *bytes) {
    compilation c;
    void *block = start(&c, job) == JI_OK ? pack_plan(&c, bytes) : NULL;
    finish(&c);
    return block;
}

typedef struct visitor {
    compilation c;
    void (*visit)(ji_loops *l, void *context);
    void *context;
} visitor;

static void visit_kernels(void *context) {
    visitor *v = context;
    v->visit(make_kernels(&v->c), v->context);
}

ji_status ji_visit_kernels(const ji_job *job, void (*visit)(ji_loops *l, void *context),
                           void *context) {
    visitor v = {.visit = visit, .context = context};
    ji_status status = start(&v.c, job);
    if (status == JI_OK)
        status = ji_try(&v.c.primitive->arena, visit_kernels, &v);
    finish(&v.c);
    return status;
}

static ji_executable *load_cached(const compilation *c, const ji_environment *environment) {
    const ji_settings *settings = c->job.settings;
    size_t bytes = 0;
    void *block =
        c->uses_cache && !settings->dump[0] ? ji_cache_get(settings, c->key, &bytes) : NULL;
    ji_executable *e = block ? ji_executable_open(environment, block, bytes) : NULL;
    if (e)
        show_source(settings, e->plan.source.items);
    return e;
}

/* The label is for people who list the cache. */
static void store(const compilation *c, const void *block, size_t bytes) {
    const ji_graph *g = c->job.graph;
    char label[160];
    snprintf(label, sizeof label, "%s: %.40s%s -> %.40s%s, %d nodes", c->job.backend->name,
             g->inputs.count ? g->inputs.items[0]->name : "()", g->inputs.count > 1 ? " ..." : "",
             g->outputs.count ? g->outputs.items[0]->name : "()",
             g->outputs.count > 1 ? " ..." : "", g->nodes.count);
    ji_cache_put_labelled(c->job.settings, c->key, label, block, bytes);
}

static ji_executable *compile_anew(compilation *c, const ji_environment *environment) {
    size_t bytes = 0;
    void *block = pack_plan(c, &bytes);
    ji_executable *e = block ? ji_executable_open(environment, block, bytes) : NULL;
    if (e && c->uses_cache)
        store(c, block, bytes);
    if (!e && block)
        blame_formulas(c);
    return e;
}

ji_executable *ji_make_executable(const ji_job *job, const ji_environment *environment,
                                  bool *was_cached) {
    compilation c;
    ji_executable *e = NULL;
    bool holds_signal = ji_hold_size_signal(); /* compilers write files, if only in memory */
    if (start(&c, job) == JI_OK) {
        c.uses_cache = job->settings->cache && ji_key_is_complete(job);
        e = load_cached(&c, environment);
        *was_cached = e != NULL;
        e = e ? e : compile_anew(&c, environment);
    }
    finish(&c);
    ji_drop_size_signal(holds_signal);
    return e;
}
