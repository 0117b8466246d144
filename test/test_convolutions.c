/* Convolutions that the CPU's own routines compute, against the reference. */
#include <math.h>
#include <stdio.h>

#include "backend_cpu/isa.h"
#include "support.h"

typedef struct shape {
    int64_t image[4];
    int64_t filters;
    int64_t taps[2];
    int64_t padding[2];
    int64_t stride[2]; /* these three are 1 by default */
    int64_t dilation[2];
    int64_t groups;
} shape;

typedef struct trial {
    shape s;
    test_layout layout;
    bool channels_last; /* then the graph permutes its input */
    bool is_dynamic;
    bool is_live;
    ji_tensor *image;
    ji_tensor *weight;
} trial;

static const test_values unit = {.low = -1, .high = 1};
static const test_values whole = {.low = -4, .high = 4, .grid = 1};

static void use_isa(ji_isa isa) {
    static const char *const names[] = {"auto", "baseline", "avx2", "avx512"};
    if (ji_isa_choose(isa, &isa) != JI_OK)
        test_skip("the CPU lacks this instruction set");
    CHECK_OK(ji_settings_set(NULL, "isa", names[isa]));
}

static void draw_tensors(trial *t, test_random *random, test_values values) {
    const int64_t *size = t->s.image;
    const int64_t last[] = {size[0], size[2], size[3], size[1]};
    const int64_t weight[] = {t->s.filters, size[1] / JI_MAX(t->s.groups, 1), t->s.taps[0],
                              t->s.taps[1]};
    t->image =
        test_tensor_with(random, JI_F32, 4, t->channels_last ? last : size, t->layout, values);
    t->weight = test_tensor_with(random, JI_F32, 4, weight, TEST_CONTIGUOUS, values);
}

static void free_tensors(trial *t) {
    ji_tensor_free(t->image);
    ji_tensor_free(t->weight);
}

static ji_graph *graph_of(const trial *t) {
    const shape *s = &t->s;
    char sizes[32];
    (void)snprintf(sizes, sizeof sizes, t->channels_last ? "n, h, w, %d" : "n, %d, h, w",
                   (int)s->image[1]);
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, t->is_dynamic ? sizes : NULL);
    if (t->channels_last)
        x = ji_permute(g, x, JI_LIST(0, 3, 1, 2));
    ji_value y =
        ji_conv(g, x, (t->is_live ? ji_parameter : ji_weight)(g, "w", t->weight), NULL,
                TEST_WINDOW(.rank = 2, .padding = {s->padding[0], s->padding[1]},
                            .stride = {s->stride[0], s->stride[1]},
                            .dilation = {s->dilation[0], s->dilation[1]}, .groups = s->groups));
    ji_output(g, "y", ji_neg(g, y));
    return g;
}

static ji_tensor *result_on(const trial *t, const char *threads) {
    CHECK_OK(ji_settings_set(NULL, "threads", threads));
    ji_graph *g = graph_of(t);
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &t->image, 1, &y));
    ji_program_free(program);
    ji_graph_free(g);
    return y;
}

/* Holds it to the reference, and to the same bits on any number of threads. */
static void check_trial(const trial *t, double absolute) {
    const shape *s = &t->s;
    test_note("[%d, %d, %d, %d] by %d of %dx%d", (int)s->image[0], (int)s->image[1],
              (int)s->image[2], (int)s->image[3], (int)s->filters, (int)s->taps[0],
              (int)s->taps[1]);
    ji_graph *g = graph_of(t);
    test_compile_and_check(g, &t->image,
                           (test_tolerance){.absolute = absolute, .either_zero = true});
    ji_graph_free(g);
    ji_tensor *results[] = {result_on(t, "1"), result_on(t, "7")};
    CHECK_TENSOR(results[1], results[0], TEST_EXACT);
    test_free_tensors(2, results);
}

static void check_shape(shape s, int variant, test_values values, double absolute) {
    test_random random = {(uint64_t)variant + 1};
    trial t = {s, .channels_last = variant % 2, .is_dynamic = variant % 3 == 2,
               .is_live = variant % 7 == 5};
    t.layout = variant % 5 < 3 ? TEST_CONTIGUOUS : (test_layout)(variant / 5 % TEST_LAYOUT_COUNT);
    draw_tensors(&t, &random, values);
    check_trial(&t, absolute);
    free_tensors(&t);
}

/* ---- The direct method is exact on small integers. */

static void conv_direct_awkward_shapes(void) {
    static const int64_t channels[] = {1, 3, 8, 9, 17, 40};
    static const int64_t filters[] = {9, 16, 17, 33, 70};
    CHECK_OK(ji_settings_set(NULL, "winograd", "off"));
    test_random random = {1};
    for (int i = 0; i < 60; i++) {
        shape s = {.groups = i % 4 == 3 ? 2 : 1};
        s.image[0] = test_between(&random, 1, 3);
        s.image[1] = s.groups * channels[test_between(&random, 0, JI_COUNT(channels) - 1)];
        s.filters = s.groups * filters[test_between(&random, 0, JI_COUNT(filters) - 1)];
        for (int axis = 0; axis < 2; axis++) {
            s.taps[axis] = test_between(&random, 1, 3);
            s.stride[axis] = test_between(&random, 1, 3);
            s.dilation[axis] = test_between(&random, 1, 2);
            s.padding[axis] = i % 7 < 2 ? 0 : test_between(&random, 0, 3);
            int64_t least = (s.taps[axis] - 1) * s.dilation[axis] + 1 - 2 * s.padding[axis];
            s.image[2 + axis] = JI_MAX(least, 1) + test_between(&random, 0, 5);
        }
        check_shape(s, i, whole, 0);
    }
}

