/* Threads, semaphores and CPUs on Linux. */
#include "system/threads.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "base/host.h"
#include "system/linux/cgroup.h"

_Static_assert(sizeof(sem_t) <= sizeof(ji_semaphore), "a semaphore has room for the system's");

/* ---- CPUs */

int32_t ji_allowed_cpus(void) {
    cpu_set_t mask;
    long count = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
    return (int32_t)JI_MAX(1, JI_MIN(count, JI_MOST_THREADS));
}

int32_t ji_cpu_quota(void) {
    return ji_cgroup_cpus("");
}

int ji_current_cpu(void) {
    return sched_getcpu();
}

/* ---- Threads */

static void *call(void *run) {
    ((void (*)(void))run)();
    return NULL;
}

/* Faults stay open, for the host's crash handler. */
bool ji_thread_start(ji_thread *thread, void (*run)(void)) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    for (int32_t i = 0; i < JI_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    bool started = pthread_create(thread, NULL, call, (void *)run) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return started;
}

void ji_thread_join(ji_thread thread) {
    pthread_join(thread, NULL);
}

void ji_thread_yield(void) {
    sched_yield();
}

void ji_threads_avoid(const ji_thread *threads, int32_t count, int cpu) {
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others) != 0 || CPU_COUNT(&others) < 2)
        return;
    CPU_CLR(cpu, &others);
    for (int32_t i = 0; i < count; i++)
        pthread_setaffinity_np(threads[i], sizeof others, &others);
}

bool ji_after_fork(void (*forget)(void)) {
    return pthread_atfork(NULL, NULL, forget) == 0;
}

/* ---- Semaphores */

bool ji_semaphore_init(ji_semaphore *semaphore) {
    return sem_init((sem_t *)semaphore, 0, 0) == 0;
}

void ji_semaphore_post(ji_semaphore *semaphore) {
    sem_post((sem_t *)semaphore);
}

void ji_semaphore_wait(ji_semaphore *semaphore) {
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    while (sem_wait((sem_t *)semaphore) != 0 && errno == EINTR)
        continue;
    pthread_setcancelstate(cancellation, NULL);
}
