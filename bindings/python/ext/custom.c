/* Overrides, and registering Python's functions as custom ops. */
#include "native.h"

#include <jitind_custom.h>

static PyObject *none_unless_failed(ji_status status) {
    return status == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

/* The shape rule stays in Python, and the counts are checked there. */
static PyObject *register_op(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ji_custom_op op = {sizeof op, .input_count = JI_ANY_COUNT, .output_count = JI_ANY_COUNT};
    if (!PyArg_ParseTuple(arguments, "s", &op.name))
        return NULL;
    return none_unless_failed(ji_custom_op_register(&op));
}

/* A run on another thread may be about to call a function that is replaced, so none is freed. */
static PyObject *implement(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name = NULL;
    const char *device = NULL;
    PyObject *function = NULL;
    if (!PyArg_ParseTuple(arguments, "ssO", &name, &device, &function))
        return NULL;
    PyObject *binding = Py_BuildValue("sO", name, function);
    if (!binding)
        return NULL;
    ji_status status = ji_custom_op_implement(name, device, ji_py_call_back, binding);
    if (status != JI_OK)
        Py_DECREF(binding);
    return none_unless_failed(status);
}

static PyObject * override(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *device = NULL;
    const char *op = NULL;
    const char *expression = NULL;
    if (!PyArg_ParseTuple(arguments, "zsz", &device, &op, &expression))
        return NULL;
    return none_unless_failed(ji_override(NULL, device, op, expression));
}

bool ji_py_add_custom(PyObject *module) {
    static PyMethodDef functions[] = {
        {"register", register_op, METH_VARARGS, NULL},
        {"implement", implement, METH_VARARGS, NULL},
        {"override", override, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
