/* The product and attention routines, called as kernels call them, against loops in double.
 *
 * Operands end at an unreadable page, and their gaps and the workspace hold NaN. */
#include "test.h"

#include "backend_cpu/routines.h"
#include "base/host.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef enum form {
    ROWS,
    COLUMNS,
    SPACED_ROWS,
    SCATTERED, /* neither step is 1, and one is negative */
    REPEATED_ROW,
    COMPUTED,
    FORMS,
    ABSENT = FORMS
} form;

typedef struct matrix {
    form form;
    int64_t rows;
    int64_t cols;
    int64_t row_step;
    int64_t col_step;
    int64_t batch_step;
    float *origin;
} matrix;

typedef struct mapping {
    char *start;
    size_t bytes;
} mapping;

/* The callbacks find it through `call`, which is its first field. */
typedef struct rig {
    ji_call call;
    char label[160];
    int64_t batches;
    matrix operands[4];
    matrix result;
    int64_t finished; /* elements */
    int64_t filled;
    mapping mappings[12];
    int32_t mapping_count;
} rig;

static const int64_t part_counts[] = {2, 7, 48};

static uint32_t draw(uint32_t *seed) {
    *seed = *seed * 1664525 + 1013904223;
    return *seed >> 8;
}

static float *guarded_floats(rig *r, int64_t count) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = (count * sizeof(float) + page - 1) / page * page;
    char *start = mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && r->mapping_count < JI_COUNT(r->mappings));
    r->mappings[r->mapping_count++] = (mapping){start, bytes + 2 * page};
    CHECK(bytes == 0 || mprotect(start + page, bytes, PROT_READ | PROT_WRITE) == 0);
    memset(start + page, 0xFF, bytes);
    return (float *)(start + page + bytes) - count;
}

static void open_rig(rig *r, int64_t batches) {
    *r = (rig){.batches = batches};
    r->call.scratch = (char *)guarded_floats(r, JI_WORKSPACE / sizeof(float));
}

static void close_rig(rig *r) {
    for (int32_t i = 0; i < r->mapping_count; i++)
        munmap(r->mappings[i].start, r->mappings[i].bytes);
}

static float *at(const matrix *m, int64_t batch, int64_t row, int64_t col) {
    return m->origin + batch * m->batch_step + row * m->row_step + col * m->col_step;
}

static matrix new_matrix(rig *r, form how, int64_t rows, int64_t cols) {
    const int64_t steps[FORMS][2] = {
        [ROWS] = {cols, 1},           [COLUMNS] = {1, rows},   [SPACED_ROWS] = {cols + 5, 1},
        [SCATTERED] = {-2 * cols, 2}, [REPEATED_ROW] = {0, 1}, [COMPUTED] = {cols, 1}};
    matrix m = {how, rows, cols, steps[how][0], steps[how][1], 0, NULL};
    int64_t down = rows && cols ? (rows - 1) * m.row_step : 0;
    m.batch_step = rows && cols ? llabs(down) + (cols - 1) * m.col_step + 1 : 0;
    m.origin = guarded_floats(r, r->batches * m.batch_step) - JI_MIN(down, 0);
    return m;
}

static void check_block(const rig *r, const matrix *m, const ji_block *b) {
    if (b->batch < 0 || b->batch >= r->batches || b->row < 0 || b->rows < 1 || b->col < 0 ||
        b->cols < 1 || b->row + b->rows > m->rows || b->col + b->cols > m->cols)
        FAIL("%s: a block is empty or reaches outside its matrix", r->label);
}

static void fill_from(rig *r, const matrix *m, const ji_block *b) {
    check_block(r, m, b);
    r->filled += b->rows * b->cols;
    for (int64_t i = 0; i < b->rows; i++)
        memcpy(b->data + i * b->row_step, at(m, b->batch, b->row + i, b->col),
               b->cols * sizeof(float));
}

#define OPERAND(i)                                                                                 \
    static const float *locate_##i(const ji_call *call, int64_t batch) {                           \
        return at(&((const rig *)call)->operands[i], batch, 0, 0);                                 \
    }                                                                                              \
    static void fill_##i(const ji_call *call, const ji_block *block) {                             \
        fill_from((rig *)call, &((const rig *)call)->operands[i], block);                          \
    }

