/* Looking inside programs: where the time goes, what was fused, and why the rest was not.
 *
 *     ji_profile *profile = ji_profile_new();
 *     ji_profile_start(profile, NULL);
 *     ji_run(program, 1, &input, 1, &output);
 *     ji_profile_stop(profile);
 *     char *table = ji_profile_table(profile);
 *
 * Free each text with ji_text_free. All of it is UTF-8, whatever bytes your names hold.
 * See docs/profiling.md. */
#ifndef JITIND_INSIGHT_H
#define JITIND_INSIGHT_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Profiles -------------------------------------------------------------------------------- */

typedef struct ji_profile ji_profile;

JI_API ji_profile *ji_profile_new(void);
JI_API void ji_profile_free(ji_profile *profile); /* stops it first */

/* Records the runs of one program, or with NULL of every program, on all threads. Such a run waits
 * for each of its kernels. Profiles may overlap, and one that is stopped and started again adds to
 * what it has. Stopping fails with JI_ERROR_MEMORY if something could not be recorded. */
JI_API ji_status ji_profile_start(ji_profile *profile, ji_program *program);
JI_API ji_status ji_profile_stop(ji_profile *profile);

/* The launches in one variant that have the same code and the same ops, or the calls that it makes
 * to one function of the host's. The strings last as long as the profile. */
typedef struct ji_profile_row {
    size_t struct_size; /* sizeof(ji_profile_row) */
    int64_t program;    /* as ji_program_number gives it */
    int32_t variant;
    bool is_extern;
    const char *device;
    const char *name; /* the kernel's in the variant's source, or the function's */
    const char *ops;  /* that the kernel fuses, between commas */
    int64_t calls;
    int64_t total_ns;
    int64_t least_ns;
    int64_t most_ns;
    double bytes; /* moved by all the calls */
    double flops; /* floating-point operations in all the calls */
} ji_profile_row;

/* Rows are in the order of their first launch. Set `struct_size` before asking for one: no more is
 * written than that, and it comes back as how much was. */
JI_API int32_t ji_profile_count(const ji_profile *profile);
JI_API ji_status ji_profile_get(const ji_profile *profile, int32_t index, ji_profile_row *row);
JI_API int64_t ji_profile_runs(const ji_profile *profile); /* that succeeded */

JI_API char *ji_profile_table(const ji_profile *profile); /* with the costliest row first */
JI_API char *ji_profile_trace(const ji_profile *profile); /* JSON in Chrome's trace format */

/* What profiles call a program: 0 until one has seen it, then a number that no other has had. */
JI_API int64_t ji_program_number(const ji_program *program);

/* ---- Fusion ----------------------------------------------------------------------------------
 * These are not in libjitind_rt. They schedule the program's graph again, so a variant may have
 * come from the cache. A `variant` of -1 is the latest. Before the first run that is the one for
 * contiguous inputs, if the graph traces no size, rank or dtype. */

/* For Graphviz: each kernel is a cluster of its ops, and each buffer an edge. */
JI_API char *ji_program_to_dot(ji_program *program, int32_t variant);

/* Lists the kernels with their ops, and why each is apart from those that it might have joined. */
JI_API char *ji_program_fusion_report(ji_program *program, int32_t variant);

/* Why no kernel computes both of two values of the program's graph, or "" if one does. */
JI_API char *ji_program_why_not_fused(ji_program *program, int32_t variant, ji_value a, ji_value b);

#ifdef __cplusplus
}
#endif
#endif
