/* Saving a graph to a file, and loading it. */
#include "base/text_file.h"
#include "ir/graph.h"

ji_status ji_graph_save(const ji_graph *g, const char *path) {
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to save a graph to is NULL");
    char *text = ji_graph_to_text(g);
    ji_status status = text ? ji_save_text(path, text) : ji_last_status();
    ji_release(text);
    return status;
}

ji_graph *ji_graph_load(const char *path) {
    if (!path) {
        ji_fail(JI_ERROR_ARGUMENT, "the path to load a graph from is NULL");
        return NULL;
    }
    char *text = ji_load_text(path);
    if (!text)
        return NULL;
    ji_graph *g = ji_graph_from_text(text);
    ji_release(text);
    if (!g)
        ji_fail(ji_last_status(), "%s: %s", path, ji_last_error());
    return g;
}
