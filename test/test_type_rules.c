/* Promotion, inferred shapes, and what the type rules require of each run. */
#include "ir/graph.h"
#include "test.h"

#include <stdio.h>

static ji_value input(ji_graph *g, ji_dtype dtype, const char *shape) {
    char name[16];
    snprintf(name, sizeof name, "x%d", g->inputs.count);
    return ji_input(g, name, dtype, shape);
}

static void check_type(ji_graph *g, ji_value v, const char *expected, int line) {
    if (!v)
        test_fail(__FILE__, line, "%s", ji_last_error());
    char actual[256];
    snprintf(actual, sizeof actual, "%s%s%s", v->weak ? "weak " : "", ji_dtype_name(v->dtype),
             ji_shape_text(&g->exprs, v->rank, v->shape));
    if (strcmp(actual, expected) != 0)
        test_fail(__FILE__, line, "the type is %s, not %s", actual, expected);
}

#define CHECK_TYPE(value, expected) check_type(g, value, expected, __LINE__)

/* ---- Promotion */

TEST(promotion_of_tensors) {
    /* From torch.promote_types 2.10, and from NumPy where PyTorch refuses. */
    static const char *const table[] = {
        "bool i8   i16  i32  i64  u8   u16  u32  u64  f16  bf16 f32  f64 ",
        "i8   i8   i16  i32  i64  i16  i32  i64  f64  f16  bf16 f32  f64 ",
        "i16  i16  i16  i32  i64  i16  i32  i64  f64  f16  bf16 f32  f64 ",
        "i32  i32  i32  i32  i64  i32  i32  i64  f64  f16  bf16 f32  f64 ",
        "i64  i64  i64  i64  i64  i64  i64  i64  f64  f16  bf16 f32  f64 ",
        "u8   i16  i16  i32  i64  u8   u16  u32  u64  f16  bf16 f32  f64 ",
        "u16  i32  i32  i32  i64  u16  u16  u32  u64  f16  bf16 f32  f64 ",
        "u32  i64  i64  i64  i64  u32  u32  u32  u64  f16  bf16 f32  f64 ",
        "u64  f64  f64  f64  f64  u64  u64  u64  u64  f16  bf16 f32  f64 ",
        "f16  f16  f16  f16  f16  f16  f16  f16  f16  f16  f32  f32  f64 ",
        "bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32  bf16 f32  f64 ",
        "f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f64 ",
        "f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64 ",
    };
    ji_graph *g = ji_graph_new();
    for (ji_dtype a = JI_BOOL; a <= JI_F64; a++) {
        for (ji_dtype b = JI_BOOL; b <= JI_F64; b++) {
            const char *cell = table[a - JI_BOOL] + (size_t)5 * (b - JI_BOOL);
            ji_dtype expected = ji_dtype_named(cell, strcspn(cell, " "));
            CHECK_EQUAL(ji_value_dtype(ji_add(g, input(g, a, "2"), input(g, b, "2"))), expected);
            CHECK_EQUAL(ji_value_dtype(ji_add(g, input(g, a, ""), input(g, b, ""))), expected);
        }
    }
    ji_graph_free(g);
}

TEST(promotion_by_tiers) {
    ji_graph *g = ji_graph_new();
    ji_value bytes = input(g, JI_U8, "2");
    ji_value halves = input(g, JI_F16, "2");
    ji_value flags = input(g, JI_BOOL, "2");
    CHECK_TYPE(ji_add(g, bytes, input(g, JI_I64, "")), "u8[2]");
    CHECK_TYPE(ji_add(g, bytes, input(g, JI_F64, "")), "f64[2]");
    CHECK_TYPE(ji_add(g, halves, input(g, JI_F64, "")), "f16[2]");
    CHECK_TYPE(ji_add(g, flags, input(g, JI_I8, "")), "i8[2]");
    CHECK_TYPE(ji_add(g, bytes, ji_int(g, 300)), "u8[2]");
    CHECK_TYPE(ji_add(g, bytes, ji_real(g, 1)), "f32[2]");
    CHECK_TYPE(ji_add(g, flags, ji_int(g, 1)), "i64[2]");
    CHECK_TYPE(ji_add(g, input(g, JI_I64, ""), ji_real(g, 1)), "f32[]");
    CHECK_TYPE(ji_mul(g, halves, ji_input_scalar(g, "s", JI_F64)), "f16[2]");
    CHECK_TYPE(ji_where(g, flags, ji_int(g, 1), ji_real(g, 2)), "f32[2]");
    CHECK_TYPE(ji_clamp(g, bytes, ji_real(g, 0.5), NULL), "f32[2]");
    CHECK_EQUAL(ji_operand_dtype(ji_lt(g, bytes, ji_int(g, 300))), JI_U8);
    CHECK_EQUAL(ji_operand_dtype(ji_div(g, bytes, ji_int(g, 300))), JI_F32);
    CHECK_EQUAL(ji_operand_dtype(ji_logical_and(g, halves, bytes)), JI_BOOL);
    ji_graph_free(g);
}

