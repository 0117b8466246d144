/* Tells the user of failures and of progress. */
#include "cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static struct {
    bool json;
    bool quiet;
    bool on_terminal;
    bool line_is_open;
    double next_progress; /* the time before which none is shown */
} reports;

double cli_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void cli_start_reports(bool json, bool quiet) {
    const char *terminal = getenv("TERM");
    reports.json = json;
    reports.quiet = quiet;
    reports.on_terminal = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    reports.next_progress = cli_now() + (reports.on_terminal ? 0 : 1);
}

/* ---- Memory */

static void *check_allocation(void *memory) {
    if (memory)
        return memory;
    fputs("jitind: out of memory\n", stderr);
    exit(CLI_EXIT_MEMORY);
}

void *cli_allocate(size_t count, size_t size) {
    return check_allocation(calloc(count ? count : 1, size));
}

static char *format_list(const char *format, va_list arguments) {
    char *text = NULL;
    return check_allocation(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *cli_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

/* ---- Text for people */

cli_quantity cli_bytes(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    double value = (double)bytes;
    int32_t unit = 0;
    for (; value >= 1024 && unit + 1 < CLI_COUNT(units); unit++)
        value /= 1024;
    cli_quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%.*f %s", unit > 0, value, units[unit]);
    return quantity;
}

cli_quantity cli_duration(double seconds) {
    static const char *const units[] = {"s", "ms", "us"};
    int32_t unit = 0;
    for (; seconds < 1 && unit + 1 < CLI_COUNT(units); unit++)
        seconds *= 1000;
    cli_quantity quantity;
    int decimals = (seconds < 100) + (seconds < 10);
    snprintf(quantity.text, sizeof quantity.text, "%.*f %s", decimals, seconds, units[unit]);
    return quantity;
}

static void print_harmlessly(FILE *to, const char *text, bool keeps_lines) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_control = *at < ' ' || *at == 0x7F;
        fputc(is_control && !(keeps_lines && (*at == '\n' || *at == '\t')) ? '?' : *at, to);
    }
}

void cli_print_name(const char *name, int32_t width) {
    cli_end_progress();
    print_harmlessly(stdout, name, false);
    for (size_t length = strlen(name); length < (size_t)width; length++)
        putchar(' ');
}

/* ---- Failures */

static const char *const failure_kinds[] = {
    [CLI_EXIT_NO] = "no",
    [CLI_EXIT_USAGE] = "usage",
    [CLI_EXIT_IO] = "io",
    [CLI_EXIT_FORMAT] = "format",
    [CLI_EXIT_UNSUPPORTED] = "unsupported",
    [CLI_EXIT_COMPILE] = "compile",
    [CLI_EXIT_MISFIT] = "misfit",
    [CLI_EXIT_RUN] = "run",
    [CLI_EXIT_MEMORY] = "memory",
    [CLI_EXIT_INTERNAL] = "internal",
};

cli_exit cli_fail(cli_exit code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = format_list(format, arguments);
    va_end(arguments);
    cli_end_progress();
    fputs("jitind: ", stderr);
    print_harmlessly(stderr, message, true);
    fputc('\n', stderr);
    if (reports.json && !cli_json_has_begun()) {
        cli_json_object(NULL);
        cli_json_object("error");
        cli_json_text("kind", failure_kinds[code]);
        cli_json_integer("exit_code", code);
        cli_json_text("message", message);
        cli_json_end();
        cli_json_end();
    }
    free(message);
    return code;
}

cli_exit cli_exit_code_for(ji_status status) {
    switch (status) {
    case JI_ERROR_ACCURACY:
        return CLI_EXIT_NO;
    case JI_ERROR_ARGUMENT:
        return CLI_EXIT_USAGE;
    case JI_ERROR_SHAPE:
    case JI_ERROR_TYPE:
        return CLI_EXIT_MISFIT;
    case JI_ERROR_INDEX:
    case JI_ERROR_ARITHMETIC:
    case JI_ERROR_CALLBACK:
    case JI_ERROR_DEVICE:
        return CLI_EXIT_RUN;
    case JI_ERROR_MEMORY:
        return CLI_EXIT_MEMORY;
    case JI_ERROR_COMPILE:
        return CLI_EXIT_COMPILE;
    case JI_ERROR_UNSUPPORTED:
        return CLI_EXIT_UNSUPPORTED;
    case JI_ERROR_IO:
        return CLI_EXIT_IO;
    case JI_ERROR_FORMAT:
        return CLI_EXIT_FORMAT;
    default:
        return CLI_EXIT_INTERNAL;
    }
}

cli_exit cli_fail_in_library(void) {
    return cli_fail(cli_exit_code_for(ji_last_status()), "%s", ji_last_error());
}

cli_exit cli_fail_to_fit(void) {
    if (ji_last_status() == JI_ERROR_ARGUMENT)
        return cli_fail(CLI_EXIT_MISFIT, "%s", ji_last_error());
    return cli_fail_in_library();
}

/* ---- Progress */

/* A line that wrapped could not be rewritten. */
static int terminal_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
}

void cli_progress(int64_t done, int64_t total, const char *format, ...) {
    if (reports.quiet || cli_now() < reports.next_progress)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *step = format_list(format, arguments);
    va_end(arguments);
    char *line = total ? cli_format("[%" PRId64 "/%" PRId64 "] %s", done, total, step) : step;
    if (reports.on_terminal) {
        fprintf(stderr, "\r%.*s\033[K", terminal_width(), line);
        fflush(stderr);
        reports.line_is_open = true;
    } else {
        fprintf(stderr, "%s\n", line);
        reports.next_progress = cli_now() + 1;
    }
    if (line != step)
        free(line);
    free(step);
}

void cli_end_progress(void) {
    if (reports.line_is_open)
        fputs("\r\033[K", stderr);
    fflush(stderr);
    reports.line_is_open = false;
}
