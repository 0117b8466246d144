/* The jitind command: finds the command that is asked for, and runs it. */
#include "cli.h"

#include <errno.h>
#include <jitind_insight.h>

#define COMMAND(name) extern const cli_command cli_##name##_command;
#include "commands.inc"
#undef COMMAND

static const cli_command *const commands[] = {
#define COMMAND(name) &cli_##name##_command,
#include "commands.inc"
#undef COMMAND
    NULL,
};

static void print_overview(FILE *to) {
    fputs("usage: jitind COMMAND [OPTION...] [OPERAND...]\n\n"
          "Compiles, runs and examines tensor programs.\n\ncommands:\n",
          to);
    for (const cli_command *const *command = commands; *command; command++)
        fprintf(to, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs("\n`jitind COMMAND --help` describes one, and `jitind --version` gives the version.\n",
          to);
}

static cli_exit find_command(const char *name, const cli_command **found) {
    cli_guess guess = {.typed = name};
    for (const cli_command *const *command = commands; *command; command++) {
        *found = *command;
        if (strcmp((*command)->name, name) == 0)
            return CLI_OK;
        cli_consider(&guess, (*command)->name);
    }
    cli_consider(&guess, "help");
    cli_consider(&guess, "--help");
    cli_consider(&guess, "--version");
    *found = NULL;
    return cli_fail_to_find(CLI_EXIT_USAGE, "there is no command", &guess,
                            "`jitind --help` lists them");
}

static cli_exit apply_settings(const cli_arguments *arguments) {
    const char *file = NULL;
    for (int32_t n = 0; (file = cli_nth_value(arguments, "settings", n)); n++)
        if (ji_settings_load(NULL, file) != JI_OK)
            return cli_fail_in_library();
    const char *pair = NULL;
    for (int32_t n = 0; (pair = cli_nth_value(arguments, "set", n)); n++) {
        const char *equals = strchr(pair, '=');
        if (!equals)
            return cli_fail(CLI_EXIT_USAGE, "--set takes NAME=VALUE, not '%s'", pair);
        char *name = cli_format("%.*s", (int)(equals - pair), pair);
        ji_status status = ji_settings_set(NULL, name, equals + 1);
        free(name);
        if (status != JI_OK)
            return cli_fail(CLI_EXIT_USAGE, "%s", ji_last_error());
    }
    return CLI_OK;
}

static cli_exit run_parsed(const cli_command *command, const cli_arguments *arguments) {
    if (cli_value(arguments, "help")) {
        cli_print_help(command);
        return CLI_OK;
    }
    cli_start_reports(arguments->json, cli_value(arguments, "quiet") != NULL);
    cli_exit code = apply_settings(arguments);
    return code == CLI_OK ? command->run(arguments) : code;
}

static cli_exit run_command(const char *name, int32_t count, char **words) {
    const cli_command *command = NULL;
    cli_exit code = find_command(name, &command);
    if (!command)
        return code;
    cli_arguments arguments = {0};
    code = cli_parse(command, count, words, &arguments);
    if (code == CLI_OK)
        code = run_parsed(command, &arguments);
    free(arguments.operands);
    free(arguments.given);
    return code;
}

static cli_exit print_version(bool json) {
    if (json) {
        cli_json_object(NULL);
        cli_json_text("version", ji_version());
        cli_json_end();
    } else {
        printf("jitind %s\n", ji_version());
    }
    return CLI_OK;
}

static cli_exit dispatch(int32_t count, char **words) {
    /* Known before the words are parsed, so that a mistake in them is reported as JSON too. */
    bool json = false;
    for (int32_t i = 0; i < count && strcmp(words[i], "--") != 0; i++)
        json |= strcmp(words[i], "--json") == 0;
    cli_start_reports(json, false);
    if (count > 1 && strcmp(words[0], "--json") == 0) {
        char *option = words[0];
        words[0] = words[1];
        words[1] = option;
    }
    if (count == 0) {
        print_overview(stderr);
        return CLI_EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0)
        return print_version(json);
    if (strcmp(words[0], "help") == 0 && count > 1)
        return run_command(words[1], 1, (char *[]){"--help"});
    if (strcmp(words[0], "help") == 0 || strcmp(words[0], "--help") == 0 ||
        strcmp(words[0], "-h") == 0) {
        print_overview(stdout);
        return CLI_OK;
    }
    return run_command(words[0], count - 1, words + 1);
}

int main(int count, char **words) {
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    cli_exit code = dispatch(count - 1, words + 1);
    cli_end_progress();
    if ((fflush(stdout) != 0 || ferror(stdout)) && code == CLI_OK)
        code = cli_fail(CLI_EXIT_IO, "cannot write to standard output: %s", strerror(errno));
    return (int)code;
}
