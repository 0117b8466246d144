/* Declares the model's inputs and dimensions, and pins those that the import turns out to need. */
#include <string.h>

#include "onnx/importer.h"

/* ---- Dimensions */

/* Some writers use these to say that a size is unknown, and not that two are equal. */
static bool is_named(const ji_onnx_dim *dim) {
    return *dim->name && strcmp(dim->name, "?") != 0 && strcmp(dim->name, "*") != 0 &&
           strcmp(dim->name, "-1") != 0 && strcmp(dim->name, "None") != 0;
}

static const char *dim_name(ji_arena *arena, const ji_onnx_port *port, int32_t axis) {
    if (port->has_shape && is_named(&port->dims.items[axis]))
        return port->dims.items[axis].name;
    return ji_format(arena, "%s_axis%d", port->name, axis);
}

static bool is_word_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

static bool is_reserved(const char *word) {
    static const char *const words[] = {"inf",  "nan",   "min",   "max",  "select", "floor",
                                        "ceil", "trunc", "round", "sqrt", "pow",    "real"};
    for (int32_t i = 0; i < JI_COUNT(words); i++)
        if (!strcmp(word, words[i]))
            return true;
    return false;
}

/* A model's name can be any text, such as "past + 1", but a graph's is an identifier. */
static const char *new_identifier(ji_onnx_call *c, const char *name) {
    bool needs_prefix = (*name >= '0' && *name <= '9') || is_reserved(name);
    char *word = (char *)ji_format(c->arena, "%s%.100s", needs_prefix ? "_" : "", name);
    for (char *next = word; *next; next++)
        if (!is_word_character(*next))
            *next = '_';
    return ji_onnx_unique_name(c, &c->importer->attempt.dim_names, word);
}

/* The dimension as it is written in a shape. `example` is its size there, or -1. */
static const char *declare_dim(ji_onnx_call *c, const char *name, int64_t example) {
    const ji_onnx_spec *spec = &c->importer->spec;
    ji_map_value *known = ji_map_at(c->arena, &c->importer->attempt.dims, name, strlen(name));
    if (known->pointer)
        return known->pointer;
    int64_t minimum = 0;
    int64_t maximum = INT64_MAX;
    for (int32_t i = 0; i < spec->dim_count; i++) {
        if (!strcmp(spec->dim_names[i], name)) {
            minimum = spec->dim_minimums[i];
            maximum = spec->dim_maximums[i];
        }
    }
    if (minimum < 0 || minimum > maximum)
        ji_throw(c->arena, JI_ERROR_ARGUMENT, "dimension \"%s\" cannot range from %lld to %lld",
                 name, (long long)minimum, (long long)maximum);
    if (example >= minimum && example <= maximum)
        minimum = maximum = example;
    const char *text = minimum == maximum ? ji_format(c->arena, "%lld", (long long)minimum)
                                          : new_identifier(c, name);
    if (minimum != maximum)
        ji_dim(c->g, text, minimum, maximum);
    known->pointer = (void *)text;
    return text;
}

/* ---- Asking for inputs */

static bool ask(ji_onnx_importer *importer, ji_onnx_input *input) {
    const ji_onnx_spec *spec = &importer->spec;
    if (!input->example && spec->ask_value) {
        ji_tensor *answer = spec->ask_value(spec->context, input->port->name);
        input->example = answer ? ji_onnx_keep(&importer->store, answer) : NULL;
    }
    return input->example != NULL;
}

static bool pin_value(ji_onnx_importer *importer, ji_onnx_input *input) {
    if (input->value_is_pinned || !ask(importer, input))
        return false;
    input->value_is_pinned = ji_tensor_count(input->example) <= JI_ONNX_SMALL;
    return input->value_is_pinned;
}

