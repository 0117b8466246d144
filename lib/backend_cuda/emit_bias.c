/* Attention's bias. One that many heads share is sorted ahead into two bits a score, as
 * device/attention_streamed.cuh describes, since most biases are masks. */
#include <math.h>

#include "backend_cuda/contract.h"

enum {
    WORD_KEYS = 32,
    ROW_KEYS = 128,  /* that a row of words is padded to: the most that a tile has */
    LEAST_HEADS = 4, /* that share a bias, to repay a pass over it on every run */
};

static double number_of(ji_loops *l, const ji_scalar *s) {
    bool is_known = s->kind == JI_SCALAR_CONSTANT;
    return is_known ? ji_real_of_bits((int64_t)ji_scalar_cast(l, s, JI_F64)->bits) : NAN;
}

/* For a choice between zero and another number, that number. Otherwise NaN. */
static double sole_number(ji_loops *l, const ji_scalar *bias) {
    if (bias->kind != JI_SCALAR_OP || bias->op != JI_OP_WHERE)
        return NAN;
    double numbers[] = {number_of(l, bias->operands[1]), number_of(l, bias->operands[2])};
    return numbers[0] == 0 ? numbers[1] : numbers[1] == 0 ? numbers[0] : NAN;
}

static const ji_scalar *float_of(ji_loops *l, double number) {
    ji_scalar constant = {JI_SCALAR_CONSTANT, .dtype = JI_F64, .bits = ji_bits_of_real(number)};
    return ji_scalar_cast(l, ji_scalar_intern(l, constant), JI_F32);
}

static const ji_scalar *hiding_of(ji_loops *l, const ji_scalar *bias) {
    return float_of(l, isnan(sole_number(l, bias)) ? -INFINITY : sole_number(l, bias));
}

/* A score's two bits, at the bottom of each half of a word. */
static const ji_scalar *bits_of(ji_loops *l, const ji_scalar *bias) {
    const ji_scalar *hidden = ji_scalar_integer(l, JI_I64, 1);
    const ji_scalar *other = ji_scalar_integer(l, JI_I64, 1 + ((int64_t)1 << WORD_KEYS));
    const ji_scalar *is_other = ji_scalar_op(l, JI_OP_NE, bias, hiding_of(l, bias));
    return ji_scalar_where(l, ji_scalar_op(l, JI_OP_NE, bias, float_of(l, 0)),
                           ji_scalar_where(l, is_other, other, hidden),
                           ji_scalar_integer(l, JI_I64, 0));
}

/* The bias's own axes, but for its keys. */
static ji_axis_list rows_of(ji_loops *l, const ji_kernel *k, const ji_scalar *bias) {
    ji_scalar_list scalars = ji_scalar_closure(l, bias);
    ji_axis_list rows = {0};
    for (int32_t i = 0; i < k->axes.count; i++) {
        ji_axis axis = k->axes.items[i];
        if (axis.role != JI_ROLE_KEY && ji_scalars_depend_on(l, scalars, axis))
            JI_PUSH(l->arena, rows, (ji_axis){axis.index, axis.extent, JI_ROLE_OUTER});
    }
    return rows;
}

/* Keys past the end repeat the last one. */
static ji_kernel *plan_sorting(ji_loops *l, const ji_scalar *bias, ji_axis_list rows, ji_axis key,
                               const ji_buffer *words) {
    ji_exprs *x = l->x;
    ji_axis word = {ji_expr_loop(x, words->shape[1]), words->shape[1], JI_ROLE_OUTER};
    ji_axis bit = {ji_expr_loop(x, WORD_KEYS), WORD_KEYS, JI_ROLE_INNER};
    ji_expr position = ji_expr_add(x, ji_expr_mul(x, word.index, WORD_KEYS), bit.index);
    ji_substitution s;
    ji_substitution_start(&s, l);
    ji_substitute_variable(&s, key.index, ji_expr_min(x, position, ji_expr_sub(x, key.extent, 1)));
    bias = ji_substitute_store(&s, (ji_store){.value = bias}).value;
    const ji_scalar *term =
        ji_scalar_op(l, JI_OP_SHIFT_LEFT, bits_of(l, bias), ji_scalar_expr(l, JI_I64, bit.index));
    ji_scalar sum = {JI_SCALAR_REDUCE, JI_OP_SUM, JI_I64, .operand_count = 1, .operands = {term}};

    ji_kernel *sorting = JI_NEW(l->arena, ji_kernel, 1);
    *sorting = (ji_kernel){.form = JI_FORM_REDUCE, .axes = rows};
    JI_PUSH(l->arena, sorting->axes, word);
    JI_PUSH(
        l->arena, sorting->stores,
        (ji_store){words, ji_axes_position(l, sorting->axes), .value = ji_scalar_intern(l, sum)});
    JI_PUSH(l->arena, sorting->axes, bit);
    ji_kernel_collect(l, sorting, 0);
    return sorting;
}

/* ---- The layers of a model share their mask, so one sorting serves them all. */

typedef struct ji_sorting {
    const ji_scalar *bias;
    ji_axis_list axes; /* the bias's own, with its keys last */
    ji_expr condition; /* on which a run launches it */
    const ji_buffer *words;
} ji_sorting;

static bool is_same_sorting(ji_loops *l, const ji_sorting *a, const ji_sorting *b) {
    if (a->condition != b->condition || a->axes.count != b->axes.count)
        return false;
    ji_substitution s;
    ji_substitution_start(&s, l);
    for (int32_t i = 0; i < a->axes.count; i++) {
        if (a->axes.items[i].extent != b->axes.items[i].extent)
            return false;
        ji_substitute_variable(&s, a->axes.items[i].index, b->axes.items[i].index);
    }
    return ji_substitute_store(&s, (ji_store){.value = a->bias}).value == b->bias;
}

