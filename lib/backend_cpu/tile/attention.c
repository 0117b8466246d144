/* Attention that never holds a whole row of scores: keys come in blocks, and each query keeps its
 * greatest score so far, with the total weight and the weighted sum of values relative to that.
 *
 * Queries go in groups. A large group has a query in each lane and works on transposes, so keys
 * and values need no packing and softmax never crosses lanes. A small one has a key in each lane.
 * Groups and blocks depend on the shape alone, so results do not depend on the parts. */
#include "gemm_kernels.h"
#include "math.h"

enum {
    GROUP = 128,
    FEW = JI_STRIP_ROWS,
    KEY_BLOCK = 128,
    CHUNK = 512,        /* of the depth and the width. Each chunk of the width repeats the scores */
    ENOUGH_GROUPS = 32, /* for the parts to share; with fewer, groups are halved */
    GROUP_COST = 32     /* what a group costs apart from its keys, counted in keys */
};

_Static_assert(GROUP / 2 % JI_PANEL_COLS == 0 && KEY_BLOCK <= GROUP, "blocks fit their buffers");

typedef struct workspace {
    float queries[GROUP * CHUNK];
    float sums[GROUP * CHUNK];
    float filled[GROUP * CHUNK];
    float copied[GROUP * CHUNK];
    float scores[GROUP * KEY_BLOCK];
    float greatest[GROUP];
    float total[GROUP];
} workspace;

_Static_assert(sizeof(workspace) <= JI_WORKSPACE, "the blocks fit the workspace");

typedef struct job {
    const ji_call *call;
    const ji_attend *attend;
    workspace *room;
    float scale;
    bool biased;

    /* The batch and the block of the result that are in hand. */
    ji_operand q;
    ji_operand k;
    ji_operand v;
    ji_operand bias;
    ji_range queries;
    ji_range width;
    ji_lookahead ahead;
} job;

/* ---- What both layouts share */

#define NO_SCORE (-JI_INFINITY)

JI_INLINE int64_t last_of(ji_range range) {
    return range.first + range.count - 1;
}

/* How many of `keys` a query sees. They are always the first ones. */
static int64_t count_seen(const ji_attend *a, int64_t query, ji_range keys) {
    int64_t reach = a->reach < -a->queries ? -a->queries : ji_least(a->reach, a->keys);
    return ji_clamp_count(query + reach + 1 - keys.first, keys.count);
}

static ji_range keys_seen(const ji_attend *a, ji_range queries) {
    return (ji_range){0, count_seen(a, last_of(queries), (ji_range){0, a->keys})};
}

/* exp(score - origin). A weight that underflows counts for nothing beside the greatest, 1. */
JI_INLINE ji_vf32 weight_of(ji_vf32 score, ji_vf32 origin) {
    return ji_exp_bounded(ji_greater_f32(ji_splat_f32(-88), score - origin));
}

/* Before the first score above -inf any origin serves, but for -inf itself. */
JI_INLINE ji_vf32 origin_at(ji_vf32 greatest) {
    return ji_zero_where_f32(greatest == NO_SCORE, greatest);
}

JI_INLINE ji_vf32 normaliser_of(ji_vf32 total) {
    return ji_zero_where_f32(total == 0, 1 / ji_select_f32(total == 0, ji_splat_f32(1), total));
}

/* Scales `count` vectors that lie `step` floats apart. */
JI_INLINE void scale_vectors(float *data, int64_t count, int64_t step, ji_vf32 factor) {
    for (int64_t i = 0; i < count; i++)
        ji_store_f32(data + i * step, ji_load_f32(data + i * step) * factor);
}

JI_INLINE void scale_row(float *data, int64_t count, ji_vf32 factor) {
    scale_vectors(data, ji_count_units(count, JI_LANES), JI_LANES, factor);
}

static ji_strided fetch(const job *j, const ji_operand *operand, ji_range rows, ji_range cols) {
    return ji_operand_block(j->call, operand, rows, cols, j->room->filled);
}

