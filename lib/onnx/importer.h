/* What the parts of the importer share: terms, scopes, and the call that a builder is given.
 *
 * Everything here throws in the importer's arena. The graph's own errors are sticky, so a builder
 * carries on after one; whatever reads a value's rank throws it then. */
#ifndef JI_ONNX_IMPORTER_H
#define JI_ONNX_IMPORTER_H

#include <jitind_onnx.h>

#include "onnx/model.h"

enum {
    JI_ONNX_NEWEST_OPSET = 26,
    JI_ONNX_SMALL = 64,         /* the most elements that are followed one by one */
    JI_ONNX_MAX_STEPS = 1 << 20 /* nodes, once functions and loops are written out */
};

/* Beyond any size, and still a plain integer when it is negated. */
#define JI_ONNX_FAR ((int64_t)1 << 60)

typedef enum ji_onnx_op {
#define OP(name, ...) JI_ONNX_##name,
#include "onnx/ops.def"
#undef OP
    JI_ONNX_OP_COUNT
} ji_onnx_op;

typedef struct ji_onnx_shape {
    int32_t rank;
    ji_size sizes[JI_MAX_RANK];
} ji_onnx_shape;

/* An element that is known without a run. Only an integer or a bool can be symbolic. */
typedef struct ji_onnx_number {
    bool is_symbolic;
    int64_t integer; /* a ji_size if it is symbolic */
    double real;
} ji_onnx_number;

typedef struct ji_onnx_input {
    const ji_onnx_port *port;
    ji_tensor *example; /* what ask_value gave */
    bool value_is_pinned;
} ji_onnx_input;

typedef struct ji_onnx_term ji_onnx_term;
typedef JI_ARRAY(ji_onnx_term *) ji_onnx_terms;

/* What a name of the model stands for. */
struct ji_onnx_term {
    ji_dtype dtype;
    ji_onnx_shape shape;
    ji_value value;                /* made when first needed, so shape arithmetic leaves no nodes */
    const ji_onnx_number *numbers; /* the elements, if they are few and known */
    ji_tensor *tensor;             /* the elements, if they are stored */
    const char *name;              /* for a weight */
    ji_onnx_terms *sequence;       /* if not NULL, the term is a list of tensors */
    ji_onnx_input *source;         /* an input on whose elements these depend */
    const struct ji_onnx_call *producer;
};

typedef struct ji_onnx_scope {
    ji_map bindings;
    struct ji_onnx_scope *outer; /* of a subgraph */
    int64_t opset;
    int32_t depth;
    const ji_onnx_function *function; /* the one that encloses this, if any */
    const struct ji_onnx_call *caller;
} ji_onnx_scope;

/* What lasts for one attempt. Pinning an input starts another. */
typedef struct ji_onnx_attempt {
    ji_graph *g;
    ji_map dims; /* by the model's names */
    ji_map dim_names;
    ji_map weight_names;
    ji_map weights;              /* by tensor */
    ji_map clamped_sizes;        /* min(bound, a constant of 2 or more) to its bound */
    ji_onnx_input *sizing_input; /* the latest whose elements a run is to read as sizes */
    const struct ji_onnx_call *current;
    bool wants_another;
} ji_onnx_attempt;

typedef struct ji_onnx_importer {
    ji_arena arena;
    ji_onnx_spec spec;
    ji_onnx_store store;
    ji_onnx_model model;
    JI_ARRAY(ji_onnx_input) inputs;
    bool shapes_are_pinned;
    const char *missing_ops; /* the error for a node that has no builder */
    int32_t steps;
    ji_onnx_attempt attempt;
} ji_onnx_importer;

/* One use of a node. Work that belongs to no node has a call with only its first three fields. */
typedef struct ji_onnx_call {
    ji_onnx_importer *importer;
    ji_arena *arena;
    ji_graph *g;
    ji_onnx_scope *scope;
    const ji_onnx_node *node;
    ji_onnx_op op;
    int64_t opset;
    int32_t input_count;
    ji_onnx_term **inputs; /* NULL for one that is left out */
    int32_t output_count;
    ji_onnx_term **outputs;
    uint32_t axes; /* those that a mean or a softmax was over, for recognise.c */
} ji_onnx_call;

