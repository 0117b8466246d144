/* Reading numbers whatever the host's locale. A thread cannot set that aside here. */
#include "system/real.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

/* What is built for Windows formats no real. */
int ji_vformat_plainly(char *text, size_t capacity, const char *format, va_list arguments) {
    return vsnprintf(text, capacity, format, arguments);
}

double ji_parse_real(ji_arena *arena, const char *text, const char **end) {
    size_t length = strspn(text, "+-.0123456789abcdefABCDEFinINpPtTxXyY");
    char *local = memcpy(JI_NEW(arena, char, length + 1), text, length);
    char *point = strchr(local, '.');
    if (point)
        *point = localeconv()->decimal_point[0];
    char *stop = NULL;
    double value = strtod(local, &stop);
    *end = text + (stop - local);
    return value;
}
