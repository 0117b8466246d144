/* Writing a file so that a reader, or a crash, sees the old one or the whole new one. */
#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/host.h"

static ji_status fail_too_long(const char *path) {
    return ji_fail(JI_ERROR_IO, "could not write '%.200s...': the path is too long", path);
}

/* A file that does not exist yet is resolved by its folder, so that two paths to it compare equal.
 */
static ji_status find_target(ji_draft *draft) {
    const char *path = draft->path;
    if (strlen(path) >= PATH_MAX)
        return fail_too_long(path);
    if (realpath(path, draft->target))
        return JI_OK;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    if (!*name || !realpath(folder, draft->target))
        return ji_fail_io("write", path);
    size_t used = strlen(draft->target);
    int length = snprintf(draft->target + used, PATH_MAX - used, "/%s", name);
    return used + (size_t)length < PATH_MAX ? JI_OK : fail_too_long(path);
}

/* It lies beside the target, but not under its name, which may be as long as any can be. */
static ji_status name_temporary(const ji_draft *draft, char *name) {
    static atomic_uint serial;
    int length = snprintf(name, PATH_MAX, "%.*s/.jitind-%d-%u-%llx",
                          (int)(strrchr(draft->target, '/') - draft->target), draft->target,
                          (int)getpid(), serial++, (unsigned long long)ji_clock_ns());
    return length < PATH_MAX ? JI_OK : fail_too_long(draft->path);
}

static const char descriptors[] = "/proc/thread-self/fd";

static int open_nameless(const ji_draft *draft) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s/", (int)(strrchr(draft->target, '/') - draft->target),
             draft->target);
    return access(descriptors, X_OK) == 0 ? open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666) : -1;
}

ji_status ji_draft_open(ji_draft *draft, const char *path) {
    draft->path = path;
    draft->name[0] = '\0';
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return ji_fail(JI_ERROR_IO, "could not write '%s': it is not a regular file", path);
    char name[PATH_MAX];
    if (find_target(draft) != JI_OK || name_temporary(draft, name) != JI_OK)
        return ji_last_status();
    draft->file = open_nameless(draft);
    draft->has_name = draft->file < 0;
    if (draft->has_name)
        draft->file = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft->file < 0)
        return ji_fail_io("write", path);
    memcpy(draft->name, name, strlen(name) + 1);
    if (exists)
        fchmod(draft->file, old.st_mode & 0777); /* some file systems have none to keep */
    return JI_OK;
}

ji_status ji_draft_write(const ji_draft *draft, const void *data, size_t bytes) {
    return ji_write_all(draft->file, draft->path, data, bytes);
}

ji_status ji_draft_patch(const ji_draft *draft, int64_t offset, const void *data, size_t bytes) {
    if (lseek(draft->file, offset, SEEK_SET) < 0)
        return ji_fail_io("write", draft->path);
    if (ji_draft_write(draft, data, bytes) != JI_OK)
        return ji_last_status();
    return lseek(draft->file, 0, SEEK_END) < 0 ? ji_fail_io("write", draft->path) : JI_OK;
}

static ji_status reach_disk(const ji_draft *draft) {
    return fsync(draft->file) == 0 ? JI_OK : ji_fail_io("write", draft->path);
}

static ji_status take_place(ji_draft *draft) {
    char own[sizeof descriptors + 16];
    snprintf(own, sizeof own, "%s/%d", descriptors, draft->file);
    draft->has_name =
        draft->has_name || linkat(AT_FDCWD, own, AT_FDCWD, draft->name, AT_SYMLINK_FOLLOW) == 0;
    if (!draft->has_name || rename(draft->name, draft->target) != 0)
        return ji_fail_io("write", draft->path);
    close(draft->file);
    draft->name[0] = '\0';
    return JI_OK;
}

ji_status ji_draft_commit(ji_draft *draft) {
    return reach_disk(draft) == JI_OK ? take_place(draft) : ji_last_status();
}

/* Whether the target is a file with other contents than the draft, or with ones that are unknown.
 */
static bool changes_a_file(const ji_draft *draft) {
    struct stat old;
    if (stat(draft->target, &old) != 0 || !S_ISREG(old.st_mode))
        return false;
    ji_mapping files[2] = {0};
    bool is_same = access(draft->target, R_OK) == 0 &&
                   ji_mapping_open(draft->target, &files[0]) == JI_OK &&
                   ji_mapping_of(draft->file, draft->path, &files[1]) == JI_OK &&
                   files[0].bytes == files[1].bytes &&
                   (!files[0].bytes || memcmp(files[0].data, files[1].data, files[0].bytes) == 0);
    ji_mapping_close(files[0]);
    ji_mapping_close(files[1]);
    return !is_same;
}

/* Gives the target, if there is one, the temporary name `old`. Otherwise that is left empty. */
static ji_status set_aside(const ji_draft *draft, bool may_stay, char *old) {
    if (name_temporary(draft, old) != JI_OK)
        return ji_last_status();
    if ((may_stay && link(draft->target, old) == 0) || rename(draft->target, old) == 0)
        return JI_OK;
    old[0] = '\0';
    return errno == ENOENT ? JI_OK : ji_fail_io("write", draft->path);
}

/* Adds to the last error where an old file now is. */
static void confess(const ji_draft *draft, const char *old) {
    ji_fail(ji_last_status(), "%s; the old '%s' is now '%s'", ji_last_error(), draft->path, old);
}

/* After a failure, `is_undone` says whether the first is as it was. */
static ji_status take_both_places(ji_draft *first, ji_draft *second, bool *is_undone) {
    char old[PATH_MAX];
    if (set_aside(first, true, old) != JI_OK)
        return ji_last_status();
    ji_status status = take_place(first) == JI_OK ? take_place(second) : ji_last_status();
    if (status != JI_OK && !old[0])
        unlink(first->target);
    *is_undone = status == JI_OK || !old[0] || rename(old, first->target) == 0;
    if (!*is_undone)
        confess(first, old);
    else if (old[0])
        unlink(old);
    return status;
}

ji_status ji_draft_commit_both(ji_draft *first, ji_draft *second) {
    char old[PATH_MAX] = "";
    if (reach_disk(first) != JI_OK || reach_disk(second) != JI_OK ||
        (changes_a_file(second) && set_aside(second, false, old) != JI_OK))
        return ji_last_status();
    bool is_undone = true;
    ji_status status = take_both_places(first, second, &is_undone);
    if (old[0] && status == JI_OK)
        unlink(old);
    else if (old[0] && !(is_undone && rename(old, second->target) == 0))
        confess(second, old);
    return status;
}

void ji_draft_close(ji_draft *draft) {
    if (!draft->name[0])
        return;
    close(draft->file);
    if (draft->has_name)
        unlink(draft->name);
    draft->name[0] = '\0';
}
