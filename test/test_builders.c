/* What the builders refuse, how errors stick, and the reading of sizes. */
#include "ir/graph.h"
#include "test.h"

/* The call fails at once, with x as f32[2, 3], i as i64[2, 3] and u as an untyped input. */
#define REFUSES(name, call, status, part)                                                          \
    TEST(builders_refuse_##name) {                                                                 \
        ji_graph *g = ji_graph_new();                                                              \
        JI_UNUSED ji_value x = ji_input(g, "x", JI_F32, "2, 3");                                   \
        JI_UNUSED ji_value i = ji_input(g, "i", JI_I64, "2, 3");                                   \
        JI_UNUSED ji_value u = ji_input(g, "u", JI_F32, NULL);                                     \
        call;                                                                                      \
        CHECK_ERROR(ji_graph_status(g), JI_ERROR_##status, part);                                  \
        ji_graph_free(g);                                                                          \
    }

#define WINDOW(...) (&(ji_window){.struct_size = sizeof(ji_window), __VA_ARGS__})
#define ONES 1, 1, 1, 1, 1, 1, 1

REFUSES(a_null_operand, ji_add(g, u, NULL), ARGUMENT, "add(untyped): operand 2 is NULL")
REFUSES(a_null_list, ji_sum(g, x, 1, NULL, false), ARGUMENT, "sum: a list is NULL")
REFUSES(a_negative_count, ji_concat(g, -1, &x, 0), ARGUMENT, "count is -1")
REFUSES(a_long_list, ji_reshape(g, x, JI_LIST(ONES, ONES, 1, 2, 3)), ARGUMENT, "count is 17")
REFUSES(no_parts, ji_stack(g, 0, NULL, 0), ARGUMENT, "at least 1")
REFUSES(a_null_tensor, ji_weight(g, "w", NULL), ARGUMENT, "weight: the tensor is NULL")
REFUSES(a_null_window, ji_conv(g, x, x, NULL, NULL), ARGUMENT, "conv: the window is NULL")
REFUSES(an_unsized_window, ji_avg_pool(g, x, &(ji_window){0}), ARGUMENT, "ji_window")
REFUSES(a_window_of_rank_4, ji_avg_pool(g, x, WINDOW(.rank = 4)), ARGUMENT, "rank is 4")
REFUSES(an_empty_name, ji_output(g, "", x), ARGUMENT, "the name is empty")
REFUSES(a_bad_dtype, ji_cast(g, u, (ji_dtype)99), ARGUMENT, "99 is not a dtype")
REFUSES(a_bad_mode, ji_pad(g, x, 0, NULL, (ji_pad_mode)4, NULL), ARGUMENT, "not a padding mode")
REFUSES(a_real_size, ji_narrow(g, x, 0, 0, ji_size_real(g, 1)), ARGUMENT, "round it first")
REFUSES(a_dynamic_axis, ji_flip(g, x, JI_LIST(ji_dim(g, "n", 0, 1))), ARGUMENT, "plain integer")
REFUSES(c_arithmetic, ji_size_add(g, ji_dim(g, "n", 0, 9) + 1, 1), ARGUMENT, "C's operators")
REFUSES(a_call_as_a_tensor, ji_neg(g, ji_extern(g, "f", 1, &x)), ARGUMENT, "is not a tensor")
REFUSES(a_tensor_as_a_call, ji_extern_result(g, x, JI_F32, 0, NULL), ARGUMENT, "not a call")
REFUSES(updating_a_result, ji_update(g, ji_neg(g, u), x), ARGUMENT, "only an input")
REFUSES(updating_a_scalar, ji_update(g, ji_input_scalar(g, "s", JI_F32), x), ARGUMENT, "a scalar")
REFUSES(updating_twice, (ji_update(g, u, x), ji_update(g, u, i)), ARGUMENT, "already updated")
REFUSES(an_index_of_colons, ji_index(g, x, JI_VALUES(NULL)), ARGUMENT, "at least one")

REFUSES(a_broadcast, ji_add(g, x, ji_transpose(g, i, 0, 1)), SHAPE,
        "add(f32[2, 3], i64[3, 2]): sizes 3 and 2 do not broadcast")
REFUSES(an_axis, ji_softmax(g, x, -3), SHAPE, "softmax(f32[2, 3]): axis -3 is outside -2 to 1")
REFUSES(a_repeated_axis, ji_sum(g, x, JI_LIST(1, -1), true), SHAPE, "axis 1 is listed twice")
REFUSES(a_reshape, ji_reshape(g, x, JI_LIST(4)), SHAPE, "6 elements do not make the shape [4]")
REFUSES(rank_17, ji_unsqueeze(g, ji_reshape(g, x, JI_LIST(ONES, ONES, 2, 3)), 0), SHAPE, "16 axes")
REFUSES(a_huge_shape, ji_expand(g, x, JI_LIST(INT64_MAX, 2, 3)), SHAPE, "too many elements")
REFUSES(a_negative_k, ji_topk(g, x, -1, 0, true, NULL), SHAPE, "k is -1")
REFUSES(a_growing_update, ji_update(g, x, ji_unsqueeze(g, x, 0)), SHAPE, "does not broadcast")
REFUSES(an_empty_range, ji_dim(g, "n", 3, 2), SHAPE, "dim \"n\": no size lies in the range 3 to 2")
REFUSES(a_false_check, ji_check(g, 0, "never"), SHAPE, "never")
REFUSES(division_by_zero, ji_size_floor_div(g, 1, 0), SHAPE, "divided by zero")
REFUSES(wide_padding, ji_avg_pool(g, x, WINDOW(.rank = 1, .size = {3}, .padding = {2})), SHAPE,
        "half")
REFUSES(a_range_beyond_a_dtype, ji_random_int(g, ji_int(g, 1), 0, NULL, 0, 257, JI_U8), SHAPE,
        "fit u8")

REFUSES(float_bits, ji_bitwise_and(g, x, i), TYPE, "does not take f32")
REFUSES(a_float_condition, ji_where(g, x, x, x), TYPE, "must be bool")
REFUSES(float_indices, ji_gather(g, x, 0, x), TYPE, "an integer dtype")
REFUSES(an_integer_mean, ji_mean(g, i, 0, NULL, false), TYPE, "takes floats, not i64")
REFUSES(a_mixed_product, ji_linear(g, x, i, NULL), TYPE, "one dtype, not f32 and i64")
REFUSES(a_wider_bitcast, ji_bitcast(g, x, JI_I64), TYPE, "another width")
REFUSES(a_negative_power, ji_pow(g, i, ji_int(g, -1)), TYPE, "negative literal")

REFUSES(a_missing_comma, ji_input(g, "y", JI_F32, "a b"), ARGUMENT, "expected ',', at column 3")
REFUSES(a_last_comma, ji_input(g, "y", JI_F32, "a,"), ARGUMENT, "expected a size")
REFUSES(minus_one_in_a_shape, ji_input(g, "y", JI_F32, "-1"), ARGUMENT, "written as ?")
REFUSES(an_unknown_dimension, ji_size_parse(g, "2 * n"), ARGUMENT, "no dimension is named n")
REFUSES(an_unknown_function, ji_size_parse(g, "abs(1)"), ARGUMENT, "no function is named abs")
REFUSES(a_long_integer, ji_size_parse(g, "9223372036854775808"), ARGUMENT, "does not fit")

TEST(builders_keep_the_first_error) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "2");
    ji_value indices = x;
    ji_value parts[2] = {x, x};
    CHECK(!ji_squeeze(g, x, 5));
    CHECK(!ji_neg(g, x));
    CHECK(!ji_sort(g, NULL, 0, false, &indices) && !indices);
    CHECK(!ji_stack(g, 2, parts, 0));
    ji_split(g, x, 0, 2, NULL, parts);
    CHECK(!parts[0] && !parts[1]);
    CHECK_EQUAL(ji_size_add(g, 1, 2), 0);
    CHECK(!ji_graph_to_text(g));
    CHECK_ERROR(ji_graph_status(g), JI_ERROR_SHAPE, "squeeze(f32[2]): axis 5");
    ji_graph_free(g);
}

