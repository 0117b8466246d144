/* Matrix products and attention. The library has their loops; the kernel describes each operand,
 * computes those that are not plain loads, and has a function for its epilogue. */
#include "backend_cpu/emit.h"
#include "codegen/product.h"
#include "settings/settings.h"

enum {
    SMALL_PACKING = 1 << 16, /* floats that may be spent on padding a narrow operand */
    WIDE = JI_PANEL / 2,
    WIDE_ROW = 256,
    SHALLOW = 64,          /* a product no deeper than this is finished in blocks of wide rows */
    REPACKING_ROWS = 128,  /* pixels that repay the packing of live filters on each run */
    WINOGRAD_DISCOUNT = 8, /* a quarter of the work, in fewer parts: each repeats some transforms */
    WINOGRAD_CHANNELS = 16, /* with fewer, its transforms cost more than it saves */
};

/* One operand, as a matrix for each point of the batch. */
typedef struct operand {
    const char *name;
    const ji_scalar *value;
    ji_role rows;
    ji_role cols;
    bool is_rotated; /* the last axis of its rows is taken as their first */
} operand;

static ji_axis_list axes_of(const ji_unit *unit, ji_role role) {
    return ji_axes_with_role(unit->l, unit->kernel, role);
}

static ji_expr extent_of(const ji_unit *unit, ji_role role) {
    return ji_axes_extent(unit->l, axes_of(unit, role));
}

/* ---- Callbacks */

/* An epilogue takes wide rows one by one, where they lie, and so copies nothing. */
static bool has_wide_blocks(const ji_unit *unit, const ji_nest *nest) {
    const ji_exprs *x = unit->l->x;
    return ji_expr_low(x, ji_col_axis(nest).extent) >= WIDE_ROW && !unit->kernel->convolution &&
           ji_expr_high(x, extent_of(unit, JI_ROLE_INNER)) <= SHALLOW;
}

/* `part` has the scalars and stores that the function computes, to choose its tiles by. */
static void add_block_function(ji_unit *unit, operand o, const ji_kernel *part, bool is_epilogue) {
    ji_nest nest = {axes_of(unit, o.rows), axes_of(unit, o.cols), .partial = true};
    ji_shape_tiles(unit->l, &nest, part);
    nest.single_row |= is_epilogue && !nest.transposed && has_wide_blocks(unit, &nest);
    ji_function f = ji_start_function(unit, nest);
    f.product = is_epilogue ? o.value : NULL;
    const char *batch = ji_c_unflatten(unit, axes_of(unit, JI_ROLE_OUTER), "block->batch");
    const char *body = ji_format(unit->l->arena, "%s%s", batch, ji_emit_block_nest(&f, o.value));
    ji_add_function(unit,
                    ji_format(unit->l->arena,
                              "static void $_%s(const ji_call *call, const ji_block *block)",
                              o.name),
                    body);
}

static void add_epilogue(ji_unit *unit, const ji_scalar *product) {
    const ji_kernel *k = unit->kernel;
    ji_axis_list inner = axes_of(unit, JI_ROLE_INNER);
    ji_axis_list keys = axes_of(unit, JI_ROLE_KEY);
    ji_kernel part = {.stores = k->stores};
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (!ji_axes_appear_in(unit->l, inner, s->index) &&
            !ji_axes_appear_in(unit->l, keys, s->index))
            JI_PUSH(unit->l->arena, part.scalars, s);
    }
    add_block_function(unit, (operand){"finish", product, JI_ROLE_ROW, JI_ROLE_COLUMN, false},
                       &part, true);
}

/* Takes from an offset the axes' flat position times one step, or returns false. */
static bool take_step(ji_loops *l, ji_axis_list axes, ji_expr *offset, ji_expr *step) {
    *step = ji_expr_linear(l->x, *offset, ji_last_axis(axes).index, 0).row_step;
    *offset = ji_expr_sub(l->x, *offset, ji_expr_mul(l->x, ji_axes_position(l, axes), *step));
    return !ji_axes_appear_in(l, axes, *offset);
}

