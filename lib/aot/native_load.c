/* Loads a package's CPU code. */
#include <inttypes.h>

#include "aot/native.h"
#include "backend_cpu/backend.h"
#include "system/library.h"

_Static_assert(JI_CALL_VERSION == 1 && sizeof(ji_call) == 56 && sizeof(ji_fault) == 24 &&
                   JI_ALIGNMENT == 64,
               "packages that exist rely on how a kernel is called");

static ji_cpu_code *link_library(ji_library *library) {
    const ji_code_linkage *linkage = ji_library_find(library, "ji_linkage");
    if (!linkage) {
        ji_fail(JI_ERROR_FORMAT, "the package's code is a library that jitind did not build");
        return NULL;
    }
    if (linkage->call_version != JI_CALL_VERSION) {
        ji_fail(JI_ERROR_UNSUPPORTED,
                "the package's kernels have calling convention %" PRId64
                ", and this release has %d: compile the package's graph again",
                linkage->call_version, JI_CALL_VERSION);
        return NULL;
    }
    ji_cpu_code *code = ji_allocate(sizeof *code);
    if (code)
        *code = (ji_cpu_code){.image = library, .routines = linkage->routines};
    return code;
}

static ji_status load(JI_UNUSED const ji_settings *settings, const void *binary, size_t bytes,
                      void **loaded) {
    ji_library *library = ji_library_from_memory(binary, bytes);
    *loaded = library ? link_library(library) : NULL;
    if (*loaded)
        return JI_OK;
    ji_library_close(library);
    return ji_last_status();
}

static void *find(void *loaded, const char *entry_name) {
    const ji_cpu_code *code = loaded;
    return ji_library_find(code->image, entry_name);
}

static void unload(void *loaded) {
    ji_cpu_code *code = loaded;
    ji_library_close(code->image);
    ji_release(code);
}

const ji_backend ji_backend_native = {
    JI_CPU_RUNNING_FIELDS,
    .load = load,
    .find = find,
    .unload = unload,
};
