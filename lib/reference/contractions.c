/* Reference values of matrix products, attention, convolution and pooling. */
#include <math.h>
#include <string.h>

#include "reference/reference.h"

/* total + the sum of a[i * a_step] * b[i * b_step], in y's kind of arithmetic. */
static ji_element add_products(const ji_array *y, ji_element total, int64_t count,
                               const ji_element *a, int64_t a_step, const ji_element *b,
                               int64_t b_step) {
    if (ji_dtype_is_float(y->node.dtype)) {
        for (int64_t i = 0; i < count; i++)
            total.real += a[i * a_step].real * b[i * b_step].real;
        return total;
    }
    uint64_t wrapped = (uint64_t)total.integer;
    for (int64_t i = 0; i < count; i++)
        wrapped += (uint64_t)a[i * a_step].integer * (uint64_t)b[i * b_step].integer;
    return (ji_element){.integer = (int64_t)wrapped};
}

static int64_t size_from_end(const ji_array *x, int32_t back) {
    return back <= x->node.rank ? x->node.shape[x->node.rank - back] : 1;
}

/* ---- Matrices */

enum {
    BLOCK = 4
};

/* Lines of equal length: the rows of a left operand, or the columns of a right one. */
typedef struct lines {
    const ji_element *first;
    int64_t count;
    int64_t spacing; /* from a line to the next */
    int64_t step;    /* along a line */
} lines;

typedef double pair __attribute__((vector_size(2 * sizeof(double)), aligned(8), may_alias));

/* add_products for BLOCK rows by BLOCK columns at once, with each sum in the same order. */
static void add_block(ji_element *out, int64_t width, const ji_element *rows, int64_t spacing,
                      const pair *columns, int64_t depth) {
    pair totals[BLOCK][2];
    for (int32_t i = 0; i < BLOCK; i++)
        memcpy(totals[i], out + i * width, sizeof totals[i]);
    for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 4
        for (int32_t i = 0; i < BLOCK; i++) {
            totals[i][0] += rows[i * spacing + k].real * columns[2 * k];
            totals[i][1] += rows[i * spacing + k].real * columns[2 * k + 1];
        }
    }
    for (int32_t i = 0; i < BLOCK; i++)
        memcpy(out + i * width, totals[i], sizeof totals[i]);
}

/* Adds a product to the row-major matrix `out`. Rows are dense, and `room` holds BLOCK columns. */
static void multiply(const ji_array *y, ji_element *out, lines rows, lines columns, int64_t depth,
                     ji_element *room) {
    bool is_real = ji_dtype_is_float(y->node.dtype);
    for (int64_t left = 0; left < columns.count; left += BLOCK) {
        int64_t width = JI_MIN(BLOCK, columns.count - left);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < width; j++)
                room[k * BLOCK + j] =
                    columns.first[(left + j) * columns.spacing + k * columns.step];
        int64_t i = 0;
        for (; is_real && width == BLOCK && i + BLOCK <= rows.count; i += BLOCK)
            add_block(out + i * columns.count + left, columns.count, rows.first + i * rows.spacing,
                      rows.spacing, (const pair *)room, depth);
        for (; i < rows.count; i++) {
            const ji_element *row = rows.first + i * rows.spacing;
            ji_element *totals = out + i * columns.count + left;
            for (int64_t j = 0; j < width; j++)
                totals[j] = add_products(y, totals[j], depth, row, 1, room + j, BLOCK);
        }
    }
}

static ji_element *room_for_columns(const ji_array *y, int64_t depth) {
    return JI_NEW(y->scratch, ji_element, (size_t)(depth + 1) * BLOCK);
}

/* The matrix of x that serves a place in y, whose first `batch_rank` axes are batch axes. Where x
 * is shorter than y, as with broadcasting or grouped heads, neighbours share a matrix. */
