/* Reading a stored plan, and checking all that the executor takes on trust. */
#include <string.h>

#include "aot/load/fields.h"

typedef struct reader {
    ji_fields f;
    const ji_manifest *manifest;
    const ji_ports *ports;
    ji_plan plan;
    bool preparing;
    int32_t operations_done;
    bool *has_memory;   /* by buffer, at this step */
    bool *output_found; /* by output */
} reader;

static int32_t read_register(const reader *r, const ji_json *item, const char *what) {
    return ji_index_of(&r->f, item, what, r->plan.registers.count);
}

static int32_t register_field(const reader *r, const ji_json *step, const char *key) {
    return read_register(r, ji_json_find(step, key, JI_JSON_INTEGER), key);
}

static const ji_json *list_field(const reader *r, const ji_json *object, const char *key) {
    return ji_field(&r->f, object, key, JI_JSON_ARRAY);
}

static const ji_json *first_item(const reader *r, const ji_json *object, const char *key) {
    return ji_first_item(&r->f, object, key);
}

/* The first item of a row, which is a list of `count`. */
static const ji_json *read_row(const reader *r, const ji_json *row, const char *what,
                               int32_t count) {
    if (ji_item_of(&r->f, row, what, JI_JSON_ARRAY)->count != count)
        ji_malformed(&r->f, "this %s must have %d items, not %d", what, count, row->count);
    return row->first;
}

/* ---- Sizes and buffers */

static ji_source read_source(const reader *r, const ji_json *row) {
    const ji_json *item = read_row(r, row, "source", 4);
    ji_source source = {.kind = ji_word_of(&r->f, item, &ji_source_words)};
    source.target = read_register(r, item = item->next, "register");
    source.input = ji_index_of(&r->f, item = item->next, "input", r->ports->input_count);
    const ji_port *input = r->ports->inputs[source.input];
    bool is_number = source.kind == JI_SYMBOL_NUMBER;
    if (is_number && !input->is_scalar)
        ji_malformed(&r->f, "input \"%s\" is read as a number, but is not a scalar", input->name);
    source.axis = ji_index_of(&r->f, item->next, "axis", is_number ? 1 : input->rank);
    return source;
}

static ji_operation read_operation(const reader *r, const ji_json *row) {
    const ji_json *item = ji_item_of(&r->f, row, "operation", JI_JSON_ARRAY)->first;
    ji_operation operation = {.kind = ji_word_of(&r->f, item, &ji_operation_words)};
    int32_t count = ji_operand_count((ji_expr_kind)operation.kind);
    read_row(r, row, "operation", 2 + count);
    operation.target = read_register(r, item = item->next, "register");
    for (int32_t i = 0; i < count; i++)
        operation.operands[i] = read_register(r, item = item->next, "register");
    return operation;
}

static void check_port(const reader *r, ji_plan_buffer buffer, const ji_port *port) {
    if ((ji_dtype)buffer.dtype != port->dtype)
        ji_malformed(&r->f, "\"%s\" is %s, but its buffer is %s", port->name,
                     ji_dtype_name(port->dtype), ji_dtype_name((ji_dtype)buffer.dtype));
}

static ji_plan_buffer read_buffer(const reader *r, const ji_json *row, int32_t buffer_count) {
    const int32_t slot_counts[] = {
        [JI_STORAGE_INPUT] = r->ports->input_count,
        [JI_STORAGE_WEIGHT] = r->ports->weight_count,
        [JI_STORAGE_CONSTANT] = r->manifest->constant_count,
        [JI_STORAGE_OUTPUT] = r->ports->output_count,
        [JI_STORAGE_TEMPORARY] = buffer_count,
        [JI_STORAGE_PREPARED] = buffer_count,
    };
    const ji_port *const *ports[JI_COUNT(slot_counts)] = {
        [JI_STORAGE_INPUT] = r->ports->inputs,
        [JI_STORAGE_WEIGHT] = r->ports->weights,
        [JI_STORAGE_OUTPUT] = r->ports->outputs,
    };
    const ji_json *item = read_row(r, row, "buffer", 3);
    ji_plan_buffer buffer = {.storage = ji_word_of(&r->f, item, &ji_storage_words)};
    buffer.slot = ji_index_of(&r->f, item->next, "slot", slot_counts[buffer.storage]);
    buffer.dtype = ji_dtype_of(&r->f, item->next->next);
    if (ports[buffer.storage])
        check_port(r, buffer, ports[buffer.storage][buffer.slot]);
    return buffer;
}

/* ---- The parts of a step */

