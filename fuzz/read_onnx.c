/* Fuzzes the ONNX importer. External data is in a folder that seeds.py makes. */
#include <jitind_onnx.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

/* The importer asks for what decides an axis or a branch. The name picks among likely answers. */
static ji_tensor *ask_value(JI_UNUSED void *context, const char *name) {
    size_t length = strlen(name);
    ji_dtype dtype = length % 4 == 3 ? JI_BOOL : JI_I64;
    return ji_tensor_new(dtype, length % 2 == 0, &(int64_t){1});
}

void fuzz_read(const char *data, size_t bytes) {
    ji_onnx_spec spec = {sizeof spec, "repro/data", .ask_value = bytes % 2 ? ask_value : NULL};
    fuzz_use_graph(ji_onnx_from_memory(data, bytes, &spec));
}

/* ---- Changing one field of a protobuf message, and the lengths of those that hold it */

enum {
    VARINT = 0,
    FIXED64 = 1,
    BYTES = 2,
    FIXED32 = 5,
    LONGEST_VARINT = 10
};

typedef struct field { /* as places in its message */
    size_t tag_at;
    size_t value_at;
    size_t body_at; /* after any length */
    size_t end;
    uint64_t kind;
} field;

static bool take_varint(const char *data, size_t bytes, size_t *at, uint64_t *value) {
    *value = 0;
    for (int shift = 0; *at < bytes && shift < 64; shift += 7) {
        *value |= (uint64_t)(data[*at] & 127) << shift;
        if (!(data[(*at)++] & 128))
            return true;
    }
    return false;
}

static size_t put_varint(char *to, uint64_t value) {
    size_t bytes = 0;
    for (; value > 127; value >>= 7)
        to[bytes++] = (char)(value | 128);
    to[bytes] = (char)value;
    return bytes + 1;
}

/* Fails unless all of the data is a message. Larger fields are likelier. */
static bool choose_field(const char *data, size_t bytes, field *chosen) {
    size_t total_weight = 0;
    for (size_t at = 0; at < bytes;) {
        field f = {.tag_at = at};
        uint64_t number = 0;
        if (!take_varint(data, bytes, &at, &number) || number < 8)
            return false;
        f.kind = number & 7;
        f.value_at = at;
        uint64_t length = f.kind == FIXED64 ? 8 : f.kind == FIXED32 ? 4 : 0;
        if (!length && ((f.kind != VARINT && f.kind != BYTES) ||
                        !take_varint(data, bytes, &at, f.kind == BYTES ? &length : &number)))
            return false;
        if (length > bytes - at)
            return false;
        f.body_at = at;
        f.end = at += length;
        size_t weight = 8 + length;
        if (fuzz_below(total_weight += weight) < weight)
            *chosen = f;
    }
    return total_weight > 0;
}

/* A string, or raw data, which is often a list of i64. */
static size_t change_bytes(char *data, size_t bytes, size_t capacity) {
    if (bytes && bytes % 8 == 0 && fuzz_below(4)) {
        memcpy(data + fuzz_below(bytes / 8) * 8, &(int64_t){fuzz_awkward_number()}, 8);
        return bytes;
    }
    if (bytes && *data >= 'A' && *data <= 'Z' && fuzz_below(4)) {
        const char *op = fuzz_any_word(ji_onnx_op_name);
        return fuzz_splice(data, bytes, capacity, 0, bytes, op, strlen(op));
    }
    return bytes && fuzz_below(8) ? LLVMFuzzerMutate(data, bytes, JI_MIN(capacity, bytes + 16)) : 0;
}

static size_t change_message(char *data, size_t bytes, size_t capacity) {
    field f = {0};
    if (!choose_field(data, bytes, &f))
        return change_bytes(data, bytes, capacity);
    size_t choice = fuzz_below(24);
    if (choice == 0)
        return fuzz_splice(data, bytes, capacity, f.tag_at, f.end - f.tag_at, "", 0);
    if (choice == 1)
        return fuzz_splice(data, bytes, capacity, f.end, 0, data + f.tag_at, f.end - f.tag_at);
    if (f.kind == FIXED32 || f.kind == FIXED64) {
        static const float reals[] = {0, -1, 0.5F, 2, 1e-30F, 1e30F, 1 / 0.0F, 0 / 0.0F};
        memcpy(data + f.end - sizeof *reals, &reals[fuzz_below(JI_COUNT(reals))], sizeof *reals);
        return bytes;
    }
    char *value = malloc(LONGEST_VARINT + capacity);
    FUZZ_CHECK(value);
    char *body = memcpy(value + LONGEST_VARINT, data + f.body_at, f.end - f.body_at);
    size_t length = f.kind == BYTES ? change_message(body, f.end - f.body_at, capacity) : 0;
    size_t head = put_varint(value, f.kind == BYTES ? length : (uint64_t)fuzz_awkward_number());
    memmove(value + head, body, length);
    bytes =
        fuzz_splice(data, bytes, capacity, f.value_at, f.end - f.value_at, value, head + length);
    free(value);
    return bytes;
}

size_t fuzz_mutate(char *data, size_t bytes, size_t capacity) {
    return change_message(data, bytes, capacity);
}
