/* Matrix products, convolutions and attention, at sizes that reach each of a GPU's templates and
 * their edges. Products are of -1, 0 and 1, so that every dtype must get them exactly. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend_cuda/tiling.h"
#include "support.h"
#include "support_device.h"

typedef struct sample {
    ji_graph *g;
    ji_dtype dtype;
    test_random random;
    test_values values;
    test_tolerance tolerance;
    test_layout layout;
    int32_t count;
    ji_tensor *inputs[8];
    int32_t architecture; /* if not 0, only compile, for this GPU */
} sample;

static ji_tensor *tensor(sample *s, int32_t rank, const int64_t *shape) {
    return test_tensor_with(&s->random, s->dtype, rank, shape, s->layout, s->values);
}

/* With NULL for `declared`, every size is fixed. */
static ji_value declare(sample *s, ji_tensor *data, const char *declared) {
    char name[] = {(char)('a' + s->count), '\0'};
    char fixed[128] = "";
    for (int32_t i = 0, length = 0; i < ji_tensor_rank(data); i++)
        length += sprintf(fixed + length, i ? ", %d" : "%d", (int)ji_tensor_shape(data)[i]);
    s->inputs[s->count++] = data;
    return ji_input(s->g, name, ji_tensor_dtype(data), declared ? declared : fixed);
}

#define SIZED(declared, ...) declare(s, tensor(s, JI_LIST(__VA_ARGS__)), declared)
#define INPUT(...) SIZED(NULL, __VA_ARGS__)

static ji_value weight(sample *s, int32_t rank, const int64_t *shape) {
    ji_tensor *data = tensor(s, rank, shape);
    ji_value value = ji_weight(s->g, "w", data);
    ji_tensor_free(data);
    return value;
}

/* An input whose last two axes are swapped in memory if `turned`. */
static ji_value matrices(sample *s, int64_t batch, int64_t rows, int64_t cols, bool turned) {
    return turned ? ji_transpose(s->g, INPUT(batch, cols, rows), 1, 2) : INPUT(batch, rows, cols);
}

static void check(sample *s, ji_value result) {
    ji_output(s->g, "y", result);
    if (s->architecture)
        test_compile_for_gpu(s->g, s->inputs, s->architecture);
    else
        test_compile_and_check(s->g, s->inputs, s->tolerance);
    ji_graph_free(s->g);
    test_free_tensors(s->count, s->inputs);
    s->g = ji_graph_new();
    s->count = 0;
}

static void set_rank(int32_t rank) {
    char text[16];
    snprintf(text, sizeof text, "%d", rank);
    CHECK_OK(ji_settings_set(NULL, "tiling_rank", text));
}

/* ---- Matrix products */

/* The variant picks a tiling. Its two low bits, and their opposites, turn the operands. */
static void tiling(sample *s, int32_t variant) {
    set_rank(variant);
    for (int32_t turns = variant % 4, i = 0; i < 2; i++, turns ^= 3) {
        ji_value a = matrices(s, 1, 136, 328, turns & 1);
        ji_value product = ji_matmul(s->g, a, matrices(s, 1, 328, 264, turns & 2));
        check(s, i ? ji_transpose(s->g, product, 1, 2) : product);
    }
}

/* A block that stays on its processor gets several tiles, whose depths end anywhere in its ring. */
static void many_tiles(sample *s, int32_t variant) {
    set_rank(variant);
    ji_value a = INPUT(210, 264, 8 + 64 * (variant % 3));
    check(s, ji_matmul(s->g, a, INPUT(8 + 64 * (variant % 3), 40)));
    a = INPUT(450, 20, 136);
    check(s, ji_matmul(s->g, a, matrices(s, 450, 136, 24, variant % 2)));
}

