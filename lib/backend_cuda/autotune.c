/* Choosing a matrix product's tiling by timing those that the model cannot tell apart.
 *
 * What is timed is a bare product with buffers of its own, so it can neither fault nor touch the
 * host's data. Its sizes are arguments, so one cubin serves every problem. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "backend_cuda/gpu.h"
#include "backend_cuda/tiling.h"
#include "cache/cache.h"
#include "embedded.h"

enum {
    MOST_RIVALS = 4,
    LEAST_CYCLES = 20000,    /* below which there is too little to gain */
    MOST_ELEMENTS = 1 << 28, /* of a proxy's matrix */
    USUAL_COMPILE_MS = 700,
    ROUNDS = 3,
    ROUND_CYCLES = 400000,
    CYCLES_PER_MS = 1700000,
    FILLER = 0x3c, /* a byte that makes a modest float of any width */
};

static const double RIVAL_SLOWNESS = 1.2;

static atomic_llong timed_count;

int64_t ji_tilings_timed(void) {
    return atomic_load(&timed_count);
}

typedef struct matrix { /* as ji_proxy_matrix */
    void *data;
    int32_t pitch;
    int32_t batch_step;
} matrix;

typedef struct contest {
    ji_arena *arena;
    ji_cuda_generation *generation;
    const ji_gemm_problem *problem;
    const ji_tiling *rivals;
    int32_t count;
    int64_t start_ns;
    int32_t sizes[3]; /* rows, columns and depth */
    matrix matrices[3];
    size_t bytes[3];
    ji_digest proxy_key;
    void *code;
    cu_stream stream;
    cu_event events[2];
    int32_t timed;
    int32_t winner;
} contest;

static ji_digest key_of(const contest *c, const char *subject) {
    char identity[2 * JI_PATH_CAPACITY];
    if (ji_backend_cuda.identify(c->generation->settings, identity, sizeof identity) != JI_OK)
        ji_rethrow(c->arena);
    const char *text = ji_format(c->arena, "%s\n%s\n%s", ji_build_id, identity, subject);
    return ji_hash128(text, strlen(text));
}

static bool can_afford(const contest *c, double ms) {
    double spent = (double)(c->generation->tuning_ns + ji_clock_ns() - c->start_ns) / 1e6;
    return spent + ms <= (double)c->generation->settings->autotune_ms;
}

static void require(const contest *c, bool succeeded) {
    if (!succeeded)
        ji_rethrow(c->arena);
}

/* ---- Proxies */

static const char *proxy_source(const contest *c, ji_tiling t) {
    const char *element = ji_element_bytes(t.arithmetic) == 2 ? "unsigned short" : "float";
    return ji_format(c->arena,
                     "#include \"prelude.cuh\"\n#include \"proxy.cuh\"\n"
                     "using matrix = ji_proxy_matrix<%s>;\n"
                     "extern \"C\" __global__ void __launch_bounds__(%d, 1)\n"
                     "proxy(ji_gemm_sizes<int> sizes, matrix a, matrix b, matrix out) {\n"
                     "    ji_proxy<%s, %d, %d>(sizes, a, b, out);\n}\n",
                     element, ji_tiling_threads(t),
                     ji_shape_type(c->arena, t, ji_gemm_shared_bytes(t)),
                     c->problem->depth_minor[0], c->problem->depth_minor[1]);
}

/* Both loads the binary and keeps it for later problems. */
static ji_status keep_proxy(void *keeper, const void *binary, size_t bytes) {
    contest *c = keeper;
    ji_cache_put(c->generation->settings, c->proxy_key, binary, bytes);
    return ji_backend_cuda.load(c->generation->settings, binary, bytes, &c->code);
}

/* A compile cannot be cut short, so it starts only with time left for `compiles` of them. */
static bool load_proxy(contest *c, ji_tiling t, int32_t compiles) {
    ji_cuda_generation *generation = c->generation;
    const char *source = proxy_source(c, t);
    c->proxy_key = key_of(c, source);
    size_t bytes = 0;
    void *cached = ji_cache_get(generation->settings, c->proxy_key, &bytes);
    if (cached) {
        ji_status status = ji_backend_cuda.load(generation->settings, cached, bytes, &c->code);
        ji_release(cached);
        require(c, status == JI_OK);
        return true;
    }
    if (!can_afford(c, compiles * fmax(USUAL_COMPILE_MS, (double)generation->proxy_ns / 1e6)))
        return false;
    int64_t start = ji_clock_ns();
    require(c, ji_cuda_compile(generation->settings, source, keep_proxy, c) == JI_OK);
    generation->proxy_ns = JI_MAX(generation->proxy_ns, ji_clock_ns() - start);
    return true;
}

