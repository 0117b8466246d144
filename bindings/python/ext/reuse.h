/* A program's latest outputs, kept so that its next call can write to them. */
#ifndef JI_PYTHON_REUSE_H
#define JI_PYTHON_REUSE_H

#include "native.h"

/* Outputs serve only a call that matches the one that made them. Another thread's caller may still
 * be reading them, and so may another stream. */
typedef struct ji_py_kept {
    PyObject *arrays; /* a tuple, or NULL */
    const ji_py_exchange *library;
    void *stream;
    uint64_t thread;
} ji_py_kept;

void ji_py_keep(ji_py_kept *kept, PyObject *arrays, const ji_py_exchange *library, void *stream);

/* Takes the tuple out of `kept`, so that no other call can use it meanwhile, or returns NULL.
 * Sets spares[i] to a new reference for each array that the run may write to. */
PyObject *ji_py_take_spares(ji_py_kept *kept, const ji_py_exchange *library,
                            const ji_program *program, const ji_run_spec *run, ji_tensor **spares);

#endif
