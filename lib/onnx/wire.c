/* Protobuf's encoding, as nanopb decodes it. This is the library's one use of nanopb. */
#include "onnx/wire.h"

#include <pb_decode.h>

static _Noreturn void refuse(const ji_wire *place, const char *cause) {
    ji_throw(place->arena, JI_ERROR_FORMAT, "it is damaged, or is not ONNX: %s at byte %td", cause,
             place->data - place->file);
}

/* Inner messages have lengths, so only the outermost can be cut short by the end of the file. */
static _Noreturn void refuse_overrun(const ji_wire *place, uint64_t missing) {
    if (place->depth > 0)
        refuse(place, "a field overruns its message");
    ji_throw(place->arena, JI_ERROR_FORMAT,
             "it is truncated: it has %td bytes, and needs at least %llu more",
             place->data + place->bytes - place->file, (unsigned long long)missing);
}

static pb_istream_t stream_of(const ji_wire *wire) {
    return pb_istream_from_buffer((const pb_byte_t *)wire->data, wire->bytes);
}

static void skip(ji_wire *wire, size_t bytes) {
    wire->data += bytes;
    wire->bytes -= bytes;
}

static uint64_t take_number(ji_wire *wire, ji_wire_kind kind) {
    pb_istream_t stream = stream_of(wire);
    uint64_t wide = 0;
    uint32_t narrow = 0;
    bool read = kind == JI_WIRE_FIXED32   ? pb_decode_fixed32(&stream, &narrow)
                : kind == JI_WIRE_FIXED64 ? pb_decode_fixed64(&stream, &wide)
                                          : pb_decode_varint(&stream, &wide);
    if (!read && (kind != JI_WIRE_VARINT || stream.bytes_left == 0))
        refuse_overrun(wire, 1);
    if (!read)
        refuse(wire, "a number is too long");
    skip(wire, wire->bytes - stream.bytes_left);
    return wide | narrow;
}

static void take_tag(ji_wire *message, ji_wire_field *field) {
    pb_istream_t stream = stream_of(message);
    pb_wire_type_t type = PB_WT_VARINT;
    bool ended = false;
    bool read = pb_decode_tag(&stream, &type, &field->number, &ended);
    if (!read && stream.bytes_left == 0)
        refuse_overrun(message, 1);
    if (!read || field->number == 0)
        refuse(message, "a field has no number");
    switch (type) {
    case PB_WT_VARINT:
        field->kind = JI_WIRE_VARINT;
        break;
    case PB_WT_32BIT:
        field->kind = JI_WIRE_FIXED32;
        break;
    case PB_WT_64BIT:
        field->kind = JI_WIRE_FIXED64;
        break;
    case PB_WT_STRING:
        field->kind = JI_WIRE_BYTES;
        break;
    default:
        refuse(message, "a field has an unknown encoding");
    }
    skip(message, message->bytes - stream.bytes_left);
}

bool ji_wire_next(ji_wire *message, ji_wire_field *field) {
    if (message->bytes == 0)
        return false;
    take_tag(message, field);
    field->bits = take_number(message, field->kind);
    field->spent = false;
    uint64_t length = field->kind == JI_WIRE_BYTES ? field->bits : 0;
    if (length > message->bytes)
        refuse_overrun(message, length - message->bytes);
    field->body = *message;
    field->body.bytes = length;
    field->body.depth++;
    skip(message, length);
    return true;
}

uint64_t ji_wire_bits(const ji_wire_field *field, ji_wire_kind kind) {
    if (field->kind != kind)
        refuse(&field->body, "a field has the wrong type");
    return field->bits;
}

ji_wire ji_wire_body(const ji_wire_field *field) {
    ji_wire_bits(field, JI_WIRE_BYTES);
    return field->body;
}

bool ji_wire_next_number(ji_wire_field *field, ji_wire_kind kind, uint64_t *bits) {
    bool is_packed = field->kind == JI_WIRE_BYTES;
    if (is_packed ? field->body.bytes == 0 : field->spent)
        return false;
    *bits = is_packed ? take_number(&field->body, kind) : ji_wire_bits(field, kind);
    field->spent = true;
    return true;
}
