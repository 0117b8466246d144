/* Copying a kernel into the public structs, which keep their meaning as the IR behind them moves.
 */
#include "codegen/view.h"

#include "codegen/product.h"
#include "codegen/unit.h"

typedef struct viewer {
    ji_unit unit; /* numbers the buffers and the sizes, and prints indices */
    ji_loops *l;
    const ji_kernel *k;
    ji_map indices; /* views, by expression */
    ji_map scalars; /* views, by id */
    JI_ARRAY(const ji_ir_buffer *) buffers;
} viewer;

#define NEW_VIEW(v, type, ...)                                                                     \
    ((type *)ji_arena_copy((v)->l->arena, &(type){.struct_size = sizeof(type), __VA_ARGS__}, 1,    \
                           sizeof(type)))

static ji_ir_scalar *shown_scalar(const viewer *v, const ji_scalar *s) {
    return ji_map_find(&v->scalars, &s->id, sizeof s->id)->pointer;
}

/* ---- Indices */

static const char *name_indirect(void *context, ji_expr symbol) {
    const viewer *v = context;
    return ji_format(v->l->arena, "v%d", shown_scalar(v, ji_indirect_scalar(v->l, symbol))->number);
}

static int32_t place_in(ji_expr_list list, ji_expr e) {
    int32_t place = 0;
    while (list.items[place] != e)
        place++;
    return place;
}

/* As in its C, all the terms of a sum that hold no index are one size, and so is a stride. */
static ji_ir_index_kind take_apart(ji_loops *l, const ji_expr_node *node, ji_expr_list *parts) {
    ji_expr fixed = node->kind == JI_EXPR_SUM ? node->self : 0;
    for (int32_t i = 1; node->kind == JI_EXPR_SUM && i < node->count; i += 2) {
        ji_expr term = ji_expr_mul(l->x, node->operands[i], node->operands[i + 1]);
        if (ji_expr_has_index(l->x, term)) {
            JI_PUSH(l->arena, *parts, term);
            fixed = ji_expr_sub(l->x, fixed, term);
        }
    }
    if (fixed != 0)
        JI_PUSH(l->arena, *parts, fixed);
    if (parts->count > 1)
        return JI_IR_INDEX_SUM;

    ji_expr stride = 1;
    const ji_expr_node *body = ji_expr_node_of(l->x, ji_expr_unscale(l->x, node->self, &stride));
    bool is_product = body->kind == JI_EXPR_PRODUCT;
    parts->count = 0;
    for (int32_t i = 0; i < (is_product ? body->count : 1); i++)
        JI_PUSH(l->arena, *parts, is_product ? body->operands[i] : body->self);
    if (stride != 1)
        JI_PUSH(l->arena, *parts, stride);
    return JI_IR_INDEX_PRODUCT;
}

static const ji_ir_index *view_index(viewer *v, ji_expr e);

static void view_operation(viewer *v, const ji_expr_node *node, ji_ir_index *index) {
    static const ji_ir_index_kind kinds[] = {
        [JI_EXPR_FLOOR_DIV] = JI_IR_INDEX_FLOOR_DIV,
        [JI_EXPR_MOD] = JI_IR_INDEX_MOD,
        [JI_EXPR_MIN] = JI_IR_INDEX_MIN,
        [JI_EXPR_MAX] = JI_IR_INDEX_MAX,
        [JI_EXPR_NONNEGATIVE] = JI_IR_INDEX_NONNEGATIVE,
        [JI_EXPR_ZERO] = JI_IR_INDEX_ZERO,
        [JI_EXPR_NONZERO] = JI_IR_INDEX_NONZERO,
        [JI_EXPR_SELECT] = JI_IR_INDEX_SELECT,
    };
    ji_expr_list parts = {0};
    if (node->kind == JI_EXPR_SUM || node->kind == JI_EXPR_PRODUCT) {
        index->kind = take_apart(v->l, node, &parts);
    } else {
        JI_ASSERT(v->l->arena, (int32_t)node->kind < JI_COUNT(kinds));
        index->kind = kinds[node->kind];
        parts = (ji_expr_list){(ji_expr *)node->operands, node->count, 0};
    }
    const ji_ir_index **operands = JI_NEW(v->l->arena, const ji_ir_index *, parts.count);
    for (int32_t i = 0; i < parts.count; i++)
        operands[i] = view_index(v, parts.items[i]);
    index->operands = operands;
    index->operand_count = parts.count;
}

