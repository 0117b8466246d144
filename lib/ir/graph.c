/* The op graph's storage: appending, interning, names and sticky errors. */
#include "ir/graph.h"

#include <stdio.h>
#include <string.h>

#include "tensor/tensor.h"

enum {
    EXPRESSION_COST = 12, /* a guess: that of a call to libm */
    MOST_NODES = 1 << 20,
    MOST_PRIMITIVES = 1 << 22,
    LONGEST_NAME = 4096,
    LONGEST_TEXT = 1 << 16 /* a check's message, or an expression's C */
};

const ji_op_info ji_ops[JI_OP_COUNT] = {
#define POINTWISE(OP, name, arity, typing, cost, ...)                                              \
    [JI_OP_##OP] = {#name, JI_CLASS_POINTWISE, arity, JI_TYPING_##typing, cost},
#include "ir/pointwise.def"
#undef POINTWISE
#define OP(OP, op_name, CLASS)                                                                     \
    [JI_OP_##OP] = {.name = #op_name,                                                              \
                    .op_class = JI_CLASS_##CLASS,                                                  \
                    .cost = JI_OP_##OP == JI_OP_EXPRESSION ? EXPRESSION_COST : 0},
#include "ir/ops.def"
#undef OP
};

ji_graph *ji_graph_new(void) {
    ji_graph *g = ji_allocate_zeroed(sizeof *g);
    if (g) {
        g->exprs.arena = &g->arena;
        g->references = 1;
    }
    return g;
}

ji_graph *ji_graph_retain(ji_graph *g) {
    g->references++;
    return g;
}

void ji_graph_free(ji_graph *g) {
    if (!g || --g->references > 0)
        return;
    for (int32_t i = 0; i < g->nodes.count; i++)
        ji_tensor_free(g->nodes.items[i]->tensor);
    ji_arena_free(&g->arena);
    ji_release(g);
}

/* ---- Sticky errors */

ji_status ji_graph_status(const ji_graph *g) {
    if (!g)
        return ji_fail(JI_ERROR_ARGUMENT, "the graph is NULL");
    return g->status == JI_OK ? JI_OK : ji_set_error(g->status, g->error);
}

/* A sealed graph may be in use by other threads, so even its error stays as it is. */
static bool is_open(const ji_graph *g) {
    if (ji_graph_status(g) != JI_OK)
        return false;
    if (g->sealed)
        ji_fail(JI_ERROR_ARGUMENT, "the graph has been compiled, so it can no longer change");
    return !g->sealed;
}

static void keep_error(ji_graph *g) {
    if (g->status == JI_OK) {
        g->status = ji_last_status();
        snprintf(g->error, sizeof g->error, "%s", ji_last_error());
    }
}

void ji_graph_fail(ji_graph *g, ji_status status, const char *format, ...) {
    if (!is_open(g))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(g->error, sizeof g->error, format, arguments);
    va_end(arguments);
    g->status = ji_set_error(status, g->error);
}

bool ji_graph_try(ji_graph *g, void (*body)(void *context), void *context) {
    if (!is_open(g))
        return false;
    if (g->arena.trap)
        body(context);
    else if (ji_try(&g->arena, body, context) != JI_OK)
        keep_error(g);
    return g->status == JI_OK;
}

/* ---- Names. Weights and parameters share theirs, since one call binds both. */

static ji_map *names_of(ji_graph *g, ji_op op) {
    switch (op) {
    case JI_OP_DIM:
        return &g->dim_names;
    case JI_OP_INPUT:
        return &g->input_names;
    case JI_OP_OUTPUT:
        return &g->output_names;
    case JI_OP_WEIGHT:
    case JI_OP_PARAMETER:
        return &g->weight_names;
    default:
        return NULL;
    }
}

ji_value ji_graph_find(const ji_graph *g, ji_op op, const char *name) {
    const ji_map_value *found = ji_map_find(names_of((ji_graph *)g, op), name, strlen(name));
    return found ? found->pointer : NULL;
}

/* ---- Appending */

static void check_name_length(ji_graph *g, const ji_node *call) {
    bool is_text = call->op == JI_OP_CHECK || call->op == JI_OP_EXPRESSION;
    size_t longest = is_text ? LONGEST_TEXT : LONGEST_NAME;
    if (call->name && strnlen(call->name, longest + 1) > longest)
        ji_throw(&g->arena, JI_ERROR_UNSUPPORTED,
                 "%s \"%.40s...\": the %s has more than %zu bytes, which is the limit",
                 ji_ops[call->op].name, call->name, is_text ? "text" : "name", longest);
}

static void check_room(ji_graph *g) {
    int32_t most = g->cause ? MOST_PRIMITIVES : MOST_NODES;
    if (g->nodes.count >= most)
        ji_throw(&g->arena, JI_ERROR_UNSUPPORTED,
                 "the graph has more than %d nodes%s, which is the limit", most,
                 g->cause ? " once it is decomposed" : "");
}

static void check_call(ji_graph *g, const ji_node *call) {
    const char *op = ji_ops[call->op].name;
    check_name_length(g, call);
    for (int32_t i = 0; i < call->input_count; i++) {
        if (call->inputs[i] && call->inputs[i]->graph != g)
            ji_throw(&g->arena, JI_ERROR_ARGUMENT, "%s: a value belongs to another graph", op);
    }
    for (int32_t i = 0; i < call->attr_count; i++) {
        if (!ji_expr_is_valid(&g->exprs, call->attrs[i]))
            ji_throw(&g->arena, JI_ERROR_ARGUMENT,
                     "%s: a size is not one of this graph's; combine dynamic sizes with "
                     "ji_size_add and the like, not with C's operators",
                     op);
    }
    if (!names_of(g, call->op))
        return;
    if (!call->name)
        ji_throw(&g->arena, JI_ERROR_ARGUMENT, "%s: the name is NULL", op);
    if (ji_graph_find(g, call->op, call->name))
        ji_throw(&g->arena, JI_ERROR_ARGUMENT, "%s: the name \"%s\" is taken", op, call->name);
}

static int64_t number_of_text(ji_graph *g, const char *text) {
    ji_map_value *number = ji_map_at(&g->arena, &g->texts, text, strlen(text));
    if (!number->integer)
        number->integer = (int64_t)g->texts.count;
    return number->integer;
}

/* Where an equal call is remembered, or NULL for an op that has an identity of its own. */
static ji_map_value *earlier_call(ji_graph *g, const ji_node *call) {
    ji_op_class op_class = ji_ops[call->op].op_class;
    bool has_text = call->op == JI_OP_EXPRESSION && call->name;
    if ((call->name && !has_text) || op_class == JI_CLASS_BUFFER || op_class == JI_CLASS_SINK ||
        op_class == JI_CLASS_EXTERN)
        return NULL;
    int64_t small[32];
    int32_t count = 3 + call->input_count + call->attr_count;
    int64_t *key = count <= JI_COUNT(small) ? small : JI_NEW(&g->arena, int64_t, count);
    int64_t *next = key;
    *next++ = call->op;
    *next++ = has_text ? number_of_text(g, call->name) : (int64_t)call->bits;
    *next++ = call->input_count;
    for (int32_t i = 0; i < call->input_count; i++)
        *next++ = call->inputs[i] ? call->inputs[i]->id : -1;
    for (int32_t i = 0; i < call->attr_count; i++)
        *next++ = call->attrs[i];
    return ji_map_at(&g->arena, &g->calls, key, count * sizeof *key);
}

static ji_value_list *list_of(ji_graph *g, ji_op op) {
    switch (op) {
    case JI_OP_INPUT:
        return &g->inputs;
    case JI_OP_WEIGHT:
    case JI_OP_PARAMETER:
        return &g->weights;
    case JI_OP_OUTPUT:
        return &g->outputs;
    case JI_OP_UPDATE:
        return &g->updates;
    default:
        return NULL;
    }
}

ji_value ji_graph_append(ji_graph *g, const ji_node *call) {
    ji_arena *arena = &g->arena;
    check_call(g, call);
    ji_map_value *earlier = earlier_call(g, call);
    if (earlier && earlier->pointer)
        return earlier->pointer;
    check_room(g);

    ji_node *node = JI_NEW(arena, ji_node, 1);
    *node = (ji_node){
        .op = call->op,
        .input_count = call->input_count,
        .attr_count = call->attr_count,
        .inputs = ji_arena_copy(arena, call->inputs, call->input_count, sizeof(ji_value)),
        .attrs = ji_arena_copy(arena, call->attrs, call->attr_count, sizeof(ji_expr)),
        .name = call->name ? ji_arena_copy(arena, call->name, strlen(call->name) + 1, 1) : NULL,
        .tensor = call->tensor,
        .bits = call->bits,
        .graph = g,
        .id = g->nodes.count,
        .origin = g->cause ? g->cause->origin : call->op,
        .origin_id = g->cause ? g->cause->origin_id : call->id,
    };
    ji_infer(g, node);
    JI_PUSH(arena, g->nodes, node);
    if (node->tensor)
        ji_tensor_retain(node->tensor);

    ji_value_list *list = list_of(g, node->op);
    ji_map *names = names_of(g, node->op);
    if (list) {
        node->place = list->count;
        JI_PUSH(arena, *list, node);
    }
    if (node->op == JI_OP_UPDATE)
        ji_map_at(arena, &g->updated, &node->inputs[0]->id, sizeof node->id);
    if (names)
        ji_map_at(arena, names, node->name, strlen(node->name))->pointer = node;
    if (earlier)
        earlier->pointer = node;
    return node;
}

typedef struct recording {
    ji_graph *g;
    const ji_node *call;
    ji_value value;
} recording;

static void record(void *context) {
    recording *r = context;
    r->value = ji_graph_append(r->g, r->call);
}

ji_value ji_graph_record(ji_graph *g, const ji_node *call) {
    recording r = {g, call, NULL};
    return ji_graph_try(g, record, &r) ? r.value : NULL;
}

/* ---- Types */

ji_dtype ji_value_dtype(ji_value value) {
    return value && value->typed ? value->dtype : JI_ANY_DTYPE;
}

int32_t ji_value_rank(ji_value value) {
    return value && value->typed ? value->rank : -1;
}

ji_expr ji_graph_size_of(ji_graph *g, ji_value x, int32_t axis) {
    int32_t rank = x->typed ? x->rank : JI_MAX_RANK;
    if (axis < -rank || axis >= rank)
        ji_throw(&g->arena, JI_ERROR_SHAPE, "size_of: axis %d is out of range for rank %d", axis,
                 rank);
    if (x->typed)
        return x->shape[axis < 0 ? axis + rank : axis];
    const char *owner = x->name ? x->name : ji_ops[x->op].name;
    ji_symbol symbol = {.kind = JI_SYMBOL_AXIS, .axis = axis, .owner = x};
    symbol.name = ji_format(&g->arena, "%s.shape[%d]", owner, axis);
    return ji_expr_symbol(&g->exprs, symbol, 0, -JI_EXPR_LOWEST - 1);
}
