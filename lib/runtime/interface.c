/* From ports as users see them to the tables that runs read. */
#include "runtime/interface.h"

#include <string.h>

static ji_input_port input_port(const ji_port *port) {
    ji_input_port input = {port->name, port->dtype, port->rank, .is_scalar = port->is_scalar};
    input.traced_axes = port->rank < 0 ? UINT32_MAX : 0;
    for (int32_t axis = 0; axis < port->rank; axis++) {
        const char *expression = port->shape[axis].expression;
        input.traced_axes |= (uint32_t)(expression && strcmp(expression, "?") == 0) << axis;
    }
    return input;
}

static ji_weight_port weight_port(ji_arena *arena, const ji_port *port) {
    int64_t *shape = JI_NEW(arena, int64_t, port->rank);
    for (int32_t axis = 0; axis < port->rank; axis++)
        shape[axis] = port->shape[axis].minimum;
    return (ji_weight_port){port->name, port->dtype, port->rank, shape, port->is_live};
}

void ji_interface_fill(ji_arena *arena, ji_interface *ports) {
    ji_ports *described = &ports->described;
    described->struct_size = sizeof *described;
    for (int32_t i = 0; i < described->input_count; i++)
        JI_PUSH(arena, ports->inputs, input_port(described->inputs[i]));
    for (int32_t i = 0; i < described->weight_count; i++)
        JI_PUSH(arena, ports->weights, weight_port(arena, described->weights[i]));
    for (int32_t i = 0; i < described->output_count; i++)
        JI_PUSH(arena, ports->outputs, described->outputs[i]->name);
}
