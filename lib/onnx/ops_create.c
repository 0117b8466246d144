/* Builders of the ops that make a tensor from attributes and sizes. */
#include "onnx/importer.h"

static ji_onnx_term *tensor_attribute(ji_onnx_call *c) {
    const ji_onnx_attribute *value = ji_onnx_attribute_named(c, "value", JI_ONNX_TENSOR);
    if (!value || !value->tensor)
        return NULL;
    const char *name = ji_onnx_wants(c, 0) ? c->node->outputs.items[0] : "constant";
    return ji_onnx_stored(c, name, ji_onnx_load_tensor(&c->importer->store, value->tensor));
}

static ji_onnx_term *listed_constant(ji_onnx_call *c, const ji_onnx_attribute *value) {
    bool is_real = value->kind == JI_ONNX_FLOAT || value->kind == JI_ONNX_FLOATS;
    bool is_list = value->kind == JI_ONNX_FLOATS || value->kind == JI_ONNX_INTS;
    int64_t given = is_real ? value->reals.count : value->integers.count;
    ji_onnx_count_steps(c, given / JI_ONNX_SMALL);
    ji_tensor *tensor = ji_onnx_keep(&c->importer->store,
                                     ji_tensor_new(is_real ? JI_F32 : JI_I64, is_list, &given));
    for (int64_t i = 0; i < JI_MIN(given, ji_tensor_count(tensor)); i++) {
        if (is_real)
            ((float *)ji_tensor_data(tensor))[i] = (float)value->reals.items[i];
        else
            ((int64_t *)ji_tensor_data(tensor))[i] = value->integers.items[i];
    }
    return ji_onnx_stored(c, ji_onnx_wants(c, 0) ? c->node->outputs.items[0] : "constant", tensor);
}

void ji_onnx_build_constant(ji_onnx_call *c) {
    static const struct {
        const char *name;
        ji_onnx_attribute_kind kind;
    } forms[] = {{"value_float", JI_ONNX_FLOAT},
                 {"value_floats", JI_ONNX_FLOATS},
                 {"value_int", JI_ONNX_INT},
                 {"value_ints", JI_ONNX_INTS}};
    ji_onnx_term *term = tensor_attribute(c);
    for (int32_t i = 0; !term && i < JI_COUNT(forms); i++) {
        const ji_onnx_attribute *value = ji_onnx_attribute_named(c, forms[i].name, forms[i].kind);
        term = value ? listed_constant(c, value) : NULL;
    }
    if (!term)
        JI_ONNX_LACK(c, "it has no dense numbers, and jitind has no strings or sparse tensors");
    ji_onnx_give(c, 0, term);
}

void ji_onnx_build_constant_of_shape(ji_onnx_call *c) {
    ji_onnx_list sizes = ji_onnx_sizes(c, 0, 0);
    ji_onnx_shape shape = {0};
    ji_onnx_add_axes(c, &shape, sizes.count, sizes.items);
    ji_onnx_term *value = tensor_attribute(c);
    value =
        value ? ji_onnx_reshape(c, value, (ji_onnx_shape){0}) : ji_onnx_known_scalar(c, JI_F32, 0);
    ji_onnx_give(c, 0, ji_onnx_expand(c, value, shape));
}

static int32_t clamp_axis(int32_t axis, int32_t rank) {
    return axis < 0 ? JI_MAX(axis + rank, 0) : JI_MIN(axis, rank);
}

void ji_onnx_build_shape(ji_onnx_call *c) {
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    int32_t start = clamp_axis(ji_onnx_int(c, "start", 0), shape.rank);
    int32_t end = clamp_axis(ji_onnx_int(c, "end", shape.rank), shape.rank);
    int32_t count = JI_MAX(end - start, 0);
    ji_onnx_number *numbers = JI_NEW(c->arena, ji_onnx_number, count);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = ji_onnx_number_of(shape.sizes[start + i]);
    ji_onnx_give(c, 0, ji_onnx_known(c, JI_I64, (ji_onnx_shape){1, {count}}, numbers));
}

void ji_onnx_build_size(ji_onnx_call *c) {
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    ji_size count = ji_onnx_product(c, shape.rank, shape.sizes);
    ji_onnx_give(c, 0, ji_onnx_known_scalar(c, JI_I64, count));
}

/* ---- Ranges */

