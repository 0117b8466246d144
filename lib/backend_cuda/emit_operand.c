/* The lambdas through which a template reads a contraction's operands and stores its results. */
#include "backend_cuda/contract.h"

static const char *const POSITION = "ji_index batch, ji_index major, ji_index minor";

/* ---- Which accesses can be vectors */

static bool is_indirect(const ji_exprs *x, ji_expr e) {
    return !ji_is_constant(e) && ji_expr_node_of(x, e)->has_indirect;
}

/* The condition under which each aligned run of `lanes` positions on the axes is an aligned run in
 * memory, all under one value of the mask. */
static ji_expr runs_along(ji_loops *l, ji_axis_list axes, ji_expr offset, ji_expr mask,
                          int64_t lanes) {
    if (is_indirect(l->x, offset) || is_indirect(l->x, mask))
        return 0;
    for (int32_t first = 0; first < axes.count; first++) {
        ji_axis_list last = {axes.items + first, axes.count - first, 0};
        ji_expr rest = ji_expr_sub(l->x, offset, ji_axes_position(l, last));
        if (ji_axes_appear_in(l, last, rest) || ji_axes_appear_in(l, last, mask))
            continue;
        ji_expr unbroken = first == 0 ? 1 : ji_is_multiple(l->x, ji_axes_extent(l, last), lanes);
        return ji_expr_and(l->x, unbroken, ji_is_multiple(l->x, rest, lanes));
    }
    return 0;
}

static int32_t chunk_of(ji_operand o) {
    return JI_CHUNK_BYTES / (int32_t)ji_dtype_bytes(o.value->dtype);
}

ji_expr ji_chunk_condition(ji_loops *l, const ji_kernel *k, ji_operand o) {
    if (o.value->kind != JI_SCALAR_LOAD)
        return 0;
    return runs_along(l, ji_axes_with_role(l, k, o.minor), o.value->index, o.value->mask,
                      chunk_of(o));
}

/* ---- Orientation */

ji_operand ji_operand_of(ji_loops *l, const ji_kernel *k, int32_t i, ji_role major, ji_role minor) {
    const ji_scalar *product = ji_product_of(k);
    const ji_scalar *value = product->operands[i];
    ji_dtype dtype = ji_dtype_is_half((ji_dtype)product->bits) ? (ji_dtype)product->bits : JI_F32;
    if (value->kind == JI_SCALAR_OP && value->op == JI_OP_CAST &&
        value->operands[0]->dtype == dtype)
        value = value->operands[0];
    return (ji_operand){ji_scalar_cast(l, value, dtype), major, minor};
}

/* Whether the accesses of `part` are closer together along the operand's major axes. */
static bool should_turn(ji_loops *l, const ji_kernel *k, const ji_kernel *part, ji_operand o) {
    ji_axis_list minor = ji_axes_with_role(l, k, o.minor);
    ji_axis last = ji_last_axis(minor);
    return ji_folds_columns(l, part, ji_axes_with_role(l, k, o.major),
                            (ji_axis_list){&last, minor.count > 0, 0});
}

static ji_operand turned(ji_operand o) {
    return (ji_operand){o.value, o.minor, o.major};
}

ji_operand ji_turn_to_memory(ji_loops *l, const ji_kernel *k, ji_operand o) {
    ji_kernel part = {.scalars = ji_scalar_closure(l, o.value)};
    return should_turn(l, k, &part, o) ? turned(o) : o;
}

bool ji_stores_along_rows(ji_loops *l, const ji_kernel *k) {
    ji_operand result = {NULL, JI_ROLE_ROW, JI_ROLE_COLUMN};
    return should_turn(l, k, &(ji_kernel){.stores = k->stores}, result);
}

/* ---- Operands */

static void unflatten(ji_unit *unit, ji_text *body, ji_role role, const char *position) {
    ji_axis_list axes = ji_axes_with_role(unit->l, unit->kernel, role);
    ji_print(body, "%s", ji_c_unflatten(unit, axes, position));
}

static ji_scope start_lambda(ji_unit *unit, ji_text *body, const char *name, const char *more,
                             ji_operand o) {
    ji_print(body, "const auto %s = [&](%s%s) {\n", name, POSITION, more);
    unflatten(unit, body, JI_ROLE_OUTER, "batch");
    unflatten(unit, body, o.major, "major");
    unflatten(unit, body, o.minor, "minor");
    return ji_scope_start(unit, body);
}

