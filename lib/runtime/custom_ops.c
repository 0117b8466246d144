/* Registering ops, and calling them by name. The lists only grow, so no call takes a lock. */
#include "runtime/custom_ops.h"

#include <stdatomic.h>
#include <string.h>

#include "base/host.h"
#include "base/spelling.h"

typedef struct implementation {
    struct implementation *next;
    ji_extern_function *function;
    void *context;
    char device[];
} implementation;

typedef struct entry {
    struct entry *next;
    _Atomic(implementation *) implementations; /* the latest first */
    ji_custom_op op;
    char name[];
} entry;

static _Atomic(entry *) entries;

static entry *find_from(entry *first, const char *name) {
    while (first && strcmp(first->name, name) != 0)
        first = first->next;
    return first;
}

static entry *need_entry(const char *name) {
    entry *found = find_from(entries, name);
    if (found)
        return found;
    const char *nearest = NULL;
    for (const entry *e = entries; e; e = e->next)
        nearest = ji_nearer(name, nearest, e->name);
    ji_fail(JI_ERROR_ARGUMENT, "no custom op is named \"%s\"%s%s%s", name,
            nearest ? "; the nearest is \"" : "", nearest ? nearest : "", nearest ? "\"" : "");
    return NULL;
}

const ji_custom_op *ji_custom_op_named(const char *name) {
    const entry *found = need_entry(name);
    return found ? &found->op : NULL;
}

/* ---- Registering */

static ji_status implement(entry *e, const char *device, ji_extern_function *function,
                           void *context) {
    implementation *added = ji_allocate(sizeof *added + strlen(device) + 1);
    if (!added)
        return ji_last_status();
    added->function = function;
    added->context = context;
    memcpy(added->device, device, strlen(device) + 1);
    added->next = e->implementations;
    while (!atomic_compare_exchange_weak(&e->implementations, &added->next, added))
        continue;
    return JI_OK;
}

static ji_status publish(entry *added) {
    added->next = entries;
    while (!find_from(added->next, added->name)) {
        if (atomic_compare_exchange_weak(&entries, &added->next, added))
            return JI_OK;
    }
    return ji_fail(JI_ERROR_ARGUMENT, "a custom op is already named \"%s\"", added->name);
}

ji_status ji_custom_op_register(const ji_custom_op *given) {
    ji_custom_op op;
    if (JI_READ_STRUCT(&op, given, ji_custom_op, context) != JI_OK)
        return ji_last_status();
    if (!op.name || !*op.name)
        return ji_fail(JI_ERROR_ARGUMENT, "a custom op needs a name");
    if (op.input_count < JI_ANY_COUNT || op.output_count < JI_ANY_COUNT || op.output_count == 0)
        return ji_fail(JI_ERROR_ARGUMENT, "\"%s\" cannot have %d inputs and %d outputs", op.name,
                       op.input_count, op.output_count);

    entry *added = ji_allocate_zeroed(sizeof *added + strlen(op.name) + 1);
    if (!added)
        return ji_last_status();
    added->op = op;
    added->op.name = memcpy(added->name, op.name, strlen(op.name) + 1);
    if ((!op.function || implement(added, "cpu", op.function, op.context) == JI_OK) &&
        publish(added) == JI_OK)
        return JI_OK;
    ji_release(added->implementations);
    ji_release(added);
    return ji_last_status();
}

ji_status ji_custom_op_implement(const char *name, const char *device, ji_extern_function *function,
                                 void *context) {
    if (!name || !device || !function)
        return ji_fail(JI_ERROR_ARGUMENT,
                       "implementing an op takes a name, a device and a function");
    entry *found = need_entry(name);
    return found ? implement(found, device, function, context) : ji_last_status();
}

/* ---- Calling */

static bool count_fits(int32_t count, int32_t registered) {
    return registered == JI_ANY_COUNT || count == registered;
}

ji_status ji_call_custom_op(const ji_extern_call *call) {
    entry *e = find_from(entries, call->name);
    if (!e)
        return ji_fail(JI_ERROR_ARGUMENT,
                       "\"%s\" has no function: call ji_program_bind_extern, or register the op",
                       call->name);
    const implementation *chosen = e->implementations;
    while (chosen && strcmp(chosen->device, call->device) != 0)
        chosen = chosen->next;
    if (!chosen)
        return ji_fail(JI_ERROR_UNSUPPORTED, "the custom op \"%s\" has no function for \"%s\"",
                       call->name, call->device);
    if (!count_fits(call->input_count, e->op.input_count) ||
        !count_fits(call->output_count, e->op.output_count))
        return ji_fail(JI_ERROR_ARGUMENT,
                       "\"%s\" is called with %d inputs and %d outputs, but was not registered so",
                       call->name, call->input_count, call->output_count);

    uint32_t failures = ji_failure_count();
    ji_status status = chosen->function(chosen->context, call);
    return status == JI_OK
               ? JI_OK
               : ji_fail(status, "\"%s\" failed: %s", call->name, ji_reason_since(failures));
}
