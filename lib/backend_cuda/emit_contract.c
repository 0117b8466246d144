/* What matrix products and attention have in common: rewriting their kernels, staging operands
 * that cannot be copied as they lie, and launching tiles. */
#include "backend_cuda/contract.h"

enum {
    STAGED_USES = 128,       /* of each element, to repay a pass of its own on every run */
    STAGED_WORK = 1 << 24,   /* multiply-adds, to repay its launch */
    STREAMED_WORK = 1 << 22, /* multiply-adds, to repay starting a pipeline of warpgroups */
    DYNAMIC_EXTENT = 256,    /* the least that is planned for */
    SMALL_COPY = 1 << 20,    /* elements, which may as well hold a window several times over */
    REGIME_SPREAD = 16,      /* from the last limit to the rows that are typical beyond it */
};

ji_expr ji_role_extent(ji_loops *l, const ji_kernel *k, ji_role role) {
    return ji_axes_extent(l, ji_axes_with_role(l, k, role));
}

/* Large tiles cost a small run little, where small ones would cost a large run dear. */
int64_t ji_role_estimate(ji_loops *l, const ji_kernel *k, ji_role role) {
    ji_expr extent = ji_role_extent(l, k, role);
    int64_t least = role == JI_ROLE_OUTER ? 1 : JI_MIN(ji_expr_high(l->x, extent), DYNAMIC_EXTENT);
    int64_t estimate = JI_MAX(ji_expr_estimate(l->x, extent), least);
    return JI_MAX(estimate, 1);
}

bool ji_may_stream(const ji_generator *g, const ji_kernel *k) {
    const ji_cuda_generation *generation = g->backend;
    return generation->target.architecture == 90 &&
           ji_dtype_is_half((ji_dtype)ji_product_of(k)->bits) &&
           ji_expr_high(g->l->x, ji_axes_extent(g->l, k->axes)) >= STREAMED_WORK;
}

/* ---- Rewriting */

static void append_axes(ji_loops *l, ji_axis_list *list, ji_axis_list more) {
    for (int32_t i = 0; i < more.count; i++)
        JI_PUSH(l->arena, *list, more.items[i]);
}

/* Within each role, the axis that memory favours goes last. */
static const ji_kernel *order_axes(ji_loops *l, const ji_kernel *k) {
    ji_kernel *copy = ji_arena_copy(l->arena, k, 1, sizeof *k);
    copy->axes = ji_axes_with_role(l, k, JI_ROLE_OUTER);
    for (int32_t role = JI_ROLE_ROW; role <= JI_ROLE_INNER; role++) {
        ji_axis_list axes = ji_axes_with_role(l, k, (ji_role)role);
        ji_favour_memory(l, k, axes);
        append_axes(l, &copy->axes, axes);
    }
    return copy;
}

/* ---- Staging */

bool ji_scalars_depend_on(ji_loops *l, ji_scalar_list scalars, ji_axis axis) {
    for (int32_t i = 0; i < scalars.count; i++) {
        if (ji_expr_mentions(l->x, scalars.items[i]->index, axis.index) ||
            ji_expr_mentions(l->x, scalars.items[i]->mask, axis.index))
            return true;
    }
    return false;
}

/* The operand's own axes: its matrix, after the part of the batch that it varies over. */
static ji_axis_list lines_of(ji_loops *l, const ji_kernel *k, ji_operand o) {
    ji_scalar_list scalars = ji_scalar_closure(l, o.value);
    ji_axis_list axes = {0};
    for (int32_t i = 0; i < k->axes.count; i++) {
        ji_axis axis = k->axes.items[i];
        if (axis.role == o.major ||
            (axis.role == JI_ROLE_OUTER && ji_scalars_depend_on(l, scalars, axis)))
            JI_PUSH(l->arena, axes, axis);
    }
    return axes;
}

static bool holds_size(const ji_exprs *x, ji_expr e) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    for (int32_t i = 0; node && i < node->count; i++) {
        if (holds_size(x, node->operands[i]))
            return true;
    }
    return node && node->kind == JI_EXPR_SYMBOL && !node->has_index;
}