static int32_t add_string(reader *r, const char *text) {
    int32_t place = r->plan.strings.count;
    for (size_t i = 0, length = strlen(text); i <= length; i++)
        JI_PUSH(r->f.arena, r->plan.strings, text[i]);
    return place;
}

static int32_t text_field(reader *r, const ji_json *step, const char *key) {
    return add_string(r, ji_string_field(&r->f, step, key));
}

/* Spans are built one at a time, at the end of `lists`. */
static void extend(reader *r, ji_span *span, int32_t item) {
    JI_PUSH(r->f.arena, r->plan.lists, item);
    span->count++;
    span->first = r->plan.lists.count - span->count;
}

static void read_registers(reader *r, const ji_json *list, ji_span *span) {
    for (const ji_json *item = list->first; item; item = item->next)
        extend(r, span, read_register(r, item, "register"));
}

static void read_used_buffer(reader *r, const ji_json *item, ji_span *span) {
    int32_t buffer = ji_index_of(&r->f, item, "buffer", r->plan.buffers.count);
    if (!r->has_memory[buffer])
        ji_malformed(&r->f, "buffer %d is used while it has no memory", buffer);
    extend(r, span, buffer);
}

static void read_used_buffers(reader *r, const ji_json *item, ji_step *step) {
    for (const ji_json *buffer = first_item(r, item, "buffers"); buffer; buffer = buffer->next)
        read_used_buffer(r, buffer, &step->buffers);
}

/* Reads the buffer that a step finds memory for. */
static ji_plan_buffer read_new_buffer(reader *r, const ji_json *item, ji_step *step) {
    int32_t buffer = (int32_t)ji_integer_field(&r->f, item, "buffer", 0, r->plan.buffers.count - 1);
    if (r->has_memory[buffer])
        ji_malformed(&r->f, "buffer %d is given memory that it already has", buffer);
    r->has_memory[buffer] = true;
    extend(r, &step->buffers, buffer);
    return r->plan.buffers.items[buffer];
}

/* ---- Steps */

static void read_check(reader *r, const ji_json *item, ji_step *step) {
    step->value = register_field(r, item, "condition");
    for (const ji_json *part = first_item(r, item, "message"); part; part = part->next) {
        const char *text = ji_item_of(&r->f, part, "message", JI_JSON_STRING)->string;
        bool has_value = part->next && part->next->kind != JI_JSON_STRING;
        extend(r, &step->sizes, add_string(r, text));
        extend(r, &step->sizes, has_value ? read_register(r, part = part->next, "register") : -1);
    }
}

static void read_output(reader *r, const ji_json *item, ji_step *step) {
    ji_plan_buffer buffer = read_new_buffer(r, item, step);
    if (buffer.storage != JI_STORAGE_OUTPUT || r->output_found[buffer.slot])
        ji_malformed(&r->f, "a step finds what is not an output, or finds one again");
    r->output_found[buffer.slot] = true;
    const ji_port *port = r->ports->outputs[buffer.slot];
    step->text = add_string(r, port->name);
    read_registers(r, list_field(r, item, "shape"), &step->sizes);
    if (step->sizes.count != port->rank)
        ji_malformed(&r->f, "output \"%s\" must have rank %d", port->name, port->rank);
}

static void read_reserve(reader *r, const ji_json *item, ji_step *step) {
    int32_t storage = read_new_buffer(r, item, step).storage;
    if (storage != JI_STORAGE_TEMPORARY && !(storage == JI_STORAGE_PREPARED && r->preparing))
        ji_malformed(&r->f, "memory is reserved for a buffer of the kind \"%s\"",
                     ji_storage_words.items[storage]);
    step->value = register_field(r, item, "bytes");
}

static void read_launch(reader *r, const ji_json *item, ji_step *step) {
    step->text = text_field(r, item, "entry");
    step->label = text_field(r, item, "label");
    step->kernel = (int32_t)ji_integer_field(&r->f, item, "kernel", -1, INT32_MAX);
    read_used_buffers(r, item, step);
    read_registers(r, list_field(r, item, "sizes"), &step->sizes);
    step->work = register_field(r, item, "work");
    step->pieces = register_field(r, item, "pieces");
    step->threads = register_field(r, item, "threads");
    step->value = register_field(r, item, "bytes");
    step->flops = register_field(r, item, "flops");
    step->scratch_bytes = (int32_t)ji_integer_field(&r->f, item, "scratch_bytes", 0, INT32_MAX);
}

static void read_bind(reader *r, const ji_json *item, ji_step *step) {
    read_used_buffer(r, ji_json_find(item, "buffer", JI_JSON_INTEGER), &step->buffers);
    step->value = register_field(r, item, "register");
}