/* Each crosses the limits of some of the blocks. */
static void conv_direct_large_shapes(void) {
    static const shape shapes[] = {
        {{2, 3, 50, 47}, 10, {5, 5}, {2, 2}, .stride = {2, 2}},
        {{1, 2, 2, 1200}, 9, {2, 2}, .padding = {0, 1}},
        {{150, 9, 2, 2}, 9, {2, 2}, .padding = {1, 0}},
        {{1, 260, 3, 3}, 270, {2, 1}, .padding = {0, 1}},
        {{1, 64, 2, 170}, 9, {2, 1}, {40, 1}, .dilation = {80, 1}},  /* a line overflows the room */
        {{3, 64, 9, 40}, 9, {2, 1}, {70, 0}, .dilation = {140, 1}},  /* a few lines do */
        {{1, 64, 2, 30}, 9, {2, 1}, {150, 0}, .dilation = {300, 1}}, /* a few windows do */
    };
    for (int32_t i = 0; i < JI_COUNT(shapes); i++)
        check_shape(shapes[i], i, whole, 0);
}

static void conv_direct_one_axis(void) {
    ji_tensor *tensors[] = {test_tensor(1, JI_F32, JI_LIST(2, 10, 37)),
                            test_tensor(2, JI_F32, JI_LIST(20, 10, 3))};
    ji_graph *g = ji_graph_new();
    ji_value x = ji_slice(g, ji_input(g, "x", JI_F32, "n, 10, 37"), 2, 3, 35, 2);
    ji_output(
        g, "y",
        ji_conv(g, x, ji_weight(g, "w", tensors[1]), NULL, TEST_WINDOW(.rank = 1, .padding = {2})));
    test_compile_and_check(g, tensors, TEST_CLOSE);
    ji_graph_free(g);
    test_free_tensors(2, tensors);
}

/* ---- Winograd's method */

/* Results are about the root of the channels in size. */
static double winograd_tolerance(shape s) {
    return 3e-5 * sqrt((double)s.image[1]);
}

static void conv_winograd_shapes(void) {
    static const shape shapes[] = {
        {{1, 16, 8, 8}, 16, .padding = {1, 1}},
        {{2, 17, 13, 10}, 19, .padding = {0, 0}},
        {{1, 70, 7, 11}, 33, .padding = {1, 1}},
        {{3, 40, 5, 14}, 44, .padding = {2, 0}, .groups = 2},
        {{1, 20, 2, 6}, 70, .padding = {4, 3}},
        {{1, 16, 4, 250}, 16, .padding = {1, 1}},
        {{15, 16, 8, 8}, 16, .padding = {1, 1}},
        {{1, 1000, 8, 8}, 9, .padding = {1, 1}},
        {{1, 1030, 8, 7}, 9, .padding = {1, 1}}, /* too many channels */
        {{2, 32, 3, 3}, 16, .padding = {1, 1}},  /* too few pixels */
        {{1, 16, 1, 40}, 16, .padding = {1, 1}},
        {{0, 16, 8, 8}, 16, .padding = {1, 1}},
    };
    for (int32_t i = 0; i < JI_COUNT(shapes); i++) {
        shape s = shapes[i];
        s.taps[0] = s.taps[1] = 3;
        check_shape(s, i, unit, winograd_tolerance(s));
    }
}

static const shape small_layer = {{2, 16, 11, 12}, 20, {3, 3}, .padding = {1, 1}};

static void conv_winograd_follows_its_setting(void) {
    trial t = {.s = small_layer};
    draw_tensors(&t, &(test_random){1}, whole);
    ji_tensor *results[2] = {result_on(&t, "1")};
    CHECK_OK(ji_settings_set(NULL, "winograd", "off"));
    check_trial(&t, 0);
    results[1] = result_on(&t, "1");
    CHECK(test_difference(results[0], results[1], (test_tolerance){.either_zero = true}));
    test_free_tensors(2, results);
    free_tensors(&t);
}

static void conv_reads_live_filters_on_each_run(void) {
    trial t = {small_layer, .is_live = true};
    draw_tensors(&t, &(test_random){1}, unit);
    ji_graph *g = graph_of(&t);
    ji_program *program = ji_compile(g);
    for (int run = 0; run < 2; run++) {
        test_trial against = {g, &t.image, .tolerance = {.absolute = winograd_tolerance(t.s)}};
        CHECK_OK(test_check_program(program, &against));
        test_set(t.weight, 100, 3);
    }
    ji_program_free(program);
    ji_graph_free(g);
    free_tensors(&t);
}

