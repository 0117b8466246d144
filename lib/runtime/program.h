/* A program: an interface, the data bound to it, and the variants that can run it. */
#ifndef JI_PROGRAM_H
#define JI_PROGRAM_H

#include "runtime/binding.h"
#include "runtime/execute.h"
#include "runtime/guards.h"
#include "settings/settings.h"

typedef struct ji_variant {
    _Atomic(struct ji_variant *) next; /* runs follow these with no lock */
    ji_signature *signature;
    ji_executable *executable;
    char *reason;
    bool retired; /* it assumes strides that a weight no longer has */
    atomic_bool prepared;
} ji_variant;

/* One call of a program, with its tensors in their declared order and already checked. */
typedef struct ji_request {
    ji_program *program;
    const ji_run_spec *run;
    bool inputs_overlap;
    bool is_large; /* a variant has refused it as JI_TOO_LARGE */
} ji_request;

/* What a program is made from: a graph, or a package. The runtime reaches the compiler only
 * through this, so it links without it. */
typedef struct ji_origin {
    /* Gives a variant for inputs that all the others refuse, or NULL. It is itself NULL where the
     * code is fixed: see ji_serve_fixed. */
    ji_variant *(*make_variant)(const ji_request *request);

    /* If not NULL, stands in for ji_serve, which it calls. */
    ji_status (*watch)(const ji_request *request);

    void (*release)(ji_program *program); /* or NULL */
    const ji_backend *cpu;                /* if not NULL, stands in for the CPU's table */
} ji_origin;

struct ji_program {
    const ji_origin *origin;
    void *source;    /* the origin's own */
    ji_graph *graph; /* NULL where there is no compiler */
    ji_arena arena;  /* for the interface */
    ji_interface ports;
    ji_settings settings;
    ji_environment environment;
    int32_t constant_count;
    _Atomic(ji_variant *) variants;
    ji_binding_lock binding;
    _Atomic(int64_t) counts[JI_COUNTERS];

    /* These are forks.c's. */
    pthread_mutex_t compiling;
    const void *compiler; /* the thread that holds it */
    ji_program *next;     /* among all programs */
    ji_program **link;    /* which points here */
};

/* ---- program.c */

/* A program on the settings' device, or the process's if they are NULL, with an empty interface. */
ji_program *ji_program_new(const ji_origin *origin, const ji_settings *settings);

/* Once the interface is filled in: takes a tensor or NULL for each weight, and the constants. */
ji_status ji_program_take_data(ji_program *program, ji_tensor *const *weights,
                               int32_t constant_count, ji_tensor *const *constants);

/* Fills `tensors` with new references to the set's tensors for the weights, as the program needs
 * them. After a failure it holds none. */
bool ji_program_find_weights(const ji_program *program, ji_safetensors *set, ji_tensor **tensors);

void ji_variant_free(ji_variant *variant);

/* Adds to the program's counters and to the process's. */
void ji_add_counts(ji_program *program, const int64_t *counts);

/* ---- dispatch.c */

/* Whether the variant takes the request. If it does not and `reason` is not NULL, prints why. */
bool ji_variant_takes(const ji_variant *variant, const ji_request *request, ji_text *reason);

/* Finds or makes the variant for a request, prepares it if need be, and executes it. */
ji_status ji_serve(const ji_request *request);

/* ---- fixed.c */

/* The `watch` of a program with one variant, whose guards are on strides and overlap alone. Inputs
 * that miss them go through copies, laid out in each guard's `order`. */
ji_status ji_serve_fixed(const ji_request *request);

#endif
