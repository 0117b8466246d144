/* The module jitind._devices: plug-ins, and copies between devices. */
#include "native.h"

#include <jitind_backend.h>

static PyObject *load_plugin(PyObject *Py_UNUSED(module), PyObject *argument) {
    PyObject *bytes = NULL;
    if (!PyUnicode_FSConverter(argument, (void *)&bytes))
        return NULL;
    const char *path = PyBytes_AsString(bytes);
    PyThreadState *thread = PyEval_SaveThread();
    ji_status status = ji_plugin_load(path);
    PyEval_RestoreThread(thread);
    Py_DECREF(bytes);
    return status == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

static PyObject *name_at(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int index = 0;
    if (!PyArg_ParseTuple(arguments, "i", &index))
        return NULL;
    return Py_BuildValue("z", ji_backend_name(index));
}

static PyObject *device_of(PyObject *Py_UNUSED(module), PyObject *array) {
    ji_tensor *tensor = ji_py_to_tensor(array);
    PyObject *name = tensor ? PyUnicode_FromString(ji_tensor_device(tensor)) : NULL;
    ji_tensor_free(tensor);
    return name;
}

static PyObject *copy_to(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *array = NULL;
    PyObject *type = NULL;
    const char *device = NULL;
    int index = 0;
    if (!PyArg_ParseTuple(arguments, "OsiO", &array, &device, &index, &type))
        return NULL;
    ji_tensor *from = ji_py_to_tensor(array);
    if (!from)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ji_tensor *copy = ji_tensor_to(from, device, index, NULL);
    PyEval_RestoreThread(thread);
    ji_tensor_free(from);
    if (!copy)
        return ji_py_raise();
    return ji_py_to_array(copy, type == Py_None ? NULL : ji_py_exchange_of(type));
}

static PyObject *copy_into(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ji_tensor *sides[2] = {0};
    bool copied = ji_py_to_tensors(arguments, 2, sides);
    if (copied) {
        PyThreadState *thread = PyEval_SaveThread();
        copied = ji_tensor_copy(sides[0], sides[1], NULL) == JI_OK;
        PyEval_RestoreThread(thread);
    }
    PyObject *result = copied ? Py_NewRef(Py_None) : ji_py_raise();
    ji_tensor_free(sides[0]);
    ji_tensor_free(sides[1]);
    return result;
}

bool ji_py_add_devices(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load_plugin", load_plugin, METH_O, NULL},   {"name_at", name_at, METH_VARARGS, NULL},
        {"device_of", device_of, METH_O, NULL},       {"copy_to", copy_to, METH_VARARGS, NULL},
        {"copy_into", copy_into, METH_VARARGS, NULL}, {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
