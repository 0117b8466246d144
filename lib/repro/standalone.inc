/* Replays a failed run with nothing but jitind's public interface:
 *
 *     cc repro.c -ljitind -o repro && ./repro [FOLDER]
 *
 * It exits with the run's ji_status, or with 100 if it could not get as far as the run. Any data
 * that is not in this file is read from FOLDER, which by default is where this file was. */
#include <jitind_custom.h>
#include <jitind_insight.h>
#include <jitind_repro.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Memory that tensors lie in. Lists end with an entry of zeros. */
typedef struct storage {
    const char *file;
    int64_t size;
    const char *bytes; /* or NULL, to read the file */
} storage;

typedef struct argument {
    const char *name;
    char kind; /* 'i' for an input, 's' for a scalar input, 'w' for a weight */
    ji_dtype dtype;
    int32_t rank;
    int64_t shape[JI_MAX_RANK];
    int64_t strides[JI_MAX_RANK];
    int32_t storage; /* -1 if it has no elements */
    int64_t offset;  /* in bytes */
} argument;

/* THE RUN */

static void need(bool condition) {
    if (!condition) {
        fprintf(stderr, "could not set up the run: %s\n", ji_last_error());
        exit(100);
    }
}

static ji_tensor *read_storage(const storage *s, const char *folder) {
    ji_tensor *tensor = ji_tensor_new(JI_U8, 1, &s->size);
    need(tensor);
    if (s->bytes) {
        memcpy(ji_tensor_data(tensor), s->bytes, (size_t)s->size);
        return tensor;
    }
    char path[4400];
    snprintf(path, sizeof path, "%s/data/%s", folder, s->file);
    FILE *file = fopen(path, "rb");
    if (!file || fread(ji_tensor_data(tensor), (size_t)s->size, 1, file) != 1) {
        fprintf(stderr, "could not read %s\n", path);
        exit(100);
    }
    fclose(file);
    return tensor;
}

static ji_tensor *make_tensor(const argument *a, const char *folder) {
    static ji_tensor *loaded[sizeof storages / sizeof *storages][2];
    bool is_on_device = a->kind != 's' && strcmp(device, "cpu") != 0;
    ji_tensor_spec spec = {.struct_size = sizeof spec, .dtype = a->dtype, .rank = a->rank};
    spec.shape = a->shape;
    spec.device = is_on_device ? device : "cpu";
    spec.device_index = is_on_device ? device_index : 0;
    if (a->storage >= 0) {
        ji_tensor **copies = loaded[a->storage];
        if (!copies[0])
            copies[0] = read_storage(&storages[a->storage], folder);
        if (is_on_device && !copies[1])
            copies[1] = ji_tensor_to(copies[0], device, device_index, NULL);
        need(copies[is_on_device]);
        spec.data = (char *)ji_tensor_data(copies[is_on_device]) + a->offset;
        spec.strides = a->strides;
    }
    ji_tensor *tensor = ji_tensor_create(&spec);
    need(tensor);
    return tensor;
}

/* Stands in for a function that only the failing process had. */
static ji_status give_zeros(void *context, const ji_extern_call *call) {
    (void)context;
    for (int32_t i = 0; i < call->output_count; i++) {
        const ji_tensor *like = call->outputs[i];
        ji_tensor *zeros =
            ji_tensor_new(ji_tensor_dtype(like), ji_tensor_rank(like), ji_tensor_shape(like));
        need(zeros && ji_tensor_copy(call->outputs[i], zeros, NULL) == JI_OK);
        ji_tensor_free(zeros);
    }
    return JI_OK;
}

static ji_program *make_program(void) {
    need(ji_settings_from_text(NULL, settings) == JI_OK);
    need(ji_settings_from_text(NULL, "repro = off\nchecked = on\n") == JI_OK);
    ji_graph *g = ji_graph_from_text(graph);
    need(g);
    ji_program *program = ji_compile(g);
    need(program && (!is_generic || ji_program_generalize(program) == JI_OK));
    ji_graph_free(g);

    /* Only a name that no plug-in has taken can be registered. */
    for (const char *const *name = externs; *name; name++) {
        ji_custom_op op = {sizeof op, *name, JI_ANY_COUNT, JI_ANY_COUNT, NULL, NULL, NULL};
        if (ji_custom_op_register(&op) == JI_OK)
            need(ji_custom_op_implement(*name, device, give_zeros, NULL) == JI_OK);
    }
    return program;
}

int main(int count, char **words) {
    static ji_tensor *tensors[sizeof arguments / sizeof *arguments];
    static ji_tensor *outputs[OUTPUT_COUNT + 1];
    static ji_program *program;
    char here[4096];
    snprintf(here, sizeof here, "%s", strchr(__FILE__, '/') ? __FILE__ : "./");
    *strrchr(here, '/') = '\0';

    program = make_program();
    for (int i = 0; arguments[i].name; i++) {
        tensors[i] = make_tensor(&arguments[i], count > 1 ? words[1] : here);
        if (arguments[i].kind == 'w')
            need(ji_program_bind(program, arguments[i].name, tensors[i]) == JI_OK);
    }
    ji_status status = (is_compared ? ji_run_compared : ji_run)(
        program, ji_program_input_count(program), tensors, OUTPUT_COUNT, outputs);
    if (status == JI_OK)
        puts("the run succeeded");
    else
        fprintf(stderr, "%s\n", ji_last_error());
    return (int)status;
}
