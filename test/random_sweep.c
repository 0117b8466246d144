/* Takes a seed's graph through its runs on each route, and counts the verdicts. */
#include "random_sweep.h"

#include <stdio.h>

#include "backend_cpu/isa.h"
#include "settings/settings.h"
#include "support_device.h"

/* ---- Routes */

bool sweep_add_routes(sweep *s, const char *text) {
    char word[256];
    for (int used = 0; sscanf(text, "%255s%n", word, &used) == 1; text += used) {
        if (s->route_count == SWEEP_MOST_ROUTES)
            return false;
        route *r = &s->routes[s->route_count++];
        if (strcmp(word, "default") != 0 && sscanf(word, "%31[^=]=%127s", r->setting, r->value) < 2)
            return false;
    }
    return true;
}

static ji_program *compile_on(const route *r, ji_graph *graph) {
    char *usual = r->setting[0] ? ji_settings_get(NULL, r->setting) : NULL;
    if (r->setting[0])
        CHECK_OK(ji_settings_set(NULL, r->setting, r->value));
    ji_program *program = test_compile(graph);
    if (!program)
        FAIL("ji_compile: %s", ji_last_error());
    if (usual)
        CHECK_OK(ji_settings_set(NULL, r->setting, usual));
    ji_text_free(usual);
    return program;
}

/* The environment has a say too, so this tells what the route comes to. */
static const char *describe(const route *r) {
    static char text[JI_PATH_CAPACITY];
    ji_settings *s = ji_settings_new();
    ji_isa isa = JI_ISA_AUTO;
    if (!s || (r->setting[0] && ji_settings_set(s, r->setting, r->value) != JI_OK))
        snprintf(text, sizeof text, "%s", ji_last_error());
    else if (strcmp(s->device, "cpu") != 0 || ji_isa_choose((ji_isa)s->isa, &isa) != JI_OK)
        snprintf(text, sizeof text, "%.64s, %s", s->device, s->fuse ? "fused" : "unfused");
    else
        snprintf(text, sizeof text, "%s, %s, %s", s->compiler == JI_COMPILER_CC ? "cc" : "tcc",
                 ji_isa_name(isa), s->fuse ? "fused" : "unfused");
    ji_settings_free(s);
    return text;
}

void sweep_print(const sweep *s) {
    for (const route *r = s->routes; r < s->routes + s->route_count; r++)
        printf("%s%s%s (%s): %lld graphs, %lld runs, %lld agreeing, %lld ill-conditioned, "
               "%lld wrong\n",
               r->setting, r->setting[0] ? "=" : "default", r->value, describe(r), r->graphs,
               r->runs, r->agreeing, r->ill_conditioned,
               r->runs - r->agreeing - r->ill_conditioned);
}

/* ---- One seed */

static void note_run(const seed_run *run, const route *r) {
    static const char *const forms[] = {"static", "named", "traced"};
    unsigned long long seed = run->seed;
    char choice[256] = "";
    if (r && r->setting[0])
        snprintf(choice, sizeof choice, " TEST_ROUTES='%s=%s'", r->setting, r->value);
    test_note("seed %llu, %s sizes, run %d. To repeat it: make fuzz SEED=%llu%s", seed,
              forms[run->form], run->number, seed, choice);
}

/* A static graph is compiled for each run, so it has fewer. */
void sweep_each_run(uint64_t seed, void (*visit)(void *context, const seed_run *run),
                    void *context) {
    seed_run run = {.seed = seed, .form = (random_form)(seed % RANDOM_FORM_COUNT)};
    note_run(&run, NULL);
    draft *d = draft_new(seed);
    ji_graph *graph = NULL;
    for (; run.number < (run.form == RANDOM_STATIC ? 2 : RANDOM_RUNS); run.number++) {
        note_run(&run, NULL);
        run.has_new_graph = run.number == 0 || run.form == RANDOM_STATIC;
        if (run.has_new_graph) {
            ji_graph_free(graph);
            graph = draft_graph(d, run.form, run.number);
        }
        run.trial = draft_trial(d, graph, run.number);
        run.jumps = draft_jumps(d);
        visit(context, &run);
    }
    ji_graph_free(graph);
    draft_free(d);
}

typedef struct seed_check {
    sweep *sweep;
    ji_program *programs[SWEEP_MOST_ROUTES];
    int32_t wrong;
} seed_check;

static test_verdict check_route(route *r, ji_program **program, const seed_run *run,
                                test_judge *judge) {
    note_run(run, r);
    r->graphs += run->number == 0;
    r->runs++;
    if (run->has_new_graph) {
        ji_program_free(*program);
        *program = compile_on(r, (ji_graph *)run->trial.graph);
    }
    test_verdict verdict = test_judge_program(judge, *program);
    r->agreeing += verdict == TEST_AGREES;
    r->ill_conditioned += verdict == TEST_ILL_CONDITIONED;
    return verdict;
}

static void check_run(void *context, const seed_run *run) {
    seed_check *c = context;
    if (c->sweep->most_runs > 0 && run->number >= c->sweep->most_runs)
        return;
    test_judge *judge = test_judge_new(&run->trial, run->jumps);
    if (test_judge_status(judge) != JI_OK)
        FAIL("seed %llu was refused: %s", (unsigned long long)run->seed, ji_last_error());
    if (run->number == 1)
        test_judge_stages(judge);
    for (int32_t i = 0; i < c->sweep->route_count; i++) {
        bool wrong = check_route(&c->sweep->routes[i], &c->programs[i], run, judge) == TEST_WRONG;
        c->wrong += wrong;
        if (wrong && !c->sweep->quiet)
            test_judge_print(judge);
    }
    test_judge_free(judge);
}

int32_t sweep_check(sweep *s, uint64_t seed) {
    CHECK_OK(ji_settings_set(NULL, "cache", "off")); /* no graph comes twice */
    seed_check c = {.sweep = s};
    sweep_each_run(seed, check_run, &c);
    for (int32_t i = 0; i < s->route_count; i++)
        ji_program_free(c.programs[i]);
    return c.wrong;
}
