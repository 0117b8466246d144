/* The builder of RNN, GRU and LSTM. A graph has no loops, so each time step is written out. */
#include <string.h>

#include "onnx/importer.h"

enum {
    X,
    W,
    R,
    B,
    LENGTHS,
    FIRST_H,
    FIRST_C,
    PEEPHOLES
};
enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL
};

/* One direction's weights and state. Rows of h and of the cell are the batch. */
typedef struct layer {
    ji_onnx_call *c;
    ji_size hidden;
    ji_onnx_activation activations[3];
    ji_value recurrence; /* [gates * hidden, hidden] */
    ji_value recurrence_bias;
    ji_value peepholes;
    ji_value h;
    ji_value cell;
} layer;

static int32_t gate_count(ji_onnx_op op) {
    return op == JI_ONNX_LSTM ? 4 : op == JI_ONNX_GRU ? 3 : 1;
}

/* ---- Activations */

/* The lists of alphas and betas have items only for the activations that take them. */
static void take_parameter(ji_onnx_call *c, const char *list, int32_t *taken, double *parameter) {
    const ji_onnx_attribute *given = ji_onnx_attribute_named(c, list, JI_ONNX_FLOATS);
    if (given && *taken < given->reals.count)
        *parameter = given->reals.items[(*taken)++];
}

static ji_onnx_activation activation_named(ji_onnx_call *c, const char *name, int32_t taken[2]) {
    static const struct {
        ji_onnx_op op;
        int32_t parameters;
    } allowed[] = {{JI_ONNX_Relu, 0},       {JI_ONNX_Tanh, 0},
                   {JI_ONNX_Sigmoid, 0},    {JI_ONNX_Softsign, 0},
                   {JI_ONNX_Softplus, 0},   {JI_ONNX_LeakyRelu, 1},
                   {JI_ONNX_Elu, 1},        {JI_ONNX_ThresholdedRelu, 1},
                   {JI_ONNX_HardSigmoid, 2}};
    for (int32_t i = 0; i < JI_COUNT(allowed); i++) {
        if (strcmp(name, ji_onnx_ops[allowed[i].op].name) != 0)
            continue;
        ji_onnx_activation a = ji_onnx_default_activation(allowed[i].op);
        if (allowed[i].parameters > 0)
            take_parameter(c, "activation_alpha", &taken[0], &a.alpha);
        if (allowed[i].parameters > 1)
            take_parameter(c, "activation_beta", &taken[1], &a.beta);
        return a;
    }
    JI_ONNX_LACK(c, "jitind has no activation \"%s\"", name);
}

static void read_activations(layer *l, int32_t direction, int32_t taken[2]) {
    ji_onnx_call *c = l->c;
    int32_t count = JI_MAX(gate_count(c->op) - 1, 1);
    const ji_onnx_attribute *names = ji_onnx_attribute_named(c, "activations", JI_ONNX_STRINGS);
    if (names && names->strings.count < (direction + 1) * count)
        JI_ONNX_REFUSE(c, "it has too few activations");
    for (int32_t i = 0; i < count; i++) {
        const char *usual = i == 0 && count > 1 ? "Sigmoid" : "Tanh";
        const char *name = names ? names->strings.items[direction * count + i] : usual;
        l->activations[i] = activation_named(c, name, taken);
    }
}

static ji_value activate(const layer *l, int32_t which, ji_value x) {
    ji_graph *g = l->c->g;
    double clip = ji_onnx_real(l->c, "clip", 0);
    if (clip > 0)
        x = ji_clamp(g, x, ji_real(g, -clip), ji_real(g, clip));
    return ji_onnx_activate(l->c, l->activations[which], x);
}

/* ---- One step. `x` has been multiplied by W already. */

static ji_value gate(const layer *l, ji_value gates, int32_t axis, int32_t index) {
    ji_graph *g = l->c->g;
    return gates ? ji_narrow(g, gates, axis, ji_size_mul(g, l->hidden, index), l->hidden) : NULL;
}

static ji_value recur(const layer *l) {
    return ji_linear(l->c->g, l->h, l->recurrence, l->recurrence_bias);
}

static void step_gru(layer *l, ji_value x) {
    ji_graph *g = l->c->g;
    ji_value old = recur(l);
    ji_value both = ji_add(g, x, old);
    ji_value update = activate(l, 0, gate(l, both, 1, 0));
    ji_value reset = activate(l, 0, gate(l, both, 1, 1));
    ji_value kept = ji_onnx_flag(l->c, "linear_before_reset", false)
                        ? ji_mul(g, reset, gate(l, old, 1, 2))
                        : ji_linear(g, ji_mul(g, reset, l->h), gate(l, l->recurrence, 0, 2),
                                    gate(l, l->recurrence_bias, 0, 2));
    ji_value fresh = activate(l, 1, ji_add(g, gate(l, x, 1, 2), kept));
    fresh = ji_mul(g, ji_sub(g, ji_int(g, 1), update), fresh);
    l->h = ji_add(g, fresh, ji_mul(g, update, l->h));
}

static ji_value lstm_gate(const layer *l, ji_value gates, int32_t index) {
    ji_graph *g = l->c->g;
    ji_value x = gate(l, gates, 1, index);
    if (l->peepholes)
        x = ji_add(g, x, ji_mul(g, gate(l, l->peepholes, 0, index), l->cell));
    return activate(l, 0, x);
}

