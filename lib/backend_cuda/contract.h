/* What the files that generate matrix products and attention share. Their loops are templates in
 * device/; a kernel gives one a tiling, lambdas for its operands, and a lambda for its epilogue. */
#ifndef JI_CUDA_CONTRACT_H
#define JI_CUDA_CONTRACT_H

#include "backend_cuda/emit.h"
#include "backend_cuda/tiling.h"
#include "codegen/product.h"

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

ji_expr ji_role_extent(ji_loops *l, const ji_kernel *k, ji_role role);
int64_t ji_role_estimate(ji_loops *l, const ji_kernel *k, ji_role role);

bool ji_scalars_depend_on(ji_loops *l, ji_scalar_list scalars, ji_axis axis);
bool ji_scalars_are_frozen(const ji_exprs *x, ji_scalar_list scalars);

/* Whether a kernel is large enough, and of a dtype, for the target's streamed templates. */
bool ji_may_stream(const ji_generator *g, const ji_kernel *k);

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

/* Launches the tasks from `first` on only where the condition holds. Frozen ones serve all runs. */
void ji_restrict_tasks(ji_generator *g, int32_t first, ji_expr condition);

ji_expr ji_count_tiles(ji_loops *l, const ji_kernel *k, int32_t rows, int32_t cols);

/* Ends the body with a call, in which `piece` is the tile's number, and finishes the unit. */
void ji_finish_tiled(ji_unit *unit, ji_text *body, ji_tiling tiling, int32_t shared_bytes,
                     const char *call);

/* ---- emit_operand.c */

/* The product's i-th operand; and the same with its roles swapped, if memory favours that. */
ji_operand ji_operand_of(ji_loops *l, const ji_kernel *k, int32_t i, ji_role major, ji_role minor);
ji_operand ji_turn_to_memory(ji_loops *l, const ji_kernel *k, ji_operand o);

/* The condition on sizes under which an operand's chunks lie whole and aligned in its buffer. */
ji_expr ji_chunk_condition(ji_loops *l, const ji_kernel *k, ji_operand o);

/* Whether the kernel's stores run along its rows, not its columns. */
bool ji_stores_along_rows(ji_loops *l, const ji_kernel *k);

/* These declare, in the kernel's body: a lambda for an element; an operand, which counts as aligned
 * only where the condition on sizes holds too; and `epilogue`. */
void ji_declare_value(ji_unit *unit, ji_text *body, const char *name, ji_operand o);
void ji_declare_operand(ji_unit *unit, ji_text *body, const char *name, ji_operand o,
                        ji_expr condition);
void ji_declare_epilogue(ji_unit *unit, ji_text *body, bool along_rows);

/* ---- emit_source.c */

bool ji_can_map(ji_loops *l, const ji_kernel *k, ji_operand o);

/* Declares an operand of a streamed template. Adds its tensor map, if it has one, to the entry. */
void ji_declare_source(ji_unit *unit, ji_text *body, const char *name, ji_operand o,
                       int32_t box_majors, ji_entry *entry);

/* Ends the body with a call that takes all of the pieces, and finishes the unit. */
void ji_finish_streamed(ji_unit *unit, ji_text *body, ji_tiling tiling, int32_t shared_bytes,
                        ji_expr pieces, ji_entry entry, const char *call);

/* ---- emit_bias.c */

typedef struct ji_sorted_bias {
    const ji_buffer *words; /* NULL if it is not sorted */
    ji_expr row;            /* the offset of a query's first word */
} ji_sorted_bias;

/* If that repays, adds a task that sorts the bias of a kernel that runs on `condition`. */
ji_sorted_bias ji_sort_bias(ji_generator *g, const ji_kernel *k, ji_expr condition);

/* Later kernels share that task, until one writes to what the bias reads. */
void ji_forget_sortings(ji_generator *g, const ji_kernel *k);

/* Returns an expression for the template's bias. */
const char *ji_declare_bias(ji_unit *unit, ji_text *body, ji_sorted_bias sorted);

/* ---- emit_gemm.c, emit_attention.c */

void ji_cuda_emit_gemm(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_attention(ji_generator *g, const ji_kernel *k);

#endif
