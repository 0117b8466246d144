/* The op table's views, partial writes and indexing. Ops that only move data take one dtype of each
 * width, and most are also tried between two pointwise ops, where they become index arithmetic. */
#include "op_table.h"

static ji_value squared(ji_graph *g, ji_value x) {
    return ji_mul(g, x, x);
}

/* ---- Views */

ROW(identity, ALL_DTYPES, EXACT) {
    ji_value x = IN("m, n", SPECIAL);
    OUT(x);
    OUT(x);
}

ROW(reshape, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, n, 2", SPECIAL);
    OUT(ji_reshape(g, x, JI_LIST(SIZE("n"), SIZE("2 * m"))));
    OUT(ji_reshape(g, ji_transpose(g, x, 0, 2), JI_LIST(-1)));
}

ROW(reshape_between_ops, ONLY(F32) | ONLY(I8), EXACT) {
    ji_value x = squared(g, ji_transpose(g, IN("n, 6", PLAIN), 0, 1));
    ji_value y = ji_add(g, ji_reshape(g, x, JI_LIST(2, -1, 3)), IN("n, 1", PLAIN));
    OUT(ji_permute(g, y, JI_LIST(1, 2, 0)));
    OUT(ji_reshape(g, IN("1, 1", PLAIN), 0, NULL));
}

/* No size for the -1 is better than another when the rest make 0. */
ROW(reshape_with_missing_size, ONLY(F32), EXACT) {
    OUT(ji_reshape(g, IN("n, m, 2", PLAIN), JI_LIST(SIZE("n"), -1)));
}

ROW(reshape_mismatch, ONLY(F32), .refusal = JI_ERROR_SHAPE) {
    OUT(ji_reshape(g, IN("n, 2", PLAIN), JI_LIST(SIZE("2 * m + 1"), SIZE("k"), 7)));
}

ROW(flatten, EACH_WIDTH, EXACT) {
    ji_value x = ji_transpose(g, IN("k, n, m", SPECIAL), 0, 1);
    OUT(ji_flatten(g, x, 1, -1));
    OUT(ji_flatten(g, x, 0, 1));
    OUT(ji_flatten(g, IN("", PLAIN), 0, -1));
}

ROW(squeeze_and_unsqueeze, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, 1, n", SPECIAL);
    OUT(ji_squeeze(g, x, -2));
    OUT(ji_unsqueeze(g, ji_unsqueeze(g, x, -1), 0));
}

ROW(permute, EACH_WIDTH, EXACT) {
    ji_value x = IN("k, m, n", SPECIAL);
    OUT(ji_permute(g, x, JI_LIST(2, 0, 1)));
    OUT(ji_permute(g, x, JI_LIST(1, -3, -1)));
}

ROW(transpose, ALL_DTYPES, EXACT) {
    OUT(ji_transpose(g, IN("m, n", SPECIAL), 0, -1));
}

ROW(transpose_between_ops, ONLY(F32) | ONLY(F64), .small = true) {
    ji_value x = squared(g, IN("3 * n, 3 * n", PLAIN));
    OUT(ji_sub(g, x, ji_transpose(g, x, 1, 0)));
}

ROW(expand, EACH_WIDTH, EXACT) {
    OUT(ji_expand(g, IN("m, 1", SPECIAL), JI_LIST(2, -1, SIZE("n"))));
    OUT(ji_flatten(g, ji_expand(g, IN("n", SPECIAL), JI_LIST(SIZE("k"), -1)), 0, 1));
}

ROW(repeat, EACH_WIDTH, EXACT) {
    OUT(ji_repeat(g, IN("m, n", SPECIAL), JI_LIST(2, 1, 3)));
    OUT(ji_repeat(g, squared(g, IN("n", PLAIN)), JI_LIST(SIZE("k"))));
}

ROW(flip, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, n", COARSE);
    OUT(ji_add(g, x, ji_flip(g, x, JI_LIST(-1))));
    OUT(ji_flip(g, x, JI_LIST(0)));
    OUT(ji_flip(g, x, JI_LIST(1, 0)));
}

ROW(slice, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, n", SPECIAL);
    OUT(ji_slice(g, x, 1, 1, JI_END, 1));
    OUT(ji_slice(g, x, -1, 1, -1, 3));
    OUT(ji_slice(g, x, 0, 0, JI_END, 2));
}

ROW(slice_clamped, ONLY(F32), EXACT) {
    ji_value x = squared(g, IN("n, 3", PLAIN));
    OUT(ji_slice(g, x, 0, -100, 2, 1));
    OUT(ji_slice(g, x, 0, -2, 100, 1));
    OUT(ji_slice(g, x, 0, 5, 3, 1));
    OUT(ji_slice(g, x, 0, SIZE("m - 4"), SIZE("3 * k - 5"), 2));
}

