/* Fusion. Kernels are taken in order, and each tries to join one that came before it.
 *
 * A kernel may move up as far as the latest one that it must follow, and no further, so joining
 * can never make a cycle. It tries that one first (vertical fusion: its loads of what the host
 * stores become the stored values), then those since that read what it reads (horizontal). */
#include "sched/sched.h"

enum {
    MOST_SCALARS = 256,
    MOST_STORES = 24,
    MOST_LEVELS = 6,
    FEW_ROWS = 4,       /* too few to share between threads... */
    LONG_ROW = 1 << 16, /* ...when they are this long */
};

/* The latest kernels, counted from 1, to write and to read a buffer. */
typedef struct history {
    int32_t written;
    int32_t read;
} history;

typedef struct fuser {
    ji_loops *l;
    const ji_backend *backend;
    const ji_settings *settings;
    ji_kernel_list kernels;
    history *buffers;
    int32_t barrier; /* none may join this kernel or pass it: it binds a size, or is frozen */
} fuser;

static bool is_load(const ji_scalar *s) {
    return s->kind == JI_SCALAR_LOAD;
}

static bool touches(const ji_kernel *k, const ji_buffer *buffer, bool as_store) {
    for (int32_t i = 0; as_store && i < k->stores.count; i++) {
        if (k->stores.items[i].buffer == buffer)
            return true;
    }
    for (int32_t i = 0; !as_store && i < k->scalars.count; i++) {
        if (k->scalars.items[i]->buffer == buffer)
            return true;
    }
    return false;
}

/* ---- Legality */

static const char *refuse_forms(const ji_kernel *host, const ji_kernel *guest) {
    bool contracts = host->form == JI_FORM_CONTRACT || host->form == JI_FORM_ATTENTION;
    bool host_is_open = host->form == JI_FORM_MAP || host->form == JI_FORM_REDUCE;
    if (!(guest->form == JI_FORM_MAP && (host_is_open || contracts)) &&
        !(guest->form == JI_FORM_REDUCE && host_is_open))
        return "their forms do not combine";
    if (guest->last)
        return "it updates an input that may share memory with another";
    if (host->scalars.count + guest->scalars.count > MOST_SCALARS ||
        host->stores.count + guest->stores.count > MOST_STORES)
        return "the kernel would be too large";
    return NULL;
}

/* What one point of a kernel writes, no other point may touch. A reduction may also come back to
 * its points, so it cannot write what it reads at all. */
static const char *refuse_hazards(const ji_kernel *k) {
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        for (int32_t j = 0; j < i; j++) {
            const ji_store *other = &k->stores.items[j];
            if (other->buffer == store->buffer && !(other->disjoint && store->disjoint))
                return "both write the same buffer";
        }
        for (int32_t j = 0; j < k->scalars.count; j++) {
            const ji_scalar *s = k->scalars.items[j];
            if (s->buffer == store->buffer &&
                !(ji_loads_own_element(s, store) && k->form == JI_FORM_MAP))
                return "one reads elements that the other writes at another point";
        }
        if (store->value->level > MOST_LEVELS)
            return "the kernel would make too many passes";
    }
    return NULL;
}

/* Every load of what the host stores must be of the element stored at the same point. */
static bool forwards_all(const ji_kernel *host, const ji_kernel *guest, ji_substitution *s) {
    for (int32_t i = 0; i < guest->scalars.count; i++) {
        const ji_scalar *load = guest->scalars.items[i];
        if (is_load(load) && touches(host, load->buffer, true) && !ji_forwarded(s, load))
            return false;
    }
    return true;
}

static bool keeps_order(ji_loops *l, const ji_kernel *guest, const ji_kernel *merged,
                        ji_substitution *s) {
    ji_expr own = ji_axes_position(l, ji_axes_with_role(l, guest, JI_ROLE_INNER));
    return ji_expr_rewrite(&s->rewriter, own) ==
           ji_axes_position(l, ji_axes_with_role(l, merged, JI_ROLE_INNER));
}

