/* Scheduling: fusing kernels, then turning a backend's launches into a plan. */
#ifndef JI_SCHED_H
#define JI_SCHED_H

#include <jitind_backend.h>

#include "ir/loops.h"
#include "runtime/plan.h"

/* ---- fuse.c */

/* Merges each kernel into an earlier one where that is legal and saves memory traffic, unless the
 * backend refuses. */
void ji_fuse(ji_loops *l, const ji_backend *backend, const ji_settings *settings);

/* ---- prune.c */

/* Drops stores that nothing reads, and kernels that are left with none. */
void ji_prune(ji_loops *l);

/* ---- align.c */

/* One domain on which two kernels can run together. */
typedef struct ji_common_domain {
    ji_axis_list axes;
    ji_substitution host;  /* into `axes`, for the kernel that is joined */
    ji_substitution guest; /* and for the one that joins it */
    bool guest_is_outer;   /* the guest has no counterpart for the host's inner axes */
} ji_common_domain;

/* Lines the kernels' axes up so that the two offsets, into one buffer, can be the same.
 * Returns NULL, or why it cannot be done. */
const char *ji_align_loops(ji_loops *l, const ji_kernel *host, ji_expr host_offset,
                           const ji_kernel *guest, ji_expr guest_offset,
                           ji_common_domain *alignment);

/* ---- What a backend makes of the kernels */

typedef struct ji_task {
    const char *entry;
    ji_buffer_list buffers;
    ji_expr_list sizes;
    ji_expr work;
    ji_expr pieces;
    ji_expr threads;
    int32_t scratch_bytes;
    const ji_kernel *kernel; /* which it carries out, or prepares for */
    bool frozen;
} ji_task;

struct ji_module {
    ji_loops *l;
    ji_text source;
    JI_ARRAY(ji_task) tasks; /* after ji_generate, in the order of their kernels */
    bool assumes_small;      /* as the signature says */
    ji_map assumptions;

    /* The fields from here on start as zeros, and serve the calls of jitind_ir.h. */
    uint64_t features;
    ji_map launched; /* the kernels that ji_module_add_launch has seen */
    JI_ARRAY(struct ji_view *) views;
    ji_status status; /* of the first call that failed */
    char error[JI_ERROR_CAPACITY];
};

/* ---- codegen/module.c */

/* Has a run go to another variant unless a condition on the inputs' shapes holds. Only for a module
 * that `assumes_small`. */
void ji_assume_small(ji_module *module, ji_expr condition);

/* Has the backend fill the module, and sees that it has left no kernel out. */
void ji_generate(ji_module *module, const ji_backend *backend, const ji_settings *settings);

/* Whether a built-in generator should take the kernel: it has loops, and no launch of its own. */
bool ji_is_left_to_generate(const ji_module *module, const ji_kernel *k);

/* Why the backend would not have two kernels merged, or NULL. */
const char *ji_backend_refusal(ji_loops *l, const ji_backend *backend, const ji_settings *settings,
                               const ji_kernel *host, const ji_kernel *guest,
                               const ji_kernel *merged);

/* ---- plan_build.c, plan_print.c */

/* The plan lives in the loops' arena. */
ji_plan *ji_build_plan(ji_module *module);
void ji_print_plan(ji_text *text, const ji_plan *plan);

#endif
