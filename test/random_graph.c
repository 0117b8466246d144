/* Grows a draft from random proposals, and copies it into graphs to test. */
#include "random_graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_NODES = 1 << 14,
    MOST_TERMS = 128,
    MOST_INPUTS = 256,
    MOST_DIMS = 3,
    MOST_ELEMENTS = 1 << 17
};

/* Beyond these, a tolerance could hide a wrong element, or a float might not fit an integer. */
#define MOST_ERROR 0x1p-6
#define MOST_BOUND 0x1p20

typedef struct node_facts {
    bool kept;
    bool updated;
    test_values values;       /* of an input */
    ji_size limit;            /* of an input of indices; otherwise 0 */
    test_tolerance tolerance; /* of an output or an update */
    test_jump jump;
} node_facts;

struct draft {
    test_random random;
    ji_graph *g;
    ji_value anchor; /* the first input, which has every dimension as an axis */
    int32_t dim_count;
    ji_size dims[MOST_DIMS];
    int64_t sizes[RANDOM_RUNS][MOST_DIMS];

    /* The draft with each run's sizes written in. A node that does not fit has no copy there. */
    ji_replay shadows[RANDOM_RUNS];
    int32_t shadowed;

    node_facts nodes[MOST_NODES];
    int32_t term_count;
    term terms[MOST_TERMS];
    ji_tensor *inputs[MOST_INPUTS];
    test_tolerance tolerances[2 * MOST_TERMS];
    test_jump jumps[2 * MOST_TERMS];
};

/* ---- Choices */

ji_graph *draft_target(draft *d) {
    return d->g;
}

int64_t draft_between(draft *d, int64_t low, int64_t high) {
    return test_between(&d->random, low, high);
}

bool draft_chance(draft *d, double probability) {
    return test_chance(&d->random, probability);
}

ji_dtype draft_dtype(draft *d) {
    if (draft_chance(d, 0.5))
        return JI_F32;
    return (ji_dtype)draft_between(d, draft_chance(d, 0.2) ? JI_F16 : JI_BOOL, JI_F64);
}

ji_size draft_size(draft *d) {
    static const int64_t numbers[] = {1, 2, 2, 3, 3, 4, 5, 6, 8, 17};
    return draft_chance(d, 0.5) ? d->dims[draft_between(d, 0, d->dim_count - 1)]
                                : DRAFT_PICK(d, numbers);
}

term draft_pick(draft *d) {
    int64_t last = d->term_count - 1;
    return d->terms[draft_between(d, draft_chance(d, 0.65) ? JI_MAX(last - 1, 0) : 0, last)];
}

/* ---- Copying nodes */

typedef struct copying {
    ji_replay *replay;
    ji_node call;
} copying;

static void copy_node(void *context) {
    copying *c = context;
    ji_node call = ji_replay_call(c->replay, &c->call);
    c->replay->values[c->call.id] = ji_graph_append(c->replay->to, &call);
}

static bool try_copy(ji_replay *replay, ji_node call) {
    call.typed = false; /* so that its shape is not copied */
    return ji_try(&replay->to->arena, copy_node, &(copying){replay, call}) == JI_OK;
}

static void start_copy(draft *d, ji_replay *replay) {
    ji_graph *to = ji_graph_new();
    CHECK(to);
    ji_replay_start(replay, d->g, to);
    replay->values = JI_NEW(&to->arena, ji_value, MOST_NODES);
}

/* The draft's first nodes are its dimensions. */
static void define_dim(ji_replay *replay, int32_t dim, ji_size size) {
    ji_node *stand_in = JI_NEW(&replay->to->arena, ji_node, 1);
    stand_in->size = size;
    replay->values[dim] = stand_in;
}

static void write_sizes_in(draft *d, ji_replay *replay, int32_t run) {
    for (int32_t dim = 0; dim < d->dim_count; dim++)
        define_dim(replay, dim, d->sizes[run][dim]);
}

/* ---- What fits */

static double most_elements(ji_value copy) {
    double count = 1;
    for (int32_t axis = 0; axis < copy->rank; axis++)
        count *= (double)JI_MAX(ji_expr_high(&copy->graph->exprs, copy->shape[axis]), 1);
    return count;
}

/* With the sizes written in, a requirement that is left depends on data, and so might fail. */
static void shadow_node(ji_replay *shadow, ji_value node) {
    for (int32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !shadow->values[node->inputs[i]->id])
            return;
    shadow->to->requirements.count = 0;
    shadow->to->required = shadow->to->calls = (ji_map){0};
    if (try_copy(shadow, *node) && (shadow->to->requirements.count > 0 ||
                                    most_elements(shadow->values[node->id]) > MOST_ELEMENTS))
        shadow->values[node->id] = NULL;
}