/* ---- Profit */

/* Threads share a kernel by its outer axes, so a large map is better off apart from a reduction
 * that has hardly any. */
static const char *refuse_loss(ji_loops *l, const ji_kernel *host, const ji_kernel *guest,
                               const ji_kernel *merged, bool guest_is_outer) {
    if (merged->form != JI_FORM_REDUCE || guest_is_outer || host->form == guest->form)
        return NULL;
    ji_expr inner = ji_axes_extent(l, ji_axes_with_role(l, merged, JI_ROLE_INNER));
    if (ji_expr_high(l->x, ji_kernel_outer_extent(l, merged)) < FEW_ROWS &&
        ji_expr_low(l->x, inner) >= LONG_ROW)
        return "the map would lose its threads";
    return NULL;
}

/* ---- Joining */

typedef struct anchor {
    ji_expr host_offset;
    const ji_scalar *load; /* the guest's */
    int64_t weight;
} anchor;

static void consider(ji_loops *l, anchor *best, const ji_scalar *load, ji_expr host_offset) {
    int64_t weight = ji_expr_estimate(l->x, ji_buffer_count(l, load->buffer));
    if (!best->load || weight > best->weight)
        *best = (anchor){host_offset, load, weight};
}

/* The largest buffer that the guest reads and the host writes; failing that, that both read. */
static anchor find_anchor(ji_loops *l, const ji_kernel *host, const ji_kernel *guest) {
    anchor stored = {0};
    anchor shared = {0};
    for (int32_t i = 0; i < guest->scalars.count; i++) {
        const ji_scalar *load = guest->scalars.items[i];
        for (int32_t j = 0; is_load(load) && j < host->stores.count; j++) {
            if (host->stores.items[j].buffer == load->buffer)
                consider(l, &stored, load, host->stores.items[j].offset);
        }
        for (int32_t j = 0; is_load(load) && !stored.load && j < host->scalars.count; j++) {
            if (host->scalars.items[j]->buffer == load->buffer)
                consider(l, &shared, load, host->scalars.items[j]->index);
        }
    }
    bool contracts = host->form == JI_FORM_CONTRACT || host->form == JI_FORM_ATTENTION;
    return stored.load || contracts ? stored : shared;
}

/* Builds the merged kernel apart from the host, whose lists it only appends to or replaces. */
static const char *merge(ji_loops *l, const ji_kernel *host, const ji_kernel *guest,
                         ji_kernel *merged) {
    anchor a = find_anchor(l, host, guest);
    if (!a.load)
        return "they share no data";
    ji_common_domain alignment;
    const char *reason = ji_align_loops(l, host, a.host_offset, guest, a.load->index, &alignment);
    if (reason)
        return reason;
    if (host->form > JI_FORM_REDUCE && !alignment.guest_is_outer)
        return "it does not follow the contraction element by element";

    *merged = *host;
    merged->form = guest->form == JI_FORM_MAP ? host->form : guest->form;
    merged->ordered |= guest->ordered;
    merged->axes = alignment.axes;
    ji_kernel_sort_axes(merged);
    if (alignment.host.variables.count)
        ji_substitute_kernel(&alignment.host, merged);
    const ji_kernel before = *merged;
    alignment.guest.forward = &before;
    if (!forwards_all(&before, guest, &alignment.guest))
        return "it reads elements that are computed at other points";
    if (guest->ordered && !keeps_order(l, guest, merged, &alignment.guest))
        return "it needs its elements in another order";
    for (int32_t i = 0; i < guest->stores.count; i++) {
        ji_store store = ji_substitute_store(&alignment.guest, guest->stores.items[i]);
        JI_PUSH(l->arena, merged->stores, store);
    }
    for (int32_t i = 0; i < guest->nodes.count; i++)
        JI_PUSH(l->arena, merged->nodes, guest->nodes.items[i]);
    ji_kernel_collect(l, merged, before.stores.count);
    reason = refuse_hazards(merged);
    return reason ? reason : refuse_loss(l, host, guest, merged, alignment.guest_is_outer);
}

