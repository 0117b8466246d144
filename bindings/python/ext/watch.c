/* The module jitind._watch: the questions that a compiled PyTorch model asks on every call, and a
 * short way to its program. In Python these would take longer than a small model's kernels. */
#include "capsules.h"

enum {
    KIND_WORDS = 1 + JI_MAX_RANK,
    MOST_ROUTED_INPUTS = 16
};

/* Found when they are first needed, since importing jitind does not import torch. */
static struct {
    PyObject *tensor_type;
    PyObject *is_grad_enabled;
    PyObject *is_autocast_enabled;
    const ji_py_exchange *exchange;
} torch;

static struct {
    PyObject *version;
    PyObject *stamp;
    PyObject *shortcuts;
    PyObject *call_in_full;
} names;

static bool find_torch(void) {
    if (torch.is_autocast_enabled)
        return true;
    if (!(torch.tensor_type = ji_py_import("torch", "Tensor")) ||
        !(torch.is_grad_enabled = ji_py_import("torch", "is_grad_enabled")))
        return false;
    torch.exchange = ji_py_exchange_of(torch.tensor_type);
    torch.is_autocast_enabled = ji_py_import("torch._C", "_is_any_autocast_enabled");
    return torch.is_autocast_enabled != NULL;
}

/* False, with no exception, unless it is a tensor that DLPack can describe. */
static bool view_of(PyObject *object, DLTensor *view) {
    if (!torch.exchange || !torch.exchange->view_object ||
        !PyObject_TypeCheck(object, (PyTypeObject *)torch.tensor_type))
        return false;
    if (torch.exchange->view_object(object, view) == 0)
        return true;
    PyErr_Clear();
    return false;
}

/* ---- Questions */

/* (table, key, value, table, key, value, ...): whether some table has another value, or none. */
static bool has_replaced(PyObject *entries) {
    Py_ssize_t count = PyTuple_Size(entries);
    for (Py_ssize_t i = 0; i + 2 < count; i += 3) {
        PyObject *value =
            PyDict_GetItemWithError(PyTuple_GetItem(entries, i), PyTuple_GetItem(entries, i + 1));
        if ((value ? value : Py_None) != PyTuple_GetItem(entries, i + 2))
            return true;
    }
    return false;
}

static PyObject *any_replaced(PyObject *Py_UNUSED(module), PyObject *entries) {
    bool replaced = has_replaced(entries);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(replaced);
}

/* Writes a tensor's dtype, rank and shape, and returns their end. NULL if it cannot tell those, or
 * if the tensor is negated lazily. */
static int64_t *write_kind(int64_t *at, PyObject *tensor) {
    DLTensor view;
    if (!view_of(tensor, &view) || view.ndim > JI_MAX_RANK)
        return NULL;
    bool is_float = view.dtype.code == kDLFloat || view.dtype.code == kDLBfloat;
    if (is_float && ji_py_is_negated(tensor, view.ndim, view.shape, view.strides))
        return NULL;
    *at++ =
        (int64_t)view.dtype.lanes << 24 | view.dtype.code << 16 | view.dtype.bits << 8 | view.ndim;
    for (int32_t axis = 0; axis < view.ndim; axis++)
        *at++ = view.shape[axis];
    return at;
}

/* Bytes that stand for the dtypes and shapes of a tuple of tensors, or else None. */
static PyObject *kinds_of(PyObject *Py_UNUSED(module), PyObject *tensors) {
    int64_t kinds[MOST_ROUTED_INPUTS * KIND_WORDS];
    Py_ssize_t count = PyTuple_Size(tensors);
    if (count < 0 || !find_torch())
        return NULL;
    int64_t *end = count <= MOST_ROUTED_INPUTS ? kinds : NULL;
    for (Py_ssize_t i = 0; end && i < count; i++)
        end = write_kind(end, PyTuple_GetItem(tensors, i));
    if (!end)
        Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)kinds, (char *)end - (char *)kinds);
}

static bool take_integer(PyObject *object, int64_t *integer) {
    *integer = object ? PyLong_AsLongLong(object) : -1;
    Py_XDECREF(object);
    return *integer != -1 || !PyErr_Occurred();
}

typedef struct mark {
    int64_t version;
    int64_t address;
    uint64_t layout; /* a hash of the dtype, the shape and the strides */
} mark;

static uint64_t layout_of(const DLTensor *view) {
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    uint64_t hash = (uint64_t)view->dtype.code << 8 | view->dtype.bits;
    for (int32_t axis = 0; axis < view->ndim; axis++) {
        hash = hash * odd + (uint64_t)view->shape[axis];
        hash = hash * odd + (uint64_t)(view->strides ? view->strides[axis] : 0);
    }
    return hash;
}

static bool read_mark(PyObject *tensor, mark *m) {
    DLTensor view;
    if (!take_integer(PyObject_GetAttr(tensor, names.version), &m->version))
        return false;
    if (!view_of(tensor, &view)) {
        PyObject *layout = PyObject_CallMethod(tensor, "stride", NULL);
        PyObject *shape = layout ? PyObject_GetAttrString(tensor, "shape") : NULL;
        m->layout =
            shape ? 3 * (uint64_t)PyObject_Hash(layout) + (uint64_t)PyObject_Hash(shape) : 0;
        Py_XDECREF(layout);
        Py_XDECREF(shape);
        return shape && take_integer(PyObject_CallMethod(tensor, "data_ptr", NULL), &m->address);
    }
    m->layout = layout_of(&view);
    m->address = (int64_t)((uintptr_t)view.data + view.byte_offset);
    return true;
}

