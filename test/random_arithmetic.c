/* Proposals that compute: pointwise ops, reductions, scans, norms and contractions.
 * An op that jumps is given exact values, or goes through draft_jump. Nothing depends on the sign
 * of a zero. */
#include <math.h>

#include "random_graph.h"

#define NOTHING ((term){0})

typedef ji_value unary(ji_graph *g, ji_value x);
typedef ji_value binary(ji_graph *g, ji_value a, ji_value b);
typedef ji_value reduction(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);

static int32_t any_axis(draft *d, term x) {
    return draft_chance(d, 0.3) ? x.value->rank - 1
                                : (int32_t)draft_between(d, 0, x.value->rank - 1);
}

static term exactly(ji_value value, double bound) {
    return (term){value, bound, 0, 1};
}

/* ---- Pointwise ops */

static term number(draft *d, ji_graph *g) {
    static const double reals[] = {0.5, -1.5, 2, 0, 1, -1};
    int64_t integer = draft_between(d, -3, 3);
    double real = DRAFT_PICK(d, reals);
    ji_size size = draft_size(d);
    switch (draft_between(d, 0, 5)) {
    case 0:
        return draft_scalar_input(d);
    case 1:
        return exactly(ji_from_size(g, size), (double)draft_most(d, size));
    case 2:
        return (term){ji_real(g, 0.3), 0.3, 0, 0};
    case 3:
        return exactly(ji_int(g, integer), 3);
    default:
        return (term){ji_real(g, real), 2, 0, 0.5};
    }
}

static term operand_for(draft *d, ji_graph *g, term x) {
    if (draft_chance(d, 0.2))
        return number(d, g);
    if (draft_chance(d, 0.1)) /* an outer product, when neither has the other's shape */
        return draft_pick(d);
    ji_dtype dtype = draft_chance(d, 0.7) ? x.value->dtype : JI_ANY_DTYPE;
    return draft_partner(d, dtype, x.value->rank, x.value->shape, false);
}

/* Applies an op to x and another operand, in either order, and gives both as the op sees them. */
static ji_value combine(draft *d, ji_graph *g, binary *op, term x, term operands[2]) {
    int64_t first = draft_between(d, 0, 1);
    operands[first] = x;
    operands[1 - first] = operand_for(d, g, x);
    ji_value value = op(g, operands[0].value, operands[1].value);
    for (int32_t i = 0; value && i < 2; i++)
        operands[i] = term_converted(operands[i], ji_operand_dtype(value));
    return value;
}

static term add(draft *d, ji_graph *g, term x) {
    term in[2];
    ji_value value = combine(d, g, draft_chance(d, 0.5) ? ji_add : ji_sub, x, in);
    return term_rounded(term_sum(in[0], in[1]), value, 0);
}

static term multiply(draft *d, ji_graph *g, term x) {
    term in[2];
    ji_value value = combine(d, g, ji_mul, x, in);
    return term_rounded(term_product(in[0], in[1]), value, 0);
}

static term extreme(draft *d, ji_graph *g, term x) {
    term in[2];
    ji_value value = combine(d, g, draft_chance(d, 0.5) ? ji_maximum : ji_minimum, x, in);
    return term_with(term_either(in[0], in[1]), value);
}

static term compare(draft *d, ji_graph *g, term x) {
    static binary *const ops[] = {ji_lt, ji_le, ji_gt, ji_ge, ji_eq, ji_ne, ji_logical_xor};
    term in[2];
    ji_value value = combine(d, g, DRAFT_PICK(d, ops), x, in);
    return draft_jump(d, value, 1, (test_jump){{in[0].error, in[1].error}});
}

static term twiddle(draft *d, ji_graph *g, term x) {
    static binary *const ops[] = {ji_bitwise_and, ji_bitwise_or, ji_bitwise_xor, ji_shift_left,
                                  ji_shift_right};
    if (ji_dtype_is_float(x.value->dtype))
        x = term_cast(d, x, (ji_dtype)draft_between(d, JI_I8, JI_I64));
    if (!x.value)
        return NOTHING;
    term other = draft_partner(d, x.value->dtype, x.value->rank, x.value->shape, false);
    return term_rounded((term){.bound = INFINITY}, DRAFT_PICK(d, ops)(g, x.value, other.value), 0);
}

