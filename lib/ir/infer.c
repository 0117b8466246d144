/* Checks a call against its op's signature, then types it by the op's rule. Loaded graphs come
 * through here too, so nothing about a call is taken on trust. */
#include "ir/infer.h"

#include <jitind_custom.h>
#include <string.h>

static const ji_rule *rule_of(ji_op op) {
    static const ji_rule *const tables[] = {ji_element_rules, ji_view_rules,   ji_boundary_rules,
                                            ji_index_rules,   ji_reduce_rules, ji_network_rules,
                                            ji_sample_rules};
    for (int32_t i = 0; i < JI_COUNT(tables); i++)
        if (tables[i][op].infer)
            return &tables[i][op];
    return &ji_window_rules[op];
}

/* ---- Signatures */

static int32_t least_count(const char *signature) {
    int32_t length = (int32_t)strlen(signature);
    return strchr(signature, '*') ? length - 2 : length;
}

static char letter_at(const char *signature, int32_t index) {
    return signature[JI_MIN(index, least_count(signature))];
}

char ji_attr_letter(ji_op op, int32_t index) {
    return letter_at(rule_of(op)->attrs, index);
}

static const struct enumeration {
    char letter;
    const char *name;
    const char *words[5];
} enumerations[] = {
    {'d', "dtype", {NULL}},
    {'D', "dtype", {"any"}},
    {'b', "flag", {"false", "true"}},
    {'p', "padding mode", {"constant", "reflect", "replicate", "circular"}},
    {'c', "way to combine", {"replace", "add", "mul", "max", "min"}},
    {'u', "kind of causal mask", {"none", "start", "end"}},
    {'f', "filter", {"nearest", "linear", "cubic", "smooth_linear", "smooth_cubic"}},
    {'a', "way to align", {"edges", "corners", "start"}},
    {'w', "part of a pool", {"values", "indices"}},
    {'m', "part of a norm", {"values", "mean", "rstd"}},
};

static const struct enumeration *enumeration_of(char letter) {
    for (int32_t i = 0; i < JI_COUNT(enumerations); i++)
        if (enumerations[i].letter == letter)
            return &enumerations[i];
    return NULL;
}

const char *ji_attr_word(char letter, int64_t value) {
    const struct enumeration *e = enumeration_of(letter);
    if (!e || value < 0 || value > UINT8_MAX)
        return NULL;
    if ((letter == 'd' || letter == 'D') && ji_dtype_is_valid((ji_dtype)value))
        return ji_dtype_name((ji_dtype)value);
    return value < JI_COUNT(e->words) ? e->words[value] : NULL;
}

bool ji_op_has_tensor(ji_op op) {
    ji_op_class op_class = ji_ops[op].op_class;
    return op_class != JI_CLASS_SIZE && op_class != JI_CLASS_SINK && op != JI_OP_EXTERN;
}

static void check_count(const ji_inference *t, const char *signature, int32_t count,
                        const char *what) {
    int32_t least = least_count(signature);
    bool repeats = signature[least] != '\0';
    if (count < least || (count > least && !repeats))
        ji_refuse(t, JI_ERROR_ARGUMENT, "the number of %s is %d, but must be %s%d", what, count,
                  repeats ? "at least " : "", least);
}

static void check_input(const ji_inference *t, int32_t index, char letter) {
    ji_value input = t->inputs[index];
    if (!input && letter != 'o')
        ji_refuse(t, JI_ERROR_ARGUMENT, "operand %d is NULL", index + 1);
    if (input && (letter == 'e' ? input->op != JI_OP_EXTERN : !ji_op_has_tensor(input->op)))
        ji_refuse(t, JI_ERROR_ARGUMENT, "operand %d comes from %s, and is not %s", index + 1,
                  ji_ops[input->op].name, letter == 'e' ? "a call to the host" : "a tensor");
}

static void check_attr(const ji_inference *t, ji_expr attr, char letter) {
    const struct enumeration *e = enumeration_of(letter);
    bool is_real = ji_expr_is_real(t->x, attr);
    double value = 0;
    const char *due = NULL;
    if (e && !ji_attr_word(letter, attr))
        due = e->name;
    else if (letter == 'i' && !ji_is_constant(attr))
        due = "plain integer";
    else if (letter == 's' && is_real)
        due = "whole size: round it first";
    else if (letter == 'r' && !(is_real && ji_expr_as_double(t->x, attr, &value)))
        due = "real constant";
    if (due)
        ji_refuse(t, JI_ERROR_ARGUMENT, "%s is not a %s", ji_expr_text(t->x, attr), due);
}

