/* The CUDA runtime: streams, replay, memory, errors, threads and the cache. These need a GPU. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

#include "backend_cuda/batch.h"
#include "backend_cuda/gpu.h"
#include "support.h"
#include "support_device.h"
#include "tensor/tensor.h"

/* ---- The driver, as a host would use it */

#define DRIVER(name, ...) CHECK_EQUAL(((int (*)())driver_function(name))(__VA_ARGS__), CU_OK)

static void *driver_function(const char *name) {
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    CHECK(function);
    return function;
}

static void enter_context(void) {
    test_need_gpu();
    ji_gpu *gpu = ji_gpu_open(0);
    CHECK(gpu && JI_CU(CtxPushCurrent, gpu->context));
}

static cu_stream new_stream(void) {
    cu_stream stream = NULL;
    CHECK(JI_CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

/* A gate holds up a stream. If the host waits for that stream, the gate gives up, and says so. */
static sem_t gate;
static atomic_bool gate_gave_up;

static void wait_at_gate(JI_UNUSED void *nothing) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 10;
    gate_gave_up = sem_timedwait(&gate, &deadline) != 0;
}

static void close_gate(cu_stream stream) {
    CHECK(sem_init(&gate, 0, 0) == 0);
    DRIVER("cuLaunchHostFunc", stream, wait_at_gate, NULL);
}

static void open_gate(void) {
    CHECK(!gate_gave_up);
    sem_post(&gate);
}

/* ---- Programs, and runs that are checked against the reference later */

typedef struct subject {
    ji_graph *graph;
    ji_program *program;
} subject;

static subject compile(ji_graph *graph) {
    subject s = {graph, test_compile(graph)};
    if (!s.program)
        FAIL("%s", ji_last_error());
    return s;
}

static void free_subject(subject s) {
    ji_program_free(s.program);
    ji_graph_free(s.graph);
}

/* Several kernels, with temporaries between them and a weight to prepare. */
static subject chain(void) {
    ji_graph *g = ji_graph_new();
    ji_tensor *weight = test_tensor(1, JI_F32, JI_LIST(24));
    ji_value scale = ji_softmax(g, ji_weight(g, "w", weight), 0);
    ji_value x = ji_mul(g, ji_input(g, "x", JI_F32, "n, 24"), scale);
    for (int32_t i = 0; i < 3; i++)
        x = ji_softmax(g, ji_cumsum(g, x, 1), 0);
    ji_output(g, "y", x);
    ji_tensor_free(weight);
    return compile(g);
}

static ji_tensor *upload(ji_tensor *tensor) {
    ji_tensor *remote = ji_tensor_to(tensor, "cuda", 0, NULL);
    if (!remote)
        FAIL("%s", ji_last_error());
    ji_tensor_free(tensor);
    return remote;
}

static ji_status run(subject s, ji_tensor *x, ji_tensor **y, ji_run_spec spec) {
    spec.struct_size = sizeof spec;
    spec.input_count = spec.output_count = 1;
    spec.inputs = &x;
    spec.outputs = y;
    return ji_run_with(s.program, &spec);
}

typedef struct call {
    ji_tensor *given; /* on the CPU */
    ji_tensor *x;
    ji_tensor *y;
    cu_stream stream;
} call;

static call new_call(uint64_t seed, int64_t rows, cu_stream stream) {
    ji_tensor *given = test_tensor(seed, JI_F32, JI_LIST(rows, 24));
    return (call){.given = given, .x = upload(ji_tensor_retain(given)), .stream = stream};
}

static void start(subject s, call *c) {
    CHECK_OK(run(s, c->x, &c->y, (ji_run_spec){.stream = c->stream}));
}

static void finish(subject s, call *c) {
    ji_tensor *expected = NULL;
    CHECK_OK(ji_reference_run(s.graph, 1, &c->given, 1, &expected));
    ji_tensor *actual = ji_tensor_to(c->y, "cpu", 0, c->stream);
    if (!actual)
        FAIL("%s", ji_last_error());
    CHECK_TENSOR(actual, expected, ((test_tolerance){.units = 256}));
    test_free_tensors(5, (ji_tensor *[]){actual, expected, c->given, c->x, c->y});
}

static void check_runs(subject s, int32_t count, int64_t rows, cu_stream stream) {
    for (int32_t i = 0; i < count; i++) {
        call c = new_call(i, rows, stream);
        start(s, &c);
        finish(s, &c);
    }
}

/* ---- Replay */

static ji_cuda_driver real;
static int32_t graph_launches;
static int32_t node_updates;

static cu_result count_graph_launch(cu_graph_exec executable, cu_stream stream) {
    graph_launches++;
    return real.GraphLaunch(executable, stream);
}

static cu_result count_update(cu_graph_exec executable, cu_node node, const cu_kernel_node *to) {
    node_updates++;
    return real.GraphExecKernelNodeSetParams(executable, node, to);
}

static void watch_graphs(void) {
    real = ji_cu;
    ji_cu.GraphLaunch = count_graph_launch;
    ji_cu.GraphExecKernelNodeSetParams = count_update;
}

TEST(cuda_replay_follows_pointers_and_sizes) {
    static const int64_t rows[] = {9, 9, 9, 9, 3, 700, 700, 0, 9, 1, 5000, 9, 9, 64, 65, 9};
    enter_context();
    watch_graphs();
    subject s = chain();
    call calls[JI_COUNT(rows)];
    for (int32_t i = 0; i < JI_COUNT(rows); i++)
        calls[i] = new_call(i, rows[i], NULL);
    for (int32_t i = 0; i < JI_COUNT(rows); i++)
        start(s, &calls[i]);
    for (int32_t i = 0; i < JI_COUNT(rows); i++)
        finish(s, &calls[i]);
    CHECK(graph_launches >= 4);
    free_subject(s);
}

TEST(cuda_replay_sets_only_the_nodes_that_changed) {
    enter_context();
    watch_graphs();
    subject s = chain();
    call first = new_call(1, 9, NULL);
    call second = new_call(2, 9, NULL);
    for (int32_t i = 0; i < 5; i++)
        start(s, &first);
    CHECK(graph_launches >= 3);
    CHECK_EQUAL(node_updates, 0);
    start(s, &second);
    CHECK(node_updates > 0 && node_updates < ji_counter_value(s.program, JI_COUNTER_KERNELS));
    finish(s, &first);
    finish(s, &second);
    free_subject(s);

    CHECK_OK(ji_settings_set(NULL, "cuda_graphs", "off"));
    graph_launches = 0;
    s = chain();
    check_runs(s, 4, 9, NULL);
    CHECK_EQUAL(graph_launches, 0);
    free_subject(s);
}

/* ---- Streams */

TEST(cuda_runs_and_frees_do_not_wait) {
    enter_context();
    subject s = chain();
    cu_stream streams[] = {NULL, new_stream()};
    for (int32_t i = 0; i < JI_COUNT(streams); i++) {
        check_runs(s, 4, 100, streams[i]);
        call calls[8];
        for (int32_t j = 0; j < JI_COUNT(calls); j++)
            calls[j] = new_call(j, 100 - j, streams[i]);
        close_gate(streams[i]);
        for (int32_t j = 0; j < JI_COUNT(calls); j++) {
            start(s, &calls[j]); /* its output must not take the memory of a freed input */
            test_free_tensors(1, &calls[j].x);
        }
        open_gate();
        for (int32_t j = 0; j < JI_COUNT(calls); j++)
            finish(s, &calls[j]);
    }
    free_subject(s);
}

/* With more streams than workspaces, some run must follow the one that is held up. */
TEST(cuda_a_workspace_that_changes_streams_waits_its_turn) {
    enter_context();
    subject s = chain();
    call calls[5];
    for (int32_t i = 0; i < JI_COUNT(calls); i++) {
        calls[i] = new_call(i, 300, new_stream());
        check_runs(s, 1, 300, calls[i].stream);
    }
    close_gate(calls[0].stream);
    for (int32_t i = 0; i < JI_COUNT(calls); i++)
        start(s, &calls[i]);
    int (*query)(cu_stream) = (int (*)(cu_stream))driver_function("cuStreamQuery");
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    CHECK(query(calls[4].stream) != CU_OK);
    open_gate();
    for (int32_t i = 0; i < JI_COUNT(calls); i++)
        finish(s, &calls[i]);
    free_subject(s);
}

static ji_status leave_work_running(void *status, const ji_extern_call *given) {
    close_gate(given->stream);
    return *(ji_status *)status;
}

/* No launch follows the call, whether it fails or not. */
TEST(cuda_memory_outlasts_the_work_that_a_host_function_leaves) {
    enter_context();
    ji_graph *g = ji_graph_new();
    ji_value x = ji_neg(g, ji_input(g, "x", JI_F32, "n, 24"));
    ji_output(g, "y", ji_extern_result(g, ji_extern(g, "f", 1, &x), JI_F32, JI_LIST(24)));
    subject s = compile(g);
    int (*query)(cu_stream) = (int (*)(cu_stream))driver_function("cuStreamQuery");
    ji_status statuses[] = {JI_OK, JI_ERROR_CALLBACK};
    for (int32_t i = 0; i < JI_COUNT(statuses); i++) {
        CHECK_OK(ji_program_bind_extern(s.program, "f", leave_work_running, &statuses[i]));
        call c = new_call(i, 8, new_stream());
        CHECK_EQUAL(run(s, c.x, &c.y, (ji_run_spec){.stream = c.stream}), statuses[i]);
        test_free_tensors(3, (ji_tensor *[]){c.given, c.x, c.y});
        nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
        CHECK(query(ji_gpu_open(0)->freeing) != CU_OK);
        open_gate();
        CHECK_OK(ji_synchronize("cuda", 0, c.stream));
    }
    free_subject(s);
}

TEST(cuda_streams_may_be_destroyed) {
    enter_context();
    subject s = chain();
    for (int32_t i = 0; i < 40; i++) {
        call c = new_call(i, 50, new_stream());
        start(s, &c);
        DRIVER("cuStreamDestroy_v2", c.stream);
        test_free_tensors(3, (ji_tensor *[]){c.given, c.x, c.y});
    }
    check_runs(s, 1, 50, NULL);
    free_subject(s);
}

TEST(cuda_runs_can_be_captured) {
    enter_context();
    subject s = chain();
    cu_stream stream = new_stream();
    check_runs(s, 4, 20, stream);
    call c = new_call(7, 20, stream);
    cu_graph graph = NULL;
    cu_graph_exec executable = NULL;
    DRIVER("cuStreamBeginCapture_v2", stream, 0);
    start(s, &c);
    CHECK_ERROR(run(s, c.x, &c.y, (ji_run_spec){.stream = stream, .checked = true}),
                JI_ERROR_UNSUPPORTED, "being captured");
    DRIVER("cuStreamEndCapture", stream, &graph);
    CHECK(JI_CU(GraphInstantiateWithFlags, &executable, graph, 0));

    /* Had these runs its workspace, they would move the memory that the graph uses. */
    check_runs(s, 2, 3000, stream);
    ji_tensor_free(c.given);
    c.given = test_tensor(8, JI_F32, JI_LIST(20, 24));
    CHECK_OK(ji_tensor_copy(c.x, c.given, stream));
    CHECK(JI_CU(GraphLaunch, executable, stream));
    finish(s, &c);
    free_subject(s);
}

/* On a stream of its own a capture gets a new workspace, whose slots grow as the run goes on. */
TEST(cuda_a_captured_run_keeps_the_memory_that_it_outgrows) {
    enter_context();
    ji_graph *g = ji_graph_new();
    ji_value v = ji_input(g, "x", JI_F32, "n, 24");
    for (int32_t i = 0; i < 4; i++)
        v = ji_cummax(g, ji_concat(g, JI_VALUES(v, v), 0), i % 2, NULL);
    ji_output(g, "y", v);
    subject s = compile(g);
    check_runs(s, 1, 20, NULL);
    call c = new_call(7, 20, new_stream());
    cu_graph graph = NULL;
    cu_graph_exec executable = NULL;
    DRIVER("cuStreamBeginCapture_v2", c.stream, 0);
    start(s, &c);
    DRIVER("cuStreamEndCapture", c.stream, &graph);
    CHECK(JI_CU(GraphInstantiateWithFlags, &executable, graph, 0));

    CHECK(JI_CU(StreamSynchronize, ji_gpu_open(0)->freeing));
    call bystanders[64];
    for (int32_t i = 0; i < JI_COUNT(bystanders); i++)
        bystanders[i] = new_call(i, 40, c.stream);
    CHECK(JI_CU(GraphLaunch, executable, c.stream));
    finish(s, &c);
    for (call *b = bystanders; b < bystanders + JI_COUNT(bystanders); b++) {
        ji_tensor *held = ji_tensor_to(b->x, "cpu", 0, NULL);
        CHECK_TENSOR(held, b->given, TEST_EXACT);
        test_free_tensors(3, (ji_tensor *[]){held, b->given, b->x});
    }
    free_subject(s);
}

static void *run_on_a_thread(void *shared) {
    cu_stream per_thread = (cu_stream)2; /* NOLINT(performance-no-int-to-ptr): CUDA's handle */
    for (int64_t rows = 1; rows < 400; rows += 57)
        check_runs(*(subject *)shared, 3, rows, rows % 2 ? per_thread : NULL);
    cu_context current = NULL;
    CHECK(JI_CU(CtxGetCurrent, &current) && current == NULL);
    return NULL;
}

TEST(cuda_threads_share_a_program) {
    test_need_gpu();
    subject s = chain();
    pthread_t threads[6];
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, run_on_a_thread, &s) == 0);
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK_EQUAL(ji_counter_value(s.program, JI_COUNTER_COMPILES), 1);
    free_subject(s);
}

