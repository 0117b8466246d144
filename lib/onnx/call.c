/* Reads a node's attributes and inputs for its builder, checking each, and takes its results. */
#include <string.h>

#include "onnx/importer.h"

/* ---- Attributes */

static const ji_onnx_attribute *find_in(const ji_onnx_node *node, const char *name) {
    for (int32_t i = 0; i < node->attributes.count; i++)
        if (!strcmp(node->attributes.items[i]->name, name))
            return node->attributes.items[i];
    return NULL;
}

/* In a function, an attribute may stand for one of the caller's, or else for its default. */
static const ji_onnx_attribute *resolve(const ji_onnx_call *c, const char *name) {
    const ji_onnx_attribute *attribute = find_in(c->node, name);
    if (!attribute || !*attribute->reference)
        return attribute;
    if (!c->scope->function)
        JI_ONNX_REFUSE(c, "attribute %s is a reference, outside any function", name);
    const ji_onnx_attribute *given = resolve(c->scope->caller, attribute->reference);
    return given ? given : find_in(&c->scope->function->signature, attribute->reference);
}

const ji_onnx_attribute *ji_onnx_attribute_named(ji_onnx_call *c, const char *name,
                                                 ji_onnx_attribute_kind kind) {
    const ji_onnx_attribute *attribute = resolve(c, name);
    if (attribute && attribute->kind != kind)
        JI_ONNX_REFUSE(c, "attribute %s has the wrong type", name);
    return attribute;
}

/* Some writers leave out a value of zero, as proto3 does. */
int32_t ji_onnx_int(ji_onnx_call *c, const char *name, int32_t fallback) {
    const ji_onnx_attribute *attribute = ji_onnx_attribute_named(c, name, JI_ONNX_INT);
    if (!attribute)
        return fallback;
    int64_t value = attribute->integers.count ? attribute->integers.items[0] : 0;
    if (value < -INT32_MAX || value > INT32_MAX)
        JI_ONNX_LACK(c, "attribute %s is %lld, which is too large", name, (long long)value);
    return (int32_t)value;
}

int32_t ji_onnx_required_int(ji_onnx_call *c, const char *name) {
    if (!resolve(c, name))
        JI_ONNX_REFUSE(c, "it lacks the attribute %s", name);
    return ji_onnx_int(c, name, 0);
}

bool ji_onnx_flag(ji_onnx_call *c, const char *name, bool fallback) {
    int32_t value = ji_onnx_int(c, name, fallback);
    if (value != 0 && value != 1)
        JI_ONNX_REFUSE(c, "attribute %s is %d, and must be 0 or 1", name, value);
    return value;
}

double ji_onnx_real(ji_onnx_call *c, const char *name, double fallback) {
    const ji_onnx_attribute *attribute = ji_onnx_attribute_named(c, name, JI_ONNX_FLOAT);
    if (!attribute)
        return (float)fallback;
    return attribute->reals.count ? attribute->reals.items[0] : 0;
}

ji_onnx_list ji_onnx_ints(ji_onnx_call *c, const char *name) {
    const ji_onnx_attribute *attribute = ji_onnx_attribute_named(c, name, JI_ONNX_INTS);
    if (!attribute)
        return (ji_onnx_list){0};
    int32_t count = attribute->integers.count;
    ji_onnx_count_steps(c, count / JI_ONNX_SMALL);
    ji_size *items = JI_NEW(c->arena, ji_size, count);
    for (int32_t i = 0; i < count; i++)
        items[i] = ji_onnx_size_of((ji_onnx_number){.integer = attribute->integers.items[i]});
    return (ji_onnx_list){count, items};
}

ji_dtype ji_onnx_dtype_attribute(ji_onnx_call *c, const char *name, ji_dtype fallback) {
    int32_t type = fallback ? ji_onnx_int(c, name, 0) : ji_onnx_required_int(c, name);
    return type || !fallback ? ji_onnx_dtype(c->arena, type, "the result") : fallback;
}

int32_t ji_onnx_choice(ji_onnx_call *c, const char *name, int32_t count, const char *const *words) {
    const ji_onnx_attribute *attribute = ji_onnx_attribute_named(c, name, JI_ONNX_STRING);
    if (!attribute || attribute->strings.count == 0 || !*attribute->strings.items[0])
        return 0;
    for (int32_t i = 0; i < count; i++)
        if (!strcmp(attribute->strings.items[0], words[i]))
            return i;
    JI_ONNX_LACK(c, "jitind has no %s \"%s\"", name, attribute->strings.items[0]);
}

