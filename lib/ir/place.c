/* Deciding which values get a buffer, and in what layout. The rest are computed where they are
 * used.
 *
 * A buffer is cheap to ask for here: where the scheduler can fuse a value's producer with all of
 * its users, the buffer goes away again. Recomputing is what cannot be undone. */
#include "ir/lower.h"

enum {
    CHEAP = 2,         /* the cost up to which a value is computed again for each use */
    PROLOGUE = 16,     /* the cost up to which a contraction computes its operand itself */
    UNIFORM = 32,      /* the cost up to which a single number is computed again */
    DEEPEST = 48,      /* how deeply values are inlined */
    LARGEST = 96,      /* how many ops are inlined into one value */
    DIVISION_DEPTH = 8 /* the depth of a view whose index grows by a factor, not by a term */
};

/* What a value's users want of it, seen through any views between them. */
typedef struct demand {
    int32_t users; /* direct ones */
    int32_t reads; /* through views too */
    ji_value last_user;
    bool repeated;   /* an element is read more than once */
    bool contracted; /* an operand of a matrix product */
    bool windowed;   /* an operand of a convolution or of attention */
    bool thawed;     /* used by something that is not frozen */
} demand;

/* What it takes to compute a value in place of loading it. */
typedef struct price {
    int32_t cost;
    int32_t loads; /* of buffers as large as the value */
    int32_t depth;
    int32_t size;
    bool reads_memory;
    bool follows_kernel; /* it loads a computed buffer, whose kernel could compute it instead */
} price;

static ji_op_class class_of(ji_value node) {
    return ji_ops[node->op].op_class;
}

static bool is_arithmetic(ji_value node) {
    return class_of(node) == JI_CLASS_POINTWISE || node->op == JI_OP_EXPRESSION;
}

ji_value ji_under_reshapes(ji_value node) {
    while (node->op == JI_OP_RESHAPE)
        node = node->inputs[0];
    return node;
}

static bool is_scalar_input(ji_value node) {
    return node->op == JI_OP_INPUT && node->attrs[JI_INPUT_IS_SCALAR];
}

/* ---- Frozen values depend on weights and constants alone. */

static bool is_frozen(const ji_lowering *lowering, ji_value node) {
    ji_op_class op_class = class_of(node);
    if (op_class == JI_CLASS_BUFFER)
        return node->op == JI_OP_WEIGHT || node->op == JI_OP_CONSTANT;
    if (op_class == JI_CLASS_SIZE || op_class == JI_CLASS_SINK || op_class == JI_CLASS_EXTERN)
        return false;
    for (int32_t i = 0; i < node->attr_count; i++) {
        double ignored = 0;
        if (!ji_expr_as_double(lowering->x, node->attrs[i], &ignored))
            return false;
    }
    for (int32_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && !lowering->places[node->inputs[i]->id].frozen)
            return false;
    }
    return true;
}

/* ---- Demand flows from users to their inputs. */

static bool repeats_input(ji_exprs *x, ji_value node, int32_t i) {
    ji_value input = node->inputs[i];
    ji_expr given = ji_expr_product(x, input->rank, input->shape);
    ji_expr taken = ji_expr_product(x, node->rank, node->shape);
    if (class_of(node) == JI_CLASS_GATHER && i == 0)
        return ji_expr_estimate(x, taken) > ji_expr_estimate(x, given);
    if (node->op == JI_OP_UNFOLD || node->op == JI_OP_AS_STRIDED)
        return true;
    bool broadcasts = is_arithmetic(node) || class_of(node) == JI_CLASS_GATHER ||
                      node->op == JI_OP_WHERE || node->op == JI_OP_EXPAND;
    return broadcasts && given != taken;
}

/* What such a cast gives is slower to read than to make from its operand. */
static bool widens(ji_value node) {
    return node->op == JI_OP_CAST &&
           ji_dtype_bytes(node->dtype) > ji_dtype_bytes(node->inputs[0]->dtype);
}

static void pass_demand(ji_lowering *lowering, demand *demands, ji_value node, int32_t i) {
    ji_value input = node->inputs[i];
    const demand *own = &demands[node->id];
    demand *d = &demands[input->id];
    bool through = class_of(node) == JI_CLASS_VIEW && i == 0;
    bool same_index = is_arithmetic(node) && d->last_user == node;
    bool stored_before = widens(node) && ji_dtype_is_half(input->dtype); /* if stored at all */
    lowering->places[input->id].live = true;
    d->users++;
    d->reads = JI_MIN(d->reads + (through || stored_before ? own->reads : !same_index), LARGEST);
    d->last_user = node;
    d->repeated |= repeats_input(lowering->x, node, i) || (through && own->repeated);
    d->contracted |= through ? own->contracted : class_of(node) == JI_CLASS_CONTRACT;
    d->windowed |=
        through ? own->windowed
                : (node->op == JI_OP_CONV && i == 0) || (node->op == JI_OP_ATTENTION && i < 3);
    d->thawed |= !lowering->places[node->id].frozen || (through && own->thawed);
}

