/* Saving a graph to a file, and loading it. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "descriptor.h"
#include "ir/graph.h"

/* A reader, or a crash, sees the old file or the whole new one. */
static ji_status replace_file(const char *path, const char *text) {
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return ji_fail(JI_ERROR_IO, "could not write '%s': it is not a regular file", path);
    static atomic_uint serial;
    char draft[PATH_MAX];
    int length = snprintf(draft, sizeof draft, "%s.%d-%u-%llx", path, (int)getpid(), serial++,
                          (unsigned long long)ji_clock_ns());
    if (length >= (int)sizeof draft)
        return ji_fail(JI_ERROR_IO, "could not write '%.200s...': the path is too long", path);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return ji_fail_io("write", path);
    ji_status status = ji_write_all(file, path, text, strlen(text));
    if (status == JI_OK && fsync(file) != 0)
        status = ji_fail_io("write", path);
    close(file);
    if (status == JI_OK && rename(draft, path) != 0)
        status = ji_fail_io("write", path);
    if (status != JI_OK)
        unlink(draft);
    return status;
}

ji_status ji_graph_save(const ji_graph *g, const char *path) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to save a graph to is NULL");
    char *text = ji_graph_to_text(g);
    ji_status status = text ? replace_file(path, text) : ji_last_status();
    ji_release(text);
    return status;
}

static ji_graph *read_mapping(ji_mapping file) {
    if (file.bytes && memchr(file.data, '\0', file.bytes)) {
        ji_fail(JI_ERROR_FORMAT, "the file holds a zero byte, so it is not a saved graph");
        return NULL;
    }
    char *text = ji_allocate_zeroed(file.bytes + 1);
    if (!text)
        return NULL;
    if (file.bytes)
        memcpy(text, file.data, file.bytes);
    ji_graph *g = ji_graph_from_text(text);
    ji_release(text);
    return g;
}

ji_graph *ji_graph_load(const char *path) {
    if (!path) {
        ji_fail(JI_ERROR_ARGUMENT, "the path to load a graph from is NULL");
        return NULL;
    }
    ji_mapping file;
    if (ji_mapping_open(path, &file) != JI_OK)
        return NULL;
    ji_graph *g = read_mapping(file);
    ji_mapping_close(file);
    if (!g)
        ji_fail(ji_last_status(), "%s: %s", path, ji_last_error());
    return g;
}
