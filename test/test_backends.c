/* The table of a backend, its scheduling hook, and the loop IR as it reads it. */
#include <jitind_insight.h>
#include <jitind_ir.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "support.h"
#include "support_device.h"

static ji_backend table = {.struct_size = sizeof table, .name = "trial"};

static void use_table(void) {
    CHECK_OK(ji_backend_register(&table));
    CHECK_OK(ji_settings_set(NULL, "device", table.name));
}

static ji_graph *softmax(void) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_softmax(g, ji_input(g, "x", JI_F32, "n, m"), -1));
    return g;
}

/* Takes the graph, which has one matrix for an input. */
static ji_program *checked_program(ji_graph *g) {
    ji_program *program = test_compile(g);
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(4, 6));
    CHECK(program);
    CHECK_OK(test_check_program(program, &(test_trial){g, &x, TEST_CLOSE, NULL}));
    ji_tensor_free(x);
    ji_graph_free(g);
    return program;
}

static ji_status run_softmax(void) {
    float data[6] = {0};
    ji_graph *g = softmax();
    ji_program *program = ji_compile(g);
    ji_tensor *tensors[2] = {ji_tensor_create(&(ji_tensor_spec){
        sizeof(ji_tensor_spec), data, JI_F32, JI_LIST(2, 3), .device = table.name})};
    ji_status status =
        program && tensors[0] ? ji_run(program, 1, tensors, 1, tensors + 1) : ji_last_status();
    test_free_tensors(2, tensors);
    ji_program_free(program);
    ji_graph_free(g);
    return status;
}

/* ---- Tables */

TEST(backends_with_only_a_name_are_the_cpu) {
    use_table();
    CHECK(ji_backend_find("trial") == &table && !table.generate);
    CHECK(!strcmp(ji_backend_name(0), "cpu") && !strcmp(ji_backend_name(2), "trial"));
    CHECK(!ji_backend_name(3) && !ji_backend_name(-1));
    ji_program_free(checked_program(softmax()));
    CHECK(!ji_backend_find("trail"));
    CHECK_CONTAINS(ji_last_error(), "no device named \"trail\", only cpu, cuda, trial");
}

TEST(backends_may_be_older_and_smaller) {
    table.struct_size = offsetof(ji_backend, refuse_fusion);
    memset((char *)&table + table.struct_size, 0xff, sizeof table - table.struct_size);
    use_table();
    ji_program_free(checked_program(softmax()));
}

TEST(backends_may_be_newer_if_they_use_nothing_new) {
    static struct {
        ji_backend known;
        int64_t later;
    } newer = {{.struct_size = sizeof newer, .name = "newer"}, 1};
    CHECK_ERROR(ji_backend_register(&newer.known), JI_ERROR_UNSUPPORTED, "newer than jitind");
    newer.later = 0;
    CHECK_OK(ji_backend_register(&newer.known));
}

#define CHECK_REFUSED(part, ...)                                                                   \
    CHECK_ERROR(ji_backend_register(&(ji_backend){sizeof(ji_backend), .name = __VA_ARGS__}),       \
                JI_ERROR_ARGUMENT, part)

TEST(backends_that_are_malformed_are_refused) {
    const ji_backend *cuda = ji_backend_find("cuda");
    CHECK_ERROR(ji_backend_register(NULL), JI_ERROR_ARGUMENT, "NULL");
    CHECK_ERROR(ji_backend_register(&(ji_backend){.name = "a"}), JI_ERROR_ARGUMENT, "struct_size");
    CHECK_REFUSED("name is 1 to 63 letters", NULL);
    CHECK_REFUSED("not \"a:b\"", "a:b");
    CHECK_REFUSED("already registered", "cpu");
    CHECK_REFUSED("allocate and release", "a", .allocate = cuda->allocate);
    CHECK_REFUSED("load, find and unload", "a", .load = cuda->load, .find = cuda->find);
    CHECK_REFUSED("open_queue and close_queue", "a", .close_queue = cuda->close_queue);
    CHECK_REFUSED("open_queue and launch", "a", .open_queue = cuda->open_queue,
                  .close_queue = cuda->close_queue);
    CHECK_REFUSED("begin, flush", "a", .flush = cuda->flush);
    CHECK(!ji_backend_name(2));
}

/* ---- Failing without a reason */

static int32_t calls_left;

static void *allocate_some(JI_UNUSED int32_t device_index, size_t bytes) {
    return calls_left-- ? ji_allocate(bytes) : NULL;
}

static ji_status identify_some(const ji_settings *settings, char *text, size_t capacity) {
    return calls_left-- ? ji_backend_find("cpu")->identify(settings, text, capacity)
                        : JI_ERROR_DEVICE;
}

static ji_status generate_some(const ji_settings *settings, ji_module *module) {
    return calls_left-- ? ji_backend_find("cpu")->generate(settings, module) : JI_ERROR_DEVICE;
}

