/* The CPU backend's table. */
#ifndef JI_BACKEND_CPU_H
#define JI_BACKEND_CPU_H

#include <jitind_backend.h>

#include "backend_cpu/tile/abi.h"

extern const ji_backend ji_backend_cpu;

/* The part of its table that does not depend on where code comes from. */
#define JI_CPU_RUNNING_FIELDS                                                                      \
    .struct_size = sizeof(ji_backend), .name = "cpu", .features = JI_FEATURE_ATTENTION,            \
    .allocate = ji_cpu_allocate, .release = ji_cpu_release, .copy = ji_cpu_copy,                   \
    .open_queue = ji_cpu_open_queue, .launch = ji_cpu_launch, .close_queue = ji_cpu_close_queue

/* What `load` gives, and `launch` takes. */
typedef struct ji_cpu_code {
    const struct ji_toolchain *toolchain; /* NULL for a package's code */
    void *image;
    ji_routine *const *routines; /* those that the source imports */
} ji_cpu_code;

/* ---- memory.c */

void *ji_cpu_allocate(int32_t device_index, size_t bytes);
void ji_cpu_release(int32_t device_index, void *memory);
ji_status ji_cpu_copy(int32_t device_index, void *to, const void *from, size_t bytes, void *stream);

/* ---- generate.c */

ji_status ji_cpu_generate(const ji_settings *settings, ji_module *module);

/* ---- launch.c */

ji_status ji_cpu_open_queue(const ji_settings *settings, void **opened);
ji_status ji_cpu_launch(void *opened, const ji_launch *launch);
void ji_cpu_close_queue(void *opened);

#endif
