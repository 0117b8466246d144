/* Reductions. A group of threads shares each result, and merges its states after each pass.
 *
 * By rows, a group is a run of threads and vectors lie along the reduction. By columns,
 * neighbouring threads and lanes have neighbouring results. A row that fits in registers is read
 * once for all its passes. Where results are too few to fill the device, several blocks take a part
 * of each, and a second kernel merges what they leave. */
#include "backend_cuda/emit_lanes.h"

enum {
    MOST_STEPS = 4,
    WIDEST = 8,           /* lanes */
    MOST_HELD = 32,       /* elements of a row that a thread keeps in registers... */
    MOST_UNROLLED = 2048, /* ...unless they would cost more than this */
    LONGEST_NARROWED = 8192,
    COLUMN_STEPS = 8, /* whose vectors are half as long, where a point costs no more than... */
    LIGHT_POINT = 32,
    FEW_POINTS =
        1 << 15, /* for which a thread's delays matter, and not how many threads it takes */
    USUAL_GROUP = 256,
    LONG_GROUP = 512,
    SMALLEST_BLOCK = 128,
    STATE_WORDS = 4, /* i64s that hold any reducer's state */
};

typedef struct reduction {
    const ji_scalar *scalar;
    const ji_scalar *operand;
    const char *reducer;
    int32_t pass;
    bool is_online; /* softmax's sum, along with its maximum */
} reduction;

typedef struct reducer_plan {
    const ji_kernel *k;
    ji_axis_list outer;
    ji_axis_list inner;
    bool by_columns;
    bool in_registers;
    bool is_small;
    int32_t most_lanes;
    ji_expr results; /* in vectors, by columns */
    ji_expr length;  /* in vectors, by rows */
    ji_expr group;
    ji_expr threads;
    ji_expr blocks; /* for each part */
    ji_expr parts;
    int32_t steps;
    int32_t passes;
    JI_ARRAY(reduction) reductions;
    const ji_buffer *partials;
} reducer_plan;

static ji_lanes lanes_for(const reducer_plan *p, ji_unit *unit) {
    ji_axis axis = ji_last_axis(p->by_columns ? p->outer : p->inner);
    ji_lanes lanes = ji_lanes_along(unit, axis, p->most_lanes);
    if (!p->by_columns && p->inner.count == 1)
        ji_skew_lanes(&lanes);
    return lanes;
}

static int32_t pass_of_store(const reducer_plan *p, ji_loops *l, const ji_store *store) {
    return ji_axes_appear_in(l, p->inner, store->offset) ? store->value->level : -1;
}

/* ---- Planning */

static void plan_held_rows(reducer_plan *p, ji_exprs *x, int64_t most_steps) {
    int64_t usual = JI_MAX(JI_MIN(most_steps / 2, p->length / 32), 2);
    p->group = p->is_small
                   ? ji_power_of_two_for(x, p->length, JI_LARGEST_BLOCK)
                   : ji_power_of_two_for(x, ji_expr_ceil_div(x, p->length, usual), USUAL_GROUP);
    while (p->group * most_steps < p->length)
        p->group *= 2;
    p->steps = (int32_t)JI_MAX((p->length + p->group - 1) / p->group, 1);
}

/* Each merge costs as much as several vectors, so a group is no larger than it takes to fill the
 * device. But while many threads share a row, few rows are open, and the cache can hold those. */
static void plan_streamed_rows(reducer_plan *p, ji_generator *g) {
    ji_exprs *x = g->l->x;
    const ji_cuda_generation *generation = g->backend;
    p->steps = ji_is_constant(p->length) ? MOST_STEPS : 2;
    bool rereads = false;
    for (int32_t i = 0; i < p->k->stores.count; i++)
        rereads |= ji_axes_appear_in(g->l, p->inner, p->k->stores.items[i].offset);
    int64_t plenty = (int64_t)generation->target.processors * JI_LARGEST_BLOCK;
    ji_expr filling = ji_expr_floor_div(x, plenty, ji_expr_max(x, p->results, 1));
    ji_expr busy = ji_expr_ceil_div(x, p->length, 2 * MOST_STEPS);
    ji_expr wanted = ji_expr_max(x, rereads ? busy : ji_expr_min(x, busy, SMALLEST_BLOCK),
                                 ji_expr_min(x, ji_expr_max(x, filling, 4), p->length));
    p->group = ji_power_of_two_for(x, wanted, LONG_GROUP);
}

