/* Worker threads that help a caller through its tasks.
 *
 * One launch at a time owns the pool. A caller that finds it owned, by another thread or by itself
 * further up the stack, runs its tasks alone: the CPUs are busy anyway. Workers hold no lock and
 * are never counted in, so the owner waits only for tasks that have been started. */
#include "runtime/pool.h"

#include <stdatomic.h>

#include "base/host.h"
#include "system/floats.h"
#include "system/threads.h"

#ifdef __x86_64__
#define RELAX() __builtin_ia32_pause()
#else
#define RELAX() __asm__ volatile("yield" ::: "memory")
#endif

enum {
    SPIN_NS = 300000, /* spans the gaps between a run's launches; a wake-up takes a tenth of it */
    POLLS = 64        /* between looks at the clock */
};

#define OWNER_ASLEEP ((int64_t)1 << 32) /* added to `unfinished` */

static struct {
    /* The launch. Whoever has lowered `unclaimed` may read it, until lowering `unfinished`. */
    _Alignas(JI_ALIGNMENT) _Atomic int32_t unclaimed;
    int32_t count;
    void (*task)(void *argument, int32_t index);
    void *argument;
    atomic_bool stopping;

    _Alignas(JI_ALIGNMENT) _Atomic int64_t unfinished;
    ji_semaphore finished;

    /* Each worker that sleeps is either counted in `sleepers` or has a post on its way. */
    _Alignas(JI_ALIGNMENT) _Atomic int32_t sleepers;
    ji_semaphore wake;

    /* The owner's. */
    _Alignas(JI_ALIGNMENT) atomic_bool owned;
    bool watches_forks;
    int32_t thread_limit; /* 0 until the first launch */
    int32_t worker_count;
    int avoided_cpu; /* by all the workers, or -1 */
    ji_thread workers[JI_MOST_THREADS];
} pool;

int32_t ji_usable_threads(void) {
    int32_t allowed = ji_allowed_cpus();
    int32_t quota = ji_cpu_quota();
    return JI_MIN(allowed, quota);
}

/* Lowers a positive counter by one. Returns its value before that, or 0. */
static int32_t take(_Atomic int32_t *counter) {
    int32_t value = atomic_load(counter);
    while (value > 0 && !atomic_compare_exchange_weak(counter, &value, value - 1))
        continue;
    return value;
}

static void wake_workers(int32_t count) {
    for (int32_t i = 0; i < count && take(&pool.sleepers); i++)
        ji_semaphore_post(&pool.wake);
}

static bool has_work(void) {
    return atomic_load(&pool.unclaimed) > 0 || atomic_load(&pool.stopping);
}

static bool is_finished(void) {
    return atomic_load(&pool.unfinished) == 0;
}

static bool poll_briefly(bool (*condition)(void)) {
    for (int i = 0; i < POLLS; i++) {
        if (condition())
            return true;
        RELAX();
    }
    return false;
}

/* ---- Workers */

static bool help(void) {
    bool helped = false;
    for (int32_t left = take(&pool.unclaimed); left; left = take(&pool.unclaimed)) {
        pool.task(pool.argument, pool.count - left);
        if (atomic_fetch_sub(&pool.unfinished, 1) == OWNER_ASLEEP + 1)
            ji_semaphore_post(&pool.finished);
        helped = true;
    }
    return helped;
}

/* Only a task renews the deadline, so workers that launches have no use for go to sleep. */
static void work(void) {
    ji_floats_enter();
    int64_t deadline = ji_clock_ns() + SPIN_NS;
    while (!atomic_load(&pool.stopping)) {
        if (poll_briefly(has_work) && help()) {
            deadline = ji_clock_ns() + SPIN_NS;
        } else if (ji_clock_ns() < deadline) {
            ji_thread_yield(); /* the owner may be waiting for this very CPU */
        } else {
            atomic_fetch_add(&pool.sleepers, 1);
            if (has_work()) /* it came from an owner that took this worker to be awake */
                wake_workers(1);
            ji_semaphore_wait(&pool.wake);
            deadline = ji_clock_ns() + SPIN_NS;
        }
    }
}

