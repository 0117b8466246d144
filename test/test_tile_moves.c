/* The routines that move tiles and handle indices, against loops over elements. */
#include "tile_support.h"

#include <math.h>

/* A strided tile in memory that is just large enough, with an unreadable page at one end. */
typedef struct layout {
    ji_tile tile;
    int64_t size;
    int64_t row_step;
    int64_t col_step;
    int64_t bytes;
    char *memory;
    char *origin;
} layout;

static ji_tile draw_tile(test_random *random) {
    static const int64_t lengths[] = {1, 1,  2,  3,  3,  4,  5,  7,      8,
                                      9, 15, 16, 17, 32, 33, 70, JI_TILE};
    int64_t cols = lengths[test_between(random, 0, JI_COUNT(lengths) - 1)];
    int64_t rows = lengths[test_between(random, 0, JI_COUNT(lengths) - 1)];
    return tile_of(JI_MIN(rows, JI_TILE / cols), cols);
}

static void place(test_random *random, layout *l) {
    int64_t down = (l->tile.rows - 1) * l->row_step * l->size;
    int64_t across = (l->tile.cols - 1) * l->col_step * l->size;
    l->bytes = JI_MAX(down, -down) + JI_MAX(across, -across) + l->size;
    l->memory = (test_chance(random, 0.5) ? tile_before_guard : tile_after_guard)(0, l->bytes);
    l->origin = l->memory - JI_MIN(down, 0) - JI_MIN(across, 0);
    for (int64_t i = 0; i < l->bytes; i++)
        l->memory[i] = (char)test_bits(random);
}

static layout draw_layout(test_random *random, bool writable) {
    ji_tile tile = draw_tile(random);
    int64_t rows = tile.rows;
    int64_t cols = tile.cols;
    const int64_t steps[][2] = {{cols, 1},
                                {cols + 1, 1},
                                {cols + 13, 1},
                                {1, rows},
                                {1, rows + 5},
                                {2 * cols, 2},
                                {2 * cols + 1, 2},
                                {-cols, -1},
                                {cols, -1},
                                {-cols, 1},
                                {1, -rows},
                                {-1, rows},
                                {3 * cols, 3},
                                {2, 2 * rows},
                                {0, 1},
                                {1, 0},
                                {0, 0},
                                {2, 0},
                                {0, 2},
                                {1, 1},
                                {-1, 0},
                                {2, 1}};
    int64_t kind = test_between(random, 0, writable ? 13 : JI_COUNT(steps) - 1);
    layout l = {.tile = tile, .row_step = steps[kind][0], .col_step = steps[kind][1]};
    l.size = test_chance(random, 0.5) ? 4 : 1 << test_between(random, 0, 3);
    if (rows == 1 && test_chance(random, 0.5))
        l.row_step = INT64_MAX;
    place(random, &l);
    return l;
}

static char *element(const layout *l, int64_t i) {
    return l->origin + (i / l->tile.cols * l->row_step + i % l->tile.cols * l->col_step) * l->size;
}

static ji_routine *sized(ji_isa isa, const char *name, const layout *l) {
    return tile_find(isa, "%s_%d", name, (int)l->size * 8);
}

static void *scratch_for(const layout *l) {
    return tile_before_guard(1, l->tile.count * l->size + JI_TILE_SLACK);
}

static void check_element(const layout *l, const char *tile, int64_t i, const void *expected) {
    static const uint64_t zero = 0;
    if (memcmp(tile + i * l->size, expected ? expected : &zero, l->size) != 0)
        FAIL("%s of %dx%d with steps %lld, %lld is wrong at %d", tile_name(), (int)l->tile.rows,
             (int)l->tile.cols, (long long)l->row_step, (long long)l->col_step, (int)i);
}

static bool is_dense(const layout *l) {
    for (int64_t i = 0; i < l->tile.count; i++) {
        if (element(l, i) != l->origin + i * l->size)
            return false;
    }
    return true;
}

TILE_TEST(tile_load_and_copy) {
    test_random random = {1};
    for (int round = 0; round < 20000; round++) {
        layout l = draw_layout(&random, false);
        bool copy = round % 2;
        char *scratch = scratch_for(&l);
        const char *tile = ((ji_load *)sized(isa, copy ? "copy" : "load", &l))(
            &l.tile, scratch, l.origin, l.row_step, l.col_step);
        CHECK(tile == (!copy && is_dense(&l) ? l.origin : scratch));
        for (int64_t i = 0; i < l.tile.count; i++)
            check_element(&l, tile, i, element(&l, i));
    }
}