static ji_strided fetch_dense(const job *j, const ji_operand *operand, ji_range rows,
                              ji_range cols) {
    return ji_dense_rows(j->room->copied, fetch(j, operand, rows, cols), rows.count, cols.count);
}

/* The queries stay in the workspace from block to block, if their whole depth fits there. */
static bool needs_queries(const job *j, ji_range keys) {
    return keys.first == 0 || j->attend->depth > CHUNK;
}

/* Values are fetched while the scores are computed, and the next keys while those are weighed. */
static void look_to_values(job *j, ji_range keys) {
    int64_t work = j->queries.count * keys.count * j->attend->depth;
    j->ahead = ji_look_ahead(&j->v, keys, j->width, work + 1);
}

static void look_to_next_keys(job *j, ji_range keys) {
    ji_range next = ji_piece(keys_seen(j->attend, j->queries), last_of(keys) + 1, KEY_BLOCK);
    ji_range depth = {0, ji_least(j->attend->depth, CHUNK)};
    j->ahead = ji_look_ahead(&j->k, next, depth, j->queries.count * keys.count * j->width.count);
}

static void start_group(const job *j, int64_t sums) {
    for (int64_t i = 0; i < j->queries.count; i += JI_LANES) {
        ji_store_f32(j->room->greatest + i, ji_splat_f32(NO_SCORE));
        ji_store_f32(j->room->total + i, ji_splat_f32(0));
    }
    __builtin_memset(j->room->sums, 0, sums * sizeof(float));
}

static void finish(const job *j, ji_strided result) {
    j->attend->finish(j->call,
                      &(ji_block){j->q.batch, j->queries.first, j->queries.count, j->width.first,
                                  j->width.count, (float *)result.data, result.row_step});
}

/* ---- A key in each lane. Scores and sums have a padded row for each query. */

static void score_few(job *j, ji_range keys) {
    workspace *room = j->room;
    int64_t rows = j->queries.count;
    if (j->biased)
        ji_copy_rows(room->scores, fetch(j, &j->bias, j->queries, keys), rows, keys.count);
    else
        __builtin_memset(room->scores, 0, rows * KEY_BLOCK * sizeof(float));
    ji_range depth = {0, j->attend->depth};
    JI_EACH_PIECE(chunk, depth, CHUNK) {
        int64_t step = ji_whole_units(chunk.count, JI_LANES);
        if (needs_queries(j, keys)) {
            ji_copy_rows(room->queries, fetch(j, &j->q, j->queries, chunk), rows, chunk.count);
            scale_row(room->queries, rows * step, ji_splat_f32(j->scale));
        }
        ji_dot(&(ji_product){.rows = rows,
                             .cols = keys.count,
                             .depth = chunk.count,
                             .a = {room->queries, step, 1},
                             .b = ji_transposed(fetch_dense(j, &j->k, keys, chunk)),
                             .c = room->scores,
                             .c_step = ji_whole_units(keys.count, JI_LANES),
                             .add = true,
                             .ahead = &j->ahead});
    }
}

/* Turns a query's scores into weights, and moves what it has so far to the new origin. */
static void weigh_row(const job *j, int64_t row, float *scores, int64_t seen) {
    workspace *room = j->room;
    for (int64_t i = seen; i % JI_LANES != 0; i++)
        scores[i] = NO_SCORE;
    ji_vf32 before = ji_splat_f32(room->greatest[row]);
    ji_vf32 greatest = before;
    for (int64_t i = 0; i < seen; i += JI_LANES)
        greatest = ji_greater_f32(ji_load_f32(scores + i), greatest);
    room->greatest[row] = ji_greatest_lane_f32(greatest);
    ji_vf32 origin = origin_at(ji_splat_f32(room->greatest[row]));
    ji_vf32 total = {0};
    for (int64_t i = 0; i < seen; i += JI_LANES) {
        ji_vf32 weight = weight_of(ji_load_f32(scores + i), origin);
        ji_store_f32(scores + i, weight);
        total += weight;
    }
    ji_vf32 fade = weight_of(before, origin);
    room->total[row] = room->total[row] * fade[0] + ji_sum_lanes_f32(total);
    scale_row(room->sums + row * ji_whole_units(j->width.count, JI_LANES), j->width.count, fade);
}

