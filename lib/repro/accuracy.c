/* Deciding whether a run is further from the reference than rounding explains.
 *
 * No fixed tolerance suits both a deep bf16 model and one f32 op. So the reference is run again
 * with noise in place of rounding errors, and the run may be as far off as those samples are.
 * More samples can only excuse more, so they are drawn until the run is excused, or is so far
 * beyond them that further ones would not help. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "reference/reference.h"
#include "repro/repro.h"

enum {
    MOST_SAMPLES = 20, /* a near tie goes the other way in about half of them */
    MARGIN = 2,
    EXPONENTS = 2 * DBL_MAX_EXP + DBL_MANT_DIG
};

/* What a node's value comes from. */
enum {
    AFTER_JUMP = 1, /* an op that may turn a rounding error into a large one */
    AFTER_HOST = 2, /* a function that the reference cannot call */
};

/* How far one tensor is from the expected one. */
typedef struct distance {
    double absolute; /* the most, over the elements */
    double relative;
    double overall; /* the root of the sum of the squares */
    int64_t unlike; /* integers that differ, and floats that do where one is not finite */
    bool is_misshapen;
    int64_t absolute_place; /* where each is the most */
    int64_t relative_place;
} distance;

/* An output or an updated input. Its tensors are contiguous, and on the CPU. */
typedef struct result {
    ji_value sink;
    int32_t history;
    ji_tensor *actual;
    ji_tensor *expected;
    ji_tensor *sample;
    double small; /* a quarter of the expected elements, not counting zeros, are below this */
    distance error;
    distance noise; /* the most over the samples */

    /* The elements that are unlike in the run, and so far in no sample. */
    bool *is_suspect;
    int64_t suspects;
} result;

typedef struct trial {
    ji_arena arena;
    ji_repro *repro;
    const ji_run_spec *run;
    ji_status status; /* of the run */
    const char *message;
    JI_ARRAY(result) results;
    ji_tensor **outputs;
    bool calls_host;
} trial;

/* ---- What each result depends on */

static bool jumps(ji_value node) {
    bool reads_rounded = false;
    for (int32_t i = 0; i < node->input_count; i++) {
        ji_value x = node->inputs[i];
        reads_rounded |= x && ji_is_counted(x) && (!x->typed || ji_dtype_is_float(x->dtype));
    }
    const ji_op_info *info = &ji_ops[node->op];
    bool steps = info->op_class == JI_CLASS_POINTWISE &&
                 (info->typing == JI_TYPING_ROUNDING || info->typing == JI_TYPING_DIVISION);
    switch (node->op) {
    case JI_OP_SIGN:
    case JI_OP_COPYSIGN:
    case JI_OP_ATAN2:
    case JI_OP_BITCAST:
    case JI_OP_GRID_SAMPLE:
    case JI_OP_EXPRESSION:
    case JI_OP_EXTERN:
        return reads_rounded;
    default:
        return reads_rounded && (steps || !ji_dtype_is_float(node->dtype));
    }
}

/* A size that comes from data may reach any later node. */
static int32_t *trace_histories(trial *t) {
    const ji_graph *g = t->repro->graph;
    int32_t *histories = JI_NEW(&t->arena, int32_t, g->nodes.count);
    int32_t of_sizes = 0;
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        t->calls_host |= ji_needs_host(node);
        histories[id] = of_sizes | (jumps(node) ? AFTER_JUMP : 0);
        histories[id] |= ji_needs_host(node) ? AFTER_HOST : 0;
        for (int32_t i = 0; i < node->input_count; i++)
            histories[id] |= node->inputs[i] ? histories[node->inputs[i]->id] : 0;
        if (node->op == JI_OP_ITEM || node->op == JI_OP_NONZERO)
            of_sizes = histories[id];
    }
    return histories;
}

static void list_results(trial *t) {
    const ji_graph *g = t->repro->graph;
    const int32_t *histories = trace_histories(t);
    t->outputs = JI_NEW(&t->arena, ji_tensor *, g->outputs.count);
    for (int32_t i = 0; i < g->outputs.count + g->updates.count; i++) {
        ji_value sink =
            i < g->outputs.count ? g->outputs.items[i] : g->updates.items[i - g->outputs.count];
        JI_PUSH(&t->arena, t->results, (result){.sink = sink, .history = histories[sink->id]});
    }
}

