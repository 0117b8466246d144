/* How one thread walks its points. */
#include "backend_cuda/emit_lanes.h"

enum {
    VECTOR_BYTES = 16,
    FEW_POINTS = 1024,    /* too few for vectors to matter */
    LEAST_SKEWED = 16,    /* vectors in a row, to repay one more */
    MOST_UNROLLED = 1024, /* the cost of the code for one vector, which nvrtc's time follows */
};

ji_expr ji_power_of_two_for(ji_exprs *x, ji_expr e, int32_t most) {
    ji_expr power = 1;
    for (int64_t p = 2; p <= most; p *= 2)
        power = ji_expr_select(x, ji_expr_lt(x, p / 2, e), p, power);
    return power;
}

/* ---- Which accesses are vectors */

ji_expr ji_is_multiple(ji_exprs *x, ji_expr e, int64_t factor) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    if (!node || !node->has_index)
        return ji_expr_eq(x, ji_expr_mod(x, e, factor), 0);
    if (node->kind != JI_EXPR_SUM) {
        ji_expr scale = 1;
        ji_expr_unscale(x, e, &scale);
        return ji_is_multiple(x, scale, factor);
    }
    ji_expr all = 1;
    ji_expr fixed = e;
    for (int32_t i = 1; i < node->count; i += 2) {
        ji_expr term = ji_expr_mul(x, node->operands[i], node->operands[i + 1]);
        if (!ji_expr_has_index(x, term))
            continue;
        ji_expr scale = 1;
        ji_expr_unscale(x, term, &scale);
        all = ji_expr_and(x, all, ji_is_multiple(x, scale, factor));
        fixed = ji_expr_sub(x, fixed, term);
    }
    return ji_expr_and(x, all, ji_is_multiple(x, fixed, factor));
}

bool ji_varies_along(ji_loops *l, const ji_scalar *s, ji_expr variable) {
    ji_scalar_list needed = ji_scalar_closure(l, s);
    for (int32_t i = 0; i < needed.count; i++) {
        if (ji_expr_mentions(l->x, needed.items[i]->index, variable) ||
            ji_expr_mentions(l->x, needed.items[i]->mask, variable))
            return true;
    }
    return false;
}

static bool has_unit_step(ji_exprs *x, ji_expr offset, ji_expr variable) {
    ji_linear_form form = ji_expr_linear(x, offset, variable, 0);
    return form.row_step == 1 && !ji_expr_mentions(x, form.rest, variable);
}

/* A mask or an indirect index is no obstacle if all the lanes share it. */
static bool is_vector_load(ji_loops *l, const ji_scalar *s, ji_expr variable) {
    if (s->kind != JI_SCALAR_LOAD || s->level > 0 || !has_unit_step(l->x, s->index, variable) ||
        ji_expr_mentions(l->x, s->mask, variable))
        return false;
    ji_scalar_list indices = {0};
    ji_scalar_sources(l, s, &indices);
    for (int32_t i = 0; i < indices.count; i++) {
        if (ji_varies_along(l, indices.items[i], variable))
            return false;
    }
    return true;
}

static int32_t narrowest_vector(ji_loops *l, const ji_kernel *k, ji_expr variable) {
    int64_t bytes = VECTOR_BYTES;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (is_vector_load(l, k->scalars.items[i], variable))
            bytes = JI_MIN(bytes, ji_dtype_bytes(k->scalars.items[i]->dtype));
    }
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (has_unit_step(l->x, k->stores.items[i].offset, variable))
            bytes = JI_MIN(bytes, ji_dtype_bytes(k->stores.items[i].buffer->dtype));
    }
    return (int32_t)bytes;
}

ji_lanes ji_lanes_along(ji_unit *unit, ji_axis axis, int32_t most) {
    ji_loops *l = unit->l;
    const ji_kernel *k = unit->kernel;
    ji_lanes lanes = {.unit = unit,
                      .code = {.arena = l->arena},
                      .variable = axis.index,
                      .extent = axis.extent,
                      .steps = 1};
    lanes.width = JI_MIN(VECTOR_BYTES / narrowest_vector(l, k, axis.index), most);
    if (ji_expr_high(l->x, ji_axes_extent(l, k->axes)) < FEW_POINTS)
        lanes.width = 1;
    while (lanes.width > 1 && (lanes.width > ji_expr_high(l->x, axis.extent) ||
                               lanes.width * ji_point_cost(k) > MOST_UNROLLED))
        lanes.width /= 2;
    return lanes;
}