static void plan_rows(reducer_plan *p, ji_generator *g, int32_t width) {
    ji_exprs *x = g->l->x;
    int64_t most_steps =
        JI_MAX(JI_MIN(MOST_HELD, MOST_UNROLLED / ji_point_cost(p->k)) / width, MOST_STEPS);
    p->in_registers = ji_is_constant(p->length) && p->length <= JI_LARGEST_BLOCK * most_steps;
    if (p->in_registers)
        plan_held_rows(p, x, most_steps);
    else
        plan_streamed_rows(p, g);
    p->threads = ji_expr_max(x, p->group, SMALLEST_BLOCK);
}

/* Rows that are short and start anywhere are better read in narrower vectors that they fill. */
static int32_t choose_most_lanes(const reducer_plan *p, ji_loops *l) {
    ji_expr extent = ji_last_axis(p->inner).extent;
    if (p->is_small)
        return ji_expr_high(l->x, ji_axes_extent(l, p->inner)) > 4 * JI_LARGEST_BLOCK ? 4 : 1;
    for (int32_t i = 0; i < p->k->scalars.count && !p->by_columns; i++) {
        const ji_scalar *s = p->k->scalars.items[i];
        if (s->kind == JI_SCALAR_CHECK_INDEX && ji_varies_along(l, s, ji_last_axis(p->inner).index))
            return 1; /* a thread's gathers wait for one another */
    }
    int32_t lanes = p->by_columns ? WIDEST / 2 : WIDEST;
    while (!p->by_columns && ji_is_constant(extent) && extent <= LONGEST_NARROWED &&
           extent % lanes != 0)
        lanes /= 2;
    return lanes;
}

/* With few points, short chains of loads matter more than adjacent ones. */
static void plan_columns(reducer_plan *p, ji_exprs *x) {
    int32_t most_steps = ji_point_cost(p->k) <= LIGHT_POINT ? COLUMN_STEPS : MOST_STEPS;
    ji_expr across = ji_power_of_two_for(x, p->results, 32);
    ji_expr useful =
        ji_power_of_two_for(x, ji_expr_floor_div(x, p->length, 4 * MOST_STEPS), JI_BLOCK);
    ji_expr is_few = ji_expr_le(x, ji_expr_mul(x, p->results, p->length), FEW_POINTS);
    ji_expr eager = ji_power_of_two_for(x, ji_expr_floor_div(x, p->length, MOST_STEPS), JI_BLOCK);
    ji_expr adjacent = ji_expr_min(x, ji_expr_floor_div(x, JI_BLOCK, across), useful);
    p->group = ji_expr_select(x, is_few, eager, adjacent);
    p->threads = JI_BLOCK;
    p->steps = (int32_t)JI_MAX(JI_MIN(ji_expr_high(x, p->length), most_steps), 1);
}

/* In sum(exp(a - amax(a))), returns a. */
static const ji_scalar *softmax_operand(const ji_scalar *s) {
    const ji_scalar *power = s->operands[0];
    if (s->op != JI_OP_SUM || power->op != JI_OP_EXP || power->operands[0]->op != JI_OP_SUB)
        return NULL;
    const ji_scalar *const *sides = power->operands[0]->operands;
    return sides[1]->op == JI_OP_AMAX && sides[1]->operands[0] == sides[0] ? sides[0] : NULL;
}

