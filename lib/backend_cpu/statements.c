/* A function's statements: collecting them, giving their tiles slots, and printing them. */
#include <string.h>

#include "backend_cpu/emit.h"

const char *const ji_shape_names[JI_STAGES] = {"most", "line", "tile"};

ji_tile_value *ji_new_tile(ji_function *f, ji_dtype dtype, ji_stage stage) {
    ji_tile_value *value = JI_NEW(f->l->arena, ji_tile_value, 1);
    *value = (ji_tile_value){.dtype = dtype, .stage = stage, .slot = -1};
    value->name = ji_format(f->l->arena, "%s%d", dtype == JI_ANY_DTYPE ? "state" : "v", f->names++);
    return value;
}

void ji_emit(ji_function *f, ji_statements *code, ji_tile_value *result, ji_tile_value *a,
             ji_tile_value *b, const char *format, ...) {
    ji_text text = {.arena = f->l->arena};
    va_list arguments;
    va_start(arguments, format);
    ji_vprint(&text, format, arguments);
    va_end(arguments);
    ji_statement statement = {.text = text.data, .result = result};
    ji_tile_value *operands[] = {a ? a : b, b};
    statement.operand_count = (a != NULL) + (b != NULL);
    statement.operands =
        ji_arena_copy(f->l->arena, operands, statement.operand_count, sizeof(ji_tile_value *));
    JI_PUSH(f->l->arena, *code, statement);
}

void ji_append_statements(ji_function *f, ji_statements *to, ji_statements *from) {
    for (int32_t i = 0; i < from->count; i++)
        JI_PUSH(f->l->arena, *to, from->items[i]);
    from->count = 0;
}

/* ---- Slots. The fewer there are, the more of the L1 cache is left for the data. */

typedef struct slots {
    ji_function *f;
    int32_t end;
    JI_ARRAY(int32_t) free[JI_STATE_BYTES + 1]; /* by the width of an element */
} slots;

static int32_t width_of(const ji_tile_value *value) {
    return value->dtype == JI_ANY_DTYPE ? JI_STATE_BYTES : (int32_t)ji_dtype_bytes(value->dtype);
}

static void take_slot(slots *s, ji_tile_value *value) {
    int32_t width = width_of(value);
    if (s->free[width].count) {
        value->slot = s->free[width].items[--s->free[width].count];
    } else {
        value->slot = s->end;
        s->end += width * JI_TILE + JI_TILE_SLACK;
    }
}

static void free_operands(slots *s, const ji_statement *statement, int32_t place) {
    for (int32_t i = 0; i < statement->operand_count; i++) {
        ji_tile_value *value = statement->operands[i];
        bool is_repeat = false;
        for (int32_t j = 0; j < i; j++)
            is_repeat |= value == statement->operands[j];
        if (value->last_use == place && value->slot >= 0 && !is_repeat)
            JI_PUSH(s->f->l->arena, s->free[width_of(value)], value->slot);
    }
}

/* Arithmetic may write over an operand of its own width, so its operands are freed first. */
static void assign_slots(ji_function *f, ji_statements code) {
    for (int32_t place = 0; place < code.count; place++) {
        for (int32_t i = 0; i < code.items[place].operand_count; i++) {
            ji_tile_value *operand = code.items[place].operands[i];
            operand->last_use = JI_MAX(operand->last_use, place);
        }
    }
    slots s = {.f = f};
    s.end = f->unit->workspace_bytes;
    for (int32_t place = 0; place < code.count; place++) {
        const ji_statement *statement = &code.items[place];
        if (statement->is_arithmetic)
            free_operands(&s, statement, place);
        if (statement->is_arithmetic ? !statement->has_target
                                     : strchr(statement->text, '@') != NULL)
            take_slot(&s, statement->result);
        if (!statement->is_arithmetic)
            free_operands(&s, statement, place);
    }
    f->unit->task.scratch_bytes = JI_MAX(f->unit->task.scratch_bytes, s.end);
}

/* ---- Printing */

static void print_plain(ji_text *text, const ji_statement *statement) {
    size_t length = strcspn(statement->text, "@");
    ji_text_add(text, statement->text, length);
    if (statement->text[length])
        ji_print(text, "JI_SLOT(%d)%s", statement->result->slot, statement->text + length + 1);
    ji_print(text, "\n");
}

static void declare(ji_text *text, const ji_tile_value *value) {
    ji_print(text, "%s *const %s = JI_SLOT(%d);\n", ji_c_type(value->dtype), value->name,
             value->slot);
}

static void declare_local(ji_text *text, const ji_tile_value *value) {
    const char *type = ji_c_type(value->dtype);
    ji_print(text, "%s *const %s = JI_LOCAL(%s, %d);\n", type, value->name, type, value->slot);
}

typedef struct run {
    const ji_statement *statements;
    int32_t count;
    int32_t end; /* the place just after it */
} run;

/* Whether a value is made and used up within the run. */
static bool is_local(run r, const ji_tile_value *value) {
    for (int32_t i = 0; i < r.count; i++) {
        if (r.statements[i].result == value)
            return !r.statements[i].has_target && value->last_use < r.end;
    }
    return false;
}

static void print_alone(ji_text *text, const ji_statement *statement) {
    const ji_tile_value *result = statement->result;
    if (!statement->has_target)
        declare(text, result);
    ji_print(text, "%s(&%s, %s", statement->text, ji_shape_names[result->stage], result->name);
    for (int32_t i = 0; i < statement->operand_count; i++)
        ji_print(text, ", %s", statement->operands[i]->name);
    ji_print(text, ");\n");
}

static void print_run(ji_text *text, run r) {
    for (int32_t i = 0; i < r.count; i++) {
        if (!r.statements[i].has_target && !is_local(r, r.statements[i].result))
            declare(text, r.statements[i].result);
    }
    ji_print(text, "JI_FUSED(tile,\n");
    for (int32_t i = 0; i < r.count; i++) {
        const ji_statement *statement = &r.statements[i];
        bool local = is_local(r, statement->result);
        if (local)
            declare_local(text, statement->result);
        ji_print(text, "%s(part, %s%s", statement->text, statement->result->name,
                 local ? "" : " + lane");
        for (int32_t j = 0; j < statement->operand_count; j++)
            ji_print(text, ", %s%s", statement->operands[j]->name,
                     is_local(r, statement->operands[j]) || statement->numbers >> j & 1
                         ? ""
                         : " + lane");
        ji_print(text, ");\n");
    }
    ji_print(text, ")\n");
}

/* Earlier stages run too seldom to repay the time that fusing takes to compile. */
static bool is_fusible(const ji_statement *statement) {
    return statement->is_arithmetic && !statement->is_by_rows &&
           statement->result->stage == JI_STAGE_TILE;
}

const char *ji_print_statements(ji_function *f, ji_statements code) {
    assign_slots(f, code);
    ji_text text = {.arena = f->l->arena};
    for (int32_t place = 0; place < code.count;) {
        int32_t end = place;
        while (end < code.count && is_fusible(&code.items[end]))
            end++;
        if (end - place > (code.items[place].is_formula ? 0 : 1))
            print_run(&text, (run){code.items + place, end - place, end});
        else if (code.items[place].is_arithmetic)
            print_alone(&text, &code.items[place]);
        else
            print_plain(&text, &code.items[place]);
        place = JI_MAX(end, place + 1);
    }
    return ji_text_string(&text);
}