/* The keys that all queries see make one product, and each query adds the rest of its own. */
static void accumulate_few(job *j, ji_range keys) {
    ji_strided weights = {j->room->scores, ji_whole_units(keys.count, JI_LANES), 1};
    ji_strided values = fetch_dense(j, &j->v, keys, j->width);
    int64_t shared = count_seen(j->attend, j->queries.first, keys);
    for (int64_t row = 0; row < j->queries.count; row++)
        weigh_row(j, row, j->room->scores + row * weights.row_step,
                  count_seen(j->attend, j->queries.first + row, keys));
    ji_product product = {.rows = j->queries.count,
                          .cols = j->width.count,
                          .depth = shared,
                          .a = weights,
                          .b = values,
                          .c = j->room->sums,
                          .c_step = ji_whole_units(j->width.count, JI_LANES),
                          .add = true,
                          .ahead = &j->ahead};
    ji_multiply(&product);
    product.rows = 1;
    for (int64_t row = 1; row < j->queries.count && shared < keys.count; row++) {
        product.depth = count_seen(j->attend, j->queries.first + row, keys) - shared;
        product.a = ji_strided_from(weights, row, shared);
        product.b = ji_strided_from(values, shared, 0);
        product.c += product.c_step;
        ji_multiply(&product);
    }
}

static void attend_few(job *j) {
    int64_t step = ji_whole_units(j->width.count, JI_LANES);
    start_group(j, j->queries.count * step);
    ji_range seen = keys_seen(j->attend, j->queries);
    JI_EACH_PIECE(keys, seen, KEY_BLOCK) {
        look_to_values(j, keys);
        score_few(j, keys);
        look_to_next_keys(j, keys);
        accumulate_few(j, keys);
    }
    for (int64_t row = 0; row < j->queries.count; row++)
        scale_row(j->room->sums + row * step, step,
                  normaliser_of(ji_splat_f32(j->room->total[row])));
    finish(j, (ji_strided){j->room->sums, step, 1});
}

/* ---- A query in each lane. Queries, scores and sums are transposed, and in panels. */

/* Where the queries from number `query` of the group lie in panels of `rows` rows. */
JI_INLINE float *lanes_of(float *panels, int64_t rows, int64_t query) {
    int64_t within = query & (JI_PANEL_COLS - 1);
    return panels + (query - within) * rows + within;
}

static void score_many(job *j, ji_range keys) {
    workspace *room = j->room;
    int64_t count = j->queries.count;
    if (j->biased)
        ji_copy_panels(room->scores, ji_transposed(fetch(j, &j->bias, j->queries, keys)),
                       keys.count, count);
    else if (j->attend->depth == 0)
        __builtin_memset(room->scores, 0, sizeof room->scores);
    ji_range depth = {0, j->attend->depth};
    JI_EACH_PIECE(chunk, depth, CHUNK) {
        if (needs_queries(j, keys)) {
            ji_copy_panels(room->queries, ji_transposed(fetch(j, &j->q, j->queries, chunk)),
                           chunk.count, count);
            for (int64_t query = 0; query < count; query += JI_LANES)
                scale_vectors(lanes_of(room->queries, chunk.count, query), chunk.count,
                              JI_PANEL_COLS, ji_splat_f32(j->scale));
        }
        ji_strided block = fetch_dense(j, &j->k, keys, chunk);
        JI_EACH_PIECE(panel, j->queries, JI_PANEL_COLS) {
            int64_t query = panel.first - j->queries.first;
            ji_multiply(&(ji_product){.rows = count_seen(j->attend, last_of(panel), keys),
                                      .cols = ji_whole_units(panel.count, JI_LANES),
                                      .depth = chunk.count,
                                      .a = block,
                                      .b = {room->queries + query * chunk.count, JI_PANEL_COLS, 1},
                                      .c = room->scores + query * keys.count,
                                      .c_step = JI_PANEL_COLS,
                                      .add = j->biased || chunk.first > 0,
                                      .ahead = &j->ahead});
        }
    }
}

