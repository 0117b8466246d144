/* Holds a ji_program and runs it, without the GIL except while it calls back into Python. */
#include "capsules.h"
#include "reuse.h"

typedef struct program_object {
    PyObject base;
    ji_program *program;
    int32_t gpu;          /* the CUDA device that it runs on, or -1 */
    PyObject *array_type; /* of outputs: None for NumPy's, or NULL to follow the inputs */
    const ji_py_exchange *library;

    /* What jitind.devices.output_maker gave, for the library that last needed it. */
    const ji_py_exchange *makers_library;
    PyObject *makers[JI_F64 + 1];

    bool has_updates;
    bool reuses_outputs;
    ji_py_kept kept;
} program_object;

static PyTypeObject *program_type;

static ji_program *unwrap(PyObject *self) {
    return ((program_object *)self)->program;
}

ji_program *ji_py_unwrap_program(PyObject *object) {
    if (PyObject_TypeCheck(object, program_type))
        return unwrap(object);
    return (ji_program *)PyErr_Format(PyExc_TypeError, "expected a program");
}

/* ---- Compiling */

ji_settings *ji_py_to_settings(PyObject *dictionary) {
    ji_settings *settings = ji_settings_new();
    PyObject *key = NULL;
    PyObject *item = NULL;
    for (Py_ssize_t at = 0; settings && PyDict_Next(dictionary, &at, &key, &item);) {
        const char *name = NULL;
        const char *value = NULL;
        PyObject *bytes = PyUnicode_EncodeFSDefault(item); /* a path may hold any */
        bool taken = bytes && PyArg_Parse(key, "s", &name) && PyArg_Parse(bytes, "y", &value) &&
                     ji_settings_set(settings, name, value) == JI_OK;
        Py_XDECREF(bytes);
        if (!taken) {
            ji_settings_free(settings);
            return NULL;
        }
    }
    return settings;
}

PyObject *ji_py_wrap_program(PyTypeObject *type, ji_program *program) {
    if (!program)
        return ji_py_raise();
    program_object *self = (program_object *)PyType_GenericAlloc(type, 0);
    if (!self) {
        ji_program_free(program);
        return NULL;
    }
    self->program = program;
    self->gpu =
        strcmp(ji_program_device(program), "cuda") == 0 ? ji_program_device_index(program) : -1;
    const ji_ports *ports = ji_program_ports(program);
    for (int32_t i = 0; i < ports->input_count; i++)
        self->has_updates |= ports->inputs[i]->is_updated;
    return (PyObject *)self;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *source = NULL;
    PyObject *dictionary = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!", &source, &PyDict_Type, &dictionary))
        return NULL;
    ji_graph *graph = ji_py_unwrap_graph(source);
    ji_settings *settings = graph ? ji_py_to_settings(dictionary) : NULL;
    ji_program *program = settings ? ji_compile_with(graph, settings) : NULL;
    ji_settings_free(settings);
    return ji_py_wrap_program(type, program);
}

static void forget_makers(program_object *self) {
    for (ji_dtype dtype = 0; dtype <= JI_F64; dtype++)
        Py_CLEAR(self->makers[dtype]);
}

static void destroy(PyObject *self) {
    ji_program_free(unwrap(self));
    forget_makers((program_object *)self);
    Py_XDECREF(((program_object *)self)->array_type);
    Py_XDECREF(((program_object *)self)->kept.arrays);
    ji_py_free_object(self);
}

/* ---- Running */

enum {
    FEW_TENSORS = 32
};

typedef struct run {
    program_object *self;
    ji_run_spec spec;
    PyObject *array_type;
    const ji_py_exchange *library;
    PyObject *arrays; /* the tuple of outputs */

    PyObject *spare_arrays; /* the latest call's outputs, or NULL */
    ji_tensor **spares;     /* for each output, NULL or the tensor of the one that it may reuse */
} run;

/* This thread's, for its callbacks to see. */
static _Thread_local const run *running;

static void choose_library(run *r, PyObject *inputs) {
    r->array_type = r->self->array_type;
    r->library = r->self->library;
    for (int32_t i = 0; i < r->spec.input_count && !r->library && !r->self->array_type; i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        r->array_type = (PyObject *)Py_TYPE(input);
        if (!PyObject_CheckBuffer(input) && !PyLong_Check(input) && !PyFloat_CheckExact(input))
            r->library = ji_py_exchange_of(r->array_type);
    }
}

/* A new reference to a function from a shape to one of the library's arrays, or to None. */
static PyObject *maker_for(const run *r, ji_dtype dtype) {
    program_object *self = r->self;
    if (self->makers_library == r->library && self->makers[dtype])
        return Py_NewRef(self->makers[dtype]);
    PyObject *find = ji_py_import("jitind.devices", "output_maker");
    PyObject *maker =
        find ? PyObject_CallFunction(find, "Oii", r->array_type, (int)dtype, self->gpu) : NULL;
    Py_XDECREF(find);
    if (self->makers_library != r->library)
        forget_makers(self);
    self->makers_library = r->library;
    if (!self->makers[dtype])
        self->makers[dtype] = Py_XNewRef(maker);
    return maker;
}

