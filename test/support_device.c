/* Takes tests' tensors to a device and back, and compiles for a GPU where there is none. */
#include "support_device.h"

#include <stdlib.h>

#include "backend_cpu/backend.h"
#include "backend_cpu/toolchain.h"
#include "backend_cuda/backend.h"
#include "backend_cuda/nvrtc.h"
#include "codegen/unit.h"
#include "jit.h"
#include "support.h"

enum {
    SENTINEL = 0xa5,
    MARGIN = 256 /* also the most alignment that is kept */
};

/* ---- Storages: the stretches of the host's memory that tensors span */

typedef struct storage {
    ji_extent extent;
    size_t place; /* in its crate */
} storage;

/* One allocation on the device. Tests share a GPU, where each copy may wait for its turn. */
typedef struct crate {
    int32_t count;
    const storage *storages;
    ji_tensor *packed;
    ji_tensor *remote;
} crate;

typedef struct shipment {
    int32_t storage_count;
    int32_t crate_count;
    storage *storages;
    crate *crates;
} shipment;

static size_t bytes_in(const storage *s) {
    return s->extent.end - s->extent.begin;
}

static void *memory_of(const storage *s) {
    return (void *)s->extent.begin; /* NOLINT(performance-no-int-to-ptr): it was a pointer */
}

static void add_storage(shipment *s, ji_extent extent) {
    for (int32_t i = s->storage_count - 1; i >= 0; i--) {
        ji_extent other = s->storages[i].extent;
        if (ji_extents_meet(extent, other)) {
            extent = (ji_extent){JI_MIN(extent.begin, other.begin), JI_MAX(extent.end, other.end)};
            s->storages[i] = s->storages[--s->storage_count];
        }
    }
    s->storages[s->storage_count++] = (storage){.extent = extent};
}

static crate send_crate(const ji_settings *to, int32_t count, storage *storages, size_t margin) {
    size_t bytes = 0;
    for (storage *s = storages; s < storages + count; s++) {
        s->place = (bytes + MARGIN - 1) / MARGIN * MARGIN + margin + s->extent.begin % MARGIN;
        bytes = s->place + bytes_in(s);
    }
    crate c = {count, storages, ji_tensor_new(JI_U8, JI_LIST((int64_t)(bytes + margin))), NULL};
    CHECK(c.packed);
    memset(c.packed->data, SENTINEL, bytes + margin);
    for (const storage *s = storages; s < storages + count; s++)
        memcpy((char *)c.packed->data + s->place, memory_of(s), bytes_in(s));
    c.remote = ji_tensor_to(c.packed, to->device, (int32_t)to->device_index, NULL);
    if (!c.remote)
        FAIL("%s", ji_last_error());
    return c;
}

static void fetch_crate(const crate *c) {
    CHECK_OK(ji_tensor_copy(c->packed, c->remote, NULL));
    unsigned char *bytes = c->packed->data;
    for (const storage *s = c->storages; s < c->storages + c->count; s++) {
        memcpy(memory_of(s), bytes + s->place, bytes_in(s));
        memset(bytes + s->place, SENTINEL, bytes_in(s));
    }
    for (int64_t i = 0; i < c->packed->shape[0]; i++) {
        if (bytes[i] != SENTINEL)
            FAIL("a byte outside every tensor was overwritten on the device");
    }
}

static void release_crate(void *remote) {
    ji_tensor_free(remote);
}

static ji_tensor *remote_view(const shipment *s, const ji_settings *to, const ji_tensor *tensor) {
    ji_tensor_spec spec = {
        .struct_size = sizeof spec,
        .dtype = tensor->dtype,
        .rank = tensor->rank,
        .shape = tensor->shape,
        .strides = tensor->strides,
        .device = to->device,
        .device_index = (int32_t)to->device_index,
        .read_only = tensor->read_only,
        .release = release_crate,
    };
    for (const crate *c = s->crates; c < s->crates + s->crate_count; c++) {
        for (const storage *held = c->storages; held < c->storages + c->count; held++) {
            if (!ji_extents_meet(held->extent, ji_extent_of(tensor)))
                continue;
            size_t offset = (uintptr_t)tensor->data - held->extent.begin;
            spec.data = (char *)c->remote->data + held->place + offset;
            spec.owner = ji_tensor_retain(c->remote);
        }
    }
    ji_tensor *view = ji_tensor_create(&spec);
    CHECK(view);
    return view;
}

