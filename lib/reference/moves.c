/* Reference values of the ops that move elements: views, gathers and partial writes. */
#include <string.h>

#include "reference/reference.h"

static ji_element *element(const ji_array *x, const int64_t *at) {
    return ji_array_at(x, x->node.rank, at);
}

/* Fills y with its first input's elements, in the same order. */
static void copy(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    memcpy(y->data, x->data, (size_t)y->count * sizeof(ji_element));
}

/* ---- Views. A map is handed a place in y, and changes it to the place in x that it shows. */

typedef void place_map(const ji_array *y, const ji_array *x, int64_t *at);

static void permute(const ji_array *y, const ji_array *x, int64_t *at) {
    int64_t given[JI_MAX_RANK];
    memcpy(given, at, sizeof given);
    for (int32_t i = 0; i < y->node.rank; i++)
        at[ji_array_axis(x, y->node.attrs[i])] = given[i];
}

static void transpose(const ji_array *y, const ji_array *x, int64_t *at) {
    int32_t a = ji_array_axis(x, y->node.attrs[0]);
    int32_t b = ji_array_axis(x, y->node.attrs[1]);
    int64_t first = at[a];
    at[a] = at[b];
    at[b] = first;
}

/* REPEAT, and EXPAND, which repeats axes of size 1. */
static void repeat(const ji_array *y, const ji_array *x, int64_t *at) {
    for (int32_t axis = 0; axis < x->node.rank; axis++)
        at[axis] = at[axis + y->node.rank - x->node.rank] % x->node.shape[axis];
}

static void flip(const ji_array *y, const ji_array *x, int64_t *at) {
    for (int32_t i = 0; i < y->node.attr_count && x->node.rank > 0; i++) {
        int32_t axis = ji_array_axis(x, y->node.attrs[i]);
        at[axis] = x->node.shape[axis] - 1 - at[axis];
    }
}

static int64_t counted_from_end(int64_t index, int64_t size) {
    return index < 0 ? index + size : index;
}

/* NARROW and SLICE. They differ in where they may end, which is already in y's shape. */
static void slice(const ji_array *y, const ji_array *x, int64_t *at) {
    int32_t axis = ji_array_axis(x, y->node.attrs[0]);
    int64_t start = counted_from_end(y->node.attrs[1], x->node.shape[axis]);
    at[axis] = JI_MAX(start, 0) + at[axis] * y->node.attrs[3];
}

static void select_index(const ji_array *y, const ji_array *x, int64_t *at) {
    int32_t axis = ji_array_axis(x, y->node.attrs[0]);
    for (int32_t i = x->node.rank - 1; i > axis; i--)
        at[i] = at[i - 1];
    at[axis] = counted_from_end(y->node.attrs[1], x->node.shape[axis]);
}

static void unfold(const ji_array *y, const ji_array *x, int64_t *at) {
    int32_t axis = ji_array_axis(x, y->node.attrs[0]);
    at[axis] = at[axis] * y->node.attrs[2] + at[y->node.rank - 1] * y->node.attrs[3];
}

/* The element of x that y shows so far along the row that starts at a place. */
static const ji_element *shown(const ji_array *y, const ji_array *x, place_map *map, ji_place place,
                               int64_t along) {
    place.at[JI_MAX(y->node.rank - 1, 0)] = along;
    map(y, x, place.at);
    return element(x, place.at);
}