/* A row that has to be read again for each pass takes softmax's sum along with its maximum. */
static void plan_passes(reducer_plan *p, ji_loops *l) {
    for (int32_t i = 0; i < p->k->scalars.count; i++) {
        const ji_scalar *s = p->k->scalars.items[i];
        if (s->kind != JI_SCALAR_REDUCE)
            continue;
        const ji_scalar *online = p->in_registers ? NULL : softmax_operand(s);
        const ji_scalar *operand = online ? online : s->operands[0];
        const char *type = ji_c_type(operand->dtype);
        bool widens = operand->dtype == JI_F32 && !(p->in_registers && s->op == JI_OP_SUM);
        const char *reducer =
            ji_format(l->arena, "ji_%s<%s, %s>", online ? "softmax_sum" : ji_ops[s->op].name, type,
                      widens ? "double" : type);
        JI_PUSH(l->arena, p->reductions, (reduction){s, operand, reducer, operand->level, online});
        p->passes = JI_MAX(p->passes, operand->level + 1);
    }
    for (int32_t i = 0; i < p->k->stores.count; i++)
        p->passes = JI_MAX(p->passes, pass_of_store(p, l, &p->k->stores.items[i]) + 1);
}

/* That a processor must have registers for, where results are shared out in parts. By columns a
 * thread has several states. */
static int32_t resident_threads(const reducer_plan *p) {
    return p->by_columns ? 3 * JI_BLOCK : JI_LARGEST_BLOCK;
}

static void plan_parts(reducer_plan *p, ji_generator *g) {
    ji_exprs *x = g->l->x;
    const ji_cuda_generation *generation = g->backend;
    int64_t enough = (int64_t)generation->target.processors * resident_threads(p);
    p->blocks = ji_expr_ceil_div(x, p->results, ji_expr_floor_div(x, p->threads, p->group));
    p->parts = 1;
    if (p->passes > 1 || p->in_registers)
        return;
    ji_expr wanted =
        ji_expr_floor_div(x, enough, ji_expr_max(x, ji_expr_mul(x, p->blocks, p->threads), 1));
    ji_expr worthwhile = ji_expr_floor_div(x, p->length, ji_expr_mul(x, p->group, 4 * p->steps));
    p->parts = ji_expr_max(x, ji_expr_min(x, wanted, worthwhile), 1);
    if (p->parts == 1)
        return;
    ji_expr shape[] = {ji_expr_select(x, ji_expr_lt(x, 1, p->parts), p->parts, 0),
                       p->reductions.count, ji_axes_extent(g->l, p->outer), STATE_WORDS};
    ji_buffer *partials = ji_buffer_new(g->l, JI_I64, JI_COUNT(shape), shape, JI_COUNT(shape) - 1);
    partials->frozen = p->k->frozen;
    p->partials = partials;
}

static reducer_plan make_plan(ji_generator *g, const ji_kernel *k) {
    ji_loops *l = g->l;
    reducer_plan p = {.k = k, .outer = ji_axes_with_role(l, k, JI_ROLE_OUTER)};
    p.inner = ji_axes_with_role(l, k, JI_ROLE_INNER);
    ji_favour_memory(l, k, p.outer);
    if (!k->ordered)
        ji_favour_memory(l, k, p.inner);
    p.by_columns = ji_folds_columns(l, k, p.outer, p.inner);
    p.is_small = ji_expr_high(l->x, ji_axes_extent(l, k->axes)) <= FEW_POINTS;
    p.most_lanes = choose_most_lanes(&p, l);
    ji_unit unit = ji_start_unit(g, k);
    ji_lanes lanes = lanes_for(&p, &unit);
    p.results = p.by_columns ? ji_vector_count(&lanes, p.outer) : ji_axes_extent(l, p.outer);
    p.length = p.by_columns ? ji_axes_extent(l, p.inner) : ji_vector_count(&lanes, p.inner);
    if (p.by_columns)
        plan_columns(&p, l->x);
    else
        plan_rows(&p, g, lanes.width);
    plan_passes(&p, l);
    plan_parts(&p, g);
    return p;
}

/* ---- Code */