OPERAND(0)
OPERAND(1)
OPERAND(2)
OPERAND(3)

static ji_matrix random_operand(rig *r, int index, form how, int64_t rows, int64_t cols) {
    static const ji_matrix callbacks[] = {{.locate = locate_0, .fill = fill_0},
                                          {.locate = locate_1, .fill = fill_1},
                                          {.locate = locate_2, .fill = fill_2},
                                          {.locate = locate_3, .fill = fill_3}};
    if (how == ABSENT)
        return (ji_matrix){0};
    matrix *m = &r->operands[index];
    *m = new_matrix(r, how, rows, cols);
    uint32_t seed = index + 1;
    for (int64_t i = 0; i < r->batches * rows; i++)
        for (int64_t col = 0; col < cols; col++)
            *at(m, i / rows, i % rows, col) = (float)draw(&seed) * 0x1p-23F - 1;
    if (how == COMPUTED)
        return (ji_matrix){.fill = callbacks[index].fill};
    return (ji_matrix){callbacks[index].locate, m->row_step, m->col_step, NULL};
}

/* It spoils the block afterwards, as an epilogue that works in place would. */
static void finish(const ji_call *call, const ji_block *b) {
    rig *r = (rig *)call;
    check_block(r, &r->result, b);
    r->finished += b->rows * b->cols;
    for (int64_t i = 0; i < b->rows; i++) {
        memcpy(at(&r->result, b->batch, b->row + i, b->col), b->data + i * b->row_step,
               b->cols * sizeof(float));
        memset(b->data + i * b->row_step, 0xFF, b->cols * sizeof(float));
    }
}

static ji_routine *find_routine(ji_isa isa, const char *name) {
    if (ji_isa_choose(isa, &isa) != JI_OK)
        test_skip("the CPU lacks this instruction set");
    ji_routine *routine = ji_routine_find(isa, name, strlen(name));
    CHECK(routine);
    return routine;
}

/* Runs the parts last to first. One of the two problems is NULL. */
static void run_parts(rig *r, ji_routine *routine, const ji_gemm *g, const ji_attend *a,
                      int64_t parts) {
    r->call.parts = parts;
    for (r->call.part = parts - 1; r->call.part >= 0; r->call.part--) {
        if (g)
            ((ji_gemm_routine *)routine)(&r->call, g);
        else
            ((ji_attend_routine *)routine)(&r->call, a);
    }
}

/* Leaves the result that every division into parts agrees on, to the bit. */
static void run_divisions(rig *r, ji_routine *routine, const ji_gemm *g, const ji_attend *a) {
    matrix first = {0};
    for (int32_t i = -1; i < JI_COUNT(part_counts); i++) {
        r->result = new_matrix(r, ROWS, g ? g->m : a->queries, g ? g->n : a->width);
        r->finished = 0;
        run_parts(r, routine, g, a, i < 0 ? 1 : part_counts[i]);
        int64_t count = r->batches * r->result.batch_step;
        first = i < 0 ? r->result : first;
        if (r->finished != count || memcmp(first.origin, r->result.origin, count * 4) != 0)
            FAIL("%s: %d parts give another result", r->label, (int)r->call.parts);
    }
}

static void check_element(const rig *r, int64_t batch, int64_t row, int64_t col, double expected,
                          double tolerance) {
    double actual = *at(&r->result, batch, row, col);
    if (isfinite(expected) ? !(fabs(actual - expected) <= tolerance)
                           : actual != expected && !(isnan(actual) && isnan(expected)))
        FAIL("%s: [%d, %d, %d] is %.9g, not %.9g", r->label, (int)batch, (int)row, (int)col, actual,
             expected);
}

/* ---- Products */

typedef struct product {
    int batches;
    int m;
    int n;
    int k;
} product;

static ji_gemm open_product(rig *r, product p, form a, form b) {
    open_rig(r, p.batches);
    (void)snprintf(r->label, sizeof r->label, "%d of m %d, n %d, k %d, forms %d and %d", p.batches,
                   p.m, p.n, p.k, a, b);
    return (ji_gemm){.batches = p.batches,
                     .m = p.m,
                     .n = p.n,
                     .k = p.k,
                     .a = random_operand(r, 0, a, p.m, p.k),
                     .b = random_operand(r, 1, b, p.k, p.n),
                     .finish = finish};
}

