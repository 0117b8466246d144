/* What the process keeps for each GPU: its primary context, a pool, and the streams in use. */
#ifndef JI_CUDA_GPU_H
#define JI_CUDA_GPU_H

#include <pthread.h>

#include "backend_cpu/tile/abi.h"
#include "backend_cuda/backend.h"
#include "backend_cuda/driver.h"

/* Stands for a stream that has had work from jitind. The host may destroy its streams at any time,
 * so later calls find their work through the lane's event. The default stream always exists, and
 * its event is recorded only when someone asks. A lane that has run dry passes to another stream.
 */
typedef struct ji_lane {
    struct ji_lane *next;
    _Atomic(uint64_t) stream_id;
    cu_event event;
    int32_t users;            /* the calls that are adding work to it */
    bool busy;                /* its event has not been seen to happen */
    volatile ji_fault *fault; /* in host memory that kernels write */
} ji_lane;

typedef struct ji_gpu {
    ji_cuda_target target;
    cu_context context;
    cu_pool pool;
    cu_stream allocating; /* never waits for work */
    cu_stream freeing;    /* waits for all work */
    pthread_mutex_t lock; /* for the lanes */
    ji_lane default_lane; /* which heads the list */
} ji_gpu;

/* ---- gpu.c */

/* Describes a GPU without making a context for it. */
ji_status ji_gpu_describe(int32_t index, ji_cuda_target *target);

/* The GPU, which lasts as long as the process, or NULL. */
ji_gpu *ji_gpu_open(int32_t index);

/* What the thread had before it entered a GPU's context. */
typedef struct ji_visit {
    bool pushed;
    int capture_mode;
} ji_visit;

/* All other driver calls go between these two. */
bool ji_gpu_enter(const ji_gpu *gpu, ji_visit *visit);
void ji_gpu_leave(ji_visit *visit);

/* ---- streams.c. All but ji_lane_drop need the context. */

bool ji_lane_init(ji_lane *lane);

/* The stream's lane, which stays the stream's until it is dropped, or NULL. */
ji_lane *ji_lane_take(ji_gpu *gpu, cu_stream stream);
void ji_lane_drop(ji_gpu *gpu, ji_lane *lane);

/* Notes that work has been added. */
bool ji_lane_advance(ji_gpu *gpu, ji_lane *lane, cu_stream stream);

/* Has a stream wait for a lane's work so far, or with NULL for that of every lane. */
bool ji_lane_precede(ji_gpu *gpu, ji_lane *lane, cu_stream stream);

/* Waits for the stream, then reports and clears any fault that its kernels have met. */
ji_status ji_lane_finish(ji_lane *lane, cu_stream stream);

/* ---- memory.c: as in ji_backend */

void *ji_cuda_allocate(int32_t index, size_t bytes);
void ji_cuda_release(int32_t index, void *memory);
ji_status ji_cuda_copy(int32_t index, void *to, const void *from, size_t bytes, void *stream);
ji_status ji_cuda_synchronize(int32_t index, void *stream);

/* Waits for all of jitind's work, and gives most unused memory back. Needs the context. */
void ji_gpu_drain(ji_gpu *gpu);

#endif