static const ji_buffer *earlier_words(ji_generator *g, const ji_sorting *wanted, bool frozen) {
    const ji_cuda_generation *generation = g->backend;
    for (int32_t i = 0; i < generation->sortings.count; i++) {
        const ji_sorting *earlier = generation->sortings.items[i];
        if (earlier->words->frozen == frozen && is_same_sorting(g->l, wanted, earlier))
            return earlier->words;
    }
    return NULL;
}

static bool may_change(ji_loops *l, const ji_store *store, const ji_sorting *sorting) {
    ji_storage storage = store->buffer->storage;
    bool changes = storage == JI_STORAGE_INPUT || storage == JI_STORAGE_WEIGHT; /* or an alias */
    ji_scalar_list scalars = ji_scalar_closure(l, sorting->bias);
    for (int32_t i = 0; i < scalars.count; i++)
        changes |= scalars.items[i]->buffer == store->buffer;
    return changes;
}

void ji_forget_sortings(ji_generator *g, const ji_kernel *k) {
    ji_cuda_generation *generation = g->backend;
    for (int32_t i = 0; i < k->stores.count; i++) {
        for (int32_t j = 0; j < generation->sortings.count; j++) {
            if (may_change(g->l, &k->stores.items[i], generation->sortings.items[j]))
                generation->sortings.count = 0;
        }
    }
}

ji_sorted_bias ji_sort_bias(ji_generator *g, const ji_kernel *k, ji_expr condition) {
    ji_loops *l = g->l;
    ji_exprs *x = l->x;
    const ji_scalar *product = ji_product_of(k);
    ji_axis_list keys = ji_axes_with_role(l, k, JI_ROLE_KEY);
    if (product->operand_count <= 3 || keys.count != 1)
        return (ji_sorted_bias){0};
    ji_axis_list rows = rows_of(l, k, product->operands[3]);
    ji_expr padded = ji_expr_ceil_div(x, keys.items[0].extent, ROW_KEYS);
    ji_expr shape[] = {ji_axes_extent(l, rows), ji_expr_mul(x, padded, ROW_KEYS / WORD_KEYS)};
    ji_expr queries =
        ji_expr_mul(x, ji_role_extent(l, k, JI_ROLE_OUTER), ji_role_extent(l, k, JI_ROLE_ROW));
    bool is_fixed = ji_is_constant(shape[0]) && ji_is_constant(keys.items[0].extent);
    bool ahead = is_fixed && ji_scalars_are_frozen(x, ji_scalar_closure(l, product->operands[3]));
    if (!ahead && ji_expr_estimate(x, queries) / LEAST_HEADS < ji_expr_estimate(x, shape[0]))
        return (ji_sorted_bias){0};

    ji_sorting *wanted = JI_NEW(l->arena, ji_sorting, 1);
    *wanted = (ji_sorting){.bias = product->operands[3],
                           .axes = rows_of(l, k, product->operands[3]),
                           .condition = condition};
    JI_PUSH(l->arena, wanted->axes, keys.items[0]);
    wanted->words = earlier_words(g, wanted, ahead || k->frozen);
    if (!wanted->words) {
        ji_buffer *words = ji_buffer_new(l, JI_I64, JI_COUNT(shape), shape, 1);
        ji_kernel *sorting = plan_sorting(l, wanted->bias, rows, keys.items[0], words);
        words->frozen = sorting->frozen = ahead || k->frozen;
        sorting->nodes = k->nodes;
        ji_cuda_emit_reduction(g, sorting);
        wanted->words = words;
        JI_PUSH(l->arena, ((ji_cuda_generation *)g->backend)->sortings, wanted);
    }
    return (ji_sorted_bias){wanted->words, ji_expr_mul(x, ji_axes_position(l, rows), shape[1])};
}

const char *ji_declare_bias(ji_unit *unit, ji_text *body, ji_sorted_bias sorted) {
    ji_loops *l = unit->l;
    const ji_kernel *k = unit->kernel;
    const ji_scalar *product = ji_product_of(k);
    double scale = 0;
    bool positive = ji_expr_as_double(l->x, product->index, &scale) && (float)scale > 0;
    bool has_bias = product->operand_count > 3;
    double sole = sorted.words ? sole_number(l, product->operands[3]) : NAN;
    bool scales_late = positive && (!has_bias || sole == -INFINITY);
    const char *bias = scales_late ? "ji_unbiased<true>()" : "ji_unbiased<false>()";
    if (has_bias && isnan(sole)) {
        ji_declare_value(unit, body, "bias",
                         (ji_operand){product->operands[3], JI_ROLE_ROW, JI_ROLE_KEY});
        bias = "ji_make_bias(bias)";
    }
    if (!sorted.words)
        return bias;
    ji_print(body, "const auto words = [&](ji_index batch, ji_index query, ji_index key) {\n%s",
             ji_c_unflatten(unit, ji_axes_with_role(l, k, JI_ROLE_OUTER), "batch"));
    ji_print(body, "%s", ji_c_unflatten(unit, ji_axes_with_role(l, k, JI_ROLE_ROW), "query"));
    ji_print(body, "return %s + key / %d;\n};\n", ji_c_address(unit, sorted.words, sorted.row),
             WORD_KEYS);
    ji_scope scope = ji_scope_start(unit, body);
    ji_print(body, "const float hiding = [] {\n");
    const char *hiding = ji_scope_value(&scope, hiding_of(l, product->operands[3]));
    ji_print(body, "return %s;\n}();\n", hiding);
    return ji_format(l->arena, "ji_sort_bias(words, hiding, %s)", bias);
}
