/* Scalars as tiles. */
#include <inttypes.h>

#include "backend_cpu/emit.h"

/* ---- Stages */

static ji_stage stage_of_index(const ji_function *f, ji_expr e) {
    if (ji_axes_appear_in(f->l, f->nest.inner, e))
        return JI_STAGE_TILE;
    return ji_axes_appear_in(f->l, f->nest.outer, e) ? JI_STAGE_LINE : JI_STAGE_UNIFORM;
}

ji_stage ji_natural_stage(ji_function *f, const ji_scalar *s) {
    if (s == f->product || s->kind == JI_SCALAR_SCAN)
        return JI_STAGE_TILE;
    if (s->kind == JI_SCALAR_REDUCE)
        return JI_STAGE_LINE;
    ji_map_value *known = ji_map_at(f->l->arena, &f->natural_stages, &s->id, sizeof s->id);
    if (!known->integer) {
        ji_stage stages[] = {stage_of_index(f, s->index), stage_of_index(f, s->mask)};
        ji_stage stage = JI_MAX(stages[0], stages[1]);
        ji_scalar_list sources = {0};
        ji_scalar_sources(f->l, s, &sources);
        for (int32_t i = 0; i < sources.count; i++) {
            ji_stage source = ji_natural_stage(f, sources.items[i]);
            stage = JI_MAX(stage, source);
        }
        known->integer = stage + 1;
    }
    return (ji_stage)(known->integer - 1);
}

ji_map_value *ji_known_tile(ji_function *f, const ji_scalar *s, ji_stage stage) {
    return ji_map_at(f->l->arena, &f->values[stage], &s->id, sizeof s->id);
}

/* ---- Expressions. One that is not linear over the tile is computed by integer routines. */

static const ji_scalar *apply(ji_loops *l, ji_op op, ji_dtype dtype, ji_expr a, ji_expr b) {
    ji_scalar s = {.kind = JI_SCALAR_OP, .op = op, .dtype = dtype, .operand_count = 2};
    s.operands[0] = ji_scalar_expr(l, JI_I64, a);
    s.operands[1] = ji_scalar_expr(l, JI_I64, b);
    return ji_scalar_intern(l, s);
}

static const ji_scalar *expand_sum(ji_loops *l, const ji_expr_node *sum, ji_expr rest) {
    ji_expr part = rest;
    if (part == sum->self)
        part = ji_expr_mul(l->x, sum->operands[1], sum->operands[2]);
    if (sum->count == 3 && sum->operands[0] == 0)
        return apply(l, JI_OP_MUL, JI_I64, sum->operands[2], sum->operands[1]);
    return apply(l, JI_OP_ADD, JI_I64, part, ji_expr_sub(l->x, sum->self, part));
}

/* The expression's outermost operation as a scalar. `rest` is its part that is not linear. */
static const ji_scalar *expand(ji_loops *l, ji_expr e, ji_expr rest) {
    static const ji_op ops[] = {
        [JI_EXPR_FLOOR_DIV] = JI_OP_FLOOR_DIV, [JI_EXPR_MOD] = JI_OP_REMAINDER,
        [JI_EXPR_MIN] = JI_OP_MINIMUM,         [JI_EXPR_MAX] = JI_OP_MAXIMUM,
        [JI_EXPR_NONNEGATIVE] = JI_OP_GE,      [JI_EXPR_ZERO] = JI_OP_EQ,
        [JI_EXPR_NONZERO] = JI_OP_NE,
    };
    const ji_expr_node *node = ji_expr_node_of(l->x, e);
    const ji_expr *operands = node->operands;
    switch (node->kind) {
    case JI_EXPR_SYMBOL:
        return ji_indirect_scalar(l, e);
    case JI_EXPR_SUM:
        return expand_sum(l, node, rest);
    case JI_EXPR_PRODUCT:
        return apply(l, JI_OP_MUL, JI_I64, operands[0],
                     ji_expr_product(l->x, node->count - 1, operands + 1));
    case JI_EXPR_SELECT:
        return ji_scalar_where(l, ji_scalar_expr(l, JI_BOOL, operands[0]),
                               ji_scalar_expr(l, JI_I64, operands[1]),
                               ji_scalar_expr(l, JI_I64, operands[2]));
    default:
        JI_ASSERT(l->arena, (int32_t)node->kind < JI_COUNT(ops));
        if (node->count == 1)
            return apply(l, ops[node->kind], JI_BOOL, operands[0], 0);
        return apply(l, ops[node->kind], JI_I64, operands[0], operands[1]);
    }
}

/* Calls a routine that fills a new tile from scalar arguments. */
static ji_tile_value *generate(ji_function *f, ji_dtype dtype, ji_stage stage, const char *routine,
                               const char *arguments) {
    ji_tile_value *v = ji_new_tile(f, dtype, stage);
    ji_emit(f, ji_early_code(f, stage), v, NULL, NULL, "%s *const %s = @;\n%s(&%s, %s, %s);",
            ji_c_type(dtype), v->name, routine, ji_shape_names[stage], v->name, arguments);
    return v;
}

