/* Numbers in text that do not depend on the host's locale. */
#include "system/real.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

static locale_t enter_c_locale(ji_arena *arena) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        ji_throw(arena, JI_ERROR_MEMORY, "out of memory: could not make the C locale");
    return uselocale(plain);
}

static void leave_c_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

/* Neither glibc nor musl allocates for this locale. Without it, the thread's own stays. */
int ji_vformat_plainly(char *text, size_t capacity, const char *format, va_list arguments) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t previous = uselocale(plain);
    int length = vsnprintf(text, capacity, format, arguments);
    if (plain)
        leave_c_locale(previous);
    return length;
}

void ji_print_real(ji_text *text, double value) {
    char digits[40];
    locale_t previous = enter_c_locale(text->arena);
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    leave_c_locale(previous);
    ji_print(text, "%s%s", digits, isfinite(value) && !strpbrk(digits, ".e") ? ".0" : "");
}

double ji_parse_real(ji_arena *arena, const char *text, const char **end) {
    char *stop = NULL;
    locale_t previous = enter_c_locale(arena);
    double value = strtod(text, &stop);
    leave_c_locale(previous);
    *end = stop;
    return value;
}
