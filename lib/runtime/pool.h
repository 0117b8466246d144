/* The process's worker threads. */
#ifndef JI_POOL_H
#define JI_POOL_H

#include <stdint.h>

/* How many threads the process can really run: its affinity mask, capped by its cgroup's quota. */
int32_t ji_usable_threads(void);

/* Calls task(argument, i) for each i below `count` and waits for them all. Uses the host's
 * parallel_for if it has one. It cannot fail: without workers, the caller runs the tasks. */
void ji_parallel_for(int32_t count, void (*task)(void *argument, int32_t index), void *argument);

#endif
