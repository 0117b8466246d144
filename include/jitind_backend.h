/* Adding a device to jitind, from the host or from a plug-in. The CPU and CUDA backends join
 * through the same table. docs/backends.md is the guide. */
#ifndef JITIND_BACKEND_H
#define JITIND_BACKEND_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Backends -------------------------------------------------------------------------------- */

/* The fused kernels of one variant, to which a backend adds source text and launches, and one of
 * those kernels. jitind_ir.h reads them. */
typedef struct ji_module ji_module;
typedef struct ji_ir_kernel ji_ir_kernel;

/* Structures that a backend takes whole. Without them it is given their generic forms. */
typedef enum ji_feature {
    JI_FEATURE_ATTENTION = 1,
    JI_FEATURE_CHANNELS_LAST = 2, /* a large convolution's image is worth a copy in that layout */
    JI_FEATURE_CONTRACTION = 4,   /* matrix products and convolutions */
} ji_feature;

typedef struct ji_launch {
    size_t struct_size;
    void *code;  /* from `load` */
    void *entry; /* from `find` */
    void *const *buffers;
    const int64_t *sizes;
    int32_t buffer_count;
    int32_t size_count;
    int64_t work;          /* about how many simple operations on elements it performs */
    int64_t pieces;        /* how many independent pieces that work has: at least 1 */
    int64_t threads;       /* how many work on each piece, on a device that groups them */
    int64_t scratch_bytes; /* what each worker needs */
} ji_launch;

/* A function that is NULL is the CPU backend's, and one that is not may call the CPU backend's.
 * Any of them may be called from several threads at once, and one that fails calls ji_set_error.
 * Fields are only ever appended, so a table that was built with an older header keeps working. */
typedef struct ji_backend {
    size_t struct_size; /* sizeof(ji_backend) */
    const char *name;   /* the "device" setting that selects it: letters, digits and '_' */
    uint64_t features;  /* a set of ji_feature */

    /* Memory, which any stream may use at once, and which may be released while launches that
     * were flushed still use it. Give both of the first two, or neither.
     * One side of a copy may be the host's; it is done on return. */
    void *(*allocate)(int32_t device_index, size_t bytes);
    void (*release)(int32_t device_index, void *memory);
    ji_status (*copy)(int32_t device_index, void *to, const void *from, size_t bytes, void *stream);

    /* Writes a string that changes whenever cached binaries would: it is part of their key, as are
     * the contents of every plug-in. It fails if the device cannot be used. Outside a plug-in, a
     * backend with its own `generate`, `compile` or `refuse_fusion` is not cached without it. */
    ji_status (*identify)(const ji_settings *settings, char *text, size_t capacity);

    /* Making code. `compile` hands its binary to `keep`, which copies it.
     * Give all of the last three, or none. */
    ji_status (*generate)(const ji_settings *settings, ji_module *module);
    ji_status (*compile)(const ji_settings *settings, const char *source,
                         ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                         void *keeper);
    ji_status (*load)(const ji_settings *settings, const void *binary, size_t bytes, void **code);
    void *(*find)(void *code, const char *entry_name);
    void (*unload)(void *code);

    /* Running it. A queue serves one run at a time, and is kept for later runs. Give both of its
     * functions, or neither. A backend that gives those, or `load`, gives `launch` too. */
    ji_status (*open_queue)(const ji_settings *settings, void **queue);
    ji_status (*launch)(void *queue, const ji_launch *launch);
    void (*close_queue)(void *queue);

    /* A device that works while the host goes on has all of these; any other has none.
     * `begin` puts a run on a stream, after the queue's last run. It sets `recorded` if the stream
     * will repeat the launches by itself: no later run then gets the queue or its memory.
     * `launch` may hold its work back until `flush`, and `end` drops what is still held.
     * Waiting, by `flush` or by `synchronize`, reports the faults that kernels have met. */
    ji_status (*begin)(void *queue, void *stream, bool *recorded);
    ji_status (*flush)(void *queue, bool wait);
    void (*end)(void *queue);
    ji_status (*synchronize)(int32_t device_index, void *stream);

    /* Asked before each legal fusion of `second` into `first`, which would give `fused`. Returns
     * NULL to allow it, or a reason, which is copied and shown to the user. */
    const char *(*refuse_fusion)(const ji_settings *settings, const ji_ir_kernel *first,
                                 const ji_ir_kernel *second, const ji_ir_kernel *fused);

    /* For profiles, on a device with a clock of its own; both or neither. They come either side of
     * one `launch`. `stop_timer` flushes and waits, and gives the time that the device spent. */
    ji_status (*start_timer)(void *queue);
    ji_status (*stop_timer)(void *queue, int64_t *nanoseconds);
} ji_backend;

/* The table must last, unchanged, as long as the process. A name can be registered once. */
JI_API ji_status ji_backend_register(const ji_backend *backend);

/* The very table that was registered, or NULL. Its `struct_size` may be less or more than yours, so
 * call what lies within it, and give a copy a `struct_size` of its own. */
JI_API const ji_backend *ji_backend_find(const char *name);

/* The registered backends, by index. NULL past the last. */
JI_API const char *ji_backend_name(int32_t index);

/* ---- Plug-ins -------------------------------------------------------------------------------- */

/* Loads a shared library for good, calls its ji_plugin_init, and adds its absolute path to the
 * process's "plugins" setting. Loading it again does nothing. A plug-in is native code, to be
 * trusted like any other library. Not in libjitind_rt. */
JI_API ji_status ji_plugin_load(const char *path);

/* What a plug-in defines, to register its devices and ops. It need not be linked to jitind. */
extern JI_API ji_status ji_plugin_init(void);

#ifdef __cplusplus
}
#endif
#endif
