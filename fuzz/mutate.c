/* Changes to an input that leave most of its syntax sound, so that it reaches what lies behind. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

size_t LLVMFuzzerCustomMutator(char *data, size_t bytes, size_t capacity, unsigned seed) {
    srand(seed);
    if (bytes == 0 || fuzz_below(4) == 0)
        return LLVMFuzzerMutate(data, bytes, capacity);
    return fuzz_mutate(data, bytes, capacity);
}

size_t fuzz_below(size_t limit) {
    return limit ? (size_t)rand() % limit : 0;
}

int64_t fuzz_awkward_number(void) {
    static const int powers[] = {4, 6, 8, 16, 20, 30, 31, 32, 40, 59, 60, 62, 63};
    if (fuzz_below(2))
        return (int64_t)fuzz_below(12) - 3;
    uint64_t number = ((uint64_t)1 << powers[fuzz_below(JI_COUNT(powers))]) + fuzz_below(3) - 1;
    return (int64_t)(fuzz_below(4) ? number : -number);
}

const char *fuzz_any_word(const char *(*word)(int32_t)) {
    int32_t count = 0;
    while (word(count))
        count++;
    return word((int32_t)fuzz_below(count));
}

size_t fuzz_splice(char *data, size_t bytes, size_t capacity, size_t at, size_t old_bytes,
                   const char *text, size_t new_bytes) {
    char *copy = bytes - old_bytes + new_bytes <= capacity ? malloc(new_bytes + 1) : NULL;
    if (!copy)
        return bytes;
    memcpy(copy, text, new_bytes); /* the text may lie in the data */
    memmove(data + at + new_bytes, data + at + old_bytes, bytes - at - old_bytes);
    memcpy(data + at, copy, new_bytes);
    free(copy);
    return bytes - old_bytes + new_bytes;
}

/* ---- Text */

typedef struct span {
    size_t at;
    size_t bytes;
} span;

typedef bool byte_class(unsigned char c);

static bool in_number(unsigned char c) {
    return isdigit(c) || c == '-';
}

static bool in_word(unsigned char c) {
    return isalnum(c) || c == '_';
}

static bool in_operand(unsigned char c) {
    return in_word(c) || c == '-' || c == '%' || c == '$' || c == '.';
}

static bool in_line(unsigned char c) {
    return c != '\n';
}

/* A whole run of bytes of one class, or an empty span at the end. */
static span any_run(const char *data, size_t bytes, byte_class *holds) {
    size_t start = fuzz_below(bytes);
    while (start < bytes && !holds(data[start]))
        start++;
    size_t end = start;
    while (start > 0 && holds(data[start - 1]))
        start--;
    while (end < bytes && holds(data[end]))
        end++;
    return (span){start, end - start};
}

static size_t change_a_line(char *data, size_t bytes, size_t capacity) {
    span line = any_run(data, bytes, in_line);
    line.bytes += line.at + line.bytes < bytes;
    if (fuzz_below(2))
        return fuzz_splice(data, bytes, capacity, line.at, line.bytes, "", 0);
    return fuzz_splice(data, bytes, capacity, any_run(data, bytes, in_line).at, 0, data + line.at,
                       line.bytes);
}

size_t fuzz_mutate_text(char *data, size_t bytes, size_t capacity, const char *(*word)(int32_t)) {
    size_t choice = fuzz_below(8);
    if (choice == 0)
        return change_a_line(data, bytes, capacity);
    byte_class *kind = choice <= 2 ? in_word : choice <= 4 ? in_operand : in_number;
    span old = any_run(data, bytes, kind);
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, fuzz_awkward_number());
    const char *text = choice == 1 && word ? fuzz_any_word(word) : choice >= 4 ? number : NULL;
    if (text)
        return fuzz_splice(data, bytes, capacity, old.at, old.bytes, text, strlen(text));
    span other = any_run(data, bytes, kind);
    return fuzz_splice(data, bytes, capacity, old.at, old.bytes, data + other.at, other.bytes);
}

size_t fuzz_mutate_header(char *data, size_t bytes, size_t capacity, size_t at, size_t width) {
    size_t start = at + width;
    size_t length = 0;
    if (bytes > start)
        memcpy(&length, data + at, width);
    char *header = length && length <= bytes - start ? malloc(capacity) : NULL;
    if (!header)
        return fuzz_mutate_text(data, bytes, capacity, NULL);
    memcpy(header, data + start, length);
    size_t room = capacity - bytes + length;
    size_t changed = fuzz_below(3) ? fuzz_mutate_text(header, length, room, NULL)
                                   : LLVMFuzzerMutate(header, length, room);
    memcpy(data + at, &changed, width);
    bytes = fuzz_splice(data, bytes, capacity, start, length, header, changed);
    free(header);
    return bytes;
}