static term choose(draft *d, ji_graph *g, term x) {
    term condition = compare(d, g, x);
    if (!condition.value)
        condition = draft_partner(d, JI_BOOL, x.value->rank, x.value->shape, false);
    term other = operand_for(d, g, x);
    ji_value value = ji_where(g, condition.value, x.value, other.value);
    if (!value)
        return NOTHING;
    return term_with(
        term_either(term_converted(x, value->dtype), term_converted(other, value->dtype)), value);
}

static term divide_integers(draft *d, ji_graph *g, term x) {
    static binary *const ops[] = {ji_floor_div, ji_trunc_div, ji_remainder, ji_fmod};
    term b = draft_partner(d, x.value->dtype, x.value->rank, x.value->shape, false);
    ji_value divisor = ji_where(g, ji_eq(g, b.value, ji_int(g, 0)), ji_int(g, 3), b.value);
    return exactly(DRAFT_PICK(d, ops)(g, x.value, divisor), fmax(fmax(x.bound, b.bound), 3));
}

/* A real divisor is at least 1. */
static term divide(draft *d, ji_graph *g, term x) {
    if (!ji_dtype_is_float(x.value->dtype))
        return divide_integers(d, g, x);
    term a = term_cast(d, x, JI_F32);
    term b = draft_partner(d, JI_F32, x.value->rank, x.value->shape, false);
    b = term_rounded(term_sum(b, exactly(NULL, 1)), ji_add(g, ji_abs(g, b.value), ji_int(g, 1)), 0);
    term facts = {.bound = a.bound, .error = a.error + a.bound * b.error};
    return term_rounded(facts, ji_div(g, a.value, b.value), 0);
}

static term reflect(draft *d, ji_graph *g, term x) {
    static unary *const ops[] = {ji_neg, ji_abs, ji_relu};
    if (draft_chance(d, 0.2))
        return term_rounded(term_either(x, exactly(NULL, 2)),
                            ji_clamp(g, x.value, ji_int(g, 0), ji_int(g, 2)), 0);
    return term_rounded(x, DRAFT_PICK(d, ops)(g, x.value), 0);
}

static term step(draft *d, ji_graph *g, term x) {
    static unary *const ops[] = {ji_floor, ji_ceil, ji_round, ji_trunc, ji_sign, ji_logical_not};
    return draft_jump(d, DRAFT_PICK(d, ops)(g, x.value), x.bound + 1, (test_jump){{x.error}});
}

/* None of these is steeper than 1.2, and the first six are bounded. */
static term curve(draft *d, ji_graph *g, term x) {
    static unary *const ops[] = {ji_sin,  ji_cos,  ji_tanh, ji_sigmoid,  ji_erf,
                                 ji_atan, ji_silu, ji_gelu, ji_gelu_tanh};
    int64_t which = draft_between(d, 0, JI_COUNT(ops) - 1);
    term facts = {.bound = which < 6 ? 1.6 : x.bound + 1, .error = 1.2 * x.error};
    return term_rounded(facts, ops[which](g, x.value), 8);
}

static term exponential(draft *d, ji_graph *g, term x) {
    x = term_as_float(d, x);
    if (x.bound <= 3 && draft_chance(d, 0.6))
        return term_rounded((term){.bound = exp(x.bound), .error = exp(x.bound + 1) * x.error},
                            ji_exp(g, x.value), 4);
    return term_rounded((term){.bound = log1p(x.bound), .error = x.error},
                        ji_log1p(g, ji_abs(g, x.value)), 4);
}

static term cast(draft *d, ji_graph *g, term x) {
    (void)g;
    return term_cast(d, x, draft_dtype(d));
}

