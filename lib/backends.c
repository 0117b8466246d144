/* The registry of backends, which completes each table with the CPU's functions. */
#include "backends.h"

#include <string.h>

#include "backend_cpu/backend.h"
#include "backend_cuda/backend.h"
#include "base/lock.h"
#include "settings/settings.h"

enum {
    MOST_BACKENDS = 32,
    BUILT_INS = 2
};

typedef struct entry {
    const ji_backend *given;
    const ji_backend *whole;
} entry;

JI_FORK_SAFE_LOCK(registry)
static entry entries[MOST_BACKENDS] = {{&ji_backend_cpu, &ji_backend_cpu},
                                       {&ji_backend_cuda, &ji_backend_cuda}};
static ji_backend completed[MOST_BACKENDS];
static _Atomic(int32_t) entry_count = BUILT_INS; /* those below it never change, and need no lock */

static const entry *find_entry(const char *name) {
    for (int32_t i = 0; name && i < entry_count; i++) {
        if (strcmp(entries[i].whole->name, name) == 0)
            return &entries[i];
    }
    return NULL;
}

/* ---- Registering */

static bool is_plain_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    return name && *name && strlen(name) < JI_NAME_CAPACITY && !name[strspn(name, allowed)];
}

/* Functions that pass things to each other cannot be split between two backends. */
static const char *broken_group(const ji_backend *b) {
    if (!b->allocate != !b->release)
        return "allocate and release";
    if (!b->load != !b->find || !b->load != !b->unload)
        return "load, find and unload";
    if (!b->open_queue != !b->close_queue)
        return "open_queue and close_queue";
    if (!b->launch && (b->load || b->open_queue))
        return b->load ? "load and launch" : "open_queue and launch";
    if (!b->begin != !b->flush || !b->begin != !b->end || !b->begin != !b->synchronize)
        return "begin, flush, end and synchronize";
    if (!b->start_timer != !b->stop_timer)
        return "start_timer and stop_timer";
    return NULL;
}

static ji_status read_table(ji_backend *b, const ji_backend *given) {
    if (JI_READ_STRUCT(b, given, ji_backend, synchronize) != JI_OK)
        return ji_last_status();
    if (!is_plain_name(b->name))
        return ji_fail(JI_ERROR_ARGUMENT,
                       "a backend's name is 1 to %d letters, digits and underscores, not \"%s\"",
                       JI_NAME_CAPACITY - 1, b->name ? b->name : "");
    if (broken_group(b))
        return ji_fail(JI_ERROR_ARGUMENT, "the backend \"%s\" gives only some of the functions %s",
                       b->name, broken_group(b));
    return JI_OK;
}

static void delegate_to_cpu(ji_backend *b) {
#define DELEGATE(field) b->field = b->field ? b->field : ji_backend_cpu.field
    DELEGATE(allocate);
    DELEGATE(release);
    DELEGATE(copy);
    DELEGATE(identify);
    DELEGATE(generate);
    DELEGATE(compile);
    DELEGATE(load);
    DELEGATE(find);
    DELEGATE(unload);
    DELEGATE(open_queue);
    DELEGATE(launch);
    DELEGATE(close_queue);
#undef DELEGATE
}

static ji_status add_entry(const ji_backend *given, const ji_backend *whole) {
    if (find_entry(whole->name))
        return ji_fail(JI_ERROR_ARGUMENT, "a backend named \"%s\" is already registered",
                       whole->name);
    if (entry_count == MOST_BACKENDS)
        return ji_fail(JI_ERROR_ARGUMENT, "there can be no more than %d backends", MOST_BACKENDS);
    completed[entry_count] = *whole;
    entries[entry_count] = (entry){given, &completed[entry_count]};
    entry_count++;
    return JI_OK;
}

ji_status ji_backend_register(const ji_backend *backend) {
    ji_backend whole;
    if (read_table(&whole, backend) != JI_OK)
        return ji_last_status();
    delegate_to_cpu(&whole);
    lock_registry();
    ji_status status = add_entry(backend, &whole);
    unlock_registry();
    return status;
}

/* ---- Looking up */

/* Plug-ins only ever add names, so a name that is known need not wait for them. */
static const entry *need_entry(const char *name) {
    if (!find_entry(name) && ji_load_plugins(NULL) != JI_OK)
        return NULL;
    const entry *found = find_entry(name);
    if (found)
        return found;
    char known[MOST_BACKENDS * (JI_NAME_CAPACITY + 2)];
    char *end = stpcpy(known, ji_backend_name(0));
    for (int32_t i = 1; ji_backend_name(i); i++)
        end = stpcpy(stpcpy(end, ", "), ji_backend_name(i));
    ji_fail(JI_ERROR_UNSUPPORTED, "there is no device named \"%s\", only %s", name ? name : "",
            known);
    return NULL;
}

const ji_backend *ji_backend_find(const char *name) {
    const entry *found = need_entry(name);
    return found ? found->given : NULL;
}

const ji_backend *ji_backend_named(const char *name) {
    const entry *found = need_entry(name);
    return found ? found->whole : NULL;
}

const ji_backend *ji_backend_for(ji_settings *settings) {
    return ji_load_plugins(settings) == JI_OK ? ji_backend_named(settings->device) : NULL;
}

const char *ji_backend_name(int32_t index) {
    return index >= 0 && index < entry_count ? entries[index].whole->name : NULL;
}

/* ---- Calling */

ji_status ji_backend_status(const ji_backend *backend, ji_status status) {
    if (status == JI_OK || status == ji_last_status())
        return status;
    return ji_fail(status, "the device \"%s\" failed, and gave no reason", backend->name);
}

void *ji_backend_allocate(const ji_backend *backend, int32_t device_index, size_t bytes) {
    uint32_t failures = ji_failure_count();
    void *memory = backend->allocate(device_index, bytes);
    if (!memory && ji_failure_count() == failures)
        ji_fail(JI_ERROR_MEMORY, "the device \"%s\" could not allocate %zu bytes", backend->name,
                bytes);
    return memory;
}
