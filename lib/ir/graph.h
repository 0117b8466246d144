/* The op graph: an immutable record of calls, in the order that they were made.
 *
 * Every node has one value; an op with several results is several nodes. A node is typed as it is
 * appended, unless it depends on an input whose rank or dtype is still to be traced. Specialising,
 * decomposing and loading all work by appending to a new graph, so they share one set of rules. */
#ifndef JI_GRAPH_H
#define JI_GRAPH_H

#include <stdatomic.h>

#include "ir/expr.h"
#include "tensor/dtype.h"

typedef enum ji_op {
#define POINTWISE(OP, ...) JI_OP_##OP,
#include "ir/pointwise.def"
#undef POINTWISE
#define OP(OP, ...) JI_OP_##OP,
#include "ir/ops.def"
#undef OP
    JI_OP_COUNT
} ji_op;

typedef enum ji_op_class {
    JI_CLASS_SIZE,      /* defines or checks a size, and has no tensor */
    JI_CLASS_BUFFER,    /* data that comes from outside */
    JI_CLASS_SINK,      /* a result that goes outside */
    JI_CLASS_EXTERN,    /* a call to the host */
    JI_CLASS_POINTWISE, /* a row of pointwise.def */
    JI_CLASS_ELEMENT,   /* pointwise too, with a type rule of its own */
    JI_CLASS_VIEW,      /* an index map */
    JI_CLASS_GATHER,    /* an index map that reads tensors */
    JI_CLASS_WRITE,     /* a buffer that is written in parts */
    JI_CLASS_REDUCE,
    JI_CLASS_SCAN,
    JI_CLASS_SORT,
    JI_CLASS_CONTRACT,
    JI_CLASS_COMPOSITE, /* gone after decomposition */
} ji_op_class;

/* How a pointwise op treats the dtype that its operands promote to. */
typedef enum ji_typing {
    JI_TYPING_SAME,       /* computes in it */
    JI_TYPING_NUMBER,     /* the same, but refuses bool */
    JI_TYPING_ROUNDING,   /* as NUMBER, and leaves integers as they are */
    JI_TYPING_DIVISION,   /* as NUMBER, and an integer divisor of zero is an error */
    JI_TYPING_FLOAT,      /* computes in f32 if it is not a float */
    JI_TYPING_WIDE_FLOAT, /* takes only f32 and f64 */
    JI_TYPING_COMPARE,    /* computes in it and gives bool */
    JI_TYPING_CLASSIFY,   /* as FLOAT, and gives bool */
    JI_TYPING_LOGICAL,    /* casts each operand to bool */
    JI_TYPING_BITWISE,    /* takes bool and integers */
    JI_TYPING_INTEGER,    /* takes integers */
} ji_typing;

typedef struct ji_op_info {
    const char *name;
    ji_op_class op_class;
    int32_t arity; /* this and `typing` are for JI_CLASS_POINTWISE */
    ji_typing typing;
    int32_t cost; /* of those, and of an EXPRESSION */
} ji_op_info;

extern const ji_op_info ji_ops[JI_OP_COUNT];

/* The `part` attribute of ops that have several results. */
enum {
    JI_PART_VALUES = 0,
    JI_PART_INDICES = 1,
    JI_PART_MEAN = 1,
    JI_PART_RSTD = 2
};

/* Where the fields of a ji_window lie among the attributes. Defaults are already filled in. */
enum {
    JI_WINDOW_RANK = 0,
    JI_WINDOW_GROUPS = 1,
    JI_WINDOW_CEIL_MODE = 2,
    JI_WINDOW_EXCLUDE_PADDING = 3,
    JI_WINDOW_DIVISOR = 4,
    JI_WINDOW_SIZE = 5, /* from here on, three of each */
    JI_WINDOW_STRIDE = 8,
    JI_WINDOW_PADDING = 11,
    JI_WINDOW_DILATION = 14,
    JI_WINDOW_OUTPUT_PADDING = 17,
    JI_WINDOW_ATTRS = 20,
};

/* The attributes of a RESIZE and of a GRID_SAMPLE. */
enum {
    JI_RESIZE_AXIS,
    JI_RESIZE_SIZE,
    JI_RESIZE_SCALE,
    JI_RESIZE_FILTER,
    JI_RESIZE_ALIGNMENT
};

enum {
    JI_GRID_FILTER,
    JI_GRID_PADDING,
    JI_GRID_ALIGN_CORNERS
};

/* The attributes of an INPUT. */
enum {
    JI_INPUT_DTYPE,
    JI_INPUT_IS_SCALAR,
    JI_INPUT_RANK,
    JI_INPUT_SIZES
};

enum {
    JI_TRACE_FROM_0 = -1,
    JI_TRACE_FROM_2 = -2
};

