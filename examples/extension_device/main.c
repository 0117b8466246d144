/* Loads the plug-in, and computes a * b + c on its device.
 * usage: main PLUGIN */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

#define EXPECT(condition) expect(condition, #condition)

enum {
    ROWS = 2,
    COLUMNS = 16
};

static void expect(bool holds, const char *condition) {
    if (!holds) {
        fprintf(stderr, "expected %s\nlast error: %s\n", condition, ji_last_error());
        exit(1);
    }
}

static ji_tensor *full(const extension_device *device, float value) {
    ji_tensor *tensor = ji_tensor_create(&(ji_tensor_spec){.struct_size = sizeof(ji_tensor_spec),
                                                           .dtype = JI_F32,
                                                           .rank = 2,
                                                           .shape = (int64_t[]){ROWS, COLUMNS},
                                                           .device = "extension"});
    EXPECT(tensor != NULL);
    device->fill(ji_tensor_data(tensor), ji_tensor_count(tensor), value);
    return tensor;
}

static ji_program *multiply_and_add(void) {
    ji_graph *g = ji_graph_new();
    ji_value a = ji_input(g, "a", JI_F32, "2, 16");
    ji_value b = ji_input(g, "b", JI_F32, "2, 16");
    ji_value c = ji_input(g, "c", JI_F32, "2, 16");
    ji_output(g, "y", ji_add(g, ji_mul(g, a, b), c));
    EXPECT(ji_settings_set(NULL, "device", "extension") == JI_OK);
    ji_program *program = ji_compile(g);
    ji_graph_free(g);
    return program;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    EXPECT(ji_plugin_load(argv[1]) == JI_OK);
    char *path = realpath(argv[1], NULL);
    const extension_device *device = dlsym(dlopen(path, RTLD_NOW), "extension");
    free(path);
    EXPECT(device && ji_backend_find("extension") == &device->table);

    ji_tensor *inputs[] = {full(device, 1), full(device, 2), full(device, 3)};
    EXPECT(device->allocations == 3);
    ji_program *program = multiply_and_add();
    ji_tensor *y = NULL;
    EXPECT(ji_run(program, 3, inputs, 1, &y) == JI_OK);
    ji_tensor *result = ji_tensor_to(y, "cpu", 0, NULL);
    EXPECT(result && device->copies == 1);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        EXPECT(((const float *)ji_tensor_data(result))[i] == 5);

    /* mul_add_f32 is a vector routine, which the one kernel calls on a whole tile. */
    const char *source = ji_program_source(program, 0);
    EXPECT(ji_counter_value(program, JI_COUNTER_KERNELS) == 1 && device->launches == 1);
    EXPECT(strstr(source, "\"extension\"") && strstr(source, "mul_add_f32("));
    printf("%s\n1 * 2 + 3 = 5 on \"%s\", in one kernel\n", source, ji_tensor_device(y));

    ji_tensor *tensors[] = {inputs[0], inputs[1], inputs[2], y, result};
    for (size_t i = 0; i < sizeof tensors / sizeof(ji_tensor *); i++)
        ji_tensor_free(tensors[i]);
    ji_program_free(program);
    EXPECT(device->releases == device->allocations);
    return 0;
}