static bool try_join(fuser *f, int32_t place, const ji_kernel *guest) {
    ji_loops *l = f->l;
    ji_kernel *host = f->kernels.items[place - 1];
    ji_kernel merged;
    const char *reason = refuse_forms(host, guest);
    if (!reason)
        reason = merge(l, host, guest, &merged);
    if (!reason)
        reason = ji_backend_refusal(l, f->backend, f->settings, host, guest, &merged);
    if (reason) {
        JI_PUSH(l->arena, l->refusals, (ji_refusal){guest, host, reason});
        return false;
    }
    *host = merged;
    return true;
}

/* ---- Order */

static int32_t latest_dependency(const fuser *f, const ji_kernel *k) {
    int32_t latest = f->barrier;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (is_load(k->scalars.items[i]))
            latest = JI_MAX(latest, f->buffers[k->scalars.items[i]->buffer->id].written);
    }
    for (int32_t i = 0; i < k->stores.count; i++) {
        const ji_store *store = &k->stores.items[i];
        history h = f->buffers[store->buffer->id];
        if (!store->disjoint)
            latest = JI_MAX(latest, JI_MAX(h.written, h.read));
    }
    return latest;
}

static void note_access(int32_t *latest, int32_t place) {
    *latest = JI_MAX(*latest, place);
}

static void note_accesses(fuser *f, const ji_kernel *k, int32_t place) {
    for (int32_t i = 0; i < k->scalars.count; i++) {
        if (is_load(k->scalars.items[i]))
            note_access(&f->buffers[k->scalars.items[i]->buffer->id].read, place);
    }
    for (int32_t i = 0; i < k->arguments.count; i++)
        note_access(&f->buffers[k->arguments.items[i]->id].read, place);
    for (int32_t i = 0; i < k->stores.count; i++)
        note_access(&f->buffers[k->stores.items[i].buffer->id].written, place);
    for (int32_t i = 0; i < k->results.count; i++)
        note_access(&f->buffers[k->results.items[i]->id].written, place);
    if (k->form == JI_FORM_BIND)
        f->barrier = place;
}

/* Where the kernel has been merged to, or 0. */
static int32_t find_host(fuser *f, const ji_kernel *k) {
    if (k->form != JI_FORM_MAP && k->form != JI_FORM_REDUCE)
        return 0;
    int32_t latest = latest_dependency(f, k);
    if (latest > f->barrier && try_join(f, latest, k))
        return latest;
    int32_t tried = latest;
    for (int32_t i = 0; i < k->scalars.count; i++) {
        const ji_scalar *s = k->scalars.items[i];
        int32_t reader = is_load(s) ? f->buffers[s->buffer->id].read : 0;
        if (reader <= latest || reader == tried)
            continue;
        if (try_join(f, reader, k))
            return reader;
        tried = reader;
    }
    return 0;
}

static void place_kernel(fuser *f, ji_kernel *k) {
    int32_t first_refusal = f->l->refusals.count;
    int32_t place = find_host(f, k);
    if (!place) {
        JI_PUSH(f->l->arena, f->kernels, k);
        place = f->kernels.count;
    }
    for (int32_t i = first_refusal; i < f->l->refusals.count; i++)
        f->l->refusals.items[i].guest = f->kernels.items[place - 1];
    note_accesses(f, k, place);
}

/* Frozen kernels run before any others, so they go first, where they stand in no one's way. */
void ji_fuse(ji_loops *l, const ji_backend *backend, const ji_settings *settings) {
    fuser f = {l, backend, settings, .buffers = JI_NEW(l->arena, history, l->buffers.count)};
    for (int32_t frozen = 1; frozen >= 0; frozen--) {
        for (int32_t i = 0; i < l->kernels.count; i++) {
            if (l->kernels.items[i]->frozen == frozen)
                place_kernel(&f, l->kernels.items[i]);
        }
        f.barrier = f.kernels.count;
    }
    l->kernels = f.kernels;
}