/* Hides from each lane the keys, of the first `count`, that its query does not see. */
static void hide_keys(const job *j, float *scores, int64_t query, ji_range keys, int64_t count) {
    int64_t shared = count_seen(j->attend, query, keys);
    if (shared >= count)
        return;
    int64_t first_blind = keys.first + shared - j->attend->reach - query;
    for (int64_t key = shared; key < count; key++) {
        float *at = scores + key * JI_PANEL_COLS;
        ji_vi32 hidden = ji_lane_numbers() < (int32_t)(first_blind + key - shared);
        ji_store_f32(at, ji_select_f32(hidden, ji_splat_f32(NO_SCORE), ji_load_f32(at)));
    }
}

/* Does what weigh_row does, for the vector of queries from number `query` of the group. */
static void weigh_lanes(const job *j, int64_t query, ji_range keys, int64_t count) {
    workspace *room = j->room;
    float *scores = lanes_of(room->scores, keys.count, query);
    hide_keys(j, scores, j->queries.first + query, keys, count);
    ji_vf32 before = ji_load_f32(room->greatest + query);
    ji_vf32 greatest = before;
    for (int64_t key = 0; key < count; key += 2) {
        ji_vf32 next = ji_load_f32(scores + ji_least(key + 1, count - 1) * JI_PANEL_COLS);
        ji_vf32 pair = ji_greater_f32(ji_load_f32(scores + key * JI_PANEL_COLS), next);
        greatest = ji_greater_f32(pair, greatest);
    }
    ji_vf32 origin = origin_at(greatest);
    ji_vf32 total = {0};
    for (int64_t key = 0; key < count; key++) {
        ji_vf32 weight = weight_of(ji_load_f32(scores + key * JI_PANEL_COLS), origin);
        ji_store_f32(scores + key * JI_PANEL_COLS, weight);
        total += weight;
    }
    ji_vf32 fade = weight_of(before, origin);
    ji_store_f32(room->greatest + query, greatest);
    ji_store_f32(room->total + query, ji_load_f32(room->total + query) * fade + total);
    scale_vectors(lanes_of(room->sums, j->width.count, query), j->width.count, JI_PANEL_COLS, fade);
}

static void accumulate_many(job *j, ji_range keys) {
    workspace *room = j->room;
    ji_strided values = fetch(j, &j->v, keys, j->width);
    if (values.row_step != j->width.count && values.row_step != 1) /* columns would thrash the L1 */
        values = ji_copy_rows(room->copied, values, keys.count, j->width.count);
    JI_EACH_PIECE(panel, j->queries, JI_PANEL_COLS) {
        int64_t query = panel.first - j->queries.first;
        int64_t seen = count_seen(j->attend, last_of(panel), keys);
        if (seen == 0)
            continue;
        for (int64_t lane = 0; lane < panel.count; lane += JI_LANES)
            weigh_lanes(j, query + lane, keys, seen);
        ji_multiply(&(ji_product){.rows = j->width.count,
                                  .cols = ji_whole_units(panel.count, JI_LANES),
                                  .depth = seen,
                                  .a = ji_transposed(values),
                                  .b = {room->scores + query * keys.count, JI_PANEL_COLS, 1},
                                  .c = room->sums + query * j->width.count,
                                  .c_step = JI_PANEL_COLS,
                                  .add = true,
                                  .ahead = &j->ahead});
    }
}

