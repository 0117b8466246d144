/* ji_package_save: all that can be refused is refused first, then it compiles, and then it writes.
 */
#include "aot/save/save.h"

#include <string.h>

#include "base/draft.h"
#include "tensor/safetensors.h"

typedef struct saving {
    ji_packaging p;
    const ji_graph *graph;
    const char *path;
    bool writes_blob;
    int32_t steps_done;
    int32_t step_count;
    ji_safetensors_layout weights;
    ji_safetensors_layout constants;

    /* What has to be let go of. */
    ji_signature *signature;
    ji_graph *typed;
    JI_ARRAY(ji_tensor *) held;
    ji_draft package;
    ji_draft blob;
} saving;

static void check(saving *s, bool succeeded) {
    if (!succeeded)
        ji_rethrow(&s->p.arena);
}

/* Room for tensors that are freed at the end. The next call may move it. */
static ji_tensor **hold(saving *s, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        JI_PUSH(&s->p.arena, s->held, NULL);
    return count ? s->held.items + s->held.count - count : NULL;
}

static void begin_step(saving *s, const char *step) {
    const ji_package_spec *spec = &s->p.spec;
    if (!spec->progress)
        return;
    uint32_t failures = ji_failure_count();
    ji_status status = spec->progress(spec->context, step, s->steps_done++, s->step_count);
    if (status != JI_OK)
        ji_throw(&s->p.arena, status, "saving '%s' was stopped: %s", s->path,
                 ji_failure_count() == failures ? "its progress function said to"
                                                : ji_last_error());
}

/* ---- The interface */

static void check_example(saving *s, const ji_input_port *port, const ji_tensor *example) {
    if (!example)
        ji_throw(&s->p.arena, JI_ERROR_ARGUMENT, "the example of input \"%s\" is NULL", port->name);
    if (port->dtype != JI_ANY_DTYPE && example->dtype != port->dtype)
        ji_throw(&s->p.arena, JI_ERROR_TYPE, "the example of input \"%s\" is %s, but must be %s",
                 port->name, ji_dtype_name(example->dtype), ji_dtype_name(port->dtype));
    if (port->rank >= 0 && example->rank != port->rank)
        ji_throw(&s->p.arena, JI_ERROR_SHAPE,
                 "the example of input \"%s\" has rank %d, but must have rank %d", port->name,
                 example->rank, port->rank);
}

static ji_signature *choose_signature(saving *s, const ji_interface *ports) {
    const ji_package_spec *spec = &s->p.spec;
    if (spec->example_count && (spec->example_count != ports->inputs.count || !spec->examples))
        ji_throw(&s->p.arena, JI_ERROR_ARGUMENT,
                 "the graph has %d inputs, but there are %d examples", ports->inputs.count,
                 spec->examples ? spec->example_count : 0);
    for (int32_t i = 0; i < ports->inputs.count; i++) {
        const ji_input_port *port = &ports->inputs.items[i];
        if (spec->example_count)
            check_example(s, port, spec->examples[i]);
        else if (port->dtype == JI_ANY_DTYPE || port->rank < 0)
            ji_throw(&s->p.arena, JI_ERROR_ARGUMENT,
                     "the graph traces the %s of input \"%s\", so its package needs examples",
                     port->rank < 0 ? "rank" : "dtype", port->name);
    }
    if (spec->example_count)
        return ji_guards_for(ports, spec->examples, false, 0, NULL);
    return ji_guards_for_declared(ports);
}

/* The code is for contiguous weights, whatever the strides of those that the graph holds. */
static ji_tensor **describe_weights(saving *s, const ji_interface *ports) {
    ji_tensor **weights = hold(s, ports->weights.count);
    for (int32_t i = 0; i < ports->weights.count; i++) {
        const ji_weight_port *port = &ports->weights.items[i];
        weights[i] = ji_tensor_describe(port->dtype, port->rank, port->shape);
        check(s, weights[i] != NULL);
    }
    return ji_arena_copy(&s->p.arena, weights, ports->weights.count, sizeof(ji_tensor *));
}