TEST(promotion_keeps_numbers_weak) {
    ji_graph *g = ji_graph_new();
    ji_value root = ji_sqrt(g, ji_from_size(g, ji_dim(g, "n", 0, 9)));
    CHECK_TYPE(root, "weak f64[]");
    CHECK_TYPE(ji_neg(g, ji_input_scalar(g, "s", JI_I8)), "weak i64[]");
    CHECK_TYPE(ji_div(g, input(g, JI_BF16, "2"), root), "bf16[2]");
    CHECK_TYPE(ji_cast(g, root, JI_F64), "f64[]");
    CHECK_TYPE(ji_full(g, JI_LIST(2), root, JI_ANY_DTYPE), "f32[2]");
    ji_graph_free(g);
}

/* ---- Shapes */

TEST(shapes_stay_simple) {
    ji_graph *g = ji_graph_new();
    ji_value x = input(g, JI_F32, "b, t, 12");
    ji_size b = ji_size_of(g, x, 0);
    CHECK_TYPE(ji_reshape(g, x, JI_LIST(b, -1, 3, 4)), "f32[b, t, 3, 4]");
    CHECK_TYPE(ji_flatten(g, x, 0, 1), "f32[b * t, 12]");
    CHECK_TYPE(ji_slice(g, x, 1, INT64_MIN, JI_END, 1), "f32[b, t, 12]");
    CHECK_TYPE(ji_slice(g, x, 2, -5, JI_END, 2), "f32[b, t, 3]");
    CHECK_TYPE(ji_concat(g, JI_VALUES(x, x), 1), "f32[b, 2 * t, 12]");
    CHECK_TYPE(ji_matmul(g, x, ji_transpose(g, x, 1, 2)), "f32[b, t, t]");
    CHECK_TYPE(ji_add(g, x, input(g, JI_F32, "?")), "f32[b, t, 12]");
    CHECK_TYPE(input(g, JI_I8, "?, 2"), "i8[x2.shape[0], 2]");
    ji_value i = input(g, JI_I64, "5");
    CHECK_TYPE(ji_index(g, x, JI_VALUES(NULL, i, i)), "f32[b, 5]");
    CHECK_TYPE(ji_index(g, x, JI_VALUES(i, NULL, i)), "f32[5, t]");
    ji_graph_free(g);
}

TEST(shapes_of_a_long_chain_do_not_nest) {
    ji_graph *g = ji_graph_new();
    ji_value a = input(g, JI_F32, "?");
    ji_value b = input(g, JI_F32, "?");
    ji_value first = ji_add(g, a, b);
    ji_value v = first;
    for (int i = 0; i < 2 * JI_MAX_EXPR_DEPTH; i++)
        v = ji_add(g, ji_mul(g, a, v), b);
    CHECK_OK(ji_graph_status(g));
    CHECK_EQUAL(v->shape[0], first->shape[0]);
    CHECK(g->requirements.count < 8);
    ji_graph_free(g);
}

TEST(shapes_wait_for_untyped_inputs) {
    ji_graph *g = ji_graph_new();
    ji_value x = input(g, JI_F32, NULL);
    ji_value parts[2];
    ji_split(g, ji_softmax(g, x, 7), -1, 2, NULL, parts);
    ji_size count = ji_item(g, input(g, JI_ANY_DTYPE, ""), 0, 5);
    ji_update(g, x, ji_topk(g, parts[1], count, 0, true, NULL));
    CHECK_OK(ji_graph_status(g));
    CHECK_EQUAL(ji_value_rank(parts[1]), -1);
    CHECK_EQUAL(ji_value_dtype(parts[1]), JI_ANY_DTYPE);
    CHECK_TYPE(ji_arange(g, 0, count, 1, JI_ANY_DTYPE), "i64[x1.item]");
    ji_graph_free(g);
}

/* ---- Requirements */

static ji_expr the_size(void *context, JI_UNUSED ji_expr symbol) {
    return *(const int64_t *)context;
}

