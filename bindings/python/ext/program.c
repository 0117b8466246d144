/* Holds a ji_program and runs it, without the GIL except while it calls back into Python. */
#include "native.h"

typedef struct program_object {
    PyObject base;
    ji_program *program;
    bool has_library; /* otherwise outputs follow the inputs */
    const ji_py_exchange *library;
} program_object;

static ji_program *unwrap(PyObject *self) {
    return ((program_object *)self)->program;
}

/* ---- Compiling */

static ji_settings *read_settings(PyObject *dictionary) {
    ji_settings *settings = ji_settings_new();
    PyObject *key = NULL;
    PyObject *item = NULL;
    for (Py_ssize_t at = 0; settings && PyDict_Next(dictionary, &at, &key, &item);) {
        const char *name = NULL;
        const char *value = NULL;
        if (!PyArg_Parse(key, "s", &name) || !PyArg_Parse(item, "s", &value) ||
            ji_settings_set(settings, name, value) != JI_OK) {
            ji_settings_free(settings);
            return NULL;
        }
    }
    return settings;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *source = NULL;
    PyObject *dictionary = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!", &source, &PyDict_Type, &dictionary))
        return NULL;
    ji_graph *graph = ji_py_unwrap_graph(source);
    ji_settings *settings = graph ? read_settings(dictionary) : NULL;
    ji_program *program = settings ? ji_compile_with(graph, settings) : NULL;
    ji_settings_free(settings);
    if (!program)
        return ji_py_raise();
    program_object *self = (program_object *)PyType_GenericAlloc(type, 0);
    if (self)
        self->program = program;
    else
        ji_program_free(program);
    return (PyObject *)self;
}

static void destroy(PyObject *self) {
    ji_program_free(unwrap(self));
    ji_py_free_object(self);
}

/* ---- Running */

enum {
    FEW_TENSORS = 32
};

/* The kind of array that the run on this thread hands out, for its callbacks to see. */
static _Thread_local const ji_py_exchange *running_library;

typedef struct run {
    int32_t input_count;
    int32_t output_count;
    ji_tensor **inputs;
    ji_tensor **outputs; /* follow the inputs in memory */
    const ji_py_exchange *library;
} run;

static bool read_tensors(PyObject *tuple, int32_t count, ji_tensor **tensors) {
    for (int32_t i = 0; i < count; i++) {
        tensors[i] = ji_py_to_tensor(PyTuple_GetItem(tuple, i));
        if (!tensors[i])
            return false;
    }
    return true;
}

static const ji_py_exchange *choose_library(const program_object *self, PyObject *inputs,
                                            int32_t count) {
    const ji_py_exchange *library = self->library;
    for (int32_t i = 0; i < count && !library && !self->has_library; i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        if (!PyObject_CheckBuffer(input) && !PyLong_Check(input) && !PyFloat_CheckExact(input))
            library = ji_py_exchange_of((PyObject *)Py_TYPE(input));
    }
    return library;
}

