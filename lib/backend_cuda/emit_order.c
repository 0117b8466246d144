/* The kernels in which order matters: scans, sorts, and scatters whose writes may collide. */
#include "backend_cuda/emit_lanes.h"

enum {
    LARGEST_GROUP = 1024,
    SORTED_IN_SHARED = 4096,
};

/* ---- Scans. A group takes a row a stretch at a time; a column has a thread to itself. */

void ji_cuda_emit_scan(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    ji_exprs *x = l->x;
    ji_unit unit = ji_start_unit(g, k);
    ji_axis_list outer = ji_axes_with_role(l, k, JI_ROLE_OUTER);
    ji_axis_list inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
    const ji_scalar *scan = k->stores.items[0].value;
    ji_expr rows = ji_axes_extent(l, outer);
    ji_expr length = ji_axes_extent(l, inner);
    ji_favour_memory(l, k, outer);
    ji_expr group =
        ji_folds_columns(l, k, outer, inner) ? 1 : ji_power_of_two_for(x, length, LARGEST_GROUP);
    unit.task.threads = ji_expr_select(x, ji_expr_le(x, group, 32), JI_BLOCK, group);
    unit.task.pieces = ji_expr_ceil_div(x, rows, ji_expr_floor_div(x, unit.task.threads, group));

    ji_text code = {.arena = l->arena};
    const char *type = ji_c_type(scan->dtype);
    ji_print(&code, "typedef ji_%s<%s, %s> State;\n", ji_ops[scan->op].name, type,
             scan->dtype == JI_F32 ? "double" : type);
    ji_print(&code, "const int group = %s;\n", ji_c_index(&unit, group));
    ji_print(&code, "const ji_index row = (ji_index)blockIdx.x * (blockDim.x / group) + "
                    "threadIdx.x / group;\n");
    ji_print(&code, "%sState carry;\n", ji_c_unflatten(&unit, outer, "row"));
    const char *end = ji_c_index(&unit, length);
    ji_print(&code, "for (ji_index base = 0; base < %s; base += group) {\n", end);
    ji_print(&code, "const ji_index at = base + threadIdx.x %% group;\n%s",
             ji_c_unflatten(&unit, inner, "at"));
    ji_print(&code, "const bool is_inside = at < %s && row < %s;\n", end, ji_c_index(&unit, rows));
    ji_print(&code, "State state;\nif (is_inside) {\n");
    ji_scope before = ji_scope_start(&unit, &code);
    const char *value = ji_scope_value(&before, scan->operands[0]);
    ji_print(&code, "state.fold(%s, at);\nstate.settle();\n}\n", value);
    ji_print(&code, "state = ji_scan_row(state, carry, group);\nif (is_inside) {\n");
    ji_scope after = ji_scope_start(&unit, &code);
    ji_scope_bind(&after, scan, "state.result()");
    ji_scope_store(&after, &k->stores.items[0]);
    ji_print(&code, "}\n}\n");
    ji_cuda_include(g, "reduce.cuh");
    ji_cuda_finish(&unit, (int32_t)ji_expr_high(x, unit.task.threads), 0, code.data);
}

/* ---- Sorts: a block for each row */

void ji_cuda_emit_sort(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    ji_exprs *x = l->x;
    ji_unit unit = ji_start_unit(g, k);
    const ji_store *store = &k->stores.items[0];
    const ji_scalar *keys = store->value->operands[0];
    ji_axis_list outer = ji_axes_with_role(l, k, JI_ROLE_OUTER);
    ji_axis inner = ji_last_axis(ji_axes_with_role(l, k, JI_ROLE_INNER));
    unit.task.pieces = ji_axes_extent(l, outer);
    unit.task.threads = ji_expr_max(
        x, ji_power_of_two_for(x, ji_expr_ceil_div(x, inner.extent, 2), LARGEST_GROUP), 32);

    const char *count = ji_c_index(&unit, inner.extent);
    const char *spare = "nullptr";
    ji_expr is_long = ji_expr_lt(x, SORTED_IN_SHARED, inner.extent);
    if (is_long != 0) {
        ji_expr shape[] = {unit.task.pieces, ji_expr_mul(x, is_long, inner.extent)};
        ji_buffer *buffer = ji_buffer_new(l, JI_I64, JI_COUNT(shape), shape, 1);
        buffer->frozen = k->frozen;
        spare = ji_format(l->arena, "%s + (int64_t)row * %s", ji_buffer_name(&unit, buffer), count);
    }
    ji_text code = {.arena = l->arena};
    ji_print(&code, "const ji_index row = blockIdx.x;\n%s", ji_c_unflatten(&unit, outer, "row"));
    ji_print(&code, "ji_argsort<%s, %d>(%s, ", store->value->bits ? "true" : "false",
             (int)JI_MIN(ji_expr_high(x, inner.extent), SORTED_IN_SHARED),
             ji_c_address(&unit, store->buffer, store->offset));
    ji_print(&code, "%s, %s, ",
             ji_c_address(&unit, keys->buffer, ji_expr_linear(x, keys->index, inner.index, 0).base),
             count);
    ji_print(&code, "%s, %s);\n", ji_c_index(&unit, store->value->index), spare);
    ji_cuda_include(g, "sort.cuh");
    ji_cuda_finish(&unit, (int32_t)ji_expr_high(x, unit.task.threads), 0, code.data);
}

