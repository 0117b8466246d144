/* The accuracy of the math routines. `make ulp` measures it more densely. */
#include "tile_accuracy.h"
#include "tile_support.h"

#include <float.h>
#include <math.h>

/* clang-format off */
static const float specials[] = {
    0, 0x1p-149F, 0x1p-130F, FLT_MIN, 1e-20F, 0x1p-24F, 0.5F, 0x1.fffffep-1F, 1, 0x1.000002p0F,
    (float)M_PI_2, 2, 3, (float)M_PI, 4, 6, 10, 20, 87, 87.5F, 88.2F, 88.5F, 88.8F, 89.3F, 89.5F,
    100, 103.9F, 104.5F, 127.5F, 128, 149, 150, 151, 252.898209F, 0x1p17F, 0x1.000002p17F,
    0x1.000002p23F, 0x1p24F, 0x1p30F, 1e19F, 1e25F, FLT_MAX, INFINITY, NAN};
/* clang-format on */

enum {
    SPECIALS = 2 * JI_COUNT(specials)
};

static float special(int64_t i) {
    return i % 2 ? -specials[i / 2] : specials[i / 2];
}

TILE_TEST(tile_math_is_within_its_bounds) {
    for (int32_t f = 0; f < math_function_count; f++) {
        const math_function *function = &math_functions[f];
        math_error worst[JI_ISA_AVX512 + 1] = {0};
        math_sweep(function, isa, isa, 12345, 32771, worst);
        for (int64_t j = 0; j < (function->binary ? SPECIALS : 1); j++) {
            float a[SPECIALS];
            float b[SPECIALS];
            for (int64_t i = 0; i < SPECIALS; i++) {
                a[i] = special(i);
                b[i] = special(j);
            }
            math_measure(function, isa, isa, SPECIALS, a, b, worst);
        }
        if (worst[isa].units > function->bound)
            FAIL("%s(%.9g, %.9g) is off by %.2f units", function->name, worst[isa].a, worst[isa].b,
                 worst[isa].units);
    }
}

/* Alone, an element goes through the tail and chooses its own branches. */
TILE_TEST(tile_math_ignores_neighbours_and_place) {
    test_random random = {1};
    const int64_t count = 203;
    float *a = tile_before_guard(0, count * 4);
    float *b = tile_before_guard(1, count * 4);
    float *together = tile_before_guard(2, count * 4);
    for (int32_t f = 0; f < math_function_count; f++) {
        const math_function *function = &math_functions[f];
        ji_routine *routine = tile_find(isa, "%s_f32", function->name);
        tile_fill_awkward(&random, JI_F32, a, count);
        tile_fill_awkward(&random, JI_F32, b, count);
        math_run(function, routine, count, together, a, b);
        for (int64_t i = 0; i < count; i++) {
            float alone;
            math_run(function, routine, 1, &alone, a + i, b + i);
            if (!tile_same(alone, together[i]))
                FAIL("%s(%a) is %a alone, else %a", tile_name(), a[i], alone, together[i]);
        }
    }
}

static long double apply(ji_isa isa, const char *name, ji_dtype dtype, double a) {
    double *cell = tile_before_guard(0, sizeof(double));
    ji_tile tile = tile_of(1, 1);
    tile_set(dtype, cell, 0, a);
    ((ji_unary *)tile_find(isa, "%s_%s", name, ji_dtype_name(dtype)))(&tile, cell, cell);
    return tile_get(dtype, cell, 0);
}