static void conv_winograd_keeps_non_finite_values_in_their_windows(void) {
    static const double values[] = {INFINITY, -INFINITY, NAN};
    test_random random = {1};
    for (int i = 0; i < 6; i++) {
        trial t = {small_layer, .channels_last = i % 2};
        t.s.padding[0] = t.s.padding[1] = i < 4;
        draw_tensors(&t, &random, unit);
        for (int spoiled = 0; spoiled < 3; spoiled++)
            test_set(i < 4 ? t.image : t.weight, test_between(&random, 0, 2879), values[spoiled]);
        check_trial(&t, winograd_tolerance(t.s));
        free_tensors(&t);
    }
}

/* With more threads than panels, some begin in the middle of one. A NaN brings in the direct sum.
 */
static void conv_shares_filters_by_half_panels(void) {
    static const shape shapes[] = {{{1, 200, 7, 7}, 150, {3, 3}, .padding = {1, 1}},
                                   {{1, 300, 6, 6}, 41, {3, 3}, .padding = {1, 1}},
                                   {{1, 200, 3, 3}, 180, {3, 2}, .padding = {1, 1}}};
    static const char *const threads[] = {"4", "5", "16"};
    for (int32_t i = 0; i < JI_COUNT(shapes); i++) {
        trial t = {.s = shapes[i]};
        draw_tensors(&t, &(test_random){1}, unit);
        test_set(t.image, 0, NAN);
        ji_tensor *alone = result_on(&t, "1");
        for (int32_t j = 0; j < JI_COUNT(threads); j++) {
            ji_tensor *shared = result_on(&t, threads[j]);
            CHECK(!test_difference(alone, shared, (test_tolerance){0}));
            ji_tensor_free(shared);
        }
        ji_tensor_free(alone);
        free_tensors(&t);
    }
}

static void conv_winograd_overflows_no_sooner_than_the_sum(void) {
    test_random random = {1};
    trial t = {.s = small_layer};
    t.image = test_tensor_with(&random, JI_F32, 4, t.s.image, TEST_CONTIGUOUS,
                               (test_values){.low = -3e38, .high = 3e38});
    t.weight = test_tensor_with(&random, JI_F32, JI_LIST(20, 16, 3, 3), TEST_CONTIGUOUS,
                                (test_values){.low = -1e-3, .high = 1e-3});
    check_trial(&t, 3e35 * winograd_tolerance(t.s));
    free_tensors(&t);
}

/* Each constant of an epilogue takes a tile of the scratch. */
static void conv_winograd_keeps_clear_of_a_long_epilogue(void) {
    ji_tensor *tensors[] = {test_tensor(1, JI_F32, JI_LIST(1, 16, 24, 24)),
                            test_tensor(2, JI_F32, JI_LIST(64, 16, 3, 3))};
    ji_graph *g = ji_graph_new();
    ji_value y = ji_conv(g, ji_input(g, "x", JI_F32, NULL), ji_weight(g, "w", tensors[1]), NULL,
                         TEST_WINDOW(.rank = 2, .padding = {1, 1}));
    y = ji_cast(g, y, JI_F64);
    for (int i = 1; i <= 40; i++)
        y = ji_add(g, ji_mul(g, y, ji_real(g, 1 + i * 1e-4)), ji_real(g, i * 1e-3));
    ji_output(g, "y", y);
    test_compile_and_check(g, tensors, (test_tolerance){.absolute = 1e-2});
    ji_graph_free(g);
    test_free_tensors(2, tensors);
}

/* ---- Each check on each instruction set */

typedef struct check {
    const char *name;
    void (*run)(void);
    ji_isa isa;
} check;

/* clang-format off */
#define ON_EACH_ISA(test)                                                                          \
    {#test "_baseline", test, JI_ISA_BASELINE}, {#test "_avx2", test, JI_ISA_AVX2},                \
    {#test "_avx512", test, JI_ISA_AVX512}
/* clang-format on */

static const check checks[] = {
    ON_EACH_ISA(conv_direct_awkward_shapes),
    ON_EACH_ISA(conv_direct_large_shapes),
    ON_EACH_ISA(conv_direct_one_axis),
    ON_EACH_ISA(conv_winograd_shapes),
    ON_EACH_ISA(conv_shares_filters_by_half_panels),
    ON_EACH_ISA(conv_winograd_follows_its_setting),
    ON_EACH_ISA(conv_reads_live_filters_on_each_run),
    ON_EACH_ISA(conv_winograd_keeps_non_finite_values_in_their_windows),
    ON_EACH_ISA(conv_winograd_overflows_no_sooner_than_the_sum),
    ON_EACH_ISA(conv_winograd_keeps_clear_of_a_long_epilogue),
};

static void run_check(const void *row) {
    const check *c = row;
    use_isa(c->isa);
    c->run();
}

TEST_TABLE(convolutions) {
    for (int32_t i = 0; i < JI_COUNT(checks); i++)
        test_register(checks[i].name, run_check, &checks[i]);
}
