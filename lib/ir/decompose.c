/* Rewrites a typed graph in primitives, node by node. */
#include "ir/decompose.h"

/* ---- Dtypes and numbers */

ji_value ji_convert(ji_graph *g, ji_value v, ji_dtype dtype) {
    return v->dtype == dtype && !v->weak ? v : ji_cast(g, v, dtype);
}

ji_dtype ji_wide_dtype(ji_dtype dtype) {
    if (ji_dtype_bytes(dtype) < 4)
        return ji_dtype_is_float(dtype) ? JI_F32 : JI_I32;
    return dtype == JI_U32 ? JI_I64 : dtype;
}

ji_value ji_make_wide(ji_graph *g, ji_value v) {
    return ji_convert(g, v, ji_wide_dtype(v->dtype));
}

ji_value ji_number(ji_graph *g, ji_expr size) {
    double real = 0;
    if (ji_is_constant(size))
        return ji_int(g, size);
    return ji_expr_as_double(&g->exprs, size, &real) ? ji_real(g, real) : ji_from_size(g, size);
}

ji_value ji_count_up(ji_graph *g, ji_expr count) {
    return ji_record(g, JI_OP_IOTA, JI_NONE, JI_LIST(count));
}

ji_value ji_fill_result(const ji_decomposition *d, ji_value value) {
    ji_value element = ji_convert(d->g, value, d->call->dtype);
    return ji_expand_to(d->g, element, d->call->rank, d->call->shape);
}

/* ---- The pass */

static ji_decomposer *decomposer_of(ji_op op) {
    static ji_decomposer *const *const tables[] = {ji_element_decomposers, ji_view_decomposers,
                                                   ji_reduce_decomposers,  ji_network_decomposers,
                                                   ji_window_decomposers,  ji_sample_decomposers};
    for (int32_t i = 0; i < JI_COUNT(tables); i++)
        if (tables[i][op])
            return tables[i][op];
    return NULL;
}

static bool is_empty(const ji_node *call) {
    for (int32_t i = 0; call->shape && i < call->rank; i++)
        if (call->shape[i] == 0)
            return true;
    return false;
}

static ji_value replace(const ji_decomposition *d) {
    const ji_node *call = d->call;
    if (ji_ops[call->op].op_class == JI_CLASS_COMPOSITE && is_empty(call))
        return ji_fill_result(d, ji_int(d->g, 0));
    ji_decomposer *decomposer = decomposer_of(call->op);
    ji_value v = decomposer ? decomposer(d) : ji_graph_append(d->g, call);
    if (!ji_op_has_tensor(call->op) || call->weak)
        return v;
    v = ji_convert(d->g, v, call->dtype);
    return call->shape ? ji_reshape_to(d->g, v, call->rank, call->shape) : v;
}

typedef struct pass {
    const ji_graph *from;
    ji_graph *to;
    uint64_t features;
} pass;

/* What the primitives would require follows from what the user's ops do, whose messages are the
 * ones to show. */
static void carry_requirements(ji_replay *replay) {
    ji_graph *to = replay->to;
    to->requirements.count = 0;
    for (int32_t i = 0; i < replay->from->requirements.count; i++) {
        ji_requirement requirement = replay->from->requirements.items[i];
        requirement.condition = ji_expr_rewrite(&replay->sizes, requirement.condition);
        requirement.message = ji_format(&to->arena, "%s", requirement.message);
        JI_PUSH(&to->arena, to->requirements, requirement);
    }
}

static void decompose_nodes(void *context) {
    const pass *p = context;
    ji_replay replay;
    ji_replay_start(&replay, p->from, p->to);
    for (int32_t id = 0; id < p->from->nodes.count; id++) {
        ji_value node = p->from->nodes.items[id];
        JI_ASSERT(&p->to->arena, node->typed);
        ji_node call = ji_replay_call(&replay, node);
        ji_decomposition d = {p->to, &p->to->exprs, &call, call.inputs, call.attrs, p->features};
        p->to->cause = node;
        replay.values[id] = replace(&d);
    }
    carry_requirements(&replay);
}

ji_status ji_decompose(const ji_graph *from, ji_graph *to, uint64_t features) {
    ji_graph_try(to, decompose_nodes, &(pass){from, to, features});
    to->cause = NULL;
    return ji_graph_status(to);
}