static void pack(rig *r, ji_isa isa, ji_gemm *g) {
    int64_t padded = (g->n + JI_PANEL - 1) / JI_PANEL * JI_PANEL;
    g->packed = guarded_floats(r, g->batches * g->k * padded);
    ji_gemm weights = {.batches = g->batches, .n = g->n, .k = g->k, .b = g->b, .packed = g->packed};
    run_parts(r, find_routine(isa, "gemm_pack_f32"), &weights, NULL, 1 + g->k % 4);
    g->b = (ji_matrix){0};
}

static void close_product(rig *r, ji_isa isa, const ji_gemm *g, double epsilons) {
    run_divisions(r, find_routine(isa, "gemm_f32"), g, NULL);
    for (int64_t i = 0; i < g->batches * g->m * g->n; i++) {
        int64_t batch = i / g->n / g->m;
        int64_t row = i / g->n % g->m;
        const float *a = at(&r->operands[0], batch, row, 0);
        const float *b = at(&r->operands[1], batch, 0, i % g->n);
        double sum = 0;
        double size = 0;
        for (int64_t k = 0; k < g->k; k++) {
            double term = (double)a[k * r->operands[0].col_step] * b[k * r->operands[1].row_step];
            sum += term;
            size += fabs(term);
        }
        check_element(r, batch, row, i % g->n, sum, epsilons * FLT_EPSILON * size);
    }
    close_rig(r);
}

static void check_product(ji_isa isa, product p, form a, form b, bool packed) {
    rig r;
    ji_gemm g = open_product(&r, p, a, b);
    if (packed)
        pack(&r, isa, &g);
    close_product(&r, isa, &g, 4);
}

static void gemm_awkward_shapes(ji_isa isa) {
    static const int heights[] = {0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 24, 25, 31};
    static const int widths[] = {0,  1,  2,  3,  4,  5,  8,  9,   15, 16,
                                 17, 32, 33, 48, 63, 64, 65, 128, 250};
    static const int depths[] = {0, 1, 3, 15, 16, 17, 31, 32, 33, 64, 65, 129, 256, 257};
    uint32_t seed = 1;
    for (int i = 0; i < 8 * FORMS * FORMS; i++) {
        product p = {.batches = i % 50 == 49 ? 0 : 1 + (int)(draw(&seed) % 3)};
        p.m = heights[draw(&seed) % JI_COUNT(heights)];
        p.n = widths[draw(&seed) % JI_COUNT(widths)];
        p.k = depths[draw(&seed) % JI_COUNT(depths)];
        check_product(isa, p, i % FORMS, i / FORMS % FORMS, draw(&seed) % 3 == 0);
    }
}

/* Each crosses the limits of some of the blocks. */
static void gemm_large_shapes(ji_isa isa) {
    static const product shapes[] = {{1, 1, 1100, 300}, {2, 7, 1030, 70}, {1, 20, 21, 4200},
                                     {1, 530, 20, 260}, {1, 70, 3, 4100}, {1, 1100, 130, 3},
                                     {1, 530, 1100, 0}, {200, 3, 5, 4},   {1, 1, 1, 9000},
                                     {1, 1, 130, 8300}, {1, 60, 1100, 2}, {1, 11, 715, 270}};
    static const form forms[] = {ROWS, COLUMNS, COMPUTED};
    for (int32_t i = 0; i < JI_COUNT(shapes); i++)
        for (int32_t f = 0; f < 4; f++)
            check_product(isa, shapes[i], forms[(i + f) % 3], forms[(f + i * (f / 3)) % 3], f == 3);
    check_product(isa, (product){1, 500, 530, 260}, COMPUTED, COLUMNS, isa == JI_ISA_AVX2);
}

static void gemm_keeps_nan_in_its_row_and_column(ji_isa isa) {
    for (int i = 0; i < 2 * FORMS; i++) {
        rig r;
        ji_gemm g = open_product(&r, (product){1, 9, 19, 67}, ROWS, i % FORMS);
        *at(&r.operands[0], 0, 8, 66) = INFINITY;
        *at(&r.operands[0], 0, 3, 0) = NAN;
        *at(&r.operands[1], 0, 66, 18) = -INFINITY;
        if (i >= FORMS)
            pack(&r, isa, &g);
        close_product(&r, isa, &g, 4);
    }
}

