/* A job's key in the cache: the digest of a text that says all that its plan depends on. */
#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>

#include "backend_cpu/backend.h"
#include "backends.h"
#include "compile.h"
#include "embedded.h"
#include "tensor/tensor.h"

/* ---- The text */

static void print_identity(ji_text *text, const ji_backend *backend, const ji_settings *settings) {
    char identity[JI_PATH_CAPACITY * 2] = "";
    if (ji_backend_status(backend, backend->identify(settings, identity, sizeof identity)) != JI_OK)
        ji_rethrow(text->arena);
    identity[sizeof identity - 1] = '\0';
    ji_print_quoted(text, identity);
    ji_print(text, "\n");
}

/* A backend that leaves its compiling to the CPU's depends on all that that does. */
static void print_backend(ji_text *text, const ji_job *job) {
    const ji_backend *backend = job->backend;
    ji_print(text, "%s with features %" PRIx64 "\n", backend->name, backend->features);
    print_identity(text, backend, job->settings);
    if (backend->compile == ji_backend_cpu.compile && backend->identify != ji_backend_cpu.identify)
        print_identity(text, &ji_backend_cpu, job->settings);
}

static void print_weight_strides(ji_text *text, const ji_job *job) {
    for (int32_t i = 0; i < job->graph->weights.count; i++) {
        const ji_tensor *tensor = job->weights[i];
        ji_value node = job->graph->weights.items[i];
        if (!tensor)
            ji_throw(text->arena, JI_ERROR_ARGUMENT,
                     "%s \"%s\" has no tensor: call ji_program_bind", ji_ops[node->op].name,
                     node->name);
        for (int32_t axis = 0; axis < tensor->rank && !ji_tensor_is_contiguous(tensor); axis++)
            ji_print(text, "weight %d has stride %" PRId64 "\n", i, tensor->strides[axis]);
    }
}

ji_digest ji_key_of(ji_arena *arena, const ji_job *job) {
    ji_text text = {.arena = arena};
    ji_print(&text, "build %s\nplug-ins %016" PRIx64 "\n", ji_build_id, ji_plugins_identity());
    print_backend(&text, job);
    ji_settings_print_key(&text, job->settings);
    ji_print_signature(&text, job->signature);
    print_weight_strides(&text, job);
    if (job->settings->cache || job->settings->dump[0])
        ji_print_graph(&text, job->graph, false);
    return ji_hash128(text.data, text.length);
}

/* ---- What the text cannot say */

static bool lies_in_a_plugin(const void *function, const ji_settings *settings) {
    Dl_info file;
    if (!dladdr(function, &file))
        return false;
    for (const char *path = settings->plugins; *path; path += *path == ':') {
        size_t length = strcspn(path, ":");
        if (strlen(file.dli_fname) == length && memcmp(file.dli_fname, path, length) == 0)
            return true;
        path += length;
    }
    return false;
}

/* The build id stands for the library's functions, and a plug-in's contents for its own. For those
 * of the host there is only `identify`. */
bool ji_key_is_complete(const ji_job *job) {
    const ji_backend *b = job->backend;
#define IS_KNOWN(field)                                                                            \
    (b->field == ji_backend_cpu.field || lies_in_a_plugin(b->field, job->settings))
    bool is_complete = b->identify != ji_backend_cpu.identify ||
                       (IS_KNOWN(generate) && IS_KNOWN(compile) && IS_KNOWN(refuse_fusion));
#undef IS_KNOWN
    if (!is_complete && job->settings->debug)
        ji_report("cannot use the cache: the backend \"%s\" makes its own code, and has no "
                  "`identify` to tell when that changes",
                  b->name);
    return is_complete;
}
