/* Writing a package's manifest. */
#include <inttypes.h>
#include <string.h>

#include "aot/save/rows.h"

static void print_string(ji_text *text, const char *before, const char *key, const char *string) {
    ji_print(text, "%s\"%s\": ", before, key);
    if (string)
        ji_print_json_string(text, string);
    else
        ji_print(text, "null");
}

static void print_strings(ji_text *text, int32_t count, const char *const *strings) {
    ji_print(text, "[");
    for (int32_t i = 0; i < count; i++) {
        ji_print(text, "%s", i ? ", " : "");
        ji_print_json_string(text, strings[i]);
    }
    ji_print(text, "]");
}

/* ---- Ports */

static void print_range(ji_text *text, const char *key, ji_port_size size) {
    print_string(text, "{", key, size.expression);
    ji_print(text, ", \"minimum\": %" PRId64, size.minimum);
    if (size.maximum == INT64_MAX)
        ji_print(text, ", \"maximum\": null}");
    else
        ji_print(text, ", \"maximum\": %" PRId64 "}", size.maximum);
}

static void print_layout(ji_text *text, const ji_layout *layout, int32_t rank) {
    if (!layout->dense) {
        ji_print(text, ", \"unit_axis\": %d", layout->unit_axis);
        return;
    }
    ji_print(text, ", \"order\": [");
    for (int32_t place = 0; place < rank; place++)
        ji_print(text, "%s%d", place ? ", " : "", layout->order[place]);
    ji_print(text, "]");
}

static void print_port(ji_text *text, const ji_port *port, const ji_layout *layout) {
    print_string(text, "{", "name", port->name);
    ji_print(text, ", \"dtype\": \"%s\", \"shape\": [", ji_dtype_name(port->dtype));
    for (int32_t axis = 0; axis < port->rank; axis++) {
        ji_print(text, "%s", axis ? ", " : "");
        if (port->shape[axis].expression)
            print_range(text, "size", port->shape[axis]);
        else
            ji_print(text, "%" PRId64, port->shape[axis].minimum);
    }
    ji_print(text, "]");
    if (layout)
        print_layout(text, layout, port->rank);
    ji_print(text, "%s%s}", port->is_scalar ? ", \"scalar\": true" : "",
             port->is_live ? ", \"live\": true" : "");
}

static void print_ports(ji_text *text, const char *key, int32_t count, const ji_port *const *ports,
                        const ji_layout *layouts) {
    ji_begin_rows(text, key);
    for (int32_t i = 0; i < count; i++) {
        ji_begin_row(text, i);
        print_port(text, ports[i], layouts ? &layouts[i] : NULL);
    }
    ji_end_rows(text, count);
}

static void print_interface(ji_text *text, const ji_manifest *manifest) {
    const ji_ports *ports = &manifest->ports.described;
    ji_begin_rows(text, "dimensions");
    for (int32_t i = 0; i < ports->dimension_count; i++) {
        ji_begin_row(text, i);
        print_range(text, "name", ports->dimensions[i]);
    }
    ji_end_rows(text, ports->dimension_count);
    print_ports(text, "inputs", ports->input_count, ports->inputs, manifest->layouts);
    print_ports(text, "outputs", ports->output_count, ports->outputs, NULL);
    ji_print(text, ",\n  \"updates\": ");
    ji_print_indices(text, manifest->ports.updates.count, manifest->ports.updates.items);
    ji_print(text, ",\n  \"externs\": ");
    print_strings(text, ports->extern_count, ports->externs);
    print_ports(text, "weights", ports->weight_count, ports->weights, NULL);
}

/* ---- Contents */

static void print_code(ji_text *text, const ji_code *code) {
    print_string(text, "{", "target", code->target);
    print_string(text, ", ", "device", code->device);
    if (strcmp(code->device, "cuda") == 0) {
        ji_print(text, ", \"kind\": ");
        ji_print_word(text, &ji_gpu_code_words, code->kind);
        ji_print(text, ", \"architecture\": %d, \"shared_bytes\": %d, \"toolkit\": %d",
                 code->architecture, code->shared_bytes, code->toolkit);
    }
    print_string(text, ", ", "plan", code->plan);
    print_string(text, ", ", "source", code->source);
    ji_print(text, ", \"binaries\": ");
    print_strings(text, code->binaries.count, code->binaries.items);
    ji_print(text, "}");
}

void ji_manifest_write(ji_text *text, const ji_manifest *manifest) {
    ji_print(text, "{\n  \"format\": \"" JI_PACKAGE_FORMAT "\",\n  \"version\": %d,\n",
             JI_PACKAGE_VERSION);
    ji_print(text, "  \"producer\": \"jitind " JI_VERSION "\"");
    print_interface(text, manifest);
    ji_print(text, ",\n  \"weights_inside\": %s", manifest->has_weights ? "true" : "false");
    print_string(text, ",\n  ", "weights_beside", manifest->blob_name);
    ji_print(text, ",\n  \"constants\": %d", manifest->constant_count);

    ji_begin_rows(text, "code");
    for (int32_t i = 0; i < manifest->code.count; i++) {
        ji_begin_row(text, i);
        print_code(text, &manifest->code.items[i]);
    }
    ji_end_rows(text, manifest->code.count);

    ji_begin_rows(text, "files");
    for (int32_t i = 0; i < manifest->files.count; i++) {
        const ji_zip_member *file = &manifest->files.items[i];
        ji_begin_row(text, i);
        print_string(text, "{", "name", file->name);
        ji_print(text, ", \"bytes\": %" PRIu64 ", \"crc32\": %" PRIu32 "}", file->bytes, file->crc);
    }
    ji_end_rows(text, manifest->files.count);
    ji_print(text, "\n}\n");
}
