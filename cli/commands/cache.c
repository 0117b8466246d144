/* jitind cache: lists, prunes, exports and imports the cache of compiled code. */
#include "../cli.h"

#include <inttypes.h>
#include <jitind_cache.h>
#include <time.h>

enum {
    SECONDS_A_DAY = 24 * 60 * 60
};

typedef struct tally {
    int64_t entries;
    int64_t bytes;
    int64_t of_other_builds;
} tally;

typedef struct session {
    const cli_arguments *arguments;
    const char *cache_path;
    const char *file; /* to export or import */
    bool shows_entries;
    tally tally;
} session;

/* ---- Showing entries */

static void begin_json(const session *s) {
    cli_json_object(NULL);
    cli_json_text("cache", s->cache_path);
    cli_json_array("entries");
}

static void write_entry(const ji_cache_entry *entry) {
    cli_json_object(NULL);
    cli_json_text("key", entry->key);
    cli_json_text("label", entry->label);
    cli_json_text("build", entry->build);
    cli_json_integer("bytes", entry->bytes);
    cli_json_integer("stored", entry->stored);
    cli_json_bool("this_build", entry->is_this_build);
    cli_json_bool("intact", entry->is_intact);
    cli_json_end();
}

static void print_entry(const ji_cache_entry *entry) {
    char when[32] = "?";
    struct tm parts;
    if (localtime_r(&(time_t){entry->stored}, &parts))
        strftime(when, sizeof when, "%Y-%m-%d %H:%M", &parts);
    const char *state = !entry->is_intact ? "damaged" : entry->is_this_build ? "this" : "other";
    printf("%.12s  %9s  %-16s  %-7s  ", entry->key, cli_bytes(entry->bytes).text, when, state);
    cli_print_name(entry->label, 0);
    putchar('\n');
}

static ji_status visit(void *context, const ji_cache_entry *entry) {
    session *s = context;
    bool is_first = s->tally.entries++ == 0;
    s->tally.bytes += entry->bytes;
    s->tally.of_other_builds += !entry->is_this_build;
    if (s->arguments->json) {
        if (is_first)
            begin_json(s);
        write_entry(entry);
    } else if (s->shows_entries) {
        if (is_first)
            printf("%-12s  %9s  %-16s  %-7s  %s\n", "key", "size", "stored", "build", "holds");
        print_entry(entry);
    }
    return JI_OK;
}

static cli_exit conclude(const session *s, ji_status status, const char *verb, const char *place) {
    if (status != JI_OK)
        return cli_fail_in_library();
    if (s->arguments->json) {
        if (!s->tally.entries)
            begin_json(s);
        cli_json_end();
        cli_json_integer("bytes", s->tally.bytes);
        cli_json_end();
        return CLI_OK;
    }
    cli_end_progress();
    printf("%" PRId64 " %s (%s) %s %s\n", s->tally.entries,
           s->tally.entries == 1 ? "entry" : "entries", cli_bytes(s->tally.bytes).text, verb,
           place);
    if (s->tally.of_other_builds)
        printf("%" PRId64 " from other builds of jitind, which this one does not use\n",
               s->tally.of_other_builds);
    return CLI_OK;
}

/* ---- Actions */

static cli_exit list(session *s) {
    s->shows_entries = true;
    return conclude(s, ji_cache_list(NULL, visit, s), "in", s->cache_path);
}

static cli_exit read_size(const char *text, int64_t *bytes) {
    static const char units[] = "KMG";
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits] & ~('a' - 'A')) : NULL;
    int64_t scale = unit && *unit ? (int64_t)1 << 10 * (unit - units + 1) : 1;
    if (digits && digits <= 18 && !text[digits + (scale > 1)] &&
        !__builtin_mul_overflow(strtoll(text, NULL, 10), scale, bytes))
        return CLI_OK;
    return cli_fail(CLI_EXIT_USAGE, "--keep takes a size such as 500M, not '%s'", text);
}

