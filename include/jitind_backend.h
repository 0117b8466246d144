/* The table through which a device joins jitind. The CPU backend registers through it too. */
#ifndef JITIND_BACKEND_H
#define JITIND_BACKEND_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The fused kernels of one variant, to which a backend adds source text and launches. */
typedef struct ji_module ji_module;

/* Structures that a backend takes whole. Without them it is given their generic forms. */
typedef enum ji_feature {
    JI_FEATURE_ATTENTION = 1,
    JI_FEATURE_CHANNELS_LAST = 2, /* a large convolution's image is worth a copy in that layout */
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
    int64_t pieces;        /* how many independent pieces that work has */
    int64_t threads;       /* how many work on each piece, on a device that groups them */
    int64_t scratch_bytes; /* what each worker needs */
} ji_launch;

/* Fields are only ever appended. A function that fails calls ji_set_error. */
typedef struct ji_backend {
    size_t struct_size; /* sizeof(ji_backend) */
    const char *name;   /* the "device" setting that selects it */
    uint64_t features;  /* a set of ji_feature */

    /* Memory, which any stream may use at once, and which may be released while launches that
     * were flushed still use it. One side of a copy may be the host's; it is done on return. */
    void *(*allocate)(int32_t device_index, size_t bytes);
    void (*release)(int32_t device_index, void *memory);
    ji_status (*copy)(int32_t device_index, void *to, const void *from, size_t bytes, void *stream);

    /* Writes a string that changes whenever cached binaries would: it is part of their key. */
    ji_status (*identify)(const ji_settings *settings, char *text, size_t capacity);

    /* Making code. `compile` hands its binary to `keep`, which copies it. */
    ji_status (*generate)(const ji_settings *settings, ji_module *module);
    ji_status (*compile)(const ji_settings *settings, const char *source,
                         ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                         void *keeper);
    ji_status (*load)(const ji_settings *settings, const void *binary, size_t bytes, void **code);
    void *(*find)(void *code, const char *entry_name);
    void (*unload)(void *code);

    /* Running it. A queue serves one run at a time, and is kept for later runs. */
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
} ji_backend;

/* The table must last as long as the process. A name can be registered once. */
JI_API ji_status ji_backend_register(const ji_backend *backend);
JI_API const ji_backend *ji_backend_find(const char *name);

#ifdef __cplusplus
}
#endif
#endif
