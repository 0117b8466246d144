/* What the parts of the jitind command share. They use the library's public headers alone.
 *
 * A command is one file, commands/NAME.c, which defines `const cli_command cli_NAME_command`.
 * The build lists that folder to make the table. Results go to stdout, and all else to stderr. */
#ifndef JI_CLI_H
#define JI_CLI_H

#include <jitind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLI_PRINTF(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define CLI_COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))

/* docs/cli.md promises these numbers. */
typedef enum cli_exit {
    CLI_OK = 0,
    CLI_EXIT_NO = 1,          /* the command worked, and its answer is no */
    CLI_EXIT_USAGE = 2,       /* a bad command, option or setting */
    CLI_EXIT_IO = 3,          /* a file could not be read or written */
    CLI_EXIT_FORMAT = 4,      /* a file is malformed */
    CLI_EXIT_UNSUPPORTED = 5, /* a missing op, target or device */
    CLI_EXIT_COMPILE = 6,     /* no toolchain, or generated code could not be compiled or loaded */
    CLI_EXIT_MISFIT = 7,      /* inputs or weights do not fit the model */
    CLI_EXIT_RUN = 8,         /* a bad index, a zero divisor, or a failed callback or driver */
    CLI_EXIT_MEMORY = 9,
    CLI_EXIT_INTERNAL = 10,
} cli_exit;

typedef struct cli_option {
    const char *name;  /* without the dashes */
    char letter;       /* its short form, or 0 */
    const char *value; /* what the help calls its value, or NULL if it takes none */
    const char *help;
} cli_option;

typedef struct cli_given {
    const cli_option *option;
    const char *value; /* "" if it takes none */
} cli_given;

typedef struct cli_arguments {
    int32_t operand_count;
    const char **operands;
    int32_t given_count;
    cli_given *given;
    bool json;
} cli_arguments;

typedef struct cli_command {
    const char *name;
    const char *operands; /* for the usage line: "MODEL [INPUT...]" */
    int32_t least_operands;
    int32_t most_operands;
    const char *summary;       /* a line for the list of commands */
    const char *details;       /* whole lines for its own help, or NULL */
    const cli_option *options; /* ends with {0}; may be NULL. Common options come as well. */

    /* By now --settings and --set have changed the process's settings. */
    cli_exit (*run)(const cli_arguments *arguments);
} cli_command;

/* ---- options.c */

extern const cli_option cli_common_options[];

cli_exit cli_parse(const cli_command *command, int32_t count, char **words, cli_arguments *parsed);
void cli_print_help(const cli_command *command);

/* The value that an option was last given, or NULL. */
const char *cli_value(const cli_arguments *arguments, const char *name);

/* The value that it was given the nth time, from 0, or NULL. */
const char *cli_nth_value(const cli_arguments *arguments, const char *name, int32_t n);

/* These leave *value as it is if the option was not given. */
cli_exit cli_integer(const cli_arguments *arguments, const char *name, int64_t least, int64_t most,
                     int64_t *value);
cli_exit cli_seconds(const cli_arguments *arguments, const char *name, double *value);

bool cli_read_integer(const char *text, int64_t *value);

/* NAME=SIZE or NAME=LOW:HIGH */
typedef struct cli_dim {
    char *name; /* for free(); NULL after a failure */
    int64_t minimum;
    int64_t maximum;
    bool is_range;
} cli_dim;

cli_exit cli_read_dim(const char *text, cli_dim *dim);

/* Shown each known word in turn, it keeps the one that a mistyped word most likely meant. */
typedef struct cli_guess {
    const char *typed;
    const char *nearest; /* NULL while none is near */
    size_t distance;
} cli_guess;

void cli_consider(cli_guess *guess, const char *known);

/* Fails with "PROBLEM 'TYPED'; did you mean 'NEAREST'?", or with the advice if none is near. */
cli_exit cli_fail_to_find(cli_exit code, const char *problem, const cli_guess *guess,
                          const char *advice);

/* ---- report.c */

void cli_start_reports(bool json, bool quiet);
cli_exit cli_exit_code_for(ji_status status); /* of a failure */

/* Reports a failure on stderr, and under --json on stdout too. Returns `code`. */
cli_exit cli_fail(cli_exit code, const char *format, ...) CLI_PRINTF(2);
cli_exit cli_fail_in_library(void); /* with the library's latest failure */
cli_exit cli_fail_to_fit(void);     /* likewise, where a bad argument is a bad input or weight */

/* Says how long work is going. A terminal gets one line that is rewritten; anything else gets a
 * line now and then. Work that ends soon says nothing. `total` is 0 if it is not known. */
void cli_progress(int64_t done, int64_t total, const char *format, ...) CLI_PRINTF(3);
void cli_end_progress(void); /* call it before printing anything else */

double cli_now(void); /* in seconds */

/* A quantity for people, such as "1.5 MiB" or "20.3 ms". */
typedef struct cli_quantity {
    char text[32];
} cli_quantity;

cli_quantity cli_bytes(int64_t bytes);
cli_quantity cli_duration(double seconds);

/* Prints to stdout, padded to `width`, with '?' for what could control a terminal. */
void cli_print_name(const char *name, int32_t width);

/* These end the command if memory runs out. Free what they give with free(). */
void *cli_allocate(size_t count, size_t size); /* zeros */
char *cli_format(const char *format, ...) CLI_PRINTF(1);

/* ---- files.c */

typedef enum cli_file_kind {
    CLI_FILE_UNKNOWN,
    CLI_FILE_EMPTY,
    CLI_FILE_POINTER, /* of Git LFS */
    CLI_FILE_GRAPH,
    CLI_FILE_PACKAGE,
    CLI_FILE_ONNX,
    CLI_FILE_NPY,
    CLI_FILE_SAFETENSORS,
} cli_file_kind;

cli_exit cli_identify(const char *path, cli_file_kind *kind); /* fails for the two with no use */
bool cli_is_same_file(const char *a, const char *b); /* either may be NULL, and need not exist */

/* ---- json.c. Writes to stdout. `key` is NULL at the top and inside an array. */

void cli_json_object(const char *key);
void cli_json_array(const char *key);
void cli_json_end(void);                               /* of the innermost object or array */
void cli_json_text(const char *key, const char *text); /* NULL gives null */
void cli_json_integer(const char *key, int64_t value);
void cli_json_real(const char *key, double value); /* null unless it is finite */
void cli_json_bool(const char *key, bool value);
void cli_json_verbatim(const char *key, const char *json);
bool cli_json_has_begun(void);

#endif
