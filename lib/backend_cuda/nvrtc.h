/* Finding and loading libnvrtc. */
#ifndef JI_CUDA_NVRTC_H
#define JI_CUDA_NVRTC_H

#include "settings/settings.h"

typedef struct nvrtc_program_object *nvrtc_program;

/* X(name without its "nvrtc", parameters). Each returns 0 for success. */
#define JI_NVRTC_FUNCTIONS(X)                                                                      \
    X(CreateProgram, nvrtc_program *, const char *, const char *, int, const char *const *,        \
      const char *const *)                                                                         \
    X(CompileProgram, nvrtc_program, int, const char *const *)                                     \
    X(GetProgramLogSize, nvrtc_program, size_t *)                                                  \
    X(GetProgramLog, nvrtc_program, char *)                                                        \
    X(GetCUBINSize, nvrtc_program, size_t *)                                                       \
    X(GetCUBIN, nvrtc_program, char *)                                                             \
    X(GetPTXSize, nvrtc_program, size_t *)                                                         \
    X(GetPTX, nvrtc_program, char *)                                                               \
    X(DestroyProgram, nvrtc_program *)                                                             \
    X(Version, int *, int *)

typedef struct ji_nvrtc {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define JI_DECLARE_FUNCTION(name, ...) int (*name)(__VA_ARGS__);
    JI_NVRTC_FUNCTIONS(JI_DECLARE_FUNCTION)
#undef JI_DECLARE_FUNCTION
    char path[JI_PATH_CAPACITY];
} ji_nvrtc;

/* Loads the library that the settings name or that a search finds, and calls nothing in it. */
ji_status ji_nvrtc_open(const ji_settings *settings, ji_nvrtc *nvrtc);

/* nvrtc opens its builtins by name, and where pip puts them no search path leads. */
void ji_nvrtc_load_builtins(const ji_nvrtc *nvrtc);

#endif