/* One running sum of these terms is off by thousands of epsilons. */
static void gemm_sums_long_depths_in_blocks(ji_isa isa) {
    for (int n = 1; n < 200; n *= 12) {
        rig r;
        ji_gemm g = open_product(&r, (product){1, 1, n, 100000}, ROWS, REPEATED_ROW);
        for (int64_t k = 0; k < g.k; k++)
            *at(&r.operands[0], 0, 0, k) = 0.1F;
        close_product(&r, isa, &g, 100);
    }
}

static void gemm_parts_are_even_and_fill_little_twice(ji_isa isa) {
    rig r;
    ji_gemm g = open_product(&r, (product){1, 1536, 64, 300}, COMPUTED, ROWS);
    ji_gemm_routine *gemm = (ji_gemm_routine *)find_routine(isa, "gemm_f32");
    r.result = new_matrix(&r, ROWS, g.m, g.n);
    r.call.parts = 16;
    for (r.call.part = 0; r.call.part < r.call.parts; r.call.part++) {
        r.finished = 0;
        gemm(&r.call, &g);
        CHECK_EQUAL(r.finished, g.m * g.n / r.call.parts);
    }
    CHECK_EQUAL(r.filled, g.m * g.k);
    close_rig(&r);
}

/* ---- Attention */

enum {
    Q,
    K,
    V,
    BIAS
};

typedef struct attention {
    int batches;
    int queries;
    int keys;
    int depth;
    int width;
    int64_t reach;
    form forms[4];
} attention;

static ji_attend open_attention(rig *r, attention s, double scale) {
    open_rig(r, s.batches);
    (void)snprintf(r->label, sizeof r->label,
                   "%d of %d queries, %d keys, depth %d, width %d, reach %lld, forms %d %d %d %d",
                   s.batches, s.queries, s.keys, s.depth, s.width, (long long)s.reach, s.forms[Q],
                   s.forms[K], s.forms[V], s.forms[BIAS]);
    ji_attend a = {s.batches, s.queries, s.keys, s.depth, s.width, s.reach, .finish = finish};
    memcpy(&a.scale_bits, &scale, sizeof scale);
    a.q = random_operand(r, Q, s.forms[Q], s.queries, s.depth);
    a.k = random_operand(r, K, s.forms[K], s.keys, s.depth);
    a.v = random_operand(r, V, s.forms[V], s.keys, s.width);
    a.bias = random_operand(r, BIAS, s.forms[BIAS], s.queries, s.keys);
    return a;
}

static void check_query(const rig *r, const ji_attend *a, int64_t batch, int64_t query) {
    const matrix *m = r->operands;
    double weights[1024];
    double scale = 0;
    memcpy(&scale, &a->scale_bits, sizeof scale);
    double greatest = -DBL_MAX;
    int64_t seen = 0;
    for (; seen < a->keys && seen - query <= a->reach; seen++) {
        double dot = 0;
        for (int64_t d = 0; d < a->depth; d++)
            dot += (double)*at(&m[Q], batch, query, d) * *at(&m[K], batch, seen, d);
        weights[seen] = dot * scale + (m[BIAS].origin ? *at(&m[BIAS], batch, query, seen) : 0);
        greatest = fmax(greatest, weights[seen]);
    }
    double total = 0;
    for (int64_t key = 0; key < seen; key++) {
        weights[key] = exp(weights[key] - greatest);
        total += weights[key];
    }
    for (int64_t col = 0; col < a->width; col++) {
        double sum = 0;
        for (int64_t key = 0; key < seen; key++)
            sum += weights[key] * *at(&m[V], batch, key, col);
        check_element(r, batch, query, col, total == 0 ? sum : sum / total,
                      total == 0 ? 0 : 4 * FLT_EPSILON * (4 + fabs(greatest)));
    }
}

static void close_attention(rig *r, ji_isa isa, const ji_attend *a) {
    run_divisions(r, find_routine(isa, "attention_f32"), NULL, a);
    for (int64_t i = 0; i < a->batches * a->queries; i++)
        check_query(r, a, i / a->queries, i % a->queries);
    close_rig(r);
}

static void check_attention(ji_isa isa, attention s) {
    rig r;
    ji_attend a = open_attention(&r, s, 3 / sqrt(s.depth + 1));
    close_attention(&r, isa, &a);
}

