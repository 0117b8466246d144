/* The loops round the tiles, and the passes that a reduction makes over its inner axes. */
#include "backend_cpu/emit.h"

enum {
    TRANSPOSED_COLS = 32,
    CACHED_ROW = 1 << 16, /* short enough that the cache holds the next one too */
    LANES_PER_PART = 16,  /* so that threads do not share a cache line of results */
};

ji_function ji_start_function(ji_unit *unit, ji_nest nest) {
    ji_function f = {.unit = unit, .l = unit->l, .nest = nest};
    f.row = nest.single_row ? 0 : ji_row_axis(&nest).index;
    f.col = ji_col_axis(&nest).index;
    return f;
}

/* ---- Loops */

static void declare_shapes(ji_function *f, const char *row_limit, const char *col_limit) {
    const char *longest = "JI_TILE";
    if (f->nest.transposed)
        longest = ji_format(f->l->arena, "JI_MOST(JI_TILE / JI_MOST(%s, 1), %d)", row_limit,
                            TRANSPOSED_COLS);
    const char *most_rows = "1";
    if (f->row)
        most_rows = ji_format(f->l->arena, "ji_most_rows(%s, most_cols)", row_limit);
    ji_emit(f, &f->stages[JI_STAGE_UNIFORM], NULL, NULL, NULL,
            "const int64_t most_cols = JI_LEAST(%s, JI_MOST(%s, 1));\n"
            "const int64_t most_rows = %s;\n"
            "ji_tile most, line, tile;\n"
            "most.rows = line.rows = 1;\n"
            "most.cols = most.count = most_rows * most_cols;\n"
            "most.streams = line.streams = tile.streams = 0;",
            longest, col_limit, most_rows);
}

/* Opens a loop of `row` over `rows`, or of `col` over `cols`, and sets the tile's length. */
static void open_loop(ji_function *f, ji_statements *code, bool is_outer) {
    ji_axis_list axes = is_outer ? f->nest.outer : f->nest.inner;
    const char *name = is_outer == f->nest.outer_gives_columns ? "col" : "row";
    ji_text text = {.arena = f->l->arena};
    ji_print(&text, "for (int64_t %s = %ss.begin; %s < %ss.end; %s += tile.%ss) {\n", name, name,
             name, name, name, name);
    ji_print(&text, "%s", ji_c_unflatten(f->unit, axes, name));
    ji_print(&text, "tile.%ss = JI_LEAST(most_%ss, %ss.end - %s);\n", name, name, name, name);
    if (axes.count > 1) {
        const char *extent = ji_c_index(f->unit, ji_last_axis(axes).extent);
        ji_print(&text, "tile.%ss = JI_LEAST(tile.%ss, %s - %s);\n", name, name, extent,
                 ji_c_index(f->unit, ji_last_axis(axes).index));
    }
    if (is_outer)
        ji_print(&text, "line.cols = line.count = tile.%ss;", name);
    else
        ji_print(&text, "tile.count = tile.rows * tile.cols;");
    ji_emit(f, code, NULL, NULL, NULL, "%s", text.data);
}

/* A slow routine fetches the next tile as it goes. Without one, fetching takes time of its own.
 * That pays only down the columns of a large tensor, where the hardware cannot guess what comes
 * next. */
static void fetch_ahead(ji_function *f, ji_statements *code) {
    ji_expr points = ji_axes_extent(f->l, f->unit->kernel->axes);
    bool may_pay = f->nest.outer_gives_columns && ji_expr_high(f->l->x, points) > JI_CACHED_POINTS;
    if (f->streams.count == 0 || !(f->has_slow_routine || may_pay))
        return;
    for (int32_t i = 0; i < f->streams.count; i++)
        ji_emit(f, code, NULL, NULL, NULL, "tile.ahead[%d] = (const char *)(%s);", i,
                f->streams.items[i]);
    ji_emit(f, code, NULL, NULL, NULL, "tile.streams = %d;", f->streams.count);
    if (!f->has_slow_routine)
        ji_emit(f, code, NULL, NULL, NULL, "if (%s > %d)\n    %s(&tile);",
                ji_c_index(f->unit, points), JI_CACHED_POINTS,
                ji_import(f->unit, "ji_fetch", "fetch"));
}

/* Wraps the tile code emitted so far in the inner loop. */
static void close_pass(ji_function *f) {
    ji_statements *code = &f->stages[JI_STAGE_LINE];
    open_loop(f, code, false);
    fetch_ahead(f, code);
    ji_append_statements(f, code, &f->head);
    ji_append_statements(f, code, &f->stages[JI_STAGE_TILE]);
    ji_emit(f, code, NULL, NULL, NULL, "}");
    f->values[JI_STAGE_TILE] = (ji_map){0};
    if (f->has_slow_routine || !f->rereads_rows) /* or else a later pass may fetch them */
        f->streams.count = 0;
    f->has_slow_routine = false;
}

