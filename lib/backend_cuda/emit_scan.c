/* Scans. A group takes a row a stretch at a time; a column has a thread to itself. */
#include "backend_cuda/emit_lanes.h"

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
        ji_folds_columns(l, k, outer, inner) ? 1 : ji_power_of_two_for(x, length, JI_LARGEST_BLOCK);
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
    ji_cuda_finish(&unit, (ji_entry){.most_threads = (int32_t)ji_expr_high(x, unit.task.threads)},
                   code.data);
}