static const ji_ir_index *view_index(viewer *v, ji_expr e) {
    ji_map_value *known = ji_map_at(v->l->arena, &v->indices, &e, sizeof e);
    if (known->pointer)
        return known->pointer;
    const ji_exprs *x = v->l->x;
    const ji_expr_node *node = ji_expr_node_of(x, e);
    ji_ir_index *index = known->pointer =
        NEW_VIEW(v, ji_ir_index, .low = INT64_MIN, .high = INT64_MAX, .c = ji_c_index(&v->unit, e));
    if (!ji_expr_is_real(x, e)) {
        index->low = ji_expr_low(x, e);
        index->high = ji_expr_high(x, e);
        index->estimate = ji_expr_estimate(x, e);
    }
    if (!node) {
        index->value = e;
    } else if (!node->has_index) {
        index->kind = JI_IR_INDEX_SIZE;
        index->value = place_in(v->unit.task.sizes, e);
    } else if (node->kind != JI_EXPR_SYMBOL) {
        view_operation(v, node, index);
    } else if (node->has_indirect) {
        index->kind = JI_IR_INDEX_SCALAR;
        index->value = shown_scalar(v, ji_indirect_scalar(v->l, e))->number;
    } else {
        index->kind = JI_IR_INDEX_AXIS;
        while (v->k->axes.items[index->value].index != e)
            index->value++;
    }
    return index;
}

/* ---- Buffers and scalars */

static const ji_ir_buffer *view_buffer(viewer *v, const ji_buffer *buffer) {
    int32_t place = ji_buffer_place(&v->unit, buffer);
    if (place == v->buffers.count)
        JI_PUSH(v->l->arena, v->buffers,
                NEW_VIEW(v, ji_ir_buffer, .number = place, .dtype = buffer->dtype,
                         .label = ji_buffer_label(v->l, buffer),
                         .is_written = ji_is_written(&v->unit, buffer),
                         .is_frozen = buffer->frozen));
    return v->buffers.items[place];
}

const char *ji_expression_name(const ji_loops *l, int32_t number) {
    return ji_format(l->arena, "expression_%d", number);
}

static void view_op(const viewer *v, const ji_scalar *s, ji_ir_scalar *shown) {
    const ji_formula *formula = ji_formula_of(v->l, s);
    shown->kind = formula ? JI_IR_SCALAR_EXPRESSION : JI_IR_SCALAR_OP;
    shown->op = formula ? ji_expression_name(v->l, (int32_t)s->bits) : ji_ops[s->op].name;
    shown->text = formula ? formula->text : NULL;
    shown->is_guarded = formula && formula->guarded;
}

static void view_reduction(viewer *v, const ji_scalar *s, ji_ir_scalar *shown) {
    if (s->op == JI_OP_ARGSORT) {
        shown->kind = JI_IR_SCALAR_SORT;
        shown->index = view_index(v, s->index);
        shown->descending = s->bits;
    } else if (s->op == JI_OP_MATMUL) {
        shown->kind = JI_IR_SCALAR_CONTRACT;
        shown->precision = (ji_dtype)s->bits;
    } else if (s->op == JI_OP_ATTENTION) {
        shown->kind = JI_IR_SCALAR_ATTENTION;
        shown->precision = (ji_dtype)s->bits;
        shown->index = view_index(v, ji_expr_make(v->l->x, JI_EXPR_TO_REAL, 1, &s->index));
        shown->mask = view_index(v, s->mask);
    } else {
        shown->kind = JI_IR_SCALAR_REDUCE;
        shown->op = ji_ops[s->op].name;
    }
}