/* Values that are read from no memory. */
static term generate(draft *d, ji_graph *g, term x) {
    ji_size length = x.value->shape[any_axis(d, x)];
    if (draft_chance(d, 0.5))
        return exactly(ji_arange(g, 0, length, 1, draft_chance(d, 0.5) ? JI_I64 : JI_F32),
                       (double)draft_most(d, length));
    if (draft_chance(d, 0.3))
        return exactly(ji_full(g, x.value->rank, x.value->shape, ji_int(g, 2), draft_dtype(d)), 2);
    ji_value seed = ji_int(g, draft_between(d, 0, 99));
    return (term){ji_random_uniform(g, seed, x.value->rank, x.value->shape, JI_F32), 1, 0, 0x1p-24};
}

/* ---- Reductions, scans and sorting */

typedef struct reduced {
    ji_value value;
    int64_t least; /* how many elements go into each result */
    int64_t most;
} reduced;

static reduced reduce(draft *d, ji_graph *g, reduction *op, term x) {
    if (!x.value)
        return (reduced){0};
    int64_t axes[JI_MAX_RANK];
    int32_t count = 0;
    int32_t sure = any_axis(d, x);
    ji_size length = 1;
    for (int32_t axis = 0; axis < x.value->rank; axis++) {
        if (axis == sure || draft_chance(d, 0.2)) {
            axes[count++] = draft_chance(d, 0.5) ? axis : axis - x.value->rank;
            length = ji_size_mul(g, length, x.value->shape[axis]);
        }
    }
    return (reduced){op(g, x.value, count, axes, draft_chance(d, 0.6)), draft_least(d, length),
                     draft_most(d, length)};
}

static term total(draft *d, ji_graph *g, term x) {
    reduced r = reduce(d, g, ji_sum, x);
    return term_totalled(x, r.value, r.most);
}

static term reduce_exactly(draft *d, ji_graph *g, term x) {
    if (x.error == 0 && draft_chance(d, 0.2))
        return exactly(reduce(d, g, draft_chance(d, 0.5) ? ji_any : ji_all, x).value, 1);
    return term_with(x, reduce(d, g, draft_chance(d, 0.5) ? ji_amax : ji_amin, x).value);
}

static ji_value variance(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep) {
    return ji_var(g, x, count, axes, keep, 0);
}

static term statistic(draft *d, ji_graph *g, term x) {
    static reduction *const ops[] = {ji_mean, ji_mean, variance, ji_logsumexp};
    reduction *op = DRAFT_PICK(d, ops);
    x = term_as_float(d, x);
    reduced r = reduce(d, g, op, x);
    term facts = op == variance ? term_product(term_sum(x, x), term_sum(x, x)) : x;
    facts.bound += op == ji_logsumexp ? 1 + log1p((double)r.most) : 0;
    return r.least > 0 ? term_rounded(facts, r.value, 8 + sqrt((double)r.most)) : NOTHING;
}

/* Subtracts a reduction from what it reduced, which invites a kernel with two passes. */
static term centre(draft *d, ji_graph *g, term x) {
    term r = draft_chance(d, 0.5) ? total(d, g, x) : reduce_exactly(d, g, x);
    ji_value value = ji_sub(g, x.value, r.value);
    if (!value)
        return NOTHING;
    if (draft_chance(d, 0.5))
        draft_keep(d, r);
    return term_rounded(term_sum(x, term_converted(r, value->dtype)), value, 0);
}

static term running_total(draft *d, ji_graph *g, term x) {
    int32_t axis = any_axis(d, x);
    return term_totalled(x, ji_cumsum(g, x.value, axis), draft_most(d, x.value->shape[axis]));
}

