/* GPT-2's byte-level byte-pair encoding, from a folder's vocab.json and merges.txt. */
#ifndef GPT2_TOKENIZER_H
#define GPT2_TOKENIZER_H

#include <stddef.h>
#include <stdint.h>

typedef struct gpt2_tokenizer gpt2_tokenizer;

gpt2_tokenizer *gpt2_tokenizer_load(const char *folder);
void gpt2_tokenizer_free(gpt2_tokenizer *tokenizer);

/* The ids of a UTF-8 string, to be passed to free(). */
int64_t *gpt2_encode(const gpt2_tokenizer *tokenizer, const char *text, int64_t *count);

/* A token's bytes, which may hold part of a character. An unknown id has none. */
const char *gpt2_decode(const gpt2_tokenizer *tokenizer, int64_t id, size_t *length);

#endif
