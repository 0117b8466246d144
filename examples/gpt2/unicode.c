/* UTF-8, and the classes of character between which GPT-2 splits text. */
#include "unicode.h"

#include <stdbool.h>
#include <stdlib.h>

/* The C library's classes will not do: iswalpha takes in digits and many marks, and varies with
 * the locale. */
#include "unicode_ranges.h"

static int compare_with_range(const void *key, const void *element) {
    int32_t code = *(const int32_t *)key;
    const int32_t *range = element;
    return (code > range[1]) - (code < range[0]);
}

#define IS_IN(code, ranges)                                                                        \
    bsearch(&(code), ranges, sizeof(ranges) / sizeof *(ranges), sizeof *(ranges),                  \
            compare_with_range)

gpt2_class gpt2_classify(int32_t code) {
    if (IS_IN(code, letter_ranges))
        return GPT2_LETTER;
    if (IS_IN(code, number_ranges))
        return GPT2_NUMBER;
    return IS_IN(code, space_ranges) ? GPT2_SPACE : GPT2_OTHER;
}

static int continuation_count(int32_t code) {
    return (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

int32_t gpt2_read_utf8(const char **cursor) {
    const unsigned char *bytes = (const unsigned char *)*cursor;
    int following = (bytes[0] >= 0xC0) + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    if (bytes[0] >= 0xF8)
        return -1;
    int32_t code = following ? bytes[0] & (0x3F >> following) : bytes[0];
    for (int i = 1; i <= following; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return -1;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (continuation_count(code) != following || surrogate || code > 0x10FFFF)
        return -1;
    *cursor += 1 + following;
    return code;
}

char *gpt2_write_utf8(char *out, int32_t code) {
    static const int32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int following = continuation_count(code);
    *out++ = (char)(leads[following] | code >> 6 * following);
    while (following-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * following & 0x3F));
    return out;
}
