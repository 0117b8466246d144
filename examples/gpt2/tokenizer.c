/* Splits text into words, then merges the bytes of each word into tokens. */
#include "tokenizer.h"

#include "json.h"
#include "support.h"
#include "unicode.h"

#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT "<|endoftext|>"

typedef struct token {
    const char *bytes;
    size_t length;
    int64_t id;
} token;

typedef struct merge {
    int64_t left;
    int64_t right;
    int64_t result;
    size_t rank; /* the lowest is applied first */
} merge;

struct gpt2_tokenizer {
    char *vocabulary; /* the text of vocab.json, where the tokens' bytes lie */
    size_t token_count;
    token *by_bytes;
    token *by_id;
    size_t merge_count;
    merge *merges; /* sorted by pair */
    int64_t byte_ids[256];
    int64_t end_of_text; /* or -1 */
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_bytes(const void *first, const void *second) {
    const token *a = first;
    const token *b = second;
    return a->length == b->length ? memcmp(a->bytes, b->bytes, a->length)
                                  : COMPARE(a->length, b->length);
}

static int compare_ids(const void *first, const void *second) {
    return COMPARE(((const token *)first)->id, ((const token *)second)->id);
}

static int compare_pairs(const void *first, const void *second) {
    const merge *a = first;
    const merge *b = second;
    return a->left == b->left ? COMPARE(a->right, b->right) : COMPARE(a->left, b->left);
}

/* The id of the token with these bytes, or -1. */
static int64_t find_token(const gpt2_tokenizer *t, const char *bytes, size_t length) {
    token key = {.bytes = bytes, .length = length};
    const token *found = bsearch(&key, t->by_bytes, t->token_count, sizeof key, compare_bytes);
    return found ? found->id : -1;
}

static const merge *find_merge(const gpt2_tokenizer *t, int64_t left, int64_t right) {
    merge key = {.left = left, .right = right};
    return bsearch(&key, t->merges, t->merge_count, sizeof key, compare_pairs);
}

/* ---- Loading --------------------------------------------------------------------------------- */

/* The files spell each byte as a visible character. Latin-1's visible ones stand for themselves,
 * and U+0100 onwards for the other 68 bytes in order. Returns -1 for any other character. */
static int byte_spelled_by(int32_t code) {
    if (code > 0x20 && code < 0x100 && (code < 0x7F || code > 0xA0) && code != 0xAD)
        return code;
    if (code >= 0x100 && code <= 0x120)
        return code - 0x100;
    if (code >= 0x121 && code <= 0x142)
        return code - 0x121 + 0x7F;
    return code == 0x143 ? 0xAD : -1;
}

/* Writes the bytes that a string spells to `out`, which may be that string. Returns their number,
 * or 0 if it is no spelling. */
static size_t unspell(char *out, const char *spelling) {
    size_t length = 0;
    while (*spelling) {
        int byte = byte_spelled_by(gpt2_read_utf8(&spelling));
        if (byte < 0)
            return 0;
        out[length++] = (char)byte;
    }
    return length;
}

static size_t count_character(const char *text, char character) {
    size_t count = 0;
    for (; *text; text++)
        count += *text == character;
    return count;
}

static bool add_token(void *context, char *key, const char *value) {
    gpt2_tokenizer *t = context;
    char *end = NULL;
    token entry = {.bytes = key, .length = unspell(key, key), .id = strtoll(value, &end, 10)};
    if (entry.length == 0 || entry.id < 0 || *end)
        return gpt2_fail(JI_ERROR_FORMAT, "vocab.json: entry %zu is not a byte-level token and id",
                         t->token_count + 1);
    t->by_bytes[t->token_count] = entry;
    t->by_id[t->token_count++] = entry;
    return true;
}

static bool load_vocabulary(gpt2_tokenizer *t, const char *folder) {
    t->vocabulary = gpt2_read_file(folder, "vocab.json");
    if (!t->vocabulary)
        return false;
    size_t capacity = count_character(t->vocabulary, ':');
    t->by_bytes = gpt2_allocate(capacity, sizeof(token));
    t->by_id = gpt2_allocate(capacity, sizeof(token));
    if (!t->by_bytes || !t->by_id || !gpt2_read_object(t->vocabulary, "vocab.json", add_token, t))
        return false;
    qsort(t->by_bytes, t->token_count, sizeof(token), compare_bytes);
    qsort(t->by_id, t->token_count, sizeof(token), compare_ids);

    t->end_of_text = find_token(t, END_OF_TEXT, strlen(END_OF_TEXT));
    for (int byte = 0; byte < 256; byte++) {
        t->byte_ids[byte] = find_token(t, &(char){(char)byte}, 1);
        if (t->byte_ids[byte] < 0)
            return gpt2_fail(JI_ERROR_FORMAT, "vocab.json has no token for the byte %d", byte);
    }
    return true;
}

/* A line is two tokens with a space between them. */
static bool add_merge(gpt2_tokenizer *t, char *line) {
    merge entry = {.left = -1, .rank = t->merge_count};
    char *space = strchr(line, ' ');
    if (space) {
        *space = '\0';
        size_t left = unspell(line, line);
        size_t right = unspell(line + left, space + 1);
        entry.left = find_token(t, line, left);
        entry.right = find_token(t, line + left, right);
        entry.result = find_token(t, line, left + right);
    }
    if (entry.left < 0 || entry.right < 0 || entry.result < 0)
        return gpt2_fail(JI_ERROR_FORMAT, "merges.txt: merge %zu does not fit vocab.json",
                         entry.rank + 1);
    t->merges[t->merge_count++] = entry;
    return true;
}

static bool load_merges(gpt2_tokenizer *t, const char *folder) {
    char *text = gpt2_read_file(folder, "merges.txt");
    if (!text)
        return false;
    t->merges = gpt2_allocate(count_character(text, '\n') + 1, sizeof(merge));
    bool ok = t->merges != NULL;
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); ok && line; line = strtok_r(NULL, "\n", &rest)) {
        line[strcspn(line, "\r")] = '\0';
        if (strncmp(line, "#version", strlen("#version")) != 0)
            ok = add_merge(t, line);
    }
    if (ok)
        qsort(t->merges, t->merge_count, sizeof(merge), compare_pairs);
    free(text);
    return ok;
}

