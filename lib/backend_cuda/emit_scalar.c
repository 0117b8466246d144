/* Scalars as straight-line CUDA. */
#include <inttypes.h>

#include "backend_cuda/emit.h"

ji_scope ji_scope_start(ji_unit *unit, ji_text *code) {
    return (ji_scope){.unit = unit, .code = code};
}

static ji_map_value *name_of(ji_scope *scope, const ji_scalar *s) {
    return ji_map_at(scope->unit->l->arena, &scope->names, &s->id, sizeof s->id);
}

void ji_scope_bind(ji_scope *scope, const ji_scalar *s, const char *expression) {
    name_of(scope, s)->pointer = (void *)expression;
}

static const char *name_indirect(void *context, ji_expr symbol) {
    ji_scope *scope = context;
    return ji_scope_value(scope, ji_indirect_scalar(scope->unit->l, symbol));
}

const char *ji_scope_index(ji_scope *scope, ji_expr e) {
    scope->unit->name_indirect = name_indirect;
    scope->unit->scope = scope;
    return ji_c_index(scope->unit, e);
}

static const char *constant(ji_loops *l, const ji_scalar *s) {
    ji_text text = {.arena = l->arena};
    if (s->dtype != JI_F32 && s->dtype != JI_F64) {
        const char *format = s->bits <= INT32_MAX ? "(%s)%" PRIu64 : "(%s)0x%" PRIx64 "ULL";
        return ji_format(l->arena, format, ji_c_type(s->dtype), s->bits);
    }
    ji_print(&text,
             s->dtype == JI_F32 ? "ji_bitcast<float>(0x%" PRIx64 "U) /* "
                                : "ji_bitcast<double>(0x%" PRIx64 "ULL) /* ",
             s->bits);
    ji_print_real(&text, ji_real_of_bits((int64_t)ji_scalar_cast(l, s, JI_F64)->bits));
    ji_print(&text, " */");
    return text.data;
}

static const char *load(ji_scope *scope, const ji_scalar *s) {
    const char *offset = ji_scope_index(scope, s->index);
    const char *element =
        ji_format(scope->unit->l->arena, "%s[%s]", ji_buffer_name(scope->unit, s->buffer), offset);
    if (s->mask == 1)
        return element;
    return ji_format(scope->unit->l->arena, "%s ? %s : 0", ji_scope_index(scope, s->mask), element);
}

static const char *cast(ji_arena *arena, ji_dtype from, ji_dtype to, const char *operand) {
    if (to == JI_BOOL)
        return ji_format(arena, "%s != 0", operand);
    if (ji_dtype_is_half(from))
        return ji_format(arena, "op_from_%s(%s)", ji_dtype_name(from), operand);
    if (ji_dtype_is_half(to) || (ji_dtype_is_float(from) && !ji_dtype_is_float(to)))
        return ji_format(arena, "op_to_%s(%s)", ji_dtype_name(to), operand);
    return ji_format(arena, "(%s)%s", ji_c_type(to), operand);
}

static bool is_cast_from(const ji_scalar *s, ji_dtype dtype) {
    return s->kind == JI_SCALAR_OP && s->op == JI_OP_CAST && s->operands[0]->dtype == dtype;
}

static const char *operation(ji_scope *scope, const ji_scalar *s) {
    ji_arena *arena = scope->unit->l->arena;
    if (s->dtype == JI_F32 && is_cast_from(s, JI_BF16) && is_cast_from(s->operands[0], JI_F32))
        return ji_format(arena, "op_through_bf16(%s)",
                         ji_scope_value(scope, s->operands[0]->operands[0]));
    const char *operands[3] = {0};
    for (int32_t i = 0; i < s->operand_count; i++)
        operands[i] = ji_scope_value(scope, s->operands[i]);
    if (s->op == JI_OP_CAST)
        return cast(arena, s->operands[0]->dtype, s->dtype, operands[0]);
    if (s->op == JI_OP_BITCAST)
        return ji_format(arena, "ji_bitcast<%s>(%s)", ji_c_type(s->dtype), operands[0]);
    if (s->op == JI_OP_WHERE)
        return ji_format(arena, "%s ? %s : %s", operands[0], operands[1], operands[2]);
    return ji_format(arena, "op_%s(%s%s%s)", ji_ops[s->op].name, operands[0],
                     operands[1] ? ", " : "", operands[1] ? operands[1] : "");
}

static const char *call_formula(ji_scope *scope, const ji_scalar *s) {
    ji_text call = {.arena = scope->unit->l->arena};
    ji_print(&call, "%s(", ji_formula_of(scope->unit->l, s)->name);
    for (int32_t i = 0; i < s->operand_count; i++)
        ji_print(&call, "%s%s", i ? ", " : "", ji_scope_value(scope, s->operands[i]));
    ji_print(&call, ")");
    return call.data;
}

static const char *right_side(ji_scope *scope, const ji_scalar *s) {
    ji_loops *l = scope->unit->l;
    switch (s->kind) {
    case JI_SCALAR_CONSTANT:
        return constant(l, s);
    case JI_SCALAR_EXPR:
        return ji_format(l->arena, s->dtype == JI_F64 ? "ji_bitcast<double>(%s)" : "%s",
                         ji_scope_index(scope, s->index));
    case JI_SCALAR_LOAD:
        return load(scope, s);
    case JI_SCALAR_OP:
        return s->op == JI_OP_EXPRESSION ? call_formula(scope, s) : operation(scope, s);
    case JI_SCALAR_CHECK_DIVISOR:
        return ji_format(l->arena, "ji_check_divisor(%s, fault)",
                         ji_scope_value(scope, s->operands[0]));
    default: {
        JI_ASSERT(l->arena, s->kind == JI_SCALAR_CHECK_INDEX); /* reductions are bound */
        const char *index = ji_scope_value(scope, s->operands[0]);
        return ji_format(l->arena, "ji_check_index(%s, %s, %s, fault)", index,
                         ji_scope_index(scope, s->index), s->bits ? "true" : "false");
    }
    }
}

const char *ji_scope_value(ji_scope *scope, const ji_scalar *s) {
    ji_map_value *name = name_of(scope, s);
    if (!name->pointer) {
        const char *value = right_side(scope, s);
        name->pointer = (void *)ji_format(scope->unit->l->arena, "v%d", scope->count++);
        ji_print(scope->code, "const %s %s = %s;\n", ji_c_type(s->dtype), (char *)name->pointer,
                 value);
    }
    return name->pointer;
}

const char *ji_scope_stored(ji_scope *scope, const ji_store *store) {
    return ji_scope_value(scope,
                          ji_scalar_cast(scope->unit->l, store->value, store->buffer->dtype));
}

void ji_scope_store(ji_scope *scope, const ji_store *store) {
    const char *value = ji_scope_stored(scope, store);
    const char *offset = ji_scope_index(scope, store->offset);
    ji_print(scope->code, "%s[%s] = %s;\n", ji_buffer_name(scope->unit, store->buffer), offset,
             value);
}
