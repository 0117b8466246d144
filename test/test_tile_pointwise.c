/* The exact pointwise routines and the casts, against scalar C. Data ends at unreadable pages. */
#include "tile_support.h"

#include "tensor/dtype.h"

#include <math.h>

static const int64_t counts[] = {1,  2,  3,  4,  5,  7,  8,  9,   15,  16,          17,
                                 31, 32, 33, 63, 64, 65, 97, 129, 255, JI_TILE - 1, JI_TILE};

typedef __int128 wide;

/* Sets element `at` of `out`, whose dtype is `result`, from operands of `dtype`. */
typedef void formula(ji_dtype result, void *out, int64_t at, ji_dtype dtype, long double a,
                     long double b);

static void check_routine(ji_routine *routine, int arity, ji_dtype result, ji_dtype dtype,
                          formula *expect) {
    test_random random = {7};
    int64_t size = ji_dtype_bytes(dtype);
    int64_t result_size = ji_dtype_bytes(result);
    for (int32_t round = 0; round < 2 * JI_COUNT(counts); round++) {
        int64_t count = counts[round / 2];
        void *a = tile_before_guard(0, count * size);
        void *b = tile_before_guard(1, count * size);
        void *out = tile_before_guard(2, count * result_size);
        void *expected = tile_before_guard(3, count * result_size);
        tile_fill_awkward(&random, dtype, a, count);
        tile_fill_awkward(&random, dtype, b, count);
        for (int64_t i = 0; i < count; i++)
            expect(result, expected, i, dtype, tile_get(dtype, a, i), tile_get(dtype, b, i));
        const void *first = round % 2 && size == result_size ? memcpy(out, a, count * size) : a;
        ji_tile tile = tile_of(1, count);
        if (arity == 1)
            ((ji_unary *)routine)(&tile, out, first);
        else
            ((ji_binary *)routine)(&tile, out, first, b);
        for (int64_t i = 0; i < count; i++) {
            if (!tile_same(tile_get(result, out, i), tile_get(result, expected, i)))
                FAIL("%s(%.20Lg, %.20Lg) at %d of %d is %.20Lg, not %.20Lg", tile_name(),
                     tile_get(dtype, a, i), tile_get(dtype, b, i), (int)i, (int)count,
                     tile_get(result, out, i), tile_get(result, expected, i));
        }
    }
}

/* ---- Formulas. One operation in double, rounded to float, is that operation in float. */

static double rounded(ji_dtype dtype, double x) {
    return dtype == JI_F32 ? (float)x : x;
}

