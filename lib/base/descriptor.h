/* Moving whole files between memory and descriptors. A failure records an error naming `name`. */
#ifndef JI_DESCRIPTOR_H
#define JI_DESCRIPTOR_H

#include "base/arena.h"

/* Records errno as "could not ACTION 'NAME': ...". */
ji_status ji_fail_io(const char *action, const char *name);

ji_status ji_write_all(int file, const char *name, const void *data, size_t bytes);

/* A new file that has no path and holds the data, or -1. */
int ji_memory_file(const char *name, const void *data, size_t bytes);

typedef struct ji_mapping {
    const char *data; /* NULL if the file is empty */
    size_t bytes;
} ji_mapping;

/* Maps a regular file for reading. The mapping outlives the descriptor. */
ji_status ji_mapping_of(int file, const char *name, ji_mapping *mapping);
ji_status ji_mapping_open(const char *path, ji_mapping *mapping);
void ji_mapping_close(ji_mapping mapping);

/* The same place, whatever the current folder becomes. Links are not followed. Throws. */
const char *ji_absolute_path(ji_arena *arena, const char *path);

#endif
