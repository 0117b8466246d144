/* The fused graph in Graphviz's language. */
#include <string.h>

#include "base/printable.h"
#include "debug/survey.h"

/* Graphviz reads HTML's entities in any label. */
static const char *label(const ji_survey *s, const char *name) {
    ji_text text = {.arena = s->l->arena};
    for (const char *c = ji_quotable(text.arena, name); *c; c++)
        ji_text_add(&text, *c == '&' ? "&amp;" : c, *c == '&' ? strlen("&amp;") : 1);
    return ji_text_string(&text);
}

static const char *type_of(const ji_survey *s, const ji_buffer *buffer) {
    return label(s, ji_format(s->l->arena, "%s%s", ji_dtype_name(buffer->dtype),
                              ji_shape_text(s->l->x, buffer->rank, buffer->shape)));
}

/* ---- Kernels. Node kK_N is the op N in kernel K. One that has no ops is a copy, with N = 0. */

static void print_inner_edges(ji_survey *s, int32_t place) {
    ji_number_list ops = s->kernels[place].ops;
    for (int32_t i = 0; i < ops.count; i++) {
        ji_value node = s->recorded->nodes.items[ops.items[i]];
        ji_number_list drawn = {0};
        for (int32_t j = 0; j < node->input_count; j++) {
            int32_t from = node->inputs[j] ? node->inputs[j]->id : -1;
            if (!ji_has_number(ops, from) || ji_has_number(drawn, from))
                continue;
            JI_PUSH(s->l->arena, drawn, from);
            ji_print(&s->text, "    k%d_%d -> k%d_%d [color=gray50];\n", place, from, place,
                     node->id);
        }
    }
}

static void print_cluster(ji_survey *s, int32_t place) {
    const ji_surveyed_kernel *k = &s->kernels[place];
    bool frozen = k->kernel->frozen;
    ji_print(&s->text, "  subgraph cluster_%d {\n    label=\"%s%s\";\n", place, label(s, k->title),
             frozen ? ", when weights are bound" : "");
    ji_print(&s->text, "    style=\"rounded,filled\";\n    fillcolor=%s;\n",
             frozen ? "gray92" : "aliceblue");
    if (!k->ops.count)
        ji_print(&s->text, "    k%d_0 [label=\"copy\"];\n", place);
    for (int32_t i = 0; i < k->ops.count; i++)
        ji_print(&s->text, "    k%d_%d [label=\"%s\"];\n", place, k->ops.items[i],
                 label(s, ji_op_title(s, k->ops.items[i])));
    print_inner_edges(s, place);
    ji_print(&s->text, "  }\n");
}

/* ---- Buffers. An edge is drawn to or from a whole cluster, but must name a node in it. */

static const char *node_in(const ji_survey *s, int32_t place, bool last) {
    ji_number_list ops = s->kernels[place].ops;
    int32_t id = ops.count ? ops.items[last ? ops.count - 1 : 0] : 0;
    return ji_format(s->l->arena, "k%d_%d", place, id);
}

static void print_outside(ji_survey *s, const char *prefix, const char *kind,
                          const ji_buffer *buffer) {
    ji_print(&s->text, "  %s%d [shape=ellipse, label=\"%s%s%s\"];\n", prefix, buffer->id, kind,
             buffer->name ? " " : "", buffer->name ? label(s, buffer->name) : "");
}

static void print_flows(ji_survey *s, int32_t place, bool *declared) {
    const ji_surveyed_kernel *k = &s->kernels[place];
    for (int32_t i = 0; i < k->flows.count; i++) {
        ji_flow flow = k->flows.items[i];
        const ji_buffer *buffer = flow.buffer;
        if (flow.from < 0 && !declared[buffer->id])
            print_outside(s, "in", ji_storage_name(buffer->storage), buffer);
        declared[buffer->id] |= flow.from < 0;
        if (flow.from < 0)
            ji_print(&s->text, "  in%d -> %s [", buffer->id, node_in(s, place, false));
        else
            ji_print(&s->text, "  %s -> %s [ltail=cluster_%d, ", node_in(s, flow.from, true),
                     node_in(s, place, false), flow.from);
        ji_print(&s->text, "lhead=cluster_%d, label=\" %s\"];\n", place, type_of(s, buffer));
    }
}

static void print_result(ji_survey *s, const ji_buffer *buffer) {
    ji_number_list writers = s->writers[buffer->id];
    bool is_update = buffer->storage == JI_STORAGE_INPUT && writers.count;
    if (buffer->storage != JI_STORAGE_OUTPUT && !is_update)
        return;
    print_outside(s, "out", is_update ? "updated" : "output", buffer);
    for (int32_t i = 0; i < writers.count; i++)
        ji_print(&s->text, "  %s -> out%d [ltail=cluster_%d, label=\" %s\"];\n",
                 node_in(s, writers.items[i], true), buffer->id, writers.items[i],
                 type_of(s, buffer));
}

static void print_graph(ji_survey *s) {
    ji_print(&s->text, "digraph jitind {\n"
                       "  graph [compound=true, fontname=Helvetica, fontsize=10, labeljust=l];\n"
                       "  node [fontname=Helvetica, fontsize=11, shape=box, height=0.3, "
                       "style=filled, fillcolor=white];\n"
                       "  edge [fontname=Helvetica, fontsize=9];\n");
    for (int32_t i = 0; i < s->count; i++)
        print_cluster(s, i);
    bool *declared = JI_NEW(s->l->arena, bool, s->l->buffers.count);
    for (int32_t i = 0; i < s->count; i++)
        print_flows(s, i, declared);
    for (int32_t i = 0; i < s->l->buffers.count; i++)
        print_result(s, s->l->buffers.items[i]);
    ji_print(&s->text, "}\n");
}

char *ji_program_to_dot(ji_program *program, int32_t variant) {
    return ji_describe_variant(program, variant, print_graph, NULL);
}