static ji_tensor *make_array(const run *r, int32_t index, PyObject *maker, PyObject *shape) {
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(maker, shape, NULL) : NULL;
    Py_XDECREF(shape);
    return array && PyTuple_SetItem(r->arrays, index, array) == 0 ? ji_py_to_tensor(array) : NULL;
}

static bool has_type(const ji_tensor *tensor, ji_dtype dtype, int32_t rank, const int64_t *shape) {
    return ji_tensor_dtype(tensor) == dtype && ji_tensor_rank(tensor) == rank &&
           !memcmp(ji_tensor_shape(tensor), shape, (size_t)rank * sizeof *shape);
}

static ji_tensor *make_tensor(const run *r, ji_dtype dtype, int32_t rank, const int64_t *shape) {
    const ji_program *program = r->self->program;
    return ji_tensor_create(&(ji_tensor_spec){.struct_size = sizeof(ji_tensor_spec),
                                              .dtype = dtype,
                                              .rank = rank,
                                              .shape = shape,
                                              .device = ji_program_device(program),
                                              .device_index = ji_program_device_index(program)});
}

/* On a GPU, PyTorch's outputs are its own tensors, so that its allocator knows their streams. */
static ji_tensor *allocate_output(void *context, int32_t index, ji_dtype dtype, int32_t rank,
                                  const int64_t *shape) {
    const run *r = context;
    if (r->spares[index] && has_type(r->spares[index], dtype, rank, shape))
        return ji_tensor_retain(r->spares[index]);
    if (r->self->gpu < 0 || !r->library)
        return make_tensor(r, dtype, rank, shape);
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *maker = maker_for(r, dtype);
    ji_tensor *tensor = NULL;
    if (maker == Py_None)
        tensor = make_tensor(r, dtype, rank, shape);
    else if (maker)
        tensor = make_array(r, index, maker, ji_py_tuple_of(rank, shape));
    Py_XDECREF(maker);
    PyGILState_Release(state);
    return tensor;
}

static PyObject *take_array(const run *r, int32_t index) {
    ji_tensor *tensor = r->spec.outputs[index];
    if (tensor == r->spares[index])
        return Py_NewRef(PyTuple_GetItem(r->spare_arrays, index));
    r->spec.outputs[index] = NULL;
    return ji_py_to_array(tensor, r->library);
}

/* Moves into the tuple those outputs that it does not hold yet. */
static bool take_arrays(const run *r) {
    for (int32_t i = 0; i < r->spec.output_count; i++) {
        if (PyTuple_GetItem(r->arrays, i))
            continue;
        PyObject *array = take_array(r, i);
        if (!array || PyTuple_SetItem(r->arrays, i, array) < 0)
            return false;
    }
    return true;
}

static bool launch(run *r, PyObject *inputs) {
    program_object *self = r->self;
    /* Beforehand, since a run that fails may have written some of them. */
    if (self->has_updates && !ji_py_count_updates(ji_program_ports(self->program), inputs))
        return false;
    bool has_stream = self->gpu >= 0 && r->library;
    if (has_stream && r->library->current_stream(kDLCUDA, self->gpu, &r->spec.stream) != 0)
        return false;
    if (self->reuses_outputs)
        r->spare_arrays =
            ji_py_take_spares(&self->kept, r->library, self->program, &r->spec, r->spares);
    if (has_stream || r->spare_arrays) {
        r->spec.allocate = allocate_output;
        r->spec.context = r;
    }
    const run *outer = running;
    running = r;
    PyThreadState *thread = PyEval_SaveThread();
    ji_status status = ji_run_with(self->program, &r->spec);
    PyEval_RestoreThread(thread);
    running = outer;
    return status == JI_OK || ji_py_raise();
}

static PyObject *call(PyObject *self, PyObject *inputs, PyObject *keywords) {
    if (keywords && PyDict_Size(keywords))
        return PyErr_Format(PyExc_TypeError, "a program takes its inputs by position");
    run r = {.self = (program_object *)self, .spec.struct_size = sizeof r.spec};
    r.spec.input_count = (int32_t)PyTuple_Size(inputs);
    r.spec.output_count = ji_program_output_count(unwrap(self));
    int32_t count = r.spec.input_count + 2 * r.spec.output_count;
    ji_tensor *few[FEW_TENSORS] = {0};
    ji_tensor **tensors =
        count <= FEW_TENSORS ? few : PyMem_Calloc((size_t)count, sizeof(ji_tensor *));
    if (!tensors)
        return PyErr_NoMemory();
    r.spec.inputs = tensors;
    r.spec.outputs = tensors + r.spec.input_count;
    r.spares = r.spec.outputs + r.spec.output_count;
    r.arrays = PyTuple_New(r.spec.output_count);
    choose_library(&r, inputs);
    if (r.arrays && !(ji_py_to_tensors(inputs, r.spec.input_count, tensors) && launch(&r, inputs) &&
                      take_arrays(&r)))
        Py_CLEAR(r.arrays);
    for (int32_t i = 0; i < count; i++)
        ji_tensor_free(tensors[i]);
    if (tensors != few)
        PyMem_Free(tensors);
    if (r.self->reuses_outputs)
        ji_py_keep(&r.self->kept, r.arrays, r.library, r.spec.stream);
    Py_XDECREF(r.spare_arrays);
    return r.arrays;
}