/* Large enough to be streamed: with an operand at an odd address, dynamic, or of no depth. */
static void streamed(sample *s, int32_t variant) {
    static const int64_t depths[] = {200, 200, 200, 203, 0};
    const int64_t shapes[][2] = {{300, depths[variant]}, {depths[variant], 264}};
    static const char *const declared[] = {"m, k", "k, n"};
    ji_tensor *room = tensor(s, JI_LIST(300 * 200 + 1));
    void *second = (char *)ji_tensor_data(room) + ji_dtype_bytes(s->dtype);
    ji_value values[2];
    for (int32_t i = 0; i < 2; i++) {
        ji_tensor *data = i == variant ? ji_tensor_wrap(second, s->dtype, 2, shapes[i], NULL)
                                       : tensor(s, 2, shapes[i]);
        values[i] = declare(s, data, variant >= 2 ? declared[i] : NULL);
    }
    check(s, ji_add(s->g, ji_matmul(s->g, values[0], values[1]), INPUT(1)));
    ji_tensor_free(room);
}

static void epilogue(sample *s, int32_t variant) {
    static const int64_t widths[] = {136, 132, 130, 129};
    int64_t n = widths[variant];
    ji_value x = INPUT(3, 50, 72);
    ji_value w = INPUT(n, 72);
    ji_value biased = ji_linear(s->g, x, w, INPUT(n));
    ji_output(s->g, "positive", ji_gt(s->g, biased, ji_int(s->g, 0)));
    ji_value scaled = ji_mul(s->g, ji_relu(s->g, biased), INPUT(3, 50, 1));
    check(s, ji_add(s->g, scaled, INPUT(3, 50, n)));
}

static void layout(sample *s, int32_t variant) {
    s->layout = (test_layout)variant;
    ji_value a = INPUT(2, 70, 136);
    ji_value product = ji_matmul(s->g, a, INPUT(2, 136, 88));
    check(s, ji_add(s->g, product, INPUT(2, 70, 88)));
}

/* Rows start aligned, and end within a chunk. */
static void ragged(sample *s, int32_t variant) {
    ji_value a = ji_slice(s->g, INPUT(100, 144), 1, 0, 137 + variant, 1);
    ji_value b = ji_slice(s->g, INPUT(137 + variant, 96), 1, 0, 93 - variant, 1);
    check(s, ji_matmul(s->g, a, b));
}

/* The strides are as aligned as can be, and the address is not. */
static void unaligned(sample *s, int32_t variant) {
    static const int64_t shapes[][2] = {{96, 128}, {128, 96}, {96, 96}};
    ji_value values[3];
    ji_tensor *room = tensor(s, JI_LIST(96 * 128 + 1));
    void *second = (char *)ji_tensor_data(room) + ji_dtype_bytes(s->dtype);
    for (int32_t i = 0; i < 3; i++) {
        ji_tensor *data = i == variant ? ji_tensor_wrap(second, s->dtype, 2, shapes[i], NULL)
                                       : tensor(s, 2, shapes[i]);
        values[i] = declare(s, data, NULL);
    }
    check(s, ji_add(s->g, ji_matmul(s->g, values[0], values[1]), values[2]));
    ji_tensor_free(room);
}

/* Large enough to be written out first, or not. */
static void prologue(sample *s, int32_t variant) {
    int64_t n = variant ? 270 : 40;
    ji_value a = ji_relu(s->g, INPUT(250, 261));
    check(s, ji_matmul(s->g, a, ji_neg(s->g, INPUT(261, n))));
}

static void frozen(sample *s, int32_t variant) {
    ji_value w = weight(s, JI_LIST(75, 131));
    check(s, ji_linear(s->g, INPUT(90, 131), variant ? ji_abs(s->g, w) : w, NULL));
}

static void gathered(sample *s, int32_t variant) {
    test_values rows = {.low = 0, .high = 49};
    ji_tensor *picks = test_tensor_with(&s->random, JI_I64, JI_LIST(77), TEST_CONTIGUOUS, rows);
    ji_value table = INPUT(50, 64);
    ji_value picked = ji_embedding(s->g, table, declare(s, picks, NULL));
    ji_value w = INPUT(64, 64);
    check(s, variant ? ji_add(s->g, ji_matmul(s->g, INPUT(77, 64), w), picked)
                     : ji_matmul(s->g, picked, w));
}

static void shape(sample *s, int32_t variant) {
    static const int64_t sizes[][4] = {
        {1, 1, 300, 520},  {1, 300, 1, 520}, {1, 3, 200, 1032}, {1, 16, 72, 776},
        {2, 24, 40, 9000}, {700, 9, 7, 11},  {900, 4, 4, 24},   {1, 2200, 1100, 8},
    };
    const int64_t *z = sizes[variant / 2];
    ji_value a = INPUT(z[0], z[1], z[3]);
    check(s, ji_matmul(s->g, a, matrices(s, z[0], z[3], z[2], variant % 2)));
}

