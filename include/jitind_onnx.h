/* Reading ONNX models. What comes out is an ordinary graph, to compile, save or package.
 *
 *     ji_graph *g = ji_onnx_load("model.onnx", NULL);
 *     ji_program *p = ji_compile(g);
 *
 * Inputs and outputs have the model's names and order. See docs/onnx.md. Not in libjitind_rt. */
#ifndef JITIND_ONNX_H
#define JITIND_ONNX_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A zero field takes its default. */
typedef struct ji_onnx_spec {
    size_t struct_size; /* sizeof(ji_onnx_spec) */

    /* Where external data lies. By default the model's folder; a model in memory has none. */
    const char *data_folder;

    /* Inclusive ranges for dimensions, by the model's names. Equal ends fix a dimension. */
    int32_t dim_count;
    const char *const *dim_names;
    const int64_t *dim_minimums;
    const int64_t *dim_maximums;

    /* CPU tensors to copy in place of some inputs, which the graph then does not have. */
    int32_t value_count;
    const char *const *value_names;
    ji_tensor *const *values;

    /* If not NULL, is asked for an input whose value or shape decides a rank, an axis, a branch or
     * the length of a loop. The input stays, and each run checks what the import relied on. It
     * returns a new reference to a tensor, or NULL if there is none. */
    ji_tensor *(*ask_value)(void *context, const char *input_name);
    void *context;
} ji_onnx_spec;

/* `spec` may be NULL. Weights may lie in the mapped files, so do not change those while the graph,
 * or a program made from it, lives. */
JI_API ji_graph *ji_onnx_load(const char *path, const ji_onnx_spec *spec);

/* The data is needed only during the call. */
JI_API ji_graph *ji_onnx_from_memory(const void *data, size_t bytes, const ji_onnx_spec *spec);

/* The operators that can be imported, by index and in order of name. NULL past the end. */
JI_API const char *ji_onnx_op_name(int32_t index);

#ifdef __cplusplus
}
#endif
#endif
