/* The process's registered ops. This needs nothing of the compiler. */
#ifndef JI_CUSTOM_OPS_H
#define JI_CUSTOM_OPS_H

#include <jitind_custom.h>

/* An op, which never changes or goes away; or NULL, with an error that suggests another. */
const ji_custom_op *ji_custom_op_named(const char *name);

/* Calls the op's function for the device. An error names the op. */
ji_status ji_call_custom_op(const ji_extern_call *call);

#endif
