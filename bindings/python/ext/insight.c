/* The module jitind._insight: profiles, and what a program can say of its kernels. */
#include <jitind_insight.h>

#include "native.h"

/* ---- Profiles, which Python holds in capsules */

static const char capsule_name[] = "jitind.profile";

static ji_profile *profile_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, capsule_name);
}

static void free_profile(PyObject *capsule) {
    ji_profile_free(profile_in(capsule));
}

static PyObject *new_profile(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    ji_profile *profile = ji_profile_new();
    if (!profile)
        return ji_py_raise();
    PyObject *capsule = PyCapsule_New(profile, capsule_name, free_profile);
    if (!capsule)
        ji_profile_free(profile);
    return capsule;
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = NULL;
    PyObject *only = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &only))
        return NULL;
    ji_program *program = only == Py_None ? NULL : ji_py_unwrap_program(only);
    if (PyErr_Occurred() || ji_profile_start(profile_in(capsule), program) != JI_OK)
        return ji_py_raise();
    return Py_NewRef(Py_None);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return ji_profile_stop(profile_in(capsule)) == JI_OK ? Py_NewRef(Py_None) : ji_py_raise();
}

static PyObject *describe_row(const ji_profile_row *r) {
    return Py_BuildValue("yyyLiNLLLLdd", r->name, r->ops, r->device, (long long)r->program,
                         r->variant, PyBool_FromLong(r->is_extern), (long long)r->calls,
                         (long long)r->total_ns, (long long)r->least_ns, (long long)r->most_ns,
                         r->bytes, r->flops);
}

static PyObject *rows(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ji_profile *profile = profile_in(capsule);
    int32_t count = ji_profile_count(profile);
    PyObject *list = profile ? PyList_New(count) : NULL;
    for (int32_t i = 0; list && i < count; i++) {
        ji_profile_row row = {.struct_size = sizeof row};
        PyObject *item =
            ji_profile_get(profile, i, &row) == JI_OK ? describe_row(&row) : ji_py_raise();
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *runs(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ji_profile *profile = profile_in(capsule);
    return profile ? PyLong_FromLongLong(ji_profile_runs(profile)) : NULL;
}

static PyObject *table(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return ji_py_take_text(ji_profile_table(profile_in(capsule)));
}

static PyObject *trace(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return ji_py_take_text(ji_profile_trace(profile_in(capsule)));
}

/* ---- Programs. A question may wait for a binding, which waits for runs that may need the GIL. */

static PyObject *number(PyObject *Py_UNUSED(module), PyObject *object) {
    const ji_program *program = ji_py_unwrap_program(object);
    return program ? PyLong_FromLongLong(ji_program_number(program)) : NULL;
}

static PyObject *ask(PyObject *arguments, char *(*describe)(ji_program *, int32_t)) {
    PyObject *object = NULL;
    int variant = 0;
    if (!PyArg_ParseTuple(arguments, "Oi", &object, &variant))
        return NULL;
    ji_program *program = ji_py_unwrap_program(object);
    if (!program)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *text = describe(program, variant);
    PyEval_RestoreThread(thread);
    return ji_py_take_text(text);
}

static PyObject *to_dot(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return ask(arguments, ji_program_to_dot);
}

static PyObject *fusion_report(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return ask(arguments, ji_program_fusion_report);
}

static PyObject *why_not_fused(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *object = NULL;
    PyObject *handles[2] = {0};
    int variant = 0;
    if (!PyArg_ParseTuple(arguments, "OiO!O!", &object, &variant, &PyLong_Type, &handles[0],
                          &PyLong_Type, &handles[1]))
        return NULL;
    ji_value a = PyLong_AsVoidPtr(handles[0]);
    ji_value b = PyLong_AsVoidPtr(handles[1]);
    ji_program *program = PyErr_Occurred() ? NULL : ji_py_unwrap_program(object);
    if (!program)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *text = ji_program_why_not_fused(program, variant, a, b);
    PyEval_RestoreThread(thread);
    return ji_py_take_text(text);
}

bool ji_py_add_insight(PyObject *module) {
    static PyMethodDef functions[] = {
        {"new_profile", new_profile, METH_NOARGS, NULL},
        {"start", start, METH_VARARGS, NULL},
        {"stop", stop, METH_O, NULL},
        {"rows", rows, METH_O, NULL},
        {"runs", runs, METH_O, NULL},
        {"table", table, METH_O, NULL},
        {"trace", trace, METH_O, NULL},
        {"number", number, METH_O, NULL},
        {"to_dot", to_dot, METH_VARARGS, NULL},
        {"fusion_report", fusion_report, METH_VARARGS, NULL},
        {"why_not_fused", why_not_fused, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
