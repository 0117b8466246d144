/* Reads the inputs that the command line gives, and matches them to a model's. */
#include "tensors.h"

#include <jitind_npy.h>
#include <unistd.h>

/* ---- Reading */

static bool read_real(const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && !*end;
}

static bool is_number(const char *text) {
    return !strcmp(text, "true") || !strcmp(text, "false") || read_real(text, &(double){0});
}

/* A name and a path may each hold '=', so a file that exists settles where they part. */
static const char *find_equals(const char *word) {
    if (access(word, F_OK) == 0)
        return NULL;
    for (const char *equals = word; (equals = strchr(equals, '=')); equals++)
        if (access(equals + 1, F_OK) == 0)
            return equals;
    return strrchr(word, '=');
}

static cli_exit read_source(const char *word, cli_source *source) {
    const char *equals = find_equals(word);
    source->name = equals ? cli_format("%.*s", (int)(equals - word), word) : NULL;
    source->text = equals ? equals + 1 : word;
    if (equals && is_number(source->text))
        return CLI_OK;
    cli_file_kind kind = CLI_FILE_UNKNOWN;
    cli_exit code = cli_identify(source->text, &kind);
    if (code != CLI_OK)
        return code;
    if (kind == CLI_FILE_SAFETENSORS)
        source->set = ji_safetensors_open(source->text);
    else
        source->tensor = ji_npy_load(source->text);
    return source->set || source->tensor ? CLI_OK : cli_fail_in_library();
}

cli_exit cli_read_sources(const cli_arguments *arguments, cli_sources *sources) {
    sources->count = arguments->operand_count - 1;
    sources->items = cli_allocate((size_t)sources->count, sizeof *sources->items);
    cli_exit code = CLI_OK;
    for (int32_t i = 0; i < sources->count && code == CLI_OK; i++)
        code = read_source(arguments->operands[1 + i], &sources->items[i]);
    return code;
}

void cli_free_sources(cli_sources *sources) {
    for (int32_t i = 0; i < sources->count; i++) {
        free(sources->items[i].name);
        ji_tensor_free(sources->items[i].tensor);
        ji_safetensors_free(sources->items[i].set);
    }
    free(sources->items);
}

/* ---- Matching */

static bool holds(const ji_safetensors *set, const char *name) {
    for (int32_t i = 0; i < ji_safetensors_count(set); i++)
        if (strcmp(ji_safetensors_name(set, i), name) == 0)
            return true;
    return false;
}

/* The last that names the input, or else the last set that holds its name. */
static const cli_source *source_named(const cli_sources *sources, const char *name) {
    const cli_source *found = NULL;
    for (int32_t i = 0; i < sources->count; i++) {
        const cli_source *source = &sources->items[i];
        bool is_settled = found && found->name;
        if (source->name ? !strcmp(source->name, name) : !is_settled && holds(source->set, name))
            found = source;
    }
    return found;
}

/* A set of one tensor serves whatever that is called. */
static ji_tensor *tensor_of(const cli_source *source, const char *name) {
    if (!source->set)
        return ji_tensor_retain(source->tensor);
    bool is_alone = ji_safetensors_count(source->set) == 1;
    return ji_safetensors_get(source->set, is_alone ? ji_safetensors_name(source->set, 0) : name);
}

static ji_dtype dtype_of_number(const char *text) {
    if (!strcmp(text, "true") || !strcmp(text, "false"))
        return JI_BOOL;
    return cli_read_integer(text, &(int64_t){0}) ? JI_I64 : JI_F64;
}

static bool set_number(ji_tensor *tensor, const char *text) {
    int64_t integer = 0;
    double real = 0;
    if (dtype_of_number(text) == JI_BOOL)
        return cli_set_integer(tensor, 0, text[0] == 't');
    if (cli_read_integer(text, &integer) && !cli_is_float(ji_tensor_dtype(tensor)))
        return cli_set_integer(tensor, 0, integer);
    if (!cli_is_float(ji_tensor_dtype(tensor)) || !read_real(text, &real))
        return false;
    cli_set_real(tensor, 0, real);
    return true;
}

