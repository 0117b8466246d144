/* The .npy reader and writer. test/python/test_command.py holds them to NumPy's own. */
#include <jitind_npy.h>
#include <stdio.h>
#include <stdlib.h>

#include "files.h"
#include "support.h"

typedef struct file {
    char data[512];
    size_t bytes;
} file;

static file make_file(int version, const char *header, const void *data, size_t bytes) {
    file f = {"\x93NUMPY", version == 1 ? 10 : 12};
    f.data[6] = (char)version;
    f.data[8] = (char)strlen(header);
    f.bytes += (size_t)sprintf(f.data + f.bytes, "%s", header);
    memcpy(f.data + f.bytes, data, bytes);
    f.bytes += bytes;
    return f;
}

/* From a block of just that size, so that a sanitizer sees a read past it. */
static ji_tensor *read_file(const file *f, size_t bytes) {
    char *copy = malloc(bytes ? bytes : 1);
    CHECK(copy);
    ji_tensor *tensor = ji_npy_from_memory(memcpy(copy, f->data, bytes), bytes);
    free(copy);
    return tensor;
}

static void check_reads_as(file f, ji_tensor *expected) {
    ji_tensor *tensor = read_file(&f, f.bytes);
    if (!tensor)
        FAIL("%s", ji_last_error());
    CHECK_TENSOR(tensor, expected, TEST_EXACT);
    CHECK(!memcmp(ji_tensor_data(tensor), ji_tensor_data(expected),
                  (size_t)(ji_tensor_count(tensor) * ji_dtype_bytes(ji_tensor_dtype(tensor)))));
    ji_tensor_free(tensor);
    ji_tensor_free(expected);
}

TEST(npy_reads_every_version_order_and_spelling_alike) {
    static const struct {
        const char *header;
        const char *data;
    } forms[] = {
        {"{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }  \n",
         "\1\0\2\0\3\0\4\0\5\0\0\1"},
        {"{'descr': '>i2', 'fortran_order': False, 'shape': (2, 3)}", "\0\1\0\2\0\3\0\4\0\5\1\0"},
        {"{'descr': '=i2', 'fortran_order': True, 'shape': (2L, 3L)}", "\1\0\4\0\2\0\5\0\3\0\0\1"},
        {" {\"shape\":( 2,3, ),\r\n\t\"fortran_order\":True,u'descr':\">i2\"}",
         "\0\1\0\4\0\2\0\5\0\3\1\0"},
    };
    for (int version = 1; version <= 3; version++)
        for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
            check_reads_as(make_file(version, forms[i].header, forms[i].data, 12),
                           test_tensor_of(JI_I16, JI_LIST(2, 3), TEST_REALS(1, 2, 3, 4, 5, 256)));
}

TEST(npy_takes_any_nonzero_byte_as_true) {
    check_reads_as(
        make_file(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (3,)}", "\0\1\xff", 3),
        test_tensor_of(JI_BOOL, JI_LIST(3), TEST_REALS(0, 1, 1)));
}

TEST(npy_round_trips_every_dtype_rank_and_layout) {
    static const int64_t shapes[][JI_MAX_RANK + 1] = {
        {0},
        {1, 5},
        {2, 0, 3},
        {3, 2, 3, 4},
        {JI_MAX_RANK, 1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3}};
    const char *path = test_path(test_folder(), "x.npy");
    test_random random = {1};
    int32_t turn = 0;
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++) {
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes && dtype != JI_BF16; i++) {
            ji_tensor *tensor = test_tensor_with(&random, dtype, (int32_t)shapes[i][0],
                                                 shapes[i] + 1, turn++ % TEST_LAYOUT_COUNT,
                                                 (test_values){-99, 99, .extreme = 0.2});
            CHECK_OK(ji_npy_save(tensor, path));
            ji_tensor *loaded = ji_npy_load(path);
            CHECK(loaded);
            CHECK_TENSOR(loaded, tensor, TEST_EXACT);
            ji_tensor_free(loaded);
            ji_tensor_free(tensor);
        }
    }
}

