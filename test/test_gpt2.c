/* Tests the GPT-2 example on a tiny model folder that each test writes for itself. */
#include "support_device.h"

#include "../examples/gpt2/model.h"
#include "../examples/gpt2/tokenizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LAYERS = 2,
    HEADS = 3,
    WIDTH = 24,
    CONTEXT = 20,
    VOCABULARY = 270
};

static const char *folder;

static FILE *create(const char *name) {
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    CHECK(file);
    return file;
}

static void write_text(const char *name, const char *text) {
    FILE *file = create(name);
    fputs(text, file);
    fclose(file);
}

#define CHECK_REFUSED(call, part)                                                                  \
    do {                                                                                           \
        CHECK(!(call));                                                                            \
        CHECK_CONTAINS(ji_last_error(), part);                                                     \
    } while (0)

/* ---- The tokenizer --------------------------------------------------------------------------- */

/* Byte b is token b, and merge i makes token 256 + i. Ġ spells a space, Ã© an é, and Â² a ². */
static const char *const merges[][2] = {
    {"b", "c"}, {"a", "b"}, {"a", "a"}, {"Ġ", "a"},  {"Ġ", "Ġ"}, {"'", "s"},
    {"s", "a"}, {"a", "1"}, {"Ã", "©"}, {"a", "Ã©"}, {"1", "Â"}, {"a", "Â"},
};

static void write_vocabulary(void) {
    folder = test_folder();
    FILE *vocabulary = create("vocab.json");
    FILE *pairs = create("merges.txt");
    fputs("{", vocabulary);
    fputs("#version: 0.2\n", pairs);
    for (int byte = 0, spare = 256; byte < 256; byte++) {
        bool visible = (byte > ' ' && byte <= '~') || (byte > 160 && byte != 173);
        fprintf(vocabulary, "\"\\u%04x\": %d, ", visible ? byte : spare++, byte);
    }
    for (int i = 0; i < (int)(sizeof merges / sizeof *merges); i++) {
        fprintf(vocabulary, "\"%s%s\": %d,\n", merges[i][0], merges[i][1], 256 + i);
        fprintf(pairs, "%s %s\n", merges[i][0], merges[i][1]);
    }
    fputs("\"\\\"\\\\\":268,\"<|endoftext|>\": 269}\n", vocabulary);
    fclose(vocabulary);
    fclose(pairs);
}

/* `expected` is the tokens' bytes, with a slash after each. */
static void check_tokens(const gpt2_tokenizer *tokenizer, const char *text, const char *expected) {
    char actual[128] = "";
    int64_t count = 0;
    int64_t *ids = gpt2_encode(tokenizer, text, &count);
    CHECK(ids);
    for (int64_t i = 0; i < count; i++) {
        size_t length = 0;
        const char *bytes = gpt2_decode(tokenizer, ids[i], &length);
        size_t used = strlen(actual);
        snprintf(actual + used, sizeof actual - used, "%.*s/", (int)length, bytes);
    }
    free(ids);
    if (strcmp(actual, expected) != 0)
        FAIL("\"%s\" splits as \"%s\", not \"%s\"", text, actual, expected);
}

TEST(gpt2_tokenizer_merges_by_rank_within_words) {
    write_vocabulary();
    gpt2_tokenizer *t = gpt2_tokenizer_load(folder);
    CHECK(t);
    check_tokens(t, "", "");
    check_tokens(t, "abc", "a/bc/");
    check_tokens(t, "aaa", "aa/a/");
    check_tokens(t, "a1", "a/1/");
    check_tokens(t, "a'sa", "a/'s/a/");
    check_tokens(t, "a  a", "a/ / a/");
    check_tokens(t, "a   a  ", "a/  / a/  /");
    check_tokens(t, "aé", "aé/");
    check_tokens(t, "1²a²", "1\xC2/\xB2/a/\xC2/\xB2/");
    check_tokens(t, "\t\x7F\xC2\xAD", "\t/\x7F/\xC2/\xAD/");
    check_tokens(t, "a  <|endoftext|>a", "a/  /<|endoftext|>/a/");
    size_t length = 0;
    const char *escaped = gpt2_decode(t, 268, &length);
    CHECK(length == 2 && memcmp(escaped, "\"\\", 2) == 0);
    gpt2_tokenizer_free(t);
}

