/* The model that a command works on: a saved graph, a package or an ONNX file. */
#ifndef JI_CLI_MODEL_H
#define JI_CLI_MODEL_H

#include <jitind_package.h>

#include "tensors.h"

#define CLI_MODEL_HELP "MODEL is a saved graph, a package or an ONNX file, whatever it is called.\n"

#define CLI_WEIGHTS_OPTION                                                                         \
    { "weights", 'w', "FILE", "safetensors, for a saved graph or in place of a model's own" }
#define CLI_DIM_OPTION                                                                             \
    { "dim", 'd', "NAME=LOW[:HIGH]", "fix or bound a dimension of an ONNX model" }

#define CLI_JIT_OPTION                                                                             \
    { "jit", 0, NULL, "compile a package's graph here, and leave its code unused" }

typedef struct cli_model {
    const char *path;
    double opened_at; /* by cli_now */
    cli_file_kind kind;
    cli_sources sources;     /* the operands after the model */
    ji_safetensors *weights; /* from --weights, or a package's for its graph; or NULL */
    bool lacks_weights;      /* its graph names some, and has no tensors for them */
    ji_package *package;
    ji_graph *graph;         /* a package has none until cli_use_graph */
    ji_program *description; /* holds a graph's ports, and never runs */
    ji_program *program;     /* NULL until cli_load_model */
    const ji_ports *ports;
    ji_tensor **inputs; /* one for each of the ports' inputs; NULL where it has no source */
} cli_model;

/* Opens the first operand and the inputs after it, calls `work`, and closes them. No code is
 * compiled or loaded yet. With `chooses_sizes`, a --dim that is no range is left to the command. */
cli_exit cli_with_model(const cli_arguments *arguments, bool chooses_sizes,
                        cli_exit (*work)(const cli_arguments *arguments, cli_model *model));

/* Fails if writing to the path, which may be NULL, would overwrite the model or its weights. */
cli_exit cli_spare_model(const cli_arguments *arguments, const cli_model *model, const char *path);

/* Gives a package its graph, to use in place of its code. */
cli_exit cli_use_graph(cli_model *model, bool needs_weights);

cli_exit cli_require_weights(const cli_model *model);

/* Makes the program ready to run, with whatever weights there are. */
cli_exit cli_load_model(cli_model *model);

/* Runs on its inputs, and waits for the device. `outputs` are as for ji_run. */
cli_exit cli_run_model(const cli_model *model, ji_tensor **outputs);

const char *cli_model_kind(const cli_model *model); /* "graph", "package" or "onnx" */

#endif
