/* Builders of the ops that slide a window: convolutions, pools and their inverses. */
#include "onnx/importer.h"

enum {
    EXPLICIT,
    SAME_UPPER,
    SAME_LOWER,
    VALID
};

/* ---- Windows */

static int32_t auto_pad_of(ji_onnx_call *c) {
    return JI_ONNX_CHOICE(c, "auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID");
}

static void read_per_axis(ji_onnx_call *c, const char *name, int32_t count, ji_size fallback,
                          ji_size *items) {
    ji_onnx_list list = ji_onnx_ints(c, name);
    ji_onnx_need_count(c, name, list.count ? list.count : count, count);
    for (int32_t i = 0; i < count; i++) {
        items[i] = list.count ? list.items[i] : fallback;
        if (items[i] < fallback || items[i] > INT32_MAX)
            ji_throw(c->arena, JI_ERROR_SHAPE, "%s has the impossible value %lld", name,
                     (long long)items[i]);
    }
}

ji_onnx_window ji_onnx_read_window(ji_onnx_call *c, int32_t rank, const ji_size *size) {
    ji_graph *g = c->g;
    ji_onnx_window w = {.rank = rank};
    ji_size pads[2 * JI_MAX_RANK] = {0};
    read_per_axis(c, "strides", rank, 1, w.stride);
    read_per_axis(c, "dilations", rank, 1, w.dilation);
    if (auto_pad_of(c) == EXPLICIT)
        read_per_axis(c, "pads", 2 * rank, 0, pads);
    for (int32_t i = 0; i < rank; i++) {
        w.size[i] = size[i];
        w.span[i] = ji_size_add(g, ji_size_mul(g, ji_size_sub(g, size[i], 1), w.dilation[i]), 1);
        w.before[i] = pads[i];
        w.after[i] = pads[rank + i];
    }
    return w;
}

static void share_padding(ji_graph *g, ji_onnx_window *w, int32_t i, ji_size total, bool is_upper) {
    total = ji_size_max(g, total, 0);
    w->before[i] = (is_upper ? ji_size_floor_div : ji_size_ceil_div)(g, total, 2);
    w->after[i] = ji_size_sub(g, total, w->before[i]);
}

/* The window of an op that reads a tensor of this shape, with any automatic padding settled. */
static ji_onnx_window sliding_window(ji_onnx_call *c, const ji_onnx_shape *shape,
                                     const ji_size *size) {
    ji_graph *g = c->g;
    ji_onnx_window w = ji_onnx_read_window(c, shape->rank - 2, size);
    int32_t mode = auto_pad_of(c);
    for (int32_t i = 0; (mode == SAME_UPPER || mode == SAME_LOWER) && i < w.rank; i++) {
        ji_size last = ji_size_mod(g, ji_size_sub(g, shape->sizes[2 + i], 1), w.stride[i]);
        share_padding(g, &w, i, ji_size_sub(g, w.span[i], ji_size_add(g, last, 1)),
                      mode == SAME_UPPER);
    }
    return w;
}

static const ji_size *kernel_shape_of(ji_onnx_call *c, const ji_onnx_shape *shape) {
    ji_onnx_list kernel = ji_onnx_ints(c, "kernel_shape");
    ji_onnx_need_count(c, "sizes in kernel_shape", kernel.count, shape->rank - 2);
    for (int32_t i = 0; i < kernel.count; i++)
        ji_onnx_require(c, kernel.items[i] > 0 && kernel.items[i] <= INT32_MAX,
                        "a size of the kernel is impossible");
    return kernel.items;
}

static bool is_symmetric(const ji_onnx_window *w) {
    for (int32_t i = 0; i < w->rank; i++)
        if (w->before[i] != w->after[i])
            return false;
    return true;
}

static ji_window public_window(const ji_onnx_window *w, bool with_padding) {
    ji_window window = {sizeof window, .rank = w->rank};
    for (int32_t i = 0; i < JI_MIN(w->rank, JI_COUNT(window.size)); i++) {
        window.size[i] = w->size[i];
        window.stride[i] = w->stride[i];
        window.dilation[i] = w->dilation[i];
        window.padding[i] = with_padding ? w->before[i] : 0;
    }
    return window;
}