static const char *close_nest(ji_function *f) {
    ji_statements *code = &f->stages[JI_STAGE_UNIFORM];
    open_loop(f, code, true);
    ji_append_statements(f, code, &f->stages[JI_STAGE_LINE]);
    ji_emit(f, code, NULL, NULL, NULL, "}");
    return ji_print_statements(f, *code);
}

/* ---- Passes */

typedef struct passes {
    ji_function *f;
    const ji_kernel *k;
    int32_t count;
    int32_t *of_store;       /* or -1 for one that follows them all */
    ji_map needs;            /* by scalar: the set of passes that compute it */
    JI_ARRAY(ji_store) kept; /* values that several passes need, and where they wait */
    const ji_store *lender;  /* the store whose memory holds another's value until its own pass */
} passes;

static int64_t *needs_of(passes *p, const ji_scalar *s) {
    return &ji_map_at(p->f->l->arena, &p->needs, &s->id, sizeof s->id)->integer;
}

static passes find_passes(ji_function *f, const ji_kernel *k) {
    passes p = {.f = f, .k = k, .of_store = JI_NEW(f->l->arena, int32_t, k->stores.count)};
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        bool is_inside =
            k->form != JI_FORM_REDUCE || ji_axes_appear_in(f->l, f->nest.inner, store->offset);
        p.of_store[i] = !is_inside ? -1 : k->form == JI_FORM_REDUCE ? store->value->level : 0;
        p.count = JI_MAX(p.count, p.of_store[i] + 1);
        if (is_inside)
            *needs_of(&p, store->value) |= (int64_t)1 << p.of_store[i];
    }
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind == JI_SCALAR_REDUCE) {
            p.count = JI_MAX(p.count, s->level);
            *needs_of(&p, s->operands[0]) |= (int64_t)1 << (s->level - 1);
        }
    }
    return p;
}

/* A value can wait where it is stored anyway, or where something else will be, later. */
static const ji_store *find_home(passes *p, const ji_scalar *s, int32_t last_pass) {
    const ji_store *lender = NULL;
    for (int32_t i = 0; i < p->k->stores.count; i++) {
        const ji_store *store = &p->k->stores.items[i];
        if (p->of_store[i] < 0 || store->buffer->dtype != s->dtype)
            continue;
        if (store->value == s)
            return store;
        if (!p->lender && p->of_store[i] >= last_pass)
            lender = store;
    }
    p->lender = lender ? lender : p->lender;
    return lender;
}

/* Goes from results to operands, so it keeps softmax's exponentials and not what they come from. */
static void choose_kept(passes *p) {
    ji_function *f = p->f;
    for (int32_t i = p->k->scalars.count - 1; i >= 0; i--) {
        const ji_scalar *s = p->k->scalars.items[i];
        int64_t *needs = needs_of(p, s);
        if (!*needs || ji_natural_stage(f, s) != JI_STAGE_TILE)
            continue;
        int64_t first = *needs & -*needs;
        int32_t last_pass = 63 - __builtin_clzll((uint64_t)*needs);
        bool is_worth_keeping = *needs != first && ji_is_arithmetic(s) && !ji_is_centring(f, s);
        const ji_store *home = is_worth_keeping ? find_home(p, s, last_pass) : NULL;
        if (home) {
            JI_PUSH(f->l->arena, p->kept,
                    (ji_store){.buffer = home->buffer, .offset = home->offset, .value = s});
            *needs = first;
        }
        ji_scalar_list sources = {0};
        ji_scalar_sources(f->l, s, &sources);
        for (int32_t j = 0; j < sources.count; j++)
            *needs_of(p, sources.items[j]) |= *needs;
    }
}

/* The lender's own value may wait there too, but only from the end of its pass. */
static bool is_lent(const passes *p, const ji_store *kept) {
    const ji_store *lender = p->lender;
    return lender && lender->buffer == kept->buffer && lender->offset == kept->offset &&
           lender->value != kept->value;
}

/* The load has the value's own dtype, where ji_scalar_load would widen a 16-bit float. */
static void note_reload(ji_function *f, const ji_store *kept) {
    const ji_scalar *value = kept->value;
    ji_scalar load = {.kind = JI_SCALAR_LOAD, .dtype = value->dtype, .buffer = kept->buffer};
    load.index = kept->offset;
    load.mask = 1;
    ji_map_at(f->l->arena, &f->reloads, &value->id, sizeof value->id)->pointer =
        (void *)ji_scalar_intern(f->l, load);
}