TILE_TEST(tile_math_hits_exact_values) {
    static const struct {
        const char *name;
        double a;
        double expected;
    } rows[] = {{"exp", 0, 1},
                {"exp2", 10, 1024},
                {"exp2", -149, 0x1p-149},
                {"log", 1, 0},
                {"log2", 0x1p-140, -140},
                {"log10", 1000, 3},
                {"cos", 0, 1},
                {"sin", M_PI_2, 1},
                {"cos", M_PI, -1},
                {"cosh", 0, 1},
                {"tanh", 20, 1},
                {"erf", -7, -1},
                {"erfc", 0, 1},
                {"sigmoid", 0, 0.5},
                {"sigmoid", 40, 1},
                {"sigmoid", -1e4, 0},
                {"silu", -1e4, -0.0},
                {"gelu", 100, 100},
                {"gelu", -100, -0.0},
                {"gelu_tanh", 1e4, 1e4},
                {"gelu_tanh", -1e4, -0.0},
                {"erfinv", -0.0, -0.0},
                {"erfinv", -1, -INFINITY},
                {"erfinv", 1.5, NAN},
                {"lgamma", 2, 0},
                {"lgamma", -3, INFINITY},
                {"digamma", 0, -INFINITY},
                {"digamma", -2, NAN},
                {"digamma", -INFINITY, NAN}};
    for (int32_t i = 0; i < 2 * JI_COUNT(rows); i++) {
        long double actual = apply(isa, rows[i / 2].name, i % 2 ? JI_F64 : JI_F32, rows[i / 2].a);
        if (!tile_same(actual, rows[i / 2].expected))
            FAIL("%s(%g) is %La", tile_name(), rows[i / 2].a, actual);
    }
}

/* Above 1, acos(cos(x)) and sqrt(1 - sin(x)^2) would be NaN. */
TILE_TEST(tile_sine_and_cosine_stay_within_one) {
    for (int quarter = 0; quarter < 40; quarter++) {
        ji_unary *routine = (ji_unary *)tile_find(isa, quarter % 2 ? "sin_f32" : "cos_f32");
        for (int part = -8; part < 8; part++) {
            float x[JI_TILE];
            ji_tile tile = tile_of(1, JI_TILE);
            for (int i = 0; i < JI_TILE; i++)
                x[i] = (float)(quarter * M_PI_2 + (part * JI_TILE + i) * 0x1p-23);
            routine(&tile, x, x);
            for (int i = 0; i < JI_TILE; i++)
                CHECK(fabsf(x[i]) <= 1);
        }
    }
}

static void check_close(long double actual, long double expected, double a) {
    if (!tile_same(actual, expected) && !(fabsl(actual - expected) <= 1e-14 * fabsl(expected)))
        FAIL("%s(%.17g) gives %.17Lg, not %.17Lg", tile_name(), a, actual, expected);
}

TILE_TEST(tile_math_in_double_follows_libm) {
    for (int32_t f = 0; f < math_function_count; f++) {
        const math_function *function = &math_functions[f];
        ji_routine *routine = tile_find(isa, "%s_f64", function->name);
        const double a[] = {-2.25, -0.3, 0.7, 1.5, 11};
        const double b[] = {3, -2, 0.4, -1.1, 2.5};
        double out[JI_COUNT(a)];
        math_run(function, routine, JI_COUNT(a), out, a, b);
        for (int32_t i = 0; i < JI_COUNT(a); i++)
            check_close(out[i],
                        function->unary ? function->unary(a[i]) : function->binary(a[i], b[i]),
                        a[i]);
    }
}

TILE_TEST(tile_erfinv_and_digamma_meet_their_identities) {
    for (int i = 1; i < 400; i++) {
        double x = i < 200 ? pow(0.9, 0.03 * i * i) : 1 - pow(0.84, i - 199);
        long double y = apply(isa, "erfinv", JI_F64, x);
        long double residue = x < 0.5 ? erfl(y) - x : (1 - x) - erfcl(y);
        check_close(y, y - residue / (M_2_SQRTPI * expl(-y * y)), x);
    }
    const double euler = 0.5772156649015329;
    check_close(apply(isa, "digamma", JI_F64, 1), -euler, 1);
    check_close(apply(isa, "digamma", JI_F64, 0.25), -euler - M_PI_2 - 3 * M_LN2, 0.25);
    check_close(apply(isa, "digamma", JI_F64, -0.25), 4 - euler + M_PI_2 - 3 * M_LN2, -0.25);
    check_close(apply(isa, "digamma", JI_F64, 1e9), log(1e9) - 0.5e-9, 1e9);
    check_close(apply(isa, "lgamma", JI_F64, 0.5), log(M_PI) / 2, 0.5);
}
