/* What a program takes and gives: all that a run needs to know of the graph behind it. */
#ifndef JI_INTERFACE_H
#define JI_INTERFACE_H

#include <jitind.h>

#include "base/arena.h"

typedef struct ji_input_port {
    const char *name;
    ji_dtype dtype;       /* or JI_ANY_DTYPE */
    int32_t rank;         /* or -1 */
    uint32_t traced_axes; /* a bit for each axis whose size the graph leaves to be traced */
    bool is_scalar;
} ji_input_port;

typedef struct ji_weight_port {
    const char *name;
    ji_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    bool is_live; /* a parameter */
} ji_weight_port;

typedef struct ji_interface {
    JI_ARRAY(ji_input_port) inputs;
    JI_ARRAY(ji_weight_port) weights;
    JI_ARRAY(const char *) outputs; /* their names */
    JI_ARRAY(int32_t) updates;      /* the inputs that a run writes to */
    ji_ports described;             /* all of that, and more, as users see it */
} ji_interface;

/* ---- interface.c */

/* Fills in the inputs, weights and outputs from `described`. Throws. */
void ji_interface_fill(ji_arena *arena, ji_interface *ports);

/* ---- ir/ports.c, which the loader lacks */

/* Fills in a graph's interface, which borrows its names. Throws in the arena. */
void ji_interface_of_graph(ji_arena *arena, const ji_graph *g, ji_interface *ports);

#endif