static PyObject *reuse_outputs(PyObject *self, PyObject *arguments) {
    int reuses = true;
    if (!PyArg_ParseTuple(arguments, "|p", &reuses))
        return NULL;
    ((program_object *)self)->reuses_outputs = reuses;
    Py_CLEAR(((program_object *)self)->kept.arrays);
    return Py_NewRef(Py_None);
}

static PyObject *return_as(PyObject *self, PyObject *type) {
    program_object *program = (program_object *)self;
    const ji_py_exchange *library = type == Py_None ? NULL : ji_py_exchange_of(type);
    if (type != Py_None && !library)
        return ji_py_raise_as(JI_ERROR_UNSUPPORTED, "%R has no __dlpack_c_exchange_api__", type);
    Py_XDECREF(program->array_type);
    program->array_type = Py_NewRef(type);
    program->library = library;
    return Py_NewRef(Py_None);
}

/* ---- Calling back. Python may keep what it is given, if only in a traceback, so it gets copies.
 */

static ji_tensor *copy_tensor(const ji_tensor *from) {
    ji_tensor *copy = ji_tensor_to(from, ji_tensor_device(from), ji_tensor_device_index(from),
                                   running->spec.stream);
    if (!copy)
        ji_py_raise();
    return copy;
}

static PyObject *copy_to_arrays(int32_t count, ji_tensor *const *tensors) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        ji_tensor *copy = copy_tensor(tensors[i]);
        PyObject *array = copy ? ji_py_to_array(copy, running->library) : NULL;
        if (!array || PyTuple_SetItem(tuple, i, array) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static bool store_result(PyObject *name, PyObject *result, ji_tensor *output) {
    PyObject *given = ji_py_wrap_tensor(ji_py_to_tensor(result));
    if (!given)
        return false;
    const ji_tensor *tensor = ji_py_unwrap_tensor(given);
    if (!has_type(tensor, ji_tensor_dtype(output), ji_tensor_rank(output),
                  ji_tensor_shape(output))) {
        PyObject *due = ji_py_wrap_tensor(copy_tensor(output));
        if (due)
            ji_py_raise_as(JI_ERROR_CALLBACK, "extern %R returned %R where %R was declared", name,
                           given, due);
        Py_XDECREF(due);
    } else if (ji_tensor_copy(output, tensor, running->spec.stream) != JI_OK) {
        ji_py_raise();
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
static ji_status call_extern(void *context, const ji_extern_call *call) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *binding = Py_NewRef((PyObject *)context);
    PyObject *arrays = copy_to_arrays(call->input_count, call->inputs);
    PyObject *results = arrays ? PyObject_CallObject(PyTuple_GetItem(binding, 1), arrays) : NULL;
    bool stored = results && store_results(PyTuple_GetItem(binding, 0), results, call->output_count,
                                           call->outputs);
    Py_XDECREF(results);
    Py_XDECREF(arrays);
    Py_DECREF(binding);
    PyGILState_Release(state);
    return stored ? JI_OK : ji_set_error(JI_ERROR_CALLBACK, "a Python function raised");
}

ji_status ji_py_call_back(void *binding, const ji_extern_call *call) {
    const run *outer = running;
    bool on_cpu = strcmp(call->device, "cpu") == 0;
    const run own = {.spec.stream = call->stream,
                     .library = outer && !on_cpu ? outer->library : NULL};
    running = &own;
    ji_status status = call_extern(binding, call);
    running = outer;
    return status;
}

/* ---- Binding. It waits for runs in progress, whose callbacks may need the GIL. */

static PyObject *bind(PyObject *self, PyObject *arguments) {
    const char *name = NULL;
    PyObject *array = NULL;
    ji_tensor *tensor =
        PyArg_ParseTuple(arguments, "sO", &name, &array) ? ji_py_to_tensor(array) : NULL;
    if (!tensor)
        return NULL;
    Py_CLEAR(((program_object *)self)->kept.arrays); /* the array may be one of them */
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
        PyObject *item =
            text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace")
                 : ji_py_raise();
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
    return PyLong_FromLongLong(ji_counter_value(unwrap(self), (ji_counter)counter));
}

bool ji_py_add_program(PyObject *module) {
    static PyMethodDef methods[] = {
        {"bind", bind, METH_VARARGS, "bind(name, array) replaces a weight or a parameter."},
        {"reuse_outputs", reuse_outputs, METH_VARARGS,
         "reuse_outputs(on=True) lets each call write to the arrays that the one before returned."},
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
    program_type = ji_py_add_type(module, &spec);
    return program_type != NULL;
}