static void view(ji_array *y) {
    static place_map *const maps[JI_OP_COUNT] = {
        [JI_OP_PERMUTE] = permute, [JI_OP_TRANSPOSE] = transpose, [JI_OP_EXPAND] = repeat,
        [JI_OP_REPEAT] = repeat,   [JI_OP_FLIP] = flip,           [JI_OP_NARROW] = slice,
        [JI_OP_SLICE] = slice,     [JI_OP_SELECT] = select_index, [JI_OP_UNFOLD] = unfold,
    };
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    place_map *map = maps[y->node.op];
    int64_t length = ji_array_row_length(y);

    /* Along a row, a view steps evenly through x, except that a REPEAT starts again. */
    int64_t period = y->node.op == JI_OP_REPEAT ? ji_array_row_length(x) : length;
    JI_EACH_ROW(place, y) {
        const ji_element *first = shown(y, x, map, place, 0);
        const ji_element *last = shown(y, x, map, place, period - 1);
        int64_t step = (last - first) / JI_MAX(period - 1, 1);
        for (int64_t start = 0; start < length; start += period)
            for (int64_t i = 0; i < period; i++)
                y->data[place.flat + start + i] = first[i * step];
    }
}

static void as_strided(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    const int64_t *strides = y->node.attrs + 1 + y->node.rank;
    JI_EACH_PLACE(place, y) {
        int64_t flat = y->node.attrs[0];
        for (int32_t axis = 0; axis < y->node.rank; axis++)
            flat += place.at[axis] * strides[axis];
        JI_ASSERT(ji_array_arena(y), flat >= 0 && flat < x->count);
        y->data[place.flat] = x->data[flat];
    }
}

/* Where a padded axis reads. It lies outside the axis only for constant padding. */
static int64_t unpadded(ji_pad_mode mode, int64_t at, int64_t size, int64_t before, int64_t after) {
    int64_t i = at - before;
    if (mode == JI_PAD_REFLECT)
        return i < 0 ? -i : i < size ? i : 2 * (size - 1) - i;
    if (mode == JI_PAD_REPLICATE)
        return i < 0 ? 0 : JI_MIN(i, size - 1);
    if (mode == JI_PAD_CIRCULAR) { /* wraps round what cropping has left */
        int64_t kept = size + JI_MIN(before, 0) + JI_MIN(after, 0);
        return i < 0 ? i + kept : i < size ? i : i - kept;
    }
    return i;
}

static void pad(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    const ji_array *fill = ji_array_input_as(y, 1, y->node.dtype);
    const int64_t *attrs = y->node.attrs;
    JI_EACH_PLACE(place, y) {
        ji_place source = place;
        bool inside = true;
        for (int32_t i = 1; i < y->node.attr_count; i += 2) {
            int32_t axis = x->node.rank - 1 - i / 2;
            int64_t size = x->node.shape[axis];
            int64_t at = unpadded(attrs[0], place.at[axis], size, attrs[i], attrs[i + 1]);
            inside = inside && at >= 0 && at < size;
            source.at[axis] = at;
        }
        if (inside)
            y->data[place.flat] = *element(x, source.at);
        else if (fill)
            y->data[place.flat] = fill->data[0];
    }
}

/* ---- Writing in parts */

static void write_slice(ji_array *y, const ji_array *part, int32_t axis, int64_t start,
                        int64_t step) {
    int64_t length = part->node.shape[axis];
    int64_t run = ji_array_span(part, axis + 1, part->node.rank); /* of neighbours in both */
    for (int64_t i = 0; i * run < part->count; i++) {
        int64_t target = i / length * y->node.shape[axis] + start + i % length * step;
        JI_ASSERT(ji_array_arena(y), target >= 0 && target * run < y->count);
        memcpy(y->data + target * run, part->data + i * run, (size_t)run * sizeof *y->data);
    }
}

static void concat(ji_array *y) {
    int32_t axis = ji_array_axis(y, y->node.attrs[0]);
    int64_t start = 0;
    for (int32_t i = 0; i < y->node.input_count; i++) {
        const ji_array *part = ji_array_input_as(y, i, y->node.dtype);
        write_slice(y, part, axis, start, 1);
        start += part->node.shape[axis];
    }
}

static void slice_scatter(ji_array *y) {
    int32_t axis = ji_array_axis(y, y->node.attrs[0]);
    copy(y);
    write_slice(y, ji_array_input_as(y, 1, y->node.dtype), axis, y->node.attrs[1],
                y->node.attrs[2]);
}

