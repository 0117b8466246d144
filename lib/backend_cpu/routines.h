/* Finding the tile routines by name. */
#ifndef JI_ROUTINES_H
#define JI_ROUTINES_H

#include "backend_cpu/isa.h"
#include "backend_cpu/tile/abi.h"

/* NULL if there is none. Every instruction set has the same names. */
ji_routine *ji_routine_find(ji_isa isa, const char *name, size_t length);

/* The file of tile/ that lists a routine, without its ".c", or NULL. */
const char *ji_routine_file(const char *name, size_t length);

#endif