static const ji_element *matrix_for(const ji_array *y, const ji_place *place, int32_t batch_rank,
                                    const ji_array *x) {
    int64_t flat = 0;
    for (int32_t axis = 0; axis < x->node.rank - 2; axis++) {
        int32_t y_axis = axis + batch_rank - (x->node.rank - 2);
        int64_t size = x->node.shape[axis];
        flat = flat * size + place->at[y_axis] / (y->node.shape[y_axis] / size);
    }
    return x->data + flat * size_from_end(x, 1) * size_from_end(x, 2);
}

/* A vector counts as one row on the left or one column on the right, which y then lacks. */
static void matmul(ji_array *y) {
    const ji_array *a = ji_array_input_as(y, 0, y->node.dtype);
    const ji_array *b = ji_array_input_as(y, 1, y->node.dtype);
    int32_t batch_rank = y->node.rank - (a->node.rank > 1) - (b->node.rank > 1);
    int64_t rows = size_from_end(a, 2);
    int64_t depth = size_from_end(a, 1);
    int64_t cols = b->node.rank > 1 ? size_from_end(b, 1) : 1;
    ji_element *room = room_for_columns(y, depth);
    JI_EACH_PLACE(place, y) {
        if (place.flat % (rows * cols) == 0)
            multiply(y, y->data + place.flat,
                     (lines){matrix_for(y, &place, batch_rank, a), rows, depth, 1},
                     (lines){matrix_for(y, &place, batch_rank, b), cols, 1, cols}, depth, room);
    }
}

static void linear(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    const ji_array *weight = ji_array_input_as(y, 1, y->node.dtype);
    const ji_array *bias = ji_array_input_as(y, 2, y->node.dtype);
    int64_t depth = size_from_end(x, 1);
    int64_t cols = size_from_end(weight, 2);
    JI_EACH_PLACE(place, y) {
        y->data[place.flat] = bias ? *ji_array_at(bias, y->node.rank, place.at) : (ji_element){0};
    }
    multiply(y, y->data, (lines){x->data, y->count / cols, depth, 1},
             (lines){weight->data, cols, depth, 1}, depth, room_for_columns(y, depth));
}

/* ---- Attention */

/* What the mask and causality add to the score of a key, for the query at a place in y. */
static double penalty(const ji_array *y, ji_place place, int64_t key) {
    const ji_array *mask = ji_array_input(y, 3);
    int32_t rank = y->node.rank;
    int64_t last_seen = place.at[rank - 2];
    if (y->node.attrs[0] == JI_CAUSAL_END)
        last_seen += size_from_end(ji_array_input(y, 1), 2) - size_from_end(y, 2);
    double causal = y->node.attrs[0] != JI_CAUSAL_NONE && key > last_seen ? -INFINITY : 0;
    if (!mask)
        return causal;
    place.at[rank - 1] = key;
    ji_element entry = *ji_array_at(mask, rank, place.at);
    return causal + (mask->node.dtype != JI_BOOL ? entry.real : entry.integer ? 0 : -INFINITY);
}

/* How much the query at a place in y takes from each key. */
static void weigh_keys(const ji_array *y, const ji_place *place, ji_element *weights) {
    const ji_array *q = ji_array_input(y, 0);
    const ji_array *k = ji_array_input(y, 1);
    int32_t batch_rank = y->node.rank - 2;
    int64_t depth = size_from_end(q, 1);
    int64_t count = size_from_end(k, 2);
    double scale = ji_array_real_attr(y, 1);
    if (isnan(scale))
        scale = 1 / sqrt((double)JI_MAX(depth, 1));
    const ji_element *query = matrix_for(y, place, batch_rank, q) + place->at[batch_rank] * depth;
    const ji_element *keys = matrix_for(y, place, batch_rank, k);

    double top = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double product =
            add_products(y, (ji_element){0}, depth, query, 1, keys + i * depth, 1).real;
        weights[i].real = product * scale + penalty(y, *place, i);
        if (isnan(weights[i].real) || weights[i].real > top)
            top = weights[i].real;
    }
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += exp(weights[i].real - top);
    for (int64_t i = 0; i < count; i++)
        weights[i].real = top == -INFINITY ? 0 : exp(weights[i].real - top) / total;
}

