/* The safetensors format, beyond the public calls. */
#ifndef JI_SAFETENSORS_H
#define JI_SAFETENSORS_H

#include <jitind.h>

#include "base/arena.h"

struct ji_draft;

enum {
    JI_SAFETENSORS_LONGEST_HEADER = 100000000 /* the format's own limit */
};

/* ---- safetensors.c */

const char *ji_safetensors_dtype_name(ji_dtype dtype);

/* Reads a file that lies in memory. On success, `release` is called once nothing needs that. */
ji_safetensors *ji_safetensors_view(const char *name, const void *data, size_t bytes,
                                    void (*release)(void *owner), void *owner);

/* Checks the arguments of a call that takes named tensors. */
ji_status ji_check_named_tensors(int32_t count, const char *const *names,
                                 ji_tensor *const *tensors);

/* The set's tensor for a weight, if it has the right dtype and shape: a new reference, or NULL. */
ji_tensor *ji_safetensors_get_weight(ji_safetensors *set, const ji_port *weight);

/* ---- safetensors_save.c, which the loader lacks */

/* All that a file will hold, in order. It borrows the tensors. */
typedef struct ji_safetensors_layout {
    ji_text header;
    int32_t count;
    const ji_tensor **tensors;
    int64_t bytes; /* of the whole file */
} ji_safetensors_layout;

/* Throws. The names must differ. */
ji_safetensors_layout ji_safetensors_lay_out(ji_arena *arena, int32_t count,
                                             const char *const *names, ji_tensor *const *tensors);

typedef ji_status ji_write_function(void *context, const void *data, size_t bytes);

ji_status ji_safetensors_write(const ji_safetensors_layout *layout, ji_write_function *write,
                               void *context);
ji_status ji_safetensors_write_draft(const ji_safetensors_layout *layout, struct ji_draft *draft);

#endif
