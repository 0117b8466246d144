/* Pointwise ops as calls of routines. The cheapest ones are bound by their loads and stores, so two
 * in a row share a routine, and an operand that is one number for the whole tile stays a number. */
#include "backend_cpu/emit.h"

enum {
    SLOW = 4 /* the cost of an op that leaves time to fetch the next tile */
};

bool ji_is_arithmetic(const ji_scalar *s) {
    return s->kind == JI_SCALAR_OP && s->op != JI_OP_BITCAST;
}

static const char *routine_for(ji_function *f, const ji_scalar *s) {
    static const char *const types[] = {NULL, "ji_unary", "ji_binary", "ji_ternary"};
    if (s->op == JI_OP_EXPRESSION)
        return ji_formula_of(f->l, s)->name;
    const char *type = types[s->operand_count];
    ji_dtype from = s->operands[0]->dtype;
    if (s->op == JI_OP_WHERE)
        return ji_import_sized(f, type, "where", s->dtype);
    if (s->op == JI_OP_CAST)
        return ji_import_typed(f, type, ji_format(f->l->arena, "cast_%s", ji_dtype_name(from)),
                               s->dtype);
    return ji_import_typed(f, type, ji_ops[s->op].name, from);
}

/* ---- Steps: sums, differences and products of f32 tiles */

static int64_t *uses_of(ji_function *f, const ji_scalar *s) {
    return &ji_map_at(f->l->arena, &f->uses, &s->id, sizeof s->id)->integer;
}

static void count_uses(ji_function *f) {
    const ji_kernel *k = f->unit->kernel;
    for (int32_t i = 0; i < k->stores.count; i++)
        ++*uses_of(f, k->stores.items[i].value);
    for (int32_t i = 0; i < k->scalars.count; i++) {
        for (int32_t j = 0; j < k->scalars.items[i]->operand_count; j++)
            ++*uses_of(f, k->scalars.items[i]->operands[j]);
    }
}

bool ji_is_step(ji_function *f, const ji_scalar *s) {
    return s->kind == JI_SCALAR_OP && s->dtype == JI_F32 &&
           (s->op == JI_OP_ADD || s->op == JI_OP_SUB || s->op == JI_OP_MUL) &&
           ji_natural_stage(f, s) == JI_STAGE_TILE;
}

bool ji_is_private_step(ji_function *f, const ji_scalar *s) {
    if (f->uses.count == 0)
        count_uses(f);
    return ji_is_step(f, s) && *uses_of(f, s) == 1 &&
           !ji_known_tile(f, s, JI_STAGE_TILE)->pointer &&
           !ji_map_find(&f->reloads, &s->id, sizeof s->id);
}

bool ji_is_line(ji_function *f, const ji_scalar *s) {
    ji_stage stage = ji_natural_stage(f, s);
    return stage == JI_STAGE_UNIFORM ||
           (stage == JI_STAGE_LINE && (!s->buffer || ji_can_load_early(f)));
}

static bool is_one_number(ji_function *f, const ji_scalar *s) {
    bool has_one_line = !f->row && !f->nest.outer_gives_columns;
    return has_one_line ? ji_is_line(f, s) : ji_natural_stage(f, s) == JI_STAGE_UNIFORM;
}

/* Which operand comes first: the one that can go on from another step, or else a whole tile. */
static int32_t leading_operand(ji_function *f, const ji_scalar *s) {
    if (s->op == JI_OP_SUB || ji_is_private_step(f, s->operands[0]))
        return 0;
    return ji_is_private_step(f, s->operands[1]) || is_one_number(f, s->operands[0]);
}

/* Adds a step's operands to the statement, and its name to the routine's. */
static void add_step(ji_function *f, const ji_scalar *s, bool may_join, ji_statement *statement,
                     ji_text *name) {
    int32_t lead = leading_operand(f, s);
    if (may_join && ji_is_private_step(f, s->operands[lead]))
        add_step(f, s->operands[lead], false, statement, name);
    else
        statement->operands[statement->operand_count++] =
            ji_tile_of(f, s->operands[lead], JI_STAGE_TILE);
    const ji_scalar *other = s->operands[1 - lead];
    bool is_number = is_one_number(f, other);
    ji_tile_value *value = ji_tile_of(f, other, is_number ? JI_STAGE_LINE : JI_STAGE_TILE);
    if (is_number)
        ji_pin(value);
    statement->numbers |= (uint32_t)is_number << statement->operand_count;
    statement->operands[statement->operand_count++] = value;
    ji_print(name, "%s%s_", ji_ops[s->op].name, is_number ? "_number" : "");
}

static void take_steps(ji_function *f, const ji_scalar *s, ji_statement *statement) {
    if (ji_match_by_rows(f, s, statement))
        return;
    ji_text name = {.arena = f->l->arena};
    add_step(f, s, true, statement, &name);
    ji_print(&name, "f32");
    statement->text =
        ji_import(f->unit, statement->operand_count == 2 ? "ji_binary" : "ji_ternary", name.data);
}

ji_tile_value *ji_emit_arithmetic(ji_function *f, const ji_scalar *s, ji_stage stage,
                                  ji_tile_value *target) {
    ji_statement statement = {.is_arithmetic = true, .has_target = target != NULL};
    statement.operands = JI_NEW(f->l->arena, ji_tile_value *, s->operand_count + 1);
    if (stage == JI_STAGE_TILE && ji_is_step(f, s)) {
        take_steps(f, s, &statement);
    } else {
        for (int32_t i = 0; i < s->operand_count; i++)
            statement.operands[statement.operand_count++] = ji_tile_of(f, s->operands[i], stage);
        statement.text = routine_for(f, s);
    }
    statement.is_formula = s->op == JI_OP_EXPRESSION;
    bool fetches = !statement.is_formula && ji_ops[s->op].cost >= SLOW;
    f->has_slow_routine |= stage == JI_STAGE_TILE && fetches;
    statement.result = target ? target : ji_new_tile(f, s->dtype, stage);
    JI_PUSH(f->l->arena, f->stages[stage], statement);
    return statement.result;
}
