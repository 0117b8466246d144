/* The minifier's search: for fewer nodes, and then for smaller sizes, that fail in the same way. */
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "reference/reference.h"
#include "repro/repro.h"

typedef struct minifier {
    ji_arena arena;
    ji_replay_spec spec;
    const ji_repro *whole;
    ji_node_values values;
    const char *folder;
    const char *scratch; /* for the candidate that is being tried */
    ji_repro *candidate;
    ji_repro *best;
    const char *step;
    int32_t replay_count;

    int32_t *ids; /* of the nodes of `whole` that the best has */
    int32_t count;
    bool *kept; /* by id, for the next cut */
    bool fixes_sizes;
} minifier;

static void check(minifier *m, ji_status status) {
    if (status != JI_OK)
        ji_rethrow(&m->arena);
}

static void show_progress(const minifier *m) {
    if (m->spec.progress)
        m->spec.progress(m->spec.context, m->step, ji_repro_node_count(m->best), m->replay_count);
}

/* Takes a candidate, which becomes the best if it fails in the same way. One that could not be
 * made, as when its sizes do not fit its ops, is NULL. */
static bool try_candidate(minifier *m, ji_repro *candidate) {
    ji_repro_free(m->candidate);
    m->candidate = candidate;
    if (!candidate) {
        check(m, ji_last_status() == JI_ERROR_MEMORY ? JI_ERROR_MEMORY : JI_OK);
        return false;
    }
    show_progress(m);
    m->replay_count++;
    candidate->failure = m->best->failure;
    check(m, ji_repro_write(candidate, m->scratch, m->folder));
    const ji_failure *failure = ji_repro_run_in_child(candidate, &m->spec);
    if (!failure)
        ji_rethrow(&m->arena);
    if (!ji_failures_agree(failure, &m->best->failure))
        return false;
    candidate->failure = *failure;
    m->candidate = m->best;
    m->best = candidate;
    check(m, ji_repro_write(candidate, m->folder, m->scratch));
    return true;
}

/* ---- Nodes */

/* Code of the user's own may be what fails, so it runs here only if it ran well in a child. Nodes
 * that the reference does not get to have no value, and so are never replaced by inputs. */
static void find_values(minifier *m) {
    const ji_repro *whole = m->whole;
    const ji_graph *g = whole->graph;
    bool is_mismatch = m->best->failure.kind == JI_FAILURE_MISMATCH;
    m->values.sizes = JI_NEW(&m->arena, int64_t, g->nodes.count);
    m->values.tensors = JI_NEW(&m->arena, ji_tensor *, g->nodes.count);
    for (int32_t i = 0; i < whole->tensor_count; i++)
        m->values.tensors[ji_repro_port(whole, i)->id] = ji_tensor_retain(whole->tensors[i]);
    m->step = "finding values";
    show_progress(m);
    ji_status status = ji_interpret(&(ji_interpretation){
        .graph = g,
        .inputs = whole->tensors,
        .weights = whole->tensors + g->inputs.count,
        .stand_ins = is_mismatch ? JI_STAND_IN_FOR_HOST : JI_STAND_IN_FOR_USERS_CODE,
        .values = m->values.tensors,
        .sizes = m->values.sizes,
    });
    check(m, status == JI_ERROR_MEMORY ? status : JI_OK);
}

/* A node that nothing needs was never compiled, so it must not become an output. */
static void list_live_nodes(minifier *m) {
    const ji_graph *g = m->whole->graph;
    m->kept = JI_NEW(&m->arena, bool, g->nodes.count);
    for (int32_t id = g->nodes.count - 1; id >= 0; id--) {
        ji_value node = g->nodes.items[id];
        ji_op_class op_class = ji_ops[node->op].op_class;
        m->kept[id] |= op_class == JI_CLASS_SINK || op_class == JI_CLASS_SIZE;
        for (int32_t i = 0; m->kept[id] && i < node->input_count; i++)
            if (node->inputs[i])
                m->kept[node->inputs[i]->id] = true;
    }
    m->ids = JI_NEW(&m->arena, int32_t, g->nodes.count);
    for (int32_t id = 0; id < g->nodes.count; id++) {
        ji_value node = g->nodes.items[id];
        if (m->kept[id] && (ji_is_counted(node) || node->op == JI_OP_OUTPUT))
            m->ids[m->count++] = id;
    }
}

/* Tries to do without the nodes from `first` up to `end` in the list. */
static bool try_without(minifier *m, int32_t first, int32_t end) {
    memset(m->kept, 0, (size_t)m->whole->graph->nodes.count * sizeof *m->kept);
    for (int32_t i = 0; i < m->count; i++)
        m->kept[m->ids[i]] = i < first || i >= end;
    if (!try_candidate(m, ji_repro_cut(m->whole, &m->values, m->kept, m->fixes_sizes)))
        return false;
    memmove(m->ids + first, m->ids + end, (size_t)(m->count - end) * sizeof *m->ids);
    m->count -= end - first;
    return true;
}

/* Each replay is half the size of the one before, so all of them cost little more than the first.
 */
static void bisect(minifier *m) {
    m->step = "bisecting";
    while (m->count > 1 &&
           (try_without(m, m->count / 2, m->count) || try_without(m, 0, m->count / 2)))
        continue;
}

/* Delta debugging: drops ever shorter runs of nodes, until no single one can go. */
static void drop_runs(minifier *m) {
    m->step = "dropping nodes";
    for (int32_t length = JI_MAX(m->count / 4, 1);; length = JI_MAX(length / 2, 1)) {
        bool dropped = false;
        for (int32_t end = m->count; end > 0; end -= length) {
            int32_t first = JI_MAX(end - length, 0);
            dropped |= end - first < m->count && try_without(m, first, end);
        }
        if (length == 1 && !dropped)
            return;
    }
}

