/* Decompositions of resizing and grid sampling into gathers, which fuse with what follows.
 *
 * Element i lies at position i. Positions are f32 unless the data is f64, as in PyTorch: their
 * rounding decides which element is the nearest. */
#include "ir/decompose.h"

static ji_value plus(ji_graph *g, ji_value v, double term) {
    return term == 0 ? v : ji_add(g, v, ji_real(g, term));
}

static ji_value times(ji_graph *g, ji_value v, double factor) {
    return ji_mul(g, v, ji_real(g, factor));
}

static ji_value last_position(ji_graph *g, ji_expr length) {
    return ji_number(g, ji_expr_sub(&g->exprs, length, 1));
}

/* The nearest position on an axis of this length. NaN goes to 0. */
static ji_value confine(ji_graph *g, ji_value position, ji_expr length) {
    return ji_fmin(g, ji_fmax(g, position, ji_int(g, 0)), last_position(g, length));
}

static ji_value index_at(ji_graph *g, ji_value position, ji_expr length) {
    /* A long axis's last position may round up, so the integer is bounded too. */
    ji_value index = ji_cast(g, confine(g, position, length), JI_I64);
    return ji_minimum(g, index, last_position(g, length));
}

/* ---- Filters */

/* Keys's cubic with the slope `a` at 1, for distances up to 1 and for those from 1 to 2. */
static ji_value near_cubic(ji_graph *g, ji_value distance, double a) {
    ji_value line = plus(g, times(g, distance, a + 2), -(a + 3));
    return plus(g, ji_mul(g, ji_mul(g, line, distance), distance), 1);
}

static ji_value far_cubic(ji_graph *g, ji_value distance, double a) {
    ji_value line = plus(g, times(g, distance, a), -5 * a);
    return plus(g, ji_mul(g, plus(g, ji_mul(g, line, distance), 8 * a), distance), -4 * a);
}

/* The whole positions that a linear or a cubic filter reads, with their weights. */
typedef struct taps {
    int32_t count;
    ji_value positions[4];
    ji_value weights[4];
} taps;

static taps taps_around(ji_graph *g, ji_value position, ji_filter filter) {
    ji_value below = ji_floor(g, position);
    ji_value past = ji_sub(g, position, below);
    ji_value short_of = ji_sub(g, ji_int(g, 1), past);
    taps t = {.count = filter == JI_FILTER_CUBIC ? 4 : 2, .weights = {short_of, past}};
    if (filter == JI_FILTER_CUBIC) {
        t.weights[0] = far_cubic(g, plus(g, past, 1), -0.75);
        t.weights[1] = near_cubic(g, past, -0.75);
        t.weights[2] = near_cubic(g, short_of, -0.75);
        t.weights[3] = far_cubic(g, plus(g, short_of, 1), -0.75);
    }
    int32_t first = 1 - t.count / 2;
    for (int32_t i = 0; i < t.count; i++)
        t.positions[i] = plus(g, below, first + i);
    return t;
}

static ji_value add_term(ji_graph *g, ji_value total, ji_value term) {
    return total ? ji_add(g, total, term) : term;
}

/* ---- Resizing */

typedef struct resizing {
    ji_graph *g;
    ji_value v;
    int32_t axis;
    ji_expr length;
    ji_filter filter;
    ji_alignment alignment;
    ji_expr step; /* between the results, in elements of v */
} resizing;

static ji_expr step_between_results(const ji_decomposition *d, ji_expr length) {
    ji_graph *g = d->g;
    ji_expr size = d->attrs[JI_RESIZE_SIZE];
    ji_expr scale = d->attrs[JI_RESIZE_SCALE];
    if (d->attrs[JI_RESIZE_ALIGNMENT] == JI_ALIGNMENT_CORNERS) {
        ji_expr span = ji_size_select(g, ji_size_lt(g, 1, size), ji_size_sub(g, length, 1), 0);
        return ji_size_div(g, span, ji_size_max(g, ji_size_sub(g, size, 1), 1));
    }
    ji_expr given = ji_size_lt(g, 0, scale);
    ji_expr span = ji_size_select(g, given, 1, length);
    return ji_size_div(g, span, ji_size_select(g, given, scale, ji_size_max(g, size, 1)));
}

static ji_value along_resized_axis(const resizing *r, ji_value v) {
    return ji_append_ones(r->g, v, r->v->rank - 1 - r->axis);
}

