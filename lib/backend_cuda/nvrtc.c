/* Finding libnvrtc: in the process, on the system's search path, in a toolkit, or from pip. */
#include "backend_cuda/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend_cuda/driver.h"
#include "base/lock.h"

enum {
    NEWEST_MAJOR = 13,
    OLDEST_MAJOR = 12,
    MODE = RTLD_LAZY | RTLD_LOCAL
};

JI_FORK_SAFE_LOCK(search)
static void *searched_out; /* never unloaded */

static void *open_match(const char *pattern) {
    glob_t matches = {0};
    void *library = NULL;
    glob(pattern, 0, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc && !library; i++)
        library = dlopen(matches.gl_pathv[i], MODE);
    globfree(&matches);
    return library;
}

/* `root` may be a toolkit, a Python installation, the bin folder of either, or a site-packages. */
static void *open_under(const char *root, size_t length, const char *name) {
    static const char *const folders[] = {"lib64", "lib", "nvidia/*/lib",
                                          "lib/python3*/*-packages/nvidia/*/lib"};
    if (length >= 4 && memcmp(root + length - 4, "/bin", 4) == 0)
        length -= 4;
    void *library = NULL;
    for (int32_t i = 0; i < JI_COUNT(folders) && root[0] == '/' && !library; i++) {
        char pattern[JI_PATH_CAPACITY];
        snprintf(pattern, sizeof pattern, "%.*s/%s/%s", (int)length, root, folders[i], name);
        library = open_match(pattern);
    }
    return library;
}

static void *open_in_list(const char *roots, const char *name) {
    void *library = NULL;
    while (roots && *roots && !library) {
        size_t length = strcspn(roots, ":");
        library = open_under(roots, length, name);
        roots += length + (roots[length] == ':');
    }
    return library;
}

/* A Python host's packages are wherever it has loaded an extension from. */
static int find_packages(struct dl_phdr_info *loaded, JI_UNUSED size_t size, void *folder) {
    const char *end = strstr(loaded->dlpi_name, "-packages/");
    if (end)
        snprintf(folder, JI_PATH_CAPACITY, "%.*s-packages", (int)(end - loaded->dlpi_name),
                 loaded->dlpi_name);
    return end != NULL;
}

static void *open_installed(const char *name) {
    char packages[JI_PATH_CAPACITY] = "";
    dl_iterate_phdr(find_packages, packages);
    const char *lists[] = {packages,
                           secure_getenv("CUDA_HOME"),
                           secure_getenv("VIRTUAL_ENV"),
                           secure_getenv("PYTHONPATH"),
                           secure_getenv("PATH"),
                           "/usr/local/cuda"};
    void *library = dlopen(name, MODE);
    for (int32_t i = 0; i < JI_COUNT(lists) && !library; i++)
        library = open_in_list(lists[i], name);
    return library;
}

static void *open_loaded(const char *name) {
    return dlopen(name, MODE | RTLD_NOLOAD);
}

static void *open_newest(int32_t newest, void *(*open)(const char *name)) {
    void *library = NULL;
    for (int32_t major = newest; major >= OLDEST_MAJOR && !library; major--) {
        char name[JI_NAME_CAPACITY];
        snprintf(name, sizeof name, "libnvrtc.so.%d", major);
        library = open(name);
    }
    return library;
}

/* A driver cannot load what a later major version of nvrtc makes. */
static void *search(void) {
    int32_t newest = ji_cuda_start() == JI_OK ? ji_cu.version / 1000 : NEWEST_MAJOR;
    lock_search();
    if (!searched_out)
        searched_out = open_newest(newest, open_loaded);
    if (!searched_out)
        searched_out = open_newest(newest, open_installed);
    void *library = searched_out;
    unlock_search();
    if (!library)
        ji_fail(JI_ERROR_UNSUPPORTED,
                "\"cuda\" needs libnvrtc.so.%d: install the CUDA toolkit or pip's "
                "nvidia-cuda-nvrtc%s, or give its path in the setting 'nvrtc'",
                newest, newest == OLDEST_MAJOR ? "-cu12" : "");
    return library;
}

static void *open_named(const char *path) {
    void *library = dlopen(path, MODE);
    if (!library)
        ji_fail(JI_ERROR_UNSUPPORTED, "the setting 'nvrtc' names no library: %s", dlerror());
    return library;
}

ji_status ji_nvrtc_open(const ji_settings *settings, ji_nvrtc *nvrtc) {
#define ROW(name, ...) {"nvrtc" #name, offsetof(ji_nvrtc, name)},
    static const struct {
        const char *name;
        size_t offset;
    } rows[] = {JI_NVRTC_FUNCTIONS(ROW)};
#undef ROW
    void *library = settings->nvrtc[0] ? open_named(settings->nvrtc) : search();
    struct link_map *loaded = NULL;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &loaded) != 0)
        return JI_ERROR_UNSUPPORTED;
    snprintf(nvrtc->path, sizeof nvrtc->path, "%s", loaded->l_name);
    for (int32_t i = 0; i < JI_COUNT(rows); i++) {
        void *function = dlsym(library, rows[i].name);
        if (!function)
            return ji_fail(JI_ERROR_UNSUPPORTED, "%s has no %s", nvrtc->path, rows[i].name);
        memcpy((char *)nvrtc + rows[i].offset, &function, sizeof function);
    }
    return JI_OK;
}

void ji_nvrtc_load_builtins(const ji_nvrtc *nvrtc) {
    int major = 0;
    int minor = 0;
    const char *slash = strrchr(nvrtc->path, '/');
    if (!slash || nvrtc->Version(&major, &minor) != 0)
        return;
    char path[JI_PATH_CAPACITY + JI_NAME_CAPACITY];
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - nvrtc->path),
             nvrtc->path, major, minor);
    dlopen(path, MODE);
}
