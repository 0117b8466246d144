/* Builders of the ops that rearrange elements: reshaping, slicing, joining and padding. */
#include "onnx/importer.h"

/* A list that was an attribute, and from some opset on is an input. */
static ji_onnx_list plain_list(ji_onnx_call *c, const char *name, int32_t since, int32_t input) {
    return c->opset < since ? ji_onnx_ints(c, name) : ji_onnx_plain(c, input);
}

static ji_onnx_list size_list(ji_onnx_call *c, const char *name, int32_t since, int32_t input) {
    return c->opset < since ? ji_onnx_ints(c, name) : ji_onnx_sizes(c, input, -JI_ONNX_FAR);
}

/* ---- Reshaping */

/* A size of 0 copies the input's. One that comes from a shape is 0 only for an empty tensor, so it
 * is checked, and not chosen: that keeps every later size simple. */
static ji_size copy_if_zero(ji_onnx_call *c, ji_size size, ji_size original) {
    ji_graph *g = c->g;
    if (size == original || size == 0)
        return original;
    if (ji_size_lt(g, size, 0) != 0)
        return ji_size_select(g, size, size, original);
    ji_onnx_require(c, ji_size_max(g, ji_size_ne(g, size, 0), ji_size_eq(g, original, 0)),
                    "a dynamic size is 0, which would copy the input's size");
    return size;
}

/* Works out the -1 where ji_reshape cannot: only a run may tell which size it is. */
static void settle_missing_size(ji_onnx_call *c, ji_onnx_shape *shape, ji_size count) {
    ji_graph *g = c->g;
    ji_size known = 1;
    for (int32_t i = 0; i < shape->rank; i++)
        known = ji_size_mul(g, known, ji_size_max(g, shape->sizes[i], 1));
    ji_size missing = ji_size_floor_div(g, count, known);
    for (int32_t i = 0; i < shape->rank; i++)
        shape->sizes[i] =
            ji_size_select(g, ji_size_eq(g, shape->sizes[i], -1), missing, shape->sizes[i]);
}

void ji_onnx_build_reshape(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    ji_onnx_list sizes = ji_onnx_sizes(c, 1, -1);
    bool keeps_zeros = ji_onnx_flag(c, "allowzero", false);
    ji_onnx_shape shape = {0};
    int32_t missing = 0;
    bool is_unsettled = false;
    for (int32_t i = 0; i < sizes.count; i++) {
        ji_size size = sizes.items[i];
        missing += size == -1;
        is_unsettled |= !ji_size_is_static(ji_size_eq(c->g, size, -1));
        bool may_copy = !keeps_zeros && i < x->shape.rank;
        ji_onnx_add_axis(c, &shape, may_copy ? copy_if_zero(c, size, x->shape.sizes[i]) : size);
    }
    if (is_unsettled || (x->numbers && missing == 1))
        settle_missing_size(c, &shape, ji_onnx_product(c, x->shape.rank, x->shape.sizes));
    ji_onnx_give(c, 0, ji_onnx_reshape(c, x, shape));
}

void ji_onnx_build_flatten(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    int32_t rank = x->shape.rank;
    int32_t axis = ji_onnx_int(c, "axis", 1);
    axis = axis == rank ? axis : ji_onnx_axis(c, axis, rank);
    ji_size rows = ji_onnx_product(c, axis, x->shape.sizes);
    ji_size columns = ji_onnx_product(c, rank - axis, x->shape.sizes + axis);
    ji_onnx_give(c, 0, ji_onnx_reshape(c, x, (ji_onnx_shape){2, {rows, columns}}));
}

void ji_onnx_build_squeeze(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    ji_onnx_list axes = plain_list(c, "axes", 13, 1);
    uint32_t listed = ji_onnx_axis_set(c, axes, x->shape.rank);
    ji_onnx_shape shape = {0};
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        ji_size is_one = ji_size_eq(c->g, x->shape.sizes[axis], 1);
        if (listed >> axis & 1)
            ji_onnx_require(c, is_one, "an axis to remove does not have size 1");
        else if (listed || !ji_onnx_need_static(c, is_one, "which axes have size 1"))
            ji_onnx_add_axis(c, &shape, x->shape.sizes[axis]);
    }
    ji_onnx_give(c, 0, ji_onnx_reshape(c, x, shape));
}

