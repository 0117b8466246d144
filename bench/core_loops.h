/* The hand-written loops that jitind is measured against, built for each instruction set. */
#ifndef BENCH_CORE_LOOPS_H
#define BENCH_CORE_LOOPS_H

#include <stdbool.h>
#include <stdint.h>

/* Each computes silu(...) * b into out[rows, cols]. */
typedef enum bench_pattern {
    BENCH_DENSE,      /* a[rows, cols] and b[rows, cols] */
    BENCH_PER_ROW,    /* a[rows, 3] and b[rows, 1] */
    BENCH_PER_COLUMN, /* a[rows, 3] and b[3] */
    BENCH_TRANSPOSED, /* the transpose of a[cols, rows] */
    BENCH_ELEMENTS,   /* a[indices[rows, cols]], from a vector */
    BENCH_EMBEDDING,  /* a[indices[rows]], from a table of rows */
    BENCH_PATTERN_COUNT
} bench_pattern;

/* `rows` is a multiple of 16, and so is `cols` unless it is 3. The loops therefore have no tails,
 * and they do not check indices. */
typedef struct bench_operands {
    float *out;
    const float *a;
    const float *b;
    const int64_t *indices;
    int64_t rows;
    int64_t cols;
    bool prefetch;
} bench_operands;

typedef struct bench_loops {
    const char *isa;
    void (*swiglu[BENCH_PATTERN_COUNT])(bench_operands operands);
    float (*multiply_add)(int64_t count); /* that many, in registers, as fast as a core can */
} bench_loops;

extern const bench_loops bench_loops_baseline;
extern const bench_loops bench_loops_avx2;
extern const bench_loops bench_loops_avx512;

#endif
