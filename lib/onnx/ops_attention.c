/* Builders of Attention and RotaryEmbedding. */
#include <math.h>

#include "onnx/importer.h"

enum {
    Q,
    K,
    V,
    MASK,
    PAST_K,
    PAST_V,
    KEY_COUNTS
};

/* From [batch, length, heads * depth], if it is that, to [batch, heads, length, depth]. */
static ji_value split_heads(ji_onnx_call *c, int32_t input, const char *attribute) {
    ji_graph *g = c->g;
    ji_onnx_shape shape = ji_onnx_in_shape(c, input, 3, 4);
    if (shape.rank == 4)
        return ji_onnx_in(c, input);
    ji_size heads = ji_onnx_required_int(c, attribute);
    ji_size depth = ji_size_floor_div(g, shape.sizes[2], heads);
    ji_value x =
        ji_reshape(g, ji_onnx_in(c, input), JI_LIST(shape.sizes[0], shape.sizes[1], heads, depth));
    return ji_transpose(g, x, 1, 2);
}

static ji_value join_heads(ji_onnx_call *c, ji_value x) {
    return c->inputs[0]->shape.rank == 4 ? x : ji_flatten(c->g, ji_transpose(c->g, x, 1, 2), 2, 3);
}

/* ---- Attention */

ji_value ji_onnx_strict_mask(ji_onnx_call *c, ji_value mask) {
    ji_graph *g = c->g;
    ji_value sees_nothing = ji_all(g, ji_eq(g, mask, ji_real(g, -INFINITY)), JI_LIST(-1), true);
    return ji_where(g, sees_nothing, ji_real(g, NAN), mask);
}

static ji_value with_past(ji_onnx_call *c, int32_t input, int32_t past) {
    ji_value x = split_heads(c, input, "kv_num_heads");
    return ji_onnx_has(c, past) ? ji_concat(c->g, JI_VALUES(ji_onnx_in(c, past), x), 2) : x;
}

static ji_value hide_unless(ji_onnx_call *c, ji_value seen, ji_value mask) {
    ji_graph *g = c->g;
    ji_value kept = mask ? mask : ji_full(g, 0, NULL, ji_int(g, 0), c->inputs[Q]->dtype);
    return ji_where(g, seen, kept, ji_real(g, -INFINITY));
}

/* What is added to the scores, or NULL. A mask that is too short hides the keys past its end. */
static ji_value bias_of(ji_onnx_call *c, ji_size queries, ji_size keys, bool is_causal) {
    ji_graph *g = c->g;
    ji_value mask = ji_onnx_in(c, MASK);
    if (mask && ji_value_dtype(mask) == JI_BOOL)
        mask = hide_unless(c, mask, NULL);
    else if (mask)
        mask = ji_onnx_to(c, mask, c->inputs[Q]->dtype);
    if (mask && c->opset >= 24 && ji_value_rank(mask) > 0)
        mask = ji_onnx_pad_axis(c, mask, -1, 0, ji_size_sub(g, keys, ji_size_of(g, mask, -1)),
                                ji_real(g, -INFINITY));
    if (is_causal) {
        ji_size past = ji_onnx_has(c, PAST_K) ? ji_onnx_in_shape(c, PAST_K, 4, 4).sizes[2] : 0;
        ji_value last = ji_add(g, ji_onnx_count_up(c, queries, 1), ji_from_size(g, past));
        mask = hide_unless(c, ji_le(g, ji_onnx_count_up(c, keys, 0), last), mask);
    }
    if (ji_onnx_has(c, KEY_COUNTS)) {
        ji_value counts = ji_onnx_add_ones(c, ji_onnx_in(c, KEY_COUNTS), 3);
        mask = hide_unless(c, ji_lt(g, ji_onnx_count_up(c, keys, 0), counts), mask);
    }
    return mask;
}

static ji_value repeat_heads(ji_onnx_call *c, ji_value x, ji_size heads) {
    ji_graph *g = c->g;
    ji_size group = ji_size_floor_div(g, heads, ji_size_of(g, x, 1));
    ji_value copies = ji_expand(g, ji_unsqueeze(g, x, 2), JI_LIST(-1, -1, group, -1, -1));
    return group == 1 ? x : ji_flatten(g, copies, 1, 2);
}