ROW(narrow, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, n", SPECIAL);
    OUT(ji_narrow(g, x, 1, SIZE("floor(n / 3)"), SIZE("floor(n / 2)")));
    OUT(ji_narrow(g, x, 0, SIZE("m - 1"), 1));
}

ROW(narrow_past_the_end, ONLY(F32), .refusal = JI_ERROR_SHAPE) {
    OUT(ji_narrow(g, IN("n", PLAIN), 0, SIZE("m"), SIZE("n + k - 1")));
}

ROW(select, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, n", SPECIAL);
    OUT(ji_select(g, x, 0, -1));
    OUT(ji_select(g, x, 1, SIZE("floor(n / 2)")));
}

ROW(split, ONLY(F16) | ONLY(F32), EXACT) {
    ji_value parts[3] = {NULL};
    ji_split(g, IN("m, 3 * n", COARSE), -1, 3, NULL, parts);
    OUT(ji_add(g, ji_mul(g, parts[0], parts[1]), parts[2]));
    ji_split(g, IN("n + k + 1, 2", PLAIN), 0, JI_LIST(SIZE("k"), 1, SIZE("n")), parts);
    for (int32_t i = 0; i < 3; i++)
        OUT(parts[i]);
}

ROW(unfold, EACH_WIDTH, EXACT) {
    OUT(ji_unfold(g, IN("m, n", SPECIAL), 1, 2, 1, 1));
    OUT(ji_unfold(g, squared(g, IN("n + 6, 2", PLAIN)), 0, 3, SIZE("k + 1"), 2));
}

ROW(as_strided, EACH_WIDTH, EXACT) {
    ji_value x = IN("m + 1, n + 1", SPECIAL);
    OUT(ji_as_strided(g, x, JI_LIST(SIZE("n"), SIZE("m")), (ji_size[]){1, SIZE("n + 1")}, 1));
    OUT(ji_as_strided(g, x, JI_LIST(2, SIZE("m"), SIZE("n")), (ji_size[]){0, 1, 1}, 0));
}

/* ---- Padding */

ROW(pad_constant, ALL_DTYPES, EXACT) {
    OUT(ji_pad(g, IN("m, n", SPECIAL), JI_LIST(2, 3, 1, 0), JI_PAD_CONSTANT, ji_real(g, 1.3)));
}

ROW(pad_between_ops, WIDE_FLOATS, RELATIVE(8)) {
    ji_value x = ji_exp(g, IN("m, n", PLAIN));
    ji_value y = ji_pad(g, x, JI_LIST(SIZE("k"), 1), JI_PAD_CONSTANT, NULL);
    OUT(ji_sqrt(g, ji_pad(g, y, JI_LIST(1, 0, 0, 2), JI_PAD_CONSTANT, IN("", POSITIVE))));
    OUT(ji_flatten(g, y, 0, 1));
    OUT(ji_transpose(g, y, 0, 1));
}

ROW(pad_crops, EACH_WIDTH, EXACT) {
    ji_value x = IN("m + 1, n + 2", SPECIAL);
    OUT(ji_pad(g, x, JI_LIST(-2, 3, 0, -1), JI_PAD_CONSTANT, ji_int(g, 7)));
    OUT(ji_pad(g, x, JI_LIST(SIZE("min(k, 4) - 2"), 0), JI_PAD_CONSTANT, NULL));
}

static void record_pad(op_case *c, ji_graph *g, ji_dtype dtype, ji_pad_mode mode) {
    ji_value x = IN("2, m + 1, n + 2", SPECIAL);
    OUT(ji_pad(g, x, JI_LIST(1, SIZE("n + 1"), SIZE("min(m, 2)"), 0), mode, NULL));
    OUT(ji_pad(g, squared(g, IN("2, n + 4", PLAIN)), JI_LIST(-1, 2), mode, NULL));
}

ROW(pad_reflect, EACH_WIDTH, EXACT) {
    record_pad(c, g, dtype, JI_PAD_REFLECT);
}

ROW(pad_replicate, EACH_WIDTH, EXACT) {
    record_pad(c, g, dtype, JI_PAD_REPLICATE);
}

ROW(pad_circular, EACH_WIDTH, EXACT) {
    record_pad(c, g, dtype, JI_PAD_CIRCULAR);
}

/* The padding has no divisor and no index, so neither can be at fault there. */
ROW(pad_over_checked_ops, ONLY(I64), EXACT) {
    ji_value quotients = ji_floor_div(g, IN("n", PLAIN), IN("n", RANGE(1, 9)));
    ji_value picked =
        ji_gather(g, IN("5", PLAIN), 0, ji_sub(g, IN("n", RANGE(1, 5)), ji_int(g, 1)));
    OUT(ji_pad(g, quotients, JI_LIST(2, 2), JI_PAD_CONSTANT, NULL));
    OUT(ji_pad(g, picked, JI_LIST(2, 2), JI_PAD_CONSTANT, NULL));
}

