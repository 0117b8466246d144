/* jitind: a tensor compiler that lives inside your process.
 *
 *     ji_graph *g = ji_graph_new();
 *     ji_value x = ji_input(g, "x", JI_F32, "batch, 10");
 *     ji_output(g, "y", ji_relu(g, ji_linear(g, x, ji_weight(g, "w", w), NULL)));
 *     ji_program *p = ji_compile(g);
 *
 *     ji_tensor *y = NULL;
 *     if (ji_run(p, 1, &input, 1, &y) != JI_OK)
 *         fprintf(stderr, "%s\n", ji_last_error());
 *
 * Conventions
 * - A failed call returns a status other than JI_OK, or NULL, and ji_last_error() says why.
 * - Given a NULL handle, a call fails and a getter finds nothing, unless it says what NULL means.
 * - A list is a count followed by a pointer. Lists and strings are copied.
 * - A negative axis counts from the end. Strides are in elements.
 * - Ops give eager PyTorch's answers: its broadcasting, type promotion and edge cases.
 * - Any thread may make any call. But no other may use an object while it is being freed, a graph
 *   while it is being built, a ji_settings while it changes, or a tensor while it is written.
 * - Unless a call says otherwise, it only borrows its arguments, and its caller frees the handle or
 *   the `char *` that it returns, but nothing const. Every *_free function accepts NULL.
 * - Structs begin with their size, and gain fields only at their ends. In one that you fill, set
 *   `struct_size` and leave zero what you do not use. Enums gain values, so expect unknown ones.
 * - A callback must return: no longjmp or exception may cross the library.
 * - Names that begin with ji_ or JI_ are jitind's. docs/compatibility.md says what later releases
 *   keep, docs/limits.md how large things may be, and docs/hosting.md what a host can count on.
 *
 * Other headers: jitind_package.h (ahead-of-time packages), jitind_onnx.h, jitind_npy.h,
 * jitind_custom.h (your own ops), jitind_backend.h and jitind_ir.h (your own devices),
 * jitind_insight.h (profiles), jitind_repro.h (debugging) and jitind_cache.h. */
#ifndef JITIND_H
#define JITIND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define JI_API __attribute__((visibility("default")))
#else
#define JI_API
#endif

#define JI_VERSION "0.1.0"
#define JI_VERSION_NUMBER 1000 /* major * 1000000 + minor * 1000 + patch */
#define JI_MAX_RANK 16

/* Writes a list argument in place, in C: ji_sum(g, x, JI_LIST(0, -1), false). */
#define JI_LIST(...) JI_LIST_OF(int64_t, __VA_ARGS__)
#define JI_VALUES(...) JI_LIST_OF(ji_value, __VA_ARGS__)
#define JI_LIST_OF(type, ...)                                                                      \
    (int32_t)(sizeof((type const[]){__VA_ARGS__}) / sizeof(type)), ((type const[]){__VA_ARGS__})

