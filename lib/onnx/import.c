/* The importer's public calls: parse, survey the ops, then build until no input needs pinning. */
#include <string.h>

#include "onnx/importer.h"

typedef struct request {
    ji_onnx_importer importer;
    const char *path; /* NULL for a model in memory */
    ji_mapping file;
    bool is_open;
} request;

static void declare_output(ji_onnx_call *c, const ji_onnx_port *port, ji_onnx_term *term) {
    if (term->sequence)
        JI_ONNX_LACK(c, "output \"%s\" is a sequence, and jitind has only tensors", port->name);
    ji_dtype declared = port->type ? ji_onnx_port_dtype(c->arena, port, "output") : term->dtype;
    if (declared != term->dtype)
        ji_throw(c->arena, JI_ERROR_TYPE, "output \"%s\" is declared as %s, but is computed as %s",
                 port->name, ji_dtype_name(declared), ji_dtype_name(term->dtype));
    ji_output(c->g, port->name, ji_onnx_value(c, term));
    ji_onnx_check_graph(c);
}

static void build(void *context) {
    ji_onnx_importer *importer = context;
    const ji_onnx_graph *graph = importer->model.graph;
    ji_onnx_call *c = JI_NEW(&importer->arena, ji_onnx_call, 1);
    *c = (ji_onnx_call){importer, &importer->arena, .g = importer->attempt.g};
    ji_onnx_scope *scope = JI_NEW(c->arena, ji_onnx_scope, 1);
    scope->opset = importer->model.opset;
    ji_onnx_check_graph(c);
    ji_onnx_bind_initializers(c, scope, graph);
    for (int32_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i]->type || *graph->outputs.items[i]->container)
            ji_onnx_port_dtype(c->arena, graph->outputs.items[i], "output");
    ji_onnx_declare_inputs(c, scope);
    ji_onnx_terms results = ji_onnx_walk(c, scope, graph);
    for (int32_t i = 0; i < results.count; i++)
        declare_output(c, graph->outputs.items[i], results.items[i]);
}

static void read_and_build(void *context) {
    request *r = context;
    ji_onnx_importer *importer = &r->importer;
    if (r->path)
        r->file = ji_onnx_map_model(&importer->store, r->path);
    r->is_open = true;
    importer->model = ji_onnx_parse(&importer->arena, r->file);
    ji_onnx_survey(importer);
    ji_onnx_list_inputs(importer);
    ji_status status = JI_OK;
    do {
        ji_graph_free(importer->attempt.g);
        importer->attempt = (ji_onnx_attempt){.g = ji_graph_new()};
        if (!importer->attempt.g)
            ji_rethrow(&importer->arena);
        status = ji_try(&importer->arena, build, importer);
    } while (importer->attempt.wants_another);
    if (status != JI_OK)
        ji_rethrow(&importer->arena);
}

/* Puts the model, and the node that was being imported, before the latest error. */
static void place_error(const request *r) {
    const ji_onnx_call *c = r->importer.attempt.current;
    if (c) {
        const ji_onnx_node *node = c->node;
        const char *name = node->name;
        for (int32_t i = 0; !*name && i < node->outputs.count; i++)
            name = node->outputs.items[i];
        ji_fail(ji_last_status(), "%.200s %s \"%.200s\": %s", node->op,
                *node->name ? "node" : "node that gives", name, ji_last_error());
    }
    if (!r->path)
        ji_fail(ji_last_status(), "could not import the model: %s", ji_last_error());
    else if (r->is_open)
        ji_fail(ji_last_status(), "could not import '%s': %s", r->path, ji_last_error());
}

static bool has_its_lists(const ji_onnx_spec *spec) {
    if (spec->dim_count < 0 || spec->value_count < 0)
        return false;
    for (int32_t i = 0; i < spec->dim_count; i++)
        if (!spec->dim_names || !spec->dim_minimums || !spec->dim_maximums || !spec->dim_names[i])
            return false;
    for (int32_t i = 0; i < spec->value_count; i++)
        if (!spec->value_names || !spec->values || !spec->value_names[i] || !spec->values[i])
            return false;
    return true;
}

static ji_graph *import(const char *path, ji_mapping file, const ji_onnx_spec *spec) {
    request r = {.path = path, .file = file};
    ji_onnx_importer *importer = &r.importer;
    if (spec && JI_READ_STRUCT(&importer->spec, spec, ji_onnx_spec, context))
        return NULL;
    if (!has_its_lists(&importer->spec)) {
        ji_fail(JI_ERROR_ARGUMENT, "a ji_onnx_spec has a negative count, or NULL in a list");
        return NULL;
    }
    importer->store.arena = &importer->arena;
    importer->store.folder = importer->spec.data_folder;
    if (ji_try(&importer->arena, read_and_build, &r) != JI_OK) {
        place_error(&r);
        ji_graph_free(importer->attempt.g);
        importer->attempt.g = NULL;
    }
    ji_onnx_store_close(&importer->store);
    ji_arena_free(&importer->arena);
    return importer->attempt.g;
}

ji_graph *ji_onnx_load(const char *path, const ji_onnx_spec *spec) {
    if (path)
        return import(path, (ji_mapping){0}, spec);
    ji_fail(JI_ERROR_ARGUMENT, "the path of an ONNX model is NULL");
    return NULL;
}

ji_graph *ji_onnx_from_memory(const void *data, size_t bytes, const ji_onnx_spec *spec) {
    if (data || bytes == 0)
        return import(NULL, (ji_mapping){data, bytes}, spec);
    ji_fail(JI_ERROR_ARGUMENT, "the data of an ONNX model is NULL");
    return NULL;
}
