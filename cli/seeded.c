/* Makes inputs and weights from a model's ports and a seed, for when their values do not matter. */
#include "tensors.h"

#include <inttypes.h>
#include <jitind_package.h>
#include <math.h>

typedef struct maker {
    const cli_arguments *arguments;
    const ji_ports *ports;
    uint64_t state;
    int64_t *dimensions; /* -1 until it is chosen */
    ji_graph *sizes;     /* does the arithmetic of their expressions */
} maker;

/* ---- Values */

/* SplitMix64 */
static uint64_t next_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Integers include both ends. False if one does not fit. */
static bool fill(ji_tensor *tensor, uint64_t *state, double low, double high) {
    bool is_float = cli_is_float(ji_tensor_dtype(tensor));
    int64_t count = ji_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        double share = ldexp((double)(next_bits(state) >> 11), -53);
        if (is_float)
            cli_set_real(tensor, i, low + share * (high - low));
        else if (!cli_set_integer(tensor, i, (int64_t)(low + floor(share * (high - low + 1)))))
            return false;
    }
    return true;
}

/* An integer of 1 serves as an index, a mask, a length and a divisor alike. */
static double usual_low(ji_dtype dtype) {
    return cli_is_float(dtype) ? -1 : dtype != JI_BOOL;
}

/* ---- Options */

/* What the option's last NAME=VALUE for that name says, or NULL. */
static const char *value_for(const maker *m, const char *option, const char *name) {
    const char *found = NULL;
    const char *pair = NULL;
    size_t length = strlen(name);
    for (int32_t n = 0; (pair = cli_nth_value(m->arguments, option, n)); n++)
        if (strncmp(pair, name, length) == 0 && pair + length == strrchr(pair, '='))
            found = pair + length + 1;
    return found;
}

static cli_exit check_names(const maker *m, const char *option) {
    cli_exit code = CLI_OK;
    const char *pair = NULL;
    for (int32_t n = 0; code == CLI_OK && (pair = cli_nth_value(m->arguments, option, n)); n++) {
        const char *equals = strrchr(pair, '=');
        if (!equals)
            return cli_fail(CLI_EXIT_USAGE, "--%s takes an input's name and '=', unlike '%s'",
                            option, pair);
        char *name = cli_format("%.*s", (int)(equals - pair), pair);
        code = cli_find_input(m->ports, name, &(int32_t){0});
        free(name);
    }
    return code;
}

static cli_exit read_values(const char *text, double *low, double *high) {
    char *end = NULL;
    *low = *high = strtod(text, &end);
    const char *last = text;
    if (end != text && *end == ':')
        *high = strtod(last = end + 1, &end);
    if (end != last && !*end && *low <= *high && *low > -0x1p53 && *high < 0x1p53)
        return CLI_OK;
    return cli_fail(CLI_EXIT_USAGE, "--values takes NAME=LOW:HIGH, and '%s' is no range", text);
}

static cli_exit read_shape(const char *text, int32_t *rank, int64_t *shape) {
    *rank = 0;
    for (const char *at = text; *at;) {
        char *end = NULL;
        int64_t size = strtoll(at, &end, 10);
        if (end == at || size < 0 || *rank == JI_MAX_RANK || (*end && *end != ','))
            return cli_fail(CLI_EXIT_USAGE, "--shape takes sizes such as 2,3, not '%s'", text);
        shape[(*rank)++] = size;
        at = end + (*end == ',');
    }
    return CLI_OK;
}

/* ---- Dimensions */

static int32_t dimension_named(const ji_ports *ports, const char *name, cli_guess *guess) {
    for (int32_t i = 0; i < ports->dimension_count; i++) {
        if (strcmp(ports->dimensions[i].expression, name) == 0)
            return i;
        if (guess)
            cli_consider(guess, ports->dimensions[i].expression);
    }
    return -1;
}

static cli_exit choose_dimension(maker *m, const cli_dim *dim) {
    cli_guess guess = {.typed = dim->name};
    int32_t index = dimension_named(m->ports, dim->name, &guess);
    if (index < 0)
        return cli_fail_to_find(CLI_EXIT_MISFIT, "the model has no dimension", &guess,
                                "`jitind inspect` lists them");
    m->dimensions[index] = dim->minimum;
    return CLI_OK;
}

static void learn_dimensions(maker *m, const ji_port *port, int32_t rank, const int64_t *shape) {
    for (int32_t axis = 0; axis < rank && rank == port->rank; axis++) {
        const char *expression = port->shape[axis].expression;
        int32_t index = expression ? dimension_named(m->ports, expression, NULL) : -1;
        if (index >= 0 && m->dimensions[index] < 0)
            m->dimensions[index] = shape[axis];
    }
}

/* By --dim, or else by an input that is given or has a --shape, or else as near to 1 as may be. */
static cli_exit choose_dimensions(maker *m, ji_tensor *const *inputs) {
    cli_exit code = CLI_OK;
    const char *text = NULL;
    for (int32_t n = 0; code == CLI_OK && (text = cli_nth_value(m->arguments, "dim", n)); n++) {
        cli_dim dim = {0};
        code = cli_read_dim(text, &dim);
        if (code == CLI_OK && !dim.is_range)
            code = choose_dimension(m, &dim);
        free(dim.name);
    }
    for (int32_t i = 0; i < m->ports->input_count && code == CLI_OK; i++) {
        const ji_port *port = m->ports->inputs[i];
        int64_t shape[JI_MAX_RANK];
        int32_t rank = 0;
        if (inputs[i]) {
            learn_dimensions(m, port, ji_tensor_rank(inputs[i]), ji_tensor_shape(inputs[i]));
        } else if ((text = value_for(m, "shape", port->name))) {
            code = read_shape(text, &rank, shape);
            learn_dimensions(m, port, rank, shape);
        }
    }
    for (int32_t i = 0; i < m->ports->dimension_count; i++) {
        const ji_port_size *dim = &m->ports->dimensions[i];
        if (m->dimensions[i] < 0)
            m->dimensions[i] = dim->minimum ? dim->minimum : dim->maximum > 0;
    }
    return code;
}

