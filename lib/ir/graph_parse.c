/* Reads a graph's saved form. Each line is appended as a call, so the type rules check it. */
#include <string.h>

#include "base/text_file.h"
#include "ir/build.h"
#include "ir/infer.h"
#include "tensor/tensor.h"

typedef struct reader {
    ji_size_parser parser; /* on the current line. It comes first, for read_reference. */
    char *rest;            /* the lines after it, or NULL */
    int64_t line_number;
    ji_map ops;    /* by name */
    ji_map values; /* by label */
    ji_map sizes;
    ji_value_list inputs; /* of the current call */
    JI_ARRAY(ji_expr) attrs;
    ji_tensor *tensor; /* a constant that is being read */
} reader;

static ji_arena *arena_of(const reader *r) {
    return &r->parser.g->arena;
}

/* ---- Lines */

static bool at_line_end(reader *r) {
    char next = ji_parse_peek(&r->parser);
    return next == '\0' || next == '#';
}

static void end_line(reader *r) {
    if (!at_line_end(r))
        ji_parse_fail(&r->parser, "expected the end of the line");
}

/* Moves to the next line that holds more than blanks and a comment, if there is one. */
static bool next_line(reader *r) {
    while (r->rest) {
        r->parser.text = r->parser.at = ji_cut_line(&r->rest);
        r->line_number++;
        if (!at_line_end(r))
            return true;
    }
    return false;
}

static void need_line(reader *r, const char *what) {
    if (!next_line(r))
        ji_throw(arena_of(r), JI_ERROR_FORMAT, "the text ends where %s is due", what);
}

/* ---- Labels */

static const ji_map_value *read_use(reader *r, const ji_map *labels) {
    int64_t label = ji_parse_integer(&r->parser);
    const ji_map_value *found = ji_map_find(labels, &label, sizeof label);
    if (!found)
        ji_parse_fail(&r->parser, "label %lld is not defined above", (long long)label);
    return found;
}

static int64_t read_new_label(reader *r, const ji_map *labels) {
    int64_t label = ji_parse_integer(&r->parser);
    if (ji_map_find(labels, &label, sizeof label))
        ji_parse_fail(&r->parser, "label %lld is already defined", (long long)label);
    ji_parse_expect(&r->parser, "=");
    return label;
}

static ji_value read_value(reader *r) {
    ji_parse_expect(&r->parser, "%");
    return read_use(r, &r->values)->pointer;
}

static ji_expr read_reference(ji_size_parser *parser) {
    reader *r = (reader *)parser;
    if (ji_parse_accept(parser, "$"))
        return read_use(r, &r->sizes)->integer;
    if (ji_parse_peek(parser) != '%')
        ji_parse_fail(parser, "expected a size");
    ji_value owner = read_value(r);
    if (!ji_parse_accept(parser, ".shape[")) {
        if (owner->op != JI_OP_DIM && owner->op != JI_OP_ITEM)
            ji_parse_fail(parser, "only a dim or an item is a size");
        return owner->size;
    }
    int64_t axis = ji_parse_integer(parser);
    if (axis < -JI_MAX_RANK || axis >= JI_MAX_RANK)
        ji_parse_fail(parser, "no tensor has axis %lld", (long long)axis);
    ji_parse_expect(parser, "]");
    return ji_graph_size_of(parser->g, owner, (int32_t)axis);
}

/* ---- The parts of a call */

static ji_op read_op(reader *r) {
    const char *name = ji_parse_word(&r->parser);
    const ji_map_value *found = ji_map_find(&r->ops, name, strlen(name));
    if (!found)
        ji_parse_fail(&r->parser, "no op is named \"%s\"", name);
    return (ji_op)found->integer;
}

static void read_inputs(reader *r) {
    r->inputs.count = 0;
    if (!ji_parse_accept(&r->parser, "("))
        return;
    do {
        ji_value input = ji_parse_accept(&r->parser, "_") ? NULL : read_value(r);
        JI_PUSH(arena_of(r), r->inputs, input);
    } while (ji_parse_accept(&r->parser, ","));
    ji_parse_expect(&r->parser, ")");
}

static const char *read_name(reader *r) {
    ji_size_parser *parser = &r->parser;
    if (!ji_parse_accept(parser, "\""))
        return NULL;
    ji_text name = {.arena = arena_of(r)};
    while (*parser->at != '"') {
        unsigned char byte = (unsigned char)*parser->at;
        if (!byte)
            ji_parse_fail(parser, "a name has no closing quote");
        parser->at++;
        if (byte == '\\') {
            ji_parse_expect(parser, "x");
            byte = (unsigned char)ji_parse_hex(parser, 2);
        }
        if (!byte)
            ji_parse_fail(parser, "a name holds a zero byte");
        ji_text_add(&name, &byte, 1);
    }
    parser->at++;
    return ji_text_string(&name);
}

static ji_expr read_attr(reader *r, char letter) {
    if (!ji_attr_word(letter, 1)) /* every enumeration has this value */
        return ji_parse_size(&r->parser);
    const char *word = ji_parse_word(&r->parser);
    for (int64_t value = 0; value == 0 || ji_attr_word(letter, value); value++) {
        const char *known = ji_attr_word(letter, value);
        if (known && strcmp(word, known) == 0)
            return value;
    }
    ji_parse_fail(&r->parser, "expected a word such as %s", ji_attr_word(letter, 1));
}

static void read_attrs(reader *r, ji_op op) {
    r->attrs.count = 0;
    if (!ji_parse_accept(&r->parser, "["))
        return;
    do {
        ji_expr attr = read_attr(r, ji_attr_letter(op, r->attrs.count));
        JI_PUSH(arena_of(r), r->attrs, attr);
    } while (ji_parse_accept(&r->parser, ","));
    ji_parse_expect(&r->parser, "]");
}