static void step_lstm(layer *l, ji_value x) {
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CELL
    };
    ji_graph *g = l->c->g;
    ji_value gates = ji_add(g, x, recur(l));
    ji_value input = lstm_gate(l, gates, INPUT);
    ji_value forget = ji_onnx_flag(l->c, "input_forget", false) ? ji_sub(g, ji_int(g, 1), input)
                                                                : lstm_gate(l, gates, FORGET);
    ji_value fresh = ji_mul(g, input, activate(l, 1, gate(l, gates, 1, CELL)));
    l->cell = ji_add(g, ji_mul(g, forget, l->cell), fresh);
    ji_value shown = ji_onnx_activate(l->c, l->activations[2], l->cell);
    l->h = ji_mul(g, lstm_gate(l, gates, OUTPUT), shown);
}

/* A sequence that has ended keeps its state, and gives zeros. */
static ji_value step(layer *l, ji_value x, ji_value is_running) {
    ji_graph *g = l->c->g;
    layer before = *l;
    if (l->c->op == JI_ONNX_LSTM)
        step_lstm(l, x);
    else if (l->c->op == JI_ONNX_GRU)
        step_gru(l, x);
    else
        l->h = activate(l, 0, ji_add(g, x, recur(l)));
    if (!is_running)
        return l->h;
    l->h = ji_where(g, is_running, l->h, before.h);
    l->cell = ji_where(g, is_running, l->cell, before.cell);
    return ji_where(g, is_running, l->h, ji_int(g, 0));
}

/* ---- The whole sequence */

static ji_value part_for(ji_onnx_call *c, int32_t input, int32_t axis, int32_t direction) {
    return ji_onnx_has(c, input) ? ji_select(c->g, ji_onnx_in(c, input), axis, direction) : NULL;
}

static ji_value first_state(const layer *l, int32_t input, ji_size batch, int32_t direction) {
    ji_onnx_call *c = l->c;
    ji_value given = part_for(c, input, ji_onnx_flag(c, "layout", false), direction);
    return given ? given
                 : ji_full(c->g, JI_LIST(batch, l->hidden), ji_int(c->g, 0), c->inputs[X]->dtype);
}

static ji_value in_reverse(ji_onnx_call *c, ji_value x) {
    if (ji_onnx_has(c, LENGTHS))
        return ji_onnx_reverse_within(c, x, ji_onnx_in(c, LENGTHS));
    return ji_flip(c->g, x, JI_LIST(0));
}

/* x is [time, batch, features], and so is the result. */
static ji_value run_direction(layer *l, ji_value x, int32_t direction) {
    ji_onnx_call *c = l->c;
    ji_graph *g = c->g;
    int64_t length = ji_onnx_need_static(c, ji_size_of(g, x, 0), "the number of time steps");
    ji_onnx_count_steps(c, 8 * gate_count(c->op) * JI_MIN(length, JI_ONNX_MAX_STEPS));
    ji_value biases[2] = {0};
    if (ji_onnx_has(c, B))
        ji_split(g, part_for(c, B, 0, direction), 0, 2, NULL, biases);
    l->recurrence = part_for(c, R, 0, direction);
    l->recurrence_bias = biases[1];
    l->peepholes = part_for(c, PEEPHOLES, 0, direction);
    l->h = first_state(l, FIRST_H, ji_size_of(g, x, 1), direction);
    l->cell = first_state(l, FIRST_C, ji_size_of(g, x, 1), direction);
    x = ji_linear(g, x, part_for(c, W, 0, direction), biases[0]);
    ji_value lengths = ji_onnx_has(c, LENGTHS) ? ji_unsqueeze(g, ji_onnx_in(c, LENGTHS), 1) : NULL;
    ji_value *results = JI_NEW(c->arena, ji_value, length);
    for (int32_t t = 0; t < length; t++) {
        ji_value is_running = lengths ? ji_gt(g, lengths, ji_int(g, t)) : NULL;
        results[t] = step(l, ji_select(g, x, 0, t), is_running);
    }
    return ji_stack(g, (int32_t)length, results, 0);
}

void ji_onnx_build_recurrent(ji_onnx_call *c) {
    ji_graph *g = c->g;
    int32_t way = JI_ONNX_CHOICE(c, "direction", "forward", "reverse", "bidirectional");
    int32_t directions = way == BIDIRECTIONAL ? 2 : 1;
    bool is_batch_first = ji_onnx_flag(c, "layout", false);
    ji_onnx_in_shape(c, X, 3, 3);
    ji_value x = ji_onnx_move_axis(c, ji_onnx_in(c, X), is_batch_first, 0);
    ji_value outputs[3][2] = {{0}};
    int32_t taken[2] = {0};
    for (int32_t direction = 0; direction < directions; direction++) {
        bool reverses = way == REVERSE || direction == 1;
        layer l = {c, .hidden = ji_onnx_in_shape(c, R, 3, 3).sizes[2]};
        read_activations(&l, direction, taken);
        ji_value y = run_direction(&l, reverses ? in_reverse(c, x) : x, direction);
        outputs[0][direction] = reverses ? in_reverse(c, y) : y;
        outputs[1][direction] = l.h;
        outputs[2][direction] = l.cell;
    }
    for (int32_t i = 0; i < (c->op == JI_ONNX_LSTM ? 3 : 2); i++) {
        ji_value both = ji_stack(g, directions, outputs[i], -3);
        ji_onnx_out(c, i, is_batch_first ? ji_onnx_move_axis(c, both, -2, 0) : both);
    }
}
