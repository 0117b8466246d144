/* Recording calls, and the builders of a graph's inputs, data, outputs and calls to the host. */
#include "ir/build.h"

#include <jitind_custom.h>
#include <string.h>

#include "tensor/tensor.h"

enum {
    MAX_FIXED_ATTRS = 3
};

bool ji_accept_pointer(ji_graph *g, const char *op_name, const void *pointer, const char *what) {
    if (!pointer)
        ji_graph_fail(g, JI_ERROR_ARGUMENT, "%s: %s is NULL", op_name, what);
    return pointer != NULL;
}

bool ji_accept_list(ji_graph *g, const char *op_name, int32_t count, const void *list,
                    int32_t limit) {
    if (count >= 0 && count <= limit)
        return count == 0 || ji_accept_pointer(g, op_name, list, "a list");
    ji_graph_fail(g, JI_ERROR_ARGUMENT, "%s: a list's count is %d, outside 0 to %d", op_name, count,
                  limit);
    return false;
}

ji_value ji_record(ji_graph *g, ji_op op, int32_t input_count, const ji_value *inputs,
                   int32_t attr_count, const ji_expr *attrs) {
    ji_node call = {.op = op,
                    .input_count = input_count,
                    .inputs = inputs,
                    .attr_count = attr_count,
                    .attrs = attrs};
    return ji_graph_record(g, &call);
}

ji_value ji_record_list(ji_graph *g, ji_op op, int32_t input_count, const ji_value *inputs,
                        int32_t attr_count, const ji_expr *attrs, int32_t count,
                        const ji_expr *list) {
    if (!ji_accept_list(g, ji_ops[op].name, count, list, JI_MAX_RANK * (op == JI_OP_PAD ? 2 : 1)))
        return NULL;
    ji_expr all[MAX_FIXED_ATTRS + 2 * JI_MAX_RANK];
    for (int32_t i = 0; i < attr_count + count; i++)
        all[i] = i < attr_count ? attrs[i] : list[i - attr_count];
    return ji_record(g, op, input_count, inputs, attr_count + count, all);
}

/* ---- Inputs and outputs */

static ji_value record_named(ji_graph *g, ji_op op, const char *name, int32_t count,
                             const ji_expr *attrs) {
    return ji_graph_record(g,
                           &(ji_node){.op = op, .name = name, .attr_count = count, .attrs = attrs});
}

typedef struct input_step {
    ji_size_parser parser;
    ji_expr attrs[JI_INPUT_SIZES + JI_MAX_RANK];
} input_step;

static ji_expr read_or_declare_dim(ji_size_parser *parser) {
    const char *name = ji_parse_word(parser);
    if (!*name)
        ji_parse_fail(parser, "expected a size");
    ji_value dim = ji_graph_find(parser->g, JI_OP_DIM, name);
    return dim ? dim->size : ji_dim(parser->g, name, 0, INT64_MAX);
}

static ji_expr read_input_size(ji_size_parser *parser) {
    if (ji_parse_accept(parser, "?"))
        return JI_TRACE_FROM_0;
    ji_expr size = ji_parse_size(parser);
    if (ji_is_constant(size) && size < 0)
        ji_parse_fail(parser, "a size is negative (a size to trace is written as ?)");
    return size;
}

static void read_shape(void *context) {
    input_step *step = context;
    int32_t rank = 0;
    while (ji_parse_peek(&step->parser)) {
        if (rank > 0)
            ji_parse_expect(&step->parser, ",");
        if (rank == JI_MAX_RANK)
            ji_parse_fail(&step->parser, "a shape has at most %d sizes", JI_MAX_RANK);
        step->attrs[JI_INPUT_SIZES + rank++] = read_input_size(&step->parser);
    }
    step->attrs[JI_INPUT_RANK] = rank;
}

ji_value ji_input(ji_graph *g, const char *name, ji_dtype dtype, const char *shape) {
    input_step step = {.parser = {.g = g,
                                  .text = shape,
                                  .at = shape,
                                  .checks_divisors = true,
                                  .failure = JI_ERROR_ARGUMENT,
                                  .read_reference = read_or_declare_dim},
                       .attrs = {dtype, false, -1}};
    if (shape && !ji_graph_try(g, read_shape, &step))
        return NULL;
    int32_t size_count = (int32_t)JI_MAX(step.attrs[JI_INPUT_RANK], 0);
    return record_named(g, JI_OP_INPUT, name, JI_INPUT_SIZES + size_count, step.attrs);
}

