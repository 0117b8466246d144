/* Running a repro again, in this process. */
#include "repro/repro.h"
#include "runtime/custom_ops.h"

/* Stands in for a function that only the failing process had. */
static ji_status give_zeros(JI_UNUSED void *context, const ji_extern_call *call) {
    ji_status status = JI_OK;
    for (int32_t i = 0; status == JI_OK && i < call->output_count; i++) {
        ji_tensor *zeros =
            ji_tensor_new(call->outputs[i]->dtype, call->outputs[i]->rank, call->outputs[i]->shape);
        status = zeros ? ji_tensor_copy(call->outputs[i], zeros, NULL) : ji_last_status();
        ji_tensor_free(zeros);
    }
    return status;
}

static ji_program *compile(const ji_repro *repro) {
    ji_settings *settings = ji_allocate(sizeof *settings);
    if (!settings)
        return NULL;
    *settings = repro->settings;
    settings->repro = JI_REPRO_OFF;
    ji_program *program = ji_compile_with(repro->graph, settings);
    ji_release(settings);
    return program;
}

static ji_status set_up(ji_program *program, const ji_repro *repro) {
    const ji_graph *g = repro->graph;
    ji_status status = repro->is_generic ? ji_program_generalize(program) : JI_OK;
    for (int32_t i = g->inputs.count; status == JI_OK && i < repro->tensor_count; i++)
        status = ji_program_bind(program, ji_repro_port(repro, i)->name, repro->tensors[i]);
    for (int32_t id = 0; status == JI_OK && id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        if (node->op == JI_OP_EXTERN && !ji_custom_op_named(node->name))
            status = ji_program_bind_extern(program, node->name, give_zeros, NULL);
    }
    return status;
}

static void run_and_judge(ji_repro *repro, ji_program *program, const ji_run_spec *run,
                          void (*reached)(ji_replay_step step)) {
    if (reached)
        reached(JI_REPLAY_STARTS);
    ji_status status = ji_run_with(program, run);
    if (reached)
        reached(JI_REPLAY_HAS_RUN);
    if (repro->failure.kind == JI_FAILURE_MISMATCH)
        status = ji_repro_judge(repro, run, status);
    ji_set_failure_of_run(&repro->replayed, status);
    for (int32_t i = 0; i < run->output_count; i++)
        ji_tensor_free(run->outputs[i]);
}

const ji_failure *ji_replay_here(ji_repro *repro, void (*reached)(ji_replay_step step)) {
    const ji_graph *g = repro->graph;
    ji_program *program = compile(repro);
    ji_repro *placed = program ? ji_repro_move(repro, program->environment.device, NULL) : NULL;
    ji_tensor **outputs = placed ? ji_allocate_zeroed(g->outputs.count * sizeof(void *)) : NULL;
    bool is_ready = outputs && set_up(program, placed) == JI_OK;
    if (is_ready) {
        ji_run_spec run = {.struct_size = sizeof run, .checked = true};
        run.input_count = g->inputs.count;
        run.inputs = placed->tensors;
        run.output_count = g->outputs.count;
        run.outputs = outputs;
        run_and_judge(repro, program, &run, reached);
    }
    ji_release(outputs);
    ji_repro_free(placed);
    ji_program_free(program);
    return is_ready ? &repro->replayed : NULL;
}

const ji_failure *ji_repro_run(ji_repro *repro) {
    if (repro)
        return ji_replay_here(repro, NULL);
    ji_fail(JI_ERROR_ARGUMENT, "the repro is NULL");
    return NULL;
}