/* Sorted values move no more than their inputs do, but their indices jump. */
static term order(draft *d, ji_graph *g, term x) {
    int32_t axis = any_axis(d, x);
    ji_size length = x.value->shape[axis];
    bool flag = draft_chance(d, 0.5);
    int64_t kind = draft_between(d, 0, 3);
    ji_value indices = NULL;
    ji_value value = kind == 0 ? ji_sort(g, x.value, axis, flag, &indices)
                     : kind == 1
                         ? ji_topk(g, x.value, ji_size_min(g, length, 3), axis, flag, &indices)
                     : kind == 2 ? (flag ? ji_cummax : ji_cummin)(g, x.value, axis, &indices)
                                 : (flag ? ji_max : ji_min)(g, x.value, axis, true, &indices);
    if (draft_chance(d, 0.6))
        draft_keep(d,
                   draft_jump(d, indices, (double)draft_most(d, length), (test_jump){{x.error}}));
    return term_with(x, value);
}

/* ---- Softmax and norms */

static double softmax_units(term x, int64_t length) {
    return 16 + 2 * x.bound + sqrt((double)length);
}

static term softmax(draft *d, ji_graph *g, term x) {
    int32_t axis = any_axis(d, x);
    int64_t length = draft_most(d, x.value->shape[axis]);
    bool logarithm = draft_chance(d, 0.3);
    x = term_as_float(d, x);
    term facts = {.bound = logarithm ? 2 * x.bound + log1p((double)length) : 1,
                  .error = 2 * x.error};
    return term_rounded(facts, (logarithm ? ji_log_softmax : ji_softmax)(g, x.value, axis),
                        softmax_units(logarithm ? NOTHING : x, length));
}

/* With an epsilon of 1, a norm never magnifies. */
static term norm(draft *d, ji_graph *g, term x) {
    x = term_as_float(d, x);
    if (!x.value)
        return NOTHING;
    int32_t rank = x.value->rank;
    bool grouped = rank >= 2 && draft_chance(d, 0.2);
    int32_t count = grouped ? 1 : (int32_t)draft_between(d, 1, JI_MIN(rank, 2));
    const ji_size *shape = x.value->shape + (grouped ? 1 : rank - count);
    term weight = draft_partner(d, x.value->dtype, count, shape, true);
    term bias = draft_chance(d, 0.5) ? draft_leaf(d, x.value->dtype, count, shape) : NOTHING;
    ji_value value = grouped ? ji_group_norm(g, x.value, draft_between(d, 1, 2), weight.value,
                                             bias.value, 1, NULL, NULL)
                     : draft_chance(d, 0.7)
                         ? ji_layer_norm(g, x.value, count, weight.value, bias.value, 1, NULL, NULL)
                         : ji_rms_norm(g, x.value, count, weight.value, 1);
    term facts = {.bound = 2 * x.bound, .error = 2 * (1 + x.bound) * x.error};
    if (weight.value)
        facts = term_product(facts, weight);
    return term_rounded(term_sum(facts, bias), value, 32);
}

/* ---- Ill-conditioned ops */

/* Puts a jump straight after an inexact op. Now and then that is sin^2 + cos^2, which is all within
 * rounding of an integer and of a tie. */
static term teeter(draft *d, ji_graph *g, term x) {
    static term (*const inexact[])(draft *, ji_graph *, term) = {exponential, curve, softmax};
    static term (*const jumps[])(draft *, ji_graph *, term) = {step, compare, cast, order};
    if (draft_chance(d, 0.2)) {
        term facts = {.bound = 1, .error = x.error};
        term sine = term_rounded(facts, ji_sin(g, x.value), 8);
        term cosine = term_rounded(facts, ji_cos(g, x.value), 8);
        facts = term_rounded(term_product(sine, sine), ji_mul(g, sine.value, sine.value), 0);
        x = term_rounded(term_sum(facts, facts),
                         ji_add(g, facts.value, ji_mul(g, cosine.value, cosine.value)), 0);
    } else {
        x = DRAFT_PICK(d, inexact)(d, g, x);
    }
    return draft_keep(d, x) ? DRAFT_PICK(d, jumps)(d, g, x) : NOTHING;
}

/* ---- Contractions */