static void dynamic(sample *s, int32_t variant) {
    static const int64_t sizes[][4] = {{3, 70, 48, 72}, {2, 33, 41, 67}, {2, 5, 8, 0},
                                       {2, 0, 8, 8},    {0, 8, 8, 8},    {1, 1, 1, 1}};
    const int64_t *z = sizes[variant];
    ji_value a = SIZED("b, m, k", z[0], z[1], z[3]);
    ji_value product = ji_matmul(s->g, a, SIZED("b, k, n", z[0], z[3], z[2]));
    check(s, ji_add(s->g, product, SIZED("n", z[2])));
}

static void regime(sample *s, int32_t variant) {
    static const int64_t rows[] = {1, 16, 17, 512, 513};
    ji_value x = SIZED("m, 2048", rows[variant], 2048);
    check(s, ji_linear(s->g, x, weight(s, JI_LIST(64, 2048)), NULL));
}

static void small_regime(sample *s, int32_t variant) {
    static const int64_t sizes[][3] = {{1024, 128, 24}, {1025, 128, 24}, {3000, 10, 16}};
    const int64_t *z = sizes[variant];
    ji_value x = SIZED(z[2] == 24 ? "m, 24" : "m, 16", z[0], z[2]);
    check(s, ji_linear(s->g, x, weight(s, JI_LIST(z[1], z[2])), NULL));
}

/* TF32 would be a thousand times as far off. */
static void precision(sample *s, int32_t variant) {
    s->values.grid = 0;
    s->tolerance = (test_tolerance){.units = variant ? 8192 : 16, .magnitude = 8};
    CHECK_OK(ji_settings_set(NULL, "tf32", variant ? "on" : "off"));
    ji_value a = INPUT(100, 200);
    check(s, ji_matmul(s->g, a, INPUT(200, 120)));
}

/* ---- Convolutions */

static void convolution(sample *s, int32_t variant) {
    static const struct {
        int64_t channels, size, filters, window, stride, padding, groups;
    } cases[] = {
        {32, 14, 72, 3, 1, 1, 1},  {3, 37, 24, 7, 2, 3, 1},  {48, 13, 48, 3, 2, 1, 2},
        {40, 12, 136, 1, 1, 0, 1}, {20, 9, 30, 2, 1, 0, 5},  {128, 7, 40, 3, 1, 1, 1},
        {3, 48, 16, 3, 1, 1, 1},   {21, 17, 24, 3, 1, 0, 1},
    };
    __auto_type c = cases[variant / 2];
    bool last = variant % 2; /* then the image is channels-last, and the weight is frozen */
    const int64_t filter[] = {c.filters, c.channels / c.groups, c.window, c.window};
    ji_value x = last ? ji_permute(s->g, INPUT(3, c.size, c.size, c.channels), JI_LIST(0, 3, 1, 2))
                      : INPUT(3, c.channels, c.size, c.size);
    ji_value w = last ? weight(s, 4, filter) : declare(s, tensor(s, 4, filter), NULL);
    ji_value y = ji_conv(s->g, x, w, INPUT(c.filters),
                         TEST_WINDOW(.rank = 2, .stride = {c.stride, c.stride},
                                     .padding = {c.padding, c.padding}, .groups = c.groups));
    y = ji_relu(s->g, y);
    check(s, last ? ji_amax(s->g, y, JI_LIST(2), false) : y);
}

static void dynamic_convolution(sample *s, int32_t variant) {
    ji_value x = SIZED("n, 16, h, w", 2, 16, 11, 18);
    const ji_window *window =
        TEST_WINDOW(.rank = 2, .stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2});
    ji_value w = weight(s, JI_LIST(16, 16, 3, 3));
    check(s, (variant ? ji_conv_transpose : ji_conv)(s->g, x, w, NULL, window));
}

/* ---- Attention */