static uint64_t read_literal(reader *r, ji_dtype dtype) {
    if (dtype != JI_F64)
        return (uint64_t)ji_parse_integer(&r->parser);
    double value = 0;
    if (!ji_expr_as_double(&r->parser.g->exprs, ji_parse_size(&r->parser), &value))
        ji_parse_fail(&r->parser, "expected a number");
    return (uint64_t)ji_bits_of_real(value);
}

/* The declared size is held to the length of the line before anything is allocated. */
static void read_elements(reader *r, ji_dtype dtype, int32_t rank, const int64_t *shape) {
    ji_size_parser *parser = &r->parser;
    int64_t width = ji_dtype_bytes(dtype);
    for (int32_t axis = 0; axis < rank; axis++)
        if (shape[axis] < 0 || axis == JI_MAX_RANK)
            ji_parse_fail(parser, "a constant has at most %d plain sizes", JI_MAX_RANK);
    int64_t count = ji_expr_product(&parser->g->exprs, rank, shape);
    if (count > (int64_t)strlen(parser->at) / (2 * width))
        ji_parse_fail(parser, "expected %lld elements", (long long)count);
    r->tensor = ji_tensor_allocate(dtype, rank, shape);
    if (!r->tensor)
        ji_rethrow(arena_of(r));
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = ji_parse_hex(parser, (int32_t)(2 * width));
        if (dtype == JI_BOOL && bits > 1)
            ji_parse_fail(parser, "a bool is 00 or 01");
        memcpy((char *)r->tensor->data + i * width, &bits, (size_t)width);
    }
}

/* ---- Statements */

static ji_value read_call(reader *r) {
    ji_node call = {.op = read_op(r)};
    read_inputs(r);
    call.name = read_name(r);
    read_attrs(r, call.op);
    call.input_count = r->inputs.count;
    call.inputs = r->inputs.items;
    call.attr_count = r->attrs.count;
    call.attrs = r->attrs.items;
    if (call.op == JI_OP_LITERAL && call.attr_count > 0)
        call.bits = read_literal(r, (ji_dtype)call.attrs[0]);
    if (call.op == JI_OP_CONSTANT && call.attr_count > 0)
        read_elements(r, (ji_dtype)call.attrs[0], call.attr_count - 1, call.attrs + 1);
    end_line(r);
    call.tensor = r->tensor;
    ji_value node = ji_graph_append(r->parser.g, &call);
    ji_tensor_free(r->tensor);
    r->tensor = NULL;
    return node;
}

static void read_statement(reader *r) {
    if (ji_parse_accept(&r->parser, "$")) {
        int64_t label = read_new_label(r, &r->sizes);
        ji_expr size = ji_parse_size(&r->parser);
        end_line(r);
        ji_map_at(arena_of(r), &r->sizes, &label, sizeof label)->integer = size;
        return;
    }
    ji_parse_expect(&r->parser, "%");
    int64_t label = read_new_label(r, &r->values);
    ji_value node = read_call(r);
    ji_map_at(arena_of(r), &r->values, &label, sizeof label)->pointer = (ji_node *)node;
}

static void read_heading(reader *r) {
    need_line(r, "\"jitind graph\"");
    if (!ji_parse_accept(&r->parser, "jitind") || !ji_parse_accept(&r->parser, "graph"))
        ji_parse_fail(&r->parser, "expected 'jitind graph'");
    int64_t version = ji_parse_integer(&r->parser);
    if (version < 1)
        ji_parse_fail(&r->parser, "versions start at 1");
    if (version > JI_GRAPH_VERSION)
        ji_throw(arena_of(r), JI_ERROR_UNSUPPORTED,
                 "the graph is too new: it is in version %lld of the format, and jitind " JI_VERSION
                 " reads up to version %d",
                 (long long)version, JI_GRAPH_VERSION);
    end_line(r);
}

static void read_graph(void *context) {
    reader *r = context;
    for (int32_t op = 0; op < JI_OP_COUNT; op++)
        ji_map_at(arena_of(r), &r->ops, ji_ops[op].name, strlen(ji_ops[op].name))->integer = op;
    read_heading(r);
    need_line(r, "\"main {\"");
    ji_parse_expect(&r->parser, "main");
    ji_parse_expect(&r->parser, "{");
    end_line(r);
    for (need_line(r, "\"}\""); !ji_parse_accept(&r->parser, "}"); need_line(r, "\"}\""))
        read_statement(r);
    end_line(r);
    if (next_line(r))
        ji_parse_fail(&r->parser, "expected the end of the text");
}

ji_graph *ji_graph_from_text(const char *text) {
    if (!text) {
        ji_fail(JI_ERROR_ARGUMENT, "the text of a graph is NULL");
        return NULL;
    }
    char *lines = ji_copy_string(text);
    ji_graph *g = lines ? ji_graph_new() : NULL;
    reader r = {.parser = {.g = g, .failure = JI_ERROR_FORMAT, .read_reference = read_reference},
                .rest = lines};
    if (g && !ji_graph_try(g, read_graph, &r)) {
        bool may_be_sound = g->status == JI_ERROR_MEMORY || g->status == JI_ERROR_UNSUPPORTED;
        ji_fail(may_be_sound ? g->status : JI_ERROR_FORMAT, "line %lld: %s",
                (long long)r.line_number, g->error);
        ji_graph_free(g);
        g = NULL;
    }
    ji_tensor_free(r.tensor);
    ji_release(lines);
    return g;
}
