/* The little of POSIX and glibc that the loader uses outside system/, for Windows.
 *
 * The build puts this file ahead of every source, and this folder on the include path, where it
 * also answers for <pthread.h> and <endian.h>. */
#ifndef JI_WINDOWS_POSIX_H
#define JI_WINDOWS_POSIX_H

#include <string.h>

static inline char *ji_copy_to_end(char *to, const char *from) {
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

/* In UTF-8. The text lasts until the thread's next call. */
char *ji_environment_variable(const char *name);

#define stpcpy ji_copy_to_end
#define secure_getenv ji_environment_variable

#endif