static ji_tile_value *fill(ji_function *f, ji_dtype dtype, const char *bits) {
    return generate(f, dtype, JI_STAGE_UNIFORM, ji_import_sized(f, "ji_fill", "fill", dtype), bits);
}

static const char *constant_text(ji_loops *l, const ji_scalar *s) {
    if (!ji_dtype_is_float(s->dtype) && s->bits < INT32_MAX)
        return ji_format(l->arena, "%" PRIu64, s->bits);
    ji_text text = {.arena = l->arena};
    ji_print(&text, "0x%" PRIx64 "u", s->bits);
    if (ji_dtype_is_float(s->dtype)) {
        ji_print(&text, " /* ");
        ji_print_real(&text, ji_real_of_bits((int64_t)ji_scalar_cast(l, s, JI_F64)->bits));
        ji_print(&text, " */");
    }
    return text.data;
}

static ji_tile_value *emit_expr(ji_function *f, const ji_scalar *s, ji_stage stage) {
    ji_loops *l = f->l;
    ji_unit *unit = f->unit;
    if (!ji_expr_has_index(l->x, s->index))
        return fill(f, s->dtype, ji_c_index(unit, s->index));
    const char *clip = NULL;
    if (s->dtype == JI_BOOL && ji_bounds_at(f, s->index, stage, &clip))
        return generate(f, JI_BOOL, stage, ji_import(unit, "ji_inside", "inside_bool"), clip);
    ji_linear_form form = ji_form_at(f, s->index, stage);
    if (form.rest != 0)
        return ji_tile_of(f, ji_scalar_cast(l, expand(l, s->index, form.rest), s->dtype), stage);
    if (s->dtype == JI_BOOL)
        return ji_tile_of(f, apply(l, JI_OP_NE, JI_BOOL, s->index, 0), stage);
    const char *start = ji_c_index(unit, s->index);
    const char *row_step = ji_c_index(unit, form.row_step);
    const char *steps =
        ji_format(l->arena, "%s, %s, %s", start, row_step, ji_c_index(unit, form.col_step));
    return generate(f, JI_I64, stage, ji_import(unit, "ji_iota", "iota_i64"), steps);
}

/* ---- Ops */

void ji_compute_into(ji_function *f, const ji_scalar *s, ji_stage stage, ji_tile_value *target) {
    ji_known_tile(f, s, stage)->pointer = ji_emit_arithmetic(f, s, stage, target);
}

/* Calls routine(shape, result, <before>operand<after>) for a scalar with one operand. */
static ji_tile_value *transform(ji_function *f, const ji_scalar *s, ji_stage stage,
                                const char *routine, const char *before, const char *after) {
    ji_tile_value *operand = ji_tile_of(f, s->operands[0], stage);
    ji_tile_value *v = ji_new_tile(f, s->dtype, stage);
    ji_emit(f, &f->stages[stage], v, operand, NULL, "%s *const %s = @;\n%s(&%s, %s, %s%s%s);",
            ji_c_type(s->dtype), v->name, routine, ji_shape_names[stage], v->name, before,
            operand->name, after);
    return v;
}

static ji_tile_value *emit_check(ji_function *f, const ji_scalar *s, ji_stage stage) {
    if (s->kind == JI_SCALAR_CHECK_DIVISOR)
        return transform(f, s, stage,
                         ji_import_sized(f, "ji_check_divisor", "check_divisor", s->dtype), "",
                         ", call->fault");
    const char *limits = ji_format(f->l->arena, ", %s, %d, call->fault",
                                   ji_c_index(f->unit, s->index), (int)s->bits);
    return transform(f, s, stage, ji_import_typed(f, "ji_check_index", "check_index", JI_I64), "",
                     limits);
}

/* ---- Reductions and scans */

static const char *step_routine(ji_function *f, const char *type, const ji_scalar *s,
                                const char *step) {
    const char *stem = ji_format(f->l->arena, "%s_%s", ji_ops[s->op].name, step);
    return ji_import_typed(f, type, stem, s->operands[0]->dtype);
}

static const char *direction(const ji_function *f) {
    return f->nest.outer_gives_columns ? "cols" : "rows";
}

ji_tile_value *ji_start_fold(ji_function *f, const ji_scalar *s) {
    ji_tile_value *state = ji_new_tile(f, JI_ANY_DTYPE, JI_STAGE_LINE);
    ji_emit(f, &f->stages[JI_STAGE_LINE], state, NULL, NULL, "void *const %s = @;\n%s(&line, %s);",
            state->name, step_routine(f, "ji_start", s, "start"), state->name);
    return state;
}