static bool has_open_sizes(const ji_repro *repro) {
    for (int32_t id = 0; id < repro->graph->nodes.count; id++)
        if (ji_ops[repro->graph->nodes.items[id]->op].op_class == JI_CLASS_SIZE)
            return true;
    return repro->is_generic;
}

static void shrink_nodes(minifier *m) {
    find_values(m);
    list_live_nodes(m);
    bisect(m);
    drop_runs(m);
    m->step = "fixing sizes";
    m->fixes_sizes = true;
    if (has_open_sizes(m->best) && try_without(m, 0, 0))
        drop_runs(m);
}

/* ---- Sizes */

/* The largest size below `limit` among the chosen axes of the best's data, or 0. */
static int64_t largest_size(const minifier *m, int32_t from_end, int64_t limit) {
    const ji_repro *best = m->best;
    int64_t largest = 0;
    for (int32_t i = -best->tensor_count; i < best->graph->nodes.count; i++) {
        const ji_tensor *tensor =
            i < 0 ? best->tensors[-1 - i] : best->graph->nodes.items[i]->tensor;
        for (int32_t axis = 0; tensor && axis < tensor->rank; axis++)
            if ((!from_end || axis == tensor->rank - from_end) && tensor->shape[axis] < limit)
                largest = JI_MAX(largest, tensor->shape[axis]);
    }
    return largest;
}

/* Takes ever smaller bites from either end, since the failure may lie in one element. */
static bool shrink_size(minifier *m, int64_t size, int32_t from_end) {
    ji_narrowing n = {.size = size, .from_end = from_end};
    for (int64_t bite = size - 1; bite > 0;) {
        n.length = n.size - bite;
        n.start = 0;
        bool still_fails = try_candidate(m, ji_repro_narrow(m->best, n));
        n.start = bite;
        if (still_fails || try_candidate(m, ji_repro_narrow(m->best, n))) {
            n.size = n.length;
            bite = JI_MIN(bite, n.size / 2);
        } else {
            bite /= 2;
        }
    }
    return n.size < size;
}

/* Its storages are known, since it has been written. */
static bool is_compact(const ji_repro *repro) {
    bool is_plain = repro->storages.count == repro->tensor_count;
    for (int32_t i = 0; i < repro->tensor_count; i++)
        is_plain &= ji_tensor_is_contiguous(repro->tensors[i]) && ji_repro_offset(repro, i) == 0;
    return is_plain;
}

/* Equal sizes shrink together first, as ops mostly need, and then an axis at a time. */
static void shrink_sizes(minifier *m) {
    m->step = "shrinking sizes";
    bool shrank = true;
    while (shrank) {
        if (!is_compact(m->best))
            try_candidate(m, ji_repro_compact(m->best));
        shrank = false;
        for (int32_t from_end = 0; from_end <= JI_MAX_RANK; from_end++)
            for (int64_t size = INT64_MAX; (size = largest_size(m, from_end, size)) > 1;)
                shrank |= shrink_size(m, size, from_end);
    }
}

/* ---- The whole */

static ji_status make_empty_folder(const char *folder) {
    if (ji_make_folders(folder))
        return chmod(folder, 0700) == 0 ? JI_OK : ji_fail_io("make", folder);
    DIR *listing = errno == EEXIST ? opendir(folder) : NULL;
    if (!listing)
        return ji_fail_io("make", folder);
    bool is_empty = true;
    for (const struct dirent *entry; (entry = readdir(listing));)
        is_empty &= strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(listing);
    return is_empty ? JI_OK : ji_fail(JI_ERROR_IO, "'%s' is not empty: choose another", folder);
}

static void minify(void *context) {
    minifier *m = context;
    const ji_repro *whole = m->whole;
    m->best = ji_repro_like(whole->graph, whole);
    if (!m->best)
        ji_rethrow(&m->arena);
    m->best->failure = whole->replayed;
    for (int32_t i = 0; i < whole->tensor_count; i++)
        m->best->tensors[i] = ji_tensor_retain(whole->tensors[i]);
    check(m, make_empty_folder(m->folder));
    check(m, ji_repro_write(m->best, m->folder, whole->folder));
    m->scratch = ji_format(&m->arena, "%s/candidate", m->folder);
    check(m, make_empty_folder(m->scratch));
    shrink_nodes(m);
    shrink_sizes(m);
}

ji_repro *ji_repro_minify(ji_repro *repro, const char *folder, const ji_replay_spec *spec) {
    minifier m = {.whole = repro, .folder = folder};
    ji_status status = ji_read_replay_spec(&m.spec, spec);
    if (!repro || !folder)
        status = ji_fail(JI_ERROR_ARGUMENT, "minifying needs a repro and a folder");
    else if (repro->replayed.kind == JI_FAILURE_NONE)
        status = ji_fail(JI_ERROR_ARGUMENT, "minifying needs a repro whose latest replay failed");
    else if (status == JI_OK)
        status = ji_try(&m.arena, minify, &m);
    if (m.scratch)
        ji_repro_remove(m.scratch);
    for (int32_t id = 0; m.values.tensors && id < m.whole->graph->nodes.count; id++)
        ji_tensor_free(m.values.tensors[id]);
    ji_repro_free(m.candidate);
    ji_arena_free(&m.arena);
    if (status == JI_OK)
        return m.best;
    ji_repro_free(m.best);
    return NULL;
}
