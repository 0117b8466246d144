/* The table of ops, and a pass over the model that lists all those that it lacks. */
#include <stdlib.h>
#include <string.h>

#include "onnx/importer.h"

enum {
    ANY = INT32_MAX,
    LONGEST_LIST = JI_ERROR_CAPACITY - 400 /* leaves room for the path */
};

const ji_onnx_op_row ji_onnx_ops[JI_ONNX_OP_COUNT] = {
#define OP(name, first, least, most, builder) {#name, first, least, most, ji_onnx_build_##builder},
#include "onnx/ops.def"
#undef OP
};

const char *ji_onnx_op_name(int32_t index) {
    return index >= 0 && index < JI_ONNX_OP_COUNT ? ji_onnx_ops[index].name : NULL;
}

static int compare_with_row(const void *name, const void *row) {
    return strcmp(name, ((const ji_onnx_op_row *)row)->name);
}

static const ji_onnx_op_row *row_named(const ji_onnx_node *node) {
    if (*node->domain)
        return NULL;
    return bsearch(node->op, ji_onnx_ops, JI_ONNX_OP_COUNT, sizeof *ji_onnx_ops, compare_with_row);
}

const ji_onnx_op_row *ji_onnx_row_for(const ji_onnx_node *node, int64_t opset) {
    const ji_onnx_op_row *row = row_named(node);
    return row && opset >= row->first_opset ? row : NULL;
}

typedef struct visit {
    const ji_onnx_graph *graph;
    int64_t opset;
    bool is_certain; /* not in a subgraph, which may turn out to be unused */
} visit;

typedef struct survey {
    ji_onnx_importer *importer;
    ji_arena *arena;
    JI_ARRAY(visit) visits;
    ji_map seen;
    ji_onnx_names missing;
    bool must_fail;
} survey;

static void note_missing(survey *s, const ji_onnx_node *node, visit place) {
    const char *name =
        row_named(node)
            ? ji_format(s->arena, "%s at opset %lld", node->op, (long long)place.opset)
            : ji_format(s->arena, "%.80s%s%.80s", node->domain, *node->domain ? "." : "", node->op);
    if (ji_map_at(s->arena, &s->seen, name, strlen(name))->integer++ == 0)
        JI_PUSH(s->arena, s->missing, name);
    s->must_fail |= place.is_certain;
}

static void visit_node(survey *s, const ji_onnx_node *node, visit place) {
    for (int32_t i = 0; i < node->attributes.count; i++)
        if (node->attributes.items[i]->graph)
            JI_PUSH(s->arena, s->visits,
                    (visit){node->attributes.items[i]->graph, place.opset, false});
    if (ji_onnx_row_for(node, place.opset))
        return;
    ji_onnx_function *function = ji_onnx_function_for(s->arena, &s->importer->model, node);
    if (!function) {
        note_missing(s, node, place);
    } else if (!function->surveyed) {
        function->surveyed = true;
        int64_t opset = function->opset ? function->opset : s->importer->model.opset;
        JI_PUSH(s->arena, s->visits, (visit){&function->body, opset, place.is_certain});
    }
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *list_missing(survey *s) {
    ji_text text = {.arena = s->arena};
    ji_print(&text, "it uses ops that jitind lacks: ");
    if (s->missing.count > 0)
        qsort(s->missing.items, (size_t)s->missing.count, sizeof(char *), compare_names);
    int32_t listed = 0;
    for (; listed < s->missing.count && text.length < LONGEST_LIST; listed++)
        ji_print(&text, "%s%s", listed ? ", " : "", s->missing.items[listed]);
    if (listed < s->missing.count)
        ji_print(&text, " and %d more", s->missing.count - listed);
    return text.data;
}

void ji_onnx_survey(ji_onnx_importer *importer) {
    survey s = {.importer = importer, .arena = &importer->arena};
    JI_PUSH(s.arena, s.visits, (visit){importer->model.graph, importer->model.opset, true});
    for (int32_t i = 0; i < s.visits.count; i++) {
        visit place = s.visits.items[i];
        if (place.opset > JI_ONNX_NEWEST_OPSET)
            ji_throw(s.arena, JI_ERROR_UNSUPPORTED,
                     "it has opset %lld, and the newest that jitind knows is %d",
                     (long long)place.opset, JI_ONNX_NEWEST_OPSET);
        for (int32_t n = 0; n < place.graph->nodes.count; n++)
            visit_node(&s, place.graph->nodes.items[n], place);
    }
    importer->missing_ops = list_missing(&s);
    if (s.must_fail)
        ji_throw(s.arena, JI_ERROR_UNSUPPORTED, "%s", importer->missing_ops);
}
