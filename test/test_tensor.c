/* Tensors: their checks, layout and lifetime, and DLPack. */
#include <stdlib.h>

#include "tensor/dlpack.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"
#include "test.h"

#define CHECK_REFUSED(call, status, part)                                                          \
    CHECK_ERROR((call) ? JI_OK : ji_last_status(), status, part)

TEST(tensor_new_is_zeroed_and_contiguous) {
    ji_tensor *tensor = ji_tensor_new(JI_I32, JI_LIST(2, 3));
    CHECK(ji_tensor_strides(tensor)[0] == 3 && ji_tensor_count(tensor) == 6);
    CHECK(!memcmp(ji_tensor_data(tensor), (int32_t[6]){0}, 24));
    CHECK(tensor->capacity == 6 && !strcmp(ji_tensor_device(tensor), "cpu"));
    ji_tensor_free(tensor);
    tensor = ji_tensor_new(JI_F64, 0, NULL);
    CHECK_EQUAL(ji_tensor_count(tensor), 1);
    ji_tensor_free(tensor);
}

TEST(tensor_constructors_refuse_bad_input) {
    static int64_t data[4];
    const int64_t huge = INT64_MAX / 2;
    CHECK_REFUSED(ji_tensor_new(JI_ANY_DTYPE, JI_LIST(1)), JI_ERROR_TYPE, "dtype");
    CHECK_REFUSED(ji_tensor_new(JI_F32, JI_MAX_RANK + 1, data), JI_ERROR_SHAPE, "rank");
    CHECK_REFUSED(ji_tensor_new(JI_F32, -1, data), JI_ERROR_SHAPE, "rank");
    CHECK_REFUSED(ji_tensor_new(JI_F32, 1, NULL), JI_ERROR_ARGUMENT, "NULL");
    CHECK_REFUSED(ji_tensor_new(JI_F32, JI_LIST(2, -3)), JI_ERROR_SHAPE, "negative size -3");
    CHECK_REFUSED(ji_tensor_new(JI_F32, JI_LIST(huge)), JI_ERROR_SHAPE, "too large");
    CHECK_REFUSED(ji_tensor_new(JI_U8, JI_LIST(0, huge, huge)), JI_ERROR_SHAPE, "too large");
    CHECK_REFUSED(ji_tensor_wrap(NULL, JI_F32, JI_LIST(1), NULL), JI_ERROR_ARGUMENT, "NULL");
    CHECK_REFUSED(ji_tensor_wrap((char *)data + 2, JI_F32, JI_LIST(1), NULL), JI_ERROR_ARGUMENT,
                  "not aligned to 4");
    CHECK_REFUSED(ji_tensor_wrap(data, JI_F32, JI_LIST(2), &huge), JI_ERROR_SHAPE, "overflows");
    CHECK_REFUSED(ji_tensor_wrap(data, JI_U8, JI_LIST(2), (int64_t[]){INT64_MIN}), JI_ERROR_SHAPE,
                  "overflows");
    ji_tensor_spec spec = {sizeof spec, .dtype = JI_F32, .device = "abacus"};
    CHECK_REFUSED(ji_tensor_create(&spec), JI_ERROR_UNSUPPORTED, "abacus");
    spec.struct_size = 0;
    CHECK_REFUSED(ji_tensor_create(&spec), JI_ERROR_ARGUMENT, "struct_size");
}

TEST(tensor_clone_follows_any_strides) {
    int16_t data[] = {0, 1, 2, 3, 4, 5};
    ji_tensor *view = ji_tensor_wrap(data + 2, JI_I16, JI_LIST(2, 2, 2), (int64_t[]){0, -1, 3});
    CHECK(!ji_tensor_is_contiguous(view) && view->capacity == -1);
    ji_tensor *copy = ji_tensor_clone(view);
    CHECK(!memcmp(copy->data, (int16_t[]){2, 5, 1, 4, 2, 5, 1, 4}, 16));
    ji_tensor_free(view);
    ji_tensor_free(copy);
}

TEST(tensor_contiguity_ignores_strides_that_do_not_matter) {
    float data[3];
    ji_tensor *line = ji_tensor_wrap(data, JI_F32, JI_LIST(1, 3), (int64_t[]){77, 1});
    ji_tensor *empty = ji_tensor_wrap(NULL, JI_F32, JI_LIST(0, 3), (int64_t[]){1, 5});
    CHECK(ji_tensor_is_contiguous(line) && ji_tensor_is_contiguous(empty));
    ji_tensor_free(line);
    ji_tensor_free(empty);
}

