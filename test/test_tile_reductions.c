/* The reducers, scans and sorts, against loops over elements. */
#include "tile_support.h"

#include "tensor/dtype.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef enum rule {
    SUM,
    PRODUCT,
    GREATEST,
    LEAST,
    DEVIATION,
    LOG_SUM
} rule;

static const ji_dtype dtypes[] = {JI_F32, JI_F64, JI_I64, JI_U64, JI_I32};

typedef struct fold {
    const char *name;
    rule rule;
    int32_t dtype_count; /* the first so many of `dtypes` */
    bool gives_position;
} fold;

static const fold reducers[] = {{"sum", SUM, 4, false},
                                {"prod", PRODUCT, 4, false},
                                {"amax", GREATEST, 5, false},
                                {"amin", LEAST, 5, false},
                                {"argmax", GREATEST, 5, true},
                                {"argmin", LEAST, 5, true},
                                {"deviation", DEVIATION, 2, false}};
static const fold scans[] = {{"cumsum", SUM, 4, false},
                             {"cumprod", PRODUCT, 4, false},
                             {"cummax", GREATEST, 5, false},
                             {"cummin", LEAST, 5, false},
                             {"logcumsumexp", LOG_SUM, 2, false}};

enum {
    MOST = 3 * JI_TILE
};

/* `lanes` series of `length` values, which are fed `chunk` at a time, as rows or as columns. */
typedef struct trial {
    ji_isa isa;
    const fold *fold;
    ji_dtype dtype;
    bool as_rows;
    int64_t lanes;
    int64_t chunk;
    int64_t length;
    long double values[MOST];
} trial;

static void draw(test_random *random, trial *t) {
    static const int64_t chunks[] = {1, 2, 3, 5, 8, 12, 13, 16, 17, 31, 33, 64, 67, 200, JI_TILE};
    t->dtype = dtypes[test_between(random, 0, t->fold->dtype_count - 1)];
    t->as_rows = test_chance(random, 0.5);
    t->chunk = chunks[test_between(random, 0, JI_COUNT(chunks) - 1)];
    t->lanes = test_between(random, 1, JI_TILE / t->chunk);
    t->length = test_between(random, 1, 3 * t->chunk);
    bool ordering = t->fold->rule == GREATEST || t->fold->rule == LEAST;
    double awkward = test_chance(random, 0.5) ? 0 : 1.0 / (double)t->length;
    long double centre = (long double)test_between(random, -1, 1) * 3000;
    void *cell = tile_before_guard(0, 8);
    for (int64_t i = 0; i < t->lanes * t->length; i++) {
        long double x = (long double)test_between(random, -999, 999);
        if (!ji_dtype_is_float(t->dtype))
            x = 2 * x + 1 + centre;
        else if (test_chance(random, awkward))
            x = (long double[]){NAN, INFINITY, -INFINITY}[test_bits(random) % 3];
        else
            x = t->fold->rule == PRODUCT ? 1 + x / 9999 : x / 99 + centre;
        tile_set(t->dtype, cell, 0, x);
        if (ordering && test_chance(random, awkward))
            tile_fill_awkward(random, t->dtype, cell, 1);
        bool tie = i > 0 && test_chance(random, 0.3);
        t->values[i] = tie ? t->values[i - 1] : tile_get(t->dtype, cell, 0);
    }
}

static ji_routine *step_of(const trial *t, const char *step) {
    return tile_find(t->isa, "%s_%s_%s", t->fold->name, step, ji_dtype_name(t->dtype));
}

static void *start(const trial *t) {
    void *state = tile_before_guard(1, t->lanes * JI_STATE_BYTES);
    ji_tile tile = tile_of(1, t->lanes);
    ((ji_start *)step_of(t, "start"))(&tile, state);
    return state;
}

static int64_t place_of(const trial *t, const ji_tile *tile, int64_t lane, int64_t along) {
    return t->as_rows ? lane * tile->cols + along : along * tile->cols + lane;
}

static void *cut(const trial *t, int64_t position, ji_tile *tile) {
    int64_t length = JI_MIN(t->chunk, t->length - position);
    *tile = t->as_rows ? tile_of(t->lanes, length) : tile_of(length, t->lanes);
    void *data = tile_before_guard(0, tile->count * ji_dtype_bytes(t->dtype));
    for (int64_t i = 0; i < tile->count; i++)
        tile_set(t->dtype, data, place_of(t, tile, i / length, i % length),
                 t->values[i / length * t->length + position + i % length]);
    return data;
}

