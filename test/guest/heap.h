/* Stands between the whole process and its allocator, so that libtcc, SQLite and libc are watched
 * as well as jitind. Under ThreadSanitizer it is left out. */
#ifndef TEST_GUEST_HEAP_H
#define TEST_GUEST_HEAP_H

#include <stdbool.h>
#include <stdint.h>

#include "../files.h"

/* If not NULL, is called before each allocation and after each free of this thread's. If it returns
 * false, the allocation fails. */
extern _Thread_local bool (*test_heap_hook)(bool is_allocation);

int64_t test_heap_in_use(void); /* in blocks; under AddressSanitizer, in bytes */

/* Gives each of an arena's items an allocation of its own, so that each can be made to fail. */
void test_split_arenas(void);

#endif
