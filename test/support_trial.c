/* Holds programs, and rewritten graphs, to the reference interpreter. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ir/graph.h"
#include "support.h"
#include "support_device.h"
#include "tensor/tensor.h"

/* ---- Saying what went wrong */

static char note[1 << 15];
static struct sigaction earlier_actions[NSIG];

static void print_note_and_die(int number) {
    ssize_t written = write(STDOUT_FILENO, note, strlen(note));
    (void)written;
    sigaction(number, &earlier_actions[number], NULL);
    raise(number);
}

void test_note(const char *format, ...) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM};
    for (int32_t i = 0; i < JI_COUNT(fatal) && !note[0]; i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = print_note_and_die},
                  &earlier_actions[fatal[i]]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note - 1, format, arguments);
    va_end(arguments);
    memcpy(note + strlen(note), "\n", 2);
}

static void print_list(const char *label, int32_t count, const int64_t *items) {
    printf(" %s [", label);
    for (int32_t i = 0; i < count; i++)
        printf(i ? ", %lld" : "%lld", (long long)items[i]);
    printf("]");
}

/* Prints what it takes to repeat a trial, then ends the test. */
static _Noreturn void fail_trial(const test_trial *trial, const char *subject, const char *name,
                                 const char *problem) {
    char kept[2 * JI_ERROR_CAPACITY];
    snprintf(kept, sizeof kept, "%s%s%s: %s", subject, *name ? " " : "", name, problem);
    const char *text = ji_graph_to_text(trial->graph);
    printf("%s", text ? text : "");
    for (int32_t i = 0; i < trial->graph->inputs.count; i++) {
        printf("%s:", trial->graph->inputs.items[i]->name);
        print_list("shape", trial->inputs[i]->rank, trial->inputs[i]->shape);
        print_list("strides", trial->inputs[i]->rank, trial->inputs[i]->strides);
        printf("\n");
    }
    printf("%s", note);
    FAIL("%s", kept);
}

/* ---- One evaluation */

typedef struct outcome {
    int32_t input_count;
    int32_t output_count;
    ji_tensor **inputs; /* copies, which the run may have updated */
    ji_tensor **outputs;
    ji_status status;
    char error[JI_ERROR_CAPACITY];
} outcome;

static outcome start_outcome(const test_trial *trial) {
    outcome result = {.input_count = trial->graph->inputs.count,
                      .output_count = trial->graph->outputs.count};
    size_t count = (size_t)result.input_count + (size_t)result.output_count;
    result.inputs = calloc(count + 1, sizeof(ji_tensor *));
    CHECK(result.inputs);
    result.outputs = result.inputs + result.input_count;
    for (int32_t i = 0; i < result.input_count; i++)
        result.inputs[i] = test_tensor_copy(trial->inputs[i]);
    return result;
}

static void record_status(outcome *result, ji_status status) {
    result->status = status;
    snprintf(result->error, sizeof result->error, "%s", status ? ji_last_error() : "success");
}

static void free_outcome(outcome *result) {
    test_free_tensors(result->input_count + result->output_count, result->inputs);
    free(result->inputs);
}

static outcome interpret(const ji_graph *graph, const test_trial *trial) {
    outcome result = start_outcome(trial);
    record_status(&result, ji_reference_run(graph, result.input_count, result.inputs,
                                            result.output_count, result.outputs));
    if (result.status == JI_ERROR_INTERNAL)
        fail_trial(trial, "the reference", "", result.error);
    return result;
}

/* Outputs are guarded, with exactly the room of those in `like`, unless that is NULL. */
static outcome run(ji_program *program, const test_trial *trial, const outcome *like) {
    outcome result = start_outcome(trial);
    for (int32_t i = 0; like && i < like->output_count; i++) {
        const ji_tensor *model = like->outputs[i];
        result.outputs[i] = test_guarded_tensor(model->dtype, model->rank, model->shape);
    }
    record_status(&result, test_run(program, result.input_count, result.inputs, result.output_count,
                                    result.outputs));
    return result;
}

/* ---- Comparing two */

static test_tolerance tolerance_of(const test_trial *trial, int32_t result) {
    return trial->tolerances ? trial->tolerances[result] : trial->tolerance;
}

static test_tolerance input_tolerance(const test_trial *trial, ji_value input) {
    const ji_graph *graph = trial->graph;
    for (int32_t i = 0; i < graph->updates.count; i++)
        if (graph->updates.items[i]->inputs[0] == input)
            return tolerance_of(trial, graph->outputs.count + i);
    return TEST_EXACT;
}

