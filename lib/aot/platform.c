/* The systems that a package's CPU code can be built for. */
#include <string.h>

#include "aot/native.h"

const ji_platform ji_platforms[JI_PLATFORM_COUNT] = {
    [JI_LINUX_X86_64] = {"linux-x86_64", ".so", 3, {JI_ISA_AVX512, JI_ISA_AVX2, JI_ISA_BASELINE}},
    [JI_LINUX_AARCH64] = {"linux-aarch64", ".so", 1, {JI_ISA_BASELINE}},
    [JI_WINDOWS_X86_64] = {"windows-x86_64",
                           ".dll",
                           3,
                           {JI_ISA_AVX512, JI_ISA_AVX2, JI_ISA_BASELINE}},
};

const ji_platform *ji_platform_find(const char *name) {
    for (int32_t i = 0; i < JI_PLATFORM_COUNT; i++) {
        if (strcmp(ji_platforms[i].name, name) == 0)
            return &ji_platforms[i];
    }
    ji_fail(JI_ERROR_ARGUMENT, "there is no platform '%s': there are %s, %s and %s", name,
            ji_platforms[0].name, ji_platforms[1].name, ji_platforms[2].name);
    return NULL;
}

const ji_platform *ji_platform_here(void) {
#if defined(__linux__) && defined(__x86_64__)
    return &ji_platforms[JI_LINUX_X86_64];
#elif defined(__linux__) && defined(__aarch64__)
    return &ji_platforms[JI_LINUX_AARCH64];
#elif defined(_WIN32) && defined(__x86_64__)
    return &ji_platforms[JI_WINDOWS_X86_64];
#else
#error "jitind has not been ported to this system: see docs/platforms.md"
#endif
}