static ji_onnx_term *integer_range(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_size start = ji_onnx_one_size(c, 0, -JI_ONNX_FAR);
    ji_size limit = ji_onnx_one_size(c, 1, -JI_ONNX_FAR);
    ji_size step = ji_onnx_one_size(c, 2, -JI_ONNX_FAR);
    ji_size reach = ji_size_max(g, ji_size_max(g, start, limit),
                                ji_size_sub(g, 0, ji_size_min(g, start, limit)));
    ji_onnx_require(c, ji_size_lt(g, reach, JI_ONNX_FAR / 4), "its bounds must be within 2^58");
    ji_size count = ji_size_max(g, ji_size_ceil_div(g, ji_size_sub(g, limit, start), step), 0);
    ji_onnx_shape shape = {1, {count}};
    if (ji_onnx_small_count(&shape) < 0) {
        ji_value steps = ji_onnx_count_up(c, count, 0);
        steps = step == 1 ? steps : ji_mul(g, steps, ji_from_size(g, step));
        return ji_onnx_wrap(c, start == 0 ? steps : ji_add(g, steps, ji_from_size(g, start)));
    }
    ji_onnx_number *numbers = JI_NEW(c->arena, ji_onnx_number, count);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = ji_onnx_number_of(ji_size_add(g, start, ji_size_mul(g, step, i)));
    return ji_onnx_known(c, JI_I64, shape, numbers);
}

static ji_onnx_term *real_range(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value values[3];
    double reals[3] = {0};
    bool is_static = true;
    for (int32_t i = 0; i < 3; i++) {
        values[i] = ji_onnx_to(c, ji_onnx_scalar(c, ji_onnx_in(c, i)), JI_F64);
        is_static &= ji_onnx_as_real(c->inputs[i], &reals[i]);
        if (c->inputs[i]->source)
            c->importer->attempt.sizing_input = c->inputs[i]->source;
    }
    /* The span is rounded to f32 if its ends are, which can change the count by one. */
    ji_dtype rounded = c->inputs[0]->dtype == JI_F32 ? JI_F32 : JI_F64;
    ji_size count = 0;
    if (is_static) {
        double span = rounded == JI_F32 ? (float)(reals[1] - reals[0]) : reals[1] - reals[0];
        count = ji_size_ceil(g, ji_size_real(g, span / reals[2]));
    } else {
        ji_value span = ji_onnx_to(c, ji_sub(g, values[1], values[0]), rounded);
        ji_value steps = ji_ceil(g, ji_div(g, ji_onnx_to(c, span, JI_F64), values[2]));
        count = ji_item(g, ji_cast(g, steps, JI_I64), -JI_ONNX_FAR, JI_ONNX_FAR);
    }
    ji_value places = ji_onnx_count_up(c, ji_size_max(g, count, 0), 0);
    return ji_onnx_wrap(c, ji_add(g, ji_mul(g, places, values[2]), values[0]));
}

void ji_onnx_build_range(ji_onnx_call *c) {
    ji_dtype dtype = ji_onnx_tensor_at(c, 0)->dtype;
    ji_onnx_term *range = ji_onnx_is_float(dtype) ? real_range(c) : integer_range(c);
    ji_onnx_give(c, 0, ji_onnx_cast(c, range, dtype));
}

/* ---- Patterns */

void ji_onnx_build_eye_like(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 2, 2);
    ji_value rows = ji_onnx_count_up(c, shape.sizes[0], 1);
    ji_value diagonal = ji_sub(g, ji_onnx_count_up(c, shape.sizes[1], 0), rows);
    ji_value ones = ji_eq(g, diagonal, ji_int(g, ji_onnx_int(c, "k", 0)));
    ji_onnx_out(c, 0, ji_cast(g, ones, ji_onnx_dtype_attribute(c, "dtype", c->inputs[0]->dtype)));
}

void ji_onnx_build_one_hot(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t rank = ji_onnx_tensor_at(c, 0)->shape.rank + 1;
    int32_t axis = ji_onnx_axis(c, ji_onnx_int(c, "axis", -1), rank);
    ji_size depth = ji_onnx_one_size(c, 1, 0);
    ji_value indices = ji_unsqueeze(g, ji_onnx_to(c, ji_onnx_in(c, 0), JI_I64), axis);
    if (c->opset >= 11)
        indices = ji_onnx_from_start(c, indices, depth);
    ji_value is_hot = ji_eq(g, indices, ji_onnx_count_up(c, depth, rank - 1 - axis));
    ji_value choices = ji_reshape(g, ji_onnx_in(c, 2), JI_LIST(2));
    ji_value off = ji_select(g, choices, 0, 0);
    ji_onnx_out(c, 0, ji_where(g, is_hot, ji_select(g, choices, 0, 1), off));
}