static ji_value pad(ji_onnx_call *c, ji_value x, const ji_onnx_window *w, ji_value fill) {
    for (int32_t i = 0; i < w->rank; i++)
        x = ji_onnx_pad_axis(c, x, i - w->rank, w->before[i], w->after[i], fill);
    return x;
}

/* Windows over the last axes of x, padded already. The places in a window become last axes. */
static ji_value unfold(ji_onnx_call *c, ji_value x, const ji_onnx_window *w) {
    for (int32_t i = 0; i < w->rank; i++)
        x = ji_unfold(c->g, x, -w->rank, w->size[i], w->stride[i], w->dilation[i]);
    return x;
}

/* Each element's row-major position. */
static ji_value positions(ji_onnx_call *c, int32_t rank, const ji_size *sizes) {
    return ji_reshape(c->g, ji_onnx_count_up(c, ji_onnx_product(c, rank, sizes), 0), rank, sizes);
}

/* ---- Convolution */

ji_value ji_onnx_convolve(ji_onnx_call *c, ji_value x, ji_value weight, ji_value bias) {
    ji_onnx_shape shape = ji_onnx_shape_of(c, x);
    ji_onnx_shape kernel = ji_onnx_shape_of(c, weight);
    ji_onnx_require(c, shape.rank >= 3 && shape.rank == kernel.rank,
                    "the input and the weight must have one rank, of at least 3");
    ji_onnx_window w = sliding_window(c, &shape, kernel.sizes + 2);
    ji_window window = public_window(&w, is_symmetric(&w));
    window.groups = ji_onnx_int(c, "group", 1);
    return ji_conv(c->g, is_symmetric(&w) ? x : pad(c, x, &w, NULL), weight, bias, &window);
}

void ji_onnx_build_conv(ji_onnx_call *c) {
    ji_value x = ji_onnx_in(c, 0);
    ji_value weight = ji_onnx_in(c, 1);
    ji_onnx_out(c, 0, ji_onnx_convolve(c, x, weight, ji_onnx_in(c, 2)));
}

static ji_size uncropped_length(ji_graph *g, const ji_onnx_window *w, int32_t i, ji_size length) {
    return ji_size_add(g, ji_size_mul(g, ji_size_sub(g, length, 1), w->stride[i]), w->span[i]);
}

/* Sets what is cropped from each end of the full result. At the far end it may be negative. */
static void settle_cropping(ji_onnx_call *c, ji_onnx_window *w, const ji_size *lengths) {
    ji_graph *g = c->g;
    int32_t mode = auto_pad_of(c);
    ji_size extra[JI_MAX_RANK] = {0};
    read_per_axis(c, "output_padding", w->rank, 0, extra);
    ji_onnx_list wanted = ji_onnx_ints(c, "output_shape");
    if (wanted.count > 0 && wanted.count != w->rank + 2)
        ji_onnx_need_count(c, "sizes in output_shape", wanted.count, w->rank);
    for (int32_t i = 0; i < w->rank; i++) {
        w->after[i] -= extra[i];
        if (wanted.count == 0 && mode != SAME_UPPER && mode != SAME_LOWER)
            continue;
        ji_size result = wanted.count ? wanted.items[wanted.count - w->rank + i]
                                      : ji_size_mul(g, lengths[i], w->stride[i]);
        ji_size excess = ji_size_sub(g, uncropped_length(g, w, i, lengths[i]), result);
        share_padding(g, w, i, ji_size_add(g, excess, extra[i]), mode == SAME_UPPER);
        w->after[i] = ji_size_sub(g, excess, w->before[i]);
    }
}

static ji_value crop(ji_onnx_call *c, ji_value x, ji_onnx_window w) {
    for (int32_t i = 0; i < w.rank; i++) {
        w.before[i] = ji_size_sub(c->g, 0, w.before[i]);
        w.after[i] = ji_size_sub(c->g, 0, w.after[i]);
    }
    return pad(c, x, &w, NULL);
}

