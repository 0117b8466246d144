/* Holds the compiler to the reference on random graphs: the main net for wrong fusion and indexing.
 * FIRST_SEED and SEEDS in the environment choose other seeds, as `make fuzz` does. */
#include <stdio.h>
#include <stdlib.h>

#include "random_graph.h"
#include "support_device.h"

enum {
    DEFAULT_SEEDS = 300,
    SEEDS_PER_TEST = 25
};

static const char *const form_names[] = {"static", "named", "traced"};

static void note_run(uint64_t seed, random_form form, int32_t run) {
    test_note("seed %llu, %s sizes, run %d. To repeat it: make fuzz SEED=%llu",
              (unsigned long long)seed, form_names[form], run, (unsigned long long)seed);
}

/* A static graph is compiled for each run, so it has fewer. */
static void check_seed(uint64_t seed) {
    random_form form = (random_form)(seed % RANDOM_FORM_COUNT);
    note_run(seed, form, 0);
    draft *d = draft_new(seed);
    ji_graph *graph = NULL;
    ji_program *program = NULL;
    for (int32_t run = 0; run < (form == RANDOM_STATIC ? 2 : RANDOM_RUNS); run++) {
        note_run(seed, form, run);
        if (run == 0 || form == RANDOM_STATIC) {
            ji_program_free(program);
            ji_graph_free(graph);
            graph = draft_graph(d, form, run);
            program = test_compile(graph);
        }
        test_trial trial = draft_trial(d, graph, run);
        if (run == 1)
            test_check_stages(&trial);
        if (!program || test_check_program(program, &trial) != JI_OK)
            FAIL("seed %llu was refused: %s", (unsigned long long)seed, ji_last_error());
    }
    ji_program_free(program);
    ji_graph_free(graph);
    draft_free(d);
}

typedef struct seed_range {
    uint64_t first;
    uint64_t end;
} seed_range;

static void check_seeds(const void *row) {
    const seed_range *range = row;
    for (uint64_t seed = range->first; seed < range->end; seed++)
        check_seed(seed);
}

static uint64_t from_environment(const char *name, uint64_t fallback) {
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : fallback;
}

TEST_TABLE(random_graphs) {
    static seed_range *ranges; /* reachable, for the leak checker */
    uint64_t first = from_environment("FIRST_SEED", 0);
    uint64_t count = from_environment("SEEDS", DEFAULT_SEEDS);
    ranges = calloc(count / SEEDS_PER_TEST + 1, sizeof *ranges);
    CHECK(ranges);
    for (uint64_t done = 0; done < count; done += SEEDS_PER_TEST) {
        seed_range *range = &ranges[done / SEEDS_PER_TEST];
        *range = (seed_range){first + done, first + JI_MIN(done + SEEDS_PER_TEST, count)};
        char name[80];
        snprintf(name, sizeof name, "random_graphs/%llu-%llu", (unsigned long long)range->first,
                 (unsigned long long)range->end - 1);
        test_register(name, check_seeds, range);
    }
}

/* Proposals that fail are dropped in silence, so one could stop working unnoticed. */
TEST(random_drafts_are_varied) {
    static const ji_op wanted[] = {JI_OP_UPDATE,   JI_OP_WEIGHT,       JI_OP_PARAMETER,
                                   JI_OP_CONSTANT, JI_OP_ITEM,         JI_OP_NONZERO,
                                   JI_OP_CAST,     JI_OP_WHERE,        JI_OP_FLOOR_DIV,
                                   JI_OP_RESHAPE,  JI_OP_PERMUTE,      JI_OP_UNFOLD,
                                   JI_OP_PAD,      JI_OP_CONCAT,       JI_OP_SLICE_SCATTER,
                                   JI_OP_SCATTER,  JI_OP_INDEX_PUT,    JI_OP_INDEX,
                                   JI_OP_GATHER,   JI_OP_INDEX_SELECT, JI_OP_SUM,
                                   JI_OP_VAR,      JI_OP_ARGMAX,       JI_OP_CUMSUM,
                                   JI_OP_ARGSORT,  JI_OP_SOFTMAX,      JI_OP_LAYER_NORM,
                                   JI_OP_MATMUL,   JI_OP_LINEAR,       JI_OP_CONV,
                                   JI_OP_MAX_POOL, JI_OP_AVG_POOL,     JI_OP_CONV_TRANSPOSE,
                                   JI_OP_ATTENTION};
    int32_t counts[JI_OP_COUNT] = {0};
    for (uint64_t seed = 0; seed < DEFAULT_SEEDS; seed++) {
        draft *d = draft_new(seed);
        ji_graph *graph = draft_graph(d, RANDOM_NAMED, 0);
        for (int32_t id = 0; id < graph->nodes.count; id++)
            counts[graph->nodes.items[id]->op]++;
        ji_graph_free(graph);
        draft_free(d);
    }
    for (int32_t i = 0; i < JI_COUNT(wanted); i++)
        if (counts[wanted[i]] < 3)
            FAIL("the graphs hold only %d of %s", counts[wanted[i]], ji_ops[wanted[i]].name);
}