static void attention(ji_array *y) {
    const ji_array *v = ji_array_input(y, 2);
    int64_t count = size_from_end(v, 2);
    int64_t width = size_from_end(v, 1);
    if (count == 0)
        return;
    ji_element *weights = JI_NEW(y->scratch, ji_element, (size_t)count);
    JI_EACH_PLACE(place, y) {
        int64_t col = place.flat % width;
        if (col == 0)
            weigh_keys(y, &place, weights);
        const ji_element *values = matrix_for(y, &place, y->node.rank - 2, v) + col;
        y->data[place.flat] = add_products(y, (ji_element){0}, count, weights, 1, values, width);
    }
}

/* ---- Windows */

/* The elements that one output reads, along one axis: first, first + step, and so on. */
typedef struct reach {
    int64_t first;
    int64_t step;
    int64_t count;
    int64_t stride; /* only multiples of this are elements, as with a transposed convolution */
    int64_t size;   /* of the axis */
    int64_t padding;
} reach;

typedef struct window {
    int32_t rank;
    reach axes[3];
    int64_t taps;  /* how many places it covers */
    int64_t plane; /* how many elements x has over the window's axes */
} window;

static bool is_adaptive(ji_op op) {
    return op == JI_OP_ADAPTIVE_MAX_POOL || op == JI_OP_ADAPTIVE_AVG_POOL;
}

static int32_t window_rank(const ji_array *y) {
    if (is_adaptive(y->node.op))
        return y->node.attr_count - (y->node.op == JI_OP_ADAPTIVE_MAX_POOL);
    return (int32_t)y->node.attrs[JI_WINDOW_RANK];
}

static reach reach_along(const ji_array *y, int32_t axis, int64_t at) {
    int32_t back = window_rank(y) - axis;
    int64_t size = size_from_end(ji_array_input(y, 0), back);
    if (is_adaptive(y->node.op)) {
        int64_t parts = size_from_end(y, back);
        int64_t first = at * size / parts;
        int64_t end = ((at + 1) * size + parts - 1) / parts;
        return (reach){first, 1, end - first, 1, size, 0};
    }
    const int64_t *attrs = y->node.attrs + axis;
    const ji_array *weight = ji_array_input(y, 1);
    int64_t count = weight ? size_from_end(weight, back) : attrs[JI_WINDOW_SIZE];
    int64_t stride = attrs[JI_WINDOW_STRIDE];
    int64_t padding = attrs[JI_WINDOW_PADDING];
    int64_t dilation = attrs[JI_WINDOW_DILATION];
    if (y->node.op == JI_OP_CONV_TRANSPOSE)
        return (reach){at + padding, -dilation, count, stride, size, padding};
    return (reach){at * stride - padding, dilation, count, 1, size, padding};
}

static window window_at(const ji_array *y, const ji_place *place) {
    window w = {.rank = window_rank(y), .taps = 1, .plane = 1};
    JI_ASSERT(ji_array_arena(y), w.rank <= JI_COUNT(w.axes));
    for (int32_t axis = 0; axis < w.rank; axis++) {
        reach r = reach_along(y, axis, place->at[y->node.rank - w.rank + axis]);
        JI_ASSERT(ji_array_arena(y), r.count > 0 && r.stride > 0);
        w.axes[axis] = r;
        w.taps *= r.count;
        w.plane *= r.size;
    }
    return w;
}

enum {
    IN_PADDING = -1,
    PAST_PADDING = -2
};