bool draft_fits(draft *d, ji_value value, double work) {
    CHECK(d->g->nodes.count < MOST_NODES);
    for (; d->shadowed < d->g->nodes.count; d->shadowed++)
        for (int32_t run = 0; run < RANDOM_RUNS; run++)
            shadow_node(&d->shadows[run], d->g->nodes.items[d->shadowed]);
    for (int32_t run = 0; value && run < RANDOM_RUNS; run++) {
        ji_value copy = d->shadows[run].values[value->id];
        if (!copy || most_elements(copy) * work > 32 * MOST_ELEMENTS)
            return false;
    }
    return value && value->rank <= RANDOM_MOST_RANK;
}

static ji_expr size_in_run(draft *d, ji_size size, int32_t run) {
    return ji_expr_rewrite(&d->shadows[run].sizes, size);
}

int64_t draft_least(draft *d, ji_size size) {
    int64_t least = INT64_MAX;
    for (int32_t run = 0; run < RANDOM_RUNS; run++)
        least = JI_MIN(least, ji_expr_low(&d->shadows[run].to->exprs, size_in_run(d, size, run)));
    return least;
}

int64_t draft_most(draft *d, ji_size size) {
    int64_t most = INT64_MIN;
    for (int32_t run = 0; run < RANDOM_RUNS; run++)
        most = JI_MAX(most, ji_expr_high(&d->shadows[run].to->exprs, size_in_run(d, size, run)));
    return most;
}

/* Empty values test little, so there must be a run in which it may have elements. */
static bool is_always_empty(draft *d, ji_value value) {
    return draft_most(d, ji_expr_product(&d->g->exprs, value->rank, value->shape)) == 0;
}

bool draft_keep(draft *d, term t) {
    if (!t.value || !draft_fits(d, t.value, 1) || t.value->weak || d->nodes[t.value->id].kept ||
        d->term_count == MOST_TERMS || is_always_empty(d, t.value))
        return false;
    if (!(t.error <= MOST_ERROR && (t.bound <= MOST_BOUND || !ji_dtype_is_float(t.value->dtype))))
        return false;
    d->nodes[t.value->id].kept = true;
    d->terms[d->term_count++] = t;
    return true;
}

term draft_jump(draft *d, ji_value value, double bound, test_jump jump) {
    if (!value || !(jump.errors[0] + jump.errors[1] <= MOST_ERROR))
        return (term){0};
    d->nodes[value->id].jump = jump;
    return (term){value, bound, 0, 1};
}

/* ---- Leaves */

static const char *new_name(draft *d, const char *prefix) {
    return ji_format(&d->g->arena, "%s%d", prefix, d->g->nodes.count);
}

/* An input's shape cannot depend on data. */
static ji_value new_input(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape) {
    ji_text text = {.arena = &d->g->arena};
    for (int32_t axis = 0; axis < rank; axis++) {
        for (int32_t id = 0; id < d->g->exprs.nodes.count; id++) {
            const ji_expr_node *e = d->g->exprs.nodes.items[id];
            ji_value owner = e->kind == JI_EXPR_SYMBOL ? e->symbol.owner : NULL;
            if (owner && owner->op != JI_OP_DIM &&
                ji_expr_mentions(&d->g->exprs, shape[axis],
                                 owner->op == JI_OP_ITEM ? owner->size : owner->shape[0]))
                return NULL;
        }
        ji_print(&text, axis ? ", %s" : "%s", ji_expr_text(&d->g->exprs, shape[axis]));
    }
    return ji_input(d->g, new_name(d, "x"), dtype, ji_text_string(&text));
}

static ji_value new_data(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape,
                         test_values values) {
    test_layout layout = (test_layout)draft_between(d, 0, TEST_LAYOUT_COUNT - 1);
    ji_tensor *tensor = test_tensor_with(&d->random, dtype, rank, shape, layout, values);
    bool tiny = ji_tensor_count(tensor) <= 24;
    ji_value value = tiny && draft_chance(d, 0.5) ? ji_constant(d->g, tensor)
                     : draft_chance(d, 0.7)       ? ji_weight(d->g, new_name(d, "w"), tensor)
                                                  : ji_parameter(d->g, new_name(d, "p"), tensor);
    ji_tensor_free(tensor);
    return value;
}

