/* Testing a run's inputs against a variant's signature, and choosing the next variant's. */
#include "runtime/guards.h"

#include <inttypes.h>

#include "tensor/tensor.h"

ji_extent ji_extent_of(const ji_tensor *tensor) {
    int64_t width = ji_dtype_bytes(tensor->dtype);
    ji_extent extent = {(uintptr_t)tensor->data, (uintptr_t)tensor->data + width};
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 0)
            return (ji_extent){0, 0};
        uintptr_t reach = (uintptr_t)(tensor->shape[axis] - 1) * tensor->strides[axis] * width;
        *(tensor->strides[axis] < 0 ? &extent.begin : &extent.end) += reach;
    }
    return extent;
}

/* The stride of an axis of size 1 is never used, nor any of an empty tensor's. */
bool ji_has_layout(const ji_tensor *tensor, const ji_layout *layout) {
    bool fits = true;
    int64_t stride = 1;
    for (int32_t place = tensor->rank - 1; place >= 0; place--) {
        int32_t axis = layout->dense ? layout->order[place] : place;
        if (tensor->shape[axis] != 1 && (layout->dense || axis == layout->unit_axis))
            fits &= tensor->strides[axis] == (layout->dense ? stride : 1);
        stride *= tensor->shape[axis];
    }
    return fits || stride == 0;
}

static bool size_passes(int64_t guard, int64_t size) {
    return size == guard || guard == JI_TRACE_FROM_0 || (guard == JI_TRACE_FROM_2 && size >= 2);
}

static bool miss(ji_text *reason, const char *format, ...) JI_PRINTF(2);

static bool miss(ji_text *reason, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (reason)
        ji_vprint(reason, format, arguments);
    va_end(arguments);
    return false;
}

static bool input_passes(const ji_input_guard *guard, const ji_tensor *tensor, const char *name,
                         ji_text *reason) {
    if (tensor->dtype != guard->dtype)
        return miss(reason, "input \"%s\" is %s, not %s", name, ji_dtype_name(tensor->dtype),
                    ji_dtype_name(guard->dtype));
    if (tensor->rank != guard->rank)
        return miss(reason, "input \"%s\" has rank %d, not %d", name, tensor->rank, guard->rank);
    for (int32_t axis = 0; axis < guard->rank; axis++) {
        int64_t size = guard->sizes[axis];
        if (!size_passes(size, tensor->shape[axis]))
            return miss(reason, "axis %d of input \"%s\" has size %" PRId64 ", not %" PRId64 "%s",
                        axis, name, tensor->shape[axis], size < 0 ? 2 : size,
                        size < 0 ? " or more" : "");
    }
    return ji_has_layout(tensor, &guard->layout) ||
           miss(reason, "the strides of input \"%s\" follow another pattern", name);
}

bool ji_guards_hold(const ji_signature *signature, const ji_interface *ports,
                    ji_tensor *const *inputs, bool inputs_overlap, ji_text *reason) {
    for (int32_t i = 0; i < signature->count; i++) {
        if (!input_passes(&signature->inputs[i], inputs[i], ports->inputs.items[i].name, reason))
            return false;
    }
    return inputs_overlap == signature->inputs_overlap ||
           miss(reason, "an updated input %s memory with another",
                inputs_overlap ? "shares" : "no longer shares");
}

bool ji_guards_are_akin(const ji_signature *signature, ji_tensor *const *inputs,
                        bool inputs_overlap) {
    for (int32_t i = 0; i < signature->count; i++) {
        const ji_input_guard *guard = &signature->inputs[i];
        if (inputs[i]->dtype != guard->dtype || inputs[i]->rank != guard->rank)
            return false;
    }
    return inputs_overlap == signature->inputs_overlap;
}

/* ---- New signatures */

