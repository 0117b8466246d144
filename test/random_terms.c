/* Tracks the magnitude and the error of a random graph's values, and finds operands for them. */
#include <math.h>

#include "random_graph.h"

/* ---- Exact arithmetic */

term term_with(term facts, ji_value value) {
    facts.value = value;
    return facts;
}

term term_either(term a, term b) {
    return (term){NULL, fmax(a.bound, b.bound), fmax(a.error, b.error), fmin(a.grid, b.grid)};
}

term term_sum(term a, term b) {
    return (term){NULL, a.bound + b.bound, a.error + b.error, fmin(a.grid, b.grid)};
}

term term_product(term a, term b) {
    double error = a.error * (b.bound + b.error) + b.error * a.bound;
    return (term){NULL, a.bound * b.bound, error, a.grid * b.grid};
}

/* ---- Rounding */

static bool is_representable(term t, ji_dtype dtype) {
    return t.error == 0 && t.grid >= 0x1p-14 && t.bound <= t.grid / test_epsilon(dtype);
}

/* The greatest magnitude in a dtype that is not a float. */
static double limit_of(ji_dtype dtype) {
    int bits = 8 * (int)ji_dtype_bytes(dtype);
    return dtype == JI_BOOL ? 1 : ldexp(1, ji_dtype_is_unsigned(dtype) ? bits : bits - 1);
}

/* Integers wrap, which is exact, but makes a small negative number a large unsigned one. */
static term wrapped(term t, ji_dtype dtype) {
    bool is_signed = dtype != JI_BOOL && !ji_dtype_is_unsigned(dtype);
    return (term){t.value, fmin(is_signed ? t.bound : INFINITY, limit_of(dtype)), t.error, 1};
}

/* Compiled code may or may not round a 16-bit float between two ops, so that is never exact. */
static term settled(term t, ji_dtype dtype, double units) {
    if (!ji_dtype_is_float(dtype))
        return wrapped(t, dtype);
    bool half = ji_dtype_is_half(dtype);
    if (units == 0 && (half ? is_representable(t, dtype) : t.error == 0))
        return t;
    double relative = fmax(units, 1) * test_epsilon(half ? JI_F32 : dtype);
    t.error += (relative + (half ? test_epsilon(dtype) : 0)) * fmax(t.bound, 0x1p-14);
    t.grid = 0;
    return t;
}

term term_converted(term t, ji_dtype dtype) {
    return !t.value || t.value->dtype == dtype ? t : settled(t, dtype, 0);
}

term term_rounded(term facts, ji_value value, double units) {
    return value ? settled(term_with(facts, value), value->dtype, units) : (term){0};
}

/* Rounding errors add up like a random walk. */
term term_totalled(term facts, ji_value value, int64_t count) {
    facts.bound *= (double)count;
    facts.error *= (double)count;
    if (!value || !ji_dtype_is_float(value->dtype))
        return term_rounded(facts, value, 0);
    bool exact = is_representable(facts, value->dtype == JI_F64 ? JI_F64 : JI_F32);
    return term_rounded(facts, value, exact ? 0 : 2 + sqrt((double)count));
}

/* A float becomes an integer only if it is sure to be in range. */
term term_cast(draft *d, term t, ji_dtype dtype) {
    if (!t.value || dtype == JI_ANY_DTYPE || t.value->dtype == dtype)
        return t;
    bool truncates = ji_dtype_is_float(t.value->dtype) && ji_dtype_is_integer(dtype);
    if (truncates ? ji_dtype_is_unsigned(dtype) || t.bound + 1 >= limit_of(dtype)
                  : dtype == JI_F16 && t.bound > 0x1p15)
        return (term){0};
    ji_value value = ji_cast(draft_target(d), t.value, dtype);
    if (t.error > 0 && !ji_dtype_is_float(dtype))
        return draft_jump(d, value, truncates ? t.bound + t.error : 1, (test_jump){{t.error}});
    if (t.error == 0 && ji_dtype_is_float(dtype)) /* rounding may carry it past the bound */
        return (term){value, t.bound * (is_representable(t, dtype) ? 1 : 1.01), 0, t.grid};
    return term_rounded(t, value, 0);
}

term term_as_float(draft *d, term t) {
    return t.value && ji_dtype_is_float(t.value->dtype) ? t : term_cast(d, t, JI_F32);
}

/* ---- Partners */

/* Lays t's axes on any axes of the shape that have their sizes, so that a square value is as likely
 * to meet its own transpose as itself. Fails unless each finds a place. */
static term lay_along(draft *d, term t, int32_t rank, const ji_size *shape) {
    int32_t source[JI_MAX_RANK] = {0}; /* 1 more than the axis of t that lies there */
    int64_t order[JI_MAX_RANK];
    ji_size laid[JI_MAX_RANK];
    int32_t count = 0;
    for (int32_t axis = 0; axis < t.value->rank; axis++) {
        int32_t place = -1;
        for (int32_t i = 0, seen = 0; i < rank; i++)
            if (!source[i] && shape[i] == t.value->shape[axis] && draft_between(d, 0, seen++) == 0)
                place = i;
        if (place >= 0)
            source[place] = axis + 1;
        else if (t.value->shape[axis] == 1)
            order[count++] = axis;
        else
            return (term){0};
    }
    bool in_order = count == 0;
    for (int32_t i = 0; i < rank; i++) {
        laid[i] = source[i] ? shape[i] : 1;
        if (source[i]) {
            in_order = in_order && source[i] - 1 == count;
            order[count++] = source[i] - 1;
        }
    }
    ji_graph *g = draft_target(d);
    ji_value value = in_order ? t.value : ji_permute(g, t.value, count, order);
    return term_with(t, in_order && count == rank ? value : ji_reshape(g, value, rank, laid));
}

static bool has_shape(ji_value value, int32_t rank, const ji_size *shape) {
    for (int32_t axis = 0; axis < rank; axis++)
        if (value->shape[axis] != shape[axis])
            return false;
    return true;
}

static term new_partner(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape, bool whole) {
    ji_size partial[JI_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++)
        partial[axis] = whole || draft_chance(d, 0.65) ? shape[axis] : 1;
    int32_t dropped = whole || draft_chance(d, 0.6) ? 0 : (int32_t)draft_between(d, 0, rank);
    term leaf = draft_leaf(d, dtype ? dtype : draft_dtype(d), rank - dropped, partial + dropped);
    return draft_fits(d, leaf.value, 1) ? leaf : (term){0};
}

term draft_partner(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape, bool whole) {
    for (int32_t tries = draft_chance(d, 0.75) ? 4 : 0; tries > 0; tries--) {
        term t = term_cast(d, lay_along(d, draft_pick(d), rank, shape), dtype);
        if (t.value && whole && !has_shape(t.value, rank, shape))
            t.value = ji_expand(draft_target(d), t.value, rank, shape);
        if (draft_fits(d, t.value, 1))
            return t;
    }
    return new_partner(d, dtype, rank, shape, whole);
}
