/* Choosing an instruction set, and finding its tile routines by name. */
#ifndef JI_ROUTINES_H
#define JI_ROUTINES_H

#include "backend_cpu/tile/abi.h"
#include "settings.h"

/* Resolves JI_ISA_AUTO to the best that this CPU has. Asking for one that it lacks is an error. */
ji_status ji_isa_choose(ji_isa wanted, ji_isa *chosen);
const char *ji_isa_name(ji_isa isa);

/* NULL if there is none. Every instruction set has the same names. */
ji_routine *ji_routine_find(ji_isa isa, const char *name, size_t length);

#endif