static const ji_ir_scalar *view_scalar(viewer *v, const ji_scalar *s, int32_t number) {
    const ji_ir_scalar **operands = JI_NEW(v->l->arena, const ji_ir_scalar *, s->operand_count);
    for (int32_t i = 0; i < s->operand_count; i++)
        operands[i] = shown_scalar(v, s->operands[i]);
    ji_ir_scalar *shown =
        NEW_VIEW(v, ji_ir_scalar, .dtype = s->dtype, .number = number, .operands = operands,
                 .operand_count = s->operand_count, .ready = s->level);
    ji_map_at(v->l->arena, &v->scalars, &s->id, sizeof s->id)->pointer = shown;
    switch (s->kind) {
    case JI_SCALAR_CONSTANT:
        shown->kind = JI_IR_SCALAR_CONSTANT;
        shown->bits = s->bits;
        break;
    case JI_SCALAR_EXPR:
        shown->kind = JI_IR_SCALAR_INDEX;
        shown->index = view_index(v, s->index);
        break;
    case JI_SCALAR_LOAD:
        shown->kind = JI_IR_SCALAR_LOAD;
        shown->buffer = view_buffer(v, s->buffer);
        shown->index = view_index(v, s->index);
        shown->mask = s->mask == 1 ? NULL : view_index(v, s->mask);
        break;
    case JI_SCALAR_OP:
        view_op(v, s, shown);
        break;
    case JI_SCALAR_SCAN:
        shown->kind = JI_IR_SCALAR_SCAN;
        shown->op = ji_ops[s->op].name;
        break;
    case JI_SCALAR_CHECK_INDEX:
        shown->kind = JI_IR_SCALAR_CHECK_INDEX;
        shown->index = view_index(v, s->index);
        shown->wraps = s->bits;
        break;
    case JI_SCALAR_CHECK_DIVISOR:
        shown->kind = JI_IR_SCALAR_CHECK_DIVISOR;
        break;
    case JI_SCALAR_REDUCE:
        view_reduction(v, s, shown);
        break;
    }
    return shown;
}

/* ---- Passes */

static bool mentions_inner_axis(const viewer *v, ji_expr e) {
    for (int32_t i = 0; i < v->k->axes.count; i++) {
        ji_axis axis = v->k->axes.items[i];
        if (ji_is_inner(axis.role) && ji_expr_mentions(v->l->x, e, axis.index))
            return true;
    }
    return false;
}

/* By number, whether each scalar varies along the inner axes. */
static const bool *find_varying(const viewer *v) {
    bool *varies = JI_NEW(v->l->arena, bool, v->k->scalars.count);
    for (int32_t i = 0; i < v->k->scalars.count; i++) {
        const ji_scalar *s = v->k->scalars.items[i];
        if (s->kind == JI_SCALAR_REDUCE)
            continue;
        varies[i] = s->kind == JI_SCALAR_SCAN || mentions_inner_axis(v, s->index) ||
                    mentions_inner_axis(v, s->mask);
        ji_scalar_list sources = {0};
        ji_scalar_sources(v->l, s, &sources);
        for (int32_t j = 0; j < sources.count; j++)
            varies[i] |= varies[shown_scalar(v, sources.items[j])->number];
    }
    return varies;
}

/* Goes from the stores back to the loads, so each scalar's users have been seen before it. */
static void assign_passes(const viewer *v, ji_ir_kernel *kernel) {
    const bool *varies = find_varying(v);
    uint32_t *needed = JI_NEW(v->l->arena, uint32_t, kernel->scalar_count);
    for (int32_t i = 0; i < kernel->store_count; i++) {
        const ji_ir_store *store = kernel->stores[i];
        needed[store->value->number] |= store->pass < 0 ? 0 : 1U << store->pass;
        kernel->pass_count = JI_MAX(kernel->pass_count, store->pass + 1);
    }
    for (int32_t i = kernel->scalar_count - 1; i >= 0; i--) {
        const ji_scalar *s = v->k->scalars.items[i];
        uint32_t passes = shown_scalar(v, s)->passes = varies[i] ? needed[i] : 0;
        if (s->kind == JI_SCALAR_REDUCE)
            passes = 1U << (s->level - 1);
        kernel->pass_count = JI_MAX(kernel->pass_count, s->level);
        ji_scalar_list sources = {0};
        ji_scalar_sources(v->l, s, &sources);
        for (int32_t j = 0; j < sources.count; j++)
            needed[shown_scalar(v, sources.items[j])->number] |= passes;
    }
}

/* ---- Kernels */

/* A copy with less for a backend to know: stores do not round, and forms are those it asked for.
 * The original keeps its form, so a product that is handed to the CPU's generator is still fast. */
