/* Finds or makes the cache's folder, and refuses one that another user could change.
 *
 * The cache holds machine code, so whoever can write to it can run code in this process. So can
 * whoever may rename a folder above it, or repoint a link on the way. The path is therefore walked
 * from the root, and what has passed can be changed only by this user or by root. */
#include "cache/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/cache.h"

enum {
    LONGEST_FOLDER = PATH_MAX - sizeof "/" JI_CACHE_DATABASE "-journal"
};

JI_PRINTF(2) static bool refuse(ji_cache_place *place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place->refusal, sizeof place->refusal, format, arguments);
    va_end(arguments);
    return false;
}

/* ---- Naming it */

static bool set_path(ji_cache_place *place, const char *start, const char *rest) {
    char path[LONGEST_FOLDER];
    if (snprintf(path, sizeof path, "%s%s", start, rest) >= LONGEST_FOLDER)
        return refuse(place, "the path is too long");
    return stpcpy(place->path, path);
}

/* An absolute path also keeps SQLite from taking it for a URI. */
static bool name_folder(ji_cache_place *place, const char *given) {
    const char *xdg = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    char current[PATH_MAX];
    if (given[0] == '/')
        return set_path(place, given, "");
    if (given[0] && !getcwd(current, sizeof current))
        return refuse(place, "cache_dir is relative, and the current folder is unknown: %m");
    if (given[0])
        return set_path(place, current, "/") && set_path(place, place->path, given);
    if (xdg && xdg[0] == '/')
        return set_path(place, xdg, "/jitind");
    if (home && home[0] == '/')
        return set_path(place, home, "/.cache/jitind");
    return refuse(place, "none of cache_dir, XDG_CACHE_HOME and HOME names a folder");
}

/* ---- Judging what `place->path` names */

/* Above the cache, two kinds of writer can do no harm: those in a sticky folder such as /tmp, who
 * cannot rename what is ours, and a group that is the user's alone, which by custom has their id.
 */
static mode_t harmful_bits(const struct stat *status, uid_t user, bool is_above) {
    if (S_ISLNK(status->st_mode) || (is_above && (status->st_mode & S_ISVTX)))
        return 0;
    bool is_own_group = is_above && user != 0 && status->st_gid == user && getegid() == user;
    return is_own_group ? S_IWOTH : S_IWGRP | S_IWOTH;
}

static bool is_trusted(ji_cache_place *place, const struct stat *status, bool is_above) {
    uid_t user = geteuid();
    if (status->st_uid != 0 && status->st_uid != user)
        return refuse(place, "'%s' belongs to another user, %u", place->path, status->st_uid);
    if (status->st_mode & harmful_bits(status, user, is_above))
        return refuse(place, "other users can write to '%s', whose mode is %04o", place->path,
                      status->st_mode & 07777);
    return true;
}

/* chmod undoes a umask that takes the user's own rights. */
static bool find_or_make(ji_cache_place *place, bool create, struct stat *status) {
    if (lstat(place->path, status) == 0)
        return true;
    if (errno != ENOENT)
        return refuse(place, "could not reach '%s': %m", place->path);
    if (!create)
        return false;
    if (mkdir(place->path, 0700) == 0)
        chmod(place->path, 0700);
    else if (errno != EEXIST)
        return refuse(place, "could not make '%s': %m", place->path);
    return lstat(place->path, status) == 0 || refuse(place, "'%s' has vanished", place->path);
}

/* Gives the path that a link leads to, or "" for a folder. */
static bool check_step(ji_cache_place *place, bool create, bool is_above, char target[PATH_MAX]) {
    struct stat status;
    target[0] = '\0';
    if (!find_or_make(place, create, &status) || !is_trusted(place, &status, is_above))
        return false;
    if (S_ISLNK(status.st_mode))
        return realpath(place->path, target) ||
               refuse(place, "could not follow the link '%s': %m", place->path);
    return S_ISDIR(status.st_mode) || refuse(place, "'%s' is not a folder", place->path);
}

/* Checks each folder of the path that ends at `end` or later. A link gives way to its target, which
 * has no links and is checked from the root. */
static bool walk(ji_cache_place *place, size_t end, bool create) {
    for (char *path = place->path;;) {
        char target[PATH_MAX];
        char next = path[end];
        path[end] = '\0';
        bool passed = check_step(place, create, next != '\0', target);
        path[end] = next;
        if (!passed || (target[0] && !set_path(place, target, path + end)))
            return false;
        if (!target[0] && !next)
            return true;
        end = target[0] ? 1 : end + 1 + strcspn(path + end + 1, "/");
    }
}

/* ---- The interface */

bool ji_cache_enter(ji_cache_place *place, const ji_settings *settings, bool create) {
    place->path[0] = place->refusal[0] = '\0';
    return name_folder(place, settings->cache_dir) && walk(place, 1, create);
}

bool ji_cache_enter_sources(ji_cache_place *place) {
    return set_path(place, place->path, "/" JI_CACHE_SOURCES) &&
           walk(place, strlen(place->path), true);
}

static bool check_file(ji_cache_place *place, bool may_be_missing) {
    struct stat status;
    if (!find_or_make(place, false, &status))
        return may_be_missing && !place->refusal[0];
    if (!S_ISREG(status.st_mode))
        return refuse(place, "'%s' is not a regular file", place->path);
    return is_trusted(place, &status, false);
}

/* SQLite would copy a journal into the database, even one left from when others could write here.
 */
bool ji_cache_enter_database(ji_cache_place *place, bool create) {
    static const char *const journals[] = {"-journal", "-wal"};
    char *end = stpcpy(strchr(place->path, '\0'), "/" JI_CACHE_DATABASE);
    bool passed = check_file(place, create);
    for (int32_t i = 0; passed && i < JI_COUNT(journals); i++) {
        stpcpy(end, journals[i]);
        passed = check_file(place, true);
    }
    *end = '\0';
    return passed;
}

/* SQLite would let everyone read it. It gives a journal the mode of its database. */
bool ji_cache_make_database(ji_cache_place *place) {
    int file = open(place->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno == EEXIST || refuse(place, "could not make '%s': %m", place->path);
    fchmod(file, 0600);
    close(file);
    return true;
}
