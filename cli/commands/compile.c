/* jitind compile: makes a package from a model. */
#include "../model.h"

#include <signal.h>
#include <sys/stat.h>

static volatile sig_atomic_t caught_signal;

static void note_signal(int number) {
    caught_signal = number;
}

/* The first one stops the work at its next step, so that no draft is left behind. */
static void catch_signal(int number) {
    struct sigaction before;
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

static ji_status show_step(void *context, const char *step, int32_t done, int32_t total) {
    (void)context;
    cli_progress(done + 1, total, "%s", step);
    return caught_signal ? ji_set_error(JI_ERROR_CALLBACK, "interrupted") : JI_OK;
}

static char *choose_output(const cli_arguments *arguments, const char *model) {
    const char *output = cli_value(arguments, "output");
    if (output)
        return cli_format("%s", output);
    const char *name = strrchr(model, '/') ? strrchr(model, '/') + 1 : model;
    const char *dot = strrchr(name, '.');
    return cli_format("%.*s.jip", dot && dot != name ? (int)(dot - name) : (int)strlen(name), name);
}

static char *join_targets(const cli_arguments *arguments) {
    char *joined = NULL;
    const char *target = NULL;
    for (int32_t n = 0; (target = cli_nth_value(arguments, "target", n)); n++) {
        char *longer = cli_format("%s%s%s", n ? joined : "", n ? "," : "", target);
        free(joined);
        joined = longer;
    }
    return joined;
}

static bool holds_weights(const cli_model *model) {
    bool may = model->ports->weight_count && !ji_package_weights_path(model->package);
    ji_safetensors *inside = may ? ji_package_weights(model->package) : NULL;
    ji_safetensors_free(inside);
    return inside != NULL;
}

/* A package may be replaced by its own recompile, if -o says so. Nothing else that is read may. */
static cli_exit check_paths(const cli_arguments *arguments, const cli_model *model,
                            const char *output) {
    const char *weights_out = cli_value(arguments, "weights-out");
    bool may_replace = model->package && cli_value(arguments, "output");
    if (cli_is_same_file(output, weights_out))
        return cli_fail(CLI_EXIT_USAGE, "the package and its weights cannot both be '%s'", output);
    if (cli_is_same_file(weights_out, model->path) ||
        (cli_is_same_file(output, model->path) && !may_replace))
        return cli_fail(CLI_EXIT_USAGE, "that would overwrite the model '%s': choose with -o",
                        model->path);
    const char *weights = cli_value(arguments, "weights");
    if (cli_is_same_file(output, weights) ||
        cli_is_same_file(output, ji_package_weights_path(model->package)))
        return cli_fail(CLI_EXIT_USAGE, "that would overwrite the weights '%s'", output);
    if (cli_is_same_file(output, model->path) && cli_value(arguments, "omit-weights") &&
        holds_weights(model))
        return cli_fail(CLI_EXIT_USAGE, "that would discard the weights inside '%s'", output);
    if (cli_is_same_file(weights_out, weights) && !cli_value(arguments, "omit-weights"))
        return cli_fail(CLI_EXIT_USAGE,
                        "that would overwrite the weights '%s': add --omit-weights to have the "
                        "package use them as they are",
                        weights);
    return CLI_OK;
}

static int64_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

static cli_exit report(const cli_arguments *arguments, const char *output,
                       const ji_package_spec *spec, double seconds) {
    ji_package *package = ji_package_open(output);
    if (!package)
        return cli_fail_in_library();
    const char *weights = spec->omit_weights ? NULL : spec->weights_path;
    const char *target = NULL;
    cli_end_progress();
    if (weights && !cli_is_same_file(weights, ji_package_weights_path(package)))
        fprintf(stderr, "jitind: move '%s' beside the package, which reads '%s'\n", weights,
                ji_package_weights_path(package));
    if (arguments->json) {
        cli_json_object(NULL);
        cli_json_text("package", output);
        cli_json_integer("bytes", size_of(output));
        cli_json_text("weights", weights);
        cli_json_array("targets");
        for (int32_t i = 0; (target = ji_package_target(package, i)); i++)
            cli_json_text(NULL, target);
        cli_json_end();
        cli_json_real("seconds", seconds);
        cli_json_end();
    } else {
        printf("wrote %s (%s) in %s, for", output, cli_bytes(size_of(output)).text,
               cli_duration(seconds).text);
        for (int32_t i = 0; (target = ji_package_target(package, i)); i++)
            printf("%s %s", i ? "," : "", target);
        putchar('\n');
        if (weights)
            printf("wrote %s (%s)\n", weights, cli_bytes(size_of(weights)).text);
    }
    ji_package_free(package);
    return CLI_OK;
}

static cli_exit save(const cli_arguments *arguments, const cli_model *model, const char *output) {
    const char *note = cli_value(arguments, "note");
    char *targets = join_targets(arguments);
    ji_package_spec spec = {
        .struct_size = sizeof spec,
        .targets = targets,
        .example_count = model->sources.count ? model->ports->input_count : 0,
        .examples = model->sources.count ? model->inputs : NULL,
        .weights = model->weights,
        .weights_path = cli_value(arguments, "weights-out"),
        .omit_weights = cli_value(arguments, "omit-weights"),
        .note = note || !model->package ? note : ji_package_note(model->package),
        .progress = show_step,
    };
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
    double start = cli_now();
    ji_status status = ji_package_save(model->graph, output, &spec);
    free(targets);
    if (caught_signal) {
        cli_end_progress();
        raise(caught_signal);
    }
    if (status != JI_OK)
        return cli_fail_in_library();
    return report(arguments, output, &spec, cli_now() - start);
}

static cli_exit compile(const cli_arguments *arguments, cli_model *model) {
    char *output = choose_output(arguments, model->path);
    cli_exit code = check_paths(arguments, model, output);
    if (code == CLI_OK && !cli_value(arguments, "omit-weights"))
        code = cli_require_weights(model);
    if (code == CLI_OK && model->sources.count)
        code = cli_require_inputs(model->ports, model->inputs);
    code = code ? code : cli_use_graph(model, !cli_value(arguments, "omit-weights"));
    code = code ? code : save(arguments, model, output);
    free(output);
    return code;
}

static cli_exit run(const cli_arguments *arguments) {
    return cli_with_model(arguments, false, compile);
}

const cli_command cli_compile_command = {
    .name = "compile",
    .operands = "MODEL [INPUT...]",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .summary = "Compile a model into a package that runs with no compiler",
    .details = CLI_MODEL_HELP
    "A package is compiled again from the graph that it holds. Example inputs are needed only\n"
    "if the graph leaves a size, a rank or a dtype to be traced.\n" CLI_INPUTS_HELP
    "\nA TARGET is linux-x86_64, linux-aarch64, windows-x86_64 or cuda. A colon adds instruction\n"
    "sets or architectures, as in linux-x86_64:avx2+avx512 and cuda:80+90.\n",
    .options =
        (const cli_option[]){
            {"output", 'o', "FILE", "the package; by default MODEL's name with .jip, here"},
            {"target", 't', "TARGET", "what to compile for; may be repeated; by default this host"},
            CLI_WEIGHTS_OPTION,
            {"weights-out", 0, "FILE", "write the weights there, to be kept beside the package"},
            {"omit-weights", 0, NULL, "write the weights nowhere"},
            CLI_DIM_OPTION,
            {"note", 0, "TEXT", "any text to keep in the package"},
            {0},
        },
    .run = run,
};
