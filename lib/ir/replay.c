/* Copying nodes into another graph, with sizes rewritten in terms of what their owners became. */
#include "ir/graph.h"

static ji_expr replace_size(void *context, ji_expr e) {
    ji_replay *replay = context;
    const ji_symbol *symbol = ji_expr_as_symbol(&replay->from->exprs, e);
    ji_value owner = replay->values[((ji_value)symbol->owner)->id];
    JI_ASSERT(&replay->to->arena, owner != NULL);
    if (symbol->kind == JI_SYMBOL_SIZE)
        return owner->size;
    return ji_graph_size_of(replay->to, owner, symbol->axis);
}

void ji_replay_start(ji_replay *replay, const ji_graph *from, ji_graph *to) {
    *replay = (ji_replay){
        .from = from,
        .to = to,
        .values = JI_NEW(&to->arena, ji_value, from->nodes.count),
        .sizes = {.from = &from->exprs, .to = &to->exprs, .replace = replace_size},
    };
    replay->sizes.context = replay;
}

static const ji_expr *replay_sizes(ji_replay *replay, int32_t count, const ji_expr *sizes) {
    ji_expr *copy = JI_NEW(&replay->to->arena, ji_expr, count);
    for (int32_t i = 0; i < count; i++)
        copy[i] = ji_expr_rewrite(&replay->sizes, sizes[i]);
    return copy;
}

ji_node ji_replay_call(ji_replay *replay, ji_value node) {
    ji_value *inputs = JI_NEW(&replay->to->arena, ji_value, node->input_count);
    for (int32_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? replay->values[node->inputs[i]->id] : NULL;
    ji_node call = *node;
    call.inputs = inputs;
    call.attrs = replay_sizes(replay, node->attr_count, node->attrs);
    bool defines_sizes = node->op == JI_OP_INPUT || node->op == JI_OP_NONZERO;
    call.shape = NULL;
    if (node->typed && !defines_sizes)
        call.shape = replay_sizes(replay, node->rank, node->shape);
    return call;
}
