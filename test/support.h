/* What tests share: seeded tensors, comparing them, and holding a program to the reference. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include "test.h"

#define TEST_WINDOW(...) (&(ji_window){.struct_size = sizeof(ji_window), __VA_ARGS__})

/* ---- Seeded numbers. Start with any state. */

typedef struct test_random {
    uint64_t state;
} test_random;

uint64_t test_bits(test_random *random);
int64_t test_between(test_random *random, int64_t low, int64_t high); /* inclusive */
bool test_chance(test_random *random, double probability);

/* ---- Tensors. Free them with ji_tensor_free. Making one never fails without ending the test. */

typedef enum test_layout {
    TEST_CONTIGUOUS,
    TEST_TRANSPOSED, /* the axes lie in memory in a shuffled order */
    TEST_STEPPED,    /* every second element along the last axis */
    TEST_PADDED,     /* dense rows with gaps between them, starting off alignment */
    TEST_REVERSED,   /* some strides are negative */
    TEST_BROADCAST,  /* one stride is zero. It comes last because it cannot be written to. */
    TEST_LAYOUT_COUNT
} test_layout;

/* Integers keep to their dtype's part of the range. Bools ignore it. */
typedef struct test_values {
    double low;
    double high;
    double grid;       /* if not 0, floats are multiples of it */
    double non_finite; /* the share of floats that are NaN, infinite or a zero of either sign */
    double extreme;    /* the share of values that are awkward for their dtype, such as limits */
    bool no_zero;      /* integers only */
} test_values;

/* The bytes between the elements are all ones, which is NaN for floats. */
ji_tensor *test_tensor_with(test_random *random, ji_dtype dtype, int32_t rank, const int64_t *shape,
                            test_layout layout, test_values values);

/* Contiguous, with values in [-1, 1], or [-9, 9] for integers. */
ji_tensor *test_tensor(uint64_t seed, ji_dtype dtype, int32_t rank, const int64_t *shape);

/* Contiguous: test_tensor_of(JI_F32, JI_LIST(1, 2), TEST_REALS(0.5, NAN)). */
#define TEST_REALS(...) JI_LIST_OF(double, __VA_ARGS__)
ji_tensor *test_tensor_of(ji_dtype dtype, int32_t rank, const int64_t *shape, int32_t count,
                          const double *values);

ji_tensor *test_tensor_copy(const ji_tensor *tensor);       /* with the same strides */
void test_free_tensors(int32_t count, ji_tensor **tensors); /* and sets each to NULL */

/* An element by its row-major position, whatever the strides. */
double test_get(const ji_tensor *tensor, int64_t position);
void test_set(ji_tensor *tensor, int64_t position, double value);

/* A contiguous tensor with sentinels either side, which are checked when it is freed. */
ji_tensor *test_guarded_tensor(ji_dtype dtype, int32_t rank, const int64_t *shape);

/* ---- Comparing
 * Dtypes, shapes, integers and infinities must be equal, and NaN equals NaN. A float may be off by
 *     units * epsilon * (|expected| + magnitude) + absolute,
 * where epsilon is its dtype's. A 16-bit float is computed in f32, so gets at most 2 of its own
 * units. Zeros must have the same sign, unless `magnitude`, `absolute` or `either_zero` is set. */

typedef struct test_tolerance {
    double units;
    double magnitude; /* of the terms that may cancel */
    double absolute;
    bool either_zero;
} test_tolerance;

#define TEST_EXACT ((test_tolerance){0})
#define TEST_CLOSE ((test_tolerance){.units = 64, .magnitude = 1})

double test_epsilon(ji_dtype dtype);

/* NULL, or a description of the first difference that lasts until the next call. */
const char *test_difference(const ji_tensor *actual, const ji_tensor *expected,
                            test_tolerance tolerance);

#define CHECK_TENSOR(actual, expected, tolerance)                                                  \
    do {                                                                                           \
        const char *difference_ = test_difference(actual, expected, tolerance);                    \
        if (difference_)                                                                           \
            FAIL("%s: %s", #actual, difference_);                                                  \
    } while (0)

/* ---- Against the reference
 * These end the test unless both give the same status, outputs and updated inputs. They work on
 * copies of the inputs, and return that status. */

typedef struct test_trial {
    const ji_graph *graph; /* what the reference evaluates */
    ji_tensor *const *inputs;
    test_tolerance tolerance;
    const test_tolerance *tolerances; /* if not NULL: one for each output, then each update */
} test_trial;

/* Runs a program twice: into guarded outputs, and into its own. */
ji_status test_check_program(ji_program *program, const test_trial *trial);

/* Evaluates with the reference another graph that should mean the same. */
ji_status test_check_graph(const ji_graph *other, const test_trial *trial);

/* Checks the saved form of the trial's graph and, if it is typed, its decomposition. */
void test_check_stages(const test_trial *trial);

/* Compiles with the process's settings, and runs. The run must succeed. */
void test_compile_and_check(ji_graph *graph, ji_tensor *const *inputs, test_tolerance tolerance);

/* Says what is being tried. The latest note is printed if one of the checks above fails, with the
 * graph and the inputs' layouts, or if the process crashes. */
void test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
