/* Decides which of a program's latest outputs its next call may write to. */
#include "reuse.h"

/* The system gives a new thread the id of one that has ended. Needs the GIL. */
static uint64_t this_thread(void) {
    static uint64_t threads_seen;
    static _Thread_local uint64_t number;
    if (!number)
        number = ++threads_seen;
    return number;
}

void ji_py_keep(ji_py_kept *kept, PyObject *arrays, const ji_py_exchange *library, void *stream) {
    PyObject *before = kept->arrays;
    *kept = (ji_py_kept){Py_XNewRef(arrays), library, stream, this_thread()};
    Py_XDECREF(before);
}

typedef struct extent {
    uintptr_t begin;
    uintptr_t end;
} extent;

static extent extent_of(const ji_tensor *tensor) {
    int64_t width = ji_dtype_bytes(ji_tensor_dtype(tensor));
    uintptr_t data = (uintptr_t)ji_tensor_data(tensor);
    extent e = {data, data + (uintptr_t)width};
    for (int32_t axis = ji_tensor_rank(tensor) - 1; axis >= 0; axis--) {
        int64_t reach = (ji_tensor_shape(tensor)[axis] - 1) * ji_tensor_strides(tensor)[axis];
        *(reach < 0 ? &e.begin : &e.end) += (uintptr_t)(reach * width);
    }
    return e;
}

static bool meets_any(extent e, int32_t count, ji_tensor *const *tensors) {
    for (int32_t i = 0; i < count; i++) {
        extent other = tensors[i] ? extent_of(tensors[i]) : (extent){0, 0};
        if (e.begin < other.end && other.begin < e.end)
            return true;
    }
    return false;
}

static bool is_contiguous(const ji_tensor *tensor) {
    int64_t stride = 1;
    for (int32_t axis = ji_tensor_rank(tensor) - 1; axis >= 0; axis--) {
        int64_t size = ji_tensor_shape(tensor)[axis];
        if (size != 1 && ji_tensor_strides(tensor)[axis] != stride)
            return false;
        stride *= size;
    }
    return true;
}

static bool is_read_only(PyObject *array) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(array) || Py_IS_TYPE(array, ji_py_tensor_type))
        return false;
    if (PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0)
        return true;
    PyBuffer_Release(&view);
    return false;
}

/* An in-place op with an operand that wants gradients leaves its history on a tensor. */
static bool has_history(PyObject *array) {
    static PyObject *name;
    if (Py_IS_TYPE(array, ji_py_tensor_type) || PyObject_CheckBuffer(array))
        return false;
    name = name ? name : PyUnicode_InternFromString("requires_grad");
    PyObject *answer = name ? PyObject_GetAttr(array, name) : NULL;
    if (!answer)
        PyErr_Clear();
    Py_XDECREF(answer);
    return answer == Py_True;
}

/* It is converted afresh, since its owner may have resized it, or given it other memory. */
static ji_tensor *spare_in(PyObject *array, const ji_program *program) {
    ji_tensor *tensor = is_read_only(array) || has_history(array) ? NULL : ji_py_to_tensor(array);
    if (tensor && is_contiguous(tensor) &&
        ji_tensor_device_index(tensor) == ji_program_device_index(program) &&
        strcmp(ji_tensor_device(tensor), ji_program_device(program)) == 0)
        return tensor;
    PyErr_Clear();
    ji_tensor_free(tensor);
    return NULL;
}

PyObject *ji_py_take_spares(ji_py_kept *kept, const ji_py_exchange *library,
                            const ji_program *program, const ji_run_spec *run, ji_tensor **spares) {
    PyObject *arrays = kept->arrays;
    if (!arrays || kept->library != library || kept->stream != run->stream ||
        kept->thread != this_thread())
        return NULL;
    kept->arrays = NULL;
    for (int32_t i = 0; i < run->output_count; i++) {
        ji_tensor *spare = spare_in(PyTuple_GetItem(arrays, i), program);
        extent e = spare ? extent_of(spare) : (extent){0, 0};
        if (meets_any(e, run->input_count, run->inputs) || meets_any(e, i, spares))
            ji_tensor_free(spare);
        else
            spares[i] = spare;
    }
    return arrays;
}
