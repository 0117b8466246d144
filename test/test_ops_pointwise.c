/* The op table's pointwise ops, casts, promotion and factories. */
#include "op_table.h"

/* ---- One row for each line of pointwise.def */

static ji_value apply(ji_graph *g, ji_op op, ji_value a, ji_value b) {
#define ARGUMENTS_1 g, a
#define ARGUMENTS_2 g, a, b
#define POINTWISE(OP, name, arity, ...)                                                            \
    case JI_OP_##OP:                                                                               \
        return ji_##name(ARGUMENTS_##arity);
    switch (op) {
#include "ir/pointwise.def"
    default:
        FAIL("%s is not pointwise", ji_ops[op].name);
    }
#undef POINTWISE
}

static uint32_t dtypes_of(ji_typing typing) {
    switch (typing) {
    case JI_TYPING_NUMBER:
    case JI_TYPING_ROUNDING:
    case JI_TYPING_DIVISION:
        return NUMBERS;
    case JI_TYPING_WIDE_FLOAT:
        return WIDE_FLOATS;
    case JI_TYPING_BITWISE:
        return ONLY(BOOL) | INTEGERS;
    case JI_TYPING_INTEGER:
        return INTEGERS;
    default:
        return ALL_DTYPES;
    }
}

static test_tolerance tolerance_of(ji_op op) {
    switch (op) {
    case JI_OP_DIV:
    case JI_OP_RECIPROCAL:
    case JI_OP_SQRT:
    case JI_OP_COPYSIGN:
        return TEST_EXACT;
    case JI_OP_MAXIMUM: /* PyTorch's own answer for a tie of zeros depends on the lane */
    case JI_OP_MINIMUM:
    case JI_OP_FMAX:
    case JI_OP_FMIN:
        return (test_tolerance){.either_zero = true};
    case JI_OP_SIGMOID: /* PyTorch gives zero once the exponential overflows f32 */
    case JI_OP_SILU:
        return (test_tolerance){.units = 4, .magnitude = 1e-30};
    case JI_OP_GELU: /* PyTorch's formulas for these cancel */
    case JI_OP_GELU_TANH:
    case JI_OP_LGAMMA:
    case JI_OP_DIGAMMA:
        return (test_tolerance){.units = 8, .magnitude = 1};
    case JI_OP_POW:
    case JI_OP_ERFC:
    case JI_OP_ERFINV:
        return (test_tolerance){.units = 8};
    default:
        return (test_tolerance){.units = ji_ops[op].typing == JI_TYPING_FLOAT ? 4 : 0};
    }
}

static void record_pointwise(op_case *c, ji_graph *g, ji_dtype dtype) {
    ji_op op = op_row_of(c)->op;
    test_values left = {.low = -4, .high = 4, .non_finite = 0.15, .extreme = 0.4};
    test_values right = left;
    right.no_zero = ji_ops[op].typing == JI_TYPING_DIVISION;
    if (ji_ops[op].typing == JI_TYPING_INTEGER)
        right.high = 70; /* shifts, past every width */
    if (ji_ops[op].typing == JI_TYPING_COMPARE)
        left.grid = right.grid = 1;
    ji_value a = IN("n", left);
    OUT(apply(g, op, a, ji_ops[op].arity == 2 ? IN("n", right) : NULL));
}

TEST_TABLE(pointwise_rows) {
    static op_row rows[JI_OP_COUNT];
    for (ji_op op = 0; op < JI_OP_COUNT; op++) {
        if (ji_ops[op].op_class != JI_CLASS_POINTWISE)
            continue;
        rows[op] = (op_row){.name = ji_ops[op].name,
                            .record = record_pointwise,
                            .dtypes = dtypes_of(ji_ops[op].typing),
                            .tolerance = tolerance_of(op),
                            .op = op};
        op_register(&rows[op]);
    }
}

ROW(math_far_from_zero, WIDE_FLOATS, RELATIVE(4)) {
    ji_value x = IN("n", RANGE(-80, 80));
    OUT(ji_exp(g, x));
    OUT(ji_tanh(g, x));
    OUT(ji_sin(g, IN("n", RANGE(-1e5, 1e5))));
    OUT(ji_log(g, IN("n", RANGE(0, 1e30))));
}

