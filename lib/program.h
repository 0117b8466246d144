/* A program: a graph, the data bound to it, and the variants that have been compiled from it. */
#ifndef JI_PROGRAM_H
#define JI_PROGRAM_H

#include "runtime/execute.h"
#include "runtime/guards.h"
#include "settings.h"

typedef struct ji_variant {
    _Atomic(struct ji_variant *) next; /* runs follow these with no lock */
    ji_signature *signature;
    ji_executable *executable;
    char *reason;
    bool retired; /* it assumes strides that a weight no longer has */
    atomic_bool prepared;
} ji_variant;

struct ji_program {
    ji_graph *graph;
    ji_settings settings;
    ji_environment environment;
    int32_t constant_count;
    int32_t *updated_inputs; /* for each of the graph's updates */
    _Atomic(ji_variant *) variants;
    pthread_rwlock_t binding;  /* runs read; binding writes */
    pthread_mutex_t compiling; /* for adding a variant, or preparing one */
    _Atomic(int64_t) counts[JI_COUNTERS];
};

/* ---- program.c */

/* Adds to the program's counters and to the process's. */
void ji_add_counts(ji_program *program, const int64_t *counts);

/* ---- dispatch.c */

/* The variant for these inputs, compiled and prepared if need be, or NULL. */
ji_variant *ji_dispatch(ji_program *program, const ji_run_spec *run, bool inputs_overlap);
void ji_variant_free(ji_variant *variant);

/* ---- compile.c */

/* The executable for a signature, from the cache or from the compiler, or NULL. */
ji_executable *ji_make_executable(ji_program *program, const ji_signature *signature);

#endif
