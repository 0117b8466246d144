/* Rearranges terms. Where the elements are known they are moved here, and no node is made. */
#include "onnx/importer.h"

/* ---- Views of known elements */

typedef struct view {
    ji_onnx_shape shape;
    int64_t strides[JI_MAX_RANK];
    int64_t offset;
} view;

static view whole(const ji_onnx_shape *shape) {
    view v = {.shape = *shape};
    int64_t stride = 1;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        v.strides[axis] = stride;
        stride *= shape->sizes[axis];
    }
    return v;
}

static ji_onnx_term *read_view(ji_onnx_call *c, const ji_onnx_term *x, const view *v) {
    int32_t count = ji_onnx_small_count(&v->shape);
    ji_onnx_number *numbers = JI_NEW(c->arena, ji_onnx_number, count);
    for (int32_t i = 0; i < count; i++) {
        int64_t place = v->offset;
        int64_t rest = i;
        for (int32_t axis = v->shape.rank - 1; axis >= 0; axis--) {
            place += rest % v->shape.sizes[axis] * v->strides[axis];
            rest /= v->shape.sizes[axis];
        }
        numbers[i] = x->numbers[place];
    }
    return ji_onnx_known(c, x->dtype, v->shape, numbers);
}

ji_onnx_term *ji_onnx_reshape(ji_onnx_call *c, ji_onnx_term *x, ji_onnx_shape shape) {
    if (ji_onnx_same_shape(&x->shape, &shape))
        return x;
    if (x->numbers && ji_onnx_small_count(&shape) == ji_onnx_small_count(&x->shape))
        return ji_onnx_known(c, x->dtype, shape, x->numbers);
    return ji_onnx_wrap(c, ji_reshape(c->g, ji_onnx_value(c, x), shape.rank, shape.sizes));
}

ji_onnx_term *ji_onnx_expand(ji_onnx_call *c, ji_onnx_term *x, ji_onnx_shape shape) {
    if (ji_onnx_same_shape(&x->shape, &shape))
        return x;
    int32_t leading = shape.rank - x->shape.rank;
    bool folds = x->numbers && ji_onnx_small_count(&shape) >= 0 && leading >= 0;
    view from = folds ? whole(&x->shape) : (view){0};
    view to = {.shape = shape};
    for (int32_t axis = 0; folds && axis < x->shape.rank; axis++) {
        ji_size size = x->shape.sizes[axis];
        folds = size == 1 || size == shape.sizes[leading + axis];
        to.strides[leading + axis] = size == 1 ? 0 : from.strides[axis];
    }
    if (folds)
        return read_view(c, x, &to);
    return ji_onnx_wrap(c, ji_expand(c->g, ji_onnx_value(c, x), shape.rank, shape.sizes));
}

ji_onnx_term *ji_onnx_permute(ji_onnx_call *c, ji_onnx_term *x, const int64_t *axes) {
    if (!x->numbers)
        return ji_onnx_wrap(c, ji_permute(c->g, ji_onnx_value(c, x), x->shape.rank, axes));
    view from = whole(&x->shape);
    view to = from;
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        to.shape.sizes[axis] = from.shape.sizes[axes[axis]];
        to.strides[axis] = from.strides[axes[axis]];
    }
    return read_view(c, x, &to);
}

ji_onnx_term *ji_onnx_flip(ji_onnx_call *c, ji_onnx_term *x, int32_t axis) {
    if (!x->numbers)
        return ji_onnx_wrap(c, ji_flip(c->g, ji_onnx_value(c, x), JI_LIST(axis)));
    view v = whole(&x->shape);
    v.offset = (v.shape.sizes[axis] - 1) * v.strides[axis];
    v.strides[axis] = -v.strides[axis];
    return read_view(c, x, &v);
}

static int64_t clamp_bound(int64_t bound, int64_t size) {
    return bound < 0 ? JI_MAX(bound + size, 0) : JI_MIN(bound, size);
}

