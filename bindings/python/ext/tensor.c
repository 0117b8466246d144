/* jitind.Tensor, which holds a ji_tensor and lends its memory to other libraries. */
#include "capsules.h"

typedef struct tensor_object {
    PyObject base;
    ji_tensor *tensor;
} tensor_object;

PyTypeObject *ji_py_tensor_type;

ji_tensor *ji_py_unwrap_tensor(PyObject *object) {
    return ((tensor_object *)object)->tensor;
}

PyObject *ji_py_wrap_tensor(ji_tensor *tensor) {
    tensor_object *self = tensor ? PyObject_New(tensor_object, ji_py_tensor_type) : NULL;
    if (self)
        self->tensor = tensor;
    else
        ji_tensor_free(tensor);
    return (PyObject *)self;
}

static PyObject *create(PyTypeObject *Py_UNUSED(type), PyObject *arguments, PyObject *keywords) {
    PyObject *array = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O", (char *[]){"array", NULL}, &array))
        return NULL;
    return ji_py_wrap_tensor(ji_py_to_tensor(array));
}

static void destroy(PyObject *self) {
    ji_tensor_free(ji_py_unwrap_tensor(self));
    ji_py_free_object(self);
}

/* ---- Attributes */

PyObject *ji_py_tuple_of(int32_t count, const int64_t *items) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(items[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    const ji_tensor *tensor = ji_py_unwrap_tensor(self);
    return ji_py_tuple_of(ji_tensor_rank(tensor), ji_tensor_shape(tensor));
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure)) {
    const ji_tensor *tensor = ji_py_unwrap_tensor(self);
    return ji_py_tuple_of(ji_tensor_rank(tensor), ji_tensor_strides(tensor));
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *type = ji_py_import("jitind._enums", "DType");
    int dtype = (int)ji_tensor_dtype(ji_py_unwrap_tensor(self));
    PyObject *member = type ? PyObject_CallFunction(type, "i", dtype) : NULL;
    Py_XDECREF(type);
    return member;
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(ji_tensor_device(ji_py_unwrap_tensor(self)));
}

static PyObject *represent(PyObject *self) {
    const char *dtype = ji_dtype_name(ji_tensor_dtype(ji_py_unwrap_tensor(self)));
    const char *device = ji_tensor_device(ji_py_unwrap_tensor(self));
    const char *format = strcmp(device, "cpu") == 0 ? "Tensor(%s, %R)" : "Tensor(%s, %R, on %s)";
    PyObject *shape = get_shape(self, NULL);
    PyObject *text = shape ? PyUnicode_FromFormat(format, dtype, shape, device) : NULL;
    Py_XDECREF(shape);
    return text;
}

/* ---- The buffer protocol */

static const char *format_of(ji_dtype dtype) {
    static const char *const formats[] = {
        [JI_BOOL] = "?",
        [JI_I8] = "b",
        [JI_I16] = "h",
        [JI_I32] = "i",
        [JI_U8] = "B",
        [JI_U16] = "H",
        [JI_U32] = "I",
        [JI_F16] = "e",
        [JI_F32] = "f",
        [JI_F64] = "d",
        /* NumPy tells long from long long even where they are alike, and int64 is the first. */
        [JI_I64] = sizeof(long) == 8 ? "l" : "q",
        [JI_U64] = sizeof(long) == 8 ? "L" : "Q",
    };
    return (size_t)dtype < sizeof formats / sizeof *formats ? formats[dtype] : NULL;
}

static void release_buffer(PyObject *Py_UNUSED(self), Py_buffer *view) {
    DLManagedTensorVersioned *managed = view->internal;
    managed->deleter(managed);
}

static const char *refusal(const DLManagedTensorVersioned *managed, const Py_buffer *view,
                           int flags) {
    if (managed->dl_tensor.device.device_type != kDLCPU || !view->format)
        return "a buffer is on the CPU and is not bf16: use DLPack";
    if (view->readonly && (flags & PyBUF_WRITABLE))
        return "the tensor is read-only";
    if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS)
        return PyBuffer_IsContiguous(view, 'F') ? NULL : "the tensor is not in Fortran's order";
    bool takes_strides = (flags & PyBUF_C_CONTIGUOUS) == PyBUF_STRIDES &&
                         (flags & PyBUF_ANY_CONTIGUOUS) == PyBUF_STRIDES;
    bool is_taken = takes_strides || PyBuffer_IsContiguous(view, 'C');
    return is_taken ? NULL : "the tensor is not contiguous";
}

/* A view rides on a DLPack export, whose own copy of the strides it turns into bytes. */
static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    _Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "sizes are shared with DLPack");
    ji_tensor *tensor = ji_py_unwrap_tensor(self);
    DLManagedTensorVersioned *managed = ji_tensor_to_dlpack(tensor);
    view->obj = NULL;
    if (!managed) {
        ji_py_raise();
        return -1;
    }
    const DLTensor *from = &managed->dl_tensor;
    Py_ssize_t bytes = from->dtype.bits / 8;
    for (int32_t axis = 0; axis < from->ndim; axis++)
        from->strides[axis] *= bytes;
    *view = (Py_buffer){.buf = from->data,
                        .len = ji_tensor_count(tensor) * bytes,
                        .itemsize = bytes,
                        .readonly = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0,
                        .ndim = from->ndim,
                        .format = (char *)format_of(ji_tensor_dtype(tensor)),
                        .shape = (Py_ssize_t *)from->shape,
                        .strides = (Py_ssize_t *)from->strides,
                        .internal = managed};
    const char *reason = refusal(managed, view, flags);
    if (reason) {
        release_buffer(self, view);
        PyErr_SetString(PyExc_BufferError, reason);
        return -1;
    }
    view->obj = Py_NewRef(self);
    return 0;
}

