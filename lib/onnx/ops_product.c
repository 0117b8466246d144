/* Builders of matrix products, Einsum and the determinant. */
#include <string.h>

#include "onnx/importer.h"

void ji_onnx_build_matmul(ji_onnx_call *c) {
    ji_value whole = ji_onnx_recognise(c);
    ji_value a = whole ? NULL : ji_onnx_in(c, 0);
    ji_onnx_out(c, 0, whole ? whole : ji_matmul(c->g, a, ji_onnx_in(c, 1)));
}

static ji_value gemm_operand(ji_onnx_call *c, int32_t input, const char *transposes) {
    ji_onnx_in_shape(c, input, 2, 2);
    ji_value x = ji_onnx_in(c, input);
    return ji_onnx_int(c, transposes, 0) ? ji_transpose(c->g, x, 0, 1) : x;
}

void ji_onnx_build_gemm(ji_onnx_call *c) {
    ji_value a = gemm_operand(c, 0, "transA");
    ji_value y = ji_matmul(c->g, a, gemm_operand(c, 1, "transB"));
    y = ji_onnx_times(c, y, ji_onnx_real(c, "alpha", 1));
    double beta = ji_onnx_real(c, "beta", 1);
    if (ji_onnx_has(c, 2) && beta != 0)
        y = ji_add(c->g, y, ji_onnx_times(c, ji_onnx_in(c, 2), beta));
    ji_onnx_out_like(c, 0, y);
}

/* ---- Einsum. Each axis has a label: a letter, or for those of an ellipsis a small number. */

enum {
    LABELS = 128
};

typedef struct labelled {
    ji_value value;
    char labels[JI_MAX_RANK + 1];
} labelled;

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void add_label(ji_onnx_call *c, char *labels, char label) {
    size_t length = strlen(labels);
    if (length == JI_MAX_RANK)
        JI_ONNX_LACK(c, "it needs more than %d axes, which is the limit", JI_MAX_RANK);
    labels[length] = label;
}

/* Reads one side's labels, up to a comma or an arrow. Ellipses line up at their last axes. */
static const char *read_labels(ji_onnx_call *c, const char *text, int32_t ellipsis, char *labels) {
    for (; *text && *text != ',' && *text != '-'; text++) {
        if (is_letter(*text)) {
            add_label(c, labels, *text);
        } else if (!strncmp(text, "...", 3) && ellipsis >= 0) {
            for (; ellipsis > 0; ellipsis--)
                add_label(c, labels, (char)ellipsis);
            ellipsis = -1;
            text += 2;
        } else if (*text != ' ') {
            JI_ONNX_REFUSE(c, "its equation does not fit its inputs at \"%.20s\"", text);
        }
    }
    return text;
}

static int32_t axis_labelled(const labelled *x, char label) {
    const char *found = strchr(x->labels, label);
    return found ? (int32_t)(found - x->labels) : -1;
}

static void drop_label(labelled *x, int32_t axis) {
    memmove(x->labels + axis, x->labels + axis + 1, (size_t)(JI_MAX_RANK - axis));
}

/* Takes the diagonal wherever a label comes twice. */
static void take_diagonals(ji_onnx_call *c, labelled *x) {
    ji_graph *g = c->g;
    for (int32_t axis = (int32_t)strlen(x->labels) - 1; axis > 0; axis--) {
        int32_t first = axis_labelled(x, x->labels[axis]);
        if (first == axis)
            continue;
        ji_size size = ji_size_of(g, x->value, first);
        ji_onnx_require(c, ji_size_eq(g, size, ji_size_of(g, x->value, axis)),
                        "axes with one label have different sizes");
        ji_value list[JI_MAX_RANK] = {0};
        list[first] = list[first + 1] = ji_onnx_count_up(c, size, 0);
        x->value = ji_index(g, ji_onnx_move_axis(c, x->value, axis, first + 1), first + 2, list);
        drop_label(x, axis);
    }
}