typedef enum mask_kind {
    NO_MASK,
    ADDED,
    PARTLY_ADDED, /* zero, minus infinity, and other numbers in the last few keys */
    HIDING        /* which leaves some queries blind */
} mask_kind;

static const struct attention_case {
    int64_t heads, shared_heads, queries, keys, depth, width;
    ji_causal causal;
    mask_kind mask;
    double scale;
    bool dynamic;
    test_layout layout;
} attention_cases[] = {
    {2, 2, 150, 150, 64, 64, JI_CAUSAL_START, NO_MASK, NAN, false, TEST_CONTIGUOUS},
    {6, 3, 200, 170, 16, 16, JI_CAUSAL_START, NO_MASK, 4, false, TEST_CONTIGUOUS},
    {2, 1, 130, 90, 128, 128, JI_CAUSAL_NONE, NO_MASK, 1, false, TEST_CONTIGUOUS},
    {2, 2, 100, 37, 80, 40, JI_CAUSAL_END, NO_MASK, -0.5, false, TEST_CONTIGUOUS},
    {4, 2, 1, 300, 64, 64, JI_CAUSAL_END, NO_MASK, 2, false, TEST_CONTIGUOUS},
    {2, 2, 13, 170, 32, 32, JI_CAUSAL_END, HIDING, NAN, false, TEST_CONTIGUOUS},
    {2, 2, 70, 131, 32, 32, JI_CAUSAL_NONE, ADDED, NAN, false, TEST_PADDED},
    {2, 1, 70, 3, 21, 19, JI_CAUSAL_NONE, HIDING, 0, false, TEST_CONTIGUOUS},
    {1, 1, 40, 90, 256, 256, JI_CAUSAL_START, NO_MASK, NAN, false, TEST_CONTIGUOUS},
    {1, 1, 9, 140, 300, 280, JI_CAUSAL_NONE, NO_MASK, NAN, false, TEST_CONTIGUOUS},
    {2, 2, 75, 133, 72, 88, JI_CAUSAL_END, NO_MASK, NAN, true, TEST_CONTIGUOUS},
    {2, 2, 5, 9, 0, 7, JI_CAUSAL_NONE, NO_MASK, NAN, true, TEST_CONTIGUOUS},
    {2, 2, 5, 0, 8, 8, JI_CAUSAL_NONE, NO_MASK, NAN, true, TEST_CONTIGUOUS},
    {8, 8, 260, 260, 32, 32, JI_CAUSAL_START, NO_MASK, NAN, false, TEST_STEPPED},
    {6, 6, 140, 300, 64, 64, JI_CAUSAL_NONE, HIDING, NAN, false, TEST_CONTIGUOUS},
    {4, 2, 130, 270, 32, 32, JI_CAUSAL_END, PARTLY_ADDED, NAN, false, TEST_CONTIGUOUS},
    {2, 2, 300, 140, 192, 136, JI_CAUSAL_END, ADDED, NAN, false, TEST_CONTIGUOUS},
    {1, 1, 200, 900, 96, 96, JI_CAUSAL_NONE, NO_MASK, 1, false, TEST_CONTIGUOUS},
    {70, 70, 390, 140, 8, 8, JI_CAUSAL_START, NO_MASK, NAN, false, TEST_CONTIGUOUS},
    {270, 1, 260, 24, 8, 8, JI_CAUSAL_END, NO_MASK, NAN, false, TEST_CONTIGUOUS},
};

static void attend(sample *s, int32_t variant) {
    struct attention_case c = attention_cases[variant];
    s->values.grid = 0;
    s->tolerance = (test_tolerance){.units = 64, .magnitude = s->dtype == JI_F32 ? 1 : 0.25};
    s->layout = c.layout;
    ji_value q = SIZED(c.dynamic ? "h, q, d" : NULL, c.heads, c.queries, c.depth);
    ji_value k = SIZED(c.dynamic ? "h, k, d" : NULL, c.shared_heads, c.keys, c.depth);
    ji_value v = SIZED(c.dynamic ? "h, k, w" : NULL, c.shared_heads, c.keys, c.width);
    ji_value mask = c.mask ? INPUT(c.queries, c.keys) : NULL;
    if (c.mask == HIDING)
        mask = ji_gt(s->g, mask, ji_real(s->g, c.keys > 100 ? 0.97 : 0));
    if (c.mask == PARTLY_ADDED) {
        ji_value hiding = ji_where(s->g, ji_gt(s->g, mask, ji_int(s->g, 0)), ji_real(s->g, 0),
                                   ji_real(s->g, -INFINITY));
        ji_value is_late = ji_gt(s->g, ji_arange(s->g, 0, c.keys, 1, JI_I64), ji_int(s->g, 260));
        mask = ji_where(s->g, is_late, mask, ji_cast(s->g, hiding, s->dtype));
    }
    ji_value y = ji_attention(s->g, q, k, v, mask, c.causal, c.scale);
    check(s, variant % 2 ? ji_transpose(s->g, y, 0, 1) : y);
}