/* ---- Scatters: a thread for each write */

typedef enum scatter_phase {
    CLEAR,
    CLAIM,
    WRITE
} scatter_phase;

/* For each element that the buffer spans, the last point to write it. `lowest` is the offset of
 * the first of them. */
static ji_buffer *claims_for(ji_loops *l, const ji_buffer *buffer, ji_expr *lowest) {
    ji_expr span = 1;
    *lowest = 0;
    for (int32_t axis = 0; axis < buffer->rank; axis++) {
        ji_expr last = ji_expr_max(l->x, ji_expr_sub(l->x, buffer->shape[axis], 1), 0);
        ji_expr reach = ji_expr_mul(l->x, last, buffer->strides[axis]);
        *lowest = ji_expr_add(l->x, *lowest, ji_expr_min(l->x, reach, 0));
        span = ji_expr_add(l->x, span, ji_expr_max(l->x, reach, 0));
    }
    span = ji_expr_sub(l->x, span, *lowest);
    ji_buffer *claims = ji_buffer_new(l, JI_I64, 1, &span, 0);
    claims->frozen = buffer->frozen;
    return claims;
}

static void print_write(ji_scope *scope, const ji_store *store) {
    static const char *const ops[] = {
        [JI_COMBINE_MUL] = "mul", [JI_COMBINE_MAX] = "maximum", [JI_COMBINE_MIN] = "minimum"};
    const char *value = ji_scope_stored(scope, store);
    const char *buffer = ji_buffer_name(scope->unit, store->buffer);
    if (store->combine == JI_COMBINE_REPLACE)
        ji_print(scope->code, "%s[offset] = %s;\n", buffer, value);
    else if (store->combine == JI_COMBINE_ADD)
        ji_print(scope->code, "ji_atomic_add(%s + offset, %s);\n", buffer, value);
    else
        ji_print(scope->code,
                 "ji_atomic(%s + offset, %s, [](auto a, auto b) { return op_%s(a, b); });\n",
                 buffer, value, ops[store->combine]);
}

static void emit_scatter_phase(ji_generator *g, const ji_kernel *k, scatter_phase phase,
                               const ji_buffer *claims, ji_expr lowest) {
    ji_loops *l = g->l;
    ji_unit unit = ji_start_unit(g, k);
    ji_expr points = ji_axes_extent(l, k->axes);
    ji_text code = {.arena = l->arena};
    ji_print(&code, "const ji_index at = (ji_index)blockIdx.x * %d + threadIdx.x;\n", JI_BLOCK);
    ji_print(&code, "if (at >= %s)\n    return;\n", ji_c_index(&unit, points));
    ji_print(&code, "%s", ji_c_unflatten(&unit, k->axes, "at"));
    ji_scope scope = ji_scope_start(&unit, &code);
    const char *offset = ji_scope_index(&scope, k->stores.items[0].offset);
    ji_print(&code, "const int64_t offset = %s;\n", offset);
    if (claims) {
        static const char *const statements[] = {"*claim = -1;", "atomicMax(claim, (int64_t)at);",
                                                 "if (*claim != at)\n    return;"};
        const char *name = ji_buffer_name(&unit, claims);
        ji_print(&code, "int64_t *const claim = &%s[offset - %s];\n%s\n", name,
                 ji_c_index(&unit, lowest), statements[phase]);
    }
    if (phase == WRITE)
        print_write(&scope, &k->stores.items[0]);
    unit.task.threads = JI_BLOCK;
    unit.task.pieces = ji_expr_ceil_div(l->x, points, JI_BLOCK);
    ji_cuda_finish(&unit, JI_BLOCK, 0, code.data);
}

void ji_cuda_emit_scatter(ji_generator *g, const ji_kernel *k) {
    const ji_store *store = &k->stores.items[0];
    ji_expr lowest = 0;
    const ji_buffer *claims = NULL;
    if (store->combine == JI_COMBINE_REPLACE && k->axes.count > 0)
        claims = claims_for(g->l, store->buffer, &lowest);
    ji_cuda_include(g, "move.cuh");
    for (int32_t phase = claims ? CLEAR : WRITE; phase <= WRITE; phase++)
        emit_scatter_phase(g, k, (scatter_phase)phase, claims, lowest);
}
