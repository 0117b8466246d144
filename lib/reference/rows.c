/* Reference values of the ops that work on a row at a time: reductions, scans, sorting, softmax
 * and norms. */
#include <math.h>
#include <stdlib.h>

#include "reference/reference.h"

typedef struct row {
    const ji_element *items;
    int64_t length;
    ji_dtype dtype;
} row;

/* ---- Facts about one row */

static bool is_nan(row r, int64_t i) {
    return ji_dtype_is_float(r.dtype) && isnan(r.items[i].real);
}

static bool holds(row r, int64_t i, ji_op comparison, int64_t j) {
    return ji_element_apply(comparison, r.dtype, r.items[i], r.items[j]).integer != 0;
}

/* What an ADD or a MUL starts from. */
static ji_element identity(ji_op op, ji_dtype dtype) {
    return ji_element_cast((ji_element){.integer = op == JI_OP_MUL}, JI_I64, dtype);
}

static ji_element fold(row r, ji_op op) {
    ji_element total = identity(op, r.dtype);
    for (int64_t i = 0; i < r.length; i++)
        total = ji_element_apply(op, r.dtype, total, r.items[i]);
    return total;
}

/* The place of the first NaN, or else of the first item that no other beats. */
static int64_t best_place(row r, ji_op beats) {
    int64_t best = 0;
    for (int64_t i = 1; i < r.length && !is_nan(r, best); i++)
        if (is_nan(r, i) || holds(r, i, beats, best))
            best = i;
    return best;
}

/* Sums are taken in long double. In double, adding in order would be less accurate than the
 * compiled code that it judges, which adds in blocks. */
static long double total_distance(row r, long double centre) {
    long double total = 0;
    for (int64_t i = 0; i < r.length; i++)
        total += r.items[i].real - centre;
    return total;
}

static ji_element sum(row r) {
    if (ji_dtype_is_float(r.dtype))
        return (ji_element){.real = (double)total_distance(r, 0)};
    return fold(r, JI_OP_ADD);
}

/* A second pass takes out the first one's rounding, so equal items are their own mean. */
static long double mean(row r) {
    long double rough = total_distance(r, 0) / r.length;
    return isfinite(rough) ? rough + total_distance(r, rough) / r.length : rough;
}

static double squared_distance(row r, long double centre) {
    long double total = 0;
    for (int64_t i = 0; i < r.length; i++)
        total += (r.items[i].real - centre) * (r.items[i].real - centre);
    return (double)total;
}

static double sum_of_exponentials(row r, double shift) {
    long double total = 0;
    for (int64_t i = 0; i < r.length; i++)
        total += exp(r.items[i].real - shift);
    return (double)total;
}

static double log_sum_exp(row r) {
    double top = r.length > 0 ? r.items[best_place(r, JI_OP_GT)].real : -INFINITY;
    return isfinite(top) ? top + log(sum_of_exponentials(r, top)) : top;
}

/* ---- Reductions */

static double variance(const ji_array *y, row r) {
    return squared_distance(r, mean(r)) / fmax((double)r.length - ji_array_real_attr(y, 0), 0);
}

static ji_element reduce_row(const ji_array *y, row r) {
    switch (y->node.op) {
    case JI_OP_SUM:
        return sum(r);
    case JI_OP_ANY:
        return fold(r, JI_OP_MAXIMUM);
    case JI_OP_PROD:
    case JI_OP_ALL:
        return fold(r, JI_OP_MUL);
    case JI_OP_AMAX:
        return r.items[best_place(r, JI_OP_GT)];
    case JI_OP_AMIN:
        return r.items[best_place(r, JI_OP_LT)];
    case JI_OP_ARGMAX:
        return (ji_element){.integer = best_place(r, JI_OP_GT)};
    case JI_OP_ARGMIN:
        return (ji_element){.integer = best_place(r, JI_OP_LT)};
    case JI_OP_MEAN:
        return (ji_element){.real = (double)mean(r)};
    case JI_OP_DEVIATION:
        return (ji_element){.real = squared_distance(r, mean(r))};
    case JI_OP_VAR:
        return (ji_element){.real = variance(y, r)};
    case JI_OP_STD:
        return (ji_element){.real = sqrt(variance(y, r))};
    default:
        return (ji_element){.real = log_sum_exp(r)};
    }
}

/* The first input, in the dtype that y's op works in. */
static const ji_array *source_of(const ji_array *y) {
    ji_op op = y->node.op;
    if (op == JI_OP_ANY || op == JI_OP_ALL)
        return ji_array_input_as(y, 0, JI_BOOL);
    bool gives_places = op == JI_OP_ARGMAX || op == JI_OP_ARGMIN || op == JI_OP_CUMARGMAX ||
                        op == JI_OP_CUMARGMIN || op == JI_OP_ARGSORT;
    return gives_places ? ji_array_input(y, 0) : ji_array_input_as(y, 0, y->node.dtype);
}