/* Rank 0 is streamed where it can be. The others differ in how many queries a warp takes. */
static void attention(sample *s, int32_t variant) {
    if (s->dtype != JI_F32)
        attend(s, variant);
    set_rank(variant % 3 ? 1 : 2);
    attend(s, variant);
}

/* Layers with one mask, its transpose, and another: only the first and the last may share. */
static void layers(sample *s, int32_t variant) {
    s->values.grid = 0;
    s->tolerance = (test_tolerance){.units = 64, .magnitude = 0.25};
    ji_value x = SIZED(variant ? "8, n, 64" : NULL, 8, 140, 64);
    ji_value noise = SIZED(variant ? "n, n" : NULL, 140, 140);
    ji_value mask = ji_gt(s->g, noise, ji_real(s->g, 0.5));
    const ji_value masks[] = {mask, ji_transpose(s->g, mask, 0, 1),
                              ji_lt(s->g, noise, ji_real(s->g, 0.5)), mask};
    ji_value results[JI_COUNT(masks)];
    for (int32_t i = 0; i < JI_COUNT(masks); i++)
        results[i] = ji_attention(s->g, x, x, x, masks[i], JI_CAUSAL_NONE, 0.1 / (i + 1));
    check(s, ji_concat(s->g, JI_COUNT(results), results, 0));
}

static void dynamic_queries(sample *s, int32_t variant) {
    s->values.grid = 0;
    s->tolerance = (test_tolerance){.units = 64, .magnitude = s->dtype == JI_F32 ? 1 : 0.25};
    ji_value q = SIZED("2, q, 32", 2, 16 + variant, 32);
    ji_value cache = SIZED("2, k, 32", 2, 200, 32);
    check(s, ji_attention(s->g, q, cache, cache, NULL, JI_CAUSAL_END, NAN));
}

/* A mask that is a weight is sorted ahead, though each run chooses its template... */
static void frozen_mask(sample *s, int32_t variant) {
    s->values.grid = 0;
    s->tolerance = (test_tolerance){.units = 64, .magnitude = 0.25};
    ji_value q = SIZED("2, q, 32", 2, variant ? 5 : 150, 32);
    ji_value cache = INPUT(2, 200, 32);
    ji_value mask = ji_gt(s->g, weight(s, JI_LIST(200)), ji_int(s->g, 0));
    check(s, ji_attention(s->g, q, cache, cache, mask, JI_CAUSAL_NONE, NAN));
}

/* ...but not if each run says how much of it counts, even within one row of words. */
static void cut_mask(sample *s, int32_t variant) {
    s->values.grid = 0;
    s->tolerance = (test_tolerance){.units = 64, .magnitude = 0.25};
    ji_size keys = ji_dim(s->g, "k", 1, 128);
    ji_value q = INPUT(8, 150, 32);
    ji_value cache = SIZED("8, k, 32", 8, variant ? 128 : 70, 32);
    ji_value mask = ji_narrow(s->g, weight(s, JI_LIST(150, 128)), 1, 0, keys);
    check(s, ji_attention(s->g, q, cache, cache, mask, JI_CAUSAL_NONE, NAN));
}

/* ---- The table */

enum {
    F16 = 1 << JI_MMA_F16,
    BF16 = 1 << JI_MMA_BF16,
    TF32 = 1 << JI_MMA_TF32,
    F32 = 1 << JI_FMA_F32
};

