/* Device memory, from a pool.
 *
 * Memory belongs to no stream. It is freed on a stream that waits for all the work so far, and the
 * pool hands it out again once that stream has got there. So neither side waits for a kernel. */
#include "backend_cuda/gpu.h"

enum {
    BYTES_KEPT = 64 << 20
};

static ji_gpu *enter(int32_t index, ji_visit *visit) {
    ji_gpu *gpu = ji_gpu_open(index);
    return gpu && ji_gpu_enter(gpu, visit) ? gpu : NULL;
}

void ji_gpu_drain(ji_gpu *gpu) {
    if (ji_lane_precede(gpu, NULL, gpu->freeing) && ji_cu.StreamSynchronize(gpu->freeing) == CU_OK)
        ji_cu.MemPoolTrimTo(gpu->pool, BYTES_KEPT);
}

/* A request that fails may leave the pool holding all that it had gathered for it. */
static bool take_memory(ji_gpu *gpu, size_t bytes, void **memory) {
    if (JI_CU(MemAllocFromPoolAsync, memory, bytes, gpu->pool, gpu->allocating))
        return JI_CU(StreamSynchronize, gpu->allocating);
    ji_gpu_drain(gpu);
    return false;
}

void *ji_cuda_allocate(int32_t index, size_t bytes) {
    ji_visit visit;
    ji_gpu *gpu = enter(index, &visit);
    if (!gpu)
        return NULL;
    void *memory = NULL;
    bool taken = take_memory(gpu, bytes, &memory) ||
                 (ji_last_status() == JI_ERROR_MEMORY && take_memory(gpu, bytes, &memory));
    ji_gpu_leave(&visit);
    if (!taken && ji_last_status() == JI_ERROR_MEMORY)
        ji_fail(JI_ERROR_MEMORY, "out of memory: could not allocate %zu bytes on CUDA device %d",
                bytes, index);
    return taken ? memory : NULL;
}

void ji_cuda_release(int32_t index, void *memory) {
    ji_visit visit;
    ji_gpu *gpu = enter(index, &visit);
    if (!gpu)
        return;
    if (ji_lane_precede(gpu, NULL, gpu->freeing))
        ji_cu.MemFreeAsync(memory, gpu->freeing);
    ji_gpu_leave(&visit);
}

ji_status ji_cuda_copy(int32_t index, void *to, const void *from, size_t bytes, void *stream) {
    ji_visit visit;
    if (!enter(index, &visit))
        return ji_last_status();
    bool copied = bytes == 0 ||
                  (JI_CU(MemcpyAsync, to, from, bytes, stream) && JI_CU(StreamSynchronize, stream));
    ji_gpu_leave(&visit);
    return ji_status_of(copied);
}

ji_status ji_cuda_synchronize(int32_t index, void *stream) {
    ji_visit visit;
    ji_gpu *gpu = enter(index, &visit);
    if (!gpu)
        return ji_last_status();
    ji_lane *lane = ji_lane_take(gpu, stream);
    ji_status status = lane ? ji_lane_finish(lane, stream) : ji_last_status();
    ji_lane_drop(gpu, lane);
    ji_gpu_leave(&visit);
    return status;
}
