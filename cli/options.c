/* Parses a command's words against its table of options, and prints its help from that table. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

const cli_option cli_common_options[] = {
    {"set", 's', "NAME=VALUE", "change a setting; may be repeated"},
    {"settings", 0, "FILE", "read settings from a file, before any --set"},
    {"json", 0, NULL, "print the result, or the error, as one JSON object"},
    {"quiet", 'q', NULL, "show no progress"},
    {"help", 'h', NULL, "show this help"},
    {0},
};

/* The command's own options come first. NULL past the end. */
static const cli_option *option_at(const cli_command *command, int32_t index) {
    for (const cli_option *option = command->options; option && option->name; option++)
        if (index-- == 0)
            return option;
    return index < CLI_COUNT(cli_common_options) - 1 ? &cli_common_options[index] : NULL;
}

/* ---- Suggestions */

enum {
    LONGEST_GUESSED = 64
};

static size_t least_of(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t rows, const char *b, size_t columns) {
    size_t cost[LONGEST_GUESSED + 1][LONGEST_GUESSED + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j)
                best = least_of(least_of(cost[i - 1][j], cost[i][j - 1]) + 1,
                                cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = least_of(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

void cli_consider(cli_guess *guess, const char *known) {
    size_t typed_length = strlen(guess->typed);
    size_t known_length = strlen(known);
    if (typed_length > LONGEST_GUESSED || known_length > LONGEST_GUESSED)
        return;
    size_t shared = least_of(typed_length, known_length);
    size_t distance = edit_distance(guess->typed, typed_length, known, known_length);
    bool is_near =
        3 * distance <= known_length || (shared >= 3 && strncmp(guess->typed, known, shared) == 0);
    if (is_near && (!guess->nearest || distance < guess->distance)) {
        guess->nearest = known;
        guess->distance = distance;
    }
}

cli_exit cli_fail_to_find(cli_exit code, const char *problem, const cli_guess *guess,
                          const char *advice) {
    if (guess->nearest)
        return cli_fail(code, "%s '%s'; did you mean '%s'?", problem, guess->typed, guess->nearest);
    return cli_fail(code, "%s '%s'; %s", problem, guess->typed, advice);
}

/* ---- Parsing */

static cli_exit refuse_option(const cli_command *command, const char *word) {
    int length = (int)strcspn(word, "=");
    char *typed = cli_format("%.*s", length, word);
    cli_guess guess = {.typed = typed + strspn(typed, "-")};
    for (int32_t i = 0; option_at(command, i); i++)
        cli_consider(&guess, option_at(command, i)->name);
    free(typed);
    if (guess.nearest)
        return cli_fail(CLI_EXIT_USAGE, "%s has no option %.*s; did you mean --%s?", command->name,
                        length, word, guess.nearest);
    return cli_fail(CLI_EXIT_USAGE, "%s has no option %.*s; `jitind %s --help` lists them",
                    command->name, length, word, command->name);
}

/* Reads --name, --name=VALUE or -n. */
static cli_given match_option(const cli_command *command, const char *word) {
    const cli_option *option = NULL;
    for (int32_t i = 0; (option = option_at(command, i)); i++) {
        size_t length = strlen(option->name);
        if (word[1] == option->letter && !word[2])
            return (cli_given){option, NULL};
        if (word[1] != '-' || strncmp(word + 2, option->name, length) != 0)
            continue;
        const char *rest = word + 2 + length;
        if (!*rest || *rest == '=')
            return (cli_given){option, *rest ? rest + 1 : NULL};
    }
    return (cli_given){0};
}

static cli_exit check_operands(const cli_command *command, const cli_arguments *parsed) {
    if (cli_value(parsed, "help"))
        return CLI_OK;
    if (parsed->operand_count < command->least_operands)
        return cli_fail(CLI_EXIT_USAGE, "%s needs %s; see `jitind %s --help`", command->name,
                        command->operands, command->name);
    if (parsed->operand_count > command->most_operands)
        return cli_fail(CLI_EXIT_USAGE, "%s takes %s, so '%s' is one too many", command->name,
                        command->operands, parsed->operands[command->most_operands]);
    return CLI_OK;
}

cli_exit cli_parse(const cli_command *command, int32_t count, char **words, cli_arguments *parsed) {
    parsed->operands = cli_allocate((size_t)count, sizeof *parsed->operands);
    parsed->given = cli_allocate((size_t)count, sizeof *parsed->given);
    bool options_ended = false;
    for (int32_t i = 0; i < count; i++) {
        const char *word = words[i];
        if (options_ended || word[0] != '-' || !word[1]) {
            parsed->operands[parsed->operand_count++] = word;
            continue;
        }
        options_ended = strcmp(word, "--") == 0;
        if (options_ended)
            continue;
        cli_given given = match_option(command, word);
        if (!given.option)
            return refuse_option(command, word);
        if (given.value && !given.option->value)
            return cli_fail(CLI_EXIT_USAGE, "--%s takes no value", given.option->name);
        if (!given.value && given.option->value && i + 1 == count)
            return cli_fail(CLI_EXIT_USAGE, "--%s needs %s", given.option->name,
                            given.option->value);
        if (!given.value)
            given.value = given.option->value ? words[++i] : "";
        parsed->given[parsed->given_count++] = given;
    }
    parsed->json = cli_value(parsed, "json") != NULL;
    return check_operands(command, parsed);
}

/* ---- Values */

const char *cli_nth_value(const cli_arguments *arguments, const char *name, int32_t n) {
    for (int32_t i = 0; i < arguments->given_count; i++)
        if (strcmp(arguments->given[i].option->name, name) == 0 && n-- == 0)
            return arguments->given[i].value;
    return NULL;
}

const char *cli_value(const cli_arguments *arguments, const char *name) {
    for (int32_t i = arguments->given_count - 1; i >= 0; i--)
        if (strcmp(arguments->given[i].option->name, name) == 0)
            return arguments->given[i].value;
    return NULL;
}

bool cli_read_integer(const char *text, int64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return !errno && end != text && !*end;
}

cli_exit cli_integer(const cli_arguments *arguments, const char *name, int64_t least, int64_t most,
                     int64_t *value) {
    const char *text = cli_value(arguments, name);
    if (!text || (cli_read_integer(text, value) && *value >= least && *value <= most))
        return CLI_OK;
    return cli_fail(CLI_EXIT_USAGE,
                    "--%s takes an integer from %" PRId64 " to %" PRId64 ", not '%s'", name, least,
                    most, text);
}

cli_exit cli_seconds(const cli_arguments *arguments, const char *name, double *value) {
    const char *text = cli_value(arguments, name);
    if (!text)
        return CLI_OK;
    char *end = NULL;
    *value = strtod(text, &end);
    if (end != text && !*end && isfinite(*value) && *value >= 0)
        return CLI_OK;
    return cli_fail(CLI_EXIT_USAGE, "--%s takes a number of seconds, not '%s'", name, text);
}

cli_exit cli_read_dim(const char *text, cli_dim *dim) {
    const char *equals = strrchr(text, '=');
    char *low = cli_format("%s", equals ? equals + 1 : "");
    char *colon = strchr(low, ':');
    dim->is_range = colon != NULL;
    if (colon)
        *colon = '\0';
    bool is_read = cli_read_integer(low, &dim->minimum) &&
                   cli_read_integer(colon ? colon + 1 : low, &dim->maximum);
    free(low);
    if (!is_read || dim->minimum < 0 || dim->minimum > dim->maximum)
        return cli_fail(CLI_EXIT_USAGE, "--dim takes NAME=SIZE or NAME=LOW:HIGH, not '%s'", text);
    dim->name = cli_format("%.*s", (int)(equals - text), text);
    return CLI_OK;
}

/* ---- Help */

void cli_print_help(const cli_command *command) {
    printf("usage: jitind %s [OPTION...] %s\n\n%s.\n\n", command->name, command->operands,
           command->summary);
    if (command->details)
        printf("%s\n", command->details);
    puts("options:");
    const cli_option *option = NULL;
    for (int32_t i = 0; (option = option_at(command, i)); i++) {
        char *form = cli_format("--%s %s", option->name, option->value ? option->value : "");
        if (option->letter)
            printf("  -%c, %-22s %s\n", option->letter, form, option->help);
        else
            printf("      %-22s %s\n", form, option->help);
        free(form);
    }
}
