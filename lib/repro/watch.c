/* Capturing a program's runs as repros, comparing them with the reference, and keeping those that
 * fail. */
#include "repro/watch.h"

#include <stdio.h>
#include <string.h>

#include "ir/infer.h"
#include "ir/overrides.h"
#include "jit.h"
#include "repro/repro.h"

enum {
    MOST_FOLDERS = 8,     /* of one program's failures, since a server may fail all day */
    SPARE_BYTES = 1 << 20 /* less is quicker to write again than to keep */
};

/* ---- The graph */

typedef struct rewriting {
    const ji_program *program;
    const ji_graph *from;
    ji_graph *to;
} rewriting;

/* A first run would compile for the very sizes that it traces. Those that the variant left open
 * become dimensions, so that a replay gets the same code. */
static void name_open_sizes(void *context) {
    const rewriting *r = context;
    ji_replay replay;
    ji_replay_start(&replay, r->from, r->to);
    for (int32_t id = 0; id < r->from->nodes.count; id++) {
        ji_value node = r->from->nodes.items[id];
        ji_node call = ji_replay_call(&replay, node);
        for (int32_t axis = 0; node->op == JI_OP_INPUT && axis < node->rank; axis++) {
            if (!ji_is_traced(node, axis))
                continue;
            ji_expr *size = (ji_expr *)&call.attrs[JI_INPUT_SIZES + axis];
            const char *name = ji_format(&r->to->arena, "%s.shape[%d]", node->name, axis);
            ji_expr range[] = {*size == JI_TRACE_FROM_2 ? 2 : 0, JI_MAX_SIZE};
            ji_node dim = {.op = JI_OP_DIM, .attr_count = 2, .attrs = range, .name = name};
            *size = ji_graph_append(r->to, &dim)->size;
        }
        replay.values[id] = ji_graph_append(r->to, &call);
    }
}

static void decompose(void *context) {
    const rewriting *r = context;
    const ji_backend *backend = r->program->environment.backend;
    const char *overrides = r->program->settings.overrides;
    uint64_t features =
        ji_overrides_features(ji_read_overrides(&r->to->arena, overrides, backend->name));
    ji_decompose(r->from, r->to, backend->features | features);
}

/* Takes a graph. A stage that fails leaves it as it was, for a replay to fail on. */
static ji_graph *rewrite(const ji_program *program, ji_graph *from, void (*stage)(void *context)) {
    rewriting r = {program, from, ji_graph_new()};
    bool done = r.to && ji_graph_try(r.to, stage, &r);
    ji_graph_free(done ? from : r.to);
    return done ? r.to : from;
}

static ji_graph *graph_for(const ji_program *program, const ji_signature *signature) {
    ji_graph *g = ji_specialize(program->graph, signature, program->environment.weights);
    if (!g)
        return ji_graph_retain(program->graph);
    g = rewrite(program, g, name_open_sizes);
    return program->settings.repro_stage == JI_STAGE_DECOMPOSED ? rewrite(program, g, decompose)
                                                                : g;
}

static bool is_generic(const ji_signature *signature) {
    for (int32_t i = 0; i < signature->count; i++)
        if (signature->inputs[i].layout.dense || signature->inputs[i].layout.unit_axis >= 0)
            return false;
    return signature->count > 0;
}

/* ---- The tensors */

static bool has_weights(const ji_program *program) {
    for (int32_t i = 0; i < program->ports.weights.count; i++)
        if (!program->environment.weights[i])
            return false;
    return true;
}

/* The tensors are on the CPU, and the run will not change them. */
static ji_repro *snapshot(const ji_program *program, ji_graph *graph, const ji_run_spec *run) {
    ji_repro *live = ji_repro_new(graph, &program->settings);
    for (int32_t i = 0; live && i < live->tensor_count; i++)
        live->tensors[i] = ji_tensor_retain(
            i < run->input_count ? run->inputs[i]
                                 : program->environment.weights[i - run->input_count]);
    ji_repro *repro = live ? ji_repro_move(live, NULL, run->stream) : NULL;
    ji_repro_free(live);
    return repro;
}

static ji_repro *capture(const ji_request *request) {
    ji_signature *signature = ji_signature_for(request);
    if (!signature)
        return NULL;
    ji_graph *graph = graph_for(request->program, signature);
    ji_repro *repro = snapshot(request->program, graph, request->run);
    if (repro)
        repro->is_generic = is_generic(signature);
    ji_graph_free(graph);
    ji_release(signature);
    return repro;
}

/* ---- Running */

/* Runs into a list of outputs of its own, so that the caller gets no new tensor from a run that is
 * then found wrong. */
static ji_status run_and_judge(ji_repro *repro, ji_request request,
                               ji_status (*serve)(const ji_request *request)) {
    const ji_run_spec *given = request.run;
    ji_run_spec run = *given;
    run.checked = true;
    run.outputs = ji_allocate(run.output_count * sizeof(ji_tensor *));
    if (!run.outputs)
        return ji_last_status();
    for (int32_t i = 0; i < run.output_count; i++)
        run.outputs[i] = given->outputs[i];
    request.run = &run;
    ji_status status = ji_repro_judge(repro, &run, serve(&request));
    for (int32_t i = 0; i < run.output_count; i++) {
        if (status == JI_OK)
            given->outputs[i] = run.outputs[i];
        else if (!given->outputs[i])
            ji_tensor_free(run.outputs[i]);
    }
    ji_release(run.outputs);
    return status;
}