/* Threads past the last result repeat its work, so that all reach every barrier. */
static void emit_identity(const reducer_plan *p, ji_lanes *lanes, ji_expr parts) {
    ji_unit *unit = lanes->unit;
    ji_text *code = &lanes->code;
    const char *part_count = ji_c_index(unit, parts);
    ji_print(code, "const int group = %s;\n", ji_c_index(unit, p->group));
    ji_print(code, "const int groups = %s / group;\n", ji_c_index(unit, p->threads));
    ji_print(code, "const int member = threadIdx.x %s;\n", p->by_columns ? "/ groups" : "% group");
    ji_print(code, "const ji_index part = blockIdx.x %% (unsigned)%s;\n", part_count);
    ji_print(
        code,
        "const ji_index place = (ji_index)(blockIdx.x / (unsigned)%s) * groups + threadIdx.x %s;\n",
        part_count, p->by_columns ? "% groups" : "/ group");
    ji_print(code, "const ji_index result = JI_LEAST(place, %s - 1);\n",
             ji_c_index(unit, p->results));
    ji_print(code, "%s",
             p->by_columns ? ji_locate_vector(lanes, p->outer, "result")
                           : ji_c_unflatten(unit, p->outer, "result"));
    for (int32_t i = 0; i < p->reductions.count; i++)
        ji_print(code, "%s state%d[%d];\n", p->reductions.items[i].reducer, i,
                 p->by_columns ? lanes->width : 1);
}

/* Prints a statement for each state of a pass, which it calls `state`. */
static void for_states(const reducer_plan *p, ji_lanes *lanes, int32_t pass,
                       const char *statement) {
    for (int32_t i = 0; i < p->reductions.count; i++) {
        if (p->reductions.items[i].pass == pass)
            ji_print(&lanes->code, "#pragma unroll\nfor (auto &state : state%d)\n    %s;\n", i,
                     statement);
    }
}

static const char *state_name(const reducer_plan *p, ji_arena *arena, int32_t i) {
    return ji_format(arena, "state%d[%s]", i, p->by_columns ? "lane" : "0");
}

static void hold_result(const reducer_plan *p, ji_lanes *lanes, int32_t i) {
    ji_arena *arena = lanes->code.arena;
    ji_hold(lanes, p->reductions.items[i].scalar,
            ji_format(arena, "%s.result()", state_name(p, arena, i)));
}

static void merge_states(const reducer_plan *p, ji_lanes *lanes, int32_t pass) {
    for_states(p, lanes, pass,
               p->by_columns ? "ji_merge_column(state, group)" : "ji_merge_row(state, group)");
    for (int32_t i = 0; i < p->reductions.count; i++) {
        if (p->reductions.items[i].pass == pass)
            hold_result(p, lanes, i);
    }
}

static ji_store_list stores_in(const reducer_plan *p, ji_loops *l, int32_t pass,
                               ji_scalar_list *values) {
    ji_store_list stores = {0};
    for (int32_t i = 0; i < p->k->stores.count; i++) {
        if (pass_of_store(p, l, &p->k->stores.items[i]) == pass) {
            JI_PUSH(l->arena, stores, &p->k->stores.items[i]);
            JI_PUSH(l->arena, *values, p->k->stores.items[i].value);
        }
    }
    return stores;
}

static bool takes_all_at_once(const reducer_plan *p, const reduction *r, int32_t pass) {
    return r->pass == pass && r->is_online && !p->by_columns;
}

static void emit_folds(const reducer_plan *p, ji_lanes *lanes, ji_scope *scope, int32_t pass) {
    ji_loops *l = lanes->unit->l;
    for (int32_t i = 0; i < p->reductions.count; i++) {
        const reduction *r = &p->reductions.items[i];
        if (r->pass != pass)
            continue;
        const char *value = ji_scope_value(scope, r->operand);
        const char *state = state_name(p, l->arena, i);
        if (takes_all_at_once(p, r, pass)) {
            ji_print(&lanes->code, "values%d[step * %d + lane] = %s;\n", i, lanes->width, value);
            continue;
        }
        if (r->scalar->op == JI_OP_DEVIATION)
            ji_print(&lanes->code, "if (step == 0%s)\n    %s.start(%s);\n",
                     p->by_columns ? "" : " && lane == 0", state, value);
        const char *position =
            ji_scope_index(scope, p->k->ordered ? ji_axes_position(l, p->inner) : 0);
        ji_print(&lanes->code, "%s.fold(%s, %s);\n", state, value, position);
        if (p->in_registers && pass + 1 < p->passes) {
            ji_print(&lanes->code, "kept%d[step][lane] = %s;\n", i, value);
            ji_hold(lanes, r->operand, ji_format(l->arena, "kept%d[step][lane]", i));
        }
    }
}

