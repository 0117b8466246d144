/* Reads and writes .npy files: a magic string, a version, the header's length, a header that is a
 * Python dictionary, and then the elements. */
#include <inttypes.h>
#include <jitind_npy.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "base/descriptor.h"
#include "base/text_file.h"
#include "tensor/tensor.h"

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    LENGTH_AT = MAGIC_BYTES + 2,
    DATA_ALIGNMENT = 64,
    LONGEST_WORD = 31,
    LONGEST_WRITTEN_HEADER = 512
};

static const char *const type_codes[] = {
    [JI_BOOL] = "b1", [JI_I8] = "i1",  [JI_I16] = "i2", [JI_I32] = "i4",
    [JI_I64] = "i8",  [JI_U8] = "u1",  [JI_U16] = "u2", [JI_U32] = "u4",
    [JI_U64] = "u8",  [JI_F16] = "f2", [JI_F32] = "f4", [JI_F64] = "f8",
};

/* The library is built for little-endian machines alone. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "'<' is taken to be the native order");

typedef struct reader {
    ji_arena arena; /* only to unwind */
    const char *name;
    const char *at;
    const char *end; /* of the file, or of the header while that is read */
    ji_dtype dtype;
    bool is_big_endian;
    bool is_fortran;
    int32_t rank;
    int64_t shape[JI_MAX_RANK];
} reader;

#define REFUSE(r, format, ...)                                                                     \
    ji_throw(&(r)->arena, JI_ERROR_FORMAT, "'%s' " format, (r)->name, __VA_ARGS__)

/* ---- The header */

_Noreturn static void refuse_header(reader *r, const char *expected) {
    REFUSE(r, "has a malformed header: expected %s", expected);
}

static bool looks_at(const reader *r, const char *text) {
    size_t length = strlen(text);
    return (size_t)(r->end - r->at) >= length && memcmp(r->at, text, length) == 0;
}

static void skip_space(reader *r) {
    while (r->at < r->end && *r->at && strchr(" \t\r\n", *r->at))
        r->at++;
}

static bool accept(reader *r, const char *token) {
    skip_space(r);
    bool found = looks_at(r, token);
    r->at += found ? strlen(token) : 0;
    return found;
}

static void expect(reader *r, const char *token) {
    if (!accept(r, token))
        REFUSE(r, "has a malformed header: expected '%s'", token);
}

static void read_word(reader *r, char word[LONGEST_WORD + 1]) {
    accept(r, "u"); /* as Python 2 marks Unicode */
    const char *quote = accept(r, "'") ? "'" : accept(r, "\"") ? "\"" : NULL;
    if (!quote)
        refuse_header(r, "a string");
    int32_t length = 0;
    for (; !looks_at(r, quote); r->at++) {
        if (r->at == r->end || length == LONGEST_WORD || *r->at < ' ' || *r->at > '~')
            refuse_header(r, "the end of a string");
        word[length++] = *r->at;
    }
    r->at++;
    word[length] = '\0';
}

static void read_dtype(reader *r) {
    char word[LONGEST_WORD + 1] = "";
    if (accept(r, "[") || accept(r, "("))
        ji_throw(&r->arena, JI_ERROR_UNSUPPORTED, "'%s' holds records, not numbers", r->name);
    read_word(r, word);
    const char *code = word + (word[0] && strchr("<>|=", word[0]));
    r->is_big_endian = word[0] == '>';
    for (ji_dtype dtype = JI_BOOL; dtype < JI_COUNT(type_codes); dtype++)
        if (type_codes[dtype] && strcmp(strcmp(code, "?") ? code : "b1", type_codes[dtype]) == 0)
            r->dtype = dtype;
    if (r->dtype == JI_ANY_DTYPE)
        ji_throw(&r->arena, JI_ERROR_UNSUPPORTED, "'%s' holds %s of type '%s', which jitind lacks",
                 r->name, code[0] == 'O' ? "pickled objects" : "elements", word);
}

static void read_order(reader *r) {
    r->is_fortran = accept(r, "True");
    if (!r->is_fortran && !accept(r, "False"))
        refuse_header(r, "True or False");
}

