/* Reading safetensors files, sound and otherwise, and the JSON in their headers. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "files.h"
#include "tensor/tensor.h"
#include "test.h"

/* Headers are written here with ' for ". The data is the bytes 0, 1, 2 and so on, and starts
 * `shift` bytes past a multiple of 8. */
static const char *make_file(const char *header, int data_bytes, int shift) {
    char file[1024];
    uint64_t length = (strlen(header) + 7) / 8 * 8 + shift;
    memcpy(file, &length, 8);
    snprintf(file + 8, sizeof file - 8, "%-*s", (int)length, header);
    for (char *quote = file + 8; (quote = strchr(quote, '\''));)
        *quote = '"';
    for (int i = 0; i < data_bytes; i++)
        file[8 + length + i] = (char)i;
    const char *path = test_path(test_folder(), "model.safetensors");
    test_write_file(path, file, 8 + length + data_bytes);
    return path;
}

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"

/* clang-format off */
static const char sound[] = "{'__metadata__':{'format':'pt'},"
    ENTRY("z", "I32", "1,2", "8,16") ","
    ENTRY("flags", "BOOL", "2", "0,2") ","
    ENTRY("new", "F8_E4M3", "2", "2,4") ","
    ENTRY("loose", "BOOL", "4", "4,8") ","
    ENTRY("empty", "F32", "0,3", "8,8") ","
    ENTRY("a\\n\\u00e9\\ud83d\\ude00", "BF16", "", "16,18") "}";
/* clang-format on */

static bool is_mapped(const char *path) {
    char *maps = test_read_file("/proc/self/maps", NULL);
    bool found = strstr(maps, strstr(path, "jitind-test-")) != NULL;
    free(maps);
    return found;
}

TEST(safetensors_lists_and_reads) {
    ji_safetensors *file = ji_safetensors_open(make_file(sound, 18, 0));
    CHECK_EQUAL(ji_safetensors_count(file), 6);
    CHECK(!strcmp(ji_safetensors_name(file, 0), "a\n\xc3\xa9\xf0\x9f\x98\x80"));
    CHECK(!strcmp(ji_safetensors_name(file, 5), "z") && !ji_safetensors_name(file, 6));
    static const int64_t counts[] = {1, 0, 2};
    for (int32_t i = 0; i < 3; i++) {
        ji_tensor *tensor = ji_safetensors_get(file, ji_safetensors_name(file, i));
        CHECK(tensor && ji_tensor_count(tensor) == counts[i]);
        ji_tensor_free(tensor);
    }
    static const char *const refused[][2] = {
        {"absent", "no tensor named 'absent'"}, {"new", "F8_E4M3"}, {"loose", "neither 0 nor 1"}};
    for (int32_t i = 0; i < JI_COUNT(refused); i++) {
        CHECK(!ji_safetensors_get(file, refused[i][0]));
        CHECK_CONTAINS(ji_last_error(), refused[i][1]);
    }
    ji_safetensors_free(file);
}

TEST(safetensors_tensors_outlive_the_file_and_are_aligned) {
    for (int shift = 0; shift < 2; shift++) {
        const char *path = make_file(sound, 18, shift);
        ji_safetensors *file = ji_safetensors_open(path);
        ji_tensor *z = ji_safetensors_get(file, "z");
        ji_safetensors_free(file);
        CHECK(z && z->read_only && z->dtype == JI_I32 && z->rank == 2 && z->shape[1] == 2);
        CHECK_EQUAL((uintptr_t)z->data % 4, 0);
        CHECK_EQUAL(((int32_t *)z->data)[1], 0x0f0e0d0c);
        CHECK_EQUAL(is_mapped(path), shift == 0);
        ji_tensor_free(z);
        CHECK(!is_mapped(path));
    }
}

static void check_refused(const char *path, ji_status status, const char *part) {
    CHECK(!ji_safetensors_open(path));
    CHECK_ERROR(ji_last_status(), status, part);
    CHECK_CONTAINS(ji_last_error(), path);
}