/* ---- Tensors */

static ji_tensor *tensor_of(const trial *t, int32_t index, ji_tensor *const *inputs,
                            ji_tensor *const *outputs) {
    const ji_graph *g = t->repro->graph;
    if (index < g->outputs.count)
        return outputs[index];
    int32_t input = 0;
    while (g->inputs.items[input] != t->results.items[index].sink->inputs[0])
        input++;
    return inputs[input];
}

static ji_tensor *plain_copy(ji_tensor *tensor, void *stream) {
    if (!tensor->backend && ji_tensor_is_contiguous(tensor))
        return ji_tensor_retain(tensor);
    return ji_tensor_to(tensor, "cpu", 0, stream);
}

/* Gives each result a sample. Returns false if the reference finds fault with the data. */
static bool draw_samples(trial *t, uint64_t seed) {
    const ji_graph *g = t->repro->graph;
    const ji_settings *settings = &t->repro->settings;
    ji_repro *copy = ji_repro_move(t->repro, NULL, NULL);
    if (!copy)
        ji_rethrow(&t->arena);
    ji_status status = ji_interpret(&(ji_interpretation){
        .graph = g,
        .inputs = copy->tensors,
        .weights = copy->tensors + g->inputs.count,
        .outputs = t->outputs,
        .stand_ins = JI_STAND_IN_FOR_HOST,
        .noise = {seed, settings->tf32 && strcmp(settings->device, "cpu") != 0},
    });
    for (int32_t i = 0; status == JI_OK && i < t->results.count; i++) {
        result *r = &t->results.items[i];
        ji_tensor_free(r->sample);
        r->sample = plain_copy(tensor_of(t, i, copy->tensors, t->outputs), NULL);
        status = r->sample ? JI_OK : ji_last_status();
    }
    for (int32_t i = 0; i < g->outputs.count; i++) {
        ji_tensor_free(t->outputs[i]);
        t->outputs[i] = NULL;
    }
    ji_repro_free(copy);
    if (status != JI_OK && status != JI_ERROR_INDEX && status != JI_ERROR_ARITHMETIC &&
        status != JI_ERROR_SHAPE)
        ji_throw(&t->arena, status, "the reference could not check the run: %s", ji_last_error());
    return status == JI_OK;
}

/* ---- Distances */

static ji_element element_of(const ji_tensor *tensor, int64_t width, int64_t i) {
    return ji_element_load((const char *)tensor->data + i * width, tensor->dtype);
}

static double lower_quartile(trial *t, const ji_tensor *tensor) {
    int64_t *counts = JI_NEW(&t->arena, int64_t, EXPONENTS);
    int32_t bias = EXPONENTS - DBL_MAX_EXP;
    int64_t width = ji_dtype_bytes(tensor->dtype);
    int64_t total = 0;
    for (int64_t i = 0, count = ji_tensor_count(tensor); i < count; i++) {
        double value = element_of(tensor, width, i).real;
        if (isfinite(value) && value != 0) {
            counts[ilogb(value) + bias]++;
            total++;
        }
    }
    int32_t exponent = 0;
    for (int64_t below = counts[0]; 4 * below < total;)
        below += counts[++exponent];
    return total ? ldexp(1, exponent - bias) : 1;
}

/* What storing a value can do to it. */
static double last_rounding(ji_dtype dtype, double value) {
    switch (dtype) {
    case JI_BF16:
        return fabs(value) * 0x1p-7 + FLT_MIN;
    case JI_F16:
        return fabs(value) * 0x1p-10 + 0x1p-24;
    case JI_F32:
        return fabs(value) * FLT_EPSILON + FLT_MIN;
    default:
        return fabs(value) * DBL_EPSILON + DBL_MIN;
    }
}

