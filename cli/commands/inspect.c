/* jitind inspect: says what a model takes, gives and holds. It runs none of a package's code. */
#include "../model.h"

#include <inttypes.h>
#include <jitind_insight.h>

enum {
    HEADING_WIDTH = 12,
    SHOWN_WEIGHTS = 8,
    UNBOUNDED_FROM_BIT = 56 /* a maximum this large stands for none */
};

static bool is_bounded(const ji_port_size *size) {
    return size->maximum >> UNBOUNDED_FROM_BIT == 0;
}

/* In floating point, since a file may declare any sizes. */
static int64_t weight_bytes(const ji_ports *ports) {
    double total = 0;
    for (int32_t i = 0; i < ports->weight_count; i++) {
        const ji_port *port = ports->weights[i];
        double bytes = (double)ji_dtype_bytes(port->dtype);
        for (int32_t axis = 0; axis < port->rank; axis++)
            bytes *= (double)port->shape[axis].minimum;
        total += bytes;
    }
    return total < 0x1p63 ? (int64_t)total : INT64_MAX;
}

/* ---- For people */

static void print_row(const char *heading, int32_t index, const char *name) {
    cli_print_name(index ? "" : heading, HEADING_WIDTH);
    cli_print_name(name, 0);
}

static void print_ports(const char *heading, int32_t count, const ji_port *const *ports) {
    for (int32_t i = 0; i < count; i++) {
        const ji_port *port = ports[i];
        print_row(heading, i, port->name);
        printf(": %s[%s", port->dtype ? ji_dtype_name(port->dtype) : "?",
               port->rank < 0 ? "..." : "");
        for (int32_t axis = 0; axis < port->rank; axis++) {
            fputs(axis ? ", " : "", stdout);
            if (port->shape[axis].expression)
                cli_print_name(port->shape[axis].expression, 0);
            else
                printf("%" PRId64, port->shape[axis].minimum);
        }
        printf("]%s%s%s\n", port->is_scalar ? ", a number" : "",
               port->is_updated ? ", updated" : "", port->is_live ? ", live" : "");
    }
}

static void print_summary(const cli_model *model, bool lists_all) {
    const ji_ports *ports = model->ports;
    print_row(cli_model_kind(model), 0, model->path);
    putchar('\n');
    for (int32_t i = 0; model->package && ji_package_target(model->package, i); i++) {
        print_row("targets", i, ji_package_target(model->package, i));
        putchar('\n');
    }
    for (int32_t i = 0; i < ports->dimension_count; i++) {
        const ji_port_size *dim = &ports->dimensions[i];
        print_row("dimensions", i, dim->expression);
        printf(": %" PRId64, dim->minimum);
        if (is_bounded(dim))
            printf(" to %" PRId64 "\n", dim->maximum);
        else
            puts(" and up");
    }
    print_ports("inputs", ports->input_count, ports->inputs);
    print_ports("outputs", ports->output_count, ports->outputs);
    bool is_cut = !lists_all && ports->weight_count > SHOWN_WEIGHTS;
    if (ports->weight_count) {
        print_row("weights", 0, cli_bytes(weight_bytes(ports)).text);
        printf(" in %d%s\n", ports->weight_count, is_cut ? ", which --all lists" : ":");
    }
    print_ports("", is_cut ? 0 : ports->weight_count, ports->weights);
    for (int32_t i = 0; i < ports->extern_count; i++) {
        print_row("externs", i, ports->externs[i]);
        putchar('\n');
    }
}

/* ---- As JSON */

static void write_shape(const ji_port *port) {
    if (port->rank < 0) {
        cli_json_text("shape", NULL);
        return;
    }
    cli_json_array("shape");
    for (int32_t axis = 0; axis < port->rank; axis++) {
        if (port->shape[axis].expression)
            cli_json_text(NULL, port->shape[axis].expression);
        else
            cli_json_integer(NULL, port->shape[axis].minimum);
    }
    cli_json_end();
}

static void write_ports(const char *key, int32_t count, const ji_port *const *ports) {
    cli_json_array(key);
    for (int32_t i = 0; i < count; i++) {
        cli_json_object(NULL);
        cli_json_text("name", ports[i]->name);
        cli_json_text("dtype", ports[i]->dtype ? ji_dtype_name(ports[i]->dtype) : NULL);
        write_shape(ports[i]);
        if (ports[i]->is_scalar)
            cli_json_bool("scalar", true);
        if (ports[i]->is_updated)
            cli_json_bool("updated", true);
        if (ports[i]->is_live)
            cli_json_bool("live", true);
        cli_json_end();
    }
    cli_json_end();
}