TEST(npy_names_what_is_wrong_with_a_header) {
#define WITH(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape "}"
    static const struct {
        const char *header;
        ji_status status;
        const char *message;
    } faults[] = {
        {WITH("'<f4'", "(2,)"), JI_ERROR_FORMAT,
         "truncated: its shape needs 8 bytes, and it has 4"},
        {WITH("'|u1'", "(3,)"), JI_ERROR_FORMAT, "too long"},
        {WITH("'<f4'", "(-1,)"), JI_ERROR_FORMAT, "expected a size"},
        {WITH("'<f4'", "(1 1)"), JI_ERROR_FORMAT, "expected ',' or ')'"},
        {WITH("'<f4'", "(99999999999999999999,)"), JI_ERROR_FORMAT, "fits 63 bits"},
        {WITH("'<f4'", "(0, 4294967296, 4294967296)"), JI_ERROR_FORMAT, "overflows"},
        {WITH("'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), JI_ERROR_UNSUPPORTED, "16 axes"},
        {WITH("'|O'", "()"), JI_ERROR_UNSUPPORTED, "pickled objects"},
        {WITH("'<c8'", "()"), JI_ERROR_UNSUPPORTED, "type '<c8'"},
        {WITH("''", "()"), JI_ERROR_UNSUPPORTED, "type ''"},
        {WITH("[('a', '<f4')]", "()"), JI_ERROR_UNSUPPORTED, "records"},
        {WITH("'<f4'", "(), 'shape': ()"), JI_ERROR_FORMAT, "repeated key 'shape'"},
        {WITH("'<f4'", "()") "x", JI_ERROR_FORMAT, "nothing after"},
        {"{'descr': '<f4', 'shape': ()}", JI_ERROR_FORMAT, "no 'fortran_order'"},
        {"{'descr", JI_ERROR_FORMAT, "the end of a string"},
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        file f = make_file(1, faults[i].header, "data", 4);
        CHECK(!read_file(&f, f.bytes));
        CHECK_ERROR(ji_last_status(), faults[i].status, faults[i].message);
    }
    file newer = make_file(4, WITH("'<f4'", "()"), "data", 4);
    CHECK(!read_file(&newer, newer.bytes));
    CHECK_ERROR(ji_last_status(), JI_ERROR_UNSUPPORTED, "version 4.0");
    CHECK(!ji_npy_from_memory("PK\3\4", 4));
    CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, ".npz");
}

TEST(npy_survives_every_cut_and_every_changed_byte) {
    file f = make_file(2, "{'descr': '>f8', 'fortran_order': True, 'shape': (1, 2), }\n",
                       "0123456789abcdef", 16);
    for (size_t bytes = 0; bytes < f.bytes; bytes++) {
        CHECK(!read_file(&f, bytes));
        CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, "truncated");
    }
    for (size_t at = 0; at < f.bytes; at++) {
        for (int byte = 0; byte < 256; byte++) {
            file changed = f;
            changed.data[at] = (char)byte;
            ji_tensor *tensor = read_file(&changed, f.bytes);
            if (tensor)
                CHECK_EQUAL(ji_tensor_count(tensor) * ji_dtype_bytes(ji_tensor_dtype(tensor)), 16);
            else
                CHECK(ji_last_status() == JI_ERROR_FORMAT ||
                      ji_last_status() == JI_ERROR_UNSUPPORTED);
            ji_tensor_free(tensor);
        }
    }
}

TEST(npy_leaves_the_old_file_when_it_cannot_save) {
    const char *path = test_path(test_folder(), "x.npy");
    test_write_file(path, "old", 3);
    ji_tensor *tensor = test_tensor(1, JI_BF16, JI_LIST(2));
    CHECK_ERROR(ji_npy_save(tensor, path), JI_ERROR_UNSUPPORTED, "no bf16");
    char *text = test_read_file(path, NULL);
    CHECK(!strcmp(text, "old"));
    free(text);
    ji_tensor_free(tensor);
}
