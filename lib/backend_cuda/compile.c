/* From source to cubins: a module is dealt into a few nvrtc programs, which compile in parallel. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "backend_cuda/backend.h"
#include "backend_cuda/nvrtc.h"
#include "base/lock.h"
#include "embedded.h"
#include "runtime/pool.h"

enum {
    MOST_PARTS = 16,
    PART_COST = 2,     /* of a program itself, in simple kernels */
    TEMPLATE_COST = 6, /* of a matrix product or of attention */
};

typedef struct part {
    ji_text source;
    nvrtc_program program;
    int result;
    int64_t cost;
} part;

typedef struct job {
    const ji_settings *settings;
    const char *source;
    ji_cuda_order *order;
    ji_arena arena;
    ji_nvrtc nvrtc;
    JI_ARRAY(const char *) options;
    int32_t part_count;
    part parts[MOST_PARTS];
    ji_text binary;
} job;

/* ---- Signals. nvrtc replaces three handlers, and puts them back without their flags. */

JI_FORK_SAFE_LOCK(signals)
static const int disturbed_signals[] = {SIGINT, SIGTERM, SIGXFSZ};
static struct sigaction hosts_actions[JI_COUNT(disturbed_signals)];
static int32_t jobs_running;

static void save_signals(void) {
    lock_signals();
    for (int32_t i = 0; i < JI_COUNT(disturbed_signals) && jobs_running == 0; i++)
        sigaction(disturbed_signals[i], NULL, &hosts_actions[i]);
    jobs_running++;
    unlock_signals();
}

static void restore_signals(void) {
    lock_signals();
    jobs_running--;
    for (int32_t i = 0; i < JI_COUNT(disturbed_signals) && jobs_running == 0; i++)
        sigaction(disturbed_signals[i], &hosts_actions[i], NULL);
    unlock_signals();
}

/* ---- Dealing */

/* The start of the next kernel, or the end of the text. */
static const char *next_kernel(const char *text) {
    const char *found = strstr(text, "\n/* kernel_");
    return found ? found + 1 : text + strlen(text);
}

static int32_t count_lines(const char *text, const char *end) {
    int32_t count = 0;
    for (; text < end; text++)
        count += *text == '\n';
    return count;
}

static int32_t cost_of(const char *kernel, const char *end) {
    static const char mark[] = "using shape";
    return memmem(kernel, (size_t)(end - kernel), mark, sizeof mark - 1) ? TEMPLATE_COST : 1;
}

static int32_t count_parts(const job *j) {
    int64_t kernels = 0;
    int64_t cost = 0;
    for (const char *kernel = next_kernel(j->source); *kernel; kernel = next_kernel(kernel)) {
        kernels++;
        cost += cost_of(kernel, next_kernel(kernel));
    }
    int64_t worth = JI_MIN(JI_MIN((cost + PART_COST - 1) / PART_COST, kernels), MOST_PARTS);
    if (worth < 2)
        return 1;
    int64_t most = j->order->most_modules ? j->order->most_modules : ji_usable_threads();
    return (int32_t)JI_MIN(worth, most);
}

/* Each kernel of that cost goes to the part that has least so far. Lines keep their numbers, so
 * that errors point into the source. */
static void deal_round(job *j, int32_t cost) {
    const char *kernel = next_kernel(j->source);
    int32_t line = 1 + count_lines(j->source, kernel);
    while (*kernel) {
        const char *end = next_kernel(kernel);
        part *least = j->parts;
        for (part *p = j->parts; p < j->parts + j->part_count; p++)
            least = p->cost < least->cost ? p : least;
        if (cost_of(kernel, end) == cost) {
            ji_print(&least->source, "#line %d\n", line);
            ji_text_add(&least->source, kernel, (size_t)(end - kernel));
            least->cost += cost;
        }
        line += count_lines(kernel, end);
        kernel = end;
    }
}

/* Every part gets the preamble. */
static void deal_kernels(job *j) {
    j->part_count = count_parts(j);
    for (int32_t i = 0; i < j->part_count; i++) {
        j->parts[i].source.arena = &j->arena;
        ji_text_add(&j->parts[i].source, j->source, (size_t)(next_kernel(j->source) - j->source));
    }
    deal_round(j, TEMPLATE_COST);
    deal_round(j, 1);
}

/* ---- Compiling */

