/* The error of the f32 math routines, in units in the last place, against libm in double. */
#ifndef TEST_TILE_ACCURACY_H
#define TEST_TILE_ACCURACY_H

#include "backend_cpu/routines.h"

typedef struct math_function {
    const char *name;
    double bound; /* on the error */
    double (*unary)(double);
    double (*binary)(double, double);

    /* For a < 0 the error counts in last places of `floor(a)` where that is above the result. */
    double (*floor)(double a);
} math_function;

extern const math_function math_functions[];
extern const int32_t math_function_count;

typedef struct math_error {
    double units; /* infinite for a wrong NaN, infinity or sign of zero */
    float a;
    float b;
} math_error;

void math_run(const math_function *function, ji_routine *routine, int64_t count, void *out,
              const void *a, const void *b);

/* The operands that a bit pattern stands for. A second is drawn from the first. */
void math_draw(const math_function *function, uint32_t bits, float *a, float *b);

/* Raises `worst` to the error of these results. */
void math_judge(const math_function *function, int64_t count, const float *a, const float *b,
                const float *actual, math_error *worst);

/* Tries the bit patterns first, first + stride, ... below 2^32 on the instruction sets up to
 * `best`, and raises worst[isa]. */
void math_sweep(const math_function *function, ji_isa least, ji_isa best, uint32_t first,
                uint32_t stride, math_error *worst);

/* The same for up to JI_TILE given operands. */
void math_measure(const math_function *function, ji_isa least, ji_isa best, int64_t count,
                  const float *a, const float *b, math_error *worst);

#endif
