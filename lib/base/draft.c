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
    return access(descriptors, X_OK) == 0 ? open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666)
                                          : -1;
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
        draft->file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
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

ji_status ji_draft_commit_both(ji_draft *first, ji_draft *second) {
    char old[PATH_MAX];
    if (reach_disk(first) != JI_OK || reach_disk(second) != JI_OK ||
        name_temporary(first, old) != JI_OK)
        return ji_last_status();
    bool has_old = link(first->target, old) == 0 || rename(first->target, old) == 0;
    if (!has_old && errno != ENOENT)
        return ji_fail_io("write", first->path);
    ji_status status = take_place(first) == JI_OK ? take_place(second) : ji_last_status();
    if (status != JI_OK && !has_old)
        unlink(first->target);
    if (status != JI_OK && has_old && rename(old, first->target) != 0)
        return ji_fail(status, "%s; the old '%s' is now '%s'", ji_last_error(), first->path, old);
    if (has_old)
        unlink(old);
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
