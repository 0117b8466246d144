/* Reading and editing the setting "overrides": a line of device:op=expression for each. */
#include "ir/overrides.h"

#include <jitind_custom.h>
#include <pthread.h>
#include <string.h>

#include "backends.h"
#include "base/spelling.h"
#include "settings/settings.h"

#define BLANKS " \t\r"

typedef struct override {
    const char *device;
    ji_op op;
    const char *expression;
} override;

static bool can_override(ji_op op) {
    return ji_ops[op].op_class == JI_CLASS_POINTWISE || op == JI_OP_WHERE;
}

static ji_op find_op(ji_arena *arena, const char *name) {
    const char *nearest = NULL;
    for (ji_op op = 0; op < JI_OP_COUNT; op++) {
        bool matches = strcmp(name, ji_ops[op].name) == 0;
        if (matches && can_override(op))
            return op;
        if (matches)
            ji_throw(arena, JI_ERROR_UNSUPPORTED, "'%s' cannot be overridden: %s", name,
                     ji_ops[op].op_class == JI_CLASS_COMPOSITE
                         ? "it is made of other ops, of which the pointwise ones can be"
                         : "only 'where' and the pointwise ops with one or two operands can be");
        if (can_override(op))
            nearest = ji_nearer(name, nearest, ji_ops[op].name);
    }
    ji_throw(arena, JI_ERROR_ARGUMENT, "there is no op '%s' to override: did you mean '%s'?", name,
             nearest);
}

/* ---- Reading */

static const char *trimmed(ji_arena *arena, const char *start, const char *end) {
    while (start < end && strchr(BLANKS, *start))
        start++;
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    return ji_format(arena, "%.*s", (int)(end - start), start);
}

/* Reads the next line that is not blank, if there is one. */
static bool read_line(ji_arena *arena, const char **rest, override *read) {
    const char *line = *rest + strspn(*rest, BLANKS "\n");
    const char *end = *rest = line + strcspn(line, "\n");
    if (line == end)
        return false;
    const char *equals = memchr(line, '=', (size_t)(end - line));
    const char *colon = equals ? memchr(line, ':', (size_t)(equals - line)) : NULL;
    if (!colon || colon == line)
        ji_throw(arena, JI_ERROR_ARGUMENT,
                 "a line of the setting 'overrides' is device:op=expression, not '%.*s'",
                 (int)(end - line), line);
    read->device = trimmed(arena, line, colon);
    read->op = find_op(arena, trimmed(arena, colon + 1, equals));
    read->expression = trimmed(arena, equals + 1, end);
    return true;
}

const ji_overrides *ji_read_overrides(ji_arena *arena, const char *setting, const char *device) {
    ji_overrides *overrides = JI_NEW(arena, ji_overrides, 1);
    for (override line; read_line(arena, &setting, &line);) {
        if (strcmp(line.device, device) == 0)
            overrides->expressions[line.op] = line.expression;
    }
    return overrides;
}

uint64_t ji_overrides_features(const ji_overrides *overrides) {
    return overrides->expressions[JI_OP_POW] ? JI_FEATURE_EVERY_POW : 0;
}

/* ---- Editing */

static pthread_mutex_t editing = PTHREAD_MUTEX_INITIALIZER; /* so that no edit is lost */

/* An edit takes the settings' lock too, so fork() cannot wait for this one. Nor need it: an edit
 * takes effect in one step. */
static void free_mutex_in_child(void) {
    pthread_mutex_init(&editing, NULL);
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, free_mutex_in_child);
}

typedef struct edit {
    ji_arena arena;
    ji_settings *settings; /* NULL for the process's */
    const char *op_name;
    override wanted;
} edit;

static const ji_settings *current_settings(edit *e) {
    if (e->settings)
        return e->settings;
    ji_settings *copy = JI_NEW(&e->arena, ji_settings, 1);
    if (ji_settings_snapshot(copy) != JI_OK)
        ji_rethrow(&e->arena);
    return copy;
}

/* A plug-in that the settings name may bring any device. Looking for one may load others, which
 * may make overrides of their own, so no lock is held here. */
static void check_edit(void *context) {
    edit *e = context;
    const ji_settings *current = current_settings(e);
    const char *device = e->wanted.device = e->wanted.device ? e->wanted.device : current->device;
    e->wanted.op = find_op(&e->arena, e->op_name);
    if (!*device || strpbrk(device, BLANKS "\n:="))
        ji_throw(&e->arena, JI_ERROR_ARGUMENT, "'%s' is not the name of a device", device);
    bool may_come = current->plugins[0] || strcmp(device, current->device) == 0;
    if (e->wanted.expression && !may_come && !ji_backend_named(device))
        ji_rethrow(&e->arena);
}

static void print_line(ji_text *text, override line) {
    ji_print(text, "%s%s:%s=%s", text->length ? "\n" : "", line.device, ji_ops[line.op].name,
             line.expression);
}

static void apply_edit(void *context) {
    edit *e = context;
    ji_text text = {.arena = &e->arena};
    const char *rest = current_settings(e)->overrides;
    for (override line; read_line(&e->arena, &rest, &line);) {
        if (line.op != e->wanted.op || strcmp(line.device, e->wanted.device) != 0)
            print_line(&text, line);
    }
    if (e->wanted.expression)
        print_line(&text, e->wanted);
    if (ji_settings_set(e->settings, "overrides", ji_text_string(&text)) != JI_OK)
        ji_rethrow(&e->arena);
}

ji_status ji_override(ji_settings *settings, const char *device, const char *op,
                      const char *expression) {
    if (!op)
        return ji_fail(JI_ERROR_ARGUMENT, "the name of the op to override is NULL");
    if (expression && (!expression[strspn(expression, BLANKS)] || strchr(expression, '\n')))
        return ji_fail(JI_ERROR_ARGUMENT, "the override of '%s' must be one line of C", op);
    edit e = {.settings = settings, .op_name = op, .wanted = {device, .expression = expression}};
    ji_status status = ji_try(&e.arena, check_edit, &e);
    if (status == JI_OK) {
        pthread_mutex_lock(&editing);
        status = ji_try(&e.arena, apply_edit, &e);
        pthread_mutex_unlock(&editing);
    }
    ji_arena_free(&e.arena);
    return status;
}