gpt2_tokenizer *gpt2_tokenizer_load(const char *folder) {
    gpt2_tokenizer *t = gpt2_allocate(1, sizeof *t);
    if (t && load_vocabulary(t, folder) && load_merges(t, folder))
        return t;
    gpt2_tokenizer_free(t);
    return NULL;
}

void gpt2_tokenizer_free(gpt2_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    free(tokenizer->vocabulary);
    free(tokenizer->by_bytes);
    free(tokenizer->by_id);
    free(tokenizer->merges);
    free(tokenizer);
}

/* ---- Encoding and decoding ------------------------------------------------------------------- */

static gpt2_class class_at(const char *at) {
    return gpt2_classify(gpt2_read_utf8(&at));
}

/* The length of the word at `start`, in text that stops at `end`. This is GPT-2's pattern:
 *     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+ */
static size_t word_length(const char *start, const char *end) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < sizeof contractions / sizeof *contractions; i++)
        if (strncmp(start, contractions[i], strlen(contractions[i])) == 0)
            return strlen(contractions[i]);

    const char *at = *start == ' ' && start + 1 < end ? start + 1 : start;
    const char *last = at;
    gpt2_class kind = class_at(at);
    while (at < end && class_at(at) == kind) {
        last = at;
        gpt2_read_utf8(&at);
    }
    bool spare_last_space = kind == GPT2_SPACE && at < end && last > start;
    return (size_t)((spare_last_space ? last : at) - start);
}

/* Starts from one token a byte, and applies the best merge until none is left. Returns the number
 * of ids. `pairs` is scratch, where pairs[i] merges ids[i] with the id after it. */
static size_t encode_word(const gpt2_tokenizer *t, const char *word, size_t count, int64_t *ids,
                          const merge **pairs) {
    for (size_t i = 0; i < count; i++)
        ids[i] = t->byte_ids[(unsigned char)word[i]];
    for (size_t i = 0; i + 1 < count; i++)
        pairs[i] = find_merge(t, ids[i], ids[i + 1]);

    for (;;) {
        size_t best = count;
        for (size_t i = 0; i + 1 < count; i++)
            if (pairs[i] && (best == count || pairs[i]->rank < pairs[best]->rank))
                best = i;
        if (best == count)
            return count;

        int64_t result = pairs[best]->result;
        count--;
        for (size_t i = best; i < count; i++) {
            ids[i] = ids[i + 1];
            pairs[i] = pairs[i + 1];
        }
        ids[best] = result;
        for (size_t i = best ? best - 1 : 0; i <= best && i + 1 < count; i++)
            pairs[i] = find_merge(t, ids[i], ids[i + 1]);
    }
}

static size_t encode_text(const gpt2_tokenizer *t, const char *text, int64_t *ids,
                          const merge **pairs) {
    size_t count = 0;
    for (;;) {
        const char *marker = t->end_of_text < 0 ? NULL : strstr(text, END_OF_TEXT);
        const char *end = marker ? marker : text + strlen(text);
        while (text < end) {
            size_t length = word_length(text, end);
            count += encode_word(t, text, length, ids + count, pairs);
            text += length;
        }
        if (!marker)
            return count;
        ids[count++] = t->end_of_text;
        text += strlen(END_OF_TEXT);
    }
}

int64_t *gpt2_encode(const gpt2_tokenizer *tokenizer, const char *text, int64_t *count) {
    for (const char *at = text; *at;) {
        if (gpt2_read_utf8(&at) < 0) {
            gpt2_fail(JI_ERROR_FORMAT, "the text is not UTF-8 at byte %td", at - text);
            return NULL;
        }
    }
    const merge **pairs = gpt2_allocate(strlen(text), sizeof(const merge *));
    int64_t *ids = pairs ? gpt2_allocate(strlen(text), sizeof *ids) : NULL;
    if (ids)
        *count = (int64_t)encode_text(tokenizer, text, ids, pairs);
    free(pairs);
    return ids;
}

const char *gpt2_decode(const gpt2_tokenizer *tokenizer, int64_t id, size_t *length) {
    token key = {.id = id};
    const token *found =
        bsearch(&key, tokenizer->by_id, tokenizer->token_count, sizeof key, compare_ids);
    *length = found ? found->length : 0;
    return found ? found->bytes : "";
}
