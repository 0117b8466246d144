/* What one variant of a program assumes about its inputs. These are all of its guards: with the
 * graph and the settings they determine its code, so no stage ever looks at a run's own sizes. */
#ifndef JI_SIGNATURE_H
#define JI_SIGNATURE_H

#include "ir/graph.h"

typedef struct ji_layout {
    bool dense;                /* the axes, in `order`, are row-major */
    int8_t unit_axis;          /* if it is not dense: an axis whose stride is 1, or -1 */
    int8_t order[JI_MAX_RANK]; /* outermost first */
} ji_layout;

typedef struct ji_input_guard {
    ji_dtype dtype;
    int32_t rank;
    int64_t sizes[JI_MAX_RANK]; /* or JI_TRACE_FROM_*. A declared size is the plan's to check. */
    ji_layout layout;
} ji_input_guard;

typedef struct ji_signature {
    int32_t count;
    bool inputs_overlap; /* an updated input may share memory with another */
    bool assumes_small;  /* its plan may refuse sizes that are too large for 32-bit indices */
    ji_input_guard inputs[];
} ji_signature;

/* Whether the graph leaves this size of an input to be traced. */
static inline bool ji_is_traced(ji_value input, int32_t axis) {
    if (input->attrs[JI_INPUT_RANK] < 0)
        return true;
    ji_expr size = input->attrs[JI_INPUT_SIZES + axis];
    return size == JI_TRACE_FROM_0 || size == JI_TRACE_FROM_2;
}

/* ---- specialize.c */

/* A typed copy of the graph for these inputs and weights, or NULL. Traced sizes that the graph
 * requires to be equal become one. */
ji_graph *ji_specialize(const ji_graph *graph, const ji_signature *signature,
                        ji_tensor *const *weights);

#endif
