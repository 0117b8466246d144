/* Registered ops: a callback with a shape rule. */
#include <jitind_custom.h>

#include "support.h"
#include "support_device.h"

/* ---- "twice_over" repeats an f32 vector, and also gives its sum */

static ji_status declare_twice_over(void *context, ji_graph *g, ji_value call, int32_t input_count,
                                    const ji_value *inputs) {
    (void)context;
    (void)input_count;
    if (ji_value_dtype(inputs[0]) != JI_F32)
        return ji_set_error(JI_ERROR_TYPE, "it takes f32");
    ji_size length = ji_size_of(g, inputs[0], 0);
    ji_check(g, ji_size_lt(g, length, 100), "the vector is too long");
    ji_extern_result(g, call, JI_F32, JI_LIST(ji_size_mul(g, length, 2)));
    ji_extern_result(g, call, JI_F32, 0, NULL);
    return JI_OK;
}

static ji_status twice_over(void *context, const ji_extern_call *call) {
    (void)context;
    (void)call->input_count;
    (void)call->output_count;
    int64_t length = ji_tensor_count(call->inputs[0]);
    if (length == 0)
        return ji_set_error(JI_ERROR_CALLBACK, "there is nothing to repeat");
    double sum = 0;
    for (int64_t i = 0; i < 2 * length; i++) {
        test_set(call->outputs[0], i, test_get(call->inputs[0], i % length));
        sum += i < length ? test_get(call->inputs[0], i) : 0;
    }
    test_set(call->outputs[1], 0, sum);
    return JI_OK;
}

/* A name that an earlier call has registered is left as it is. */
static void register_once(const char *name, int32_t output_count, ji_shape_rule *rule,
                          ji_extern_function *function) {
    ji_custom_op op = {sizeof op, name, 1, output_count, rule, function, NULL};
    if (ji_custom_op_register(&op) != JI_OK)
        CHECK_CONTAINS(ji_last_error(), "already named");
}

static ji_graph *graph_calling(const char *name, ji_dtype dtype, const char *shape) {
    register_once("twice_over", 2, declare_twice_over, twice_over);
    ji_graph *g = ji_graph_new();
    ji_value y = ji_custom(g, name, JI_VALUES(ji_neg(g, ji_input(g, "x", dtype, shape))));
    ji_output(g, "y", ji_add(g, y, ji_custom_output(g, y, 1)));
    return g;
}

static ji_graph *graph_meant(void) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_neg(g, ji_input(g, "x", JI_F32, "n"));
    ji_output(g, "y", ji_add(g, ji_concat(g, JI_VALUES(x, x), 0), ji_sum(g, x, 0, NULL, false)));
    return g;
}

static void check_lengths(ji_program *program) {
    ji_graph *meant = graph_meant();
    for (int64_t length = 1; length < 20; length += 6) {
        ji_tensor *x = test_tensor(3, JI_F32, JI_LIST(length));
        CHECK_OK(test_check_program(program, &(test_trial){meant, &x, TEST_CLOSE, NULL}));
        ji_tensor_free(x);
    }
    ji_graph_free(meant);
}

static ji_status run_with_length(ji_program *program, int64_t length) {
    ji_tensor *tensors[2] = {test_tensor(3, JI_F32, JI_LIST(length))};
    ji_status status = test_run(program, 1, tensors, 1, tensors + 1);
    test_free_tensors(2, tensors);
    return status;
}

