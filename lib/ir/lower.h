/* Lowering a decomposed graph to kernels.
 *
 * place.c first decides which values get a buffer. Each of those is then defined by a kernel whose
 * body is found by asking for the value at a symbolic index: a view changes the index and asks its
 * source, a cheap op asks its operands, and a value with a buffer answers with a load. */
#ifndef JI_LOWER_H
#define JI_LOWER_H

#include "ir/loops.h"
#include "ir/overrides.h"
#include "ir/signature.h"

/* Throws in the graph's arena. */
ji_loops *ji_lower(ji_graph *g, const ji_signature *signature, bool fuse, uint64_t features,
                   const ji_overrides *overrides);

/* ---- What the files of this stage share */

typedef struct ji_placement {
    bool live;
    bool frozen;
    bool stored;    /* gets a buffer */
    bool in_place;  /* takes over the buffer of its first input */
    bool row_major; /* its buffer is to become an output */
    int32_t minor_axis;
    const ji_expr *order; /* if not NULL, its axes from outermost to innermost in memory */
    ji_buffer *buffer;    /* once it is lowered */
} ji_placement;

typedef struct ji_lowering {
    ji_loops *l;
    ji_exprs *x;
    const ji_signature *signature;
    const ji_overrides *overrides;
    bool fuse;               /* if not, every op that computes gets a buffer */
    uint64_t features;       /* the backend's */
    ji_placement *places;    /* by node id */
    int32_t buffers_at_bind; /* how many there were at the latest BIND kernel */
    ji_kernel *kernel;       /* the one being defined */
    ji_map values;           /* its scalars so far, by node, mask and index */
} ji_lowering;

/* ---- place.c */

void ji_place_values(ji_lowering *lowering);
ji_value ji_under_reshapes(ji_value node);

/* ---- lower_value.c */

/* The node's element at an index. Nothing is read, and no fault raised, where the mask is false. */
const ji_scalar *ji_value_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                             ji_expr mask);

/* The same, for an operand that broadcasts to a shape in which `index` lies. */
const ji_scalar *ji_broadcast_at(ji_lowering *lowering, ji_value node, int32_t rank,
                                 const ji_expr *shape, const ji_expr *index, ji_expr mask);

/* The same where `inside` holds, and elsewhere the rank-0 `fill`, or zero if that is NULL. */
const ji_scalar *ji_padded_at(ji_lowering *lowering, ji_value node, const ji_expr *index,
                              ji_expr mask, ji_expr inside, ji_value fill);

/* What a value of this dtype is computed in. */
static inline ji_dtype ji_compute_dtype(ji_dtype dtype) {
    return ji_dtype_is_half(dtype) ? JI_F32 : dtype;
}

/* ---- lower_index.c: from an index into a node to an index into its first input */

/* For a VIEW. Returns the condition under which the element exists. */
ji_expr ji_view_index(ji_exprs *x, ji_value node, const ji_expr *index, ji_expr *source);

/* The shape over which a GATHER-class node, an INDEX_PUT or a SCATTER ranges. Returns its rank. */
int32_t ji_picking_shape(ji_exprs *x, ji_value node, ji_expr *shape);

/* For those nodes, from an index in that shape. Appends the checks that it makes to `checks`. */
void ji_picked_index(ji_lowering *lowering, ji_value node, const ji_expr *index, ji_expr mask,
                     ji_expr *source, ji_scalar_list *checks);

/* ---- lower.c: defining kernels */

void ji_begin_kernel(ji_lowering *lowering, ji_form form, bool frozen);
ji_expr ji_new_axis(ji_lowering *lowering, ji_expr extent, ji_role role); /* its variable */

/* Adds an outer axis for each size, with `minor_axis` innermost, and fills `index`. */
void ji_new_axes(ji_lowering *lowering, int32_t rank, const ji_expr *shape, int32_t minor_axis,
                 ji_expr *index);
ji_store ji_store_at(ji_lowering *lowering, const ji_buffer *buffer, const ji_expr *index,
                     const ji_scalar *value);
void ji_end_kernel(ji_lowering *lowering, ji_store store);

ji_buffer *ji_buffer_for(ji_lowering *lowering, ji_value node);

/* Kernels that fill a given buffer or a new one with a node's value. The last makes a copy only if
 * the node has no row-major buffer. */
void ji_lower_map(ji_lowering *lowering, ji_value node, const ji_buffer *buffer);
ji_buffer *ji_row_major_copy(ji_lowering *lowering, ji_value node, bool frozen);
ji_buffer *ji_row_major_buffer(ji_lowering *lowering, ji_value node);

/* ---- lower_reduce.c, lower_write.c: each defines the node and returns its buffer */

ji_buffer *ji_lower_reduction(ji_lowering *lowering, ji_value node); /* or scan */
ji_buffer *ji_lower_sort(ji_lowering *lowering, ji_value node);
ji_buffer *ji_lower_contraction(ji_lowering *lowering, ji_value node);
ji_buffer *ji_lower_write(ji_lowering *lowering, ji_value node);
void ji_lower_updates(ji_lowering *lowering);

/* ---- lower_sizes.c */

ji_buffer *ji_lower_input(ji_lowering *lowering, ji_value node, int32_t slot);
ji_expr ji_number_of(ji_exprs *x, ji_value node); /* its JI_SYMBOL_NUMBER */
void ji_check_inputs(ji_loops *l);
void ji_lower_item(ji_lowering *lowering, ji_value node);
void ji_check_requirements(ji_loops *l);

#endif