/* Returns the state of each of the kernel's scalars that the pass folds. */
static ji_tile_value **emit_folds(ji_function *f, const ji_kernel *k, int32_t pass) {
    const ji_scalar *const *scalars = k->scalars.items;
    ji_tile_value **states = JI_NEW(f->l->arena, ji_tile_value *, k->scalars.count);
    for (int32_t i = 0; i < k->scalars.count; i++) {
        int32_t squares =
            scalars[i]->level == pass + 1 ? ji_find_sum_of_squares(f, scalars[i]) : -1;
        if (squares < 0)
            continue;
        states[i] = ji_start_fold(f, scalars[i]);
        states[squares] = ji_start_fold(f, scalars[squares]);
        ji_emit_moments(f, scalars[i]->operands[0], states[i], states[squares]);
    }
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (states[i] || scalars[i]->kind != JI_SCALAR_REDUCE || scalars[i]->level != pass + 1)
            continue;
        states[i] = ji_start_fold(f, scalars[i]);
        ji_emit_fold(f, scalars[i], states[i]);
    }
    return states;
}

static void emit_pass(passes *p, int32_t pass) {
    ji_function *f = p->f;
    const ji_kernel *k = p->k;
    for (int32_t i = 0; i < p->kept.count; i++) {
        const ji_store *kept = &p->kept.items[i];
        if (*needs_of(p, kept->value) == (int64_t)1 << pass && is_lent(p, kept))
            ji_emit_store(f, kept, JI_STAGE_TILE);
    }
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (p->of_store[i] == pass && &k->stores.items[i] != p->lender)
            ji_emit_store(f, &k->stores.items[i], JI_STAGE_TILE);
    }
    ji_tile_value **states = emit_folds(f, k, pass);
    if (p->lender && p->of_store[p->lender - k->stores.items] == pass)
        ji_emit_store(f, p->lender, JI_STAGE_TILE);
    close_pass(f);

    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (states[i])
            ji_finish_fold(f, k->scalars.items[i], states[i]);
    }
    for (int32_t i = 0; i < p->kept.count; i++) {
        const ji_store *kept = &p->kept.items[i];
        if (*needs_of(p, kept->value) == (int64_t)1 << pass)
            note_reload(f, kept);
    }
}

/* ---- Whole nests */

static void declare_ranges(ji_function *f, const ji_kernel *k) {
    ji_unit *unit = f->unit;
    bool swapped = f->nest.outer_gives_columns;
    const char *rows =
        ji_c_index(unit, ji_axes_extent(f->l, swapped ? f->nest.inner : f->nest.outer));
    const char *cols =
        ji_c_index(unit, ji_axes_extent(f->l, swapped ? f->nest.outer : f->nest.inner));
    const char *share = "ji_share_tiles(call, &rows, most_rows, &cols, most_cols)";
    if (k->form == JI_FORM_REDUCE || k->form == JI_FORM_SCAN)
        share = swapped ? ji_format(f->l->arena, "ji_share(call, &cols, %d)", LANES_PER_PART)
                        : "ji_share(call, &rows, 1)";
    if (f->nest.banded)
        share = "ji_share(call, &rows, JI_BAND_ROWS)";
    ji_emit(f, &f->stages[JI_STAGE_UNIFORM], NULL, NULL, NULL,
            "ji_range rows = {0, %s};\nji_range cols = {0, %s};\nif (call->parts > 1)\n    %s;",
            rows, cols, share);
}

const char *ji_emit_kernel_nest(ji_function *f) {
    const ji_kernel *k = f->unit->kernel;
    const char *row_limit = ji_c_index(f->unit, ji_row_axis(&f->nest).extent);
    declare_shapes(f, row_limit, ji_c_index(f->unit, ji_col_axis(&f->nest).extent));
    declare_ranges(f, k);
    if (f->nest.banded)
        ji_open_bands(f);
    passes p = find_passes(f, k);
    ji_expr length = ji_axes_extent(f->l, f->nest.inner);
    f->rereads_rows = p.count > 1 && ji_expr_estimate(f->l->x, length) <= CACHED_ROW;
    if (p.count > 1)
        choose_kept(&p);
    for (int32_t pass = 0; pass < p.count; pass++)
        emit_pass(&p, pass);
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (p.of_store[i] < 0)
            ji_emit_store(f, &k->stores.items[i], JI_STAGE_LINE);
    }
    return close_nest(f);
}

const char *ji_emit_block_nest(ji_function *f, const ji_scalar *value) {
    const ji_kernel *k = f->unit->kernel;
    const char *extent = ji_c_index(f->unit, ji_col_axis(&f->nest).extent);
    declare_shapes(f, "block->rows", ji_format(f->l->arena, "JI_LEAST(block->cols, %s)", extent));
    ji_emit(f, &f->stages[JI_STAGE_UNIFORM], NULL, NULL, NULL,
            "const ji_range rows = {block->row, block->row + block->rows};\n"
            "const ji_range cols = {block->col, block->col + block->cols};");
    if (!f->product)
        ji_store_to(f, ji_block_place(), value, JI_STAGE_TILE);
    for (int32_t i = 0; f->product && i < k->stores.count; i++)
        ji_emit_store(f, &k->stores.items[i], JI_STAGE_TILE);
    close_pass(f);
    return close_nest(f);
}
