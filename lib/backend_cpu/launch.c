/* Running one kernel on as many threads as its work is worth. */
#include <stdatomic.h>

#include "backend_cpu/backend.h"
#include "runtime/fault.h"
#include "runtime/pool.h"
#include "settings/settings.h"
#include "system/memory.h"

enum {
    WORK_PER_WORKER = 1 << 16, /* a few microseconds: less is not worth waking a thread for */
    WORK_PER_PART = 1 << 21,   /* smaller parts balance better, but each has a cost */
    MOST_PARTS_PER_WORKER = 4,
    MOST_WORKERS = 1024,
    MUCH_SCRATCH = 12 << 20,
};

/* A worker's memory is its fault record, padded to a cache line, and then its scratch. */
typedef struct queue {
    int32_t threads;
    int32_t workers; /* that there is memory for */
    size_t worker_bytes;
    char *memory;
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

/* Each worker's memory stays in its place, so that all kernels use the same few pages of it. */
static bool make_room(queue *q, int32_t workers, size_t worker_bytes) {
    if (q->memory && workers <= q->workers && worker_bytes <= q->worker_bytes)
        return true;
    ji_release(q->memory);
    q->workers = JI_MAX(q->workers, workers);
    q->worker_bytes = JI_MAX(q->worker_bytes, worker_bytes);
    size_t bytes = q->workers * q->worker_bytes;
    q->memory = ji_allocate(bytes);
    if (q->memory && bytes > MUCH_SCRATCH && !ji_current_host()->allocate)
        ji_system_expect_sparse(q->memory, bytes);
    return q->memory != NULL;
}

ji_status ji_cpu_launch(void *opened, const ji_launch *launch) {
    queue *q = opened;
    int32_t workers = count_workers(q, launch);
    if (!make_room(q, workers, JI_ALIGNMENT + (size_t)launch->scratch_bytes))
        return ji_last_status();
    job j = {.launch = launch, .memory = q->memory, .worker_bytes = q->worker_bytes, .parts = 1};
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
