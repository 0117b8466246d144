/* Takes a graph's nodes to their builders, and writes out functions and subgraphs in place. */
#include <string.h>

#include "onnx/importer.h"

/* A name whose term is yet to come has a node or an initializer. With neither, it is an input that
 * a function's caller left out. */
typedef struct binding {
    ji_onnx_term *term;
    ji_onnx_tensor *initializer;
    struct pending *producer;
} binding;

typedef struct pending {
    const ji_onnx_node *node;
    int32_t inputs_ready;
    bool started;
    struct pending *waiting; /* the node that needs this one */
} pending;

void ji_onnx_count_steps(ji_onnx_call *c, int64_t steps) {
    if (steps > JI_ONNX_MAX_STEPS - c->importer->steps)
        JI_ONNX_LACK(c, "written out, the model has more than %d nodes, which is the limit",
                     JI_ONNX_MAX_STEPS);
    c->importer->steps += (int32_t)steps;
}

/* ---- Names */

static binding *add_binding(ji_onnx_call *c, ji_onnx_scope *scope, const char *name) {
    ji_map_value *slot = ji_map_at(c->arena, &scope->bindings, name, strlen(name));
    slot->pointer = JI_NEW(c->arena, binding, 1);
    return slot->pointer;
}

static binding *own_binding(const ji_onnx_scope *scope, const char *name) {
    const ji_map_value *slot = ji_map_find(&scope->bindings, name, strlen(name));
    return slot ? slot->pointer : NULL;
}

void ji_onnx_bind(ji_onnx_call *c, ji_onnx_scope *scope, const char *name, ji_onnx_term *term) {
    add_binding(c, scope, name)->term = term;
}

void ji_onnx_bind_initializers(ji_onnx_call *c, ji_onnx_scope *scope, const ji_onnx_graph *graph) {
    ji_onnx_count_steps(c, graph->initializers.count);
    for (int32_t i = 0; i < graph->initializers.count; i++) {
        ji_onnx_tensor *tensor = graph->initializers.items[i];
        add_binding(c, scope, tensor->name)->initializer = tensor;
    }
}

static ji_onnx_term *look_up(ji_onnx_call *c, const ji_onnx_scope *scope, const char *name) {
    if (!*name)
        return NULL;
    for (; scope; scope = scope->outer) {
        binding *found = own_binding(scope, name);
        if (!found)
            continue;
        if (found->producer)
            JI_ONNX_REFUSE(c, "\"%s\" is used before it is computed", name);
        if (!found->term && found->initializer)
            found->term = ji_onnx_stored(
                c, name, ji_onnx_load_tensor(&c->importer->store, found->initializer));
        return found->term;
    }
    JI_ONNX_REFUSE(c, "nothing is named \"%s\"", name);
}

/* ---- Nodes */

static void walk_nodes(ji_onnx_call *c, ji_onnx_scope *scope, const ji_onnx_graph *graph);

static ji_onnx_scope *inner_scope(ji_onnx_call *c) {
    if (c->scope->depth >= JI_ONNX_MAX_NESTING)
        JI_ONNX_LACK(c, "functions and graphs nest more than %d deep, which is the limit",
                     JI_ONNX_MAX_NESTING);
    ji_onnx_scope *scope = JI_NEW(c->arena, ji_onnx_scope, 1);
    *scope = *c->scope;
    scope->bindings = (ji_map){0};
    scope->outer = c->scope;
    scope->depth++;
    return scope;
}

static void call_function(ji_onnx_call *c) {
    ji_onnx_importer *importer = c->importer;
    const ji_onnx_function *function = ji_onnx_function_for(c->arena, &importer->model, c->node);
    if (!function) {
        importer->attempt.current = NULL;
        JI_ONNX_LACK(c, "%s", importer->missing_ops);
    }
    const ji_onnx_node *signature = &function->signature;
    if (c->input_count > signature->inputs.count || c->output_count > signature->outputs.count)
        JI_ONNX_REFUSE(c, "it has more inputs or outputs than the function that it calls");
    ji_onnx_count_steps(c, signature->inputs.count / 8);
    ji_onnx_scope *scope = inner_scope(c);
    scope->outer = NULL;
    scope->opset = function->opset ? function->opset : importer->model.opset;
    scope->function = function;
    scope->caller = c;
    for (int32_t i = 0; i < signature->inputs.count; i++)
        ji_onnx_bind(c, scope, signature->inputs.items[i],
                     i < c->input_count ? c->inputs[i] : NULL);
    walk_nodes(c, scope, &function->body);
    for (int32_t i = 0; i < c->output_count; i++)
        c->outputs[i] = look_up(c, scope, signature->outputs.items[i]);
}

static void call_builder(ji_onnx_call *c, const ji_onnx_op_row *row) {
    c->op = (ji_onnx_op)(row - ji_onnx_ops);
    if (c->input_count > row->most_inputs)
        JI_ONNX_REFUSE(c, "it has %d inputs, and may have %d", c->input_count, row->most_inputs);
    for (int32_t i = 0; i < row->least_inputs; i++)
        if (!ji_onnx_has(c, i))
            JI_ONNX_REFUSE(c, "it lacks input %d", i);
    row->build(c);
    ji_onnx_check_graph(c);
}