/* ---- DLPack. A consumer renames the capsule when it takes what is inside. */

static void delete_old(DLManagedTensor *old) {
    DLManagedTensorVersioned *managed = old->manager_ctx;
    managed->deleter(managed);
    free(old);
}

static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, JI_PY_OLD_CAPSULE))
        delete_old(PyCapsule_GetPointer(capsule, JI_PY_OLD_CAPSULE));
    if (PyCapsule_IsValid(capsule, JI_PY_CAPSULE)) {
        DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, JI_PY_CAPSULE);
        managed->deleter(managed);
    }
}

static PyObject *old_capsule(DLManagedTensorVersioned *managed) {
    if (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY)
        return PyErr_Format(PyExc_BufferError, "a read-only tensor needs DLPack 1.0 or later");
    DLManagedTensor *old = malloc(sizeof *old);
    if (!old)
        return PyErr_NoMemory();
    *old = (DLManagedTensor){managed->dl_tensor, managed, delete_old};
    PyObject *capsule = PyCapsule_New(old, JI_PY_OLD_CAPSULE, destroy_capsule);
    if (!capsule)
        free(old);
    return capsule;
}

static PyObject *dlpack_device(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    DLManagedTensorVersioned *managed = ji_tensor_to_dlpack(ji_py_unwrap_tensor(self));
    if (!managed)
        return ji_py_raise();
    const DLTensor *from = &managed->dl_tensor;
    PyObject *device = Py_BuildValue("ii", from->device.device_type, from->device.device_id);
    managed->deleter(managed);
    return device;
}

static bool check_request(PyObject *self, PyObject *device, PyObject *copy) {
    PyObject *own = dlpack_device(self, NULL);
    int stays = own ? device == Py_None || PyObject_RichCompareBool(own, device, Py_EQ) == 1 : 0;
    Py_XDECREF(own);
    if (!PyErr_Occurred() && (!stays || copy == Py_True))
        PyErr_SetString(PyExc_BufferError, "a tensor is only ever shared, on its own device");
    return !PyErr_Occurred();
}

/* Whatever makes a jitind.Tensor runs on the default stream, which another need not follow. */
static bool make_ready(const ji_tensor *tensor, PyObject *stream) {
    long long handle = stream == Py_None ? 1 : PyLong_AsLongLong(stream);
    if (handle > 1 &&
        ji_synchronize(ji_tensor_device(tensor), ji_tensor_device_index(tensor), NULL) != JI_OK)
        ji_py_raise();
    return !PyErr_Occurred();
}

static PyObject *dlpack(PyObject *self, PyObject *arguments, PyObject *keywords) {
    char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None;
    PyObject *version = Py_None;
    PyObject *device = Py_None;
    PyObject *copy = Py_None;
    int major = 0;
    int minor = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO", names, &stream, &version,
                                     &device, &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        !check_request(self, device, copy) || !make_ready(ji_py_unwrap_tensor(self), stream))
        return NULL;
    DLManagedTensorVersioned *managed = ji_tensor_to_dlpack(ji_py_unwrap_tensor(self));
    if (!managed)
        return ji_py_raise();
    PyObject *capsule = major >= DLPACK_MAJOR_VERSION
                            ? PyCapsule_New(managed, JI_PY_CAPSULE, destroy_capsule)
                            : old_capsule(managed);
    if (!capsule)
        managed->deleter(managed);
    return capsule;
}

/* ---- The type */

bool ji_py_add_tensor(PyObject *module) {
    static PyMethodDef methods[] = {
        {"__dlpack__", (PyCFunction)(void (*)(void))dlpack, METH_VARARGS | METH_KEYWORDS, NULL},
        {"__dlpack_device__", dlpack_device, METH_NOARGS, NULL},
        {0},
    };
    static PyGetSetDef attributes[] = {
        {.name = "dtype", .get = get_dtype},
        {.name = "device", .get = get_device},
        {.name = "shape", .get = get_shape},
        {.name = "strides", .get = get_strides, .doc = "In elements."},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_doc, "Tensor(array): a view of an array's memory, with DLPack and a buffer."},
        {Py_tp_new, create},
        {Py_tp_dealloc, destroy},
        {Py_tp_repr, represent},
        {Py_tp_methods, methods},
        {Py_tp_getset, attributes},
        {Py_bf_getbuffer, get_buffer},
        {Py_bf_releasebuffer, release_buffer},
        {0},
    };
    PyType_Spec spec = {"jitind.Tensor", sizeof(tensor_object), 0, Py_TPFLAGS_DEFAULT, slots};
    ji_py_tensor_type = ji_py_add_type(module, &spec);
    return ji_py_tensor_type != NULL;
}
