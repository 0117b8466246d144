/* Seeded random graphs, with inputs and with tolerances that follow from their ops.
 *
 * Ops are proposed blindly into a draft with named dimensions. A proposal is kept only if it fits
 * the sizes of every run and its error stays small. The kept nodes are then copied into the graph
 * under test, with its sizes written in, named or traced. */
#ifndef TEST_RANDOM_GRAPH_H
#define TEST_RANDOM_GRAPH_H

#include "support_judge.h"

enum {
    RANDOM_RUNS = 4,
    RANDOM_MOST_RANK = 5
};

typedef enum random_form {
    RANDOM_STATIC,
    RANDOM_NAMED,
    RANDOM_TRACED,
    RANDOM_FORM_COUNT
} random_form;

typedef struct draft draft;

/* ---- For tests (random_graph.c) */

draft *draft_new(uint64_t seed);
void draft_free(draft *d);

/* A graph for the caller to free. A static one serves only that run. */
ji_graph *draft_graph(draft *d, random_form form, int32_t run);

/* Fresh inputs for one of those graphs. They last until the next call. */
test_trial draft_trial(draft *d, const ji_graph *graph, int32_t run);

/* For the judge: an entry for each output. */
const test_jump *draft_jumps(const draft *d);

/* ---- For proposals */

/* A value, and what is known of its elements, all of which are finite. */
typedef struct term {
    ji_value value; /* NULL if a proposal has failed */
    double bound;   /* on their magnitude */
    double error;   /* on how far compiled code may be from the reference: 0 makes it exact */
    double grid;    /* they are multiples of this power of two, unless it is 0 */
} term;

ji_graph *draft_target(draft *d);
int64_t draft_between(draft *d, int64_t low, int64_t high);
bool draft_chance(draft *d, double probability);
ji_dtype draft_dtype(draft *d);
ji_size draft_size(draft *d); /* a dimension or a small number */

#define DRAFT_PICK(d, array) ((array)[draft_between(d, 0, JI_COUNT(array) - 1)])

/* Whether every run can evaluate a value, at a bearable cost if each element takes `work` steps. */
bool draft_fits(draft *d, ji_value value, double work);

/* Bounds over all the runs, on a size of a value that fits. */
int64_t draft_least(draft *d, ji_size size);
int64_t draft_most(draft *d, ji_size size);

/* Makes a term available to later proposals, if it fits and its error is small. */
bool draft_keep(draft *d, term t);
term draft_pick(draft *d); /* a kept term, most often a recent one */

/* The integers that an op gives by jumping, given the errors of its operands. They count as exact,
 * since the judge has the reference follow compiled code wherever those errors leave a doubt. */
term draft_jump(draft *d, ji_value value, double bound, test_jump jump);

/* A new input, weight, parameter or constant. */
term draft_leaf(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape);
term draft_scalar_input(draft *d);
term draft_index_input(draft *d, int32_t rank, const ji_size *shape, ji_size limit);

/* ---- How facts pass through arithmetic (random_terms.c) */

term term_with(term facts, ji_value value);
term term_either(term a, term b); /* of a choice between them */
term term_sum(term a, term b);
term term_product(term a, term b);

/* Once converted to another dtype, as an operand is. */
term term_converted(term t, ji_dtype dtype);

/* The facts of a computed value, given those of its true result. With 0 `units` the op rounds
 * correctly, and otherwise it is within that many epsilons of the bound. */
term term_rounded(term facts, ji_value value, double units);

/* The same for the sum, in any order, of up to `count` such terms. */
term term_totalled(term facts, ji_value value, int64_t count);

term term_cast(draft *d, term t, ji_dtype dtype);
term term_as_float(draft *d, term t);

/* A kept term, turned to broadcast against a shape, or a new leaf. With `whole` it has exactly that
 * shape. The dtype may be JI_ANY_DTYPE. */
term draft_partner(draft *d, ji_dtype dtype, int32_t rank, const ji_size *shape, bool whole);

/* ---- Proposals. Each is handed a kept term to start from. */

typedef struct proposal {
    term (*make)(draft *d, ji_graph *g, term x);
    int32_t weight;
    int32_t least_rank;
} proposal;

extern const proposal random_arithmetic[]; /* each ends with a weight of 0 */
extern const proposal random_moves[];

#endif