/* The version of the library that is loaded. */
JI_API const char *ji_version(void);
JI_API int32_t ji_version_number(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum ji_status {
    JI_OK = 0,
    JI_ERROR_ARGUMENT = 1,    /* a bad handle, name, option or buffer */
    JI_ERROR_SHAPE = 2,       /* sizes that do not fit an op or a declared range */
    JI_ERROR_TYPE = 3,        /* a dtype that an op does not take */
    JI_ERROR_INDEX = 4,       /* an index out of range, met while running */
    JI_ERROR_ARITHMETIC = 5,  /* an integer division by zero, met while running */
    JI_ERROR_MEMORY = 6,      /* an allocation failed */
    JI_ERROR_COMPILE = 7,     /* generated code could not be compiled or loaded */
    JI_ERROR_UNSUPPORTED = 8, /* a missing op, device or instruction set */
    JI_ERROR_IO = 9,          /* a file could not be read or written */
    JI_ERROR_FORMAT = 10,     /* a file or text is malformed */
    JI_ERROR_CALLBACK = 11,   /* a function of the host's failed */
    JI_ERROR_INTERNAL = 12,   /* a fault in jitind: please report it */
    JI_ERROR_DEVICE = 13,     /* a device's driver failed */
    JI_ERROR_ACCURACY = 14,   /* a result differs from the reference interpreter's */
} ji_status;

JI_API const char *ji_status_name(ji_status status); /* "shape"; NULL if there is none such */

/* The latest failure on this thread, which a success need not clear. The text is never NULL, lasts
 * until the thread's next call to jitind that fails, and is for people: its wording may change. */
JI_API const char *ji_last_error(void);
JI_API ji_status ji_last_status(void);

/* Records a failure from inside a callback or a backend, and returns `status`. */
JI_API ji_status ji_set_error(ji_status status, const char *message);

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef enum ji_dtype {
    JI_ANY_DTYPE = 0, /* left for jitind to work out */
    JI_BOOL = 1,      /* one byte, 0 or 1 */
    JI_I8 = 2,
    JI_I16 = 3,
    JI_I32 = 4,
    JI_I64 = 5,
    JI_U8 = 6,
    JI_U16 = 7,
    JI_U32 = 8,
    JI_U64 = 9,
    JI_F16 = 10,
    JI_BF16 = 11,
    JI_F32 = 12,
    JI_F64 = 13,
} ji_dtype;

JI_API const char *ji_dtype_name(ji_dtype dtype); /* "f32"; "invalid" if there is none such */
JI_API int64_t ji_dtype_bytes(ji_dtype dtype);    /* 0 if there is no such dtype */

/* A dtype, shape and strides over memory on a device. Handles are reference counted, and graphs,
 * programs and sets hold references too, so a tensor may outlive your ji_tensor_free. */
typedef struct ji_tensor ji_tensor;

/* A contiguous CPU tensor that owns its memory, which starts as zeros. */
JI_API ji_tensor *ji_tensor_new(ji_dtype dtype, int32_t rank, const int64_t *shape);

/* A tensor over the caller's CPU memory, which must outlive it. NULL strides mean contiguous.
 * Strides may be zero or negative. `data` is aligned to its element size. */
JI_API ji_tensor *ji_tensor_wrap(void *data, ji_dtype dtype, int32_t rank, const int64_t *shape,
                                 const int64_t *strides);

typedef struct ji_tensor_spec {
    size_t struct_size; /* sizeof(ji_tensor_spec) */
    void *data;         /* NULL, with NULL strides, has the device allocate uninitialised memory */
    ji_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    const int64_t *strides;
    const char *device; /* a backend's name; NULL means "cpu" */
    int32_t device_index;
    bool read_only;
    void (*release)(void *owner); /* if not NULL, called by whoever drops the last reference */
    void *owner;
} ji_tensor_spec;

/* The general constructor. On failure `release` is not called. */
JI_API ji_tensor *ji_tensor_create(const ji_tensor_spec *spec);

JI_API ji_tensor *ji_tensor_retain(ji_tensor *tensor);
JI_API void ji_tensor_free(ji_tensor *tensor); /* drops one reference */

/* Shape and strides lie in the tensor, so they change when it receives a run's output. */
JI_API void *ji_tensor_data(const ji_tensor *tensor);
JI_API ji_dtype ji_tensor_dtype(const ji_tensor *tensor);
JI_API int32_t ji_tensor_rank(const ji_tensor *tensor);
JI_API const int64_t *ji_tensor_shape(const ji_tensor *tensor);
JI_API const int64_t *ji_tensor_strides(const ji_tensor *tensor);
JI_API int64_t ji_tensor_count(const ji_tensor *tensor); /* of elements */
JI_API const char *ji_tensor_device(const ji_tensor *tensor);
JI_API int32_t ji_tensor_device_index(const ji_tensor *tensor);
JI_API bool ji_tensor_is_read_only(const ji_tensor *tensor);

/* Copies the elements to a tensor of the same dtype and shape, on any device and with any strides.
 * It comes after the stream's earlier work, and is done when it returns. Gaps between the elements
 * of `to` may be rewritten with what they held. From a device, it fails as ji_synchronize would. */
JI_API ji_status ji_tensor_copy(ji_tensor *to, const ji_tensor *from, void *stream);

/* Likewise, to a new contiguous tensor. */
JI_API ji_tensor *ji_tensor_to(const ji_tensor *tensor, const char *device, int32_t device_index,
                               void *stream);

/* Waits for a stream's work, and reports a bad index or a zero divisor that its runs have met. */
JI_API ji_status ji_synchronize(const char *device, int32_t device_index, void *stream);

/* DLPack, without a copy. On success an import owns `managed`; an export holds a reference. */
struct DLManagedTensorVersioned;
JI_API ji_tensor *ji_tensor_from_dlpack(struct DLManagedTensorVersioned *managed);
JI_API struct DLManagedTensorVersioned *ji_tensor_to_dlpack(ji_tensor *tensor);

/* Tensors by name, which are listed in sorted order. */
typedef struct ji_safetensors ji_safetensors;

/* Maps a file into memory. Its tensors are read-only, and each keeps the mapping alive, so the set
 * may be freed first. Do not change the file meanwhile. */
JI_API ji_safetensors *ji_safetensors_open(const char *path);

/* A set of tensors that are in memory, on any device. It holds references. */
JI_API ji_safetensors *ji_safetensors_new(int32_t count, const char *const *names,
                                          ji_tensor *const *tensors);

JI_API void ji_safetensors_free(ji_safetensors *set);
JI_API int32_t ji_safetensors_count(const ji_safetensors *set);
JI_API const char *ji_safetensors_name(const ji_safetensors *set, int32_t index);
JI_API ji_tensor *ji_safetensors_get(ji_safetensors *set, const char *name); /* a new reference */

/* Writes tensors of any strides and device, each aligned so that it can be mapped. After a failure,
 * a file that was there is whole. Not in libjitind_rt. */
JI_API ji_status ji_safetensors_save(const char *path, int32_t count, const char *const *names,
                                     ji_tensor *const *tensors);

/* ---- Graphs ----------------------------------------------------------------------------------
 * Errors are sticky: after the first, every builder call does nothing and returns NULL or 0, and
 * ji_graph_status and ji_compile report that first error. So calls chain, and are checked once.
 * A value or a size of another graph's is such an error. libjitind_rt has no graphs: it lacks every
 * call that takes or gives a ji_graph or a ji_value, and ji_size_is_static. */

typedef struct ji_graph ji_graph;
typedef const struct ji_node *ji_value; /* lasts as long as its graph */

/* A size is a plain integer, or a handle to an expression over dynamic sizes. Handles lie below
 * -2^60. Combine them with the ji_size_* functions, never with C's operators. */
typedef int64_t ji_size;

JI_API ji_graph *ji_graph_new(void);
JI_API void ji_graph_free(ji_graph *g); /* programs compiled from it stay valid */
JI_API ji_status ji_graph_status(const ji_graph *g);

/* The saved form is text. It holds constants, but only the names and types of weights and
 * parameters: bind those to the program. Free the text with ji_text_free. */
JI_API char *ji_graph_to_text(const ji_graph *g);
JI_API ji_graph *ji_graph_from_text(const char *text);
JI_API ji_status ji_graph_save(const ji_graph *g, const char *path);
JI_API ji_graph *ji_graph_load(const char *path);
JI_API void ji_text_free(char *text);

/* Declares a dynamic dimension with an inclusive range, before any input uses its name. */
JI_API ji_size ji_dim(ji_graph *g, const char *name, int64_t minimum, int64_t maximum);

/* Declares the next input. `shape` lists sizes between commas, as in "batch, 2 * n + 1, ?, 64".
 * A name is a dynamic dimension, of any size unless ji_dim declared it. `?` is a size to trace
 * when the program runs. "" is rank 0. A NULL shape, or JI_ANY_DTYPE, is traced too. */
JI_API ji_value ji_input(ji_graph *g, const char *name, ji_dtype dtype, const char *shape);

/* Declares the next input as a number, passed as a rank-0 CPU tensor. It promotes as a literal
 * does, and a new value never costs a compile. */
JI_API ji_value ji_input_scalar(ji_graph *g, const char *name, ji_dtype dtype);

/* Declares the next output. */
JI_API void ji_output(ji_graph *g, const char *name, ji_value value);

/* Has each run write `value` back into `input`, cast to its dtype. All ops see the old contents. */
JI_API void ji_update(ji_graph *g, ji_value input, ji_value value);

/* Three kinds of data. A constant is copied into the graph. A weight is frozen: it may be packed
 * or folded ahead of the runs, so after changing it call ji_program_bind. A parameter is live:
 * every run reads it. The graph holds a reference to a weight or a parameter. */
JI_API ji_value ji_constant(ji_graph *g, const ji_tensor *tensor);
JI_API ji_value ji_weight(ji_graph *g, const char *name, ji_tensor *tensor);
JI_API ji_value ji_parameter(ji_graph *g, const char *name, ji_tensor *tensor);

/* Literals promote as Python's numbers do in PyTorch: an f16 tensor times ji_real(g, 2) is f16. */
JI_API ji_value ji_bool(ji_graph *g, bool value);
JI_API ji_value ji_int(ji_graph *g, int64_t value);
JI_API ji_value ji_real(ji_graph *g, double value);

/* JI_ANY_DTYPE and -1 while the value depends on an input whose rank or dtype is traced. */
JI_API ji_dtype ji_value_dtype(ji_value value);
JI_API int32_t ji_value_rank(ji_value value);

/* ---- Sizes -----------------------------------------------------------------------------------
 * Integer arithmetic floors, and is checked for overflow. An expression with a real operand is
 * real, computed in float64 just as written; a shape needs it rounded first. */

JI_API ji_size ji_size_of(ji_graph *g, ji_value x, int32_t axis);

/* The one element of an integer or bool tensor as a size, which each run checks against the
 * inclusive range. This is how a shape comes to depend on data or on a scalar input. */
JI_API ji_size ji_item(ji_graph *g, ji_value x, int64_t minimum, int64_t maximum);

/* A size as a rank-0 value, which promotes as a literal does. */
JI_API ji_value ji_from_size(ji_graph *g, ji_size size);

/* Reads an expression over dimension names, such as "max(ceil(h / 2) * 2 - h, 0)". */
JI_API ji_size ji_size_parse(ji_graph *g, const char *text);
JI_API bool ji_size_is_static(ji_size size); /* a plain integer */

JI_API ji_size ji_size_add(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_sub(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_mul(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_floor_div(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_ceil_div(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_mod(ji_graph *g, ji_size a, ji_size b); /* has the sign of b */
JI_API ji_size ji_size_min(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_max(ji_graph *g, ji_size a, ji_size b);

JI_API ji_size ji_size_real(ji_graph *g, double value);
JI_API ji_size ji_size_div(ji_graph *g, ji_size a, ji_size b); /* real */
JI_API ji_size ji_size_pow(ji_graph *g, ji_size a, ji_size b); /* real */
JI_API ji_size ji_size_sqrt(ji_graph *g, ji_size a);           /* real */
JI_API ji_size ji_size_floor(ji_graph *g, ji_size a);
JI_API ji_size ji_size_ceil(ji_graph *g, ji_size a);
JI_API ji_size ji_size_trunc(ji_graph *g, ji_size a);
JI_API ji_size ji_size_round(ji_graph *g, ji_size a); /* halves go to even */

/* Conditions are sizes that are 0 or 1: min is "and", max is "or". */
JI_API ji_size ji_size_eq(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_ne(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_lt(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_le(ji_graph *g, ji_size a, ji_size b);
JI_API ji_size ji_size_select(ji_graph *g, ji_size condition, ji_size a, ji_size b);

/* Makes a run fail with JI_ERROR_SHAPE and `message` unless the condition holds. */
JI_API void ji_check(ji_graph *g, ji_size condition, const char *message);

/* ---- Pointwise ops --------------------------------------------------------------------------- */

JI_API ji_value ji_cast(ji_graph *g, ji_value x, ji_dtype dtype);
JI_API ji_value ji_bitcast(ji_graph *g, ji_value x, ji_dtype dtype); /* of the same width */

JI_API ji_value ji_neg(ji_graph *g, ji_value x);
JI_API ji_value ji_abs(ji_graph *g, ji_value x);
JI_API ji_value ji_sign(ji_graph *g, ji_value x);
JI_API ji_value ji_floor(ji_graph *g, ji_value x);
JI_API ji_value ji_ceil(ji_graph *g, ji_value x);
JI_API ji_value ji_round(ji_graph *g, ji_value x); /* halves go to even */
JI_API ji_value ji_trunc(ji_graph *g, ji_value x);
JI_API ji_value ji_reciprocal(ji_graph *g, ji_value x);
JI_API ji_value ji_sqrt(ji_graph *g, ji_value x);
JI_API ji_value ji_rsqrt(ji_graph *g, ji_value x);
JI_API ji_value ji_exp(ji_graph *g, ji_value x);
JI_API ji_value ji_exp2(ji_graph *g, ji_value x);
JI_API ji_value ji_expm1(ji_graph *g, ji_value x);
JI_API ji_value ji_log(ji_graph *g, ji_value x);
JI_API ji_value ji_log2(ji_graph *g, ji_value x);
JI_API ji_value ji_log10(ji_graph *g, ji_value x);
JI_API ji_value ji_log1p(ji_graph *g, ji_value x);
JI_API ji_value ji_sin(ji_graph *g, ji_value x);
JI_API ji_value ji_cos(ji_graph *g, ji_value x);
JI_API ji_value ji_tan(ji_graph *g, ji_value x);
JI_API ji_value ji_asin(ji_graph *g, ji_value x);
JI_API ji_value ji_acos(ji_graph *g, ji_value x);
JI_API ji_value ji_atan(ji_graph *g, ji_value x);
JI_API ji_value ji_sinh(ji_graph *g, ji_value x);
JI_API ji_value ji_cosh(ji_graph *g, ji_value x);
JI_API ji_value ji_tanh(ji_graph *g, ji_value x);
JI_API ji_value ji_asinh(ji_graph *g, ji_value x);
JI_API ji_value ji_acosh(ji_graph *g, ji_value x);
JI_API ji_value ji_atanh(ji_graph *g, ji_value x);
JI_API ji_value ji_erf(ji_graph *g, ji_value x);
JI_API ji_value ji_erfc(ji_graph *g, ji_value x);
JI_API ji_value ji_erfinv(ji_graph *g, ji_value x);
JI_API ji_value ji_lgamma(ji_graph *g, ji_value x);
JI_API ji_value ji_digamma(ji_graph *g, ji_value x);
JI_API ji_value ji_relu(ji_graph *g, ji_value x);
JI_API ji_value ji_sigmoid(ji_graph *g, ji_value x);
JI_API ji_value ji_silu(ji_graph *g, ji_value x);
JI_API ji_value ji_gelu(ji_graph *g, ji_value x);
JI_API ji_value ji_gelu_tanh(ji_graph *g, ji_value x); /* GELU's tanh approximation */
JI_API ji_value ji_isnan(ji_graph *g, ji_value x);
JI_API ji_value ji_isinf(ji_graph *g, ji_value x);
JI_API ji_value ji_isfinite(ji_graph *g, ji_value x);
JI_API ji_value ji_signbit(ji_graph *g, ji_value x);
JI_API ji_value ji_logical_not(ji_graph *g, ji_value x);
JI_API ji_value ji_bitwise_not(ji_graph *g, ji_value x);

JI_API ji_value ji_add(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_sub(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_mul(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_div(ji_graph *g, ji_value a, ji_value b); /* true division */
JI_API ji_value ji_floor_div(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_trunc_div(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_remainder(ji_graph *g, ji_value a, ji_value b); /* has the sign of b */
JI_API ji_value ji_fmod(ji_graph *g, ji_value a, ji_value b);      /* has the sign of a */
JI_API ji_value ji_pow(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_atan2(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_hypot(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_copysign(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_nextafter(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_maximum(ji_graph *g, ji_value a, ji_value b); /* NaN wins */
JI_API ji_value ji_minimum(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_fmax(ji_graph *g, ji_value a, ji_value b); /* NaN loses */
JI_API ji_value ji_fmin(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_eq(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_ne(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_lt(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_le(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_gt(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_ge(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_logical_and(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_logical_or(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_logical_xor(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_bitwise_and(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_bitwise_or(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_bitwise_xor(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_shift_left(ji_graph *g, ji_value a, ji_value b);
JI_API ji_value ji_shift_right(ji_graph *g, ji_value a, ji_value b);

JI_API ji_value ji_where(ji_graph *g, ji_value condition, ji_value a, ji_value b);
JI_API ji_value ji_clamp(ji_graph *g, ji_value x, ji_value low, ji_value high); /* NULL: no bound */
JI_API ji_value ji_leaky_relu(ji_graph *g, ji_value x, double slope);
JI_API ji_value ji_elu(ji_graph *g, ji_value x, double alpha);
JI_API ji_value ji_softplus(ji_graph *g, ji_value x, double beta, double threshold);

/* ---- Making tensors -------------------------------------------------------------------------- */

/* `value` has rank 0. With JI_ANY_DTYPE, a real literal gives f32 and an integer one i64. */
JI_API ji_value ji_full(ji_graph *g, int32_t rank, const ji_size *shape, ji_value value,
                        ji_dtype dtype);

/* The bounds may be real. JI_ANY_DTYPE gives f32 if any is, and otherwise i64. */
JI_API ji_value ji_arange(ji_graph *g, ji_size start, ji_size end, ji_size step, ji_dtype dtype);

/* Random values are a pure function of `seed`, a rank-0 integer, and of their row-major position.
 * Equal seeds give equal values, so give each op its own. Ranges exclude their upper end. */
JI_API ji_value ji_random_uniform(ji_graph *g, ji_value seed, int32_t rank, const ji_size *shape,
                                  ji_dtype dtype);
JI_API ji_value ji_random_normal(ji_graph *g, ji_value seed, int32_t rank, const ji_size *shape,
                                 ji_dtype dtype);
JI_API ji_value ji_random_int(ji_graph *g, ji_value seed, int32_t rank, const ji_size *shape,
                              ji_size low, ji_size high, ji_dtype dtype);

/* ---- Views and rearrangement ----------------------------------------------------------------- */

#define JI_END INT64_MAX /* as the end of a slice */

/* One size may be -1, to be worked out. */
JI_API ji_value ji_reshape(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape);
JI_API ji_value ji_flatten(ji_graph *g, ji_value x, int32_t first_axis, int32_t last_axis);
JI_API ji_value ji_squeeze(ji_graph *g, ji_value x, int32_t axis); /* whose size must be 1 */
JI_API ji_value ji_unsqueeze(ji_graph *g, ji_value x, int32_t axis);
JI_API ji_value ji_permute(ji_graph *g, ji_value x, int32_t rank, const int64_t *axes);
JI_API ji_value ji_transpose(ji_graph *g, ji_value x, int32_t axis_a, int32_t axis_b);

/* A size of -1 keeps that axis. */
JI_API ji_value ji_expand(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape);
JI_API ji_value ji_repeat(ji_graph *g, ji_value x, int32_t rank, const ji_size *counts);
JI_API ji_value ji_flip(ji_graph *g, ji_value x, int32_t count, const int64_t *axes);

/* Python's x[start:end:step] with a positive step: bounds count from the end and are clamped. */
JI_API ji_value ji_slice(ji_graph *g, ji_value x, int32_t axis, ji_size start, ji_size end,
                         int64_t step);

/* `length` elements from `start`, which may count from the end. Leaving the axis is an error. */
JI_API ji_value ji_narrow(ji_graph *g, ji_value x, int32_t axis, ji_size start, ji_size length);
JI_API ji_value ji_select(ji_graph *g, ji_value x, int32_t axis, ji_size index); /* drops axis */

/* Fills `parts` with `count` pieces. With NULL lengths they are equal. */
JI_API void ji_split(ji_graph *g, ji_value x, int32_t axis, int32_t count, const ji_size *lengths,
                     ji_value *parts);
JI_API ji_value ji_concat(ji_graph *g, int32_t count, const ji_value *parts, int32_t axis);
JI_API ji_value ji_stack(ji_graph *g, int32_t count, const ji_value *parts, int32_t axis);

/* Sliding windows along an axis. The place within a window becomes a new last axis. */
JI_API ji_value ji_unfold(ji_graph *g, ji_value x, int32_t axis, ji_size size, ji_size step,
                          int64_t dilation);

/* A view of x's elements, taken in row-major order. Strides are not negative. */
JI_API ji_value ji_as_strided(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape,
                              const ji_size *strides, ji_size offset);

typedef enum ji_pad_mode {
    JI_PAD_CONSTANT = 0,
    JI_PAD_REFLECT = 1,
    JI_PAD_REPLICATE = 2,
    JI_PAD_CIRCULAR = 3,
} ji_pad_mode;

/* `amounts` holds before and after for the last axis, then for the one before it, and so on.
 * A negative amount crops. `fill` has rank 0, and NULL means zero. */
JI_API ji_value ji_pad(ji_graph *g, ji_value x, int32_t count, const ji_size *amounts,
                       ji_pad_mode mode, ji_value fill);

/* x, with `source` in place of its elements start, start + step, ... along an axis. Where the
 * result goes to ji_update and nothing else reads x, as with a KV cache, x is not copied. */
JI_API ji_value ji_slice_scatter(ji_graph *g, ji_value x, ji_value source, int32_t axis,
                                 ji_size start, int64_t step);

/* ---- Indexing --------------------------------------------------------------------------------
 * An index out of range fails the run with JI_ERROR_INDEX. Only ji_index and ji_index_put count
 * negative indices from the end. Repeated indices are applied in row-major order. */

typedef enum ji_combine {
    JI_COMBINE_REPLACE = 0,
    JI_COMBINE_ADD = 1,
    JI_COMBINE_MUL = 2,
    JI_COMBINE_MAX = 3,
    JI_COMBINE_MIN = 4,
} ji_combine;

/* NumPy's x[i, :, j]: one integer tensor for each leading axis, with NULL for a colon. */
JI_API ji_value ji_index(ji_graph *g, ji_value x, int32_t count, const ji_value *indices);
JI_API ji_value ji_index_put(ji_graph *g, ji_value x, int32_t count, const ji_value *indices,
                             ji_value source, ji_combine combine);

/* The axis is replaced by all the axes of `indices`. */
JI_API ji_value ji_index_select(ji_graph *g, ji_value x, int32_t axis, ji_value indices);
JI_API ji_value ji_embedding(ji_graph *g, ji_value table, ji_value indices);
JI_API ji_value ji_gather(ji_graph *g, ji_value x, int32_t axis, ji_value indices);

/* `source` is at least as large as `indices` on every axis, or has rank 0. */
JI_API ji_value ji_scatter(ji_graph *g, ji_value x, int32_t axis, ji_value indices, ji_value source,
                           ji_combine combine);

/* The positions of the elements that are not zero, as i64 [found, rank]. */
JI_API ji_value ji_nonzero(ji_graph *g, ji_value x);

/* ---- Reductions, scans and sorting -----------------------------------------------------------
 * An empty list of axes means all of them. `keep` leaves reduced axes in place with size 1.
 * A result returned through a pointer is optional. */

JI_API ji_value ji_sum(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_prod(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_mean(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_amax(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_amin(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_any(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_all(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep);
JI_API ji_value ji_logsumexp(ji_graph *g, ji_value x, int32_t count, const int64_t *axes,
                             bool keep);

/* The divisor is the number of elements less `correction`. */
JI_API ji_value ji_var(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep,
                       double correction);
JI_API ji_value ji_std(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep,
                       double correction);

/* The first NaN wins, and so does the first of a tie. */
JI_API ji_value ji_argmax(ji_graph *g, ji_value x, int32_t axis, bool keep);
JI_API ji_value ji_argmin(ji_graph *g, ji_value x, int32_t axis, bool keep);
JI_API ji_value ji_max(ji_graph *g, ji_value x, int32_t axis, bool keep, ji_value *indices);
JI_API ji_value ji_min(ji_graph *g, ji_value x, int32_t axis, bool keep, ji_value *indices);

JI_API ji_value ji_cumsum(ji_graph *g, ji_value x, int32_t axis);
JI_API ji_value ji_cumprod(ji_graph *g, ji_value x, int32_t axis);
JI_API ji_value ji_logcumsumexp(ji_graph *g, ji_value x, int32_t axis);
JI_API ji_value ji_cummax(ji_graph *g, ji_value x, int32_t axis, ji_value *indices);
JI_API ji_value ji_cummin(ji_graph *g, ji_value x, int32_t axis, ji_value *indices);

/* Stable, with NaN greater than every number. Top-k comes sorted. */
JI_API ji_value ji_sort(ji_graph *g, ji_value x, int32_t axis, bool descending, ji_value *indices);
JI_API ji_value ji_topk(ji_graph *g, ji_value x, ji_size k, int32_t axis, bool largest,
                        ji_value *indices);

/* ---- Neural-network ops ----------------------------------------------------------------------
 * A bias, a norm's weight and a mask may be NULL. */

JI_API ji_value ji_matmul(ji_graph *g, ji_value a, ji_value b); /* batched, as torch.matmul */
JI_API ji_value ji_linear(ji_graph *g, ji_value x, ji_value weight, ji_value bias); /* [out, in] */

JI_API ji_value ji_softmax(ji_graph *g, ji_value x, int32_t axis);
JI_API ji_value ji_log_softmax(ji_graph *g, ji_value x, int32_t axis);

/* These normalise the last `axis_count` axes, which the statistics keep with size 1.
 * `rstd` is 1 / sqrt(variance + epsilon). Statistics of 16-bit floats are f32. */
JI_API ji_value ji_layer_norm(ji_graph *g, ji_value x, int32_t axis_count, ji_value weight,
                              ji_value bias, double epsilon, ji_value *mean, ji_value *rstd);
JI_API ji_value ji_rms_norm(ji_graph *g, ji_value x, int32_t axis_count, ji_value weight,
                            double epsilon);

/* x is [batch, channels, ...]. Group statistics are [batch, groups]. Batch norm uses the given
 * statistics, each [channels]. */
JI_API ji_value ji_group_norm(ji_graph *g, ji_value x, int64_t groups, ji_value weight,
                              ji_value bias, double epsilon, ji_value *mean, ji_value *rstd);
JI_API ji_value ji_batch_norm(ji_graph *g, ji_value x, ji_value mean, ji_value variance,
                              ji_value weight, ji_value bias, double epsilon);

/* How a window slides over the last `rank` axes, 1 to 3. A zero field takes its default. */
typedef struct ji_window {
    size_t struct_size; /* sizeof(ji_window) */
    int32_t rank;
    ji_size size[3];           /* pooling only: a convolution's comes from its weight */
    ji_size stride[3];         /* by default 1 for convolution, and `size` for pooling */
    ji_size padding[3];        /* on both sides */
    int64_t dilation[3];       /* by default 1 */
    ji_size output_padding[3]; /* transposed convolution only */
    int64_t groups;            /* convolution only; by default 1 */
    bool ceil_mode;            /* pooling only: keep a last window that overhangs */
    bool exclude_padding;      /* average pooling only: leave padding out of the divisor */
    int64_t divisor;           /* average pooling only: used instead of the window's size */
} ji_window;

/* x is [batch, in, ...]. The weight is [out, in / groups, ...], or [in, out / groups, ...] when
 * transposed. */
JI_API ji_value ji_conv(ji_graph *g, ji_value x, ji_value weight, ji_value bias,
                        const ji_window *window);
JI_API ji_value ji_conv_transpose(ji_graph *g, ji_value x, ji_value weight, ji_value bias,
                                  const ji_window *window);

/* Indices are row-major positions within the pooled axes. */
JI_API ji_value ji_max_pool(ji_graph *g, ji_value x, const ji_window *window, ji_value *indices);
JI_API ji_value ji_avg_pool(ji_graph *g, ji_value x, const ji_window *window);
JI_API ji_value ji_adaptive_max_pool(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape,
                                     ji_value *indices);
JI_API ji_value ji_adaptive_avg_pool(ji_graph *g, ji_value x, int32_t rank, const ji_size *shape);

typedef enum ji_filter {
    JI_FILTER_NEAREST = 0,
    JI_FILTER_LINEAR = 1,
    JI_FILTER_CUBIC = 2,
    JI_FILTER_SMOOTH_LINEAR = 3, /* these two widen as they shrink, as with PyTorch's antialias */
    JI_FILTER_SMOOTH_CUBIC = 4,
} ji_filter;

/* What the two grids of a resize have in common, taking each element as a square. */
typedef enum ji_alignment {
    JI_ALIGNMENT_EDGES = 0,   /* the outer edges: PyTorch's default, and its "nearest-exact" */
    JI_ALIGNMENT_CORNERS = 1, /* the centres of the first and of the last: align_corners */
    JI_ALIGNMENT_START = 2,   /* the first centres, with the nearest rounded down: "nearest" */
} ji_alignment;

/* Interpolates one axis to `size` elements, so an image takes two calls. `scale`, which may be
 * real, is the number of results to an element of x; 0 means the ratio of the two sizes. */
JI_API ji_value ji_resize(ji_graph *g, ji_value x, int32_t axis, ji_size size, ji_size scale,
                          ji_filter filter, ji_alignment alignment);

/* Reads x, [batch, channels, 1 to 3 axes], at the points of `grid`, [batch, ..., coordinates].
 * A point lists its last axis first, and -1 to 1 spans an axis. Gives [batch, channels, ...]. */
JI_API ji_value ji_grid_sample(ji_graph *g, ji_value x, ji_value grid, ji_filter filter,
                               ji_pad_mode padding, bool align_corners);

typedef enum ji_causal {
    JI_CAUSAL_NONE = 0,
    JI_CAUSAL_START = 1, /* query i sees keys 0 to i, as with PyTorch's is_causal */
    JI_CAUSAL_END = 2,   /* the last query sees every key, as a KV cache needs */
} ji_causal;

/* softmax(scale * q @ k^T + mask) @ v over [..., heads, length, depth]. The heads of k and v may
 * be a divisor of q's. A bool mask is true where a key is seen, and a query that sees no key gives
 * zeros. A NaN scale means 1 / sqrt(depth). */
JI_API ji_value ji_attention(ji_graph *g, ji_value q, ji_value k, ji_value v, ji_value mask,
                             ji_causal causal, double scale);

/* ---- Calling the host ------------------------------------------------------------------------ */

/* Its tensors are contiguous and on the run's device. They last only for the call, and retaining or
 * exporting one makes it last no longer. */
typedef struct ji_extern_call {
    size_t struct_size;
    const char *name;
    const char *device;
    void *stream; /* the run's */
    int32_t device_index;
    int32_t input_count;
    int32_t output_count;
    ji_tensor *const *inputs;
    ji_tensor *const *outputs;
} ji_extern_call;

/* Reads the inputs, which are ready, and fills the outputs. Work that it leaves running on a device
 * must be on the call's stream. To fail the run it returns ji_set_error(...). */
typedef ji_status ji_extern_function(void *context, const ji_extern_call *call);

/* A call to the function that ji_program_bind_extern gives `name`. The value stands for the call,
 * and is of use only to ji_extern_result, which declares its next output. A call whose outputs
 * are all unused is dropped. */
JI_API ji_value ji_extern(ji_graph *g, const char *name, int32_t count, const ji_value *inputs);
JI_API ji_value ji_extern_result(ji_graph *g, ji_value call, ji_dtype dtype, int32_t rank,
                                 const ji_size *shape);

/* ---- Settings --------------------------------------------------------------------------------
 * docs/settings.md lists them. The process's settings, for which these functions take NULL, start
 * from the environment: JITIND_THREADS sets "threads". A program keeps those it was made with. */

typedef struct ji_settings ji_settings;

JI_API ji_settings *ji_settings_new(void); /* a copy of the process's */
JI_API void ji_settings_free(ji_settings *settings);
JI_API ji_status ji_settings_set(ji_settings *settings, const char *name, const char *value);
JI_API char *ji_settings_get(const ji_settings *settings, const char *name); /* ji_text_free it */

/* Settings as lines of `name = value`. Reading changes those that the text names, or, if any line
 * is bad, none. After a failed save, a file that was there is whole. Not in libjitind_rt. */
JI_API char *ji_settings_to_text(const ji_settings *settings); /* ji_text_free it */
JI_API ji_status ji_settings_from_text(ji_settings *settings, const char *text);
JI_API ji_status ji_settings_save(const ji_settings *settings, const char *path);
JI_API ji_status ji_settings_load(ji_settings *settings, const char *path);

/* The table of settings, by an index that may differ between releases. NULL past its end. A kind is
 * "flag", "count", "bytes", "choice" or "text"; take any other as text. */
JI_API const char *ji_setting_name(int32_t index);
JI_API const char *ji_setting_help(int32_t index);
JI_API const char *ji_setting_kind(int32_t index);
JI_API const char *ji_setting_default(int32_t index);

/* ---- Programs -------------------------------------------------------------------------------- */

typedef struct ji_program ji_program;

/* Makes a program and seals the graph against changes. Code comes with the first run, which
 * specialises it to the inputs; later inputs that miss its guards get another variant. A sealed
 * graph may be compiled again. Builders fail on it, but leave its status as it is. */
JI_API ji_program *ji_compile(ji_graph *graph);
JI_API ji_program *ji_compile_with(ji_graph *graph, const ji_settings *settings);
JI_API void ji_program_free(ji_program *program); /* no run of it may be in progress */

/* Runs with inputs and outputs in the order of their declaration. Outputs are contiguous.
 * - Where outputs[i] is NULL, it receives a new tensor for the caller to free.
 * - Otherwise it is a contiguous tensor of the right dtype, created with room for the result and
 *   overlapping no other tensor of the run. It takes on the result's shape.
 * After a failure there are no new tensors, and updated inputs may be partly written.
 * On a device with streams it returns before the work is done: see docs/cuda.md. */
JI_API ji_status ji_run(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                        int32_t output_count, ji_tensor **outputs);

typedef struct ji_run_spec {
    size_t struct_size; /* sizeof(ji_run_spec) */
    int32_t input_count;
    int32_t output_count;
    ji_tensor *const *inputs;
    ji_tensor **outputs;
    const char *const *input_names;  /* if not NULL, names the inputs, which come in any order */
    const char *const *output_names; /* likewise */
    void *stream;                    /* for devices that have them */
    bool shapes_only; /* run nothing: each output receives a new tensor that has no data */
    bool checked;     /* wait for the device, so that this call reports all of the run's errors */

    /* If not NULL, makes the new tensors: contiguous, and on the program's device. `index` is in
     * the order of declaration. The reference that it returns goes to `outputs`, or is dropped if
     * the run fails. It returns NULL, after ji_set_error, to fail the run. */
    ji_tensor *(*allocate)(void *context, int32_t index, ji_dtype dtype, int32_t rank,
                           const int64_t *shape);
    void *context;
} ji_run_spec;

JI_API ji_status ji_run_with(ji_program *program, const ji_run_spec *spec);

/* Replaces a weight or a parameter with one of the same dtype and shape. With the same strides it
 * costs no compile. The program holds a reference, or for a CPU weight on another device a copy.
 * These three wait for the runs in progress, and fail if they are called from inside one. */
JI_API ji_status ji_program_bind(ji_program *program, const char *name, ji_tensor *tensor);

/* Replaces every weight and parameter with the set's tensor of its name, or fails and replaces
 * none. No run sees a mixture. Tensors that are not on the program's device are copied there. */
JI_API ji_status ji_program_bind_all(ji_program *program, ji_safetensors *weights);

/* `context` must last until the name is bound again, or the program is freed. */
JI_API ji_status ji_program_bind_extern(ji_program *program, const char *name,
                                        ji_extern_function *function, void *context);

/* One size of a port. These come in arrays, so this struct never grows. */
typedef struct ji_port_size {
    const char *expression; /* such as "batch" or "2 * n + 1"; "?" if traced; NULL if fixed */
    int64_t minimum;        /* of a fixed size, both are that size */
    int64_t maximum;        /* INT64_MAX if it has none */
} ji_port_size;

typedef struct ji_port {
    size_t struct_size;
    const char *name;
    ji_dtype dtype;            /* JI_ANY_DTYPE while it is still to be traced */
    int32_t rank;              /* likewise -1 */
    const ji_port_size *shape; /* one for each axis */
    bool is_scalar;            /* an input that is a number */
    bool is_updated;           /* an input that runs write to */
    bool is_live;              /* a parameter, among the weights */
} ji_port;

typedef struct ji_ports {
    size_t struct_size;
    int32_t input_count;
    int32_t output_count;
    int32_t weight_count;
    int32_t dimension_count;
    int32_t extern_count;
    const ji_port *const *inputs;
    const ji_port *const *outputs;
    const ji_port *const *weights;
    const ji_port_size *dimensions; /* each `expression` is a dimension's name */
    const char *const *externs;     /* the names of the host's functions that it may call */
} ji_ports;

/* What a program takes and gives. They last as long as it does. */
JI_API const ji_ports *ji_program_ports(const ji_program *program);
JI_API const char *ji_program_device(const ji_program *program);
JI_API int32_t ji_program_device_index(const ji_program *program);

/* Shorthands for the ports. */
JI_API int32_t ji_program_input_count(const ji_program *program);
JI_API int32_t ji_program_output_count(const ji_program *program);
JI_API const char *ji_program_input_name(const ji_program *program, int32_t index);
JI_API const char *ji_program_output_name(const ji_program *program, int32_t index);

/* Has a program's next variants take any sizes and strides, as they do after a few recompiles.
 * Not in libjitind_rt. */
JI_API ji_status ji_program_generalize(ji_program *program);

/* Variants are numbered as they were made. Their texts last as long as the program. */
JI_API int32_t ji_program_variant_count(const ji_program *program);
JI_API const char *ji_program_source(const ji_program *program, int32_t variant);
JI_API const char *ji_program_reason(const ji_program *program, int32_t variant); /* why needed */

typedef enum ji_counter {
    JI_COUNTER_KERNELS = 0,      /* launches in one run, summed over the variants */
    JI_COUNTER_LAUNCHES = 1,     /* launches made, not counting the preparing of weights */
    JI_COUNTER_COMPILES = 2,     /* variants compiled */
    JI_COUNTER_CACHE_HITS = 3,   /* variants loaded from the cache instead */
    JI_COUNTER_BYTES_MOVED = 4,  /* by those launches, counting each buffer once a launch */
    JI_COUNTER_COMPILE_NS = 5,   /* spent compiling and loading variants */
    JI_COUNTER_EXTERN_CALLS = 6, /* calls to the host's functions */
} ji_counter;

/* A program's count, or with NULL the whole process's. 0 if there is no such counter. */
JI_API int64_t ji_counter_value(const ji_program *program, ji_counter counter);

/* Evaluates a graph slowly, in float64, sharing no lowering with the compiler: an oracle for tests.
 * Arguments are as for ji_run, except that every output must be NULL. */
JI_API ji_status ji_reference_run(const ji_graph *graph, int32_t input_count,
                                  ji_tensor *const *inputs, int32_t output_count,
                                  ji_tensor **outputs);

/* ---- Living in a host ------------------------------------------------------------------------ */

typedef struct ji_host {
    size_t struct_size; /* sizeof(ji_host) */
    void *context;      /* passed to each function; any of them may be NULL, for the default */

    /* Both or neither. Libraries that jitind uses have allocators of their own. */
    void *(*allocate)(void *context, size_t bytes, size_t alignment);
    void (*release)(void *context, void *memory);

    /* Receives what the settings ask to have logged. The default writes to stderr. */
    void (*log)(void *context, const char *text);

    /* Calls task(argument, i) for each i below `count`, on any threads, and waits for them all. */
    void (*parallel_for)(void *context, int32_t count, void (*task)(void *argument, int32_t index),
                         void *argument);
} ji_host;

/* Replaces all of the last host's functions; NULL brings back the defaults. Call it while no other
 * thread is in jitind, and change allocators only while no object lives. */
JI_API ji_status ji_set_host(const ji_host *host);

#ifdef __cplusplus
}
#endif
#endif
