/* Writes a graph's saved form, which docs/graph-format.md describes.
 *
 * The text is also what the cache hashes, so it depends only on the calls: never on addresses, or
 * on the order in which size expressions happened to be built. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "ir/infer.h"
#include "tensor/tensor.h"

/* An expression with its operands in an order that follows from their structure alone. */
typedef struct form {
    ji_expr_node node;
    const char *suffix; /* a comparison with zero is written with its sum in place */
    uint64_t hash;
    int32_t label; /* 0 until its line is written */
} form;

typedef struct printer {
    ji_text *text;
    const ji_exprs *x;
    form **forms; /* by id */
    int32_t label_count;
} printer;

static void add(ji_text *text, const char *string) {
    ji_text_add(text, string, strlen(string));
}

/* ---- Forms */

static form *form_of(printer *p, ji_expr e);

static uint64_t hash_of(printer *p, ji_expr e) {
    return ji_is_constant(e) ? (uint64_t)e : form_of(p, e)->hash;
}

/* Sorts items of `width` operands each by their last. */
static void sort_items(printer *p, ji_expr *items, int32_t count, int32_t width) {
    for (int32_t end = 2 * width; end <= count; end += width) {
        for (int32_t at = end - 1; at >= width; at -= width) {
            if (hash_of(p, items[at - width]) <= hash_of(p, items[at]))
                break;
            for (int32_t i = at; i > at - width; i--) {
                ji_expr moved = items[i];
                items[i] = items[i - width];
                items[i - width] = moved;
            }
        }
    }
}

static void order_operands(printer *p, form *f) {
    ji_expr_node *node = &f->node;
    ji_expr *operands = ji_arena_copy(p->text->arena, node->operands, node->count, sizeof(ji_expr));
    node->operands = operands;
    if (node->kind == JI_EXPR_PRODUCT || node->kind == JI_EXPR_MIN || node->kind == JI_EXPR_MAX)
        sort_items(p, operands, node->count, 1);
    if (node->kind != JI_EXPR_SUM)
        return;
    sort_items(p, operands + 1, node->count - 1, 2);
    if (!*f->suffix || operands[1] > 0)
        return;
    operands[0] = -operands[0];
    for (int32_t i = 1; i < node->count; i += 2)
        operands[i] = -operands[i];
}

static uint64_t mix(uint64_t a, uint64_t b) {
    return ji_hash64((uint64_t[]){a, b}, 2 * sizeof a);
}

static form *form_of(printer *p, ji_expr e) {
    form **slot = &p->forms[ji_expr_id(e)];
    if (*slot)
        return *slot;
    const ji_expr_node *node = ji_expr_node_of(p->x, e);
    form *f = *slot = JI_NEW(p->text->arena, form, 1);
    *f = (form){.node = *node, .suffix = "", .hash = node->kind};
    if (node->kind == JI_EXPR_ZERO || node->kind == JI_EXPR_NONZERO) {
        const ji_expr_node *inner = ji_expr_node_of(p->x, node->operands[0]);
        if (inner && inner->kind == JI_EXPR_SUM) {
            f->node = *inner;
            f->suffix = node->kind == JI_EXPR_ZERO ? " == 0" : " != 0";
        }
    }
    order_operands(p, f);
    for (int32_t i = 0; i < f->node.count; i++)
        f->hash = mix(f->hash, hash_of(p, f->node.operands[i]));
    if (node->kind == JI_EXPR_REAL)
        f->hash = mix(f->hash, (uint64_t)ji_bits_of_real(node->real));
    if (node->kind == JI_EXPR_SYMBOL) /* small, so that symbols come first and in order */
        f->hash = (uint64_t)((ji_value)node->symbol.owner)->id * 2 * JI_MAX_RANK +
                  (uint64_t)(node->symbol.axis + JI_MAX_RANK);
    return f;
}

/* ---- Sizes. Each operation gets a line, so shared operands are written once. */

static void print_real(ji_text *text, double value) {
    if (!isnan(value))
        ji_print_real(text, value);
    else if (ji_bits_of_real(value) == ji_bits_of_real(NAN))
        add(text, "nan");
    else
        ji_print(text, "bits(%016" PRIx64 ")", (uint64_t)ji_bits_of_real(value));
}

static void print_atom(void *context, ji_expr e) {
    printer *p = context;
    const ji_expr_node *node = ji_expr_node_of(p->x, e);
    if (!node) {
        ji_print(p->text, "%" PRId64, e);
    } else if (node->kind == JI_EXPR_REAL) {
        print_real(p->text, node->real);
    } else if (node->kind == JI_EXPR_SYMBOL) {
        ji_print(p->text, "%%%d", ((ji_value)node->symbol.owner)->id);
        if (node->symbol.kind == JI_SYMBOL_AXIS)
            ji_print(p->text, ".shape[%d]", node->symbol.axis);
    } else {
        ji_print(p->text, "$%d", form_of(p, e)->label);
    }
}

