/* Finding the variant whose guards a run's inputs pass, and making one when there is none. */
#include "program.h"

void ji_variant_free(ji_variant *variant) {
    ji_executable_close(variant->executable);
    ji_release(variant->signature);
    ji_release(variant->reason);
    ji_release(variant);
}

typedef struct request {
    ji_program *program;
    ji_tensor *const *inputs;
    bool inputs_overlap;
    ji_arena arena;
    ji_variant *made;
} request;

static bool passes(const request *r, const ji_variant *variant, ji_text *reason) {
    return !variant->retired && ji_guards_hold(variant->signature, r->program->graph, r->inputs,
                                               r->inputs_overlap, reason);
}

static ji_variant *find_variant(const request *r) {
    ji_variant *variant = r->program->variants;
    while (variant && !passes(r, variant, NULL))
        variant = variant->next;
    return variant;
}

/* Chooses the new variant's signature, and says why the latest one would not do. */
static void describe_variant(void *context) {
    request *r = context;
    const ji_variant *latest = NULL;
    const ji_signature *akin = NULL;
    int32_t akin_count = 0;
    for (const ji_variant *v = r->program->variants; v; v = v->next) {
        latest = v;
        if (!v->retired && ji_guards_are_akin(v->signature, r->inputs, r->inputs_overlap)) {
            akin = v->signature;
            akin_count++;
        }
    }
    ji_text reason = {.arena = &r->arena};
    if (!latest || latest->retired)
        ji_print(&reason, "%s", latest ? "a weight was bound with other strides" : "the first run");
    else
        passes(r, latest, &reason);
    if (latest && (r->program->settings.log_recompiles || r->program->settings.debug))
        ji_report("recompiling: %s", reason.data);
    r->made->reason = ji_copy_string(reason.data);
    r->made->signature =
        ji_guards_for(r->program->graph, r->inputs, r->inputs_overlap, akin_count, akin);
    if (!r->made->reason || !r->made->signature)
        ji_rethrow(&r->arena);
}

static ji_variant *add_variant(request *r) {
    r->made = ji_allocate_zeroed(sizeof *r->made);
    if (!r->made)
        return NULL;
    if (ji_try(&r->arena, describe_variant, r) == JI_OK)
        r->made->executable = ji_make_executable(r->program, r->made->signature);
    ji_arena_free(&r->arena);
    if (!r->made->executable) {
        ji_variant_free(r->made);
        return NULL;
    }
    _Atomic(ji_variant *) *link = &r->program->variants;
    while (*link)
        link = &(*link)->next;
    *link = r->made;
    return r->made;
}

ji_variant *ji_dispatch(ji_program *program, const ji_run_spec *run, bool inputs_overlap) {
    request r = {.program = program, .inputs = run->inputs, .inputs_overlap = inputs_overlap};
    ji_variant *variant = find_variant(&r);
    if (variant && variant->prepared)
        return variant;

    pthread_mutex_lock(&program->compiling);
    variant = find_variant(&r);
    variant = variant ? variant : add_variant(&r);
    if (variant && !variant->prepared)
        variant->prepared = ji_executable_prepare(variant->executable, run->stream) == JI_OK;
    variant = variant && variant->prepared ? variant : NULL;
    pthread_mutex_unlock(&program->compiling);
    return variant;
}
