/* Writing safetensors files, sets of tensors in memory, and binding a whole set to a program. */
#include <jitind_package.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/host.h"
#include "files.h"
#include "support.h"

TEST(weight_sets_survive_a_file_and_are_aligned_in_it) {
    const char *names[] = {"odd \"bytes\"\n", "rows", "number", "empty", "caf\xc3\xa9"};
    test_random random = {1};
    ji_tensor *tensors[] = {
        test_tensor(1, JI_U8, JI_LIST(3)),
        test_tensor_with(&random, JI_F32, JI_LIST(4, 8), TEST_REVERSED, (test_values){.high = 1}),
        test_tensor(2, JI_F64, 0, NULL),
        test_tensor(3, JI_I16, JI_LIST(2, 0)),
        test_tensor(4, JI_BF16, JI_LIST(5)),
    };
    const char *path = test_path(test_folder(), "a 'set'.safetensors");
    CHECK_OK(ji_safetensors_save(path, JI_COUNT(names), names, tensors));
    ji_safetensors *file = ji_safetensors_open(path);
    CHECK_EQUAL(ji_safetensors_count(file), JI_COUNT(names));
    for (int32_t i = 0; i < JI_COUNT(names); i++) {
        ji_tensor *read = ji_safetensors_get(file, names[i]);
        ji_tensor *again = ji_safetensors_get(file, names[i]);
        CHECK_TENSOR(read, tensors[i], TEST_EXACT);
        CHECK(ji_tensor_data(read) == ji_tensor_data(again)); /* mapped, and not copied */
        CHECK(i != 1 || (uintptr_t)ji_tensor_data(read) % 64 == 0);
        ji_tensor_free(read);
        ji_tensor_free(again);
    }
    ji_safetensors_free(file);

    CHECK_ERROR(ji_safetensors_save(path, 2, (const char *[]){"a", "a"}, tensors),
                JI_ERROR_ARGUMENT, "two tensors are named 'a'");
    CHECK_ERROR(ji_safetensors_save(path, 1, (const char *[]){"__metadata__"}, tensors),
                JI_ERROR_ARGUMENT, "reserves");
    CHECK_ERROR(ji_safetensors_save(path, 1, names + 1, (ji_tensor *[]){NULL}), JI_ERROR_ARGUMENT,
                "'rows' is NULL");
    CHECK_ERROR(ji_safetensors_save(test_path(path, "below"), 0, NULL, NULL), JI_ERROR_IO, "below");
    CHECK(!ji_safetensors_new(2, (const char *[]){"a", "a"}, tensors));
    CHECK_CONTAINS(ji_last_error(), "two tensors named 'a'");
    test_free_tensors(JI_COUNT(tensors), tensors);
}

static double run_on_one(ji_program *program) {
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(1));
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    double result = test_get(y, 0);
    ji_tensor_free(x);
    ji_tensor_free(y);
    return result;
}

static ji_status bind_pair(ji_program *program, const char *second, ji_tensor *a, ji_tensor *b) {
    ji_safetensors *set =
        ji_safetensors_new(2, (const char *[]){"a", second}, (ji_tensor *[]){a, b});
    ji_status status = ji_program_bind_all(program, set);
    ji_safetensors_free(set);
    return status;
}

TEST(weight_sets_are_bound_whole_or_not_at_all) {
    ji_tensor *t[] = {test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(2)),
                      test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(30)),
                      test_tensor(1, JI_F32, JI_LIST(1, 2)), test_tensor(1, JI_I32, JI_LIST(1))};
    ji_graph *g = ji_graph_new();
    ji_value scaled = ji_mul(g, ji_input(g, "x", JI_F32, "1"), ji_neg(g, ji_weight(g, "a", t[0])));
    ji_output(g, "y", ji_add(g, scaled, ji_parameter(g, "b", t[1])));
    ji_program *program = ji_compile(g);
    CHECK_EQUAL(run_on_one(program), 28);
    CHECK_ERROR(bind_pair(program, "c", t[1], t[0]), JI_ERROR_ARGUMENT, "no tensor named 'b'");
    CHECK_ERROR(bind_pair(program, "b", t[1], t[2]), JI_ERROR_SHAPE, "must be f32[1], but");
    CHECK_ERROR(bind_pair(program, "b", t[1], t[3]), JI_ERROR_TYPE, "it is i32[1]");
    CHECK_EQUAL(run_on_one(program), 28);
    CHECK_OK(bind_pair(program, "b", t[1], t[0]));
    CHECK_EQUAL(run_on_one(program), -28);
    ji_program_free(program);
    ji_graph_free(g);
    test_free_tensors(JI_COUNT(t), t);
}

/* The second file's place is taken by a folder once its draft is open, so it cannot be renamed. */
static void fail_to_commit_both(const char *first_path, const char *second_path) {
    ji_draft first = {0};
    ji_draft second = {0};
    CHECK_OK(ji_draft_open(&first, first_path));
    CHECK_OK(ji_draft_open(&second, second_path));
    CHECK_OK(ji_draft_write(&first, "new", 3));
    CHECK_EQUAL(mkdir(second_path, 0777), 0);
    CHECK_ERROR(ji_draft_commit_both(&first, &second), JI_ERROR_IO, second_path);
    ji_draft_close(&first);
    ji_draft_close(&second);
    CHECK_EQUAL(rmdir(second_path), 0);
}

TEST(drafts_are_committed_together_or_not_at_all) {
    const char *folder = test_folder();
    const char *first = test_path(folder, "first");
    fail_to_commit_both(first, test_path(folder, "second"));
    CHECK_EQUAL(test_count_entries(folder), 0);
    test_write_file(first, "old", 3);
    fail_to_commit_both(first, test_path(folder, "second"));
    CHECK_EQUAL(test_count_entries(folder), 1);
    char *text = test_read_file(first, NULL);
    CHECK(!strcmp(text, "old"));
    free(text);
}

/* The first's folder is gone once its draft is open, by when the second must be moved back. */
TEST(drafts_that_fail_together_put_the_old_second_back) {
    const char *folders[] = {test_folder(), test_folder()};
    const char *path = test_path(folders[1], "second");
    ji_draft first = {0};
    ji_draft second = {0};
    test_write_file(path, "old", 3);
    CHECK_OK(ji_draft_open(&first, test_path(folders[0], "first")));
    CHECK_OK(ji_draft_open(&second, path));
    CHECK_EQUAL(rename(folders[0], test_folder()), 0);
    CHECK_ERROR(ji_draft_commit_both(&first, &second), JI_ERROR_IO, "first");
    ji_draft_close(&first);
    ji_draft_close(&second);
    CHECK_EQUAL(test_count_entries(folders[1]), 1);
    char *text = test_read_file(path, NULL);
    CHECK(!strcmp(text, "old"));
    free(text);
}
