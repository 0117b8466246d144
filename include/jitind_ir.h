/* The loop IR as a backend reads it, and the calls with which it answers in source and launches.
 *
 * Every struct that jitind hands out here is read-only, and lasts until the backend's function
 * returns. Fields and enumerators are only ever appended, and a backend meets a new form only once
 * it asks for the feature. docs/backends.md gives each op's meaning. Not in libjitind_rt. */
#ifndef JITIND_IR_H
#define JITIND_IR_H

#include <jitind_backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Indices: 64-bit integers, of which conditions are 0 or 1 -------------------------------- */

typedef enum ji_ir_index_kind {
    JI_IR_INDEX_CONSTANT = 0,  /* `value` */
    JI_IR_INDEX_SIZE = 1,      /* the launch's sizes[value] */
    JI_IR_INDEX_AXIS = 2,      /* the position along axes[value] */
    JI_IR_INDEX_SCALAR = 3,    /* scalars[value], which is a checked index */
    JI_IR_INDEX_SUM = 4,       /* of two or more operands */
    JI_IR_INDEX_PRODUCT = 5,   /* likewise */
    JI_IR_INDEX_FLOOR_DIV = 6, /* with a zero divisor, this and MOD may give anything but a trap */
    JI_IR_INDEX_MOD = 7,       /* with the sign of the divisor */
    JI_IR_INDEX_MIN = 8,
    JI_IR_INDEX_MAX = 9,
    JI_IR_INDEX_NONNEGATIVE = 10, /* a >= 0 */
    JI_IR_INDEX_ZERO = 11,        /* a == 0 */
    JI_IR_INDEX_NONZERO = 12,     /* a != 0 */
    JI_IR_INDEX_SELECT = 13,      /* a ? b : c */
} ji_ir_index_kind;

typedef struct ji_ir_index {
    size_t struct_size;
    ji_ir_index_kind kind;
    int32_t operand_count;
    const struct ji_ir_index *const *operands;
    int64_t value;
    int64_t low; /* inclusive bounds; INT64_MIN and INT64_MAX mean none */
    int64_t high;
    int64_t estimate; /* a typical value, for choices that affect only speed */

    /* As C, with no brackets round the whole. Axes are i0, i1..., scalars are v0, v1..., and sizes
     * are sizes[0], sizes[1]... It may use the type ji_index, and JI_LEAST, JI_MOST, ji_floor_div
     * and ji_mod, all of which the CPU's `compile` defines. */
    const char *c;
} ji_ir_index;

/* ---- Buffers and scalars --------------------------------------------------------------------- */

/* Offsets count elements from a buffer's address, and may be negative. */
typedef struct ji_ir_buffer {
    size_t struct_size;
    int32_t number; /* its place in the kernel's buffers, and in the launch's */
    ji_dtype dtype;
    const char *label; /* such as `input "x"`; safe inside a C comment */
    bool is_written;   /* by this kernel */
    bool is_frozen;    /* the same on every run */
} ji_ir_buffer;

typedef enum ji_ir_scalar_kind {
    JI_IR_SCALAR_CONSTANT = 0, /* `bits`, with integers extended to 64 */
    JI_IR_SCALAR_INDEX = 1,    /* `index` as an i64 or a bool; for an f64, it holds the bits */
    JI_IR_SCALAR_LOAD = 2,     /* buffer[index] where `mask` holds; elsewhere 0, with no access */
    JI_IR_SCALAR_OP = 3,       /* a pointwise `op`, or cast, bitcast, where or random_bits */

    /* A check that fails gives 0 for an index or 1 for a divisor, and must fail the run. */
    JI_IR_SCALAR_CHECK_INDEX = 4,   /* its operand, from 0 to below `index` once it `wraps` */
    JI_IR_SCALAR_CHECK_DIVISOR = 5, /* its operand, which is not 0 */

    JI_IR_SCALAR_REDUCE = 6, /* `op` over the inner axes */
    JI_IR_SCALAR_SCAN = 7,   /* `op` over the inner axes so far */
    JI_IR_SCALAR_SORT = 8,   /* a row: the positions of the first `index` keys, in stable order */

    /* With JI_FEATURE_CONTRACTION: the sum of a * b over the inner axes. */
    JI_IR_SCALAR_CONTRACT = 9,

    /* With JI_FEATURE_ATTENTION: of q, k, v and maybe a bias. `index` holds the bits of the scale,
     * an f64, and query i sees the keys up to i + `mask`. */
    JI_IR_SCALAR_ATTENTION = 10,

    /* The user's C, from ji_expression or ji_override, over operands of any dtype but the 16-bit
     * floats. ji_module_print_expressions defines the function `op`, which takes them all. */
    JI_IR_SCALAR_EXPRESSION = 11,
} ji_ir_scalar_kind;

