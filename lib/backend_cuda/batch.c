/* Sending launches, and replaying them as a graph. A graph is never assumed to be up to date: each
 * batch is compared with the one before, and the nodes that differ are set again. */
#include "backend_cuda/batch.h"

#include <string.h>

bool ji_reserve(void *items_field, int32_t *capacity, int32_t wanted, size_t size) {
    void *old = NULL;
    memcpy(&old, items_field, sizeof old);
    int32_t room = JI_MAX(wanted, 2 * *capacity);
    void *items = ji_allocate_zeroed((size_t)room * size);
    if (!items)
        return false;
    if (old)
        memcpy(items, old, (size_t)*capacity * size);
    ji_release(old);
    memcpy(items_field, &items, sizeof items);
    *capacity = room;
    return true;
}

/* ---- Batches */

static bool make_room(ji_batch *batch, int32_t words) {
    if (!JI_RESERVE(batch->launches, batch->launches.count + 1))
        return false;
    if (words <= batch->addresses.count)
        return true;
    batch->addresses.count = 0;
    if (!JI_RESERVE(batch->words, words) || !JI_RESERVE(batch->addresses, batch->words.capacity))
        return false;
    for (; batch->addresses.count < batch->words.capacity; batch->addresses.count++)
        batch->addresses.items[batch->addresses.count] =
            &batch->words.items[batch->addresses.count];
    return true;
}

bool ji_batch_add(ji_batch *batch, const ji_launch *launch, volatile void *fault) {
    int32_t word_count = launch->buffer_count + launch->size_count + 1;
    if (!make_room(batch, batch->words.count + word_count))
        return false;
    batch->launches.items[batch->launches.count++] = (ji_batched){
        .function = launch->entry,
        .blocks = (uint32_t)JI_MIN(launch->pieces, INT32_MAX),
        .threads = (uint32_t)launch->threads,
        .shared_bytes = (uint32_t)launch->scratch_bytes,
        .word_count = word_count,
    };
    int64_t *word = batch->words.items + batch->words.count;
    for (int32_t i = 0; i < launch->buffer_count; i++)
        *word++ = (intptr_t)launch->buffers[i];
    for (int32_t i = 0; i < launch->size_count; i++)
        *word++ = launch->sizes[i];
    *word = (intptr_t)fault;
    batch->words.count += word_count;
    return true;
}

void ji_batch_clear(ji_batch *batch) {
    batch->launches.count = 0;
    batch->words.count = 0;
}

void ji_batch_free(ji_batch *batch) {
    ji_release(batch->launches.items);
    ji_release(batch->words.items);
    ji_release(batch->addresses.items);
}

bool ji_batch_send(const ji_batch *batch, cu_stream stream) {
    void **parameters = batch->addresses.items;
    for (int32_t i = 0; i < batch->launches.count; i++) {
        const ji_batched *launch = &batch->launches.items[i];
        if (!JI_CU(LaunchKernel, launch->function, launch->blocks, 1, 1, launch->threads, 1, 1,
                   launch->shared_bytes, stream, parameters, NULL))
            return false;
        parameters += launch->word_count;
    }
    return true;
}

/* ---- Graphs */

static cu_kernel_node node_for(const ji_batch *batch, int32_t index, int32_t first_word) {
    const ji_batched *launch = &batch->launches.items[index];
    return (cu_kernel_node){
        .function = launch->function,
        .grid = {launch->blocks, 1, 1},
        .block = {launch->threads, 1, 1},
        .shared_bytes = launch->shared_bytes,
        .parameters = batch->addresses.items + first_word,
    };
}

static void drop_graph(ji_replay *replay) {
    if (replay->executable)
        ji_cu.GraphExecDestroy(replay->executable);
    if (replay->graph)
        ji_cu.GraphDestroy(replay->graph);
    ji_release(replay->nodes);
    *replay = (ji_replay){.batch = replay->batch};
}

static bool build_graph(ji_replay *replay, const ji_batch *batch) {
    replay->nodes = ji_allocate(batch->launches.count * sizeof(cu_node));
    if (!replay->nodes || !JI_CU(GraphCreate, &replay->graph, 0))
        return false;
    for (int32_t i = 0, word = 0; i < batch->launches.count; i++) {
        cu_kernel_node node = node_for(batch, i, word);
        const cu_node *before = i ? &replay->nodes[i - 1] : NULL;
        if (!JI_CU(GraphAddKernelNode, &replay->nodes[i], replay->graph, before, i > 0, &node))
            return false;
        word += batch->launches.items[i].word_count;
    }
    return JI_CU(GraphInstantiateWithFlags, &replay->executable, replay->graph, 0);
}

/* Launches of the graph that are already on their way keep the parameters that they had. */
static bool update_graph(const ji_replay *replay, const ji_batch *batch) {
    const ji_batch *old = &replay->batch;
    for (int32_t i = 0, word = 0; i < batch->launches.count; i++) {
        const ji_batched *launch = &batch->launches.items[i];
        if (memcmp(launch, &old->launches.items[i], sizeof *launch) != 0 ||
            memcmp(batch->words.items + word, old->words.items + word,
                   launch->word_count * sizeof(int64_t)) != 0) {
            cu_kernel_node node = node_for(batch, i, word);
            if (!JI_CU(GraphExecKernelNodeSetParams, replay->executable, replay->nodes[i], &node))
                return false;
        }
        word += launch->word_count;
    }
    return true;
}

static bool have_same_kernels(const ji_batch *a, const ji_batch *b) {
    bool same = a->launches.count == b->launches.count;
    for (int32_t i = 0; same && i < a->launches.count; i++)
        same = a->launches.items[i].function == b->launches.items[i].function;
    return same;
}

bool ji_replay_send(ji_replay *replay, ji_batch *batch, cu_stream stream) {
    bool repeats = have_same_kernels(&replay->batch, batch);
    bool sent = false;
    if (repeats)
        sent = (replay->executable ? update_graph(replay, batch) : build_graph(replay, batch)) &&
               JI_CU(GraphLaunch, replay->executable, stream);
    else
        sent = ji_batch_send(batch, stream);
    if (!repeats || !sent)
        drop_graph(replay);
    ji_batch old = replay->batch;
    replay->batch = *batch;
    *batch = old;
    return sent;
}

void ji_replay_free(ji_replay *replay) {
    drop_graph(replay);
    ji_batch_free(&replay->batch);
}