static void unload_proxy(contest *c) {
    if (c->code)
        ji_backend_cuda.unload(c->code);
    c->code = NULL;
}

/* Overlapping rows stand for a convolution's windows. Returns false if the matrix is too large. */
static bool lay_out(contest *c, int32_t i, int64_t batches, int64_t majors, int64_t minors,
                    int64_t overlap) {
    int64_t pitch = ji_tile_count(minors, 8 * overlap) * 8;
    if ((double)batches * (double)majors * (double)pitch > MOST_ELEMENTS)
        return false;
    c->matrices[i] = (matrix){NULL, (int32_t)pitch, (int32_t)(majors * pitch)};
    c->bytes[i] =
        (size_t)(batches * majors * pitch + minors) * ji_element_bytes(c->problem->arithmetic);
    return true;
}

static bool lay_out_all(contest *c) {
    const ji_gemm_problem *p = c->problem;
    int64_t sizes[] = {p->rows, p->cols, p->depth};
    int64_t splits = 1;
    for (int32_t i = 0; i < JI_COUNT(sizes); i++) {
        sizes[i] = ji_tile_count(JI_MIN(sizes[i], MOST_ELEMENTS), 8) * 8;
        c->sizes[i] = (int32_t)sizes[i];
    }
    for (int32_t i = 0; i < c->count; i++)
        splits = JI_MAX(splits, c->rivals[i].splits);
    for (int32_t i = 0; i < 2; i++) {
        bool turned = !p->depth_minor[i];
        if (!lay_out(c, i, p->batches, sizes[turned ? 2 : i], sizes[turned ? i : 2],
                     i ? 1 : p->overlap))
            return false;
    }
    return lay_out(c, 2, p->batches * splits, sizes[0], sizes[1], 1);
}

/* ---- Timing */

/* Returns false if the device has no memory to spare, which the run itself may not need. */
static bool set_up(contest *c) {
    require(c, JI_CU(StreamCreate, &c->stream, CU_STREAM_NON_BLOCKING) &&
                   JI_CU(EventCreate, &c->events[0], 0) && JI_CU(EventCreate, &c->events[1], 0));
    for (int32_t i = 0; i < JI_COUNT(c->matrices); i++) {
        void *data = ji_cuda_allocate((int32_t)c->generation->settings->device_index, c->bytes[i]);
        if (!data && ji_last_status() == JI_ERROR_MEMORY)
            return false;
        c->matrices[i].data = data;
        require(c, data && JI_CU(MemsetD8Async, data, FILLER, c->bytes[i], c->stream));
    }
    return true;
}

static void clean_up(contest *c) {
    if (c->stream) {
        ji_cu.StreamSynchronize(c->stream);
        ji_cu.StreamDestroy(c->stream);
    }
    for (int32_t i = 0; i < JI_COUNT(c->matrices) && c->matrices[i].data; i++)
        ji_cuda_release((int32_t)c->generation->settings->device_index, c->matrices[i].data);
    for (int32_t i = 0; i < JI_COUNT(c->events) && c->events[i]; i++)
        ji_cu.EventDestroy(c->events[i]);
    unload_proxy(c);
}

/* The milliseconds that one launch takes in the best of a few rounds. */
static double time_proxy(contest *c, ji_tiling t) {
    cu_function function = ji_backend_cuda.find(c->code, "proxy");
    int32_t sizes[] = {c->sizes[0], c->sizes[1], c->sizes[2], t.splits};
    void *arguments[] = {sizes, &c->matrices[0], &c->matrices[1], &c->matrices[2]};
    int64_t blocks = c->problem->batches * t.splits * ji_tile_count(sizes[0], t.rows) *
                     ji_tile_count(sizes[1], t.cols);
    int32_t launches = (int32_t)ceil(ROUND_CYCLES / t.cycles);
    double best = INFINITY;
    for (int32_t round = 0; round < ROUNDS; round++) {
        require(c, function && JI_CU(EventRecord, c->events[0], c->stream));
        for (int32_t i = 0; i < launches; i++)
            require(c, JI_CU(LaunchKernel, function, (unsigned)blocks, 1, 1, ji_tiling_threads(t),
                             1, 1, ji_gemm_shared_bytes(t), c->stream, arguments, NULL));
        float ms = 0;
        require(c, JI_CU(EventRecord, c->events[1], c->stream) &&
                       JI_CU(EventSynchronize, c->events[1]) &&
                       JI_CU(EventElapsedTime, &ms, c->events[0], c->events[1]));
        best = fmin(best, ms / (double)launches);
    }
    atomic_fetch_add(&timed_count, 1);
    return best;
}

