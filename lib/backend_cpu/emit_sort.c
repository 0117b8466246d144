/* Sorting: one call to the library for each row. */
#include "backend_cpu/emit.h"

enum {
    COMPARISONS = 64
}; /* about the cost of placing one key */

void ji_emit_sort(ji_unit *unit) {
    ji_loops *l = unit->l;
    const ji_kernel *k = unit->kernel;
    const ji_store *store = &k->stores.items[0];
    const ji_scalar *sort = store->value;
    const ji_scalar *keys = sort->operands[0];
    ji_axis_list rows = ji_axes_with_role(l, k, JI_ROLE_OUTER);
    ji_axis inner = ji_last_axis(ji_axes_with_role(l, k, JI_ROLE_INNER));
    const char *routine = ji_format(l->arena, "argsort_%s", ji_dtype_name(keys->dtype));

    ji_text body = {.arena = l->arena};
    ji_print(&body, "ji_range rows = {0, %s};\n", ji_c_index(unit, ji_axes_extent(l, rows)));
    ji_print(&body, "ji_share(call, &rows, 1);\n");
    ji_print(&body, "for (int64_t row = rows.begin; row < rows.end; row++) {\n");
    ji_print(&body, "%s", ji_c_unflatten(unit, rows, "row"));
    ji_print(&body, "%s(%s, ", ji_import(unit, "ji_sort_row", routine),
             ji_c_address(unit, store->buffer, store->offset));
    ji_expr first = ji_expr_linear(l->x, keys->index, inner.index, 0).base;
    ji_print(&body, "%s, ", ji_c_address(unit, keys->buffer, first));
    ji_print(&body, "%s, ", ji_c_index(unit, inner.extent));
    ji_print(&body, "%s, %d);\n}", ji_c_index(unit, sort->index), (int)sort->bits);
    ji_add_function(unit, "void $(const ji_call *call)", body.data);
    unit->task.work = ji_expr_mul(l->x, ji_axes_extent(l, k->axes), COMPARISONS);
}