/* An op such as Identity hands on a term, which keeps what it has. */
static void finish_output(ji_onnx_call *c, int32_t index) {
    const char *name = c->node->outputs.items[index];
    ji_onnx_term *term = c->outputs[index];
    if (!term)
        JI_ONNX_LACK(c, "jitind has no value for its output \"%s\"", name);
    bool is_new = !term->producer && !term->source && !term->tensor;
    if (is_new)
        term->producer = c;
    for (int32_t i = 0; is_new && !term->numbers && !term->source && i < c->input_count; i++)
        term->source = c->inputs[i] ? c->inputs[i]->source : NULL;
    *own_binding(c->scope, name) = (binding){.term = term};
}

static void import_node(ji_onnx_call *outer, ji_onnx_scope *scope, const ji_onnx_node *node) {
    ji_onnx_attempt *attempt = &outer->importer->attempt;
    const ji_onnx_call *previous = attempt->current;
    ji_onnx_call *c = JI_NEW(outer->arena, ji_onnx_call, 1);
    *c = (ji_onnx_call){outer->importer,
                        outer->arena,
                        outer->g,
                        scope,
                        node,
                        JI_ONNX_OP_COUNT,
                        scope->opset,
                        .input_count = node->inputs.count,
                        .output_count = node->outputs.count};
    c->inputs = JI_NEW(c->arena, ji_onnx_term *, c->input_count);
    c->outputs = JI_NEW(c->arena, ji_onnx_term *, c->output_count);
    attempt->current = c;
    for (int32_t i = 0; i < c->input_count; i++)
        c->inputs[i] = look_up(c, scope, node->inputs.items[i]);
    const ji_onnx_op_row *row = ji_onnx_row_for(node, scope->opset);
    if (row)
        call_builder(c, row);
    else
        call_function(c);
    for (int32_t i = 0; i < c->output_count; i++)
        if (ji_onnx_wants(c, i))
            finish_output(c, i);
    attempt->current = previous;
}

/* ---- Graphs */

static void announce_outputs(ji_onnx_call *c, ji_onnx_scope *scope, pending *producer) {
    const ji_onnx_node *node = producer->node;
    ji_onnx_count_steps(c, 1 + node->entries / 16);
    for (int32_t i = 0; i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        if (*name && own_binding(scope, name))
            JI_ONNX_REFUSE(c, "two values are named \"%s\"", name);
        if (*name)
            add_binding(c, scope, name)->producer = producer;
    }
}

static pending *next_needed(const ji_onnx_scope *scope, pending *user) {
    while (user->inputs_ready < user->node->inputs.count) {
        const binding *input = own_binding(scope, user->node->inputs.items[user->inputs_ready++]);
        if (input && input->producer && !input->producer->started)
            return input->producer;
    }
    return NULL;
}

/* Nodes should come sorted, but tools that edit models do not always see to it. */
static void walk_nodes(ji_onnx_call *c, ji_onnx_scope *scope, const ji_onnx_graph *graph) {
    pending *nodes = JI_NEW(c->arena, pending, graph->nodes.count);
    for (int32_t i = 0; i < graph->nodes.count; i++) {
        nodes[i].node = graph->nodes.items[i];
        announce_outputs(c, scope, &nodes[i]);
    }
    for (int32_t i = 0; i < graph->nodes.count; i++) {
        pending *top = nodes[i].started ? NULL : &nodes[i];
        while (top) {
            top->started = true;
            pending *needed = next_needed(scope, top);
            if (needed)
                needed->waiting = top;
            else
                import_node(c, scope, top->node);
            top = needed ? needed : top->waiting;
        }
    }
}

ji_onnx_terms ji_onnx_walk(ji_onnx_call *c, ji_onnx_scope *scope, const ji_onnx_graph *graph) {
    ji_onnx_count_steps(c, 1 + graph->inputs.count + graph->outputs.count);
    walk_nodes(c, scope, graph);
    ji_onnx_terms results = {0};
    for (int32_t i = 0; i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i]->name;
        ji_onnx_term *term = look_up(c, scope, name);
        if (!term)
            JI_ONNX_REFUSE(c, "output \"%s\" has no value", name);
        JI_PUSH(c->arena, results, term);
    }
    return results;
}

ji_onnx_terms ji_onnx_walk_subgraph(ji_onnx_call *c, const char *attribute, ji_onnx_terms inputs) {
    const ji_onnx_attribute *found = ji_onnx_attribute_named(c, attribute, JI_ONNX_GRAPH);
    const ji_onnx_graph *graph = found ? found->graph : NULL;
    if (!graph)
        JI_ONNX_REFUSE(c, "it lacks the attribute %s", attribute);
    if (graph->inputs.count < inputs.count)
        JI_ONNX_REFUSE(c, "its %s has %d inputs, and needs %d", attribute, graph->inputs.count,
                       inputs.count);
    ji_onnx_scope *scope = inner_scope(c);
    ji_onnx_bind_initializers(c, scope, graph);
    for (int32_t i = 0; i < inputs.count; i++)
        ji_onnx_bind(c, scope, graph->inputs.items[i]->name, inputs.items[i]);
    return ji_onnx_walk(c, scope, graph);
}
