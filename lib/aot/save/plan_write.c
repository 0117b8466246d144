/* Writing a plan in its stored form, which has words for enums and no offsets into tables. */
#include <inttypes.h>

#include "aot/save/rows.h"

enum {
    REGISTERS_A_LINE = 12
};

static void print_span(ji_text *text, const ji_plan *plan, const char *key, ji_span span) {
    ji_print(text, ", \"%s\": ", key);
    ji_print_indices(text, span.count, span.count ? plan->lists.items + span.first : NULL);
}

static void print_text(ji_text *text, const ji_plan *plan, const char *key, int32_t place) {
    ji_print(text, ", \"%s\": ", key);
    ji_print_json_string(text, plan->strings.items + place);
}

/* ---- Steps */

static void print_check(ji_text *text, const ji_plan *plan, const ji_step *step) {
    ji_print(text, ", \"condition\": %d, \"message\": [", step->value);
    for (int32_t i = 0; i < step->sizes.count; i += 2) {
        const int32_t *phrase = plan->lists.items + step->sizes.first + i;
        ji_print(text, "%s", i ? ", " : "");
        ji_print_json_string(text, plan->strings.items + phrase[0]);
        if (phrase[1] >= 0)
            ji_print(text, ", %d", phrase[1]);
    }
    ji_print(text, "]");
}

static void print_launch(ji_text *text, const ji_plan *plan, const ji_step *step) {
    print_text(text, plan, "entry", step->text);
    print_span(text, plan, "buffers", step->buffers);
    print_span(text, plan, "sizes", step->sizes);
    ji_print(text, ", \"work\": %d, \"pieces\": %d, \"threads\": %d, \"scratch_bytes\": %d",
             step->work, step->pieces, step->threads, step->scratch_bytes);
    ji_print(text, ", \"bytes\": %d, \"flops\": %d, \"kernel\": %d", step->value, step->flops,
             step->kernel);
    print_text(text, plan, "label", step->label);
}

static void print_extern(ji_text *text, const ji_plan *plan, const ji_step *step) {
    print_text(text, plan, "name", step->text);
    print_span(text, plan, "buffers", step->buffers);
    ji_print(text, ", \"results\": %d, \"shapes\": [", step->result_count);
    for (int32_t i = 0, at = step->sizes.first; i < step->buffers.count; i++) {
        int32_t rank = plan->lists.items[at++];
        ji_print(text, "%s", i ? ", " : "");
        ji_print_indices(text, rank, plan->lists.items + at);
        at += rank;
    }
    ji_print(text, "]");
}

static void print_step(ji_text *text, const ji_plan *plan, const ji_step *step) {
    int32_t buffer = step->buffers.count ? plan->lists.items[step->buffers.first] : -1;
    ji_print(text, "{\"step\": ");
    ji_print_word(text, &ji_step_words, step->kind);
    ji_print(text, ", \"operations\": %d", step->operations);
    switch ((ji_step_kind)step->kind) {
    case JI_STEP_CHECK:
        print_check(text, plan, step);
        break;
    case JI_STEP_OUTPUT:
        ji_print(text, ", \"buffer\": %d", buffer);
        print_span(text, plan, "shape", step->sizes);
        break;
    case JI_STEP_RESERVE:
        ji_print(text, ", \"buffer\": %d, \"bytes\": %d", buffer, step->value);
        break;
    case JI_STEP_LAUNCH:
        print_launch(text, plan, step);
        break;
    case JI_STEP_BIND:
        ji_print(text, ", \"buffer\": %d, \"register\": %d", buffer, step->value);
        break;
    case JI_STEP_EXTERN:
        print_extern(text, plan, step);
        break;
    }
    ji_print(text, "}");
}

static void print_steps(ji_text *text, const ji_plan *plan, const char *key, int32_t count,
                        const ji_step *steps) {
    ji_begin_rows(text, key);
    for (int32_t i = 0; i < count; i++) {
        ji_begin_row(text, i);
        print_step(text, plan, &steps[i]);
    }
    ji_end_rows(text, count);
}

/* ---- Tables */

static void begin_tuple(ji_text *text, int32_t index, const ji_words *words, int32_t kind) {
    ji_begin_row(text, index);
    ji_print(text, "[");
    ji_print_word(text, words, kind);
}

static void print_sizes(ji_text *text, const ji_plan *plan) {
    ji_print(text, "  \"registers\": [");
    for (int32_t i = 0; i < plan->registers.count; i++) {
        if (i % REGISTERS_A_LINE == 0)
            ji_begin_row(text, i);
        ji_print(text, "%s%" PRId64, i % REGISTERS_A_LINE ? ", " : "", plan->registers.items[i]);
    }
    ji_end_rows(text, plan->registers.count);

    ji_begin_rows(text, "sources");
    for (int32_t i = 0; i < plan->sources.count; i++) {
        ji_source source = plan->sources.items[i];
        begin_tuple(text, i, &ji_source_words, source.kind);
        ji_print(text, ", %d, %d, %d]", source.target, source.input, source.axis);
    }
    ji_end_rows(text, plan->sources.count);

    ji_begin_rows(text, "operations");
    for (int32_t i = 0; i < plan->operations.count; i++) {
        ji_operation operation = plan->operations.items[i];
        begin_tuple(text, i, &ji_operation_words, operation.kind);
        ji_print(text, ", %d", operation.target);
        for (int32_t j = 0; j < ji_operand_count((ji_expr_kind)operation.kind); j++)
            ji_print(text, ", %d", operation.operands[j]);
        ji_print(text, "]");
    }
    ji_end_rows(text, plan->operations.count);
}

void ji_plan_write(ji_text *text, const ji_plan *plan) {
    ji_print(text, "{\n");
    print_sizes(text, plan);
    ji_begin_rows(text, "buffers");
    for (int32_t i = 0; i < plan->buffers.count; i++) {
        ji_plan_buffer buffer = plan->buffers.items[i];
        begin_tuple(text, i, &ji_storage_words, buffer.storage);
        ji_print(text, ", %d, \"%s\"]", buffer.slot, ji_dtype_name((ji_dtype)buffer.dtype));
    }
    ji_end_rows(text, plan->buffers.count);
    print_steps(text, plan, "preparation", plan->preparation.count, plan->preparation.items);
    print_steps(text, plan, "steps", plan->steps.count, plan->steps.items);
    ji_print(text, "\n}\n");
}