void ji_onnx_build_conv_transpose(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 3, 5);
    ji_onnx_shape kernel = ji_onnx_in_shape(c, 1, shape.rank, shape.rank);
    ji_onnx_window w = ji_onnx_read_window(c, shape.rank - 2, kernel.sizes + 2);
    settle_cropping(c, &w, shape.sizes + 2);
    bool is_usual = true;
    ji_window window = public_window(&w, true);
    for (int32_t i = 0; i < w.rank; i++) {
        ji_size extra = ji_size_sub(g, w.before[i], w.after[i]);
        is_usual &= extra >= 0 && extra < w.stride[i];
        window.output_padding[i] = extra;
    }
    window = is_usual ? window : public_window(&w, false);
    window.groups = ji_onnx_int(c, "group", 1);
    ji_value x = ji_onnx_in(c, 0);
    x = ji_conv_transpose(g, x, ji_onnx_in(c, 1), NULL, &window);
    x = is_usual ? x : crop(c, x, w);
    if (ji_onnx_has(c, 2))
        x = ji_add(g, x, ji_onnx_add_ones(c, ji_onnx_in(c, 2), w.rank));
    ji_onnx_out_like(c, 0, x);
}

/* ---- Pooling */

typedef struct pool {
    ji_onnx_shape shape;
    ji_onnx_window stated;
    ji_onnx_window padded; /* with room for a last window that overhangs */
    ji_onnx_shape window_axes;
} pool;

/* In ceil mode a last window may overhang, so long as it starts before the padding does. */
static pool plan_pool(ji_onnx_call *c) {
    ji_graph *g = c->g;
    pool p = {.shape = ji_onnx_in_shape(c, 0, 3, JI_MAX_RANK / 2 + 1)};
    p.padded = p.stated = sliding_window(c, &p.shape, kernel_shape_of(c, &p.shape));
    ji_onnx_window *w = &p.padded;
    for (int32_t i = 0; i < w->rank; i++) {
        ji_onnx_add_axis(c, &p.window_axes, i - w->rank);
        if (!ji_onnx_flag(c, "ceil_mode", false) || auto_pad_of(c) != EXPLICIT)
            continue;
        ji_size end = ji_size_add(g, p.shape.sizes[2 + i], w->before[i]);
        ji_size slack = ji_size_sub(g, ji_size_add(g, end, w->after[i]), w->span[i]);
        ji_size steps = ji_size_min(g, ji_size_ceil_div(g, slack, w->stride[i]),
                                    ji_size_floor_div(g, ji_size_sub(g, end, 1), w->stride[i]));
        ji_size overhang = ji_size_sub(g, ji_size_mul(g, steps, w->stride[i]), slack);
        w->after[i] = ji_size_add(g, w->after[i], overhang);
    }
    return p;
}

static ji_value windows_of(ji_onnx_call *c, const pool *p, ji_value x, ji_value fill) {
    return unfold(c, pad(c, x, &p->padded, fill), &p->padded);
}

static ji_value window_sums(ji_onnx_call *c, const pool *p, ji_value windows) {
    return ji_sum(c->g, windows, p->window_axes.rank, p->window_axes.sizes, false);
}

/* Whether the public pools, which are PyTorch's, take this window. */
static bool is_usual(const pool *p, bool may_dilate) {
    const ji_onnx_window *w = &p->padded;
    for (int32_t i = 0; i < w->rank; i++)
        if (w->before[i] < 0 || w->before[i] > w->size[i] / 2 ||
            w->after[i] != p->stated.after[i] || (w->dilation[i] != 1 && !may_dilate))
            return false;
    return w->rank <= 3 && is_symmetric(w);
}

