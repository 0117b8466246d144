/* The folders that runs are written to before they start.
 *
 * A model's weights are too large to write for every run. So after a good run a large folder is
 * only hidden, as a spare for the next. A spare goes with its program or its process, and its
 * owner holds a lock on it, so that others can tell when it has been left behind by a crash. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/lock.h"
#include "repro/repro.h"
#include "repro/watch.h"

#define SPARE ".spare-"

enum {
    NAME_ROOM = 2 * NAME_MAX, /* for what is added to the path of "repro_dir" */
    MOST_TRIES = 100
};

JI_FORK_SAFE_LOCK(spares)
static ji_run_folder *spares;

/* A NULL program stands for any. A forked child inherits the list, but not the folders. */
static ji_run_folder *take_spare(const ji_program *program) {
    lock_spares();
    ji_run_folder **link = &spares;
    while (*link && ((program && (*link)->program != program) || (*link)->owner != getpid()))
        link = &(*link)->next;
    ji_run_folder *spare = *link;
    if (spare)
        *link = spare->next;
    unlock_spares();
    return spare;
}

/* ---- Making */

static bool make_in(ji_run_folder *folder, const char *parent) {
    char when[32];
    struct tm now;
    strftime(when, sizeof when, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){time(NULL)}, &now));
    folder->made_parent |= ji_make_folders(parent);
    if (!realpath(parent, folder->path))
        return false;
    size_t length = strlen(folder->path);
    errno = ENAMETOOLONG;
    if (length + NAME_ROOM > sizeof folder->path)
        return false;
    snprintf(folder->path + length, NAME_ROOM, "/%s-XXXXXX", when);
    return mkdtemp(folder->path) != NULL;
}

/* Another run may remove the parent just as this one has found it. */
static bool make_folder(ji_run_folder *folder) {
    const char *parent = folder->program->settings.repro_dir;
    parent = *parent ? parent : ".";
    for (int32_t tries = 0; tries < MOST_TRIES; tries++) {
        if (make_in(folder, parent))
            return true;
        if (errno != ENOENT)
            break;
    }
    if (errno == ENOENT)
        ji_make_folders(parent); /* whose errno says why it is missing */
    ji_fail_io("make a repro folder in", parent);
    return false;
}

ji_run_folder *ji_run_folder_take(const ji_program *program) {
    ji_run_folder *folder = ji_allocate(sizeof *folder);
    if (!folder)
        return NULL;
    *folder = (ji_run_folder){.program = program, .owner = getpid(), .lock = -1};
    if (!make_folder(folder)) {
        ji_release(folder);
        return NULL;
    }
    ji_run_folder *spare = take_spare(program);
    if (spare && rename(spare->path, folder->path) == 0) {
        folder->lock = spare->lock;
        folder->made_parent |= spare->made_parent;
        ji_release(spare);
    } else if (spare) {
        ji_run_folder_remove(spare);
    }
    return folder;
}

/* ---- Ending */

void ji_run_folder_keep(ji_run_folder *folder) {
    if (folder->lock >= 0)
        close(folder->lock);
    ji_release(folder);
}

void ji_run_folder_remove(ji_run_folder *folder) {
    ji_repro_remove(folder->path);
    *strrchr(folder->path, '/') = '\0';
    if (folder->made_parent)
        rmdir(folder->path);
    ji_run_folder_keep(folder);
}

/* A descriptor that holds the folder's lock, or -1. */
static int lock_folder(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) == 0)
        return folder;
    close(folder);
    return -1;
}

static void remove_abandoned_spares(const char *parent) {
    DIR *listing = opendir(parent);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX + NAME_MAX + 1];
        snprintf(path, sizeof path, "%s/%s", parent, entry->d_name);
        int lock = strncmp(entry->d_name, SPARE, strlen(SPARE)) == 0 ? lock_folder(path) : -1;
        if (lock >= 0) {
            ji_repro_remove(path);
            close(lock);
        }
    }
    if (listing)
        closedir(listing);
}

void ji_run_folder_set_aside(ji_run_folder *folder) {
    char hidden[PATH_MAX];
    const char *name = strrchr(folder->path, '/') + 1;
    char *end = mempcpy(hidden, folder->path, (size_t)(name - folder->path));
    *end = '\0';
    if (folder->lock < 0) {
        remove_abandoned_spares(hidden);
        folder->lock = lock_folder(folder->path);
    }
    stpcpy(stpcpy(end, SPARE), name);
    if (folder->lock < 0 || rename(folder->path, hidden) != 0) {
        ji_run_folder_remove(folder);
        return;
    }
    stpcpy(folder->path, hidden);
    lock_spares();
    folder->next = spares;
    spares = folder;
    unlock_spares();
}

void ji_remove_spares(const ji_program *program) {
    for (ji_run_folder *spare; (spare = take_spare(program));)
        ji_run_folder_remove(spare);
}

/* Interpreters often exit without freeing their programs. */
__attribute__((destructor)) static void remove_all_spares(void) {
    ji_remove_spares(NULL);
}