static void write_summary(const cli_model *model) {
    const ji_ports *ports = model->ports;
    cli_json_object(NULL);
    cli_json_text("kind", cli_model_kind(model));
    cli_json_array("dimensions");
    for (int32_t i = 0; i < ports->dimension_count; i++) {
        cli_json_object(NULL);
        cli_json_text("name", ports->dimensions[i].expression);
        cli_json_integer("min", ports->dimensions[i].minimum);
        if (is_bounded(&ports->dimensions[i]))
            cli_json_integer("max", ports->dimensions[i].maximum);
        else
            cli_json_text("max", NULL);
        cli_json_end();
    }
    cli_json_end();
    write_ports("inputs", ports->input_count, ports->inputs);
    write_ports("outputs", ports->output_count, ports->outputs);
    write_ports("weights", ports->weight_count, ports->weights);
    cli_json_integer("weight_bytes", weight_bytes(ports));
    cli_json_array("externs");
    for (int32_t i = 0; i < ports->extern_count; i++)
        cli_json_text(NULL, ports->externs[i]);
    cli_json_end();
    if (model->package) {
        cli_json_array("targets");
        for (int32_t i = 0; ji_package_target(model->package, i); i++)
            cli_json_text(NULL, ji_package_target(model->package, i));
        cli_json_end();
        cli_json_text("note", ji_package_note(model->package));
        cli_json_verbatim("manifest", ji_package_manifest(model->package));
    }
    cli_json_end();
}

/* ---- Texts */

static cli_exit show_text(const cli_arguments *arguments, const char *key, const char *text) {
    cli_end_progress();
    if (arguments->json) {
        cli_json_object(NULL);
        cli_json_text(key, text);
        cli_json_end();
    } else {
        printf("%s%s", text, *text && text[strlen(text) - 1] != '\n' ? "\n" : "");
    }
    return CLI_OK;
}

static cli_exit show_made_text(const cli_arguments *arguments, const char *key, char *text) {
    cli_exit code = text ? show_text(arguments, key, text) : cli_fail_in_library();
    ji_text_free(text);
    return code;
}

/* Given inputs, it shows the variant for those, which settles whatever the graph traces. */
static cli_exit show_schedule(const cli_arguments *arguments, cli_model *model, const char *key,
                              char *(*describe)(ji_program *program, int32_t variant)) {
    cli_exit code = cli_use_graph(model, false);
    code = code ? code : cli_load_model(model);
    if (code == CLI_OK && model->lacks_weights)
        code = cli_seed_weights(model->program);
    if (code == CLI_OK && model->sources.count) {
        ji_tensor **outputs = cli_new_tensors(model->ports->output_count);
        code = cli_require_inputs(model->ports, model->inputs);
        code = code ? code : cli_place_inputs(model->program, model->inputs);
        code = code ? code : cli_run_model(model, outputs);
        cli_free_tensors(model->ports->output_count, outputs);
    }
    return code ? code : show_made_text(arguments, key, describe(model->program, -1));
}

static cli_exit inspect(const cli_arguments *arguments, cli_model *model) {
    static const char *const views[] = {"dot", "fusion", "graph", "manifest"};
    int32_t view_count = 0;
    for (int32_t i = 0; i < CLI_COUNT(views); i++)
        view_count += cli_value(arguments, views[i]) != NULL;
    if (view_count > 1)
        return cli_fail(CLI_EXIT_USAGE, "give one of --dot, --fusion, --graph and --manifest");
    if (cli_value(arguments, "dot"))
        return show_schedule(arguments, model, "dot", ji_program_to_dot);
    if (cli_value(arguments, "fusion"))
        return show_schedule(arguments, model, "fusion", ji_program_fusion_report);
    if (cli_value(arguments, "graph") && model->package)
        return show_text(arguments, "graph", ji_package_graph_text(model->package));
    if (cli_value(arguments, "graph"))
        return show_made_text(arguments, "graph", ji_graph_to_text(model->graph));
    if (cli_value(arguments, "manifest") && !model->package)
        return cli_fail(CLI_EXIT_USAGE, "'%s' is not a package, so has no manifest", model->path);
    if (arguments->json)
        write_summary(model);
    else if (cli_value(arguments, "manifest"))
        show_text(arguments, "manifest", ji_package_manifest(model->package));
    else
        print_summary(model, cli_value(arguments, "all"));
    return CLI_OK;
}

static cli_exit run(const cli_arguments *arguments) {
    return cli_with_model(arguments, false, inspect);
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operands = "MODEL [INPUT...]",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .summary = "Show what a model takes, gives and holds, or how it fuses",
    .details = CLI_MODEL_HELP
    "A package's checksums are tested, and its code is not loaded. --dot and --fusion need inputs\n"
    "only if the graph leaves a size, a rank or a dtype to be traced, and then compile and run "
    "it.\n" CLI_INPUTS_HELP,
    .options =
        (const cli_option[]){
            {"all", 'a', NULL, "list every weight"},
            {"graph", 0, NULL, "print the graph in its saved form"},
            {"manifest", 0, NULL, "print a package's manifest"},
            {"dot", 0, NULL, "print the fused graph for Graphviz"},
            {"fusion", 0, NULL, "print the kernels, and why each is apart from the others"},
            CLI_WEIGHTS_OPTION,
            CLI_DIM_OPTION,
            {0},
        },
    .run = run,
};
