/* The module jitind._native: errors and counters. */
#include "native.h"

/* ---- Helpers */

PyObject *ji_py_import(const char *module, const char *name) {
    PyObject *found = PyImport_ImportModule(module);
    PyObject *member = found ? PyObject_GetAttrString(found, name) : NULL;
    Py_XDECREF(found);
    return member;
}

/* Paths and names may hold any bytes, and a long message may be cut inside a character. */
static PyObject *decode(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *raise_message(ji_status status, PyObject *message) {
    PyObject *choose = message ? ji_py_import("jitind.errors", "class_of") : NULL;
    PyObject *type = choose ? PyObject_CallFunction(choose, "i", (int)status) : NULL;
    if (type)
        PyErr_SetObject(type, message);
    Py_XDECREF(type);
    Py_XDECREF(choose);
    Py_XDECREF(message);
    return NULL;
}

PyObject *ji_py_raise(void) {
    return PyErr_Occurred() ? NULL : raise_message(ji_last_status(), decode(ji_last_error()));
}

PyObject *ji_py_raise_as(ji_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_message(status, message);
}

PyObject *ji_py_take_text(char *text) {
    PyObject *result = text ? decode(text) : ji_py_raise();
    ji_text_free(text);
    return result;
}

PyTypeObject *ji_py_add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    if (type && PyModule_AddType(module, type) < 0)
        Py_CLEAR(type);
    return type;
}

void ji_py_free_object(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

/* ---- Functions */

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int counter = 0;
    if (!PyArg_ParseTuple(arguments, "i", &counter))
        return NULL;
    return PyLong_FromLongLong(ji_counter_value(NULL, (ji_counter)counter));
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *device = NULL;
    int index = 0;
    PyObject *handle = NULL;
    if (!PyArg_ParseTuple(arguments, "siO", &device, &index, &handle))
        return NULL;
    void *stream = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ji_status status = ji_synchronize(device, index, stream);
    PyEval_RestoreThread(thread);
    return status == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

static PyMethodDef functions[] = {
    {"count", count, METH_VARARGS, NULL},
    {"synchronize", synchronize, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "jitind._native",
    .m_size = -1,
    .m_methods = functions,
};

/* ---- Areas */

#define AREA(name) bool ji_py_add_##name(PyObject *module);
#include "areas.inc"
#undef AREA

static const struct area {
    const char *name;
    bool (*fill)(PyObject *module);
} areas[] = {
#define AREA(name) {"jitind._" #name, ji_py_add_##name},
#include "areas.inc"
#undef AREA
    {0},
};

static bool add_areas(void) {
    for (const struct area *area = areas; area->name; area++) {
        PyObject *module = PyImport_AddModule(area->name);
        if (!module || !area->fill(module))
            return false;
    }
    return true;
}

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "version", ji_version()) < 0 ||
                   !ji_py_add_tensor(module) || !ji_py_add_arrays(module) ||
                   !ji_py_add_graph(module) || !ji_py_add_program(module) || !add_areas()))
        Py_CLEAR(module);
    return module;
}