static ji_layout layout_of(const ji_tensor *tensor) {
    ji_layout layout = {.dense = true};
    bool contiguous = ji_tensor_is_contiguous(tensor);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        int32_t at = axis;
        for (; !contiguous && at && tensor->strides[layout.order[at - 1]] < tensor->strides[axis];
             at--)
            layout.order[at] = layout.order[at - 1];
        layout.order[at] = (int8_t)axis;
    }
    if (ji_has_layout(tensor, &layout))
        return layout;
    layout = (ji_layout){.unit_axis = -1};
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->strides[axis] == 1 && tensor->shape[axis] > 1)
            layout.unit_axis = (int8_t)axis;
    }
    return layout;
}

/* A size known to be 2 or more cannot broadcast, which makes for simpler code. */
static int64_t guard_for(int64_t size, const int64_t *earlier) {
    if (!earlier || *earlier == size)
        return size;
    return size >= 2 ? JI_TRACE_FROM_2 : JI_TRACE_FROM_0;
}

static ji_signature *new_signature(int32_t count) {
    ji_signature *signature =
        ji_allocate_zeroed(sizeof *signature + count * sizeof(ji_input_guard));
    if (signature)
        signature->count = count;
    return signature;
}

ji_signature *ji_guards_for(const ji_interface *ports, ji_tensor *const *inputs,
                            bool inputs_overlap, int32_t earlier_count,
                            const ji_signature *earlier) {
    int32_t count = ports->inputs.count;
    ji_signature *signature = new_signature(count);
    if (!signature)
        return NULL;
    signature->inputs_overlap = inputs_overlap;
    bool generic = earlier_count >= 2;
    for (int32_t i = 0; i < count; i++) {
        ji_input_guard *guard = &signature->inputs[i];
        guard->dtype = inputs[i]->dtype;
        guard->rank = inputs[i]->rank;
        guard->layout = generic ? (ji_layout){.unit_axis = -1} : layout_of(inputs[i]);
        for (int32_t axis = 0; axis < guard->rank; axis++) {
            const int64_t *before = earlier ? &earlier->inputs[i].sizes[axis] : NULL;
            bool is_free = generic || !(ports->inputs.items[i].traced_axes >> axis & 1);
            guard->sizes[axis] =
                is_free ? JI_TRACE_FROM_0 : guard_for(inputs[i]->shape[axis], before);
        }
    }
    return signature;
}

ji_signature *ji_guards_for_declared(const ji_interface *ports) {
    ji_signature *signature = new_signature(ports->inputs.count);
    for (int32_t i = 0; signature && i < signature->count; i++) {
        ji_input_guard *guard = &signature->inputs[i];
        guard->dtype = ports->inputs.items[i].dtype;
        guard->rank = ports->inputs.items[i].rank;
        guard->layout.dense = true;
        for (int32_t axis = 0; axis < guard->rank; axis++) {
            guard->sizes[axis] = JI_TRACE_FROM_0;
            guard->layout.order[axis] = (int8_t)axis;
        }
    }
    return signature;
}

void ji_print_signature(ji_text *text, const ji_signature *signature) {
    for (int32_t i = 0; i < signature->count; i++) {
        const ji_input_guard *guard = &signature->inputs[i];
        ji_print(text, "input %d: %s, sizes", i, ji_dtype_name(guard->dtype));
        for (int32_t axis = 0; axis < guard->rank; axis++) {
            int64_t size = guard->sizes[axis];
            if (size >= 0)
                ji_print(text, " %" PRId64, size);
            else
                ji_print(text, " %s", size == JI_TRACE_FROM_2 ? "2+" : "any");
        }
        ji_print(text, guard->layout.dense ? ", dense in the order" : ", unit stride on axis");
        for (int32_t place = 0; place < (guard->layout.dense ? guard->rank : 1); place++)
            ji_print(text, " %d",
                     guard->layout.dense ? guard->layout.order[place] : guard->layout.unit_axis);
        ji_print(text, "\n");
    }
    ji_print(text, "%s", signature->inputs_overlap ? "inputs overlap\n" : "");
    ji_print(text, "%s", signature->assumes_small ? "sizes are small\n" : "");
}