void ji_onnx_build_unsqueeze(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    ji_onnx_list axes = plain_list(c, "axes", 13, 1);
    ji_onnx_shape shape = x->shape;
    if (!axes.items)
        JI_ONNX_REFUSE(c, "it has no axes");
    ji_onnx_add_axes(c, &shape, axes.count, axes.items);
    uint32_t added = ji_onnx_axis_set(c, ji_onnx_axes_or_all(c, axes, shape.rank), shape.rank);
    for (int32_t axis = 0, from = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = added >> axis & 1 ? 1 : x->shape.sizes[from++];
    ji_onnx_give(c, 0, ji_onnx_reshape(c, x, shape));
}

void ji_onnx_build_transpose(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    int32_t rank = x->shape.rank;
    ji_onnx_list order = ji_onnx_ints(c, "perm");
    int64_t reversed[JI_MAX_RANK] = {0};
    for (int32_t i = 0; i < rank; i++)
        reversed[i] = rank - 1 - i;
    order = ji_onnx_axes_or_all(c, order.count ? order : (ji_onnx_list){rank, reversed}, rank);
    ji_onnx_need_count(c, "axes in perm", order.count, rank);
    ji_onnx_give(c, 0, ji_onnx_permute(c, x, order.items));
}

void ji_onnx_build_depth_to_space(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 4, 4);
    const ji_size *s = shape.sizes;
    ji_size block = ji_onnx_required_int(c, "blocksize");
    ji_size channels = ji_size_floor_div(g, s[1], block * block);
    ji_value x = ji_onnx_in(c, 0);
    if (JI_ONNX_CHOICE(c, "mode", "DCR", "CRD"))
        x = ji_permute(g, ji_reshape(g, x, JI_LIST(s[0], channels, block, block, s[2], s[3])),
                       JI_LIST(0, 1, 4, 2, 5, 3));
    else
        x = ji_permute(g, ji_reshape(g, x, JI_LIST(s[0], block, block, channels, s[2], s[3])),
                       JI_LIST(0, 3, 4, 1, 5, 2));
    ji_onnx_out(c, 0, ji_flatten(g, ji_flatten(g, x, 4, 5), 2, 3));
}

void ji_onnx_build_space_to_depth(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 4, 4);
    const ji_size *s = shape.sizes;
    ji_size block = ji_onnx_required_int(c, "blocksize");
    ji_size rows = ji_size_floor_div(g, s[2], block);
    ji_size columns = ji_size_floor_div(g, s[3], block);
    ji_value x = ji_reshape(g, ji_onnx_in(c, 0), JI_LIST(s[0], s[1], rows, block, columns, block));
    ji_onnx_out(c, 0, ji_flatten(g, ji_permute(g, x, JI_LIST(0, 3, 5, 1, 2, 4)), 1, 3));
}

/* ---- Repeating */

void ji_onnx_build_expand(ji_onnx_call *c) {
    ji_onnx_list sizes = ji_onnx_sizes(c, 1, 0);
    ji_onnx_shape shape = {0};
    ji_onnx_add_axes(c, &shape, sizes.count, sizes.items);
    ji_onnx_term *x = ji_onnx_unclamp(c, ji_onnx_tensor_at(c, 0), &shape);
    ji_onnx_give(c, 0, ji_onnx_expand(c, x, ji_onnx_broadcast(c, &x->shape, &shape)));
}

void ji_onnx_build_tile(ji_onnx_call *c) {
    ji_onnx_list counts = ji_onnx_sizes(c, 1, 0);
    ji_onnx_need_count(c, "repeats", counts.count, ji_onnx_tensor_at(c, 0)->shape.rank);
    ji_onnx_out(c, 0, ji_repeat(c->g, ji_onnx_in(c, 0), counts.count, counts.items));
}

/* ---- Slicing and joining */

/* Going backwards is going forwards through the flipped axis. Unlike Python's, a start that lies
 * before the axis is moved to its first element. */
static ji_onnx_term *slice_backwards(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_size start,
                                     ji_size end, int64_t step) {
    ji_graph *g = c->g;
    ji_size size = x->shape.sizes[axis];
    ji_size first = start == JI_ONNX_FAR ? 0 : ji_size_sub(g, -1, start);
    ji_size stop = end == JI_ONNX_FAR ? 0 : ji_size_sub(g, -1, end);
    first = ji_size_min(g, first, ji_size_max(g, ji_size_sub(g, size, 1), 0));
    return ji_onnx_slice(c, ji_onnx_flip(c, x, axis), axis, first, stop, -step);
}

void ji_onnx_build_slice(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    ji_onnx_list steps = ji_onnx_plain(c, 4);
    ji_onnx_list axes = plain_list(c, "axes", 10, 3);
    ji_onnx_list starts = size_list(c, "starts", 10, 1);
    ji_onnx_list ends = size_list(c, "ends", 10, 2);
    if (!starts.items)
        JI_ONNX_REFUSE(c, "it has no starts");
    ji_onnx_need_count(c, "ends", ends.count, starts.count);
    ji_onnx_need_count(c, "axes", axes.items ? axes.count : starts.count, starts.count);
    ji_onnx_need_count(c, "steps", steps.items ? steps.count : starts.count, starts.count);
    for (int32_t i = 0; i < starts.count; i++) {
        int32_t axis = ji_onnx_axis(c, axes.items ? axes.items[i] : i, x->shape.rank);
        int64_t step = steps.items ? steps.items[i] : 1;
        ji_onnx_require(c, step != 0, "a step is 0");
        x = (step > 0 ? ji_onnx_slice : slice_backwards)(c, x, axis, starts.items[i], ends.items[i],
                                                         step);
    }
    ji_onnx_give(c, 0, x);
}

