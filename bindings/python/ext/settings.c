/* The module jitind._settings: the table, and the process's settings. Values go in and out as file
 * names do, since many are paths, which may hold any bytes. */
#include "native.h"

static PyObject *none_if(ji_status status) {
    return status == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

static PyObject *take_bytes(char *text) {
    PyObject *bytes = text ? PyBytes_FromString(text) : ji_py_raise();
    ji_text_free(text);
    return bytes;
}

static PyObject *table(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyObject *list = PyList_New(0);
    for (int32_t i = 0; list && ji_setting_name(i); i++) {
        PyObject *row = Py_BuildValue("ssss", ji_setting_name(i), ji_setting_kind(i),
                                      ji_setting_default(i), ji_setting_help(i));
        if (!row || PyList_Append(list, row) < 0)
            Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static PyObject *get(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *name = NULL;
    return PyArg_Parse(argument, "s", &name) ? take_bytes(ji_settings_get(NULL, name)) : NULL;
}

static PyObject *put(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name = NULL;
    const char *value = NULL;
    if (!PyArg_ParseTuple(arguments, "sy", &name, &value))
        return NULL;
    return none_if(ji_settings_set(NULL, name, value));
}

static PyObject *to_text(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return take_bytes(ji_settings_to_text(NULL));
}

static PyObject *from_text(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *text = NULL;
    return PyArg_Parse(argument, "y", &text) ? none_if(ji_settings_from_text(NULL, text)) : NULL;
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *path = NULL;
    return PyArg_Parse(argument, "y", &path) ? none_if(ji_settings_save(NULL, path)) : NULL;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *path = NULL;
    return PyArg_Parse(argument, "y", &path) ? none_if(ji_settings_load(NULL, path)) : NULL;
}

bool ji_py_add_settings(PyObject *module) {
    static PyMethodDef functions[] = {
        {"table", table, METH_NOARGS, NULL},    {"get", get, METH_O, NULL},
        {"put", put, METH_VARARGS, NULL},       {"to_text", to_text, METH_NOARGS, NULL},
        {"from_text", from_text, METH_O, NULL}, {"save", save, METH_O, NULL},
        {"load", load, METH_O, NULL},           {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
