/* How one thread walks its points: in a few steps, each a vector of lanes along one axis.
 * All of its loads are issued before any of its arithmetic, so that they wait for memory together.
 */
#ifndef JI_CUDA_EMIT_LANES_H
#define JI_CUDA_EMIT_LANES_H

#include "backend_cuda/emit.h"

enum {
    JI_BLOCK = 256,
    JI_LARGEST_BLOCK = 1024
};

typedef struct ji_held { /* a scalar that the thread already has, in terms of `step` and `lane` */
    const ji_scalar *scalar;
    const char *expression;
} ji_held;

typedef JI_ARRAY(const ji_store *) ji_store_list;

typedef struct ji_lanes {
    ji_unit *unit;
    ji_text code;
    ji_expr variable; /* along the lanes, or 0 */
    ji_expr extent;   /* of its axis */
    int32_t width;
    int32_t steps;

    /* A condition on sizes under which a row may start anywhere. Its vectors then start `head`
     * lanes in, where the address is aligned, after a short one for those lanes. */
    ji_expr skewed;

    /* Statements that declare, for `step`: the axes at its first lane, `first`, which is that value
     * of `variable`, and `count`, the lanes in use. */
    const char *locate;
    JI_ARRAY(ji_held) held;
    int32_t names;
    bool is_harmless; /* lanes past `count` may be computed, since they touch no memory */
} ji_lanes;

bool ji_varies_along(ji_loops *l, const ji_scalar *s, ji_expr variable);

/* Lanes along the axis, as many as make a vector of the kernel's accesses, up to `most`. */
ji_lanes ji_lanes_along(ji_unit *unit, ji_axis axis, int32_t most);

/* How many vectors cover the axes, and the statements that find the one at a position. They declare
 * the axes, `first`, and `lanes`: how many of its lanes lie on the last axis. */
ji_expr ji_vector_count(const ji_lanes *lanes, ji_axis_list axes);
const char *ji_locate_vector(const ji_lanes *lanes, ji_axis_list axes, const char *position);

/* For lanes along a row's one axis: sets `skewed`; and, once the row is known, declares `head`. */
void ji_skew_lanes(ji_lanes *lanes);
void ji_declare_head(ji_lanes *lanes);

void ji_hold(ji_lanes *lanes, const ji_scalar *s, const char *expression);

/* Loads the vectors that these values need, and holds them. */
void ji_load_vectors(ji_lanes *lanes, ji_scalar_list values);

/* Whether the kernel touches memory only through held values and vector stores. */
bool ji_has_only_vectors(const ji_lanes *lanes);

/* Between these goes the code for one lane. The stores are made when they close. */
ji_scope ji_open_lanes(ji_lanes *lanes, ji_store_list stores);
void ji_close_lanes(ji_lanes *lanes, ji_scope *scope, ji_store_list stores);

/* The least power of two that is at least e, but no more than `most`. */
ji_expr ji_power_of_two_for(ji_exprs *x, ji_expr e, int32_t most);

#endif
