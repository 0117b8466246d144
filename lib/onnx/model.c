/* Reads the messages of an ONNX file. Each reader lists the numbers of the fields that it takes. */
#include "onnx/model.h"

#include <string.h>

enum {
    BYTES_IN_AN_ENTRY = 128 /* of a string */
};

typedef struct parser {
    ji_arena *arena;
    int32_t entries;
    int32_t nesting;
} parser;

static ji_onnx_graph *read_graph(parser *p, const ji_wire_field *outer);

/* ---- Fields */

/* Two bytes of a file can ask for a whole struct, so the file's size is no bound on memory. */
static void count_entries(parser *p, size_t count) {
    p->entries += (int32_t)count;
    if (p->entries > JI_ONNX_MAX_ENTRIES)
        ji_throw(p->arena, JI_ERROR_UNSUPPORTED,
                 "it has more than %d nodes, names and attribute values, which is the limit",
                 JI_ONNX_MAX_ENTRIES);
}

static ji_wire open_message(parser *p, const ji_wire_field *field) {
    count_entries(p, 1);
    return ji_wire_body(field);
}

static int64_t read_integer(const ji_wire_field *field) {
    return (int64_t)ji_wire_bits(field, JI_WIRE_VARINT);
}

/* A zero byte becomes the overlong form of itself, which no other UTF-8 text holds. */
static const char *read_string(parser *p, const ji_wire_field *field) {
    ji_wire body = open_message(p, field);
    count_entries(p, body.bytes / BYTES_IN_AN_ENTRY);
    size_t zeros = 0;
    for (size_t i = 0; i < body.bytes; i++)
        zeros += body.data[i] == 0;
    char *string = JI_NEW(p->arena, char, body.bytes + zeros + 1);
    char *next = string;
    for (size_t i = 0; i < body.bytes; i++) {
        if (body.data[i] == 0)
            *next++ = '\xc0';
        *next++ = body.data[i] ? body.data[i] : '\x80';
    }
    return string;
}

static const char *read_domain(parser *p, const ji_wire_field *field) {
    const char *domain = read_string(p, field);
    return strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

static void read_integers(parser *p, ji_wire_field *field, ji_onnx_integers *list) {
    for (uint64_t bits = 0; ji_wire_next_number(field, JI_WIRE_VARINT, &bits); count_entries(p, 1))
        JI_PUSH(p->arena, *list, (int64_t)bits);
}

static void read_floats(parser *p, ji_wire_field *field, ji_onnx_reals *list) {
    for (uint64_t bits = 0; ji_wire_next_number(field, JI_WIRE_FIXED32, &bits);
         count_entries(p, 1)) {
        float value = 0;
        memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
        JI_PUSH(p->arena, *list, value);
    }
}

/* ---- Tensors */

static void read_external_entry(parser *p, const ji_wire_field *outer, ji_onnx_tensor *tensor) {
    enum {
        KEY = 1,
        VALUE = 2
    };
    const char *key = "";
    const char *value = "";
    ji_wire message = open_message(p, outer);
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == KEY)
            key = read_string(p, &field);
        else if (field.number == VALUE)
            value = read_string(p, &field);
    }
    if (!strcmp(key, "location"))
        tensor->location = value;
    else if (!strcmp(key, "offset"))
        tensor->offset = value;
    else if (!strcmp(key, "length"))
        tensor->length = value;
}

static ji_onnx_tensor *read_tensor(parser *p, const ji_wire_field *outer) {
    enum {
        DIMS = 1,
        TYPE = 2,
        NAME = 8,
        RAW_DATA = 9,
        EXTERNAL_DATA = 13,
        DATA_LOCATION = 14
    };
    ji_wire message = open_message(p, outer);
    ji_onnx_tensor *tensor = JI_NEW(p->arena, ji_onnx_tensor, 1);
    tensor->name = tensor->location = tensor->offset = tensor->length = "";
    tensor->message = message;
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == DIMS)
            read_integers(p, &field, &tensor->shape);
        else if (field.number == TYPE)
            tensor->type = read_integer(&field);
        else if (field.number == NAME)
            tensor->name = read_string(p, &field);
        else if (field.number == RAW_DATA)
            tensor->raw = ji_wire_body(&field);
        else if (field.number == EXTERNAL_DATA)
            read_external_entry(p, &field, tensor);
        else if (field.number == DATA_LOCATION)
            tensor->is_external = read_integer(&field) == 1;
    }
    return tensor;
}

/* ---- Inputs and outputs */

static ji_onnx_dim read_dim(parser *p, const ji_wire_field *outer) {
    enum {
        VALUE = 1,
        PARAMETER = 2
    };
    ji_onnx_dim dim = {.size = -1, .name = ""};
    ji_wire message = open_message(p, outer);
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == VALUE)
            dim.size = read_integer(&field);
        else if (field.number == PARAMETER)
            dim.name = read_string(p, &field);
    }
    return dim;
}

