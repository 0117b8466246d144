/* What generated kernels and the tile routines agree on.
 *
 * libtcc has no optimiser and no vector types, so a kernel is only a loop nest: it calls routines,
 * built ahead of time for each instruction set, on tiles small enough to stay in the L1 cache.
 * This file heads every generated source, so it includes nothing that libtcc would have to open.
 * Types in routine names are dtype names; moves that only copy are named by bits. */
#ifndef JI_TILE_ABI_H
#define JI_TILE_ABI_H

#ifdef __TINYC__
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif

/* The most elements in a tile. Scratch for one is 64-byte aligned and followed by JI_TILE_SLACK
 * bytes that routines may overwrite. A tile's data may also lie in place in a user's buffer, and
 * there no routine writes a byte outside it, or reads one before its first or after its last. */
#define JI_TILE 512
#define JI_TILE_SLACK 64
#define JI_STREAMS 4

/* The shape of the tiles in hand. Their elements are dense and row-major. */
typedef struct ji_tile {
    int64_t rows;
    int64_t cols;
    int64_t count; /* rows * cols, at least 1 */

    /* Where the next tile's data lies. The first slow routine fetches it while it computes, which
     * hides the wait for memory, and sets `streams` to 0. */
    int64_t streams;
    const char *ahead[JI_STREAMS];
} ji_tile;

/* A part of a tile: half-open ranges that may be empty, reversed or reach outside it. */
typedef struct ji_clip {
    int64_t row_begin;
    int64_t row_end;
    int64_t col_begin;
    int64_t col_end;
} ji_clip;

/* ---- Calling a kernel. This section is all that a package's code shares with its loader, so it
 * outlives releases: any change to it needs a new JI_CALL_VERSION. */
#define JI_CALL_VERSION 1

enum {
    JI_FAULT_NONE = 0,
    JI_FAULT_INDEX = 1,
    JI_FAULT_DIVISOR = 2
};

typedef struct ji_fault { /* the first one that a worker met */
    int64_t kind;
    int64_t index;
    int64_t limit;
} ji_fault;

typedef void ji_routine(void);

/* A kernel does part number `part` of `parts`. Its results do not depend on that division. */
typedef struct ji_call {
    void *const *buffers;
    const int64_t *sizes;
    ji_routine *const *routines; /* those that the source's `ji_imports` names, in order */
    char *scratch;               /* this worker's own, aligned to 64 bytes */
    ji_fault *fault;
    int64_t part;
    int64_t parts;
} ji_call;

typedef void ji_kernel_function(const ji_call *call);

/* A package's code exports its kernels, and one of these as `ji_linkage`. */
typedef struct ji_code_linkage {
    int64_t call_version;
    ji_routine *const *routines; /* its own, which the loader hands back in each call */
} ji_code_linkage;

/* ---- Arithmetic. `out` may be one of the operands if their elements are equally wide.
 * <op>_<type> for the pointwise ops, cast_<from>_<to>, where_<bits>, random_bits_i64.
 * <step>_f32 is a step b, and <step>_<step>_f32 is (a step b) step c. A step is add, sub or mul,
 * with _number after it if that operand's first element stands for all. */
typedef void ji_unary(ji_tile *t, void *out, const void *a);
typedef void ji_binary(ji_tile *t, void *out, const void *a, const void *b);
typedef void ji_ternary(ji_tile *t, void *out, const void *a, const void *b, const void *c);

/* fill_<bits> repeats a bit pattern. iota_i64 gives start + row * row_step + col * col_step.
 * inside_bool is true within the clip. */
typedef void ji_fill(ji_tile *t, void *out, uint64_t bits);
typedef void ji_iota(ji_tile *t, void *out, int64_t start, int64_t row_step, int64_t col_step);
typedef void ji_inside(ji_tile *t, void *out, const ji_clip *clip);

/* check_index_i64 passes indices below `limit`, adding it to negative ones if `wrap`. It turns a
 * bad one into 0 and records a fault. check_divisor_<bits> does so for 0, which becomes 1. */
typedef void ji_check_index(ji_tile *t, void *out, const void *indices, int64_t limit, int64_t wrap,
                            ji_fault *fault);
