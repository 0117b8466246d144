/* Opens a model of any kind, with its weights and the inputs that were given for it. */
#include "model.h"

#include <jitind_onnx.h>

const char *cli_model_kind(const cli_model *model) {
    return model->package ? "package" : model->kind == CLI_FILE_ONNX ? "onnx" : "graph";
}

/* ---- Opening */

typedef struct ranges {
    int32_t count;
    char **names;
    int64_t *minimums;
    int64_t *maximums;
} ranges;

static cli_exit read_ranges(const cli_arguments *arguments, bool chooses_sizes, ranges *r) {
    r->names = cli_allocate((size_t)arguments->given_count, sizeof *r->names);
    r->minimums = cli_allocate((size_t)arguments->given_count, sizeof *r->minimums);
    r->maximums = cli_allocate((size_t)arguments->given_count, sizeof *r->maximums);
    const char *text = NULL;
    for (int32_t n = 0; (text = cli_nth_value(arguments, "dim", n)); n++) {
        cli_dim dim = {0};
        cli_exit code = cli_read_dim(text, &dim);
        if (code != CLI_OK)
            return code;
        if (chooses_sizes && !dim.is_range) {
            free(dim.name);
            continue;
        }
        r->names[r->count] = dim.name;
        r->minimums[r->count] = dim.minimum;
        r->maximums[r->count++] = dim.maximum;
    }
    return CLI_OK;
}

static void free_ranges(ranges *r) {
    for (int32_t i = 0; i < r->count; i++)
        free(r->names[i]);
    free(r->names);
    free(r->minimums);
    free(r->maximums);
}

static ji_tensor *ask_value(void *sources, const char *name) {
    return cli_find_source(sources, name);
}

static cli_exit check_kind(const cli_model *model, const ranges *r) {
    if (model->kind == CLI_FILE_NPY || model->kind == CLI_FILE_SAFETENSORS)
        return cli_fail(CLI_EXIT_FORMAT, "'%s' holds tensors, not a model: the model comes first",
                        model->path);
    if (model->kind == CLI_FILE_UNKNOWN)
        return cli_fail(CLI_EXIT_FORMAT, "'%s' is not a saved graph, a package or an ONNX model",
                        model->path);
    if (model->kind != CLI_FILE_ONNX && r->count)
        return cli_fail(CLI_EXIT_USAGE,
                        "--dim can bound only an ONNX model's dimensions; '%s' declares its own",
                        model->path);
    return CLI_OK;
}

static cli_exit read_model(cli_model *model, const ranges *r) {
    model->opened_at = cli_now();
    cli_progress(0, 0, "reading %s", model->path);
    if (model->kind == CLI_FILE_PACKAGE)
        model->package = ji_package_open(model->path);
    else if (model->kind == CLI_FILE_GRAPH)
        model->graph = ji_graph_load(model->path);
    else
        model->graph =
            ji_onnx_load(model->path, &(ji_onnx_spec){.struct_size = sizeof(ji_onnx_spec),
                                                      .dim_count = r->count,
                                                      .dim_names = (const char *const *)r->names,
                                                      .dim_minimums = r->minimums,
                                                      .dim_maximums = r->maximums,
                                                      .ask_value = ask_value,
                                                      .context = &model->sources});
    return model->package || model->graph ? CLI_OK : cli_fail_in_library();
}

/* For the CPU, so that a model can be described or packaged where the settings' device is not. */
static ji_program *describe(ji_graph *graph) {
    ji_settings *settings = ji_settings_new();
    bool is_set = settings && ji_settings_set(settings, "device", "cpu") == JI_OK &&
                  ji_settings_set(settings, "device_index", "0") == JI_OK;
    ji_program *program = is_set ? ji_compile_with(graph, settings) : NULL;
    ji_settings_free(settings);
    return program;
}