TEST(gpt2_tokenizer_refuses_bad_input) {
    static const char *const not_utf8[] = {
        "a\x80", "a\xC3", "a\xC0\xAF", "a\xED\xA0\x80", "a\xF4\x90\x80\x80", "a\xF8\x90\x80\x80"};
    write_vocabulary();
    gpt2_tokenizer *t = gpt2_tokenizer_load(folder);
    CHECK(t);
    int64_t count = 0;
    for (size_t i = 0; i < sizeof not_utf8 / sizeof *not_utf8; i++)
        CHECK_REFUSED(gpt2_encode(t, not_utf8[i], &count), "not UTF-8 at byte 1");
    gpt2_tokenizer_free(t);

    write_text("merges.txt", "a b\nx y\n");
    CHECK_REFUSED(gpt2_tokenizer_load(folder), "merge 2 does not fit");
    write_text("vocab.json", "{\"a\": 0}");
    CHECK_REFUSED(gpt2_tokenizer_load(folder), "no token for the byte 0");
    write_text("vocab.json", "{\"a\": 0, \"\\u00");
    CHECK_REFUSED(gpt2_tokenizer_load(folder), "vocab.json is not a JSON object");
    CHECK_REFUSED(gpt2_tokenizer_load("no-such-folder"), "vocab.json");
}

/* ---- The model ------------------------------------------------------------------------------- */

typedef struct checkpoint {
    const char *prefix;
    char header[8192];
    int floats;
} checkpoint;

/* A matrix, or with no rows a vector. */
static void list_tensor(checkpoint *c, const char *module, const char *kind, int rows, int cols) {
    char first[16] = "";
    if (rows)
        snprintf(first, sizeof first, "%d,", rows);
    int start = c->floats;
    c->floats += rows ? rows * cols : cols;
    size_t used = strlen(c->header);
    snprintf(c->header + used, sizeof c->header - used,
             "%c\"%s%s.%s\":{\"dtype\":\"F32\",\"shape\":[%s%d],\"data_offsets\":[%d,%d]}",
             used ? ',' : '{', c->prefix, module, kind, first, cols, 4 * start, 4 * c->floats);
}

static void list_layer(checkpoint *c, int layer) {
    static const struct {
        const char *name;
        int in;
        int out;
    } modules[] = {{"ln_1", 0, 1}, {"attn.c_attn", 1, 3}, {"attn.c_proj", 1, 1},
                   {"ln_2", 0, 1}, {"mlp.c_fc", 1, 4},    {"mlp.c_proj", 4, 1}};
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++) {
        char name[32];
        snprintf(name, sizeof name, "h.%d.%s", layer, modules[i].name);
        list_tensor(c, name, "weight", modules[i].in * WIDTH, modules[i].out * WIDTH);
        list_tensor(c, name, "bias", 0, modules[i].out * WIDTH);
    }
}

static gpt2_config write_model(const char *prefix) {
    checkpoint c = {.prefix = prefix};
    list_tensor(&c, "wte", "weight", VOCABULARY, WIDTH);
    list_tensor(&c, "wpe", "weight", CONTEXT, WIDTH);
    for (int layer = 0; layer < LAYERS; layer++)
        list_layer(&c, layer);
    list_tensor(&c, "ln_f", "weight", 0, WIDTH);
    list_tensor(&c, "ln_f", "bias", 0, WIDTH);

    /* As in the published checkpoints, the data starts at an odd offset. */
    folder = test_folder();
    FILE *file = create("model.safetensors");
    uint64_t length = (strlen(c.header) + 1) | 1;
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s}", (int)length - 1, c.header);
    uint32_t state = 1;
    for (int i = 0; i < c.floats; i++) {
        state = state * 1664525 + 1013904223;
        fwrite(&(float){(float)state * 0x1p-32F - 0.5F}, sizeof(float), 1, file);
    }
    fclose(file);

    file = create("config.json");
    fprintf(file,
            "{\"n_layer\": %d, \"n_head\": %d, \"n_embd\": %d, \"n_positions\": %d, "
            "\"nested\": {\"n_head\": [7, \"\\\"}\"]}, \"vocab_size\": %d}",
            LAYERS, HEADS, WIDTH, CONTEXT, VOCABULARY);
    fclose(file);
    gpt2_config config;
    CHECK(gpt2_config_load(&config, folder));
    return config;
}

