/* The process's worker threads. */
#ifndef JI_POOL_H
#define JI_POOL_H

#include <stdint.h>

/* How many threads the process can really run: its affinity mask, capped by its cgroup's quota.
 * It reads several files each time. */
int32_t ji_usable_threads(void);

/* Calls task(argument, i) for each i below `count` and waits for them all. Uses the host's
 * parallel_for if it has one. It cannot fail: without workers, the caller runs the tasks.
 * Up to `count` threads take part, and no more than the affinity mask has CPUs. Tasks may run one
 * after another, so none may wait for another. Other threads run them in the default float mode. */
void ji_parallel_for(int32_t count, void (*task)(void *argument, int32_t index), void *argument);

#endif