typedef struct layout {
    ji_expr start;
    ji_expr row_step;
    ji_expr col_step;
} layout;

static bool lies_as_matrix(const ji_unit *unit, operand o, layout *found) {
    ji_loops *l = unit->l;
    ji_axis_list rows = axes_of(unit, o.rows);
    for (int32_t i = 1; o.is_rotated && i < rows.count; i++)
        ji_move_last(rows, 0);
    found->start = o.value->index;
    return o.value->kind == JI_SCALAR_LOAD && o.value->mask == 1 &&
           ji_expr_linear(l->x, found->start, 0, 0).rest == 0 &&
           take_step(l, rows, &found->start, &found->row_step) &&
           take_step(l, axes_of(unit, o.cols), &found->start, &found->col_step);
}

/* The operand's ji_matrix if it lies in memory as one, and otherwise NULL. */
static const char *locate(ji_unit *unit, operand o) {
    ji_loops *l = unit->l;
    layout at;
    if (!lies_as_matrix(unit, o, &at))
        return NULL;
    const char *batch = ji_c_unflatten(unit, axes_of(unit, JI_ROLE_OUTER), "batch");
    ji_add_function(
        unit,
        ji_format(l->arena, "static const float *$_%s(const ji_call *call, int64_t batch)", o.name),
        ji_format(l->arena, "%sreturn %s;", batch, ji_c_address(unit, o.value->buffer, at.start)));
    const char *row_step = ji_c_index(unit, at.row_step);
    return ji_format(l->arena, "{$_%s, %s, %s, 0}", o.name, row_step,
                     ji_c_index(unit, at.col_step));
}

static void describe(ji_unit *unit, ji_text *fields, operand o) {
    const char *matrix = locate(unit, o);
    if (!matrix) {
        add_block_function(unit, o, &(ji_kernel){.scalars = ji_scalar_closure(unit->l, o.value)},
                           false);
        matrix = ji_format(unit->l->arena, "{0, 0, 0, $_%s}", o.name);
    }
    ji_print(fields, ".%s = %s,\n", o.name, matrix);
}

/* ---- Entry points */

static ji_unit start_contraction(ji_generator *g, const ji_kernel *k) {
    ji_unit unit = ji_start_unit(g, k);
    unit.task.scratch_bytes = unit.workspace_bytes = JI_WORKSPACE;
    return unit;
}

static void add_size(ji_unit *unit, ji_text *fields, const char *name, ji_expr size) {
    ji_print(fields, ".%s = %s,\n", name, ji_c_index(unit, size));
}

static void add_entry(ji_unit *unit, const char *type, const char *routine, const ji_text *fields) {
    ji_import(unit, ji_format(unit->l->arena, "%s_routine", type), routine);
    ji_add_function(unit, "void $(const ji_call *call)",
                    ji_format(unit->l->arena, "const %s problem = {\n%s};\n%s(call, &problem);",
                              type, fields->data, routine));
}

static ji_text gemm_sizes(ji_unit *unit) {
    ji_text fields = {.arena = unit->l->arena};
    add_size(unit, &fields, "batches", extent_of(unit, JI_ROLE_OUTER));
    add_size(unit, &fields, "n", extent_of(unit, JI_ROLE_COLUMN));
    add_size(unit, &fields, "k", extent_of(unit, JI_ROLE_INNER));
    return fields;
}

static bool loads_only_frozen(ji_loops *l, const ji_scalar *value) {
    ji_scalar_list scalars = ji_scalar_closure(l, value);
    for (int32_t i = 0; i < scalars.count; i++) {
        if (scalars.items[i]->kind == JI_SCALAR_LOAD && !scalars.items[i]->buffer->frozen)
            return false;
    }
    return true;
}

/* Filters usually lie with their channels first, and a convolution's depth has them last. To read
 * them as they lie, and move whole rows afterwards, is several times as fast as to gather them. */
