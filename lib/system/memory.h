/* The system's allocator. */
#ifndef JI_SYSTEM_MEMORY_H
#define JI_SYSTEM_MEMORY_H

#include <stddef.h>

void *ji_system_allocate(size_t bytes); /* aligned to JI_ALIGNMENT, or NULL */
void ji_system_release(void *memory);

/* Advises that little of a block from ji_system_allocate will be touched. */
void ji_system_expect_sparse(void *memory, size_t bytes);

#endif
