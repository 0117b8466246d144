/* Finding the variant whose guards a run's inputs pass, and asking for one when there is none. */
#include "runtime/forks.h"
#include "runtime/profile.h"

bool ji_variant_takes(const ji_variant *variant, const ji_request *r, ji_text *reason) {
    const char *refusal = variant->retired ? "a weight was bound with other strides" : NULL;
    if (r->is_large && variant->signature->assumes_small)
        refusal = "the sizes are too large for 32-bit indices";
    if (refusal && reason)
        ji_print(reason, "%s", refusal);
    return !refusal && ji_guards_hold(variant->signature, &r->program->ports, r->run->inputs,
                                      r->inputs_overlap, reason);
}

/* The link to the first variant that takes the request, or else the empty one at the end. */
static _Atomic(ji_variant *) *find_link(const ji_request *r, ji_variant **found) {
    _Atomic(ji_variant *) *link = &r->program->variants;
    while ((*found = *link) && !ji_variant_takes(*found, r, NULL))
        link = &(*found)->next;
    return link;
}

static ji_variant *dispatch(const ji_request *r) {
    ji_variant *variant = NULL;
    find_link(r, &variant);
    if (variant && variant->prepared)
        return variant;

    ji_start_compiling(r->program);
    _Atomic(ji_variant *) *link = find_link(r, &variant);
    if (!variant)
        *link = variant = r->program->origin->make_variant(r);
    if (variant && !variant->prepared)
        variant->prepared = ji_executable_prepare(variant->executable, r->run->stream) == JI_OK;
    variant = variant && variant->prepared ? variant : NULL;
    ji_stop_compiling(r->program);
    return variant;
}

static ji_status serve_once(const ji_request *r) {
    ji_variant *variant = dispatch(r);
    if (!variant)
        return ji_last_status();
    int64_t counts[JI_COUNTERS] = {0};
    ji_status status = ji_is_profiling() ? ji_execute_profiled(r, variant, counts)
                                         : ji_execute(variant->executable, r->run, NULL, counts);
    ji_add_counts(r->program, counts);
    return status;
}

ji_status ji_serve(const ji_request *r) {
    ji_status status = serve_once(r);
    if (status != JI_TOO_LARGE)
        return status;
    ji_request large = *r;
    large.is_large = true;
    status = serve_once(&large);
    return status == JI_TOO_LARGE ? ji_fail(JI_ERROR_SHAPE, "the sizes are too large") : status;
}