static void describe_for_packing(ji_unit *unit, ji_text *fields, operand b) {
    operand rotated = b;
    rotated.is_rotated = true;
    layout ignored;
    if (extent_of(unit, JI_ROLE_COLUMN) > JI_FEW_FILTERS && !lies_as_matrix(unit, b, &ignored) &&
        lies_as_matrix(unit, rotated, &ignored)) {
        add_size(unit, fields, "channels", ji_last_axis(axes_of(unit, JI_ROLE_INNER)).extent);
        b = rotated;
    }
    describe(unit, fields, b);
}

/* Adds a task that packs b, and returns its buffer, or NULL if b is better left as it is. A frozen
 * one is packed when weights are bound. Any other is packed on each run, if `even_live`. */
static const ji_buffer *pack_ahead(ji_generator *g, const ji_kernel *k, operand b, bool even_live) {
    ji_loops *l = g->l;
    ji_unit unit = start_contraction(g, k);
    ji_expr n = extent_of(&unit, JI_ROLE_COLUMN);
    ji_expr depth =
        ji_expr_mul(l->x, extent_of(&unit, JI_ROLE_OUTER), extent_of(&unit, JI_ROLE_INNER));
    bool is_frozen = loads_only_frozen(l, b.value);
    if (k->frozen || !ji_is_constant(n) || !ji_is_constant(depth) || !(is_frozen || even_live) ||
        (n < WIDE && depth > SMALL_PACKING / JI_PANEL))
        return NULL;
    ji_text fields = gemm_sizes(&unit);
    describe_for_packing(&unit, &fields, b);
    is_frozen &= unit.task.sizes.count == 0;
    if (!is_frozen && !even_live)
        return NULL;
    ji_expr count = ji_expr_mul(l->x, depth, (n + JI_PANEL - 1) / JI_PANEL * JI_PANEL);
    ji_buffer *packed = ji_buffer_new(l, JI_F32, 1, &count, 0);
    packed->frozen = is_frozen;
    ji_print(&fields, ".packed = (float *)%s,\n", ji_buffer_name(&unit, packed));
    add_entry(&unit, "ji_gemm", "gemm_pack_f32", &fields);
    unit.task.frozen = is_frozen;
    unit.task.pieces = count;
    unit.task.work = ji_expr_mul(l->x, depth, ji_expr_mul(l->x, n, 2));
    ji_finish_unit(&unit);
    return packed;
}

/* ---- Convolutions whose windows the library reads for itself */

/* The fields of a ji_slide. */
typedef struct slide {
    ji_expr size;
    ji_expr step;
    ji_expr outputs;
    ji_expr taps;
    ji_expr stride;
    ji_expr dilation;
    ji_expr padding;
} slide;

/* Axes count from the last. An image that has only one gets a height of 1. */
static slide slide_of(const ji_convolution *c, int32_t from_last) {
    ji_value node = c->node;
    int32_t axis = node->rank - 1 - from_last;
    if (axis < 2)
        return (slide){1, 0, 1, 1, 1, 1, 0};
    const ji_expr *window = node->attrs + axis - 2;
    return (slide){
        node->inputs[0]->shape[axis], c->steps[axis],           node->shape[axis],
        node->inputs[1]->shape[axis], window[JI_WINDOW_STRIDE], window[JI_WINDOW_DILATION],
        window[JI_WINDOW_PADDING]};
}

static void add_slide(ji_unit *unit, ji_text *fields, const char *name, slide s) {
    ji_expr values[] = {s.size, s.step, s.outputs, s.taps, s.stride, s.dilation, s.padding};
    ji_print(fields, ".%s = ", name);
    for (int32_t i = 0; i < JI_COUNT(values); i++)
        ji_print(fields, "%s%s", i ? ", " : "{", ji_c_index(unit, values[i]));
    ji_print(fields, "},\n");
}