static void read_tensor_type(parser *p, const ji_wire_field *outer, ji_onnx_port *port) {
    enum {
        ELEMENT_TYPE = 1,
        SHAPE = 2,
        SHAPE_DIM = 1
    };
    ji_wire message = open_message(p, outer);
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == ELEMENT_TYPE)
            port->type = read_integer(&field);
        if (field.number != SHAPE)
            continue;
        port->has_shape = true;
        ji_wire shape = open_message(p, &field);
        for (ji_wire_field dim; ji_wire_next(&shape, &dim);)
            if (dim.number == SHAPE_DIM)
                JI_PUSH(p->arena, port->dims, read_dim(p, &dim));
    }
}

static void read_type(parser *p, const ji_wire_field *outer, ji_onnx_port *port) {
    enum {
        TENSOR = 1
    };
    static const char *const containers[] = {
        [4] = "a sequence", [5] = "a map", [8] = "a sparse tensor", [9] = "an optional"};
    ji_wire message = open_message(p, outer);
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == TENSOR)
            read_tensor_type(p, &field, port);
        else if (field.number < (uint32_t)JI_COUNT(containers) && containers[field.number])
            port->container = containers[field.number];
    }
}

static ji_onnx_port *read_port(parser *p, const ji_wire_field *outer) {
    enum {
        NAME = 1,
        TYPE = 2
    };
    ji_wire message = open_message(p, outer);
    ji_onnx_port *port = JI_NEW(p->arena, ji_onnx_port, 1);
    port->name = port->container = "";
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == NAME)
            port->name = read_string(p, &field);
        else if (field.number == TYPE)
            read_type(p, &field, port);
    }
    return port;
}

/* ---- Nodes and graphs */

static ji_onnx_attribute *read_attribute(parser *p, const ji_wire_field *outer) {
    enum {
        NAME = 1,
        FLOAT = 2,
        INT = 3,
        STRING = 4,
        TENSOR = 5,
        GRAPH = 6,
        FLOATS = 7,
        INTS = 8,
        STRINGS = 9,
        TYPE = 20,
        REFERENCE = 21
    };
    ji_wire message = open_message(p, outer);
    ji_onnx_attribute *attribute = JI_NEW(p->arena, ji_onnx_attribute, 1);
    attribute->name = attribute->reference = "";
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == NAME)
            attribute->name = read_string(p, &field);
        else if (field.number == FLOAT || field.number == FLOATS)
            read_floats(p, &field, &attribute->reals);
        else if (field.number == INT || field.number == INTS)
            read_integers(p, &field, &attribute->integers);
        else if (field.number == STRING || field.number == STRINGS)
            JI_PUSH(p->arena, attribute->strings, read_string(p, &field));
        else if (field.number == TENSOR)
            attribute->tensor = read_tensor(p, &field);
        else if (field.number == GRAPH)
            attribute->graph = read_graph(p, &field);
        else if (field.number == TYPE)
            attribute->kind = read_integer(&field);
        else if (field.number == REFERENCE)
            attribute->reference = read_string(p, &field);
    }
    return attribute;
}

static ji_onnx_node *read_node(parser *p, const ji_wire_field *outer) {
    enum {
        INPUT = 1,
        OUTPUT = 2,
        NAME = 3,
        OP = 4,
        ATTRIBUTE = 5,
        DOMAIN = 7,
        OVERLOAD = 8
    };
    ji_wire message = open_message(p, outer);
    ji_onnx_node *node = JI_NEW(p->arena, ji_onnx_node, 1);
    node->name = node->domain = node->op = node->overload = "";
    int32_t entries_before = p->entries;
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == INPUT)
            JI_PUSH(p->arena, node->inputs, read_string(p, &field));
        else if (field.number == OUTPUT)
            JI_PUSH(p->arena, node->outputs, read_string(p, &field));
        else if (field.number == NAME)
            node->name = read_string(p, &field);
        else if (field.number == OP)
            node->op = read_string(p, &field);
        else if (field.number == ATTRIBUTE)
            JI_PUSH(p->arena, node->attributes, read_attribute(p, &field));
        else if (field.number == DOMAIN)
            node->domain = read_domain(p, &field);
        else if (field.number == OVERLOAD)
            node->overload = read_string(p, &field);
    }
    node->entries = p->entries - entries_before;
    return node;
}

static ji_onnx_graph *read_graph(parser *p, const ji_wire_field *outer) {
    enum {
        NODE = 1,
        INITIALIZER = 5,
        INPUT = 11,
        OUTPUT = 12,
        SPARSE_INITIALIZER = 15
    };
    if (p->nesting++ > JI_ONNX_MAX_NESTING)
        ji_throw(p->arena, JI_ERROR_UNSUPPORTED,
                 "its graphs nest more than %d deep, which is the limit", JI_ONNX_MAX_NESTING);
    ji_wire message = open_message(p, outer);
    ji_onnx_graph *graph = JI_NEW(p->arena, ji_onnx_graph, 1);
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == NODE)
            JI_PUSH(p->arena, graph->nodes, read_node(p, &field));
        else if (field.number == INITIALIZER)
            JI_PUSH(p->arena, graph->initializers, read_tensor(p, &field));
        else if (field.number == INPUT)
            JI_PUSH(p->arena, graph->inputs, read_port(p, &field));
        else if (field.number == OUTPUT)
            JI_PUSH(p->arena, graph->outputs, read_port(p, &field));
        else if (field.number == SPARSE_INITIALIZER)
            ji_throw(p->arena, JI_ERROR_UNSUPPORTED,
                     "it has a sparse initializer, and jitind has no sparse tensors");
    }
    p->nesting--;
    return graph;
}

