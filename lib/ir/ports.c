/* Describing what a graph takes and gives. */
#include <string.h>

#include "ir/infer.h"
#include "runtime/interface.h"

static ji_port_size describe_size(ji_arena *arena, const ji_exprs *x, ji_expr size) {
    if (ji_is_constant(size))
        return (ji_port_size){NULL, size, size};
    ji_text text = {.arena = arena};
    ji_print_expr(&text, x, size);
    int64_t high = ji_expr_high(x, size);
    return (ji_port_size){text.data, JI_MAX(ji_expr_low(x, size), 0),
                          high >= JI_MAX_SIZE ? INT64_MAX : high};
}

/* An input's declaration may say something even while its node has no type. */
static ji_port *describe_node(ji_arena *arena, ji_value node) {
    ji_port *port = JI_NEW(arena, ji_port, 1);
    *port = (ji_port){sizeof *port, node->name, JI_ANY_DTYPE, -1,
                      .is_live = node->op == JI_OP_PARAMETER};
    const ji_expr *sizes = node->shape;
    if (node->op == JI_OP_INPUT) {
        port->dtype = (ji_dtype)node->attrs[JI_INPUT_DTYPE];
        port->rank = (int32_t)node->attrs[JI_INPUT_RANK];
        port->is_scalar = node->attrs[JI_INPUT_IS_SCALAR];
        sizes = node->attrs + JI_INPUT_SIZES;
    } else if (node->typed) {
        port->dtype = node->dtype;
        port->rank = node->rank;
    }
    ji_port_size *shape = JI_NEW(arena, ji_port_size, JI_MAX(port->rank, 0));
    for (int32_t axis = 0; axis < port->rank; axis++) {
        bool is_traced = sizes[axis] == JI_TRACE_FROM_0 || sizes[axis] == JI_TRACE_FROM_2;
        shape[axis] = is_traced ? (ji_port_size){"?", 0, INT64_MAX}
                                : describe_size(arena, &node->graph->exprs, sizes[axis]);
    }
    port->shape = shape;
    return port;
}

static ji_port **describe_nodes(ji_arena *arena, const ji_value_list *nodes, int32_t *count) {
    ji_port **ports = JI_NEW(arena, ji_port *, nodes->count);
    for (int32_t i = 0; i < nodes->count; i++)
        ports[i] = describe_node(arena, nodes->items[i]);
    *count = nodes->count;
    return ports;
}

static void describe_names(ji_arena *arena, const ji_graph *g, ji_ports *described) {
    JI_ARRAY(ji_port_size) dimensions = {0};
    JI_ARRAY(const char *) externs = {0};
    ji_map seen = {0};
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        if (node->op == JI_OP_DIM) {
            JI_PUSH(arena, dimensions, describe_size(arena, &g->exprs, node->size));
            dimensions.items[dimensions.count - 1].expression = node->name;
        }
        if (node->op == JI_OP_EXTERN &&
            !ji_map_at(arena, &seen, node->name, strlen(node->name))->integer++)
            JI_PUSH(arena, externs, node->name);
    }
    described->dimension_count = dimensions.count;
    described->dimensions = dimensions.items;
    described->extern_count = externs.count;
    described->externs = externs.items;
}

void ji_interface_of_graph(ji_arena *arena, const ji_graph *g, ji_interface *ports) {
    ji_ports *described = &ports->described;
    ji_port **inputs = describe_nodes(arena, &g->inputs, &described->input_count);
    for (int32_t i = 0; i < g->updates.count; i++) {
        int32_t place = g->updates.items[i]->inputs[0]->place;
        inputs[place]->is_updated = true;
        JI_PUSH(arena, ports->updates, place);
    }
    described->inputs = (const ji_port **)inputs;
    described->outputs =
        (const ji_port **)describe_nodes(arena, &g->outputs, &described->output_count);
    described->weights =
        (const ji_port **)describe_nodes(arena, &g->weights, &described->weight_count);
    describe_names(arena, g, described);
    ji_interface_fill(arena, ports);
}
