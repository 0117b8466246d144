/* What the files that build a plan share. */
#ifndef JI_PLANNER_H
#define JI_PLANNER_H

#include "sched/sched.h"

typedef struct ji_slot {
    int32_t number;
    ji_expr bytes; /* of the largest buffer that it has held, by estimate */
} ji_slot;

typedef struct ji_buffer_use {
    int32_t number; /* in the plan, counted from 1; 0 until it is first used */
    int32_t uses_left;
    bool used_in_runs;
    ji_slot slot;
} ji_buffer_use;

typedef struct ji_planner {
    ji_loops *l;
    ji_plan *plan;
    bool preparing;

    ji_map strings;     /* their places, counted from 1 */
    ji_map registers;   /* by expression, counted from 1 */
    ji_map definitions; /* by symbol */
    ji_map phases;      /* by expression: how many sizes must be bound first, counted from 1 */

    ji_buffer_use *uses; /* by buffer id */
    JI_ARRAY(ji_slot) free_slots;
    int32_t slot_count;
    int32_t prepared_count;
} ji_planner;

/* ---- plan_build.c */

void ji_add_step(ji_planner *p, ji_step step);
ji_span ji_add_list(ji_planner *p, int32_t count, const int32_t *items);

/* ---- plan_flops.c */

ji_expr ji_count_flops(ji_loops *l, const ji_kernel *k);

/* ---- plan_sizes.c */

void ji_start_sizes(ji_planner *p);

/* The register that holds e once the operations so far are done. */
int32_t ji_register_for(ji_planner *p, ji_expr e);
ji_span ji_registers_for(ji_planner *p, int32_t count, const ji_expr *sizes);

/* How many BIND kernels must run before e is known. */
int32_t ji_phase_of(ji_planner *p, ji_expr e);

/* ---- plan_memory.c */

void ji_count_uses(ji_planner *p, ji_buffer_list buffers, bool frozen);
ji_expr ji_buffer_bytes(ji_loops *l, const ji_buffer *buffer);

/* The buffers' numbers in the plan. Adds a step to reserve each that is not yet in use. */
ji_span ji_acquire_buffers(ji_planner *p, ji_buffer_list buffers);

/* After a step: frees the slot of each buffer whose last use that was. */
void ji_release_buffers(ji_planner *p, ji_buffer_list buffers);

#endif
