/* Taking the graph out of a package, so that it can be compiled again. */
#include <string.h>

#include "aot/load/package.h"
#include "tensor/safetensors.h"
#include "tensor/tensor.h"

static bool attach_weights(ji_graph *g, const ji_package *package, ji_safetensors *weights) {
    const ji_ports *ports = ji_package_ports(package);
    for (int32_t i = 0; i < ports->weight_count; i++) {
        const char *name = ports->weights[i]->name;
        ji_tensor *tensor = ji_safetensors_get_weight(weights, ports->weights[i]);
        if (!tensor)
            return false;
        ji_node *node = i < g->weights.count ? (ji_node *)g->weights.items[i] : NULL;
        bool is_same = node && strcmp(node->name, name) == 0 && node->dtype == tensor->dtype &&
                       node->rank == tensor->rank &&
                       memcmp(node->shape, tensor->shape, tensor->rank * sizeof(int64_t)) == 0;
        if (!is_same) {
            ji_tensor_free(tensor);
            ji_fail(JI_ERROR_FORMAT,
                    "'%s' is malformed: its graph and its manifest differ on \"%s\"", package->name,
                    name);
            return false;
        }
        node->tensor = tensor;
    }
    return true;
}

ji_graph *ji_package_graph(ji_package *package, ji_safetensors *weights) {
    if (ji_check_package(package) != JI_OK)
        return NULL;
    ji_graph *g = ji_graph_from_text(package->graph_text);
    if (!g) {
        ji_fail(ji_last_status(), JI_GRAPH_MEMBER " of '%s': %s", package->name, ji_last_error());
        return NULL;
    }
    if (!weights && !package->manifest.has_weights && !package->manifest.blob_name)
        return g;
    ji_safetensors *own = weights ? NULL : ji_package_weights(package);
    bool attached = (weights || own) && attach_weights(g, package, weights ? weights : own);
    ji_safetensors_free(own);
    if (attached)
        return g;
    ji_graph_free(g);
    return NULL;
}