static term leaf_term(draft *d, ji_value value, test_values values) {
    if (!value)
        return (term){0};
    d->nodes[value->id].values = values;
    return (term){value, values.high, 0, ji_dtype_is_float(value->dtype) ? values.grid : 1};
}

term draft_leaf(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape) {
    test_values values = {.low = -2, .high = 2, .grid = draft_chance(d, 0.85) ? 0.25 : 0};
    if (!ji_dtype_is_float(dtype))
        values = (test_values){.low = -4, .high = 4};
    double count = 1;
    for (int32_t axis = 0; axis < rank; axis++)
        count *= ji_size_is_static(shape[axis]) && shape[axis] > 0 ? (double)shape[axis] : INFINITY;
    bool stored = d->anchor && count <= 4096 && draft_chance(d, 0.7);
    return leaf_term(
        d, stored ? new_data(d, dtype, rank, shape, values) : new_input(d, dtype, rank, shape),
        values);
}

term draft_scalar_input(draft *d) {
    ji_dtype dtype = draft_chance(d, 0.5) ? JI_F64 : JI_I64;
    return leaf_term(d, ji_input_scalar(d->g, new_name(d, "s"), dtype),
                     (test_values){.low = -2, .high = 2, .grid = 0.5});
}

term draft_index_input(draft *d, int32_t rank, const ji_size *shape, ji_size limit) {
    ji_value value = new_input(d, draft_chance(d, 0.8) ? JI_I64 : JI_I32, rank, shape);
    if (value)
        d->nodes[value->id].limit = limit;
    return leaf_term(d, value, (test_values){.high = (double)draft_most(d, limit)});
}

/* ---- Growing */

/* The first run is never empty, and now and then large enough for many tiles and threads. */
static void choose_sizes(draft *d) {
    static const int64_t usual[] = {1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 33};
    static const int64_t large[MOST_DIMS][2] = {{500, 9000}, {70, 190}, {20, 34}};
    bool may_be_empty = draft_chance(d, 0.15);
    for (int32_t dim = 0; dim < d->dim_count; dim++) {
        d->sizes[0][dim] = draft_between(d, 3, 12);
        for (int32_t run = 1; run < RANDOM_RUNS; run++)
            d->sizes[run][dim] = may_be_empty && draft_chance(d, 0.3) ? 0 : DRAFT_PICK(d, usual);
    }
    if (draft_chance(d, 0.1)) {
        const int64_t *range = large[d->dim_count - 1];
        for (int32_t dim = 0; dim < d->dim_count; dim++)
            d->sizes[0][dim] = draft_between(d, range[0], range[1]);
    } else if (draft_chance(d, 0.15)) {
        d->sizes[0][0] = draft_between(d, 505, 530);
    }
}

static void declare_dims(draft *d) {
    static const char *const names[MOST_DIMS] = {"n", "m", "k"};
    d->dim_count = (int32_t)draft_between(d, 1, MOST_DIMS);
    choose_sizes(d);
    for (int32_t dim = 0; dim < d->dim_count; dim++) {
        int64_t least = INT64_MAX;
        int64_t most = 0;
        for (int32_t run = 0; run < RANDOM_RUNS; run++) {
            least = JI_MIN(least, d->sizes[run][dim]);
            most = JI_MAX(most, d->sizes[run][dim]);
        }
        bool tight = draft_chance(d, 0.3) && least < most;
        d->dims[dim] = ji_dim(d->g, names[dim], tight ? least : 0, tight ? most : INT64_MAX);
    }
    for (int32_t run = 0; run < RANDOM_RUNS; run++) {
        start_copy(d, &d->shadows[run]);
        write_sizes_in(d, &d->shadows[run], run);
    }
    d->shadowed = d->dim_count;
}

static void declare_anchor(draft *d) {
    while (!d->anchor) {
        ji_size shape[MOST_DIMS + 2] = {0};
        int32_t rank = d->dim_count + (int32_t)draft_between(d, 0, d->dim_count < 3 ? 2 : 1);
        for (int32_t axis = 0; axis < rank; axis++) {
            int64_t other = draft_between(d, 0, axis);
            shape[axis] = shape[other];
            shape[other] = axis < d->dim_count ? d->dims[axis] : draft_size(d);
        }
        term x = draft_leaf(d, draft_dtype(d), rank, shape);
        d->anchor = draft_keep(d, x) ? x.value : NULL;
    }
}