/* ---- Indexing */

/* Stores an index into x's axis in at[axis], or records y's fault and returns false. */
static bool take_index(ji_array *y, int32_t axis, int64_t index, int64_t *at) {
    const ji_array *x = ji_array_input(y, 0);
    int64_t size = ji_array_span(x, axis, axis + 1);
    bool wraps = y->node.op == JI_OP_INDEX || y->node.op == JI_OP_INDEX_PUT;
    at[axis] = wraps ? counted_from_end(index, size) : index;
    if (at[axis] >= 0 && at[axis] < size)
        return true;
    if (y->fault == JI_OK) {
        y->fault = JI_ERROR_INDEX;
        y->fault_text = ji_format(ji_array_arena(y), "%s: index %lld is out of range for size %lld",
                                  ji_ops[y->node.op].name, (long long)index, (long long)size);
    }
    return false;
}

static void combine(ji_array *y, const int64_t *at, ji_element value) {
    static const ji_op ops[] = {[JI_COMBINE_ADD] = JI_OP_ADD,
                                [JI_COMBINE_MUL] = JI_OP_MUL,
                                [JI_COMBINE_MAX] = JI_OP_MAXIMUM,
                                [JI_COMBINE_MIN] = JI_OP_MINIMUM};
    int64_t how = y->node.attrs[y->node.attr_count - 1];
    ji_element *old = element(y, at);
    *old =
        how == JI_COMBINE_REPLACE ? value : ji_element_apply(ops[how], y->node.dtype, *old, value);
}

/* The elements that x[indices] names. The index tensors broadcast to one block of axes, which
 * takes their place if they are neighbours and otherwise comes first. */
typedef struct selection {
    const ji_array *indices[JI_MAX_RANK]; /* by axis of x; NULL for a colon */
    int32_t block_start;
    int32_t block_rank;
    int32_t colon_axis[JI_MAX_RANK]; /* by axis of x: where a colon's axis went */
    int64_t shape[JI_MAX_RANK];
    ji_array places; /* has the shape, and no data */
} selection;

static void find_block(selection *s, const ji_array *y, int32_t first_input) {
    int32_t runs = 0;
    for (int32_t axis = 0; axis < y->node.input_count - first_input; axis++) {
        s->indices[axis] = ji_array_input(y, first_input + axis);
        if (!s->indices[axis])
            continue;
        s->block_rank = JI_MAX(s->block_rank, s->indices[axis]->node.rank);
        if (axis == 0 || !s->indices[axis - 1])
            s->block_start = runs++ == 0 ? axis : 0;
    }
}

static void make_selection(selection *s, const ji_array *y, int32_t first_input) {
    const ji_array *x = ji_array_input(y, 0);
    find_block(s, y, first_input);
    for (int32_t i = 0; i < s->block_rank; i++)
        s->shape[s->block_start + i] = 1;
    int32_t colons = 0;
    for (int32_t axis = 0; axis < x->node.rank; axis++) {
        const ji_node *index = s->indices[axis] ? &s->indices[axis]->node : NULL;
        for (int32_t i = 0; index && i < index->rank; i++)
            if (index->shape[i] != 1)
                s->shape[s->block_start + s->block_rank - index->rank + i] = index->shape[i];
        if (!index) {
            s->colon_axis[axis] = colons < s->block_start ? colons : colons + s->block_rank;
            s->shape[s->colon_axis[axis]] = x->node.shape[axis];
            colons++;
        }
    }
    s->places.node = y->node;
    s->places.node.rank = colons + s->block_rank;
    s->places.node.shape = s->shape;
    s->places.count = ji_array_span(&s->places, 0, JI_MAX_RANK);
}

static bool locate(ji_array *y, const selection *s, const ji_place *place, int64_t *at) {
    for (int32_t axis = 0; axis < y->node.inputs[0]->rank; axis++) {
        const ji_array *index = s->indices[axis];
        const int64_t *block = place->at + s->block_start;
        if (!index)
            at[axis] = place->at[s->colon_axis[axis]];
        else if (!take_index(y, axis, ji_array_at(index, s->block_rank, block)->integer, at))
            return false;
    }
    return true;
}