/* The stored graph is the specialised one, so that packaging it again needs no examples. */
static void specialize(saving *s) {
    ji_packaging *p = &s->p;
    ji_interface declared = {0};
    ji_interface_of_graph(&p->arena, s->graph, &declared);
    s->signature = choose_signature(s, &declared);
    check(s, s->signature != NULL);
    p->job =
        (ji_job){s->graph, s->signature, describe_weights(s, &declared), .settings = &p->settings};
    s->typed = ji_specialize(s->graph, s->signature, p->job.weights);
    check(s, s->typed != NULL);

    ji_interface_of_graph(&p->arena, s->typed, &p->manifest.ports);
    p->manifest.layouts = JI_NEW(&p->arena, ji_layout, s->signature->count);
    for (int32_t i = 0; i < s->signature->count; i++)
        p->manifest.layouts[i] = s->signature->inputs[i].layout;
    ji_text text = {.arena = &p->arena};
    ji_print_graph(&text, s->typed, false);
    ji_add_file(p, JI_GRAPH_MEMBER, text.data, text.length);
}

/* ---- Data */

static void lay_out_weights(saving *s) {
    const ji_ports *ports = &s->p.manifest.ports.described;
    const char **names = JI_NEW(&s->p.arena, const char *, ports->weight_count);
    ji_tensor **tensors = hold(s, ports->weight_count);
    for (int32_t i = 0; i < ports->weight_count; i++) {
        names[i] = ports->weights[i]->name;
        if (!s->p.spec.weights && !s->graph->weights.items[i]->tensor)
            ji_throw(
                &s->p.arena, JI_ERROR_ARGUMENT,
                "the graph has no tensor for the weight \"%s\": give the weights, or omit them",
                names[i]);
        tensors[i] = s->p.spec.weights
                         ? ji_safetensors_get_weight(s->p.spec.weights, ports->weights[i])
                         : ji_tensor_retain(s->graph->weights.items[i]->tensor);
        check(s, tensors[i] != NULL);
    }
    check(s, ji_check_named_tensors(ports->weight_count, names, tensors) == JI_OK);
    s->weights = ji_safetensors_lay_out(&s->p.arena, ports->weight_count, names, tensors);
}

static void lay_out_constants(saving *s) {
    ji_arena *arena = &s->p.arena;
    JI_ARRAY(const char *) names = {0};
    JI_ARRAY(ji_tensor *) tensors = {0};
    for (int32_t id = 0; id < s->graph->nodes.count; id++) {
        if (s->graph->nodes.items[id]->op == JI_OP_CONSTANT) {
            JI_PUSH(arena, names, ji_format(arena, "%d", tensors.count));
            JI_PUSH(arena, tensors, s->graph->nodes.items[id]->tensor);
        }
    }
    s->constants = ji_safetensors_lay_out(arena, tensors.count, names.items, tensors.items);
    s->p.manifest.constant_count = tensors.count;
}

static void place_weights(saving *s) {
    const ji_package_spec *spec = &s->p.spec;
    ji_manifest *manifest = &s->p.manifest;
    if (spec->weights_path) {
        const char *slash = strrchr(spec->weights_path, '/');
        manifest->blob_name = slash ? slash + 1 : spec->weights_path;
        if (!*manifest->blob_name || strpbrk(manifest->blob_name, JI_NOT_IN_BLOB_NAMES))
            ji_throw(&s->p.arena, JI_ERROR_ARGUMENT,
                     "the path of the weights, '%s', must end in a name that has no backslash",
                     spec->weights_path);
    }
    s->writes_blob = spec->weights_path && !spec->omit_weights;
    manifest->has_weights =
        !spec->weights_path && !spec->omit_weights && manifest->ports.weights.count;
    if (!spec->omit_weights)
        lay_out_weights(s);
}

/* ---- Writing */

static void open_drafts(saving *s) {
    check(s, ji_draft_open(&s->package, s->path) == JI_OK);
    if (!s->writes_blob)
        return;
    check(s, ji_draft_open(&s->blob, s->p.spec.weights_path) == JI_OK);
    if (strcmp(s->package.target, s->blob.target) == 0)
        ji_throw(&s->p.arena, JI_ERROR_ARGUMENT, "'%s' cannot be both a package and its weights",
                 s->path);
}

