/* The loop IR: kernels, each a domain of axes and a list of stores of scalar expressions.
 *
 * Lowering makes one kernel for each value that needs a buffer, and the scheduler merges them.
 * Views have become index arithmetic, so strides appear only in the offsets of loads and stores.
 * A reduction is a scalar like any other: it folds its operand over the kernel's inner axes. So a
 * softmax is a single store whose value holds two of them, and its passes follow from that. */
#ifndef JI_LOOPS_H
#define JI_LOOPS_H

#include <jitind_custom.h>

#include "ir/graph.h"

typedef enum ji_storage {
    JI_STORAGE_INPUT,
    JI_STORAGE_WEIGHT, /* or parameter */
    JI_STORAGE_CONSTANT,
    JI_STORAGE_OUTPUT,
    JI_STORAGE_TEMPORARY,
    JI_STORAGE_PREPARED, /* computed from frozen data, and kept between runs */
} ji_storage;

typedef struct ji_buffer {
    int32_t id;
    ji_storage storage;
    int32_t slot;     /* which input, weight, constant or output */
    const char *name; /* the user's, or NULL */
    bool frozen;      /* the same on every run */
    ji_dtype dtype;
    int32_t rank;
    const ji_expr *shape;
    const ji_expr *strides;
} ji_buffer;

typedef enum ji_scalar_kind {
    JI_SCALAR_CONSTANT,      /* `bits`, with integers extended to 64 */
    JI_SCALAR_EXPR,          /* `index`, as i64, as bool, or as f64 if it is real */
    JI_SCALAR_LOAD,          /* buffer[index] where `mask` holds; elsewhere zero, and no access */
    JI_SCALAR_OP,            /* a pointwise `op`, CAST, BITCAST, WHERE, RANDOM_BITS or EXPRESSION */
    JI_SCALAR_CHECK_INDEX,   /* its operand if below `index`; `bits` lets a negative one wrap */
    JI_SCALAR_CHECK_DIVISOR, /* its operand if that is not zero */
    JI_SCALAR_SCAN,          /* `op` over the inner axis so far */

    /* `op` over the inner axes. MATMUL sums the product of two operands. ATTENTION takes q, k, v
     * and maybe a bias, with the scale in `index`; query i sees the keys up to i + `mask`.
     * Both have in `bits` the dtype that their operands may be rounded to.
     * ARGSORT stands for a whole row of `index` positions, descending if `bits`. */
    JI_SCALAR_REDUCE,
} ji_scalar_kind;

enum {
    JI_SCALAR_OPERANDS = JI_MAX_OPERANDS + 1 /* an expression's, and its guard */
};

/* The user's C for an EXPRESSION or for an overridden op, with the types of one use of it. None of
 * them is a 16-bit float. */
typedef struct ji_formula {
    const char *name;  /* for a function that computes it */
    const char *label; /* for messages: "override of relu", "expression 1" */
    const char *text;
    ji_dtype dtype;
    int32_t operand_count;
    ji_dtype operands[JI_SCALAR_OPERANDS];
    bool guarded; /* where its last operand, which the text does not see, is false, it is zero */
} ji_formula;

/* Scalars are interned, so equal ones are one. Arithmetic is in bool, i32, i64, u64, f32 or f64. */
typedef struct ji_scalar {
    ji_scalar_kind kind;
    ji_op op;
    ji_dtype dtype;
    int32_t operand_count;
    uint64_t bits;
    const ji_buffer *buffer;
    ji_expr index;
    ji_expr mask;
    const struct ji_scalar *operands[JI_SCALAR_OPERANDS];

    /* The fields from here on follow from those above. */
    int32_t id;
    int32_t level; /* how many reductions, one after another, it waits for */
} ji_scalar;

typedef JI_ARRAY(const ji_scalar *) ji_scalar_list;
typedef JI_ARRAY(ji_expr) ji_expr_list;

typedef enum ji_role {
    JI_ROLE_OUTER,  /* in a contraction, the batch */
    JI_ROLE_ROW,    /* of a contraction's result */
    JI_ROLE_COLUMN, /* likewise */
    JI_ROLE_INNER,  /* reduced; in attention, the depth of q and k */
    JI_ROLE_KEY,    /* reduced too: attention's keys */
} ji_role;

typedef struct ji_axis {
    ji_expr index; /* a loop variable */
    ji_expr extent;
    ji_role role;
} ji_axis;

typedef JI_ARRAY(ji_axis) ji_axis_list;

