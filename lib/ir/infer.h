/* The type rules' tables, and what the rules share with each other and with decomposition. */
#ifndef JI_INFER_H
#define JI_INFER_H

#include "ir/graph.h"

#define JI_MAX_SIZE (((int64_t)1 << 60) - 1) /* of an axis, and of a tensor's element count */

/* One node being typed. A rule sets the node's dtype, which starts as its first input's, and gives
 * the result its axes. */
typedef struct ji_inference {
    ji_graph *g;
    ji_exprs *x;
    ji_node *node;
    const ji_value *inputs;
    const ji_expr *attrs;
    int32_t rank;
    ji_expr shape[JI_MAX_RANK];
} ji_inference;

/* A signature has a letter for each item. A final '*' lets the last letter come any number of
 * times. inputs  v a tensor   o a tensor or NULL   e an EXTERN attrs   i a plain integer   s an
 * integer size   n a size, integer or real   r a real constant and the letters of ji_attr_word */
typedef struct ji_rule {
    const char *inputs;
    const char *attrs;
    void (*infer)(ji_inference *t);
} ji_rule;

/* Each op has a row in one of these. */
extern const ji_rule ji_boundary_rules[JI_OP_COUNT];
extern const ji_rule ji_element_rules[JI_OP_COUNT];
extern const ji_rule ji_view_rules[JI_OP_COUNT];
extern const ji_rule ji_index_rules[JI_OP_COUNT];
extern const ji_rule ji_reduce_rules[JI_OP_COUNT];
extern const ji_rule ji_network_rules[JI_OP_COUNT];
extern const ji_rule ji_sample_rules[JI_OP_COUNT];
extern const ji_rule ji_window_rules[JI_OP_COUNT];

/* ---- infer.c */

/* The signature's letter for an attribute, or 0 past the last. */
char ji_attr_letter(ji_op op, int32_t index);

/* The word for a value of an enumerated attribute, or NULL. The letters are d for a dtype, D for a
 * dtype or JI_ANY_DTYPE, b for a flag, p, c, u, f and a for ji_pad_mode, ji_combine, ji_causal,
 * ji_filter and ji_alignment, and w and m for the parts of a pool and of a norm. */
const char *ji_attr_word(char letter, int64_t value);

bool ji_op_has_tensor(ji_op op); /* whether its value can be an operand */

/* ---- infer_support.c */

/* Throws an error that begins with the op and its operands' types. */
_Noreturn void ji_refuse(const ji_inference *t, ji_status status, const char *format, ...)
    JI_PRINTF(3);

/* Proves a condition, leaves it for each run to test, or throws. The message is a format with
 * arguments, which are evaluated only if it is needed. */
#define JI_REQUIRE(t, condition, ...)                                                              \
    do {                                                                                           \
        ji_expr condition_ = (condition);                                                          \
        if (ji_is_open(t, condition_))                                                             \
            ji_require(t, condition_, ji_explain(t, __VA_ARGS__));                                 \
    } while (0)

bool ji_is_open(const ji_inference *t, ji_expr condition); /* neither proved nor yet required */
void ji_require(const ji_inference *t, ji_expr condition, const char *message);
const char *ji_explain(const ji_inference *t, const char *format, ...) JI_PRINTF(2);

void ji_require_at_least(const ji_inference *t, ji_expr size, int64_t least, const char *what);
void ji_require_countable(const ji_inference *t); /* of the axes that the result has so far */

/* Returns whichever of the two is simpler. */
ji_expr ji_require_equal(const ji_inference *t, ji_expr a, ji_expr b, const char *what);

void ji_need_rank(const ji_inference *t, ji_value v, int32_t least, int32_t most, const char *what);
void ji_need_float(const ji_inference *t, ji_value v);
void ji_need_integer(const ji_inference *t, ji_value v, const char *what);
void ji_need_one_dtype(const ji_inference *t, int32_t count); /* the first inputs: numbers alike */

/* An axis, counted from the front. Rank 0 is taken to have one axis, whose size is 1. */
int32_t ji_take_axis(const ji_inference *t, int64_t axis, int32_t rank);
uint32_t ji_take_axes(const ji_inference *t, int32_t count, const ji_expr *axes, int32_t rank);

static inline int32_t ji_plain_axis(int64_t axis, int32_t rank) {
    return (int32_t)(axis < 0 ? axis + JI_MAX(rank, 1) : axis);
}

static inline ji_expr ji_axis_size(ji_value v, int32_t axis) {
    return v->rank ? v->shape[axis] : 1;
}

static inline ji_expr ji_element_count(ji_exprs *x, ji_value v) {
    return ji_expr_product(x, v->rank, v->shape);
}

void ji_add_axis(ji_inference *t, ji_expr size);
void ji_add_axes(ji_inference *t, int32_t count, const ji_expr *sizes);
void ji_keep_shape(ji_inference *t);                     /* adds the first input's axes */
void ji_add_listed_axes(ji_inference *t, int32_t first); /* the attributes from `first` on */

/* Broadcasts the axes that the result has so far with a shape. */
void ji_broadcast(ji_inference *t, int32_t rank, const ji_expr *shape);
void ji_require_broadcast(const ji_inference *t, ji_value v, int32_t rank, const ji_expr *shape,
                          const char *what);

/* ---- infer_element.c */

/* PyTorch's result type. NULL values are passed over. */
ji_dtype ji_promote(int32_t count, const ji_value *values);

/* ---- infer_view.c */

/* Where a bound of a slice, or an index that may count from the end, lies on an axis. */
ji_expr ji_slice_bound(ji_exprs *x, ji_expr bound, ji_expr size);
ji_expr ji_wrap_index(ji_exprs *x, ji_expr index, ji_expr size);

/* ---- infer_reduce.c */

/* The set of axes that a reduction's list names, one bit for each. */
uint32_t ji_reduced_axes(const ji_node *node);

/* ---- infer_window.c */

/* How far a window of `size` elements reaches when they are `dilation` apart. */
ji_expr ji_window_span(ji_exprs *x, ji_expr size, ji_expr dilation);

#endif