static ji_value in_column_order(ji_onnx_call *c, const ji_onnx_shape *shape, ji_value indices) {
    ji_onnx_shape reversed = *shape;
    int64_t order[JI_MAX_RANK] = {0, 1};
    for (int32_t axis = 2; axis < shape->rank; axis++) {
        order[axis] = shape->rank + 1 - axis;
        reversed.sizes[axis] = shape->sizes[order[axis]];
    }
    ji_value table =
        ji_permute(c->g, positions(c, reversed.rank, reversed.sizes), reversed.rank, order);
    return ji_index_select(c->g, ji_flatten(c->g, table, 0, -1), 0, indices);
}

/* The first place in each window that holds its maximum, counted over the whole input. */
static ji_value places_of_maxima(ji_onnx_call *c, const pool *p, ji_value windows, ji_value tops) {
    ji_graph *g = c->g;
    ji_value nowhere = ji_int(g, INT64_MAX);
    ji_value places = windows_of(c, p, positions(c, p->shape.rank, p->shape.sizes), nowhere);
    ji_value is_top = ji_eq(g, windows, ji_onnx_add_ones(c, tops, p->padded.rank));
    places = ji_where(g, ji_logical_or(g, is_top, ji_isnan(g, windows)), places, nowhere);
    places = ji_amin(g, places, p->window_axes.rank, p->window_axes.sizes, false);
    return ji_onnx_flag(c, "storage_order", false) ? in_column_order(c, &p->shape, places) : places;
}

void ji_onnx_build_max_pool(ji_onnx_call *c) {
    pool p = plan_pool(c);
    ji_value x = ji_onnx_in(c, 0);
    if (is_usual(&p, true) && !ji_onnx_wants(c, 1)) {
        ji_window window = public_window(&p.padded, true);
        ji_onnx_out(c, 0, ji_max_pool(c->g, x, &window, NULL));
        return;
    }
    ji_value windows = windows_of(c, &p, x, ji_onnx_extreme(c, c->inputs[0]->dtype, false));
    ji_value tops = ji_amax(c->g, windows, p.window_axes.rank, p.window_axes.sizes, false);
    ji_onnx_out(c, 0, tops);
    if (ji_onnx_wants(c, 1))
        ji_onnx_out(c, 1, places_of_maxima(c, &p, windows, tops));
}

/* The stated padding may count towards the divisor, but an overhang never does. */
void ji_onnx_build_average_pool(ji_onnx_call *c) {
    ji_graph *g = c->g;
    pool p = plan_pool(c);
    bool counts_padding = ji_onnx_flag(c, "count_include_pad", false);
    if (is_usual(&p, false)) {
        ji_window window = public_window(&p.padded, true);
        window.exclude_padding = !counts_padding;
        ji_onnx_out(c, 0, ji_avg_pool(g, ji_onnx_in(c, 0), &window));
        return;
    }
    ji_value x = ji_onnx_widen(c, ji_onnx_in(c, 0));
    ji_value ones = ji_full(g, p.stated.rank, p.shape.sizes + 2, ji_int(g, 1), ji_value_dtype(x));
    ones = pad(c, ones, &p.stated, ji_int(g, counts_padding));
    for (int32_t i = 0; i < p.stated.rank; i++)
        ones = ji_onnx_pad_axis(c, ones, i, 0, ji_size_sub(g, p.padded.after[i], p.stated.after[i]),
                                NULL);
    ji_value counts = window_sums(c, &p, unfold(c, ones, &p.padded));
    ji_onnx_out_like(c, 0, ji_div(g, window_sums(c, &p, windows_of(c, &p, x, NULL)), counts));
}

static ji_value lp_powers(ji_onnx_call *c) {
    ji_value sizes = ji_abs(c->g, ji_onnx_widen(c, ji_onnx_in(c, 0)));
    return ji_pow(c->g, sizes, ji_int(c->g, ji_onnx_int(c, "p", 2)));
}

static ji_value lp_root(ji_onnx_call *c, ji_value sums) {
    return ji_pow(c->g, sums, ji_real(c->g, 1.0 / ji_onnx_int(c, "p", 2)));
}

void ji_onnx_build_lp_pool(ji_onnx_call *c) {
    pool p = plan_pool(c);
    ji_onnx_out_like(c, 0, lp_root(c, window_sums(c, &p, windows_of(c, &p, lp_powers(c), NULL))));
}

