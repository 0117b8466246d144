/* Scheduling a variant again, to say what is in its kernels. A plan does not keep that. */
#include "debug/survey.h"

#include "base/printable.h"
#include "jit.h"

bool ji_has_number(ji_number_list list, int32_t number) {
    for (int32_t i = 0; i < list.count; i++) {
        if (list.items[i] == number)
            return true;
    }
    return false;
}

const char *ji_op_title(const ji_survey *s, int32_t id) {
    ji_value node = s->recorded->nodes.items[id];
    const char *title = ji_format(s->l->arena, "%%%d %s", id, ji_ops[node->op].name);
    if (!node->name)
        return title;
    return ji_format(s->l->arena, "%s \"%s\"", title, ji_printable(s->l->arena, node->name));
}

/* ---- Kernels */

static void find_ops(ji_survey *s, ji_surveyed_kernel *k) {
    ji_value_list origins = ji_kernel_origins(s->l, k->kernel);
    for (int32_t i = 0; i < origins.count; i++)
        JI_PUSH(s->l->arena, k->ops, origins.items[i]->origin_id);
}

static void add_flows(ji_survey *s, ji_surveyed_kernel *k, const ji_buffer *buffer, bool reads) {
    for (int32_t i = 0; i < k->flows.count; i++) {
        if (k->flows.items[i].buffer == buffer)
            return;
    }
    ji_number_list writers = s->writers[buffer->id];
    for (int32_t i = 0; i < writers.count; i++)
        JI_PUSH(s->l->arena, k->flows, (ji_flow){buffer, writers.items[i]});
    if (!writers.count && reads)
        JI_PUSH(s->l->arena, k->flows, (ji_flow){buffer, -1});
}

static void note_write(ji_survey *s, const ji_buffer *buffer, int32_t place, bool disjoint) {
    ji_number_list *writers = &s->writers[buffer->id];
    if (!disjoint)
        writers->count = 0;
    if (!ji_has_number(*writers, place))
        JI_PUSH(s->l->arena, *writers, place);
}

static void find_flows(ji_survey *s, int32_t place) {
    ji_surveyed_kernel *surveyed = &s->kernels[place];
    const ji_kernel *k = surveyed->kernel;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (k->scalars.items[i]->kind == JI_SCALAR_LOAD)
            add_flows(s, surveyed, k->scalars.items[i]->buffer, true);
    }
    for (int32_t i = 0; i < k->arguments.count; i++)
        add_flows(s, surveyed, k->arguments.items[i], true);
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (!k->stores.items[i].disjoint)
            add_flows(s, surveyed, k->stores.items[i].buffer, false);
    }
    for (int32_t i = 0; i < k->stores.count; i++)
        note_write(s, k->stores.items[i].buffer, place, k->stores.items[i].disjoint);
    for (int32_t i = 0; i < k->results.count; i++)
        note_write(s, k->results.items[i], place, false);
}

/* A kernel's title has the names that profiles and the source know its launches by. */
static void add_names(ji_survey *s, const ji_plan *plan) {
    for (int32_t i = 0; plan && i < plan->steps.count; i++) {
        const ji_step *step = &plan->steps.items[i];
        if (step->kind != JI_STEP_LAUNCH || step->kernel < 0 || step->kernel >= s->count)
            continue;
        const char **title = &s->kernels[step->kernel].title;
        *title = ji_format(s->l->arena, "%s %s", *title,
                           ji_printable(s->l->arena, plan->strings.items + step->text));
    }
}

typedef struct inquiry {
    ji_survey survey;
    const ji_plan *plan; /* NULL before the first run */
    void (*describe)(ji_survey *s);
    char *answer;
} inquiry;

static void survey_kernels(ji_loops *l, void *context) {
    inquiry *q = context;
    ji_survey *s = &q->survey;
    s->l = l;
    s->text.arena = l->arena;
    s->count = l->kernels.count;
    s->kernels = JI_NEW(l->arena, ji_surveyed_kernel, s->count);
    s->writers = JI_NEW(l->arena, ji_number_list, l->buffers.count);
    for (int32_t i = 0; i < s->count; i++) {
        s->kernels[i].kernel = l->kernels.items[i];
        s->kernels[i].title = ji_format(l->arena, "#%d", i);
        find_ops(s, &s->kernels[i]);
        find_flows(s, i);
    }
    add_names(s, q->plan);
    q->describe(s);
    q->answer = ji_copy_string(ji_text_string(&s->text));
}

/* ---- Choosing the variant */

typedef struct guess {
    const ji_interface *ports;
    ji_arena arena;
    ji_signature *signature;
} guess;

/* The guards that a first run with contiguous inputs would get. Declared sizes are not in them. */
static void guess_signature(void *context) {
    guess *g = context;
    int32_t count = g->ports->inputs.count;
    ji_tensor **inputs = JI_NEW(&g->arena, ji_tensor *, count);
    for (int32_t i = 0; i < count; i++) {
        const ji_input_port *port = &g->ports->inputs.items[i];
        if (port->dtype == JI_ANY_DTYPE || port->rank < 0 || port->traced_axes)
            ji_throw(&g->arena, JI_ERROR_ARGUMENT,
                     "the type of input \"%s\" is traced, so the program must run first",
                     port->name);
        inputs[i] = JI_NEW(&g->arena, ji_tensor, 1);
        inputs[i]->dtype = port->dtype;
        inputs[i]->rank = port->rank; /* it is empty, and so counts as contiguous */
    }
    g->signature = ji_guards_for(g->ports, inputs, false, 0, NULL);
}

static void inquire(ji_program *program, const ji_signature *signature, inquiry *q) {
    ji_job job = ji_job_of(program, signature);
    ji_visit_kernels(&job, survey_kernels, q);
}

static void inquire_ahead(ji_program *program, inquiry *q) {
    guess g = {.ports = &program->ports};
    if (ji_try(&g.arena, guess_signature, &g) == JI_OK && g.signature)
        inquire(program, g.signature, q);
    ji_release(g.signature);
    ji_arena_free(&g.arena);
}

static void inquire_of_variant(ji_program *program, int32_t index, inquiry *q) {
    const ji_variant *variant = index >= 0 ? program->variants : NULL;
    for (int32_t i = 0; variant && i < index; i++)
        variant = variant->next;
    if (!variant) {
        ji_fail(JI_ERROR_ARGUMENT, "the program has no variant %d", index);
    } else if (variant->retired) {
        ji_fail(JI_ERROR_ARGUMENT, "variant %d was for strides that a weight no longer has", index);
    } else {
        q->plan = &variant->executable->plan;
        inquire(program, variant->signature, q);
    }
}

char *ji_describe_variant(ji_program *program, int32_t variant, void (*describe)(ji_survey *s),
                          const void *question) {
    if (!program || !program->graph) {
        ji_fail(program ? JI_ERROR_UNSUPPORTED : JI_ERROR_ARGUMENT, "the program %s",
                program ? "came from a package: compile the package's graph to see its kernels"
                        : "is NULL");
        return NULL;
    }
    inquiry q = {.describe = describe};
    q.survey = (ji_survey){
        .recorded = program->graph, .fuses = program->settings.fuse, .question = question};
    ji_share share;
    ji_binding_share(&program->binding, &share);
    int32_t count = ji_program_variant_count(program);
    if (variant == -1 && count == 0)
        inquire_ahead(program, &q);
    else
        inquire_of_variant(program, variant == -1 ? count - 1 : variant, &q);
    ji_binding_unshare(&share);
    return q.answer;
}
