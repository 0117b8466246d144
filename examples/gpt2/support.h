/* Errors, memory and files for the GPT-2 example.
 *
 * The example follows jitind's convention: a failed call returns false or NULL, and
 * ji_last_error() says why. */
#ifndef GPT2_SUPPORT_H
#define GPT2_SUPPORT_H

#include <jitind.h>

enum {
    GPT2_PATH_CAPACITY = 4096
};

/* Records a failure, and returns false. */
bool gpt2_fail(ji_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed memory, to be passed to free(). */
void *gpt2_allocate(size_t count, size_t size);

bool gpt2_join(char path[GPT2_PATH_CAPACITY], const char *folder, const char *name);

/* The whole of a text file as a string, to be passed to free(). */
char *gpt2_read_file(const char *folder, const char *name);

#endif
