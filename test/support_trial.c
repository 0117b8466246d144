/* Holds programs, and rewritten graphs, to the reference interpreter. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support_device.h"
#include "support_judge.h"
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

/* What it takes to repeat a trial. */
static void print_trial(const test_trial *trial) {
    char *text = ji_graph_to_text(trial->graph);
    printf("%s", text ? text : "");
    ji_text_free(text);
    for (int32_t i = 0; i < trial->graph->inputs.count; i++) {
        printf("%s:", trial->graph->inputs.items[i]->name);
        print_list("shape", trial->inputs[i]->rank, trial->inputs[i]->shape);
        print_list("strides", trial->inputs[i]->rank, trial->inputs[i]->strides);
        printf("\n");
    }
    printf("%s", note);
}

static _Noreturn void fail_trial(const test_trial *trial, const char *subject,
                                 const char *problem) {
    char kept[3 * JI_ERROR_CAPACITY];
    snprintf(kept, sizeof kept, "%s: %s", subject, problem);
    print_trial(trial);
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
        fail_trial(trial, "the reference", result.error);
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

/* NULL, or a description of the first difference that lasts until the next call. */
static const char *difference(const test_trial *trial, const outcome *actual,
                              const outcome *expected) {
    static char text[2 * JI_ERROR_CAPACITY + 64];
    if (actual->status != expected->status) {
        snprintf(text, sizeof text, "status %d (%s), not %d (%s)", actual->status, actual->error,
                 expected->status, expected->error);
        return text;
    }
    const char *problem = NULL;
    ji_value port = NULL;
    for (int32_t i = 0; expected->status == JI_OK && !problem && i < expected->output_count; i++) {
        port = trial->graph->outputs.items[i];
        problem = test_difference(actual->outputs[i], expected->outputs[i], tolerance_of(trial, i));
    }
    for (int32_t i = 0; expected->status == JI_OK && !problem && i < expected->input_count; i++) {
        port = trial->graph->inputs.items[i];
        problem =
            test_difference(actual->inputs[i], expected->inputs[i], input_tolerance(trial, port));
    }
    if (problem)
        snprintf(text, sizeof text, "%s: %s", port->name, problem);
    return problem ? text : NULL;
}

static const char *exact_difference(const test_trial *trial, const outcome *actual,
                                    const outcome *expected) {
    return difference(&(test_trial){.graph = trial->graph}, actual, expected);
}

/* ---- The judge */

struct test_judge {
    test_trial trial;
    const test_jump *jumps;
    outcome expected;

    /* The run that was judged last. Most repeat it to the bit, which is quick to see. */
    outcome precedent;
    test_verdict verdict;
    char complaint[3 * JI_ERROR_CAPACITY];
};

test_judge *test_judge_new(const test_trial *trial, const test_jump *jumps) {
    test_judge *judge = malloc(sizeof *judge);
    CHECK(judge);
    *judge =
        (test_judge){.trial = *trial, .jumps = jumps, .expected = interpret(trial->graph, trial)};
    return judge;
}

void test_judge_free(test_judge *judge) {
    free_outcome(&judge->precedent);
    free_outcome(&judge->expected);
    free(judge);
}

ji_status test_judge_status(const test_judge *judge) {
    return judge->expected.status;
}

const char *test_judge_complaint(const test_judge *judge) {
    return judge->complaint;
}

void test_judge_print(const test_judge *judge) {
    print_trial(&judge->trial);
    printf("%s\n", judge->complaint);
}

typedef struct following {
    const test_judge *judge;
    const outcome *leader;
} following;

static void follow(void *context, ji_array *y) {
    const following *f = context;
    const ji_value_list *outputs = &f->judge->trial.graph->outputs;
    for (int32_t i = 0; i < outputs->count; i++) {
        if (outputs->items[i]->inputs[0]->id == y->node.id && test_may_jump(f->judge->jumps[i])) {
            test_follow_jump(y, f->leader->outputs[i], f->judge->jumps[i]);
            return;
        }
    }
}

/* The reference's outcome if it takes the leader's side of each jump that is within its errors. */
static outcome interpret_following(const test_judge *judge, const outcome *leader) {
    outcome result = start_outcome(&judge->trial);
    record_status(&result,
                  ji_interpret(&(ji_interpretation){.graph = judge->trial.graph,
                                                    .inputs = result.inputs,
                                                    .outputs = result.outputs,
                                                    .revise = follow,
                                                    .context = &(following){judge, leader}}));
    return result;
}

static test_verdict weigh(test_judge *judge, const char *subject, const outcome *actual) {
    const char *problem = difference(&judge->trial, actual, &judge->expected);
    if (!problem)
        return TEST_AGREES;
    if (judge->jumps && actual->status == JI_OK) {
        outcome followed = interpret_following(judge, actual);
        problem = difference(&judge->trial, actual, &followed);
        free_outcome(&followed);
    }
    if (problem)
        snprintf(judge->complaint, sizeof judge->complaint, "%s, %s", subject, problem);
    return problem ? TEST_WRONG : TEST_ILL_CONDITIONED;
}

/* The outcome becomes the precedent. */
static test_verdict judge_run(test_judge *judge, const char *subject, outcome actual) {
    if (!judge->precedent.inputs || exact_difference(&judge->trial, &actual, &judge->precedent))
        judge->verdict = weigh(judge, subject, &actual);
    free_outcome(&judge->precedent);
    judge->precedent = actual;
    return judge->verdict;
}

test_verdict test_judge_program(test_judge *judge, ji_program *program) {
    test_verdict first = judge_run(judge, "compiled", run(program, &judge->trial, NULL));
    if (first == TEST_WRONG)
        return first;
    const outcome *like = judge->precedent.status == JI_OK ? &judge->precedent : NULL;
    test_verdict second =
        judge_run(judge, "compiled and run again", run(program, &judge->trial, like));
    return JI_MAX(first, second);
}

/* ---- Stages */

static void check_saved_form(const test_judge *judge) {
    const test_trial *trial = &judge->trial;
    char *text = ji_graph_to_text(trial->graph);
    ji_graph *loaded = text ? ji_graph_from_text(text) : NULL;
    char *again = loaded ? ji_graph_to_text(loaded) : NULL;
    if (!again)
        fail_trial(trial, "saved and loaded", ji_last_error());
    if (strcmp(text, again) != 0)
        fail_trial(trial, "saved and loaded, the text changed", again);

    /* The text leaves weights for a program to bind, and the reference has no program. */
    for (int32_t i = 0; i < loaded->weights.count; i++)
        ((ji_node *)loaded->weights.items[i])->tensor =
            ji_tensor_retain(trial->graph->weights.items[i]->tensor);
    outcome actual = interpret(loaded, trial);
    const char *problem = exact_difference(trial, &actual, &judge->expected);
    if (problem)
        fail_trial(trial, "saved and loaded", problem);
    free_outcome(&actual);
    ji_graph_free(loaded);
    ji_text_free(again);
    ji_text_free(text);
}

static void check_decomposition(test_judge *judge, uint64_t features) {
    const test_trial *trial = &judge->trial;
    ji_graph *decomposed = ji_graph_new();
    CHECK(decomposed);
    if (ji_decompose(trial->graph, decomposed, features) != JI_OK ||
        ji_verify_decomposed(decomposed) != JI_OK)
        fail_trial(trial, "decomposing", ji_last_error());
    outcome actual = interpret(decomposed, trial);
    if (weigh(judge, "decomposed", &actual) == TEST_WRONG)
        fail_trial(trial, "wrong", judge->complaint);
    free_outcome(&actual);
    ji_graph_free(decomposed);
}

/* Primitives may accept sizes that the recorded op refuses, so only successes are decomposed. */
void test_judge_stages(test_judge *judge) {
    const ji_graph *graph = judge->trial.graph;
    bool decomposes = judge->expected.status == JI_OK;
    bool attends = false;
    for (int32_t id = 0; id < graph->nodes.count; id++) {
        ji_value node = graph->nodes.items[id];
        decomposes = decomposes && (node->op != JI_OP_INPUT || node->typed);
        attends = attends || node->op == JI_OP_ATTENTION;
    }
    check_saved_form(judge);
    if (decomposes)
        check_decomposition(judge, 0);
    if (decomposes && attends)
        check_decomposition(judge, JI_FEATURE_ATTENTION);
}

/* ---- Checks that end the test */

static ji_status conclude(test_judge *judge, test_verdict verdict) {
    if (verdict == TEST_WRONG)
        fail_trial(&judge->trial, "wrong", judge->complaint);
    ji_status status = judge->expected.status;
    test_judge_free(judge);
    return status;
}

ji_status test_check_program(ji_program *program, const test_trial *trial) {
    test_judge *judge = test_judge_new(trial, NULL);
    return conclude(judge, test_judge_program(judge, program));
}

ji_status test_check_graph(const ji_graph *other, const test_trial *trial) {
    test_judge *judge = test_judge_new(trial, NULL);
    return conclude(judge, judge_run(judge, "the other graph", interpret(other, trial)));
}

void test_check_stages(const test_trial *trial) {
    test_judge *judge = test_judge_new(trial, NULL);
    test_judge_stages(judge);
    test_judge_free(judge);
}

void test_compile_and_check(ji_graph *graph, ji_tensor *const *inputs, test_tolerance tolerance) {
    ji_program *program = test_compile(graph);
    if (!program)
        FAIL("ji_compile: %s", ji_last_error());
    CHECK_OK(test_check_program(
        program, &(test_trial){.graph = graph, .inputs = inputs, .tolerance = tolerance}));
    ji_program_free(program);
}
