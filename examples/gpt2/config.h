/* The sizes of a GPT-2 model, from a folder's config.json. */
#ifndef GPT2_CONFIG_H
#define GPT2_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

typedef struct gpt2_config {
    int64_t layers;
    int64_t heads;
    int64_t width;
    int64_t context; /* the most tokens that the model can see */
    int64_t vocabulary;
    int64_t end_token; /* or -1 */
    double epsilon;
} gpt2_config;

bool gpt2_config_load(gpt2_config *config, const char *folder);

#endif
