/* What the files of repros and of the minifier share. */
#ifndef JI_REPRO_H
#define JI_REPRO_H

#include <jitind_repro.h>
#include <limits.h>

#include "ir/graph.h"
#include "runtime/program.h"

/* Memory that tensors lie in. Tensors that overlap have one, so copies of it keep them aliased. */
typedef struct ji_repro_storage {
    ji_tensor bytes;  /* from its first byte to its last, on its device */
    int32_t skew;     /* how far that is past a multiple of JI_ALIGNMENT */
    bool is_written;  /* by a run */
    const char *file; /* a name made from the contents, once it has been saved */
} ji_repro_storage;

/* One run, with all that it takes to repeat it. */
struct ji_repro {
    ji_arena arena;
    ji_graph *graph;
    ji_settings settings;
    bool is_generic; /* its variant took any sizes and strides */
    ji_failure failure;
    ji_failure replayed;
    const char *folder; /* where it was read from or last written to, or NULL */

    int32_t tensor_count;
    ji_tensor **tensors; /* for the graph's inputs, then for its weights */
    JI_ARRAY(ji_repro_storage) storages;
    int32_t *storage_of; /* by tensor, and -1 for an empty one; NULL until they are needed */
};

/* ---- repro.c */

/* With a reference to the graph, and as yet no tensors; or NULL. */
ji_repro *ji_repro_new(ji_graph *graph, const ji_settings *settings);

/* The same, with another's settings and failure. */
ji_repro *ji_repro_like(ji_graph *graph, const ji_repro *model);

ji_value ji_repro_port(const ji_repro *repro, int32_t tensor); /* its input or weight */
bool ji_is_counted(ji_value node);                             /* by ji_repro_node_count */

void ji_set_failure(ji_failure *failure, ji_failure_kind kind, ji_status status, const char *format,
                    ...) JI_PRINTF(4);
void ji_set_failure_of_run(ji_failure *failure, ji_status status); /* with the latest error */
bool ji_failures_agree(const ji_failure *a, const ji_failure *b);

/* ---- storage.c */

ji_status ji_repro_find_storages(ji_repro *repro);

/* How many bytes a tensor's first element lies past the aligned address before its storage. */
int64_t ji_repro_offset(const ji_repro *repro, int32_t tensor);

/* A tensor that keeps `base` alive, and lies on its device; or NULL. */
ji_tensor *ji_tensor_within(ji_tensor *base, void *data, ji_dtype dtype, int32_t rank,
                            const int64_t *shape, const int64_t *strides);

/* A repro that a run on the device, or with NULL the CPU, may use without changing this one. Its
 * tensors keep their strides, alignment and aliasing, and are copies only where they must be. */
ji_repro *ji_repro_move(ji_repro *repro, const ji_backend *device, void *stream);

/* ---- folder_*.c and standalone.c */

#define JI_REPRO_VERSION 1
#define JI_REPRO_MANIFEST "repro.json"
#define JI_REPRO_GRAPH "graph.txt"
#define JI_REPRO_SETTINGS "settings.txt"
#define JI_REPRO_SOURCE "repro.c"
#define JI_REPRO_DATA "data"

/* Makes an existing folder hold a repro whose tensors are on the CPU. Data that is there already
 * is not written again, nor is what can be linked from the folder `donor`, if that is not NULL. */
ji_status ji_repro_write(ji_repro *repro, const char *folder, const char *donor);

/* Removes a repro's files, and the folder if that was all. */
void ji_repro_remove(const char *folder);

/* Makes a folder and its parents. Returns whether the folder is new. */
bool ji_make_folders(const char *folder);

/* Prints repro.c, once the storages have their files. Throws in the text's arena. */
void ji_print_standalone(ji_text *text, const ji_repro *repro, const char *graph,
                         const char *settings);

/* ---- accuracy.c */

/* Judges a run of the repro, whose own tensors are as they were before it. Returns
 * JI_ERROR_ACCURACY, or else the run's status with its message. */
ji_status ji_repro_judge(ji_repro *repro, const ji_run_spec *run, ji_status status);

/* ---- replay.c */

typedef enum ji_replay_step {
    JI_REPLAY_STARTS = 'S',
    JI_REPLAY_HAS_RUN = 'R'
} ji_replay_step;

/* As ji_repro_run. Calls `reached`, unless it is NULL, as the run starts and once it is over. */
const ji_failure *ji_replay_here(ji_repro *repro, void (*reached)(ji_replay_step step));

/* ---- child.c */

ji_status ji_read_replay_spec(ji_replay_spec *spec, const ji_replay_spec *given);

/* ---- cut.c and shrink.c. Each makes a candidate for the minifier, or returns NULL. */

/* What the reference gives each node of a repro, by id. */
typedef struct ji_node_values {
    ji_tensor **tensors; /* NULL where it is not known */
    int64_t *sizes;
} ji_node_values;

/* The nodes that are `kept`, by id. What they need of the others becomes inputs, and what none of
 * them uses becomes outputs. With `fixes_sizes`, dimensions become the numbers that they were. */
ji_repro *ji_repro_cut(const ji_repro *repro, const ji_node_values *values, const bool *kept,
                       bool fixes_sizes);

/* Axes of one size, and what is to be left of them. */
typedef struct ji_narrowing {
    int64_t size;
    int32_t from_end; /* 1 for last axes only, 2 for those before them...; 0 for any */
    int64_t start;
    int64_t length;
} ji_narrowing;

ji_repro *ji_repro_narrow(const ji_repro *repro, ji_narrowing narrowing);

/* With every tensor contiguous, aligned and apart from the rest. */
ji_repro *ji_repro_compact(const ji_repro *repro);

#endif