/* The row-major position in x's plane that a tap reads, or one of the two values above. */
static int64_t tap_position(const window *w, int64_t tap) {
    int64_t position = 0;
    int64_t scale = 1;
    bool inside = true;
    for (int32_t axis = w->rank - 1; axis >= 0; axis--) {
        const reach *r = &w->axes[axis];
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): window_at checked the count */
        int64_t spread = r->first + tap % r->count * r->step;
        int64_t at = spread / r->stride;
        if (at >= r->size + r->padding)
            return PAST_PADDING;
        inside = inside && spread >= 0 && spread % r->stride == 0 && at < r->size;
        position += at * scale;
        scale *= r->size;
        tap /= r->count;
    }
    return inside ? position : IN_PADDING;
}

/* Which of y's planes a place lies in. */
static int64_t plane_of(const ji_array *y, const ji_place *place) {
    return place->flat / ji_array_span(y, y->node.rank - window_rank(y), y->node.rank);
}

/* For each place in one of y's planes, where each tap reads. */
static const int64_t *list_taps(const ji_array *y, int64_t places, int64_t taps) {
    int64_t *positions = ji_arena_allocate(y->scratch, (size_t)places, taps * sizeof *positions);
    for (ji_place place = {0}; place.flat < places; ji_array_step(y, &place)) {
        window w = window_at(y, &place);
        for (int64_t tap = 0; tap < taps; tap++)
            positions[place.flat * taps + tap] = tap_position(&w, tap);
    }
    return positions;
}

/* Fills each of y's planes with its channel's bias, and returns the size of one. */
static int64_t start_from_bias(ji_array *y) {
    const ji_array *bias = ji_array_input_as(y, 2, y->node.dtype);
    int64_t places = ji_array_span(y, y->node.rank - window_rank(y), y->node.rank);
    for (int64_t i = 0; bias && i < y->count; i++)
        y->data[i] = bias->data[i / places % bias->count];
    return places;
}

/* For each image and group, the filters times the patches that they cover. Padding is zeros, so an
 * infinite weight makes NaN of it. */
static void convolve(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    const ji_array *weight = ji_array_input_as(y, 1, y->node.dtype);
    int64_t groups = y->node.attrs[JI_WINDOW_GROUPS];
    int64_t ins = size_from_end(x, window_rank(y) + 1) / groups; /* channels in one group */
    int64_t outs = size_from_end(y, window_rank(y) + 1) / groups;
    int64_t places = start_from_bias(y);
    window w = window_at(y, &(ji_place){0});
    const int64_t *positions = list_taps(y, places, w.taps);
    int64_t depth = ins * w.taps;
    ji_element *patches = ji_arena_allocate(y->scratch, (size_t)places, depth * sizeof *patches);
    ji_element *room = room_for_columns(y, depth);
    for (int64_t part = 0; part < y->count / (outs * places); part++) {
        ji_element *next = patches;
        for (int64_t place = 0; place < places; place++) {
            for (int64_t in = part * ins; in < (part + 1) * ins; in++) {
                for (int64_t tap = 0; tap < w.taps; tap++) {
                    int64_t position = positions[place * w.taps + tap];
                    *next++ = position >= 0 ? x->data[in * w.plane + position] : (ji_element){0};
                }
            }
        }
        multiply(y, y->data + part * outs * places,
                 (lines){weight->data + part % groups * outs * depth, outs, depth, 1},
                 (lines){patches, places, depth, 1}, depth, room);
    }
}

static void convolve_transposed(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    const ji_array *weight = ji_array_input_as(y, 1, y->node.dtype);
    int64_t groups = y->node.attrs[JI_WINDOW_GROUPS];
    int64_t ins = size_from_end(x, window_rank(y) + 1) / groups;
    int64_t outs = size_from_end(y, window_rank(y) + 1) / groups;
    int64_t places = start_from_bias(y);
    window w = window_at(y, &(ji_place){0});
    const int64_t *positions = list_taps(y, places, w.taps);
    for (int64_t i = 0; i < y->count && ins > 0; i++) {
        int64_t plane = i / places;
        int64_t channel = plane % (groups * outs);
        const ji_element *image = x->data + plane / outs * ins * w.plane;
        const ji_element *filter =
            weight->data + (channel / outs * ins * outs + channel % outs) * w.taps;
        for (int64_t tap = 0; tap < w.taps; tap++) {
            int64_t position = positions[i % places * w.taps + tap];
            if (position >= 0)
                y->data[i] = add_products(y, y->data[i], ins, image + position, w.plane,
                                          filter + tap, outs * w.taps);
        }
    }
}

