/* Operands of the streamed templates, with a tensor map where their addresses are linear. */
#include "backend_cuda/contract.h"
#include "backend_cuda/tensor_map.h"

enum {
    CHUNK = 8, /* elements */
    BATCH_RANK = JI_MAP_RANK - 2
};

static const int64_t MOST_EXTENT = INT32_MAX / 2;
static const int64_t MOST_STRIDE = (int64_t)1 << 38;

typedef struct mapping {
    ji_expr usable;
    ji_expr offset;
    ji_expr extents[JI_MAP_RANK];
    ji_expr strides[JI_MAP_RANK];
    ji_expr batch_axes[BATCH_RANK]; /* their variables, or 0 */
} mapping;

/* Takes out of the offset what steps evenly along the axes, and returns that step. */
static ji_expr take_stride(ji_loops *l, mapping *m, int32_t place, ji_axis_list axes) {
    ji_expr stride = ji_expr_linear(l->x, m->offset, ji_last_axis(axes).index, 0).row_step;
    m->offset = ji_expr_sub(l->x, m->offset, ji_expr_mul(l->x, ji_axes_position(l, axes), stride));
    m->extents[place] = ji_axes_extent(l, axes);
    return m->strides[place] = axes.count ? stride : CHUNK;
}

static void require_range(ji_exprs *x, mapping *m, ji_expr e, int64_t most) {
    ji_expr within = ji_expr_and(x, ji_expr_lt(x, 0, e), ji_expr_le(x, e, most));
    m->usable = ji_expr_and(x, m->usable, within);
}

static mapping map_operand(ji_loops *l, const ji_kernel *k, ji_operand o) {
    mapping m = {.usable = ji_chunk_condition(l, k, o), .offset = o.value->index};
    if (m.usable == 0 || o.value->mask != 1 ||
        take_stride(l, &m, 0, ji_axes_with_role(l, k, o.minor)) != 1)
        return (mapping){0};
    take_stride(l, &m, 1, ji_axes_with_role(l, k, o.major));
    int32_t used = 0;
    for (int32_t i = 0; i < k->axes.count && used < BATCH_RANK; i++) {
        ji_axis axis = k->axes.items[i];
        if (axis.role == JI_ROLE_OUTER && ji_expr_mentions(l->x, m.offset, axis.index)) {
            take_stride(l, &m, 2 + used, (ji_axis_list){&axis, 1, 0});
            m.batch_axes[used++] = axis.index;
        }
    }
    for (; used < BATCH_RANK; used++)
        take_stride(l, &m, 2 + used, (ji_axis_list){0});
    bool is_linear = !ji_expr_has_index(l->x, m.offset);
    for (int32_t i = 0; i < JI_MAP_RANK; i++)
        is_linear = is_linear && !ji_expr_has_index(l->x, m.strides[i]);
    for (int32_t i = 0; i < JI_MAP_RANK && is_linear; i++) {
        require_range(l->x, &m, m.extents[i], MOST_EXTENT);
        require_range(l->x, &m, m.strides[i], MOST_STRIDE);
    }
    return is_linear ? m : (mapping){0};
}

bool ji_can_map(ji_loops *l, const ji_kernel *k, ji_operand o) {
    return map_operand(l, k, o).usable != 0;
}

static void add_recipe(ji_unit *unit, ji_entry *entry, const mapping *m, const ji_buffer *buffer,
                       int32_t box_majors) {
    ji_arena *arena = unit->l->arena;
    int32_t place = 0;
    while (unit->task.buffers.items[place] != buffer)
        place++;
    const ji_expr head[] = {m->usable, place, m->offset, box_majors};
    for (int32_t i = 0; i < JI_COUNT(head); i++)
        JI_PUSH(arena, entry->recipes, head[i]);
    for (int32_t i = 0; i < JI_MAP_RANK; i++)
        JI_PUSH(arena, entry->recipes, m->extents[i]);
    for (int32_t i = 1; i < JI_MAP_RANK; i++)
        JI_PUSH(arena, entry->recipes, m->strides[i]);
}

void ji_declare_source(ji_unit *unit, ji_text *body, const char *name, ji_operand o,
                       int32_t box_majors, ji_entry *entry) {
    ji_loops *l = unit->l;
    const char *operand = ji_format(l->arena, "%s_operand", name);
    mapping m = map_operand(l, unit->kernel, o);
    ji_declare_operand(unit, body, operand, o, m.usable ? m.usable : 1);
    if (m.usable == 0) {
        ji_print(body, "const auto %s = ji_make_source(%s);\n", name, operand);
        return;
    }
    ji_print(body, "const auto %s = ji_make_source(%s, map%d, [&](ji_index batch) {\n%s", name,
             operand, entry->recipes.count / JI_RECIPE_WORDS,
             ji_c_unflatten(unit, ji_axes_with_role(l, unit->kernel, JI_ROLE_OUTER), "batch"));
    for (int32_t i = 0; i < BATCH_RANK; i++)
        ji_print(body, "%s(int)%s", i ? ", " : "return ji_batch_point{",
                 ji_c_index(unit, m.batch_axes[i]));
    ji_print(body, "};\n});\n");
    add_recipe(unit, entry, &m, o.value->buffer, box_majors);
}

void ji_finish_streamed(ji_unit *unit, ji_text *body, ji_tiling tiling, int32_t shared_bytes,
                        ji_expr pieces, ji_entry entry, const char *call) {
    ji_loops *l = unit->l;
    const ji_cuda_generation *generation = unit->g->backend;
    ji_print(body, "using shape = %s;\n%s;\n", ji_shape_type(l->arena, tiling, shared_bytes), call);
    ji_expr clusters = ji_expr_min(l->x, pieces, generation->target.processors / tiling.cluster);
    unit->task.pieces = ji_expr_mul(l->x, clusters, tiling.cluster);
    unit->task.threads = entry.most_threads = ji_tiling_threads(tiling);
    unit->task.scratch_bytes = shared_bytes;
    entry.least_blocks = 1;
    entry.cluster = tiling.cluster;
    ji_cuda_finish(unit, entry, body->data);
}
