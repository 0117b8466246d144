/* A package's CPU code: building it for a platform, and running it on one.
 *
 * The code is a shared library that holds its kernels and every tile routine that they call. All
 * that it shares with a loader is how a kernel is called, so routines are free to change. */
#ifndef JI_NATIVE_H
#define JI_NATIVE_H

#include <jitind_backend.h>

#include "backend_cpu/isa.h"

typedef struct ji_platform {
    const char *name;   /* "linux-x86_64" */
    const char *suffix; /* of a shared library: ".so" */
    int32_t isa_count;
    ji_isa isas[3]; /* best first. JI_ISA_BASELINE is the last, and on AArch64 it is NEON. */
} ji_platform;

/* ---- platform.c */

enum {
    JI_LINUX_X86_64,
    JI_LINUX_AARCH64,
    JI_WINDOWS_X86_64,
    JI_PLATFORM_COUNT
};

extern const ji_platform ji_platforms[JI_PLATFORM_COUNT];

const ji_platform *ji_platform_find(const char *name); /* or NULL, and an error that lists them */
const ji_platform *ji_platform_here(void);

/* ---- native_build.c, which the loader lacks */

/* Receives the library, and with debug symbols its source (".c") and for Windows its ".pdb", which
 * must be named after the instruction set. */
typedef ji_status ji_keep_file(void *keeper, const char *suffix, const void *data, size_t bytes);

/* Compiles source that the CPU backend generated. */
ji_status ji_native_build(const ji_settings *settings, const ji_platform *platform, ji_isa isa,
                          const char *source, ji_keep_file *keep, void *keeper);

/* ---- native_load.c */

/* The CPU as a package sees it: `load` takes such a library, and nothing is generated. */
extern const ji_backend ji_backend_native;

#endif
