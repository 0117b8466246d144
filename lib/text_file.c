/* Saving and loading whole files of text. */
#include "text_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "descriptor.h"
#include "host.h"

/* The draft lies beside the target, but not under its name, which may be as long as any can be. */
static bool name_draft(const char *target, char *draft) {
    static atomic_uint serial;
    const char *slash = strrchr(target, '/');
    int length =
        snprintf(draft, PATH_MAX, "%.*s.jitind-%d-%u-%llx", slash ? (int)(slash - target + 1) : 0,
                 target, (int)getpid(), serial++, (unsigned long long)ji_clock_ns());
    return length >= 0 && length < PATH_MAX;
}

ji_status ji_replace_file(const char *path, const void *data, size_t bytes) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return ji_fail(JI_ERROR_IO, "could not write '%s': it is not a regular file", path);
    char resolved[PATH_MAX];
    const char *target = exists && realpath(path, resolved) ? resolved : path;
    char draft[PATH_MAX];
    if (!name_draft(target, draft))
        return ji_fail(JI_ERROR_IO, "could not write '%.200s...': the path is too long", path);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return ji_fail_io("write", path);
    if (exists)
        fchmod(file, old.st_mode & 0777); /* some file systems have no permissions to keep */
    ji_status status = ji_write_all(file, path, data, bytes);
    if (status == JI_OK && fsync(file) != 0)
        status = ji_fail_io("write", path);
    close(file);
    if (status == JI_OK && rename(draft, target) != 0)
        status = ji_fail_io("write", path);
    if (status != JI_OK)
        unlink(draft);
    return status;
}

ji_status ji_save_text(const char *path, const char *text) {
    return ji_replace_file(path, text, strlen(text));
}

char *ji_load_text(const char *path) {
    ji_mapping file;
    if (ji_mapping_open(path, &file) != JI_OK)
        return NULL;
    char *text = NULL;
    if (file.bytes && memchr(file.data, '\0', file.bytes))
        ji_fail(JI_ERROR_FORMAT, "%s: the file holds a zero byte, so it is not UTF-8 text", path);
    else
        text = ji_allocate_zeroed(file.bytes + 1);
    if (text && file.bytes)
        memcpy(text, file.data, file.bytes);
    ji_mapping_close(file);
    return text;
}
