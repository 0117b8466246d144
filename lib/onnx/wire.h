/* Steps through the fields of a protobuf message that lies in memory, copying nothing. */
#ifndef JI_ONNX_WIRE_H
#define JI_ONNX_WIRE_H

#include "base/arena.h"

typedef enum ji_wire_kind {
    JI_WIRE_VARINT,
    JI_WIRE_FIXED32,
    JI_WIRE_FIXED64,
    JI_WIRE_BYTES,
} ji_wire_kind;

/* Bytes that are yet to be read. A fault in them is thrown in the arena. */
typedef struct ji_wire {
    ji_arena *arena;
    const char *file; /* where the outermost message starts */
    const char *data;
    size_t bytes;
    int32_t depth; /* how many messages enclose these bytes */
} ji_wire;

typedef struct ji_wire_field {
    uint32_t number;
    ji_wire_kind kind;
    uint64_t bits; /* of a number */
    ji_wire body;  /* of a string, a message or a packed list; empty for a number */
    bool spent;
} ji_wire_field;

bool ji_wire_next(ji_wire *message, ji_wire_field *field); /* false at the end */

/* Each refuses a field of another kind. */
uint64_t ji_wire_bits(const ji_wire_field *field, ji_wire_kind kind);
ji_wire ji_wire_body(const ji_wire_field *field);

/* Takes the next number from a field of a list, be that packed or not. */
bool ji_wire_next_number(ji_wire_field *field, ji_wire_kind kind, uint64_t *bits);

#endif