TEST(cuda_the_hosts_context_stays_current) {
    test_need_gpu();
    cu_context own = NULL;
    cu_context current = NULL;
    DRIVER("cuCtxCreate_v2", &own, 0, 0);
    subject s = chain();
    check_runs(s, 4, 9, NULL);
    free_subject(s);
    CHECK(JI_CU(CtxGetCurrent, &current) && current == own);
}

TEST(cuda_rebinding_leaves_earlier_runs_their_weights) {
    enter_context();
    subject s = chain();
    cu_stream stream = new_stream();
    check_runs(s, 1, 9, stream);
    check_runs(s, 1, 9, NULL);
    call earlier = new_call(1, 9, stream);
    call later = new_call(1, 9, NULL);
    ji_tensor *other = upload(test_tensor(2, JI_F32, JI_LIST(24)));
    close_gate(stream);
    start(s, &earlier);
    CHECK_OK(ji_program_bind(s.program, "w", other));
    start(s, &later);
    open_gate();
    ji_tensor *before = ji_tensor_to(earlier.y, "cpu", 0, stream);
    ji_tensor *after = ji_tensor_to(later.y, "cpu", 0, NULL);
    CHECK(test_difference(before, after, TEST_CLOSE) != NULL);
    finish(s, &earlier);
    test_free_tensors(6, (ji_tensor *[]){before, after, other, later.given, later.x, later.y});
    free_subject(s);
}