/* The most pixels that so many windows in a row can cover. */
static double most_covered(const ji_exprs *x, slide s, int32_t windows) {
    return ((double)ji_expr_high(x, s.taps) - 1) * (double)ji_expr_high(x, s.dilation) +
           (windows - 1) * (double)ji_expr_high(x, s.stride) + 1;
}

static bool has_plain_windows(const ji_unit *unit, operand a) {
    const ji_exprs *x = unit->l->x;
    const ji_convolution *c = unit->kernel->convolution;
    layout ignored;
    if (!c || c->node->rank > 4 || a.value->buffer != c->image || lies_as_matrix(unit, a, &ignored))
        return false;
    ji_expr channels = c->node->inputs[1]->shape[1];
    double pixels =
        most_covered(x, slide_of(c, 1), 1) * most_covered(x, slide_of(c, 0), JI_WINDOW_RUN);
    return extent_of(unit, JI_ROLE_COLUMN) > JI_FEW_FILTERS && extent_of(unit, JI_ROLE_INNER) > 0 &&
           pixels * (double)ji_expr_high(x, channels) <= JI_WINDOW_ROOM;
}

static bool suits_winograd(const ji_convolution *c) {
    for (int32_t i = 0; i < 2; i++) {
        slide s = slide_of(c, i);
        if (s.taps != 3 || s.stride != 1 || s.dilation != 1)
            return false;
    }
    return c->node->inputs[1]->shape[1] >= WINOGRAD_CHANNELS;
}

static void add_convolution(ji_unit *unit, const ji_scalar *product, const ji_buffer *packed) {
    const ji_convolution *c = unit->kernel->convolution;
    bool is_winograd = unit->g->settings->winograd && suits_winograd(c);
    if (is_winograd) {
        unit->task.scratch_bytes = unit->workspace_bytes = JI_WINOGRAD_WORKSPACE;
        unit->task.work = ji_expr_floor_div(unit->l->x, unit->task.work, WINOGRAD_DISCOUNT);
    }
    add_epilogue(unit, product);
    ji_text fields = {.arena = unit->l->arena};
    add_size(unit, &fields, "groups", extent_of(unit, JI_ROLE_OUTER));
    add_size(unit, &fields, "images", c->node->shape[0]);
    add_size(unit, &fields, "channels", c->node->inputs[1]->shape[1]);
    add_size(unit, &fields, "filters", extent_of(unit, JI_ROLE_COLUMN));
    ji_print(&fields, ".image = %s,\n", ji_c_address(unit, c->image, c->start));
    add_size(unit, &fields, "image_step", c->steps[0]);
    add_size(unit, &fields, "channel_step", c->steps[1]);
    add_slide(unit, &fields, "down", slide_of(c, 1));
    add_slide(unit, &fields, "across", slide_of(c, 0));
    ji_print(&fields, ".packed = %s,\n.finish = $_finish,\n", ji_buffer_name(unit, packed));
    add_entry(unit, "ji_convolve", is_winograd ? "winograd_f32" : "convolve_f32", &fields);
}

/* ---- Whole kernels */

/* Says where the first result goes, if that is a matrix of f32 with dense rows. */
static void describe_result(ji_unit *unit, ji_text *fields) {
    const ji_store *store = unit->kernel->stores.items;
    const ji_scalar place = {
        .kind = JI_SCALAR_LOAD, .buffer = store->buffer, .index = store->offset, .mask = 1};
    operand result = {"result", &place, JI_ROLE_ROW, JI_ROLE_COLUMN, false};
    layout at;
    if (store->buffer->dtype == JI_F32 && lies_as_matrix(unit, result, &at) && at.col_step == 1)
        describe(unit, fields, result);
}

static void add_gemm(ji_unit *unit, const ji_scalar *product, operand a, operand b,
                     const ji_buffer *packed) {
    ji_text fields = gemm_sizes(unit);
    add_size(unit, &fields, "m", extent_of(unit, JI_ROLE_ROW));
    describe(unit, &fields, a);
    if (!packed)
        describe(unit, &fields, b);
    add_epilogue(unit, product);
    describe_result(unit, &fields);
    if (packed)
        ji_print(&fields, ".packed = (float *)%s,\n", ji_buffer_name(unit, packed));
    ji_print(&fields, ".finish = $_finish,\n");
    add_entry(unit, "ji_gemm", "gemm_f32", &fields);
}

