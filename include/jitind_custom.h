/* Ops of your own, and code of your own for jitind's ops: see docs/custom-ops.md.
 *
 * An expression is scalar C, which is compiled into the kernels and runs with the process's rights.
 * Its operands are x, y and z, or x0, x1 and so on. Each has its dtype's C type, or float for a
 * 16-bit float. The functions and constants of <math.h> are at hand. A run whose expression does
 * not compile fails with JI_ERROR_COMPILE.
 *
 * Of these calls, libjitind_rt has only ji_custom_op_register and ji_custom_op_implement. */
#ifndef JITIND_CUSTOM_H
#define JITIND_CUSTOM_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Expressions ----------------------------------------------------------------------------- */

#define JI_MAX_OPERANDS 15

/* A pointwise op that computes a C expression over its operands, x, y, z or x0, x1..., which
 * broadcast. With JI_ANY_DTYPE the result has the dtype that they promote to. */
JI_API ji_value ji_expression(ji_graph *g, const char *text, int32_t count,
                              const ji_value *operands, ji_dtype dtype);

/* Has a device compute `expression` in place of a pointwise op such as "relu", or with NULL go back
 * to its own code. It edits the setting "overrides". A NULL device is the settings' own. */
JI_API ji_status ji_override(ji_settings *settings, const char *device, const char *op,
                             const char *expression);

/* ---- Callbacks ------------------------------------------------------------------------------- */

/* Declares a call's outputs, each by ji_extern_result(g, call, ...). It reads the inputs with
 * ji_value_dtype, ji_value_rank and ji_size_of, and may use ji_check and the ji_size_* functions.
 * To refuse them it returns ji_set_error(...). */
typedef ji_status ji_shape_rule(void *context, ji_graph *g, ji_value call, int32_t input_count,
                                const ji_value *inputs);

#define JI_ANY_COUNT (-1)

typedef struct ji_custom_op {
    size_t struct_size; /* sizeof(ji_custom_op) */
    const char *name;
    int32_t input_count;          /* or JI_ANY_COUNT */
    int32_t output_count;         /* likewise; at least 1 */
    ji_shape_rule *rule;          /* may be NULL in a process that only runs what it has loaded */
    ji_extern_function *function; /* for the CPU; may be NULL. Any thread may call it. */
    void *context;                /* passed to both */
} ji_custom_op;

/* Copies the op, which lasts as long as the process. A name can be registered once. */
JI_API ji_status ji_custom_op_register(const ji_custom_op *op);

/* Gives a registered op its function for a device, in place of any that it had. It does not wait
 * for runs, so those in progress may still use the old function and its context. */
JI_API ji_status ji_custom_op_implement(const char *name, const char *device,
                                        ji_extern_function *function, void *context);

/* Calls a registered op, and gives its first output. */
JI_API ji_value ji_custom(ji_graph *g, const char *name, int32_t count, const ji_value *inputs);

/* Another output of the call that `output` came from, counted from 0. */
JI_API ji_value ji_custom_output(ji_graph *g, ji_value output, int32_t index);

#ifdef __cplusplus
}
#endif
#endif