/* ---- Positions */

ji_expr ji_vector_count(const ji_lanes *lanes, ji_axis_list axes) {
    ji_loops *l = lanes->unit->l;
    ji_expr per_row = ji_expr_ceil_div(l->x, ji_last_axis(axes).extent, lanes->width);
    per_row = ji_expr_add(l->x, per_row, lanes->skewed);
    axes.count -= axes.count > 0;
    return ji_expr_mul(l->x, ji_axes_extent(l, axes), per_row);
}

static int64_t size_of(ji_loops *l, const ji_scalar *load) {
    return ji_expr_estimate(l->x, ji_buffer_count(l, load->buffer));
}

/* The largest of the kernel's vector loads whose address follows from the axes alone. */
static const ji_scalar *leading_load(const ji_lanes *lanes) {
    ji_loops *l = lanes->unit->l;
    const ji_scalar_list *scalars = &lanes->unit->kernel->scalars;
    const ji_scalar *leader = NULL;
    for (int32_t i = 0; i < scalars->count; i++) {
        const ji_scalar *s = scalars->items[i];
        if (is_vector_load(l, s, lanes->variable) &&
            !ji_expr_node_of(l->x, s->index)->has_indirect &&
            (!leader || size_of(l, s) > size_of(l, leader)))
            leader = s;
    }
    return leader;
}

void ji_skew_lanes(ji_lanes *lanes) {
    ji_exprs *x = lanes->unit->l->x;
    if (lanes->width > 1 && leading_load(lanes))
        lanes->skewed =
            ji_expr_and(x, ji_expr_ne(x, ji_expr_mod(x, lanes->extent, lanes->width), 0),
                        ji_expr_le(x, LEAST_SKEWED * lanes->width, lanes->extent));
}

void ji_declare_head(ji_lanes *lanes) {
    ji_unit *unit = lanes->unit;
    if (lanes->skewed == 0)
        return;
    const ji_scalar *load = leading_load(lanes);
    ji_expr start = ji_expr_sub(unit->l->x, load->index, lanes->variable);
    ji_print(&lanes->code, "const int skewed = %s;\n", ji_c_index(unit, lanes->skewed));
    ji_print(&lanes->code, "const int head = skewed ? ji_lanes_to_align<%d>(%s) : 0;\n",
             lanes->width, ji_c_address(unit, load->buffer, start));
}

const char *ji_locate_vector(const ji_lanes *lanes, ji_axis_list axes, const char *position) {
    ji_unit *unit = lanes->unit;
    ji_exprs *x = unit->l->x;
    ji_text text = {.arena = unit->l->arena};
    ji_axis last = ji_last_axis(axes);
    const char *column = position;
    if (axes.count > 1) {
        ji_expr count = ji_expr_max(x, ji_expr_ceil_div(x, last.extent, lanes->width), 1);
        const char *per_row = ji_c_index(unit, count);
        const char *row = ji_format(text.arena, "%s / %s", position, per_row);
        ji_print(&text, "%s",
                 ji_c_unflatten(unit, (ji_axis_list){axes.items, axes.count - 1, 0}, row));
        column = ji_format(text.arena, "%s %% %s", position, per_row);
    }
    if (lanes->skewed)
        ji_print(&text, "const ji_index first = %s < skewed ? 0 : head + (%s - skewed) * %d;\n",
                 column, column, lanes->width);
    else
        ji_print(&text, "const ji_index first = %s * %d;\n", column, lanes->width);
    if (last.index)
        ji_print(&text, "const ji_index %s = first;\n", ji_c_index(unit, last.index));
    if (lanes->skewed)
        ji_print(&text, "const int lanes = %s < skewed ? head : JI_LEAST(%s - first, %d);\n",
                 column, ji_c_index(unit, last.extent), lanes->width);
    else if (ji_expr_mod(x, last.extent, lanes->width) == 0)
        ji_print(&text, "const int lanes = %d;\n", lanes->width);
    else
        ji_print(&text, "const int lanes = JI_LEAST(%s - first, %d);\n",
                 ji_c_index(unit, last.extent), lanes->width);
    return text.data;
}

