/* What the library asks of its host: memory, a log, and a place to leave errors. */
#include "base/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "system/memory.h"

static ji_host host;
static _Thread_local ji_status last_status;
static _Thread_local uint32_t failure_count;
static _Thread_local char last_error[JI_ERROR_CAPACITY];

const char *ji_version(void) {
    return JI_VERSION;
}

int32_t ji_version_number(void) {
    return JI_VERSION_NUMBER;
}

const char *ji_status_name(ji_status status) {
    static const char *const names[] = {
        [JI_OK] = "ok",
        [JI_ERROR_ARGUMENT] = "argument",
        [JI_ERROR_SHAPE] = "shape",
        [JI_ERROR_TYPE] = "type",
        [JI_ERROR_INDEX] = "index",
        [JI_ERROR_ARITHMETIC] = "arithmetic",
        [JI_ERROR_MEMORY] = "memory",
        [JI_ERROR_COMPILE] = "compile",
        [JI_ERROR_UNSUPPORTED] = "unsupported",
        [JI_ERROR_IO] = "io",
        [JI_ERROR_FORMAT] = "format",
        [JI_ERROR_CALLBACK] = "callback",
        [JI_ERROR_INTERNAL] = "internal",
        [JI_ERROR_DEVICE] = "device",
        [JI_ERROR_ACCURACY] = "accuracy",
    };
    return (uint32_t)status < (uint32_t)JI_COUNT(names) ? names[status] : NULL;
}

ji_status ji_read_struct(void *to, size_t size, const void *from, size_t first_size,
                         const char *type_name) {
    enum {
        MOST_BYTES = 4096 /* any more is a struct_size that was never set */
    };
    if (!from)
        return ji_fail(JI_ERROR_ARGUMENT, "the %s is NULL", type_name);
    size_t given = *(const size_t *)from;
    if (given < first_size || given > MOST_BYTES)
        return ji_fail(JI_ERROR_ARGUMENT, "struct_size is %zu: set it to sizeof(%s)", given,
                       type_name);
    for (size_t at = size; at < given; at++) {
        if (((const char *)from)[at])
            return ji_fail(JI_ERROR_UNSUPPORTED,
                           "the %s sets fields that are newer than jitind " JI_VERSION, type_name);
    }
    memset(to, 0, size);
    memcpy(to, from, JI_MIN(given, size));
    return JI_OK;
}

ji_status ji_set_host(const ji_host *given) {
    ji_host next = {0};
    if (given && JI_READ_STRUCT(&next, given, ji_host, parallel_for) != JI_OK)
        return last_status;
    if (!next.allocate != !next.release)
        return ji_fail(JI_ERROR_ARGUMENT, "a host gives both allocate and release, or neither");
    host = next;
    return JI_OK;
}

const ji_host *ji_current_host(void) {
    return &host;
}

void *ji_allocate(size_t bytes) {
    void *memory = host.allocate ? host.allocate(host.context, JI_MAX(bytes, 1), JI_ALIGNMENT)
                                 : ji_system_allocate(JI_MAX(bytes, 1));
    if (!memory)
        ji_fail(JI_ERROR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
    return memory;
}

void *ji_allocate_zeroed(size_t bytes) {
    void *memory = ji_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

char *ji_copy_string(const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = ji_allocate(bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void ji_release(void *memory) {
    if (memory && host.release)
        host.release(host.context, memory);
    else
        ji_system_release(memory);
}

void ji_text_free(char *text) {
    ji_release(text);
}

ji_status ji_fail(ji_status status, const char *format, ...) {
    char message[JI_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
    last_status = status;
    failure_count++;
    return status;
}

uint32_t ji_failure_count(void) {
    return failure_count;
}

const char *ji_reason_since(uint32_t count) {
    return count == failure_count ? "it gave no reason" : last_error;
}

ji_status ji_set_error(ji_status status, const char *message) {
    return ji_fail(status, "%s", message ? message : "");
}

const char *ji_last_error(void) {
    return last_error;
}

ji_status ji_last_status(void) {
    return last_status;
}

void ji_report(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : ji_allocate((size_t)length + 1);
    if (!text)
        return;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    if (host.log)
        host.log(host.context, text);
    else
        fprintf(stderr, "jitind: %s\n", text);
    ji_release(text);
}