typedef void ji_check_divisor(ji_tile *t, void *out, const void *divisors, ji_fault *fault);

/* fetch takes the streams, for a tile that has no slow routine. */
typedef void ji_fetch(ji_tile *t);

/* fetch_beside fetches the tile that follows this one along its rows. Steps count bytes. */
typedef void ji_fetch_beside(ji_tile *t, const void *corner, int64_t row_step, int64_t col_step);

/* ---- Moves. Steps and offsets count elements, and may be zero or negative.
 * load_<bits> returns `from` itself where the data is dense, and otherwise `scratch`, filled.
 * copy_<bits> always fills `scratch`. */
typedef const void *ji_load(ji_tile *t, void *scratch, const void *from, int64_t row_step,
                            int64_t col_step);

/* load_clipped_<bits> reads base[offset + ...] only within the clip, and gives zero elsewhere. */
typedef const void *ji_load_clipped(ji_tile *t, void *scratch, const void *base, int64_t offset,
                                    int64_t row_step, int64_t col_step, const ji_clip *clip);

/* gather_<bits> reads base[offset + scale * indices[i]] where `mask` is NULL or true, and gives
 * zero elsewhere. gather_rows_<bits> has one index for each row, and steps along it. */
typedef void ji_gather_elements(ji_tile *t, void *out, const void *base, int64_t offset,
                                const void *indices, int64_t scale, const void *mask);
typedef const void *ji_gather_rows(ji_tile *t, void *scratch, const void *base, int64_t offset,
                                   const void *indices, int64_t scale, int64_t col_step);

/* band_row_32 gives the next row of an operand whose columns are dense. When the band has none left
 * it turns more into `room`, starting at `from`, and no more than `rows`. */
#define JI_BAND_ROWS 16 /* a band of the most columns has room for so many */
#define JI_BAND_COLS 16000
#define JI_BAND_BYTES (1 << 20)

typedef struct ji_band {
    char *room;
    int64_t cols;
    int64_t col_step;
    int64_t rows; /* these two start as 0 */
    int64_t taken;
} ji_band;

typedef const void *ji_band_row(ji_band *band, const void *from, int64_t rows);

/* target_<bits> says where to compute what will be stored: `to` if that is dense, else `scratch`.
 * store_<bits> then has nothing to do when `from` is `to`. */
typedef void *ji_target(ji_tile *t, void *scratch, void *to, int64_t row_step, int64_t col_step);
typedef void ji_store_tile(ji_tile *t, void *to, const void *from, int64_t row_step,
                           int64_t col_step);

/* scatter_<bits> and scatter_<add|mul|max|min>_<type> write base[offsets[i]] in order. */
typedef void ji_scatter_elements(ji_tile *t, void *base, const void *offsets, const void *values);

/* ---- Reductions keep a state of up to JI_STATE_BYTES for each of `lanes` results.
 * <reducer>_start_<type> and <reducer>_finish_<type> take a tile whose count is `lanes`.
 * <reducer>_rows_<type> folds each row into its lane, and <reducer>_cols_<type> each column.
 * `position` is the place along the reduction of the tile's first column, or row.
 * Scans start the same way, then <scan>_rows_<type> or <scan>_cols_<type> give running values. */
#define JI_STATE_BYTES 24
typedef void ji_start(ji_tile *t, void *state);
typedef void ji_fold(ji_tile *t, void *state, const void *values, int64_t position);
typedef void ji_fold_products(ji_tile *t, void *state, const void *a,
                              const void *b); /* dot_rows_f32 */
typedef void ji_finish(ji_tile *t, void *out, const void *state);
typedef void ji_scan(ji_tile *t, void *out, void *state, const void *values);

/* sub_by_rows_f32 and mul_by_rows_f32 are arithmetic, with a number for each row. */
typedef void ji_row_step(ji_tile *t, void *out, const void *a, const void *numbers);

/* These too take a number for each row, and fetch the streams. moments_rows_f32 folds a - centres
 * into one sum's state, and its square into another's. standardise_rows_f32 is arithmetic, and
 * gives
 * ((a - centres) - corrections) * scales * weights + biases, of which the last two are tiles. */
