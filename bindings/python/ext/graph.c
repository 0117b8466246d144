/* Holds a ji_graph, and calls its builders. jitind._builders has put their arguments into C's
 * terms, so this file need not know their types: values and sizes are both integers here. */
#include "native.h"

typedef struct graph_object {
    PyObject base;
    ji_graph *graph;
} graph_object;

static PyTypeObject *graph_type;

ji_graph *ji_py_unwrap_graph(PyObject *object) {
    if (Py_IS_TYPE(object, graph_type))
        return ((graph_object *)object)->graph;
    return (ji_graph *)PyErr_Format(PyExc_TypeError, "expected a graph");
}

PyObject *ji_py_wrap_graph(ji_graph *graph) {
    if (!graph)
        return ji_py_raise();
    graph_object *self = PyObject_New(graph_object, graph_type);
    if (self)
        self->graph = graph;
    else
        ji_graph_free(graph);
    return (PyObject *)self;
}

static PyObject *create(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                        PyObject *Py_UNUSED(keywords)) {
    const char *text = NULL;
    if (!PyArg_ParseTuple(arguments, "|s", &text))
        return NULL;
    return ji_py_wrap_graph(text ? ji_graph_from_text(text) : ji_graph_new());
}

static void destroy(PyObject *self) {
    ji_graph_free(ji_py_unwrap_graph(self));
    ji_py_free_object(self);
}

static PyObject *to_text(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return ji_py_take_text(ji_graph_to_text(ji_py_unwrap_graph(self)));
}

static PyObject *describe(PyObject *Py_UNUSED(self), PyObject *handle) {
    ji_value value = PyLong_AsVoidPtr(handle);
    return value ? Py_BuildValue("ii", (int)ji_value_dtype(value), ji_value_rank(value))
                 : ji_py_raise();
}

/* ---- Builders */

typedef union slot {
    int64_t integer;
    double real;
    void *pointer;
} slot;

_Static_assert(sizeof(ji_value) == sizeof(int64_t), "values travel as 64-bit integers");

#include "builders.inc"

static bool read_window(PyObject *tuple, ji_window *w) {
    int ceil_mode = 0;
    int exclude_padding = 0;
    *w = (ji_window){.struct_size = sizeof *w};
#define THREE(field) &w->field[0], &w->field[1], &w->field[2]
    bool read =
        PyArg_ParseTuple(tuple, "i(LLL)(LLL)(LLL)(LLL)(LLL)LppL", &w->rank, THREE(size),
                         THREE(stride), THREE(padding), THREE(dilation), THREE(output_padding),
                         &w->groups, &ceil_mode, &exclude_padding, &w->divisor);
#undef THREE
    w->ceil_mode = ceil_mode;
    w->exclude_padding = exclude_padding;
    return read;
}

/* Pointers go into the argument itself, which the caller holds until the builder is done. */
static bool read_slot(PyObject *argument, slot *to, ji_window *window) {
    Py_buffer view;
    if (PyLong_Check(argument)) {
        to->integer = PyLong_AsLongLong(argument);
    } else if (PyFloat_Check(argument)) {
        to->real = PyFloat_AsDouble(argument);
    } else if (PyUnicode_Check(argument)) {
        PyArg_Parse(argument, "s", &to->pointer);
    } else if (PyTuple_Check(argument)) {
        to->pointer = read_window(argument, window) ? window : NULL;
    } else if (Py_IS_TYPE(argument, ji_py_tensor_type)) {
        to->pointer = ji_py_unwrap_tensor(argument);
    } else if (argument != Py_None && PyObject_GetBuffer(argument, &view, PyBUF_WRITABLE) == 0) {
        to->pointer = view.buf;
        PyBuffer_Release(&view);
    }
    return !PyErr_Occurred();
}

/* Takes the builder's number and then its arguments. */
static PyObject *build(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    slot slots[1 + MOST_ARGUMENTS] = {0};
    ji_window window;
    if (count > 1 + MOST_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "no builder takes %zd arguments", count - 1);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_slot(arguments[i], &slots[i], &window))
            return NULL;
    ji_graph *g = ji_py_unwrap_graph(self);
    int64_t result = call_builder(g, slots[0].integer, slots + 1);
    return ji_graph_status(g) == JI_OK ? PyLong_FromLongLong(result) : ji_py_raise();
}

bool ji_py_add_graph(PyObject *module) {
    static PyMethodDef methods[] = {
        JI_PY_FAST("build", build),
        {"describe", describe, METH_O, NULL},
        {"to_text", to_text, METH_NOARGS, NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {"jitind._native.Graph", sizeof(graph_object), 0, Py_TPFLAGS_DEFAULT, slots};
    graph_type = ji_py_add_type(module, &spec);
    return graph_type != NULL;
}
