/* What generating C and generating CUDA have in common. */
#ifndef JI_UNIT_H
#define JI_UNIT_H

#include "sched/sched.h"

typedef struct ji_generator {
    const ji_settings *settings;
    ji_module *module;
    ji_loops *l;
    ji_text kernels;
    ji_map entries; /* by text, so that equal kernels share their code */
    void *backend;  /* what else the backend keeps for a module */
} ji_generator;

/* One entry point, with the functions that it needs. In its text '$' stands for its name. */
typedef struct ji_unit {
    ji_generator *g;
    ji_loops *l;
    const ji_kernel *kernel;
    ji_task task;
    int32_t workspace_bytes; /* of the task's scratch, that library routines take for themselves */
    ji_text text;
    JI_ARRAY(bool) mentioned; /* by buffer argument: whether it has been named */

    /* For a backend that holds an indirect index in a variable. */
    const char *(*name_indirect)(void *scope, ji_expr symbol);
    void *scope;
} ji_unit;

/* ---- unit.c */

ji_unit ji_start_unit(ji_generator *g, const ji_kernel *k);

/* Adds the unit's task to the module, and its text too unless an equal unit came before. */
void ji_finish_unit(ji_unit *unit);

/* A buffer becomes an argument when it is first named. */
int32_t ji_buffer_place(ji_unit *unit, const ji_buffer *buffer);
const char *ji_buffer_name(ji_unit *unit, const ji_buffer *buffer);
const char *ji_argument_name(const ji_unit *unit, int32_t place);
bool ji_is_written(const ji_unit *unit, const ji_buffer *buffer);

const char *ji_c_type(ji_dtype dtype); /* a 16-bit float is its bits */

/* About how many additions one point of the kernel is worth. */
int64_t ji_point_cost(const ji_kernel *k);

/* Adds the lines of a function's body, indented by their braces. */
void ji_add_indented(ji_text *text, const char *lines);

/* ---- index.c
 * The kernel's axes are i0, i1... of the type ji_index, and its size arguments are sizes[0]...
 * The source supplies that type, JI_LEAST, JI_MOST, ji_floor_div and ji_mod. */

const char *ji_c_index(ji_unit *unit, ji_expr e);
const char *ji_c_address(ji_unit *unit, const ji_buffer *buffer, ji_expr offset);

/* Declares the axes' variables from their flat position, which the C expression gives. */
const char *ji_c_unflatten(ji_unit *unit, ji_axis_list axes, const char *position);

/* ---- order.c: which axes to walk fastest */

/* Puts last the axis along which the kernel's loads and stores are closest. */
void ji_favour_memory(ji_loops *l, const ji_kernel *k, ji_axis_list axes);
void ji_move_last(ji_axis_list axes, int32_t at);

/* Whether a reduction should have neighbouring results in hand, not neighbouring terms of one. */
bool ji_folds_columns(ji_loops *l, const ji_kernel *k, ji_axis_list outer, ji_axis_list inner);

/* Whether an offset steps by 1 along `row`, and far along `col`. */
bool ji_is_transposed(ji_exprs *x, ji_expr offset, ji_expr row, ji_expr col);

static inline ji_axis ji_last_axis(ji_axis_list axes) {
    return axes.count ? axes.items[axes.count - 1] : (ji_axis){.extent = 1};
}

#endif
