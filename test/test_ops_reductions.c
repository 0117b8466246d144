/* The op table's reductions, scans and sorts. */
#include "op_table.h"

typedef ji_value reduction(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);

/* Along rows, down columns and over everything: each takes its own route through a kernel. */
static void reduce_each_way(op_case *c, ji_graph *g, reduction *reduce, ji_value x) {
    OUT(reduce(g, x, JI_LIST(-1), false));
    OUT(reduce(g, x, JI_LIST(0), true));
    OUT(reduce(g, x, 0, NULL, false));
}

/* Products of these stay in range, however many there are. */
#define SIGNS ((test_values){.low = -1.4, .high = 1.4, .grid = 1, .no_zero = true})
#define NEAR_ONE RANGE(0.95, 1.05)
#define WRAPPING ((test_values){.low = -9, .high = 9, .extreme = 0.3})

/* ---- Sums and products */

ROW(sum, ALL_DTYPES, EXACT) {
    reduce_each_way(c, g, ji_sum, IN("m, n", ji_dtype_is_float(dtype) ? COARSE : WRAPPING));
}

ROW(sum_rounded, FLOATS, RELATIVE(8)) {
    reduce_each_way(c, g, ji_sum, IN("m, n", POSITIVE));
}

ROW(sum_not_finite, ONLY(F16) | WIDE_FLOATS, EXACT) {
    reduce_each_way(c, g, ji_sum, IN("m, n", HOLED));
}

ROW(sum_over_several_axes, ONLY(F32) | ONLY(I32), EXACT) {
    ji_value x = IN("k, m, n", COARSE);
    OUT(ji_sum(g, x, JI_LIST(1), false));
    OUT(ji_sum(g, x, JI_LIST(2, 0), true));
    OUT(ji_sum(g, x, JI_LIST(0, 1), false));
    OUT(ji_sum(g, x, JI_LIST(-2, -1), false));
    OUT(ji_sum(g, IN("", PLAIN), 0, NULL, false));
}

ROW(sum_between_ops, ONLY(F32), EXACT) {
    ji_value x = ji_mul(g, IN("m, n", COARSE), IN("n", COARSE));
    ji_value rows = ji_sum(g, x, JI_LIST(1), true);
    OUT(ji_sub(g, ji_sub(g, x, rows), ji_sum(g, x, JI_LIST(0), true)));
    OUT(ji_sum(g, ji_abs(g, rows), 0, NULL, true));
    OUT(ji_sum(g, ji_expand(g, rows, JI_LIST(-1, 3)), JI_LIST(1), false));
}

ROW(prod, ALL_DTYPES, EXACT) {
    reduce_each_way(c, g, ji_prod, IN("m, n", SIGNS));
}

ROW(prod_rounded, FLOATS, RELATIVE(256)) {
    reduce_each_way(c, g, ji_prod, IN("m, n", NEAR_ONE));
}

ROW(mean, FLOATS, RELATIVE(2)) {
    reduce_each_way(c, g, ji_mean, IN("m, n", COARSE));
}

ROW(any, ALL_DTYPES, EXACT) {
    reduce_each_way(c, g, ji_any, IN("m, n", ((test_values){.non_finite = 0.1, .extreme = 0.1})));
}

ROW(all, ALL_DTYPES, EXACT) {
    reduce_each_way(c, g, ji_all, IN("m, n", HOLED));
}

ROW(logsumexp, FLOATS | ONLY(I32), NEAR(8, 1)) {
    reduce_each_way(c, g, ji_logsumexp, IN("m, n", RANGE(-200, 200)));
}

ROW(logsumexp_not_finite, WIDE_FLOATS, NEAR(8, 1)) {
    reduce_each_way(c, g, ji_logsumexp, IN("m, n", HOLED));
}

/* ---- Spread */

ROW(var, FLOATS, RELATIVE(16)) {
    ji_value x = IN("m, n", PLAIN);
    OUT(ji_var(g, x, JI_LIST(-1), false, 1));
    OUT(ji_var(g, x, JI_LIST(0), true, 0));
    OUT(ji_var(g, x, 0, NULL, false, 2.5));
}

ROW(var_far_from_zero, ONLY(F32), RELATIVE(64)) {
    OUT(ji_var(g, IN("m, n", RANGE(9999, 10001)), JI_LIST(1), false, 0));
    OUT(ji_var(g, IN("m, n", HOLED), JI_LIST(1), false, 0));
}

ROW(std, FLOATS, RELATIVE(16)) {
    OUT(ji_std(g, IN("k, m, n", PLAIN), JI_LIST(0, 2), false, 1));
}

ROW(std_at_extreme_scales, ONLY(F32), RELATIVE(16)) {
    OUT(ji_std(g, IN("n", RANGE(-1e25, 1e25)), 0, NULL, false, 1));
    OUT(ji_std(g, IN("n", RANGE(-1e-25, 1e-25)), 0, NULL, false, 1));
}

/* ---- Extremes */

#define EXTREMES ((test_values){.low = -99, .high = 99, .non_finite = 0.02, .extreme = 0.1})

ROW(amax, ALL_DTYPES, EITHER_ZERO) {
    reduce_each_way(c, g, ji_amax, IN("m, n", EXTREMES));
}

ROW(amin, ALL_DTYPES, EITHER_ZERO) {
    reduce_each_way(c, g, ji_amin, IN("m, n", EXTREMES));
}

/* Zero is not the identity, so lanes past the end must not hold it. */
ROW(extremes_of_one_sign, SIGNED | WIDE_FLOATS, EXACT) {
    OUT(ji_amax(g, IN("m, n", RANGE(-99, -1)), JI_LIST(1), false));
    OUT(ji_amin(g, IN("m, n", RANGE(1, 99)), JI_LIST(1), false));
}

