/* What the tests of the tile routines share. */
#ifndef TEST_TILE_SUPPORT_H
#define TEST_TILE_SUPPORT_H

#include "backend_cpu/routines.h"
#include "base/host.h"
#include "support.h"

/* A test for each instruction set, which is skipped on a CPU without it. */
#define TILE_TEST(name)                                                                            \
    static void test_##name(ji_isa isa);                                                           \
    static void run_##name(const void *row) {                                                      \
        test_##name(tile_require(row));                                                            \
    }                                                                                              \
    TEST_TABLE(name) {                                                                             \
        tile_register(#name, run_##name);                                                          \
    }                                                                                              \
    static void test_##name(ji_isa isa)

void tile_register(const char *name, void (*run)(const void *row));
ji_isa tile_require(const void *row);

/* Fails the test if there is no such routine. tile_name gives the last one's name, for messages. */
ji_routine *tile_find(ji_isa isa, const char *format, ...) JI_PRINTF(2);
const char *tile_name(void);

ji_tile tile_of(int64_t rows, int64_t cols);

/* Memory that ends at an unreadable page, or with tile_after_guard begins at one. It holds
 * TILE_FILLER, and lasts until its slot, which is below 8, is used again. */
enum {
    TILE_FILLER = 0xa5
};
void *tile_before_guard(int slot, int64_t bytes);
void *tile_after_guard(int slot, int64_t bytes);

/* Elements as long double, which holds every dtype's values exactly. Integers wrap when set. */
long double tile_get(ji_dtype dtype, const void *data, int64_t at);
void tile_set(ji_dtype dtype, void *data, int64_t at, long double value);
void tile_set_integer(ji_dtype dtype, void *data, int64_t at, uint64_t bits);

/* Limits, zeros, small numbers and arbitrary bits. */
void tile_fill_awkward(test_random *random, ji_dtype dtype, void *data, int64_t count);

/* NaN is the same as NaN, and the two zeros differ. */
bool tile_same(long double a, long double b);

#endif
