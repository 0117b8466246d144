/* Copies between the CPU and the process's device, and outputs that the host allocates. */
#include <jitind_backend.h>

#include "base/host.h"
#include "settings/settings.h"
#include "support.h"
#include "tensor/tensor.h"

static const char *device(void) {
    static ji_settings settings;
    CHECK_OK(ji_settings_snapshot(&settings));
    return settings.device;
}

static ji_tensor *on_device(ji_tensor *tensor) {
    ji_tensor *copy = ji_tensor_to(tensor, device(), 0, NULL);
    CHECK(copy);
    ji_tensor_free(tensor);
    return copy;
}

static void check_holds(const ji_tensor *tensor, const ji_tensor *expected) {
    ji_tensor *actual = ji_tensor_to(tensor, "cpu", 0, NULL);
    CHECK(actual);
    CHECK_TENSOR(actual, expected, TEST_EXACT);
    ji_tensor_free(actual);
}

TEST(transfer_takes_any_strides_on_the_host) {
    test_random random = {1};
    test_values values = {.low = -99, .high = 99};
    for (test_layout from = 0; from < TEST_LAYOUT_COUNT; from++) {
        for (test_layout to = 0; to < TEST_BROADCAST; to++) {
            ji_tensor *x = test_tensor_with(&random, JI_I16, JI_LIST(3, 4, 5), from, values);
            ji_tensor *y = test_tensor_with(&random, JI_I16, JI_LIST(3, 4, 5), to, values);
            ji_tensor *between = on_device(ji_tensor_retain(x));
            CHECK_OK(ji_tensor_copy(y, between, NULL));
            CHECK_TENSOR(y, x, TEST_EXACT);
            test_free_tensors(3, (ji_tensor *[]){x, y, between});
        }
    }
}

static ji_tensor *view_of(const ji_tensor *base, int64_t first, int64_t count, int64_t stride) {
    return ji_tensor_create(&(ji_tensor_spec){.struct_size = sizeof(ji_tensor_spec),
                                              .data = (int32_t *)base->data + first,
                                              .dtype = JI_I32,
                                              .rank = 1,
                                              .shape = &count,
                                              .strides = &stride,
                                              .device = device()});
}

TEST(transfer_takes_views_that_overlap) {
    ji_tensor *base = on_device(test_tensor_of(JI_I32, JI_LIST(6), TEST_REALS(0, 1, 2, 3, 4, 5)));
    ji_tensor *views[] = {view_of(base, 5, 3, -2), view_of(base, 2, 3, 1), view_of(base, 1, 3, 1)};
    CHECK_OK(ji_tensor_copy(views[0], views[1], NULL));
    CHECK_OK(ji_tensor_copy(views[1], views[2], NULL));
    ji_tensor *expected = test_tensor_of(JI_I32, JI_LIST(6), TEST_REALS(0, 4, 4, 2, 3, 2));
    check_holds(base, expected);
    test_free_tensors(JI_COUNT(views), views);
    test_free_tensors(2, (ji_tensor *[]){base, expected});
}

static int32_t copies[2]; /* by device */

static ji_status count_copy(int32_t device_index, void *to, const void *from, size_t bytes,
                            JI_UNUSED void *stream) {
    copies[device_index]++;
    memcpy(to, from, bytes);
    return JI_OK;
}

TEST(transfer_between_two_devices_asks_each_for_its_own_side) {
    static const ji_backend pair = {sizeof pair, "pair", .copy = count_copy};
    CHECK_OK(ji_backend_register(&pair));
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(3, 5));
    ji_tensor *first = ji_tensor_to(x, "pair", 0, NULL);
    ji_tensor *second = ji_tensor_to(first, "pair", 1, NULL);
    CHECK(copies[0] == 2 && copies[1] == 1);
    check_holds(second, x);
    test_free_tensors(3, (ji_tensor *[]){x, first, second});
}

TEST(transfer_refuses_what_does_not_fit) {
    ji_tensor *x = on_device(test_tensor(1, JI_F32, JI_LIST(2, 3)));
    ji_tensor *others[] = {test_tensor(1, JI_F64, JI_LIST(2, 3)),
                           test_tensor(1, JI_F32, JI_LIST(3, 2)),
                           ji_tensor_describe(JI_F32, JI_LIST(2, 3)),
                           on_device(test_tensor(1, JI_F32, JI_LIST(0, 3)))};
    CHECK_ERROR(ji_tensor_copy(x, others[0], NULL), JI_ERROR_TYPE, "f64 to f32");
    CHECK_ERROR(ji_tensor_copy(x, others[1], NULL), JI_ERROR_SHAPE, "another shape");
    CHECK_ERROR(ji_tensor_copy(x, others[2], NULL), JI_ERROR_ARGUMENT, "has no data");
    CHECK_ERROR(ji_tensor_copy(NULL, x, NULL), JI_ERROR_ARGUMENT, "is NULL");
    x->read_only = true;
    CHECK_ERROR(ji_tensor_copy(x, x, NULL), JI_ERROR_ARGUMENT, "read-only");
    CHECK_ERROR(ji_synchronize("abacus", 0, NULL), JI_ERROR_UNSUPPORTED, "abacus");
    CHECK_OK(ji_synchronize(device(), 0, NULL));
    test_free_tensors(JI_COUNT(others), others);
    ji_tensor_free(x);
}

/* The context is the next tensor to hand out, or NULL. */
static ji_tensor *hand_out(void *context, int32_t index, ji_dtype dtype, int32_t rank,
                           const int64_t *shape) {
    CHECK(index == 0 && dtype == JI_F32 && rank == 1 && shape[0] == 2);
    return ji_tensor_retain(context);
}

TEST(transfer_outputs_may_come_from_the_host) {
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_neg(g, ji_input(g, "x", JI_F32, "n")));
    ji_program *program = ji_compile(g);
    ji_tensor *x = on_device(test_tensor_of(JI_F32, JI_LIST(2), TEST_REALS(1, 2)));
    ji_tensor *small = on_device(test_tensor(1, JI_F32, JI_LIST(1)));
    ji_tensor *room = on_device(test_tensor(1, JI_F32, JI_LIST(2)));
    ji_tensor *y = NULL;
    ji_run_spec run = {sizeof run, 1, 1, &x, &y, .allocate = hand_out};
    CHECK_ERROR(ji_run_with(program, &run), JI_ERROR_CALLBACK, "did not allocate output 0");
    run.context = small;
    CHECK_ERROR(ji_run_with(program, &run), JI_ERROR_ARGUMENT, "has room for 1");
    CHECK(!y);
    run.context = room;
    CHECK_OK(ji_run_with(program, &run));
    CHECK(y == room);
    ji_tensor *expected = test_tensor_of(JI_F32, JI_LIST(2), TEST_REALS(-1, -2));
    check_holds(y, expected);
    test_free_tensors(5, (ji_tensor *[]){x, small, room, y, expected});
    ji_program_free(program);
    ji_graph_free(g);
}
