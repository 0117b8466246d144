/* What the pool needs of the system's threads. Locks are POSIX's, on any system. */
#ifndef JI_THREADS_H
#define JI_THREADS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    JI_MOST_THREADS = 1024
};

int32_t ji_allowed_cpus(void); /* those that this thread may run on: 1 to JI_MOST_THREADS */
int32_t ji_cpu_quota(void);    /* how many the process may keep busy, or INT32_MAX */
int ji_current_cpu(void);      /* or -1 */

typedef uintptr_t ji_thread;

/* The thread takes none of the host's signals. */
bool ji_thread_start(ji_thread *thread, void (*run)(void));
void ji_thread_join(ji_thread thread);
void ji_thread_yield(void);

/* Asks that the threads run on the caller's CPUs other than `cpu`. */
void ji_threads_avoid(const ji_thread *threads, int32_t count, int cpu);

/* Has the child of any fork() call `forget`. */
bool ji_after_fork(void (*forget)(void));

typedef union ji_semaphore {
    void *handle;
    char room[32];
} ji_semaphore;

bool ji_semaphore_init(ji_semaphore *semaphore); /* at zero */
void ji_semaphore_post(ji_semaphore *semaphore);
void ji_semaphore_wait(ji_semaphore *semaphore); /* neither a signal nor cancellation ends it */

#endif