static distance measure(result *r, const ji_tensor *tensor, bool is_run) {
    const ji_tensor *expected = r->expected;
    distance d = {0};
    d.is_misshapen = tensor->dtype != expected->dtype || tensor->rank != expected->rank ||
                     memcmp(tensor->shape, expected->shape, tensor->rank * sizeof(int64_t)) != 0;
    bool is_float = ji_dtype_is_float(tensor->dtype);
    int64_t width = ji_dtype_bytes(tensor->dtype);
    long double squares = 0;
    for (int64_t i = 0, count = ji_tensor_count(tensor); i < count && !d.is_misshapen; i++) {
        ji_element a = element_of(tensor, width, i);
        ji_element e = element_of(expected, width, i);
        if (a.integer == e.integer || (is_float && isnan(a.real) && isnan(e.real)))
            continue;
        if (!is_float || !isfinite(a.real) || !isfinite(e.real)) {
            d.unlike++;
            r->suspects += is_run - r->is_suspect[i];
            r->is_suspect[i] = is_run;
            continue;
        }
        double gap = fmin(fabs(a.real - e.real), DBL_MAX);
        if (is_run)
            gap = fmax(gap - last_rounding(tensor->dtype, e.real), 0);
        double share = gap / (fabs(e.real) + r->small);
        d.absolute_place = gap > d.absolute ? i : d.absolute_place;
        d.relative_place = share > d.relative ? i : d.relative_place;
        d.absolute = fmax(d.absolute, gap);
        d.relative = fmax(d.relative, share);
        squares += (long double)gap * gap;
    }
    d.overall = (double)sqrtl(squares);
    return d;
}

static void widen(distance *noise, distance sample) {
    noise->absolute = fmax(noise->absolute, sample.absolute);
    noise->relative = fmax(noise->relative, sample.relative);
    noise->overall = fmax(noise->overall, sample.overall);
    noise->unlike = JI_MAX(noise->unlike, sample.unlike);
    noise->is_misshapen |= sample.is_misshapen;
}

/* ---- The verdict */

static bool has_wrong_elements(const result *r) {
    return r->error.unlike > r->noise.unlike && r->suspects > 0;
}

static bool is_excused(const result *r) {
    const distance *error = &r->error;
    const distance *noise = &r->noise;
    if (r->history & AFTER_HOST || noise->is_misshapen)
        return true;
    return !error->is_misshapen && !has_wrong_elements(r) &&
           error->absolute <= MARGIN * noise->absolute &&
           error->relative <= MARGIN * noise->relative && error->overall <= MARGIN * noise->overall;
}

/* Where errors vary smoothly, the chance that n samples all fall short of a healthy run by the
 * factor k is below k^-n. */
static bool is_beyond_excuse(const result *r, int32_t samples) {
    if (samples == MOST_SAMPLES)
        return true;
    return samples >= 2 && !(r->history & AFTER_JUMP) && r->noise.overall > 0 &&
           r->error.overall > r->noise.overall * pow(1e6, 1.0 / samples);
}

static void print_element(ji_text *text, const ji_tensor *tensor, int64_t place) {
    ji_element value = element_of(tensor, ji_dtype_bytes(tensor->dtype), place);
    if (ji_dtype_is_float(tensor->dtype) && isnan(value.real))
        ji_print(text, "nan");
    else if (ji_dtype_is_float(tensor->dtype))
        ji_print(text, "%.*g", tensor->dtype == JI_F64 ? 17 : 9, value.real);
    else
        ji_print(text, tensor->dtype == JI_U64 ? "%" PRIu64 : "%" PRId64, value.integer);
}