typedef void ji_fold_moments(ji_tile *t, void *sums, void *squares, const void *a,
                             const void *centres);
typedef void ji_standardise(ji_tile *t, void *out, const void *a, const void *centres,
                            const void *corrections, const void *scales, const void *weights,
                            const void *biases);

/* argsort_<type> writes the i64 positions of the first `wanted` of `count` keys in stable order. */
typedef void ji_sort_row(void *positions, const void *keys, int64_t count, int64_t wanted,
                         int64_t descending);

/* ---- Contractions are loops in the library that call back into the kernel for what was fused.
 * They use the first JI_WORKSPACE bytes of the scratch, and the kernel's tiles follow. */
#define JI_WORKSPACE (1 << 21)
#define JI_PANEL 64 /* a packed operand has room for its columns rounded up to this */

typedef struct ji_block { /* a rectangle of one f32 matrix of a batch */
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t col;
    int64_t cols;
    float *data; /* its first element */
    int64_t row_step;
} ji_block;

typedef void ji_block_function(const ji_call *call, const ji_block *block);

/* A matrix either lies in memory, where `locate` finds its start, or is computed by `fill`. */
typedef struct ji_matrix {
    const float *(*locate)(const ji_call *call, int64_t batch);
    int64_t row_step;
    int64_t col_step;
    ji_block_function *fill;
} ji_matrix;

/* gemm_f32 hands each finished block of a[m, k] @ b[k, n] to `finish`, exactly once. If `packed`
 * is not NULL it is read instead of b, and gemm_pack_f32 has filled it from b. */
typedef struct ji_gemm {
    int64_t batches;
    int64_t m;
    int64_t n;
    int64_t k;
    ji_matrix a;
    ji_matrix b;
    float *packed;
    ji_block_function *finish;
    ji_matrix
        result; /* if it has `locate`, dense rows that `finish` writes: they are fetched ahead */

    /* For gemm_pack_f32 alone, and more than JI_FEW_FILTERS columns. Unless this is 0, b's rows are
     * [channels, k / channels], and are packed as [k / channels, channels]. */
    int64_t channels;
} ji_gemm;

typedef void ji_gemm_routine(const ji_call *call, const ji_gemm *gemm);

/* How a convolution's window slides along one axis of its image. */
typedef struct ji_slide {
    int64_t size;
    int64_t step; /* between the image's elements */
    int64_t outputs;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t padding;
} ji_slide;

/* convolve_f32 is gemm_f32 with a batch for each group, a row for each output pixel, a column for
 * each filter, and a window as the depth, its channels last. It needs more than JI_FEW_FILTERS, and
 * the pixels under any JI_WINDOW_RUN windows side by side must fit in JI_WINDOW_ROOM floats.
 * winograd_f32 does the same for 3x3 windows with no stride or dilation, in a larger workspace. */
#define JI_FEW_FILTERS 8
#define JI_WINDOW_RUN 24
#define JI_WINDOW_ROOM (3 << 17)
#define JI_WINOGRAD_WORKSPACE (5 << 20)

typedef struct ji_convolve {
    int64_t groups;
    int64_t images;
    int64_t channels; /* this and the next count those of one group */
    int64_t filters;
    const float *image;
    int64_t image_step;
    int64_t channel_step;
    ji_slide down;
    ji_slide across;
    const float *packed; /* by gemm_pack_f32 */
    ji_block_function *finish;
} ji_convolve;

typedef void ji_convolve_routine(const ji_call *call, const ji_convolve *convolve);

/* attention_f32: q[queries, depth], k[keys, depth], v[keys, width] and bias[queries, keys], which
 * is absent if it has neither function. Query i sees the keys up to i + reach. */
typedef struct ji_attend {
    int64_t batches;
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
    int64_t reach;
    int64_t scale_bits; /* of a double */
    ji_matrix q;
    ji_matrix k;
    ji_matrix v;
    ji_matrix bias;
    ji_block_function *finish;
} ji_attend;

typedef void ji_attend_routine(const ji_call *call, const ji_attend *attend);

#endif