/* NOLINTBEGIN(readability-redundant-declaration): a builder may serve several ops */
#define OP(name, first, least, most, builder) void ji_onnx_build_##builder(ji_onnx_call *c);
#include "onnx/ops.def"
#undef OP
/* NOLINTEND(readability-redundant-declaration) */

typedef struct ji_onnx_list {
    int32_t count;
    const ji_size *items; /* NULL if the list is left out */
} ji_onnx_list;

#define JI_ONNX_REFUSE(c, ...) ji_throw((c)->arena, JI_ERROR_FORMAT, __VA_ARGS__)
#define JI_ONNX_LACK(c, ...) ji_throw((c)->arena, JI_ERROR_UNSUPPORTED, __VA_ARGS__)

static inline bool ji_onnx_is_float(ji_dtype dtype) {
    return dtype == JI_F16 || dtype == JI_BF16 || dtype == JI_F32 || dtype == JI_F64;
}

/* ---- inputs.c: the model's inputs, and pinning them to what ask_value gives */

void ji_onnx_list_inputs(ji_onnx_importer *importer);
void ji_onnx_declare_inputs(ji_onnx_call *c, ji_onnx_scope *scope);

/* For a term that must be known and is not, or with NULL for a size. It starts another attempt if
 * pinning inputs may help, and otherwise only the second throws, saying what the caller can do. */
void ji_onnx_try_to_pin(ji_onnx_call *c, const ji_onnx_term *term);
_Noreturn void ji_onnx_need_known(ji_onnx_call *c, const ji_onnx_term *term, const char *what);

/* ---- survey.c: finding builders, and listing the ops that have none */

typedef struct ji_onnx_op_row {
    const char *name;
    int32_t first_opset;
    int32_t least_inputs;
    int32_t most_inputs;
    void (*build)(ji_onnx_call *c);
} ji_onnx_op_row;

extern const ji_onnx_op_row ji_onnx_ops[JI_ONNX_OP_COUNT];

const ji_onnx_op_row *ji_onnx_row_for(const ji_onnx_node *node, int64_t opset); /* or NULL */
void ji_onnx_survey(ji_onnx_importer *importer);

/* ---- walk.c: graphs, subgraphs and functions */

void ji_onnx_bind(ji_onnx_call *c, ji_onnx_scope *scope, const char *name, ji_onnx_term *term);
void ji_onnx_bind_initializers(ji_onnx_call *c, ji_onnx_scope *scope, const ji_onnx_graph *graph);
ji_onnx_terms ji_onnx_walk(ji_onnx_call *c, ji_onnx_scope *scope, const ji_onnx_graph *graph);
ji_onnx_terms ji_onnx_walk_subgraph(ji_onnx_call *c, const char *attribute, ji_onnx_terms inputs);
void ji_onnx_count_steps(ji_onnx_call *c, int64_t steps);

/* ---- term.c: making terms, and their values */

void ji_onnx_check_graph(ji_onnx_call *c);
ji_onnx_shape ji_onnx_shape_of(ji_onnx_call *c, ji_value x);
void ji_onnx_add_axis(ji_onnx_call *c, ji_onnx_shape *shape, ji_size size);
void ji_onnx_add_axes(ji_onnx_call *c, ji_onnx_shape *shape, int32_t count, const ji_size *sizes);
bool ji_onnx_same_shape(const ji_onnx_shape *a, const ji_onnx_shape *b);
ji_size ji_onnx_product(ji_onnx_call *c, int32_t count, const ji_size *sizes);
int32_t ji_onnx_small_count(const ji_onnx_shape *shape); /* -1 unless it is static and small */

ji_onnx_number ji_onnx_number_of(ji_size size);
ji_size ji_onnx_size_of(ji_onnx_number number); /* kept within JI_ONNX_FAR */

ji_onnx_term *ji_onnx_wrap(ji_onnx_call *c, ji_value x);
ji_onnx_term *ji_onnx_stored(ji_onnx_call *c, const char *name, ji_tensor *tensor);
ji_onnx_term *ji_onnx_known(ji_onnx_call *c, ji_dtype dtype, ji_onnx_shape shape,
                            const ji_onnx_number *numbers);
ji_onnx_term *ji_onnx_known_scalar(ji_onnx_call *c, ji_dtype dtype, ji_size size);
ji_value ji_onnx_value(ji_onnx_call *c, ji_onnx_term *term);
const char *ji_onnx_unique_name(ji_onnx_call *c, ji_map *taken, const char *name);

