/* jitind run: runs a model once, and writes or summarises its results. */
#include "../model.h"

#include <errno.h>
#include <jitind_npy.h>
#include <math.h>
#include <sys/stat.h>

enum {
    SHOWN_ELEMENTS = 8,
    LONGEST_FILE_NAME = 200
};

/* The outputs, and then the inputs that a run updates. */
typedef struct results {
    int32_t count;
    char **names;
    ji_tensor **tensors; /* NULL before the run */
} results;

static int32_t find_result(const results *r, const char *name, size_t length) {
    for (int32_t i = 0; i < r->count; i++)
        if (strlen(r->names[i]) == length && strncmp(r->names[i], name, length) == 0)
            return i;
    return -1;
}

static results name_results(const ji_ports *ports) {
    int32_t most = ports->output_count + ports->input_count;
    results r = {0, cli_allocate((size_t)most, sizeof *r.names), cli_new_tensors(most)};
    for (int32_t i = 0; i < ports->output_count; i++)
        r.names[r.count++] = cli_format("%s", ports->outputs[i]->name);
    for (int32_t i = 0; i < ports->input_count; i++) {
        const char *name = ports->inputs[i]->name;
        const char *suffix = find_result(&r, name, strlen(name)) < 0 ? "" : ".updated";
        if (ports->inputs[i]->is_updated)
            r.names[r.count++] = cli_format("%s%s", name, suffix);
    }
    return r;
}

static void free_results(results *r) {
    for (int32_t i = 0; i < r->count; i++)
        free(r->names[i]);
    free(r->names);
    cli_free_tensors(r->count, r->tensors);
}

/* ---- Writing */

typedef enum format {
    FORMAT_NPY,
    FORMAT_SAFETENSORS,
    FORMAT_FOLDER
} format;

typedef struct destination {
    const char *path;
    format format;
    int32_t first; /* of the results that go there */
    int32_t count;
} destination;

static bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static bool is_folder(const char *path) {
    struct stat status;
    return ends_with(path, "/") || (stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

static cli_exit refuse_name(const results *r, const char *word) {
    char *name = cli_format("%.*s", (int)strcspn(word, "="), word);
    cli_guess guess = {.typed = name};
    for (int32_t i = 0; i < r->count; i++)
        cli_consider(&guess, r->names[i]);
    cli_exit code = cli_fail_to_find(CLI_EXIT_USAGE, "the model has no output", &guess,
                                     "begin with ./ if that is part of a path");
    free(name);
    return code;
}

static cli_exit read_destination(const results *r, const char *word, destination *to) {
    *to = (destination){.path = word, .count = r->count};
    for (const char *equals = word; to->path == word && (equals = strchr(equals, '=')); equals++) {
        int32_t index = find_result(r, word, (size_t)(equals - word));
        if (index >= 0)
            *to = (destination){equals + 1, .first = index, .count = 1};
    }
    if (to->path == word && word[strcspn(word, "=/")] == '=')
        return refuse_name(r, word);
    if (is_folder(to->path))
        to->format = FORMAT_FOLDER;
    else if (ends_with(to->path, ".safetensors"))
        to->format = FORMAT_SAFETENSORS;
    else if (!ends_with(to->path, ".npy"))
        return cli_fail(CLI_EXIT_USAGE, "'%s' must end in .npy, .safetensors or /", to->path);
    else if (to->count != 1)
        return cli_fail(CLI_EXIT_USAGE,
                        "a .npy file holds one tensor, and the model gives %d: "
                        "use NAME=%s, a .safetensors file or a folder",
                        to->count, to->path);
    return CLI_OK;
}

/* A model's names must not choose where files go. '%' is escaped too, so no two names meet. */
static char *file_for(const char *folder, const char *name, int32_t index) {
    char safe[LONGEST_FILE_NAME + 16];
    char *at = safe;
    for (; *name && at < safe + LONGEST_FILE_NAME; name++) {
        unsigned char c = (unsigned char)*name;
        bool is_plain = c >= ' ' && c != 0x7F && !strchr("/\\%", c) && (c != '.' || at != safe);
        at += sprintf(at, is_plain ? "%c" : "%%%02X", c);
    }
    at += *name || at == safe ? sprintf(at, "%%-%d", index) : 0;
    return cli_format("%s/%.*s.npy", folder, (int)(at - safe), safe);
}

static cli_exit write_to(const results *r, const destination *to) {
    ji_status status = JI_OK;
    cli_progress(0, 0, "writing %s", to->path);
    if (to->format == FORMAT_NPY)
        status = ji_npy_save(r->tensors[to->first], to->path);
    else if (to->format == FORMAT_SAFETENSORS)
        status = ji_safetensors_save(to->path, to->count, (const char *const *)r->names + to->first,
                                     r->tensors + to->first);
    else if (mkdir(to->path, 0777) != 0 && errno != EEXIST)
        return cli_fail(CLI_EXIT_IO, "could not make '%s': %s", to->path, strerror(errno));
    for (int32_t i = to->first; to->format == FORMAT_FOLDER && i < to->first + to->count; i++) {
        char *path = file_for(to->path, r->names[i], i);
        status = status == JI_OK ? ji_npy_save(r->tensors[i], path) : status;
        free(path);
    }
    return status == JI_OK ? CLI_OK : cli_fail_in_library();
}

/* Without `writes` it only checks, so that a slip shows before the work is done. */
static cli_exit visit_destinations(const cli_arguments *arguments, const cli_model *model,
                                   const results *r, bool writes) {
    cli_exit code = CLI_OK;
    const char *word = NULL;
    for (int32_t n = 0; code == CLI_OK && (word = cli_nth_value(arguments, "output", n)); n++) {
        destination to;
        code = read_destination(r, word, &to);
        code = code ? code : cli_spare_model(arguments, model, to.path);
        if (code == CLI_OK && writes)
            code = write_to(r, &to);
    }
    return code;
}

/* ---- Summaries */

typedef struct summary {
    double least; /* these three leave NaN out */
    double most;
    double mean;
    int64_t nan_count;
} summary;

static summary summarise(const ji_tensor *tensor) {
    summary s = {NAN, NAN, 0, 0};
    int64_t count = ji_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        double value = cli_get(tensor, i);
        s.least = fmin(s.least, value);
        s.most = fmax(s.most, value);
        s.mean += isnan(value) ? 0 : value;
        s.nan_count += isnan(value) != 0;
    }
    s.mean = count > s.nan_count ? s.mean / (double)(count - s.nan_count) : NAN;
    return s;
}

static void print_result(const char *name, const ji_tensor *tensor) {
    int64_t count = ji_tensor_count(tensor);
    cli_print_name(name, 0);
    fputs(": ", stdout);
    cli_print_type(tensor);
    fputs(count ? " =" : "", stdout);
    for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++)
        printf(" %s", cli_element_text(tensor, i).text);
    if (count > SHOWN_ELEMENTS) {
        summary s = summarise(tensor);
        printf(" ...\n    min %.6g, max %.6g, mean %.6g", s.least, s.most, s.mean);
        if (s.nan_count)
            printf(", and %lld NaN", (long long)s.nan_count);
    }
    putchar('\n');
}