static void choose_options(job *j) {
    ji_cuda_order *order = j->order;
    bool is_specific = !order->is_ptx && ji_cuda_is_specific(order->architecture);
    const char *architecture =
        ji_format(&j->arena, "--gpu-architecture=%s_%d%s", order->is_ptx ? "compute" : "sm",
                  order->architecture, is_specific ? "a" : "");
    JI_PUSH(&j->arena, j->options, architecture);
    JI_PUSH(&j->arena, j->options, "--std=c++17");
    JI_PUSH(&j->arena, j->options, "--fmad=false");
    JI_PUSH(&j->arena, j->options, "--device-as-default-execution-space");
    JI_PUSH(&j->arena, j->options, "--disable-warnings"); /* they would crowd out an error */
    if (j->settings->debug_symbol)
        JI_PUSH(&j->arena, j->options, "--generate-line-info");

    int major = 0;
    int minor = 0;
    j->nvrtc.Version(&major, &minor);
    order->toolkit = major * 1000 + minor * 10;
    if (order->toolkit >= 12040) /* leaves out textures and the like, which take 10 ms */
        JI_PUSH(&j->arena, j->options, "--minimal");
    if (order->toolkit >= 12090) /* or it would keep its own, whatever the settings say */
        JI_PUSH(&j->arena, j->options, "--no-cache");
}

static void create_programs(job *j) {
    JI_ARRAY(const char *) names = {0};
    JI_ARRAY(const char *) texts = {0};
    for (const ji_embedded_file *file = ji_cuda_headers; file->name; file++) {
        JI_PUSH(&j->arena, names, strrchr(file->name, '/') + 1);
        JI_PUSH(&j->arena, texts, file->text);
    }
    for (part *p = j->parts; p < j->parts + j->part_count; p++) {
        int result = j->nvrtc.CreateProgram(&p->program, ji_text_string(&p->source), "kernels.cu",
                                            names.count, texts.items, names.items);
        if (result != 0)
            ji_throw(&j->arena, JI_ERROR_COMPILE, "nvrtcCreateProgram failed with %d", result);
    }
}

static void compile_part(void *argument, int32_t index) {
    job *j = argument;
    part *p = &j->parts[index];
    p->result = j->nvrtc.CompileProgram(p->program, j->options.count, j->options.items);
}

static _Noreturn void throw_log(job *j, const part *p) {
    size_t bytes = 0;
    j->nvrtc.GetProgramLogSize(p->program, &bytes);
    char *log = JI_NEW(&j->arena, char, bytes + 1);
    j->nvrtc.GetProgramLog(p->program, log);
    ji_throw(&j->arena, JI_ERROR_COMPILE, "nvrtc failed with %d: %s", p->result, log);
}

static void collect_module(job *j, const part *p) {
    bool is_ptx = j->order->is_ptx;
    size_t bytes = 0;
    if (p->result != 0 ||
        (is_ptx ? j->nvrtc.GetPTXSize : j->nvrtc.GetCUBINSize)(p->program, &bytes) != 0)
        throw_log(j, p);
    char *module = JI_NEW(&j->arena, char, bytes);
    if ((is_ptx ? j->nvrtc.GetPTX : j->nvrtc.GetCUBIN)(p->program, module) != 0)
        throw_log(j, p);
    ji_cuda_add_module(&j->binary, module, bytes);
}

static void run_job(void *context) {
    job *j = context;
    choose_options(j);
    deal_kernels(j);
    create_programs(j);
    ji_parallel_for(j->part_count, compile_part, j);
    for (int32_t i = 0; i < j->part_count; i++)
        collect_module(j, &j->parts[i]);
}

ji_status ji_cuda_build(const ji_settings *settings, const char *source, ji_cuda_order *order,
                        ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                        void *keeper) {
    job j = {.settings = settings, .source = source, .order = order, .binary.arena = &j.arena};
    if (ji_nvrtc_open(settings, &j.nvrtc) != JI_OK)
        return ji_last_status();
    ji_nvrtc_load_builtins(&j.nvrtc);
    save_signals();
    ji_status status = ji_try(&j.arena, run_job, &j);
    for (int32_t i = 0; i < j.part_count && j.parts[i].program; i++)
        j.nvrtc.DestroyProgram(&j.parts[i].program);
    restore_signals();
    if (status == JI_OK)
        status = keep(keeper, j.binary.data, j.binary.length);
    ji_arena_free(&j.arena);
    return status;
}

ji_status ji_cuda_compile(const ji_settings *settings, const char *source,
                          ji_status (*keep)(void *keeper, const void *binary, size_t bytes),
                          void *keeper) {
    ji_cuda_target target;
    if (ji_cuda_target_of(settings, &target) != JI_OK)
        return ji_last_status();
    ji_cuda_order order = {target.architecture, .most_modules = settings->threads};
    return ji_cuda_build(settings, source, &order, keep, keeper);
}