static ji_value read_resized(const resizing *r, ji_value position) {
    return ji_index_select(r->g, r->v, r->axis, index_at(r->g, position, r->length));
}

static ji_value interpolate(const resizing *r, ji_value position) {
    ji_graph *g = r->g;
    if (r->filter == JI_FILTER_LINEAR)
        position = ji_maximum(g, position, ji_int(g, 0));
    taps t = taps_around(g, position, r->filter);
    ji_value total = NULL;
    for (int32_t i = 0; i < t.count; i++) {
        ji_value element = ji_make_wide(g, read_resized(r, t.positions[i]));
        total = add_term(g, total, ji_mul(g, element, along_resized_axis(r, t.weights[i])));
    }
    return total;
}

/* The filter is stretched to the step, and its weights within the axis are scaled to sum to 1. */
static ji_value smooth(const resizing *r, ji_value position) {
    ji_graph *g = r->g;
    bool cubic = r->filter == JI_FILTER_SMOOTH_CUBIC;
    ji_expr stretch = ji_size_max(g, r->step, 1);
    ji_expr reach = ji_size_mul(g, stretch, cubic ? 2 : 1);
    ji_expr count =
        ji_size_min(g, ji_size_add(g, ji_size_mul(g, ji_size_ceil(g, reach), 2), 1), r->length);
    position = ji_append_ones(g, position, 1);
    ji_value first = ji_floor(g, plus(g, ji_sub(g, position, ji_number(g, reach)), 1));
    ji_value places = ji_add(g, confine(g, first, r->length), ji_count_up(g, count));
    ji_value distance = ji_div(g, ji_abs(g, ji_sub(g, places, position)), ji_number(g, stretch));
    ji_value weights = ji_sub(g, ji_int(g, 1), distance);
    if (cubic)
        weights = ji_where(g, ji_lt(g, distance, ji_int(g, 1)), near_cubic(g, distance, -0.5),
                           far_cubic(g, distance, -0.5));
    ji_value counts = ji_logical_and(g, ji_lt(g, distance, ji_int(g, cubic ? 2 : 1)),
                                     ji_lt(g, places, ji_number(g, r->length)));
    weights = ji_where(g, counts, weights, ji_int(g, 0));
    ji_value sums = ji_reduce(g, JI_OP_SUM, weights, ji_last_axes(2, 1));
    ji_value terms = ji_mul(g, ji_make_wide(g, read_resized(r, places)),
                            along_resized_axis(r, ji_div(g, weights, sums)));
    counts = ji_logical_and(g, counts, ji_ne(g, sums, ji_int(g, 0)));
    terms = ji_where(g, along_resized_axis(r, counts), terms, ji_int(g, 0));
    return ji_reduce(g, JI_OP_SUM, terms, 1U << (r->axis + 1));
}

static ji_value decompose_resize(const ji_decomposition *d) {
    ji_graph *g = d->g;
    resizing r = {.g = g,
                  .v = d->inputs[0],
                  .axis = ji_plain_axis(d->attrs[JI_RESIZE_AXIS], d->call->rank),
                  .filter = (ji_filter)d->attrs[JI_RESIZE_FILTER],
                  .alignment = (ji_alignment)d->attrs[JI_RESIZE_ALIGNMENT]};
    r.length = r.v->shape[r.axis];
    r.step = step_between_results(d, r.length);
    bool smooths = r.filter > JI_FILTER_CUBIC;
    double half = smooths || r.alignment == JI_ALIGNMENT_EDGES ? 0.5 : 0;
    ji_value counter = ji_count_up(g, d->attrs[JI_RESIZE_SIZE]);
    counter = ji_cast(g, counter, r.v->dtype == JI_F64 ? JI_F64 : JI_F32);
    ji_value scaled = ji_mul(g, plus(g, counter, half), ji_number(g, r.step));
    if (r.filter == JI_FILTER_NEAREST)
        return read_resized(&r, plus(g, scaled, r.alignment == JI_ALIGNMENT_CORNERS ? 0.5 : 0));
    return (smooths ? smooth : interpolate)(&r, plus(g, scaled, -half));
}

/* ---- Grid sampling, over x as [batch, channels, elements] and points as [batch, 1, points] */