ji_onnx_term *ji_onnx_slice(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_size start,
                            ji_size end, int64_t step) {
    ji_size size = x->shape.sizes[axis];
    if (x->numbers && ji_size_is_static(start) && ji_size_is_static(end)) {
        view v = whole(&x->shape);
        start = clamp_bound(start, size);
        step = JI_MIN(step, JI_ONNX_SMALL);
        v.shape.sizes[axis] = (JI_MAX(clamp_bound(end, size) - start, 0) + step - 1) / step;
        v.offset = start * v.strides[axis];
        v.strides[axis] *= step;
        return read_view(c, x, &v);
    }
    ji_onnx_term *part =
        ji_onnx_wrap(c, ji_slice(c->g, ji_onnx_value(c, x), axis, start, end, step));
    ji_size length = part->shape.sizes[axis];
    if (size >= 2 && !ji_size_is_static(length) && length == ji_size_min(c->g, end, size))
        ji_map_at(c->arena, &c->importer->attempt.clamped_sizes, &length, sizeof length)->integer =
            end;
    return part;
}

ji_onnx_term *ji_onnx_select(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_size index) {
    ji_size size = x->shape.sizes[axis];
    if (!x->numbers || !ji_size_is_static(index) || index < -size || index >= size)
        return ji_onnx_wrap(c, ji_select(c->g, ji_onnx_value(c, x), axis, index));
    view v = whole(&x->shape);
    v.offset = clamp_bound(index, size) * v.strides[axis];
    v.shape.rank--;
    for (int32_t i = axis; i < v.shape.rank; i++) {
        v.shape.sizes[i] = v.shape.sizes[i + 1];
        v.strides[i] = v.strides[i + 1];
    }
    return read_view(c, x, &v);
}

ji_onnx_term *ji_onnx_unsqueeze(ji_onnx_call *c, ji_onnx_term *x, int32_t axis) {
    ji_onnx_shape shape = {0};
    for (int32_t i = 0; i <= x->shape.rank; i++)
        ji_onnx_add_axis(c, &shape, i == axis ? 1 : x->shape.sizes[i - (i > axis)]);
    return ji_onnx_reshape(c, x, shape);
}

ji_onnx_terms ji_onnx_split(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_onnx_list lengths) {
    ji_graph *g = c->g;
    ji_onnx_terms parts = {0};
    ji_size start = 0;
    ji_onnx_count_steps(c, lengths.count);
    for (int32_t i = 0; i < lengths.count; i++) {
        ji_size length = lengths.items[i];
        ji_size end = ji_size_add(g, start, length);
        ji_onnx_require(c, ji_size_le(g, 0, length), "a part's length is negative");
        ji_onnx_term *part =
            x->numbers ? ji_onnx_slice(c, x, axis, start, end, 1)
                       : ji_onnx_wrap(c, ji_narrow(g, ji_onnx_value(c, x), axis, start, length));
        JI_PUSH(c->arena, parts, part);
        start = end;
    }
    ji_onnx_require(c, ji_size_eq(g, start, x->shape.sizes[axis]),
                    "the lengths do not add up to the size of the axis");
    return parts;
}

/* ---- Joining and casting */

static ji_onnx_term *concat_known(ji_onnx_call *c, ji_onnx_terms parts, int32_t axis) {
    ji_onnx_shape shape = parts.items[0]->shape;
    int64_t length = 0;
    for (int32_t i = 0; i < parts.count; i++) {
        const ji_onnx_term *part = parts.items[i];
        shape.sizes[axis] = part->shape.sizes[axis];
        if (!part->numbers || !ji_onnx_same_shape(&shape, &part->shape))
            return NULL;
        length += shape.sizes[axis];
    }
    shape.sizes[axis] = length;
    int32_t count = ji_onnx_small_count(&shape);
    if (count < 0)
        return NULL;
    ji_onnx_number *numbers = JI_NEW(c->arena, ji_onnx_number, count);
    int64_t inner = whole(&shape).strides[axis];
    for (int32_t row = 0, next = 0; next < count; row++) {
        for (int32_t i = 0; i < parts.count; i++) {
            int64_t width = parts.items[i]->shape.sizes[axis] * inner;
            for (int64_t k = 0; k < width; k++)
                numbers[next++] = parts.items[i]->numbers[row * width + k];
        }
    }
    return ji_onnx_known(c, parts.items[0]->dtype, shape, numbers);
}

