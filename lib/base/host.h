/* What the library asks of its host: memory, a log, a clock, and a place to leave errors. */
#ifndef JI_HOST_H
#define JI_HOST_H

#include <jitind.h>

#if defined(_WIN32) && !defined(__clang__) /* there `printf` would mean Microsoft's */
#define JI_PRINTF(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#else
#define JI_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#endif
#define JI_UNUSED __attribute__((unused))
#define JI_COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))
#define JI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define JI_MAX(a, b) ((a) > (b) ? (a) : (b))

#define JI_ALIGNMENT 64
#define JI_ERROR_CAPACITY 2048

/* Memory aligned to JI_ALIGNMENT, or NULL with the error recorded. */
void *ji_allocate(size_t bytes);
void *ji_allocate_zeroed(size_t bytes);
char *ji_copy_string(const char *text);
void ji_release(void *memory);

/* Records this thread's error and returns `status`. Arguments may point into ji_last_error(). */
ji_status ji_fail(ji_status status, const char *format, ...) JI_PRINTF(2);

/* Counted before a callback, this thread's failures tell whether it recorded one of its own. */
uint32_t ji_failure_count(void);
const char *ji_reason_since(uint32_t count);

void ji_report(const char *format, ...) JI_PRINTF(1);
int64_t ji_clock_ns(void);
const ji_host *ji_current_host(void);

#define JI_SIZE_THROUGH(type, field)                                                               \
    (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))

/* Copies a public struct that begins with its size, zeroing fields that its author did not have.
 * `last_field` is the last that every caller has, so it stays as it is when the struct grows. */
#define JI_READ_STRUCT(to, from, type, last_field)                                                 \
    ji_read_struct(to, sizeof(type), from, JI_SIZE_THROUGH(type, last_field), #type)
ji_status ji_read_struct(void *to, size_t size, const void *from, size_t first_size,
                         const char *type_name);

#endif
