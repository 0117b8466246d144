/* Proposals that move elements: views, partial writes, indexing, and sizes that come from data. */
#include <math.h>

#include "random_graph.h"

#define NOTHING ((term){0})

/* A shape that a proposal may change. */
typedef struct outline {
    int32_t rank;
    int32_t axis;   /* chosen at random */
    ji_size length; /* of that axis, before any change */
    ji_size shape[JI_MAX_RANK];
} outline;

static outline outline_of(draft *d, term x) {
    outline o = {.rank = x.value->rank, .axis = (int32_t)draft_between(d, 0, x.value->rank - 1)};
    memcpy(o.shape, x.value->shape, (size_t)o.rank * sizeof(ji_size));
    o.length = o.shape[o.axis];
    return o;
}

/* ---- Views */

static term permute(draft *d, ji_graph *g, term x) {
    int64_t axes[JI_MAX_RANK] = {0};
    for (int32_t axis = 1; axis < x.value->rank; axis++) {
        int64_t other = draft_between(d, 0, axis - (axis == 1));
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    return term_with(x, ji_permute(g, x.value, x.value->rank, axes));
}

static term flatten(draft *d, ji_graph *g, term x) {
    int32_t first = (int32_t)draft_between(d, 0, x.value->rank - 2);
    int32_t last = draft_chance(d, 0.7) ? first + 1 : -1;
    return term_with(x, ji_flatten(g, x.value, first, last));
}

/* Takes a factor out of one axis and puts it in another, or in a new one. Where that changes the
 * order of the sizes but not of the elements, indices no longer simplify. */
static term regroup(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_size factor = draft_chance(d, 0.4) ? o.length : draft_size(d);
    o.shape[o.axis] = ji_expr_exact_div(&g->exprs, o.length, factor);
    if (o.shape[o.axis] == JI_NO_EXPR)
        return NOTHING;
    int32_t target = (int32_t)draft_between(d, 0, o.rank);
    if (target == o.rank || draft_chance(d, 0.6)) {
        memmove(o.shape + target + 1, o.shape + target,
                (size_t)(o.rank++ - target) * sizeof(ji_size));
        o.shape[target] = 1;
    }
    o.shape[target] = ji_size_mul(g, o.shape[target], factor);
    return term_with(x, ji_reshape(g, x.value, o.rank, o.shape));
}

static term stretch(draft *d, ji_graph *g, term x) {
    int32_t axis = (int32_t)draft_between(d, 0, x.value->rank);
    ji_size sizes[JI_MAX_RANK];
    for (int32_t i = 0; i <= x.value->rank; i++)
        sizes[i] = i == axis ? draft_size(d) : -1;
    ji_value taller = ji_unsqueeze(g, x.value, axis);
    return term_with(x, draft_chance(d, 0.4) ? taller
                                             : ji_expand(g, taller, x.value->rank + 1, sizes));
}

static term repeat(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    for (int32_t axis = 0; axis < o.rank; axis++)
        o.shape[axis] = axis == o.axis ? draft_between(d, 2, 3) : 1;
    return term_with(x, ji_repeat(g, x.value, o.rank, o.shape));
}

static term flip(draft *d, ji_graph *g, term x) {
    return term_with(x, ji_flip(g, x.value, JI_LIST(outline_of(d, x).axis)));
}

static term slice(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_size half = ji_size_floor_div(g, o.length, 2);
    const ji_size starts[] = {0, 0, 1, 2, -2, half};
    const ji_size ends[] = {JI_END, JI_END, JI_END, -1, 3, half, draft_size(d)};
    ji_size start = DRAFT_PICK(d, starts);
    ji_size end = DRAFT_PICK(d, ends);
    if (draft_chance(d, 0.2))
        return term_with(x, ji_select(g, x.value, o.axis, start));
    int64_t step = draft_chance(d, 0.7) ? 1 : draft_between(d, 2, 3);
    return term_with(x, ji_slice(g, x.value, o.axis, start, end, step));
}

static term unfold(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_size size = ji_size_min(g, o.length, draft_between(d, 2, 3));
    return term_with(x, ji_unfold(g, x.value, o.axis, size, draft_between(d, 1, 2), 1));
}

/* Half the time the shape is kept, so that x can meet a shifted copy of itself. */
static term pad(draft *d, ji_graph *g, term x) {
    int32_t count = 2 * (int32_t)draft_between(d, 1, JI_MIN(x.value->rank, 3));
    bool shifts = draft_chance(d, 0.4);
    ji_size amounts[6];
    for (int32_t i = 0; i < count; i++)
        amounts[i] = shifts && i % 2 ? -amounts[i - 1] : draft_between(d, -1, 2);
    if (!shifts && draft_chance(d, 0.15))
        amounts[0] = draft_size(d);
    ji_pad_mode mode = draft_chance(d, 0.6) ? JI_PAD_CONSTANT : draft_between(d, 1, 3);
    ji_value fill = mode == JI_PAD_CONSTANT && draft_chance(d, 0.6) ? ji_int(g, 3) : NULL;
    return term_with(term_either(x, (term){.bound = 3, .grid = 1}),
                     ji_pad(g, x.value, count, amounts, mode, fill));
}

/* ---- Writing in parts */

static term concat(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_value parts[3] = {x.value, x.value, x.value};
    int32_t count = (int32_t)draft_between(d, 2, 3);
    int64_t own = draft_between(d, 0, count - 1);
    bool stacks = draft_chance(d, 0.25);
    term facts = x;
    for (int32_t i = 0; i < count; i++) {
        o.shape[o.axis] = stacks || draft_chance(d, 0.5) ? o.length : draft_size(d);
        term part = i == own ? x : draft_partner(d, x.value->dtype, o.rank, o.shape, true);
        facts = term_either(facts, part);
        parts[i] = part.value;
    }
    return term_with(facts, (stacks ? ji_stack : ji_concat)(g, count, parts, o.axis));
}

/* A rotation, which keeps the shape while every element moves. */
static term roll(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_size cut = draft_chance(d, 0.5) ? 1 : ji_size_floor_div(g, o.length, 2);
    ji_value head = ji_narrow(g, x.value, o.axis, 0, cut);
    ji_value tail = ji_narrow(g, x.value, o.axis, cut, ji_size_sub(g, o.length, cut));
    return term_with(x, ji_concat(g, JI_VALUES(tail, head), o.axis));
}

/* The source is often another part of x, which must be read before it is overwritten. */
static term slice_scatter(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    int64_t step = draft_between(d, 1, 2);
    ji_size start = draft_between(d, 0, 1);
    ji_size room = ji_size_ceil_div(g, ji_size_sub(g, o.length, start), step);
    o.shape[o.axis] = draft_chance(d, 0.6) ? room : 1;
    term source = term_with(x, ji_narrow(g, x.value, o.axis, 0, o.shape[o.axis]));
    if (draft_fits(d, source.value, 1) && draft_chance(d, 0.6))
        source = draft_partner(d, x.value->dtype, o.rank, o.shape, true);
    return term_with(term_either(x, source),
                     ji_slice_scatter(g, x.value, source.value, o.axis, start, step));
}

/* ---- Indexing */

/* Indices that are an input, or that come from other values. NULL if the axis may be empty. */
static ji_value indices_below(draft *d, ji_graph *g, int32_t rank, const ji_size *shape,
                              ji_size limit) {
    if (draft_least(d, limit) < 1)
        return NULL;
    if (draft_chance(d, 0.5))
        return draft_index_input(d, rank, shape, limit).value;
    term any = draft_partner(d, JI_I64, rank, shape, true);
    return ji_remainder(g, any.value, ji_from_size(g, limit));
}

static term gather(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    o.shape[o.axis] = draft_chance(d, 0.5) ? o.length : draft_size(d);
    if (draft_chance(d, 0.5))
        return term_with(
            x, ji_gather(g, x.value, o.axis, indices_below(d, g, o.rank, o.shape, o.length)));
    ji_value indices = indices_below(d, g, 1, &o.shape[o.axis], o.length);
    return term_with(x, ji_index_select(g, x.value, o.axis, indices));
}

/* Fills a list for ji_index that picks along one or two axes, at times counting from the end. */
static bool index_list(draft *d, ji_graph *g, const outline *o, ji_value *list) {
    ji_size count = draft_size(d);
    int64_t second = draft_chance(d, 0.3) ? draft_between(d, 0, o->rank - 1) : o->axis;
    for (int32_t axis = 0; axis < o->rank; axis++) {
        list[axis] = NULL;
        if (axis != o->axis && axis != second)
            continue;
        list[axis] = indices_below(d, g, 1, &count, o->shape[axis]);
        if (draft_chance(d, 0.3))
            list[axis] = ji_bitwise_not(g, list[axis]);
        if (!list[axis])
            return false;
    }
    return true;
}

static term index_axes(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_value list[JI_MAX_RANK];
    return index_list(d, g, &o, list) ? term_with(x, ji_index(g, x.value, o.rank, list)) : NOTHING;
}

static ji_combine any_combine(draft *d) {
    static const ji_combine ways[] = {JI_COMBINE_REPLACE, JI_COMBINE_REPLACE, JI_COMBINE_ADD,
                                      JI_COMBINE_ADD,     JI_COMBINE_MAX,     JI_COMBINE_MIN};
    return DRAFT_PICK(d, ways);
}

static term scattered(term x, term source, ji_value value, ji_combine combine, int64_t repeats) {
    term facts = term_either(x, source);
    return combine == JI_COMBINE_ADD ? term_totalled(facts, value, repeats + 1)
                                     : term_with(facts, value);
}

static term scatter(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    o.shape[o.axis] = draft_chance(d, 0.5) ? o.length : draft_size(d);
    ji_value indices = indices_below(d, g, o.rank, o.shape, o.length);
    term source = draft_partner(d, x.value->dtype, o.rank, o.shape, true);
    ji_combine combine = any_combine(d);
    return scattered(x, source, ji_scatter(g, x.value, o.axis, indices, source.value, combine),
                     combine, draft_most(d, o.shape[o.axis]));
}

static term index_put(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    ji_value list[JI_MAX_RANK];
    ji_value picked = index_list(d, g, &o, list) ? ji_index(g, x.value, o.rank, list) : NULL;
    if (!picked || !draft_fits(d, picked, 1))
        return NOTHING;
    term source = draft_partner(d, x.value->dtype, picked->rank, picked->shape, false);
    ji_combine combine = any_combine(d);
    return scattered(x, source, ji_index_put(g, x.value, o.rank, list, source.value, combine),
                     combine, draft_most(d, list[o.axis]->shape[0]));
}

/* ---- Sizes that depend on data */

static term filter(draft *d, ji_graph *g, term x) {
    outline o = outline_of(d, x);
    term mask = draft_partner(d, JI_BOOL, 1, &o.length, true);
    ji_value places = ji_select(g, ji_nonzero(g, mask.value), 1, 0);
    return term_with(x, ji_index_select(g, x.value, o.axis, places));
}

static term shorten(draft *d, ji_graph *g, term x) {
    term counted = draft_pick(d);
    if (counted.error > 0)
        return NOTHING;
    ji_value count = ji_sum(g, ji_gt(g, counted.value, ji_int(g, 0)), 0, NULL, false);
    ji_value end = ji_add(g, ji_remainder(g, count, ji_int(g, 6)), ji_int(g, 1));
    return term_with(x, ji_slice(g, x.value, outline_of(d, x).axis, 0, ji_item(g, end, 1, 6), 1));
}

const proposal random_moves[] = {
    {permute, 12, 2},  {flatten, 6, 2}, {regroup, 10, 1},   {stretch, 5, 0},       {repeat, 2, 1},
    {flip, 5, 1},      {slice, 10, 1},  {unfold, 3, 1},     {pad, 10, 1},          {concat, 8, 1},
    {roll, 3, 1},      {gather, 6, 1},  {index_axes, 3, 1}, {slice_scatter, 7, 1}, {scatter, 4, 1},
    {index_put, 3, 1}, {filter, 1, 1},  {shorten, 1, 1},    {NULL, 0, 0},
};