static void attention_awkward_shapes(ji_isa isa) {
    static const int lengths[] = {0, 1, 1, 2, 5, 6, 7, 8, 15, 17, 33, 64, 65, 128, 129, 260};
    static const int sizes[] = {0, 1, 3, 7, 8, 9, 16, 17, 33, 64};
    uint32_t seed = 2;
    for (int i = 0; i < 200; i++) {
        attention s = {.batches = i % 50 == 49 ? 0 : 1 + i % 2};
        s.queries = lengths[draw(&seed) % (JI_COUNT(lengths) - 1)];
        s.keys = lengths[draw(&seed) % JI_COUNT(lengths)];
        s.depth = sizes[draw(&seed) % JI_COUNT(sizes)];
        s.width = sizes[draw(&seed) % JI_COUNT(sizes)];
        const int64_t reaches[] = {0,   s.keys - s.queries, s.keys,   -3, 125,
                                   -70, INT64_MAX,          INT64_MIN};
        s.reach = reaches[draw(&seed) % JI_COUNT(reaches)];
        for (int f = Q; f <= BIAS; f++)
            s.forms[f] = f == BIAS && i % 3 == 0 ? ABSENT : draw(&seed) % FORMS;
        check_attention(isa, s);
    }
}

static void attention_large_shapes(ji_isa isa) {
    static const attention shapes[] = {
        {1, 9, 131, 1030, 515, 125, {COMPUTED, COLUMNS, SPACED_ROWS, ABSENT}},
        {1, 2, 131, 515, 1030, 131, {COLUMNS, COMPUTED, COLUMNS, ROWS}},
        {3, 1, 1024, 64, 64, 1023, {ROWS, SPACED_ROWS, SPACED_ROWS, ABSENT}},
        {16, 300, 300, 4, 5, 0, {ROWS, ROWS, ROWS, REPEATED_ROW}}};
    for (int32_t i = 0; i < JI_COUNT(shapes); i++)
        check_attention(isa, shapes[i]);
}

static void attention_special_values(ji_isa isa) {
    static const float values[] = {NAN, INFINITY, -INFINITY, 30};
    for (int i = 0; i < 64; i++) {
        int operand = i % 4;
        attention s = {1, i / 16 % 2 ? 40 : 5, 170, 9, 9, i / 32 ? 170 : 130, {ROWS}};
        rig r;
        ji_attend a = open_attention(&r, s, 0.5);
        for (int64_t key = 0; key < s.keys; key++) {
            *at(&r.operands[BIAS], 0, 1, key) = -INFINITY;
            *at(&r.operands[BIAS], 0, 3, key) += key < 129 ? -INFINITY : -200;
        }
        /* With the shorter reach, the first queries don't see key 133. */
        int64_t row = operand == Q || operand == BIAS ? 2 : 133;
        *at(&r.operands[operand], 0, row, operand == BIAS ? 133 : 8) = values[i / 4 % 4];
        close_attention(&r, isa, &a);
    }
}

/* ---- Each check on each instruction set */

typedef struct check {
    const char *name;
    void (*run)(ji_isa isa);
    ji_isa isa;
} check;

static void run_check(const void *row) {
    const check *c = row;
    (void)find_routine(c->isa, "gemm_f32");
    c->run(c->isa);
}

#define ON_EACH_ISA(test)                                                                          \
    static const check test##_rows[] = {{#test "_baseline", test, JI_ISA_BASELINE},                \
                                        {#test "_avx2", test, JI_ISA_AVX2},                        \
                                        {#test "_avx512", test, JI_ISA_AVX512}};                   \
    TEST_TABLE(test) {                                                                             \
        for (int32_t i = 0; i < JI_COUNT(test##_rows); i++)                                        \
            test_register(test##_rows[i].name, run_check, &test##_rows[i]);                        \
    }

ON_EACH_ISA(gemm_awkward_shapes)
ON_EACH_ISA(gemm_large_shapes)
ON_EACH_ISA(gemm_keeps_nan_in_its_row_and_column)
ON_EACH_ISA(gemm_sums_long_depths_in_blocks)
ON_EACH_ISA(gemm_parts_are_even_and_fill_little_twice)
ON_EACH_ISA(attention_awkward_shapes)
ON_EACH_ISA(attention_large_shapes)
ON_EACH_ISA(attention_special_values)