/* ---- Errors */

/* This one needs no GPU. */
TEST(cuda_a_grid_that_is_too_large_is_not_cut_short) {
    ji_batch batch = {0};
    ji_launch launch = {.sizes = &(int64_t){0}, .size_count = 1, .pieces = INT32_MAX};
    CHECK(ji_batch_add(&batch, &launch, NULL));
    launch.pieces++;
    CHECK_ERROR(ji_status_of(ji_batch_add(&batch, &launch, NULL)), JI_ERROR_UNSUPPORTED,
                "needs 2147483648 blocks");
    CHECK_EQUAL(batch.launches.count, 1);
    ji_batch_free(&batch);
}

static subject look_up(void) {
    ji_graph *g = ji_graph_new();
    ji_value places = ji_input(g, "places", JI_I64, "2");
    ji_value table = ji_arange(g, 0, 5, 1, JI_I64);
    ji_output(g, "y", ji_floor_div(g, ji_int(g, 12), ji_index_select(g, table, 0, places)));
    return compile(g);
}

static ji_status look_at(subject s, double place, ji_run_spec spec) {
    ji_tensor *places = upload(test_tensor_of(JI_I64, JI_LIST(2), TEST_REALS(3, place)));
    ji_tensor *y = NULL;
    ji_status status = run(s, places, &y, spec);
    CHECK((y != NULL) == (status == JI_OK));
    test_free_tensors(2, (ji_tensor *[]){places, y});
    return status;
}