/* ---- Loads */

void ji_hold(ji_lanes *lanes, const ji_scalar *s, const char *expression) {
    JI_PUSH(lanes->code.arena, lanes->held, (ji_held){s, expression});
}

/* The loads that a value needs, short of what is held or reduced. */
static void find_loads(ji_lanes *lanes, const ji_scalar *s, ji_map *seen, ji_scalar_list *loads) {
    ji_loops *l = lanes->unit->l;
    if (s->kind == JI_SCALAR_REDUCE || ji_map_at(l->arena, seen, &s->id, sizeof s->id)->integer++)
        return;
    ji_scalar_list sources = {0};
    ji_scalar_sources(l, s, &sources);
    bool is_plain =
        s->kind == JI_SCALAR_LOAD && sources.count == 0 && ji_expr_has_index(l->x, s->index);
    if (lanes->width > 1 ? is_vector_load(l, s, lanes->variable) : is_plain) {
        JI_PUSH(l->arena, *loads, s);
        return;
    }
    for (int32_t i = 0; i < sources.count; i++)
        find_loads(lanes, sources.items[i], seen, loads);
}

static void open_steps(ji_lanes *lanes) {
    ji_print(&lanes->code, "#pragma unroll\nfor (int step = 0; step < %d; step++) {\n%s",
             lanes->steps, lanes->locate);
}

/* The condition on sizes under which every vector is whole, and as aligned as its buffer. */
static ji_expr are_whole(const ji_lanes *lanes, ji_scalar_list loads) {
    ji_exprs *x = lanes->unit->l->x;
    ji_expr all = lanes->width > 1 ? ji_is_multiple(x, lanes->extent, lanes->width) : 0;
    for (int32_t i = 0; i < loads.count; i++) {
        ji_expr start = ji_expr_sub(x, loads.items[i]->index, lanes->variable);
        all = ji_expr_and(x, all, ji_is_multiple(x, start, lanes->width));
    }
    return all;
}

static void emit_loads(ji_lanes *lanes, ji_scalar_list loads, const char *method) {
    open_steps(lanes);
    ji_print(&lanes->code, "if (count > 0) {\n");
    ji_scope scope = ji_scope_start(lanes->unit, &lanes->code);
    for (int32_t i = 0; i < loads.count; i++) {
        const ji_scalar *s = loads.items[i];
        const char *offset = ji_scope_index(&scope, s->index);
        const char *count = "count";
        if (s->mask != 1)
            count = ji_format(lanes->code.arena, "%s ? count : 0", ji_scope_index(&scope, s->mask));
        ji_print(&lanes->code, "loaded%d[step].%s(&%s[%s], %s);\n", lanes->names + i, method,
                 ji_buffer_name(lanes->unit, s->buffer), offset, count);
    }
    ji_print(&lanes->code, "}\n}\n");
}