static void emit_pass(const reducer_plan *p, ji_lanes *lanes, int32_t pass) {
    ji_loops *l = lanes->unit->l;
    ji_scalar_list values = {0};
    ji_store_list stores = stores_in(p, l, pass, &values);
    for (int32_t i = 0; i < p->reductions.count; i++) {
        const reduction *r = &p->reductions.items[i];
        if (r->pass == pass)
            JI_PUSH(l->arena, values, r->operand);
        if (r->pass == pass && p->in_registers && pass + 1 < p->passes)
            ji_print(&lanes->code, "%s kept%d[%d][%d];\n", ji_c_type(r->operand->dtype), i,
                     lanes->steps, lanes->width);
    }
    if (values.count == 0)
        return;
    int32_t held = lanes->held.count;
    if (!p->in_registers)
        ji_print(&lanes->code, "for (ji_index base = begin; base < end; base += group * %d) {\n",
                 lanes->steps);
    ji_load_vectors(lanes, values);
    for (int32_t i = 0; i < p->reductions.count; i++) {
        const reduction *r = &p->reductions.items[i];
        if (takes_all_at_once(p, r, pass))
            ji_print(&lanes->code, "auto values%d = ji_unused_values<%s, %d>();\n", i,
                     ji_c_type(r->operand->dtype), lanes->steps * lanes->width);
    }
    ji_scope scope = ji_open_lanes(lanes, stores);
    emit_folds(p, lanes, &scope, pass);
    ji_close_lanes(lanes, &scope, stores);
    for (int32_t i = 0; i < p->reductions.count; i++) {
        if (takes_all_at_once(p, &p->reductions.items[i], pass))
            ji_print(&lanes->code, "state%d[0].fold_all(values%d);\n", i, i);
    }
    for_states(p, lanes, pass, "state.settle()");
    if (!p->in_registers) {
        ji_print(&lanes->code, "}\n");
        lanes->held.count = held;
    }
    for_states(p, lanes, pass, "state.close()");
    merge_states(p, lanes, pass);
}

static void emit_range(const reducer_plan *p, ji_lanes *lanes) {
    ji_unit *unit = lanes->unit;
    ji_exprs *x = unit->l->x;
    ji_declare_head(lanes);
    const char *share = ji_c_index(unit, ji_expr_ceil_div(x, p->length, p->parts));
    ji_print(&lanes->code, "const ji_index %s = part * %s + member;\n",
             p->in_registers ? "base" : "begin", share);
    ji_print(&lanes->code, "const ji_index end = JI_LEAST((part + 1) * %s, %s);\n", share,
             ji_c_index(unit, p->length));
    bool is_exact = p->in_registers && p->length == p->group * p->steps;
    lanes->steps = p->steps;
    lanes->locate = ji_format(unit->l->arena,
                              "const ji_index at = base + step * group;\n%sconst int count = %s;\n",
                              p->by_columns ? ji_c_unflatten(unit, p->inner, "at")
                                            : ji_locate_vector(lanes, p->inner, "at"),
                              is_exact ? "lanes" : "at < end ? lanes : 0");
}

/* Runs a statement on each state and on `left`, its place among those that `part` leaves. */
static void with_partials(const reducer_plan *p, ji_lanes *lanes, const char *statement) {
    ji_unit *unit = lanes->unit;
    int32_t width = p->by_columns ? lanes->width : 1;
    for (int32_t i = 0; i < p->reductions.count; i++) {
        ji_print(&lanes->code, "#pragma unroll\nfor (int lane = 0; lane < %d; lane++) {\n", width);
        if (p->by_columns)
            ji_print(&lanes->code, "if (lane >= lanes)\n    continue;\n");
        ji_print(&lanes->code, "auto &state = state%d[lane];\n", i);
        ji_print(&lanes->code,
                 "auto &left = *(%s *)&%s[(((int64_t)part * %d + %d) * %s + %s + lane) * %d];\n"
                 "%s\n}\n",
                 p->reductions.items[i].reducer, ji_buffer_name(unit, p->partials),
                 p->reductions.count, i, ji_c_index(unit, ji_axes_extent(unit->l, p->outer)),
                 ji_c_index(unit, ji_axes_position(unit->l, p->outer)), STATE_WORDS, statement);
    }
}

