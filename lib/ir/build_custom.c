/* Calls of registered ops. Each is an EXTERN with the RESULTs that its rule declares, so from here
 * on, and in a saved graph, the rule is not needed. */
#include "backends.h"
#include "ir/build.h"
#include "runtime/custom_ops.h"

static const ji_custom_op *find_op(ji_graph *g, const char *name) {
    const ji_custom_op *op = ji_custom_op_named(name);
    if (!op && ji_load_plugins(NULL) == JI_OK)
        op = ji_custom_op_named(name);
    if (!op)
        ji_graph_fail(g, ji_last_status(), "custom: %s", ji_last_error());
    return op;
}

static bool accept_inputs(ji_graph *g, const ji_custom_op *op, ji_value call) {
    if (!op->rule)
        ji_graph_fail(g, JI_ERROR_UNSUPPORTED, "custom \"%s\": it has no shape rule", op->name);
    else if (op->input_count != JI_ANY_COUNT && call->input_count != op->input_count)
        ji_graph_fail(g, JI_ERROR_ARGUMENT,
                      "custom \"%s\": the number of inputs is %d, but must be %d", op->name,
                      call->input_count, op->input_count);
    else if (!call->typed)
        ji_graph_fail(g, JI_ERROR_TYPE,
                      "custom \"%s\": its shape rule needs the dtypes and ranks of its inputs, so "
                      "declare those of the graph's (a size may stay open, as ?)",
                      op->name);
    return g->status == JI_OK;
}

/* A call's result by its place, or NULL. Sets `count` to how many were passed over. */
static ji_value find_result(const ji_graph *g, ji_value call, int32_t index, int32_t *count) {
    *count = 0;
    for (int32_t id = call->id + 1; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        if (node->op != JI_OP_RESULT || node->inputs[0] != call)
            continue;
        if (*count == index)
            return node;
        ++*count;
    }
    return NULL;
}

/* A failure in the rule's own calls must return to it, and not unwind it. */
static void apply_rule(ji_graph *g, const ji_custom_op *op, ji_value call) {
    jmp_buf *trap = g->arena.trap;
    g->arena.trap = NULL;
    uint32_t failures = ji_failure_count();
    ji_status status = op->rule(op->context, g, call, call->input_count, call->inputs);
    g->arena.trap = trap;

    int32_t count = 0;
    find_result(g, call, -1, &count);
    if (g->status != JI_OK) { /* take the error back, to say where it arose */
        status = ji_graph_status(g);
        g->status = JI_OK;
    }
    if (status != JI_OK)
        ji_graph_fail(g, status, "custom \"%s\": %s", op->name, ji_reason_since(failures));
    else if (op->output_count == JI_ANY_COUNT ? count == 0 : count != op->output_count)
        ji_graph_fail(g, JI_ERROR_CALLBACK, "custom \"%s\": its shape rule declared %d outputs",
                      op->name, count);
}

ji_value ji_custom(ji_graph *g, const char *name, int32_t count, const ji_value *inputs) {
    ji_value call = ji_extern(g, name, count, inputs);
    const ji_custom_op *op = call ? find_op(g, name) : NULL;
    if (op && accept_inputs(g, op, call))
        apply_rule(g, op, call);
    return call && ji_graph_status(g) == JI_OK ? find_result(g, call, 0, &count) : NULL;
}

ji_value ji_custom_output(ji_graph *g, ji_value output, int32_t index) {
    if (ji_graph_status(g) != JI_OK)
        return NULL;
    if (!output || output->graph != g || output->op != JI_OP_RESULT) {
        ji_graph_fail(g, JI_ERROR_ARGUMENT, "custom_output: the value is not a custom op's output");
        return NULL;
    }
    int32_t count = 0;
    ji_value found = find_result(g, output->inputs[0], index, &count);
    if (!found)
        ji_graph_fail(g, JI_ERROR_ARGUMENT,
                      "custom_output: \"%s\" has %d outputs, and no number %d",
                      output->inputs[0]->name, count, index);
    return found;
}
