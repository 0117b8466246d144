/* Reads config.json, and refuses the variants of GPT-2 that the example does not build. */
#include "config.h"

#include "json.h"
#include "support.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const struct {
    const char *key;
    size_t offset;
} sizes[] = {
    {"n_layer", offsetof(gpt2_config, layers)},
    {"n_head", offsetof(gpt2_config, heads)},
    {"n_embd", offsetof(gpt2_config, width)},
    {"n_positions", offsetof(gpt2_config, context)},
    {"vocab_size", offsetof(gpt2_config, vocabulary)},
};

static const struct {
    const char *key;
    const char *value;
} assumptions[] = {
    {"model_type", "\"gpt2\""},      {"activation_function", "\"gelu_new\""},
    {"scale_attn_weights", "true"},  {"scale_attn_by_inverse_layer_idx", "false"},
    {"tie_word_embeddings", "true"},
};

static int64_t *size_field(gpt2_config *config, size_t index) {
    return (int64_t *)((char *)config + sizes[index].offset);
}

/* Gives -1 for anything but a whole number of a sensible size. */
static int64_t read_whole(const char *value) {
    char *end = NULL;
    long long number = strtoll(value, &end, 10);
    return *end || number < 0 || number > 1 << 24 ? -1 : number;
}

static bool read_member(void *context, char *key, const char *value) {
    gpt2_config *config = context;
    for (size_t i = 0; i < COUNT(sizes); i++)
        if (strcmp(key, sizes[i].key) == 0)
            *size_field(config, i) = read_whole(value);
    if (strcmp(key, "eos_token_id") == 0)
        config->end_token = read_whole(value);
    if (strcmp(key, "layer_norm_epsilon") == 0)
        config->epsilon = strtod(value, NULL);

    for (size_t i = 0; i < COUNT(assumptions); i++)
        if (strcmp(key, assumptions[i].key) == 0 && strcmp(value, assumptions[i].value) != 0)
            return gpt2_fail(JI_ERROR_UNSUPPORTED,
                             "config.json: %s is %s, and only %s is supported", key, value,
                             assumptions[i].value);
    return true;
}

static bool check_sizes(gpt2_config *config) {
    for (size_t i = 0; i < COUNT(sizes); i++)
        if (*size_field(config, i) <= 0)
            return gpt2_fail(JI_ERROR_FORMAT, "config.json: %s is missing or is not a valid size",
                             sizes[i].key);
    return config->width % config->heads == 0 ||
           gpt2_fail(JI_ERROR_FORMAT,
                     "config.json: n_embd, %" PRId64 ", is not a multiple of n_head, %" PRId64,
                     config->width, config->heads);
}

bool gpt2_config_load(gpt2_config *config, const char *folder) {
    *config = (gpt2_config){.end_token = -1, .epsilon = 1e-5};
    char *text = gpt2_read_file(folder, "config.json");
    bool ok = text && gpt2_read_object(text, "config.json", read_member, config);
    free(text);
    return ok && check_sizes(config);
}
