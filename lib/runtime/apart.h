/* Showing that a run's many tensors share no memory, without trying every pair. */
#ifndef JI_APART_H
#define JI_APART_H

#include "runtime/program.h"

/* The memory that a caller's output has room in. */
ji_extent ji_room_of(const ji_tensor *output);

/* True only if no updated input and no given output meets any other tensor of the run, or a
 * parameter. False proves nothing: it is also the answer where pairs are few, or memory is short.
 */
bool ji_run_is_apart(const ji_program *program, const ji_run_spec *run);

#endif
