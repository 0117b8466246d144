/* Runs the sentence encoder that export.py packaged, with only the loader library, and checks each
 * answer against eager PyTorch's.
 *
 *     minilm PACKAGE CASES */
#include <jitind_package.h>
#include <math.h>
#include <stdio.h>

#define TOLERANCE 1e-5

static ji_tensor *part_of_case(ji_safetensors *cases, int32_t number, const char *part) {
    char name[64];
    snprintf(name, sizeof name, "%d.%s", number, part);
    return ji_safetensors_get(cases, name);
}

static bool agrees(const ji_tensor *ids, const ji_tensor *actual, const ji_tensor *expected) {
    const float *a = ji_tensor_data(actual);
    const float *b = ji_tensor_data(expected);
    double error = ji_tensor_count(actual) == ji_tensor_count(expected) ? 0 : INFINITY;
    for (int64_t i = 0; i < ji_tensor_count(expected) && isfinite(error); i++)
        if (!(fabsf(a[i] - b[i]) <= error)) /* which a NaN fails too */
            error = fabsf(a[i] - b[i]);
    printf("batch %d, %3d tokens: %9.6f %9.6f %9.6f ...  %.1e from eager\n",
           (int)ji_tensor_shape(ids)[0], (int)ji_tensor_shape(ids)[1], a[0], a[1], a[2], error);
    return error <= TOLERANCE;
}

static bool check_case(ji_program *encoder, ji_safetensors *cases, int32_t number) {
    ji_tensor *inputs[] = {part_of_case(cases, number, "ids"), part_of_case(cases, number, "mask")};
    ji_tensor *expected = part_of_case(cases, number, "embedding");
    ji_tensor *embedding = NULL;
    bool ran = expected && ji_run(encoder, 2, inputs, 1, &embedding) == JI_OK;
    if (!ran)
        fprintf(stderr, "%s\n", ji_last_error());
    bool passed = ran && agrees(inputs[0], embedding, expected);
    ji_tensor_free(inputs[0]);
    ji_tensor_free(inputs[1]);
    ji_tensor_free(expected);
    ji_tensor_free(embedding);
    return passed;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: minilm PACKAGE CASES\n", stderr);
        return 2;
    }
    ji_program *encoder = ji_program_load(arguments[1], NULL);
    ji_safetensors *cases = encoder ? ji_safetensors_open(arguments[2]) : NULL;
    if (!cases)
        fprintf(stderr, "%s\n", ji_last_error());
    int32_t case_count = ji_safetensors_count(cases) / 3;
    int32_t passed = 0;
    for (int32_t number = 0; number < case_count; number++)
        passed += check_case(encoder, cases, number);
    printf("%d passed, %d failed, 0 skipped\n", passed, case_count - passed);
    ji_safetensors_free(cases);
    ji_program_free(encoder);
    return passed && passed == case_count ? 0 : 1;
}
