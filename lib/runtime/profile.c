/* Recording profiles. One lock guards them all. A run holds no profile while it works: after each
 * kernel it tells those that are started then, so any may be stopped or freed at any time. */
#include "runtime/profile.h"

#include <inttypes.h>
#include <string.h>

#include "base/lock.h"

enum {
    MOST_EVENTS = 1 << 19 /* about as many as a trace viewer can open */
};

JI_FORK_SAFE_LOCK(profiles)
_Atomic(ji_profile *) ji_started_profiles;
static int64_t programs_seen;
static int32_t threads_seen;
static _Thread_local int32_t thread_number;

static int64_t number_of(ji_program *program) {
    if (!program->environment.number)
        program->environment.number = ++programs_seen;
    return program->environment.number;
}

int64_t ji_program_number(const ji_program *program) {
    return program ? program->environment.number : 0;
}

static bool wants(const ji_profile *profile, const ji_program *program) {
    return !profile->program || profile->program == program->environment.number;
}

/* ---- Recording */

typedef struct sighting {
    ji_program *program;
    const ji_variant *variant;
    int32_t variant_index;
    const ji_step *step; /* NULL for the whole run */
    ji_profile_event event;
    ji_profile *profile; /* the one that is being told */
} sighting;

static const char *copy_text(ji_profile *profile, const char *text) {
    return ji_format(&profile->arena, "%s", text ? text : "");
}

static int64_t *place_of(const sighting *s) {
    const ji_step *steps = s->variant->executable->plan.steps.items;
    int64_t key[] = {s->program->environment.number, s->variant_index,
                     s->step ? s->step - steps : -1};
    return &ji_map_at(&s->profile->arena, &s->profile->places, key, sizeof key)->integer;
}

static int32_t find_variant(const sighting *s) {
    ji_profile *p = s->profile;
    int64_t *place = place_of(s);
    if (!*place) {
        ji_profile_variant variant = {s->program->environment.number, s->variant_index,
                                      copy_text(p, s->variant->reason)};
        JI_PUSH(&p->arena, p->variants, variant);
        *place = p->variants.count;
    }
    return (int32_t)*place - 1;
}

/* Steps with the same name and ops share a row. Returns its place, counted from 1. */
static int64_t row_for_new_step(const sighting *s) {
    ji_profile *p = s->profile;
    const char *strings = s->variant->executable->plan.strings.items;
    bool is_extern = s->step->kind == JI_STEP_EXTERN;
    ji_profile_row row = {
        .struct_size = sizeof row,
        .program = s->program->environment.number,
        .variant = s->variant_index,
        .is_extern = is_extern,
        .device = copy_text(p, s->program->settings.device),
        .name = copy_text(p, strings + s->step->text),
        .ops = is_extern ? "extern" : copy_text(p, strings + s->step->label),
        .least_ns = INT64_MAX,
    };
    const char *key =
        ji_format(&p->arena, "%" PRId64 ".%d %s: %s", row.program, row.variant, row.ops, row.name);
    int64_t *place = &ji_map_at(&p->arena, &p->named_rows, key, strlen(key))->integer;
    if (!*place) {
        JI_PUSH(&p->arena, p->rows, row);
        *place = p->rows.count;
    }
    return *place;
}

static int32_t find_row(const sighting *s) {
    int64_t *place = place_of(s);
    if (!*place)
        *place = row_for_new_step(s);
    return (int32_t)*place - 1;
}

static void add_to_row(ji_profile_row *row, const ji_profile_event *event) {
    int64_t ns = event->end_ns - event->start_ns;
    row->calls++;
    row->total_ns += ns;
    row->least_ns = JI_MIN(row->least_ns, ns);
    row->most_ns = JI_MAX(row->most_ns, ns);
    row->bytes += (double)event->bytes;
    row->flops += (double)event->flops;
}

static void record(void *context) {
    const sighting *s = context;
    ji_profile *p = s->profile;
    ji_profile_event event = s->event;
    event.is_run = !s->step;
    event.thread = thread_number;
    event.subject = event.is_run ? find_variant(s) : find_row(s);
    if (event.is_run)
        p->runs++;
    else
        add_to_row(&p->rows.items[event.subject], &event);
    if (p->events.count < MOST_EVENTS)
        JI_PUSH(&p->arena, p->events, event);
    else
        p->events_left_out++;
}

static void tell_profiles(sighting s) {
    lock_profiles();
    if (!thread_number)
        thread_number = ++threads_seen;
    for (s.profile = ji_started_profiles; s.profile; s.profile = s.profile->next) {
        if (wants(s.profile, s.program))
            s.profile->lost_some |= ji_try(&s.profile->arena, record, &s) != JI_OK;
    }
    unlock_profiles();
}