static void hold_contest(void *context) {
    contest *c = context;
    double best = INFINITY;
    for (; c->timed < c->count; c->timed++) {
        ji_tiling t = c->rivals[c->timed];
        bool is_first = c->timed == 0; /* which is of no use without a second */
        if (!can_afford(c, 1 + ROUNDS * (t.cycles + ROUND_CYCLES) / CYCLES_PER_MS) ||
            !load_proxy(c, t, 1 + is_first) || (is_first && !set_up(c)))
            return;
        double ms = time_proxy(c, t) +
                    ji_merge_cycles(&c->generation->target, c->problem, t) / CYCLES_PER_MS;
        c->winner = ms < best ? c->timed : c->winner;
        best = fmin(best, ms);
        unload_proxy(c);
    }
}

static void run_on_device(contest *c) {
    ji_gpu *gpu = ji_gpu_open((int32_t)c->generation->settings->device_index);
    ji_visit visit;
    require(c, gpu && ji_gpu_enter(gpu, &visit));
    ji_status status = ji_try(c->arena, hold_contest, c);
    clean_up(c);
    ji_gpu_leave(&visit);
    require(c, status == JI_OK);
}

/* ---- Choosing */

/* The budget is part of the subject, so that a larger one is not held to a hasty choice. */
static const char *describe(const contest *c) {
    const ji_gemm_problem *p = c->problem;
    return ji_format(c->arena, "tiling of %lld %lld %lld %lld %lld %d %d %d %d in %lld ms",
                     (long long)p->batches, (long long)p->rows, (long long)p->cols,
                     (long long)p->depth, (long long)p->overlap, p->arithmetic, p->depth_minor[0],
                     p->depth_minor[1], p->bounded,
                     (long long)c->generation->settings->autotune_ms);
}

static int32_t find_winner(contest *c, const char *subject) {
    const ji_settings *settings = c->generation->settings;
    ji_digest key = key_of(c, subject);
    size_t bytes = 0;
    uint8_t *cached = ji_cache_get(settings, key, &bytes);
    bool is_known = cached && bytes == 1 && *cached < c->count;
    uint8_t winner = is_known ? *cached : 0;
    ji_release(cached);
    if (is_known || !lay_out_all(c))
        return winner;
    run_on_device(c);
    winner = (uint8_t)c->winner;
    if (c->timed > 1)
        ji_cache_put(settings, key, &winner, 1);
    return winner;
}

ji_tiling ji_choose_tiling(ji_generator *g, const ji_gemm_problem *problem) {
    ji_cuda_generation *generation = g->backend;
    const ji_settings *settings = generation->settings;
    ji_tiling tilings[JI_MOST_TILINGS];
    int32_t count = ji_rank_tilings(&generation->target, problem, tilings);
    contest c = {
        .arena = g->l->arena, .generation = generation, .problem = problem, .rivals = tilings};
    while (c.count < JI_MIN(count, MOST_RIVALS) &&
           tilings[c.count].cycles <= RIVAL_SLOWNESS * tilings[0].cycles)
        c.count++;
    if (settings->tiling_rank || !settings->autotune_ms || !generation->target.has_device ||
        c.count < 2 || tilings[0].stages == 1 || tilings[0].cycles < LEAST_CYCLES)
        return tilings[settings->tiling_rank % count];

    /* Equal problems get one answer, so that their kernels still share code. */
    const char *subject = describe(&c);
    ji_map_value *choice = ji_map_at(c.arena, &generation->choices, subject, strlen(subject));
    if (!choice->integer) {
        c.start_ns = ji_clock_ns();
        choice->integer = 1 + find_winner(&c, subject);
        generation->tuning_ns += ji_clock_ns() - c.start_ns;
    }
    return tilings[choice->integer - 1];
}