static void emit_gemm(ji_generator *g, const ji_kernel *k, const ji_scalar *product) {
    operand a = {"a", product->operands[0], JI_ROLE_ROW, JI_ROLE_INNER, false};
    operand b = {"b", product->operands[1], JI_ROLE_INNER, JI_ROLE_COLUMN, false};
    ji_exprs *x = g->l->x;
    ji_unit unit = start_contraction(g, k);
    ji_expr m = extent_of(&unit, JI_ROLE_ROW);

    /* With few rows, the time goes into reading b. */
    ji_expr factors[] = {extent_of(&unit, JI_ROLE_OUTER), extent_of(&unit, JI_ROLE_COLUMN),
                         extent_of(&unit, JI_ROLE_INNER),
                         ji_expr_add(x, ji_expr_floor_div(x, m, 2), 3)};
    unit.task.work = ji_expr_product(x, JI_COUNT(factors), factors);

    bool convolves = has_plain_windows(&unit, a);
    layout ignored;
    bool repays = ji_expr_estimate(x, m) >= REPACKING_ROWS || !lies_as_matrix(&unit, b, &ignored);
    const ji_buffer *packed = pack_ahead(g, k, b, convolves && repays);
    if (convolves && packed)
        add_convolution(&unit, product, packed);
    else
        add_gemm(&unit, product, a, b, packed);
    unit.task.pieces = ji_kernel_outer_extent(g->l, k);
    ji_finish_unit(&unit);
}

static void emit_attention(ji_generator *g, const ji_kernel *k, const ji_scalar *product) {
    operand operands[] = {
        {"q", product->operands[0], JI_ROLE_ROW, JI_ROLE_INNER, false},
        {"k", product->operands[1], JI_ROLE_KEY, JI_ROLE_INNER, false},
        {"v", product->operands[2], JI_ROLE_KEY, JI_ROLE_COLUMN, false},
        {"bias", product->operands[3], JI_ROLE_ROW, JI_ROLE_KEY, false},
    };
    static const char *const names[] = {"batches", "queries", "width", "depth", "keys"};
    ji_exprs *x = g->l->x;
    ji_unit unit = start_contraction(g, k);
    ji_text fields = {.arena = g->l->arena};
    for (int32_t role = JI_ROLE_OUTER; role <= JI_ROLE_KEY; role++)
        add_size(&unit, &fields, names[role], extent_of(&unit, (ji_role)role));
    add_size(&unit, &fields, "reach", product->mask);
    add_size(&unit, &fields, "scale_bits", ji_expr_make(x, JI_EXPR_TO_REAL, 1, &product->index));
    for (int32_t i = 0; i < product->operand_count; i++)
        describe(&unit, &fields, operands[i]);
    add_epilogue(&unit, product);
    ji_print(&fields, ".finish = $_finish,\n");
    add_entry(&unit, "ji_attend", "attention_f32", &fields);

    ji_expr factors[] = {
        extent_of(&unit, JI_ROLE_OUTER), ji_expr_add(x, extent_of(&unit, JI_ROLE_ROW), 4),
        extent_of(&unit, JI_ROLE_KEY), ji_expr_add(x, extent_of(&unit, JI_ROLE_COLUMN), 16)};
    unit.task.work = ji_expr_product(x, JI_COUNT(factors), factors);
    unit.task.pieces = ji_kernel_outer_extent(g->l, k);
    ji_finish_unit(&unit);
}

void ji_emit_contraction(ji_generator *g, const ji_kernel *k) {
    (k->form == JI_FORM_ATTENTION ? emit_attention : emit_gemm)(g, k, ji_product_of(k));
}
