/* A run's launches: gathered as the plan makes them, and sent to its stream at each flush. */
#include "backend_cuda/batch.h"
#include "backend_cuda/gpu.h"
#include "settings/settings.h"

enum {
    FEWEST_FOR_A_GRAPH = 2,
    HEAD_START_NS = 100000 /* ample for the host to send a kernel and three events */
};

typedef struct queue {
    ji_gpu *gpu;
    bool uses_graphs;
    ji_batch batch;
    JI_ARRAY(ji_replay) replays; /* `count` is how many this run has reached */
    cu_event marks[3];           /* for the timer: two before a kernel, and one after */

    /* The run in progress, or the latest one. */
    cu_stream stream;
    ji_lane *lane;
    uint64_t stream_id;
    bool captured;
    bool has_waited; /* so a function of the host's may have left work that the lane lacks */
} queue;

ji_status ji_cuda_open_queue(const ji_settings *settings, void **opened) {
    ji_gpu *gpu = ji_gpu_open((int32_t)settings->device_index);
    queue *q = gpu ? ji_allocate_zeroed(sizeof *q) : NULL;
    if (!q)
        return ji_last_status();
    q->gpu = gpu;
    q->uses_graphs = settings->cuda_graphs;
    *opened = q;
    return JI_OK;
}

void ji_cuda_close_queue(void *opened) {
    queue *q = opened;
    for (int32_t i = 0; i < q->replays.capacity; i++)
        ji_replay_free(&q->replays.items[i]);
    for (int32_t i = 0; i < JI_COUNT(q->marks) && q->marks[i]; i++)
        ji_cu.EventDestroy(q->marks[i]);
    ji_release(q->replays.items);
    ji_batch_free(&q->batch);
    ji_release(q);
}

/* ---- Beginning and ending */

/* A lane passes to another stream only once its work is done. */
static bool may_be_running(const queue *q) {
    return q->lane && q->lane->stream_id == q->stream_id;
}

/* The run will reuse the memory of the one before, which may still be going on another stream. */
static bool follow_last_run(queue *q, ji_lane *lane) {
    if (q->lane != lane && may_be_running(q) && !ji_lane_precede(q->gpu, q->lane, q->stream))
        return false;
    q->lane = lane;
    q->stream_id = lane->stream_id;
    return true;
}

static bool has_no_fault(ji_lane *lane, cu_stream stream) {
    if (lane->fault->kind == JI_FAULT_NONE || ji_lane_finish(lane, stream) == JI_OK)
        return true;
    ji_fail(ji_last_status(), "an earlier run on this stream failed: %s", ji_last_error());
    return false;
}

/* The host's graph may be launched on any stream, so its faults go to the default one. It can wait
 * for nothing outside itself, so the last run must be over first. */
static bool join_capture(queue *q) {
    ji_gpu *gpu = q->gpu;
    if (may_be_running(q) &&
        !(ji_lane_precede(gpu, q->lane, gpu->freeing) && JI_CU(StreamSynchronize, gpu->freeing)))
        return false;
    q->lane = &gpu->default_lane;
    return true;
}

static bool join_stream(queue *q) {
    int capture = 0;
    if (q->stream && !JI_CU(StreamIsCapturing, q->stream, &capture))
        return false;
    q->captured = capture != 0;
    if (q->captured)
        return join_capture(q);
    ji_lane *lane = ji_lane_take(q->gpu, q->stream);
    if (lane && has_no_fault(lane, q->stream) && follow_last_run(q, lane))
        return true;
    ji_lane_drop(q->gpu, lane);
    return false;
}

ji_status ji_cuda_begin(void *opened, void *stream, bool *recorded) {
    queue *q = opened;
    q->stream = stream;
    q->replays.count = 0;
    q->has_waited = false;
    ji_visit visit;
    if (!ji_gpu_enter(q->gpu, &visit))
        return ji_last_status();
    bool joined = join_stream(q);
    ji_gpu_leave(&visit);
    *recorded = joined && q->captured;
    return ji_status_of(joined);
}

