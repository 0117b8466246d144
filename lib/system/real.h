/* Formatting that does not depend on the host's locale. */
#ifndef JI_SYSTEM_REAL_H
#define JI_SYSTEM_REAL_H

#include <stdarg.h>
#include <stddef.h>

/* As vsnprintf, but reals have a decimal point. */
int ji_vformat_plainly(char *text, size_t capacity, const char *format, va_list arguments);

#endif
