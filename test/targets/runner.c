/* Runs a package with nothing but libjitind_rt, the same on every platform.
 *
 * It reads lines, which are UTF-8 on Windows as arguments are not: the paths of a package, of its
 * weights and of a safetensors file, and then names of cases. That file holds each case's inputs
 * as "CASE.0", "CASE.1" and so on. It prints what it loaded, and each case's outputs or error. */
#include <jitind_package.h>
#include <stdio.h>
#include <string.h>

enum {
    LINE = 2048,
    MOST_TENSORS = 64
};

static bool read_line(char line[LINE]) {
    if (!fgets(line, LINE, stdin))
        return false;
    line[strcspn(line, "\r\n")] = '\0';
    return true;
}

static bool print_output(const char *name, const ji_tensor *output) {
    ji_tensor *tensor = ji_tensor_to(output, "cpu", 0, NULL);
    if (!tensor)
        return false;
    static const char digits[] = "0123456789abcdef";
    const unsigned char *data = ji_tensor_data(tensor);
    printf("output %s ", name);
    for (int32_t axis = 0; axis < ji_tensor_rank(tensor); axis++)
        printf("%lld,", (long long)ji_tensor_shape(tensor)[axis]);
    putchar(' ');
    for (int64_t i = 0; i < ji_tensor_count(tensor) * ji_dtype_bytes(ji_tensor_dtype(tensor));
         i++) {
        putchar(digits[data[i] / 16]);
        putchar(digits[data[i] % 16]);
    }
    putchar('\n');
    ji_tensor_free(tensor);
    return true;
}

static ji_tensor *find_input(const ji_program *program, ji_safetensors *cases, const char *name,
                             int32_t index) {
    char key[2 * LINE];
    (void)snprintf(key, sizeof key, "%s.%d", name, index);
    ji_tensor *stored = ji_safetensors_get(cases, key);
    ji_tensor *input = stored ? ji_tensor_to(stored, ji_program_device(program), 0, NULL) : NULL;
    ji_tensor_free(stored);
    return input;
}

static void run_case(ji_program *program, ji_safetensors *cases, const char *name) {
    ji_tensor *inputs[MOST_TENSORS] = {0};
    ji_tensor *outputs[MOST_TENSORS] = {0};
    int32_t input_count = ji_program_input_count(program);
    int32_t output_count = ji_program_output_count(program);
    bool succeeded = input_count <= MOST_TENSORS && output_count <= MOST_TENSORS;
    for (int32_t i = 0; succeeded && i < input_count; i++) {
        inputs[i] = find_input(program, cases, name, i);
        succeeded = inputs[i] != NULL;
    }
    succeeded = succeeded && ji_run(program, input_count, inputs, output_count, outputs) == JI_OK;
    for (int32_t i = 0; succeeded && i < output_count; i++)
        succeeded = print_output(name, outputs[i]);
    if (!succeeded)
        printf("error %s %s\n", name, ji_last_error());
    for (int32_t i = 0; i < MOST_TENSORS; i++) {
        ji_tensor_free(inputs[i]);
        ji_tensor_free(outputs[i]);
    }
}

int main(void) {
    char package[LINE];
    char weights[LINE];
    char line[LINE];
    if (!read_line(package) || !read_line(weights) || !read_line(line))
        return 2;
    (void)setvbuf(stdout, NULL, _IOFBF, 1 << 16);
    ji_program *program = ji_program_load(package, weights);
    ji_safetensors *cases = program ? ji_safetensors_open(line) : NULL;
    if (cases)
        printf("loaded %s\n", ji_program_reason(program, 0));
    else
        printf("error loading %s\n", ji_last_error());
    while (cases && read_line(line))
        run_case(program, cases, line);
    ji_safetensors_free(cases);
    ji_program_free(program);
    return 0;
}
