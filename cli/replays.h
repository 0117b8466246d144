/* What the commands `repro` and `minify` share. */
#ifndef JI_CLI_REPLAYS_H
#define JI_CLI_REPLAYS_H

#include <jitind_repro.h>

#include "cli.h"

#define CLI_TIMEOUT_OPTION                                                                         \
    { "timeout", 't', "SECONDS", "how long a compile and run may take before it has hung (30)" }

/* The folder that is the command's operand, with --settings and --set applied over its own
 * settings; or NULL, with the library's error. */
ji_repro *cli_open_repro(const cli_arguments *arguments);

/* Has children run this command again, with the same changes to the settings. Free `words`. */
cli_exit cli_replay_spec(const cli_arguments *arguments, ji_replay_spec *spec);

void cli_json_failure(const char *key, const ji_failure *failure);

/* Says so if the replay did not fail as the folder records. */
void cli_warn_if_different(const ji_repro *repro, const ji_failure *replayed);

#endif