static void write_result(const char *name, const ji_tensor *tensor) {
    summary s = summarise(tensor);
    cli_json_object(NULL);
    cli_json_type(name, tensor);
    cli_json_array("first");
    for (int64_t i = 0; i < ji_tensor_count(tensor) && i < SHOWN_ELEMENTS; i++) {
        if (cli_is_float(ji_tensor_dtype(tensor)))
            cli_json_real(NULL, cli_get(tensor, i));
        else
            cli_json_verbatim(NULL, cli_element_text(tensor, i).text);
    }
    cli_json_end();
    cli_json_real("min", s.least);
    cli_json_real("max", s.most);
    cli_json_real("mean", s.mean);
    cli_json_integer("nan_count", s.nan_count);
    cli_json_end();
}

static void show_results(const results *r, bool json) {
    if (json) {
        cli_json_object(NULL);
        cli_json_array("outputs");
    }
    for (int32_t i = 0; i < r->count; i++)
        (json ? write_result : print_result)(r->names[i], r->tensors[i]);
    if (json) {
        cli_json_end();
        cli_json_end();
    }
}

/* ---- Running */

static cli_exit compute(const cli_model *model, results *r) {
    const ji_ports *ports = model->ports;
    cli_progress(0, 0, "running %s", model->path);
    cli_exit code = cli_run_model(model, r->tensors);
    for (int32_t i = 0, at = ports->output_count; i < ports->input_count; i++)
        if (ports->inputs[i]->is_updated)
            r->tensors[at++] = ji_tensor_retain(model->inputs[i]);
    for (int32_t i = 0; i < r->count && code == CLI_OK; i++) {
        if (strcmp(ji_tensor_device(r->tensors[i]), "cpu") == 0)
            continue;
        ji_tensor *copy = ji_tensor_to(r->tensors[i], "cpu", 0, NULL);
        ji_tensor_free(r->tensors[i]);
        r->tensors[i] = copy;
        code = copy ? CLI_OK : cli_fail_in_library();
    }
    return code;
}

static cli_exit run_model(const cli_arguments *arguments, cli_model *model) {
    results r = name_results(model->ports);
    cli_exit code = visit_destinations(arguments, model, &r, false);
    code = code ? code : cli_require_weights(model);
    code = code ? code : cli_require_inputs(model->ports, model->inputs);
    if (code == CLI_OK && cli_value(arguments, "jit"))
        code = cli_use_graph(model, true);
    code = code ? code : cli_load_model(model);
    code = code ? code : cli_place_inputs(model->program, model->inputs);
    code = code ? code : compute(model, &r);
    code = code ? code : visit_destinations(arguments, model, &r, true);
    if (code == CLI_OK)
        show_results(&r, arguments->json);
    free_results(&r);
    return code;
}

static cli_exit run(const cli_arguments *arguments) {
    return cli_with_model(arguments, false, run_model);
}

const cli_command cli_run_command = {
    .name = "run",
    .operands = "MODEL [INPUT...]",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .summary = "Run a model on tensors from .npy or safetensors files",
    .details = CLI_MODEL_HELP CLI_INPUTS_HELP
    "\nA PLACE is FILE.safetensors, FILE.npy for one tensor, or FOLDER/ for a .npy file each.\n"
    "Inputs that the model updates count among its outputs; their own files stay as they are.\n",
    .options =
        (const cli_option[]){
            {"output", 'o', "[NAME=]PLACE", "write the outputs, or one of them; may be repeated"},
            CLI_WEIGHTS_OPTION,
            CLI_DIM_OPTION,
            CLI_JIT_OPTION,
            {0},
        },
    .run = run,
};
