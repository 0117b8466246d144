/* Running a program that cannot compile: inputs that its code is not for go through copies. */
#include "runtime/program.h"

static ji_tensor *stand_in_for(const ji_tensor *input, const ji_layout *layout, void *stream) {
    ji_tensor *copy = ji_tensor_allocate_at(input->backend, input->device_index, input->dtype,
                                            input->rank, input->shape);
    if (!copy)
        return NULL;
    int64_t stride = 1;
    for (int32_t place = input->rank - 1; place >= 0; place--) {
        copy->strides[layout->order[place]] = stride;
        stride *= JI_MAX(input->shape[layout->order[place]], 1);
    }
    if (ji_tensor_copy(copy, input, stream) == JI_OK)
        return copy;
    ji_tensor_free(copy);
    return NULL;
}

/* Once every updated input has memory of its own, none overlaps another. */
static ji_status serve_copies(const ji_request *r, ji_tensor **inputs) {
    const ji_ports *ports = &r->program->ports.described;
    const ji_variant *variant = r->program->variants;
    ji_run_spec run = *r->run;
    for (int32_t i = 0; i < run.input_count; i++) {
        const ji_layout *layout = &variant->signature->inputs[i].layout;
        bool is_shared = r->inputs_overlap && ports->inputs[i]->is_updated;
        inputs[i] = is_shared || !ji_has_layout(run.inputs[i], layout)
                        ? stand_in_for(run.inputs[i], layout, run.stream)
                        : ji_tensor_retain(run.inputs[i]);
        if (!inputs[i])
            return ji_last_status();
    }
    run.inputs = inputs;
    ji_request fitted = *r;
    fitted.run = &run;
    fitted.inputs_overlap = false;
    return ji_serve(&fitted);
}

static ji_status write_back(const ji_request *r, ji_tensor *const *copies) {
    const ji_interface *ports = &r->program->ports;
    for (int32_t i = 0; i < ports->updates.count && !r->run->shapes_only; i++) {
        int32_t place = ports->updates.items[i];
        if (copies[place] != r->run->inputs[place] &&
            ji_tensor_copy(r->run->inputs[place], copies[place], r->run->stream) != JI_OK)
            return ji_last_status();
    }
    return JI_OK;
}

ji_status ji_serve_fixed(const ji_request *r) {
    if (ji_variant_takes(r->program->variants, r, NULL))
        return ji_serve(r);
    const ji_run_spec *run = r->run;
    ji_tensor **copies =
        ji_allocate_zeroed((run->input_count + run->output_count) * sizeof(ji_tensor *));
    if (!copies)
        return ji_last_status();
    ji_tensor **given = copies + run->input_count;
    for (int32_t i = 0; i < run->output_count; i++)
        given[i] = run->outputs[i];
    ji_status status = serve_copies(r, copies);
    if (status == JI_OK)
        status = write_back(r, copies);
    for (int32_t i = 0; i < run->output_count && status != JI_OK; i++) {
        if (!given[i])
            ji_tensor_free(run->outputs[i]);
        run->outputs[i] = given[i];
    }
    for (int32_t i = 0; i < run->input_count; i++)
        ji_tensor_free(copies[i]);
    ji_release(copies);
    return status;
}
