/* Repros: failed runs, kept in folders, that can be replayed and shrunk. See docs/debugging.md.
 *
 * The setting "repro" has programs write the folders. A folder names plug-ins and holds overrides,
 * so trust it as you would a program. One thread at a time uses a ji_repro.
 * None of this is in libjitind_rt. */
#ifndef JITIND_REPRO_H
#define JITIND_REPRO_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Runs ------------------------------------------------------------------------------------ */

/* As a checked ji_run, which then fails with JI_ERROR_ACCURACY if an output or an updated input is
 * further from the reference interpreter's than rounding explains. It writes no folder itself. */
JI_API ji_status ji_run_compared(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                                 int32_t output_count, ji_tensor **outputs);

/* ---- Repros ---------------------------------------------------------------------------------- */

typedef enum ji_failure_kind {
    JI_FAILURE_NONE = 0,
    JI_FAILURE_ERROR = 1,    /* the run returned an error */
    JI_FAILURE_CRASH = 2,    /* its process ended */
    JI_FAILURE_HANG = 3,     /* it passed its time limit */
    JI_FAILURE_MISMATCH = 4, /* it disagreed with the reference interpreter */
} ji_failure_kind;

JI_API const char *ji_failure_kind_name(ji_failure_kind kind); /* "crash", or NULL */

typedef struct ji_failure {
    size_t struct_size; /* set by the library */
    ji_failure_kind kind;
    ji_status status; /* of an error or a mismatch */
    int32_t signal;   /* of a crash; 0 if none was seen */
    char message[2048];
} ji_failure;

typedef struct ji_repro ji_repro;

/* Reads a folder, and loads the plug-ins that it names. */
JI_API ji_repro *ji_repro_open(const char *folder);
JI_API void ji_repro_free(ji_repro *repro);

/* These belong to the repro. Changes to the settings reach the minifier's candidates, and all
 * replays but those of ji_repro_run_in_child. */
JI_API const ji_failure *ji_repro_failure(const ji_repro *repro);
JI_API const ji_graph *ji_repro_graph(const ji_repro *repro);
JI_API ji_settings *ji_repro_settings(ji_repro *repro);

/* The graph's nodes, other than its data, literals, dimensions and outputs. */
JI_API int32_t ji_repro_node_count(const ji_repro *repro);

/* Replays in this process, which may then crash. Returns what happened, which lasts until the next
 * replay, or NULL if the run could not be set up. */
JI_API const ji_failure *ji_repro_run(ji_repro *repro);

/* Whether a replay failed in the way that the repro records. */
JI_API bool ji_repro_recurs(const ji_repro *repro, const ji_failure *failure);

/* ---- In child processes ---------------------------------------------------------------------- */

typedef struct ji_replay_spec {
    size_t struct_size; /* sizeof(ji_replay_spec) */

    /* A program's path and arguments, to which a folder is added. No shell sees them. The program
     * passes that folder to ji_repro_open and the result to ji_repro_serve, as the command
     * `jitind repro --child` does. */
    int32_t word_count;
    const char *const *words;

    double seconds; /* to compile and run in, after which a child has hung and is killed */
    bool quiet;     /* drop what the children print */

    /* If not NULL, is told before each replay of the minifier's how far it has come. */
    void (*progress)(void *context, const char *step, int32_t node_count, int32_t replay_count);
    void *context;
} ji_replay_spec;

/* As ji_repro_run, but in a child, which reads the repro's folder. */
JI_API const ji_failure *ji_repro_run_in_child(ji_repro *repro, const ji_replay_spec *spec);

/* The child's side: makes the repro's settings the process's, replays it, frees it, and tells the
 * parent through descriptor 3. With NULL it tells the parent the latest error. */
JI_API ji_status ji_repro_serve(ji_repro *repro);

/* Finds the fewest nodes, and then the smallest sizes, that fail as the repro's latest replay did,
 * which must have failed. `folder`, which is new or empty, holds the smallest repro so far at all
 * times. Returns that repro, or NULL. */
JI_API ji_repro *ji_repro_minify(ji_repro *repro, const char *folder, const ji_replay_spec *spec);

#ifdef __cplusplus
}
#endif
#endif
