/* Why kernels are apart. Where the fuser tried a pair it left its reason; for any other pair, this
 * says why it did not try. */
#include "debug/survey.h"
#include "runtime/program.h"

/* ---- Reasons */

static const char *why_alone(ji_form form) {
    switch (form) {
    case JI_FORM_CONTRACT:
        return "a matrix product or a convolution starts its own kernel, and takes in only the "
               "operands that are cheaper to compute again than to store";
    case JI_FORM_ATTENTION:
        return "attention starts its own kernel";
    case JI_FORM_SCAN:
        return "a scan has its own kernel";
    case JI_FORM_SORT:
        return "a sort has its own kernel";
    case JI_FORM_SCATTER:
        return "a scatter has its own kernel, since its writes may collide";
    case JI_FORM_BIND:
        return "the host reads a size from the data";
    case JI_FORM_EXTERN:
        return "a call to the host is no kernel";
    default:
        return NULL;
    }
}

static const char *find_refusal(const ji_survey *s, int32_t host, int32_t guest) {
    for (int32_t i = 0; i < s->l->refusals.count; i++) {
        ji_refusal refusal = s->l->refusals.items[i];
        if (refusal.host == s->kernels[host].kernel && refusal.guest == s->kernels[guest].kernel)
            return refusal.reason;
    }
    return NULL;
}

static bool feeds(const ji_survey *s, int32_t from, int32_t to) {
    for (int32_t i = 0; i < s->kernels[to].flows.count; i++) {
        if (s->kernels[to].flows.items[i].from == from)
            return true;
    }
    return false;
}

static bool read_alike(const ji_surveyed_kernel *a, const ji_surveyed_kernel *b) {
    for (int32_t i = 0; i < a->flows.count; i++) {
        for (int32_t j = 0; j < b->flows.count; j++) {
            if (a->flows.items[i].buffer == b->flows.items[j].buffer)
                return true;
        }
    }
    return false;
}

static const char *why_not_tried(const ji_survey *s, int32_t host, int32_t guest) {
    for (int32_t i = guest - 1; i > host; i--) {
        if (s->kernels[i].kernel->form == JI_FORM_BIND)
            return ji_format(s->l->arena, "between them, #%d reads a size from the data", i);
        if (feeds(s, i, guest))
            return ji_format(s->l->arena, "it needs the result of #%d, which comes later", i);
    }
    if (!feeds(s, host, guest) && !read_alike(&s->kernels[host], &s->kernels[guest]))
        return "they share no data";
    return "a later kernel touches the same data, and only the latest to do so is tried";
}

/* Why a kernel is not part of an earlier one. */
static const char *why_apart(const ji_survey *s, int32_t host, int32_t guest) {
    const ji_kernel *first = s->kernels[host].kernel;
    const ji_kernel *second = s->kernels[guest].kernel;
    if (!s->fuses)
        return "the setting 'fuse' is off";
    if (first->frozen != second->frozen)
        return "what reads only weights and constants is computed once, when they are bound";
    if (why_alone(second->form))
        return why_alone(second->form);
    bool contracts = first->form == JI_FORM_CONTRACT || first->form == JI_FORM_ATTENTION;
    if (contracts && second->form == JI_FORM_REDUCE)
        return "a reduction cannot join a product, which finishes its result tile by tile";
    if (!contracts && why_alone(first->form))
        return why_alone(first->form);
    const char *refusal = find_refusal(s, host, guest);
    return refusal ? refusal : why_not_tried(s, host, guest);
}

/* ---- The report */

static void print_kernel(ji_survey *s, int32_t place) {
    const ji_surveyed_kernel *k = &s->kernels[place];
    ji_print(&s->text, "%s%s: %s", k->title, k->kernel->frozen ? ", when weights are bound" : "",
             k->ops.count ? "" : "copy");
    for (int32_t i = 0; i < k->ops.count; i++)
        ji_print(&s->text, "%s%s", i ? ", " : "", ji_op_title(s, k->ops.items[i]));
    ji_print(&s->text, "\n");

    bool *is_near = JI_NEW(s->l->arena, bool, place);
    for (int32_t i = 0; i < s->l->refusals.count; i++) {
        ji_refusal refusal = s->l->refusals.items[i];
        for (int32_t host = 0; refusal.guest == k->kernel && host < place; host++)
            is_near[host] |= s->kernels[host].kernel == refusal.host;
    }
    for (int32_t host = 0; host < place; host++) {
        if (is_near[host] || feeds(s, host, place))
            ji_print(&s->text, "    not fused into #%d: %s\n", host, why_apart(s, host, place));
    }
}

static void print_report(ji_survey *s) {
    for (int32_t i = 0; i < s->count; i++)
        print_kernel(s, i);
    ji_print(&s->text, "%s", s->count ? "" : "There are no kernels.\n");
}

char *ji_program_fusion_report(ji_program *program, int32_t variant) {
    return ji_describe_variant(program, variant, print_report, NULL);
}

/* ---- The question about two values */

static ji_number_list kernels_with(const ji_survey *s, ji_value value) {
    ji_number_list places = {0};
    for (int32_t i = 0; i < s->count; i++) {
        if (ji_has_number(s->kernels[i].ops, value->id))
            JI_PUSH(s->l->arena, places, i);
    }
    return places;
}

static const char *why_nowhere(ji_value value) {
    if (ji_ops[value->op].op_class == JI_CLASS_BUFFER || value->op == JI_OP_LITERAL)
        return "it is data, not a computation";
    return "it is unused, needs no work, or repeats the work of an earlier op";
}

/* An op may be in several kernels. The pair to explain is one that data flows through, if any. */
static int64_t remoteness(const ji_survey *s, int32_t a, int32_t b) {
    int32_t first = JI_MIN(a, b);
    int32_t second = JI_MAX(a, b);
    return second - first + (a == b || feeds(s, first, second) ? 0 : (int64_t)s->count);
}

static void print_answer(ji_survey *s) {
    const ji_value *values = s->question;
    ji_number_list homes[] = {kernels_with(s, values[0]), kernels_with(s, values[1])};
    for (int32_t i = 0; i < JI_COUNT(homes); i++) {
        if (!homes[i].count) {
            ji_print(&s->text, "%s is in no kernel: %s", ji_op_title(s, values[i]->id),
                     why_nowhere(values[i]));
            return;
        }
    }
    int32_t best[] = {homes[0].items[0], homes[1].items[0]};
    for (int32_t i = 0; i < homes[0].count; i++) {
        for (int32_t j = 0; j < homes[1].count; j++) {
            if (remoteness(s, homes[0].items[i], homes[1].items[j]) <
                remoteness(s, best[0], best[1])) {
                best[0] = homes[0].items[i];
                best[1] = homes[1].items[j];
            }
        }
    }
    if (best[0] == best[1])
        return;
    bool later = best[1] > best[0];
    ji_print(&s->text, "%s, in #%d, is not fused into %s, in #%d: %s",
             ji_op_title(s, values[later]->id), best[later], ji_op_title(s, values[!later]->id),
             best[!later], why_apart(s, best[!later], best[later]));
}

char *ji_program_why_not_fused(ji_program *program, int32_t variant, ji_value a, ji_value b) {
    const ji_graph *graph = program ? program->graph : NULL;
    if (graph && (!a || !b || a->graph != graph || b->graph != graph)) {
        ji_fail(JI_ERROR_ARGUMENT, "both values must be of the graph that the program was made of");
        return NULL;
    }
    return ji_describe_variant(program, variant, print_answer, (ji_value[]){a, b});
}
