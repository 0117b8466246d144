/* Loading plug-ins: shared libraries whose calls to jitind the dynamic linker binds to this copy.
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends.h"
#include "base/descriptor.h"
#include "base/hash.h"
#include "settings/settings.h"

/* A plug-in whose ji_plugin_init is running, and may load others. */
typedef struct starting {
    const char *path;
    const struct starting *outer;
} starting;

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const starting *innermost; /* if not NULL, this thread holds the mutex */
static char loaded[JI_LIST_CAPACITY];           /* absolute paths, between colons */
static _Atomic(uint64_t) identity;

/* A plug-in takes the library's other locks while it starts, so fork() cannot wait for this one. */
static void free_mutex_in_child(void) {
    if (!innermost)
        pthread_mutex_init(&loading, NULL);
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, free_mutex_in_child);
}

static void lock_loading(void) {
    if (!innermost)
        pthread_mutex_lock(&loading);
}

static void unlock_loading(void) {
    if (!innermost)
        pthread_mutex_unlock(&loading);
}

/* ---- Lists of paths, which have room for JI_LIST_CAPACITY bytes */

/* Copies the next path to `path`, which has as much room, and steps over it. */
static bool next_path(const char **list, char *path) {
    *list += strspn(*list, ":");
    size_t length = strcspn(*list, ":");
    memcpy(path, *list, length);
    path[length] = '\0';
    *list += length;
    return length > 0;
}

static bool is_listed(const char *list, const char *path) {
    for (char listed[JI_LIST_CAPACITY]; next_path(&list, listed);) {
        if (strcmp(listed, path) == 0)
            return true;
    }
    return false;
}

static ji_status append_path(char *list, const char *path) {
    size_t used = strlen(list);
    if (is_listed(list, path))
        return JI_OK;
    if (used + 1 + strlen(path) >= JI_LIST_CAPACITY)
        return ji_fail(JI_ERROR_ARGUMENT, "the setting 'plugins' has no room for '%s'", path);
    stpcpy(stpcpy(list + used, used ? ":" : ""), path);
    return JI_OK;
}

/* Puts `path` in the process's setting, in the place of `given` if that is there. */
static ji_status record(const char *given, const char *path) {
    char *before = ji_settings_get(NULL, "plugins");
    ji_status status = before ? JI_OK : ji_last_status();
    char after[JI_LIST_CAPACITY] = "";
    char listed[JI_LIST_CAPACITY];
    for (const char *rest = before; status == JI_OK && rest && next_path(&rest, listed);)
        status = append_path(after, strcmp(listed, given) == 0 ? path : listed);
    ji_text_free(before);
    if (status == JI_OK)
        status = append_path(after, path);
    return status == JI_OK ? ji_settings_set(NULL, "plugins", after) : status;
}

/* ---- Starting one */

/* Python and Lua load libjitind.so privately, so it first makes its names global. Each copy of the
 * library has its own place for errors, which tells whose names a plug-in would then find. */
static ji_status offer_names(const char *path) {
    Dl_info self;
    if (dladdr(loaded, &self))
        dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    void *process = dlopen(NULL, RTLD_NOW);
    const char *(*last_error)(void) = process ? dlsym(process, "ji_last_error") : NULL;
    if (last_error && last_error() == ji_last_error())
        return JI_OK;
    return ji_fail(JI_ERROR_UNSUPPORTED, "the plug-in '%s' could not call jitind: %s", path,
                   last_error ? "another copy of the library comes first in this process"
                              : "link a static host with the flags of `pkg-config jitind-static`");
}

/* dlopen maps segments without looking at the file's length, and would then die of SIGBUS. */
static bool is_cut_short(ji_mapping file) {
    const ElfW(Ehdr) *header = (const void *)file.data;
    if (file.bytes < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    size_t sections = (size_t)header->e_shnum * header->e_shentsize; /* their table comes last */
    return header->e_shoff > file.bytes || sections > file.bytes - header->e_shoff;
}

static ji_status hash_file(const char *path, uint64_t *hash) {
    ji_mapping file;
    if (ji_mapping_open(path, &file) != JI_OK)
        return ji_last_status();
    *hash = ji_hash64(file.data, file.bytes);
    bool is_whole = !is_cut_short(file);
    ji_mapping_close(file);
    return is_whole ? JI_OK : ji_fail(JI_ERROR_FORMAT, "the plug-in '%s' is cut short", path);
}

/* One that fails may have registered something already, so it stays, and stays in the key. */
static ji_status start(const char *path) {
    uint64_t hash = 0;
    if (hash_file(path, &hash) != JI_OK || offer_names(path) != JI_OK)
        return ji_last_status();
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return ji_fail(JI_ERROR_FORMAT, "could not load the plug-in: %s", dlerror());
    ji_status (*init)(void) = dlsym(library, "ji_plugin_init");
    if (!init) {
        dlclose(library);
        return ji_fail(JI_ERROR_FORMAT, "'%s' is not a plug-in: it has no ji_plugin_init", path);
    }
    identity += hash;
    uint32_t failures = ji_failure_count();
    ji_status status = init();
    if (status != JI_OK)
        return ji_fail(status, "the plug-in '%s' failed to start: %s", path,
                       ji_reason_since(failures));
    return append_path(loaded, path);
}

static ji_status start_once(const char *path) {
    for (const starting *s = innermost; s; s = s->outer) {
        if (strcmp(s->path, path) == 0)
            return JI_OK;
    }
    lock_loading();
    starting self = {path, innermost};
    innermost = &self;
    ji_status status = is_listed(loaded, path) ? JI_OK : start(path);
    innermost = self.outer;
    unlock_loading();
    return status;
}

/* ---- The interface */

static bool is_loaded(const char *path) {
    lock_loading();
    bool found = is_listed(loaded, path);
    unlock_loading();
    return found;
}

ji_status ji_plugin_load(const char *path) {
    char absolute[PATH_MAX];
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path of the plug-in is NULL");
    if (is_loaded(path)) /* its file may have gone since */
        stpcpy(absolute, path);
    else if (!realpath(path, absolute))
        return ji_fail_io("find the plug-in", path);
    if (strchr(absolute, ':'))
        return ji_fail(JI_ERROR_ARGUMENT,
                       "the setting 'plugins' cannot hold '%s', since colons part its paths",
                       absolute);
    if (start_once(absolute) != JI_OK)
        return ji_last_status();
    lock_loading();
    ji_status status = is_listed(loaded, absolute) ? record(path, absolute) : JI_OK;
    unlock_loading();
    return status;
}

static ji_status load_list(const char *list) {
    for (char path[JI_LIST_CAPACITY]; next_path(&list, path);) {
        if (!is_loaded(path) && ji_plugin_load(path) != JI_OK)
            return ji_last_status();
    }
    return JI_OK;
}

ji_status ji_load_plugins(ji_settings *settings) {
    char *list = settings ? settings->plugins : ji_settings_get(NULL, "plugins");
    ji_status status = list ? load_list(list) : ji_last_status();
    if (!settings) {
        ji_text_free(list);
    } else if (status == JI_OK) {
        lock_loading();
        memcpy(settings->plugins, loaded, sizeof loaded);
        unlock_loading();
    }
    return status;
}

uint64_t ji_plugins_identity(void) {
    return identity;
}
