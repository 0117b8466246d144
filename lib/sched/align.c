/* Finding one loop domain for two kernels.
 *
 * A buffer that both touch says which axes correspond: those in its offset are matched in order of
 * stride, and the others in their own order. Where extents differ, the larger axis is split. */
#include "sched/sched.h"

static const char *const mismatch = "their loops do not line up";

typedef struct side {
    ji_axis_list anchored; /* in the offset, by falling stride */
    ji_axis_list others;
} side;

static side split_by_offset(ji_loops *l, const ji_kernel *k, ji_expr offset) {
    side s = {0};
    int64_t *strides = JI_NEW(l->arena, int64_t, k->axes.count);
    for (int32_t i = 0; i < k->axes.count; i++) {
        ji_axis axis = k->axes.items[i];
        if (!ji_expr_mentions(l->x, offset, axis.index)) {
            JI_PUSH(l->arena, s.others, axis);
            continue;
        }
        ji_expr rest = 0;
        int64_t stride =
            ji_expr_estimate(l->x, ji_expr_coefficient(l->x, offset, axis.index, &rest));
        JI_PUSH(l->arena, s.anchored, axis);
        int32_t at = s.anchored.count - 1;
        for (; at > 0 && strides[at - 1] < stride; at--) {
            s.anchored.items[at] = s.anchored.items[at - 1];
            strides[at] = strides[at - 1];
        }
        s.anchored.items[at] = axis;
        strides[at] = stride;
    }
    return s;
}

/* An axis of the common domain: a part of one of the host's axes and of one of the guest's. */
typedef struct piece {
    ji_axis axis;
    ji_axis host;
    ji_axis guest;
} piece;

typedef JI_ARRAY(piece) piece_list; /* innermost first */

static bool match(ji_loops *l, ji_axis_list host, ji_axis_list guest, piece_list *pieces) {
    ji_expr host_left = 1;
    ji_expr guest_left = 1;
    for (;;) {
        if (host_left == 1 && host.count)
            host_left = host.items[--host.count].extent;
        if (guest_left == 1 && guest.count)
            guest_left = guest.items[--guest.count].extent;
        if (host_left == 1 || guest_left == 1)
            return host_left == guest_left;
        bool host_divides = ji_expr_exact_div(l->x, guest_left, host_left) != JI_NO_EXPR;
        ji_expr extent = host_divides ? host_left : guest_left;
        host_left = ji_expr_exact_div(l->x, host_left, extent);
        guest_left = ji_expr_exact_div(l->x, guest_left, extent);
        if (host_left == JI_NO_EXPR || guest_left == JI_NO_EXPR)
            return false;
        piece p = {.host = host.items[host.count], .guest = guest.items[guest.count]};
        p.axis = p.host;
        if (extent != p.host.extent)
            p.axis = (ji_axis){ji_expr_loop(l->x, extent), extent, p.host.role};
        JI_PUSH(l->arena, *pieces, p);
    }
}

/* The pieces of one of either kernel's axes, outermost first. */
static ji_axis_list pieces_of(ji_loops *l, piece_list pieces, ji_axis axis) {
    ji_axis_list found = {0};
    for (int32_t i = pieces.count - 1; i >= 0; i--) {
        const piece *p = &pieces.items[i];
        if (p->host.index == axis.index || p->guest.index == axis.index)
            JI_PUSH(l->arena, found, p->axis);
    }
    return found;
}

/* A map takes any roles. Two reductions must agree on what they reduce. */
static bool settle_roles(const ji_kernel *host, const ji_kernel *guest, piece_list pieces) {
    for (int32_t i = 0; i < pieces.count && guest->form != JI_FORM_MAP; i++) {
        piece *p = &pieces.items[i];
        if (host->form != JI_FORM_MAP && p->host.role != p->guest.role)
            return false;
        p->axis.role = p->guest.role;
    }
    return true;
}

static bool are_the_inner_axes(const ji_kernel *k, ji_axis_list axes) {
    int32_t inner = 0;
    for (int32_t i = 0; i < k->axes.count; i++)
        inner += ji_is_inner(k->axes.items[i].role);
    for (int32_t i = 0; i < axes.count; i++) {
        if (!ji_is_inner(axes.items[i].role))
            return false;
    }
    return inner > 0 && inner == axes.count;
}

const char *ji_align_loops(ji_loops *l, const ji_kernel *host, ji_expr host_offset,
                           const ji_kernel *guest, ji_expr guest_offset,
                           ji_common_domain *alignment) {
    side hosts = split_by_offset(l, host, host_offset);
    side guests = split_by_offset(l, guest, guest_offset);
    *alignment = (ji_common_domain){0};
    alignment->guest_is_outer = guest->form == JI_FORM_MAP && guests.others.count == 0 &&
                                are_the_inner_axes(host, hosts.others);
    piece_list pieces = {0};
    if (!match(l, hosts.anchored, guests.anchored, &pieces) ||
        (!alignment->guest_is_outer && !match(l, hosts.others, guests.others, &pieces)))
        return mismatch;
    if (!settle_roles(host, guest, pieces))
        return "they reduce different axes";

    ji_substitution_start(&alignment->host, l);
    ji_substitution_start(&alignment->guest, l);
    for (int32_t i = 0; i < host->axes.count; i++) {
        ji_axis axis = host->axes.items[i];
        ji_axis_list parts = pieces_of(l, pieces, axis);
        if (parts.count == 0)
            JI_PUSH(l->arena, alignment->axes, axis);
        for (int32_t j = 0; j < parts.count; j++)
            JI_PUSH(l->arena, alignment->axes, parts.items[j]);
        if (parts.count > 1)
            ji_substitute_variable(&alignment->host, axis.index, ji_axes_position(l, parts));
    }
    for (int32_t i = 0; i < guest->axes.count; i++) {
        ji_axis axis = guest->axes.items[i];
        ji_expr position = ji_axes_position(l, pieces_of(l, pieces, axis));
        ji_substitute_variable(&alignment->guest, axis.index, position);
    }
    return NULL;
}