static const proposal *choose_proposal(draft *d) {
    const proposal *chosen = NULL;
    int32_t total = 0;
    for (const proposal *p = draft_chance(d, 0.55) ? random_arithmetic : random_moves; p->weight;
         p++) {
        total += p->weight;
        if (draft_between(d, 1, total) <= p->weight)
            chosen = p;
    }
    return chosen;
}

/* Brings a large value back near 1 without flattening it, which would hide what went before. */
static term tame(draft *d, term t) {
    if (t.error > 0)
        return term_rounded((term){.bound = 1, .error = t.error}, ji_sin(d->g, t.value), 4);
    term rest = {ji_fmod(d->g, t.value, ji_int(d->g, 5)), 5, 0, t.grid};
    return ji_dtype_is_float(t.value->dtype) ? term_rounded(rest, rest.value, 0) : rest;
}

static void grow(draft *d) {
    int64_t wanted = 1 + draft_between(d, 3, draft_chance(d, 0.5) ? 10 : 40);
    for (int32_t attempt = 0; attempt < 400 && d->term_count < wanted; attempt++) {
        const proposal *p = choose_proposal(d);
        term x = draft_pick(d);
        term y = x.value->rank >= p->least_rank ? p->make(d, d->g, x) : (term){0};
        d->g->status = JI_OK; /* a proposal that was refused is simply dropped */
        if (draft_keep(d, y) && y.bound > 32 && draft_chance(d, 0.6))
            draft_keep(d, tame(d, y));
        d->g->status = JI_OK;
    }
}

/* ---- Results */

static void mark_ancestors(draft *d, bool *needed) {
    for (int32_t id = d->g->nodes.count - 1; id >= 0; id--) {
        ji_value node = d->g->nodes.items[id];
        for (int32_t i = 0; (needed[id] || d->nodes[id].kept) && i < node->input_count; i++)
            if (node->inputs[i])
                needed[node->inputs[i]->id] = true;
    }
}

static void keep_sink(draft *d, term t) {
    CHECK_OK(ji_graph_status(d->g));
    d->nodes[d->g->nodes.count - 1] =
        (node_facts){.kept = true, .tolerance = {.absolute = t.error, .either_zero = true}};
}

static bool have_one_type(ji_value a, ji_value b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           (a->rank == 0 || memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(ji_size)) == 0);
}

static void maybe_update(draft *d, ji_value input) {
    for (int32_t i = d->term_count - 1; i >= 0 && !input->weak; i--) {
        term t = d->terms[i];
        if (t.value != input && have_one_type(t.value, input) && draft_chance(d, 0.25)) {
            ji_update(d->g, input, t.value);
            d->nodes[input->id].updated = true;
            keep_sink(d, t);
            return;
        }
    }
}

static void add_output(draft *d, term t) {
    CHECK(d->g->outputs.count < JI_COUNT(d->jumps));
    d->jumps[d->g->outputs.count] = d->nodes[t.value->id].jump;
    ji_output(d->g, new_name(d, "y"), t.value);
    keep_sink(d, t);
}

/* Nearly every term that nothing reads is an output, and so are some that others read too. The
 * judge must see every jump that may go either way. */
static void declare_results(draft *d) {
    static bool read[MOST_NODES];
    memset(read, 0, sizeof read);
    for (int32_t id = 0; id < d->g->nodes.count; id++) /* others may use its size alone */
        if (d->g->nodes.items[id]->op == JI_OP_ITEM || d->g->nodes.items[id]->op == JI_OP_NONZERO)
            d->nodes[id].kept |= draft_fits(d, d->g->nodes.items[id], 1);
    mark_ancestors(d, read);
    for (int32_t i = 0; i < d->term_count; i++) {
        term t = d->terms[i];
        bool shown = i == d->term_count - 1 || draft_chance(d, read[t.value->id] ? 0.08 : 0.95);
        if (shown && !test_may_jump(d->nodes[t.value->id].jump))
            add_output(d, t);
    }
    for (int32_t id = 0; id < d->g->nodes.count; id++) {
        d->nodes[id].kept |= read[id];
        if (d->nodes[id].kept && test_may_jump(d->nodes[id].jump))
            add_output(d, (term){.value = d->g->nodes.items[id]});
    }
    for (int32_t i = 0; i < d->g->inputs.count; i++)
        if (d->nodes[d->g->inputs.items[i]->id].kept)
            maybe_update(d, d->g->inputs.items[i]);
}

