/* What the libFuzzer targets share. docs/limits.md says how to run them. */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include "base/arena.h"

/* ---- Each target defines these */

/* Reads one input, which has no terminator. */
void fuzz_read(const char *data, size_t bytes);

/* Changes an input in a way that suits the format, and returns its new size. */
size_t fuzz_mutate(char *data, size_t bytes, size_t capacity);

/* ---- target.c */

#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
_Noreturn void fuzz_fail(const char *expected);

/* The last error must blame the input, and say why. */
void fuzz_check_refusal(void);

static inline bool fuzz_accepted(bool succeeded) {
    if (!succeeded)
        fuzz_check_refusal();
    return succeeded;
}

/* For a step that only a lack of memory may stop. */
static inline bool fuzz_must(bool succeeded) {
    FUZZ_CHECK(succeeded || ji_last_status() == JI_ERROR_MEMORY);
    return succeeded;
}

/* Runs a body that may throw, and frees its arena. */
void fuzz_in_arena(void (*body)(ji_arena *arena, const char *data, size_t bytes), const char *data,
                   size_t bytes);

bool fuzz_starts_with(const char *data, size_t bytes, const char *start);

/* Reads all of a tensor's elements, for the sanitizer to watch, and frees it. NULL will do. */
void fuzz_touch_tensor(ji_tensor *tensor);
void fuzz_touch_tensors(ji_safetensors *set);

/* ---- mutate.c */

size_t fuzz_below(size_t limit); /* a random number, or 0 if the limit is */
int64_t fuzz_awkward_number(void);

/* Puts `text` in place of `old_bytes` at `at`, if there is room. Returns the new size. */
size_t fuzz_splice(char *data, size_t bytes, size_t capacity, size_t at, size_t old_bytes,
                   const char *text, size_t new_bytes);

/* Changes one number or word, or repeats or drops one line. `word` may be NULL, and otherwise gives
 * words of the format by index, with NULL past the last. */
size_t fuzz_mutate_text(char *data, size_t bytes, size_t capacity, const char *(*word)(int32_t));
const char *fuzz_any_word(const char *(*word)(int32_t));

/* The same for a header that follows its length, of `width` bytes at `at`, which is kept right. */
size_t fuzz_mutate_header(char *data, size_t bytes, size_t capacity, size_t at, size_t width);

/* libFuzzer's own, which knows nothing of the format. */
size_t LLVMFuzzerMutate(char *data, size_t bytes, size_t capacity);

/* ---- graphs.c */

/* Prints a graph, reads that back, and generates code that is never compiled. Frees the graph. */
void fuzz_use_graph(ji_graph *g);

#endif
