/* The process's registered ops. This needs nothing of the compiler. */
#ifndef JI_CUSTOM_OPS_H
#define JI_CUSTOM_OPS_H

#include <jitind_custom.h>

/* An op, which never changes or goes away; or NULL, with an error that suggests another. */
const ji_custom_op *ji_custom_op_named(const char *name);

/* A call's tensors: its inputs, then its outputs. */
typedef struct ji_custom_call {
    const char *name;
    const char *device;
    void *stream;
    int32_t input_count;
    int32_t output_count;
    ji_tensor *const *tensors;
} ji_custom_call;

/* Calls the op's function for the device. An error names the op. */
ji_status ji_call_custom_op(const ji_custom_call *call);

#endif