draft *draft_new(uint64_t seed) {
    draft *d = calloc(1, sizeof *d);
    CHECK(d);
    d->random.state = seed;
    d->random.state = test_bits(&d->random);
    d->g = ji_graph_new();
    declare_dims(d);
    declare_anchor(d);
    grow(d);
    declare_results(d);
    return d;
}

void draft_free(draft *d) {
    test_free_tensors(MOST_INPUTS, d->inputs);
    for (int32_t run = 0; run < RANDOM_RUNS; run++)
        ji_graph_free(d->shadows[run].to);
    ji_graph_free(d->g);
    free(d);
}

/* ---- The graph under test */

/* Leaves an input's dynamic sizes to be traced, and sometimes the others, its rank or its dtype. */
static void trace_input(draft *d, ji_node *call, ji_expr *attrs) {
    memcpy(attrs, call->attrs, (size_t)call->attr_count * sizeof *attrs);
    call->attrs = attrs;
    for (int32_t i = JI_INPUT_SIZES; i < call->attr_count; i++)
        if (!ji_is_constant(attrs[i]) || draft_chance(d, 0.5))
            attrs[i] = JI_TRACE_FROM_0;
    if (draft_chance(d, 0.2))
        attrs[JI_INPUT_DTYPE] = JI_ANY_DTYPE;
    if (draft_chance(d, 0.2) && !attrs[JI_INPUT_IS_SCALAR]) {
        attrs[JI_INPUT_RANK] = -1;
        call->attr_count = JI_INPUT_SIZES;
    }
}

static void take_dims_from_anchor(draft *d, ji_replay *replay) {
    for (int32_t dim = 0; dim < d->dim_count; dim++)
        for (int32_t axis = 0; axis < d->anchor->rank; axis++)
            if (d->anchor->shape[axis] == d->dims[dim])
                define_dim(replay, dim,
                           ji_size_of(replay->to, replay->values[d->anchor->id], axis));
}

ji_graph *draft_graph(draft *d, random_form form, int32_t run) {
    ji_replay replay;
    start_copy(d, &replay);
    if (form == RANDOM_STATIC)
        write_sizes_in(d, &replay, run);
    for (int32_t id = 0; id < d->g->nodes.count; id++) {
        ji_node call = *d->g->nodes.items[id];
        ji_expr attrs[JI_INPUT_SIZES + JI_MAX_RANK];
        if (call.op == JI_OP_DIM ? form != RANDOM_NAMED : !d->nodes[id].kept)
            continue;
        if (form == RANDOM_TRACED && call.op == JI_OP_INPUT)
            trace_input(d, &call, attrs);
        if (!try_copy(&replay, call))
            FAIL("an op that fits every run was refused: %s", ji_last_error());
        if (form == RANDOM_TRACED && id == d->anchor->id)
            take_dims_from_anchor(d, &replay);
    }
    return replay.to;
}

const test_jump *draft_jumps(const draft *d) {
    return d->jumps;
}

static ji_tensor *make_input(draft *d, ji_value input, int32_t run, bool strided) {
    const node_facts *facts = &d->nodes[input->id];
    test_values values = facts->values;
    if (facts->limit != 0)
        values.high =
            (double)ji_expr_low(&d->shadows[run].to->exprs, size_in_run(d, facts->limit, run)) - 1;
    test_layout last = facts->updated ? TEST_REVERSED : TEST_BROADCAST;
    test_layout layout = strided ? (test_layout)draft_between(d, 0, last) : TEST_CONTIGUOUS;
    ji_value copy = d->shadows[run].values[input->id];
    return test_tensor_with(&d->random, copy->dtype, copy->rank, copy->shape, layout, values);
}

test_trial draft_trial(draft *d, const ji_graph *graph, int32_t run) {
    bool strided = draft_chance(d, 0.35);
    int32_t input_count = 0;
    int32_t result_count = 0;
    test_free_tensors(MOST_INPUTS, d->inputs);
    CHECK(graph->inputs.count <= MOST_INPUTS);
    CHECK(graph->outputs.count + graph->updates.count <= JI_COUNT(d->tolerances));
    for (int32_t id = 0; id < d->g->nodes.count; id++) { /* outputs come before updates */
        ji_value node = d->g->nodes.items[id];
        if (d->nodes[id].kept && node->op == JI_OP_INPUT)
            d->inputs[input_count++] = make_input(d, node, run, strided);
        if (ji_ops[node->op].op_class == JI_CLASS_SINK)
            d->tolerances[result_count++] = d->nodes[id].tolerance;
    }
    return (test_trial){.graph = graph, .inputs = d->inputs, .tolerances = d->tolerances};
}