/* The oracle is GPT-2 written a second time: no cache, and attention spelled out. */
typedef struct oracle {
    ji_graph *g;
    ji_safetensors *file;
    const char *prefix;
    int layer; /* or -1 outside the layers */
} oracle;

static ji_value weight(const oracle *o, const char *module, const char *kind) {
    char name[96];
    if (o->layer < 0)
        snprintf(name, sizeof name, "%s%s.%s", o->prefix, module, kind);
    else
        snprintf(name, sizeof name, "%sh.%d.%s.%s", o->prefix, o->layer, module, kind);
    ji_tensor *tensor = ji_safetensors_get(o->file, name);
    ji_value value = ji_parameter(o->g, name, tensor);
    ji_tensor_free(tensor);
    return value;
}

static ji_value dense(const oracle *o, const char *module, ji_value x) {
    ji_value matrix = ji_transpose(o->g, weight(o, module, "weight"), 0, 1);
    return ji_linear(o->g, x, matrix, weight(o, module, "bias"));
}

static ji_value norm(const oracle *o, const char *module, ji_value x) {
    ji_value plain = ji_layer_norm(o->g, x, 1, NULL, NULL, 1e-5, NULL, NULL);
    ji_value scaled = ji_mul(o->g, plain, weight(o, module, "weight"));
    return ji_add(o->g, scaled, weight(o, module, "bias"));
}

static ji_value attend(ji_graph *g, ji_value qkv) {
    const int64_t depth = WIDTH / HEADS;
    ji_value places = ji_arange(g, 0, CONTEXT, 1, JI_I64);
    ji_value seen = ji_le(g, places, ji_unsqueeze(g, places, 1));
    ji_value heads[HEADS];
    for (int64_t head = 0; head < HEADS; head++) {
        ji_value q = ji_narrow(g, qkv, 1, head * depth, depth);
        ji_value k = ji_narrow(g, qkv, 1, (HEADS + head) * depth, depth);
        ji_value v = ji_narrow(g, qkv, 1, (HEADS + HEADS + head) * depth, depth);
        ji_value scores = ji_div(g, ji_linear(g, q, k, NULL), ji_real(g, sqrt((double)depth)));
        scores = ji_where(g, seen, scores, ji_real(g, -INFINITY));
        heads[head] = ji_matmul(g, ji_softmax(g, scores, 1), v);
    }
    return ji_concat(g, HEADS, heads, 1);
}

/* The logits at every position of a full context. */
static ji_tensor *expected_logits(const char *prefix, int64_t tokens[CONTEXT]) {
    char path[1024];
    snprintf(path, sizeof path, "%s/model.safetensors", folder);
    ji_graph *g = ji_graph_new();
    oracle o = {g, ji_safetensors_open(path), prefix, -1};
    CHECK(o.file);
    ji_value table = weight(&o, "wte", "weight");
    ji_value x = ji_embedding(g, table, ji_input(g, "tokens", JI_I64, "length"));
    x = ji_add(g, x, weight(&o, "wpe", "weight"));
    for (o.layer = 0; o.layer < LAYERS; o.layer++) {
        ji_value mixed = attend(g, dense(&o, "attn.c_attn", norm(&o, "ln_1", x)));
        x = ji_add(g, x, dense(&o, "attn.c_proj", mixed));
        ji_value hidden = ji_gelu_tanh(g, dense(&o, "mlp.c_fc", norm(&o, "ln_2", x)));
        x = ji_add(g, x, dense(&o, "mlp.c_proj", hidden));
    }
    o.layer = -1;
    ji_output(g, "logits", ji_linear(g, norm(&o, "ln_f", x), table, NULL));

    ji_tensor *input = ji_tensor_wrap(tokens, JI_I64, JI_LIST(CONTEXT), NULL);
    ji_tensor *logits = NULL;
    CHECK_OK(ji_reference_run(g, 1, &input, 1, &logits));
    ji_tensor_free(input);
    ji_safetensors_free(o.file);
    ji_graph_free(g);
    return logits;
}

