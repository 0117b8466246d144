/* Tensors that come from the command line, or from a seed, and what is printed about them. */
#ifndef JI_CLI_TENSORS_H
#define JI_CLI_TENSORS_H

#include <jitind.h>

#include "cli.h"

/* ---- inputs.c */

#define CLI_INPUTS_HELP                                                                            \
    "An INPUT is FILE.npy, for the next input in order; FILE.safetensors, for the inputs that\n"   \
    "its tensors name; NAME=FILE; or NAME=NUMBER.\n"

typedef struct cli_source {
    char *name; /* of the input, or NULL */
    const char *text;
    ji_tensor *tensor;   /* of a .npy file */
    ji_safetensors *set; /* with neither, the text is a number */
} cli_source;

typedef struct cli_sources {
    int32_t count;
    cli_source *items;
} cli_sources;

/* Reads the operands that follow the model. Free the sources even after a failure. */
cli_exit cli_read_sources(const cli_arguments *arguments, cli_sources *sources);
void cli_free_sources(cli_sources *sources);

/* A new reference to the tensor that a file gives that name, or NULL. */
ji_tensor *cli_find_source(const cli_sources *sources, const char *name);

/* Fills `inputs`, which starts empty, with a new reference for each input that has a source. */
cli_exit cli_match_inputs(const cli_sources *sources, const ji_ports *ports, ji_tensor **inputs);
cli_exit cli_require_inputs(const ji_ports *ports, ji_tensor *const *inputs);

/* Replaces those that a run cannot use where they are: on its device, or to write to. */
cli_exit cli_place_inputs(const ji_program *program, ji_tensor **inputs);

cli_exit cli_find_input(const ji_ports *ports, const char *name, int32_t *index);

/* ---- seeded.c */

/* Makes the inputs that are still NULL, as --dim, --shape, --values and --seed say. */
cli_exit cli_seed_inputs(const cli_arguments *arguments, const ji_ports *ports, ji_tensor **inputs);
cli_exit cli_seed_weights(ji_program *program);

/* ---- elements.c. These take contiguous CPU tensors, unless they only describe one. */

bool cli_is_float(ji_dtype dtype);
double cli_get(const ji_tensor *tensor, int64_t position);
void cli_set_real(ji_tensor *tensor, int64_t position, double value);     /* of a float */
bool cli_set_integer(ji_tensor *tensor, int64_t position, int64_t value); /* false unless it fits */
cli_quantity cli_element_text(const ji_tensor *tensor, int64_t position);

void cli_print_type(const ji_tensor *tensor);                  /* "f32[2, 3]" */
void cli_json_type(const char *name, const ji_tensor *tensor); /* name, dtype and shape */

ji_tensor **cli_new_tensors(int32_t count);
void cli_free_tensors(int32_t count, ji_tensor **tensors); /* and the array, which may be NULL */

#endif
