/* Errors, memory and files for the GPT-2 example. */
#include "support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool gpt2_fail(ji_status status, const char *format, ...) {
    char message[GPT2_PATH_CAPACITY + 256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ji_set_error(status, message);
    return false;
}

void *gpt2_allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        gpt2_fail(JI_ERROR_MEMORY, "out of memory");
    return memory;
}

bool gpt2_join(char path[GPT2_PATH_CAPACITY], const char *folder, const char *name) {
    return snprintf(path, GPT2_PATH_CAPACITY, "%s/%s", folder, name) < GPT2_PATH_CAPACITY ||
           gpt2_fail(JI_ERROR_IO, "the path of %s is too long", name);
}

char *gpt2_read_file(const char *folder, const char *name) {
    char path[GPT2_PATH_CAPACITY];
    if (!gpt2_join(path, folder, name))
        return NULL;
    struct stat status;
    FILE *file = stat(path, &status) == 0 ? fopen(path, "rb") : NULL;
    char *text = file ? calloc((size_t)status.st_size + 1, 1) : NULL;
    if (!text || fread(text, 1, (size_t)status.st_size, file) != (size_t)status.st_size) {
        gpt2_fail(JI_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
        free(text);
        text = NULL;
    }
    if (file)
        fclose(file);
    return text;
}
