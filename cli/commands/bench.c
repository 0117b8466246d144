/* jitind bench: times a model on seeded inputs, and can say where the time goes. */
#include "../model.h"

#include <errno.h>
#include <inttypes.h>
#include <jitind_insight.h>

enum {
    LEAST_RUNS = 3,
    MOST_RUNS = 1000000,
    MOST_PROFILED_RUNS = 20
};

typedef struct bench {
    const cli_arguments *arguments;
    cli_model *model;
    ji_tensor **outputs; /* the first run makes them, and the others use them again */
    int64_t wanted_runs; /* or 0, to run for `seconds` */
    double seconds;
    double load_time;
    double first_time;
    double *times; /* sorted, once they are all there */
    int64_t runs;
    ji_profile *profile;
} bench;

/* ---- Measuring */

static cli_exit run_once(const bench *b, double *time) {
    double start = cli_now();
    cli_exit code = cli_run_model(b->model, b->outputs);
    *time = cli_now() - start;
    return code;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool wants_more(const bench *b, double spent) {
    if (b->wanted_runs)
        return b->runs < b->wanted_runs;
    return b->runs < LEAST_RUNS || (spent < b->seconds && b->runs < MOST_RUNS);
}

static cli_exit measure(bench *b) {
    cli_progress(0, 0, "the first run");
    cli_exit code = run_once(b, &b->first_time);
    double warm_time = 0;
    double start = cli_now();
    do /* until caches, pools and threads are warm */
        code = code ? code : run_once(b, &warm_time);
    while (code == CLI_OK && !b->wanted_runs && cli_now() - start < b->seconds / 10);

    b->times = cli_allocate(MOST_RUNS, sizeof *b->times);
    start = cli_now();
    for (double shown = start; code == CLI_OK && wants_more(b, cli_now() - start);) {
        code = run_once(b, &b->times[b->runs++]);
        if (cli_now() - shown > 0.25) {
            cli_progress(0, 0, "timed %" PRId64 " runs", b->runs);
            shown = cli_now();
        }
    }
    qsort(b->times, (size_t)b->runs, sizeof *b->times, compare_times);
    return code;
}

static cli_exit write_trace(const bench *b, const char *path) {
    char *trace = ji_profile_trace(b->profile);
    if (!trace)
        return cli_fail_in_library();
    FILE *file = fopen(path, "we");
    bool is_written = file && fputs(trace, file) >= 0;
    is_written = file && fclose(file) == 0 && is_written;
    cli_exit code = CLI_OK;
    if (!is_written)
        code = cli_fail(CLI_EXIT_IO, "could not write '%s': %s", path, strerror(errno));
    ji_text_free(trace);
    return code;
}

/* In runs of its own, since a profiled run waits for each kernel. */
static cli_exit profile(bench *b) {
    const char *trace = cli_value(b->arguments, "trace");
    if (!trace && !cli_value(b->arguments, "profile"))
        return CLI_OK;
    cli_progress(0, 0, "profiling");
    b->profile = ji_profile_new();
    if (!b->profile || ji_profile_start(b->profile, b->model->program) != JI_OK)
        return cli_fail_in_library();
    cli_exit code = CLI_OK;
    for (int64_t i = 0; i < b->runs && i < MOST_PROFILED_RUNS && code == CLI_OK; i++)
        code = cli_run_model(b->model, b->outputs);
    if (code == CLI_OK && ji_profile_stop(b->profile) != JI_OK)
        code = cli_fail_in_library();
    return code == CLI_OK && trace ? write_trace(b, trace) : code;
}

/* ---- Reporting */

static double percentile(const bench *b, int64_t percent) {
    return b->times[(b->runs - 1) * percent / 100];
}

static const char *origin_of_code(const bench *b) {
    if (!b->model->graph)
        return "package";
    return ji_counter_value(b->model->program, JI_COUNTER_COMPILES) ? "compiler" : "cache";
}

static cli_exit print_report(const bench *b) {
    const ji_ports *ports = b->model->ports;
    for (int32_t i = 0; i < ports->input_count; i++) {
        cli_print_name(i ? "" : "inputs", 11);
        cli_print_name(ports->inputs[i]->name, 0);
        fputs(": ", stdout);
        cli_print_type(b->model->inputs[i]);
        putchar('\n');
    }
    cli_end_progress();
    if (b->model->lacks_weights)
        puts("weights    seeded");
    printf("device     %s, %" PRId64 " kernels\n", ji_program_device(b->model->program),
           ji_counter_value(b->model->program, JI_COUNTER_KERNELS));
    printf("load       %s\n", cli_duration(b->load_time).text);
    printf("first run  %s, with code from the %s\n", cli_duration(b->first_time).text,
           origin_of_code(b));
    printf("median     %s, of %" PRId64 " runs\n", cli_duration(percentile(b, 50)).text, b->runs);
    printf("spread     min %s, 90%% %s, max %s\n", cli_duration(percentile(b, 0)).text,
           cli_duration(percentile(b, 90)).text, cli_duration(percentile(b, 100)).text);
    if (!cli_value(b->arguments, "profile"))
        return CLI_OK;
    char *table = ji_profile_table(b->profile);
    if (!table)
        return cli_fail_in_library();
    printf("\n%s", table);
    ji_text_free(table);
    return CLI_OK;
}

static void write_profile(const ji_profile *profile) {
    ji_profile_row row = {.struct_size = sizeof row};
    cli_json_integer("profiled_runs", ji_profile_runs(profile));
    cli_json_array("profile");
    for (int32_t i = 0; i < ji_profile_count(profile) && !ji_profile_get(profile, i, &row); i++) {
        cli_json_object(NULL);
        cli_json_text("name", row.name);
        cli_json_text("ops", row.ops);
        cli_json_integer("calls", row.calls);
        cli_json_real("seconds", (double)row.total_ns * 1e-9);
        cli_json_real("bytes", row.bytes);
        cli_json_real("flops", row.flops);
        cli_json_end();
    }
    cli_json_end();
}

static cli_exit write_report(const bench *b) {
    const ji_ports *ports = b->model->ports;
    cli_json_object(NULL);
    cli_json_array("inputs");
    for (int32_t i = 0; i < ports->input_count; i++) {
        cli_json_object(NULL);
        cli_json_type(ports->inputs[i]->name, b->model->inputs[i]);
        cli_json_end();
    }
    cli_json_end();
    cli_json_bool("seeded_weights", b->model->lacks_weights);
    cli_json_text("device", ji_program_device(b->model->program));
    cli_json_integer("kernels", ji_counter_value(b->model->program, JI_COUNTER_KERNELS));
    cli_json_text("code_from", origin_of_code(b));
    cli_json_integer("runs", b->runs);
    cli_json_object("seconds");
    cli_json_real("load", b->load_time);
    cli_json_real("first_run", b->first_time);
    cli_json_real("min", percentile(b, 0));
    cli_json_real("median", percentile(b, 50));
    cli_json_real("p90", percentile(b, 90));
    cli_json_real("max", percentile(b, 100));
    cli_json_end();
    if (cli_value(b->arguments, "profile"))
        write_profile(b->profile);
    cli_json_end();
    return CLI_OK;
}

/* ---- The command */

static cli_exit prepare(bench *b) {
    cli_model *model = b->model;
    cli_exit code = cli_value(b->arguments, "jit") ? cli_use_graph(model, true) : CLI_OK;
    code = code ? code : cli_load_model(model);
    b->load_time = cli_now() - model->opened_at;
    if (code == CLI_OK && model->lacks_weights)
        code = cli_seed_weights(model->program);
    code = code ? code : cli_seed_inputs(b->arguments, model->ports, model->inputs);
    return code ? code : cli_place_inputs(model->program, model->inputs);
}

static cli_exit bench_model(const cli_arguments *arguments, cli_model *model) {
    bench b = {arguments, model, cli_new_tensors(model->ports->output_count), .seconds = 1};
    cli_exit code = cli_integer(arguments, "runs", 1, MOST_RUNS, &b.wanted_runs);
    code = code ? code : cli_seconds(arguments, "seconds", &b.seconds);
    code = code ? code : cli_spare_model(arguments, model, cli_value(arguments, "trace"));
    code = code ? code : prepare(&b);
    code = code ? code : measure(&b);
    code = code ? code : profile(&b);
    if (code == CLI_OK)
        code = arguments->json ? write_report(&b) : print_report(&b);
    ji_profile_free(b.profile);
    cli_free_tensors(model->ports->output_count, b.outputs);
    free(b.times);
    return code;
}

static cli_exit run(const cli_arguments *arguments) {
    return cli_with_model(arguments, true, bench_model);
}

const cli_command cli_bench_command = {
    .name = "bench",
    .operands = "MODEL [INPUT...]",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .summary = "Time a model, and show where the time goes",
    .details = CLI_MODEL_HELP CLI_INPUTS_HELP
    "\nOther inputs are made from a seed: floats from -1 to 1, and integers that are all 1. So "
    "are\n"
    "a saved graph's weights, if there is no --weights. A dimension that nothing sets is 1, or\n"
    "the least in its range. --dim NAME=LOW:HIGH bounds an ONNX model's, as for `compile`.\n",
    .options =
        (const cli_option[]){
            {"dim", 'd', "NAME=SIZE", "the size of a dimension; may be repeated"},
            {"shape", 0, "NAME=2,3", "the whole shape of an input"},
            {"values", 0, "NAME=LOW:HIGH", "the range of an input's elements"},
            {"seed", 0, "N", "by default 0"},
            {"seconds", 0, "SECONDS", "how long to measure for; by default 1"},
            {"runs", 'n', "N", "measure this many runs instead"},
            {"profile", 'p', NULL, "show each kernel's time, GB/s, GFLOP/s and ops"},
            {"trace", 0, "FILE", "write those as a Chrome trace"},
            CLI_WEIGHTS_OPTION,
            CLI_JIT_OPTION,
            {0},
        },
    .run = run,
};