static ji_status launch_some(void *queue, const ji_launch *launch) {
    return calls_left-- ? ji_backend_find("cpu")->launch(queue, launch) : JI_ERROR_DEVICE;
}

TEST(backends_that_fail_in_silence_still_fail_the_run) {
    table.allocate = allocate_some;
    table.release = ji_backend_find("cpu")->release;
    table.identify = identify_some;
    table.generate = generate_some;
    table.launch = launch_some;
    use_table();
    CHECK_OK(ji_settings_set(NULL, "fuse", "off")); /* so that it has temporaries */
    for (int32_t allowed = 0;; allowed++) {
        calls_left = allowed;
        ji_set_error(JI_OK, "");
        ji_status status = run_softmax();
        CHECK_EQUAL(status == JI_OK, calls_left >= 0);
        if (status == JI_OK)
            break;
        CHECK_CONTAINS(ji_last_error(), "the device \"trial\"");
    }
}

static int32_t blocks_held;
static int32_t releases;

static void *allocate_counted(int32_t device_index, size_t bytes) {
    blocks_held++;
    return ji_backend_find("cpu")->allocate(device_index, bytes);
}

static void release_counted(int32_t device_index, void *memory) {
    blocks_held--;
    releases++;
    ji_backend_find("cpu")->release(device_index, memory);
}

static ji_status begin_recording(JI_UNUSED void *queue, void *stream, bool *recorded) {
    *recorded = stream != NULL;
    return JI_OK;
}

static ji_status flush_nothing(JI_UNUSED void *queue, JI_UNUSED bool wait) {
    return JI_OK;
}

static void end_nothing(JI_UNUSED void *queue) {
}

static ji_status wait_for_nothing(JI_UNUSED int32_t device_index, JI_UNUSED void *stream) {
    return JI_OK;
}

/* A later temporary outgrows the slot of an earlier one, whose launches the stream will repeat. */
TEST(backends_that_record_a_run_keep_all_its_memory) {
    table.allocate = allocate_counted;
    table.release = release_counted;
    table.begin = begin_recording;
    table.flush = flush_nothing;
    table.end = end_nothing;
    table.synchronize = wait_for_nothing;
    use_table();
    ji_graph *g = ji_graph_new();
    ji_value v = ji_input(g, "x", JI_F32, "6");
    for (int32_t i = 0; i < 5; i++)
        v = ji_cumsum(g, ji_concat(g, JI_VALUES(v, v), 0), 0);
    ji_output(g, "y", v);
    ji_program *program = ji_compile(g);
    ji_tensor *x = ji_tensor_create(&(ji_tensor_spec){sizeof(ji_tensor_spec), (float[6]){0}, JI_F32,
                                                      JI_LIST(6), .device = table.name});
    for (int32_t records = 0; records < 2; records++) {
        ji_tensor *y = NULL;
        releases = 0;
        CHECK_OK(ji_run_with(program, &(ji_run_spec){.struct_size = sizeof(ji_run_spec),
                                                     .input_count = 1,
                                                     .output_count = 1,
                                                     .inputs = &x,
                                                     .outputs = &y,
                                                     .stream = records ? &table : NULL}));
        CHECK_EQUAL(releases == 0, records);
        ji_tensor_free(y);
    }
    ji_tensor_free(x);
    ji_program_free(program);
    ji_graph_free(g);
    CHECK_EQUAL(blocks_held, 0);
}

/* ---- Scheduling */

static const char *refuse_second_pass(JI_UNUSED const ji_settings *settings,
                                      const ji_ir_kernel *first, const ji_ir_kernel *second,
                                      const ji_ir_kernel *fused) {
    CHECK(fused->store_count == first->store_count + second->store_count && fused->number == -1);
    return fused->pass_count > 1 ? "a row can be read only once" : NULL;
}

TEST(backends_may_refuse_a_fusion) {
    table.refuse_fusion = refuse_second_pass;
    use_table();
    ji_program *program = checked_program(softmax());
    CHECK_EQUAL(ji_counter_value(program, JI_COUNTER_KERNELS),
                3); /* of five, where the CPU has one */
    char *report = ji_program_fusion_report(program, 0);
    CHECK_CONTAINS(report, "the device \"trial\" refuses: a row can be read only once");
    ji_text_free(report);
    ji_program_free(program);
}

/* ---- Features */

static uint32_t forms_seen;
static uint32_t kinds_seen;
static uint32_t roles_seen;

static ji_status note_forms(const ji_settings *settings, ji_module *module) {
    for (int32_t number = 0; ji_module_kernel(module, number); number++) {
        const ji_ir_kernel *k = ji_module_kernel(module, number);
        forms_seen |= 1U << k->form;
        for (int32_t i = 0; i < k->scalar_count; i++)
            kinds_seen |= 1U << k->scalars[i]->kind;
        for (int32_t i = 0; i < k->axis_count; i++)
            roles_seen |= 1U << k->axes[i]->role;
    }
    return ji_backend_find("cpu")->generate(settings, module);
}