static int64_t read_size(reader *r) {
    skip_space(r);
    const char *start = r->at;
    int64_t size = 0;
    for (; r->at < r->end && *r->at >= '0' && *r->at <= '9'; r->at++)
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *r->at - '0', &size))
            refuse_header(r, "a size that fits 63 bits");
    if (r->at == start)
        refuse_header(r, "a size");
    accept(r, "L"); /* as Python 2 marks a long */
    return size;
}

static void read_shape(reader *r) {
    expect(r, "(");
    while (!accept(r, ")")) {
        if (r->rank == JI_MAX_RANK)
            ji_throw(&r->arena, JI_ERROR_UNSUPPORTED, "'%s' has more than %d axes", r->name,
                     JI_MAX_RANK);
        r->shape[r->rank++] = read_size(r);
        if (!accept(r, ",") && !looks_at(r, ")"))
            refuse_header(r, "',' or ')'");
    }
}

static const struct {
    const char *key;
    void (*read)(reader *r);
} fields[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}};

static void read_dictionary(reader *r) {
    bool seen[JI_COUNT(fields)] = {0};
    expect(r, "{");
    while (!accept(r, "}")) {
        char key[LONGEST_WORD + 1];
        read_word(r, key);
        int32_t field = 0;
        while (field < JI_COUNT(fields) && strcmp(key, fields[field].key) != 0)
            field++;
        if (field == JI_COUNT(fields) || seen[field])
            REFUSE(r, "has an unknown or repeated key '%s' in its header", key);
        seen[field] = true;
        expect(r, ":");
        fields[field].read(r);
        if (!accept(r, ",") && !looks_at(r, "}"))
            refuse_header(r, "',' or '}'");
    }
    skip_space(r);
    if (r->at != r->end)
        refuse_header(r, "nothing after '}'");
    for (int32_t field = 0; field < JI_COUNT(fields); field++)
        if (!seen[field])
            REFUSE(r, "has no '%s' in its header", fields[field].key);
}

static const unsigned char *take(reader *r, size_t bytes) {
    if (bytes > (size_t)(r->end - r->at))
        REFUSE(r, "is truncated: it ends within its %s", "header");
    r->at += bytes;
    return (const unsigned char *)r->at - bytes;
}

static size_t read_header_length(reader *r) {
    if (looks_at(r, "PK\3\4"))
        REFUSE(r, "is a zip archive, such as .npz, and not a %s file: unzip it", ".npy");
    if (looks_at(r, "version https://git-lfs"))
        REFUSE(r, "is a Git LFS pointer, not the tensor: get that with '%s'", "git lfs pull");
    if (memcmp(r->at, MAGIC, JI_MIN((size_t)(r->end - r->at), (size_t)MAGIC_BYTES)) != 0)
        REFUSE(r, "is not a %s file", ".npy");
    const unsigned char *version = take(r, LENGTH_AT) + MAGIC_BYTES;
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        ji_throw(&r->arena, JI_ERROR_UNSUPPORTED,
                 "'%s' has version %d.%d of the .npy format, and jitind reads 1.0, 2.0 and 3.0",
                 r->name, version[0], version[1]);
    size_t width = version[0] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, take(r, width), width);
    return length;
}

/* Before anything is allocated, so a small file cannot ask for much memory. */
static void check_data_bytes(reader *r) {
    int64_t bytes = ji_dtype_bytes(r->dtype);
    bool is_empty = false;
    for (int32_t axis = 0; axis < r->rank; axis++) {
        is_empty |= r->shape[axis] == 0;
        if (__builtin_mul_overflow(bytes, JI_MAX(r->shape[axis], 1), &bytes))
            REFUSE(r, "has a shape that overflows at axis %d", axis);
    }
    bytes = is_empty ? 0 : bytes;
    int64_t present = r->end - r->at;
    if (bytes != present)
        REFUSE(r, "is %s: its shape needs %" PRId64 " bytes, and it has %" PRId64,
               bytes > present ? "truncated" : "too long", bytes, present);
}

static void read_header(void *context) {
    reader *r = context;
    const char *file_end = r->end;
    size_t length = read_header_length(r);
    r->at = (const char *)take(r, length);
    r->end = r->at + length;
    read_dictionary(r);
    r->end = file_end;
    check_data_bytes(r);
}

/* ---- The elements */