static term contracted(draft *d, term a, term b, term bias, ji_value value, int64_t depth) {
    if (!draft_fits(d, value, (double)depth))
        return NOTHING;
    if (bias.value) /* it may be added at any point */
        return term_totalled(term_either(term_product(a, b), bias), value, depth + 1);
    return term_totalled(term_product(a, b), value, depth);
}

static term number_like(draft *d, term x) {
    return draft_chance(d, 0.85) || x.value->dtype == JI_BOOL ? term_as_float(d, x) : x;
}

static term product(draft *d, ji_graph *g, term x) {
    x = number_like(d, x);
    if (!x.value)
        return NOTHING;
    int32_t rank = x.value->rank;
    int32_t other_rank = rank > 2 && draft_chance(d, 0.5) ? rank : 2;
    bool on_left = rank == 1 || draft_chance(d, 0.75);
    ji_size depth = x.value->shape[rank - (on_left ? 1 : 2)];
    ji_size shape[JI_MAX_RANK];
    memcpy(shape, x.value->shape, (size_t)rank * sizeof *shape);
    shape[other_rank - 2] = on_left ? depth : draft_size(d);
    shape[other_rank - 1] = on_left ? draft_size(d) : depth;
    term other = draft_partner(d, x.value->dtype, other_rank, shape, true);
    ji_value value =
        on_left ? ji_matmul(g, x.value, other.value) : ji_matmul(g, other.value, x.value);
    return contracted(d, x, other, NOTHING, value, draft_most(d, depth));
}

static term linear(draft *d, ji_graph *g, term x) {
    ji_size shape[2] = {draft_size(d), x.value->shape[x.value->rank - 1]};
    x = term_as_float(d, x);
    ji_dtype dtype = ji_value_dtype(x.value);
    term weight = draft_partner(d, dtype, 2, shape, true);
    term bias = draft_chance(d, 0.6) ? draft_partner(d, dtype, 1, shape, true) : NOTHING;
    return contracted(d, x, weight, bias, ji_linear(g, x.value, weight.value, bias.value),
                      draft_most(d, shape[1]));
}

static ji_window random_window(draft *d, int32_t rank, bool dilates) {
    ji_window window = {.struct_size = sizeof window, .rank = rank};
    for (int32_t i = 0; i < rank; i++) {
        window.size[i] = draft_between(d, 1, 3);
        window.stride[i] = draft_between(d, 1, 2);
        window.padding[i] = draft_chance(d, 0.7) ? window.size[i] / 2 : 0;
        window.dilation[i] = dilates && draft_chance(d, 0.2) ? 2 : 1;
    }
    return window;
}

static term convolve(draft *d, ji_graph *g, term x) {
    x = term_as_float(d, x);
    if (x.value && (x.value->rank == 2 || (x.value->rank == 3 && draft_chance(d, 0.5))))
        x.value = ji_unsqueeze(g, x.value, (int32_t)draft_between(d, 0, 1));
    if (!x.value)
        return NOTHING;
    ji_window window = random_window(d, x.value->rank - 2, true);
    bool transposed = draft_chance(d, 0.2);
    ji_size channels = x.value->shape[1];
    window.groups = ji_size_is_static(channels) && draft_chance(d, 0.3) ? channels : 1;
    ji_size outs = window.groups * draft_between(d, 1, window.groups > 1 ? 2 : 5);
    ji_size shape[JI_MAX_RANK] = {
        transposed ? channels : outs,
        ji_size_floor_div(g, transposed ? outs : channels, window.groups)};
    int64_t depth = draft_most(d, channels) / window.groups;
    for (int32_t i = 0; i < window.rank; i++) {
        shape[2 + i] = window.size[i];
        depth *= window.size[i];
        window.size[i] = 0;
    }
    term weight = draft_partner(d, x.value->dtype, x.value->rank, shape, true);
    term bias = draft_chance(d, 0.5) ? draft_leaf(d, x.value->dtype, 1, &outs) : NOTHING;
    ji_value value =
        (transposed ? ji_conv_transpose : ji_conv)(g, x.value, weight.value, bias.value, &window);
    return contracted(d, x, weight, bias, value, depth);
}

