/* A plug-in with the device "scalar", which writes every kernel as plain loops, from jitind_ir.h
 * alone. It asks for no feature. Memory, compiling and launching are left to the CPU backend. */
#include <inttypes.h>
#include <jitind_ir.h>
#include <stdio.h>
#include <string.h>

/* The text of ops.h, which heads each source. */
extern const char scalar_ops[];
__asm__(".pushsection .rodata\n"
        ".hidden scalar_ops\n"
        "scalar_ops: .incbin \"ops.h\"\n"
        ".byte 0\n"
        ".popsection");

typedef struct writer {
    ji_module *module;
    const ji_ir_kernel *kernel;
    int depth;
} writer;

#define PRINT(w, ...) ji_module_print((w)->module, __VA_ARGS__)
#define START(w, ...) (PRINT(w, "%*s", 4 * (w)->depth, ""), PRINT(w, __VA_ARGS__)) /* a line */

/* ops.h has a type for each dtype: this, followed by _t. */
static const char *type_of(const ji_ir_scalar *s) {
    return ji_dtype_name(s->dtype);
}

static bool is_real(ji_dtype dtype) {
    return dtype == JI_F32 || dtype == JI_F64;
}

static bool is_half(ji_dtype dtype) {
    return dtype == JI_F16 || dtype == JI_BF16;
}

/* ---- Scalars */

static void write_op(writer *w, const ji_ir_scalar *s) {
    const ji_ir_scalar *a = s->operands[0];
    if (strcmp(s->op, "cast") == 0) {
        if (is_half(a->dtype))
            PRINT(w, "from_%s", type_of(a));
        else if (is_half(s->dtype) || s->dtype == JI_BOOL)
            PRINT(w, "to_%s", type_of(s));
        PRINT(w, "(v%d)", a->number);
    } else if (strcmp(s->op, "bitcast") == 0) {
        PRINT(w, "BITCAST(%s_t, %s_t, v%d)", type_of(s), type_of(a), a->number);
    } else {
        PRINT(w, "%s%s(", s->kind == JI_IR_SCALAR_OP ? "op_" : "", s->op);
        for (int32_t i = 0; i < s->operand_count; i++)
            PRINT(w, "%sv%d", i ? ", " : "", s->operands[i]->number);
        PRINT(w, ")");
    }
}

static void write_value(writer *w, const ji_ir_scalar *s) {
    switch (s->kind) {
    case JI_IR_SCALAR_CONSTANT:
        PRINT(w, "BITCAST(%s_t, u64_t, 0x%" PRIx64 "u)", type_of(s), s->bits);
        break;
    case JI_IR_SCALAR_INDEX:
        PRINT(w, s->dtype == JI_F64 ? "BITCAST(f64_t, i64_t, %s)" : "%s", s->index->c);
        break;
    case JI_IR_SCALAR_LOAD:
        if (s->mask)
            PRINT(w, "!(%s) ? 0 : ", s->mask->c);
        PRINT(w, "b%d[%s]", s->buffer->number, s->index->c);
        break;
    case JI_IR_SCALAR_CHECK_INDEX:
        PRINT(w, "check_index(call->fault, v%d, %s, %d)", s->operands[0]->number, s->index->c,
              s->wraps);
        break;
    case JI_IR_SCALAR_CHECK_DIVISOR:
        PRINT(w, "check_divisor(call->fault, v%d)", s->operands[0]->number);
        break;
    case JI_IR_SCALAR_REDUCE:
        PRINT(w, "result_%s(state%d)", s->op, s->number);
        break;
    case JI_IR_SCALAR_SCAN:
        PRINT(w, "state%d.value", s->number);
        break;
    default:
        write_op(w, s);
    }
}

static void write_fold(writer *w, const ji_ir_scalar *s) {
    const ji_ir_scalar *a = s->operands[0];
    if (s->kind == JI_IR_SCALAR_SORT) {
        const ji_ir_store *row = w->kernel->stores[0];
        START(w, "INSERT(b%d + (%s), %s, b%d + (%s), state%d.count, %d);\n", row->buffer->number,
              row->offset->c, s->index->c, a->buffer->number, a->index->c, s->number,
              s->descending);
    } else {
        START(w, "fold_%s(state%d, v%d);\n", s->op, s->number, a->number);
    }
    START(w, "state%d.count++;\n", s->number);
}

static void write_scalar(writer *w, const ji_ir_scalar *s) {
    if (s->kind == JI_IR_SCALAR_SORT)
        return;
    if (s->kind == JI_IR_SCALAR_SCAN)
        write_fold(w, s);
    START(w, "const %s_t v%d = ", type_of(s), s->number);
    write_value(w, s);
    PRINT(w, ";\n");
}

