/* Products of blocks that fit the caches, and the copies that lay such blocks out. */
#include "gemm_kernels.h"

#if defined(JI_NEON) && !defined(__clang__) /* its early loads would push sums out of registers */
#pragma GCC optimize("no-schedule-insns")
#endif

enum {
    MOST_VECTORS = 8,
    LONG_COLUMN = 16 * JI_LANES, /* one whose sum can be stored by itself at little cost */
    DOT_ROWS = JI_REGISTERS * 3 / 4 / JI_DOT_COLS
};

/* ---- Fetching ahead */

ji_lookahead ji_look_ahead(const ji_operand *operand, ji_range rows, ji_range cols, int64_t work) {
    if (!operand->memory.data || rows.count <= 0 || cols.count <= 0)
        return (ji_lookahead){0};
    ji_strided block = ji_strided_from(operand->memory, rows.first, cols.first);
    bool by_rows = block.col_step == 1;
    if (!by_rows && block.row_step != 1)
        return (ji_lookahead){0};
    ji_lookahead ahead = {.line = (uintptr_t)block.data / JI_LINE_BYTES * JI_LINE_BYTES,
                          .run = (uintptr_t)block.data,
                          .run_bytes = (by_rows ? cols.count : rows.count) * (int64_t)sizeof(float),
                          .run_stride =
                              (by_rows ? block.row_step : block.col_step) * (int64_t)sizeof(float),
                          .runs = by_rows ? rows.count : cols.count};
    if (ahead.run_stride == ahead.run_bytes) {
        ahead.run_bytes *= ahead.runs;
        ahead.runs = 1;
    }
    if (ahead.runs == 1) {
        ahead.run_bytes = ji_whole_units(ahead.run_bytes / JI_FETCH_STREAMS, JI_LINE_BYTES);
        ahead.stream_stride = ahead.run_bytes;
    } else {
        ahead.runs = ji_count_units(ahead.runs, JI_FETCH_STREAMS);
        ahead.stream_stride = ahead.runs * ahead.run_stride;
    }
    int64_t lines = ahead.runs * (ahead.run_bytes / JI_LINE_BYTES + 1);
    ahead.pace = lines * JI_LINE_CREDIT * JI_LANES / work;
    return ahead;
}

/* ---- Products with vectors along b's rows */

/* The registers' share of c. If it is ragged, its last vector is cut short. */
typedef struct patch {
    int rows;
    int vectors;
    bool ragged;
} patch;

typedef ji_vf32 patch_sums[JI_STRIP_ROWS][MOST_VECTORS];

JI_INLINE ji_vf32 load_vector(patch shape, int v, const float *from, int64_t last_lanes) {
    bool cut = shape.ragged && v == shape.vectors - 1;
    return cut ? ji_load_part_f32(from, last_lanes) : ji_load_f32(from);
}

JI_INLINE void add_outer_product(patch shape, patch_sums sums, const float *a, int64_t a_step,
                                 const float *b, int64_t panel_step, int64_t last_lanes) {
    ji_vf32 row[MOST_VECTORS];
    JI_UNROLL for (int v = 0; v < shape.vectors; v++) {
        int64_t offset = v / JI_PANEL_VECTORS * panel_step + v % JI_PANEL_VECTORS * JI_LANES;
        row[v] = load_vector(shape, v, b + offset, last_lanes);
    }
    JI_UNROLL for (int r = 0; r < shape.rows; r++) {
        ji_vf32 factor = ji_splat_f32(a[r * a_step]);
        JI_UNROLL for (int v = 0; v < shape.vectors; v++) {
            sums[r][v] = ji_fma_f32(factor, row[v], sums[r][v]);
        }
    }
}

JI_INLINE void store_patch(patch shape, patch_sums sums, float *c, int64_t c_step, bool add,
                           int64_t last_lanes) {
    if (add) {
        JI_UNROLL for (int r = 0; r < shape.rows; r++) {
            JI_UNROLL for (int v = 0; v < shape.vectors; v++) {
                sums[r][v] += load_vector(shape, v, c + r * c_step + v * JI_LANES, last_lanes);
            }
        }
    }
    JI_UNROLL for (int r = 0; r < shape.rows; r++) {
        JI_UNROLL for (int v = 0; v < shape.vectors; v++) {
            if (shape.ragged && v == shape.vectors - 1)
                ji_store_part_f32(c + r * c_step + v * JI_LANES, sums[r][v], last_lanes);
            else
                ji_store_f32(c + r * c_step + v * JI_LANES, sums[r][v]);
        }
    }
}