static ji_element lowest(ji_dtype dtype) {
    if (ji_dtype_is_float(dtype))
        return (ji_element){.real = -INFINITY};
    bool is_signed = ji_dtype_is_integer(dtype) && !ji_dtype_is_unsigned(dtype);
    return (ji_element){.integer = is_signed ? INT64_MIN >> (64 - 8 * ji_dtype_bytes(dtype)) : 0};
}

/* The first of a tie wins, but the last NaN does. */
static void max_pool(ji_array *y) {
    const ji_array *x = ji_array_input(y, 0);
    ji_dtype dtype = x->node.dtype;
    int64_t part = y->node.attrs[is_adaptive(y->node.op) ? 0 : JI_WINDOW_ATTRS];
    JI_EACH_PLACE(place, y) {
        window w = window_at(y, &place);
        const ji_element *plane = x->data + plane_of(y, &place) * w.plane;
        ji_element top = lowest(dtype);
        ji_element best = {.integer = -1};
        for (int64_t tap = 0; tap < w.taps; tap++) {
            int64_t i = tap_position(&w, tap);
            if (i >= 0 && (best.integer < 0 || (ji_dtype_is_float(dtype) && isnan(plane[i].real)) ||
                           ji_element_apply(JI_OP_GT, dtype, plane[i], top).integer)) {
                top = plane[i];
                best.integer = i;
            }
        }
        y->data[place.flat] = part == JI_PART_INDICES ? best : top;
    }
}

static void average_pool(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, y->node.dtype);
    ji_dtype dtype = y->node.dtype;
    bool plain = y->node.op == JI_OP_AVG_POOL;
    bool counts_padding = plain && !y->node.attrs[JI_WINDOW_EXCLUDE_PADDING];
    int64_t given_divisor = plain ? y->node.attrs[JI_WINDOW_DIVISOR] : 0;
    JI_EACH_PLACE(place, y) {
        window w = window_at(y, &place);
        const ji_element *plane = x->data + plane_of(y, &place) * w.plane;
        ji_element total = {0};
        int64_t count = 0;
        for (int64_t tap = 0; tap < w.taps; tap++) {
            int64_t i = tap_position(&w, tap);
            if (i >= 0)
                total = ji_element_apply(JI_OP_ADD, dtype, total, plane[i]);
            count += i >= 0 || (i == IN_PADDING && counts_padding);
        }
        int64_t divisor = given_divisor != 0 ? given_divisor : count;
        if (ji_dtype_is_float(dtype))
            y->data[place.flat].real = total.real / (double)divisor;
        else
            y->data[place.flat] =
                ji_element_apply(JI_OP_TRUNC_DIV, dtype, total, (ji_element){.integer = divisor});
    }
}

const ji_evaluators ji_reference_contractions = {
    [JI_OP_MATMUL] = matmul,
    [JI_OP_LINEAR] = linear,
    [JI_OP_ATTENTION] = attention,
    [JI_OP_CONV] = convolve,
    [JI_OP_CONV_TRANSPOSE] = convolve_transposed,
    [JI_OP_MAX_POOL] = max_pool,
    [JI_OP_ADAPTIVE_MAX_POOL] = max_pool,
    [JI_OP_AVG_POOL] = average_pool,
    [JI_OP_ADAPTIVE_AVG_POOL] = average_pool,
};
