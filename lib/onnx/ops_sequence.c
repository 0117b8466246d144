/* Builders of the ops on sequences. A sequence is a list of terms, and is gone after the import. */
#include "onnx/importer.h"

static ji_onnx_terms sequence_of(ji_onnx_call *c) {
    if (!c->inputs[0]->sequence)
        JI_ONNX_REFUSE(c, "input 0 is a tensor, and must be a sequence");
    return *c->inputs[0]->sequence;
}

static void give_sequence(ji_onnx_call *c, ji_onnx_terms items) {
    ji_onnx_count_steps(c, items.count / JI_ONNX_SMALL);
    ji_onnx_term *term = ji_onnx_known(c, JI_ANY_DTYPE, (ji_onnx_shape){0}, NULL);
    term->sequence = ji_arena_copy(c->arena, &items, 1, sizeof items);
    ji_onnx_give(c, 0, term);
}

static int32_t position_of(ji_onnx_call *c, int32_t input, int32_t count, int32_t last) {
    int64_t position = ji_onnx_has(c, input) ? ji_onnx_one_plain(c, input) : last;
    position += position < 0 ? count : 0;
    ji_onnx_require(c, position >= 0 && position <= last, "the position is outside the sequence");
    return (int32_t)position;
}

void ji_onnx_build_sequence_construct(ji_onnx_call *c) {
    ji_onnx_terms items = {0};
    for (int32_t i = 0; i < c->input_count; i++)
        JI_PUSH(c->arena, items, ji_onnx_tensor_at(c, i));
    give_sequence(c, items);
}

void ji_onnx_build_sequence_length(ji_onnx_call *c) {
    ji_onnx_give(c, 0, ji_onnx_known_scalar(c, JI_I64, sequence_of(c).count));
}

void ji_onnx_build_sequence_at(ji_onnx_call *c) {
    ji_onnx_terms items = sequence_of(c);
    ji_onnx_give(c, 0, items.items[position_of(c, 1, items.count, items.count - 1)]);
}

void ji_onnx_build_sequence_insert(ji_onnx_call *c) {
    ji_onnx_terms old = sequence_of(c);
    int32_t position = position_of(c, 2, old.count, old.count);
    ji_onnx_terms items = {0};
    for (int32_t i = 0; i <= old.count; i++)
        JI_PUSH(c->arena, items,
                i == position ? ji_onnx_tensor_at(c, 1) : old.items[i - (i > position)]);
    give_sequence(c, items);
}

void ji_onnx_build_sequence_erase(ji_onnx_call *c) {
    ji_onnx_terms old = sequence_of(c);
    int32_t position = position_of(c, 1, old.count, old.count - 1);
    ji_onnx_terms items = {0};
    for (int32_t i = 0; i < old.count; i++)
        if (i != position)
            JI_PUSH(c->arena, items, old.items[i]);
    give_sequence(c, items);
}

void ji_onnx_build_concat_from_sequence(ji_onnx_call *c) {
    ji_onnx_terms items = sequence_of(c);
    ji_onnx_require(c, items.count > 0, "the sequence is empty");
    ji_onnx_count_steps(c, items.count);
    int32_t axis = ji_onnx_required_int(c, "axis");
    if (ji_onnx_flag(c, "new_axis", false))
        ji_onnx_give(c, 0, ji_onnx_stack(c, items, axis));
    else
        ji_onnx_give(c, 0,
                     ji_onnx_concat(c, items, ji_onnx_axis(c, axis, items.items[0]->shape.rank)));
}

/* Parts of one length, but for a last that may be shorter. */
static ji_onnx_list chunks_of(ji_onnx_call *c, ji_size size, ji_size each) {
    ji_graph *g = c->g;
    ji_onnx_require(c, ji_size_lt(g, 0, each), "the parts' length must be positive");
    int64_t count = ji_onnx_need_static(c, ji_size_ceil_div(g, size, each), "the number of parts");
    ji_onnx_count_steps(c, count);
    ji_size *lengths = JI_NEW(c->arena, ji_size, count);
    for (int32_t i = 0; i < count; i++)
        lengths[i] = ji_size_min(g, each, ji_size_sub(g, size, ji_size_mul(g, each, i)));
    return (ji_onnx_list){(int32_t)count, lengths};
}

void ji_onnx_build_split_to_sequence(ji_onnx_call *c) {
    ji_onnx_term *x = ji_onnx_tensor_at(c, 0);
    int32_t axis = ji_onnx_axis(c, ji_onnx_int(c, "axis", 0), x->shape.rank);
    bool has_split = ji_onnx_has(c, 1);
    ji_onnx_list lengths =
        has_split && c->inputs[1]->shape.rank > 0
            ? ji_onnx_sizes(c, 1, 0)
            : chunks_of(c, x->shape.sizes[axis], has_split ? ji_onnx_one_plain(c, 1) : 1);
    ji_onnx_terms parts = ji_onnx_split(c, x, axis, lengths);
    for (int32_t i = 0; !has_split && !ji_onnx_flag(c, "keepdims", true) && i < parts.count; i++)
        parts.items[i] = ji_onnx_select(c, parts.items[i], axis, 0);
    give_sequence(c, parts);
}