TEST(cuda_a_checked_run_reports_faults_at_once) {
    test_need_gpu();
    subject s = look_up();
    ji_run_spec checked = {.checked = true};
    CHECK_ERROR(look_at(s, 7, checked), JI_ERROR_INDEX, "index 7 is out of range");
    CHECK_ERROR(look_at(s, 0, checked), JI_ERROR_ARITHMETIC, "division by zero");
    CHECK_OK(look_at(s, 4, checked));
    free_subject(s);

    CHECK_OK(ji_settings_set(NULL, "checked", "on"));
    s = look_up();
    CHECK_ERROR(look_at(s, 7, (ji_run_spec){0}), JI_ERROR_INDEX, "index 7");
    free_subject(s);
}

TEST(cuda_other_faults_surface_once_and_on_their_own_stream) {
    enter_context();
    subject s = look_up();
    ji_run_spec aside = {.stream = new_stream()};
    CHECK_OK(look_at(s, 9, aside));
    CHECK(JI_CU(StreamSynchronize, aside.stream));
    CHECK_OK(look_at(s, 1, (ji_run_spec){.checked = true}));
    CHECK_OK(look_at(s, 1, (ji_run_spec){.stream = new_stream(), .checked = true}));
    CHECK_ERROR(ji_synchronize("cuda", 0, aside.stream), JI_ERROR_INDEX, "index 9");
    CHECK_OK(ji_synchronize("cuda", 0, aside.stream));

    CHECK_OK(look_at(s, 0, aside));
    CHECK(JI_CU(StreamSynchronize, aside.stream));
    CHECK_ERROR(look_at(s, 1, aside), JI_ERROR_ARITHMETIC, "an earlier run");
    CHECK_OK(look_at(s, 1, aside));
    CHECK_OK(ji_synchronize("cuda", 0, aside.stream));
    free_subject(s);
}