ROW(zero_divisor, INTEGERS, .refusal = JI_ERROR_ARITHMETIC) {
    ji_value divisors = ji_pad(g, IN("n", RANGE(1, 9)), JI_LIST(0, 1), JI_PAD_CONSTANT, NULL);
    ji_value x = IN("n + 1", PLAIN);
    OUT(ji_dtype_is_unsigned(dtype) ? ji_remainder(g, x, divisors) : ji_floor_div(g, x, divisors));
}

ROW(zero_divisor_unused, ONLY(I32), EXACT) {
    ji_value x = IN("n", PLAIN);
    ji_floor_div(g, x, ji_sub(g, x, x));
    OUT(ji_neg(g, x));
}

/* ---- Broadcasting and promotion */

ROW(broadcast, EACH_WIDTH, EXACT) {
    ji_value x = IN("m, n", COARSE);
    OUT(ji_add(g, x, IN("n", COARSE)));
    OUT(ji_mul(g, IN("m, 1", COARSE), x));
    OUT(ji_add(g, IN("", COARSE), x));
}

ROW(broadcast_both_ways, ONLY(F32) | ONLY(I16), EXACT) {
    OUT(ji_mul(g, IN("m, 1", PLAIN), IN("1, n", PLAIN)));
    OUT(ji_sub(g, IN("k, 1, n", PLAIN), IN("m, 1", PLAIN)));
    OUT(ji_add(g, IN("n, 1, 3", PLAIN), IN("n, m, 1", PLAIN)));
}

ROW(high_rank, ONLY(F32), .small = true) {
    OUT(ji_add(g, IN("2, 1, m, 1, 2, 1, 1, n", PLAIN), IN("2, 1, 3, 1, 1, k, 1", PLAIN)));
}

/* PyTorch promotes the wider unsigned types only with floats. */
ROW(promotion, ONLY(BOOL) | ONLY(U8) | SIGNED | FLOATS, EXACT) {
    static const ji_dtype others[] = {JI_BOOL, JI_U8, JI_I8, JI_I32, JI_F16, JI_BF16, JI_F64};
    ji_value x = IN("n", SPECIAL);
    for (int32_t i = 0; i < JI_COUNT(others); i++)
        OUT(ji_mul(g, x, op_input(c, others[i], "n", SPECIAL)));
}

ROW(promotion_of_unsigned, ONLY(U16) | ONLY(U32) | ONLY(U64), EXACT) {
    OUT(ji_add(g, IN("n", SPECIAL), op_input(c, JI_F32, "n", PLAIN)));
}

ROW(promotion_with_rank_0, ONLY(BOOL) | ONLY(U8) | ONLY(I32) | ONLY(F16) | ONLY(F32), EXACT) {
    ji_value x = IN("n", COARSE);
    OUT(ji_add(g, x, op_input(c, JI_I64, "", RANGE(0, 9))));
    OUT(ji_mul(g, op_input(c, JI_F64, "", COARSE), x));
}

ROW(literals, ALL_DTYPES, EXACT) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_add(g, x, ji_int(g, 3)));
    OUT(ji_mul(g, ji_real(g, 0.1), x));
    OUT(ji_mul(g, x, ji_bool(g, true)));
}

ROW(literals_compared, FLOATS, EXACT) {
    ji_value x = IN("n", ((test_values){.low = -0.3, .high = 0.3, .grid = 0.1}));
    OUT(ji_eq(g, x, ji_real(g, 0.1)));
    OUT(ji_lt(g, ji_real(g, -0.2), x));
    OUT(ji_maximum(g, x, ji_real(g, 0.1)));
}

ROW(literals_not_finite, FLOATS, EXACT) {
    ji_value x = IN("n", HOLED);
    OUT(ji_add(g, x, ji_real(g, -INFINITY)));
    OUT(ji_mul(g, x, ji_real(g, NAN)));
    OUT(ji_copysign(g, x, ji_real(g, -0.0)));
}

