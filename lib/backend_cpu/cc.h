/* Running a C compiler in a private folder, for the JIT and for packages.
 *
 * These work under ji_try on the job's arena, and throw. */
#ifndef JI_CC_H
#define JI_CC_H

#include "base/descriptor.h"
#include "settings/settings.h"

/* How any code is compiled, and what generated kernels need besides. Tiles of different types share
 * one scratch buffer, hence no strict aliasing. */
#define JI_CC_FLAGS "-std=gnu11 -O2 -ffp-contract=off -w"
#define JI_CC_KERNEL_FLAGS "-fno-strict-aliasing -DJI_CC"
#define JI_CC_KERNEL_HEAD "#include \"backend_cpu/tile/prelude.h\"\n"
#define JI_CC_ELF_LINK_FLAGS "-shared -lm -Wl,-Bsymbolic,-z,noexecstack,-z,defs"

typedef struct ji_cc { /* starts as zeros */
    ji_arena arena;
    const char *compiler; /* its path */
    const char *identity; /* changes when the compiler does */
    const char *folder;
    bool keeps_sources;
} ji_cc;

typedef struct ji_cc_command {
    JI_ARRAY(const char *) words;
    const char *output; /* its path */
    const char *log;
    int process;
} ji_cc_command;

/* `name` is a path, or is found on PATH. If there is no such program, the error gives `advice`. */
void ji_cc_find(ji_cc *cc, const char *name, const char *advice);

/* Makes the folder, with the tile sources in it. */
void ji_cc_open(ji_cc *cc, const ji_settings *settings);

/* Removes the folder, frees the arena and returns `status`, which says how the job went. Code with
 * debug information refers to its sources, so those stay. This does not throw. */
ji_status ji_cc_close(ji_cc *cc, ji_status status);

/* Files in the folder. Writing gives the path. What is read lies in the arena. */
const char *ji_cc_path(ji_cc *cc, const char *name);
const char *ji_cc_write(ji_cc *cc, const char *name, const void *data, size_t bytes);
ji_mapping ji_cc_read(ji_cc *cc, const char *path);

/* A command that makes the file `output` in the folder, so far with no input. */
ji_cc_command ji_cc_start(ji_cc *cc, const char *output);
void ji_cc_add_path(ji_cc *cc, ji_cc_command *command, const char *path);
void ji_cc_add_flags(ji_cc *cc, ji_cc_command *command, const char *flags); /* between spaces */
const char *ji_cc_isa_flags(ji_isa isa);

/* Runs the commands, as many at a time as there are CPUs. None is left running. */
void ji_cc_run(ji_cc *cc, ji_cc_command *commands, int32_t count);

#endif