static void note_forms_of_a_layer(uint64_t features) {
    table.features = features;
    table.generate = note_forms;
    use_table();
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "4, 6");
    ji_value h = ji_unsqueeze(g, ji_linear(g, x, x, NULL), 0);
    ji_output(g, "y", ji_attention(g, h, h, h, NULL, JI_CAUSAL_START, 0.5));
    ji_program *program = checked_program(g);
    CHECK_CONTAINS(ji_program_source(program, 0), "gemm_f32"); /* whatever it was shown as */
    ji_program_free(program);
}

TEST(backends_with_no_feature_get_generic_forms) {
    note_forms_of_a_layer(0);
    CHECK_EQUAL(forms_seen & ~(1U << JI_IR_FORM_MAP), 1U << JI_IR_FORM_REDUCE);
    CHECK_EQUAL(kinds_seen & (1U << JI_IR_SCALAR_CONTRACT | 1U << JI_IR_SCALAR_ATTENTION), 0);
    CHECK_EQUAL(roles_seen, 1U << JI_IR_ROLE_OUTER | 1U << JI_IR_ROLE_INNER);
}

TEST(backends_get_the_forms_that_they_ask_for) {
    note_forms_of_a_layer(JI_FEATURE_CONTRACTION | JI_FEATURE_ATTENTION);
    CHECK_EQUAL(forms_seen, 1U << JI_IR_FORM_CONTRACT | 1U << JI_IR_FORM_ATTENTION);
    CHECK(kinds_seen & 1U << JI_IR_SCALAR_CONTRACT && kinds_seen & 1U << JI_IR_SCALAR_ATTENTION);
    CHECK_EQUAL(roles_seen, 1U << JI_IR_ROLE_INNER | 1U << JI_IR_ROLE_ROW |
                                1U << JI_IR_ROLE_COLUMN | 1U << JI_IR_ROLE_KEY);
}

/* ---- Generating some kernels. These print indices from their trees, and not from their C. */

static void print_tree(ji_module *module, const ji_ir_index *index) {
    static const char *const texts[][3] = {
        [JI_IR_INDEX_CONSTANT] = {"(", "", ")"},
        [JI_IR_INDEX_SIZE] = {"call->sizes[", "", "]"},
        [JI_IR_INDEX_AXIS] = {"i", "", ""},
        [JI_IR_INDEX_SUM] = {"(", " + ", ")"},
        [JI_IR_INDEX_PRODUCT] = {"(", " * ", ")"},
        [JI_IR_INDEX_FLOOR_DIV] = {"ji_floor_div(", ", ", ")"},
        [JI_IR_INDEX_MOD] = {"ji_mod(", ", ", ")"},
        [JI_IR_INDEX_MIN] = {"JI_LEAST(", ", ", ")"},
        [JI_IR_INDEX_MAX] = {"JI_MOST(", ", ", ")"},
        [JI_IR_INDEX_NONNEGATIVE] = {"(", "", " >= 0)"},
    };
    kinds_seen |= 1U << index->kind;
    CHECK((int32_t)index->kind < JI_COUNT(texts) && index->low <= index->high);
    ji_module_print(module, "%s", texts[index->kind][0]);
    if (index->operand_count == 0)
        ji_module_print(module, "%lld", (long long)index->value);
    for (int32_t i = 0; i < index->operand_count; i++) {
        ji_module_print(module, "%s", i ? texts[index->kind][1] : "");
        print_tree(module, index->operands[i]);
    }
    ji_module_print(module, "%s", texts[index->kind][2]);
}

static void print_element(ji_module *module, const ji_ir_buffer *buffer, const ji_ir_index *at) {
    ji_module_print(module, "((float *)call->buffers[%d])[", buffer->number);
    print_tree(module, at);
    ji_module_print(module, "]");
}

static void generate_copy(ji_module *module, const ji_ir_kernel *k) {
    const ji_ir_scalar *load = k->stores[0]->value;
    char name[32];
    snprintf(name, sizeof name, "copy_%d", k->number);
    ji_module_print(module, "void %s(const ji_call *call) {\n", name);
    for (int32_t i = 0; i < k->axis_count; i++) {
        ji_module_print(module, "for (int64_t i%d = 0; i%d < ", i, i);
        print_tree(module, k->axes[i]->extent);
        ji_module_print(module, "; i%d++)\n", i);
    }
    print_element(module, k->stores[0]->buffer, k->stores[0]->offset);
    ji_module_print(module, " = ");
    if (load->mask)
        print_tree(module, load->mask);
    ji_module_print(module, "%s", load->mask ? " == 0 ? 0 : " : "");
    print_element(module, load->buffer, load->index);
    ji_module_print(module, ";\n}\n");
    ji_module_add_launch(module, k, &(ji_launch_spec){sizeof(ji_launch_spec), name, true, 0, 0});
}

