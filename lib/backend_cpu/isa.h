/* Choosing an instruction set. */
#ifndef JI_ISA_H
#define JI_ISA_H

#include "settings/settings.h"

/* Resolves JI_ISA_AUTO to the best that this CPU has. Asking for one that it lacks is an error. */
ji_status ji_isa_choose(ji_isa wanted, ji_isa *chosen);
const char *ji_isa_name(ji_isa isa);

/* Differs between CPUs that have different instructions, whether or not jitind uses those. */
uint64_t ji_cpu_features(void);

#endif
