/* Running a plan. This needs nothing of the compiler. */
#ifndef JI_EXECUTE_H
#define JI_EXECUTE_H

#include <jitind_backend.h>
#include <pthread.h>

#include "runtime/plan.h"
#include "tensor/tensor.h"

enum {
    JI_COUNTERS = JI_COUNTER_EXTERN_CALLS + 1
};

typedef struct ji_extern_binding {
    struct ji_extern_binding *next;
    ji_extern_function *function;
    void *context;
    char name[];
} ji_extern_binding;

/* What a program lends to its plans. */
typedef struct ji_environment {
    const ji_backend *backend;
    const ji_backend *device; /* as a tensor names it: NULL for the CPU */
    int32_t device_index;
    const ji_settings *settings;
    ji_tensor **weights;
    ji_tensor **constants;
    ji_extern_binding *externs;
    _Atomic(int64_t) number; /* as ji_program_number gives it */
} ji_environment;

static inline bool ji_is_at_home(const ji_environment *environment, const ji_tensor *tensor) {
    return tensor->backend == environment->device &&
           tensor->device_index == environment->device_index;
}

typedef struct ji_memory {
    void *data;
    size_t bytes;
} ji_memory;

/* A plan with its code loaded. Any number of threads may execute one at a time. */
typedef struct ji_executable {
    const ji_environment *environment;
    void *block; /* which `plan` points into */
    ji_plan plan;
    void *code;
    void **entries; /* for each step of the preparation, then of a run */
    int32_t kernel_count;
    ji_memory *prepared;
    char *prepared_block; /* which holds all of those, or NULL if each has memory of its own */
    pthread_mutex_t lock;
    struct ji_workspace *idle;     /* the latest used first */
    struct ji_workspace *recorded; /* those that a stream may use again by itself */
} ji_executable;

/* Takes a block from ji_plan_pack, whether or not it succeeds. */
ji_executable *ji_executable_open(const ji_environment *environment, void *block, size_t bytes);
void ji_executable_close(ji_executable *e);

/* Frees the memory of one that will never run again. Its plan stays, for its texts. */
void ji_executable_retire(ji_executable *e);

/* Computes all that depends on the weights alone. No run may be in progress. It waits for
 * the stream, so that any other may use the results. */
ji_status ji_executable_prepare(ji_executable *e, void *stream);

/* Is told of each launch, and of each call to the host, once the device has done it. */
typedef struct ji_observer {
    void (*saw)(void *context, const ji_step *step, const int64_t *registers, int64_t start_ns,
                int64_t end_ns);
    void *context;
} ji_observer;

/* From ji_execute: the sizes fail a check with no message. Nothing has been done or recorded. */
#define JI_TOO_LARGE ((ji_status)-1)

/* Inputs and outputs are in their declared order, and the inputs have passed the guards.
 * Adds to `counts`, which is indexed by ji_counter. */
ji_status ji_execute(ji_executable *e, const ji_run_spec *run, const ji_observer *observer,
                     int64_t *counts);

/* ---- What executable.c gives to execute.c: the state of one run, kept for later ones */

typedef struct ji_workspace {
    struct ji_workspace *next;
    void *queue;
    void *stream;  /* of its latest run */
    bool recorded; /* as the backend's `begin` says */
    int64_t *registers;
    void **addresses; /* by buffer */
    ji_memory *slots;
    ji_memory *outgrown; /* by buffer: what its slot held before, which a recording still uses */
    ji_tensor **made;    /* by buffer: the outputs that this run has allocated */
    void **buffer_arguments;
    int64_t *size_arguments;
    ji_tensor *call_tensors; /* for the host's functions */
    ji_tensor **call_arguments;
} ji_workspace;

ji_workspace *ji_workspace_take(ji_executable *e, void *stream);
void ji_workspace_return(ji_executable *e, ji_workspace *w);
void ji_workspace_free(const ji_executable *e, ji_workspace *w);

#endif