static void see_step(void *context, const ji_step *step, const int64_t *registers, int64_t start_ns,
                     int64_t end_ns) {
    sighting s = *(const sighting *)context;
    s.step = step;
    s.event = (ji_profile_event){.start_ns = start_ns, .end_ns = end_ns};
    if (step->kind == JI_STEP_LAUNCH) {
        s.event.bytes = registers[step->value];
        s.event.flops = registers[step->flops];
    }
    tell_profiles(s);
}

static bool is_wanted(ji_program *program) {
    lock_profiles();
    const ji_profile *profile = ji_started_profiles;
    while (profile && !wants(profile, program))
        profile = profile->next;
    if (profile)
        number_of(program);
    unlock_profiles();
    return profile != NULL;
}

ji_status ji_execute_profiled(const ji_request *request, const ji_variant *variant,
                              int64_t *counts) {
    if (request->run->shapes_only || !is_wanted(request->program))
        return ji_execute(variant->executable, request->run, NULL, counts);
    sighting s = {.program = request->program, .variant = variant};
    for (const ji_variant *other = s.program->variants; other != variant; other = other->next)
        s.variant_index++;
    s.event.start_ns = ji_clock_ns();
    ji_status status =
        ji_execute(variant->executable, request->run, &(ji_observer){see_step, &s}, counts);
    s.event.end_ns = ji_clock_ns();
    if (status == JI_OK)
        tell_profiles(s);
    return status;
}

/* ---- Starting and stopping */

static ji_status fail_for_null(void) {
    return ji_fail(JI_ERROR_ARGUMENT, "the profile is NULL");
}

ji_profile *ji_profile_new(void) {
    return ji_allocate_zeroed(sizeof(ji_profile));
}

ji_status ji_profile_start(ji_profile *profile, ji_program *program) {
    if (!profile)
        return fail_for_null();
    lock_profiles();
    bool was_started = profile->started;
    if (!was_started) {
        profile->started = true;
        profile->program = program ? number_of(program) : 0;
        profile->next = ji_started_profiles;
        ji_started_profiles = profile;
    }
    unlock_profiles();
    return was_started ? ji_fail(JI_ERROR_ARGUMENT, "the profile is already started") : JI_OK;
}

/* Returns whether the profile is complete. */
static bool withdraw(ji_profile *profile) {
    lock_profiles();
    if (ji_started_profiles == profile)
        ji_started_profiles = profile->next;
    for (ji_profile *other = ji_started_profiles; other; other = other->next) {
        if (other->next == profile)
            other->next = profile->next;
    }
    profile->started = false;
    bool complete = !profile->lost_some;
    unlock_profiles();
    return complete;
}

ji_status ji_profile_stop(ji_profile *profile) {
    if (!profile)
        return fail_for_null();
    if (!withdraw(profile))
        return ji_fail(JI_ERROR_MEMORY, "out of memory: the profile lacks some of what was run");
    return JI_OK;
}

void ji_profile_free(ji_profile *profile) {
    if (!profile)
        return;
    withdraw(profile);
    ji_arena_free(&profile->arena);
    ji_release(profile);
}

/* ---- Reading */

int32_t ji_profile_count(const ji_profile *profile) {
    lock_profiles();
    int32_t count = profile ? profile->rows.count : 0;
    unlock_profiles();
    return count;
}

int64_t ji_profile_runs(const ji_profile *profile) {
    lock_profiles();
    int64_t runs = profile ? profile->runs : 0;
    unlock_profiles();
    return runs;
}

ji_status ji_profile_get(const ji_profile *profile, int32_t index, ji_profile_row *row) {
    if (!profile)
        return fail_for_null();
    if (!row || row->struct_size < JI_SIZE_THROUGH(ji_profile_row, flops))
        return ji_fail(JI_ERROR_ARGUMENT, "pass a row whose struct_size is sizeof(ji_profile_row)");
    if (index < 0 || index >= ji_profile_count(profile))
        return ji_fail(JI_ERROR_ARGUMENT, "the profile has no row %d", index);
    size_t bytes = JI_MIN(row->struct_size, sizeof *row);
    lock_profiles();
    memcpy(row, &profile->rows.items[index], bytes);
    unlock_profiles();
    row->struct_size = bytes;
    return JI_OK;
}

typedef struct printing {
    const ji_profile *profile;
    void (*print)(ji_text *text, const ji_profile *profile);
    ji_text text;
} printing;

static void print_profile(void *context) {
    printing *p = context;
    p->print(&p->text, p->profile);
}

char *ji_profile_print(const ji_profile *profile,
                       void (*print)(ji_text *text, const ji_profile *profile)) {
    if (!profile) {
        fail_for_null();
        return NULL;
    }
    ji_arena arena = {0};
    printing p = {profile, print, {.arena = &arena}};
    lock_profiles();
    ji_status status = ji_try(&arena, print_profile, &p);
    unlock_profiles();
    char *text = status == JI_OK ? ji_copy_string(ji_text_string(&p.text)) : NULL;
    ji_arena_free(&arena);
    return text;
}
