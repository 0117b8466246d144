/* The CUDA backend's table, and what its code generator needs to know of the device. */
#ifndef JI_BACKEND_CUDA_H
#define JI_BACKEND_CUDA_H

#include <jitind_backend.h>

#include "base/arena.h"

extern const ji_backend ji_backend_cuda;

/* All of the table that running takes, which is all of it in libjitind_rt. It needs gpu.h. */
#define JI_CUDA_RUNNING_FIELDS                                                                     \
    .struct_size = sizeof(ji_backend), .name = "cuda",                                             \
    .features = JI_FEATURE_ATTENTION | JI_FEATURE_CHANNELS_LAST, .allocate = ji_cuda_allocate,     \
    .release = ji_cuda_release, .copy = ji_cuda_copy, .load = ji_cuda_load, .find = ji_cuda_find,  \
    .unload = ji_cuda_unload, .open_queue = ji_cuda_open_queue, .launch = ji_cuda_launch,          \
    .close_queue = ji_cuda_close_queue, .begin = ji_cuda_begin, .flush = ji_cuda_flush,            \
    .end = ji_cuda_end, .synchronize = ji_cuda_synchronize, .start_timer = ji_cuda_start_timer,    \
    .stop_timer = ji_cuda_stop_timer

typedef struct ji_cuda_target {
    int32_t architecture; /* 80 for sm_80. Code for 90 is compiled as sm_90a. */
    int32_t processors;
    int32_t shared_bytes; /* the most that one block may have */
    bool has_device;      /* whether code for this target can run here */
} ji_cuda_target;

/* Describes the settings' device, or a typical one if "cuda_arch" names another kind. */
ji_status ji_cuda_target_of(const ji_settings *settings, ji_cuda_target *target);

/* Whether code for the architecture uses instructions that no other has, earlier or later. */
static inline bool ji_cuda_is_specific(int32_t architecture) {
    return architecture == 90;
}

/* Of this architecture and the later ones, the first whose blocks have the least shared memory. */
int32_t ji_cuda_leanest_from(int32_t architecture);

/* ---- generate.c
 *
 * A kernel takes its buffers, then its sizes, then a ji_fault *. Each starts at a comment that
 * opens a line with "kernel_", and may use only what comes before the first of those. */

ji_status ji_cuda_generate(const ji_settings *settings, ji_module *module);

/* ---- compile.c */

/* Makes cubins for the settings' target. */
ji_status ji_cuda_compile(const ji_settings *settings, const char *source,
                          ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                          void *keeper);

typedef struct ji_cuda_order {
    int32_t architecture;
    bool is_ptx;
    int64_t most_modules; /* 0: one for each usable thread */
    int32_t toolkit;      /* receives nvrtc's version, written as the driver writes its own */
} ji_cuda_order;

ji_status ji_cuda_build(const ji_settings *settings, const char *source, ji_cuda_order *order,
                        ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                        void *keeper);

/* ---- load.c
 *
 * A binary is a list of modules, which are cubins or PTX. Each follows its size, a uint64_t, and is
 * padded to that width with at least one zero. */

void ji_cuda_add_module(ji_text *binary, const void *module, size_t bytes);

/* Steps over one module and returns it, or NULL at the end. */
const char *ji_cuda_next_module(const char **next, const char *end);

ji_status ji_cuda_load(const ji_settings *settings, const void *binary, size_t bytes,
                       void **loaded);
void *ji_cuda_find(void *loaded, const char *entry_name);
void ji_cuda_unload(void *loaded);

/* ---- queue.c */

ji_status ji_cuda_open_queue(const ji_settings *settings, void **opened);
ji_status ji_cuda_begin(void *opened, void *stream, bool *recorded);
ji_status ji_cuda_launch(void *opened, const ji_launch *launch);
ji_status ji_cuda_flush(void *opened, bool wait);
ji_status ji_cuda_start_timer(void *opened);
ji_status ji_cuda_stop_timer(void *opened, int64_t *nanoseconds);
void ji_cuda_end(void *opened);
void ji_cuda_close_queue(void *opened);

#endif