/* `uses` counts, for each label, the operands that have it, and the result. */
static void sum_unshared(ji_onnx_call *c, labelled *x, const int32_t *uses) {
    ji_dtype dtype = ji_value_dtype(x->value);
    for (int32_t axis = (int32_t)strlen(x->labels) - 1; axis >= 0; axis--) {
        if (uses[(int)x->labels[axis]] == 1) {
            x->value = ji_onnx_to(c, ji_sum(c->g, x->value, JI_LIST(axis), false), dtype);
            drop_label(x, axis);
        }
    }
}

static ji_value arrange(ji_onnx_call *c, const labelled *x, const char *order) {
    int64_t axes[JI_MAX_RANK] = {0};
    for (int32_t i = 0; order[i]; i++)
        axes[i] = axis_labelled(x, order[i]);
    return ji_permute(c->g, x->value, (int32_t)strlen(order), axes);
}

/* Arranges x as matrices: the batch labels stay apart, and the others make two axes. */
static ji_value as_matrices(ji_onnx_call *c, const labelled *x, const char *batch, const char *rows,
                            const char *columns) {
    ji_value v = arrange(c, x, ji_format(c->arena, "%s%s%s", batch, rows, columns));
    ji_onnx_shape from = ji_onnx_shape_of(c, v);
    ji_onnx_shape to = {0};
    int32_t row_count = (int32_t)strlen(rows);
    ji_onnx_add_axes(c, &to, (int32_t)strlen(batch), from.sizes);
    const ji_size *rest = from.sizes + to.rank;
    ji_onnx_add_axis(c, &to, ji_onnx_product(c, row_count, rest));
    ji_onnx_add_axis(c, &to, ji_onnx_product(c, (int32_t)strlen(columns), rest + row_count));
    return ji_reshape(c->g, v, to.rank, to.sizes);
}

static labelled contract(ji_onnx_call *c, const labelled *a, const labelled *b, int32_t *uses) {
    enum {
        BATCH,
        ROWS,
        COLUMNS,
        DEPTH,
        ROLES
    };
    char roles[ROLES][JI_MAX_RANK + 1] = {{0}};
    for (const char *label = a->labels; *label; label++) {
        bool is_shared = axis_labelled(b, *label) >= 0;
        uses[(int)*label] -= is_shared;
        add_label(c, roles[!is_shared ? ROWS : uses[(int)*label] > 1 ? BATCH : DEPTH], *label);
    }
    for (const char *label = b->labels; *label; label++)
        if (axis_labelled(a, *label) < 0)
            add_label(c, roles[COLUMNS], *label);
    ji_value left = as_matrices(c, a, roles[BATCH], roles[ROWS], roles[DEPTH]);
    ji_value product =
        ji_matmul(c->g, left, as_matrices(c, b, roles[BATCH], roles[DEPTH], roles[COLUMNS]));
    ji_onnx_shape shape = ji_onnx_shape_of(c, product);
    shape.rank -= 2;
    labelled result = {0};
    for (int32_t role = BATCH; role < DEPTH; role++) {
        const labelled *owner = role == ROWS ? a : b;
        for (const char *label = roles[role]; *label; label++) {
            add_label(c, result.labels, *label);
            if (role != BATCH)
                ji_onnx_add_axis(c, &shape,
                                 ji_size_of(c->g, owner->value, axis_labelled(owner, *label)));
        }
    }
    result.value = ji_reshape(c->g, product, shape.rank, shape.sizes);
    return result;
}

/* Without an arrow, the result has the ellipsis and then, in order, the letters that came once. */
static void read_result(ji_onnx_call *c, const char *text, int32_t ellipsis, const int32_t *seen,
                        char *labels) {
    if (*text && (strncmp(text, "->", 2) != 0 || *read_labels(c, text + 2, ellipsis, labels)))
        JI_ONNX_REFUSE(c, "its equation does not fit its inputs at \"%.20s\"", text);
    if (!*text)
        read_labels(c, "...", ellipsis, labels);
    for (int label = 'A'; !*text && label < LABELS; label++)
        if (seen[label] == 1)
            add_label(c, labels, (char)label);
    for (const char *label = labels; *label; label++)
        if (!seen[(int)*label] || strchr(label + 1, *label))
            JI_ONNX_REFUSE(c, "its result has a label twice, or one that no input has");
}

