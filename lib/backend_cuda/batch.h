/* Launches that are sent to a stream together, one by one or as a CUDA graph. */
#ifndef JI_CUDA_BATCH_H
#define JI_CUDA_BATCH_H

#include <jitind_backend.h>

#include "backend_cuda/driver.h"
#include "base/arena.h"

typedef struct ji_batched { /* with no padding, so that two compare as bytes */
    cu_function function;
    uint32_t blocks;
    uint32_t threads;
    uint32_t shared_bytes;
    int32_t word_count;
    int64_t map_count;
} ji_batched;

/* All zeros is an empty batch. */
typedef struct ji_batch {
    JI_ARRAY(ji_batched) launches;
    JI_ARRAY(int64_t) words;    /* each launch's recipes in turn, then its other parameters */
    JI_ARRAY(void *) addresses; /* room for those of any one launch's parameters */
} ji_batch;

/* The batch that was last sent from one place in a plan. All zeros is none. */
typedef struct ji_replay {
    ji_batch batch;
    cu_graph graph; /* made when the same kernels come a second time */
    cu_graph_exec executable;
    cu_node *nodes;
} ji_replay;

/* Makes room in an array, whose items come from ji_allocate and start as zeros. */
#define JI_RESERVE(array, wanted)                                                                  \
    ((wanted) <= (array).capacity || ji_reserve((void *)&(array).items, &(array).capacity, wanted, \
                                                sizeof(__typeof__(*(array).items))))

bool ji_reserve(void *items_field, int32_t *capacity, int32_t wanted, size_t size);

bool ji_batch_add(ji_batch *batch, const ji_launch *launch, volatile void *fault);
void ji_batch_clear(ji_batch *batch);
void ji_batch_free(ji_batch *batch);

/* These need the context. ji_replay_send keeps the batch, and leaves an older one in its place. */
bool ji_batch_send(const ji_batch *batch, cu_stream stream);
bool ji_replay_send(ji_replay *replay, ji_batch *batch, cu_stream stream);
void ji_replay_free(ji_replay *replay);

#endif
