/* libtcc calls each routine on a whole tile, and the host's cc fuses them. The bits must agree. */
#include <stdio.h>
#include <stdlib.h>

#include "ir/build.h"
#include "random_graph.h"

enum {
    LENGTH = 1101, /* whole tiles, then whole vectors, then a remainder */
    SEEDS = 4
};

static const test_values awkward = {
    .low = -4, .high = 4, .non_finite = 0.1, .extreme = 0.3, .no_zero = true};

/* The outputs of one run, on copies of the inputs since it may update them. */
static ji_tensor **run_with(const char *compiler, ji_graph *g, ji_tensor *const *inputs) {
    CHECK_OK(ji_settings_set(NULL, "compiler", compiler));
    ji_program *program = ji_compile(g);
    ji_tensor **outputs = calloc((size_t)g->outputs.count + g->inputs.count, sizeof(ji_tensor *));
    CHECK(outputs);
    if (!program)
        FAIL("ji_compile: %s", ji_last_error());
    ji_tensor **copies = outputs + g->outputs.count;
    for (int32_t i = 0; i < g->inputs.count; i++)
        copies[i] = test_tensor_copy(inputs[i]);
    CHECK_OK(ji_run(program, g->inputs.count, copies, g->outputs.count, outputs));
    ji_program_free(program);
    return outputs;
}

static void check_same_bits(ji_graph *g, ji_tensor *const *inputs) {
    ji_tensor **called = run_with("tcc", g, inputs);
    ji_tensor **fused = run_with("cc", g, inputs);
    int32_t count = g->outputs.count + g->inputs.count;
    for (int32_t i = 0; i < count; i++) {
        const char *difference = test_difference(fused[i], called[i], TEST_EXACT);
        if (difference)
            FAIL("%s: %s", i < g->outputs.count ? g->outputs.items[i]->name : "input", difference);
    }
    test_free_tensors(count, called);
    test_free_tensors(count, fused);
    free(called);
    free(fused);
}

/* ---- Every routine, inside a run */

typedef void recorder(ji_graph *g, ji_value a, ji_value b);

static void check_recorded(recorder *record, ji_dtype dtype) {
    test_random random = {dtype};
    ji_tensor *inputs[2];
    for (int32_t i = 0; i < JI_COUNT(inputs); i++)
        inputs[i] = test_tensor_with(&random, dtype, JI_LIST(LENGTH), TEST_CONTIGUOUS, awkward);
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", dtype, "n");
    record(g, a, ji_input(g, "b", dtype, "n"));
    check_same_bits(g, inputs);
    ji_graph_free(g);
    test_free_tensors(JI_COUNT(inputs), inputs);
}

static bool takes(ji_op op, ji_dtype dtype) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", dtype, "n");
    bool taken = ji_record(g, op, ji_ops[op].arity, (ji_value[]){x, x}, 0, NULL) != NULL;
    ji_graph_free(g);
    return taken;
}

/* Each op reads a value of its run, and its own is read there too. */
static void record_ops(ji_graph *g, ji_value a, ji_value b) {
    ji_value choice = ji_lt(g, a, b);
    ji_value operands[] = {ji_where(g, choice, a, ji_neg(g, a)), b};
    for (ji_op op = 0; op < JI_OP_COUNT; op++) {
        const ji_op_info *info = &ji_ops[op];
        bool is_for_floats = info->typing == JI_TYPING_FLOAT && !ji_dtype_is_float(a->dtype);
        if (info->op_class != JI_CLASS_POINTWISE || is_for_floats || !takes(op, a->dtype))
            continue;
        ji_value result = ji_record(g, op, info->arity, operands, 0, NULL);
        ji_output(g, info->name, ji_where(g, choice, ji_cast(g, b, result->dtype), result));
    }
}

static void record_casts(ji_graph *g, ji_value a, ji_value b) {
    ji_value sum = ji_add(g, a, b);
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++)
        ji_output(g, ji_dtype_name(dtype), ji_cast(g, ji_cast(g, sum, dtype), a->dtype));
}

static void check_dtype(const void *row) {
    check_recorded(record_ops, *(const ji_dtype *)row);
    check_recorded(record_casts, *(const ji_dtype *)row);
}

TEST_TABLE(compilers_agree) {
    static const ji_dtype dtypes[] = {JI_I32, JI_I64, JI_U64, JI_F32, JI_F64};
    for (int32_t i = 0; i < JI_COUNT(dtypes); i++) {
        char name[64];
        snprintf(name, sizeof name, "compilers_agree/%s", ji_dtype_name(dtypes[i]));
        test_register(name, check_dtype, &dtypes[i]);
    }
}

/* A compiler that saw both ops would make them one subtraction, which keeps the NaN's sign. */
static void record_negated_nan(ji_graph *g, ji_value a, ji_value b) {
    ji_value number = ji_where(g, ji_isnan(g, b), ji_int(g, 1), b);
    ji_output(g, "sign", ji_signbit(g, ji_add(g, number, ji_neg(g, a))));
}

TEST(compilers_agree_on_the_sign_of_nan) {
    check_recorded(record_negated_nan, JI_F32);
}

/* The run's result stays in the scratch, in the slot that its local value had. */
static void record_scan(ji_graph *g, ji_value a, ji_value b) {
    ji_output(g, "y", ji_cumsum(g, ji_mul(g, ji_add(g, a, b), b), 0));
}

TEST(compilers_agree_on_shared_slots) {
    check_recorded(record_scan, JI_I64);
}

TEST(compilers_agree_on_random_graphs) {
    for (uint64_t seed = 1000; seed < 1000 + SEEDS; seed++) {
        draft *d = draft_new(seed);
        ji_graph *g = draft_graph(d, RANDOM_NAMED, 0);
        check_same_bits(g, draft_trial(d, g, 0).inputs);
        ji_graph_free(g);
        draft_free(d);
    }
}
