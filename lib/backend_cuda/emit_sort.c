/* Sorts: a block for each row. */
#include "backend_cuda/emit_lanes.h"

enum {
    SORTED_IN_SHARED = 4096
};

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
        x, ji_power_of_two_for(x, ji_expr_ceil_div(x, inner.extent, 2), JI_LARGEST_BLOCK), 32);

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
    ji_cuda_finish(&unit, (ji_entry){.most_threads = (int32_t)ji_expr_high(x, unit.task.threads)},
                   code.data);
}