ROW(identities_of_the_reals, ONLY(F32) | ONLY(F64), EXACT) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_add(g, x, ji_real(g, 0)));
    OUT(ji_sub(g, ji_real(g, 0), x));
    OUT(ji_mul(g, x, ji_real(g, 0)));
    OUT(ji_sub(g, x, x));
    OUT(ji_div(g, x, x));
    OUT(ji_eq(g, x, x));
    OUT(ji_sqrt(g, ji_mul(g, x, x)));
    OUT(ji_add(g, ji_mul(g, x, x), x)); /* rounded twice, not fused */
}

ROW(literal_divisors, SIGNED | ONLY(F32), EXACT) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_floor_div(g, x, ji_int(g, 4)));
    OUT(ji_remainder(g, x, ji_int(g, -4)));
    OUT(ji_trunc_div(g, x, ji_int(g, -1)));
}

ROW(literal_exponents, FLOATS, RELATIVE(8)) {
    static const double exponents[] = {0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7};
    ji_value x = IN("n", PLAIN);
    for (int32_t i = 0; i < JI_COUNT(exponents); i++)
        OUT(ji_pow(g, x, ji_real(g, exponents[i])));
    OUT(ji_pow(g, ji_int(g, 2), x));
}

ROW(literal_integer_exponents, INTEGERS, EXACT) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_pow(g, x, ji_int(g, 2)));
    OUT(ji_pow(g, x, ji_int(g, 5)));
}

ROW(narrow_integers_wrap_between_ops, ONLY(U8) | ONLY(I8) | ONLY(I16) | ONLY(U16), EXACT) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_cast(g, ji_add(g, x, x), JI_I32));
    OUT(ji_lt(g, ji_neg(g, x), ji_int(g, 9)));
    OUT(ji_floor_div(g, ji_mul(g, x, x), ji_int(g, 3)));
    OUT(ji_shift_right(g, ji_bitwise_not(g, x), ji_int(g, 1)));
}

ROW(scalar_inputs, ONLY(U8) | ONLY(I32) | ONLY(BF16) | ONLY(F32), EXACT) {
    ji_value x = IN("n", PLAIN);
    OUT(ji_mul(g, x, op_scalar(c, JI_F64, HOLED)));
    OUT(ji_add(g, op_scalar(c, JI_I64, RANGE(0, 9)), x));
    OUT(ji_where(g, op_scalar(c, JI_BOOL, PLAIN), x, ji_int(g, 2)));
}

/* ---- Casts */

/* A float that does not fit an integer type has no defined cast. */
ROW(cast, ALL_DTYPES, EXACT) {
    ji_value any = IN("n", SPECIAL);
    ji_value either_sign = IN("n", RANGE(-127, 127));
    ji_value positive = IN("n", RANGE(0, 255));
    for (ji_dtype to = JI_BOOL; to <= JI_F64; to++) {
        bool risky = ji_dtype_is_float(dtype) && ji_dtype_is_integer(to);
        OUT(ji_cast(g, !risky ? any : ji_dtype_is_unsigned(to) ? positive : either_sign, to));
    }
}

ROW(cast_large_floats, WIDE_FLOATS, EXACT) {
    OUT(ji_cast(g, IN("n", RANGE(-2e9, 2e9)), JI_I32));
    OUT(ji_cast(g, IN("n", RANGE(0, 4e9)), JI_U32));
    OUT(ji_cast(g, IN("n", RANGE(-9e18, 9e18)), JI_I64));
    OUT(ji_cast(g, IN("n", RANGE(0, 18e18)), JI_U64));
}

ROW(cast_and_back, WIDE_FLOATS, EXACT) {
    static const ji_dtype stops[] = {JI_F16, JI_BF16, JI_F32, JI_I32, JI_BOOL};
    ji_value x = IN("n", RANGE(-7e4, 7e4));
    for (int32_t i = 0; i < JI_COUNT(stops); i++)
        OUT(ji_sub(g, ji_cast(g, ji_cast(g, x, stops[i]), dtype), x));
}

/* No NaNs come in: nothing promises to keep their payloads. */
ROW(bitcast, NUMBERS, EXACT) {
    ji_value x = IN("n", ((test_values){.low = -99, .high = 99, .extreme = 0.5}));
    for (ji_dtype to = JI_I8; to <= JI_F64; to++)
        if (ji_dtype_bytes(to) == ji_dtype_bytes(dtype))
            OUT(ji_bitcast(g, x, to));
}

