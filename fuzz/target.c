/* What stands between libFuzzer and a target: limits on time and memory, and common checks. */
#include "target.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensor/tensor.h"

/* An input that needs more than the budget runs out of memory. That is a fair answer, and keeps an
 * endless ONNX loop from taking the run's time. To ask for a huge block at once is a fault. */
enum {
    MEMORY_BUDGET = 24 << 20,
    HUGE_BLOCK = 256 << 20
};

static size_t bytes_held;

static void *allocate(JI_UNUSED void *context, size_t bytes, size_t alignment) {
    void *memory = NULL;
    FUZZ_CHECK(bytes < HUGE_BLOCK);
    if (bytes_held + bytes > MEMORY_BUDGET || posix_memalign(&memory, alignment, bytes) != 0)
        return NULL;
    bytes_held += malloc_usable_size(memory);
    return memory;
}

static void release(JI_UNUSED void *context, void *memory) {
    bytes_held -= malloc_usable_size(memory);
    free(memory);
}

/* libFuzzer's own limit is on wall time, which says little on a busy machine. It takes SIGUSR1 as a
 * request to stop. */
static void stop_after_cpu_time(const char *seconds) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    struct itimerspec limit = {.it_value.tv_sec = strtol(seconds, NULL, 10)};
    timer_t timer = NULL;
    FUZZ_CHECK(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0);
    FUZZ_CHECK(timer_settime(timer, 0, &limit, NULL) == 0);
}

int LLVMFuzzerInitialize(JI_UNUSED int *count, JI_UNUSED char ***arguments) {
    const char *seconds = getenv("FUZZ_SECONDS");
    if (seconds)
        stop_after_cpu_time(seconds);
    return ji_set_host(&(ji_host){sizeof(ji_host), .allocate = allocate, .release = release});
}

int LLVMFuzzerTestOneInput(const char *data, size_t bytes) {
    fuzz_read(data, bytes);
    FUZZ_CHECK(bytes_held == 0);
    return 0;
}

/* ---- Checks */

void fuzz_fail(const char *expected) {
    fprintf(stderr, "this does not hold: %s\nthe last error was: %s\n", expected, ji_last_error());
    abort();
}

void fuzz_check_refusal(void) {
    ji_status status = ji_last_status();
    FUZZ_CHECK(status != JI_OK && status != JI_ERROR_INTERNAL && *ji_last_error());
    ji_set_error(JI_ERROR_INTERNAL, "a refusal left no error of its own");
}

void fuzz_touch_tensor(ji_tensor *tensor) {
    if (tensor && ji_tensor_bytes(tensor) < MEMORY_BUDGET)
        ji_tensor_free(ji_tensor_clone(tensor));
    ji_tensor_free(tensor);
}

void fuzz_touch_tensors(ji_safetensors *set) {
    for (int32_t i = 0; i < ji_safetensors_count(set); i++) {
        ji_tensor *tensor = ji_safetensors_get(set, ji_safetensors_name(set, i));
        fuzz_accepted(tensor != NULL);
        fuzz_touch_tensor(tensor);
    }
    ji_safetensors_free(set);
}

/* ---- Conveniences */

typedef struct call {
    ji_arena arena;
    void (*body)(ji_arena *arena, const char *data, size_t bytes);
    const char *data;
    size_t bytes;
} call;

static void make_call(void *context) {
    call *c = context;
    c->body(&c->arena, c->data, c->bytes);
}

void fuzz_in_arena(void (*body)(ji_arena *arena, const char *data, size_t bytes), const char *data,
                   size_t bytes) {
    call c = {.body = body, .data = data, .bytes = bytes};
    fuzz_accepted(ji_try(&c.arena, make_call, &c) == JI_OK);
    ji_arena_free(&c.arena);
}

bool fuzz_starts_with(const char *data, size_t bytes, const char *start) {
    return bytes >= strlen(start) && memcmp(data, start, strlen(start)) == 0;
}