ROW(argmax, NUMBERS, EXACT) {
    ji_value x = IN("m, n", EXTREMES);
    OUT(ji_argmax(g, x, -1, false));
    OUT(ji_argmax(g, x, 0, true));
}

ROW(argmin, NUMBERS, EXACT) {
    ji_value x = IN("m, n", EXTREMES);
    OUT(ji_argmin(g, x, 1, true));
    OUT(ji_argmin(g, x, -2, false));
}

ROW(max_with_ties, ALL_DTYPES, EITHER_ZERO) {
    OUT_WITH_INDICES(ji_max(g, IN("m, n", COARSE), 1, false, &indices));
}

ROW(min_with_ties, ALL_DTYPES, EITHER_ZERO) {
    OUT_WITH_INDICES(ji_min(g, IN("n, m", HOLED), 0, true, &indices));
}

ROW(arg_of_identities, WIDE_FLOATS, EXACT) {
    ji_value lowest = ji_sub(g, IN("m, n", PLAIN), ji_real(g, INFINITY));
    OUT(ji_argmax(g, lowest, 1, false));
    OUT(ji_argmin(g, ji_neg(g, lowest), 0, false));
}

/* The squares wait for the second pass in the memory of the exponentials, which then wait there for
 * the third. */
ROW(two_values_wait_in_one_output, ONLY(F32), NEAR(16, 1)) {
    ji_value x = IN("m, n + 1", COARSE);
    ji_value squares = ji_mul(g, x, x);
    OUT(ji_cast(g, ji_sub(g, squares, ji_amin(g, squares, JI_LIST(1), true)), JI_F64));
    ji_value e = ji_exp(g, ji_sub(g, x, ji_amax(g, x, JI_LIST(1), true)));
    OUT(e);
    OUT(ji_lt(g, ji_amax(g, e, JI_LIST(1), true), ji_add(g, e, ji_real(g, 0.5))));
}

/* ---- Scans */

typedef ji_value scan(ji_graph *g, ji_value x, int32_t axis);

static void scan_each_way(op_case *c, ji_graph *g, scan *run, ji_value x) {
    OUT(run(g, x, -1));
    OUT(run(g, x, 0));
}

ROW(cumsum, ALL_DTYPES, EXACT) {
    scan_each_way(c, g, ji_cumsum, IN("m, n", ji_dtype_is_float(dtype) ? COARSE : WRAPPING));
}

ROW(cumsum_between_ops, ONLY(F32), EXACT) {
    ji_value x = ji_flip(g, ji_abs(g, IN("k, n, m", HOLED)), JI_LIST(1));
    OUT(ji_sub(g, ji_flip(g, ji_cumsum(g, x, 1), JI_LIST(1)), x));
    OUT(ji_cumsum(g, ji_cumsum(g, x, 2), 0));
    OUT(ji_cumsum(g, IN("", PLAIN), 0));
}

ROW(cumprod, ALL_DTYPES, EXACT) {
    scan_each_way(c, g, ji_cumprod, IN("m, n", SIGNS));
}

ROW(scans_rounded, FLOATS, RELATIVE(64)) {
    OUT(ji_cumsum(g, IN("m, n", POSITIVE), 1));
    OUT(ji_cumprod(g, IN("m, n", NEAR_ONE), 1));
}

ROW(logcumsumexp, FLOATS, NEAR(64, 1)) {
    scan_each_way(c, g, ji_logcumsumexp, IN("m, n", RANGE(-200, 200)));
    OUT(ji_logcumsumexp(g, IN("m, n", HOLED), 1));
}

ROW(cummax, ALL_DTYPES, EITHER_ZERO) {
    OUT_WITH_INDICES(ji_cummax(g, IN("m, n", EXTREMES), 1, &indices));
    OUT_WITH_INDICES(ji_cummax(g, IN("m, n", HOLED), 0, &indices));
}

ROW(cummin, ALL_DTYPES, EITHER_ZERO) {
    OUT_WITH_INDICES(ji_cummin(g, IN("m, n", HOLED), -1, &indices));
    OUT_WITH_INDICES(ji_cummin(g, IN("m, n", EXTREMES), 0, &indices));
}

/* ---- Sorting */

ROW(sort, ALL_DTYPES, EXACT) {
    OUT_WITH_INDICES(ji_sort(g, IN("m, n", SPECIAL), -1, false, &indices));
}

ROW(sort_descending, ALL_DTYPES, EXACT) {
    OUT_WITH_INDICES(ji_sort(g, IN("n, m", SPECIAL), 0, true, &indices));
}

ROW(sort_between_ops, ONLY(F32), EXACT) {
    ji_value x = ji_abs(g, IN("k, n, m", COARSE));
    OUT(ji_sub(g, ji_sort(g, x, 1, false, NULL), x));
}

ROW(topk, NUMBERS, EXACT) {
    OUT_WITH_INDICES(ji_topk(g, IN("m, n", SPECIAL), 2, 1, true, &indices));
}

ROW(topk_smallest, ONLY(F32) | ONLY(I16), EXACT) {
    OUT_WITH_INDICES(ji_topk(g, IN("n, m", HOLED), SIZE("min(n, k)"), 0, false, &indices));
}

/* The table's sizes stop short of where a kernel begins to fetch ahead down the columns. */
TEST(column_reductions_of_a_large_matrix) {
    ji_tensor *input = test_tensor(1, JI_F32, JI_LIST(1031, 1100));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "m, n");
    ji_output(g, "variance", ji_var(g, x, JI_LIST(0), false, 1));
    ji_output(g, "place", ji_argmax(g, x, 0, false));
    test_compile_and_check(g, &input, (test_tolerance){.units = 4});
    ji_graph_free(g);
    ji_tensor_free(input);
}
