/* Builders of If, Loop and Scan. A graph has no control flow, so a branch is chosen at import, and
 * a loop is written out. */
#include "onnx/importer.h"

static void give_all(ji_onnx_call *c, ji_onnx_terms results) {
    ji_onnx_need_count(c, "outputs", c->output_count, results.count);
    for (int32_t i = 0; i < results.count; i++)
        ji_onnx_give(c, i, results.items[i]);
}

static bool truth_of(ji_onnx_call *c, const ji_onnx_term *condition) {
    double truth = 0;
    if (!ji_onnx_as_real(condition, &truth))
        ji_onnx_need_known(c, condition, "its condition");
    return truth != 0;
}

/* Where only a run can tell, both branches are computed, provided that their results are alike. */
static void choose_at_run_time(ji_onnx_call *c) {
    ji_onnx_terms results = ji_onnx_walk_subgraph(c, "then_branch", (ji_onnx_terms){0});
    ji_onnx_terms others = ji_onnx_walk_subgraph(c, "else_branch", (ji_onnx_terms){0});
    ji_onnx_need_count(c, "results from else_branch", others.count, results.count);
    ji_value condition = ji_onnx_scalar(c, ji_onnx_in(c, 0));
    for (int32_t i = 0; i < results.count; i++) {
        ji_onnx_term *a = results.items[i];
        ji_onnx_term *b = others.items[i];
        if (a->sequence || b->sequence || !ji_onnx_same_shape(&a->shape, &b->shape))
            ji_onnx_need_known(c, c->inputs[0], "its branches differ in shape, so its condition");
        ji_onnx_need_same_dtype(c, a, b);
        ji_value chosen = ji_onnx_value(c, a);
        results.items[i] = ji_onnx_wrap(c, ji_where(c->g, condition, chosen, ji_onnx_value(c, b)));
    }
    give_all(c, results);
}

void ji_onnx_build_if(ji_onnx_call *c) {
    const ji_onnx_term *condition = ji_onnx_tensor_at(c, 0);
    if (ji_onnx_is_static(condition)) {
        const char *branch = truth_of(c, condition) ? "then_branch" : "else_branch";
        give_all(c, ji_onnx_walk_subgraph(c, branch, (ji_onnx_terms){0}));
        return;
    }
    ji_onnx_try_to_pin(c, condition);
    choose_at_run_time(c);
}

/* ---- Loops. The body's results are its state, and then a slice of each scanned output. */

typedef struct loop {
    ji_onnx_terms state;
    int32_t scanned_count;
    ji_onnx_terms *scanned;
} loop;

static loop start_loop(ji_onnx_call *c, int32_t first_input, int32_t state_count) {
    loop l = {.scanned_count = c->output_count - state_count};
    if (state_count < 0 || l.scanned_count < 0)
        JI_ONNX_REFUSE(c, "it has too few inputs or outputs");
    for (int32_t i = first_input; i < first_input + state_count; i++)
        JI_PUSH(c->arena, l.state, c->inputs[i] ? c->inputs[i] : ji_onnx_tensor_at(c, i));
    l.scanned = JI_NEW(c->arena, ji_onnx_terms, l.scanned_count);
    return l;
}

/* For a loop that is sure to make so many trips, so that its refusal need not wait for them. */
static void foresee_trips(ji_onnx_call *c, int64_t trips) {
    if (trips > JI_ONNX_MAX_STEPS)
        ji_onnx_count_steps(c, trips);
}

static void take_results(ji_onnx_call *c, loop *l, ji_onnx_terms results, int32_t first) {
    ji_onnx_need_count(c, "results from its body", results.count, first + c->output_count);
    for (int32_t i = 0; i < l->state.count; i++)
        l->state.items[i] = results.items[first + i];
    for (int32_t i = 0; i < l->scanned_count; i++)
        JI_PUSH(c->arena, l->scanned[i], results.items[first + l->state.count + i]);
}

static int64_t item_or_zero(ji_onnx_call *c, const char *name, int32_t index) {
    ji_onnx_list list = ji_onnx_ints(c, name);
    return index < list.count ? list.items[index] : 0;
}

static void finish_loop(ji_onnx_call *c, loop *l) {
    for (int32_t i = 0; i < l->scanned_count; i++) {
        if (l->scanned[i].count == 0)
            JI_ONNX_LACK(c, "its body never runs, so the shape of a scanned output is unknown");
        int32_t axis = ji_onnx_axis(c, item_or_zero(c, "scan_output_axes", i),
                                    l->scanned[i].items[0]->shape.rank + 1);
        ji_onnx_term *whole = ji_onnx_stack(c, l->scanned[i], axis);
        if (item_or_zero(c, "scan_output_directions", i))
            whole = ji_onnx_flip(c, whole, axis);
        JI_PUSH(c->arena, l->state, whole);
    }
    give_all(c, l->state);
}

void ji_onnx_build_loop(ji_onnx_call *c) {
    loop l = start_loop(c, 2, JI_MAX(c->input_count - 2, 0));
    int64_t trips = ji_onnx_has(c, 0) ? ji_onnx_one_plain(c, 0) : INT64_MAX;
    bool has_condition = ji_onnx_has(c, 1);
    ji_onnx_term *condition = has_condition ? c->inputs[1] : ji_onnx_known_scalar(c, JI_BOOL, 1);
    for (int64_t trip = 0; trip < trips && (!has_condition || truth_of(c, condition)); trip++) {
        ji_onnx_terms inputs = {0};
        JI_PUSH(c->arena, inputs, ji_onnx_known_scalar(c, JI_I64, trip));
        JI_PUSH(c->arena, inputs, condition);
        for (int32_t i = 0; i < l.state.count; i++)
            JI_PUSH(c->arena, inputs, l.state.items[i]);
        ji_onnx_terms results = ji_onnx_walk_subgraph(c, "body", inputs);
        take_results(c, &l, results, 1);
        if (!has_condition || results.items[0] == condition)
            foresee_trips(c, trips);
        condition = results.items[0];
    }
    finish_loop(c, &l);
}

void ji_onnx_build_scan(ji_onnx_call *c) {
    int32_t count = ji_onnx_required_int(c, "num_scan_inputs");
    ji_onnx_require(c, count > 0, "it has nothing to scan");
    int32_t first = c->input_count - count;
    loop l = start_loop(c, 0, first);
    int32_t *axes = JI_NEW(c->arena, int32_t, count);
    int64_t length = 0;
    for (int32_t i = 0; i < count; i++) {
        ji_onnx_shape shape = ji_onnx_tensor_at(c, first + i)->shape;
        axes[i] = ji_onnx_axis(c, item_or_zero(c, "scan_input_axes", i), shape.rank);
        if (i == 0)
            length = ji_onnx_need_static(c, shape.sizes[axes[i]], "the number of steps");
        ji_onnx_require(c, ji_size_eq(c->g, shape.sizes[axes[i]], length),
                        "the scanned inputs differ in length");
    }
    foresee_trips(c, length);
    for (int64_t t = 0; t < length; t++) {
        ji_onnx_terms inputs = {0};
        for (int32_t i = 0; i < first; i++)
            JI_PUSH(c->arena, inputs, l.state.items[i]);
        for (int32_t i = 0; i < count; i++) {
            int64_t place = item_or_zero(c, "scan_input_directions", i) ? length - 1 - t : t;
            JI_PUSH(c->arena, inputs, ji_onnx_select(c, c->inputs[first + i], axes[i], place));
        }
        take_results(c, &l, ji_onnx_walk_subgraph(c, "body", inputs), 0);
    }
    finish_loop(c, &l);
}
