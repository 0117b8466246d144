/* Opening repro folders, and running this command again to replay them. */
#include "replays.h"

#include <jitind_insight.h>

enum {
    DEFAULT_SECONDS = 30
};

static ji_status change_settings(const cli_arguments *arguments, ji_settings *settings) {
    ji_status status = JI_OK;
    const char *value = NULL;
    for (int32_t n = 0; !status && (value = cli_nth_value(arguments, "settings", n)); n++)
        status = ji_settings_load(settings, value);
    for (int32_t n = 0; !status && (value = cli_nth_value(arguments, "set", n)); n++) {
        int length = (int)strcspn(value, "="); /* main has checked that there is one */
        char *name = cli_format("%.*s", length, value);
        status = ji_settings_set(settings, name, value + length + 1);
        free(name);
    }
    return status;
}

ji_repro *cli_open_repro(const cli_arguments *arguments) {
    ji_repro *repro = ji_repro_open(arguments->operands[0]);
    if (!repro || change_settings(arguments, ji_repro_settings(repro)) == JI_OK)
        return repro;
    ji_repro_free(repro);
    return NULL;
}

cli_exit cli_replay_spec(const cli_arguments *arguments, ji_replay_spec *spec) {
    const char **words = cli_allocate(4 + 2 * (size_t)arguments->given_count, sizeof *words);
    int32_t count = 0;
    words[count++] = "/proc/self/exe";
    words[count++] = "repro";
    words[count++] = "--child";
    for (int32_t i = 0; i < arguments->given_count; i++) {
        const char *name = arguments->given[i].option->name;
        if (strcmp(name, "set") == 0 || strcmp(name, "settings") == 0) {
            words[count++] = strcmp(name, "set") == 0 ? "--set" : "--settings";
            words[count++] = arguments->given[i].value;
        }
    }
    words[count++] = "--";
    *spec = (ji_replay_spec){.struct_size = sizeof *spec, .word_count = count, .words = words};
    spec->seconds = DEFAULT_SECONDS;
    return cli_seconds(arguments, "timeout", &spec->seconds);
}

void cli_json_failure(const char *key, const ji_failure *failure) {
    cli_json_object(key);
    cli_json_text("kind", ji_failure_kind_name(failure->kind));
    cli_json_integer("status", failure->status);
    cli_json_integer("signal", failure->signal);
    cli_json_text("message", failure->message);
    cli_json_end();
}

void cli_warn_if_different(const ji_repro *repro, const ji_failure *replayed) {
    const ji_failure *recorded = ji_repro_failure(repro);
    cli_end_progress();
    if (!ji_repro_recurs(repro, replayed))
        fprintf(stderr, "jitind: the folder records another outcome, the %s: %s\n",
                ji_failure_kind_name(recorded->kind), recorded->message);
}