/* ---- Writing in parts */

ROW(concat, ALL_DTYPES, EXACT) {
    OUT(ji_concat(g, JI_VALUES(IN("m, n", SPECIAL), IN("m, k", SPECIAL)), -1));
}

ROW(concat_between_ops, ONLY(F32) | ONLY(I16), EXACT) {
    ji_value x = IN("n, m", PLAIN);
    ji_value y = ji_concat(g, JI_VALUES(squared(g, x), IN("k, m", PLAIN), x, x), 0);
    OUT(ji_neg(g, y));
    OUT(ji_concat(g, JI_VALUES(y, ji_flip(g, y, JI_LIST(0))), 1));
    OUT(ji_concat(g, JI_VALUES(x), 0));
}

ROW(concat_promotes, ONLY(BOOL) | ONLY(I64) | ONLY(F16) | ONLY(F64), EXACT) {
    OUT(ji_concat(g, JI_VALUES(op_input(c, JI_I8, "n", SPECIAL), IN("m", SPECIAL)), 0));
}

ROW(stack, EACH_WIDTH, EXACT) {
    ji_value a = IN("m, n", SPECIAL);
    ji_value b = IN("m, n", SPECIAL);
    OUT(ji_stack(g, JI_VALUES(a, b, a), -1));
    OUT(ji_stack(g, JI_VALUES(a, b), 0));
}

ROW(slice_scatter, EACH_WIDTH, EXACT) {
    OUT(ji_slice_scatter(g, IN("m, n + k", SPECIAL), IN("m, n", SPECIAL), 1, SIZE("k"), 1));
    OUT(ji_slice_scatter(g, IN("2 * n + 1, 3", SPECIAL), IN("n, 3", SPECIAL), 0, 1, 2));
}

ROW(slice_scatter_keeps_its_input, ONLY(F32), EXACT) {
    ji_value x = squared(g, IN("n + 1, m", PLAIN));
    ji_value y = ji_slice_scatter(g, x, ji_slice(g, x, 0, 0, -1, 1), 0, 1, 1);
    OUT(ji_sub(g, y, x));
}

/* ---- Gathers */

ROW(index, EACH_WIDTH, EXACT) {
    OUT(ji_index(g, IN("m + 1, n", SPECIAL), JI_VALUES(op_indices(c, JI_I64, "k", "m + 1", true))));
    OUT(ji_index(g, IN("m, k + 1", SPECIAL),
                 JI_VALUES(NULL, op_indices(c, JI_I32, "n", "k + 1", true))));
}

ROW(index_several_axes, ONLY(F32) | ONLY(U8), EXACT) {
    ji_value x = IN("2, m + 1, 3, 4", SPECIAL);
    ji_value i = op_indices(c, JI_I64, "k, 1", "m + 1", true);
    ji_value j = op_indices(c, JI_I64, "n", "3", true);
    OUT(ji_index(g, x, JI_VALUES(NULL, i, j)));
    OUT(ji_index(g, x, JI_VALUES(NULL, INDICES("", "m + 1"), NULL, j)));
}

ROW(index_select, EACH_WIDTH, EXACT) {
    ji_value x = IN("m + 1, k + 1", SPECIAL);
    OUT(ji_index_select(g, x, 0, INDICES("n", "m + 1")));
    OUT(ji_index_select(g, x, -1, INDICES("2, n", "k + 1")));
    OUT(ji_index_select(g, x, 0, INDICES("", "m + 1")));
}

ROW(index_dtypes, INTEGERS, EXACT) {
    ji_value indices = op_indices(c, dtype, "n", "100", false);
    OUT(ji_index_select(g, op_input(c, JI_F32, "100", PLAIN), 0, indices));
}

ROW(embedding, FLOATS, EXACT) {
    OUT(ji_embedding(g, IN("7, n", SPECIAL), INDICES("m, 2", "7")));
    OUT(ji_neg(g, ji_embedding(g, WEIGHT("11, 19", PLAIN), INDICES("n", "11"))));
}

ROW(gather, EACH_WIDTH, EXACT) {
    OUT(ji_gather(g, IN("m + 1, k + 1", SPECIAL), 1, INDICES("m, n", "k + 1")));
    OUT(ji_gather(g, IN("k + 1, n", SPECIAL), -2, INDICES("m, n", "k + 1")));
}

ROW(gather_between_ops, ONLY(F32), EXACT) {
    ji_value indices = ji_gather(g, INDICES("m + 1", "k + 1"), 0, INDICES("n", "m + 1"));
    OUT(ji_neg(g, ji_gather(g, squared(g, IN("k + 1", PLAIN)), 0, indices)));
    OUT(ji_gather(g, IN("", PLAIN), 0, INDICES("", "1")));
}