static ji_status run_from_the_start(const ji_request *request) {
    return ji_run_with(request->program, request->run);
}

static ji_status compare(ji_request request) {
    ji_repro *repro = snapshot(request.program, request.program->graph, request.run);
    ji_status status = repro ? run_and_judge(repro, request, run_from_the_start) : ji_last_status();
    ji_repro_free(repro);
    return status;
}

ji_status ji_run_compared(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                          int32_t output_count, ji_tensor **outputs) {
    if (program && !program->graph)
        return ji_fail(JI_ERROR_UNSUPPORTED, "the program has no graph for the reference to read");
    ji_run_spec run = {.struct_size = sizeof run, .input_count = input_count, .inputs = inputs};
    run.output_count = output_count;
    run.outputs = outputs;

    /* A call that cannot be captured is one that ji_run refuses, and it says why. */
    bool is_whole = program && input_count == program->ports.inputs.count &&
                    output_count == program->ports.outputs.count && (inputs || !input_count) &&
                    (outputs || !output_count);
    for (int32_t i = 0; is_whole && i < input_count; i++)
        is_whole = inputs[i] && (inputs[i]->data || ji_tensor_count(inputs[i]) == 0);
    if (!is_whole)
        return ji_run_with(program, &run);
    ji_share share;
    ji_binding_share(&program->binding, &share);
    ji_request request = {.program = program, .run = &run};
    ji_status status = has_weights(program) ? compare(request) : ji_run_with(program, &run);
    ji_binding_unshare(&share);
    return status;
}

/* ---- Folders */

/* The other statuses tell of a mistake of the caller's, or of a lack of memory. */
static bool deserves_repro(ji_status status) {
    return status == JI_ERROR_COMPILE || status == JI_ERROR_UNSUPPORTED ||
           status == JI_ERROR_INTERNAL || status == JI_ERROR_DEVICE || status == JI_ERROR_ACCURACY;
}

/* Raises the failure again with a last line, which a long message must not push out. */
static ji_status fail_with_note(const ji_failure *failure, const char *start, const char *rest) {
    int room = JI_ERROR_CAPACITY - 2 - (int)(strlen(start) + strlen(rest));
    int length = JI_MIN((int)strlen(failure->message), JI_MAX(room, JI_ERROR_CAPACITY / 4));
    while (length > 0 && failure->message[length - 1] == '\n')
        length--;
    return ji_fail(failure->status, "%.*s\n%s%s", length, failure->message, start, rest);
}

/* Takes the folder. With no repro or no folder, the latest error is the reason. */
static ji_status keep_failure(const ji_failure *failure, ji_repro *repro, ji_run_folder *folder) {
    if (folder) {
        repro->failure = *failure;
        if (ji_repro_write(repro, folder->path, NULL) == JI_OK) {
            ji_status status = fail_with_note(failure, "a repro is in ", folder->path);
            ji_run_folder_keep(folder);
            return status;
        }
        ji_run_folder_remove(folder);
    }
    return fail_with_note(failure, "no repro could be written: ", ji_last_error());
}

static void put_away(const ji_repro *repro, ji_run_folder *folder) {
    int64_t bytes = 0;
    for (int32_t i = 0; i < repro->storages.count; i++)
        bytes += repro->storages.items[i].bytes.shape[0];
    (bytes >= SPARE_BYTES ? ji_run_folder_set_aside : ji_run_folder_remove)(folder);
}

/* Takes the repro and its folder, which are NULL if the run was not written beforehand. */
static ji_status conclude(const ji_request *request, atomic_int *kept, ji_status status,
                          ji_repro *repro, ji_run_folder *folder) {
    ji_failure failure;
    ji_set_failure_of_run(&failure, status);
    if (deserves_repro(status) && *kept < MOST_FOLDERS) {
        ++*kept;
        repro = repro ? repro : capture(request);
        folder = folder || !repro ? folder : ji_run_folder_take(request->program);
        keep_failure(&failure, repro, folder);
    } else {
        if (folder)
            put_away(repro, folder);
        if (deserves_repro(status))
            fail_with_note(&failure, "this program has written enough repros to ",
                           request->program->settings.repro_dir);
    }
    ji_repro_free(repro);
    return status;
}

static ji_status serve_checked(ji_request request) {
    ji_run_spec run = *request.run;
    run.checked = true;
    request.run = &run;
    return ji_serve(&request);
}

ji_status ji_watch_run(const ji_request *request, atomic_int *kept) {
    const ji_program *program = request->program;
    if (!has_weights(program))
        return ji_serve(request);
    if (program->settings.repro == JI_REPRO_ERROR || request->run->shapes_only) {
        ji_status status = ji_serve(request);
        return status == JI_OK ? JI_OK : conclude(request, kept, status, NULL, NULL);
    }
    ji_repro *repro = capture(request);
    ji_run_folder *folder = repro ? ji_run_folder_take(program) : NULL;
    if (folder)
        ji_set_failure(&repro->failure, JI_FAILURE_CRASH, JI_OK, "the run never returned");
    if (!folder || ji_repro_write(repro, folder->path, NULL) != JI_OK) {
        if (folder)
            ji_run_folder_remove(folder);
        ji_repro_free(repro);
        return ji_fail(ji_last_status(), "the run could not be saved for a repro: %s",
                       ji_last_error());
    }
    bool is_judged = program->settings.repro == JI_REPRO_ACCURACY;
    ji_status status =
        is_judged ? run_and_judge(repro, *request, ji_serve) : serve_checked(*request);
    return conclude(request, kept, status, repro, folder);
}
