/* Checking seeds on several routes at once, which share each draft and each reference result. */
#ifndef TEST_RANDOM_SWEEP_H
#define TEST_RANDOM_SWEEP_H

#include <stdatomic.h>

#include "random_graph.h"

enum {
    SWEEP_MOST_ROUTES = 8
};

/* The process's settings with at most one change, and how the runs with them have gone. */
typedef struct route {
    char setting[32]; /* empty for no change */
    char value[128];
    atomic_llong graphs;
    atomic_llong runs;
    atomic_llong agreeing;
    atomic_llong ill_conditioned; /* the rest are wrong, as is one that crashed */
} route;

typedef struct sweep {
    int32_t route_count;
    route routes[SWEEP_MOST_ROUTES];
    int32_t most_runs; /* of each graph, or 0 for all. Later runs often cost another compile. */
    bool quiet;        /* about wrong runs, which are otherwise printed */
} sweep;

/* Adds the routes that a text lists between blanks: each is "default", or "setting=value". Returns
 * false if there are too many, or if one has another form. */
bool sweep_add_routes(sweep *s, const char *text);

/* Returns how many of the seed's runs were wrong. */
int32_t sweep_check(sweep *s, uint64_t seed);

/* One line of totals for each route. */
void sweep_print(const sweep *s);

/* ---- What a sweep checks */

typedef struct seed_run {
    uint64_t seed;
    int32_t number;
    random_form form;
    bool has_new_graph; /* or else one program serves this run and the one before */
    test_trial trial;
    const test_jump *jumps;
} seed_run;

void sweep_each_run(uint64_t seed, void (*visit)(void *context, const seed_run *run),
                    void *context);

#endif
