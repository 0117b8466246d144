/* Cutting some nodes out of a repro, as a repro of their own that sees the same values. */
#include "ir/infer.h"
#include "repro/repro.h"

/* What is known of a node of the whole graph. */
typedef struct facts {
    bool is_kept;
    bool is_used;     /* by a kept node */
    bool is_frozen;   /* it follows from weights and constants alone */
    bool is_measured; /* a dimension that some input of the cut has as a size */
} facts;

typedef struct cutter {
    const ji_graph *graph;
    const ji_node_values *values;
    const bool *kept;
    bool fixes_sizes;
    facts *nodes;
    ji_graph *to;
    ji_replay replay;
    ji_rewriter input_sizes;
    JI_ARRAY(ji_tensor *) inputs;
    JI_ARRAY(ji_tensor *) weights;
} cutter;

/* ---- Facts */

static bool is_data(ji_value node) {
    return ji_ops[node->op].op_class == JI_CLASS_BUFFER || node->op == JI_OP_LITERAL;
}

/* A result needs its call, and an output of what is cut away would only copy an input. */
static bool is_kept(const cutter *c, ji_value node) {
    if (!c->kept[node->id] || is_data(node) || node->op == JI_OP_DIM)
        return false;
    bool follows = node->op == JI_OP_RESULT || node->op == JI_OP_OUTPUT;
    return !follows || is_data(node->inputs[0]) || c->nodes[node->inputs[0]->id].is_kept;
}

static bool is_frozen(const cutter *c, ji_value node) {
    bool reads_weight = node->op == JI_OP_WEIGHT;
    for (int32_t i = 0; i < node->input_count; i++) {
        ji_value x = node->inputs[i];
        if (x && c->nodes[x->id].is_frozen)
            reads_weight = true;
        else if (x && x->op != JI_OP_LITERAL && x->op != JI_OP_CONSTANT)
            return false;
    }
    for (int32_t i = 0; i < node->attr_count; i++)
        if (!ji_is_constant(node->attrs[i]) && !ji_expr_is_real(&c->graph->exprs, node->attrs[i]))
            return false;
    return reads_weight && ji_ops[node->op].op_class != JI_CLASS_EXTERN;
}

static void find_facts(cutter *c) {
    const ji_graph *g = c->graph;
    c->nodes = JI_NEW(&c->to->arena, facts, g->nodes.count);
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        c->nodes[id].is_kept = is_kept(c, node);
        c->nodes[id].is_frozen = is_frozen(c, node);
        for (int32_t i = 0; c->nodes[id].is_kept && i < node->input_count; i++)
            if (node->inputs[i])
                c->nodes[node->inputs[i]->id].is_used = true;
    }
    for (int32_t id = 0; id < g->nodes.count && !c->fixes_sizes; id++) {
        ji_value node = g->nodes.items[id];
        facts f = c->nodes[id];
        for (int32_t axis = 0; f.is_used && !f.is_kept && !f.is_frozen && axis < node->rank;
             axis++) {
            const ji_symbol *symbol = ji_expr_as_symbol(&g->exprs, node->shape[axis]);
            ji_value owner = symbol ? symbol->owner : NULL;
            if (owner && owner->op == JI_OP_DIM)
                c->nodes[owner->id].is_measured = true;
        }
    }
}

/* ---- Sizes. One that the cut no longer defines becomes the number that it was. */

static ji_tensor *value_of(const cutter *c, ji_value node) {
    if (!c->values->tensors[node->id])
        ji_throw(&c->to->arena, JI_ERROR_UNSUPPORTED, "the reference has no value for a %s",
                 ji_ops[node->op].name);
    return c->values->tensors[node->id];
}

/* An input's sizes can follow only from dimensions. */
static ji_expr size_for_input(void *context, ji_expr e) {
    const cutter *c = context;
    const ji_symbol *symbol = ji_expr_as_symbol(&c->graph->exprs, e);
    ji_value owner = symbol->owner;
    if (c->nodes[owner->id].is_measured)
        return c->replay.values[owner->id]->size;
    if (symbol->kind != JI_SYMBOL_SIZE) {
        const ji_tensor *tensor = value_of(c, owner);
        return tensor->shape[symbol->axis < 0 ? symbol->axis + tensor->rank : symbol->axis];
    }
    if (c->values->sizes[owner->id] == JI_NO_EXPR)
        ji_throw(&c->to->arena, JI_ERROR_UNSUPPORTED, "the reference has no value for a size");
    return c->values->sizes[owner->id];
}