static bool note_work(queue *q) {
    ji_batch_clear(&q->batch);
    q->has_waited = false;
    return ji_lane_advance(q->gpu, q->lane, q->stream);
}

void ji_cuda_end(void *opened) {
    queue *q = opened;
    ji_visit visit;
    if (q->has_waited && q->lane != &q->gpu->default_lane && ji_gpu_enter(q->gpu, &visit)) {
        note_work(q);
        ji_gpu_leave(&visit);
    }
    ji_batch_clear(&q->batch);
    ji_lane_drop(q->gpu, q->lane);
}

/* ---- Launching */

ji_status ji_cuda_launch(void *opened, const ji_launch *launch) {
    queue *q = opened;
    return ji_status_of(ji_batch_add(&q->batch, launch, q->lane->fault));
}

static bool send(queue *q) {
    if (!q->uses_graphs || q->captured || q->batch.launches.count < FEWEST_FOR_A_GRAPH)
        return ji_batch_send(&q->batch, q->stream);
    return JI_RESERVE(q->replays, q->replays.count + 1) &&
           ji_replay_send(&q->replays.items[q->replays.count++], &q->batch, q->stream);
}

ji_status ji_cuda_flush(void *opened, bool wait) {
    queue *q = opened;
    if (wait && q->captured)
        return ji_fail(
            JI_ERROR_UNSUPPORTED,
            "a run cannot wait for a stream that is being captured, as it must when it "
            "is checked, prepares weights, calls the host or has sizes that depend on data");
    ji_visit visit;
    if (!ji_gpu_enter(q->gpu, &visit))
        return ji_last_status();
    bool done = true;
    if (q->batch.launches.count || q->has_waited) {
        done = send(q);
        done &= note_work(q); /* a failed send may have sent some */
    }
    done = done && (!wait || ji_lane_finish(q->lane, q->stream) == JI_OK);
    q->has_waited = done && wait;
    ji_gpu_leave(&visit);
    return ji_status_of(done);
}

/* ---- Timing one launch. An idle GPU would pass the first mark at once, and then count its wait
 * for the kernel to arrive. So the stream is held up while all is sent. Marks take time too, which
 * the two with nothing between them measure. */

static void hold_up_stream(JI_UNUSED void *nothing) {
    for (int64_t end = ji_clock_ns() + HEAD_START_NS; ji_clock_ns() < end;)
        continue;
}

ji_status ji_cuda_start_timer(void *opened) {
    queue *q = opened;
    ji_visit visit;
    if (!ji_gpu_enter(q->gpu, &visit))
        return ji_last_status();
    bool done = true;
    for (int32_t i = 0; done && i < JI_COUNT(q->marks); i++)
        done = q->marks[i] || JI_CU(EventCreate, &q->marks[i], 0);
    done = done && JI_CU(LaunchHostFunc, q->stream, hold_up_stream, NULL) &&
           JI_CU(EventRecord, q->marks[0], q->stream) && JI_CU(EventRecord, q->marks[1], q->stream);
    ji_gpu_leave(&visit);
    return ji_status_of(done);
}

ji_status ji_cuda_stop_timer(void *opened, int64_t *nanoseconds) {
    queue *q = opened;
    ji_visit visit;
    if (!ji_gpu_enter(q->gpu, &visit))
        return ji_last_status();
    bool done = ji_batch_send(&q->batch, q->stream) && JI_CU(EventRecord, q->marks[2], q->stream);
    done &= note_work(q);
    float idle_ms = 0;
    float busy_ms = 0;
    done = done && ji_lane_finish(q->lane, q->stream) == JI_OK &&
           JI_CU(EventElapsedTime, &idle_ms, q->marks[0], q->marks[1]) &&
           JI_CU(EventElapsedTime, &busy_ms, q->marks[1], q->marks[2]);
    ji_gpu_leave(&visit);
    *nanoseconds = (int64_t)(1e6 * (busy_ms > idle_ms ? busy_ms - idle_ms : busy_ms));
    return ji_status_of(done);
}
