/* Python's arrays and numbers to tensors, and tensors to arrays, without copying elements. */
#include "capsules.h"

static PyObject *numpy_asarray;

/* The latest type that was asked for its table, since a call's arguments mostly share one. */
static PyObject *known_type;
static const ji_py_exchange *known_exchange;

const ji_py_exchange *ji_py_exchange_of(PyObject *type) {
    if (type == known_type)
        return known_exchange;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const ji_py_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    PyErr_Clear();
    Py_XDECREF(capsule);
    while (exchange && exchange->major != DLPACK_MAJOR_VERSION)
        exchange = exchange->older;
    PyObject *previous = known_type;
    known_type = Py_NewRef(type);
    known_exchange = exchange;
    Py_XDECREF(previous);
    return exchange;
}

static ji_tensor *checked(ji_tensor *tensor) {
    if (!tensor)
        ji_py_raise();
    return tensor;
}

/* ---- From the buffer protocol */

/* Reads the struct module's code for one element in the machine's byte order. */
static ji_dtype dtype_of_format(const char *format, Py_ssize_t bytes) {
    static const struct {
        const char *codes;
        ji_dtype by_bytes[9];
    } kinds[] = {
        {"efd", {[2] = JI_F16, [4] = JI_F32, [8] = JI_F64}},
        {"bhilqn", {[1] = JI_I8, [2] = JI_I16, [4] = JI_I32, [8] = JI_I64}},
        {"BHILQN", {[1] = JI_U8, [2] = JI_U16, [4] = JI_U32, [8] = JI_U64}},
        {"?", {[1] = JI_BOOL}},
    };
    format += *format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (!format[0] || format[1] || bytes > 8)
        return JI_ANY_DTYPE;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strchr(kinds[i].codes, *format))
            return kinds[i].by_bytes[bytes];
    return JI_ANY_DTYPE;
}

/* The last reference may go on any thread, with or without the GIL. */
static void release_buffer(void *view) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyBuffer_Release(view);
    PyMem_Free(view);
    PyGILState_Release(state);
}

static bool read_layout(const Py_buffer *view, int64_t *shape, int64_t *strides) {
    if (view->ndim > JI_MAX_RANK)
        return ji_py_raise_as(JI_ERROR_SHAPE, "an array's rank is at most %d, not %d", JI_MAX_RANK,
                              view->ndim);
    for (int axis = 0; axis < view->ndim; axis++) {
        Py_ssize_t stride = view->strides ? view->strides[axis] : 0;
        if (view->shape[axis] > 1 && stride % view->itemsize)
            return ji_py_raise_as(JI_ERROR_ARGUMENT,
                                  "a stride of %zd bytes is not a whole number of elements",
                                  stride);
        shape[axis] = view->shape[axis];
        strides[axis] = stride / view->itemsize;
    }
    return true;
}

static ji_tensor *wrap_view(Py_buffer *view) {
    int64_t shape[JI_MAX_RANK];
    int64_t strides[JI_MAX_RANK];
    ji_dtype dtype = dtype_of_format(view->format ? view->format : "B", view->itemsize);
    if (dtype == JI_ANY_DTYPE) {
        ji_py_raise_as(JI_ERROR_TYPE, "there is no dtype for elements of format '%s'",
                       view->format);
        return NULL;
    }
    if (!read_layout(view, shape, strides))
        return NULL;
    return checked(ji_tensor_create(&(ji_tensor_spec){.struct_size = sizeof(ji_tensor_spec),
                                                      .data = view->buf,
                                                      .dtype = dtype,
                                                      .rank = view->ndim,
                                                      .shape = shape,
                                                      .strides = view->strides ? strides : NULL,
                                                      .read_only = view->readonly,
                                                      .release = release_buffer,
                                                      .owner = view}));
}

static ji_tensor *from_buffer(PyObject *object) {
    Py_buffer *view = PyMem_Malloc(sizeof *view);
    if (!view)
        return (ji_tensor *)PyErr_NoMemory();
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        PyMem_Free(view);
        return NULL;
    }
    ji_tensor *tensor = wrap_view(view);
    if (!tensor)
        release_buffer(view);
    return tensor;
}

/* ---- From DLPack */

/* Takes `managed`, even if it fails. */
static ji_tensor *from_managed(DLManagedTensorVersioned *managed) {
    ji_tensor *tensor = ji_tensor_from_dlpack(managed);
    if (!tensor && managed->deleter)
        managed->deleter(managed);
    return checked(tensor);
}

static void delete_upgraded(DLManagedTensorVersioned *managed) {
    DLManagedTensor *old = managed->manager_ctx;
    if (old->deleter)
        old->deleter(old);
    free(managed);
}

static ji_tensor *from_capsule(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, JI_PY_OLD_CAPSULE)) {
        DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, JI_PY_CAPSULE);
        if (!managed)
            return NULL;
        PyCapsule_SetName(capsule, "used_" JI_PY_CAPSULE);
        return from_managed(managed);
    }
    DLManagedTensor *old = PyCapsule_GetPointer(capsule, JI_PY_OLD_CAPSULE);
    DLManagedTensorVersioned *upgraded = malloc(sizeof *upgraded);
    if (!upgraded)
        return (ji_tensor *)PyErr_NoMemory();
    *upgraded = (DLManagedTensorVersioned){.version = {DLPACK_MAJOR_VERSION, 0},
                                           .manager_ctx = old,
                                           .deleter = delete_upgraded,
                                           .dl_tensor = old->dl_tensor};
    PyCapsule_SetName(capsule, "used_" JI_PY_OLD_CAPSULE);
    return from_managed(upgraded);
}

