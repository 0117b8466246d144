/* UTF-8, and the classes of character between which GPT-2 splits text. */
#ifndef GPT2_UNICODE_H
#define GPT2_UNICODE_H

#include <stdint.h>

typedef enum gpt2_class {
    GPT2_LETTER,
    GPT2_NUMBER,
    GPT2_SPACE,
    GPT2_OTHER
} gpt2_class;

gpt2_class gpt2_classify(int32_t code);

/* Reads one code point of a string and steps past it. Returns -1, without a step, if the bytes
 * are not UTF-8. */
int32_t gpt2_read_utf8(const char **cursor);

/* Writes up to four bytes, and returns their end. */
char *gpt2_write_utf8(char *out, int32_t code);

#endif