static void check_name(const ji_inference *t) {
    const ji_node *node = t->node;
    bool named = node->op == JI_OP_DIM || node->op == JI_OP_CHECK || node->op == JI_OP_INPUT ||
                 node->op == JI_OP_WEIGHT || node->op == JI_OP_PARAMETER ||
                 node->op == JI_OP_OUTPUT || node->op == JI_OP_EXTERN ||
                 node->op == JI_OP_EXPRESSION;
    if (named && (!node->name || (!*node->name && node->op != JI_OP_CHECK)))
        ji_refuse(t, JI_ERROR_ARGUMENT, "the %s is %s",
                  node->op == JI_OP_EXPRESSION ? "text" : "name", node->name ? "empty" : "NULL");
    if (!named && node->name)
        ji_refuse(t, JI_ERROR_ARGUMENT, "this op takes no name");
}

static void check_call(const ji_inference *t, const ji_rule *rule) {
    check_name(t);
    if (t->node->op == JI_OP_EXPRESSION && t->node->input_count > JI_MAX_OPERANDS)
        ji_refuse(t, JI_ERROR_ARGUMENT, "the number of operands is %d, but must be at most %d",
                  t->node->input_count, JI_MAX_OPERANDS);
    check_count(t, rule->inputs, t->node->input_count, "operands");
    check_count(t, rule->attrs, t->node->attr_count, "attributes");
    for (int32_t i = 0; i < t->node->input_count; i++)
        check_input(t, i, letter_at(rule->inputs, i));
    for (int32_t i = 0; i < t->node->attr_count; i++)
        check_attr(t, t->attrs[i], letter_at(rule->attrs, i));
}

/* ---- Results */

static bool has_shape_of(const ji_inference *t, ji_value v) {
    return v && v->rank == t->rank &&
           (v->rank == 0 || memcmp(v->shape, t->shape, (size_t)v->rank * sizeof(ji_expr)) == 0);
}

/* The product of a bound on each size. An empty axis counts as 1, as it does in strides. */
static int64_t bound_count(const ji_inference *t, int64_t (*bound)(const ji_exprs *x, ji_expr e)) {
    int64_t count = 1;
    for (int32_t i = 0; i < t->rank; i++) {
        if (__builtin_mul_overflow(count, JI_MAX(bound(t->x, t->shape[i]), 1), &count))
            return INT64_MAX;
    }
    return count;
}

/* Every tensor has sizes that are not negative and a count that an index can hold. */
static void settle_shape(const ji_inference *t) {
    ji_node *node = t->node;
    node->rank = t->rank;
    for (int32_t i = 0; i < node->input_count; i++) {
        if (has_shape_of(t, t->inputs[i])) {
            node->shape = t->inputs[i]->shape;
            return;
        }
    }
    node->shape = ji_arena_copy(&t->g->arena, t->shape, (size_t)t->rank, sizeof(ji_expr));
    for (int32_t i = 0; i < t->rank; i++)
        ji_require_at_least(t, t->shape[i], 0, "a size of the result");
    if (bound_count(t, ji_expr_low) > JI_MAX_SIZE)
        ji_refuse(t, JI_ERROR_SHAPE, "the shape %s has too many elements",
                  ji_shape_text(t->x, t->rank, t->shape));
    if (bound_count(t, ji_expr_high) <= JI_MAX_SIZE || node->op == JI_OP_INPUT)
        return;
    ji_expr count = ji_element_count(t->x, node);
    if (node->input_count == 0 || count != ji_element_count(t->x, t->inputs[0]))
        ji_require_countable(t);
}

void ji_infer(ji_graph *g, ji_node *node) {
    ji_inference t = {
        .g = g, .x = &g->exprs, .node = node, .inputs = node->inputs, .attrs = node->attrs};
    const ji_rule *rule = rule_of(node->op);
    check_call(&t, rule);

    node->typed = true;
    node->weak = false;
    for (int32_t i = 0; i < node->input_count; i++)
        node->typed &= !node->inputs[i] || node->inputs[i]->typed;
    node->dtype = node->input_count ? ji_value_dtype(node->inputs[0]) : JI_ANY_DTYPE;

    /* These two have work to do even before their operands have types. */
    if (node->typed || node->op == JI_OP_ITEM || node->op == JI_OP_UPDATE)
        rule->infer(&t);
    if (node->typed) {
        settle_shape(&t);
    } else {
        node->dtype = JI_ANY_DTYPE;
        node->rank = -1;
        node->shape = NULL;
    }
}