static ji_kernel plain_copy(ji_loops *l, const ji_kernel *original, uint64_t features) {
    bool reduces = original->form == JI_FORM_CONTRACT && !(features & JI_FEATURE_CONTRACTION);
    ji_kernel k = reduces ? *ji_as_reduction(l, original) : *original;
    k.stores.items = ji_arena_copy(l->arena, k.stores.items, k.stores.count, sizeof(ji_store));
    for (int32_t i = 0; i < k.stores.count; i++) {
        ji_store *store = &k.stores.items[i];
        store->value = ji_scalar_cast(l, store->value, store->buffer->dtype);
    }
    ji_kernel_collect(l, &k, 0);
    return k;
}

static const ji_ir_axis *view_axis(viewer *v, ji_axis axis) {
    static const ji_ir_role roles[] = {
        [JI_ROLE_OUTER] = JI_IR_ROLE_OUTER,   [JI_ROLE_ROW] = JI_IR_ROLE_ROW,
        [JI_ROLE_COLUMN] = JI_IR_ROLE_COLUMN, [JI_ROLE_INNER] = JI_IR_ROLE_INNER,
        [JI_ROLE_KEY] = JI_IR_ROLE_KEY,
    };
    return NEW_VIEW(v, ji_ir_axis, .role = roles[axis.role], .extent = view_index(v, axis.extent));
}

static const ji_ir_store *view_store(viewer *v, const ji_store *store) {
    bool is_in_pass = v->k->form == JI_FORM_SCAN || mentions_inner_axis(v, store->offset);
    return NEW_VIEW(v, ji_ir_store, .buffer = view_buffer(v, store->buffer),
                    .offset = view_index(v, store->offset), .value = shown_scalar(v, store->value),
                    .combine = store->combine, .pass = is_in_pass ? store->value->level : -1);
}

ji_view *ji_view_of(ji_loops *l, const ji_kernel *k, uint64_t features) {
    static const ji_ir_form forms[] = {
        [JI_FORM_MAP] = JI_IR_FORM_MAP,
        [JI_FORM_SCATTER] = JI_IR_FORM_SCATTER,
        [JI_FORM_REDUCE] = JI_IR_FORM_REDUCE,
        [JI_FORM_SCAN] = JI_IR_FORM_SCAN,
        [JI_FORM_SORT] = JI_IR_FORM_SORT,
        [JI_FORM_CONTRACT] = JI_IR_FORM_CONTRACT,
        [JI_FORM_ATTENTION] = JI_IR_FORM_ATTENTION,
    };
    const ji_kernel plain = plain_copy(l, k, features);
    viewer v = {.l = l, .k = &plain};
    v.unit = (ji_unit){.l = l, .kernel = &plain, .name_indirect = name_indirect, .scope = &v};

    const ji_ir_axis **axes = JI_NEW(l->arena, const ji_ir_axis *, plain.axes.count);
    for (int32_t i = 0; i < plain.axes.count; i++)
        axes[i] = view_axis(&v, plain.axes.items[i]);
    const ji_ir_scalar **scalars = JI_NEW(l->arena, const ji_ir_scalar *, plain.scalars.count);
    for (int32_t i = 0; i < plain.scalars.count; i++)
        scalars[i] = view_scalar(&v, plain.scalars.items[i], i);
    const ji_ir_store **stores = JI_NEW(l->arena, const ji_ir_store *, plain.stores.count);
    for (int32_t i = 0; i < plain.stores.count; i++)
        stores[i] = view_store(&v, &plain.stores.items[i]);

    ji_view *view = JI_NEW(l->arena, ji_view, 1);
    view->shown = (ji_ir_kernel){
        .struct_size = sizeof(ji_ir_kernel),
        .form = forms[plain.form],
        .number = -1,
        .label = ji_kernel_label(l, k),
        .is_frozen = k->frozen,
        .size_count = v.unit.task.sizes.count,
        .axis_count = plain.axes.count,
        .buffer_count = v.buffers.count,
        .scalar_count = plain.scalars.count,
        .store_count = plain.stores.count,
        .axes = axes,
        .buffers = v.buffers.items,
        .scalars = scalars,
        .stores = stores,
    };
    assign_passes(&v, &view->shown);
    view->task = v.unit.task;
    view->task.kernel = k;
    view->task.frozen = k->frozen;
    return view;
}
