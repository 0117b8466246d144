/* What a program does about its runs while the setting "repro" is on. */
#ifndef JI_WATCH_H
#define JI_WATCH_H

#include <limits.h>
#include <sys/types.h>

#include "runtime/program.h"

/* ---- watch.c */

/* A ji_origin's `watch`. `*kept` counts the program's failures, to limit their folders. */
ji_status ji_watch_run(const ji_request *request, atomic_int *kept);

/* ---- run_folder.c */

/* A folder of one run's own, in the program's "repro_dir". */
typedef struct ji_run_folder {
    struct ji_run_folder *next;
    const ji_program *program;
    pid_t owner;
    int lock; /* held from its first time as a spare; until then -1 */
    bool made_parent;
    char path[PATH_MAX];
} ji_run_folder;

/* It may still have the data of an earlier run. NULL if it cannot be made. */
ji_run_folder *ji_run_folder_take(const ji_program *program);

/* Each ends its use. `set_aside` hides it as a spare, so that a later run finds its data there. */
void ji_run_folder_keep(ji_run_folder *folder);
void ji_run_folder_remove(ji_run_folder *folder);
void ji_run_folder_set_aside(ji_run_folder *folder);

void ji_remove_spares(const ji_program *program);

#endif
