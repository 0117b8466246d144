/* Ahead-of-time packages: a graph compiled once, and run where there is no compiler.
 *
 *     ji_package_save(graph, "model.jip", NULL);             // needs libjitind and a C compiler
 *     ji_program *p = ji_program_load("model.jip", NULL);    // needs only libjitind_rt
 *
 * A package is native code: trust it as you would a shared library. See docs/packages.md. */
#ifndef JITIND_PACKAGE_H
#define JITIND_PACKAGE_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Making. These are not in libjitind_rt. -------------------------------------------------- */

/* A zero field takes its default. */
typedef struct ji_package_spec {
    size_t struct_size;          /* sizeof(ji_package_spec) */
    const ji_settings *settings; /* by default the process's */

    /* Between commas, any of linux-x86_64, linux-aarch64, windows-x86_64, cpu (this host's) and,
     * for any host, cuda. A colon picks instruction sets or architectures, as in
     * "linux-x86_64:avx2+avx512,cuda:80+90". By default the settings' device. */
    const char *targets;

    /* None, or one for each input. They fix the sizes, ranks and dtypes that the graph traces, and
     * give the strides that the code is for. Their data is not read. Without them, inputs are
     * contiguous and traced sizes are dynamic. */
    int32_t example_count;
    ji_tensor *const *examples;

    ji_safetensors *weights;  /* every weight by name, in place of those that the graph holds */
    const char *weights_path; /* write the weights there as safetensors, and not inside */
    bool omit_weights;        /* write them nowhere, but still record any `weights_path` */

    const char *note; /* any text, which ji_package_note gives back */

    /* Called as each of `total` steps begins. Any status but JI_OK stops the work. */
    ji_status (*progress)(void *context, const char *step, int32_t done, int32_t total);
    void *context;
} ji_package_spec;

/* Compiles the graph and writes the package. `spec` may be NULL. After a failure, files that were
 * there are whole. */
JI_API ji_status ji_package_save(const ji_graph *graph, const char *path,
                                 const ji_package_spec *spec);

/* ---- Loading --------------------------------------------------------------------------------- */

typedef struct ji_package ji_package;

/* Checks the version and the checksums. None of the package's code is loaded. The file is mapped:
 * do not write to it while the package lives, or a program or a tensor that has its weights. */
JI_API ji_package *ji_package_open(const char *path);
JI_API ji_package *ji_package_from_memory(const void *data, size_t bytes); /* copies it */
JI_API void ji_package_free(ji_package *package); /* programs loaded from it stay valid */

/* These last as long as the package. The manifest is JSON, and the graph is the saved form. */
JI_API const char *ji_package_manifest(const ji_package *package);
JI_API const char *ji_package_graph_text(const ji_package *package);
JI_API const char *ji_package_note(const ji_package *package); /* "" if it has none */
JI_API const ji_ports *ji_package_ports(const ji_package *package);

/* Its code, such as "linux-x86_64:avx2", "cuda:90" or "cuda:ptx80". NULL past the end. */
JI_API const char *ji_package_target(const ji_package *package, int32_t index);

/* Where its weights should be if they are beside it, as an absolute path. Otherwise NULL. */
JI_API const char *ji_package_weights_path(const ji_package *package);

/* The weights that it was saved with, from inside it or from beside it: a new handle. */
JI_API ji_safetensors *ji_package_weights(ji_package *package);

/* A program that runs the package's code, and never compiles. NULL weights mean its own, and NULL
 * settings the process's. If it has code for one device only, that is the program's device. */
JI_API ji_program *ji_package_load(ji_package *package, ji_safetensors *weights,
                                   const ji_settings *settings);

/* Opens and loads, with the weights in a safetensors file, or with NULL the package's own. */
JI_API ji_program *ji_program_load(const char *path, const char *weights_path);

/* The package's graph, to compile or to package again. It holds the given weights, or with NULL
 * any that the package was saved with. Not in libjitind_rt. */
JI_API ji_graph *ji_package_graph(ji_package *package, ji_safetensors *weights);

#ifdef __cplusplus
}
#endif
#endif