/* Sorts x's elements into one row for each of y's, then reduces the rows. */
static void reduce(ji_array *y) {
    const ji_array *x = source_of(y);
    int32_t first_axis = y->node.op == JI_OP_VAR || y->node.op == JI_OP_STD ? 2 : 1;
    bool kept[JI_MAX_RANK];
    for (int32_t axis = 0; axis < JI_MAX_RANK; axis++)
        kept[axis] = y->node.attr_count > first_axis;
    for (int32_t i = first_axis; i < y->node.attr_count; i++)
        kept[ji_array_axis(x, y->node.attrs[i])] = false;

    int64_t length = x->count / y->count;
    ji_element *rows = JI_NEW(y->scratch, ji_element, (size_t)x->count + 1);
    JI_EACH_PLACE(place, x) {
        int64_t which = 0;
        int64_t within = 0;
        for (int32_t axis = 0; axis < x->node.rank; axis++) {
            int64_t *flat = kept[axis] ? &which : &within;
            *flat = *flat * x->node.shape[axis] + place.at[axis];
        }
        rows[which * length + within] = x->data[place.flat];
    }
    for (int64_t i = 0; i < y->count; i++)
        y->data[i] = reduce_row(y, (row){rows + i * length, length, x->node.dtype});
}

/* ---- Ops that turn each row along an axis into another */

typedef void row_function(const ji_array *y, row r, ji_element *out);

static void running_total(const ji_array *y, row r, ji_element *out) {
    ji_op op = y->node.op == JI_OP_CUMSUM ? JI_OP_ADD : JI_OP_MUL;
    for (int64_t i = 0; i < r.length; i++)
        out[i] = ji_element_apply(op, r.dtype, i ? out[i - 1] : identity(op, r.dtype), r.items[i]);
}

static void running_log_sum_exp(const ji_array *y, row r, ji_element *out) {
    (void)y;
    for (int64_t i = 0; i < r.length; i++) {
        ji_element pair[2] = {{.real = i ? out[i - 1].real : -INFINITY}, r.items[i]};
        out[i].real = log_sum_exp((row){pair, 2, r.dtype});
    }
}

/* Here the last NaN wins, and so does the last of a tie. */
static void running_best(const ji_array *y, row r, ji_element *out) {
    ji_op op = y->node.op;
    ji_op matches = op == JI_OP_CUMMAX || op == JI_OP_CUMARGMAX ? JI_OP_GE : JI_OP_LE;
    int64_t best = 0;
    for (int64_t i = 0; i < r.length; i++) {
        if (is_nan(r, i) || holds(r, i, matches, best))
            best = i;
        bool gives_values = op == JI_OP_CUMMAX || op == JI_OP_CUMMIN;
        out[i] = gives_values ? r.items[best] : (ji_element){.integer = best};
    }
}

static void softmax(const ji_array *y, row r, ji_element *out) {
    double top = r.items[best_place(r, JI_OP_GT)].real;
    double total = sum_of_exponentials(r, top);
    for (int64_t i = 0; i < r.length; i++) {
        double shifted = r.items[i].real - top;
        out[i].real = y->node.op == JI_OP_SOFTMAX ? exp(shifted) / total : shifted - log(total);
    }
}

typedef struct sort_key {
    const row *r;
    int64_t place;
    int direction;
} sort_key;

static bool is_greater(row r, int64_t i, int64_t j) {
    return !is_nan(r, j) && (is_nan(r, i) || holds(r, i, JI_OP_GT, j));
}

static int compare_keys(const void *left, const void *right) {
    const sort_key *a = left;
    const sort_key *b = right;
    int order = is_greater(*a->r, a->place, b->place) - is_greater(*a->r, b->place, a->place);
    return order != 0 ? order * a->direction : (a->place > b->place) - (a->place < b->place);
}

static void argsort(const ji_array *y, row r, ji_element *out) {
    sort_key *keys = JI_NEW(y->scratch, sort_key, (size_t)r.length);
    for (int64_t i = 0; i < r.length; i++)
        keys[i] = (sort_key){&r, i, y->node.attrs[1] ? -1 : 1};
    qsort(keys, (size_t)r.length, sizeof *keys, compare_keys);
    for (int64_t i = 0; i < r.length; i++)
        out[i].integer = keys[i].place;
}

static void along_axis(ji_array *y) {
    static row_function *const functions[JI_OP_COUNT] = {
        [JI_OP_CUMSUM] = running_total,   [JI_OP_CUMPROD] = running_total,
        [JI_OP_CUMMAX] = running_best,    [JI_OP_CUMMIN] = running_best,
        [JI_OP_CUMARGMAX] = running_best, [JI_OP_CUMARGMIN] = running_best,
        [JI_OP_SOFTMAX] = softmax,        [JI_OP_LOG_SOFTMAX] = softmax,
        [JI_OP_ARGSORT] = argsort,        [JI_OP_LOGCUMSUMEXP] = running_log_sum_exp,
    };
    row_function *function = functions[y->node.op];
    JI_ASSERT(ji_array_arena(y), function);
    const ji_array *x = source_of(y);
    int32_t axis = ji_array_axis(x, y->node.attrs[0]);
    int64_t length = ji_array_span(x, axis, axis + 1);
    int64_t wanted = ji_array_span(y, axis, axis + 1);
    int64_t step = ji_array_span(x, axis + 1, x->node.rank);
    ji_element *items = JI_NEW(y->scratch, ji_element, (size_t)length);
    ji_element *out = JI_NEW(y->scratch, ji_element, (size_t)length);
    for (int64_t outer = 0; outer < ji_array_span(x, 0, axis); outer++) {
        for (int64_t inner = 0; inner < step; inner++) {
            for (int64_t i = 0; i < length; i++)
                items[i] = x->data[(outer * length + i) * step + inner];
            function(y, (row){items, length, x->node.dtype}, out);
            for (int64_t i = 0; i < wanted; i++)
                y->data[(outer * wanted + i) * step + inner] = out[i];
        }
    }
}

