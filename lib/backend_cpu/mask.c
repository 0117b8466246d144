/* Masks that are rectangles, which a tile can be clipped to without looking at each element. */
#include "backend_cpu/emit.h"

static bool narrow_bounds(ji_exprs *x, ji_expr condition, const ji_expr *variables, ji_bounds *b) {
    const ji_expr_node *node = ji_expr_node_of(x, condition);
    if (node && node->has_indirect)
        return false;
    if (!node || (!ji_expr_mentions(x, condition, variables[0]) &&
                  !ji_expr_mentions(x, condition, variables[1]))) {
        b->end[0] = ji_expr_select(x, condition, b->end[0], 0);
        return true;
    }
    if (node->kind == JI_EXPR_MIN)
        return narrow_bounds(x, node->operands[0], variables, b) &&
               narrow_bounds(x, node->operands[1], variables, b);
    if (node->kind != JI_EXPR_NONNEGATIVE)
        return false;

    /* `first + step * t >= 0`, where t counts from the tile's first row or column. */
    ji_expr first = node->operands[0];
    ji_linear_form form = ji_expr_linear(x, first, variables[0], variables[1]);
    int32_t side = form.col_step != 0;
    ji_expr step = side ? form.col_step : form.row_step;
    if (form.rest != 0 || (side && form.row_step != 0) || !ji_is_constant(step))
        return false;
    ji_expr room = ji_expr_floor_div(x, first, step > 0 ? step : -step);
    if (step > 0) {
        ji_expr begin = ji_expr_sub(x, 0, room);
        b->begin[side] = b->begin[side] == 0 ? begin : ji_expr_max(x, b->begin[side], begin);
    } else {
        ji_expr end = ji_expr_add(x, room, 1);
        b->end[side] = b->end[side] == JI_TILE ? end : ji_expr_min(x, b->end[side], end);
    }
    return true;
}

bool ji_mask_bounds(ji_exprs *x, ji_expr mask, ji_expr row, ji_expr col, ji_bounds *bounds) {
    *bounds = (ji_bounds){.end = {JI_TILE, JI_TILE}};
    return narrow_bounds(x, mask, (ji_expr[]){row, col}, bounds);
}