typedef struct ji_node {
    /* The call, as laid out in ops.def. */
    ji_op op;
    int32_t input_count;
    int32_t attr_count;
    const ji_value *inputs;
    const ji_expr *attrs;
    const char *name;
    ji_tensor *tensor;
    uint64_t bits;

    /* What appending adds. */
    ji_graph *graph;
    int32_t id;
    int32_t place;     /* in the graph's list of inputs, of weights, of outputs or of updates */
    ji_op origin;      /* the recorded op that this one was decomposed from */
    int32_t origin_id; /* that op's id, in a specialised or a decomposed graph */
    bool typed;
    bool weak; /* promotes as a Python number does; bool, i64 or f64, unless it is an INPUT */
    ji_dtype dtype;
    int32_t rank;
    const ji_expr *shape;
    ji_expr size; /* what a DIM or an ITEM defines */
} ji_node;

/* A condition on sizes that could not be proved, so that each run must test it. */
typedef struct ji_requirement {
    ji_expr condition;
    const char *message;
} ji_requirement;

typedef JI_ARRAY(ji_value) ji_value_list;

struct ji_graph {
    ji_arena arena;
    ji_exprs exprs;
    ji_value_list nodes;
    ji_value_list inputs;
    ji_value_list weights; /* and parameters */
    ji_value_list outputs;
    ji_value_list updates;
    JI_ARRAY(ji_requirement) requirements;
    ji_map required; /* their conditions, so that each is listed once */
    ji_map calls;    /* pure nodes by their call, so that a repeated call gives the same node */
    ji_map texts;    /* of expressions, numbered for `calls` */
    ji_map updated;  /* the inputs that have an UPDATE, by id */
    ji_map dim_names;
    ji_map input_names;
    ji_map output_names;
    ji_map weight_names;
    ji_value cause; /* while decomposing: the node being replaced, for `origin` */
    ji_status status;
    char error[JI_ERROR_CAPACITY];
    atomic_bool sealed;
    atomic_int references;
};

/* ---- graph.c */

ji_graph *ji_graph_retain(ji_graph *g);

/* Runs one builder step under the sticky-error rule. Returns whether it succeeded.
 * Within another step, or any ji_try on the graph's arena, a failure unwinds that instead. So a
 * pass may call the public builders and never see NULL. */
bool ji_graph_try(ji_graph *g, void (*body)(void *context), void *context);

/* Makes an error sticky, unless one already is. */
void ji_graph_fail(ji_graph *g, ji_status status, const char *format, ...) JI_PRINTF(3);

/* Checks a call, types it and appends it. The first throws; the second is sticky. */
ji_value ji_graph_append(ji_graph *g, const ji_node *call);
ji_value ji_graph_record(ji_graph *g, const ji_node *call);

/* The DIM, INPUT, WEIGHT, PARAMETER or OUTPUT of that name, or NULL. */
ji_value ji_graph_find(const ji_graph *g, ji_op op, const char *name);

/* The size of an axis: from the node's type, or as a symbol while it has none. Throws. */
ji_expr ji_graph_size_of(ji_graph *g, ji_value x, int32_t axis);

/* ---- replay.c: copying nodes into another graph. Throws in `to`'s arena. */

typedef struct ji_replay {
    const ji_graph *from;
    ji_graph *to;
    ji_value *values; /* by id in `from`: the caller stores what each node became */
    ji_rewriter sizes;
} ji_replay;

void ji_replay_start(ji_replay *replay, const ji_graph *from, ji_graph *to);

/* The node's call in terms of `to`: inputs, attributes and shape. The shape is NULL if the node
 * has no type, or is an INPUT or a NONZERO, whose sizes may be its own. */
ji_node ji_replay_call(ji_replay *replay, ji_value node);

/* ---- infer*.c: type rules */

/* Sets typed, weak, dtype, rank, shape and size, or throws an error that names the op. */
void ji_infer(ji_graph *g, ji_node *node);

/* The dtype that a POINTWISE op, or a WHERE's branches, are converted to before it computes. */
ji_dtype ji_operand_dtype(ji_value node);

/* The dtype that an operand of an EXPRESSION has in its C. */
ji_dtype ji_expression_operand_dtype(ji_value node, int32_t index);

/* ---- decompose*.c */

/* Beside the public features: a POW stays one even where its exponent allows a short cut. */
#define JI_FEATURE_EVERY_POW ((uint64_t)1 << 63)

/* Fills the empty graph `to` with primitives that do what the typed graph `from` does. Inputs,
 * weights, constants, outputs and updates keep their order. `features` is a set of ji_feature. */
ji_status ji_decompose(const ji_graph *from, ji_graph *to, uint64_t features);

/* Fails unless the graph is as ops.def says that a decomposed one is. */
ji_status ji_verify_decomposed(const ji_graph *g);

/* ---- graph_print.c */

#define JI_GRAPH_VERSION 1

/* The saved form. With `types`, each line also has its inferred type as a comment.
 * It changes nothing in the graph, and throws in the text's arena. */
void ji_print_graph(ji_text *text, const ji_graph *g, bool types);

#endif