ji_onnx_term *ji_onnx_concat(ji_onnx_call *c, ji_onnx_terms parts, int32_t axis) {
    JI_ASSERT(c->arena, parts.items && parts.count > 0);
    for (int32_t i = 0; i < parts.count; i++)
        ji_onnx_need_same_dtype(c, parts.items[0], parts.items[i]);
    ji_onnx_term *known = parts.count == 1 ? parts.items[0] : concat_known(c, parts, axis);
    if (known)
        return known;
    ji_value *values = JI_NEW(c->arena, ji_value, parts.count);
    for (int32_t i = 0; i < parts.count; i++)
        values[i] = ji_onnx_value(c, parts.items[i]);
    return ji_onnx_wrap(c, ji_concat(c->g, parts.count, values, axis));
}

ji_onnx_term *ji_onnx_stack(ji_onnx_call *c, ji_onnx_terms parts, int64_t axis) {
    int32_t place = ji_onnx_axis(c, axis, parts.items[0]->shape.rank + 1);
    ji_onnx_terms layers = {0};
    for (int32_t i = 0; i < parts.count; i++) {
        ji_onnx_need_count(c, "axes in a part", parts.items[i]->shape.rank,
                           parts.items[0]->shape.rank);
        JI_PUSH(c->arena, layers, ji_onnx_unsqueeze(c, parts.items[i], place));
    }
    return ji_onnx_concat(c, layers, place);
}

ji_onnx_term *ji_onnx_cast(ji_onnx_call *c, ji_onnx_term *x, ji_dtype dtype) {
    if (x->dtype == dtype)
        return x;
    bool folds = x->numbers != NULL;
    int32_t count = folds ? ji_onnx_small_count(&x->shape) : 0;
    ji_onnx_number *numbers = ji_arena_copy(c->arena, x->numbers, (size_t)count, sizeof *numbers);
    for (int32_t i = 0; folds && i < count; i++) {
        if (numbers[i].is_symbolic && dtype == JI_BOOL)
            numbers[i] = ji_onnx_number_of(ji_size_ne(c->g, numbers[i].integer, 0));
        else
            folds = ji_onnx_convert(&numbers[i], x->dtype, dtype);
    }
    if (folds)
        return ji_onnx_known(c, dtype, x->shape, numbers);
    return ji_onnx_wrap(c, ji_cast(c->g, ji_onnx_value(c, x), dtype));
}

/* ---- Broadcasting */

static ji_size broadcast_size(ji_onnx_call *c, ji_size a, ji_size b) {
    ji_graph *g = c->g;
    if (a == b || a == 1 || b == 1)
        return a == 1 ? b : a;
    ji_size stretches = ji_size_max(g, ji_size_eq(g, a, 1), ji_size_eq(g, b, 1));
    ji_onnx_require(c, ji_size_max(g, stretches, ji_size_eq(g, a, b)),
                    "the shapes do not broadcast");
    if (ji_size_is_static(b))
        return b;
    return ji_size_select(g, ji_size_eq(g, a, 1), b, a);
}

ji_onnx_shape ji_onnx_broadcast(ji_onnx_call *c, const ji_onnx_shape *a, const ji_onnx_shape *b) {
    ji_onnx_shape shape = {.rank = JI_MAX(a->rank, b->rank)};
    for (int32_t back = 1; back <= shape.rank; back++)
        shape.sizes[shape.rank - back] =
            broadcast_size(c, back <= a->rank ? a->sizes[a->rank - back] : 1,
                           back <= b->rank ? b->sizes[b->rank - back] : 1);
    ji_onnx_check_graph(c);
    return shape;
}

/* Position tables are cut as table[:n], whose length is min(n, 512). That is 1 only when n is, so
 * it broadcasts with n only if the two are equal. Saying so keeps n as the model's one length. */
ji_onnx_term *ji_onnx_unclamp(ji_onnx_call *c, ji_onnx_term *x, const ji_onnx_shape *other) {
    int32_t rank = x->shape.rank;
    for (int32_t back = 1; back <= JI_MIN(rank, other->rank); back++) {
        ji_size size = x->shape.sizes[rank - back];
        const ji_map_value *bound =
            ji_map_find(&c->importer->attempt.clamped_sizes, &size, sizeof size);
        if (bound && bound->integer != size && bound->integer == other->sizes[other->rank - back])
            x = ji_onnx_wrap(c, ji_narrow(c->g, ji_onnx_value(c, x), -back, 0, bound->integer));
    }
    return x;
}
