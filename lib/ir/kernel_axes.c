/* Reshaping a kernel's domain into the fewest axes on which its indices are linear. */
#include "ir/loops.h"

enum {
    MOST_SPLITS = 16
};

static ji_expr_list indices_of(ji_loops *l, const ji_kernel *k) {
    ji_expr_list list = {0};
    for (int32_t i = 0; i < k->stores.count; i++)
        JI_PUSH(l->arena, list, k->stores.items[i].offset);
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (ji_expr_has_index(l->x, s->index))
            JI_PUSH(l->arena, list, s->index);
        if (ji_expr_has_index(l->x, s->mask))
            JI_PUSH(l->arena, list, s->mask);
    }
    return list;
}

/* ---- Splitting: under i // f or i % f, writing i as high * f + low lets the division fold. */

static ji_expr find_factor(ji_exprs *x, ji_expr e, ji_axis axis) {
    if (!ji_expr_mentions(x, e, axis.index))
        return 1;
    const ji_expr_node *node = ji_expr_node_of(x, e);
    if (node->kind == JI_EXPR_FLOOR_DIV || node->kind == JI_EXPR_MOD) {
        ji_expr rest = 0;
        ji_expr step = ji_expr_coefficient(x, node->operands[0], axis.index, &rest);
        ji_expr factor = ji_expr_exact_div(x, node->operands[1], step);
        if (factor != JI_NO_EXPR && factor != 1 && factor != axis.extent &&
            !ji_expr_has_index(x, factor) && ji_expr_low(x, factor) >= 0 &&
            ji_expr_exact_div(x, axis.extent, factor) != JI_NO_EXPR)
            return factor;
    }
    for (int32_t i = 0; i < node->count; i++) {
        ji_expr factor = find_factor(x, node->operands[i], axis);
        if (factor != 1)
            return factor;
    }
    return 1;
}

static void split_axis(ji_loops *l, ji_kernel *k, int32_t at, ji_expr factor) {
    ji_axis axis = k->axes.items[at];
    ji_expr count = ji_expr_exact_div(l->x, axis.extent, factor);
    ji_axis parts[] = {{ji_expr_loop(l->x, count), count, axis.role},
                       {ji_expr_loop(l->x, factor), factor, axis.role}};
    JI_PUSH(l->arena, k->axes, axis);
    for (int32_t i = k->axes.count - 1; i > at + 1; i--)
        k->axes.items[i] = k->axes.items[i - 1];
    k->axes.items[at] = parts[0];
    k->axes.items[at + 1] = parts[1];

    ji_substitution s;
    ji_substitution_start(&s, l);
    ji_substitute_variable(&s, axis.index, ji_axes_position(l, (ji_axis_list){parts, 2, 2}));
    ji_substitute_kernel(&s, k);
}

static bool split_once(ji_loops *l, ji_kernel *k) {
    ji_expr_list indices = indices_of(l, k);
    for (int32_t at = 0; at < k->axes.count; at++) {
        for (int32_t i = 0; i < indices.count && k->axes.items[at].extent != 0; i++) {
            ji_expr factor = find_factor(l->x, indices.items[i], k->axes.items[at]);
            if (factor != 1) {
                split_axis(l, k, at, factor);
                return true;
            }
        }
    }
    return false;
}

/* ---- Merging */

/* Whether e sees the two variables only as high * low.extent + low. */
static bool steps_alike(ji_exprs *x, ji_expr e, ji_axis high, ji_axis low) {
    if (!ji_expr_mentions(x, e, high.index) && !ji_expr_mentions(x, e, low.index))
        return true;
    ji_expr rest = e;
    ji_expr high_step = ji_expr_coefficient(x, rest, high.index, &rest);
    ji_expr low_step = ji_expr_coefficient(x, rest, low.index, &rest);
    if (ji_expr_has_index(x, low_step) || high_step != ji_expr_mul(x, low_step, low.extent))
        return false;
    const ji_expr_node *node = ji_expr_node_of(x, rest);
    for (int32_t i = 0; node && i < node->count; i++) {
        if (!steps_alike(x, node->operands[i], high, low))
            return false;
    }
    return true;
}

static bool can_merge(ji_loops *l, ji_expr_list indices, ji_axis high, ji_axis low) {
    for (int32_t i = 0; i < indices.count; i++) {
        if (!steps_alike(l->x, indices.items[i], high, low))
            return false;
    }
    return high.role == low.role;
}

/* Each run of axes that step alike becomes one, which takes the place of the run's last. */
static void merge_axes(ji_loops *l, ji_kernel *k) {
    ji_expr_list indices = indices_of(l, k);
    ji_substitution s;
    ji_substitution_start(&s, l);
    ji_axis_list merged = {0};
    const ji_axis *axes = k->axes.items;
    for (int32_t first = 0, last = 0; last < k->axes.count; last++) {
        if (last + 1 < k->axes.count && can_merge(l, indices, axes[last], axes[last + 1])) {
            ji_substitute_variable(&s, axes[last].index, 0);
            continue;
        }
        ji_axis axis = axes[last];
        if (first < last) {
            ji_axis_list run = {k->axes.items + first, last + 1 - first, 0};
            axis.extent = ji_axes_extent(l, run);
            axis.index = ji_expr_loop(l->x, axis.extent);
            ji_substitute_variable(&s, axes[last].index, axis.index);
        }
        JI_PUSH(l->arena, merged, axis);
        first = last + 1;
    }
    k->axes = merged;
    if (s.variables.count)
        ji_substitute_kernel(&s, k);
}

void ji_kernel_simplify(ji_loops *l, ji_kernel *k) {
    ji_kernel_sort_axes(k);
    for (int32_t splits = 0; splits < MOST_SPLITS && split_once(l, k);)
        splits++;
    if (k->axes.count > 1)
        merge_axes(l, k);
}
