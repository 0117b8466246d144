/* What the parts of the extension share. A function that fails sets a Python exception.
 *
 * The files named below and reuse.c make the module jitind._native. Any other, NAME.c, is an area:
 * it defines `bool ji_py_add_NAME(PyObject *module)` to fill the module jitind._NAME, typed by
 * _NAME.pyi. */
#ifndef JI_PYTHON_NATIVE_H
#define JI_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <jitind.h>
#include <stdlib.h>
#include <string.h>

/* A row of a method table, for a function that takes an array of arguments. */
#define JI_PY_FAST(name, function)                                                                 \
    { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL }

/* ---- module.c */

/* Raises the library's latest failure, unless a callback's exception is on its way. */
PyObject *ji_py_raise(void);
PyObject *ji_py_raise_as(ji_status status, const char *format, ...);

PyObject *ji_py_take_text(char *text); /* frees it; NULL raises the latest failure */
PyObject *ji_py_import(const char *module, const char *name);
PyTypeObject *ji_py_add_type(PyObject *module, PyType_Spec *spec);
void ji_py_free_object(PyObject *object);

/* ---- arrays.c */

/* A library's table of C functions for DLPack. Where one is asked for, NULL means NumPy. */
typedef struct ji_py_exchange ji_py_exchange;

bool ji_py_add_arrays(PyObject *module);
const ji_py_exchange *ji_py_exchange_of(PyObject *type); /* NULL, and no exception, for none */

/* A new reference to a tensor over the object's memory, which keeps the object alive. */
ji_tensor *ji_py_to_tensor(PyObject *object);

/* Likewise for a tuple's items. The caller frees those that were made, even after a
 * failure. */
bool ji_py_to_tensors(PyObject *tuple, int32_t count, ji_tensor **tensors);

/* Tells PyTorch that those of its tensors which a run updates are about to change. */
bool ji_py_count_updates(const ji_ports *ports, PyObject *inputs);

/* Whether a PyTorch tensor of floats with this layout is negated lazily. Sets no exception. */
bool ji_py_is_negated(PyObject *object, int32_t rank, const int64_t *shape, const int64_t *strides);

/* An array over the tensor's memory. Takes the caller's reference, even if it fails. */
PyObject *ji_py_to_array(ji_tensor *tensor, const ji_py_exchange *library);

/* ---- tensor.c */

extern PyTypeObject *ji_py_tensor_type;

bool ji_py_add_tensor(PyObject *module);
PyObject *ji_py_wrap_tensor(ji_tensor *tensor); /* takes the reference; NULL is passed on */
ji_tensor *ji_py_unwrap_tensor(PyObject *object);
PyObject *ji_py_tuple_of(int32_t count, const int64_t *items);

/* ---- graph.c */

bool ji_py_add_graph(PyObject *module);
PyObject *ji_py_wrap_graph(ji_graph *graph); /* takes it; NULL raises the latest failure */
ji_graph *ji_py_unwrap_graph(PyObject *object);

/* ---- program.c */

bool ji_py_add_program(PyObject *module);

/* The process's settings, changed by a dictionary of texts. After NULL, call ji_py_raise. */
ji_settings *ji_py_to_settings(PyObject *dictionary);

/* A `type`, which derives from Program, whose __init__ is still to be called. Takes the program;
 * NULL raises the latest failure. */
PyObject *ji_py_wrap_program(PyTypeObject *type, ji_program *program);
ji_program *ji_py_unwrap_program(PyObject *object);

/* Calls a tuple of a name and a function as an extern is called, with or without a run or the GIL.
 * On the CPU it gets NumPy's arrays. */
ji_status ji_py_call_back(void *binding, const ji_extern_call *call);

#endif