static ji_value apply_padding(const ji_decomposition *d, ji_value position, ji_expr length) {
    ji_graph *g = d->g;
    if (d->attrs[JI_GRID_PADDING] == JI_PAD_CONSTANT)
        return position;
    if (d->attrs[JI_GRID_PADDING] == JI_PAD_REFLECT) {
        bool corners = d->attrs[JI_GRID_ALIGN_CORNERS];
        double mirror = corners ? 0 : -0.5;
        ji_value period = ji_number(g, ji_expr_mul(d->x, 2, ji_expr_sub(d->x, length, corners)));
        ji_value phase = ji_fmod(g, ji_abs(g, plus(g, position, -mirror)), period);
        position = plus(g, ji_minimum(g, phase, ji_sub(g, period, phase)), mirror);
    }
    return confine(g, position, length);
}

static taps grid_taps(const ji_decomposition *d, ji_value coordinate, ji_expr length) {
    ji_graph *g = d->g;
    ji_filter filter = (ji_filter)d->attrs[JI_GRID_FILTER];
    bool corners = d->attrs[JI_GRID_ALIGN_CORNERS];
    ji_value half_span = times(g, ji_number(g, ji_expr_sub(d->x, length, corners)), 0.5);
    ji_value position = plus(g, ji_mul(g, plus(g, coordinate, 1), half_span), corners ? 0 : -0.5);
    if (filter == JI_FILTER_NEAREST)
        return (taps){.count = 1, .positions = {ji_round(g, apply_padding(d, position, length))}};
    if (filter == JI_FILTER_LINEAR)
        return taps_around(g, apply_padding(d, position, length), filter);
    taps t = taps_around(g, position, filter);
    for (int32_t i = 0; i < t.count; i++)
        t.positions[i] = apply_padding(d, t.positions[i], length);
    return t;
}

typedef struct sampling {
    ji_graph *g;
    ji_value planes;
    const ji_expr *shape; /* of the result, with its points flat */
    int32_t rank;
    const ji_expr *lengths;
    taps axes[3];
} sampling;

/* The weighted sum over the taps of `axis` and of those after it, given the row-major index that
 * the earlier axes have reached. */
/* NOLINTNEXTLINE(misc-no-recursion): at most three axes deep */
static ji_value sample_from(const sampling *s, int32_t axis, ji_value index) {
    ji_graph *g = s->g;
    if (axis == s->rank)
        return ji_make_wide(g, ji_gather(g, s->planes, 2, ji_expand_to(g, index, 3, s->shape)));
    const taps *t = &s->axes[axis];
    ji_expr length = s->lengths[axis];
    ji_value start = index ? ji_mul(g, index, ji_number(g, length)) : NULL;
    ji_value total = NULL;
    for (int32_t i = 0; i < t->count; i++) {
        ji_value at = t->positions[i];
        ji_value term = sample_from(s, axis + 1, add_term(g, start, index_at(g, at, length)));
        term = ji_where(g, ji_eq(g, at, confine(g, at, length)), term, ji_int(g, 0));
        total = add_term(g, total, t->weights[i] ? ji_mul(g, term, t->weights[i]) : term);
    }
    return total;
}

static ji_value decompose_grid_sample(const ji_decomposition *d) {
    ji_graph *g = d->g;
    ji_value v = d->inputs[0];
    const ji_expr shape[] = {d->call->shape[0], d->call->shape[1],
                             ji_expr_product(d->x, d->call->rank - 2, d->call->shape + 2)};
    sampling s = {.g = g, .shape = shape, .rank = v->rank - 2, .lengths = v->shape + 2};
    s.planes =
        ji_reshape_to(g, v, JI_LIST(shape[0], shape[1], ji_expr_product(d->x, s.rank, s.lengths)));
    ji_value grid = ji_reshape_to(g, d->inputs[1], JI_LIST(shape[0], shape[2], s.rank));
    grid = ji_move_axis(g, ji_make_wide(g, grid), 2, 1);
    for (int32_t axis = 0; axis < s.rank; axis++)
        s.axes[axis] = grid_taps(d, ji_narrow(g, grid, 1, s.rank - 1 - axis, 1), s.lengths[axis]);
    return sample_from(&s, 0, NULL);
}

ji_decomposer *const ji_sample_decomposers[JI_OP_COUNT] = {
    [JI_OP_RESIZE] = decompose_resize,
    [JI_OP_GRID_SAMPLE] = decompose_grid_sample,
};
