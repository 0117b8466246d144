/* What the files of the reference interpreter share.
 *
 * The interpreter takes only its type rules from the compiler. Values come straight from PyTorch's
 * definitions, one element at a time: it is meant to be checked by eye. Only what a real model
 * spends its time on, products and the moving of weights, is arranged for speed. */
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
    ji_element *data;  /* row-major; there from the first use to the last */
    ji_arena *scratch; /* for memory that is needed only while one node is evaluated */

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

/* Visits the place at which each row starts. */
#define JI_EACH_ROW(place, array)                                                                  \
    for (ji_place place = {0}; (place).flat < (array)->count; ji_array_step_row(array, &(place)))

/* Stand-in rounding errors, several times those that compiled code may make. */
typedef struct ji_noise {
    uint64_t seed; /* 0 for no noise */
    bool tf32;     /* products may round their operands */
} ji_noise;

/* ---- reference.c */

/* Which nodes give zeros instead of being evaluated. */
typedef enum ji_stand_ins {
    JI_NO_STAND_INS,
    JI_STAND_IN_FOR_HOST,       /* those for which ji_needs_host holds */
    JI_STAND_IN_FOR_USERS_CODE, /* every extern and every expression */
} ji_stand_ins;

/* Whether a node is an extern that no registered op computes on the CPU. */
bool ji_needs_host(ji_value node);

/* What ji_reference_run does, with more to choose. Tensors are on the CPU. */
typedef struct ji_interpretation {
    const ji_graph *graph;
    ji_tensor *const *inputs;
    ji_tensor *const *weights; /* NULL for the graph's own */
    ji_tensor **outputs;       /* NULL to write neither outputs nor updates */
    ji_stand_ins stand_ins;
    ji_noise noise;

    /* If not NULL, it may change each op's elements before any other op reads them. */
    void (*revise)(void *context, ji_array *y);
    void *context;

    /* If not NULL, these are filled by node id, as far as the evaluation gets. */
    ji_tensor **values; /* a new tensor for each op that has one */
    int64_t *sizes;     /* what a DIM or an ITEM stands for, or else JI_NO_EXPR */
} ji_interpretation;

ji_status ji_interpret(const ji_interpretation *job);

/* ---- noise.c */

/* Before y is evaluated, and then before its elements are fitted to its dtype. */
void ji_disturb_operands(ji_array *y, ji_noise noise);
void ji_disturb_result(ji_array *y, ji_noise noise);

/* ---- array.c */

ji_arena *ji_array_arena(const ji_array *x);
const ji_array *ji_array_input(const ji_array *y, int32_t index); /* NULL if it was left out */
double ji_array_real_attr(const ji_array *y, int32_t index);
int32_t ji_array_axis(const ji_array *x, int64_t axis);               /* no longer negative */
int64_t ji_array_span(const ji_array *x, int32_t first, int32_t end); /* a product of sizes */

ji_array *ji_array_clone(const ji_array *x); /* in the scratch arena */
void ji_array_step(const ji_array *x, ji_place *place);

/* The element of x that broadcasting puts at a place of that rank. */
ji_element *ji_array_at(const ji_array *x, int32_t rank, const int64_t *at);

/* A row runs along the last axis. */
int64_t ji_array_row_length(const ji_array *x);
void ji_array_step_row(const ji_array *x, ji_place *place);

/* Converts as a cast does. */
ji_element ji_element_cast(ji_element value, ji_dtype from, ji_dtype to);

/* Wraps an integer, or rounds a float. 16-bit floats keep the precision of f32. */
ji_element ji_element_fit(ji_element value, ji_dtype dtype);

/* An input of y, cast unless it has that dtype already. NULL if it was left out. */
const ji_array *ji_array_input_as(const ji_array *y, int32_t index, ji_dtype dtype);

ji_element ji_element_load(const void *address, ji_dtype dtype);
void ji_element_store(void *address, ji_dtype dtype, ji_element value);

/* ---- scalar.c */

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