/* Feeds a fresh text in pieces of the given lengths, and checks the logits after each. */
static void check_decoding(gpt2_model *model, const char *prefix, int32_t piece_count,
                           const int64_t *pieces) {
    int64_t tokens[CONTEXT];
    for (int64_t i = 0; i < CONTEXT; i++)
        tokens[i] = (i * i * 37 + pieces[0] * 101) % VOCABULARY;
    ji_tensor *all_logits = expected_logits(prefix, tokens);

    int64_t position = 0;
    for (int32_t piece = 0; piece < piece_count; piece++) {
        int64_t next = gpt2_feed(model, position, pieces[piece], tokens + position);
        if (next < 0 || next >= VOCABULARY)
            FAIL("the next token is %d: %s", (int)next, ji_last_error());
        position += pieces[piece];
        const float *expected = (float *)ji_tensor_data(all_logits) + (position - 1) * VOCABULARY;
        ji_tensor *logits = ji_tensor_to(model->outputs[GPT2_LOGITS], "cpu", 0, NULL);
        CHECK(logits);
        const float *actual = ji_tensor_data(logits);
        for (int i = 0; i < VOCABULARY; i++) {
            if (!(fabsf(actual[i] - expected[i]) < 2e-5F))
                FAIL("after %d tokens, logit %d is %g, not %g", (int)position, i, actual[i],
                     expected[i]);
            CHECK(actual[i] <= actual[next]);
        }
        ji_tensor_free(logits);
    }
    ji_tensor_free(all_logits);
}

static gpt2_model *load_model(const char *prefix) {
    gpt2_config config = write_model(prefix);
    gpt2_model *model = gpt2_model_load(&config, folder);
    if (!model)
        FAIL("%s", ji_last_error());
    return model;
}

TEST(gpt2_cached_decoding_matches_a_whole_pass) {
    gpt2_model *model = load_model("");
    check_decoding(model, "", JI_LIST(5, 1, 1, 1, 9, 1, 1, 1));
    check_decoding(model, "", JI_LIST(1, 1, 2, 1));
    check_decoding(model, "", JI_LIST(CONTEXT));
    CHECK(ji_program_variant_count(model->program) <= 3);
    gpt2_model_free(model);
}

TEST(gpt2_reads_prefixed_weights) {
    gpt2_model *model = load_model("transformer.");
    check_decoding(model, "transformer.", JI_LIST(3, 1));
    gpt2_model_free(model);
}

TEST(gpt2_refuses_tokens_past_the_context) {
    gpt2_model *model = load_model("");
    CHECK_EQUAL(gpt2_feed(model, CONTEXT - 1, 2, (int64_t[]){1, 2}), -1);
    CHECK_CONTAINS(ji_last_error(), "past the context");
    gpt2_model_free(model);
}

TEST(gpt2_refuses_bad_folders) {
    gpt2_config config = write_model("");
    config.layers++;
    CHECK_REFUSED(gpt2_model_load(&config, folder), "no f32 tensor named h.2.ln_1.weight");
    CHECK_REFUSED(gpt2_model_load(&config, "no-such-folder"), "model.safetensors");

    write_text("config.json", "{\"activation_function\": \"relu\"}");
    CHECK_REFUSED(gpt2_config_load(&config, folder), "activation_function is \"relu\"");
    write_text("config.json", "{\"n_layer\": 1.5}");
    CHECK_REFUSED(gpt2_config_load(&config, folder), "n_layer");
    write_text("config.json", "{\"n_layer\": 1,");
    CHECK_REFUSED(gpt2_config_load(&config, folder), "config.json is not a JSON object");
}

static void generate_on(const char *device, int64_t tokens[CONTEXT]) {
    CHECK_OK(ji_settings_set(NULL, "device", device));
    gpt2_model *model = load_model("");
    for (int64_t fed = 0, known = 3; known < CONTEXT; fed = known++) {
        tokens[known] = gpt2_feed(model, fed, known - fed, tokens + fed);
        if (tokens[known] < 0)
            FAIL("%s", ji_last_error());
    }
    gpt2_model_free(model);
}

TEST(cuda_gives_the_cpus_tokens) {
    test_need_gpu();
    int64_t tokens[2][CONTEXT] = {{5, 80, 17}, {5, 80, 17}};
    generate_on("cpu", tokens[0]);
    generate_on("cuda", tokens[1]);
    for (int32_t i = 0; i < CONTEXT; i++)
        CHECK_EQUAL(tokens[1][i], tokens[0][i]);
}