/* Backwards, so the order of the launches is never the order that they were added in. */
static ji_status generate_copies(const ji_settings *settings, ji_module *module) {
    for (int32_t number = 20; number >= 0; number--) {
        const ji_ir_kernel *k = ji_module_kernel(module, number);
        if (k && k->store_count == 1 && k->stores[0]->value->kind == JI_IR_SCALAR_LOAD)
            generate_copy(module, k);
    }
    return ji_backend_find("cpu")->generate(settings, module);
}

TEST(backends_may_generate_some_kernels_and_leave_the_rest) {
    table.generate = generate_copies;
    use_table();
    ji_graph *g = ji_graph_new();
    ji_value x = ji_exp(g, ji_input(g, "x", JI_F32, "n, m"));
    ji_value regrouped = ji_flatten(g, ji_transpose(g, x, 0, 1), 0, 1);
    ji_output(g, "exponentials", x);
    ji_output(g, "reflected", ji_pad(g, regrouped, JI_LIST(2, 3), JI_PAD_REFLECT, NULL));
    ji_output(g, "padded", ji_pad(g, x, JI_LIST(1, 2, 3, 0), JI_PAD_CONSTANT, NULL));
    ji_output(g, "sums", ji_sum(g, ji_concat(g, JI_VALUES(x, x), 1), JI_LIST(0), false));
    ji_program *program = checked_program(g);
    CHECK_CONTAINS(ji_program_source(program, 0), "void copy_");
    CHECK_CONTAINS(ji_program_source(program, 0), "exp_f32");
    CHECK_EQUAL(kinds_seen, (2U << JI_IR_INDEX_NONNEGATIVE) - 1 - (1U << JI_IR_INDEX_SCALAR));
    ji_program_free(program);
}

/* ---- Errors while generating */

static int32_t mistake;
static int32_t generators_running;

static ji_status generate_badly(const ji_settings *settings, ji_module *module) {
    const ji_ir_kernel *k = ji_module_kernel(module, 0);
    ji_ir_kernel forged = *k;
    ji_launch_spec spec = {sizeof spec, mistake == 1 ? NULL : "entry",
                           .scratch_bytes = mistake == 2 ? -1 : 0};
    if (mistake == 0)
        return JI_OK;
    ji_module_add_launch(module, mistake == 3 ? &forged : k, &spec);
    CHECK_EQUAL(ji_module_kernel(module, 0) != NULL, mistake == 4);
    ji_set_error(JI_ERROR_IO, "a later error");
    return ji_backend_find("cpu")->generate(settings, module);
}

TEST(backends_that_generate_badly_fail_with_their_first_error) {
    table.generate = generate_badly;
    use_table();
    CHECK_ERROR(run_softmax(), JI_ERROR_COMPILE, "added no launch for the kernel (softmax)");
    mistake = 1;
    CHECK_ERROR(run_softmax(), JI_ERROR_ARGUMENT, "the name of its entry point");
    mistake = 2;
    CHECK_ERROR(run_softmax(), JI_ERROR_ARGUMENT, "scratch");
    mistake = 3;
    CHECK_ERROR(run_softmax(), JI_ERROR_ARGUMENT, "not one of this module's");
    mistake = 4;
    CHECK_ERROR(run_softmax(), JI_ERROR_COMPILE, "no kernel named entry");
}

static void *allocate_until_generating(JI_UNUSED void *context, size_t bytes, size_t alignment) {
    if (generators_running && calls_left-- == 0)
        return NULL;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(JI_UNUSED void *context, void *memory) {
    free(memory);
}

static ji_status generate_at_length(const ji_settings *settings, ji_module *module) {
    generators_running++;
    for (int32_t i = 0; i < 100; i++)
        ji_module_print(module, "%5000s\n", ji_module_kernel(module, 0) ? "" : "?");
    ji_status status = ji_backend_find("cpu")->generate(settings, module);
    generators_running--;
    return status;
}

TEST(backends_are_never_unwound_through) {
    table.generate = generate_at_length;
    use_table();
    CHECK_OK(ji_set_host(
        &(ji_host){sizeof(ji_host), .allocate = allocate_until_generating, .release = release}));
    int32_t allowed = 0;
    for (calls_left = 0; run_softmax() != JI_OK; calls_left = ++allowed) {
        CHECK_EQUAL(ji_last_status(), JI_ERROR_MEMORY);
        CHECK_EQUAL(generators_running, 0);
    }
    CHECK(allowed > 1 && calls_left >= 0);
}
