/* Ops of your own, and code of your own for jitind's ops: see docs/custom-ops.md.
 *
 * An expression is scalar C, which is compiled into the kernels and runs with the process's rights.
 * Its operands are x, y and z, or x0, x1 and so on. Each has its dtype's C type, or float for a
 * 16-bit float. The functions and constants of <math.h> are at hand. A run whose expression does
 * not compile fails with JI_ERROR_COMPILE. */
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

#ifdef __cplusplus
}
#endif
#endif
