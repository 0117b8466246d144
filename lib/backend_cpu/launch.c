/* Running one kernel on as many threads as its work is worth. */
#include <stdatomic.h>

#include "backend_cpu/backend.h"
#include "runtime/fault.h"
#include "runtime/pool.h"
#include "settings/settings.h"

enum {
    WORK_PER_WORKER = 1 << 16, /* a few microseconds: less is not worth waking a thread for */
    WORK_PER_PART = 1 << 21,   /* smaller parts balance better, but each has a cost */
    MOST_PARTS_PER_WORKER = 4,
    MOST_WORKERS = 1024,
};

/* A worker's memory is its fault record, padded to a cache line, and then its scratch. */
typedef struct queue {
    int32_t threads;
    char *memory;
    size_t bytes;
} queue;

typedef struct job {
    const ji_launch *launch;
    char *memory;
    size_t worker_bytes;
    int64_t parts;
    _Atomic(int64_t) next_part;
} job;

/* Reading the quotas takes several files, so it is done once. */
static int32_t default_threads(void) {
    static atomic_int known;
    if (!known)
        known = ji_usable_threads();
    return known;
}

ji_status ji_cpu_open_queue(const ji_settings *settings, void **opened) {
    queue *q = ji_allocate_zeroed(sizeof *q);
    if (!q)
        return ji_last_status();
    q->threads = (int32_t)JI_MIN(settings->threads, MOST_WORKERS);
    *opened = q;
    return JI_OK;
}

void ji_cpu_close_queue(void *opened) {
    queue *q = opened;
    ji_release(q->memory);
    ji_release(q);
}

static ji_fault *fault_of(const job *j, int32_t worker) {
    return (ji_fault *)(j->memory + (size_t)worker * j->worker_bytes);
}

static void run_part(const job *j, int32_t worker, int64_t part) {
    const ji_launch *launch = j->launch;
    ji_call call = {
        .buffers = launch->buffers,
        .sizes = launch->sizes,
        .routines = ((const ji_cpu_code *)launch->code)->routines,
        .scratch = (char *)fault_of(j, worker) + JI_ALIGNMENT,
        .fault = fault_of(j, worker),
        .part = part,
        .parts = j->parts,
    };
    ((ji_kernel_function *)launch->entry)(&call);
}

static void work(void *argument, int32_t worker) {
    job *j = argument;
    for (int64_t part = j->next_part++; part < j->parts; part = j->next_part++)
        run_part(j, worker, part);
}

static int32_t count_workers(const queue *q, const ji_launch *launch) {
    int64_t worth = JI_MIN(launch->work / WORK_PER_WORKER, launch->pieces);
    if (worth < 2)
        return 1;
    int32_t threads = q->threads ? q->threads : default_threads();
    return (int32_t)JI_MIN(worth, threads);
}

ji_status ji_cpu_launch(void *opened, const ji_launch *launch) {
    queue *q = opened;
    int32_t workers = count_workers(q, launch);
    job j = {.launch = launch, .parts = 1};
    j.worker_bytes = JI_ALIGNMENT + (size_t)launch->scratch_bytes;
    if (workers * j.worker_bytes > q->bytes) {
        ji_release(q->memory);
        q->memory = ji_allocate(workers * j.worker_bytes);
        q->bytes = q->memory ? workers * j.worker_bytes : 0;
        if (!q->memory)
            return ji_last_status();
    }
    j.memory = q->memory;
    for (int32_t i = 0; i < workers; i++)
        fault_of(&j, i)->kind = JI_FAULT_NONE;
    if (workers == 1) {
        run_part(&j, 0, 0);
    } else {
        int64_t each = JI_MIN(launch->work / workers / WORK_PER_PART + 1, MOST_PARTS_PER_WORKER);
        j.parts = JI_MIN(workers * each, launch->pieces);
        ji_parallel_for(workers, work, &j);
    }
    for (int32_t i = 0; i < workers; i++) {
        if (fault_of(&j, i)->kind != JI_FAULT_NONE)
            return ji_report_fault(fault_of(&j, i));
    }
    return JI_OK;
}