static double floored_rest(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static wide floored_quotient(wide a, wide b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static uint64_t power(wide a, wide b) {
    if (b < 0)
        return a == 1 || a == -1 ? (uint64_t)(b % 2 ? a : 1) : 0;
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--)
        result *= result * (b >> bit & 1 ? (uint64_t)a : 1);
    return result;
}

/* clang-format off */
#define REALS(X)                                                                                   \
    X(neg, 1, -a) X(abs, 1, fabs(a)) X(sign, 1, (a > 0) - (a < 0)) X(relu, 1, a < 0 ? 0 : a)       \
    X(floor, 1, floor(a)) X(ceil, 1, ceil(a)) X(round, 1, nearbyint(a)) X(trunc, 1, trunc(a))      \
    X(reciprocal, 1, 1 / a) X(sqrt, 1, sqrt(a))                                                    \
    X(add, 2, a + b) X(sub, 2, a - b) X(mul, 2, (a) * (b)) X(div, 2, a / b)                        \
    X(trunc_div, 2, trunc(rounded(dtype, a / b)))                                                  \
    X(remainder, 2, floored_rest(a, b)) X(fmod, 2, fmod(a, b)) X(copysign, 2, copysign(a, b))      \
    X(nextafter, 2, dtype == JI_F32 ? nextafterf((float)a, (float)b) : nextafter(a, b))            \
    X(maximum, 2, isnan(a) || a > b ? a : b) X(minimum, 2, isnan(a) || a < b ? a : b)              \
    X(fmax, 2, isnan(b) || a > b ? a : b) X(fmin, 2, isnan(b) || a < b ? a : b)
#define CLASSES(X)                                                                                 \
    X(isnan, 1, isnan(a) != 0) X(isinf, 1, isinf(a) != 0) X(isfinite, 1, isfinite(a) != 0)         \
    X(signbit, 1, signbit(a) != 0)
#define COMPARISONS(X)                                                                             \
    X(eq, 2, x == y) X(ne, 2, x != y) X(lt, 2, x < y) X(le, 2, x <= y) X(gt, 2, x > y)             \
    X(ge, 2, x >= y)
#define INTEGERS(X)                                                                                \
    X(neg, 1, -a) X(abs, 1, a < 0 ? -a : a) X(sign, 1, (a > 0) - (a < 0))                          \
    X(relu, 1, a < 0 ? 0 : a) X(bitwise_not, 1, ~a)                                                \
    X(add, 2, a + b) X(sub, 2, a - b) X(mul, 2, (uint64_t)a * (uint64_t)b) X(pow, 2, power(a, b))  \
    X(trunc_div, 2, b ? a / b : 0) X(floor_div, 2, b ? floored_quotient(a, b) : 0)                 \
    X(fmod, 2, b ? a % b : 0) X(remainder, 2, b ? a - b * floored_quotient(a, b) : 0)              \
    X(maximum, 2, a > b ? a : b) X(minimum, 2, a < b ? a : b)                                      \
    X(bitwise_and, 2, (a) & (b)) X(bitwise_or, 2, a | b) X(bitwise_xor, 2, a ^ b)                  \
    X(shift_left, 2, b < 0 || b >= 8 * (wide)ji_dtype_bytes(dtype) ? 0 : (uint64_t)a << b)          \
    X(shift_right, 2, a >> (b < 0 || b > 64 ? 64 : b))
#define LOGIC(X)                                                                                   \
    X(logical_not, 1, !a) X(logical_and, 2, a && b) X(logical_or, 2, a || b)                       \
    X(logical_xor, 2, a != b)
/* clang-format on */

#define FORMULA(name, type, set, value)                                                            \
    static void name(ji_dtype result, void *out, int64_t at, ji_dtype dtype, long double x,        \
                     long double y) {                                                              \
        __attribute__((unused)) type a = (type)x;                                                  \
        __attribute__((unused)) type b = (type)y;                                                  \
        (void)dtype;                                                                               \
        set(result, out, at, value);                                                               \
    }
#define REAL(name, arity, value) FORMULA(real_##name, double, tile_set, value)
#define INTEGER(name, arity, value)                                                                \
    FORMULA(integer_##name, wide, tile_set_integer, (uint64_t)(value))

REALS(REAL)
CLASSES(REAL)
COMPARISONS(REAL)
INTEGERS(INTEGER)
LOGIC(INTEGER)

#define TRY(name, arity, result, expect)                                                           \
    check_routine(tile_find(isa, #name "_%s", ji_dtype_name(dtype)), arity, result, dtype, expect);
#define TRY_REAL(name, arity, value) TRY(name, arity, dtype, real_##name)
#define TRY_PREDICATE(name, arity, value) TRY(name, arity, JI_BOOL, real_##name)
#define TRY_INTEGER(name, arity, value) TRY(name, arity, dtype, integer_##name)

TILE_TEST(tile_float_arithmetic) {
    for (int i = 0; i < 2; i++) {
        ji_dtype dtype = i ? JI_F64 : JI_F32;
        REALS(TRY_REAL)
        CLASSES(TRY_PREDICATE)
        COMPARISONS(TRY_PREDICATE)
    }
}

/* ---- Steps */

static const char *const steps[] = {"add", "sub", "mul", "add_number", "sub_number", "mul_number"};

static float take_step(int32_t step, float value, const float *operand, int64_t at) {
    float other = operand[step < 3 ? at : 0];
    return step % 3 == 0 ? value + other : step % 3 == 1 ? value - other : value * other;
}

/* Of an operand that is a number, one element is readable. */
static float *awkward_floats(test_random *random, int slot, int64_t count) {
    float *values = tile_before_guard(slot, count * (int64_t)sizeof(float));
    tile_fill_awkward(random, JI_F32, values, count);
    return values;
}

/* `second` is -1 for a single step. */
static void check_steps(ji_isa isa, int32_t first, int32_t second, int64_t count) {
    test_random random = {(uint64_t)count};
    const float *a = awkward_floats(&random, 0, count);
    const float *b = awkward_floats(&random, 1, first < 3 ? count : 1);
    const float *c = awkward_floats(&random, 2, second < 3 ? count : 1);
    float *out = awkward_floats(&random, 3, count);
    ji_tile tile = tile_of(1, count);
    if (second < 0)
        ((ji_binary *)tile_find(isa, "%s_f32", steps[first]))(&tile, out, a, b);
    else
        ((ji_ternary *)tile_find(isa, "%s_%s_f32", steps[first], steps[second]))(&tile, out, a, b,
                                                                                 c);
    for (int64_t i = 0; i < count; i++) {
        float expected = take_step(first, a[i], b, i);
        if (!tile_same(out[i], second < 0 ? expected : take_step(second, expected, c, i)))
            FAIL("%s is wrong at %d of %d", tile_name(), (int)i, (int)count);
    }
}

TILE_TEST(tile_steps_round_as_their_ops_do) {
    for (int32_t first = 0; first < JI_COUNT(steps); first++) {
        for (int32_t second = -1; second < JI_COUNT(steps); second++) {
            for (int32_t i = 0; i < JI_COUNT(counts); i++)
                check_steps(isa, first, second, counts[i]);
        }
    }
}

TILE_TEST(tile_integer_arithmetic) {
    static const ji_dtype dtypes[] = {JI_I32, JI_I64, JI_U64};
    for (int32_t i = 0; i < JI_COUNT(dtypes); i++) {
        ji_dtype dtype = dtypes[i];
        INTEGERS(TRY_INTEGER)
        COMPARISONS(TRY_PREDICATE)
    }
    ji_dtype dtype = JI_BOOL;
    LOGIC(TRY_INTEGER)
}

/* Small operands take a quicker way, which must be exact up to its limit. */
TILE_TEST(tile_integer_division_next_to_multiples) {
    test_random random = {3};
    ji_binary *divide = (ji_binary *)tile_find(isa, "floor_div_i64");
    for (int bits = 40; bits < 62; bits++) {
        int64_t a[64];
        int64_t b[64];
        int64_t out[64];
        for (int i = 0; i < 64; i++) {
            b[i] = test_between(&random, 1, (int64_t)1 << (i % 40));
            a[i] = (((int64_t)1 << bits) - 1) / b[i] * b[i] - i % 2;
        }
        ji_tile tile = tile_of(1, 64);
        divide(&tile, out, a, b);
        for (int i = 0; i < 64; i++)
            CHECK_EQUAL(out[i], a[i] / b[i]);
    }
}

TILE_TEST(tile_float_floor_division) {
    static const double rows[][3] = {{2, 0.1, 19},         {-2, 0.1, -20},    {7.5, 2.5, 3},
                                     {-3, INFINITY, -1},   {3, INFINITY, 0},  {-0.0, 2, -0.0},
                                     {1, -0.0, -INFINITY}, {INFINITY, 2, NAN}};
    for (int32_t i = 0; i < 2 * JI_COUNT(rows); i++) {
        ji_dtype dtype = i % 2 ? JI_F64 : JI_F32;
        void *a = tile_before_guard(0, 8);
        void *b = tile_before_guard(1, 8);
        ji_tile tile = tile_of(1, 1);
        tile_set(dtype, a, 0, rows[i / 2][0]);
        tile_set(dtype, b, 0, rows[i / 2][1]);
        ((ji_binary *)tile_find(isa, "floor_div_%s", ji_dtype_name(dtype)))(&tile, a, a, b);
        CHECK(tile_same(tile_get(dtype, a, 0), rows[i / 2][2]));
    }
}

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

INTEGER(random_bits, 2, mix(mix(a) + ((uint64_t)b + 1) * 0x9e3779b97f4a7c15))

TILE_TEST(tile_random_bits) {
    CHECK(mix(0x9e3779b97f4a7c15) == 0xe220a8397b1dcdaf); /* SplitMix64's first output for seed 0 */
    check_routine(tile_find(isa, "random_bits_i64"), 2, JI_I64, JI_I64, integer_random_bits);
}

TILE_TEST(tile_where) {
    test_random random = {5};
    for (int32_t round = 0; round < 4 * JI_COUNT(counts); round++) {
        int64_t size = 1 << round % 4;
        int64_t count = counts[round / 4];
        uint8_t *condition = tile_before_guard(0, count);
        char *a = tile_before_guard(1, count * size);
        char *b = tile_before_guard(2, count * size);
        char *out = tile_before_guard(3, count * size);
        tile_fill_awkward(&random, JI_BOOL, condition, count);
        tile_fill_awkward(&random, JI_U8, a, count * size);
        tile_fill_awkward(&random, JI_U8, b, count * size);
        ji_tile tile = tile_of(1, count);
        ((ji_ternary *)tile_find(isa, "where_%d", (int)size * 8))(&tile, out, condition, a, b);
        for (int64_t i = 0; i < count; i++)
            CHECK(memcmp(out + i * size, (condition[i] ? a : b) + i * size, size) == 0);
    }
}

/* ---- Casts. */

static long double as_on_x86(ji_dtype result, long double a) {
    long double limit = result == JI_I32 ? 0x1p31L : 0x1p63L;
    if (result == JI_U64 && a >= limit)
        return a < 2 * limit ? a : 0;
    return fabsl(a) < limit ? a : -limit;
}

FORMULA(converted, double, tile_set,
        ji_dtype_is_float(dtype) && ji_dtype_is_integer(result) ? as_on_x86(result, x) : x)

static void check_cast(ji_isa isa, ji_dtype from, ji_dtype to) {
    check_routine(tile_find(isa, "cast_%s_%s", ji_dtype_name(from), ji_dtype_name(to)), 1, to, from,
                  converted);
}

TILE_TEST(tile_casts) {
    static const ji_dtype computed[] = {JI_BOOL, JI_I32, JI_I64, JI_U64, JI_F32, JI_F64};
    static const ji_dtype stored[][2] = {{JI_I8, JI_I32},  {JI_I16, JI_I32}, {JI_U8, JI_I32},
                                         {JI_U16, JI_I32}, {JI_U32, JI_I64}, {JI_F16, JI_F32},
                                         {JI_BF16, JI_F32}};
    for (int32_t from = 0; from < JI_COUNT(computed); from++) {
        for (int32_t to = 0; to < JI_COUNT(computed); to++) {
            if (from != to)
                check_cast(isa, computed[from], computed[to]);
        }
    }
    for (int32_t i = 0; i < JI_COUNT(stored); i++) {
        check_cast(isa, stored[i][0], stored[i][1]);
        check_cast(isa, stored[i][1], stored[i][0]);
    }
}

/* Every 16-bit float, and the floats at and either side of the tie above it. */
TILE_TEST(tile_casts_of_every_16_bit_float) {
    for (int i = 0; i < 2; i++) {
        ji_dtype dtype = i ? JI_BF16 : JI_F16;
        ji_unary *widen = (ji_unary *)tile_find(isa, "cast_%s_f32", ji_dtype_name(dtype));
        ji_unary *narrow = (ji_unary *)tile_find(isa, "cast_f32_%s", ji_dtype_name(dtype));
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t halves[4] = {(uint16_t)bits, (uint16_t)(bits + 1)};
            float x[4];
            ji_tile tile = tile_of(1, 4);
            widen(&tile, x, halves);
            CHECK(tile_same(x[0], tile_get(dtype, halves, 0)));
            x[1] = x[0] + (x[1] - x[0]) / 2;
            x[2] = nextafterf(x[1], 0);
            x[3] = nextafterf(x[1], x[1] * 2);
            narrow(&tile, halves, x);
            for (int k = 0; k < 4; k++)
                CHECK(tile_same(tile_get(dtype, halves, k),
                                ji_half_to_float(dtype, ji_float_to_half(dtype, x[k]))));
        }
    }
}

TEST(tile_registry_matches_whole_names) {
    ji_isa best;
    CHECK_OK(ji_isa_choose(JI_ISA_AUTO, &best));
    CHECK(best != JI_ISA_AUTO);
    CHECK(ji_routine_find(best, "add_f32 mul_f32", 7) == tile_find(best, "add_f32"));
    CHECK(!ji_routine_find(best, "add_f3", 6) && !ji_routine_find(best, "", 0));
    CHECK(!ji_routine_find(best, "a_name_that_is_longer_than_any_entry", 36));
    if (best != JI_ISA_AVX512)
        CHECK_ERROR(ji_isa_choose(JI_ISA_AVX512, &best), JI_ERROR_UNSUPPORTED, "avx512");
}
