/* Writing repro.c: the text of standalone.inc, with one run's graph, settings and data in it. */
#include <inttypes.h>
#include <string.h>

#include "repro/repro.h"

#define MARK "/* THE RUN */\n"

enum {
    MOST_BYTES_INSIDE = 16 << 10,
    BYTES_A_LINE = 20
};

extern const char ji_standalone_source[]; /* mk/repro.mk embeds it */

/* An octal escape has three digits at most, so unlike \x it cannot swallow what follows. */
static void print_literal(ji_text *text, const char *string, size_t length) {
    ji_print(text, "\"");
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)string[i];
        if (c == '\n')
            ji_print(text, "\\n");
        else if (c == '"' || c == '\\' || c == '?')
            ji_print(text, "\\%c", c);
        else if (c < ' ' || c > '~')
            ji_print(text, "\\%03o", c);
        else
            ji_text_add(text, &c, 1);
    }
    ji_print(text, "\"");
}

/* Leaves out blank lines and lines of comment. */
static void print_lines(ji_text *text, const char *name, const char *lines) {
    ji_print(text, "\nstatic const char %s[] =", name);
    for (size_t length = 0; *lines; lines += length) {
        length = strcspn(lines, "\n");
        length += lines[length] == '\n';
        if (*lines != '\n' && *lines != '#') {
            ji_print(text, "\n    ");
            print_literal(text, lines, length);
        }
    }
    ji_print(text, ";\n");
}

static void print_bytes(ji_text *text, const ji_repro_storage *storage) {
    const unsigned char *bytes = storage->bytes.data;
    for (int64_t i = 0; i < storage->skew + storage->bytes.shape[0]; i++) {
        if (i % BYTES_A_LINE == 0)
            ji_print(text, "%s\n     \"", i ? "\"" : "");
        ji_print(text, "\\x%02x", i < storage->skew ? 0 : bytes[i - storage->skew]);
    }
    ji_print(text, "\"");
}

static void print_storages(ji_text *text, const ji_repro *repro) {
    int64_t total = 0;
    for (int32_t i = 0; i < repro->storages.count; i++)
        total += repro->storages.items[i].bytes.shape[0];
    ji_print(text, "\nstatic const storage storages[] = {\n");
    for (int32_t i = 0; i < repro->storages.count; i++) {
        const ji_repro_storage *storage = &repro->storages.items[i];
        ji_print(text, "    {\"%s\", %" PRId64 ",", storage->file,
                 storage->skew + storage->bytes.shape[0]);
        if (total <= MOST_BYTES_INSIDE)
            print_bytes(text, storage);
        else
            ji_print(text, " NULL");
        ji_print(text, "},\n");
    }
    ji_print(text, "    {0},\n};\n");
}

static void print_sizes(ji_text *text, int32_t count, const int64_t *sizes) {
    ji_print(text, ", {%s", count ? "" : "0");
    for (int32_t i = 0; i < count; i++)
        ji_print(text, "%s%" PRId64, i ? ", " : "", sizes[i]);
    ji_print(text, "}");
}

static void print_arguments(ji_text *text, const ji_repro *repro) {
    ji_print(text, "\nstatic const argument arguments[] = {\n");
    for (int32_t i = 0; i < repro->tensor_count; i++) {
        ji_value port = ji_repro_port(repro, i);
        const ji_tensor *tensor = repro->tensors[i];
        ji_print(text, "    {");
        print_literal(text, port->name, strlen(port->name));
        ji_print(text, ", '%c', JI_",
                 port->op != JI_OP_INPUT           ? 'w'
                 : port->attrs[JI_INPUT_IS_SCALAR] ? 's'
                                                   : 'i');
        for (const char *c = ji_dtype_name(tensor->dtype); *c; c++)
            ji_print(text, "%c", *c >= 'a' ? *c - 'a' + 'A' : *c);
        ji_print(text, ", %d", tensor->rank);
        print_sizes(text, tensor->rank, tensor->shape);
        print_sizes(text, tensor->rank, tensor->strides);
        ji_print(text, ", %d, %" PRId64 "},\n", repro->storage_of[i], ji_repro_offset(repro, i));
    }
    ji_print(text, "    {0},\n};\n");
}

static void print_choices(ji_text *text, const ji_repro *repro) {
    ji_print(text, "\nstatic const char *const externs[] = {");
    for (int32_t id = 0; id < repro->graph->nodes.count; id++) {
        ji_value node = repro->graph->nodes.items[id];
        if (node->op == JI_OP_EXTERN) {
            print_literal(text, node->name, strlen(node->name));
            ji_print(text, ", ");
        }
    }
    ji_print(text, "NULL};\nstatic const char device[] = ");
    print_literal(text, repro->settings.device, strlen(repro->settings.device));
    ji_print(text,
             ";\nstatic const int32_t device_index = %" PRId64 ";\n"
             "static const bool is_generic = %s;\n"
             "static const bool is_compared = %s;\n"
             "enum { OUTPUT_COUNT = %d };\n",
             repro->settings.device_index, repro->is_generic ? "true" : "false",
             repro->failure.kind == JI_FAILURE_MISMATCH ? "true" : "false",
             repro->graph->outputs.count);
}

void ji_print_standalone(ji_text *text, const ji_repro *repro, const char *graph,
                         const char *settings) {
    const char *mark = strstr(ji_standalone_source, MARK);
    JI_ASSERT(text->arena, mark != NULL);
    ji_text_add(text, ji_standalone_source, (size_t)(mark - ji_standalone_source));
    ji_print(text, "/* The %s: ", ji_failure_kind_name(repro->failure.kind));
    ji_print_comment(text, repro->failure.message);
    ji_print(text, " */\n");
    print_lines(text, "graph", graph);
    print_lines(text, "settings", settings);
    print_storages(text, repro);
    print_arguments(text, repro);
    print_choices(text, repro);
    ji_print(text, "%s", mark + strlen(MARK));
}
