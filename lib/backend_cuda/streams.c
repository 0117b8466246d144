/* Keeping track of the work on each stream, and of the faults that it meets. */
#include <stdlib.h>

#include "backend_cuda/gpu.h"
#include "runtime/fault.h"

bool ji_lane_init(ji_lane *lane) {
    if (!(lane->event || JI_CU(EventCreate, &lane->event, CU_EVENT_NO_TIMING)) ||
        !JI_CU(MemHostAlloc, (void **)&lane->fault, sizeof *lane->fault, CU_HOST_MAPPED))
        return false;
    lane->fault->kind = JI_FAULT_NONE;
    return true;
}

static bool is_busy(ji_lane *lane) {
    lane->busy = lane->busy && ji_cu.EventQuery(lane->event) != CU_OK;
    return lane->busy;
}

/* Lanes last as long as the process, so they are not the host's allocator's to give. */
static ji_lane *add_lane(ji_gpu *gpu) {
    ji_lane *lane = calloc(1, sizeof *lane);
    if (!lane) {
        ji_fail(JI_ERROR_MEMORY, "out of memory: could not keep track of another stream");
        return NULL;
    }
    if (!ji_lane_init(lane)) {
        if (lane->event)
            ji_cu.EventDestroy(lane->event);
        free(lane);
        return NULL;
    }
    lane->next = gpu->default_lane.next;
    gpu->default_lane.next = lane;
    return lane;
}

static ji_lane *find_lane(ji_gpu *gpu, uint64_t stream_id) {
    for (ji_lane *lane = gpu->default_lane.next; lane; lane = lane->next) {
        if (lane->stream_id == stream_id)
            return lane;
    }
    for (ji_lane *lane = gpu->default_lane.next; lane; lane = lane->next) {
        if (lane->users == 0 && !is_busy(lane) && lane->fault->kind == JI_FAULT_NONE)
            return lane;
    }
    return add_lane(gpu);
}

/* A handle may be reused for a new stream, or mean another in each thread. An id never is. */
ji_lane *ji_lane_take(ji_gpu *gpu, cu_stream stream) {
    if ((uintptr_t)stream <= CU_STREAM_LEGACY)
        return &gpu->default_lane;
    uint64_t stream_id = 0;
    if (!JI_CU(StreamGetId, stream, &stream_id))
        return NULL;
    pthread_mutex_lock(&gpu->lock);
    ji_lane *lane = find_lane(gpu, stream_id);
    if (lane) {
        lane->stream_id = stream_id;
        lane->users++;
    }
    pthread_mutex_unlock(&gpu->lock);
    return lane;
}

void ji_lane_drop(ji_gpu *gpu, ji_lane *lane) {
    if (!lane || lane == &gpu->default_lane)
        return;
    pthread_mutex_lock(&gpu->lock);
    lane->users--;
    pthread_mutex_unlock(&gpu->lock);
}

bool ji_lane_advance(ji_gpu *gpu, ji_lane *lane, cu_stream stream) {
    if (lane == &gpu->default_lane)
        return true;
    pthread_mutex_lock(&gpu->lock);
    bool recorded = JI_CU(EventRecord, lane->event, stream);
    lane->busy = true;
    pthread_mutex_unlock(&gpu->lock);
    return recorded;
}

static bool precede(const ji_gpu *gpu, ji_lane *lane, cu_stream stream) {
    if (lane != &gpu->default_lane && !is_busy(lane))
        return true;
    return (lane != &gpu->default_lane || JI_CU(EventRecord, lane->event, NULL)) &&
           JI_CU(StreamWaitEvent, stream, lane->event, 0);
}

bool ji_lane_precede(ji_gpu *gpu, ji_lane *lane, cu_stream stream) {
    bool ordered = true;
    pthread_mutex_lock(&gpu->lock);
    for (ji_lane *other = &gpu->default_lane; other && ordered; other = other->next)
        ordered = (lane && lane != other) || precede(gpu, other, stream);
    pthread_mutex_unlock(&gpu->lock);
    return ordered;
}

ji_status ji_lane_finish(ji_lane *lane, cu_stream stream) {
    if (!JI_CU(StreamSynchronize, stream))
        return ji_last_status();
    ji_fault fault = {lane->fault->kind, 0, 0};
    if (fault.kind == JI_FAULT_NONE)
        return JI_OK;
    fault.index = lane->fault->index;
    fault.limit = lane->fault->limit;
    lane->fault->kind = JI_FAULT_NONE;
    return ji_report_fault(&fault);
}