static demand *find_demands(ji_lowering *lowering) {
    const ji_graph *g = lowering->l->graph;
    demand *demands = JI_NEW(lowering->l->arena, demand, g->nodes.count);
    for (int32_t id = g->nodes.count - 1; id >= 0; id--) {
        ji_value node = g->nodes.items[id];
        ji_placement *place = &lowering->places[id];
        place->live |= class_of(node) == JI_CLASS_SINK || node->op == JI_OP_ITEM;
        for (int32_t i = node->op == JI_OP_UPDATE; place->live && i < node->input_count; i++) {
            if (node->inputs[i])
                pass_demand(lowering, demands, node, i);
        }
    }
    return demands;
}

/* ---- Writes in place, and values that are computed straight into an output */

static bool overwrites_base(const ji_lowering *lowering, const demand *demands, ji_value node) {
    if (class_of(node) != JI_CLASS_WRITE || node->op == JI_OP_CONCAT)
        return false;
    int32_t base = node->inputs[0]->id;
    return demands[base].users == 1 &&
           lowering->places[base].frozen == lowering->places[node->id].frozen;
}

static void place_update(ji_lowering *lowering, const demand *demands, ji_value update) {
    ji_value first = NULL;
    ji_value base = update->inputs[1];
    for (; overwrites_base(lowering, demands, base); base = base->inputs[0])
        first = base;
    if (first && base == update->inputs[0] && !lowering->signature->inputs_overlap)
        lowering->places[first->id].in_place = true;
}

static bool is_inlinable(ji_value node) {
    ji_op_class op_class = class_of(node);
    return op_class == JI_CLASS_POINTWISE || op_class == JI_CLASS_ELEMENT ||
           op_class == JI_CLASS_VIEW || op_class == JI_CLASS_GATHER;
}

static void place_output(ji_lowering *lowering, ji_value output) {
    ji_value node = ji_under_reshapes(output->inputs[0]);
    ji_placement *place = &lowering->places[node->id];
    if (class_of(node) != JI_CLASS_VIEW && class_of(node) != JI_CLASS_BUFFER && !place->frozen)
        place->stored = place->row_major = true;
}

/* ---- Layout. A value keeps its inputs' innermost axis, so convolutions stay channels-last. */

static int32_t inherited_axis(const ji_lowering *lowering, ji_value node, ji_value input) {
    int32_t axis = lowering->places[input->id].minor_axis;
    if (input->rank == 0 || input->shape[axis] == 1)
        return -1;
    for (int32_t i = 0; node->op == JI_OP_PERMUTE && i < node->rank; i++) {
        if (node->attrs[i] == axis)
            return i;
    }
    if (axis == input->rank - 1)
        return node->rank - 1;
    if (node->op == JI_OP_RESHAPE || node->op == JI_OP_UNFOLD) {
        for (int32_t i = 0; i <= axis; i++) {
            if (i >= node->rank || node->shape[i] != input->shape[i])
                return -1;
        }
        return axis;
    }
    return input->rank == node->rank && node->shape[axis] != 1 ? axis : -1;
}

static int32_t choose_minor_axis(const ji_lowering *lowering, ji_value node) {
    ji_op_class op_class = class_of(node);
    if (op_class == JI_CLASS_BUFFER)
        return ji_buffer_minor_axis(lowering->places[node->id].buffer);
    if (lowering->places[node->id].row_major)
        return node->rank - 1;
    if (node->op == JI_OP_CONV)
        return 1;
    bool inherits =
        (is_inlinable(node) && op_class != JI_CLASS_GATHER && node->op != JI_OP_AS_STRIDED) ||
        op_class == JI_CLASS_REDUCE || node->op == JI_OP_CONCAT;
    for (int32_t i = 0; inherits && i < node->input_count; i++) {
        ji_value input = node->inputs[i];
        bool is_full = input && (input->rank == node->rank || op_class == JI_CLASS_VIEW);
        int32_t axis = is_full ? inherited_axis(lowering, node, input) : -1;
        if (axis >= 0)
            return axis;
    }
    return node->rank - 1;
}

/* Attention writes each row apart, so it may as well put the rows where its one user, which is
 * usually about to merge the heads, wants them. */