TEST(cuda_running_out_of_memory_leaves_it_usable) {
    test_need_gpu();
    ji_graph *g = ji_graph_new();
    ji_size count = ji_item(g, ji_input_scalar(g, "count", JI_I64), 1, (int64_t)1 << 45);
    ji_value sums = ji_cumsum(g, ji_arange(g, 0, count, 1, JI_I64), 0);
    ji_output(g, "y", ji_amax(g, sums, 0, NULL, false));
    subject s = compile(g);
    static const double counts[] = {10, 0x1p40, 1000};
    for (int32_t i = 0; i < JI_COUNT(counts); i++) {
        ji_tensor *x = test_tensor_of(JI_I64, 0, NULL, 1, &counts[i]);
        ji_tensor *y = NULL;
        if (i == 1)
            CHECK_ERROR(run(s, x, &y, (ji_run_spec){0}), JI_ERROR_MEMORY, "on CUDA device 0");
        else
            CHECK_OK(test_check_program(s.program, &(test_trial){.graph = g, .inputs = &x}));
        ji_tensor_free(x);
    }
    free_subject(s);
}

TEST(cuda_freed_memory_is_used_again) {
    test_need_gpu();
    ji_tensor_spec gibibyte = {.struct_size = sizeof gibibyte, .dtype = JI_U8, .device = "cuda"};
    gibibyte.rank = 1;
    gibibyte.shape = (int64_t[]){1 << 30};
    for (int32_t i = 0; i < 400; i++) {
        ji_tensor *tensor = ji_tensor_create(&gibibyte);
        CHECK(tensor);
        ji_tensor_free(tensor);
        CHECK_OK(ji_synchronize("cuda", 0, NULL));
    }
}