static ji_expr size_for_op(void *context, ji_expr e) {
    const cutter *c = context;
    const ji_symbol *symbol = ji_expr_as_symbol(&c->graph->exprs, e);
    int32_t owner = ((ji_value)symbol->owner)->id;
    if (!c->nodes[owner].is_kept || (c->fixes_sizes && symbol->kind == JI_SYMBOL_SIZE))
        return size_for_input(context, e);
    ji_value now = c->replay.values[owner];
    return symbol->kind == JI_SYMBOL_SIZE ? now->size : ji_graph_size_of(c->to, now, symbol->axis);
}

/* ---- Nodes */

static const char *new_name(const cutter *c, ji_op kind, ji_value node) {
    const char *name = ji_format(&c->to->arena, "%s_%d", ji_ops[node->op].name, node->id);
    while (ji_graph_find(c->graph, kind, name))
        name = ji_format(&c->to->arena, "%s_", name);
    return name;
}

/* Has an input or a weight hold a node's value. */
static ji_value declare(cutter *c, ji_value node) {
    ji_arena *arena = &c->to->arena;
    ji_tensor *tensor = value_of(c, node);
    ji_op op = is_data(node) ? node->op : c->nodes[node->id].is_frozen ? JI_OP_WEIGHT : JI_OP_INPUT;
    ji_expr attrs[JI_INPUT_SIZES + JI_MAX_RANK] = {tensor->dtype};
    int32_t count = 1;
    if (op == JI_OP_INPUT) {
        attrs[count++] = node->op == JI_OP_INPUT ? node->attrs[JI_INPUT_IS_SCALAR] : node->weak;
        attrs[count++] = tensor->rank;
        JI_PUSH(arena, c->inputs, tensor);
    } else {
        JI_PUSH(arena, c->weights, tensor);
    }
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        attrs[count++] = op == JI_OP_INPUT && node->typed
                             ? ji_expr_rewrite(&c->input_sizes, node->shape[axis])
                             : tensor->shape[axis];
    const char *name = is_data(node) ? node->name : new_name(c, op, node);
    return ji_graph_append(c->to,
                           &(ji_node){.op = op, .attr_count = count, .attrs = attrs, .name = name});
}

static ji_value copy_node(cutter *c, ji_value node) {
    ji_node call = ji_replay_call(&c->replay, node);
    return ji_graph_append(c->to, &call);
}

static void cut_nodes(void *context) {
    cutter *c = context;
    const ji_graph *g = c->graph;
    find_facts(c);
    ji_replay_start(&c->replay, g, c->to);
    c->replay.sizes.replace = size_for_op;
    c->replay.sizes.context = c;
    c->input_sizes = c->replay.sizes;
    c->input_sizes.replace = size_for_input;
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        facts f = c->nodes[id];
        bool is_in_text = node->op == JI_OP_LITERAL || node->op == JI_OP_CONSTANT;
        if (f.is_kept || f.is_measured || (f.is_used && is_in_text))
            c->replay.values[id] = copy_node(c, node);
        else if (f.is_used)
            c->replay.values[id] = declare(c, node);
    }
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        if (c->nodes[id].is_kept && !c->nodes[id].is_used && ji_op_has_tensor(node->op))
            ji_output(c->to, new_name(c, JI_OP_OUTPUT, node), c->replay.values[id]);
    }
}

ji_repro *ji_repro_cut(const ji_repro *repro, const ji_node_values *values, const bool *kept,
                       bool fixes_sizes) {
    cutter c = {.graph = repro->graph, .values = values, .kept = kept, .to = ji_graph_new()};
    c.fixes_sizes = fixes_sizes;
    ji_repro *cut = c.to && ji_graph_try(c.to, cut_nodes, &c) ? ji_repro_like(c.to, repro) : NULL;
    for (int32_t i = 0; cut && i < cut->tensor_count; i++)
        cut->tensors[i] = ji_tensor_retain(
            i < c.inputs.count ? c.inputs.items[i] : c.weights.items[i - c.inputs.count]);
    if (cut && fixes_sizes)
        cut->is_generic = false;
    ji_graph_free(c.to);
    return cut;
}
