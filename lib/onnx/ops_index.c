/* Builders of the ops that take or make tensors of indices. */
#include "onnx/importer.h"

static int32_t axis_of_first_input(ji_onnx_call *c, int32_t fallback) {
    return ji_onnx_axis(c, ji_onnx_int(c, "axis", fallback), ji_onnx_tensor_at(c, 0)->shape.rank);
}

/* ---- Gathering */

static ji_onnx_term *gather_known(ji_onnx_call *c, ji_onnx_term *x, int32_t axis,
                                  const ji_onnx_term *indices) {
    ji_onnx_terms picked = {0};
    for (int32_t i = 0; i < ji_onnx_small_count(&indices->shape); i++)
        JI_PUSH(c->arena, picked, ji_onnx_select(c, x, axis, ji_onnx_size_of(indices->numbers[i])));
    ji_onnx_shape shape = {0};
    ji_onnx_add_axes(c, &shape, axis, x->shape.sizes);
    ji_onnx_add_axes(c, &shape, indices->shape.rank, indices->shape.sizes);
    ji_onnx_add_axes(c, &shape, x->shape.rank - axis - 1, x->shape.sizes + axis + 1);
    return ji_onnx_reshape(c, picked.count == 1 ? picked.items[0] : ji_onnx_stack(c, picked, axis),
                           shape);
}

void ji_onnx_build_gather(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    ji_onnx_term *indices = ji_onnx_tensor_at(c, 1);
    int32_t axis = axis_of_first_input(c, 0);
    bool is_known = indices->numbers && !ji_onnx_is_float(indices->dtype);
    int32_t count = is_known ? ji_onnx_small_count(&indices->shape) : 0;
    if (count == 1 || (count > 1 && x->numbers && x->shape.rank == 1)) {
        ji_onnx_give(c, 0, gather_known(c, x, axis, indices));
        return;
    }
    ji_value list[JI_MAX_RANK] = {0};
    list[axis] = ji_onnx_value(c, indices);
    ji_onnx_out(c, 0, ji_index(c->g, ji_onnx_value(c, x), axis + 1, list));
}

static ji_value element_indices(ji_onnx_call *c, int32_t axis) {
    return ji_onnx_from_start(c, ji_onnx_in(c, 1), c->inputs[0]->shape.sizes[axis]);
}

void ji_onnx_build_gather_elements(ji_onnx_call *c) {
    int32_t axis = axis_of_first_input(c, 0);
    ji_value x = ji_onnx_in(c, 0);
    ji_onnx_out(c, 0, ji_gather(c->g, x, axis, element_indices(c, axis)));
}

/* Gives a tensor of indices for each axis that the tuples in input 1 address, after `batch_axes`
 * that are addressed by position. Returns how many. */
static int32_t split_tuples(ji_onnx_call *c, int32_t batch_axes, ji_value *list) {
    ji_onnx_shape shape = ji_onnx_in_shape(c, 1, 1, JI_MAX_RANK);
    int64_t length = ji_onnx_need_static(c, shape.sizes[shape.rank - 1], "the length of an index");
    ji_onnx_require(c,
                    batch_axes >= 0 && batch_axes < shape.rank && length > 0 &&
                        batch_axes + length <= c->inputs[0]->shape.rank,
                    "the indices do not fit the rank of the data");
    for (int32_t axis = 0; axis < batch_axes; axis++)
        list[axis] = ji_onnx_count_up(c, shape.sizes[axis], shape.rank - 2 - axis);
    for (int32_t i = 0; i < length; i++)
        list[batch_axes + i] = ji_select(c->g, ji_onnx_in(c, 1), -1, i);
    return batch_axes + (int32_t)length;
}

void ji_onnx_build_gather_nd(ji_onnx_call *c) {
    ji_value list[JI_MAX_RANK] = {0};
    int32_t count = split_tuples(c, ji_onnx_int(c, "batch_dims", 0), list);
    ji_onnx_out(c, 0, ji_index(c->g, ji_onnx_in(c, 0), count, list));
}

ji_value ji_onnx_reverse_within(ji_onnx_call *c, ji_value x, ji_value lengths) {
    ji_graph *g = c->g;
    ji_value times = ji_onnx_count_up(c, ji_size_of(g, x, 0), 1);
    ji_value mirrored = ji_sub(g, ji_sub(g, lengths, ji_int(g, 1)), times);
    ji_value sources = ji_where(g, ji_lt(g, times, lengths), mirrored, times);
    return ji_index(g, x, JI_VALUES(sources, ji_onnx_count_up(c, ji_size_of(g, x, 1), 0)));
}

void ji_onnx_build_reverse_sequence(ji_onnx_call *c) {
    int32_t time_axis = ji_onnx_flag(c, "time_axis", false);
    ji_onnx_require(c, ji_onnx_flag(c, "batch_axis", true) != time_axis,
                    "the time and batch axes must differ");
    ji_value x = ji_onnx_move_axis(c, ji_onnx_in(c, 0), time_axis, 0);
    x = ji_onnx_reverse_within(c, x, ji_onnx_in(c, 1));
    ji_onnx_out(c, 0, ji_onnx_move_axis(c, x, 0, time_axis));
}

/* ---- Scattering */

static ji_combine reduction_of(ji_onnx_call *c) {
    static const ji_combine ways[] = {JI_COMBINE_REPLACE, JI_COMBINE_ADD, JI_COMBINE_MUL,
                                      JI_COMBINE_MAX, JI_COMBINE_MIN};
    return ways[JI_ONNX_CHOICE(c, "reduction", "none", "add", "mul", "max", "min")];
}