JI_INLINE void multiply_patch(patch shape, const ji_product *p, int64_t row, int64_t col) {
    const float *a = p->a.data + row * p->a.row_step;
    const float *b = p->b.data + col * p->b.col_step;
    int64_t last_lanes = p->cols & (JI_LANES - 1);
    patch_sums sums;
    JI_UNROLL for (int r = 0; r < shape.rows; r++) {
        JI_UNROLL for (int v = 0; v < shape.vectors; v++) {
            sums[r][v] = (ji_vf32){0};
        }
    }
    for (int64_t left = p->depth; left > 0;) {
        int64_t steps = p->ahead->runs ? ji_least(left, JI_BEAT) : left;
        ji_fetch_ahead(p->ahead, steps * shape.rows * shape.vectors);
        for (left -= steps; steps > 0; steps--) {
            add_outer_product(shape, sums, a, p->a.row_step, b, JI_PANEL_COLS * p->b.col_step,
                              last_lanes);
            a += p->a.col_step;
            b += p->b.row_step;
#ifdef __clang__ /* it would derive each row's address from the one before, in a slow chain */
            __asm__("" : "+r"(a));
#endif
        }
    }
    store_patch(shape, sums, p->c + row * p->c_step + col, p->c_step, p->add, last_lanes);
}

#define EACH_HEIGHT(f, v) f(1, v) f(2, v) f(3, v) f(4, v) f(5, v) f(6, v)
#if JI_REGISTERS == 32
#define EACH_PATCH(f)                                                                              \
    EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2) EACH_HEIGHT(f, 3) EACH_HEIGHT(f, 4) f(1, 8)
#else
#define EACH_PATCH(f) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2) f(1, 4) f(2, 4) f(1, 8)
#endif

#define DEFINE_PATCH(rows, vectors)                                                                \
    static void whole_##rows##_##vectors(const ji_product *p, int64_t row, int64_t col) {          \
        multiply_patch((patch){rows, vectors, false}, p, row, col);                                \
    }                                                                                              \
    static void ragged_##rows##_##vectors(const ji_product *p, int64_t row, int64_t col) {         \
        multiply_patch((patch){rows, vectors, true}, p, row, col);                                 \
    }
#define LIST_PATCH(rows, vectors)                                                                  \
    [(rows)-1][(vectors)-1] = {whole_##rows##_##vectors, ragged_##rows##_##vectors},

typedef void patch_function(const ji_product *p, int64_t row, int64_t col);

EACH_PATCH(DEFINE_PATCH)
static patch_function *const patches[JI_STRIP_ROWS][MOST_VECTORS][2] = {EACH_PATCH(LIST_PATCH)};

/* A low patch is slow, so two share the last rows evenly. */
JI_INLINE int64_t next_height(int64_t left, int64_t most) {
    return left <= most ? left : ji_least((left + 1) / 2, most);
}

JI_INLINE void fetch_result(ji_strided corner, int64_t rows, int64_t cols) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t col = 0; col < cols; col += JI_LINE_BYTES / sizeof(float))
            ji_fetch_to_write(ji_strided_from(corner, row, col).data);
    }
}

/* It takes eight sums to hide the latency of each, so a low strip spans several panels. */
void ji_multiply(const ji_product *product) {
    int64_t rows = 0;
    for (int64_t row = 0; row < product->rows; row += rows) {
        rows = next_height(product->rows - row, JI_STRIP_ROWS);
        int64_t vectors = rows <= 2 ? MOST_VECTORS >> (rows - 1) : JI_PANEL_VECTORS;
        for (int64_t col = 0; col < product->cols; col += vectors * JI_LANES) {
            int64_t left = ji_count_units(product->cols - col, JI_LANES);
            while (vectors > left)
                vectors = vectors > JI_PANEL_VECTORS ? vectors / 2 : left;
            bool ragged = col + vectors * JI_LANES > product->cols;
            if (product->result.data)
                fetch_result(ji_strided_from(product->result, row, col), rows,
                             ji_least(vectors * JI_LANES, product->cols - col));
            patches[rows - 1][vectors - 1][ragged](product, row, col);
        }
    }
}

/* ---- Products with vectors along the depth */

/* A product whose rows are the fewer, which may be the transpose of the one that was asked for. */
typedef struct dots {
    ji_product product;
    int64_t c_col_step;
    int64_t spacing; /* between the columns of a patch */
} dots;

JI_INLINE ji_vf32 add_zipped(ji_vf32 a, ji_vf32 b) {
    return JI_SHUFFLE(a, b, JI_ZIP, 0) + JI_SHUFFLE(a, b, JI_ZIP, 2);
}

