/* Sorts the extents of a run's tensors, and sweeps over them. */
#include "runtime/apart.h"

#include <stdlib.h>

enum {
    FEW_PAIRS = 128, /* which are quicker to try */
    ON_STACK = 256
};

typedef struct claim {
    ji_extent extent;
    bool writes;
} claim;

ji_extent ji_room_of(const ji_tensor *output) {
    uintptr_t begin = (uintptr_t)output->data;
    uintptr_t bytes = (uintptr_t)(JI_MAX(output->capacity, 0) * ji_dtype_bytes(output->dtype));
    return bytes ? (ji_extent){begin, begin + bytes} : (ji_extent){0, 0};
}

static size_t list_claims(const ji_program *program, const ji_run_spec *run, claim *claims) {
    const ji_interface *ports = &program->ports;
    claim *next = claims;
    for (int32_t i = 0; i < run->input_count; i++)
        *next++ = (claim){ji_extent_of(run->inputs[i]), false};
    for (int32_t i = 0; i < ports->updates.count; i++)
        claims[ports->updates.items[i]].writes = true;
    for (int32_t i = 0; i < run->output_count; i++) {
        if (run->outputs[i])
            *next++ = (claim){ji_room_of(run->outputs[i]), true};
    }
    for (int32_t i = 0; i < ports->weights.count; i++) {
        const ji_tensor *weight = program->environment.weights[i];
        if (ports->weights.items[i].is_live && weight)
            *next++ = (claim){ji_extent_of(weight), false};
    }
    return (size_t)(next - claims);
}

static int compare_claims(const void *first, const void *second) {
    uintptr_t a = ((const claim *)first)->extent.begin;
    uintptr_t b = ((const claim *)second)->extent.begin;
    return (a > b) - (a < b);
}

static bool are_apart(const ji_program *program, const ji_run_spec *run, claim *claims) {
    size_t count = list_claims(program, run, claims);
    qsort(claims, count, sizeof *claims, compare_claims);
    uintptr_t used_until = 0;
    uintptr_t written_until = 0;
    for (const claim *c = claims; c < claims + count; c++) {
        if (c->extent.begin < (c->writes ? used_until : written_until))
            return false;
        used_until = JI_MAX(used_until, c->extent.end);
        written_until = c->writes ? c->extent.end : written_until;
    }
    return true;
}

bool ji_run_is_apart(const ji_program *program, const ji_run_spec *run) {
    size_t written = (size_t)program->ports.updates.count;
    for (int32_t i = 0; i < run->output_count; i++)
        written += run->outputs[i] != NULL;
    size_t arguments = (size_t)run->input_count + (size_t)run->output_count;
    if (written * arguments <= FEW_PAIRS)
        return false;
    size_t most = arguments;
    for (int32_t i = 0; i < program->ports.weights.count; i++)
        most += program->ports.weights.items[i].is_live;
    claim local[ON_STACK];
    claim *claims = most <= ON_STACK ? local : ji_allocate(most * sizeof *claims);
    bool apart = claims && are_apart(program, run, claims);
    if (claims != local)
        ji_release(claims);
    return apart;
}
