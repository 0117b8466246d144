/* The op table's sizes, data and updates, and the check that the table leaves no op out. */
#include "op_table.h"

/* ---- Sizes */

ROW(from_size, ONLY(I32) | ONLY(F16) | ONLY(F32), EXACT) {
    ji_value x = IN("n", PLAIN);
    OUT(ji_mul(g, x, ji_from_size(g, SIZE("(m - 4) % 3 + max(n, k)"))));
    OUT(ji_mul(g, x, ji_from_size(g, ji_size_sqrt(g, SIZE("m / 3")))));
}

ROW(item, ONLY(BOOL) | INTEGERS, EXACT) {
    ji_size count = ji_item(g, IN("1", RANGE(0, 40)), 0, 40);
    OUT(ji_arange(g, 0, ji_size_add(g, count, SIZE("k")), 1, JI_I32));
}

ROW(item_of_a_result, ONLY(I64), EXACT) {
    ji_value lengths = IN("n + 1", RANGE(0, 20));
    ji_size longest = ji_item(g, ji_amax(g, lengths, 0, NULL, false), 0, 1000);
    ji_value places = ji_arange(g, 0, longest, 1, JI_I64);
    OUT(ji_logical_not(g, ji_lt(g, places, ji_unsqueeze(g, lengths, 1))));
}

ROW(item_out_of_range, ONLY(I64), .refusal = JI_ERROR_SHAPE) {
    OUT(ji_arange(g, 0, ji_item(g, IN("", RANGE(10, 20)), 0, 9), 1, JI_I64));
}

ROW(check, ONLY(F32), EXACT) {
    ji_check(g, ji_size_ne(g, SIZE("n"), 4), "n must not be 4");
    OUT(ji_neg(g, IN("n", PLAIN)));
}

ROW(check_that_fails, ONLY(F32), .refusal = JI_ERROR_SHAPE) {
    ji_check(g, ji_size_eq(g, SIZE("n"), 4), "n must be 4");
    OUT(ji_neg(g, IN("n", PLAIN)));
}

/* ---- Data */

ROW(constant, ALL_DTYPES, EXACT) {
    ji_value x = IN("n, 1", SPECIAL);
    OUT(ji_mul(g, x, op_data(c, JI_OP_CONSTANT, dtype, "9", SPECIAL)));
    OUT(ji_add(g, x, op_data(c, JI_OP_CONSTANT, dtype, "", SPECIAL)));
}

ROW(weight_and_parameter, EACH_WIDTH, EXACT) {
    ji_value weight = WEIGHT("3, 5", COARSE);
    ji_value parameter = op_data(c, JI_OP_PARAMETER, dtype, "5", COARSE);
    ji_value folded = ji_transpose(g, ji_mul(g, weight, weight), 0, 1);
    OUT(ji_add(g, IN("n, 1, 1", COARSE), folded));
    OUT(ji_mul(g, weight, parameter));
    OUT(weight);
}

/* ---- Updates */

ROW(update, ALL_DTYPES, EXACT) {
    ji_value x = IN("m, n", COARSE);
    ji_update(g, x, ji_add(g, x, IN("n", COARSE)));
}

ROW(update_casts, ONLY(I16) | ONLY(BF16) | ONLY(F64), EXACT) {
    ji_update(g, IN("n", PLAIN), op_input(c, JI_F32, "n", RANGE(-999, 999)));
}

ROW(update_after_every_read, ONLY(F32) | ONLY(U8), EXACT) {
    ji_value a = IN("m, n", COARSE);
    ji_value b = IN("m, n", COARSE);
    ji_update(g, a, b);
    ji_update(g, b, a);
    OUT(a);
    OUT(ji_sum(g, b, JI_LIST(0), false));
}

ROW(update_from_a_view_of_itself, ONLY(F32), .small = true) {
    ji_value flipped = IN("m, 40 * n", PLAIN);
    ji_value square = IN("3 * n, 3 * n", PLAIN);
    ji_value shifted = IN("40 * n + 1", PLAIN);
    ji_value centred = IN("m, 40 * n", COARSE);
    ji_update(g, flipped, ji_flip(g, flipped, JI_LIST(0, 1)));
    ji_update(g, square, ji_transpose(g, square, 0, 1));
    ji_update(g, shifted, ji_slice_scatter(g, shifted, ji_slice(g, shifted, 0, 0, -1, 1), 0, 1, 1));
    ji_update(g, centred, ji_sub(g, centred, ji_sum(g, centred, JI_LIST(1), true)));
}

