/* Builds GPT-2's graph from a checkpoint, and runs it with a KV cache that is updated in place. */
#include "model.h"

#include "support.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_CAPACITY = 96,
    PROBLEM_CAPACITY = 512
};

typedef struct builder {
    ji_graph *g;
    const gpt2_config *config;
    const char *device;
    ji_safetensors *checkpoint;
    char scope[32];                 /* what the names of the weights in hand start with */
    char missing[NAME_CAPACITY];    /* the first weight that the checkpoint lacks */
    char problem[PROBLEM_CAPACITY]; /* why a weight could not be put on the device */
    ji_size start;                  /* the new tokens take the positions from start to end */
    ji_size end;
} builder;

/* Trades a CPU tensor for one on the device. NULL is passed on. */
static ji_tensor *move_to(const char *device, ji_tensor *tensor) {
    if (!tensor || strcmp(device, "cpu") == 0)
        return tensor;
    ji_tensor *copy = ji_tensor_to(tensor, device, 0, NULL);
    ji_tensor_free(tensor);
    return copy;
}

static ji_value weight(builder *b, const char *module, const char *kind) {
    static const char prefix[] = "transformer.";
    char full_name[NAME_CAPACITY];
    snprintf(full_name, sizeof full_name, "%s%s%s.%s", prefix, b->scope, module, kind);
    const char *name = full_name + sizeof prefix - 1;

    ji_tensor *tensor = ji_safetensors_get(b->checkpoint, name);
    if (!tensor)
        tensor = ji_safetensors_get(b->checkpoint, full_name);
    if ((!tensor || ji_tensor_dtype(tensor) != JI_F32) && !b->missing[0])
        snprintf(b->missing, sizeof b->missing, "%s", name);
    tensor = move_to(b->device, tensor);
    if (!tensor && !b->missing[0] && !b->problem[0])
        snprintf(b->problem, sizeof b->problem, "%s", ji_last_error());
    ji_value value = ji_weight(b->g, name, tensor);
    ji_tensor_free(tensor);
    return value;
}

/* GPT-2 stores its matrices as [in, out], the transpose of what ji_linear takes. */
static ji_value dense(builder *b, const char *module, ji_value x) {
    ji_value product = ji_matmul(b->g, x, weight(b, module, "weight"));
    return ji_add(b->g, product, weight(b, module, "bias"));
}

static ji_value norm(builder *b, const char *module, ji_value x) {
    ji_value gain = weight(b, module, "weight");
    ji_value bias = weight(b, module, "bias");
    return ji_layer_norm(b->g, x, 1, gain, bias, b->config->epsilon, NULL, NULL);
}

/* Declares a cache, writes the new tokens' keys or values into it, and returns all so far. */
static ji_value remember(builder *b, const char *kind, ji_value fresh) {
    const gpt2_config *config = b->config;
    char name[NAME_CAPACITY];
    char shape[NAME_CAPACITY];
    snprintf(name, sizeof name, "%s%s", b->scope, kind);
    snprintf(shape, sizeof shape, "%" PRId64 ", %" PRId64 ", %" PRId64, config->heads,
             config->context, config->width / config->heads);

    ji_value cache = ji_input(b->g, name, JI_F32, shape);
    ji_value updated = ji_slice_scatter(b->g, cache, fresh, 1, b->start, 1);
    ji_update(b->g, cache, updated);
    return ji_narrow(b->g, updated, 1, 0, b->end);
}

static ji_value self_attention(builder *b, ji_value x) {
    ji_graph *g = b->g;
    int64_t heads = b->config->heads;
    int64_t depth = b->config->width / heads;
    ji_size seq = ji_size_of(g, x, 0);
    ji_value qkv[3] = {NULL};
    ji_split(g, dense(b, "attn.c_attn", x), -1, 3, NULL, qkv);
    for (int i = 0; i < 3; i++)
        qkv[i] = ji_transpose(g, ji_reshape(g, qkv[i], JI_LIST(seq, heads, depth)), 0, 1);

    ji_value keys = remember(b, "keys", qkv[1]);
    ji_value values = remember(b, "values", qkv[2]);
    ji_value mixed = ji_attention(g, qkv[0], keys, values, NULL, JI_CAUSAL_END, NAN);
    return dense(b, "attn.c_proj", ji_flatten(g, ji_transpose(g, mixed, 0, 1), 1, 2));
}

static ji_value block(builder *b, ji_value x) {
    x = ji_add(b->g, x, self_attention(b, norm(b, "ln_1", x)));
    ji_value hidden = ji_gelu_tanh(b->g, dense(b, "mlp.c_fc", norm(b, "ln_2", x)));
    return ji_add(b->g, x, dense(b, "mlp.c_proj", hidden));
}