typedef struct ji_store {
    const ji_buffer *buffer;
    ji_expr offset;         /* if it has no inner axis, the store follows the reductions */
    const ji_scalar *value; /* f32 for a 16-bit float, which the store rounds */
    ji_combine combine;     /* only a scatter does more than replace */
    bool disjoint;          /* no other store to the buffer writes the same elements */
} ji_store;

typedef enum ji_form {
    JI_FORM_MAP,
    JI_FORM_REDUCE,
    JI_FORM_CONTRACT,
    JI_FORM_ATTENTION,
    JI_FORM_SCAN,
    JI_FORM_SORT,    /* its keys are a load with unit stride, and so is its row of results */
    JI_FORM_SCATTER, /* its stores may collide, and happen in row-major order */
    JI_FORM_BIND,    /* no loops: gives `symbol` the one element of its argument */
    JI_FORM_EXTERN,  /* no loops: calls the host's function `name` */
} ji_form;

typedef JI_ARRAY(const ji_buffer *) ji_buffer_list;

/* What a contraction's indices no longer show plainly: that its first operand is the windows of an
 * image in memory. Its rows count the output's pixels, and its depth a window, channels last. */
typedef struct ji_convolution {
    ji_value node;
    const ji_buffer *image;
    ji_expr start;
    ji_expr steps[JI_MAX_RANK]; /* along the image's axes */
} ji_convolution;

typedef struct ji_kernel {
    ji_form form;
    bool frozen;       /* reads only frozen data, so it runs when weights are bound */
    bool ordered;      /* the order of its inner axes matters */
    bool last;         /* writes an input that may share memory with others: it cannot move */
    ji_axis_list axes; /* sorted by role, then outermost first; no extent is 1 */
    JI_ARRAY(ji_store) stores;
    ji_scalar_list scalars;   /* all that the stores need, operands first */
    JI_ARRAY(ji_value) nodes; /* the ops that it computes */

    const ji_convolution *convolution; /* of a CONTRACT, or NULL */

    ji_buffer_list arguments; /* of BIND and EXTERN, all contiguous */
    ji_buffer_list results;
    ji_expr symbol;
    const char *name;
} ji_kernel;

typedef JI_ARRAY(ji_kernel *) ji_kernel_list;

/* Why ops that ended up in one kernel did not join an earlier one. */
typedef struct ji_refusal {
    const ji_kernel *guest;
    const ji_kernel *host;
    const char *reason;
} ji_refusal;

/* A piece of an error message: text, then the value of a size unless that is JI_NO_EXPR. */
typedef struct ji_phrase {
    const char *text;
    ji_expr value;
} ji_phrase;

typedef struct ji_size_check {
    ji_expr condition;
    JI_ARRAY(ji_phrase) message;
} ji_size_check;

typedef struct ji_size_definition {
    ji_expr symbol;
    ji_expr value;
} ji_size_definition;

typedef struct ji_loops {
    ji_graph *graph; /* decomposed; its arena and expressions serve the later stages too */
    ji_arena *arena;
    ji_exprs *x;
    JI_ARRAY(ji_buffer *) buffers;
    ji_kernel_list kernels; /* in an order that they can run in */
    JI_ARRAY(ji_size_definition) definitions;
    JI_ARRAY(ji_size_check) checks; /* a symbol's bounds hold once the checks before it have */
    JI_ARRAY(const ji_formula *) formulas;
    JI_ARRAY(ji_refusal) refusals;

    ji_map interned;
    ji_map formula_numbers;
    JI_ARRAY(int32_t) marks; /* by scalar id, for walks */
    int32_t walks;
} ji_loops;

/* ---- scalar.c: building scalars, folded and with narrow types widened */

const ji_scalar *ji_scalar_intern(ji_loops *l, ji_scalar scalar); /* exactly this one */
const ji_scalar *ji_scalar_make(ji_loops *l, ji_scalar scalar);

const ji_scalar *ji_scalar_integer(ji_loops *l, ji_dtype dtype, int64_t value); /* any dtype */
const ji_scalar *ji_scalar_expr(ji_loops *l, ji_dtype dtype, ji_expr e);
const ji_scalar *ji_scalar_load(ji_loops *l, const ji_buffer *buffer, ji_expr offset, ji_expr mask);
const ji_scalar *ji_scalar_cast(ji_loops *l, const ji_scalar *a, ji_dtype dtype);
const ji_scalar *ji_scalar_op(ji_loops *l, ji_op op, const ji_scalar *a, const ji_scalar *b);
const ji_scalar *ji_scalar_where(ji_loops *l, const ji_scalar *condition, const ji_scalar *a,
                                 const ji_scalar *b);