ji_tensor *cli_find_source(const cli_sources *sources, const char *name) {
    const cli_source *source = source_named(sources, name);
    return source && (source->tensor || source->set) ? tensor_of(source, name) : NULL;
}

static cli_exit take(const cli_source *source, const ji_port *port, ji_tensor **input) {
    if (source->tensor || source->set) {
        *input = tensor_of(source, port->name);
        return *input ? CLI_OK : cli_fail_to_fit();
    }
    static const int64_t ones[JI_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    ji_dtype dtype = port->dtype ? port->dtype : dtype_of_number(source->text);
    *input = ji_tensor_new(dtype, port->rank < 0 ? 0 : port->rank, ones);
    if (!*input)
        return cli_fail_in_library();
    if (set_number(*input, source->text))
        return CLI_OK;
    return cli_fail(CLI_EXIT_MISFIT, "input \"%s\" is %s, which cannot hold %s", port->name,
                    ji_dtype_name(dtype), source->text);
}

cli_exit cli_find_input(const ji_ports *ports, const char *name, int32_t *index) {
    cli_guess guess = {.typed = name};
    for (*index = 0; *index < ports->input_count; ++*index) {
        if (strcmp(ports->inputs[*index]->name, name) == 0)
            return CLI_OK;
        cli_consider(&guess, ports->inputs[*index]->name);
    }
    return cli_fail_to_find(CLI_EXIT_MISFIT, "the model has no input", &guess,
                            "`jitind inspect` lists them");
}

static bool names_an_input(const cli_source *source, const ji_ports *ports) {
    for (int32_t i = 0; i < ports->input_count; i++)
        if (holds(source->set, ports->inputs[i]->name))
            return true;
    return false;
}

static cli_exit take_next(const cli_source *source, const ji_ports *ports, ji_tensor **inputs) {
    if (source->set && ji_safetensors_count(source->set) != 1)
        return cli_fail(CLI_EXIT_MISFIT, "no tensor of '%s' has the name of an input",
                        source->text);
    for (int32_t i = 0; i < ports->input_count; i++)
        if (!inputs[i])
            return take(source, ports->inputs[i], &inputs[i]);
    return cli_fail(CLI_EXIT_MISFIT, "the model has no input left for '%s': it takes %d",
                    source->text, ports->input_count);
}

cli_exit cli_match_inputs(const cli_sources *sources, const ji_ports *ports, ji_tensor **inputs) {
    cli_exit code = CLI_OK;
    for (int32_t i = 0; i < ports->input_count && code == CLI_OK; i++) {
        const cli_source *source = source_named(sources, ports->inputs[i]->name);
        code = source ? take(source, ports->inputs[i], &inputs[i]) : CLI_OK;
    }
    for (int32_t i = 0; i < sources->count && code == CLI_OK; i++) {
        const cli_source *source = &sources->items[i];
        if (source->name)
            code = cli_find_input(ports, source->name, &(int32_t){0});
        else if (!names_an_input(source, ports))
            code = take_next(source, ports, inputs);
    }
    return code;
}

cli_exit cli_require_inputs(const ji_ports *ports, ji_tensor *const *inputs) {
    for (int32_t i = 0; i < ports->input_count; i++)
        if (!inputs[i])
            return cli_fail(CLI_EXIT_MISFIT, "input \"%s\" was not given: pass %s=FILE",
                            ports->inputs[i]->name, ports->inputs[i]->name);
    return CLI_OK;
}

cli_exit cli_place_inputs(const ji_program *program, ji_tensor **inputs) {
    const ji_ports *ports = ji_program_ports(program);
    const char *device = ji_program_device(program);
    for (int32_t i = 0; i < ports->input_count; i++) {
        const ji_port *port = ports->inputs[i];
        if (port->is_scalar || (!port->is_updated && strcmp(device, "cpu") == 0))
            continue;
        ji_tensor *placed = ji_tensor_to(inputs[i], device, ji_program_device_index(program), NULL);
        if (!placed)
            return cli_fail_in_library();
        ji_tensor_free(inputs[i]);
        inputs[i] = placed;
    }
    return CLI_OK;
}
