/* The op table. A row records a few ops over inputs whose shapes use the sizes n, m and k, and
 * becomes four tests. The first three hold it to the reference over one sweep of those sizes:
 *   ops/ROW/static    compiled with the sizes written in
 *   ops/ROW/dynamic   compiled once, with the sizes as named dimensions
 *   ops/ROW/stages    saved, loaded and decomposed, without the compiler
 *   ops/ROW/nvrtc     compiled for two GPUs, and not run
 * The rows themselves are in test_ops_*.c. */
#ifndef TEST_OP_TABLE_H
#define TEST_OP_TABLE_H

#include <math.h>

#include "ir/graph.h"
#include "support.h"

/* ---- Sets of dtypes */

#define ONLY(name) (1U << JI_##name)
#define SIGNED (ONLY(I8) | ONLY(I16) | ONLY(I32) | ONLY(I64))
#define INTEGERS (SIGNED | ONLY(U8) | ONLY(U16) | ONLY(U32) | ONLY(U64))
#define HALVES (ONLY(F16) | ONLY(BF16))
#define WIDE_FLOATS (ONLY(F32) | ONLY(F64))
#define FLOATS (HALVES | WIDE_FLOATS)
#define NUMBERS (INTEGERS | FLOATS)
#define ALL_DTYPES (ONLY(BOOL) | NUMBERS)
#define EACH_WIDTH (ONLY(BOOL) | ONLY(U8) | ONLY(BF16) | ONLY(F32) | ONLY(I64))

/* ---- Values for inputs */

#define RANGE(from, to) ((test_values){.low = (from), .high = (to)})
#define PLAIN RANGE(-4, 4)
#define UNIT RANGE(-1, 1)
#define POSITIVE RANGE(0.25, 4)
#define COARSE ((test_values){.low = -2, .high = 2, .grid = 0.25}) /* many ties, and exact sums */
#define HOLED ((test_values){.low = -2, .high = 2, .grid = 0.25, .non_finite = 0.1})
#define SPECIAL ((test_values){.low = -4, .high = 4, .non_finite = 0.3, .extreme = 0.6})

/* ---- Tolerances, as a row's last fields */

#define EXACT .tolerance.units = 0
#define EITHER_ZERO .tolerance.either_zero = true
#define RELATIVE(count) .tolerance.units = (count)
#define NEAR(count, size) .tolerance.units = (count), .tolerance.magnitude = (size)

typedef struct op_case op_case;

typedef struct op_row {
    const char *name;
    void (*record)(op_case *c, ji_graph *g, ji_dtype dtype); /* called for each of `dtypes` */
    uint32_t dtypes;
    test_tolerance tolerance;
    ji_status refusal; /* if not JI_OK, the row is about this error, and must meet it */
    bool small;        /* leaves out the sizes round a tile, which would take too long */
    ji_op op;          /* for rows that share a function */
} op_row;

void op_register(const op_row *row);
const op_row *op_row_of(const op_case *c);

/* Sets the flag of each op that some row records. */
void op_mark_recorded(bool recorded[JI_OP_COUNT]);

/* ROW(name, dtypes, fields...) { body }, where the body has c, g and dtype. */
#define ROW(row_name, dtype_set, ...)                                                              \
    static void record_##row_name(op_case *c, ji_graph *g, ji_dtype dtype);                        \
    TEST_TABLE(row_##row_name) {                                                                   \
        static const op_row row = {                                                                \
            .name = #row_name, .record = record_##row_name, .dtypes = (dtype_set), __VA_ARGS__};   \
        op_register(&row);                                                                         \
    }                                                                                              \
    static void record_##row_name(op_case *c, __attribute__((unused)) ji_graph *g,                 \
                                  __attribute__((unused)) ji_dtype dtype)

/* ---- For a row's body. Shapes and sizes are text, such as "n, 2 * m + 1". */

ji_value op_input(op_case *c, ji_dtype dtype, const char *shape, test_values values);
ji_value op_scalar(op_case *c, ji_dtype dtype, test_values values);

/* Indices into an axis of size `limit`. With `from_end`, half of them are negative. */
ji_value op_indices(op_case *c, ji_dtype dtype, const char *shape, const char *limit,
                    bool from_end);

/* A WEIGHT, a PARAMETER or a CONSTANT of a fixed shape. */
ji_value op_data(op_case *c, ji_op kind, ji_dtype dtype, const char *shape, test_values values);

ji_size op_size(op_case *c, const char *pattern);
void op_output(op_case *c, ji_value value);

#define IN(shape, values) op_input(c, dtype, shape, values)
#define INDICES(shape, limit) op_indices(c, JI_I64, shape, limit, false)
#define WEIGHT(shape, values) op_data(c, JI_OP_WEIGHT, dtype, shape, values)
#define SIZE(text) op_size(c, text)
#define OUT(value) op_output(c, value)

/* Outputs a call's value and the indices that it returns through `&indices`. */
#define OUT_WITH_INDICES(call)                                                                     \
    do {                                                                                           \
        ji_value indices = NULL;                                                                   \
        OUT(call);                                                                                 \
        OUT(indices);                                                                              \
    } while (0)

#endif
