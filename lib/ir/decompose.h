/* The tables of decompositions, and the primitives that they are written in. */
#ifndef JI_DECOMPOSE_H
#define JI_DECOMPOSE_H

#include "ir/build.h"
#include "ir/infer.h"

/* One node being replaced. `call` is that node in terms of the new graph, with its type. */
typedef struct ji_decomposition {
    ji_graph *g;
    ji_exprs *x;
    const ji_node *call;
    const ji_value *inputs;
    const ji_expr *attrs;
    uint64_t features;
} ji_decomposition;

/* Returns the node's elements in row-major order. The caller casts and reshapes them to its type.
 * A builder that fails unwinds the whole pass, so no value is ever NULL. */
typedef ji_value ji_decomposer(const ji_decomposition *d);

/* An op has a row in one of these, or else stays as it is. */
extern ji_decomposer *const ji_element_decomposers[JI_OP_COUNT];
extern ji_decomposer *const ji_view_decomposers[JI_OP_COUNT];
extern ji_decomposer *const ji_reduce_decomposers[JI_OP_COUNT];
extern ji_decomposer *const ji_network_decomposers[JI_OP_COUNT];
extern ji_decomposer *const ji_window_decomposers[JI_OP_COUNT];
extern ji_decomposer *const ji_sample_decomposers[JI_OP_COUNT];

/* ---- decompose.c. Here and below, a step that would change nothing adds no node. */

ji_value ji_convert(ji_graph *g, ji_value v, ji_dtype dtype); /* the result is never weak */

/* The narrowest of f32, f64, i32, i64 and u64 that holds every value of a dtype. */
ji_dtype ji_wide_dtype(ji_dtype dtype);
ji_value ji_make_wide(ji_graph *g, ji_value v);

ji_value ji_number(ji_graph *g, ji_expr size); /* as a weak value */
ji_value ji_count_up(ji_graph *g, ji_expr count);
ji_value ji_fill_result(const ji_decomposition *d, ji_value value);

/* ---- decompose_view.c */

ji_value ji_reshape_to(ji_graph *g, ji_value v, int32_t rank, const ji_expr *shape);
ji_value ji_expand_to(ji_graph *g, ji_value v, int32_t rank, const ji_expr *shape);
ji_value ji_with_axis(ji_graph *g, ji_value v);                  /* rank 0 becomes [1] */
ji_value ji_append_ones(ji_graph *g, ji_value v, int32_t count); /* axes of size 1 */
ji_value ji_move_axis(ji_graph *g, ji_value v, int32_t from, int32_t to);
ji_value ji_reverse(ji_graph *g, ji_value v, int32_t axis);

/* Reshapes v so that one axis becomes the listed ones. */
ji_value ji_split_axis(ji_graph *g, ji_value v, int32_t axis, int32_t count, const ji_expr *sizes);

/* Gives v this rank, and on its first `count` axes either the constant 1 or the listed size. */
ji_value ji_align(ji_graph *g, ji_value v, int32_t rank, int32_t count, const ji_expr *shape);

/* As ji_pad, with negative amounts allowed and a fill of any dtype. */
ji_value ji_pad_or_crop(ji_graph *g, ji_value v, int32_t count, const ji_expr *amounts,
                        ji_pad_mode mode, ji_value fill);

/* ---- decompose_reduce.c. A set of axes has a bit for each. */

static inline uint32_t ji_last_axes(int32_t rank, int32_t count) {
    return ((1U << count) - 1) << (rank - count);
}

ji_value ji_reduce(ji_graph *g, ji_op op, ji_value v, uint32_t axes); /* keeps the axes */
ji_expr ji_count_over(ji_exprs *x, ji_value v, uint32_t axes);

#endif