static const ji_expr *choose_order(const demand *d, ji_value node, const ji_placement *place) {
    bool is_permuted =
        node->op == JI_OP_ATTENTION && d->users == 1 && d->last_user->op == JI_OP_PERMUTE;
    bool keeps_rows = is_permuted && d->last_user->attrs[node->rank - 1] == place->minor_axis;
    return keeps_rows ? d->last_user->attrs : NULL;
}

/* ---- Price flows from inputs to their users. */

static bool regroups(ji_value reshape) {
    ji_value input = reshape->inputs[0];
    int32_t from = 0;
    for (int32_t to = 0; to < reshape->rank; to++) {
        while (from < input->rank && input->shape[from] == 1)
            from++;
        if (reshape->shape[to] != 1 &&
            (from == input->rank || input->shape[from++] != reshape->shape[to]))
            return true;
    }
    return false;
}

static price price_of(ji_exprs *x, const price *prices, ji_value node) {
    price total = {.size = 1};
    for (int32_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || (i > 0 && node->inputs[i] == node->inputs[i - 1]))
            continue;
        const price *part = &prices[node->inputs[i]->id];
        total.cost += part->cost;
        total.loads +=
            class_of(node) != JI_CLASS_VIEW && repeats_input(x, node, i) ? 0 : part->loads;
        total.reads_memory |= part->reads_memory;
        total.size += part->size;
        total.depth = JI_MAX(total.depth, part->depth);
        total.follows_kernel |= part->follows_kernel;
    }
    bool divides = (node->op == JI_OP_RESHAPE && regroups(node)) || node->op == JI_OP_AS_STRIDED ||
                   (node->op == JI_OP_PAD && node->attrs[0] != JI_PAD_CONSTANT);
    total.depth += divides ? DIVISION_DEPTH : 1;
    if (is_arithmetic(node))
        total.cost += ji_ops[node->op].cost;
    else if (class_of(node) == JI_CLASS_GATHER || node->op == JI_OP_RANDOM_BITS)
        total.cost += 2 * CHEAP;
    else
        total.cost += node->op == JI_OP_CAST || node->op == JI_OP_WHERE;
    return total;
}

static bool is_worth_storing(const ji_lowering *lowering, ji_value node, demand d, price p) {
    if (p.depth > DEEPEST || p.size > LARGEST)
        return true;
    if (class_of(node) == JI_CLASS_VIEW || node->input_count == 0)
        return false;
    if (!lowering->fuse)
        return true;
    if (lowering->places[node->id].frozen && p.reads_memory) {
        bool widens_weight = widens(node) && class_of(node->inputs[0]) == JI_CLASS_BUFFER;
        return d.thawed ? d.windowed || !(d.contracted || widens_weight) : d.reads > 1;
    }
    if (ji_expr_product(lowering->x, node->rank, node->shape) == 1)
        return d.reads > 1 && p.cost > UNIFORM;
    if (d.windowed || (d.contracted && (p.follows_kernel || p.cost > PROLOGUE)))
        return true;
    return (d.reads > 1 || d.repeated) && (p.cost > CHEAP || p.loads > 1);
}

static price place_value(ji_lowering *lowering, const demand *demands, const price *prices,
                         ji_value node) {
    ji_placement *place = &lowering->places[node->id];
    place->minor_axis = choose_minor_axis(lowering, node);
    place->order = choose_order(&demands[node->id], node, place);
    if (class_of(node) == JI_CLASS_BUFFER)
        return (price){.loads = 1, .size = 1, .reads_memory = !is_scalar_input(node)};
    if (is_inlinable(node)) {
        price inlined = price_of(lowering->x, prices, node);
        place->stored |= is_worth_storing(lowering, node, demands[node->id], inlined);
        if (!place->stored)
            return inlined;
    }
    place->stored = true;
    place->in_place |=
        overwrites_base(lowering, demands, node) && class_of(node->inputs[0]) == JI_CLASS_WRITE;
    return (price){.loads = 1, .size = 1, .reads_memory = true, .follows_kernel = !place->frozen};
}

void ji_place_values(ji_lowering *lowering) {
    const ji_graph *g = lowering->l->graph;
    for (int32_t id = 0; id < g->nodes.count; id++)
        lowering->places[id].frozen = is_frozen(lowering, g->nodes.items[id]);
    const demand *demands = find_demands(lowering);
    for (int32_t i = 0; i < g->updates.count; i++)
        place_update(lowering, demands, g->updates.items[i]);
    for (int32_t i = 0; i < g->outputs.count; i++)
        place_output(lowering, g->outputs.items[i]);
    price *prices = JI_NEW(lowering->l->arena, price, g->nodes.count);
    for (int32_t id = 0; id < g->nodes.count; id++) {
        if (lowering->places[id].live)
            prices[id] = place_value(lowering, demands, prices, g->nodes.items[id]);
    }
}