static bool pin_shapes(ji_onnx_importer *importer) {
    if (importer->shapes_are_pinned)
        return false;
    for (int32_t i = 0; i < importer->inputs.count; i++) {
        ji_onnx_input *input = &importer->inputs.items[i];
        bool is_dynamic = !input->port->has_shape;
        for (int32_t axis = 0; axis < input->port->dims.count; axis++)
            is_dynamic |= input->port->dims.items[axis].size < 0;
        importer->shapes_are_pinned |= is_dynamic && ask(importer, input);
    }
    return importer->shapes_are_pinned;
}

void ji_onnx_try_to_pin(ji_onnx_call *c, const ji_onnx_term *term) {
    ji_onnx_check_graph(c);
    ji_onnx_input *source = term && term->source ? term->source : c->importer->attempt.sizing_input;
    if ((source && pin_value(c->importer, source)) ||
        (!(term && term->source) && pin_shapes(c->importer))) {
        c->importer->attempt.wants_another = true;
        ji_rethrow(c->arena);
    }
}

void ji_onnx_need_known(ji_onnx_call *c, const ji_onnx_term *term, const char *what) {
    ji_onnx_try_to_pin(c, term);
    if (term && term->source)
        JI_ONNX_LACK(c, "%s must be known at import, but depends on the value of input \"%s\"",
                     what, term->source->port->name);
    if (term && !term->numbers)
        JI_ONNX_LACK(c, "%s must be known at import, but only a run would compute it", what);
    if (c->importer->attempt.sizing_input)
        JI_ONNX_LACK(c,
                     "%s must be known at import, but depends on a dynamic size, which may come "
                     "from the value of input \"%s\"",
                     what, c->importer->attempt.sizing_input->port->name);
    JI_ONNX_LACK(c,
                 "%s must be known at import, but depends on a dynamic size: fix the "
                 "dimension, or narrow its range",
                 what);
}

/* ---- Inputs */

static int32_t given_value(const ji_onnx_spec *spec, const char *name) {
    for (int32_t i = 0; i < spec->value_count; i++)
        if (!strcmp(spec->value_names[i], name))
            return i;
    return -1;
}

/* Files from before IR version 4 list every initializer as an input too. */
void ji_onnx_list_inputs(ji_onnx_importer *importer) {
    ji_arena *arena = &importer->arena;
    const ji_onnx_graph *graph = importer->model.graph;
    ji_map initializers = {0};
    for (int32_t i = 0; i < graph->initializers.count; i++) {
        const char *name = graph->initializers.items[i]->name;
        ji_map_at(arena, &initializers, name, strlen(name));
    }
    for (int32_t i = 0; i < graph->inputs.count; i++) {
        const ji_onnx_port *port = graph->inputs.items[i];
        if (!ji_map_find(&initializers, port->name, strlen(port->name)) &&
            given_value(&importer->spec, port->name) < 0)
            JI_PUSH(arena, importer->inputs, (ji_onnx_input){.port = port});
    }
}

static void check_fit(ji_onnx_call *c, const ji_onnx_port *port, const ji_tensor *tensor) {
    ji_dtype dtype = ji_onnx_port_dtype(c->arena, port, "input");
    if (ji_tensor_dtype(tensor) != dtype)
        ji_throw(c->arena, JI_ERROR_TYPE, "input \"%s\" is %s, but its value is %s", port->name,
                 ji_dtype_name(dtype), ji_dtype_name(ji_tensor_dtype(tensor)));
    bool fits = !port->has_shape || port->dims.count == ji_tensor_rank(tensor);
    for (int32_t axis = 0; fits && axis < port->dims.count; axis++) {
        int64_t size = port->dims.items[axis].size;
        fits = size < 0 || size == ji_tensor_shape(tensor)[axis];
    }
    if (!fits)
        ji_throw(c->arena, JI_ERROR_SHAPE, "the value for input \"%s\" does not have its shape",
                 port->name);
}

