/* The compiler's entry points. It knows nothing of programs: jit.c asks it for their variants. */
#ifndef JI_COMPILE_H
#define JI_COMPILE_H

#include "base/hash.h"
#include "runtime/execute.h"
#include "runtime/guards.h"
#include "settings/settings.h"

/* Everything that a plan depends on. */
typedef struct ji_job {
    const ji_graph *graph;
    const ji_signature *signature;
    ji_tensor *const *weights; /* only their strides are read */
    const ji_settings *settings;
    const ji_backend *backend;
} ji_job;

/* ---- compile.c */

/* The job's plan as ji_plan_pack gives it, or NULL. The cache is not involved. */
void *ji_compile_plan(const ji_job *job, size_t *bytes);

/* Calls `visit`, which may throw in the loops' arena, on the job's fused kernels. */
ji_status ji_visit_kernels(const ji_job *job, void (*visit)(ji_loops *l, void *context),
                           void *context);

/* The job's executable, from the cache or from the compiler, or NULL. */
ji_executable *ji_make_executable(const ji_job *job, const ji_environment *environment,
                                  bool *was_cached);

/* ---- key.c */

/* A digest of all that the job's plan depends on. Throws. */
ji_digest ji_key_of(ji_arena *arena, const ji_job *job);

/* False if the plan may change though its key does not, so that it must not be cached. */
bool ji_key_is_complete(const ji_job *job);

#endif