static void reduce(const trial *t, long double *results) {
    void *state = start(t);
    ji_tile tile;
    for (int64_t position = 0; position < t->length; position += t->chunk) {
        void *data = cut(t, position, &tile);
        ((ji_fold *)step_of(t, t->as_rows ? "rows" : "cols"))(&tile, state, data, position);
    }
    ji_dtype dtype = t->fold->rule == DEVIATION ? JI_F64 : t->dtype;
    dtype = t->fold->gives_position ? JI_I64 : dtype;
    void *out = tile_before_guard(2, t->lanes * ji_dtype_bytes(dtype));
    tile = tile_of(1, t->lanes);
    ((ji_finish *)step_of(t, "finish"))(&tile, out, state);
    for (int64_t lane = 0; lane < t->lanes; lane++)
        results[lane] = tile_get(dtype, out, lane);
}

/* ---- The expected values. */

static bool beats(rule rule, long double x, long double best) {
    return !isnan(best) && (isnan(x) || (rule == GREATEST ? x > best : x < best));
}

static long double combine(const trial *t, long double a, long double b) {
    rule rule = t->fold->rule;
    if (rule == GREATEST || rule == LEAST)
        return beats(rule, b, a) ? b : a;
    if (rule == LOG_SUM)
        return logl(expl(a) + expl(b));
    if (ji_dtype_is_float(t->dtype))
        return rule == PRODUCT ? a * b : a + b;
    uint64_t x = (uint64_t)(__int128)a;
    uint64_t y = (uint64_t)(__int128)b;
    uint64_t bits = rule == PRODUCT ? x * y : x + y;
    return tile_get(t->dtype, &bits, 0);
}

static long double expected_of(const trial *t, const long double *series) {
    long double total = series[0];
    int64_t best = 0;
    for (int64_t i = 1; i < t->length; i++) {
        total = combine(t, total, series[i]);
        best = beats(t->fold->rule, series[i], series[best]) ? i : best;
    }
    if (t->fold->rule != DEVIATION)
        return t->fold->gives_position ? best : total;
    long double squares = 0;
    for (int64_t i = 0; i < t->length; i++)
        squares += (series[i] - total / t->length) * (series[i] - total / t->length);
    return squares;
}

static void check_value(const trial *t, long double actual, long double expected) {
    rule rule = t->fold->rule;
    long double error = t->dtype == JI_F32 && rule != DEVIATION ? FLT_EPSILON : DBL_EPSILON;
    error *= (rule == PRODUCT ? 1 : 100) * t->length * (fabsl(expected) + (rule != PRODUCT));
    error = rule == SUM ? error / t->length + error / 100 : rule == DEVIATION ? 100 * error : error;
    bool exact =
        !ji_dtype_is_float(t->dtype) || rule == GREATEST || rule == LEAST || isinf(expected);
    if (actual != expected && !tile_same(actual, expected) &&
        (exact || !(fabsl(actual - expected) <= error)))
        FAIL("%s over %s, %d lanes of %d in chunks of %d, gives %.20Lg, not %.20Lg", tile_name(),
             t->as_rows ? "rows" : "columns", (int)t->lanes, (int)t->length, (int)t->chunk, actual,
             expected);
}

TILE_TEST(tile_reducers) {
    test_random random = {1};
    for (int round = 0; round < 4000; round++) {
        trial t = {.isa = isa, .fold = &reducers[round % JI_COUNT(reducers)]};
        long double results[JI_TILE];
        draw(&random, &t);
        reduce(&t, results);
        for (int64_t lane = 0; lane < t.lanes; lane++)
            check_value(&t, results[lane], expected_of(&t, t.values + lane * t.length));

        /* A lane gives the same bits when it is alone. */
        int64_t lane = test_between(&random, 0, t.lanes - 1);
        long double alone;
        memmove(t.values, t.values + lane * t.length, t.length * sizeof *t.values);
        t.lanes = 1;
        reduce(&t, &alone);
        CHECK(tile_same(alone, results[lane]));
    }
}

TILE_TEST(tile_long_sum_does_not_drift) {
    float values[JI_TILE];
    for (int i = 0; i < JI_TILE; i++)
        values[i] = 0.1F;
    for (int as_rows = 0; as_rows < 2; as_rows++) {
        trial t = {.isa = isa, .fold = &reducers[0], .dtype = JI_F32, .lanes = 1};
        void *state = start(&t);
        ji_fold *add = (ji_fold *)step_of(&t, as_rows ? "rows" : "cols");
        ji_tile tile = as_rows ? tile_of(1, JI_TILE) : tile_of(JI_TILE, 1);
        for (int64_t position = 0; position < 1 << 22; position += JI_TILE)
            add(&tile, state, values, position);
        float sum;
        tile = tile_of(1, 1);
        ((ji_finish *)step_of(&t, "finish"))(&tile, &sum, state);
        CHECK(fabs(sum / 0x1p22 - 0.1F) < 1e-7);
    }
}

