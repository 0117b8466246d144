/* Loads shared libraries with dlopen. */
#include "system/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/host.h"

struct ji_library {
    void *handle;
    int file; /* open for a debugger to read, or -1 */
};

/* A child that is forked in the middle of dlopen or dlclose inherits a broken loader, so fork()
 * waits for a moment when none of ours is under way. They do not wait for each other here: one may
 * come from a constructor, which holds the loader's own lock, while another is waiting for that. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
static int32_t loads_under_way;

static void count_loads(int32_t change) {
    pthread_mutex_lock(&counting);
    loads_under_way += change;
    pthread_mutex_unlock(&counting);
}

static void hold_loads(void) {
    for (pthread_mutex_lock(&counting); loads_under_way; pthread_mutex_lock(&counting)) {
        pthread_mutex_unlock(&counting);
        usleep(50);
    }
}

static void allow_loads(void) {
    pthread_mutex_unlock(&counting);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(hold_loads, allow_loads, allow_loads);
}

/* A driver lasts as long as the process, so this is not the host's allocator's to give. */
static ji_library *new_library(void) {
    ji_library *library = malloc(sizeof *library);
    if (library)
        *library = (ji_library){.file = -1};
    else
        ji_fail(JI_ERROR_MEMORY, "out of memory: could not keep track of a library");
    return library;
}

static ji_library *keep_if_open(ji_library *library) {
    if (library->handle)
        return library;
    free(library);
    return NULL;
}

ji_library *ji_library_open(const char *name) {
    ji_library *library = new_library();
    if (!library)
        return NULL;
    library->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library->handle)
        ji_fail(JI_ERROR_IO, "%s", dlerror());
    return keep_if_open(library);
}

/* A debugger opens the same path, so it names this process and not "self". dlopen takes a path that
 * it has seen for the library that it already has, and descriptors are reused. So the path also
 * spells out the file's inode number, in steps that lead nowhere. */
static void *open_descriptor(int file, uint64_t inode) {
    char process[24] = "";
    if (readlink("/proc/self", process, sizeof process - 1) < 0)
        strcpy(process, "self");
    char path[192];
    char *end = path + snprintf(path, sizeof path, "/proc/%s/fd/", process);
    for (; inode; inode >>= 1)
        end = stpcpy(end, inode & 1 ? "./" : "/");
    snprintf(end, sizeof path - (size_t)(end - path), "%d", file);
    count_loads(1);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    count_loads(-1);
    return handle;
}

ji_library *ji_library_from_memory(const void *data, size_t bytes) {
    ji_library *library = new_library();
    if (!library)
        return NULL;
    int file = ji_memory_file("jitind.so", data, bytes);
    if (file < 0)
        return keep_if_open(library);
    struct stat status;
    if (fstat(file, &status) != 0)
        ji_fail_io("read", "jitind.so");
    else if (!(library->handle = open_descriptor(file, status.st_ino)))
        ji_fail(JI_ERROR_COMPILE, "could not load generated code: %s", dlerror());
    if (library->handle && memmem(data, bytes, ".debug_info", sizeof ".debug_info"))
        library->file = file;
    else
        close(file);
    return keep_if_open(library);
}

void *ji_library_find(ji_library *library, const char *symbol) {
    return dlsym(library->handle, symbol);
}

void ji_library_close(ji_library *library) {
    if (!library)
        return;
    count_loads(1);
    dlclose(library->handle);
    count_loads(-1);
    if (library->file >= 0)
        close(library->file);
    free(library);
}