static void count_release(void *counter) {
    ++*(int *)counter;
}

TEST(tensor_releases_its_owner_once) {
    int releases = 0;
    ji_tensor_spec spec = {sizeof spec, .release = count_release, .owner = &releases};
    CHECK(!ji_tensor_create(&spec));
    spec.dtype = JI_F32;
    ji_tensor *tensor = ji_tensor_create(&spec);
    ji_tensor_free(ji_tensor_retain(tensor));
    CHECK_EQUAL(releases, 0);
    ji_tensor_free(tensor);
    CHECK_EQUAL(releases, 1);
}

/* ---- DLPack */

_Static_assert(sizeof(DLTensor) == 48 && offsetof(DLManagedTensorVersioned, dl_tensor) == 32,
               "the standard's layout");

TEST(dlpack_round_trips_every_dtype) {
    static const uint8_t codes[] = {[JI_BOOL] = 6, 0, 0, 0, 0, 1, 1, 1, 1, 2, 4, 2, 2};
    static int64_t data[6];
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++) {
        ji_tensor *tensor = ji_tensor_wrap(data, dtype, JI_LIST(2, 3), (int64_t[]){1, 2});
        tensor->read_only = dtype % 2;
        DLManagedTensorVersioned *managed = ji_tensor_to_dlpack(tensor);
        ji_tensor_free(tensor);
        CHECK_EQUAL(managed->dl_tensor.dtype.code, codes[dtype]);
        CHECK_EQUAL(managed->flags, dtype % 2);
        ji_tensor *back = ji_tensor_from_dlpack(managed);
        CHECK(back && back->data == data && back->dtype == dtype && back->read_only == dtype % 2);
        CHECK(back->rank == 2 && back->shape[1] == 3 && back->strides[1] == 2);
        ji_tensor_free(back);
    }
}

static void count_deletion(DLManagedTensorVersioned *managed) {
    count_release(managed->manager_ctx);
}

TEST(dlpack_import_owns_only_what_it_accepts) {
    float data[4];
    int deletions = 0;
    const DLManagedTensorVersioned good = {
        {1, 3},
        &deletions,
        count_deletion,
        0,
        {data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){3}, NULL, sizeof(float)}};
    DLManagedTensorVersioned bad[] = {good, good, good, good};
    bad[0].version.major = 2;
    bad[1].dl_tensor.dtype.lanes = 4;
    bad[2].dl_tensor.device.device_type = 4;
    bad[3].dl_tensor.data = NULL;
    CHECK_REFUSED(ji_tensor_from_dlpack(&bad[0]), JI_ERROR_UNSUPPORTED, "version 2.3");
    CHECK_REFUSED(ji_tensor_from_dlpack(&bad[1]), JI_ERROR_TYPE, "4 lanes");
    CHECK_REFUSED(ji_tensor_from_dlpack(&bad[2]), JI_ERROR_UNSUPPORTED, "device type 4");
    CHECK_REFUSED(ji_tensor_from_dlpack(&bad[3]), JI_ERROR_ARGUMENT, "NULL");
    DLManagedTensorVersioned managed = good;
    ji_tensor *tensor = ji_tensor_from_dlpack(&managed);
    CHECK(tensor && tensor->data == data + 1 && tensor->strides[0] == 1 && deletions == 0);
    ji_tensor_free(tensor);
    CHECK_EQUAL(deletions, 1);
}

TEST(dlpack_export_names_the_device) {
    ji_tensor *tensor = ji_tensor_describe(JI_F32, JI_LIST(1));
    CHECK_REFUSED(ji_tensor_to_dlpack(tensor), JI_ERROR_ARGUMENT, "no data");
    tensor->data = &(float){0};
    tensor->backend = &(ji_backend){.name = "abacus"};
    CHECK_REFUSED(ji_tensor_to_dlpack(tensor), JI_ERROR_UNSUPPORTED, "abacus");
    tensor->backend = &(ji_backend){.name = "cuda"};
    tensor->device_index = 3;
    DLManagedTensorVersioned *managed = ji_tensor_to_dlpack(tensor);
    CHECK(managed->dl_tensor.device.device_type == 2 && managed->dl_tensor.device.device_id == 3);
    managed->deleter(managed);
    ji_tensor_free(tensor);
}
