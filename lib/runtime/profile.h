/* Profiles: what they hold, and how a run finds that one is recording. */
#ifndef JI_PROFILE_H
#define JI_PROFILE_H

#include <jitind_insight.h>

#include "runtime/program.h"

typedef struct ji_profile_variant {
    int64_t program;
    int32_t index;
    const char *reason;
} ji_profile_variant;

/* A launch or a call of the host's, or else a whole run. */
typedef struct ji_profile_event {
    int32_t subject; /* among the rows, or for a run among the variants */
    bool is_run;
    int32_t thread;
    int64_t start_ns;
    int64_t end_ns;
    int64_t bytes;
    int64_t flops;
} ji_profile_event;

struct ji_profile {
    ji_profile *next; /* among those that are started */
    bool started;
    int64_t program; /* the only one to record, or 0 */
    bool lost_some;

    ji_arena arena;
    ji_map places; /* of rows by step, and of variants; counted from 1 */
    ji_map named_rows;
    JI_ARRAY(ji_profile_row) rows;
    JI_ARRAY(ji_profile_variant) variants;
    JI_ARRAY(ji_profile_event) events;
    int64_t events_left_out; /* of that list, though the rows count them */
    int64_t runs;
};

extern _Atomic(ji_profile *) ji_started_profiles;

/* All that a run pays while there is no profile. */
static inline bool ji_is_profiling(void) {
    return atomic_load_explicit(&ji_started_profiles, memory_order_relaxed) != NULL;
}

/* As ji_execute, and tells the profiles that want to know. */
ji_status ji_execute_profiled(const ji_request *request, const ji_variant *variant,
                              int64_t *counts);

/* What `print` writes while no run can change the profile, for ji_text_free; or NULL. */
char *ji_profile_print(const ji_profile *profile,
                       void (*print)(ji_text *text, const ji_profile *profile));

#endif