/* The message of the first requirement that fails when the graph's one dimension has a size. */
static const char *unmet(ji_graph *g, int64_t size) {
    ji_rewriter sizes = {.from = &g->exprs, .to = &g->exprs, .replace = the_size, .context = &size};
    CHECK_OK(ji_graph_status(g));
    for (int32_t i = 0; i < g->requirements.count; i++)
        if (!ji_expr_rewrite(&sizes, g->requirements.items[i].condition))
            return g->requirements.items[i].message;
    return NULL;
}

/* With x as f32[n], the call is accepted for one size and refused for another. */
#define REQUIRES(name, call, accepted, refused, part)                                              \
    TEST(requirement_##name) {                                                                     \
        ji_graph *g = ji_graph_new();                                                              \
        ji_value x = input(g, JI_F32, "n");                                                        \
        JI_UNUSED ji_size n = ji_size_of(g, x, 0);                                                 \
        call;                                                                                      \
        CHECK(!unmet(g, accepted));                                                                \
        CHECK_CONTAINS(unmet(g, refused), part);                                                   \
        ji_graph_free(g);                                                                          \
    }

REQUIRES(broadcast, ji_add(g, x, input(g, JI_F32, "3")), 1, 2, "add(f32[n], f32[3]): sizes n and 3")
REQUIRES(expand, ji_expand(g, x, JI_LIST(4)), 1, 0, "[n] does not broadcast to [4]")
REQUIRES(reshape, ji_reshape(g, x, JI_LIST(-1, 3)), 6, 7, "do not settle the -1")
REQUIRES(squeeze, ji_squeeze(g, x, 0), 1, 2, "must have size 1")
REQUIRES(narrow, ji_narrow(g, x, 0, 2, 3), 5, 4, "leave axis 0")
REQUIRES(narrow_from_the_end, ji_narrow(g, x, 0, -3, 1), 3, 2, "leave axis 0")
REQUIRES(select, ji_select(g, x, 0, -2), 2, 1, "index -2 is outside axis 0")
REQUIRES(slice_scatter, ji_slice_scatter(g, x, input(g, JI_F32, "3"), 0, 1, 2), 6, 5, "leave axis")
REQUIRES(unfold, ji_unfold(g, x, 0, 3, 1, 2), 5, 4, "spans 5")
REQUIRES(as_strided, ji_as_strided(g, x, JI_LIST(2, 3), (ji_size[]){4, 1}, 1), 8, 7, "element 7")
REQUIRES(reflect, ji_pad(g, x, JI_LIST(0, 2), JI_PAD_REFLECT, NULL), 3, 2, "too short for reflect")
REQUIRES(replicate, ji_pad(g, x, JI_LIST(9, 0), JI_PAD_REPLICATE, NULL), 1, 0, "too short")
REQUIRES(circular, ji_pad(g, x, JI_LIST(-1, 2), JI_PAD_CIRCULAR, NULL), 3, 2, "too short")
REQUIRES(crop, ji_pad(g, x, JI_LIST(-2, 5), JI_PAD_CONSTANT, NULL), 2, 1, "too short")
REQUIRES(index, ji_index_select(g, x, 0, input(g, JI_I32, "2")), 1, 0, "axis 0 is empty")
REQUIRES(scatter, ji_scatter(g, x, 0, input(g, JI_I64, "3"), x, JI_COMBINE_ADD), 3, 2, "the source")
REQUIRES(argmax, ji_argmax(g, x, 0, false), 1, 0, "no extreme")
REQUIRES(topk, ji_topk(g, x, 3, 0, true, NULL), 3, 2, "k is 3")
REQUIRES(matmul, ji_matmul(g, x, input(g, JI_F32, "4, 2")), 4, 1, "inner sizes must be equal")
REQUIRES(split, ji_split(g, x, 0, 2, NULL, (ji_value[2]){0}), 4, 3, "not a multiple")
REQUIRES(arange, ji_arange(g, 2, n, 1, JI_I64), 2, 1, "do not lead from 2 to n")
REQUIRES(division, ji_size_mod(g, 7, n), 1, 0, "divided by zero")
REQUIRES(negative_size, ji_full(g, JI_LIST(ji_size_sub(g, n, 2)), ji_int(g, 0), JI_I8), 2, 1,
         "at least 0")
REQUIRES(count, ji_repeat(g, x, JI_LIST(n, 1)), 1 << 20, 1 << 30, "too many elements")
REQUIRES(item, ji_item(g, ji_cast(g, x, JI_I32), 0, 1), 1, 2, "one element")
