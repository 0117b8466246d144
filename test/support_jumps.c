/* Decides which results of an op that jumps are explained by the errors of its operands. */
#include <math.h>

#include "support_judge.h"
#include "tensor/tensor.h"

static double real_of(ji_element element, ji_dtype dtype) {
    return ji_element_cast(element, dtype, JI_F64).real;
}

static ji_element element_of(double real, ji_dtype dtype) {
    return ji_element_cast((ji_element){.real = real}, JI_F64, dtype);
}

/* ---- Pointwise ops and casts */

static bool computes_in_floats(const ji_array *y) {
    return y->node.op != JI_OP_CAST && ji_dtype_is_float(ji_operand_dtype(&y->node));
}

static const ji_array *operand_of(const ji_array *y, int32_t index) {
    return ji_array_input_as(y, index, computes_in_floats(y) ? ji_operand_dtype(&y->node) : JI_F64);
}

static double result_for(const ji_array *y, double a, double b) {
    if (y->node.op == JI_OP_CAST)
        return real_of(element_of(a, y->node.dtype), y->node.dtype);
    ji_dtype dtype = computes_in_floats(y) ? JI_F64 : JI_BOOL;
    return real_of(ji_element_apply(y->node.op, dtype, element_of(a, dtype), element_of(b, dtype)),
                   y->node.dtype);
}

/* The point nearest to a goal that is within `error` of a value. */
static double towards(double goal, double value, double error) {
    return fmin(fmax(goal, value - error), value + error);
}

/* Errors are much smaller than a step, so every result that they allow is met at an end of an
 * operand's range, at zero, or where the two are equal. */
static bool can_give(const ji_array *y, double a, double b, test_jump jump, double claim) {
    const double goals[] = {-INFINITY, INFINITY, 0, b};
    for (int32_t i = 0; i < JI_COUNT(goals); i++) {
        double left = towards(goals[i], a, jump.errors[0]);
        const double right_goals[] = {-INFINITY, INFINITY, 0, left};
        for (int32_t j = 0; j < JI_COUNT(right_goals); j++)
            if (result_for(y, left, towards(right_goals[j], b, jump.errors[1])) == claim)
                return true;
    }
    return false;
}

static void follow_elements(ji_array *y, const ji_tensor *claim, test_jump jump) {
    const ji_array *a = operand_of(y, 0);
    const ji_array *b = y->node.input_count == 2 ? operand_of(y, 1) : a;
    JI_EACH_PLACE(place, y) {
        double claimed = test_get(claim, place.flat);
        if (claimed != real_of(y->data[place.flat], y->node.dtype) &&
            can_give(y, ji_array_at(a, y->node.rank, place.at)->real,
                     ji_array_at(b, y->node.rank, place.at)->real, jump, claimed))
            y->data[place.flat] = element_of(claimed, y->node.dtype);
    }
}

/* ---- Places along an axis */

typedef struct row {
    const ji_element *items;
    int64_t length;
    int64_t step;   /* between items, and between results */
    int64_t first;  /* the position of its first result */
    int64_t wanted; /* how many results it has */
} row;

/* Two items can change places only if they are within both their errors of each other. */
static bool can_order(const ji_array *y, row r, const ji_tensor *claim, double error) {
    bool runs = y->node.op == JI_OP_CUMARGMAX || y->node.op == JI_OP_CUMARGMIN;
    bool *taken = JI_NEW(y->scratch, bool, (size_t)r.length);
    for (int64_t i = 0; i < r.wanted; i++) {
        double claimed = test_get(claim, r.first + i * r.step);
        if (claimed < 0 || claimed >= (double)(runs ? i + 1 : r.length))
            return false;
        int64_t place = (int64_t)claimed;
        int64_t due = y->data[r.first + i * r.step].integer;
        double gap = fabs(r.items[place * r.step].real - r.items[due * r.step].real);
        if (taken[place] || gap > 2 * error)
            return false;
        taken[place] = !runs;
    }
    return true;
}

static void follow_places(ji_array *y, const ji_tensor *claim, double error) {
    const ji_array *x = ji_array_input(y, 0);
    bool reduces = ji_ops[y->node.op].op_class == JI_CLASS_REDUCE;
    CHECK(!reduces || y->node.attr_count == 2); /* `keep`, and one axis */
    int32_t axis = ji_array_axis(x, y->node.attrs[reduces]);
    row r = {.length = ji_array_span(x, axis, axis + 1),
             .step = ji_array_span(x, axis + 1, x->node.rank)};
    int64_t rows = x->count / r.length;
    r.wanted = y->count / rows;
    for (int64_t which = 0; which < rows; which++) {
        int64_t inner = which % r.step;
        r.items = x->data + (which - inner) * r.length + inner;
        r.first = (which - inner) * r.wanted + inner;
        if (!can_order(y, r, claim, error))
            continue;
        for (int64_t at = r.first; at < r.first + r.wanted * r.step; at += r.step)
            y->data[at].integer = (int64_t)test_get(claim, at);
    }
}

/* ---- Either */

static bool has_type_of(const ji_tensor *claim, const ji_node *node) {
    bool same = claim->dtype == node->dtype && claim->rank == node->rank;
    for (int32_t axis = 0; same && axis < node->rank; axis++)
        same = claim->shape[axis] == node->shape[axis];
    return same;
}

void test_follow_jump(ji_array *y, const ji_tensor *claim, test_jump jump) {
    if (y->count == 0 || !has_type_of(claim, &y->node))
        return;
    if (y->node.op == JI_OP_CAST || ji_ops[y->node.op].op_class == JI_CLASS_POINTWISE)
        follow_elements(y, claim, jump);
    else
        follow_places(y, claim, jump.errors[0]);
}
