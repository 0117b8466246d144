/* A profile as a table, and as a trace for Chrome and Perfetto. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/printable.h"
#include "runtime/profile.h"

typedef struct figure {
    char text[32];
} figure;

/* printf would follow the locale, and JSON has no decimal comma. */
static figure fixed(double value, int decimals) {
    int64_t scale = 1;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    int64_t scaled = (int64_t)JI_MIN(JI_MAX(value, 0) * (double)scale + 0.5, 1e18);
    figure f;
    snprintf(f.text, sizeof f.text, "%" PRId64 ".%0*d", scaled / scale, decimals,
             (int)(scaled % scale));
    return f;
}

static double per(double amount, int64_t whole) {
    return whole > 0 ? amount / (double)whole : 0;
}

/* ---- The table */

static int compare_costs(const void *first, const void *second) {
    const ji_profile_row *a = *(const ji_profile_row *const *)first;
    const ji_profile_row *b = *(const ji_profile_row *const *)second;
    if (a->total_ns != b->total_ns)
        return a->total_ns > b->total_ns ? -1 : 1;
    return (a > b) - (a < b);
}

static figure rate(double amount, int64_t ns) {
    return amount > 0 ? fixed(per(amount, ns), 2) : (figure){"-"};
}

#define COLUMNS "%6s %10s %7s %10s %10s %8s %9s  %-7s  %-10s  %s\n"

static void print_row(ji_text *text, const ji_profile_row *row, int64_t total_ns) {
    ji_arena *arena = text->arena;
    double ns = (double)row->total_ns;
    ji_print(text, COLUMNS, ji_format(arena, "%s%%", fixed(per(100 * ns, total_ns), 1).text),
             fixed(ns / 1e6, 3).text, ji_format(arena, "%" PRId64, row->calls),
             fixed(per(ns / 1e3, row->calls), 2).text, fixed((double)row->least_ns / 1e3, 2).text,
             rate(row->bytes, row->total_ns).text, rate(row->flops, row->total_ns).text,
             ji_format(arena, "%" PRId64 ".%d", row->program, row->variant),
             ji_printable(arena, row->name), ji_printable(arena, row->ops));
}

static const char *counted(ji_arena *arena, int64_t count, const char *noun) {
    return ji_format(arena, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

static void print_table(ji_text *text, const ji_profile *profile) {
    int32_t count = profile->rows.count;
    const ji_profile_row **rows = JI_NEW(text->arena, const ji_profile_row *, count + 1);
    int64_t total_ns = 0;
    int64_t calls = 0;
    for (int32_t i = 0; i < count; i++) {
        rows[i] = &profile->rows.items[i];
        total_ns += rows[i]->total_ns;
        calls += rows[i]->calls;
    }
    qsort(rows, (size_t)count, sizeof(const ji_profile_row *), compare_costs);
    ji_print(text, COLUMNS, "share", "total ms", "calls", "mean us", "least us", "GB/s", "GFLOP/s",
             "variant", "kernel", "ops");
    for (int32_t i = 0; i < count; i++)
        print_row(text, rows[i], total_ns);
    ji_print(text, "%s ms in %s, over %s\n", fixed((double)total_ns / 1e6, 3).text,
             counted(text->arena, calls, "call"), counted(text->arena, profile->runs, "run"));
}

char *ji_profile_table(const ji_profile *profile) {
    return ji_profile_print(profile, print_table);
}

/* ---- The trace */

/* Events of one subject start alike, up to their first arguments. */
static const char *row_opening(ji_arena *arena, const ji_profile_row *row) {
    const char *name = ji_quotable(arena, row->name);
    const char *ops = ji_quotable(arena, row->ops);
    return ji_format(arena,
                     "\"name\": \"%s: %s\", \"cat\": \"%s\", \"args\": {\"ops\": \"%s\", "
                     "\"device\": \"%s\"",
                     name, ops, row->is_extern ? "extern" : "kernel", ops,
                     ji_quotable(arena, row->device));
}

static const char *run_opening(ji_arena *arena, const ji_profile_variant *variant) {
    return ji_format(arena,
                     "\"name\": \"run of %" PRId64 ".%d\", \"cat\": \"run\", "
                     "\"args\": {\"compiled for\": \"%s\"",
                     variant->program, variant->index, ji_quotable(arena, variant->reason));
}

static void print_event(ji_text *text, const ji_profile_event *event, const char *opening,
                        int64_t first_ns) {
    int64_t ns = event->end_ns - event->start_ns;
    ji_print(text, ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"ts\": %s, \"dur\": %s, %s",
             event->thread, fixed((double)(event->start_ns - first_ns) / 1e3, 3).text,
             fixed((double)ns / 1e3, 3).text, opening);
    if (event->bytes || event->flops)
        ji_print(text,
                 ", \"bytes\": %" PRId64 ", \"flops\": %" PRId64 ", \"GB/s\": %s, \"GFLOP/s\": %s",
                 event->bytes, event->flops, fixed(per((double)event->bytes, ns), 2).text,
                 fixed(per((double)event->flops, ns), 2).text);
    ji_print(text, "}}");
}

static void print_trace(ji_text *text, const ji_profile *profile) {
    const char **rows = JI_NEW(text->arena, const char *, profile->rows.count);
    const char **runs = JI_NEW(text->arena, const char *, profile->variants.count);
    for (int32_t i = 0; i < profile->rows.count; i++)
        rows[i] = row_opening(text->arena, &profile->rows.items[i]);
    for (int32_t i = 0; i < profile->variants.count; i++)
        runs[i] = run_opening(text->arena, &profile->variants.items[i]);
    int64_t first_ns = INT64_MAX;
    for (int32_t i = 0; i < profile->events.count; i++)
        first_ns = JI_MIN(first_ns, profile->events.items[i].start_ns);

    ji_print(text,
             "{\"displayTimeUnit\": \"ns\", \"otherData\": {\"events left out\": %" PRId64 "},\n"
             "\"traceEvents\": [\n{\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", "
             "\"args\": {\"name\": \"jitind\"}}",
             profile->events_left_out);
    for (int32_t i = 0; i < profile->events.count; i++) {
        const ji_profile_event *event = &profile->events.items[i];
        print_event(text, event, (event->is_run ? runs : rows)[event->subject], first_ns);
    }
    ji_print(text, "\n]}\n");
}

char *ji_profile_trace(const ji_profile *profile) {
    return ji_profile_print(profile, print_trace);
}