static void build(builder *b) {
    ji_graph *g = b->g;
    const gpt2_config *config = b->config;
    ji_size seq = ji_dim(g, "seq", 1, config->context);
    ji_value tokens = ji_input(g, "tokens", JI_I64, "seq");
    b->start = ji_item(g, ji_input_scalar(g, "position", JI_I64), 0, config->context - 1);
    b->end = ji_size_add(g, b->start, seq);
    ji_check(g, ji_size_le(g, b->end, config->context), "the tokens run past the context");

    ji_value embeddings = weight(b, "wte", "weight");
    ji_value positions = ji_narrow(g, weight(b, "wpe", "weight"), 0, b->start, seq);
    ji_value x = ji_add(g, ji_embedding(g, embeddings, tokens), positions);
    for (int64_t layer = 0; layer < config->layers && !b->missing[0]; layer++) {
        snprintf(b->scope, sizeof b->scope, "h.%" PRId64 ".", layer);
        x = block(b, x);
    }
    b->scope[0] = '\0';

    ji_value last = norm(b, "ln_f", ji_narrow(g, x, 0, ji_size_sub(g, seq, 1), 1));
    ji_value logits =
        ji_reshape(g, ji_linear(g, last, embeddings, NULL), JI_LIST(config->vocabulary));
    ji_output(g, "logits", logits);
    ji_output(g, "next", ji_argmax(g, logits, 0, false));
}

static ji_program *compile(const gpt2_config *config, const char *device, const char *folder) {
    char path[GPT2_PATH_CAPACITY];
    if (!gpt2_join(path, folder, "model.safetensors"))
        return NULL;
    builder b = {.config = config, .device = device, .checkpoint = ji_safetensors_open(path)};
    if (!b.checkpoint)
        return NULL;
    b.g = ji_graph_new();
    build(&b);

    ji_program *program = ji_compile(b.g);
    if (b.problem[0]) {
        ji_program_free(program);
        program = NULL;
        gpt2_fail(JI_ERROR_DEVICE, "%s", b.problem);
    } else if (b.missing[0]) {
        ji_program_free(program);
        program = NULL;
        gpt2_fail(JI_ERROR_FORMAT, "%s has no f32 tensor named %s", path, b.missing);
    }
    ji_graph_free(b.g);
    ji_safetensors_free(b.checkpoint);
    return program;
}

/* Makes all that a run reads and writes, but for the tokens. */
static bool make_tensors(gpt2_model *model) {
    const gpt2_config *config = &model->config;
    int32_t count = ji_program_input_count(model->program);
    model->inputs = gpt2_allocate((size_t)count, sizeof(ji_tensor *));
    if (!model->inputs)
        return false;
    model->input_count = count;

    for (int32_t i = GPT2_CACHES; i < count; i++) {
        int64_t depth = config->width / config->heads;
        model->inputs[i] = move_to(
            model->device, ji_tensor_new(JI_F32, JI_LIST(config->heads, config->context, depth)));
        if (!model->inputs[i])
            return false;
    }
    model->inputs[GPT2_POSITION] = ji_tensor_new(JI_I64, 0, NULL);
    model->outputs[GPT2_LOGITS] =
        move_to(model->device, ji_tensor_new(JI_F32, JI_LIST(config->vocabulary)));
    model->outputs[GPT2_NEXT] = move_to(model->device, ji_tensor_new(JI_I64, 0, NULL));
    return model->inputs[GPT2_POSITION] && model->outputs[GPT2_LOGITS] && model->outputs[GPT2_NEXT];
}

gpt2_model *gpt2_model_load(const gpt2_config *config, const char *folder) {
    gpt2_model *model = gpt2_allocate(1, sizeof *model);
    if (!model)
        return NULL;
    model->config = *config;
    model->device = ji_settings_get(NULL, "device");
    model->program = model->device ? compile(config, model->device, folder) : NULL;
    if (model->program && make_tensors(model))
        return model;
    gpt2_model_free(model);
    return NULL;
}

void gpt2_model_free(gpt2_model *model) {
    if (!model)
        return;
    for (int32_t i = 0; i < model->input_count; i++)
        ji_tensor_free(model->inputs[i]);
    for (int32_t i = 0; i < GPT2_OUTPUT_COUNT; i++)
        ji_tensor_free(model->outputs[i]);
    ji_program_free(model->program);
    ji_text_free(model->device);
    free(model->inputs);
    free(model);
}

int64_t gpt2_feed(gpt2_model *model, int64_t position, int64_t count, int64_t *tokens) {
    ji_tensor **inputs = model->inputs;
    *(int64_t *)ji_tensor_data(inputs[GPT2_POSITION]) = position;
    inputs[GPT2_TOKENS] =
        move_to(model->device, ji_tensor_wrap(tokens, JI_I64, JI_LIST(count), NULL));
    if (!inputs[GPT2_TOKENS])
        return -1;
    ji_status status =
        ji_run(model->program, model->input_count, inputs, GPT2_OUTPUT_COUNT, model->outputs);
    ji_tensor_free(inputs[GPT2_TOKENS]);
    inputs[GPT2_TOKENS] = NULL;
    ji_tensor *next =
        status == JI_OK ? ji_tensor_to(model->outputs[GPT2_NEXT], "cpu", 0, NULL) : NULL;
    int64_t token = next ? *(const int64_t *)ji_tensor_data(next) : -1;
    ji_tensor_free(next);
    return token;
}