void ji_onnx_build_concat(ji_onnx_call *c) {
    ji_onnx_terms parts = {0};
    for (int32_t i = 0; i < c->input_count; i++)
        JI_PUSH(c->arena, parts, ji_onnx_tensor_at(c, i));
    int32_t axis = ji_onnx_axis(c, ji_onnx_required_int(c, "axis"), c->inputs[0]->shape.rank);
    ji_onnx_give(c, 0, ji_onnx_concat(c, parts, axis));
}

/* From opset 18 the last part may be shorter. */
static ji_onnx_list equal_lengths(ji_onnx_call *c, ji_size size) {
    ji_graph *g = c->g;
    int32_t count = c->output_count;
    ji_size *lengths = JI_NEW(c->arena, ji_size, count);
    ji_size each = ji_size_ceil_div(g, size, count);
    for (int32_t i = 0; i < count; i++)
        lengths[i] = each;
    if (c->opset >= 18 && count > 0)
        lengths[count - 1] = ji_size_sub(g, size, ji_size_mul(g, each, count - 1));
    return (ji_onnx_list){count, lengths};
}

void ji_onnx_build_split(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    int32_t axis = ji_onnx_axis(c, ji_onnx_int(c, "axis", 0), x->shape.rank);
    ji_onnx_list lengths = size_list(c, "split", 13, 1);
    if (lengths.count == 0)
        lengths = equal_lengths(c, x->shape.sizes[axis]);
    ji_onnx_need_count(c, "outputs", c->output_count, lengths.count);
    ji_onnx_need_count(c, "outputs", c->output_count, ji_onnx_int(c, "num_outputs", lengths.count));
    ji_onnx_terms parts = ji_onnx_split(c, x, axis, lengths);
    for (int32_t i = 0; i < parts.count; i++)
        ji_onnx_give(c, i, parts.items[i]);
}

/* ---- Padding */

void ji_onnx_build_pad(ji_onnx_call *c) {
    static const ji_pad_mode modes[] = {JI_PAD_CONSTANT, JI_PAD_REFLECT, JI_PAD_REPLICATE,
                                        JI_PAD_CIRCULAR};
    ji_graph *g = c->g;
    int32_t rank = ji_onnx_tensor_at(c, 0)->shape.rank;
    ji_pad_mode mode = modes[JI_ONNX_CHOICE(c, "mode", "constant", "reflect", "edge", "wrap")];
    ji_onnx_list axes = ji_onnx_axes_or_all(c, ji_onnx_plain(c, 3), rank);
    ji_onnx_list pads = size_list(c, "pads", 11, 1);
    ji_onnx_need_count(c, "pads", pads.count, 2 * axes.count);
    ji_size amounts[2 * JI_MAX_RANK] = {0};
    for (int32_t i = 0; i < axes.count; i++) {
        amounts[2 * (rank - 1 - axes.items[i])] = pads.items[i];
        amounts[2 * (rank - 1 - axes.items[i]) + 1] = pads.items[axes.count + i];
    }
    ji_value fill = NULL;
    if (mode == JI_PAD_CONSTANT && c->opset < 11)
        fill = ji_real(g, ji_onnx_real(c, "value", 0));
    else if (mode == JI_PAD_CONSTANT)
        fill = ji_onnx_scalar(c, ji_onnx_in(c, 2));
    ji_onnx_out(c, 0, ji_pad(g, ji_onnx_in(c, 0), 2 * rank, amounts, mode, fill));
}

void ji_onnx_build_center_crop_pad(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_tensor_at(c, 0)->shape;
    ji_onnx_list axes = ji_onnx_axes_or_all(c, ji_onnx_ints(c, "axes"), shape.rank);
    ji_onnx_list sizes = ji_onnx_sizes(c, 1, 0);
    ji_onnx_need_count(c, "sizes", sizes.count, axes.count);
    ji_value x = ji_onnx_in(c, 0);
    for (int32_t i = 0; i < axes.count; i++) {
        ji_size growth = ji_size_sub(g, sizes.items[i], shape.sizes[axes.items[i]]);
        ji_size before = ji_size_select(g, ji_size_lt(g, growth, 0), ji_size_ceil_div(g, growth, 2),
                                        ji_size_floor_div(g, growth, 2));
        x = ji_onnx_pad_axis(c, x, axes.items[i], before, ji_size_sub(g, growth, before), NULL);
    }
    ji_onnx_out(c, 0, x);
}

void ji_onnx_build_trilu(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 2, JI_MAX_RANK);
    ji_value rows = ji_onnx_count_up(c, shape.sizes[shape.rank - 2], 1);
    ji_value diagonal = ji_sub(g, ji_onnx_count_up(c, shape.sizes[shape.rank - 1], 0), rows);
    ji_value k = ji_onnx_has(c, 1) ? ji_onnx_scalar(c, ji_onnx_in(c, 1)) : ji_int(g, 0);
    ji_value kept = (ji_onnx_flag(c, "upper", true) ? ji_ge : ji_le)(g, diagonal, k);
    ji_onnx_out(c, 0, ji_where(g, kept, ji_onnx_in(c, 0), ji_bool(g, false)));
}