static void print_type(ji_text *text, const ji_tensor *tensor) {
    ji_print(text, "%s[", ji_dtype_name(tensor->dtype));
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        ji_print(text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    ji_print(text, "]");
}

static void print_difference(ji_text *text, const result *r, int64_t place) {
    ji_print(text, "element [");
    for (int64_t axis = 0, span = ji_tensor_count(r->actual); axis < r->actual->rank; axis++) {
        span /= r->actual->shape[axis];
        ji_print(text, "%s%" PRId64, axis ? ", " : "", place / span % r->actual->shape[axis]);
    }
    ji_print(text, "] is ");
    print_element(text, r->actual, place);
    ji_print(text, ", not ");
    print_element(text, r->expected, place);
}

static void print_mismatch(ji_text *text, const result *r) {
    const distance *error = &r->error;
    const distance *noise = &r->noise;
    if (error->is_misshapen) {
        print_type(text, r->actual);
        ji_print(text, ", not ");
        print_type(text, r->expected);
    } else if (has_wrong_elements(r)) {
        int64_t place = 0;
        while (!r->is_suspect[place])
            place++;
        print_difference(text, r, place);
        ji_print(text, " (%" PRId64 " wrong, where rounding explains %" PRId64 ")", error->unlike,
                 noise->unlike);
    } else if (error->absolute > MARGIN * noise->absolute) {
        print_difference(text, r, error->absolute_place);
        ji_print(text, " (rounding explains %.2g)", MARGIN * noise->absolute);
    } else if (error->relative > MARGIN * noise->relative) {
        print_difference(text, r, error->relative_place);
        ji_print(text, " (rounding explains a relative %.2g)", MARGIN * noise->relative);
    } else {
        print_difference(text, r, error->absolute_place);
        ji_print(text, " (the errors have a norm of %.2g, where rounding explains %.2g)",
                 error->overall, MARGIN * noise->overall);
    }
}

static _Noreturn void throw_mismatch(trial *t, const result *r) {
    ji_text text = {.arena = &t->arena};
    print_mismatch(&text, r);
    bool is_output = r->sink->op == JI_OP_OUTPUT;
    ji_throw(&t->arena, JI_ERROR_ACCURACY, "%s \"%s\" differs from the reference: %s",
             is_output ? "output" : "updated input",
             is_output ? r->sink->name : r->sink->inputs[0]->name, text.data);
}

static void measure_errors(trial *t) {
    for (int32_t i = 0; i < t->results.count; i++) {
        result *r = &t->results.items[i];
        r->expected = r->sample;
        r->sample = NULL;
        r->actual = plain_copy(tensor_of(t, i, t->run->inputs, t->run->outputs), t->run->stream);
        if (!r->actual)
            ji_rethrow(&t->arena);
        r->small = ji_dtype_is_float(r->expected->dtype) ? lower_quartile(t, r->expected) : 1;
        r->is_suspect = JI_NEW(&t->arena, bool, (size_t)ji_tensor_count(r->expected));
        r->error = measure(r, r->actual, true);
    }
}

static void judge_results(trial *t) {
    measure_errors(t);
    for (int32_t samples = 0;; samples++) {
        bool all_excused = true;
        for (int32_t i = 0; i < t->results.count; i++) {
            result *r = &t->results.items[i];
            if (samples > 0 && !is_excused(r))
                widen(&r->noise, measure(r, r->sample, false));
            all_excused &= is_excused(r);
            if (!is_excused(r) && is_beyond_excuse(r, samples))
                throw_mismatch(t, r);
        }
        if (all_excused || !draw_samples(t, (uint64_t)samples + 1))
            return;
    }
}

/* The run met a bad index or a zero divisor, which a wrong value before it may have made. */
static void judge_fault(trial *t) {
    for (uint64_t seed = 1; seed <= MOST_SAMPLES; seed++)
        if (!draw_samples(t, seed))
            return;
    ji_throw(&t->arena, JI_ERROR_ACCURACY, "the run failed where the reference does not: %s",
             t->message);
}

static void judge(void *context) {
    trial *t = context;
    list_results(t);
    if (t->status != JI_OK && t->calls_host)
        return;
    if (draw_samples(t, 0))
        (t->status == JI_OK ? judge_results : judge_fault)(t);
}

ji_status ji_repro_judge(ji_repro *repro, const ji_run_spec *run, ji_status status) {
    if (status != JI_OK && status != JI_ERROR_INDEX && status != JI_ERROR_ARITHMETIC)
        return status;
    char message[JI_ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s", ji_last_error());
    trial t = {.repro = repro, .run = run, .status = status, .message = message};
    ji_status verdict = ji_try(&t.arena, judge, &t);
    for (int32_t i = 0; i < t.results.count; i++) {
        ji_tensor_free(t.results.items[i].actual);
        ji_tensor_free(t.results.items[i].expected);
        ji_tensor_free(t.results.items[i].sample);
    }
    ji_arena_free(&t.arena);
    if (verdict != JI_OK)
        return verdict;
    return status == JI_OK ? JI_OK : ji_set_error(status, message);
}
