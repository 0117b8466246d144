/* Sending launches, and replaying them as a graph. A graph is never assumed to be up to date: each
 * batch is compared with the one before, and the nodes that differ are set again. */
#include "backend_cuda/batch.h"

#include <string.h>

#include "backend_cuda/tensor_map.h"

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

bool ji_batch_add(ji_batch *batch, const ji_launch *launch, volatile void *fault) {
    int64_t maps = launch->size_count ? launch->sizes[launch->size_count - 1] : -1;
    if (maps < 0 || maps > JI_MOST_MAPS || maps * JI_RECIPE_WORDS >= launch->size_count)
        return ji_fail(JI_ERROR_FORMAT, "a launch does not end with its tensor maps") == JI_OK;
    if (launch->pieces > INT32_MAX)
        return ji_fail(JI_ERROR_UNSUPPORTED,
                       "a kernel needs %lld blocks, and a GPU takes at most %d",
                       (long long)launch->pieces, INT32_MAX) == JI_OK;
    int32_t recipe_words = (int32_t)maps * JI_RECIPE_WORDS;
    int32_t size_count = launch->size_count - 1 - recipe_words;
    int32_t word_count = launch->buffer_count + launch->size_count;
    if (!JI_RESERVE(batch->launches, batch->launches.count + 1) ||
        !JI_RESERVE(batch->words, batch->words.count + word_count) ||
        !JI_RESERVE(batch->addresses, word_count))
        return false;
    int64_t *word = batch->words.items + batch->words.count;
    for (int32_t i = 0; i < recipe_words; i++)
        *word++ = launch->sizes[size_count + i];
    for (const ji_map_recipe *r = (const ji_map_recipe *)word - maps; (int64_t *)r < word; r++) {
        if (r->buffer < 0 || r->buffer >= launch->buffer_count)
            return ji_fail(JI_ERROR_FORMAT, "a tensor map names no buffer") == JI_OK;
    }
    for (int32_t i = 0; i < launch->buffer_count; i++)
        *word++ = (intptr_t)launch->buffers[i];
    for (int32_t i = 0; i < size_count; i++)
        *word++ = launch->sizes[i];
    *word = (intptr_t)fault;
    batch->words.count += word_count;
    batch->launches.items[batch->launches.count++] = (ji_batched){
        .function = launch->entry,
        .blocks = (uint32_t)launch->pieces,
        .threads = (uint32_t)launch->threads,
        .shared_bytes = (uint32_t)launch->scratch_bytes,
        .word_count = word_count,
        .map_count = maps,
    };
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

/* A launch as the driver takes it. It is good until the batch's next is described. */
typedef struct description {
    cu_tensor_map maps[JI_MOST_MAPS];
    cu_kernel_node node;
} description;

static bool describe(const ji_batch *batch, int32_t index, int32_t first_word, description *d) {
    const ji_batched *launch = &batch->launches.items[index];
    d->node = (cu_kernel_node){
        .function = launch->function,
        .grid = {launch->blocks, 1, 1},
        .block = {launch->threads, 1, 1},
        .shared_bytes = launch->shared_bytes,
        .parameters = batch->addresses.items,
    };
    void **address = batch->addresses.items;
    int64_t *words = batch->words.items + first_word;
    const ji_map_recipe *recipes = (const ji_map_recipe *)words;
    int64_t *buffers = words + launch->map_count * JI_RECIPE_WORDS;
    for (int32_t i = 0; i < launch->map_count; i++) {
        void *data = NULL;
        memcpy(&data, &buffers[recipes[i].buffer], sizeof data);
        if (!ji_make_tensor_map(&d->maps[i], &recipes[i], data))
            return false;
        *address++ = &d->maps[i];
    }
    for (int64_t *word = buffers; word < words + launch->word_count; word++)
        *address++ = word;
    return true;
}

bool ji_batch_send(const ji_batch *batch, cu_stream stream) {
    for (int32_t i = 0, word = 0; i < batch->launches.count; i++) {
        description d;
        if (!describe(batch, i, word, &d) ||
            !JI_CU(LaunchKernel, d.node.function, d.node.grid[0], 1, 1, d.node.block[0], 1, 1,
                   d.node.shared_bytes, stream, d.node.parameters, NULL))
            return false;
        word += batch->launches.items[i].word_count;
    }
    return true;
}

/* ---- Graphs */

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
        description d;
        const cu_node *before = i ? &replay->nodes[i - 1] : NULL;
        if (!describe(batch, i, word, &d) ||
            !JI_CU(GraphAddKernelNode, &replay->nodes[i], replay->graph, before, i > 0, &d.node))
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
            description d;
            if (!describe(batch, i, word, &d) ||
                !JI_CU(GraphExecKernelNodeSetParams, replay->executable, replay->nodes[i], &d.node))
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
