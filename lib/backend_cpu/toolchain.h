/* The two ways from generated C to running code: libtcc in memory, or the host's cc. */
#ifndef JI_TOOLCHAIN_H
#define JI_TOOLCHAIN_H

#include "settings/settings.h"

typedef ji_status ji_keep_binary(void *keeper, const void *binary, size_t bytes);

/* `isa` is already chosen. The source is whole: abi.h is at its head. */
typedef struct ji_toolchain {
    ji_status (*identify)(const ji_settings *settings, char *text, size_t capacity);
    ji_status (*compile)(const ji_settings *settings, ji_isa isa, const char *source,
                         ji_keep_binary *keep, void *keeper);
    ji_status (*load)(const void *binary, size_t bytes, void **image);
    void *(*find)(void *image, const char *symbol); /* code or data, from any thread */
    void (*unload)(void *image);
} ji_toolchain;

extern const ji_toolchain ji_toolchain_tcc;
extern const ji_toolchain ji_toolchain_cc;

#endif