/* ---- Functions and the model */

static void read_opset(parser *p, const ji_wire_field *outer, int64_t *standard_opset) {
    enum {
        DOMAIN = 1,
        VERSION = 2
    };
    const char *domain = "";
    int64_t version = 0;
    ji_wire message = open_message(p, outer);
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == DOMAIN)
            domain = read_domain(p, &field);
        else if (field.number == VERSION)
            version = read_integer(&field);
    }
    if (!*domain)
        *standard_opset = version;
}

static const char *function_key(ji_arena *arena, const ji_onnx_node *node) {
    return ji_format(arena, "%zu %zu %s%s%s", strlen(node->domain), strlen(node->op), node->domain,
                     node->op, node->overload);
}

ji_onnx_function *ji_onnx_function_for(ji_arena *arena, const ji_onnx_model *model,
                                       const ji_onnx_node *node) {
    const char *key = function_key(arena, node);
    const ji_map_value *found = ji_map_find(&model->functions, key, strlen(key));
    return found ? found->pointer : NULL;
}

static void read_function(parser *p, const ji_wire_field *outer, ji_onnx_model *model) {
    enum {
        NAME = 1,
        INPUT = 4,
        OUTPUT = 5,
        NODE = 7,
        OPSET = 9,
        DOMAIN = 10,
        DEFAULT = 11,
        OVERLOAD = 13
    };
    ji_wire message = open_message(p, outer);
    ji_onnx_function *function = JI_NEW(p->arena, ji_onnx_function, 1);
    ji_onnx_node *signature = &function->signature;
    signature->name = signature->domain = signature->op = signature->overload = "";
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        if (field.number == NAME)
            signature->op = read_string(p, &field);
        else if (field.number == INPUT)
            JI_PUSH(p->arena, signature->inputs, read_string(p, &field));
        else if (field.number == OUTPUT)
            JI_PUSH(p->arena, signature->outputs, read_string(p, &field));
        else if (field.number == NODE)
            JI_PUSH(p->arena, function->body.nodes, read_node(p, &field));
        else if (field.number == OPSET)
            read_opset(p, &field, &function->opset);
        else if (field.number == DOMAIN)
            signature->domain = read_domain(p, &field);
        else if (field.number == DEFAULT)
            JI_PUSH(p->arena, signature->attributes, read_attribute(p, &field));
        else if (field.number == OVERLOAD)
            signature->overload = read_string(p, &field);
    }
    const char *key = function_key(p->arena, signature);
    ji_map_at(p->arena, &model->functions, key, strlen(key))->pointer = function;
}

bool ji_onnx_is_lfs_pointer(ji_mapping file) {
    static const char start[] = "version https://git-lfs";
    return file.bytes >= strlen(start) && !memcmp(file.data, start, strlen(start));
}

static void check_start(ji_arena *arena, ji_mapping file) {
    if (file.bytes == 0)
        ji_throw(arena, JI_ERROR_FORMAT, "it is empty");
    if (ji_onnx_is_lfs_pointer(file))
        ji_throw(arena, JI_ERROR_FORMAT,
                 "it is a Git LFS pointer, not the model: get that with 'git lfs pull'");
    if (file.bytes > INT32_MAX)
        ji_throw(arena, JI_ERROR_UNSUPPORTED,
                 "it is larger than 2 GiB, which is the limit: save it with external data");
}

ji_onnx_model ji_onnx_parse(ji_arena *arena, ji_mapping file) {
    enum {
        IR_VERSION = 1,
        GRAPH = 7,
        OPSET = 8,
        FUNCTION = 25
    };
    check_start(arena, file);
    parser p = {.arena = arena};
    ji_onnx_model model = {0};
    bool has_opsets = false;
    ji_wire message = {.arena = arena, .file = file.data, .data = file.data, .bytes = file.bytes};
    /* Writers put the version first, so without it a field that overruns is no sign of a cut. */
    message.depth = file.data[0] != IR_VERSION << 3;
    for (ji_wire_field field; ji_wire_next(&message, &field);) {
        has_opsets |= field.number == OPSET;
        if (field.number == GRAPH)
            model.graph = read_graph(&p, &field);
        else if (field.number == OPSET)
            read_opset(&p, &field, &model.opset);
        else if (field.number == FUNCTION)
            read_function(&p, &field, &model);
    }
    if (!model.graph || !has_opsets)
        ji_throw(arena, JI_ERROR_FORMAT, "it is truncated, or is not ONNX: it has no %s",
                 model.graph ? "opset" : "graph");
    return model;
}
