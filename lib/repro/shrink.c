/* Making a repro's tensors smaller and plainer. */
#include "ir/infer.h"
#include "repro/repro.h"

typedef struct narrower {
    const ji_graph *from;
    ji_graph *to;
    ji_narrowing narrowing;
    ji_tensor *constant; /* the latest, until the new graph holds it */
} narrower;

static bool is_chosen(ji_narrowing n, int32_t count, const int64_t *sizes, int32_t index) {
    return sizes[index] == n.size && (n.from_end == 0 || n.from_end == count - index);
}

static ji_tensor *narrow_tensor(ji_tensor *tensor, ji_narrowing n) {
    int64_t shape[JI_MAX_RANK];
    int64_t offset = 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        bool chosen = is_chosen(n, tensor->rank, tensor->shape, axis);
        shape[axis] = chosen ? n.length : tensor->shape[axis];
        offset += chosen ? n.start * tensor->strides[axis] * ji_dtype_bytes(tensor->dtype) : 0;
    }
    void *data = ji_tensor_count(tensor) ? (char *)tensor->data + offset : NULL;
    return ji_tensor_within(tensor, data, tensor->dtype, tensor->rank, shape, tensor->strides);
}

/* A reshape may have split or merged the axis, so one of its sizes has to take up the change. */
static void mend_reshape(narrower *n, ji_value x, int32_t count, ji_expr *sizes) {
    ji_exprs *exprs = &n->to->exprs;
    ji_expr total = x->typed ? ji_element_count(exprs, x) : 0;
    for (int32_t i = 0; i < count; i++)
        if (sizes[i] == -1)
            return;
    for (int32_t i = count - 1; i >= 0 && total != 0; i--) {
        ji_expr own = sizes[i];
        sizes[i] = 1;
        ji_expr others = ji_expr_product(exprs, count, sizes);
        sizes[i] = others != 0 ? ji_expr_exact_div(exprs, total, others) : JI_NO_EXPR;
        if (sizes[i] != JI_NO_EXPR)
            return;
        sizes[i] = own;
    }
}

static void narrow_constant(narrower *n, ji_node *call) {
    ji_tensor *part = narrow_tensor(call->tensor, n->narrowing);
    ji_tensor_free(n->constant);
    call->tensor = n->constant = part ? ji_tensor_clone(part) : NULL;
    ji_tensor_free(part);
    if (!call->tensor)
        ji_rethrow(&n->to->arena);
}

/* The sizes of data are its last attributes. Any other size that is equal most likely goes with
 * it, and if it does not, the candidate is refused or fails to fail. */
static void narrow_nodes(void *context) {
    narrower *n = context;
    ji_replay replay;
    ji_replay_start(&replay, n->from, n->to);
    for (int32_t id = 0; id < n->from->nodes.count; id++) {
        ji_value node = n->from->nodes.items[id];
        ji_node call = ji_replay_call(&replay, node);
        ji_expr *attrs = (ji_expr *)call.attrs;
        bool is_data = ji_ops[node->op].op_class == JI_CLASS_BUFFER;
        int32_t first = node->op == JI_OP_INPUT ? JI_INPUT_SIZES : is_data;
        for (int32_t i = first; i < call.attr_count; i++) {
            char letter = ji_attr_letter(node->op, i);
            bool is_size = is_data || letter == 's' || letter == 'n';
            if (is_size && is_chosen(n->narrowing, call.attr_count, attrs, i))
                attrs[i] = n->narrowing.length;
        }
        if (node->op == JI_OP_RESHAPE)
            mend_reshape(n, call.inputs[0], call.attr_count, attrs);
        if (node->op == JI_OP_CONSTANT)
            narrow_constant(n, &call);
        replay.values[id] = ji_graph_append(n->to, &call);
    }
}

static ji_repro *if_whole(ji_repro *repro) {
    for (int32_t i = 0; repro && i < repro->tensor_count; i++) {
        if (!repro->tensors[i]) {
            ji_repro_free(repro);
            return NULL;
        }
    }
    return repro;
}

ji_repro *ji_repro_narrow(const ji_repro *repro, ji_narrowing narrowing) {
    narrower n = {.from = repro->graph, .to = ji_graph_new(), .narrowing = narrowing};
    bool built = n.to && ji_graph_try(n.to, narrow_nodes, &n);
    ji_repro *narrowed = built ? ji_repro_like(n.to, repro) : NULL;
    for (int32_t i = 0; narrowed && i < repro->tensor_count; i++)
        narrowed->tensors[i] = narrow_tensor(repro->tensors[i], narrowing);
    ji_tensor_free(n.constant);
    ji_graph_free(n.to);
    return if_whole(narrowed);
}

ji_repro *ji_repro_compact(const ji_repro *repro) {
    ji_repro *compact = ji_repro_like(repro->graph, repro);
    for (int32_t i = 0; compact && i < repro->tensor_count; i++)
        compact->tensors[i] = ji_tensor_clone(repro->tensors[i]);
    return if_whole(compact);
}