ROW(update_a_cache, ONLY(F16) | ONLY(F32), EXACT) {
    ji_value cache = IN("2, n + m + 3, 4", COARSE);
    ji_size position = ji_item(g, op_scalar(c, JI_I64, RANGE(0, 3)), 0, 3);
    ji_value filled = ji_slice_scatter(g, cache, IN("2, m, 4", COARSE), 1, position, 1);
    ji_update(g, cache, filled);
    ji_value seen = ji_narrow(g, filled, 1, 0, ji_size_add(g, position, SIZE("m")));
    OUT(ji_sum(g, seen, JI_LIST(1), false));
}

ROW(update_by_scatter, ONLY(F32), EXACT) {
    ji_value x = IN("k + 1, m", COARSE);
    ji_value rows = INDICES("n", "k + 1");
    ji_value old = ji_index_select(g, x, 0, rows);
    ji_update(g, x, ji_index_put(g, x, JI_VALUES(rows), old, JI_COMBINE_ADD));
}

/* ---- Calls to the host, which the reference cannot make: it is given the same work as ops */

static ji_status swap_and_negate(void *context, const ji_extern_call *call) {
    (void)context;
    CHECK(call->input_count == 2 && call->output_count == 2);
    for (int32_t i = 0; i < 2; i++) {
        ji_tensor *copy = ji_tensor_to(call->inputs[i], "cpu", 0, NULL);
        for (int64_t j = 0; j < ji_tensor_count(copy); j++)
            test_set(copy, j, -test_get(copy, j));
        CHECK_OK(ji_tensor_copy(call->outputs[1 - i], copy, NULL));
        ji_tensor_free(copy);
    }
    return JI_OK;
}

static ji_graph *graph_round_a_call(const char *shape, bool calls_host) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, shape);
    ji_value a = ji_transpose(g, ji_abs(g, x), 0, 1);
    ji_value b = ji_cast(g, x, JI_F64);
    ji_value first = ji_neg(g, b);
    ji_value second = ji_neg(g, a);
    if (calls_host) {
        ji_value call = ji_extern(g, "swap", JI_VALUES(a, b));
        first = ji_extern_result(g, call, JI_F64, JI_LIST(ji_size_of(g, x, 0), 3));
        second = ji_extern_result(g, call, JI_F32, JI_LIST(3, ji_size_of(g, x, 0)));
    }
    ji_output(g, "first", first);
    ji_output(g, "second", ji_mul(g, second, a));
    return g;
}

static void check_extern(const char *shape, int32_t count, const int64_t *lengths) {
    ji_graph *plain = graph_round_a_call(shape, false);
    ji_graph *calling = graph_round_a_call(shape, true);
    ji_program *program = ji_compile(calling);
    CHECK_OK(ji_program_bind_extern(program, "swap", swap_and_negate, NULL));
    for (int32_t i = 0; i < count; i++) {
        ji_tensor *x = test_tensor(i, JI_F32, JI_LIST(lengths[i], 3));
        CHECK_OK(test_check_program(program, &(test_trial){.graph = plain, .inputs = &x}));
        ji_tensor_free(x);
    }
    CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_COMPILES), 1);
    ji_program_free(program);
    ji_graph_free(calling);
    ji_graph_free(plain);
}

TEST(ops_extern_static) {
    check_extern("17, 3", JI_LIST(17));
}

TEST(ops_extern_dynamic) {
    check_extern("n, 3", JI_LIST(1, 0, 8, 33, 600));
}

/* ---- Coverage */

TEST(ops_all_have_rows) {
    bool covered[JI_OP_COUNT] = {
        [JI_OP_IOTA] = true, /* these three come only from decomposing */
        [JI_OP_RANDOM_BITS] = true, [JI_OP_DEVIATION] = true,
        [JI_OP_EXTERN] = true, /* these two have the tests above */
        [JI_OP_RESULT] = true,
    };
    op_mark_recorded(covered);
    for (ji_op op = 0; op < JI_OP_COUNT; op++)
        if (!covered[op])
            FAIL("no row of the op table records %s", ji_ops[op].name);
}
