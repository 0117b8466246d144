/* Counting a kernel's floating-point operations, for profiles. Each op on floats counts as one,
 * however long it takes, at every point of the axes of those roles that it varies along. */
#include "sched/planner.h"

typedef uint8_t role_set; /* a bit for each ji_role */

enum {
    ROLES = JI_ROLE_KEY + 1,
    INNER_ROLES = 1 << JI_ROLE_INNER | 1 << JI_ROLE_KEY,
    ALL_ROLES = (1 << ROLES) - 1
};

typedef struct counter {
    ji_loops *l;
    const ji_kernel *k;
    ji_map roles;                  /* by scalar id */
    int64_t counts[ALL_ROLES + 1]; /* of the operations at each point, by role set */
} counter;

static ji_expr extent_of(const counter *c, role_set roles) {
    ji_expr extent = 1;
    for (int32_t i = 0; i < c->k->axes.count; i++) {
        if (roles >> c->k->axes.items[i].role & 1)
            extent = ji_expr_mul(c->l->x, extent, c->k->axes.items[i].extent);
    }
    return extent;
}

static int64_t *roles_at(counter *c, const ji_scalar *s) {
    return &ji_map_at(c->l->arena, &c->roles, &s->id, sizeof s->id)->integer;
}

static role_set find_roles(counter *c, const ji_scalar *s) {
    ji_scalar_list sources = {0};
    ji_scalar_sources(c->l, s, &sources);
    role_set roles = 0;
    for (int32_t i = 0; i < sources.count; i++)
        roles |= (role_set)*roles_at(c, sources.items[i]);
    for (int32_t i = 0; i < c->k->axes.count; i++) {
        ji_axis axis = c->k->axes.items[i];
        if (!(roles >> axis.role & 1) && ji_expr_mentions(c->l->x, s->index, axis.index))
            roles |= 1 << axis.role;
    }
    return roles;
}

static bool is_arithmetic(const ji_scalar *s) {
    return s->kind == JI_SCALAR_OP && ji_ops[s->op].op_class == JI_CLASS_POINTWISE &&
           ji_dtype_is_float(s->operands[0]->dtype);
}

/* The sum of min(i, limit) for i from 1 to n. */
static ji_expr sum_up_to(ji_exprs *x, ji_expr n, ji_expr limit) {
    n = ji_expr_max(x, n, 0);
    ji_expr rising = ji_expr_min(x, n, limit);
    ji_expr triangle = ji_expr_floor_div(x, ji_expr_mul(x, rising, ji_expr_add(x, rising, 1)), 2);
    return ji_expr_add(x, triangle, ji_expr_mul(x, ji_expr_sub(x, n, rising), limit));
}

/* The two products, over the pairs of a query and a key that causality leaves. */
static ji_expr attention_flops(const counter *c, const ji_scalar *s) {
    ji_exprs *x = c->l->x;
    ji_expr queries = extent_of(c, 1 << JI_ROLE_ROW);
    ji_expr keys = extent_of(c, 1 << JI_ROLE_KEY);
    ji_expr pairs = s->mask == keys
                        ? ji_expr_mul(x, queries, keys)
                        : ji_expr_sub(x, sum_up_to(x, ji_expr_add(x, queries, s->mask), keys),
                                      sum_up_to(x, s->mask, keys));
    ji_expr depths =
        ji_expr_add(x, extent_of(c, 1 << JI_ROLE_INNER), extent_of(c, 1 << JI_ROLE_COLUMN));
    return ji_expr_product(x, JI_LIST(2, extent_of(c, 1 << JI_ROLE_OUTER), pairs, depths));
}

ji_expr ji_count_flops(ji_loops *l, const ji_kernel *k) {
    counter c = {.l = l, .k = k};
    ji_expr total = 0;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        role_set roles = find_roles(&c, s);
        bool reduces = s->kind == JI_SCALAR_REDUCE;
        bool folds = (reduces || s->kind == JI_SCALAR_SCAN) && s->op != JI_OP_ARGSORT;
        if (reduces && s->op == JI_OP_ATTENTION)
            total = ji_expr_add(l->x, total, attention_flops(&c, s));
        else if (folds && ji_dtype_is_float(s->operands[0]->dtype))
            c.counts[ALL_ROLES] += s->op == JI_OP_MATMUL ? 2 : 1;
        else
            c.counts[roles] += is_arithmetic(s);
        if (reduces || s->kind == JI_SCALAR_SCAN)
            roles = reduces ? ALL_ROLES & ~INNER_ROLES : ALL_ROLES;
        *roles_at(&c, s) = roles;
    }
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        c.counts[ALL_ROLES] +=
            store->combine != JI_COMBINE_REPLACE && ji_dtype_is_float(store->buffer->dtype);
    }
    for (int32_t roles = 0; roles <= ALL_ROLES; roles++) {
        if (c.counts[roles])
            total = ji_expr_add(l->x, total,
                                ji_expr_mul(l->x, extent_of(&c, (role_set)roles), c.counts[roles]));
    }
    return total;
}
