/* The judge excuses a difference at a jump only if the error bound explains it, and excuses nothing
 * else. Each program here is the reference's graph with a known error put into it. */
#include "support_device.h"
#include "support_judge.h"

#define BOUND 0x1p-10 /* on the error of the jump's operand */

typedef ji_value jump_maker(ji_graph *g, ji_value x);

/* How a program departs from the reference. */
typedef struct departure {
    double before[4];     /* is added to the jump's operand */
    double after;         /* is added to what is computed from the jump */
    jump_maker *stand_in; /* takes the jump's place */
} departure;

static ji_graph *graph_of(jump_maker *make, departure d) {
    ji_graph *g = ji_graph_new();
    ji_tensor *errors = test_tensor_of(JI_F32, JI_LIST(4), 4, d.before);
    ji_value x = ji_add(g, ji_input(g, "x", JI_F32, "4"), ji_constant(g, errors));
    ji_value jump = (d.stand_in ? d.stand_in : make)(g, x);
    ji_output(g, "jump", jump);
    ji_value weighted = ji_mul(g, jump, ji_arange(g, 1, 5, 1, JI_F32));
    ji_output(g, "behind", ji_add(g, ji_cumsum(g, weighted, 0), ji_real(g, d.after)));
    ji_tensor_free(errors);
    return g;
}

/* The first two elements are within the bound of each other, and of 1. The others are not. */
static test_verdict verdict_on(jump_maker *make, departure d, double bound) {
    ji_tensor *x =
        test_tensor_of(JI_F32, JI_LIST(4), TEST_REALS(1, 1 - BOUND / 4, 1 - 4 * BOUND, -BOUND / 4));
    ji_graph *right = graph_of(make, (departure){0});
    ji_graph *departing = graph_of(make, d);
    ji_program *program = test_compile(departing);
    test_judge *judge = test_judge_new(&(test_trial){.graph = right, .inputs = &x},
                                       (test_jump[]){{{bound}}, {{0}}});
    CHECK_OK(test_judge_status(judge));
    test_verdict verdict = test_judge_program(judge, program);
    test_judge_free(judge);
    ji_program_free(program);
    ji_graph_free(departing);
    ji_graph_free(right);
    ji_tensor_free(x);
    return verdict;
}

static ji_value at_least_one(ji_graph *g, ji_value x) {
    return ji_ge(g, x, ji_int(g, 1));
}

static ji_value equal_to_one(ji_graph *g, ji_value x) {
    return ji_eq(g, x, ji_int(g, 1));
}

static ji_value truncated(ji_graph *g, ji_value x) {
    return ji_cast(g, x, JI_I32);
}

static ji_value greatest_place(ji_graph *g, ji_value x) {
    return ji_argmax(g, x, 0, true);
}

static ji_value running_places(ji_graph *g, ji_value x) {
    ji_value places = NULL;
    ji_cummax(g, x, 0, &places);
    return places;
}

static ji_value sorted_places(ji_graph *g, ji_value x) {
    ji_value places = NULL;
    ji_sort(g, x, 0, true, &places);
    return places;
}

TEST(judge_counts_apart_only_what_the_bound_explains) {
    static jump_maker *const makers[] = {ji_floor,       at_least_one,   equal_to_one, truncated,
                                         greatest_place, running_places, sorted_places};
    for (int32_t i = 0; i < JI_COUNT(makers); i++) {
        departure within = {.before = {-BOUND / 2, BOUND / 4}};
        CHECK_EQUAL(verdict_on(makers[i], (departure){0}, BOUND), TEST_AGREES);
        CHECK_EQUAL(verdict_on(makers[i], within, BOUND), TEST_ILL_CONDITIONED);
        CHECK_EQUAL(verdict_on(makers[i], within, 0), TEST_WRONG);

        departure beyond = {.before = {-BOUND / 2, 0, 4 * BOUND}};
        CHECK_EQUAL(verdict_on(makers[i], beyond, BOUND), TEST_WRONG);

        departure behind = {.before = {-BOUND / 2, BOUND / 4}, .after = 0x1p-16};
        CHECK_EQUAL(verdict_on(makers[i], behind, BOUND), TEST_WRONG);
    }
}

TEST(judge_lets_a_sign_be_zero) {
    departure to_zero = {.before = {[3] = BOUND / 4}};
    CHECK_EQUAL(verdict_on(ji_sign, to_zero, BOUND), TEST_ILL_CONDITIONED);
    CHECK_EQUAL(verdict_on(ji_sign, to_zero, BOUND / 8), TEST_WRONG);
}

/* 1, 0.5, 0, -1 */
static ji_value half_a_step(ji_graph *g, ji_value x) {
    ji_value is_second = ji_eq(g, ji_arange(g, 0, 4, 1, JI_I64), ji_int(g, 1));
    return ji_where(g, is_second, ji_real(g, 0.5), ji_floor(g, x));
}

/* 0, 0, 2, 3 */
static ji_value one_place_twice(ji_graph *g, ji_value x) {
    ji_value places = sorted_places(g, x);
    return ji_where(g, ji_eq(g, places, ji_int(g, 1)), ji_int(g, 0), places);
}

/* 1, 1, 1, 1, though the first can only be 0 */
static ji_value place_not_yet_reached(ji_graph *g, ji_value x) {
    return ji_add(g, running_places(g, x), ji_int(g, 1));
}

TEST(judge_refuses_results_that_no_operand_gives) {
    CHECK_EQUAL(verdict_on(ji_floor, (departure){.stand_in = half_a_step}, BOUND), TEST_WRONG);
    CHECK_EQUAL(verdict_on(sorted_places, (departure){.stand_in = one_place_twice}, BOUND),
                TEST_WRONG);
    CHECK_EQUAL(verdict_on(running_places, (departure){.stand_in = place_not_yet_reached}, BOUND),
                TEST_WRONG);
}

/* ---- Wrong overrides */

static test_verdict verdict_under(const char *overrides) {
    CHECK_OK(ji_settings_set(NULL, "overrides", overrides));
    ji_tensor *x = test_tensor_of(JI_F32, JI_LIST(3), TEST_REALS(0, 0.5, 0.7));
    ji_graph *g = ji_graph_new();
    ji_value steps = ji_floor(g, ji_exp(g, ji_input(g, "x", JI_F32, "3")));
    ji_output(g, "steps", steps);
    ji_output(g, "behind", ji_relu(g, steps));
    ji_program *program = ji_compile(g);
    test_judge *judge =
        test_judge_new(&(test_trial){.graph = g, .inputs = &x}, (test_jump[]){{{1e-6}}, {{0}}});
    test_verdict verdict = test_judge_program(judge, program);
    test_judge_free(judge);
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(x);
    return verdict;
}

TEST(judge_catches_a_wrong_override_on_either_side_of_a_jump) {
    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    CHECK_EQUAL(verdict_under(""), TEST_AGREES);
    CHECK_EQUAL(verdict_under("cpu:exp=expf(x) - 2e-7f"), TEST_ILL_CONDITIONED);
    CHECK_EQUAL(verdict_under("cpu:exp=expf(x) - 0.02f"), TEST_WRONG);
    CHECK_EQUAL(verdict_under("cpu:exp=expf(x) - 2e-7f\ncpu:relu=x + 1e-6f"), TEST_WRONG);
}
