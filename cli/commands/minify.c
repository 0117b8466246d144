/* jitind minify: shrinks a repro folder to the least that still fails in the same way. */
#include "../replays.h"

#include <unistd.h>

enum {
    MOST_BYTES_SHOWN = 4000
};

static void show_progress(void *context, const char *step, int32_t node_count,
                          int32_t replay_count) {
    *(int32_t *)context = replay_count + 1;
    cli_progress(0, 0, "%s: %d nodes left after %d replays", step, node_count, replay_count);
}

/* Beside the original, under a name that is free. */
static char *default_folder(const char *original) {
    char *real = realpath(original, NULL);
    const char *stem = real ? real : original;
    char *folder = cli_format("%s-minified", stem);
    for (int32_t n = 2; access(folder, F_OK) == 0; n++) {
        free(folder);
        folder = cli_format("%s-minified-%d", stem, n);
    }
    free(real);
    return folder;
}

static void report(const cli_arguments *arguments, const ji_repro *before, const ji_repro *after,
                   const char *folder, int32_t replay_count, double seconds) {
    const ji_failure *failure = ji_repro_failure(after);
    char *graph = ji_graph_to_text(ji_repro_graph(after));
    cli_end_progress();
    if (arguments->json) {
        cli_json_object(NULL);
        cli_json_text("folder", folder);
        cli_json_failure("failure", failure);
        cli_json_integer("nodes_before", ji_repro_node_count(before));
        cli_json_integer("nodes", ji_repro_node_count(after));
        cli_json_integer("replays", replay_count);
        cli_json_real("seconds", seconds);
        cli_json_text("graph", graph);
        cli_json_end();
    } else {
        printf("%s: %s\n", ji_failure_kind_name(failure->kind), failure->message);
        if (graph && strlen(graph) <= MOST_BYTES_SHOWN)
            printf("\n%s\n", graph);
        printf("%d of %d nodes remain, after %d replays in %.1f s. The result is in %s\n",
               ji_repro_node_count(after), ji_repro_node_count(before), replay_count, seconds,
               folder);
    }
    ji_text_free(graph);
}

static cli_exit minify(const cli_arguments *arguments, ji_repro *repro, ji_replay_spec spec) {
    double start = cli_now();
    int32_t replay_count = 0;
    spec.quiet = true;
    spec.progress = show_progress;
    spec.context = &replay_count;
    cli_progress(0, 0, "replaying %d nodes", ji_repro_node_count(repro));
    const ji_failure *failure = ji_repro_run_in_child(repro, &spec);
    if (!failure)
        return cli_fail_in_library();
    cli_warn_if_different(repro, failure);
    if (failure->kind == JI_FAILURE_NONE)
        return cli_fail(CLI_EXIT_NO, "the run succeeds here, so there is nothing to minify");
    if (!ji_repro_recurs(repro, failure))
        return cli_fail(CLI_EXIT_NO, "the run fails in another way here, with the %s: %s",
                        ji_failure_kind_name(failure->kind), failure->message);

    const char *output = cli_value(arguments, "output");
    char *folder = output ? cli_format("%s", output) : default_folder(arguments->operands[0]);
    ji_repro *smallest = ji_repro_minify(repro, folder, &spec);
    cli_exit code = smallest ? CLI_OK : cli_fail_in_library();
    if (smallest)
        report(arguments, repro, smallest, folder, replay_count + 1, cli_now() - start);
    ji_repro_free(smallest);
    free(folder);
    return code;
}

static cli_exit run(const cli_arguments *arguments) {
    ji_replay_spec spec;
    cli_exit code = cli_replay_spec(arguments, &spec);
    ji_repro *repro = code == CLI_OK ? cli_open_repro(arguments) : NULL;
    if (code == CLI_OK)
        code = repro ? minify(arguments, repro, spec) : cli_fail_in_library();
    ji_repro_free(repro);
    free((void *)spec.words);
    return code;
}

const cli_command cli_minify_command = {
    .name = "minify",
    .operands = "DIR",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Shrink a repro folder to the least that still fails",
    .details = "Drops nodes and then shrinks sizes, trying each candidate in a child process. DIR\n"
               "is left as it is. If interrupted, the result is the smallest repro so far.\n"
               "It exits with 1 if DIR does not fail here in the way that it records.\n",
    .options =
        (const cli_option[]){
            {"output", 'o', "FOLDER", "a new or empty folder for the result (DIR-minified)"},
            CLI_TIMEOUT_OPTION,
            {0},
        },
    .run = run,
};