static void close_drafts(saving *s) {
    ji_draft_close(&s->package);
    ji_draft_close(&s->blob);
}

static void add_tensors(saving *s, ji_zip_writer *zip, const char *name,
                        const ji_safetensors_layout *layout) {
    ji_zip_begin(zip, name, (uint64_t)layout->bytes);
    check(s, ji_safetensors_write(layout, ji_zip_write, zip) == JI_OK);
    ji_zip_end(zip);
}

/* The manifest comes last, since it holds the checksums. */
static void write_archive(saving *s) {
    ji_packaging *p = &s->p;
    ji_zip_writer zip = {&p->arena, .draft = &s->package};
    for (int32_t i = 0; i < p->files.count; i++)
        ji_zip_add(&zip, p->files.items[i].name, p->files.items[i].data, p->files.items[i].bytes);
    if (p->manifest.constant_count)
        add_tensors(s, &zip, JI_CONSTANTS_MEMBER, &s->constants);
    if (p->manifest.has_weights)
        add_tensors(s, &zip, JI_WEIGHTS_MEMBER, &s->weights);
    p->manifest.files = zip.members;
    ji_text text = {.arena = &p->arena};
    ji_manifest_write(&text, &p->manifest);
    ji_zip_add(&zip, JI_MANIFEST_MEMBER, text.data, text.length);
    ji_zip_finish(&zip);
}

/* The blob takes its place first, while there is no package that could mistake it for its own. */
static void write_files(saving *s) {
    open_drafts(s);
    write_archive(s);
    if (s->writes_blob)
        check(s, ji_safetensors_write_draft(&s->weights, &s->blob) == JI_OK &&
                     ji_draft_commit_both(&s->blob, &s->package) == JI_OK);
    else
        check(s, ji_draft_commit(&s->package) == JI_OK);
}

/* ---- The whole */

static void save(void *context) {
    saving *s = context;
    ji_packaging *p = &s->p;
    ji_target_list targets = ji_read_targets(&p->arena, p->spec.targets, &p->settings);
    specialize(s);
    place_weights(s);
    lay_out_constants(s);
    const char *note = p->spec.note ? p->spec.note : "";
    ji_add_file(p, JI_NOTE_MEMBER, note, strlen(note));
    open_drafts(s); /* only to try the paths: a compile that is killed must leave nothing behind */
    close_drafts(s);

    s->step_count = targets.count + 1;
    for (int32_t i = 0; i < targets.count; i++) {
        begin_step(s, ji_format(&p->arena, "compiling for %s", targets.items[i].name));
        ji_add_code(p, &targets.items[i]);
    }
    begin_step(s, "writing");
    write_files(s);
}

static ji_status read_spec(ji_packaging *p, const ji_package_spec *spec) {
    if (spec && JI_READ_STRUCT(&p->spec, spec, ji_package_spec, context) != JI_OK)
        return ji_last_status();
    if (!p->spec.settings)
        return ji_settings_snapshot(&p->settings);
    p->settings = *p->spec.settings;
    return JI_OK;
}

ji_status ji_package_save(const ji_graph *graph, const char *path, const ji_package_spec *spec) {
    if (ji_graph_status(graph) != JI_OK)
        return ji_last_status();
    if (!path)
        return ji_fail(JI_ERROR_ARGUMENT, "the path to save a package to is NULL");
    saving *s = ji_allocate_zeroed(sizeof *s);
    if (!s)
        return ji_last_status();
    s->graph = graph;
    s->path = path;
    ji_status status = read_spec(&s->p, spec);
    if (status == JI_OK)
        status = ji_try(&s->p.arena, save, s);
    close_drafts(s);
    for (int32_t i = 0; i < s->held.count; i++)
        ji_tensor_free(s->held.items[i]);
    ji_graph_free(s->typed);
    ji_release(s->signature);
    ji_release(s->p.block);
    ji_arena_free(&s->p.arena);
    ji_release(s);
    return status;
}