/* Moves the tensors into a tuple of arrays. */
static PyObject *take_arrays(int32_t count, ji_tensor **tensors, const ji_py_exchange *library) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *array = ji_py_to_array(tensors[i], library);
        tensors[i] = NULL;
        if (!array || PyTuple_SetItem(tuple, i, array) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static bool launch(ji_program *program, const run *r) {
    const ji_py_exchange *outer = running_library;
    running_library = r->library;
    PyThreadState *thread = PyEval_SaveThread();
    ji_status status = ji_run(program, r->input_count, r->inputs, r->output_count, r->outputs);
    PyEval_RestoreThread(thread);
    running_library = outer;
    return status == JI_OK || ji_py_raise();
}

static PyObject *call(PyObject *self, PyObject *inputs, PyObject *keywords) {
    if (keywords && PyDict_Size(keywords))
        return PyErr_Format(PyExc_TypeError, "a program takes its inputs by position");
    run r = {.input_count = (int32_t)PyTuple_Size(inputs),
             .output_count = ji_program_output_count(unwrap(self))};
    int32_t count = r.input_count + r.output_count;
    ji_tensor *few[FEW_TENSORS] = {0};
    r.inputs = count <= FEW_TENSORS ? few : PyMem_Calloc((size_t)count, sizeof(ji_tensor *));
    if (!r.inputs)
        return PyErr_NoMemory();
    r.outputs = r.inputs + r.input_count;
    r.library = choose_library((program_object *)self, inputs, r.input_count);
    PyObject *outputs = read_tensors(inputs, r.input_count, r.inputs) && launch(unwrap(self), &r)
                            ? take_arrays(r.output_count, r.outputs, r.library)
                            : NULL;
    for (int32_t i = 0; i < count; i++)
        ji_tensor_free(r.inputs[i]);
    if (r.inputs != few)
        PyMem_Free(r.inputs);
    return outputs;
}

static PyObject *return_as(PyObject *self, PyObject *type) {
    program_object *program = (program_object *)self;
    program->library = type == Py_None ? NULL : ji_py_exchange_of(type);
    program->has_library = true;
    if (type != Py_None && !program->library)
        return ji_py_raise_as(JI_ERROR_UNSUPPORTED, "%R has no __dlpack_c_exchange_api__", type);
    return Py_NewRef(Py_None);
}

/* ---- Calling back. Python may keep what it is given, if only in a traceback, so it gets copies.
 */

static size_t bytes_of(const ji_tensor *tensor) {
    return (size_t)(ji_tensor_count(tensor) * ji_dtype_bytes(ji_tensor_dtype(tensor)));
}

static ji_tensor *copy_tensor(const ji_tensor *from) {
    ji_tensor *copy =
        ji_tensor_new(ji_tensor_dtype(from), ji_tensor_rank(from), ji_tensor_shape(from));
    if (!copy)
        ji_py_raise();
    else if (bytes_of(copy))
        memcpy(ji_tensor_data(copy), ji_tensor_data(from), bytes_of(copy));
    return copy;
}

static PyObject *copy_to_arrays(int32_t count, ji_tensor *const *tensors) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        ji_tensor *copy = copy_tensor(tensors[i]);
        PyObject *array = copy ? ji_py_to_array(copy, running_library) : NULL;
        if (!array || PyTuple_SetItem(tuple, i, array) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* Packs the part of `tensor` from `axis` inwards that starts at `from`. Returns the end of it. */
static char *pack(char *to, const char *from, const ji_tensor *tensor, int32_t axis) {
    int64_t width = ji_dtype_bytes(ji_tensor_dtype(tensor));
    int32_t rank = ji_tensor_rank(tensor);
    int64_t size = axis < rank ? ji_tensor_shape(tensor)[axis] : 1;
    int64_t stride = axis < rank ? ji_tensor_strides(tensor)[axis] : 1;
    if (axis >= rank - 1 && stride == 1)
        return (char *)memcpy(to, from, (size_t)(size * width)) + size * width;
    for (int64_t i = 0; i < size; i++)
        to = pack(to, from + i * stride * width, tensor, axis + 1);
    return to;
}

static bool are_alike(const ji_tensor *a, const ji_tensor *b) {
    int32_t rank = ji_tensor_rank(a);
    return ji_tensor_dtype(a) == ji_tensor_dtype(b) && rank == ji_tensor_rank(b) &&
           !strcmp(ji_tensor_device(a), ji_tensor_device(b)) &&
           !memcmp(ji_tensor_shape(a), ji_tensor_shape(b), (size_t)rank * sizeof(int64_t));
}

static bool store_result(PyObject *name, PyObject *result, ji_tensor *output) {
    PyObject *given = ji_py_wrap_tensor(ji_py_to_tensor(result));
    if (!given)
        return false;
    const ji_tensor *tensor = ji_py_unwrap_tensor(given);
    if (!are_alike(tensor, output)) {
        PyObject *due = ji_py_wrap_tensor(copy_tensor(output));
        if (due)
            ji_py_raise_as(JI_ERROR_CALLBACK, "extern %R returned %R where %R was declared", name,
                           given, due);
        Py_XDECREF(due);
    } else if (bytes_of(output)) {
        pack(ji_tensor_data(output), ji_tensor_data(tensor), tensor, 0);
    }
    Py_DECREF(given);
    return !PyErr_Occurred();
}

static bool store_results(PyObject *name, PyObject *results, int32_t count,
                          ji_tensor *const *outputs) {
    Py_ssize_t given = PyTuple_Check(results) ? PyTuple_Size(results) : 1;
    if (given != count)
        return ji_py_raise_as(JI_ERROR_CALLBACK, "extern %R returned %zd results, not %d", name,
                              given, count);
    for (int32_t i = 0; i < count; i++) {
        PyObject *result = PyTuple_Check(results) ? PyTuple_GetItem(results, i) : results;
        if (!store_result(name, result, outputs[i]))
            return false;
    }
    return true;
}

/* The context is a tuple of a name and a function. An exception stays set on the thread until the
 * run has unwound to launch(). */
static ji_status call_extern(void *context, int32_t input_count, ji_tensor *const *inputs,
                             int32_t output_count, ji_tensor *const *outputs) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *binding = Py_NewRef((PyObject *)context);
    PyObject *arrays = copy_to_arrays(input_count, inputs);
    PyObject *results = arrays ? PyObject_CallObject(PyTuple_GetItem(binding, 1), arrays) : NULL;
    bool stored =
        results && store_results(PyTuple_GetItem(binding, 0), results, output_count, outputs);
    Py_XDECREF(results);
    Py_XDECREF(arrays);
    Py_DECREF(binding);
    PyGILState_Release(state);
    return stored ? JI_OK : ji_set_error(JI_ERROR_CALLBACK, "a Python function raised");
}

/* ---- Binding. It waits for runs in progress, whose callbacks may need the GIL. */

static PyObject *bind(PyObject *self, PyObject *arguments) {
    const char *name = NULL;
    PyObject *array = NULL;
    ji_tensor *tensor =
        PyArg_ParseTuple(arguments, "sO", &name, &array) ? ji_py_to_tensor(array) : NULL;
    if (!tensor)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ji_status status = ji_program_bind(unwrap(self), name, tensor);
    PyEval_RestoreThread(thread);
    ji_tensor_free(tensor);
    return status == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

/* The caller keeps the binding alive. */
static PyObject *bind_extern(PyObject *self, PyObject *binding) {
    const char *name = NULL;
    PyObject *function = NULL;
    if (!PyArg_ParseTuple(binding, "sO", &name, &function))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ji_status status = ji_program_bind_extern(unwrap(self), name, call_extern, binding);
    PyEval_RestoreThread(thread);
    return status == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

/* ---- Looking inside */

static PyObject *list_texts(PyObject *self, int32_t (*count_of)(const ji_program *),
                            const char *(*text_of)(const ji_program *, int32_t)) {
    int32_t count = count_of(unwrap(self));
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        const char *text = text_of(unwrap(self), i);
        PyObject *item = text ? PyUnicode_FromString(text) : ji_py_raise();
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *get_input_names(PyObject *self, void *Py_UNUSED(closure)) {
    return list_texts(self, ji_program_input_count, ji_program_input_name);
}

static PyObject *get_output_names(PyObject *self, void *Py_UNUSED(closure)) {
    return list_texts(self, ji_program_output_count, ji_program_output_name);
}

static PyObject *get_sources(PyObject *self, void *Py_UNUSED(closure)) {
    return list_texts(self, ji_program_variant_count, ji_program_source);
}

static PyObject *get_reasons(PyObject *self, void *Py_UNUSED(closure)) {
    return list_texts(self, ji_program_variant_count, ji_program_reason);
}

static PyObject *count(PyObject *self, PyObject *arguments) {
    int counter = 0;
    if (!PyArg_ParseTuple(arguments, "i", &counter))
        return NULL;
    return PyLong_FromLongLong(ji_count(unwrap(self), (ji_counter)counter));
}

bool ji_py_add_program(PyObject *module) {
    static PyMethodDef methods[] = {
        {"bind", bind, METH_VARARGS, "bind(name, array) replaces a weight or a parameter."},
        {"_bind_extern", bind_extern, METH_O, NULL},
        {"_return_as", return_as, METH_O, NULL},
        {"_count", count, METH_VARARGS, NULL},
        {0},
    };
    static PyGetSetDef attributes[] = {
        {.name = "input_names", .get = get_input_names},
        {.name = "output_names", .get = get_output_names},
        {.name = "sources", .get = get_sources, .doc = "The generated code of each variant."},
        {.name = "reasons", .get = get_reasons, .doc = "Why each variant was needed."},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, create},      {Py_tp_dealloc, destroy},   {Py_tp_call, call},
        {Py_tp_methods, methods}, {Py_tp_getset, attributes}, {0},
    };
    PyType_Spec spec = {"jitind._native.Program", sizeof(program_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return ji_py_add_type(module, &spec) != NULL;
}
