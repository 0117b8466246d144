/* GPT-2 as one jitind graph that serves both a prompt and each token after it. */
#ifndef GPT2_MODEL_H
#define GPT2_MODEL_H

#include "config.h"

#include <jitind.h>

enum {
    GPT2_TOKENS,   /* i64 [seq] */
    GPT2_POSITION, /* of the first of those tokens */
    GPT2_CACHES    /* then each layer's keys and values, f32 [heads, context, depth] */
};

enum {
    GPT2_LOGITS, /* f32 [vocabulary], for the token after the last */
    GPT2_NEXT,   /* the i64 id of the greatest */
    GPT2_OUTPUT_COUNT
};

typedef struct gpt2_model {
    gpt2_config config;
    char *device; /* where the weights, the tokens, the caches and the outputs are */
    ji_program *program;
    int32_t input_count;
    ji_tensor **inputs;
    ji_tensor *outputs[GPT2_OUTPUT_COUNT];
} gpt2_model;

/* Reads a folder's model.safetensors, for the device that the process's settings name. */
gpt2_model *gpt2_model_load(const gpt2_config *config, const char *folder);
void gpt2_model_free(gpt2_model *model);

/* Puts `count` tokens at `position`, after those fed before, and returns the likeliest next token,
 * or -1 on failure. Position 0 starts a new text. */
int64_t gpt2_feed(gpt2_model *model, int64_t position, int64_t count, int64_t *tokens);

#endif