/* ---- Choosing */

ROW(where, ALL_DTYPES, EXACT) {
    OUT(ji_where(g, op_input(c, JI_BOOL, "n", PLAIN), IN("n", SPECIAL), IN("n", SPECIAL)));
}

ROW(where_broadcast, EACH_WIDTH, EXACT) {
    ji_value condition = op_input(c, JI_BOOL, "m, 1", PLAIN);
    OUT(ji_where(g, condition, IN("n", PLAIN), op_input(c, JI_I16, "m, n", PLAIN)));
    OUT(ji_where(g, condition, ji_real(g, 0.1), IN("n", PLAIN)));
    OUT(ji_where(g, condition, ji_int(g, 1), ji_real(g, -INFINITY)));
}

ROW(clamp, NUMBERS, EITHER_ZERO) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_clamp(g, x, ji_int(g, 1), ji_int(g, 3)));
    OUT(ji_clamp(g, x, IN("n", HOLED), IN("n", HOLED)));
}

ROW(clamp_one_side, ONLY(I32) | ONLY(F16) | ONLY(F32), EITHER_ZERO) {
    ji_value x = IN("n", SPECIAL);
    OUT(ji_clamp(g, x, ji_real(g, -0.3), NULL));
    OUT(ji_clamp(g, x, NULL, IN("", PLAIN)));
    OUT(ji_clamp(g, x, ji_int(g, 3), ji_int(g, -3)));
}

ROW(leaky_relu, FLOATS, RELATIVE(1)) {
    OUT(ji_leaky_relu(g, IN("n", SPECIAL), 0.01));
    OUT(ji_leaky_relu(g, IN("n", PLAIN), -2));
}

ROW(elu, FLOATS, RELATIVE(4)) {
    OUT(ji_elu(g, IN("n", SPECIAL), 1.5));
}

ROW(softplus, FLOATS, RELATIVE(8)) {
    OUT(ji_softplus(g, IN("n", SPECIAL), 1, 20));
    OUT(ji_softplus(g, IN("n", PLAIN), 2, 3));
}

/* ---- Making tensors */

ROW(full, ALL_DTYPES, EXACT) {
    OUT(ji_full(g, JI_LIST(SIZE("m"), SIZE("n")), ji_real(g, 2.7), dtype));
    OUT(ji_full(g, JI_LIST(SIZE("n")), IN("", SPECIAL), JI_ANY_DTYPE));
}

ROW(full_of_literals, ONLY(F32), EXACT) {
    OUT(ji_full(g, JI_LIST(SIZE("n")), ji_real(g, -0.0), JI_ANY_DTYPE));
    OUT(ji_full(g, JI_LIST(SIZE("n")), ji_int(g, INT64_MIN), JI_ANY_DTYPE));
    OUT(ji_full(g, 0, NULL, ji_bool(g, true), JI_ANY_DTYPE));
}

ROW(arange, NUMBERS, EXACT) {
    OUT(ji_arange(g, 0, SIZE("n"), 1, dtype));
    OUT(ji_arange(g, SIZE("n + m"), SIZE("m"), -3, dtype));
}

ROW(arange_real, FLOATS, EXACT) {
    OUT(ji_arange(g, ji_size_real(g, -0.5), SIZE("n / 3"), ji_size_real(g, 0.3), dtype));
    OUT(ji_arange(g, 0, SIZE("m"), ji_size_real(g, 0.5), JI_ANY_DTYPE));
}

ROW(random_uniform, FLOATS, EXACT) {
    OUT(ji_random_uniform(g, op_scalar(c, JI_I64, SPECIAL), JI_LIST(SIZE("m"), SIZE("n")), dtype));
}

/* The cosine's argument is rounded, which matters near its zeros. */
ROW(random_normal, FLOATS, NEAR(8, 4)) {
    OUT(ji_random_normal(g, ji_int(g, 7), JI_LIST(SIZE("n"), SIZE("k")), dtype));
}

ROW(random_int, INTEGERS, EXACT) {
    ji_value seed = op_input(c, JI_I32, "", SPECIAL);
    OUT(ji_random_int(g, seed, JI_LIST(SIZE("n")), 2, SIZE("min(m, 100) + 3"), dtype));
}
