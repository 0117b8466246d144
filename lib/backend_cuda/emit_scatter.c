/* Scatters: a thread for each write. Writes that combine are atomic. Those that replace first claim
 * their elements, so that the last in row-major order wins, as on the CPU. */
#include "backend_cuda/emit_lanes.h"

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
    ji_cuda_finish(&unit, (ji_entry){.most_threads = JI_BLOCK}, code.data);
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
