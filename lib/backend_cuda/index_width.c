/* Whether a kernel's indices can be ints: by the ranges of its sizes, or else behind a guard.
 *
 * Half of int's range is left for terms that cancel, and for the points past the end that a last
 * block has. */
#include "backend_cuda/emit.h"

static const int64_t LIMIT = INT32_MAX / 2;

/* Not on data or on a scalar input, whose every value one variant must serve. */
static bool depends_only_on_shapes(const ji_exprs *x, ji_expr e) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    if (node && node->kind == JI_EXPR_SYMBOL) {
        ji_value owner = node->symbol.owner;
        return node->symbol.kind != JI_SYMBOL_NUMBER &&
               (owner->op == JI_OP_INPUT || owner->op == JI_OP_DIM);
    }
    for (int32_t i = 0; node && i < node->count; i++) {
        if (!depends_only_on_shapes(x, node->operands[i]))
            return false;
    }
    return true;
}

typedef struct gauge {
    ji_exprs *x;
    bool may_guard;
    ji_expr fits; /* the condition so far */
} gauge;

static bool is_within(const ji_exprs *x, ji_expr e, int64_t limit) {
    return ji_expr_low(x, e) >= -limit && ji_expr_high(x, e) <= limit;
}

/* Every reach stops just past the limit, so that no product of two overflows. */
static ji_expr capped(ji_exprs *x, ji_expr e) {
    return ji_expr_min(x, e, LIMIT + 1);
}

static ji_expr reach_of_size(const gauge *g, ji_expr e) {
    ji_exprs *x = g->x;
    if (ji_expr_is_real(x, e))
        return LIMIT + 1;
    if (g->may_guard && depends_only_on_shapes(x, e))
        return capped(x, ji_expr_low(x, e) >= 0 ? e : ji_expr_max(x, e, ji_expr_sub(x, 0, e)));
    return is_within(x, e, LIMIT) ? JI_MAX(ji_expr_high(x, e), -ji_expr_low(x, e)) : LIMIT + 1;
}

/* A size that the magnitude of e never passes, nor that of any part of it. */
static ji_expr reach_of(const gauge *g, ji_expr e) {
    ji_exprs *x = g->x;
    const ji_expr_node *node = ji_expr_node_of(x, e);
    if (!node || !node->has_index)
        return reach_of_size(g, e);
    if (node->kind == JI_EXPR_SYMBOL)
        return reach_of_size(g, node->symbol.extent);
    ji_expr reach = reach_of(g, node->operands[0]);
    for (int32_t i = 1; i < node->count; i++) {
        ji_expr next = reach_of(g, node->operands[i]);
        if (node->kind == JI_EXPR_SUM) {
            ji_expr term = capped(x, ji_expr_mul(x, next, reach_of(g, node->operands[++i])));
            reach = capped(x, ji_expr_add(x, reach, term));
        } else if (node->kind == JI_EXPR_PRODUCT) {
            reach = capped(x, ji_expr_mul(x, ji_expr_max(x, reach, 1), ji_expr_max(x, next, 1)));
        } else {
            reach = ji_expr_max(x, reach, next);
        }
    }
    return reach;
}

static bool is_proved_to_fit(const ji_exprs *x, ji_expr e) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    for (int32_t i = 0; node && node->has_index && i < node->count; i++) {
        if (!is_proved_to_fit(x, node->operands[i]))
            return false;
    }
    return !ji_expr_is_real(x, e) && is_within(x, e, LIMIT);
}

static void require(gauge *g, ji_expr e) {
    if (g->fits != 0 && !is_proved_to_fit(g->x, e))
        g->fits =
            g->may_guard ? ji_expr_and(g->x, g->fits, ji_expr_le(g->x, reach_of(g, e), LIMIT)) : 0;
}

static void require_kernel(gauge *g, ji_loops *l, const ji_kernel *k) {
    if (k->form != JI_FORM_CONTRACT && k->form != JI_FORM_ATTENTION)
        require(g, ji_axes_extent(l, k->axes));
    require(g, ji_kernel_outer_extent(l, k));
    for (int32_t role = JI_ROLE_OUTER; role <= JI_ROLE_KEY; role++)
        require(g, ji_axes_extent(l, ji_axes_with_role(l, k, (ji_role)role)));
    for (int32_t i = 0; i < k->axes.count; i++)
        require(g, k->axes.items[i].extent);
    for (int32_t i = 0; i < k->stores.count; i++)
        require(g, k->stores.items[i].offset);
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (ji_expr_has_index(l->x, s->index))
            require(g, s->index);
        require(g, s->mask);
    }
}

ji_index_widths ji_choose_index_widths(ji_unit *unit) {
    ji_loops *l = unit->l;
    gauge indices = {l->x, unit->g->module->assumes_small, 1};
    require_kernel(&indices, l, unit->kernel);
    gauge sizes = indices;
    for (int32_t i = 0; i < unit->task.sizes.count; i++)
        require(&sizes, unit->task.sizes.items[i]);
    ji_expr guard = sizes.fits != 0 ? sizes.fits : indices.fits;
    if (!ji_is_constant(guard))
        ji_assume_small(unit->g->module, guard);
    return (ji_index_widths){indices.fits != 0, sizes.fits != 0};
}
