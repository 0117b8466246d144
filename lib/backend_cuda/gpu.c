/* Opening GPUs, and entering their contexts without disturbing the host's. */
#include "backend_cuda/gpu.h"

#include <stdatomic.h>

#include "base/lock.h"

enum {
    MOST_GPUS = 64
};

JI_FORK_SAFE_LOCK(gpus)
static ji_gpu gpus[MOST_GPUS];
static atomic_bool is_open[MOST_GPUS];

static ji_status find_device(int32_t index, int *device) {
    int count = 0;
    if (ji_cuda_start() != JI_OK || !JI_CU(DeviceGetCount, &count))
        return ji_last_status();
    if (index < 0 || index >= JI_MIN(count, MOST_GPUS))
        return ji_fail(JI_ERROR_ARGUMENT, "\"cuda\" has no device %d: it has %d in all", index,
                       count);
    return ji_status_of(JI_CU(DeviceGet, device, index));
}

ji_status ji_gpu_describe(int32_t index, ji_cuda_target *target) {
    int device = 0;
    int major = 0;
    int minor = 0;
    bool known =
        find_device(index, &device) == JI_OK &&
        JI_CU(DeviceGetAttribute, &major, CU_DEVICE_MAJOR, device) &&
        JI_CU(DeviceGetAttribute, &minor, CU_DEVICE_MINOR, device) &&
        JI_CU(DeviceGetAttribute, &target->processors, CU_DEVICE_PROCESSORS, device) &&
        JI_CU(DeviceGetAttribute, &target->shared_bytes, CU_DEVICE_MOST_SHARED_BYTES, device);
    target->architecture = major * 10 + minor;
    target->has_device = known;
    return ji_status_of(known);
}

/* While any thread captures a stream, the driver by default refuses calls such as allocations,
 * even on other streams, and spoils the capture. Nothing that jitind does depends on one. */
bool ji_gpu_enter(const ji_gpu *gpu, ji_visit *visit) {
    cu_context current = NULL;
    if (!JI_CU(CtxGetCurrent, &current))
        return false;
    *visit = (ji_visit){.pushed = current != gpu->context, .capture_mode = CU_CAPTURE_RELAXED};
    if (visit->pushed && !JI_CU(CtxPushCurrent, gpu->context))
        return false;
    ji_cu.ThreadExchangeStreamCaptureMode(&visit->capture_mode);
    return true;
}

void ji_gpu_leave(ji_visit *visit) {
    ji_cu.ThreadExchangeStreamCaptureMode(&visit->capture_mode);
    if (visit->pushed)
        ji_cu.CtxPopCurrent(&(cu_context){NULL});
}

/* The pool is jitind's own, so that the host's default pool keeps its threshold. */
static bool create_pool(ji_gpu *gpu, int device) {
    cu_pool_properties properties = {
        .allocation_type = CU_ALLOCATION_PINNED,
        .location_type = CU_LOCATION_DEVICE,
        .location = device,
    };
    return (gpu->pool || JI_CU(MemPoolCreate, &gpu->pool, &properties)) &&
           JI_CU(MemPoolSetAttribute, gpu->pool, CU_POOL_MAY_INSERT_WAITS, &(int){0}) &&
           JI_CU(MemPoolSetAttribute, gpu->pool, CU_POOL_RELEASE_THRESHOLD,
                 &(uint64_t){UINT64_MAX});
}

static bool create_stream(cu_stream *stream) {
    return *stream || JI_CU(StreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

/* After a failure, the next try carries on from there. */
static bool set_up(ji_gpu *gpu, int device) {
    ji_visit visit;
    if (!(gpu->context || JI_CU(DevicePrimaryCtxRetain, &gpu->context, device)) ||
        !ji_gpu_enter(gpu, &visit))
        return false;
    bool ready = create_pool(gpu, device) && create_stream(&gpu->allocating) &&
                 create_stream(&gpu->freeing) && ji_lane_init(&gpu->default_lane);
    ji_gpu_leave(&visit);
    return ready && pthread_mutex_init(&gpu->lock, NULL) == 0;
}

ji_gpu *ji_gpu_open(int32_t index) {
    if (index >= 0 && index < MOST_GPUS && is_open[index])
        return &gpus[index];
    int device = 0;
    ji_cuda_target target;
    if (find_device(index, &device) != JI_OK || ji_gpu_describe(index, &target) != JI_OK)
        return NULL;
    lock_gpus();
    if (!is_open[index]) {
        gpus[index].target = target;
        is_open[index] = set_up(&gpus[index], device);
    }
    unlock_gpus();
    return is_open[index] ? &gpus[index] : NULL;
}