TILE_TEST(tile_dot_is_the_sum_of_the_products) {
    static const int64_t widths[] = {1, 3, 16, 32, 33, 64, 128, 192, JI_TILE - 1, JI_TILE};
    test_random random = {3};
    for (int32_t i = 0; i < JI_COUNT(widths); i++) {
        ji_tile tile = tile_of(JI_MIN(JI_TILE / widths[i], 4), widths[i]);
        float *a = tile_before_guard(4, tile.count * (int64_t)sizeof(float));
        float *b = tile_before_guard(5, tile.count * (int64_t)sizeof(float));
        float products[JI_TILE];
        for (int64_t at = 0; at < tile.count; at++) {
            a[at] = (float)test_between(&random, 0, 2000) / 7 - 140;
            b[at] = (float)test_between(&random, 0, 2000) / 3 - 330;
            products[at] = a[at] * b[at];
        }
        double sums[4] = {0};
        double dots[4] = {0};
        ((ji_fold *)tile_find(isa, "sum_rows_f32"))(&tile, sums, products, 0);
        ((ji_fold_products *)tile_find(isa, "dot_rows_f32"))(&tile, dots, a, b);
        for (int64_t row = 0; row < tile.rows; row++)
            CHECK(dots[row] == sums[row] && dots[row] != 0);
    }
}

TILE_TEST(tile_scans) {
    test_random random = {2};
    for (int round = 0; round < 600; round++) {
        trial t = {.isa = isa, .fold = &scans[round % JI_COUNT(scans)]};
        long double running[JI_TILE] = {0};
        draw(&random, &t);
        void *state = start(&t);
        for (int64_t position = 0; position < t.length; position += t.chunk) {
            ji_tile tile;
            void *data = cut(&t, position, &tile);
            ((ji_scan *)step_of(&t, t.as_rows ? "rows" : "cols"))(&tile, data, state, data);
            for (int64_t i = 0; i < tile.count; i++) {
                int64_t lane = i % t.lanes;
                int64_t along = i / t.lanes;
                long double x = t.values[lane * t.length + position + along];
                running[lane] = position + along ? combine(&t, running[lane], x) : x;
                check_value(&t, tile_get(t.dtype, data, place_of(&t, &tile, lane, along)),
                            running[lane]);
            }
        }
    }
}

/* ---- Sorting. */

typedef struct entry {
    long double key;
    int64_t direction;
    int64_t position;
} entry;

static int compare_entries(const void *first, const void *second) {
    const entry *a = first;
    const entry *b = second;
    int order = beats(GREATEST, a->key, b->key) - beats(GREATEST, b->key, a->key);
    return (int)(order ? order * a->direction : a->position - b->position);
}

TILE_TEST(tile_argsort) {
    static entry entries[3000];
    test_random random = {3};
    for (int round = 0; round < 600; round++) {
        ji_dtype dtype = dtypes[round % JI_COUNT(dtypes)];
        int64_t count = test_between(&random, 0, round % 7 ? 70 : JI_COUNT(entries));
        int64_t wanted = test_chance(&random, 0.5) ? count : test_between(&random, 0, count);
        int64_t descending = test_chance(&random, 0.5);
        void *keys = tile_before_guard(0, count * ji_dtype_bytes(dtype));
        int64_t *positions = tile_before_guard(1, wanted * 8);
        tile_fill_awkward(&random, dtype, keys, count);
        for (int64_t i = 0; i < count; i++) {
            if (round % 3 == 0) /* teeth, on which medians of three choose badly */
                tile_set(dtype, keys, i, i % (count / 4 + 1));
            entries[i] = (entry){tile_get(dtype, keys, i), descending ? -1 : 1, i};
        }
        qsort(entries, count, sizeof *entries, compare_entries);
        ((ji_sort_row *)tile_find(isa, "argsort_%s", ji_dtype_name(dtype)))(positions, keys, count,
                                                                            wanted, descending);
        for (int64_t i = 0; i < wanted; i++)
            CHECK_EQUAL(positions[i], entries[i].position);
    }
}
