/* The module jitind._package: saves packages, and opens them. An open one is a capsule. */
#include "native.h"

#include <jitind_package.h>

#define CAPSULE "jitind.package"

/* ---- Saving */

/* The context is a function, or None. Ctrl-C stops the work at its next step. */
static ji_status report_step(void *context, const char *step, int32_t done, int32_t total) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (PyErr_CheckSignals() == 0 && context != Py_None)
        Py_XDECREF(PyObject_CallFunction(context, "sii", step, done, total));
    bool raised = PyErr_Occurred();
    PyGILState_Release(state);
    return raised ? ji_set_error(JI_ERROR_CALLBACK, "a Python function raised") : JI_OK;
}

static bool save_with(const ji_graph *graph, const char *path, ji_package_spec spec,
                      PyObject *examples) {
    spec.example_count = (int32_t)PyTuple_Size(examples);
    ji_tensor **tensors = PyMem_Calloc((size_t)spec.example_count + 1, sizeof(ji_tensor *));
    if (!tensors)
        return PyErr_NoMemory();
    bool saved = ji_py_to_tensors(examples, spec.example_count, tensors);
    if (saved) {
        spec.examples = spec.example_count ? tensors : NULL;
        PyThreadState *thread = PyEval_SaveThread();
        saved = ji_package_save(graph, path, &spec) == JI_OK;
        PyEval_RestoreThread(thread);
    }
    for (int32_t i = 0; i < spec.example_count; i++)
        ji_tensor_free(tensors[i]);
    PyMem_Free(tensors);
    return saved;
}

static int read_optional_path(PyObject *bytes, const char **path) {
    return bytes == Py_None || PyArg_Parse(bytes, "y", path);
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ji_package_spec spec = {.struct_size = sizeof spec, .progress = report_step};
    PyObject *source = NULL;
    const char *path = NULL;
    PyObject *dictionary = NULL;
    PyObject *examples = NULL;
    int omit_weights = 0;
    if (!PyArg_ParseTuple(arguments, "OyO!zO!O&pzO", &source, &path, &PyDict_Type, &dictionary,
                          &spec.targets, &PyTuple_Type, &examples, read_optional_path,
                          &spec.weights_path, &omit_weights, &spec.note, &spec.context))
        return NULL;
    const ji_graph *graph = ji_py_unwrap_graph(source);
    ji_settings *settings = graph ? ji_py_to_settings(dictionary) : NULL;
    spec.settings = settings;
    spec.omit_weights = omit_weights;
    bool saved = settings && save_with(graph, path, spec, examples);
    ji_settings_free(settings);
    return saved ? Py_NewRef(Py_None) : ji_py_raise();
}

/* ---- Loading */

static void close_package(PyObject *capsule) {
    ji_package_free(PyCapsule_GetPointer(capsule, CAPSULE));
}

static PyObject *open_package(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ji_package *package = ji_package_open(path);
    PyEval_RestoreThread(thread);
    if (!package)
        return ji_py_raise();
    PyObject *capsule = PyCapsule_New(package, CAPSULE, close_package);
    if (!capsule) {
        ji_package_free(package);
        return NULL;
    }
    return Py_BuildValue("Nyy", capsule, ji_package_manifest(package), ji_package_note(package));
}

static ji_program *load_with(ji_package *package, const char *weights_path,
                             const ji_settings *settings) {
    PyThreadState *thread = PyEval_SaveThread();
    ji_safetensors *weights = weights_path ? ji_safetensors_open(weights_path) : NULL;
    ji_program *program =
        weights || !weights_path ? ji_package_load(package, weights, settings) : NULL;
    ji_safetensors_free(weights);
    PyEval_RestoreThread(thread);
    return program;
}

/* The places of the inputs that are not numbers, or of those that runs update. */
static PyObject *list_inputs(const ji_ports *ports, bool updated) {
    PyObject *places = PyList_New(0);
    for (int32_t i = 0; places && i < ports->input_count; i++) {
        if (updated ? !ports->inputs[i]->is_updated : ports->inputs[i]->is_scalar)
            continue;
        PyObject *place = PyLong_FromLong(i);
        if (!place || PyList_Append(places, place) < 0)
            Py_CLEAR(places);
        Py_XDECREF(place);
    }
    return places;
}

/* The package may choose the device, so it takes a type for the CPU and one for any other. */
static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *types[2] = {0};
    PyObject *capsule = NULL;
    const char *weights_path = NULL;
    PyObject *dictionary = NULL;
    if (!PyArg_ParseTuple(arguments, "OO&O!O!O!", &capsule, read_optional_path, &weights_path,
                          &PyDict_Type, &dictionary, &PyType_Type, &types[0], &PyType_Type,
                          &types[1]))
        return NULL;
    ji_package *package = PyCapsule_GetPointer(capsule, CAPSULE);
    ji_settings *settings = package ? ji_py_to_settings(dictionary) : NULL;
    ji_program *program = settings ? load_with(package, weights_path, settings) : NULL;
    ji_settings_free(settings);
    if (!program)
        return ji_py_raise();
    const char *device = ji_program_device(program);
    PyObject *object = ji_py_wrap_program(types[strcmp(device, "cpu") != 0], program);
    if (!object)
        return NULL;
    const ji_ports *ports = ji_program_ports(program);
    return Py_BuildValue("NsiNN", object, device, ji_program_device_index(program),
                         list_inputs(ports, false), list_inputs(ports, true));
}

bool ji_py_add_package(PyObject *module) {
    static PyMethodDef functions[] = {
        {"save", save, METH_VARARGS, NULL},
        {"open", open_package, METH_VARARGS, NULL},
        {"load", load, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
