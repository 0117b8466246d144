/* A plug-in that brings an op: "reversed", on a vector of f32. */
#include <jitind_backend.h>
#include <jitind_custom.h>

static ji_status declare(void *context, ji_graph *g, ji_value call, int32_t input_count,
                         const ji_value *inputs) {
    (void)context;
    (void)input_count;
    ji_extern_result(g, call, JI_F32, JI_LIST(ji_size_of(g, inputs[0], 0)));
    return JI_OK;
}

static ji_status reverse(void *context, const ji_extern_call *call) {
    (void)context;
    const float *x = ji_tensor_data(call->inputs[0]);
    float *y = ji_tensor_data(call->outputs[0]);
    for (int64_t i = 0, count = ji_tensor_count(call->outputs[0]); i < count; i++)
        y[i] = x[count - 1 - i];
    return JI_OK;
}

ji_status ji_plugin_init(void) {
    return ji_custom_op_register(
        &(ji_custom_op){sizeof(ji_custom_op), "reversed", 1, 1, declare, reverse, NULL});
}
