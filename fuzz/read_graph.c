/* Fuzzes the reader of graph text, and through it the type rules and the compiler. */
#include <stdlib.h>
#include <string.h>

#include "ir/graph.h"
#include "target.h"

void fuzz_read(const char *data, size_t bytes) {
    char *text = strndup(data, bytes);
    fuzz_use_graph(ji_graph_from_text(text));
    free(text);
}

static const char *word(int32_t index) {
    if (index < JI_OP_COUNT)
        return ji_ops[index].name;
    ji_dtype dtype = (ji_dtype)(index - JI_OP_COUNT + JI_BOOL);
    return ji_dtype_is_valid(dtype) ? ji_dtype_name(dtype) : NULL;
}

/* The heading is left alone, since a change to it ends the reading at once. */
size_t fuzz_mutate(char *data, size_t bytes, size_t capacity) {
    const char *brace = memchr(data, '{', bytes);
    size_t kept = brace ? (size_t)(brace + 1 - data) : 0;
    return kept + fuzz_mutate_text(data + kept, bytes - kept, capacity - kept, word);
}