/* Good indices, and then `bad`. */
static ji_value ending_with(op_case *c, ji_graph *g, const char *bad) {
    ji_value last = ji_from_size(g, SIZE(bad));
    return ji_pad(g, INDICES("n", "m + 1"), JI_LIST(0, 1), JI_PAD_CONSTANT, last);
}

ROW(gather_past_the_end, ONLY(F32), .refusal = JI_ERROR_INDEX) {
    OUT(ji_gather(g, IN("m + 1", PLAIN), 0, ending_with(c, g, "m + 1")));
}

ROW(embedding_below_zero, ONLY(F32), .refusal = JI_ERROR_INDEX) {
    OUT(ji_embedding(g, IN("m + 1, 5", PLAIN), ending_with(c, g, "-1")));
}

ROW(index_before_the_start, ONLY(F32), .refusal = JI_ERROR_INDEX) {
    OUT(ji_index(g, IN("m + 1", PLAIN), JI_VALUES(ending_with(c, g, "-2 - m"))));
}

ROW(scatter_past_the_end, ONLY(F32), .refusal = JI_ERROR_INDEX) {
    OUT(ji_scatter(g, IN("m + 1", PLAIN), 0, ending_with(c, g, "1000000000000"), IN("", PLAIN),
                   JI_COMBINE_ADD));
}

/* ---- Scatters. Indices repeat, and the values combine exactly in any precision. */

static void record_scatters(op_case *c, ji_graph *g, ji_dtype dtype, ji_combine combine) {
    bool rounds = combine == JI_COMBINE_ADD || combine == JI_COMBINE_MUL;
    test_values values = rounds ? (test_values){.low = -1, .high = 1, .grid = 1} : SPECIAL;
    ji_value x = IN("m, k + 1", values);
    OUT(ji_scatter(g, x, 1, INDICES("m, n", "k + 1"), IN("m + 1, n + 1", values), combine));
    OUT(ji_index_put(g, IN("k + 1, m", values),
                     JI_VALUES(op_indices(c, JI_I64, "n", "k + 1", true)), IN("n, m", values),
                     combine));
}

ROW(scatter_replace, EACH_WIDTH, EXACT) {
    record_scatters(c, g, dtype, JI_COMBINE_REPLACE);
}

ROW(scatter_add, ALL_DTYPES, EXACT) {
    record_scatters(c, g, dtype, JI_COMBINE_ADD);
}

ROW(scatter_mul, ALL_DTYPES, EXACT) {
    record_scatters(c, g, dtype, JI_COMBINE_MUL);
}

ROW(scatter_max, ALL_DTYPES, EITHER_ZERO) {
    record_scatters(c, g, dtype, JI_COMBINE_MAX);
}

ROW(scatter_min, ALL_DTYPES, EITHER_ZERO) {
    record_scatters(c, g, dtype, JI_COMBINE_MIN);
}

ROW(scatter_one_value, ONLY(F32) | ONLY(I32), EXACT) {
    ji_value x = IN("k + 1, n", COARSE);
    ji_value indices = INDICES("m, n", "k + 1");
    OUT(ji_scatter(g, x, 0, indices, ji_int(g, 5), JI_COMBINE_REPLACE));
    OUT(ji_sub(g, ji_scatter(g, x, 0, indices, IN("", COARSE), JI_COMBINE_ADD), x));
}

ROW(index_put_several_axes, ONLY(F32) | ONLY(I64), EXACT) {
    ji_value x = IN("2, m + 1, 3, 4", COARSE);
    ji_value i = op_indices(c, JI_I64, "k, 1", "m + 1", true);
    ji_value j = op_indices(c, JI_I32, "n", "3", true);
    OUT(ji_index_put(g, x, JI_VALUES(NULL, i, j), IN("n, 4", COARSE), JI_COMBINE_REPLACE));
    OUT(ji_index_put(g, x, JI_VALUES(NULL, i, NULL, j), IN("2, 1", COARSE), JI_COMBINE_ADD));
}

ROW(nonzero, EACH_WIDTH, EXACT) {
    test_values sparse = {.low = -1, .high = 1, .grid = 1, .non_finite = 0.1};
    OUT(ji_nonzero(g, IN("m, n", sparse)));
    OUT(ji_nonzero(g, IN("", sparse)));
}

ROW(nonzero_as_indices, ONLY(F32), EXACT) {
    ji_value x = IN("n", COARSE);
    ji_value places = ji_select(g, ji_nonzero(g, ji_gt(g, x, ji_int(g, 0))), 1, 0);
    ji_value kept = ji_index(g, x, JI_VALUES(places));
    OUT(ji_cumsum(g, kept, 0));
    OUT(ji_from_size(g, ji_size_of(g, kept, 0)));
}