TEST(cuda_tensors_must_be_on_the_programs_device) {
    test_need_gpu();
    subject s = chain();
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(2, 24));
    ji_tensor *y = NULL;
    CHECK_ERROR(run(s, x, &y, (ji_run_spec){0}), JI_ERROR_ARGUMENT, "must be on \"cuda\"");
    CHECK(!ji_tensor_to(x, "cuda", 99, NULL));
    CHECK_CONTAINS(ji_last_error(), "no device 99");
    x = upload(x);
    x->device_index = 1;
    CHECK_ERROR(run(s, x, &y, (ji_run_spec){0}), JI_ERROR_ARGUMENT, "must be on device 0");
    x->device_index = 0;
    CHECK_OK(ji_settings_set(NULL, "device_index", "99"));
    CHECK(!ji_compile(s.graph));
    CHECK_CONTAINS(ji_last_error(), "no device 99");
    ji_tensor_free(x);
    free_subject(s);
}

/* ---- The cache */

TEST(cuda_a_warm_start_compiles_nothing) {
    test_need_gpu();
    CHECK_OK(ji_settings_set(NULL, "cache", "on"));
    for (int32_t warm = 0; warm < 2; warm++) {
        subject s = chain();
        check_runs(s, 1, 9, NULL);
        CHECK_EQUAL(ji_counter_value(s.program, JI_COUNTER_COMPILES), !warm);
        CHECK_EQUAL(ji_counter_value(s.program, JI_COUNTER_CACHE_HITS), warm);
        free_subject(s);
    }
}

/* Each row repeats one element, so the input is small in memory however many points it has. */
TEST(cuda_indices_widen_when_sizes_outgrow_them) {
    test_need_gpu();
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_I64, "3, n");
    ji_value place = ji_arange(g, 0, ji_size_of(g, x, 1), 1, JI_I64);
    ji_output(g, "y", ji_amax(g, ji_add(g, x, place), JI_LIST(1), false));
    ji_program *program = test_compile(g);
    int64_t firsts[] = {10, 20, 30};
    const int64_t lengths[] = {1000, 5000, (int64_t)INT32_MAX + 9, 7};
    for (int32_t i = 0; i < JI_COUNT(lengths); i++) {
        ji_tensor *rows = ji_tensor_wrap(firsts, JI_I64, JI_LIST(3, lengths[i]), (int64_t[]){1, 0});
        ji_tensor *y = NULL;
        CHECK_OK(test_run(program, 1, &rows, 1, &y));
        CHECK_EQUAL(test_get(y, 2), 30 + lengths[i] - 1);
        CHECK_EQUAL(ji_program_variant_count(program), i < 2 ? 1 : 2);
        ji_tensor_free(y);
        ji_tensor_free(rows);
    }
    CHECK_CONTAINS(ji_program_source(program, 0), "typedef int ji_index");
    CHECK_CONTAINS(ji_program_reason(program, 1), "32-bit");
    ji_program_free(program);
    ji_graph_free(g);
}
