/* The simplifier, against plain arithmetic on random expressions, and the forms that fusion needs.
 */
#include "ir/expr.h"
#include "support.h"

enum {
    SIZES = 3,
    LOOPS = 3,
    SYMBOLS = SIZES + LOOPS,
    POINTS = 12,
    EXPRESSIONS = 60
};

/* An expression, with what it should come to at each point. */
typedef struct sample {
    ji_expr e;
    int64_t values[POINTS];
} sample;

typedef struct fuzzer {
    ji_arena arena;
    ji_exprs x;
    test_random random;
    sample samples[SYMBOLS + EXPRESSIONS];
    int32_t count;
    int32_t point;
} fuzzer;

static ji_expr size_symbol(ji_exprs *x, int32_t number, int64_t low, int64_t high) {
    return ji_expr_symbol(x, (ji_symbol){.kind = JI_SYMBOL_SIZE, .axis = number}, low, high);
}

static int64_t floored(int64_t a, int64_t b) {
    int64_t quotient = a / b;
    return quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

static sample constant(int64_t value) {
    sample s = {.e = value};
    for (int32_t point = 0; point < POINTS; point++)
        s.values[point] = value;
    return s;
}

static sample pick(fuzzer *f) {
    if (test_chance(&f->random, 0.3))
        return constant(test_between(&f->random, -3, 12));
    bool is_symbol = test_chance(&f->random, 0.4);
    return f->samples[test_between(&f->random, 0, (is_symbol ? SYMBOLS : f->count) - 1)];
}

/* Sizes are at least 1 at every point, since the rules may assume that loops are not empty. */
static void add_symbols(fuzzer *f) {
    for (int32_t i = 0; i < SIZES; i++) {
        sample *size = &f->samples[f->count++];
        size->e = size_symbol(&f->x, i, i % 2, i ? 9 : INT32_MAX);
        for (int32_t point = 0; point < POINTS; point++)
            size->values[point] = test_between(&f->random, 1, 9);
    }
    for (int32_t i = 0; i < LOOPS; i++) {
        bool is_static = test_chance(&f->random, 0.5);
        sample extent = is_static ? constant(test_between(&f->random, 2, 12)) : f->samples[i];
        sample *loop = &f->samples[f->count++];
        loop->e = ji_expr_loop(&f->x, extent.e);
        for (int32_t point = 0; point < POINTS; point++) {
            int64_t last = extent.values[point] - 1;
            loop->values[point] = point < 2 ? point * last : test_between(&f->random, 0, last);
        }
    }
}

static int64_t expected(int64_t op, int64_t a, int64_t b, int64_t c) {
    int64_t quotient = floored(a, b ? b : 1);
    int64_t results[] = {a + b,
                         a - b,
                         a * b,
                         a * b + c,
                         quotient,
                         a - quotient * b,
                         JI_MIN(a, b),
                         JI_MAX(a, b),
                         a <= b,
                         a == b,
                         a ? b : c,
                         -floored(-a, b ? b : 1),
                         quotient * b * c + (a - quotient * b) * c};
    return results[op];
}

static ji_expr built(ji_exprs *x, int64_t op, ji_expr a, ji_expr b, ji_expr c) {
    static ji_expr (*const binary[])(ji_exprs *, ji_expr, ji_expr) = {
        ji_expr_add, ji_expr_sub, ji_expr_mul, NULL, ji_expr_floor_div, ji_expr_mod, ji_expr_min,
        ji_expr_max, ji_expr_le,  ji_expr_eq,  NULL, ji_expr_ceil_div};
    if (op == 3)
        return ji_expr_add(x, ji_expr_mul(x, a, b), c);
    if (op == 10)
        return ji_expr_select(x, a, b, c);
    if (op < JI_COUNT(binary))
        return binary[op](x, a, b);
    ji_expr digits[] = {ji_expr_floor_div(x, a, b), ji_expr_mod(x, a, b)};
    return ji_expr_offset(x, 2, digits, (ji_expr[]){ji_expr_mul(x, b, c), c});
}

static ji_expr value_at_point(void *context, ji_expr symbol) {
    const fuzzer *f = context;
    const sample *s = f->samples;
    while (s->e != symbol)
        s++;
    return s->values[f->point];
}

static void check_sample(fuzzer *f, const sample *s) {
    for (f->point = 0; f->point < POINTS; f->point++) {
        ji_rewriter evaluator = {&f->x, &f->x, value_at_point, f, false, {0}};
        int64_t value = s->values[f->point];
        if (ji_expr_rewrite(&evaluator, s->e) != value || value < ji_expr_low(&f->x, s->e) ||
            value > ji_expr_high(&f->x, s->e))
            FAIL("%s should be %lld", ji_expr_text(&f->x, s->e), (long long)value);
    }
}

static void fuzz(void *context) {
    fuzzer *f = context;
    add_symbols(f);
    while (f->count < JI_COUNT(f->samples)) {
        int64_t op = test_between(&f->random, 0, 12);
        sample operands[] = {pick(f), pick(f), pick(f)};
        bool divides = op == 4 || op == 5 || op >= 11;
        bool is_usable = true;
        sample s;
        for (int32_t point = 0; point < POINTS; point++) {
            int64_t b = operands[1].values[point];
            s.values[point] = expected(op, operands[0].values[point], b, operands[2].values[point]);
            is_usable &= (b || !divides) && s.values[point] < 5000 && s.values[point] > -5000;
        }
        if (!is_usable)
            continue;
        s.e = built(&f->x, op, operands[0].e, operands[1].e, operands[2].e);
        check_sample(f, &s);
        f->samples[f->count++] = s;
    }
}

TEST(expr_simplifying_keeps_values_and_bounds) {
    for (uint64_t seed = 0; seed < 1500; seed++) {
        fuzzer f = {.random = {seed}};
        f.x.arena = &f.arena;
        CHECK_OK(ji_try(&f.arena, fuzz, &f));
        ji_arena_free(&f.arena);
    }
}

static void check_forms(void *context) {
    ji_exprs *x = context;
    ji_expr h = ji_expr_sub(x, size_symbol(x, 0, 2, INT32_MAX), 2);
    ji_expr w = ji_expr_sub(x, size_symbol(x, 1, 2, INT32_MAX), 2);
    ji_expr i = ji_expr_loop(x, h);
    ji_expr j = ji_expr_loop(x, w);
    ji_expr flat = ji_expr_add(x, ji_expr_mul(x, i, w), j);
    CHECK(ji_expr_floor_div(x, flat, w) == i);
    CHECK(ji_expr_mod(x, flat, w) == j);
    CHECK(ji_expr_lt(x, flat, ji_expr_mul(x, h, w)) == 1);
    CHECK(ji_expr_exact_div(x, ji_expr_product(x, JI_LIST(h, w, 6)), ji_expr_mul(x, w, 2)) ==
          ji_expr_mul(x, h, 3));

    ji_expr k = ji_expr_loop(x, ji_expr_product(x, JI_LIST(h, w, 5)));
    ji_expr digits[] = {ji_expr_floor_div(x, k, ji_expr_mul(x, w, 5)),
                        ji_expr_mod(x, ji_expr_floor_div(x, k, 5), w), ji_expr_mod(x, k, 5)};
    CHECK(ji_expr_offset(x, 3, digits, (ji_expr[]){ji_expr_mul(x, w, 5), 5, 1}) == k);

    ji_expr size = ji_expr_broadcast(x, h, w);
    CHECK(ji_expr_broadcast(x, ji_expr_broadcast(x, size, h), w) == size);
}

TEST(expr_reshapes_cancel_for_symbolic_sizes) {
    ji_arena arena = {0};
    CHECK_OK(ji_try(&arena, check_forms, &(ji_exprs){.arena = &arena}));
    ji_arena_free(&arena);
}

/* A clamped index has only a numeric bound, which is nearly the greatest constant. */
static void divide_clamped_index(void *context) {
    ji_exprs *x = context;
    ji_expr n = size_symbol(x, 0, 9, -JI_EXPR_LOWEST - 1);
    ji_expr clamped = ji_expr_max(x, ji_expr_loop(x, n), 1);
    ji_expr shorter = ji_expr_sub(x, n, 8);
    CHECK_EQUAL(ji_expr_node_of(x, ji_expr_mod(x, clamped, shorter))->kind, JI_EXPR_MOD);
    CHECK_EQUAL(ji_expr_node_of(x, ji_expr_floor_div(x, clamped, shorter))->kind,
                JI_EXPR_FLOOR_DIV);
}

TEST(expr_bounds_of_unbounded_sizes_do_not_overflow) {
    ji_arena arena = {0};
    CHECK_OK(ji_try(&arena, divide_clamped_index, &(ji_exprs){.arena = &arena}));
    ji_arena_free(&arena);
}