void ji_onnx_build_einsum(ji_onnx_call *c) {
    const ji_onnx_attribute *equation = ji_onnx_attribute_named(c, "equation", JI_ONNX_STRING);
    if (!equation || equation->strings.count == 0)
        JI_ONNX_REFUSE(c, "it lacks the attribute equation");
    const char *text = equation->strings.items[0];
    labelled *operands = JI_NEW(c->arena, labelled, c->input_count);
    int32_t seen[LABELS] = {0};
    int32_t uses[LABELS] = {0};
    int32_t longest_ellipsis = 0;
    for (int32_t i = 0; i < c->input_count; i++) {
        labelled letters = {0};
        int32_t rank = ji_onnx_tensor_at(c, i)->shape.rank;
        if (i > 0 && *text++ != ',')
            JI_ONNX_REFUSE(c, "its equation has fewer terms than it has inputs");
        read_labels(c, text, 0, letters.labels);
        int32_t ellipsis = JI_MAX(rank - (int32_t)strlen(letters.labels), 0);
        longest_ellipsis = JI_MAX(longest_ellipsis, ellipsis);
        text = read_labels(c, text, ellipsis, operands[i].labels);
        ji_onnx_need_count(c, "labels for an input", (int32_t)strlen(operands[i].labels), rank);
        for (const char *label = operands[i].labels; *label; label++)
            seen[(int)*label]++;
        operands[i].value = ji_onnx_in(c, i);
        take_diagonals(c, &operands[i]);
        for (const char *label = operands[i].labels; *label; label++)
            uses[(int)*label]++;
    }
    labelled wanted = {0};
    read_result(c, text, longest_ellipsis, seen, wanted.labels);
    for (const char *label = wanted.labels; *label; label++)
        uses[(int)*label]++;
    for (int32_t i = 0; i < c->input_count; i++) {
        sum_unshared(c, &operands[i], uses);
        if (i > 0)
            operands[0] = contract(c, &operands[0], &operands[i], uses);
    }
    ji_onnx_out(c, 0, arrange(c, &operands[0], wanted.labels));
}

/* ---- The determinant, by elimination with partial pivoting, written out column by column */

void ji_onnx_build_det(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, 0, 2, JI_MAX_RANK);
    int64_t order = ji_onnx_need_static(c, shape.sizes[shape.rank - 1], "the matrices' size");
    ji_onnx_require(c, ji_size_eq(g, shape.sizes[shape.rank - 2], order), "it needs square input");
    ji_onnx_count_steps(c, 16 * order);
    ji_value rest = ji_onnx_widen(c, ji_onnx_in(c, 0));
    shape.sizes[shape.rank - 2] = shape.sizes[shape.rank - 1] = 1;
    ji_value result = ji_full(g, shape.rank, shape.sizes, ji_int(g, 1), ji_value_dtype(rest));
    for (int64_t left = order; left > 0; left--) {
        ji_value best = ji_argmax(g, ji_abs(g, ji_narrow(g, rest, -1, 0, 1)), -2, true);
        shape.sizes[shape.rank - 1] = left;
        ji_value row = ji_gather(g, rest, -2, ji_expand(g, best, shape.rank, shape.sizes));
        ji_value pivot = ji_narrow(g, row, -1, 0, 1);
        ji_value stays = ji_eq(g, best, ji_int(g, 0));
        result = ji_mul(g, result, ji_where(g, stays, pivot, ji_neg(g, pivot)));
        ji_value is_swapped = ji_eq(g, ji_onnx_count_up(c, left, 1), best);
        rest = ji_where(g, is_swapped, ji_narrow(g, rest, -2, 0, 1), rest);
        ji_value divisor = ji_where(g, ji_eq(g, pivot, ji_int(g, 0)), ji_int(g, 1), pivot);
        ji_value factors = ji_div(g, ji_narrow(g, rest, -1, 0, 1), divisor);
        rest = ji_sub(g, rest, ji_mul(g, factors, row));
        rest = ji_narrow(g, ji_narrow(g, rest, -1, 1, left - 1), -2, 1, left - 1);
    }
    ji_onnx_out_like(c, 0, ji_reshape(g, result, shape.rank - 2, shape.sizes));
}