/* ---- Tensors */

/* With a number in place of each dimension's name, an expression folds to a number. */
static bool evaluate(const maker *m, const char *expression, int64_t *size) {
    char *text = cli_format("%s", "");
    for (const char *at = expression; *at;) {
        size_t length = strcspn(at, " +-*/%(),<>=!");
        char *word = cli_format("%.*s", length ? (int)length : 1, at);
        int32_t index = dimension_named(m->ports, word, NULL);
        char *longer = index < 0 ? cli_format("%s%s", text, word)
                                 : cli_format("%s%" PRId64, text, m->dimensions[index]);
        at += strlen(word);
        free(word);
        free(text);
        text = longer;
    }
    *size = ji_size_parse(m->sizes, text);
    free(text);
    return ji_graph_status(m->sizes) == JI_OK && ji_size_is_static(*size);
}

static cli_exit find_shape(const maker *m, const ji_port *port, int32_t *rank, int64_t *shape) {
    const char *text = value_for(m, "shape", port->name);
    if (text)
        return read_shape(text, rank, shape);
    *rank = port->rank;
    bool is_known = port->rank >= 0;
    for (int32_t axis = 0; axis < port->rank && is_known; axis++) {
        shape[axis] = port->shape[axis].minimum;
        if (port->shape[axis].expression)
            is_known = evaluate(m, port->shape[axis].expression, &shape[axis]);
    }
    if (is_known)
        return CLI_OK;
    return cli_fail(CLI_EXIT_MISFIT,
                    "the shape of input \"%s\" does not follow from the dimensions: "
                    "pass a file for it, or --shape %s=2,3",
                    port->name, port->name);
}

static cli_exit make_input(maker *m, const ji_port *port, ji_tensor **input) {
    int64_t shape[JI_MAX_RANK];
    int32_t rank = 0;
    ji_dtype dtype = port->dtype ? port->dtype : JI_F32;
    double low = usual_low(dtype);
    double high = 1;
    const char *values = value_for(m, "values", port->name);
    cli_exit code = find_shape(m, port, &rank, shape);
    if (code == CLI_OK && values)
        code = read_values(values, &low, &high);
    if (code != CLI_OK)
        return code;
    *input = ji_tensor_new(dtype, rank, shape);
    if (!*input)
        return cli_fail_to_fit();
    if (fill(*input, &m->state, low, high))
        return CLI_OK;
    return cli_fail(CLI_EXIT_MISFIT, "input \"%s\" is %s, which cannot hold %s", port->name,
                    ji_dtype_name(dtype), values);
}

cli_exit cli_seed_inputs(const cli_arguments *arguments, const ji_ports *ports,
                         ji_tensor **inputs) {
    maker m = {arguments, ports, .sizes = ji_graph_new()};
    if (!m.sizes)
        return cli_fail_in_library();
    m.dimensions = cli_allocate((size_t)ports->dimension_count, sizeof *m.dimensions);
    for (int32_t i = 0; i < ports->dimension_count; i++)
        m.dimensions[i] = -1;
    int64_t seed = 0;
    cli_exit code = cli_integer(arguments, "seed", 0, INT64_MAX, &seed);
    m.state = (uint64_t)seed;
    code = code ? code : check_names(&m, "shape");
    code = code ? code : check_names(&m, "values");
    code = code ? code : choose_dimensions(&m, inputs);
    for (int32_t i = 0; i < ports->input_count && code == CLI_OK; i++)
        if (!inputs[i])
            code = make_input(&m, ports->inputs[i], &inputs[i]);
    ji_graph_free(m.sizes);
    free(m.dimensions);
    return code;
}

/* Scaled so that a deep model's values neither overflow nor sink to subnormals, which are slow. A
 * vector is positive, since it may be a variance. */
static ji_tensor *make_weight(const ji_port *port, uint64_t *state) {
    int64_t shape[JI_MAX_RANK];
    double fan_in = 1;
    for (int32_t axis = 0; axis < port->rank; axis++) {
        shape[axis] = port->shape[axis].minimum;
        fan_in *= axis && shape[axis] ? (double)shape[axis] : 1;
    }
    ji_tensor *weight = ji_tensor_new(port->dtype, port->rank, shape);
    bool is_matrix = cli_is_float(port->dtype) && port->rank > 1;
    double high = is_matrix ? sqrt(3 / fan_in) : 1;
    if (weight)
        fill(weight, state, is_matrix ? -high : fmax(usual_low(port->dtype), 0), high);
    return weight;
}

cli_exit cli_seed_weights(ji_program *program) {
    const ji_ports *ports = ji_program_ports(program);
    ji_tensor **weights = cli_new_tensors(ports->weight_count);
    const char **names = cli_allocate((size_t)ports->weight_count, sizeof *names);
    uint64_t state = 0;
    bool is_made = true;
    for (int32_t i = 0; i < ports->weight_count && is_made; i++) {
        names[i] = ports->weights[i]->name;
        weights[i] = make_weight(ports->weights[i], &state);
        is_made = weights[i] != NULL;
    }
    ji_safetensors *set = is_made ? ji_safetensors_new(ports->weight_count, names, weights) : NULL;
    bool is_bound = set && ji_program_bind_all(program, set) == JI_OK;
    ji_safetensors_free(set);
    cli_free_tensors(ports->weight_count, weights);
    free(names);
    return is_bound ? CLI_OK : cli_fail_in_library();
}