static cli_exit prune(session *s) {
    ji_cache_prune_spec spec = {.struct_size = sizeof spec,
                                .all = cli_value(s->arguments, "all"),
                                .other_builds = cli_value(s->arguments, "other-builds")};
    int64_t days = -1;
    const char *keep = cli_value(s->arguments, "keep");
    cli_exit code = cli_integer(s->arguments, "older-than", 0, 10000, &days);
    if (code == CLI_OK && keep)
        code = read_size(keep, &spec.most_bytes);
    if (code != CLI_OK)
        return code;
    if (!spec.all && !spec.other_builds && !keep && days < 0)
        return cli_fail(CLI_EXIT_USAGE,
                        "cache prune needs --all, --other-builds, --older-than or --keep");
    spec.all |= keep && !spec.most_bytes;
    spec.stored_before = days < 0 ? 0 : time(NULL) + 1 - days * SECONDS_A_DAY;
    return conclude(s, ji_cache_prune(NULL, &spec, visit, s), "removed from", s->cache_path);
}

static cli_exit export_file(session *s) {
    cli_progress(0, 0, "writing %s", s->file);
    return conclude(s, ji_cache_export(NULL, s->file, visit, s), "written to", s->file);
}

static cli_exit import_file(session *s) {
    cli_progress(0, 0, "reading %s", s->file);
    return conclude(s, ji_cache_import(NULL, s->file, visit, s), "added to", s->cache_path);
}

static const struct action {
    const char *name;
    bool takes_file;
    cli_exit (*run)(session *s);
} actions[] = {
    {"list", false, list},
    {"prune", false, prune},
    {"export", true, export_file},
    {"import", true, import_file},
};

static const cli_option options[] = {
    {"all", 0, NULL, "prune: remove everything"},
    {"other-builds", 0, NULL, "prune: remove what other builds of jitind stored"},
    {"older-than", 0, "DAYS", "prune: remove what was stored longer ago"},
    {"keep", 0, "SIZE", "prune: keep the most recently used, up to a size such as 500M"},
    {0},
};

static cli_exit run_action(const struct action *action, const cli_arguments *arguments) {
    if (action->takes_file != (arguments->operand_count == 2))
        return cli_fail(CLI_EXIT_USAGE, "cache %s %s", action->name,
                        action->takes_file ? "needs a FILE" : "takes no FILE");
    for (const cli_option *option = options; option->name && action->run != prune; option++)
        if (cli_value(arguments, option->name))
            return cli_fail(CLI_EXIT_USAGE, "--%s is for cache prune", option->name);
    char *path = ji_cache_path(NULL);
    if (!path)
        return cli_fail_in_library();
    session s = {arguments, path, .file = action->takes_file ? arguments->operands[1] : NULL};
    cli_exit code = action->run(&s);
    ji_text_free(path);
    return code;
}

static cli_exit run(const cli_arguments *arguments) {
    cli_guess guess = {.typed = arguments->operands[0]};
    for (int32_t i = 0; i < CLI_COUNT(actions); i++) {
        if (strcmp(actions[i].name, guess.typed) == 0)
            return run_action(&actions[i], arguments);
        cli_consider(&guess, actions[i].name);
    }
    return cli_fail_to_find(CLI_EXIT_USAGE, "cache has no action", &guess,
                            "it has list, prune, export and import");
}

const cli_command cli_cache_command = {
    .name = "cache",
    .operands = "list | prune | export FILE | import FILE",
    .least_operands = 1,
    .most_operands = 2,
    .summary = "List, prune, export or import the cache of compiled code",
    .details = "To warm a fleet, run the models on one machine, export its cache, and import that\n"
               "on the others. The file is machine code: trust it as you would a shared library.\n"
               "--set cache_dir=FOLDER picks another cache.\n",
    .options = options,
    .run = run,
};