static term pool(draft *d, ji_graph *g, term x) {
    int32_t rank = (int32_t)draft_between(d, 1, JI_MIN(x.value->rank, 2));
    ji_window window = random_window(d, rank, false);
    bool adaptive = draft_chance(d, 0.25);
    int64_t plane =
        draft_most(d, ji_expr_product(&g->exprs, rank, x.value->shape + x.value->rank - rank));
    window.ceil_mode = draft_chance(d, 0.3);
    x = term_as_float(d, x);
    if (draft_chance(d, 0.5)) {
        window.exclude_padding = draft_chance(d, 0.5);
        return adaptive ? term_rounded(x, ji_adaptive_avg_pool(g, x.value, rank, window.size),
                                       4 + sqrt((double)plane))
                        : term_rounded(x, ji_avg_pool(g, x.value, &window), 8);
    }
    ji_value indices = NULL;
    ji_value value = adaptive ? ji_adaptive_max_pool(g, x.value, rank, window.size, &indices)
                              : ji_max_pool(g, x.value, &window, &indices);
    if (x.error == 0 && draft_chance(d, 0.3))
        draft_keep(d, exactly(indices, (double)plane));
    return term_with(x, value);
}

static term attend(draft *d, ji_graph *g, term x) {
    term q = term_as_float(d, x);
    if (!q.value)
        return NOTHING;
    int32_t rank = q.value->rank;
    ji_size depth = q.value->shape[rank - 1];
    ji_size shape[JI_MAX_RANK];
    memcpy(shape, q.value->shape, (size_t)rank * sizeof *shape);
    ji_size scores[2] = {shape[rank - 2], draft_chance(d, 0.5) ? shape[rank - 2] : draft_size(d)};
    if (rank > 2 && draft_chance(d, 0.3))
        shape[rank - 3] = draft_between(d, 1, 2);
    shape[rank - 2] = scores[1];
    term k = draft_partner(d, q.value->dtype, rank, shape, true);
    shape[rank - 1] = draft_chance(d, 0.6) ? depth : draft_size(d);
    term v = draft_partner(d, q.value->dtype, rank, shape, true);
    ji_dtype mask_dtype = draft_chance(d, 0.5) ? JI_BOOL : q.value->dtype;
    term mask = draft_chance(d, 0.4) ? draft_partner(d, mask_dtype, 2, scores, false) : NOTHING;
    ji_value value =
        ji_attention(g, q.value, k.value, v.value, mask.value, draft_between(d, 0, 2), 0.25);

    int64_t keys = draft_most(d, scores[1]);
    double terms = (double)draft_most(d, depth);
    term score = term_sum(term_product(term_product(q, k), (term){.bound = terms / 4}), mask);
    term facts = {.bound = v.bound, .error = v.error + 2 * v.bound * score.error};
    if (!draft_fits(d, value, (double)keys * (1 + terms)))
        return NOTHING;
    return term_rounded(facts, value, softmax_units(score, keys));
}

const proposal random_arithmetic[] = {
    {add, 14, 0},          {multiply, 9, 0},    {extreme, 3, 0},        {compare, 2, 0},
    {choose, 4, 0},        {divide, 3, 0},      {reflect, 3, 0},        {step, 2, 0},
    {curve, 6, 0},         {exponential, 2, 0}, {cast, 6, 0},           {generate, 2, 1},
    {total, 8, 1},         {statistic, 4, 1},   {reduce_exactly, 4, 1}, {centre, 5, 1},
    {running_total, 3, 1}, {order, 4, 1},       {softmax, 4, 1},        {norm, 4, 1},
    {product, 6, 1},       {linear, 4, 1},      {convolve, 5, 2},       {pool, 4, 1},
    {attend, 4, 2},        {twiddle, 2, 0},     {teeter, 3, 1},         {NULL, 0, 0},
};
