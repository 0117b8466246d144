/* Graphs of any length, in the shapes that tempt a compiler to take more than linear time.
 * The benchmark uses them too, so this needs only the public header. */
#ifndef TEST_LONG_GRAPHS_H
#define TEST_LONG_GRAPHS_H

#include <jitind.h>

enum {
    LONG_GRAPH_WIDTH = 8
};

/* Every input is f32, and a square of that width will do for it. */
typedef struct long_graph {
    const char *name;                          /* NULL ends the table */
    void (*build)(ji_graph *g, int32_t nodes); /* about that many */
} long_graph;

extern const long_graph long_graphs[];

/* Builds the graph, prints and parses it, compiles it, runs it once, and frees everything. If
 * `first` is not NULL, it receives the first element of the first output. */
ji_status long_graph_exercise(const long_graph *shape, int32_t nodes, float *first);

#endif