/* ---- Checks */

int32_t ji_onnx_axis(ji_onnx_call *c, int64_t axis, int32_t rank) {
    if (axis < -rank || axis >= rank)
        ji_throw(c->arena, JI_ERROR_SHAPE, "axis %lld is out of range for rank %d", (long long)axis,
                 rank);
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

uint32_t ji_onnx_axis_set(ji_onnx_call *c, ji_onnx_list axes, int32_t rank) {
    uint32_t set = 0;
    for (int32_t i = 0; i < axes.count; i++)
        set |= 1U << ji_onnx_axis(c, axes.items[i], rank);
    return set;
}

ji_onnx_list ji_onnx_axes_or_all(ji_onnx_call *c, ji_onnx_list axes, int32_t rank) {
    int32_t count = axes.items ? axes.count : rank;
    if (axes.items && __builtin_popcount(ji_onnx_axis_set(c, axes, rank)) != count)
        ji_throw(c->arena, JI_ERROR_SHAPE, "an axis is listed twice");
    ji_size *items = JI_NEW(c->arena, ji_size, count);
    for (int32_t i = 0; i < count; i++)
        items[i] = axes.items ? ji_onnx_axis(c, axes.items[i], rank) : i;
    return (ji_onnx_list){count, items};
}

void ji_onnx_need_count(ji_onnx_call *c, const char *what, int32_t count, int32_t expected) {
    if (count != expected)
        ji_throw(c->arena, JI_ERROR_SHAPE, "it has %d %s, and needs %d", count, what, expected);
}

void ji_onnx_need_same_dtype(ji_onnx_call *c, const ji_onnx_term *a, const ji_onnx_term *b) {
    if (a->dtype != b->dtype)
        ji_throw(c->arena, JI_ERROR_TYPE, "its inputs must have one type, not %s and %s",
                 ji_dtype_name(a->dtype), ji_dtype_name(b->dtype));
}

int64_t ji_onnx_need_static(ji_onnx_call *c, ji_size size, const char *what) {
    ji_onnx_check_graph(c);
    if (!ji_size_is_static(size))
        ji_onnx_need_known(c, NULL, what);
    return size;
}

/* ---- Inputs */

bool ji_onnx_has(const ji_onnx_call *c, int32_t input) {
    return input < c->input_count && c->inputs[input];
}

ji_onnx_term *ji_onnx_tensor_at(ji_onnx_call *c, int32_t input) {
    if (!ji_onnx_has(c, input))
        JI_ONNX_REFUSE(c, "it lacks input %d", input);
    if (c->inputs[input]->sequence)
        JI_ONNX_REFUSE(c, "input %d is a sequence, and must be a tensor", input);
    return c->inputs[input];
}

ji_value ji_onnx_in(ji_onnx_call *c, int32_t input) {
    return ji_onnx_has(c, input) ? ji_onnx_value(c, c->inputs[input]) : NULL;
}

ji_onnx_shape ji_onnx_in_shape(ji_onnx_call *c, int32_t input, int32_t least, int32_t most) {
    ji_onnx_shape shape = ji_onnx_tensor_at(c, input)->shape;
    if (shape.rank < least || shape.rank > most)
        ji_throw(c->arena, JI_ERROR_SHAPE, "input %d has rank %d, and must have at %s %d", input,
                 shape.rank, shape.rank < least ? "least" : "most",
                 shape.rank < least ? least : most);
    return shape;
}

static const char *describe_input(ji_onnx_call *c, int32_t input) {
    return ji_format(c->arena, "its input \"%s\"", c->node->inputs.items[input]);
}

/* A list that is too long to be a known term is read straight from the model. */
static ji_onnx_list stored_list(ji_onnx_call *c, const ji_tensor *tensor) {
    ji_onnx_count_steps(c, ji_tensor_count(tensor));
    int32_t count = (int32_t)ji_tensor_count(tensor);
    const int64_t *data = ji_tensor_data(tensor);
    ji_size *items = JI_NEW(c->arena, ji_size, count);
    for (int32_t i = 0; i < count; i++)
        items[i] = ji_onnx_size_of((ji_onnx_number){.integer = data[i]});
    return (ji_onnx_list){count, items};
}

ji_onnx_list ji_onnx_sizes(ji_onnx_call *c, int32_t input, int64_t minimum) {
    ji_graph *g = c->g;
    if (!ji_onnx_has(c, input))
        return (ji_onnx_list){0};
    ji_onnx_term *term = ji_onnx_cast(c, ji_onnx_tensor_at(c, input), JI_I64);
    if (term->tensor && !term->numbers)
        return stored_list(c, term->tensor);
    ji_size length = ji_onnx_product(c, term->shape.rank, term->shape.sizes);
    if (!ji_size_is_static(length))
        ji_onnx_need_known(c, c->inputs[input],
                           ji_format(c->arena, "the length of %s", describe_input(c, input)));
    ji_onnx_count_steps(c, term->numbers ? 0 : length);
    if (c->inputs[input]->source)
        c->importer->attempt.sizing_input = c->inputs[input]->source;
    ji_size *items = JI_NEW(c->arena, ji_size, length);
    for (int32_t i = 0; i < length; i++) {
        if (term->numbers) {
            items[i] = ji_onnx_size_of(term->numbers[i]);
            continue;
        }
        /* A slice's bounds are often the extremes of int64, which a size cannot hold. */
        ji_value element = ji_select(g, ji_reshape(g, ji_onnx_value(c, term), 1, &length), 0, i);
        element = ji_clamp(g, element, ji_int(g, -JI_ONNX_FAR / 4), ji_int(g, JI_ONNX_FAR / 4));
        items[i] = ji_item(g, element, minimum, JI_ONNX_FAR / 4);
    }
    ji_onnx_check_graph(c);
    return (ji_onnx_list){(int32_t)length, items};
}

static int64_t only_item(ji_onnx_call *c, int32_t input, ji_onnx_list list) {
    if (list.count != 1)
        ji_throw(c->arena, JI_ERROR_SHAPE, "input %d must have one element", input);
    return list.items[0];
}

ji_size ji_onnx_one_size(ji_onnx_call *c, int32_t input, int64_t minimum) {
    return only_item(c, input, ji_onnx_sizes(c, input, minimum));
}

static ji_onnx_term *static_input(ji_onnx_call *c, int32_t input, ji_dtype dtype) {
    ji_onnx_term *term = ji_onnx_cast(c, ji_onnx_tensor_at(c, input), dtype);
    if (!ji_onnx_is_static(term))
        ji_onnx_need_known(c, c->inputs[input], describe_input(c, input));
    return term;
}

ji_onnx_list ji_onnx_plain(ji_onnx_call *c, int32_t input) {
    if (ji_onnx_has(c, input))
        static_input(c, input, JI_I64);
    return ji_onnx_sizes(c, input, 0);
}

int64_t ji_onnx_one_plain(ji_onnx_call *c, int32_t input) {
    return only_item(c, input, ji_onnx_plain(c, input));
}

ji_onnx_reals ji_onnx_plain_reals(ji_onnx_call *c, int32_t input) {
    ji_onnx_reals reals = {0};
    const ji_onnx_term *term = ji_onnx_has(c, input) ? static_input(c, input, JI_F64) : NULL;
    for (int32_t i = 0; term && i < ji_onnx_small_count(&term->shape); i++)
        JI_PUSH(c->arena, reals, term->numbers[i].real);
    return reals;
}

double ji_onnx_one_real(ji_onnx_call *c, int32_t input) {
    ji_onnx_reals reals = ji_onnx_plain_reals(c, input);
    if (reals.count != 1)
        ji_throw(c->arena, JI_ERROR_SHAPE, "input %d must have one element", input);
    return reals.items[0];
}

/* ---- Outputs */

bool ji_onnx_wants(const ji_onnx_call *c, int32_t output) {
    return output < c->output_count && *c->node->outputs.items[output];
}

void ji_onnx_give(ji_onnx_call *c, int32_t output, ji_onnx_term *term) {
    if (output < c->output_count)
        c->outputs[output] = term;
}

void ji_onnx_out(ji_onnx_call *c, int32_t output, ji_value x) {
    ji_onnx_give(c, output, ji_onnx_wrap(c, x));
}

void ji_onnx_out_like(ji_onnx_call *c, int32_t output, ji_value x) {
    ji_onnx_out(c, output, ji_onnx_to(c, x, c->inputs[0]->dtype));
}