/* Lane i is the sum of v[i]'s lanes. */
JI_INLINE ji_vf32 sum_four(const ji_vf32 v[JI_DOT_COLS]) {
    ji_vf32 sums = add_zipped(add_zipped(v[0], v[2]), add_zipped(v[1], v[3]));
    JI_UNROLL for (int distance = 4; distance < JI_LANES; distance *= 2) {
        sums += distance == 4 ? JI_SHUFFLE(sums, sums, JI_PARTNER, 4)
                              : JI_SHUFFLE(sums, sums, JI_PARTNER, 8);
    }
    return sums;
}

JI_INLINE ji_vf32 load_lanes(const float *from, int64_t lanes) {
    return lanes == JI_LANES ? ji_load_f32(from) : ji_load_part_f32(from, lanes);
}

JI_INLINE void add_products(int rows, ji_vf32 sums[DOT_ROWS][JI_DOT_COLS], const float *a,
                            int64_t a_step, const float *b[JI_DOT_COLS], int64_t at,
                            int64_t lanes) {
    ji_vf32 factors[DOT_ROWS];
    JI_UNROLL for (int r = 0; r < rows; r++) {
        factors[r] = load_lanes(a + r * a_step + at, lanes);
    }
    JI_UNROLL for (int j = 0; j < JI_DOT_COLS; j++) {
        ji_vf32 column = load_lanes(b[j] + at, lanes);
        JI_UNROLL for (int r = 0; r < rows; r++) {
            sums[r][j] = ji_fma_f32(factors[r], column, sums[r][j]);
        }
    }
}

JI_INLINE void store_dots(const dots *d, float *c, ji_vf32 sums, int64_t cols) {
    int64_t step = d->c_col_step * d->spacing;
    if (cols == JI_DOT_COLS && step == 1) {
        int bytes = JI_DOT_COLS * sizeof *c;
        if (d->product.add)
            sums += (ji_vf32)ji_load_low(c, bytes);
        ji_store_low(c, (ji_bits)sums, bytes);
        return;
    }
    for (int64_t j = 0; j < cols; j++)
        c[j * step] = d->product.add ? sums[j] + c[j * step] : sums[j];
}

JI_INLINE void dot_patch(int rows, const dots *d, int64_t row, int64_t col) {
    const ji_product *p = &d->product;
    int64_t cols = ji_least(p->cols - col, JI_DOT_COLS);
    const float *a = p->a.data + row * p->a.row_step;
    const float *b[JI_DOT_COLS]; /* past the edge, the last column again */
    ji_vf32 sums[DOT_ROWS][JI_DOT_COLS];
    JI_UNROLL for (int j = 0; j < JI_DOT_COLS; j++) {
        b[j] = p->b.data + (col + ji_least(j, cols - 1) * d->spacing) * p->b.col_step;
        JI_UNROLL for (int r = 0; r < rows; r++) {
            sums[r][j] = (ji_vf32){0};
        }
    }
    int64_t whole = p->depth & -JI_LANES;
    for (int64_t at = 0; at < whole;) {
        int64_t end = ji_least(at + (int64_t)JI_BEAT * JI_LANES, whole);
        ji_fetch_ahead(p->ahead, (end - at) * rows * JI_DOT_COLS / JI_LANES);
        for (; at < end; at += JI_LANES)
            add_products(rows, sums, a, p->a.row_step, b, at, JI_LANES);
    }
    if (whole < p->depth)
        add_products(rows, sums, a, p->a.row_step, b, whole, p->depth & (JI_LANES - 1));
    JI_UNROLL for (int r = 0; r < rows; r++) {
        store_dots(d, p->c + (row + r) * p->c_step + col * d->c_col_step, sum_four(sums[r]), cols);
    }
}

#define DEFINE_DOT(rows, unused)                                                                   \
    static void dot_##rows(const dots *d, int64_t row, int64_t col) {                              \
        dot_patch((rows) < DOT_ROWS ? (rows) : DOT_ROWS, d, row, col);                             \
    }
#define LIST_DOT(rows, unused) (rows) <= DOT_ROWS ? dot_##rows : NULL,

EACH_HEIGHT(DEFINE_DOT, 0)
static void (*const dot_patches[])(const dots *d, int64_t row,
                                   int64_t col) = {EACH_HEIGHT(LIST_DOT, 0)};

static void dot_columns(const dots *d, int64_t col) {
    int64_t rows = 0;
    for (int64_t row = 0; row < d->product.rows; row += rows) {
        rows = next_height(d->product.rows - row, DOT_ROWS);
        dot_patches[rows - 1](d, row, col);
    }
}

/* The larger operand is read once, and the smaller one over and over from the cache. A patch takes
 * its columns from far apart, so that the CPU sees a few long streams. */