static void define_size(printer *p, ji_expr e) {
    if (ji_is_constant(e) || ji_expr_node_of(p->x, e)->count == 0)
        return;
    form *f = form_of(p, e);
    if (f->label)
        return;
    for (int32_t i = 0; i < f->node.count; i++)
        define_size(p, f->node.operands[i]);
    f->label = ++p->label_count;
    ji_print(p->text, "  $%d = ", f->label);
    ji_print_operation(p->text, p->x, &f->node, print_atom, p);
    ji_print(p->text, "%s\n", f->suffix);
}

/* ---- Nodes */

static void print_literal(ji_text *text, ji_value node) {
    add(text, " ");
    if (node->dtype == JI_F64)
        print_real(text, ji_real_of_bits((int64_t)node->bits));
    else
        ji_print(text, "%" PRId64, (int64_t)node->bits);
}

/* Each element's bits in hexadecimal. The hosts that jitind supports are little-endian. */
static void print_elements(ji_text *text, const ji_tensor *tensor) {
    size_t width = (size_t)ji_dtype_bytes(tensor->dtype);
    size_t count = (size_t)ji_tensor_count(tensor);
    for (size_t i = 0; i < count; i++) {
        const unsigned char *bytes = (const unsigned char *)tensor->data + i * width;
        char word[1 + 2 * sizeof(uint64_t)] = {' '};
        for (size_t j = 0; j < width; j++) {
            word[1 + 2 * j] = "0123456789abcdef"[bytes[width - 1 - j] >> 4];
            word[2 + 2 * j] = "0123456789abcdef"[bytes[width - 1 - j] & 15];
        }
        ji_text_add(text, word, 1 + 2 * width);
    }
}

static void print_inputs(ji_text *text, ji_value node) {
    for (int32_t i = 0; i < node->input_count; i++) {
        add(text, i ? ", " : "(");
        if (node->inputs[i])
            ji_print(text, "%%%d", node->inputs[i]->id);
        else
            add(text, "_");
    }
    add(text, node->input_count ? ")" : "");
}

static void print_attrs(printer *p, ji_value node) {
    for (int32_t i = 0; i < node->attr_count; i++) {
        const char *word = ji_attr_word(ji_attr_letter(node->op, i), node->attrs[i]);
        add(p->text, i ? ", " : " [");
        if (word)
            add(p->text, word);
        else
            print_atom(p, node->attrs[i]);
    }
    add(p->text, node->attr_count ? "]" : "");
}

static void print_type(printer *p, ji_value node) {
    size_t start = p->text->length;
    ji_print(p->text, "  # %s%s[", node->weak ? "weak " : "", ji_dtype_name(node->dtype));
    for (int32_t axis = 0; axis < node->rank; axis++) {
        add(p->text, axis ? ", " : "");
        ji_print_expr(p->text, p->x, node->shape[axis]);
    }
    add(p->text, "]");
    for (char *c = p->text->data + start; *c; c++) /* a dimension's name must not end the line */
        if ((unsigned char)*c < ' ')
            *c = '?';
}

static void print_node(printer *p, ji_value node, bool types) {
    ji_text *text = p->text;
    for (int32_t i = 0; i < node->attr_count; i++)
        define_size(p, node->attrs[i]);
    ji_print(text, "  %%%d = %s", node->id, ji_ops[node->op].name);
    print_inputs(text, node);
    if (node->name) {
        add(text, " ");
        ji_print_quoted(text, node->name);
    }
    print_attrs(p, node);
    if (node->op == JI_OP_LITERAL)
        print_literal(text, node);
    if (node->op == JI_OP_CONSTANT)
        print_elements(text, node->tensor);
    if (types && node->typed && ji_op_has_tensor(node->op))
        print_type(p, node);
    add(text, "\n");
}

void ji_print_graph(ji_text *text, const ji_graph *g, bool types) {
    printer p = {text, &g->exprs, JI_NEW(text->arena, form *, g->exprs.nodes.count), 0};
    ji_print(text, "jitind graph %d\nmain {\n", JI_GRAPH_VERSION);
    for (int32_t id = 0; id < g->nodes.count; id++)
        print_node(&p, g->nodes.items[id], types);
    add(text, "}\n");
}

typedef struct printing {
    const ji_graph *g;
    ji_text text;
} printing;

static void print_saved_form(void *context) {
    printing *job = context;
    ji_print_graph(&job->text, job->g, false);
}

char *ji_graph_to_text(const ji_graph *g) {
    if (ji_graph_status(g) != JI_OK)
        return NULL;
    ji_arena arena = {0};
    printing job = {g, {.arena = &arena}};
    bool printed = ji_try(&arena, print_saved_form, &job) == JI_OK;
    char *text = printed ? ji_copy_string(job.text.data) : NULL;
    ji_arena_free(&arena);
    return text;
}