bool ji_onnx_is_static(const ji_onnx_term *term);             /* known, with nothing symbolic */
bool ji_onnx_as_real(const ji_onnx_term *term, double *real); /* if it is one static element */

/* ---- fold.c: ops on terms, which keep known elements known */

ji_onnx_term *ji_onnx_reshape(ji_onnx_call *c, ji_onnx_term *x, ji_onnx_shape shape);
ji_onnx_term *ji_onnx_expand(ji_onnx_call *c, ji_onnx_term *x, ji_onnx_shape shape);
ji_onnx_term *ji_onnx_permute(ji_onnx_call *c, ji_onnx_term *x, const int64_t *axes);
ji_onnx_term *ji_onnx_flip(ji_onnx_call *c, ji_onnx_term *x, int32_t axis);
ji_onnx_term *ji_onnx_slice(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_size start,
                            ji_size end, int64_t step);
ji_onnx_term *ji_onnx_concat(ji_onnx_call *c, ji_onnx_terms parts, int32_t axis);
ji_onnx_term *ji_onnx_select(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_size index);
ji_onnx_term *ji_onnx_unsqueeze(ji_onnx_call *c, ji_onnx_term *x, int32_t axis);
ji_onnx_term *ji_onnx_stack(ji_onnx_call *c, ji_onnx_terms parts, int64_t axis);
ji_onnx_terms ji_onnx_split(ji_onnx_call *c, ji_onnx_term *x, int32_t axis, ji_onnx_list lengths);
ji_onnx_term *ji_onnx_cast(ji_onnx_call *c, ji_onnx_term *x, ji_dtype dtype);

/* The shape that both broadcast to, and `x` readied to meet another shape. */
ji_onnx_shape ji_onnx_broadcast(ji_onnx_call *c, const ji_onnx_shape *a, const ji_onnx_shape *b);
ji_onnx_term *ji_onnx_unclamp(ji_onnx_call *c, ji_onnx_term *x, const ji_onnx_shape *other);

/* ---- fold_arithmetic.c */

/* The known result of a pointwise op on one to three terms, or NULL. */
ji_onnx_term *ji_onnx_fold(ji_onnx_call *c, ji_onnx_op op, int32_t count,
                           ji_onnx_term *const *operands);
bool ji_onnx_convert(ji_onnx_number *number, ji_dtype from, ji_dtype to); /* false if it cannot */

/* ---- call.c: a node's attributes, inputs and outputs */

const ji_onnx_attribute *ji_onnx_attribute_named(ji_onnx_call *c, const char *name,
                                                 ji_onnx_attribute_kind kind); /* or NULL */
int32_t ji_onnx_int(ji_onnx_call *c, const char *name, int32_t fallback);
int32_t ji_onnx_required_int(ji_onnx_call *c, const char *name);
bool ji_onnx_flag(ji_onnx_call *c, const char *name, bool fallback);
double ji_onnx_real(ji_onnx_call *c, const char *name, double fallback);
ji_onnx_list ji_onnx_ints(ji_onnx_call *c, const char *name);
ji_dtype ji_onnx_dtype_attribute(ji_onnx_call *c, const char *name, ji_dtype fallback);

/* The place of a string attribute among some words, of which the first is the default. */
#define JI_ONNX_CHOICE(c, name, ...) ji_onnx_choice(c, name, JI_LIST_OF(char const *, __VA_ARGS__))
int32_t ji_onnx_choice(ji_onnx_call *c, const char *name, int32_t count, const char *const *words);

int32_t ji_onnx_axis(ji_onnx_call *c, int64_t axis, int32_t rank); /* checked, and from the start */
uint32_t ji_onnx_axis_set(ji_onnx_call *c, ji_onnx_list axes, int32_t rank);
ji_onnx_list ji_onnx_axes_or_all(ji_onnx_call *c, ji_onnx_list axes, int32_t rank);
void ji_onnx_need_count(ji_onnx_call *c, const char *what, int32_t count, int32_t expected);
void ji_onnx_need_same_dtype(ji_onnx_call *c, const ji_onnx_term *a, const ji_onnx_term *b);
int64_t ji_onnx_need_static(ji_onnx_call *c, ji_size size, const char *what);