bool ji_scalars_are_frozen(const ji_exprs *x, ji_scalar_list scalars) {
    for (int32_t i = 0; i < scalars.count; i++) {
        const ji_scalar *s = scalars.items[i];
        if ((s->buffer && !s->buffer->frozen) || holds_size(x, s->index) || holds_size(x, s->mask))
            return false;
    }
    return true;
}

int64_t ji_overlap(ji_loops *l, const ji_kernel *k, ji_operand o) {
    ji_scalar_list scalars = ji_scalar_closure(l, o.value);
    int64_t loaded = 0;
    for (int32_t i = 0; i < scalars.count; i++) {
        const ji_buffer *buffer = scalars.items[i]->buffer;
        int64_t size = buffer ? ji_expr_estimate(l->x, ji_buffer_count(l, buffer)) : 0;
        loaded = JI_MAX(loaded, size);
    }
    ji_expr lines = ji_axes_extent(l, lines_of(l, k, o));
    int64_t held = ji_expr_estimate(l->x, ji_expr_mul(l->x, lines, ji_role_extent(l, k, o.minor)));
    return JI_MAX(held / JI_MAX(loaded, 1), 1);
}

/* A map into a new buffer, whose rows are padded to whole chunks. */
static ji_kernel *plan_copy(ji_loops *l, const ji_kernel *k, ji_operand o, ji_buffer **buffer) {
    ji_exprs *x = l->x;
    ji_axis_list lines = lines_of(l, k, o);
    ji_axis_list minor = ji_axes_with_role(l, k, o.minor);
    int64_t chunk = JI_CHUNK_BYTES / ji_dtype_bytes(o.value->dtype);
    ji_expr pitch = ji_expr_mul(x, ji_expr_ceil_div(x, ji_axes_extent(l, minor), chunk), chunk);
    *buffer = ji_buffer_new(l, o.value->dtype, JI_LIST(ji_axes_extent(l, lines), pitch), 1);
    ji_store store = {.buffer = *buffer, .value = ji_scalar_cast(l, o.value, JI_F32)};
    store.offset = ji_expr_add(x, ji_expr_mul(x, ji_axes_position(l, lines), pitch),
                               ji_axes_position(l, minor));

    ji_kernel *copy = JI_NEW(l->arena, ji_kernel, 1);
    *copy = (ji_kernel){.form = JI_FORM_MAP, .axes = lines, .nodes = k->nodes};
    append_axes(l, &copy->axes, minor);
    for (int32_t i = 0; i < copy->axes.count; i++)
        copy->axes.items[i].role = JI_ROLE_OUTER;
    JI_PUSH(l->arena, copy->stores, store);
    ji_kernel_collect(l, copy, 0);
    return copy;
}

const ji_kernel *ji_stage_operand(ji_generator *g, const ji_kernel *k, int32_t i, ji_operand o,
                                  int64_t uses) {
    ji_loops *l = g->l;
    if (ji_chunk_condition(l, k, o) != 0 || ji_role_extent(l, k, o.minor) == 1)
        return k;
    ji_buffer *buffer = NULL;
    ji_kernel *copy = plan_copy(l, k, o, &buffer);
    ji_expr count = ji_axes_extent(l, copy->axes);
    bool ahead = !k->frozen && ji_is_constant(count) && ji_scalars_are_frozen(l->x, copy->scalars);
    bool repays = uses >= STAGED_USES && ji_expr_estimate(l->x, count) >= STAGED_WORK / uses;
    bool swells = ji_overlap(l, k, o) > 3 && ji_expr_high(l->x, count) > SMALL_COPY;
    if (count == 0 || !(ahead || repays) || swells)
        return k;

    ji_scalar product = *ji_product_of(k);
    product.operands[i] = ji_scalar_load(l, buffer, copy->stores.items[0].offset, 1);
    buffer->frozen = copy->frozen = ahead || k->frozen;
    ji_kernel_simplify(l, copy);
    ji_cuda_emit_map(g, copy);
    return ji_with_product(l, k, k->axes, ji_scalar_intern(l, product));
}