/* ---- Norms */

/* Applies the weight and the bias, which are y's inputs `first` and `first + 1`. They run along
 * the last axes, or along the channels. */
static void scale_and_shift(ji_array *y, int32_t first, bool by_channel) {
    const ji_array *weight = ji_array_input_as(y, first, JI_F64);
    const ji_array *bias = ji_array_input_as(y, first + 1, JI_F64);
    int32_t rank = by_channel ? 2 : y->node.rank;
    JI_EACH_PLACE(place, y) {
        if (weight)
            y->data[place.flat].real *= ji_array_at(weight, rank, place.at)->real;
        if (bias)
            y->data[place.flat].real += ji_array_at(bias, rank, place.at)->real;
    }
}

/* Layer, group and RMS norm all work on runs of neighbouring elements. */
static void normalise(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, JI_F64);
    bool centred = y->node.op != JI_OP_RMS_NORM;
    bool grouped = y->node.op == JI_OP_GROUP_NORM;
    int64_t part = centred ? y->node.attrs[0] : JI_PART_VALUES;
    int32_t count = (int32_t)y->node.attrs[y->node.attr_count - 2]; /* of axes, or of groups */
    double epsilon = ji_array_real_attr(y, y->node.attr_count - 1);
    int64_t rows = grouped ? x->node.shape[0] * count : ji_array_span(x, 0, x->node.rank - count);
    int64_t length = x->count / rows;
    for (int64_t i = 0; i < rows; i++) {
        row r = {x->data + i * length, length, JI_F64};
        long double centre = centred && length > 0 ? mean(r) : 0;
        double rstd = 1 / sqrt(squared_distance(r, centre) / (double)length + epsilon);
        if (part != JI_PART_VALUES)
            y->data[i].real = part == JI_PART_MEAN ? (double)centre : rstd;
        for (int64_t j = 0; part == JI_PART_VALUES && j < length; j++)
            y->data[i * length + j].real = (double)(r.items[j].real - centre) * rstd;
    }
    if (part == JI_PART_VALUES)
        scale_and_shift(y, 1, grouped);
}

static void batch_norm(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, JI_F64);
    const ji_array *means = ji_array_input_as(y, 1, JI_F64);
    const ji_array *variances = ji_array_input_as(y, 2, JI_F64);
    double epsilon = ji_array_real_attr(y, 0);
    JI_EACH_PLACE(place, y) {
        double distance = x->data[place.flat].real - ji_array_at(means, 2, place.at)->real;
        double spread = sqrt(ji_array_at(variances, 2, place.at)->real + epsilon);
        y->data[place.flat].real = distance / spread;
    }
    scale_and_shift(y, 3, true);
}

const ji_evaluators ji_reference_rows = {
    [JI_OP_SUM] = reduce,
    [JI_OP_PROD] = reduce,
    [JI_OP_ANY] = reduce,
    [JI_OP_ALL] = reduce,
    [JI_OP_AMAX] = reduce,
    [JI_OP_AMIN] = reduce,
    [JI_OP_ARGMAX] = reduce,
    [JI_OP_ARGMIN] = reduce,
    [JI_OP_MEAN] = reduce,
    [JI_OP_DEVIATION] = reduce,
    [JI_OP_VAR] = reduce,
    [JI_OP_STD] = reduce,
    [JI_OP_LOGSUMEXP] = reduce,
    [JI_OP_CUMSUM] = along_axis,
    [JI_OP_CUMPROD] = along_axis,
    [JI_OP_CUMMAX] = along_axis,
    [JI_OP_CUMMIN] = along_axis,
    [JI_OP_CUMARGMAX] = along_axis,
    [JI_OP_CUMARGMIN] = along_axis,
    [JI_OP_LOGCUMSUMEXP] = along_axis,
    [JI_OP_SOFTMAX] = along_axis,
    [JI_OP_LOG_SOFTMAX] = along_axis,
    [JI_OP_ARGSORT] = along_axis,
    [JI_OP_LAYER_NORM] = normalise,
    [JI_OP_GROUP_NORM] = normalise,
    [JI_OP_RMS_NORM] = normalise,
    [JI_OP_BATCH_NORM] = batch_norm,
};