ji_value ji_input_scalar(ji_graph *g, const char *name, ji_dtype dtype) {
    return record_named(g, JI_OP_INPUT, name, JI_LIST(dtype, true, 0));
}

ji_size ji_dim(ji_graph *g, const char *name, int64_t minimum, int64_t maximum) {
    ji_value dim = record_named(g, JI_OP_DIM, name, JI_LIST(JI_MAX(minimum, -1), maximum));
    return dim ? dim->size : 0;
}

void ji_check(ji_graph *g, ji_size condition, const char *message) {
    if (ji_accept_pointer(g, "check", message, "the message"))
        record_named(g, JI_OP_CHECK, message, JI_LIST(condition));
}

void ji_output(ji_graph *g, const char *name, ji_value value) {
    ji_graph_record(
        g, &(ji_node){.op = JI_OP_OUTPUT, .name = name, .input_count = 1, .inputs = &value});
}

void ji_update(ji_graph *g, ji_value input, ji_value value) {
    ji_record(g, JI_OP_UPDATE, JI_VALUES(input, value), JI_NONE);
}

/* ---- Data */

static ji_value record_data(ji_graph *g, ji_op op, const char *name, ji_tensor *tensor) {
    if (!ji_accept_pointer(g, ji_ops[op].name, tensor, "the tensor"))
        return NULL;
    ji_expr attrs[1 + JI_MAX_RANK] = {tensor->dtype};
    memcpy(attrs + 1, tensor->shape, (size_t)tensor->rank * sizeof(int64_t));
    ji_node call = {
        .op = op, .name = name, .tensor = tensor, .attr_count = 1 + tensor->rank, .attrs = attrs};
    return ji_graph_record(g, &call);
}

ji_value ji_constant(ji_graph *g, const ji_tensor *tensor) {
    if (!ji_accept_pointer(g, "constant", tensor, "the tensor"))
        return NULL;
    if (tensor->backend || (!tensor->data && ji_tensor_count(tensor) > 0)) {
        ji_graph_fail(g, JI_ERROR_ARGUMENT, "constant: the tensor has no data on the CPU");
        return NULL;
    }
    ji_tensor *copy = ji_tensor_clone(tensor);
    if (!copy) {
        ji_graph_fail(g, ji_last_status(), "constant: %s", ji_last_error());
        return NULL;
    }
    ji_value constant = record_data(g, JI_OP_CONSTANT, NULL, copy);
    ji_tensor_free(copy);
    return constant;
}

ji_value ji_weight(ji_graph *g, const char *name, ji_tensor *tensor) {
    return record_data(g, JI_OP_WEIGHT, name, tensor);
}

ji_value ji_parameter(ji_graph *g, const char *name, ji_tensor *tensor) {
    return record_data(g, JI_OP_PARAMETER, name, tensor);
}

static ji_value record_literal(ji_graph *g, ji_expr dtype, uint64_t bits) {
    return ji_graph_record(
        g, &(ji_node){.op = JI_OP_LITERAL, .attr_count = 1, .attrs = &dtype, .bits = bits});
}

ji_value ji_bool(ji_graph *g, bool value) {
    return record_literal(g, JI_BOOL, value);
}

ji_value ji_int(ji_graph *g, int64_t value) {
    return record_literal(g, JI_I64, (uint64_t)value);
}

ji_value ji_real(ji_graph *g, double value) {
    return record_literal(g, JI_F64, (uint64_t)ji_bits_of_real(value));
}

/* ---- The user's code. Registered ops are in build_custom.c. */

ji_value ji_expression(ji_graph *g, const char *text, int32_t count, const ji_value *operands,
                       ji_dtype dtype) {
    if (!ji_accept_list(g, "expression", count, operands, JI_MAX_OPERANDS))
        return NULL;
    ji_node call = {.op = JI_OP_EXPRESSION, .name = text, .input_count = count, .inputs = operands};
    call.attr_count = 1;
    call.attrs = &(ji_expr){dtype};
    return ji_graph_record(g, &call);
}

ji_value ji_extern(ji_graph *g, const char *name, int32_t count, const ji_value *inputs) {
    if (!ji_accept_list(g, "extern", count, inputs, INT32_MAX))
        return NULL;
    return ji_graph_record(
        g, &(ji_node){.op = JI_OP_EXTERN, .name = name, .input_count = count, .inputs = inputs});
}

ji_value ji_extern_result(ji_graph *g, ji_value call, ji_dtype dtype, int32_t rank,
                          const ji_size *shape) {
    return ji_record_list(g, JI_OP_RESULT, JI_VALUES(call), JI_LIST(dtype), rank, shape);
}