/* Replaces each tensor that is not NULL with a new one on the device. */
static shipment send(const ji_settings *to, int32_t count, ji_tensor **tensors) {
    shipment s = {.storages = calloc(count + 1, sizeof(storage)),
                  .crates = calloc(count + 1, sizeof(crate))};
    CHECK(s.storages && s.crates);
    for (int32_t i = 0; i < count; i++) {
        if (ji_tensor_count(tensors[i]) > 0)
            add_storage(&s, ji_extent_of(tensors[i]));
    }
    bool apart = getenv("TEST_APART") != NULL;
    int32_t each = apart ? 1 : s.storage_count;
    for (int32_t i = 0; i < s.storage_count; i += each)
        s.crates[s.crate_count++] = send_crate(to, each, s.storages + i, apart ? 0 : MARGIN);
    for (int32_t i = 0; i < count; i++)
        tensors[i] = tensors[i] ? remote_view(&s, to, tensors[i]) : NULL;
    return s;
}

static void end_shipment(shipment *s) {
    for (int32_t i = 0; i < s->crate_count; i++) {
        ji_tensor_free(s->crates[i].packed);
        ji_tensor_free(s->crates[i].remote);
    }
    free(s->crates);
    free(s->storages);
}

/* ---- Compiling and running */

static void swap_weights(const ji_graph *graph, ji_tensor **tensors) {
    for (int32_t i = 0; i < graph->weights.count; i++) {
        ji_node *node = (ji_node *)graph->weights.items[i];
        ji_tensor *held = node->tensor;
        node->tensor = tensors[i];
        tensors[i] = held;
    }
}

ji_program *test_compile(ji_graph *graph) {
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    if (strcmp(settings.device, "cpu") == 0 || ji_graph_status(graph) != JI_OK)
        return ji_compile(graph);
    int32_t count = graph->weights.count;
    ji_tensor **weights = calloc(count + 1, sizeof(ji_tensor *));
    CHECK(weights);
    for (int32_t i = 0; i < count; i++)
        weights[i] = graph->weights.items[i]->tensor;
    shipment s = send(&settings, count, weights);
    swap_weights(graph, weights);
    ji_program *program = ji_compile(graph);
    swap_weights(graph, weights);
    test_free_tensors(count, weights);
    free(weights);
    end_shipment(&s);
    return program;
}

static bool is_number(const ji_program *program, int32_t input) {
    return program->ports.inputs.items[input].is_scalar;
}

static void fetch_output(ji_tensor **output, const ji_tensor *remote) {
    if (*output)
        ji_tensor_set_shape(*output, remote->rank, remote->shape);
    else if (remote)
        *output = ji_tensor_to(remote, "cpu", 0, NULL);
    if (remote && !*output)
        FAIL("%s", ji_last_error());
}

ji_status test_run(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                   int32_t output_count, ji_tensor **outputs) {
    if (!program || !program->environment.device)
        return ji_run(program, input_count, inputs, output_count, outputs);
    int32_t count = input_count + output_count;
    ji_tensor **remote = calloc(count + 1, sizeof(ji_tensor *));
    CHECK(remote);
    for (int32_t i = 0; i < count; i++)
        remote[i] = i >= input_count        ? outputs[i - input_count]
                    : is_number(program, i) ? NULL
                                            : inputs[i];
    shipment s = send(&program->settings, count, remote);
    for (int32_t i = 0; i < input_count; i++)
        remote[i] = remote[i] ? remote[i] : ji_tensor_retain(inputs[i]);

    ji_status status = ji_run_with(program, &(ji_run_spec){.struct_size = sizeof(ji_run_spec),
                                                           .input_count = input_count,
                                                           .output_count = output_count,
                                                           .inputs = remote,
                                                           .outputs = remote + input_count,
                                                           .checked = true});
    if (status == JI_ERROR_DEVICE)
        FAIL("%s", ji_last_error());
    for (int32_t i = 0; i < s.crate_count; i++)
        fetch_crate(&s.crates[i]);
    for (int32_t i = 0; i < output_count; i++)
        fetch_output(&outputs[i], remote[input_count + i]);
    test_free_tensors(count, remote);
    free(remote);
    end_shipment(&s);
    return status;
}