void ji_onnx_build_scatter_elements(ji_onnx_call *c) {
    int32_t axis = axis_of_first_input(c, 0);
    ji_value x = ji_onnx_in(c, 0);
    ji_value indices = element_indices(c, axis);
    ji_onnx_out(c, 0, ji_scatter(c->g, x, axis, indices, ji_onnx_in(c, 2), reduction_of(c)));
}

void ji_onnx_build_scatter_nd(ji_onnx_call *c) {
    ji_value list[JI_MAX_RANK] = {0};
    int32_t count = split_tuples(c, 0, list);
    ji_value x = ji_onnx_in(c, 0);
    ji_onnx_out(c, 0, ji_index_put(c->g, x, count, list, ji_onnx_in(c, 2), reduction_of(c)));
}

void ji_onnx_build_tensor_scatter(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t axis = axis_of_first_input(c, -2);
    int32_t rank = c->inputs[0]->shape.rank;
    ji_onnx_shape update = ji_onnx_in_shape(c, 1, rank, rank);
    ji_value places = ji_onnx_count_up(c, update.sizes[axis], rank - 1 - axis);
    if (ji_onnx_has(c, 2))
        places = ji_add(g, places, ji_onnx_add_ones(c, ji_onnx_in(c, 2), rank - 1));
    if (JI_ONNX_CHOICE(c, "mode", "linear", "circular"))
        places = ji_remainder(g, places, ji_from_size(g, c->inputs[0]->shape.sizes[axis]));
    places = ji_expand(g, places, rank, update.sizes);
    ji_value cache = ji_onnx_in(c, 0);
    ji_onnx_out(c, 0, ji_scatter(g, cache, axis, places, ji_onnx_in(c, 1), JI_COMBINE_REPLACE));
}

/* ---- Results whose size depends on the data */

static ji_value places_of(ji_graph *g, ji_value flags) {
    return ji_select(g, ji_nonzero(g, flags), 1, 0);
}

void ji_onnx_build_nonzero(ji_onnx_call *c) {
    ji_onnx_out(c, 0, ji_transpose(c->g, ji_nonzero(c->g, ji_onnx_in(c, 0)), 0, 1));
}

/* Without an axis, these ops work on the flattened input. */
static ji_value along_optional_axis(ji_onnx_call *c, int32_t *axis) {
    bool has_axis = ji_onnx_attribute_named(c, "axis", JI_ONNX_INT);
    *axis = has_axis ? axis_of_first_input(c, 0) : 0;
    return has_axis ? ji_onnx_in(c, 0) : ji_flatten(c->g, ji_onnx_in(c, 0), 0, -1);
}

void ji_onnx_build_compress(ji_onnx_call *c) {
    int32_t axis = 0;
    ji_value x = along_optional_axis(c, &axis);
    ji_onnx_out(c, 0, ji_index_select(c->g, x, axis, places_of(c->g, ji_onnx_in(c, 1))));
}

static ji_value take(ji_graph *g, ji_value x, ji_value indices) {
    return ji_index_select(g, x, 0, indices);
}

static ji_value order_of(ji_graph *g, ji_value keys) {
    ji_value order = NULL;
    ji_sort(g, keys, 0, false, &order);
    return order;
}

/* Stable sorts by each column, from the last to the first, put the rows in order. */
static ji_value order_rows(ji_onnx_call *c, ji_value rows) {
    ji_graph *g = c->g;
    int64_t columns = ji_onnx_need_static(c, ji_size_of(g, rows, 1), "the size of a slice");
    ji_onnx_count_steps(c, columns);
    ji_value order = ji_onnx_count_up(c, ji_size_of(g, rows, 0), 0);
    for (int64_t column = columns - 1; column >= 0; column--)
        order = take(g, order, order_of(g, take(g, ji_select(g, rows, 1, column), order)));
    return order;
}

void ji_onnx_build_unique(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t axis = 0;
    ji_value x = along_optional_axis(c, &axis);
    ji_value rows = ji_flatten(g, ji_unsqueeze(g, ji_onnx_move_axis(c, x, axis, 0), -1), 1, -1);
    ji_size count = ji_size_of(g, rows, 0);
    ji_value order = order_rows(c, rows);
    ji_value places = ji_onnx_count_up(c, count, 0);
    ji_value before = take(g, order, ji_relu(g, ji_sub(g, places, ji_int(g, 1))));
    ji_value differs =
        ji_any(g, ji_ne(g, take(g, rows, order), take(g, rows, before)), JI_LIST(1), false);
    ji_value opens_run = ji_logical_or(g, differs, ji_eq(g, places, ji_int(g, 0)));
    ji_value firsts = take(g, order, places_of(g, opens_run));
    ji_value runs = ji_sub(g, ji_cumsum(g, opens_run, 0), ji_int(g, 1));
    ji_value inverse = take(g, runs, order_of(g, order));
    if (!ji_onnx_flag(c, "sorted", true)) {
        ji_value by_appearance = order_of(g, firsts);
        firsts = take(g, firsts, by_appearance);
        inverse = take(g, order_of(g, by_appearance), inverse);
    }
    ji_value zeros = ji_full(g, JI_LIST(ji_size_of(g, firsts, 0)), ji_int(g, 0), JI_I64);
    ji_onnx_out(c, 0, ji_index_select(g, x, axis, firsts));
    ji_onnx_out(c, 1, firsts);
    ji_onnx_out(c, 2, inverse);
    ji_onnx_out(c, 3, ji_scatter(g, zeros, 0, inverse, ji_int(g, 1), JI_COMBINE_ADD));
}