TEST(builders_take_a_null_graph) {
    ji_value parts[1] = {NULL};
    CHECK(!ji_input(NULL, "x", JI_F32, "n"));
    CHECK(!ji_stack(NULL, 1, parts, 0));
    CHECK(!ji_constant(NULL, NULL));
    CHECK(!ji_max_pool(NULL, NULL, WINDOW(.rank = 1), parts));
    CHECK_EQUAL(ji_size_parse(NULL, "1"), 0);
    ji_split(NULL, NULL, 0, 1, NULL, parts);
    CHECK_ERROR(ji_last_status(), JI_ERROR_ARGUMENT, "the graph is NULL");
}

/* ---- Sizes in text */

TEST(sizes_follow_python) {
    static const struct {
        const char *text;
        int64_t value;
    } cases[] = {
        {"1 + 2 * 3", 7},
        {"10 - 3 - 2", 5},
        {"-7 // 2", -4},
        {"7 % -3", -2},
        {"- -(2 + 1)", 3},
        {"12 // 2 * 3", 18},
        {"1 + 1 == 2", 1},
        {"2 > 3", 0},
        {"3 >= 3", 1},
        {"ceil(7 / 2)", 4},
        {"round(2.5)", 2},
        {"trunc(-1.5e0)", -1},
        {"floor(sqrt(real(17)) + .5)", 4},
        {"floor(pow(2, 10))", 1024},
        {"select(1 != 1, 5, min(4, max(2, 3)))", 3},
    };
    ji_graph *g = ji_graph_new();
    for (int32_t i = 0; i < JI_COUNT(cases); i++)
        if (ji_size_parse(g, cases[i].text) != cases[i].value)
            FAIL("%s is not %lld", cases[i].text, (long long)cases[i].value);
    ji_value x = ji_input(g, "x", JI_F32, " h ,2*h+1 ");
    ji_size h = ji_size_of(g, x, 0);
    CHECK_EQUAL(ji_size_of(g, x, 1), ji_size_add(g, ji_size_add(g, h, h), 1));
    CHECK_EQUAL(ji_size_parse(g, "(4 * h) // 2 - h"), h);
    CHECK_OK(ji_graph_status(g));
    ji_graph_free(g);
}

TEST(sizes_nest_only_so_deep) {
    static char text[100000];
    memset(text, '(', sizeof text - 1);
    ji_graph *g = ji_graph_new();
    ji_size_parse(g, text);
    CHECK_ERROR(ji_graph_status(g), JI_ERROR_ARGUMENT, "nest more than");
    ji_graph_free(g);
}