static void copy_elements(const reader *r, char *to) {
    int64_t bytes = r->end - r->at;
    int64_t last_byte = ji_dtype_bytes(r->dtype) - 1;
    if (r->dtype == JI_BOOL) {
        for (int64_t i = 0; i < bytes; i++)
            to[i] = r->at[i] != 0;
    } else if (r->is_big_endian) {
        for (int64_t i = 0; i < bytes; i++)
            to[i] = r->at[i ^ last_byte];
    } else if (bytes) {
        memcpy(to, r->at, (size_t)bytes);
    }
}

static ji_tensor *read_tensor(const char *name, const char *data, size_t bytes) {
    reader r = {.name = name, .at = bytes ? data : ""};
    r.end = r.at + bytes;
    if (ji_try(&r.arena, read_header, &r) != JI_OK)
        return NULL;
    ji_tensor *stored = ji_tensor_allocate(r.dtype, r.rank, r.shape);
    if (!stored)
        return NULL;
    copy_elements(&r, stored->data);
    if (!r.is_fortran || r.at == r.end)
        return stored;
    for (int32_t axis = 0; axis < r.rank; axis++)
        stored->strides[axis] = axis ? stored->strides[axis - 1] * r.shape[axis - 1] : 1;
    ji_tensor *tensor = ji_tensor_clone(stored);
    ji_tensor_free(stored);
    return tensor;
}

ji_tensor *ji_npy_from_memory(const void *data, size_t bytes) {
    if (data || !bytes)
        return read_tensor("the data", data, bytes);
    ji_fail(JI_ERROR_ARGUMENT, "the data of a .npy file is NULL");
    return NULL;
}

ji_tensor *ji_npy_load(const char *path) {
    if (!path) {
        ji_fail(JI_ERROR_ARGUMENT, "the path of a .npy file is NULL");
        return NULL;
    }
    ji_mapping file = {0};
    if (ji_mapping_open(path, &file) != JI_OK)
        return NULL;
    ji_tensor *tensor = read_tensor(path, file.data, file.bytes);
    ji_mapping_close(file);
    return tensor;
}

/* ---- Writing. Version 1.0 holds any header of ours. */

static size_t write_header(const ji_tensor *tensor, char header[LONGEST_WRITTEN_HEADER]) {
    char *text = header + LENGTH_AT + 2;
    char *at =
        text + sprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                       ji_dtype_bytes(tensor->dtype) == 1 ? '|' : '<', type_codes[tensor->dtype]);
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        at += sprintf(at, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    at += sprintf(at, "%s), }", tensor->rank == 1 ? "," : "");
    while ((at + 1 - header) % DATA_ALIGNMENT)
        *at++ = ' ';
    *at++ = '\n';
    memcpy(header, MAGIC "\1\0", LENGTH_AT);
    memcpy(header + LENGTH_AT, &(uint16_t){(uint16_t)(at - text)}, 2);
    return (size_t)(at - header);
}

ji_status ji_npy_save(const ji_tensor *tensor, const char *path) {
    if (!tensor || !path)
        return ji_fail(JI_ERROR_ARGUMENT, "the %s to save is NULL", tensor ? "path" : "tensor");
    if (tensor->dtype >= JI_COUNT(type_codes) || !type_codes[tensor->dtype])
        return ji_fail(JI_ERROR_UNSUPPORTED,
                       "cannot write '%s': .npy has no %s, as safetensors has", path,
                       ji_dtype_name(tensor->dtype));
    char header[LONGEST_WRITTEN_HEADER];
    size_t header_bytes = write_header(tensor, header);
    size_t bytes = header_bytes + (size_t)(ji_tensor_count(tensor) * ji_dtype_bytes(tensor->dtype));
    char *file = ji_allocate(bytes);
    if (!file)
        return ji_last_status();
    memcpy(file, header, header_bytes);
    ji_tensor *elements =
        ji_tensor_wrap(file + header_bytes, tensor->dtype, tensor->rank, tensor->shape, NULL);
    ji_status status = elements ? ji_tensor_copy(elements, tensor, NULL) : ji_last_status();
    if (status == JI_OK)
        status = ji_replace_file(path, file, bytes);
    ji_tensor_free(elements);
    ji_release(file);
    return status;
}
