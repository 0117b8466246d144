/* The reference interpreter's arrays: finding their elements, and converting them. */
#include <math.h>
#include <string.h>

#include "reference/reference.h"

ji_arena *ji_array_arena(const ji_array *x) {
    return &x->node.graph->arena;
}

const ji_array *ji_array_input(const ji_array *y, int32_t index) {
    return index < y->node.input_count ? (const ji_array *)y->node.inputs[index] : NULL;
}

double ji_array_real_attr(const ji_array *y, int32_t index) {
    double value = 0;
    bool known = ji_expr_as_double(&y->node.graph->exprs, y->node.attrs[index], &value);
    JI_ASSERT(ji_array_arena(y), known);
    return value;
}

int32_t ji_array_axis(const ji_array *x, int64_t axis) {
    return (int32_t)(axis < 0 ? axis + JI_MAX(x->node.rank, 1) : axis);
}

int64_t ji_array_span(const ji_array *x, int32_t first, int32_t end) {
    int64_t span = 1;
    for (int32_t axis = first; axis < JI_MIN(end, x->node.rank); axis++)
        if (__builtin_mul_overflow(span, x->node.shape[axis], &span))
            ji_throw(ji_array_arena(x), JI_ERROR_SHAPE, "%s: the number of elements overflows",
                     ji_ops[x->node.op].name);
    return span;
}

ji_array *ji_array_clone(const ji_array *x) {
    ji_array *copy = ji_arena_copy(x->scratch, x, 1, sizeof *x);
    copy->data = ji_arena_copy(x->scratch, x->data, (size_t)JI_MAX(x->count, 1), sizeof *x->data);
    return copy;
}

void ji_array_step(const ji_array *x, ji_place *place) {
    place->flat++;
    for (int32_t axis = x->node.rank - 1; axis >= 0; axis--) {
        if (++place->at[axis] < x->node.shape[axis])
            return;
        place->at[axis] = 0;
    }
}

int64_t ji_array_row_length(const ji_array *x) {
    return x->node.rank ? x->node.shape[x->node.rank - 1] : 1;
}

void ji_array_step_row(const ji_array *x, ji_place *place) {
    int64_t last = ji_array_row_length(x) - 1;
    place->flat += last;
    place->at[JI_MAX(x->node.rank - 1, 0)] = last;
    ji_array_step(x, place);
}

ji_element *ji_array_at(const ji_array *x, int32_t rank, const int64_t *at) {
    int64_t flat = 0;
    for (int32_t axis = 0; axis < x->node.rank; axis++)
        if (x->node.shape[axis] != 1)
            flat = flat * x->node.shape[axis] + at[axis + rank - x->node.rank];
    JI_ASSERT(ji_array_arena(x), flat >= 0 && flat < x->count);
    return &x->data[flat];
}

ji_element ji_element_fit(ji_element value, ji_dtype dtype) {
    if (dtype == JI_F64)
        return value;
    if (dtype == JI_F32 || ji_dtype_is_half(dtype))
        return (ji_element){.real = (float)value.real};
    if (dtype == JI_BOOL)
        return (ji_element){.integer = value.integer != 0};
    int64_t spare = 64 - 8 * ji_dtype_bytes(dtype);
    uint64_t high = (uint64_t)value.integer << spare;
    bool is_unsigned = ji_dtype_is_unsigned(dtype);
    return (ji_element){.integer = is_unsigned ? (int64_t)(high >> spare) : (int64_t)high >> spare};
}

/* PyTorch leaves values out of range undefined. These give what x86 does. */
static int64_t truncated(double value, ji_dtype to) {
    if (to == JI_U64 && value >= 0x1p63 && value < 0x1p64)
        return (int64_t)(uint64_t)value;
    if (ji_dtype_bytes(to) <= 4 && to != JI_U32)
        return fabs(value) < 0x1p31 ? (int64_t)value : INT32_MIN;
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* Going through a double on the way to f32 would round twice. */
static double integer_as_real(int64_t value, ji_dtype from, ji_dtype to) {
    if (to == JI_F64)
        return from == JI_U64 ? (double)(uint64_t)value : (double)value;
    return from == JI_U64 ? (float)(uint64_t)value : (float)value;
}

ji_element ji_element_cast(ji_element value, ji_dtype from, ji_dtype to) {
    if (ji_dtype_is_float(from) && !ji_dtype_is_float(to))
        value.integer = to == JI_BOOL ? value.real != 0 : truncated(value.real, to);
    if (!ji_dtype_is_float(from) && ji_dtype_is_float(to))
        value.real = integer_as_real(value.integer, from, to);
    if (ji_dtype_is_half(to))
        value.real = ji_half_to_float(to, ji_float_to_half(to, (float)value.real));
    return ji_element_fit(value, to);
}

const ji_array *ji_array_input_as(const ji_array *y, int32_t index, ji_dtype dtype) {
    const ji_array *x = ji_array_input(y, index);
    if (!x || x->node.dtype == dtype)
        return x;
    ji_array *copy = ji_array_clone(x);
    copy->node.dtype = dtype;
    for (int64_t i = 0; i < x->count; i++)
        copy->data[i] = ji_element_cast(x->data[i], x->node.dtype, dtype);
    return copy;
}

/* An element as it lies in memory. Integers are little-endian. */
typedef union stored {
    ji_element element;
    uint16_t half;
    float single;
} stored;

/* A copy of a known size is one instruction, and any other is a call. */
static void copy_element(void *to, const void *from, ji_dtype dtype) {
    int64_t width = ji_dtype_bytes(dtype);
    if (width == 8)
        memcpy(to, from, 8);
    else if (width == 4)
        memcpy(to, from, 4);
    else if (width == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, 1);
}

ji_element ji_element_load(const void *address, ji_dtype dtype) {
    stored bytes = {.element.integer = 0};
    copy_element(&bytes, address, dtype);
    if (dtype == JI_F32)
        return (ji_element){.real = bytes.single};
    if (ji_dtype_is_half(dtype))
        return (ji_element){.real = ji_half_to_float(dtype, bytes.half)};
    return ji_element_fit(bytes.element, dtype);
}

void ji_element_store(void *address, ji_dtype dtype, ji_element value) {
    stored bytes = {.element = value};
    if (dtype == JI_F32)
        bytes.single = (float)value.real;
    else if (ji_dtype_is_half(dtype))
        bytes.half = ji_float_to_half(dtype, (float)value.real);
    copy_element(address, &bytes, dtype);
}
