/* The registry of backends. The built-in ones register when one is first asked for. */
#include <string.h>

#include "backend_cpu/backend.h"
#include "backend_cuda/backend.h"
#include "host.h"
#include "lock.h"

enum {
    MOST_BACKENDS = 32
};

JI_FORK_SAFE_LOCK(registry)
static const ji_backend *backends[MOST_BACKENDS];
static int32_t backend_count;
static pthread_once_t built_ins = PTHREAD_ONCE_INIT;

static const ji_backend *find_locked(const char *name) {
    for (int32_t i = 0; i < backend_count; i++) {
        if (strcmp(backends[i]->name, name) == 0)
            return backends[i];
    }
    return NULL;
}

static ji_status add_backend(const ji_backend *given) {
    ji_backend b;
    if (ji_read_struct(&b, sizeof b, given, sizeof b, "ji_backend") != JI_OK)
        return ji_last_status();
    if (!b.name || !b.allocate || !b.release || !b.copy || !b.identify || !b.generate ||
        !b.compile || !b.load || !b.find || !b.unload || !b.open_queue || !b.launch ||
        !b.close_queue || !b.begin != !b.flush || !b.begin != !b.end || !b.begin != !b.synchronize)
        return ji_fail(JI_ERROR_ARGUMENT, "a backend needs a name and all of its functions");
    ji_status status = JI_OK;
    lock_registry();
    if (find_locked(b.name))
        status = ji_fail(JI_ERROR_ARGUMENT, "a backend named \"%s\" is already registered", b.name);
    else if (backend_count == MOST_BACKENDS)
        status = ji_fail(JI_ERROR_ARGUMENT, "there can be no more than %d backends", MOST_BACKENDS);
    else
        backends[backend_count++] = given;
    unlock_registry();
    return status;
}

static void add_built_ins(void) {
    add_backend(&ji_backend_cpu);
    add_backend(&ji_backend_cuda);
}

ji_status ji_backend_register(const ji_backend *backend) {
    pthread_once(&built_ins, add_built_ins);
    return add_backend(backend);
}

const ji_backend *ji_backend_find(const char *name) {
    pthread_once(&built_ins, add_built_ins);
    lock_registry();
    const ji_backend *backend = name ? find_locked(name) : NULL;
    unlock_registry();
    if (!backend)
        ji_fail(JI_ERROR_UNSUPPORTED, "there is no device named \"%s\"", name ? name : "");
    return backend;
}
