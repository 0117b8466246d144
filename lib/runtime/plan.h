/* The plan: all that running a variant takes, as flat tables with no pointers in them.
 *
 * Sizes live in registers. Some start as constants and some are read from the inputs; operations
 * compute the rest, just ahead of the first step that needs them. */
#ifndef JI_PLAN_H
#define JI_PLAN_H

#include "ir/loops.h"

typedef struct ji_span { /* a run of `lists` */
    int32_t first;
    int32_t count;
} ji_span;

typedef struct ji_source {
    int32_t kind; /* JI_SYMBOL_AXIS, JI_SYMBOL_STRIDE or JI_SYMBOL_NUMBER */
    int32_t input;
    int32_t axis;
    int32_t target; /* a register */
} ji_source;

typedef struct ji_operation {
    int32_t kind; /* a ji_expr_kind, as ji_expr_apply takes it */
    int32_t target;
    int32_t operands[3];
} ji_operation;

typedef struct ji_plan_buffer {
    int32_t storage; /* a ji_storage */
    int32_t slot;    /* temporaries that are never live together share one */
    int32_t dtype;
} ji_plan_buffer;

typedef enum ji_step_kind {
    JI_STEP_CHECK,   /* fails unless `value`. `sizes` is its message: text, register or -1, ...
                      * With no message it guards what a signature `assumes_small`. */
    JI_STEP_OUTPUT,  /* finds memory for the buffer, an output named `text` of the shape `sizes` */
    JI_STEP_RESERVE, /* finds `value` bytes for the buffer */
    JI_STEP_LAUNCH,  /* runs the entry `text`, which moves `value` bytes */
    JI_STEP_BIND,    /* reads the buffer's one element into `value` */
    JI_STEP_EXTERN,  /* calls `text`. `sizes` has each buffer's rank, then its shape's registers. */
} ji_step_kind;

typedef struct ji_step {
    int32_t kind;
    int32_t operations; /* how many must be done before it */
    int32_t text;       /* a place in `strings` */
    int32_t value;      /* a register */
    ji_span buffers;
    ji_span sizes; /* registers */
    int32_t work;  /* LAUNCH: registers */
    int32_t pieces;
    int32_t threads;
    int32_t scratch_bytes;
    int32_t label;        /* LAUNCH: the ops that it fuses, a place in `strings` */
    int32_t flops;        /* LAUNCH: a register */
    int32_t kernel;       /* LAUNCH: its place among the fused kernels, for reports alone */
    int32_t result_count; /* EXTERN: how many of the buffers, at the end, it writes */
} ji_step;

/* The tables, as X(type, name). */
#define JI_PLAN_TABLES(X)                                                                          \
    X(int64_t, registers)                                                                          \
    X(ji_source, sources)                                                                          \
    X(ji_operation, operations)                                                                    \
    X(ji_plan_buffer, buffers)                                                                     \
    X(ji_step, preparation) /* run when weights are bound; its sizes are all constants */          \
    X(ji_step, steps)                                                                              \
    X(int32_t, lists)                                                                              \
    X(char, strings)                                                                               \
    X(char, source)                                                                                \
    X(char, binary)

typedef struct ji_plan {
#define JI_DECLARE_TABLE(type, name) JI_ARRAY(type) name;
    JI_PLAN_TABLES(JI_DECLARE_TABLE)
#undef JI_DECLARE_TABLE
} ji_plan;

/* The plan as one block, for ji_release, or NULL. */
void *ji_plan_pack(const ji_plan *plan, size_t *bytes);

/* Points a plan into such a block. Returns false if its tables do not add up to `bytes`. */
bool ji_plan_unpack(ji_plan *plan, void *block, size_t bytes);

bool ji_plan_has_launches(const ji_plan *plan);

#endif
