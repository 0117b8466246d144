/* Moving whole files between memory and descriptors. */
#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "base/size_limit.h"

ji_status ji_fail_io(const char *action, const char *name) {
    return ji_fail(JI_ERROR_IO, "could not %s '%s': %m", action, name);
}

ji_status ji_write_all(int file, const char *name, const void *data, size_t bytes) {
    ji_status status = JI_OK;
    bool holds_signal = ji_hold_size_signal();
    for (size_t done = 0; status == JI_OK && done < bytes;) {
        ssize_t written = write(file, (const char *)data + done, bytes - done);
        if (written < 0 && errno != EINTR)
            status = ji_fail_io("write", name);
        done += (size_t)JI_MAX(written, 0);
    }
    ji_drop_size_signal(holds_signal);
    return status;
}

int ji_memory_file(const char *name, const void *data, size_t bytes) {
    int file = memfd_create(name, MFD_CLOEXEC);
    if (file < 0) {
        ji_fail_io("create the memory file", name);
    } else if (ji_write_all(file, name, data, bytes) != JI_OK) {
        close(file);
        return -1;
    }
    return file;
}

ji_status ji_mapping_of(int file, const char *name, ji_mapping *mapping) {
    *mapping = (ji_mapping){0};
    struct stat status;
    if (fstat(file, &status) != 0)
        return ji_fail_io("read", name);
    if (!S_ISREG(status.st_mode))
        return ji_fail(JI_ERROR_IO, "could not read '%s': it is not a regular file", name);
    if (status.st_size == 0)
        return JI_OK;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return ji_fail_io("map", name);
    *mapping = (ji_mapping){data, (size_t)status.st_size};
    return JI_OK;
}

ji_status ji_mapping_open(const char *path, ji_mapping *mapping) {
    *mapping = (ji_mapping){0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not make us wait */
    if (file < 0)
        return ji_fail_io("open", path);
    ji_status status = ji_mapping_of(file, path, mapping);
    close(file);
    return status;
}

void ji_mapping_close(ji_mapping mapping) {
    if (mapping.data)
        munmap((void *)mapping.data, mapping.bytes);
}

const char *ji_absolute_path(ji_arena *arena, const char *path) {
    char folder[PATH_MAX];
    bool is_joined = path[0] != '/' && getcwd(folder, sizeof folder);
    return is_joined ? ji_format(arena, "%s/%s", folder, path) : path;
}
