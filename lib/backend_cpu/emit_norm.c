/* Finding, among a row reduction's scalars, the chains that the routines of tile/norm.c take whole:
 * those of softmax and of layer, group and RMS norms, however they were written. */
#include "backend_cpu/emit.h"

enum {
    LONG_ROW = 16 /* in shorter ones, the numbers of the rows are better spread over tiles */
};

static bool has_long_rows(const ji_function *f) {
    return f->unit->kernel->form == JI_FORM_REDUCE && !f->nest.outer_gives_columns &&
           ji_expr_estimate(f->l->x, ji_col_axis(&f->nest).extent) >= LONG_ROW;
}

/* If `s` is that op of a tile and a number for each row, gives those two. */
static bool is_by_rows(ji_function *f, const ji_scalar *s, ji_op op, const ji_scalar **tile,
                       const ji_scalar **numbers) {
    if (!ji_is_step(f, s) || s->op != op)
        return false;
    int32_t lead = op != JI_OP_SUB && ji_is_line(f, s->operands[0]);
    if (!ji_is_line(f, s->operands[1 - lead]))
        return false;
    *tile = s->operands[lead];
    *numbers = s->operands[1 - lead];
    return true;
}

bool ji_is_centring(ji_function *f, const ji_scalar *s) {
    const ji_scalar *ignored = NULL;
    return has_long_rows(f) && is_by_rows(f, s, JI_OP_SUB, &ignored, &ignored);
}

static ji_tile_value *line_of(ji_function *f, const ji_scalar *s) {
    ji_tile_value *line = ji_tile_of(f, s, JI_STAGE_LINE);
    ji_pin(line);
    return line;
}

/* ---- Moments */

static bool is_sum(const ji_scalar *s) {
    return s->kind == JI_SCALAR_REDUCE && s->op == JI_OP_SUM;
}

int32_t ji_find_sum_of_squares(ji_function *f, const ji_scalar *sum) {
    const ji_kernel *k = f->unit->kernel;
    if (!is_sum(sum) || !ji_is_centring(f, sum->operands[0]))
        return -1;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *square =
            is_sum(k->scalars.items[i]) ? k->scalars.items[i]->operands[0] : NULL;
        if (square && k->scalars.items[i]->level == sum->level && ji_is_step(f, square) &&
            square->op == JI_OP_MUL && square->operands[0] == sum->operands[0] &&
            square->operands[1] == sum->operands[0])
            return i;
    }
    return -1;
}

void ji_emit_moments(ji_function *f, const ji_scalar *distance, const ji_tile_value *sums,
                     const ji_tile_value *squares) {
    ji_tile_value *values = ji_tile_of(f, distance->operands[0], JI_STAGE_TILE);
    ji_tile_value *centres = line_of(f, distance->operands[1]);
    ji_emit(f, &f->stages[JI_STAGE_TILE], NULL, values, NULL, "%s(&tile, %s, %s, %s, %s);",
            ji_import(f->unit, "ji_fold_moments", "moments_rows_f32"), sums->name, squares->name,
            values->name, centres->name);
    f->has_slow_routine = true;
}

/* ---- Standardising: ((values - centre) - correction) * scale * weight + bias */

typedef struct standardising {
    const ji_scalar *values;
    const ji_scalar *centre; /* any of these but the scale may be missing */
    const ji_scalar *correction;
    const ji_scalar *scale;
    const ji_scalar *weight;
    const ji_scalar *bias;
} standardising;

static bool match_scale(ji_function *f, const ji_scalar *s, standardising *found) {
    if (!is_by_rows(f, s, JI_OP_MUL, &found->values, &found->scale))
        return false;
    if (is_by_rows(f, found->values, JI_OP_SUB, &found->values, &found->correction))
        is_by_rows(f, found->values, JI_OP_SUB, &found->values, &found->centre);
    return true;
}

typedef bool matcher(ji_function *f, const ji_scalar *s, standardising *found);

/* Matches `inner`, with or without an op after it that has `other` for its other operand. */
static bool match_round(ji_function *f, const ji_scalar *s, ji_op op, matcher *inner,
                        standardising *found, const ji_scalar **other) {
    for (int32_t i = 0; i < 2 && ji_is_step(f, s) && s->op == op; i++) {
        if (ji_is_private_step(f, s->operands[i]) && inner(f, s->operands[i], found)) {
            *other = s->operands[1 - i];
            return true;
        }
    }
    return inner(f, s, found);
}

static bool match_weight(ji_function *f, const ji_scalar *s, standardising *found) {
    return match_round(f, s, JI_OP_MUL, match_scale, found, &found->weight);
}

/* A missing operand is a number that changes nothing, not even the sign of a zero. */
static const ji_scalar *or_else(ji_function *f, const ji_scalar *s, uint32_t bits) {
    const ji_scalar number = {.kind = JI_SCALAR_CONSTANT, .dtype = JI_F32, .bits = bits};
    return s ? s : ji_scalar_make(f->l, number);
}

static bool match_standardising(ji_function *f, const ji_scalar *s, ji_statement *statement) {
    const uint32_t zero = 0;
    const uint32_t one = 0x3f800000;
    const uint32_t minus_zero = 0x80000000;
    standardising m = {0};
    if (!match_round(f, s, JI_OP_ADD, match_weight, &m, &m.bias) || !(m.correction || m.weight))
        return false;
    statement->operand_count = 6;
    ji_tile_value **operands = statement->operands = JI_NEW(f->l->arena, ji_tile_value *, 6);
    operands[0] = ji_tile_of(f, m.values, JI_STAGE_TILE);
    operands[1] = line_of(f, or_else(f, m.centre, zero));
    operands[2] = line_of(f, or_else(f, m.correction, zero));
    operands[3] = line_of(f, m.scale);
    operands[4] = ji_tile_of(f, or_else(f, m.weight, one), JI_STAGE_TILE);
    operands[5] = ji_tile_of(f, or_else(f, m.bias, minus_zero), JI_STAGE_TILE);
    statement->text = ji_import(f->unit, "ji_standardise", "standardise_rows_f32");
    f->has_slow_routine = true;
    return true;
}

/* ---- Single steps. In a tile of one row they have a plain number, and may join others. */

static bool match_row_step(ji_function *f, const ji_scalar *s, ji_statement *statement) {
    const ji_scalar *values = NULL;
    const ji_scalar *numbers = NULL;
    if (!f->row || s->op == JI_OP_ADD || !is_by_rows(f, s, s->op, &values, &numbers) ||
        ji_natural_stage(f, numbers) != JI_STAGE_LINE)
        return false;
    statement->operands[statement->operand_count++] = ji_tile_of(f, values, JI_STAGE_TILE);
    statement->operands[statement->operand_count++] = line_of(f, numbers);
    const char *routine = s->op == JI_OP_SUB ? "sub_by_rows_f32" : "mul_by_rows_f32";
    statement->text = ji_import(f->unit, "ji_row_step", routine);
    return true;
}

bool ji_match_by_rows(ji_function *f, const ji_scalar *s, ji_statement *statement) {
    statement->is_by_rows = has_long_rows(f) && (match_standardising(f, s, statement) ||
                                                 match_row_step(f, s, statement));
    return statement->is_by_rows;
}
