/* Users' names, made fit for reports. */
#ifndef JI_PRINTABLE_H
#define JI_PRINTABLE_H

#include "base/arena.h"

/* One line of valid UTF-8, with \xNN for any byte that would spoil that. Long text is cut short. */
const char *ji_printable(ji_arena *arena, const char *name);

/* The same with a backslash before each quote and backslash, as JSON and Graphviz both want. */
const char *ji_quotable(ji_arena *arena, const char *name);

#endif
