/* Writing a kernel as CUDA. nvrtc optimises, so a kernel's scalars are simply printed in order;
 * what is chosen here is how threads share the points, and which accesses are vectors. */
#ifndef JI_CUDA_EMIT_H
#define JI_CUDA_EMIT_H

#include "backend_cuda/backend.h"
#include "codegen/unit.h"

/* What a generator's `backend` points to. */
typedef struct ji_cuda_generation {
    const ji_settings *settings;
    ji_cuda_target target;
    JI_ARRAY(const char *) headers;
    JI_ARRAY(const struct ji_sorting *) sortings; /* of biases, while they hold */

    ji_map choices;    /* the autotuner's, by problem */
    int64_t tuning_ns; /* that it has spent */
    int64_t proxy_ns;  /* its longest compile */
} ji_cuda_generation;

/* A block of straight-line code, in which the kernel's axes i0, i1... that it needs are declared.
 * It may use the buffers by their names, `sizes`, and `fault`. */
typedef struct ji_scope {
    ji_unit *unit;
    ji_text *code;
    ji_map names; /* by scalar id */
    int32_t count;
} ji_scope;

/* How an entry point is launched, beyond what its task says. */
typedef struct ji_entry {
    int32_t most_threads; /* in a block */
    int32_t least_blocks; /* that a processor must have registers for, or 0 */
    int32_t cluster;      /* of blocks, if more than 1 */
    ji_expr_list recipes; /* for the tensor maps map0, map1... */
} ji_entry;

/* ---- generate.c */

void ji_cuda_include(ji_generator *g, const char *header); /* "reduce.cuh" */

/* Adds the entry point to the unit's text, after anything already there, and finishes the unit.
 * `body` comes after the declarations of `sizes` and of ji_index, which is int where that is
 * enough. It may define lambdas. The caller has set the task's geometry. */
void ji_cuda_finish(ji_unit *unit, ji_entry entry, const char *body);

/* ---- index_width.c */

typedef struct ji_index_widths {
    bool has_int_indices;
    bool has_int_sizes;
} ji_index_widths;

/* For a unit whose sizes have all been named. It may add to what the module assumes. */
ji_index_widths ji_choose_index_widths(ji_unit *unit);

/* ---- emit_scalar.c */

ji_scope ji_scope_start(ji_unit *unit, ji_text *code);

/* Says that a C expression already holds a scalar, such as a product or a loaded lane. */
void ji_scope_bind(ji_scope *scope, const ji_scalar *s, const char *expression);

/* These print what they need into the scope's code, and return a C expression. A value's type is
 * ji_c_type's. ji_scope_stored gives a store's value in its buffer's dtype. */
const char *ji_scope_value(ji_scope *scope, const ji_scalar *s);
const char *ji_scope_index(ji_scope *scope, ji_expr e);
const char *ji_scope_stored(ji_scope *scope, const ji_store *store);

/* Prints a store of one element. In a kernel that updates in place, get every value first. */
void ji_scope_store(ji_scope *scope, const ji_store *store);

/* ---- emit_lanes.c */

/* A condition on sizes that is enough for e to be a multiple of `factor`. */
ji_expr ji_is_multiple(ji_exprs *x, ji_expr e, int64_t factor);

/* ---- One file for each form. Each adds its units to the module. */

void ji_cuda_emit_map(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_reduction(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_scan(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_sort(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_scatter(ji_generator *g, const ji_kernel *k);
void ji_cuda_emit_contraction(ji_generator *g, const ji_kernel *k);

#endif