static ji_onnx_term *copy_value(ji_onnx_call *c, const ji_onnx_port *port, const ji_tensor *value) {
    check_fit(c, port, value);
    ji_tensor *copy = ji_onnx_keep(&c->importer->store, ji_tensor_to(value, "cpu", 0, NULL));
    return ji_onnx_stored(c, port->name, copy);
}

static const char *shape_text(ji_onnx_call *c, ji_onnx_input *input) {
    const ji_onnx_port *port = input->port;
    if (!port->has_shape && !ask(c->importer, input))
        JI_ONNX_LACK(c, "input \"%s\" has no declared rank, which must be known at import",
                     port->name);
    if (input->example)
        check_fit(c, port, input->example);
    bool is_pinned = input->example && (input->value_is_pinned || c->importer->shapes_are_pinned);
    int32_t rank = port->has_shape ? port->dims.count : ji_tensor_rank(input->example);
    if (rank > JI_MAX_RANK)
        JI_ONNX_LACK(c, "input \"%s\" has rank %d, and the limit is %d", port->name, rank,
                     JI_MAX_RANK);
    ji_text text = {.arena = c->arena};
    for (int32_t axis = 0; axis < rank; axis++) {
        int64_t example = is_pinned ? ji_tensor_shape(input->example)[axis] : -1;
        ji_print(&text, "%s", axis ? ", " : "");
        if (port->has_shape && port->dims.items[axis].size >= 0)
            ji_print(&text, "%lld", (long long)port->dims.items[axis].size);
        else
            ji_print(&text, "%s", declare_dim(c, dim_name(c->arena, port, axis), example));
    }
    return ji_text_string(&text);
}

static ji_onnx_term *declare_input(ji_onnx_call *c, ji_onnx_input *input) {
    ji_graph *g = c->g;
    const ji_onnx_port *port = input->port;
    ji_dtype dtype = ji_onnx_port_dtype(c->arena, port, "input");
    ji_value x = ji_input(g, port->name, dtype, shape_text(c, input));
    if (!input->value_is_pinned) {
        ji_onnx_term *term = ji_onnx_wrap(c, x);
        term->source = input;
        return term;
    }
    ji_onnx_term *pinned = copy_value(c, port, input->example);
    ji_value agrees = ji_all(g, ji_eq(g, x, ji_onnx_value(c, pinned)), 0, NULL, false);
    ji_check(g, ji_item(g, ji_cast(g, agrees, JI_BOOL), 0, 1),
             ji_format(c->arena, "input \"%s\" does not have the value that it had at import",
                       port->name));
    return pinned;
}

static void bind_given_value(ji_onnx_call *c, ji_onnx_scope *scope, int32_t index) {
    const ji_onnx_graph *graph = c->importer->model.graph;
    const char *name = c->importer->spec.value_names[index];
    for (int32_t i = 0; i < graph->inputs.count; i++) {
        const ji_onnx_port *port = graph->inputs.items[i];
        if (!strcmp(port->name, name)) {
            ji_onnx_bind(c, scope, name, copy_value(c, port, c->importer->spec.values[index]));
            return;
        }
    }
    ji_throw(c->arena, JI_ERROR_ARGUMENT, "it has no input named \"%s\"", name);
}

void ji_onnx_declare_inputs(ji_onnx_call *c, ji_onnx_scope *scope) {
    ji_onnx_importer *importer = c->importer;
    for (int32_t i = 0; i < importer->spec.value_count; i++)
        bind_given_value(c, scope, i);
    for (int32_t i = 0; i < importer->inputs.count; i++) {
        ji_onnx_input *input = &importer->inputs.items[i];
        ji_onnx_bind(c, scope, input->port->name, declare_input(c, input));
    }
    for (int32_t i = 0; i < importer->spec.dim_count; i++) {
        const char *name = importer->spec.dim_names[i];
        if (!ji_map_find(&importer->attempt.dims, name, strlen(name)))
            ji_throw(c->arena, JI_ERROR_ARGUMENT, "its inputs have no dimension named \"%s\"",
                     name);
    }
}