TEST(safetensors_refuses_bad_headers) {
    static const char *const cases[][2] = {
        {"[]", "not a JSON object"},
        {"{'a':", "not valid JSON"},
        {"{'a':1}", "no \"dtype\""},
        {"{'a':{'dtype':'U8','data_offsets':[0,8]}}", "no list \"shape\""},
        {"{" ENTRY("a", "U8", "-8", "0,8") "}", "other than a size"},
        {"{" ENTRY("a", "U8", "8.0", "0,8") "}", "other than a size"},
        {"{" ENTRY("a", "U8", "8", "0,18446744073709551624") "}", "other than a size"},
        {"{" ENTRY("a", "U8", "8", "8,0") "}", "not a range"},
        {"{" ENTRY("a", "U8", "8", "0") "}", "not a range"},
        {"{" ENTRY("a", "F32", "3", "0,8") "}", "its shape needs 12"},
        {"{" ENTRY("a", "F64", "2305843009213693953", "0,8") "}", "overflows"},
        {"{" ENTRY("a", "U8", "9", "0,9") "}", "truncated"},
        {"{" ENTRY("a", "U8", "7", "0,7") "}", "too long"},
        {"{" ENTRY("a", "U8", "7", "1,8") "}", "a gap"},
        {"{" ENTRY("a", "U8", "5", "0,5") "," ENTRY("b", "U8", "4", "4,8") "}", "an overlap"},
        {"{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("a", "U8", "4", "4,8") "}", "two tensors"},
    };
    for (int32_t i = 0; i < JI_COUNT(cases); i++)
        check_refused(make_file(cases[i][0], 8, 0), JI_ERROR_FORMAT, cases[i][1]);
}

TEST(safetensors_refuses_other_files) {
    const char *folder = test_folder();
    const char *path = test_path(folder, "model.safetensors");
    check_refused(path, JI_ERROR_IO, "No such file");
    check_refused(folder, JI_ERROR_IO, "not a regular file");
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\n";
    test_write_file(path, pointer, strlen(pointer));
    check_refused(path, JI_ERROR_FORMAT, "Git LFS pointer");
    test_write_file(path, "<!DOCTYPE html>", 15);
    check_refused(path, JI_ERROR_FORMAT, "not a safetensors file");
}

TEST(safetensors_survives_every_cut_and_every_changed_byte) {
    const char *path = make_file(sound, 18, 0);
    size_t bytes = 0;
    char *whole = test_read_file(path, &bytes);
    for (size_t i = 0; i < bytes; i++) {
        test_write_file(path, whole, i);
        check_refused(path, JI_ERROR_FORMAT, "truncated");
        whole[i] ^= 1;
        test_write_file(path, whole, bytes);
        whole[i] ^= 1;
        ji_safetensors *file = ji_safetensors_open(path);
        CHECK(file || ji_last_status() == JI_ERROR_FORMAT);
        for (int32_t j = 0; j < ji_safetensors_count(file); j++)
            ji_tensor_free(ji_safetensors_get(file, ji_safetensors_name(file, j)));
        ji_safetensors_free(file);
    }
    free(whole);
}

/* ---- JSON */

static ji_arena arena;
static const ji_json *parsed;

static void parse(void *text) {
    parsed = ji_json_parse(&arena, "text", text, strlen(text));
}

TEST(json_reads_every_kind) {
    CHECK_OK(ji_try(&arena, parse,
                    " {\"list\" : [null , true,-9223372036854775808,-2.5e+1,{}],\n"
                    "\"text\":\"\\\"\\\\\\/\\t\\u20AC\"} "));
    CHECK(!strcmp(ji_json_find(parsed, "text", JI_JSON_STRING)->string, "\"\\/\t\xe2\x82\xac"));
    CHECK(!ji_json_find(parsed, "text", JI_JSON_ARRAY));
    const ji_json *list = ji_json_find(parsed, "list", JI_JSON_ARRAY);
    CHECK(list->count == 5 && list->first->kind == JI_JSON_NULL);
    const ji_json *item = list->first->next;
    CHECK(item->kind == JI_JSON_BOOL && item->integer == 1);
    CHECK(item->next->integer == INT64_MIN && item->next->next->real == -25);
}

TEST(json_refuses_what_is_not_json) {
    static char *const cases[] = {
        "",
        "[1,]",
        "[,1]",
        "[1 2]",
        "{\"a\"}",
        "{a:1}",
        "{\"a\":1,}",
        "01",
        "1.",
        "1e",
        "-",
        "+1",
        "nul",
        "1 1",
        "\"a",
        "\"\n\"",
        "\"\\",
        "\"\\x\"",
        "\"\\u12\"",
        "\"\\u0000\"",
        "\"\\ud800\"",
        "\"\\udc00\\udc00\"",
    };
    for (int32_t i = 0; i < JI_COUNT(cases); i++)
        CHECK_ERROR(ji_try(&arena, parse, cases[i]), JI_ERROR_FORMAT, "text is not valid JSON");
    static char deep[100000];
    memset(deep, '[', sizeof deep - 1);
    CHECK_ERROR(ji_try(&arena, parse, deep), JI_ERROR_FORMAT, "nests more than 64 deep");
}
