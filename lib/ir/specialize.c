/* Tracing shapes: replaying a graph with the types that a signature gives its inputs. */
#include "ir/signature.h"

/* A traced size. Sizes that are required to be equal form a tree, with the earliest at its root. */
typedef struct traced_size {
    int32_t parent;
    bool is_pinned; /* at a root: they must all be `value` */
    int64_t value;
} traced_size;

typedef struct specialization {
    const ji_graph *from;
    const ji_signature *signature;
    ji_tensor *const *weights;
    traced_size *sizes; /* by input and axis; NULL until a first replay has shown what is equal */
    bool found_equal;
    ji_graph *to;
} specialization;

/* It halves the path as it goes, so that no tree stays deep. */
static int32_t root_of(const specialization *s, int32_t size) {
    while (s->sizes[size].parent != size) {
        s->sizes[size].parent = s->sizes[s->sizes[size].parent].parent;
        size = s->sizes[size].parent;
    }
    return size;
}

static ji_expr traced(const specialization *s, int32_t input, int32_t axis) {
    int64_t own = s->signature->inputs[input].sizes[axis];
    if (!s->sizes || own >= 0)
        return own;
    int32_t root = root_of(s, input * JI_MAX_RANK + axis);
    if (s->sizes[root].is_pinned)
        return s->sizes[root].value;
    if (root / JI_MAX_RANK == input)
        return own;
    return s->to->inputs.items[root / JI_MAX_RANK]->shape[root % JI_MAX_RANK];
}

static void type_input(const specialization *s, ji_value input, ji_node *call) {
    int32_t slot = s->to->inputs.count;
    const ji_input_guard *guard = &s->signature->inputs[slot];
    ji_expr *attrs = JI_NEW(&s->to->arena, ji_expr, JI_INPUT_SIZES + guard->rank);
    attrs[JI_INPUT_DTYPE] = guard->dtype;
    attrs[JI_INPUT_IS_SCALAR] = call->attrs[JI_INPUT_IS_SCALAR];
    attrs[JI_INPUT_RANK] = guard->rank;
    for (int32_t axis = 0; axis < guard->rank; axis++) {
        int32_t at = JI_INPUT_SIZES + axis;
        attrs[at] = ji_is_traced(input, axis) ? traced(s, slot, axis) : call->attrs[at];
    }
    call->attrs = attrs;
    call->attr_count = JI_INPUT_SIZES + guard->rank;
}

static void replay_nodes(void *context) {
    const specialization *s = context;
    ji_replay replay;
    ji_replay_start(&replay, s->from, s->to);
    for (int32_t id = 0; id < s->from->nodes.count; id++) {
        ji_value node = s->from->nodes.items[id];
        ji_node call = ji_replay_call(&replay, node);
        if (node->op == JI_OP_INPUT)
            type_input(s, node, &call);
        else if (node->op == JI_OP_WEIGHT || node->op == JI_OP_PARAMETER)
            call.tensor = s->weights[s->to->weights.count];
        replay.values[id] = ji_graph_append(s->to, &call);
    }
}

/* The place among `sizes` of a symbol that is an input's traced size, or -1. */
static int32_t place_of(const specialization *s, ji_expr e) {
    const ji_symbol *symbol = ji_expr_as_symbol(&s->to->exprs, e);
    ji_value owner = symbol ? symbol->owner : NULL;
    if (!owner || owner->op != JI_OP_INPUT)
        return -1;
    return root_of(s, owner->place * JI_MAX_RANK + symbol->axis);
}

/* Takes note of a requirement of the form a - b == 0 or a - constant == 0. */
static void note_equality(specialization *s, ji_expr condition) {
    const ji_exprs *x = &s->to->exprs;
    const ji_expr_node *zero = ji_expr_node_of(x, condition);
    const ji_expr_node *sum =
        zero && zero->kind == JI_EXPR_ZERO ? ji_expr_node_of(x, zero->operands[0]) : NULL;
    if (!sum || sum->kind != JI_EXPR_SUM || sum->operands[1] != 1)
        return;
    int32_t a = place_of(s, sum->operands[2]);
    if (a >= 0 && sum->count == 3) {
        s->sizes[a] = (traced_size){a, true, -sum->operands[0]};
        s->found_equal = true;
    }
    bool is_difference = sum->count == 5 && sum->operands[0] == 0 && sum->operands[3] == -1;
    int32_t b = is_difference ? place_of(s, sum->operands[4]) : -1;
    if (a >= 0 && b >= 0) {
        s->sizes[JI_MAX(a, b)].parent = JI_MIN(a, b);
        s->found_equal = true;
    }
}

static void find_equalities(void *context) {
    specialization *s = context;
    int32_t count = s->signature->count * JI_MAX_RANK;
    s->sizes = JI_NEW(&s->to->arena, traced_size, count);
    for (int32_t i = 0; i < count; i++)
        s->sizes[i].parent = i;
    for (int32_t i = 0; i < s->to->requirements.count; i++)
        note_equality(s, s->to->requirements.items[i].condition);
}

static bool replay_anew(specialization *s) {
    s->to = ji_graph_new();
    return s->to && ji_graph_try(s->to, replay_nodes, s);
}

ji_graph *ji_specialize(const ji_graph *graph, const ji_signature *signature,
                        ji_tensor *const *weights) {
    specialization s = {.from = graph, .signature = signature, .weights = weights};
    bool done = replay_anew(&s) && ji_graph_try(s.to, find_equalities, &s);
    if (done && s.found_equal) {
        ji_graph *first = s.to;
        done = replay_anew(&s);
        ji_graph_free(first);
    }
    if (!done)
        ji_graph_free(s.to);
    return done ? s.to : NULL;
}