void ji_onnx_build_global_pool(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t rank = ji_onnx_in_shape(c, 0, 3, JI_MAX_RANK).rank;
    ji_onnx_shape axes = ji_onnx_list_axes((1U << rank) - 4);
    if (c->op == JI_ONNX_GlobalLpPool)
        ji_onnx_out_like(c, 0, lp_root(c, ji_sum(g, lp_powers(c), axes.rank, axes.sizes, true)));
    else
        ji_onnx_out(c, 0,
                    (c->op == JI_ONNX_GlobalMaxPool ? ji_amax : ji_mean)(
                        g, ji_onnx_in(c, 0), axes.rank, axes.sizes, true));
}

/* ---- Putting windows back */

/* The indices count over the whole result, as MaxPool's do over its input. */
void ji_onnx_build_max_unpool(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 3, JI_MAX_RANK);
    ji_onnx_window w = ji_onnx_read_window(c, shape.rank - 2, kernel_shape_of(c, &shape));
    ji_onnx_list wanted = ji_onnx_sizes(c, 2, 0);
    ji_onnx_need_count(c, "sizes in output_shape", wanted.items ? wanted.count : shape.rank,
                       shape.rank);
    for (int32_t i = 0; i < w.rank; i++) {
        ji_size full = uncropped_length(g, &w, i, shape.sizes[2 + i]);
        shape.sizes[2 + i] = ji_size_sub(g, full, w.before[i] + w.after[i]);
    }
    for (int32_t i = 0; wanted.items && i < shape.rank; i++)
        shape.sizes[i] = wanted.items[i];
    ji_size count = ji_onnx_product(c, shape.rank, shape.sizes);
    ji_value zeros = ji_full(g, 1, &count, ji_int(g, 0), c->inputs[0]->dtype);
    ji_value places = ji_onnx_in(c, 1);
    ji_value flat = ji_index_put(g, zeros, 1, &places, ji_onnx_in(c, 0), JI_COMBINE_REPLACE);
    ji_onnx_out(c, 0, ji_reshape(g, flat, shape.rank, shape.sizes));
}

void ji_onnx_build_col2im(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape columns = ji_onnx_in_shape(c, 0, 3, 3);
    ji_onnx_list block = ji_onnx_sizes(c, 2, 1);
    ji_onnx_list image = ji_onnx_sizes(c, 1, 0);
    ji_onnx_need_count(c, "sizes in block_shape", block.count, image.count);
    ji_onnx_require(c, image.count > 0, "the image has no axes");
    ji_onnx_shape padded = {2, {columns.sizes[0]}};
    ji_onnx_add_axes(c, &padded, image.count, image.items);
    ji_onnx_window w = ji_onnx_read_window(c, block.count, block.items);
    ji_size block_size = ji_onnx_product(c, block.count, block.items);
    padded.sizes[1] = ji_size_floor_div(g, columns.sizes[1], block_size);
    for (int32_t i = 0; i < w.rank; i++)
        padded.sizes[2 + i] = ji_size_add(g, image.items[i], w.before[i] + w.after[i]);
    ji_value places = unfold(c, positions(c, w.rank, padded.sizes + 2), &w);
    places = ji_transpose(g, ji_reshape(g, places, JI_LIST(columns.sizes[2], block_size)), 0, 1);
    ji_value x =
        ji_reshape(g, ji_onnx_in(c, 0),
                   JI_LIST(padded.sizes[0], padded.sizes[1], block_size, columns.sizes[2]));
    ji_size area = ji_onnx_product(c, w.rank, padded.sizes + 2);
    ji_value sums = ji_full(g, JI_LIST(padded.sizes[0], padded.sizes[1], area), ji_int(g, 0),
                            c->inputs[0]->dtype);
    sums = ji_index_put(g, sums, JI_VALUES(NULL, NULL, places), x, JI_COMBINE_ADD);
    ji_onnx_out(c, 0, crop(c, ji_reshape(g, sums, padded.rank, padded.sizes), w));
}