void ji_emit_fold(ji_function *f, const ji_scalar *s, const ji_tile_value *state) {
    const ji_scalar *term = s->operands[0];
    if (s->op == JI_OP_SUM && term->op == JI_OP_MUL && !f->nest.outer_gives_columns &&
        ji_is_private_step(f, term)) {
        ji_tile_value *a = ji_tile_of(f, term->operands[0], JI_STAGE_TILE);
        ji_tile_value *b = ji_tile_of(f, term->operands[1], JI_STAGE_TILE);
        ji_emit(f, &f->stages[JI_STAGE_TILE], NULL, a, b, "%s(&tile, %s, %s, %s);",
                ji_import(f->unit, "ji_fold_products", "dot_rows_f32"), state->name, a->name,
                b->name);
        return;
    }
    ji_tile_value *operand = ji_tile_of(f, term, JI_STAGE_TILE);
    ji_emit(f, &f->stages[JI_STAGE_TILE], NULL, operand, NULL, "%s(&tile, %s, %s, %s);",
            step_routine(f, "ji_fold", s, direction(f)), state->name, operand->name,
            f->nest.outer_gives_columns ? "row" : "col");
}

void ji_finish_fold(ji_function *f, const ji_scalar *s, const ji_tile_value *state) {
    ji_tile_value *v = ji_new_tile(f, s->dtype, JI_STAGE_LINE);
    ji_emit(f, &f->stages[JI_STAGE_LINE], v, NULL, NULL, "%s *const %s = @;\n%s(&line, %s, %s);",
            ji_c_type(s->dtype), v->name, step_routine(f, "ji_finish", s, "finish"), v->name,
            state->name);
    ji_known_tile(f, s, JI_STAGE_LINE)->pointer = v;
}

static ji_tile_value *emit_scan(ji_function *f, const ji_scalar *s) {
    const char *state = ji_format(f->l->arena, "%s, ", ji_start_fold(f, s)->name);
    return transform(f, s, JI_STAGE_TILE, step_routine(f, "ji_scan", s, direction(f)), state, "");
}

/* ---- Any scalar */

static ji_tile_value *compute(ji_function *f, const ji_scalar *s, ji_stage stage) {
    if (s == f->product)
        return ji_load_from(f, ji_block_place(), JI_F32, stage, false);
    switch (s->kind) {
    case JI_SCALAR_CONSTANT:
        return fill(f, s->dtype, constant_text(f->l, s));
    case JI_SCALAR_EXPR:
        return emit_expr(f, s, stage);
    case JI_SCALAR_LOAD:
        return ji_emit_load(f, s, stage);
    case JI_SCALAR_SCAN:
        return emit_scan(f, s);
    case JI_SCALAR_OP:
        if (ji_is_arithmetic(s))
            return ji_emit_arithmetic(f, s, stage, NULL);
        return transform(f, s, stage, ji_import_sized(f, "ji_load", "copy", s->dtype), "",
                         ji_format(f->l->arena, ", %s.cols, 1", ji_shape_names[stage]));
    default:
        JI_ASSERT(f->l->arena, s->kind != JI_SCALAR_REDUCE); /* its pass has finished it */
        return emit_check(f, s, stage);
    }
}

static bool is_strided_load(ji_function *f, const ji_scalar *s, ji_stage stage) {
    return s->kind == JI_SCALAR_LOAD && s->mask == 1 && ji_form_at(f, s->index, stage).rest == 0;
}

/* A whole tile, for a scalar that is not uniform. */
static ji_tile_value *compute_or_spread(ji_function *f, const ji_scalar *s, ji_stage natural) {
    ji_map_value *early = ji_map_at(f->l->arena, &f->spreads, &s->id, sizeof s->id);
    if (early->pointer)
        return early->pointer;
    ji_tile_value *v = NULL;
    if (is_strided_load(f, s, JI_STAGE_TILE))
        v = ji_spread_load(f, s);
    else if (natural == JI_STAGE_LINE)
        v = ji_spread_line(f, ji_tile_of(f, s, JI_STAGE_LINE));
    v = v ? v : compute(f, s, JI_STAGE_TILE);
    if (v->stage != JI_STAGE_TILE)
        early->pointer = v;
    return v;
}

ji_tile_value *ji_tile_of(ji_function *f, const ji_scalar *s, ji_stage stage) {
    const ji_map_value *reload = ji_map_find(&f->reloads, &s->id, sizeof s->id);
    s = reload ? reload->pointer : s;
    ji_stage natural = ji_natural_stage(f, s);
    ji_stage at = natural == JI_STAGE_UNIFORM ? natural : stage;
    ji_map_value *known = ji_known_tile(f, s, at);
    if (!known->pointer)
        known->pointer = at == JI_STAGE_TILE ? compute_or_spread(f, s, natural) : compute(f, s, at);
    ji_tile_value *value = known->pointer;
    if (value->stage != stage)
        ji_pin(value);
    return value;
}