TILE_TEST(tile_target_and_store) {
    test_random random = {2};
    for (int round = 0; round < 10000; round++) {
        layout l = draw_layout(&random, true);
        char *before = memcpy(tile_before_guard(2, l.bytes), l.memory, l.bytes);
        char *values = tile_before_guard(1, l.tile.count * l.size);
        void *target = ((ji_target *)sized(isa, "target", &l))(&l.tile, values, l.origin,
                                                               l.row_step, l.col_step);
        CHECK(target == (is_dense(&l) ? l.origin : values));
        tile_fill_awkward(&random, JI_U8, values, l.tile.count * l.size);
        ((ji_store_tile *)sized(isa, "store", &l))(&l.tile, l.origin, values, l.row_step,
                                                   l.col_step);
        for (int64_t i = 0; i < l.tile.count; i++) {
            check_element(&l, values, i, element(&l, i));
            memcpy(before + (element(&l, i) - l.memory), element(&l, i), l.size);
        }
        CHECK(memcmp(before, l.memory, l.bytes) == 0); /* the gaps are as they were */
    }
}

static int64_t draw_edge(test_random *random, int64_t length, int64_t far) {
    return test_chance(random, 0.4) ? far : test_between(random, -1, length + 1);
}

/* Only the part within the clip is in memory. */
TILE_TEST(tile_load_clipped_and_inside) {
    test_random random = {3};
    for (int round = 0; round < 10000; round++) {
        layout l = draw_layout(&random, false);
        ji_tile tile = l.tile;
        ji_clip clip;
        clip.row_begin = draw_edge(&random, tile.rows, INT64_MIN);
        clip.row_end = draw_edge(&random, tile.rows, INT64_MAX);
        clip.col_begin = draw_edge(&random, tile.cols, INT64_MIN);
        clip.col_end = draw_edge(&random, tile.cols, INT64_MAX);
        int64_t row = JI_MAX(clip.row_begin, 0);
        int64_t col = JI_MAX(clip.col_begin, 0);
        int64_t rows = JI_MIN(clip.row_end, tile.rows) - row;
        int64_t cols = JI_MIN(clip.col_end, tile.cols) - col;
        char *scratch = scratch_for(&l);
        l.tile = tile_of(JI_MAX(rows, 1), JI_MAX(cols, 1));
        place(&random, &l);
        int64_t offset = rows > 0 ? -row * l.row_step - col * l.col_step : 1 << 30;
        const char *loaded = ((ji_load_clipped *)sized(isa, "load_clipped", &l))(
            &tile, scratch, l.origin, offset, l.row_step, l.col_step, &clip);
        uint8_t *inside = tile_before_guard(2, tile.count);
        ((ji_inside *)tile_find(isa, "inside_bool"))(&tile, inside, &clip);
        for (int64_t i = 0, taken = 0; i < tile.count; i++) {
            int64_t r = i / tile.cols - row;
            int64_t c = i % tile.cols - col;
            CHECK_EQUAL(inside[i], r >= 0 && r < rows && c >= 0 && c < cols);
            check_element(&l, loaded, i, inside[i] ? element(&l, taken++) : NULL);
        }
    }
}

TILE_TEST(tile_fill_and_iota) {
    test_random random = {4};
    for (int round = 0; round < 1000; round++) {
        layout l = draw_layout(&random, false);
        uint64_t bits = test_bits(&random);
        char *filled = tile_before_guard(1, l.tile.count * l.size);
        ((ji_fill *)sized(isa, "fill", &l))(&l.tile, filled, bits);
        int64_t *ramp = tile_before_guard(2, l.tile.count * 8);
        int64_t start = (int64_t)bits / 2;
        ((ji_iota *)tile_find(isa, "iota_i64"))(&l.tile, ramp, start, l.row_step, l.col_step);
        for (int64_t i = 0; i < l.tile.count; i++) {
            check_element(&l, filled, i, &bits);
            CHECK_EQUAL(ramp[i], start + (element(&l, i) - l.origin) / l.size);
        }
    }
}

TILE_TEST(tile_gather_and_scatter) {
    test_random random = {5};
    for (int round = 0; round < 1000; round++) {
        layout l = draw_layout(&random, true);
        int64_t count = l.tile.count;
        int64_t scale = round % 3 ? 1 : -1;
        int64_t *indices = tile_before_guard(2, count * 8);
        uint8_t *mask = round % 2 ? tile_before_guard(3, count) : NULL;
        if (mask)
            tile_fill_awkward(&random, JI_BOOL, mask, count);
        for (int64_t i = 0; i < count; i++) {
            indices[i] = ((element(&l, count - 1 - i) - l.origin) / l.size - 5) * scale;
            indices[i] = !mask || mask[i] ? indices[i] : (int64_t)test_bits(&random);
        }
        char *out = tile_before_guard(1, count * l.size);
        ((ji_gather_elements *)sized(isa, "gather", &l))(&l.tile, out, l.origin, 5, indices, scale,
                                                         mask);
        for (int64_t i = 0; i < count; i++) {
            check_element(&l, out, i, !mask || mask[i] ? element(&l, count - 1 - i) : NULL);
            indices[i] = (element(&l, i / 2) - l.origin) / l.size;
        }
        ((ji_scatter_elements *)sized(isa, "scatter", &l))(&l.tile, l.origin, indices, out);
        for (int64_t i = 0; i < count; i++) /* the later of two writes stays */
            check_element(&l, out, JI_MIN(i | 1, count - 1), element(&l, i / 2));
    }
}

