/* Continues a prompt with a pretrained GPT-2, always taking the likeliest token. */
#include "model.h"
#include "support.h"
#include "tokenizer.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char usage[] =
    "usage: gpt2 [OPTION]... [--] FOLDER PROMPT\n"
    "FOLDER holds config.json, model.safetensors, vocab.json and merges.txt.\n"
    "\n"
    "  -n, --tokens N   generate N tokens (64), or fewer if the model ends the text\n"
    "  -t, --threads N  run on N threads (as many as the process may use)\n"
    "  -d, --device D   run on the device D, such as cuda (cpu)\n"
    "  -r, --repeat N   generate N times, to time warm runs (1)\n"
    "  -i, --ids        print the new tokens' ids instead of the text\n"
    "  -e, --encode     print the prompt's ids, and do not run the model\n"
    "  -h, --help       print this\n";

typedef struct job {
    const char *folder;
    const char *prompt;
    int64_t token_count;
    int64_t repeats;
    bool print_ids;
    bool encode_only;
    bool help;

    gpt2_tokenizer *tokenizer;
    int64_t *prompt_ids;
    int64_t prompt_length;
    gpt2_model *model;
} job;

static bool read_count(const char *option, const char *text, int64_t *count) {
    char *end = NULL;
    *count = strtoll(text, &end, 10);
    return (!*end && *count > 0 && *count <= INT32_MAX) ||
           gpt2_fail(JI_ERROR_ARGUMENT, "%s takes a positive integer, not \"%s\"", option, text);
}

static bool read_option(job *j, int letter) {
    switch (letter) {
    case 'n':
        return read_count("--tokens", optarg, &j->token_count);
    case 't':
        return ji_settings_set(NULL, "threads", optarg) == JI_OK;
    case 'd':
        return ji_settings_set(NULL, "device", optarg) == JI_OK;
    case 'r':
        return read_count("--repeat", optarg, &j->repeats);
    case 'i':
        j->print_ids = true;
        return true;
    case 'e':
        j->encode_only = true;
        return true;
    case 'h':
        j->help = true;
        return true;
    default:
        return gpt2_fail(JI_ERROR_ARGUMENT, "see --help for the options");
    }
}

static bool read_arguments(job *j, int count, char **arguments) {
    static const struct option options[] = {
        {"tokens", required_argument, NULL, 'n'}, {"threads", required_argument, NULL, 't'},
        {"device", required_argument, NULL, 'd'}, {"repeat", required_argument, NULL, 'r'},
        {"ids", no_argument, NULL, 'i'},          {"encode", no_argument, NULL, 'e'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    for (int letter; (letter = getopt_long(count, arguments, "n:t:d:r:ieh", options, NULL)) != -1;)
        if (!read_option(j, letter))
            return false;
    if (count - optind != 2)
        return j->help || gpt2_fail(JI_ERROR_ARGUMENT, "give a folder and one prompt; see --help");
    j->folder = arguments[optind];
    j->prompt = arguments[optind + 1];
    return true;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void print_token(const job *j, int64_t index, int64_t id) {
    if (j->print_ids || j->encode_only) {
        printf("%s%" PRId64, index ? " " : "", id);
    } else if (id != j->model->config.end_token) {
        size_t length = 0;
        const char *bytes = gpt2_decode(j->tokenizer, id, &length);
        fwrite(bytes, 1, length, stdout);
    }
    fflush(stdout);
}

static bool generate(const job *j) {
    if (!j->print_ids)
        fputs(j->prompt, stdout);
    double start = now();
    int64_t token = gpt2_feed(j->model, 0, j->prompt_length, j->prompt_ids);
    double first = now();
    int64_t made = 0;
    while (token >= 0) {
        print_token(j, made++, token);
        if (made == j->token_count || token == j->model->config.end_token)
            break;
        token = gpt2_feed(j->model, j->prompt_length + made - 1, 1, &token);
    }
    double end = now();
    putchar('\n');
    fflush(stdout);
    if (token < 0)
        return false;

    fprintf(stderr, "tokens: %" PRId64 ", seconds: %.4f (%.4f for the first token)", made,
            end - start, first - start);
    if (made > 1)
        fprintf(stderr, ", then %.1f tokens per second", (double)(made - 1) / (end - first));
    fputc('\n', stderr);
    return true;
}

static bool load_model(job *j) {
    gpt2_config config;
    if (j->prompt_length == 0)
        return gpt2_fail(JI_ERROR_ARGUMENT, "the prompt is empty");
    if (!gpt2_config_load(&config, j->folder))
        return false;
    if (j->prompt_length + j->token_count > config.context)
        return gpt2_fail(JI_ERROR_SHAPE,
                         "the prompt's %" PRId64 " tokens and %" PRId64
                         " new ones do not fit the model's context of %" PRId64,
                         j->prompt_length, j->token_count, config.context);
    j->model = gpt2_model_load(&config, j->folder);
    return j->model != NULL;
}

static bool run(job *j) {
    if (j->help)
        return fputs(usage, stdout) >= 0;
    j->tokenizer = gpt2_tokenizer_load(j->folder);
    j->prompt_ids = j->tokenizer ? gpt2_encode(j->tokenizer, j->prompt, &j->prompt_length) : NULL;
    if (!j->prompt_ids)
        return false;
    if (j->encode_only) {
        for (int64_t i = 0; i < j->prompt_length; i++)
            print_token(j, i, j->prompt_ids[i]);
        putchar('\n');
        return true;
    }

    if (!load_model(j))
        return false;
    for (int64_t i = 0; i < j->repeats; i++)
        if (!generate(j))
            return false;
    const ji_program *program = j->model->program;
    fprintf(stderr, "compiles: %" PRId64 ", cache hits: %" PRId64 ", compile time: %.1f ms\n",
            ji_counter_value(program, JI_COUNTER_COMPILES),
            ji_counter_value(program, JI_COUNTER_CACHE_HITS),
            (double)ji_counter_value(program, JI_COUNTER_COMPILE_NS) / 1e6);
    return true;
}

int main(int count, char **arguments) {
    job j = {.token_count = 64, .repeats = 1};
    bool ok = read_arguments(&j, count, arguments) && run(&j);
    if (!ok)
        fprintf(stderr, "gpt2: %s\n", ji_last_error());
    gpt2_model_free(j.model);
    free(j.prompt_ids);
    gpt2_tokenizer_free(j.tokenizer);
    return ok ? 0 : 1;
}