/* For a node that caps the scores, or asks to see them. */
static ji_value attend_in_steps(ji_onnx_call *c, const ji_value *qkv, ji_value bias, double scale) {
    ji_graph *g = c->g;
    ji_size heads = ji_size_of(g, qkv[Q], 1);
    ji_value keys = ji_transpose(g, repeat_heads(c, ji_onnx_widen(c, qkv[K]), heads), 2, 3);
    ji_size usual = ji_size_div(g, 1, ji_size_sqrt(g, ji_size_of(g, qkv[Q], 3)));
    ji_value factor = isnan(scale) ? ji_from_size(g, usual) : ji_real(g, scale);
    double cap = ji_onnx_real(c, "softcap", 0);
    ji_value stages[4];
    stages[0] = ji_mul(g, ji_matmul(g, ji_onnx_widen(c, qkv[Q]), keys), factor);
    stages[2] = stages[1] = bias ? ji_add(g, stages[0], bias) : stages[0];
    if (cap > 0)
        stages[2] = ji_onnx_times(c, ji_tanh(g, ji_div(g, stages[1], ji_real(g, cap))), cap);
    stages[3] = ji_softmax(g, stages[2], -1);
    int32_t shown = ji_onnx_int(c, "qk_matmul_output_mode", 0);
    if (shown < 0 || shown >= JI_COUNT(stages))
        JI_ONNX_REFUSE(c, "there is no qk_matmul_output_mode %d", shown);
    ji_onnx_out_like(c, 3, stages[shown]);
    return ji_matmul(g, stages[3], repeat_heads(c, ji_onnx_widen(c, qkv[V]), heads));
}

/* The kernel can skip the future itself, if its diagonal is the standard's and nothing else can
 * hide the rest of a row. */
static ji_causal kernel_causality(const ji_onnx_call *c, ji_size queries) {
    const ji_onnx_shape *fresh = &c->inputs[K]->shape;
    if (ji_onnx_has(c, MASK) || ji_onnx_has(c, KEY_COUNTS))
        return JI_CAUSAL_NONE;
    if (!ji_onnx_has(c, PAST_K))
        return JI_CAUSAL_START;
    return fresh->sizes[fresh->rank - 2] == queries ? JI_CAUSAL_END : JI_CAUSAL_NONE;
}

void ji_onnx_build_attention(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value qkv[3];
    qkv[Q] = split_heads(c, Q, "q_num_heads");
    qkv[K] = with_past(c, K, PAST_K);
    qkv[V] = with_past(c, V, PAST_V);
    ji_onnx_out(c, 1, qkv[K]);
    ji_onnx_out(c, 2, qkv[V]);
    ji_size queries = ji_size_of(g, qkv[Q], 2);
    ji_size keys = ji_size_of(g, qkv[K], 2);
    double scale = ji_onnx_real(c, "scale", NAN);
    bool is_whole = !ji_onnx_wants(c, 3) && !(ji_onnx_real(c, "softcap", 0) > 0) &&
                    c->inputs[Q]->dtype == c->inputs[V]->dtype;
    bool is_causal = ji_onnx_flag(c, "is_causal", false);
    ji_causal causal = is_whole && is_causal ? kernel_causality(c, queries) : JI_CAUSAL_NONE;
    ji_value bias = bias_of(c, queries, keys, is_causal && causal == JI_CAUSAL_NONE);
    ji_value y = is_whole ? ji_attention(g, qkv[Q], qkv[K], qkv[V],
                                         bias ? ji_onnx_strict_mask(c, bias) : NULL, causal, scale)
                          : attend_in_steps(c, qkv, bias, scale);
    ji_onnx_out_like(c, 0, join_heads(c, y));
}

/* ---- Rotary embedding */

static ji_value angles_of(ji_onnx_call *c, int32_t input) {
    ji_value table = ji_onnx_in(c, input);
    if (ji_onnx_has(c, 3))
        table = ji_embedding(c->g, table, ji_onnx_in(c, 3));
    return ji_unsqueeze(c->g, table, 1);
}

void ji_onnx_build_rotary_embedding(ji_onnx_call *c) {
    ji_graph *g = c->g;
    ji_value x = split_heads(c, 0, "num_heads");
    ji_size depth = ji_size_of(g, x, 3);
    ji_size width = ji_onnx_int(c, "rotary_embedding_dim", 0);
    width = width ? width : depth;
    ji_size half = ji_size_floor_div(g, width, 2);
    bool interleaves = ji_onnx_flag(c, "interleaved", false);
    ji_value a = interleaves ? ji_slice(g, x, 3, 0, width, 2) : ji_narrow(g, x, 3, 0, half);
    ji_value b = interleaves ? ji_slice(g, x, 3, 1, width, 2) : ji_narrow(g, x, 3, half, half);
    ji_value cosine = angles_of(c, 1);
    ji_value sine = angles_of(c, 2);
    ji_value first = ji_sub(g, ji_mul(g, cosine, a), ji_mul(g, sine, b));
    ji_value second = ji_add(g, ji_mul(g, sine, a), ji_mul(g, cosine, b));
    ji_value y = interleaves ? ji_flatten(g, ji_stack(g, JI_VALUES(first, second), 4), 3, 4)
                             : ji_concat(g, JI_VALUES(first, second), 3);
    if (width != depth)
        y = ji_concat(g, JI_VALUES(y, ji_slice(g, x, 3, width, JI_END, 1)), 3);
    ji_onnx_out_like(c, 0, join_heads(c, y));
}
