/* The CPU backend's table. */
#ifndef JI_BACKEND_CPU_H
#define JI_BACKEND_CPU_H

#include <jitind_backend.h>

#include "backend_cpu/tile/abi.h"

extern const ji_backend ji_backend_cpu;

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