/* Bytes that change with the version, the address or the layout of any of a tuple of tensors. */
static PyObject *stamp_of(PyObject *Py_UNUSED(module), PyObject *tensors) {
    Py_ssize_t count = PyTuple_Size(tensors);
    if (count < 0 || !find_torch())
        return NULL;
    PyObject *stamp = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(mark));
    char *marks = stamp ? PyBytes_AsString(stamp) : NULL;
    for (Py_ssize_t i = 0; stamp && i < count; i++) {
        mark m;
        if (read_mark(PyTuple_GetItem(tensors, i), &m))
            memcpy(marks + i * (Py_ssize_t)sizeof m, &m, sizeof m);
        else
            Py_CLEAR(stamp);
    }
    return stamp;
}

/* ---- Shortcuts. jitind.torch.shortcuts describes the tuples that these read. */

enum {
    SHORTCUTS_ENTRIES,
    SHORTCUTS_ROUTES
};

enum {
    ROUTE_PROGRAM,
    ROUTE_LIVE,
    ROUTE_FROZEN,
    ROUTE_WEIGHTS,
    ROUTE_FINISH
};

static bool says_no(PyObject *function) {
    PyObject *answer = PyObject_CallNoArgs(function);
    Py_XDECREF(answer);
    return answer == Py_False;
}

static bool weights_are_current(PyObject *route) {
    PyObject *weights = PyTuple_GetItem(route, ROUTE_WEIGHTS);
    if (weights == Py_None)
        return true;
    PyObject *now = stamp_of(NULL, PyTuple_GetItem(route, ROUTE_FROZEN));
    PyObject *then = now ? PyObject_GetAttr(weights, names.stamp) : NULL;
    bool are_equal = then && PyObject_RichCompareBool(now, then, Py_EQ) == 1;
    Py_XDECREF(now);
    Py_XDECREF(then);
    return are_equal;
}

/* A new reference to the route that serves a call as things stand, or NULL. */
static PyObject *find_route(PyObject *shortcuts, PyObject *inputs) {
    PyObject *routes = PyTuple_GetItem(shortcuts, SHORTCUTS_ROUTES);
    if (!routes || PyDict_Size(routes) <= 0 || !find_torch() || !says_no(torch.is_grad_enabled) ||
        !says_no(torch.is_autocast_enabled) ||
        has_replaced(PyTuple_GetItem(shortcuts, SHORTCUTS_ENTRIES)))
        return NULL;
    PyObject *kinds = kinds_of(NULL, inputs);
    PyObject *route = kinds ? Py_XNewRef(PyDict_GetItemWithError(routes, kinds)) : NULL;
    Py_XDECREF(kinds);
    if (route && !weights_are_current(route))
        Py_CLEAR(route);
    return route;
}

static PyObject *take_route(PyObject *route, PyObject *inputs) {
    PyObject *all = PySequence_Concat(PyTuple_GetItem(route, ROUTE_LIVE), inputs);
    PyObject *outputs =
        all ? PyObject_Call(PyTuple_GetItem(route, ROUTE_PROGRAM), all, NULL) : NULL;
    Py_XDECREF(all);
    if (!outputs)
        return NULL;
    PyObject *finish = PyTuple_GetItem(route, ROUTE_FINISH);
    PyObject *result = finish == Py_None ? Py_XNewRef(PyTuple_GetItem(outputs, 0))
                                         : PyObject_CallFunctionObjArgs(finish, outputs, NULL);
    Py_DECREF(outputs);
    return result;
}

/* The full call mends a misaligned tensor, and follows a weight with a new shape or dtype. */
static void forget_mendable_error(void) {
    static const char *const kinds[] = {"ArgumentError", "ShapeError", "DTypeError"};
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    bool is_mendable = false;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds && !PyErr_Occurred(); i++) {
        PyObject *kind = ji_py_import("jitind.errors", kinds[i]);
        is_mendable |= kind == type;
        Py_XDECREF(kind);
    }
    PyErr_Restore(type, value, traceback);
    if (is_mendable && !traceback)
        PyErr_Clear();
}

static PyObject *call(PyObject *self, PyObject *inputs, PyObject *keywords) {
    PyObject *shortcuts =
        keywords && PyDict_Size(keywords) ? NULL : PyObject_GetAttr(self, names.shortcuts);
    PyObject *route = shortcuts ? find_route(shortcuts, inputs) : NULL;
    PyObject *result = route ? take_route(route, inputs) : NULL;
    if (route && !result)
        forget_mendable_error();
    Py_XDECREF(route);
    Py_XDECREF(shortcuts);
    if (result || PyErr_Occurred())
        return result;
    PyObject *in_full = PyObject_GetAttr(self, names.call_in_full);
    result = in_full ? PyObject_Call(in_full, inputs, keywords) : NULL;
    Py_XDECREF(in_full);
    return result;
}

bool ji_py_add_watch(PyObject *module) {
    static PyMethodDef functions[] = {
        {"any_replaced", any_replaced, METH_O, NULL},
        {"kinds_of", kinds_of, METH_O, NULL},
        {"stamp_of", stamp_of, METH_O, NULL},
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_call, call}, {0}};
    PyType_Spec spec = {"jitind._watch.WithShortcuts", sizeof(PyObject), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return (names.version = PyUnicode_InternFromString("_version")) &&
           (names.stamp = PyUnicode_InternFromString("stamp")) &&
           (names.shortcuts = PyUnicode_InternFromString("_shortcuts")) &&
           (names.call_in_full = PyUnicode_InternFromString("_call_in_full")) &&
           PyModule_AddFunctions(module, functions) == 0 && ji_py_add_type(module, &spec);
}
