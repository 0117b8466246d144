/* A plug-in with the device "extension". Its memory is out of the host's reach, as a real
 * accelerator's is, and the CPU backend generates, compiles and runs its kernels. */
#include "device.h"

#include <jitind_ir.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64,
    MOST_STREAMED = 12 /* buffers in a fused kernel */
};

static const ji_backend *cpu;

/* ---- Memory. The device's addresses have a bit set that makes the host fault on them. */

static const uintptr_t device_bit = (uintptr_t)1 << 54;

static void *on_device(void *address) {
    return (void *)((uintptr_t)address | device_bit); /* NOLINT(performance-no-int-to-ptr) */
}

static void *on_host(const void *address) {
    return (void *)((uintptr_t)address & ~device_bit); /* NOLINT(performance-no-int-to-ptr) */
}

static void *allocate(int32_t device_index, size_t bytes) {
    if (device_index != 0) {
        ji_set_error(JI_ERROR_ARGUMENT, "\"extension\" has only device 0");
        return NULL;
    }
    void *memory = aligned_alloc(ALIGNMENT, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    if (!memory) {
        ji_set_error(JI_ERROR_MEMORY, "\"extension\" is out of memory");
        return NULL;
    }
    extension.allocations++;
    return on_device(memory);
}

static void release(int32_t device_index, void *memory) {
    (void)device_index;
    extension.releases++;
    free(on_host(memory));
}

static ji_status copy(int32_t device_index, void *to, const void *from, size_t bytes,
                      void *stream) {
    extension.copies++;
    return cpu->copy(device_index, on_host(to), on_host(from), bytes, stream);
}

static void fill(void *memory, int64_t count, float value) {
    float *elements = on_host(memory);
    for (int64_t i = 0; i < count; i++)
        elements[i] = value;
}

/* ---- Kernels */

static const char *refuse_fusion(const ji_settings *settings, const ji_ir_kernel *first,
                                 const ji_ir_kernel *second, const ji_ir_kernel *fused) {
    (void)settings, (void)first, (void)second;
    return fused->buffer_count > MOST_STREAMED ? "it would stream too many buffers" : NULL;
}

static ji_status generate(const ji_settings *settings, ji_module *module) {
    ji_module_print(module, "/* For the device \"%s\". */\n", extension.table.name);
    return cpu->generate(settings, module);
}

static ji_status launch(void *queue, const ji_launch *given) {
    void *buffers[given->buffer_count];
    for (int32_t i = 0; i < given->buffer_count; i++)
        buffers[i] = on_host(given->buffers[i]);

    /* A later jitind may pass a larger struct, which the CPU backend needs whole. */
    _Alignas(ji_launch) char whole[given->struct_size];
    ji_launch *translated = memcpy(whole, given, given->struct_size);
    translated->buffers = buffers;
    extension.launches++;
    return cpu->launch(queue, translated);
}

/* ---- Joining. What the table leaves out is the CPU backend's. */

extension_device extension = {
    .table = {.struct_size = sizeof(ji_backend),
              .name = "extension",
              .features = JI_FEATURE_CONTRACTION | JI_FEATURE_ATTENTION,
              .allocate = allocate,
              .release = release,
              .copy = copy,
              .refuse_fusion = refuse_fusion,
              .generate = generate,
              .launch = launch},
    .fill = fill,
};

ji_status ji_plugin_init(void) {
    cpu = ji_backend_find("cpu");
    return ji_backend_register(&extension.table);
}