static void write_stores(writer *w, int32_t pass) {
    static const char *const combiners[] = {
        [JI_COMBINE_REPLACE] = "replace", [JI_COMBINE_ADD] = "add",     [JI_COMBINE_MUL] = "mul",
        [JI_COMBINE_MAX] = "maximum",     [JI_COMBINE_MIN] = "minimum",
    };
    for (int32_t i = 0; i < w->kernel->store_count; i++) {
        const ji_ir_store *s = w->kernel->stores[i];
        if (s->pass == pass && s->value->kind != JI_IR_SCALAR_SORT)
            START(w, "STORE(b%d[%s], op_%s, v%d);\n", s->buffer->number, s->offset->c,
                  combiners[s->combine], s->value->number);
    }
}

/* ---- Loops. Threads share the outermost. */

static void open_loops(writer *w, ji_ir_role role) {
    for (int32_t i = 0; i < w->kernel->axis_count; i++) {
        if (w->kernel->axes[i]->role != role)
            continue;
        bool is_shared = i == 0 && role == JI_IR_ROLE_OUTER;
        START(w, "%s(i%d, %s)\n", is_shared ? "FOR_THIS_PART" : "FOR", i,
              w->kernel->axes[i]->extent->c);
    }
    START(w, "{\n");
    w->depth++;
}

static void close_block(writer *w) {
    w->depth--;
    START(w, "}\n");
}

static bool is_folded_in(const ji_ir_scalar *s, int32_t pass) {
    return (s->kind == JI_IR_SCALAR_REDUCE || s->kind == JI_IR_SCALAR_SORT) && s->ready == pass + 1;
}

static void write_pass(writer *w, int32_t pass) {
    const ji_ir_kernel *k = w->kernel;
    for (int32_t i = 0; i < k->scalar_count; i++) {
        const ji_ir_scalar *s = k->scalars[i];
        if (is_folded_in(s, pass) || s->kind == JI_IR_SCALAR_SCAN)
            START(w, "STATE(%s_t) state%d = {0};\n",
                  is_real(s->operands[0]->dtype) ? "f64" : type_of(s->operands[0]), i);
    }
    open_loops(w, JI_IR_ROLE_INNER);
    for (int32_t i = 0; i < k->scalar_count; i++) {
        if (k->scalars[i]->passes & 1U << pass)
            write_scalar(w, k->scalars[i]);
        if (is_folded_in(k->scalars[i], pass))
            write_fold(w, k->scalars[i]);
    }
    write_stores(w, pass);
    close_block(w);
}

static void write_kernel(writer *w, const char *name) {
    const ji_ir_kernel *k = w->kernel;
    PRINT(w, "\n/* %s */\nvoid %s(const ji_call *call) {\n", k->label, name);
    w->depth++;
    START(w, "const int64_t *const sizes = call->sizes;\n");
    for (int32_t i = 0; i < k->buffer_count; i++)
        START(w, "%s%s_t *const b%d = call->buffers[%d]; /* %s */\n",
              k->buffers[i]->is_written ? "" : "const ", ji_dtype_name(k->buffers[i]->dtype), i, i,
              k->buffers[i]->label);
    open_loops(w, JI_IR_ROLE_OUTER);
    for (int32_t done = 0; done <= k->pass_count; done++) {
        for (int32_t i = 0; i < k->scalar_count; i++) {
            if (!k->scalars[i]->passes && k->scalars[i]->ready == done)
                write_scalar(w, k->scalars[i]);
        }
        if (done < k->pass_count)
            write_pass(w, done);
    }
    write_stores(w, -1);
    close_block(w);
    close_block(w);
}

/* ---- Joining */

static ji_status generate(const ji_settings *settings, ji_module *module) {
    (void)settings;
    ji_module_print(module, "%s", scalar_ops);
    ji_module_print_expressions(module, "static");
    for (int32_t i = 0; ji_module_kernel(module, i); i++) {
        const ji_ir_kernel *kernel = ji_module_kernel(module, i);
        char name[32];
        snprintf(name, sizeof name, "scalar_%d", i);
        write_kernel(&(writer){module, kernel, 0}, name);
        ji_module_add_launch(
            module, kernel,
            &(ji_launch_spec){.struct_size = sizeof(ji_launch_spec), .entry = name});
    }
    return ji_module_status(module);
}

ji_status ji_plugin_init(void) {
    static const ji_backend table = {
        .struct_size = sizeof table, .name = "scalar", .generate = generate};
    return ji_backend_register(&table);
}
