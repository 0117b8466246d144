/* Choosing a matrix product's tiling by timing those that the model cannot tell apart.
 *
 * What is timed is a bare product with buffers of its own, so it can neither fault nor touch the
 * host's data. Its sizes are arguments, so one cubin serves every problem. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "backend_cuda/gpu.h"
#include "backend_cuda/tensor_map.h"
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

typedef struct proxy { /* as ji_proxy_problem */
    cu_tensor_map maps[2];
    matrix matrices[3];
    int32_t sizes[3]; /* rows, columns and depth */
    int32_t splits;
    int32_t pieces;
} proxy;

typedef struct contest {
    ji_arena *arena;
    ji_cuda_generation *generation;
    const ji_gemm_problem *problem;
    const ji_tiling *rivals;
    int32_t count;
    int64_t start_ns;
    void *data[3]; /* each has room for any of a proxy's matrices */
    size_t bytes;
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
    ji_gemm_problem p = ji_problem_for(c->problem, t);
    const char *cluster =
        t.cluster > 1 ? ji_format(c->arena, " __cluster_dims__(%d, 1, 1)", t.cluster) : "";
    const char *mapped = t.cluster ? ji_format(c->arena, ", %d, %d", p.mapped[0], p.mapped[1]) : "";
    return ji_format(c->arena,
                     "#include \"prelude.cuh\"\n#include \"proxy.cuh\"\n"
                     "extern \"C\" __global__ void __launch_bounds__(%d, 1)%s\n"
                     "proxy(const __grid_constant__ ji_proxy_problem<%s> problem) {\n"
                     "    ji_proxy<%s, %d, %d%s>(problem);\n}\n",
                     ji_tiling_threads(t), cluster, element,
                     ji_shape_type(c->arena, t, ji_gemm_shared_bytes(t)), p.depth_minor[0],
                     p.depth_minor[1], mapped);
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

typedef struct layout {
    int64_t batches, majors, minors, pitch;
} layout;

static int64_t rounded(int64_t size) {
    return ji_tile_count(JI_MIN(size, MOST_ELEMENTS), 8) * 8;
}

/* Of an operand, or of the result. Overlapping rows stand for a convolution's windows. */
static layout lay_out(const ji_gemm_problem *p, ji_tiling t, int32_t i) {
    if (i == 2)
        return (layout){p->batches * t.splits, rounded(p->rows), rounded(p->cols),
                        rounded(p->cols)};
    int64_t lines = rounded(i ? p->cols : p->rows);
    int64_t depth = rounded(p->depth);
    int64_t minors = p->depth_minor[i] ? depth : lines;
    return (layout){p->batches, p->depth_minor[i] ? lines : depth, minors,
                    rounded(ji_tile_count(minors, p->overlaps[i]))};
}

/* Returns false if a matrix is too large. */
static bool find_room(contest *c) {
    for (int32_t i = 0; i < c->count * JI_COUNT(c->data); i++) {
        ji_tiling t = c->rivals[i / JI_COUNT(c->data)];
        ji_gemm_problem p = ji_problem_for(c->problem, t);
        layout m = lay_out(&p, t, i % JI_COUNT(c->data));
        double elements = (double)m.batches * (double)m.majors * (double)m.pitch + (double)m.minors;
        if (elements > MOST_ELEMENTS)
            return false;
        c->bytes = JI_MAX(c->bytes, (size_t)elements * ji_element_bytes(p.arithmetic));
    }
    return true;
}

static void pose(const contest *c, ji_tiling t, proxy *posed) {
    ji_gemm_problem p = ji_problem_for(c->problem, t);
    int64_t pieces = p.batches * t.splits * ji_tile_count(rounded(p.cols), t.cols) *
                     ji_tile_count(rounded(p.rows), (int64_t)t.rows * JI_MAX(t.cluster, 1));
    *posed = (proxy){
        .sizes = {(int32_t)rounded(p.rows), (int32_t)rounded(p.cols), (int32_t)rounded(p.depth)},
        .splits = t.splits,
        .pieces = (int32_t)pieces,
    };
    for (int32_t i = 0; i < JI_COUNT(posed->matrices); i++) {
        layout m = lay_out(&p, t, i);
        posed->matrices[i] = (matrix){c->data[i], (int32_t)m.pitch, (int32_t)(m.majors * m.pitch)};
        if (i == 2 || !t.cluster)
            continue;
        ji_map_recipe recipe = {
            .usable = p.mapped[i],
            .box_majors = ji_box_majors(t, i, p.depth_minor[i]),
            .extents = {m.minors, m.majors, m.batches, 1, 1},
            .strides = {m.pitch, m.majors * m.pitch, m.pitch, m.pitch},
        };
        require(c, ji_make_tensor_map(&posed->maps[i], &recipe, c->data[i]));
    }
}

/* ---- Timing */

/* Returns false if the device has no memory to spare, which the run itself may not need. */
static bool set_up(contest *c) {
    require(c, JI_CU(StreamCreate, &c->stream, CU_STREAM_NON_BLOCKING) &&
                   JI_CU(EventCreate, &c->events[0], 0) && JI_CU(EventCreate, &c->events[1], 0));
    for (int32_t i = 0; i < JI_COUNT(c->data); i++) {
        void *data = ji_cuda_allocate((int32_t)c->generation->settings->device_index, c->bytes);
        if (!data && ji_last_status() == JI_ERROR_MEMORY)
            return false;
        c->data[i] = data;
        require(c, data && JI_CU(MemsetD8Async, data, FILLER, c->bytes, c->stream));
    }
    return true;
}

static void clean_up(contest *c) {
    if (c->stream) {
        ji_cu.StreamSynchronize(c->stream);
        ji_cu.StreamDestroy(c->stream);
    }
    for (int32_t i = 0; i < JI_COUNT(c->data) && c->data[i]; i++)
        ji_cuda_release((int32_t)c->generation->settings->device_index, c->data[i]);
    for (int32_t i = 0; i < JI_COUNT(c->events) && c->events[i]; i++)
        ji_cu.EventDestroy(c->events[i]);
    unload_proxy(c);
}

/* The milliseconds that one launch takes in the best of a few rounds. */
static double time_proxy(contest *c, ji_tiling t) {
    cu_function function = ji_backend_cuda.find(c->code, "proxy");
    proxy posed;
    pose(c, t, &posed);
    void *arguments[] = {&posed};
    int32_t blocks = posed.pieces;
    if (t.cluster)
        blocks = JI_MIN(blocks, c->generation->target.processors / t.cluster) * t.cluster;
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
    ji_text text = {.arena = c->arena};
    ji_print(&text, "tiling of %lld %lld %lld %lld, %d %d %d %d %lld in %lld ms",
             (long long)p->batches, (long long)p->rows, (long long)p->cols, (long long)p->depth,
             p->arithmetic, p->bounded, p->streams, p->along_rows, (long long)p->point_cost,
             (long long)c->generation->settings->autotune_ms);
    for (int32_t i = 0; i < 2; i++)
        ji_print(&text, ", %lld %d %d", (long long)p->overlaps[i], p->depth_minor[i], p->mapped[i]);
    return text.data;
}

static int32_t find_winner(contest *c, const char *subject) {
    const ji_settings *settings = c->generation->settings;
    ji_digest key = key_of(c, subject);
    size_t bytes = 0;
    uint8_t *cached = ji_cache_get(settings, key, &bytes);
    bool is_known = cached && bytes == 1 && *cached < c->count;
    uint8_t winner = is_known ? *cached : 0;
    ji_release(cached);
    if (is_known || !find_room(c))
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