static void compare(const test_trial *trial, const char *subject, const outcome *actual,
                    const outcome *expected) {
    if (actual->status != expected->status) {
        char problem[2 * JI_ERROR_CAPACITY + 64];
        snprintf(problem, sizeof problem, "status %d (%s), not %d (%s)", actual->status,
                 actual->error, expected->status, expected->error);
        fail_trial(trial, subject, "", problem);
    }
    for (int32_t i = 0; expected->status == JI_OK && i < expected->output_count; i++) {
        const char *problem =
            test_difference(actual->outputs[i], expected->outputs[i], tolerance_of(trial, i));
        if (problem)
            fail_trial(trial, subject, trial->graph->outputs.items[i]->name, problem);
    }
    for (int32_t i = 0; expected->status == JI_OK && i < expected->input_count; i++) {
        ji_value input = trial->graph->inputs.items[i];
        const char *problem =
            test_difference(actual->inputs[i], expected->inputs[i], input_tolerance(trial, input));
        if (problem)
            fail_trial(trial, subject, input->name, problem);
    }
}

ji_status test_check_program(ji_program *program, const test_trial *trial) {
    outcome expected = interpret(trial->graph, trial);
    outcome first = run(program, trial, expected.status == JI_OK ? &expected : NULL);
    compare(trial, "compiled", &first, &expected);
    outcome second = run(program, trial, NULL);
    compare(trial, "compiled and run again", &second, &expected);
    free_outcome(&second);
    free_outcome(&first);
    free_outcome(&expected);
    return expected.status;
}

static ji_status check_graph(const char *subject, const ji_graph *other, const test_trial *trial) {
    outcome expected = interpret(trial->graph, trial);
    outcome actual = interpret(other, trial);
    compare(trial, subject, &actual, &expected);
    free_outcome(&actual);
    free_outcome(&expected);
    return expected.status;
}

ji_status test_check_graph(const ji_graph *other, const test_trial *trial) {
    return check_graph("the other graph", other, trial);
}

/* ---- Stages */

static void check_saved_form(const test_trial *trial) {
    char *text = ji_graph_to_text(trial->graph);
    ji_graph *loaded = text ? ji_graph_from_text(text) : NULL;
    char *again = loaded ? ji_graph_to_text(loaded) : NULL;
    if (!again)
        fail_trial(trial, "saved and loaded", "", ji_last_error());
    if (strcmp(text, again) != 0)
        fail_trial(trial, "saved and loaded, the text changed", "", again);

    /* The text leaves weights for a program to bind, and the reference has no program. */
    for (int32_t i = 0; i < loaded->weights.count; i++)
        ((ji_node *)loaded->weights.items[i])->tensor =
            ji_tensor_retain(trial->graph->weights.items[i]->tensor);
    check_graph("saved and loaded", loaded,
                &(test_trial){.graph = trial->graph, .inputs = trial->inputs});
    ji_graph_free(loaded);
    ji_text_free(again);
    ji_text_free(text);
}

/* Primitives may accept sizes that the recorded op refuses, so only successes are compared. */
static void check_decomposition(const test_trial *trial, uint64_t features) {
    outcome expected = interpret(trial->graph, trial);
    if (expected.status == JI_OK) {
        ji_graph *decomposed = ji_graph_new();
        CHECK(decomposed);
        if (ji_decompose(trial->graph, decomposed, features) != JI_OK ||
            ji_verify_decomposed(decomposed) != JI_OK)
            fail_trial(trial, "decomposing", "", ji_last_error());
        outcome actual = interpret(decomposed, trial);
        compare(trial, "decomposed", &actual, &expected);
        free_outcome(&actual);
        ji_graph_free(decomposed);
    }
    free_outcome(&expected);
}

void test_check_stages(const test_trial *trial) {
    bool typed = true;
    bool attends = false;
    for (int32_t id = 0; id < trial->graph->nodes.count; id++) {
        ji_value node = trial->graph->nodes.items[id];
        typed = typed && (node->op != JI_OP_INPUT || node->typed);
        attends = attends || node->op == JI_OP_ATTENTION;
    }
    check_saved_form(trial);
    if (typed)
        check_decomposition(trial, 0);
    if (typed && attends)
        check_decomposition(trial, JI_FEATURE_ATTENTION);
}

void test_compile_and_check(ji_graph *graph, ji_tensor *const *inputs, test_tolerance tolerance) {
    ji_program *program = test_compile(graph);
    if (!program)
        FAIL("ji_compile: %s", ji_last_error());
    CHECK_OK(test_check_program(
        program, &(test_trial){.graph = graph, .inputs = inputs, .tolerance = tolerance}));
    ji_program_free(program);
}