static ji_tensor *from_method(PyObject *object) {
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    if (!method) {
        PyErr_Clear();
        ji_py_raise_as(JI_ERROR_TYPE, "expected an array or a number, not %R", Py_TYPE(object));
        return NULL;
    }
    PyObject *empty = PyTuple_New(0);
    PyObject *keywords = Py_BuildValue("{s(ii)}", "max_version", DLPACK_MAJOR_VERSION, 0);
    PyObject *capsule = empty && keywords ? PyObject_Call(method, empty, keywords) : NULL;
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    ji_tensor *tensor = capsule ? from_capsule(capsule) : NULL;
    Py_XDECREF(capsule);
    Py_XDECREF(keywords);
    Py_XDECREF(empty);
    Py_DECREF(method);
    return tensor;
}

/* ---- From anything */

static ji_tensor *from_number(ji_dtype dtype, const void *number) {
    ji_tensor *tensor = PyErr_Occurred() ? NULL : ji_tensor_new(dtype, 0, NULL);
    if (tensor)
        memcpy(ji_tensor_data(tensor), number, (size_t)ji_dtype_bytes(dtype));
    return checked(tensor);
}

/* PyTorch negates x.conj().imag lazily, and DLPack cannot say so. The parts of complex numbers are
 * never adjacent, which spares most arrays the question. */
bool ji_py_is_negated(PyObject *object, int32_t rank, const int64_t *shape,
                      const int64_t *strides) {
    for (int32_t axis = 0; axis < rank; axis++)
        if (strides[axis] == 1 && shape[axis] > 1)
            return false;
    PyObject *answer = PyObject_CallMethod(object, "is_neg", NULL);
    bool negated = answer == Py_True;
    Py_XDECREF(answer);
    PyErr_Clear();
    return negated;
}

static ji_tensor *from_dlpack(PyObject *object) {
    const ji_py_exchange *exchange = ji_py_exchange_of((PyObject *)Py_TYPE(object));
    if (!exchange)
        return from_method(object);
    DLManagedTensorVersioned *managed = NULL;
    return exchange->from_object(object, &managed) == 0 ? from_managed(managed) : NULL;
}

ji_tensor *ji_py_to_tensor(PyObject *object) {
    if (Py_IS_TYPE(object, ji_py_tensor_type))
        return ji_tensor_retain(ji_py_unwrap_tensor(object));
    if (PyObject_CheckBuffer(object))
        return from_buffer(object);
    if (PyBool_Check(object))
        return from_number(JI_BOOL, &(bool){object == Py_True});
    if (PyLong_Check(object))
        return from_number(JI_I64, &(int64_t){PyLong_AsLongLong(object)});
    if (PyFloat_Check(object))
        return from_number(JI_F64, &(double){PyFloat_AsDouble(object)});
    ji_tensor *tensor = from_dlpack(object);
    if (!tensor || ji_tensor_dtype(tensor) < JI_F16 ||
        !ji_py_is_negated(object, ji_tensor_rank(tensor), ji_tensor_shape(tensor),
                          ji_tensor_strides(tensor)))
        return tensor;
    ji_tensor_free(tensor);
    ji_py_raise_as(JI_ERROR_UNSUPPORTED, "a tensor is negated lazily: call resolve_neg()");
    return NULL;
}

bool ji_py_to_tensors(PyObject *tuple, int32_t count, ji_tensor **tensors) {
    for (int32_t i = 0; i < count; i++) {
        tensors[i] = ji_py_to_tensor(PyTuple_GetItem(tuple, i));
        if (!tensors[i])
            return false;
    }
    return true;
}

bool ji_py_count_updates(const ji_ports *ports, PyObject *inputs) {
    static PyObject *count_writes;
    if (PyTuple_Size(inputs) != ports->input_count)
        return true; /* the run will refuse them */
    PyObject *updated = PyList_New(0);
    for (int32_t i = 0; updated && i < ports->input_count; i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        if (ports->inputs[i]->is_updated && !PyObject_CheckBuffer(input) &&
            PyList_Append(updated, input) < 0)
            Py_CLEAR(updated);
    }
    if (updated && PyList_Size(updated) > 0) {
        count_writes = count_writes ? count_writes : ji_py_import("jitind.devices", "count_writes");
        if (count_writes)
            Py_XDECREF(PyObject_CallFunctionObjArgs(count_writes, updated, NULL));
    }
    Py_XDECREF(updated);
    return !PyErr_Occurred();
}

/* ---- To arrays */

PyObject *ji_py_to_array(ji_tensor *tensor, const ji_py_exchange *library) {
    if (library) {
        DLManagedTensorVersioned *managed = ji_tensor_to_dlpack(tensor);
        ji_tensor_free(tensor);
        if (!managed)
            return ji_py_raise();
        void *array = NULL;
        return library->to_object(managed, &array) == 0 ? array : NULL;
    }
    PyObject *wrapper = ji_py_wrap_tensor(tensor);
    if (!wrapper || ji_tensor_dtype(tensor) == JI_BF16 ||
        strcmp(ji_tensor_device(tensor), "cpu") != 0)
        return wrapper;
    PyObject *array = PyObject_CallFunctionObjArgs(numpy_asarray, wrapper, NULL);
    Py_DECREF(wrapper);
    return array;
}

bool ji_py_add_arrays(PyObject *Py_UNUSED(module)) {
    numpy_asarray = ji_py_import("numpy", "asarray");
    return numpy_asarray != NULL;
}