static bool has_nan(const float *data, int64_t count) {
    ji_vi32 found = {0};
    for (int64_t i = 0; i < count; i += JI_LANES) {
        ji_vf32 v = ji_load_f32(data + i);
        found |= v != v; // NOLINT(misc-redundant-expression)
    }
    return ji_any_lane(found);
}

/* A value that some lanes must not see gets a weight of 0 there, which hides only finite ones.
 * So if there is a NaN that might have come from one, this finishes nothing and returns false. */
static bool attend_many(job *j) {
    workspace *room = j->room;
    int64_t width = j->width.count;
    start_group(j, ji_whole_units(j->queries.count, JI_PANEL_COLS) * width);
    ji_range seen = keys_seen(j->attend, j->queries);
    JI_EACH_PIECE(keys, seen, KEY_BLOCK) {
        look_to_values(j, keys);
        score_many(j, keys);
        look_to_next_keys(j, keys);
        accumulate_many(j, keys);
    }
    int64_t step = ji_whole_units(width, JI_LANES);
    for (int64_t query = 0; query < j->queries.count; query += JI_LANES) {
        float *sums = lanes_of(room->sums, width, query);
        scale_vectors(sums, width, JI_PANEL_COLS, normaliser_of(ji_load_f32(room->total + query)));
        ji_copy_rows(room->copied + query * step, (ji_strided){sums, 1, JI_PANEL_COLS}, JI_LANES,
                     width);
    }
    bool hides = count_seen(j->attend, j->queries.first, seen) < seen.count;
    if (hides && has_nan(room->copied, j->queries.count * step))
        return false;
    finish(j, (ji_strided){room->copied, step, 1});
    return true;
}

/* ---- Groups */

static void attend_group(job *j, int64_t batch, ji_range group) {
    const ji_attend *a = j->attend;
    j->q = ji_operand_of(j->call, &a->q, batch);
    j->k = ji_operand_of(j->call, &a->k, batch);
    j->v = ji_operand_of(j->call, &a->v, batch);
    j->bias = ji_operand_of(j->call, &a->bias, batch);
    ji_range all = {0, a->width};
    JI_EACH_PIECE(width, all, CHUNK) {
        j->width = width;
        j->queries = group;
        if (group.count > FEW && attend_many(j))
            continue;
        JI_EACH_PIECE(few, group, FEW) {
            j->queries = few;
            attend_few(j);
        }
    }
}

static int64_t cost_of_group(const ji_attend *a, ji_range group) {
    return keys_seen(a, group).count + GROUP_COST;
}

/* The groups of all batches lie end to end, each as long as its cost. A part has an equal stretch
 * of that line, and does the groups whose middles are in it. */
static void attention_f32(const ji_call *call, const ji_attend *a) {
    if (a->batches <= 0 || a->queries <= 0 || a->width <= 0)
        return;
    double scale = 0;
    __builtin_memcpy(&scale, &a->scale_bits, sizeof scale);
    job j = {.call = call,
             .attend = a,
             .room = (workspace *)call->scratch,
             .scale = (float)scale,
             .biased = a->bias.locate || a->bias.fill};
    ji_range queries = {0, a->queries};
    int64_t size = a->batches * (a->queries / GROUP) < ENOUGH_GROUPS ? GROUP / 2 : GROUP;
    int64_t batch_cost = 0;
    JI_EACH_PIECE(group, queries, size) {
        batch_cost += cost_of_group(a, group);
    }
    int64_t begin = a->batches * batch_cost * call->part / call->parts;
    int64_t end = a->batches * batch_cost * (call->part + 1) / call->parts;
    for (int64_t batch = begin / batch_cost; batch * batch_cost < end; batch++) {
        int64_t place = batch * batch_cost;
        JI_EACH_PIECE(group, queries, size) {
            int64_t cost = cost_of_group(a, group);
            if (place + cost / 2 >= begin && place + cost / 2 < end)
                attend_group(&j, batch, group);
            place += cost;
        }
    }
}

JI_ROUTINE_TABLE(attention, JI_ROUTINE(attention_f32))
