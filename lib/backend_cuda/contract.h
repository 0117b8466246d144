/* What the files that generate matrix products and attention share. Their loops are templates in
 * device/; a kernel gives one a tiling, lambdas for its operands, and a lambda for its epilogue. */
#ifndef JI_CUDA_CONTRACT_H
#define JI_CUDA_CONTRACT_H

#include "backend_cuda/emit.h"
#include "backend_cuda/tiling.h"

/* A matrix for each point of the batch. Its minor axes run along memory. */
typedef struct ji_operand {
    const ji_scalar *value; /* in the dtype of the tiles */
    ji_role major;
    ji_role minor;
} ji_operand;

/* The runs for which one of a kernel's versions is launched. */
typedef struct ji_regime {
    ji_expr condition;
    int64_t rows; /* typical of them */
    bool bounded; /* none has far more rows than that */
} ji_regime;

/* ---- emit_contract.c */

const ji_scalar *ji_product_of(const ji_kernel *k);
ji_expr ji_role_extent(ji_loops *l, const ji_kernel *k, ji_role role);
int64_t ji_role_estimate(ji_loops *l, const ji_kernel *k, ji_role role);

/* A copy of a kernel with other axes, and with a value in place of its product. */
ji_kernel *ji_with_product(ji_loops *l, const ji_kernel *k, ji_axis_list axes,
                           const ji_scalar *value);

/* The same, as a REDUCE kernel whose product is the sum of `term` over the inner axes. */
ji_kernel *ji_with_sum(ji_loops *l, const ji_kernel *k, ji_axis_list axes, const ji_scalar *term);

/* About how many times over an operand holds each element that it loads: more than once for the
 * windows of a convolution. */
int64_t ji_overlap(ji_loops *l, const ji_kernel *k, ji_operand o);

/* If the i-th operand cannot be copied in chunks, and each element serves enough products to repay
 * it, adds a task that writes it out so that it can. Returns the kernel that is left to do. */
const ji_kernel *ji_stage_operand(ji_generator *g, const ji_kernel *k, int32_t i, ji_operand o,
                                  int64_t uses);

/* Splits dynamic rows at each limit that they can fall on both sides of. There is room in `regimes`
 * for one more than the limits. Returns their count. */
int32_t ji_find_regimes(ji_loops *l, const ji_kernel *k, int32_t count, const int64_t *limits,
                        ji_regime *regimes);

/* Launches the tasks from `first` on only where the condition holds. */
void ji_restrict_tasks(ji_generator *g, int32_t first, ji_expr condition);

/* Ends the body with a call, in which `piece` is the tile's number, and finishes the unit. */
void ji_finish_tiled(ji_unit *unit, ji_text *body, ji_tiling tiling, int32_t shared_bytes,
                     const char *call);

/* ---- emit_operand.c */

/* The product's i-th operand; and the same with its roles swapped, if memory favours that. */
ji_operand ji_operand_of(ji_loops *l, const ji_kernel *k, int32_t i, ji_role major, ji_role minor);
ji_operand ji_turn_to_memory(ji_loops *l, const ji_kernel *k, ji_operand o);

/* The condition on sizes under which an operand's chunks lie whole and aligned in its buffer. */
ji_expr ji_chunk_condition(ji_loops *l, const ji_kernel *k, ji_operand o);

/* These declare, in the kernel's body: a lambda for an element; an operand; and `epilogue`. */
void ji_declare_value(ji_unit *unit, ji_text *body, const char *name, ji_operand o);
void ji_declare_operand(ji_unit *unit, ji_text *body, const char *name, ji_operand o);
void ji_declare_epilogue(ji_unit *unit, ji_text *body);

/* ---- emit_gemm.c, emit_attention.c */

void ji_cuda_emit_gemm(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_attention(ji_generator *g, const ji_kernel *k);

#endif