void ji_declare_value(ji_unit *unit, ji_text *body, const char *name, ji_operand o) {
    ji_scope scope = start_lambda(unit, body, name, "", o);
    const char *value = ji_scope_value(&scope, o.value);
    ji_print(body, "return (%s)%s;\n};\n", ji_c_type(o.value->dtype), value);
}

/* A mask's conditions as bools, which the compiler can merge into range tests. */
static const char *mask_text(ji_unit *unit, ji_expr mask) {
    ji_loops *l = unit->l;
    const ji_expr_node *node = ji_expr_node_of(l->x, mask);
    if (!node || node->kind != JI_EXPR_MIN || !node->has_index)
        return ji_format(l->arena, "(%s > 0)", ji_c_index(unit, mask));
    const char *first = mask_text(unit, node->operands[0]);
    return ji_format(l->arena, "%s & %s", first, mask_text(unit, node->operands[1]));
}

static void declare_place(ji_unit *unit, ji_text *body, const char *name, ji_operand o) {
    ji_loops *l = unit->l;
    const ji_scalar *load = o.value;
    ji_axis_list major = ji_axes_with_role(l, unit->kernel, o.major);
    ji_expr pitch = ji_expr_linear(l->x, load->index, ji_last_axis(major).index, 0).row_step;
    ji_expr rest =
        ji_expr_sub(l->x, load->index, ji_expr_mul(l->x, ji_axes_position(l, major), pitch));
    start_lambda(unit, body, name, "", o);
    const char *type = ji_c_type(load->dtype);
    const char *address = ji_c_address(unit, load->buffer, load->index);
    ji_print(body, "const ji_place<%s> place = {%s, (bool)(%s)};\n", type, address,
             mask_text(unit, load->mask));
    if (ji_axes_appear_in(l, major, rest) || ji_axes_appear_in(l, major, load->mask))
        ji_print(body, "return place;\n};\n");
    else
        ji_print(body, "return ji_even_place<%s>{place, %s};\n};\n", type, ji_c_index(unit, pitch));
}

static void require_sizes(ji_unit *unit, ji_text *condition, ji_expr sizes) {
    if (sizes != 1)
        ji_print(condition, "%s%s != 0", condition->length ? " && " : "", ji_c_index(unit, sizes));
}

static void require_alignment(ji_unit *unit, ji_text *condition, const ji_buffer *buffer,
                              int32_t lanes) {
    ji_print(condition, "%sji_is_aligned(%s, %d)", condition->length ? " && " : "",
             ji_buffer_name(unit, buffer), lanes);
}

void ji_declare_operand(ji_unit *unit, ji_text *body, const char *name, ji_operand o,
                        ji_expr condition) {
    ji_loops *l = unit->l;
    const char *depth_minor = o.minor == JI_ROLE_INNER ? "true" : "false";
    ji_declare_value(unit, body, ji_format(l->arena, "%s_value", name), o);
    ji_expr chunked = ji_chunk_condition(l, unit->kernel, o);
    if (chunked == 0) {
        ji_print(body, "const auto %s = ji_make_operand<JI_COMPUTED, %s>(%s_value);\n", name,
                 depth_minor, name);
        return;
    }
    declare_place(unit, body, ji_format(l->arena, "%s_place", name), o);
    ji_text aligned = {.arena = l->arena};
    require_alignment(unit, &aligned, o.value->buffer, chunk_of(o));
    require_sizes(unit, &aligned, ji_expr_and(l->x, chunked, condition));
    bool whole = ji_is_multiple(l->x, ji_role_extent(l, unit->kernel, o.minor), chunk_of(o)) == 1;
    ji_print(body, "const auto %s = ji_make_operand<%s, %s>(%s_value, %s_place, %s);\n", name,
             whole ? "JI_CHUNKED" : "JI_RAGGED", depth_minor, name, name, aligned.data);
}

/* ---- The epilogue */

typedef struct epilogue {
    ji_unit *unit;
    ji_text *body;
    ji_axis_list minor;
    int32_t lanes;
    ji_expr sizes;   /* the condition on them for vectors */
    ji_text aligned; /* and on addresses */
} epilogue;

static ji_expr fills_vectors(const epilogue *e, ji_expr offset) {
    ji_loops *l = e->unit->l;
    ji_expr whole = ji_is_multiple(l->x, ji_axes_extent(l, e->minor), e->lanes);
    return ji_expr_and(l->x, whole, runs_along(l, e->minor, offset, 1, e->lanes));
}

