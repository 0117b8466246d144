/* What the plug-in offers a host that knows it, besides the device "extension" itself. */
#ifndef EXTENSION_DEVICE_H
#define EXTENSION_DEVICE_H

#include <jitind_backend.h>

typedef struct extension_device {
    ji_backend table;
    void (*fill)(void *memory, int64_t count, float value);
    _Atomic int64_t allocations, releases, copies, launches;
} extension_device;

extern JI_API extension_device extension;

#endif