bool ji_onnx_has(const ji_onnx_call *c, int32_t input);
ji_onnx_term *ji_onnx_tensor_at(ji_onnx_call *c, int32_t input);
ji_value ji_onnx_in(ji_onnx_call *c, int32_t input); /* NULL if it is left out */
ji_onnx_shape ji_onnx_in_shape(ji_onnx_call *c, int32_t input, int32_t least, int32_t most);

/* An input's elements as sizes, which a run reads if need be, or as plain numbers. */
ji_onnx_list ji_onnx_sizes(ji_onnx_call *c, int32_t input, int64_t minimum);
ji_size ji_onnx_one_size(ji_onnx_call *c, int32_t input, int64_t minimum);
ji_onnx_list ji_onnx_plain(ji_onnx_call *c, int32_t input);
int64_t ji_onnx_one_plain(ji_onnx_call *c, int32_t input);
ji_onnx_reals ji_onnx_plain_reals(ji_onnx_call *c, int32_t input);
double ji_onnx_one_real(ji_onnx_call *c, int32_t input);

bool ji_onnx_wants(const ji_onnx_call *c, int32_t output);
void ji_onnx_give(ji_onnx_call *c, int32_t output, ji_onnx_term *term);
void ji_onnx_out(ji_onnx_call *c, int32_t output, ji_value x);
void ji_onnx_out_like(ji_onnx_call *c, int32_t output, ji_value x); /* in the first input's dtype */

/* ---- compose.c: small compositions that several builders use */

ji_value ji_onnx_to(ji_onnx_call *c, ji_value x,
                    ji_dtype dtype);                 /* no node if it is that already */
ji_value ji_onnx_widen(ji_onnx_call *c, ji_value x); /* 16-bit floats to f32 */
ji_value ji_onnx_times(ji_onnx_call *c, ji_value x, double factor);
ji_value ji_onnx_plus(ji_onnx_call *c, ji_value x, double term);
ji_value ji_onnx_scalar(ji_onnx_call *c, ji_value x); /* its one element, with rank 0 */
ji_value ji_onnx_extreme(ji_onnx_call *c, ji_dtype dtype, bool highest);
ji_value ji_onnx_add_ones(ji_onnx_call *c, ji_value x, int32_t count); /* more last axes */
ji_value ji_onnx_count_up(ji_onnx_call *c, ji_size length, int32_t ones_after);
ji_value ji_onnx_from_start(ji_onnx_call *c, ji_value indices, ji_size size); /* wraps negatives */
ji_value ji_onnx_move_axis(ji_onnx_call *c, ji_value x, int32_t from, int32_t to);
ji_value ji_onnx_pad_axis(ji_onnx_call *c, ji_value x, int32_t axis, ji_size before, ji_size after,
                          ji_value fill);
ji_onnx_shape ji_onnx_list_axes(uint32_t set); /* as a count and a list */
void ji_onnx_require(ji_onnx_call *c, ji_size condition, const char *message);

/* ---- recognise.c: the whole op that a call is the last piece of, or NULL */

ji_value ji_onnx_recognise(ji_onnx_call *c);

/* ---- What one family of ops lends another */

typedef struct ji_onnx_activation {
    ji_onnx_op op;
    double alpha;
    double beta;
} ji_onnx_activation;

ji_onnx_activation ji_onnx_default_activation(ji_onnx_op op);
ji_value ji_onnx_activate(ji_onnx_call *c, ji_onnx_activation a, ji_value x);
ji_value ji_onnx_convolve(ji_onnx_call *c, ji_value x, ji_value weight, ji_value bias);

/* For x as [time, batch, ...], reverses the first `lengths` steps of each sequence. */
ji_value ji_onnx_reverse_within(ji_onnx_call *c, ji_value x, ji_value lengths);

/* An additive mask for ji_attention that gives NaN, as a softmax does, where no key is seen. */
ji_value ji_onnx_strict_mask(ji_onnx_call *c, ji_value mask);

/* How a window slides over the axes after the first two. */
typedef struct ji_onnx_window {
    int32_t rank;
    ji_size size[JI_MAX_RANK];
    ji_size stride[JI_MAX_RANK];
    ji_size dilation[JI_MAX_RANK];
    ji_size span[JI_MAX_RANK];
    ji_size before[JI_MAX_RANK];
    ji_size after[JI_MAX_RANK];
} ji_onnx_window;

ji_onnx_window ji_onnx_read_window(ji_onnx_call *c, int32_t rank, const ji_size *size);

#endif
