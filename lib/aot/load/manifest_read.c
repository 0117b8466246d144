/* Reading a package's manifest. */
#include <inttypes.h>
#include <string.h>

#include "aot/load/fields.h"

static void check_version(const ji_fields *f, const ji_json *root) {
    const ji_json *format = ji_json_find(root, "format", JI_JSON_STRING);
    if (!format || strcmp(format->string, JI_PACKAGE_FORMAT) != 0)
        ji_throw(f->arena, JI_ERROR_FORMAT, "%s is not that of a jitind package", f->name);
    int64_t version = ji_integer_field(f, root, "version", 1, INT64_MAX);
    const ji_json *producer = ji_json_find(root, "producer", JI_JSON_STRING);
    if (version > JI_PACKAGE_VERSION)
        ji_throw(f->arena, JI_ERROR_UNSUPPORTED,
                 "%s is too new: %s wrote it in version %" PRId64
                 " of the format, and jitind " JI_VERSION " reads up to version %d",
                 f->name, producer ? producer->string : "a later release", version,
                 JI_PACKAGE_VERSION);
}

/* ---- Ports */

static ji_port_size read_range(const ji_fields *f, const ji_json *item, const char *key) {
    ji_port_size size = {ji_string_field(f, item, key), .maximum = INT64_MAX};
    size.minimum = ji_integer_field(f, item, "minimum", 0, INT64_MAX);
    if (!ji_json_find(item, "maximum", JI_JSON_NULL))
        size.maximum = ji_integer_field(f, item, "maximum", INT64_MIN, INT64_MAX);
    return size;
}

static const ji_port_size *read_shape(const ji_fields *f, const ji_json *list, bool is_fixed) {
    if (list->count > JI_MAX_RANK)
        ji_malformed(f, "a shape has more than %d axes", JI_MAX_RANK);
    ji_port_size *shape = JI_NEW(f->arena, ji_port_size, list->count);
    int32_t axis = 0;
    for (const ji_json *item = list->first; item; item = item->next) {
        if (item->kind == JI_JSON_OBJECT && !is_fixed) {
            shape[axis++] = read_range(f, item, "size");
        } else {
            int64_t size = ji_integer_of(f, item, "size", 0, INT64_MAX);
            shape[axis++] = (ji_port_size){NULL, size, size};
        }
    }
    return shape;
}

static ji_port **read_ports(const ji_fields *f, const ji_json *root, const char *key,
                            int32_t *count) {
    const ji_json *list = ji_field(f, root, key, JI_JSON_ARRAY);
    ji_port **ports = JI_NEW(f->arena, ji_port *, list->count);
    for (const ji_json *item = list->first; item; item = item->next) {
        const ji_json *shape = ji_field(f, item, "shape", JI_JSON_ARRAY);
        ji_port *port = ports[(*count)++] = JI_NEW(f->arena, ji_port, 1);
        port->struct_size = sizeof *port;
        port->name = ji_string_field(f, item, "name");
        port->dtype = ji_dtype_of(f, ji_json_find(item, "dtype", JI_JSON_STRING));
        port->rank = shape->count;
        port->shape = read_shape(f, shape, strcmp(key, "weights") == 0);
        port->is_scalar = ji_flag_field(item, "scalar");
        port->is_live = ji_flag_field(item, "live");
        if (port->is_scalar && port->rank != 0)
            ji_malformed(f, "the scalar \"%s\" has a shape", port->name);
    }
    return ports;
}

/* Where any strides will do, `order` is one that suits, for a copy. */
static ji_layout read_layout(const ji_fields *f, const ji_json *input, int32_t rank) {
    const ji_json *order = ji_json_find(input, "order", JI_JSON_ARRAY);
    ji_layout layout = {.dense = order != NULL, .unit_axis = -1};
    int32_t place = 0;
    if (!order) {
        layout.unit_axis = (int8_t)ji_integer_field(f, input, "unit_axis", -1, rank - 1);
        for (int32_t axis = 0; axis < rank; axis++)
            layout.order[axis == layout.unit_axis ? rank - 1 : place++] = (int8_t)axis;
        return layout;
    }
    uint32_t seen = 0;
    for (const ji_json *item = order->first; place < rank; item = item->next) {
        int32_t axis = ji_index_of(f, item, "order", rank);
        layout.order[place++] = (int8_t)axis;
        seen |= (uint32_t)1 << axis;
    }
    if (order->count != rank || seen != ((uint32_t)1 << rank) - 1)
        ji_malformed(f, "an \"order\" must list each axis once");
    return layout;
}

