/* What a program takes and gives.
 *
 * These structs belong to the library, and gain fields only at their ends. */
#ifndef JITIND_PORTS_H
#define JITIND_PORTS_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ji_port_size {
    const char *expression; /* such as "batch" or "2 * n + 1"; "?" if traced; NULL if fixed */
    int64_t minimum;        /* of a fixed size, both are that size */
    int64_t maximum;        /* INT64_MAX if it has none */
} ji_port_size;

typedef struct ji_port {
    const char *name;
    ji_dtype dtype;            /* JI_ANY_DTYPE while it is still to be traced */
    int32_t rank;              /* likewise -1 */
    const ji_port_size *shape; /* one for each axis */
    bool is_scalar;            /* an input that is a number */
    bool is_updated;           /* an input that runs write to */
    bool is_live;              /* a parameter, among the weights */
} ji_port;

typedef struct ji_ports {
    int32_t input_count;
    int32_t output_count;
    int32_t weight_count;
    int32_t dimension_count;
    int32_t extern_count;
    const ji_port *const *inputs;
    const ji_port *const *outputs;
    const ji_port *const *weights;
    const ji_port_size *dimensions; /* each `expression` is a dimension's name */
    const char *const *externs;     /* the names of the host's functions that it may call */
} ji_ports;

/* Of any program, compiled or loaded. They last as long as it does. */
JI_API const ji_ports *ji_program_ports(const ji_program *program);
JI_API const char *ji_program_device(const ji_program *program);
JI_API int32_t ji_program_device_index(const ji_program *program);

#ifdef __cplusplus
}
#endif
#endif
