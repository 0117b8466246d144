/* The module jitind._onnx, which imports a model. jitind.onnx puts its arguments into C's terms. */
#include "native.h"

#include <jitind_onnx.h>

/* The strings point into the arguments, which the caller holds until the import is done. */
typedef struct lists {
    const char **dim_names;
    int64_t *minimums;
    int64_t *maximums;
    const char **value_names;
    ji_tensor **values;
} lists;

/* An exception stays set, and comes out of the call that started the import. */
static ji_tensor *ask_value(void *function, const char *input_name) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *answer = PyErr_Occurred() ? NULL : PyObject_CallFunction(function, "s", input_name);
    ji_tensor *tensor = answer && answer != Py_None ? ji_py_to_tensor(answer) : NULL;
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return tensor;
}

static bool read_lists(PyObject *dims, PyObject *values, lists *l, ji_onnx_spec *spec) {
    spec->dim_count = (int32_t)PyTuple_Size(dims);
    spec->dim_names = l->dim_names = PyMem_Calloc(spec->dim_count, sizeof(char *));
    spec->dim_minimums = l->minimums = PyMem_Calloc(spec->dim_count, sizeof(int64_t));
    spec->dim_maximums = l->maximums = PyMem_Calloc(spec->dim_count, sizeof(int64_t));
    int32_t value_count = (int32_t)PyTuple_Size(values);
    spec->value_names = l->value_names = PyMem_Calloc(value_count, sizeof(char *));
    spec->values = l->values = PyMem_Calloc(value_count, sizeof(ji_tensor *));
    if (!l->dim_names || !l->minimums || !l->maximums || !l->value_names || !l->values)
        return PyErr_NoMemory();
    for (int32_t i = 0; i < spec->dim_count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(dims, i), "(sLL)", &l->dim_names[i], &l->minimums[i],
                         &l->maximums[i]))
            return false;
    for (int32_t i = 0; i < value_count; i++) {
        PyObject *array = NULL;
        if (!PyArg_Parse(PyTuple_GetItem(values, i), "(sO)", &l->value_names[i], &array))
            return false;
        l->values[i] = ji_py_to_tensor(array);
        if (!l->values[i])
            return false;
        spec->value_count++;
    }
    return true;
}

static PyObject *import(const char *path, const Py_buffer *data, const ji_onnx_spec *spec) {
    PyThreadState *thread = PyEval_SaveThread();
    ji_graph *graph =
        path ? ji_onnx_load(path, spec) : ji_onnx_from_memory(data->buf, (size_t)data->len, spec);
    PyEval_RestoreThread(thread);
    if (!PyErr_Occurred())
        return ji_py_wrap_graph(graph);
    ji_graph_free(graph);
    return NULL;
}

static bool read_path(PyObject *bytes, const char **path) {
    return bytes == Py_None || PyArg_Parse(bytes, "y", path);
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *path_bytes = NULL;
    PyObject *folder_bytes = NULL;
    PyObject *dims = NULL;
    PyObject *values = NULL;
    PyObject *ask = NULL;
    Py_buffer data;
    if (!PyArg_ParseTuple(arguments, "Oy*OO!O!O", &path_bytes, &data, &folder_bytes, &PyTuple_Type,
                          &dims, &PyTuple_Type, &values, &ask))
        return NULL;
    ji_onnx_spec spec = {sizeof spec, .ask_value = ask == Py_None ? NULL : ask_value,
                         .context = ask};
    const char *path = NULL;
    lists l = {0};
    bool is_ready = read_path(path_bytes, &path) && read_path(folder_bytes, &spec.data_folder) &&
                    read_lists(dims, values, &l, &spec);
    PyObject *graph = is_ready ? import(path, &data, &spec) : NULL;
    for (int32_t i = 0; l.values && i < spec.value_count; i++)
        ji_tensor_free(l.values[i]);
    void *memory[] = {l.dim_names, l.minimums, l.maximums, l.value_names, l.values};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)
        PyMem_Free(memory[i]);
    PyBuffer_Release(&data);
    return graph;
}

static PyObject *op_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int index = 0;
    if (!PyArg_ParseTuple(arguments, "i", &index))
        return NULL;
    return Py_BuildValue("z", ji_onnx_op_name(index));
}

bool ji_py_add_onnx(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load", load, METH_VARARGS, NULL},
        {"op_name", op_name, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
