/* Compiles generated C with the host's compiler, and loads the shared object that results. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backend_cpu/cc.h"
#include "backend_cpu/isa.h"
#include "backend_cpu/toolchain.h"
#include "system/library.h"

typedef struct cc_job {
    ji_cc cc;
    const ji_settings *settings;
    ji_isa isa;
    const char *source;
    ji_mapping binary;
} cc_job;

static void find_compiler(void *context) {
    cc_job *job = context;
    ji_cc_find(
        &job->cc, job->settings->cc,
        job->settings->debug_symbol
            ? "'debug_symbol' needs one, so install gcc or name another in the setting 'cc'"
            : "name another in the setting 'cc', or set 'compiler' to tcc, which needs none");
}

/* The compiler may be a wrapper that adds -march=native, so its code is for this kind of CPU. */
static ji_status identify(const ji_settings *settings, char *text, size_t capacity) {
    cc_job job = {.settings = settings};
    ji_status status = ji_try(&job.cc.arena, find_compiler, &job);
    if (status == JI_OK)
        snprintf(text, capacity, "cc %s %016" PRIx64, job.cc.identity, ji_cpu_features());
    return ji_cc_close(&job.cc, status);
}

static void build(void *context) {
    cc_job *job = context;
    ji_cc *cc = &job->cc;
    find_compiler(job);
    ji_cc_open(cc, job->settings);
    ji_cc_command command = ji_cc_start(cc, "kernels.so");
    ji_cc_add_path(cc, &command, ji_cc_write(cc, "kernels.c", job->source, strlen(job->source)));
    ji_cc_add_flags(cc, &command,
                    JI_CC_FLAGS " -fPIC " JI_CC_KERNEL_FLAGS " " JI_CC_ELF_LINK_FLAGS);
    ji_cc_add_flags(cc, &command, ji_cc_isa_flags(job->isa));
    ji_cc_add_flags(cc, &command, job->settings->debug_symbol ? "-g" : "");
    ji_cc_run(cc, &command, 1);
    job->binary = ji_cc_read(cc, command.output);
}

static ji_status compile(const ji_settings *settings, ji_isa isa, const char *source,
                         ji_keep_binary *keep, void *keeper) {
    cc_job job = {.settings = settings, .isa = isa, .source = source};
    ji_status status = ji_try(&job.cc.arena, build, &job);
    if (status == JI_OK)
        status = keep(keeper, job.binary.data, job.binary.bytes);
    return ji_cc_close(&job.cc, status);
}

static ji_status load(const void *binary, size_t bytes, void **image) {
    *image = ji_library_from_memory(binary, bytes);
    return *image ? JI_OK : ji_last_status();
}

static void *find(void *image, const char *symbol) {
    return ji_library_find(image, symbol);
}

static void unload(void *image) {
    ji_library_close(image);
}

const ji_toolchain ji_toolchain_cc = {identify, compile, load, find, unload};
