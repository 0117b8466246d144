/* jitind repro: replays a repro folder, and exits as its run failed. */
#include "../replays.h"

/* As a shell and timeout(1) report these. */
enum {
    EXIT_HANG = 124,
    EXIT_SIGNAL = 128
};

static cli_exit exit_code_of(const ji_failure *failure) {
    switch (failure->kind) {
    case JI_FAILURE_NONE:
        return CLI_OK;
    case JI_FAILURE_MISMATCH:
        return CLI_EXIT_NO;
    case JI_FAILURE_CRASH:
        return (cli_exit)(EXIT_SIGNAL + failure->signal);
    case JI_FAILURE_HANG:
        return (cli_exit)EXIT_HANG;
    default:
        return cli_exit_code_for(failure->status);
    }
}

static cli_exit report(const cli_arguments *arguments, const ji_repro *repro,
                       const ji_failure *failure) {
    cli_warn_if_different(repro, failure);
    if (arguments->json) {
        cli_json_object(NULL);
        cli_json_bool("recurred", ji_repro_recurs(repro, failure));
        cli_json_integer("nodes", ji_repro_node_count(repro));
        cli_json_failure("failure", failure);
        cli_json_failure("recorded", ji_repro_failure(repro));
        cli_json_end();
    } else if (failure->kind == JI_FAILURE_NONE) {
        printf("%s\n", failure->message);
    } else {
        printf("%s: %s\n", ji_failure_kind_name(failure->kind), failure->message);
    }
    return exit_code_of(failure);
}

static cli_exit replay(const cli_arguments *arguments, const ji_replay_spec *spec) {
    ji_repro *repro = cli_open_repro(arguments);
    if (cli_value(arguments, "child"))
        return ji_repro_serve(repro) == JI_OK ? CLI_OK : cli_fail_in_library();
    if (!repro)
        return cli_fail_in_library();
    const ji_failure *failure = cli_value(arguments, "in-process")
                                    ? ji_repro_run(repro)
                                    : ji_repro_run_in_child(repro, spec);
    cli_exit code = failure ? report(arguments, repro, failure) : cli_fail_in_library();
    ji_repro_free(repro);
    return code;
}

static cli_exit run(const cli_arguments *arguments) {
    ji_replay_spec spec;
    cli_exit code = cli_replay_spec(arguments, &spec);
    if (code == CLI_OK)
        code = replay(arguments, &spec);
    free((void *)spec.words);
    return code;
}

const cli_command cli_repro_command = {
    .name = "repro",
    .operands = "DIR",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Replay a failure from a repro folder",
    .details =
        "JITIND_REPRO=error, crash or accuracy has programs write such folders. A folder's\n"
        "settings apply, unless --set or --settings changes them. It exits with 0 if the\n"
        "run succeeds, 1 for a mismatch, an error's usual code, 124 for a hang, or 128 plus\n"
        "the signal for a crash. A folder can hold code: trust it as you would a program.\n",
    .options =
        (const cli_option[]){
            CLI_TIMEOUT_OPTION,
            {"in-process", 0, NULL, "replay without a child or a time limit, for a debugger"},
            {"child", 0, NULL, "report to a parent that is replaying or minifying"},
            {0},
        },
    .run = run,
};