/* Arithmetic is in bool, i32, i64, u64, f32 and f64. Other dtypes are only moved and cast. */
typedef struct ji_ir_scalar {
    size_t struct_size;
    ji_ir_scalar_kind kind;
    ji_dtype dtype;
    int32_t number; /* its place in the kernel's scalars */
    int32_t operand_count;
    const struct ji_ir_scalar *const *operands;

    /* What its kind does not mention is zero. */
    const char *op; /* as a builder is named, without the ji_ */
    uint64_t bits;
    const ji_ir_buffer *buffer;
    const ji_ir_index *index;
    const ji_ir_index *mask; /* NULL for a load that has none */
    bool wraps;              /* a negative index counts from the end */
    bool descending;
    ji_dtype precision; /* what the operands of CONTRACT and ATTENTION may be rounded to */
    const char *text;   /* of an expression, whose operands are x, y, z or x0, x1... */
    bool is_guarded;    /* unless its last operand holds, it is 0 and `text` is not evaluated */

    /* When to compute it. One that varies along the inner axes has bit p of `passes` set if pass p
     * needs it. Any other has none, and is known once `ready` passes are over. */
    uint32_t passes;
    int32_t ready;
} ji_ir_scalar;

/* ---- Kernels --------------------------------------------------------------------------------- */

typedef enum ji_ir_role {
    JI_IR_ROLE_OUTER = 0,  /* in a contraction or attention, the batch */
    JI_IR_ROLE_INNER = 1,  /* reduced, scanned or sorted; in attention, the depth of q and k */
    JI_IR_ROLE_ROW = 2,    /* outer too: of the result of a contraction or attention */
    JI_IR_ROLE_COLUMN = 3, /* likewise */
    JI_IR_ROLE_KEY = 4,    /* inner too: attention's keys */
} ji_ir_role;

typedef struct ji_ir_axis {
    size_t struct_size;
    ji_ir_role role;
    const ji_ir_index *extent; /* a constant or a size */
} ji_ir_axis;

typedef struct ji_ir_store {
    size_t struct_size;
    const ji_ir_buffer *buffer;
    const ji_ir_index *offset;
    const ji_ir_scalar *value; /* of the buffer's dtype */
    ji_combine combine;        /* only a scatter does more than replace */
    int32_t pass;              /* which one makes it, or -1 if it follows them all */
} ji_ir_store;

typedef enum ji_ir_form {
    JI_IR_FORM_MAP = 0,       /* has no inner axes */
    JI_IR_FORM_SCATTER = 1,   /* a map whose stores may collide, and happen in row-major order */
    JI_IR_FORM_REDUCE = 2,    /* makes any number of passes */
    JI_IR_FORM_SCAN = 3,      /* makes one pass, which stores */
    JI_IR_FORM_SORT = 4,      /* its keys are a load with unit stride, and so is its stored row */
    JI_IR_FORM_CONTRACT = 5,  /* with JI_FEATURE_CONTRACTION; without, it comes as a REDUCE */
    JI_IR_FORM_ATTENTION = 6, /* with JI_FEATURE_ATTENTION; without, it comes as several kernels */
} ji_ir_form;

/* For each point of its outer axes, a kernel makes `pass_count` passes over its inner axes. Except
 * in a scatter, the points are independent. */
struct ji_ir_kernel {
    size_t struct_size;
    ji_ir_form form;
    int32_t number;    /* its place in the module, or -1 while kernels are being fused */
    const char *label; /* the ops that it computes, such as "mul, add" */
    bool is_frozen;    /* it runs when weights are bound */
    int32_t pass_count;
    int32_t size_count; /* how many sizes its launches are given */
    int32_t axis_count;
    int32_t buffer_count;
    int32_t scalar_count;
    int32_t store_count;
    const ji_ir_axis *const *axes; /* outermost first, so the inner ones come last */
    const ji_ir_buffer *const *buffers;
    const ji_ir_scalar *const *scalars; /* each after those that it uses */
    const ji_ir_store *const *stores;
};

/* ---- Modules ---------------------------------------------------------------------------------
 * Errors are sticky: after the first, these calls do nothing, and the compile fails with it. */

JI_API ji_status ji_module_status(const ji_module *module);

/* The kernels, in the order that they run. NULL past the last, and after an error. */
JI_API const ji_ir_kernel *ji_module_kernel(ji_module *module, int32_t number);

/* Appends to the source that `compile` will be given, as printf would. */
JI_API void ji_module_print(ji_module *module, const char *format, ...)
#ifdef __GNUC__
    __attribute__((format(printf, 2, 3)))
#endif
    ;

/* Appends a function for each of the module's expressions, in C that CUDA takes too, with what they
 * need of <math.h>. `qualifiers`, such as "static", head each. The source must define int64_t and
 * uint64_t before. */
JI_API void ji_module_print_expressions(ji_module *module, const char *qualifiers);

typedef struct ji_launch_spec {
    size_t struct_size; /* sizeof(ji_launch_spec) */
    const char *entry;  /* the name that `find` will be given */
    bool is_serial;     /* one piece, and not one for each outer point; a scatter always is */
    int64_t threads;    /* these two are passed on to `launch` */
    int64_t scratch_bytes;
} ji_launch_spec;

/* Has a launch carry out a kernel, with its buffers and sizes. A kernel needs one or more, which
 * run in the order that they were added. The CPU's `generate` takes the kernels that have none. */
JI_API void ji_module_add_launch(ji_module *module, const ji_ir_kernel *kernel,
                                 const ji_launch_spec *spec);

#ifdef __cplusplus
}
#endif
#endif