TEST(custom_op_runs_unbound_with_dynamic_shapes) {
    ji_graph *g = graph_calling("twice_over", JI_F32, "n");
    ji_program *program = ji_compile(g);
    check_lengths(program);
    CHECK_EQUAL(ji_program_variant_count(program), 1);
    CHECK_ERROR(run_with_length(program, 100), JI_ERROR_SHAPE, "the vector is too long");
    CHECK_ERROR(run_with_length(program, 0), JI_ERROR_CALLBACK,
                "\"twice_over\" failed: there is nothing to repeat");
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(custom_op_runs_in_the_reference) {
    ji_graph *g = graph_calling("twice_over", JI_F32, "n");
    ji_graph *meant = graph_meant();
    ji_tensor *x = test_tensor(3, JI_F32, JI_LIST(5));
    CHECK_OK(test_check_graph(g, &(test_trial){meant, &x, TEST_CLOSE, NULL}));
    ji_tensor_free(x);
    ji_graph_free(meant);
    ji_graph_free(g);
}

TEST(custom_op_in_a_saved_graph_needs_no_rule) {
    ji_graph *g = graph_calling("twice_over", JI_F32, "?");
    char *text = ji_graph_to_text(g);
    strstr(text, "twice_over")[0] = 'T';
    ji_graph *loaded = ji_graph_from_text(text);
    ji_program *program = ji_compile(loaded);
    register_once("Twice_over", 2, NULL, twice_over);
    check_lengths(program);
    ji_program_free(program);
    ji_graph_free(loaded);
    ji_text_free(text);
    ji_graph_free(g);
}

static ji_status report_stream(void *seen, const ji_extern_call *call) {
    *(void **)seen = call->stream;
    CHECK(strcmp(call->name, "by_device") == 0 && strcmp(call->device, "cpu") == 0);
    return twice_over(NULL, call);
}

TEST(custom_op_has_a_function_for_each_device) {
    static void *seen;
    register_once("by_device", 2, declare_twice_over, NULL);
    CHECK_OK(ji_custom_op_implement("by_device", "cuda", twice_over, NULL));
    ji_graph *g = graph_calling("by_device", JI_F32, "n");
    ji_program *program = ji_compile(g);
    CHECK_ERROR(run_with_length(program, 3), JI_ERROR_UNSUPPORTED, "no function for \"cpu\"");
    CHECK_OK(ji_custom_op_implement("by_device", "cpu", report_stream, &seen));
    check_lengths(program);

    ji_tensor *tensors[2] = {test_tensor(3, JI_F32, JI_LIST(2))};
    ji_run_spec spec = {sizeof spec, 1, 1, tensors, tensors + 1, .stream = &spec};
    CHECK_OK(ji_run_with(program, &spec));
    CHECK(seen == &spec);
    test_free_tensors(2, tensors);

    seen = &seen; /* a program's own binding comes first */
    CHECK_OK(ji_program_bind_extern(program, "by_device", twice_over, NULL));
    check_lengths(program);
    CHECK(seen == &seen);
    ji_program_free(program);
    ji_graph_free(g);
}

/* It goes by way of the host, but on the run's stream. */
static ji_status twice_over_on_device(void *context, const ji_extern_call *call) {
    void *stream = call->stream;
    ji_tensor *copies[] = {ji_tensor_to(call->inputs[0], "cpu", 0, stream),
                           ji_tensor_to(call->outputs[0], "cpu", 0, stream),
                           ji_tensor_to(call->outputs[1], "cpu", 0, stream)};
    ji_extern_call on_host = *call;
    on_host.inputs = copies;
    on_host.outputs = copies + 1;
    ji_status status = twice_over(context, &on_host);
    for (int32_t i = 0; i < 2 && status == JI_OK; i++)
        status = ji_tensor_copy(call->outputs[i], copies[1 + i], stream);
    test_free_tensors(3, copies);
    return status;
}

TEST(custom_op_runs_on_a_gpu) {
    test_need_gpu();
    register_once("on_a_gpu", 2, declare_twice_over, twice_over);
    ji_graph *g = graph_calling("on_a_gpu", JI_F32, "n");
    ji_program *program = test_compile(g);
    CHECK_ERROR(run_with_length(program, 3), JI_ERROR_UNSUPPORTED, "no function for \"cuda\"");
    CHECK_OK(ji_custom_op_implement("on_a_gpu", "cuda", twice_over_on_device, NULL));
    check_lengths(program);
    ji_program_free(program);
    ji_graph_free(g);
}

static ji_status status_of(const char *name, ji_dtype dtype, const char *shape) {
    ji_graph *g = graph_calling(name, dtype, shape);
    ji_status status = ji_graph_status(g);
    ji_graph_free(g);
    return status;
}

TEST(custom_op_calls_are_checked_as_they_are_built) {
    register_once("no_rule", 2, NULL, twice_over);
    register_once("miscounted", 3, declare_twice_over, twice_over);
    CHECK_ERROR(status_of("twice_ovre", JI_F32, "3"), JI_ERROR_ARGUMENT, "is \"twice_over\"");
    CHECK_ERROR(status_of(NULL, JI_F32, "3"), JI_ERROR_ARGUMENT, "NULL");
    CHECK_ERROR(status_of("twice_over", JI_I8, "3"), JI_ERROR_TYPE, "\"twice_over\": it takes f32");
    CHECK_ERROR(status_of("twice_over", JI_F32, ""), JI_ERROR_SHAPE, "\"twice_over\": size_of");
    CHECK_ERROR(status_of("twice_over", JI_F32, "200"), JI_ERROR_SHAPE, "too long");
    CHECK_ERROR(status_of("twice_over", JI_F32, NULL), JI_ERROR_TYPE, "dtypes and ranks");
    CHECK_ERROR(status_of("no_rule", JI_F32, "3"), JI_ERROR_UNSUPPORTED, "no shape rule");
    CHECK_ERROR(status_of("miscounted", JI_F32, "3"), JI_ERROR_CALLBACK, "declared 2 outputs");

    for (int32_t i = 0; i < 3; i++) {
        ji_graph *g = ji_graph_new();
        ji_value x = ji_input(g, "x", JI_F32, "3");
        ji_value y = ji_custom(g, "twice_over", i == 0 ? 2 : 1, (ji_value[]){x, x});
        CHECK(!ji_custom_output(g, i == 1 ? x : y, 2));
        const char *causes[] = {"must be 1", "not a custom op's output", "has 2 outputs"};
        CHECK_ERROR(ji_graph_status(g), JI_ERROR_ARGUMENT, causes[i]);
        ji_graph_free(g);
    }
    CHECK(!ji_custom(NULL, "twice_over", 0, NULL) && !ji_custom_output(NULL, NULL, 0));
}

TEST(custom_op_is_not_called_with_other_counts) {
    register_once("twice_over", 2, declare_twice_over, twice_over);
    ji_graph *g = ji_graph_new();
    ji_value call = ji_extern(g, "twice_over", JI_VALUES(ji_input(g, "x", JI_F32, "3")));
    ji_output(g, "y", ji_extern_result(g, call, JI_F32, JI_LIST(6)));
    ji_program *program = ji_compile(g);
    CHECK_ERROR(run_with_length(program, 3), JI_ERROR_ARGUMENT, "1 inputs and 1 outputs");
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(custom_op_registration_is_checked) {
    register_once("twice_over", 2, declare_twice_over, twice_over);
    ji_custom_op op = {sizeof op, "twice_over", 1, 2, NULL, twice_over, NULL};
    CHECK_ERROR(ji_custom_op_register(&op), JI_ERROR_ARGUMENT, "already named \"twice_over\"");
    op.output_count = 0;
    CHECK_ERROR(ji_custom_op_register(&op), JI_ERROR_ARGUMENT, "0 outputs");
    op.name = "";
    CHECK_ERROR(ji_custom_op_register(&op), JI_ERROR_ARGUMENT, "needs a name");
    op.struct_size = 0;
    CHECK_ERROR(ji_custom_op_register(&op), JI_ERROR_ARGUMENT, "ji_custom_op");
    CHECK_EQUAL(ji_custom_op_register(NULL), JI_ERROR_ARGUMENT);
    CHECK_ERROR(ji_custom_op_implement("unheard_of", "cpu", twice_over, NULL), JI_ERROR_ARGUMENT,
                "no custom op is named");
    CHECK_EQUAL(ji_custom_op_implement("twice_over", "cpu", NULL, NULL), JI_ERROR_ARGUMENT);
}