static cli_exit open_model(const cli_arguments *arguments, bool chooses_sizes, cli_model *model) {
    ranges r = {0};
    cli_exit code = read_ranges(arguments, chooses_sizes, &r);
    code = code ? code : cli_identify(model->path, &model->kind);
    code = code ? code : check_kind(model, &r);
    code = code ? code : cli_read_sources(arguments, &model->sources);
    code = code ? code : read_model(model, &r);
    free_ranges(&r);
    if (code != CLI_OK)
        return code;
    const char *weights = cli_value(arguments, "weights");
    if (weights && !(model->weights = ji_safetensors_open(weights)))
        return cli_fail_in_library();
    if (model->graph && !(model->description = describe(model->graph)))
        return cli_fail_in_library();
    model->ports =
        model->package ? ji_package_ports(model->package) : ji_program_ports(model->description);
    model->lacks_weights = model->kind == CLI_FILE_GRAPH && !weights && model->ports->weight_count;
    model->inputs = cli_new_tensors(model->ports->input_count);
    return cli_match_inputs(&model->sources, model->ports, model->inputs);
}

cli_exit cli_with_model(const cli_arguments *arguments, bool chooses_sizes,
                        cli_exit (*work)(const cli_arguments *arguments, cli_model *model)) {
    cli_model model = {.path = arguments->operands[0]};
    cli_exit code = open_model(arguments, chooses_sizes, &model);
    if (code == CLI_OK)
        code = work(arguments, &model);
    cli_free_tensors(model.ports ? model.ports->input_count : 0, model.inputs);
    ji_program_free(model.program);
    ji_program_free(model.description);
    ji_graph_free(model.graph);
    ji_package_free(model.package);
    ji_safetensors_free(model.weights);
    cli_free_sources(&model.sources);
    return code;
}

/* ---- Programs */

cli_exit cli_use_graph(cli_model *model, bool needs_weights) {
    if (model->graph)
        return CLI_OK;
    model->lacks_weights = !model->weights && model->ports->weight_count;
    if (model->lacks_weights && needs_weights) {
        model->weights = ji_package_weights(model->package);
        if (!model->weights)
            return cli_fail_to_fit();
        model->lacks_weights = false;
    }
    model->graph = ji_graph_from_text(ji_package_graph_text(model->package));
    return model->graph ? CLI_OK : cli_fail_in_library();
}

cli_exit cli_spare_model(const cli_arguments *arguments, const cli_model *model, const char *path) {
    if (cli_is_same_file(path, model->path) ||
        cli_is_same_file(path, cli_value(arguments, "weights")) ||
        cli_is_same_file(path, ji_package_weights_path(model->package)))
        return cli_fail(CLI_EXIT_USAGE, "'%s' is part of the model", path);
    return CLI_OK;
}

cli_exit cli_require_weights(const cli_model *model) {
    if (!model->lacks_weights)
        return CLI_OK;
    return cli_fail(CLI_EXIT_MISFIT,
                    "'%s' names weights, such as \"%s\", but a saved graph does not hold them: "
                    "pass --weights FILE",
                    model->path, model->ports->weights[0]->name);
}

cli_exit cli_load_model(cli_model *model) {
    cli_progress(0, 0, "loading %s", model->path);
    model->program = model->graph ? ji_compile(model->graph)
                                  : ji_package_load(model->package, model->weights, NULL);
    bool needs_binding = model->program && model->graph && model->weights;
    if (!model->program || (needs_binding && ji_program_bind_all(model->program, model->weights)))
        return cli_fail_to_fit();
    return CLI_OK;
}

cli_exit cli_run_model(const cli_model *model, ji_tensor **outputs) {
    ji_run_spec spec = {.struct_size = sizeof spec,
                        .input_count = model->ports->input_count,
                        .output_count = model->ports->output_count,
                        .inputs = model->inputs,
                        .outputs = outputs,
                        .checked = true};
    return ji_run_with(model->program, &spec) == JI_OK ? CLI_OK : cli_fail_to_fit();
}
