/* Reading a list of targets, such as "linux-x86_64:avx2+avx512,cuda:80+90". */
#include <stdlib.h>
#include <string.h>

#include "aot/save/save.h"
#include "backend_cuda/backend.h"

enum {
    OLDEST_GPU = 80,
    GPU_LIMIT = 1000
};

static const int32_t usual_gpus[] = {80, 86, 90};

typedef struct choice {
    ji_arena *arena;
    const ji_settings *settings;
    bool isas[JI_PLATFORM_COUNT][JI_COUNT(ji_platforms[0].isas)];
    bool cubins[GPU_LIMIT];
    bool ptx[GPU_LIMIT];
} choice;

/* The text up to the next separator, without blanks round it. `rest` is NULL after the last. */
static const char *next_word(ji_arena *arena, const char **rest, const char *separator) {
    const char *start = *rest + strspn(*rest, " \t");
    size_t length = strcspn(start, separator);
    *rest = start[length] ? start + length + 1 : NULL;
    while (length && strchr(" \t", start[length - 1]))
        length--;
    return ji_format(arena, "%.*s", (int)length, start);
}

/* ---- CPUs */

static int32_t find_isa(const choice *c, const ji_platform *platform, const char *word) {
    ji_text known = {.arena = c->arena};
    for (int32_t i = 0; i < platform->isa_count; i++) {
        ji_isa isa = platform->isas[i];
        if (strcmp(word, ji_isa_word(platform, isa)) == 0 || strcmp(word, ji_isa_name(isa)) == 0)
            return i;
        ji_print(&known, "%s%s", i ? ", " : "", ji_isa_word(platform, isa));
    }
    ji_throw(c->arena, JI_ERROR_ARGUMENT, "%s has no instruction set '%s', only %s", platform->name,
             word, known.data);
}

static void choose_cpus(choice *c, const char *name, const char *list) {
    const ji_platform *platform =
        strcmp(name, "cpu") == 0 ? ji_platform_here() : ji_platform_find(name);
    if (!platform)
        ji_throw(c->arena, JI_ERROR_ARGUMENT, "%s, besides the targets cpu and cuda",
                 ji_last_error());
    bool *isas = c->isas[platform - ji_platforms];
    for (int32_t i = 0; !list && i < platform->isa_count; i++)
        isas[i] = true;
    while (list)
        isas[find_isa(c, platform, next_word(c->arena, &list, "+"))] = true;
}

/* ---- GPUs */

static void choose_gpu(choice *c, const char *word) {
    bool is_ptx = strncmp(word, "ptx", 3) == 0;
    const char *digits = word + (is_ptx ? 3 : 0);
    size_t length = strspn(digits, "0123456789");
    int32_t architecture = digits[length] || length > 3 ? 0 : (int32_t)strtol(digits, NULL, 10);
    if (architecture < OLDEST_GPU)
        ji_throw(c->arena, JI_ERROR_ARGUMENT,
                 "cuda has no architecture '%s': give a number from %d on, such as 90 for sm_90",
                 word, OLDEST_GPU);
    if (is_ptx && ji_cuda_is_specific(architecture))
        ji_throw(c->arena, JI_ERROR_ARGUMENT,
                 "code for cuda:%d runs on no later GPU, so it has no PTX: use ptx%d", architecture,
                 OLDEST_GPU);
    (is_ptx ? c->ptx : c->cubins)[architecture] = true;
}

static void choose_gpus(choice *c, const char *list) {
    if (!list && c->settings->cuda_arch)
        list = ji_format(c->arena, "%d", (int32_t)c->settings->cuda_arch);
    for (int32_t i = 0; !list && i < JI_COUNT(usual_gpus); i++)
        c->cubins[usual_gpus[i]] = true;
    while (list)
        choose_gpu(c, next_word(c->arena, &list, "+"));
}

/* Cubins always come with PTX, for the GPUs that are still to be made. */
static void add_ptx(choice *c) {
    bool has_cubins = false;
    int32_t oldest = 0;
    for (int32_t architecture = GPU_LIMIT - 1; architecture >= OLDEST_GPU; architecture--) {
        if (c->ptx[architecture])
            return;
        has_cubins |= c->cubins[architecture];
        if (c->cubins[architecture] && !ji_cuda_is_specific(architecture))
            oldest = architecture;
    }
    c->ptx[oldest ? oldest : OLDEST_GPU] = has_cubins;
}

/* ---- The list */

static ji_target_list list_targets(const choice *c) {
    ji_target_list targets = {0};
    for (int32_t i = 0; i < JI_PLATFORM_COUNT; i++) {
        const ji_platform *platform = &ji_platforms[i];
        for (int32_t j = 0; j < platform->isa_count; j++) {
            const char *name = ji_cpu_target_name(c->arena, platform, platform->isas[j]);
            if (c->isas[i][j])
                JI_PUSH(c->arena, targets,
                        (ji_code_target){name, platform, .isa = platform->isas[j]});
        }
    }
    for (int32_t i = 0; i < 2 * GPU_LIMIT; i++) {
        ji_code_target target = {.architecture = i % GPU_LIMIT, .is_ptx = i >= GPU_LIMIT};
        if (!(target.is_ptx ? c->ptx : c->cubins)[target.architecture])
            continue;
        target.name =
            ji_format(c->arena, "cuda:%s%d", target.is_ptx ? "ptx" : "", target.architecture);
        JI_PUSH(c->arena, targets, target);
    }
    return targets;
}

ji_target_list ji_read_targets(ji_arena *arena, const char *text, const ji_settings *settings) {
    choice c = {.arena = arena, .settings = settings};
    if (!text || !*text) {
        text = settings->device;
        if (strcmp(text, "cpu") != 0 && strcmp(text, "cuda") != 0)
            ji_throw(arena, JI_ERROR_UNSUPPORTED,
                     "a package cannot hold code for the device \"%s\", only for cpu and cuda",
                     text);
    }
    while (text) {
        const char *list = next_word(arena, &text, ",");
        const char *name = next_word(arena, &list, ":");
        if (strcmp(name, "cuda") == 0)
            choose_gpus(&c, list);
        else
            choose_cpus(&c, name, list);
    }
    add_ptx(&c);
    return list_targets(&c);
}