static void read_extern(reader *r, const ji_json *item, ji_step *step) {
    step->text = text_field(r, item, "name");
    read_used_buffers(r, item, step);
    step->result_count = (int32_t)ji_integer_field(&r->f, item, "results", 0, step->buffers.count);
    const ji_json *shapes = list_field(r, item, "shapes");
    read_row(r, shapes, "list of shapes", step->buffers.count);
    for (const ji_json *shape = shapes->first; shape; shape = shape->next) {
        if (ji_item_of(&r->f, shape, "shape", JI_JSON_ARRAY)->count > JI_MAX_RANK)
            ji_malformed(&r->f, "a shape has more than %d axes", JI_MAX_RANK);
        extend(r, &step->sizes, shape->count);
        read_registers(r, shape, &step->sizes);
    }
}

static ji_step read_step(reader *r, const ji_json *item) {
    static void (*const readers[])(reader * r, const ji_json *item, ji_step *step) = {
        [JI_STEP_CHECK] = read_check,     [JI_STEP_OUTPUT] = read_output,
        [JI_STEP_RESERVE] = read_reserve, [JI_STEP_LAUNCH] = read_launch,
        [JI_STEP_BIND] = read_bind,       [JI_STEP_EXTERN] = read_extern,
    };
    ji_step step = {0};
    step.kind = ji_word_of(&r->f, ji_json_find(item, "step", JI_JSON_STRING), &ji_step_words);
    if (r->preparing && step.kind != JI_STEP_RESERVE && step.kind != JI_STEP_LAUNCH)
        ji_malformed(&r->f, "the preparation has a step \"%s\"", ji_step_words.items[step.kind]);
    step.operations = (int32_t)ji_integer_field(&r->f, item, "operations", r->operations_done,
                                                r->preparing ? 0 : r->plan.operations.count);
    r->operations_done = step.operations;
    readers[step.kind](r, item, &step);
    return step;
}

/* The preparation sees no inputs, and its temporaries are gone before any run. */
static void start_steps(reader *r, bool preparing) {
    r->preparing = preparing;
    for (int32_t i = 0; i < r->plan.buffers.count; i++) {
        int32_t storage = r->plan.buffers.items[i].storage;
        if (storage != JI_STORAGE_PREPARED)
            r->has_memory[i] = storage == JI_STORAGE_WEIGHT || storage == JI_STORAGE_CONSTANT ||
                               (storage == JI_STORAGE_INPUT && !preparing);
    }
}

static void read_steps(reader *r, const ji_json *root) {
    ji_arena *arena = r->f.arena;
    r->has_memory = JI_NEW(arena, bool, r->plan.buffers.count);
    r->output_found = JI_NEW(arena, bool, r->ports->output_count);
    start_steps(r, true);
    for (const ji_json *item = first_item(r, root, "preparation"); item; item = item->next)
        JI_PUSH(arena, r->plan.preparation, read_step(r, item));
    start_steps(r, false);
    for (const ji_json *item = first_item(r, root, "steps"); item; item = item->next)
        JI_PUSH(arena, r->plan.steps, read_step(r, item));
    for (int32_t i = 0; i < r->ports->output_count; i++) {
        if (!r->output_found[i])
            ji_malformed(&r->f, "no step finds output \"%s\"", r->ports->outputs[i]->name);
    }
}

ji_plan ji_plan_read(ji_arena *arena, const char *name, const char *text, size_t length,
                     const ji_manifest *manifest) {
    reader r = {.f = {arena, name}, .manifest = manifest, .ports = &manifest->ports.described};
    const ji_json *root = ji_json_parse(arena, name, text, length);
    for (const ji_json *item = first_item(&r, root, "registers"); item; item = item->next)
        JI_PUSH(arena, r.plan.registers,
                ji_integer_of(&r.f, item, "register", INT64_MIN, INT64_MAX));
    for (const ji_json *row = first_item(&r, root, "sources"); row; row = row->next)
        JI_PUSH(arena, r.plan.sources, read_source(&r, row));
    for (const ji_json *row = first_item(&r, root, "operations"); row; row = row->next)
        JI_PUSH(arena, r.plan.operations, read_operation(&r, row));
    const ji_json *buffers = list_field(&r, root, "buffers");
    for (const ji_json *row = buffers->first; row; row = row->next)
        JI_PUSH(arena, r.plan.buffers, read_buffer(&r, row, buffers->count));
    read_steps(&r, root);
    return r.plan;
}