#define FAMILY(build, variants, arithmetics)                                                       \
    { #build, build, variants, arithmetics, false }
#define STREAMED_FAMILY(build, variants, arithmetics)                                              \
    { #build, build, variants, arithmetics, true }

static const struct family {
    const char *name;
    void (*build)(sample *s, int32_t variant);
    int32_t variants;
    int32_t arithmetics;
    bool is_for_hopper; /* what it is about happens only there */
} families[] = {
    FAMILY(tiling, 23, BF16),
    FAMILY(tiling, 11, TF32),
    FAMILY(many_tiles, 8, F16),
    FAMILY(streamed, 5, BF16),
    FAMILY(tiling, 7, F32),
    FAMILY(epilogue, 4, F16 | F32),
    FAMILY(layout, TEST_LAYOUT_COUNT, BF16 | F32),
    FAMILY(ragged, 2, F16 | F32),
    FAMILY(unaligned, 3, BF16 | F32),
    FAMILY(prologue, 2, F16 | F32),
    FAMILY(frozen, 2, BF16 | F32),
    FAMILY(gathered, 2, F16 | F32),
    FAMILY(shape, 16, F16 | F32),
    FAMILY(dynamic, 6, BF16 | F32),
    FAMILY(regime, 5, F16 | F32),
    FAMILY(small_regime, 3, F32),
    FAMILY(precision, 2, F32),
    FAMILY(convolution, 16, BF16 | F32),
    FAMILY(dynamic_convolution, 2, F16 | TF32),
    FAMILY(attention, JI_COUNT(attention_cases), F16 | F32),
    FAMILY(attention, 5, BF16),
    FAMILY(layers, 2, F16),
    FAMILY(dynamic_queries, 2, BF16 | F32),
    STREAMED_FAMILY(frozen_mask, 2, F16),
    STREAMED_FAMILY(cut_mask, 2, F16),
};

typedef struct product_case {
    const struct family *family;
    int32_t variant;
    ji_arithmetic arithmetic;
    int32_t architecture;
} product_case;

static void run_case(const void *row) {
    static const ji_dtype dtypes[] = {JI_F16, JI_BF16, JI_F32, JI_F32};
    const product_case *c = row;
    sample s = {.g = ji_graph_new(), .dtype = dtypes[c->arithmetic], .random = {c->variant + 1}};
    s.values = (test_values){.low = -1, .high = 1, .grid = 1};
    s.tolerance = (test_tolerance){.either_zero = true};
    s.architecture = c->architecture;
    if (s.architecture)
        test_need_nvrtc();
    CHECK_OK(ji_settings_set(NULL, "tf32", c->arithmetic == JI_MMA_TF32 ? "on" : "off"));
    CHECK_OK(ji_settings_set(NULL, "winograd", "off")); /* whole numbers must add up exactly */
    c->family->build(&s, c->variant);
    ji_graph_free(s.g);
    CHECK_OK(ji_settings_set(NULL, "tf32", "off"));
    CHECK_OK(ji_settings_set(NULL, "tiling_rank", "0"));
}

static void add_case(product_case c) {
    static const char *const names[] = {"f16", "bf16", "tf32", "f32"};
    static product_case cases[512];
    static int32_t count;
    if (count == JI_COUNT(cases))
        abort();
    char name[64];
    snprintf(name, sizeof name, "%stiled_%s_%s_%d", c.architecture ? "nvrtc_compiles_" : "",
             c.family->name, names[c.arithmetic], c.variant);
    cases[count] = c;
    test_register(name, run_case, &cases[count++]);
}

/* Where there is no GPU, one case of each family is at least compiled. */
TEST_TABLE(tiled_products) {
    for (int32_t i = 0; i < JI_COUNT(families); i++) {
        product_case c = {.family = &families[i]};
        for (int32_t arithmetic = JI_FMA_F32; arithmetic >= 0; arithmetic--) {
            if (!(c.family->arithmetics & 1 << arithmetic))
                continue;
            c.arithmetic = (ji_arithmetic)arithmetic;
            for (c.variant = 0; c.variant < c.family->variants; c.variant++)
                add_case(c);
        }
        int32_t architecture = c.family->is_for_hopper || i % 2 == 0 ? 90 : 80;
        add_case((product_case){c.family, 0, c.arithmetic, architecture});
    }
}
