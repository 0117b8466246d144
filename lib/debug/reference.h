/* What the files of the reference interpreter share.
 *
 * The interpreter takes only its type rules from the compiler. Values come straight from PyTorch's
 * definitions, one element at a time: it is meant to be checked by eye, not to be fast. */
#ifndef JI_REFERENCE_H
#define JI_REFERENCE_H

#include "ir/graph.h"

/* Floats are held as `real`. Bools and integers are held as `integer`, u64 as its bit pattern. */
typedef union ji_element {
    double real;
    int64_t integer;
} ji_element;

/* A node whose sizes are all plain numbers, with its value. Its inputs are arrays too. */
typedef struct ji_array {
    ji_node node;
    int64_t count;
    ji_element *data; /* row-major */

    /* A bad index or divisor spoils all that follows, but fails a run only if a result needs it. */
    ji_status fault;
    const char *fault_text;
} ji_array;

typedef struct ji_place {
    int64_t flat;
    int64_t at[JI_MAX_RANK];
} ji_place;

/* Visits an array's places in row-major order. */
#define JI_EACH_PLACE(place, array)                                                                \
    for (ji_place place = {0}; (place).flat < (array)->count; ji_array_step(array, &(place)))

/* ---- reference_array.c */

ji_arena *ji_array_arena(const ji_array *x);
const ji_array *ji_array_input(const ji_array *y, int32_t index); /* NULL if it was left out */
double ji_array_real_attr(const ji_array *y, int32_t index);
int32_t ji_array_axis(const ji_array *x, int64_t axis);               /* no longer negative */
int64_t ji_array_span(const ji_array *x, int32_t first, int32_t end); /* a product of sizes */

void ji_array_allocate(ji_array *y); /* zeros, for its node's shape */
void ji_array_step(const ji_array *x, ji_place *place);

/* The element of x that broadcasting puts at a place of that rank. */
ji_element *ji_array_at(const ji_array *x, int32_t rank, const int64_t *at);

/* Converts as a cast does. */
ji_element ji_element_cast(ji_element value, ji_dtype from, ji_dtype to);

/* Wraps an integer, or rounds a float. 16-bit floats keep the precision of f32. */
ji_element ji_element_fit(ji_element value, ji_dtype dtype);

/* An input of y, cast unless it has that dtype already. NULL if it was left out. */
const ji_array *ji_array_input_as(const ji_array *y, int32_t index, ji_dtype dtype);

ji_element ji_element_load(const void *address, ji_dtype dtype);
void ji_element_store(void *address, ji_dtype dtype, ji_element value);

/* ---- reference_scalar.c */

/* A row of pointwise.def on operands of `dtype`. The result has still to be fitted. */
ji_element ji_element_apply(ji_op op, ji_dtype dtype, ji_element a, ji_element b);

/* ---- The ops of each file. An evaluator fills y, which is not empty and starts as zeros. */

typedef void (*ji_evaluators[JI_OP_COUNT])(ji_array *y);

extern const ji_evaluators ji_reference_pointwise;
extern const ji_evaluators ji_reference_moves;
extern const ji_evaluators ji_reference_rows;
extern const ji_evaluators ji_reference_contractions;
extern const ji_evaluators ji_reference_samples;

#endif