/* ---- Launching */

int32_t ji_find_regimes(ji_loops *l, const ji_kernel *k, int32_t count, const int64_t *limits,
                        ji_regime *regimes) {
    ji_exprs *x = l->x;
    ji_axis_list axes = ji_axes_with_role(l, k, JI_ROLE_ROW);
    ji_expr rows = ji_axes_extent(l, axes);
    int64_t least = 1;
    for (int32_t i = 0; i < axes.count; i++)
        least *= ji_is_constant(axes.items[i].extent) ? axes.items[i].extent : 1;
    int32_t found = 0;
    ji_regime rest = {1, ji_role_estimate(l, k, JI_ROLE_ROW), ji_is_constant(rows)};
    for (int32_t i = 0; i < count; i++) {
        ji_expr within = ji_expr_le(x, rows, limits[i]);
        if (ji_is_constant(within) || limits[i] < least)
            continue;
        regimes[found++] = (ji_regime){ji_expr_and(x, rest.condition, within), limits[i] / 2, true};
        rest = (ji_regime){ji_expr_not(x, within), limits[i] * REGIME_SPREAD, false};
    }
    regimes[found] = rest;
    return found + 1;
}

void ji_restrict_tasks(ji_generator *g, int32_t first, ji_expr condition) {
    for (int32_t i = first; i < g->module->tasks.count; i++) {
        ji_task *task = &g->module->tasks.items[i];
        if (!task->frozen)
            task->pieces = ji_expr_select(g->l->x, condition, task->pieces, 0);
    }
}

ji_expr ji_count_tiles(ji_loops *l, const ji_kernel *k, int32_t rows, int32_t cols) {
    ji_expr factors[] = {ji_role_extent(l, k, JI_ROLE_OUTER),
                         ji_expr_ceil_div(l->x, ji_role_extent(l, k, JI_ROLE_ROW), rows),
                         ji_expr_ceil_div(l->x, ji_role_extent(l, k, JI_ROLE_COLUMN), cols)};
    return ji_expr_product(l->x, JI_COUNT(factors), factors);
}

void ji_finish_tiled(ji_unit *unit, ji_text *body, ji_tiling tiling, int32_t shared_bytes,
                     const char *call) {
    ji_loops *l = unit->l;
    ji_expr pieces = ji_count_tiles(l, unit->kernel, tiling.rows, tiling.cols);
    ji_print(body, "using shape = %s;\n", ji_shape_type(l->arena, tiling, shared_bytes));
    if (ji_expr_high(l->x, pieces) <= INT32_MAX)
        ji_print(body, "const ji_index piece = blockIdx.x;\n%s;\n", call);
    else
        ji_print(body,
                 "#pragma unroll 1\n"
                 "for (ji_index piece = blockIdx.x; piece < %s; piece += gridDim.x) {\n"
                 "%s;\n__syncthreads();\n}\n",
                 ji_c_index(unit, pieces), call);
    unit->task.pieces = ji_expr_min(l->x, pieces, INT32_MAX);
    unit->task.threads = ji_tiling_threads(tiling);
    unit->task.scratch_bytes = shared_bytes;
    ji_cuda_finish(unit, (ji_entry){ji_tiling_threads(tiling), .least_blocks = 1}, body->data);
}

/* Whatever tasks it takes, the plan knows them by the kernel that the scheduler made. */
void ji_cuda_emit_contraction(ji_generator *g, const ji_kernel *k) {
    int32_t first = g->module->tasks.count;
    if (k->form == JI_FORM_ATTENTION)
        ji_cuda_emit_attention(g, k);
    else
        ji_cuda_emit_gemm(g, order_axes(g->l, k));
    for (int32_t i = first; i < g->module->tasks.count; i++)
        g->module->tasks.items[i].kernel = k;
}
