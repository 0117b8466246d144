/* The autotuner's budget and its cache. */
#include "backend_cuda/tiling.h"
#include "support.h"
#include "support_device.h"

enum {
    SIZE = 2048
};

/* Multiplies ones by ones and adds `offset`, which makes a new graph of the same problem. Returns
 * how many tilings that timed. */
static int64_t timed_for(const char *budget, int64_t offset) {
    CHECK_OK(ji_settings_set(NULL, "autotune_ms", budget));
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F16, "2048, 2048");
    ji_value square = ji_matmul(g, x, x);
    ji_output(g, "y", ji_sub(g, ji_matmul(g, x, ji_transpose(g, x, 0, 1)), ji_int(g, offset)));
    ji_output(g, "square", square);
    ji_tensor *ones = test_tensor_with(&(test_random){0}, JI_F16, JI_LIST(SIZE, SIZE),
                                       TEST_CONTIGUOUS, (test_values){.low = 1, .high = 1});
    int64_t before = ji_tilings_timed();
    ji_program *program = test_compile(g);
    ji_tensor *outputs[2] = {0};
    CHECK_OK(test_run(program, 1, &ones, JI_COUNT(outputs), outputs));
    for (int64_t i = 0; i < (int64_t)SIZE * SIZE; i += 97)
        CHECK(test_get(outputs[0], i) == SIZE - offset && test_get(outputs[1], i) == SIZE);
    test_free_tensors(JI_COUNT(outputs), outputs);
    ji_tensor_free(ones);
    ji_program_free(program);
    ji_graph_free(g);
    return ji_tilings_timed() - before;
}

TEST(cuda_autotuner_starts_nothing_that_its_budget_cannot_cover) {
    test_need_gpu();
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    CHECK_EQUAL(timed_for("0", 1), 0);
    CHECK_EQUAL(timed_for("1000", 1), 0); /* too short for two compiles */
}

TEST(cuda_autotuner_times_a_problem_once) {
    test_need_gpu();
    CHECK(timed_for("600000", 1) >= 4);
    CHECK_EQUAL(timed_for("600000", 2), 0);
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    CHECK(timed_for("600000", 2) >= 4);
}

/* Where the two operands' tiles and the result's do not fit, a tiling must not be offered. */
TEST(tilings_fit_the_smallest_device) {
    const ji_cuda_target target = {86, 72, 99 << 10, false};
    for (int32_t arithmetic = 0; arithmetic <= JI_FMA_F32; arithmetic++) {
        ji_gemm_problem problem = {1,      4096,       4096,         4096,
                                   {1, 1}, arithmetic, {true, true}, .chunked = true};
        ji_tiling tilings[JI_MOST_TILINGS];
        int32_t count = ji_rank_tilings(&target, &problem, tilings);
        CHECK(count > 0 && tilings[0].rows * tilings[0].cols >= 128 * 64);
        for (int32_t i = 0; i < count; i++)
            CHECK(ji_gemm_shared_bytes(tilings[i]) <= target.shared_bytes);
    }
}