/* One thread of each group stores its results. It can use nothing that it kept for its lanes,
 * since a skewed row may have left its first vector empty. */
static void finish(const reducer_plan *p, ji_lanes *lanes, ji_expr blocks) {
    ji_unit *unit = lanes->unit;
    ji_exprs *x = unit->l->x;
    ji_scalar_list values = {0};
    ji_store_list stores = stores_in(p, unit->l, -1, &values);
    if (stores.count) {
        ji_print(&lanes->code, "if (member != 0 || place != result)\n    return;\n");
        lanes->held.count = 0;
        for (int32_t i = 0; i < p->reductions.count; i++)
            hold_result(p, lanes, i);
        lanes->steps = 1;
        lanes->locate = p->by_columns ? "const int count = lanes;\n" : "const int count = 1;\n";
        lanes->variable = p->by_columns ? lanes->variable : 0;
        lanes->width = p->by_columns ? lanes->width : 1;
        ji_scope scope = ji_open_lanes(lanes, stores);
        ji_close_lanes(lanes, &scope, stores);
    }
    unit->task.threads = p->threads;
    unit->task.pieces = blocks;
    ji_entry entry = {.most_threads = (int32_t)ji_expr_high(x, p->threads)};
    /* While a large block waits between its passes, a second one keeps the memory busy. */
    bool is_crowded = p->partials || (p->passes > 2 && entry.most_threads == LONG_GROUP);
    entry.least_blocks = is_crowded ? resident_threads(p) / entry.most_threads : 0;
    ji_cuda_finish(unit, entry, lanes->code.data);
}

/* A group of threads for each result takes the parts, so that few merges wait for one another. */
static void emit_merging_kernel(const reducer_plan *first, ji_generator *g) {
    ji_exprs *x = g->l->x;
    reducer_plan second = *first;
    reducer_plan *p = &second;
    p->by_columns = false;
    p->most_lanes = 1;
    p->results = ji_axes_extent(g->l, p->outer);
    p->group = ji_power_of_two_for(x, p->parts, JI_BLOCK);
    p->threads = JI_BLOCK;
    p->blocks = ji_expr_ceil_div(x, p->results, ji_expr_floor_div(x, p->threads, p->group));
    ji_unit unit = ji_start_unit(g, p->k);
    ji_lanes lanes = lanes_for(p, &unit);
    emit_identity(p, &lanes, 1);
    ji_print(&lanes.code, "for (ji_index part = member; part < %s; part += group) {\n",
             ji_c_index(&unit, p->parts));
    with_partials(p, &lanes, "state.merge(left);");
    ji_print(&lanes.code, "}\n");
    merge_states(p, &lanes, 0);
    finish(p, &lanes, ji_expr_select(x, ji_expr_lt(x, 1, p->parts), p->blocks, 0));
}

void ji_cuda_emit_reduction(ji_generator *g, const ji_kernel *k) {
    reducer_plan p = make_plan(g, k);
    ji_unit unit = ji_start_unit(g, k);
    ji_lanes lanes = lanes_for(&p, &unit);
    ji_cuda_include(g, "reduce.cuh");
    emit_identity(&p, &lanes, p.parts);
    emit_range(&p, &lanes);
    for (int32_t pass = 0; pass < p.passes; pass++)
        emit_pass(&p, &lanes, pass);
    if (p.partials) {
        ji_print(&lanes.code, "if (%s > 1) {\nif (member != 0 || place != result)\n    return;\n",
                 ji_c_index(&unit, p.parts));
        with_partials(&p, &lanes, "left = state;");
        ji_print(&lanes.code, "return;\n}\n");
    }
    finish(&p, &lanes, ji_expr_mul(g->l->x, p.blocks, p.parts));
    if (p.partials)
        emit_merging_kernel(&p, g);
}