static void read_inputs(const ji_fields *f, const ji_json *root, ji_manifest *manifest) {
    ji_ports *described = &manifest->ports.described;
    ji_port **inputs = read_ports(f, root, "inputs", &described->input_count);
    described->inputs = (const ji_port **)inputs;
    manifest->layouts = JI_NEW(f->arena, ji_layout, described->input_count);
    int32_t place = 0;
    for (const ji_json *item = ji_first_item(f, root, "inputs"); item; item = item->next) {
        manifest->layouts[place] = read_layout(f, item, inputs[place]->rank);
        place++;
    }
    for (const ji_json *item = ji_first_item(f, root, "updates"); item; item = item->next) {
        place = ji_index_of(f, item, "update", described->input_count);
        inputs[place]->is_updated = true;
        JI_PUSH(f->arena, manifest->ports.updates, place);
    }
}

static const char **read_strings(const ji_fields *f, const ji_json *object, const char *key,
                                 int32_t *count) {
    const ji_json *list = ji_field(f, object, key, JI_JSON_ARRAY);
    const char **strings = JI_NEW(f->arena, const char *, list->count);
    for (const ji_json *item = list->first; item; item = item->next)
        strings[(*count)++] = ji_item_of(f, item, key, JI_JSON_STRING)->string;
    return strings;
}

static void read_interface(const ji_fields *f, const ji_json *root, ji_manifest *manifest) {
    ji_ports *described = &manifest->ports.described;
    read_inputs(f, root, manifest);
    described->outputs = (const ji_port **)read_ports(f, root, "outputs", &described->output_count);
    described->weights = (const ji_port **)read_ports(f, root, "weights", &described->weight_count);
    described->externs = read_strings(f, root, "externs", &described->extern_count);
    const ji_json *list = ji_field(f, root, "dimensions", JI_JSON_ARRAY);
    ji_port_size *dimensions = JI_NEW(f->arena, ji_port_size, list->count);
    for (const ji_json *item = list->first; item; item = item->next)
        dimensions[described->dimension_count++] = read_range(f, item, "name");
    described->dimensions = dimensions;
    ji_interface_fill(f->arena, &manifest->ports);
}

/* ---- Contents */

/* Each is copied when the code is loaded, so repeats would let a small file ask for much memory. */
static void check_binaries(const ji_fields *f, const ji_code *code) {
    ji_map seen = {0};
    for (int32_t i = 0; i < code->binaries.count; i++) {
        const char *name = code->binaries.items[i];
        if (ji_map_at(f->arena, &seen, name, strlen(name))->integer++)
            ji_malformed(f, "the binary %s is listed twice", name);
    }
}

static ji_code read_code(const ji_fields *f, const ji_json *item) {
    ji_code code = {.target = ji_string_field(f, item, "target")};
    code.device = ji_string_field(f, item, "device");
    code.plan = ji_string_field(f, item, "plan");
    code.source = ji_string_field(f, item, "source");
    code.binaries.items = read_strings(f, item, "binaries", &code.binaries.count);
    check_binaries(f, &code);
    if (strcmp(code.device, "cuda") == 0) {
        code.kind = ji_word_of(f, ji_field(f, item, "kind", JI_JSON_STRING), &ji_gpu_code_words);
        code.architecture = (int32_t)ji_integer_field(f, item, "architecture", 0, INT32_MAX);
        code.shared_bytes = (int32_t)ji_integer_field(f, item, "shared_bytes", 0, INT32_MAX);
        code.toolkit = (int32_t)ji_integer_field(f, item, "toolkit", 0, INT32_MAX);
    }
    return code;
}

static ji_zip_member read_file(const ji_fields *f, const ji_json *item) {
    ji_zip_member file = {.name = ji_string_field(f, item, "name")};
    file.bytes = (uint64_t)ji_integer_field(f, item, "bytes", 0, INT64_MAX);
    file.crc = (uint32_t)ji_integer_field(f, item, "crc32", 0, UINT32_MAX);
    return file;
}

void ji_manifest_read(ji_arena *arena, const char *name, const char *text, size_t length,
                      ji_manifest *manifest) {
    const ji_fields *f = &(ji_fields){arena, name};
    const ji_json *root = ji_json_parse(arena, name, text, length);
    check_version(f, root);
    *manifest = (ji_manifest){.has_weights = ji_flag_field(root, "weights_inside")};
    read_interface(f, root, manifest);
    manifest->constant_count = (int32_t)ji_integer_field(f, root, "constants", 0, INT32_MAX);
    if (!ji_json_find(root, "weights_beside", JI_JSON_NULL))
        manifest->blob_name = ji_string_field(f, root, "weights_beside");
    if (manifest->blob_name && strpbrk(manifest->blob_name, JI_NOT_IN_BLOB_NAMES))
        ji_malformed(f, "\"weights_beside\" must be a file's name, and not a path");
    for (const ji_json *item = ji_first_item(f, root, "code"); item; item = item->next)
        JI_PUSH(arena, manifest->code, read_code(f, item));
    for (const ji_json *item = ji_first_item(f, root, "files"); item; item = item->next)
        JI_PUSH(arena, manifest->files, read_file(f, item));
}