static void read_selection(ji_array *y) {
    selection s = {0};
    make_selection(&s, y, 1);
    JI_ASSERT(ji_array_arena(y), s.places.count == y->count);
    JI_EACH_PLACE(place, &s.places) {
        int64_t at[JI_MAX_RANK];
        if (locate(y, &s, &place, at))
            y->data[place.flat] = *element(ji_array_input(y, 0), at);
    }
}

static void write_selection(ji_array *y) {
    const ji_array *source = ji_array_input_as(y, 1, y->node.dtype);
    selection s = {0};
    make_selection(&s, y, 2);
    copy(y);
    JI_EACH_PLACE(place, &s.places) {
        int64_t at[JI_MAX_RANK];
        if (locate(y, &s, &place, at))
            combine(y, at, *ji_array_at(source, s.places.node.rank, place.at));
    }
}

static void index_select(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    const ji_array *indices = ji_array_input(y, 1);
    int32_t axis = ji_array_axis(x, y->node.attrs[0]);
    JI_EACH_PLACE(place, y) {
        ji_place source = place;
        for (int32_t i = axis + 1; i < x->node.rank; i++)
            source.at[i] = place.at[i + indices->node.rank - 1];
        if (take_index(y, axis, element(indices, place.at + axis)->integer, source.at))
            y->data[place.flat] = *element(x, source.at);
    }
}

static void gather(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    const ji_array *indices = ji_array_input(y, 1);
    int32_t axis = ji_array_axis(x, y->node.attrs[0]);
    JI_EACH_PLACE(place, indices) {
        ji_place source = place;
        if (take_index(y, axis, indices->data[place.flat].integer, source.at))
            y->data[place.flat] = *element(x, source.at);
    }
}

static void scatter(ji_array *y) {
    const ji_array *source = ji_array_input_as(y, 1, y->node.dtype);
    const ji_array *indices = ji_array_input(y, 2);
    int32_t axis = ji_array_axis(y, y->node.attrs[0]);
    copy(y);
    JI_EACH_PLACE(place, indices) {
        ji_place target = place;
        if (take_index(y, axis, indices->data[place.flat].integer, target.at))
            combine(y, target.at, *element(source, place.at));
    }
}

static void nonzero(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, JI_BOOL);
    ji_element *out = y->data;
    JI_EACH_PLACE(place, x) {
        for (int32_t axis = 0; axis < x->node.rank && x->data[place.flat].integer; axis++)
            (out++)->integer = place.at[axis];
    }
}

const ji_evaluators ji_reference_moves = {
    [JI_OP_RESHAPE] = copy,
    [JI_OP_FLATTEN] = copy,
    [JI_OP_SQUEEZE] = copy,
    [JI_OP_UNSQUEEZE] = copy,
    [JI_OP_PERMUTE] = view,
    [JI_OP_TRANSPOSE] = view,
    [JI_OP_EXPAND] = view,
    [JI_OP_REPEAT] = view,
    [JI_OP_FLIP] = view,
    [JI_OP_NARROW] = view,
    [JI_OP_SLICE] = view,
    [JI_OP_SELECT] = view,
    [JI_OP_UNFOLD] = view,
    [JI_OP_AS_STRIDED] = as_strided,
    [JI_OP_PAD] = pad,
    [JI_OP_CONCAT] = concat,
    [JI_OP_SLICE_SCATTER] = slice_scatter,
    [JI_OP_INDEX] = read_selection,
    [JI_OP_INDEX_PUT] = write_selection,
    [JI_OP_INDEX_SELECT] = index_select,
    [JI_OP_GATHER] = gather,
    [JI_OP_SCATTER] = scatter,
    [JI_OP_NONZERO] = nonzero,
};