/* A forked child has none of the workers, and none of the threads that might own the pool. */
static void forget_workers(void) {
    atomic_store(&pool.unclaimed, 0);
    atomic_store(&pool.sleepers, 0);
    atomic_store(&pool.owned, false);
    pool.thread_limit = 0;
    pool.worker_count = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pool.watches_forks = ji_after_fork(forget_workers);
}

static void start_workers(int32_t threads) {
    if (pool.thread_limit == 0 && pool.watches_forks) {
        bool ready = ji_semaphore_init(&pool.wake) && ji_semaphore_init(&pool.finished);
        pool.thread_limit = ready ? ji_allowed_cpus() : 1;
    }
    while (pool.worker_count + 1 < JI_MIN(threads, pool.thread_limit)) {
        pool.avoided_cpu = -1;
        if (ji_thread_start(&pool.workers[pool.worker_count], work))
            pool.worker_count++;
        else
            pool.thread_limit = pool.worker_count + 1;
    }
}

/* Workers must be gone before dlclose unmaps their code. The pool stays owned, so that later
 * launches run alone. It is in use here only if the process exits in the middle of a launch. */
__attribute__((destructor)) static void stop_workers(void) {
    if (atomic_exchange(&pool.owned, true))
        return;
    atomic_store(&pool.stopping, true);
    wake_workers(pool.worker_count);
    for (int32_t i = 0; i < pool.worker_count; i++)
        ji_thread_join(pool.workers[i]);
}

/* ---- Launches */

/* The scheduler tends to wake a thread on its waker's CPU, and takes milliseconds to part the two.
 * So workers get the owner's other CPUs. */
static void keep_workers_apart(void) {
    int cpu = ji_current_cpu();
    if (cpu < 0 || cpu == pool.avoided_cpu)
        return;
    pool.avoided_cpu = cpu;
    ji_threads_avoid(pool.workers, pool.worker_count, cpu);
}

static void await_workers(void) {
    if (poll_briefly(is_finished))
        return;
    for (int64_t deadline = ji_clock_ns() + SPIN_NS; ji_clock_ns() < deadline;)
        if (poll_briefly(is_finished))
            return;
    if (atomic_fetch_add(&pool.unfinished, OWNER_ASLEEP) != 0)
        ji_semaphore_wait(&pool.finished);
}

static void launch(int32_t count, void (*task)(void *argument, int32_t index), void *argument) {
    start_workers(count);
    keep_workers_apart();
    pool.count = count;
    pool.task = task;
    pool.argument = argument;
    atomic_store_explicit(&pool.unfinished, count, memory_order_relaxed);
    atomic_store(&pool.unclaimed, count - 1); /* the first task is the owner's */
    int32_t awake = pool.worker_count - atomic_load(&pool.sleepers);
    wake_workers(count - 1 - awake);

    int32_t done = 0;
    for (int32_t left = count; left; left = take(&pool.unclaimed)) {
        task(argument, count - left);
        done++;
    }
    if (atomic_fetch_sub(&pool.unfinished, done) != done)
        await_workers();
}

typedef struct lent_task {
    void (*task)(void *argument, int32_t index);
    void *argument;
} lent_task;

static void run_on_hosts_thread(void *context, int32_t index) {
    const lent_task *lent = context;
    ji_floats hosts = ji_floats_enter();
    lent->task(lent->argument, index);
    ji_floats_leave(hosts);
}

void ji_parallel_for(int32_t count, void (*task)(void *argument, int32_t index), void *argument) {
    const ji_host *host = ji_current_host();
    if (count > 1 && host->parallel_for) {
        host->parallel_for(host->context, count, run_on_hosts_thread, &(lent_task){task, argument});
    } else if (count > 1 && !atomic_exchange_explicit(&pool.owned, true, memory_order_acquire)) {
        launch(count, task, argument);
        atomic_store_explicit(&pool.owned, false, memory_order_release);
    } else {
        for (int32_t i = 0; i < count; i++)
            task(argument, i);
    }
}
