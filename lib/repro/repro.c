/* Making and freeing repros, and describing their failures. */
#include "repro/repro.h"

#include <stdio.h>

#include "system/real.h"

ji_repro *ji_repro_new(ji_graph *graph, const ji_settings *settings) {
    int32_t count = graph->inputs.count + graph->weights.count;
    ji_repro *repro = ji_allocate_zeroed(sizeof *repro + count * sizeof(ji_tensor *));
    if (!repro)
        return NULL;
    repro->graph = ji_graph_retain(graph);
    repro->settings = *settings;
    repro->failure.struct_size = sizeof repro->failure;
    repro->tensor_count = count;
    repro->tensors = (ji_tensor **)(repro + 1);
    return repro;
}

ji_repro *ji_repro_like(ji_graph *graph, const ji_repro *model) {
    ji_repro *repro = ji_repro_new(graph, &model->settings);
    if (repro) {
        repro->is_generic = model->is_generic;
        repro->failure = model->failure;
    }
    return repro;
}

void ji_repro_free(ji_repro *repro) {
    if (!repro)
        return;
    for (int32_t i = 0; i < repro->tensor_count; i++)
        ji_tensor_free(repro->tensors[i]);
    ji_graph_free(repro->graph);
    ji_arena_free(&repro->arena);
    ji_release(repro);
}

ji_value ji_repro_port(const ji_repro *repro, int32_t tensor) {
    const ji_graph *g = repro->graph;
    return tensor < g->inputs.count ? g->inputs.items[tensor]
                                    : g->weights.items[tensor - g->inputs.count];
}

const ji_failure *ji_repro_failure(const ji_repro *repro) {
    return repro ? &repro->failure : NULL;
}

const ji_graph *ji_repro_graph(const ji_repro *repro) {
    return repro ? repro->graph : NULL;
}

ji_settings *ji_repro_settings(ji_repro *repro) {
    return repro ? &repro->settings : NULL;
}

bool ji_is_counted(ji_value node) {
    return ji_ops[node->op].op_class != JI_CLASS_BUFFER && node->op != JI_OP_LITERAL &&
           node->op != JI_OP_DIM && node->op != JI_OP_OUTPUT;
}

int32_t ji_repro_node_count(const ji_repro *repro) {
    int32_t count = 0;
    for (int32_t id = 0; repro && id < repro->graph->nodes.count; id++)
        count += ji_is_counted(repro->graph->nodes.items[id]);
    return count;
}

/* ---- Failures */

const char *ji_failure_kind_name(ji_failure_kind kind) {
    static const char *const names[] = {[JI_FAILURE_NONE] = "none",
                                        [JI_FAILURE_ERROR] = "error",
                                        [JI_FAILURE_CRASH] = "crash",
                                        [JI_FAILURE_HANG] = "hang",
                                        [JI_FAILURE_MISMATCH] = "mismatch"};
    return (uint32_t)kind < JI_COUNT(names) ? names[kind] : NULL;
}

void ji_set_failure(ji_failure *failure, ji_failure_kind kind, ji_status status, const char *format,
                    ...) {
    *failure = (ji_failure){.struct_size = sizeof *failure, .kind = kind, .status = status};
    va_list arguments;
    va_start(arguments, format);
    ji_vformat_plainly(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
}

void ji_set_failure_of_run(ji_failure *failure, ji_status status) {
    if (status == JI_OK)
        ji_set_failure(failure, JI_FAILURE_NONE, status, "the run succeeded");
    else
        ji_set_failure(failure,
                       status == JI_ERROR_ACCURACY ? JI_FAILURE_MISMATCH : JI_FAILURE_ERROR, status,
                       "%s", ji_last_error());
}

bool ji_failures_agree(const ji_failure *a, const ji_failure *b) {
    return a->kind == b->kind && a->status == b->status && a->signal == b->signal;
}

bool ji_repro_recurs(const ji_repro *repro, const ji_failure *failure) {
    if (!repro || !failure || failure->kind == JI_FAILURE_NONE)
        return false;

    /* A folder that was written before its run knows only that the run never returned. */
    if (repro->failure.kind == JI_FAILURE_CRASH && repro->failure.signal == 0)
        return failure->kind == JI_FAILURE_CRASH || failure->kind == JI_FAILURE_HANG;
    return ji_failures_agree(&repro->failure, failure);
}