/* A checked index as an expression, and the scalar that an INDIRECT symbol stands for. */
ji_expr ji_scalar_as_index(ji_loops *l, const ji_scalar *checked, ji_expr extent);
const ji_scalar *ji_indirect_scalar(const ji_loops *l, ji_expr symbol);

/* Appends the scalars that s uses directly: its operands, and the indirect indices in it. */
void ji_scalar_sources(ji_loops *l, const ji_scalar *s, ji_scalar_list *list);

/* ---- scalar_formula.c */

/* An EXPRESSION over operands, whose C is evaluated only where `mask` holds. `op` is the one that
 * it overrides, or EXPRESSION. */
const ji_scalar *ji_scalar_formula(ji_loops *l, ji_op op, const char *text, ji_dtype dtype,
                                   ji_scalar_list operands, ji_expr mask);

/* The formula that a scalar computes, or NULL if it is not an EXPRESSION. */
static inline const ji_formula *ji_formula_of(const ji_loops *l, const ji_scalar *s) {
    bool has_one = s->kind == JI_SCALAR_OP && s->op == JI_OP_EXPRESSION;
    return has_one ? l->formulas.items[s->bits] : NULL;
}

/* ---- scalar_fold.c */

/* A simpler scalar with the same value as an OP, or NULL. */
const ji_scalar *ji_scalar_fold(ji_loops *l, const ji_scalar *s);

/* ---- kernel.c */

ji_buffer *ji_buffer_new(ji_loops *l, ji_dtype dtype, int32_t rank, const ji_expr *shape,
                         int32_t minor_axis); /* temporary, row-major but for its minor axis */
ji_expr ji_buffer_count(ji_loops *l, const ji_buffer *buffer);
int32_t ji_buffer_minor_axis(const ji_buffer *buffer); /* with stride 1, or else the last */

static inline bool ji_is_inner(ji_role role) {
    return role >= JI_ROLE_INNER;
}

static inline bool ji_loads_own_element(const ji_scalar *load, const ji_store *store) {
    return load->buffer == store->buffer && load->index == store->offset && load->mask == 1;
}

ji_axis_list ji_axes_with_role(ji_loops *l, const ji_kernel *k, ji_role role);
ji_expr ji_axes_extent(ji_loops *l, ji_axis_list axes);
ji_expr ji_axes_position(ji_loops *l, ji_axis_list axes); /* row-major */
ji_expr ji_kernel_outer_extent(ji_loops *l, const ji_kernel *k);
bool ji_axes_appear_in(const ji_loops *l, ji_axis_list axes, ji_expr e);
void ji_kernel_sort_axes(ji_kernel *k);

/* The value and all that it needs, operands first. */
ji_scalar_list ji_scalar_closure(ji_loops *l, const ji_scalar *value);

/* Brings `scalars` up to date with the stores from `first_store` on. From 0, it starts afresh. */
void ji_kernel_collect(ji_loops *l, ji_kernel *k, int32_t first_store);

/* Replaces loop variables, and loads of what `forward` has stored, throughout scalars. */
typedef struct ji_substitution {
    ji_loops *l;
    JI_ARRAY(ji_size_definition) variables;
    const ji_kernel *forward;
    ji_rewriter rewriter;
    ji_map done;
} ji_substitution;

void ji_substitution_start(ji_substitution *s, ji_loops *l);
void ji_substitute_variable(ji_substitution *s, ji_expr variable, ji_expr value);
void ji_substitute_scalar(ji_substitution *s, const ji_scalar *scalar, const ji_scalar *value);
ji_store ji_substitute_store(ji_substitution *s, ji_store store);
void ji_substitute_kernel(ji_substitution *s, ji_kernel *k); /* its stores, not its axes */

/* What `forward` has stored at the element that a scalar loads, or NULL. */
const ji_scalar *ji_forwarded(ji_substitution *s, const ji_scalar *load);

/* ---- kernel_axes.c */

/* Splits axes where that removes a division, then merges neighbours that step alike. */
void ji_kernel_simplify(ji_loops *l, ji_kernel *k);

/* ---- loops_print.c, loops_verify.c */

/* A node for each recorded op that the kernel computes, in the order of the record. */
ji_value_list ji_kernel_origins(ji_loops *l, const ji_kernel *k);

const char *ji_storage_name(ji_storage storage);
const char *ji_buffer_label(ji_loops *l, const ji_buffer *buffer); /* safe inside a C comment */
const char *ji_kernel_label(ji_loops *l, const ji_kernel *k);      /* the ops that it fuses */
void ji_print_loops(ji_text *text, ji_loops *l);
void ji_verify_loops(ji_loops *l);

#endif
