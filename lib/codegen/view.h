/* Kernels as jitind_ir.h shows them to backends. */
#ifndef JI_VIEW_H
#define JI_VIEW_H

#include <jitind_ir.h>

#include "sched/sched.h"

typedef struct ji_view {
    ji_ir_kernel shown;
    ji_task task; /* has the kernel, and the buffers and sizes that `shown` numbers */
} ji_view;

/* The whole view is built at once, so nothing can fail while a backend reads it. */
ji_view *ji_view_of(ji_loops *l, const ji_kernel *k, uint64_t features);

/* A formula's function, named apart from the built-in generators' in case they share its source. */
const char *ji_expression_name(const ji_loops *l, int32_t number);

#endif
