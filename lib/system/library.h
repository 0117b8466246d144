/* Loading shared libraries. A failure gives NULL and records an error. */
#ifndef JI_LIBRARY_H
#define JI_LIBRARY_H

#include <jitind.h>

typedef struct ji_library ji_library;

/* One that the system has, by its file name. */
ji_library *ji_library_open(const char *name);

/* Generated code. The bytes are copied. */
ji_library *ji_library_from_memory(const void *data, size_t bytes);

void *ji_library_find(ji_library *library, const char *symbol); /* NULL is not an error */
void ji_library_close(ji_library *library);                     /* which may be NULL */

#endif