void ji_dot(const ji_product *product) {
    dots d = {*product, 1, 1};
    if (product->cols < product->rows) {
        d.product.rows = product->cols;
        d.product.cols = product->rows;
        d.product.a = ji_transposed(product->b);
        d.product.b = ji_transposed(product->a);
        d.product.c_step = 1;
        d.c_col_step = product->c_step;
    }
    int64_t done = 0;
    if (d.product.depth >= LONG_COLUMN && !product->ahead->runs) {
        d.spacing = d.product.cols / JI_DOT_COLS;
        for (int64_t col = 0; col < d.spacing; col++)
            dot_columns(&d, col);
        done = d.spacing * JI_DOT_COLS;
        d.spacing = 1;
    }
    for (int64_t col = done; col < d.product.cols; col += JI_DOT_COLS)
        dot_columns(&d, col);
}

/* ---- Copies, into panels with the given steps */

typedef struct panels {
    float *data;
    int64_t row_step;
    int64_t col_step;
} panels;

JI_INLINE float *place_in(panels to, int64_t row, int64_t col) {
    int64_t within = col & (JI_PANEL_COLS - 1);
    return to.data + row * to.row_step + (col - within) * to.col_step + within;
}

/* Panels lie a multiple of the cache's period apart, so each gets several lines in a turn. */
static void copy_dense(panels to, ji_strided from, int64_t rows, int64_t cols) {
    ji_range all = {0, rows};
    JI_EACH_PIECE(band, all, 8) {
        int64_t col = 0;
        for (; col + JI_PANEL_COLS <= cols; col += JI_PANEL_COLS) {
            for (int64_t row = band.first; row < band.first + band.count; row++) {
                JI_UNROLL for (int64_t i = 0; i < JI_PANEL_COLS; i += JI_LANES) {
                    ji_store_f32(place_in(to, row, col) + i,
                                 ji_load_f32(from.data + row * from.row_step + col + i));
                }
            }
        }
        for (; col < cols; col += JI_LANES) {
            int64_t lanes = ji_least(cols - col, JI_LANES);
            for (int64_t row = band.first; row < band.first + band.count; row++)
                ji_store_f32(place_in(to, row, col),
                             load_lanes(from.data + row * from.row_step + col, lanes));
        }
    }
}

JI_INLINE void transpose_square(float *to, int64_t to_step, ji_strided from, int64_t rows,
                                int64_t cols) {
    ji_vf32 square[JI_LANES];
    JI_UNROLL for (int i = 0; i < JI_LANES; i++) {
        square[i] = i < cols ? load_lanes(from.data + i * from.col_step, rows) : (ji_vf32){0};
    }
    ji_transpose_f32(square);
    JI_UNROLL for (int i = 0; i < JI_LANES; i++) {
        if (i < rows)
            ji_store_f32(to + i * to_step, square[i]);
    }
}

static void copy_transposed(panels to, ji_strided from, int64_t rows, int64_t cols) {
    for (int64_t col = 0; col < cols; col += JI_LANES) {
        for (int64_t row = 0; row < rows; row += JI_LANES) {
            float *corner = place_in(to, row, col);
            ji_strided square = ji_strided_from(from, row, col);
            if (row + JI_LANES <= rows && col + JI_LANES <= cols)
                transpose_square(corner, to.row_step, square, JI_LANES, JI_LANES);
            else
                transpose_square(corner, to.row_step, square, ji_least(rows - row, JI_LANES),
                                 cols - col);
        }
    }
}

static void copy_scattered(panels to, ji_strided from, int64_t rows, int64_t cols) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t col = 0; col < cols; col += JI_LANES) {
            float *vector = place_in(to, row, col);
            ji_store_f32(vector, (ji_vf32){0});
            for (int64_t i = 0; i < ji_least(cols - col, JI_LANES); i++)
                vector[i] = *ji_strided_from(from, row, col + i).data;
        }
    }
}

static ji_strided copy(panels to, ji_strided from, int64_t rows, int64_t cols) {
    if (from.col_step == 1)
        copy_dense(to, from, rows, cols);
    else if (from.row_step == 1)
        copy_transposed(to, from, rows, cols);
    else
        copy_scattered(to, from, rows, cols);
    return (ji_strided){to.data, to.row_step, to.col_step};
}

ji_strided ji_copy_rows(float *to, ji_strided from, int64_t rows, int64_t cols) {
    return copy((panels){to, ji_whole_units(cols, JI_LANES), 1}, from, rows, cols);
}

ji_strided ji_copy_panels(float *to, ji_strided from, int64_t rows, int64_t cols) {
    return copy((panels){to, JI_PANEL_COLS, rows}, from, rows, cols);
}