void ji_load_vectors(ji_lanes *lanes, ji_scalar_list values) {
    ji_arena *arena = lanes->code.arena;
    ji_map seen = {0};
    ji_scalar_list loads = {0};
    for (int32_t i = 0; i < lanes->held.count; i++)
        ji_map_at(arena, &seen, &lanes->held.items[i].scalar->id, sizeof(int32_t))->integer = 1;
    for (int32_t i = 0; i < values.count; i++)
        find_loads(lanes, values.items[i], &seen, &loads);
    if (loads.count == 0)
        return;
    for (int32_t i = 0; i < loads.count; i++)
        ji_print(&lanes->code, "ji_packed<%s, %d> loaded%d[%d];\n",
                 ji_c_type(loads.items[i]->dtype), lanes->width, lanes->names + i, lanes->steps);
    ji_expr whole = are_whole(lanes, loads);
    if (whole != 0) {
        ji_print(&lanes->code, "if (%s", ji_c_index(lanes->unit, whole));
        for (int32_t i = 0; i < loads.count; i++)
            ji_print(&lanes->code, " && ji_is_aligned(%s, %d)",
                     ji_buffer_name(lanes->unit, loads.items[i]->buffer), lanes->width);
        ji_print(&lanes->code, ") {\n");
        emit_loads(lanes, loads, "load_whole");
        ji_print(&lanes->code, "} else {\n");
    }
    emit_loads(lanes, loads, whole == 1 ? "load_rarely" : "load");
    ji_print(&lanes->code, "%s", whole != 0 ? "}\n" : "");
    for (int32_t i = 0; i < loads.count; i++)
        ji_hold(lanes, loads.items[i], ji_format(arena, "loaded%d[step][lane]", lanes->names++));
}

/* ---- Arithmetic and stores */

static bool is_vector_store(const ji_lanes *lanes, const ji_store *store) {
    return lanes->width > 1 && has_unit_step(lanes->unit->l->x, store->offset, lanes->variable);
}

static bool is_held(const ji_lanes *lanes, const ji_scalar *s) {
    for (int32_t i = 0; i < lanes->held.count; i++) {
        if (lanes->held.items[i].scalar == s)
            return true;
    }
    return false;
}

bool ji_has_only_vectors(const ji_lanes *lanes) {
    const ji_kernel *k = lanes->unit->kernel;
    bool only = true;
    for (int32_t i = 0; i < k->stores.count; i++)
        only = only && is_vector_store(lanes, &k->stores.items[i]);
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        bool is_arithmetic = s->kind == JI_SCALAR_CONSTANT || s->kind == JI_SCALAR_EXPR ||
                             (s->kind == JI_SCALAR_OP && s->op != JI_OP_EXPRESSION);
        only = only && (is_arithmetic || is_held(lanes, s));
    }
    return only;
}

ji_scope ji_open_lanes(ji_lanes *lanes, ji_store_list stores) {
    open_steps(lanes);
    for (int32_t i = 0; i < stores.count; i++) {
        if (is_vector_store(lanes, stores.items[i]))
            ji_print(&lanes->code, "ji_vector<%s, %d> result%d;\n",
                     ji_c_type(stores.items[i]->buffer->dtype), lanes->width, i);
    }
    ji_print(&lanes->code, "#pragma unroll\nfor (int lane = 0; lane < %d; lane++) {\n",
             lanes->width);
    if (!lanes->is_harmless)
        ji_print(&lanes->code, "if (lane >= count)\n    continue;\n");
    if (lanes->variable)
        ji_print(&lanes->code, "const ji_index %s = first + lane;\n",
                 ji_c_index(lanes->unit, lanes->variable));
    ji_scope scope = ji_scope_start(lanes->unit, &lanes->code);
    for (int32_t i = 0; i < lanes->held.count; i++)
        ji_scope_bind(&scope, lanes->held.items[i].scalar, lanes->held.items[i].expression);
    return scope;
}

void ji_close_lanes(ji_lanes *lanes, ji_scope *scope, ji_store_list stores) {
    for (int32_t i = 0; i < stores.count; i++) {
        const char *value = ji_scope_stored(scope, stores.items[i]);
        if (is_vector_store(lanes, stores.items[i]))
            ji_print(&lanes->code, "result%d[lane] = %s;\n", i, value);
    }
    for (int32_t i = 0; i < stores.count; i++) {
        if (!is_vector_store(lanes, stores.items[i]))
            ji_scope_store(scope, stores.items[i]);
    }
    ji_print(&lanes->code, "}\n");
    for (int32_t i = 0; i < stores.count; i++) {
        const ji_store *store = stores.items[i];
        if (is_vector_store(lanes, store))
            ji_print(&lanes->code, "ji_store(%s, result%d, count);\n",
                     ji_c_address(lanes->unit, store->buffer, store->offset), i);
    }
    ji_print(&lanes->code, "}\n");
}