/* ---- What the machine has */

static void need(ji_status status, const char *variable) {
    if (status != JI_OK && getenv(variable))
        FAIL("%s", ji_last_error());
    if (status != JI_OK)
        test_skip(ji_last_error());
}

void test_need_gpu(void) {
    ji_settings settings;
    char identity[JI_PATH_CAPACITY];
    CHECK_OK(ji_settings_set(NULL, "device", "cuda"));
    CHECK_OK(ji_settings_snapshot(&settings));
    need(ji_backend_cuda.identify(&settings, identity, sizeof identity), "TEST_NEEDS_GPU");
}

void test_need_nvrtc(void) {
    ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    need(ji_nvrtc_open(&settings, &(ji_nvrtc){0}), "TEST_NEEDS_NVRTC");
}

static ji_status refuse_to_load(JI_UNUSED const ji_settings *settings, const void *binary,
                                size_t bytes, JI_UNUSED void **code) {
    CHECK(memmem(binary, bytes, "\177ELF", 4));
    return ji_set_error(JI_ERROR_CALLBACK, "it compiled");
}

/* A sanitizer can check the generator, but would only slow nvrtc down. */
JI_UNUSED static ji_status refuse_to_compile(JI_UNUSED const ji_settings *settings,
                                             JI_UNUSED const char *source,
                                             JI_UNUSED ji_keep_binary *keep,
                                             JI_UNUSED void *keeper) {
    return ji_set_error(JI_ERROR_CALLBACK, "it was generated");
}

/* Weights are prepared apart from any run, when no size has a value. */
static ji_status generate_and_inspect(const ji_settings *settings, ji_module *module) {
    ji_status status = ji_backend_cuda.generate(settings, module);
    for (int32_t i = 0; status == JI_OK && i < module->tasks.count; i++) {
        const ji_task *task = &module->tasks.items[i];
        bool is_fixed = ji_is_constant(task->pieces) && ji_is_constant(task->threads);
        for (int32_t j = 0; j < task->sizes.count; j++)
            is_fixed = is_fixed && ji_is_constant(task->sizes.items[j]);
        if (task->frozen && !is_fixed)
            FAIL("%s prepares weights, but depends on a run's sizes", task->entry);
    }
    return status;
}

void test_compile_for_gpu(ji_graph *graph, ji_tensor *const *inputs, int32_t architecture) {
    ji_backend hybrid = ji_backend_cpu;
    hybrid.features = ji_backend_cuda.features;
    hybrid.identify = ji_backend_cuda.identify;
    hybrid.generate = generate_and_inspect;
    hybrid.compile = ji_backend_cuda.compile;
#ifdef __SANITIZE_ADDRESS__
    hybrid.compile = refuse_to_compile;
#endif
    hybrid.load = refuse_to_load;

    CHECK_OK(ji_settings_set(NULL, "device", "cpu"));
    CHECK_OK(ji_settings_set(NULL, "threads", "1")); /* the tests themselves run in parallel */
    ji_program *program = ji_compile(graph);
    CHECK(program);
    program->environment.backend = &hybrid;
    program->settings.cuda_arch = architecture;
    ji_signature *signature = ji_guards_for(&program->ports, inputs, false, 0, NULL);
    CHECK(signature);
    signature->assumes_small = architecture >= 90; /* so that both kinds of index are compiled */
    ji_job job = ji_job_of(program, signature);
    ji_executable *with_no_kernels = ji_make_executable(&job, &program->environment, &(bool){0});
    if (!with_no_kernels && ji_last_status() != JI_ERROR_CALLBACK)
        FAIL("for sm_%d: %s", architecture, ji_last_error());
    ji_executable_close(with_no_kernels);
    ji_release(signature);
    ji_program_free(program);
}
