/* The CUDA backend's table, and what its code generator needs to know of the device. */
#ifndef JI_BACKEND_CUDA_H
#define JI_BACKEND_CUDA_H

#include <jitind_backend.h>

extern const ji_backend ji_backend_cuda;

typedef struct ji_cuda_target {
    int32_t architecture; /* 80 for sm_80. Code for 90 is compiled as sm_90a. */
    int32_t processors;
    int32_t shared_bytes; /* the most that one block may have */
    bool has_device;      /* whether code for this target can run here */
} ji_cuda_target;

/* Describes the settings' device, or a typical one if "cuda_arch" names another kind. */
ji_status ji_cuda_target_of(const ji_settings *settings, ji_cuda_target *target);

/* ---- generate.c
 *
 * A kernel takes its buffers, then its sizes, then a ji_fault *. Each starts at a comment that
 * opens a line with "kernel_", and may use only what comes before the first of those. */

ji_status ji_cuda_generate(const ji_settings *settings, ji_module *module);

/* ---- compile.c */

/* A binary is a list of cubins. Each follows its size, a uint64_t, and is padded to that width. */
ji_status ji_cuda_compile(const ji_settings *settings, const char *source,
                          ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                          void *keeper);

/* ---- queue.c */

ji_status ji_cuda_open_queue(const ji_settings *settings, void **opened);
ji_status ji_cuda_begin(void *opened, void *stream, bool *recorded);
ji_status ji_cuda_launch(void *opened, const ji_launch *launch);
ji_status ji_cuda_flush(void *opened, bool wait);
void ji_cuda_end(void *opened);
void ji_cuda_close_queue(void *opened);

#endif