/* An expression for the vector at an offset, or NULL if its lanes are apart. */
static const char *vector_at(epilogue *e, const ji_buffer *buffer, ji_expr offset) {
    ji_loops *l = e->unit->l;
    ji_expr condition = e->lanes > 1 ? fills_vectors(e, offset) : !is_indirect(l->x, offset);
    if (condition == 0)
        return NULL;
    e->sizes = ji_expr_and(l->x, e->sizes, condition);
    require_alignment(e->unit, &e->aligned, buffer, e->lanes);
    return ji_format(l->arena, "ji_lanes_at(%s, like)", ji_c_address(e->unit, buffer, offset));
}

static void load_vectors(epilogue *e, ji_scope *scope) {
    ji_loops *l = e->unit->l;
    const ji_kernel *k = e->unit->kernel;
    ji_axis_list inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
    ji_axis_list keys = ji_axes_with_role(l, k, JI_ROLE_KEY);
    for (int32_t i = 0, count = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        if (s->kind != JI_SCALAR_LOAD || s->mask != 1 || ji_axes_appear_in(l, inner, s->index) ||
            ji_axes_appear_in(l, keys, s->index))
            continue;
        if (!is_indirect(l->x, s->index) && !ji_axes_appear_in(l, e->minor, s->index)) {
            ji_print(e->body, "const auto loaded%d = *(%s);\n", count,
                     ji_c_address(e->unit, s->buffer, s->index));
            ji_scope_bind(scope, s, ji_format(l->arena, "loaded%d", count++));
            continue;
        }
        const char *vector = vector_at(e, s->buffer, s->index);
        if (!vector)
            continue;
        ji_print(e->body, "const auto loaded%d = ji_pack(%s);\n", count, vector);
        ji_scope_bind(scope, s, ji_format(l->arena, "loaded%d[lane]", count++));
    }
}

static void compute_and_store(epilogue *e, ji_scope *scope, ji_role minor) {
    ji_unit *unit = e->unit;
    const ji_kernel *k = unit->kernel;
    const char **vectors = JI_NEW(unit->l->arena, const char *, k->stores.count);
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        vectors[i] = vector_at(e, store->buffer, store->offset);
        if (vectors[i])
            ji_print(e->body, "ji_vector<%s, LANES> stored%d;\n", ji_c_type(store->buffer->dtype),
                     i);
    }
    ji_print(e->body, "#pragma unroll\nfor (int lane = 0; lane < LANES; lane++) {\n");
    unflatten(unit, e->body, minor, "(minor + lane)");
    ji_scope_bind(scope, ji_product_of(k), "sums[lane]");
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (vectors[i]) {
            const char *value = ji_scope_stored(scope, &k->stores.items[i]);
            ji_print(e->body, "stored%d[lane] = %s;\n", i, value);
        } else {
            ji_scope_store(scope, &k->stores.items[i]);
        }
    }
    ji_print(e->body, "}\n");
    for (int32_t i = 0; i < k->stores.count; i++) {
        if (vectors[i])
            ji_print(e->body, "%s = stored%d;\n", vectors[i], i);
    }
}

void ji_declare_epilogue(ji_unit *unit, ji_text *body, bool along_rows) {
    ji_loops *l = unit->l;
    const ji_kernel *k = unit->kernel;
    const ji_store *first = &k->stores.items[0];
    ji_operand result = {NULL, JI_ROLE_ROW, JI_ROLE_COLUMN};
    if (along_rows)
        result = turned(result);
    epilogue e = {unit, body, ji_axes_with_role(l, k, result.minor), .sizes = 1};
    e.aligned.arena = l->arena;
    e.lanes = ji_dtype_bytes(first->buffer->dtype) <= 2 ? 8 : 4;
    while (e.lanes > 1 && fills_vectors(&e, first->offset) == 0)
        e.lanes /= 2;

    ji_scope scope = start_lambda(unit, body, "finish", ", auto like", result);
    load_vectors(&e, &scope);
    ji_print(body, "return [=](decltype(like) sums) {\n");
    ji_print(body, "constexpr int LANES = sizeof sums / sizeof(float);\n");
    compute_and_store(&e, &scope, result.minor);
    ji_print(body, "};\n");
    require_sizes(unit, &e.aligned, e.sizes);
    ji_print(body, "};\nconst auto epilogue = ji_make_epilogue<%s, %d>(finish, %s);\n",
             result.minor == JI_ROLE_COLUMN ? "true" : "false", e.lanes,
             e.aligned.length ? e.aligned.data : "false");
}