TILE_TEST(tile_gather_rows) {
    test_random random = {6};
    for (int round = 0; round < 3000; round++) {
        layout l = draw_layout(&random, false);
        int64_t cols = l.tile.cols;
        int64_t *indices = tile_before_guard(2, l.tile.rows * 8);
        for (int64_t row = 0; row < l.tile.rows; row++)
            indices[row] = test_between(&random, 0, l.tile.rows - 1);
        const char *tile = ((ji_gather_rows *)sized(isa, "gather_rows", &l))(
            &l.tile, scratch_for(&l), l.origin + l.size, -1, indices, l.row_step, l.col_step);
        for (int64_t i = 0; i < l.tile.count; i++)
            check_element(&l, tile, i, element(&l, indices[i / cols] * cols + i % cols));
    }
}

TILE_TEST(tile_scatters_combine) {
    static const ji_dtype dtypes[] = {JI_F32, JI_F64, JI_I32, JI_I64, JI_U64};
    static const char *const names[] = {"add", "mul", "max", "min"};
    static const double expected[][2] = {{16, 7}, {140, 12}, {7, 4}, {4, 3}};
    static const int64_t offsets[] = {0, 1, 0, 2};
    for (int32_t i = 0; i < 4 * JI_COUNT(dtypes); i++) {
        ji_dtype dtype = dtypes[i / 4];
        bool real = i / 4 < 2;
        void *base = tile_before_guard(0, 24);
        void *values = tile_before_guard(1, 32);
        for (int k = 0; k < 3; k++) {
            tile_set(dtype, base, k, 4);
            tile_set(dtype, values, k, (double[]){7, 3, 5}[k]);
        }
        tile_set(dtype, values, 3, real ? NAN : 1);
        ji_tile tile = tile_of(1, 4);
        ((ji_scatter_elements *)tile_find(isa, "scatter_%s_%s", names[i % 4],
                                          ji_dtype_name(dtype)))(&tile, base, offsets, values);
        CHECK_EQUAL(tile_get(dtype, base, 0), expected[i % 4][0]);
        CHECK_EQUAL(tile_get(dtype, base, 1), expected[i % 4][1]);
        CHECK(!real || isnan(tile_get(dtype, base, 2)));
    }
}

TILE_TEST(tile_check_index) {
    test_random random = {7};
    ji_check_index *check = (ji_check_index *)tile_find(isa, "check_index_i64");
    for (int round = 0; round < 3000; round++) {
        ji_tile tile = tile_of(1, test_between(&random, 1, 40));
        int64_t limit = test_between(&random, 0, 9);
        int64_t low = round % 2 ? -limit : 0;
        const int64_t bad[] = {limit, low - 1, INT64_MIN, INT64_MAX};
        int64_t *indices = tile_before_guard(0, tile.count * 8);
        int64_t expected[40];
        ji_fault first = {0};
        for (int64_t i = 0; i < tile.count; i++) {
            bool good = limit > 0 && test_chance(&random, 0.96);
            indices[i] = good ? test_between(&random, low, limit - 1) : bad[test_bits(&random) % 4];
            expected[i] = good ? (indices[i] + limit) % limit : 0;
            if (!good && !first.kind)
                first = (ji_fault){JI_FAULT_INDEX, indices[i], limit};
        }
        ji_fault fault = {0};
        check(&tile, indices, indices, limit, round % 2, &fault);
        CHECK(memcmp(indices, expected, tile.count * 8) == 0);
        CHECK(memcmp(&fault, &first, sizeof fault) == 0);
    }
}

TILE_TEST(tile_check_divisor) {
    for (int round = 0; round < 2 * 40 * 41; round++) {
        ji_dtype dtype = round % 2 ? JI_I64 : JI_I32;
        int bits = round % 2 ? 64 : 32;
        ji_tile tile = tile_of(1, round / 2 % 40 + 1);
        int64_t zero_at = round / 80;
        int64_t top_bit = round % 2 ? INT64_MIN : INT32_MIN;
        void *divisors = tile_before_guard(0, tile.count * bits / 8);
        for (int64_t i = 0; i < tile.count; i++)
            tile_set(dtype, divisors, i, i == zero_at ? 0 : top_bit);
        ji_fault fault = {0};
        ((ji_check_divisor *)tile_find(isa, "check_divisor_%d", bits))(&tile, divisors, divisors,
                                                                       &fault);
        CHECK_EQUAL(fault.kind, zero_at < tile.count ? JI_FAULT_DIVISOR : JI_FAULT_NONE);
        for (int64_t i = 0; i < tile.count; i++)
            CHECK_EQUAL(tile_get(dtype, divisors, i), i == zero_at ? 1 : top_bit);
    }
}
